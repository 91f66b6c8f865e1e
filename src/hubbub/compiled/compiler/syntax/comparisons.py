"""Equality, order, identity and `in`, with Python's results and Python's errors."""

import ast
import inspect
from functools import partial

from hubbub.compiled.compiler.api import mail, references
from hubbub.compiled.compiler.cpython import object_operations, unboxing
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.numpy import ufuncs
from hubbub.compiled.compiler.stdlib import containers, prelude
from hubbub.compiled.compiler.syntax import attributes, calls, expressions, operators, special
from hubbub.compiled.compiler.typesystem.types import (
    ADDRESS,
    ARRAYS,
    NONE,
    Address,
    Agents,
    Array,
    ClassOf,
    ConstantDict,
    DictOf,
    ListOf,
    Method,
    Static,
    Text,
    Transient,
    is_float,
    is_object,
    python_class,
    without_none,
)
from hubbub.compiled.compiler.typesystem.values import FALSE, TRUE, Value, boolean
from hubbub.compiled.limits import uncatchable
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Maybe, Number, Ref

IS_NUMBERS = "`is` compares agents, enums, classes, collections and None. For this, use ==."
_MUTABLE = (list, dict, set, *ARRAYS)


def compare(b: Builder, op: ast.AST, left: Value, right: Value) -> Value:
    has_object = is_object(left.type) or is_object(right.type)
    if isinstance(op, (ast.In, ast.NotIn)):
        flag = containers.contains(b, right, left)
    elif isinstance(op, (ast.Is, ast.IsNot)):
        flag = _identical(b, left, right)
    elif operators.has_array(left, right):
        return ufuncs.operate(b, operators.OPERATIONS[type(op)][1], left, right)
    elif has_object or (isinstance(op, ast.NotEq) and special.has_own_equality(b, left, right)):
        return object_operations.compare(b, op, left, right)
    elif isinstance(op, (ast.Eq, ast.NotEq)):
        flag = equal(b, left, right)
    else:
        flag = _ordered(b, op, left, right)
    if isinstance(op, (ast.NotIn, ast.IsNot, ast.NotEq)):
        flag = expressions.negation(b, flag)
    result = boolean(flag)
    if isinstance(op, (ast.In, ast.NotIn, ast.Is, ast.IsNot)):
        return result
    first, second = (mixed.has_class(b, side, lambda kind: kind.numpy) for side in (left, right))
    from_numpy = expressions.either(b, first, lambda: second)
    return flow.branch(b, from_numpy, lambda: Value(Number(bool, "bool"), (flag,)), lambda: result)


