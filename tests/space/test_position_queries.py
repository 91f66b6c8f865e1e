"""`agents_near`, `cells` and `adjacent` with its centre: from Python, and in agents' turns."""

import math
import random

import pytest
from space_shapes import BOXES, GRIDS, WEBS, Dot, Shape, Spot, Web, ids, world
from test_partitions import outcome

import hubbub as hb

DISCRETE = [*GRIDS, *WEBS]
KINDS = [
    Shape((6, 6), False, "moore"),
    Shape((6, 6), False, "hex"),
    Web("gaps"),
    Shape((6, 6), False),
]


def near(shape, places, centre, radius, include_center):
    others = {id: pos for id, pos in places.items() if include_center or pos != centre}
    return shape.neighbors(others | {None: centre}, None, radius)


def populated(shape, **options):
    model, script, places = hb.Model(seed=1, **options), random.Random(2), {}
    model.space = shape.build()
    for _ in range(60):
        if shape.has_room(places, None, pos := shape.point(script)):
            model.space.place(agent := model.add(script.choice([Dot, Spot])()), pos)
            places[agent.id] = pos
    return model, script, places


@pytest.mark.parametrize("shape", [*DISCRETE, *BOXES], ids=str)
def test_agents_near_equal_brute_force(engine, shape):
    model, script, places = populated(shape, engine=engine)
    space, spots = model.space, set(ids(model.agents.of(Spot)))
    for radius in shape.radii:
        for centre in [shape.point(script), *script.sample(list(places.values()), 3)]:
            expected = near(shape, places, centre, radius, True)
            assert ids(space.agents_near(centre, radius)) == expected
            assert ids(space.agents_near(centre, radius, Spot)) == [
                id for id in expected if id in spots
            ]
            found = space.agents_near(centre, radius, include_center=False)
            assert ids(found) == near(shape, places, centre, radius, False)


class Asker(hb.Agent):
    def __init__(self, centre, radius, include_center):
        self.centre, self.radius, self.include_center = centre, radius, include_center

    def step(self):
        space = self.model.space
        found = space.agents_near(self.centre, self.radius, include_center=self.include_center)
        self.found = [each.id for each in found]
        self.spots = [each.id for each in space.agents_near(self.centre, of=Spot)]


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize("shape", [*DISCRETE, *BOXES], ids=str)
def test_agents_near_in_turns_equal_brute_force(engine, shape, schedule):
    model, script, places = populated(shape, engine=engine, schedule=schedule)
    askers = [
        model.add(Asker(centre, radius, include_center))
        for radius in shape.radii
        for centre in [shape.point(script), *script.sample(list(places.values()), 2)]
        for include_center in (False, True)
    ]
    model.run(1)
    spots = set(ids(model.agents.of(Spot)))
    for each in askers:
        assert each.found == near(shape, places, each.centre, each.radius, each.include_center)
        assert each.spots == [id for id in near(shape, places, each.centre, 1, True) if id in spots]


@pytest.mark.parametrize("shape", KINDS, ids=str)
def test_agents_near_is_a_snapshot_like_that_of_neighbors(engine, shape):
    pos = shape.point(random.Random(1))
    assert shape.build().agents_near(pos) == []  # before it belongs to a model
    _, space, first, second = world(engine, shape.build(), pos, pos)
    found = space.agents_near(pos)
    assert type(found) is type(space.neighbors(first))
    first.remove()
    assert found == [second] and found.pick() is second


@pytest.mark.parametrize("shape", KINDS, ids=str)
def test_a_bad_position_or_radius_gives_one_error_on_both_engines(shape):
    inside = shape.point(random.Random(1))
    outside = 1 if isinstance(shape, Web) else tuple(at + 7 for at in inside)
    cases = [(outside, 1, "no node|off the edge"), (inside, -1, "radius must be")]
    cases += [] if shape.is_discrete else [(inside, math.nan, "radius must be")]
    for centre, radius, words in cases:
        messages = set()
        for engine in ("python", "compiled"):
            model, space, _ = world(engine, shape.build(), inside)
            model.add(Spot())
            model.add(Asker(centre, radius, True))
            with pytest.raises(ValueError, match=words) as outside_a_turn:
                space.agents_near(centre, radius)
            with pytest.raises(ValueError, match=words) as in_a_turn:
                model.run(1)
            messages |= {str(outside_a_turn.value), str(in_a_turn.value)}
        assert len(messages) == 1


