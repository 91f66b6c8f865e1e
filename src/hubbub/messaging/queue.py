"""The queue of mail: the rules of sending and handling that are the same on both engines."""

import math
import numbers
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from hubbub.core.agent import Agent, defines
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, RunError, UnknownNameError
from hubbub.core.fields import schema_of
from hubbub.core.handlers import first_word, handler_name
from hubbub.core.identity import is_removed
from hubbub.messaging import data_requests
from hubbub.messaging.events import (
    CONTROLS,
    DATA_REQUESTS,
    DataEvent,
    DataUpdateEvent,
    EndEvent,
    PauseEvent,
    ResumeEvent,
    StartEvent,
)
from hubbub.messaging.message import ALL, ENV, Absent, Mail, Party
from hubbub.messaging.router import Router

KEPT_DEAD_LETTERS = 1000

Posted = tuple[Mail, int]  # with the id that cancels it
Handler = Callable[[Mail], object]


@dataclass
class Backlog:
    """The mail between two steps, in a form that is the same for both engines."""

    next_id: int
    sent: int
    handled: int
    cancelled: int
    outbox: list[Posted]  # in order of sending, as is the next
    later: list[Posted]
    unread: list[Mail]
    for_newborns: list[Mail]
    held: dict[Agent, list[Mail]]  # a key for each paused agent


