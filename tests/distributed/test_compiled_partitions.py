"""Compiled partitions keep the agents, and trade among themselves."""

import gc
import random
import subprocess
import sys
import threading
import time
import warnings

import networkx as nx
import numpy as np
import polars as pl
import pytest
from test_partitions import Street, made, outcome, workers

import hubbub as hb
from hubbub.core import spool
from hubbub.distributed.partitions.compiled import members, parcels, store
from hubbub.examples.flocking import Flocking

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters", "error:The partitions keep")

SPLIT = {"engine": "compiled", "partitions": 2}


@pytest.fixture
def never_gathered(monkeypatch):
    """No agent is in the driver, and even a small model travels in several pieces."""
    monkeypatch.setattr(parcels, "pack", None)
    monkeypatch.setattr(parcels, "unpack", None)
    monkeypatch.setattr(store, "MANY", 0)
    for module, name in [(store, "PIECE"), (members, "PIECE"), (spool, "ROWS")]:
        monkeypatch.setattr(module, name, 64)


class Ant(hb.Agent):
    load: float = 0.0
    age: int = 0

    def setup(self):
        self.load += self.random.random()

    def step(self):
        space = self.model.space
        self.load += sum(other.load for other in space.neighbors(self, radius=1)) / 50
        self.age += 1
        if self.random.random() < 0.02:
            self.remove()


class Queen(Ant):
    pass


class Nest(hb.Model):
    schedule, reach = "simultaneous", 1
    shape: str = hb.param("plane")

    def setup(self):
        self.space = {
            "plane": lambda: hb.Continuous(20, 9, torus=True),
            "grid": lambda: hb.Grid(9, 20),
            "full": lambda: hb.Grid(20, 16, capacity=1),
            "hex": lambda: hb.HexGrid(20, 10, capacity=2),
            "network": lambda: hb.Network(nx.cycle_graph(200)),
        }[self.shape]()
        self.space.scatter(self.add_many(Ant, 100, age=np.arange(100)))
        self.add_from(Queen, pl.DataFrame({"load": np.linspace(0, 1, 100)}))
        self.add_many(Ant, 100, load=2.0)
        self.space.scatter(self.agents)

    @hb.metric
    def load(self):
        return self.agents.sum("load") + self.agents.of(Queen).max("age")


@pytest.mark.parametrize("shape", ["plane", "grid", "full", "hex", "network"])
def test_a_model_is_built_run_saved_and_loaded_in_parts(shape, never_gathered, tmp_path):
    whole, split = Nest(seed=1, shape=shape), Nest(seed=1, shape=shape, **SPLIT)
    assert split.run(3).metrics.equals(whole.run(3).metrics)
    assert split.fingerprint() == whole.fingerprint()
    split.save(tmp_path / "split")
    whole.run(3)
    for options in ({"partitions": 3}, {"partitions": 1, "engine": "python"}):
        loaded = hb.load(tmp_path / "split", **options)
        loaded.run(3)
        assert loaded.fingerprint() == whole.fingerprint()


def test_threads_in_partitions():
    assert outcome(made("grid", **SPLIT, threads=2)) == outcome(made("grid"))


def flock(birds, **options):
    return Flocking(birds=birds, size=(50 * birds) ** 0.5, schedule="simultaneous", **options)


def test_the_bytes_through_the_driver_do_not_grow_with_the_agents():
    def traffic(birds):
        (model := flock(birds, **SPLIT)).run(1)
        links = model._engine.store.courier.team.links
        before = sum(link.traffic for link in links)
        model.run(3)
        return sum(link.traffic for link in links) - before

    assert 0 < traffic(100_000) < 1.02 * traffic(10_000)


