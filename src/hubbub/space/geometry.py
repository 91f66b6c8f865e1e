"""Where things are on a map. Both engines run this very source, so they agree to the bit.

The functions keep to the language of compiled/backend/codegen.py. areas.py and road_shapes.py make
the tables.
"""

import math
from array import array
from dataclasses import dataclass
from typing import TypeAlias

Wholes: TypeAlias = "array[int]"
Reals: TypeAlias = "array[float]"

BOX = 5  # the floats of an area's box
LEAST_SHARE = 1e-6  # of its box, for an area in which points can be drawn


@dataclass(frozen=True)
class AreaTables:
    """The map is cut into squares. A *band* is the part of an area in one row of them."""

    count: int
    side: float
    columns: int
    square_starts: Wholes  # into `listed`, for each square by row and then by column
    listed: Wholes  # the areas whose boxes meet a square, in order
    boxes: Reals  # left, bottom, right, top, and the share of it that the area fills
    band_offsets: Wholes  # for each area, what turns a row into the number of its band
    band_starts: Wholes  # into `segments`
    segments: Reals  # x and y of the lower end, and of the upper


@dataclass(frozen=True)
class RoadTables:
    xy: Reals  # of the nodes
    # The box around the nodes, cut into squares.
    left: float
    bottom: float
    side: float
    columns: int
    rows: int
    square_starts: Wholes
    listed: Wholes
    # The edges' shapes.
    shape_starts: Wholes
    points: Reals
    reached: Reals  # how far along its edge each point is


def is_inside(it: AreaTables, area: int, x: float, y: float) -> bool:
    """A point on the border between two areas is in just one of them."""
    box = BOX * area
    if x < it.boxes[box] or y < it.boxes[box + 1] or x > it.boxes[box + 2] or y > it.boxes[box + 3]:
        return False
    band, inside = it.band_offsets[area] + int(y / it.side), False
    for at in range(4 * it.band_starts[band], 4 * it.band_starts[band + 1], 4):
        low, high, low_x = it.segments[at + 1], it.segments[at + 3], it.segments[at]
        if low <= y < high and (x - low_x) * (high - low) < (y - low) * (
            it.segments[at + 2] - low_x
        ):
            inside = not inside
    return inside


def area_at(it: AreaTables, x: float, y: float) -> int:
    """The first area that a point on the map is in, or -1."""
    square = int(y / it.side) * it.columns + int(x / it.side)
    for at in range(it.square_starts[square], it.square_starts[square + 1]):
        if is_inside(it, it.listed[at], x, y):
            return it.listed[at]
    return -1


def is_solid(it: AreaTables, area: int) -> bool:
    return area >= 0 and area < it.count and it.boxes[BOX * area + 4] >= LEAST_SHARE


def in_box(it: AreaTables, area: int, across: float, up: float) -> tuple[float, float]:
    left, bottom = it.boxes[BOX * area], it.boxes[BOX * area + 1]
    width, height = it.boxes[BOX * area + 2] - left, it.boxes[BOX * area + 3] - bottom
    return left + across * width, bottom + up * height


def nearest_node(it: RoadTables, x: float, y: float) -> int:
    """It looks in ever wider rings of squares. Of equally near nodes, the first counts."""
    near_x = min(max(x, it.left), it.left + it.columns * it.side)
    near_y = min(max(y, it.bottom), it.bottom + it.rows * it.side)
    outside = (x - near_x) * (x - near_x) + (y - near_y) * (y - near_y)
    column = min(int((near_x - it.left) / it.side), it.columns - 1)
    row = min(int((near_y - it.bottom) / it.side), it.rows - 1)
    best, least = -1, math.inf
    for ring in range(max(it.columns, it.rows)):
        gap = max(ring - 1.01, 0.0) * it.side
        if outside + gap * gap > least * 1.000001:
            break
        for up in range(max(row - ring, 0), min(row + ring + 1, it.rows)):
            stride = 1 if abs(up - row) == ring else 2 * ring
            first = max(column - ring, 0) if stride == 1 else column - ring
            for across in range(first, min(column + ring + 1, it.columns), stride):
                if across >= 0:
                    square = up * it.columns + across
                    for at in range(it.square_starts[square], it.square_starts[square + 1]):
                        node = it.listed[at]
                        dx, dy = it.xy[2 * node] - x, it.xy[2 * node + 1] - y
                        squared = dx * dx + dy * dy
                        if squared < least or (squared == least and node < best):
                            best, least = node, squared
    return best


def point_along(it: RoadTables, edge: int, along: float) -> tuple[float, float]:
    """`along` is above 0, and at most the edge's length."""
    low, high = it.shape_starts[edge], it.shape_starts[edge + 1] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if it.reached[middle] < along:
            low = middle
        else:
            high = middle
    share = (along - it.reached[low]) / (it.reached[high] - it.reached[low])
    x, y = it.points[2 * low], it.points[2 * low + 1]
    return x + share * (it.points[2 * high] - x), y + share * (it.points[2 * high + 1] - y)


def drive(length: float, cost: float, along: float, amount: float) -> tuple[float, float]:
    """Spend an amount on an edge. Gives how far along it that leads, and what is left of the amount
    at its end, or -1 short of that."""
    if cost == math.inf:
        return along, -1.0
    if length == 0.0:
        return 0.0, amount
    rate = cost / length
    needed = (length - along) * rate if along > 0.0 else cost
    if needed > amount + 1e-6 * rate:  # rounding must not leave it a micrometre short
        return min(along + amount / rate, length), -1.0
    return 0.0, max(amount - needed, 0.0)


def between(mesh: Reals, squares: int, axis: int, across: float, up: float) -> float:
    """Interpolate in a raster's mesh. `across` and `up` are a position's shares of the extent."""
    x, y = across * squares, up * squares
    column, row = min(int(x), squares - 1), min(int(y), squares - 1)
    west = 2 * (column * (squares + 1) + row) + axis
    east = west + 2 * (squares + 1)
    left = mesh[west] + (y - row) * (mesh[west + 2] - mesh[west])
    right = mesh[east] + (y - row) * (mesh[east + 2] - mesh[east])
    return left + (x - column) * (right - left)
