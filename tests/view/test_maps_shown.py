"""Maps in figures and on the live page, read back at points whose place is known."""

import json

import mapped_models
import networkx as nx
import numpy as np
import pytest
import rasterio
from mapped_models import (
    BEND,
    CRS,
    DETOUR,
    EAST,
    ISLAND,
    NASTY,
    ONE_WAY,
    PARK,
    POND,
    WEST,
    Marked,
    Town,
    streets,
)
from matplotlib.offsetbox import AnchoredOffsetbox
from page_tools import browser_path, chromium, serving
from playwright.sync_api import expect

import hubbub as hb
from hubbub.view.colors import EDGE_RAMP, NAMED, OFF_RAMP, mixed
from hubbub.view.live.panels import add_space
from hubbub.view.live.wire import Encoder, Frame
from hubbub.view.live.wishes import Wishes
from hubbub.view.scene import Painter

WHITE, FULL, CLOSED = NAMED["white"], mixed(NAMED["green"], 0.6), OFF_RAMP["inf"]
FREE, JAMMED = EDGE_RAMP[0], EDGE_RAMP[-1]


def town(portray=None, steps=0, **options):
    model = type("Town", (Town,), {"portray": portray and (lambda self, pen: portray(pen))})
    (made := model(seed=1, **options)).run(steps)
    return made


def colors_at(figure, *points):
    figure.set_dpi(150)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    places = figure.axes[0].transData.transform(points).astype(int)
    return ["#" + bytes(pixels[y, x, :3]).hex() for x, y in places]


def shown(model, color_by=None):
    [picture] = Painter(model).paint(color_by)
    return {layer.key.title or layer.name: layer for layer in picture.layers}


def test_areas_roads_and_agents_are_drawn_where_they_are(engine):
    figure = town(steps=3, engine=engine).plot()
    assert colors_at(figure, EAST, ISLAND, POND, PARK, (1650, 900)) == [FULL] * 2 + [WHITE] * 3
    assert colors_at(figure, WEST)[0] not in (WHITE, FULL)
    # Only the way back is jammed on the bend, and the car is 600 m along it.
    assert colors_at(figure, BEND, ONE_WAY, DETOUR) == [JAMMED, CLOSED, FREE]
    assert colors_at(figure, (400, 400)) == [NAMED["blue"]]
    assert WHITE not in colors_at(figure, (1700, 700), (1700, 300))  # the file's line and dot


def test_the_scale_bar_of_a_figure_is_as_long_as_it_says():
    figure = town().plot()
    (ax := figure.axes[0]).set(xlim=(0, 1200))
    figure.canvas.draw()
    label, bar = ax.findobj(AnchoredOffsetbox)[0].get_child().get_children()
    ends = ax.transData.inverted().transform(bar.get_window_extent().get_points())
    assert label.get_text() == "500 m" and ends[1, 0] - ends[0, 0] == pytest.approx(500, abs=1)


def test_the_pen_fills_areas_by_a_column_a_colour_or_values():
    (model := Marked(seed=1)).run(0)
    assert colors_at(model.plot(), PARK, POND) == [NAMED["green"], WHITE]
    assert set(dict(shown(model)["use"].key.entries)) == {"park", NASTY, "no data"}
    assert "people" not in shown(model)
    for color in "sky", ["red", "#123456", "sky"]:
        figure = town(lambda pen, it=color: pen.areas(it)).plot()
        assert colors_at(figure, EAST) == [NAMED["sky"]]
    for values in "people", [0.0, None, 100.0]:
        key = next(iter(shown(town(lambda pen, it=values: pen.areas(it))).values())).key
        assert key.ramp and (key.low, key.high) == (0, 100)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda pen: pen.areas("peple"), "Did you mean 'people'"),
        (lambda pen: pen.areas([1, 2]), "for 3 areas"),
        (lambda pen: pen.areas("use", colors=["red"]), "gives values a colour"),
        (lambda pen: pen.areas("use", space="city"), "must be a map"),
    ],
)
def test_a_mistake_in_filling_areas_is_named(mistake, words):
    with pytest.raises(hb.InputError, match=words):
        town(mistake).plot()


def test_roads_show_one_edge_layer_which_can_be_picked():
    def on_roads(*given):
        return [name for name, layer in shown(*given).items() if layer.on == "roads0"]

    assert on_roads(town()) == ["load"]
    assert on_roads(town(), "seconds") == ["seconds"]
    assert on_roads(town(lambda pen: pen.layer("seconds"))) == ["seconds"]
    assert on_roads(town(lambda pen: (pen.hide("load"), pen.hide("seconds")))) == []


def test_roads_without_a_map_are_drawn_under_their_own_name():
    class Bare(hb.Model):
        def setup(self):
            self.grid, self.roads = hb.Grid(2, 2), hb.Roads(streets())

        def portray(self, pen):
            pen.line([(100, 200), (500, 200)], width=30, color="pink", space=self.roads)

    (model := Bare(seed=1)).run(0)
    assert [picture.name for picture in Painter(model).paint()] == ["grid", "roads"]
    for space in "roads", model.roads, model.roads.map:
        assert colors_at(model.plot(space=space), (300, 200)) == [NAMED["pink"]]


