"""A town of 2,000 by 1,000 metres, whose shapes are known."""

import geopandas as gpd
import numpy as np
from shapely import LineString, MultiPolygon, Point, box

import hubbub as hb

# A projection in which the shapes' coordinates are the map's own, give or take its rim.
CRS = "+proj=tmerc +lat_0=50 +lon_0=10 +ellps=WGS84"
NASTY = r"<img src=x onerror=1> $\nope{$"
WEST, POND, EAST, ISLAND, PARK = (100, 900), (300, 700), (1400, 900), (1900, 900), (700, 700)
BEND, ONE_WAY, DETOUR = (1000, 400), (1000, 100), (1000, 250)  # a point on each road


def districts():
    shapes = [
        box(600, 600, 800, 800),  # lies in the next
        box(0, 0, 1000, 1000) - box(200, 600, 400, 800),
        MultiPolygon([box(1000, 0, 1600, 1000), box(1800, 0, 2000, 1000)]),
        LineString([(1700, 500), (1700, 1000)]),
        Point(1700, 300),
    ]
    columns = {"use": ["park", NASTY, None, "", ""], "people": [0, 50, 100, 0, 0]}
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=CRS)


def streets():
    """A two-way road that bends, and two one-way streets of different shapes between two nodes."""
    lines = [
        [(100, 100), (100, 400), (1500, 400), (1500, 100)],
        [(100, 100), (300, 100)],
        [(300, 100), (1000, 100), (1500, 100)],
        [(1500, 100), (1000, 250), (300, 100)],
    ]
    columns = {"oneway": [False, False, True, True]}
    return gpd.GeoDataFrame(columns, geometry=list(map(LineString, lines)), crs=CRS)


class Car(hb.Agent):
    def step(self):
        self.model.roads.advance(self, 200.0)


class Town(hb.Model):
    def setup(self):
        self.city = hb.Map(districts())
        self.roads = roads = hb.Roads(streets(), self.city, oneway="oneway")
        self.people = self.city.area_layer("people")
        self.seconds, self.load = roads.edge_layer(1.0), roads.edge_layer(0.0)
        west, middle, east = (roads.nearest_node((x, 100)) for x in (100, 300, 1500))
        self.load[east, west], self.load[middle, east] = 9.0, np.inf
        roads.place(car := self.add(Car()), west)
        roads.head_for(car, east, self.load)


class Marked(Town):
    def portray(self, pen):
        pen.areas("use", colors={"park": "green"})
