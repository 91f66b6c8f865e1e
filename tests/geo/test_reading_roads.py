import bz2
import gzip
import warnings

import geopandas
import networkx as nx
import numpy as np
import osmnx
import pyproj
import pytest
import shapely
from geo_files import districts, frame_of, lines_of, saved, swapped

from hubbub.core.errors import InputError
from hubbub.data.geo.export import lines_frame
from hubbub.data.geo.features import read_map
from hubbub.data.geo.roads import read_roads

GEOD = pyproj.Geod(ellps="WGS84")
STREET = [(0, 0), (100, 0)]


def read(source, projection=None, **options):
    """Also holds the result to all that `RoadData` promises."""
    roads = read_roads(source, projection, **{"keep": "all"} | options)
    points, starts = roads.shapes
    assert (np.diff(roads.labels) > 0).all() and (roads.sources != roads.targets).all()
    assert (np.diff(roads.sources * len(roads.labels) + roads.targets) > 0).all()
    assert (points[starts[:-1]] == roads.xy[roads.sources]).all()
    assert (points[starts[1:] - 1] == roads.xy[roads.targets]).all()
    assert ((points >= 0) & (points < roads.projection.extent)).all()
    assert all(len(each) == len(roads.sources) for each in roads.columns.values())
    return roads


def edges(roads):
    """The length of each, by the labels of its nodes."""
    shapes = np.split(roads.shapes.points, roads.shapes.starts[1:-1])
    ends = zip(
        roads.labels[roads.sources].tolist(), roads.labels[roads.targets].tolist(), strict=True
    )
    return {pair: shapely.LineString(it).length for pair, it in zip(ends, shapes, strict=True)}


def both_ways(*pairs):
    return {*pairs, *((b, a) for a, b in pairs)}


def osm_file(path, *ways):
    """Nodes lie on a circle, and those from 90 up are missing. Ways come first."""
    text = '<osm version="0.6">'
    for number, (nodes, tags) in enumerate(ways, 1):
        text += f'<way id="{number}">' + "".join(f'<nd ref="{it}"/>' for it in nodes)
        text += "".join(
            f'<tag k="{k}" v="{v}"/>' for k, v in ({"highway": "primary"} | tags).items()
        )
        text += "</way>"
    for node in {it for nodes, _ in ways for it in nodes if it < 90}:
        lon, lat = 25 + np.cos(node) / 500, 60 + np.sin(node) / 1000
        text += f'<node id="{node}" lon="{lon:.7f}" lat="{lat:.7f}"/>'
    pack = {".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)
    path.write_bytes(pack(f"{text}</osm>".encode()))
    return path


@pytest.mark.parametrize("crs", [4326, 3857, 32635])
def test_a_road_is_as_long_as_its_curve(tmp_path, crs):
    frame = lines_of(
        [(0, 0), (900, 400), (900, 400), (1500, -700)], crs=crs, speed=[30], name=["a"]
    )
    roads = read(saved(frame, tmp_path / "a.gpkg"))
    true = GEOD.geometry_length(frame.to_crs(4326).geometry[0])
    assert edges(roads) == pytest.approx({(0, 1): true, (1, 0): true}, abs=0.005)
    back = lines_frame(roads.projection, roads.shapes, roads.columns)
    assert back.drop(columns="geometry").to_numpy().tolist() == [[30, "a"]] * 2


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([(50, -50), (50, 50)], [(0, 1), (2, 3)]),  # a bridge
        ([(30, 0.04), (30, 50)], [(0, 2), (2, 1), (2, 3)]),
        ([(30, -0.04), (30, 50)], [(0, 2), (2, 1), (2, 3)]),
        ([(30, 0.06), (30, 50)], [(0, 1), (2, 3)]),
        ([(100.03, 0.03), (200, 0)], [(0, 1), (1, 2)]),
    ],
)
def test_an_end_joins_a_line_within_five_centimetres(other, expected):
    roads = read(lines_of(STREET, other))
    assert set(edges(roads)) == both_ways(*expected)
    assert roads.pieces == 1 + ((2, 3) in expected and len(expected) == 2)


def test_lines_join_at_a_shared_vertex_and_in_order_along_a_segment():
    cross = lines_of([(0, 0), (50, 0), (99, 0)], [(50, -9), (50, 0), (50, 9)])
    assert set(edges(read(cross))) == both_ways((0, 1), (1, 2), (1, 3), (1, 4))
    comb = read(lines_of(STREET, *([(x, 0), (x, 10)] for x in (70, 20, 50))))
    assert sum(edges(comb).values()) == pytest.approx(260, abs=0.1) and comb.pieces == 1


def test_an_end_joins_a_long_line_that_projecting_bends():
    lines = shapely.linestrings([[(25, 60), (25.2, 60)], [(25.07, 60), (25.07, 60.1)]])
    assert read(geopandas.GeoSeries(lines, crs=4326)).pieces == 1


