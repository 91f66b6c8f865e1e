"""The commit in a compiled partition: the steps of it that need the journals of the others too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled.commit import NativeCommit
from hubbub.compiled.compiler.api.births import out_of_ids
from hubbub.compiled.lane_mail import LaneMail
from hubbub.compiled.limits import Lack, Lacks
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import partition
from hubbub.compiled.native.deferred import AUTHOR, DELAY
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.mail import FOLLOWS, ID, TAG
from hubbub.core.identity import id_of
from hubbub.core.store import ALL_IDS
from hubbub.distributed.partitions.compiled.mail import ARRIVAL, EPOCH, PLACE
from hubbub.distributed.partitions.compiled.members import spots_of
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import (
    ACTOR,
    ADDRESS,
    AGENT,
    BIRTHS,
    IS_ADD,
    LAYERS,
    REMOVALS,
    Journal,
    Table,
)

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.worker import Part


@dataclass
class Tally:
    """What some turns have done. All partitions skip a step that none has anything for."""

    births: int = 0
    removals: int = 0
    writes: int = 0
    most_sends: int = 0
    cancels: int = 0
    memos: int = 0


class PartitionMail(LaneMail):
    of: "PartitionCommit"

    def is_waiting(self, id: int) -> bool:
        if (ids := self.of.part.waiting_ids) is not None:
            return bool(id in ids[(place := ids.searchsorted(id)) : place + 1])
        if not super().is_waiting(id):
            raise Lacks(Lack.WAITING)
        return True

    def release(self, records: Words, most_sends: int) -> None:
        part, world, queue = self.of.part, self.of.schedule.world, self.of.part.engine.queue
        if not (most_sends := self.of.total.most_sends):
            return
        authors, delays = records[:, AUTHOR] >> SLOT_BITS, records[:, DELAY].view(np.float64)
        records[:, ARRIVAL] = world.steps + np.clip(np.ceil(delays), 1, 2.0**61).astype(np.int64)
        records[:, EPOCH] = part.epoch
        records[:, PLACE] = authors << SLOT_BITS | np.arange(len(records))
        # Further copies of a message are numbered in order of their authors, wherever those are.
        ranks, copies = part.peers.ranks(authors[records[:, TAG] & FOLLOWS != 0])
        starts = {name: len(queue.records(name)) for name in ("outbox", "later", "traced")}
        first = world.next_message + self.id_limit * most_sends
        super().release(records, most_sends)
        for added in (queue.records(name)[start:] for name, start in starts.items()):
            is_copy = added[:, TAG] & FOLLOWS != 0
            added[is_copy, ID] = first + ranks[added[is_copy, ID] - first]
        world.next_message = first + copies
        queue.report.sent += len(records)

    def cancel_all(self, ids: list[int]) -> None:
        if self.of.total.cancels:
            super().cancel_all([id for each in self.of.part.peers.all_gather(ids) for id in each])


class PartitionCommit(NativeCommit):
    mail_class = PartitionMail
    total: Tally  # the most of any partition

    def __init__(self, part: "Part", count: int, reads_mail: bool) -> None:
        super().__init__(part.engine.schedule, count, reads_mail)
        self.part, self._peers = part, part.peers
        self._logged: dict[type, Table] = {}  # by class of event, the id of each row's author

    def _memos(self) -> list[tuple[int, dict[object, object]]]:
        """What turns have written to `memory`, by id."""
        turns = (
            self.schedule.lane_objects.turns() if self.count and self.engine.objects_in_use else []
        )
        return [(id_of(turn.agent), turn.memory) for turn in turns if turn.memory]

    def tally(self) -> Tally:
        births, removals, writes = (
            sum(map(len, self.parts(each))) for each in (BIRTHS, REMOVALS, LAYERS)
        )
        most_sends = max((lane.world.most_sends for lane in self.lanes), default=0)
        cancels = sum(len(lane.cancelled) for lane in self.lanes)
        return Tally(births, removals, writes, most_sends, cancels, len(self._memos()))

    def trade_writes(self, shares: list[Table]) -> None:
        """From now on its writes to layers are all those to the cells that are here."""
        self.merged_rows[LAYERS] = self.part.layers.located(self._peers.exchange(shares))

    def check(self) -> None:
        """Only one who has all agents can word the error, or get as far as the others would."""
        own = [key for _, memo in self._memos() for key in memo]
        keys = [key for each in self._peers.all_gather(own) for key in each]
        if len(set(keys)) < len(keys):
            raise Lacks("two turns write one key of memory")
        writes = self.rows(LAYERS)
        if rules.find_clash(
            writes[:, ACTOR] >> SLOT_BITS, writes[:, ADDRESS], writes[:, IS_ADD] != 0
        ):
            raise Lacks("two turns write one cell of a layer")
        if not self.part.layers.would_fit(writes):
            raise Lacks("a sum does not fit its layer")

    def draw_lots(self, moves: Table, claims: Table) -> Table:
        """All who can reach a cell hear of all claims to it, and so draw the same lots."""
        regions, peers = self.part.regions, self._peers
        assert regions
        keys = spots_of(self.engine.spaces[0], claims[:, 0])[:, regions.axis]
        is_border = regions.is_border(keys, peers.number)
        keys, near = keys[is_border], claims[is_border]
        others = peers.exchange(
            [near[regions.is_near(keys, number)] for number in range(peers.count)]
        )
        del others[peers.number]
        lost = super().draw_lots(moves, np.concatenate([claims, *others]))
        return lost[lost < len(claims)]

    def admit(self, newborns: Table, born: int) -> None:
        if not self.total.births:
            return
        births, store = self.rows(BIRTHS), self.engine.store
        order = np.argsort(births[:, AGENT])
        parents = births[order[births[order, AGENT].searchsorted(newborns)], ACTOR] >> SLOT_BITS
        parents[born:] += ALL_IDS  # so that the unborn of all partitions come last
        ranks, count = self._peers.ranks(parents)
        if (next_id := store.next_id + count) > ALL_IDS:
            raise out_of_ids()
        slots, ids = newborns & SLOT_MASK, store.next_id + ranks
        partition.admit_as(self.schedule.memory.w, address(slots), address(ids), len(ids))
        store.next_id = next_id

    def keep_fields(self) -> None:
        self.part.report.memory += self._memos()
        super().keep_fields()

    def remove(self, leaving: Table) -> None:
        if self.total.removals or self.total.births:
            self.part.report_deaths(ids := self.with_ids(leaving) >> SLOT_BITS)
            self.part.rows.bury(np.concatenate(self._peers.all_gather(ids)))

    def post(self) -> None:
        queue = self.part.engine.queue
        if self.total.most_sends or self.total.cancels:
            queue.open()
        super().post()
        self.engine.linker.drain_logs()
        tables = self.engine.recorder.events
        self.part.report.logs += [(cls, ids, tables.pop(cls)) for cls, ids in self._logged.items()]
        queue.is_committing = True
        if queue.in_use:
            queue.collect()
        queue.is_committing = False

    def log(self, journal: Journal, entries: Table) -> None:
        super().log(journal, entries)
        self._logged[journal.subject.record] = entries[:, ACTOR] >> SLOT_BITS

    def write_layers(self) -> None:
        if self.total.writes:
            super().write_layers()
            self.part.layers.report_writes()
