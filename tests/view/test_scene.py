import enum
import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import hubbub as hb
from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.traffic import Traffic
from hubbub.examples.wolf_sheep import Wolf, WolfSheep
from hubbub.view.pen import SHAPES
from hubbub.view.scene import Painter


class Mood(enum.Enum):
    CALM = 1
    CROSS = 2


class Dot(hb.Agent):
    weight: float = 1.0
    mood: Mood = Mood.CALM


def world(space, count=12, portray=None):
    class World(hb.Model):
        def setup(self):
            self.space = space()
            moods = [list(Mood)[n % 2] for n in range(count)]
            self.space.scatter(self.add_many(Dot, count, weight=range(count), mood=moods))

    World.portray = portray
    model = World(seed=1)
    model.run(0)
    return model


def picture_of(model, color_by=None):
    [picture] = Painter(model).paint(color_by)
    return picture


def colors_of(picture):
    return ["#" + bytes(row[:3]).hex() for row in picture.colors]


def test_each_agent_is_drawn_on_its_cell_in_its_groups_colour(engine):
    model = Schelling(seed=1, engine=engine, size=12, residents=90)
    model.run(2)
    picture = picture_of(model)
    [key] = picture.legend
    assert picture.ids.tolist() == [agent.id for agent in model.agents]
    assert list(map(tuple, picture.xy.tolist())) == [agent.pos for agent in model.agents]
    assert colors_of(picture) == [dict(key.entries)[str(agent.group)] for agent in model.agents]
    assert key.title == "group" and len(set(colors_of(picture))) == 2


def test_a_class_that_is_in_no_space_has_no_say_in_the_colours_or_the_legend():
    class Keeper(hb.Agent):
        pass

    model = world(lambda: hb.Grid(5, 5))
    alone = picture_of(model)
    keeper = model.add(Keeper())
    assert picture_of(model).legend == alone.legend
    assert colors_of(picture_of(model)) == colors_of(alone)
    assert list(dict(picture_of(model, "class").legend[0].entries)) == ["Dot"]
    model.space.scatter([keeper])
    assert list(dict(picture_of(model).legend[0].entries)) == ["Dot", "Keeper"]


def test_painting_makes_no_object_for_a_compiled_agent():
    model = Schelling(seed=1, engine="compiled", size=12, residents=90)
    model.run(1)
    painter = Painter(model)
    for choice in None, *painter.color_choices():
        assert len(painter.paint(choice)[0].ids) == 90
    assert not model._engine.store.living_objects()


def test_adjacent_hexagons_are_drawn_one_apart():
    model = world(lambda: hb.HexGrid(4, 3, capacity=1))
    picture = picture_of(model)
    for (a, here), (b, there) in itertools.combinations(
        zip(model.agents, picture.xy, strict=True), 2
    ):
        is_adjacent = model.space.distance(a.pos, b.pos) == 1
        assert is_adjacent == math.isclose(math.dist(here, there), 1, abs_tol=1e-5)


@pytest.mark.parametrize("count", [0, 12])
@pytest.mark.parametrize(
    "space",
    [
        lambda: hb.Grid(2, 2),
        lambda: hb.HexGrid(2, 2),
        lambda: hb.Continuous(9),
        lambda: hb.Continuous(9, 4),
        lambda: hb.Continuous(9, 4, 2),
        lambda: hb.Network(nx.star_graph(3)),
        lambda: hb.Network(nx.empty_graph(2)),
        lambda: hb.Network(nx.grid_2d_graph(2, 3)),
        lambda: hb.Network([("a", "b"), ("c", "d")], directed=True),
    ],
)
def test_all_agents_lie_inside_the_picture_and_no_two_coincide(space, count):
    picture = picture_of(world(space, count))
    left, bottom, right, top = picture.bounds
    assert picture.xy.shape == picture.sizes.shape == (count, 2)
    assert all(left <= x <= right and bottom <= y <= top for x, y in picture.xy)
    assert len({*map(tuple, picture.xy.tolist())}) == count


@pytest.mark.parametrize("nodes", [30, 600])
def test_a_ring_is_laid_out_as_a_circle_every_time(nodes):
    first, second = (picture_of(world(lambda: hb.Network(nx.cycle_graph(nodes)))) for _ in "12")
    radii = np.hypot(*(first.nodes - 0.5).T)
    assert radii.min() > 0.4 and radii.max() < 0.56 and pdist(first.nodes).min() > 0
    assert np.array_equal(first.nodes, second.nodes) and len(first.edges) == nodes


def test_old_nodes_stay_put_when_a_network_grows():
    model = world(lambda: hb.Network(nx.path_graph(8)))
    painter = Painter(model)
    before = painter.paint()[0].nodes
    model.space.connect(model.space.add_node(model.add(Dot())), 7)
    after = painter.paint()[0].nodes
    assert np.array_equal(after[:8], before) and math.dist(after[8], after[7]) < 0.1


