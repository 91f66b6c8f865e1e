"""NumPy's functions and the methods of its arrays.

The everyday cases become machine code, for arrays of bools, ints and floats with one or two axes.
Their writers give None for any other case, and NumPy is then called as Python would call it.
"""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from hubbub.compiled import numpy_api
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import arrays, by_numpy, numpy_prelude, tabled, ufuncs
from hubbub.compiled.compiler.stdlib import containers, standard
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords, Writer, takes
from hubbub.compiled.compiler.syntax import calls
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Array,
    ListOf,
    Method,
    Static,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.compiled.native.layout import Fault
from hubbub.core.types import INT, Number

NUMPYS_INT, NUMPYS_BOOL = Number(int, "int64"), Number(bool, "bool")


def knows(function: object) -> bool:
    package = standard.package(function).split(".")
    return callable(function) and package[0] == "numpy" and "random" not in package


def _array_of(b: Builder, value: Value, *dimensions: int) -> Value | None:
    """As a plain array, if it has one of these numbers of axes."""
    found = arrays.operand(b, value)
    if not (found and arrays.rank(found) in dimensions):
        return None
    return Value(replace(arrays.kind_of(found), is_layer=False), found.parts)


def _is_plain(value: Value) -> bool:
    """A layer gives a layer in some cases and not in others."""
    return not getattr(value.type, "is_layer", False)


def _dtype(given: Value, default: str) -> str | None:
    kind = given.type
    named = kind.value if isinstance(kind, Static) else getattr(kind, "known", None)
    if kind is NONE or not isinstance(named, (type, str)):
        return default if kind is NONE else None
    found = by_numpy.tried(np.zeros, 1, named)
    return found.dtype if isinstance(found, Array) else None


# Making arrays.


def _filled(b: Builder, shape: Value, fill: Value, dtype: str | None) -> Value | None:
    sides = shape.items if containers.has_fixed_length(shape) else [shape]
    if not (dtype and 1 <= len(sides) <= 2 and all(is_whole(side.type) for side in sides)):
        return None
    sides = [convert.as_int(b, side, "a length") for side in sides]
    lengths = [side.atom for side in sides]
    is_sound = " & ".join(f"({it} >= 0) & ({it} < 2**{58 // len(sides)})" for it in lengths)
    b.check(is_sound, np.empty, tuple_of(sides))
    arrays.copy_into(b, made := arrays.new(b, arrays.plain(dtype, 0), lengths), fill)
    return made


def _constant(fill: int, b: Builder, shape: Value, dtype: Value = NOTHING) -> Value | None:
    return _filled(b, shape, number(fill), _dtype(dtype, "float64"))


def _full(b: Builder, shape: Value, fill_value: Value, dtype: Value = NOTHING) -> Value | None:
    if type(fill_value.type) is not Number or not arrays.operand(b, fill_value):
        return None
    wanted = _dtype(dtype, own := arrays.dtype_of(fill_value))
    return _filled(b, shape, fill_value, wanted if arrays.can_cast(own, wanted or "") else None)


def _like(fill: int, b: Builder, a: Value, dtype: Value = NOTHING) -> Value | None:
    if not (_is_plain(a) and (array := _array_of(b, a, 1))):
        return None
    length = Value(INT, (arrays.size(array),))
    return _filled(b, length, number(fill), _dtype(dtype, arrays.dtype_of(array)))


def _array(b: Builder, object: Value, dtype: Value = NOTHING) -> Value | None:
    array = arrays.operand(b, object, has_items=dtype.type is not NONE)
    if not (array and isinstance(array.type, Array)):
        return None
    wanted = _dtype(dtype, own := array.type.dtype)
    if not (wanted and arrays.can_cast(own, wanted)):
        return None
    is_new = array.parts[0] not in object.parts
    return array if is_new and wanted == own else arrays.copied(b, array, arrays.plain(wanted, 0))


def _asarray(b: Builder, a: Value, dtype: Value = NOTHING) -> Value | None:
    if not isinstance(kind := a.type, Array):
        return _array(b, a, dtype)
    return a if _is_plain(a) and _dtype(dtype, kind.dtype) == kind.dtype else None


def _astype(b: Builder, a: Value, dtype: Value) -> Value | None:
    return _array(b, a, dtype) if _is_plain(a) and dtype.type is not NONE else None


def _copy(b: Builder, a: Value) -> Value | None:
    """The method, which lays out by rows."""
    return arrays.copied(b, a, arrays.kind_of(a), "False") if arrays.operand(b, a) else None


