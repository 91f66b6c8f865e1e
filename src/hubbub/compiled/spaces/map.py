"""The native side of space/map.py and space/raster.py."""

import ctypes

from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import NONE, is_object
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, tuple_of
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.native import geometry
from hubbub.compiled.native.intrinsics import view_of
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.layout import ContinuousData, structure
from hubbub.compiled.spaces import register
from hubbub.compiled.spaces.continuous import ContinuousWriter, NativeContinuousIndex
from hubbub.core.types import FLOAT, INT, Fixed, Maybe
from hubbub.data.geo.arrays import MESH
from hubbub.space.interface import area_tables_of
from hubbub.space.map import Map
from hubbub.space.raster import beyond_raster

POINT = Fixed((FLOAT, FLOAT))


@structure
class MapState(ContinuousData):
    tables: int  # for native/geometry.py


as_map = view_of(MapState)


@inline
def tables_of(index: int) -> int:
    return as_map(index).tables


class NativeMapIndex(NativeContinuousIndex):
    def __init__(self, engine: CompiledEngine, space: Map) -> None:
        self._geometry = geometry.in_memory(area_tables_of(space))
        super().__init__(engine, space, MapState(tables=ctypes.addressof(self._geometry)))


class MapWriter(ContinuousWriter):
    @property
    def _geometry(self) -> str:
        return f"{self.kernel('tables_of')}({self.at})"

    def attribute(self, name: str) -> Value | None:
        if name == "crs":
            return objects.get_attribute(self.b, self.space, name)
        if name == "areas":
            raise self.b.refuse(
                "Compiled code cannot read the table of areas. In setup, keep the column that it "
                'needs as a layer, as in self.people = self.city.area_layer("people").'
            )
        return super().attribute(name)

    def call_area_at(self, pos: Value) -> Value:
        x, y = self.locate(pos).parts
        area = self.b.whole(f"geometry.area_at({self._geometry}, {x}, {y})")
        return self.b.let(Maybe(INT), f"{area} >= 0", f"max({area}, 0)")

    def call_random_position(self, area: Value = NOTHING) -> Value:
        b = self.b
        if area.type is NONE:
            return super().call_random_position()
        if isinstance(area.type, Maybe):
            return flow.by_presence(b, area, self.call_random_position)
        if is_object(area.type):
            return self._by_python("random_position", area)
        row = convert.as_int(b, area, "an area")
        is_solid = f"geometry.is_solid({self._geometry}, {row.atom})"
        b.check(is_solid, lambda s, a: s.random_position(a), self.space, row)
        b.accesses.append(("draw",))
        return b.let(POINT, f"geometry.random_point_in(w, {self._geometry}, {row.atom})")

    def _by_python(self, name: str, *arguments: Value) -> Value:
        pair = objects.call_method(self.b, name, self.space, *arguments, keywords={}, result=tuple)
        return tuple_of(
            [unboxing.as_float(self.b, it) for it in containers.unpack(self.b, pair, 2)]
        )

    def call_from_lonlat(self, lon: Value, lat: Value) -> Value:
        return self._by_python("from_lonlat", lon, lat)

    def call_to_lonlat(self, pos: Value) -> Value:
        return self._by_python("to_lonlat", pos)

    # Rasters.

    def _cell(self, raster: Value, point: Value) -> tuple[str, list[Value]]:
        """`Raster._cell`: whether there is one, and its place."""
        b, extent = self.b, f"as_continuous({self.at}).extent"
        shares = ", ".join(f"{part} / {extent}[{axis}]" for axis, part in enumerate(point.parts))
        calls = (f"geometry.between({arrays.table(raster)}, {MESH}, {n}, {shares})" for n in (0, 1))
        axes = list(zip(b.let(POINT, *calls).parts, arrays.shape(raster), strict=True))
        is_covered = b.flag(" & ".join(f"(0.0 <= {at} < {size})" for at, size in axes))
        return is_covered, [b.let(INT, f"int({at}) if {is_covered} else 0") for at, _ in axes]

    def places_in(self, layer: Value, key: Value) -> list[Value]:
        is_covered, cell = self._cell(layer, point := self.locate(key))
        self.b.check(is_covered, beyond_raster, point)
        return cell

    def value_at(self, raster: Value, pos: Value) -> Value:
        is_covered, cell = self._cell(raster, self.locate(pos))
        steps = zip(cell, arrays.strides(raster), strict=True)
        address = " + ".join([raster.parts[0], *(f"{at.atom} * {step}" for at, step in steps)])
        value = f"float(load_{arrays.dtype_of(raster)}({address}, 0))"
        return self.b.let(FLOAT, f"{value} if {is_covered} else nan")


register(Map, NativeMapIndex, MapWriter, tables_of=tables_of)
