import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyogrio
import pyproj
import pytest
import shapely
from geo_files import UTM, districts, frame_of, saved, swapped

import hubbub as hb
from hubbub.core.errors import InputError, MissingExtraError, StorageError
from hubbub.data.geo.export import areas_frame, lines_frame, points_frame, write_geopackage
from hubbub.data.geo.features import read_map, read_points
from hubbub.data.geo.projection import from_lonlat, to_lonlat

GEOD = pyproj.Geod(ellps="WGS84")


@pytest.fixture(scope="module")
def town():
    return read_map(districts()).projection


def dots(lon, lat):
    return geopandas.GeoSeries(shapely.points(lon, lat), crs=4326)


def worst_error(xy, lon, lat):
    true = GEOD.inv(lon[1:], lat[1:], lon[:-1], lat[:-1])[2]
    return np.abs(np.hypot(*np.diff(xy, axis=0).T) - true).max()


def zipped(shapefile, folder=""):
    with zipfile.ZipFile(path := shapefile.with_suffix(".zip"), "w") as archive:
        for each in shapefile.parent.glob(f"{shapefile.stem}.*"):
            if each != path:
                archive.write(each, folder + each.name)
    return path


@pytest.mark.parametrize("ending", ["geojson", "shp", "gpkg", "zip", "fgb"])
@pytest.mark.parametrize("crs", [4326, 3857, 2263, 32618])  # 2263 is in US feet
def test_distances_are_true_metres_whatever_the_file(tmp_path, crs, ending):
    lon, lat = np.random.default_rng(0).uniform((-74.1, 40.6), (-73.8, 40.9), (50, 2)).T
    path = tmp_path / f"a.{ending.replace('zip', 'shp')}"
    saved(dots(lon, lat).to_crs(crs), path, **{"fgb": {"SPATIAL_INDEX": "NO"}}.get(ending, {}))
    path = zipped(path, "data/") if ending == "zip" else path
    found = read_map(path)
    assert worst_error(found.dots, lon, lat) < 0.05  # in up to 40 km
    assert (read_points(str(path), found.projection) == found.dots).all()
    assert (found.dots == found.dots.round(3)).all()


@pytest.mark.parametrize(
    ("lon", "lat"), [([179.9, -179.9, 179.95], [-17, -17, -16.9]), ([0, 90, 200], [89.9] * 3)]
)
def test_a_map_may_span_the_antimeridian_or_a_pole(lon, lat):
    found = read_map(dots(lon, lat))
    assert max(found.projection.extent) < 25_000
    assert worst_error(found.dots, lon, lat) < 0.05


@pytest.mark.parametrize("margin", [0, 250.5])
def test_the_data_lies_within_whole_metres_with_the_margin_to_spare(margin):
    found = read_map(districts(), margin=margin)
    points, extent = found.rings.points, np.array(found.projection.extent)
    spare = np.append(points.min(axis=0), extent - points.max(axis=0)) - margin
    assert ((spare >= 1) & (spare < 2)).all() and (extent % 1 == 0).all()


def test_longitude_and_latitude_go_there_and_back(town):
    xy = from_lonlat(town, 24.94, 60.18)
    assert xy == tuple(read_points(dots([24.94], [60.18]), town)[0])
    assert to_lonlat(town, *xy) == pytest.approx((24.94, 60.18), abs=1e-8)
    with pytest.raises(InputError, match="swap them"):
        from_lonlat(town, 35.7, 139.7)


def test_a_continent_warns_and_the_world_is_refused():
    with pytest.warns(UserWarning, match=r"can be \d\.\d% too long") as caught:
        read_map(dots([-10, 40], [35, 70]))
    assert caught[0].filename == __file__
    with pytest.raises(InputError, match="round the Earth"):
        read_map(dots(np.arange(-180, 180, 10), np.zeros(36)))


