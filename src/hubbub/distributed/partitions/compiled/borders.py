"""Agents that cross a border, ghosts of those who are near one, and moving the borders."""

from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.compiler.typesystem.types import ABSENT
from hubbub.compiled.fields import places_of_references
from hubbub.compiled.indexes import NativeCellIndex
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import partition
from hubbub.compiled.native.layout import ENTRY_WORDS, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.partition import GHOST, OWN
from hubbub.core.fields import schema_of
from hubbub.core.store import Ids
from hubbub.distributed.partitions.compiled.members import cells_at
from hubbub.distributed.partitions.compiled.protocol import (
    PIECE,
    Array,
    Group,
    Mentions,
    Parcel,
    Unset,
)

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.worker import Part

UNEVEN = 1.2  # times the mean load, from which the borders move
SAMPLES = 1024  # of each partition's agents, to find where to


class Borders:
    def __init__(self, part: "Part") -> None:
        self._part, self._engine, self._rows, self._peers = part, part.engine, part.rows, part.peers
        self.are_settled = True  # whether all are with their owners, and all ghosts are up to date

    # Parcels.

    def spots(self, refs: Words) -> tuple[Array, Array]:
        """Whether each is placed, and the spots of those who are."""
        if not self._engine.spaces:
            return np.zeros(len(refs), bool), np.empty((0, 1))
        index = native_index(self._engine.spaces[0])
        return index.holds(refs), index.positions(refs)

    def pack(self, refs: Words, owners: Ids | None = None, spots: Array | None = None) -> Parcel:
        """`spots` are where they all are to be instead."""
        engine, store, groups, named = self._engine, self._engine.store, [], [refs[:0]]
        kinds = store.kinds_of(refs)
        for cls in store.classes_among(refs):
            own = refs[chosen := kinds == store.kinds[cls]]
            slots, fields = own & SLOT_MASK, schema_of(cls).packed
            for field in fields:
                columns = engine.fields.columns(field.name, field.type)
                named += [columns[at].array[slots] for at in places_of_references(field.type)]
            are_placed, at = self.spots(own) if spots is None else (chosen[chosen], spots[chosen])
            parts = {field.name: engine.fields.parts(slots, field) for field in fields}
            values = {
                name: [Unset if value is ABSENT else value for value in column]
                for name, column in engine.attributes.copy_out(cls, own).items()
            }
            whose, streams = None if owners is None else owners[chosen], store.stream_states(own)
            groups.append(
                Group(cls, own >> SLOT_BITS, whose, streams, are_placed, at, parts, values)
            )
        return Parcel(groups, self._rows.mentions(np.concatenate(named)) if named[1:] else None)

    def unpack(self, parcel: Parcel) -> None:
        engine, rows = self._engine, self._rows
        if parcel.mentions:
            rows.introduce(parcel.mentions)
        for group in parcel.groups:
            cls, ids, count = group.cls, group.ids, len(group.ids)
            refs = rows.introduce(
                Mentions([cls], ids, np.zeros(count, np.int64), np.zeros(count, bool))
            )
            slots, fields, values = refs & SLOT_MASK, schema_of(cls).fields, dict(group.values)
            is_ghost = False if group.owners is None else group.owners != self._peers.number
            engine.roles.array[slots] = np.where(
                is_ghost, GHOST + (group.owners if group.owners is not None else 0), OWN
            )
            if group.streams is None:
                partition.seed_streams(engine.memory.w, address(refs), count)
            else:
                engine.store.restore_streams(refs, group.streams)
            for name, parts in group.parts.items():
                for at in places_of_references(fields[name].type):
                    parts[at] = rows.find_or_none(parts[at])
                engine.fields.put(slots, fields[name], parts)
            for field in (each for each in schema_of(cls).packed if each.name in values):
                engine.store.write(refs, field, True, values.pop(field.name))
            loose = {
                name: [ABSENT if it is Unset else it for it in each]
                for name, each in values.items()
            }
            if loose and not engine.attributes.names[cls].issuperset(loose):
                engine.store.check_attributes(engine.store.proxy(int(refs[0])), loose)
            engine.attributes.copy_in(cls, refs, loose)
            self.place(refs[group.are_placed], group.spots)

    def place(self, refs: Words, spots: Array) -> None:
        if len(refs):
            index = native_index(space := self._engine.spaces[0])
            places = cells_at(space, spots) if isinstance(index, NativeCellIndex) else spots
            index.fill(refs, places)  # type: ignore[attr-defined]

    # Handing over.

    def _keys(self) -> Array:
        """Of each row. Only that of an agent in the space has a meaning."""
        assert self._part.regions
        column, word = native_index(self._engine.spaces[0]).axes[self._part.regions.axis]
        return column.array[word::ENTRY_WORDS][: self._engine.world.rows].copy()

    def _placed(self, is_wanted: Array) -> Words:
        """The own agents in the space, among some rows."""
        refs = self._rows.with_role(is_wanted & (self._rows.roles() == OWN))
        return refs[native_index(self._engine.spaces[0]).holds(refs)]

    def drop_ghosts(self) -> None:
        self._rows.demote(self._rows.with_role(self._rows.roles() >= GHOST))
        self.are_settled = False

    def settle(self) -> None:
        """Send each agent to its owner, and ghosts of it to all that it is near."""
        if self.are_settled:
            return
        rows, regions, me = self._rows, self._part.regions, self._peers.number
        self.drop_ghosts()
        if regions:
            refs = self._placed(regions.is_border(self._keys(), me))
            self._hand_over(refs, self.spots(refs)[1], True)
        else:
            refs = rows.with_role(rows.roles() == OWN)
            self._hand_over(refs[(refs >> SLOT_BITS) % self._peers.count != me], None, False)
        self.are_settled = True

    def put(self, refs: Words, spots: Array) -> None:
        """Move own agents anywhere. They go straight to their owners."""
        self.drop_ghosts()
        native_index(self._engine.spaces[0]).discard_all(refs)
        self._hand_over(refs, spots, False)

    def _hand_over(self, refs: Words, spots: Array | None, are_placed: bool) -> None:
        peers, part, start, is_more = self._peers, self._part, 0, True
        while is_more:
            rows, start = slice(start, start + PIECE), start + PIECE
            parcels = self._parcels(refs[rows], None if spots is None else spots[rows], are_placed)
            packed = [part.wire.checked(it, "An agent") if it else None for it in parcels]
            is_more = False
            for each, has_more in peers.exchange([(it, start < len(refs)) for it in packed]):
                is_more |= has_more
                if each:
                    self.unpack(part.loads(each))
            part.sweep()

    def _parcels(self, refs: Words, spots: Array | None, are_placed: bool) -> list[Parcel | None]:
        """One for each partition. Those who leave become stubs."""
        regions, me, parcels = self._part.regions, self._peers.number, list[Parcel | None]()
        keys = spots[:, regions.axis] if regions and spots is not None else None
        owners = (
            regions.owners(keys)
            if regions and keys is not None
            else (refs >> SLOT_BITS) % self._peers.count
        )
        for number in range(self._peers.count):
            is_wanted = owners == number
            if regions and keys is not None and are_placed:
                is_wanted |= regions.is_near(keys, number)
            if number == me:
                is_wanted &= owners != me
            instead = None if are_placed or spots is None else spots[is_wanted]
            parcels.append(
                self.pack(refs[is_wanted], owners[is_wanted], instead) if is_wanted.any() else None
            )
        self._rows.demote(refs[owners != me])
        if spots is not None and not are_placed:
            self.place(refs[owners == me], spots[owners == me])
        return parcels

    # Moving the borders.

    def load(self) -> int:
        if not self._engine.spaces:
            return 0
        return native_index(self._engine.spaces[0]).size - int(
            np.count_nonzero(self._rows.roles() >= GHOST)
        )

    def better_edges(self, loads: list[int]) -> Array | None:
        """If the loads are uneven, and other edges would even them out."""
        regions, count = self._part.regions, self._peers.count
        if not regions or max(loads) <= UNEVEN * sum(loads) / count + 8:
            return None
        keys, slots = self._keys(), self._placed(np.array(True)) & SLOT_MASK
        own = regions.along(keys[slots[:: len(slots) // SAMPLES + 1]])
        samples = self._peers.all_gather((own, np.full(len(own), len(slots) / max(len(own), 1))))
        places, weights = map(np.concatenate, zip(*samples, strict=True))
        if not len(places):
            return None
        places, below = (
            places[order := np.argsort(places, kind="stable")],
            np.cumsum(weights[order]),
        )
        inner = places[below.searchsorted(np.arange(1, count) / count * below[-1])]
        shares = np.bincount(np.searchsorted(inner, places, "right"), weights[order])
        is_better = shares.max() / below[-1] < 0.95 * max(loads) / sum(loads)
        return np.array([regions.edges[0], *inner, regions.edges[-1]]) if is_better else None
