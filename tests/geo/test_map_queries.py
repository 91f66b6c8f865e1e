"""Areas, rasters and exports of a map, on both engines, against Shapely."""

import math
import shutil

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from geo_files import CORNER, UTM, districts, frame_of

import hubbub as hb


def patchwork():
    """Sixty areas that share their borders, some with a hole or in two parts, and some gaps."""
    seeds = shapely.MultiPoint(np.random.default_rng(1).random((70, 2)) * 3000)
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds))
    cells = shapely.intersection(cells, shapely.box(0, 0, 3000, 3000))
    holed = [cell.difference(cell.centroid.buffer(40)) for cell in cells[:20]]
    pairs = [a.union(b) for a, b in zip(cells[20:25], cells[25:30], strict=True)]
    return frame_of([*holed, *pairs, *cells[30:65]], "EPSG:4326", PEOPLE=range(60))


def slope(path):
    """Its cells are 100 m wide, and each holds 100 * column + row. It covers half of the map."""
    values = np.add.outer(np.arange(30)[::-1], 100 * np.arange(15)).astype("float32")
    values[-1, 0] = -1
    transform = rasterio.Affine(100, 0, CORNER[0], 0, -100, CORNER[1] + 3000)
    size = {"width": 15, "height": 30, "count": 1, "dtype": "float32"}
    with rasterio.open(path, "w", "GTiff", **size, crs=UTM, transform=transform, nodata=-1) as file:
        file.write(values, 1)
    return path


class Goat(hb.Agent):
    area: int | None = None
    drawn_in: int = -1
    height: float = 0.0
    eaten: float = 0.0

    def step(self):
        land, grass = self.model.land, self.model.grass
        self.drawn_in = self.random.randrange(60) if self.id % 2 else -1
        land.move(self, land.random_position(area=self.drawn_in if self.id % 2 else None))
        self.area, self.height = land.area_at(self.pos), self.model.heights.at(self.pos)
        if self.area is not None:
            self.model.visits.add(self.area, 1)
        if not math.isnan(self.height):
            self.eaten += grass[self.pos] + len(land.neighbors(self, 100))
            grass.add(self.pos, -0.5)
        for column in grass:
            self.eaten += len(column + column) if self.id == 0 else 0


class Pasture(hb.Model):
    file: str = hb.param("")
    reach = 5000

    def setup(self):
        self.land = hb.Map(patchwork())
        self.heights = self.land.raster(self.file)
        self.grass = self.heights / 2
        self.visits = self.land.area_layer("people", int)
        self.land.scatter(self.add_many(Goat, 400))


@pytest.fixture
def file(tmp_path):
    return str(slope(tmp_path / "slope.tif"))


