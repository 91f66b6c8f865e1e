"""A number whose class is known only at run time, such as a total that starts as the int 0.

Python keeps each number's class, and NumPy's numbers follow other rules than Python's own. So such
a value carries a tag, and an operation is written once for each class that it can have.
"""

from collections.abc import Callable
from functools import partial

from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.typesystem.types import DYNAMIC, TAGS, Mixed, options_of
from hubbub.compiled.compiler.typesystem.values import Value, zeros
from hubbub.core.types import BOOL, FLOAT, INT, Number


def tagged(b: Builder, value: Value, kind: Mixed) -> tuple[str, ...]:
    """The parts of a number as a `kind` that includes its own type."""
    given = value.type
    assert isinstance(given, Number)
    if isinstance(given, Mixed):
        tag, whole = value.parts[:2]
    else:
        tag = str(TAGS[given])
        (whole,) = zeros(INT) if given.python is float else convert.widen(b, value, INT).parts
    if kind.python is not float:
        return tag, whole
    return tag, whole, convert.widen(b, widest(b, value), FLOAT).atom


def _as(b: Builder, value: Value, kind: Number) -> Value:
    if kind.python is bool:
        return b.let(kind, f"{value.parts[1]} != 0")
    return Value(kind, (value.parts[2 if kind.python is float else 1],))


def widest(b: Builder, value: Value) -> Value:
    """For a use that takes the number's value, whatever its class."""
    return _as(b, value, Number(value.type.python)) if isinstance(value.type, Mixed) else value


def as_pythons(b: Builder, value: Value) -> Value:
    """NumPy's `item`."""
    return by_class(b, lambda it: Value(Number(it.type.python), it.parts), value)


def whole_part(value: Value) -> Value:
    """What a number is if it is an int."""
    return Value(INT, value.parts[1:2]) if isinstance(value.type, Mixed) else value


def has_class(b: Builder, value: Value, wanted: Callable[[Number], object]) -> str:
    """Whether `value` is a number of a type that is `wanted`."""
    if value.type is DYNAMIC:  # any object that is none of Python's numbers counts as NumPy's
        kinds = {"OBJECT": Number(float, "float64"), "INT": INT, "FLOAT": FLOAT, "BOOL": BOOL}
        tags = [f"({value.parts[0]} == IS_{tag})" for tag, kind in kinds.items() if wanted(kind)]
        return b.flag(" | ".join(tags)) if tags else "False"
    options = options_of(value.type) if isinstance(value.type, Number) else []
    tests = [f"({value.parts[0]} == {TAGS[each]})" for each in options if wanted(each)]
    if not tests or len(tests) == len(options):
        return str(bool(tests))
    return b.flag(" | ".join(tests))


def by_class(b: Builder, write: Callable[..., Value], *values: Value) -> Value:
    """`write(*values)`, written for each class that the mixed ones can have."""
    for place, value in enumerate(values):
        if isinstance(value.type, Mixed):

            def arm(place: int, kind: Number) -> Value:
                plain = _as(b, values[place], kind)
                return by_class(b, write, *values[:place], plain, *values[place + 1 :])

            tag, options = value.parts[0], options_of(value.type)
            arms = [(f"{tag} == {TAGS[each]}", partial(arm, place, each)) for each in options]
            return flow.switch(b, arms)
    return write(*values)
