"""Reading and writing attributes."""

import inspect
from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from hubbub.compiled.compiler.api import (
    container,
    dates,
    framework,
    inferred,
    inputs,
    mail,
    references,
    spaces,
)
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Skipped
from hubbub.compiled.compiler.lowering.program import by_name, classes_named
from hubbub.compiled.compiler.numpy import numpy_calls
from hubbub.compiled.compiler.stdlib import standard
from hubbub.compiled.compiler.syntax import calls, class_tests
from hubbub.compiled.compiler.typesystem import holdings
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    RANDOM,
    Agents,
    Array,
    ClassOf,
    ConstantDict,
    DictOf,
    Held,
    Lazy,
    ListOf,
    MessageOf,
    Method,
    Object,
    Seen,
    SpaceAt,
    Static,
    StreamOf,
    Text,
    Transient,
    is_object,
    value_class,
)
from hubbub.compiled.compiler.typesystem.values import FALSE, TRUE, Value, boolean
from hubbub.core.agent import RESERVED, Agent
from hubbub.core.calendar import Calendar
from hubbub.core.errors import suggest
from hubbub.core.fields import FRAMEWORK, fields_of, schema_of
from hubbub.core.random import Stream
from hubbub.core.types import BOOL, Choice, Fixed, Ref, Type
from hubbub.messaging.copies import private_copy
from hubbub.messaging.perception import ALWAYS_SHOWN, hidden
from hubbub.simultaneous.namespaces import is_users

_TUPLE_METHODS = ("index", "count", "_replace", "_asdict")


def _not_none(b: Builder, owner: Value, name: str) -> Value:
    def explain() -> Exception:
        return AttributeError(f"'NoneType' object has no attribute {name!r}")

    return convert.not_none(b, references.somebody(b, owner, explain), explain)


def _is_counter(b: Builder, cls: object, name: str) -> bool:
    """Whether turns replace a class's attribute, as in `Ticket.issued += 1`."""
    return any((base, name) in b.program.counters for base in getattr(cls, "__mro__", ()))


def lookup(b: Builder, cls: type, name: str) -> Any:
    """What a class has under a name, with no descriptor applied."""
    found = inspect.getattr_static(cls, name, ABSENT)
    if not _is_counter(b, cls, name) and name not in fields_of(cls):
        b.program.assume_attribute(cls, name)
    return found


def is_frameworks(found: object) -> bool:
    function = found.fget if isinstance(found, property) else found
    home = str(function.__module__) if inspect.isfunction(function) else ""
    return found is vars(Agent)["id"] or home.startswith(FRAMEWORK)


def read(b: Builder, owner: Value, name: str) -> Value:
    owner = _not_none(b, owner, name)
    kind = owner.type
    if isinstance(kind, (Ref, Transient)):
        return _of_agent(b, owner, name)
    if is_object(kind):
        return dispatch.read(b, owner, name)
    if isinstance(kind, MessageOf):
        return mail.attribute(b, owner, name)
    if isinstance(kind, Seen):
        return _of_view(b, Value(kind.item, owner.parts), name)
    if b.program.is_lenient and isinstance(kind, (Text, Fixed)):
        cls = getattr(kind, "record", str) or tuple
        if not (hasattr(cls, name) or name in getattr(kind, "names", ())):
            b.fail(lambda: AttributeError(f"{cls.__name__!r} object has no attribute {name!r}"))
    if kind == dates.CALENDAR:
        return _of_calendar(b, owner, name)
    if isinstance(kind, Held):
        return _of_held(b, owner, kind, name)
    if isinstance(kind, Static):
        return _of_static(b, kind.value, name)
    if isinstance(kind, ClassOf):
        return class_tests.for_each_class(b, owner, lambda cls: _of_static(b, cls, name))
    if isinstance(kind, Fixed) and name in kind.names:
        return owner.items[kind.names.index(name)]
    if isinstance(kind, Fixed) and kind.record and name not in _TUPLE_METHODS:
        return from_class(b, owner, kind.record, name)
    if isinstance(kind, Choice) and not (issubclass(kind.enum, str) and name in vars(str)):
        return _of_member(b, owner, kind, name)
    if isinstance(kind, SpaceAt) and (found := spaces.attribute(b, kind, name)):
        return found
    if isinstance(kind, Array):
        return numpy_calls.attribute(b, owner, name)
    if kind is RANDOM or isinstance(kind, (StreamOf, SpaceAt)):
        _refuse_replaced(b, kind, name)
    if isinstance(kind, Method) or (isinstance(kind, Lazy) and kind.function == "range"):
        return objects.get_attribute(b, owner, name)
    with_methods = ListOf, DictOf, Agents, SpaceAt, Fixed, ConstantDict, StreamOf
    has_methods = kind is RANDOM or isinstance(kind, with_methods)
    if has_methods or hasattr(value_class(kind), name) or name == "item":
        return Value(Method(kind, name), owner.parts)
    raise b.refuse(f"Compiled code cannot read {name!r} of {kind}. Check the name.")