def _compare_numbers(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    left, right = convert.any_number(b, left, "compare"), convert.any_number(b, right, "compare")
    if any(_is_small(side) for side in (left, right)):
        left, right = mixed.widest(b, left), mixed.widest(b, right)
    return mixed.by_class(b, lambda *two: boolean(_compared(b, op, *two)), left, right).atom


def _is_small(value: Value) -> bool:
    return value.known is not None and abs(value.known) < 2**53


def _compared(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    symbol, python = operators.OPERATIONS[type(op)]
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
    is_member = isinstance(kind, Choice) and issubclass(kind.enum, (int, float))
    return is_member or isinstance(kind, Number)


def _identical(b: Builder, left: Value, right: Value) -> str:
    kinds = [without_none(side.type) for side in (left, right)]
    has_static = any(isinstance(kind, Static) for kind in kinds)
    if any(isinstance(kind, Method) for kind in kinds) and not (NONE in kinds or has_static):
        raise b.refuse("Python makes a method anew each time that it is read. Compare with ==.")
    if any(map(is_object, kinds)):
        if NONE in kinds:
            return unboxing.is_none(b, right if kinds[0] is NONE else left)
        if Static(prelude.NO_DEFAULT) in kinds:
            return "False"
        if any(isinstance(kind, (Fixed, Text)) for kind in kinds):  # it is made anew each time
            raise b.refuse(IS_NUMBERS)
        return object_operations.identical(b, left, right)
    if NONE in kinds or kinds[0] == kinds[1] == BOOL:
        return equal(b, left, right)
    if has_static:
        if all(map(classes_named, kinds)):
            return equal(b, left, right)
        return _equal_if_present(b, left, right) or str(left.type == right.type)
    if all(python_class(it) in _MUTABLE or getattr(it, "path", 0) for it in kinds):
        return object_operations.identical(b, left, right)
    if any(isinstance(kind, (Number, Fixed, Text, ListOf, Array, Agents)) for kind in kinds):
        raise b.refuse(IS_NUMBERS)
    return "False" if type(kinds[0]) is Choice and kinds[0] != kinds[1] else equal(b, left, right)


def _comparable_reference(b: Builder, value: Value) -> str:
    if isinstance(value.type, Transient):  # its slot stands in until it has an id
        ref = b.whole(f"abs(as_world(w).refs[{value.atom}])")
        return f"select({ref} != 0, {ref}, -{value.atom})"
    return value.atom


def _by_python(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    return convert.truth(b, object_operations.compare(b, op, left, right))


def equal(b: Builder, left: Value, right: Value) -> str:
    if is_object(left.type) or is_object(right.type) or special.has_own_equality(b, left, right):
        return _by_python(b, ast.Eq(), left, right)
    if flag := _equal_if_present(b, left, right):
        return flag
    for one, other in ((left, right), (right, left)):
        if other.type is NONE:
            if isinstance(one.type, Ref) and one.type.nullable:
                return b.flag(f"{one.atom} == 0") if one.type.classes else "True"
            return str(one.type is NONE)
    for one, other in ((left, right), (right, left)):
        if isinstance(one.type, Method) and isinstance(one.type.receiver, Fixed):
            raise b.refuse("Compiled code cannot compare tuples' methods. Compare the tuples.")
        is_member = isinstance(one.type, Choice) and issubclass(one.type.enum, str)
        is_other = is_member and one.type != other.type and operators.needs_python(other)
        is_value = isinstance(one.type, Static) and not callable(one.type.value)
        if is_other or is_value or isinstance(one.type, (ListOf, DictOf, ConstantDict, Array)):
            return _by_python(b, ast.Eq(), left, right)
    a, z = left.type, right.type
    if ADDRESS in (a, z) and all(isinstance(kind, (Address, Text)) for kind in (a, z)):
        if Text() in (a, z):
            return _by_python(b, ast.Eq(), left, right)
        return b.flag(" == ".join(mail.address_of(b, side).atom for side in (left, right)))
    if (isinstance(a, Choice) and a == z) or (isinstance(a, Text) and isinstance(z, Text)):
        if left.known is not None and right.known is not None:
            return str(left.known == right.known)
        return b.flag(f"{left.atom} == {right.atom}")
    if _is_number(left) and _is_number(right):
        return _compare_numbers(b, ast.Eq(), left, right)
    if isinstance(a, (Ref, Transient)) and isinstance(z, (Ref, Transient)):
        return b.flag(f"{_comparable_reference(b, left)} == {_comparable_reference(b, right)}")
    if isinstance(a, Fixed) and isinstance(z, Fixed):
        is_alike = a.record is z.record or (a.is_tuple and z.is_tuple)
        if len(a.items) != len(z.items) or not is_alike:
            return "False"
        flags = [same(b, *pair) for pair in zip(left.items, right.items, strict=True)]
        return b.flag(" & ".join(flags)) if flags else "True"
    are_static = isinstance(a, Static) and isinstance(z, Static)
    if classes_named(a) and classes_named(z) and not are_static:
        either = ClassOf(classes_named(a) | classes_named(z))
        return b.flag(" == ".join(convert.widen(b, side, either).atom for side in (left, right)))
    if type(a) is type(z) and a.parts and not isinstance(a, Choice):
        return _by_python(b, ast.Eq(), left, right)
    return str(a == z)


def same(b: Builder, left: Value, right: Value) -> str:
    """Equality as lists, tuples and dicts test it, to which the very same object is equal."""
    has_identity = is_object(left.type) or is_object(right.type) or operators.has_array(left, right)
    if has_identity or special.has_own_equality(b, left, right):
        return object_operations.same(b, left, right)
    if all(is_float(getattr(side.type, "item", side.type)) for side in (left, right)):
        x, y = left.parts[-1], right.parts[-1]
        b.check(f"({x} == {x}) | ({y} == {y})", two_nans)
    return equal(b, left, right)


def two_nans() -> Exception:
    problem = (
        "Python finds a NaN among items only if it is the very same object, which compiled code "
        "cannot tell. Test for it with math.isnan, or use None for a missing value."
    )
    return uncatchable(ValueError(problem))


def _equal_if_present(b: Builder, left: Value, right: Value) -> str | None:
    """None unless one of them is a Maybe."""
    maybe, other = (left, right) if isinstance(left.type, Maybe) else (right, left)
    if not isinstance(maybe.type, Maybe):
        return None
    if other.type is NONE:
        return expressions.negation(b, maybe.parts[0])
    return flow.by_presence(b, maybe, lambda it: boolean(equal(b, it, other))).atom


def _ordered(b: Builder, op: ast.AST, left: Value, right: Value) -> str:
    symbol, python = operators.OPERATIONS[type(op)]
    left, right = operators.operands(b, symbol, left, right)
    if is_object(left.type) or is_object(right.type):
        return _by_python(b, op, left, right)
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
    sides = left, right
    if any(operators.needs_python(it) or isinstance(it.type, (Ref, ListOf)) for it in sides):
        return _by_python(b, op, left, right)
    return _compare_numbers(b, op, left, right)


def _ordered_tuples(b: Builder, op: ast.AST, left: list[Value], right: list[Value]) -> Value:
    if not (left and right):
        return TRUE if operators.OPERATIONS[type(op)][1](len(left), len(right)) else FALSE
    is_tie = same(b, left[0], right[0])
    by_the_rest = partial(_ordered_tuples, b, op, left[1:], right[1:])
    return flow.branch(b, is_tie, by_the_rest, lambda: boolean(_ordered(b, op, left[0], right[0])))
