"""Operators, items and loops where an operand is one of Python's objects."""

import ast
import operator
from collections.abc import Callable
from functools import partial

from hubbub.compiled import callbacks, copies
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Key
from hubbub.compiled.compiler.stdlib.writers import Function
from hubbub.compiled.compiler.syntax import comparisons, expressions, iteration
from hubbub.compiled.compiler.typesystem.types import DYNAMIC, Static, python_class
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number
from hubbub.compiled.native import dynamic
from hubbub.compiled.native.objects import IS_BOOL, IS_FLOAT, IS_OBJECT
from hubbub.core.types import BOOL, INT, Fixed, Maybe, Ref, Type
from hubbub.space.nearby import Nearby

_ARITHMETIC = {
    "add": dynamic.ADD,
    "sub": dynamic.SUBTRACT,
    "mul": dynamic.MULTIPLY,
    "truediv": dynamic.DIVIDE,
    "floordiv": dynamic.FLOOR_DIVIDE,
    "mod": dynamic.MODULO,
}
_COMPARISONS: dict[type, tuple[str, int]] = {
    ast.Lt: ("lt", dynamic.LESS),
    ast.LtE: ("le", dynamic.AT_MOST),
    ast.Eq: ("eq", dynamic.EQUAL),
    ast.NotEq: ("ne", dynamic.UNEQUAL),
    ast.Gt: ("gt", dynamic.GREATER),
    ast.GtE: ("ge", dynamic.AT_LEAST),
}
_CLOSED = (str, list, tuple, set, frozenset)  # an operator on two of one such class gives a third


def binary(
    b: Builder, python: Function, left: Value, right: Value, in_place: bool = False
) -> Value:
    name = python.__name__.strip("_")
    function = getattr(operator, f"i{name}") if in_place else python

    def by_python() -> Value:
        if (cls := python_class(left.type)) in _CLOSED and python_class(right.type) is cls:
            return objects.call(b, function, left, right, result=cls)
        head = f"{objects.site(b)}, {_ARITHMETIC.get(name, dynamic.OTHER)}"
        operands = objects.tagged(b, left, right)
        return b.let(DYNAMIC, f"calculate(w, {head}, {objects.address(b, function)}, {operands})")

    names = [f"__i{name}__"] * in_place + [f"__{name}__"]
    return dispatch.special(b, names, left, [right], by_python, f"__r{name}__")


def unary(b: Builder, name: str, operand: Value) -> Value:
    function = getattr(operator, name)

    def by_python() -> Value:
        if name != "__neg__" or operand.type is not DYNAMIC:
            return objects.call(b, function, operand)
        given = f"{objects.address(b, function)}, {objects.tagged(b, operand)}"
        return b.let(DYNAMIC, f"negate(w, {objects.site(b)}, {given})")

    return dispatch.special(b, [name], operand, [], by_python)


def compare(b: Builder, op: ast.AST, left: Value, right: Value) -> Value:
    name, code = _COMPARISONS[type(op)]

    def by_python() -> Value:
        operands = objects.tagged(b, left, right)
        result = b.let(DYNAMIC, f"compare(w, {objects.site(b)}, {code}, {operands})")
        are_plain = all(python_class(side.type) in (*_CLOSED, dict) for side in (left, right))
        return b.let(BOOL, f"{result.parts[1]} != 0") if are_plain else result

    return dispatch.special(b, [f"__{name}__"], left, [right], by_python, f"__{name}__")


def _may_be_copied(kind: Type) -> bool:
    if isinstance(kind, Maybe):
        return _may_be_copied(kind.item)
    cls = python_class(kind)
    return copies.is_copied(cls) if cls else not isinstance(kind, (Ref, Static))


def identical(b: Builder, left: Value, right: Value) -> str:
    may_be_copies = all(_may_be_copied(side.type) for side in (left, right))
    left, right = objects.dynamic(b, left), objects.dynamic(b, right)
    (t, x), (u, y) = left.parts, right.parts
    is_same = b.flag(f"({t} == {u}) & ({x} == {y})")
    if all(tag not in (str(IS_OBJECT), str(IS_BOOL)) for tag in (t, u)):
        is_certain = f"not {is_same} or {t} == {IS_OBJECT} or {t} == {IS_BOOL}"
        b.require(is_certain, comparisons.IS_NUMBERS)
    if may_be_copies:
        _refuse_copies(b, left, right, is_same)
    return is_same


def _refuse_copies(b: Builder, left: Value, right: Value, is_same: str) -> None:
    cls, other = (b.whole(f"class_at({objects.tagged(b, side)})") for side in (left, right))
    tests = [f"{cls} == {objects.address(b, each)}" for each in copies.CLASSES]
    tests += [f"py_is_subclass({cls}, {objects.address(b, each)}) != 0" for each in copies.BASES]

    def look_closer() -> None:
        alike = objects.call(b, copies.are_alike, left, right, result=bool)
        b.require(f"not {alike.atom}", copies.ADVICE)

    is_in_doubt = f"not {is_same} and {cls} == {other} and {cls} != 0 and ({' or '.join(tests)})"
    flow.branch(b, b.flag(is_in_doubt), look_closer)


