"""The queue of the compiled engine: Python's handle on native mail."""

import ctypes
import enum
import struct
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.compiler.typesystem.types import content_class, content_type, has_objects
from hubbub.compiled.fields import rowless
from hubbub.compiled.memory import RowColumn, Vector, Words
from hubbub.compiled.native import mail, sweeps, timers
from hubbub.compiled.native.layout import SLOT_BITS
from hubbub.compiled.native.mail import CONTENT, FOLLOWS, GONE, ID, NEXT, NO_NUMBER, TAG
from hubbub.compiled.object_table import object_at
from hubbub.core.errors import InputError
from hubbub.core.identity import is_removed
from hubbub.core.names import Names
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Misfit, Type
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import EndEvent, PauseEvent
from hubbub.messaging.message import (
    Absent,
    Away,
    Mail,
    Message,
    Party,
    due_of,
    group_of,
    stamp,
    target_of,
)
from hubbub.messaging.queue import Backlog, MailQueue, Posted, pauses_only_runs

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

RECORDS = ("outbox", "later", "arrived", "held", "leaving", "dead", "traced")
_OTHER_VECTORS = ("heap", "receivers", "later_ids", "outbox_ids")
_HEADER = struct.Struct(mail.HEADER_FORMAT)


def packed(kind: Type, content: object, packer: "MailPacker") -> bytes:
    try:
        return struct.pack(kind.parts.replace("?", "q"), *kind.pack(content, packer))
    except Misfit:
        raise InputError(f"{content!r} does not fit the types that its class declares.") from None


def numbered_conversation(value: Any) -> int:
    if not hasattr(value, "__index__") or isinstance(value, enum.Enum) or abs(value) >= 2**62:
        raise InputError(f"On the compiled engine a conversation is an int or text, not {value!r}.")
    return int(value)


def id_of_absent(names: Names, party: Absent) -> int:
    if (id := names.id_of(party.name)) is None:
        raise InputError(
            f"On the compiled engine a sender must be an agent or hb.ENV, not {party.name!r}."
        )
    return id


