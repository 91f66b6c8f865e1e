"""The "event" schedule: continuous time, and replies within the step."""

import pytest
from mail_tools import Ear, balanced, world

import hubbub as hb


class Countdown(Ear):
    def receive(self, message):
        super().receive(message)
        if message.content:
            self.reply(message, message.content - 1)


class AsyncCountdown(Countdown):
    async def receive(self, message):
        super().receive(message)


either = pytest.mark.parametrize("cls", [Countdown, AsyncCountdown])


def test_mail_comes_in_order_of_time_and_then_of_sending():
    model, ear = world("event", ear=Ear())
    for text, delay in [("d", 2.25), ("b", 0.5), ("c", 0.5), ("a", 0.125)]:
        model.send(ear, text, delay=delay)
    model.run()
    assert ear.heard == [(0.125, "a"), (0.5, "b"), (0.5, "c"), (2.25, "d")]
    assert (model.steps, model.time) == (3, 3.0)


def test_delays_add_up_from_the_time_of_handling():
    class Clock(Ear):
        def receive(self, message):
            super().receive(message)
            self.send(self, "tick", delay=0.75)

    model, clock = world("event", clock=Clock())
    model.send(clock, "tick")
    model.run(1)
    model.run(2)
    assert [time for time, _ in clock.heard] == [0, 0.75, 1.5, 2.25, 3]


def test_a_step_is_early_mail_then_turns_then_the_rest_of_the_mail_then_idle():
    calls = []

    class Noting(hb.Agent):
        def receive(self, message):
            calls.append(message.content)

        def step(self):
            calls.append(f"step {self.name}")
            if self.name == "a":
                self.send(self, "from the turn")

        def idle(self):
            calls.append(f"idle {self.name}")

    model, a, _ = world("event", a=Noting(), b=Noting())
    model.send(a, "on time", delay=1)
    model.send(a, "early", delay=0.5)
    model.run(1)
    assert calls == ["early", "step a", "step b", "on time", "from the turn", "idle b"]


@either
def test_replies_arrive_in_the_same_step(cls):
    model, a, b = world("event", a=cls(), b=cls())
    a.send(b, 5, delay=0.5)
    model.run()
    assert (model.steps, a.heard) == (1, [(0.5, 4), (0.5, 2), (0.5, 0)])


@either
def test_idle_runs_in_just_the_steps_without_mail(cls):
    idled = []

    class Idler(cls):
        def idle(self):
            idled.append(self.model.time)

    model, idler = world("event", idler=Idler())
    model.send(idler, 0, delay=1.5)
    model.send(idler, 0, delay=4)
    model.run(5)
    assert idled == [1, 3, 5]


@either
def test_a_newborn_gets_its_mail_after_its_setup_in_the_next_step(cls):
    class Child(cls):
        def setup(self):
            self.heard.append("setup")

    class Parent(hb.Agent):
        def receive(self, message):
            child = self.model.add(Child(), name="child")
            self.send(child, 0)
            self.send(child, "", delay=0.25)

    model, parent = world("event", parent=Parent())
    model.send(parent, "go", delay=0.5)
    model.run()
    assert (model.steps, model.agents["child"].heard) == (2, ["setup", (1, 0), (1, "")])


class Strict(hb.Model):
    cascade_limit = 20


@either
def test_a_runaway_cascade_raises_and_names_those_in_it(cls):
    model, a, b, _ = world("event", Strict, ping=cls(), pong=cls(), bystander=cls())
    a.send(b, -1)
    with pytest.raises(hb.HubbubError, match=r"More than 20 .* among p[io]ng, p[io]ng\. "):
        model.run(1)
    assert balanced(model)["pending"] == 1


@either
def test_the_cascade_limit_is_for_one_instant_and_spares_its_first_messages(cls):
    model, a, b = world("event", Strict, a=cls(), b=cls())
    for delay in (0.25, 0.5, 1):
        a.send(b, 20, delay=delay)
    model.send([a] * 100, 0, delay=0.75)
    model.run()
    assert balanced(model)["handled"] == 163
