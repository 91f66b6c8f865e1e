"""Python's handles on the native indexes. They offer what those in `space` offer."""

import ctypes
import math
from array import array
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.memory import RowColumn, address
from hubbub.compiled.native import continuous, grid, layout, queries
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.network import NetworkData
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError
from hubbub.core.identity import is_removed
from hubbub.core.stand_ins import stood_for
from hubbub.space.adjacency import packed
from hubbub.space.continuous import Continuous
from hubbub.space.grid import Grid
from hubbub.space.hex import HexGrid
from hubbub.space.interface import (
    capacity_of,
    cell_count,
    cells_around,
    edges_of,
    labels_of,
    numbering,
    position_of,
)
from hubbub.space.labels import WholeLabels
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Refs = NDArray[Any]

_EDGE_ARRAYS = ("starts", "degrees", "rooms", "targets", "weights", "used")
_NO_WORDS = array("q", [0])


class NativeIndex:
    name: str  # of the kind of space, for the compiler
    has_text_positions = False
    label_of: Callable[[int], Any] | None = None  # what makes a position of the first axis alone
    _discard: Callable[[int, int], None]

    def __init__(self, engine: "CompiledEngine", data: Any, parts: str, absent: float = 0) -> None:
        self._engine, self._memory, self._data = engine, engine.memory, data
        self._access, self.address = engine.access, ctypes.addressof(data)
        self.classes: set[type] = set()  # of the agents that Python has put here
        self.links = RowColumn(self._memory, np.int64, 2).feed(data, "links")
        names = ("xs", "ys", "zs")[: max(len(parts), 2)]
        columns = [
            RowColumn(self._memory, parts[0], blank=absent if name == "xs" else 0).feed(data, name)
            for name in names
        ]
        self.axes = columns[: len(parts)]

    @property
    def size(self) -> int:
        return int(self._data.size)

    @cached_property
    def _plan(self) -> int:
        return self._access.planner.placed(self)

    def position(self, agent: Any) -> Any:
        if (access := self._access).is_open and (
            pos := queries.position(access.address, self._plan, agent._row_handle)
        ) is not None:
            return pos
        slot = agent._ref & SLOT_MASK if agent.model is self._engine.model else None
        with self._memory.lock:
            if slot is None or is_removed(agent) or not self.links.array[2 * slot + 1]:
                return None
            pos = tuple([axis.view[slot] for axis in self.axes])
        return self.label_of(pos[0]) if self.label_of else pos

    def _settle(self, classes: list[Any]) -> None:
        if not self.classes.issuperset(classes):
            self.classes.update(classes)
            self._engine.linker.is_outdated |= len(self._engine.spaces) > 1

    def discard(self, ref: int) -> None:
        with self._memory.lock:
            self._discard(self.address, ref)

    def discard_all(self, refs: Refs) -> None:
        if self.size:
            for ref in refs[self.holds(refs)].tolist():
                self.discard(ref)

    def holds(self, refs: Refs) -> NDArray[np.bool_]:
        return self.links.array[1::2][refs & SLOT_MASK] != 0  # type: ignore[no-any-return]

    def positions(self, refs: Refs) -> NDArray[Any]:
        slots = refs[self.holds(refs)] & SLOT_MASK
        return np.stack([axis.array[slots] for axis in self.axes], axis=1)

    def _query(self, kernel: Callable[..., int], *arguments: Any) -> list[Agent]:
        memory = self._memory
        with memory.lock:
            found = kernel(memory.w, self.address, *arguments, memory.world.accepts_all)
            header = layout.Vector.from_address(found)
            agents = self._access.objects(header.data, header.length)
            memory.free_lists()
            return agents


