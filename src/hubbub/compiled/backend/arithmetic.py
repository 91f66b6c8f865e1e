"""Operators and built-in functions on numbers.

An int has 64 bits and wraps around. A float is rounded after each operation, as in Python: no
instruction carries a fast-math flag. Nothing here raises; the compiler writes its own checks.
"""

import ast
import math
from collections.abc import Callable
from functools import partial, reduce

from hubbub.compiled.backend.ir import BOOL, FLOAT, INT, IRBuilder, Number, Operand, operand, widest

# The instruction for each type that an operator takes. A narrower operand is widened first.
_INSTRUCTIONS = {
    ast.Add: {INT: "add", FLOAT: "fadd"},
    ast.Sub: {INT: "sub", FLOAT: "fsub"},
    ast.Mult: {INT: "mul", FLOAT: "fmul"},
    ast.Div: {FLOAT: "fdiv"},
    ast.LShift: {INT: "shl"},
    ast.RShift: {INT: "ashr"},
    ast.BitAnd: {BOOL: "and", INT: "and"},
    ast.BitOr: {BOOL: "or", INT: "or"},
    ast.BitXor: {BOOL: "xor", INT: "xor"},
    ast.Eq: {INT: "icmp eq", FLOAT: "fcmp oeq"},
    ast.NotEq: {INT: "icmp ne", FLOAT: "fcmp une"},
    ast.Lt: {INT: "icmp slt", FLOAT: "fcmp olt"},
    ast.LtE: {INT: "icmp sle", FLOAT: "fcmp ole"},
    ast.Gt: {INT: "icmp sgt", FLOAT: "fcmp ogt"},
    ast.GtE: {INT: "icmp sge", FLOAT: "fcmp oge"},
}


def binary(f: IRBuilder, op: ast.operator | ast.cmpop, left: Number, right: Number) -> Number:
    if isinstance(op, ast.Pow) and not isinstance(left, Operand) and type(right) is int:
        return left**right
    if isinstance(op, (ast.FloorDiv, ast.Mod)):
        return _divmod(f, f.widen(left, INT), right)[isinstance(op, ast.Mod)]
    instructions, kind = _INSTRUCTIONS[type(op)], widest(left, right)
    kind = kind if kind in instructions else next(iter(instructions))
    write = f.compare if isinstance(op, ast.cmpop) else f.binary
    return write(instructions[kind], f.widen(left, kind), f.widen(right, kind))


def _divmod(f: IRBuilder, top: Operand, bottom: Number) -> tuple[Operand, Operand]:
    """Rounded down, where the processor rounds towards zero."""
    if type(bottom) is int and bottom > 0 and bottom.bit_count() == 1:
        return f.binary("ashr", top, bottom.bit_length() - 1), f.binary("and", top, bottom - 1)
    bottom = f.widen(bottom, INT)
    # The processor would end the process over a divisor of 0, and over -2**63 // -1.
    is_safe = f.compare("icmp ugt", f.binary("add", bottom, 1), 1)
    divisor = f.select(is_safe, bottom, 1)
    quotient, rest = f.binary("sdiv", top, divisor), f.binary("srem", top, divisor)
    signs_differ = f.compare("icmp slt", f.binary("xor", rest, bottom), 0)
    is_above = f.binary("and", signs_differ, truth(f, rest))
    quotient = f.binary("sub", quotient, f.widen(is_above, INT))
    return (
        f.select(is_safe, quotient, f.binary("mul", top, bottom)),
        f.select(is_above, f.binary("add", rest, bottom), rest),
    )


def unary(f: IRBuilder, op: ast.unaryop, value: Number) -> Number:
    if isinstance(op, ast.Not):
        return f.binary("xor", truth(f, value), True)
    if isinstance(op, ast.Invert):
        return f.binary("xor", f.widen(value, INT), -1)
    if not isinstance(value, Operand):
        return -value
    if value.type == FLOAT:
        return f.emit(FLOAT, f"fneg {value}")
    return binary(f, ast.Sub(), 0, value)


def truth(f: IRBuilder, value: Number) -> Operand:
    value = operand(value)
    return value if value.type == BOOL else operand(binary(f, ast.NotEq(), value, 0))


def _int(f: IRBuilder, value: Number) -> Operand:
    value = operand(value)
    return f.cast("fptosi", value, INT) if value.type == FLOAT else f.widen(value, INT)


def _abs(f: IRBuilder, value: Number) -> Operand:
    if operand(value).type == FLOAT:
        return f.call(FLOAT, "llvm.fabs.f64", value)
    return f.call(INT, "llvm.abs.i64", f.widen(value, INT), False)


def _extreme(beats: ast.cmpop, f: IRBuilder, *values: Number) -> Operand:
    """As in Python, the first wins a tie, and a NaN neither wins nor loses."""

    def better(best: Operand, other: Operand) -> Operand:
        return f.select(operand(binary(f, beats, other, best)), other, best)

    return reduce(better, [f.widen(value, widest(*values)) for value in values])


def _against_infinity(predicate: str, f: IRBuilder, value: Number) -> Operand:
    return f.compare(f"fcmp {predicate}", _abs(f, f.widen(value, FLOAT)), math.inf)


FUNCTIONS: dict[object, Callable[..., Operand]] = {
    bool: truth,
    int: _int,
    float: lambda f, value: f.widen(value, FLOAT),
    abs: _abs,
    min: partial(_extreme, ast.Lt()),
    max: partial(_extreme, ast.Gt()),
    math.isfinite: partial(_against_infinity, "one"),
    math.isinf: partial(_against_infinity, "oeq"),
    math.isnan: partial(_against_infinity, "uno"),
}
