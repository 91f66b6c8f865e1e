"""Cheapest paths, against SciPy and against trying every path."""

import itertools
import math
import random

import networkx as nx
import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import hubbub as hb

INF = math.inf


def joined(space, engine):
    model = hb.Model(seed=1, engine=engine)
    model.space = space
    return space


def by_scipy(nodes, arcs, goals):
    """For each goal, the cost from every node."""
    arcs = {ends: cost for ends, cost in arcs.items() if cost < INF}
    tails, heads = np.array(list(arcs)).reshape(-1, 2).T
    return dijkstra(csr_array((list(arcs.values()), (heads, tails)), (nodes, nodes)), indices=goals)


def random_costs(rng, count, kind):
    return {
        "real": rng.random(count) * 10,
        "ties": rng.integers(0, 3, count).astype(float),
        "vanishing": rng.choice([1e-14, 0.1, 0.3, 1e9], count),
    }[kind]


def grid_arcs(grid, values):
    """From the manual's words alone."""
    arcs = {}
    for a in grid.cells:
        for b in grid.adjacent(a):
            is_diagonal = type(grid) is hb.Grid and a[0] != b[0] and a[1] != b[1]
            if not (is_diagonal and INF in (values[a[0], b[1]], values[b[0], a[1]])):
                ends = a[0] * grid.height + a[1], b[0] * grid.height + b[1]
                arcs[ends] = (math.sqrt(2) if is_diagonal else 1) * values[b]
    return arcs


def check_path(path, total, arcs):
    if total == INF:
        assert path is None
        return
    cost = 0.0
    for edge in reversed(list(itertools.pairwise(path))):
        cost = arcs[edge] + cost
    assert cost == total


@pytest.mark.parametrize("kind", ["real", "ties", "vanishing"])
@pytest.mark.parametrize("directed", [False, True])
def test_costs_on_random_graphs_are_scipys(engine, directed, kind):
    for seed, size in enumerate([2, 9, 60, 1500]):
        rng = np.random.default_rng(seed)
        graph = nx.gnm_random_graph(size, 2 * size, seed, directed)
        network = joined(hb.Network(graph), engine)
        edges = [(a, b) for a, b, _ in network.edges()]
        values = random_costs(rng, len(edges), kind)
        values[rng.random(len(edges)) < 0.05] = INF
        cost, arcs = network.edge_layer(values), dict(zip(edges, values, strict=True))
        arcs |= {} if directed else {(b, a): each for (a, b), each in arcs.items()}
        goals = rng.integers(size, size=25)
        for goal, wanted in zip(goals, by_scipy(size, arcs, goals), strict=True):
            for start in rng.integers(size, size=8):
                assert network.path_cost(start, goal, cost) == wanted[start]
                check_path(network.path(start, goal, cost), wanted[start], arcs)


GRIDS = {
    "moore": hb.Grid,
    "von_neumann": lambda *size, **more: hb.Grid(*size, neighborhood="von_neumann", **more),
    "hex": hb.HexGrid,
}


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize("shape", GRIDS)
def test_costs_on_random_grids_are_scipys(engine, shape, torus):
    for seed, (size, kind) in enumerate([((3, 4), "real"), ((9, 6), "ties"), ((45, 34), "real")]):
        rng, grid = np.random.default_rng(seed), joined(GRIDS[shape](*size, torus=torus), engine)
        values = random_costs(rng, size, kind)
        values[rng.random(size) < 0.2] = INF
        cost, arcs, cells = grid.layer(values), grid_arcs(grid, values), grid.cells
        goals = rng.integers(len(cells), size=20)
        for goal, wanted in zip(goals, by_scipy(len(cells), arcs, goals), strict=True):
            for start in rng.integers(len(cells), size=8):
                assert grid.path_cost(cells[start], cells[goal], cost) == wanted[start]
                path = grid.path(cells[start], cells[goal], cost)
                check_path(path and [x * size[1] + y for x, y in path], wanted[start], arcs)


def test_ties_go_to_the_fewest_moves_and_then_the_first_node(engine):
    for seed in range(12):
        rng, graph = random.Random(seed), nx.gnm_random_graph(7, 18, seed, directed=True)
        nx.set_edge_attributes(graph, {edge: rng.randrange(3) for edge in graph.edges}, "weight")
        network = joined(hb.Network(graph), engine)
        for a, b in itertools.permutations(graph, 2):
            ways = [
                (nx.path_weight(graph, way, "weight"), len(way), way)
                for way in nx.all_simple_paths(graph, a, b)
            ]
            assert network.path(a, b) == (min(ways)[2] if ways else None)


