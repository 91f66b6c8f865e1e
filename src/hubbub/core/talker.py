"""An agent's ways of sending, and its hooks for what arrives."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from hubbub.core.errors import InputError, RunError, UnknownNameError

if TYPE_CHECKING:
    from hubbub.messaging.message import Message

_NO_DEFAULT: Any = object()


class Talker:
    """The half of `Agent` that deals with mail and perception."""

    if TYPE_CHECKING:
        model: Any

    see_radius: ClassVar[float | None] = None  # if set, `see` tries only neighbours this near

    def _bus(self) -> Any:
        try:
            return self.model._engine.bus
        except AttributeError:
            raise not_added(self) from None

    def send(self, to: Any, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send to an agent, its name, `hb.ENV`, `hb.ALL` or a collection, and return the id.

        It arrives max(1, ceil(delay)) steps from now, or under "event" exactly `delay` from now.
        A name that never existed raises here. Mail to a removed agent becomes a dead letter.
        """
        try:
            if to.model is self.model and not delay and isinstance(to, Talker):
                return self.model._engine.bus._send_quickly(self, to, content, conversation)  # type: ignore[no-any-return]
        except AttributeError:
            pass
        return self._bus()._send(self, to, content, delay, conversation)  # type: ignore[no-any-return]

    def reply(self, message: "Message[Any]", content: Any, delay: float = 0) -> int:
        """Send to the sender of `message`, in the same conversation."""
        try:
            bus, to, conversation = self.model._engine.bus, message.source, message.conversation
        except AttributeError:
            self._bus()
            raise InputError(f"reply takes the message to answer first, not {message!r}.") from None
        if bus._parent == message.id and not delay:
            return bus._send_quickly(self, to, content, conversation)  # type: ignore[no-any-return]
        return bus._reply(self, message, content, delay)  # type: ignore[no-any-return]

    def broadcast(self, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send to every other agent. Each gets its own copy, and none becomes a dead letter."""
        return self._bus()._send(self, "all", content, delay, conversation)  # type: ignore[no-any-return]

    def cancel(self, id: int) -> bool:
        """Stop a message that has not yet arrived, such as a timer. False if it is too late."""
        if not hasattr(id, "__index__"):
            raise InputError(f"cancel takes the id that send returned, not {id!r}.")
        return self._bus()._cancel(int(id))  # type: ignore[no-any-return]

    async def request(self, to: Any, content: Any, timeout: float | None = None) -> "Message[Any]":
        """Send, and wait for the reply. Needs the "event" schedule.

        Raises a TimeoutError after `timeout` seconds, or at once if no answer can come.
        Meanwhile, this agent's other mail waits.
        """
        return await self._bus()._request(self, to, content, timeout)  # type: ignore[no-any-return]

    async def get_data(
        self, to: Any, key: Any, default: Any = _NO_DEFAULT, timeout: float | None = None
    ) -> Any:
        """Read an agent's observable field, or from `hb.ENV` a key of the model's memory.

        With no default, a missing key raises KeyError.
        """
        answer = await self._bus()._ask_for_data(self, to, timeout, key)
        if not answer.found and default is _NO_DEFAULT:
            who = getattr(to, "name", to)
            raise UnknownNameError(
                f"{who} has no {key!r} to show. Check the key, or pass default=."
            )
        return answer.value if answer.found else default

    async def set_data(self, to: Any, key: Any, value: Any, timeout: float | None = None) -> None:
        """Write what `get_data` reads."""
        await self._bus()._ask_for_data(self, to, timeout, key, (value, None))

    async def update_data(
        self,
        to: Any,
        key: Any,
        function: Callable[[Any], Any],
        default: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Replace a value by `function(value)` with nothing in between, and return the new one."""
        return (await self._bus()._ask_for_data(self, to, timeout, key, (default, function))).value

    def migrate(self, container: str) -> None:
        """Move to another container at the end of this step, with timers, mail and random stream.

        The agent's attributes travel, or else what its `save_state()` returns, for its
        `load_state(state)`. There `on_arrival()` runs instead of `setup`. If there is no such
        container, or the state cannot be sent, this raises and the agent stays.
        """
        self._bus()._migrate(self, container)

    def can_migrate(self, container: str) -> bool:
        """Whether `container` is another container of the cluster now."""
        return container in self._bus().peers

    def receive(self, message: "Message[Any]") -> Any:
        """Hook: gets each message that no `hb.on` handler takes."""

    def idle(self) -> Any:
        """Hook: runs in a step in which the agent had no mail."""

    def perceives(self, other: Any) -> bool:
        """Hook: whether `see` gets this view of another agent."""
        return True

    def see(self, others: list[Any]) -> Any:
        """Hook: begins each turn, with read-only views of the others."""


def not_added(agent: object) -> RunError:
    return RunError(
        f"This {type(agent).__name__} is in no model yet. Call model.add(agent) first, "
        "and leave what needs the model to the agent's setup."
    )