def _append(b: Builder, arr: Value, values: Value) -> Value | None:
    def write(first: Value, more: Value) -> Value | None:
        kind = ufuncs.result_of(np.append, first, more)
        if not (isinstance(kind, Array) and arrays.rank(first) == 1 >= arrays.rank(more)):
            return None
        length = b.whole(f"{arrays.size(first)} + {arrays.size(more) or 1}")
        joined = arrays.new(b, kind, [length])
        return calls.call_prelude(b, numpy_prelude.append, first, more, joined)

    return ufuncs.with_operands(b, [arr, values], write)


def _roll(b: Builder, a: Value, shift: Value) -> Value | None:
    if not (_is_plain(a) and is_whole(shift.type) and (array := _array_of(b, a, 1))):
        return None
    rolled = arrays.new(b, arrays.kind_of(array), arrays.shape(array), tag="rolled")
    shift = convert.as_int(b, shift, "a shift")
    return calls.call_prelude(b, numpy_prelude.roll, array, shift, rolled)


def _cumsum(b: Builder, a: Value) -> Value | None:
    if not (_is_plain(a) and (array := _array_of(b, a, 1)) and arrays.dtype_of(array) == "float64"):
        return None
    sums = arrays.new(b, arrays.kind_of(array), arrays.shape(array), tag="sums")
    return calls.call_prelude(b, numpy_prelude.cumsum, array, sums)


# Reductions.


def _reduction(write: Callable[[Builder, Value, Value], Value | None]) -> Writer:
    """`write(b, array, axis)`. A list may be of any numbers, as it is written for both cases."""

    def writer(b: Builder, a: Value, axis: Value = NOTHING) -> Value | None:
        if axis.type is not NONE and not (type(axis.known) is int and _is_plain(a)):
            return None
        if isinstance(a.type, ListOf) and axis.type is NONE and not arrays.operand(b, a):
            if not (array := arrays.operand(b, a, has_items=True)):
                return None
            empty = Value(arrays.plain("float64", 1), array.parts)
            some, none = (partial(write, b, each, axis) for each in (array, empty))
            return flow.branch(b, f"{arrays.size(array)} != 0", some, none)
        array = _array_of(b, a, 1, 2)
        is_within = array and -arrays.rank(array) <= (axis.known or 0) < arrays.rank(array)
        return write(b, array, axis) if array and is_within else None

    return writer


def _folding(ufunc: np.ufunc, b: Builder, array: Value, axis: Value) -> Value | None:
    found = ufuncs.reduce(b, ufunc, array, axis.known)
    stays_bool = arrays.dtype_of(array) == "bool" and ufunc.identity is None
    return _as_bools(b, found) if stays_bool else found


def _as_bools(b: Builder, value: Value) -> Value:
    if isinstance(value.type, Array):
        return arrays.copied(b, value, arrays.plain("bool", 1), tag="bools")
    return Value(NUMPYS_BOOL, (convert.truth(b, value),))


def _testing(ufunc: np.ufunc, b: Builder, array: Value, axis: Value) -> Value | None:
    return _as_bools(b, ufuncs.reduce(b, ufunc, arrays.cast(b, array, "bool"), axis.known))


def _mean(b: Builder, array: Value, axis: Value) -> Value:
    return calls.call_prelude(b, numpy_prelude.mean, arrays.cast(b, array, "float64"), axis)


def _dispersion(function: Function, b: Builder, array: Value, axis: Value) -> Value | None:
    is_row = arrays.rank(array) == 1
    return calls.call_prelude(b, function, arrays.cast(b, array, "float64")) if is_row else None


def _arg(greatest: bool, b: Builder, array: Value, axis: Value) -> Value | None:
    if arrays.rank(array) != 1:
        return None
    place = calls.call_prelude(b, numpy_prelude.arg_extreme, array, number(greatest))
    return Value(NUMPYS_INT, place.parts)


def _norm(b: Builder, x: Value, *, axis: Value = NOTHING) -> Value | None:
    is_along = axis.known in (-1, 0, 1) and _is_plain(x)
    if not (array := _array_of(b, x, *[1] * (axis.type is NONE), *[2] * is_along)):
        return None
    return calls.call_prelude(b, numpy_prelude.norm, arrays.cast(b, array, "float64"), axis)


# Others.


def _dot(b: Builder, a: Value, other: Value, /) -> Value | None:
    def write(left: Value, right: Value) -> Value | None:
        axes = [arrays.rank(side) for side in (left, right)]
        if axes == [2, 2] or not (total := ufuncs.matmul(b, left, right, np.dot)):
            return None
        if axes != [1, 1] or arrays.dtype_of(total) != "float64":
            return total
        return calls.call_prelude(b, numpy_prelude.dot, left, right, total)

    return ufuncs.with_operands(b, [a, other], write) if _is_plain(a) and _is_plain(other) else None


