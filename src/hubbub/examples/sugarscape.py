"""Foragers on two hills of sugar: the land sets their number, and selects who is left.

After Epstein and Axtell's Sugarscape. Each forager looks along the four directions, goes to the
richest free cell that it sees, and burns sugar to live. The population falls to what the land can
carry, and the survivors see further and burn less than the first generation did.
"""

import numpy as np

import hubbub as hb

DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


class Forager(hb.Agent["Sugarscape"]):
    vision: int
    metabolism: int
    sugar: int

    def visible_cells(self) -> list[tuple[int, int]]:
        x, y = self.pos
        return [
            self.model.grid.locate((x + dx * reach, y + dy * reach))
            for dx, dy in DIRECTIONS
            for reach in range(1, self.vision + 1)
        ]

    def step(self) -> None:
        grid, sugar = self.model.grid, self.model.sugar
        options = [self.pos, *filter(grid.is_empty, self.visible_cells())]
        self.random.shuffle(options)  # so that ties favour no direction
        best = max(options, key=lambda cell: (sugar[cell], -grid.distance(self.pos, cell)))
        grid.move(self, best)
        self.sugar += sugar[best] - self.metabolism
        sugar[best] = 0
        if self.sugar <= 0:
            self.remove()


class Sugarscape(hb.Model):
    default_steps = 200

    size: int = hb.param(50, low=5, high=5000, doc="Cells along each side")
    foragers: int = hb.param(400, low=0, high=10_000_000, doc="Foragers at the start")
    growback: int = hb.param(1, low=0, high=4, doc="Sugar that a cell regains in a step")

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size, torus=True, capacity=1)
        x, y = np.indices((self.size, self.size)) / self.size
        to_peak = np.minimum(np.hypot(x - 0.3, y - 0.7), np.hypot(x - 0.7, y - 0.3))
        self.capacity = self.grid.layer(np.clip(4 - to_peak // 0.11, 0, 4).astype(int), int)
        self.sugar = self.grid.layer(self.capacity, int)
        draw = self.random.randint
        self.grid.scatter(
            [
                self.add(Forager(vision=draw(1, 6), metabolism=draw(1, 4), sugar=draw(5, 25)))
                for _ in range(self.foragers)
            ]
        )

    def step(self) -> None:
        self.agents.activate()
        self.sugar[:] = np.minimum(self.sugar + self.growback, self.capacity)

    def portray(self, pen: hb.Pen) -> None:
        pen.hide("capacity")
        pen.layer("sugar", "orange")
        pen.agents(color="blue", shape="circle")

    @hb.metric
    def population(self) -> int:
        return len(self.agents)

    @hb.metric
    def mean_vision(self) -> float:
        return self.agents.mean("vision")

    @hb.metric
    def mean_metabolism(self) -> float:
        return self.agents.mean("metabolism")
