"""Mail in a simultaneous turn, on the Python engine."""

from collections.abc import Callable
from typing import cast

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of
from hubbub.messaging.message import ENV, Mail, Party, due_of, stamp
from hubbub.messaging.python_queue import PythonQueue, is_void
from hubbub.messaging.queue import MailQueue
from hubbub.simultaneous.turn import Turn


class SimultaneousQueue(PythonQueue):
    send_quickly = MailQueue.send_quickly
    is_deferring = False  # while turns are being taken
    ask_driver: Callable[[int], bool] | None = None  # a partition's way to `can_cancel`

    def turn(self) -> Turn | None:
        return cast("Turn | None", self.engine.schedule.turn())

    def send_for_model(
        self, to: object, content: object, delay: float, conversation: object, sender: str = ENV
    ) -> int:
        if self.turn():
            return self.send(self.router.sender_named(sender), to, content, delay, conversation)
        return super().send_for_model(to, content, delay, conversation, sender)

    def reply(self, source: Party, message: Mail, content: object, delay: float) -> int:
        if not (turn := self.turn()):
            return super().reply(source, message, content, delay)
        turn.answering, to = message.id, ENV if message.source is None else message.source
        try:
            return self.send(source, to, content, delay, message.conversation)
        finally:
            turn.answering = None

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
        engine, turn = self.engine, self.turn()
        if turn is None and self.is_deferring:  # a task that outlived its turn
            to = None if is_broadcast else targets
            return self.send_for_straggler(source, to, content, delay, conversation)
        if turn is None:
            return super().enqueue(source, targets, content, delay, conversation, is_broadcast, id)
        # An id that no other turn can take. Further copies get theirs at the commit.
        id = self.next_id + len(turn.sent) * engine.store.next_id + id_of(turn.agent)
        copies = self.copies(source, targets, content, delay, conversation)
        handled = turn.message.id if turn.message else None
        for message in copies:
            message.id = id
            if is_broadcast:
                stamp(message, id, due_of(message))
            message.parent = handled if turn.answering is None else turn.answering
        turn.sent[id] = copies
        return id

    def cancel(self, id: int) -> bool:
        if not (turn := self.turn()):
            return super().cancel(id)
        if id in turn.cancelled or not (_any_waits(turn.sent.get(id, [])) or self.can_cancel(id)):
            return False
        turn.cancelled.add(id)
        return True

    def can_cancel(self, id: int) -> bool:
        return self.ask_driver(id) if self.ask_driver else _any_waits(self.by_id.get(id, []))

    def give_up(self, message: Mail) -> None:
        if turn := self.turn():
            turn.unhandled.append(message)
        else:
            super().give_up(message)

    def count_handled(self) -> None:
        if turn := self.turn():
            turn.handled += 1
        else:
            self.handled += 1

    def commit(self, turns: list[Turn], id_limit: int, readers: list[Agent]) -> None:
        """`id_limit` is the engine's `next_id` as the turns saw it."""
        first = self.next_id
        self.next_id += id_limit * max((len(turn.sent) for turn in turns), default=0)
        for turn in turns:
            for id, copies in turn.sent.items():
                for message in copies[1:]:
                    message.id = self.new_id()
                if copies:
                    self.by_id[id] = copies
                self.sent_otherwise += len(copies)
                self.release(copies)
        self.sent_otherwise -= self.next_id - first
        for agent in readers:
            del self.inboxes[agent]
        for turn in turns:
            self.handled += turn.handled
            for id in turn.cancelled:
                self.cancel(id)
            for message in turn.unhandled:
                self.give_up(message)


def _any_waits(copies: list[Mail]) -> bool:
    return any(due_of(each) is not None and not is_void(each) for each in copies)