def test_a_velocity_gives_an_arrow_its_heading():
    model = Flocking(seed=1, birds=20)
    model.run(1)
    picture = picture_of(model)
    assert picture.headings == pytest.approx([math.atan2(b.vy, b.vx) for b in model.agents], 1e-5)
    assert {SHAPES[shape] for shape in picture.shapes} == {"arrow"}


def test_an_enum_is_the_first_guess_and_a_number_gets_ever_lighter_colours():
    model = world(lambda: hb.Grid(5, 5))
    assert [label for label, _ in picture_of(model).legend[0].entries] == ["CALM", "CROSS"]
    picture = picture_of(model, "weight")
    lightness = picture.colors[:, :3] @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(lightness) > 0).all()
    assert (picture.legend[0].low, picture.legend[0].high) == (0, 11)


def test_values_that_are_no_numbers_do_not_spoil_a_ramp():
    model = world(lambda: hb.Grid(5, 5))
    for agent, odd in zip(model.agents, [math.nan, None, math.inf], strict=False):
        agent.weight = odd
    [key] = picture_of(model, "weight").legend
    assert (key.low, key.high) == (3, 11)


def test_the_hook_styles_classes_and_layers():
    model = WolfSheep(seed=1)
    model.run(3)
    picture = picture_of(model)
    is_wolf = [isinstance(agent, Wolf) for agent in model.agents]
    assert [SHAPES[shape] == "diamond" for shape in picture.shapes] == is_wolf
    wolf = dict(picture.legend[0].entries)["Wolf"]
    assert [color == wolf for color in colors_of(picture)] == is_wolf
    [layer] = picture.layers
    is_green = (layer.colors[..., :3] == [0x9F, 0xD3, 0xA8]).all(axis=2)
    assert np.array_equal(is_green, model.countdown == 0)


def test_the_hook_takes_fields_columns_and_parts_of_a_class():
    def portray(self, pen):
        pen.agents(color="mood", colors={Mood.CROSS: "red"}, size=("weight", 2), heading=range(12))
        pen.agents(self.agents.where(lambda dot: dot.id == 0), color="#123456", shape="square")

    picture = picture_of(world(lambda: hb.Continuous(5, 5), portray=portray))
    assert colors_of(picture)[:4] == ["#123456", "#d55e00", "#0072b2", "#d55e00"]
    assert picture.sizes.tolist() == [[n, 2] for n in range(12)]
    assert picture.headings.tolist() == list(range(12))
    assert [SHAPES[shape] for shape in picture.shapes[:2]] == ["square", "arrow"]


def test_a_hidden_layer_is_left_out():
    model = world(lambda: hb.Grid(5, 5), portray=lambda self, pen: pen.hide("rock"))
    model.rock, model.soil = model.space.layer(1), model.space.layer(2)
    assert [layer.name for layer in picture_of(model).layers] == ["soil"]


def test_every_car_of_the_traffic_model_is_drawn_on_a_road():
    model = Traffic(seed=1)
    model.run(30)
    picture = picture_of(model)

    def is_on(line, point):
        shares = np.linspace(0, 1, 500)[:, None, None]
        points = line.points[:-1] * shares + line.points[1:] * (1 - shares)
        return np.hypot(*(points - point).T).min() < line.width / 2

    cars = [xy for each, xy in zip(model.agents, picture.xy, strict=True) if each.kind == "car"]
    assert cars and all(any(is_on(line, car) for line in picture.lines) for car in cars)


def test_a_hook_that_draws_random_numbers_does_not_change_the_run():
    class Jittery(Flocking):
        def portray(self, pen):
            pen.agents(size=[bird.random.random() + self.random.random() for bird in self.agents])

    class Restless(Jittery):
        def step(self):
            for bird in self.agents:
                bird.vx += bird.random.random() - self.random.random()

    watched, plain = Restless(seed=1, birds=5), Restless(seed=1, birds=5)
    for _ in range(3):
        watched.run(1)
        picture_of(watched)
    plain.run(3)
    assert watched.fingerprint() == plain.fingerprint()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda pen: pen.agents(color="mod"), "Did you mean 'mood'"),
        (lambda pen: pen.agents(color="#12"), "is no colour"),
        (lambda pen: pen.agents(shape="sqare"), "Did you mean 'square'"),
        (lambda pen: pen.agents(size=[1, 2, 3]), "for 12 agents"),
        (lambda pen: pen.agents("Dot"), "a class or a set"),
        (lambda pen: pen.layer("grass", "green"), "no layer 'grass'"),
        (lambda pen: pen.line([1, 2]), "points"),
    ],
)
def test_a_mistake_in_the_hook_is_named(mistake, words):
    model = world(lambda: hb.Grid(5, 5), portray=lambda self, pen: mistake(pen))
    with pytest.raises(hb.InputError, match=words):
        picture_of(model)
