"""Objects that pass from one agent to another: in mail, to a newborn, or by being read and kept.

One that compares by value, as a list or a dataclass does, is copied if the giver still holds it.
Any other must stay itself, so it is shared from then on.
"""

from typing import TypeVar

import numpy as np

from hubbub.simultaneous.adapters import Items, is_frozen, root_of
from hubbub.simultaneous.bulk import FEW, is_apart
from hubbub.simultaneous.kinds import KINDS, joined, mutables_in
from hubbub.simultaneous.ownership import Ownership
from hubbub.simultaneous.snapshots import Record, Records, copy_mutables, records_of, swapped
from hubbub.simultaneous.turn import Turn

K = TypeVar("K")


class Transfer:
    def __init__(self, ownership: Ownership) -> None:
        self._ownership = ownership
        self._holders: dict[int, tuple[object, object]] = {}  # the first holder, and what it holds
        self.has_shared = False

    def settle(self, turns: list[Turn]) -> None:
        edits: dict[Turn, Items] = {}
        for turn, record in self._ownership.edits:
            edits.setdefault(turn, []).append(record.mutable)
        givers = [turn for turn in turns if turn.sent or turn.newborns or turn.memory]
        gives_mutables = mutables_in([each for turn in givers for each in _given(turn)])
        busy = {turn for turn in givers if mutables_in(_given(turn))} if gives_mutables else set()
        if turns := [t for t in turns if t.has_borrowed or t in busy or t in edits]:
            self._shared = self._ownership.shared_mutables()
        for turn in turns:
            self._settle(turn, edits.get(turn, []))

    def _settle(self, turn: Turn, edited: Items) -> None:
        self._holders, self._turn, self._edited = {}, turn, edited
        self._given: Records | None = None
        own = turn.context.loose_attributes(turn.agent) | turn.fields
        turn.fields.update(self._changes(own, turn.agent))
        for newborn in turn.newborns:
            vars(newborn).update(self._changes(vars(newborn), newborn))
        for message in (message for copies in turn.sent.values() for message in copies):
            values = [message.content, message.conversation]
            message.content, message.conversation = self._adopt(values, message)
        turn.memory.update(self._changes(turn.memory, turn.memory))
        for record in map(Record, edited):
            if (items := self._adopt(record.items, turn.memory)) is not record.items:
                record.kind.write(record.mutable, items)

    def _needs_no_look(self, record: Record, holder: object) -> bool:
        """Whether nothing within an agent's own mutable is borrowed, shared or given away."""
        if holder is not self._turn.agent:
            return False
        if self._given is None:
            edited = joined(KINDS[type(mutable)].read(mutable) for mutable in self._edited)
            self._given = records_of(_given(self._turn) + edited, but=self._shared)
        others = self._ownership.originals.keys(), self._shared, self._given.keys()
        return is_apart(record.inner, *others)

    def _changes(self, entries: dict[K, object], holder: object) -> dict[K, object]:
        values = self._adopt(list(entries.values()), holder)
        return {n: v for n, v in zip(entries, values, strict=True) if v is not entries[n]}

    def _adopt(self, values: Items, holder: object) -> Items:
        """`values`, as `holder` is to keep them."""
        ownership, waiting = self._ownership, mutables_in(values)
        seen, swaps, kept, to_copy = set(), {}, [], []
        while waiting:
            key = id(mutable := waiting.pop())
            if key in seen or key in ownership.common:
                continue
            seen.add(key)
            if key in self._shared:
                self.has_shared |= key in ownership.exposed and not ownership.is_models(key)
                continue
            if isinstance(mutable, np.ndarray):  # whoever holds a view holds its memory
                key = id(root_of(mutable))
                if is_frozen(mutable) or key in self._shared:
                    continue
            is_lent = key in ownership.originals
            record = Record(mutable)
            if not is_lent and self._holders.setdefault(key, (holder, mutable))[0] is holder:
                kept.append(record)
                if len(record.inner) > FEW and self._needs_no_look(record, holder):
                    continue
                ownership.record(key)
            elif ownership.record(key) and ownership.is_models(key):
                continue
            elif record.kind.is_value and record.kind.can_copy:
                to_copy.append(record)
            else:
                swaps[key], self.has_shared = ownership.originals.get(key, mutable), True
                continue
            waiting += record.inner
        if not (swaps or to_copy):
            return values
        copy_mutables(to_copy, swaps)
        for record in kept:
            if record.inner and (items := swapped(record.items, swaps)) is not record.items:
                record.kind.write(record.mutable, items)
        return swapped(values, swaps)


def _given(turn: Turn) -> Items:
    mail = [message for copies in turn.sent.values() for message in copies]
    values = [each for message in mail for each in (message.content, message.conversation)]
    return [*values, *turn.memory.values(), *(v for e in turn.newborns for v in vars(e).values())]
