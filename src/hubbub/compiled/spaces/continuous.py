"""The native side of space/continuous.py. Its kernels are in native/continuous.py."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.compiler.api.spaces import AROUND, SpaceWriter
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import iteration
from hubbub.compiled.compiler.typesystem.types import Transient
from hubbub.compiled.compiler.typesystem.values import NOTHING, ONE, Value, number, tuple_of
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.indexes import NativeIndex
from hubbub.compiled.memory import RowColumn, Words, address
from hubbub.compiled.native import coarse, continuous
from hubbub.compiled.native.layout import ContinuousData
from hubbub.compiled.proxies import Proxy
from hubbub.compiled.spaces import register
from hubbub.core.agent import Agent
from hubbub.core.stand_ins import stood_for
from hubbub.core.types import BOOL, FLOAT, Fixed, Ref
from hubbub.space.base import check_radius, whole
from hubbub.space.continuous import Continuous
from hubbub.space.interface import box_shape
from hubbub.space.protocols import Point, PointIndex


class NativeContinuousIndex(NativeIndex):
    _data: ContinuousData
    _discard = staticmethod(continuous.continuous_discard)

    coordinate = float

    def __init__(
        self, engine: CompiledEngine, space: Continuous, data: ContinuousData | None = None
    ) -> None:
        (extent, torus), data = box_shape(space), data or ContinuousData()
        data.torus, data.dimensions, data.side, data.folds = torus, len(extent), math.inf, (1, 1, 1)
        data.extent = sizes = _in_3d(extent)
        data.periods = periods = sizes if torus else (math.inf,) * 3
        data.halves = tuple(each / 2 for each in periods)
        _fit_rounding(data, [size if torus else 2.001 * size for size in sizes[:2]])
        super().__init__(engine, data, len(extent))
        for name, dtype in (("heads", np.int64), ("coarse", np.int32), ("is_here", np.bool_)):
            RowColumn(self._memory, dtype).feed(data, name)

    @property
    def side(self) -> float:
        return self._data.side

    def at(self, pos: Point) -> list[Agent]:
        return self.within(pos, 0.0)

    def put(self, agent: Proxy, pos: Point) -> bool:
        self._settle([stood_for(agent)])
        with self._memory.lock:
            continuous.continuous_put(self.address, agent._ref, *_in_3d(pos))
        return True

    def fill(self, refs: Words, points: NDArray[np.float64]) -> None:
        self._settle(self._engine.store.classes_among(refs))
        points = np.ascontiguousarray(points, np.float64)
        with self._memory.lock:
            continuous.continuous_fill(self.address, address(refs), address(points), len(refs))

    def within(self, pos: Point, radius: float) -> list[Agent]:
        return self._query(continuous.continuous_within, *_in_3d(pos), radius, 0)


if TYPE_CHECKING:
    _twin: type[PointIndex[Proxy, Words]] = NativeContinuousIndex


def _fit_rounding(data: ContinuousData, periods: list[float]) -> None:
    """For native/coarse.py. Where squares could overflow or vanish, it leaves everyone in doubt."""
    if 1e-100 < (longest := max(periods)) < 1e100:
        data.coarse_scales = tuple(coarse.STEPS / max(each, 1e-200) for each in periods)
        x, y = (int(each / longest * coarse.UNITS) for each in periods)
        data.coarse_factors, data.coarse_units = x | y << 16, coarse.UNITS / longest


def _in_3d(point: Point) -> Point:
    return (*point, 0.0, 0.0)[:3]


def _padded(spot: Value) -> str:
    """The three coordinates that kernels take."""
    return ", ".join([*spot.parts, "0.0", "0.0"][:3])


class ContinuousWriter(SpaceWriter):
    discard_kernel, fetch_kernel = "continuous_discard", "fetch_bins"

    @property
    def _point_type(self) -> Fixed:
        assert isinstance(self.kind.position, Fixed)
        return self.kind.position

    def _each_axis(self, expression: Callable[[int], str]) -> Value:
        return self.b.let(self._point_type, *map(expression, range(len(self._point_type.items))))

    def _point(self, given: Value) -> Value:
        """A position of the space's own type, which may yet be off the edge."""
        if isinstance(given.type, (Ref, Transient)):
            raise self.b.refuse("A position is needed here, not an agent. Use agent.pos.")
        items = containers.unpack(self.b, self.somewhere(given), len(self._point_type.items))
        return tuple_of([convert.as_float(self.b, item) for item in items])

    def attribute(self, name: str) -> Value | None:
        data = f"as_continuous({self.at})"
        if name == "torus":
            return self.b.let(BOOL, f"{data}.torus != 0")
        if name == "extent":
            return self._each_axis(lambda n: f"{data}.extent[{n}]")
        return super().attribute(name)

    def locate(self, pos: Value) -> Value:
        if self.is_located(point := self._point(pos)):
            return point
        spot = self._each_axis(lambda n: f"continuous_locate({self.at}, {n}, {point.parts[n]})")
        self.check_located(" & ".join(f"({each} >= 0.0)" for each in spot.parts), point)
        return self.located(spot)

    def spot_of(self, agent: Value) -> Value:
        entry, z = f"point_of({self.entry(agent)})", f"z_of({self.at}, {agent.atom})"
        return self.located(self._each_axis([f"{entry}.x", f"{entry}.y", z].__getitem__))

    def position(self, spot: Value) -> Value:
        return spot

    def put(self, agent: Value, spot: Value) -> None:
        self.b.emit(f"continuous_put({self.at}, {agent.atom}, {_padded(spot)})")

    def claim(self, agent: Value, spot: Value) -> Value:
        return tuple_of([*spot.items, number(0.0), number(0.0)][:3])

    def radius(self, given: Value) -> str:
        length = convert.as_float(self.b, given)
        if length.known is None or length.known < 0:
            self.b.check(f"{length.atom} >= 0", check_radius, given)
        return length.atom

    def neighbors(self, agent: Value, radius: str, of: Value) -> Value:
        return self.query(of, "continuous_within", _padded(self.spot_of(agent)), radius, agent.atom)

    def agents_near(self, spot: Value, radius: str, least: str, of: Value) -> Value:
        return self.query(of, "continuous_agents_near", _padded(spot), radius, least)

    def call_nearest(self, agent: Value, k: Value = ONE, of: Value = NOTHING) -> Value:
        agent, k = self.placed(agent), convert.as_int(self.b, k, "the number of agents")
        self.b.check(f"{k.atom} >= 0", lambda k: whole("k", k, 0), k)
        centre = _padded(spot := self.spot_of(agent))
        if self.b.program.checks_borders:  # all of them have to be within the reach
            self.within_reach(spot, AROUND, reach := "abs(as_world(w).reach)")
            near = iteration.length(
                self.b, self.query(of, "continuous_within", centre, reach, agent.atom)
            )
            beyond = self.b.let(FLOAT, f"select_float({near} < {k.atom}, inf, 0.0)").atom
            self.within_reach(spot, "looked for more of its nearest than there are near", beyond)
        return self.query(of, "continuous_nearest", centre, k.atom, agent.atom)

    def call_agents_at(self, pos: Value, of: Value = NOTHING) -> Value:
        return self.query(of, "continuous_within", _padded(self.looked_at(pos)), "0.0", "0")

    def call_random_position(self) -> Value:
        return self._each_axis(lambda n: f"{self.b.draw()} * as_continuous({self.at}).extent[{n}]")

    def call_offset(self, a: Value, b: Value) -> Value:
        at, start, end = self.at, self._point(a), self._point(b)
        gaps = self._each_axis(lambda n: f"{end.parts[n]} - {start.parts[n]}")

        def reduced() -> Value:
            finite = " & ".join(f"isfinite({gap})" for gap in gaps.parts)
            self.b.check(finite, lambda s, p, q: s.offset(p, q), self.space, start, end)
            return self._each_axis(lambda n: f"continuous_reduce({at}, {n}, {gaps.parts[n]})")

        axes = enumerate(gaps.parts)
        inside = " & ".join(f"(abs({gap}) <= as_continuous({at}).extent[{n}])" for n, gap in axes)
        are_located = self.is_located(start) and self.is_located(end)
        short = flow.branch(
            self.b, "True" if are_located else f"likely({inside})", lambda: gaps, reduced
        )
        return self._each_axis(lambda n: f"continuous_shortest({at}, {n}, {short.parts[n]})")

    def is_within(self, start: Value, end: Value, limit: str) -> str:
        return f"{self.call_distance(start, end).atom} <= {limit}"

    def call_distance(self, a: Value, b: Value) -> Value:
        gaps = self.call_offset(a, b).parts
        return self.b.let(FLOAT, f"c_sqrt({' + '.join(f'{gap} * {gap}' for gap in gaps)})")


register(Continuous, NativeContinuousIndex, ContinuousWriter)
