"""How a body moves along a road, and the paths that follow from that."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from .geometry import Box, Pose, Road, sweep

STEPS_A_SECOND = 5
TICK = 1 / STEPS_A_SECOND
HORIZON = 3 * STEPS_A_SECOND  # the steps that a prediction covers
BRAKING = 6.0  # the most, in m/s²
HEADWAY = 1.0  # seconds to keep behind the one ahead, on top of the standing gap
CLEARANCE = 0.2  # metres that stay free between any two bodies

Path = list[Box]


class State(NamedTuple):
    along: float
    speed: float
    lane: int  # in a lane change, the new one
    shift: float = 0.0  # in a lane change, how far to the left of that it began
    span: float = 0.0  # the metres of road that the change takes
    left: float = 0.0  # and those still to go

    def braked(self) -> float:
        """The lowest speed that the next step can reach."""
        return max(0.0, self.speed - BRAKING * TICK)


@dataclass(frozen=True)
class Body:
    road: Road
    length: float
    width: float
    gap: float  # how far it stops behind another

    def offset_and_yaw(self, state: State) -> tuple[float, float]:
        offset = self.road.offset_of(state.lane)
        if not state.left:
            return offset, 0.0
        part = state.left / state.span  # an S-curve, level at both ends
        slope = -state.shift * 6 * part * (1 - part) / state.span
        return offset + state.shift * part * part * (3 - 2 * part), math.atan(slope)

    def pose(self, state: State) -> Pose:
        return self.road.pose(state.along, *self.offset_and_yaw(state))

    def turned(self, state: State, lane: int) -> State:
        """The state in which a change to `lane` begins. It takes about 3 s."""
        span = max(8.0, 2.2 * self.length, 3 * state.speed)
        shift = (state.lane - lane) * self.road.lane_width
        return State(state.along, state.speed, lane, shift, span, left=span)

    def moved(self, state: State, speed: float, seconds: float = TICK) -> State:
        """The state after changing evenly to `speed`."""
        offset, yaw = self.offset_and_yaw(state)
        distance = (state.speed + speed) / 2 * seconds * math.cos(yaw)
        along, left = self.road.after(state.along, offset, distance), state.left - distance
        return State(along, speed, state.lane, state.shift, state.span, max(0.0, left))

    def path(self, states: list[State]) -> Path:
        length, width = self.length + CLEARANCE, self.width + CLEARANCE
        return [sweep(*poses, length, width) for poses in pairwise(map(self.pose, states))]

    def escape(self, *states: State) -> Path:
        """The path through `states`, and on to a stop under full braking."""
        course = [*states]
        while course[-1].speed:
            course.append(self.moved(course[-1], course[-1].braked()))
        return self.path([*course, course[-1]])

    def course(self, state: State, speed: float, acceleration: float = math.inf) -> list[State]:
        """The states up to the horizon, on going to `speed` and holding it."""
        states = [state]
        for _ in range(HORIZON):
            states.append(
                self.moved(states[-1], min(speed, states[-1].speed + acceleration * TICK))
            )
        return states

    def room(self, course: list[State]) -> Path:
        """The path of a course, and the gap that is wanted beyond its end."""
        gap = self.gap + HEADWAY * course[-1].speed
        pieces = math.ceil(gap / 4)  # short enough to follow a bend
        states = [*course[:-1], course[-1]._replace(speed=1.0)]
        for _ in range(pieces):
            states.append(self.moved(states[-1], 1.0, seconds=gap / pieces))
        return self.path(states)
