"""Sensitivity to discrete parameters, against effects that are worked by hand."""

import enum
from typing import Literal

import numpy as np
import pytest

import hubbub as hb

QUIET = {"seed": 1, "steps": 0, "processes": 0, "progress": False}
Policy = enum.Enum("Policy", "A B C D E")


class Town(hb.Model):
    policy: Policy = hb.param(Policy.A)
    rule: Literal["x", "y", "z"] = hb.param("x")
    masks: bool = hb.param(False)
    n: int = hb.param(1, low=1, high=5)
    many: int = hb.param(0, low=0, high=100)
    x: float = hb.param(0.5, low=0, high=1)

    @hb.metric
    def plane(self) -> float:
        rule = {"x": 0, "y": 6, "z": 3}[self.rule]
        return 10 * (self.policy is Policy.C) + rule - self.masks + 2 * self.n + self.many + self.x

    @hb.metric
    def curve(self) -> float:
        return self.n**2


def test_morris_effects_are_those_of_all_pairs_of_values():
    vary = ["policy", "rule", "masks", "n", "many", "x"]
    found = hb.sensitivity(Town, vary, method="morris", samples=30, **QUIET)
    plane = found.indices.filter(metric="plane")
    # Four of the policies' ten pairs have C, and the rules' effects are 6, 3 and -3.
    assert plane["mu_star"].to_list() == pytest.approx([4, 4, 1, 8, 100, 1])
    assert plane["mu"].to_list() == pytest.approx([0, 2, -1, 8, 100, 1])
    spreads = [np.std([10, 10, -10, -10, *[0] * 6] * 3, ddof=1), np.std([6, 3, -3] * 10, ddof=1)]
    assert plane["sigma"].to_list() == pytest.approx([*spreads, 0, 0, 0, 0], abs=1e-9)
    assert plane["mu_star_ci"][0] == pytest.approx(1.96 * (24 / 30) ** 0.5, rel=0.2)
    # From a to b the slope of n squared is a + b, which is 6 on average, over a range of 4.
    assert found.indices.filter(metric="curve", parameter="n")["mu"][0] == pytest.approx(24)


@pytest.mark.parametrize("seed", range(5))
def test_morris_tries_every_choice_as_soon_as_it_can(seed):
    found = hb.sensitivity(Town, "policy", method="morris", samples=3, **QUIET | {"seed": seed})
    assert set(found.study.runs["policy"]) == set("ABCDE")


def test_too_few_samples_for_the_choices_are_warned_of():
    with pytest.warns(UserWarning, match="cannot try all 5 values of policy"):
        hb.sensitivity(Town, "policy", method="morris", samples=2, **QUIET)


def test_sobol_indices_of_discrete_parameters_are_their_shares_of_the_variance():
    vary, variances = ["policy", "rule", "masks", "n"], np.array([16, 6, 0.25, 8])
    found = hb.sensitivity(Town, vary, metrics="plane", samples=256, **QUIET).indices
    for name in ("first", "total"):
        assert found[name].to_numpy() == pytest.approx(variances / variances.sum(), abs=0.03)
