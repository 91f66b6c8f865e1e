"""The functions of space/geometry.py as kernels, and what maps and keyed layers need besides."""

import ctypes
import dataclasses
from typing import Any

from hubbub.compiled.backend.ir import INT, Type
from hubbub.compiled.native.intrinsics import draw_word, load, to_unit
from hubbub.compiled.native.jit import Kernel, kernel
from hubbub.compiled.native.layout import Floats, Words, structure
from hubbub.compiled.native.requests import charge
from hubbub.space import geometry
from hubbub.space.adjacency import KEY_BITS
from hubbub.space.geometry import AreaTables, RoadTables

_MEMBERS = {int: int, float: float, geometry.Wholes: Words, geometry.Reals: Floats}


def _structure_like(cls: type[AreaTables | RoadTables]) -> type[ctypes.Structure]:
    members = {each.name: _MEMBERS[each.type] for each in dataclasses.fields(cls)}  # type: ignore[index]
    return structure(type(cls.__name__, (ctypes.Structure,), {"__annotations__": members}))  # type: ignore[no-any-return]


_STRUCTURES = {cls: _structure_like(cls) for cls in (AreaTables, RoadTables)}


def in_memory(tables: AreaTables | RoadTables) -> ctypes.Structure:
    """It points into their arrays."""
    values = vars(tables).values()
    words = (it if isinstance(it, (int, float)) else it.buffer_info()[0] for it in values)
    return _STRUCTURES[type(tables)](*words)


# There, a parameter that is annotated with one of these is an address.
_scope = vars(geometry) | {cls.__name__: Type(INT.name, it) for cls, it in _STRUCTURES.items()}
_scope["Reals"] = Type(INT.name, "float64")


def _compiled(name: str) -> Any:
    _scope[name] = Kernel(getattr(geometry, name), "", _scope)
    return _scope[name]


is_inside, area_at, is_solid, in_box = map(
    _compiled, ["is_inside", "area_at", "is_solid", "in_box"]
)
nearest_node, point_along, drive = map(_compiled, ["nearest_node", "point_along", "drive"])
between = _compiled("between")


@kernel
def random_point_in(w: int, tables: int, area: int) -> tuple[float, float]:
    while True:
        charge(w, 8)
        x, y = in_box(tables, area, to_unit(draw_word(w)), to_unit(draw_word(w)))
        if is_inside(tables, area, x, y):
            return x, y


@kernel
def place_of_edge(keys: int, count: int, a: int, b: int, is_directed: bool) -> int:
    """`EdgeLayer._place`, or -1."""
    wanted = a << KEY_BITS | b if a <= b or is_directed else b << KEY_BITS | a
    low, left = 0, count
    while left > 1:  # with no branch to mispredict
        half = left >> 1
        low += half * (load(keys, low + half) <= wanted)
        left -= half
    return low if count and load(keys, low) == wanted else -1


@kernel
def are_alike(table: int, other: int, words: int) -> bool:
    differences = 0
    for word in range(words if table != other else 0):
        differences |= load(table, word) ^ load(other, word)
    return differences == 0
