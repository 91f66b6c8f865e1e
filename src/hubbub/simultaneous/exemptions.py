"""Changes to shared objects that are allowed: to a cache, by a defaultdict's lookups, or within
a client of the outside world."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from hubbub.core.names import is_cache
from hubbub.simultaneous import rules
from hubbub.simultaneous.adapters import Entries, External, Items, Kind, Mapping, paired
from hubbub.simultaneous.kinds import KINDS
from hubbub.simultaneous.snapshots import Record, Records, Snapshot, is_same, records_of

_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Semaphore)


class Exemptions:
    """For one activation. `held` gives the attributes, by name, in which all the mutables lie."""

    def __init__(self, held: Callable[[], Iterable[tuple[object, object]]]) -> None:
        self._held = held
        self.has_let_stand = False  # whether a shared object stays changed

    def in_copy(self, record: Record, original: object) -> bool:
        """For a change to the copy that others are shown."""
        return _undo_lookups(record) or self._is_memo(record, original)

    def in_shared(self, record: Record) -> bool:
        if _undo_lookups(record):
            return True
        if not self._is_memo(record, record.mutable):
            if (client := self._clients.get(id(record.mutable))) is None:
                return False
            warnings.warn(rules.changed_outside(type(client).__name__), stacklevel=1)
        self.has_let_stand = True
        return True

    def _is_memo(self, record: Record, original: object) -> bool:
        """Entries come and go in one, but a key never gets another value."""
        if type(record.kind) is not Mapping:
            return False
        if not (id(original) in self._outer_memos or id(original) in self._inner_memos):
            return False
        before = _entries(record, record.items)
        now = _entries(record, record.kind.read(record.mutable))
        pairs = ((old, now[key]) for key, old in before.items() if key in now)
        return all(old is new or _is_like(old, new) for old, new in pairs)

    @cached_property
    def _records(self) -> Records:
        return records_of([value for _, value in self._held()])

    @cached_property
    def _outer_memos(self) -> set[int]:
        return _memos_among(self._held())

    @cached_property
    def _inner_memos(self) -> set[int]:
        named: list[tuple[str, object]] = []
        for record in self._records.values():
            if type(record.kind) is Entries:
                named += record.mutable.entries().items()
            elif type(record.kind) is Kind:
                named += record.kind.attributes(record.mutable).items()
        return _memos_among(named)

    @cached_property
    def _clients(self) -> dict[int, object]:
        """What is of the outside world, by each of its mutables. A lock of its own is the sign."""
        return {
            key: each.mutable
            for each in self._records.values()
            if isinstance(each.kind, External)
            or (type(each.kind) is Kind and any(isinstance(item, _LOCKS) for item in each.items))
            for key in records_of([each.mutable], self._records.get)
        }


def _memos_among(named: Iterable[tuple[object, object]]) -> set[int]:
    return {id(v) for name, v in named if isinstance(v, dict) and is_cache(str(name))}


def _entries(record: Record, items: Items) -> dict[object, object]:
    if record.kind.has_dict or record.kind.slots:
        items = items[2 * items[0] + 1 :]
    return paired(items)


def _undo_lookups(record: Record) -> bool:
    """Undo the change, if turns have only read keys that a defaultdict lacked."""
    if record.kind.cls is not defaultdict:
        return False
    before = _entries(record, record.items)
    if not _is_read_from(before, record.mutable):
        return False
    for key in record.mutable.keys() - before.keys():
        del record.mutable[key]
    return True


def _is_read_from(before: dict[object, object], now: Any) -> bool:
    if list(now)[: len(before)] != list(before):
        return False
    make, new = now.default_factory, [value for key, value in now.items() if key not in before]
    if new and (not make or "random" in getattr(getattr(make, "__code__", None), "co_names", ())):
        return False
    maker = Snapshot([make])  # it may count, or draw from a generator that it holds
    return (
        all(is_same(old, now[key]) for key, old in before.items())
        and all(_is_like(make(), value) for value in new)
        and not maker.changed()
    )


def _is_like(a: object, b: object, outer: tuple[int, ...] = ()) -> bool:
    """Whether they hold the same, at any depth, but for such lookups."""
    if a is b or id(a) in outer or type(a) is not type(b) or not (kind := KINDS[type(a)]):
        return id(a) in outer or is_same(a, b)
    if type(a) is defaultdict and not a:
        return _is_read_from(a, b)
    first, second = kind.read(a), kind.read(b)
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(_is_like(*each, (*outer, id(a))) for each in pairs)
