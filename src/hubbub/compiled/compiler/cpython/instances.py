"""Instances of the user's own plain classes, dataclasses and exceptions."""

import dataclasses
import inspect
from types import FunctionType, MethodType
from typing import Any

from hubbub.compiled.compiler.api import inputs
from hubbub.compiled.compiler.cpython import dispatch, objects
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords
from hubbub.compiled.compiler.syntax import attributes, calls, special
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    Method,
    Object,
    Static,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.compiled.limits import uncatchable
from hubbub.core.agent import Agent
from hubbub.core.assigned import assigned_by
from hubbub.core.errors import RunError
from hubbub.simultaneous.namespaces import is_users


def is_users_code(found: object) -> bool:
    """Whether it is a method or property that the user wrote."""
    function = found.fget if isinstance(found, property) else getattr(found, "__func__", found)
    if not inspect.isfunction(function) or special.is_generated(function):
        return False
    return is_users(function.__globals__.get("__name__"))


def can_hold(cls: type, name: str) -> bool:
    """Whether the code gives the class's instances an attribute of that name."""
    is_field = name in getattr(cls, "__dataclass_fields__", ())
    return is_field or name in assigned_by(cls)


def finds_method(b: Builder, owner: Value, name: str) -> str:
    """Whether an instance has no attribute of its own that hides its class's method."""
    cls = python_class(owner.type)
    found = attributes.lookup(b, cls, name)
    if isinstance(found, property) or not cls.__dictoffset__:
        return "True"
    things = name, getattr(found, "__func__", found), MethodType
    given = ", ".join(objects.address(b, each) for each in things)
    harmless = b.program.link("harmless places", (name, cls))
    return b.flag(f"finds_method(w, {objects.site(b)}, {harmless}, {owner.atom}, {given})")


def places(b: Builder, owner: Value, name: str, hook: str) -> str:
    """A table for native/instances.py, of the classes in which `name` is a plain attribute."""
    known = python_class(owner.type)
    classes = [
        cls
        for cls in ([known] if known else sorted(b.program.helpers, key=by_name))
        if is_users(cls.__module__)
        and can_hold(cls, name)
        and not hasattr(type(attributes.lookup(b, cls, name)), "__set__")
        and attributes.lookup(b, cls, hook) is vars(object)[hook]
        and not (hasattr(cls, "__del__") or issubclass(cls, (Agent, b.program.model_class)))
    ]
    return b.program.link("places", (name, *classes) if classes else ("",))


def method(b: Builder, owner: Value, name: str) -> Value:
    """One that is about to be called, and that the user wrote."""
    cls = python_class(owner.type)
    if name not in b.program.assigned:
        problem = (
            f"A {cls.__name__} has an attribute that hides its method {name}, which compiled code "
            "did not foresee. Keep the function under another name, and let the method call it."
        )
        b.check(finds_method(b, owner, name), lambda: uncatchable(RunError(problem)))
    return attributes.from_class(b, owner, cls, name)


def read(b: Builder, owner: Value, name: str) -> Value:
    cls = python_class(owner.type)
    if name == "__class__":
        return Value(Static(cls))
    if isinstance(found := dispatch.own(b, cls, name), property):
        return attributes.from_class(b, owner, cls, name)
    if found:  # as an object, it is whatever the instance finds
        b.program.notice_method(name)
        if isinstance(found, staticmethod):
            b.program.notice_callable(found.__func__)
    if issubclass(cls, tuple) and name in (fields := getattr(cls, "_fields", ())):
        item = f"load({owner.atom} + TUPLE_ITEMS, {fields.index(name)})"
        return objects.borrow(b, DYNAMIC, item)
    return objects.get_attribute(b, owner, name)


def write(b: Builder, owner: Value, name: str, value: Value) -> None:
    cls = python_class(owner.type)
    found, setter = attributes.lookup(b, cls, name), attributes.lookup(b, cls, "__setattr__")
    is_plain = setter is vars(object)["__setattr__"]
    if isinstance(found, property) and found.fset and is_users_code(found) and is_plain:
        calls.call_function(b, found.fset, [owner, value], {})
    else:
        objects.set_attribute(b, owner, name, value)