class MailQueue(ABC):
    def __init__(self, engine: Engine) -> None:
        self.engine, self.model = engine, engine.model
        self.router = Router(engine)
        self.in_use = False  # until the first send, a step has nothing to do for mail
        self.parent: int | None = None  # the id of the message that is being handled
        self.answering: int | None = None
        self.inbound: deque[tuple[int, str, object, object, float, object]] = deque()
        self.outside_id = 0  # that of the latest from another thread
        self.dead: deque[Mail] = deque(maxlen=KEPT_DEAD_LETTERS)
        self.dead_count = 0
        self.has_warned = False
        self.listeners: list[Callable[[Mail], None]] = []
        self.handlers: dict[tuple[type, object], str | None] = {}
        # The EndEvent that the model has heard in this step, and the first id that had no copy.
        self.ending: tuple[Mail, int] | None = None

    def listen(self, listener: Callable[[Mail], None], is_on: bool) -> None:
        """Start or stop showing each message that is sent to `listener`. Call between steps."""
        if is_on != (listener in self.listeners):
            (self.listeners.append if is_on else self.listeners.remove)(listener)
            self.listeners_changed()

    # Sending.

    def send(
        self,
        source: Party,
        to: object,
        content: object,
        delay: float,
        conversation: object,
        id: int | None = None,
    ) -> int:
        _check_delay(delay)
        if self.engine.streams.observer:
            raise RunError("Watching must not change a run, so a metric or callback cannot send.")
        targets, is_to_all = self.router.targets(source, to, content, conversation)
        self.in_use = True
        return self.enqueue(source, targets, content, float(delay), conversation, is_to_all, id)

    def send_quickly(self, source: Party, to: Party, content: object, conversation: object) -> int:
        """The commonest send: to one agent of this model, or None for the model, with no delay."""
        return self.send(source, ENV if to is None else to, content, 0, conversation)

    def reply(self, source: Party, message: Mail, content: object, delay: float) -> int:
        """A reply's cause is the message that it answers, even if that was handled earlier."""
        to = ENV if message.source is None else message.source
        self.answering = message.id
        try:
            return self.send(source, to, content, delay, message.conversation)
        finally:
            self.answering = None

    async def request(
        self, source: Party, to: object, content: object, timeout: float | None
    ) -> Mail:
        raise RunError(
            'Waiting for an answer needs schedule="event" on the Python engine, and an agent\'s '
            "async hook or handler. Elsewhere, send the question and handle the reply."
        )

    async def ask_for_data(
        self, source: Agent, to: object, timeout: float | None, key: object, *update: object
    ) -> tuple[bool, object]:
        """Whether the key was found, and its value."""
        question = DataUpdateEvent(key, *update) if update else DataEvent(key)
        answer = (await self.request(source, to, question, timeout)).content
        if update and answer.error:
            raise InputError(answer.error)
        return bool(update) or answer.found, answer.value

    def migrate(self, agent: Agent, container: str) -> None:
        self.router.migrate(agent, container)

    def can_migrate(self, container: str) -> bool:
        return container in self.router.peers

    def start(self) -> None:
        """Send StartEvent to those who have a handler for it."""
        engine = self.engine
        if classes := [cls for cls in engine.store.classes if handler_name(cls, None, StartEvent)]:
            agents = [each for each in self.router.everyone_but(None) if each.__class__ in classes]
            self.send(None, agents, StartEvent(), 0, None)

    # Mail from outside the run.

    def send_for_model(
        self, to: object, content: object, delay: float, conversation: object, sender: str = ENV
    ) -> int:
        control = self.engine.control
        with control.lock:
            if control.runner is None or control.waiter.is_inside(control.runner):
                return self.send(self.router.sender_named(sender), to, content, delay, conversation)
            _check_delay(delay)
            return self._send_later(sender, self.router.checked(to), content, delay, conversation)

    def _send_later(
        self, sender: str, to: object, content: object, delay: float, conversation: object
    ) -> int:
        with self.engine.control.lock:
            self.outside_id = id = self.outside_id - 1  # apart from the run's own ids
            self.inbound.append((id, sender, to, content, delay, conversation))
        self.engine.control.alert()
        return id

    def send_for_straggler(self, source: Party, targets: list[Party] | None, *message: Any) -> int:
        """For a task that has outlived its call or turn. No `targets` are all."""
        to = ALL if targets is None else [ENV if each is None else each for each in targets]
        return self._send_later(source.name if source else ENV, to, *message)

    def take_in(self) -> None:
        while self.inbound:
            id, sender, to, content, delay, conversation = self.inbound.popleft()
            source = self.router.sender_named(sender)
            try:
                self.send(source, to, content, delay, conversation, id)
            except UnknownNameError:  # too late to tell the sender, and no fault of the run
                self.send(source, Absent(str(to)), content, delay, conversation, id)

    def lifts_pause(self) -> bool:
        """Whether the pending mail ends a pause."""
        return any(ends_pause(each, self.engine.clock.time) for each in self.all_pending())

    # Handling.

    def forget_handlers(self) -> None:
        self.handlers.clear()

    def method_for(self, receiver: object, content: object) -> Handler | None:
        """The bound method that takes some content, or None."""
        cls, kind = type(receiver), type(content)
        word = first_word(content) if isinstance(content, str) else None
        key = cls, word if word in schema_of(cls).handlers else kind
        if key not in self.handlers:
            fallback = "receive" if defines(cls, "receive") else None
            self.handlers[key] = handler_name(cls, word, kind) or fallback
        name = self.handlers[key]
        return getattr(receiver, name) if name else None

    def begin(self, message: Mail) -> Handler | None:
        """Do the queue's own part in handling a message, and return the handler to call, if any."""
        kind, target = type(message.content), message._target
        if kind in DATA_REQUESTS and not isinstance(target, Absent):
            self.count_handled()
            answer = data_requests.answer(self.model if target is None else target, message.content)
            self.reply(target, message, answer, 0)
            return None
        if target is None and kind is EndEvent:
            self.engine.clock.stopping = True
            self.ending = message, self.first_id_without(message)
        if target is None and kind in CONTROLS:
            self.engine.control.paused = kind is PauseEvent
            self.engine.control.needs_attention |= self.engine.control.paused
        method = self.method_for(self.model if target is None else target, message.content)
        if method is None and kind not in CONTROLS:
            self.give_up(message)
        else:
            self.count_handled()
        return method

    def hand_to_model(self, message: Mail) -> None:
        self.parent = message.id
        try:
            if method := self.begin(message):
                self.engine.control.waiter.finish(method(message))
                self.engine.hooks.notice_changes()
        except Exception as error:
            self.blame(error, message)
            raise
        finally:
            self.parent = None

    def blame(self, error: BaseException, message: Mail) -> None:
        who = "the model" if message._target is None else f"agent {message.receiver}"
        error.add_note(f"Raised in {who}, handling [{message}], at step {self.engine.clock.steps}.")

    def give_up(self, message: Mail) -> None:
        """Account for a message that nobody will handle."""
        target = message._target
        if target is not None and target is message.source and is_removed(target):
            self.count_cancelled()  # its own timer
        elif message._group is not None:
            self.count_handled()
        else:
            self.dead_count += 1
            if ordering := self.engine.ordering:
                ordering.record(partial(self.dead.append, message))
            else:
                self.dead.append(message)

    def runaway(self, messages: Iterable[Mail]) -> RunError:
        parties = (name for each in messages for name in (each.sender, each.receiver))
        names = list(dict.fromkeys(parties))
        return RunError(
            f"More than {self.model.cascade_limit:,} messages followed one another at time "
            f"{self.engine.clock.time:g} with no time passing, among {', '.join(names[:10])}. "
            "Let the exchange end, send with a delay, or raise the model's cascade_limit."
        )

    def warn_of_losses(self) -> None:
        if self.has_warned or not self.in_use:
            return
        problems = []
        if self.dead_count:
            problems.append(
                f"{self.dead_count:,} message(s) went to a removed agent or found no handler, "
                f"such as [{self.dead[-1]}]: see model.event_bus.dead_letters."
            )
        if unread := self.unread():
            problems.append(
                f"{len(unread):,} message(s) lie unread, such as [{unread[0]}]: the model's step "
                "must call activate(), with no stage, on their receivers."
            )
        if problems:
            self.has_warned = True
            warnings.warn(" ".join(problems), stacklevel=4)

    def paused_with_turns(self) -> int:
        """How many agents would take turns if they were not paused."""
        return 0

    # What each engine provides.

    @abstractmethod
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
        """Queue a message for each target, and return the first one's id."""

    @abstractmethod
    def cancel(self, id: int) -> bool: ...

    @abstractmethod
    def listeners_changed(self) -> None: ...

    @abstractmethod
    def drop_orphans(self) -> None:
        """Account for the mail that removed agents left unread."""

    @abstractmethod
    def first_id_without(self, end: Mail) -> int:
        """The id after that of the last agent for whom an EndEvent to all came with the model's."""

    @abstractmethod
    def drop_newborns_endings(self) -> None:
        """Under "event": count as handled the copies of such an event that wait for newborns."""

    @abstractmethod
    def has_deliverable(self) -> bool:
        """Whether a further step would deliver anything."""

    @abstractmethod
    def unread(self) -> list[Mail]: ...

    @abstractmethod
    def all_pending(self) -> list[Mail]: ...

    @abstractmethod
    def totals(self) -> tuple[int, int, int]:
        """Sent, handled and cancelled, given that `all_pending` has just been called."""

    @abstractmethod
    def backlog(self) -> Backlog: ...

    @abstractmethod
    def restore(self, backlog: Backlog) -> None:
        """Fill a queue that has had no mail."""

    @abstractmethod
    def count_handled(self) -> None: ...

    @abstractmethod
    def count_cancelled(self) -> None: ...


queue_of: Callable[[Engine], MailQueue] = attrgetter("queue")  # which `core` knows as a Mailer


def ends_pause(message: Mail, now: float) -> bool:
    """No time passes in a pause, so any ResumeEvent ends it. An end set for later does not."""
    kind, is_due = type(message.content), (message._due or 0) <= now
    return message._target is None and (kind is ResumeEvent or (kind is EndEvent and is_due))


def _check_delay(delay: object) -> None:
    if not (isinstance(delay, (int, float, numbers.Real)) and 0 <= float(delay) < math.inf):
        raise bad_delay(delay)


def bad_delay(delay: object) -> InputError:
    return InputError(f"A delay must be a finite number of at least 0, not {delay!r}.")


def pauses_only_runs() -> InputError:
    return InputError("The compiled engine pauses only the whole run. Send this to hb.ENV.")
