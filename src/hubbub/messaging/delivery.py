"""Turns and deliveries on the Python engine."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from hubbub.core.agent import Agent, defines
from hubbub.core.engine import TURN, Engine, Stage
from hubbub.messaging.bus import Mail
from hubbub.messaging.events import DATA_REQUESTS, EndEvent, PauseEvent, ResumeEvent
from hubbub.messaging.perception import perceived
from hubbub.messaging.queues import SPECIAL, QueuedBus


class PythonBus(QueuedBus):
    def __init__(self, engine: Engine, is_event: bool) -> None:
        super().__init__(engine, is_event)
        self._had_mail: set[Agent[Any]] = set()
        self._reading: Any = None  # the iterator over the inbox that is being read
        self._cascade: int | None = None  # the messages since the first ones of this instant
        self._endless: set[str] = set()  # the labels of branches that no round waits for again
        # For each class: whether it sees, idles and steps, and its handler for each content.
        self._plans: dict[type, tuple[bool, bool, bool, dict[Any, Any]]] = {}

    def _plan(self, cls: type) -> tuple[bool, bool, bool, dict[Any, Any]]:
        plan = defines(cls, "see"), defines(cls, "idle"), defines(cls, "step"), dict[Any, Any]()
        return self._plans.setdefault(cls, plan)

    def _forget_handlers(self) -> None:
        super()._forget_handlers()
        self._plans.clear()

    # Under "sequential" and "random".

    def _distribute(self) -> None:
        inboxes, for_model = self._inboxes, []
        if inboxes or self._held:
            self._bury_orphans()
        for message in self._gather():
            target = message._target
            if target in inboxes:
                inboxes[target].append(message)
            elif target is None:
                for_model.append(message)
            elif target._removed:
                self._bury(message)
            elif self._held and target in self._held:
                if released := self._hold(message):
                    inboxes[target] = released
            else:
                inboxes[target] = [message]
        self._batch += reversed(for_model)
        while self._batch:
            self._hand_to_model(self._batch.pop())

    def _hold(self, message: Mail) -> list[Mail]:
        """Keep a paused agent's message. If it ends the pause, return what to deliver now."""
        target, kind = message._target, type(message.content)
        if kind is ResumeEvent:
            return [*self._held.pop(target), message]
        if kind is EndEvent:
            return [message, *self._held.pop(target)]
        self._held[target].append(message)
        return []

    def _take_turns(self, order: list[Agent[Any]]) -> None:
        engine, inboxes, plans, finish = (
            self._engine,
            self._inboxes,
            self._plans,
            self._waiter.finish,
        )
        hook, held, is_event = "", self._held, self._is_event
        try:
            for agent in order:
                if self._needs_attention:
                    engine.actor = None
                    self._attend()
                if agent._removed or (held and agent in held):
                    continue
                engine.actor = agent
                sees, idles, steps, handlers = plans.get(type(agent)) or self._plan(type(agent))
                if sees:
                    hook = "see"
                    finish(agent.see(perceived(agent)))
                if agent in inboxes:
                    hook = ""
                    self._read_inbox(agent, handlers)
                elif idles and not (is_event or agent._removed):
                    hook = "idle"
                    finish(agent.idle())
                if steps and not (agent._removed or (held and agent in held)):
                    hook = "step"
                    finish(agent.step())
        except BaseException as error:
            if hook:
                engine.blame(error, agent.name, hook)
            raise
        finally:
            engine.actor = self._parent = None

    def _read_inbox(self, agent: Agent[Any], handlers: dict[Any, Any]) -> None:
        mail = iter(self._inboxes[agent])
        self._reading = mail
        try:
            for message in mail:
                content = message.content
                handler = handlers.get(content if type(content) is str else type(content))
                self._parent = message.id
                if handler is None or agent._removed:
                    self._handle_slowly(message, handlers)
                    if agent in self._held:
                        mail = self._hold_all(mail)
                        break
                else:
                    self._handled += 1
                    if (result := handler(agent, message)) is not None:
                        self._waiter.finish(result)
        except Exception as error:
            self._blame(error, message)
            raise
        finally:
            self._parent = self._reading = None
            if rest := list(mail):  # after a failure, or a pause that was lifted at once
                self._inboxes[agent] = rest
            else:
                del self._inboxes[agent]
        if rest:
            self._read_inbox(agent, handlers)

    def _hold_all(self, mail: Iterator[Mail]) -> Iterator[Mail]:
        for message in mail:
            if released := self._hold(message):
                return iter([*released, *mail])
        return mail

    def _handle_slowly(self, message: Mail, handlers: dict[Any, Any]) -> None:
        """Handle any message for an agent, and note its handler if that is all there is to do."""
        agent, content = message._target, message.content
        if agent._removed:
            return self._bury(message)
        if method := self._begin(message):
            key = content if type(content) is str else type(content)
            is_simple = key not in SPECIAL and (key is content or not isinstance(content, str))
            if is_simple and len(handlers) < 256 and hasattr(method, "__func__"):
                handlers[key] = method.__func__
            self._waiter.finish(method(message))
        return self._obey(message)

    def _obey(self, message: Mail) -> None:
        """Act on a control event that an agent has heard."""
        kind = type(message.content)
        if kind is PauseEvent:
            self._held.setdefault(message._target, [])
        elif kind is EndEvent and message._group is None:
            message._target.remove()

    def _unread_boxes(self) -> list[list[Mail]]:
        reader = self._engine.actor if self._reading else None
        return [
            box[len(box) - self._reading.__length_hint__() :] if agent is reader else box
            for agent, box in self._inboxes.items()
        ]

    # Under "event".

    def _open_step(self) -> None:
        self._had_mail.clear()
        self._sweep_later()
        self._bury_orphans()
        self._batch += reversed(self._for_newborns)
        self._for_newborns = []

    def _next_batch(self, limit: float) -> bool:
        """Fill `_batch` with what is due next, moving the time on if nothing is due now."""
        engine = self._engine
        if not self._outbox and (due := self._next_time()) > engine.time:
            if due >= limit:
                return False
            engine.time, self._cascade = due, None
        self._batch = self._gather()[::-1]
        self._cascade = 0 if self._cascade is None else self._cascade + len(self._batch)
        if self._cascade > self._model.cascade_limit:
            raise self._runaway(self._batch)
        return True

    def _is_for_now(self, message: Mail) -> bool:
        """Whether a message can be handled. If not, it is put where it belongs."""
        target = message._target
        if message._due is None:
            return False
        if target is None:
            return True
        if target._removed:
            self._bury(message)
        elif target._id >= self._engine.first_newborn:
            self._for_newborns.append(message)
        elif target in self._held and type(message.content) not in DATA_REQUESTS:
            self._batch += reversed(self._hold(message))
        else:
            if type(message.content) not in DATA_REQUESTS:
                self._had_mail.add(target)
            return True
        return False

    def _deliver_before(self, limit: float) -> None:
        engine, self._cascade = self._engine, None
        if engine.is_async:
            from hubbub.messaging.overlap import Overlap

            return Overlap(self).deliver_before(limit)
        try:
            while self._batch or self._next_batch(limit):
                if self._needs_attention:
                    engine.actor = None
                    self._attend()
                if not (self._batch and self._is_for_now(message := self._batch.pop())):
                    continue
                engine.actor = agent = message._target
                if agent is None:
                    self._hand_to_model(message)
                    continue
                self._parent, content = message.id, message.content
                handlers = (self._plans.get(type(agent)) or self._plan(type(agent)))[3]
                try:
                    if handler := handlers.get(content if type(content) is str else type(content)):
                        self._handled += 1
                        if (result := handler(agent, message)) is not None:
                            self._waiter.finish(result)
                    else:
                        self._handle_slowly(message, handlers)
                except Exception as error:
                    self._blame(error, message)
                    raise
        finally:
            engine.actor = self._parent = None
        return None

    def _call_idle(self) -> None:
        engine: Any = self._engine
        idlers = engine.roster(Agent, "idle").between(0, engine.first_newborn)
        engine.call_each([each for each in idlers if each not in self._had_mail], "idle")

    def _paused_with_turns(self) -> int:
        return sum(defines(type(agent), TURN) and not agent._removed for agent in self._held)

    def _everyone_but(self, source: Any) -> list[Any]:
        if not (ordering := self._engine.ordering):
            return super()._everyone_but(source)
        return [e for e in ordering.audience(super()._everyone_but(None)) if e is not source]

    def _bury(self, message: Mail) -> None:
        count = self._dead_count
        super()._bury(message)
        if self._engine.ordering and self._dead_count > count:
            self._engine.ordering.record(partial(self._dead.append, self._dead.pop()))

    def _finish_hook(self, result: Any) -> Any:
        if not (self._is_event and hasattr(result, "__await__")):
            return self._waiter.finish(result)
        from hubbub.messaging.gatherings import Gatherings

        return Gatherings(self).finish(result)

    def _overlap_calls(self, order: list[Agent[Any]], stage: Stage) -> None:
        from hubbub.messaging.overlap import Overlap

        self._cascade = None
        Overlap(self).call_each(order, stage)

    async def _request(self, source: Any, to: Any, content: Any, timeout: float | None) -> Mail:
        if not (self._is_event and self._overlap and self._overlap.current()):
            return await super()._request(source, to, content, timeout)
        return await self._overlap.request(source, to, content, timeout)  # type: ignore[no-any-return]
