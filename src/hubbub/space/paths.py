"""Cheapest paths on the Python engine. compiled/native/paths.py is its twin.

A search starts at the goal, so it serves everyone who is going there. It gives each node the least
cost, then the fewest moves, and then the first next node. That leaves one answer, however it is
found, so no result depends on what has been kept from earlier searches.
"""

import math
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.space.adjacency import Floats
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from hubbub.space.arcs import Arcs
    from hubbub.space.navigable import Navigable

KEPT_COSTS = 8  # for each space, how many sets of costs have their searches kept
KEPT_BYTES = 2**28  # for the searches under each

Found = tuple[float, list[int]]  # the cost, and the nodes if they are wanted and there is a way


class Costs(NamedTuple):
    """A `cost` argument that has been checked."""

    array: NDArray[np.number] | None = None  # None for the space's own
    keys: Ints | None = None  # those of an edge layer


def checked_costs(cost: object, shape: tuple[int, ...], wanted: str) -> NDArray[np.number]:
    if not isinstance(cost, np.ndarray) or hasattr(cost, "hardmask"):
        raise InputError(f"cost takes {wanted}, not a {type(cost).__name__}.")
    if cost.dtype.kind not in "iuf":
        raise InputError(
            f"cost takes numbers, not {cost.dtype}. If these mark what is closed, make a layer of "
            "np.where(closed, np.inf, 1.0)."
        )
    if cost.shape != shape:
        raise InputError(f"cost takes {wanted}, of the shape {shape}, and not {cost.shape}.")
    return cost


class _Search:
    """Dijkstra's algorithm, which goes on from where the last question left it."""

    def __init__(self, goal: int) -> None:
        self._goal, self._heap = goal, [(0.0, 0, goal, goal)]
        self.costs: Any = {}  # by node; this and `nexts` become sequences once it is complete
        self.nexts: Any = {}

    def reach(self, start: int, arcs: "Arcs", values: Floats) -> float:
        heap, costs, nexts, into = self._heap, self.costs, self.nexts, arcs.into
        if type(costs) is not dict:
            return float(costs[start])
        floats: Sequence[float] = values.data
        most = max(arcs.nodes // 8, 1000)  # by then, SciPy would have done all of them
        while heap and start not in costs:
            if len(costs) > most:
                self.costs, self.nexts = _complete(self._goal, *arcs.listed(values))
                heap.clear()
                return float(self.costs[start])
            cost, moves, node, following = heappop(heap)
            if node not in costs:
                costs[node], nexts[node] = cost, following
                for tail, step in into(node, floats):
                    if tail not in costs and (total := step + cost) < math.inf:
                        heappush(heap, (total, moves + 1, tail, node))
        return float(costs.get(start, math.inf))


def _complete(goal: int, starts: Ints, tails: Ints, steps: Floats) -> tuple[memoryview, memoryview]:
    """Every node's cost and next node."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    def search(weights: Floats) -> Floats:
        graph = csr_array((weights, tails, starts.astype(tails.dtype)), shape=(nodes, nodes))
        return np.asarray(dijkstra(graph, indices=goal))

    nodes = len(starts) - 1
    heads, costs = np.repeat(np.arange(nodes, dtype=np.int32), np.diff(starts)), search(steps)
    with np.errstate(over="ignore"):
        totals = steps + costs[heads]
    cheapest = np.flatnonzero((totals == costs[tails]) & (totals < np.inf))
    heads, tails, starts = heads[cheapest], tails[cheapest], np.searchsorted(cheapest, starts)
    moves, nexts = search(np.ones(len(tails))), np.full(nodes, nodes, np.int32)
    is_fewest = moves[heads] + 1 == moves[tails]
    np.minimum.at(nexts, tails[is_fewest], heads[is_fewest])
    return costs.data, nexts.data


class _Kept(NamedTuple):
    """The searches under one set of costs."""

    arcs: "Arcs"
    source: int  # the id of the array that the costs were in
    seen: object  # their bytes, or the version of the space's own
    values: Floats
    searches: dict[int, _Search]  # by goal, with the latest last


class Finder:
    """Keeps searches for as long as their costs stay the same. Threads can share one."""

    def __init__(self) -> None:
        self._kept: list[_Kept] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Finder, ()

    def find(
        self, space: "Navigable[Any]", start: int, goal: int, costs: Costs, wants_nodes: bool
    ) -> Found:
        arcs, _, _, values, searches = self._under(space, costs)
        # Out of reach while in use, so neither a thread nor Ctrl-C can leave half a step behind.
        search = searches.pop(goal, None) or _Search(goal)
        cost = search.reach(start, arcs, values)
        nodes, nexts = [start] * (wants_nodes and cost < math.inf), search.nexts
        while nodes and start != goal:
            nodes.append(start := nexts[start])
        searches[goal] = search
        if len(searches) > max(KEPT_BYTES // (32 * arcs.nodes + 100_000), 4):
            for old in list(searches)[: len(searches) // 4]:
                searches.pop(old, None)
        return cost, nodes

    def _under(self, space: "Navigable[Any]", costs: Costs) -> _Kept:
        """An array can be changed through any view of it, so only its bytes can tell."""
        arcs, array = space._arcs(costs.keys), costs.array
        now = space._version() if array is None else np.ascontiguousarray(array, float).data
        for each in self._kept:
            if each.arcs == arcs and each.seen == now:
                return each
        seen = bytearray(now) if isinstance(now, memoryview) else now
        values = np.frombuffer(seen) if isinstance(seen, bytearray) else space._own_costs()
        arcs.check(space, values)  # type: ignore[arg-type]
        others = [each for each in self._kept if each.source != id(array)]
        self._kept = [made := _Kept(arcs, id(array), seen, values, {}), *others][:KEPT_COSTS]
        return made
