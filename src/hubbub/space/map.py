"""A real place, in metres."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.core.store import Members
from hubbub.data.geo.arrays import Lines, MapData, Projection, Rings
from hubbub.space import geometry
from hubbub.space.areas import area_tables
from hubbub.space.base import Drawing, as_int
from hubbub.space.continuous import Continuous
from hubbub.space.edge_layer import as_values, column_named, whole_texts
from hubbub.space.keyed_layer import keyed
from hubbub.space.layer import Layer, new_layer
from hubbub.space.protocols import Codec, Point
from hubbub.space.raster import Raster

if TYPE_CHECKING:
    import polars as pl
    from geopandas import GeoDataFrame

    from hubbub.data.storage import Address


class Map(Continuous):
    """A continuous space that covers a file of shapes, a raster file or a GeoDataFrame.

    Positions are metres east and north of its south-west corner, whatever the file's projection.
    `crs` names that projection if the file does not, and `layer` chooses one of a file's several.
    `margin` adds so many metres on each side. Reading needs the extra `geo`.
    """

    _left_out_of_checkpoint = (*Continuous._left_out_of_checkpoint, "_data", "_geometry")

    def __init__(
        self, source: object, *, crs: object = None, layer: str | None = None, margin: float = 0.0
    ) -> None:
        if not isinstance(source, MapData):
            from hubbub.data.geo.features import read_map

            source = read_map(source, crs=crs, layer=layer, margin=margin)
        self._data = source
        self._geometry = area_tables(source.rings, source.projection.extent)
        super().__init__(*source.projection.extent)

    def __repr__(self) -> str:
        return "Map({:,.0f} x {:,.0f} m)".format(*self._extent)

    @property
    def crs(self) -> str:
        """The projection in which positions are the coordinates, as pyproj takes it."""
        return self._data.projection.crs

    @property
    def areas(self) -> "pl.DataFrame":
        """A row for each polygon, in the file's order, with the file's columns."""
        import polars as pl

        areas = self._data.areas  # a table with no columns can have no rows
        return areas.clone() if areas.width else pl.DataFrame({"area": range(self._geometry.count)})

    def _off_the_edge(self, point: Point) -> InputError:
        return InputError(
            f"{point} is off the edge of {self!r}, whose positions are metres from its south-west "
            "corner. Stay inside, or make it larger with margin=. For a longitude and a latitude, "
            "use from_lonlat."
        )

    # Areas.

    def area_at(self, pos: Point) -> int | None:
        """The row in `areas` of the first polygon that holds a position, or None if none does."""
        area = geometry.area_at(self._geometry, *self.locate(pos))
        return None if area < 0 else area

    def random_position(self, area: int | None = None) -> Point:
        """A uniformly random point of the whole rectangle, or of the area in that row."""
        if area is None:
            return super().random_position()
        tables, area, draw = self._geometry, self._solid(area), self.random.random
        while not geometry.is_inside(
            tables, area, *(at := geometry.in_box(tables, area, draw(), draw()))
        ):
            pass
        return at

    def _solid(self, given: object) -> int:
        try:
            area = as_int(given)
        except TypeError:
            area = -1
        count = self._geometry.count
        if not 0 <= area < count:
            cure = (
                f"Give a row of areas, from 0 to {count - 1}." if count else "It has no polygons."
            )
            raise InputError(f"{self!r} has no area {given!r}. {cure}")
        if not geometry.is_solid(self._geometry, area):
            raise InputError(
                f"Area {area} fills less than a millionth of the box around it, so drawing a point "
                "in it would take too long. Split it into parts, as GeoDataFrame.explode does."
            )
        return area

    def area_layer(self, values: Any, dtype: DTypeLike = float) -> Layer:
        """A new array with a value an area: from one value, an array, or a column's name."""
        if isinstance(values, str):
            areas = self._data.areas
            column = areas[column_named(values, areas.columns, "areas")]
            values, dtype = as_values(values, column.to_numpy(), dtype), whole_texts(dtype)
        return new_layer((self._geometry.count,), values, dtype)

    # Other coordinates, and other files.

    def from_lonlat(self, lon: float, lat: float) -> Point:
        """The position of a longitude and a latitude, in degrees. Raises if it is off the map."""
        from hubbub.data.geo.projection import from_lonlat

        return from_lonlat(self._data.projection, lon, lat)

    def to_lonlat(self, pos: Point) -> tuple[float, float]:
        """The longitude and the latitude of a position."""
        from hubbub.data.geo.projection import to_lonlat

        return to_lonlat(self._data.projection, *self.locate(pos))

    def points(
        self, source: object, *, crs: object = None, layer: str | None = None
    ) -> list[Point]:
        """The positions of a file's points, in its order. Raises if one is off the map."""
        from hubbub.data.geo.features import read_points

        found = read_points(source, self._data.projection, crs=crs, layer=layer)
        return list(map(tuple, found.tolist()))

    def raster(self, source: "Address", *, crs: object = None, band: int = 1) -> Raster:
        """A layer of floats from a GeoTIFF or an ESRI ASCII grid, indexed by position."""
        from hubbub.data.geo.rasters import read_raster

        values, mesh = read_raster(source, self._data.projection, crs=crs, band=band)
        return keyed(Raster, values, self, mesh.flatten())

    def to_geodataframe(
        self, agents: "Iterable[Agent] | pl.DataFrame | None" = None, /, **columns: object
    ) -> "GeoDataFrame":
        """The areas, or else some agents as points, in the projection of the map's file.

        Agents come with their id, name and fields. A recorded table with a column `pos` can stand
        in for them. Each keyword adds a column, with a value a row.
        """
        from hubbub.space.exports import frame_of

        return frame_of(self, agents, columns)

    def export(
        self,
        path: "Address",
        /,
        agents: "Iterable[Agent] | pl.DataFrame | None" = None,
        **columns: object,
    ) -> None:
        """Write a GeoPackage with the layers "areas" and "agents", from `to_geodataframe`.

        `agents` defaults to all who are on the map. Each keyword adds a column to the areas.
        """
        from hubbub.space.exports import export

        export(self, path, agents, columns)

    # Hidden methods.

    def _state(self, everyone: Members) -> object:
        return super()._state(everyone), tuple(self._data.rings)

    def _checkpoint_shape(self, save: Codec) -> Json:
        projection, areas, rings, lines, dots = self._data
        areas.write_parquet(table := io.BytesIO())
        return {
            "projection": list(projection),
            "areas": save.array(np.frombuffer(table.getvalue(), np.uint8)),
            "rings": list(map(save.array, rings)),
            "lines": list(map(save.array, lines)),
            "dots": save.array(dots),
        }

    def _init_from_checkpoint(self, shape: Json, load: Codec) -> None:
        import polars as pl

        crs, source_crs, (width, height) = shape["projection"]
        areas = pl.read_parquet(load.array(shape["areas"]).tobytes())
        rings, lines = Rings(*map(load.array, shape["rings"])), map(load.array, shape["lines"])
        check_within(rings.points, (width, height))
        projection = Projection(crs, source_crs, (width, height))
        Map.__init__(
            self, MapData(projection, areas, rings, Lines(*lines), load.array(shape["dots"]))
        )

    def _as_drawn(self) -> Drawing:
        return Drawing("map")


def check_within(points: Any, extent: Point) -> None:
    """For numbers from a checkpoint, which native code will trust."""
    if not ((points >= 0) & (points <= extent)).all():
        raise ValueError("a shape is outside its map")
