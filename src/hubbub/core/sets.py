"""The order inside a set, which loops and `pop` follow.

It depends on the set's history: the size of its table, the slots of its items, and the holes
that removed ones left. Python tells none of that, so it is read from CPython's own record of the
set. Where that record is not as expected, a set is stored as its items alone.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

Layout = tuple[int, int, list[int], list[int]]  # the size, where `pop` goes on, slots and holes

_SMALLEST = 8  # slots
_WORD = ctypes.sizeof(ctypes.c_void_p)
_HEAD = object.__basicsize__  # which ends with the address of the object's class


class _Record(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger")
    )


def _record(items: object) -> _Record:
    return _Record.from_address(id(items) + _HEAD)


@cache
def _reader() -> Callable[[int, int], bytes] | None:
    """What reads memory, or None if sets are not as expected."""
    if sys.implementation.name != "cpython":
        return None
    (probe := set([1, 2, 3])).pop()  # noqa: C405
    found = [getattr(_record(probe), name) for name, *_ in _Record._fields_]
    if found != [3, 2, 7, id(probe) + _HEAD + 6 * _WORD, -1, 2]:
        return None
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)
    return signature(("PyBytes_FromStringAndSize", ctypes.pythonapi))


def imprint_of(items: object) -> bytes:
    """For each slot an address and a hash, which is -1 in a hole. Then where `pop` goes on."""
    if not (read := _reader()):
        return b""
    record = _record(items)
    # In one call, so that no other thread can free the table first.
    table: bytes = read(record.table, (record.mask + 1) * 2 * _WORD)
    return table + int(record.finger).to_bytes(_WORD)


def _layout(imprint: bytes) -> Layout:
    addresses, hashes = np.frombuffer(imprint[:-_WORD], np.intp).reshape(-1, 2).T
    slots, holes = np.flatnonzero((addresses != 0) & (hashes != -1)), np.flatnonzero(hashes == -1)
    return len(hashes), int.from_bytes(imprint[-_WORD:]), slots.tolist(), holes.tolist()


def layout_of(items: AbstractSet[object]) -> Layout | None:
    """None if adding the items in order gives the same, or if they go by their addresses."""
    if any(kind.__hash__ is object.__hash__ for kind in _kinds(items)):
        return None
    imprint = imprint_of(items)
    return None if imprint == imprint_of(set(iter(items))) else _layout(imprint)


def refill(made: set[object], items: Sequence[object], imprint: bytes) -> None:
    """Make a set like the one that had these items and this imprint."""
    set.clear(made)
    set.update(made, items)
    if imprint and (now := imprint_of(made)) != imprint:
        layout = _layout(imprint)
        if layout != _layout(now) or list(set.__iter__(made)) != items:
            set.clear(made)
            lay_out(made, items, layout)


def _kinds(items: Iterable[object]) -> set[type[object]]:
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


def _grow(made: set[object], size: int, filler: _Filler) -> None:
    """Give an empty set so many slots: `update` makes room first, and is then stopped."""
    set.add(made, filler)
    if size > _SMALLEST:
        with suppress(StopIteration):
            set.update(made, dict.fromkeys([_Stop(hash(filler)), *range(-size // 2 + 1, -2)]))


def lay_out(made: set[object], items: Sequence[object], layout: Layout | None = None) -> None:
    """Fill an empty set. Items whose hashes have changed, as text's do, just go elsewhere."""
    if layout is None or not _reader():
        return set.update(made, items)
    size, finger, slots, holes = layout
    _record(made).finger = finger
    fillers = [_Filler(slot) for slot in (*slots, *holes)]
    if fillers:
        _grow(made, size, fillers[0])
    set.update(made, fillers)
    for filler, item in zip(fillers, items, strict=False):
        set.remove(made, filler)
        set.add(made, item)  # into the one hole that there is
    for filler in fillers[len(items) :]:
        set.remove(made, filler)
    return None


def frozen_set(items: Sequence[object], layout: Layout | None = None) -> frozenset[object]:
    if layout is None or not _reader():
        return frozenset(items)
    made: Any = set()
    lay_out(made, items, layout)
    # A copy would be laid out anew. The two classes have the same record, and nothing else yet
    # refers to this one.
    ctypes.c_void_p.from_address(id(made) + _HEAD - _WORD).value = id(frozenset)
    return made  # type: ignore[no-any-return]
