"""Agents on roads, on both engines and under every schedule."""

import math
from pathlib import Path

import numpy as np
import pytest
import shapely
from geo_files import UTM, lines_of

import hubbub as hb

INF = math.inf


def corner():
    """Node 0, a bend, node 1, and a one-way street on to node 2. Node 3 and 4 are an island."""
    lines = [(0, 0), (300, 0), (300, 400)], [(300, 400), (300, 600)], [(0, 500), (100, 500)]
    return lines_of(*lines, oneway=["no", "yes", "no"], speed=[10, 5, 5])


def town(side=6):
    """Crooked streets, a few of them one-way, with a second road beside one."""
    rng, lines = np.random.default_rng(1), [[(0, 0), (-80, 60), (0, 200)]]
    for x, y in np.ndindex(side, side):
        for far in [(x + 1, y), (x, y + 1)]:
            if max(far) < side:
                a, b = 200 * np.array([(x, y), far])
                lines.append([a, (a + b) / 2 + rng.normal(0, 20, 2), b])
    return lines_of(*lines, oneway=[number % 7 == 3 for number in range(len(lines))])


class Car(hb.Agent):
    """Does in its turn what the test has told it to."""

    goal: int = -1
    amount: float = 0.0
    is_timed: bool = False
    has_way: bool = True
    has_arrived: bool = False

    def step(self):
        roads = self.model.roads
        if self.goal >= 0:
            self.has_way, self.goal = roads.head_for(self, self.goal), -1
        self.has_arrived = roads.advance(
            self, self.amount, self.model.delay if self.is_timed else None
        )


@pytest.fixture(params=["random", "simultaneous"])
def trip(request, engine):
    model = hb.Model(engine=engine, schedule=request.param)
    model.roads = roads = hb.Roads(corner(), keep="all")
    model.delay = roads.edge_layer("length") / roads.edge_layer("speed")
    roads.place(car := model.add(Car()), 0)

    def drive(amount, goal=-1):
        car.amount, car.goal = amount, goal
        model.run(1)
        return car.has_arrived

    return roads, car, drive


def test_an_agent_follows_a_bend_and_stops_part_way(trip):
    roads, car, drive = trip
    assert (roads.pieces, roads.edge_of(car), roads.route(car)) == (3, None, [])
    assert not drive(250, goal=2)
    assert roads.map.distance(car.pos, roads.point(0)) == pytest.approx(250)
    assert not drive(250)
    assert roads.map.distance(car.pos, roads.point(0)) == pytest.approx(math.hypot(300, 200), 1e-3)
    assert (roads.position(car), roads.edge_of(car), roads.route(car)) == (0, (0, 1), [1, 2])
    assert roads.map.agents_near(roads.point(1), 201) == [car]
    assert roads.map.agents_near(roads.point(1), 199) == []
    assert not drive(250)
    assert roads.agents_at(1) == [car]
    assert drive(INF)
    assert (car.pos, roads.edge_of(car)) == (roads.point(2), None)


def test_an_agent_with_no_way_waits_and_never_arrives(trip):
    roads, car, drive = trip
    drive(100, goal=2)
    assert not drive(5000, goal=3)
    assert (car.has_way, roads.position(car), roads.route(car)) == (False, 1, [])
    assert drive(5000, goal=2)
    assert not drive(5000, goal=1)  # against the one-way street
    roads.move(car, 1)
    assert drive(0)


def test_a_new_goal_is_taken_up_at_the_next_node(trip):
    roads, car, drive = trip
    drive(100, goal=2)
    assert not drive(0, goal=0)
    assert roads.route(car) == [1, 0]


def test_an_agent_can_spend_time_in_place_of_metres(trip):
    roads, car, drive = trip
    car.is_timed, delay = True, car.model.delay
    assert not drive(delay[0, 1] + 10, goal=2)
    assert roads.map.distance(car.pos, roads.point(1)) == pytest.approx(50)
    delay[1, 2] = INF
    assert not drive(INF)
    delay[1, 2] = -1
    with pytest.raises(hb.InputError, match="from 1 to 2 is -1"):
        drive(1)


def test_mistakes_get_the_cause_and_the_cure(trip):
    roads, car, drive = trip
    with pytest.raises(hb.InputError, match="set an edge to inf"):
        roads.disconnect(0, 1)
    with pytest.raises(hb.InputError, match=r"not in Roads.*place"):
        roads.head_for(car.model.add(hb.Agent()), 1)
    with pytest.raises(hb.InputError, match="at least 0, not -1"):
        drive(-1)


class Asker(hb.Agent):
    nearest: int = -1

    def step(self):
        self.nearest = self.model.roads.nearest_node(self.pos)


def test_the_nearest_node_is_the_nearest_of_all(engine):
    model = hb.Model(seed=1, engine=engine)
    model.city = hb.Map(town(9), margin=3000)
    model.roads = roads = hb.Roads(town(9), model.city)
    model.city.scatter(model.add_many(Asker, 300))
    for agent in model.add_many(Asker, 300):
        model.city.place(agent, 3000 + 1600 * model.random.numpy().random(2))
    model.run(1)
    for agent in model.agents:
        wanted = min(roads.nodes, key=lambda node: math.dist(roads.point(node), agent.pos))
        assert agent.nearest == wanted


