"""The moves that a path can make, listed by where they end, since searches start at the goal.

An arc leads from its *tail* to its *head*. Costs come as `values`: one float for each cell of a
grid, each edge of a layer, or each place in a network's weights.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.space.adjacency import Floats, packed
from hubbub.space.edge_layer import no_value
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from hubbub.space.network import Network

Step = tuple[int, int, float]  # along x, along y, and its length


def bad_cost(where: str, value: float, wall: str) -> InputError:
    if value != value:
        return InputError(f"The cost of {where} is missing (NaN). Fill it in, or use inf {wall}.")
    return InputError(
        f"The cost of {where} is {value:g}, and no path is the cheapest if a cost is negative. "
        f"Make each cost at least 0, and use inf {wall}."
    )


def bad_edge_cost(network: "Network", a: int, b: int, value: float) -> InputError:
    edge = f"the edge from {network._position(a)!r} to {network._position(b)!r}"
    return bad_cost(edge, value, "to close an edge")


class NetworkArcs:
    """Those into node n are from `starts[n]` to `starts[n + 1]`."""

    def __init__(self, network: "Network", keys: Ints | None) -> None:
        """For the layers that have these keys, or with None, for the weights."""
        edges, self.nodes = network._edges, network._cells
        tails, heads, slots = edges.both_ways()
        if keys is not None:
            wanted = edges.keys_of(tails, heads)
            slots = np.searchsorted(keys, wanted)
            slots[np.append(keys, -1)[slots] != wanted] = -1
        order = np.argsort(heads, kind="stable")
        self.size = len(edges.weights) if keys is None else len(keys)
        self.starts = packed("q", np.searchsorted(heads[order], np.arange(self.nodes + 1)))
        self.tails = packed("i", tails[order])
        self.slots = packed("q", slots[order])  # where each one's cost is, or -1

    def check(self, network: "Network", values: Floats) -> None:
        costs = np.append(values, np.nan)[np.asarray(self.slots)]
        for arc in np.flatnonzero(~(costs >= 0))[:1].tolist():
            ends = [self.tails[arc], int(np.searchsorted(self.starts, arc, "right")) - 1]
            a, b = ends if network.directed else sorted(ends)
            if self.slots[arc] < 0:
                raise no_value(network, a, b)
            raise bad_edge_cost(network, a, b, costs[arc])

    def into(self, head: int, values: Sequence[float]) -> Iterable[tuple[int, float]]:
        arcs = slice(self.starts[head], self.starts[head + 1])
        return zip(self.tails[arcs], map(values.__getitem__, self.slots[arcs]), strict=True)

    def listed(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        """The starts, tails and costs."""
        return np.asarray(self.starts), np.asarray(self.tails), values[np.asarray(self.slots)]


class GridArcs(NamedTuple):
    width: int
    height: int
    torus: bool
    steps: tuple[tuple[Step, ...], tuple[Step, ...]]  # from an even row, and from an odd one

    @property
    def nodes(self) -> int:
        return self.width * self.height

    @property
    def size(self) -> int:
        return self.nodes

    def check(self, grid: object, values: Floats) -> None:
        for cell in np.flatnonzero(~(values >= 0))[:1].tolist():
            raise bad_cost(f"the cell {divmod(cell, self.height)}", values[cell], "for a wall")

    def into(self, head: int, values: Sequence[float]) -> Iterable[tuple[int, float]]:
        width, height, torus, steps = self
        x, y = divmod(head, height)
        for dx, dy, length in steps[y & 1]:
            to_x, to_y = ((x + dx) % width, (y + dy) % height) if torus else (x + dx, y + dy)
            if 0 <= to_x < width and 0 <= to_y < height:
                corners = values[to_x * height + y], values[x * height + to_y]
                if length == 1 or math.inf not in corners:
                    yield to_x * height + to_y, length * values[head]

    def listed(self, values: Floats) -> tuple[Ints, NDArray[Any], Floats]:
        """A move that cannot be made costs inf."""
        width, height, torus, steps = self
        x, y = np.divmod(np.arange(self.nodes), height)
        shape, is_wall = (self.nodes, len(steps[0])), np.isinf(values)
        tails, costs = np.empty(shape, np.int32), np.empty(shape)
        for move, (even, odd) in enumerate(zip(*steps, strict=True)):
            far_x, far_y = (
                x + np.where(y & 1, odd[0], even[0]),
                y + np.where(y & 1, odd[1], even[1]),
            )
            to_x, to_y = far_x % width, far_y % height
            is_shut = ((to_x != far_x) | (to_y != far_y)) & (not torus)
            if even[2] != 1:
                is_shut |= is_wall[to_x * height + y] | is_wall[x * height + to_y]
            tails[:, move] = to_x * height + to_y
            with np.errstate(over="ignore"):
                costs[:, move] = np.where(is_shut, np.inf, even[2] * values)
        return np.arange(self.nodes + 1) * shape[1], tails.ravel(), costs.ravel()


Arcs = NetworkArcs | GridArcs
