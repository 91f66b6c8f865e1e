"""Attributes and methods of objects, whose class may be known only at run time.

A use is written once for each of the program's classes that gives the name a meaning, so that the
user's own methods run as machine code. For any other object, Python does the work.
"""

import ast
import enum
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.api import inferred, references
from hubbub.compiled.compiler.cpython import instances, objects, unboxing
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.numpy import by_numpy
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.stdlib import standard
from hubbub.compiled.compiler.syntax import attributes, bound_methods, calls, expressions
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    Closure,
    Generator,
    Held,
    Object,
    Static,
    can_box,
    is_object,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.core.types import BOOL, Choice, Ref

Arm = tuple[str, Write]
Use = Callable[[Value], Any]


def own(b: Builder, cls: type, name: str) -> Any:
    """The method or property of that name, if the user wrote it."""
    found = attributes.lookup(b, cls, name)
    return found if instances.is_users_code(found) else None


def _instance(b: Builder, value: Value, cls: type) -> Value:
    if issubclass(cls, enum.Enum):
        return unboxing.fit(b, value, Choice(cls), "This")
    return objects.of_class(cls, value.parts[-1])


def _helper_arms(
    b: Builder, value: Value, classes: Iterable[type], name: str, use: Use
) -> list[Arm]:
    program = b.program
    request = program.routine and program.routine.request

    def arm(cls: type) -> Any:
        before = len(program.errors)
        try:
            return b.speculate(lambda: use(_instance(b, value, cls)))
        finally:
            # A class that the code only names may have nothing to do with the agents.
            if len(program.errors) > before and cls not in program.noticed:
                program.left_to_python.add((cls, name, request))
                program.changed = True

    wanted = [
        cls
        for cls in classes
        if cls in program.noticed or (cls, name, request) not in program.left_to_python
    ]
    return [
        (objects.has_class(b, value, cls), partial(arm, cls)) for cls in sorted(wanted, key=by_name)
    ]


def _framework_arms(b: Builder, value: Value, classes: Collection[type], use: Use) -> list[Arm]:
    """For the model and its spaces, if any object holds them."""
    program, arms = b.program, []
    candidates: list[tuple[Value, object]] = [(Value(Held(program.model_class)), program.model)]
    candidates += [
        (Value(kind), native_engine(program.model).spaces[kind.number]) for kind in program.spaces
    ]
    for native, thing in candidates:
        if type(thing) in program.noticed and type(thing) in classes:
            is_it = objects.is_at(value, objects.box(b, native))
            arms.append((b.flag(is_it), partial(b.speculate, partial(use, native))))
    return list(arms)


def by_class(
    b: Builder, value: Value, name: str, classes: Collection[type], use: Use, other: Write
) -> Value:
    """`use` a dynamic value as each of some classes, which have the attribute `name`."""
    helpers = [cls for cls in b.program.helpers if cls in classes]
    arms = _helper_arms(b, value, helpers, name, use) + _framework_arms(b, value, classes, use)
    if agents := frozenset(b.program.classes).intersection(classes):
        anyone = unboxing.agent(b, value)
        agent = Value(replace(anyone.type, classes=agents, nullable=False), anyone.parts)  # type: ignore[type-var]
        is_one = f"{anyone.atom} != 0"
        if agents != references.classes_of(anyone):
            is_one = expressions.both(b, is_one, lambda: references.is_among(b, anyone, agents))
        arms.insert(0, (is_one, partial(b.speculate, partial(use, agent))))
    return flow.switch(b, [*arms, ("True", partial(b.speculate, other) if arms else other)])


def for_any_class(
    b: Builder, name: str, arguments: list[Value], write: Callable[[list[Value]], Value]
) -> Value:
    """`write` a call that is tried on several classes.

    A method may be refused only for arguments that it never really gets. So then they are made
    dynamic, and what is still refused is the method's own doing.
    """
    program, place, before = b.program, b.place("call", name), len(b.program.errors)
    if place in program.dynamic_calls:
        return write(
            [
                objects.dynamic(b, each)
                if can_box(each.type) and not isinstance(each.type, Closure)
                else each
                for each in arguments
            ]
        )
    try:
        return write(arguments)
    finally:
        if len(program.errors) > before and arguments:
            program.dynamic_calls.add(place)
            program.changed = True


def result(b: Builder, found: Value, by_python: Callable[[], Value]) -> Value:
    """What one arm gives. A generator cannot be written out in a loop that all arms share."""
    if not isinstance(found.type, Generator):
        return objects.dynamic(b, found)
    function = found.type.code
    if any(isinstance(each, (ast.Try, ast.With)) for each in ast.walk(tree_of(function))):
        raise b.refuse(
            f"Compiled code frees the generator {function.__name__} later than Python does, so it "
            "would leave its `try` or `with` at another time. Let it return a list."
        )
    b.stay_python(f"Python would have to run the generator {function.__name__}.")
    b.program.keeps_code = True
    return objects.dynamic(b, by_python())


def _others_with(b: Builder, name: str) -> set[type]:
    """The classes, other than of agents, for which Python would not do what a turn must."""
    program = b.program
    spaces = (type(space) for space in native_engine(program.model).spaces if hasattr(space, name))
    return {*(cls for cls in program.helpers if own(b, cls, name)), program.model_class, *spaces}


def _all_with(b: Builder, name: str) -> set[type]:
    agents = {cls for cls in b.program.classes if attributes.exists(b, cls, name)}
    return agents | _others_with(b, name)


def read(b: Builder, owner: Value, name: str) -> Value:
    def use(each: Value) -> Value:
        return result(b, attributes.read(b, each, name), other)

    other = partial(objects.get_attribute, b, owner, name)
    if isinstance(owner.type, Object):
        found = instances.read(b, owner, name)
    else:
        found = by_class(b, owner, name, _all_with(b, name), use, other)
    bound_methods.note_name(b, found, name)
    return found


