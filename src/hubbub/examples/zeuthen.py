"""Zeuthen's bargaining: whoever has more to lose from a breakdown concedes.

A buyer and a seller bargain over a price d, worth 5 - d to the one and 2d/3 to the other. A side's
risk, 1 - u(their offer) / u(my offer), is the highest chance of a breakdown that it would accept
rather than give in. The side with the lower risk concedes, just enough to turn the balance.

My risk exceeds yours exactly when my offer has the larger product of the two utilities. So each
concession raises that product, and the deal is where it peaks: the Nash solution, d = 2.5. Ties
matter here, so the offers are exact fractions.
"""

import math
from fractions import Fraction

import hubbub as hb


class Offer(hb.Event):
    price: Fraction


class Bargainer(hb.Agent["Zeuthen"]):
    offer: Fraction
    has_opened: bool = False
    concessions: int = 0

    def utility(self, price: Fraction) -> Fraction:
        raise NotImplementedError

    def risk(self, mine: Fraction, theirs: Fraction) -> Fraction:
        return 1 - self.utility(theirs) / self.utility(mine)

    def open(self, partner: str) -> None:
        self.has_opened = True
        print(f"{self.name} opens at {float(self.offer):g}")
        self.send(partner, Offer(self.offer))

    @hb.on(Offer)
    def consider(self, message: hb.Message[Offer]) -> None:
        if not self.has_opened:
            return self.open(message.sender)
        # The method assumes that each knows the other's utility.
        partner, theirs, before = (
            self.model.agents[message.sender],
            message.content.price,
            self.offer,
        )
        tick = exact(self.model.tick)
        while self.offer != theirs:
            if self.risk(self.offer, theirs) > partner.risk(theirs, self.offer):
                break
            self.offer += max(-tick, min(tick, theirs - self.offer))
        self.concessions += self.offer != before
        if self.offer == theirs:
            print(f"{self.name} accepts {float(theirs):g}")
            self.model.memory["deal"] = float(theirs)
        else:
            risks = f"{self.risk(before, theirs)} against {partner.risk(theirs, before)}"
            move = "stays at" if self.offer == before else "offers"
            print(f"{self.name} {move} {float(self.offer):g} (its risk was {risks})")
            self.reply(message, Offer(self.offer))


class Buyer(Bargainer):
    def setup(self) -> None:
        self.open("seller")

    def utility(self, price: Fraction) -> Fraction:
        return exact(self.model.worth) - price


class Seller(Bargainer):
    def utility(self, price: Fraction) -> Fraction:
        return 2 * price / 3


def exact(number: float) -> Fraction:
    """The number as it was typed: 0.1 is one tenth."""
    return Fraction(str(number))


class Zeuthen(hb.Model):
    worth: float = hb.param(5.0, low=0, high=100, doc="The price at which the buyer gains nothing")
    bid: float = hb.param(0.1, low=0, high=100, doc="The buyer's opening offer")
    ask: float = hb.param(4.9, low=0, high=100, doc="The seller's opening offer")
    tick: float = hb.param(0.1, low=0.001, high=100, doc="The smallest concession")

    def setup(self) -> None:
        if not self.bid <= self.ask <= self.worth:
            raise hb.InputError(
                f"Keep bid <= ask <= worth. They are {self.bid}, {self.ask} and {self.worth}."
            )
        self.buyer = self.add(Buyer(offer=exact(self.bid)), name="buyer")
        self.seller = self.add(Seller(offer=exact(self.ask)), name="seller")

    @hb.metric
    def deal(self) -> float:
        return float(self.memory.get("deal", math.nan))

    @hb.metric
    def gap(self) -> float:
        return float(self.seller.offer - self.buyer.offer)

    @hb.metric
    def concessions(self) -> int:
        return int(self.agents.sum("concessions"))
