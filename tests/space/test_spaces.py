"""One contract for every space, checked against brute force on both engines."""

import itertools
import math
import random
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from space_shapes import BOXES, GRIDS, WEBS, Dot, Shape, Spot, Web, assert_even, ids, world

import hubbub as hb

every_space = pytest.mark.parametrize("shape", GRIDS + BOXES + WEBS, ids=str)
every_area = pytest.mark.parametrize("shape", GRIDS + BOXES, ids=str)
one_of_each = pytest.mark.parametrize(
    "shape",
    [
        *(Shape((6, 4), True, kind) for kind in ("moore", "hex")),
        *BOXES[::2],
        Web("range"),
        *WEBS[-2:],
    ],
    ids=str,
)


@every_space
def test_queries_equal_brute_force_as_agents_come_move_and_go(engine, shape):
    model, space = world(engine, shape.build())
    script, agents, places = random.Random(1), {}, {}
    for turn in range(500):
        pos, action = shape.point(script), script.random()
        id = script.choice([*places]) if turn > 100 and action < 0.8 else None
        if id is not None and action < 0.15:
            agents[id].remove()
            del places[id]
        else:
            put = space.place if id is None else space.move
            agent = model.add(script.choice([Dot, Spot])()) if id is None else agents[id]
            if shape.has_room(places, agent.id, pos):
                put(agent, pos)
                agents[agent.id], places[agent.id] = agent, pos
            else:
                with pytest.raises(hb.HubbubError, match="full"):
                    put(agent, pos)

        id = script.choice([*places])
        # Runs of one radius, then a mixture, so that an index that adapts has to.
        radius = script.choice(shape.radii) if turn > 300 else shape.radii[turn // 60]
        near = shape.neighbors(places, id, radius)
        here = sorted(other for other in places if places[other] == pos)
        assert agents[id].pos == space.position(agents[id]) == places[id]
        assert ids(space.neighbors(agents[id], radius)) == near
        assert ids(space.agents_at(pos)) == here
        spots = {other for other in places if isinstance(agents[other], Spot)}
        assert ids(space.neighbors(agents[id], radius, of=Spot)) == [i for i in near if i in spots]
        assert ids(space.agents_at(pos, of=Spot)) == [i for i in here if i in spots]
        if (distance := shape.distance(pos, places[id])) < math.inf:
            assert space.distance(pos, places[id]) == pytest.approx(distance)
        else:
            with pytest.raises(hb.HubbubError, match="No path"):
                space.distance(pos, places[id])
        if shape.is_discrete:
            assert space.is_empty(pos) == (not here)
        if shape.capacity:
            assert space._room(pos) == shape.capacity - len(here)


class Saw(hb.Event):
    query: int
    other: int


class Walker(hb.Agent):
    """Goes where it is told, and reports whom it finds. Subclasses declare `goal` and `reach`."""

    leaves: bool = False

    def step(self):
        space = self.model.space
        space.move(self, self.goal)
        for other in space.neighbors(self, radius=self.reach):
            self.log(Saw(0, other.id))
        for other in space.agents_at(self.pos):
            self.log(Saw(1, other.id))
        if self.leaves:
            self.remove()


class GridWalker(Walker):
    goal: tuple[int, int] = (0, 0)
    reach: int = 0


class NodeWalker(Walker):
    goal: int = 0
    reach: int = 0


class LineWalker(Walker):
    goal: tuple[float] = (0.0,)
    reach: float = 0.0


class PlaneWalker(Walker):
    goal: tuple[float, float] = (0.0, 0.0)
    reach: float = 0.0


class RoomWalker(Walker):
    goal: tuple[float, float, float] = (0.0, 0.0, 0.0)
    reach: float = 0.0


def walker_for(shape):
    if shape.is_discrete:
        return NodeWalker if type(shape.cells()[0]) is int else GridWalker
    return {1: LineWalker, 2: PlaneWalker, 3: RoomWalker}[len(shape.extent)]


@pytest.mark.parametrize("shape", GRIDS + BOXES + WEBS[:-1], ids=str)  # no field can hold a text
def test_queries_in_turns_equal_brute_force(engine, shape):
    model = hb.Model(seed=1, engine=engine, schedule="sequential")
    model.space = shape.build()
    model.space.scatter(model.add_many(walker_for(shape), 90))
    script, expected = random.Random(2), []
    places = {agent.id: agent.pos for agent in model.agents}
    for step in range(1, 7):
        for agent in model.agents:
            id, pos = agent.id, shape.point(script)
            if shape.has_room(places, id, pos):
                places[id] = pos
            agent.goal = places[id]
            if shape.torus and shape.is_discrete:
                agent.goal = (places[id][0] - shape.extent[0], places[id][1] + 2 * shape.extent[1])
            agent.reach = script.choice(shape.radii) if step > 3 else shape.radii[step]
            agent.leaves = script.random() < 0.05
            expected += [(step, id, 0, other) for other in shape.neighbors(places, id, agent.reach)]
            expected += [(step, id, 1, other) for other in places if places[other] == places[id]]
            if agent.leaves:
                del places[id]
        results = model.run(1)
    assert results.events[Saw].drop("time").rows() == expected
    assert {agent.id: agent.pos for agent in model.agents} == places


@every_space
def test_scatter_gives_one_layout_on_both_engines_and_respects_capacity(shape):
    layouts = []
    for engine in ("python", "compiled"):
        model, space = world(engine, shape.build())
        dots = model.add_many(Dot, 108 * (shape.capacity or 1))
        space.scatter(list(dots)[:50])
        space.scatter(dots)
        layouts.append([dot.pos for dot in dots])
        assert all(dot in space.agents_at(dot.pos) for dot in dots)
        places, one = dict(enumerate(layouts[-1])), dots.pick()
        assert ids(space.neighbors(one, 1000)) == shape.neighbors(places, one.id, 1000)
    assert layouts[0] == layouts[1]
    if shape.capacity:
        assert Counter(layouts[0]) == dict.fromkeys(shape.cells(), shape.capacity)


@every_area
def test_a_move_wraps_on_a_torus_and_else_raises_off_the_edge(engine, shape):
    origin = (0,) * len(shape.extent)
    _, space, dot = world(engine, shape.build(), origin)
    for outside in [(-1, *origin[1:]), (*origin[1:], shape.extent[-1] + 1)]:
        if shape.torus:
            space.move(dot, outside)
            assert dot.pos == tuple(np.mod(outside, shape.extent))
        else:
            with pytest.raises(hb.HubbubError, match="off the edge"):
                space.move(dot, outside)
            assert (dot.pos, ids(space.agents_at(origin))) == (origin, [0])


@every_area
def test_a_position_that_is_none_is_refused_and_changes_nothing(engine, shape):
    origin = (0,) * len(shape.extent)
    _, space, dot = world(engine, shape.build(), origin)
    for wrong in [(math.nan, *origin[1:]), (math.inf, *origin[1:]), (*origin, 0), None, "ab"]:
        with pytest.raises(hb.HubbubError, match="A position"):
            space.move(dot, wrong)
    with pytest.raises(hb.HubbubError, match="radius"):
        space.neighbors(dot, -1)
    with pytest.raises(AttributeError, match=r"space\.move"):
        dot.pos = origin
    assert (dot.pos, ids(space.agents_at(origin))) == (origin, [0])


def lattice_network(width, height, torus=False):
    return hb.Network(nx.grid_2d_graph(width, height, periodic=torus))


@pytest.fixture(params=[hb.Grid, hb.HexGrid, hb.Continuous, lattice_network])
def kind(request):
    return request.param


def test_scatter_is_uniform(kind):
    model, space = world("python", kind(4, 3))
    space.scatter(model.add_many(Dot, 6000))
    cells = list(map(tuple, model.agents.column("pos").astype(int).tolist()))
    assert_even(cells, [*itertools.product(range(4), range(3))])


def test_two_agents_at_one_point_each_find_exactly_the_other(engine, kind):
    _, space, ann, bob = world(engine, kind(5, 5), (2, 2), (2, 2))
    for radius in (0, 1):
        assert (space.neighbors(ann, radius), space.neighbors(bob, radius)) == ([bob], [ann])


def test_a_radius_larger_than_the_torus_finds_everyone_else_once(engine, kind):
    model, space = world(engine, kind(3, 4, torus=True))
    space.scatter(model.add_many(Dot, 30))
    assert sorted(ids(space.neighbors(model.agents["Dot#0"], 10**30))) == list(range(1, 30))


@pytest.mark.parametrize("kind", [hb.Grid, hb.HexGrid, hb.Continuous])
def test_a_move_over_the_corner_of_a_torus_wraps_both_axes(engine, kind):
    _, space, dot = world(engine, kind(12, 10, torus=True), (11, 9))
    space.move(dot, (dot.pos[0] + 3, dot.pos[1] + 1))
    assert dot.pos == (2, 0)


def test_removing_while_looping_over_a_crowded_cell_skips_nobody(engine, kind):
    _, space, *dots = world(engine, kind(5, 5), *[(1, 1)] * 100)
    seen = []
    for dot in space.agents_at((1, 1)):
        seen.append(dot)
        dot.remove()
    assert (seen, space.agents_at((1, 1))) == (dots, [])


def test_a_query_is_a_snapshot_that_skips_the_removed(engine, kind):
    model, space, ann, bob, cy, di = world(engine, kind(5, 5), *[(1, 1)] * 4)
    found, seen = space.neighbors(ann), []
    for dot in found:
        seen.append(dot)
        cy.remove()
        space.move(di, (4, 4))
        space.place(model.add(Dot()), (1, 1))
    assert seen == list(found) == [bob, di]
    assert (len(found), found[1]) == (2, di)
    assert {found.pick() for _ in range(50)} == {bob, di}


def test_a_space_explains_who_is_not_in_it(engine, kind):
    model, space, gone = world(engine, kind(5, 5), (1, 1))
    gone.remove()
    outsider, foreigner = model.add(Dot()), hb.Model(engine=engine).add(Dot())
    assert (gone.pos, outsider.pos) == (None, None)
    cases = {
        "has been removed": gone,
        "place or scatter": outsider,
        "in no model": Dot(),
        "another model": foreigner,
        "Expected an agent": (1, 1),
    }
    for message, agent in cases.items():
        for use in (space.position, space.neighbors, lambda agent: space.move(agent, (0, 0))):
            with pytest.raises(hb.HubbubError, match=message):
                use(agent)
    with pytest.raises(hb.HubbubError, match="has been removed"):
        space.place(gone, (0, 0))


def test_an_agent_may_be_in_several_spaces_and_leaves_them_all(engine):
    model, grid, ann, bob = world(engine, hb.Grid(5, 5), (1, 1), (1, 2))
    model.line, model.office = hb.Continuous(10), hb.Grid(2, 2, capacity=1)
    for dot in (ann, bob):
        model.line.place(dot, (3.0,))
    model.office.place(ann, (0, 0))
    model.office.move(ann, (1, 1))
    spaces = grid, model.line, model.office
    assert [space.position(ann) for space in spaces] == [(1, 1), (3.0,), (1, 1)]
    with pytest.raises(hb.HubbubError, match=r"space\.position"):
        _ = ann.pos
    ann.remove()
    assert grid.neighbors(bob) == model.line.neighbors(bob) == model.office.agents_at((1, 1)) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hb.Grid(0, 5), "width"),
        (lambda: hb.Grid(5, 2.5), "height"),
        (lambda: hb.Grid(5, 5, capacity=0), "capacity"),
        (lambda: hb.Grid(5, 5, neighborhood="von neumann"), "Did you mean 'von_neumann'"),
        (lambda: hb.Grid(10**6, 10**6), "too large for memory"),
        (lambda: hb.HexGrid(4, 5, torus=True), "even height, such as 6"),
        (lambda: hb.Continuous(), "one to three"),
        (lambda: hb.Continuous(1, 1, 1, 1), "one to three"),
        (lambda: hb.Continuous(5, math.nan), "positive"),
        (lambda: hb.Grid(5, 5).random_empty(), "no model yet"),
    ],
)
def test_an_impossible_space_is_refused(make, message):
    with pytest.raises(hb.HubbubError, match=message):
        make()


