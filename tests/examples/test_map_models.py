"""The commuters and the evacuation, against NetworkX and against bounds that no run can beat."""

import math
import shutil
import subprocess
import sys

import geopandas as gpd
import make_town
import networkx as nx
import numpy as np
import pyrosm
import pytest
from pyproj import Geod
from shapely import LineString, Point, box

import hubbub as hb
from hubbub.examples import commuters, evacuation
from hubbub.examples.commuters import TOWN, Commuters
from hubbub.examples.evacuation import Evacuation

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LOCAL = "+proj=aeqd +lon_0=-25 +lat_0=-35 +ellps=WGS84"
SMALL = [(Commuters, {"commuters": 120, "rush": 1, "shift": 5}), (Evacuation, {"people": 150})]


def frame(*shapes, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=LOCAL)


def last(model):
    metrics = model.run(5000).metrics
    assert model.steps < 5000, "the run should end by itself"
    return metrics.row(-1, named=True)


def fast(cls, seed=1, **settings):
    return cls(seed=seed, engine="compiled", **settings)


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize(("cls", "settings"), SMALL)
def test_both_engines_and_a_checkpoint_give_one_fingerprint(cls, settings, schedule, tmp_path):
    slow, quick = (
        cls(seed=1, schedule=schedule, **settings),
        fast(cls, schedule=schedule, **settings),
    )
    quick.run(15)
    quick.save(tmp_path / "saved")
    loaded = hb.load(tmp_path / "saved", engine="python", allow_pickle=False)
    assert slow.run(45).metrics.equals(quick.run(30).metrics)
    loaded.run(30)
    assert slow.fingerprint() == quick.fingerprint() == loaded.fingerprint()
    assert quick._engine.objects_in_use is None  # which would hold threads to one


@pytest.mark.parametrize(("cls", "settings"), SMALL)
def test_a_fingerprint_does_not_depend_on_where_the_town_is(cls, settings, tmp_path, monkeypatch):
    (here := cls(seed=1, **settings)).run(2)
    moved = shutil.copytree(TOWN, tmp_path / "elsewhere")
    for module in commuters, evacuation:
        monkeypatch.setattr(module, "TOWN", moved)
    (there := cls(seed=1, **settings)).run(2)
    assert here.fingerprint() == there.fingerprint()


def test_without_the_extra_the_models_are_listed_and_say_what_to_install():
    def hubbub(*words):
        absent = "geopandas", "osmium", "pyogrio", "pyproj", "rasterio", "shapely"
        code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import hubbub.__main__"
        return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)

    listed, refused = hubbub("list"), hubbub("run", "commuters")
    assert listed.returncode == 0 and "commuters" in listed.stdout and "evacuation" in listed.stdout
    assert refused.returncode == 1 and "[geo]" in refused.stderr


def test_the_town_is_what_its_script_makes(tmp_path, monkeypatch):
    monkeypatch.setattr(make_town, "TOWN", tmp_path)
    for part in make_town.districts, make_town.streets, make_town.buildings, make_town.exits:
        make_town.write(part.__name__, part())
        made, kept = (gpd.read_file(at / f"{part.__name__}.geojson") for at in (tmp_path, TOWN))
        assert made.drop(columns="geometry").equals(kept.drop(columns="geometry"))
        assert made.normalize().geom_equals_exact(kept.normalize(), 1e-6).all()


def quickest_seconds(start, goal):
    """By the file alone, between the junctions at two longitudes and latitudes."""
    graph = nx.MultiDiGraph()
    for street in gpd.read_file(TOWN / "streets.geojson").itertuples():
        a, *_, b = street.geometry.coords
        seconds = Geod(ellps="WGS84").geometry_length(street.geometry) / (street.maxspeed / 3.6)
        graph.add_edges_from([(a, b)] if street.oneway == "yes" else [(a, b), (b, a)], t=seconds)
    ends = (min(graph, key=lambda node: math.dist(node, at)) for at in (start, goal))
    return nx.shortest_path_length(graph, *ends, weight="t")


@pytest.mark.parametrize("seed", range(6))
def test_a_lone_commuter_takes_the_shortest_time_each_way(seed):
    model = fast(Commuters, seed, commuters=1, informed=seed % 2, rush=0, shift=0, tick=1)
    minutes = last(model)["trip_minutes"]
    [driver], roads = model.agents, model.streets
    home, work = (roads.map.to_lonlat(roads.point(node)) for node in (driver.home, driver.work))
    expected = (quickest_seconds(home, work) + quickest_seconds(work, home)) / 2
    assert expected - 0.01 <= 60 * minutes <= expected + 1.01  # a trip ends with a whole step
    assert roads.position(driver) == driver.home


