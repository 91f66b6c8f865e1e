"""Makes GeoDataFrames in a map's original projection, and writes GeoPackages."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, StorageError
from hubbub.data.geo.arrays import Floats, Ints, Lines, Projection, Rings
from hubbub.data.geo.files import Foreign, for_pyogrio, library, local, name_of
from hubbub.data.geo.projection import unplaced
from hubbub.data.geo.systems import metres_in_unit, period_of
from hubbub.data.storage import Address, check_may_write, reason

Columns = Mapping[str, object]  # each an array or a sequence

_WITH_GAPS = {
    "boolean": "boolean",
    "integer": "Int64",
    "floating": float,
    "mixed-integer-float": float,
}


def areas_frame(
    projection: Projection, areas: pl.DataFrame, rings: Rings, columns: Columns
) -> Foreign:
    shapely = library("shapely")
    outlines = shapely.linearrings(rings.points, indices=_owners(rings))
    shapes = outlines
    if len(outlines):
        is_shell = shapely.is_ccw(outlines) | (np.diff(rings.areas, prepend=-1) > 0)
        points = _unbroken(projection, rings, rings.starts[:-1][is_shell])
        outlines = shapely.linearrings(points, indices=_owners(rings))
        polygons = shapely.polygons(outlines, indices=np.cumsum(is_shell) - 1)
        shapes = shapely.multipolygons(polygons, indices=rings.areas[is_shell])
        is_single = shapely.get_num_geometries(shapes) == 1
        shapes[is_single] = shapely.get_geometry(shapes[is_single], 0)
    return _frame(projection, shapes, beside({it.name: it.to_list() for it in areas}, columns))


def points_frame(projection: Projection, xy: Floats, columns: Columns) -> Foreign:
    """A position that is NaN has no geometry."""
    xy = np.asarray(xy, float).reshape(-1, 2)
    shapes = library("shapely").points(unplaced(projection, xy, projection.source_crs))
    shapes[np.isnan(xy).any(axis=1)] = None
    return _frame(projection, shapes, columns)


def lines_frame(projection: Projection, lines: Lines, columns: Columns) -> Foreign:
    points = _unbroken(projection, lines, lines.starts[:-1])
    shapes = library("shapely").linestrings(points, indices=_owners(lines))
    return _frame(projection, shapes, columns)


def beside(of_file: Columns, others: Columns) -> Columns:
    """Both. A file's column gives way to one of its name in any case, which GeoPackage ignores."""
    ours = {name.lower() for name in others}
    taken, kept = ours | {name.lower() for name in of_file}, {}
    for name, values in of_file.items():
        free = name
        while name.lower() in ours and free.lower() in taken:
            free = f"file_{free}"
        taken.add(free.lower())
        kept[free] = values
    return {**kept, **others}


def write_geopackage(path: Address, layers: Mapping[str, Foreign]) -> None:
    """Replaces the layers of these names, and keeps the file's others."""
    if not (name := name_of(path)).lower().endswith(".gpkg"):
        raise InputError(f"A GeoPackage's path ends in .gpkg, and {path!r:.200} does not.")
    check_may_write()
    pyogrio, target = library("pyogrio"), Path(local(name)).expanduser().resolve()
    for_pyogrio(str(target))
    for layer, frame in layers.items():
        _check_distinct(list(frame.columns), layer)
    failures = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", target.parent) as folder:
            aside = Path(folder, target.name)
            if target.exists() and target.stat().st_size:
                _check_replaceable(target, name)
                shutil.copy(target, aside)
                # This raises for a damaged file, which pyogrio would start afresh.
                _check_layers(pyogrio.list_layers(aside)[:, 0].tolist(), list(layers), name)
            for layer, frame in layers.items():
                taken = {str(each).lower() for each in frame.columns}
                own = {"FID": _free("fid", taken), "GEOMETRY_NAME": _free("geom", taken)}
                pyogrio.write_dataframe(frame, aside, layer=layer, driver="GPKG", layer_options=own)
            if layers:
                aside.replace(target)
    except OverflowError:
        raise InputError(
            f"Cannot write {name}: a GeoPackage holds no integer of 2**63 or more. Make text of "
            "that column."
        ) from None
    except (OSError, *failures, library("pyproj").exceptions.CRSError) as error:
        raise StorageError(f"Cannot write {name}: {reason(error)}. Nothing was changed.") from None


