"""A network's edges, between numbered nodes.

Both engines use these very arrays: compiled/native/network.py reads and changes them in place.
Each node owns a stretch of `targets` and `weights`, sorted by target. A stretch that fills up
moves to the end with twice the room, so a change costs the node's degree.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.space.protocols import Ints

Floats = NDArray[np.float64]
T = TypeVar("T")

KEY_BITS = 32  # an edge's key is `source << KEY_BITS | target`; if undirected, the lower first
STRUCTURE, ANYTHING = range(2)  # the words of `edits`


class Conflict(Exception):
    """One edge was given two weights. The arguments are its ends and the weights."""


class Adjacency:
    def __init__(
        self, nodes: int, sources: Ints, targets: Ints, weights: Floats | None, directed: bool
    ) -> None:
        keys = sources * nodes + targets
        if not directed:
            keys = np.concatenate([keys, targets * nodes + sources])
            weights = None if weights is None else np.concatenate([weights, weights])
        keys, weights = _distinct(keys, weights, nodes)
        bounds = np.searchsorted(keys, np.arange(nodes + 1) * nodes)
        self.directed = directed
        self.starts = packed("q", bounds[:-1])
        self.degrees = packed("q", np.diff(bounds))
        self.rooms = self.degrees[:]
        self.targets = packed("i", keys % max(nodes, 1))
        self.weights = array("d", [1.0]) * len(keys) if weights is None else packed("d", weights)
        self.used = array("q", [len(keys)])  # how much of `targets` has been handed out
        self.moved: Callable[[], None] | None = None  # told when the arrays have new addresses
        self.edits = array("q", [0, 0])  # counts changes to which edges there are, and any changes
        self._derived: tuple[int, dict[object, Any]] = 0, {}

    def derived(self, name: object, make: Callable[[], T]) -> T:
        """What is made once for as long as the same edges are there."""
        if self._derived[0] != self.edits[STRUCTURE]:
            self._derived = self.edits[STRUCTURE], {}
        if name not in (known := self._derived[1]):
            known[name] = make()
        return known[name]  # type: ignore[no-any-return]

    def add_node(self) -> None:
        self.edits[STRUCTURE] += 1
        for column in (self.starts, self.degrees, self.rooms):
            column.append(0)
        if self.moved:
            self.moved()

    def reserve(self, count: int) -> None:
        """Make sure that `count` more places can be handed out."""
        if self.used[0] + count > len(self.targets):
            extra = max(count, len(self.targets) // 2, 64)
            try:
                self.weights.frombytes(bytes(8 * extra))  # first, as `targets` tells the length
                self.targets.frombytes(bytes(4 * extra))
            finally:
                if self.moved:
                    self.moved()

    def find(self, a: int, b: int) -> tuple[bool, int]:
        """Whether there is an edge from `a` to `b`, and where it is or would go."""
        start = self.starts[a]
        end = start + self.degrees[a]
        place = bisect_left(self.targets, b, start, end)
        return place < end and self.targets[place] == b, place

    def change(self, a: int, b: int, weight: float | None) -> None:
        """Give an edge a weight, or with None, remove it."""
        self.edits[ANYTHING] += 1
        for source, target in ((a, b),) if self.directed else ((a, b), (b, a)):
            if weight is None:
                self._erase(source, target)
            else:
                self._write(source, target, weight)

    def _write(self, a: int, b: int, weight: float) -> None:
        exists, place = self.find(a, b)
        if not exists:
            start, degree = self.starts[a], self.degrees[a]
            if degree == self.rooms[a]:
                room, new = 2 * degree + 2, self.used[0]
                self.reserve(room)
                self._copy(start, new, degree)
                self.starts[a], self.rooms[a], self.used[0] = new, room, new + room
                start, place = new, place - start + new
            self._copy(place, place + 1, start + degree - place)
            self.targets[place] = b
            self.degrees[a] += 1
            self.edits[STRUCTURE] += 1
        self.weights[place] = weight

    def _erase(self, a: int, b: int) -> None:
        exists, place = self.find(a, b)
        if exists:
            self.degrees[a] -= 1
            self.edits[STRUCTURE] += 1
            self._copy(place + 1, place, self.starts[a] + self.degrees[a] - place)

    def _copy(self, source: int, target: int, count: int) -> None:
        if count:
            self.targets[target : target + count] = self.targets[source : source + count]
            self.weights[target : target + count] = self.weights[source : source + count]

    def of(self, node: int) -> list[int]:
        start = self.starts[node]
        return self.targets[start : start + self.degrees[node]].tolist()

    def draw(self, node: int, below: Callable[[int], int]) -> int | None:
        """One of the other nodes that a node leads to, without listing them."""
        has_loop, own = self.find(node, node)
        if not (count := self.degrees[node] - has_loop):
            return None
        place = self.starts[node] + below(count)
        return int(self.targets[place + (has_loop and place >= own)])

    def rings(self, node: int) -> Iterator[list[int]]:
        """The nodes that are 0, 1, 2... hops away, each lot in order."""
        ring, seen = [node], {node}
        while ring:
            yield ring
            ring = sorted({far for near in ring for far in self.of(near) if far not in seen})
            seen.update(ring)

    def around(self, node: int, radius: int) -> list[int]:
        if radius == 1:
            near = self.of(node)
            if node in near:
                near.remove(node)
            return [node, *near]
        rings = zip(range(radius + 1), self.rings(node), strict=False)
        return [each for _, ring in rings for each in ring]

    def both_ways(self) -> tuple[Ints, Ints, Ints]:
        """The source, target and place of every edge, in order. Undirected ones come twice."""
        degrees = np.array(self.degrees)
        places = ranges(np.array(self.starts), degrees)
        return np.repeat(np.arange(len(degrees)), degrees), np.array(self.targets)[places], places

    def listed(self) -> tuple[Ints, Ints, Floats]:
        """The source, target and weight of every edge, in order. Undirected ones come once."""
        sources, targets, places = self.both_ways()
        kept = slice(None) if self.directed else sources <= targets
        return sources[kept], targets[kept], np.array(self.weights)[places[kept]]

    def keys_of(self, sources: Ints, targets: Ints) -> Ints:
        if not self.directed:
            sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
        return sources.astype(np.int64) << KEY_BITS | targets

    def keys(self) -> Ints:
        """Those of `listed`."""
        return self.derived("keys", lambda: self.keys_of(*self.listed()[:2]))


def _distinct(keys: Ints, weights: Floats | None, nodes: int) -> tuple[Ints, Floats | None]:
    """Sort the edges, and keep one of each."""
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    if weights is None:
        return keys[is_new], None
    for place in np.flatnonzero(~is_new[1:] & (weights[1:] != weights[:-1]))[:1]:
        raise Conflict(*divmod(int(keys[place]), nodes), *sorted(weights[place:][:2].tolist()))
    return keys[is_new], weights[is_new]


def packed(letter: str, values: NDArray[np.number]) -> "array[Any]":
    """Unlike NumPy's, such an array can grow, and is quick to read an item at a time."""
    made = array(letter)
    made.frombytes(np.ascontiguousarray(values, letter).view(np.uint8).data)
    return made


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`range(start, start + count)` for each pair, one after the other."""
    places: Ints = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places