def test_areas_keep_their_order_attributes_and_true_size(tmp_path):
    found = read_map(saved(districts(3857), tmp_path / "a.shp"))
    assert found.areas.rows() == [("Töölö", 120), ("Isles", 45)]
    rings = np.split(found.rings.points, found.rings.starts[1:-1])
    assert [shapely.LinearRing(it).is_ccw for it in rings] == [True, False, True, True]
    assert found.rings.areas.tolist() == [0, 0, 1, 1]
    shapes = shapely.orient_polygons(districts(4326).geometry.values)
    sizes = [shapely.Polygon(it).area for it in rings]
    true = [GEOD.geometry_area_perimeter(it)[0] for it in shapes]
    assert [sizes[0] - sizes[1], sizes[2] + sizes[3]] == pytest.approx(true, rel=1e-5)


def test_only_rows_with_polygons_are_areas_and_any_attribute_becomes_plain():
    box, line = shapely.box(0, 0, 9, 9), shapely.LineString([(0, 0), (5, 5)])
    frame = frame_of(
        [line, box, None, shapely.Point(1, 1), shapely.GeometryCollection([box, line])],
        count=pd.array([1, None, 3, 4, 5], "Int64"),
        kind=pd.Categorical(list("abcde")),
        mixed=[1, [2], None, 4, "five"],
        day=pd.to_datetime(["2020-01-01", None, None, None, "2020-01-05"]),
    )
    with pytest.warns(UserWarning, match="row 2 .* no geometry, and is left out"):
        found = read_map(frame.set_geometry(frame.force_3d(7)))
    assert found.areas.drop("day").rows() == [(None, "b", "[2]"), (5, "e", "five")]
    assert found.areas["day"].dt.day().to_list() == [None, 5]
    assert (found.lines.points.shape, found.dots.shape) == ((4, 2), (1, 2))
    assert read_map(districts().dissolve("name")).areas["name"].to_list() == ["Isles", "Töölö"]


def test_a_layer_must_be_chosen_among_several(tmp_path):
    saved(districts(), path := tmp_path / "a.gpkg", layer="wards")
    saved(districts()[:1], path, layer="parks")
    with pytest.raises(InputError, match="several layers: wards, parks"):
        read_map(path)
    with pytest.raises(InputError, match="Did you mean 'parks'"):
        read_map(path, layer="park")
    assert len(read_map(path, layer="parks").areas) == 1


def test_a_missing_projection_is_asked_for_and_a_wrong_one_is_refused(tmp_path, town):
    path = saved(districts(), tmp_path / "a.shp")
    assert read_map(path, crs=UTM).projection.crs == town.crs
    with pytest.raises(InputError, match=r"says that it is in .*35N.* but crs= says"):
        read_map(path, crs=3857)
    path.with_suffix(".prj").unlink()
    assert read_map(path, crs=32635).projection == town
    for crs, problem in [
        (None, "does not say which projection.*crs="),
        ("Finland", "names no projection"),
        (4326, "cannot be"),
        (27700, "km outside the area"),
    ]:
        with pytest.raises(InputError, match=problem):
            read_map(path, crs=crs)
    with pytest.raises(InputError, match="look like longitude"):
        read_map(districts(4326).set_crs(None, allow_override=True), crs=UTM)


def test_a_geojson_of_metres_is_read_once_its_projection_is_given(tmp_path, town):
    (path := tmp_path / "a.geojson").write_text(
        districts().set_crs(4326, allow_override=True).to_json()
    )
    with pytest.raises(InputError, match=r"said to be in degrees.*crs="):
        read_map(path)
    assert read_map(path, crs=UTM).projection == town