@pytest.mark.parametrize("kind", ["ties", "vanishing", None])
def test_a_path_does_not_depend_on_the_engine_or_on_earlier_questions(kind):
    """These many questions bring on each engine's every way of searching."""
    rng = np.random.default_rng(5)
    values = kind and random_costs(rng, (40, 36), kind)
    cells = hb.Grid(40, 36).cells
    pairs = [(cells[a], cells[b]) for a, b in rng.integers(len(cells), size=(120, 2))]
    pairs += [(a, (3, 30)) for a, _ in pairs]
    answers = []
    for engine, order in itertools.product(["python", "compiled"], [1, -1]):
        grid = joined(hb.Grid(40, 36), engine)
        answers.append([grid.path(a, b, values) for a, b in pairs[::order]][::order])
    assert answers[0] == answers[1] == answers[2] == answers[3]


def test_a_path_is_the_same_after_its_search_has_had_to_make_room(engine, monkeypatch):
    for module in ("space.paths", "compiled.searches"):
        monkeypatch.setattr(f"hubbub.{module}.KEPT_BYTES", 0)
    grid, values = joined(hb.Grid(6, 5), engine), np.random.default_rng(1).random((6, 5))
    wanted = by_scipy(30, grid_arcs(grid, values), range(30))
    for goal in [*range(30), *range(30)]:
        for start, cell in enumerate(grid.cells):
            assert grid.path_cost(cell, grid.cells[goal], values) == wanted[goal, start]


def test_a_diagonal_cuts_no_corner_and_a_wall_is_no_goal(engine):
    grid = joined(hb.Grid(2, 2), engine)
    cost = grid.layer(1.0)
    assert grid.path((0, 0), (1, 1), cost) == [(0, 0), (1, 1)]
    assert grid.path_cost((0, 0), (1, 1)) == math.sqrt(2)
    cost[1, 0] = INF
    assert grid.path((0, 0), (1, 1), cost) == [(0, 0), (0, 1), (1, 1)]
    assert grid.path((0, 0), (1, 0), cost) is None
    assert grid.path((1, 0), (1, 0), cost) == [(1, 0)]
    assert grid.path_cost((1, 0), (1, 1), cost) == 1
    np.asarray(cost)[0, 1] = INF  # a change of which the layer hears nothing
    assert grid.path_cost((0, 0), (1, 1), cost) == INF


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "uint8", "uint64", "float32", ">f8"])
def test_costs_can_be_any_numbers_in_any_layout(engine, dtype):
    grid, values = joined(hb.Grid(7, 5), engine), np.random.default_rng(1).integers(9, size=(5, 14))
    cost = values.astype(dtype).T[::-2]
    wanted = hb.Grid(7, 5).path((0, 0), (6, 4), np.array(cost, float))
    assert grid.path((0, 0), (6, 4), cost) == wanted


def test_bad_costs_get_the_cause_and_the_cure(engine):
    grid = joined(hb.Grid(4, 3), engine)
    network = joined(hb.Network([("a", "b", 1), ("b", "c", -2)]), engine)
    cost = grid.layer(1.0)
    for value, words in [(-1, r"cell \(2, 1\) is -1.*at least 0"), (math.nan, "missing.*inf")]:
        cost[2, 1] = value
        with pytest.raises(hb.InputError, match=words):
            grid.path((0, 0), (1, 1), cost)
    cost[2, 1] = 1
    assert grid.path_cost((0, 0), (0, 2), cost) == 2
    for wrong, words in [(cost > 0, "np.where"), (cost.T, r"shape \(4, 3\)"), ("x", "not a str")]:
        with pytest.raises(hb.InputError, match=words):
            grid.path((0, 0), (1, 1), wrong)
    with pytest.raises(hb.InputError, match="from 'b' to 'c' is -2"):
        network.path("a", "b")
    with pytest.raises(hb.InputError, match="edge_layer, not another layer"):
        network.path("a", "b", network.layer(1.0))
    with pytest.raises(hb.InputError, match="no node 'd'"):
        network.path("a", "d")


def test_a_grid_that_is_too_large_is_refused():
    with pytest.raises(hb.InputError, match="limit is 25,000,000"):
        hb.Grid(6000, 6000).path((0, 0), (1, 1))


# In turns.


