"""Helper classes that derive from a `typing.Protocol`, on which `issubclass` raises."""

from typing import Protocol

import hubbub as hb


class Strategy(Protocol):
    def bid(self, wealth): ...


class Cautious(Strategy):
    def bid(self, wealth):
        return wealth // 4


class Bidder(hb.Agent):
    wealth: int = 100

    def setup(self):
        self.strategies = [Cautious()]

    def step(self):
        for strategy in self.strategies:
            self.wealth -= strategy.bid(self.wealth)


class Auction(hb.Model):
    def setup(self):
        self.add(Bidder())


def test_a_helper_may_derive_from_a_protocol(agree):
    assert agree(Auction, 2).agents.sum("wealth") == 57
