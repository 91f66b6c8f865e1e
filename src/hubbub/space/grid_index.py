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

Agents = list[Agent[Any]]


class GridIndex(PythonIndex):
    def __init__(self, grid: "Grid") -> None:
        super().__init__(2)
        self.grid = grid
        self.width, self.height, self.capacity = grid._width, grid._height, grid._capacity
        # Cell x * height + y holds None, an agent, or a list of several by id. An object for
        # each cell would be simpler, but the cache misses make a large model twice as slow.
        self.cells: list[Any] = [None] * grid._cells
        self.occupied = 0
        # Kept only once a crowded grid has been asked for an empty cell.
        self.empties: list[int] | None = None
        self._place_in_empties: dict[int, int] = {}

    def put(self, agent: Agent[Any], pos: "Cell") -> bool:
        old = self.position(agent)
        if old == pos:
            return True
        cell = pos[0] * self.height + pos[1]
        present = self.cells[cell]
        if present is not None and self.capacity == (len(present) if type(present) is list else 1):
            return False
        if old:
            self.leave(agent, old)
        self._note(agent, pos)
        self.size += 1
        if present is not None:
            self.join(agent, cell, present)
            return True
        self.cells[cell] = agent
        self.occupied += 1
        if self.empties is not None:
            place, last = self._place_in_empties.pop(cell), self.empties.pop()
            if last != cell:
                self.empties[place], self._place_in_empties[last] = last, place
        return True

    def join(self, agent: Agent[Any], cell: int, present: Any) -> None:
        if type(present) is list:
            insort(present, agent, key=ID)
        else:
            self.cells[cell] = [present, agent] if present._id < agent._id else [agent, present]

    def part(self, agent: Agent[Any], cell: int, present: Agents) -> None:
        if len(present) == 2:
            self.cells[cell] = present[present[0] is agent]
        elif len(present) < 32:
            present.remove(agent)
        else:
            del present[bisect_left(present, agent._id, key=ID)]

    def leave(self, agent: Agent[Any], pos: "Cell") -> None:
        cell = pos[0] * self.height + pos[1]
        self.size -= 1
        if (present := self.cells[cell]) is not agent:
            return self.part(agent, cell, present)
        self.cells[cell] = None
        self.occupied -= 1
        if self.empties is not None:
            self._place_in_empties[cell] = len(self.empties)
            self.empties.append(cell)
        return None

    def fill(self, agents: Agents, cells: NDArray[Any]) -> Agents:
        """Put each agent in its cell, and return those that found it full."""
        pairs = zip(agents, cells.tolist(), strict=True)
        return [agent for agent, cell in pairs if not self.put(agent, divmod(cell, self.height))]

    def counts(self) -> NDArray[Any]:
        sizes = [len(each) if type(each) is list else each is not None for each in self.cells]
        return np.array(sizes, np.int64)

    def nth_empty(self, rank: int) -> "Cell":
        if self.empties is None:
            self.empties = [cell for cell, present in enumerate(self.cells) if present is None]
            self._place_in_empties = {cell: place for place, cell in enumerate(self.empties)}
        return divmod(self.empties[rank], self.height)

    def is_empty(self, pos: "Cell") -> bool:
        return self.cells[pos[0] * self.height + pos[1]] is None

    def at(self, pos: "Cell") -> Agents:
        return flattened([self.cells[pos[0] * self.height + pos[1]]])

    def around(self, agent: Agent[Any], pos: "Cell", radius: int) -> Agents:
        cells, height = self.cells, self.height
        found = flattened([cells[x * height + y] for x, y in self.grid._around(*pos, radius)])
        found.remove(agent)
        return found


def flattened(cells: list[Any]) -> Agents:
    found: Agents = []
    for present in cells:
        if type(present) is list:
            found += present
        elif present is not None:
            found.append(present)
    return found
