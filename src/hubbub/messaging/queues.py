"""Where messages wait on the Python engine. compiled/native/mail.py is the same in machine code."""

import heapq
import math
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.engine import ALL_IDS, Engine
from hubbub.messaging.bus import Backlog, EventBus, Mail, Posted
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import CONTROLS, DATA_REQUESTS, EndEvent
from hubbub.messaging.message import ALL, ENV, Message

SPECIAL = CONTROLS | DATA_REQUESTS


class QueuedBus(EventBus):
    def __init__(self, engine: Engine, is_event: bool) -> None:
        super().__init__(engine, is_event)
        self._next_id = 0
        self._sent_otherwise = 0  # messages sent, less `_next_id`
        self._handled = self._cancelled = 0
        self._outbox: list[Mail] = []  # due at the first chance, in order of sending
        self._later: list[tuple[float, int, Mail]] = []  # a heap
        self._delayed = 0  # how many have ever gone into it
        self._sweep_at = 0
        self._by_id: dict[int, list[Mail]] = {}  # all but the plain messages of the outbox
        # The outbox as `cancel` last saw it, its length then, and its messages by id.
        self._outbox_index: tuple[list[Mail], int, dict[int, Mail]] = [], 0, {}
        self._batch: list[Mail] = []  # under "event": those being delivered, the next one last
        self._inboxes: dict[Agent[Any], list[Mail]] = {}
        self._held: dict[Agent[Any], list[Mail]] = {}  # a key for each paused agent
        self._for_newborns: list[Mail] = []
        self._arrived: list[Mail] = []  # what `_gather` took last
        self._is_plain = False  # whether `_send_quickly` may skip the general way
        self._overlap: Any = None  # while calls overlap, what keeps their sends in order

    def _send_quickly(self, source: Any, to: Any, content: Any, conversation: Any) -> int:
        engine = self._engine
        if not self._is_plain or engine.actor is not source or type(content) in SPECIAL:
            return super()._send_quickly(source, to, content, conversation)
        id = self._next_id
        self._next_id = id + 1
        self._outbox.append(
            Message(id, engine.time, source, to, content, conversation, self._parent)
        )
        return id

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
        call = self._overlap and self._overlap.current()
        if self._overlap and not call and self._overlap.is_in_round:  # a task outlived its call
            to = ALL if is_broadcast else [ENV if each is None else each for each in targets]
            return self._send_later(
                source.name if source else ENV, to, content, delay, conversation
            )
        # Copied first, so that content that cannot be copied leaves the counts as they were.
        copies = self._copies(source, targets, content, delay, conversation)
        parent = call.parent if call else self._parent
        parent = parent if self._answering is None else self._answering
        ids = [call.new_id() if call else self._new_id() for _ in targets or [None]]
        if id is not None:
            ids[0], parent = id, None
        self._sent_otherwise += len(targets) - (0 if call else len(ids))
        for message, each_id in zip(copies, ids, strict=False):
            message.id, message.parent = each_id, parent
            message._group = ids[0] if is_broadcast else None
        if copies:
            self._by_id[ids[0]] = copies
        if self._overlap and not delay:
            self._overlap.note_answers(copies)
        if call:
            call.hold(copies)
            if is_broadcast and self._engine.ordering:
                self._engine.ordering.note_broadcast(copies, call)
        else:
            self._release(copies)
        self._is_plain = not (self._listeners or self._overlap)
        return ids[0]

    def _copies(
        self, source: Any, targets: list[Any], content: Any, delay: float, conversation: Any
    ) -> list[Mail]:
        """A message for each target, still without id or parent."""
        now, copies = self._engine.time, []
        due = due_time(now, delay) if self._is_event else now + math.ceil(delay) * (delay > 1)
        for target in targets:
            own = private_copy(content) if len(targets) > 1 else content
            copies.append(Message(0, now, source, target, own, conversation, None))
            copies[-1]._due = due
        return copies

    def _listeners_changed(self) -> None:
        self._is_plain = False

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def _release(self, messages: list[Mail]) -> None:
        for message in messages:
            for listener in self._listeners:
                listener(message)
            if message._due is not None and message._due > message.time:
                self._delayed += 1
                heapq.heappush(self._later, (message._due, self._delayed, message))
            else:
                self._outbox.append(message)

    def _cancel(self, id: int) -> bool:
        found = [
            each for each in self._by_id.pop(id, []) or self._in_outbox(id) if is_waiting(each)
        ]
        for message in found:
            message._due = None
        self._cancelled += len(found)
        return bool(found)

    def _in_outbox(self, id: int) -> list[Mail]:
        outbox, covered, by_id = self._outbox_index
        if outbox is not self._outbox:
            outbox, covered, by_id = self._outbox, 0, {}
        by_id.update({message.id: message for message in outbox[covered:]})
        self._outbox_index = outbox, len(outbox), by_id
        return [by_id[id]] if id in by_id else []

    def _drops(self, message: Mail) -> bool:
        """Forget a delayed message, unless it waits or its id can cancel a copy that does."""
        if is_waiting(message) or any(map(is_waiting, self._by_id.get(message.id, ()))):
            return False
        self._by_id.pop(message.id, None)
        self._cancelled += message._due is not None
        message._due = None
        return True

    def _sweep_later(self) -> None:
        """Drop cancelled timers and those of the removed, once they can be half of the heap."""
        later = self._later
        if len(later) + self._cancelled + self._engine.deaths > self._sweep_at:
            later[:] = [entry for entry in later if not self._drops(entry[2])]
            heapq.heapify(later)
            self._sweep_at = 2 * len(later) + self._cancelled + self._engine.deaths + 64

    def _gather(self) -> list[Mail]:
        """Take all that is due by now, in order of time and then of sending."""
        due, later, now = [], self._later, self._engine.time
        while later and later[0][0] <= now:
            due.append(heapq.heappop(later)[2])
        if later:
            self._sweep_later()
        due += self._outbox
        self._outbox, self._arrived = [], due
        if self._by_id:
            for message in due:
                self._by_id.pop(message.id, None)
        return [each for each in due if each._due is not None] if self._cancelled else due

    def _first_id_without(self, end: Mail) -> int:
        if end not in self._arrived:
            return ALL_IDS
        ids = (getattr(each._target, "_id", -1) for each in self._arrived if _ends_all(each))
        return max(ids, default=-1) + 1

    def _drop_newborns_endings(self) -> None:
        self._handled += sum(map(_ends_all, self._for_newborns))
        self._for_newborns = [each for each in self._for_newborns if not _ends_all(each)]

    def _next_time(self) -> float:
        later = self._later
        while later and self._drops(later[0][2]):
            heapq.heappop(later)
        return later[0][0] if later else math.inf

    def _has_deliverable(self) -> bool:
        waiting = map(is_waiting, self._outbox)
        is_soon = self._batch or self._for_newborns or self._inbound or any(waiting)
        return bool(is_soon or self._unread()) or self._next_time() < math.inf

    def _all_pending(self) -> list[Mail]:
        boxes = [self._outbox, self._batch, self._for_newborns, [each[2] for each in self._later]]
        boxes += [*self._unread_boxes(), *self._held.values()]
        boxes += self._overlap.boxes() if self._overlap else []
        pending = []
        for message in (each for box in boxes for each in box if each._due is not None):
            if is_void(message):
                message._due = None
                self._cancelled += 1
            else:
                pending.append(message)
        return pending

    def _unread_boxes(self) -> list[list[Mail]]:
        return list(self._inboxes.values())

    def _bury_orphans(self) -> None:
        for boxes in (self._inboxes, self._held):
            for agent in [agent for agent in boxes if agent._removed]:
                for message in boxes.pop(agent):
                    self._bury(message)

    def _unread(self) -> list[Mail]:
        return [each for agent, box in self._inboxes.items() if not agent._removed for each in box]

    def _totals(self) -> tuple[int, int, int]:
        return self._next_id + self._sent_otherwise, self._handled, self._cancelled

    def _backlog(self) -> Backlog:
        pending = set(self._all_pending())
        first = {message: id for id, copies in self._by_id.items() for message in copies}

        def left(box: Iterable[Mail]) -> list[Mail]:
            return [message for message in box if message in pending]

        def posted(box: Iterable[Mail]) -> list[Posted]:
            return [(message, first.get(message, message.id)) for message in left(box)]

        return Backlog(
            self._next_id,
            *self._totals(),
            posted(self._outbox),
            posted(entry[2] for entry in sorted(self._later, key=itemgetter(1))),
            left(message for box in self._inboxes.values() for message in box),
            left(self._for_newborns),
            {agent: left(box) for agent, box in self._held.items()},
        )

    def _restore(self, backlog: Backlog) -> None:
        self._next_id, self._sent_otherwise = backlog.next_id, backlog.sent - backlog.next_id
        self._handled, self._cancelled = backlog.handled, backlog.cancelled
        self._outbox = [message for message, _ in backlog.outbox]
        later: Any = enumerate(backlog.later)
        self._later = sorted((message._due, place, message) for place, (message, _) in later)
        self._delayed = len(self._later)
        for message, id in backlog.outbox + backlog.later:
            self._by_id.setdefault(id, []).append(message)
        for message in backlog.unread:
            self._inboxes.setdefault(message._target, []).append(message)
        self._for_newborns, self._held = backlog.for_newborns, backlog.held

    def _bury(self, message: Mail) -> None:
        if message._due is not None:
            super()._bury(message)

    def _count_handled(self) -> None:
        self._handled += 1

    def _count_cancelled(self) -> None:
        self._cancelled += 1


def due_time(now: float, delay: float) -> float:
    """`now + delay`, or the end of a step if only rounding errors set it apart from that.

    Ten delays of 0.1 add up to 0.9999999999999999. The shorter a timer's delay, the more such
    errors it gathers in a step.
    """
    due = now + delay
    if not 0 < delay < 2**52:
        return due
    whole = float(round(due))
    drift = min(due * 2.0**-52 * max(1024.0, 4.0 / delay), min(delay, 1.0) / 8)
    return whole if abs(due - whole) <= drift else due


def _ends_all(message: Mail) -> bool:
    is_copy = message._group is not None and message._due is not None
    return is_copy and type(message.content) is EndEvent


def is_waiting(message: Mail) -> bool:
    return message._due is not None and not is_void(message)


def is_void(message: Mail) -> bool:
    """Whether it is a timer of an agent that has been removed."""
    source = message.source
    return source is message._target and source is not None and bool(source._removed)
