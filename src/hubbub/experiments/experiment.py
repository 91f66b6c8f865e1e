"""What sweeps, sensitivity and calibration share: checking options, and doing each run once."""

import numbers
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple, Unpack

from hubbub.core.errors import CompileError, InputError, RunError, whole
from hubbub.core.fields import schema_of
from hubbub.core.machine import differing_maths, machine
from hubbub.core.random import checked_seed, key_for
from hubbub.core.reflection import SIMPLE
from hubbub.data.reads import Hashes, hashes_at
from hubbub.data.relocation import places
from hubbub.data.result_files import Manifest
from hubbub.data.storage import Address
from hubbub.distributed.links import MAX_PROCESSES
from hubbub.experiments import storage
from hubbub.experiments.designs import check_size, checked, one_of
from hubbub.experiments.identity import as_stored, digest
from hubbub.experiments.labels import described, digest_of_points
from hubbub.experiments.options import DEFAULTS, SweepOptions
from hubbub.experiments.progress import Progress
from hubbub.experiments.start import Start
from hubbub.experiments.tasks import Columns, Executor, Job, Outcome, Point, Task
from hubbub.replay.options import FILE, CallOptions
from hubbub.simulation import fallback
from hubbub.simulation.bars import showing
from hubbub.simulation.manifest import provenance
from hubbub.simulation.options import ENGINES, SCHEDULES, Arguments
from hubbub.simulation.sources import Code, code_of

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS = 50_000_000  # of metrics, which are held in memory


def replicate_seed(seed: int, replicate: int) -> int:
    return key_for(seed, f"replicate {replicate}") >> 16  # 48 bits, which a spreadsheet can hold


class Particulars(NamedTuple):
    """What a kind of experiment has besides its points."""

    kind: str
    identity: dict[str, object] = {}  # which must match on resuming
    manifest: Manifest = {}
    varied: Iterable[str] = ()
    code: Iterable[object] = ()  # the user's functions
    inputs: Hashes = {}
    versions: dict[str, str] = {}


SWEEP = Particulars("sweep")


