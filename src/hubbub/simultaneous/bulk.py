"""Records a container of many small mutables, such as a history, with no Python code for each.

A mutable with a single reference can be reached only through its container. It needs no owner and
no record of its own until somebody else gets at that container, or the activation is undone.
"""

import gc
import sys
from collections import deque
from collections.abc import Iterator, Set
from itertools import compress, islice, repeat
from operator import eq, is_, not_

from hubbub.simultaneous.adapters import Items, Kind
from hubbub.simultaneous.kinds import KINDS, joined, mutables_in
from hubbub.simultaneous.snapshots import Record, are_equal

FEW = 8  # items, up to which a record for each mutable costs less
_SEQUENCES = (list, tuple, deque)


class Bulk(Record):
    """A record that also covers the mutables which only its container holds.

    `held` are the other mutables within. `inner` is empty until `unpack`.
    """

    __slots__ = ("batches", "held")

    def __init__(self, mutable: object, kind: Kind, items: Items) -> None:
        self.mutable, self.kind, self.items, self.inner = mutable, kind, items, []
        self.batches: list[tuple[Items, list[int], list[Items]]] = []  # mutables, sizes, columns
        others: Items = []
        waiting = [items]
        while waiting:
            level = waiting.pop()  # it has to stay, as _ALONE counts its references
            for cls, group in _by_class(level):
                if not _is_simple(cls) or _may_share_attributes(cls, group):
                    others += group
                    continue
                if max(map(sys.getrefcount, group)) > _ALONE:
                    is_alone = list(map(eq, map(sys.getrefcount, group), repeat(_ALONE)))
                    others += compress(group, map(not_, is_alone))
                    group = list(compress(group, is_alone))
                waiting += self._cover(cls, group) if group else ()
        self.held = mutables_in(others)

    def _cover(self, cls: type, mutables: Items) -> list[Items]:
        """Returns the items of all the mutables, or their keys and their values.

        A copy of each mutable would keep the garbage collector busy.
        """
        bodies = _bodies(cls, mutables)
        columns = [joined(bodies)]
        if cls not in _SEQUENCES:
            columns.append(joined(map(dict.values, bodies)))
        if cls is not tuple:
            self.batches.append((mutables, list(map(len, bodies)), columns))
        return columns

    def unpack(self) -> Iterator[Record]:
        """The records of the mutables that it covers. It is an ordinary record from then on."""
        if self.inner:
            return
        self.inner = mutables_in(self.items)
        for mutables, sizes, columns in self.batches:
            rests = list(map(iter, columns))
            for mutable, size in zip(mutables, sizes, strict=True):
                items = joined(islice(rest, size) for rest in rests)
                yield Record(mutable, [size, *items] if KINDS[type(mutable)].is_plain else items)


def record_of(mutable: object, earlier: Record | None) -> Record:
    """`earlier` is a record of the same mutable that had no mutables within."""
    kind = KINDS[type(mutable)]
    items = kind.read(mutable)
    if len(items) <= FEW or not kind.is_container:
        return Record(mutable, items)
    count = len(earlier.items) if earlier else 0
    if earlier and are_equal(items[:count], earlier.items):  # such as a history that grows
        return Record(mutable, items, mutables_in(items[count:]))
    bulk = Bulk(mutable, kind, items)
    return bulk if bulk.batches else Record(mutable, items, bulk.held)


def is_apart(mutables: Items, *others: Set[int]) -> bool:
    """Whether it is plain that none of the `others` is among some mutables, or within them."""
    seen: set[int] = set()
    while mutables:
        keys = set(map(id, mutables))
        if not all(each.isdisjoint(keys) for each in (seen, *others)):
            return False
        seen |= keys
        inside: Items = []
        for cls, group in _by_class(mutables):
            if not _is_simple(cls):
                return False
            inside += gc.get_referents(*_bodies(cls, group))
        mutables = mutables_in(inside)
    return True


def _by_class(items: Items) -> list[tuple[type, Items]]:
    """Those that are no atoms."""
    groups, types = [], list(map(type, items))
    if types and types[0] is types[-1] and types.count(types[0]) == len(types):
        return [(types[0], items.copy())] if KINDS[types[0]] else []
    for cls in filter(KINDS.__getitem__, dict.fromkeys(types)):
        first = types.index(cls)
        if types[first:].count(cls) == len(types) - first:  # such as the values of a dict
            groups.append((cls, items[first:]))
        else:
            groups.append((cls, list(compress(items, map(is_, types, repeat(cls))))))
    return groups


def _is_simple(cls: type) -> bool:
    return cls in _SEQUENCES or cls is dict or KINDS[cls].is_plain


def _bodies(cls: type, mutables: Items) -> Items:
    return list(map(vars, mutables)) if KINDS[cls].is_plain else mutables


def _may_share_attributes(cls: type, mutables: Items) -> bool:
    """Whether something else holds the `__dict__` of one of these objects."""
    return KINDS[cls].is_plain and max(map(sys.getrefcount, _bodies(cls, mutables))) >= _ALONE


def _count_alone() -> int:
    """The references to a mutable from its container, the container's items and its group."""
    container: Items = [[]]
    items = container.copy()
    return max(map(sys.getrefcount, items.copy()))


_ALONE = _count_alone()