def test_a_raster_lies_where_its_file_says_and_follows_its_changes(tmp_path):
    form = {"width": 2, "height": 2, "count": 1, "dtype": "float32", "nodata": -1, "crs": CRS}
    corner = rasterio.Affine(500, 0, 0, 0, -500, 1000)
    with rasterio.open(tmp_path / "a.tif", "w", transform=corner, **form) as file:
        file.write(np.array([[8, -1], [0, 4]], np.float32), 1)
    model = town(lambda pen: (pen.hide("people"), pen.layer("height", "blue", "red")))
    model.height, painter = model.city.raster(tmp_path / "a.tif"), Painter(model)
    found = colors_at(model.plot(), WEST, (400, 300), (900, 900), EAST)
    assert found == [NAMED["red"], NAMED["blue"], WHITE, WHITE]
    for top in 8, 20:
        model.height[WEST] = top
        assert painter.paint()[0].layers[0].key.high == top


def test_walls_and_gaps_in_a_grid_lie_outside_the_ramp():
    class Maze(hb.Model):
        def setup(self):
            self.grid = hb.Grid(4, 1)
            self.cost = self.grid.layer([[1], [3], [np.inf], [np.nan]])

    (model := Maze(seed=1)).run(0)
    key = shown(model)["cost"].key
    assert (key.low, key.high, list(dict(key.entries))) == (1, 3, ["no data", "inf"])
    found = colors_at(model.plot(), *((x, 0) for x in range(4)))
    assert found == [WHITE, FULL, CLOSED, NAMED["grey"]]


def test_an_edge_layer_of_a_plain_network_colours_its_edges_and_not_its_nodes():
    class Ring(hb.Model):
        def setup(self):
            self.net = hb.Network(nx.cycle_graph(4))
            self.load = self.net.edge_layer(0.0)
            self.load[2, 1] = 5.0

    (model := Ring(seed=1)).run(0)
    [picture] = Painter(model).paint()
    middles = picture.nodes[[1, 0]] / 2 + picture.nodes[[2, 3]] / 2
    assert colors_at(model.plot(), *middles, *picture.nodes) == [JAMMED, FREE] + [WHITE] * 4


def test_the_shapes_of_a_map_are_sent_to_a_browser_once():
    def sent(encoder, painter):
        add_space(frame := Frame(), painter, Wishes())
        data = encoder.encode(frame)
        return set(json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])["arrays"])

    model, encoder = town(), Encoder()
    painter = Painter(model)
    assert {"map.rings", "map.roads0"} <= sent(encoder, painter)
    model.run(1)
    assert sent(encoder, painter) == sent(encoder, Painter(town())) == {"agents.xy"}


@pytest.mark.skipif(not browser_path(), reason="There is no Chromium.")
def test_the_live_page_draws_a_map_to_scale_after_a_reset_a_reload_and_in_a_second_tab():
    def spot(point):
        box = page.locator("#space canvas").bounding_box()
        scale = min((box["width"] - 4) / 2000, (box["height"] - 4) / 1000)
        x, y = (point[0] - 1000) * scale, (point[1] - 500) * scale
        return scale, {"x": box["width"] / 2 + x, "y": box["height"] / 2 - y}

    def colors(*points):
        read = """({x, y}) => [...document.querySelector("#space canvas").getContext("2d")
            .getImageData(x, y, 1, 1).data].slice(0, 3)"""
        return ["#" + bytes(page.evaluate(read, spot(each)[1])).hex() for each in points]

    def press(label):
        page.get_by_role("button", name=label, exact=True).click()

    def wait_for(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=90_000)

    with serving(f"{mapped_models.__file__}:Marked", "--seed=1") as address, chromium() as browser:
        page, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda it: it.url.startswith((address, "data:")) or faults.append(it))
        page.goto(address)
        wait_for("#legend", NASTY)
        press("Step")
        wait_for("#step", "1")
        page.locator("#space canvas").click(position=spot((100, 300))[1])
        wait_for("#agent", "last node on roads")
        expect(page.get_by_role("rowheader", name="pos", exact=True)).to_be_visible()
        for again in lambda: press("Reset"), page.reload:
            again()
            wait_for("#step", "0")
            wait_for("#legend", "inf")
            assert colors(PARK, POND, BEND, ONE_WAY) == [NAMED["green"], WHITE, JAMMED, CLOSED]
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.goto(address)
        wait_for("#legend", "inf")
        assert colors(PARK, BEND) == [NAMED["green"], JAMMED]
        for zoom, metres in (1.6, 200), (1.6**2, 100):
            press("Zoom in")
            wait_for("#scale", f"{metres} m")
            width = page.locator("#scale").bounding_box()["width"]
            assert width == pytest.approx(metres * zoom * spot(PARK)[0], abs=1)
        assert not faults
