"""Classes, control flow and the framework's own calls, as a modeller uses them."""

import enum
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

import hubbub as hb


class Mood(enum.Enum):
    CALM = "calm"
    ANGRY = "angry"

    def flipped(self):
        return Mood.ANGRY if self is Mood.CALM else Mood.CALM


class Vector(NamedTuple):
    x: float
    y: float


class Met(hb.Event):
    other: hb.Agent
    mood: Mood
    where: tuple[int, int] | None
    why: str = "chance"


class Greedy:
    greed: float = 0.5

    def appetite(self):
        return self.greed * 2


class Creature(hb.Agent):
    legs: ClassVar[int] = 2
    energy: float = 3.0
    mood: Mood = Mood.CALM
    goal: tuple[int, int] | None = None
    heading: Vector = Vector(1.0, 0.0)
    rival: "Creature | None" = None
    diary: list[str] = []  # never used by compiled code

    @property
    def strength(self):
        return self.energy * self.legs

    @strength.setter
    def strength(self, value):
        self.energy = value / self.legs

    @staticmethod
    def clamp(value, low=0.0, *, high):
        return max(low, min(value, high))

    @classmethod
    def litter(cls):
        return cls.legs // 2

    def setup(self):
        self.energy += self.random.random()

    def appetite(self):
        return 1

    def step(self):
        grid = self.model.grid
        self.goal = self.goal or grid.random_empty()
        options = grid.adjacent(self.pos)
        grid.move(self, min(options, key=lambda cell: grid.distance(cell, self.goal)))
        if self.pos == self.goal:
            self.goal = None
        self.strength = self.clamp(self.strength + self.appetite() - 1.5, high=20)
        self.heading = Vector(self.heading.y, -self.heading.x)
        for other in grid.neighbors(self, of=(Dog, Bird)):
            self.log(
                Met(other, self.mood, self.goal, "kin" if type(other) is type(self) else "odd")
            )
            self.rival = other
        if self.rival is not None and self.rival.removed and isinstance(self.rival, Dog):
            self.mood = self.mood.flipped()


class Dog(Greedy, Creature):
    legs = 4

    def step(self):
        super().step()
        match self.mood:
            case Mood.ANGRY if self.energy > 1:
                self.model.barks += 1
            case _:
                self.model.noise += 0.25
        for prey in self.model.grid.neighbors(self):
            if isinstance(prey, Bird) and prey.wings < 2:
                self.model.remove(prey)
                self.model.last_hunter = self
                break
        else:
            self.greed *= 0.9
        if self.random.random() < 0.1:
            self.remove()


class Bird(Creature):
    wings: int = 2

    def step(self):
        Creature.step(self)
        self.wings -= self.random.random() < 0.2
        for _ in range(self.litter() if self.random.random() < 0.2 else 0):
            chick = self.random.choice([Bird, Dog])(energy=self.model.settings.gift)
            chick.rival = self
            self.model.add(chick)
            self.model.grid.scatter([chick])


@dataclass(frozen=True)
class Settings:
    gift: float


class Zoo(hb.Model):
    barks: int = 0

    def setup(self):
        self.grid = hb.Grid(12, 9, neighborhood="von_neumann")
        self.noise, self.last_hunter, self.settings = 0, None, Settings(2.0)
        self.grid.scatter([self.add(cls()) for cls in (Dog, Bird, Bird) * 8])

    @hb.metric
    def sounds(self):
        return self.barks + self.noise + 0.0

    @hb.metric
    def hunter(self):
        return self.last_hunter and self.last_hunter.name

    @hb.metric
    def rivals(self):
        return [agent.rival.name for agent in self.agents if agent.rival]


def test_inheritance_references_and_records_agree(agree):
    fields = ["energy", "mood", "goal", "heading", "rival", "pos", "strength"]
    zoo = agree(Zoo, steps=25, record=[f"Creature.{name}" for name in fields])
    assert zoo.barks > 0
    assert zoo.last_hunter is not None
    assert set(zoo.results_so_far().events[Met]["why"]) == {"kin", "odd"}


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def collect(into, value):
    into.append(value)


class Thinker(hb.Agent):
    answers: tuple[int, int, float, int, int, int] = (0, 0, 0.0, 0, 0, 0)

    def step(self):
        a, b, c = 1, 2, 3
        for _ in range(self.id + 1):
            a, b, c = b, c, a

        def first_pair(total):
            for i in range(10):
                for j in range(10):
                    if i * j == total + a:
                        return 10 * i + j
            return -1

        mixed = []
        for value in (1, 2):
            collect(mixed, value)
        collect(mixed, 0.5)
        n, rounds = self.id + 20, 0
        while n != 1:
            rounds += 1
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
            if rounds > 30:
                break
        else:
            rounds = -rounds
        growing = [1]
        for item in growing:
            if item < 5000:
                growing.append(item + 1)
        reused = 2.5
        reused = [int(reused)]
        self.answers = (
            100 * a + 10 * b + c,
            first_pair(self.id),
            sum(mixed),
            rounds,
            fibonacci(10 + self.id),
            len(growing) + reused[0],
        )


