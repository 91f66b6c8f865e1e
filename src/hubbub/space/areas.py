"""Makes the tables with which geometry.py finds the area that a point is in."""

import math

import numpy as np

from hubbub.data.geo.arrays import Rings
from hubbub.space.adjacency import packed, ranges
from hubbub.space.geometry import AreaTables
from hubbub.space.protocols import Ints, Point


def by_group(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """The order that brings each group's members together, and where in it each group starts."""
    order = np.argsort(groups, kind="stable")
    return order, np.searchsorted(groups[order], np.arange(count + 1))


def area_tables(rings: Rings, extent: Point) -> AreaTables:
    points, count = rings.points, int(rings.areas.max(initial=-1)) + 1
    first = ranges(rings.starts[:-1], np.diff(rings.starts) - 1)  # of each segment's two points
    owners = np.repeat(rings.areas, np.diff(rings.starts) - 1)
    a, b = points[first], points[first + 1]
    low, high = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
    np.minimum.at(low, owners, a)
    np.maximum.at(high, owners, a)
    sizes = (a[:, 0] + b[:, 0] - 2 * low[owners, 0]) * (b[:, 1] - a[:, 1]) / 2
    shares = np.bincount(owners, sizes, count) / np.maximum((high - low).prod(axis=1), 1e-9)
    # Lower end first, so that two areas calculate alike for a segment that they share.
    segments = np.where(a[:, 1:] < b[:, 1:], np.hstack([a, b]), np.hstack([b, a]))

    side = max(extent) / math.sqrt(len(segments) + 1)
    while True:  # long or overlapping areas would be listed in too many squares
        corners, rows = (low / side).astype(np.int64), (segments[:, 1::2] / side).astype(np.int64)
        spans, heights = (high / side).astype(np.int64) - corners + 1, rows[:, 1] - rows[:, 0] + 1
        if spans.prod(axis=1).sum() + heights.sum() <= 6 * len(segments):
            break
        side *= 1.5
    columns, all_rows = (int(size / side) + 1 for size in extent)

    areas = np.repeat(np.arange(count), spans[:, 1])  # of each band
    band_rows, widths = ranges(corners[:, 1], spans[:, 1]), spans[areas, 0]
    squares = ranges(band_rows * columns + corners[areas, 0], widths)
    listed, square_starts = by_group(squares, columns * all_rows)
    offsets = np.cumsum(spans[:, 1]) - spans[:, 1] - corners[:, 1]
    banded, band_starts = by_group(ranges(offsets[owners] + rows[:, 0], heights), len(areas))
    return AreaTables(
        count,
        side,
        columns,
        packed("q", square_starts),
        packed("q", np.repeat(areas, widths)[listed]),
        packed("d", np.column_stack([low, high, shares]).ravel()),
        packed("q", offsets),
        packed("q", band_starts),
        packed("d", segments[np.repeat(np.arange(len(segments)), heights)[banded]].ravel()),
    )
