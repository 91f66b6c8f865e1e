"""One fingerprint under "simultaneous", whatever the order, the threads and the engine."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hubbub as hb
from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling


class Gift(hb.Event):
    amount: int
    about: "Cell | None"


class Born(hb.Event):
    child: "Cell"


class Unwanted(hb.Event):
    pass


class Cell(hb.Agent["Soup"]):
    """Does all that a simultaneous turn may do."""

    energy: int = 5
    mood: float = hb.observable(0.0)
    awake: bool = True
    parent: "Cell | None" = None
    child: "Cell | None" = None
    timer: int = -1

    def setup(self):
        self.mood = self.random.random()

    @hb.on(Gift)
    def take(self, message):
        self.energy += message.content.amount
        self.mood = 0.5 * self.mood + message.id % 7
        if message.content.about is self and self.random.random() < 0.3:
            self.reply(message, "thanks")
        if self.random.random() < 0.03:
            self.remove()

    @hb.on("thanks")
    def beam(self, message):
        self.mood += message.parent % 5

    def idle(self):
        self.awake = not self.awake

    def step(self):
        soup, draw = self.model, self.random.random
        here = soup.grid.position(self)
        near = soup.grid.neighbors(self)
        for other in near:
            self.mood += 0.1 * other.mood - 0.2 * self.mood + other.awake
        for other in soup.sky.neighbors(self, radius=1.5):
            self.energy += other.energy > self.energy
        soup.scent.add(soup.grid.random_adjacent(here), self.mood)
        soup.visits.add(here, 1)
        self.mood -= 0.001 * soup.scent[here]
        self.wander(here)
        self.talk(near)
        if draw() < soup.births and len(soup.agents) < 150:
            self.breed(here)
        if draw() < soup.deaths:
            self.remove()
            assert self.removed

    def wander(self, here):
        soup = self.model
        for _ in range(self.random.randint(0, 2)):
            there = soup.grid.random_adjacent(here)
            if len(soup.grid.agents_at(there)) < soup.capacity:
                soup.grid.move(self, there)
        if self.random.random() < 0.1:
            soup.grid.move(self, here)
        elif self.random.random() < 0.1 and len(soup.agents) < soup.size**2:
            soup.grid.move(self, soup.grid.random_empty())
        x, y = soup.sky.position(self)
        soup.sky.move(self, (x + self.random.uniform(-1, 1), y + 0.5))

    def talk(self, near):
        friend, draw = self.model.agents.pick(), self.random.random
        if draw() < 0.4:
            self.timer = self.send(friend, Gift(1, friend), delay=self.random.randint(0, 3))
        if draw() < 0.2:
            self.timer = self.send(near, Gift(-1, self), delay=self.random.randint(0, 2))
        if draw() < 0.05:
            self.send(friend, Unwanted())
        if draw() < 0.2:
            self.energy += self.cancel(self.timer)
        if draw() < 0.01:
            self.send(friend, hb.EndEvent("enough"))
        if friend.id < self.id and draw() < 0.3:
            self.model.web.connect(self, friend, 2.0)
        self.energy += len(self.model.web.neighbors(self)) % 2

    def breed(self, here):
        soup = self.model
        for _ in range(2):
            there = soup.grid.random_adjacent(here)
            if len(soup.grid.agents_at(there)) < soup.capacity:
                self.child = child = soup.add(Cell(parent=self))
                child.energy = self.energy // 2
                soup.grid.place(child, there)
                soup.sky.scatter([child])
                soup.web.add_node(child)
                soup.web.connect(child, self)
                self.send(child, Gift(2, child))
                self.log(Born(child))

    def calm(self):
        self.mood = sum(other.mood for other in self.model.grid.neighbors(self)) / 20


class Soup(hb.Model):
    schedule = "simultaneous"
    size: int = hb.param(8)
    cells: int = hb.param(30)
    capacity: int = hb.param(1)
    births: float = hb.param(0.2)
    deaths: float = hb.param(0.05)

    def setup(self):
        self.grid = hb.Grid(self.size, self.size, torus=True, capacity=self.capacity)
        self.sky = hb.Continuous(10, 10, torus=True)
        self.scent, self.visits = self.grid.layer(0.0), self.grid.layer(0, dtype="int32")
        cells = self.add_many(Cell, self.cells)
        self.grid.scatter(cells)
        self.sky.scatter(cells)
        self.web = hb.Network([], cells)

    def step(self):
        self.agents.activate()
        self.agents.activate("calm")

    @hb.metric
    def total_scent(self) -> float:
        return float(self.scent.sum())


def outcome(cls, steps, shuffled=False, **options):
    model = cls(trace_messages=True, **options)
    model._engine.schedule.shuffles = shuffled
    results = model.run(steps)
    return (
        model.fingerprint(),
        results.metrics.rows(),
        [results.events[kind].rows() for kind in results.events],
        results.messages.drop("wall_time").rows(),
        model.event_bus.counts,
        [message.id for message in model.event_bus.dead_letters],
    )


WAYS = [
    {"engine": engine, "threads": threads, "shuffled": shuffled}
    for engine in ("python", "compiled")
    for threads in (1, 2, 5)
    for shuffled in (False, True)
]


@pytest.mark.filterwarnings("ignore:.*dead_letters")
@pytest.mark.long
@settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 10**6),
    cells=st.integers(1, 60),
    capacity=st.integers(1, 3),
    births=st.sampled_from([0.0, 0.2, 0.9]),
    deaths=st.sampled_from([0.0, 0.05, 0.3]),
)
def test_order_threads_and_engine_do_not_matter(**options):
    expected = outcome(Soup, 8, **options)
    for way in WAYS[1:]:
        assert outcome(Soup, 8, **options, **way) == expected, way


@pytest.mark.parametrize("cls", [Schelling, Flocking])
def test_ordinary_models_need_no_change(cls):
    found = [outcome(cls, 5, seed=1, schedule="simultaneous", **way) for way in WAYS]
    assert all(each == found[0] for each in found)
    assert found[0] != outcome(cls, 5, seed=1, schedule="sequential")


class Splitter(hb.Agent):
    def step(self):
        sky = self.model.sky
        if len(sky.neighbors(self, radius=0.02)) < 20:
            for child in self.model.add_many(Splitter, 2):
                sky.place(child, sky.random_position())


class Bloom(hb.Model):
    schedule = "simultaneous"

    def setup(self):
        self.sky = hb.Continuous(1, 1)
        self.sky.scatter(self.add_many(Splitter, 20))


def test_memory_can_grow_and_bins_change_while_threads_work():
    expected = outcome(Bloom, 6, seed=1)
    for threads in (1, 2, 5, 16):
        assert outcome(Bloom, 6, seed=1, engine="compiled", threads=threads) == expected