class Walker(hb.Agent):
    goal: tuple[int, int] = (0, 0)
    paid: float = 0.0

    def step(self):
        grid, cost = self.model.grid, self.model.cost
        self.paid += min(grid.path_cost(self, self.goal, cost), 1000.0)
        way = grid.path(self.pos, self.goal, cost if self.id % 3 else None)
        if way is None or len(way) == 1:
            self.goal = grid.random_position() if self.id % 2 else (0, 0)
        else:
            grid.move(self, way[1])
            cost.add(way[1], 0.25)
            self.model.trodden.add(way[1], 1)


class Field(hb.Model):
    def setup(self):
        self.grid = hb.Grid(14, 11)
        values = self.random.numpy().choice([1, 2, INF], (14, 11), p=[0.6, 0.3, 0.1])
        self.cost, self.trodden = self.grid.layer(values), self.grid.layer(0.0)
        self.grid.scatter(self.add_many(Walker, 40))

    def step(self):
        self.agents.activate()
        if self.steps % 3 == 0:
            self.cost *= 0.5
        if self.steps % 4 == 0:
            self.cost[3, :] = 7.0


class Looker(hb.Agent):
    paid: float = 0.0

    def step(self):
        self.paid += self.model.grid.path_cost((0, 0), (9, 9), self.model.cost)


class Tide(hb.Model):
    """Only the model changes the costs, and each time in another way."""

    def setup(self):
        self.grid = hb.Grid(10, 10)
        self.both = np.ones((2, 10, 10))
        self.cost = self.both[1]
        self.add_many(Looker, 3)

    def step(self):
        self.agents.activate()
        if self.steps % 3 == 0:
            self.cost += 1.0
        elif self.steps % 3 == 1:
            self.both[1, 9, 9] += 1.0
        else:
            self.cost[9, :] = 1.0 * self.steps


class PythonTide(Tide):
    def step(self):
        self.agents.activate()
        memoryview(self.both)[1, 9, 9] += 1.0


class Keeper(Walker):
    """Keeps lists, so compiled code uses Python's objects."""

    def step(self):
        self.way = self.model.grid.path(self, (5, 5), self.model.costs["usual"]) or []
        super().step()
        self.paid += len(self.way)


class KeptField(Field):
    def setup(self):
        super().setup()
        self.costs = {"usual": self.cost}
        self.grid.scatter(self.add_many(Keeper, 5))


class Trader(hb.Agent):
    paid: float = 0.0

    def step(self):
        network, toll = self.model.network, self.model.toll
        goal = network.random_position()
        self.paid += min(network.path_cost(self, goal), 50.0)
        if (way := network.path(self.pos, goal, toll)) and len(way) > 1:
            toll.add((self, way[1]), 0.5)
            self.paid += toll[way[0], way[1]]
            network.move(self, way[1])
            if self.model.is_fixed:
                return
            if self.id == 0 and self.model.steps % 2:
                network.disconnect(way[0], way[1])
            elif self.id == 0:
                network.connect(way[0], way[1], 0.1)


class Routes(hb.Model):
    reach, is_fixed = 30, False

    def setup(self):
        self.network = hb.Network(nx.relabel_nodes(nx.gnm_random_graph(30, 70, 1), "n{}".format))
        self.toll = self.network.edge_layer(1.0)
        self.network.scatter(self.add_many(Trader, 20))
        self.usual, self.edge = self.toll * 0.75, self.network.edges()[3][:2]

    def step(self):
        self.agents.activate()
        self.toll *= 0.9
        self.toll[:] = np.maximum(self.toll, self.usual).clip(0.0, 2.5)
        self.toll += (self.toll - self.toll.mean())[self.edge] ** 2


class FixedRoutes(Routes):
    is_fixed = True


def ending(cls, steps=12, **options):
    model = cls(seed=3, **options)
    model.run(steps)
    return model.fingerprint(), model.agents.column("paid").tolist()


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize("cls", [Field, KeptField, Tide, PythonTide, Routes])
def test_costs_that_change_in_a_run_give_one_result(cls, schedule, tmp_path):
    wanted = ending(cls, schedule=schedule)
    assert ending(cls, schedule=schedule, engine="compiled") == wanted
    if schedule == "simultaneous":
        assert ending(cls, schedule=schedule, engine="compiled", threads=2) == wanted
    for first, then in [("python", "compiled"), ("compiled", "python")]:
        model = cls(seed=3, schedule=schedule, engine=first)
        model.run(5)
        model.save(tmp_path / "half.hubbub")
        model = hb.load(tmp_path / "half.hubbub", cls, engine=then)
        model.run(7)
        assert model.fingerprint() == wanted[0]