every_cell_space = pytest.mark.parametrize(
    "shape", [shape for shape in GRIDS + WEBS if not shape.capacity], ids=str
)


@every_cell_space
def test_adjacent_cells_equal_brute_force(shape):
    _, grid = world("python", shape.build())
    for cell, radius in itertools.product(shape.cells(), (0, 2, 20, 1)):
        assert grid.adjacent(cell, radius) == shape.adjacent(cell, radius)


class Surveyor(hb.Agent):
    def step(self):
        space = self.model.space
        for radius in (0, 1, 2, 20):
            for cell in space.adjacent(self.pos, radius):
                self.log(Saw(space.distance(self.pos, cell), space.agents_at(cell)[0].id))


@every_cell_space
def test_adjacent_cells_and_distances_in_turns_equal_brute_force(shape):
    model, cells = hb.Model(seed=1, engine="compiled", schedule="sequential"), shape.cells()
    model.space = shape.build()
    for cell in cells:
        model.space.place(model.add(Surveyor()), cell)
    assert model.run(1).events[Saw].drop("step", "time").rows() == [
        (id, shape.distance(cell, other), cells.index(other))
        for id, cell in enumerate(cells)
        for radius in (0, 1, 2, 20)
        for other in shape.adjacent(cell, radius)
    ]


