"""Arithmetic and comparisons, with Python's results and Python's errors."""

import ast
import inspect
import operator
from collections.abc import Callable
from functools import cache, partial
from types import UnionType
from typing import Any

import numpy as np

from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    expressions,
    flow,
    mail,
    mixed,
    object_operations,
    objects,
    prelude,
    references,
    special,
    unboxing,
)
from hubbub.compiled.compiler.builder import Builder, Write
from hubbub.compiled.compiler.program import classes_named
from hubbub.compiled.compiler.types import (
    ADDRESS,
    NONE,
    Address,
    Agents,
    Array,
    ClassOf,
    DictOf,
    Draft,
    ListOf,
    Mixed,
    Static,
    Table,
    Text,
    can_show,
    is_float,
    is_object,
    number_type,
    options_of,
    python_class,
)
from hubbub.compiled.compiler.values import FALSE, TRUE, Value, number, tuple_of
from hubbub.compiled.limits import overflow as overflow
from hubbub.compiled.limits import uncatchable
from hubbub.core.types import BOOL, FLOAT, INT, INT_MAX, INT_MIN, Choice, Fixed, Maybe, Number, Ref

_OPERATIONS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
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
}


_union = cache(operator.or_)  # the same object in each reading


IS_NUMBERS = "`is` compares agents, enums, classes, collections and None. For this, use ==."


def _operands(b: Builder, symbol: str, python: Any, *sides: Value) -> list[Value]:
    """Neither may be None. Python itself words the error, if it can be given the values."""
    flags = [side.parts[0] for side in sides if isinstance(side.type, Maybe)]
    flags += ["False" for side in sides if side.type is NONE]
    if flags and all(can_show(side.type) for side in sides) and symbol != "%":
        b.check("False" if "False" in flags else " & ".join(flags), python, *sides)
    return [convert.present(b, side, f"use {symbol} on") for side in sides]


def _needs_python(value: Value) -> bool:
    """Whether operators on it are left to Python."""
    kind = value.type
    is_text = issubclass(python_class(kind) or object, str)
    return is_text or is_object(kind) or isinstance(kind, (DictOf, Table, Static))


def binary(b: Builder, op: ast.AST, left: Value, right: Value, *, in_place: bool = False) -> Value:
    if type(op) not in _OPERATIONS:
        raise b.refuse("Compiled code cannot use @. Write the sum of products as a loop.")
    symbol, python = _OPERATIONS[type(op)]
    left, right = _operands(b, symbol, python, left, right)
    if in_place or is_object(left.type):
        return object_operations.binary(b, python, left, objects.consumed(b, right), in_place)
    if (own := special.operate(b, python.__name__.strip("_"), left, right)) is not None:
        return own
    if symbol == "|" and all(
        isinstance(getattr(it.type, "value", 0), type | UnionType) for it in (left, right)
    ):
        return Value(Static(_union(left.type.value, right.type.value)))  # type: ignore[attr-defined]
    if _needs_python(left) or _needs_python(right):
        return object_operations.binary(b, python, left, right)
    if any(isinstance(side.type, (ListOf, Fixed)) for side in (left, right)):
        return _on_sequences(b, symbol, python, left, right)
    left, right = convert.any_number(b, left), convert.any_number(b, right)
    for one, other in ((left, right), (right, left)):
        if is_float(one.type) and not isinstance(one.type, Mixed) and not _may_be_numpy(other):
            return _on_numbers(b, symbol, python, mixed.widest(b, left), mixed.widest(b, right))
    return mixed.by_class(b, partial(_on_numbers, b, symbol, python), left, right)


def _may_be_numpy(value: Value) -> bool:
    return isinstance(value.type, Number) and any(each.numpy for each in options_of(value.type))


