"""How to make each kind of space, and its geometry written out the slow way."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

import hubbub as hb


class Geometry:
    def neighbors(self, places, id, radius):
        near = [
            (self.order(places[id], pos), other)
            for other, pos in places.items()
            if other != id and self.distance(places[id], pos) <= radius
        ]
        return [other for _, other in sorted(near)]

    def adjacent(self, cell, radius):
        near = [other for other in self.cells() if 0 < self.distance(cell, other) <= radius]
        return sorted(near, key=lambda pos: self.order(cell, pos))

    def has_room(self, places, id, pos):
        return places.get(id) == pos or list(places.values()).count(pos) != self.capacity

    @property
    def radii(self):
        return [0, 1, 1, 2, 3, 9, 1000] if self.is_discrete else [0.0, 0.01, 0.5, 1.0, 3.0, 1000.0]


@dataclass(frozen=True)
class Shape(Geometry):
    extent: tuple
    torus: bool
    neighborhood: str | None = None  # None for a continuous space
    capacity: int | None = None

    def __str__(self):
        words = [self.neighborhood or "continuous", "x".join(map(str, self.extent))]
        return "-".join(words + ["torus"] * self.torus + [f"cap{self.capacity}"] * self.is_discrete)

    @property
    def is_discrete(self):
        return self.neighborhood is not None

    def build(self):
        if self.neighborhood == "hex":
            return hb.HexGrid(*self.extent, self.torus, self.capacity)
        if self.is_discrete:
            return hb.Grid(*self.extent, self.torus, self.capacity, self.neighborhood)
        return hb.Continuous(*self.extent, torus=self.torus)

    def cells(self):
        return list(itertools.product(*map(range, self.extent)))

    def point(self, script):
        """Anywhere, in a tight cluster around a corner, or on a lattice that has exact ties."""
        kind = script.randrange(3)
        if self.is_discrete:
            return tuple(script.randrange(size if kind else min(size, 2)) for size in self.extent)
        if kind == 0:
            return tuple(script.gauss(0, 0.01) % size for size in self.extent)
        if kind == 1:
            return tuple(float(script.randrange(size + (not self.torus))) for size in self.extent)
        return tuple(script.uniform(0, size) for size in self.extent)

    @cached_property
    def hex_steps(self):
        """Shortest paths between hexagons, which touch if they are drawn 1 apart."""
        pitch, (width, height) = math.sqrt(3) / 2, self.extent
        drawing = Shape((width, height * pitch), self.torus)
        centres = {(x, y): (x + y % 2 / 2, y * pitch) for x, y in self.cells()}
        graph = nx.empty_graph(centres)
        for a, b in itertools.combinations(centres, 2):
            if math.isclose(drawing.distance(centres[a], centres[b]), 1):
                graph.add_edge(a, b)
        return dict(nx.all_pairs_shortest_path_length(graph))

    def distance(self, a, b):
        if self.neighborhood == "hex":
            return self.hex_steps[a][b]
        gaps = [abs(p - q) for p, q in zip(a, b, strict=True)]
        if self.torus:
            gaps = [min(gap, size - gap) for gap, size in zip(gaps, self.extent, strict=True)]
        if self.is_discrete:
            return max(gaps) if self.neighborhood == "moore" else sum(gaps)
        total = 0.0
        for gap in gaps:  # not sum(), which rounds otherwise and so breaks other ties
            total += gap * gap
        return math.sqrt(total)

    def order(self, centre, pos):
        """What a grid sorts by before the id: the offset, which on a torus is the shortest."""
        if not self.is_discrete:
            return ()
        return tuple(
            (q - p + size // 2) % size - size // 2 if self.torus else q - p
            for p, q, size in zip(centre, pos, self.extent, strict=True)
        )


LABELS = {
    "range": lambda n: n,
    "gaps": lambda n: n * n - 9,
    "tuples": lambda n: divmod(n, 7),
    "texts": lambda n: f"town {n}",
}


@dataclass(frozen=True)
class Web(Geometry):
    """A random network of 108 nodes, with loops and isolated nodes."""

    labels: str
    directed: bool = False
    capacity: int | None = None
    is_discrete = True
    torus = False

    def __str__(self):
        return f"network-{self.labels}{'-directed' * self.directed}-cap{self.capacity}"

    @cached_property
    def graph(self):
        script, nodes = random.Random(3), list(map(LABELS[self.labels], range(108)))
        graph = nx.DiGraph() if self.directed else nx.Graph()
        graph.add_nodes_from(script.sample(nodes, len(nodes)))
        graph.add_edges_from(script.choices(nodes[:100], k=2) for _ in range(220))
        graph.add_edges_from((node, node) for node in nodes[::9])
        return graph

    @cached_property
    def hops(self):
        return dict(nx.all_pairs_shortest_path_length(self.graph))

    def build(self):
        return hb.Network(self.graph, capacity=self.capacity)

    def cells(self):
        return sorted(self.graph)

    def point(self, script):
        return script.choice(self.cells()[: script.choice([4, 108, 108])])

    def distance(self, a, b):
        return self.hops[a].get(b, math.inf)

    def order(self, centre, pos):
        return self.distance(centre, pos), pos


TORUS = (False, True)
GRIDS = [
    *(
        Shape((9, 12) if neighborhood == "hex" else (12, 9), torus, neighborhood, capacity)
        for torus in TORUS
        for neighborhood in ("moore", "von_neumann", "hex")
        for capacity in (None, 1, 3)
    ),
    *(Shape(extent, torus, "moore") for extent in [(1, 5), (2, 2), (3, 4)] for torus in TORUS),
    *(Shape(extent, torus, "hex") for extent in [(1, 6), (2, 2), (4, 4)] for torus in TORUS),
]
BOXES = [Shape(extent, torus) for extent in [(10,), (10, 6), (5, 4, 3)] for torus in TORUS]
WEBS = [
    Web("range"),
    Web("range", directed=True, capacity=1),
    Web("gaps", directed=True),
    Web("gaps", capacity=3),
    Web("tuples"),
    Web("texts"),
]


class Dot(hb.Agent):
    pass


class Spot(Dot):
    pass


def ids(agents):
    return [agent.id for agent in agents]


def world(engine, space, *positions):
    model = hb.Model(seed=1, engine=engine)
    model.space = space
    dots = [model.add(Dot()) for _ in positions]
    for dot, pos in zip(dots, positions, strict=True):
        space.place(dot, pos)
    return model, space, *dots


def assert_even(values, options):
    counts, share = Counter(values), 1 / len(options)
    assert set(counts) == set(options)
    spread = math.sqrt(len(values) * share * (1 - share))
    assert max(abs(count - len(values) * share) for count in counts.values()) <= 4.5 * spread
