"""People heed only opinions near their own, and split into about 1 / (2 * confidence) camps.

Bounded confidence, in two forms. In Deffuant's, a person meets one other, and they draw closer if
they nearly agree. In Hegselmann and Krause's, a person takes the mean of all opinions near enough.
"""

from itertools import pairwise
from statistics import fmean
from typing import Literal

import hubbub as hb


class Person(hb.Agent["Opinions"]):
    opinion: float

    def trusts(self, other: "Person") -> bool:
        return abs(self.opinion - other.opinion) < self.model.confidence

    def step(self) -> None:
        people = self.model.agents.of(Person)
        if self.model.rule == "pairs":
            other = people.pick()
            if self.trusts(other):
                shift = self.model.convergence * (other.opinion - self.opinion)
                self.opinion += shift
                other.opinion -= shift
        else:
            self.opinion = fmean(peer.opinion for peer in people.where(self.trusts))


class Opinions(hb.Model):
    default_steps = 100

    population: int = hb.param(500, low=1, high=10_000_000, doc="Number of people")
    confidence: float = hb.param(0.15, low=0.001, high=1, doc="Widest gap that is still heeded")
    convergence: float = hb.param(0.5, low=0, high=0.5, doc="Share of the gap that each gives up")
    rule: Literal["pairs", "mean"] = hb.param("pairs", doc="Meet one other, or hear everyone")

    def setup(self) -> None:
        for _ in range(self.population):
            self.add(Person(opinion=self.random.random()))

    @hb.metric
    def camps(self) -> int:
        """Runs of close opinions that hold at least a twentieth of the people."""
        sizes = [1]
        for low, high in pairwise(sorted(self.agents.column("opinion"))):
            if high - low > self.confidence / 2:
                sizes.append(0)
            sizes[-1] += 1
        return sum(size >= self.population / 20 for size in sizes)
