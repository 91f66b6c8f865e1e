"""Commuters drive to work and back, and those with live traffic information go around the jams.

A road lets one car through every `headway` seconds, so with many on it they all slow down. Most
drivers take the route that is quickest on empty roads, and so queue for one bridge. The `informed`
share looks for a quicker route once a minute. That helps them, and also those whom they leave.

`roads` is an OpenStreetMap file or a file of lines. `districts` is a file of areas, with a column
of residents and perhaps one named `jobs`. Without those, homes and workplaces are at any junction.
Both default to the made-up town in the folder `town`. Reading them needs the extra `geo`.
"""

import enum
import math
from pathlib import Path
from typing import Any

import numpy as np

import hubbub as hb

TOWN = Path(__file__).parent / "town"
USUAL_SPEED = 30.0  # in km/h, on a road for which the file gives none
LAND = {"homes": "#f3ede2", "work": "#e4e1ec", "park": "#d5e8cb", "water": "#b5d9f0"}


class Doing(enum.Enum):
    WAKING = enum.auto()
    DRIVING = enum.auto()
    WORKING = enum.auto()
    RESTING = enum.auto()


class Commuter(hb.Agent["Commuters"]):
    home: int
    work: int
    leaves: float  # the second at which the next trip is due
    informed: bool
    doing: Doing = Doing.WAKING
    looked: float = 0.0  # when the route was chosen
    started: float = 0.0
    trips: int = 0
    minutes: float = 0.0  # that those trips took

    def step(self) -> None:
        model, roads = self.model, self.model.streets
        now = (model.steps - 1) * model.tick
        if self.doing is not Doing.DRIVING:
            if self.doing is Doing.RESTING or now < self.leaves:
                return
            self.doing, self.started = Doing.DRIVING, now
            self.choose_route(now)
        elif self.informed and now >= self.looked + 60:
            self.choose_route(now)

        if roads.advance(self, model.tick, cost=model.seconds):
            self.trips += 1
            self.minutes += (now + model.tick - self.started) / 60
            self.leaves += 60 * model.shift
            self.doing = Doing.WORKING if self.trips == 1 else Doing.RESTING
        elif (edge := roads.edge_of(self)) is not None:
            model.cars.add(edge, 1)

    def choose_route(self, now: float) -> None:
        model, goal = self.model, self.home if self.trips else self.work
        model.streets.head_for(self, goal, cost=model.seconds if self.informed else model.free)
        self.looked = now


class Commuters(hb.Model):
    commuters: int = hb.param(600, low=1, high=10_000_000, doc="Number of drivers")
    informed: float = hb.param(0.3, low=0, high=1, doc="Share with live traffic information")
    workplaces: int = hb.param(12, low=1, high=100_000, doc="Places that they drive to")
    rush: float = hb.param(10.0, low=0, high=600, doc="Minutes within which all set out")
    shift: float = hb.param(30.0, low=0, high=1440, doc="Minutes from setting out to going home")
    headway: float = hb.param(4.0, low=0, high=60, doc="Seconds between the cars in a queue")
    tick: float = hb.param(10.0, low=0.1, high=60, doc="Seconds in a step")
    roads: Any = hb.param(None, doc="An OpenStreetMap file, or a file of lines")
    speeds: str | None = hb.param("maxspeed", doc="Its column of km/h, or None for 30 everywhere")
    districts: Any = hb.param(None, doc="A file of areas")
    residents: str = hb.param("population", doc="Its column of residents")

    def setup(self) -> None:
        self.read()
        homes = self.places(self.commuters, self.residents)
        has_jobs = "jobs" in self.streets.map.areas.columns
        offices = self.places(self.workplaces, "jobs" if has_jobs else None)
        for home in homes:
            commuter = Commuter(
                home=home,
                work=self.random.choice(offices),
                leaves=self.random.uniform(0, 60 * self.rush),
                informed=self.random.random() < self.informed,
            )
            self.streets.place(self.add(commuter), home)

    def read(self) -> None:
        roads, districts = self.roads, self.districts
        if roads is None:
            if districts is not None:
                raise hb.InputError("districts needs roads too: give a file of the same place.")
            roads, districts = TOWN / "streets.geojson", TOWN / "districts.geojson"
        town = None if districts is None else hb.Map(districts)
        # In one piece of the roads, everyone can get to work and back.
        self.streets = streets = hb.Roads(roads, map=town, keep="largest")
        speed = streets.edge_layer(self.speeds or USUAL_SPEED)
        speed[~(speed > 0)] = USUAL_SPEED
        self.free = streets.edge_layer("length") / (speed / 3.6)  # seconds on an empty road
        self.seconds, self.delay = streets.edge_layer(self.free), streets.edge_layer(0.0)
        self.cars = streets.edge_layer(0.0)

    def places(self, count: int, column: str | None) -> list[int]:
        """Random junctions, in the districts in proportion to a column."""
        streets, town = self.streets, self.streets.map
        if column is None or town.areas.is_empty():
            return [streets.random_position() for _ in range(count)]
        weights = town.area_layer(column)
        if not (weights.min() >= 0 and weights.max() > 0):
            raise hb.InputError(f"Give each district a {column!r} of 0 or more, and some more.")
        areas = self.random.choices(range(len(weights)), weights, k=count)
        return [streets.nearest_node(town.random_position(area=area)) for area in areas]

    def step(self) -> None:
        self.agents.activate()
        # The costs change once a step, so all who have one goal share one search.
        self.seconds[:] = np.maximum(self.free, (self.cars - 1) * self.headway)
        self.delay[:] = self.seconds - self.free
        self.cars[:] = 0
        if self.agents.min("trips") == 2:
            self.stop()

    def portray(self, pen: hb.Pen) -> None:
        if "use" in self.streets.map.areas.columns:
            pen.areas("use", colors=LAND)
        pen.layer("delay")
        pen.agents(color="informed", colors={True: "yellow", False: "blue"})
        parked = self.agents.of(Commuter).where(lambda each: each.doing is not Doing.DRIVING)
        pen.agents(parked, size=max(self.streets.map.extent) / 250)

    @hb.metric
    def driving(self) -> int:
        return sum(each.doing is Doing.DRIVING for each in self.agents.of(Commuter))

    @hb.metric
    def trip_minutes(self) -> float:
        """The mean of all the trips that have ended."""
        return mean_trip(self.agents.of(Commuter))

    @hb.metric
    def informed_minutes(self) -> float:
        return mean_trip(self.agents.of(Commuter).where(lambda each: each.informed))

    @hb.metric
    def uninformed_minutes(self) -> float:
        return mean_trip(self.agents.of(Commuter).where(lambda each: not each.informed))


def mean_trip(commuters: hb.AgentSet[Commuter]) -> float:
    trips = commuters.sum("trips")
    return commuters.sum("minutes") / trips if trips else math.nan