def _clip(b: Builder, a: Value, low: Value, high: Value, /) -> Value | None:
    def write(*operands: Value) -> Value | None:
        are_numbers = all(isinstance(each.type, Number) for each in operands[1:])
        return ufuncs.apply(b, numpy_api.CLIP, *operands) if are_numbers else None

    return ufuncs.elementwise(b, [a, low, high], write)


def _where(b: Builder, condition: Value, yes: Value, no: Value, /) -> Value | None:
    return ufuncs.elementwise(b, [condition, yes, no], partial(ufuncs.where, b))


_REDUCTIONS: dict[str, Writer] = {
    "sum": partial(_folding, np.add),
    "prod": partial(_folding, np.multiply),
    "max": partial(_folding, np.maximum),
    "min": partial(_folding, np.minimum),
    "any": partial(_testing, np.add),
    "all": partial(_testing, np.multiply),
    "mean": _mean,
    "var": partial(_dispersion, numpy_prelude.var),
    "std": partial(_dispersion, numpy_prelude.std),
    "argmax": partial(_arg, True),
    "argmin": partial(_arg, False),
}
_BOTH: dict[str, Writer] = {
    **{name: _reduction(write) for name, write in _REDUCTIONS.items()},
    "clip": _clip,
    "cumsum": _cumsum,
    "dot": _dot,
}
_METHODS: dict[str, Writer] = _BOTH | {"astype": _astype, "copy": _copy}
_FUNCTIONS: dict[object, Writer] = {
    **{getattr(np, name): write for name, write in _BOTH.items()},
    np.amax: _BOTH["max"],
    np.amin: _BOTH["min"],
    np.append: _append,
    np.array: _array,
    np.asarray: _asarray,
    np.empty: partial(_constant, 0),
    np.full: _full,
    np.linalg.norm: _norm,
    np.ones: partial(_constant, 1),
    np.ones_like: partial(_like, 1),
    np.roll: _roll,
    np.where: _where,
    np.zeros: partial(_constant, 0),
    np.zeros_like: partial(_like, 0),
}


def _writer(function: object) -> Writer | None:
    if isinstance(function, np.ufunc):
        is_numpys = getattr(np, function.__name__, None) is function
        return partial(ufuncs.call, function) if is_numpys else None
    return _FUNCTIONS.get(function)


def call(b: Builder, function: Function, positional: list[Value], keywords: Keywords) -> Value:
    if function is np.fromiter:
        positional = [objects.consumed(b, each) for each in positional]
    found = _try(b, _writer(function), positional, keywords)
    return found or by_numpy.call(b, function, positional, keywords)


def _try(b: Builder, write: Writer | None, given: list[Value], keywords: Keywords) -> Value | None:
    return write(b, *given, **keywords) if write and takes(write, [b, *given], keywords) else None


def call_method(
    b: Builder, owner: Value, name: str, positional: list[Value], keywords: Keywords
) -> Value:
    """Of an array, or of one of NumPy's numbers."""
    if name in ("resize", "setflags"):
        raise b.refuse(f"Compiled code cannot follow {name}. Make a new array instead.")
    write = _METHODS.get(name) if isinstance(owner.type, Array) else None
    given = [owner, *positional]
    is_total = name in _REDUCTIONS and not (positional or keywords)
    return _try(
        b, write, (is_total and tabled.by_place(b, given)) or given, keywords
    ) or by_numpy.call(b, name, given, keywords)


def attribute(b: Builder, array: Value, name: str) -> Value:
    kind, shape = arrays.kind_of(array), arrays.shape(array)
    if name == "shape":
        return tuple_of([Value(INT, (part,)) for part in shape])
    if name in ("size", "ndim"):
        return b.let(INT, arrays.size(array) if name == "size" else str(len(shape)))
    if name == "T":
        return by_numpy.call(b, "transpose", [array], {})
    if callable(getattr(python_class(kind), name, None)):
        return Value(Method(kind, name), array.parts)
    return objects.get_attribute(b, array, name)


def arguments(callee: Value, nodes: list[ast.expr]) -> list[ast.expr]:
    """To NumPy, `[x, y]` is as good as `(x, y)`, whose length and types are known."""
    kind = callee.type
    has_writer = isinstance(kind, Static) and knows(kind.value) and _writer(kind.value)
    return list(map(_as_tuple, nodes)) if has_writer else nodes


@lru_cache(maxsize=4096)  # a node has to be the same in every reading
def _as_tuple(node: ast.expr) -> ast.expr:
    if not isinstance(node, ast.List) or len(node.elts) > 32:
        return node
    return ast.copy_location(ast.Tuple(list(map(_as_tuple, node.elts)), ast.Load()), node)


WRITERS: dict[object, Writer] = {
    numpy_prelude._warn_of_no_items: lambda b: b.emit(f"arrays.warn(w, {b.site(Fault)}, 0, 0)")
}
