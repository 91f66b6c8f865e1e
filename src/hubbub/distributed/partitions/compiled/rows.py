"""A partition's rows. compiled/native/partition.py has their roles.

Every agent that anything here refers to has a row, so that references to it are equal, and all hear
of its death. A sweep frees the rows of those that nothing refers to any more.
"""

import weakref
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_index
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import deferred, partition
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.partition import OWN, STUB
from hubbub.compiled.rosters import NativeRoster
from hubbub.core.agent import Agent
from hubbub.core.store import Ids
from hubbub.distributed.partitions.compiled.protocol import Mentions, Selection, Span

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.engine import PartitionEngine

FEWEST_SWEPT = 1024


class Rows:
    """It is also what the wire asks for an agent's object."""

    def __init__(self, engine: "PartitionEngine") -> None:
        self.engine, self._memory, self._store = engine, engine.memory, engine.store
        self.held: dict[int, Agent] = {}  # the wire looks here for the owners of random streams
        self._dead = np.empty(0, np.int64)  # sorted references
        self._unlisted: dict[int, int] = {}  # by id: those that are in no roster yet
        self._rosters: dict[frozenset[type], NativeRoster] = {}
        self._left_by_sweep = 0

    def roles(self) -> NDArray[np.int16]:
        return self.engine.roles.array[: self.engine.world.rows]

    def with_role(self, is_wanted: NDArray[np.bool_]) -> Words:
        """The references of some of the `roles`, in order of id."""
        return np.sort(self._memory.refs.array[np.flatnonzero(is_wanted)])

    def counts(self) -> dict[type[Agent], int]:
        is_own, kinds = self.roles() == OWN, self._memory.kinds.array[: self.engine.world.rows]
        counts = {
            cls: np.count_nonzero(is_own & (kinds == it)) for cls, it in self._store.kinds.items()
        }
        return {cls: int(count) for cls, count in counts.items() if count}

    # Finding agents.

    def find(self, ids: Ids) -> Words:
        """Their references, or 0 for those that have no row."""
        self.list_all()
        found = np.zeros(len(ids), np.int64)
        for known in (self._store.everyone.vector.words, self._dead):
            if len(known):
                refs = known.take(known.searchsorted(ids << SLOT_BITS), mode="clip")
                found = np.where(refs >> SLOT_BITS == ids, refs, found)
        return found

    def find_or_none(self, ids: Ids) -> Words:
        """`find`, where -1 stands for None."""
        return np.where(ids < 0, 0, self.find(np.maximum(ids, 0)))

    def roster(self, selection: Selection) -> tuple[NativeRoster, int, int]:
        """With a range of ids. It may have others than this partition's own agents."""
        if not isinstance(selection, Span):
            refs = self.find(selection)
            return self._store.fixed_roster(self.own(refs[refs != 0])), 0, self._store.next_id
        classes, low, high = selection
        if (key := frozenset(classes)).issuperset(self._store.classes):
            return self._store.everyone, low, high
        if key not in self._rosters:
            self._rosters[key] = self._store.roster_of(key.__contains__)
        return self._rosters[key], low, high

    def own(self, refs: Words) -> Words:
        """It overwrites `refs`."""
        return refs[: partition.keep_own(self._memory.w, address(refs), len(refs))]

    def select(self, selection: Selection) -> Words:
        roster, low, high = self.roster(selection)
        return self.own(roster.between(low, high))

    # Agents that are new here.

    def kind_of(self, cls: type[Agent]) -> int:
        if cls not in self._store.kinds:
            self._store.register(cls)
        return self._store.kinds[cls]

    def mentions(self, refs: Words) -> Mentions:
        refs = np.unique(refs[refs != 0])
        slots, classes = refs & SLOT_MASK, list(self._store.classes)
        kinds, rows = (
            self._memory.kinds.array[slots].astype(np.int64),
            self._memory.refs.array[slots],
        )
        return Mentions(classes, refs >> SLOT_BITS, kinds, rows != refs)

    def introduce(self, mentions: Mentions) -> Words:
        """Their references. Those who had no row get one, as stubs."""
        classes, ids, kinds, are_removed = mentions
        refs = self.find(ids)
        if len(new := np.flatnonzero(refs == 0)):
            own_kinds = np.array([self.kind_of(cls) for cls in classes], np.int64)
            refs[new] = self._new_rows(ids[new], own_kinds[kinds[new]], are_removed[new])
            self._list(refs[new])
        return refs

    def _new_rows(self, ids: Ids, kinds: Ids, are_removed: NDArray[np.bool_]) -> Words:
        memory, refs = self._memory, np.empty(len(ids), np.int64)
        memory.grow_rows(memory.world.rows + len(ids) - memory.own["free"].header.length)
        partition.stub_rows(memory.w, address(ids), address(kinds), len(ids), address(refs))
        memory.refs.array[refs[are_removed] & SLOT_MASK] *= -1
        self.engine.attributes.clear(refs)
        return refs

    def _list(self, refs: Words) -> None:
        refs.sort()
        is_living = self._memory.refs.array[refs & SLOT_MASK] > 0
        self._note_dead(refs[~is_living])
        if len(living := refs[is_living]):
            rosters = self._close_holes(False)
            for roster in rosters:
                partition.insert(self._memory.w, roster.address, address(living), len(living))

    def _note_dead(self, refs: Words) -> None:
        self._dead = np.insert(self._dead, self._dead.searchsorted(refs), refs)

    def _close_holes(self, is_due: bool) -> list[NativeRoster]:
        rosters = [*self._store.followers, self._store.everyone]
        for roster in rosters:
            partition.close_holes(self._memory.w, roster.address, is_due)
        return rosters

    def object_for(self, id: int, cls: type[Agent], is_removed: bool) -> Agent:
        """One at a time, so the rosters get the new ones later, all at once."""
        unlisted, self._unlisted = self._unlisted, {}
        if not (ref := unlisted.get(id) or int(self.find(ids := np.array([id]))[0])):
            kinds = np.array([self.kind_of(cls)])
            unlisted[id] = ref = int(self._new_rows(ids, kinds, np.array([is_removed]))[0])
        self._unlisted = unlisted
        return self._store.proxy(ref)

    def mention(self, agent: Agent) -> None:
        pass

    def list_all(self) -> None:
        if self._unlisted:
            refs, self._unlisted = np.array(list(self._unlisted.values())), {}
            self._list(refs)

    # Agents that go.

    def demote(self, refs: Words) -> None:
        """Make stubs of them."""
        for space in self.engine.spaces:
            native_index(space).discard_all(refs)
        self.engine.roles.array[refs & SLOT_MASK] = STUB
        self.engine.attributes.clear(refs)

    def bury(self, ids: Ids) -> None:
        """Remove those of these agents that have a row here."""
        refs, memory = self.find(np.unique(ids)), self._memory
        if len(refs := refs[(refs != 0) & (memory.refs.array[refs & SLOT_MASK] > 0)]):
            self.demote(refs)
            deferred.retire_all(memory.w, address(refs), len(refs))
            self._note_dead(refs)
            for roster in (*self._store.followers, self._store.everyone):
                roster.rank(0)
            memory.own["departed"].header.length = 0  # or the next step would free their rows

    def sweep(self, keeps_living: bool) -> None:
        """If there are enough stubs. Only for when no turn or request has references in hand."""
        self.list_all()
        memory, roles = self._memory, self.roles()
        refs, others = memory.refs.array[: len(roles)], int(np.count_nonzero(roles))
        stubs = (
            len(self._dead)
            if keeps_living
            else len(roles) - memory.own["free"].header.length - others
        )
        if stubs < FEWEST_SWEPT + 2 * self._left_by_sweep + others // 8:
            return
        is_free = (roles == STUB) & (refs < 0 if keeps_living else refs != 0)
        named = [
            column.array[: len(roles)][roles != STUB]
            for column in self.engine.fields.columns_of_references()
        ]
        for words in (*named, *self.engine.queue.references()):
            slots = words & SLOT_MASK
            is_free[slots[slots < len(roles)]] = False
        is_free[self._with_objects(is_free)] = False
        refs[slots := np.flatnonzero(is_free)] = 0
        memory.own["free"].extend(slots[::-1])
        self._dead = self._dead[refs[self._dead & SLOT_MASK] != 0]
        self._close_holes(True)
        self._left_by_sweep = stubs - len(slots)

    def _with_objects(self, is_free: NDArray[np.bool_]) -> list[int]:
        """The slots, among these, of the agents whose objects something holds."""
        proxies = self._store.proxies
        if table := self.engine.objects_in_use:
            table.forget()
        weak = {
            ref: weakref.ref(proxies.pop(ref)) for ref in list(proxies) if is_free[ref & SLOT_MASK]
        }
        held = {ref: agent for ref, each in weak.items() if (agent := each()) is not None}
        proxies.update(held)
        return [ref & SLOT_MASK for ref in held]
