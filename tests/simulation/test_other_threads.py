"""Another thread can read a running model, or is told why not. Ctrl-C reaches any long turn."""

import copy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import hubbub as hb
from hubbub.core import roster


class Bug(hb.Agent):
    legs: int = 6
    met: int = 0

    def step(self):
        pond = self.model
        self.met += len(pond.grid.neighbors(self)) + len(pond.water.neighbors(self, 2.0))
        if self.random.random() < 0.3:
            child = pond.add(Bug(met=self.met + pond.agents.pick().id))
            pond.grid.place(child, pond.grid.random_position())
            pond.water.place(child, pond.water.random_position())
            self.remove()


class Buoy(hb.Agent):
    legs: int = 6


class Pond(hb.Model):
    def setup(self):
        self.grid, self.water = hb.Grid(8, 8), hb.Continuous(20, 20)
        bugs = self.add_many(Bug, 200)
        self.grid.scatter(bugs)
        self.water.scatter(bugs)
        self.water.place(self.add(Buoy()), (5, 5))


def look(pond):
    """What holds at any moment. A bug can be between its child's birth and its own death."""
    assert set(pond.agents.column("legs")) == {6}
    assert pond.agents.max("legs") == 6
    assert 0 < len(pond.agents.of(Bug)) < 10_000
    near = pond.water.neighbors(pond.agents["Buoy#200"], 9.0)
    for found in (pond.grid.agents_at((0, 0)), near, pond.agents):
        ids = [each.id for each in found]
        assert ids == sorted(set(ids))


@pytest.fixture
def switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
def test_reading_changes_nothing_and_gets_its_turn(engine, schedule, switching_often):
    options = {"seed": 1, "engine": engine, "schedule": schedule, "record_every": 0}
    watched, alone = Pond(**options), Pond(**options)
    watched.run(1)

    def watch():
        try:
            while watched.steps < 2:
                pass
            for _ in range(30):
                look(watched)
        finally:
            watched.stop()

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        watched.run()
        watching.result()
    alone.run(watched.steps)
    assert watched.fingerprint() == alone.fingerprint()


@pytest.mark.parametrize(
    "read",
    [
        hb.Model.fingerprint,
        hb.Model.plot,
        copy.deepcopy,
        lambda model: model.save("never-written.hubbub"),
        lambda model: model.event_bus.counts,
        lambda model: model.event_bus.pending,
        lambda model: model.random.random(),
        lambda model: model.agents.pick(),
        lambda model: model.grid.random_adjacent((1, 1)),
    ],
)
def test_what_needs_a_model_at_rest_is_refused(engine, read):
    class Visited(Pond):
        def step(self):
            with ThreadPoolExecutor() as pool:
                pool.submit(read, self).result()

    with pytest.raises(hb.HubbubError, match=r"Another thread cannot .* while the model runs"):
        Visited(engine=engine).run(1)


class Worker(hb.Agent):
    found: int = 0

    def step(self):
        model = self.model
        if model.task == 1:
            while True:
                self.found += 1
        elif model.task == 2:
            self.found = len(model.water.neighbors(self, 50.0))
        elif model.task == 3:
            self.found = len(self.random.sample(range(10**12), 10**6))
        elif model.task == 4:
            self.found = len(sorted([0.5] * 10**6))


class Mill(hb.Model):
    task: int = 0

    def setup(self):
        self.water = hb.Continuous(100, 100, torus=True)
        self.water.scatter(self.add_many(Worker, 30_000))


@pytest.mark.parametrize("task", [1, 2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"schedule": "simultaneous", "threads": 2}])
def test_ctrl_c_cuts_a_step_short_that_would_take_hours(options, task):
    model = Mill(engine="compiled", record_every=0, **options)
    model.run(1)
    model.task, is_over = task, threading.Event()

    def press():
        while not is_over.wait(0.05):
            signal.raise_signal(signal.SIGINT)

    presser = threading.Thread(target=press)
    with pytest.raises(KeyboardInterrupt):
        try:
            presser.start()
            model.run(1)
        finally:
            is_over.set()
    with suppress(KeyboardInterrupt):
        presser.join()
    model.task = 0
    model.run(1)
    assert (model.steps, len(model.agents)) == (3, 30_000)


def test_an_agent_is_found_though_the_run_drops_others_in_the_middle_of_the_search(monkeypatch):
    pond, search = Pond(seed=1), roster.bisect_left
    pond.run(0)

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(roster, "bisect_left", search)
        for bug in pond.agents.of(Bug):
            bug.remove()
        assert len(pond.agents) == 1
        return search(*arguments, **keywords)

    monkeypatch.setattr(roster, "bisect_left", interrupted)
    assert pond.agents["Buoy#200"].id == 200
