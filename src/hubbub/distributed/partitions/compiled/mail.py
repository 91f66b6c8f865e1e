"""Mail in a partition. A message stays where it was sent until it is due, and then goes to the
partition that has its receiver.

Three words after its content sort it as one queue would: the step in which it arrives, the request
in which it was sent, and its place among those that were sent then.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hubbub.compiled.compiler.typesystem.types import Object, Text
from hubbub.compiled.memory import Words
from hubbub.compiled.native import mail
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.mail import (
    CONTENT,
    CONVERSATION,
    FLAGS,
    FOLLOWS,
    GONE,
    ID,
    NEXT,
    NO_NUMBER,
    SOURCE,
    TAG,
    TARGET,
)
from hubbub.compiled.native.partition import GHOST, OWN
from hubbub.compiled.object_table import object_at
from hubbub.compiled.queue import RECORDS, MailPacker, NativeQueue
from hubbub.core.store import Ids
from hubbub.core.types import Ref, leaves
from hubbub.distributed.partitions.compiled.protocol import MailReport, Mentions, Order
from hubbub.distributed.partitions.compiled.queue import BOXES, Boxes
from hubbub.messaging.events import EndEvent
from hubbub.messaging.message import Mail, due_of, target_of
from hubbub.messaging.queue import KEPT_DEAD_LETTERS

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine
    from hubbub.distributed.partitions.compiled.worker import Part

ARRIVAL, EPOCH, PLACE = range(-3, 0)


class Bundle(NamedTuple):
    """Records of one class of content, with ids for agents."""

    cls: type
    records: Words
    objects: dict[int, tuple[Ids, list[object]]]  # by column: the rows that have one, and those


class PartitionQueue(NativeQueue):
    trailer = 3
    part: "Part"

    def __init__(self, engine: "CompiledEngine") -> None:
        super().__init__(engine)
        self.report = MailReport(0)
        self.is_committing = False

    def _keyed(self, name: str) -> list[tuple[Order, Mail]]:
        """Take the records of a vector."""
        records, self.vector(name).header.length = self.records(name), 0
        return [(tuple(each[ARRIVAL:].tolist()), self.message(each)) for each in records]

    def collect(self) -> None:
        if self.world.dead_count:
            if self.is_committing:  # which gives up mail receiver by receiver
                self.records("dead")[:, ARRIVAL:] = self.records("dead")[:, [TARGET]] >> SLOT_BITS
            self.report.dead += self._keyed("dead")[-KEPT_DEAD_LETTERS:]
            self.report.dead_count += self.world.dead_count
            self.world.dead_count = 0
        if self.world.traces:  # in the order of sending
            self.report.traced += [(key[1:], each) for key, each in self._keyed("traced")]

    def take_report(self) -> MailReport | None:
        if not self.in_use:
            return None
        self.collect()
        report, world, self.report = self.report, self.world, MailReport(0)
        arrived = self.records("arrived")
        targets = arrived[arrived[:, TAG] & GONE == 0, TARGET] if world.unread else arrived[:0, 0]
        report.has_unread, report.next_message = bool(len(targets)), world.next_message
        report.has_deliverable = self._are_living(targets).any() or mail.has_deliverable(
            self.engine.memory.w
        )
        report.has_any = report.has_unread or any(
            len(self.records(it)) for it in ("outbox", "later")
        )
        report.handled, report.cancelled = world.handled, world.cancelled
        return report

    def _are_living(self, refs: Words) -> Any:
        return self.engine.memory.refs.array[refs & SLOT_MASK] == refs

    def references(self) -> list[Words]:
        """All words of all records, among which are the references."""
        return [self.vector(name).words for name in RECORDS] if self.in_use else []

    # To and from the driver.

    def take_over(self, boxes: Boxes, epoch: int) -> None:
        self.open()
        for _, (message, _) in (each for box in boxes.values() for each in box):
            self.tag(type(message.content))  # first, as this can widen the records
        for name, box in boxes.items():
            start, places = len(self.records(name)), {it.id: place for (place,), (it, _) in box}
            self.append(name, [posted for _, posted in box])
            records, dues = (
                self.records(name)[start:],
                {it.id: due_of(it) or 0 for _, (it, _) in box},
            )
            records[:, ARRIVAL] = (
                [dues.get(id, 0) for id in records[:, ID].tolist()]
                if name == "later"
                else (self.world.steps + 1) * (name == "outbox")
            )
            records[:, EPOCH], records[:, PLACE] = (
                epoch,
                [places.get(id, 0) for id in records[:, ID].tolist()],
            )
            self.world.for_model += sum(target_of(it) is None for _, (it, _) in box)
        if boxes["arrived"]:
            self._link(self._unread())

    def give_up_all(self) -> Boxes:
        if not self.in_use:
            return {name: [] for name in BOXES}
        backlog, unread = self.backlog(), self._unread()
        every = {"later": backlog.later, "outbox": backlog.outbox}
        every["arrived"] = [(message, message.id) for message in map(self.message, unread)]
        boxes: Boxes = {}
        for name in BOXES:
            records = unread if name == "arrived" else self.records(name)
            keys = dict(
                zip(records[:, ID].tolist(), map(tuple, records[:, ARRIVAL:].tolist()), strict=True)
            )
            boxes[name] = [(keys[each[0].id][name == "later" :], each) for each in every[name]]
        self._link(unread[:0])
        for name in ("outbox", "later", "heap", "outbox_ids", "later_ids"):
            self.vector(name).header.length = 0
        self.world.for_model = 0
        return boxes

    def has_ending(self) -> bool:
        """Whether an EndEvent to the model is under way, which only the driver can deliver."""
        if EndEvent not in self.contents or not self.world.for_model:
            return False
        records = np.concatenate([self.records("outbox"), self.records("later")])
        tags = records[(records[:, TARGET] == 0) & (records[:, NEXT] >= 0), TAG]
        return bool(((tags // FLAGS == self.contents[EndEvent]) & (tags & GONE == 0)).any())

    def distribute(self) -> list[tuple[Order, Mail]]:
        """Returns the model's mail."""
        if not self.in_use:
            return []
        mail.distribute(self.engine.memory.w)
        self.collect()
        return self._keyed("leaving")

    # Between partitions.

    def waiting_ids(self) -> Ids:
        """Those for which `cancel` would find a message."""
        found = [np.empty(0, np.int64)]
        for records in map(self.records, ("outbox", "later") if self.in_use else ()):
            firsts = np.maximum.accumulate(
                np.where(records[:, TAG] & FOLLOWS, 0, np.arange(len(records)))
            )
            is_open = (records[:, TAG] & GONE == 0) & (records[:, NEXT] >= 0)
            sources, targets = records[is_open, SOURCE], records[is_open, TARGET]
            is_void = (sources == targets) & ~self._are_living(sources)
            found.append(records[firsts[is_open][~is_void], ID])
        return np.concatenate(found)

    def _unread(self) -> Words:
        records = self.records("arrived")
        return records[records[:, TAG] & GONE == 0]  # type: ignore[no-any-return]

    def _link(self, records: Words) -> None:
        """Make these all the unread mail."""
        arrived, receivers = self.vector("arrived"), self.vector("receivers").words
        self.inbox_ends.array[2 * (receivers & SLOT_MASK)] = 0
        arrived.header.length = 0
        arrived.extend(records[np.lexsort(records[:, : ARRIVAL - 1 : -1].T)])
        mail.link_inboxes(self.engine.memory.w, False)

    def route(self) -> None:
        """Take unread mail to its receivers. If it is not known where one is, all get a copy."""
        part, peers = self.part, self.part.peers
        self.open()
        unread = self._unread()
        targets = unread[:, TARGET]
        roles = part.engine.roles.array[targets & SLOT_MASK]
        owners = np.where(
            roles >= GHOST,
            roles - GHOST,
            -1 if part.regions else (targets >> SLOT_BITS) % peers.count,
        )
        leaves_here = (roles != OWN) & self._are_living(targets)
        shares = [
            unread[leaves_here & ((owners == number) | (owners < 0))]
            for number in range(peers.count)
        ]
        packed = [
            self._pack(it) if len(it) and n != peers.number else None for n, it in enumerate(shares)
        ]
        bundles = [part.loads(each) for each in peers.exchange(packed) if each]
        if bundles or leaves_here.any():
            self._link(unread[~leaves_here])
            for _, some in bundles:
                for bundle in some:
                    self.tag(bundle.cls)  # first, as this can widen the records
            self._link(
                np.concatenate(
                    [self._unread(), *(each for it in bundles for each in self._unpack(*it))]
                )
            )

    def _columns(self, cls: type) -> tuple[list[int], list[int], list[int]]:
        """Which of a record's words are references, texts and objects."""
        every = list(enumerate(leaves(self.types[self.tag(cls)]), CONTENT))
        refs, texts, objects = (
            [at for at, it in every if isinstance(it, of)] for of in (Ref, Text, Object)
        )
        return [SOURCE, TARGET, *refs], texts, objects

    def _pack(self, records: Words) -> bytes:
        bundles, named, tags = [], [], records[:, TAG] // FLAGS
        for cls, tag in self.contents.items():
            if len(own := records[tags == tag]):
                (refs, texts, objects), kept = self._columns(cls), {}
                named.append(own[:, refs].ravel())
                own[:, refs] = np.where(own[:, refs] == 0, -1, own[:, refs] >> SLOT_BITS)
                talks = np.flatnonzero(
                    (own[:, CONVERSATION] < -(2**62)) & (own[:, CONVERSATION] != NO_NUMBER)
                )
                kept[CONVERSATION] = (
                    talks,
                    list(map(self.conversation_of, own[talks, CONVERSATION].tolist())),
                )
                for at in (*texts, *objects):
                    read = self._text if at in texts else object_at
                    kept[at] = np.arange(len(own)), list(map(read, own[:, at].tolist()))
                width = CONTENT + len(self.types[tag].parts)
                bundles.append(Bundle(cls, np.delete(own, slice(width, ARRIVAL), axis=1), kept))
        mentions = self.part.rows.mentions(np.concatenate(named))
        return self.part.wire.checked((mentions, bundles), "A message")

    def _text(self, word: int) -> object:
        return self.engine.text_list[word] if word >= 0 else object_at(-word)

    def _unpack(self, mentions: Mentions, bundles: list[Bundle]) -> list[Words]:
        """The records that are for this partition's agents."""
        rows, packer, found = self.part.rows, MailPacker(self), []
        rows.introduce(mentions)
        for cls, given, kept in bundles:
            (refs, texts, _), gap = self._columns(cls), self.world.stride - given.shape[1]
            records = np.insert(given, [given.shape[1] + ARRIVAL] * gap, 0, axis=1)
            records[:, TAG] = self.tag(cls) * FLAGS + records[:, TAG] % FLAGS
            for at in refs:
                records[:, at] = rows.find_or_none(records[:, at])
            for at, (places, values) in kept.items():
                if at != CONVERSATION and at not in texts:
                    self.kept += values
                write: Any = (
                    self.conversation
                    if at == CONVERSATION
                    else packer.intern
                    if at in texts
                    else id
                )
                records[places, at] = list(map(write, values))
            found.append(
                records[self.part.engine.roles.array[records[:, TARGET] & SLOT_MASK] == OWN]
            )
        return found
