"""A box of real-valued positions."""

import heapq
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any, overload

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.random import draw_key
from hubbub.core.store import Members
from hubbub.core.types import FLOAT, Fixed
from hubbub.space.base import Drawing, Space, check_radius, whole
from hubbub.space.continuous_index import LEAST_RADIUS, ContinuousIndex
from hubbub.space.nearby import A, Nearby
from hubbub.space.protocols import Codec, Point, PointIndex


class Continuous(Space[Point]):
    """Points from 0 to `extent` along each of one to three axes.

    On a torus the far edge is the near one, so coordinates stay below the extent.
    """

    _index: PointIndex[Agent, Any]
    _left_out_of_checkpoint = (*Space._left_out_of_checkpoint, "_position_type")
    _left_out_of_checkpoint += ("_extent", "_torus")

    def __init__(self, *extent: float, torus: bool = False) -> None:
        sound = all(isinstance(size, numbers.Real) and 0 < size < math.inf for size in extent)
        if not (sound and 1 <= len(extent) <= 3):
            raise InputError(
                f"A continuous space takes one to three positive sizes, as in "
                f"Continuous(100, 50), not {extent!r}."
            )
        self._extent = tuple(map(float, extent))
        self._torus = bool(torus)
        self._position_type = Fixed((FLOAT,) * len(extent))
        super().__init__()

    def __repr__(self) -> str:
        return f"Continuous({', '.join(format(size, 'g') for size in self._extent)})"

    @property
    def extent(self) -> Point:
        """The length of each axis."""
        return self._extent

    @property
    def torus(self) -> bool:
        """Whether positions wrap around at the edges."""
        return self._torus

    def _python_index(self, engine: Engine) -> PointIndex[Agent, list[Agent]]:
        return ContinuousIndex(self)

    def _point(self, pos: Any) -> Point:
        try:
            point = tuple([float(value + 0.0) for value in pos])
        except TypeError:
            point = ()
        if isinstance(pos, Agent):
            raise InputError("A position is needed here, not an agent. Use agent.pos.")
        if len(point) != len(self._extent) or not all(map(math.isfinite, point)):
            raise InputError(
                f"A position in {self!r} is a tuple of {len(self._extent)} finite numbers, "
                f"not {pos!r}. A NaN or an infinity often comes from dividing by a zero length."
            )
        return point

    def locate(self, pos: Any) -> Point:
        point = self._point(pos)
        if self._torus:
            # Twice, because a tiny negative number wraps to the size itself.
            return tuple([at % size % size for at, size in zip(point, self._extent, strict=True)])
        if not all(0 <= at <= size for at, size in zip(point, self._extent, strict=True)):
            raise self._off_the_edge(point)
        return point

    def _off_the_edge(self, point: Point) -> InputError:
        return InputError(f"{point} is off the edge of {self!r}. Stay inside, or use torus=True.")

    def random_position(self) -> Point:
        """A uniformly random point."""
        return tuple([self.random.random() * size for size in self._extent])

    def _others(self, agent: Agent, pos: Point, radius: float) -> list[Agent]:
        check_radius(radius)
        found = self._index.within(pos, float(radius))
        found.remove(agent)
        return found

    def _agents_around(self, pos: Point, radius: float, include_center: bool) -> list[Agent]:
        check_radius(radius)
        index = self._index
        found = index.within(pos, float(radius)) if index else []
        return found if include_center else [each for each in found if index.position(each) != pos]

    @overload
    def nearest(self, agent: Agent, k: int = 1, of: None = None) -> Nearby[Any]: ...

    @overload
    def nearest(self, agent: Agent, k: int = 1, *, of: type[A]) -> Nearby[A]: ...

    def nearest(self, agent: Agent, k: int = 1, of: type[A] | None = None) -> Nearby[A]:
        """The `k` nearest other agents of class `of`, by `distance` and then by id.

        Fewer, if there are no more.
        """
        pos, k, longest = self.position(agent), whole("k", k, 0), max(self._extent)
        # Starting below the width of a bin makes the bins shrink until they fit the crowd.
        radius = max(min(self._index.side, longest) / 2, LEAST_RADIUS)
        while len(found := self._found(self._others(agent, pos, radius), of)) < k:
            if radius >= 2 * longest:
                break
            radius *= 2
        place: Callable[[Agent], Any] = self._index.position  # never None, for these
        best = heapq.nsmallest(k, found, key=lambda other: self.distance(pos, place(other)))
        return self._found(best, None)

    def offset(self, a: Point, b: Point) -> Point:
        """The shortest vector from `a` to `b`, across the edges of a torus."""
        try:  # most calls are in two dimensions, between points inside the space
            (ax, ay), (bx, by), (width, height) = a, b, self._extent
            dx, dy = bx - ax, by - ay
            if type(dx) is type(dy) is float and abs(dx) <= width and abs(dy) <= height:
                if not self._torus or (abs(dx + dx) <= width and abs(dy + dy) <= height):
                    return dx, dy
                return shortest(dx, width), shortest(dy, height)
        except (TypeError, ValueError):
            pass
        axes = zip(self._point(a), self._point(b), self._extent, strict=True)
        if self._torus:
            return tuple([shortest(end - start, size) for start, end, size in axes])
        return tuple([end - start for start, end, _ in axes])

    def distance(self, a: Point, b: Point) -> float:
        """The length of `offset(a, b)`."""
        total = 0.0
        for gap in self.offset(a, b):
            total += gap * gap
        return math.sqrt(total)

    def _scatter(self, members: Members) -> None:
        count = len(members) * len(self._extent)
        points = self._engine.store.uniforms(draw_key(self.random), count).reshape(len(members), -1)
        points *= self._extent
        self._index.fill(members, points)

    def _checkpoint_shape(self, save: Codec) -> Json:
        return {"extent": self.extent, "torus": self.torus}

    def _init_from_checkpoint(self, shape: Json, load: Codec) -> None:
        Continuous.__init__(self, *shape["extent"], torus=shape["torus"])

    def _checkpoint_index(self, members: Members, save: Codec) -> Json:
        store, index = self._engine.store, self._index
        points = store.spool(members, lambda some: np.array(index.positions(some), float))
        return {"points": save.array(points)}

    def _fill_from_checkpoint(self, pieces: Iterable[Members], saved: Json, load: Codec) -> None:
        for members, points in zip(pieces, load.pieces(saved["points"]), strict=True):
            self._index.fill(members, points.reshape(len(members), len(self.extent)))

    def _as_drawn(self) -> Drawing:
        return Drawing("continuous")

    def _axis_lengths(self) -> Point:
        return self.extent


def shortest(gap: float, size: float) -> float:
    """A gap along an axis of a torus, taken the short way round."""
    if abs(gap) > size:
        gap = math.fmod(gap, size)
    if abs(gap) + abs(gap) > size:
        gap -= math.copysign(size, gap)
    return gap
