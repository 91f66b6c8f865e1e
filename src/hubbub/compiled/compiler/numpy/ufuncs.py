"""Arithmetic, reductions and products of arrays, by NumPy's own inner loops.

Each writer gives None for a case that it does not take, which NumPy is then called for.
"""

import operator
from functools import partial

import numpy as np

from hubbub.compiled import numpy_api
from hubbub.compiled.compiler.lowering import flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.numpy import arrays, by_numpy, tabled
from hubbub.compiled.compiler.stdlib.writers import Function, Writer
from hubbub.compiled.compiler.typesystem.types import Array, Mixed
from hubbub.compiled.compiler.typesystem.values import Value, number
from hubbub.compiled.native import arrays as native
from hubbub.compiled.native.layout import Fault
from hubbub.core.types import Maybe, Number, Type

_OF_OPERATOR = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal,
    "ne": np.not_equal, "neg": np.negative, "pos": np.positive, "invert": np.invert,
    "abs": np.absolute, "matmul": np.matmul,
}  # fmt: skip
# Those that round correctly, and so alike in all of their loops.
_EXACT = {*_OF_OPERATOR.values(), np.sqrt, np.square, np.floor, np.ceil, np.maximum, np.minimum}
_EXACT = _EXACT - {np.power} | {numpy_api.CLIP}
BUFFER = 8192  # items that NumPy gathers at a time from an array with gaps


def _loop(b: Builder, ufunc: np.ufunc, dtypes: list[str]) -> tuple[str, list[str]] | None:
    """An expression for a loop's record, and the dtypes that it takes and gives."""
    try:
        found = ufunc.resolve_dtypes((*map(np.dtype, dtypes), None))
    except TypeError:
        return None
    letters, names = "".join(each.char for each in found), list(map(str, found))
    signature = f"{letters[:-1]}->{letters[-1]}"
    if not (set(names) <= {*arrays.ITEMS} and numpy_api.loop(ufunc, signature)):
        return None
    return b.program.link("loop", (ufunc, signature)), names


def result_of(function: Function, *operands: Value) -> Type | None:
    return by_numpy.tried(function, *(by_numpy.example(it.type) for it in operands))


def with_operands(b: Builder, given: list[Value], write: Writer) -> Value | None:
    """`write(*operands)`, where no number is of more than one class."""
    values = [found for each in given if (found := arrays.operand(b, each))]
    if len(values) < len(given):
        return None
    if any(arrays.dtype_of(it) == "float64" and not isinstance(it.type, Mixed) for it in values):
        values = [mixed.widest(b, each) for each in values]
    return None if any(isinstance(it.type, Mixed) for it in values) else write(*values)


def elementwise(b: Builder, given: list[Value], write: Writer) -> Value | None:
    """`with_operands`, for a result that has a value for each of theirs."""
    return tabled.elementwise(b, given, partial(with_operands, b, write=write))


def _check(b: Builder, ok: list[str], function: Function, *operands: Value) -> None:
    """NumPy words the error, given arrays of the same shapes."""
    b.check(" & ".join(f"({each})" for each in ok) or "True", function, *operands)


def _broadcast(b: Builder, function: Function, operands: list[Value]) -> list[str]:
    lengths: list[str] = []
    ok = []
    for own in map(arrays.shape, operands):
        lengths = [*own[: max(len(own) - len(lengths), 0)], *lengths]
        for axis in range(-len(own), 0):
            if (old := lengths[axis]) != (new := own[axis]):
                ok.append(f"({old} == {new}) | ({old} == 1) | ({new} == 1)")
                lengths[axis] = b.whole(f"select({old} == 1, {new}, {old})")
    _check(b, ok, function, *operands)
    return lengths


def check_fits(b: Builder, out: Value, source: Value, function: Function) -> None:
    pairs = zip(reversed(arrays.shape(out)), reversed(arrays.shape(source)), strict=False)
    _check(b, [f"({new} == {old}) | ({new} == 1)" for old, new in pairs], function, out, source)


def _one_item(b: Builder, dtype: str, start: str = "0") -> Value:
    """An array on the stack."""
    place = b.whole(f"on_stack(({start},))")
    return Value(arrays.plain(dtype, 1), (place, "1", str(arrays.width(dtype)), "0"))


def _as(b: Builder, kind: Type, out: Value) -> Value:
    if isinstance(kind, Array):
        return out
    return b.let(kind, f"load_{arrays.dtype_of(out)}({out.parts[0]}, 0)")


def _output(b: Builder, kind: Type, function: Function, operands: list[Value]) -> Value:
    if not isinstance(kind, Array):
        return _one_item(b, arrays.dtype_of(Value(kind)))
    lengths = _broadcast(b, function, operands)
    return arrays.new(b, kind, lengths, arrays.leans_to_columns(b, operands))


def _run(b: Builder, loop: str, inputs: list[Value], out: Value) -> None:
    b.emit(f"arrays.apply(w, {b.site(Fault)}, {loop}, {arrays.operands(b, inputs, out)})")


