"""Classes as values, and tests of class."""

from collections.abc import Callable
from functools import partial
from types import UnionType

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import inputs, references
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import by_name, classes_named
from hubbub.compiled.compiler.typesystem.types import Mixed, Static, Transient, value_class
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, boolean
from hubbub.core.types import Fixed, Maybe, Ref


def for_each_class(b: Builder, named: Value, write: Callable[[type], Value | None]) -> Value:
    """Write `write(cls)` for each class that `named` can be."""
    classes = sorted(classes_named(named.type), key=by_name)
    if not classes:
        raise b.refuse(f"A class is needed here, not {named.type}.")
    if len(classes) == 1:
        return write(classes[0]) or NOTHING
    number = b.program.class_number
    return flow.switch(b, [(f"{named.atom} == {number(it)}", partial(write, it)) for it in classes])


def class_of(b: Builder, value: Value) -> Value:
    """`type(value)`."""
    kind = value.type
    if isinstance(kind, (Ref, Transient)):
        of_agent = partial(references.by_class, b, value, lambda cls, _: Value(Static(cls)))
        return flow.branch(b, references.is_somebody(value), of_agent, lambda: class_of(b, NOTHING))
    cls = value_class(kind)
    if cls is not None and not isinstance(kind, Mixed):
        return Value(Static(cls))
    return objects.call(b, callbacks.class_of, value)


def is_instance(b: Builder, value: Value, named: Value) -> str:
    if isinstance(named.type, Static) and isinstance(named.type.value, UnionType):
        named = inputs.constant(b, named.type.value.__args__)
    if isinstance(named.type, Fixed):
        return b.flag(" | ".join(is_instance(b, value, each) for each in named.items))
    if isinstance(value.type, Maybe):
        return flow.by_presence(b, value, lambda it: boolean(is_instance(b, it, named))).atom
    if isinstance(value.type, Mixed):
        return mixed.by_class(b, lambda it: boolean(is_instance(b, it, named)), value).atom
    is_agent = isinstance(value.type, (Ref, Transient))
    own, classes = value_class(value.type), classes_named(named.type)
    if not ((own or is_agent) and classes and all(map(dispatch.goes_by_class, classes))):
        return dispatch.is_instance(b, value, named)

    def against(cls: type) -> Value:
        if own is not None:
            return boolean(str(issubclass(own, cls)))
        flag = references.is_among(b, value, b.program.subclasses([cls]))
        if flag != "False" and isinstance(value.type, Ref) and value.type.nullable:
            flag = f"({value.atom} != 0) & {flag}"
        return boolean(flag if flag in ("True", "False") else b.flag(flag))

    return for_each_class(b, named, against).atom