class Lister(hb.Agent):
    def __init__(self, centre, radius, include_center):
        self.centre, self.radius, self.include_center = centre, radius, include_center

    def step(self):
        space = self.model.space
        self.around = space.adjacent(self.centre, self.radius, self.include_center)
        self.block = [pos for pos in space.adjacent(self.centre, include_center=True)]  # noqa: C416
        space.cells.pop()
        self.kept, self.count, self.looped = space.cells, len(space.cells), []
        for pos in space.cells:
            self.looped.append(pos)
        self.drawn = self.random.choice(space.cells)


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize("shape", DISCRETE, ids=str)
def test_cells_and_adjacent_with_its_centre_equal_brute_force(shape, schedule):
    def block(centre, radius):
        cells = [centre, *shape.adjacent(centre, radius)]
        return sorted(cells, key=lambda pos: shape.order(centre, pos))

    draws = []
    for engine in ("python", "compiled"):
        model, script = hb.Model(seed=1, engine=engine, schedule=schedule), random.Random(4)
        model.space = space = shape.build()
        for radius in shape.radii:
            for include_center in (False, True):
                model.add(Lister(shape.point(script), radius, include_center))
        model.run(1)
        assert space.cells == shape.cells() and space.cells is not space.cells
        for each in model.agents:
            expected = (block if each.include_center else shape.adjacent)(each.centre, each.radius)
            assert each.around == expected
            assert space.adjacent(each.centre, each.radius, each.include_center) == expected
            assert each.block == block(each.centre, 1)
            assert each.kept == each.looped == shape.cells() and each.count == len(each.kept)
        draws.append([each.drawn for each in model.agents])
    assert draws[0] == draws[1]


class Founder(hb.Agent):
    def step(self):
        network = self.model.space
        self.before = network.nodes
        network.add_node(self)
        self.after = [node for node in network.nodes if node in network.cells]


def test_the_nodes_in_a_turn_include_those_just_added(engine):
    model, _ = world(engine, hb.Network([(7, 3)]))
    founder = model.add(Founder())
    model.run(1)
    assert (founder.before, founder.after) == ([3, 7], [3, 7, 8])


class Counter(hb.Agent):
    count: int = 0

    def step(self):
        self.count = len(self.model.space.cells)


def test_a_users_own_cells_come_first(engine):
    class Board(hb.Grid):
        cells = ("mine",)

    model, grid = world(engine, hb.Grid(2, 2))
    counter = model.add(Counter())
    model.run(1)
    assert counter.count == 4
    grid.cells = ["mine"]
    assert grid.cells == ["mine"] and Board(2, 2).cells == ("mine",)
    other, _ = world(engine, Board(2, 2))
    other.add(Counter())
    for each, words in [(model, "this cells, which is not hubbub's own"), (other, "a subclass")]:
        if engine == "compiled":
            with pytest.raises(hb.CompileError, match=words):
                each.run(1)
        else:
            each.run(1)
            assert each.agents.sum("count") == 1


class Measurer(hb.Agent):
    def step(self):
        self.count = len(self.model.space.adjacent((0, 0)))


def test_code_compiled_for_a_grid_is_not_used_for_a_subclass_that_overrides_it():
    class Walled(hb.Grid):
        def adjacent(self, pos, radius=1):
            return []

    plain, walled = (world("compiled", cls(2, 2))[0] for cls in (hb.Grid, Walled))
    for model in (plain, walled):
        model.add(Measurer())
    plain.run(1)
    with pytest.raises(hb.CompileError, match="Walled, a subclass of a space"):
        walled.run(1)


class Peeker(hb.Agent):
    seen: int = 0

    def step(self):
        space, radius = self.model.space, self.model.radius
        if self.model.shape.is_discrete:
            there = self.random.choice(space.adjacent(self.pos, include_center=True))
            self.seen += len(space.cells)
        else:
            there = (self.pos[0] + 0.75, self.pos[1])
        self.seen += sum(ids(space.agents_near(there, radius, include_center=self.id % 2)))
        space.move(self, there)


@pytest.mark.parametrize(
    "shape", [Shape((20, 4), True, "moore"), Web("range"), Shape((20, 4), True)], ids=str
)
def test_partitions_allow_agents_near_within_the_reach_only(shape):
    def setup(self):
        self.space = shape.build()
        self.space.scatter(self.add_many(Peeker, 60))

    members = {"schedule": "simultaneous", "reach": 2, "shape": shape, "setup": setup}
    members["trace_messages"] = True
    modest, greedy = (type("Town", (hb.Model,), members | {"radius": n}) for n in (1, 2))
    assert outcome(modest(seed=1, partitions=2), 3) == outcome(modest(seed=1), 3)
    with pytest.raises(hb.HubbubError, match=r"looked 2 around .* beyond the model's reach of 2"):
        greedy(seed=1, partitions=2).run(1)
