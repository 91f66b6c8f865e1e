"""NumPy's arrays as values: making them, and going to and from Python's objects.

An array that a turn makes lies in scratch memory, unless it escapes as a list can: see
cpython/objects.py.
"""

from dataclasses import replace

import numpy as np

from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.syntax import iteration
from hubbub.compiled.compiler.typesystem.types import (
    USUAL_DTYPES,
    Array,
    ArrayObject,
    ListOf,
    is_float,
    options_of,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native import arrays as native
from hubbub.core.errors import RunError
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Maybe, Number, Type

ITEMS = {"bool": BOOL, "int64": INT, "float64": FLOAT}  # each can be cast safely to the later ones
_DTYPE_OF = {kind.python: dtype for dtype, kind in ITEMS.items()}
_CONVERSIONS = {
    ("bool", "bool"): native.BOOLS,
    ("int64", "float64"): native.INT_TO_FLOAT,
    ("bool", "int64"): native.BOOL_TO_INT,
    ("bool", "float64"): native.BOOL_TO_FLOAT,
    ("int64", "bool"): native.INT_TO_BOOL,
    ("float64", "bool"): native.FLOAT_TO_BOOL,
    ("int64", "int64"): native.WORDS,
    ("float64", "float64"): native.WORDS,
}
_CHANGED_IN_PLACE = (
    "This array's dtype or number of axes has been changed in place, which compiled code cannot "
    "follow. Assign a new array, as in `a = a.reshape(...)`."
)


def kind_of(array: Value) -> Array:
    assert isinstance(array.type, Array)
    return array.type


def shape(value: Value) -> list[str]:
    return [*value.parts[1 : 1 + rank(value)]]


def strides(value: Value) -> list[str]:
    return [*value.parts[1 + rank(value) : 1 + 2 * rank(value)]]


def table(array: Value) -> str:
    """The address of a keyed layer's table, or 0."""
    return array.parts[-2] if kind_of(array).has_table else "0"


def by_place(array: Value) -> Value:
    """A keyed layer as an array that is indexed as any other."""
    kind = replace(kind_of(array), space=None, keyed=None)
    return Value(kind, (array.parts[0], *shape(array), *strides(array), array.parts[-1]))


def rank(value: Value) -> int:
    """Its number of axes, which for a number is 0."""
    return getattr(value.type, "dimensions", 0)


def size(array: Value) -> str:
    return " * ".join(shape(array))


def dtype_of(value: Value) -> str:
    return _DTYPE_OF[value.type.python] if isinstance(value.type, Number) else kind_of(value).dtype


def width(dtype: str) -> int:
    return np.dtype(dtype).itemsize


def plain(dtype: str, dimensions: int) -> Array:
    return Array(dtype, dimensions, is_layer=False, writeable=True)


def new(
    b: Builder, kind: Array, lengths: list[str], by_columns: str = "False", tag: str = ""
) -> Value:
    """With its items unset. A `tag` tells apart several that one expression makes."""
    program, item, origin = b.program, width(kind.dtype), b.program.origin(b.place("array", tag))
    kind = Array(kind.dtype, len(lengths), kind.is_layer, True, origins=frozenset({origin}))
    total, pair = b.whole(f"{item} * {' * '.join(lengths)}"), Fixed((INT, INT))
    program.scratch_uses += 1
    if program.routine:
        program.routine.makes_arrays = True

    def as_object() -> Value:
        maker = program.link("maker", (python_class(kind), kind.dtype))
        given = f"{maker}, {len(lengths)}, {lengths[0]}, {lengths[-1]}, {by_columns}"
        return b.let(pair, f"arrays.array_object(w, {objects.site(b)}, {given})")

    def in_scratch() -> Value:
        return Value(pair, (b.whole(f"arrays.array_in_scratch(w, {total})"), "0"))

    is_large = f"arrays.is_too_much(w, {total})" if program.uses_objects else "False"
    is_object = "True" if origin in program.escaped else is_large
    start, owner = flow.branch(b, is_object, as_object, in_scratch).parts
    steps = [str(item)]
    if len(lengths) == 2:
        rows, columns = lengths
        steps = [
            b.whole(f"select({by_columns}, {item}, {item} * {columns})"),
            b.whole(f"select({by_columns}, {item} * {rows}, {item})"),
        ]
    return Value(kind, (start, *lengths, *steps, owner))


# Python's objects.


def storable(kind: Array) -> ArrayObject | None:
    is_usual = kind.dtype in USUAL_DTYPES and not kind.is_layer
    return ArrayObject(np.ndarray, kind.dtype, kind.dimensions) if is_usual else None


def from_object(b: Builder, kind: Array, item: str) -> Value:
    dtype, axes = np.dtype(kind.dtype), range(kind.dimensions)
    letters = ord(dtype.kind) | ord(dtype.char) << 8
    is_unchanged = f"arrays.is_array_of({item}, {kind.dimensions}, {letters})"
    b.check(is_unchanged, lambda: uncatchable(RunError(_CHANGED_IN_PLACE)))
    lengths = b.whole(f"load({item}, {native.ARRAY_SHAPE})")
    steps = b.whole(f"load({item}, {native.ARRAY_STRIDES})")
    words = [f"load({where}, {axis})" for where in (lengths, steps) for axis in axes]
    return b.let(kind, f"load({item}, {native.ARRAY_DATA})", *words, item)


def opened(b: Builder, value: Value, kind: Type) -> Value:
    """The object of an attribute of that type, as an array if it is always one."""
    if not isinstance(kind, ArrayObject):
        return value
    return from_object(b, plain(kind.dtype, kind.dimensions), value.atom)


# Operands: arrays and numbers.


def is_usual_number(kind: Type) -> bool:
    """Whether it is always one of Python's numbers, or of NumPy's that are as wide."""
    return isinstance(kind, Number) and all(it.numpy in ("", *ITEMS) for it in options_of(kind))


def _common_dtype(kinds: list[Type]) -> str | None:
    """That of an array of such numbers, if it is certain."""
    if not (kinds and all(map(is_usual_number, kinds))):
        return None
    options = [options_of(kind) for kind in kinds if isinstance(kind, Number)]
    widths = [[[*_DTYPE_OF].index(it.python) for it in each] for each in options]
    least, most = max(map(min, widths)), max(map(max, widths))
    return [*ITEMS][least] if least == most else None


def operand(b: Builder, value: Value, has_items: bool = False) -> Value | None:
    """A number or an array of a usual kind, or None if only NumPy can make sense of the value.

    An empty list makes an array of floats, so other lists will do only if known to have items.
    """
    if isinstance(value.type, Maybe) and isinstance(value.type.item, (Fixed, Array)):
        problem = "Compiled code cannot give None to NumPy here. Test for it first."
        b.check(value.parts[0], lambda: uncatchable(TypeError(problem)))
        value = value.inner
    kind = value.type
    if isinstance(kind, Array):
        is_usual = kind.dtype in ITEMS and kind.dimensions <= 2 and not kind.space
        return value if is_usual else None
    if is_usual_number(kind):
        return value
    if isinstance(kind, ListOf) and kind.sort == "list":
        dtype = _common_dtype([kind.item])
        return _from_list(b, value, dtype) if dtype and (has_items or is_float(kind.item)) else None
    return _from_tuple(b, value) if containers.has_fixed_length(value) and value.items else None


def _put(b: Builder, array: Value, place: int | str, item: Value) -> None:
    dtype = dtype_of(array)
    item = convert.widen(b, item, ITEMS[dtype])
    b.emit(f"store_{dtype}({array.parts[0]}, {place}, {item.atom})")


def _from_list(b: Builder, items: Value, dtype: str) -> Value:
    made = new(b, plain(dtype, 1), [count := iteration.length(b, items)])
    flow.count(b, [], count, lambda at: _put(b, made, at, containers.item_at(b, items, at)))
    return made


def _from_tuple(b: Builder, value: Value) -> Value | None:
    items, lengths = value.items, [str(len(value.items))]
    if all(map(containers.has_fixed_length, items)) and len({len(it.items) for it in items}) == 1:
        lengths.append(str(len(items[0].items)))
        items = [each for row in items for each in row.items]
    if not (dtype := _common_dtype([item.type for item in items])):
        return None
    made = new(b, plain(dtype, len(lengths)), lengths)
    for place, item in enumerate(items):
        _put(b, made, place, item)
    return made


def as_matrix(b: Builder, value: Value) -> tuple[str, list[str], list[str]]:
    """Its address, shape and strides over two axes. It stays in place along one of length 1."""
    if isinstance(value.type, Number):
        word = f"to_bits({value.atom})" if is_float(value.type) else f"int({value.atom})"
        return b.whole(f"on_stack(({word},))"), ["1", "1"], ["0", "0"]
    pairs = zip(shape(value), strides(value), strict=True)
    steps = [b.whole(f"select({length} == 1, 0, {stride})") for length, stride in pairs]
    return value.parts[0], ["1", *shape(value)][-2:], ["0", *steps][-2:]


def leans_to_columns(b: Builder, values: list[Value]) -> str:
    """Whether NumPy would lay out by columns what it makes of some operands."""
    matrices = [as_matrix(b, each)[2] for each in values if rank(each) == 2]
    votes = [f"arrays.leaning({', '.join(steps)})" for steps in matrices]
    return b.flag(f"{' + '.join(votes)} > 0") if votes else "False"


def operands(b: Builder, inputs: list[Value], out: Value) -> str:
    """The last arguments of `apply` and `convert`."""
    every = [as_matrix(b, each) for each in inputs]
    if len(lengths := shape(out)) == 1:  # a loop can round by the stride, even of a single item
        for (_, _, steps), each in zip(every, inputs, strict=True):
            for length, stride in zip(shape(each), strides(each), strict=True):
                steps[1] = b.whole(f"select({length} == {lengths[0]}, {stride}, 0)")
    every.append((out.parts[0], ["1", *shape(out)][-2:], ["0", *strides(out)][-2:]))
    words = [it[0] for it in every] + [it[2][axis] for axis in (1, 0) for it in every]
    return f"on_stack(({', '.join(words)})), {len(every)}, {', '.join(every[-1][1])}"


def can_cast(source: str, target: str) -> bool:
    return (source, target) in _CONVERSIONS


def copy_into(b: Builder, out: Value, source: Value) -> None:
    """The source must fit its shape, and lie apart from it."""
    if isinstance(source.type, Number):
        source = cast(b, source, dtype_of(out))
    how = _CONVERSIONS[dtype_of(source), dtype_of(out)]
    b.emit(f"arrays.convert(w, {how}, {operands(b, [source], out)})")


def copied(b: Builder, array: Value, kind: Array, by_columns: str = "", tag: str = "") -> Value:
    made = new(b, kind, shape(array), by_columns or leans_to_columns(b, [array]), tag)
    copy_into(b, made, array)
    return made


def cast(b: Builder, value: Value, dtype: str) -> Value:
    if isinstance(value.type, Number):
        value = Value(BOOL, (convert.truth(b, value),)) if dtype == "bool" else value
        return convert.widen(b, mixed.widest(b, value), ITEMS[dtype])
    is_same = dtype_of(value) == dtype
    return value if is_same else copied(b, value, plain(dtype, 0), tag="cast")


def apart_from(b: Builder, source: Value, out: Value) -> Value:
    """An operand that writing to `out`, item by item, does not change before it is read."""
    if not isinstance(source.type, Array):
        return source
    ends = []
    for each in (source, out):
        spans = [f"({n} - 1) * {step}" for n, step in zip(shape(each), strides(each), strict=True)]
        ends += [each.parts[0], *["0", *spans][-2:]]
    is_near = b.flag(f"arrays.overlap({', '.join(ends)})")
    kind = plain(dtype_of(source), source.type.dimensions)
    same = Value(kind, source.parts)
    return flow.branch(b, is_near, lambda: copied(b, source, kind, tag="apart"), lambda: same)