def test_areas_and_cells_are_those_that_shapely_finds(engine, file):
    model = Pasture(seed=1, engine=engine, file=file)
    model.run(1)
    goats, areas = model.land.to_geodataframe(model.agents).to_crs(UTM), patchwork().to_crs(UTM)
    found = goats.sjoin(areas, how="left", predicate="within")
    assert np.array_equal(found["index_right"], goats["area"].astype(float), equal_nan=True)
    assert 10 < goats["area"].isna().sum() < 100
    assert (goats["area"] == goats["drawn_in"])[1::2].all()
    column, row = ((goats.get_coordinates().to_numpy() - CORNER) // 100).T
    wanted = np.where(
        (column >= 0) & (column < 15) & (row >= 0) & (row < 30), 100 * column + row, 0
    )
    assert np.array_equal(goats["height"], np.where(wanted, wanted, np.nan), equal_nan=True)
    points = [goat.pos for goat in model.agents]
    assert np.array_equal(model.heights.sample(points), goats["height"], equal_nan=True)


def test_random_points_fill_an_area_evenly():
    model = hb.Model(seed=1)
    model.city = city = hb.Map(districts())
    north = np.mean([city.random_position(area=1)[1] > 1500 for _ in range(4000)])
    assert north == pytest.approx(0.5 / 2.5, abs=0.02)  # the shares of its two parts


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
def test_a_map_gives_one_result_and_is_saved_as_data(schedule, file, tmp_path):
    whole = Pasture(seed=2, schedule=schedule, file=file)
    whole.run(4)
    for first, then in [("python", "compiled"), ("compiled", "python")]:
        model = Pasture(seed=2, schedule=schedule, file=file, engine=first)
        model.run(2)
        model.save(tmp_path / "half.hubbub")
        model = hb.load(tmp_path / "half.hubbub", Pasture, engine=then)
        model.run(2)
        assert model.fingerprint() == whole.fingerprint()
        assert model.land.areas.equals(whole.land.areas)
        assert model.land.to_lonlat((5, 5)) == whole.land.to_lonlat((5, 5))


def test_compiled_code_follows_a_raster_that_is_given_another_table(file):
    """As in a partition, which fills its copy anew after each change."""
    models = [Pasture(seed=2, file=file, engine=engine) for engine in ("python", "compiled")]
    for model in models:
        model.run(1)
        old, model.grass._table = model.grass._table, model.grass._table.copy()
        model.heights._table = model.grass._table
        old[:] = -1  # as memory that has been freed may be
        model.run(1)
    assert models[0].fingerprint() == models[1].fingerprint()


@pytest.mark.long
def test_a_map_can_be_split(engine, file):
    models = [
        Pasture(seed=2, schedule="simultaneous", file=file, **more)
        for more in ({}, {"engine": engine, "partitions": 2})
    ]
    for model in models:
        model.run(3)
    assert models[0].fingerprint() == models[1].fingerprint()


class Tourist(hb.Agent):
    lon: float = 0.0

    def step(self):
        city = self.model.city
        self.lon, lat = city.to_lonlat(self.pos)
        city.move(self, city.from_lonlat(self.lon + 0.01, lat))


def test_turns_can_use_degrees_until_they_leave_the_map(engine):
    model = hb.Model(engine=engine)
    model.city = hb.Map(districts())
    model.city.place(tourist := model.add(Tourist()), (100.0, 100.0))
    start, lat = model.city.to_lonlat(tourist.pos)
    model.run(3)
    assert tourist.lon == pytest.approx(start + 0.02, abs=1e-7)
    with pytest.raises(hb.InputError, match=r"m off the map.*margin="):
        model.run(9)
    with pytest.raises(hb.InputError, match="swapped"):
        model.city.from_lonlat(lat, start)


def test_bad_places_get_the_cause_and_the_cure(file):
    city = hb.Map(districts())
    heights = city.raster(file)
    for use, words in [
        (lambda: city.area_at((-0.1, 51.5)), "off the edge of Map.*from_lonlat"),
        (lambda: city.random_position(area=2), "no area 2.*0 to 1"),
        (lambda: city.random_position(area="Isles"), "no area 'Isles'"),
        (lambda: city.area_at(hb.Agent()), r"agent\.pos"),
        (lambda: city.area_layer("peple"), "Did you mean 'people'"),
        (lambda: city.area_layer("name"), "does not hold numbers"),
        (lambda: heights[3900.0, 100.0], r"does not reach there.*raster\.at"),
        (lambda: city.to_geodataframe(rate=[1]), "each of the 2 areas"),
    ]:
        with pytest.raises(hb.InputError, match=words):
            use()


def test_an_export_lies_where_the_file_did(engine, file, tmp_path):
    model = Pasture(seed=1, engine=engine, file=file, record=["Goat.pos"])
    results = model.run(2)
    model.land.export(tmp_path / "out.gpkg", agents=model.agents, visits=model.visits)
    areas, goats = (
        geopandas.read_file(tmp_path / "out.gpkg", layer=n) for n in ("areas", "agents")
    )
    assert areas["visits"].tolist() == model.visits.tolist()
    assert (
        areas.to_crs(UTM).hausdorff_distance(patchwork().segmentize(5e-4).to_crs(UTM)).max() < 0.01
    )
    assert goats["eaten"].tolist() == model.agents.column("eaten").tolist()
    recorded = model.land.to_geodataframe(results.agents)
    assert recorded[recorded["step"] == 2].reset_index().geom_equals_exact(goats, 1e-9).all()


def test_rasters_with_different_cells_are_not_paired_by_place(file):
    city, shifted = hb.Map(districts()), shutil.copy(file, file.replace("slope", "shifted"))
    with rasterio.open(shifted, "r+") as other:
        other.transform = rasterio.Affine(100, 0, CORNER[0] + 500, 0, -100, CORNER[1] + 3000)
    heights = city.raster(file)
    assert (heights + city.raster(file)).at((700, 700)) == 2 * heights.at((700, 700))
    with pytest.raises(hb.InputError, match=r"different cells.*a\.at"):
        heights + city.raster(shifted)