def apply(b: Builder, ufunc: np.ufunc, *operands: Value) -> Value | None:
    kind, loop = result_of(ufunc, *operands), _loop(b, ufunc, [*map(arrays.dtype_of, operands)])
    if not (kind and loop):
        return None
    # A power of ints can raise, and one of floats goes by whether its exponent stays in place.
    if ufunc is np.power and (loop[1][0] != "float64" or isinstance(operands[1].type, Array)):
        return None

    def natively() -> Value:
        out = _output(b, kind, ufunc, [*operands])
        given = [arrays.cast(b, *pair) for pair in zip(operands, loop[1], strict=False)]
        _run(b, loop[0], given, out)
        return _as(b, kind, out)

    if getattr(kind, "dimensions", 0) < 2 or loop[1][-1] != "float64" or ufunc in _EXACT:
        return natively()
    forwards = " and ".join(f"{step} > 0" for each in operands for step in arrays.strides(each))
    return by_numpy.unless(b, forwards, natively, ufunc, *operands)


def call(ufunc: np.ufunc, b: Builder, *given: Value) -> Value | None:
    if len(given) != ufunc.nin or ufunc.nout != 1 or (ufunc.signature and ufunc is not np.matmul):
        return None
    if ufunc is np.matmul:
        return with_operands(b, [*given], partial(matmul, b))
    return elementwise(b, [*given], partial(apply, b, ufunc))


def where(b: Builder, *operands: Value) -> Value | None:
    kind = result_of(np.where, *operands)
    if not isinstance(kind, Array) or kind.dtype == "bool":
        return None
    out = _output(b, kind, np.where, [*operands])
    dtypes = "bool", kind.dtype, kind.dtype
    given = [arrays.cast(b, *pair) for pair in zip(operands, dtypes, strict=True)]
    b.emit(f"arrays.convert(w, {native.CHOOSE}, {arrays.operands(b, given, out)})")
    return out


# Operators.


def operate(b: Builder, python: Function, *given: Value) -> Value:
    """An operator, of which an operand is an array."""
    ufunc, sides = _OF_OPERATOR[python.__name__.strip("_")], [*given]
    if ufunc in (np.equal, np.not_equal) and any(isinstance(it.type, Maybe) for it in sides):
        return by_numpy.call(b, python, sides, {})  # which can compare with None
    if ufunc is np.power:  # for some exponents, `**` takes another ufunc
        exponent = sides[1].known
        if exponent == 2 and type(exponent) is int:
            ufunc, sides = np.square, sides[:1]
        elif exponent in (None, -1, 0, 0.5, 1, 2):
            return by_numpy.call(b, python, sides, {})
    return call(ufunc, b, *sides) or by_numpy.call(b, python, [*given], {})


def if_writeable(b: Builder, array: Value, natively: Write, by_python: Write) -> Value:
    kind, is_allowed = arrays.kind_of(array), f"likely(arrays.is_writeable({array.parts[-1]}))"
    if not kind.writeable or (kind.is_shared and b.program.defers):
        is_allowed = "False"
    elif not b.program.uses_objects:
        is_allowed = "True"
        if kind.is_shared and b.program.searches:
            axes = zip(arrays.shape(array), arrays.strides(array), strict=True)
            spans = [b.whole(f"({length} - 1) * {stride}") for length, stride in axes]
            low, high = ("".join(f" + {pick}({it}, 0)" for it in spans) for pick in ("min", "max"))
            b.emit(f"note_write(w, {array.parts[0]}{low}, {array.parts[0]}{high})")
    return flow.branch(b, is_allowed, natively, by_python)


def update(b: Builder, python: Function, out: Value, change: Value) -> Value:
    """An operator such as `+=`."""
    name = python.__name__.strip("_")
    ufunc, in_place = _OF_OPERATOR[name], getattr(operator, f"i{name}")

    def by_python() -> None:
        by_numpy.call(b, in_place, [out, change], {})

    def write(out: Value, source: Value) -> Value | None:
        loop = _loop(b, ufunc, [arrays.dtype_of(out), arrays.dtype_of(source)])
        is_plain = ufunc not in (np.power, np.matmul)
        fits = arrays.rank(source) <= arrays.rank(out)
        if not (loop and is_plain and fits and set(loop[1]) == {arrays.dtype_of(out)}):
            return None

        def natively() -> None:
            check_fits(b, out, source, in_place)
            given = arrays.cast(b, source, loop[1][1])
            given = arrays.apart_from(b, given, out) if given is source else given
            _run(b, loop[0], [out, given], out)

        if_writeable(b, out, natively, by_python)
        return out

    if not elementwise(b, [out, change], write):
        by_python()
    return out


# Reductions.


def reduce(b: Builder, ufunc: np.ufunc, array: Value, axis: int | None) -> Value:
    """With `add`, `multiply`, `maximum` or `minimum`. Bools are taken as ints."""
    dtype, axes = arrays.dtype_of(array), arrays.rank(array)
    if dtype == "bool":
        array = arrays.cast(b, array, dtype := "int64")
    kind = Number(arrays.ITEMS[dtype].python, dtype)
    if axes == 2 and axis is None:
        return _over_both_axes(b, ufunc, array, kind)
    return _along(b, ufunc, array, (axis or 0) % axes, kind)


