"""Who is near a point, on the Python engine.

Agents are sorted into bins about as wide as the radii that queries ask for. Answers are
ordered by id, so the width of the bins changes the speed and nothing else.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of
from hubbub.core.positions import PythonIndex
from hubbub.space.protocols import Point

if TYPE_CHECKING:
    from hubbub.space.continuous import Continuous

Bin = dict[Agent, Point]

MAX_BINS = 2**20  # along one axis
MARGIN = 1e-6  # of a bin, against rounding at its border
LEAST_RADIUS = 1e-300  # that a search for the nearest starts with, so that doubling it gets on


def squared_limit(radius: float) -> float:
    """The greatest float whose square root is at most `radius`."""
    limit = radius * radius
    while limit < math.inf and math.sqrt(above := math.nextafter(limit, math.inf)) <= radius:
        limit = above
    return limit


class ContinuousIndex(PythonIndex):
    def __init__(self, space: "Continuous") -> None:
        super().__init__()
        self._space, self._extent, self._torus = space, space._extent, space._torus
        # The bins, and each axis's count and scale: one value, as threads may read it meanwhile.
        self._layout: tuple[dict[tuple[int, ...], Bin], list[int], list[float]] = {}, [], []
        self._rebin(math.inf)

    def _rebin(self, side: float) -> None:
        self.side, self._work = side, 0
        counts = [max(1, int(min(size / side, MAX_BINS))) for size in self._extent]
        scales = [n / size for n, size in zip(counts, self._extent, strict=True)]
        bins: dict[tuple[int, ...], Bin] = {}
        for present in self._layout[0].values():
            for agent, pos in present.items():
                bins.setdefault(_bin(pos, counts, scales), {})[agent] = pos
        self._layout = bins, counts, scales
        self._queries, self._radii = 0, 0.0

    def put(self, agent: Agent, pos: Point) -> bool:
        bins, counts, scales = self._layout
        old, key = self.position(agent), _bin(pos, counts, scales)
        if old is None or agent not in bins.get(key, ()):
            if old is not None:
                self.leave(agent, old)
            self.size += 1
        self.note(agent, pos)
        bins.setdefault(key, {})[agent] = pos
        return True

    def leave(self, agent: Agent, pos: Point) -> None:
        self.size -= 1
        bins, counts, scales = self._layout
        present = bins[key := _bin(pos, counts, scales)]
        del present[agent]
        if not present:
            del bins[key]

    def fill(self, agents: list[Agent], points: NDArray[np.float64]) -> None:
        for agent, point in zip(agents, points.tolist(), strict=True):
            self.put(agent, tuple(point))

    def adapt(self, radius: float, work: int) -> None:
        """Once queries have cost as much as new bins would, fit the bins to their mean radius.

        This is the only change that a query makes, and no answer depends on it.
        """
        self._work += work
        self._queries += 1
        self._radii += min(radius, max(self._extent))
        if self._work > 4 * self.size and not self._space._engine.control.is_onlooker():
            side = max(self._radii / (self._queries or 1), max(self._extent) / MAX_BINS)
            if not self.side / 1.5 < side < self.side * 1.5:
                self._rebin(side)
            self._work, self._queries, self._radii = 0, 0, 0.0

    def _bins_near(self, pos: Point, radius: float) -> tuple[list[Bin], int]:
        """The bins to search, and how many were looked up."""
        spans: list[Sequence[int]] = []
        bins, counts, scales = self._layout
        for at, scale, count in zip(pos, scales, counts, strict=True):
            reach = min(radius * scale, count) + MARGIN
            first, last = math.floor(at * scale - reach), math.floor(at * scale + reach)
            if first >= 0 and last < count:
                spans.append(range(first, last + 1))
            elif not self._torus:
                spans.append(range(max(first, 0), min(last + 1, count)))
            elif last - first + 1 >= min(count, len(bins)):
                spans.append(range(count))
            else:
                spans.append([each % count for each in range(first, last + 1)])
        visits = math.prod(map(len, spans))
        if visits >= len(bins):
            return list(bins.values()), len(bins)
        return list(filter(None, map(bins.get, product(*spans)))), visits

    def at(self, pos: Point) -> list[Agent]:
        return self.within(pos, 0.0)

    def within(self, pos: Point, radius: float) -> list[Agent]:
        bins, visits = self._bins_near(pos, radius)
        limit = squared_limit(radius)
        sizes = self._extent if self._torus else (math.inf,) * len(pos)
        search = _within_plane if len(pos) == 2 else _within
        if self._space._engine.control.is_onlooker():  # the run could change a bin meanwhile
            bins = [present.copy() for present in bins]
        found = sorted(search(bins, pos, sizes, limit), key=id_of)
        self.adapt(radius, visits + sum(map(len, bins)))
        return found


def _bin(pos: Point, counts: list[int], scales: list[float]) -> tuple[int, ...]:
    if len(pos) == 2:  # written out, which is three times as fast
        x, y = int(pos[0] * scales[0]), int(pos[1] * scales[1])
        return x if x < counts[0] else counts[0] - 1, y if y < counts[1] else counts[1] - 1
    axes = zip(pos, scales, counts, strict=True)
    return tuple([min(int(at * scale), count - 1) for at, scale, count in axes])


def _within(bins: list[Bin], pos: Point, sizes: Point, limit: float) -> Iterable[Agent]:
    for present in bins:
        for agent, other in present.items():
            total = 0.0
            for start, end, size in zip(pos, other, sizes, strict=True):
                gap = min(abs(end - start), size - abs(end - start))
                total += gap * gap
            if total <= limit:
                yield agent


def _within_plane(bins: list[Bin], pos: Point, sizes: Point, limit: float) -> Iterable[Agent]:
    """`_within` written out for two axes, which is five times as fast."""
    (x, y), (width, height) = pos, sizes
    found = []
    for present in bins:
        for agent, (other_x, other_y) in present.items():
            dx, dy = abs(other_x - x), abs(other_y - y)
            if dx + dx > width:
                dx = width - dx
            if dy + dy > height:
                dy = height - dy
            if dx * dx + dy * dy <= limit:
                found.append(agent)
    return found
