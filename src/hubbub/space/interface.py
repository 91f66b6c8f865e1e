"""What other packages may use of a space beyond its public methods.

A space hides these behind an underscore, which leaves the names to a user's subclass. A *cell* is
a position's number in a discrete space, and a *node* is the same in a network.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from hubbub.core.agent import Agent
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.protocols import SpaceLike
from hubbub.space.adjacency import Adjacency
from hubbub.space.base import Space
from hubbub.space.discrete import Discrete
from hubbub.space.labels import Labels
from hubbub.space.network import Network

P = TypeVar("P")

capacity_of: Callable[[SpaceLike], int | None] = attrgetter("_capacity")
cell_count: Callable[[SpaceLike], int] = attrgetter("_cells")
numbering: Callable[[SpaceLike], Callable[[Any], int]] = attrgetter("_number")
edges_of: Callable[[SpaceLike], Adjacency] = attrgetter("_edges")
labels_of: Callable[[Network], Labels] = attrgetter("_nodes")


def join_engine(space: Space[Any], engine: Engine) -> None:
    space._join(engine)


def set_index(space: SpaceLike, index: object) -> None:
    space._index = index


def check_admissible(space: Space[Any], agent: Agent) -> None:
    """Raise if the agent cannot be in the space."""
    space._admit(agent)


def room_at(space: Space[P], pos: P) -> int:
    return space._room(pos)


def position_of(space: Discrete[P], cell: int) -> P:
    return space._position(cell)


def cells_around(space: Discrete[P], pos: P, radius: int) -> list[int]:
    return space._cells_around(pos, radius)


def no_room(space: Discrete[Any], agent: Agent, cell: int) -> InputError:
    return space._no_room(agent, space._position(cell))


def nothing_adjacent(space: Discrete[P], pos: P) -> InputError:
    return space._nothing_adjacent(pos)


def node_of(network: Network, end: object) -> int:
    """That of a position, or of an agent."""
    return network._end(end)


def no_edge(network: Network, source: int, target: int) -> InputError:
    return network._no_edge(source, target)


def set_edge(network: Network, source: int, target: int, weight: float | None) -> None:
    """With no weight, remove it."""
    network._change(source, target, weight)


def network_of(layer: object) -> Network | None:
    return getattr(layer, "_network", None)
