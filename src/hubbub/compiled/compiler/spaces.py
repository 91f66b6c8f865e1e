"""The methods of spaces.

When a kernel refuses, Python repeats the call and so raises the same error as on its own engine.
"""

from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    containers,
    convert,
    flow,
    framework,
    iteration,
    references,
)
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.program import classes_named
from hubbub.compiled.compiler.types import NONE, SpaceAt, Static
from hubbub.compiled.compiler.values import NOTHING, Value, number, tuple_of
from hubbub.core.agent import Agent, in_several_spaces
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Ref

ONE = number(1)
CELL = Fixed((INT, INT))
FOUND_CELL = Fixed((BOOL, INT, INT))


def address(b: Builder, space: SpaceAt) -> str:
    return b.program.link("space", space.number)


def _parts(b: Builder, space: Value) -> tuple[SpaceAt, str]:
    assert isinstance(space.type, SpaceAt)
    return space.type, address(b, space.type)


def attribute(b: Builder, space: SpaceAt, name: str) -> Value | None:
    at = address(b, space)
    if name == "torus":
        return b.let(BOOL, f"as_chains({at}).torus != 0")
    if space.is_grid and name in ("width", "height"):
        return b.let(INT, f"as_grid({at}).{name}")
    if space.is_grid and name == "capacity":
        return b.let(Maybe(INT), f"as_grid({at}).capacity != 0", f"as_grid({at}).capacity")
    if not space.is_grid and name == "extent":
        axes = range(len(space.position.items))
        return b.let(space.position, *(f"as_continuous({at}).extent[{axis}]" for axis in axes))
    return None


def _coordinates(b: Builder, space: SpaceAt, agent: Value) -> Value:
    load = "load" if space.is_grid else "load_float64"
    columns = [
        b.program.link("axis", space.number, axis) for axis in range(len(space.position.items))
    ]
    return b.let(space.position, *(f"{load}({each}, {agent.atom} & SLOT_MASK)" for each in columns))


def is_placed(b: Builder, space: SpaceAt, agent: Value) -> str:
    assert isinstance(agent.type, Ref)
    at = address(b, space)
    if agent.type.kept:
        return b.flag(f"is_placed(w, {at}, {agent.atom})")
    return b.flag(f"as_chains({at}).links[2 * ({agent.atom} & SLOT_MASK) + 1] != 0")


def possible_homes(b: Builder, agent: Value) -> list[SpaceAt]:
    spaces, classes = b.program.spaces, references.classes_of(agent)
    if len(spaces) > 1:
        spaces = [space for space in spaces if b.program.residents[space.number] & classes]
    return spaces


def pos(b: Builder, agent: Value) -> Value:
    spaces = possible_homes(b, agent)
    flags = [is_placed(b, space, agent) for space in spaces]
    if len(spaces) == 1:
        return Value(
            Maybe(spaces[0].position), (flags[0], *_coordinates(b, spaces[0], agent).parts)
        )
    if spaces:
        b.check(f"0 + {' + '.join(flags)} < 2", in_several_spaces, agent)
    arms: list[tuple[str, flow.Write]] = [
        (flag, lambda space=space: _coordinates(b, space, agent))  # type: ignore[misc]
        for flag, space in zip(flags, spaces, strict=True)
    ]
    return flow.switch(b, [*arms, ("True", lambda: NOTHING)])


def _placed_agent(b: Builder, space: Value, agent: Value) -> Value:
    agent = framework.as_agent(b, agent)
    b.check(is_placed(b, _parts(b, space)[0], agent), lambda s, a: s.position(a), space, agent)
    return agent


def _position(b: Builder, space: Value, agent: Value) -> Value:
    return _coordinates(b, _parts(b, space)[0], _placed_agent(b, space, agent))


def _point(b: Builder, space: Value, given: Value) -> Value:
    """A position of the space's own type, which may yet be off the edge."""
    kind = _parts(b, space)[0]
    if given.type is NONE or isinstance(given.type, Maybe):
        b.check(given.parts[0] if given.parts else "False", lambda s: s._locate(None), space)
        given = given.inner
    items = containers.unpack(b, given, len(kind.position.items))
    if kind.is_grid:
        return tuple_of([convert.as_int(b, item, "a coordinate on a grid") for item in items])
    return tuple_of([convert.as_float(b, item) for item in items])


