"""Who is in which cell, on the Python engine."""

from bisect import bisect_left, insort
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of
from hubbub.core.positions import PythonIndex
from hubbub.core.protocols import P
from hubbub.space.protocols import Ints

if TYPE_CHECKING:
    from hubbub.space.discrete import Discrete

Agents = list[Agent]


class CellIndex(PythonIndex, Generic[P]):
    def __init__(self, space: "Discrete[P]") -> None:
        super().__init__()
        self.space, self.capacity, self._number = space, space._capacity, space._number
        # A cell holds None, an agent, or a list of several by id. An object for
        # each cell would be simpler, but the cache misses make a large model twice as slow.
        self.cells: list[Any] = [None] * space._cells
        self.occupied = 0
        # Kept only once a crowded space has been asked for an empty cell.
        self.empties: list[int] | None = None
        self._place_in_empties: dict[int, int] = {}

    def put(self, agent: Agent, pos: P) -> bool:
        old = self.position(agent)
        return self.shift(agent, None if old is None else self._number(old), self._number(pos), pos)

    def shift(self, agent: Agent, old: int | None, cell: int, pos: P) -> bool:
        """`put`, for a caller that knows the numbers of both cells."""
        if old == cell:
            return True
        present = self.cells[cell]
        if present is not None and self.capacity == (len(present) if type(present) is list else 1):
            return False
        if old is not None:
            self.leave(agent, pos, old)
        self.note(agent, pos)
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

    def join(self, agent: Agent, cell: int, present: Any) -> None:
        if type(present) is list:
            insort(present, agent, key=id_of)
        else:
            self.cells[cell] = [present, agent] if present._id < agent._id else [agent, present]

    def depart(self, agent: Agent, cell: int, present: Agents) -> None:
        if len(present) == 2:
            self.cells[cell] = present[present[0] is agent]
        elif len(present) < 32:
            present.remove(agent)
        else:
            del present[bisect_left(present, id_of(agent), key=id_of)]

    def leave(self, agent: Agent, pos: P, cell: int | None = None) -> None:
        """`cell` is the number of the one that it leaves. If that is given, `pos` is not used."""
        if cell is None:
            cell = self._number(pos)
        self.size -= 1
        if (present := self.cells[cell]) is not agent:
            return self.depart(agent, cell, present)
        self.cells[cell] = None
        self.occupied -= 1
        if self.empties is not None:
            self._place_in_empties[cell] = len(self.empties)
            self.empties.append(cell)
        return None

    def add_cell(self) -> None:
        if self.empties is not None:
            self._place_in_empties[len(self.cells)] = len(self.empties)
            self.empties.append(len(self.cells))
        self.cells.append(None)

    def fill(self, agents: Agents, cells: Ints) -> Agents:
        pairs, position = zip(agents, cells.tolist(), strict=True), self.space._position
        return [agent for agent, cell in pairs if not self.shift(agent, None, cell, position(cell))]

    def cells_of(self, agents: Agents) -> Ints:
        """The cells of those `agents` that are in the space."""
        return np.array(list(map(self._number, self.positions(agents))), np.int64)

    def counts(self) -> Ints:
        sizes = [len(each) if type(each) is list else each is not None for each in self.cells]
        return np.array(sizes, np.int64)

    def count(self, cell: int) -> int:
        present = self.cells[cell]
        return len(present) if type(present) is list else int(present is not None)

    def list_empties(self) -> list[int]:
        """Start to keep the empty cells. This is the only change that a query makes."""
        if self.empties is None:
            self.empties = [cell for cell, present in enumerate(self.cells) if present is None]
            self._place_in_empties = {cell: place for place, cell in enumerate(self.empties)}
        return self.empties

    def order_of_empties(self) -> Ints | None:
        return None if self.empties is None else np.array(self.empties, np.int64)

    def forget_empties(self) -> None:
        self.empties, self._place_in_empties = None, {}

    def restore_empties(self, cells: Ints) -> None:
        self.empties = cells.tolist()
        self._place_in_empties = {cell: place for place, cell in enumerate(cells.tolist())}

    def nth_empty(self, rank: int) -> int:
        return self.list_empties()[rank]

    def is_free(self, cell: int) -> bool:
        return self.cells[cell] is None

    def at(self, pos: P) -> Agents:
        return flattened([self.cells[self._number(pos)]])

    def in_cells(self, numbers: list[int]) -> Agents:
        cells = self.cells
        return flattened([cells[cell] for cell in numbers])

    def around(self, agent: Agent, pos: P, radius: int) -> Agents:
        cells = self.cells
        found = flattened([cells[cell] for cell in self.space._cells_around(pos, radius)])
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
