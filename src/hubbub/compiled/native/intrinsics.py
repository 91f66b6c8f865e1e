"""Operations that Python's syntax lacks, written as LLVM instructions.

Each is written out where it is used, so it costs less compile time than a kernel would.
"""

from collections.abc import Callable
from typing import TypeVar

from hubbub.compiled.backend.cpython import call_python
from hubbub.compiled.backend.host import ONE_ARGUMENT, TWO_ARGUMENTS, symbol
from hubbub.compiled.backend.ir import (
    BOOL,
    C_INT,
    FLOAT,
    INT,
    POINTER,
    VOID,
    Intrinsic,
    IRBuilder,
    Number,
    Operand,
    Place,
    Type,
    operand,
)
from hubbub.compiled.native import layout
from hubbub.compiled.native.layout import SLOT_MASK, Vector, World
from hubbub.core import random

S = TypeVar("S")

WIDE = Type("i128")


Emit = Callable[..., Operand | tuple[Operand, ...] | None]


def intrinsic(*parameters: Type | None) -> Callable[[Emit], Intrinsic]:
    """Make an intrinsic of `emit(builder, *arguments)`."""
    return lambda emit: Intrinsic(emit, parameters)


# Memory.


def view_of(structure: type[S]) -> Callable[[int], S]:
    """An intrinsic that sees `structure` at an address."""
    return intrinsic(INT)(lambda f, address: Operand(Type(INT.name, structure), address.name))


as_world = view_of(World)
as_mail = view_of(layout.MailState)
as_lane = view_of(layout.LaneState)
as_vector = view_of(Vector)
as_roster = view_of(layout.Roster)
as_chains = view_of(layout.Chains)
as_grid = view_of(layout.GridData)
as_continuous = view_of(layout.ContinuousData)


def _accessors(dtype: str) -> tuple[Intrinsic, Intrinsic]:
    """load(address, index) and store(address, index, value) for one type in memory."""

    def load(f: IRBuilder, address: Operand, index: Operand) -> Operand:
        return f.load(f.item(address, dtype, index))

    def store(f: IRBuilder, address: Operand, index: Operand, value: Number) -> None:
        f.store(f.item(address, dtype, index), value)

    return intrinsic(INT, INT)(load), intrinsic(INT, INT, None)(store)


load: Callable[[int, int], int]
load_float64: Callable[[int, int], float]
load, store = load_int64, store_int64 = _accessors("int64")
load_float64, store_float64 = _accessors("float64")
load_float32, store_float32 = _accessors("float32")
load_bool, store_bool = _accessors("bool")
load_flag, store_flag = _accessors("flag")
load_int32, store_int32 = _accessors("int32")
load_int16, store_int16 = _accessors("int16")
load_int8, store_int8 = _accessors("int8")
load_uint32, store_uint32 = _accessors("uint32")
load_uint16, store_uint16 = _accessors("uint16")
load_uint8, store_uint8 = _accessors("uint8")


@intrinsic(None)
def stack_words(f: IRBuilder, count: int) -> Operand:
    """The address of so many words, until the function returns. `count` is a constant."""
    return f.cast("ptrtoint", f.slot(Type(f"[{count} x i64]")), INT)


@intrinsic(INT, INT)
def store_at_once(f: IRBuilder, address: Operand, value: Operand) -> None:
    """For another thread to see, so it is neither put off nor left out."""
    f.emit(VOID, f"store volatile {value}, {f.cast('inttoptr', address, POINTER)}")


def _read(f: IRBuilder, address: Operand, name: str, structure: type = World) -> Operand:
    """A member as a plain number, even if it is a pointer."""
    return f.load(f.member(address, structure, name)._replace(target=None))


def _in_row(f: IRBuilder, w: Operand, name: str, ref: Operand) -> Operand:
    column = f.load(f.member(w, World, name))
    return f.load(f.item(column, column.type.target, f.binary("and", ref, SLOT_MASK)))


@intrinsic(INT)
def data_of(f: IRBuilder, vector: Operand) -> Operand:
    """The address of a Vector's words."""
    return _read(f, vector, "data", Vector)


@intrinsic(INT)
def address_of_refs(f: IRBuilder, w: Operand) -> Operand:
    return _read(f, w, "refs")


@intrinsic(INT)
def address_of_kinds(f: IRBuilder, w: Operand) -> Operand:
    return _read(f, w, "kinds")


