"""`hb.Cluster`."""

import hashlib
import os
import pickle
import re
import shutil
import threading
import warnings
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from tempfile import gettempdir
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from hubbub.core.engine import engine_of
from hubbub.core.errors import (
    BudgetError,
    CallError,
    InputError,
    RunError,
    UnknownNameError,
    suggest,
)
from hubbub.core.fields import REQUIRED, Schema
from hubbub.core.random import checked_seed, key_for
from hubbub.data.storage import folder_at
from hubbub.distributed.links import (
    MAX_DEATHS,
    MAX_PROCESSES,
    Died,
    Link,
    checked_interval,
    transport_for,
)
from hubbub.messaging.events import CONTROLS, EndEvent, PauseEvent
from hubbub.messaging.message import ALL, ENV
from hubbub.replay.options import FILE, CallOptions, take_from
from hubbub.simulation import fallback
from hubbub.simulation.interrupts import GracefulInterrupt
from hubbub.simulation.model import Model, unknown_parameter
from hubbub.simulation.progress import progress_if
from hubbub.simulation.runner import check_run, runner_of

if TYPE_CHECKING:
    from hubbub.distributed.code import Catalog
    from hubbub.distributed.containers.ledger import ClusterResults
    from hubbub.distributed.containers.runner import ClusterRunner

_RESERVED = frozenset({
    "add", "remove", "send", "run", "stop", "pause", "resume", "close", "setup", "seed", "steps",
    "containers", "address", "checkpoint_every", "fingerprint",
})  # fmt: skip