def test_a_bad_file_is_refused_with_the_cause(tmp_path):
    saved(districts(), tmp_path / "a.shp").with_suffix(".shx").unlink()
    cut = saved(districts(), tmp_path / "cut.shp")
    cut.write_bytes(cut.read_bytes()[:-100])
    texts = {"none.geojson": '{"type": "FeatureCollection", "features": []}', "empty.gpkg": ""}
    texts |= {f"page.{it}": "<html>Not found</html>" for it in ("geojson", "zip", "tif", "gpkg")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    for name, problem in {
        "a.shp": r"a\.shx, which is missing",
        "cut.shp": "shorter than its header says",
        "a.dbf": "only a part of a shapefile",
        "non.geojson": "Did you mean 'none.geojson'",
        "none.geojson": "holds no shapes",
        "empty.gpkg": "is empty",
        **{name: "damaged, or of another kind" for name in texts if "page" in name},
    }.items():
        with pytest.raises(InputError, match=problem):
            read_map(tmp_path / name)
    with pytest.raises(InputError, match="Expected a GeoDataFrame"):
        read_map([1, 2])


def test_shapefiles_of_one_name_in_a_zip_are_told_apart(tmp_path):
    for year in (2010, 2020):
        (folder := tmp_path / "all" / str(year)).mkdir(parents=True)
        saved(districts().assign(year=year), folder / "a.shp")
    path = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")
    with pytest.raises(InputError, match=r"several layers: 2010/a, 2020/a.*layer="):
        read_map(path)
    assert read_map(path, layer="2020/a").areas["year"].to_list() == [2020, 2020]


@pytest.mark.parametrize("packed", [Path, zipped, lambda path: path.parent])
def test_a_shapefile_that_is_not_whole_is_refused_however_it_is_packed(tmp_path, packed):
    (folder := tmp_path / "a").mkdir()
    short, dbf = saved(districts()[:1], tmp_path / "b.shp").with_suffix(".dbf"), folder / "a.dbf"
    path = folder / "a.shp"
    for harm, problem in [
        (dbf.unlink, r"a\.dbf, which is missing"),
        (lambda: dbf.write_bytes(b""), r"a\.dbf is empty"),
        (lambda: shutil.copy(short, dbf), "2 shapes, but .* rows for 1"),
        (lambda: path.write_bytes(path.read_bytes()[:-60]), r"a\.shp is shorter"),
    ]:
        assert len(read_map(packed(saved(districts(), path))).areas) == 2
        harm()
        with pytest.raises(InputError, match=problem):
            read_map(packed(path))


@pytest.mark.filterwarnings("error")
def test_text_in_no_named_encoding_gives_a_warning_unless_it_is_ascii(tmp_path):
    read_map(path := saved(districts(), tmp_path / "a.shp"))
    path.with_suffix(".cpg").unlink()
    with pytest.warns(UserWarning, match=r"TÃ¶Ã¶lÃ¶.*Latin-1.*\.cpg"):
        read_map(path)
    saved(districts()[1:], path).with_suffix(".cpg").unlink()
    read_map(path)


def geojson(path, values, ids=None):
    collection = json.loads(districts(4326).geometry.to_json(drop_id=True))
    for row, feature in enumerate(collection["features"]):
        feature |= {"properties": {"code": values[row]}} | ({"id": ids[row]} if ids else {})
    path.write_text(json.dumps(collection))
    return path


@pytest.mark.parametrize(
    "values",
    [["1001-02-03", "1002-11-12"], ["12:30", "01:15"], ["3402/11/31", None], [2**60 + 1, None]],
)
def test_geojson_values_stay_as_they_are_written(tmp_path, values):
    areas = read_map(geojson(tmp_path / "a.geojson", values)).areas
    assert areas.to_dict(as_series=False) == {"code": values}


def test_text_among_numbers_keeps_its_spelling(tmp_path):
    areas = read_map(geojson(tmp_path / "a.geojson", ["1.10", 8])).areas
    assert areas["code"].to_list() == ["1.10", "8"]


def test_a_files_own_key_is_kept_and_a_generated_one_is_not(tmp_path):
    assert read_map(geojson(tmp_path / "a.json", "ab", [17, 5])).areas["id"].to_list() == [17, 5]
    keyed = saved(districts().assign(zone=[5, 17]), tmp_path / "a.gpkg", FID="zone")
    assert read_map(keyed).areas.rows() == [(5, "Töölö", 120), (17, "Isles", 45)]
    assert read_map(saved(districts(), tmp_path / "b.gpkg")).areas.columns == ["name", "people"]


def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(tmp_path):
    text = districts(4326).to_json(ensure_ascii=False)
    for name, encoding in {"a!b.json": "utf-8", "a.json": "cp1252", "b.json": "utf-16"}.items():
        (tmp_path / name).write_text(text, encoding)
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "a.parquet")
    for name, cure in {
        "a!b.json": "Rename",
        "a.json": "Save it as UTF-8",
        "b.json": "Save it as UTF-8",
        "a.parquet": "read_parquet",
    }.items():
        with pytest.raises(InputError, match=cure):
            read_map(tmp_path / name)