def _along(b: Builder, ufunc: np.ufunc, array: Value, axis: int, item: Number) -> Value:
    loop, _ = _loop(b, ufunc, [item.numpy] * 2) or ("", [])
    axes = list(zip(arrays.shape(array), arrays.strides(array), strict=True))
    (count, step), source = axes.pop(axis), array.parts[0]
    results, jump = axes[0] if axes else ("1", "0")
    kind = arrays.plain(item.numpy, 1)
    out = arrays.new(b, kind, [results]) if axes else _one_item(b, item.numpy)
    if ufunc.identity is None:  # then it starts from the first
        b.check(f"{count} > 0", lambda it: ufunc.reduce(it, axis), array)
        first = Value(kind, (source, results, jump, "0"))
        source, count = b.whole(f"{source} + {step}"), b.whole(f"{count} - 1")
    else:
        first = number(item.python(ufunc.identity))
    if axes:
        arrays.copy_into(b, out, first)
    else:
        start = first.atom if first.type != kind else f"load_{item.numpy}({first.parts[0]}, 0)"
        b.emit(f"store_{item.numpy}({out.parts[0]}, 0, {start})")
    given = f"{out.parts[0]}, {results}, {source}, {jump}, {count}, {step}"
    b.emit(f"arrays.reduce_along(w, {b.site(Fault)}, {loop}, {given})")
    return _as(b, kind if axes else item, out)


def _is_dense(b: Builder, array: Value) -> str:
    """Whether its items lie side by side, by rows or by columns."""
    if arrays.strides(array) == ["8"]:
        return "True"
    _, (rows, columns), (across, along) = arrays.as_matrix(b, array)
    by_rows = f"(({along} == 8) | ({columns} == 1)) & (({across} == 8 * {columns}) | ({rows} == 1))"
    return b.flag(f"{by_rows} | ({across} == 8) & ({along} == 8 * {rows})")


def _over_both_axes(b: Builder, ufunc: np.ufunc, array: Value, item: Number) -> Value:
    def natively() -> Value:
        kind = arrays.plain(item.numpy, 2)
        copy = partial(arrays.copied, b, array, kind, tag="dense")
        dense = flow.branch(b, _is_dense(b, array), lambda: Value(kind, array.parts), copy)
        start, *_, owner = dense.parts
        flat = Value(arrays.plain(item.numpy, 1), (start, b.whole(arrays.size(array)), "8", owner))
        return _along(b, ufunc, flat, 0, item)

    if item.python is int or ufunc is not np.add:
        return natively()
    is_one_run = f"{arrays.size(array)} <= {BUFFER} or {_is_dense(b, array)}"
    return by_numpy.unless(b, is_one_run, natively, "sum", array)


# Products.


def matmul(
    b: Builder, left: Value, right: Value, function: Function = operator.matmul
) -> Value | None:
    if not all(isinstance(side.type, Array) for side in (left, right)):
        return None
    kind = result_of(function, left, right)
    loop = _loop(b, np.matmul, [arrays.dtype_of(left), arrays.dtype_of(right)])
    if not (kind and loop and loop[1][0] != "bool"):
        return None
    if any(arrays.rank(it) == 2 and arrays.dtype_of(it) != loop[1][0] for it in (left, right)):
        return None
    _check(b, [f"{arrays.shape(left)[-1]} == {arrays.shape(right)[0]}"], function, left, right)
    sides = [arrays.cast(b, side, loop[1][0]) for side in (left, right)]
    natively = partial(_multiply, b, kind, loop[0], *sides)
    if function is not np.dot or loop[1][0] != "float64":
        return natively()
    unsure = [flag for side in sides if (flag := _is_dense(b, side)) != "True"]
    return by_numpy.unless(b, " and ".join(unsure) or "True", natively, function, left, right)


def _multiply(b: Builder, kind: Type, loop: str, left: Value, right: Value) -> Value:
    inner, dtype = arrays.shape(left)[-1], arrays.dtype_of(left)
    lengths = [*arrays.shape(left)[:-1], *arrays.shape(right)[1:]]
    out = arrays.new(b, kind, lengths) if isinstance(kind, Array) else _one_item(b, dtype)
    has_rows, has_columns = (arrays.rank(side) == 2 for side in (left, right))
    rows, columns = lengths[0] if has_rows else "1", lengths[-1] if has_columns else "1"
    of_out = arrays.strides(out)
    steps = [
        *["0", *arrays.strides(left)][-2:],
        *[*arrays.strides(right), "0"][:2],
        of_out[0] if has_rows else "0",
        of_out[-1] if has_columns else "0",
    ]
    starts = [each.parts[0] for each in (left, right, out)]
    words = starts, ["1", rows, inner, columns], ["0"] * 3 + steps
    given = ", ".join(f"on_stack(({', '.join(each)}))" for each in words)
    b.emit(f"arrays.multiply_matrices(w, {b.site(Fault)}, {loop}, {given})")
    return _as(b, kind, out)