class Taxi(hb.Agent):
    see_radius = 150.0
    met: int = 0
    trips: int = 0

    def see(self, views):
        self.met += len(views)

    def step(self):
        roads, delay = self.model.roads, self.model.delay
        if edge := roads.edge_of(self):
            delay.add(edge, 0.5)
        if self.random.random() < 0.1:
            roads.head_for(self, roads.nearest_node(roads.map.random_position()), delay)
        if roads.advance(self, 130, delay if self.id % 2 else None):
            self.trips += 1 + len(roads.route(self)) + len(roads.neighbors(self))
            roads.head_for(self, roads.random_position(), cost=delay)
            if self.random.random() < 0.1:
                roads.place(new := self.model.add(Taxi()), roads.position(self))
                roads.head_for(new, self.model.depot)
                self.remove()
            elif self.random.random() < 0.1:
                roads.scatter([self])


class Traffic(hb.Model):
    taxis: int = hb.param(60)

    def setup(self):
        self.roads = hb.Roads(town())
        self.delay, self.depot = self.roads.edge_layer("length"), 5
        self.roads.scatter(self.add_many(Taxi, self.taxis))
        self.roads.head_for(self.agents.pick(), self.depot)

    def step(self):
        self.agents.activate()
        self.delay *= 0.99


@pytest.mark.parametrize("schedule", ["random", "sequential", "simultaneous", "event"])
def test_one_seed_gives_one_traffic(schedule, tmp_path):
    whole = Traffic(seed=4, schedule=schedule, record=["Taxi.pos"])
    table = whole.run(40).agents
    assert whole.agents.sum("trips") > 100
    assert whole.agents.sum("met") > 100
    threads = {"threads": 2} if schedule == "simultaneous" else {}
    compiled = Traffic(seed=4, schedule=schedule, record=["Taxi.pos"], engine="compiled", **threads)
    assert compiled.run(40).agents.equals(table)
    assert compiled.fingerprint() == whole.fingerprint()
    for first, then in [("python", "compiled"), ("compiled", "python")]:
        model = Traffic(seed=4, schedule=schedule, record=["Taxi.pos"], engine=first)
        model.run(15)
        model.save(tmp_path / "half.hubbub")
        model = hb.load(tmp_path / "half.hubbub", Traffic, engine=then)
        model.run(25)
        assert model.fingerprint() == whole.fingerprint()


def test_agents_stay_on_the_lines_of_the_file_while_routes_come_and_go(engine):
    model = Traffic(seed=1, engine=engine, taxis=300 if engine == "python" else 3000)
    model.run(25)
    points = model.roads.map.to_geodataframe(model.agents).to_crs(UTM)
    assert points.distance(shapely.union_all(town().geometry)).max() < 0.005
    lines = model.roads.to_geodataframe(delay=model.delay)
    assert np.allclose(lines["length"], lines.length, rtol=1e-3)


class Stubborn(Taxi):
    def step(self):
        super().step()
        self.met += len(open.__name__ * next(iter({1})))


def test_journeys_survive_a_move_to_the_python_engine():
    models = [Traffic(seed=1, engine=engine) for engine in ("python", "auto")]
    for model in models:
        model.run(5)
        model.roads.scatter(model.add_many(Stubborn, 1))
    models[0].run(5)
    with pytest.warns(UserWarning, match="Python engine"):
        models[1].run(5)
    assert models[0].fingerprint() == models[1].fingerprint()


def test_the_stored_sample_of_a_map_loads_and_travels_on(engine):
    """Saved 100 m along `corner()`, on the map of `districts()`, with a raster of twos."""
    model = hb.load(Path(__file__).parents[1] / "samples/places-2.hubbub", engine=engine)
    roads, (car,) = model.roads, model.agents
    assert roads.map.areas["name"].to_list() == ["Töölö", "Isles"]
    assert (roads.route(car), model.speed[1, 2], model.height.at(car.pos)) == ([1, 2], 5, 2)
    assert list(roads.edge_layer("oneway", str)) == ["no", "no", "yes", "no", "no"]
    assert list(roads.map.area_layer("name", str)) == ["Töölö", "Isles"]
    assert not roads.advance(car, 50)
    assert roads.map.distance(car.pos, roads.point(0)) == pytest.approx(150)


class Reporter(hb.Agent):
    ahead: int = 0

    @hb.python
    def look(self) -> int:
        return len(self.model.roads.route(self))

    def step(self):
        self.model.roads.head_for(self, 2)
        self.ahead = self.look()


def test_python_code_in_a_turn_sees_the_route_that_the_turn_has_set(engine):
    model = hb.Model(engine=engine, schedule="simultaneous")
    model.roads = hb.Roads(corner(), keep="all")
    model.roads.place(agent := model.add(Reporter()), 0)
    model.run(1)
    assert agent.ahead == 2


def test_advancing_by_a_paths_cost_arrives():
    model = hb.Model(seed=1)
    model.roads = roads = hb.Roads(town())
    roads.scatter([agent := model.add(hb.Agent())])
    for _ in range(100):
        roads.head_for(agent, goal := roads.random_position())
        assert roads.advance(agent, roads.path_cost(agent, goal))
