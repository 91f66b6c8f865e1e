"""Helper classes that derive from a `typing.Protocol`, on which `issubclass` raises."""

from typing import Protocol, runtime_checkable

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


@runtime_checkable
class Wealthy(Protocol):
    wealth: int


class Taxman(hb.Agent):
    found: int = 0

    def step(self):
        self.found = sum(isinstance(each, Wealthy) for each in self.model.agents)


class Audit(Auction):
    def setup(self):
        super().setup()
        self.add(Taxman())


def test_isinstance_takes_a_protocol_with_data(agree):
    assert agree(Audit, 1).agents.of(Taxman).sum("found") == 1
