"""The writers for functions of numbers. Those that plain Python can express are in prelude.py."""

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hubbub.compiled.backend.host import ONE_ARGUMENT, TWO_ARGUMENTS
from hubbub.compiled.compiler.api import headroom
from hubbub.compiled.compiler.cpython import objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.stdlib.writers import Function, Writer
from hubbub.compiled.compiler.syntax import operators
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Text,
    is_float,
    is_object,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number
from hubbub.compiled.limits import overflow
from hubbub.core.types import BOOL, FLOAT, INT, Number


def choose(b: Builder, condition: str, yes: Value, no: Value) -> Value:
    """One of two values that are both at hand."""
    if condition in ("True", "False") or not all(isinstance(v.type, Number) for v in (yes, no)):
        return flow.branch(b, condition, lambda: yes, lambda: no)
    kind = b.program.join(yes.type, no.type)
    pairs = zip(*(convert.widen(b, each, kind).parts for each in (yes, no)), strict=True)
    forms = {"?": "({0} & {1}) | ((not {0}) & {2})", "q": "select({0}, {1}, {2})"}
    chosen = [
        forms.get(letter, "select_float({0}, {1}, {2})").format(condition, *pair)
        for letter, pair in zip(kind.parts, pairs, strict=True)
    ]
    return b.let(kind, *chosen)


def _from_c(python: Function, arity: int, b: Builder, *values: Value) -> Value:
    """A C function, which has failed if it makes an infinity or a NaN that it was not given."""
    if len(values) != arity:
        raise b.refuse(f"math.{python.__name__} takes {arity} argument(s) in compiled code.")
    floats = [convert.as_float(b, value) for value in values]
    atoms = [each.atom for each in floats]
    result = b.let(FLOAT, f"c_{python.__name__}({', '.join(atoms)})")
    if python is math.sqrt:
        b.check(f"not {atoms[0]} < 0.0", python, *floats)
    elif python not in (math.atan, math.atan2, math.tanh, math.copysign, math.nextafter):
        b.check(f"is_sound({result.atom}, {atoms[0]}, {atoms[-1]})", python, *floats)
    return result


def _log(b: Builder, value: Value, base: Value | None = None, /) -> Value:
    natural = partial(_from_c, math.log, 1, b)
    if base is None:
        return natural(value)
    return operators.binary(b, ast.Div(), natural(value), natural(base))


def _for_each_class(write: Callable[..., Value], python: Function, *more: Value) -> Writer:
    """`write` a number once for each class that it can have. Other objects go to `python`."""

    def for_each(b: Builder, value: Value, /) -> Value:
        if not (is_object(value.type) or python_class(value.type) is str):
            return mixed.by_class(b, partial(write, b), convert.any_number(b, value))

        def by_python() -> Value:
            result = objects.call(b, python, value, *more)
            return unboxing.as_int(b, result) if python is int else result

        return unboxing.by_tag(b, value, partial(write, b), by_python)

    return for_each


def _to_int(python: Callable[[float], int], rounding: str) -> Writer:
    def explain(value: float) -> Exception:
        python(value)
        return overflow()

    def rounded(b: Builder, value: Value) -> Value:
        if is_whole(value.type):
            return convert.widen(b, value, INT)
        headroom.note_rounding(b)
        near = b.let(FLOAT, f"c_{rounding}({value.atom})").atom
        b.check(f"({near} >= -2.0**63) & ({near} < 2.0**63)", explain, value)
        return b.let(INT, f"int({near})")

    return _for_each_class(rounded, python)


def _round(b: Builder, number: Value, ndigits: Value = NOTHING) -> Value | None:
    is_flag = mixed.has_class(b, number, lambda kind: kind.numpy == "bool")
    b.check(f"not {is_flag}", lambda: TypeError("NumPy cannot round its bools. Use int(...)."))
    if ndigits.type is NONE:
        return _to_int(round, "rint")(b, number)
    digits = ndigits.known
    if type(digits) is not int or not 0 <= digits <= 22:
        return objects.call(b, round, number, ndigits)
    return _for_each_class(partial(_round_to, digits), round, ndigits)(b, number)


