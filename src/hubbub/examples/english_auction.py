"""An English auction, by open outcry or through an auctioneer: the price rises until one is left.

Open: every bid is broadcast, and whoever is not in the lead raises if they can afford to. Equal
bids can cross in the mail, so all apply one rule: the lower id leads. The auctioneer only listens,
and closes after three silent turns.

Through the auctioneer: it announces a price to those still in, and counts their answers. A single
taker buys. If all drop out at once, one of them buys at the price before.

Either way the winner pays about the second highest value, and nobody learns what it would have
paid. Compare `vickrey`, which gets there in one round.
"""

import enum

import hubbub as hb


class Form(enum.StrEnum):
    OPEN = "open"
    AUCTIONEER = "auctioneer"


class Bid(hb.Event):
    amount: int
    rank: int  # of two equal bids, the higher rank leads

    def beats(self, other: "Bid | None") -> bool:
        return other is None or (self.amount, self.rank) > (other.amount, other.rank)


class Price(hb.Event):
    amount: int


class Sold(hb.Event):
    winner: str
    price: int


class Bidder(hb.Agent["EnglishAuction"]):
    value: int


class Auctioneer(hb.Agent["EnglishAuction"]):
    winner: str = ""
    price: int = 0

    def close(self, winner: str, price: int) -> None:
        self.winner, self.price = winner, price
        print(f"sold to {winner} for {price}" if winner else "no sale: nobody pays the reserve")
        self.broadcast(Sold(winner, price) if winner else "no sale")
        self.model.stop()


class OpenBidder(Bidder):
    best: Bid | None = None

    @hb.on(Bid)
    def hear(self, message: hb.Message[Bid]) -> None:
        if message.content.beats(self.best):
            self.best = message.content

    def step(self) -> None:  # after all the mail, so that it answers only the best bid
        if self.best and self.best.rank == -self.id:
            return
        amount = self.best.amount + self.model.increment if self.best else self.model.reserve
        if amount <= self.value:
            self.best = Bid(amount, rank=-self.id)
            self.broadcast(self.best)


class Listener(Auctioneer):
    best: Bid | None = None
    leader: str = ""
    told: Bid | None = None
    silence: int = 0

    @hb.on(Bid)
    def hear(self, message: hb.Message[Bid]) -> None:
        bid, self.silence = message.content, 0
        if bid.beats(self.best):
            self.best, self.leader = bid, message.sender

    def step(self) -> None:  # after all the mail, so that of equal bids it names the leading one
        if self.best and self.best != self.told:
            self.told = self.best
            print(f"{self.leader} leads with {self.best.amount}")

    def idle(self) -> None:
        self.silence += 1
        if self.silence == 3:
            self.close(self.leader, self.best.amount if self.best else 0)


class QuietBidder(Bidder):
    @hb.on(Price)
    def answer(self, message: hb.Message[Price]) -> None:
        self.reply(message, "in" if message.content.amount <= self.value else "out")


class Announcer(Auctioneer):
    asking: int = 0
    asked: list[str] = []
    answers: dict[str, str] = {}

    def setup(self) -> None:
        self.announce(self.model.reserve, [each.name for each in self.model.agents.of(Bidder)])

    def announce(self, price: int, bidders: list[str]) -> None:
        self.asking, self.asked, self.answers = price, bidders, {}
        self.send(bidders, Price(price))

    @hb.on("in", "out")
    def count(self, message: hb.Message[str]) -> None:
        self.answers[message.sender] = message.content
        if len(self.answers) < len(self.asked):
            return
        takers = [name for name in self.asked if self.answers[name] == "in"]
        print(f"at {self.asking}: {', '.join(takers) or 'nobody'}")
        if len(takers) > 1:
            self.announce(self.asking + self.model.increment, takers)
        elif takers:
            self.close(takers[0], self.asking)
        elif self.asking > self.model.reserve:
            self.close(self.random.choice(self.asked), self.asking - self.model.increment)
        else:
            self.close("", 0)


class EnglishAuction(hb.Model):
    form: Form = hb.param(Form.OPEN, doc="open, or through the auctioneer")
    values: list[int] = hb.param([80, 150, 230, 310, 420], doc="The most that each would pay")
    random_bidders: int = hb.param(0, low=0, high=100, doc="If not 0, draw this many values")
    reserve: int = hb.param(100, low=0, doc="The lowest price")
    increment: int = hb.param(10, low=1, doc="The step between prices")

    def setup(self) -> None:
        values = [self.random.randint(50, 499) for _ in range(self.random_bidders)] or self.values
        if not (isinstance(values, list | tuple) and values):
            raise hb.InputError(f"values takes a number a bidder, as [80, 150], not {values!r}.")
        is_open = self.form is Form.OPEN
        self.auctioneer = self.add(Listener() if is_open else Announcer(), name="auctioneer")
        for number, value in enumerate(values, 1):
            self.add((OpenBidder if is_open else QuietBidder)(value=value), name=f"bidder{number}")
        print("private values:", *values)

    @hb.metric
    def price(self) -> int:
        return self.auctioneer.price

    @hb.metric
    def surplus(self) -> int:
        """What the item is worth to the winner, beyond its price."""
        winner = self.auctioneer.winner
        return int(self.agents[winner].value) - self.price() if winner else 0