def write(b: Builder, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner.type, Object):
        return instances.write(b, owner, name, value)
    # What only Python has set on an agent stays in the agent's object.
    agents = frozenset(
        cls
        for cls in b.program.classes
        if inferred.is_used(b, cls, name) or attributes.exists(b, cls, name)
    )

    def use(each: Value) -> None:
        attributes.write(b, each, name, value)

    other = partial(objects.set_attribute, b, owner, name, value)
    by_class(b, owner, name, agents | _others_with(b, name), use, other)
    return None


def call_method(
    b: Builder, owner: Value, name: str, positional: list[Value], keywords: dict[str, Value]
) -> Value:
    def call_on(each: Value, given: list[Value]) -> Value:
        named = dict(zip(keywords, given[len(positional) :], strict=True))

        def natively() -> Value:
            find = instances.method if isinstance(each.type, Object) else attributes.read
            return calls.call(b, find(b, each, name), given[: len(positional)], named)

        def replaced() -> Value:
            return call(b, objects.get_attribute(b, each, name), given[: len(positional)], named)

        if isinstance(each.type, Object) and not instances.has_method(b, each.type.cls, name):
            return other()
        if isinstance(each.type, Object) and name in b.program.assigned:
            return flow.branch(b, instances.finds_method(b, each, name), natively, replaced)
        return natively()

    def other() -> Value:
        by_python = partial(standard.call_method, b, owner, name, positional, keywords)
        holders = [cls for cls in b.program.helpers if instances.can_hold(cls, name)]
        if not holders:
            return by_python()

        def held() -> Value:  # a function or a method, in an attribute
            return call(b, objects.get_attribute(b, owner, name), positional, keywords)

        is_holder = objects.has_class(b, owner, *sorted(holders, key=by_name))
        return flow.branch(b, is_holder, held, by_python)

    def on_any(given: list[Value]) -> Value:
        def use(each: Value) -> Value:
            return result(b, call_on(each, given), other)

        return by_class(b, owner, name, _all_with(b, name), use, other)

    arguments = [*positional, *keywords.values()]
    if owner.type == by_numpy.GENERATOR:
        return by_numpy.call(b, name, [owner, *positional], keywords)
    if isinstance(owner.type, Object):
        return call_on(owner, arguments)
    return for_any_class(b, name, arguments, on_any)


def call(b: Builder, callee: Value, positional: list[Value], keywords: dict[str, Value]) -> Value:
    """Call an object, such as a function that an attribute holds."""
    if callee.type is DYNAMIC:
        b.stay_python("Which function this calls is known only at run time. Choose it with `if`.")

    def by_python() -> Value:
        return objects.call(b, callee, *positional, keywords=keywords)

    def natively(function: Any) -> Value:
        return result(b, calls.call(b, Value(Static(function)), positional, keywords), by_python)

    arms: list[Arm] = [
        (
            objects.is_at(callee, objects.address(b, each)),
            partial(b.speculate, partial(natively, each)),
        )
        for each in (sorted(b.program.callables, key=by_name) if callee.type is DYNAMIC else ())
    ]
    has_methods = b.program.methods or b.program.guessed_methods
    if has_methods and callee.type is DYNAMIC:
        arms.append(
            (
                objects.has_class(b, callee, MethodType),
                partial(bound_methods.call, b, callee, positional, keywords),
            )
        )
    other = partial(special, b, ["__call__"], callee, positional, by_python)
    return flow.switch(b, [*arms, ("True", by_python if keywords else other)])


def special(
    b: Builder,
    names: list[str],
    owner: Value,
    others: list[Value],
    by_python: Callable[[], Value],
    mirrored: str = "",
) -> Value:
    """Call the first of some special methods that the class has, natively if the user wrote it.

    `mirrored` is the method that the other operand's class could answer with first.
    """
    if not is_object(owner.type):
        return by_python()
    classes: Any = [owner.type.cls] if isinstance(owner.type, Object) else b.program.helpers
    methods: dict[type, Hashable] = {}
    for cls in classes:
        first = next((n for n in names if attributes.lookup(b, cls, n) is not ABSENT), "")
        method = own(b, cls, first) if first and not issubclass(cls, enum.Enum) else None
        has_rivals = mirrored and type.__subclasses__(cls)
        may_decline = not inspect.isfunction(method) or "NotImplemented" in method.__code__.co_names
        if not (has_rivals or may_decline):
            methods[cls] = method

    def on_any(given: list[Value]) -> Value:
        def use(each: Value) -> Value:
            method = methods[each.type.cls]  # type: ignore[attr-defined]
            found = calls.call_function(b, method, [each, *given], {})
            return NOTHING if names == ["__setitem__"] else found

        return flow.switch(
            b, [*_helper_arms(b, owner, methods, names[0], use), ("True", by_python)]
        )

    return for_any_class(b, names[0], others, on_any) if methods else by_python()


def is_instance(b: Builder, value: Value, named: Value) -> str:
    cls = named.type.value if isinstance(named.type, Static) else None
    if isinstance(cls, type) and (wanted := b.program.subclasses([cls])) and value.type is DYNAMIC:
        agent = unboxing.agent(b, value)
        assert isinstance(agent.type, Ref)
        return flow.branch(
            b,
            f"{agent.atom} != 0",
            lambda: b.let(BOOL, references.is_among(b, agent, wanted)),
            lambda: objects.call(b, isinstance, value, named, result=bool),
        ).atom
    return objects.call(b, isinstance, value, named, result=bool).atom