@intrinsic(INT, INT)
def is_living(f: IRBuilder, w: Operand, ref: Operand) -> Operand:
    return f.compare("icmp eq", _in_row(f, w, "refs", ref), ref)


@intrinsic(INT, INT)
def kind_at(f: IRBuilder, w: Operand, ref: Operand) -> Operand:
    """The class of an agent that still has its row."""
    return _in_row(f, w, "kinds", ref)


def _entry(f: IRBuilder, space: Operand, ref: Operand) -> Operand:
    offset = f.binary("mul", f.binary("and", ref, SLOT_MASK), 8 * layout.ENTRY_WORDS)
    first = f.item(_read(f, space, "entries", layout.Chains), "uint8", offset)
    return f.cast("ptrtoint", first.pointer, INT)


def _entry_as(structure: type[S]) -> Callable[[int, int], S]:
    def emit(f: IRBuilder, space: Operand, ref: Operand) -> Operand:
        return Operand(Type(INT.name, structure), _entry(f, space, ref).name)

    return intrinsic(INT, INT)(emit)


# What a space keeps of an agent, given its reference or its slot.
address_of_entry = intrinsic(INT, INT)(_entry)
entry_of, point_of = _entry_as(layout.Entry), _entry_as(layout.PointEntry)


@intrinsic(INT)
def prefetch(f: IRBuilder, address: Operand) -> None:
    to_read_and_keep = (Operand(C_INT, each) for each in "031")
    f.call(VOID, "llvm.prefetch.p0", f.cast("inttoptr", address, POINTER), *to_read_and_keep)


# Branches, and doing without.

likely = intrinsic(BOOL)(lambda f, condition: f.call(BOOL, "llvm.expect.i1", condition, True))
select: Callable[..., int] = intrinsic(BOOL, INT, INT)(IRBuilder.select)
select_float: Callable[..., float] = intrinsic(BOOL, FLOAT, FLOAT)(IRBuilder.select)


# Leaving native code.


@intrinsic(INT, BOOL, INT, None)
def check(
    f: IRBuilder, w: Operand, ok: Operand, site: Operand, details: tuple[Number, ...]
) -> None:
    """Unless `ok`, note the site and a tuple of numbers, and fail."""
    with f.unless(ok):
        f.store(f.member(w, World, "site"), site)
        for place, detail in enumerate(details):
            dtype = "float64" if operand(detail).type == FLOAT else "int64"
            f.store(f.item(_read(f, w, "details"), dtype, place), detail)
        f.fail()


def _checked(operation: str) -> Callable[..., int]:
    def emit(f: IRBuilder, w: Operand, site: Operand, left: Operand, right: Operand) -> Operand:
        pair = f.call(Type("{i64, i1}"), f"llvm.s{operation}.with.overflow.i64", left, right)
        check.emit(f, w, f.binary("xor", f.extract(BOOL, pair, 1), True), site, ())
        return f.extract(INT, pair, 0)

    return intrinsic(INT, INT, INT, INT)(emit)


add, subtract, multiply = map(_checked, ("add", "sub", "mul"))


@intrinsic(INT, INT, INT, INT)
def call_server(f: IRBuilder, w: Operand, *numbers: Operand) -> None:
    f.fail_unless(call_python(f, _read(f, w, "server"), *numbers))


@intrinsic(INT, INT, INT, INT)
def take_turns(f: IRBuilder, w: Operand, stage: Operand, order: Operand, count: Operand) -> None:
    """Call the model's machine code."""
    function = f.cast("inttoptr", _read(f, w, "turns"), POINTER)
    f.fail_unless(f.emit(BOOL, f"call i1 {function.name}({w}, {stage}, {order}, {count})"))


# Random numbers, as in core/random.py.


def _folded(f: IRBuilder, word: Operand, shift: int) -> Operand:
    return f.binary("xor", word, f.binary("lshr", word, shift))


def _product(f: IRBuilder, word: Operand, factor: Number) -> Operand:
    """All 128 bits."""
    wide = f.cast("zext", factor, WIDE) if isinstance(factor, Operand) else factor
    return f.binary("mul", f.cast("zext", word, WIDE), wide)


def _high(f: IRBuilder, wide: Operand) -> Operand:
    return f.cast("trunc", f.binary("lshr", wide, 64), INT)


