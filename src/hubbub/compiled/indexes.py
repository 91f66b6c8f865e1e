"""Python's handles on the native indexes. compiled/spaces/ has the class for each kind of space.

They offer what those in `space` offer: see space/protocols.py.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import searches
from hubbub.compiled.memory import RowColumn, Words, address
from hubbub.compiled.native import deferred, grid, queries
from hubbub.compiled.native.layout import (
    BEFORE,
    ENTRY_WORDS,
    SLOT_MASK,
    Chains,
    GridData,
    Vector,
    X,
)
from hubbub.compiled.spaces import native_sides
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError
from hubbub.core.identity import is_removed
from hubbub.core.protocols import SpaceLike
from hubbub.core.stand_ins import stood_for
from hubbub.simultaneous.journals import AGENT, CELL
from hubbub.space.base import built_in_class
from hubbub.space.discrete import Discrete
from hubbub.space.interface import capacity_of, cell_count, cells_around, numbering
from hubbub.space.navigable import Navigable
from hubbub.space.paths import Costs, Found
from hubbub.space.protocols import DiscreteIndex, Ints

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine
    from hubbub.compiled.proxies import Proxy


class NativeIndex:
    name: str  # of the kind of space, for the compiler
    address: int
    coordinate: type = int
    has_text_positions = False
    gives_pos = True  # as its space does
    label_of: Callable[[int], object] | None = None  # makes a position of the first axis alone
    _discard: Callable[[int, int], None]

    def __init__(self, engine: "CompiledEngine", data: Chains, dimensions: int = 2) -> None:
        self._engine, self._memory, self._data = engine, engine.memory, data
        self._access, self.address = engine.access, ctypes.addressof(data)
        self.classes: set[type] = set()  # of the agents that Python has put here
        self.entries = RowColumn(self._memory, self.coordinate, ENTRY_WORDS).feed(data, "entries")
        # For each coordinate, a column as wide as the entries, and which word of a row it is.
        self.axes = [(self.entries, X + axis) for axis in range(min(dimensions, 2))]
        if dimensions == 3:
            self.axes.append((RowColumn(self._memory, float, ENTRY_WORDS).feed(data, "zs"), 0))

    @property
    def size(self) -> int:
        return self._data.size

    @cached_property
    def _plan(self) -> int:
        return self._access.planner.placed(self)

    def position(self, agent: "Proxy") -> Any:
        if (access := self._access).is_open:
            pos = queries.position(access.address, self._plan, agent._row_handle)
            if pos is not None:
                return pos
        slot = agent._ref & SLOT_MASK if agent.model is self._engine.model else None
        with self._memory.lock:
            if slot is None or is_removed(agent) or not self._befores()[slot]:
                return None
            pos = tuple([axis.view[ENTRY_WORDS * slot + word] for axis, word in self.axes])
        return self.label_of(pos[0]) if self.label_of else pos

    def _settle(self, classes: list[type[Agent]]) -> None:
        if not self.classes.issuperset(classes):
            self.classes.update(classes)
            self._engine.linker.is_outdated |= len(self._engine.spaces) > 1

    def commit(self, moves: Words) -> None:
        """Rows of a journal of moves, for which there is room."""
        deferred.put_points(self.address, address(moves), len(moves))

    def tidy(self) -> None:
        """Free what those left behind."""

    def discard(self, ref: int) -> None:
        with self._memory.lock:
            self._discard(self.address, ref)

    def discard_all(self, refs: Words) -> None:
        if self.size and len(refs := np.ascontiguousarray(refs)):
            with self._memory.lock:
                deferred.discard_all(self.address, self.coordinate is int, address(refs), len(refs))

    def _befores(self) -> Words:
        return self.entries.array.view(np.int64)[BEFORE::ENTRY_WORDS]

    def holds(self, refs: Words) -> NDArray[np.bool_]:
        return self._befores()[refs & SLOT_MASK] != 0  # type: ignore[no-any-return]

    def positions(self, refs: Words) -> NDArray[np.int64 | np.float64]:
        slots = refs[self.holds(refs)] & SLOT_MASK
        return np.stack([axis.array[word::ENTRY_WORDS][slots] for axis, word in self.axes], axis=1)

    def _query(self, kernel: Callable[..., int], *arguments: float) -> list[Agent]:
        memory = self._memory
        with memory.lock:
            found = kernel(memory.w, self.address, *arguments, memory.world.accepts_all)
            header = Vector.from_address(found)
            agents = self._access.objects(header.data, header.length)
            memory.free_lists()
            return agents


class NativeCellIndex(NativeIndex):
    _data: GridData
    _discard = staticmethod(grid.grid_discard)

    def __init__(self, engine: "CompiledEngine", space: Discrete[Any], data: GridData) -> None:
        self._space, self._data, self._number = space, data, numbering(space)
        data.capacity = min(capacity_of(space) or 0, 2**31 - 1)
        self._allocate(cell_count(space))
        super().__init__(engine, data)

    def _allocate(self, cells: int) -> None:
        data = self._data
        heads = np.zeros(cells, np.int64)
        counts = np.zeros(cells if data.capacity > 1 else 0, np.int32)
        empties = np.empty((2, cells), np.int32)  # costs nothing until written
        self._heads, self._counts, self._empties = heads, counts, empties
        data.heads, data.counts = address(heads), address(counts)
        data.empties, data.place_in_empties = map(address, empties)

    @property
    def occupied(self) -> int:
        return self._data.occupied

    def put(self, agent: "Proxy", pos: object) -> bool:
        if stood_for(agent) not in self.classes:
            self._settle([stood_for(agent)])
        cell = self._number(pos)
        with self._memory.lock:
            if self._access.is_open:
                return queries.put(self.address, agent._ref, cell)  # type: ignore[no-any-return]
            return grid.grid_put(self.address, agent._ref, *divmod(cell, self._data.height))

    def fill(self, refs: Words, cells: Ints) -> Words:
        self._settle(self._engine.store.classes_among(refs))
        refs = refs.copy()
        with self._memory.lock:
            return refs[: grid.grid_fill(self.address, address(refs), address(cells), len(refs))]

    def commit(self, moves: Words) -> None:
        self.fill(moves[:, AGENT], moves[:, CELL].copy())

    def find(self, start: int, goal: int, costs: Costs, wants_nodes: bool) -> Found:
        assert isinstance(self._space, Navigable)
        return searches.find(self._space, start, goal, costs, wants_nodes)

    def cells_of(self, refs: Words) -> Ints:
        return np.asarray(self.positions(refs) @ np.array([self._data.height, 1]), np.int64)

    def counts(self) -> NDArray[np.int32 | np.bool_]:
        counts = self._counts if len(self._counts) else self._heads != 0
        return counts[: cell_count(self._space)]

    def room_in(self, cells: Ints) -> NDArray[np.integer]:
        taken = self._counts[cells] if len(self._counts) else self._heads[cells] != 0
        return self._data.capacity - taken

    def order_of_empties(self) -> Ints | None:
        count = cell_count(self._space) - self.occupied
        return self._empties[0, :count].astype(np.int64) if self._data.lists_empties else None

    def forget_empties(self) -> None:
        self._data.lists_empties = 0

    def restore_empties(self, cells: Ints) -> None:
        self._empties[0, : len(cells)], self._empties[1, cells] = cells, np.arange(len(cells))
        self._data.lists_empties = 1

    def nth_empty(self, rank: int) -> int:
        with self._memory.lock:
            grid.grid_list_empties(self.address)
        return int(self._empties[0, rank])

    def count(self, cell: int) -> int:
        return int(self._counts[cell] if len(self._counts) else self._heads[cell] != 0)

    def is_free(self, cell: int) -> bool:
        return not self._heads[cell]

    def at(self, pos: object) -> list[Agent]:
        if not self._access.is_open:
            return self._query(grid.grid_agents_at, self._number(pos))
        with self._memory.lock:
            return self._agents_at(self._number(pos))

    @cached_property
    def _agents_at(self) -> Callable[[int], list[Agent]]:
        return partial(queries.agents_at.built_in, self._access.address, self.address)

    def around(self, agent: "Proxy", pos: object, radius: int) -> list[Agent]:
        cells = np.array(cells_around(self._space, pos, radius), np.int64)
        return self._query(grid.grid_agents_in, address(cells), len(cells), agent._ref)

    def in_cells(self, numbers: list[int]) -> list[Agent]:
        cells = np.array(numbers, np.int64)
        return self._query(grid.grid_agents_in, address(cells), len(cells), 0)

    def add_cell(self) -> None:
        data = self._data
        cell = data.width
        if cell == len(self._heads):
            heads, counts, empties = self._heads, self._counts, self._empties
            self._allocate(2 * cell + 64)
            self._heads[:cell], self._counts[: len(counts)] = heads, counts
            self._empties[:, :cell] = empties
        if data.lists_empties:
            place = cell - data.occupied
            self._empties[0, place], self._empties[1, cell] = cell, place
        data.width += 1


if TYPE_CHECKING:
    _twin: type[DiscreteIndex[object, Proxy, Words]] = NativeCellIndex


def make_index(engine: "CompiledEngine", space: SpaceLike) -> NativeIndex:
    name = built_in_class(space).__name__
    if name not in native_sides():
        raise CompileError(
            f"The compiled engine cannot use {type(space).__name__}, a space of your own. Use "
            "engine='python', or describe its positions as an hb.Network."
        )
    index = native_sides()[name].new_index(engine, space)
    index.name = name
    return index
