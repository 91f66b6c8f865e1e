"""The part of a space's index that is the same for all spaces, on the Python engine.

An agent carries its own position in its first space, its `_home`, since looking it up in a
table would cost a cache miss. Any further positions are in its `_elsewhere`.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent


class PythonIndex(ABC):
    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self.size = 0

    def position(self, agent: Agent[Any]) -> Any:
        """Where the agent is, or None if it is not here."""
        if agent._home is self:
            return agent._pos
        return agent._elsewhere.get(self) if agent._elsewhere else None

    def _note(self, agent: Agent[Any], pos: Any) -> None:
        if agent._home is None or agent._home is self:
            agent._home, agent._pos = self, pos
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
            if pos := self.position(agent):
                self.leave(agent, pos)
                self._note(agent, None)

    def holds(self, agents: list[Agent[Any]]) -> NDArray[np.bool_]:
        return np.array([self.position(agent) is not None for agent in agents], bool)

    def positions(self, agents: list[Agent[Any]]) -> NDArray[Any]:
        """A row for each of `agents` that is in the space."""
        rows = list(filter(None, map(self.position, agents)))
        return np.array(rows).reshape(len(rows), self._dimensions)
