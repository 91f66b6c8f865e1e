"""Ants that never meet find food together, by the scent that they leave on the ground.

An ant that has left the nest lays one pheromone, and one that has found food another. Each follows
the scent of the other errand. Marks weaken with the length of the walk and fade with time, so short
trails win. With `deposit=0` the ants only wander, and bring home a fraction of the food.
"""

import enum
import math

import hubbub as hb


class Errand(enum.Enum):
    SEARCH = enum.auto()
    RETURN = enum.auto()


class Ant(hb.Agent["Ants"]):
    errand: Errand = Errand.SEARCH
    walked: int = 0
    came_from: tuple[int, int] | None = None

    def step(self) -> None:
        model = self.model
        match self.errand:
            case Errand.SEARCH:
                lay, follow = model.to_nest, model.to_food
            case Errand.RETURN:
                lay, follow = model.to_food, model.to_nest
        lay[self.pos] = max(lay[self.pos], model.deposit * math.exp(-self.walked / 10))

        ahead = [cell for cell in model.grid.adjacent(self.pos) if cell != self.came_from]
        scent = {cell: follow[cell] for cell in ahead}
        if any(scent.values()) and self.random.random() > model.curiosity:
            target = max(scent, key=lambda cell: scent[cell])
        else:
            target = self.random.choice(ahead)
        self.came_from = self.pos
        model.grid.move(self, target)
        self.walked += 1

        if math.dist(self.pos, model.nest) < 2:
            if self.errand is Errand.RETURN:
                model.delivered += 1
            self.begin(Errand.SEARCH)
        elif self.errand is Errand.SEARCH and model.food[self.pos] > 0:
            model.food[self.pos] -= 1
            self.begin(Errand.RETURN)

    def begin(self, errand: Errand) -> None:
        self.errand, self.walked, self.came_from = errand, 0, None


class Ants(hb.Model):
    default_steps = 500

    size: int = hb.param(40, low=12, high=5000, doc="Cells along each side")
    ants: int = hb.param(100, low=0, high=10_000_000, doc="Number of ants")
    deposit: float = hb.param(1.0, low=0, high=100, doc="Strength of a fresh mark")
    evaporation: float = hb.param(0.02, low=0, high=1, doc="Share of the scent lost in a step")
    curiosity: float = hb.param(0.2, low=0, high=1, doc="Chance to ignore the scent")
    delivered: int = 0

    def setup(self) -> None:
        self.grid = hb.Grid(self.size, self.size)
        self.nest = (self.size // 2, self.size // 2)
        self.to_nest, self.to_food = self.grid.layer(0.0), self.grid.layer(0.0)
        self.food = self.grid.layer(0, int)
        corner = self.size // 6
        self.food[corner : corner + 3, corner : corner + 3] = 200
        for ant in self.add_many(Ant, self.ants):
            self.grid.place(ant, self.nest)

    def step(self) -> None:
        self.agents.activate()
        self.to_nest *= 1 - self.evaporation
        self.to_food *= 1 - self.evaporation

    @hb.metric
    def food_left(self) -> int:
        return int(self.food.sum())

    @hb.metric
    def food_home(self) -> int:
        return self.delivered
