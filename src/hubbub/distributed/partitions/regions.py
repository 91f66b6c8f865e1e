"""Cuts a space into regions. A *key* is what decides the region: one coordinate, or a node."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.core.protocols import SpaceLike
from hubbub.simultaneous.rules import SLACK
from hubbub.space.base import is_real
from hubbub.space.interface import axis_lengths, cell_count, edges_of, numbering
from hubbub.space.network import Network
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Keys = NDArray[np.number]


class Regions(ABC):
    """All keys lie along one line, and `edges` cut that into the regions."""

    axis = 0  # of a spot, which is a position's coordinates or a node's number
    edges: NDArray[np.float64]

    def __init__(self, count: int, reach: float) -> None:
        self.count, self.reach = count, reach

    def moved(self, edges: NDArray[np.float64], reach: float) -> Self:
        twin = copy.copy(self)
        twin.edges, twin.reach = edges, reach
        return twin

    def along(self, keys: Keys) -> Keys:
        """Where they are on the line."""
        return keys

    def owners(self, keys: Keys) -> Ints:
        return np.searchsorted(self.edges[1:-1], self.along(keys), "right")

    @abstractmethod
    def keys(self, space: SpaceLike, positions: Sequence[object]) -> Keys: ...

    @abstractmethod
    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        """Whether an agent of that region could see or reach each place."""

    @abstractmethod
    def is_border(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        """Whether each place may be outside that region, or near another."""


class Strips(Regions):
    """Across the longest axis, with equally many agents in each at first."""

    def __init__(
        self, space: SpaceLike, positions: Sequence[object], count: int, reach: float
    ) -> None:
        super().__init__(count, reach)
        extent = axis_lengths(space)
        self.axis = int(np.argmax(extent))
        self._period = extent[self.axis] if getattr(space, "torus", False) else 0
        shares, keys = np.linspace(0, 1, count + 1), self.keys(space, positions)
        self.edges = np.quantile(keys, shares) if len(keys) else shares * extent[self.axis]
        self.edges[[0, -1]] = 0, extent[self.axis]

    def keys(self, space: SpaceLike, positions: Sequence[Any]) -> Keys:
        return np.array([pos[self.axis] for pos in positions], float)

    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        reach = self.reach * SLACK**2
        low, high = self.edges[region] - reach, self.edges[region + 1] + reach
        shifted = keys + np.array([[0], [-self._period], [self._period]])
        return ((low <= shifted) & (shifted <= high)).any(axis=0)  # type: ignore[no-any-return]

    def is_border(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        reach = self.reach * SLACK**3 + self.edges[-1] * (SLACK - 1)
        return (keys <= self.edges[region] + reach) | (keys >= self.edges[region + 1] - reach)  # type: ignore[no-any-return]


class Districts(Regions):
    """Of equally many nodes at first, with few edges between them."""

    def __init__(self, network: Network, count: int, reach: float) -> None:
        from scipy.sparse import csr_array

        super().__init__(count, reach)
        nodes, (sources, targets, _) = cell_count(network), edges_of(network).listed()
        forward = csr_array((np.ones(len(sources), bool), (sources, targets)), (nodes, nodes))
        self._graph = both = (forward + forward.T).tocsr()
        both.setdiag(False)
        both.eliminate_zeros()
        owners = _owners_of_nodes(both, count) if nodes > 2 * count else np.arange(nodes) % count
        self._places = np.argsort(_in_line(both, owners))
        self.edges = np.cumsum([0, *np.bincount(owners, minlength=count)], dtype=float)

    def moved(self, edges: NDArray[np.float64], reach: float) -> Self:
        vars(twin := super().moved(edges, reach)).pop("_near", None)
        return twin

    @cached_property
    def _near(self) -> NDArray[np.bool_]:
        """For each node and region. A last column says whether it is near several."""
        nodes = len(self._places)
        near = self.owners(np.arange(nodes))[:, None] == np.arange(self.count)
        for _ in range(int(min(self.reach, nodes))):
            near = near | self._graph @ near
        return np.column_stack([near, near.sum(axis=1) > 1])

    def along(self, keys: Keys) -> Keys:
        return self._places[np.asarray(keys, np.int64)]

    def keys(self, space: SpaceLike, positions: Sequence[object]) -> Keys:
        return np.array(list(map(numbering(space), positions)), np.int64)

    def is_near(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        return self._near[:, region].take(keys.astype(np.int64))

    def is_border(self, keys: Keys, region: int) -> NDArray[np.bool_]:
        return self.is_near(keys, -1) | ~self.is_near(keys, region)


def _in_line(graph: "csr_array", owners: Ints) -> Ints:
    """The nodes by owner, and for one owner so that neighbours are close: an edge may cut there."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order: Ints = reverse_cuthill_mckee(graph, symmetric_mode=True) if len(owners) else owners
    return order[np.argsort(owners[order], kind="stable")]


def _owners_of_nodes(graph: "csr_array", count: int) -> Ints:
    """METIS cuts faster and better, but is installed only where it needs no compiler."""
    try:
        import pymetis
    except ImportError:
        from hubbub.distributed.partitions import bisection

        return bisection.owners(graph, count)
    adjacency = pymetis.CSRAdjacency(graph.indptr, graph.indices)
    return np.array(pymetis.part_graph(count, adjacency).vertex_part)


def can_be_cut(spaces: list[SpaceLike]) -> bool:
    return len(spaces) < 2 and all(axis_lengths(it) or isinstance(it, Network) for it in spaces)


def checked_reach(model: object, spaces: list[SpaceLike]) -> float:
    if not spaces:
        return 0
    if not can_be_cut(spaces):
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
