"""A rectangle of square cells."""

import math
from itertools import product

from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, suggest
from hubbub.space.arcs import Step
from hubbub.space.grid_shortcuts import GridShortcuts
from hubbub.space.lattice import Cell, Lattice
from hubbub.space.protocols import Codec

_STRAIGHT = (-1, 0, 1.0), (0, -1, 1.0), (0, 1, 1.0), (1, 0, 1.0)
_ALL_EIGHT = (*_STRAIGHT, *((dx, dy, math.sqrt(2)) for dx in (-1, 1) for dy in (-1, 1)))


class Grid(Lattice):
    """Cells (x, y) with 0 <= x < width and 0 <= y < height.

    `capacity` limits the agents in a cell. A "moore" neighbourhood includes the diagonals,
    a "von_neumann" one does not. Answers are ordered by offset in x, then in y, then by id.
    """

    _left_out_of_checkpoint = (*Lattice._left_out_of_checkpoint, "_moore")

    def __init__(
        self,
        width: int,
        height: int,
        torus: bool = False,
        capacity: int | None = None,
        neighborhood: str = "moore",
    ) -> None:
        if neighborhood not in ("moore", "von_neumann"):
            cure = suggest(str(neighborhood), ["moore", "von_neumann"])
            raise InputError(f"There is no neighborhood {neighborhood!r}. {cure}")
        self._moore = neighborhood == "moore"
        super().__init__(width, height, torus, capacity)

    def _checkpoint_shape(self, save: Codec) -> Json:
        neighborhood = "moore" if self._moore else "von_neumann"
        return super()._checkpoint_shape(save) | {"neighborhood": neighborhood}

    def _python_index(self, engine: Engine) -> GridShortcuts:
        return GridShortcuts(self, engine)

    def _moves(self, row: int) -> tuple[Step, ...]:
        return _ALL_EIGHT if self._moore else _STRAIGHT

    def _around(self, pos: Cell, radius: int) -> list[Cell]:
        (x, y), width, height, moore = pos, self._width, self._height, self._moore
        if moore and radius <= x < width - radius and radius <= y < height - radius:
            across, down = range(x - radius, x + radius + 1), range(y - radius, y + radius + 1)
            return list(product(across, down))
        across, down = self._span(x, width, radius), self._span(y, height, radius)
        return [
            ((x + dx) % width, (y + dy) % height)
            for dx in across
            for dy in down
            if moore or abs(dx) + abs(dy) <= radius
        ]

    def distance(self, a: Cell, b: Cell) -> int:
        """The fewest steps between adjacent cells that lead from `a` to `b`."""
        (ax, ay), (bx, by) = self.locate(a), self.locate(b)
        dx, dy = abs(ax - bx), abs(ay - by)
        if self._torus:
            dx, dy = min(dx, self._width - dx), min(dy, self._height - dy)
        return max(dx, dy) if self._moore else dx + dy