def test_the_six_neighbours_of_a_hexagon_are_drawn_equally_far():
    grid = hb.HexGrid(5, 5)
    for cell in [(2, 2), (2, 1)]:
        gaps = [math.dist(grid.center(cell), grid.center(other)) for other in grid.adjacent(cell)]
        assert gaps == pytest.approx([1] * 6)


class Drawer(hb.Agent):
    centre: tuple[float, float] = (0.0, 0.0)

    def step(self):
        self.centre = self.model.space.center(self.pos)


def test_an_agent_knows_where_its_hexagon_is_drawn(engine):
    model, grid = world(engine, hb.HexGrid(4, 4))
    grid.place(drawer := model.add(Drawer()), (2, 3))
    model.run(1)
    assert drawer.centre == (2.5, 3 * (math.sqrt(3) / 2))


class Watcher(hb.Agent):
    see_radius = 2

    def see(self, others):
        for other in others:
            self.log(Saw(0, other.id))

    def step(self):
        space = self.model.space
        space.move(self, space.locate(space.random_position()))


@one_of_each
def test_see_radius_and_recording_pos_work_in_every_space(shape):
    fingerprints = set()
    for engine in ("python", "compiled"):
        model = hb.Model(seed=1, engine=engine, schedule="sequential", record=["Watcher.pos"])
        model.space = shape.build()
        model.space.scatter(model.add_many(Watcher, 40))
        places, results, expected = {a.id: a.pos for a in model.agents}, model.run(1), []
        before = dict(places)
        for agent in model.agents:
            expected += [(agent.id, other) for other in shape.neighbors(places, agent.id, 2)]
            places[agent.id] = agent.pos
        assert results.events[Saw].select("agent", "other").rows() == expected
        recorded = [tuple(p) if type(p) is list else p for p in results.agents["pos"].to_list()]
        assert recorded == [*before.values(), *places.values()]
        fingerprints.add(model.fingerprint())
    assert len(fingerprints) == 1


