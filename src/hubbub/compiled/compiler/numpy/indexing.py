"""The items, rows and slices of arrays and layers. NumPy itself takes any other kind of index."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hubbub.compiled.compiler.api import deferred, partition, spaces
from hubbub.compiled.compiler.cpython import object_operations, objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import arrays, by_numpy, tabled, ufuncs
from hubbub.compiled.compiler.stdlib import containers, prelude
from hubbub.compiled.compiler.syntax import calls
from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NONE,
    Array,
    ListOf,
    Object,
    Slice,
    Static,
    is_float,
    is_object,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Number
from hubbub.space.layer import indexed_by_none

Natively = Callable[[list[Value]], Value]
ByPython = Callable[[], Value]


def _is_basic(key: Value) -> bool:
    """Whether it is for one axis, and selects no items by a list or a mask."""
    kind = key.type.item if isinstance(key.type, Maybe) else key.type
    if isinstance(kind, Slice):
        return all(end is NONE or is_whole(end) for end in kind.items)
    is_many = isinstance(kind, (ListOf, Array, Fixed, Object)) or python_class(kind) is range
    is_other = getattr(kind, "python", None) is bool or getattr(kind, "value", None) is Ellipsis
    return not (is_many or is_other or kind is NONE or kind is DYNAMIC)


def _with_keys(
    b: Builder, array: Value, key: Value, natively: Natively, by_python: ByPython
) -> Value:
    """`natively(keys)`, with one key for each of the first axes, if that is what `key` says."""
    kind = arrays.kind_of(array)
    if kind.space:
        parts = key.type.items if isinstance(key.type, Fixed) else [key.type]
        is_one = not any(isinstance(it, (Slice, Array, ListOf, Static)) for it in parts)
        if is_one and not (kind.has_table and is_object(key.type)):
            return natively(spaces.places_in_layer(b, array, key))
        return by_python()
    if kind.is_layer:
        key = convert.not_none(b, key, indexed_by_none)
    elif isinstance(key.type, Maybe):
        key = convert.present(b, key, "index an array by")
    if key.type is DYNAMIC or key.type == Object(tuple):
        return _with_object(b, array, key, natively, by_python)
    keys = key.items if isinstance(key.type, Fixed) else [key]
    if tags := [each.parts[0] for each in keys if each.type is DYNAMIC]:
        ints = [Value(INT, each.parts[1:]) if each.type is DYNAMIC else each for each in keys]
        are_ints = " and ".join(f"{tag} == IS_INT" for tag in tags)
        with_ints = partial(_with_keys, b, array, tuple_of(ints), natively, by_python)
        return flow.branch(b, are_ints, with_ints, by_python)
    if not (keys and all(map(_is_basic, keys))):
        return by_python()
    if len(keys) > kind.dimensions:
        raise b.refuse(f"This array has {kind.dimensions} axes, but gets {len(keys)} indexes.")
    return natively(keys)


def _with_object(
    b: Builder, array: Value, key: Value, natively: Natively, by_python: ByPython
) -> Value:
    axes, (tag, word) = arrays.kind_of(array).dimensions, objects.dynamic(b, key).parts

    def as_place() -> Value:
        items = containers.unpack(b, objects.of_class(tuple, word), axes)
        return _with_keys(b, array, tuple_of(items), natively, by_python)

    if axes == 1:
        index = Value(INT, (word,))
        return flow.branch(b, f"{tag} == IS_INT", lambda: natively([index]), by_python)
    is_place = f"{objects.has_class(b, key, tuple)} and load({word}, SIZE) == {axes}"
    return flow.branch(b, is_place, as_place, by_python)


def _out_of_bounds(axis: int, index: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _into(b: Builder, array: Value, keys: list[Value]) -> Value:
    """The address of an item, or else a view."""
    kind, address = arrays.kind_of(array), array.parts[0]
    axes = list(zip(arrays.shape(array), arrays.strides(array), strict=True))
    left, places = [], []
    for axis, (key, (length, stride)) in enumerate(zip(keys, axes, strict=False)):
        if isinstance(key.type, Slice):
            place, count, step = _span(b, key, length)
            left.append((count, b.whole(f"{stride} * {step}")))
        else:
            place = containers.checked_place(b, key, length, partial(_out_of_bounds, axis))
        address += f" + {place} * {stride}"
        places.append(place)
    start = b.whole(address)
    left += axes[len(keys) :]
    if kind.is_layer and kind.is_shared:
        partition.need_whole_layers(b) if left else partition.check_cell(b, places)
    if not left:
        return Value(INT, (start,))
    origins = frozenset({b.program.origin(b.place("view"))})
    lengths, steps = zip(*left, strict=True)
    view = replace(kind, dimensions=len(left), origins=origins)
    return Value(view, (start, *lengths, *steps, array.parts[-1]))


def _span(b: Builder, key: Value, length: str) -> tuple[str, str, str]:
    """The first place of a slice, how many there are, and the step."""
    start, stop, stride = key.items
    step = (number(1) if stride.type is NONE else convert.as_int(b, stride, "a step")).atom
    if step != "1":
        b.check(f"{step} != 0", lambda: ValueError("slice step cannot be zero"))

    def end_at(end: Value, usual: str) -> str:
        if end.type is NONE:
            return b.whole(usual)
        index = convert.as_int(b, end, "an index").atom
        return b.whole(f"arrays.slice_end({index}, {length}, {step})")

    first = end_at(start, f"select({step} > 0, 0, {length} - 1)")
    last = end_at(stop, f"select({step} > 0, {length}, -1)")
    count = b.whole(f"max(-(({first} - {last}) // {step}), 0)")
    return b.whole(f"select({count} > 0, {first}, 0)"), count, step


def get_item(b: Builder, array: Value, key: Value) -> Value:
    kind = arrays.kind_of(array)

    def natively(keys: list[Value]) -> Value:
        found = _into(b, array, keys)
        if not isinstance(view := found.type, Array):
            return b.let(kind.item, f"load_{kind.dtype}({found.atom}, 0)")
        if not view.origins <= b.program.escaped:
            return found
        made = object_operations.get_item(b, array, tuple_of(keys) if keys[1:] else keys[0])
        return arrays.from_object(b, view, made.parts[-1])

    by_python = partial(by_numpy.call, b, operator.getitem, [array, key], {})
    return _with_keys(b, array, key, natively, by_python)


def add_to_layer(b: Builder, layer: Value, pos: Value, amount: Value) -> None:
    if b.program.defers and arrays.kind_of(layer).is_shared:
        set_item(b, layer, pos, amount, is_add=True)
    else:
        calls.call_prelude(b, prelude.layer_add, layer, pos, amount)


def set_item(b: Builder, array: Value, key: Value, value: Value, is_add: bool = False) -> None:
    kind = arrays.kind_of(array)
    if not kind.writeable:
        raise b.refuse("This array is read-only. Give the model a copy of it.")
    if (
        isinstance(key.type, Slice)
        and kind.has_table
        and (plain := tabled.by_place(b, [array, value]))
    ):
        return set_item(b, plain[0], key, plain[1], is_add)

    def by_python() -> Value:
        if is_add:
            objects.call_method(b, "add", array, key, value, keywords={})
        else:
            object_operations.set_item(b, array, key, value)
        return NOTHING

    def natively(keys: list[Value]) -> Value:
        found = _into(b, array, keys)
        if isinstance(found.type, Array):
            return _set_all(b, found, value, by_python)
        if kind.is_shared:
            return _set_one(b, kind, found, value, is_add)
        if not _is_castable(value, kind):
            return by_python()
        return ufuncs.if_writeable(b, array, lambda: _set_one(b, kind, found, value), by_python)

    _with_keys(b, array, key, natively, by_python)
    return None


def _is_castable(value: Value, kind: Array) -> bool:
    if not (isinstance(value.type, (Number, Array)) and kind.dtype in arrays.ITEMS):
        return False
    may_be_missing = kind.is_layer and arrays.dtype_of(value) == "float64" != kind.dtype
    return arrays.can_cast(arrays.dtype_of(value), kind.dtype) and not may_be_missing


def _set_all(b: Builder, view: Value, value: Value, by_python: ByPython) -> Value:
    kind = arrays.kind_of(view)
    source = arrays.operand(b, value, has_items=True) if kind.dimensions <= 2 else None
    if not (source and _is_castable(source, kind) and arrays.rank(source) <= kind.dimensions):
        return by_python()

    def natively() -> None:
        ufuncs.check_fits(b, view, source, lambda out, new: operator.setitem(out, ..., new))
        arrays.copy_into(b, view, arrays.apart_from(b, source, view))

    return ufuncs.if_writeable(b, view, natively, by_python)


def _set_one(b: Builder, kind: Array, place: Value, value: Value, is_add: bool = False) -> Value:
    if is_object(value.type) and kind.item.python is int:
        problem = f"This stores a float in an array of {kind.dtype}. {convert.ROUND_IT}"
        b.require(f"{objects.dynamic(b, value).parts[0]} != IS_FLOAT", problem)
        value = unboxing.as_int(b, value)
    value = convert.numeric(b, value, "fill an array with")
    if kind.dtype == "bool" and not is_add:
        value = Value(BOOL, (convert.truth(b, value),))
    elif is_float(kind.item):
        value = convert.widen(b, value, FLOAT)
    elif is_float(value.type):
        raise b.refuse(
            f"This stores a float in an array of {kind.dtype}, which would cut it off. "
            f"{convert.ROUND_IT} Or make it an array of float."
        )
    else:
        value = convert.widen(b, value, INT)
        if kind.dtype != "int64" and not is_add:
            limits = np.iinfo(kind.dtype)
            fits = f"({value.atom} >= {limits.min}) & ({value.atom} <= {limits.max})"
            problem = f"Python integer {{}} out of bounds for {kind.dtype}"
            b.check(fits, lambda n: OverflowError(problem.format(n)), value)
    if b.program.defers and kind.is_shared:
        deferred.write_array(b, kind, place, value, is_add)
    else:
        b.emit(f"store_{kind.dtype}({place.atom}, 0, {value.atom})")
        if kind.is_shared and b.program.searches:
            b.emit(f"note_write(w, {place.atom}, {place.atom})")
    return NOTHING