class Cluster:
    """Named containers, each a process that hosts a model. Use it in a `with`, which ends them.

    seed: gives each model that has no seed of its own one, derived from the container's name.
    address: that of a Ray cluster. With none, the processes are on this machine.
    checkpoint_every: steps between the checkpoints that a run rolls back to if a container dies.
    calls, replay, token_budget: as for a model, for those that do not set their own.

    A subclass can declare `hb.param`s and add its containers in `setup`, for `hubbub run`.
    """

    default_steps: ClassVar[int | None] = None
    _declared: ClassVar[Schema]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._declared = Schema(cls, _RESERVED)

    def __init__(
        self,
        seed: int | None = None,
        *,
        address: str | None = None,
        checkpoint_every: int | None = None,
        **params: object,
    ) -> None:
        from hubbub.distributed.containers.runner import ClusterRunner

        cls = type(self)
        self._for_calls = CallOptions().changed(**take_from(params, self._declared.params))
        self._spare_store = ""
        for name in params.keys() - self._declared.params.keys():
            raise unknown_parameter(cls, name)  # type: ignore[arg-type]
        for name, field in self._declared.fields.items():
            if name in params or field.default is not REQUIRED:
                value = field.checked(params[name], cls) if name in params else field.initial(cls)
                setattr(self, name, value)
        self.seed, every = checked_seed(seed), checked_interval(checkpoint_every)
        self._cluster_runner = ClusterRunner(transport_for(address), every)
        self._coordinator = self._cluster_runner.coordinator
        self._names: list[str] = []  # with those that will join before the next step
        self._jobs_lock = threading.RLock()
        self._is_set_up = self._is_running = self._is_closed = False
        self._is_reproducible = True
        self._sent = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @property
    def steps(self) -> int:
        """The steps taken by the containers that step together."""
        return self._coordinator.steps

    @property
    def containers(self) -> list[str]:
        """The names of those that are in the cluster now."""
        return list(self._names)

    def setup(self) -> None:
        """Hook: adds the containers, at the start of the first run."""

    def add(self, name: str, model: Model, lockstep: bool = True) -> None:
        """Start a container with a copy of `model`. During a run, it joins before the next step.

        With `lockstep=False` it keeps its own pace, and the run is not reproducible. Raises if
        the name is taken, or if the model cannot be sent.
        """
        with self._jobs_lock:
            self._check_open()
            self._check_name(name)
            coordinator, seed = self._coordinator, key_for(self.seed, f"container {name}") >> 16
            is_remote = coordinator.transport.is_remote
            if self._cluster_runner.every and not (self._for_calls.path or is_remote):
                # So that the steps which are taken again after a death are not paid for again.
                self._spare_store = os.path.join(
                    gettempdir(), f"hubbub-{os.urandom(8).hex()}", FILE
                )
                self._for_calls = self._for_calls.at(self._spare_store)
            code = pack(coordinator.catalog, is_remote, model, seed, self._for_calls)
            start = partial(coordinator.transport.start, f"container {name!r}")
            self._join(name, type(model).__name__, code, lockstep, start)

    def _check_name(self, name: str) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)) or name in (ALL, ENV):
            raise InputError(
                f"A container cannot be named {name!r}. Use letters, digits, '_', '-' and '.', "
                "and neither 'all' nor 'ENV'."
            )
        if name in self._names:
            raise InputError(f"There already is a container named {name!r}. Choose another name.")
        if len(self._names) == MAX_PROCESSES:
            raise InputError(f"A cluster has at most {MAX_PROCESSES} containers.")

    def _join(
        self, name: str, model: str, code: bytes, lockstep: bool, start: Callable[[], Link]
    ) -> None:
        self._names.append(name)
        self._is_reproducible &= lockstep and not self._is_running
        self._between_steps(lambda: self._coordinator.admit(name, model, code, lockstep, start()))

    def remove(self, name: str) -> None:
        """End a container with its agents, before the next step. Its results stay."""
        with self._jobs_lock:
            if name not in self._names:
                cure = suggest(name, self._names)
                raise UnknownNameError(f"There is no container {name!r}. {cure}")
            self._names.remove(name)
            self._is_reproducible &= not self._is_running
            self._between_steps(partial(self._cluster_runner.dismiss, name))

    def send(self, to: str, content: Any) -> None:
        """Send to `name@container` from outside. It arrives in the next step.

        `EndEvent`, `PauseEvent` and `ResumeEvent` to `hb.ALL` are for the whole cluster.
        """
        name, _, container = str(to).rpartition("@")
        if type(content) in CONTROLS and (name or container) in (ENV, ALL):
            name = container = ALL
            self._cluster_runner.is_paused &= type(content) is PauseEvent
        if not name or container not in (ALL, *self._names):
            cure = suggest(container, self._names) if name else "Write it as name@container."
            raise UnknownNameError(f"The cluster has no address {to!r}. {cure}")
        packed = None, self._coordinator.wire.checked(content, "The message")

        def post() -> None:
            self._sent += 1
            id, now = -(2**43) - self._sent, float(self.steps)  # apart from the containers' ids
            blob = pickle.dumps([(id, now, ENV, name, packed, None, None, False, 0.0)])
            self._coordinator.post(container, blob, name == ALL and type(content) is EndEvent)

        self._between_steps(post)

    def _between_steps(self, job: Callable[[], None]) -> None:
        with self._jobs_lock:
            self._check_open()
            self._cluster_runner.jobs.append(job)
            self._cluster_runner.woken.set()
            if not self._is_running:
                self._cluster_runner.do_jobs()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RunError("This cluster has ended. results_so_far() has its rows.")

    def stop(self) -> None:
        """End the run when this step is over. Safe from another thread, as are all but `run`."""
        self._cluster_runner.must_stop = True
        self._cluster_runner.woken.set()

    def pause(self) -> None:
        """Hold the run before its next step, until `resume`."""
        self._cluster_runner.is_paused = True

    def resume(self) -> None:
        """Let a paused run go on. Harmless if it is not paused."""
        self._cluster_runner.is_paused = False
        self._cluster_runner.woken.set()

    def close(self) -> None:
        """End all containers. Doing so twice is harmless."""
        self._is_closed, self._names = True, []
        self._cluster_runner.jobs.clear()
        self._coordinator.close()
        if self._spare_store:
            shutil.rmtree(os.path.dirname(self._spare_store), ignore_errors=True)

    def run(
        self,
        steps: int | None = None,
        until: Any = None,
        pace: float = 0,
        *,
        progress: bool = False,
    ) -> "ClusterResults":
        """Take up to `steps` more steps, and return each container's results.

        A run also ends when `until(cluster)` is true, after a step in which any container stopped,
        and when a cluster that had agents has none left. With no `steps` it ends when nobody has
        mail coming or anything else to do. An error in a container is raised here. If one dies
        with no checkpoint to roll back to, the cluster ends, and `results_so_far()` has the rows.
        `progress` shows a bar, as for a model.
        """
        check_run(steps, until, pace)
        self._check_open()
        self._set_up()
        with self._jobs_lock:
            if self._is_running:
                raise RunError("This cluster is already running. Wait for that run to end.")
            self._is_running, self._cluster_runner.must_stop = True, False
        usage = self._coordinator.usage
        try:
            with progress_if(progress, self, steps, usage), GracefulInterrupt(self.stop):
                last = None if steps is None else self.steps + steps
                self._run(last, None if until is None else partial(until, self), pace)
        except (BudgetError, CallError):
            self._spare_store = ""  # it stays, as the error names it
            raise
        finally:
            self._is_running = False
        with self._jobs_lock:
            self._cluster_runner.do_jobs()  # those that came too late for the run
        return self.results_so_far()

    def _set_up(self) -> None:
        if not self._is_set_up:
            self._is_set_up = True
            self.setup()

    def _run(self, last: int | None, until: Callable[[], object] | None, pace: float) -> None:
        """Run, and go back to the checkpoint whenever a container dies."""
        coordinator, deaths, died_at, back_to = self._coordinator, 0, -1, None
        coordinator.stops = False
        if coordinator.checkpoint:
            coordinator.checkpoint.stops = False
        self._cluster_runner.began.clear()
        while True:
            try:
                if back_to:
                    coordinator.roll_back(back_to)
                return self._cluster_runner.run(last, until, pace)
            except Died as death:
                self._check_open()  # another thread may have closed it
                if self._lose(death):
                    continue
                deaths = deaths + 1 if coordinator.steps <= died_at else 1
                died_at, back_to = max(died_at, coordinator.steps), coordinator.checkpoint
                if not back_to or deaths > MAX_DEATHS:
                    self.close()
                    every = self._cluster_runner.every
                    cure = "" if every else " To survive that, pass checkpoint_every=N."
                    raise RunError(
                        f"{death} The cluster has ended at step {coordinator.steps}, and "
                        f"results_so_far() has the rows.{cure}"
                    ) from None
                warnings.warn(f"{death} The run rolls back to its checkpoint.", stacklevel=3)
            except (KeyboardInterrupt, SystemExit):  # in the middle of a step
                self.close()
                raise

    def _lose(self, death: Died) -> bool:
        """Whether the run goes on without a container that has died."""
        return False

    def agent_names(self, most: int = 1000) -> dict[str, list[str]]:
        """Who is in each container: up to `most` names each. For between runs, or in `until`."""
        members = self._coordinator.members
        return {name: self._coordinator.call(each, "names", most) for name, each in members.items()}

    def results_so_far(self) -> "ClusterResults":
        """All rows recorded up to now. `memory` is as it was when the last run ended."""
        from hubbub.distributed.containers.ledger import ClusterResults

        facts = {"cluster_seed": self.seed, "reproducible": self._is_reproducible}
        return ClusterResults(self._coordinator.ledgers, facts)

    def fingerprint(self) -> str:
        """A hash of the containers' fingerprints at the end of the last run."""
        found = [(n, it.manifest.get("fingerprint")) for n, it in self._coordinator.ledgers.items()]
        return hashlib.blake2b(repr(found).encode(), digest_size=16).hexdigest()


