"""News spreads by word of mouth over a random network, and its reach follows an S-shaped curve.

Telling is a message, which arrives in the next step. So news travels one link a step whatever the
order of turns. A `degree` of `population` - 1 or more links everyone to everyone.
"""

import numpy as np

import hubbub as hb

MOST_LINKS = 100_000_000


class Person(hb.Agent["Diffusion"]):
    informed: bool = False

    @hb.on("news")
    def hear(self, message: hb.Message[str]) -> None:
        self.informed = True

    def step(self) -> None:
        if self.informed and self.random.random() < self.model.chance:
            friends = self.model.network.neighbors(self)
            if friends:
                self.send(friends.pick(), "news")


class Diffusion(hb.Model):
    default_steps = 60

    population: int = hb.param(1000, low=2, high=10_000_000, doc="Number of agents")
    degree: float = hb.param(8.0, low=0, high=10_000, doc="Mean number of neighbours")
    chance: float = hb.param(0.5, low=0, high=1, doc="Of telling a neighbour in a step")
    sources: int = hb.param(5, low=0, high=10_000_000, doc="Agents who know at the start")

    def setup(self) -> None:
        size = self.population
        pairs = size * (size - 1) // 2
        count = min(round(size * self.degree / 2), pairs)
        if count > MOST_LINKS:
            raise hb.InputError(f"That is over {MOST_LINKS:,} links. Lower the degree.")
        # With everyone in a ring, a pair is a person and a gap to the other.
        gaps, ones = np.divmod(self.random.numpy().choice(pairs, count, replace=False), size)
        people = self.add_many(Person, size, informed=np.arange(size) < self.sources)
        self.network = hb.Network(np.column_stack([ones, (ones + gaps + 1) % size]), people)

    @hb.metric
    def informed(self) -> float:
        return self.agents.mean("informed")
