"""The native side of space/network.py. Its kernels are in native/network.py."""

from array import array
from functools import partial

import numpy as np

from hubbub.compiled.compiler.api import deferred, references
from hubbub.compiled.compiler.api.paths import COSTS, NavigableWriter
from hubbub.compiled.compiler.api.spaces import CELL
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import Text, Transient, is_object, python_class
from hubbub.compiled.compiler.typesystem.values import FALSE, NOTHING, ONE, Value, number, tuple_of
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.indexes import NativeCellIndex
from hubbub.compiled.memory import address
from hubbub.compiled.native.network import NetworkData
from hubbub.compiled.spaces import register
from hubbub.core.agent import Agent
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Ref, Type
from hubbub.simultaneous import actions
from hubbub.space.adjacency import ANYTHING, STRUCTURE, packed
from hubbub.space.edge_layer import EdgeLayer, no_value, not_an_edge
from hubbub.space.graphs import checked_weight
from hubbub.space.interface import (
    cell_count,
    edges_of,
    labels_of,
    no_edge,
    nothing_adjacent,
    position_of,
)
from hubbub.space.labels import WholeLabels
from hubbub.space.network import Network
from hubbub.space.node_layer import too_new

UNIT_WEIGHT = number(1.0)
_EDGE_ARRAYS = ("starts", "degrees", "rooms", "targets", "weights", "used", "edits")
_NO_WORDS = array("q", [0])


class NativeNetworkIndex(NativeCellIndex):
    _data: NetworkData

    def __init__(
        self, engine: CompiledEngine, space: Network, data: NetworkData | None = None
    ) -> None:
        data = data or NetworkData()
        data.width, data.height, data.directed = cell_count(space), 1, space.directed
        super().__init__(engine, space, data)
        nodes, self.label_of = labels_of(space), partial(position_of, space)
        self._labels, self._order, data.label_words = _NO_WORDS, _NO_WORDS, 1
        if isinstance(nodes, WholeLabels):
            self._labels, self._order = nodes.labels, nodes.order
        elif nodes.is_text or nodes.type:
            self.has_text_positions = nodes.is_text
            labels = list(map(engine.intern, nodes.labels)) if nodes.is_text else nodes.labels
            words = np.array(labels, np.int64).reshape(len(labels), len(labels) and -1)
            data.label_words = max(words.shape[1], 1)
            order = np.lexsort(words.T[::-1]) if labels else words.ravel()
            self._labels, self._order = packed("q", words.ravel()), packed("q", order)
            if others := {engine.intern(text): node for text, node in nodes.respellings().items()}:
                self._respelled = np.full(max(others) + 1, -1, np.int64)
                self._respelled[list(others)] = list(others.values())
                data.texts, data.respelled = len(self._respelled), address(self._respelled)
        edges_of(space).moved = self._point_at_arrays
        self._point_at_arrays()

    def _point_at_arrays(self) -> None:
        data, edges = self._data, edges_of(self._space)
        arrays = {name: getattr(edges, name) for name in _EDGE_ARRAYS}
        for name, values in (arrays | {"labels": self._labels, "order": self._order}).items():
            # Native code may read the label of node 0 before it knows that there is one.
            setattr(data, name, (values or _NO_WORDS).buffer_info()[0])
        data.places = len(edges.targets)


