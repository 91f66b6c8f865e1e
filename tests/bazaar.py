"""A model with undeclared state and a path. The samples named bazaar-* are runs of it."""

from pathlib import Path

import numpy as np

import hubbub as hb


class Purse:
    def __init__(self, owner):
        self.owner, self.coins = owner, 0


class Dealer(hb.Agent):
    cash: float = 0.0
    purse: object = None

    def setup(self):
        self.mood, self.purse = "calm", Purse(self)

    def step(self):
        self.cash += self.random.random()
        self.purse.coins += 1
        self.model.bids.append(self.cash)


class Bazaar(hb.Model):
    dealers: int = hb.param(3)
    rules: Path = hb.param(Path("rules.txt"))

    def setup(self):
        self.bids, self._weights = [], np.arange(3)
        self.add_many(Dealer, self.dealers)

    @hb.metric
    def cash(self):
        return self.agents.max("cash")
