"""Which functions, classes and methods compiled code can call, and who writes each."""

import dataclasses
import enum
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from hubbub.compiled.compiler.api import agent_sets, births, framework, inputs, sending, spaces
from hubbub.compiled.compiler.cpython import instances, objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import by_numpy, indexing, numpy_calls, ufuncs
from hubbub.compiled.compiler.stdlib import (
    built_ins,
    containers,
    dicts,
    maths,
    prelude,
    python_calls,
    standard,
)
from hubbub.compiled.compiler.syntax import calls, comparisons, iteration, special
from hubbub.compiled.compiler.typesystem.types import (
    NO_PATTERNS,
    RANDOM,
    Array,
    ConstantDict,
    DictOf,
    Held,
    ListOf,
    SpaceAt,
    Static,
    StreamOf,
    Transient,
    is_iterator,
    is_object,
    is_pattern,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, tuple_of
from hubbub.core import distributions
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.python import result_type
from hubbub.core.random import Stream
from hubbub.core.types import FLOAT, Choice, Fixed, Number, Ref
from hubbub.messaging.events import Event
from hubbub.simultaneous.namespaces import is_users

Writer = Callable[..., Any]

# Reading the source of these would only end in a refusal deep inside.
_LIBRARIES = ("matplotlib", "networkx", "numpy", "pandas", "polars", "scipy", "shapely", "sklearn")


def _writer(function: Any) -> Writer | str | None:
    if not (inspect.isroutine(function) or isinstance(function, type)):
        return None
    return (
        built_ins.WRITERS.get(function)
        or maths.FUNCTIONS.get(function)
        or dicts.FUNCTIONS.get(function)
        or numpy_calls.WRITERS.get(function)
    )


def knows(function: Any) -> bool:
    return _writer(function) is not None or standard.knows(function) or numpy_calls.knows(function)


def call(b: Builder, function: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if numpy_calls.knows(function):
        return numpy_calls.call(b, function, positional, keywords)
    if function is abs and len(positional) == 1 and isinstance(positional[0].type, Array):
        return ufuncs.operate(b, operator.abs, *positional)
    write = _writer(function)
    if isinstance(write, str):
        write = getattr(prelude, write)
        is_native = not any(is_object(each.type) for each in positional)
        if is_native and _takes(write, positional, keywords):
            return calls.call_function(b, write, positional, keywords)
    elif write and (_takes(write, [b, *positional], keywords) or not standard.knows(function)):
        return calls.with_arguments(b, function.__name__, write, positional, keywords)
    return standard.call(b, function, positional, keywords)


def _takes(function: Any, positional: list[Any], keywords: dict[str, Value]) -> bool:
    try:
        return bool(inspect.signature(function).bind(*positional, **keywords))
    except TypeError:
        return False


def vet(b: Builder, callee: Value) -> None:
    """Refuse a foreign function by name, before anything in its arguments or body can."""
    if isinstance(callee.type, Static) and not knows(function := callee.type.value):
        if result_type(function):
            return
        if is_pattern(function) and not isinstance(function, enum.EnumType):
            raise b.refuse(f"{getattr(function, '__name__', 'This')} is {NO_PATTERNS}")
        package = standard.package(function).partition(".")[0]
        is_mine = package == str(b.frame.function.__module__).partition(".")[0]
        if not is_mine and package in (*sys.stdlib_module_names, *_LIBRARIES):
            raise unknown_function(b, function)


def unknown_function(b: Builder, function: Any) -> CompileError:
    package, name = (
        standard.package(function),
        getattr(function, "__name__", type(function).__name__),
    )
    if package == "random" or package.startswith("numpy.random"):
        cure = "Draw from self.random instead, which the seed also governs"
    elif function in (hash, id):
        cure = "Its result differs from run to run. For an agent, use its id"
    elif package == "functools":
        cure = "Use a lambda, or a dict in an attribute, or a method marked with @hb.python"
    elif function is breakpoint or package in ("pdb", "ipdb"):
        cure = "A debugger needs the Python engine: use engine='python', which gives the same run"
    else:
        cure = python_calls.ADVICE
    return b.refuse(f"Compiled code cannot call {name}. {cure}.")


def construct(b: Builder, cls: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if issubclass(cls, Agent):
        return births.new_agent(b, cls, positional, keywords)
    if cls is type(None):  # from type(agent)(...), should the agent be None
        b.fail(lambda: TypeError("NoneType takes no arguments"))
    if issubclass(cls, enum.Enum) and any(is_object(each.type) for each in positional):
        return unboxing.fit(b, objects.call(b, cls, *positional), Choice(cls), "This")
    if issubclass(cls, enum.Enum) and len(positional) == 1:
        members = {member.value: member for member in Choice(cls).members}

        def from_member(rest: list[Any]) -> Value:
            if not rest:
                b.fail(cls, positional[0])
            matches = comparisons.equal(b, positional[0], inputs.constant(b, rest[0]))
            member = inputs.constant(b, members[rest[0]])
            return flow.branch(b, matches, lambda: member, lambda: from_member(rest[1:]))

        return from_member(list(members))
    if not (issubclass(cls, Event) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))):
        if not is_users(cls.__module__):
            raise unknown_function(b, cls)
        return instances.construct(b, cls, positional, keywords)
    maker = "__init__" if issubclass(cls, Event) else "__new__"
    if special.own_method(b, cls, maker) or hasattr(cls, "__post_init__"):
        return objects.call(b, cls, *positional, keywords=keywords, result=cls)
    b.program.assume_attribute(inspect.unwrap(getattr(cls, maker)), "__defaults__")
    try:
        bound = inspect.signature(cls).bind(*positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Cannot make a {cls.__name__} like this: {error}.") from None
    for name, each in getattr(cls, "__dataclass_fields__", {}).items():
        if name not in bound.arguments and each.default_factory is not dataclasses.MISSING:
            bound.arguments[name] = instances.default_of(b, each)
    bound.apply_defaults()
    items = [v if isinstance(v, Value) else inputs.constant(b, v) for v in bound.arguments.values()]
    for place, field in enumerate(schema_of(cls).fields.values() if issubclass(cls, Event) else ()):
        items[place] = convert.as_declared(b, items[place], field.type)
    return tuple_of(items, cls, tuple(bound.arguments))


_DICT_METHODS: dict[str, Writer] = {
    "get": lambda b, table, key, default=NOTHING, /: containers.look_up(b, table, key, default),
    "keys": lambda b, table: iteration.plain(b, table),
    "values": lambda b, table: tuple_of([entry.items[1] for entry in table.items]),
    "items": lambda b, table: tuple_of(table.items),
}


def _listed(b: Builder, items: Value) -> Value:
    return containers.list_of(b, items) if is_iterator(items.type) else items


def _replace(b: Builder, row: Value, /, **changes: Value) -> Value:
    assert isinstance(row.type, Fixed)
    items = dict(zip(row.type.names, row.items, strict=True))
    for name in changes.keys() - items.keys():
        raise b.refuse(f"{row.type} has no field {name!r}. {suggest(name, items)}")
    return tuple_of([*(items | changes).values()], row.type.record, row.type.names)


def _prelude_method(receiver: Value, name: str) -> Any:
    kind = receiver.type
    families = []
    if kind is RANDOM:
        if name in ("randint", *distributions.NAMES):
            return getattr(Stream, name)
        families = ["random"]
    elif agent_sets.is_set(receiver):
        families = ["agents"]
    elif isinstance(kind, ListOf) and kind.sort != "list":
        families = {"pick": ["agents"], "sort": ["list"], "index": ["list"], "count": ["list"]}.get(
            name, []
        )
    elif isinstance(kind, ListOf) or (isinstance(kind, Fixed) and name in ("index", "count")):
        families = ["list"]
    return getattr(prelude, f"{families[0]}_{name}", None) if families else None


def call_method(
    b: Builder, receiver: Value, name: str, positional: list[Value], keywords: dict[str, Value]
) -> Value:
    kind, arguments = receiver.type, [receiver, *positional]
    if isinstance(kind, DictOf):
        return dicts.call_method(b, receiver, name, positional, keywords)
    if isinstance(kind, StreamOf) and name != "numpy":
        given = [_listed(b, each) for each in positional]
        named = {key: _listed(b, each) for key, each in keywords.items()}
        return framework.draw_from(
            b, receiver, lambda: call_method(b, Value(RANDOM), name, given, named)
        )
    if b.program.routine and name == "random_empty":  # an observer draws it in another way
        b.program.routine.needs_step = True
    write: Writer | None = None
    if isinstance(kind, Held) and name == "step":
        write = agent_sets.default_step
    elif isinstance(kind, (Ref, Transient, Held)):
        write = (
            framework.MODEL_METHODS if isinstance(kind, Held) else framework.AGENT_METHODS
        ).get(name)
        write = write or (sending.METHODS | births.METHODS).get(name)
    elif isinstance(kind, SpaceAt):
        write = spaces.method(kind, name)
    elif agent_sets.is_set(receiver):
        write = agent_sets.METHODS.get(name)
    elif isinstance(kind, ListOf) and kind.sort == "list" and name == "append":
        write = containers.append
    elif isinstance(kind, Array) and kind.is_layer and name == "add":
        write = indexing.add_to_layer
    elif kind is RANDOM and name == "random":
        write = lambda b, stream: b.let(FLOAT, b.draw())  # noqa: E731
    elif isinstance(kind, Number) and name == "item":
        write = mixed.as_pythons
    elif isinstance(kind, ConstantDict):
        write = _DICT_METHODS.get(name)
    elif isinstance(kind, Fixed) and kind.record and kind.is_tuple and name == "_replace":
        write = _replace
    if write:
        return calls.with_arguments(b, name, write, arguments, keywords)
    if isinstance(kind, Array) or (isinstance(kind, Number) and kind.numpy):
        return numpy_calls.call_method(b, receiver, name, positional, keywords)
    if isinstance(kind, StreamOf) or (kind is RANDOM and name == "numpy"):
        return objects.call_method(
            b, name, *arguments, keywords=keywords, result=by_numpy.GENERATOR.cls
        )
    function = _prelude_method(receiver, name)
    if function and (kind is RANDOM or _takes(function, arguments, keywords)):
        return calls.call_function(b, function, arguments, keywords)
    cls = kind.python if isinstance(kind, Number) else python_class(kind)
    if hasattr(cls, name) and not isinstance(kind, Held):
        return standard.call_method(b, receiver, name, positional, keywords)
    if kind is RANDOM:
        cure = (
            "Use one of random, randint, randrange, choice, choices, shuffle, sample, "
            + ", ".join(distributions.NAMES)
        )
    else:
        cure = "Check the name, or do this in the model's own methods"
    raise b.refuse(f"Compiled code cannot call {name} on {kind}. {cure}.")
