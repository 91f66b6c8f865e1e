"""The heap of delayed messages. It has two words for each: when it is due, and its place."""

from hubbub.compiled.native.intrinsics import (
    as_vector,
    c_rint,
    data_of,
    load,
    load_float64,
    store,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.lists import reserve


@inline
def due_time(now: float, delay: float) -> float:
    """`due_time` of messaging/python_queue.py."""
    due = now + delay
    whole: float = c_rint(due)
    drift = min(due * 2.0**-52 * max(1024.0, 4.0 / delay), min(delay, 1.0) / 8)
    return whole if abs(due - whole) <= drift else due


@inline
def _is_before(heap: int, place: int, due: float, index: int) -> bool:
    its = load_float64(heap, 2 * place)
    return its < due or (its == due and load(heap, 2 * place + 1) < index)


@inline
def _fill(heap: int, place: int, due: float, index: int) -> None:
    store_float64(heap, 2 * place, due)
    store(heap, 2 * place + 1, index)


@kernel
def heap_push(w: int, vector: int, due: float, index: int) -> None:
    reserve(w, vector, 2)
    heap, place = data_of(vector), as_vector(vector).length // 2 - 1
    while place and not _is_before(heap, (place - 1) >> 1, due, index):
        above = (place - 1) >> 1
        _fill(heap, place, load_float64(heap, 2 * above), load(heap, 2 * above + 1))
        place = above
    _fill(heap, place, due, index)


@kernel
def heap_pop(vector: int) -> int:
    """Take the earliest off the heap, and return its place."""
    as_vector(vector).length -= 2
    heap, size = data_of(vector), as_vector(vector).length // 2
    earliest: int = load(heap, 1)
    due, index, place = load_float64(heap, 2 * size), load(heap, 2 * size + 1), 0
    while 2 * place + 1 < size:
        below = 2 * place + 1
        if below + 1 < size:
            left_due, left_index = load_float64(heap, 2 * below), load(heap, 2 * below + 1)
            below += _is_before(heap, below + 1, left_due, left_index)
        if not _is_before(heap, below, due, index):
            break
        _fill(heap, place, load_float64(heap, 2 * below), load(heap, 2 * below + 1))
        place = below
    _fill(heap, place, due, index)
    return earliest
