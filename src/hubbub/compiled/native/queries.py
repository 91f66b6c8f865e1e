"""The commonest uses of a space by Python code, as entries. See accessors.py and ../indexes.py.

But for `position`, the caller holds the lock.
"""

from hubbub.compiled.native.accessors import argument, list_of_objects, position_in
from hubbub.compiled.native.grid import grid_agents_at, grid_neighbors, grid_put
from hubbub.compiled.native.handles import as_desk, as_hall, may_enter, opened
from hubbub.compiled.native.intrinsics import as_grid, as_vector, as_world, data_of, is_living, load
from hubbub.compiled.native.jit import entry, inline
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.objects import IS_BOOL, new_reference, retain
from hubbub.compiled.native.plans import column_of
from hubbub.compiled.native.python_api import py_none


@entry
def position(nothing: int, arguments: int, count: int) -> int:
    """(hall, a plan that is PLACED, a handle or anything) is None if Python is to look."""
    hall, plan = argument(arguments, 0), argument(arguments, 1)
    desk, ref = opened(load(arguments, 2))
    if desk == 0 or as_desk(desk).hall != hall or not may_enter(hall):
        return retain(py_none())
    if is_living(as_hall(hall).w, ref) and load(column_of(plan), 2 * (ref & SLOT_MASK) + 1):
        return position_in(hall, plan, ref & SLOT_MASK)
    return retain(py_none())


@entry
def put(nothing: int, arguments: int, count: int) -> int:
    """(grid, reference, cell)"""
    grid, ref, cell = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    height = as_grid(grid).height
    return new_reference(IS_BOOL, grid_put(grid, ref, cell // height, cell % height))


@inline
def _answer(hall: int, found: int) -> int:
    agents = list_of_objects(hall, data_of(found), as_vector(found).length)
    world = as_world(as_hall(hall).w)
    if not (world.actor or world.in_routine):
        world.top = world.base
    return agents


@entry
def agents_at(nothing: int, arguments: int, count: int) -> int:
    """(hall, grid, cell)"""
    hall, grid, cell = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    w = as_hall(hall).w
    return _answer(hall, grid_agents_at(w, grid, cell, as_world(w).accepts_all))


@entry
def neighbors(nothing: int, arguments: int, count: int) -> int:
    """(hall, grid, reference, radius)"""
    hall, grid, ref = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    w, radius = as_hall(hall).w, argument(arguments, 3)
    return _answer(hall, grid_neighbors(w, grid, ref, radius, as_world(w).accepts_all))
