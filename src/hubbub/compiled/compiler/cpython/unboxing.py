"""From Python's objects to native values, with a check at run time."""

import reprlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import references
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers
from hubbub.compiled.compiler.typesystem.types import DYNAMIC, Text
from hubbub.compiled.compiler.typesystem.values import Value, tuple_of, zeros
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native.objects import IS_BOOL, IS_FLOAT, IS_INT, IS_OBJECT
from hubbub.core.agent import Agent
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Maybe, Number, Ref, Type


def is_none(b: Builder, value: Value) -> str:
    if value.type is not DYNAMIC:
        return "False"
    return b.flag(f"({value.parts[0]} == {IS_OBJECT}) & ({value.parts[1]} == py_none())")


def as_float(b: Builder, value: Value) -> Value:
    return b.let(FLOAT, f"as_real(w, {objects.site(b)}, {objects.tagged(b, value)})")


def as_int(b: Builder, value: Value) -> Value:
    """As an index."""
    tag, word = objects.dynamic(b, value).parts
    by_python = partial(objects.call, b, callbacks.whole, value, result=int)
    return flow.branch(b, f"likely({tag} & 1 != 0)", lambda: Value(INT, (word,)), by_python)


def by_tag(
    b: Builder, value: Value, write: Callable[[Value], Value], other: Callable[[], Value]
) -> Value:
    """`write` an int and a float natively."""
    tag, word = objects.dynamic(b, value).parts
    real = f"{tag} == {IS_FLOAT}", lambda: write(b.let(FLOAT, f"from_bits({word})"))
    whole = f"{tag} == {IS_INT}", lambda: write(Value(INT, (word,)))
    return flow.switch(b, [real, whole, ("True", other)])


def agent(b: Builder, value: Value) -> Value:
    """A reference, which is None if `value` is not one of the model's agents."""
    b.program.use_objects()
    kind = b.program.narrowed(Ref(frozenset({Agent})))
    key = "agent of", objects.tagged(b, value)
    found = b.env.get(key)
    if not isinstance(found, Value):  # unless every path to here has looked it up
        found = b.env[key] = b.let(kind, f"agent_of(w, {key[1]})")
    return found


def fit(b: Builder, value: Value, declared: Type, what: str) -> Value:
    """`convert.fit` for an object."""

    def explain(given: object) -> Exception:
        problem = f"{what} is declared as {declared}, so it cannot hold {reprlib.repr(given)}."
        return TypeError(f"{problem} {convert.REDECLARE}")

    def coerced() -> Value:
        kind, why = objects.constant(b, declared), objects.constant(b, explain)
        return objects.call(b, callbacks.coerced, kind, value, why)

    def fail(given: object) -> Exception:
        return uncatchable(explain(given))

    value = objects.dynamic(b, value)
    tag, word = value.parts
    if isinstance(declared, Maybe):
        return flow.branch(
            b,
            is_none(b, value),
            lambda: Value(declared, zeros(declared)),
            lambda: Value(declared, ("True", *fit(b, value, declared.item, what).parts)),
        )
    if isinstance(declared, Number):
        fits = {FLOAT: f"{tag} != {IS_OBJECT}", INT: f"{tag} & 1 != 0", BOOL: f"{tag} == {IS_BOOL}"}
        number = flow.branch(b, f"likely({fits[declared]})", lambda: value, coerced)
        if declared == FLOAT:
            return as_float(b, number)
        return b.let(declared, number.parts[1] + " != 0" * (declared == BOOL))
    if isinstance(declared, Ref):
        ref, allowed = agent(b, value), b.program.subclasses(declared.classes)
        is_allowed = f"({ref.atom} != 0 and {references.is_among(b, ref, allowed)})"
        b.check(f"{is_allowed} or {is_none(b, value)}", fail, value)
        return Value(declared, ref.parts)
    if isinstance(declared, Choice):
        is_member = objects.has_class(b, value, declared.enum)
        member = flow.branch(b, is_member, lambda: value, coerced)
        members = objects.constant(b, objects.members_of(declared.enum))
        return Value(declared, objects.call(b, list.index, members, member, result=int).parts)
    if isinstance(declared, Text):
        b.check(objects.has_class(b, value, str), fail, value)
        return Value(declared, convert.message_text(b, value).parts)
    assert isinstance(declared, Fixed)
    is_exact = objects.has_class(b, value, declared.record or tuple)
    if declared.is_tuple:
        is_exact = b.flag(f"{is_exact} and load({word}, SIZE) == {len(declared.items)}")
        exact = flow.branch(b, is_exact, lambda: value, coerced)
        items = containers.unpack(b, exact, len(declared.items))
    else:
        b.check(is_exact, fail, value)
        items = [objects.get_attribute(b, value, name) for name in declared.names]
    pairs = zip(items, declared.items, strict=True)
    return replace(tuple_of([convert.fit(b, *pair, what) for pair in pairs]), type=declared)