def _locate(b: Builder, space: Value, given: Value) -> Value:
    """`Space._locate`."""
    kind, at = _parts(b, space)
    point = _point(b, space, given)
    if kind.is_grid:
        ok, *cell = b.let(FOUND_CELL, f"grid_locate({at}, {', '.join(point.parts)})").parts
    else:
        located = [
            b.let(FLOAT, f"continuous_locate({at}, {axis}, {part})").atom
            for axis, part in enumerate(point.parts)
        ]
        ok, cell = " & ".join(f"({each} >= 0.0)" for each in located), located
    b.check(ok, lambda s, p: s._locate(p), space, point)
    return Value(kind.position, tuple(cell))


def _padded(point: Value) -> str:
    return ", ".join([*point.parts, "0.0", "0.0"][:3])


def _put(b: Builder, space: Value, agent: Value, given: Value) -> None:
    kind, at = _parts(b, space)
    point = _locate(b, space, given)
    if kind.is_grid:
        put = f"grid_put({at}, {agent.atom}, {', '.join(point.parts)})"
        b.check(put, lambda s, a, p: s._no_room(a, p), space, agent, point)
    else:
        b.emit(f"continuous_put({at}, {agent.atom}, {_padded(point)})")


def discard(b: Builder, space: SpaceAt, ref: str) -> None:
    kernel = "grid_discard" if space.is_grid else "continuous_discard"
    b.emit(f"{kernel}({address(b, space)}, {ref})")


def _arriving(b: Builder, space: Value, agent: Value) -> Value:
    agent = framework.as_agent(b, agent)
    b.check(f"is_living(w, {agent.atom})", lambda s, a: s._admit(a), space, agent)
    if b.program.residents:
        residents = b.program.residents[_parts(b, space)[0].number]
        b.program.changed |= not residents >= references.classes_of(agent)
        residents |= references.classes_of(agent)
    return agent


def _scatter(b: Builder, space: Value, agents: Value) -> None:
    members = containers.make_list(b, [], "scatter")
    iteration.each(
        b, agents, [], lambda each: containers.append(b, members, _arriving(b, space, each))
    )

    def scatter(space: Any, items: int) -> None:
        engine = space._engine
        space.scatter(map(engine.proxy, engine.memory.read_list(items)))

    b.errand(scatter, space, Value(INT, members.parts))


def _query(b: Builder, of: Value, expression: Callable[[str], str]) -> Value:
    """The agents that `expression(table of accepted classes)` finds."""

    def among(base: Any, bases: list[type]) -> Value:
        table = "as_world(w).accepts_all" if base is Agent else b.program.link("accepts", base)
        member = Ref(b.program.subclasses(bases), nullable=False, kept=False)
        return containers.made_by_kernel(b, member, "query", expression(table))

    if of.type is NONE:
        return among(Agent, [Agent])
    if isinstance(of.type, Fixed) and all(isinstance(item, Static) for item in of.type.items):
        classes = [cls for item in of.type.items for cls in classes_named(item)]
        return among(tuple(classes), classes)
    return attributes.for_each_class(b, of, lambda cls: among(cls, [cls]))


def _radius(b: Builder, space: Value, radius: Value, explain: Any, *values: Value) -> str:
    is_grid = _parts(b, space)[0].is_grid
    radius = (
        convert.as_int(b, radius, "the radius on a grid")
        if is_grid
        else convert.as_float(b, radius)
    )
    if radius.known is None or radius.known < 0:
        b.check(f"{radius.atom} >= 0", explain, space, *values, radius)
    return radius.atom


def neighbors(
    b: Builder, space: Value, agent: Value, radius: Value = ONE, of: Value = NOTHING
) -> Value:
    kind, at = _parts(b, space)
    agent = _placed_agent(b, space, agent)
    reach = _radius(b, space, radius, lambda s, a, r: s.neighbors(a, r), agent)
    if kind.is_grid:
        return _query(
            b, of, lambda table: f"grid_neighbors(w, {at}, {agent.atom}, {reach}, {table})"
        )
    centre = _padded(_coordinates(b, kind, agent))
    return _query(
        b, of, lambda table: f"continuous_within(w, {at}, {centre}, {reach}, {agent.atom}, {table})"
    )


