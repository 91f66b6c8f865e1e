"""The shapes of a map, which never change, in the form in which they are drawn."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hubbub.data.geo.arrays import Lines, MapData, Rings, RoadData
from hubbub.space.adjacency import ranges
from hubbub.view.colors import Array

# Of what no layer colours.
COLORS = {"land": "#f3f2ec", "border": "#a9adb3", "feature": "#9db4c8", "road": "#7d8590"}


class Strokes(NamedTuple):
    """Line n runs through `points[starts[n] : starts[n + 1]]`."""

    points: Array  # (n, 2) float32
    starts: Array  # uint32


class Streets(NamedTuple):
    """A `Roads`, in which the two edges of a two-way road are one line."""

    lines: Strokes
    edges: Array  # (2, lines): the edge each way, or the only one twice

    def greater(self, values: Array) -> Array:
        """A value a line, from a value an edge."""
        there, back = values[self.edges]
        return np.fmax(there, back) if values.dtype.kind in "biuf" else np.asarray(there)


@dataclass(frozen=True)
class Ground:
    rings: Strokes
    areas: Array  # in order of drawing: each one's row, its first ring, and the end of its rings
    lines: Strokes
    dots: Array
    roads: list[Streets]


def ground_of(data: MapData, area_count: int, roads: list[RoadData]) -> Ground:
    rings, areas = _strokes(data.rings), _largest_first(data.rings, area_count)
    dots = data.dots.astype(np.float32)
    return Ground(rings, areas, _strokes(data.lines), dots, list(map(_streets, roads)))


def _strokes(lines: Lines | Rings) -> Strokes:
    return Strokes(lines.points.astype(np.float32), lines.starts.astype(np.uint32))


def _largest_first(rings: Rings, count: int) -> Array:
    """So that a district does not hide the park that lies in it."""
    x, y = rings.points.T
    swept = np.r_[0, np.cumsum(x[:-1] * y[1:] - x[1:] * y[:-1])]
    sizes = np.bincount(rings.areas, swept[rings.starts[1:] - 1] - swept[rings.starts[:-1]], count)
    rows = np.argsort(-sizes, kind="stable")
    firsts = np.searchsorted(rings.areas, np.arange(count + 1))
    return np.column_stack([rows, firsts[rows], firsts[rows + 1]]).astype(np.uint32)


def _streets(data: RoadData) -> Streets:
    (points, starts), nodes = data.shapes, len(data.labels)
    keys, wanted = data.sources * nodes + data.targets, data.targets * nodes + data.sources
    own, counts = np.arange(len(keys)), np.diff(starts)
    back = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    back = np.where((keys[back] == wanted) & (counts[back] == counts), back, own)
    # Two one-way streets may join the same nodes by different ways.
    edge = np.repeat(own, counts)
    mirrored = starts[back + 1][edge] - 1 - (np.arange(len(points)) - starts[edge])
    apart = edge[(np.abs(points - points[mirrored]) > 0.01).any(axis=1)]
    back[apart] = apart
    kept = own[own <= back]
    lines = Lines(points[ranges(starts[kept], counts[kept])], np.r_[0, np.cumsum(counts[kept])])
    return Streets(_strokes(lines), np.stack([kept, back[kept]]))


def scale_bar(most: float) -> tuple[float, str]:
    """The longest round length of at most so many metres, and its label."""
    power = 10.0 ** math.floor(math.log10(most))
    metres = power * next((digit for digit in (5, 2) if digit * power <= most), 1)
    return metres, f"{metres:g} m" if metres < 1000 else f"{metres / 1000:g} km"
