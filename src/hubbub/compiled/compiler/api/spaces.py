"""The methods that spaces share.

Native code keeps a position as a *spot*: a point's coordinates, a cell's x and y, or a node's
number and 0. grids.py, networks.py and boxes.py each provide, for their kind of space:

locate      a position that the user gave, checked, as a spot
spot_of     the spot of an agent
position    a spot as the user sees it
search      the call that finds an agent's neighbours, given the table of accepted classes
search_at   the same around a spot, given also the fewest steps from it
cells       a list of all positions, if it is discrete
attribute, method      whatever else it has

When a kernel refuses, Python repeats the call and so raises the same error as on its own engine.
"""

from collections.abc import Callable
from typing import Any

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.api import boxes, deferred, framework, grids, networks, references
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import class_tests, iteration
from hubbub.compiled.compiler.typesystem.types import NONE, RANDOM, SpaceAt, Static
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core.agent import Agent, in_several_spaces
from hubbub.core.types import BOOL, INT, Fixed, Maybe, Ref
from hubbub.simultaneous import actions
from hubbub.simultaneous.rules import moved_other
from hubbub.space.base import check_radius, whole
from hubbub.space.interface import check_admissible, no_room
from hubbub.space.network import Network

ONE, YES = number(1), number(True)


def _geometry(kind: SpaceAt) -> Any:
    return {"Continuous": boxes, "Network": networks}.get(kind.name, grids)


def address(b: Builder, space: SpaceAt) -> str:
    return b.program.link("space", space.number)


def parts(b: Builder, space: Value) -> tuple[SpaceAt, str]:
    assert isinstance(space.type, SpaceAt)
    return space.type, address(b, space.type)


def _class_of(b: Builder, space: SpaceAt) -> Any:
    """A subclass may override what is compiled, so the program fits only this class."""
    return b.program.assume_of_model(
        (space, "__class__"), lambda model: type(native_engine(model).spaces[space.number])
    )


def attribute(b: Builder, space: SpaceAt, name: str) -> Value | None:
    _class_of(b, space)
    if name == "random":
        return Value(RANDOM)
    if space.is_discrete and name == "capacity":
        capacity = f"as_grid({address(b, space)}).capacity"
        return b.let(Maybe(INT), f"{capacity} != 0", capacity)
    if (space.is_discrete and name == "cells") or (space.name, name) == ("Network", "nodes"):
        _must_be_ours(b, space, name)
        return _geometry(space).cells(b, space)  # type: ignore[no-any-return]
    return _geometry(space).attribute(b, space, name)  # type: ignore[no-any-return]


def _must_be_ours(b: Builder, space: SpaceAt, name: str) -> None:
    def is_on_space(model: Any) -> bool:
        return name in vars(native_engine(model).spaces[space.number])

    is_overridden = b.program.assume_attribute(_class_of(b, space), name) is not getattr(
        Network, name
    )
    if is_overridden or b.program.assume_of_model((space, name), is_on_space):
        raise b.refuse(
            f"Compiled code cannot read this {name}, which is not hubbub's own attribute of "
            f"{space}. Keep it in an attribute of the model."
        )


# Positions.


def somewhere(b: Builder, space: Value, given: Value) -> Value:
    """A position that must not be None."""
    if given.type is NONE or isinstance(given.type, Maybe):
        b.check(given.parts[0] if given.parts else "False", lambda s: s.locate(None), space)
        return given.inner
    return given


def locate(b: Builder, space: Value, given: Value) -> Value:
    """`Space.locate`, as a spot."""
    return _geometry(parts(b, space)[0]).locate(b, space, given)  # type: ignore[no-any-return]


def cell_number(b: Builder, space: Value, spot: Value) -> Value:
    """`Discrete._number`."""
    x, y = spot.parts
    return b.let(INT, f"{x} * as_grid({parts(b, space)[1]}).height + {y}")


def _shown(b: Builder, space: SpaceAt, spot: Value) -> Value:
    return _geometry(space).position(b, space, spot)  # type: ignore[no-any-return]


def _coordinates(b: Builder, space: SpaceAt, agent: Value) -> Value:
    return _shown(b, space, _geometry(space).spot_of(b, space, agent))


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
        where = _coordinates(b, spaces[0], agent)
        return Value(Maybe(where.type), (flags[0], *where.parts))
    if spaces:
        b.check(f"0 + {' + '.join(flags)} < 2", in_several_spaces, agent)
    arms: list[tuple[str, Write]] = [
        (flag, lambda space=space: _coordinates(b, space, agent))  # type: ignore[misc]
        for flag, space in zip(flags, spaces, strict=True)
    ]
    return flow.switch(b, [*arms, ("True", lambda: NOTHING)])


def placed_agent(b: Builder, space: Value, agent: Value) -> Value:
    agent = framework.as_agent(b, agent)
    b.check(is_placed(b, parts(b, space)[0], agent), lambda s, a: s.position(a), space, agent)
    return agent


def _position(b: Builder, space: Value, agent: Value) -> Value:
    return _coordinates(b, parts(b, space)[0], placed_agent(b, space, agent))


# Coming and going.


def _put(b: Builder, space: Value, agent: Value, spot: Value) -> None:
    """`Space._put`. All code that changes one agent's position is written here."""
    kind, at = parts(b, space)
    defers = b.program.defers
    if defers:
        deferred.must_be_own(b, agent, moved_other)
    if kind.is_discrete:
        put = f"grid_put({at}, {agent.atom}, {', '.join(spot.parts)})"
        spot = cell_number(b, space, spot)
        put = f"has_room({at}, {agent.atom}, {spot.atom})" if defers else put
        b.check(put, no_room, space, agent, spot)
    elif defers:
        spot = tuple_of([*spot.items, number(0.0), number(0.0)][:3])
    else:
        b.emit(f"continuous_put({at}, {agent.atom}, {boxes.padded(spot)})")
    if defers:
        deferred.note(b, deferred.moves_in(kind.number), agent, spot)


