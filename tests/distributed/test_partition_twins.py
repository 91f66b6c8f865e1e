"""Models that do unusual things give the same result when they are split, or raise."""

import asyncio
import threading
import warnings
from collections import Counter, deque
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from test_partitions import outcome

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters", "ignore:The partitions keep")

TAX = 0


@dataclass
class Firm:
    wage: float
    history: deque


class Worker(hb.Agent):
    """Holds things of the model's, which change in place, are swapped, and are replaced."""

    wealth: float = 0.0
    badge = bonus = 0

    def setup(self):
        model = self.model
        self.badge, self.firm = self.id, model.firms[self.id % 3]
        self.market, self.first_prices, self.front = model.market, model.prices, model.front
        self.soil, self.row = model.layers["soil"], model.layers["soil"][self.id % 12, ::-1]

    @hb.python
    def degree(self) -> int:
        return self.model.graph.degree[1]

    def step(self):
        model, grid = self.model, self.model.grid
        self.wealth += self.firm.wage + sum(self.firm.history) + self.market.wage + self.row[1]
        self.wealth += self.first_prices[0] + self.front[0] + self.soil[self.pos] + grid.rent
        self.wealth += sum(other.badge for other in grid.neighbors(self)) + model.tally["steps"]
        self.wealth += (self.firm in model.firms) + self.degree() + model.top[0]
        self.wealth += self.bonus + TAX + self.home.wage
        if model.compiles:  # which writes a layer only straight from the model
            model.soil.add(self.pos, 1)
        else:
            self.soil.add(self.pos, 1)
        grid.move(self, grid.random_adjacent(self.pos))
        if self.random.random() < 0.2:
            self.firm = self.random.choice(model.firms)
        if self.id == 5:
            model.memory["log"].append(self.wealth)


class Economy(hb.Model):
    reach = 1

    def setup(self):
        global TAX
        Worker.bonus, TAX = 7, 3
        self.grid, self.graph = hb.Grid(12, 4, torus=True), nx.path_graph(3)
        self.grid.rent, self.memory["log"], self.tally = 0, [], Counter()
        self.firms = [Firm(wage, deque(maxlen=2)) for wage in range(3)]
        self.market, self.prices, self.front, self.back = Firm(0, deque()), np.ones(2), [1], [2]
        self.layers = {"soil": self.grid.layer(1.0)}
        self.soil, self.compiles = self.layers["soil"], self.engine == "compiled"
        self.top, self.lock = self.layers["soil"][0], threading.Lock()
        self.grid.scatter(self.add_many(Worker, 30))
        homes = [Firm(0, deque()) for _ in range(4)]  # which only agents hold
        for worker in self.agents:
            worker.home = homes[worker.id % 4]

    def step(self):
        self.agents.activate()
        for firm in (*self.firms, self.market):
            firm.wage += self.random.random()
            firm.history.append(self.steps)
        self.prices, self.front, self.back = self.prices * 2, self.back, self.front
        self.front[0] += 1
        self.grid.rent += 1
        global TAX
        Worker.bonus, TAX = self.steps, self.random.random()
        self.tally["steps"] += 1
        self.firms.reverse()
        if self.steps == 5:
            self.agents.pick().home.wage += 1


class Member(hb.Agent):
    opinion: float = hb.observable(0.0)
    see_radius = 1

    def setup(self):
        self.opinion = self.random.random()
        if self.pos is None:
            self.model.network.add_node(self)
            self.model.network.connect(self, self.id % 20)

    def see(self, others):
        self.opinion += sum(other.opinion for other in others) / 10

    def step(self):
        if self.model.steps == 4 and self.id % 7 == 0:
            self.model.network.connect(self, (self.id + 9) % 20)
            self.model.add(Member())


class Club(hb.Model):
    reach = 1

    def setup(self):
        members = self.add_many(Member, 20)
        self.network = hb.Network([(n, (n + 1) % 20) for n in range(20)], members, directed=True)
        self.subscribe(Member, "opinion", self.note)

    def note(self, member, old, new):
        self.memory[member.name] = old, new

    def step(self):
        self.agents.activate()
        if self.steps % 2:
            self.network.connect(self.steps, self.steps + 10)


class Boid(hb.Agent):
    total: float = 0.0

    def setup(self):
        self.friends = self.model.flock

    async def receive(self, message):
        await asyncio.sleep(0)
        self.total += message.id % 11

    async def step(self):
        model, draw = self.model, self.random
        await asyncio.sleep(0)
        self.total += len(self.friends)
        if self.pos is not None:
            self.total += model.sky.nearest(self)[0].id
            model.sky.move(self, (self.pos[0] + draw.uniform(-2, 2), self.pos[1]))
        order = draw.choice(["hi", "hi", hb.PauseEvent(), hb.ResumeEvent(), hb.ResumeEvent()])
        self.send(f"Boid#{draw.randrange(40)}", order, delay=draw.randrange(3))
        if self.id == 41 and model.steps % 2:
            self.send(model.add(Boid(), name="chick"), hb.EndEvent())
        if self.id == 42 and model.steps == 7:
            self.send(hb.ENV, hb.EndEvent())


