"""Doodlebugs hunt ants on a grid with room for one insect a cell, and their numbers swing.

Both kinds inherit moving and breeding. A bug removes its prey and takes its cell in one turn, and
a newborn first acts in the next step.
"""

from typing import ClassVar

import hubbub as hb

DIRECTIONS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Insect(hb.Agent["Doodlebugs"]):
    breeds_from: ClassVar[int]

    age: int = 0  # turns since it was born or last bred

    def wander(self) -> None:
        """Try one direction. A wall or another insect there costs the move."""
        grid = self.model.grid
        dx, dy = self.random.choice(DIRECTIONS)
        x, y = self.pos[0] + dx, self.pos[1] + dy
        if 0 <= x < grid.width and 0 <= y < grid.height and grid.is_empty((x, y)):
            grid.move(self, (x, y))

    def grow(self) -> None:
        grid = self.model.grid
        self.age += 1
        if self.age >= self.breeds_from:
            free = [cell for cell in grid.adjacent(self.pos) if grid.is_empty(cell)]
            if free:
                grid.place(self.model.add(type(self)()), self.random.choice(free))
                self.age = 0


class Ant(Insect):
    breeds_from = 3

    def step(self) -> None:
        self.wander()
        self.grow()


class Bug(Insect):
    breeds_from = 8
    starves_at = 3

    hunger: int = 0  # turns since it ate

    def step(self) -> None:
        if ants := self.model.grid.neighbors(self, of=Ant):
            prey = ants.pick()
            cell = prey.pos
            prey.remove()
            self.model.grid.move(self, cell)
            self.hunger = 0
        else:
            self.wander()
            self.hunger += 1
        if self.hunger >= self.starves_at:
            self.remove()
        else:
            self.grow()


class Doodlebugs(hb.Model):
    default_steps = 300

    size: int = hb.param(50, low=1, high=10_000, doc="Cells along each side")
    initial_ants: int = hb.param(1000, low=0, high=10_000_000, doc="Ants at the start")
    initial_bugs: int = hb.param(20, low=0, high=10_000_000, doc="Doodlebugs at the start")

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size, capacity=1, neighborhood="von_neumann")
        self.add_many(Ant, self.initial_ants)
        self.add_many(Bug, self.initial_bugs)
        self.grid.scatter(self.agents)

    @hb.metric
    def ants(self) -> int:
        return len(self.agents.of(Ant))

    @hb.metric
    def bugs(self) -> int:
        return len(self.agents.of(Bug))