def test_a_long_border_stays_where_the_file_has_it():
    boxes = shapely.box([10, 10, 10.2], [50, 50.1, 50.1], [10.4, 10.2, 10.4], [50.1, 50.2, 50.2])
    county = hb.Map(geopandas.GeoSeries(boxes, crs=4326))
    for lon in np.linspace(10.01, 10.19, 20):  # 3 cm to each side
        assert [county.area_at(county.from_lonlat(lon, 50.1 + it)) for it in (-3e-7, 3e-7)] == [
            0,
            1,
        ]
    colorado = hb.Map(geopandas.GeoSeries([shapely.box(-109.05, 37, -102.05, 41)], crs=4326))
    assert colorado.area_at(colorado.from_lonlat(-105.5, 37.0001)) == 0


def test_a_ring_whose_longitudes_jump_at_180_goes_the_short_way():
    ring = shapely.Polygon([(179.9, -17), (-179.9, -17), (-179.9, -16.9), (179.9, -16.9)])
    assert max(read_map(geopandas.GeoSeries([ring], crs=4326)).projection.extent) < 25_000


def test_a_projected_crs_picks_x_and_y_from_a_table_that_has_degrees_too(town):
    lon, lat = [24.945], [60.175]
    table = dots(lon, lat).to_crs(UTM).get_coordinates().assign(lon=lon, lat=lat)
    for crs in (None, 4326, UTM):
        assert (read_points(table, town, crs=crs) == read_points(dots(lon, lat), town)).all()


def test_only_local_files_are_read(tmp_path):
    path = saved(districts(), tmp_path / "a.shp")
    for address in (path.as_uri(), Path(path.as_uri()), f"/vsizip/{zipped(path)}"):
        with pytest.raises(InputError, match="not a local file"):
            read_map(address)


def test_a_missing_library_gives_the_install_command(monkeypatch):
    frame = districts()
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with pytest.raises(MissingExtraError, match=r"\.\[geo\]"):
        read_map(frame)


def test_an_invalid_polygon_is_located_and_the_cure_works():
    bow = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    frame = frame_of([shapely.box(0, 0, 5, 5), bow])
    with pytest.raises(InputError, match=r"row 1 .*self-intersection at \(385005, 6672005\)"):
        read_map(frame)
    frame.geometry = frame.make_valid()
    assert read_map(frame).rings.areas.tolist() == [0, 1, 1]


def test_an_area_gives_a_point_inside_and_other_shapes_are_refused(town):
    hollow = shapely.box(0, 0, 900, 900).difference(shapely.box(100, 100, 800, 800))
    frame = frame_of([hollow, shapely.MultiPoint([(5, 5)])])
    back = points_frame(town, read_points(frame, town), {})
    assert (back.distance(frame) < 0.002).all()
    for shape, problem in [(None, "no geometry"), (shapely.MultiPoint([(1, 1), (2, 2)]), "Multi")]:
        with pytest.raises(InputError, match=f"row 1 .*{problem}"):
            read_points(frame_of([hollow, shape]), town)


def test_a_point_off_the_map_is_located_and_a_swap_is_recognised(town):
    homes = frame_of(shapely.points([(10, 10), (9000, 1000)]), 4326)
    with pytest.raises(InputError, match=r"row 1 .*longitude 25\.08.* 4,9\d\d m off.*margin="):
        read_points(homes, town)
    with pytest.raises(InputError, match=r"row 0 .*swapped"):
        read_points(swapped(homes), town)
    with pytest.raises(InputError, match=r"latitude past 90.*swapped"):
        read_map(dots([35.6, 35.7], [139.6, 139.7]))


