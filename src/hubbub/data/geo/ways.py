"""Roads as runs of numbered vertices: the form in which every source is cut into edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.data.geo.arrays import Floats, Ints, Projection

Flags = NDArray[np.bool_]
Columns = dict[str, NDArray[np.float64 | np.object_]]

BOTH, FORWARD, BACKWARD = 0, 1, -1


class Ways(NamedTuple):
    """Way n runs through `vertices[starts[n] : starts[n + 1]]`."""

    vertices: Ints
    starts: Ints
    rows: Ints  # (ways, 2): of its attributes forward and backward, or -1 if it is closed that way

    def owners(self) -> Ints:
        """The way of each place in `vertices`."""
        return np.repeat(np.arange(len(self.rows)), np.diff(self.starts))

    def ends(self) -> Ints:
        return np.column_stack(
            [self.vertices[self.starts[:-1]], self.vertices[self.starts[1:] - 1]]
        )

    def is_inner(self) -> Flags:
        inner = np.ones(len(self.vertices), bool)
        inner[self.starts[:-1]] = inner[self.starts[1:] - 1] = False
        return inner

    def distances(self, xy: Floats) -> Floats:
        """How far each place is from the first, going along one way after another."""
        steps = np.sqrt(np.square(np.diff(xy[self.vertices], axis=0)).sum(axis=1))
        steps[self.starts[1:-1] - 1] = 0
        return np.append(0, np.cumsum(steps))

    def lengths(self, xy: Floats) -> Floats:
        distances = self.distances(xy)
        return distances[self.starts[1:] - 1] - distances[self.starts[:-1]]

    def only(self, kept: Flags) -> "Ways":
        """With just these places. A way that is left with fewer than two is dropped."""
        owners = self.owners()
        sizes = np.bincount(owners[kept], minlength=len(self.rows))
        stays = sizes > 1
        return Ways(self.vertices[kept & stays[owners]], starts_of(sizes[stays]), self.rows[stays])

    def without_repeats(self) -> "Ways":
        is_new = np.diff(self.vertices, prepend=-1) != 0
        is_new[self.starts[:-1]] = True
        return self.only(is_new)

    def inserted(self, before: Ints, vertices: Ints) -> "Ways":
        """With more vertices. `before` are places, ascending, and none is a way's first."""
        starts = self.starts + np.searchsorted(before, self.starts)
        return Ways(np.insert(self.vertices, before, vertices), starts, self.rows)

    def cut(self, at: Flags) -> "Ways":
        """Cut at these places, each of which then ends one way and starts the next."""
        at = at & self.is_inner()
        begins = at.copy()
        begins[self.starts[:-1]] = True
        vertices = np.repeat(self.vertices, 1 + at)
        starts = np.append(np.cumsum(1 + at)[begins] - 1, len(vertices))
        return Ways(vertices, starts, self.rows[self.owners()[begins]])

    def cut_at_junctions(self) -> "Ways":
        return self.cut(np.bincount(self.vertices)[self.vertices] > 1)


class Survey(NamedTuple):
    """What a source holds. Its ways meet only at their ends."""

    label: str
    projection: Projection
    xy: Floats  # of each vertex
    labels: Ints | None  # likewise, if the source has its own
    ways: Ways
    columns: Columns


def starts_of(sizes: Ints) -> Ints:
    return np.cumsum(np.append(0, sizes), dtype=np.int64)


def rows_for(rows: Ints, directions: Ints) -> Ints:
    """`Ways.rows`, for ways that have the same attributes in both directions."""
    return np.where(directions[:, None] == (BACKWARD, FORWARD), -1, rows[:, None])