def _cell_number(b: Builder, space: Value, pos: Value) -> str:
    x, y = _locate(b, space, pos).parts
    return f"{x} * as_grid({_parts(b, space)[1]}).height + {y}"


def _agents_at(b: Builder, space: Value, pos: Value, of: Value = NOTHING) -> Value:
    kind, at = _parts(b, space)
    if kind.is_grid:
        cell = _cell_number(b, space, pos)
        return _query(b, of, lambda table: f"grid_agents_at(w, {at}, {cell}, {table})")
    centre = _padded(_locate(b, space, pos))
    return _query(b, of, lambda table: f"continuous_within(w, {at}, {centre}, 0.0, 0, {table})")


def _is_empty(b: Builder, space: Value, pos: Value) -> Value:
    return b.let(BOOL, f"as_grid({_parts(b, space)[1]}).heads[{_cell_number(b, space, pos)}] == 0")


def _adjacent(b: Builder, space: Value, pos: Value, radius: Value = ONE) -> Value:
    centre = _locate(b, space, pos)
    reach = _radius(b, space, radius, lambda s, p, r: s.adjacent(p, r), centre)
    call = f"grid_adjacent(w, {_parts(b, space)[1]}, {', '.join(centre.parts)}, {reach})"
    return containers.made_by_kernel(b, CELL, "list", call)


def _random_adjacent(b: Builder, space: Value, pos: Value) -> Value:
    centre = _locate(b, space, pos)
    call = f"grid_random_adjacent(w, {_parts(b, space)[1]}, {', '.join(centre.parts)})"
    ok, *cell = b.let(FOUND_CELL, call).parts
    b.check(ok, lambda s, p: s.random_adjacent(p), space, centre)
    return Value(CELL, tuple(cell))


def _random_empty(b: Builder, space: Value) -> Value:
    ok, *cell = b.let(FOUND_CELL, f"grid_random_empty(w, {_parts(b, space)[1]})").parts
    b.check(ok, lambda s: s.random_empty(), space)
    return Value(CELL, tuple(cell))


def _grid_distance(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    ends = [part for end in (a, b) for part in _locate(builder, space, end).parts]
    return builder.let(INT, f"grid_distance({_parts(builder, space)[1]}, {', '.join(ends)})")


def _offset(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    kind, at = _parts(builder, space)
    start, end = _point(builder, space, a), _point(builder, space, b)
    pairs = zip(start.parts, end.parts, strict=True)
    gaps = builder.let(kind.position, *(f"{y} - {x}" for x, y in pairs))
    axes = list(enumerate(gaps.parts))

    def reduced() -> Value:
        finite = " & ".join(f"isfinite({gap})" for gap in gaps.parts)
        builder.check(finite, lambda s, p, q: s.offset(p, q), space, start, end)
        return builder.let(
            kind.position, *(f"continuous_reduce({at}, {n}, {gap})" for n, gap in axes)
        )

    inside = " & ".join(f"(abs({gap}) <= as_continuous({at}).extent[{n}])" for n, gap in axes)
    short = enumerate(flow.branch(builder, f"likely({inside})", lambda: gaps, reduced).parts)
    return builder.let(
        kind.position, *(f"continuous_shortest({at}, {n}, {gap})" for n, gap in short)
    )


def _continuous_distance(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    gaps = _offset(builder, space, a, b).parts
    return builder.let(FLOAT, f"c_sqrt({' + '.join(f'{gap} * {gap}' for gap in gaps)})")


_COMMON: dict[str, Callable[..., Any]] = {
    "place": lambda b, space, agent, pos: _put(b, space, _arriving(b, space, agent), pos),
    "move": lambda b, space, agent, pos: _put(b, space, _placed_agent(b, space, agent), pos),
    "scatter": _scatter,
    "position": _position,
    "neighbors": neighbors,
    "agents_at": _agents_at,
}
_GRID: dict[str, Callable[..., Any]] = _COMMON | {
    "is_empty": _is_empty,
    "adjacent": _adjacent,
    "random_adjacent": _random_adjacent,
    "random_empty": _random_empty,
    "distance": _grid_distance,
}
_CONTINUOUS: dict[str, Callable[..., Any]] = _COMMON | {
    "offset": _offset,
    "distance": _continuous_distance,
}


def method(space: SpaceAt, name: str) -> Callable[..., Any] | None:
    return (_GRID if space.is_grid else _CONTINUOUS).get(name)
