"""What is particular to continuous spaces. spaces.py says what such a file provides."""

from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler.api import spaces
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import SpaceAt
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core.types import BOOL, FLOAT, Fixed
from hubbub.space.base import whole

ONE = number(1)


def _point_type(kind: SpaceAt) -> Fixed:
    assert isinstance(kind.position, Fixed)
    return kind.position


def _each_axis(b: Builder, kind: SpaceAt, expression: Callable[[int], str]) -> Value:
    point = _point_type(kind)
    return b.let(point, *map(expression, range(len(point.items))))


def attribute(b: Builder, kind: SpaceAt, name: str) -> Value | None:
    at = spaces.address(b, kind)
    if name == "torus":
        return b.let(BOOL, f"as_continuous({at}).torus != 0")
    if name == "extent":
        return _each_axis(b, kind, lambda axis: f"as_continuous({at}).extent[{axis}]")
    return None


def _point(b: Builder, space: Value, given: Value) -> Value:
    """A position of the space's own type, which may yet be off the edge."""
    axes = len(_point_type(spaces.parts(b, space)[0]).items)
    items = containers.unpack(b, spaces.somewhere(b, space, given), axes)
    return tuple_of([convert.as_float(b, item) for item in items])


def locate(b: Builder, space: Value, given: Value) -> Value:
    (kind, at), point = spaces.parts(b, space), _point(b, space, given)
    spot = _each_axis(b, kind, lambda n: f"continuous_locate({at}, {n}, {point.parts[n]})")
    inside = " & ".join(f"({each} >= 0.0)" for each in spot.parts)
    b.check(inside, lambda s, p: s.locate(p), space, point)
    return spot


def spot_of(b: Builder, kind: SpaceAt, agent: Value) -> Value:
    link, slot = b.column, f"{agent.atom} & SLOT_MASK"
    return _each_axis(b, kind, lambda n: f"load_float64({link('axis', kind.number, n)}, {slot})")


def position(b: Builder, kind: SpaceAt, spot: Value) -> Value:
    return spot


def padded(point: Value) -> str:
    return ", ".join([*point.parts, "0.0", "0.0"][:3])


def search(b: Builder, space: Value, agent: Value, radius: str) -> Callable[[str], str]:
    kind, at = spaces.parts(b, space)
    centre = padded(spot_of(b, kind, agent))
    return lambda table: f"continuous_within(w, {at}, {centre}, {radius}, {agent.atom}, {table})"


def search_at(
    b: Builder, space: Value, spot: Value, radius: str, least: str
) -> Callable[[str], str]:
    start = f"continuous_agents_near(w, {spaces.parts(b, space)[1]}, {padded(spot)}"
    return lambda table: f"{start}, {radius}, {least}, {table})"


def _nearest(b: Builder, space: Value, agent: Value, k: Value = ONE, of: Value = NOTHING) -> Value:
    (kind, at), agent = spaces.parts(b, space), spaces.placed_agent(b, space, agent)
    k = convert.as_int(b, k, "the number of agents")
    b.check(f"{k.atom} >= 0", lambda k: whole("k", k, 0), k)
    start = f"continuous_nearest(w, {at}, {padded(spot_of(b, kind, agent))}, {k.atom}"
    return spaces.query(b, of, lambda table: f"{start}, {agent.atom}, {table})")


def _agents_at(b: Builder, space: Value, pos: Value, of: Value = NOTHING) -> Value:
    start = f"continuous_within(w, {spaces.parts(b, space)[1]}, {padded(locate(b, space, pos))}"
    return spaces.query(b, of, lambda table: f"{start}, 0.0, 0, {table})")


def _random_position(b: Builder, space: Value) -> Value:
    kind, at = spaces.parts(b, space)
    return _each_axis(b, kind, lambda n: f"{b.draw()} * as_continuous({at}).extent[{n}]")


def _offset(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    at = spaces.parts(builder, space)[1]
    start, end = _point(builder, space, a), _point(builder, space, b)
    pairs = zip(start.parts, end.parts, strict=True)
    gaps = builder.let(start.type, *(f"{y} - {x}" for x, y in pairs))
    axes = list(enumerate(gaps.parts))

    def reduced() -> Value:
        finite = " & ".join(f"isfinite({gap})" for gap in gaps.parts)
        builder.check(finite, lambda s, p, q: s.offset(p, q), space, start, end)
        return builder.let(start.type, *(f"continuous_reduce({at}, {n}, {gap})" for n, gap in axes))

    inside = " & ".join(f"(abs({gap}) <= as_continuous({at}).extent[{n}])" for n, gap in axes)
    short = enumerate(flow.branch(builder, f"likely({inside})", lambda: gaps, reduced).parts)
    return builder.let(start.type, *(f"continuous_shortest({at}, {n}, {gap})" for n, gap in short))


def _distance(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    gaps = _offset(builder, space, a, b).parts
    return builder.let(FLOAT, f"c_sqrt({' + '.join(f'{gap} * {gap}' for gap in gaps)})")


def method(kind: SpaceAt, name: str) -> Callable[..., Any] | None:
    return _METHODS.get(name)


_METHODS: dict[str, Callable[..., Any]] = {
    "agents_at": _agents_at,
    "nearest": _nearest,
    "random_position": _random_position,
    "offset": _offset,
    "distance": _distance,
}
