"""What square and hexagonal grids share: a rectangle of cells (x, y)."""

from itertools import product
from typing import Any

from hubbub.core.errors import InputError
from hubbub.core.types import INT, Fixed
from hubbub.space.base import as_int, whole
from hubbub.space.discrete import Discrete
from hubbub.space.layer import Layer, new_layer

Cell = tuple[int, int]

MAX_CELLS = 400_000_000


class Lattice(Discrete[Cell]):
    _position_type = Fixed((INT, INT))

    def __init__(self, width: int, height: int, torus: bool, capacity: int | None) -> None:
        self._width = whole("A grid's width", width, 1)
        self._height = whole("A grid's height", height, 1)
        self._torus = bool(torus)
        self._cells = self._width * self._height
        if self._cells > MAX_CELLS:
            raise InputError(
                f"A grid of {width:,} x {height:,} cells is too large for memory: the limit is "
                f"{MAX_CELLS:,} cells. Make it smaller, or use hb.Continuous."
            )
        super().__init__(capacity)

    @property
    def width(self) -> int:
        """The number of cells along x."""
        return self._width

    @property
    def height(self) -> int:
        """The number of cells along y."""
        return self._height

    @property
    def torus(self) -> bool:
        """Whether positions wrap around at the edges."""
        return self._torus

    def locate(self, pos: Any) -> Cell:
        try:
            x, y = pos
            if type(x) is not int or type(y) is not int:
                x, y = as_int(x), as_int(y)
        except (TypeError, ValueError):
            raise InputError(f"A position on a grid is two whole numbers, not {pos!r}.") from None
        if 0 <= x < self._width and 0 <= y < self._height:
            return x, y
        if self._torus:
            return x % self._width, y % self._height
        raise InputError(
            f"({x}, {y}) is off the edge of {self!r}, whose cells run from (0, 0) to "
            f"({self._width - 1}, {self._height - 1}). Stay inside, or use torus=True."
        )

    def _span(self, at: int, size: int, radius: int) -> range:
        """The offsets along one axis that reach each cell within `radius` once."""
        before, after = (size // 2, (size - 1) // 2) if self._torus else (at, size - 1 - at)
        return range(-min(radius, before), min(radius, after) + 1)

    def _number(self, pos: Cell) -> int:
        return pos[0] * self._height + pos[1]

    def _position(self, cell: int) -> Cell:
        return divmod(cell, self._height)

    def _all_positions(self) -> list[Cell]:
        return list(product(range(self._width), range(self._height)))

    def _cells_around(self, pos: Cell, radius: int) -> list[int]:
        height = self._height
        return [x * height + y for x, y in self._around(pos, radius)]

    def layer(self, value_or_array: Any, dtype: Any = float) -> Layer:
        """A new array of shape (width, height), filled with a value or copied from an array."""
        return new_layer((self._width, self._height), value_or_array, dtype)
