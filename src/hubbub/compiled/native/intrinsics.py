"""Operations that Python's syntax lacks, written as LLVM instructions.

Unlike a kernel, an intrinsic costs next to no compile time, so generated code leans on them.
"""

import ctypes
import inspect
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.extending import intrinsic, register_model

from hubbub.compiled.native import layout
from hubbub.compiled.native.layout import POLL, SLOT_MASK, Fault, World
from hubbub.core import random

I8, I64, I128, F64 = ir.IntType(8), ir.IntType(64), ir.IntType(128), ir.DoubleType()
INT, FLOAT, BOOL, NONE = types.int64, types.float64, types.boolean, types.none

TICKS_BETWEEN_POLLS = 2**21


def instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(context, builder, *values)`."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(context, builder, *values)
            return context.get_dummy_value() if value is None else value

        def typer(typing_context: Any, *given: Any) -> Any:
            return result(*arguments), generate

        names = ["typing_context", *list(inspect.signature(emit).parameters)[2:]]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        typer.__signature__ = inspect.Signature([inspect.Parameter(each, kind) for each in names])  # type: ignore[attr-defined]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


class _Structure(types.Record):  # type: ignore[misc]
    """A record that can hold pointers, for which NumPy has no dtype."""

    dtype = np.dtype(np.int64)


register_model(_Structure)(models.RecordModel)


def view_of(cls: Any) -> Any:
    """An intrinsic that sees the structure `cls` at an address."""
    members = []
    for name, kind in typing.get_type_hints(cls, include_extras=True).items():
        if name.startswith("_"):
            continue
        pointee = getattr(kind, "__metadata__", None)
        member = types.CPointer(getattr(types, pointee[0])) if pointee else None
        member = member or (FLOAT if kind is float else INT)
        members.append(
            (name, {"type": member, "offset": getattr(cls, name).offset, "alignment": 8})
        )
    record = _Structure(members, ctypes.sizeof(cls), True)

    def view(context: Any, builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, context.get_value_type(record))

    return instruction(record, INT)(view)


as_world: Callable[[int], World] = view_of(World)
as_post: Callable[[int], layout.Post] = view_of(layout.Post)
as_lane: Callable[[int], layout.Lane] = view_of(layout.Lane)
as_vector: Callable[[int], layout.Vector] = view_of(layout.Vector)
as_roster: Callable[[int], layout.Roster] = view_of(layout.Roster)
as_chains: Callable[[int], layout.Chains] = view_of(layout.Chains)
as_grid: Callable[[int], layout.GridData] = view_of(layout.GridData)
as_continuous: Callable[[int], layout.ContinuousData] = view_of(layout.ContinuousData)


def _at(builder: Any, address: Any, kind: Any, index: Any = None) -> Any:
    pointer = builder.inttoptr(address, kind.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


def _member(builder: Any, w: Any, name: str) -> Any:
    return _at(builder, w, I64, I64(getattr(World, name).offset // 8))


def _accessors(stored: Any, seen: Any) -> tuple[Any, Any]:
    """load(address, index) and store(address, index, value) for one type in memory."""

    def load(context: Any, builder: Any, address: Any, index: Any) -> Any:
        raw = builder.load(_at(builder, address, context.get_data_type(stored), index))
        return context.cast(builder, raw, stored, seen)

    def store(context: Any, builder: Any, address: Any, index: Any, value: Any) -> None:
        raw = context.cast(builder, value, seen, stored)
        builder.store(raw, _at(builder, address, context.get_data_type(stored), index))

    return instruction(seen, INT, INT)(load), instruction(NONE, INT, INT, seen)(store)


load, store = _accessors(INT, INT)
load_float64, store_float64 = _accessors(FLOAT, FLOAT)
load_float32, store_float32 = _accessors(types.float32, FLOAT)
load_bool, store_bool = _accessors(types.uint8, BOOL)
load_flag, store_flag = _accessors(INT, BOOL)  # a bool that takes a whole word
load_int64, store_int64 = load, store
load_int32, store_int32 = _accessors(types.int32, INT)
load_int16, store_int16 = _accessors(types.int16, INT)
load_int8, store_int8 = _accessors(types.int8, INT)
load_uint32, store_uint32 = _accessors(types.uint32, INT)
load_uint16, store_uint16 = _accessors(types.uint16, INT)
load_uint8, store_uint8 = _accessors(types.uint8, INT)


@instruction(INT, INT)
def data_of(context: Any, builder: Any, vector: Any) -> Any:
    """The address of a Vector's words."""
    return builder.load(_at(builder, vector, I64))


@instruction(NONE, INT)
def prefetch(context: Any, builder: Any, address: Any) -> None:
    pointer, i32 = _at(builder, address, I8), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, i32, i32, i32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, i32(0), i32(3), i32(1)])


def _choose(context: Any, builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    return builder.select(condition, yes, no)


@instruction(BOOL, BOOL)
def likely(context: Any, builder: Any, condition: Any) -> Any:
    signature = ir.FunctionType(condition.type, [condition.type] * 2)
    expect = cgutils.get_or_insert_function(builder.module, signature, "llvm.expect.i1")
    return builder.call(expect, [condition, condition.type(1)])


select = instruction(INT, BOOL, INT, INT)(_choose)
select_float = instruction(FLOAT, BOOL, FLOAT, FLOAT)(_choose)


@instruction(INT, INT)
def address_of_refs(context: Any, builder: Any, w: Any) -> Any:
    return builder.load(_member(builder, w, "refs"))


@instruction(BOOL, INT, INT)
def is_living(context: Any, builder: Any, w: Any, ref: Any) -> Any:
    refs = builder.load(_member(builder, w, "refs"))
    found = builder.load(_at(builder, refs, I64, builder.and_(ref, I64(SLOT_MASK))))
    return builder.icmp_signed("==", found, ref)


@instruction(INT, INT, INT)
def kind_at(context: Any, builder: Any, w: Any, ref: Any) -> Any:
    """The class of an agent that still has its row."""
    kinds = builder.load(_member(builder, w, "kinds"))
    slot = builder.and_(ref, I64(SLOT_MASK))
    return builder.sext(builder.load(_at(builder, kinds, ir.IntType(16), slot)), I64)


# Leaving native code.


def _fault(context: Any, builder: Any, w: Any, site: Any, words: list[Any]) -> None:
    builder.store(site, _member(builder, w, "site"))
    details = builder.load(_member(builder, w, "details"))
    for place, word in enumerate(words):
        builder.store(word, _at(builder, details, word.type, I64(place)))
    context.call_conv.return_user_exc(builder, Fault)


@intrinsic  # type: ignore[untyped-decorator]
def check(typing_context: Any, w: Any, ok: Any, site: Any, details: Any) -> Any:
    """Unless `ok`, note the site and a tuple of numbers, and raise Fault."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        w, ok, site, details = values
        with cgutils.if_unlikely(builder, builder.not_(ok)):
            words = cgutils.unpack_tuple(builder, details, len(signature.args[3]))
            wide = [builder.zext(each, I64) if each.type != F64 else each for each in words]
            _fault(context, builder, w, site, wide)
        return context.get_dummy_value()

    return NONE(INT, BOOL, INT, details), generate


def _checked(operation: str) -> Any:
    def emit(context: Any, builder: Any, w: Any, site: Any, left: Any, right: Any) -> Any:
        pair = getattr(builder, f"s{operation}_with_overflow")(left, right)
        with cgutils.if_unlikely(builder, builder.extract_value(pair, 1)):
            _fault(context, builder, w, site, [])
        return builder.extract_value(pair, 0)

    return instruction(INT, INT, INT, INT, INT)(emit)


add, subtract, multiply = map(_checked, ("add", "sub", "mul"))


def _call_host(context: Any, builder: Any, w: Any, *numbers: Any) -> None:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    function = builder.inttoptr(builder.load(_member(builder, w, "host")), python.pyobj)
    shape = context.insert_const_string(builder.module, "LLL")
    signature = ir.FunctionType(python.pyobj, [python.pyobj, python.cstring], var_arg=True)
    call = cgutils.get_or_insert_function(builder.module, signature, "PyObject_CallFunction")
    answer = builder.call(call, [function, shape, *numbers])
    python.decref(answer)
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
        context.call_conv.return_exc(builder)  # Python's exception, Ctrl-C included, goes on up


@instruction(NONE, INT, INT, INT, INT)
def host(context: Any, builder: Any, w: Any, request: Any, first: Any, second: Any) -> None:
    """Ask Python for something. Afterwards, any column or vector may have moved."""
    _call_host(context, builder, w, request, first, second)


@instruction(NONE, INT, INT)
def spend(context: Any, builder: Any, w: Any, ticks: Any) -> None:
    """Count work done, and now and then let Python handle signals."""
    counter = _member(builder, w, "ticks")
    left = builder.sub(builder.load(counter), ticks)
    builder.store(left, counter)
    with cgutils.if_unlikely(builder, builder.icmp_signed("<", left, I64(0))):
        _call_host(context, builder, w, I64(POLL), I64(0), I64(0))


@instruction(NONE, INT, INT, INT, INT)
def take_turns(context: Any, builder: Any, w: Any, stage: Any, order: Any, count: Any) -> None:
    """Call the model's machine code."""
    arguments = [INT] * 4
    kind = context.call_conv.get_function_type(NONE, arguments)
    function = builder.inttoptr(builder.load(_member(builder, w, "turns")), kind.as_pointer())
    status, _ = context.call_conv.call_function(
        builder, function, NONE, arguments, [w, stage, order, count]
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)


# Random numbers, as in core/random.py.


@instruction(INT, INT, INT)
def mix(context: Any, builder: Any, key: Any, number: Any) -> Any:
    word = builder.add(builder.mul(number, I64(random.GOLDEN)), key)
    for shift, mixer in zip((30, 27), random.MIXERS, strict=True):
        word = builder.mul(builder.xor(word, builder.lshr(word, I64(shift))), I64(mixer))
    return builder.xor(word, builder.lshr(word, I64(31)))


@instruction(NONE, INT, INT, INT)
def seed_stream(context: Any, builder: Any, stream: Any, key: Any, number: Any) -> None:
    key, number = builder.zext(key, I128), builder.zext(number, I128)
    state = builder.add(builder.mul(number, I128(random.GOLDEN)), key)
    for _ in range(2):
        state = builder.mul(state, I128(random.SCRAMBLER))
        state = builder.xor(state, builder.lshr(state, I128(64)))
    builder.store(builder.trunc(builder.lshr(state, I128(64)), I64), _at(builder, stream, I64))
    builder.store(builder.or_(builder.trunc(state, I64), I64(1)), _at(builder, stream, I64, I64(1)))


@instruction(FLOAT, INT)
def to_unit(context: Any, builder: Any, word: Any) -> Any:
    return builder.fmul(builder.sitofp(builder.lshr(word, I64(11)), F64), F64(random.UNIT))


def _next_state(builder: Any, w: Any) -> tuple[Any, Any]:
    slot = builder.and_(builder.load(_member(builder, w, "actor")), I64(SLOT_MASK))
    high_at = _at(
        builder, builder.load(_member(builder, w, "streams")), I64, builder.add(slot, slot)
    )
    low_at = builder.gep(high_at, [I64(1)])
    product = builder.mul(builder.zext(builder.load(low_at), I128), I128(random.MULTIPLIER))
    carry = builder.trunc(builder.lshr(product, I128(64)), I64)
    high = builder.add(builder.mul(builder.load(high_at), I64(random.MULTIPLIER)), carry)
    low = builder.trunc(product, I64)
    builder.store(high, high_at)
    builder.store(low, low_at)
    return high, low


@instruction(INT, INT, INT)
def foresee_below(context: Any, builder: Any, stream: Any, bound: Any) -> Any:
    """Almost always what a stream's next `draw_below` will give. It changes nothing."""
    high, low = (
        builder.zext(builder.load(_at(builder, stream, I64, I64(n))), I128) for n in (0, 1)
    )
    state = builder.mul(builder.or_(builder.shl(high, I128(64)), low), I128(random.MULTIPLIER))
    scaled = builder.mul(builder.lshr(state, I128(64)), builder.zext(bound, I128))
    return builder.trunc(builder.lshr(scaled, I128(64)), I64)


@instruction(INT, INT)
def draw_word(context: Any, builder: Any, w: Any) -> Any:
    """64 bits from the stream of the agent whose turn it is."""
    return _next_state(builder, w)[0]


@instruction(INT, INT, INT)
def draw_below(context: Any, builder: Any, w: Any, bound: Any) -> Any:
    wide = builder.zext(bound, I128)
    high, low = (builder.mul(builder.zext(half, I128), wide) for half in _next_state(builder, w))
    total = builder.add(high, builder.lshr(low, I128(64)))
    return builder.trunc(builder.lshr(total, I128(64)), I64)


# Arithmetic.


def _c_function(name: str, arity: int) -> Any:
    """A function of the C library that Python's `math` calls too.

    LLVM may not touch it: it would turn pow(x, 2) into x * x, which rounds differently.
    """

    def call(builder: Any, *values: Any) -> Any:
        signature = ir.FunctionType(F64, [F64] * arity)
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        if not name.startswith("llvm."):
            for attribute in ("nobuiltin", "readnone", "nounwind"):
                function.attributes.add(attribute)
        return builder.call(function, values)

    emitters: dict[int, Callable[..., Any]] = {
        1: lambda context, builder, x: call(builder, x),
        2: lambda context, builder, x, y: call(builder, x, y),
        3: lambda context, builder, x, y, z: call(builder, x, y, z),
    }
    return instruction(FLOAT, *[FLOAT] * arity)(emitters[arity])


ONE_ARGUMENT = (
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh",
    "atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "cbrt",
)  # fmt: skip
TWO_ARGUMENTS = ("pow", "atan2", "fmod", "nextafter")
c_functions = {f"c_{name}": _c_function(name, 1) for name in ONE_ARGUMENT}
c_functions |= {f"c_{name}": _c_function(name, 2) for name in TWO_ARGUMENTS}
c_fmod, c_nextafter = c_functions["c_fmod"], c_functions["c_nextafter"]
c_sqrt, c_floor, c_ceil, c_trunc, c_rint = (
    _c_function(f"llvm.{name}.f64", 1) for name in ("sqrt", "floor", "ceil", "trunc", "rint")
)
c_copysign = _c_function("llvm.copysign.f64", 2)
c_fma = _c_function("llvm.fma.f64", 3)


@instruction(INT, INT)
def lowest_bit(context: Any, builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


@instruction(INT, INT)
def count_bits(context: Any, builder: Any, word: Any) -> Any:
    return builder.ctpop(word)
