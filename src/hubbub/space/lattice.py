"""What all kinds of grid share: a rectangle of cells (x, y)."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.core.store import Members
from hubbub.core.types import INT, Fixed, Type
from hubbub.space.adjacency import Floats
from hubbub.space.arcs import GridArcs, Step
from hubbub.space.base import Drawing, Space, as_int, built_in_class, whole
from hubbub.space.grid_shortcuts import CHANGES, QUERIES
from hubbub.space.keyed_layer import KeyedLayer
from hubbub.space.layer import Layer, new_layer
from hubbub.space.navigable import Navigable
from hubbub.space.paths import Costs, checked_costs
from hubbub.space.protocols import Codec, Ints

Cell = tuple[int, int]

MAX_CELLS = 400_000_000
MAX_CELLS_FOR_PATHS = 25_000_000


class Lattice(Navigable[Cell]):
    """A kind of grid defines `_lattice_steps`, and inherits the rest."""

    _position_type: Type | None = Fixed((INT, INT))
    _left_out_of_checkpoint = (*Navigable._left_out_of_checkpoint, "_width", "_height", "_torus")
    _left_out_of_checkpoint += (*CHANGES, *QUERIES)

    def __init__(
        self, width: int, height: int, torus: bool = False, capacity: int | None = None
    ) -> None:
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

    def __repr__(self) -> str:
        return f"{built_in_class(self).__name__}({self._width}, {self._height})"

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

    def distance(self, a: Cell, b: Cell) -> int:
        """The fewest steps between adjacent cells that lead from `a` to `b`."""
        return self._lattice_steps(self.locate(a), self.locate(b))

    def _lattice_steps(self, a: Cell, b: Cell) -> int:
        """`distance`, for cells that `locate` returned. No step may change x or y by over 1."""
        raise NotImplementedError

    def _around(self, pos: Cell, radius: int) -> list[Cell]:
        (x, y), width, height = pos, self._width, self._height
        across, down = self._span(x, width, radius), self._span(y, height, radius)
        block = [((x + dx) % width, (y + dy) % height) for dx in across for dy in down]
        return [cell for cell in block if self._lattice_steps(pos, cell) <= radius]

    def _span(self, at: int, size: int, radius: int) -> range:
        """The offsets along one axis that reach each cell within `radius` once."""
        before, after = (size // 2, (size - 1) // 2) if self._torus else (at, size - 1 - at)
        return range(-min(radius, before), min(radius, after) + 1)

    def _state(self, everyone: Members) -> object:
        return Space._state(self, everyone)  # by x and y, as stored fingerprints have it

    def _number(self, pos: Cell) -> int:
        return pos[0] * self._height + pos[1]

    def _position(self, cell: int) -> Cell:
        return divmod(cell, self._height)

    def _all_positions(self) -> list[Cell]:
        return list(product(range(self._width), range(self._height)))

    def _cells_around(self, pos: Cell, radius: int) -> list[int]:
        height = self._height
        return [x * height + y for x, y in self._around(pos, radius)]

    def layer(self, value_or_array: Any, dtype: DTypeLike = float) -> Layer:
        """A new array of shape (width, height), filled with a value or copied from an array."""
        return new_layer((self._width, self._height), value_or_array, dtype)

    def _moves(self, row: int) -> tuple[Step, ...]:
        """Those of a path, from a cell in an even or an odd row. Each can be made both ways."""
        raise InputError(f"{self!r} has no paths. Describe its cells as an hb.Network.")

    def _costs(self, cost: object) -> Costs:
        if isinstance(cost, KeyedLayer):
            raise InputError("cost takes a layer of this grid, not one of a network or a map.")
        return Costs(checked_costs(cost, (self._width, self._height), "a layer of this grid"))

    def _arcs(self, keys: Ints | None) -> GridArcs:
        if self._cells > MAX_CELLS_FOR_PATHS:
            raise InputError(
                f"{self!r} is too large to search for paths: the limit is {MAX_CELLS_FOR_PATHS:,} "
                "cells. Use larger cells."
            )
        return GridArcs(self._width, self._height, self._torus, (self._moves(0), self._moves(1)))

    def _own_costs(self) -> Floats:
        return np.ones(self._cells)

    def _checkpoint_shape(self, save: Codec) -> Json:
        return {name: getattr(self, name) for name in ("width", "height", "torus", "capacity")}

    def _as_drawn(self) -> Drawing:
        return Drawing("grid", (-0.5, -0.5, self.width - 0.5, self.height - 0.5))

    def _axis_lengths(self) -> tuple[int, int]:
        return self.width, self.height
