"""Python's handles on the native indexes. They offer what those in `space` offer."""

import ctypes
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.memory import RowColumn, address
from hubbub.compiled.native import continuous, grid, layout
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError
from hubbub.space.continuous import Continuous
from hubbub.space.grid import Grid

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Refs = NDArray[Any]


class NativeIndex:
    _discard: Callable[[int, int], None]

    def __init__(self, engine: "CompiledEngine", data: Any, parts: str, absent: float = 0) -> None:
        self._engine, self._memory, self._data = engine, engine.memory, data
        self.address = ctypes.addressof(data)
        self.classes: set[type] = set()  # of the agents that Python has put here
        self._links = RowColumn(self._memory, np.int64, 2).feed(data, "links")
        names = ("xs", "ys", "zs")[: max(len(parts), 2)]
        columns = [
            RowColumn(self._memory, parts[0], blank=absent if name == "xs" else 0).feed(data, name)
            for name in names
        ]
        self.axes = columns[: len(parts)]

    @property
    def size(self) -> int:
        return int(self._data.size)

    def position(self, agent: Any) -> tuple[Any, ...] | None:
        if agent.model is not self._engine.model or agent._removed:
            return None
        slot = agent._ref & SLOT_MASK
        if not self._links.array[2 * slot + 1]:
            return None
        return tuple([axis.array.item(slot) for axis in self.axes])

    def _settle(self, classes: list[Any]) -> None:
        if not self.classes.issuperset(classes):
            self.classes.update(classes)
            self._engine.linker.is_outdated |= len(self._engine.spaces) > 1

    def discard(self, ref: int) -> None:
        self._discard(self.address, ref)

    def discard_all(self, refs: Refs) -> None:
        if self.size:
            for ref in refs[self.holds(refs)].tolist():
                self.discard(ref)

    def holds(self, refs: Refs) -> NDArray[np.bool_]:
        return self._links.array[1::2][refs & SLOT_MASK] != 0  # type: ignore[no-any-return]

    def positions(self, refs: Refs) -> NDArray[Any]:
        slots = refs[self.holds(refs)] & SLOT_MASK
        return np.stack([axis.array[slots] for axis in self.axes], axis=1)

    def _agents(self, items: int) -> list[Agent[Any]]:
        return list(map(self._engine.proxy, self._memory.read_list(items)))


class NativeGridIndex(NativeIndex):
    _discard = staticmethod(grid.grid_discard)

    def __init__(self, engine: "CompiledEngine", space: Grid) -> None:
        capacity = min(space._capacity or 0, 2**31 - 1)
        self._heads = np.zeros(space._cells, np.int64)
        self._counts = np.zeros(space._cells if capacity > 1 else 0, np.int32)
        self._empties = np.empty((2, space._cells), np.int32)  # costs nothing until written
        self._stencils = np.zeros(grid.STENCIL_WORDS, np.int64)
        data = layout.GridData(
            stencils=address(self._stencils),
            heads=address(self._heads),
            torus=space._torus,
            width=space._width,
            height=space._height,
            capacity=capacity,
            moore=space._moore,
            counts=address(self._counts),
            empties=address(self._empties[0]),
            place_in_empties=address(self._empties[1]),
        )
        super().__init__(engine, data, "qq")

    @property
    def occupied(self) -> int:
        return int(self._data.occupied)

    def put(self, agent: Any, pos: tuple[int, int]) -> bool:
        self._settle([agent._plain])
        return grid.grid_put(self.address, agent._ref, *pos)

    def fill(self, refs: Refs, cells: NDArray[Any]) -> Refs:
        self._settle(self._engine.classes_among(refs))
        refs = refs.copy()
        return refs[: grid.grid_fill(self.address, address(refs), address(cells), len(refs))]

    def counts(self) -> NDArray[Any]:
        """The agents in each cell; without a capacity, at most 1."""
        return self._counts if len(self._counts) else self._heads != 0

    def nth_empty(self, rank: int) -> tuple[int, int]:
        return divmod(grid.grid_nth_empty(self.address, rank), int(self._data.height))

    def is_empty(self, pos: tuple[int, int]) -> bool:
        return not self._heads[pos[0] * self._data.height + pos[1]]

    def at(self, pos: tuple[int, int]) -> list[Agent[Any]]:
        cell, everyone = pos[0] * self._data.height + pos[1], self._memory.world.accepts_all
        return self._agents(grid.grid_agents_at(self._memory.w, self.address, cell, everyone))

    def around(self, agent: Any, pos: tuple[int, int], radius: int) -> list[Agent[Any]]:
        w, everyone = self._memory.w, self._memory.world.accepts_all
        radius = min(radius, 2**40)
        return self._agents(grid.grid_neighbors(w, self.address, agent._ref, radius, everyone))


class NativeContinuousIndex(NativeIndex):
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
        super().__init__(engine, data, space._position_type.parts, absent=math.nan)
        RowColumn(self._memory, np.int64).feed(data, "heads")

    def put(self, agent: Any, pos: tuple[float, ...]) -> bool:
        self._settle([agent._plain])
        continuous.continuous_put(self.address, agent._ref, *_padded(pos))
        return True

    def fill(self, refs: Refs, points: NDArray[Any]) -> None:
        self._settle(self._engine.classes_among(refs))
        padded = np.zeros((len(refs), 3))
        padded[:, : points.shape[1]] = points
        continuous.continuous_fill(self.address, address(refs), address(padded), len(refs))

    def within(self, pos: tuple[float, ...], radius: float) -> list[Agent[Any]]:
        w, everyone = self._memory.w, self._memory.world.accepts_all
        found = continuous.continuous_within(w, self.address, *_padded(pos), radius, 0, everyone)
        return self._agents(found)


def native_index(engine: "CompiledEngine", space: Any) -> NativeIndex:
    if isinstance(space, Grid):
        return NativeGridIndex(engine, space)
    if isinstance(space, Continuous):
        return NativeContinuousIndex(engine, space)
    raise CompileError(f"The compiled engine has no index for {space!r}. Use engine='python'.")


def _padded(point: tuple[float, ...]) -> tuple[float, float, float]:
    return (*point, 0.0, 0.0)[:3]  # type: ignore[return-value]