def test_points_come_from_a_table_too(tmp_path, town):
    lon, lat = [24.945, 24.95], [60.175, 60.18]
    expected = read_points(dots(lon, lat), town)
    (path := tmp_path / "a.csv").write_text("Name;Lat;Lon\na;60,175;24,945\nb;60,18;24,95\n")
    metres = dots(lon, lat).to_crs(UTM).get_coordinates()
    assert (read_points(path, town) == expected).all()
    assert (read_points(pl.DataFrame({"longitude": lon, "latitude": lat}), town) == expected).all()
    assert (read_points(metres, town, crs=UTM) == expected).all()
    for text, problem in {
        "lon,lat\n24.95,60.18\n24.95,north\n": "row 3, column 'lat': 'north' is no coordinate",
        "lon,lat\n24.95,60.18\n25.95,60.18\n": "row 3 is at longitude 25.95",
        "lon,lat\n24.95,60.18\n-999,-999\n": r"row 3 .*\(-999, -999\) cannot be",
        "a,b\n1,2\n": "longitude and latitude",
        "x,y\n1,2\n": "crs=",
    }.items():
        path.write_text(text)
        with pytest.raises(InputError, match=problem):
            read_points(path, town)


def test_a_run_notes_every_part_of_a_shapefile_as_an_input(tmp_path):
    path = saved(districts(), tmp_path / "a.shp")

    class Town(hb.Model):
        def setup(self):
            read_map(path)

    (model := Town()).run(steps=1)
    hashes = {str(it): hashlib.sha256(it.read_bytes()).hexdigest() for it in tmp_path.iterdir()}
    assert model._engine.input_files == hashes and len(hashes) == 5


@pytest.mark.parametrize("crs", [UTM, 4326, 3857])
def test_areas_are_exported_as_they_came(crs):
    found = read_map(districts(crs))
    back = areas_frame(found.projection, found.areas, found.rings, {"ill": np.array([1.5, 2])})
    assert back.crs == crs and list(back) == ["name", "people", "ill", "geometry"]
    assert back.geom_type.tolist() == ["Polygon", "MultiPolygon"]
    # In the file's own system, where its sides are straight.
    gaps = shapely.hausdorff_distance(back.geometry, districts(crs).geometry)
    assert gaps.max() < (2e-8 if crs == 4326 else 0.002)
    assert back.to_crs(UTM).area.tolist() == pytest.approx(districts().area.tolist(), rel=1e-5)


def test_nothing_exports_as_an_empty_frame():
    found = read_map(dots([24.9, 25], [60, 60.1]))
    assert areas_frame(found.projection, found.areas, found.rings, {}).empty
    assert lines_frame(found.projection, found.lines, {}).empty
    assert points_frame(found.projection, np.empty((0, 2)), {"id": []}).empty


def test_a_geopackage_keeps_its_other_layers_and_survives_a_failure(tmp_path, town):
    path = tmp_path / "out.gpkg"
    agents = points_frame(town, np.array([[5.0, 5], [9, 9]]), {"fid": [1, 1], "geom": ["a", "b"]})
    write_geopackage(path, {"areas": districts(), "agents": agents[:1]})
    write_geopackage(path, {"agents": agents})
    assert sorted(pyogrio.list_layers(path)[:, 0]) == ["agents", "areas"]
    assert geopandas.read_file(path, layer="agents")["fid"].tolist() == [1, 1]
    before = path.read_bytes()
    with pytest.raises(StorageError, match="Nothing was changed"):
        write_geopackage(path, {"areas": agents, "gpkg_contents": agents})
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match=r"ends in \.gpkg"):
        write_geopackage(tmp_path / "out.shp", {"agents": agents})
    path.write_text("notes")
    with pytest.raises(InputError, match="is no GeoPackage"):
        write_geopackage(path, {"agents": agents})
