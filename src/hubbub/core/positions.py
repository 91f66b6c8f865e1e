"""The part of a space's index that is the same for all spaces, on the Python engine.

An agent carries its own position in its first space, its `_home`, since looking it up in a
table would cost a cache miss. Any further positions are in its `_elsewhere`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, set_attribute


class PythonIndex(ABC):
    gives_pos = True  # as its space does

    def __init__(self) -> None:
        self.size = 0

    def position(self, agent: Agent) -> Any:
        """Where the agent is, or None if it is not here."""
        if agent._home is self:
            return agent._pos
        return agent._elsewhere.get(self) if agent._elsewhere else None

    def note(self, agent: Agent, pos: object) -> None:
        if agent._home is None:
            set_attribute(agent, "_home", self)
        if agent._home is self:
            set_attribute(agent, "_pos", pos)
        else:
            self.note_elsewhere(agent, pos)

    def note_elsewhere(self, agent: Agent, pos: object) -> None:
        set_attribute(agent, "_elsewhere", {**(agent._elsewhere or {}), self: pos})

    @abstractmethod
    def put(self, agent: Agent, pos: Any) -> bool:
        """Place or move an agent. False, with nothing changed, if there is no room."""

    @abstractmethod
    def leave(self, agent: Agent, pos: Any) -> None:
        """Take an agent out of the index, but leave its own note of its position."""

    def discard_all(self, agents: list[Agent]) -> None:
        """Take out some agents that are about to be put back."""
        for agent in agents if self.size else ():
            if (pos := self.position(agent)) is not None:
                self.leave(agent, pos)
                self.note(agent, None)

    def holds(self, agents: list[Agent]) -> NDArray[np.bool_]:
        return np.array([self.position(agent) is not None for agent in agents], bool)

    def positions(self, agents: list[Agent]) -> list[Any]:
        """Those of the `agents` that are in the space."""
        return [pos for pos in map(self.position, agents) if pos is not None]


first_position: Callable[[Agent], Any] = attrgetter("_pos")  # None if it is in no space


def set_home(agent: Agent, index: object, pos: object) -> None:
    """Change an agent's own note alone."""
    set_attribute(agent, "_home", index)
    set_attribute(agent, "_pos", pos)


def leave_home(agent: Agent) -> None:
    """Take an agent out of its first index. It keeps its position."""
    if agent._home is not None:
        agent._home.leave(agent, agent._pos)
        agent._home = None
