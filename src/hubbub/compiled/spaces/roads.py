"""The native side of space/roads.py. Its kernels are in native/roads.py."""

import ctypes
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.api import deferred, framework, spaces
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, tuple_of
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.memory import RowColumn, Vector, Words, address
from hubbub.compiled.native import geometry
from hubbub.compiled.native import roads as kernels
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.roads import JOURNEY_WORDS, RoadsData
from hubbub.compiled.proxies import Proxy, ref_of
from hubbub.compiled.simultaneous import LanesSchedule
from hubbub.compiled.spaces import register
from hubbub.compiled.spaces.map import POINT
from hubbub.compiled.spaces.network import NativeNetworkIndex, NetworkWriter, node_spot
from hubbub.core.protocols import ModelLike
from hubbub.core.stand_ins import stood_for
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe
from hubbub.simultaneous.journals import Journal, moves_in
from hubbub.simultaneous.rules import moved_other
from hubbub.space.adjacency import ranges
from hubbub.space.arcs import bad_edge_cost
from hubbub.space.interface import road_tables_of
from hubbub.space.journeys import ARRIVED, Journey, Journeys, RoadIndex
from hubbub.space.protocols import Ints
from hubbub.space.roads import Roads, cannot_change, checked_amount

JOURNEY = Fixed((INT, INT, FLOAT))


class NativeRoadsIndex(NativeNetworkIndex):
    gives_pos = False

    def __init__(self, engine: CompiledEngine, space: Roads) -> None:
        tables = road_tables_of(space)
        self._geometry, self._pool = geometry.in_memory(tables), Vector(engine.memory)
        data = RoadsData(tables=ctypes.addressof(self._geometry), pool=self._pool.address)
        data.xy, data.pieces = tables.xy.buffer_info()[0], space.pieces
        super().__init__(engine, space, data)
        self._journeys = RowColumn(self._memory, np.int64, JOURNEY_WORDS).feed(data, "journeys")

    def tidy(self) -> None:
        kernels.tidy_routes(self._memory.w, self.address)

    def put(self, agent: Proxy, pos: object) -> bool:
        assert isinstance(pos, Journey)
        self._settle([stood_for(agent)])
        with self._memory.lock:
            self.tidy()
            at, pool = self._pool.header.length, self._pool.address
            self._pool.extend(np.array(pos.route[pos.at :], np.int64))
            kernels.set_journey(self._memory.w, self.address, ref_of(agent), pool, at, pos.along)
        return True

    def fill(self, refs: Words, cells: Ints) -> Words:
        self.resume(refs, Journeys.standing(cells))
        return super().fill(refs, cells)

    def commit(self, moves: Words) -> None:
        self._settle(self._engine.store.classes_among(moves[:, 1]))
        kernels.commit_journeys(self._memory.w, self.address, address(moves), len(moves))

    def journey(self, agent: Proxy) -> Journey | None:
        with self._memory.lock:
            if not (found := self._in_turn(agent)) and self.position(agent) is None:
                return None
            route, count, along = kernels.read_journey(self.address, ref_of(agent), found)
            return Journey((ctypes.c_int64 * count).from_address(route)[:], 0, along)

    def _in_turn(self, agent: Proxy) -> int:
        """For Python code that a simultaneous turn calls."""
        schedule, moves = self._engine.schedule, moves_in(self._engine.spaces.index(self._space))
        lane = schedule.lane_objects.lane if isinstance(schedule, LanesSchedule) else None
        if not (lane and moves in lane.journals):
            return 0
        return kernels.journey_in_turn(lane.w, lane.journals[moves].address, ref_of(agent))

    def _rows(self) -> Words:
        return self._journeys.array.reshape(-1, JOURNEY_WORDS)

    def journeys(self, refs: Words) -> Journeys:
        with self._memory.lock:
            _, firsts, alongs = self._rows()[refs[self.holds(refs)] & SLOT_MASK].T
            ends = np.flatnonzero(self._pool.words < 0)
            places = ranges(firsts, ends[np.searchsorted(ends, firsts)] + 1 - firsts)
            return Journeys(self._pool.words[places], alongs.copy().view(np.float64))

    def resume(self, refs: Words, journeys: Journeys) -> None:
        with self._memory.lock:
            self.tidy()
            firsts = self._pool.header.length + journeys.starts()[:-1]
            words = np.full(len(refs), self._pool.address), firsts, journeys.alongs.view(np.int64)
            self._rows()[refs & SLOT_MASK] = np.column_stack(words)
            self._pool.extend(journeys.routes)


if TYPE_CHECKING:
    _twin: type[RoadIndex[Proxy, Words]] = NativeRoadsIndex


