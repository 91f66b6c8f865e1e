"""Which steps of a run each row of an observed table is about."""

import re
import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hubbub.core.calendar import moment_at
from hubbub.data.tables.dates import read_dates
from hubbub.data.tables.header import key
from hubbub.data.tables.table import Table
from hubbub.experiments.tasks import Timing

Ints = NDArray[np.int64]

_DAY = 86_400_000_000  # microseconds
_BEGINS = re.compile(r"start|begin|commenc|^(from|weekof|w/c)$")
_NAMES_A_WEEK = r"(?i)[0-9][- ]?w[0-9]|[0-9]/[0-9]{4}-"  # by ISO's number, or as pandas does


class Steps(NamedTuple):
    """For each row, the step that a level is read at, and those that a total is summed over."""

    at: Ints
    first: Ints
    last: Ints


class Periods(ABC):
    """A table's column of steps or dates. It `has_levels` unless all other columns are totals."""

    def __init__(self, table: Table, column: int, has_levels: bool, has_totals: bool) -> None:
        self._table, self._column = table, column
        self._has_levels, self.has_totals = has_levels, has_totals
        self.begins = False  # whether a total's period begins at its row, and does not end there

    @property
    @abstractmethod
    def labels(self) -> pl.Series:
        """The column, named "step" or "date"."""

    @abstractmethod
    def _steps(self, timing: Timing | None) -> Steps: ...

    def steps(self, timing: Timing | None, earliest: int, latest: int | None = None) -> Steps:
        """Raises unless all are from `earliest` to `latest`."""
        found = self._steps(timing)
        if not self.has_totals:
            found = Steps(found.at, found.at, found.at)
        what = "{} ends a total that begins" if self.has_totals and not self.begins else "{} is"
        self._refuse(
            found.first < earliest,
            f"{what} before the run, whose first step is {self._name(earliest, timing)}. Drop "
            "the earlier rows, or start the model sooner.",
        )
        if latest is not None:
            self._refuse(
                found.last > latest,
                f"{{}} goes past the run, whose last step is {self._name(latest, timing)}. Leave "
                "out steps=, or drop the later rows.",
            )
        return found

    def _name(self, step: int, timing: Timing | None) -> str:
        when = f" ({moment_at(*timing, step)})".replace(" 00:00:00", "") if timing else ""
        return f"{step}{when}"

    def _length(self, times: Ints) -> int:
        """Of the period of a total: the usual distance between rows, which a gap does not widen."""
        gaps = np.diff(distinct := np.unique(times))
        if not len(gaps):
            self._fail(0, "a total needs a second row, to show how long its period is.")
        self._refuse(
            np.isin(times, distinct[1:][gaps % gaps.min() > 0]),
            "{} is not a whole number of periods after the row before it, so the period of a "
            "total is unclear. Space the rows evenly, or compare running totals.",
        )
        return int(gaps.min())

    def _refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            self._fail(int(bad.argmax()), problem)

    def _fail(self, row: int, problem: str) -> NoReturn:
        raise self._table.fault(row, self._column, problem.replace("{}", str(self.labels[row]), 1))


class BySteps(Periods):
    def __init__(self, table: Table, column: int, steps: Ints, *kinds: bool) -> None:
        super().__init__(table, column, *kinds)
        self.numbers = steps

    @property
    def labels(self) -> pl.Series:
        return pl.Series("step", self.numbers)

    def _steps(self, timing: Timing | None) -> Steps:
        at, more = self.numbers, self._length(self.numbers) - 1 if self.has_totals else 0
        return Steps(at, at - more, at)


class ByDates(Periods):
    def __init__(self, table: Table, column: int, dayfirst: bool | None, *kinds: bool) -> None:
        super().__init__(table, column, *kinds)
        self._dayfirst = dayfirst
        text = next(table.batches()).columns[column].text()
        is_a_week = text.str.contains(_NAMES_A_WEEK).any()
        self.begins = is_a_week or bool(_BEGINS.search(key(table.headings[column])))

    @cached_property
    def labels(self) -> pl.Series:
        dates = read_dates(self._table, self._column, self._dayfirst).alias("date")
        if dates.has_nulls():
            problem = "the cell is empty. Give the date, or drop the row."
            raise self._table.fault(dates.is_null().arg_true()[0], self._column, problem)
        if (twice := dates.filter(dates.is_duplicated())).len():
            warnings.warn(
                f"{self._table.label} has several rows for {twice[0]}, and each is compared with "
                "the whole model. If they are parts, such as districts, add them up first.",
                stacklevel=1,
            )
        return dates

    def _steps(self, timing: Timing | None) -> Steps:
        if timing is None:
            raise self._table.header_fault(
                f"{self._table.column(self._column)} holds dates, but the model has no calendar. "
                'Give it one, as in calendar = hb.Calendar("2020-03-01"). Or count its steps, '
                "from 0 at its start, in a column called 'step'."
            )
        step = int(np.timedelta64(timing[1], "us").astype(np.int64))
        moments = self.labels.to_numpy().astype("datetime64[us]")
        since = (moments - np.datetime64(timing[0], "us")).astype(np.int64)
        # A date stands for its whole day, and a time for its instant.
        until = since + (_DAY if self.labels.dtype == pl.Date else 1)
        at = first = last = np.where(until > 0, np.maximum(-(-since // step), 0), -1)
        if self.has_totals:
            length = self._length(since)
            low, high = (since, since + length) if self.begins else (until - length, until)
            first, last = -(-low // step), -(-high // step) - 1
        is_on_a_step = (at * step < until) | (not self._has_levels)
        self._refuse(
            (until > 0) & ~(is_on_a_step & (first <= last)),
            f"{{}} falls between two steps of the calendar, which start at {timing[0]} and are "
            f"{timing[1]} apart. Shorten the step, or move the start.",
        )
        return Steps(at, first, last)
