"""Who is near a point, on the Python engine.

Agents are sorted into bins about as wide as the radii that queries ask for. Answers are
ordered by id, so the width of the bins changes the speed and nothing else.
"""

import math
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.roster import ID
from hubbub.space.index import PythonIndex

if TYPE_CHECKING:
    from hubbub.space.continuous import Continuous, Point

Bin = dict[Agent[Any], "Point"]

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
        self._extent, self._torus = space._extent, space._torus
        self._bins: dict[tuple[int, ...], Bin] = {}
        self._rebin(math.inf)

    def _rebin(self, side: float) -> None:
        self.side = side
        self._counts = [max(1, int(min(size / side, MAX_BINS))) for size in self._extent]
        self._scales = [n / size for n, size in zip(self._counts, self._extent, strict=True)]
        old, self._bins = self._bins, {}
        for present in old.values():
            for agent, pos in present.items():
                self._bins.setdefault(self._bin(pos), {})[agent] = pos
        self._work, self._queries, self._radii = 0, 0, 0.0

    def _bin(self, pos: "Point") -> tuple[int, ...]:
        axes = zip(pos, self._scales, self._counts, strict=True)
        return tuple([min(int(at * scale), count - 1) for at, scale, count in axes])

    def put(self, agent: Agent[Any], pos: "Point") -> bool:
        if (old := self.position(agent)) is not None:
            self.leave(agent, old)
        self._note(agent, pos)
        self.size += 1
        self._bins.setdefault(self._bin(pos), {})[agent] = pos
        return True

    def leave(self, agent: Agent[Any], pos: "Point") -> None:
        self.size -= 1
        present = self._bins[key := self._bin(pos)]
        del present[agent]
        if not present:
            del self._bins[key]

    def fill(self, agents: list[Agent[Any]], points: NDArray[Any]) -> None:
        for agent, point in zip(agents, points.tolist(), strict=True):
            self.put(agent, tuple(point))

    def adapt(self, radius: float, work: int) -> None:
        """Once queries have cost as much as new bins would, fit the bins to their mean radius.

        This is the only change that a query makes, and no answer depends on it.
        """
        self._work += work
        self._queries += 1
        self._radii += min(radius, max(self._extent))
        if self._work > 4 * self.size:
            side = max(self._radii / self._queries, max(self._extent) / MAX_BINS)
            if not self.side / 1.5 < side < self.side * 1.5:
                self._rebin(side)
            self._work, self._queries, self._radii = 0, 0, 0.0

    def _bins_near(self, pos: "Point", radius: float) -> tuple[list[Bin], int]:
        """The bins to search, and how many were looked up."""
        spans: list[Any] = []
        for at, scale, count in zip(pos, self._scales, self._counts, strict=True):
            reach = min(radius * scale, count) + MARGIN
            first, last = math.floor(at * scale - reach), math.floor(at * scale + reach)
            if first >= 0 and last < count:
                spans.append(range(first, last + 1))
            elif not self._torus:
                spans.append(range(max(first, 0), min(last + 1, count)))
            elif last - first + 1 >= min(count, len(self._bins)):
                spans.append(range(count))
            else:
                spans.append([each % count for each in range(first, last + 1)])
        visits = math.prod(map(len, spans))
        if visits >= len(self._bins):
            return list(self._bins.values()), len(self._bins)
        return list(filter(None, map(self._bins.get, product(*spans)))), visits

    def at(self, pos: "Point") -> list[Agent[Any]]:
        return self.within(pos, 0.0)

    def within(self, pos: "Point", radius: float) -> list[Agent[Any]]:
        bins, visits = self._bins_near(pos, radius)
        limit = squared_limit(radius)
        sizes = self._extent if self._torus else (math.inf,) * len(pos)
        search = _within_plane if len(pos) == 2 else _within
        found = sorted(search(bins, pos, sizes, limit), key=ID)
        self.adapt(radius, visits + sum(map(len, bins)))
        return found


Bins = Iterable[Bin]


def _within(bins: Bins, pos: "Point", sizes: "Point", limit: float) -> Iterable[Agent[Any]]:
    for present in bins:
        for agent, other in present.items():
            total = 0.0
            for start, end, size in zip(pos, other, sizes, strict=True):
                gap = min(abs(end - start), size - abs(end - start))
                total += gap * gap
            if total <= limit:
                yield agent


def _within_plane(bins: Bins, pos: "Point", sizes: "Point", limit: float) -> Iterable[Agent[Any]]:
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
