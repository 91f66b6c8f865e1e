"""What a space needs of its index and of a checkpoint, whose classes it cannot name."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.protocols import A, Index, M, P
from hubbub.core.store import Members

Ints = NDArray[np.int64]
Point = tuple[float, ...]


class DiscreteIndex(Index[P, A, M], Protocol):
    @property
    def occupied(self) -> int: ...

    def fill(self, members: M, cells: Ints, /) -> Members:
        """Put newcomers in their cells, and return those that found theirs full."""

    def cells_of(self, members: M, /) -> Ints: ...

    def is_free(self, cell: int, /) -> bool: ...

    def count(self, cell: int, /) -> int:
        """The agents in a cell. If the space has no capacity, any number may count as 1."""

    def counts(self) -> NDArray[np.integer | np.bool_]: ...

    def in_cells(self, cells: list[int], /) -> list[Agent]: ...

    def around(self, agent: A, pos: P, radius: int, /) -> list[Agent]: ...

    def add_cell(self) -> None: ...

    def nth_empty(self, rank: int, /) -> int: ...

    def order_of_empties(self) -> Ints | None:
        """What `nth_empty` counts in, if that has been needed. It depends on the past moves."""

    def restore_empties(self, cells: Ints, /) -> None: ...

    def forget_empties(self) -> None: ...


class PointIndex(Index[Point, A, M], Protocol):
    @property
    def side(self) -> float:
        """The width of a bin."""

    def fill(self, members: M, points: NDArray[np.float64], /) -> None: ...

    def within(self, pos: Point, radius: float, /) -> list[Agent]: ...


class Codec(NamedTuple):
    """Turns what is not JSON into JSON for a checkpoint, or back."""

    array: Callable[[Any], Any]
    values: Callable[[Any], list[Any]]
    pieces: Callable[[Any], Iterable[Any]] = iter  # reads an array as the members are read