Cluster._declared = Schema(Cluster, _RESERVED)

# What other packages may use of a cluster's hidden attributes.
cluster_runner: Callable[[Cluster], "ClusterRunner"] = attrgetter("_cluster_runner")
set_up_once = Cluster._set_up


def keep_calls(cluster: Cluster, folder: str | None, **options: object) -> None:
    """Set the options for outside calls, before any container is added. `folder` is for results."""
    given = cluster._for_calls.changed(**options)
    cluster._for_calls = given.in_folder(folder_at(folder)) if folder else given


def pack(
    catalog: "Catalog", is_remote: bool, model: Model, seed: int, for_calls: CallOptions
) -> bytes:
    """A model with its code. It gets `seed` and `for_calls`, unless it has its own."""
    from hubbub.distributed.containers.container import snapshot_of

    if not isinstance(model, Model):
        cure = " Call the class to make one." if isinstance(model, type) else ""
        raise InputError(f"A container hosts an hb.Model, not {model!r}.{cure}")
    if fallback.is_auto(engine := cast(Any, engine_of(model))) and not model.steps:
        engine.give_way(InputError("A container compiles only with engine='compiled'."), "")
    if model.partitions > 1:
        raise InputError("A container runs one whole model. Leave out partitions=.")
    if model.steps:
        raise InputError("That model has taken steps. Give a container a new one.")
    checkpoint, classes = snapshot_of(model)
    try:
        changes = {} if runner_of(model).has_own_seed else {"seed": seed}
        for_calls = runner_of(model).calls.home.options.or_else(for_calls)
        payload = checkpoint, classes, changes, for_calls
        return catalog.pack(payload, is_remote)
    except Exception as error:
        raise InputError(
            f"{type(model).__name__} cannot be sent to another process ({error}). If it uses a "
            "global such as an open file or a lock, make that in setup instead."
        ) from None