def _on_numbers(b: Builder, symbol: str, python: Any, left: Value, right: Value) -> Value:
    kinds: Any = left.type, right.type
    from_numpy = any(kind.numpy for kind in kinds)
    if all(kind.python is bool for kind in kinds):
        if symbol in "&|^":
            return b.let(Number(bool, "bool" * from_numpy), f"{left.atom} {symbol} {right.atom}")
        if from_numpy and symbol in "+-":
            raise b.refuse(f"NumPy does not count its bools under {symbol}. Wrap one in int(...).")
    if not from_numpy and (folded := _fold(python, left, right)) is not None:
        return folded
    if is_float(left.type) or is_float(right.type):
        result = _on_floats(b, symbol, python, left, right, from_numpy)
    else:
        left, right = (convert.widen(b, side, INT) for side in (left, right))
        result = _on_ints(b, symbol, python, left, right, from_numpy)
    if not from_numpy:
        return result
    kind = number_type(python(*(each.unpack(iter([1]), None) for each in kinds)))
    assert kind
    for side, given in zip((left, right), kinds, strict=True):
        if not given.numpy:
            as_numpy(b, side, kind)
    return as_numpy(b, result, kind)


def as_numpy(b: Builder, value: Value, kind: Number) -> Value:
    """A result as one of NumPy's scalars. Where a narrow int would wrap around, this raises."""
    if kind.python is bool:
        return Value(kind, (convert.truth(b, value),))
    if kind.python is int and kind.numpy not in ("", "int64"):
        limits, message = np.iinfo(kind.numpy), "{} does not fit NumPy's {}. Use int(item)."
        fits = f"({value.atom} >= {limits.min}) & ({value.atom} <= {limits.max})"
        b.check(fits, lambda n: uncatchable(OverflowError(message.format(n, kind.numpy))), value)
    return convert.widen(b, value, kind)


def _fold(python: Callable[[Any, Any], Any], left: Value, right: Value) -> Value | None:
    if left.known is None or right.known is None:
        return None
    if python in (operator.pow, operator.lshift) and abs(right.known) > 64:
        return None
    try:
        result = python(left.known, right.known)
    except (ArithmeticError, ValueError, TypeError):
        return None
    fits = type(result) in (bool, float) or (type(result) is int and INT_MIN <= result <= INT_MAX)
    return number(result) if fits else None


def _on_sequences(b: Builder, symbol: str, python: Any, left: Value, right: Value) -> Value:
    if symbol == "*" and isinstance(left.type, Number):
        left, right = right, left
    if isinstance(left.type, ListOf):
        alike = partial(containers.as_tuple, b) if left.type.is_tuple else lambda made: made
        if symbol == "+" and isinstance(right.type, ListOf):
            return alike(calls.call_prelude(b, "joined", left, right))
        if symbol == "*" and isinstance(right.type, Number):
            return alike(calls.call_prelude(b, "repeated", left, right))
    elif isinstance(left.type, Fixed) and left.type.is_tuple:
        if symbol == "+" and isinstance(right.type, Fixed):
            return tuple_of(left.items + right.items)
        if symbol == "*" and type(right.known) is int and right.known <= 32:
            return tuple_of(left.items * right.known)
    if symbol in ("+", "*") and not any(isinstance(it.type, Array) for it in (left, right)):
        return object_operations.binary(b, python, left, right)
    raise b.refuse(f"Cannot use {symbol} on {left.type} and {right.type}. Work item by item.")


def _nonzero(b: Builder, python: Any, left: Value, right: Value, from_numpy: bool) -> None:
    def by_numpy() -> Exception:
        return uncatchable(ZeroDivisionError("This divides by zero, for which NumPy only warns."))

    if not right.known:
        b.check(f"{right.atom} != 0", *(by_numpy,) if from_numpy else (python, left, right))


def _on_floats(
    b: Builder, symbol: str, python: Any, left: Value, right: Value, from_numpy: bool
) -> Value:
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
        _nonzero(b, python, left, right, from_numpy)
    if symbol in ("//", "%"):
        return b.let(FLOAT, f"float_divmod({x}, {y})[{int(symbol == '%')}]")
    return b.let(FLOAT, f"{x} {symbol} {y}")


