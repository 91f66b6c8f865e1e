"""Mail in a simultaneous turn, on the Python engine."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.messaging.bus import EventBus, Mail
from hubbub.messaging.delivery import PythonBus
from hubbub.messaging.message import ALL, ENV
from hubbub.messaging.perception import perceived
from hubbub.messaging.queues import is_void
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.simultaneous.engine import SimultaneousEngine


class SimultaneousBus(PythonBus):
    _engine: "SimultaneousEngine"
    _send_quickly = EventBus._send_quickly

    def _calls(self, turn: Turn) -> Iterator[Any]:
        """Take a whole turn, yielding what each call returns so that it can be awaited."""
        agent, cls = turn.agent, type(turn.agent)
        sees, idles, steps, _ = self._plans.get(cls) or self._plan(cls)
        if sees:
            turn.hook = "see"
            yield agent.see(perceived(agent))
        if agent in self._inboxes:
            unread = deque(self._inboxes[agent])
            while unread:
                turn.message = message = unread.popleft()
                if agent in turn.leaving:
                    turn.buried.append(message)
                elif agent in self._held:
                    unread.extendleft(reversed(self._hold(message)))
                else:
                    if method := self._begin(message):
                        yield method(message)
                    self._obey(message)
            turn.message = None
        elif idles and agent not in turn.leaving:
            turn.hook = "idle"
            yield agent.idle()
        if steps and agent not in turn.leaving and agent not in self._held:
            turn.hook = "step"
            yield agent.step()

    def _send_for_model(
        self, to: Any, content: Any, delay: Any, conversation: Any, sender: str = ENV
    ) -> int:
        if self._engine.turn():
            return self._send(self._sender_named(sender), to, content, delay, conversation)
        return super()._send_for_model(to, content, delay, conversation, sender)

    def _reply(self, source: Any, message: Mail, content: Any, delay: Any) -> int:
        if not (turn := self._engine.turn()):
            return super()._reply(source, message, content, delay)
        turn.answering, to = message.id, ENV if message.source is None else message.source
        try:
            return self._send(source, to, content, delay, message.conversation)
        finally:
            turn.answering = None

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
        engine, turn = self._engine, self._engine.turn()
        if turn is None and engine.is_deferring:  # a task that outlived its turn
            to = ALL if is_broadcast else [ENV if each is None else each for each in targets]
            name = source.name if source else ENV
            return self._send_later(name, to, content, delay, conversation)
        if turn is None:
            return super()._post(source, targets, content, delay, conversation, is_broadcast, id)
        # An id that no other turn can take. Further copies get theirs at the commit.
        id = self._next_id + len(turn.sent) * engine.next_id + turn.agent._id
        copies = self._copies(source, targets, content, delay, conversation)
        handled = turn.message.id if turn.message else None
        for message in copies:
            message.id, message._group = id, id if is_broadcast else None
            message.parent = handled if turn.answering is None else turn.answering
        turn.sent[id] = copies
        return id

    def _cancel(self, id: int) -> bool:
        if not (turn := self._engine.turn()):
            return super()._cancel(id)
        if id in turn.cancelled or not (_any_waits(turn.sent.get(id, [])) or self._can_cancel(id)):
            return False
        turn.cancelled.add(id)
        return True

    def _set_paused(self, paused: bool) -> None:
        if turn := self._engine.turn():
            turn.pauses = paused
        else:
            super()._set_paused(paused)

    def _can_cancel(self, id: int) -> bool:
        return _any_waits(self._by_id.get(id, []))

    def _bury(self, message: Mail) -> None:
        if turn := self._engine.turn():
            turn.buried.append(message)
        else:
            super()._bury(message)

    def _count_handled(self) -> None:
        if turn := self._engine.turn():
            turn.handled += 1
        else:
            self._handled += 1

    def _commit(self, turns: list[Turn], id_limit: int, readers: list[Agent[Any]]) -> None:
        """`id_limit` is the engine's `next_id` as the turns saw it."""
        first = self._next_id
        self._next_id += id_limit * max((len(turn.sent) for turn in turns), default=0)
        for turn in turns:
            for id, copies in turn.sent.items():
                for message in copies[1:]:
                    message.id = self._new_id()
                if copies:
                    self._by_id[id] = copies
                self._sent_otherwise += len(copies)
                self._release(copies)
        self._sent_otherwise -= self._next_id - first
        for agent in readers:
            del self._inboxes[agent]
        for turn in turns:
            self._handled += turn.handled
            for id in turn.cancelled:
                self._cancel(id)
            for message in turn.buried:
                self._bury(message)


def _any_waits(copies: list[Mail]) -> bool:
    return any(each._due is not None and not is_void(each) for each in copies)