class NativeQueue(MailQueue):
    engine: "CompiledEngine"
    trailer = 0  # words at the end of each record, for a subclass's own use

    def __init__(self, engine: "CompiledEngine") -> None:
        self.world, self._w, self._lock = engine.world, engine.memory.w, engine.memory.lock
        super().__init__(engine)
        self.world.is_event, self.world.stride = engine.is_event, CONTENT + 1 + self.trailer
        self.contents: dict[type, int] = {}  # the classes of content met so far, numbered
        self.types: list[Type] = []
        self.vectors: list[Vector] = []  # none until `open`
        self._void_in_inboxes = 0
        self.kept: list[object] = []  # the objects in messages, and some that no longer are
        self._kept_limit = 0
        self.in_hand: Mail | None = None  # the latest message that a handler needed as an object

    @property
    def parent(self) -> int | None:
        return None if self.world.parent == NO_NUMBER else self.world.parent

    @parent.setter
    def parent(self, id: int | None) -> None:
        self.world.parent = NO_NUMBER if id is None else id

    def open(self) -> None:
        """Make the memory for mail, which a model without any never pays for."""
        if not self.vectors:
            memory = self.engine.memory
            self.vectors = memory.add_vectors(*RECORDS, *_OTHER_VECTORS)
            self.inbox_ends = RowColumn(memory, np.int64, 2).feed(self.world, "inboxes")
            memory.keep_tombstones()  # a message can outlive its sender
            self.in_use = True

    def vector(self, name: str) -> Vector:
        """By its address, as native code swaps two of them."""
        return self.engine.memory.vectors[getattr(self.world, name)]

    def records(self, name: str) -> Words:
        return self.vector(name).words.reshape(-1, self.world.stride)

    def tag(self, cls: type) -> int:
        """The number of a class of content. Raises if it cannot be put in native memory."""
        cls = content_class(cls)
        if cls not in self.contents:
            kind = content_type(cls)
            self.open()
            self._widen(CONTENT + len(kind.parts) + self.trailer)
            self.contents[cls] = len(self.types)
            self.types.append(kind)
            self.engine.linker.is_outdated = True
        return self.contents[cls]

    def _widen(self, stride: int) -> None:
        if (more := stride - self.world.stride) > 0:
            for name in RECORDS:
                vector, end = self.vector(name), self.world.stride - self.trailer
                words = np.insert(self.records(name), [end] * more, 0, axis=1)
                vector.resize(words.size)
                vector.words[:] = words.ravel()
            self.world.stride = stride

    # From Python to native memory, and back.

    def reference(self, target: Party) -> int:
        if not isinstance(target, Absent):
            return self.engine.encode(target)
        return int(rowless(id_of_absent(self.engine.names, target)))

    def conversation(self, value: Any) -> int:
        if value is None or type(value) is str:
            word = MailPacker(self).intern(value) if value is not None else -1
            return NO_NUMBER + 1 + (word if word >= -1 else mail.TEXTS - word)
        return numbered_conversation(value)

    def conversation_of(self, word: int) -> object:
        if word > -(2**62) or word == NO_NUMBER:
            return None if word == NO_NUMBER else word
        word -= NO_NUMBER + 1
        return self.engine.text_list[word] if word < mail.TEXTS else object_at(word - mail.TEXTS)

    def _packed(self, content: object) -> bytes:
        return packed(self.types[self.tag(type(content))], content, MailPacker(self))

    def check_pause(self, content: object, targets: list[Party]) -> None:
        if type(content) is PauseEvent and any(type(it) not in (NoneType, Away) for it in targets):
            raise pauses_only_runs()

    def enqueue(
        self,
        source: Party,
        targets: list[Party],
        content: object,
        delay: float,
        conversation: object,
        is_broadcast: bool,
        id: int | None,
    ) -> int:
        is_foreseen = content_class(type(content)) in self.contents
        deed = "send" if is_foreseen else f"send a {type(content).__name__}"
        self.engine.refuse_in_turn(deed, unless_marked=is_foreseen)
        self.check_pause(content, targets)
        tag, world = self.tag(type(content)), self.world
        words = self._packed(content)
        refs = [self.reference(each) for each in (source, *targets)]
        talk, first, parent = self.conversation(conversation), world.next_message, world.parent
        if id is not None or self.answering is not None:
            self.parent = self.answering
        for place, ref in enumerate(refs[1:]):
            if len(targets) > 1 and has_objects(self.types[tag]):
                words = self._packed(private_copy(content))
            flags = mail.BROADCAST * is_broadcast + FOLLOWS * (place > 0)
            record = mail.new_message(self._w, refs[0], ref, tag * mail.FLAGS + flags, delay, talk)
            ctypes.memmove(record + 8 * CONTENT, words, len(words))
            if id is not None and not place:
                ctypes.c_int64.from_address(record).value = id
            if self.listeners:
                mail.copy_record(self._w, record, world.traced)
        world.parent = parent
        if not targets:
            world.next_message += 1
            world.unused_ids += 1
        self.collect()
        return first if id is None else id

    def message(self, words: Words) -> Mail:
        id, time, source, target, parent, talk, tag, _ = _HEADER.unpack_from(words.tobytes())
        engine, conversation = self.engine, self.conversation_of(talk)
        source, target = engine.party(source), engine.party(target)
        parent = None if parent == NO_NUMBER else parent
        (content,) = engine.linker.unpack([self.types[tag // mail.FLAGS]], words[CONTENT:])
        message = Message(id, time, source, target, content, conversation, parent)
        return stamp(message, id, time) if tag & mail.BROADCAST else message

    def take(self, name: str) -> list[Mail]:
        if not self.vector(name).header.length:
            return []
        messages = list(map(self.message, self.records(name)))
        self.vector(name).header.length = 0
        return messages

    def collect(self) -> None:
        """Take over the dead letters and the trace that native code has left."""
        if self.world.dead_count:
            self.dead += self.take("dead")
            self.dead_count += self.world.dead_count
            self.world.dead_count = 0
        for message in self.take("traced") if self.listeners else ():
            for listener in self.listeners:
                listener(message)

    def sweep(self) -> None:
        """Let go of the objects that no message holds. Only for when no turn is under way."""
        if len(self.kept) > self._kept_limit:
            records = sweeps.sweep_mail(self._w, id(self.kept))
            self._kept_limit = len(self.kept) + records + 64

    def being_handled(self, actor: int) -> Mail | None:
        """After a failure in native code: the message whose handler it was in, if any."""
        id, self.parent = self.parent, None
        if id is None:
            return None
        records = self.records("arrived")
        copies = records[records[:, ID] == id]  # those of another container's broadcast share it
        return self.message(max(copies[::-1], key=lambda record: record[mail.TARGET] == actor))

    # What `MailQueue` asks of an engine.

    def listeners_changed(self) -> None:
        self.world.traces = bool(self.listeners)

    def cancel(self, id: int) -> bool:
        with self._lock:
            return self.in_use and abs(id) < 2**62 and mail.cancel_message(self._w, id)

    def _endings(self, records: Words) -> NDArray[np.bool_]:
        """Which records are copies of an EndEvent to all."""
        tags = records[:, TAG] & ~(GONE | FOLLOWS)
        return tags == self.contents[EndEvent] * mail.FLAGS + mail.BROADCAST  # type: ignore[no-any-return]

    def first_id_without(self, end: Mail) -> int:
        records = self.records("arrived")
        copies = records[self._endings(records)]
        if end.id not in copies[:, ID]:
            return ALL_IDS
        last = int(copies[:, mail.TARGET].max())
        return (last >> SLOT_BITS) + 1 if last else 0

    def drop_newborns_endings(self) -> None:
        records = self.records("held")
        is_copy = self._endings(records) & (records[:, TAG] & GONE == 0)
        records[is_copy, TAG] |= GONE
        self.world.handled += int(is_copy.sum())

    def serve_model(self) -> None:
        self.collect()
        while self.vector("leaving").header.length:
            records = self.records("leaving")
            message = self.message(records[self.world.served])
            self.world.served += 1
            if self.world.served == len(records):
                self.world.served = self.vector("leaving").header.length = 0
            self.hand_to_model(message)

    def has_deliverable(self) -> bool:
        if not self.in_use:
            return bool(self.inbound)
        is_soon = self.inbound or self.vector("held").header.length or self.world.cursor
        return bool(is_soon or self.unread()) or mail.has_deliverable(self._w)

    def _waiting(self, name: str) -> list[Mail]:
        """The messages of a vector that are still to be handled. Void timers are cancelled."""
        records, found = self.records(name), []
        is_open = records[:, TAG] & GONE == 0
        if name == "later":
            is_open &= records[:, NEXT] >= 0
        for index in np.flatnonzero(is_open)[self.world.served if name == "leaving" else 0 :]:
            message = self.message(records[index])
            source = message.source
            is_void = source is target_of(message) and source is not None and is_removed(source)
            if is_void and name != "arrived":  # an inbox gives up its own
                records[index, TAG] |= GONE
                self.world.cancelled += 1
            elif is_void:
                self._void_in_inboxes += 1
            else:
                found.append(message)
        return found

    def all_pending(self) -> list[Mail]:
        self._void_in_inboxes = 0
        names = ("outbox", "later", "arrived", "held", "leaving") if self.in_use else ()
        return [message for name in names for message in self._waiting(name)]

    def drop_orphans(self) -> None:
        if self.world.unread:
            mail.drop_orphans(self._w)
            self.collect()

    def unread(self) -> list[Mail]:
        unread = self._waiting("arrived") if self.world.unread else []
        return [message for message in unread if not is_removed(target_of(message))]

    def totals(self) -> tuple[int, int, int]:
        world = self.world
        cancelled = world.cancelled + self._void_in_inboxes
        return world.next_message - world.unused_ids, world.handled, cancelled

    def count_handled(self) -> None:
        self.world.handled += 1

    def count_cancelled(self) -> None:
        self.world.cancelled += 1

    # Checkpoints.

    def backlog(self) -> Backlog:
        if not self.in_use:
            return Backlog(0, 0, 0, 0, [], [], [], [], {})
        self.all_pending()  # this marks the timers of the removed
        counts = self.world.next_message, *self.totals()
        boxes = self._posted("outbox"), self._posted("later")
        return Backlog(*counts, *boxes, self._waiting("arrived"), self._waiting("held"), {})

    def _posted(self, name: str) -> list[Posted]:
        records, heap = self.records(name), self.vector("heap").words
        places = np.arange(len(records))
        firsts = np.maximum.accumulate(np.where(records[:, TAG] & FOLLOWS, 0, places))
        dues = dict(zip(heap[1::2].tolist(), heap.view(np.float64)[::2].tolist(), strict=True))
        found = []
        is_open = (records[:, TAG] & GONE == 0) & (records[:, NEXT] >= 0)
        for place in np.flatnonzero(is_open).tolist():
            message = self.message(records[place])
            stamp(message, group_of(message), dues[place] if name == "later" else message.time)
            found.append((message, int(records[firsts[place], ID])))
        return found

    def restore(self, backlog: Backlog) -> None:
        boxes = {
            "outbox": backlog.outbox,
            "later": backlog.later,
            "arrived": [(message, message.id) for message in backlog.unread],
            "held": [(message, message.id) for message in backlog.for_newborns],
        }
        messages = [message for box in boxes.values() for message, _ in box]
        if backlog.held:
            raise pauses_only_runs()
        self.open()
        for message in messages:  # first, as this can widen the records
            self.check_pause(message.content, [target_of(message)])
            self.tag(type(message.content))
        world = self.world
        for name, box in boxes.items():
            self.append(name, box)
        world.next_message, world.unused_ids = backlog.next_id, backlog.next_id - backlog.sent
        world.handled, world.cancelled = backlog.handled, backlog.cancelled
        world.unread = len(backlog.unread)
        world.for_model = sum(target_of(message) is None for message in messages)

    def append(self, name: str, box: list[Posted]) -> None:
        """Add messages that have been sent already, and whose content has its tag."""
        rows: list[list[int]] = []
        group, start = None, len(self.records(name))
        for message, first in box:
            # `cancel` starts at the first copy, gone or not.
            if first not in (group, message.id):
                rows.append(self.record_of(message))
                rows[-1][ID], rows[-1][TAG], rows[-1][NEXT] = first, rows[-1][TAG] | GONE, -2
            if name == "later":
                timers.heap_push(
                    self._w, self.world.heap, due_of(message) or 0.0, start + len(rows)
                )
            rows.append(self.record_of(message))
            # The copies of another container's broadcast share an id, which cancels them all.
            rows[-1][TAG] |= FOLLOWS * (first != message.id or (name == "later" and first == group))
            group = first
        self.vector(name).extend(np.array(rows, np.int64))

    def record_of(self, message: Mail) -> list[int]:
        ends = self.reference(message.source), self.reference(target_of(message))
        parent = NO_NUMBER if message.parent is None else message.parent
        talk = self.conversation(message.conversation)
        flags = mail.BROADCAST * (group_of(message) is not None)
        tag = self.tag(type(message.content)) * mail.FLAGS + flags
        header = _HEADER.pack(message.id, message.time, *ends, parent, talk, tag, 0)
        words = header + self._packed(message.content)
        return memoryview(words.ljust(8 * self.world.stride, b"\0")).cast("q").tolist()


class MailPacker:
    """The `References` with which a message's content is packed."""

    def __init__(self, queue: NativeQueue) -> None:
        self.engine, self.held = queue.engine, queue.kept
        self.encode, self.decode = queue.engine.encode, queue.engine.decode

    def intern(self, text: str) -> int:
        if self.engine.objects_in_use is None or text in self.engine.texts:
            return self.engine.intern(text)
        self.held.append(text)
        return -id(text)
