"""Roads and rectangles. Lengths are in metres, and angles in radians anticlockwise from east."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple


class Pose(NamedTuple):
    x: float
    y: float
    heading: float

    def ahead(self, distance: float, curvature: float = 0.0) -> "Pose":
        turn = distance * curvature
        chord = 2 * math.sin(turn / 2) / curvature if curvature else distance
        towards = self.heading + turn / 2
        x, y = self.x + chord * math.cos(towards), self.y + chord * math.sin(towards)
        return Pose(x, y, self.heading + turn)


class Segment(NamedTuple):
    length: float
    curvature: float  # 1 / radius, positive to the left, and 0 if straight


class Road:
    """One-way lanes, numbered from 1 on the right. It runs straight on beyond its end.

    A place on it is a distance `along` the centre line and an `offset` to the left of that.
    """

    def __init__(
        self, name: str, start: Pose, segments: Sequence[Segment], lanes: int, lane_width: float
    ) -> None:
        self.name, self.lanes, self.lane_width = name, lanes, lane_width
        self.width = lanes * lane_width
        self.marks, self.poses = [0.0], [start]  # where each segment begins
        for segment in segments:
            self.marks.append(self.marks[-1] + segment.length)
            self.poses.append(self.poses[-1].ahead(*segment))
        self.curvatures = [*(segment.curvature for segment in segments), 0.0]
        self.length = self.marks[-1]

    def offset_of(self, lane: int) -> float:
        return (lane - 0.5) * self.lane_width - self.width / 2

    def pose(self, along: float, offset: float, yaw: float = 0.0) -> Pose:
        part = bisect_right(self.marks, along) - 1
        x, y, heading = self.poses[part].ahead(along - self.marks[part], self.curvatures[part])
        return Pose(x - offset * math.sin(heading), y + offset * math.cos(heading), heading + yaw)

    def trace(self, offset: float, origin: tuple[float, float]) -> list[tuple[float, float]]:
        """Points along the whole road, as seen from `origin`, close enough to show its bends."""
        places = [0.0]
        for start, end, curvature in zip(self.marks, self.marks[1:], self.curvatures, strict=False):
            count = 1 + int(abs(curvature) * (end - start) * 20)
            places += [start + (end - start) * (n + 1) / count for n in range(count)]
        poses = [self.pose(along, offset) for along in places]
        return [(x - origin[0], y - origin[1]) for x, y, _ in poses]

    def after(self, along: float, offset: float, distance: float) -> float:
        """How far along one is after driving `distance`. The inside of a bend is shorter."""
        part = bisect_right(self.marks, along) - 1
        while part + 1 < len(self.marks):
            stretch = 1 - self.curvatures[part] * offset
            left = (self.marks[part + 1] - along) * stretch
            if distance < left:
                return along + distance / stretch
            part += 1
            along, distance = self.marks[part], distance - left
        return along + distance


class Box(NamedTuple):
    x: float
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float

    def overlaps(self, other: "Box") -> bool:
        """Two rectangles are apart exactly if a line along a side of one separates them."""
        x, y, cos, sin, length, width = self
        x2, y2, cos2, sin2, length2, width2 = other
        dx, dy = x2 - x, y2 - y
        along, across = abs(cos * cos2 + sin * sin2), abs(cos * sin2 - sin * cos2)
        return (
            abs(dx * cos + dy * sin) < length + length2 * along + width2 * across
            and abs(dy * cos - dx * sin) < width + length2 * across + width2 * along
            and abs(dx * cos2 + dy * sin2) < length2 + length * along + width * across
            and abs(dy * cos2 - dx * sin2) < width2 + length * across + width * along
        )


def sweep(start: Pose, end: Pose, length: float, width: float) -> Box:
    """A box round a body at two poses and between them, so that nobody jumps through another."""
    heading, turn = (start.heading + end.heading) / 2, (end.heading - start.heading) / 2
    cos, sin = math.cos(heading), math.sin(heading)
    along, across = abs(math.cos(turn)), abs(math.sin(turn))
    dx, dy = end.x - start.x, end.y - start.y
    return Box(
        start.x + dx / 2,
        start.y + dy / 2,
        cos,
        sin,
        (abs(dx * cos + dy * sin) + length * along + width * across) / 2,
        (abs(dy * cos - dx * sin) + length * across + width * along) / 2,
    )


def collide(one: Sequence[Box], other: Sequence[Box]) -> bool:
    """Whether two paths, of a box a step, meet. One that has ended stays in its last box."""
    if len(one) < len(other):
        one, other = other, one
    padded = [*other, *[other[-1]] * (len(one) - len(other))]
    return any(map(Box.overlaps, one, padded))
