"""Where messages wait on the Python engine. compiled/native/mail.py is the same in machine code."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import TURN, Agent, defines
from hubbub.core.engine import Engine
from hubbub.core.identity import is_removed
from hubbub.core.store import ALL_IDS
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import CONTROLS, DATA_REQUESTS, EndEvent, ResumeEvent
from hubbub.messaging.message import Mail, Message, Party, rank_of
from hubbub.messaging.queue import Backlog, MailQueue, Posted

if TYPE_CHECKING:
    from hubbub.messaging.overlap import Overlap

SPECIAL = CONTROLS | DATA_REQUESTS


Handlers = dict[object, Callable[[Agent, Mail], object]]  # by the content's class, or its text
Plan = tuple[bool, bool, bool, Handlers]  # whether a class sees, idles and steps


class PythonQueue(MailQueue):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.plans: dict[type, Plan] = {}
        self.reading: Any = None  # the iterator over the inbox that is being read
        self.next_id = 0
        self.sent_otherwise = 0  # messages sent, less `next_id`
        self.handled = self.cancelled = 0
        self.outbox: list[Mail] = []  # due at the first chance, in order of sending
        self.later: list[tuple[float, int, Mail]] = []  # a heap
        self._delayed = 0  # how many have ever gone into it
        self._sweep_at = 0
        self.by_id: dict[int, list[Mail]] = {}  # all but the plain messages of the outbox
        # The outbox as `cancel` last saw it, its length then, and its messages by id.
        self._outbox_index: tuple[list[Mail], int, dict[int, Mail]] = [], 0, {}
        self.batch: list[Mail] = []  # under "event": those being delivered, the next one last
        self.inboxes: dict[Agent, list[Mail]] = {}
        self.held: dict[Agent, list[Mail]] = {}  # a key for each paused agent
        self.for_newborns: list[Mail] = []
        self._arrived: list[Mail] = []  # what `gather` took last
        self.is_plain = False  # whether `send_quickly` may skip the general way
        # In a container: raises if the receiver is in another, and the content cannot be sent.
        self.checks_abroad: Callable[[Party, object], None] | None = None
        self.overlap: Overlap | None = None  # while calls overlap, what keeps their sends in order

    def send_quickly(self, source: Party, to: Party, content: object, conversation: object) -> int:
        engine = self.engine
        if not self.is_plain or engine.actor is not source or type(content) in SPECIAL:
            return super().send_quickly(source, to, content, conversation)
        if self.checks_abroad and type(content) is not str:
            self.checks_abroad(to, content)
        id = self.next_id
        self.next_id = id + 1
        self.outbox.append(
            Message(id, engine.clock.time, source, to, content, conversation, self.parent)
        )
        return id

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
        call = self.overlap and self.overlap.current()
        if self.overlap and not call and self.overlap.is_in_round:  # a task outlived its call
            to = None if is_broadcast else targets
            return self.send_for_straggler(source, to, content, delay, conversation)
        # Copied first, so that content that cannot be copied leaves the counts as they were.
        copies = self.copies(source, targets, content, delay, conversation)
        parent = call.parent if call else self.parent
        parent = parent if self.answering is None else self.answering
        ids = [call.new_id() if call else self.new_id() for _ in targets or [None]]
        if id is not None:
            ids[0], parent = id, None
        self.sent_otherwise += len(targets) - (0 if call else len(ids))
        for message, each_id in zip(copies, ids, strict=False):
            message.id, message.parent = each_id, parent
            message._group = ids[0] if is_broadcast else None
        if copies:
            self.by_id[ids[0]] = copies
        if self.overlap and not delay:
            self.overlap.note_answers(copies)
        if call:
            call.hold(copies)
            if is_broadcast and call.overlap.ordering:
                call.overlap.ordering.note_broadcast(copies, call)
        else:
            self.release(copies)
        self.is_plain = not (self.listeners or self.overlap)
        return ids[0]

    def copies(
        self,
        source: Party,
        targets: list[Party],
        content: object,
        delay: float,
        conversation: object,
    ) -> list[Mail]:
        """A message for each target, still without id or parent."""
        now, copies = self.engine.clock.time, []
        due = due_time(now, delay) if self.engine.is_event else now + math.ceil(delay) * (delay > 1)
        for target in targets:
            own = private_copy(content) if len(targets) > 1 else content
            copies.append(Message(0, now, source, target, own, conversation, None))
            copies[-1]._due = due
        return copies

    def listeners_changed(self) -> None:
        self.is_plain = False

    def new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def release(self, messages: list[Mail]) -> None:
        for message in messages:
            for listener in self.listeners:
                listener(message)
            if message._due is not None and message._due > message.time:
                self._delay(message, message._due)
            else:
                self.outbox.append(message)

    def cancel(self, id: int) -> bool:
        found = [each for each in self.by_id.pop(id, []) or self._in_outbox(id) if is_waiting(each)]
        for message in found:
            message._due = None
        self.cancelled += len(found)
        return bool(found)

    def _in_outbox(self, id: int) -> list[Mail]:
        outbox, covered, by_id = self._outbox_index
        if outbox is not self.outbox:
            outbox, covered, by_id = self.outbox, 0, {}
        by_id.update({message.id: message for message in outbox[covered:]})
        self._outbox_index = outbox, len(outbox), by_id
        return [by_id[id]] if id in by_id else []

    def _drops(self, message: Mail) -> bool:
        """Forget a delayed message, unless it waits or its id can cancel a copy that does."""
        if is_waiting(message) or any(map(is_waiting, self.by_id.get(message.id, ()))):
            return False
        self.by_id.pop(message.id, None)
        self.cancelled += message._due is not None
        message._due = None
        return True

    def sweep_later(self) -> None:
        """Drop cancelled timers and those of the removed, once they can be half of the heap."""
        later = self.later
        if len(later) + self.cancelled + self.engine.store.deaths > self._sweep_at:
            later[:] = [entry for entry in later if not self._drops(entry[2])]
            heapq.heapify(later)
            self._sweep_at = 2 * len(later) + self.cancelled + self.engine.store.deaths + 64

    def gather(self) -> list[Mail]:
        """Take all that is due by now, in order of time and then of sending."""
        due, later, now = [], self.later, self.engine.clock.time
        while later and later[0][0] <= now:
            due.append(heapq.heappop(later)[2])
        if later:
            self.sweep_later()
        due += self.outbox
        self.outbox, self._arrived = [], due
        if self.by_id:
            for message in due:
                self.by_id.pop(message.id, None)
        return [each for each in due if each._due is not None] if self.cancelled else due

    def first_id_without(self, end: Mail) -> int:
        if end not in self._arrived:
            return ALL_IDS
        ids = (rank_of(each._target) for each in self._arrived if _ends_all(each))
        return max(ids, default=-1) + 1

    def drop_newborns_endings(self) -> None:
        self.handled += sum(map(_ends_all, self.for_newborns))
        self.for_newborns = [each for each in self.for_newborns if not _ends_all(each)]

    def next_time(self) -> float:
        later = self.later
        while later and self._drops(later[0][2]):
            heapq.heappop(later)
        return later[0][0] if later else math.inf

    def has_deliverable(self) -> bool:
        waiting = map(is_waiting, self.outbox)
        is_soon = self.batch or self.for_newborns or self.inbound or any(waiting)
        return bool(is_soon or self.unread()) or self.next_time() < math.inf

    def all_pending(self) -> list[Mail]:
        boxes = [self.outbox, self.batch, self.for_newborns, [each[2] for each in self.later]]
        boxes += [*self.unread_boxes(), *self.held.values()]
        boxes += self.overlap.boxes() if self.overlap else []
        pending = []
        for message in (each for box in boxes for each in box if each._due is not None):
            if is_void(message):
                message._due = None
                self.cancelled += 1
            else:
                pending.append(message)
        return pending

    def unread_boxes(self) -> list[list[Mail]]:
        reader = self.engine.actor if self.reading else None
        return [
            box[len(box) - self.reading.__length_hint__() :] if agent is reader else box
            for agent, box in self.inboxes.items()
        ]

    def drop_orphans(self) -> None:
        for boxes in (self.inboxes, self.held):
            for agent in [agent for agent in boxes if is_removed(agent)]:
                for message in boxes.pop(agent):
                    self.give_up(message)

    def unread(self) -> list[Mail]:
        return [
            each for agent, box in self.inboxes.items() if not is_removed(agent) for each in box
        ]

    def totals(self) -> tuple[int, int, int]:
        return self.next_id + self.sent_otherwise, self.handled, self.cancelled

    def backlog(self) -> Backlog:
        pending = set(self.all_pending())
        first = {message: id for id, copies in self.by_id.items() for message in copies}

        def left(box: Iterable[Mail]) -> list[Mail]:
            return [message for message in box if message in pending]

        def posted(box: Iterable[Mail]) -> list[Posted]:
            return [(message, first.get(message, message.id)) for message in left(box)]

        return Backlog(
            self.next_id,
            *self.totals(),
            posted(self.outbox),
            posted(entry[2] for entry in sorted(self.later, key=itemgetter(1))),
            left(message for box in self.inboxes.values() for message in box),
            left(self.for_newborns),
            {agent: left(box) for agent, box in self.held.items()},
        )

    def restore(self, backlog: Backlog) -> None:
        self.next_id, self.sent_otherwise = backlog.next_id, backlog.sent - backlog.next_id
        self.handled, self.cancelled = backlog.handled, backlog.cancelled
        self.outbox = [message for message, _ in backlog.outbox]
        for message, _ in backlog.later:
            self._delay(message, message._due or 0.0)
        for message, id in backlog.outbox + backlog.later:
            self.by_id.setdefault(id, []).append(message)
        for message in backlog.unread:
            self.inboxes.setdefault(message._target, []).append(message)
        self.for_newborns, self.held = backlog.for_newborns, backlog.held

    def give_up(self, message: Mail) -> None:
        if message._due is not None and not self.router.forward(message):
            super().give_up(message)

    def hold(self, message: Mail) -> list[Mail]:
        """Keep a paused agent's message. If it ends the pause, return what to deliver now."""
        target, kind = message._target, type(message.content)
        if kind is ResumeEvent:
            return [*self.held.pop(target), message]
        if kind is EndEvent:
            return [message, *self.held.pop(target)]
        self.held[target].append(message)
        return []

    def paused_with_turns(self) -> int:
        return sum(defines(type(agent), TURN) and not is_removed(agent) for agent in self.held)

    async def request(
        self, source: Party, to: object, content: object, timeout: float | None
    ) -> Mail:
        self.router.check_request(to, content)
        if not (self.engine.is_event and self.overlap and self.overlap.current()):
            return await super().request(source, to, content, timeout)
        return await self.overlap.request(source, to, content, timeout)

    def plan(self, cls: type) -> Plan:
        plan: Plan = defines(cls, "see"), defines(cls, "idle"), defines(cls, "step"), {}
        return self.plans.setdefault(cls, plan)

    def forget_handlers(self) -> None:
        super().forget_handlers()
        self.plans.clear()

    # Mail that leaves for another container, or comes from one.

    def strike_off(self, message: Mail) -> None:
        message._due = None
        self.sent_otherwise -= 1
        if self.by_id:
            self.by_id.pop(message.id, None)

    def sift(self, stays: Callable[[Mail], bool], until: float) -> None:
        """Keep, of the mail that is due by `until`, what `stays`."""
        soon, later = [], self.later
        while later and later[0][0] <= until:
            soon.append(heapq.heappop(later))
        for entry in soon:
            if stays(entry[2]):
                heapq.heappush(later, entry)
        self.outbox = list(filter(stays, self.outbox))

    def mail_for(self, agents: Collection[Agent]) -> list[Mail]:
        return [message for message in self.all_pending() if message._target in agents]

    def take_mail(self, agents: Collection[Agent]) -> list[Mail]:
        """All that waits for some agents, each one's in the order in which it would arrive."""
        boxes = (box.pop(agent, []) for agent in agents for box in (self.held, self.inboxes))
        mail = [message for box in boxes for message in box]

        def stays(message: Mail) -> bool:
            if message._target not in agents or message._due is None:
                return True
            mail.append(message)
            return False

        self.for_newborns = list(filter(stays, self.for_newborns))
        self.later = [entry for entry in sorted(self.later) if stays(entry[2])]
        self.outbox = list(filter(stays, self.outbox))
        return mail

    def is_held(self, agent: Agent) -> bool:
        return agent in self.held

    def start_holding(self, agent: Agent) -> None:
        self.held[agent] = []

    def put_last(self, messages: list[Mail]) -> None:
        self.outbox += messages

    def put_first(self, messages: list[Mail]) -> None:
        soon, now = [], self.engine.clock.time
        for message in messages:
            if message._due and message._due > now:
                self._delay(message, message._due)
                self.by_id.setdefault(message.id, []).append(message)
            else:
                soon.append(message)
        self.outbox[:0] = soon

    def _delay(self, message: Mail, due: float) -> None:
        self._delayed += 1
        heapq.heappush(self.later, (due, self._delayed, message))

    def count_handled(self) -> None:
        self.handled += 1

    def count_cancelled(self) -> None:
        self.cancelled += 1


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
    return source is message._target and source is not None and bool(is_removed(source))
