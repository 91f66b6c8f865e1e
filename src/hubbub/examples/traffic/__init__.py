"""Cars, cyclists and pedestrians on roads from a scenario file, with trajectories to export.

Five times a second each participant predicts everyone's path 3 s ahead, and takes the highest speed
that keeps its own clear. If someone slower is in the way, it overtakes when the next lane is free.

Predictions can be wrong, so safety rests on a second rule: make only a move after which you could
still stop, clear of where the others would be if they braked now. Braking is then always possible,
and bodies never overlap.

This file leads the run and keeps the trajectories, and `participant.py` has the decisions.
`town.toml` is the default scenario; `--set scenario=FILE` takes yours.
"""

import math
from pathlib import Path

import hubbub as hb

from .motion import BRAKING, HEADWAY, HORIZON, STEPS_A_SECOND, TICK
from .participant import Participant
from .scenario import Entry, read_scenario
from .tables import ScenarioError

__all__ = ["ScenarioError", "Traffic", "Trajectory"]

TOWN = Path(__file__).with_name("town.toml")


class Trajectory(hb.Event):
    """Where a participant is after a step, in the coordinates of the scenario."""

    seconds: float
    name: str
    kind: str
    ego: bool
    x: float
    y: float
    heading: float
    speed: float
    acceleration: float
    length: float
    width: float
    road: str
    lane: int
    along: float


class Traffic(hb.Model):
    scenario: str = hb.param("", doc="A TOML file; by default the bundled town.toml")
    spread: float = hb.param(0.0, low=0, high=0.9, doc="Top speeds vary by up to this share")

    def setup(self) -> None:
        scenario = read_scenario(Path(self.scenario or TOWN))
        self.duration = scenario.seconds
        # A space begins at 0 and a scenario anywhere, so positions are relative to `origin`.
        low_x, low_y, high_x, high_y = scenario.bounds()
        self.origin = low_x, low_y
        self.ground = hb.Continuous(high_x - low_x, high_y - low_y)
        self.roads = list(dict.fromkeys(entry.body.road for entry in scenario.entries))
        self.sight = 2 * max(map(self.reach, scenario.entries))
        for entry in scenario.entries:
            participant = Participant(
                kind=entry.kind,
                is_ego=entry.is_ego,
                length=entry.body.length,
                width=entry.body.width,
                top_speed=entry.top_speed * (1 + self.spread * self.random.uniform(-1, 1)),
                top_acceleration=entry.acceleration,
                waits=entry.waits,
                home_lane=entry.state.lane,
                priority=entry.priority,
                state=entry.state,
            )
            self.add(participant, name=entry.name).enter(entry.body)
        self.note_trajectories()

    def reach(self, entry: Entry) -> float:
        """How far from its centre any path of a participant can get."""
        speed, body = entry.top_speed * (1 + self.spread), entry.body
        ahead = speed * (HORIZON * TICK + HEADWAY) + body.gap + speed**2 / (2 * BRAKING)
        return ahead + math.hypot(body.length, body.width) / 2 + body.road.lane_width

    def step(self) -> None:
        for stage in "propose", "give_way", "drive":
            self.agents.activate(stage)
        self.note_trajectories()
        if self.seconds() >= self.duration or not self.agents.sum("top_speed"):
            self.stop()

    def note_trajectories(self) -> None:
        for each in self.agents.of(Participant):
            x, y, _ = each.body.pose(each.state)
            who = self.seconds(), each.name, each.kind, each.is_ego
            motion = x, y, each.heading, each.speed, each.acceleration
            place = each.body.road.name, each.state.lane, each.state.along
            self.log(Trajectory(*who, *motion, each.length, each.width, *place))

    def portray(self, pen: hb.Pen) -> None:
        for road in self.roads:
            pen.line(road.trace(0, self.origin), width=road.width, color="#d5d9de")
        for road in self.roads:
            for lane in range(1, road.lanes):
                between = road.offset_of(lane) + road.lane_width / 2
                pen.line(road.trace(between, self.origin), width=0.2, color="white", dashed=True)
        pen.agents(color="kind", shape="square", size=("length", "width"))

    @hb.metric
    def seconds(self) -> float:
        return self.steps / STEPS_A_SECOND

    @hb.metric
    def under_way(self) -> int:
        return sum(each.top_speed > 0 for each in self.agents)

    @hb.metric
    def ego_speed(self) -> float:
        """NaN if there is no ego car, or it has left."""
        return self.agents.where(lambda each: each.is_ego).mean("speed")
