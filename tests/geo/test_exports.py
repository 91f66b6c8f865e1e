import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from geo_files import districts, lines_of, saved

import hubbub as hb
from hubbub.core.errors import InputError


def in_degrees(*shapes):
    return geopandas.GeoSeries(shapes, crs=4326)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_islands_at_the_antimeridian_stay_on_their_own_sides(crs):
    west = shapely.box(179, -17, 180, -16).difference(shapely.box(179.8, -16.6, 179.9, -16.4))
    isles = in_degrees(shapely.MultiPolygon([west, shapely.box(-180, -17, -179.5, -16)]))
    isles = isles.to_crs(crs)
    back = hb.Map(isles).to_geodataframe()
    assert back.is_valid.all() and back.total_bounds == pytest.approx(isles.total_bounds)
    assert back.geometry[0].area == pytest.approx(isles[0].area)


def test_a_shape_across_the_antimeridian_stays_in_one_piece():
    back = hb.Map(in_degrees(shapely.box(179.9, -17, 180.1, -16.9))).to_geodataframe()
    assert back.total_bounds == pytest.approx([179.9, -17, 180.1, -16.9])
    lines = shapely.linestrings([[(179.9, -17), (180, -17)], [(-180, -17), (-179.9, -17)]])
    bounds = hb.Roads(in_degrees(*lines)).to_geodataframe().bounds
    assert bounds["minx"].tolist() == pytest.approx([179.9, 179.9, -180, -180])
    assert bounds["maxx"].tolist() == pytest.approx([180, 180, -179.9, -179.9])


def test_a_shape_that_its_projection_would_tear_is_refused():
    cap = shapely.Polygon([(-170, 88), (-60, 89), (60, 89), (170, 88)])
    line = in_degrees(shapely.LineString([(179.9, -17), (-179.9, -17)])).to_crs("ESRI:54009")
    for space in (hb.Map(in_degrees(cap)), hb.Roads(line)):
        with pytest.raises(InputError, match=r"round a pole or over the edge.*to_crs"):
            space.to_geodataframe()


def test_exported_roads_read_back_as_the_same_network(tmp_path):
    bends = [[(x, 0), (x + 50, 40), (x + 100, 0)] for x in (0, 100, 200)]
    roads = hb.Roads(lines_of(*bends, OneWay=["no", "yes", "-1"]), keep="all")
    path = saved(roads.to_geodataframe(), tmp_path / "a.gpkg")
    assert hb.Roads(path, roads.map, keep="all").edges() == roads.edges()


def test_a_files_column_is_kept_beside_an_added_one_of_its_name(tmp_path):
    roads = hb.Roads(lines_of([(0, 0), (100, 0)], source=["survey"], LENGTH=[328]))
    back = geopandas.read_file(saved(roads.to_geodataframe(), tmp_path / "a.gpkg"))
    assert back.loc[0, ["source", "file_source", "file_LENGTH"]].tolist() == [0, "survey", 328]
    assert back["length"][0] == pytest.approx(100, abs=0.1)
    hb.Map(districts()).export(tmp_path / "a.gpkg", PEOPLE=[1, 2])
    back = geopandas.read_file(tmp_path / "a.gpkg", layer="areas")
    assert (back["PEOPLE"].tolist(), back["file_people"].tolist()) == ([1, 2], [120, 45])


def test_gaps_and_masked_values_are_missing_and_the_rest_keep_their_type(tmp_path):
    city = hb.Map(districts().assign(wet=pd.array([True, None], "boolean")))
    hidden = np.ma.array([1.5, 2.5], mask=[False, True])
    city.export(path := tmp_path / "a.gpkg", count=[1, None], depth=hidden)
    assert pyogrio.read_info(path, "areas")["dtypes"][2:].tolist() == ["bool", "int64", "float64"]
    back = geopandas.read_file(path, layer="areas")[["wet", "count", "depth"]]
    np.testing.assert_array_equal(back, [[1, 1, 1.5], [np.nan] * 3])


def test_names_that_a_geopackage_cannot_tell_apart_are_refused(tmp_path):
    path = saved(districts(), tmp_path / "a.gpkg", layer="Areas")
    with pytest.raises(InputError, match=r"layer 'Areas'.*Rename"):
        hb.Map(path).export(path)
    with pytest.raises(InputError, match=r"'name' and 'NAME'.*Rename"):
        hb.Map(districts().assign(NAME=1)).export(tmp_path / "b.gpkg")


def test_an_integer_that_a_geopackage_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="Make text"):
        hb.Map(districts().assign(key=[2**63 + 5, 1])).export(tmp_path / "a.gpkg")


def test_a_map_of_a_file_with_heights_can_be_exported(tmp_path):
    hb.Map(saved(districts(4979), tmp_path / "a.shp")).export(path := tmp_path / "a.gpkg")
    assert geopandas.read_file(path, layer="areas").crs.is_geographic
