"""What is particular to networks. spaces.py says what such a file provides."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hubbub.compiled.compiler.api import deferred, references, spaces
from hubbub.compiled.compiler.cpython import unboxing
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import (
    Array,
    SpaceAt,
    Text,
    Transient,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Ref, Type
from hubbub.simultaneous import actions
from hubbub.space.graphs import checked_weight
from hubbub.space.interface import edges_of, no_edge, nothing_adjacent, position_of
from hubbub.space.node_layer import too_new

ONE, UNIT_WEIGHT, NO = number(1), number(1.0), number(False)


def attribute(b: Builder, kind: SpaceAt, name: str) -> Value | None:
    if name == "directed":
        return b.let(BOOL, f"as_network({spaces.address(b, kind)}).directed != 0")
    return None


def _label_type(b: Builder, kind: SpaceAt) -> Type:
    if kind.position is None:
        raise b.refuse(
            "Compiled code can only use a network's nodes if all are ints, all texts, or all "
            "tuples of ints of one length. Relabel them, as nx.convert_node_labels_to_integers "
            "does, or use engine='python'."
        )
    return kind.position


def _spot(node: str) -> Value:
    return Value(Fixed((INT, INT)), (node, "0"))


def _node(b: Builder, space: Value, given: Value) -> Value:
    """`Network._number`."""
    kind, at = spaces.parts(b, space)
    wanted, label = _label_type(b, kind), spaces.somewhere(b, space, given)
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
    b.check(f"{node.atom} >= 0", lambda s, p: s.locate(p), space, label)
    return node


def locate(b: Builder, space: Value, given: Value) -> Value:
    return _spot(_node(b, space, given).atom)


def spot_of(b: Builder, kind: SpaceAt, agent: Value) -> Value:
    column = b.column("axis", kind.number, 0)
    return _spot(b.whole(f"load({column}, {agent.atom} & SLOT_MASK)"))


def position(b: Builder, kind: SpaceAt, spot: Value) -> Value:
    label, labels = _label_type(b, kind), f"as_network({spaces.address(b, kind)}).labels"
    words = len(label.parts)
    return b.let(label, *(f"{labels}[{spot.parts[0]} * {words} + {n}]" for n in range(words)))


def search(b: Builder, space: Value, agent: Value, radius: str) -> Callable[[str], str]:
    kind, at = spaces.parts(b, space)
    node = spot_of(b, kind, agent).parts[0]
    return lambda table: f"network_agents_near(w, {at}, {node}, {radius}, 0, {agent.atom}, {table})"


def search_at(
    b: Builder, space: Value, spot: Value, radius: str, least: str
) -> Callable[[str], str]:
    at, node = spaces.parts(b, space)[1], spot.parts[0]
    return lambda table: f"network_agents_near(w, {at}, {node}, {radius}, {least}, 0, {table})"


def cells(b: Builder, kind: SpaceAt) -> Value:
    call = f"network_nodes(w, {spaces.address(b, kind)})"
    return containers.made_by_kernel(b, _label_type(b, kind), "list", call)


def place_in_layer(b: Builder, layer: Value, key: Value) -> Value:
    """`NodeLayer._places`."""
    assert isinstance(layer.type, Array) and layer.type.network
    space = Value(layer.type.network)
    node = _node(b, space, key)
    b.check(f"{node.atom} < {layer.parts[1]}", too_new, space, node)
    return node


def _adjacent(
    b: Builder, space: Value, pos: Value, radius: Value = ONE, include_center: Value = NO
) -> Value:
    (kind, at), node = spaces.parts(b, space), _node(b, space, pos)
    reach, least = spaces.steps(b, radius), spaces.least_steps(b, include_center)
    call = f"network_adjacent(w, {at}, {node.atom}, {reach}, {least})"
    return containers.made_by_kernel(b, _label_type(b, kind), "list", call)


def _random_adjacent(b: Builder, space: Value, pos: Value) -> Value:
    (kind, at), node = spaces.parts(b, space), _node(b, space, pos)
    drawn = b.whole(f"network_random_adjacent(w, {at}, {node.atom})")
    b.check(f"{drawn} >= 0", lambda s, n: nothing_adjacent(s, position_of(s, n)), space, node)
    return position(b, kind, _spot(drawn))


def _distance(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    start, goal = _node(builder, space, a), _node(builder, space, b)
    at = spaces.parts(builder, space)[1]
    hops = builder.let(INT, f"network_distance(w, {at}, {start.atom}, {goal.atom})")
    builder.check(
        f"{hops.atom} >= 0",
        lambda s, *ends: s.distance(*map(partial(position_of, s), ends)),
        space,
        start,
        goal,
    )
    return hops


def _end(b: Builder, space: Value, given: Value) -> Value:
    """`Network._end`."""
    if is_object(given.type):
        agent = unboxing.agent(b, given)
        by_agent, by_node = (partial(each, b, space) for each in (_end, _node))
        return flow.branch(b, f"{agent.atom} != 0", lambda: by_agent(agent), lambda: by_node(given))
    inner = given.type.item if isinstance(given.type, Maybe) else given.type
    if not isinstance(inner, (Ref, Transient)):
        return _node(b, space, given)
    given = spaces.somewhere(b, space, given)
    if isinstance(given.type, Ref) and given.type.nullable:
        b.check(f"{given.atom} != 0", lambda s: s.locate(None), space)
    agent = spaces.placed_agent(b, space, given)
    return spot_of(b, spaces.parts(b, space)[0], agent).items[0]


def _find(b: Builder, space: Value, source: Value, target: Value) -> list[Value]:
    call = f"network_find({spaces.parts(b, space)[1]}, {source.atom}, {target.atom})"
    return b.let(Fixed((BOOL, INT)), call).items


def _has_edge(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    return _find(builder, space, _end(builder, space, a), _end(builder, space, b))[0]


def _weight(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    source, target = _end(builder, space, a), _end(builder, space, b)
    exists, place = _find(builder, space, source, target)
    builder.check(exists.atom, no_edge, space, source, target)
    at = spaces.parts(builder, space)[1]
    return builder.let(FLOAT, f"as_network({at}).weights[{place.atom}]")


def _connect(
    builder: Builder, space: Value, a: Value, b: Value, weight: Value = UNIT_WEIGHT
) -> None:
    weight = convert.as_float(builder, weight)
    builder.check(f"isfinite({weight.atom})", checked_weight, weight)
    _edit(builder, space, [a, b], weight)


def _disconnect(builder: Builder, space: Value, a: Value, b: Value) -> None:
    _edit(builder, space, [a, b], NOTHING)


def _end_for_later(b: Builder, space: Value, given: Value) -> Value:
    """A node and None, or else a newborn, which has no node yet."""

    def known() -> Value:
        return tuple_of([_end(b, space, given), Value(deferred.ANYONE, ("0",))])

    if not isinstance(given.type, (Ref, Transient)):
        return known()
    ref = references.added(b, given).atom
    newborn = tuple_of([number(0), Value(deferred.ANYONE, (ref,))])
    return flow.branch(b, f"{ref} >= NEWBORN_REF", lambda: newborn, known)


def _change_later(network: Any, a: Any, b: Any, weight: float | None) -> None:
    first, second = (node if newborn is None else newborn for node, newborn in (a, b))
    actions.change_edge(network, first, second, weight)


def _edit(b: Builder, space: Value, ends: list[Value], weight: Value) -> None:
    """`Network._edit`."""
    if b.program.defers:
        later = [_end_for_later(b, space, end) for end in ends]
        return deferred.upcall(b, _change_later, space, *later, weight)
    source, target = (_end(b, space, end) for end in ends)
    edge = f"{spaces.parts(b, space)[1]}, {source.atom}, {target.atom}"
    degrees = f"as_network({spaces.parts(b, space)[1]}).degrees"
    b.spend(f"{degrees}[{source.atom}] + {degrees}[{target.atom}]")
    if weight is NOTHING:
        return b.emit(f"network_disconnect({edge})")
    needed = b.let(INT, f"network_needs({edge})")
    flow.branch(
        b,
        f"{needed.atom} != 0",
        lambda: b.upcall(lambda s, n: edges_of(s).reserve(n), space, needed),
    )
    return b.emit(f"network_connect({edge}, {weight.atom})")


def _add_node(b: Builder, space: Value, agent: Value) -> Value:
    kind = spaces.parts(b, space)[0]
    if kind.position != INT:
        raise b.refuse(
            "add_node needs a network whose nodes are ints. Number them, as "
            "nx.convert_node_labels_to_integers does, or put spare ones in the graph."
        )
    if b.program.defers:
        spaces.arrive_later(b, actions.add_node, space, agent)
        return NOTHING
    agent = spaces.arriving(b, space, agent)
    b.upcall(lambda s, a: s.add_node(a), space, agent)
    return position(b, kind, spot_of(b, kind, agent))


def method(kind: SpaceAt, name: str) -> Callable[..., Any] | None:
    return _METHODS.get(name)


_METHODS: dict[str, Callable[..., Any]] = {
    "adjacent": _adjacent,
    "random_adjacent": _random_adjacent,
    "distance": _distance,
    "has_edge": _has_edge,
    "weight": _weight,
    "connect": _connect,
    "disconnect": _disconnect,
    "add_node": _add_node,
}
