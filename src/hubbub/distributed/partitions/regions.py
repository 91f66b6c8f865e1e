"""Cuts a space into regions. A *key* is what decides the region: one coordinate, or a node."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.core.protocols import SpaceLike
from hubbub.space.base import is_real
from hubbub.space.interface import axis_lengths, cell_count, edges_of, numbering
from hubbub.space.network import Network
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Keys = NDArray[np.number]
SLACK = 1 + 1e-9  # against rounding, in a step that is as long as the reach


class Regions(ABC):
    count: int

    @abstractmethod
    def keys(self, space: SpaceLike, positions: Sequence[object]) -> Keys: ...

    @abstractmethod
    def owners(self, keys: Keys) -> Ints: ...

    @abstractmethod
    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        """Whether an agent of that region could see or reach each place."""


class Strips(Regions):
    """Across the longest axis, with equally many agents in each at first."""

    def __init__(
        self, space: SpaceLike, positions: Sequence[object], count: int, reach: float
    ) -> None:
        extent = axis_lengths(space)
        self.count, self._axis = count, int(np.argmax(extent))
        self._reach = reach * SLACK**2
        self._period = extent[self._axis] if getattr(space, "torus", False) else 0
        shares, keys = np.linspace(0, 1, count + 1), self.keys(space, positions)
        self._edges = np.quantile(keys, shares) if len(keys) else shares * extent[self._axis]
        self._edges[[0, -1]] = 0, extent[self._axis]

    def keys(self, space: SpaceLike, positions: Sequence[Any]) -> Keys:
        return np.array([pos[self._axis] for pos in positions], float)

    def owners(self, keys: Keys) -> Ints:
        return np.searchsorted(self._edges[1:-1], keys, "right")

    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        low, high = self._edges[region] - self._reach, self._edges[region + 1] + self._reach
        shifted = keys + np.array([[0], [-self._period], [self._period]])
        return ((low <= shifted) & (shifted <= high)).any(axis=0)  # type: ignore[no-any-return]


class Districts(Regions):
    """Of equally many nodes, with few edges between them."""

    def __init__(self, network: Network, count: int, reach: float) -> None:
        from scipy.sparse import csr_array

        nodes, (sources, targets, _) = cell_count(network), edges_of(network).listed()
        forward = csr_array((np.ones(len(sources), bool), (sources, targets)), (nodes, nodes))
        both = (forward + forward.T).tocsr()
        both.setdiag(False)
        both.eliminate_zeros()
        self.count, self._owners = count, np.arange(nodes) % count
        if nodes > 2 * count:
            self._owners = _owners_of_nodes(both, count)
        self._near = self._owners[:, None] == np.arange(count)
        for _ in range(int(min(reach, nodes))):
            self._near = self._near | both @ self._near

    def keys(self, space: SpaceLike, positions: Sequence[object]) -> Keys:
        return np.array(list(map(numbering(space), positions)), np.int64)

    def owners(self, keys: Keys) -> Ints:
        return self._owners[np.asarray(keys, np.int64)]

    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        return self._near[keys, region]  # type: ignore[no-any-return]


def _owners_of_nodes(graph: "csr_array", count: int) -> Ints:
    """METIS cuts faster and better, but is installed only where it needs no compiler."""
    try:
        import pymetis
    except ImportError:
        from hubbub.distributed.partitions import bisection

        return bisection.owners(graph, count)
    adjacency = pymetis.CSRAdjacency(graph.indptr, graph.indices)
    return np.array(pymetis.part_graph(count, adjacency).vertex_part)


def checked_reach(model: object, spaces: list[SpaceLike]) -> float:
    if not spaces:
        return 0
    if len(spaces) > 1 or not (axis_lengths(spaces[0]) or isinstance(spaces[0], Network)):
        raise InputError(
            f"Only a model with one built-in space, or none, can be split, and this one has "
            f"{', '.join(map(repr, spaces))}. Use threads instead of partitions."
        )
    reach = getattr(model, "reach", None)
    if not (is_real(reach) and 0 <= reach < np.inf):
        raise InputError(
            f"To be split, {type(model).__name__} must say how far an agent can see and move in "
            f"a turn, with a class attribute or property such as reach = 1. It has {reach!r}."
        )
    return float(reach)


def cut(space: SpaceLike, positions: Sequence[object], count: int, reach: float) -> Regions:
    if isinstance(space, Network):
        return Districts(space, count, reach)
    return Strips(space, positions, count, reach)
