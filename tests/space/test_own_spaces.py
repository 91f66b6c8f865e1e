"""A subclass of hb.Space defines three methods and inherits the rest."""

import random

import pytest
from space_shapes import Dot, Spot, ids, world

import hubbub as hb


class Ring(hb.Space):
    def locate(self, pos):
        return pos % 24

    def distance(self, a, b):
        return min((a - b) % 24, (b - a) % 24)

    def random_position(self):
        return self.random.randrange(24)


class QuickRing(Ring):
    def adjacent(self, pos, radius):
        return range(pos - radius, pos + radius + 1)


@pytest.mark.parametrize("kind", [Ring, QuickRing])
def test_queries_equal_brute_force(kind):
    (model, ring), script = world("python", kind()), random.Random(1)
    model.add_many(Dot, 40)
    model.add_many(Spot, 40)
    ring.scatter(model.agents)
    for _ in range(70):
        model.agents.pick().remove()
        agent, pos, radius = model.agents.pick(), script.randrange(-50, 50), script.randrange(15)
        ring.move(agent, pos)
        near = [a for a in model.agents if a is not agent and ring.distance(a.pos, pos) <= radius]
        assert agent.pos == ring.position(agent) == pos % 24
        assert ring.neighbors(agent, radius) == near
        assert ring.neighbors(agent, radius, of=Spot) == [a for a in near if type(a) is Spot]
        assert ring.agents_near(pos, radius) == sorted([agent, *near], key=lambda a: a.id)
        apart = [a for a in near if type(a) is Spot and a.pos != agent.pos]
        assert ring.agents_near(pos, radius, Spot, include_center=False) == apart
        assert ring.agents_at(pos) == [a for a in model.agents if a.pos == pos % 24]


class Clockwatcher(hb.Agent):
    see_radius = 1

    def see(self, others):
        self.saw = ids(others)


def test_seeing_recording_and_the_fingerprint_work():
    model = hb.Model(seed=1, record=["Clockwatcher.pos"])
    model.ring = Ring()
    for hour in (0, 23, 5):
        model.ring.place(last := model.add(Clockwatcher()), hour)
    assert model.run(1).agents["pos"].to_list() == [0, 23, 5] * 2
    assert [agent.saw for agent in model.agents] == [[1], [0], []]
    before = model.fingerprint()
    model.ring.move(last, 6)
    assert model.fingerprint() != before


def test_the_compiled_engine_refuses_it():
    with pytest.raises(hb.CompileError, match=r"Ring, a space of your own.*engine='python'"):
        world("compiled", Ring())


def test_a_position_that_cannot_be_a_key_is_explained():
    class Careless(Ring):
        def locate(self, pos):
            return [pos]

    with pytest.raises(hb.HubbubError, match=r"locate returned \[3\]"):
        world("python", Careless(), 3)
