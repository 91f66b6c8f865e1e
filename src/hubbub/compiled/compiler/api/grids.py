"""What is particular to square and hexagonal grids. spaces.py says what such a file provides."""

from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler.api import spaces
from hubbub.compiled.compiler.lowering import convert
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import SpaceAt
from hubbub.compiled.compiler.typesystem.values import Value, number, tuple_of
from hubbub.core.types import BOOL, FLOAT, INT, Fixed
from hubbub.space.hex import ROW_PITCH
from hubbub.space.interface import nothing_adjacent

ONE, NO = number(1), number(False)
CELL = Fixed((INT, INT))
FOUND_CELL = Fixed((BOOL, INT, INT))


def attribute(b: Builder, kind: SpaceAt, name: str) -> Value | None:
    if name == "torus":
        return b.let(BOOL, f"as_grid({spaces.address(b, kind)}).torus != 0")
    if name in ("width", "height"):
        return b.let(INT, f"as_grid({spaces.address(b, kind)}).{name}")
    return None


def locate(b: Builder, space: Value, given: Value) -> Value:
    items = containers.unpack(b, spaces.somewhere(b, space, given), 2)
    point = tuple_of([convert.as_int(b, item, "a coordinate on a grid") for item in items])
    call = f"grid_locate({spaces.parts(b, space)[1]}, {', '.join(point.parts)})"
    ok, *cell = b.let(FOUND_CELL, call).parts
    b.check(ok, lambda s, p: s.locate(p), space, point)
    return Value(CELL, tuple(cell))


def spot_of(b: Builder, kind: SpaceAt, agent: Value) -> Value:
    columns = [b.column("axis", kind.number, axis) for axis in (0, 1)]
    return b.let(CELL, *(f"load({each}, {agent.atom} & SLOT_MASK)" for each in columns))


def position(b: Builder, kind: SpaceAt, spot: Value) -> Value:
    return spot


def search(b: Builder, space: Value, agent: Value, radius: str) -> Callable[[str], str]:
    kind, at = spaces.parts(b, space)
    if kind.name == "Grid":
        return lambda table: f"grid_neighbors(w, {at}, {agent.atom}, {radius}, {table})"
    x, y = spot_of(b, kind, agent).parts
    return lambda table: f"hex_agents_near(w, {at}, {x}, {y}, {radius}, 0, {agent.atom}, {table})"


def search_at(
    b: Builder, space: Value, spot: Value, radius: str, least: str
) -> Callable[[str], str]:
    (kind, at), (x, y) = spaces.parts(b, space), spot.parts
    if kind.name == "Grid":
        return lambda table: f"grid_agents_near(w, {at}, {x}, {y}, {radius}, {least}, {table})"
    return lambda table: f"hex_agents_near(w, {at}, {x}, {y}, {radius}, {least}, 0, {table})"


def cells(b: Builder, kind: SpaceAt) -> Value:
    return containers.made_by_kernel(b, CELL, "list", f"grid_cells(w, {spaces.address(b, kind)})")


def _kernel(b: Builder, space: Value, verb: str) -> tuple[str, str]:
    kind, at = spaces.parts(b, space)
    return f"{'grid' if kind.name == 'Grid' else 'hex'}_{verb}", at


def _adjacent(
    b: Builder, space: Value, pos: Value, radius: Value = ONE, include_center: Value = NO
) -> Value:
    centre, (kernel, at) = locate(b, space, pos), _kernel(b, space, "adjacent")
    reach, least = spaces.steps(b, radius), spaces.least_steps(b, include_center)
    call = f"{kernel}(w, {at}, {', '.join(centre.parts)}, {reach}, {least})"
    return containers.made_by_kernel(b, CELL, "list", call)


def _random_adjacent(b: Builder, space: Value, pos: Value) -> Value:
    centre, (kernel, at) = locate(b, space, pos), _kernel(b, space, "random_adjacent")
    ok, *cell = b.let(FOUND_CELL, f"{kernel}(w, {at}, {', '.join(centre.parts)})").parts
    b.check(ok, nothing_adjacent, space, centre)
    return Value(CELL, tuple(cell))


def _distance(builder: Builder, space: Value, a: Value, b: Value) -> Value:
    ends = [part for end in (a, b) for part in locate(builder, space, end).parts]
    kernel, at = _kernel(builder, space, "distance")
    return builder.let(INT, f"{kernel}({at}, {', '.join(ends)})")


def _center(b: Builder, space: Value, pos: Value) -> Value:
    x, y = locate(b, space, pos).parts
    return b.let(Fixed((FLOAT, FLOAT)), f"{x} + 0.5 * ({y} & 1)", f"{y} * {ROW_PITCH!r}")


def method(kind: SpaceAt, name: str) -> Callable[..., Any] | None:
    return _center if (kind.name, name) == ("HexGrid", "center") else _METHODS.get(name)


_METHODS: dict[str, Callable[..., Any]] = {
    "adjacent": _adjacent,
    "random_adjacent": _random_adjacent,
    "distance": _distance,
}
