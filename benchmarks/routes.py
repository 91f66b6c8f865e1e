"""Times compiled routing against NetworkX, and checks a traffic assignment.

    python benchmarks/routes.py
    python benchmarks/routes.py FOLDER

FOLDER has links.csv (source, target, capacity, free_time, equilibrium_flow) and trips.csv (origin,
destination, drivers), such as those of Sioux Falls in Transportation Networks for Research.
"""

import math
import sys
import time
from pathlib import Path

import geopandas
import networkx as nx
import numpy as np
import polars as pl
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from tables import print_table

import hubbub as hb

NODES, TRIPS = 100_000, 500


def streets():
    """Scattered junctions of three bent streets each on average. A tenth of those are one-way."""
    rng = np.random.default_rng(1)
    xy = rng.random((NODES, 2)) * 40_000
    corners = np.sort(Delaunay(xy).simplices, axis=1)
    ends = np.unique(np.vstack([corners[:, :2], corners[:, 1:], corners[:, ::2]]), axis=0)
    lengths = np.hypot(*(xy[ends[:, 0]] - xy[ends[:, 1]]).T)
    tree = minimum_spanning_tree(csr_array((lengths, ends.T), (NODES, NODES)))
    is_needed = tree[*ends.T] != 0  # for all to hang together
    others = rng.choice(np.flatnonzero(~is_needed & (lengths < 300)), NODES // 2, replace=False)
    kept = np.concatenate([np.flatnonzero(is_needed), others])
    a, b = xy[rng.permuted(ends[kept], axis=1).T]
    bends = (a + b) / 2 + rng.normal(0, 0.08, a.shape) * lengths[kept, None]
    lines = shapely.linestrings(np.stack([a, bends, b], axis=1) + np.array([480_000, 5_500_000]))
    columns = {"oneway": ~is_needed[kept] & (rng.random(len(a)) < 0.3)}
    return geopandas.GeoDataFrame(columns, geometry=lines, crs="EPSG:32632")


class Traveller(hb.Agent):
    start: int = 0
    goal: int = 0
    metres: float = 0.0

    def step(self):
        roads = self.model.roads
        way = roads.path(self.start, self.goal)
        for place in range(1, len(way)):
            self.metres += roads.weight(way[place - 1], way[place])


def compiled(lines):
    """With its machine code loaded, and nothing searched yet."""
    model = hb.Model(seed=1, engine="compiled", record_every=0)
    model.roads = roads = hb.Roads(lines, keep="largest")
    for _ in range(TRIPS):
        model.add(Traveller(start=roads.random_position(), goal=roads.random_position()))
    model.run(0)
    return model


def routing():
    lines = streets()
    compiled(lines.iloc[:2000]).run(1)
    roads = (model := compiled(lines)).roads
    graph, points = nx.DiGraph(), {node: roads.point(node) for node in roads.nodes}
    graph.add_weighted_edges_from(roads.edges())
    trips = [(each.start, each.goal) for each in model.agents]

    start = time.process_time()
    model.run(1)
    ours, metres = time.process_time() - start, model.agents.column("metres")
    for each in model.agents:
        each.start, each.goal = roads.random_position(), roads.random_position()
    start = time.process_time()
    model.run(1)
    later = time.process_time() - start

    def crow(a, b):
        return math.dist(points[a], points[b])

    methods = {
        "`dijkstra_path`": lambda a, b: nx.dijkstra_path(graph, a, b),
        "`bidirectional_dijkstra`": lambda a, b: nx.bidirectional_dijkstra(graph, a, b)[1],
        "`astar_path`, by straight lines": lambda a, b: nx.astar_path(graph, a, b, crow),
    }
    print(f"| {len(points):,} nodes, {len(graph.edges):,} edges | ms per route | times as long |")
    print("|---|--:|--:|")
    print(f"| compiled, the first {TRIPS} routes | {ours / TRIPS * 1e3:.2f} | 1 |")
    print(f"| compiled, {TRIPS} further routes | {later / TRIPS * 1e3:.2f} | {later / ours:.2f} |")
    for name, method in methods.items():
        start = time.process_time()
        ways = [method(a, b) for a, b in trips]
        theirs = time.process_time() - start
        assert np.allclose([nx.path_weight(graph, way, "weight") for way in ways], metres)
        print(f"| NetworkX's {name} | {theirs / TRIPS * 1e3:.0f} | {theirs / ours:.0f} |")


class Driver(hb.Agent):
    origin: int
    destination: int

    def setup(self):
        self.route = []

    def step(self):
        model = self.model
        if self.random.random() < 2 / (model.day + 1):
            self.route = model.network.path(self.origin, self.destination, model.minutes)
        for place in range(1, len(self.route)):
            model.flow[self.route[place - 1], self.route[place]] += 1


class Assignment(hb.Model):
    """On day d, each driver takes yesterday's quickest route with the chance 2 / (d + 1)."""

    folder: Path = hb.param(Path())

    def setup(self):
        self.network = network = hb.Network(
            self.folder / "links.csv", directed=True, weight="free_time"
        )
        self.free, self.capacity = network.edge_layer("free_time"), network.edge_layer("capacity")
        self.flow, self.minutes, self.day = network.edge_layer(0.0), self.free.copy(), 0
        for origin, destination, drivers in pl.read_csv(self.folder / "trips.csv").iter_rows():
            self.add_many(Driver, drivers, origin=origin, destination=destination)

    def step(self):
        self.day += 1
        self.flow[:] = 0
        self.agents.activate()
        self.minutes[:] = self.free * (1 + 0.15 * (self.flow / self.capacity) ** 4)


def equilibrium(folder):
    rows = []
    for seed in (1, 2, 3):
        model = Assignment(seed=seed, engine="compiled", folder=folder)
        model.run(0)
        start = time.process_time()
        model.run(100)
        seconds = time.process_time() - start
        errors = abs(model.flow / model.network.edge_layer("equilibrium_flow") - 1)
        figures = f"{seconds:.0f}", f"{errors.mean():.2%}", f"{errors.max():.1%}"
        rows.append([str(seed), f"{len(model.agents):,}", *figures])
    print_table(["seed", "drivers", "100 days, s", "mean error", "largest error"], *rows)


if __name__ == "__main__":
    equilibrium(Path(sys.argv[1])) if sys.argv[1:] else routing()
