"""The lanes' journals, and how the compiled engine stores what comes of them.

An agent's handle is its reference.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_index
from hubbub.compiled.compiler.api.births import out_of_ids
from hubbub.compiled.compiler.api.deferred import UPCALLS
from hubbub.compiled.fields import places_of_references
from hubbub.compiled.indexes import NativeCellIndex
from hubbub.compiled.lane_mail import LaneMail
from hubbub.compiled.lanes import Lane
from hubbub.compiled.memory import ObjectColumn, Words, address
from hubbub.compiled.native import deferred, rows
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.core.protocols import SpaceLike
from hubbub.core.store import ALL_IDS
from hubbub.simultaneous.commit import Commit
from hubbub.simultaneous.journals import ACTOR, AGENT, BIRTHS, CELL, DTYPE, LAYERS, Journal, Table

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine
    from hubbub.compiled.simultaneous import LanesSchedule


class NativeCommit(Commit):
    engine: "CompiledEngine"
    mail_class = LaneMail

    def __init__(self, schedule: "LanesSchedule", count: int, reads_mail: bool) -> None:
        """The turns are the first `count` of `World.order`."""
        super().__init__(schedule.engine, schedule.lottery)
        self.schedule, self._memory = schedule, schedule.memory
        self.order, self.count = self._memory.own["order"].header.data, count
        self.lanes: list[Lane] = schedule.lanes if count else []
        self.reads_mail, self.mail = reads_mail, self.mail_class(self)

    def parts(self, journal: Journal) -> list[Table]:
        vectors = [lane.journals.get(journal) for lane in self.lanes]
        return [each.words.reshape(-1, journal.width) for each in vectors if each]

    def apply(self) -> None:
        super().apply()
        for space in self.engine.spaces:
            native_index(space).tidy()

    def abandon(self) -> None:
        """Free the newborns' rows, and forget the journals."""
        self.merged_rows.clear()
        refs, slots = self._memory.refs.array, self.rows(BIRTHS)[:, AGENT] & SLOT_MASK
        refs[slots[refs[slots] >= NEWBORN_REF]] = 0
        self.merged_rows.clear()

    # Births, and the references to newborns.

    def with_ids(self, refs: Words) -> Words:
        """The newborns among `refs` as they are known once they have their ids."""
        return np.where(refs >= NEWBORN_REF, abs(self._memory.refs.array[refs & SLOT_MASK]), refs)

    def give_ids(
        self, table: Words, columns: list[int], which: NDArray[np.bool_] | slice = slice(None)
    ) -> None:
        for column in columns if len(self.rows(BIRTHS)) else ():
            table[which, column] = self.with_ids(table[which, column])

    def admit(self, newborns: Table, born: int) -> None:
        if self.engine.store.next_id + len(newborns) > ALL_IDS:
            raise out_of_ids()
        if len(slots := newborns & SLOT_MASK):
            rows.admit_rows(self._memory.w, address(slots), len(slots))

    def keep_fields(self) -> None:
        engine, births = self.engine, self.rows(BIRTHS)
        for column in self.schedule.shadowed() if self.count else ():
            if isinstance(column, ObjectColumn):
                column.take_shadow(
                    (self._memory.own["order"].words[: self.count] & SLOT_MASK).tolist()
                )
            else:
                is_flag, shadow = column.array.dtype == np.bool_, column.shadow.address
                deferred.copy_rows(shadow, column.address, is_flag, self.order, self.count)
        if engine.objects_in_use and self.count:
            engine.objects_in_use.settle_transients()
            self.schedule.lane_objects.commit()
        engine.clock.stopping |= any(lane.world.stopping for lane in self.lanes)
        for name, kind, part in engine.linker.links("column") if len(births) else ():
            if part in places_of_references(kind):
                refs, slots = engine.fields.columns(name, kind)[part].array, births & SLOT_MASK
                refs[slots] = self.with_ids(refs[slots])

    # Moves and deaths.

    def without_stays(self, space: SpaceLike, moves: Table) -> Table:
        index = _cell_index(space)
        is_there = index.holds(moves[:, AGENT])
        is_there[is_there] = index.cells_of(moves[is_there, AGENT]) == moves[is_there, CELL]
        return moves[~is_there]

    def room(self, space: SpaceLike, moves: Table) -> Table:
        return _cell_index(space).room_in(moves[:, CELL]).astype(np.int64)

    def move(self, space: SpaceLike, moves: Table) -> None:
        self.give_ids(moves, [AGENT])
        native_index(space).commit(moves)

    def remove(self, leaving: Table) -> None:
        if len(leaving):
            refs = np.unique(self.with_ids(leaving))
            for space in self.engine.spaces:
                native_index(space).discard_all(refs)
            deferred.retire_all(self._memory.w, address(refs), len(refs))

    # The rest.

    def post(self) -> None:
        if self.engine.queue.in_use:
            self.mail.commit()
        journals = {each: None for lane in self.lanes for each in lane.journals}
        for journal in journals:
            if journal.purpose == "log" and len(entries := self.rows(journal)):
                self.give_ids(
                    entries, [3, *(4 + at for at in places_of_references(journal.subject))]
                )
                self.log(journal, entries)

    def log(self, journal: Journal, entries: Table) -> None:
        self.engine.linker.log_of(journal.subject).extend(entries[:, 1:])

    def write_layers(self) -> None:
        writes = self.rows(LAYERS)
        if len(writes) and (done := deferred.write_layers(address(writes), len(writes))) < len(
            writes
        ):
            self.engine.world.actor = int(writes[done, ACTOR])
            raise sum_overflow(writes[done])

    def run_actions(self) -> None:
        world, linker = self._memory.world, self.engine.linker
        blamed = world.actor  # for a sum that did not fit
        for row in self.rows(UPCALLS):
            world.actor, site, details = int(row[ACTOR]), int(row[1]), row[None, 2:]
            self.give_ids(details, places_of_references(*linker.program.sites[site].types))
            self._memory.details[: details.size] = details[0]
            linker.run_upcall(site)
        world.actor = blamed


def sum_overflow(write: Words) -> OverflowError:
    return OverflowError(f"A sum is out of bounds for {deferred.LAYER_TYPES[write[DTYPE]]}")


def _cell_index(space: SpaceLike) -> NativeCellIndex:
    index = native_index(space)
    assert isinstance(index, NativeCellIndex)
    return index