class Aviary(hb.Model):
    reach = 6

    def setup(self):
        self.sky = hb.Continuous(30, 2, torus=True)
        self.sky.scatter(self.add_many(Boid, 40))
        self.add_many(Boid, 4)  # in no space
        self.flock = self.agents.sample(20)

    def step_finished(self):
        self.flock.pick().remove()


@pytest.mark.parametrize(
    ("cls", "threads", "engine"),
    [
        *(
            (cls, threads, "python")
            for cls, threads in [(Economy, 1), (Club, 2), (Aviary, 1), (Aviary, 2)]
        ),
        *((cls, threads, "compiled") for cls, threads in [(Economy, 1), (Club, 2)]),
    ],
)
@pytest.mark.long
def test_a_split_model_is_the_twin_of_a_whole_one(cls, threads, engine):
    options = {"seed": 2, "schedule": "simultaneous", "trace_messages": True}
    whole, split = (
        cls(**options, engine=engine),
        cls(**options, partitions=2, engine=engine, threads=threads),
    )
    assert outcome(split) == outcome(whole)
    if cls is Economy:
        assert all(any(each.firm is firm for firm in split.firms) for each in split.agents)


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        (lambda self: self.firm.history.append(1), "wrote the model's firms"),
        (lambda self: self.home.history.append(1), "objects that several agents hold"),
        (lambda self: self.model.lock.acquire(), "the model's lock, which cannot be sent"),
    ],
)
def test_what_a_partition_would_lose_or_lacks_raises(deed, words, engine):
    class Meddler(Worker):
        step = deed

    model = Economy(schedule="simultaneous", partitions=2, engine=engine)
    model.add(Meddler())
    with pytest.raises(hb.HubbubError, match=words):
        model.run(1)


def test_a_turn_in_a_partition_can_pause_the_run():
    class Pauser(hb.Agent):
        def step(self):
            self.model.pause()

    model = hb.Model(schedule="simultaneous", partitions=2)
    model.add(Pauser())
    model.run(1)
    assert model.event_bus.paused


class Payer(hb.Agent):
    paid: float = 0.0

    def step(self):
        self.paid += self.model.tax() + self.model.office.model.steps


class Office:
    def __init__(self, model):
        self.model = model


class State(hb.Model):
    schedule = "simultaneous"

    def tax(self):
        return 1

    def high_tax(self):
        return 100

    def setup(self):
        self.office = Office(self)
        self.add_many(Payer, 2)

    def step_finished(self):
        self.tax = self.high_tax
        if self.steps == 2:
            self.agents["Payer#0"].paid = 3


def test_attributes_can_lead_back_to_the_model_and_a_hooks_number_is_converted(engine):
    model = State(partitions=2, engine=engine)
    model.run(2)
    assert repr([each.paid for each in model.agents]) == "[3.0, 104.0]"


def fee(amount=1):
    return amount


class Client(hb.Agent):
    paid: int = 0

    def step(self):
        self.paid += fee()


def test_a_functions_new_defaults_count(monkeypatch, engine):
    def raise_fee(model):
        monkeypatch.setattr(fee, "__defaults__", (10**model.steps,))

    model = hb.Model(schedule="simultaneous", partitions=2, engine=engine)
    model.add_many(Client, 2)
    model.run(2, until=raise_fee)
    assert model.agents.sum("paid") == 22


class Reader(hb.Agent):
    total: int = 0

    def setup(self):
        self.table = self.model.table

    def step(self):
        self.total += self.table.sum() + len(self.model.table)


class Library(hb.Model):
    schedule = "simultaneous"

    def setup(self):
        self.table = np.ones(2, int)
        self.add_many(Reader, 2)

    def step_finished(self):
        self.table.resize(1000 if self.steps == 1 else 3, refcheck=False)
        self.table[-1] = 7


@pytest.mark.parametrize("partitions", [1, 2])
def test_an_array_can_be_resized_in_place(partitions, engine):
    model = Library(partitions=partitions, engine=engine)
    with warnings.catch_warnings(action="error"):  # holding it is no reason to gather the agents
        model.run(8)
    assert model.agents.column("total").tolist() == [(2 + 2) + (9 + 1000) + 6 * (9 + 3)] * 2
