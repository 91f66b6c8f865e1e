"""Schelling's segregation: a mild wish for alike neighbours sorts a whole town."""

import hubbub as hb


class Resident(hb.Agent["Schelling"]):
    group: int
    happy: bool = False

    def step(self) -> None:
        town = self.model
        alike = 0
        for other in town.grid.neighbors(self, radius=town.radius):
            alike += other.group == self.group
        self.happy = alike >= town.wanted
        if not self.happy:
            town.grid.move(self, town.grid.random_empty())


class Schelling(hb.Model):
    default_steps = 20

    size: int = hb.param(40, low=2, high=10_000, doc="Cells along each side")
    residents: int = hb.param(1000, low=0, high=10_000_000, doc="Agents, in two equal groups")
    radius: int = hb.param(1, low=1, high=10, doc="How far an agent looks")
    wanted: int = hb.param(3, low=0, high=24, doc="Alike neighbours needed to stay")

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size, capacity=1)
        self.add_many(Resident, self.residents - self.residents // 2, group=0)
        self.add_many(Resident, self.residents // 2, group=1)
        self.grid.scatter(self.agents)

    @hb.metric
    def happy(self) -> float:
        return self.agents.mean("happy")
