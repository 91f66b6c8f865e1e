"""The event bus: addresses, control and bookkeeping, which are the same on both engines."""

import math
import numbers
import warnings
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hubbub.core.agent import Agent, defines, not_added
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import ALL_IDS, Engine
from hubbub.core.errors import InputError, RunError
from hubbub.core.handlers import first_word, handler_name
from hubbub.core.waiting import Waiter
from hubbub.messaging import data_requests
from hubbub.messaging.copies import private_copy as private_copy
from hubbub.messaging.doorway import Doorway
from hubbub.messaging.doorway import Mail as Mail
from hubbub.messaging.events import (
    CONTROLS,
    DATA_REQUESTS,
    DataEvent,
    DataUpdateEvent,
    EndEvent,
    PauseEvent,
    StartEvent,
)
from hubbub.messaging.message import ALL, ENV, Absent, Message

KEPT_DEAD_LETTERS = 1000

Posted = tuple[Mail, int]  # with the id that cancels it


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
    held: dict[Any, list[Mail]]  # a key for each paused agent


class EventBus(Doorway):
    """`model.event_bus`. Each message that was sent is handled, pending, cancelled or dead.

    A copy of a broadcast that nobody takes counts as handled.
    """

    container: str | None = None
    peers: tuple[str, ...] = ()

    def __init__(self, engine: Engine, is_event: bool) -> None:
        super().__init__()
        self._engine, self._model, self._is_event = engine, engine.model, is_event
        self._in_use = False  # until the first send, a step has nothing to do for mail
        self._parent: int | None = None
        self._answering: int | None = None
        self._dead: deque[Mail] = deque(maxlen=KEPT_DEAD_LETTERS)
        self._dead_count = 0
        self._has_warned = False
        self._listeners: list[Callable[[Mail], None]] = []
        self._handlers: dict[tuple[type, Any], str | None] = {}
        self._waiter = Waiter()
        # The EndEvent that the model has heard in this step, and the first id that had no copy.
        self._ending: tuple[Mail, int] | None = None

    # What users see.

    @property
    def pending(self) -> list[Mail]:
        """The messages that have been sent and not yet handled, by id."""
        self._engine.refuse_onlooker("read the pending mail")
        return sorted(self._all_pending(), key=lambda message: message.id)

    @property
    def dead_letters(self) -> list[Mail]:
        """The latest 1,000 messages whose receiver had been removed, or had no handler."""
        return list(self._dead)

    @property
    def counts(self) -> dict[str, int]:
        """How many messages were `sent`, and are `handled`, `pending`, `cancelled` and `dead`."""
        self._engine.refuse_onlooker("count the mail")
        pending = len(self._all_pending())
        sent, handled, cancelled = self._totals()
        counts = {"sent": sent, "handled": handled, "pending": pending, "cancelled": cancelled}
        return counts | {"dead": self._dead_count}

    @property
    def paused(self) -> bool:
        return self._paused

    def dispatch(self, message: Mail) -> int:
        """Send a message from outside, such as one from `Message.from_dict`. Safe from any thread.

        It gets a new id, and keeps its sender, receiver, content and conversation.
        """
        if not isinstance(message, Message):
            raise InputError(f"dispatch takes a Message, not {message!r}. Or use model.send.")
        return self._send_for_model(
            message.receiver, message.content, 0, message.conversation, message.sender
        )

    def _listen(self, listener: Callable[[Mail], None], is_on: bool) -> None:
        """Start or stop showing each message that is sent to `listener`. Call between steps."""
        if is_on != (listener in self._listeners):
            (self._listeners.append if is_on else self._listeners.remove)(listener)
            self._listeners_changed()

    @abstractmethod
    def _listeners_changed(self) -> None: ...

    # Sending.

    def _send_for_model(
        self, to: Any, content: Any, delay: Any, conversation: Any, sender: str = ENV
    ) -> int:
        with self._door:
            if self._runner is None or self._waiter.is_inside(self._runner):
                return self._send(self._sender_named(sender), to, content, delay, conversation)
            _check_delay(delay)
            return self._send_later(sender, self._checked(to), content, delay, conversation)

    def _checked(self, to: Any) -> Any:
        """An address from another thread, checked without touching what the run is changing."""
        if isinstance(to, str):
            if to not in (ENV, ALL) and self._engine.names.id_of(to) is None:
                raise self._engine.names.unknown(to)
        elif isinstance(to, Iterable) and not isinstance(to, AgentSet):
            return (set if isinstance(to, (set, frozenset)) else list)(map(self._checked, to))
        elif not isinstance(to, AgentSet):
            self._resolve(to)
        return to

    def _sender_named(self, name: str) -> Any:
        return None if name == ENV else self._engine.names.find(name) or Absent(name)

    def _send(
        self,
        source: Any,
        to: Any,
        content: Any,
        delay: Any,
        conversation: Any,
        id: int | None = None,
    ) -> int:
        _check_delay(delay)
        if self._engine.is_observing:
            raise RunError("Watching must not change a run, so a metric or callback cannot send.")
        is_to_all = self._is_broadcast(to)
        targets = self._everyone_but(source) if is_to_all and to == ALL else self._resolve(to)
        if type(content) in CONTROLS and (is_to_all or any(each is None for each in targets)):
            is_to_all = True
            targets = [*self._everyone_but(None), None] if type(content) is EndEvent else [None]
        self._in_use = True
        return self._post(source, targets, content, float(delay), conversation, is_to_all, id)

    def _is_broadcast(self, to: Any) -> bool:
        return isinstance(to, str) and to == ALL

    def _send_quickly(self, source: Any, to: Any, content: Any, conversation: Any) -> int:
        """The commonest send: to one agent of this model, or None for the model, with no delay."""
        return self._send(source, ENV if to is None else to, content, 0, conversation)

    def _reply(self, source: Any, message: Mail, content: Any, delay: Any) -> int:
        """A reply's cause is the message that it answers, even if that was handled earlier."""
        to = ENV if message.source is None else message.source
        self._answering = message.id
        try:
            return self._send(source, to, content, delay, message.conversation)
        finally:
            self._answering = None

    async def _request(self, source: Any, to: Any, content: Any, timeout: float | None) -> Mail:
        raise RunError(
            'Waiting for an answer needs schedule="event" on the Python engine, and an agent\'s '
            "async hook or handler. Elsewhere, send the question and handle the reply."
        )

    async def _ask_for_data(
        self, source: Any, to: Any, timeout: float | None, key: Any, update: Any = None
    ) -> Any:
        question = DataUpdateEvent(key, *update) if update else DataEvent(key)
        answer = (await self._request(source, to, question, timeout)).content
        if update and answer.error:
            raise InputError(answer.error)
        return answer

    def _consult(self, awaited: Any) -> bool:
        """Fetch the answers to those of the `awaited` ids that went to another container."""
        return False

    def _migrate(self, agent: Agent[Any], container: str) -> None:
        raise RunError(
            f"{agent.name} cannot migrate, as its model is in no container. Add the model to an "
            "hb.Cluster, or test can_migrate(container) first."
        )

    def _everyone_but(self, source: Any) -> list[Any]:
        everyone = self._engine.objects(self._engine.everyone.between(0, ALL_IDS))
        return [agent for agent in everyone if agent is not source]

    def _resolve(self, to: Any) -> list[Any]:
        """Agents, and None for the model."""
        if isinstance(to, str):
            return [None if to == ENV else self._named(to)]
        if to is self._model:
            return [None]
        if isinstance(to, (Agent, Absent)):
            if isinstance(to, Agent) and not hasattr(to, "_id"):
                raise not_added(to)
            if getattr(to, "model", self._model) is not self._model:
                raise InputError(f"{to.name} belongs to another model, so mail cannot reach it.")
            return [to]
        if isinstance(to, (set, frozenset)):  # which have no order of their own
            found = [target for each in to for target in self._resolve(each)]
            return sorted(found, key=lambda target: getattr(target, "_id", -1))
        if isinstance(to, Iterable):
            return [target for each in to for target in self._resolve(each)]
        raise InputError(
            f"Cannot send to {to!r}. Give an agent, its name, hb.ENV, hb.ALL or a list of these."
        )

    def _named(self, name: str) -> Any:
        names = self._engine.names
        if (agent := names.find(name)) is not None:
            return agent
        if not names.was_removed(name):
            raise names.unknown(name)
        return Absent(name)

    def _start(self) -> None:
        """Send StartEvent to those who have a handler for it."""
        engine = self._engine
        if classes := [cls for cls in engine.classes if handler_name(cls, None, StartEvent)]:
            agents = [each for each in self._everyone_but(None) if each.__class__ in classes]
            self._send(None, agents, StartEvent(), 0, None)

    # Handling.

    def _forget_handlers(self) -> None:
        self._handlers.clear()

    def _method_for(self, receiver: Any, content: Any) -> Any:
        """The bound method that takes some content, or None."""
        cls, kind = type(receiver), type(content)
        word = first_word(content) if isinstance(content, str) else None
        key = cls, word if word in cls._declared.handlers else kind
        if key not in self._handlers:
            fallback = "receive" if defines(cls, "receive") else None
            self._handlers[key] = handler_name(cls, word, kind) or fallback
        name = self._handlers[key]
        return getattr(receiver, name) if name else None

    def _begin(self, message: Mail) -> Any:
        """Do the bus's own part in handling a message, and return the handler to call, if any."""
        kind, target = type(message.content), message._target
        if kind in DATA_REQUESTS and not isinstance(target, Absent):
            self._count_handled()
            answer = data_requests.answer(
                self._model if target is None else target, message.content
            )
            self._reply(target, message, answer, 0)
            return None
        if target is None and kind is EndEvent:
            self._engine.stopping = True
            self._ending = message, self._first_id_without(message)
        if target is None and kind in CONTROLS:
            self._paused = kind is PauseEvent
            self._needs_attention |= self._paused
        method = self._method_for(self._model if target is None else target, message.content)
        if method is None and kind not in CONTROLS:
            self._bury(message)
        else:
            self._count_handled()
        return method

    def _finish_hook(self, result: Any) -> Any:
        """What one of the model's own hooks returned, awaited if it is a coroutine."""
        return self._waiter.finish(result)

    def _hand_to_model(self, message: Mail) -> None:
        self._parent = message.id
        try:
            if method := self._begin(message):
                self._waiter.finish(method(message))
                self._engine.notice_changes()
        except Exception as error:
            self._blame(error, message)
            raise
        finally:
            self._parent = None

    def _blame(self, error: BaseException, message: Mail) -> None:
        who = "the model" if message._target is None else f"agent {message.receiver}"
        error.add_note(f"Raised in {who}, handling [{message}], at step {self._engine.steps}.")

    def _bury(self, message: Mail) -> None:
        """Account for a message that nobody will handle."""
        target = message._target
        if target is not None and target is message.source and target._removed:
            self._count_cancelled()  # its own timer
        elif message._group is not None:
            self._count_handled()
        else:
            self._dead.append(message)
            self._dead_count += 1

    def _runaway(self, messages: Iterable[Mail]) -> RunError:
        names = list(
            dict.fromkeys(name for each in messages for name in (each.sender, each.receiver))
        )
        return RunError(
            f"More than {self._model.cascade_limit:,} messages followed one another at time "
            f"{self._engine.time:g} with no time passing, among {', '.join(names[:10])}. "
            "Let the exchange end, send with a delay, or raise the model's cascade_limit."
        )

    def _warn_of_losses(self) -> None:
        if self._has_warned or not self._in_use:
            return
        problems = []
        if self._dead_count:
            problems.append(
                f"{self._dead_count:,} message(s) went to a removed agent or found no handler, "
                f"such as [{self._dead[-1]}]: see model.event_bus.dead_letters."
            )
        if unread := self._unread():
            problems.append(
                f"{len(unread):,} message(s) lie unread, such as [{unread[0]}]: the model's step "
                "must call activate(), with no stage, on their receivers."
            )
        if problems:
            self._has_warned = True
            warnings.warn(" ".join(problems), stacklevel=4)

    @abstractmethod
    def _bury_orphans(self) -> None:
        """Account for the mail that removed agents left unread."""

    def _paused_with_turns(self) -> int:
        """How many agents would take turns if they were not paused."""
        return 0

    # What each engine provides.

    @abstractmethod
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
        """Queue a message for each target, and return the first one's id."""

    @abstractmethod
    def _cancel(self, id: int) -> bool: ...

    @abstractmethod
    def _first_id_without(self, end: Mail) -> int:
        """The id after that of the last agent for whom an EndEvent to all came with the model's."""

    @abstractmethod
    def _drop_newborns_endings(self) -> None:
        """Under "event": count as handled the copies of such an event that wait for newborns."""

    @abstractmethod
    def _distribute(self) -> None:
        """Put what is due into inboxes, and have the model handle its own."""

    @abstractmethod
    def _deliver_before(self, limit: float) -> None:
        """Under "event": deliver all that is due now, or earlier than `limit`."""

    @abstractmethod
    def _open_step(self) -> None:
        """Under "event": release what waited for newborns to be set up."""

    @abstractmethod
    def _call_idle(self) -> None: ...

    @abstractmethod
    def _has_deliverable(self) -> bool:
        """Whether a further step would deliver anything."""

    @abstractmethod
    def _unread(self) -> list[Mail]: ...

    @abstractmethod
    def _totals(self) -> tuple[int, int, int]:
        """Sent, handled and cancelled, given that `_all_pending` has just been called."""

    @abstractmethod
    def _backlog(self) -> Backlog: ...

    @abstractmethod
    def _restore(self, backlog: Backlog) -> None:
        """Fill a bus that has had no mail."""

    @abstractmethod
    def _count_handled(self) -> None: ...

    @abstractmethod
    def _count_cancelled(self) -> None: ...


def _check_delay(delay: Any) -> None:
    if not (isinstance(delay, (int, float, numbers.Real)) and 0 <= float(delay) < math.inf):
        raise bad_delay(delay)


def bad_delay(delay: Any) -> InputError:
    return InputError(f"A delay must be a finite number of at least 0, not {delay!r}.")
