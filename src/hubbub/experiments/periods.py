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
Flags = NDArray[np.bool_]

_DAY = 86_400_000_000  # microseconds
_BEGINS = re.compile(r"start|begin|commenc|from|first|^(weekof|w/?[bc])$")
_NAMES_A_WEEK = r"(?i)[0-9][- ]?w[0-9]|[0-9]/[0-9]{4}-"  # by ISO's number, or as pandas does


class Filled(NamedTuple):
    """Which rows have a value."""

    levels: Flags  # for any metric that is no total
    totals: Flags  # for each one that is


class Steps(NamedTuple):
    """For each row, the step that a level is read at, and those that each total is summed over."""

    at: Ints
    first: Ints
    last: Ints


class Periods(ABC):
    """A table's column of steps or dates."""

    begins = False  # whether a total's period begins at its row, and does not end there

    def __init__(self, table: Table, column: int, filled: Filled) -> None:
        self._table, self._column, self._filled = table, column, filled

    @property
    @abstractmethod
    def labels(self) -> pl.Series:
        """The column, named "step" or "date"."""

    @abstractmethod
    def _steps(self, timing: Timing | None) -> Steps: ...

    def steps(self, timing: Timing | None, earliest: int, latest: int | None = None) -> Steps:
        """Raises unless all are from `earliest` to `latest`."""
        found = self._steps(timing)
        first, last = (np.where(self._filled.totals, each, found.at) for each in found[1:])
        start = f"whose first step is {self._name(earliest, timing)}"
        cure = "take the checkpoint sooner" if earliest else "start the model sooner"
        for steps, what in (found.at[None], "is"), (first, "ends a total that begins"):
            problem = f"{{}} {what} before the run, {start}. Drop the earlier rows, or {cure}."
            self._refuse((steps < earliest).any(axis=0), problem)
        if latest is not None:
            self._refuse(
                (np.vstack([found.at, last]) > latest).any(axis=0),
                f"{{}} goes past the run, whose last step is {self._name(latest, timing)}. Leave "
                "out steps=, or drop the later rows.",
            )
        return Steps(found.at, first, last)

    def _name(self, step: int, timing: Timing | None) -> str:
        when = f" ({moment_at(*timing, step)})".replace(" 00:00:00", "") if timing else ""
        return f"{step}{when}"

    def _lengths(self, times: Ints) -> Ints:
        """A column with that of each total's period."""
        return np.array([self._length(times, each) for each in self._filled.totals], int)[:, None]

    def _length(self, times: Ints, is_filled: Flags) -> int:
        """The least distance between two values, which a gap does not widen."""
        gaps = np.diff(distinct := np.unique(times[is_filled]))
        if not len(gaps):
            self._fail(int(is_filled.argmax()), "a total needs a second row, to show its period.")
        sizes, counts = np.unique(gaps, return_counts=True)
        # One that is alone is more likely a late report, or a last week that is not over.
        length = sizes[0 if counts[0] > 1 else counts.argmax()]
        self._refuse(
            np.isin(times, distinct[1:][gaps % length > 0]),
            "{} is not a whole number of periods after the row before it, so the period of a "
            "total is unclear. Space the rows evenly, or compare running totals.",
        )
        return int(length)

    def _refuse(self, bad: Flags | np.bool_, problem: str) -> None:
        if bad.any():
            self._fail(row := int(bad.argmax()), problem.replace("{}", str(self.labels[row])))

    def _fail(self, row: int, problem: str) -> NoReturn:
        raise self._table.fault(row, self._column, problem)


class BySteps(Periods):
    def __init__(self, table: Table, column: int, filled: Filled, steps: Ints) -> None:
        super().__init__(table, column, filled)
        self.numbers = steps

    @property
    def labels(self) -> pl.Series:
        return pl.Series("step", self.numbers)

    def _steps(self, timing: Timing | None) -> Steps:
        at = self.numbers
        return Steps(at, at - self._lengths(at) + 1, at)


class ByDates(Periods):
    def __init__(self, table: Table, column: int, filled: Filled, dayfirst: bool | None) -> None:
        super().__init__(table, column, filled)
        self._dayfirst, self._top = dayfirst, next(table.batches()).columns[column]
        is_a_week = self._top.text().str.contains(_NAMES_A_WEEK).any()
        self.begins = is_a_week or bool(_BEGINS.search(key(table.headings[column])))

    @cached_property
    def labels(self) -> pl.Series:
        if getattr((self._top.objects or [None])[0], "freqstr", "").startswith((*"MQYA",)):
            self._fail(0, "a period longer than a week is no date. Give the day that you mean.")
        dates = read_dates(self._table, self._column, self._dayfirst).alias("date")
        if dates.has_nulls():
            problem = "the cell is empty. Give the date, or drop the row."
            self._fail(dates.is_null().arg_true()[0], problem)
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
        lengths = self._lengths(since)
        low, high = (since, since + lengths) if self.begins else (until - lengths, until)
        at, first, after = (-(-each // step) for each in (since.clip(0), low, high))
        is_off = at * step >= until
        is_empty = (self._filled.totals & (first >= after)).any(axis=0)
        self._refuse(
            ((is_off & self._filled.levels) | is_empty) & (until > 0),
            f"{{}} falls between two steps of the calendar, which start at {timing[0]} and are "
            f"{timing[1]} apart. Shorten the step, or move the start.",
        )
        return Steps(np.where(until > 0, at - is_off, -1), first, after - 1)
