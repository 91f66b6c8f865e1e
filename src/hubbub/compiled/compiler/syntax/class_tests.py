"""Classes as values, and tests of class."""

from functools import partial
from types import UnionType
from typing import Any

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import inputs, references
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import by_name, classes_named
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Mixed,
    Static,
    Transient,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.core.types import BOOL, Fixed, Maybe, Number, Ref


def for_each_class(b: Builder, named: Value, write: Any) -> Value:
    """Write `write(cls)` for each class that `named` can be."""
    classes = sorted(classes_named(named.type), key=by_name)
    if not classes:
        raise b.refuse(f"A class is needed here, not {named.type}.")
    if len(classes) == 1:
        return flow.switch(b, [("True", lambda: write(classes[0]))])
    return flow.switch(
        b,
        [
            (f"{named.atom} == {b.program.class_number(cls)}", lambda cls=cls: write(cls))  # type: ignore[misc]
            for cls in classes
        ],
    )


def class_of(b: Builder, value: Value) -> Value:
    """`type(value)`."""
    kind = value.type
    if isinstance(kind, (Ref, Transient)):

        def of_agent() -> Value:
            return references.by_class(b, value, lambda cls: cls, lambda cls, _: Value(Static(cls)))

        nullable = isinstance(kind, Ref) and kind.nullable
        is_agent = f"{value.atom} != 0" if nullable else "True"
        return flow.branch(b, is_agent, of_agent, lambda: Value(Static(type(None))))
    if kind is NONE or (isinstance(kind, Number) and not isinstance(kind, Mixed)):
        example = kind.unpack(iter([0]), native_engine(b.program.model))
        return Value(Static(type(example)))
    if cls := python_class(kind):
        return Value(Static(cls))
    return objects.call(b, callbacks.class_of, value)


def is_instance(b: Builder, value: Value, named: Value) -> str:
    if isinstance(named.type, Static) and isinstance(named.type.value, UnionType):
        named = inputs.constant(b, named.type.value.__args__)
    if isinstance(named.type, Fixed):
        return b.flag(" | ".join(is_instance(b, value, each) for each in named.items))
    if isinstance(value.type, Maybe):
        inner, nothing = (partial(_is_instance, b, each, named) for each in (value.inner, NOTHING))
        return flow.branch(b, value.parts[0], inner, nothing).atom
    if isinstance(value.type, Mixed):
        return mixed.by_class(b, lambda it: _is_instance(b, it, named), value).atom
    is_known = (
        python_class(value.type)
        or value.type is NONE
        or isinstance(value.type, (Ref, Transient, Number))
    )
    if not (is_known and classes_named(named.type)):
        return dispatch.is_instance(b, value, named)

    def against(cls: type) -> Value:
        if not isinstance(value.type, (Ref, Transient)):
            found = class_of(b, value).type
            assert isinstance(found, Static)
            return Value(BOOL, (str(issubclass(found.value, cls)),))
        flag = references.is_among(b, value, b.program.subclasses([cls]))
        if flag != "False" and isinstance(value.type, Ref) and value.type.nullable:
            flag = f"({value.atom} != 0) & {flag}"
        return Value(BOOL, (flag if flag in ("True", "False") else b.flag(flag),))

    return for_each_class(b, named, against).atom


def _is_instance(b: Builder, value: Value, named: Value) -> Value:
    return Value(BOOL, (is_instance(b, value, named),))
