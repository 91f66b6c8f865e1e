"""Reads the cells of a raster that cover a map, as they are in the file."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import MESH, Floats, Projection
from hubbub.data.geo.files import Foreign, library, name_of, opened, unreadable
from hubbub.data.geo.projection import placed, unplaced, whereabouts
from hubbub.data.geo.systems import SWAP, is_degrees, settled

MOST_CELLS = 400_000_000


def read_raster(
    source: object, projection: Projection, *, crs: object = None, band: int = 1
) -> tuple[Floats, Floats]:
    """The values, by column and row from the south-west, and the mesh that locates them."""
    if not (name := name_of(source)):
        raise InputError(f"Expected the path of a GeoTIFF or an ASCII grid, not {source!r:.60}.")
    with _open(name, crs) as (file, system):
        if not isinstance(band, (int, np.integer)) or not 1 <= band <= file.count:
            raise InputError(f"{name} has no band {band!r}. Give one from 1 to {file.count}.")
        corners = unplaced(projection, _lattice(projection.extent), system)
        cells = _cells(file, system, corners)
        if not (window := _window(file, cells)):
            if _window(file, _cells(file, system, corners[:, ::-1])):
                raise InputError(
                    f"{name} is off the map, but would be on it with longitude and latitude "
                    f"swapped. {SWAP}"
                )
            nearest = whereabouts(projection, placed(projection, _outline(file), system))
            raise InputError(
                f"{name} does not overlap the map: it is {nearest}. Give a raster of the same "
                "place, and check the projection of each."
            )
        (top, bottom), (left, right) = window
        if (size := (bottom - top) * (right - left)) > MOST_CELLS:
            raise InputError(
                f"{name} has {size:,} cells on this map, and {MOST_CELLS:,} is the most. Make its "
                "cells larger, as with gdalwarp -tr, or use a smaller map."
            )
        stored = file.read(int(band), window=window, masked=True)[::-1].T
        values = np.array(stored.data, dtype=np.float64, order="C")
        values[np.ma.getmaskarray(stored)] = np.nan
        values *= file.scales[band - 1]
        values += file.offsets[band - 1]
    mesh = (cells - (left, bottom)) * (1, -1)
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
                file = rasterio.open(path)
            with file:
                if file.transform.is_identity or file.transform.is_degenerate:
                    raise InputError(
                        f"{name} does not say where its cells are. Copy its world file (.tfw) "
                        "with it, or export it as a GeoTIFF."
                    )
                size = file.width, file.height
                centres = _applied(file.transform, _lattice(size).clip(0.5, np.add(size, -0.5)))
                yield file, settled(file.crs.to_wkt() if file.crs else None, crs, centres, name)
    except rasterio.errors.RasterioError as error:
        raise unreadable(name, "a raster", error) from None


def _lattice(size: tuple[float, float]) -> Floats:
    return np.asarray(np.indices((MESH + 1, MESH + 1)).reshape(2, -1).T * np.array(size) / MESH)


def _applied(affine: Foreign, points: Floats) -> Floats:
    (x, y), (a, b, c, d, e, f) = points.T, tuple(affine)[:6]
    with np.errstate(invalid="ignore"):
        return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def _outline(file: Foreign) -> Floats:
    return _applied(file.transform, _lattice((file.width, file.height)))


def _cells(file: Foreign, system: str, points: Floats) -> Floats:
    """The fractional column and row of each point."""
    if is_degrees(system):  # its longitudes may run to 360, and the map's may jump at 180
        middle = points[len(points) // 2, 0]
        centre = middle + 360 * np.round((_outline(file)[:, 0].mean() - middle) / 360)
        lons = points[:, 0] + 360 * np.round((centre - points[:, 0]) / 360)
        points = np.column_stack([lons, points[:, 1]])
    return _applied(~file.transform, points)


def _window(file: Foreign, cells: Floats) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """The rows and the columns that `cells` span, if any."""
    if not len(cells := cells[np.isfinite(cells).all(axis=1)]):
        return None
    left, top = map(int, np.maximum(np.floor(cells.min(axis=0)), 0))
    right, bottom = map(int, np.minimum(np.ceil(cells.max(axis=0)), (file.width, file.height)))
    return ((top, bottom), (left, right)) if left < right and top < bottom else None
