"""What scripts and hooks do to a split model has the effect that it has on a whole one."""

import copy
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from test_partitions import workers

import hubbub as hb
from hubbub.distributed.partitions.compiled import store

pytestmark = pytest.mark.filterwarnings("ignore:The partitions keep")


class Offer(hb.Event):
    amount: int


class Clerk(hb.Agent):
    count: int = 0

    def setup(self):
        self.notes, self.badge = [], 1

    def step(self):
        self.count += 1
        self.notes.append(self.count)
        self.model.ink.add(self.pos, 1)

    def receive(self, message):
        self.count += 10


class Office(hb.Model):
    schedule, reach = "simultaneous", 1

    def setup(self):
        self.grid = hb.Grid(20, 10)
        self.ink = self.grid.layer(0.0)
        self.grid.scatter(self.add_many(Clerk, 6))


def scatter_backwards(model):
    model.grid.scatter(list(model.agents)[::-1])


def keep_a_list(model):
    notes = model.agents["Clerk#0"].notes
    model.run(2)
    notes.append(-1)


def delete_an_attribute(model):
    del model.agents["Clerk#0"].badge


@pytest.mark.parametrize("deed", [scatter_backwards, keep_a_list, delete_an_attribute])
def test_between_runs(deed, engine):
    def fingerprint(model):
        model.run(1), deed(model), model.run(1)
        return model.fingerprint()

    assert fingerprint(Office(seed=1, partitions=2, engine=engine)) == fingerprint(Office(seed=1))


def test_a_copy_of_an_agent_has_its_fields(engine):
    (model := Office(partitions=2, engine=engine)).run(2)
    assert copy.copy(model.agents["Clerk#0"]).count == 2


def test_what_the_compiled_engine_refuses_loses_no_agent():
    def fingerprint(model):
        model.run(1)
        for deed in (
            lambda: model.agents.set("count", 2**70),
            lambda: model.agents.set("count", [1] * 5 + [2**70]),
            lambda: model.add_many(Clerk, 3, count=2**70),
            lambda: model.send("Clerk#0", Offer(2**70)),
            lambda: model.send("Clerk#0", Offer(1), conversation=(1, 2)),
        ):
            with pytest.raises(hb.InputError):
                deed()
        model.send("Clerk#0", Offer(1))
        model.run(2)
        return model.fingerprint()

    options = {"seed": 1, "engine": "compiled"}
    assert fingerprint(Office(**options, partitions=2)) == fingerprint(Office(**options))


def test_a_hook_can_list_and_delete_a_layer():
    class Tidy(Office):
        def step_finished(self):
            self.memory["had"] = "ink" in vars(self)
            del self.ink

    (model := Tidy(engine="compiled", partitions=2)).run(1)
    assert (model.memory["had"], hasattr(model, "ink")) == (True, False)


def test_a_layer_that_is_lost_with_a_partition_cannot_be_read():
    model = type("Doomed", (Office,), {})(engine="compiled", partitions=2)
    model._runner.watchers.append((1, lambda: model.steps == 2 and newest(workers()).kill()))
    with pytest.raises(hb.HubbubError, match="was killed"):
        model.run(9)
    with pytest.raises(hb.HubbubError, match="make a new model"):
        model.ink.sum()


def newest(processes):
    return max(processes, key=lambda each: (each.create_time(), each.pid))


class Guest(hb.Agent):
    seat: int = 0

    def setup(self):
        self.seat = self.model.seats[self.id % 5] + len(self.model.seats)
        np.add.at(self.model.total, [0], 1)


def test_a_setup_can_change_the_models_objects(monkeypatch):
    def fingerprint(**options):
        model = hb.Model(seed=1, schedule="simultaneous", **options)
        model.seats, model.total = defaultdict(int), np.zeros(1)
        model.add_many(Guest, 20), model.run(1)
        return model.fingerprint()

    monkeypatch.setattr(store, "MANY", 0)
    assert fingerprint(engine="compiled", partitions=2) == fingerprint()


SCRIPT = """
import hubbub as hb

class Bid(hb.Event):
    price: float
    lots: int = 3

class Buyer(hb.Agent):
    lots: int = 0
    def step(self):
        self.send(self, Bid(1.0))
    @hb.on(Bid)
    def take(self, message):
        self.lots += message.content.lots

class Late(Buyer): ...

model = hb.Model(schedule="simultaneous", engine="compiled", partitions=2)
model.add_many(Buyer, 2), model.run(1)
model.add_many(Late, 2), model.run(2)
print(model.agents.column("lots"))
"""


def test_a_scripts_classes_can_have_defaults_and_come_late():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[6 6 3 3]\n"
