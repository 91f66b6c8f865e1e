"""What the spaces share that have paths: networks, and square and hexagonal grids."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.core.protocols import P
from hubbub.space.adjacency import Floats
from hubbub.space.discrete import Discrete
from hubbub.space.paths import Costs, Finder, Found
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from hubbub.space.arcs import Arcs


class Navigable(Discrete[P]):
    _left_out_of_checkpoint = (*Discrete._left_out_of_checkpoint, "_finder")

    def __init__(self, capacity: int | None) -> None:
        self._finder = Finder()
        super().__init__(capacity)

    @abstractmethod
    def _costs(self, cost: object) -> Costs:
        """Raises if that is no layer of the right kind."""

    @abstractmethod
    def _arcs(self, keys: Ints | None) -> "Arcs": ...

    @abstractmethod
    def _own_costs(self) -> Floats:
        """A copy of those that count if none are given."""

    def _version(self) -> int:
        """Changes when those do."""
        return 0

    def _end(self, given: object) -> int:
        """The number of a position, or of the one that an agent is at."""
        pos = self.position(given) if isinstance(given, Agent) else self.locate(given)
        return self._number(pos)

    def _find(self, start: int, goal: int, cost: object, wants_nodes: bool) -> Found:
        find: Callable[..., Found] = partial(self._finder.find, self)
        costs = Costs() if cost is None else self._costs(cost)
        return getattr(self._index, "find", find)(start, goal, costs, wants_nodes)

    def path(self, a: P | Agent, b: P | Agent, cost: Any = None) -> list[P] | None:
        """The positions on the cheapest way from `a` to `b`, with both ends. None if there is none.

        Each end is a position or an agent. `cost` is a layer of a grid or an edge layer of a
        network, in which inf bars the way. A negative or missing cost raises. Of equally cheap
        ways it takes one with the fewest moves, and at each move the first in the order of `cells`.
        """
        return (
            list(map(self._position, self._find(self._end(a), self._end(b), cost, True)[1])) or None
        )

    def path_cost(self, a: P | Agent, b: P | Agent, cost: Any = None) -> float:
        """The cost of `path(a, b, cost)`, or inf if there is no way."""
        return self._find(self._end(a), self._end(b), cost, False)[0]
