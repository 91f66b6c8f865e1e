"""Reads the table that a model is calibrated against."""

import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.dates import HAS_TIME
from hubbub.core.errors import InputError, suggest
from hubbub.core.missing import warn_of_no_data
from hubbub.core.types import FLOAT, INT, Maybe
from hubbub.data.tables.dates import checked_order, holds_dates
from hubbub.data.tables.header import Ignore, Matching, key
from hubbub.data.tables.numbers import Numbers
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import BadCell, Cells, Table
from hubbub.data.tables.values import parts
from hubbub.experiments.periods import ByDates, BySteps, Filled, Periods, Steps
from hubbub.experiments.study import Floats
from hubbub.experiments.tasks import Outcome

_CLOCK = "date|datetime|timestamp|day|week|month|quarter|year|time|step|tick"
_DATE = (
    r"(?i)^[0-9]{4}([-/][0-9]|-?[wqm][0-9])|^[0-9]{1,2}[-/. ][0-9a-z]{1,3}[-/. ][0-9]{2}"
    r"|^(19|20)[0-9]{2}[01][0-9][0-3][0-9]$"
    r"|^[0-9]{1,2}\.? \w{3,10}\.? [0-9]{4}|Timestamp\(|\.date\("
)
_SERIAL = "^4[0-7][0-9]{3}$"  # a spreadsheet's number for a day from 2009 to 2031
_RUN = re.compile(r"(run|replicate|replication|rep|seed|trial|sample|experiment)(id|no)?")
_ADD_STEPS = "give it a column 'step' that counts the model's steps, from 0 at its start"


@dataclass(frozen=True)
class Observed:
    """`values` has a row a metric and a column an observation, with NaN for an empty cell."""

    metrics: list[str]
    periods: Periods | None  # None if all were made at the end of the run
    values: Floats
    totals: list[str]  # the metrics that are summed over each row's period
    table: Table
    columns: list[int]  # of the metrics, in that table

    def counterpart(self, outcome: Outcome, steps: Steps | None) -> Floats | None:
        """What a run gave in place of `values`. One that ended early keeps its last values.

        None if it gave no finite number where one was observed.
        """
        series = json.loads(outcome.series)
        try:
            recorded = np.array([series[name] for name in self.metrics], float)
        except (TypeError, ValueError):
            return None
        if recorded.ndim != 2:
            return None
        found = recorded[:, np.full(self.values.shape[1], -1)]
        if steps is not None:
            found = recorded[:, np.searchsorted(series["step"], steps.at, side="right") - 1]
            for name, first, last in zip(self.totals, steps.first, steps.last, strict=True):
                place = self.metrics.index(name)
                periods = np.searchsorted(series["step"], np.column_stack([first, last + 1]))
                found[place] = [recorded[place, start:stop].sum() for start, stop in periods]
        is_empty = np.isnan(self.values)
        return np.where(is_empty, np.nan, found) if (np.isfinite(found) | is_empty).all() else None

    def frame(self, values: Floats, rows: NDArray[np.intp]) -> pl.DataFrame:
        """Some rows of values like these, under their headings, with null for NaN."""
        pairs = zip(self.metrics, values[:, rows], strict=True)
        columns = [pl.Series(name, row, nan_to_null=True) for name, row in pairs]
        return pl.DataFrame([self.periods.labels[rows], *columns] if self.periods else columns)

    def copy(self) -> pl.DataFrame:
        """A clean table that reads back as this one."""
        table = self.frame(self.values, np.arange(self.values.shape[1]))
        return table.rename({"date": "start"}) if self.periods and self.periods.begins else table

    def refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        """Raise for the first value that is `bad`. In `problem`, {} stands for it."""
        for place, row in np.argwhere(bad)[:1].tolist():
            text = problem.replace("{}", f"{self.values[place, row]:g}", 1)
            raise self.table.fault(row, self.columns[place], text)


def read_observed(
    given: object,
    metrics: list[str],
    ignore: Ignore,
    sheet: str | None,
    decimal: str | None,
    dayfirst: bool | None = None,
    totals: Sequence[str] = (),
) -> Observed:
    """Any fault raises with its file, row and column."""
    if not metrics:
        raise InputError("This model has no metric to compare. Mark one with @hb.metric.")
    table = open_table(given, ["step", "time", "date", *metrics], sheet, decimal)
    matching = Matching(table, ignore)
    taken = {name: matching.take(name, rivals=metrics) for name in metrics}
    columns = {name: column for name, column in taken.items() if column is not None}
    step, time = matching.take("step"), matching.take("time")  # rows are recorded at whole times
    clock = time if step is None else step
    if not columns:
        raise matching.missing(metrics[0], f"Name a column after a metric: {', '.join(metrics)}.")
    dated = _date_column(matching, columns, clock)
    if time is not None and dated not in (None, time):
        _refuse_hours(table, time)
    if dated is clock is None and table.index and holds_dates(table.index):
        named = given.rename_axis("date")  # type: ignore[attr-defined]
        return read_observed(named, metrics, ignore, sheet, decimal, dayfirst, totals)
    order = _order(table, columns) if dated is clock is None else None
    use = "If it counts steps, call it 'step'." if dated is clock is None else ""
    matching.finish("the step or a metric of the model", ["step", *metrics], use)
    for name in (name for name in totals if name not in columns):
        raise InputError(f"totals names {name!r}, which is not observed. {suggest(name, columns)}")

    numbers = Numbers(table, columns.values(), decimal)
    steps, blocks = [], []
    for batch in table.batches():
        if clock is not None and dated is None:
            with table.locating(clock, batch.start):
                steps.append(_steps(batch.columns[clock], numbers, clock))
        block = []
        for column in columns.values():
            with table.locating(column, batch.start):
                block.append(_values(batch.columns[column], numbers, column))
        blocks.append(np.array(block))
    values = np.concatenate(blocks, axis=1)
    for column, row in zip(columns.values(), values, strict=True):
        if np.isnan(row).all():
            raise table.header_fault(f"{table.column(column)} has no values. Fill it, or drop it.")
    for column, row in zip(columns.values(), values, strict=True):
        warn_of_no_data(row, table.place(column))

    periods: Periods | None = None
    is_seen = ~np.isnan(values)
    summed = is_seen[[[*columns].index(name) for name in totals]]
    filled = Filled(is_seen.sum(axis=0) > summed.sum(axis=0), summed)
    if dated is not None:
        periods = ByDates(table, dated, filled, checked_order(dayfirst))
    elif clock is not None:
        periods = BySteps(table, clock, filled, np.concatenate(steps))
        if step is None:
            _refuse_years(table, clock, periods.numbers)
    elif totals:
        raise table.header_fault("totals need a column of dates or steps, to give their periods.")
    else:
        _warn_of_series(table, order, values)
    return Observed([*columns], periods, values, [*totals], table, [*columns.values()])


