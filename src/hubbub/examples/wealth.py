"""Everyone gives money away at random, and a few end up with most of it.

All start with one unit and follow one rule, yet the Gini coefficient climbs from 0 to about 0.63.
A gift writes another agent's field, so the turns need an order: `simultaneous` refuses this model.
"""

import numpy as np

import hubbub as hb


class Giver(hb.Agent["Wealth"]):
    money: int = 1

    def step(self) -> None:
        if self.money:
            other = self.model.agents.pick()
            self.money -= 1
            other.money += 1


class Wealth(hb.Model):
    default_steps = 100

    population: int = hb.param(1000, low=1, high=100_000_000, doc="Number of agents")

    def setup(self) -> None:
        self.add_many(Giver, self.population)

    @hb.metric
    def gini(self) -> float:
        """Half the mean gap between two agents' money, as a share of the mean.

        Fortunes are small whole numbers, so counting who has each takes the place of sorting.
        """
        shares = np.bincount(self.agents.column("money")) / len(self.agents)
        at_most = shares.cumsum()[:-1]
        return float((at_most * (1 - at_most)).sum() / (1 - at_most).sum())
