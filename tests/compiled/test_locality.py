"""The fast ways to search and to order the turns give the answers of the plain ones."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hubbub as hb
from hubbub.compiled.native import locality

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters")


class Dot(hb.Agent):
    found: int = 0

    def step(self):
        self.found = 0
        for other in self.model.space.neighbors(self, radius=self.model.radius):
            self.found = (31 * self.found + other.id + 1) % 1_000_003


def search(points, extent, radius, torus):
    """Compares compiled queries, before and after the bins have adapted, with all distances."""
    model = hb.Model(engine="compiled", schedule="sequential")
    model.space, model.radius = hb.Continuous(*extent, torus=torus), radius
    for dot, point in zip(model.add_many(Dot, len(points)), points.tolist(), strict=True):
        model.space.place(dot, tuple(point))
    gaps = abs(points[:, None] - points)
    gaps = np.minimum(gaps, extent - gaps) if torus else gaps
    is_near = np.sqrt((gaps * gaps).sum(axis=2)) <= radius
    np.fill_diagonal(is_near, False)
    expected = [0] * len(points)
    for one, other in np.argwhere(is_near).tolist():
        expected[one] = (31 * expected[one] + other + 1) % 1_000_003
    assert any(expected)
    for _ in range(3):
        model.run(1)
        assert model.agents.column("found").tolist() == expected


def near_the_rim(count, extent, radius):
    """Pairs that are a radius apart, give or take less than the rounded coordinates can tell."""
    draw = np.random.default_rng(count)
    firsts = draw.integers(0, 64 * extent, (count // 2, len(extent))) / 64
    step = np.array([[1, 0, 0], [0.6, 0.8, 0], [0, 0.6, 0.8]][len(extent) - 1][: len(extent)])
    lengths = radius + draw.choice([-(2.0**-20), 2.0**-20], (count // 2, 1))
    return np.concatenate([firsts, (firsts + step * lengths) % extent])


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize("extent", [(100,), (100, 30), (40, 40, 40)])
@pytest.mark.parametrize(("count", "radius"), [(62, 5), (900, 5), (1400, 2.5), (1400, 20)])
def test_a_search_finds_exactly_those_within_the_radius(count, radius, extent, torus):
    search(near_the_rim(count, np.array(extent), radius), np.array(extent), radius, torus)


@pytest.mark.parametrize("torus", [False, True])
def test_crowds_in_a_vast_space(torus):
    draw, extent = np.random.default_rng(1), np.array([1e5, 3e4])
    centres = np.array([[0, 0], [5e4, 0], [2.5e4, 1.5e4]])
    points = (centres[draw.integers(0, 3, 1500)] + draw.normal(0, 15, (1500, 2))) % extent
    search(points, extent, 1.5, torus)


@pytest.mark.long
def test_a_processor_without_wide_vectors(tmp_path):
    program = (
        "from hubbub.compiled.backend import host; host.processor = lambda: ('generic', '')\n"
        "from test_locality import *\n"
        "test_a_search_finds_exactly_those_within_the_radius(900, 5, (100, 30), True)\n"
        "test_turns_by_place_have_the_effects_of_turns_by_id('grid', 1)"
    )
    folders = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=os.environ | {"PYTHONPATH": folders}
    )


class Call(hb.Event):
    number: int


class Grazer(hb.Agent):
    total: int = 0

    def step(self):
        model, space = self.model, self.model.space
        for other in space.neighbors(self, radius=2):
            self.total = (3 * self.total + other.id + other.total) % 1009
            if self.total < 20:
                self.send(other, Call(self.id))
        if model.fails:
            self.total //= 999 - self.id % 1000
        if (luck := self.random.random()) < 0.02:
            space.place(model.add(Grazer(total=self.id)), self.pos)
        elif luck < 0.04:
            self.remove()

    @hb.on(Call)
    def hear(self, message):
        self.total = (5 * self.total + message.content.number + message.id) % 1009


class Steppe(hb.Model):
    schedule = "simultaneous"
    shape: str = hb.param("grid")
    fails: bool = hb.param(False)

    def setup(self):
        count = locality.MANY_PLACED + 2000
        side = 2 * math.isqrt(count)
        self.space = (hb.Grid if self.shape == "grid" else hb.Continuous)(side, side, torus=True)
        self.space.scatter(self.add_many(Grazer, count))


@pytest.mark.parametrize(("shape", "threads"), [("grid", 1), ("plane", 2)])
def test_turns_by_place_have_the_effects_of_turns_by_id(shape, threads):
    fast = Steppe(seed=1, shape=shape, engine="compiled", threads=threads)
    fast.run(2), (plain := Steppe(seed=1, shape=shape)).run(2)
    assert fast._engine.schedule._sorting.size
    assert fast.event_bus.counts == plain.event_bus.counts
    assert fast.fingerprint() == plain.fingerprint()


def test_turns_by_place_raise_the_error_of_the_lowest_id():
    with pytest.raises(ZeroDivisionError, match="Grazer#999,"):
        Steppe(fails=True, engine="compiled").run(1)


@pytest.mark.parametrize("shape", ["grid", "plane"])
def test_fetching_ahead_changes_nothing(shape):
    models = [
        Steppe(seed=1, shape=shape, schedule="random", engine=e) for e in ("python", "compiled")
    ]
    assert len({(model.run(1), model.fingerprint())[1] for model in models}) == 1