class NativeCellIndex(NativeIndex):
    _discard = staticmethod(grid.grid_discard)

    def __init__(self, engine: "CompiledEngine", space: Any, data: Any) -> None:
        self._space, self._data, self._number = space, data, numbering(space)
        data.capacity = min(capacity_of(space) or 0, 2**31 - 1)
        self._allocate(cell_count(space))
        super().__init__(engine, data, "qq")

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
        return int(self._data.occupied)

    def put(self, agent: Any, pos: Any) -> bool:
        if stood_for(agent) not in self.classes:
            self._settle([stood_for(agent)])
        cell = self._number(pos)
        with self._memory.lock:
            if self._access.is_open:
                return queries.put(self.address, agent._ref, cell)  # type: ignore[no-any-return]
            return grid.grid_put(self.address, agent._ref, *divmod(cell, self._data.height))

    def fill(self, refs: Refs, cells: NDArray[Any]) -> Refs:
        self._settle(self._engine.store.classes_among(refs))
        refs = refs.copy()
        with self._memory.lock:
            return refs[: grid.grid_fill(self.address, address(refs), address(cells), len(refs))]

    def cells_of(self, refs: Refs) -> NDArray[Any]:
        cells: NDArray[Any] = self.positions(refs) @ np.array([self._data.height, 1])
        return cells

    def counts(self) -> NDArray[Any]:
        """The agents in each cell; without a capacity, at most 1."""
        counts = self._counts if len(self._counts) else self._heads != 0
        return counts[: cell_count(self._space)]

    def room_in(self, cells: NDArray[Any]) -> NDArray[Any]:
        taken = self._counts[cells] if len(self._counts) else self._heads[cells] != 0
        return self._data.capacity - taken  # type: ignore[no-any-return]

    def order_of_empties(self) -> NDArray[Any] | None:
        count = cell_count(self._space) - self.occupied
        return self._empties[0, :count].astype(np.int64) if self._data.lists_empties else None

    def forget_empties(self) -> None:
        self._data.lists_empties = 0

    def restore_empties(self, cells: NDArray[Any]) -> None:
        self._empties[0, : len(cells)], self._empties[1, cells] = cells, np.arange(len(cells))
        self._data.lists_empties = 1

    def nth_empty(self, rank: int) -> int:
        with self._memory.lock:
            grid.grid_list_empties(self.address)
        return int(self._empties[0, rank])

    def count(self, cell: int) -> int:
        """The agents in a cell; without a capacity, at most 1."""
        return int(self._counts[cell] if len(self._counts) else self._heads[cell] != 0)

    def is_free(self, cell: int) -> bool:
        return not self._heads[cell]

    def at(self, pos: Any) -> list[Agent]:
        if not self._access.is_open:
            return self._query(grid.grid_agents_at, self._number(pos))
        with self._memory.lock:
            return self._agents_at(self._number(pos))

    @cached_property
    def _agents_at(self) -> Callable[[int], list[Agent]]:
        return partial(queries.agents_at.built_in, self._access.address, self.address)

    def around(self, agent: Any, pos: Any, radius: int) -> list[Agent]:
        cells = np.array(cells_around(self._space, pos, radius), np.int64)
        return self._query(grid.grid_agents_in, address(cells), len(cells), agent._ref)

    def in_cells(self, numbers: list[int]) -> list[Agent]:
        cells = np.array(numbers, np.int64)
        return self._query(grid.grid_agents_in, address(cells), len(cells), 0)


class NativeHexIndex(NativeCellIndex):
    name = "HexGrid"

    def __init__(self, engine: "CompiledEngine", space: HexGrid) -> None:
        data = layout.GridData(torus=space._torus, width=space._width, height=space._height)
        super().__init__(engine, space, data)


class NativeGridIndex(NativeCellIndex):
    name = "Grid"

    def __init__(self, engine: "CompiledEngine", space: Grid) -> None:
        self._stencils = _stencils(space._height, space._moore)
        data = layout.GridData(
            stencils=address(self._stencils),
            torus=space._torus,
            width=space._width,
            height=space._height,
            moore=space._moore,
        )
        super().__init__(engine, space, data)

    def around(self, agent: Any, pos: tuple[int, int], radius: int) -> list[Agent]:
        access = self._access
        if not access.is_open or radius > grid.WIDEST:  # a long search should let go of the GIL
            return self._query(grid.grid_neighbors, agent._ref, min(radius, 2**40))
        with self._memory.lock:
            return queries.neighbors(access.address, self.address, agent._ref, radius)  # type: ignore[no-any-return]


@lru_cache(maxsize=32)
def _stencils(height: int, moore: bool) -> NDArray[Any]:
    """The table of offsets that native/grid.py describes."""
    table = np.zeros((grid.WIDEST + 1, grid.STENCIL_ROW), np.int64)
    for radius, row in enumerate(table):
        block = product(range(-radius, radius + 1), repeat=2)
        offsets = [dx * height + dy for dx, dy in block if moore or abs(dx) + abs(dy) <= radius]
        row[: len(offsets) + 1] = len(offsets), *offsets
    return table


