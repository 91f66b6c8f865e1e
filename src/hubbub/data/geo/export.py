"""Makes GeoDataFrames in a map's original projection, and writes GeoPackages."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, StorageError
from hubbub.data.geo.arrays import Floats, Lines, Projection, Rings
from hubbub.data.geo.files import Foreign, library, local, name_of
from hubbub.data.geo.projection import unplaced
from hubbub.data.storage import Address, check_may_write, reason

Columns = Mapping[str, object]  # each an array or a sequence


def areas_frame(
    projection: Projection, areas: pl.DataFrame, rings: Rings, columns: Columns
) -> Foreign:
    shapely = library("shapely")
    outlines = shapely.linearrings(rings.points, indices=_owners(rings))
    shapes = outlines
    if len(outlines):
        is_shell = shapely.is_ccw(outlines) | (np.diff(rings.areas, prepend=-1) > 0)
        polygons = shapely.polygons(outlines, indices=np.cumsum(is_shell) - 1)
        shapes = shapely.multipolygons(polygons, indices=rings.areas[is_shell])
        is_single = shapely.get_num_geometries(shapes) == 1
        shapes[is_single] = shapely.get_geometry(shapes[is_single], 0)
    return _frame(projection, shapes, {**{it.name: it.to_list() for it in areas}, **columns})


def points_frame(projection: Projection, xy: Floats, columns: Columns) -> Foreign:
    """A position that is NaN has no geometry."""
    xy = np.asarray(xy, float).reshape(-1, 2)
    shapes = library("shapely").points(xy)
    shapes[np.isnan(xy).any(axis=1)] = None
    return _frame(projection, shapes, columns)


def lines_frame(projection: Projection, lines: Lines, columns: Columns) -> Foreign:
    shapes = library("shapely").linestrings(lines.points, indices=_owners(lines))
    return _frame(projection, shapes, columns)


def write_geopackage(path: Address, layers: Mapping[str, Foreign]) -> None:
    """Replaces the layers of these names, and keeps the file's others."""
    if not (name := name_of(path)).lower().endswith(".gpkg"):
        raise InputError(f"A GeoPackage's path ends in .gpkg, and {path!r:.200} does not.")
    check_may_write()
    pyogrio, target = library("pyogrio"), Path(local(name)).expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", target.parent) as folder:
            aside = Path(folder, target.name)
            if target.exists() and target.stat().st_size:
                _check_replaceable(target, name)
                shutil.copy(target, aside)
                pyogrio.list_layers(aside)  # or pyogrio would start a damaged file afresh
            for layer, frame in layers.items():
                taken = {str(each).lower() for each in frame.columns}
                own = {"FID": _free("fid", taken), "GEOMETRY_NAME": _free("geom", taken)}
                pyogrio.write_dataframe(frame, aside, layer=layer, driver="GPKG", layer_options=own)
            if layers:
                aside.replace(target)
    except (OSError, pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise StorageError(f"Cannot write {name}: {reason(error)}. Nothing was changed.") from None


def _check_replaceable(target: Path, name: str) -> None:
    with target.open("rb") as file:
        if file.read(15) != b"SQLite format 3":
            raise InputError(f"{name} exists, and is no GeoPackage. Move it, or give another path.")
    log = Path(f"{target}-wal")  # which holds changes that a copy of the file would lack
    if log.exists() and log.stat().st_size:
        raise InputError(f"{name} is open in another program. Close it, or give another path.")


def _free(name: str, taken: set[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _owners(lines: Lines | Rings) -> object:
    return np.repeat(np.arange(len(lines.starts) - 1), np.diff(lines.starts))


def _frame(projection: Projection, shapes: Foreign, columns: Columns) -> Foreign:
    crs = projection.source_crs
    if "geometry" in columns:
        raise InputError('The shapes go in the column "geometry". Give yours another name.')
    shapes = library("shapely").transform(shapes, lambda xy: unplaced(projection, xy, crs))
    return library("geopandas").GeoDataFrame({**columns, "geometry": shapes}, crs=crs)