def _check_distinct(columns: list[str], layer: str) -> None:
    firsts: dict[str, str] = {}
    for name in columns:
        if (first := firsts.setdefault(name.lower(), name)) != name:
            raise InputError(
                f"The {layer} have the columns {first!r} and {name!r}, which a GeoPackage cannot "
                "tell apart. Rename one, as in the frame that to_geodataframe gives."
            )


def _check_layers(present: list[str], written: list[str], name: str) -> None:
    for layer in present:
        if layer not in written and layer.lower() in written:
            raise InputError(
                f"{name} has a layer {layer!r}, which a GeoPackage cannot tell from "
                f"{layer.lower()!r}. Rename that layer, or give another path."
            )


def _check_replaceable(target: Path, name: str) -> None:
    with target.open("rb") as file:
        if file.read(15) != b"SQLite format 3":
            raise InputError(f"{name} exists, and is no GeoPackage. Move it, or give another path.")
    log = Path(f"{target}-wal")  # which holds changes that a copy of the file would lack
    if log.exists() and log.stat().st_size:
        raise InputError(f"{name} is open in another program. Close it, or give another path.")


def _free(name: str, taken: set[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _owners(lines: Lines | Rings) -> Ints:
    return np.repeat(np.arange(len(lines.starts) - 1), np.diff(lines.starts))


def _unbroken(projection: Projection, lines: Lines | Rings, firsts: Ints) -> Floats:
    """The points in the source's system, with each shape on one side of the antimeridian.

    A shape is a line, or a shell with its holes. `firsts` are the places at which they start.
    """
    crs = projection.source_crs
    if not len(points := unplaced(projection, lines.points, crs)):
        return points
    if period := period_of(crs):
        x = points[:, 0]
        turns = np.cumsum(np.round(np.diff(x, prepend=x[0]) / period))
        ends = (it.reduceat(x - period * turns, firsts) for it in (np.minimum, np.maximum))
        sides = np.ceil(sum(ends) / 2 / period - 0.5 - 1e-9)  # by its middle; on the line, east
        x -= period * (turns + np.repeat(sides, np.diff(firsts, append=len(x))))
        on_seam = np.abs(np.abs(x) / period - 0.5) < 1e-10  # but for rounding to millimetres
        x[on_seam] = np.sign(x[on_seam]) * period / 2
        is_torn = isinstance(lines, Rings) and np.any(
            turns[lines.starts[:-1]] != turns[lines.starts[1:] - 1]
        )
    else:
        steps, true = (np.hypot(*np.diff(it, axis=0).T) for it in (points, lines.points))
        jumps = steps * metres_in_unit(crs) > 10 * true + 1000
        is_torn = jumps[np.diff(_owners(lines)) == 0].any()
    if is_torn:
        raise InputError(
            "A shape goes round a pole or over the edge of its file's projection, so it cannot be "
            "exported in that. Make the map of a frame in a projection for its region, which "
            "GeoPandas' to_crs gives."
        )
    return points


def _typed(values: Foreign) -> object:
    """Numbers and bools as such even with gaps, which would make text or floats of them."""
    pandas = library("pandas")
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    dtype = _WITH_GAPS.get(pandas.api.types.infer_dtype(values, skipna=True))
    if dtype and (isinstance(values, np.ndarray) or None in values):
        with suppress(OverflowError, TypeError):  # an int of over 64 bits
            return pandas.array(list(values), dtype)
    return values


def _frame(projection: Projection, shapes: Foreign, columns: Columns) -> Foreign:
    if "geometry" in columns:
        raise InputError('The shapes go in the column "geometry". Give yours another name.')
    typed = {name: _typed(values) for name, values in columns.items()}
    crs = library("pyproj").CRS(projection.source_crs)
    if len(crs.axis_info) > 2 and not crs.is_compound:
        crs = crs.to_2d()  # the shapes have no heights, and pyogrio cannot always write such a one
    return library("geopandas").GeoDataFrame(typed | {"geometry": shapes}, crs=crs)
