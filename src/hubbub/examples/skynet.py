"""A tree of agents adds up their numbers: a measure of how fast birth, mail and death are."""

import hubbub as hb


class Sum(hb.Event):
    value: int


class Node(hb.Agent["Skynet"]):
    number: int
    parent: "Node | None" = None
    total: int = 0
    awaited: int = 0

    def setup(self) -> None:
        first = 10 * self.number + 1
        for number in range(first, min(first + 10, self.model.population)):
            self.model.add(Node(number=number, parent=self))
            self.awaited += 1
        if not self.awaited:
            self.finish()

    @hb.on(Sum)
    def collect(self, message: hb.Message[Sum]) -> None:
        self.total += message.content.value
        self.awaited -= 1
        if not self.awaited:
            self.finish()

    def finish(self) -> None:
        if self.parent is None:
            self.model.result = self.total + self.number
        else:
            self.send(self.parent, Sum(self.total + self.number))
        self.remove()


class Skynet(hb.Model):
    population: int = hb.param(100_000, low=1, high=100_000_000, doc="Number of agents")
    result: int = 0

    def setup(self) -> None:
        self.add(Node(number=0))

    @hb.metric
    def total(self) -> int:
        return self.result