def test_parallel_roads_and_loops_are_split_so_that_none_is_lost():
    detour, loop = [(0, 0), (50, 40), (100, 0)], [(100, 0), (150, 0), (150, 50), (100, 0)]
    frame = lines_of(detour, STREET, [(0, 0), (50, -9), (100, 0)], loop)
    found = edges(read(frame))
    assert sum(found.values()) == pytest.approx(2 * frame.length.sum(), rel=1e-3)
    assert found[0, 1] == pytest.approx(100, abs=0.1) and found[0, 2] == pytest.approx(64, abs=0.1)
    assert set(found) == both_ways(*found) and max(found)[0] == 5
    assert len(read(lines_of(STREET, detour[::-1], oneway=[1, 1])).labels) == 2


def test_a_line_for_each_direction_is_one_road_and_each_direction_keeps_its_values():
    bend = [(0, 0), (50, 40), (100, 0)]
    roads = read(lines_of(bend, bend, bend[::-1], travel_time=[8, 8, 11]))
    assert set(edges(roads)) == {(0, 1), (1, 0)}
    assert roads.columns["travel_time"].tolist() == [8, 11]


@pytest.mark.parametrize("name", ["ONE_WAY", "one_way", "One way"])
def test_the_one_way_column_is_found_in_any_spelling_unless_there_are_two(name):
    assert set(edges(read(lines_of(STREET, **{name: ["yes"]})))) == {(0, 1)}
    with pytest.raises(InputError, match="Say which"):
        read(lines_of(STREET, **{name: ["yes"], "OneWay": ["no"]}))


def test_long_integers_stay_exact():
    assert read(lines_of(STREET, key=[2**60 + 1])).columns["key"].tolist() == [2**60 + 1] * 2


@pytest.mark.parametrize("mark", ['action="delete"', "visible='false'"])
def test_a_deleted_way_is_no_road(tmp_path, mark):
    path = osm_file(tmp_path / "a.osm", ([1, 2], {}), ([2, 3], {}))
    path.write_text(path.read_text().replace('<way id="2"', f'<way id="2" {mark}'))
    assert set(edges(read(path))) == both_ways((1, 2))


def test_the_parts_of_a_road_share_its_travel_time_and_copy_its_speed():
    roads = read(lines_of(STREET, [(25, 0), (25, 9)], travel_time=[8, 3], speed=[50, 20]))
    assert roads.columns["travel_time"] == pytest.approx([2, 6, 2, 6, 3, 3], abs=1e-3)
    assert roads.columns["speed"].tolist() == [50, 50, 50, 50, 20, 20]


def test_no_length_is_lost_from_a_tangle():
    rng = np.random.default_rng(0)
    for _ in range(10):
        lines = [rng.integers(0, 4, (rng.integers(2, 6), 2)) * 100 for _ in range(12)]
        frame = lines_of(*lines, oneway=rng.integers(-1, 2, 12))
        expected = (frame.length * (2 - frame["oneway"].abs())).sum()
        assert sum(edges(read(frame)).values()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        ["yes", "-1", "no"],
        [1.0, -1.0, None],
        ["F", "T", "B"],
        ["FT", "tf", ""],
        [" True", "-1", None],
    ],
)
def test_one_way_is_read_in_the_usual_spellings(values):
    lines = [[(x, 0), (x + 10, 0)] for x in (0, 10, 20)]
    expected = {(0, 1), (2, 1), (2, 3), (3, 2)}
    assert set(edges(read(lines_of(*lines, OneWay=values)))) == expected
    assert set(edges(read(lines_of(*lines, flow=values), oneway="flow"))) == expected


@pytest.mark.parametrize("values", [["no", "maybe"], ["", "F"], ["FT", "N"]])
def test_a_doubtful_direction_is_refused_with_its_row(values):
    with pytest.raises(InputError, match=f"row 1 .*'{values[1]}'.*Write yes"):
        read(lines_of(STREET, STREET, oneway=values))


def test_pieces_are_counted_and_can_be_dropped():
    frame = lines_of([(0, 50), (0, 0)], STREET, [(100, 0), (200, 0)], oneway=[True, False, False])
    with pytest.warns(UserWarning, match=r"2 pieces.*3 of the 4 nodes \(75.0%\).*keep="):
        assert read(frame, keep=None).pieces == 2
    with warnings.catch_warnings(action="error"):
        assert read(frame, keep="all").pieces == 2
        largest = read(frame, keep="largest")
    assert largest.pieces == 1 and set(edges(largest)) == both_ways((0, 1), (1, 2))


def test_roads_that_leave_a_given_map_are_dropped_with_one_warning():
    town = read_map(districts()).projection
    inside, out = [(10, 10), (500, 10)], [(500, 10), (900, -900), (900, 10)]
    with pytest.warns(UserWarning, match="1 of 2 roads leave the map.*margin=") as caught:
        roads = read(lines_of(inside, out), town)
    assert len(caught) == 1 and len(roads.labels) == 2 and roads.projection == town
    with pytest.raises(InputError, match="no road that stays on the map"):
        read(lines_of(out), town)
    with pytest.raises(InputError, match="swapped"):
        read(swapped(lines_of(inside, crs=4326)), town)


