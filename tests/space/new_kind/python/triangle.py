"""A rectangle of triangular cells, as it would be in hubbub/space/."""

import numpy as np

from hubbub.space.lattice import Lattice


class TriangleGrid(Lattice):
    """Cell (x, y) points up if x + y is even. A torus needs an even width and height."""

    def _lattice_steps(self, a, b):
        (ax, ay), (bx, by) = a, b
        across, rows, is_down = abs(ax - bx), by - ay, (ax + ay) & 1
        if not self._torus:
            return _route(across, abs(rows), is_down != (rows > 0))
        across = min(across, self._width - across)
        up, down = rows % self._height, -rows % self._height
        return min(_route(across, up, 1 - is_down), _route(across, down, is_down))

    def _as_drawn(self):
        return super()._as_drawn()._replace(centres=_centres, cell_shape="diamond")


def _route(across, rows, must_turn):
    """Between two changes of row there is a step sideways."""
    sideways = rows - 1 + must_turn
    return rows + max(across, sideways + ((sideways + across) & 1))


def _centres(cells):
    xy = cells.astype(np.float32)
    xy[:, 1] += np.where(cells.sum(axis=1) & 1, 1 / 6, -1 / 6)
    return xy
