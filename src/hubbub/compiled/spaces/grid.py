"""The native side of space/grid.py. Its kernels are in native/grid.py."""

from functools import lru_cache
from itertools import product

import numpy as np

from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.memory import address
from hubbub.compiled.native import grid, queries
from hubbub.compiled.proxies import Proxy
from hubbub.compiled.spaces import register
from hubbub.compiled.spaces.lattice import LatticeWriter, NativeLatticeIndex
from hubbub.core.agent import Agent
from hubbub.space.grid import Grid
from hubbub.space.interface import is_moore
from hubbub.space.protocols import Ints


class NativeGridIndex(NativeLatticeIndex):
    def __init__(self, engine: CompiledEngine, space: Grid) -> None:
        super().__init__(engine, space)
        self._stencils = _stencils(self._data.height, is_moore(space))
        self._data.stencils, self._data.moore = address(self._stencils), is_moore(space)

    def around(self, agent: Proxy, pos: object, radius: int) -> list[Agent]:
        access = self._access
        if not access.is_open or radius > grid.WIDEST:  # a long search should let go of the GIL
            return self._query(grid.grid_neighbors, agent._ref, min(radius, 2**40))
        with self._memory.lock:
            return queries.neighbors(access.address, self.address, agent._ref, radius)  # type: ignore[no-any-return]


@lru_cache(maxsize=32)
def _stencils(height: int, moore: bool) -> Ints:
    """The table of offsets that native/grid.py describes."""
    table = np.zeros((grid.WIDEST + 1, grid.STENCIL_ROW), np.int64)
    for radius, row in enumerate(table):
        block = product(range(-radius, radius + 1), repeat=2)
        offsets = [dx * height + dy for dx, dy in block if moore or abs(dx) + abs(dy) <= radius]
        row[: len(offsets) + 1] = len(offsets), *offsets
    return table


class GridWriter(LatticeWriter):
    def kernel(self, name: str) -> str:
        return f"grid_{name}"

    def neighbors(self, agent: Value, radius: str, of: Value) -> Value:
        return self.query(of, "grid_neighbors", agent.atom, radius)

    def agents_near(self, spot: Value, radius: str, least: str, of: Value) -> Value:
        return self.query(of, "grid_agents_near", *spot.parts, radius, least)


register(Grid, NativeGridIndex, GridWriter)
