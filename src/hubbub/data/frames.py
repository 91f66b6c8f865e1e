"""Turns recorded columns into Polars tables. Imported only when a table is asked for."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import chain
from typing import TypeGuard, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.datatypes import DataTypeClass

from hubbub.core.calendar import has_whole_days, moment_at
from hubbub.core.columns import Column, plain
from hubbub.core.dates import as_declared
from hubbub.core.names import GivenNames
from hubbub.core.types import Choice, Fixed, Maybe, Ref, Type
from hubbub.data.collector import RowBuffer
from hubbub.data.dated import Dates, date_name
from hubbub.data.name_column import names_frame
from hubbub.messaging.trace import COLUMNS

T = TypeVar("T")
# A table as it stood: the table, and the rows that it had.
Snapshot = tuple[RowBuffer, int]


def frame(table: RowBuffer, rows: int) -> pl.DataFrame:
    return pl.DataFrame([_series(each, rows).alias(name) for name, each in table.columns.items()])


def date_column(start: datetime, step: timedelta, times: pl.Series) -> pl.Series:
    """What a calendar's `now` is at each time, or null after the year 9999.

    Give integers, such as steps, for rows that cannot fall inside a step. Only those can become
    plain dates, so that the type does not depend on the rows that happen to be there.
    """
    distinct = times.drop_nulls().unique()  # Python rounds these, just as it does for `now`
    moments = pl.Series([moment_at(start, step, it) for it in distinct], dtype=pl.Datetime("us"))
    if times.dtype.is_integer() and has_whole_days(start, step):
        moments = moments.cast(pl.Date)
    if distinct.is_empty():
        return moments.clear(len(times)).alias("date")
    return times.replace_strict(distinct, moments, return_dtype=moments.dtype).alias("date")


def _dated(
    table: pl.DataFrame,
    dates: Dates | None,
    place: int,
    is_between_steps: bool = True,
    prefix: str = "calendar_",
) -> pl.DataFrame:
    """With a column of dates at `place`, for the steps or times in the column before it."""
    if dates is None:
        return table
    times = table.to_series(place - 1)
    if is_between_steps or not dates.has_fractions:
        times = times.cast(pl.Int64)
    column = date_column(dates.start, dates.step, times)
    return table.insert_column(place, column.alias(date_name(table.columns, prefix)))


def with_one_date(frames: list[pl.DataFrame], ours: list[str | None]) -> list[pl.DataFrame]:
    """Give hubbub's column of dates one name in all, which none has for a column of the user's."""
    pairs = list(zip(frames, ours, strict=True))
    name = date_name({it for each, own in pairs for it in each.columns if it != own})
    return [each.rename({own: name}) if own else each for each, own in pairs]


def log_frame(table: RowBuffer, rows: int, dates: Dates | None) -> pl.DataFrame:
    return _dated(frame(table, rows), dates, 2, is_between_steps=False, prefix="log_")


def metrics_frame(snapshots: list[Snapshot], dates: Dates | None) -> pl.DataFrame:
    # Joined before typing, so that a column's type does not depend on where the run paused.
    first = snapshots[0][0].columns
    joined = RowBuffer({name: column.type for name, column in first.items()})
    for table, rows in snapshots:
        for name, column in table.columns.items():
            joined.columns[name].extend(column.values(rows))
        joined.rows += rows
    return _dated(frame(joined, joined.rows), dates, 2)


def agents_frame(
    snapshots: list[tuple[type, Snapshot]], names: GivenNames, dates: Dates | None
) -> pl.DataFrame:
    if not snapshots:
        schema = {"step": pl.Int64, "id": pl.Int64, "name": pl.String, "class": pl.String}
        return _dated(pl.DataFrame(schema=schema), dates, 1)
    frames = [
        frame(*piece).with_columns(pl.lit(cls.__name__).alias("class"))
        for cls, piece in sorted(snapshots, key=lambda entry: entry[0].__name__)
    ]
    table = pl.concat(_reconciled(frames), how="diagonal_relaxed").sort("step", "id")
    name = pl.concat_str("class", "id", separator="#")
    if names:
        given = names_frame(names)
        name = pl.col("id").replace_strict(given["id"], given["name"], default=name)
    recorded = pl.exclude("step", "id", "class")
    return _dated(table.select("step", "id", name.alias("name"), "class", recorded), dates, 1)


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The chunks of one table, whose columns and types may differ."""
    filled = [each for each in frames if each.height] or frames[:1]
    return pl.concat(_reconciled(filled), how="diagonal_relaxed") if filled[1:] else filled[0]


def for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """Lists become JSON, and text that a spreadsheet would run gets an apostrophe in front."""
    nested = [
        pl.Series(
            name, [None if v is None else json.dumps(plain(v)) for v in table[name].to_list()]
        )
        for name, kind in table.schema.items()
        if kind.is_nested()
    ]
    texts = pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$0")
    moments = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S%.f")  # a T would make it text
    return table.with_columns(texts, moments).with_columns(nested)


