"""Perception and subscriptions."""

import math

import pytest
from mail_tools import SCHEDULES, world

import hubbub as hb


class Bird(hb.Agent):
    color: str = hb.observable("red")
    songs: list[str] = hb.observable([])
    secret: int = 1

    def see(self, others):
        self.seen = others


def names(bird):
    return [view.name for view in bird.seen]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_an_agent_sees_the_observable_fields_of_all_living_others(schedule):
    model, a, _, _, gone = world(schedule, a=Bird(), b=Bird(color="blue"), c=Bird(), d=Bird())
    gone.remove()
    model.run(1)
    assert [(v.name, v.color, v.pos) for v in a.seen] == [("b", "blue", None), ("c", "red", None)]


def test_a_view_hides_other_fields_and_cannot_change_its_agent():
    model, a, b = world(a=Bird(), b=Bird())
    model.run(1)
    with pytest.raises(hb.HubbubError, match=r"secret = hb\.observable"):
        _ = a.seen[0].secret
    with pytest.raises(hb.HubbubError, match="read-only"):
        a.seen[0].color = "green"
    a.seen[0].songs.append("stolen")
    assert (b.color, b.songs) == ("red", [])


class Picky(Bird):
    def perceives(self, other):
        return other.color == self.color


class AsyncPicky(Bird):
    async def perceives(self, other):
        return other.color == self.color


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("cls", [Picky, AsyncPicky])
def test_perceives_chooses_who_is_seen(schedule, cls):
    model, a, *_ = world(schedule, a=cls(), b=Bird(color="blue"), c=Bird())
    model.run(1)
    assert names(a) == ["c"]


class Shortsighted(Bird):
    see_radius = 2


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize(
    ("kind", "length"), [(hb.Grid, max), (hb.Continuous, lambda gaps: math.hypot(*gaps))]
)
def test_see_radius_agrees_with_brute_force(kind, length, torus):
    def distance(a, b):
        gaps = [abs(p - q) for p, q in zip(a.pos, b.pos, strict=True)]
        return length([min(gap, 12 - gap) if torus else gap for gap in gaps])

    model = hb.Model(seed=1)
    model.space = kind(12, 12, torus=torus)
    model.space.scatter(birds := model.add_many(Shortsighted, 60))
    model.run(1)
    for bird in birds:
        near = [other.name for other in birds if other is not bird and distance(bird, other) <= 2]
        assert sorted(names(bird)) == sorted(near)


def test_see_radius_needs_a_space():
    with pytest.raises(hb.HubbubError, match="in no space"):
        world(bird=Shortsighted())[0].run(1)


class Saver(hb.Agent):
    money: float = hb.observable(0.0)
    debt: int = 0

    def step(self):
        self.money += 100  # undone within the step, so nobody hears of it
        self.money -= 100 if self.model.steps % 2 else 99


class Bank(hb.Model):
    rates: list[int] = hb.observable([])

    def step(self):
        self.agents.activate()
        if self.steps == 3:
            self.rates.append(5)


def watch(model, target, field):
    calls = []
    cancel = model.subscribe(target, field, lambda *call: calls.append((model.steps, *call)))
    return calls, cancel


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_subscribers_hear_once_a_step_and_only_of_changes(schedule):
    model, a, b = world(schedule, Bank, a=Saver(), b=Saver())
    (one, _), (every, _) = watch(model, b, "money"), watch(model, Saver, "money")
    own, _ = watch(model, model, "rates")
    model.run(4)
    assert one == [(2, b, 0, 1), (4, b, 1, 2)]
    assert every == [(2, a, 0, 1), (2, b, 0, 1), (4, a, 1, 2), (4, b, 1, 2)]
    assert own == [(3, model, [], [5])]


def test_a_class_subscription_follows_births_deaths_and_subclasses():
    class Heir(Saver):
        pass

    model, old, _ = world(old=Saver(), stuck=Saver(money=math.nan))
    calls, _ = watch(model, Saver, "money")
    model.run(2)
    old.remove()
    heir = model.add(Heir())
    model.run(2)
    assert calls == [(2, old, 0, 1), (4, heir, 0, 1)]


def test_a_cancelled_subscription_is_silent():
    model, saver = world(saver=Saver())
    calls, cancel = watch(model, saver, "money")
    model.run(2)
    cancel()
    cancel()
    model.run(2)
    assert len(calls) == 1


def test_watching_never_changes_a_run():
    class Lucky(Saver):
        def step(self):
            self.money += self.random.random()

    (plain, *_), (watched, *_) = (world("random", a=Lucky(), b=Lucky()) for _ in range(2))
    watched.subscribe(Lucky, "money", lambda source, old, new: source.random.random())
    plain.run(5)
    watched.run(5)
    assert watched.fingerprint() == plain.fingerprint()
    watched.subscribe(Lucky, "money", lambda source, old, new: source.send("a", "psst"))
    with pytest.raises(hb.HubbubError, match="cannot send"):
        watched.run(1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((Saver, "mony", print), "Did you mean 'money'"),
        ((Saver, "debt", print), "hb.observable"),
        ((Saver, "money", 3), "callback"),
        ((Saver(), "money", print), "Subscribe to"),
    ],
)
def test_a_bad_subscription_is_refused(arguments, complaint):
    with pytest.raises(hb.HubbubError, match=complaint):
        hb.Model().subscribe(*arguments)
