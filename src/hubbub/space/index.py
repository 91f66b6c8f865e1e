"""The part of a space's index that is the same for all spaces, on the Python engine."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent


class PythonIndex(ABC):
    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self.where: dict[Agent[Any], Any] = {}

    @property
    def size(self) -> int:
        return len(self.where)

    @abstractmethod
    def put(self, agent: Agent[Any], pos: Any) -> bool:
        """Place or move an agent. False, with nothing changed, if there is no room."""

    @abstractmethod
    def _leave(self, agent: Agent[Any], pos: Any) -> None: ...

    def discard(self, agent: Agent[Any]) -> None:
        self._leave(agent, self.where.pop(agent))

    def discard_all(self, agents: list[Agent[Any]]) -> None:
        for agent in filter(self.where.__contains__, agents):
            self.discard(agent)
            agent._indexes = tuple(index for index in agent._indexes if index is not self)

    def holds(self, agents: list[Agent[Any]]) -> NDArray[np.bool_]:
        return np.fromiter(map(self.where.__contains__, agents), bool, len(agents))

    def positions(self, agents: list[Agent[Any]]) -> NDArray[Any]:
        """A row for each of `agents` that is in the space."""
        rows = [self.where[agent] for agent in agents if agent in self.where]
        return np.array(rows).reshape(len(rows), self._dimensions)
