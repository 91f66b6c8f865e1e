"""A road user, and how it decides. A step has three stages: `propose`, `give_way` and `drive`.

In each stage a participant reads only what the others wrote in an earlier one. So the order of
turns does not matter, and every schedule gives the same trajectories.
"""

import math
from typing import TYPE_CHECKING

import hubbub as hb

from .geometry import collide
from .motion import TICK, Body, Path, State

if TYPE_CHECKING:
    from . import Traffic  # noqa: F401


class Participant(hb.Agent["Traffic"]):
    kind: str
    is_ego: bool
    length: float
    width: float
    top_speed: float
    top_acceleration: float
    waits: float  # the seconds before it sets off
    home_lane: int
    priority: int  # where ways cross, the lower number goes first
    state: State
    heading: float = 0.0  # radians anticlockwise from the x axis
    speed: float = 0.0
    acceleration: float = 0.0

    def enter(self, body: Body) -> None:
        self.body, self.plan = body, self.state
        self.claim: Path = []  # the plan's move, and the stop that could follow it
        self.near: list[Participant] = []
        self.model.ground.place(self, self.show())

    def show(self) -> tuple[float, float]:
        """Update what others see and can work out from that, and return the position."""
        x, y, heading = self.body.pose(self.state)
        self.heading, self.speed = math.remainder(heading, math.tau), self.state.speed
        self.escape = self.body.escape(self.state)
        course = self.body.course(self.state, self.speed)
        self.forecast, self.room = self.body.path(course), self.body.room(course)
        return x - self.model.origin[0], y - self.model.origin[1]

    def propose(self) -> None:
        state = self.state
        self.plan, self.claim, self.near = self.body.moved(state, state.braked()), [], []
        if not self.top_speed or self.model.seconds() <= self.waits:
            return
        self.near = list(self.model.ground.neighbors(self, radius=self.model.sight))
        for start in *self.lane_changes(), state:
            if self.choose_speed(start):
                break

    def give_way(self) -> None:
        """Two new plans may want the same room. Braking is safe, as each plan allowed for it."""
        rivals = [other for other in self.near if other.id < self.id and other.claim]
        if self.claim and any(collide(self.claim, other.claim) for other in rivals):
            self.plan = self.body.moved(self.state, self.state.braked())

    def drive(self) -> None:
        before, self.state, self.near = self.state, self.plan, []
        if not self.top_speed:
            return
        self.acceleration = (self.state.speed - before.speed) / TICK
        self.model.ground.move(self, self.show())
        if self.state.lane != before.lane:
            deed = "pulls out into" if self.state.lane > before.lane else "returns to"
            self.tell(f"{deed} lane {self.state.lane}")
        if before.speed and not self.speed:
            self.tell("stops")
        if self.state.along >= self.body.road.length:
            self.tell("has crossed" if self.priority < 0 else "reaches the end of the road")
            self.remove()

    def choose_speed(self, start: State) -> bool:
        """Plan for the highest speed that is clear, by bisection. False if none is."""
        low = start.braked()
        high = max(low, min(self.top_speed, start.speed + self.top_acceleration * TICK))
        tenths = range(math.floor(low * 10) + 1, math.ceil(high * 10))
        speeds = [*(each / 10 for each in tenths), high]
        place, expected = len(speeds) - 1, self.expected_paths()
        while speeds:
            speed = speeds[place]
            plan = self.body.moved(start, speed)
            room = self.body.room(self.body.course(start, speed))
            is_clear = not any(collide(room, path) for path in expected)
            if is_clear:
                claim = self.body.escape(start, plan)
                is_clear = not any(collide(claim, other.escape) for other in self.near)
            if is_clear:
                self.plan, self.claim = plan, claim
            speeds = speeds[place + 1 :] if is_clear else speeds[:place]
            place = len(speeds) // 2
        return bool(self.claim)

    def expected_paths(self) -> list[Path]:
        """Those behind must mind me, and those with a lower priority will stop if they can."""
        return [
            other.escape if other.priority > self.priority else other.forecast
            for other in self.near
            if not self.is_ahead_of(other)
        ]

    def lane_changes(self) -> list[State]:
        """Back towards the home lane if it is free; else to the left, if held up and that is."""
        state, lanes = self.state, []
        if state.left:
            return []
        if state.lane > self.home_lane:
            lanes.append(state.lane - 1)
        if state.lane < self.body.road.lanes and self.is_held_up():
            lanes.append(state.lane + 1)
        return [start for lane in lanes if self.is_free(start := self.body.turned(state, lane))]

    def is_held_up(self) -> bool:
        room = self.room_at_full_speed(self.state)
        return any(
            other.is_ahead_of(self)
            and other.speed < self.top_speed
            and collide(room, other.forecast)
            for other in self.near
        )

    def is_free(self, start: State) -> bool:
        """Whether I could change lanes at full speed, and nobody in the new one need brake."""
        room = self.room_at_full_speed(start)
        already_there = start._replace(left=0.0)
        beside = self.body.path(self.body.course(already_there, self.speed))
        for other in self.near:
            paths = (beside, other.room) if self.is_ahead_of(other) else (room, other.forecast)
            if collide(*paths):
                return False
        return True

    def room_at_full_speed(self, start: State) -> Path:
        return self.body.room(self.body.course(start, self.top_speed, self.top_acceleration))

    def is_ahead_of(self, other: "Participant") -> bool:
        return self.body.road is other.body.road and self.state.along > other.state.along

    def tell(self, deed: str) -> None:
        print(f"{self.model.seconds():5.1f} s  {self.name} {deed}")