def _refuse_replaced(b: Builder, kind: Type, name: str) -> None:
    """Compiled code has its own versions of the methods of spaces and random streams."""
    if not b.frame.is_users:
        return
    cls = b.program.class_of_space(kind) if isinstance(kind, SpaceAt) else Stream
    found = b.program.assume_attribute(cls, name)
    is_ours = str(getattr(found, "__module__", "")).startswith(("hubbub.space.", "hubbub.core."))
    is_hidden = isinstance(kind, SpaceAt) and spaces.has_own(b, kind, name)
    if callable(found) and (is_hidden or not is_ours):
        raise b.refuse(
            f"Compiled code cannot call this {name}, which is not hubbub's own method of {kind}. "
            "Make it a function, or a method of the model."
        )


def from_class(b: Builder, owner: Value, cls: type, name: str, found: object = None) -> Value:
    """An attribute that an instance gets from its class: a method, a property or a constant."""
    found = lookup(b, cls, name) if found is None else found
    if found is ABSENT:
        raise b.refuse(f"{cls.__name__} has no attribute {name!r}. {suggest(name, _public(cls))}")
    if isinstance(found, property):
        return calls.call_function(b, found.fget, [owner], {})
    if isinstance(found, staticmethod):
        return Value(Static(found.__func__))
    if isinstance(found, classmethod):
        return Value(Method(Static(cls), name, found.__func__))
    if inspect.isfunction(found):
        return Value(Method(owner.type, name, found), owner.parts)
    if hasattr(found, "__get__"):
        raise b.refuse(
            f"Compiled code cannot use {cls.__name__}.{name}, which is a "
            f"{type(found).__name__}. Make it a field, a plain method or a property."
        )
    return class_constant(b, cls, name, found)


def class_constant(b: Builder, cls: object, name: str, found: object) -> Value:
    if _is_counter(b, cls, name):
        return objects.get_attribute(b, objects.constant(b, cls), name)
    return inputs.constant(b, found)


def _public(cls: object) -> list[str]:
    fields = fields_of(cls)
    return [*fields, *(name for name in dir(cls) if name[0] != "_" and name not in fields)]


def _of_static(b: Builder, owner: object, name: str) -> Value:
    is_namespace = isinstance(owner, type) or inspect.ismodule(owner)
    if not is_namespace and standard.has_methods(owner):
        return read(b, objects.of_class(type(owner), objects.address(b, owner)), name)
    if _is_counter(b, owner, name):
        return class_constant(b, owner, name, None)
    is_plain = is_namespace or callable(owner) or holdings.can_use(owner)
    found = b.program.assume_attribute(owner, name)
    if inspect.ismethod(found) and not is_plain and "random" not in type(owner).__module__:
        raise holdings.unusable(b, owner, None, name)
    if found is ABSENT:
        label = getattr(owner, "__name__", type(owner).__name__)
        raise b.refuse(f"{label} has no attribute {name!r}. {suggest(name, _public(owner))}")
    if inspect.ismethod(found) and found.__self__ is owner and not standard.knows(found):
        return Value(Method(Static(owner), name, found.__func__))
    return inputs.constant(b, found)


def _of_view(b: Builder, agent: Value, name: str) -> Value:
    if name == "name":
        return container.name_of(b, agent.atom)
    if name in ALWAYS_SHOWN:
        return read(b, agent, name)
    classes = sorted(references.classes_of(agent), key=by_name)
    if classes and not any(name in schema_of(cls).observables for cls in classes):
        raise b.refuse(str(hidden(classes[0], name)))

    def in_class(cls: type, narrow: Value) -> Value:
        if name not in schema_of(cls).observables:
            b.fail(lambda other: hidden(type(other), name), narrow)
        seen = read(b, narrow, name)
        is_loose = is_object(seen.type) and seen.type != Object(str)
        return objects.call(b, private_copy, seen) if is_loose else seen

    return references.by_class(b, agent, in_class, lambda cls: name in schema_of(cls).observables)


