import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from geo_files import UTM, districts
from rasterio import Affine
from scipy.interpolate import RegularGridInterpolator

import hubbub as hb
from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import MESH
from hubbub.data.geo.features import read_map
from hubbub.data.geo.rasters import read_raster

CELLS = np.arange(200 * 300, dtype="int32").reshape(200, 300)
NORTH_UP = Affine(30, 0, 383_000, 0, -30, 6_676_500)


@pytest.fixture(scope="module")
def town():
    return read_map(districts()).projection


def written(path, transform=NORTH_UP, crs=UTM, cells=CELLS, **options):
    height, width = cells.shape
    with rasterio.open(
        path, "w", None, width, height, 1, crs, transform, cells.dtype, **options
    ) as file:
        file.write(cells, 1)
    return path


def looked_up(raster, projection, xy):
    values, mesh = raster
    axes = [np.linspace(0, side, MESH + 1) for side in projection.extent]
    return values[tuple(np.floor(RegularGridInterpolator(axes, mesh)(xy)).astype(int).T)]


def agreement(path, projection, wrap=False):
    xy = np.random.default_rng(0).uniform(0, projection.extent, (500, 2))
    with rasterio.open(path) as file:
        x, y = pyproj.Transformer.from_crs(projection.crs, file.crs, always_xy=True).transform(
            *xy.T
        )
        expected = np.ravel(list(file.sample(zip(x % 360 if wrap else x, y, strict=True))))
    return (looked_up(read_raster(path, projection), projection, xy) == expected).mean()


@pytest.mark.parametrize(
    ("name", "transform", "crs"),
    [
        ("a.tif", NORTH_UP, UTM),
        ("a.asc", NORTH_UP, UTM),
        ("a.tif", Affine(0.001, 0, 24.8, 0, -0.0005, 60.23), "EPSG:4326"),
        ("a.tif", Affine(70, 0, 2_770_000, 0, -70, 8_448_000), "EPSG:3857"),
        ("south_up.tif", Affine(30, 0, 383_000, 0, 30, 6_671_000), UTM),
        ("turned.tif", Affine(40, 8, 381_000, 8, -40, 6_676_000), UTM),
    ],
)
def test_every_position_has_the_value_that_rasterio_samples(tmp_path, town, name, transform, crs):
    assert agreement(written(tmp_path / name, transform, crs), town) == 1


@pytest.mark.parametrize("lons", [[179.8, -179.8], [-100.2, -100]])
def test_longitudes_may_run_to_360(tmp_path, lons):
    region = read_map(geopandas.GeoSeries(shapely.points(lons, [-17, -16.8]), crs=4326))
    path = written(tmp_path / "a.tif", Affine(0.5, 0, 150, 0, -0.1, -10), "EPSG:4326")
    assert agreement(path, region.projection, wrap=True) == 1


def around(lons, lats):
    return read_map(geopandas.GeoSeries(shapely.points(lons, lats), crs=4326)).projection


@pytest.mark.parametrize(("west", "lons"), [(0, [-3, 2]), (-180, [177, -178])])
def test_a_global_raster_is_joined_at_its_seam(tmp_path, west, lons):
    path = written(tmp_path / "a.tif", Affine(1.2, 0, west, 0, -0.9, 90), "EPSG:4326")
    region = around(lons, [50, 53])
    assert agreement(path, region, wrap=not west) == 1
    assert len(read_raster(path, region)[0]) < 8


def test_a_raster_that_the_mesh_would_misread_is_refused_and_the_cure_works(tmp_path):
    pole, fiji = around([0, 90, 180, 270], [-87] * 4), around([178, -179], [-18, -16])
    for region, transform, crs in [
        (pole, Affine(1.2, 0, -180, 0, -0.9, 90), "EPSG:4326"),
        (fiji, Affine(133_583.39, 0, -20_037_508.34, 0, -1e5, 1e7), "EPSG:3857"),
        (fiji, Affine(1.199, 0, -180, 0, -0.9, 90), "EPSG:4326"),  # not quite round the globe
    ]:
        with pytest.raises(InputError, match=r"half a cell.*Reproject"):
            read_raster(written(tmp_path / "a.tif", transform, crs), region)
    path = written(tmp_path / "a.tif", Affine(5000, 0, -1e5, 0, -5000, 9e5), pole.crs)
    assert agreement(path, pole) == 1


