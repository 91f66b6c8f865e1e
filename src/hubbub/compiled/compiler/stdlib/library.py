"""Which functions, classes and methods compiled code can call, and who writes each.

A *primitive* is a function that becomes machine code. It is one entry in a table: in
`prelude.PRIMITIVES` if it is written in plain Python, or in a module's `WRITERS` if a writer emits
its code. Python itself runs the others that standard.py names.
"""

import dataclasses
import enum
import inspect
import operator
import sys
from functools import cache, partial

from hubbub.compiled.compiler.api import (
    agent_sets,
    births,
    container,
    framework,
    inputs,
    sending,
    spaces,
)
from hubbub.compiled.compiler.cpython import instances, objects, unboxing
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import by_numpy, indexing, numpy_calls, ufuncs
from hubbub.compiled.compiler.stdlib import built_ins, containers, dicts, maths, prelude, standard
from hubbub.compiled.compiler.stdlib.writers import Function, Keywords, Writer, takes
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

# Reading the source of these would only end in a refusal deep inside.
_LIBRARIES = ("matplotlib", "networkx", "numpy", "pandas", "polars", "scipy", "shapely", "sklearn")


@cache  # the modules import each other, so their tables are complete only by the first call
def writers() -> dict[object, Writer]:
    return built_ins.WRITERS | maths.WRITERS | dicts.WRITERS | numpy_calls.WRITERS


def knows(function: object) -> bool:
    is_function = inspect.isroutine(function) or isinstance(function, type)  # and so has a hash
    is_primitive = is_function and (function in writers() or function in prelude.PRIMITIVES)
    return is_primitive or standard.knows(function) or numpy_calls.knows(function)


def call(b: Builder, function: Function, positional: list[Value], keywords: Keywords) -> Value:
    if numpy_calls.knows(function):
        return numpy_calls.call(b, function, positional, keywords)
    if function is abs and len(positional) == 1 and isinstance(positional[0].type, Array):
        return ufuncs.operate(b, operator.abs, *positional)
    write, in_prelude = writers().get(function), prelude.PRIMITIVES.get(function)
    is_native = not any(is_object(each.type) for each in positional)
    if in_prelude and is_native and takes(in_prelude, positional, keywords):
        return calls.call_function(b, in_prelude, positional, keywords)
    if write and (takes(write, [b, *positional], keywords) or not standard.knows(function)):
        return calls.with_arguments(b, function.__name__, write, positional, keywords)
    return standard.call(b, function, positional, keywords)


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


def unknown_function(b: Builder, function: object) -> CompileError:
    package = standard.package(function)
    name = getattr(function, "__name__", type(function).__name__)
    if package == "random" or package.startswith("numpy.random"):
        cure = "Draw from self.random instead, which the seed also governs"
    elif function in (hash, id):
        cure = "Its result differs from run to run. For an agent, use its id"
    elif package == "functools":
        cure = "Use a lambda, or a dict in an attribute, or a method marked with @hb.python"
    elif function is breakpoint or package in ("pdb", "ipdb"):
        cure = "A debugger needs the Python engine: use engine='python', which gives the same run"
    else:
        cure = "Call it from a function or method of your own that is marked with @hb.python"
    return b.refuse(f"Compiled code cannot call {name}. {cure}.")


def _member_with(b: Builder, cls: type, members: list[enum.Enum], value: Value) -> Value:
    if not members:
        b.fail(cls, value)
    matches = comparisons.equal(b, value, inputs.constant(b, members[0].value))
    first = inputs.constant(b, members[0])
    return flow.branch(b, matches, lambda: first, lambda: _member_with(b, cls, members[1:], value))


def construct(b: Builder, cls: type, positional: list[Value], keywords: Keywords) -> Value:
    if issubclass(cls, Agent):
        return births.new_agent(b, cls, positional, keywords)
    if cls is type(None):  # from type(agent)(...), should the agent be None
        b.fail(lambda: TypeError("NoneType takes no arguments"))
    if issubclass(cls, enum.Enum) and any(is_object(each.type) for each in positional):
        return unboxing.fit(b, objects.call(b, cls, *positional), Choice(cls), "This")
    if issubclass(cls, enum.Enum) and len(positional) == 1:
        return _member_with(b, cls, Choice(cls).members, positional[0])
    if not (issubclass(cls, Event) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))):
        if not is_users(cls.__module__):
            raise unknown_function(b, cls)
        return instances.construct(b, cls, positional, keywords)
    maker = "__init__" if issubclass(cls, Event) else "__new__"
    if special.own_method(b, cls, maker) or hasattr(cls, "__post_init__"):
        return objects.call(b, cls, *positional, keywords=keywords, result=cls)
    b.program.assume_attribute(inspect.unwrap(getattr(cls, maker)), "__defaults__")
    bound = instances.bind(b, cls, cls, positional, keywords)
    for name, each in getattr(cls, "__dataclass_fields__", {}).items():
        if name not in bound.arguments and each.default_factory is not dataclasses.MISSING:
            bound.arguments[name] = instances.default_of(b, each)
    bound.apply_defaults()
    items = [v if isinstance(v, Value) else inputs.constant(b, v) for v in bound.arguments.values()]
    for place, field in enumerate(schema_of(cls).fields.values() if issubclass(cls, Event) else ()):
        items[place] = convert.as_declared(b, items[place], field.type)
    return tuple_of(items, cls, tuple(bound.arguments))