def _of_member(b: Builder, owner: Value, kind: Choice, name: str) -> Value:
    if name == "value" and all(type(each.value) in (int, float) for each in kind.members):
        return convert.enum_number(b, owner)
    if name in ("value", "name") or name in vars(kind.members[0]):
        read = getattr if name in ("value", "name") else b.program.assume_attribute
        values = enumerate(read(member, name) for member in kind.members)
        arms = [(f"{owner.atom} == {at}", partial(inputs.constant, b, each)) for at, each in values]
        return flow.switch(b, arms)
    return from_class(b, owner, kind.enum, name)


def _of_calendar(b: Builder, calendar: Value, name: str) -> Value:
    if not hasattr(Calendar, name):
        raise b.refuse(f"Calendar has no attribute {name!r}. {suggest(name, _public(Calendar))}")
    return objects.get_attribute(b, calendar, name)


def _of_held(b: Builder, owner: Value, kind: Held, name: str) -> Value:
    found = inspect.getattr_static(kind.cls, name, ABSENT)
    is_ours = not kind.path and is_frameworks(found)
    is_method = inspect.isfunction(found) or isinstance(found, (staticmethod, classmethod))
    if is_method and inputs.has_own(b, kind, name):
        return inputs.read_attribute(b, kind, name)
    if is_ours:
        lookup(b, kind.cls, name)
        return framework.of_model(b, owner, name)
    if is_method or isinstance(found, property):
        return from_class(b, owner, kind.cls, name)
    if hasattr(found, "__get__"):  # reading it now could change when it is worked out
        b.stay_python(f"Compiled code cannot use {name}, which is a {type(found).__name__}.")
    return inputs.read_attribute(b, kind, name)


class _Inferred(NamedTuple):
    """The meaning of an attribute that agents keep without declaring it."""

    type: Type
    fallback: int  # the id of what the class has under its name


def _meaning(b: Builder, cls: type, name: str) -> Hashable:
    """Classes for which this is equal can share the code for an attribute."""
    if field := schema_of(cls).fields.get(name):
        if b.program.assume((id(cls), name), lambda: type(getattr(cls, name, 0)) is property):
            raise b.refuse(f"{cls.__name__}.{name} is a field and a property. Make it only one.")
        if field.type.parts:
            return field.type
    if name == "model" or is_frameworks(found := lookup(b, cls, name)):
        return "framework"
    if not hasattr(found, "__get__") and inferred.has(b, cls, name):
        return _Inferred(inferred.type_of(b, cls, name), id(ABSENT if field else found))
    if inspect.isfunction(found):
        return "method"
    needs_class = isinstance(found, (property, classmethod)) or _is_counter(b, cls, name)
    return cls if needs_class else id(found)


def exists(b: Builder, cls: type, name: str) -> bool:
    """Whether an agent of the class can have such an attribute."""
    return _meaning(b, cls, name) != id(ABSENT)


def agent_has(b: Builder, owner: Value, name: str) -> Value:
    """`hasattr`."""

    def in_class(cls: type, agent: Value) -> Value:
        meaning = _meaning(b, cls, name)
        if isinstance(meaning, _Inferred) and meaning.fallback == id(ABSENT):
            return boolean(inferred.is_set(b, agent, cls, name))
        return FALSE if meaning == id(ABSENT) else TRUE

    b.program.sought.update((cls, name) for cls in references.classes_of(owner))
    return references.by_class(b, owner, in_class, lambda cls: _meaning(b, cls, name))


def _lacks(b: Builder, owner: Value, name: str, classes: frozenset[type]) -> Value:
    """An error when it happens, unless nothing anywhere could have set the attribute."""
    if not any(exists(b, each, name) for each in classes) and name not in b.program.assigned:
        known = [each for other in sorted(classes, key=by_name) for each in _public(other)]
        hint = suggest(name, [*known, *b.program.assigned])
        raise b.refuse(
            f"{' | '.join(sorted(each.__name__ for each in classes))} has no attribute {name!r}. "
            f"{hint + ' ' if hint.startswith('Did') else ''}Nothing sets it: do so in __init__, "
            "or declare it in the class."
        )
    if b.program.errors:  # its assignment may be one of those
        raise Skipped
    references.lacks(b, owner, name)


