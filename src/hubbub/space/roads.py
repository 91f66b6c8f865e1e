"""A network of real roads, along which agents travel. compiled/spaces/roads.py is its twin."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.identity import is_added, is_removed
from hubbub.core.store import Members
from hubbub.data.geo.arrays import Lines, MapData, RoadData
from hubbub.space import geometry
from hubbub.space.arcs import bad_edge_cost
from hubbub.space.base import is_real
from hubbub.space.discrete import checked_cells
from hubbub.space.edge_layer import Columns
from hubbub.space.graphs import Graph
from hubbub.space.journeys import ARRIVED, STRANDED, Journey, JourneyIndex, Journeys, RoadIndex
from hubbub.space.labels import WholeLabels
from hubbub.space.map import Map, check_within
from hubbub.space.network import Network
from hubbub.space.protocols import Codec, Point
from hubbub.space.road_shapes import road_tables

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


class Roads(Network):
    """A directed network whose weights are metres, and whose edges have shapes on a map.

    `source` is an OpenStreetMap file, a file or GeoDataFrame of lines, or an OSMnx graph. `mode`
    picks OpenStreetMap's ways to "drive" (the default), "walk" or "bike" on. `oneway` names the
    column of a file of lines that marks one-way streets. Roads that fall into pieces give a
    warning, unless `keep` is "largest" or "all". Without a `map`, it makes one.

    An agent's position here is the node that it last passed. It is on the map as well, at its true
    point, and that is its `pos`.
    """

    _weights_name, _gives_pos = "length", False
    _index: RoadIndex[Agent, Any]
    _left_out_of_checkpoint = (*Network._left_out_of_checkpoint, "_map", "_data", "_geometry")

    def __init__(
        self,
        source: object,
        map: Map | None = None,
        *,
        mode: str | None = None,
        crs: object = None,
        layer: str | None = None,
        oneway: str | None = None,
        keep: str | None = None,
    ) -> None:
        if not (map is None or isinstance(map, Map)):
            raise InputError(f"map= takes an hb.Map, not {map!r:.80}. Make one of it first.")
        if not isinstance(source, RoadData):
            from hubbub.data.geo.roads import read_roads

            onto = map._data.projection if map else None
            source = read_roads(
                source, onto, mode=mode, crs=crs, layer=layer, oneway=oneway, keep=keep
            )
        self._data, self._map = source, map or Map(MapData.blank(source.projection))
        self._geometry, lengths = road_tables(source.xy, source.shapes)
        ends = source.sources, source.targets
        graph = Graph(WholeLabels(source.labels), *ends, lengths, None, source.columns)
        super().__init__(graph, directed=True)
        if self._map._engine:
            self._join(self._map._engine)

    def __repr__(self) -> str:
        return f"Roads({self._cells:,} nodes)"

    @property
    def map(self) -> Map:
        """The map that the roads lie on."""
        return self._map

    @property
    def pieces(self) -> int:
        """How many parts there are, within each of which every node can be reached from any."""
        return self._data.pieces

    def point(self, node: int) -> Point:
        """Where a node is on the map."""
        return self._point(Journey([self._number(node)]))

    def nearest_node(self, pos: Point) -> int:
        """The node that is nearest to a position on the map, as the crow flies."""
        node = geometry.nearest_node(self._geometry, *self._map.locate(pos))
        return int(self._labels[node])

    # Travel.

    def head_for(self, agent: Agent, goal: int | Agent, cost: Any = None) -> bool:
        """Give an agent on the roads the route of `path` to a node, and say whether there is one.

        An agent that is part-way along an edge first goes on to its end. If there is no way, it
        waits there, and `advance` gives False.
        """
        route, at, along = self._journey(agent)
        behind, start = ([route[at]], route[at + 1]) if along else ([], route[at])
        nodes = self._find(start, self._end(goal), cost, True)[1]
        ahead = [*nodes, ARRIVED] if nodes else [start, STRANDED]
        self._go(agent, Journey(behind + ahead, 0, along))
        return bool(nodes)

    def advance(self, agent: Agent, amount: float, cost: Any = None) -> bool:
        """Move an agent so many metres along its route, and say whether it is at its goal.

        With an edge layer as `cost`, it spends `amount` of that instead, such as seconds.
        """
        (route, at, along), amount = self._journey(agent), checked_amount(amount)
        edges = self._edges
        if cost is not None:
            self._costs(cost)
        while route[at + 1] >= 0 and amount >= 0:
            edge = edges.find(route[at], route[at + 1])[1]
            if not (whole := edges.weights[edge] if cost is None else float(cost.item(edge))) >= 0:
                raise bad_edge_cost(self, route[at], route[at + 1], whole)
            along, amount = geometry.drive(edges.weights[edge], whole, along, amount)
            at += amount >= 0
        self._go(agent, Journey(route, at, along))
        return route[at + 1] == ARRIVED

    def edge_of(self, agent: Agent) -> tuple[int, int] | None:
        """The ends of the edge that an agent is on or about to enter. None if it has no route."""
        route, at, _ = self._journey(agent)
        return None if route[at + 1] < 0 else (self._labels[route[at]], self._labels[route[at + 1]])

    def route(self, agent: Agent) -> list[int]:
        """The nodes that an agent has yet to reach, with its goal last."""
        route, at, _ = self._journey(agent)
        return [self._labels[node] for node in route[at + 1 : -1]]

    def _journey(self, agent: Agent) -> Journey:
        is_ours = isinstance(agent, Agent) and is_added(agent) and not is_removed(agent)
        if (
            is_ours
            and agent.model._engine is self._engine
            and (found := self._index.journey(agent))
        ):
            return found
        raise self._absent(agent)

    def _point(self, journey: Journey) -> Point:
        (route, at, along), tables = journey, self._geometry
        if along:
            return geometry.point_along(
                tables, self._edges.find(route[at], route[at + 1])[1], along
            )
        return tables.xy[2 * route[at]], tables.xy[2 * route[at] + 1]

    def _go(self, agent: Agent, journey: Journey) -> None:
        self._map._put(agent, self._point(journey))
        super()._put(agent, journey)

    def _put(self, agent: Agent, pos: object) -> None:
        self._go(agent, Journey((self._number(pos), ARRIVED)))

    def _scatter(self, members: Members) -> None:
        super()._scatter(members)
        self._map._index.fill(members, self._data.xy[self._index.cells_of(members)])

    # The roads stay as they were read.

    def _edit(self, a: object, b: object, weight: float | None) -> NoReturn:
        raise cannot_change()

    def add_node(self, agent: Agent) -> NoReturn:
        """Raises, as `connect` and `disconnect` do: a new road would have no shape."""
        raise cannot_change()

    def to_geodataframe(self, **columns: object) -> "GeoDataFrame":
        """A line for each edge, in the order of `edges()`. Each keyword adds a column."""
        from hubbub.space.exports import frame_of_roads

        return frame_of_roads(self, columns)

    # Hidden methods.

    def _join(self, engine: Engine) -> None:
        self._map._join(engine)  # first, so that a checkpoint has made it by now
        super()._join(engine)

    def _python_index(self, engine: Engine) -> RoadIndex[Agent, list[Agent]]:
        return JourneyIndex(self)

    def _state(self, everyone: Members) -> object:
        return super()._state(everyone), tuple(self._index.journeys(everyone))

    def _checkpoint_shape(self, save: Codec) -> Json:
        data = self._data
        arrays = data.labels, data.xy, data.sources, data.targets, *data.shapes
        return {
            "map": save.values([self._map]),
            "arrays": list(map(save.array, arrays)),
            "columns": self._columns.saved(save),
            "pieces": data.pieces,
        }

    def _init_from_checkpoint(self, shape: Json, load: Codec) -> None:
        (onto,), (labels, xy, *ends, points, starts) = (
            load.values(shape["map"]),
            map(load.array, shape["arrays"]),
        )
        sources, targets = (checked_cells(each, len(labels)) for each in ends)
        check_within(np.vstack([xy.reshape(len(labels), 2), points]), onto.extent)
        is_sorted = (np.diff(sources * len(labels) + targets) > 0).all()
        if not (is_sorted and len(starts) == len(sources) + 1 and (np.diff(starts) > 1).all()):
            raise ValueError("its roads do not fit their shapes")
        columns: Any = Columns.loaded(shape["columns"], load).values
        shapes, projection = Lines(points, starts), onto._data.projection
        data = RoadData(projection, labels, xy, sources, targets, shapes, columns, shape["pieces"])
        Roads.__init__(self, data, onto)

    def _checkpoint_index(self, members: Members, save: Codec) -> Json:
        journeys = list(map(save.array, self._index.journeys(members)))
        return super()._checkpoint_index(members, save) | {"journeys": journeys}

    def _fill_from_checkpoint(self, pieces: Iterable[Members], saved: Json, load: Codec) -> None:
        pieces, journeys = list(pieces), Journeys(*map(load.array, saved["journeys"]))
        super()._fill_from_checkpoint(pieces, saved, load)
        (routes, alongs), starts, first = journeys, journeys.starts(), 0
        self._check_journeys(journeys, sum(map(len, pieces)))
        for members in pieces:
            last = first + len(members)
            some = Journeys(routes[starts[first] : starts[last]], alongs[first:last])
            self._index.resume(members, some)
            first = last

    def _check_journeys(self, journeys: Journeys, count: int) -> None:
        """Those from a checkpoint, which native code will trust."""
        (routes, alongs), starts, edges = journeys, journeys.starts(), self._edges
        moves = np.flatnonzero((routes[:-1] >= 0) & (routes[1:] >= 0))
        if not (
            len(starts) - 1 == len(alongs) == count
            and (np.diff(starts) > (1 + (alongs != 0))).all()
            and ((alongs >= 0) & (alongs < math.inf)).all()
            and (routes < self._cells).all()
            and np.isin(edges.keys_of(routes[moves], routes[moves + 1]), edges.keys()).all()
        ):
            raise ValueError("a route is not on its roads")

    def _as_drawn(self) -> None:  # type: ignore[override]
        """They are part of their map's picture."""


def checked_amount(amount: object) -> float:
    if not (is_real(amount) and amount >= 0):
        raise InputError(f"An agent advances by a number of at least 0, not {amount!r}.")
    return float(amount)


def cannot_change() -> InputError:
    return InputError(
        "Roads cannot be added or removed, and their weights are their lengths. Keep costs in "
        "roads.edge_layer(...), pass it as cost=, and set an edge to inf to close it."
    )