def test_the_driver_does_not_load_the_compiler():
    program = (
        "import sys; from hubbub.examples.life import Life\n"
        "Life(engine='compiled', partitions=2).run(1); print('llvmlite' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


class Lemming(hb.Agent):
    seen: int = 0

    def step(self):
        grid, (x, y) = self.model.grid, self.pos
        self.seen += len(grid.neighbors(self)) + self.model.tracks[max(x - 1, 0), y]
        self.model.tracks.add(self.pos, 1)
        if x and self.random.random() < 0.9:
            grid.move(self, (x - 1, y))


class Cliff(hb.Model):
    schedule, reach = "simultaneous", 1

    def setup(self):
        self.grid = hb.Grid(100, 10)
        self.tracks = self.grid.layer(0, int)
        self.grid.scatter(self.add_many(Lemming, 600))


def test_the_borders_follow_the_agents_and_take_the_layers_along():
    whole, split = Cliff(seed=1), Cliff(seed=1, engine="compiled", partitions=3)
    whole.run(30), split.run(30)
    regions = split._engine.store.regions
    loads = np.bincount(regions.owners(np.array([each.pos[0] for each in whole.agents])))
    assert regions.edges[1] < 10  # from about 33
    assert loads.max() < 0.45 * 600
    assert split._engine.store.keeper.names() == ["tracks"]
    assert np.array_equal(split.tracks, whole.tracks)
    assert split.fingerprint() == whole.fingerprint()


class Mayfly(hb.Agent):
    """Thousands die, so their rows are used again, while some are still referred to."""

    parent: "Mayfly | None" = None
    score: int = 0

    def step(self):
        pond, (x, y) = self.model.pond, self.pos
        if self.parent is not None:
            self.score += self.parent.id + self.parent.removed
        for other in pond.neighbors(self, radius=0.2):
            self.send(other, self.id, delay=2)
        if self.random.random() < 0.5:
            pond.place(self.model.add(Mayfly(parent=self, score=self.score)), (x + 0.9, y))
            self.remove()

    def receive(self, message):
        self.score += message.content + message.source.removed


class Pond(hb.Model):
    schedule, reach = "simultaneous", 1

    def setup(self):
        self.pond = hb.Continuous(20, 20, torus=True)
        self.pond.scatter(self.add_many(Mayfly, 3000))


def test_many_births_and_deaths():
    whole, split = Pond(seed=1, engine="compiled"), Pond(seed=1, **SPLIT)
    whole.run(20), split.run(20)
    assert split.event_bus.counts == whole.event_bus.counts
    assert split.fingerprint() == whole.fingerprint()


class Scribe(hb.Agent):
    total: float = 0.0

    def step(self):
        model, (x, y) = self.model, self.pos
        if model.deed == "far cell":
            self.total += model.ink[(x + 5) % 10, y]
        elif model.deed == "all cells":
            self.total += model.ink.sum()
        elif model.deed == "count":
            self.total += len(model.agents)
        elif model.deed == "clash":
            model.ink[4, 0] = x
        elif model.deed == "memo" and x in (0, 9):
            model.memory["key"] = x
        elif model.deed == "divide":
            self.total += 1 / (x % 5 - 3)
        model.ink.add((x, 1), self.total + x)
        model.ink.add((x, y), 1) if model.deed != "clash" else None


class Scroll(hb.Model):
    schedule, reach = "simultaneous", 1
    deed: str = hb.param("")

    def setup(self):
        self.grid = hb.Grid(10, 2)
        self.ink = self.grid.layer(0.5)
        for x in range(10):
            self.grid.place(self.add(Scribe()), (x, 0))


@pytest.mark.parametrize("deed", ["far cell", "all cells", "count"])
def test_partitions_fetch_what_a_turn_reads_from_afar(deed, monkeypatch):
    monkeypatch.setattr(parcels, "unpack", None)
    whole, split = Scroll(seed=1, deed=deed), Scroll(seed=1, deed=deed, **SPLIT)
    whole.run(4), split.run(4)
    assert split.fingerprint() == whole.fingerprint()


@pytest.mark.parametrize("deed", ["clash", "memo", "divide"])
def test_an_error_is_that_of_a_whole_model_and_no_turn_takes_effect(deed):
    def failure(model):
        with pytest.raises((hb.HubbubError, ZeroDivisionError)) as caught:
            model.run(1)
        return repr(caught.value), getattr(caught.value, "__notes__", [])[:1], model.fingerprint()

    assert failure(Scroll(seed=1, deed=deed, **SPLIT)) == failure(Scroll(seed=1, deed=deed))


class Trespasser(hb.Agent):
    total: int = 0

    def step(self):
        model, (x, _) = self.model, self.pos
        if model.deed == "look":
            self.total = len(model.grid.neighbors(self, radius=2))
        elif model.deed == "peek":
            self.total = model.grid.is_empty((x, 3))
        elif model.deed == "leap":
            model.grid.move(self, (x, 3))
        elif model.deed == "anywhere":
            self.total = model.grid.random_empty()[0]
        else:
            self.total = model.last.total


class Lane(Street):
    def resident(self):
        return Trespasser()


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("look", "looked 2 around .* beyond the model's reach of 1"),
        ("peek", "looked at .* beyond"),
        ("leap", "went to .* beyond"),
        ("anywhere", "random_empty"),
        ("far", "total of Trespasser#9, which is beyond"),
    ],
)
def test_what_is_beyond_the_reach_raises(deed, words):
    lane = Lane(deed=deed, **SPLIT)
    with pytest.raises(hb.HubbubError, match=words):
        lane.run(1)
    assert [each.pos for each in lane.agents] == [(x, 0) for x in range(10)]


def test_the_processes_end_with_the_model():
    gc.collect()
    (model := made("life", **SPLIT)).run(1)
    assert len(workers()) == 2
    del model
    gc.collect()
    assert not workers()


def kill_runs(make, steps, runs, seed):
    """Kills a worker at any moment of each run, set-up and fingerprint included."""
    draw, expected, killed = random.Random(seed), outcome(make(), steps), 0

    def kill():
        for each in draw.sample(found := workers(), min(len(found), 1)):
            each.kill()

    seconds = 0.0
    while killed < runs:
        timer = threading.Timer(draw.uniform(0, seconds) if seconds else 1e3, kill)
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            model, start = make(**SPLIT, checkpoint_every=4), time.monotonic()
            timer.start()
            try:
                assert outcome(model, steps) == expected
            finally:
                timer.cancel()
                timer.join()
        if any("SIGKILL. All start again" in str(each.message) for each in heard):
            killed += 1
        else:
            seconds = time.monotonic() - start
        del model
        gc.collect()


def test_a_killed_partition_is_replaced():
    model = made("grid", **SPLIT, checkpoint_every=3)
    gc.collect()
    model._runner.watchers.append((1, lambda: model.steps in (2, 7) and workers()[-1].kill()))
    with pytest.warns(UserWarning, match=r"The partition \d was killed by SIGKILL. All start"):
        assert outcome(model) == outcome(made("grid"))


@pytest.mark.long
@pytest.mark.parametrize("case", ["grid", "network", "flocking", "mail"])
def test_a_hundred_kills_at_random_moments_change_nothing(case):
    kill_runs(lambda **options: made(case, **options), 25, 25, case)