def inherited(b: Builder, owner: Value, cls: type, name: str, found: object) -> Value:
    """What `super()` has under a name."""
    if is_users_code(found):
        return attributes.from_class(b, owner, cls, name, found)
    if not callable(found):
        raise b.refuse(f"Compiled code cannot read {name} through super(). Use self.{name}.")
    return Value(Method(owner.type, name, Static(found)), owner.parts)


def call_inherited(
    b: Builder, function: Function, owner: Value, positional: list[Value], keywords: Keywords
) -> Value:
    is_init = getattr(function, "__name__", "") == "__init__"
    if is_init and inspect.isfunction(function) and special.is_generated(function):
        _fill(b, owner, function, positional, keywords)
        return NOTHING
    given = [objects.consumed(b, each) for each in positional]
    return objects.call(b, function, owner, *given, keywords=keywords)


def construct(b: Builder, cls: type, positional: list[Value], keywords: Keywords) -> Value:
    if attributes.lookup(b, cls, "__del__") is not ABSENT:
        raise b.refuse(
            f"Compiled code frees a {cls.__name__} later than Python does, so its __del__ would "
            "run at another time. Call a method of your own instead."
        )
    b.program.notice(cls)
    init, new = (attributes.lookup(b, cls, name) for name in ("__init__", "__new__"))
    is_dataclass = inspect.isfunction(init) and special.is_generated(init)
    if is_users_code(new) or type(cls).__call__ is not type.__call__:
        return objects.call(b, cls, *positional, keywords=keywords)
    if not (is_dataclass or is_users_code(init)):
        given = [objects.consumed(b, each) for each in positional]
        return objects.call(b, cls, *given, keywords=keywords, result=cls)
    if cls.__new__ is vars(object)["__new__"]:
        made = objects.new_object(b, cls)
    else:  # an exception keeps the arguments
        made = objects.call(b, cls.__new__, objects.constant(b, cls), *positional, result=cls)
    if is_dataclass:
        _fill(b, made, init, positional, keywords)
    else:
        calls.call_function(b, init, [made, *positional], keywords)
    return made


def bind(
    b: Builder, cls: type, maker: Function, positional: list[Value], keywords: Keywords
) -> inspect.BoundArguments:
    try:
        return inspect.signature(maker).bind(*positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Cannot make a {cls.__name__} like this: {error}.") from None


def _fill(
    b: Builder, made: Value, init: FunctionType, positional: list[Value], keywords: Keywords
) -> None:
    """The `__init__` that `dataclass` writes, which has no source."""
    assert isinstance(made.type, Object) and made.type.cls
    cls: Any = next(base for base in made.type.cls.__mro__ if vars(base).get("__init__") is init)
    b.program.assume_attribute(init, "__defaults__")
    given = bind(b, cls, init, [made, *positional], keywords).arguments
    stored, for_post_init = dataclasses.fields(cls), []
    for name, field in cls.__dataclass_fields__.items():
        if field not in stored:  # an InitVar, or a ClassVar
            if name in inspect.signature(init).parameters:
                for_post_init.append(given.get(name) or inputs.constant(b, field.default))
        elif (value := given.get(name) or default_of(b, field)) is not None:
            if cls.__dataclass_params__.frozen:
                objects.set_attribute(b, made, name, value, plainly=True)
            else:
                write(b, made, name, value)
    if hasattr(cls, "__post_init__"):
        calls.call(b, method(b, made, "__post_init__"), for_post_init, {})


def default_of(b: Builder, field: dataclasses.Field[object]) -> Value | None:
    if field.default_factory is not dataclasses.MISSING:
        return calls.call(b, Value(Static(field.default_factory)), [], {})
    return None if field.default is dataclasses.MISSING else inputs.constant(b, field.default)