def _failed_power(base: float, exponent: float) -> Exception:
    problem = f"{base} ** {exponent} is {base**exponent}, which is no real number."
    return uncatchable(ValueError(problem))


def _on_ints(
    b: Builder, symbol: str, python: Any, left: Value, right: Value, from_numpy: bool
) -> Value:
    x, y = left.atom, right.atom
    if symbol in "+-*":
        function = {"+": "add", "-": "subtract", "*": "multiply"}[symbol]
        return b.let(INT, f"{function}(w, {b.site(overflow)}, {x}, {y})")
    if symbol == "/":
        if from_numpy:
            return b.let(FLOAT, f"float({x}) / float({y})")
        _nonzero(b, python, left, right, from_numpy)
        return b.let(FLOAT, f"divide({x}, {y})")
    if symbol == "**":
        return _int_power(b, left, right, from_numpy)
    if symbol in ("//", "%"):
        _nonzero(b, python, left, right, from_numpy)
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
        return _on_floats(b, "**", operator.pow, base, exponent, False)

    if exponent.known == 2:
        return _on_ints(b, "*", operator.mul, base, base, False)
    if exponent.known is not None:
        return whole() if exponent.known >= 0 else fraction()
    return flow.branch(b, f"{exponent.atom} >= 0", whole, fraction)


def unary(b: Builder, op: ast.AST, operand: Value) -> Value:
    name = {"USub": "__neg__", "UAdd": "__pos__"}.get(type(op).__name__, "__invert__")
    operand = convert.present(b, operand, "calculate with")
    if _needs_python(operand):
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


# Comparisons.


def compare(b: Builder, op: ast.AST, left: Value, right: Value) -> Value:
    if isinstance(op, (ast.In, ast.NotIn)):
        flag = containers.contains(b, right, left)
    elif isinstance(op, (ast.Is, ast.IsNot)):
        flag = _identical(b, left, right)
    elif (
        is_object(left.type)
        or is_object(right.type)
        or (isinstance(op, ast.NotEq) and special.has_own_equality(b, left, right))
    ):
        return object_operations.compare(b, op, left, right)
    elif isinstance(op, (ast.Eq, ast.NotEq)):
        flag = equal(b, left, right)
    else:
        flag = _ordered(b, op, left, right)
    if isinstance(op, (ast.NotIn, ast.IsNot, ast.NotEq)):
        flag = expressions.negation(b, flag)
    result = Value(BOOL, (flag,))
    if isinstance(op, (ast.In, ast.NotIn, ast.Is, ast.IsNot)):
        return result
    first, second = (mixed.has_class(b, side, lambda kind: kind.numpy) for side in (left, right))
    from_numpy = expressions.either(b, first, lambda: second)
    return flow.branch(b, from_numpy, lambda: Value(Number(bool, "bool"), (flag,)), lambda: result)