@pytest.mark.long
def test_paths_and_edge_layers_work_in_partitions(engine):
    wanted = ending(FixedRoutes, schedule="simultaneous")
    assert ending(FixedRoutes, schedule="simultaneous", engine=engine, partitions=2) == wanted


class Spoiler(hb.Agent):
    def step(self):
        self.model.cost[1, 1] = -3.0
        self.model.grid.path((0, 0), (2, 2), self.model.cost)


def test_a_turn_gets_the_same_error_for_a_negative_cost(engine):
    model = hb.Model(engine=engine)
    model.grid = hb.Grid(3, 3)
    model.cost = model.grid.layer(1.0)
    model.add(Spoiler())
    with pytest.raises(hb.InputError, match=r"cell \(1, 1\) is -3"):
        model.run(1)


# Wardrop's equilibrium in Braess's network, which is known exactly.


class Driver(hb.Agent):
    first: int = 1
    second: int = 1

    def step(self):
        if self.random.random() < 2 / (self.model.steps + 2):
            way = self.model.network.path(0, 3, self.model.minutes)
            self.first, self.second = way[1], way[-2]
        self.model.flow.add((0, self.first), 1)
        self.model.flow.add((self.second, 3), 1)


class Braess(hb.Model):
    has_shortcut: bool = hb.param(False)

    def setup(self):
        fixed, per_car = [0, 45, 45, 0, 0 if self.has_shortcut else INF], [0.1, 0, 0, 0.1, 0]
        table = {"source": [0, 0, 1, 2, 1], "target": [1, 2, 3, 3, 2], "fixed": fixed}
        table = pl.DataFrame(table | {"per_car": per_car}, strict=False)
        self.network = hb.Network(table, directed=True, ignore=True)
        self.fixed, self.per_car = map(self.network.edge_layer, ["fixed", "per_car"])
        self.flow, self.minutes = self.network.edge_layer(0.0), self.fixed.copy()
        self.add_many(Driver, 400)

    def step(self):
        self.flow[:] = 0
        self.agents.activate()
        self.minutes[:] = self.fixed + np.where(self.flow > 0, self.per_car * self.flow, 0.0)


@pytest.mark.parametrize(("has_shortcut", "minutes"), [(False, 65), (True, 80)])
def test_drivers_who_choose_routes_meet_braess_paradox(engine, has_shortcut, minutes):
    model = Braess(seed=1, has_shortcut=has_shortcut, engine=engine)
    model.run(60)
    if engine == "compiled":  # or the drivers would be slow, and have only one thread
        assert not model._engine.linker.program.uses_objects
        assert Braess.step in model._engine.linker.program.compiled
    assert model.network.path_cost(0, 3, model.minutes) == pytest.approx(minutes, abs=1)


# Edge layers.


def test_an_edge_layer_is_filled_from_a_table_whatever_its_order(tmp_path):
    (path := tmp_path / "links.csv").write_text(
        "From;To;Minutes;LANES;name\nc;a;2,5;1;High St\nb;c;1;;Low St\na;b;4;3;Mid St\n"
    )
    network = hb.Network(path, directed=True, weight="minutes")
    lanes = network.edge_layer("lanes")
    assert (lanes["c", "a"], lanes["a", "b"]) == (1, 3)
    assert math.isnan(lanes["b", "c"])
    weights = [weight for *_, weight in network.edges()]
    assert list(network.edge_layer("Minutes")) == list(network.edge_layer("weight")) == weights
    with pytest.raises(hb.InputError, match=r"row 2, column 'name'.*High St.* not a number"):
        network.edge_layer("name")
    with pytest.raises(hb.InputError, match="Did you mean 'LANES'"):
        network.edge_layer("lane")
    with pytest.raises(hb.InputError, match="No edge leads from 'b' to 'a'"):
        lanes["b", "a"]
    with pytest.raises(hb.InputError, match="two ends of an edge"):
        lanes["b"]


def test_an_edge_layer_is_filled_from_a_graphs_attributes():
    graph = nx.DiGraph([(2, 1, {"toll": 3, "name": "x"}), (1, 2, {"toll": 4}), (0, 1, {})])
    toll = hb.Network(graph).edge_layer("toll")
    assert toll[[(1, 2), (2, 1)]].tolist() == [4, 3]
    assert (2 * toll + 1)[2, 1] == np.where(toll > 3, 0, toll + 4)[2, 1] == 7
    with pytest.raises(hb.InputError, match="not always a number"):
        hb.Network(graph).edge_layer("name")
    with pytest.raises(hb.InputError, match="two values of 'toll'"):
        hb.Network(graph, directed=False).edge_layer("toll")