def _is_fresh_nan(value: Value) -> str:
    """Whether it is a NaN that has been worked out natively, and so has no address."""
    tag, word = value.parts
    return f"({tag} == {IS_FLOAT} and isnan(from_bits({word})))"


def same(b: Builder, left: Value, right: Value) -> str:
    left, right = objects.dynamic(b, left), objects.dynamic(b, right)
    (t, x), (u, y) = left.parts, right.parts
    b.check(f"not ({_is_fresh_nan(left)} or {_is_fresh_nan(right)})", comparisons.two_nans)
    is_itself = b.flag(f"({t} == {u}) & ({x} == {y})")
    return expressions.either(b, is_itself, lambda: truth(b, compare(b, ast.Eq(), left, right)))


def truth(b: Builder, value: Value) -> str:
    if value.type == BOOL:
        return value.atom
    if python_class(value.type) in (list, tuple):
        return b.flag(f"load({objects.box(b, value)}, SIZE) != 0")
    return b.flag(f"is_true(w, {objects.site(b)}, {objects.tagged(b, value)})")


# Items.


def length(b: Builder, items: Value) -> str:
    return b.whole(f"length_of(w, {objects.site(b)}, {objects.box(b, items)})")


def contains(b: Builder, items: Value, wanted: Value) -> str:
    wanted = objects.dynamic(b, wanted)
    if wanted.parts[0] != str(IS_OBJECT):
        b.check(f"not {_is_fresh_nan(wanted)}", comparisons.two_nans)
    found = f"contains(w, {objects.box(b, items)}, {objects.box(b, wanted)})"
    return b.flag(f"status(w, {objects.site(b)}, {found}) != 0")


def get_item(b: Builder, owner: Value, key: Value) -> Value:
    def by_python() -> Value:
        where = f"{objects.box(b, owner)}, {objects.tagged(b, key)}"
        item = b.let(DYNAMIC, f"get_item(w, {objects.site(b)}, {where})")
        cls = python_class(owner.type)
        is_alike = cls is str or (cls in (list, tuple) and python_class(key.type) is slice)
        return objects.of_class(cls, item.parts[1]) if is_alike else item

    return dispatch.special(b, ["__getitem__"], owner, [key], by_python)


def dict_get(b: Builder, table: Value, key: Value, default: Value = NOTHING, /) -> Value:
    call = f"look_up(w, {objects.site(b)}, {table.atom}, {objects.tagged(b, key)})"
    found, item = b.let(Fixed((BOOL, DYNAMIC)), call).items
    return flow.branch(b, found.atom, lambda: item, lambda: default)


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    def by_python() -> Value:
        item = objects.consumed(b, value) if python_class(key.type) is slice else value
        where = f"{objects.box(b, owner)}, {objects.tagged(b, key)}"
        b.emit(f"set_item(w, {objects.site(b)}, {where}, {objects.tagged(b, item)})")
        return NOTHING

    dispatch.special(b, ["__setitem__"], owner, [key, value], by_python)


def unpack(b: Builder, value: Value, count: int) -> list[Value]:
    given = objects.box(b, value)
    fits = b.flag(f"is_sequence({given}) and load({given}, SIZE) == {count}")

    def by_python() -> Value:
        arguments = iteration.ordered(b, value), number(count)
        return Value(INT, objects.call(b, callbacks.unpacked, *arguments, result=list).parts)

    sequence = flow.branch(b, f"likely({fits})", lambda: Value(INT, (given,)), by_python)
    items = b.whole(f"items_of({sequence.atom})")
    return [objects.borrow(b, DYNAMIC, f"load({items}, {place})") for place in range(count)]


def each(b: Builder, items: Value, carried: list[Key], body: Callable[[Value], object]) -> None:
    """A loop, whatever the order."""
    is_query = objects.has_class(b, items, Nearby)  # whose own iterator would ask each in Python
    its_list = partial(objects.get_attribute, b, items, "_agents")
    given = flow.branch(b, is_query, its_list, lambda: items)
    source = b.whole(f"source_of(w, {objects.site(b)}, {objects.box(b, given)})")
    place, item = b.whole("0"), b.fresh(DYNAMIC)

    def has_more() -> str:
        b.spend(1)
        found, site = b.name(), objects.site(b)
        b.emit(f"{found}, {', '.join(item.parts)} = next_item(w, {site}, {source}, {place})")
        b.emit(f"{place} += 1")
        return found

    def one() -> None:
        own = b.let(DYNAMIC, *item.parts)
        stays = f"not ({is_query} and has_left(w, {', '.join(own.parts)}))"
        iteration.only_if(b, "True" if is_query == "False" else stays, body, own)

    flow.loop(b, carried, has_more, one)
