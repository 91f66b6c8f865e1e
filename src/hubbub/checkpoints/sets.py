"""The order inside a set, which loops and `pop` follow.

It depends on the set's history: the size of its table, the slots of its items, and the holes
that removed ones left. Python tells none of that, so it is read from CPython's own record of the
set. Where that record is not as expected, a set is stored as its items alone.
"""

import ctypes
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

_SMALLEST = 8  # slots
_WORD = ctypes.sizeof(ctypes.c_void_p)
_HEAD = object.__basicsize__  # which ends with the address of the object's class


def _record(items: Any) -> list[int]:
    """Slots that are not empty, items, slots less one, the table's address, hash, where to pop."""
    return (ctypes.c_ssize_t * 6).from_address(id(items) + _HEAD)[:]


def _table(items: Any) -> bytes:
    """For each slot an address and a hash, which is -1 in a hole."""
    _, _, mask, address, _, _ = _record(items)
    return ctypes.string_at(address, (mask + 1) * 2 * _WORD)


@cache
def _is_readable() -> bool:
    if sys.implementation.name != "cpython":
        return False
    (probe := set([1, 2, 3])).pop()  # noqa: C405
    return _record(probe) == [3, 2, 7, id(probe) + _HEAD + 6 * _WORD, -1, 2]


def layout_of(items: set[Any] | frozenset[Any]) -> list[Any] | None:
    """None if adding the items in order gives the same, or if they go by their addresses."""
    if not _is_readable() or any(kind.__hash__ is object.__hash__ for kind in _kinds(items)):
        return None
    table, finger = _table(items), _record(items)[5]
    if not finger and table == _table(set(iter(items))):
        return None
    addresses, hashes = np.frombuffer(table, np.intp).reshape(-1, 2).T
    slots, holes = np.flatnonzero((addresses != 0) & (hashes != -1)), np.flatnonzero(hashes == -1)
    return [len(hashes), finger, slots.tolist(), holes.tolist()]


def _kinds(items: Any) -> set[Any]:
    return set(map(type, items)) - {type(None)}


class _Filler:
    """Takes the slot that it names."""

    def __init__(self, slot: int) -> None:
        self._slot = slot

    def __hash__(self) -> int:
        return self._slot


class _Stop(_Filler):
    __hash__ = _Filler.__hash__

    def __eq__(self, other: object) -> bool:
        raise StopIteration


def _grow(made: set[Any], size: int, filler: _Filler) -> None:
    """Give an empty set so many slots: `update` makes room first, and is then stopped."""
    made.add(filler)
    if size > _SMALLEST:
        with suppress(StopIteration):
            made.update(dict.fromkeys([_Stop(hash(filler)), *range(-size // 2 + 1, -2)]))


def lay_out(made: set[Any], items: list[Any], layout: list[Any] | None = None) -> None:
    """Fill an empty set. Items whose hashes have changed, as text's do, just go elsewhere."""
    if layout is None:
        return made.update(items)
    size, finger, slots, holes = layout
    if finger:
        _grow(made, max(_SMALLEST, 1 << finger.bit_length()), _Filler(finger - 1))
        made.pop()
        made.clear()
    fillers = [_Filler(slot) for slot in (*slots, *holes)]
    if fillers:
        _grow(made, size, fillers[0])
    made.update(fillers)
    for filler, item in zip(fillers, items, strict=False):
        made.remove(filler)
        made.add(item)  # into the one hole that there is
    for filler in fillers[len(items) :]:
        made.remove(filler)
    return None


def frozen_set(items: list[Any], layout: list[Any] | None = None) -> frozenset[Any]:
    if layout is None or not _is_readable():
        return frozenset(items)
    made: Any = set()
    lay_out(made, items, layout)
    # A copy would be laid out anew. The two classes have the same record, and nothing else yet
    # refers to this one.
    ctypes.c_void_p.from_address(id(made) + _HEAD - _WORD).value = id(frozenset)
    return made  # type: ignore[no-any-return]