def test_an_edge_layer_keeps_to_its_edges_as_the_network_changes(engine, tmp_path):
    model = hb.Model(engine=engine)
    model.network = network = hb.Network(nx.Graph([(0, 1, {"toll": 1}), (1, 2, {"toll": 2})]))
    model.toll = toll = network.edge_layer("toll")
    network.disconnect(0, 1)
    assert (toll[2, 1], network.path(0, 2, toll)) == (2, None)
    network.connect(0, 2)
    for use in (lambda: toll[0, 2], lambda: network.path(0, 2, toll)):
        with pytest.raises(hb.InputError, match="made before the edge from 0 to 2"):
            use()
    model.run(0)
    model.save(tmp_path / "it.hubbub")
    loaded = hb.load(tmp_path / "it.hubbub", hb.Model)
    assert loaded.toll[1, 2] == 2
    for source in ("toll", loaded.toll):
        assert np.array_equal(loaded.network.edge_layer(source), [np.nan, 2], equal_nan=True)


def test_layers_of_different_edges_are_not_paired_by_place():
    network = hb.Network([(0, 1), (1, 2)])
    old = network.edge_layer([1, 2])
    network.disconnect(0, 1)
    network.connect(2, 0)
    new = network.edge_layer(5.0)
    for use in (lambda: old + new, lambda: np.where(old > 1, old, new), lambda: new.__imul__(old)):
        with pytest.raises(hb.InputError, match=r"different edges.*edge_layer"):
            use()
    new += network.edge_layer(old)
    assert (new[1, 2], np.minimum(new, 6)[1, 2], np.nanmax(new)) == (7, 6, 7)


def test_costs_near_the_largest_float_give_one_answer(engine):
    grid = joined(hb.Grid(30, 30, neighborhood="von_neumann"), engine)
    cost = grid.layer(1.0)
    cost[10, :] = cost[20, :] = np.finfo(float).max
    for _ in range(150):
        a, b = grid.random_position(), grid.random_position()
        walls = sum(min(a[0], b[0]) < x < max(a[0], b[0]) for x in (10, 20))
        if not {a[0], b[0]} & {10, 20}:
            assert (grid.path(a, b, cost) is None) == (walls == 2)


class Mixer(hb.Model):
    def setup(self):
        self.network = hb.Network([(0, 1), (1, 2)])
        self.old = self.network.edge_layer(1.0)
        self.network.disconnect(0, 1)
        self.network.connect(2, 0)
        self.new = self.network.edge_layer(1.0)
        self.add_many(hb.Agent, 1000)

    def step(self):
        for _ in self.agents:
            self.new += 2 * self.old


def test_a_models_own_code_does_not_pair_them_either(engine):
    with pytest.raises(hb.InputError, match="different edges"):
        Mixer(engine=engine).run(1)


def test_a_mask_of_other_edges_closes_none():
    network = hb.Network([(0, 1), (1, 2)])
    closed = network.edge_layer([False, True], bool)
    network.disconnect(0, 1)
    network.connect(2, 0)
    cost = network.edge_layer(1.0)
    for use in (lambda: cost.__setitem__(closed, INF), lambda: np.average(cost, weights=closed)):
        with pytest.raises(hb.InputError, match="different edges"):
            use()


def test_a_dot_product_is_of_the_same_edges():
    network = hb.Network([(0, 1), (1, 2)])
    flow = network.edge_layer([2, 3])
    assert flow.dot(network.edge_layer([10, 100])) == flow.dot([10, 100]) == 320
    network.disconnect(0, 1)
    network.connect(2, 0)
    with pytest.raises(hb.InputError, match="different edges"):
        flow.dot(network.edge_layer(1.0))


class Drawer(hb.Agent):
    paid: float = 0.0

    def step(self):
        self.paid += self.random.choice(self.model.toll) + self.random.choice(self.model.rent)
        self.paid += divmod(self.model.toll, 2)[0][20, 30]


class Lottery(hb.Model):
    def setup(self):
        self.network = hb.Network([(10, 20), (20, 30)])
        self.toll, self.rent = self.network.edge_layer([1, 5]), self.network.layer([10, 20, 40])
        self.add_many(Drawer, 5)


def test_a_draw_from_a_layer_goes_by_place():
    assert ending(Lottery) == ending(Lottery, engine="compiled")