def _halves(f: IRBuilder, stream: Operand) -> list[Place]:
    return [f.item(stream, "int64", half) for half in (0, 1)]


def _next_state(f: IRBuilder, stream: Operand) -> tuple[Operand, Operand]:
    high, low = map(f.load, _halves(f, stream))
    product = _product(f, low, random.MULTIPLIER)
    high = f.binary("add", f.binary("mul", high, random.MULTIPLIER), _high(f, product))
    return high, f.cast("trunc", product, INT)


def _actors_stream(f: IRBuilder, w: Operand) -> Operand:
    slot = f.binary("and", _read(f, w, "actor"), SLOT_MASK)
    return f.binary("add", _read(f, w, "streams"), f.binary("mul", slot, 16))


def _draw(f: IRBuilder, stream: Operand) -> tuple[Operand, Operand]:
    state = _next_state(f, stream)
    for place, half in zip(_halves(f, stream), state, strict=True):
        f.store(place, half)
    return state


@intrinsic(INT, INT)
def mix(f: IRBuilder, key: Operand, number: Operand) -> Operand:
    word = f.binary("add", f.binary("mul", number, random.GOLDEN), key)
    for shift, mixer in zip((30, 27), random.MIXERS, strict=True):
        word = f.binary("mul", _folded(f, word, shift), mixer)
    return _folded(f, word, 31)


@intrinsic(INT, INT, INT)
def seed_stream(f: IRBuilder, stream: Operand, key: Operand, number: Operand) -> None:
    state = f.binary("add", _product(f, number, random.GOLDEN), f.cast("zext", key, WIDE))
    for _ in range(2):
        state = _folded(f, f.binary("mul", state, random.SCRAMBLER), 64)
    high, low = _halves(f, stream)
    f.store(high, _high(f, state))
    f.store(low, f.binary("or", f.cast("trunc", state, INT), 1))


@intrinsic(INT)
def to_unit(f: IRBuilder, word: Operand) -> Operand:
    return f.binary("fmul", f.widen(f.binary("lshr", word, 11), FLOAT), random.UNIT)


@intrinsic(INT, INT)
def foresee_below(f: IRBuilder, stream: Operand, bound: Operand) -> Operand:
    """Almost always what a stream's next `draw_below` will give. It changes nothing."""
    return _high(f, _product(f, _next_state(f, stream)[0], bound))


def _word(f: IRBuilder, stream: Operand) -> Operand:
    return _draw(f, stream)[0]


def _below(f: IRBuilder, stream: Operand, bound: Operand) -> Operand:
    high, low = (_product(f, half, bound) for half in _draw(f, stream))
    return _high(f, f.binary("add", high, f.binary("lshr", low, 64)))


# 64 bits, or a number below a bound: from a stream, and from that of the agent whose turn it is.
stream_word, stream_below = intrinsic(INT)(_word), intrinsic(INT, INT)(_below)
draw_word = intrinsic(INT)(lambda f, w: _word(f, _actors_stream(f, w)))
draw_below = intrinsic(INT, INT)(lambda f, w, bound: _below(f, _actors_stream(f, w), bound))


# Arithmetic.


def _on_floats(function: str, arity: int, attributes: str = "") -> Callable[..., float]:
    return intrinsic(*[FLOAT] * arity)(
        lambda f, *values: f.call(FLOAT, function, *values, attributes=attributes)
    )


_PURE = "memory(none) nounwind"
c_functions = {f"c_{name}": _on_floats(symbol(name), 1, _PURE) for name in ONE_ARGUMENT}
c_functions |= {f"c_{name}": _on_floats(symbol(name), 2, _PURE) for name in TWO_ARGUMENTS}
c_fmod, c_nextafter = c_functions["c_fmod"], c_functions["c_nextafter"]
c_sqrt, c_floor, c_ceil, c_trunc, c_rint = (
    _on_floats(f"llvm.{name}.f64", 1) for name in ("sqrt", "floor", "ceil", "trunc", "rint")
)
c_copysign = _on_floats("llvm.copysign.f64", 2)
c_fma = _on_floats("llvm.fma.f64", 3)

lowest_bit = intrinsic(INT)(lambda f, word: f.call(INT, "llvm.cttz.i64", word, False))
count_bits = intrinsic(INT)(lambda f, word: f.call(INT, "llvm.ctpop.i64", word))
