"""Timers keep time, and cost what is pending however many were cancelled."""

import tracemalloc
from collections import Counter

import pytest

import hubbub as hb

SCHEDULES = ["random", "event", "simultaneous"]


class Tick(hb.Event):
    step: int


class Clock(hb.Agent):
    period: float

    def setup(self):
        self.send(self, "tick", delay=self.period)

    def receive(self, message):
        self.log(Tick(self.model.steps))
        self.send(self, "tick", delay=self.period)


@pytest.mark.parametrize("times", [3, 7, 10, 24, 1440])
def test_a_timer_fires_equally_often_in_each_step(engine, times):
    model, steps = hb.Model(engine=engine, schedule="event"), 20_000 // times
    model.add(Clock(period=1 / times))
    fired = Counter(model.run(steps).events[Tick]["step"])
    assert fired == dict.fromkeys(range(1, steps + 1), times)


def test_a_delay_that_is_really_past_a_steps_end_is_not_rounded(engine):
    model = hb.Model(engine=engine, schedule="event")
    model.add(Clock(period=1 + 1e-9))
    assert list(model.run(3).events[Tick]["step"]) == [2, 3]


class Watchdog(hb.Agent):
    timer: int = -1
    cancelled: int = 0

    def step(self):
        self.cancelled += self.cancel(self.timer)
        self.timer = self.send(self, "alarm", delay=1e6)

    def receive(self, message):
        raise AssertionError


class Mayfly(hb.Agent):
    def step(self):
        self.send(self, "alarm", delay=1e6)
        self.model.add(Mayfly())
        self.remove()

    def receive(self, message):
        raise AssertionError


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("cls", [Watchdog, Mayfly])
def test_timers_that_will_never_fire_take_no_memory(engine, schedule, cls):
    model = hb.Model(engine=engine, schedule=schedule, record_every=0)
    model.add_many(cls, 50)
    model.send(hb.ENV, hb.ResumeEvent(), delay=1e5)  # so that theirs are never the next
    model.run(60)
    tracemalloc.start()
    model.run(200)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 40 * 50 * 200  # a message takes at least 72 bytes
    pending = 1 + 50 * (cls is Watchdog)
    counts = {"sent": 13_001, "handled": 0, "pending": pending, "cancelled": 13_001 - pending}
    assert model.event_bus.counts == counts | {"dead": 0}


class Ear(hb.Agent):
    heard: int = 0

    def receive(self, message):
        self.heard += 1


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_cancelling_at_random_leaves_exactly_the_other_timers(engine, schedule):
    model = hb.Model(seed=1, engine=engine, schedule=schedule)
    ears, draw = list(model.add_many(Ear, 3)), hb.Model(seed=2).random
    live, heard = {}, 0
    for step in range(40):
        for _ in range(20):
            to, delay = draw.sample(ears, draw.randint(1, 3)), draw.choice([0, 1, 2, 9, 30])
            live[model.send(to, "hello", delay=delay)] = step + max(delay, 1), len(to)
        for id in draw.sample(list(live), len(live) // 3):
            assert ears[0].cancel(id)
            assert not ears[0].cancel(id)
            del live[id]
        model.run(1)
        heard += sum(live.pop(id)[1] for id in list(live) if live[id][0] == step + 1)
        assert model.agents.sum("heard") == heard
    assert len(model.event_bus.pending) == sum(copies for _, copies in live.values())
