"""heappush and heappop, where the items are numbers or tuples that numbers tell apart.

Each first finds where the item goes, with the comparisons that heapq would make, and leaves
everything to `function`, which is heapq's, if one of those is of another kind.
"""

from hubbub.compiled.native.intrinsics import load, load_float64, store
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.objects import IS_FLOAT, IS_OBJECT, retain, unboxed
from hubbub.compiled.native.python_api import (
    LIST_ITEMS,
    LIST_ROOM,
    REAL,
    SIZE,
    TUPLE_ITEMS,
    from_bits,
    on_stack,
    py_append,
    py_call,
    py_float,
    py_list,
    py_none,
    py_tuple,
    type_of,
)

IS_LESS, IS_EQUAL, IS_MORE, IS_UNKNOWN = range(4)


@inline
def _order_of_numbers(one: int, other: int) -> int:
    t, x = unboxed(one)
    u, y = unboxed(other)
    if t != u or t == IS_OBJECT:
        return IS_UNKNOWN
    if t == IS_FLOAT:
        return int(from_bits(x) >= from_bits(y)) + int(from_bits(x) > from_bits(y))
    return int(x >= y) + int(x > y)


@inline
def _order(one: int, other: int) -> int:
    are_tuples = type_of(one) == py_tuple() and type_of(other) == py_tuple()
    if are_tuples and load(one, SIZE) and load(other, SIZE):
        x, y = load(one + TUPLE_ITEMS, 0), load(other + TUPLE_ITEMS, 0)
        if type_of(x) == py_float() and type_of(y) == py_float():  # as times and prices are
            is_more = load_float64(x, REAL) > load_float64(y, REAL)
            if is_more | (load_float64(x, REAL) < load_float64(y, REAL)):
                return IS_MORE * int(is_more)
    return _order_in_general(one, other)


@kernel
def _order_in_general(one: int, other: int) -> int:
    if type_of(one) != py_tuple() or type_of(other) != py_tuple():
        return _order_of_numbers(one, other)
    for place in range(min(load(one, SIZE), load(other, SIZE))):
        order = _order_of_numbers(load(one + TUPLE_ITEMS, place), load(other + TUPLE_ITEMS, place))
        if order != IS_EQUAL:
            return order
    return IS_UNKNOWN


@kernel
def heappush(function: int, heap: int, item: int) -> int:
    """A new reference, or 0 with an error set, as from the C API."""
    order, last = IS_LESS if type_of(heap) == py_list() else IS_UNKNOWN, 0
    if order == IS_LESS:
        last = load(heap, SIZE)
    place = last
    while place and order == IS_LESS:
        order = _order(item, load(load(heap, LIST_ITEMS), (place - 1) >> 1))
        if order == IS_LESS:
            place = (place - 1) >> 1
    if order == IS_UNKNOWN:
        return py_call(function, on_stack((heap, item)), 2, 0)
    if py_append(heap, item) < 0:
        return 0
    items = load(heap, LIST_ITEMS)
    while last != place:
        store(items, last, load(items, (last - 1) >> 1))
        last = (last - 1) >> 1
    store(items, place, item)
    return retain(py_none())


@inline
def _place_for_last(items: int, last: int) -> int:
    """Down along the lesser children to a leaf, and up again as far as it is less. Or -1."""
    place = 0
    while 2 * place + 1 < last:
        place = 2 * place + 1
        if place + 1 < last:
            order = _order(load(items, place), load(items, place + 1))
            if order == IS_UNKNOWN:
                return -1
            place += order != IS_LESS
    while place:
        order = _order(load(items, last), load(items, place))
        if order != IS_LESS:
            return -1 if order == IS_UNKNOWN else place
        place = (place - 1) >> 1
    return 0


@kernel
def heappop(function: int, heap: int) -> int:
    place, last = -1, load(heap, SIZE) - 1 if type_of(heap) == py_list() else -1
    if last > 0 and 2 * last >= load(heap, LIST_ROOM):  # or else the list is due to shrink
        place = _place_for_last(load(heap, LIST_ITEMS), last)
    if place < 0:
        return py_call(function, on_stack((heap,)), 1, 0)
    items = load(heap, LIST_ITEMS)
    moving = load(items, last)
    store(heap, SIZE, last)
    while place >= 0:
        displaced = load(items, place)
        store(items, place, moving)
        moving, place = displaced, (place - 1) >> 1
    return moving
