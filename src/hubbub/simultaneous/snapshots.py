"""What some mutables held at one moment: to see a change, undo it, or copy them as they were."""

import gc
from collections.abc import Callable, Container
from operator import is_
from typing import Any

import numpy as np

from hubbub.simultaneous.adapters import Closure, Items, Kind, Mapping, Wrapper, root_of
from hubbub.simultaneous.kinds import KINDS, joined, mutables_in


class Record:
    """One mutable, with its `items`, and the `inner` mutables among those."""

    __slots__ = ("inner", "items", "kind", "mutable")

    def __init__(
        self, mutable: Any, items: Items | None = None, inner: Items | None = None
    ) -> None:
        self.mutable, self.kind = mutable, KINDS[type(mutable)]
        self.items: Items = self.kind.read(mutable) if items is None else items
        self.inner: Items = mutables_in(self.kind.to_search(self.items)) if inner is None else inner

    def has_changed(self) -> bool:
        now = self.kind.read(self.mutable)
        return len(now) != len(self.items) or not (
            all(map(is_, now, self.items)) or all(map(is_same, now, self.items))
        )

    def restore(self) -> None:
        if self.has_changed():
            self.kind.write(self.mutable, self.items)


Records = dict[int, Record]  # by the mutable's identity


def is_same(a: object, b: object) -> bool:
    """Equal atoms count as one, since in another process they may be one."""
    return a is b or (type(a) is type(b) and not mutables_in([a, b]) and are_equal(a, b))


def are_equal(a: object, b: object) -> bool:
    try:
        return bool(a == b)
    except Exception:  # such as an array's
        return False


def records_of(
    values: Items, known: Callable[[int], Record | None] | None = None, but: Container[int] = ()
) -> Records:
    """All the mutables within some values. Those that are `known` are not read again."""
    found: Records = {}
    waiting = mutables_in(values)
    while waiting:
        key = id(mutable := waiting.pop())
        if key not in found and key not in but:
            found[key] = record = (known and known(key)) or Record(mutable)
            waiting += record.inner
    return found


def by_root(records: Records) -> Records:
    """Those of arrays, by the identity of the array that owns the memory."""
    return {id(root_of(it.mutable)): it for it in records.values() if it.kind.base is np.ndarray}


class Snapshot:
    """The records of a value that is seldom changed, and may be large.

    Its lists, dicts and plain objects are checked all at once, with no Python code for each.
    """

    def __init__(self, values: Items) -> None:
        self.values, self.records = values, records_of(values)
        self.roots = set(by_root(self.records))
        self._empty: Items = []
        self._flat: Items = []
        self._nests: Items = []
        self._others: list[Record] = []
        for record in self.records.values():
            kind = record.kind
            if kind.cls in (list, dict):
                group = self._nests if record.inner else self._flat if record.items else self._empty
                group.append(record.mutable)
            elif type(kind) is Kind and kind.has_dict and not kind.slots:
                self._nests.append(vars(record.mutable))
            else:
                self._others.append(record)
        self._copies = [mutable.copy() for mutable in self._flat]
        # == ignores the order of keys, and the collector passes over keys that are all texts.
        self._dicts = [mutable for mutable in self._flat if type(mutable) is dict]
        nested = (mutable for mutable in self._nests if type(mutable) is dict)
        self._dicts += [each for each in nested if len(gc.get_referents(each)) == len(each)]
        self._keys = joined(self._dicts)
        self._sizes, self._nested = list(map(len, self._nests)), gc.get_referents(*self._nests)

    def _is_plainly_intact(self) -> bool:
        try:
            return (
                not any(self._empty)
                and self._flat == self._copies
                and joined(self._dicts) == self._keys
                and list(map(len, self._nests)) == self._sizes
                and all(map(is_, gc.get_referents(*self._nests), self._nested))
            )
        except Exception:  # an array was compared, or another thread changed a dict
            return False

    def is_of(self, values: Items) -> bool:
        """Whether it shows these values as they are now."""
        if len(values) != len(self.values) or not all(map(is_, values, self.values)):
            return False
        return self._is_plainly_intact() and not any(map(Record.has_changed, self._others))

    def changed(self) -> list[Record]:
        suspects = self._others if self._is_plainly_intact() else self.records.values()
        return [record for record in suspects if record.has_changed()]


def copy_mutables(records: list[Record], swaps: dict[int, object]) -> None:
    """Add to `swaps` a copy of each mutable as it was. The copies hold what `swaps` has."""
    for record in records:
        if not isinstance(record.kind, Closure):
            swaps[id(record.mutable)] = record.kind.blank(*record.kind.form(record.mutable))
    for record in records:
        if isinstance(record.kind, Closure):  # it is made of its cells
            cells = swapped(record.items, swaps)
            swaps[id(record.mutable)] = record.kind.around(record.mutable, cells)
    # What may be a key has to be filled before it is hashed.
    for record in sorted(records, key=lambda r: type(r.kind) is Mapping or r.kind.base is set):
        items = swapped(record.items, swaps) if record.inner else record.items
        record.kind.write(swaps[id(record.mutable)], items)


def swapped(items: Items, swaps: dict[int, object], outer: tuple[int, ...] = ()) -> Items:
    """The same list, if nothing in it or in its wrappers is to be swapped."""
    new = [swaps.get(id(item), item) for item in items]
    for place, item in enumerate(items):
        if type(kind := KINDS[type(item)]) is Wrapper and id(item) not in outer:
            old = kind.read(item)
            if (inside := swapped(old, swaps, (*outer, id(item)))) is not old:
                new[place] = kind.around(item, inside)
    return items if all(map(is_, new, items)) else new
