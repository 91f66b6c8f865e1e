"""Conway's Game of Life: all cells change at once, with one ordinary rule and no second phase.

Under the simultaneous schedule a cell sees the others as they were when the step began, so it can
overwrite its own state straight away. Run it with `--schedule random` to see the patterns fall
apart without that. The board wraps around.
"""

import enum
from typing import Any

import numpy as np

import hubbub as hb


class Pattern(enum.Enum):
    """Rows from the top, with # for a living cell."""

    BLINKER = "###"
    GLIDER = ".#. ..# ###"
    R_PENTOMINO = ".## ##. .#."


class Cell(hb.Agent["Life"]):
    see_radius = 1

    alive: bool = hb.observable(False)

    def perceives(self, other: Any) -> bool:
        return bool(other.alive)

    def see(self, others: list[Any]) -> None:
        self.alive = len(others) == 3 or (self.alive and len(others) == 2)


class Life(hb.Model):
    schedule = "simultaneous"
    default_steps = 100
    reach = 1  # no cell looks further

    size: int = hb.param(30, low=3, high=10_000, doc="Cells along each side")
    density: float = hb.param(0.3, low=0, high=1, doc="A cell's chance to be alive at the start")
    pattern: Pattern | None = hb.param(None, doc="A figure to start from, on an empty board")

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size, torus=True, capacity=1)
        cells = self.add_many(Cell, self.size**2, alive=self.first_board().ravel())
        for cell in cells:
            self.grid.place(cell, divmod(cell.id, self.size))

    def first_board(self) -> Any:
        """Whether each cell is alive, by x and y."""
        if self.pattern is None:
            return self.random.numpy().random((self.size, self.size)) < self.density
        board, corner = np.zeros((self.size, self.size), bool), self.size // 2 - 1
        for y, row in enumerate(self.pattern.value.split(), corner):
            for x, mark in enumerate(row, corner):
                board[x, y] = mark == "#"
        return board

    @hb.metric
    def alive(self) -> int:
        return int(self.agents.sum("alive"))
