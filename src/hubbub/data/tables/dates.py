"""Reads a column of dates, which keeps to one order of day and month, and never guesses which."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import date, datetime
from itertools import chain
from typing import TypeVar

import polars as pl

from hubbub.core.dates import (
    AMBIGUOUS,
    HAS_TIME,
    MOMENT,
    TIMED,
    NoDate,
    VagueYear,
    as_declared,
    minutes,
    readings,
)
from hubbub.core.errors import InputError
from hubbub.data.tables.in_memory import cells_of
from hubbub.data.tables.table import BadCell, Cells, Table
from hubbub.data.tables.values import present, without_errors

T = TypeVar("T")
_SAMPLE = 200  # distinct cells, enough to tell what a column holds
_SWAPPED = 3  # fewer dates could well all be early in their months by chance
_MOMENTS = pl.Datetime("us")


def checked_order(dayfirst: object) -> bool | None:
    if dayfirst is None or isinstance(dayfirst, bool):
        return dayfirst
    raise InputError(f"dayfirst= takes True or False, not {dayfirst!r:.60}.")


def read_dates(table: Table, column: int, dayfirst: bool | None) -> pl.Series:
    """A whole column as Date, or as Datetime if any cell has a time. A missing cell is null."""
    with table.locating(column):
        return _dates_of([batch.columns[column] for batch in table.batches()], dayfirst)


def _dates_of(batches: Iterable[Cells], dayfirst: bool | None) -> pl.Series:
    """As `read_dates`. Raises BadCell, with a place that counts through all the batches."""
    cells = Cells(pl.concat([_plain(each) for each in batches], how="vertical"))
    if cells.values.dtype == pl.String:
        cells = Cells(without_errors(cells))
        moments = _parsed(Cells(cells.values.set(~present(cells), None)), dayfirst)
    else:
        moments = cells.values.cast(_MOMENTS)
    days = moments.dt.date()
    return (days if (days.cast(_MOMENTS) == moments).all() else moments).rename("")


def date_values(
    wanted: type[date], batches: list[Cells], dayfirst: bool | None, where: str
) -> list[object]:
    """The values for a `date` or `datetime` field. A frame's own are never refused."""
    if all(each.values.dtype == pl.String and each.objects is None for each in batches):
        return _read_as(wanted, Cells(pl.concat([each.values for each in batches])), dayfirst)
    own = list(chain.from_iterable(each.own() for each in batches))
    if {*map(type, own)} <= {wanted, type(None)}:
        return own
    texts = pl.Series([each if isinstance(each, str) else None for each in own], dtype=pl.String)
    pairs = list(zip(own, _read_as(wanted, Cells(texts), dayfirst), strict=True))
    found = [read if isinstance(each, str) else as_declared(each, wanted) for each, read in pairs]
    for each in found:
        is_timed = wanted is date and isinstance(each, datetime)
        if each is not None and (is_timed or not isinstance(each, wanted)):
            cure = "Declare the field as datetime" if is_timed else "Give the column as text"
            warnings.warn(
                f"{where}: {each!r:.60} is not a {wanted.__name__}, so the values stay as they "
                f"are. {cure}, or convert it to dates.",
                stacklevel=2,
            )
            return [read if isinstance(each, str) else each for each, read in pairs]
    return found


def _read_as(wanted: type[date], text: Cells, dayfirst: bool | None) -> list[object]:
    found = _dates_of([text], dayfirst)
    if wanted is datetime:
        return found.cast(_MOMENTS).to_list()
    text.refuse(found != found.dt.date().cast(found.dtype), TIMED)
    return found.to_list()


def holds_dates(cells: Cells) -> bool:
    """Whether most cells look like dates, even if they are ambiguous."""
    if (values := _plain(cells)).dtype != pl.String:
        return True
    sample = values.filter(present(Cells(values))).unique(maintain_order=True).head(_SAMPLE)
    return 2 * sum(map(looks_dated, sample)) > len(sample)


def looks_dated(text: str) -> bool:
    try:
        return any(readings(re.sub(MOMENT, r"\g<day>", text)))
    except NoDate as problem:
        return isinstance(problem, VagueYear)


def _plain(cells: Cells) -> pl.Series:
    """Polars' own dates as they are, unless they have a zone, and all else as text."""
    dtype = cells.values.dtype
    if dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        return cells.values
    if cells.objects and any(type(each).__name__ == "Period" for each in cells.objects):
        cells = cells_of([getattr(each, "start_time", each) for each in cells.objects])
    return cells.text()


def _parsed(cells: Cells, dayfirst: bool | None) -> pl.Series:
    """Python reads only the distinct days and minutes, which are few even if the rows are not."""
    if not cells.values.str.contains(HAS_TIME).any():
        return _days(cells, cells.values, dayfirst).cast(_MOMENTS)
    parts = cells.values.str.extract_groups(MOMENT).struct.unnest()
    days = _days(cells, parts["day"], dayfirst)
    clock = parts["minute"] + parts["rest"]
    minute = clock.replace_strict(_each(cells, clock, minutes), default=0, return_dtype=pl.Int64)
    second = parts["second"].cast(pl.Int64).fill_null(0)
    micro = parts["fraction"].str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    since = (60 * minute + second) * 10**6 + micro
    return days.cast(_MOMENTS) + since.cast(pl.Duration("us"))


def _days(cells: Cells, text: pl.Series, dayfirst: bool | None) -> pl.Series:
    found = _each(cells, text, lambda word: readings(word, is_year_last=dayfirst is not None))
    first, last = (
        text.replace_strict(
            pl.Series(list(found), dtype=pl.String),
            pl.Series([pair[place] for pair in found.values()], dtype=pl.Date),
            default=None,
        ).cast(pl.Date)
        for place in (0, 1)
    )
    # The cells that can be read in only one way, by whether that has the day first.
    only = {True: first.is_not_null() & last.is_null(), False: first.is_null() & last.is_not_null()}
    shown = sorted((only[order].arg_true()[0], order) for order in only if only[order].any())
    if shown and not (first != last).any():
        _refuse_half_converted(cells, first.filter(text.str.contains("^[0-9]{4}-")), shown[0][0])
    if dayfirst is not None:
        cause = f"dayfirst={dayfirst} says otherwise"
    elif shown:
        place, dayfirst = shown[0]
        cause = f"{cells.values[place]!r} in this column does not"
    else:
        cells.refuse(first != last, f"{AMBIGUOUS}, or give dayfirst=True or dayfirst=False.")
        return first
    cells.refuse(
        only[not dayfirst],
        f"{{}} has its {'month' if dayfirst else 'day'} first, but {cause}. Write all the dates "
        "in one way, such as 2020-03-04.",
    )
    return first if dayfirst else last


def _refuse_half_converted(cells: Cells, stored: pl.Series, place: int) -> None:
    """A spreadsheet that expects the other order swaps the dates it can, and leaves the rest."""
    days = (stored := stored.unique()).dt.day()
    if (days <= 12).all() and (days != stored.dt.month()).sum() >= _SWAPPED:
        raise BadCell(
            place,
            f"{cells.values[place]!r} is written unlike the dates whose day is at most 12, so a "
            "spreadsheet may have swapped their days and months. Check them against the source, "
            "and write all in one way.",
        )


def _each(cells: Cells, part: pl.Series, read: Callable[[str], T]) -> dict[str, T]:
    """What `read` makes of each distinct text in `part`, which is a part of each of `cells`."""
    found = {}
    for word in part.drop_nulls().unique(maintain_order=True):
        try:
            found[word] = read(word)
        except NoDate as problem:
            cells.refuse(part == word, str(problem))
    return found
