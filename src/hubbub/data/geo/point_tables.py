"""Reads points from a table that has a column for each coordinate."""

from collections.abc import Callable

import numpy as np
import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats
from hubbub.data.geo.files import library, name_of, opened
from hubbub.data.geo.systems import LONLAT, is_projected, settled
from hubbub.data.tables.header import key
from hubbub.data.tables.sources import open_table
from hubbub.data.tables.table import Table

_TABLES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".pq", ".xlsx", ".xlsm")
_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("lng", "lat"), ("long", "lat")]
_OTHERS = [("x", "y"), ("easting", "northing")]


def is_table(source: object) -> bool:
    if name := name_of(source):
        return name.lower().endswith(_TABLES)
    geopandas = library("geopandas")
    return not isinstance(source, (geopandas.GeoDataFrame, geopandas.GeoSeries))


def read_table(
    source: object, crs: object, sheet: str | int | None
) -> tuple[Floats, str, Callable[[int], str]]:
    """The points, their system, and what to call a row."""
    if name := name_of(source):
        opened(name)
    if sheet is not None and not name.lower().endswith((".xlsx", ".xlsm")):
        raise InputError("layer= picks a layer or a sheet, and this table has none. Leave it out.")
    pairs = _OTHERS + _DEGREES if is_projected(crs) else _DEGREES + _OTHERS
    expected = [each for pair in pairs for each in pair]
    table = open_table(source, expected, None if sheet is None else str(sheet), None)
    headings = list(map(key, table.headings))
    if not (pair := next((it for it in pairs if set(it) <= set(headings)), None)):
        raise table.header_fault(
            f"none of the headings {table.headings!r:.300} are a pair of coordinates. Name them "
            "longitude and latitude, or x and y."
        )
    points = np.column_stack([_numbers(table, headings.index(each)) for each in pair])
    if not len(points):
        raise InputError(f"{table.label} has no rows. Give it a row for each point.")

    def row(index: int) -> str:
        return f"{table.label}, {table.row(index)}"

    given = LONLAT if crs is None and pair in _DEGREES else crs
    return points, settled(None, given, points, table.label, row), row


def _numbers(table: Table, column: int) -> Floats:
    found = []
    for batch in table.batches():
        cells = batch.columns[column]
        # Nobody groups a coordinate's digits, so a comma is a decimal one.
        numbers = cells.text().str.replace(",", ".").cast(pl.Float64, strict=False)
        with table.locating(column, batch.start):
            cells.refuse(cells.values.is_null(), "the cell is empty. Fill it, or drop the row.")
            cells.refuse(
                ~numbers.is_finite().fill_null(False), "{} is no coordinate. Write it like -24.94."
            )
        found.append(numbers.to_numpy())
    return np.concatenate(found)