class Seeker(hb.Agent):
    k: int = 1

    def step(self):
        for other in self.model.space.nearest(self, self.k):
            self.log(Saw(0, other.id))
        for other in self.model.space.nearest(self, self.k, of=Spot):
            self.log(Saw(1, other.id))


@pytest.mark.parametrize("shape", BOXES, ids=str)
def test_the_nearest_equal_brute_force_with_ties_by_id(engine, shape):
    model, script = hb.Model(seed=1, engine=engine, schedule="sequential"), random.Random(4)
    model.space = space = shape.build()
    for id in range(200):
        agent = Seeker(k=script.choice([0, 1, 2, 7, 30, 500])) if id % 10 else Spot()
        space.place(model.add(agent), shape.point(script))
    places, expected = {agent.id: agent.pos for agent in model.agents}, []
    for agent in model.agents.of(Seeker):
        pos = agent.pos
        ranked = sorted((shape.distance(pos, p), id) for id, p in places.items() if id != agent.id)
        anyone = [id for _, id in ranked][: agent.k]
        spots = [id for _, id in ranked if id % 10 == 0][: agent.k]
        assert ids(space.nearest(agent, agent.k)) == anyone
        assert ids(space.nearest(agent, agent.k, of=Spot)) == spots
        expected += [(agent.id, 0, id) for id in anyone] + [(agent.id, 1, id) for id in spots]
    assert model.run(1).events[Saw].drop("step", "time").rows() == expected


def test_a_negative_number_of_nearest_is_refused(engine):
    model, space = world(engine, hb.Continuous(5))
    space.place(model.add(Seeker(k=-1)), (1,))
    with pytest.raises(hb.HubbubError, match="k must be a whole number"):
        model.run(1)


class Drew(hb.Event):
    empty: tuple[int, int]
    adjacent: tuple[int, int]


class Scout(hb.Agent):
    hops: bool = False

    def step(self):
        grid = self.model.space
        empty = grid.random_empty()
        self.log(Drew(empty, grid.random_adjacent(self.pos)))
        if self.hops:
            grid.move(self, empty)


def drawn(results, name):
    return list(map(tuple, results.events[Drew][name].to_list()))


