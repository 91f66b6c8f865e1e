"""Reads the cells of a raster that cover a map, as they are in the file."""

import codecs
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import MESH, Floats, Projection
from hubbub.data.geo.ascii_grids import check_grid
from hubbub.data.geo.files import Foreign, head, library, name_of, note, opened, unreadable
from hubbub.data.geo.projection import placed, unplaced, whereabouts
from hubbub.data.geo.systems import SWAP, is_degrees, settled

MOST_CELLS = 400_000_000
# The formats that hold their own cells. Others of GDAL's can name any file, or a server.
_DRIVERS = (
    "GTiff AAIGrid AIG DTED EHdr ENVI GPKG GRIB GS7BG GSAG GSBG HFA JP2OpenJPEG JPEG netCDF "
    "PCRaster PNG RRASTER RST SAGA SRTMHGT USGSDEM XYZ"
)

Window = tuple[tuple[int, int], tuple[int, int]]  # rows and columns


def read_raster(
    source: object, projection: Projection, *, crs: object = None, band: int = 1
) -> tuple[Floats, Floats]:
    """The values, by column and row from the south-west, and the mesh that locates them."""
    if not (name := name_of(source)):
        raise InputError(f"Expected the path of a GeoTIFF or an ASCII grid, not {source!r:.60}.")
    with _open(name, crs) as (file, system):
        if not isinstance(band, (int, np.integer)) or not 1 <= band <= file.count:
            raise InputError(f"{name} has no band {band!r}. Give one from 1 to {file.count}.")
        if file.driver == "AAIGrid":
            check_grid(Path(file.name), name, file.width, file.height)
        # The mesh's corners, and the points half-way between them, at which it is checked.
        corners = unplaced(projection, _lattice(projection.extent, 2 * MESH), system)
        cells, turn = _cells(file, system, corners), _turn(file, system)
        if not (window := _window(file, cells, turn)):
            if _window(file, _cells(file, system, corners[:, ::-1]), turn):
                raise InputError(
                    f"{name} is off the map, but would be on it with longitude and latitude "
                    f"swapped. {SWAP}"
                )
            nearest = whereabouts(projection, placed(projection, _outline(file), system))
            raise InputError(
                f"{name} does not overlap the map: it is {nearest}. Give a raster of the same "
                "place, and check the projection of each."
            )
        cells = cells.reshape(2 * MESH + 1, 2 * MESH + 1, 2)
        _check_mesh(cells, window, name)
        (top, bottom), (left, right) = window
        if (size := (bottom - top) * (right - left)) > MOST_CELLS:
            raise InputError(
                f"{name} has {size:,} cells on this map, and {MOST_CELLS:,} is the most. Make its "
                "cells larger, as with gdalwarp -tr, or use a smaller map."
            )
        stored = _read(file, int(band), window, turn).T
        mesh = cells[::2, ::2] - (left, top)
        for axis in (0, 1):  # columns are to run east, and rows north
            with np.errstate(invalid="ignore"):
                steps = np.diff(mesh[..., axis], axis=axis)
            if steps[np.isfinite(steps)].sum() < 0:
                stored = np.flip(stored, axis)
                mesh[..., axis] = stored.shape[axis] - mesh[..., axis]
        values = np.array(stored.data, dtype=np.float64, order="C")
        values[np.ma.getmaskarray(stored)] = np.nan
        values *= file.scales[band - 1]
        values += file.offsets[band - 1]
    mesh = mesh.reshape(-1, 2)
    # To about a millimetre, like positions. Where the file's projection fails, there is no cell.
    is_known = np.asarray(np.isfinite(mesh).all(axis=1))
    cell = max(projection.extent) / max(np.ptp(mesh[is_known], axis=0).max(), 1e-9)
    mesh = np.where(is_known[:, None], mesh.round(math.ceil(math.log10(cell)) + 3), -1e15)
    return values, np.ascontiguousarray(mesh.reshape(MESH + 1, MESH + 1, 2))


def outline(name: str, crs: object) -> tuple[Floats, str]:
    """Points all over a raster and along its edges, and their system."""
    with _open(name, crs) as (file, system):
        points = _outline(file)
    if is_degrees(system):  # cells that are centred on a pole reach past it
        points[:, 1] = points[:, 1].clip(-90, 90)
    return points, system