def _round_to(digits: int, b: Builder, value: Value) -> Value:
    if is_whole(value.type):
        return convert.widen(b, value, INT) if value.type.parts == "?" else value
    if value.type != FLOAT:  # NumPy rounds in a simpler way
        return b.let(value.type, f"c_rint({value.atom} * {10.0**digits}) / {10.0**digits}")
    return b.let(FLOAT, f"round_to({value.atom}, {10.0**digits})")


def _abs(b: Builder, value: Value, /) -> Value:
    if is_float(value.type):
        return b.let(value.type, f"abs({value.atom})")
    assert isinstance(value.type, Number)
    kind = value.type if value.type.numpy else INT
    atom = convert.widen(b, value, INT).atom
    b.check(f"{atom} != INT_MIN", overflow)
    return operators.as_numpy(b, b.let(INT, f"abs({atom})"), kind)


def _float(b: Builder, value: Value, /) -> Value:
    if isinstance(value.type, Text) and value.type.known is not None:
        with suppress(ValueError):
            return number(float(value.type.known))
    if is_object(value.type) or python_class(value.type) is str:
        by_python = partial(objects.call, b, float, value, result=float)
        return unboxing.by_tag(b, value, partial(convert.as_float, b), by_python)
    return convert.as_float(b, value)


def _hypot(b: Builder, *sides: Value) -> Value:
    if len(sides) > 3:
        return objects.call(b, math.hypot, *sides, result=float)
    atoms = [*(convert.as_float(b, side).atom for side in sides), "0.0", "0.0", "0.0"]
    return b.let(FLOAT, f"hypot({', '.join(atoms[:3])})")


def _dist(b: Builder, p: Value, q: Value, /) -> Value:
    if not any(map(containers.has_fixed_length, (p := convert.present(b, p, "measure from"), q))):
        return objects.call(b, math.dist, p, q, result=float)
    first = containers.unpack(b, p, len((p if containers.has_fixed_length(p) else q).items))
    pairs = zip(first, containers.unpack(b, q, len(first)), strict=True)
    floats = ([convert.as_float(b, each) for each in pair] for pair in pairs)
    return _hypot(b, *[operators.binary(b, ast.Sub(), *pair) for pair in floats])


def _test(function: str) -> Writer:
    return lambda b, value, /: b.let(BOOL, f"{function}({convert.as_float(b, value).atom})")


def _isqrt(b: Builder, value: Value, /) -> Value:
    value = convert.as_int(b, value, "the argument of isqrt")
    b.check(f"{value.atom} >= 0", math.isqrt, value)
    return b.let(INT, f"whole_root({value.atom})")


_IN_C = {1: (*ONE_ARGUMENT, "sqrt"), 2: (*TWO_ARGUMENTS, "copysign")}  # by number of arguments

WRITERS: dict[object, Writer] = {
    abs: _for_each_class(_abs, abs),
    int: _to_int(int, "trunc"),
    float: _float,
    round: _round,
    pow: lambda b, base, exp: operators.binary(b, ast.Pow(), base, exp),
    **{
        getattr(math, name): partial(_from_c, getattr(math, name), arity)
        for arity, names in _IN_C.items()
        for name in names
    },
    math.log: _log,
    math.floor: _to_int(math.floor, "floor"),
    math.ceil: _to_int(math.ceil, "ceil"),
    math.trunc: _to_int(math.trunc, "trunc"),
    math.fabs: lambda b, value, /: _abs(b, convert.as_float(b, value)),
    math.hypot: _hypot,
    math.dist: _dist,
    math.isnan: _test("isnan"),
    math.isinf: _test("isinf"),
    math.isfinite: _test("isfinite"),
    math.isqrt: _isqrt,
}
