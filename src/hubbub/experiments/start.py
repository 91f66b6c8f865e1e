"""What the runs of an experiment start from: a model's class, or the state of one model."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from inspect import isfunction
from typing import TYPE_CHECKING, cast

from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError
from hubbub.core.fields import FRAMEWORK, schema_of
from hubbub.core.reflection import nested_code
from hubbub.data.call_log import OutsideCall
from hubbub.data.storage import Address
from hubbub.replay.options import CallOptions
from hubbub.simulation import fallback, manifest
from hubbub.simulation.loading import load
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments
from hubbub.simulation.runner import runner_of

if TYPE_CHECKING:
    from hubbub.checkpoints.file import ZipReader

Origin = type[Model] | Model | Address


@dataclass(frozen=True)
class Snapshot:
    """A checkpoint in memory, which can go to another process."""

    content: bytes
    named: list[object]  # the classes and functions that it names

    def reader(self) -> "ZipReader":
        from hubbub.checkpoints.file import ZipReader

        return ZipReader(io.BytesIO(self.content), "The checkpoint")

    def branch(self, cls: type[Model], changes: Arguments) -> Model:
        from hubbub.simulation.saving import rebuild

        changes = {"threads": 1, "partitions": 1} | changes
        return cast(Model, rebuild(self.reader(), cls, changes, None, self.named).engine.model)

    def digest(self) -> str:
        """Of the state alone: the header and the zip file's own records have paths and times."""
        import zipfile

        from hubbub.checkpoints.file import HEADER

        total, members = hashlib.sha256(), zipfile.ZipFile(io.BytesIO(self.content))
        for name in sorted(set(members.namelist()) - {HEADER}):
            total.update(members.read(name))
        return total.hexdigest()[:32]


class Start:
    """Takes a snapshot of a model, which it leaves as it is."""

    def __init__(self, origin: Origin) -> None:
        if isinstance(origin, (str, os.PathLike)):
            origin = load(origin, partitions=1)
        if not (isinstance(origin, Model) or Model in getattr(origin, "__mro__", ())):
            raise InputError(
                "An experiment takes a subclass of hb.Model, a model, or the path of a checkpoint, "
                f"not {origin!r:.80}."
            )
        self.defaults = origin = cast(type[Model] | Model, origin)  # of the options
        self.cls = origin if isinstance(origin, type) else type(origin)
        self.engine, self.steps, self.is_set_up = origin.engine, 0, False
        self.earliest = 0  # the first step from which on the rows are a run's own
        self.snapshot: Snapshot | None = None
        self.parameters: Arguments = {}
        self.made_of: list[object] = [self.cls]
        self.manifest: dict[str, object] | None = None  # of the run that has led here
        self.for_calls = CallOptions()
        self._warned_of: set[str] = set()
        if isinstance(origin, Model):
            self._take(origin)

    def _take(self, model: Model) -> None:
        from hubbub.simulation.saving import write_checked

        engine_of(model).control.refuse_onlooker("start an experiment from the model")
        collector, self.for_calls = runner_of(model).collector, runner_of(model).calls.home.options
        logs = collector.events  # the calls are left out, as they tell a replay from a paid run
        collector.events = {cls: it for cls, it in logs.items() if cls is not OutsideCall}
        try:
            named = write_checked(model, file := io.BytesIO(), None, {}).named
        finally:
            collector.events = logs
        self.snapshot = Snapshot(file.getvalue(), list(named))
        self.engine = "auto" if fallback.is_auto(engine_of(model)) else model.engine
        self.steps, self.is_set_up = model.steps, runner_of(model).setup_ended
        has_row = not model.steps or (model.record_every and not model.steps % model.record_every)
        self.earliest = model.steps + (not has_row)
        self.parameters = {name: getattr(model, name) for name in schema_of(model).params}
        self.made_of = manifest.made_of(model)
        self.manifest = manifest.as_json(manifest.describe(model, Model.fingerprint(model))())

    def warn_of_what_cannot_change(self, parameters: Iterable[str], replicates: int) -> None:
        from hubbub.checkpoints.file import STATE

        if not (self.snapshot and self.is_set_up):
            return
        read = {name for it in self.made_of if isinstance(it, type) for name in _read_in_steps(it)}
        self.warn_of_no_effect((it for it in parameters if it not in read), "may do nothing", 6)
        nodes = self.snapshot.reader().json(STATE)["nodes"] if replicates > 1 else ()
        if any(node[0] in ("bits", "random") for node in nodes):
            warnings.warn(
                f"{self.cls.__name__} keeps a random generator of its own, which a new seed does "
                "not restart, so all replicates draw the same numbers from it. Draw from "
                "self.random instead.",
                stacklevel=5,
            )

    def warn_of_no_effect(self, parameters: Iterable[str], what: str, level: int) -> None:
        if idle := [name for name in parameters if name not in self._warned_of]:
            self._warned_of.update(idle)
            warnings.warn(
                f"Changing {', '.join(idle)} {what}. It may be read only by the setup, which does "
                f"not run again at step {self.steps}. Read it from the model in each step, or "
                f"start from the class {self.cls.__name__}.",
                stacklevel=level,
            )


def _read_in_steps(cls: type) -> set[str]:
    """The names that a class's code may read once its model has been set up."""
    from hubbub.checkpoints.outside import reach_of

    past = ("setup", "__init__") if issubclass(cls, Model) else ()
    own = (vars(base) for base in cls.__mro__ if not base.__module__.startswith(FRAMEWORK))
    methods = [it for each in own for name, it in each.items() if name not in past]
    codes = [code for it in methods if isfunction(it) for code in nested_code(it.__code__)]
    # The reach has the functions that these call, but knows nothing of a bundled model.
    return reach_of(cls).uses.read.union(*(code.co_names for code in codes))
