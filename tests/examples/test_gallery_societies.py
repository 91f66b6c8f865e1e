"""Five well-known models give their published results, and the same run on both engines."""

import numpy as np
import pytest

from hubbub.examples.ants import Ants
from hubbub.examples.civil_violence import CivilViolence
from hubbub.examples.opinions import Opinions
from hubbub.examples.sugarscape import Sugarscape
from hubbub.examples.zero_intelligence import Buyer, Seller, ZeroIntelligence

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def history(cls, steps, seed=1, **settings):
    return cls(seed=seed, engine="compiled", **settings).run(steps).metrics


@pytest.mark.parametrize(
    ("cls", "settings", "steps"),
    [
        (Sugarscape, {"size": 20, "foragers": 80}, 30),
        (Ants, {"size": 14, "ants": 20}, 100),
        (CivilViolence, {"size": 12, "vision": 3}, 20),
        (Opinions, {"population": 60}, 30),
        (Opinions, {"population": 40, "rule": "mean"}, 3),
        (ZeroIntelligence, {"pairs": 20}, 50),
        (ZeroIntelligence, {"pairs": 20, "constrained": False}, 20),
    ],
)
def test_both_engines_give_one_history_and_one_fingerprint(cls, settings, steps):
    slow, fast = (cls(seed=3, engine=engine, **settings) for engine in ("python", "compiled"))
    metrics = slow.run(steps).metrics
    assert metrics.equals(fast.run(steps).metrics)
    assert metrics[:, -1].n_unique() > 1
    assert slow.fingerprint() == fast.fingerprint()


def test_sugarscape_settles_at_a_carrying_capacity_and_selects_for_vision_and_thrift():
    metrics = history(Sugarscape, 300)
    first, last = metrics.row(0, named=True), metrics.row(-1, named=True)
    assert 180 < last["population"] < 270  # Epstein and Axtell's 400 fall to about 224
    assert metrics["population"][150] - last["population"] < 10
    assert last["mean_vision"] > first["mean_vision"] + 0.1
    assert last["mean_metabolism"] < first["mean_metabolism"] - 0.4


def test_scent_multiplies_the_harvest_and_no_food_is_lost():
    marking, wandering = (history(Ants, 400, deposit=deposit) for deposit in (1.0, 0.0))
    assert marking["food_home"][-1] > 10 * max(wandering["food_home"][-1], 1)
    carried = marking["food_left"][0] - marking["food_left"] - marking["food_home"]
    assert carried.is_between(0, 100).all()


def test_rebellion_comes_in_outbursts_between_spells_of_calm():
    active = history(CivilViolence, 300)["active"].to_numpy()[50:]
    outbursts = ((active[1:] > 50) & (active[:-1] <= 50)).sum()  # Epstein's threshold
    assert outbursts >= 3
    assert np.median(active) < 25 and active.max() > 150


def test_nobody_rebels_when_no_grievance_can_reach_the_threshold():
    assert history(CivilViolence, 10, legitimacy=0.9, cop_density=0.0)["active"].max() == 0


def test_without_cops_exactly_the_aggrieved_rebel():
    model = CivilViolence(seed=1, size=12, vision=2, cop_density=0.0)
    active = model.run(2).metrics["active"][-1]
    assert active == (model.agents.column("hardship") * (1 - 0.82) > 0.1).sum() > 0


@pytest.mark.parametrize("confidence", [0.07, 0.1, 0.15, 0.22, 0.4])
def test_the_number_of_camps_is_near_one_over_twice_the_confidence(confidence):
    camps = [history(Opinions, 150, seed, confidence=confidence)["camps"][-1] for seed in range(5)]
    assert np.mean(camps) == pytest.approx(1 / (2 * confidence), abs=0.9)


def test_meetings_keep_the_mean_opinion():
    model = Opinions(seed=1, population=100)
    model.run(0)
    before = model.agents.mean("opinion")
    model.run(20)
    assert model.agents.mean("opinion") == pytest.approx(before)


def test_hearing_everyone_gives_consensus_only_with_wide_confidence():
    narrow, wide = (history(Opinions, 20, rule="mean", confidence=c) for c in (0.1, 0.35))
    assert narrow["camps"][-1] >= 3 and wide["camps"][-1] == 1


def test_a_budget_constraint_alone_makes_random_traders_efficient():
    def efficiency(**settings):
        runs = [history(ZeroIntelligence, 200, seed, **settings) for seed in range(8)]
        return np.array([run["efficiency"][-1] for run in runs])

    constrained = efficiency()
    assert constrained.mean() > 0.93 and constrained.max() <= 1
    assert efficiency(constrained=False).mean() < 0.6


def test_constrained_traders_make_no_loss_and_pay_what_the_others_get():
    model = ZeroIntelligence(seed=2, pairs=20)
    model.run(100)
    buyers, sellers = ([t for t in model.agents.of(side) if t.price] for side in (Buyer, Seller))
    assert buyers and all(buyer.price <= buyer.limit for buyer in buyers)
    assert all(seller.price >= seller.limit for seller in sellers)
    assert sorted(t.price for t in buyers) == sorted(t.price for t in sellers)
