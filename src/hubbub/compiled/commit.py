"""The end of an activation on the compiled engine. simultaneous/commit.py is its twin."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_index
from hubbub.compiled.compiler.api.births import out_of_ids
from hubbub.compiled.compiler.api.deferred import (
    BIRTHS,
    LAYERS,
    REMOVALS,
    UNHANDLED,
    UPCALLS,
    Journal,
)
from hubbub.compiled.indexes import NativeCellIndex, NativeIndex
from hubbub.compiled.memory import ObjectColumn, Vector, Words, address
from hubbub.compiled.native import deferred, rows
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.core.protocols import SpaceLike
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Ref, Type, leaves
from hubbub.simultaneous import rules
from hubbub.space.interface import capacity_of

if TYPE_CHECKING:
    from hubbub.compiled.simultaneous import LanesSchedule

ACTOR, AGENT, CELL = range(3)  # the columns of a move; the first two of a birth or a removal


def merged(vectors: list[Vector], width: int, actor: int = ACTOR) -> Words:
    """The lanes' rows in order of their actors' ids, and for one actor as it wrote them."""
    parts = [vector.words for vector in vectors if vector.header.length]
    if not parts:
        return np.empty((0, width), np.int64)
    table = (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(-1, width)
    actors = table[:, actor]
    if (actors[1:] < actors[:-1]).any():
        if len(table) > SLOT_MASK:
            return table.take(np.argsort(actors, kind="stable"), axis=0)
        keys = actors & ~SLOT_MASK | np.arange(len(table))  # sorting these is ten times as fast
        keys.sort()
        return table.take(keys & SLOT_MASK, axis=0)
    return table


def places_of_references(*kinds: Type) -> list[int]:
    every = [leaf for kind in kinds for leaf in leaves(kind)]
    return [place for place, leaf in enumerate(every) if isinstance(leaf, Ref)]


class Commit:
    def __init__(self, schedule: "LanesSchedule", order: int, count: int) -> None:
        self._schedule, engine = schedule, schedule.engine
        self._engine, self._memory = engine, engine.memory
        self.order, self.count = order, count
        self._has_newborns = False

    def _rows(self, journal: Journal) -> Words:
        vectors = [lane.journals.get(journal) for lane in self._schedule.lanes]
        return merged([each for each in vectors if each], journal.width)

    def _journals(self, purpose: str) -> list[Journal]:
        return [each for (each,) in self._engine.linker.links("journal") if each.purpose == purpose]

    def abandon(self) -> None:
        refs, slots = self._memory.refs.array, self._rows(BIRTHS)[:, AGENT] & SLOT_MASK
        refs[slots[refs[slots] >= NEWBORN_REF]] = 0

    @cached_property
    def _writes(self) -> Words:
        return self._rows(LAYERS)

    def check(self) -> None:
        """Raise if two turns clash."""
        if len(writes := self._writes):
            ids = writes[:, ACTOR] >> SLOT_BITS
            rules.check_layer_writes(self._engine, ids, writes[:, 1], writes[:, 3] != 0)

    def apply(self, reads_mail: bool) -> None:
        engine = self._engine
        writes, births = self._writes, self._rows(BIRTHS)
        self._has_newborns = bool(len(births))
        leaving = self._rows(REMOVALS)[:, AGENT]
        claims = []
        losers = [leaving[leaving >= NEWBORN_REF]]
        for journal in self._journals("moves"):
            space = engine.spaces[journal.subject]
            if self._has_newborns or isinstance(native_index(space), NativeCellIndex):
                moves, lost = self._winners(space, self._rows(journal), leaving, births)
                claims.append((space, moves))
                losers.append(lost[lost >= NEWBORN_REF])
            else:  # points are never contested, so the lanes need no merging
                lanes = [lane.journals[journal].words for lane in self._schedule.lanes]
                claims += [(space, words.reshape(-1, journal.width)) for words in lanes]
        unborn = np.concatenate(losers)
        self._write_fields(births[:, AGENT], unborn)
        for space, moves in claims:
            self._move(native_index(space), moves, unborn)
        if len(leaving) or len(unborn):
            self._remove(np.unique(self.with_ids(np.concatenate([leaving, unborn]))))
        if engine.queue.in_use:
            unhandled = self._rows(UNHANDLED)[:, 1].copy()
            self._schedule.mail.commit(self, self.count * reads_mail, unhandled)
        for journal in self._journals("log"):
            entries = self._rows(journal)[:, 1:]
            self.give_ids(entries, [2, *(3 + at for at in places_of_references(journal.subject))])
            engine.linker.log_of(journal.subject).extend(entries)
        done = deferred.write_layers(address(writes), len(writes))
        self._run_upcalls()
        if done < len(writes):
            engine.world.actor = int(writes[done, ACTOR])
            layer_type = deferred.LAYER_TYPES[writes[done, 2]]
            raise OverflowError(f"A sum is out of bounds for {layer_type}")

    # Births, and the references to newborns.

    def with_ids(self, refs: Words) -> Words:
        """The newborns among `refs` as they are known once they have their ids."""
        return np.where(refs >= NEWBORN_REF, abs(self._memory.refs.array[refs & SLOT_MASK]), refs)

    def give_ids(
        self, table: Words, columns: list[int], which: NDArray[np.bool_] | slice = slice(None)
    ) -> None:
        for column in columns if self._has_newborns else ():
            table[which, column] = self.with_ids(table[which, column])

    def _write_fields(self, newborns: Words, unborn: Words) -> None:
        engine, memory = self._engine, self._memory
        if len(newborns):
            if engine.store.next_id + len(newborns) > ALL_IDS:
                raise out_of_ids()
            # The unborn come last and go at once. They get ids, as others may refer to them.
            slots = newborns[np.argsort(np.isin(newborns, unborn), kind="stable")] & SLOT_MASK
            rows.admit_rows(memory.w, address(slots), len(slots))
        for column in self._schedule.shadowed():
            if isinstance(column, ObjectColumn):
                column.take_shadow((memory.own["order"].words[: self.count] & SLOT_MASK).tolist())
            else:
                is_flag, shadow = column.array.dtype == np.bool_, column.shadow.address
                deferred.copy_rows(shadow, column.address, is_flag, self.order, self.count)
        if engine.objects_in_use:
            engine.objects_in_use.settle_transients()
            self._schedule.lane_objects.commit()
        if len(newborns) and (columns := self._columns_of_references()):
            slots = np.concatenate([slots, self._rows(BIRTHS)[:, ACTOR] & SLOT_MASK])
            for refs in columns:
                refs[slots] = self.with_ids(refs[slots])

    def _columns_of_references(self) -> list[Words]:
        return [
            self._engine.fields.columns(name, kind)[part].array
            for name, kind, part in self._engine.linker.links("column")
            if part in places_of_references(kind)
        ]

    # Moves and deaths.

    def _winners(
        self, space: SpaceLike, moves: Words, leaving: Words, births: Words
    ) -> tuple[Words, Words]:
        """Each agent's last move if it comes about, and the agents that lose the lottery."""
        agents, index = moves[:, AGENT], native_index(space)
        if (agents[1:] <= agents[:-1]).any():
            moves = moves[len(moves) - 1 - np.unique(agents[::-1], return_index=True)[1]]
        if len(leaving):
            moves = moves[~np.isin(moves[:, AGENT], leaving)]
        if not (isinstance(index, NativeCellIndex) and capacity_of(space) and len(moves)):
            return moves, leaving[:0]
        is_placed = index.holds(moves[:, AGENT])
        is_placed[is_placed] = index.cells_of(moves[is_placed, AGENT]) == moves[is_placed, CELL]
        moves = moves[~is_placed]
        cells, agents = moves[:, CELL], moves[:, AGENT]
        nth = np.zeros(len(moves), np.int64)
        if len(born := np.flatnonzero(agents >= NEWBORN_REF)):
            order = np.argsort(births[:, AGENT])
            places = order[np.searchsorted(births[order, AGENT], agents[born])]
            nth[born] = 1 + places - np.searchsorted(births[:, ACTOR], births[places, ACTOR])
        ids = moves[:, ACTOR] >> SLOT_BITS
        lost = self._schedule.lottery.losers(cells, index.room_in(cells), ids, nth)
        return np.delete(moves, lost, axis=0), agents[lost]

    def _move(self, index: NativeIndex, moves: Words, unborn: Words) -> None:
        if self._has_newborns:
            moves = moves[~np.isin(moves[:, AGENT], unborn)]
            self.give_ids(moves, [AGENT])
            moves = moves[np.argsort(moves[:, AGENT], kind="stable")]
        if isinstance(index, NativeCellIndex):
            index.fill(moves[:, AGENT], moves[:, CELL].copy())
        else:
            deferred.put_points(index.address, address(moves), len(moves))

    def _remove(self, refs: Words) -> None:
        for space in self._engine.spaces:
            is_discrete = isinstance(native_index(space), NativeCellIndex)
            deferred.discard_all(native_index(space).address, is_discrete, address(refs), len(refs))
        deferred.retire_all(self._memory.w, address(refs), len(refs))

    def _run_upcalls(self) -> None:
        world, linker = self._memory.world, self._engine.linker
        for row in self._rows(UPCALLS):
            world.actor, site, details = int(row[ACTOR]), int(row[1]), row[None, 2:]
            self.give_ids(details, places_of_references(*linker.program.sites[site].types))
            self._memory.details[: details.size] = details[0]
            linker.run_upcall(site)
        world.actor = 0