class RoadsWriter(NetworkWriter):
    @property
    def _data(self) -> str:
        return f"roads.as_roads({self.at})"

    @property
    def _map(self) -> spaces.SpaceWriter:
        program, read = self.b.program, partial(_number_of_map, self.kind.number)
        number = program.assume_of_model((self.kind, "map"), read)
        return spaces.writer_of(self.b, program.spaces[number])

    def attribute(self, name: str) -> Value | None:
        if name == "pieces":
            return self.b.let(INT, f"{self._data}.pieces")
        return self._map.space if name == "map" else super().attribute(name)

    def locate(self, pos: Value) -> Value:
        if isinstance(pos.type, Fixed) or (isinstance(pos.type, Maybe) and pos.parts[2:]):
            self.check_located("False", pos)  # a point, for which Python names the cure
        return super().locate(pos)

    def call_point(self, node: Value) -> Value:
        at = self.locate(node).parts[0]
        return self.b.let(POINT, f"{self._data}.xy[2 * {at}]", f"{self._data}.xy[2 * {at} + 1]")

    def call_nearest_node(self, pos: Value) -> Value:
        x, y = self._map.locate(pos).parts
        return self.position(
            node_spot(self.b.whole(f"geometry.nearest_node({self._data}.tables, {x}, {y})"))
        )

    # Travel.

    def _journey(self, agent: Value) -> tuple[Value, Value]:
        """`Roads._journey`, with the agent."""
        b, agent = self.b, framework.as_agent(self.b, agent)

        def as_it_was() -> Value:
            return b.let(INT, f"roads.journey_of({self.at}, {self.placed(agent).atom})")

        if b.program.defers:
            moves = b.program.link("journal", moves_in(self.kind.number))
            own = b.let(INT, f"roads.journey_in_turn(w, {moves}, {agent.atom})")
            return agent, b.load(
                JOURNEY, flow.branch(b, f"{own.atom} != 0", lambda: own, as_it_was).atom
            )
        return agent, b.load(JOURNEY, as_it_was().atom)

    def _new_journey(self, behind: str, start: str, path: str, along: str) -> Value:
        b = self.b
        if b.program.defers:
            routes = b.program.link("journal", Journal("routes", 1, self.kind.number))
        else:
            routes = b.whole(f"{self._data}.pool")
            b.emit(f"roads.tidy_routes(w, {self.at})")
        return b.let(
            JOURNEY, routes, f"roads.new_route(w, {routes}, {behind}, {start}, {path})", along
        )

    def _travel(self, agent: Value, journey: Value) -> None:
        """`Roads._go`."""
        b, words, onto = self.b, ", ".join(journey.parts), self._map
        point = b.let(POINT, f"roads.point_on_road({self.at}, {words})")
        onto.go(onto.arriving(agent), point)
        if b.program.defers:
            deferred.must_be_own(b, agent, moved_other)
            deferred.note(b, moves_in(self.kind.number), agent, journey)
        else:
            b.emit(f"roads.set_journey(w, {self.at}, {agent.atom}, {words})")

    def go(self, agent: Value, spot: Value) -> None:
        self._travel(agent, self._new_journey("-1", spot.parts[0], "-1", "0.0"))

    def arriving(self, agent: Value) -> Value:
        return self._map.arriving(super().arriving(agent))

    def call_head_for(self, agent: Value, goal: Value, cost: Value = NOTHING) -> Value:
        b, (agent, journey) = self.b, self._journey(agent)
        routes, at, along = journey.parts
        behind = b.whole(f"roads.node_in({routes}, {at}) if {along} != 0.0 else -1")
        start, end = b.whole(f"roads.node_in({routes}, {at} + ({along} != 0.0))"), self.end(goal)
        search, total = self.search(start, end.atom, cost)
        path = b.whole(f"path_found(w, {search}, {start}, {end.atom}) if {total.atom} < inf else 0")
        self._travel(agent, self._new_journey(behind, start, path, along))
        b.program.scratch_uses += 1
        return b.let(BOOL, f"{path} != 0")

    def call_advance(self, agent: Value, amount: Value, cost: Value = NOTHING) -> Value:
        b, (agent, journey) = self.b, self._journey(agent)
        spent = convert.as_float(b, convert.not_none(b, amount, partial(checked_amount, None)))
        b.check(f"{spent.atom} >= 0.0", checked_amount, amount)
        _, costs, dtype, _, step, _ = self.costs(cost).parts
        given = ", ".join([self.at, *journey.parts, spent.atom, costs, dtype, step])
        at, along, fault = b.let(Fixed((INT, FLOAT, FLOAT)), f"roads.travel(w, {given})").items
        moved = tuple_of([journey.items[0], at, along])
        a, z = self._edge(moved)
        b.check(f"{fault.atom} == 0.0", bad_edge_cost, self.space, a, z, fault)
        self._travel(agent, moved)
        return b.let(BOOL, f"{z.atom} == {ARRIVED}")

    def _edge(self, journey: Value) -> list[Value]:
        routes, at, _ = journey.parts
        return [self.b.let(INT, f"roads.node_in({routes}, {at} + {ahead})") for ahead in (0, 1)]

    def call_edge_of(self, agent: Value) -> Value:
        ends = self._edge(self._journey(agent)[1])

        def labels() -> Value:
            return tuple_of([self.position(node_spot(end.atom)) for end in ends])

        return flow.branch(self.b, f"{ends[1].atom} >= 0", labels)

    def call_route(self, agent: Value) -> Value:
        routes, at, _ = self._journey(agent)[1].parts
        return self.as_positions(f"roads.nodes_ahead(w, {routes}, {at})")

    def _edit(self, ends: list[Value], weight: Value) -> NoReturn:
        self.b.fail(cannot_change)

    def call_add_node(self, agent: Value) -> NoReturn:
        self.b.fail(cannot_change)


def _number_of_map(number: int, model: ModelLike) -> int:
    roads = (every := native_engine(model).spaces)[number]
    assert isinstance(roads, Roads)
    return every.index(roads.map)


register(Roads, NativeRoadsIndex, RoadsWriter)
