"""Attributes and methods of objects, whose class may be known only at run time.

A use is written once for each of the program's classes that gives the name a meaning, so that the
user's own methods run as machine code. For any other object, Python does the work.
"""

import ast
import enum
import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodType

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.api import references
from hubbub.compiled.compiler.cpython import instances, objects, unboxing
from hubbub.compiled.compiler.lowering import flow
from hubbub.compiled.compiler.lowering.builder import Builder, Write
from hubbub.compiled.compiler.lowering.program import by_name
from hubbub.compiled.compiler.numpy import by_numpy
from hubbub.compiled.compiler.reading.source import tree_of
from hubbub.compiled.compiler.stdlib import standard
from hubbub.compiled.compiler.stdlib.writers import Keywords, Writer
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
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value
from hubbub.core.types import BOOL, Choice, Type

Arm = tuple[str, Write]
Use = Callable[[Value], Value | None]
WriteCall = Callable[[list[Value], Keywords], Value]


def own(b: Builder, cls: type, name: str) -> object:
    """The method or property of that name, if the user wrote it."""
    found = attributes.lookup(b, cls, name)
    return found if instances.is_users_code(found) else None


def guess(b: Builder, test: str, write: Writer, *arguments: object) -> Arm:
    """An arm for a case that may never come up, so that a refusal in it waits until it does."""
    return test, partial(b.speculate, partial(write, *arguments))


def _instance(b: Builder, value: Value, cls: type) -> Value:
    if issubclass(cls, enum.Enum):
        return unboxing.fit(b, value, Choice(cls), "This")
    return objects.of_class(cls, value.parts[-1])


def _helper_arms(
    b: Builder, value: Value, classes: Iterable[type], name: str, use: Use
) -> list[Arm]:
    program = b.program
    request = program.routine and program.routine.request

    def arm(cls: type) -> Value | None:
        before = len(program.errors)
        try:
            return b.speculate(lambda: use(_instance(b, value, cls))) or NOTHING
        finally:
            # A class that the code only names may have nothing to do with the agents.
            if len(program.errors) > before and cls not in program.noticed:
                program.learn(program.left_to_python, {(cls, name, request)})

    def is_wanted(cls: type) -> bool:
        return cls in program.noticed or (cls, name, request) not in program.left_to_python

    wanted = sorted(filter(is_wanted, classes), key=by_name)
    return [(objects.has_class(b, value, cls), partial(arm, cls)) for cls in wanted]


def _framework_arms(b: Builder, value: Value, classes: Collection[type], use: Use) -> list[Arm]:
    """For the model and its spaces, if any object holds them."""
    program = b.program
    candidates: list[tuple[Type, type]] = [(Held(program.model_class), program.model_class)]
    candidates += [(kind, program.class_of_space(kind)) for kind in program.spaces]
    return [
        guess(b, b.flag(objects.is_at(value, objects.box(b, Value(kind)))), use, Value(kind))
        for kind, cls in candidates
        if cls in program.noticed and cls in classes
    ]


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
        arms.insert(0, guess(b, is_one, use, agent))
    return flow.switch(b, [*arms, ("True", partial(b.speculate, other) if arms else other)])


def _as_dynamic(b: Builder, value: Value) -> Value:
    can_be = can_box(value.type) and not isinstance(value.type, Closure)
    return objects.dynamic(b, value) if can_be else value


def for_any_class(
    b: Builder, name: str, positional: list[Value], keywords: Keywords, write: WriteCall
) -> Value:
    """`write` a call that is tried on several classes.

    A method may be refused only for arguments that it never really gets. So then they are made
    dynamic, and what is still refused is the method's own doing.
    """
    program, place, before = b.program, b.place("call", name), len(b.program.errors)
    if place in program.dynamic_calls:
        given = [_as_dynamic(b, each) for each in positional]
        return write(given, {key: _as_dynamic(b, each) for key, each in keywords.items()})
    try:
        return write(positional, keywords)
    finally:
        if len(program.errors) > before and (positional or keywords):
            program.learn(program.dynamic_calls, {place})