@pytest.mark.parametrize("shape", [shape for shape in GRIDS if not shape.capacity], ids=str)
def test_random_adjacent_is_uniform_at_corners_edges_and_inside(engine, shape):
    model, grid, _ = world(engine, shape.build(), (0, 0))
    width, height = shape.extent
    spots = sorted({(x, y) for x in (0, width // 2, width - 1) for y in (0, height - 1, 1)})[:-1]
    for pos in spots:
        grid.place(model.add(Scout()), pos)
    cells = drawn(model.run(300), "adjacent")
    agents = model.results_so_far().events[Drew]["agent"].to_list()
    for id, pos in enumerate(spots, start=1):
        own = [cell for agent, cell in zip(agents, cells, strict=True) if agent == id]
        assert_even(own, grid.adjacent(pos))
        assert_even([grid.random_adjacent(pos) for _ in range(300)], grid.adjacent(pos))


@pytest.mark.parametrize(("side", "empty"), [(5, 20), (5, 10), (100, 3), (100, 1)])
def test_random_empty_is_uniform_however_full_the_grid(engine, side, empty):
    model, grid = world(engine, hb.Grid(side, side, capacity=1))
    dots = model.add_many(Dot, side * side - empty - 1)
    model.add(Scout())
    grid.scatter(model.agents)
    for _ in range(20):  # the empty cells must be followed through moves, deaths and births
        grid.move(dots.pick(), grid.random_empty())
    dots.pick().remove()
    grid.place(model.add(Dot()), grid.random_empty())
    free = {*itertools.product(range(side), repeat=2)} - {agent.pos for agent in model.agents}
    assert len(free) == empty
    assert_even([grid.random_empty() for _ in range(2000)], free)
    assert_even(drawn(model.run(2000), "empty"), free)


@pytest.mark.parametrize("capacity", [None, 1, 2])
def test_hopping_on_a_crowded_grid_agrees_between_engines(capacity):
    logs = []
    for engine in ("python", "compiled"):
        model, grid, _ = world(engine, hb.Grid(8, 8, capacity=capacity), (0, 0))
        grid.scatter(model.add_many(Scout, 60, hops=True))
        logs.append(model.run(10).events[Drew])
        assert len({agent.pos for agent in model.agents}) == 61
    assert logs[0].equals(logs[1])


def test_a_full_grid_says_so(engine):
    model, grid, ann, bob = world(engine, hb.Grid(2, 1, capacity=1), (0, 0), (1, 0))
    grid.move(ann, (0, 0))
    with pytest.raises(hb.HubbubError, match="no empty cell"):
        grid.random_empty()
    model.add(Dot())
    with pytest.raises(hb.HubbubError, match="3 agents do not fit"):
        grid.scatter(model.agents)
    assert (ann.pos, bob.pos) == ((0, 0), (1, 0))


@pytest.mark.parametrize(
    ("goal", "message"), [((1, 0), "GridWalker#0 cannot go.*full"), ((2, 0), "off the edge")]
)
def test_a_bad_move_in_a_turn_raises_and_leaves_the_agent_in_place(engine, goal, message):
    model = hb.Model(seed=1, engine=engine, schedule="sequential")
    model.space = hb.Grid(2, 1, capacity=1)
    for x in (0, 1):
        model.space.place(model.add(GridWalker(goal=goal)), (x, 0))
    with pytest.raises(hb.HubbubError, match=message):
        model.run(1)
    assert model.agents.column("pos").tolist() == [[0, 0], [1, 0]]


def test_offsets_take_the_short_way_round_a_torus():
    torus, box = hb.Continuous(100, 100, torus=True), hb.Continuous(100, 100)
    for number in (int, float):
        assert torus.offset((number(51), number(51)), (49, 49)) == (-2, -2)
        assert torus.offset((number(99), number(0)), (1, 0)) == (2, 0)
        assert box.offset((number(99), number(0)), (1, 0)) == (-98, 0)
    assert torus.offset((1.0, 1.0), (303.0, -201.0)) == (2, -2)


def test_a_tiny_step_back_stays_inside_the_torus(engine):
    _, space, dot = world(engine, hb.Continuous(10, torus=True), (-1e-20,))
    assert 0 <= dot.pos[0] < 10
    assert space.agents_at(dot.pos) == [dot]


def test_a_layer_is_an_array_indexed_by_position():
    grid, source = hb.Grid(3, 2), np.arange(6).reshape(3, 2)
    layer = grid.layer(source, int)
    layer.add((2, 1), 10)
    layer[0, 0] = 7
    assert (layer[2, 1], type(layer[2, 1]), layer.sum(), source.sum()) == (15, int, 32, 15)
    assert np.maximum(layer, 3)[:, 0].tolist() == [7, 3, 4]
    assert grid.layer(1).tolist() == [[1.0, 1.0]] * 3
    assert grid.layer(False, bool)[1, 1] is False


def test_a_layer_refuses_what_would_go_wrong_silently():
    grid = hb.Grid(3, 2)
    with pytest.raises(hb.HubbubError, match=r"shape \(3, 2\), not \(2, 3\)"):
        grid.layer(np.zeros((2, 3)))
    with pytest.raises(hb.HubbubError, match="fractions"):
        grid.layer(0.5, int)
    with pytest.raises(hb.HubbubError, match="no pos until placed"):
        grid.layer(0)[Dot().pos] = 1


class Commuter(hb.Agent):
    colleagues: int = 0

    def step(self):
        model = self.model
        x, y = model.streets.position(self)
        model.wear.add((x, y), model.rain[x, y])
        model.streets.move(self, (x + 1, y))
        model.opinions.move(self, (model.opinions.position(self)[0] / 2,))
        self.colleagues = len(model.opinions.neighbors(self, 1.0))


class Suburb(hb.Model):
    schedule = "sequential"

    def setup(self):
        self.streets, self.opinions = hb.Grid(3, 2, torus=True), hb.Continuous(10)
        self.wear, self.rain = self.streets.layer(0), self.streets.layer(1)
        for y, opinion in ((0, 0.0), (1, 8.0)):
            agent = self.add(Commuter())
            self.streets.place(agent, (y, y))
            self.opinions.place(agent, (opinion,))

    def step(self):
        self.agents.activate()
        self.rain = self.rain * 2


def test_agents_and_the_model_share_layers_across_several_spaces(engine):
    model = Suburb(seed=1, engine=engine)
    model.run(3)
    assert model.wear.tolist() == [[1, 4], [2, 1], [4, 2]]
    assert [model.opinions.position(agent) for agent in model.agents] == [(0.0,), (1.0,)]
    assert model.agents.column("colleagues").tolist() == [0, 1]


class Local(hb.Agent):
    """Is in one space only, so it has a `pos`."""

    company: int = 0

    def step(self):
        self.company = len(self.model.hexes.agents_at(self.pos))


class Socialite(hb.Agent):
    met: int = 0

    def step(self):
        model = self.model
        model.hexes.move(self, model.hexes.random_adjacent(model.hexes.position(self)))
        for other in model.hexes.neighbors(self, of=Socialite):
            model.friends.connect(self, other)
        for other in model.opinions.nearest(self):
            model.friends.disconnect(self, other)
        self.met += len(model.friends.neighbors(self))
        if self.random.random() < 0.05:
            self.remove()


class Society(hb.Model):
    def setup(self):
        people = self.add_many(Socialite, 30)
        self.friends = hb.Network([], people)
        self.hexes, self.opinions = hb.HexGrid(8, 8), hb.Continuous(1, 1, 1)
        self.opinions.scatter(people)
        self.add_many(Local, 5)
        self.hexes.scatter(self.agents)


def test_three_kinds_of_space_in_one_model_agree_between_engines():
    slow, fast = (Society(seed=1, engine=e, record=["Local.pos"]) for e in ("python", "compiled"))
    assert slow.run(10).agents.equals(fast.run(10).agents)
    assert slow.fingerprint() == fast.fingerprint()
    assert slow.agents.of(Socialite).min("met") > 0
    assert len(slow.agents) < 35


class Hexling(Dot):
    pass


def test_positions_of_different_types_are_recorded_as_text(engine):
    model = hb.Model(seed=1, engine=engine, record=["Spot.pos", "Hexling.pos"])
    model.roads, model.hexes = hb.Network([(0, 1)]), hb.HexGrid(3, 3)
    model.roads.place(model.add(Spot()), 0)
    model.hexes.place(model.add(Hexling()), (1, 2))
    assert model.run(0).agents["pos"].to_list() == ["0", "[1, 2]"]


def test_an_agent_that_counts_as_false_is_still_a_neighbour():
    class Basket(hb.Agent):
        def __len__(self):
            return 0

    model = hb.Model()
    model.grid = grid = hb.Grid(3, 3, capacity=1)
    grid.place(dot := model.add(Dot()), (1, 1))
    assert grid.neighbors(dot) == grid.neighbors(dot) == []
    grid.place(basket := model.add(Basket()), (0, 1))
    assert grid.neighbors(dot) == [basket]
