"""What other packages may know of, and do to, the attributes that an agent hides.

Unlike the public properties, these are the same in every turn, and never make a provisional id
final. positions.py has those that say where it is.
"""

from collections.abc import Callable, Container
from operator import attrgetter

from hubbub.core.agent import IDENTITY, STATE, Agent, set_attribute
from hubbub.core.protocols import ModelLike
from hubbub.core.random import Stream

id_of: Callable[[object], int] = attrgetter("_id")
is_removed: Callable[[object], bool] = attrgetter("_removed")
given_name: Callable[[Agent], str | None] = attrgetter("_name")
stream_of: Callable[[Agent], Stream | None] = attrgetter("_stream")  # None until its first draw


def is_added(agent: object) -> bool:
    return hasattr(agent, "_id")


def has_id(attributes: Container[str]) -> bool:
    """`is_added` from an agent's dict, which runs none of the user's code."""
    return "_id" in attributes


def enrol(
    agent: Agent, model: ModelLike, id: int, name: str | None, is_removed: bool = False
) -> None:
    """Give an agent an identity, with no position and no random stream."""
    values = model, id, name, is_removed, None, None, None, None
    for attribute, value in zip(IDENTITY + STATE, values, strict=True):
        set_attribute(agent, attribute, value)


def disown(agent: Agent) -> None:
    """Make it as if it had never been added."""
    del agent._id, agent.model, agent._name


def set_id(agent: Agent, id: int) -> None:
    set_attribute(agent, "_id", id)


def set_name(agent: Agent, name: str | None) -> None:
    set_attribute(agent, "_name", name)


def set_stream(agent: Agent, stream: Stream | None) -> None:
    set_attribute(agent, "_stream", stream)


def drawn_state(agent: Agent) -> int | None:
    """That of its stream, if it has drawn."""
    return agent._stream._state if agent._stream else None


def mark_removed(agent: Agent) -> None:
    set_attribute(agent, "_removed", True)
