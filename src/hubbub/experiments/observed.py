"""Reads the table that a model is calibrated against."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.core.types import FLOAT, INT, Maybe
from hubbub.data.tables.header import Ignore, Matching
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import BadCell, Cells, Table
from hubbub.data.tables.values import parts
from hubbub.experiments.intervals import Floats
from hubbub.experiments.tasks import Outcome


@dataclass(frozen=True)
class Observed:
    """`values` has a row a metric and a column an observation, with NaN for an empty cell."""

    metrics: list[str]
    steps: NDArray[np.int64] | None  # None if all were made at the end of the run
    values: Floats

    def counterpart(self, outcome: Outcome) -> Floats | None:
        """What a run gave in place of `values`. One that ended early keeps its last values.

        None if it failed, or gave no finite number where one was observed.
        """
        if outcome.error:
            return None
        series = json.loads(outcome.series)
        rows = np.full(self.values.shape[1], -1)
        if self.steps is not None:
            rows = np.searchsorted(series["step"], self.steps, side="right") - 1
        try:
            found = np.array([series[name] for name in self.metrics], float)[:, rows]
        except (TypeError, ValueError):
            return None
        if found.shape != self.values.shape:
            return None
        is_empty = np.isnan(self.values)
        return np.where(is_empty, np.nan, found) if (np.isfinite(found) | is_empty).all() else None


def read_observed(
    given: Any, metrics: list[str], ignore: Ignore, sheet: str | None, decimal: str | None
) -> Observed:
    """Any fault raises with its file, row and column."""
    if not metrics:
        raise InputError("This model has no metric to compare. Mark one with @hb.metric.")
    table = open_table(given, ["step", "time", *metrics], sheet, decimal)
    matching = Matching(table, ignore)
    taken = {name: matching.take(name, rivals=metrics) for name in metrics}
    columns = {name: column for name, column in taken.items() if column is not None}
    step, time = matching.take("step"), matching.take("time")  # rows are recorded at whole times
    clock = time if step is None else step
    if not columns:
        raise matching.missing(metrics[0], f"Name a column after a metric: {', '.join(metrics)}.")
    matching.finish("the step or a metric of the model", ["step", *metrics])

    numbers = Numbers(table, columns.values(), decimal)
    steps, blocks = [], []
    for batch in table.batches():
        column, block = 0, []
        try:
            if clock is not None:
                steps.append(_steps(batch.columns[column := clock], numbers, clock))
            for column in columns.values():
                block.append(_values(batch.columns[column], numbers, column))
        except BadCell as bad:
            raise table.fault(batch.start + bad.args[0], column, bad.args[1]) from None
        blocks.append(np.array(block))
    values = np.concatenate(blocks, axis=1)
    _refuse_empty(table, columns, values)
    return Observed([*columns], None if clock is None else np.concatenate(steps), values)


def _steps(cells: Cells, numbers: Numbers, column: int) -> NDArray[np.int64]:
    cells.refuse(cells.values.is_null(), "the cell is empty. Give the step, or drop the row.")
    found = numbers.floats(cells, column)
    cells.refuse(
        (found < 0) | (found != found.floor()) | ~found.is_finite(),
        "{} is not a step. Metrics are recorded at steps 0, 1, 2 and so on.",
    )
    return parts(INT, cells, numbers, column)[0].astype(np.int64)


def _values(cells: Cells, numbers: Numbers, column: int) -> Floats:
    present, found = parts(Maybe(FLOAT), cells, numbers, column)
    if np.isinf(found).any():
        raise BadCell(int(np.isinf(found).argmax()), "this is infinite. Correct or empty the cell.")
    return np.where(present, found, np.nan)


def _refuse_empty(table: Table, columns: dict[str, int], values: Floats) -> None:
    for column, row in zip(columns.values(), values, strict=True):
        if np.isnan(row).all():
            raise table.header_fault(f"{table.column(column)} has no values. Fill it, or drop it.")
