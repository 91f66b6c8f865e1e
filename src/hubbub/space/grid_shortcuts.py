"""Quick ways through a grid's most used methods, on the Python engine.

There a call costs as much as the work, so each of these does the common case in one call.
Anything else, and every error, goes to the grid's own method.
"""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import TYPE_CHECKING

from hubbub.core.agent import Agent, set_attribute
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.space.cell_index import CellIndex, flattened
from hubbub.space.nearby import NOBODY, A, Nearby

if TYPE_CHECKING:
    from hubbub.space.grid import Grid
    from hubbub.space.lattice import Cell

CHANGES = ("move", "place")
QUERIES = ("random_adjacent", "is_empty", "agents_at", "neighbors")
WIDEST = 8  # the largest radius whose offsets are kept
MOST_KEPT = 500_000  # cells, over all the neighbourhoods that are kept ready

_new = object.__new__


class GridShortcuts(CellIndex["Cell"]):
    def __init__(self, grid: "Grid", engine: Engine) -> None:
        super().__init__(grid)
        self.grid, self.width, self.height = grid, grid._width, grid._height
        self._engine, self._general = engine, type(grid)
        # The offsets to nearby cells depend only on how near the edges are.
        self._steps: list[list[Cell] | None] = [None] * 16
        self._offsets: dict[int | tuple[int, ...], list[int]] = {}  # by radius, and edges if near
        # By radius and cell: what reads the cells around.
        self._readers: dict[int, list[Callable[..., Iterable[Agent | None]] | None]] = {}
        self._numbers: list[int] = []
        if self._general.__module__.startswith("hubbub."):  # a subclass may override them
            for name in QUERIES if engine.is_simultaneous else CHANGES + QUERIES:
                setattr(grid, name, getattr(self, name))

    def move(self, agent: Agent, pos: "Cell") -> None:
        try:
            x, y = pos
            is_plain = agent._home is self and type(x) is int and type(y) is int
        except (TypeError, ValueError, AttributeError):
            is_plain = False
        height = self.height
        if not (is_plain and x >= 0 and x < self.width and y >= 0 and y < height):
            return self._general.move(self.grid, agent, pos)
        cells, (old_x, old_y) = self.cells, agent._pos
        cell = old_x * height + old_y
        if self.capacity or self.empties is not None:
            if not self.shift(agent, cell, x * height + y, (x, y)):
                raise self.grid._no_room(agent, (x, y))
            return None
        if (present := cells[cell]) is agent:
            cells[cell] = None
            self.occupied -= 1
        else:
            self.depart(agent, cell, present)
        set_attribute(agent, "_pos", (x, y))
        if (present := cells[cell := x * height + y]) is not None:
            return self.join(agent, cell, present)
        cells[cell] = agent
        self.occupied += 1
        return None

    def place(self, agent: Agent, pos: "Cell") -> None:
        try:
            x, y = pos
            is_new = agent._home is None and agent.model._engine is self._engine
            is_plain = is_new and not agent._removed and type(x) is int and type(y) is int
        except (TypeError, ValueError, AttributeError):
            is_plain = False
        is_plain = is_plain and not self.capacity and 0 <= x < self.width and 0 <= y < self.height
        if is_plain and (present := self.cells[cell := x * self.height + y]) is not None:
            set_attribute(agent, "_home", self)  # a newborn, in its parent's cell
            set_attribute(agent, "_pos", (x, y))
            self.size += 1
            return self.join(agent, cell, present)
        return self._general.place(self.grid, agent, pos)

    def random_adjacent(self, pos: "Cell") -> "Cell":
        try:
            x, y = pos
            is_plain = type(x) is int and type(y) is int
        except (TypeError, ValueError):
            is_plain = False
        right, bottom = self.width - 1, self.height - 1
        if is_plain and x > 0 and x < right and y > 0 and y < bottom:
            edges = 0
        elif is_plain and 0 <= x <= right and 0 <= y <= bottom and right + bottom:
            edges = (x == 0) + 2 * (x == right) + 4 * (y == 0) + 8 * (y == bottom)
        else:
            return self._general.random_adjacent(self.grid, pos)
        if (steps := self._steps[edges]) is None:
            steps = self._steps[edges] = [(i - x, j - y) for i, j in self.grid.adjacent(pos)]
        engine = self._engine
        actor = engine.actor if RUNNING.get() is engine else None
        stream = (actor is not None and actor._stream) or engine.streams.current()
        dx, dy = steps[stream._below(len(steps))]
        return x + dx, y + dy

    def is_empty(self, pos: "Cell") -> bool:
        try:
            x, y = pos
            if type(x) is type(y) is int and x >= 0 and y >= 0 and y < self.height:
                return self.cells[x * self.height + y] is None
        except (TypeError, ValueError, IndexError):
            pass
        return self._general.is_empty(self.grid, pos)

    def agents_at(self, pos: "Cell", of: type[A] | None = None) -> Nearby[A]:
        try:
            x, y = pos
            if type(x) is type(y) is int and x >= 0 and y >= 0 and y < self.height:
                present = self.cells[x * self.height + y]
                if type(present) is not list:
                    if present is None or not (of is None or isinstance(present, of)):
                        return NOBODY
                    return Nearby([present], self._engine)
                found = [each for each in present if of is None or isinstance(each, of)]
                return Nearby(found, self._engine) if found else NOBODY
        except (TypeError, ValueError, IndexError):
            pass
        return self._general.agents_at(self.grid, pos, of)

    def neighbors(self, agent: Agent, radius: int = 1, of: type[A] | None = None) -> Nearby[A]:
        try:
            x, y = agent._pos
            is_here = agent._home is self
            read = is_here and self._readers[radius][x * self.height + y]
        except KeyError:
            read = None
        except (AttributeError, TypeError, ValueError):
            read = is_here = False
        engine = self._engine
        if read and of is None and engine.hooks.all_are_true:
            found = _new(Nearby)
            found._agents = [*filter(None, read(self.cells))]
            found._engine, found._deaths = engine, engine.store.deaths
            return found
        if is_here and type(radius) is int:
            return self._neighbors(agent, x, y, radius, of)
        return self._general.neighbors(self.grid, agent, radius, of=of)

    def _keep_reader(self, radius: int, centre: int, offsets: list[int]) -> None:
        cells = len(self.cells)
        if len(offsets) > 1 and cells * (2 * radius + 1) ** 2 <= MOST_KEPT:
            self._numbers = numbers = self._numbers or list(range(cells))  # shared, so in the cache
            readers = self._readers.get(radius) or self._readers.setdefault(radius, [None] * cells)
            readers[centre] = itemgetter(*[numbers[centre + offset] for offset in offsets])

    def _neighbors(
        self, agent: Agent, x: int, y: int, radius: int, of: type[A] | None
    ) -> Nearby[A]:
        cells, centre = self.cells, x * self.height + y
        right, bottom = self.width - 1 - x, self.height - 1 - y
        if x >= radius and y >= radius and right >= radius and bottom >= radius:
            key: int | tuple[int, ...] = radius
        else:
            key = radius, min(x, radius), min(y, radius), min(right, radius), min(bottom, radius)
        if (offsets := self._offsets.get(key)) is None:
            if not 0 <= radius <= WIDEST:
                return self._general.neighbors(self.grid, agent, radius, of=of)
            offsets = self._offsets[key] = self._offsets_around(x, y, radius)
        if self.capacity == 1:
            if of is None and self._engine.hooks.all_are_true:
                self._keep_reader(radius, centre, offsets)
            found = [other for offset in offsets if (other := cells[centre + offset]) is not None]
        else:
            found = flattened([cells[centre + offset] for offset in offsets])
            found.remove(agent)
        return Nearby(found, self._engine) if of is None else self.grid._found(found, of)

    def _offsets_around(self, x: int, y: int, radius: int) -> list[int]:
        offsets = [(i - x) * self.height + j - y for i, j in self.grid._around((x, y), radius)]
        if self.capacity == 1:
            offsets.remove(0)
        return offsets
