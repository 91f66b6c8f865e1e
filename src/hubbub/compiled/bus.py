"""The event bus of the compiled engine: Python's handle on native mail."""

import ctypes
import enum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import backlog
from hubbub.compiled.compiler.api.sending import pauses_only_runs
from hubbub.compiled.compiler.typesystem.types import content_class, content_type, has_objects
from hubbub.compiled.fields import rowless
from hubbub.compiled.memory import RowColumn, Vector
from hubbub.compiled.native import events, mail, sweeps, turns
from hubbub.compiled.native.layout import SLOT_BITS
from hubbub.compiled.native.mail import CONTENT, NO_NUMBER
from hubbub.compiled.object_table import object_at
from hubbub.core.agent import Agent
from hubbub.core.engine import ALL_IDS
from hubbub.core.errors import InputError
from hubbub.core.types import INT_MAX, Misfit, Type
from hubbub.messaging.bus import Backlog, EventBus, Mail
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import EndEvent, PauseEvent
from hubbub.messaging.message import Absent, Message

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

_RECORDS = ("outbox", "later", "arrived", "held", "leaving", "dead", "traced")


class NativeBus(EventBus):
    _engine: "CompiledEngine"

    def __init__(self, engine: "CompiledEngine", is_event: bool) -> None:
        self._world, self._w, self._lock = engine.world, engine.memory.w, engine.memory.lock
        super().__init__(engine, is_event)
        self._world.is_event, self._world.stride = is_event, CONTENT + 1
        self.contents: dict[type, int] = {}  # the classes of content met so far, numbered
        self._types: list[Type] = []
        self._vectors: list[Vector] = []
        self._void_in_inboxes = 0
        self.kept: list[Any] = []  # the objects in messages, and some that no longer are
        self._sweep_at = 0
        self.in_hand: Mail | None = None  # the latest message that a handler needed as an object

    @property
    def _parent(self) -> int | None:
        return None if self._world.parent == NO_NUMBER else self._world.parent

    @_parent.setter
    def _parent(self, id: int | None) -> None:
        self._world.parent = NO_NUMBER if id is None else id

    def open(self) -> None:
        """Make the memory for mail, which a model without any never pays for."""
        if not self._vectors:
            memory = self._engine.memory
            for name in (*_RECORDS, "heap", "receivers", "later_ids", "outbox_ids"):
                self._vectors.append(Vector(memory))
                setattr(self._world, name, self._vectors[-1].address)
            RowColumn(memory, np.int64, 2).feed(self._world, "inboxes")
            memory.keep_graves()  # a message can outlive its sender
            self._in_use = True

    def _vector(self, name: str) -> Vector:
        return self._engine.memory.vectors[getattr(self._world, name)]

    def _records(self, name: str) -> NDArray[Any]:
        return self._vector(name).words.reshape(-1, self._world.stride)

    def tag(self, cls: type) -> int:
        """The number of a class of content. Raises if it cannot be put in native memory."""
        cls = content_class(cls)
        if cls not in self.contents:
            kind = content_type(cls)
            self.open()
            self._widen(CONTENT + len(kind.parts))
            self.contents[cls] = len(self._types)
            self._types.append(kind)
            self._engine.linker.is_outdated = True
        return self.contents[cls]

    def _widen(self, stride: int) -> None:
        if (more := stride - self._world.stride) > 0:
            for name in _RECORDS:
                words, vector = np.pad(self._records(name), ((0, 0), (0, more))), self._vector(name)
                vector.grow(words.size)
                vector.header.length = words.size
                vector.words[:] = words.ravel()
            self._world.stride = stride

    # From Python to native memory, and back.

    def reference(self, target: Any) -> int:
        if not isinstance(target, Absent):
            return self._engine.encode(target)
        if (id := self._engine.names.id_of(target.name)) is None:
            raise InputError(
                f"On the compiled engine a sender must be an agent or hb.ENV, not {target.name!r}."
            )
        return int(rowless(id))

    def _conversation(self, value: Any) -> int:
        if value is None or type(value) is str:
            word = _Keeper(self).intern(value) if value is not None else -1
            return NO_NUMBER + 1 + (word if word >= -1 else mail.TEXTS - word)
        if not hasattr(value, "__index__") or isinstance(value, enum.Enum) or abs(value) >= 2**62:
            raise InputError(
                f"On the compiled engine a conversation is an int or text, not {value!r}."
            )
        return int(value)

    def conversation_of(self, word: int) -> Any:
        if word > -(2**62) or word == NO_NUMBER:
            return None if word == NO_NUMBER else word
        word -= NO_NUMBER + 1
        return self._engine.text_list[word] if word < mail.TEXTS else object_at(word - mail.TEXTS)

    def packed(self, content: Any) -> list[Any]:
        try:
            return self._types[self.tag(type(content))].pack(content, _Keeper(self))
        except Misfit:
            raise InputError(
                f"{content!r} does not fit the types that its class declares."
            ) from None

    def _post(
        self,
        source: Any,
        targets: list[Any],
        content: Any,
        delay: float,
        conversation: Any,
        is_broadcast: bool,
        id: int | None,
    ) -> int:
        is_foreseen = content_class(type(content)) in self.contents
        deed = "send" if is_foreseen else f"send a {type(content).__name__}"
        self._engine.refuse_in_turn(deed, unless_marked=is_foreseen)
        if type(content) is PauseEvent and any(target is not None for target in targets):
            raise pauses_only_runs()
        tag, world = self.tag(type(content)), self._world
        kind = self._types[tag]
        parts = self.packed(content)
        refs = [self.reference(each) for each in (source, *targets)]
        talk, first, parent = self._conversation(conversation), world.next_message, world.parent
        if id is not None or self._answering is not None:
            self._parent = self._answering
        for place, ref in enumerate(refs[1:]):
            if len(targets) > 1 and has_objects(kind):
                parts = self.packed(private_copy(content))
            flags = mail.BROADCAST * is_broadcast + mail.FOLLOWS * (place > 0)
            record = mail.post_message(self._w, refs[0], ref, tag * mail.FLAGS + flags, delay, talk)
            for word, (letter, part) in enumerate(zip(kind.parts, parts, strict=True), CONTENT):
                ctype = ctypes.c_double if letter == "d" else ctypes.c_int64
                ctype.from_address(record + 8 * word).value = part
            if id is not None and not place:
                ctypes.c_int64.from_address(record).value = id
            if self._listeners:
                mail.copy_record(self._w, record, world.traced)
        world.parent = parent
        if not targets:
            world.next_message += 1
            world.unused_ids += 1
        self.collect()
        return first if id is None else id

    def _message(self, words: NDArray[Any]) -> Mail:
        engine, ints, floats = self._engine, words.tolist(), words.view(np.float64).tolist()
        kind, talk = self._types[ints[mail.TAG] // mail.FLAGS], ints[mail.CONVERSATION]
        parts = [(floats if c == "d" else ints)[at] for at, c in enumerate(kind.parts, CONTENT)]
        talk = self.conversation_of(talk)
        source, target = engine.decode(ints[mail.SOURCE]), engine.decode(ints[mail.TARGET])
        parent = None if ints[mail.PARENT] == NO_NUMBER else ints[mail.PARENT]
        content = kind.unpack(iter(parts), engine)
        message = Message(ints[mail.ID], floats[mail.TIME], source, target, content, talk, parent)
        message._group = message.id if ints[mail.TAG] & mail.BROADCAST else None
        return message

    def _take(self, name: str) -> list[Mail]:
        if not self._vector(name).header.length:
            return []
        messages = list(map(self._message, self._records(name)))
        self._vector(name).header.length = 0
        return messages

    def collect(self) -> None:
        """Take over the dead letters and the trace that native code has left."""
        if self._world.dead_count:
            self._dead += self._take("dead")
            self._dead_count += self._world.dead_count
            self._world.dead_count = 0
        for message in self._take("traced") if self._listeners else ():
            for listener in self._listeners:
                listener(message)

    def sweep(self) -> None:
        """Let go of the objects that no message holds. Only for when no turn is under way."""
        if len(self.kept) > self._sweep_at:
            records = sweeps.sweep_mail(self._w, id(self.kept))
            self._sweep_at = len(self.kept) + records + 64

    def being_handled(self) -> Mail | None:
        """After a failure in native code: the message whose handler it was in, if any."""
        id, self._parent = self._parent, None
        if id is None:
            return None
        records = self._records("arrived")
        return self._message(records[records[:, mail.ID] == id][-1])

    # What `EventBus` asks of an engine.

    def _listeners_changed(self) -> None:
        self._world.traces = bool(self._listeners)

    def _cancel(self, id: int) -> bool:
        with self._lock:
            return self._in_use and abs(id) < 2**62 and mail.cancel_message(self._w, id)

    def _endings(self, records: NDArray[Any]) -> NDArray[Any]:
        """Which records are copies of an EndEvent to all."""
        tags = records[:, mail.TAG] & ~(mail.GONE | mail.FOLLOWS)
        return tags == self.contents[EndEvent] * mail.FLAGS + mail.BROADCAST  # type: ignore[no-any-return]

    def _first_id_without(self, end: Mail) -> int:
        records = self._records("arrived")
        copies = records[self._endings(records)]
        if end.id not in copies[:, mail.ID]:
            return ALL_IDS
        last = int(copies[:, mail.TARGET].max())
        return (last >> SLOT_BITS) + 1 if last else 0

    def _drop_newborns_endings(self) -> None:
        records = self._records("held")
        is_copy = self._endings(records) & (records[:, mail.TAG] & mail.GONE == 0)
        records[is_copy, mail.TAG] |= mail.GONE
        self._world.handled += int(is_copy.sum())

    def _serve_model(self) -> None:
        self.collect()
        while self._vector("leaving").header.length:
            records = self._records("leaving")
            message = self._message(records[self._world.served])
            self._world.served += 1
            if self._world.served == len(records):
                self._world.served = self._vector("leaving").header.length = 0
            self._hand_to_model(message)

    def _distribute(self) -> None:
        with self._lock:
            mail.distribute(self._w)
        self._serve_model()

    def _open_step(self) -> None:
        self.open()
        with self._lock:
            events.open_step(self._w)

    def _deliver_before(self, limit: float) -> None:
        linker = self._engine.linker
        arguments = self._w, float(limit), min(self._model.cascade_limit, INT_MAX)
        self._world.cascade, outcome = -1, events.FOR_MODEL
        while outcome == events.FOR_MODEL:
            if self._needs_attention:
                self._attend()
            linker.stage_number("setup")
            outcome = linker.call("", events.deliver_before, arguments)
            self._serve_model()
        if outcome == events.RUNAWAY:
            raise self._runaway(map(self._message, self._records("arrived")[-100:]))

    def _call_idle(self) -> None:
        engine: Any = self._engine
        idlers = engine.roster(Agent, "idle")
        if idlers.rank(ALL_IDS):
            arguments = self._w, idlers.address, 0, ALL_IDS, engine.linker.stage_number("<idle>"), 0
            engine.linker.call("idle", turns.activate, (*arguments, engine.shuffles))

    def _has_deliverable(self) -> bool:
        if not self._in_use:
            return bool(self._inbound)
        is_soon = self._inbound or self._vector("held").header.length or self._world.cursor
        return bool(is_soon or self._unread()) or mail.has_deliverable(self._w)

    def _waiting(self, name: str) -> list[Mail]:
        """The messages of a vector that are still to be handled. Void timers are cancelled."""
        records, found = self._records(name), []
        is_open = records[:, mail.TAG] & mail.GONE == 0
        if name == "later":
            is_open &= records[:, mail.NEXT] >= 0
        for index in np.flatnonzero(is_open)[self._world.served if name == "leaving" else 0 :]:
            message = self._message(records[index])
            is_void = message.source is message._target and getattr(
                message.source, "_removed", False
            )
            if is_void and name != "arrived":  # an inbox buries its own
                records[index, mail.TAG] |= mail.GONE
                self._world.cancelled += 1
            elif is_void:
                self._void_in_inboxes += 1
            else:
                found.append(message)
        return found

    def _all_pending(self) -> list[Mail]:
        self._void_in_inboxes = 0
        names = ("outbox", "later", "arrived", "held", "leaving") if self._in_use else ()
        return [message for name in names for message in self._waiting(name)]

    def _bury_orphans(self) -> None:
        if self._world.unread:
            mail.bury_orphans(self._w)
            self.collect()

    def _unread(self) -> list[Mail]:
        unread = self._waiting("arrived") if self._world.unread else []
        return [message for message in unread if not message._target._removed]

    def _totals(self) -> tuple[int, int, int]:
        world = self._world
        cancelled = world.cancelled + self._void_in_inboxes
        return world.next_message - world.unused_ids, world.handled, cancelled

    def _backlog(self) -> Backlog:
        return backlog.read(self)

    def _restore(self, mail: Backlog) -> None:
        backlog.write(self, mail)

    def _count_handled(self) -> None:
        self._world.handled += 1

    def _count_cancelled(self) -> None:
        self._world.cancelled += 1


class _Keeper:
    """What a message's type needs to pack its content."""

    def __init__(self, bus: NativeBus) -> None:
        self._engine, self.held = bus._engine, bus.kept
        self.encode, self.decode = bus._engine.encode, bus._engine.decode

    def intern(self, text: str) -> int:
        if self._engine.objects_in_use is None or text in self._engine._texts:
            return self._engine.intern(text)
        self.held.append(text)
        return -id(text)