def test_an_argument_or_a_source_of_no_use_is_refused(tmp_path):
    osm = osm_file(tmp_path / "a.osm", ([1, 2], {"highway": "footway"}))
    (page := tmp_path / "a.pbf").write_text("<html>Not found</html>")
    for source, options, problem in [
        (lines_of(STREET), {"mode": "walk"}, "mode= is for an OpenStreetMap file"),
        (lines_of(STREET), {"keep": "big"}, "keep= takes"),
        (lines_of(STREET, dir=[1]), {"oneway": "DIR"}, "Did you mean 'dir'"),
        (lines_of(STREET, oneway=[1]), {"keep": "largest"}, "keeps nothing"),
        (frame_of([shapely.box(0, 0, 9, 9)]), {}, "row 0 .* Polygon, and roads are lines"),
        (osm, {"mode": "walking"}, "Did you mean 'walk'"),
        (osm, {"oneway": "dir"}, "oneway= is for a file of lines"),
        (osm, {}, "no roads for mode='drive'"),
        (page, {}, "as OpenStreetMap data"),
        (nx.path_graph(3), {}, "numbers x and y"),
    ]:
        with pytest.raises(InputError, match=problem):
            read(source, **options)


@pytest.mark.parametrize("name", ["a.osm", "a.osm.gz", "a.osm.bz2", "A.OSM", "a.xml", "map"])
def test_osm_nodes_are_junctions_and_ends_and_a_way_is_cut_at_a_missing_one(tmp_path, name):
    tags = {"name": "High St", "maxspeed": "30 mph", "lanes": "2"}
    ways = ([1, 2, 3, 4, 99, 5, 6], tags), ([3, -7], {"maxspeed": "FI:urban"})
    roads = read(osm_file(tmp_path / name, *ways))
    assert set(edges(roads)) == both_ways((1, 3), (3, 4), (5, 6), (3, -7))
    assert roads.columns["name"][:2].tolist() == [None, "High St"]
    np.testing.assert_allclose(roads.columns["maxspeed"][:2], [np.nan, 48.28032])
    np.testing.assert_allclose(roads.columns["lanes"][:2], [np.nan, 2])


@pytest.mark.parametrize(
    ("tags", "drive", "bike", "walk"),
    [
        ({"oneway": "yes"}, ">", ">", "<>"),
        ({"oneway": "-1", "oneway:bicycle": "no"}, "<", "<>", "<>"),
        ({"junction": "roundabout"}, ">", ">", "<>"),
        ({"highway": "motorway"}, ">", "", ""),
        ({"highway": "motorway", "oneway": "no"}, "<>", "", ""),
        ({"highway": "footway"}, "", "", "<>"),
        ({"highway": "service"}, "", "<>", "<>"),
        ({"access": "private", "foot": "yes"}, "", "", "<>"),
        ({"motor_vehicle": "agricultural;forestry"}, "", "<>", "<>"),
        ({"access": "psv"}, "", "<>", "<>"),
        ({"access": "emergency", "motorcar": "yes"}, "<>", "<>", "<>"),
        ({"highway": "track", "motorcar": "yes"}, "", "<>", "<>"),
        ({"highway": "pedestrian", "area": "yes"}, "", "", ""),
    ],
)
def test_each_mode_has_its_own_roads_and_directions(tmp_path, tags, drive, bike, walk):
    path = osm_file(tmp_path / "a.osm", ([1, 2], tags), ([3, 4], {}))
    for mode, expected in {"drive": drive, "bike": bike, "walk": walk}.items():
        found = edges(read(path, mode=mode))
        assert "<" * ((2, 1) in found) + ">" * ((1, 2) in found) == expected


@pytest.mark.parametrize("simplify", [True, False])
@pytest.mark.parametrize("project", [True, False])
def test_an_osmnx_graph_keeps_its_ids_shapes_and_route_costs(tmp_path, simplify, project):
    ways = [[8, 1, 2, 3, 4, 9], [1, 5, 6, 4], [4, 10, 11, 4]]
    path = osm_file(tmp_path / "a.osm", *((it, {"maxspeed": "50"}) for it in ways))
    graph = osmnx.add_edge_travel_times(
        osmnx.add_edge_speeds(osmnx.graph_from_xml(path, simplify=simplify))
    )
    roads = read(osmnx.project_graph(graph) if project else graph)
    found = edges(roads)
    assert set(graph) <= set(roads.labels) and set(found) == both_ways(*found)
    assert len(roads.labels) == len(graph) + 3 * simplify
    assert list(found.values()) == pytest.approx(roads.columns["length"], rel=0.005)
    assert roads.columns["travel_time"].sum() == pytest.approx(graph.size("travel_time"))
    assert set(roads.columns["speed_kph"]) == set(roads.columns["maxspeed"]) == {50}
    undirected = read(osmnx.convert.to_undirected(graph))
    assert sum(edges(undirected).values()) == pytest.approx(sum(found.values()), abs=0.05)
    assert undirected.columns["length"].sum() == pytest.approx(graph.size("length"))
