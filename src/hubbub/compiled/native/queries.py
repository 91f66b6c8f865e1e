"""The commonest uses of a space by Python code, as entries. See accessors.py and ../indexes.py.

But for `position`, the caller holds the lock.
"""

from hubbub.compiled.native.accessors import argument, list_of_objects, position_in
from hubbub.compiled.native.grid import grid_agents_at, grid_neighbors, grid_put
from hubbub.compiled.native.handles import as_info, as_registry, may_enter, unpack_handle
from hubbub.compiled.native.intrinsics import as_grid, as_vector, as_world, data_of, is_living, load
from hubbub.compiled.native.jit import entry, inline
from hubbub.compiled.native.layout import ENTRY_WORDS, SLOT_MASK
from hubbub.compiled.native.objects import IS_BOOL, new_reference, retain
from hubbub.compiled.native.plans import column_of
from hubbub.compiled.native.python_api import py_none


@entry
def position(nothing: int, arguments: int, count: int) -> int:
    """(registry, a plan that is PLACED, a handle or anything) is None if Python is to look."""
    registry, plan = argument(arguments, 0), argument(arguments, 1)
    info, ref = unpack_handle(load(arguments, 2))
    if info == 0 or as_info(info).registry != registry or not may_enter(registry):
        return retain(py_none())
    slot = ref & SLOT_MASK
    if is_living(as_registry(registry).w, ref) and load(column_of(plan), ENTRY_WORDS * slot):
        return position_in(registry, plan, slot)
    return retain(py_none())


@entry
def put(nothing: int, arguments: int, count: int) -> int:
    """(grid, reference, cell)"""
    grid, ref, cell = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    height = as_grid(grid).height
    return new_reference(IS_BOOL, grid_put(grid, ref, cell // height, cell % height))


@inline
def _answer(registry: int, found: int) -> int:
    agents = list_of_objects(registry, data_of(found), as_vector(found).length)
    world = as_world(as_registry(registry).w)
    if not (world.actor or world.in_routine):
        world.top = world.base
    return agents


@entry
def agents_at(nothing: int, arguments: int, count: int) -> int:
    """(registry, grid, cell)"""
    registry, grid, cell = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    w = as_registry(registry).w
    return _answer(registry, grid_agents_at(w, grid, cell, as_world(w).accepts_all))


@entry
def neighbors(nothing: int, arguments: int, count: int) -> int:
    """(registry, grid, reference, radius)"""
    registry, grid, ref = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    w, radius = as_registry(registry).w, argument(arguments, 3)
    return _answer(registry, grid_neighbors(w, grid, ref, radius, as_world(w).accepts_all))
