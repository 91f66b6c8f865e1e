"""Makes the tables with which geometry.py finds nodes, and points along roads."""

import math

import numpy as np

from hubbub.data.geo.arrays import Lines
from hubbub.space.adjacency import Floats, packed
from hubbub.space.areas import by_group
from hubbub.space.geometry import RoadTables


def road_tables(xy: Floats, shapes: Lines) -> tuple[RoadTables, Floats]:
    """With the length of each edge."""
    points, starts = shapes
    gaps = np.diff(points, axis=0, prepend=points[:1])
    gaps[starts[:-1]] = 0
    # Whole micrometres add up exactly, so a road is as long one way as the other.
    total = np.cumsum(np.rint(np.sqrt((gaps * gaps).sum(axis=1)) * 1e6).astype(np.int64))
    reached = (total - np.repeat(total[starts[:-1]], np.diff(starts))) / 1e6

    corner = xy.min(axis=0)
    width, height = (xy.max(axis=0) - corner).tolist()
    side = max(math.sqrt(2 * width * height / len(xy)), max(width, height) / len(xy), 1.0)
    columns, rows = int(width / side) + 1, int(height / side) + 1
    across, up = ((xy - corner) / side).astype(np.int64).T
    listed, square_starts = by_group(up * columns + across, columns * rows)
    left, bottom = corner.tolist()
    tables = RoadTables(
        packed("d", xy.ravel()), left, bottom, side, columns, rows,
        packed("q", square_starts), packed("q", listed),
        packed("q", starts), packed("d", points.ravel()), packed("d", reached),
    )  # fmt: skip
    return tables, reached[starts[1:] - 1]
