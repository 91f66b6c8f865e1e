"""Is a model reproducible? Each run is compared, step by step, with a first one."""

import copy
import numbers
import pickle
import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hubbub.core.engine import engine_of
from hubbub.core.errors import CompileError, HubbubError, InputError, MissingAnswerError
from hubbub.core.fields import schema_of
from hubbub.data.fingerprint import not_covered
from hubbub.data.results import lazy_tables
from hubbub.experiments.differences import first_difference, state_of
from hubbub.experiments.global_random import global_draw
from hubbub.experiments.verify import unequal_tables
from hubbub.experiments.waits import ORDERS, Waits
from hubbub.simulation.loading import load
from hubbub.simulation.model import Model
from hubbub.simulation.options import SCHEDULES, Arguments
from hubbub.simulation.runner import runner_of

AFTER_AWAIT = (
    "After an await, does a call write to what others use, such as memory, the model or another "
    "agent? Send a message instead."
)
BySchedule = dict[str, dict[str, list[float]] | str]


@dataclass(frozen=True)
class Finding:
    passed: bool | None  # None if it could not be tried
    detail: str = ""


class _Differs(Exception):
    pass


class Check:
    """`folder` is a private one, where the first run's states are kept."""

    def __init__(self, cls: type[Model], options: Arguments, steps: int, folder: Path) -> None:
        self._cls, self._options, self._steps, self._folder = cls, options, steps, folder
        self.not_covered: dict[str, set[str]] = {}  # by the fingerprint, at any step

    def make(self, **options: object) -> Model:
        return self._cls(**{"record_every": 1, **self._options, **options})

    def _follow(self, model: Model, look: Callable[[], object]) -> None:
        model.run(0)
        look()
        runner_of(model).watchers.append((1, look))
        model.run(self._steps - model.steps)

    def first_run(self) -> Model:
        model = self.make()

        def keep() -> None:
            (self._folder / str(model.steps)).write_bytes(pickle.dumps(state_of(model)))
            for where, things in not_covered(engine_of(model)).items():
                self.not_covered.setdefault(where, set()).update(things)

        self._follow(model, keep)
        (self._folder / "logs").write_bytes(pickle.dumps(_logs(model)))
        return model

    def compare(self, model: Model) -> Finding:
        def look() -> None:
            if not (file := self._folder / str(model.steps)).exists():
                raise _Differs(f"step {model.steps}: the first run had ended by then")
            expected = pickle.loads(file.read_bytes())
            if difference := first_difference(expected, state_of(model), model):
                raise _Differs(difference)

        try:
            self._follow(model, look)
        except MissingAnswerError as error:
            return Finding(False, f"it makes a call that the first run did not. {error}")
        except _Differs as difference:
            return Finding(False, str(difference))
        if (self._folder / str(model.steps + 1)).exists():
            return Finding(False, f"step {model.steps}: the first run went on, and this one ended")
        unequal = unequal_tables(pickle.loads((self._folder / "logs").read_bytes()), _logs(model))
        return Finding(False, unequal[0]) if unequal else Finding(True)

    def with_other_latencies(self) -> Finding | None:
        """None if the model never waits for two things at once."""
        for order in ORDERS:
            waits = Waits(order)
            try:
                with waits.reordered():
                    finding = self.compare(self.make())
            except Exception as error:
                finding = Finding(False, f"in another order it raises {error!r}")
            if not waits.have_overlapped:
                return None
            if not finding.passed:
                return Finding(False, f"{finding.detail}. {AFTER_AWAIT}")
        return Finding(True)

    def own_randomness(self) -> Finding:
        if found := global_draw(lambda: self.make().run(self._steps)):
            return Finding(False, f"{found}. Draw from self.random instead.")
        return Finding(True)

    def across_a_checkpoint(self, step: int) -> Finding:
        model, path = self.make(), self._folder / "checkpoint"
        model.run(step)
        try:
            model.save(path)
        except InputError as error:
            with suppress(InputError):  # a copy is refused less often, and shows where it matters
                if detail := self.compare(copy.deepcopy(model)).detail:
                    return Finding(False, f"{detail}. {error}")
            return Finding(False, str(error))
        return self.compare(load(path, self._cls))

    def on_engine(self, engine: str) -> Finding:
        try:
            return self.compare(self.make(engine=engine))
        except CompileError as error:
            return Finding(None, f"it does not compile. {error}")
        except HubbubError as error:
            return Finding(None, str(error))
        except Exception as error:
            return Finding(False, f"only the {engine} engine raises {error!r}")

    def by_schedule(self, seed: int, replicates: int) -> BySchedule:
        """Each final metric's mean and standard error over some seeds, or why there are none."""
        found: BySchedule = {}
        for schedule in SCHEDULES:
            try:
                rows = [self._final(schedule, seed + k) for k in range(replicates)]
            except Exception as error:
                found[schedule] = str(error) or repr(error)
            else:
                names = [name for name in rows[0] if all(name in row for row in rows)]
                found[schedule] = {name: _summary([row[name] for row in rows]) for name in names}
        return found

    def _final(self, schedule: str, seed: int) -> dict[str, float]:
        model = self.make(schedule=schedule, seed=seed, threads=1, record_every=0)
        model.run(self._steps)
        last = runner_of(model).collector.last_metrics()
        names = schema_of(model).metrics
        return {name: float(last[name]) for name in names if isinstance(last[name], numbers.Real)}


def _logs(model: Model) -> dict[str, pl.DataFrame]:
    """The tables of events. What went into them may have left no trace in the state."""
    tables = lazy_tables(Model.results_so_far(model))
    return {name: table() for name, table in tables.items() if name.startswith("events")}


def _summary(values: list[float]) -> list[float]:
    mean = sum(values) / len(values)
    variance = statistics.fmean((value - mean) ** 2 for value in values) / (len(values) - 1)
    return [mean, variance**0.5]
