"""Who is in which cell, on the Python engine."""

from bisect import bisect_left, insort
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.roster import ID
from hubbub.space.index import PythonIndex

if TYPE_CHECKING:
    from hubbub.space.grid import Cell, Grid


class GridIndex(PythonIndex):
    def __init__(self, grid: "Grid") -> None:
        super().__init__(2)
        self._grid = grid
        self._width, self._height = grid._width, grid._height
        self._capacity = grid._capacity
        # Cell x * height + y: a list in order of id, or the one shared empty tuple.
        self.cells: list[Any] = [()] * grid._cells
        self.occupied = 0
        # Kept only once a crowded grid has been asked for an empty cell.
        self._empties: list[int] = []
        self._place_in_empties: dict[int, int] | None = None
        self._offsets: dict[int, list[int]] = {}

    def put(self, agent: Agent[Any], pos: "Cell") -> bool:
        old = self.where.get(agent)
        if old == pos:
            return True
        cell = pos[0] * self._height + pos[1]
        present = self.cells[cell]
        if present and len(present) == self._capacity:
            return False
        if old is None:
            agent._indexes += (self,)
        else:
            self._leave(agent, old)
        self.where[agent] = pos
        if present:
            insort(present, agent, key=ID)
            return True
        self.cells[cell] = [agent]
        self.occupied += 1
        if (places := self._place_in_empties) is not None:
            place, last = places.pop(cell), self._empties.pop()
            if last != cell:
                self._empties[place], places[last] = last, place
        return True

    def _leave(self, agent: Agent[Any], pos: "Cell") -> None:
        cell = pos[0] * self._height + pos[1]
        present = self.cells[cell]
        if len(present) > 1:
            del present[bisect_left(present, agent._id, key=ID)]
            return
        self.cells[cell] = ()
        self.occupied -= 1
        if self._place_in_empties is not None:
            self._place_in_empties[cell] = len(self._empties)
            self._empties.append(cell)

    def fill(self, agents: list[Agent[Any]], cells: NDArray[Any]) -> list[Agent[Any]]:
        """Put each agent in its cell, and return those that found it full."""
        pairs = zip(agents, cells.tolist(), strict=True)
        return [agent for agent, cell in pairs if not self.put(agent, divmod(cell, self._height))]

    def counts(self) -> NDArray[Any]:
        return np.fromiter(map(len, self.cells), np.int64, len(self.cells))

    def nth_empty(self, rank: int) -> int:
        if self._place_in_empties is None:
            self._empties = [cell for cell, present in enumerate(self.cells) if not present]
            self._place_in_empties = {cell: place for place, cell in enumerate(self._empties)}
        return self._empties[rank]

    def at(self, cell: int) -> list[Agent[Any]]:
        return list(self.cells[cell])

    def around(self, agent: Agent[Any], pos: "Cell", radius: int) -> list[Agent[Any]]:
        x, y = pos
        cells, height = self.cells, self._height
        found: list[Agent[Any]] = []
        if radius <= x < self._width - radius and radius <= y < height - radius:
            centre = x * height + y
            if (offsets := self._offsets.get(radius)) is None:
                around = self._grid._around(x, y, radius)
                offsets = self._offsets[radius] = [i * height + j - centre for i, j in around]
            for offset in offsets:
                found += cells[centre + offset]
        else:
            for i, j in self._grid._around(x, y, radius):
                found += cells[i * height + j]
        found.remove(agent)
        return found
