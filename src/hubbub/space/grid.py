"""A rectangle of square cells."""

import operator
from contextlib import suppress
from itertools import product
from typing import Any, TypeVar, overload

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.engine import Engine, Members
from hubbub.core.errors import InputError, suggest
from hubbub.core.random import uniforms
from hubbub.core.types import INT, Fixed
from hubbub.space.base import Space
from hubbub.space.grid_shortcuts import GridShortcuts
from hubbub.space.layer import Layer, new_layer
from hubbub.space.nearby import Nearby

A = TypeVar("A", bound=Agent[Any])
Cell = tuple[int, int]

MAX_CELLS = 400_000_000


class Grid(Space[Cell]):
    """Cells (x, y) with 0 <= x < width and 0 <= y < height.

    `capacity` limits the agents in a cell. A "moore" neighbourhood includes the diagonals,
    a "von_neumann" one does not.
    """

    _position_type = Fixed((INT, INT))

    def __init__(
        self,
        width: int,
        height: int,
        torus: bool = False,
        capacity: int | None = None,
        neighborhood: str = "moore",
    ) -> None:
        self._width = _whole("A grid's width", width, 1)
        self._height = _whole("A grid's height", height, 1)
        self._torus = bool(torus)
        self._capacity = None if capacity is None else _whole("A cell's capacity", capacity, 1)
        if neighborhood not in ("moore", "von_neumann"):
            cure = suggest(str(neighborhood), ["moore", "von_neumann"])
            raise InputError(f"There is no neighborhood {neighborhood!r}. {cure}")
        self._moore = neighborhood == "moore"
        self._cells = self._width * self._height
        if self._cells > MAX_CELLS:
            raise InputError(
                f"A grid of {width:,} x {height:,} cells is too large for memory: the limit is "
                f"{MAX_CELLS:,} cells. Make it smaller, or use hb.Continuous."
            )
        super().__init__()

    def __repr__(self) -> str:
        return f"Grid({self._width}, {self._height})"

    @property
    def width(self) -> int:
        return self._width

    @property
    def height(self) -> int:
        return self._height

    @property
    def torus(self) -> bool:
        return self._torus

    @property
    def capacity(self) -> int | None:
        return self._capacity

    def _python_index(self, engine: Engine) -> GridShortcuts:
        return GridShortcuts(self, engine)

    def _locate(self, pos: Any) -> Cell:
        try:
            x, y = pos
            if type(x) is not int or type(y) is not int:
                x, y = _as_int(x), _as_int(y)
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

    def _around(self, x: int, y: int, radius: int) -> list[Cell]:
        """The cells within `radius`, (x, y) included, by offset in x and then in y."""
        width, height = self._width, self._height
        if self._moore and radius <= x < width - radius and radius <= y < height - radius:
            return list(
                product(range(x - radius, x + radius + 1), range(y - radius, y + radius + 1))
            )
        across, down = self._span(x, width, radius), self._span(y, height, radius)
        moore = self._moore
        return [
            ((x + dx) % width, (y + dy) % height)
            for dx in across
            for dy in down
            if moore or abs(dx) + abs(dy) <= radius
        ]

    @overload
    def neighbors(self, agent: Agent[Any], radius: int = 1, of: None = None) -> Nearby[Any]: ...

    @overload
    def neighbors(self, agent: Agent[Any], radius: int = 1, *, of: type[A]) -> Nearby[A]: ...

    def neighbors(self, agent: Agent[Any], radius: int = 1, of: Any = None) -> Nearby[Any]:
        """The other agents within `radius` cells, cellmates included, of class `of` if given.

        Ordered by offset in x, then by offset in y, then by id.
        """
        pos = self.position(agent)
        if type(radius) is not int or radius < 0:
            radius = _whole("The radius on a grid", radius, 0)
        return self._found(self._index.around(agent, pos, radius), of)

    @overload
    def agents_at(self, pos: Cell, of: None = None) -> Nearby[Any]: ...

    @overload
    def agents_at(self, pos: Cell, of: type[A]) -> Nearby[A]: ...

    def agents_at(self, pos: Cell, of: Any = None) -> Nearby[Any]:
        """The agents in a cell, by id, of class `of` if given."""
        cell = self._locate(pos)
        return self._found(self._index.at(cell) if self._index else [], of)

    def is_empty(self, pos: Cell) -> bool:
        """Whether a cell holds no agent."""
        cell = self._locate(pos)
        return not self._index or bool(self._index.is_empty(cell))

    def adjacent(self, pos: Cell, radius: int = 1) -> list[Cell]:
        """The other cells within `radius`, ordered by offset in x and then in y."""
        centre = self._locate(pos)
        cells = self._around(*centre, _whole("The radius on a grid", radius, 0))
        cells.remove(centre)
        return cells

    def random_adjacent(self, pos: Cell) -> Cell:
        """One of `adjacent(pos)`, empty or not."""
        if not (cells := self.adjacent(pos)):
            raise InputError(f"{self!r} has one cell, so none is adjacent. Make it larger.")
        return self._stream().choice(cells)

    def random_empty(self) -> Cell:
        """One of the cells that hold no agent, in constant time. Raises if there is none."""
        stream, index = self._stream(), self._index
        empty = self._cells - index.occupied
        if not empty:
            raise InputError(f"{self!r} has no empty cell. Use a larger grid or fewer agents.")
        if 2 * empty >= self._cells:
            while not index.is_empty(cell := divmod(stream._below(self._cells), self._height)):
                pass
            return cell
        if self._engine.is_observing:  # starting the list of empties would change the run
            number = np.flatnonzero(index.counts() == 0)[stream._below(empty)]
            return divmod(int(number), self._height)
        return index.nth_empty(stream._below(empty))  # type: ignore[no-any-return]

    def distance(self, a: Cell, b: Cell) -> int:
        """The fewest steps between adjacent cells that lead from `a` to `b`."""
        (ax, ay), (bx, by) = self._locate(a), self._locate(b)
        dx, dy = abs(ax - bx), abs(ay - by)
        if self._torus:
            dx, dy = min(dx, self._width - dx), min(dy, self._height - dy)
        return max(dx, dy) if self._moore else dx + dy

    def layer(self, value_or_array: Any, dtype: Any = float) -> Layer:
        """A new array of shape (width, height), filled with a value or copied from an array."""
        return new_layer((self._width, self._height), value_or_array, dtype)

    def _scatter(self, members: Members) -> None:
        index, capacity = self._index, self._capacity
        if capacity:
            total = index.size + len(members) - int(index.size and index.holds(members).sum())
            if total > capacity * self._cells:
                raise InputError(
                    f"{total:,} agents do not fit on {self!r}, which has {self._cells:,} cells "
                    f"with room for {capacity} each. Use a larger grid or fewer agents."
                )
        index.discard_all(members)
        if capacity == 1 and 2 * index.occupied > self._cells > 256 * len(members):
            for agent in self._engine.objects(members):  # too few to pay for listing the room
                index.put(agent, self.random_empty())
            return
        while len(members):  # whoever drew a full cell draws again
            draws = uniforms(self._stream()._key(), len(members))
            if capacity and 2 * index.occupied > self._cells:
                with_room = np.flatnonzero(index.counts() < capacity)
                cells = with_room[(draws * len(with_room)).astype(np.int64)]
            else:
                cells = (draws * self._cells).astype(np.int64)
            members = index.fill(members, cells)


def _whole(what: str, value: Any, least: int) -> int:
    with suppress(TypeError):
        if (whole := _as_int(value)) >= least:
            return whole
    raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")


def _as_int(value: Any) -> int:
    return int(value if isinstance(value, float) and value.is_integer() else operator.index(value))
