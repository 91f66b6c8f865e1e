"""A compiled run that spends most of its time in Python's loops over agents says so, once."""

import linecache
import warnings

import pytest

import hubbub as hb
from hubbub.compiled import access, activity, loop_watch


class Clock:
    now = 0.0


class Saver(hb.Agent):
    wealth: int = 1

    def worth(self, seconds):
        for _ in range(1):
            Clock.now += seconds
            found = self.wealth
        return found


@pytest.fixture(autouse=True, params=[0, 10**9], ids=["machine code", "Python"])
def own_clock(request, monkeypatch):
    monkeypatch.setattr(access, "patience", request.param)
    monkeypatch.setattr(loop_watch, "clock", lambda: Clock.now)
    monkeypatch.setattr(loop_watch, "PERIOD", 509)
    monkeypatch.setattr(activity, "seconds", lambda: 0.0)


def savers(engine="compiled"):
    model = hb.Model(seed=1, engine=engine)
    model.add_many(Saver, 1000)
    return model


def warned(model, each, besides=0.0, runs=1, steps=150):
    """`each` is the time for an agent, and `besides` that for the rest of a step."""

    def is_over(model):
        Clock.now += besides
        for agent in model.agents:  # the loop
            agent.worth(each)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(runs):
            model.run(steps // runs, until=is_over)
    return caught


@pytest.mark.parametrize("runs", [1, 50])
def test_it_warns_once_at_the_loop_and_changes_nothing(runs):
    model, twin = savers(), savers("python")
    (warning,) = warned(model, 1e-5, 1e-3, runs)
    assert linecache.getline(warning.filename, warning.lineno).endswith("# the loop\n")
    assert "is_over" in str(warning.message) and "hb.explain(model)" in str(warning.message)
    assert not warned(twin, 1e-5, 1e-3, runs)
    assert model.fingerprint() == twin.fingerprint()


@pytest.mark.parametrize(
    ("each", "besides"),
    [(1e-6, 0.0), (1e-5, 0.02), (1e-3, 0.0)],
    ids=["a short run", "more time elsewhere", "a library's work for each agent"],
)
def test_other_runs_are_left_alone(each, besides):
    assert not warned(savers(), each, besides)


def test_a_loop_between_runs_does_not_count():
    model = savers()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(150):
            model.run(1)
            for agent in model.agents:
                agent.worth(1e-5)
