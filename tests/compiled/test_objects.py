"""The model's own code sees compiled agents as ordinary objects."""

import abc
import gc
import pickle
import tracemalloc
from collections import Counter

import pytest

import hubbub as hb


class Worker(hb.Agent, abc.ABC):
    rate = 2
    pay: float = 0.0
    notes: list[str] = []

    def step(self):
        self.pay += self.rate

    def bonus(self, amount):
        self.pay += amount * self.random.random()
        self.notes.append("bonus")


def test_an_agent_reads_writes_and_calls_like_any_object(engine):
    model = hb.Model(seed=1, engine=engine)
    worker = Worker(pay=1)
    assert model.add(worker) is worker
    model.add_many(Worker, 2)
    worker.nickname = "first"
    model.run(2)
    worker.pay *= 2
    model.run(1)
    assert worker.pay == 12.0
    assert model.agents["Worker#0"].nickname == "first"
    last = list(model.agents)[-1]
    last.bonus(1)
    assert 6 < last.pay < 7
    assert [each.notes for each in model.agents] == [[], [], ["bonus"]]
    assert isinstance(last, Worker)
    assert last.__class__ is Worker
    assert Counter(map(type, model.agents))[Worker] == 3
    assert model.add(type(last)(pay=3)).pay == 3.0


def test_what_compiled_code_would_not_see_is_refused():
    model = hb.Model(engine="compiled")
    worker = model.add(Worker())
    with pytest.raises(hb.HubbubError, match="shared by the class"):
        worker.bonus = print
    with pytest.raises(hb.HubbubError, match="declared as float"):
        worker.pay = "much"
    with pytest.raises(hb.HubbubError, match="cannot be pickled"):
        pickle.dumps(model._engine)


def test_a_test_of_type_by_identity_is_refused_rather_than_false():
    class Office(hb.Model):
        @hb.metric
        def workers(self):
            return sum(type(each) is Worker for each in self.agents)

    with pytest.raises(hb.CompileError, match="isinstance"):
        Office(engine="compiled").run(0)


def test_agents_get_no_python_object_until_one_is_asked_for():
    model = hb.Model(engine="compiled", record=["Worker.pay"])
    model.add_many(Worker, 10_000).set("pay", 1.0)
    model.run(2)
    assert model.agents.sum("pay") == 50_000
    objects = [each for each in gc.get_objects() if type(each).__name__ == "Worker"]
    assert not [each for each in objects if getattr(each, "model", None) is model]


class Mayfly(hb.Agent):
    def step(self):
        self.model.add(Mayfly())
        self.remove()


def test_memory_stays_flat_while_agents_come_and_go():
    model = hb.Model(engine="compiled", record_every=0)
    model.add_many(Mayfly, 1000)
    model.run(20)
    tracemalloc.start()
    try:
        model.run(2000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.agents.min("id") == 2_020_000
    assert peak < 200_000


class Holder(hb.Agent):
    offer: tuple[int, hb.Agent] | None = None


def test_none_in_place_of_a_tuple_with_an_agent_has_one_fingerprint():
    models = [hb.Model(seed=1, engine=engine) for engine in ("python", "compiled")]
    for model in models:
        first, second = model.add_many(Holder, 2)
        second.offer = (3, first)
    assert models[0].fingerprint() == models[1].fingerprint()
