"""Postmen trade letters until no trade pays: the FIPA contract net.

A postman earns 5 a letter, less 1 a km of his route. He calls for proposals on the letter that he
would gain most by losing, g. Another, who would gain p by having it, asks (g - p) / 2, which
splits the joint gain evenly. So each trade raises the total, and trading must come to an end.
A postman is in one trade at a time. The post office (the model) moves letter and money together.
"""

import math
from typing import Any

import hubbub as hb
from hubbub.patterns import Call, Contract, Initiator, Participant

FEE = 5
Address = tuple[float, ...]


class Trade(hb.Event):
    letter: int
    giver: str
    taker: str
    price: float


class Postman(Initiator["ContractNet"], Participant["ContractNet"]):
    letters: list[int]
    payments: float = 0.0
    busy: bool = False
    will_call: bool = False

    def earnings(self, letters: list[int]) -> float:
        """The route begins at the first letter, and always goes on to the nearest."""
        left, km = [self.model.addresses[letter] for letter in letters], 0.0
        here = left[0] if left else ()
        while left:
            distances = [math.dist(here, there) for there in left]
            km += min(distances)
            here = left.pop(distances.index(min(distances)))
        return FEE * len(letters) - km

    def payoff(self) -> float:
        return self.earnings(self.letters) + self.payments

    def setup(self) -> None:
        self.plan_call()

    def plan_call(self) -> None:
        """At a random time, as postmen who all call at once would all be busy."""
        if not self.will_call:
            self.will_call = True
            self.send(self, "call", delay=self.random.randint(1, 10 * len(self.model.agents)))

    @hb.on(Trade)
    def hear_news(self, message: hb.Message[Trade]) -> None:
        if message.content.taker == self.name:
            self.busy = False
        self.plan_call()

    # As the initiator. The lowest proposal wins, which is the default.

    @hb.on("call")
    def offer_letter(self, message: hb.Message[str]) -> None:
        self.will_call = False
        if self.busy:
            self.plan_call()
        elif self.letters:
            without = {a: self.earnings([b for b in self.letters if b != a]) for a in self.letters}
            letter = max(without, key=without.__getitem__)
            others = self.model.agents.where(lambda other: other is not self)
            self.call_for_proposals(others, (letter, without[letter] - self.earnings(self.letters)))
            self.busy = True

    def conclude(self, call: Call) -> None:
        self.busy = False
        if call.failures or call.silent or "busy" in call.refusals.values():
            self.plan_call()

    # As a participant.

    def consider(self, contract: Contract) -> None:
        letter, g = contract.task
        if self.random.random() < self.model.mishaps:
            print(f"{self.name} misses a call, so {contract.initiator} waits for the deadline")
        elif self.busy:
            self.refuse(contract, "busy")
        elif g + (p := self.earnings([*self.letters, letter]) - self.earnings(self.letters)) > 1e-9:
            self.busy = self.propose(contract, (g - p) / 2)
        else:
            self.refuse(contract, "no gain")

    def perform(self, contract: Contract) -> None:
        letter, _ = contract.task
        if self.random.random() < self.model.mishaps:
            print(f"{self.name} fails to fetch letter {letter} from {contract.initiator}")
            self.fail(contract, "flat tyre")
            self.busy = False
        else:
            self.send(hb.ENV, Trade(letter, contract.initiator, self.name, contract.proposal))
            self.done(contract)

    def release(self, contract: Contract) -> None:
        self.busy = False


class ContractNet(hb.Model):
    postmen: int = hb.param(3, low=1, high=10, doc="Number of postmen")
    letters: int = hb.param(20, low=0, high=100, doc="Letters, at random addresses")
    town: float = hb.param(20.0, low=0, high=1000, doc="The side of the square town, in km")
    mishaps: float = hb.param(0.05, low=0, high=0.2, doc="Chance of a missed call or failed job")
    holdings: list[Any] = hb.param([], doc="Instead, addresses on a line: [[0, 1, 20], [21, 22]]")

    trade_count: int = 0

    def setup(self) -> None:
        self.addresses: list[Address] = []
        for number, addresses in enumerate(self.on_a_line() or self.at_random(), 1):
            first = len(self.addresses)
            self.addresses += addresses
            self.add(Postman(letters=list(range(first, len(self.addresses)))), f"postman{number}")
        self.first_payoffs = [postman.payoff() for postman in self.agents]

    def at_random(self) -> list[list[Address]]:
        draws = self.random.numpy().uniform(0, self.town, (self.letters, 2)).tolist()
        return [list(map(tuple, draws[nth :: self.postmen])) for nth in range(self.postmen)]

    def on_a_line(self) -> list[list[Address]]:
        try:
            held: list[list[Address]] = [[(x + 0.0,) for x in bag] for bag in self.holdings]
        except TypeError:
            held = [[(math.nan,)]]
        everything = [x for bag in held for (x,) in bag]
        if len(held) > 10 or len(everything) > 100 or not all(map(math.isfinite, everything)):
            raise hb.InputError(
                "holdings takes a list of numbers for each postman, as in [[0, 1, 20], [21, 22]], "
                "with at most 10 postmen and 100 letters."
            )
        return held

    @hb.on(Trade)
    def settle(self, message: hb.Message[Trade]) -> None:
        trade = message.content
        giver, taker = self.agents[trade.giver], self.agents[trade.taker]
        giver.letters.remove(trade.letter)
        taker.letters.append(trade.letter)
        giver.payments -= trade.price
        taker.payments += trade.price
        self.trade_count += 1
        deal = f"is paid {trade.price:.2f}" if trade.price >= 0 else f"pays {-trade.price:.2f}"
        print(f"{taker.name} takes letter {trade.letter} from {giver.name}, and {deal}")
        self.log(trade)
        self.broadcast(trade)

    def run_finished(self) -> None:
        for postman, first in zip(self.agents, self.first_payoffs, strict=True):
            print(f"{postman.name}: payoff from {first:.2f} to {postman.payoff():.2f}")

    @hb.metric
    def trades(self) -> int:
        return self.trade_count

    @hb.metric
    def total_payoff(self) -> float:
        return float(sum(postman.payoff() for postman in self.agents))