def test_loops_jumps_and_recursion_agree(agree):
    class School(hb.Model):
        def setup(self):
            self.add_many(Thinker, 9)

    first = next(iter(agree(School, steps=1, record=["Thinker.answers"]).agents))
    assert first.answers == (231, 12, 3.5, -7, 55, 5002)


class Trader(hb.Agent):
    cash: int = 5
    view: float = 0.0

    def trade(self):
        market = self.model
        rich = market.agents.of(Trader).where(lambda other: other.cash > self.cash)
        if rich:
            rich.pick().cash -= 1
            self.cash += 1
        panel = market.founders.sample(min(3, len(market.founders)))
        self.view = panel.mean("cash") + market.agents.max("cash") - market.elders.sum("cash")
        self.view += math.atan(market.prices[self.id % 3]) + len(market.shops)
        market.prices[self.id % 3] += 0.5 * (self in market.elders)

    def gamble(self):
        self.cash += self.random.choice((-2, 2))
        if self.cash < 2:
            self.remove()
        elif self.cash > 8:
            self.cash -= 4
            self.model.add_many(Trader, 2, cash=2)
        if self.model.steps == 12:
            self.model.stop()


class Market(hb.Model):
    def setup(self):
        self.founders = self.add_many(Trader, 30, cash=list(range(30)))
        self.elders = self.founders.where(lambda trader: trader.id % 4 == 0)
        self.shops = []

    def step(self):
        self.prices = np.arange(3) / self.steps  # set only now, and replaced at each step
        self.shops.append(self.agents.pick())
        for stage in ("trade", "gamble"):
            self.agents.activate(stage)


def test_sets_stages_and_the_models_attributes_agree(agree):
    market = agree(Market, steps=50, record=["Trader.view", "Trader.cash"])
    assert market.steps == 12
    assert 0 < len(market.founders) < 30


class Commuter(hb.Agent):
    seen: int = 0

    def step(self):
        town, sky = self.model.town, self.model.sky
        x, y, z = sky.position(self)
        sky.move(self, (x + 1.5, y - 0.5, z + sky.extent[2] / 3))
        town.move(self, town.random_adjacent(town.position(self)))
        for one in sky.neighbors(self, 4):
            for other in town.neighbors(one, 2):  # a query inside a query
                self.seen += other.id


class Post(hb.Agent):
    seen: int = 0

    def step(self):
        self.seen += len(self.model.town.agents_at(self.pos)) + self.model.town.width


def test_several_spaces_agree(agree):
    class City(hb.Model):
        def setup(self):
            self.town, self.sky = hb.Grid(9, 9), hb.Continuous(12, 12, 12, torus=True)
            self.sky.scatter(self.add_many(Commuter, 50))
            self.add_many(Post, 5)
            self.town.scatter(self.agents)

    assert agree(City, record=["Commuter.seen", "Post.seen"]).agents.min("seen") > 0


class Splitter(hb.Agent):
    depth: int = 0

    def setup(self):
        for _ in range(3 if self.depth < 8 else 0):
            Splitter()  # made and dropped
            self.model.add(Splitter(depth=self.depth + 1))

    def step(self):
        if self.depth == self.model.steps:
            self.remove()


def test_memory_grows_in_the_middle_of_a_turn(agree):
    class Tree(hb.Model):
        def setup(self):
            self.add(Splitter())

    assert len(agree(Tree, steps=3, record_every=0).agents) == (3**9 - 1) // 2 - 3 - 9 - 27


def shuffled(items, stream):
    stream.shuffle(items)
    return items


class Scout(hb.Agent):
    tally: int = 0

    def step(self):
        grid = self.model.grid
        cells = grid.adjacent(self.pos)
        for cell in shuffled(cells, self.random):
            self.tally += cell[0]
        for cell, weight in zip(reversed(cells), [3, 5, 7], strict=False):
            self.tally += cell[1] * weight
        self.tally += sum(x * y for x, y in grid.adjacent((0, 0), 2) + cells)  # cells is intact
        near = grid.neighbors(self)
        for place, other in zip(range(9), near, strict=False):
            self.tally += place * other.id + len(near)
            if near[-1] is not other:
                near[-1].remove()
        kept = 1
        match self.pos:
            case (0, kept):
                self.tally += 100
            case (kept, 1) if self.tally % 2:
                self.tally += 200
        self.tally += kept


def test_lists_outlive_the_loops_over_them_and_queries_skip_the_removed(agree):
    class Camp(hb.Model):
        def setup(self):
            self.grid = hb.Grid(6, 6, torus=True)
            self.grid.scatter(self.add_many(Scout, 30))

    assert len(agree(Camp, steps=2, record=["Scout.tally"]).agents) < 30
