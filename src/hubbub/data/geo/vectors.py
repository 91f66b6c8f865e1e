"""Opens a file or a GeoDataFrame as Shapely's shapes and their attributes."""

import codecs
import zipfile
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.data.geo.arrays import Floats, Ints, Lines
from hubbub.data.geo.files import (
    RASTERS,
    Foreign,
    for_pyogrio,
    head,
    library,
    name_of,
    opened,
    unreadable,
    warn,
)
from hubbub.data.geo.shapefiles import check_whole, shapefiles_at
from hubbub.data.geo.systems import settled

POINT, LINE, POLYGON = 0, 1, 2  # Shapely's dimensions
EXACT = 2**53  # from here on, a float may stand for several integers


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
    starts = np.append(0, np.cumsum(shapely.get_num_coordinates(shapes), dtype=np.int64))
    return Lines(shapely.get_coordinates(shapes), starts)


def _read(name: str, layer: str | int | None) -> Foreign:
    pyogrio, shapely = library("pyogrio"), library("shapely")
    path, errors = opened(name), pyogrio.errors
    failures = errors.DataSourceError, errors.DataLayerError, shapely.errors.GEOSException
    if head(path).startswith(b"PAR1"):
        raise InputError(
            f"{name} is a Parquet file. Read it with geopandas.read_parquet, and give the result."
        )
    if head(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{name} is in UTF-16, which GDAL cannot read. Save it as UTF-8.")
    try:
        if shapefiles := shapefiles_at(path):
            shapefile = shapefiles[_chosen(name, list(shapefiles), layer)]
            check_whole(shapefile, name)
            return _frame(name, for_pyogrio(shapefile.address), None)
        address = for_pyogrio(str(path))
        names = [each for each, kind in pyogrio.list_layers(address) if kind is not None]
        return _frame(name, address, _chosen(name, names, layer))
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{name} has text that is not UTF-8 ({error}). Save it as UTF-8. For a shapefile, "
            "write its true encoding, such as 1252, in its .cpg file."
        ) from None
    except (*failures, zipfile.BadZipFile, OSError, ValueError) as error:
        if path.suffix.lower() in RASTERS:
            raise InputError(
                f"{name} is named like a raster, and shapes are needed here. Give a file such as "
                "GeoJSON, a shapefile or a GeoPackage."
            ) from None
        raise unreadable(name, "a file of shapes", error, "a GeoPackage") from None


def _chosen(name: str, names: list[str], layer: str | int | None) -> str:
    if not names:
        raise InputError(f"{name} holds no shapes. Export it again, with its geometry.")
    if layer is None and len(names) > 1:
        raise InputError(
            f"{name} has several layers: {', '.join(names)}. Choose one, as in layer={names[0]!r}."
        )
    if layer is None or (isinstance(layer, int) and 0 <= layer < len(names)):
        return names[layer or 0]
    if layer not in names:
        raise InputError(f"{name} has no layer {layer!r}. {suggest(str(layer), names)}")
    return str(layer)


def _frame(name: str, address: str, layer: str | None) -> Foreign:
    """A layer with its key, and its values as the file has them."""
    pyogrio = library("pyogrio")
    info = pyogrio.read_info(address, layer=layer)
    is_geojson = info["driver"] == "GeoJSON"
    options = {"layer": layer} | ({"DATE_AS_STRING": "YES"} if is_geojson else {})
    read = partial(pyogrio.read_dataframe, address, fid_as_index=True, **options)
    frame = read()
    for field, dtype in zip(info["fields"], info["dtypes"], strict=True):
        # pyogrio makes floats of integers that have gaps.
        is_rounded = dtype == "int64" and frame[field].dtype == float
        if is_rounded and frame[field].abs().max() >= EXACT:
            whole = read(columns=[field], where=f'"{field}" IS NOT NULL', read_geometry=False)
            frame[field] = whole[field].astype("Int64")
    for field, kind in zip(info["fields"], info.get("ogr_subtypes", ()), strict=False):
        if kind == "OFSTJSON":  # as for text among numbers; pyogrio would make 1.1 of "1.10"
            raw = pyogrio.raw.read(address, columns=[field], read_geometry=False, **options)
            frame[field] = raw[3][0]
    if info["driver"] == "ESRI Shapefile" and info["encoding"] != "UTF-8":  # GDAL found no name
        _warn_of_latin1(name, frame)
    key = info["fid_column"]
    # GDAL makes its row numbers of a GeoJSON file's ids.
    if is_geojson and not key and (frame.index != np.arange(len(frame))).any():
        key = "feature_id" if "id" in frame.columns.str.lower() else "id"
    if key and key not in frame and key.lower().rstrip("_") not in ("fid", "ogc_fid"):
        frame.insert(0, key, frame.index)
    return frame.reset_index(drop=True)


def _warn_of_latin1(name: str, frame: Foreign) -> None:
    cells = (cell for _, column in frame.items() if column.dtype.kind == "O" for cell in column)
    texts = (it for it in chain(frame.columns, cells) if isinstance(it, str) and not it.isascii())
    if text := next(texts, None):
        warn(
            f"{name} names no encoding, so text such as {text!r:.60} is read as Latin-1. Write the "
            "true one, such as UTF-8 or 1252, in a .cpg file with the same name as the .shp."
        )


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