def _compare_numbers(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    left, right = convert.any_number(b, left, "compare"), convert.any_number(b, right, "compare")
    if any(_is_small(side) for side in (left, right)):
        left, right = mixed.widest(b, left), mixed.widest(b, right)
    return mixed.by_class(b, lambda *two: Value(BOOL, (_compared(b, op, *two),)), left, right).atom


def _is_small(value: Value) -> bool:
    return value.known is not None and abs(value.known) < 2**53


def _compared(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    symbol, python = _OPERATIONS[type(op)]
    if left.known is not None and right.known is not None:
        return str(python(left.known, right.known))
    for whole, real, order in ((left, right, "{} {} 0.0"), (right, left, "0.0 {1} {0}")):
        # Turning a large int into a float would round it.
        if whole.type == INT and real.type == FLOAT and not (_is_small(whole) or _is_small(real)):
            return b.flag(order.format(f"difference({whole.atom}, {real.atom})", symbol))
    kind = FLOAT if is_float(left.type) or is_float(right.type) else INT
    x, y = (convert.widen(b, side, kind).atom for side in (left, right))
    return b.flag(f"{x} {symbol} {y}")


def _is_number(value: Value) -> bool:
    kind = value.type
    return isinstance(kind, Number) or (
        isinstance(kind, Choice) and issubclass(kind.enum, (int, float))
    )


def _identical(b: Builder, left: Value, right: Value) -> str:
    kinds = [
        side.type.item if isinstance(side.type, Maybe) else side.type for side in (left, right)
    ]
    if any(map(is_object, kinds)):
        if NONE in kinds:
            return unboxing.is_none(b, right if kinds[0] is NONE else left)
        if Static(prelude.NO_DEFAULT) in kinds:
            return "False"
        if any(isinstance(kind, (Fixed, Text)) for kind in kinds):  # it is made anew each time
            raise b.refuse(IS_NUMBERS)
        return object_operations.identical(b, left, right)
    if NONE in kinds:
        return equal(b, left, right)
    if any(isinstance(kind, Static) for kind in kinds):
        return (
            equal(b, left, right) if all(map(classes_named, kinds)) else _is_static(b, left, right)
        )
    if all(python_class(kind) in (list, dict, set) or getattr(kind, "path", 0) for kind in kinds):
        return object_operations.identical(b, left, right)
    if kinds[0] == kinds[1] == BOOL:
        return equal(b, left, right)
    if any(isinstance(kind, (Number, Fixed, Text, ListOf, Array, Agents)) for kind in kinds):
        raise b.refuse(IS_NUMBERS)
    return (
        equal(b, left, right) if type(kinds[0]) is not Choice or kinds[0] == kinds[1] else "False"
    )


def _is_static(b: Builder, left: Value, right: Value) -> str:
    for one, other in ((left, right), (right, left)):
        if isinstance(one.type, Maybe):
            return _equal_if_present(b, one, other)
    return str(left.type == right.type)


def _comparable_reference(b: Builder, value: Value) -> str:
    if isinstance(value.type, Draft):  # its slot stands in until it has an id
        ref = b.whole(f"abs(as_world(w).refs[{value.atom}])")
        return f"select({ref} != 0, {ref}, -{value.atom})"
    return value.atom


def _equal_by_python(b: Builder, left: Value, right: Value) -> str:
    return convert.truth(b, object_operations.compare(b, ast.Eq(), left, right))


def equal(b: Builder, left: Value, right: Value) -> str:
    if is_object(left.type) or is_object(right.type) or special.has_own_equality(b, left, right):
        return _equal_by_python(b, left, right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one.type, Maybe):
            return _equal_if_present(b, one, other)
    for one, other in ((left, right), (right, left)):
        if other.type is NONE:
            if isinstance(one.type, Ref) and one.type.nullable:
                return b.flag(f"{one.atom} == 0") if one.type.classes else "True"
            return str(one.type is NONE)
    for one, other in ((left, right), (right, left)):
        if isinstance(one.type, Array):
            raise b.refuse(f"Compiled code cannot compare {one.type} whole. Test its items.")
        is_member = isinstance(one.type, Choice) and issubclass(one.type.enum, str)
        is_other = is_member and one.type != other.type and _needs_python(other)
        is_value = isinstance(one.type, Static) and not callable(one.type.value)
        if is_other or is_value or isinstance(one.type, (ListOf, DictOf, Table)):
            return _equal_by_python(b, left, right)
    a, z = left.type, right.type
    if ADDRESS in (a, z) and all(isinstance(kind, (Address, Text)) for kind in (a, z)):
        if Text() in (a, z):
            return _equal_by_python(b, left, right)
        return b.flag(" == ".join(mail.address_of(b, side).atom for side in (left, right)))
    if (isinstance(a, Choice) and a == z) or (isinstance(a, Text) and isinstance(z, Text)):
        if left.known is not None and right.known is not None:
            return str(left.known == right.known)
        return b.flag(f"{left.atom} == {right.atom}")
    if _is_number(left) and _is_number(right):
        return _compare_numbers(b, ast.Eq(), left, right)
    if isinstance(a, (Ref, Draft)) and isinstance(z, (Ref, Draft)):
        return b.flag(f"{_comparable_reference(b, left)} == {_comparable_reference(b, right)}")
    if isinstance(a, Fixed) and isinstance(z, Fixed):
        if len(a.items) != len(z.items) or not (
            a.record is z.record or (a.is_tuple and z.is_tuple)
        ):
            return "False"
        flags = [same(b, *pair) for pair in zip(left.items, right.items, strict=True)]
        return b.flag(" & ".join(flags)) if flags else "True"
    if (
        classes_named(a)
        and classes_named(z)
        and not (isinstance(a, Static) and isinstance(z, Static))
    ):
        either = ClassOf(classes_named(a) | classes_named(z))
        return b.flag(" == ".join(convert.widen(b, side, either).atom for side in (left, right)))
    if type(a) is type(z) and a.parts and not isinstance(a, Choice):
        return _equal_by_python(b, left, right)
    return str(a == z)


def same(b: Builder, left: Value, right: Value) -> str:
    """Equality as lists, tuples and dicts test it, to which the very same object is equal."""
    if is_object(left.type) or is_object(right.type) or special.has_own_equality(b, left, right):
        return object_operations.same(b, left, right)
    if all(is_float(getattr(side.type, "item", side.type)) for side in (left, right)):
        are_numbers = " | ".join(
            f"({side.parts[-1]} == {side.parts[-1]})" for side in (left, right)
        )
        b.check(are_numbers, two_nans)
    return equal(b, left, right)


def two_nans() -> Exception:
    problem = (
        "Python finds a NaN among items only if it is the very same object, which compiled code "
        "cannot tell. Test for it with math.isnan, or use None for a missing value."
    )
    return uncatchable(ValueError(problem))


def _equal_if_present(b: Builder, maybe: Value, other: Value) -> str:
    def as_flag(value: Value) -> Write:
        return lambda: Value(BOOL, (equal(b, value, other),))

    if other.type is NONE:
        return expressions.negation(b, maybe.parts[0])
    return flow.branch(b, maybe.parts[0], as_flag(maybe.inner), as_flag(Value(NONE))).atom


def _ordered(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    symbol, python = _OPERATIONS[type(op)]
    left, right = _operands(b, symbol, python, left, right)
    if is_object(left.type) or is_object(right.type):
        return convert.truth(b, object_operations.compare(b, op, left, right))
    if (own := special.operate(b, python.__name__, left, right)) is not None:
        return convert.truth(b, own)
    if isinstance(left.type, Fixed) and isinstance(right.type, Fixed):
        return _ordered_tuples(b, op, left.items, right.items).atom
    if isinstance(left.type, Ref) and isinstance(right.type, Ref):
        # As in Python, this is only a mistake if it happens: say, on a tie between tuples.
        orders = [b.program.assume_attribute(cls, "__lt__") for cls in references.classes_of(left)]
        if all(each is vars(object)["__lt__"] for each in orders):
            b.fail(python, left, right)
        if len({*orders}) == 1 and isinstance(op, ast.Lt) and inspect.isfunction(orders[0]):
            return convert.truth(b, calls.call(b, attributes.read(b, left, "__lt__"), [right], {}))
    if any(_needs_python(it) or isinstance(it.type, (Ref, ListOf)) for it in (left, right)):
        return convert.truth(b, object_operations.compare(b, op, left, right))
    return _compare_numbers(b, op, left, right)


def _ordered_tuples(b: Builder, op: ast.AST, left: list[Value], right: list[Value]) -> Value:
    if not (left and right):
        return TRUE if _OPERATIONS[type(op)][1](len(left), len(right)) else FALSE
    return flow.branch(
        b,
        same(b, left[0], right[0]),
        lambda: _ordered_tuples(b, op, left[1:], right[1:]),
        lambda: Value(BOOL, (_ordered(b, op, left[0], right[0]),)),
    )