def _reconciled(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Make text of a column that classes share, if no one type holds all its values."""
    for name in {name for each in frames for name in each.columns}:
        if not _have_one_type([each[name].dtype for each in frames if name in each]):
            frames = [
                each.with_columns(_as_text(each[name])) if name in each else each for each in frames
            ]
    return frames


def _have_one_type(kinds: Sequence[pl.DataType | DataTypeClass]) -> bool:
    """Polars is asked about plain types only. It would make a struct of a number, and it agrees
    to make text of a list but then cannot."""
    kinds = [kind for kind in kinds if kind != pl.Null]
    if all(kind == kinds[0] for kind in kinds):
        return True
    if _are_all(kinds, pl.List):
        return _have_one_type([kind.inner for kind in kinds])
    if _are_all(kinds, pl.Struct):
        fields = [field for kind in kinds for field in kind.fields]
        names = {field.name for field in fields}
        return all(_have_one_type([f.dtype for f in fields if f.name == name]) for name in names)
    if any(kind.is_nested() for kind in kinds):
        return False
    if any(kind.is_temporal() for kind in kinds):  # or a date would become a number of days
        return all(kind in (pl.Date, pl.Datetime) for kind in kinds)
    try:
        pl.concat([pl.DataFrame(schema={"v": kind}) for kind in kinds], how="diagonal_relaxed")
    except pl.exceptions.PolarsError:
        return False
    return True


def _are_all(values: Sequence[object], cls: type[T]) -> TypeGuard[Sequence[T]]:
    return all(isinstance(each, cls) for each in values)


def _as_text(series: pl.Series) -> pl.Series:
    if not (series.dtype.is_nested() or series.dtype.is_temporal()):
        return series.cast(pl.String)
    texts = [None if value is None else str(plain(value)) for value in series.to_list()]
    return pl.Series(series.name, texts, pl.String)


def _without_empty_dicts(value: object) -> object:
    """Parquet has no type for a dict without keys."""
    if isinstance(value, dict):
        return {key: _without_empty_dicts(each) for key, each in value.items()} or None
    return list(map(_without_empty_dicts, value)) if isinstance(value, list) else value


def _series(column: Column, rows: int) -> pl.Series:
    if column.objects is None:
        return _typed(column.type, iter(column.parts(rows)))
    if (dates := _as_dates(recorded := column.values(rows))) is not None:
        return dates
    values = [_without_empty_dicts(plain(value)) for value in recorded]
    with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
        if not any(isinstance(value, (dict, list)) for value in values):
            return pl.Series(values, strict=False)
        if _have_one_shape(values):
            # Going by rows makes Polars look at every value, not just the first, for the type.
            return pl.from_dicts([{"v": each} for each in values], infer_schema_length=None)["v"]
    return pl.Series([None if value is None else repr(value) for value in values])


def _as_dates(values: Sequence[object]) -> pl.Series | None:
    """None unless they are all dates, or all lists of dates. A time zone would be lost."""
    present = [each for each in values if each is not None]
    are_lists = all(isinstance(each, (list, tuple)) for each in present)
    lists = cast(list[Sequence[object]], present)
    kinds = set[type]()
    for item in chain.from_iterable(lists) if are_lists else present:
        if isinstance(item, date) and _is_naive(item):
            kinds.add(type(item))
        elif item is not None:
            return None
    if not kinds:
        return None
    has_times = any(issubclass(each, datetime) for each in kinds)

    def fitted(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return list(map(fitted, value))
        return as_declared(value, datetime) if has_times else value

    kind = pl.Datetime("us") if has_times else pl.Date()
    return pl.Series(list(map(fitted, values)), dtype=pl.List(kind) if are_lists else kind)


def _is_naive(moment: date) -> bool:
    return getattr(moment, "tzinfo", None) is None and moment == moment  # pandas's NaT is a date


def _have_one_shape(values: Sequence[object]) -> bool:
    """Polars makes null of a value that does not fit, such as a number among dicts."""
    values = [each for each in values if each is not None]
    if not any(isinstance(each, (dict, list)) for each in values):
        return True
    if _are_all(values, list):
        return _have_one_shape([item for each in values for item in each])
    if not _are_all(values, dict):
        return False
    by_key = defaultdict(list)
    for each in values:
        for key, item in each.items():
            by_key[key].append(item)
    return all(map(_have_one_shape, by_key.values()))


def _typed(kind: Type, parts: Iterator[NDArray[np.generic]]) -> pl.Series:
    if isinstance(kind, Fixed):
        items = [_typed(item, parts) for item in kind.items]
        names = kind.names or [f"item_{place}" for place in range(len(items))]
        table = pl.DataFrame(dict(zip(names, items, strict=True)))
        if not kind.names and len(set(kind.items)) == 1 and len(kind.items[0].parts) == 1:
            return table.select(pl.concat_list(pl.all())).to_series()
        return table.to_struct()
    first = pl.Series(next(parts))
    if isinstance(kind, Choice):
        members = [member.name for member in kind.members]
        return pl.Series(members, dtype=pl.Enum(members)).gather(first)
    if isinstance(kind, Ref):
        return pl.select(pl.when(first >= 0).then(first)).to_series()
    if isinstance(kind, Maybe):
        return pl.select(pl.when(first).then(_typed(kind.item, parts))).to_series()
    return first


def messages_frame(rows: list[tuple[object, ...]], dates: Dates | None) -> pl.DataFrame:
    table = pl.DataFrame(rows, schema=COLUMNS, orient="row")
    return _dated(table, dates, 2, is_between_steps=False)
