"""Whole edge layers and rasters, calculated with by place. The twin is `TabledLayer`.

That spares a model's `step` from using Python's objects. Where it does anyway, NumPy is called,
as a result may then have to be such a layer's own object.
"""

from collections.abc import Callable
from dataclasses import replace

from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.typesystem.types import Array
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.types import Number
from hubbub.space.raster import MESH_SIZE, Raster

Elementwise = Callable[[list[Value]], Value | None]


def _has_table(value: Value) -> bool:
    return isinstance(value.type, Array) and value.type.has_table


def by_place(b: Builder, given: list[Value]) -> list[Value] | None:
    """For numbers and at least one such layer, which must have their values in the same places."""
    layers = list(filter(_has_table, given))
    numbers = [each for each in given if isinstance(each.type, Number)]
    classes = {arrays.kind_of(each).keyed for each in layers}
    if b.program.uses_objects or len(classes) != 1 or len(layers) + len(numbers) < len(given):
        return None
    first, *others = layers
    words = MESH_SIZE if Raster in classes else arrays.size(first)
    for other in others:
        pairs = zip(arrays.shape(first), arrays.shape(other), strict=True)
        tests = [f"{one} == {another}" for one, another in pairs]
        tests.append(f"geometry.are_alike({arrays.table(first)}, {arrays.table(other)}, {words})")
        b.check(b.flag(" and ".join(tests)), arrays.kind_of(first).keyed.unlike)  # type: ignore[union-attr]
    return [arrays.by_place(each) if _has_table(each) else each for each in given]


def elementwise(b: Builder, given: list[Value], write: Elementwise) -> Value | None:
    """`write(given)`, whose result is looked up as its operands are."""
    if not (plain := by_place(b, given)):
        return write(given)
    if not (made := write(plain)):
        return None
    like = next(filter(_has_table, given))
    keys = arrays.kind_of(like)
    kind = replace(arrays.kind_of(made), is_layer=True, space=keys.space, keyed=keys.keyed)
    return Value(kind, (*made.parts[:-1], arrays.table(like), made.parts[-1]))
