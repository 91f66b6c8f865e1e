"""Tables whose values already have types: data frames and plain Python data."""

import enum
import numbers
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import polars as pl

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.identity import is_added
from hubbub.core.missing import is_missing
from hubbub.data.tables.table import BATCH_ROWS, INDEX_ROWS, Batch, Cells, Table, trimmed


class InMemory(Table):
    """Each column is a Polars or pandas series, a NumPy array or a list."""

    def __init__(self, label: str, columns: list[tuple[object, Any]]) -> None:
        self.label = label
        self.headings = [str(heading).strip() for heading, _ in columns]
        self._columns = [column for _, column in columns]
        for heading, column in columns:
            if not (isinstance(column, (list, tuple, range)) or len(getattr(column, "shape", ()))):
                raise InputError(f"{label}, column {heading!r}: give a list, not {column!r:.60}.")
        sizes = set(map(len, self._columns))
        if len(sizes) > 1:
            raise InputError(f"{label} has columns of {sorted(sizes)} rows. Make them as long.")
        self._size = max(sizes, default=0)

    def batches(self) -> Iterator[Batch]:
        for start in range(0, self._size or 1, BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            columns = [cells_of(getattr(each, "iloc", each)[rows]) for each in self._columns]
            yield Batch(start, min(BATCH_ROWS, self._size - start), columns)


def in_memory(data: Any) -> InMemory:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return InMemory("The data frame", list(data.to_dict().items()))
    if hasattr(data, "iloc") and hasattr(data, "columns"):  # pandas, which we do not import
        index = [name for name in data.index.names if name is not None and name not in data.columns]
        levels = [(name, data.index.get_level_values(name).to_series()) for name in index]
        table = InMemory("The data frame", [*levels, *data.items()])
        if None in data.index.names and (data.index.dtype.kind != "i" or _skips(data.index)):
            table.index = cells_of(data.index[:INDEX_ROWS].to_flat_index().to_series())
        return table
    if isinstance(data, (list, tuple)) and all(isinstance(row, Mapping) for row in data):
        headings = dict.fromkeys(heading for row in data for heading in row)
        data = {heading: [row.get(heading) for row in data] for heading in headings}
    if isinstance(data, Mapping):
        return InMemory("The table", list(data.items()))
    raise InputError(
        "Expected a Polars or pandas data frame, or the path of a CSV, TSV, Parquet or xlsx "
        f"file, not {data!r:.60}."
    )


def _skips(index: Sized) -> bool:
    """Whether pandas' index of ints is more than a count of the rows."""
    return bool((np.asarray(index) != np.arange(len(index))).any())


def cells_of(column: Any) -> Cells:
    if isinstance(column, pl.Series):
        dtype = column.dtype
        if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
            return Cells(trimmed(column.cast(pl.String)))
        if dtype.is_float():
            return Cells(column.fill_nan(None))
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            return _spelled(column.to_list())
        return Cells(column)
    if isinstance(column, np.ma.MaskedArray):  # what a mask hides is no value
        return _spelled(column.tolist())
    # Polars would convert pandas' own types through pyarrow.
    stored = getattr(column, "dtype", None)
    if isinstance(stored, np.dtype) and stored.kind in "biuf" and column.ndim == 1:
        return cells_of(pl.Series(np.asarray(column)))
    if hasattr(column, "isna"):
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        column = [None if is_missing else value for value, is_missing in pairs]
    return _spelled(list(column))


def _spelled(objects: list[object]) -> Cells:
    if set(map(type, objects)) <= {str, type(None)}:
        return Cells(trimmed(pl.Series(objects, dtype=pl.String)))
    is_number = pl.Series([isinstance(each, numbers.Number) for each in objects], dtype=pl.Boolean)
    text = pl.Series(list(map(_spelling, objects)), dtype=pl.String)
    return Cells(trimmed(text), is_number, objects)


def _spelling(value: object) -> str | None:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if is_missing(value):
        return None
    if isinstance(value, (float, np.floating)):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, Agent) and is_added(value):
        return value.name
    return str(value)
