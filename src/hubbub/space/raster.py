"""A layer that keeps a raster file's own cells, and is indexed by positions on a map."""

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import MESH
from hubbub.space.adjacency import Floats
from hubbub.space.base import is_real
from hubbub.space.geometry import Reals, between
from hubbub.space.keyed_layer import TabledLayer
from hubbub.space.protocols import Point

if TYPE_CHECKING:
    from hubbub.space.map import Map

MESH_SIZE = 2 * (MESH + 1) ** 2


class Raster(TabledLayer):
    """Made by `Map.raster`. Its table is a mesh of positions, with the place of each among the
    cells, as the file's projection need not be the map's."""

    _space: "Map"
    _table: Floats
    _unlike = (
        "These rasters have different cells, so their values cannot be paired. Combine them at a "
        "position, as in a.at(pos) + b.at(pos), or first save both on one grid, as gdalwarp does."
    )

    def _cell(self, pos: object) -> tuple[int, int] | None:
        if self._space is None:
            raise InputError("This array has another shape than its raster. Use the raster itself.")
        (x, y), (width, height) = self._space.locate(pos), self._space.extent
        mesh, (columns, rows) = cast(Reals, self._table.data), self.shape
        column, row = (between(mesh, MESH, axis, x / width, y / height) for axis in (0, 1))
        return (int(column), int(row)) if 0 <= column < columns and 0 <= row < rows else None

    def at(self, pos: Point) -> float:
        """The value at a position. It is NaN where the file has no data, or does not reach."""
        cell = self._cell(pos)
        return math.nan if cell is None else float(np.asarray(self)[cell])

    def _place(self, key: object) -> object:
        if type(key) is tuple and any(isinstance(each, slice) or each is ... for each in key):
            return key
        if (cell := self._cell(key)) is None:
            raise beyond_raster(self._space.locate(key))
        return cell

    def _several(self, keys: list[Any]) -> object:
        if len(keys) == 2 and all(map(is_real, keys)):
            return self._place(keys)
        return tuple(np.array(list(map(self._place, keys)), np.int64).reshape(-1, 2).T)

    def sample(self, points: Any) -> Floats:
        """`at` for each row of an array of positions."""
        given, extent = np.asarray(points, float), self._space.extent
        if given.ndim != 2 or given.shape[1] != 2:
            raise InputError(f"sample takes a row (x, y) for each point, not {given.shape}.")
        for point in given[~((given >= 0) & (given <= extent)).all(axis=1)][:1].tolist():
            self._space.locate(point)
        shares, mesh = given / extent * MESH, self._table.reshape(MESH + 1, MESH + 1, 2)
        corners = np.minimum(shares.astype(np.int64), MESH - 1)
        (i, j), (across, up) = corners.T, (shares - corners).T[..., None]
        left, right = (mesh[at, j] + up * (mesh[at, j + 1] - mesh[at, j]) for at in (i, i + 1))
        cells = left + across * (right - left)
        is_covered, values = ((cells >= 0) & (cells < self.shape)).all(axis=1), np.empty(len(given))
        values[~is_covered] = np.nan
        values[is_covered] = np.asarray(self)[tuple(cells[is_covered].astype(np.int64).T)]
        return values


def beyond_raster(pos: Point) -> InputError:
    return InputError(
        f"{pos} is on the map, but the raster does not reach there. Read it with raster.at(pos), "
        "which then gives NaN, or use a larger raster."
    )