@pytest.mark.parametrize(("east", "south"), [(1, -1), (-1, 1), (-1, -1)])
def test_the_first_cell_is_south_west_whichever_way_the_file_runs(tmp_path, town, east, south):
    corner = 387_500 - 4500 * east, 6_673_500 + 3000 * south
    transform = Affine(30 * east, 0, corner[0], 0, -30 * south, corner[1])
    values, mesh = read_raster(
        written(tmp_path / "a.tif", transform, cells=CELLS[::south, ::east]), town
    )
    expected = read_raster(written(tmp_path / "b.tif"), town)
    assert (values == expected[0]).all() and np.allclose(mesh, expected[1], atol=1e-4)


def test_an_ascii_grid_that_would_be_misread_is_refused(tmp_path, town):
    header = "ncols 2\nnrows 2\nxllcorner 385000\nyllcorner 6672000\ncellsize 50\n"
    for text, problem in {
        header + "1 2\n3 NA\n": "line 7: 'NA' is no number",
        header + "1 *\n3 4\n": r"line 6: '\*' is no number",
        header + "NODATA_value NA\n1 0\n3 4\n": "line 6: 'NA'",
        header + "1 2 9\n3 4 9\n": "6 values, but .* make 4",
        f"\ufeff{header}1 2\n3 4\n": "byte order mark",
    }.items():
        (path := tmp_path / "a.asc").write_text(text, "utf-8")
        with pytest.raises(InputError, match=problem):
            read_raster(path, town, crs=UTM)
    path.write_text(header + "1,5 nan -3e2\n.5\n")  # the format lets rows wrap
    values, _ = read_raster(path, town, crs=UTM)
    np.testing.assert_array_equal(values, [[-300, 1.5], [0.5, np.nan]])


def test_a_run_notes_every_file_of_a_raster_as_an_input(tmp_path, monkeypatch, town):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "data").mkdir()
    written(folder / "a.rst", cells=CELLS.astype("float32"))

    class Hills(hb.Model):
        def setup(self):
            read_raster("data/a.rst", town)

    (model := Hills()).run(steps=1)
    files = {str(each.relative_to(tmp_path)) for each in folder.iterdir()}
    assert set(model._engine.input_files) == files and len(files) > 1


@pytest.mark.parametrize("name", ["b.vrt", "b.tif"])
def test_a_file_that_only_names_others_is_refused_whatever_it_is_called(tmp_path, town, name):
    rasterio.shutil.copy(written(tmp_path / "a.tif"), path := tmp_path / name, driver="VRT")
    with pytest.raises(InputError, match=r"is a VRT.*gdal_translate"):
        read_raster(path, town)


def test_only_the_window_is_kept_from_the_south_west(tmp_path, town):
    values, mesh = read_raster(written(tmp_path / "a.tif"), town)
    assert values.size < CELLS.size / 3 and values.flags.c_contiguous and mesh.flags.c_contiguous
    assert (values[1, 0] - values[0, 0], values[0, 1] - values[0, 0]) == (1, -300)


def test_no_data_is_nan_and_scale_and_offset_are_applied(tmp_path):
    path = written(tmp_path / "a.tif", cells=np.array([[1, -9], [3, 4]], "int16"), nodata=-9)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [0.5], [100]
    found = read_map(path)
    assert found.areas.is_empty() and found.projection.extent == pytest.approx((65, 65), abs=2)
    values, _ = read_raster(path, found.projection)
    np.testing.assert_array_equal(values, [[101.5, 100.5], [102, np.nan]])


def test_an_ascii_grid_keeps_its_decimals_and_needs_a_projection(tmp_path, town):
    (path := tmp_path / "a.asc").write_text(
        "ncols 2\nnrows 1\nxllcorner 385000\nyllcorner 6672000\ncellsize 50\n"
        "NODATA_value -9999\n0.1 -9999\n"
    )
    with pytest.raises(InputError, match="crs="):
        read_raster(path, town)
    np.testing.assert_array_equal(read_raster(path, town, crs=UTM)[0], [[0.1], [np.nan]])


def test_a_raster_of_no_use_is_refused(tmp_path, town):
    path = tmp_path / "a.tif"
    with pytest.raises(InputError, match="no band 2"):
        read_raster(written(path), town, band=2)
    with pytest.raises(InputError, match=r"does not overlap.* km off the map"):
        read_raster(written(path, crs="EPSG:32634"), town)
    with pytest.raises(InputError, match="swapped"):
        read_raster(written(path, Affine(0.001, 0, 60.1, 0, -0.001, 25), "EPSG:4326"), town)
    written(path).write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match="damaged"):
        read_raster(path, town)
    fine = Affine(0.1, 0, 385_000, 0, -0.1, 6_675_000)
    rasterio.open(path, "w", "GTiff", 30_000, 30_000, 1, UTM, fine, "uint8", sparse_ok=True).close()
    with pytest.raises(InputError, match="400,000,000 is the most"):
        read_raster(path, town)
