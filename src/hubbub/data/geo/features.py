"""Reads a map, and points to put on one."""

from collections.abc import Callable

import numpy as np
import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats, Ints, Lines, MapData, Projection, Rings
from hubbub.data.geo.files import RASTERS, Foreign, library, name_of
from hubbub.data.geo.point_tables import is_table, read_table
from hubbub.data.geo.projection import fitted, is_on, placed, refuse_swapped, whereabouts
from hubbub.data.geo.rasters import outline
from hubbub.data.geo.vectors import LINE, POINT, POLYGON, Vectors, lines_of, read_vectors


def read_map(
    source: object, *, crs: object = None, layer: str | int | None = None, margin: float = 0.0
) -> MapData:
    if (name := name_of(source)).lower().endswith(RASTERS):
        if layer is not None:
            raise InputError(f"{name} is a raster, which has no layers. Leave layer= out.")
        nothing, starts = np.empty((0, 2)), np.zeros(1, np.int64)
        rings, lines = Rings(nothing, starts, starts[:0]), Lines(nothing, starts)
        projection = fitted(*outline(name, crs), name, margin)
        return MapData(projection, pl.DataFrame(), rings, lines, nothing)
    vectors = read_vectors(source, crs, layer)
    parts, rows, kinds = vectors.parts()
    area_rows, areas = np.unique(rows[kinds == POLYGON], return_inverse=True)
    _check_valid(vectors, area_rows)
    vectors.warn_of_gaps()
    projection = fitted(vectors.points, vectors.crs, vectors.label, margin)
    shapely = library("shapely")
    parts = shapely.transform(parts, lambda points: placed(projection, points, vectors.crs))
    return MapData(
        projection,
        pl.DataFrame([column.gather(area_rows) for column in vectors.columns()]),
        _rings(parts[kinds == POLYGON], areas),
        lines_of(parts[kinds == LINE]),
        shapely.get_coordinates(parts[kinds == POINT]),
    )


def read_points(
    source: object, projection: Projection, *, crs: object = None, layer: str | int | None = None
) -> Floats:
    row: Callable[[int], str]
    if is_table(source):
        points, system, row = read_table(source, crs, layer)
    else:
        vectors = read_vectors(source, crs, layer)
        points, system, row = _one_a_row(vectors), vectors.crs, vectors.row
    xy = placed(projection, points, system)
    if len(off := np.flatnonzero(~is_on(projection, xy))):
        first = off[:1]
        refuse_swapped(projection, points[first], system, row(off[0]))
        raise InputError(
            f"{row(off[0])} is {whereabouts(projection, xy[first])}. Of {len(xy):,} points, "
            f"{len(off):,} {'is' if len(off) == 1 else 'are'} off it. Drop such rows, or widen the "
            "map with hb.Map(..., margin=), in metres."
        )
    return xy


def _one_a_row(vectors: Vectors) -> Floats:
    shapely = library("shapely")
    _, rows, kinds = vectors.parts()
    is_area = np.isin(np.arange(len(vectors.shapes)), rows[kinds == POLYGON])
    is_point = shapely.get_num_coordinates(vectors.shapes) == 1
    if len(bad := np.flatnonzero(~is_area & ~is_point)):
        shape, row = vectors.shapes[bad[0]], vectors.row(bad[0])
        if shape is None or shape.is_empty:
            raise InputError(f"{row} has no geometry. Drop the row, or give it a point.")
        raise InputError(
            f"{row} is a {shape.geom_type}, not one point or an area. Make points of it with "
            "GeoPandas' explode() or representative_point()."
        )
    _check_valid(vectors, np.flatnonzero(is_area))
    return np.asarray(shapely.get_coordinates(shapely.point_on_surface(vectors.shapes)))


def _check_valid(vectors: Vectors, rows: Ints) -> None:
    shapely = library("shapely")
    if len(bad := rows[~shapely.is_valid(vectors.shapes[rows])]):
        reason, _, place = shapely.is_valid_reason(vectors.shapes[bad[0]]).partition("[")
        others = f", the first of {len(bad):,}" if len(bad) > 1 else ""
        raise InputError(
            f"{vectors.row(bad[0])} is an invalid polygon{others}: {reason.lower()} at "
            f"({', '.join(place.rstrip(']').split()[:2])}). Repair it with GeoPandas: "
            "frame.geometry = frame.make_valid()."
        )


def _rings(polygons: Foreign, areas: Ints) -> Rings:
    shapely = library("shapely")
    rings, owners = shapely.get_rings(polygons, return_index=True)
    is_shell = np.diff(owners, prepend=-1) > 0
    backwards = shapely.is_ccw(rings) != is_shell
    rings[backwards] = shapely.reverse(rings[backwards])
    return Rings(*lines_of(rings), areas[owners].astype(np.int64))
