"""What a scenario file may say: roads, and the participants on them."""

import math
from pathlib import Path
from typing import NamedTuple

import hubbub as hb

from .geometry import Pose, Road, Segment, collide
from .motion import CLEARANCE, Body, State
from .tables import Table, read_toml

FASTEST = 70.0  # m/s
FARTHEST = 1e7  # metres from (0, 0): enough for the coordinates of a map
VERGE = 1.5  # how far from the road a crossing begins and ends
MARGIN = 30.0  # more than anyone gets past the end of a road, in the step in which it leaves


class Kind(NamedTuple):
    length: float
    width: float
    top_speed: float
    acceleration: float


KINDS = {
    "car": Kind(4.5, 1.8, 14.0, 2.0),
    "cyclist": Kind(1.8, 0.6, 5.0, 1.0),
    "pedestrian": Kind(0.5, 0.5, 1.4, 1.0),
    "obstacle": Kind(2.0, 2.0, 0.0, 0.0),
}
FOR_ALL = ("name", "kind", "road", "lane", "at", "length", "width")
FOR_MOVING = ("speed", "top_speed", "acceleration", "waits")
SETTINGS = {
    "car": (*FOR_ALL, *FOR_MOVING, "ego"),
    "cyclist": (*FOR_ALL, *FOR_MOVING),
    "pedestrian": (*FOR_ALL, *FOR_MOVING, "crosses"),
    "obstacle": FOR_ALL,
}


class Entry(NamedTuple):
    name: str
    kind: str
    is_ego: bool
    body: Body
    state: State
    top_speed: float
    acceleration: float
    waits: float
    priority: int


class Scenario(NamedTuple):
    seconds: float
    entries: list[Entry]

    def bounds(self) -> tuple[float, float, float, float]:
        """The least x and y that anyone can reach, and the greatest."""
        roads = {entry.body.road for entry in self.entries}
        poses = [
            road.pose(along, 0) for road in roads for along in range(0, int(road.length) + 20, 20)
        ]
        margin = MARGIN + max(road.width for road in roads) / 2
        xs, ys, _ = zip(*poses, strict=True)
        return min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin


def read_scenario(file: Path) -> Scenario:
    """Raises ScenarioError at the first fault, with the file, the line and the cause."""
    top = read_toml(file)
    top.allow("seconds", "roads", "participants")
    seconds = top.number("seconds", 0.2, 86_400, default=60)
    roads: dict[str, Road] = {}
    for table in top.tables("roads", "road", most=100):
        road = read_road(table, roads)
        roads[road.name] = road
    tables = top.tables("participants", "participant", most=500)
    entries: list[Entry] = []
    for table in tables:
        if "seconds" in table.values:  # in TOML, a line at the end belongs to the last table
            raise table.fault("seconds is for the whole run. Move it to the top.", "seconds")
        entries.append(read_participant(table, roads, entries))
    check_start(entries, tables)
    return Scenario(seconds, entries)


def read_road(table: Table, earlier: dict[str, Road]) -> Road:
    name = table.name(f"road{len(earlier) + 1}", taken=earlier)
    table.allow("name", "x", "y", "heading", "lanes", "lane_width", "segments")
    x, y = (table.number(key, -FARTHEST, FARTHEST, default=0) for key in "xy")
    start = Pose(x, y, math.radians(table.number("heading", -360, 360, default=0)))
    lanes = table.whole("lanes", 1, 8, default=2)
    lane_width = table.number("lane_width", 1, 10, default=3.5)
    parts = table.tables("segments", "segment", most=1000)
    segments = [read_segment(part, lanes * lane_width) for part in parts]
    road = Road(name, start, segments, lanes, lane_width)
    if road.length > 100_000:
        raise table.fault(f"a road has at most 100000 m, not {road.length:.0f}.", "segments")
    return road


def read_segment(table: Table, road_width: float) -> Segment:
    table.allow("straight", "left", "right", "radius")
    match sorted(table.values):
        case ["straight"]:
            return Segment(table.number("straight", 0.1, 100_000), 0.0)
        case ["left" as side, "radius"] | ["radius", "right" as side]:
            radius = table.number("radius", road_width / 2 + 2, 100_000)
            angle = math.radians(table.number(side, 0.1, 360))
            return Segment(radius * angle, (1 if side == "left" else -1) / radius)
    raise table.fault("write { straight = 50 }, or a bend as { left = 90, radius = 30 }.")


def read_participant(table: Table, roads: dict[str, Road], earlier: list[Entry]) -> Entry:
    taken = [hb.ENV, hb.ALL, *(entry.name for entry in earlier)]
    kind = table.choice("kind", KINDS, default="car")
    name = table.name(f"{kind}{len(earlier) + 1}", taken)
    table.allow(*SETTINGS[kind])
    road = roads[table.choice("road", roads, default=next(iter(roads)))]
    usual, priority = KINDS[kind], list(roads).index(road.name)
    length = table.number("length", 0.1, 25 if usual.top_speed else 10_000, usual.length)
    width = table.number("width", 0.1, road.width, usual.width)
    top_speed = table.number("top_speed", 0.1, FASTEST, usual.top_speed)
    acceleration = table.number("acceleration", 0.1, 10, usual.acceleration)
    speed, waits = table.number("speed", 0, FASTEST, 0), table.number("waits", 0, 86_400, 0)
    if speed > top_speed:
        raise table.fault(f"speed is above top_speed, which is {top_speed:g}. Raise that.", "speed")
    if speed and waits:
        raise table.fault("one who waits stands still. Leave out speed or waits.", "waits")
    is_ego = table.flag("ego")
    if egos := [entry.name for entry in earlier if is_ego and entry.is_ego]:
        raise table.fault(f"{egos[0]} is the ego car already. Keep one.", "ego")
    along, lane = table.number("at", 0, road.length), table.whole("lane", 1, road.lanes, default=1)
    if table.flag("crosses"):
        if "lane" in table.values:
            raise table.fault("one who crosses starts beside the road. Leave out lane.", "lane")
        road, along, priority = crossing(road, along), 0.0, -1
    gap = {"obstacle": 0.0, "pedestrian": 1.0}.get(kind, max(5.0, length))  # room to pull out
    body = Body(road, length, width, gap)
    state = State(along, speed, lane)
    return Entry(name, kind, is_ego, body, state, top_speed, acceleration, waits, priority)


def crossing(road: Road, along: float) -> Road:
    """A footpath from the right side of a road to the left."""
    start = road.pose(along, -road.width / 2 - VERGE, yaw=math.pi / 2)
    return Road(f"across {road.name}", start, [Segment(road.width + 2 * VERGE, 0.0)], 1, 1.0)


def check_start(entries: list[Entry], tables: list[Table]) -> None:
    """Each step keeps it true that all could stop unharmed. It must be true to begin with."""
    bodies = [entry.body.path([entry.state] * 2) for entry in entries]
    escapes = [entry.body.escape(entry.state) for entry in entries]
    for later, table in enumerate(tables):
        for first in range(later):
            other = entries[first].name
            if collide(bodies[first], bodies[later]):
                cause = f"it overlaps {other}, or is within {CLEARANCE} m. Move them apart."
                raise table.fault(cause, "at")
            if collide(escapes[first], escapes[later]):
                cause = f"it and {other} would collide even if both braked at once."
                raise table.fault(f"{cause} Move them apart, or lower a speed.", "at")