_OF_CONSTANT_DICTS: dict[str, Writer] = {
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


def _prelude_method(receiver: Value, name: str) -> Function | None:
    kind = receiver.type
    if kind is RANDOM and name in ("randint", *distributions.NAMES):
        return getattr(Stream, name, None)
    if kind is RANDOM:
        return getattr(prelude, f"random_{name}", None)
    is_query = isinstance(kind, ListOf) and kind.sort != "list"
    if agent_sets.is_set(receiver) or (is_query and name == "pick"):
        return getattr(prelude, f"agents_{name}", None)
    if isinstance(kind, ListOf):
        has_it = not is_query or name in ("sort", "index", "count")
    else:
        has_it = isinstance(kind, Fixed) and name in ("index", "count")
    return getattr(prelude, f"list_{name}", None) if has_it else None


def _method_writer(receiver: Value, name: str) -> Writer | None:
    if agent_sets.is_set(receiver):
        return agent_sets.METHODS.get(name)
    kind = receiver.type
    match kind, name:
        case Held(), "step":
            return agent_sets.default_step
        case Ref() | Transient() | Held(), _:
            of_agents = framework.AGENT_METHODS | container.METHODS
            own = framework.MODEL_METHODS if isinstance(kind, Held) else of_agents
            return (sending.METHODS | births.METHODS | own).get(name)
        case SpaceAt() as space, _:
            return spaces.method(space, name)
        case ConstantDict(), _:
            return _OF_CONSTANT_DICTS.get(name)
        case ListOf(sort="list"), "append":
            return containers.append
        case Array(is_layer=True), "add":
            return indexing.add_to_layer
        case Array(dimensions=2, has_table=True), "at":
            return spaces.raster_at
        case Number(), "item":
            return mixed.as_pythons
        case Fixed(record=record, is_tuple=True), "_replace" if record:
            return _replace
        case _, "random" if kind is RANDOM:
            return lambda b, stream: b.let(FLOAT, b.draw())
    return None


def call_method(
    b: Builder, receiver: Value, name: str, positional: list[Value], keywords: Keywords
) -> Value:
    kind, arguments = receiver.type, [receiver, *positional]
    if isinstance(kind, DictOf):
        return dicts.call_method(b, receiver, name, positional, keywords)
    if isinstance(kind, StreamOf) and name != "numpy":
        given = [_listed(b, each) for each in positional]
        named = {key: _listed(b, each) for key, each in keywords.items()}
        draw = partial(call_method, b, Value(RANDOM), name, given, named)
        return framework.draw_from(b, receiver, draw)
    if b.program.routine and name == "random_empty":  # an observer draws it in another way
        b.program.routine.needs_step = True
    if write := _method_writer(receiver, name):
        return calls.with_arguments(b, name, write, arguments, keywords)
    if isinstance(kind, Array) or (isinstance(kind, Number) and kind.numpy):
        return numpy_calls.call_method(b, receiver, name, positional, keywords)
    if isinstance(kind, StreamOf) or (kind is RANDOM and name == "numpy"):
        result = by_numpy.GENERATOR.cls
        return objects.call_method(b, name, *arguments, keywords=keywords, result=result)
    function = _prelude_method(receiver, name)
    if function and (kind is RANDOM or takes(function, arguments, keywords)):
        return calls.call_function(b, function, arguments, keywords)
    cls = kind.python if isinstance(kind, Number) else python_class(kind)
    if hasattr(cls, name) and not isinstance(kind, Held):
        return standard.call_method(b, receiver, name, positional, keywords)
    cure = "Check the name, or do this in the model's own methods"
    if kind is RANDOM:
        draws = ", ".join(distributions.NAMES)
        cure = f"Use one of random, randint, randrange, choice, choices, shuffle, sample, {draws}"
    raise b.refuse(f"Compiled code cannot call {name} on {kind}. {cure}.")
