"""The mail as a user sees it."""

from operator import attrgetter

from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.messaging.message import Mail, Message
from hubbub.messaging.queue import queue_of


class EventBus:
    """`model.event_bus`. Each message that was sent is handled, pending, cancelled or dead.

    A copy of a broadcast that nobody takes counts as handled.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._queue = engine, queue_of(engine)

    @property
    def container(self) -> str | None:
        return self._queue.router.container

    @property
    def peers(self) -> tuple[str, ...]:
        return self._queue.router.peers

    @property
    def pending(self) -> list[Mail]:
        """The messages that have been sent and not yet handled, by id."""
        self._engine.control.refuse_onlooker("read the pending mail")
        # The copies of another container's broadcast share an id.
        return sorted(self._queue.all_pending(), key=attrgetter("id", "receiver"))

    @property
    def dead_letters(self) -> list[Mail]:
        """The latest 1,000 messages whose receiver had been removed, or had no handler."""
        return list(self._queue.dead)

    @property
    def counts(self) -> dict[str, int]:
        """How many messages were `sent`, and are `handled`, `pending`, `cancelled` and `dead`."""
        self._engine.control.refuse_onlooker("count the mail")
        pending = len(self._queue.all_pending())
        sent, handled, cancelled = self._queue.totals()
        counts = {"sent": sent, "handled": handled, "pending": pending, "cancelled": cancelled}
        return counts | {"dead": self._queue.dead_count}

    @property
    def paused(self) -> bool:
        return self._engine.control.paused

    def dispatch(self, message: Mail) -> int:
        """Send a message from outside, such as one from `Message.from_dict`. Safe from any thread.

        It gets a new id, and keeps its sender, receiver, content and conversation.
        """
        if not isinstance(message, Message):
            raise InputError(f"dispatch takes a Message, not {message!r}. Or use model.send.")
        return self._queue.send_for_model(
            message.receiver, message.content, 0, message.conversation, message.sender
        )
