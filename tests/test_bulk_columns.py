import enum
import tracemalloc

import numpy as np
import pytest

import hubbub as hb
from hubbub.core import agentset


class State(enum.Enum):
    WELL = 1
    VERY_SICK = -1


@pytest.fixture
def model(engine):
    return hb.Model(seed=1, engine=engine)


class Mixed(hb.Agent):
    count: int
    state: State
    home: tuple[int, float]
    score: float | None


def test_columns_of_any_type_are_added_and_set(model):
    states, homes = [State.VERY_SICK, State.WELL], np.array([[1, 2], [3, 4]])
    pair = model.add_many(Mixed, 2, count=range(2), state=states, home=homes, score=homes[0])
    found = [(each.count, each.state, each.home, each.score) for each in pair]
    assert repr(found) == repr([(0, states[0], (1, 2.0), 1.0), (1, states[1], (3, 4.0), 2.0)])
    pair.set("state", pair.column("state")[::-1])
    pair.set("score", [None, 3])
    assert (pair.column("state").tolist(), pair.column("score").tolist()) == (
        states[::-1],
        [None, 3],
    )
    with pytest.raises(hb.HubbubError, match="cannot hold"):
        pair.set("home", homes / 2)


def crowd(model, size):
    draws = np.random.default_rng(1)
    return model.add_many(
        Mixed,
        size,
        count=draws.integers(2**62, size=size),
        state=State.WELL,
        home=(0, 0.5),
        score=draws.normal(size=size),
    )


class Saver(hb.Agent):
    wealth: float


def test_work_in_pieces_gives_the_same_bits_as_in_one(engine, monkeypatch):
    def answers():
        model = hb.Model(seed=1, engine=engine)
        mixed = crowd(model, 100)
        savers = model.add_many(Saver, 100, wealth=mixed.column("score"))
        for each in model.agents.where(lambda each: each.id % 7 == 0 or 20 < each.id < 60):
            each.remove()
        mixed.set("home", np.arange(2 * len(mixed)).reshape(-1, 2))
        mixed.set("state", State.VERY_SICK)
        some = mixed.where(lambda each: each.id % 2)
        some.set("count", some.column("count") // 3)
        asked = [(mixed, "count"), (some, "home"), (mixed, "score"), (savers, "wealth")]
        ways = ("column", "sum", "mean", "min", "max")
        found = [getattr(agents, way)(field) for agents, field in asked for way in ways]
        return [np.asarray(each).tolist() for each in found], model.fingerprint()

    whole = answers()
    monkeypatch.setattr(agentset, "PIECE", 8)
    assert answers() == whole


def test_aggregates_and_set_copy_no_whole_column(monkeypatch):
    monkeypatch.setattr(agentset, "PIECE", 1000)
    savers = hb.Model(seed=1, engine="compiled").add_many(Saver, 100_000, wealth=1.0)
    wealth = 2 * savers.column("wealth")
    tracemalloc.start()
    try:
        savers.set("wealth", wealth)
        found = savers.mean("wealth"), savers.max("wealth")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == (2, 2)
    assert peak < wealth.nbytes / 4