def _place(b: Builder, space: Value, agent: Value, pos: Value) -> None:
    _put(b, space, arriving(b, space, agent), locate(b, space, pos))


def _move(b: Builder, space: Value, agent: Value, pos: Value) -> None:
    _put(b, space, placed_agent(b, space, agent), locate(b, space, pos))


def discard(b: Builder, space: SpaceAt, ref: str) -> None:
    kernel = "grid_discard" if space.is_discrete else "continuous_discard"
    b.emit(f"{kernel}({address(b, space)}, {ref})")


def arriving(b: Builder, space: Value, agent: Value) -> Value:
    agent = framework.as_agent(b, agent)
    b.check(f"is_living(w, {agent.atom})", check_admissible, space, agent)
    if b.program.residents:
        residents = b.program.residents[parts(b, space)[0].number]
        b.program.changed |= not residents >= references.classes_of(agent)
        residents |= references.classes_of(agent)
    return agent


def arrive_later(b: Builder, action: Callable[..., None], space: Value, agent: Value) -> None:
    agent = arriving(b, space, agent)
    deferred.must_be_own(b, agent, moved_other)
    deferred.upcall(b, action, space, agent)


def _scatter(b: Builder, space: Value, agents: Value) -> None:
    if b.program.defers:
        iteration.each(b, agents, [], lambda each: arrive_later(b, actions.scatter, space, each))
        return
    members = containers.make_list(b, [], "scatter")
    iteration.each(
        b, agents, [], lambda each: containers.append(b, members, arriving(b, space, each))
    )

    def scatter(space: Any, items: int) -> None:
        engine = native_engine(space)
        space.scatter(map(engine.store.proxy, engine.memory.read_list(items)))

    b.upcall(scatter, space, Value(INT, members.parts))


# Queries.


def query(b: Builder, of: Value, expression: Callable[[str], str]) -> Value:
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
    return class_tests.for_each_class(b, of, lambda cls: among(cls, [cls]))


def steps(b: Builder, radius: Value) -> str:
    """A radius in a discrete space."""
    radius = convert.as_int(b, radius, "the radius on a grid or network")
    if radius.known is None or radius.known < 0:
        b.check(f"{radius.atom} >= 0", lambda r: whole("The radius", r, 0), radius)
    return radius.atom


def least_steps(b: Builder, include_center: Value) -> str:
    """What kernels take in place of `include_center`."""
    return b.whole(f"select({convert.truth(b, include_center)}, 0, 1)")


def _length(b: Builder, radius: Value) -> str:
    length = convert.as_float(b, radius)
    if length.known is None or length.known < 0:
        b.check(f"{length.atom} >= 0", check_radius, radius)
    return length.atom


def neighbors(
    b: Builder, space: Value, agent: Value, radius: Value = ONE, of: Value = NOTHING
) -> Value:
    kind, agent = parts(b, space)[0], placed_agent(b, space, agent)
    reach = steps(b, radius) if kind.is_discrete else _length(b, radius)
    return query(b, of, _geometry(kind).search(b, space, agent, reach))


def _agents_near(
    b: Builder,
    space: Value,
    pos: Value,
    radius: Value = ONE,
    of: Value = NOTHING,
    include_center: Value = YES,
) -> Value:
    kind, spot = parts(b, space)[0], locate(b, space, pos)
    reach = steps(b, radius) if kind.is_discrete else _length(b, radius)
    least = least_steps(b, include_center)
    return query(b, of, _geometry(kind).search_at(b, space, spot, reach, least))


def _agents_at(b: Builder, space: Value, pos: Value, of: Value = NOTHING) -> Value:
    at, cell = parts(b, space)[1], cell_number(b, space, locate(b, space, pos))
    return query(b, of, lambda table: f"grid_agents_at(w, {at}, {cell.atom}, {table})")


def _is_empty(b: Builder, space: Value, pos: Value) -> Value:
    cell = cell_number(b, space, locate(b, space, pos))
    return b.let(BOOL, f"as_grid({parts(b, space)[1]}).heads[{cell.atom}] == 0")


def _drawn(name: str) -> Callable[..., Value]:
    def write(b: Builder, space: Value) -> Value:
        kind, at = parts(b, space)
        ok, *spot = b.let(grids.FOUND_CELL, f"grid_{name}(w, {at})").parts
        b.check(ok, lambda s: getattr(s, name)(), space)
        return _shown(b, kind, Value(grids.CELL, tuple(spot)))

    return write


_COMMON: dict[str, Callable[..., Any]] = {
    "locate": lambda b, space, pos: _shown(b, space.type, locate(b, space, pos)),
    "place": _place,
    "move": _move,
    "scatter": _scatter,
    "position": _position,
    "neighbors": neighbors,
    "agents_near": _agents_near,
}
_DISCRETE: dict[str, Callable[..., Any]] = _COMMON | {
    "agents_at": _agents_at,
    "is_empty": _is_empty,
    "random_empty": _drawn("random_empty"),
    "random_position": _drawn("random_position"),
}


def method(space: SpaceAt, name: str) -> Callable[..., Any] | None:
    shared = _DISCRETE if space.is_discrete else _COMMON
    return shared.get(name) or _geometry(space).method(space, name)


def place_in_layer(b: Builder, layer: Value, key: Value) -> Value:
    return networks.place_in_layer(b, layer, key)
