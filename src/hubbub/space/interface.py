"""What other packages may use of a space beyond its public methods.

A space hides these behind an underscore, which leaves the names to a user's subclass. A *cell* is
a position's number in a discrete space, and a *node* is the same in a network.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter, methodcaller
from typing import Any, cast

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.protocols import P, SpaceLike
from hubbub.core.store import Members
from hubbub.data.geo.arrays import MapData, RoadData
from hubbub.space.adjacency import KEY_BITS, Adjacency
from hubbub.space.arcs import Arcs
from hubbub.space.base import Drawing, Space
from hubbub.space.discrete import Discrete
from hubbub.space.edge_layer import EdgeLayer
from hubbub.space.geometry import AreaTables, RoadTables
from hubbub.space.journeys import RoadIndex
from hubbub.space.keyed_layer import KeyedLayer, Table
from hubbub.space.labels import Labels
from hubbub.space.layer import Layer
from hubbub.space.map import Map
from hubbub.space.navigable import Navigable
from hubbub.space.nearby import Nearby
from hubbub.space.network import Network
from hubbub.space.node_layer import NodeLayer
from hubbub.space.paths import Costs
from hubbub.space.protocols import Codec, DiscreteIndex, Ints
from hubbub.space.raster import Raster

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
map_data: Callable[[SpaceLike], MapData] = attrgetter("_data")
road_data: Callable[[SpaceLike], RoadData] = attrgetter("_data")
area_tables_of: Callable[[SpaceLike], AreaTables] = attrgetter("_geometry")
road_tables_of: Callable[[SpaceLike], RoadTables] = attrgetter("_geometry")
area_count: Callable[[SpaceLike], int] = attrgetter("_geometry.count")
road_index_of: Callable[[SpaceLike], RoadIndex[Agent, Members]] = attrgetter("_index")
LAYERS = Layer, NodeLayer, EdgeLayer, Raster
SEARCH = "_agents_around"  # the method behind `agents_near`, for a partition to cover

# Methods that no kind of space overrides.
check_admissible = Space._admit
nothing_adjacent = Discrete._nothing_adjacent
node_of = Network._end
no_edge = Network._no_edge
set_edge = Network._change


def join_engine(space: Space[P], engine: Engine) -> None:
    space._join(engine)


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


def space_of(layer: object) -> Network | Map | None:
    """That of a layer of nodes or edges, or of a raster."""
    return getattr(layer, "_space", None)


def table_of(layer: object) -> Table | None:
    return getattr(layer, "_table", None)


def by_place(layer: Layer, key: object) -> tuple[Layer, object]:
    """The same values and the same key, with nothing left to look up."""
    return layer._as_sequence() if isinstance(layer, KeyedLayer) else layer, layer._places(key)


def edge_layer_ends(layer: EdgeLayer) -> tuple[Ints, Ints]:
    return layer._table >> KEY_BITS, layer._table & 2**KEY_BITS - 1


def costs_in(space: Navigable[P], cost: object) -> Costs:
    return Costs() if cost is None else space._costs(cost)


def arcs_of(space: Navigable[P], keys: Ints | None) -> Arcs:
    return space._arcs(keys)
