"""What other packages may use of a space beyond its public methods.

A space hides these behind an underscore, which leaves the names to a user's subclass. A *cell* is
a position's number in a discrete space, and a *node* is the same in a network.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter, methodcaller
from typing import Any, cast

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.core.protocols import P, SpaceLike
from hubbub.core.store import Members
from hubbub.space.adjacency import Adjacency
from hubbub.space.base import Drawing, Space
from hubbub.space.discrete import Discrete
from hubbub.space.labels import Labels
from hubbub.space.nearby import Nearby
from hubbub.space.network import Network
from hubbub.space.protocols import Codec, DiscreteIndex

cell_index_of: Callable[[SpaceLike], DiscreteIndex[object, Agent, Members]] = attrgetter("_index")
capacity_of: Callable[[SpaceLike], int | None] = attrgetter("_capacity")
cell_count: Callable[[SpaceLike], int] = attrgetter("_cells")
numbering: Callable[[SpaceLike], Callable[[object], int]] = attrgetter("_number")
edges_of: Callable[[SpaceLike], Adjacency] = attrgetter("_edges")
labels_of: Callable[[Network], Labels] = attrgetter("_nodes")
lattice_shape: Callable[[SpaceLike], tuple[int, int, bool]]
lattice_shape = attrgetter("_width", "_height", "_torus")
is_moore: Callable[[SpaceLike], bool] = attrgetter("_moore")
box_shape: Callable[[SpaceLike], tuple[tuple[float, ...], bool]] = attrgetter("_extent", "_torus")
axis_lengths: Callable[[SpaceLike], tuple[float, ...]] = methodcaller("_axis_lengths")
drawing_of: Callable[[SpaceLike], Drawing | None] = methodcaller("_as_drawn")
rebuilt_attributes: Callable[[SpaceLike], tuple[str, ...]] = attrgetter("_left_out_of_checkpoint")
SEARCH = "_agents_around"  # the method behind `agents_near`, for a partition to cover

# Methods that no kind of space overrides.
join_engine = Space._join
check_admissible = Space._admit
nothing_adjacent = Discrete._nothing_adjacent
node_of = Network._end
no_edge = Network._no_edge
set_edge = Network._change


def set_index(space: SpaceLike, index: object) -> None:
    space._index = index


def saved_shape(space: Space[P], save: Codec) -> Json:
    return space._checkpoint_shape(save)


def rebuild(space: Space[P], shape: Json, load: Codec) -> None:
    space._init_from_checkpoint(shape, load)


def saved_positions(space: Space[P], members: Members, save: Codec) -> Json:
    return space._checkpoint_index(members, save)


def scatter_members(space: Space[P], members: Members) -> None:
    space._scatter(members)


def placed_ids(space: Space[P], everyone: Members) -> Any:
    return space._placed_ids(everyone)


def restore_positions(space: Space[P], pieces: Iterable[Members], saved: Json, load: Codec) -> None:
    space._fill_from_checkpoint(pieces, saved, load)


def as_answer(space: Space[P], agents: list[Agent]) -> Nearby[Agent]:
    return space._found(agents, None)


def room_at(space: SpaceLike, pos: object) -> int:
    return cast(Space[object], space)._room(pos)


def position_of(space: Discrete[P], cell: int) -> P:
    return space._position(cell)


def cells_around(space: Discrete[P], pos: P, radius: int) -> list[int]:
    return space._cells_around(pos, radius)


def no_room(space: Discrete[P], agent: Agent, cell: int) -> InputError:
    return space._no_room(agent, space._position(cell))


def space_of(layer: object) -> Network | None:
    return getattr(layer, "_network", None)
