"""An infection spreads over a contact network in continuous time, with people read from tables.

Nobody has a `step`. Whoever falls ill draws how long that lasts and when it would reach each
contact, and sends the news with those delays. The event schedule delivers it at those very times,
so the work follows the cases, not the population, and the run ends with the outbreak.

A step is a day. `people` has a `name` column and any of the fields of `Person`; `contacts` has
`source`, `target` and perhaps a `weight`, which scales the rate of infection. Both default to the
made-up village in the folder `data`. With `population`, a random network takes their place, on
which a case infects R0 = degree * transmission / (transmission + recovery) others at first.
"""

import enum
from pathlib import Path
from typing import Any

import numpy as np

import hubbub as hb

DATA = Path(__file__).parent / "data"
MOST_CONTACTS = 100_000_000


class Health(enum.Enum):
    SUSCEPTIBLE = "S"
    INFECTED = "I"
    RECOVERED = "R"


class Person(hb.Agent["Epidemic"]):
    health: Health = Health.SUSCEPTIBLE
    vaccinated: bool = False  # and so immune
    susceptibility: float = 1.0  # scales the rate at which this person is infected

    def setup(self) -> None:
        if self.health is Health.INFECTED:
            self.fall_ill()
        elif self.health is Health.RECOVERED:
            self.model.cases += 1
            self.model.recoveries += 1

    @hb.on("exposure")
    def catch(self, message: hb.Message[str]) -> None:
        if self.health is Health.SUSCEPTIBLE and not self.vaccinated:
            self.fall_ill()

    @hb.on("recovery")
    def recover(self, message: hb.Message[str]) -> None:
        self.health = Health.RECOVERED
        self.model.recoveries += 1

    def fall_ill(self) -> None:
        model = self.model
        self.health = Health.INFECTED
        model.cases += 1
        illness = self.random.expovariate(model.recovery)
        self.send(self, "recovery", delay=illness)
        for other in model.network.neighbors(self):
            rate = model.transmission * model.network.weight(self, other) * other.susceptibility
            if rate > 0 and (wait := self.random.expovariate(rate)) < illness:
                self.send(other, "exposure", delay=wait)


class Epidemic(hb.Model):
    schedule = "event"

    transmission: float = hb.param(0.1, low=0, high=2, doc="Infections a day along one contact")
    recovery: float = hb.param(0.2, low=0.01, high=2, doc="Recoveries a day for one case")
    first_cases: int = hb.param(5, low=0, high=10_000, doc="Drawn at random if nobody is infected")
    people: Any = hb.param(None, doc="A file or frame of people")
    contacts: Any = hb.param(None, doc="A file or frame of contacts")
    ignore: Any = hb.param(False, doc="Headings in those to pass over, or True for all unknown")
    decimal: str | None = hb.param(None, doc="Their decimal mark, if it is in doubt")
    population: int | None = hb.param(None, low=2, high=10_000_000, doc="People to generate")
    degree: float = hb.param(8.0, low=0, high=10_000, doc="Their mean number of contacts")
    cases: int = 0  # all who are or have been infected
    recoveries: int = 0

    def setup(self) -> None:
        self.network = self.read() if self.population is None else self.generate(self.population)
        health = self.agents.column("health")
        if not (health == Health.INFECTED).any():
            at_risk = (health == Health.SUSCEPTIBLE) & ~self.agents.column("vaccinated")
            count = min(self.first_cases, at_risk.sum())
            chosen = self.random.numpy().choice(np.flatnonzero(at_risk), count, replace=False)
            health[chosen] = Health.INFECTED
            self.agents.set("health", health)

    def read(self) -> hb.Network:
        if self.people is not None and self.contacts is None:
            raise hb.InputError(
                "people needs contacts too: a table with the columns source and target. The "
                f"village's own is {DATA / 'contacts.csv'}."
            )
        people = DATA / "people.csv" if self.people is None else self.people
        contacts = DATA / "contacts.csv" if self.contacts is None else self.contacts
        everyone = self.add_from(Person, people, ignore=self.ignore, decimal=self.decimal)
        network = hb.Network(contacts, everyone, ignore=self.ignore, decimal=self.decimal)
        for id in np.flatnonzero(everyone.column("susceptibility") < 0):
            name = list(everyone)[id].name
            raise hb.InputError(f"{name} has a negative susceptibility. Give 0 or more.")
        for a, b, weight in network.edges():
            if weight < 0:
                pair = " and ".join(network.agents_at(node)[0].name for node in (a, b))
                raise hb.InputError(f"The contact of {pair} weighs {weight}. Give 0 or more.")
        return network

    def generate(self, size: int) -> hb.Network:
        if self.people is not None or self.contacts is not None:
            raise hb.InputError("population generates people and contacts. Give it or them.")
        pairs = size * (size - 1) // 2
        count = min(round(size * self.degree / 2), pairs)
        if count > MOST_CONTACTS:
            raise hb.InputError(f"That is over {MOST_CONTACTS:,} contacts. Lower the degree.")
        # With everyone in a ring, a pair is a person and a gap to the other.
        gaps, ones = np.divmod(self.random.numpy().choice(pairs, count, replace=False), size)
        edges = np.column_stack([ones, (ones + gaps + 1) % size])
        return hb.Network(edges, self.add_many(Person, size))

    @hb.metric
    def susceptible(self) -> int:
        """All who have not had it, the vaccinated included."""
        return len(self.agents) - self.cases

    @hb.metric
    def infected(self) -> int:
        return self.cases - self.recoveries

    @hb.metric
    def recovered(self) -> int:
        return self.recoveries
