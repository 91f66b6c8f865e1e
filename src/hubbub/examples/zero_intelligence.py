"""Traders who quote at random capture nearly all gains from trade, if only they avoid a loss.

After Gode and Sunder. Each trader has one unit to buy or sell in a double auction. The exchange
keeps the best bid and ask, and when they cross, trades at the price of the earlier one. With
`constrained=False` traders ignore their limits, and much of the surplus is lost.
"""

from typing import NamedTuple

import hubbub as hb

TOP_PRICE = 200


class Bid(hb.Event):
    price: int
    trader: "Trader"


class Ask(hb.Event):
    price: int
    trader: "Trader"


class Trade(hb.Event):
    price: int


class Quote(NamedTuple):
    price: int
    trader: "Trader"


class Trader(hb.Agent["ZeroIntelligence"]):
    limit: int
    served: bool = False
    price: int | None = None

    @hb.on(Trade)
    def settle(self, message: hb.Message[Trade]) -> None:
        self.price = message.content.price


class Buyer(Trader):
    def step(self) -> None:
        if self.price is None:
            most = self.limit if self.model.constrained else TOP_PRICE
            self.send("exchange", Bid(self.random.randint(1, most), self))


class Seller(Trader):
    def step(self) -> None:
        if self.price is None:
            least = self.limit if self.model.constrained else 1
            self.send("exchange", Ask(self.random.randint(least, TOP_PRICE), self))


class Exchange(hb.Agent["ZeroIntelligence"]):
    bid: Quote | None = None
    ask: Quote | None = None
    trades: int = 0
    surplus: int = 0

    @hb.on(Bid)
    def take_bid(self, message: hb.Message[Bid]) -> None:
        bid = message.content
        if bid.trader.served:  # sent before news of the trade arrived
            return
        if self.ask is not None and bid.price >= self.ask.price:
            self.clear(bid.trader, self.ask.trader, self.ask.price)
        elif self.bid is None or bid.price > self.bid.price:
            self.bid = Quote(bid.price, bid.trader)

    @hb.on(Ask)
    def take_ask(self, message: hb.Message[Ask]) -> None:
        ask = message.content
        if ask.trader.served:
            return
        if self.bid is not None and ask.price <= self.bid.price:
            self.clear(self.bid.trader, ask.trader, self.bid.price)
        elif self.ask is None or ask.price < self.ask.price:
            self.ask = Quote(ask.price, ask.trader)

    def clear(self, buyer: Trader, seller: Trader, price: int) -> None:
        for trader in (buyer, seller):
            trader.served = True
            self.send(trader, Trade(price))
        self.log(Trade(price))
        self.trades += 1
        self.surplus += buyer.limit - seller.limit
        self.bid = self.ask = None


class ZeroIntelligence(hb.Model):
    default_steps = 200

    pairs: int = hb.param(50, low=1, high=1_000_000, doc="Number of buyers, and of sellers")
    constrained: bool = hb.param(True, doc="Whether traders refuse to make a loss")

    def setup(self) -> None:
        values = [self.random.randint(1, TOP_PRICE) for _ in range(self.pairs)]
        costs = [self.random.randint(1, TOP_PRICE) for _ in range(self.pairs)]
        self.add_many(Buyer, self.pairs, limit=values)
        self.add_many(Seller, self.pairs, limit=costs)
        self.exchange = self.add(Exchange(), name="exchange")
        matched = zip(sorted(values, reverse=True), sorted(costs), strict=True)
        self.possible = sum(max(value - cost, 0) for value, cost in matched)

    @hb.metric
    def trades(self) -> int:
        return self.exchange.trades

    @hb.metric
    def efficiency(self) -> float:
        """The surplus so far, as a share of the most that any allocation gives."""
        return self.exchange.surplus / self.possible if self.possible else 1.0
