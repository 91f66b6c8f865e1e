"""Records a container of many small parts, such as a history, with no Python code for each.

A part with a single reference can be reached only through its container. It needs no owner and no
record of its own until somebody else gets at that container, or the activation is undone.
"""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import compress, islice, repeat
from operator import eq, is_, not_
from typing import Any

from hubbub.simultaneous.images import Record, are_equal, joined
from hubbub.simultaneous.kinds import KINDS, Items, Kind, parts_in

_FEW = 8  # items, up to which a record for each part costs less
_SEQUENCES = (list, tuple, set, deque)
Batch = tuple[Items, list[int], Items, Items]  # parts of one class, their sizes, keys and values


class Hoard(Record):
    """`held` are the parts within that it does not cover. `inner` is empty until `unpack`."""

    __slots__ = ("_batches", "held")

    def __init__(self, part: Any, kind: Kind, items: Items) -> None:
        self.part, self.kind, self.items, self.inner = part, kind, items, []
        self._batches: list[Batch] = []
        others: Items = []
        waiting = [items]
        while waiting:
            level = waiting.pop()  # its references are among those that _ALONE counts
            for cls, group in _by_class(level):
                if not (cls in _SEQUENCES or cls is dict or KINDS[cls].is_plain):
                    others += group
                    continue
                if max(map(sys.getrefcount, group)) > _ALONE:
                    is_alone = list(map(eq, map(sys.getrefcount, group), repeat(_ALONE)))
                    others += compress(group, map(not_, is_alone))
                    group = list(compress(group, is_alone))
                if batch := _batch(cls, group):
                    self._batches += [batch] if group and cls is not tuple else []
                    waiting += batch[2:]
                else:
                    others += group
        self.held = parts_in(others)

    def covers_any(self) -> bool:
        return bool(self._batches)

    def unpack(self) -> list[Record]:
        """The records of the parts that it covers. It is an ordinary record from then on."""
        if self.inner:
            return []
        self.inner = parts_in(self.items)
        return [Record(part, items) for part, items in self._contents()]

    def _contents(self) -> Iterator[tuple[Any, Items]]:
        for parts, sizes, *columns in self._batches:
            keys, values = map(iter, columns)
            for part, size in zip(parts, sizes, strict=True):
                items = [*islice(keys, size), *islice(values, size)]
                yield part, [size, *items] if KINDS[type(part)].is_plain else items


def record_of(part: Any, earlier: Record | None) -> Record:
    """`earlier` is a record of the same part that had no parts within."""
    kind = KINDS[type(part)]
    items = kind.read(part)
    if len(items) <= _FEW or not kind.is_container:
        return Record(part, items)
    count = len(earlier.items) if earlier else 0
    if earlier and are_equal(items[:count], earlier.items):  # such as a history that grows
        return Record(part, items, parts_in(items[count:]))
    hoard = Hoard(part, kind, items)
    return hoard if hoard.covers_any() else Record(part, items, hoard.held)


def _by_class(items: Items) -> list[tuple[type, Items]]:
    """Those that are no atoms."""
    classes = set(map(type, items))
    if len(classes) == 1:
        return [(cls, items.copy()) for cls in classes if KINDS[cls]]
    return [
        (cls, list(compress(items, map(is_, map(type, items), repeat(cls)))))
        for cls in classes
        if KINDS[cls]
    ]


def _batch(cls: type, parts: Items) -> Batch | None:
    if cls in _SEQUENCES:
        return parts, list(map(len, parts)), joined(parts), []
    dicts = parts if cls is dict else list(map(vars, parts))
    if cls is not dict and max(map(sys.getrefcount, dicts), default=0) >= _ALONE:
        return None  # objects that have one __dict__ between them
    return parts, list(map(len, dicts)), joined(dicts), joined(map(dict.values, dicts))


def _count_alone() -> int:
    """The references to a part from its container, the container's items and its group."""
    container: Items = [[]]
    items = container.copy()
    return max(map(sys.getrefcount, items.copy()))


_ALONE = _count_alone()
