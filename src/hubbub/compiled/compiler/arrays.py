"""The items of NumPy's arrays and of layers."""

from dataclasses import replace

import numpy as np

from hubbub.compiled.compiler import (
    calls,
    containers,
    convert,
    deferred,
    networks,
    objects,
    unboxing,
)
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.types import (
    DYNAMIC,
    Array,
    ListOf,
    Object,
    is_float,
    is_object,
)
from hubbub.compiled.compiler.values import Value, tuple_of
from hubbub.core.types import BOOL, FLOAT, INT, Fixed


def may_be_row(array: Value, key: Value) -> bool:
    """Whether only the run can tell if the key is a tuple for all axes, or leaves some over."""
    return key.type is DYNAMIC and getattr(array.type, "dimensions", 0) > 1


def into(b: Builder, array: Value, key: Value) -> Value:
    """The address of an item, or a view if `key` leaves axes over."""
    kind = array.type
    assert isinstance(kind, Array)
    key = networks.place_in_layer(b, array, key) if kind.network else key
    key = convert.present(b, key, "index an array by")
    if key.type == Object(tuple) or may_be_row(array, key):
        key = tuple_of(containers.unpack(b, key, kind.dimensions))
    keys = key.items if isinstance(key.type, Fixed) else [key]
    if any(each.type == Object(slice) for each in keys):
        raise b.refuse(f"Compiled code cannot slice {kind}. Loop over the indexes.")
    if len(keys) > kind.dimensions:
        raise b.refuse(f"This array has {kind.dimensions} axes, but gets {len(keys)} indexes.")
    shape, strides = array.parts[1 : 1 + kind.dimensions], array.parts[1 + kind.dimensions :]
    address = array.parts[0]
    for axis, each in enumerate(keys):
        selects = "To NumPy, a bool or a list selects items. Index by int(...) instead."
        if isinstance(each.type, (ListOf, Array)) or getattr(each.type, "python", None) is bool:
            raise b.refuse(selects)
        if is_object(each.type):
            is_list = objects.has_class(b, each, list, tuple)
            b.require(f"not ({is_list} or {objects.dynamic(b, each).parts[0]} == IS_BOOL)", selects)
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        place = containers.checked_place(
            b, each, shape[axis], lambda *v, m=message: IndexError(m.format(*v))
        )
        address += f" + {place} * {strides[axis]}"
    start, used = b.whole(address), len(keys)
    if used == kind.dimensions:
        return Value(INT, (start,))
    rest = replace(kind, dimensions=kind.dimensions - used)
    return Value(rest, (start, *shape[used:], *strides[used:]))


def add_to_layer(b: Builder, layer: Value, pos: Value, amount: Value) -> None:
    if b.program.defers:
        set_entry(b, layer, pos, amount, is_add=True)
    else:
        calls.call_prelude(b, "layer_add", layer, pos, amount)


def set_entry(b: Builder, array: Value, key: Value, value: Value, is_add: bool = False) -> None:
    kind = array.type
    assert isinstance(kind, Array)
    if not kind.writeable:
        raise b.refuse("This array is read-only. Give the model a copy of it.")
    found = into(b, array, key)
    if isinstance(found.type, Array):
        raise b.refuse("Compiled code sets an array's items one at a time. Give every index.")
    if is_object(value.type) and kind.item.python is int:
        b.require(
            f"{objects.dynamic(b, value).parts[0]} != IS_FLOAT",
            f"This stores a float in an array of {kind.dtype}. {convert.ROUND_IT}",
        )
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
            b.check(
                f"({value.atom} >= {limits.min}) & ({value.atom} <= {limits.max})",
                lambda n: OverflowError(f"Python integer {n} out of bounds for {kind.dtype}"),
                value,
            )
    if b.program.defers:
        deferred.write_array(b, kind, found, value, is_add)
    else:
        b.emit(f"store_{kind.dtype}({found.atom}, 0, {value.atom})")
