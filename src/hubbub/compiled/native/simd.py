"""Intrinsics on vector registers. LLVM splits them up to suit any processor."""

from collections.abc import Iterable

from hubbub.compiled.backend.host import can_compress
from hubbub.compiled.backend.ir import C_INT, INT, VOID, IRBuilder, Operand, Type, operand
from hubbub.compiled.native.intrinsics import intrinsic


def _vector(lanes: int, bits: int) -> Type:
    return Type(f"<{lanes} x i{bits}>")


def _constant(numbers: Iterable[int], bits: int) -> Operand:
    items = [f"i{bits} {number}" for number in numbers]
    return Operand(_vector(len(items), bits), f"<{', '.join(items)}>")


def _shuffle(f: IRBuilder, vector: Operand, lanes: Iterable[int], kind: Type) -> Operand:
    return f.emit(
        kind, f"shufflevector {vector}, {vector.type.name} poison, {_constant(lanes, 32)}"
    )


def _each(f: IRBuilder, word: Operand, lanes: int, bits: int) -> Operand:
    """The low bits of a word, in every lane."""
    one = f.cast("bitcast", f.cast("trunc", word, Type(f"i{bits}")), _vector(1, bits))
    return _shuffle(f, one, [0] * lanes, _vector(lanes, bits))


def _load(f: IRBuilder, kind: Type, address: Operand) -> Operand:
    return f.emit(kind, f"load {kind.name}, {f.item(address, 'uint8').pointer}, align 1")


@intrinsic(INT, INT, INT, INT, INT)
def nearer_than(
    f: IRBuilder, rows: Operand, centre: Operand, factors: Operand, *bounds: Operand
) -> tuple[Operand, ...]:
    """For each bound, a bit for each of 64 rows: whether its squared distance is below that.

    A row, the centre and the factors are each two numbers of 16 bits. A gap is multiplied by its
    axis's factor, and divided by 2**16.
    """
    pairs, wide, sums = _vector(128, 16), _vector(128, 32), _vector(64, 32)
    centre, factors = (f.cast("bitcast", _each(f, it, 64, 32), pairs) for it in (centre, factors))
    gaps = f.binary("sub", _load(f, pairs, rows), centre)
    product = f.binary("mul", f.cast("sext", gaps, wide), f.cast("sext", factors, wide))
    scaled = f.cast("trunc", f.binary("lshr", product, _constant([16] * 128, 32)), pairs)
    squares = f.binary("mul", *[f.cast("sext", scaled, wide)] * 2)
    total = f.binary("add", *(_shuffle(f, squares, range(axis, 128, 2), sums) for axis in (0, 1)))
    tests = [f"icmp slt {total}, {_each(f, bound, 64, 32).name}" for bound in bounds]
    return tuple(f.cast("bitcast", f.emit(_vector(64, 1), test), INT) for test in tests)


# Compressing moves the chosen lanes together. Without an instruction for it, that is slower than
# a plain loop, so kernels ask first. Each returns how many were chosen, but writes 64 bytes.

compresses = intrinsic()(lambda f: operand(can_compress()))


def _flags(f: IRBuilder, bits: Operand, lanes: int) -> Operand:
    return f.cast("bitcast", f.cast("trunc", bits, Type(f"i{lanes}")), _vector(lanes, 1))


def _compress(f: IRBuilder, out: Operand, values: Operand, chosen: Operand, lanes: int) -> Operand:
    name = f"llvm.experimental.vector.compress.v{lanes}i{512 // lanes}"
    packed = f.call(values.type, name, values, chosen, Operand(values.type, "zeroinitializer"))
    f.emit(VOID, f"store {packed}, {f.item(out, 'uint8').pointer}, align 1")
    bits = f.cast("zext", f.cast("bitcast", chosen, Type(f"i{lanes}")), INT)
    return f.call(INT, "llvm.ctpop.i64", bits)


@intrinsic(INT, INT, INT)
def number_bits(f: IRBuilder, out: Operand, first: Operand, bits: Operand) -> Operand:
    """Write, in 16 bits each, `first` plus the place of each of the lowest 32 bits that is set."""
    numbers = f.binary("add", _each(f, first, 32, 16), _constant(range(32), 16))
    return _compress(f, out, numbers, _flags(f, bits, 32), 32)


@intrinsic(INT, INT, INT)
def copy_nonzero(f: IRBuilder, out: Operand, source: Operand, bits: Operand) -> Operand:
    """Of eight words, those whose bit is set and that are not 0. The others are not read."""
    kind, pointer = _vector(8, 64), f.item(source, "int64").pointer
    given = pointer, Operand(C_INT, "8"), _flags(f, bits, 8), Operand(kind, "zeroinitializer")
    words = f.call(kind, "llvm.masked.load.v8i64.p0", *given)
    return _compress(f, out, words, f.emit(_vector(8, 1), f"icmp ne {words}, zeroinitializer"), 8)
