"""Aggrieved citizens rebel when enough others do, so calm is broken by sudden outbursts.

After Epstein's model of civil violence. A citizen turns active when grievance outweighs the risk of
arrest, which falls as the rebels in sight outnumber the cops. Cops jail one rebel a step.
"""

import enum
import math
from collections import Counter

import hubbub as hb


class State(enum.Enum):
    QUIET = "quiet"
    ACTIVE = "active"
    JAILED = "jailed"


class Person(hb.Agent["CivilViolence"]):
    def move(self) -> None:
        grid = self.model.grid
        free = [cell for cell in grid.adjacent(self.pos, self.model.vision) if grid.is_empty(cell)]
        if free:
            grid.move(self, self.random.choice(free))


class Citizen(Person):
    hardship: float
    risk_aversion: float
    state: State = State.QUIET
    sentence: int = 0

    @property
    def grievance(self) -> float:
        return self.hardship * (1 - self.model.legitimacy)

    def arrest_chance(self) -> float:
        near = self.model.grid.neighbors(self, self.model.vision)
        cops = sum(isinstance(other, Cop) for other in near)
        states = Counter(other.state for other in near if isinstance(other, Citizen))
        return 1 - math.exp(-2.3 * math.floor(cops / (states[State.ACTIVE] + 1)))

    def step(self) -> None:
        if self.state is State.JAILED:
            self.sentence -= 1
            if self.sentence > 0:
                return
        self.move()
        net_risk = self.risk_aversion * self.arrest_chance()
        rebels = self.grievance - net_risk > self.model.threshold
        self.state = State.ACTIVE if rebels else State.QUIET


class Cop(Person):
    def step(self) -> None:
        self.move()
        near = self.model.grid.neighbors(self, self.model.vision, of=Citizen)
        if suspects := [citizen for citizen in near if citizen.state is State.ACTIVE]:
            suspect = self.random.choice(suspects)
            suspect.state = State.JAILED
            suspect.sentence = self.random.randint(1, self.model.max_sentence)


class CivilViolence(hb.Model):
    default_steps = 100

    size: int = hb.param(40, low=3, high=5000, doc="Cells along each side")
    citizen_density: float = hb.param(0.7, low=0, high=0.9, doc="Share of cells with a citizen")
    cop_density: float = hb.param(0.04, low=0, high=0.1, doc="Share of cells with a cop")
    legitimacy: float = hb.param(0.82, low=0, high=1, doc="How rightful the regime seems")
    threshold: float = hb.param(0.1, low=0, high=1, doc="Net grievance that is borne quietly")
    vision: int = hb.param(7, low=1, high=50, doc="Steps that people see and move")
    max_sentence: int = hb.param(30, low=1, high=1_000_000, doc="Longest jail term, in steps")

    def setup(self) -> None:
        self.grid = hb.Grid(
            self.size, self.size, torus=True, capacity=1, neighborhood="von_neumann"
        )
        cells = self.size**2
        for _ in range(int(cells * self.citizen_density)):
            self.add(Citizen(hardship=self.random.random(), risk_aversion=self.random.random()))
        self.add_many(Cop, int(cells * self.cop_density))
        self.grid.scatter(self.agents)

    def count(self, state: State) -> int:
        return int((self.agents.of(Citizen).column("state") == state).sum())

    def portray(self, pen: hb.Pen) -> None:
        states = {State.QUIET: "sky", State.ACTIVE: "red", State.JAILED: "grey"}
        pen.agents(Citizen, color="state", colors=states, shape="circle")
        pen.agents(Cop, color="black")

    @hb.metric
    def active(self) -> int:
        return self.count(State.ACTIVE)

    @hb.metric
    def jailed(self) -> int:
        return self.count(State.JAILED)
