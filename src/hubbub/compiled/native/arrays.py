"""NumPy's arrays: making them, and running NumPy's inner loops over one or two axes.

A *loop* is the address of a record from numpy_api.py. *Operands* are words on the stack: each
operand's address, then each one's step within a row, then each one's from row to row. The output
comes last.
"""

import math

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.backend.ir import C_INT, VOID
from hubbub.compiled.native.intrinsics import (
    as_world,
    load,
    load_bool,
    load_float64,
    load_int32,
    load_uint8,
    load_uint16,
    select,
    store,
    store_bool,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel, rare
from hubbub.compiled.native.layout import WARN, Fault
from hubbub.compiled.native.lists import allocate
from hubbub.compiled.native.objects import retain, take_object
from hubbub.compiled.native.python_api import P, by_address, on_stack
from hubbub.compiled.native.requests import ask_python, charge, unwind

# Words of a PyArrayObject, of a loop's record and of a maker's.
ARRAY_DATA, ARRAY_AXES, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE, ARRAY_FLAGS = 2, 3, 4, 5, 7, 8
FUNCTION, DATA, FLOAT_ERRORS, NAME = range(4)
CLASS, DTYPE = 1, 2
WRITEABLE = 0x400
DIVIDE, OVERFLOW, INVALID = 1, 2, 8  # flags of floating-point errors

# What `convert` does. Both ints and floats are words.
WORDS, BOOLS, INT_TO_FLOAT, BOOL_TO_INT = range(4)
BOOL_TO_FLOAT, INT_TO_BOOL, FLOAT_TO_BOOL, CHOOSE = range(4, 8)

LARGE = 2**14  # bytes, from which an array is better made by NumPy, which can free it at any time
GAP = 8  # words; some loops take a slower way, with other bits, if their output is near an input


_call_loop = by_address(VOID, P, P, P, P)
_take_flags = by_address(C_INT)
_call_maker = by_address(P, P, P, C_INT, P, P, P, C_INT, P)


# Making arrays, and looking at Python's.


@kernel
def array_object(
    w: int, site: int, maker: int, axes: int, first: int, second: int, by_columns: bool
) -> tuple[int, int]:
    """The address of its items, and its own."""
    cls, dtype, shape = load(maker, CLASS), retain(load(maker, DTYPE)), on_stack((first, second))
    made = _call_maker(load(maker, FUNCTION), cls, dtype, axes, shape, 0, 0, by_columns, 0)
    return load(take_object(w, site, made), ARRAY_DATA), made


@inline
def is_too_much(w: int, size: int) -> bool:
    """For scratch memory, where a loop that carries an array along can free nothing."""
    return (size >= LARGE) | (as_world(w).top - as_world(w).base > 32 * LARGE)


@inline
def array_in_scratch(w: int, size: int) -> int:
    return allocate(w, ((size + 7) >> 3) + GAP)


@inline
def is_array_of(item: int, axes: int, letters: int) -> bool:
    """`letters` are its dtype's `kind` and `char`."""
    dtype = load(item, ARRAY_DTYPE)
    is_alike = (load_int32(item, 2 * ARRAY_AXES) == axes) & (load_uint16(dtype, 12) == letters)
    return bool(is_alike & (load_uint8(dtype, 26) != 62))  # ">" for the other order of bytes


@inline
def is_writeable(owner: int) -> bool:
    return owner == 0 or load_int32(owner, 2 * ARRAY_FLAGS) & WRITEABLE != 0


@inline
def leaning(across: int, along: int) -> int:
    """An operand's say in how a result is laid out: 1 for by columns, and far less for by rows."""
    return select((across == 0) | (along == 0), 0, select(abs(across) < abs(along), 1, -8))


@inline
def slice_end(end: int, length: int, step: int) -> int:
    return min(max(end + select(end < 0, length, 0), -(step < 0)), length - (step < 0))


@kernel
def overlap(one: int, span: int, other_span: int, two: int, reach: int, other_reach: int) -> bool:
    """Whether two arrays can share memory, given how far each goes along its axes."""
    low, high = one + min(span, 0) + min(other_span, 0), one + max(span, 0) + max(other_span, 0)
    start = two + min(reach, 0) + min(other_reach, 0)
    end = two + max(reach, 0) + max(other_reach, 0)
    return low < end + 8 and start < high + 8


# Loops.


@rare
def warn(w: int, site: int, name: int, flags: int) -> None:
    try:
        ask_python(w, WARN, site, name << 8 | flags)
    except Fault:
        unwind(w, site)
        raise


@rare
def warn_of_scalar(w: int, site: int, name: int, x: float, y: float, result: float) -> None:
    """For an operation on NumPy's floats whose result is not finite."""
    if result != result and x == x and y == y:
        warn(w, site, load(name, 0), INVALID)
    elif math.isfinite(x) and math.isfinite(y):
        warn(w, site, load(name, 0), select((x == 0.0) | (y == 0.0), DIVIDE, OVERFLOW))


@inline
def _flags(loop: int) -> int:
    """Those of floating-point errors since the last look, which takes as long as a short loop."""
    return _take_flags(load(loop, FLOAT_ERRORS)) if load(loop, FLOAT_ERRORS) else 0


@inline
def _run(loop: int, addresses: int, lengths: int, steps: int) -> None:
    _call_loop(load(loop, FUNCTION), addresses, lengths, steps, load(loop, DATA))


@inline
def _end(w: int, site: int, loop: int) -> None:
    flags = _flags(loop)
    if flags:
        warn(w, site, load(loop, NAME), flags)


@inline
def _run_apart(w: int, site: int, loop: int, addresses: int, lengths: int, steps: int) -> None:
    """For an output that is no input. Flags may be older than the loop, so then it runs again."""
    _run(loop, addresses, lengths, steps)
    if _flags(loop):
        _run(loop, addresses, lengths, steps)
        _end(w, site, loop)


@kernel
def _straighten(operands: int, count: int, rows: int, columns: int) -> tuple[int, int]:
    """Let rows be what the output has side by side, and make one row of all if that can be."""
    steps, jumps = operands + 8 * count, operands + 16 * count
    if columns == 1 or (rows > 1 and abs(load(jumps, count - 1)) < abs(load(steps, count - 1))):
        rows, columns = columns, rows
        for each in range(count):
            step = load(steps, each)
            store(steps, each, load(jumps, each))
            store(jumps, each, step)
    for each in range(count):
        if load(jumps, each) != columns * load(steps, each):
            return rows, columns
    return 1, rows * columns


@inline
def _next_row(operands: int, count: int) -> None:
    for each in range(count):
        store(operands, each, load(operands, each) + load(operands, 2 * count + each))


@kernel
def apply(w: int, site: int, loop: int, operands: int, count: int, rows: int, columns: int) -> None:
    if rows != 1:
        rows, columns = _straighten(operands, count, rows, columns)
    charge(w, rows * columns >> 2)
    is_apart = rows == 1 and columns > 0
    for each in range(count - 1):
        is_apart &= load(operands, each) != load(operands, count - 1)
    if is_apart:
        _run_apart(w, site, loop, operands, on_stack((columns,)), operands + 8 * count)
        return
    _flags(loop)
    for row in range(rows if columns else 0):
        if row:
            _next_row(operands, count)
        _run(loop, operands, on_stack((columns,)), operands + 8 * count)
    _end(w, site, loop)


@inline
def _convert_one(how: int, source: int, target: int) -> None:
    if how == WORDS:
        store(target, 0, load(source, 0))
    elif how == INT_TO_FLOAT:
        store_float64(target, 0, load(source, 0))
    elif how == BOOL_TO_INT:
        store(target, 0, load_bool(source, 0))
    elif how == BOOL_TO_FLOAT:
        store_float64(target, 0, load_bool(source, 0))
    elif how == BOOLS:
        store_bool(target, 0, load_bool(source, 0))
    else:
        is_set = load(source, 0) != 0 if how == INT_TO_BOOL else load_float64(source, 0) != 0
        store_bool(target, 0, is_set)


@kernel
def convert(w: int, how: int, operands: int, count: int, rows: int, columns: int) -> None:
    """Like `apply`, for copying, casting and `where`, which are no ufuncs."""
    if rows != 1:
        rows, columns = _straighten(operands, count, rows, columns)
    charge(w, rows * columns >> 2)
    step, out_step = load(operands, count), load(operands, 2 * count - 1)
    for _ in range(rows):
        source, out = load(operands, 0), load(operands, count - 1)
        if how == CHOOSE:
            for place in range(columns):
                side = select(load_bool(source + place * step, 0), 1, 2)
                chosen = load(operands, side) + place * load(operands, count + side)
                store(out + place * out_step, 0, load(chosen, 0))
        elif how == BOOL_TO_INT and step == 1 and out_step == 8:  # as when a mask is counted
            for place in unrolled(columns):
                store(out, place, load_bool(source, place))
        else:
            for place in range(columns):
                _convert_one(how, source + place * step, out + place * out_step)
        _next_row(operands, count)


@kernel
def reduce_along(
    w: int, site: int, loop: int, out: int, rows: int, start: int, jump: int, count: int, step: int
) -> None:
    """Fold the `count` items of each row into its word at `out`, in the order that NumPy takes."""
    charge(w, rows * count >> 2)
    _flags(loop)
    if rows == 1 or abs(step) <= abs(jump):
        for each in range(rows if count else 0):
            at, steps = out + 8 * each, on_stack((0, step, 0))
            _run(loop, on_stack((at, start + each * jump, at)), on_stack((count,)), steps)
    else:
        for each in range(count if rows else 0):
            steps = on_stack((8, jump, 8))
            _run(loop, on_stack((out, start + each * step, out)), on_stack((rows,)), steps)
    _end(w, site, loop)


@kernel
def multiply_matrices(
    w: int, site: int, loop: int, addresses: int, lengths: int, steps: int
) -> None:
    charge(w, load(lengths, 1) * load(lengths, 2) * load(lengths, 3) >> 2)
    _run_apart(w, site, loop, addresses, lengths, steps)
