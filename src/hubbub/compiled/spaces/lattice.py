"""What the native sides of all grids share. hex.py shows how a kind of grid uses it."""

from hubbub.compiled.compiler.api.paths import COSTS, NavigableWriter
from hubbub.compiled.compiler.api.spaces import CELL, FOUND_CELL
from hubbub.compiled.compiler.lowering import convert
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.values import FALSE, ONE, Value, tuple_of
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.indexes import NativeCellIndex
from hubbub.compiled.native.layout import GridData
from hubbub.core.types import BOOL, INT
from hubbub.space.interface import lattice_shape, nothing_adjacent
from hubbub.space.lattice import Lattice


class NativeLatticeIndex(NativeCellIndex):
    def __init__(
        self, engine: CompiledEngine, space: Lattice, data: GridData | None = None
    ) -> None:
        data = data or GridData()
        data.width, data.height, data.torus = lattice_shape(space)
        super().__init__(engine, space, data)


class LatticeWriter(NavigableWriter):
    """Calls the four kernels that `with_distance` in native/lattice.py gives."""

    fetch_kernel = "fetch_cells"

    def attribute(self, name: str) -> Value | None:
        if name == "torus":
            return self.b.let(BOOL, f"as_grid({self.at}).torus != 0")
        if name in ("width", "height"):
            return self.b.let(INT, f"as_grid({self.at}).{name}")
        return super().attribute(name)

    def locate(self, pos: Value) -> Value:
        items = containers.unpack(self.b, self.somewhere(pos), 2)
        point = tuple_of([convert.as_int(self.b, item, "a coordinate on a grid") for item in items])
        if self.is_located(point):
            return Value(CELL, point.parts)
        call = f"grid_locate({self.at}, {', '.join(point.parts)})"
        ok, *cell = self.b.let(FOUND_CELL, call).parts
        self.check_located(ok, point)
        return self.located(Value(CELL, tuple(cell)))

    def spot_of(self, agent: Value) -> Value:
        entry = f"entry_of({self.entry(agent)})"
        return self.located(self.b.let(CELL, f"{entry}.x", f"{entry}.y"))

    def position(self, spot: Value) -> Value:
        return spot

    def all_positions(self) -> Value:
        return containers.made_by_kernel(self.b, CELL, "list", f"grid_cells(w, {self.at})")

    def neighbors(self, agent: Value, radius: str, of: Value) -> Value:
        x, y = self.spot_of(agent).parts
        return self.query(of, self.kernel("agents_near"), x, y, radius, "0", agent.atom)

    def agents_near(self, spot: Value, radius: str, least: str, of: Value) -> Value:
        return self.query(of, self.kernel("agents_near"), *spot.parts, radius, least, "0")

    def call_adjacent(
        self, pos: Value, radius: Value = ONE, include_center: Value = FALSE
    ) -> Value:
        x, y = self.locate(pos).parts
        reach, least = self.radius(radius), self.least_steps(include_center)
        call = f"{self.kernel('adjacent')}(w, {self.at}, {x}, {y}, {reach}, {least})"
        return containers.made_by_kernel(self.b, CELL, "list", call)

    def call_random_adjacent(self, pos: Value) -> Value:
        centre = self.locate(pos)
        self.b.accesses.append(("draw",))
        call = f"{self.kernel('random_adjacent')}(w, {self.at}, {', '.join(centre.parts)})"
        ok, *cell = self.b.let(FOUND_CELL, call).parts
        self.b.check(ok, nothing_adjacent, self.space, centre)
        return self.located(Value(CELL, tuple(cell)))

    def own_costs(self) -> Value:
        return Value(COSTS, ("0",) * 6)

    def fits(self, layer: Value) -> str:
        if arrays.rank(layer) != 2 or arrays.kind_of(layer).space:
            return "False"
        (width, height), grid = arrays.shape(layer), f"as_grid({self.at})"
        return f"({width} == {grid}.width) & ({height} == {grid}.height)"

    def as_positions(self, numbers: str) -> Value:
        call = f"as_cells(w, {numbers}, as_grid({self.at}).height)"
        return containers.made_by_kernel(self.b, CELL, "list", call)

    def is_within(self, start: Value, end: Value, limit: str) -> str:
        return f"{self.call_distance(start, end).atom} <= {limit}"

    def call_distance(self, a: Value, b: Value) -> Value:
        ends = [*self.locate(a).parts, *self.locate(b).parts]
        return self.b.let(INT, f"{self.kernel('distance')}({self.at}, {', '.join(ends)})")
