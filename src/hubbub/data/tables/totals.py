"""Knows a row of totals by its numbers, for when no word marks it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from hubbub.data.tables.numbers import without_grouping

_LONG_ODDS = 1000  # against a row that holds sums by chance


@dataclass
class _Summary:
    total: float = 0.0
    count: int = 0
    zeros: int = 0
    extremes: frozenset[float] = frozenset()

    def add(self, numbers: pl.Series) -> None:
        if len(found := numbers.drop_nulls().to_numpy()):
            self.total += found.sum()
            self.count += len(found)
            self.zeros += int((found == 0).sum())
            self.extremes |= {found.min(), found.max()}

    def could_go_on_with(self, value: float) -> bool:
        """Whether `value` would only repeat the numbers, or count on as 30 does after 10 and 20."""
        counts_on = self.count - self.zeros < 3 and math.isclose(value, 1.5 * max(self.extremes))
        return counts_on or self.extremes == {value}


def _numbers(rows: pl.DataFrame, mark: str) -> list[pl.Series]:
    columns = (without_grouping(each, mark).cast(pl.Float64, strict=False) for each in rows)
    return [each.set(~each.is_finite().fill_null(True), None) for each in columns]


def outgrows(rows: pl.DataFrame) -> bool:
    """A quick test of whether the last of a few rows could hold the sums of several columns."""
    return any(
        sum(0 < each[:-1].sum() <= (each[-1] or 0) * 1.01 for each in _numbers(rows, mark)) > 1
        for mark in ".,"
    )


def sums_up(row: pl.DataFrame, above: Iterable[pl.DataFrame], stands_out: bool) -> bool:
    """Whether a row's numbers are sums or means. It takes less if the row stands out anyway."""
    summaries = {mark: [_Summary() for _ in row] for mark in ".,"}
    for rows in above:
        for mark, columns in summaries.items():
            for summary, numbers in zip(columns, _numbers(rows, mark), strict=True):
                summary.add(numbers)
    for mark, columns in summaries.items():
        sums = means = telling = 0
        odds = 1.0
        for text, (value,), column in zip(row.row(0), _numbers(row, mark), columns, strict=True):
            if value and column.count - column.zeros > 1 and not column.could_go_on_with(value):
                # A spreadsheet saves a number as it shows it, rounded.
                decimals = text.partition(mark)[2]
                slack = 0.5 * 10.0 ** -len(decimals) if decimals else 0
                odds *= abs(value) * 10.0 ** len(decimals.rstrip("0")[:15])
                telling += 1
                sums += math.isclose(value, column.total, abs_tol=slack)
                means += math.isclose(value, column.total / column.count, abs_tol=slack)
        fits = sums + means * (telling > 1)  # one number is too often the mean by chance
        if 2 * fits > telling if stands_out else sums == telling > 1 and odds > _LONG_ODDS:
            return True
    return False