def _date_column(matching: Matching, columns: dict[str, int], clock: int | None) -> int | None:
    """The one to go by. Dates win over steps, unless they are ignored."""
    table, cells = matching.table, next(matching.table.batches()).columns
    others = [place for place in range(len(cells)) if place not in columns.values()]
    if clock is not None and holds_dates(cells[clock]):
        return clock
    if clock is not None and matching.ignores_unknown:
        return None
    if (named := matching.take("date")) is not None:
        return named
    dated = [place for place in others if holds_dates(cells[place])]
    wanted = [place for place in dated if matching.take(table.headings[place]) is not None]
    if len(wanted) > 1:
        raise table.header_fault(
            f"{' and '.join(map(table.column, wanted))} hold dates. Say which to go by, "
            f"and pass over the others, as with ignore={table.headings[wanted[0]]!r}."
        )
    if dated and not wanted and clock is None:
        raise table.header_fault(
            f"{table.column(dated[0])} holds dates, so the rows are a series, and not separate "
            f"runs. Let calibration go by those dates, or {_ADD_STEPS}. If each row really is the "
            "end of a run, remove that column."
        )
    return next(iter(wanted), None)


def _refuse_hours(table: Table, time: int) -> None:
    if next(table.batches()).columns[time].text().str.contains(HAS_TIME).any():
        raise table.header_fault(
            f"{table.column(time)} holds times of day. Put each with its date in one column, as "
            "in 2020-03-01 18:00, or ignore them."
        )


def _refuse_years(table: Table, clock: int, times: NDArray[np.int64]) -> None:
    """Or a spreadsheet's numbers for days."""
    first, last = times.min(), times.max()
    if (first >= 1800 and last <= 2200) or 20_000 <= first > last / 2:
        raise table.header_fault(
            f"{table.column(clock)} begins at {first}, so it looks like years or dates. Write "
            "dates as in 2020-03-01, or count the model's steps, from 0 at its start, in a column "
            "called 'step'."
        )


def _order(table: Table, columns: dict[str, int]) -> str | None:
    """What may put the rows of a table with no steps in order of time. Raises if it does."""
    batch = next(table.batches())
    others = [
        (table.column(place), key(heading), batch.columns[place])
        for place, heading in enumerate(table.headings)
        if place not in columns.values()
    ]
    others += [("the index", "", table.index)] if table.index else []
    if any(_RUN.fullmatch(heading) and _all_differ(cells) for _, heading, cells in others):
        return ""
    doubts = []
    for what, heading, cells in others:
        text = cells.text().drop_nulls()
        if text.n_unique() < 2:
            continue
        if re.fullmatch(f"{_CLOCK}|t", heading) or text.str.contains(_DATE).all():
            raise table.header_fault(
                f"{what} holds times, but no whole dates or steps. If this is a series, "
                f"{_ADD_STEPS}. Only if each row is the end of a separate run, number them in a "
                "column 'run'."
            )
        if _all_differ(cells) or re.search(_CLOCK, heading) or text.str.contains(_SERIAL).all():
            doubts.append(what)
    return next(iter(doubts), None)


def _all_differ(cells: Cells) -> bool:
    return cells.text().n_unique() == len(cells.values)


def _warn_of_series(table: Table, order: str | None, values: Floats) -> None:
    """`order` is as from `_order`: empty if a column says that the rows are runs."""
    rows = [row[~np.isnan(row)] for row in values]
    # Von Neumann's ratio, which is about 2 for independent values.
    is_smooth = any(len(row) > 7 and np.mean(np.diff(row) ** 2) < row.var() / 2 for row in rows)
    if order or (order is None and is_smooth):
        sign = (
            f"{order} may be a time" if order else "the values follow each other as a series does"
        )
        warnings.warn(
            f"{table.label}: each row is read as the end of a separate run, but {sign}. If this is "
            f"a series, {_ADD_STEPS}. If not, add a column 'run', and ignore that.",
            stacklevel=4,
        )


def _steps(cells: Cells, numbers: Numbers, column: int) -> NDArray[np.int64]:
    cells.refuse(cells.values.is_null(), "the cell is empty. Give the step, or drop the row.")
    cells.refuse(
        cells.text().str.contains(_DATE) & cells.text().str.contains("[^0-9]"),
        "{} is no whole date. Write one, or count the steps from 0 in a column called 'step'.",
    )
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
