"""Arithmetic, with Python's results and Python's errors."""

import ast
import operator
from collections.abc import Callable
from functools import cache, partial
from types import UnionType

import numpy as np

from hubbub.compiled.compiler.api import headroom
from hubbub.compiled.compiler.cpython import object_operations, objects
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Block, Builder
from hubbub.compiled.compiler.numpy import by_numpy, ufuncs
from hubbub.compiled.compiler.stdlib import containers, prelude
from hubbub.compiled.compiler.syntax import calls, special
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Array,
    ConstantDict,
    DictOf,
    ListOf,
    Mixed,
    Static,
    can_show,
    is_float,
    is_object,
    may_be_numpy,
    number_type,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, number, tuple_of
from hubbub.compiled.limits import overflow, uncatchable
from hubbub.compiled.native.layout import Fault
from hubbub.core.types import FLOAT, INT, INT_MAX, INT_MIN, Fixed, Maybe, Number

OPERATIONS: dict[type, tuple[str, Callable[..., object]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.MatMult: ("@", operator.matmul),
}
_FUNCTIONS = dict(OPERATIONS.values())  # by symbol
_union = cache(operator.or_)  # the same object in each reading


def operands(b: Builder, symbol: str, *sides: Value) -> list[Value]:
    """Neither may be None. Python itself words the error, if it can be given the values."""
    flags = [side.parts[0] for side in sides if isinstance(side.type, Maybe)]
    flags += ["False" for side in sides if side.type is NONE]
    if flags and all(can_show(side.type) for side in sides) and symbol != "%":
        b.check("False" if "False" in flags else " & ".join(flags), _FUNCTIONS[symbol], *sides)
    return [convert.present(b, side, f"use {symbol} on") for side in sides]


def needs_python(value: Value) -> bool:
    """Whether operators on it are left to Python."""
    kind = value.type
    is_text = issubclass(python_class(kind) or object, str)
    return is_text or is_object(kind) or isinstance(kind, (DictOf, ConstantDict, Static))


def has_array(*sides: Value) -> bool:
    return any(isinstance(side.type, Array) for side in sides)


def binary(b: Builder, op: ast.AST, left: Value, right: Value, *, in_place: bool = False) -> Value:
    symbol, python = OPERATIONS[type(op)]
    left, right = operands(b, symbol, left, right)
    if in_place and isinstance(left.type, Array):
        return ufuncs.update(b, python, left, right)
    if in_place or is_object(left.type):
        return object_operations.binary(b, python, left, objects.consumed(b, right), in_place)
    if (own := special.operate(b, python.__name__.strip("_"), left, right)) is not None:
        return own
    if symbol == "|":
        statics = [getattr(side.type, "value", None) for side in (left, right)]
        if all(isinstance(each, (type, UnionType)) for each in statics):
            return Value(Static(_union(*statics)))
    if has_array(left, right):
        return ufuncs.operate(b, python, left, right)
    if needs_python(left) or needs_python(right) or symbol == "@":
        return object_operations.binary(b, python, left, right)
    if any(isinstance(side.type, (ListOf, Fixed)) for side in (left, right)):
        return _on_sequences(b, symbol, left, right)
    left, right = convert.any_number(b, left), convert.any_number(b, right)
    for one, other in ((left, right), (right, left)):
        if is_float(one.type) and not isinstance(one.type, Mixed) and not may_be_numpy(other.type):
            return _on_numbers(b, symbol, mixed.widest(b, left), mixed.widest(b, right))
    return mixed.by_class(b, partial(_on_numbers, b, symbol), left, right)


def _on_numbers(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    assert isinstance(left.type, Number) and isinstance(right.type, Number)
    kinds = left.type, right.type
    from_numpy = any(kind.numpy for kind in kinds)
    if all(kind.python is bool for kind in kinds):
        if symbol in "&|^":
            return b.let(Number(bool, "bool" * from_numpy), f"{left.atom} {symbol} {right.atom}")
        if from_numpy and symbol in "+-":
            raise b.refuse(f"NumPy does not count its bools under {symbol}. Wrap one in int(...).")
    if not from_numpy and (folded := _fold(symbol, left, right)) is not None:
        return folded
    if is_float(left.type) or is_float(right.type):
        result = _on_floats(b, symbol, left, right, from_numpy)
    else:
        left, right = (convert.widen(b, side, INT) for side in (left, right))
        result = _on_ints(b, symbol, left, right, from_numpy)
        headroom.note(b, symbol, left, right, mixed.whole_part(result))
    if not from_numpy:
        return result
    if is_float(result.type) and symbol in _NAMES:
        _warn_unless_finite(b, symbol, left, right, result)
    kind = number_type(_FUNCTIONS[symbol](*map(by_numpy.example, kinds)))
    assert kind
    for side, given in zip((left, right), kinds, strict=True):
        if not given.numpy:
            as_numpy(b, side, kind)
    return as_numpy(b, result, kind)


# What NumPy's warnings call them. The first three also name the kernels that check for overflow.
_NAMES = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power"}


def _warn_unless_finite(b: Builder, symbol: str, *values: Value) -> None:
    name = b.program.link("title", (f"scalar {_NAMES[symbol]}",))
    given = [convert.as_float(b, it).atom for it in values]
    call = f"arrays.warn_of_scalar(w, {b.site(Fault)}, {name}, {', '.join(given)})"
    b.emit(Block(f"if not isfinite({given[-1]}):", [call]))


def as_numpy(b: Builder, value: Value, kind: Number) -> Value:
    """A result as one of NumPy's scalars. Where a narrow int would wrap around, this raises."""
    if kind.python is bool:
        return Value(kind, (convert.truth(b, value),))
    if kind.python is int and kind.numpy not in ("", "int64"):
        b.stay_python(f"NumPy lets its {kind.numpy} wrap around. Use int(...) of it.")
        limits, message = np.iinfo(kind.numpy), "{} does not fit NumPy's {}. Use int(item)."
        fits = f"({value.atom} >= {limits.min}) & ({value.atom} <= {limits.max})"
        b.check(fits, lambda n: uncatchable(OverflowError(message.format(n, kind.numpy))), value)
    return convert.widen(b, value, kind)


def _fold(symbol: str, left: Value, right: Value) -> Value | None:
    if left.known is None or right.known is None:
        return None
    if symbol in ("**", "<<") and abs(right.known) > 64:
        return None
    try:
        result = _FUNCTIONS[symbol](left.known, right.known)
    except (ArithmeticError, ValueError, TypeError):
        return None
    if isinstance(result, float) or (isinstance(result, int) and INT_MIN <= result <= INT_MAX):
        return number(result)
    return None


def _on_sequences(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    by_python = partial(object_operations.binary, b, _FUNCTIONS[symbol])
    if symbol != "*" and any(may_be_numpy(it.type) for it in (left, right)):
        return by_python(left, right)  # NumPy makes an array of it
    if symbol == "*" and isinstance(left.type, Number):
        left, right = right, left
    if isinstance(left.type, ListOf):
        alike = partial(containers.as_tuple, b) if left.type.is_tuple else lambda made: made
        if symbol == "+" and isinstance(right.type, ListOf):
            return alike(calls.call_prelude(b, prelude.joined, left, right))
        if symbol == "*" and isinstance(right.type, Number):
            return alike(calls.call_prelude(b, prelude.repeated, left, right))
    elif isinstance(left.type, Fixed) and left.type.is_tuple:
        if symbol == "+" and isinstance(right.type, Fixed):
            return tuple_of(left.items + right.items)
        if symbol == "*" and type(right.known) is int and right.known <= 32:
            return tuple_of(left.items * right.known)
    if symbol in ("+", "*"):
        return by_python(left, right)
    raise b.refuse(f"Cannot use {symbol} on {left.type} and {right.type}. Work item by item.")


def _nonzero(b: Builder, symbol: str, left: Value, right: Value, from_numpy: bool) -> None:
    if right.known:
        return
    if from_numpy:
        b.stay_python("NumPy only warns if this divides by zero. Use int(...) or float(...).")
        problem = "This divides by zero, for which NumPy only warns."
        b.check(f"{right.atom} != 0", lambda: uncatchable(ZeroDivisionError(problem)))
    else:
        b.check(f"{right.atom} != 0", _FUNCTIONS[symbol], left, right)


def _on_floats(b: Builder, symbol: str, left: Value, right: Value, from_numpy: bool) -> Value:
    if symbol in ("<<", ">>", "&", "|", "^"):
        raise b.refuse(f"{symbol} needs ints, not floats. {convert.ROUND_IT}")
    x, y = convert.as_float(b, left).atom, convert.as_float(b, right).atom
    if symbol == "**":
        result = b.let(FLOAT, f"c_pow({x}, {y})")
        if not from_numpy:
            sound = f"isfinite({result.atom}) | (not (isfinite({x}) & isfinite({y})))"
            b.check(sound, _failed_power, left, right)
        return result
    if symbol in ("//", "%") or (symbol == "/" and not from_numpy):
        _nonzero(b, symbol, left, right, from_numpy)
    if symbol in ("//", "%"):
        return b.let(FLOAT, f"float_divmod({x}, {y})[{int(symbol == '%')}]")
    return b.let(FLOAT, f"{x} {symbol} {y}")


def _failed_power(base: float, exponent: float) -> Exception:
    problem = f"{base} ** {exponent} is {base**exponent}, which is no real number."
    return uncatchable(ValueError(problem))


def _on_ints(b: Builder, symbol: str, left: Value, right: Value, from_numpy: bool) -> Value:
    x, y = left.atom, right.atom
    if symbol in "+-*":
        return b.let(INT, f"{_NAMES[symbol]}(w, {b.site(overflow)}, {x}, {y})")
    if symbol == "/":
        if from_numpy:
            return b.let(FLOAT, f"float({x}) / float({y})")
        _nonzero(b, symbol, left, right, from_numpy)
        return b.let(FLOAT, f"divide({x}, {y})")
    if symbol == "**":
        return _int_power(b, left, right, from_numpy)
    if symbol in ("//", "%"):
        _nonzero(b, symbol, left, right, from_numpy)
        if symbol == "//" and right.known in (None, -1):
            b.check(f"({x} != INT_MIN) | ({y} != -1)", overflow)
    if symbol in ("<<", ">>"):
        b.check(f"{y} >= 0", lambda: ValueError("negative shift count"))
        shift = b.whole(f"min({y}, 63)")
        result = b.let(INT, f"{x} {symbol} {shift}")
        if symbol == "<<":
            b.check(f"(({result.atom} >> {shift}) == {x}) & (({y} < 64) | ({x} == 0))", overflow)
        return result
    return b.let(INT, f"{x} {symbol} {y}")


def _int_power(b: Builder, base: Value, exponent: Value, from_numpy: bool) -> Value:
    def whole() -> Value:
        return b.let(INT, f"power(w, {b.site(overflow)}, {base.atom}, {exponent.atom})")

    def fraction() -> Value:
        if from_numpy:
            b.fail(lambda: ValueError("Integers to negative integer powers are not allowed."))
        return _on_floats(b, "**", base, exponent, False)

    if exponent.known == 2:
        return _on_ints(b, "*", base, base, False)
    if exponent.known is not None:
        return whole() if exponent.known >= 0 else fraction()
    return flow.branch(b, f"{exponent.atom} >= 0", whole, fraction)


def unary(b: Builder, op: ast.AST, operand: Value) -> Value:
    name = {"USub": "__neg__", "UAdd": "__pos__"}.get(type(op).__name__, "__invert__")
    operand = convert.present(b, operand, "calculate with")
    if has_array(operand):
        return ufuncs.operate(b, getattr(operator, name), operand)
    if needs_python(operand):
        return object_operations.unary(b, name, operand)
    if (own := special.call(b, name, operand)) is not None:
        return own
    return mixed.by_class(b, partial(_unary, b, op), convert.any_number(b, operand))


def _unary(b: Builder, op: ast.AST, operand: Value) -> Value:
    assert isinstance(operand.type, Number)
    if operand.type.python is bool and operand.type.numpy:
        if isinstance(op, ast.Invert):
            return b.let(operand.type, f"not {operand.atom}")
        raise b.refuse("This can be one of NumPy's bools. Use `not`, or wrap it in int(...).")
    if isinstance(op, ast.Invert):
        return binary(b, ast.BitXor(), operand, number(-1))
    if isinstance(op, ast.UAdd):
        return binary(b, ast.Mult(), operand, number(1))
    if not is_float(operand.type):
        return binary(b, ast.Sub(), number(0), operand)
    if operand.known is None or operand.type.numpy:
        return b.let(operand.type, f"-{operand.atom}")
    return number(-operand.known)