class NetworkWriter(NavigableWriter):
    lists_of_positions = ("cells", "nodes")

    def attribute(self, name: str) -> Value | None:
        if name == "directed":
            return self.b.let(BOOL, f"as_network({self.at}).directed != 0")
        return super().attribute(name)

    def _label_type(self) -> Type:
        if self.kind.position is None:
            raise self.b.refuse(
                "Compiled code can only use a network's nodes if all are ints, all texts, or all "
                "tuples of ints of one length. Relabel them, as nx.convert_node_labels_to_integers "
                "does, or use engine='python'."
            )
        return self.kind.position

    def _node(self, given: Value) -> Value:
        """`Network._number`."""
        b, at, wanted, label = self.b, self.at, self._label_type(), self.somewhere(given)
        if isinstance(label.type, (Ref, Transient)):
            raise b.refuse("A node is needed here, not an agent. Use network.position(agent).")
        if isinstance(wanted, Fixed):
            items = containers.unpack(b, label, len(wanted.items))
            label = tuple_of([convert.as_int(b, item, "a part of a node") for item in items])
            spare = b.whole(f"allocate(w, {len(items)})")
            b.store(label, spare)
            b.emit(f"as_world(w).top = {spare}")
            node = b.let(INT, f"network_search({at}, {spare})")
        else:
            is_text = isinstance(wanted, Text)
            if is_text != (python_class(label.type) is str) and not is_object(label.type):
                raise b.refuse(f"This network's nodes are of type {wanted}, not {label.type}.")
            word = convert.interned(b, label) if is_text else convert.as_int(b, label, "a node")
            node = b.let(INT, f"network_number(w, {at}, {word.atom})")
        self.check_located(f"{node.atom} >= 0", label)
        return node

    def locate(self, pos: Value) -> Value:
        return node_spot(self._node(pos).atom)

    def spot_of(self, agent: Value) -> Value:
        return node_spot(self.b.whole(f"entry_of({self.entry(agent)}).x"))

    def position(self, spot: Value) -> Value:
        label, labels = self._label_type(), f"as_network({self.at}).labels"
        node, words = spot.parts[0], len(label.parts)
        return self.b.let(label, *(f"{labels}[{node} * {words} + {n}]" for n in range(words)))

    def all_positions(self) -> Value:
        call = f"network_nodes(w, {self.at})"
        return containers.made_by_kernel(self.b, self._label_type(), "list", call)

    def neighbors(self, agent: Value, radius: str, of: Value) -> Value:
        node = self.spot_of(agent).parts[0]
        return self.query(of, "network_agents_near", node, radius, "0", agent.atom)

    def agents_near(self, spot: Value, radius: str, least: str, of: Value) -> Value:
        return self.query(of, "network_agents_near", spot.parts[0], radius, least, "0")

    def call_adjacent(
        self, pos: Value, radius: Value = ONE, include_center: Value = FALSE
    ) -> Value:
        node, reach, least = self._node(pos), self.radius(radius), self.least_steps(include_center)
        call = f"network_adjacent(w, {self.at}, {node.atom}, {reach}, {least})"
        return containers.made_by_kernel(self.b, self._label_type(), "list", call)

    def call_random_adjacent(self, pos: Value) -> Value:
        b, node = self.b, self._node(pos)
        drawn = b.whole(f"network_random_adjacent(w, {self.at}, {node.atom})")
        b.check(f"{drawn} >= 0", _nothing_adjacent, self.space, node)
        return self.position(node_spot(drawn))

    def is_within(self, start: Value, end: Value, limit: str) -> str:
        hops = self.b.whole(f"network_distance(w, {self.at}, {start.parts[0]}, {end.parts[0]})")
        return f"({hops} >= 0) & ({hops} <= {limit})"

    def call_distance(self, a: Value, b: Value) -> Value:
        start, goal = self._node(a), self._node(b)
        hops = self.b.let(INT, f"network_distance(w, {self.at}, {start.atom}, {goal.atom})")
        self.b.check(f"{hops.atom} >= 0", _no_path, self.space, start, goal)
        return hops

    def cell_number(self, spot: Value) -> Value:
        return spot.items[0]

    # Layers and paths.

    def places_in(self, layer: Value, key: Value) -> list[Value]:
        b, (count,) = self.b, arrays.shape(layer)
        if arrays.kind_of(layer).keyed is not EdgeLayer:
            node = self._node(key)
            b.check(f"{node.atom} < {count}", too_new, self.space, node)
            return [node]
        key = convert.not_none(b, key, partial(not_an_edge, None))
        if not (isinstance(key.type, Fixed) and len(key.items) == 2):
            b.fail(not_an_edge, key)
        source, target = map(self.end, key.items)
        edge = f"{source.atom}, {target.atom}, as_network({self.at}).directed != 0"
        place = b.let(INT, f"geometry.place_of_edge({arrays.table(layer)}, {count}, {edge})")
        b.check(f"{place.atom} >= 0", no_value, self.space, source, target)
        return [place]

    @property
    def edits(self) -> str:  # type: ignore[override]
        return f"as_network({self.at}).edits[{STRUCTURE}]"

    def own_costs(self) -> Value:
        version = f"as_network({self.at}).edits[{ANYTHING}]"
        return self.b.let(COSTS, "0", f"weights_of({self.at})", "0", "0", "8", version)

    def fits(self, layer: Value) -> str:
        kind = arrays.kind_of(layer)
        return str(kind.keyed is EdgeLayer and kind.space == self.kind)

    def as_positions(self, numbers: str) -> Value:
        call = f"network_labels(w, {self.at}, {numbers}, 0)"
        return containers.made_by_kernel(self.b, self._label_type(), "list", call)

    # Edges.

    def _find(self, source: Value, target: Value) -> list[Value]:
        call = f"network_find({self.at}, {source.atom}, {target.atom})"
        return self.b.let(Fixed((BOOL, INT)), call).items

    def call_has_edge(self, a: Value, b: Value) -> Value:
        return self._find(self.end(a), self.end(b))[0]

    def call_weight(self, a: Value, b: Value) -> Value:
        source, target = self.end(a), self.end(b)
        exists, place = self._find(source, target)
        self.b.check(exists.atom, no_edge, self.space, source, target)
        return self.b.let(FLOAT, f"as_network({self.at}).weights[{place.atom}]")

    def call_connect(self, a: Value, b: Value, weight: Value = UNIT_WEIGHT) -> None:
        weight = convert.as_float(self.b, weight)
        self.b.check(f"isfinite({weight.atom})", checked_weight, weight)
        self._edit([a, b], weight)

    def call_disconnect(self, a: Value, b: Value) -> None:
        self._edit([a, b], NOTHING)

    def _end_for_later(self, given: Value) -> Value:
        """A node and None, or else a newborn, which has no node yet."""

        def known() -> Value:
            return tuple_of([self.end(given), Value(deferred.ANYONE, ("0",))])

        if not isinstance(given.type, (Ref, Transient)):
            return known()
        ref = references.added(self.b, given).atom
        newborn = tuple_of([number(0), Value(deferred.ANYONE, (ref,))])
        return flow.branch(self.b, f"{ref} >= NEWBORN_REF", lambda: newborn, known)

    def _edit(self, ends: list[Value], weight: Value) -> None:
        """`Network._edit`."""
        b, space = self.b, self.space
        if b.program.defers:
            return deferred.upcall(b, _change_later, space, *map(self._end_for_later, ends), weight)
        source, target = map(self.end, ends)
        edge, degrees = f"{self.at}, {source.atom}, {target.atom}", f"as_network({self.at}).degrees"
        b.spend(f"{degrees}[{source.atom}] + {degrees}[{target.atom}]")
        if weight is NOTHING:
            return b.emit(f"network_disconnect({edge})")
        needed = b.let(INT, f"network_needs({edge})")
        reserve = partial(b.upcall, lambda s, n: edges_of(s).reserve(n), space, needed)
        flow.branch(b, f"{needed.atom} != 0", reserve)
        return b.emit(f"network_connect({edge}, {weight.atom})")

    def call_add_node(self, agent: Value) -> Value:
        if self.kind.position != INT:
            raise self.b.refuse(
                "add_node needs a network whose nodes are ints. Number them, as "
                "nx.convert_node_labels_to_integers does, or put spare ones in the graph."
            )
        if self.b.program.defers:
            self.arrive_later(actions.add_node, agent)
            return NOTHING
        agent = self.arriving(agent)
        self.b.upcall(lambda s, a: s.add_node(a), self.space, agent)
        return self.position_of(agent)


def node_spot(node: str) -> Value:
    return Value(CELL, (node, "0"))


def _nothing_adjacent(network: Network, node: int) -> Exception:
    return nothing_adjacent(network, position_of(network, node))


def _no_path(network: Network, start: int, goal: int) -> None:
    network.distance(position_of(network, start), position_of(network, goal))


def _change_later(
    network: Network, a: tuple[int, Agent | None], b: tuple[int, Agent | None], weight: float | None
) -> None:
    first, second = (node if newborn is None else newborn for node, newborn in (a, b))
    actions.change_edge(network, first, second, weight)


register(Network, NativeNetworkIndex, NetworkWriter)