class NativeNetworkIndex(NativeCellIndex):
    name = "Network"

    def __init__(self, engine: "CompiledEngine", space: Network) -> None:
        data = NetworkData(
            width=cell_count(space), height=1, directed=space.directed, label_words=1
        )
        super().__init__(engine, space, data)
        nodes, self.label_of = labels_of(space), partial(position_of, space)
        self._labels: Any = ()
        self._order: Any = ()
        if isinstance(nodes, WholeLabels):
            self._labels, self._order = nodes.labels, nodes.order
        elif nodes.is_text or nodes.type:
            self.has_text_positions = nodes.is_text
            labels = list(map(engine.intern, nodes.labels)) if nodes.is_text else nodes.labels
            words = np.array(labels, np.int64).reshape(len(labels), len(labels) and -1)
            data.label_words = max(words.shape[1], 1)
            order = np.lexsort(words.T[::-1]) if labels else words.ravel()
            self._labels, self._order = packed("q", words.ravel()), packed("q", order)
            if others := {engine.intern(text): node for text, node in nodes.respellings().items()}:
                self._respelled = np.full(max(others) + 1, -1, np.int64)
                self._respelled[list(others)] = list(others.values())
                self._data.texts = len(self._respelled)
                self._data.respelled = self._respelled.ctypes.data
        edges_of(space).moved = self._point_at_arrays
        self._point_at_arrays()

    def _point_at_arrays(self) -> None:
        data, edges = self._data, edges_of(self._space)
        arrays = {name: getattr(edges, name) for name in _EDGE_ARRAYS}
        for name, values in (arrays | {"labels": self._labels, "order": self._order}).items():
            # Native code may read the label of node 0 before it knows that there is one.
            setattr(data, name, (values or _NO_WORDS).buffer_info()[0])
        data.places = len(edges.targets)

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


class NativeContinuousIndex(NativeIndex):
    name = "Continuous"
    _discard = staticmethod(continuous.continuous_discard)

    def __init__(self, engine: "CompiledEngine", space: Continuous) -> None:
        self._extent = np.array(_padded(space._extent))
        self._halves = self._extent / 2 if space._torus else np.full(3, math.inf)
        self._scales, self._folds = np.zeros(3), np.ones(3, np.int64)
        data = layout.ContinuousData(
            torus=space._torus,
            dimensions=len(space._extent),
            extent=address(self._extent),
            halves=address(self._halves),
            scales=address(self._scales),
            folds=address(self._folds),
            side=math.inf,
        )
        super().__init__(engine, data, "d" * len(space._extent), absent=math.nan)
        RowColumn(self._memory, np.int64).feed(data, "heads")

    @property
    def side(self) -> float:
        return float(self._data.side)

    def at(self, pos: tuple[float, ...]) -> list[Agent]:
        return self.within(pos, 0.0)

    def put(self, agent: Any, pos: tuple[float, ...]) -> bool:
        self._settle([stood_for(agent)])
        with self._memory.lock:
            continuous.continuous_put(self.address, agent._ref, *_padded(pos))
        return True

    def fill(self, refs: Refs, points: NDArray[Any]) -> None:
        self._settle(self._engine.store.classes_among(refs))
        padded = np.zeros((len(refs), 3))
        padded[:, : points.shape[1]] = points
        with self._memory.lock:
            continuous.continuous_fill(self.address, address(refs), address(padded), len(refs))

    def within(self, pos: tuple[float, ...], radius: float) -> list[Agent]:
        return self._query(continuous.continuous_within, *_padded(pos), radius, 0)


def native_index(engine: "CompiledEngine", space: Any) -> NativeIndex:
    if isinstance(space, Grid):
        return NativeGridIndex(engine, space)
    if isinstance(space, HexGrid):
        return NativeHexIndex(engine, space)
    if isinstance(space, Network):
        return NativeNetworkIndex(engine, space)
    if isinstance(space, Continuous):
        return NativeContinuousIndex(engine, space)
    raise CompileError(
        f"The compiled engine cannot use {type(space).__name__}, a space of your own. Use "
        "engine='python', or describe its positions as an hb.Network."
    )


def _padded(point: tuple[float, ...]) -> tuple[float, float, float]:
    return (*point, 0.0, 0.0)[:3]  # type: ignore[return-value]
