"""One model over many processes gives the result that it gives in one."""

import gc
import os
import random
import signal
import threading
import time

import networkx as nx
import numpy as np
import psutil
import pytest

import hubbub as hb
from hubbub.distributed import links
from hubbub.distributed.partitions.regions import Districts
from hubbub.examples.flocking import Flocking
from hubbub.examples.life import Life

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters", "error:The partitions keep")


class Gift(hb.Event):
    amount: int
    about: "Mite | None"


class Born(hb.Event):
    child: "Mite"


class Mite(hb.Agent):
    """Does all that a turn in a partition may do."""

    energy: int = 5
    mood: float = 0.0
    parent: "Mite | None" = None
    timer: int = -1

    def setup(self):
        self.mood, self.diary = self.random.random(), []
        self.send(self, Gift(1, None), delay=3)

    @hb.on(Gift)
    def take(self, message):
        self.energy += message.content.amount + (message.content.about is self)
        self.diary.append(message.id)
        self.mood += message.id % 7 + len(self.diary)
        if self.random.random() < 0.05:
            self.remove()

    def step(self):
        model, space, draw = self.model, self.model.space, self.random.random
        near = space.neighbors(self, radius=2)
        self.mood += sum(0.1 * other.mood - 0.2 * self.mood for other in near) + model.weather
        model.scent.add(space.random_adjacent(self.pos), self.mood)
        self.mood -= 0.001 * model.scent[self.pos]
        if space.is_empty(there := space.random_adjacent(self.pos)):
            space.move(self, there)
        if draw() < 0.3:
            self.timer = self.send(near, Gift(-1, self), delay=self.random.randint(0, 3))
        if draw() < 0.3:
            self.energy += self.cancel(self.timer)
        if self.parent is not None and draw() < 0.3:
            self.send(self.parent, Gift(2 + self.parent.removed, self.parent))
        if draw() < 0.02:
            self.send(hb.ENV, "hello")
            model.memory[self.name] = self.energy
        if draw() < 0.15 and space.is_empty(there := space.random_adjacent(self.pos)):
            child = model.add(Mite(parent=self, energy=self.energy // 2))
            space.place(child, there)
            self.send(child, Gift(2, child))
            self.log(Born(child))

    def calm(self):
        self.mood = sum(other.mood for other in self.model.space.neighbors(self)) / 20

    @hb.metric
    def entries(self):
        return len(self.diary)


class Colony(hb.Model):
    schedule, reach = "simultaneous", 2
    record = ["Mite.parent", "Mite.pos"]
    shape: str = hb.param("grid")
    weather: float = 0.0

    def setup(self):
        self.space = {
            "grid": lambda: hb.Grid(14, 9, torus=True, capacity=1),
            "hex": lambda: hb.HexGrid(8, 14, capacity=2),
            "network": lambda: hb.Network(
                nx.connected_watts_strogatz_graph(99, 4, 0.1, seed=1), capacity=1
            ),
        }[self.shape]()
        self.scent = self.space.layer(0.0)
        self.space.scatter(self.add_many(Mite, 60))

    def step(self):
        self.weather = self.agents.mean("mood") / 10 + self.random.random()
        self.agents.activate("calm")
        self.agents.activate()
        self.scent *= 0.9

    def step_finished(self):
        if self.steps % 3 == 0:
            self.agents.set("energy", self.agents.column("energy") + 1)
            self.agents.pick().remove()

    @hb.on("hello")
    def greet(self, message):
        self.reply(message, Gift(9, message.source))

    @hb.metric
    def energy(self):
        return self.agents.sum("energy")


class Gossip(hb.Agent):
    news: int = 0

    def receive(self, message):
        self.news = (3 * self.news + message.content + message.id) % 1009

    def step(self):
        self.send(f"g{self.random.randrange(30)}", self.news, delay=self.random.randint(0, 2))
        self.send(self.model.agents.pick(), 1)
        if self.random.random() < 0.02:
            self.broadcast(self.id)


class Village(hb.Model):
    schedule = "simultaneous"

    def setup(self):
        for number in range(30):
            self.add(Gossip(), name=f"g{number}")


def outcome(model, steps=10):
    results = model.run(steps)
    tables = [results.metrics, results.agents, results.messages.drop("wall_time")]
    tables += results.events.values()
    return model.fingerprint(), [table.rows() for table in tables], model.event_bus.counts


CASES = {
    "life": (Life, {"size": 12}),
    "flocking": (Flocking, {"birds": 80, "size": 40, "schedule": "simultaneous"}),
    "mail": (Village, {}),
    **{shape: (Colony, {"shape": shape}) for shape in ("grid", "hex", "network")},
}


def made(case, **options):
    cls, params = CASES[case]
    return cls(seed=3, trace_messages=True, **params, **options)


@pytest.mark.parametrize("case", CASES)
def test_one_result_with_one_two_and_four_partitions(case, engine):
    expected = outcome(made(case))
    for partitions in (2, 4):
        assert outcome(made(case, partitions=partitions, engine=engine)) == expected
    gc.collect()
    assert not workers()


def workers():
    found = [each for each in psutil.Process().children() if each.status() != "zombie"]
    return [each for each in found if "hubbub.distributed" in " ".join(each.cmdline())]


def test_a_split_model_runs_on_saves_and_keeps_its_objects(tmp_path, engine):
    model, plain = made("grid", partitions=2, engine=engine), made("grid")
    model.run(0)
    mites = list(model.agents)
    model.run(4)
    assert {mite for mite in mites if not mite.removed} <= set(model.agents)
    model.save(tmp_path / "saved")
    expected = outcome(plain)
    assert outcome(model, 6) == outcome(hb.load(tmp_path / "saved", partitions=1), 6) == expected


def test_the_driver_holds_no_agent_during_a_run(engine):
    class Counted(Life):
        def step_finished(self):
            self.memory[self.steps] = len(self._engine.store.known) + len(
                self._engine.store.everyone.agents
            )

    assert Counted(partitions=2, engine=engine).run(3).memory == {1: 0, 2: 0, 3: 0}


def test_hooks_that_need_single_agents_still_work_and_warn(engine):
    class Nosy(Colony):
        def step_finished(self):
            mite = max(self.agents, key=lambda each: each.mood)
            self.space.move(mite, self.space.random_empty())

    with pytest.warns(UserWarning, match="keep being gathered.*mood of Mite#"):
        found = outcome(Nosy(seed=1, trace_messages=True, partitions=2, engine=engine), 5)
    assert found == outcome(Nosy(seed=1, trace_messages=True), 5)


class Rogue(hb.Agent):
    def step(self):
        model, (x, _) = self.model, self.pos
        {
            "look": lambda: model.grid.neighbors(self, radius=2),
            "peek": lambda: model.grid.is_empty((x, 3)),
            "leap": lambda: model.grid.move(self, (x, 3)),
            "count": lambda: len(model.agents),
            "anywhere": lambda: model.grid.random_empty(),
            "far": lambda: model.last.pos,
            "append": lambda: model.notes.append(1),
            "clash": lambda: model.memory.update(key=1) if x in (0, 9) else None,
            "lock": lambda: self.send(hb.ENV, {"guard": threading.Lock()}),
            "divide": lambda: 1 / (x - 8),
        }[model.deed]()


class Street(hb.Model):
    schedule, reach = "simultaneous", 1
    deed: str = hb.param("")

    def resident(self):
        return Rogue()

    def setup(self):
        self.grid, self.notes = hb.Grid(10, 5), []
        for x in range(10):
            self.last = self.add(self.resident())
            self.grid.place(self.last, (x, 0))


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("look", "looked 2 around .* beyond the model's reach of 1"),
        ("peek", "looked at .* beyond"),
        ("leap", "went to .* beyond"),
        ("count", "a set of agents, which needs the whole model"),
        ("anywhere", "random_empty"),
        ("far", "pos of Rogue#9, which is beyond"),
        ("append", "wrote the model's notes"),
        ("clash", "Rogue#0 and Rogue#9 both wrote memory"),
        ("lock", r"message of Rogue#0\.guard cannot be sent"),
        ("divide", "division by zero"),
    ],
)
def test_what_a_partition_cannot_do_raises_and_leaves_the_model_whole(deed, words):
    street = Street(deed=deed, partitions=2)
    with pytest.raises((hb.HubbubError, ZeroDivisionError), match=words):
        street.run(1)
    assert [rogue.pos for rogue in street.agents] == [(x, 0) for x in range(10)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"partitions": 2, "schedule": "random"}, 'needs schedule="simultaneous"'),
        ({"partitions": 0}, "from 1 to"),
        ({"checkpoint_every": 5}, "Add partitions"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_at_once(options, words):
    with pytest.raises(hb.HubbubError, match=words):
        Life(**options)


def test_a_model_with_a_space_must_declare_its_reach(engine):
    with pytest.raises(hb.HubbubError, match="such as reach = 1"):
        type("Vague", (Life,), {"reach": None})(partitions=2, engine=engine).run(0)


def test_a_network_is_cut_where_few_edges_cross():
    graph = nx.connected_caveman_graph(8, 10)
    shuffled = nx.relabel_nodes(graph, dict(enumerate(random.Random(1).sample(range(80), 80))))
    owners = Districts(hb.Network(shuffled), 4, 1).owners(np.arange(80))
    assert np.bincount(owners).tolist() == [20] * 4
    assert sum(owners[a] != owners[b] for a, b in shuffled.edges) == 4


@pytest.mark.filterwarnings("ignore:The partition")
@pytest.mark.long
def test_killing_partitions_at_random_moments_changes_nothing(engine):
    model = made("grid", partitions=2, checkpoint_every=3, engine=engine)
    draw, kills = random.Random(1), []

    def kill_soon():
        if model.steps in (2, 5, 6):
            kills.append(threading.Timer(draw.uniform(0, 0.01), draw.choice(workers()).kill))
            kills[-1].start()

    model._runner.watchers.append((1, kill_soon))
    with pytest.warns(UserWarning, match="killed by SIGKILL. (It starts|All start) again"):
        assert outcome(model, 12) == outcome(made("grid"), 12)


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "gave no sign")]
)
def test_without_checkpoints_a_death_raises_and_keeps_the_rows(number, words, monkeypatch, engine):
    def strike():
        if model.steps == 3:
            monkeypatch.setattr(links, "PATIENCE_SECONDS", 3)
            os.kill(workers()[0].pid, number)
            time.sleep(0.05)

    model = made("life", partitions=2, engine=engine)
    model._runner.watchers.append((1, strike))
    with pytest.raises(hb.HubbubError, match=rf"The partition \d {words}.*checkpoint_every"):
        model.run(10)
    assert (model.results_so_far().metrics.height, workers()) == (4, [])
    with pytest.raises(hb.HubbubError, match="make a new model"):
        model.run(1)