@contextmanager
def _open(name: str, crs: object) -> Iterator[tuple[Foreign, str]]:
    rasterio, path = library("rasterio"), opened(name)
    try:
        # GDAL would read an ASCII grid's decimals as 32-bit floats.
        with rasterio.Env(AAIGRID_DATATYPE="Float64"):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                # `rasterio.open` takes only one driver.
                file = rasterio.io.DatasetReader(path, driver=_DRIVERS.split())
            with file:
                if path.is_file():
                    beside = (os.path.relpath(each, path.parent) for each in file.files)
                    note([os.path.join(os.path.dirname(name), each) for each in beside])
                if file.transform.is_identity or file.transform.is_degenerate:
                    raise InputError(
                        f"{name} does not say where its cells are. Copy its world file (.tfw) "
                        "with it, or export it as a GeoTIFF."
                    )
                size = file.width, file.height
                centres = _applied(file.transform, _lattice(size).clip(0.5, np.add(size, -0.5)))
                yield file, settled(file.crs.to_wkt() if file.crs else None, crs, centres, name)
    except rasterio.errors.RasterioError as error:
        if head(path).startswith(codecs.BOM_UTF8):
            raise InputError(
                f"{name} starts with a byte order mark, which GDAL cannot read. Save it as plain "
                "ASCII, or as UTF-8 without a BOM."
            ) from None
        raise unreadable(name, "a raster", error, "a GeoTIFF") from None


def _lattice(size: tuple[float, float], steps: int = MESH) -> Floats:
    return np.asarray(np.indices((steps + 1, steps + 1)).reshape(2, -1).T * np.array(size) / steps)


def _applied(affine: Foreign, points: Floats) -> Floats:
    (x, y), (a, b, c, d, e, f) = points.T, tuple(affine)[:6]
    with np.errstate(invalid="ignore"):
        return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def _outline(file: Foreign) -> Floats:
    return _applied(file.transform, _lattice((file.width, file.height)))


def _turn(file: Foreign, system: str) -> int | None:
    """How many columns go once round the globe, if the file is in degrees and has that many."""
    affine = file.transform
    if not is_degrees(system) or affine.b or affine.d:
        return None
    turn = round(exact := 360 / abs(float(affine.a)))
    return turn if turn <= file.width and abs(exact - turn) < 0.25 else None


def _cells(file: Foreign, system: str, points: Floats) -> Floats:
    """The fractional column and row of each point. Columns run on past a global file's seam."""
    if is_degrees(system):  # its longitudes may run to 360, and the map's may jump at 180
        centre, middle = _outline(file)[:, 0].mean(), points[len(points) // 2, 0]
        if _turn(file, system):
            centre = middle + 360 * np.round((centre - middle) / 360)
        lons = points[:, 0] + 360 * np.round((centre - points[:, 0]) / 360)
        points = np.column_stack([lons, points[:, 1]])
    return _applied(~file.transform, points)


def _window(file: Foreign, cells: Floats, turn: int | None) -> Window | None:
    """The rows and the columns that `cells` span, if any."""
    if not len(cells := cells[np.isfinite(cells).all(axis=1)]):
        return None
    first, last = (-np.inf, np.inf) if turn else (0, file.width)
    left, top = map(int, np.maximum(np.floor(cells.min(axis=0)), (first, 0)))
    right, bottom = map(int, np.minimum(np.ceil(cells.max(axis=0)), (last, file.height)))
    return ((top, bottom), (left, right)) if left < right and top < bottom else None


def _check_mesh(cells: Floats, window: Window, name: str) -> None:
    """Each square's centre, and its sides' too: a conformal projection's errors cancel there."""
    known = np.where(np.isfinite(cells), cells, np.nan)
    squares = sliding_window_view(known, (3, 3), (0, 1))[::2, ::2]
    halves = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    errors = np.abs(halves @ squares[..., ::2, ::2] @ halves.T - squares).max(axis=(2, 3, 4))
    (rows, columns), within = window, (3, 4)
    starts, ends = zip(columns, rows, strict=True)
    is_met = (np.fmax.reduce(squares, within) > starts) & (np.fmin.reduce(squares, within) < ends)
    if not (errors[is_met.all(axis=2)] <= 0.5).all():
        raise InputError(
            f"The cells of {name} cannot be located on this map to within half a cell: the map "
            "holds a pole or the edge of the raster's projection, or is too large for such small "
            "cells. Reproject the raster, as with gdalwarp -t_srs and the map's crs, or use a "
            "smaller map."
        )


def _read(file: Foreign, band: int, window: Window, turn: int | None) -> Foreign:
    """A masked array. A window that crosses a global file's seam is read in parts."""
    rows, (left, right) = window
    turn = turn or file.width
    starts = range(left - left % turn, right, turn)
    spans = [(max(left - start, 0), min(right - start, turn)) for start in starts]
    parts = [file.read(band, window=(rows, span), masked=True) for span in spans]
    return np.ma.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]  # type: ignore[no-untyped-call]
