"""The attributes of agents that have no declared number, enum, agent or tuple as their type.

Such an attribute's type covers what the agents hold now, and all that the code assigns. It gets
columns as a field does, with a flag for whether it has been set; an object gets one column of
addresses. compiled/attribute_store.py is Python's side of these.
"""

import copy

from hubbub.compiled import callbacks, native_engine
from hubbub.compiled.compiler.api import deferred, inputs, references
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Skipped
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.syntax import attributes
from hubbub.compiled.compiler.typesystem import holdings
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    BOXED,
    DYNAMIC,
    NEVER,
    ArrayObject,
    Object,
    Static,
    column_type,
    is_object,
)
from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.core.fields import REQUIRED, Field, schema_of
from hubbub.core.types import Maybe, Ref, Type


def has(b: Builder, cls: type, name: str) -> bool:
    """Whether agents of a class can have such an attribute of their own."""
    if field := schema_of(cls).fields.get(name):
        return not field.type.parts
    program = b.program
    known = native_engine(program.model).attributes.names[cls]
    if (cls, name) in program.attributes or name in known or name in program.loose:
        return True
    program.absent.add((cls, name))
    return False


def type_of(b: Builder, cls: type, name: str) -> Type:
    program, key = b.program, ("attribute", cls, name)
    if (cls, name) not in program.attributes:
        program.attributes[cls, name], program.changed = NEVER, True
    if name in program.loose:
        program.settle(key, DYNAMIC)
    if key not in program.sources:
        program.sources[key] = {}
        kind, values = native_engine(program.model).attributes.held(cls, name)
        for value, given in holdings.types_of(b, values, cls, name):
            holdings.widen(b, key, cls, name, given, value)
        if kind is not NEVER:
            program.settle(key, holdings.join(b, program.hint(key), kind))
    return program.hint(key)


def assign(b: Builder, cls: type, name: str, value: Value) -> None:
    """Make room for a value, before it is stored."""
    type_of(b, cls, name)
    holdings.widen(b, ("attribute", cls, name), cls, name, value.type)


def _is_set(b: Builder, agent: Value, name: str, kind: Type, row: str) -> str:
    column = deferred.column(b, agent, name, column_type(kind), 0)
    if is_object(kind):
        return b.flag(f"load({column}, {row}) != {objects.address(b, ABSENT)}")
    return b.flag(f"load_bool({column}, {row})")


def is_set(b: Builder, agent: Value, cls: type, name: str) -> str:
    return _is_set(b, agent, name, type_of(b, cls, name), references.slot(b, agent, name))


def load(b: Builder, agent: Value, cls: type, name: str) -> Value:
    kind, row = type_of(b, cls, name), references.slot(b, agent, name)
    usual = attributes.lookup(b, cls, name)

    def missing() -> Value:
        if usual is not ABSENT:
            return attributes.class_constant(b, cls, name, usual)
        if kind is NEVER and b.program.errors:  # its assignment may be one of those
            raise Skipped
        references.lacks(b, agent, name)

    def own() -> Value:
        if not is_object(kind):
            return references.load_columns(b, agent, name, Maybe(kind), row).inner
        column = deferred.column(b, agent, name, BOXED, 0)
        found = _as_it_was(b, agent, objects.borrow(b, kind, f"load({column}, {row})"))
        return arrays.opened(b, found, kind)

    if kind is NEVER:
        return missing()
    if usual is not ABSENT and name in schema_of(cls).fields:
        usual = ABSENT  # each agent has its own copy of the default
    return flow.branch(b, f"likely({_is_set(b, agent, name, kind, row)})", own, missing)


def _as_it_was(b: Builder, agent: Value, value: Value) -> Value:
    """In a simultaneous turn, another's objects may already have been changed by their owner."""
    if not b.program.defers or value.type == Object(str) or not isinstance(agent.type, Ref):
        return value
    is_others = f"not is_own(w, {agent.atom})"
    if value.type is DYNAMIC:
        is_others += f" and {value.parts[0]} == IS_OBJECT"

    def shown() -> Value:
        cls = getattr(value.type, "cls", None)
        return objects.call(b, callbacks.as_it_was, objects.model(b), value, result=cls)

    return flow.branch(b, is_others, shown, lambda: value)


def store(b: Builder, agent: Value, cls: type, name: str, value: Value) -> None:
    kind = type_of(b, cls, name)
    deferred.begin_write(b, agent, name, column_type(kind))
    if is_object(kind):
        item, column = objects.tagged(b, value), deferred.column(b, agent, name, BOXED, 0)
        b.emit(f"replace_value({column}, {references.slot(b, agent, name)}, {item})")
    else:
        parts = convert.widen(b, value, kind).parts
        references.store_columns(b, agent, name, Value(Maybe(kind), ("True", *parts)))


def clear(b: Builder, transient: Value, cls: type) -> None:
    """Unset the attributes of a new agent, whose row may have been another's."""
    for name in sorted(name for owner, name in b.program.attributes if owner is cls):
        kind = type_of(b, cls, name)
        column = deferred.column(b, transient, name, column_type(kind), 0)
        if is_object(kind):
            absent = objects.address(b, ABSENT)
            b.emit(f"replace_value({column}, {transient.atom}, IS_OBJECT, {absent})")
        else:
            b.emit(f"store_bool({column}, {transient.atom}, False)")


def default(b: Builder, field: Field) -> Value | None:
    """`Field.initial`."""
    if (value := field.default) is REQUIRED:
        return None
    if type(value) in (list, dict, set) and not value:
        return objects.call(b, type(value), result=type(value))
    if copy.deepcopy(value) is value:
        return inputs.constant(b, value)
    made = objects.call(b, copy.deepcopy, Value(Static(value)), result=type(value))
    return arrays.opened(b, made, ArrayObject.of(value) or made.type)
