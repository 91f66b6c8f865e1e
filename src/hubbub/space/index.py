"""The part of a space's index that is the same for all spaces, on the Python engine.

An agent carries its own position in its first space, its `_home`, since looking it up in a
table would cost a cache miss. Any further positions are in its `_elsewhere`.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, set_attribute
from hubbub.core.errors import DefinitionError
from hubbub.core.roster import ID


class PythonIndex(ABC):
    def __init__(self) -> None:
        self.size = 0

    def position(self, agent: Agent[Any]) -> Any:
        """Where the agent is, or None if it is not here."""
        if agent._home is self:
            return agent._pos
        return agent._elsewhere.get(self) if agent._elsewhere else None

    def _note(self, agent: Agent[Any], pos: Any) -> None:
        if agent._home is None:
            set_attribute(agent, "_home", self)
        if agent._home is self:
            set_attribute(agent, "_pos", pos)
        else:
            agent._elsewhere = {**(agent._elsewhere or {}), self: pos}

    @abstractmethod
    def put(self, agent: Agent[Any], pos: Any) -> bool:
        """Place or move an agent. False, with nothing changed, if there is no room."""

    @abstractmethod
    def leave(self, agent: Agent[Any], pos: Any) -> None:
        """Take an agent out of the index, but leave its own note of its position."""

    def discard_all(self, agents: list[Agent[Any]]) -> None:
        """Take out some agents that are about to be put back."""
        for agent in agents if self.size else ():
            if (pos := self.position(agent)) is not None:
                self.leave(agent, pos)
                self._note(agent, None)

    def holds(self, agents: list[Agent[Any]]) -> NDArray[np.bool_]:
        return np.array([self.position(agent) is not None for agent in agents], bool)

    def positions(self, agents: list[Agent[Any]]) -> list[Any]:
        """Those of the `agents` that are in the space."""
        return [pos for pos in map(self.position, agents) if pos is not None]


class PositionIndex(PythonIndex):
    """For a user's own space, of whose positions only the hash is known."""

    def __init__(self) -> None:
        super().__init__()
        self.present: dict[Any, list[Agent[Any]]] = {}

    def put(self, agent: Agent[Any], pos: Any) -> bool:
        if pos is None or not _is_hashable(pos):
            raise DefinitionError(
                f"A space's locate returned {pos!r}. Make it return the position as a number, "
                "a text or a tuple."
            )
        if (old := self.position(agent)) is not None:
            self.leave(agent, old)
        self._note(agent, pos)
        self.size += 1
        insort(self.present.setdefault(pos, []), agent, key=ID)
        return True

    def leave(self, agent: Agent[Any], pos: Any) -> None:
        self.size -= 1
        present = self.present[pos]
        del present[bisect_left(present, agent._id, key=ID)]
        if not present:
            del self.present[pos]

    def at(self, pos: Any) -> list[Agent[Any]]:
        return list(self.present.get(pos, ()))


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
