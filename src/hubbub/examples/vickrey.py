"""A Vickrey auction: sealed bids, and the highest bidder pays the second highest bid.

A bid decides whether you win, but not what you pay. Bidding above your value only adds wins at a
loss, and bidding below it only gives up wins at a profit. So the truth is the best bid, whatever
the others do. Try to beat it: `--set "bids=[80, 150, 230, 430, 420]"` makes the fourth overbid.
"""

import hubbub as hb


class Bid(hb.Event):
    amount: int


class Sale(hb.Event):
    price: int


class Bidder(hb.Agent["Vickrey"]):
    value: int
    bid: int
    surplus: int = 0

    @hb.on("call")
    def answer(self, message: hb.Message[str]) -> None:
        print(f"{self.name} values it at {self.value} and bids {self.bid}")
        self.reply(message, Bid(self.bid))

    @hb.on(Sale)
    def pay(self, message: hb.Message[Sale]) -> None:
        self.surplus = self.value - message.content.price


class Auctioneer(hb.Agent["Vickrey"]):
    bids: dict[str, int] = {}
    winner: str = ""
    price: int = 0

    def setup(self) -> None:
        self.broadcast("call")

    @hb.on(Bid)
    def collect(self, message: hb.Message[Bid]) -> None:
        self.bids[message.sender] = message.content.amount
        if len(self.bids) == len(self.model.agents.of(Bidder)):
            self.close()

    def close(self) -> None:
        highest, *others = sorted(self.bids.values(), reverse=True)
        if highest < self.model.reserve:
            print("no sale: nobody bids the reserve")
            return
        # Sorted, so that the order in which the bids came has no say in a tie.
        self.winner = self.random.choice(sorted(n for n in self.bids if self.bids[n] == highest))
        self.price = max([self.model.reserve, *others])
        print(f"sold to {self.winner} for {self.price}")
        self.send(self.winner, Sale(self.price))


class Vickrey(hb.Model):
    values: list[int] = hb.param([80, 150, 230, 310, 420], doc="What it is worth to each bidder")
    bids: list[int] = hb.param([], doc="What each bids; by default its value")
    random_bidders: int = hb.param(0, low=0, high=10_000, doc="If not 0, draw this many values")
    reserve: int = hb.param(100, low=0, doc="The lowest price")

    def setup(self) -> None:
        values = [self.random.randint(50, 499) for _ in range(self.random_bidders)] or self.values
        if not (isinstance(values, list | tuple) and values):
            raise hb.InputError(f"values takes a number a bidder, as [80, 150], not {values!r}.")
        bids = self.bids or values
        if not (isinstance(bids, list | tuple) and len(bids) == len(values)):
            raise hb.InputError(f"bids takes a list of {len(values)}, one a value, not {bids!r}.")
        self.auctioneer = self.add(Auctioneer(), name="auctioneer")
        for number, (value, bid) in enumerate(zip(values, bids, strict=True), 1):
            self.add(Bidder(value=value, bid=bid), name=f"bidder{number}")

    @hb.metric
    def price(self) -> int:
        return self.auctioneer.price

    @hb.metric
    def surplus(self) -> int:
        """What the item is worth to the winner, beyond its price."""
        return int(self.agents.of(Bidder).sum("surplus"))
