"""Explorers bring rocks to their base by five reflexes: priority rules.

An explorer has no map, no plan and no talk with the others. In each turn it goes down its rules
and acts on the first that applies. The order is the whole design: getting out of the way outranks
going home, which outranks searching. A cell holds one explorer, so they do get in each other's way.
"""

import hubbub as hb
from hubbub.patterns import RuleAgent, rule


class Explorer(RuleAgent["RockCollectors"]):
    loaded: bool = False
    blocked: bool = False
    unloaded: int = 0

    @rule(when=lambda self: self.blocked)
    def avoid(self) -> None:
        self.wander()

    @rule(when=lambda self: self.loaded and self.pos == self.model.home)
    def unload(self) -> None:
        self.loaded = False
        self.unloaded += 1
        print(f"step {self.model.steps}: {self.name} delivers a rock")

    @rule(when=lambda self: self.loaded)
    def go_home(self) -> None:
        grid, home = self.model.grid, self.model.home
        self.step_to(min(grid.adjacent(self.pos), key=lambda cell: grid.distance(cell, home)))

    @rule(when=lambda self: self.model.ground[self.pos] > 0)
    def pick_up(self) -> None:
        self.model.ground[self.pos] -= 1
        self.loaded = True

    @rule()
    def wander(self) -> None:
        self.step_to(self.model.grid.random_adjacent(self.pos))

    def step_to(self, cell: tuple[int, int]) -> None:
        self.blocked = not self.model.grid.is_empty(cell)
        if not self.blocked:
            self.model.grid.move(self, cell)


class RockCollectors(hb.Model):
    size: int = hb.param(11, low=3, high=100, doc="Cells along each side")
    rocks: int = hb.param(10, low=0, high=10_000, doc="Rocks to collect")
    explorers: int = hb.param(5, low=1, high=1000, doc="At most one for every four cells")

    def setup(self) -> None:
        if self.explorers > self.size**2 // 4:
            raise hb.InputError(
                f"{self.explorers} explorers would jam a grid of size {self.size}. "
                f"Take at most {self.size**2 // 4}, or a larger size."
            )
        self.grid = hb.Grid(self.size, self.size, capacity=1, neighborhood="von_neumann")
        self.home = self.size // 2, self.size // 2
        self.ground = self.grid.layer(0, int)  # the rocks in each cell
        self.base = self.grid.layer(False, bool)
        self.base[self.home] = True
        elsewhere = self.grid.adjacent(self.home, radius=self.size)
        for _ in range(self.rocks):
            self.ground[self.random.choice(elsewhere)] += 1
        self.grid.scatter(self.add_many(Explorer, self.explorers))

    def step(self) -> None:
        self.agents.activate()
        if self.delivered() == self.rocks:
            self.stop()

    def portray(self, pen: hb.Pen) -> None:
        pen.agents(color="loaded", colors={False: "black"}, shape="circle", size=0.7)

    @hb.metric
    def lying(self) -> int:
        return int(self.ground.sum())

    @hb.metric
    def carried(self) -> int:
        return int(self.agents.sum("loaded"))

    @hb.metric
    def delivered(self) -> int:
        return int(self.agents.sum("unloaded"))