class Experiment:
    """Making one checks the options. `running` takes the folder, and then `run` does runs."""

    def __init__(self, start: Start, **given: Unpack[SweepOptions]) -> None:
        self._given = given = DEFAULTS | given
        self.start, self.model, usual = start, (model := start.cls), start.defaults
        self.fixed = checked(model, {} if given["fixed"] is None else given["fixed"], "fixed")
        self.replicates = whole("replicates", given["replicates"], 1)
        steps = model.default_steps if given["steps"] is None else given["steps"]
        self.steps = None if steps is None else whole("steps", steps, 0)
        every = usual.record_every if given["record_every"] is None else given["record_every"]
        self._options: Arguments = {
            "engine": one_of("engine", given["engine"] or start.engine, ENGINES),
            "schedule": one_of("schedule", given["schedule"] or usual.schedule, SCHEDULES),
            "record_every": whole("record_every", every, 0),
        }
        self._processes, self._timeout = _checked_workers(given["processes"], given["timeout"])
        if given["csv"] and given["out"] is None:
            raise InputError("CSV files need a folder. Give out= (--out) as well.")
        earlier = None if given["out"] is None else storage.read_manifest(given["out"])
        seed = usual.seed if given["seed"] is None else given["seed"]
        self.seed = checked_seed(earlier["seed"] if seed is None and earlier else seed)
        self._stored_identity = earlier["identity"] if earlier else {}
        self.outcomes: dict[int, Outcome] = {}
        self._has_said_why = False
        self._read: Hashes = {}  # by the runs so far
        self.job = Job(model, self.fixed, self.steps, self._options, start.snapshot, start.steps)
        self._choose_store((earlier or {}).get("calls"))

    def _choose_store(self, earlier: str | None) -> None:
        """The one that is given, or that the folder or the start names, or one in the folder."""
        given = self._given
        options = CallOptions().changed(given["calls"], given["replay"], given["token_budget"])
        if not options.path and earlier and os.path.isfile(earlier):
            options = options.at(earlier)
        options = options.or_else(self.start.for_calls)
        self._names_store = {"calls": options.path} if options.path else {}
        if not options.path and given["out"] is not None:
            options = options.at(storage.local_folder(given["out"]) / FILE)
        self.job.for_calls = options._replace(is_shared=True)

    def check_size(self, runs: int) -> None:
        check_size(runs)
        every, last = self._options["record_every"], self.start.steps + (self.steps or 0)
        if every and (rows := runs * (last // every + 1)) > MAX_ROWS:
            raise InputError(
                f"That makes {rows:,} rows of metrics, and the limit is {MAX_ROWS:,}. Record "
                "less often: record_every=0 (--record-every 0) keeps the first and the last step."
            )

    def refuse_fixed(self, varied: Iterable[str]) -> None:
        if both := [name for name in varied if name in self.fixed]:
            raise InputError(f"{both[0]} is both varied and fixed. Leave it out of one.")

    @contextmanager
    def running(self, runs: int, points: Columns, own: Particulars = SWEEP) -> Iterator[None]:
        self.check_size(runs)
        changed = [*points, *own.varied, *self.fixed]
        self.start.warn_of_what_cannot_change(changed, self.replicates)
        values = (each for column in points.values() for each in column if type(each) not in SIMPLE)
        self._code = code_of([*self.start.made_of, *self.fixed.values(), *values, *own.code])
        with ExitStack() as stack:
            self._executor = self._make_executor(points)
            stack.callback(self._executor.close)
            self.manifest, self._folder = self._describe(points, own), None
            if (out := self._given["out"]) is not None:
                identity = self._identity(own.kind, points) | own.identity
                self._folder = storage.ExperimentFolder(
                    out, self.manifest | {"identity": identity}, self.start.snapshot
                )
                stack.callback(self._folder.close)
                self.manifest = self._folder.manifest
                _warn_of_other_maths(self.manifest.get("machine"), out)
                self.outcomes = {
                    run: outcome
                    for run, outcome in self._folder.outcomes.items()
                    if not (self._given["retry_failed"] and outcome.error)
                    if not _may_go_on(outcome)
                }
            self._progress = Progress(runs, len(self.outcomes))
            if self._given["progress"]:
                stack.enter_context(showing(self._progress.status))
            yield

    def tasks(self, points: Iterable[Point], first: int = 0) -> Iterator[Task]:
        """The replicates of each point, which are numbered from `first`."""
        seeds = [replicate_seed(self.seed, each) for each in range(self.replicates)]
        for number, point in enumerate(points, first):
            for run, seed in enumerate(seeds, number * self.replicates):
                yield Task(run, seed, point)

    def run(self, tasks: Iterable[Task]) -> None:
        """See that `outcomes` has all of these."""
        for outcome in self._executor.run(task for task in tasks if task.run not in self.outcomes):
            if not self.outcomes and (outcome.error or "").startswith("CompileError: "):
                raise CompileError(str(outcome.error).removeprefix("CompileError: "))
            if self.manifest["kind"] == "calibration" and _may_go_on(outcome):
                # A search that went on without this run could not be taken up again.
                raise RunError(f"{outcome.error} The same call then goes on from here.")
            if self._options["engine"] == "auto":
                self._note_engine(outcome)
            self._note_inputs(outcome)
            if self._folder:
                self._folder.add(outcome)
            self.outcomes[outcome.run] = outcome
            self._progress.count(outcome.error is not None, outcome.usage)

    def _note_inputs(self, outcome: Outcome) -> None:
        for name, hashed in outcome.inputs.items():
            if self._read.setdefault(name, hashed) not in (hashed, ""):
                self._read[name] = ""  # so that this is said once
                warnings.warn(
                    f"{name} has changed while the runs went on, so they have not all read the "
                    "same data. Unless you meant that, start again, in a new folder.",
                    stacklevel=1,
                )

    def _note_engine(self, outcome: Outcome) -> None:
        """The manifest says "python" once any run has needed that, as it can repeat them all."""
        was = self.manifest["engine"]
        if outcome.fallback or (was == "auto" and not outcome.error):
            self.manifest["engine"] = "python" if outcome.fallback else "compiled"
        if self._folder and self.manifest["engine"] != was:
            self._folder.rewrite_manifest()
        if outcome.fallback and not self._has_said_why:
            self._has_said_why = True
            fallback.say(outcome.fallback)

    def save(self, source: object, *names: str) -> None:
        """Write the tables that are these attributes of `source`, if there is a folder."""
        if self._folder:
            tables = {name: getattr(source, name) for name in names}
            self._folder.write_tables(tables, self._given["csv"])

    def keep(self, name: str, table: "pl.DataFrame") -> None:
        if self._folder:
            self._folder.keep(name, table)

    def _make_executor(self, points: Columns) -> Executor:
        job = self.job
        if self._given["address"] is None and not self._processes:
            return Executor(job)
        from hubbub.experiments.pools import LocalPool, RayPool

        if (address := self._given["address"]) is None:
            _warn_of_edits(self._code)
            return LocalPool(job, points, self._processes, self._timeout)
        return RayPool(job, points, self._given["processes"], self._timeout, address)

    def _describe(self, points: Columns, own: Particulars) -> Manifest:
        start: Manifest = self.start.manifest or {}
        made = provenance(self._code, start.get("inputs", {}) | own.inputs, self._options["engine"])
        return {
            "kind": own.kind,
            "model": self.model.__name__,
            "module": self.model.__module__,
            "seed": self.seed,
            "replicates": self.replicates,
            "steps": self.steps,
            **self._options,
            "metrics": list(schema_of(self.model).metrics),
            **described(self.fixed, points),
            **({"start": start} if start else {}),
            **self._names_store,
            **own.manifest,
            **made,
            "versions": made["versions"] | own.versions,
        }

    def _identity(self, kind: str, points: Columns) -> dict[str, object]:
        """The keys are worded for the message that names what differs."""
        stored = self._stored_identity
        digests = {"the model's code": partial(digest, self.model)}
        digests["the points"] = partial(digest_of_points, points)
        digests |= {f"the value of {name}": partial(digest, it) for name, it in self.fixed.items()}
        snapshot = self.start.snapshot
        return {
            "the kind of experiment": kind,
            **({"the state that it starts from": snapshot.digest()} if snapshot else {}),
            **self._what_digests_miss(),
            **{key: as_stored(stored.get(key), each) for key, each in digests.items()},
            "seed": self.seed,
            "replicates": self.replicates,
            "steps": self.steps,
            **self._options,
        }

    def _what_digests_miss(self) -> dict[str, object]:
        """An import in a function, and data in a library's object. Older folders lack these."""
        code, stored = self._code, self._stored_identity
        found = {f"the module {name}": code.sources[name]["sha256"] for name in code.late}
        found |= {f"the file {PurePath(it).name}": its for it, its in code.read_for_globals.items()}
        known = [key for key in stored if key.startswith(("the module ", "the file "))]
        return {key: found.get(key, stored[key]) for key in known} if stored else found


def _may_go_on(outcome: Outcome) -> bool:
    """Whether an outside call has ended the run, so that a further try may get further."""
    errors = "BudgetError: The budget of", "MissingAnswerError: ", "CallError: "
    return (outcome.error or "").startswith(errors)


def _warn_of_edits(code: Code) -> None:
    """Workers import the user's modules afresh, but for a script or a notebook."""
    modules = {it["file"]: it["sha256"] for name, it in code.sources.items() if name != "__main__"}
    for name, hashed in (modules | code.inputs(with_main=False)).items():
        if next(hashes_at(places(name, None)), hashed) != hashed:
            warnings.warn(
                f"{name} has changed since this process read it. Workers read it anew, while the "
                "manifest has its old hash. Restart Python, or give processes=0.",
                stacklevel=6,
            )


def _warn_of_other_maths(then: dict[str, str] | None, out: Address) -> None:
    if then and differing_maths(then, machine()):
        warnings.warn(
            f"{out} was begun on a machine ({then['platform']}) whose maths rounds otherwise than "
            "this one's, so no one machine may repeat all its runs. To avoid that, resume it "
            "there, or choose another folder.",
            stacklevel=1,
        )


def _checked_workers(processes: int | None, timeout: object) -> tuple[int, float | None]:
    if processes is None:
        usable = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
        processes = min(len(usable(0)), MAX_PROCESSES)
    if whole("processes", processes, 0) > MAX_PROCESSES:
        raise InputError(f"processes must be at most {MAX_PROCESSES}, not {processes}.")
    if timeout is None:
        return int(processes), None
    if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    if not processes:
        raise InputError(
            "A run can only be timed out in another process. Give processes=1 or more."
        )
    return int(processes), float(timeout)
