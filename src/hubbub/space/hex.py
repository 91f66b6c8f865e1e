"""A rectangle of hexagonal cells. compiled/spaces/hex.py is its twin."""

import math

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.space.arcs import Step
from hubbub.space.base import Drawing, whole
from hubbub.space.lattice import Cell, Lattice
from hubbub.space.protocols import Ints

ROW_PITCH = math.sqrt(3) / 2

# The offsets to a cell and the six around it, from an even row and from an odd one.
_STEPS = (
    ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 0), (0, 1), (1, 0)),
    ((-1, 0), (0, -1), (0, 0), (0, 1), (1, -1), (1, 0), (1, 1)),
)
_MOVES = [tuple((dx, dy, 1.0) for dx, dy in steps if dx or dy) for steps in _STEPS]


class HexGrid(Lattice):
    """Hexagons (x, y) in `height` rows of `width`. Odd rows lie half a cell further along x.

    `capacity` limits the agents in a cell. A torus needs an even height. Answers are ordered by
    offset in x, then in y, then by id.
    """

    def __init__(
        self, width: int, height: int, torus: bool = False, capacity: int | None = None
    ) -> None:
        if torus and whole("A grid's height", height, 1) % 2:
            raise InputError(
                f"A hexagonal torus of height {height} cannot close, as its first and last rows "
                f"would not interlock. Use an even height, such as {height + 1}."
            )
        super().__init__(width, height, torus, capacity)

    def center(self, pos: Cell) -> tuple[float, float]:
        """Where a cell is drawn, with adjacent cells 1 apart."""
        x, y = self.locate(pos)
        return x + 0.5 * (y & 1), y * ROW_PITCH

    def _lattice_steps(self, a: Cell, b: Cell) -> int:
        (ax, ay), (bx, by) = a, b
        halves, rows = abs(2 * (ax - bx) + (ay & 1) - (by & 1)), abs(ay - by)
        if self._torus:
            halves, rows = min(halves, 2 * self._width - halves), min(rows, self._height - rows)
        return max(rows, (halves + rows) >> 1)  # each change of row also covers half a cell

    def _moves(self, row: int) -> tuple[Step, ...]:
        return _MOVES[row]

    def _around(self, pos: Cell, radius: int) -> list[Cell]:
        x, y = pos
        if radius == 1 and 0 < x < self._width - 1 and 0 < y < self._height - 1:
            return [(x + dx, y + dy) for dx, dy in _STEPS[y & 1]]
        return super()._around(pos, radius)

    def _as_drawn(self) -> Drawing:
        tip = 1 / math.sqrt(3)
        bounds = -0.5, -tip, self.width, (self.height - 1) * ROW_PITCH + tip
        return Drawing("hex", bounds, _centres, "hexagon")


def _centres(cells: Ints) -> NDArray[np.float32]:
    xy = cells.astype(np.float32)
    xy[:, 0] += 0.5 * (cells[:, 1] & 1)
    xy[:, 1] *= ROW_PITCH
    return xy
