"""What the readers give: plain data, which needs no geographic library from then on."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MESH = 64  # the squares along each side of a map, between whose corners a raster is located


class Projection(NamedTuple):
    crs: str  # in which a map's positions are the coordinates
    source_crs: str  # that of the file, for exports
    extent: tuple[float, float]  # in metres


class Lines(NamedTuple):
    """Line n runs through `points[starts[n] : starts[n + 1]]`."""

    points: Floats  # (n, 2)
    starts: Ints


class Rings(NamedTuple):
    """The outlines of areas, in order of area. Each ends on its first point.

    A shell runs anticlockwise, and is followed by its holes, which run clockwise.
    """

    points: Floats
    starts: Ints
    areas: Ints  # of each ring


class MapData(NamedTuple):
    projection: Projection
    areas: "pl.DataFrame"  # the attributes; it may have no columns, and then has no rows either
    rings: Rings
    lines: Lines  # the file's other features, which are only drawn
    dots: Floats  # likewise, (n, 2)

    @classmethod
    def blank(cls, projection: Projection) -> "MapData":
        import polars as pl

        points, starts = np.zeros((0, 2)), np.zeros(1, np.int64)
        rings = Rings(points, starts, starts[:0])
        return cls(projection, pl.DataFrame(), rings, Lines(points, starts), points)


class RoadData(NamedTuple):
    """One-way edges, sorted by source and then by target. None is a loop, or comes twice."""

    projection: Projection
    labels: Ints  # of the nodes, ascending
    xy: Floats  # (nodes, 2)
    sources: Ints  # places in `labels`
    targets: Ints
    shapes: Lines  # one an edge, from exactly its source's `xy` to exactly its target's
    columns: dict[str, NDArray[np.float64 | np.object_]]  # a value an edge; gaps are NaN or None
    pieces: int
