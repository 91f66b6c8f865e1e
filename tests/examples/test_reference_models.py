"""The bundled models give the outcomes of an implementation that uses no framework."""

import math
import statistics

import numpy as np
import pytest

from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.wolf_sheep import WolfSheep


def schelling(model):
    model.run(20)
    side, reach = model.size, model.radius
    groups = np.full((side + 2 * reach,) * 2, -1)
    x, y = (model.agents.column("pos") + reach).T
    groups[x, y] = own = model.agents.column("group")
    offsets = range(-reach, reach + 1)
    around = np.array([groups[x + dx, y + dy] for dx in offsets for dy in offsets if dx or dy])
    alike, all_ = (around == own).sum(axis=0), (around >= 0).sum(axis=0)
    return model.happy() * model.residents, (alike[all_ > 0] / all_[all_ > 0]).mean()


def flocking(model):
    model.run(100)
    points = model.agents.column("pos")
    gaps = abs(points[:, None] - points)
    distances = np.linalg.norm(np.minimum(gaps, model.size - gaps), axis=2)
    return model.polarization(), (distances <= model.vision).sum(axis=1).mean() - 1


def wolf_sheep(model):
    early = model.run(10).metrics.row(-1)[2:]
    return *early, *model.run(90).metrics.row(-1)[2:]


# The class, its parameters, what is measured, and the mean and standard deviation of each measure.
CASES = {
    "schelling-small": (Schelling, {}, schelling, [(997.9, 1.6), (0.8754, 0.0127)]),
    "schelling-large": (
        Schelling,
        {"size": 100, "residents": 8000, "radius": 2, "wanted": 8},
        schelling,
        [(7996.0, 4.4), (0.8305, 0.0108)],
    ),
    "flocking-small": (Flocking, {}, flocking, [(0.212, 0.112), (4.1, 0.5)]),
    "flocking-large": (
        Flocking,
        {"size": 150, "birds": 400, "vision": 15},
        flocking,
        [(0.138, 0.070), (50.4, 8.8)],
    ),
    "wolf-sheep-small": (
        WolfSheep,
        {},
        wolf_sheep,
        [(76.5, 11.7), (56.4, 7.6), (235.1, 19.6), (84.8, 15.8), (21.8, 9.3), (243.4, 39.2)],
    ),
    "wolf-sheep-large": (
        WolfSheep,
        {"size": 100, "initial_sheep": 1000, "initial_wolves": 500, "regrowth": 10}
        | {"sheep_birth": 0.4, "wolf_birth": 0.2},
        wolf_sheep,
        [
            *((2669.5, 78.2), (1400.1, 62.4), (4001.9, 92.3)),
            *((1334.1, 102.7), (2385.0, 170.3), (6019.2, 202.7)),
        ],
    ),
}


def assert_meets_the_table(case, engine, seeds):
    cls, params, measure, table = CASES[case]
    runs = [
        measure(cls(seed=seed, engine=engine, record_every=0, **params)) for seed in range(seeds)
    ]
    for values, (mean, deviation) in zip(zip(*runs, strict=True), table, strict=True):
        assert statistics.fmean(values) == pytest.approx(mean, abs=4 * deviation / math.sqrt(seeds))


@pytest.mark.parametrize("case", CASES)
def test_the_compiled_engine_meets_the_outcome_table(case):
    assert_meets_the_table(case, "compiled", 50 if case.endswith("small") else 20)


@pytest.mark.parametrize("case", [case for case in CASES if case.endswith("small")])
def test_the_python_engine_meets_the_outcome_table(case):
    assert_meets_the_table(case, "python", 4)


@pytest.mark.parametrize(
    ("case", "schedule"),
    [(case, "random") for case in CASES]
    + [(case, "sequential") for case in CASES if case.endswith("small")],
)
def test_one_seed_gives_equal_metrics_and_fingerprints_on_both_engines(case, schedule):
    cls, params, _, _ = CASES[case]
    slow, fast, other = (
        cls(seed=seed, engine=engine, schedule=schedule, **params)
        for seed, engine in [(7, "python"), (7, "compiled"), (8, "compiled")]
    )
    assert slow.run(cls.default_steps).metrics.equals(fast.run(cls.default_steps).metrics)
    other.run(cls.default_steps)
    assert slow.fingerprint() == fast.fingerprint() != other.fingerprint()
