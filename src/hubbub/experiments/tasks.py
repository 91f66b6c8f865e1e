"""One run of an experiment, and the seam between deciding on runs and doing them."""

import copy
import json
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

from hubbub.core.calendar import calendar_of
from hubbub.core.columns import plain
from hubbub.core.engine import engine_of, has_engine
from hubbub.core.fields import schema_of
from hubbub.core.libraries import is_library
from hubbub.core.reflection import SIMPLE
from hubbub.data.call_log import Usage
from hubbub.experiments.start import Snapshot
from hubbub.replay.options import CallOptions
from hubbub.simulation import manifest
from hubbub.simulation.fallback import listening
from hubbub.simulation.model import Model, usage_of
from hubbub.simulation.options import Arguments
from hubbub.simulation.runner import runner_of
from hubbub.simulation.sources import code_of

MAX_ERROR_LENGTH = 2000

Point = dict[str, Any]  # the parameters that an experiment sets for one run
Columns = dict[str, list[object]]  # all the points, as a list of values for each parameter
Timing = tuple[datetime, timedelta]  # a calendar's start and step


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
    inputs: dict[str, str] = {}  # the SHA-256 of each file that it read
    calendar: tuple[str, int] | None = None  # its start, and its step in microseconds
    dated: list[str] = []  # the metrics whose values are dates, which JSON has as text
    series: bytes = b"{}"  # JSON, with a list for step, time and each metric
    fallback: str = ""  # why engine="auto" chose Python, if this run found that out; not stored
    usage: Usage = Usage()  # its outside calls; not stored

    def timing(self) -> Timing | None:
        start, step = self.calendar or ("", 0)
        return (datetime.fromisoformat(start), step * timedelta.resolution) if step else None


@dataclass
class Job:
    """What all the runs of an experiment share."""

    model: type[Model]
    fixed: Point
    steps: int | None
    options: Arguments
    snapshot: Snapshot | None = None
    first: int = 0  # the step that it was taken at
    for_calls: CallOptions = CallOptions()  # noqa: RUF009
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

    def make(self, seed: int, point: Point) -> Model:
        # Copied, so that a run that changes a list or a graph does not reach the next.
        parameters = {
            name: value if type(value) in SIMPLE else copy.deepcopy(value)
            for name, value in (self.fixed | point).items()
        }
        arguments: Arguments = {"seed": seed, "trace_messages": False, **self.options, **parameters}
        if self.snapshot:
            model = self.snapshot.branch(self.model, arguments)
        else:
            model = self.model(record=(), **arguments)
        if calls := has_engine(model) and runner_of(model).calls:
            calls.home.options, calls.usage = self.for_calls.or_else(calls.home.options), Usage()
        return model

    def _run(self, task: Task) -> Outcome:
        try:
            self.running = model = self.make(task.seed, task.point)
            model.run(self.steps)
            return _outcome(task.run, model)
        except (Exception, SystemExit) as error:
            usage = usage_of(self.running) if self.running is not None else Usage()
            return Outcome(task.run, describe(error), usage=usage)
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


def _outcome(run: int, model: Model) -> Outcome:
    series, dated = _series(model), []
    for name, values in series.items():
        if not SIMPLE.issuperset(kinds := {*map(type, values)}):
            series[name] = list(map(plain, values))
            dated += [name] * all(issubclass(each, (date, NoneType)) for each in kinds)
    final = {name: series[name][-1] for name in schema_of(model).metrics}
    text = json.dumps(series, separators=(",", ":")).encode()
    engine, calendar = engine_of(model), calendar_of(model)
    code, read = code_of([type(model)]), engine.opened_files | engine.input_files
    read = manifest.inputs(code, code.inputs(with_main=False) | read)
    timing = calendar and (calendar.start.isoformat(), calendar.step // timedelta.resolution)
    return Outcome(run, None, model.steps, final, read, timing, dated, text, "", usage_of(model))


def _series(model: Model) -> dict[str, list[object]]:
    """The recorded metrics. Going through `Results` would cost more than a small run does."""
    runner, series = runner_of(model), dict[str, list[object]]()
    if runner.archive.chunks:  # a checkpoint's earlier rows, which had left memory
        table = Model.results_so_far(model).metrics
        return {name: table[name].to_list() for name in runner.collector.on_beat.metrics.columns}
    for sheet in filter(None, (runner.collector.on_beat, runner.collector.off_beat)):
        for name, column in sheet.metrics.columns.items():
            values = column.parts()[0].tolist() if column.objects is None else column.objects
            series.setdefault(name, []).extend(values)
    return series


def describe(error: BaseException) -> str:
    """The error, and the last of the user's lines that led to it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:MAX_ERROR_LENGTH]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not is_library(frame.filename):
            text += f" ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})"
            break
    return text.encode(errors="backslashreplace").decode()
