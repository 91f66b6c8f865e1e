"""One run of an experiment, and the seam between deciding on runs and doing them."""

import copy
import json
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hubbub.core.columns import plain
from hubbub.core.engine import engine_of
from hubbub.core.fields import schema_of
from hubbub.core.reflection import SIMPLE
from hubbub.simulation.fallback import listening
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments
from hubbub.simulation.runner import runner_of

_PACKAGE = Path(__file__).parents[1]
MAX_ERROR_LENGTH = 2000

Point = dict[str, Any]  # the parameters that an experiment sets for one run
Columns = dict[str, list[object]]  # all the points, as a list of values for each parameter


class Task(NamedTuple):
    run: int
    seed: int
    point: Point


class Outcome(NamedTuple):
    """What is kept of a run. It is plain data, so reading it needs none of the model's code."""

    run: int
    error: str | None
    steps: int | None = None
    final: dict[str, object] = {}  # the last value of each metric
    inputs: dict[str, str] = {}  # the SHA-256 of each table that it read
    series: bytes = b"{}"  # JSON, with a list for step, time and each metric
    fallback: str = ""  # why engine="auto" chose Python, if this run found that out; not stored


@dataclass
class Job:
    """What all the runs of an experiment share."""

    model: type[Model]
    fixed: Point
    steps: int | None
    options: Arguments
    running: Model | None = None

    def run(self, task: Task) -> Outcome:
        """Whatever the model raises becomes the outcome's error."""
        if self.options["engine"] != "auto":
            return self._run(task)
        with listening() as reasons:
            outcome = self._run(task)
        # A model that the run makes for itself may have its own reason.
        reason = next((it for it in reasons if it.split()[0] == self.model.__name__), "")
        if reason:  # trying again in each run could take longer than the runs do
            self.options = self.options | {"engine": "python"}
        return outcome._replace(fallback=reason)

    def _run(self, task: Task) -> Outcome:
        try:
            # Copied, so that a run that changes a list or a graph does not reach the next.
            parameters = {
                name: value if type(value) in SIMPLE else copy.deepcopy(value)
                for name, value in (self.fixed | task.point).items()
            }
            self.running = model = self.model(seed=task.seed, **self.options, **parameters)
            model.run(self.steps)
            series = _series(model)
            final = {name: series[name][-1] for name in schema_of(model).metrics}
            text = json.dumps(series, separators=(",", ":")).encode()
            return Outcome(task.run, None, model.steps, final, engine_of(model).input_files, text)
        except (Exception, SystemExit) as error:
            return Outcome(task.run, describe(error))
        finally:
            self.running = None


class Executor:
    """Does the tasks of one job. This one stays in this process, and a `Pool` does not."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def run(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        """One outcome a task, in any order, each as soon as it is known. Can be called again."""
        return map(self._job.run, tasks)

    def close(self) -> None:
        """Stop all work at once."""


def _series(model: Model) -> dict[str, list[object]]:
    """The recorded metrics. Going through `Results` would cost more than a small run does."""
    series: dict[str, list[object]] = {}
    collector = runner_of(model).collector
    for sheet in filter(None, (collector.on_beat, collector.off_beat)):
        for name, column in sheet.metrics.columns.items():
            values = column.parts()[0].tolist() if column.objects is None else column.objects
            is_plain = SIMPLE.issuperset(map(type, values))
            series.setdefault(name, []).extend(values if is_plain else map(plain, values))
    return series


def describe(error: BaseException) -> str:
    """The error, and the last of the user's lines that led to it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_ERROR_LENGTH]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not is_library(frame.filename):
            text += f" ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"
            break
    return text.encode(errors="backslashreplace").decode()


def is_library(file: str) -> bool:
    """Whether a file is Python's, hubbub's or a package's. The examples count as users'."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return path.parent.name != "examples"
    return (
        file.startswith("<frozen")
        or path.is_relative_to(Path(traceback.__file__).parent)
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    )
