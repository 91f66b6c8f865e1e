"""Writes the made-up town in src/hubbub/examples/town.

    python tests/examples/make_town.py

It lies in the open South Atlantic, so that nobody takes it for a real place.
"""

import json
import math
import random
from pathlib import Path

import numpy as np
import shapely
from pyproj import Proj
from shapely import LineString, Point, Polygon, box

TOWN = Path(__file__).parents[2] / "src/hubbub/examples/town"
SEA = Proj(proj="aeqd", lon_0=-25, lat_0=-35, ellps="WGS84")

# The plan is drawn on a lattice of blocks, with the river along u = 0.5, and then bent.
ISLAND = Polygon(
    (0.3 + 7.3 * np.cbrt(math.cos(a) ** 2) * np.sign(math.cos(a)), 5.1 * math.sin(a))
    for a in np.linspace(0, 2 * math.pi, 60, endpoint=False)
).buffer(0.3, quad_segs=2)
BRIDGES = {-3: "South Bridge", 0: "Old Bridge", 3: "North Bridge"}
DISTRICTS = [  # name, use, population, jobs, bounds
    ("Northwood", "homes", 3200, 0, (-9, 1.5, -3.5, 9)),
    ("Westfield", "homes", 5200, 0, (-9, -1.5, -3.5, 1.5)),
    ("Saltmarsh", "homes", 2600, 0, (-9, -9, -3.5, -1.5)),
    ("The Common", "park", 0, 0, (-3.5, 2.5, 0.25, 9)),
    ("Millbank", "homes", 5400, 300, (-3.5, -1.5, 0.25, 2.5)),
    ("Ferry End", "homes", 1900, 200, (-3.5, -9, 0.25, -1.5)),
    ("The River", "water", 0, 0, (0.25, -9, 0.75, 9)),
    ("Highgarden", "homes", 900, 400, (0.75, 2.5, 9, 9)),
    ("Old Town", "work", 600, 6500, (0.75, -2.5, 4.5, 2.5)),
    ("The Works", "work", 0, 3000, (4.5, -2.5, 9, 2.5)),
    ("Docks", "work", 200, 900, (0.75, -9, 9, -2.5)),
]


def bent(points):
    """From the lattice to metres."""
    u, v = points.T
    x = 260 * u + 130 * np.sin(0.7 * v + 0.4) + 30 * np.sin(1.1 * u)
    y = 260 * v + 90 * np.sin(0.55 * u + 1) + 9 * u * v
    return np.column_stack([x, y])


def districts():
    for name, use, population, jobs, bounds in DISTRICTS:
        shape = box(*bounds).segmentize(0.25).intersection(ISLAND)
        columns = {"name": name, "use": use, "population": population, "jobs": jobs}
        yield shapely.transform(shape, bent), columns


def streets():
    draw, land = random.Random(3), ISLAND.buffer(-0.25)
    for u in range(-7, 8):
        for v in range(-5, 6):
            for end in (u + 1, v), (u, v + 1):
                line, is_row = LineString([(u, v), end]), end[1] == v
                is_main = v in BRIDGES if is_row else u in (-4, 0, 1, 5)
                name, speed, oneway = None, 50 if is_main else 30, "no"
                if not land.contains(line) or (not is_main and u < 0 and draw.random() < 0.12):
                    continue
                if is_row and u == 0:
                    if v not in BRIDGES:
                        continue
                    name = BRIDGES[v]
                elif is_row and 1 <= u < 5 and abs(v) in (1, 2):
                    speed, oneway = 20, "yes"
                    line = line if v in (1, -2) else line.reverse()
                columns = {"name": name, "maxspeed": speed, "oneway": oneway}
                yield shapely.transform(line.segmentize(0.26), bent), columns
    # It joins the same two junctions as a stretch of the main road does.
    turns = np.linspace(0, math.pi, 13)
    bow = np.column_stack([-2.5 - 0.5 * np.cos(turns), 0.6 * np.sin(turns)]).round(9)
    yield LineString(bent(bow)), {"name": "The Crescent", "maxspeed": 20, "oneway": "no"}


def in_old_town(shape):
    return shapely.transform(shape, lambda points: points + bent(np.array([[2.2, 0.3]])))


def buildings():
    """A walled quarter of 160 by 120 metres, with three gates."""
    gates = shapely.union_all([box(0, 56, 4, 60), box(156, 84, 160, 88), box(116, 0, 120, 4)])
    shapes = [("Wall", each) for each in (box(0, 0, 160, 120) - box(4, 4, 156, 116) - gates).geoms]
    shapes += [
        ("Cloister", box(12, 84, 44, 110) - box(20, 92, 36, 102)),  # with no way out of its yard
        ("Guildhall", box(12, 64, 44, 78)),
        ("Granary", box(12, 32, 28, 52)),
        ("Bakery", box(32, 32, 44, 52)),
        ("Barracks", box(4, 10, 44, 26)),
        ("Church", box(52, 90, 88, 106) | Point(88, 98).buffer(8, quad_segs=4)),
        ("Fountain", Point(76, 62).buffer(5, quad_segs=4)),
        ("Inn", box(52, 10, 78, 38) - box(60, 20, 70, 38)),
        ("School", Polygon([(84, 10), (110, 10), (110, 24), (96, 38), (84, 38)])),
        ("Town Hall", Polygon([(104, 50), (124, 30), (124, 78), (104, 78)])),
        ("Library", box(104, 88, 124, 116)),
        ("Theatre", box(130, 94, 150, 110)),
        ("Market Hall", box(130, 48, 156, 78)),
        ("Stables", box(130, 10, 150, 42)),
    ]
    return [(in_old_town(shape), {"name": name}) for name, shape in shapes]


def exits():
    gates = {"West Gate": (1, 57), "East Gate": (159, 85), "South Gate": (117, 1)}
    return [(in_old_town(Point(at)), {"name": name}) for name, at in gates.items()]


def in_degrees(points):
    return np.column_stack(SEA(*points.T, inverse=True)).round(7)


def write(name, rows):
    features = []
    for shape, columns in rows:
        geometry = shapely.transform(shapely.orient_polygons(shape), in_degrees).__geo_interface__
        feature = {"type": "Feature", "properties": columns, "geometry": geometry}
        features.append(json.dumps(feature, separators=(",", ":")))
    head = '{"type":"FeatureCollection","description":"A made-up town, in the open sea."'
    text = head + ',"features":[\n' + ",\n".join(features) + "\n]}\n"
    (TOWN / f"{name}.geojson").write_text(text)


if __name__ == "__main__":
    TOWN.mkdir(exist_ok=True)
    for part in districts, streets, buildings, exits:
        write(part.__name__, part())