def test_a_crowd_takes_a_headway_for_each_car_to_pass_a_road():
    town = frame(box(0, -9, 10, 9), box(190, -9, 200, 9), population=[1, 0], jobs=[0, 1])
    road = frame(LineString([(0, 0), (200, 0)]))
    model = fast(Commuters, roads=road, speeds=None, districts=town, rush=0, shift=600, tick=1)
    driving = model.run(2500).metrics["driving"]
    assert driving.gt(0).sum() == pytest.approx(model.commuters * model.headway, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_rerouting_shortens_trips_when_a_bridge_jams_even_for_those_who_do_not(seed):
    blind, mixed = (last(fast(Commuters, seed, informed=share)) for share in (0, 0.3))
    assert mixed["informed_minutes"] < mixed["uninformed_minutes"] < 0.9 * blind["trip_minutes"]


def test_information_is_worth_nothing_without_jams():
    blind, informed = (last(fast(Commuters, informed=share, headway=0)) for share in (0, 1))
    assert informed["trip_minutes"] == blind["trip_minutes"]


@pytest.mark.parametrize("has_districts", [False, True])
def test_everyone_gets_home_in_helsinki(has_districts):
    halves = [box(24.93, 60.16, 24.96, 60.171), box(24.93, 60.171, 24.96, 60.185)]
    districts = gpd.GeoDataFrame({"asukkaat": [0, 50]}, geometry=halves, crs=4326)
    settings = {"districts": districts, "residents": "asukkaat"} if has_districts else {}
    model = fast(Commuters, roads=pyrosm.get_data("helsinki_pbf"), commuters=100, **settings)
    assert 0.5 < last(model)["trip_minutes"] < 6  # the extract is 1 by 1.7 km
    assert all(model.streets.position(each) == each.home for each in model.agents)
    north = np.mean([model.streets.map.to_lonlat(each.pos)[1] > 60.17 for each in model.agents])
    assert (north > 0.95) == has_districts


def open_ground(model):
    graph = nx.grid_2d_graph(model.grid.width, model.grid.height)
    graph.remove_nodes_from(map(tuple, np.argwhere(np.isinf(model.ground))))
    for x, y in list(graph):
        for up in y - 1, y + 1:
            if all(cell in graph for cell in ((x + 1, y), (x, up), (x + 1, up))):
                graph.add_edge((x, y), (x + 1, up))
    return graph


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize("people", [20, 1500])
def test_all_leave_who_can_and_no_sooner_than_the_gates_and_the_distances_allow(schedule, people):
    model = fast(Evacuation, people=people, schedule=schedule)
    model.run(0)
    moves = nx.multi_source_dijkstra_path_length(open_ground(model), set(model.gates))
    needs = [moves[at] for at in map(model.grid.position, model.agents) if at in moves]
    end = last(model)
    assert (end["escaped"], end["trapped"], end["leaving"]) == (len(needs), people - len(needs), 0)
    bound = max(len(needs) / len(model.gates), max(needs))
    assert bound <= model.steps < 3.5 * bound
    assert np.diff(model.results_so_far().metrics["escaped"]).max() <= len(model.gates)


def test_people_go_a_cell_a_step_and_never_into_a_building():
    model = fast(Evacuation)
    model.run(0)
    graph, buildings = open_ground(model), gpd.read_file(TOWN / "buildings.geojson").union_all()
    for _ in range(4):
        for _ in range(10):
            before = {each: model.grid.position(each) for each in model.agents}
            model.run(1)
            moves = [(before[each], model.grid.position(each)) for each in model.agents]
            assert all(a == b or graph.has_edge(a, b) for a, b in moves)
        assert not model.town.to_geodataframe(model.agents).within(buildings).any()


def test_minding_the_queues_empties_the_town_sooner():
    def steps(**settings):
        return sum(last(fast(Evacuation, seed, **settings))["step"] for seed in range(3))

    assert steps() < 0.95 * steps(crowding=0)


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize("crowding", [0, 20, 50])
def test_a_full_alley_with_an_exit_at_each_end_does_not_lock(schedule, crowding):
    alley = {
        "buildings": frame(box(0, 0, 80, 2), box(0, 4, 80, 6)),
        "exits": frame(Point(1, 3), Point(79, 3)),
    }
    model = fast(Evacuation, people=40, crowding=crowding, schedule=schedule, **alley)
    assert last(model)["escaped"] == 40


def test_with_the_exit_in_a_closed_yard_everyone_outside_is_counted_as_trapped():
    house = frame(box(0, 0, 10, 10) - box(4, 4, 6, 6))
    model = Evacuation(seed=1, people=25, buildings=house, exits=frame(Point(5, 5)), margin=2)
    end = last(model)
    assert (end["step"], end["escaped"], end["trapped"]) == (1, 1, 24)


LINES, MIDDLE = frame(LineString([(0, 0), (20, 20)])), frame(Point(10, 10))


@pytest.mark.parametrize(
    ("cls", "settings", "cure"),
    [
        (Commuters, {"districts": TOWN / "districts.geojson"}, "needs roads too"),
        (Commuters, {"residents": "populaton"}, "Did you mean 'population'"),
        (Commuters, {"speeds": "max_speed"}, "Did you mean 'maxspeed'"),
        (Evacuation, {"exits": TOWN / "exits.geojson"}, "Give both"),
        (Evacuation, {"buildings": LINES, "exits": MIDDLE}, "no polygons"),
        (Evacuation, {"buildings": frame(box(0, 0, 20, 20)), "exits": MIDDLE}, "inside a building"),
        (Evacuation, {"people": 5000}, "Give fewer people"),
    ],
)
def test_bad_settings_get_a_cure(cls, settings, cure):
    with pytest.raises(hb.InputError, match=cure):
        cls(**settings).run(0)
