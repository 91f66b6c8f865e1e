"""What the spaces that are made of cells share. A network's cells are its nodes."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.protocols import P
from hubbub.core.random import below_from, draw_key
from hubbub.core.spool import Spool
from hubbub.core.store import Members
from hubbub.space.base import Space, whole
from hubbub.space.cell_index import CellIndex
from hubbub.space.layer import Layer
from hubbub.space.protocols import Codec, DiscreteIndex, Ints


class _Cells:
    """A property without `__set__`, so that a user's own `grid.cells = ...` takes its place."""

    @overload
    def __get__(self, space: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(self, space: "Discrete[P]", owner: type | None = None) -> list[P]: ...

    def __get__(self, space: "Discrete[P] | None", owner: type | None = None) -> Self | list[P]:
        return self if space is None else space._all_positions()


class Discrete(Space[P]):
    """A space whose positions are numbered from 0 to `_cells - 1`."""

    _noun = "cell"
    _cells: int
    _index: DiscreteIndex[P, Agent, Any]
    _left_out_of_checkpoint = (*Space._left_out_of_checkpoint, "_cells", "_capacity")

    cells = _Cells()
    """A new list of all positions: a grid's by x and then by y, a network's as in `nodes`."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = None if capacity is None else whole("The capacity", capacity, 1)
        super().__init__()

    @abstractmethod
    def _number(self, pos: P) -> int:
        """The number of a position that `locate` returned. Both engines use the same."""

    @abstractmethod
    def _position(self, cell: int) -> P: ...

    @abstractmethod
    def _all_positions(self) -> list[P]: ...

    @abstractmethod
    def _around(self, pos: P, radius: int) -> list[P]:
        """The positions within `radius`, `pos` included, in the order of this space's answers."""

    @abstractmethod
    def _cells_around(self, pos: P, radius: int) -> list[int]:
        """The same, as numbers."""

    @abstractmethod
    def layer(self, value_or_array: Any, dtype: DTypeLike = float) -> Layer:
        """A new array with one value a position, filled with a value or copied from an array."""

    @property
    def capacity(self) -> int | None:
        """The most agents that one position holds, or None for any number."""
        return self._capacity

    def _room(self, pos: P) -> int:
        if self._capacity is None:
            return super()._room(pos)
        return self._capacity - self._index.count(self._number(pos))

    def _state(self, everyone: Members) -> object:
        """By the cells' numbers, which both engines' indexes give alike for any kind of space."""
        return repr(self), self._placed_ids(everyone), self._cells_of(everyone)

    def _cells_of(self, members: Members) -> "NDArray[Any] | Spool":
        return self._engine.store.spool(members, self._index.cells_of)

    def _python_index(self, engine: Engine) -> DiscreteIndex[P, Agent, list[Agent]]:
        return CellIndex(self)

    def _others(self, agent: Agent, pos: P, radius: float) -> list[Agent]:
        if type(radius) is not int or radius < 0:
            radius = whole("The radius", radius, 0)
        return self._index.around(agent, pos, radius)

    def _agents_around(self, pos: P, radius: float, include_center: bool) -> list[Agent]:
        if type(radius) is not int or radius < 0:
            radius = whole("The radius", radius, 0)
        cells = self._cells_around(pos, radius)
        if not include_center:
            cells.remove(self._number(pos))
        return self._index.in_cells(cells) if self._index else []

    def is_empty(self, pos: P) -> bool:
        """Whether no agent is at `pos`."""
        cell = self._number(self.locate(pos))
        return not self._index or self._index.is_free(cell)

    def adjacent(self, pos: P, radius: int = 1, include_center: bool = False) -> list[P]:
        """The other positions within `radius` steps, in the order that `neighbors` visits them.

        With `include_center`, `pos` is among them, at its place in that order.
        """
        centre = self.locate(pos)
        if type(radius) is not int or radius < 0:
            radius = whole("The radius", radius, 0)
        around = self._around(centre, radius)
        if not include_center:
            around.remove(centre)
        return around

    def random_adjacent(self, pos: P) -> P:
        """One of `adjacent(pos)`, empty or not. Raises if there is none."""
        if not (options := self.adjacent(pos)):
            raise self._nothing_adjacent(self.locate(pos))
        return self.random.choice(options)

    def _nothing_adjacent(self, pos: P) -> InputError:
        return InputError(
            f"No {self._noun} is adjacent to {pos!r} in {self!r}. Test adjacent(pos) first."
        )

    def _need_cells(self) -> None:
        if not self._cells:
            raise InputError(f"{self!r} has no positions. Give each agent one with add_node.")

    def random_position(self) -> P:
        """A uniformly random position, empty or not."""
        self._need_cells()
        return self._position(below_from(self.random)(self._cells))

    def random_empty(self) -> P:
        """One of the positions with no agent, in constant time. Raises if there is none."""
        below, index, cells = below_from(self.random), self._index, self._cells
        empty = cells - index.occupied
        if not empty:
            raise InputError(
                f"{self!r} has no empty {self._noun}. Use a larger space or fewer agents."
            )
        if 2 * empty >= cells:
            while not index.is_free(cell := below(cells)):
                pass
        elif self._engine.streams.is_observing:  # starting the list of empties would change the run
            cell = int(np.flatnonzero(index.counts() == 0)[below(empty)])
        else:
            cell = index.nth_empty(below(empty))
        return self._position(cell)

    def _scatter(self, members: Members) -> None:
        index, capacity = self._index, self._capacity
        self._need_cells()
        if capacity:
            total = index.size + len(members) - int(index.size and index.holds(members).sum())
            if total > capacity * self._cells:
                raise InputError(
                    f"{total:,} agents do not fit on {self!r}, which has {self._cells:,} "
                    f"{self._noun}s with room for {capacity} each. "
                    "Use a larger space or fewer agents."
                )
        index.discard_all(members)
        if capacity == 1 and 2 * index.occupied > self._cells > 256 * len(members):
            for agent in self._engine.store.objects(members):  # too few to pay for listing the room
                self._put(agent, self.random_empty())
            return
        while len(members):  # whoever drew a full cell draws again
            draws = self._engine.store.uniforms(draw_key(self.random), len(members))
            if capacity and 2 * index.occupied > self._cells:
                with_room = np.flatnonzero(index.counts() < capacity)
                cells = with_room[(draws * len(with_room)).astype(np.int64)]
            else:
                cells = (draws * self._cells).astype(np.int64)
            members = index.fill(members, cells)

    def _checkpoint_index(self, members: Members, save: Codec) -> Json:
        cells, empties = save.array(self._cells_of(members)), self._index.order_of_empties()
        return {"cells": cells, "empties": None if empties is None else save.array(empties)}

    def _fill_from_checkpoint(self, pieces: Iterable[Members], saved: Json, load: Codec) -> None:
        for members, cells in zip(pieces, load.pieces(saved["cells"]), strict=True):
            self._index.fill(members, checked_cells(cells, self._cells).reshape(len(members)))
        if saved["empties"] is not None:
            self._index.restore_empties(checked_cells(load.array(saved["empties"]), self._cells))


def checked_cells(cells: Ints, count: int) -> Ints:
    """Numbers from a checkpoint, which native code will trust."""
    if ((cells < 0) | (cells >= count)).any():
        raise ValueError("a position is outside its space")
    return cells.astype(np.int64)
