"""Reads a map, and points to put on one."""

from collections.abc import Callable

import numpy as np
import polars as pl

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats, Ints, MapData, Projection, Rings
from hubbub.data.geo.files import RASTERS, Foreign, library, name_of
from hubbub.data.geo.point_tables import is_table, read_table
from hubbub.data.geo.projection import fitted, is_on, placed, refuse_swapped, whereabouts
from hubbub.data.geo.rasters import outline
from hubbub.data.geo.systems import metres_in_unit, period_of
from hubbub.data.geo.vectors import LINE, POINT, POLYGON, Vectors, lines_of, read_vectors

_LONGEST = 600  # metres; projecting bends such a segment by a centimetre or two


def read_map(
    source: object, *, crs: object = None, layer: str | int | None = None, margin: float = 0.0
) -> MapData:
    if (name := name_of(source)).lower().endswith(RASTERS):
        if layer is not None:
            raise InputError(f"{name} is a raster, which has no layers. Leave layer= out.")
        return MapData.blank(fitted(*outline(name, crs), name, margin))
    vectors = read_vectors(source, crs, layer)
    parts, rows, kinds = vectors.parts()
    area_rows, areas = np.unique(rows[kinds == POLYGON], return_inverse=True)
    _check_valid(vectors, area_rows)
    vectors.warn_of_gaps()
    shapely = library("shapely")
    rings, owners = shapely.get_rings(parts[kinds == POLYGON], return_index=True)
    rings = _densified(rings, vectors.crs)
    points = np.vstack([shapely.get_coordinates(it) for it in (rings, parts[kinds != POLYGON])])
    projection = fitted(points, vectors.crs, vectors.label, margin)
    rings, lines, dots = (
        shapely.transform(shapes, lambda points: placed(projection, points, vectors.crs))
        for shapes in (rings, parts[kinds == LINE], parts[kinds == POINT])
    )
    return MapData(
        projection,
        pl.DataFrame([column.gather(area_rows) for column in vectors.columns()]),
        _oriented(rings, owners, areas),
        lines_of(lines),
        shapely.get_coordinates(dots),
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


def _densified(rings: Foreign, crs: str) -> Foreign:
    """With more vertices, because what is straight in the source is bent on the map."""
    shapely = library("shapely")
    bounds = shapely.bounds(rings)
    sides = bounds[:, 2:] - bounds[:, :2]
    # A wider ring jumps the antimeridian, and its new vertices would go the long way round.
    is_whole = sides[:, 0] <= (period_of(crs) or np.inf) / 2
    # One length for all, so that neighbours get the same vertices.
    longest = max(_LONGEST / metres_in_unit(crs), sides[is_whole].max(initial=0) / 1000)
    rings[is_whole] = shapely.segmentize(rings[is_whole], longest)
    return rings


def _oriented(rings: Foreign, owners: Ints, areas: Ints) -> Rings:
    shapely = library("shapely")
    is_shell = np.diff(owners, prepend=-1) > 0
    backwards = shapely.is_ccw(rings) != is_shell
    rings[backwards] = shapely.reverse(rings[backwards])
    return Rings(*lines_of(rings), areas[owners].astype(np.int64))