def _of_agent(b: Builder, owner: Value, name: str) -> Value:
    classes = references.classes_of(owner)
    if b.program.routine:
        b.program.routine.visits_agents = True

    def in_class(cls: type, agent: Value) -> Value:
        meaning = _meaning(b, cls, name)
        if isinstance(meaning, _Inferred):
            return inferred.load(b, agent, cls, name)
        if name in schema_of(cls).fields:
            return references.load_field(b, agent, schema_of(cls).fields[name])
        if meaning == "framework":
            return framework.of_agent(b, agent, name)
        if meaning == "method":  # which one is settled at the call
            return Value(Method(agent.type, name), agent.parts)
        if meaning == id(ABSENT):
            return _lacks(b, agent, name, classes)
        return from_class(b, agent, cls, name)

    if name == "__class__":
        return class_tests.class_of(b, owner)
    b.program.learn(b.program.sought, {(cls, name) for cls in classes if not exists(b, cls, name)})
    return references.by_class(b, owner, in_class, lambda cls: _meaning(b, cls, name))


def write(b: Builder, owner: Value, name: str, value: Value) -> None:
    owner = _not_none(b, owner, name)
    if is_object(owner.type):
        return dispatch.write(b, owner, name, value)
    if isinstance(owner.type, Held):
        found = inspect.getattr_static(owner.type.cls, name, ABSENT)
        if isinstance(found, property):
            return _set_property(b, owner, found, name, value)
        return inputs.write_attribute(b, owner.type, name, value)
    if classes_named(owner.type):
        class_tests.for_each_class(b, owner, partial(_set_on_class, b, name, value))
        return None
    if isinstance(owner.type, Static) and holdings.is_instance(owner.type.value):
        b.program.use_objects()
    if not isinstance(owner.type, (Ref, Transient)):
        raise b.refuse(
            f"Compiled code cannot set an attribute of {owner.type}. Keep what changes in an "
            "attribute of an agent or of the model."
        )
    classes = sorted(owner.type.classes, key=by_name)
    if b.program.routine:
        b.program.routine.visits_agents = True
    if name == "model" and isinstance(owner.type, Transient) and isinstance(value.type, Held):
        # As Mesa's agents do, so that their __init__ can use it.
        b.program.hints["knows model", *owner.type.classes] = BOOL
        return None
    for cls in classes:
        found, setter = lookup(b, cls, name), lookup(b, cls, "__setattr__")
        if inspect.isfunction(setter) and not is_frameworks(setter):
            raise b.refuse(f"Compiled code cannot run {cls.__name__}.__setattr__. Use a property.")
        if name == "pos":
            raise b.refuse("pos is read-only. Use space.move(agent, pos).")
        field = schema_of(cls).fields.get(name)
        if isinstance(found, property) or (field and field.type.parts):
            continue
        if not field and (hasattr(found, "__get__") or hasattr(Agent, name) or name in RESERVED):
            raise b.refuse(f"Compiled code cannot replace {cls.__name__}.{name}. Use another name.")
        inferred.assign(b, cls, name, value)

    def in_class(cls: type, agent: Value) -> None:
        if isinstance(_meaning(b, cls, name), _Inferred):
            inferred.store(b, agent, cls, name, value)
        elif name in schema_of(cls).fields:
            references.store_field(b, agent, schema_of(cls).fields[name], value, cls)
        else:
            _set_property(b, agent, lookup(b, cls, name), name, value)

    references.by_class(b, owner, in_class, lambda cls: _meaning(b, cls, name))
    return None


def _set_on_class(b: Builder, name: str, value: Value, cls: type) -> None:
    found = inspect.getattr_static(cls, name, ABSENT)
    is_field = name in fields_of(cls)
    if found is ABSENT or is_field or hasattr(found, "__get__") or not is_users(cls.__module__):
        raise b.refuse(
            f"Compiled code can replace only a plain value that the body of {cls.__name__} sets. "
            "Keep what changes in an attribute of an agent or of the model."
        )
    b.program.learn(b.program.counters, {(cls, name)})
    objects.call(b, setattr, objects.constant(b, cls), inputs.constant(b, name), value)


def _set_property(b: Builder, owner: Value, found: property, name: str, value: Value) -> None:
    if found.fset is None or is_frameworks(found):
        raise b.refuse(f"{name} is read-only. Keep your own value in a field of another name.")
    calls.call_function(b, found.fset, [owner, value], {})
