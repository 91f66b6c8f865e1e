"""Opens a file or a GeoDataFrame as Shapely's shapes and their attributes."""

import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.data.geo.arrays import Floats, Ints, Lines
from hubbub.data.geo.files import Foreign, library, name_of, opened, unreadable, warn
from hubbub.data.geo.systems import settled

POINT, LINE, POLYGON = 0, 1, 2  # Shapely's dimensions


class Vectors(NamedTuple):
    label: str
    crs: str
    shapes: Foreign  # an array, with None for a row that has none
    points: Floats  # all of their vertices
    attributes: Foreign  # a pandas frame

    def row(self, index: int) -> str:
        return f"{self.label}, row {index} (counting from 0)"

    def parts(self) -> tuple[Foreign, Ints, Ints]:
        """The single points, lines and polygons, and the row and the dimension of each."""
        shapely = library("shapely")
        parts, rows = self.shapes, np.arange(len(self.shapes))
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts, within = shapely.get_parts(parts, return_index=True)
            rows = rows[within]
        real = shapely.get_num_coordinates(parts) > 0
        return parts[real], rows[real], shapely.get_dimensions(parts[real])

    def warn_of_gaps(self) -> None:
        if len(gaps := np.flatnonzero(library("shapely").get_num_coordinates(self.shapes) == 0)):
            others = f", like {len(gaps) - 1:,} more" if len(gaps) > 1 else ""
            warn(f"{self.row(gaps[0])} has no geometry, and is left out{others}. Drop such rows.")

    def columns(self) -> list[pl.Series]:
        if len(twice := (names := self.attributes.columns)[names.duplicated()]):
            raise InputError(f"{self.label} has two columns called {twice[0]!r}. Rename one.")
        return [_series(str(name), column) for name, column in self.attributes.items()]


def read_vectors(source: Foreign, crs: object, layer: str | int | None) -> Vectors:
    geopandas, shapely = library("geopandas"), library("shapely")
    if label := name_of(source):
        source = _read(label, layer)
    elif not isinstance(source, (geopandas.GeoDataFrame, geopandas.GeoSeries)):
        raise InputError(
            "Expected a GeoDataFrame, or the path of a file such as GeoJSON, a shapefile or a "
            f"GeoPackage, not {source!r:.60}."
        )
    elif layer is not None:
        raise InputError("layer= picks a layer of a file, and this is none. Leave it out.")
    label = label or f"The {type(source).__name__}"
    if isinstance(source, geopandas.GeoSeries):
        source = geopandas.GeoDataFrame(geometry=source.values)
    has_shapes = getattr(source, "active_geometry_name", None) in source.columns
    shapes = np.asarray(source.geometry.values if has_shapes else [], dtype=object)
    if not len(points := shapely.get_coordinates(shapes)):
        raise InputError(f"{label} holds no shapes. Export it again, with its geometry.")
    attributes = source.drop(columns=source.active_geometry_name)
    if named := [it for it in source.index.names if it is not None and it not in source.columns]:
        attributes = attributes.reset_index(named)  # `dissolve` puts the names there
    return Vectors(label, settled(source.crs, crs, points, label), shapes, points, attributes)


def lines_of(shapes: Foreign) -> Lines:
    shapely = library("shapely")
    starts = np.cumsum(np.append(0, shapely.get_num_coordinates(shapes)), dtype=np.int64)
    return Lines(shapely.get_coordinates(shapes), starts)


def _read(name: str, layer: str | int | None) -> Foreign:
    pyogrio, shapely = library("pyogrio"), library("shapely")
    path, errors = opened(name), pyogrio.errors
    failures = errors.DataSourceError, errors.DataLayerError, shapely.errors.GEOSException
    try:
        if path.suffix.lower() == ".shp":
            _check_whole(path)
        places = {
            each: place
            for place in _datasets(path)
            for each, kind in pyogrio.list_layers(place)
            if kind is not None
        }
        if not (names := list(places)):
            raise InputError(f"{name} holds no shapes. Export it again, with its geometry.")
        if layer is None and len(names) > 1:
            raise InputError(
                f"{name} has several layers: {', '.join(names)}. Choose one, as in "
                f"layer={names[0]!r}."
            )
        if layer is None or (isinstance(layer, int) and 0 <= layer < len(names)):
            layer = names[layer or 0]
        if layer not in places:
            raise InputError(f"{name} has no layer {layer!r}. {suggest(str(layer), names)}")
        return pyogrio.read_dataframe(places[layer], layer=layer)
    except (*failures, zipfile.BadZipFile, OSError, UnicodeError) as error:
        raise unreadable(name, "a file of shapes", error) from None


def _check_whole(shapefile: Path) -> None:
    """GDAL gives the rows that have been cut off no geometry, and says nothing."""
    with shapefile.open("rb") as file:
        if 2 * int.from_bytes(file.read(28)[24:]) > shapefile.stat().st_size:
            raise OSError("it is shorter than its header says")


def _datasets(path: Path) -> list[str]:
    """GDAL finds a zipped shapefile only at the top of the archive."""
    if path.suffix.lower() != ".zip":
        return [str(path)]
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(each) for each in archive.namelist()]
    found = [it for it in members if it.suffix.lower() == ".shp" and not it.name.startswith(".")]
    return [f"/vsizip/{path.as_posix()}/{each}" for each in found] or [str(path)]


def _series(name: str, column: Foreign) -> pl.Series:
    """Polars would convert pandas' own types through pyarrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    values = [None if is_missing else value for value, is_missing in pairs]
    if column.dtype.kind in "biufM" or {type(it) for it in values} <= {
        bool,
        int,
        float,
        type(None),
    }:
        return pl.Series(name, values, strict=False)
    return pl.Series(name, [None if it is None else str(it) for it in values], dtype=pl.String)