def result(b: Builder, found: Value, by_python: Callable[[], Value]) -> Value:
    """What one arm gives. A generator cannot be inlined in a loop that all arms share."""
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
    agents = {
        cls
        for cls in b.program.classes
        if (cls, name) in b.program.sought or attributes.exists(b, cls, name)
    }
    other = partial(objects.set_attribute, b, owner, name, value)
    classes = agents | _others_with(b, name)
    by_class(b, owner, name, classes, lambda each: attributes.write(b, each, name, value), other)
    return None


def call_method(
    b: Builder, owner: Value, name: str, positional: list[Value], keywords: Keywords
) -> Value:
    def call_on(each: Value, given: list[Value], named: Keywords) -> Value:
        def natively() -> Value:
            find = instances.method if isinstance(each.type, Object) else attributes.read
            return calls.call(b, find(b, each, name), given, named)

        def replaced() -> Value:
            return call(b, objects.get_attribute(b, each, name), given, named)

        if isinstance(each.type, Object) and not own(b, python_class(each.type), name):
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

    def on_any(given: list[Value], named: Keywords) -> Value:
        def use(each: Value) -> Value:
            return result(b, call_on(each, given, named), other)

        return by_class(b, owner, name, _all_with(b, name), use, other)

    if owner.type == by_numpy.GENERATOR:
        return by_numpy.call(b, name, [owner, *positional], keywords)
    if isinstance(owner.type, Object):
        return call_on(owner, positional, keywords)
    return for_any_class(b, name, positional, keywords, on_any)


def call(b: Builder, callee: Value, positional: list[Value], keywords: Keywords) -> Value:
    """Call an object, such as a function that an attribute holds."""
    if callee.type is DYNAMIC:
        b.stay_python("Which function this calls is known only at run time. Choose it with `if`.")
    by_python = partial(objects.call, b, callee, *positional, keywords=keywords)

    def natively(function: object) -> Value:
        return result(b, calls.call(b, Value(Static(function)), positional, keywords), by_python)

    arms = []
    if callee.type is DYNAMIC:
        for each in sorted(b.program.callables, key=by_name):
            arms.append(guess(b, objects.is_at(callee, objects.address(b, each)), natively, each))
        if b.program.methods or b.program.guessed_methods:
            as_method = partial(bound_methods.call, b, callee, positional, keywords)
            arms.append((objects.has_class(b, callee, MethodType), as_method))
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
    classes = [python_class(owner.type)] if isinstance(owner.type, Object) else b.program.helpers
    methods: dict[type, FunctionType] = {}
    for cls in classes:
        first = next((n for n in names if attributes.lookup(b, cls, n) is not ABSENT), "")
        method = own(b, cls, first) if first and not issubclass(cls, enum.Enum) else None
        has_rivals = mirrored and type.__subclasses__(cls)
        if has_rivals or not inspect.isfunction(method):
            continue
        if "NotImplemented" not in method.__code__.co_names:  # or it may decline
            methods[cls] = method

    def on_any(given: list[Value], named: Keywords) -> Value:
        def use(each: Value) -> Value:
            found = calls.call_function(b, methods[python_class(each.type)], [each, *given], {})
            return NOTHING if names == ["__setitem__"] else found

        arms = _helper_arms(b, owner, methods, names[0], use)
        return flow.switch(b, [*arms, ("True", by_python)])

    return for_any_class(b, names[0], others, {}, on_any) if methods else by_python()


def goes_by_class(cls: type) -> bool:
    """False for a protocol with data, for which `isinstance` has to look at the object itself."""
    try:
        issubclass(type(None), cls)
    except TypeError:
        return False
    return True


def is_instance(b: Builder, value: Value, named: Value) -> str:
    cls = named.type.value if isinstance(named.type, Static) else None
    by_python = partial(objects.call, b, isinstance, value, named, result=bool)
    wanted = isinstance(cls, type) and goes_by_class(cls) and b.program.subclasses([cls])
    if wanted and value.type is DYNAMIC:
        agent = unboxing.agent(b, value)
        is_among = partial(references.is_among, b, agent, wanted)
        return flow.branch(b, f"{agent.atom} != 0", lambda: b.let(BOOL, is_among()), by_python).atom
    return by_python().atom
