"""Wolves eat sheep, sheep eat grass, and the three populations chase each other."""

from typing import ClassVar

import hubbub as hb


class Animal(hb.Agent["WolfSheep"]):
    food_value: ClassVar[int]
    starves_below: ClassVar[int]

    energy: float

    def live(self, birth_chance: float) -> None:
        """What follows moving and eating."""
        if self.energy < self.starves_below:
            self.remove()
        elif self.random.random() < birth_chance:
            self.energy /= 2
            child = self.model.add(type(self)(energy=self.energy))
            self.model.grid.place(child, self.pos)

    def wander(self) -> tuple[int, int]:
        grid = self.model.grid
        cell = grid.random_adjacent(self.pos)
        grid.move(self, cell)
        self.energy -= 1
        return cell


class Sheep(Animal):
    food_value, starves_below = 5, 1

    def step(self) -> None:
        model, cell = self.model, self.wander()
        if model.countdown[cell] == 0:
            model.countdown[cell] = model.regrowth
            self.energy += self.food_value
        self.live(model.sheep_birth)


class Wolf(Animal):
    food_value, starves_below = 13, 0

    def step(self) -> None:
        if prey := self.model.grid.agents_at(self.wander(), of=Sheep):
            prey.pick().remove()
            self.energy += self.food_value
        self.live(self.model.wolf_birth)


class WolfSheep(hb.Model):
    default_steps = 100

    size: int = hb.param(25, low=2, high=10_000, doc="Cells along each side")
    initial_sheep: int = hb.param(60, low=0, high=10_000_000, doc="Sheep at the start")
    initial_wolves: int = hb.param(40, low=0, high=10_000_000, doc="Wolves at the start")
    regrowth: int = hb.param(20, low=1, high=1000, doc="Steps that grass takes to grow")
    sheep_birth: float = hb.param(0.2, low=0, high=1, doc="A sheep's chance to breed in a step")
    wolf_birth: float = hb.param(0.1, low=0, high=1, doc="A wolf's chance to breed in a step")

    def setup(self) -> None:
        draws, cells = self.random.numpy(), self.size * self.size
        self.grid = hb.Grid(self.size, self.size)
        waits = draws.integers(1, self.regrowth, cells, endpoint=True)
        waits[: cells // 2] = 0  # grown grass
        self.countdown = self.grid.layer(draws.permutation(waits).reshape(self.size, -1), int)
        for kind, count in ((Sheep, self.initial_sheep), (Wolf, self.initial_wolves)):
            energy = draws.integers(1, 2 * kind.food_value, count, endpoint=True)
            self.grid.scatter(self.add_many(kind, count, energy=energy))

    def step(self) -> None:
        self.agents.of(Sheep).activate()
        self.agents.of(Wolf).activate()
        self.countdown -= self.countdown > 0

    def portray(self, pen: hb.Pen) -> None:
        pen.layer("countdown", "#9fd3a8", "#f4ecdc", label="grass: steps to grow")
        pen.agents(Sheep, color="blue")
        pen.agents(Wolf, color="red", shape="diamond", size=0.95)

    @hb.metric
    def sheep(self) -> int:
        return len(self.agents.of(Sheep))

    @hb.metric
    def wolves(self) -> int:
        return len(self.agents.of(Wolf))

    @hb.metric
    def grass(self) -> int:
        return int((self.countdown == 0).sum())
