"""Which built-in functions and methods compiled code can call, and who writes each."""

import ast
import enum
import inspect
import math
import sys
import typing
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    dicts,
    flow,
    framework,
    inputs,
    iteration,
    mail,
    maths,
    mixed,
    operators,
    prelude,
    references,
    spaces,
    special,
)
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.types import (
    ABSENT,
    NO_PATTERNS,
    RANDOM,
    Agents,
    Array,
    Closure,
    DictOf,
    Draft,
    Held,
    ListOf,
    Seen,
    SpaceAt,
    Static,
    Table,
    Text,
    View,
    is_pattern,
)
from hubbub.compiled.compiler.values import FALSE, NOTHING, Value, number, tuple_of
from hubbub.core import distributions
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError, InputError
from hubbub.core.random import Stream
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Number, Ref
from hubbub.messaging.events import Event
from hubbub.messaging.perception import ALWAYS_SHOWN

Writer = Callable[..., Any]
ZERO, ONE = number(0), number(1)


def _view(function: str, *items: Value) -> Value:
    together = tuple_of(list(items))
    return Value(View(function, tuple(item.type for item in items)), together.parts)


def _range(b: Builder, start: Value, stop: Value | None = None, step: Value = ONE, /) -> Value:
    given = (ZERO, start, step) if stop is None else (start, stop, step)
    ends = [convert.as_int(b, end, "an argument of range") for end in given]
    if not ends[2].known:
        b.check(f"{ends[2].atom} != 0", lambda: ValueError("range() arg 3 must not be zero"))
    return _view("range", *ends)


def _extreme(greatest: bool) -> Writer:
    def write(b: Builder, first: Value, /, *others: Value, **options: Value) -> Value:
        if options or not others:
            items = tuple_of([first, *others]) if others else first
            return calls.call_prelude(b, "extreme", items, number(greatest), **options)
        best = first
        for other in others:
            better = operators.compare(b, ast.Gt() if greatest else ast.Lt(), other, best)
            best = maths.choose(b, convert.truth(b, better), other, best)
        return best

    return write


def _tuple(b: Builder, items: Value, /) -> Value:
    if isinstance(items.type, Fixed):
        return tuple_of(items.items)
    made = containers.list_of(b, items)  # its length is only known at run time
    return Value(replace(made.type, is_copy=True), made.parts)  # type: ignore[type-var]


def _next(b: Builder, items: Value, /, *default: Value) -> Value:
    if not isinstance(items.type, (Closure, View)):
        raise b.refuse("next needs a generator expression here. For a list, take item 0.")
    return calls.call_prelude(b, "next_", items, *default)


def _name_of(b: Builder, name: Value) -> str:
    if not isinstance(name.type, Text) or name.type.known is None:
        raise b.refuse("Compiled code needs the field's name as a literal text here.")
    return name.type.known


def _has_attribute(b: Builder, owner: Value, name: Value, /) -> Value:
    wanted = _name_of(b, name)
    if isinstance(owner.type, Seen):
        showing = [
            cls
            for cls in b.program.classes
            if wanted in (*cls._declared.observables, *ALWAYS_SHOWN)
        ]
        among = references.is_among(b, Value(owner.type.item, owner.parts), frozenset(showing))
        return Value(BOOL, (among if among in ("True", "False") else b.flag(among),))
    if not isinstance(owner.type, Ref):
        raise b.refuse("Compiled code can only use hasattr on agents. Use engine='python'.")
    owners = [
        cls
        for cls in b.program.classes
        if wanted in cls._declared.fields or attributes.lookup(b, cls, wanted) is not ABSENT
    ]
    among = references.is_among(b, owner, frozenset(owners))
    if among == "False" or (among == "True" and not owner.type.nullable):
        return number(among == "True")
    return b.let(BOOL, f"({owner.atom} != 0) & {among}")


def _get_attribute(b: Builder, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    there = "True" if default is None else _has_attribute(b, owner, name).atom
    return flow.branch(
        b, there, lambda: attributes.read(b, owner, _name_of(b, name)), lambda: default
    )


def _shuffle(b: Builder, items: Value) -> None:
    if not isinstance(items.type, ListOf):
        raise b.refuse(f"Compiled code can only shuffle a list, not {items.type}. Use list(...).")
    iteration.indexed(b, items)
    b.emit(f"shuffle(w, {items.atom}, {len(containers.changeable(b, items).item.parts)})")


def _sample_places(b: Builder, count: Value, wanted: Value) -> Value:
    wanted = convert.as_int(b, wanted, "the size of a sample")
    b.check(
        f"({wanted.atom} >= 0) & ({wanted.atom} <= {count.atom})",
        lambda k, n: InputError(f"Cannot sample {k} out of {n}."),
        wanted,
        count,
    )
    return containers.made_by_kernel(
        b, INT, "list", f"sample_places(w, {count.atom}, {wanted.atom})"
    )


def _as_set(b: Builder, agents: Value) -> Value:
    assert isinstance(agents.type, ListOf)
    header = f"as_vector({agents.atom})"
    b.emit(f"sort_refs(w, data_of({agents.atom}), {header}.length)")
    b.emit(f"{header}.deaths = as_world(w).deaths")
    item = agents.type.item if isinstance(agents.type.item, Ref) else Ref(frozenset(), False, False)
    return Value(replace(agents.type, item=item, sort="set"), agents.parts)


def _indexable(b: Builder, items: Value) -> Value:
    items = iteration.plain(b, items)
    if isinstance(items.type, (ListOf, Agents, Array, Fixed)) or str(items.type) == "range":
        return items
    return containers.list_of(b, items)


def _shorten(b: Builder, items: Value, length: Value) -> None:
    containers.changeable(b, items)
    b.emit(f"as_vector({items.atom}).length = {length.atom}")


def _is_of(wanted: Callable[[Number], object]) -> Writer:
    return lambda b, value: Value(BOOL, (mixed.has_class(b, value, wanted),))


def _has_nan(b: Builder, value: Value) -> Value:
    parts = zip(value.type.parts, value.parts, strict=True)
    tests = [f"isnan({part})" for letter, part in parts if letter == "d"]
    return b.let(BOOL, " | ".join(tests)) if tests else FALSE


def _pythons_order(b: Builder, scores: Value, reverse: Value) -> Value:
    assert isinstance(scores.type, ListOf)
    if not isinstance(item := b.program.latest(scores.type).item, Number):  # type: ignore[attr-defined]
        problem = "Compiled code cannot sort tuples that hold a NaN. Leave those out first."
        b.fail(lambda: ValueError(problem))
    call = f"pythons_order(w, {scores.atom}, {len(item.parts)}, {convert.truth(b, reverse)})"
    return containers.made_by_kernel(b, INT, "list", call)


_FUNCTIONS: dict[Any, Writer | str] = {
    len: lambda b, items, /: Value(INT, (iteration.length(b, items),)),
    range: _range,
    enumerate: lambda b, iterable, start=ZERO: _view(
        "enumerate", iterable, convert.as_int(b, start, "the start")
    ),
    zip: lambda b, first, /, *others, strict=FALSE: _view("zip", first, *others, strict),
    reversed: lambda b, items, /: _view("reversed", items),
    map: lambda b, function, items, /: _view("map", function, items),
    filter: lambda b, function, items, /: _view("filter", function, items),
    iter: lambda b, items, /: _view("filter", Value(Static(prelude.always)), items),
    list: lambda b, items=None, /: (
        containers.list_of(b, items) if items else containers.make_list(b, [])
    ),
    tuple: _tuple,
    bool: lambda b, value=FALSE, /: Value(BOOL, (convert.truth(b, value),)),
    min: _extreme(False),
    max: _extreme(True),
    next: _next,
    sum: "sum_",
    any: "any_",
    all: "all_",
    sorted: "sorted_",
    isinstance: lambda b, value, cls, /: Value(BOOL, (attributes.is_instance(b, value, cls),)),
    type: lambda b, value, /: attributes.class_of(b, value),
    hasattr: _has_attribute,
    getattr: _get_attribute,
    typing.cast: lambda b, kind, value, /: value,
    prelude._nth: lambda b, items, place: iteration.indexed(b, items).at(place.atom),
    prelude._indexable: _indexable,
    prelude._below: lambda b, bound: b.let(INT, b.draw(bound.atom)),
    prelude._shorten: _shorten,
    prelude._shuffle: _shuffle,
    prelude._sample_places: _sample_places,
    prelude._as_set: _as_set,
    prelude._field: _get_attribute,
    prelude._widest: mixed.widest,
    prelude._is_plain_float: _is_of(lambda kind: kind == FLOAT),
    prelude._is_numpy: _is_of(lambda kind: kind.numpy),
    prelude._is_list: lambda b, items: number(isinstance(items.type, ListOf)),
    prelude._same: lambda b, left, right: Value(BOOL, (operators.same(b, left, right),)),
    prelude._has_nan: _has_nan,
    prelude._pythons_order: _pythons_order,
}


def _writer(function: Any) -> Writer | str | None:
    if not (inspect.isroutine(function) or isinstance(function, type)):
        return None
    return (
        _FUNCTIONS.get(function) or maths.FUNCTIONS.get(function) or dicts.FUNCTIONS.get(function)
    )


def knows(function: Any) -> bool:
    return _writer(function) is not None


def call(b: Builder, function: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
    write = _writer(function)
    if function in (sorted, min, max) and len(positional) == 1 and "key" not in keywords:
        positional = [dicts.in_any_order(b, positional[0])]
    if isinstance(write, str):
        return calls.call_prelude(b, write, *positional, **keywords)
    assert write is not None
    return calls.with_arguments(b, function.__name__, write, positional, keywords)


def _package(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    home = getattr(function, "__module__", None) or type(owner or function).__module__
    return str(home).lstrip("_")


def vet(b: Builder, callee: Value) -> None:
    """Refuse a foreign function by name, before anything in its arguments or body can."""
    if isinstance(callee.type, Static) and not knows(function := callee.type.value):
        if is_pattern(function) and not isinstance(function, enum.EnumType):
            raise b.refuse(f"{getattr(function, '__name__', 'This')} is {NO_PATTERNS}")
        package = _package(function).partition(".")[0]
        is_mine = package == str(b.frame.function.__module__).partition(".")[0]
        if not is_mine and package in (*sys.stdlib_module_names, "numpy", "scipy", "networkx"):
            raise unknown_function(b, function)


_FOR_NUMPY = {
    "mean": "statistics.fmean",
    "median": "statistics.median",
    "clip": "min(max(value, low), high)",
    "argmax": "max(range(len(items)), key=lambda i: items[i])",
    "argmin": "min(range(len(items)), key=lambda i: items[i])",
}


def unknown_function(b: Builder, function: Any) -> CompileError:
    package, name = _package(function), getattr(function, "__name__", type(function).__name__)
    if package.startswith("numpy") and hasattr(math, name):
        name, cure = f"numpy.{name}", f"Use math.{name}"
    elif package.startswith("numpy") and name in _FOR_NUMPY:
        name, cure = f"numpy.{name}", f"Use {_FOR_NUMPY[name]}"
    elif name == "fromkeys":
        cure = "Write {key: value for key in keys}"
    elif package == "random" or package.startswith("numpy.random"):
        cure = "Draw from self.random instead, which the seed also governs"
    elif package.startswith("numpy"):
        cure = (
            "Use `math` and loops for single numbers, and do whole-array work in the model's step"
        )
    elif function is print:
        cure = "Use self.log(...) with an event, or debug with engine='python'"
    elif function is frozenset:
        cure = "Use a set"
    elif function in (str, repr, format):
        cure = "Use numbers or an enum instead of text"
    elif package == "statistics":
        cure = "Use statistics.fmean or statistics.median, or write it with sum and len"
    elif package in ("itertools", "functools"):
        cure = "Write it as a loop or a comprehension"
    elif package == "operator":
        cure = "Use a lambda"
    elif package in ("heapq", "bisect", "collections"):
        cure = "Use a list, with min, sorted, insert and pop"
    else:
        cure = "Write it as a plain Python function of your own, or use engine='python'"
    return b.refuse(f"Compiled code cannot call {name}. {cure}.")


def construct(b: Builder, cls: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if issubclass(cls, Agent):
        return framework.new_agent(b, cls, positional, keywords)
    if cls is type(None):  # from type(agent)(...), should the agent be None
        b.fail(lambda: TypeError("NoneType takes no arguments"))
    if issubclass(cls, enum.Enum) and len(positional) == 1:
        members = {member.value: member for member in Choice(cls).members}

        def from_member(rest: list[Any]) -> Value:
            if not rest:
                b.fail(cls, positional[0])
            matches = operators.equal(b, positional[0], inputs.constant(b, rest[0]))
            member = inputs.constant(b, members[rest[0]])
            return flow.branch(b, matches, lambda: member, lambda: from_member(rest[1:]))

        return from_member(list(members))
    if not (issubclass(cls, Event) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))):
        raise b.refuse(
            f"Compiled code cannot make a {cls.__name__}. Use a tuple, a NamedTuple or an hb.Event."
        )
    maker = "__init__" if issubclass(cls, Event) else "__new__"
    special.refuse_own(b, Fixed((), cls), (maker,))
    b.program.assume_attribute(inspect.unwrap(getattr(cls, maker)), "__defaults__")
    if hasattr(cls, "__post_init__"):
        raise b.refuse(f"Compiled code cannot run {cls.__name__}.__post_init__. Remove it.")
    try:
        bound = inspect.signature(cls).bind(*positional, **keywords)
    except TypeError as error:
        raise b.refuse(f"Cannot make a {cls.__name__} like this: {error}.") from None
    bound.apply_defaults()
    items = [v if isinstance(v, Value) else inputs.constant(b, v) for v in bound.arguments.values()]
    for place, field in enumerate(cls._declared.fields.values() if issubclass(cls, Event) else ()):
        items[place] = convert.as_declared(b, items[place], field.type)
    return tuple_of(items, cls, tuple(bound.arguments))


_DICT_METHODS: dict[str, Writer] = {
    "get": lambda b, table, key, default=NOTHING, /: containers.look_up(b, table, key, default),
    "keys": lambda b, table: iteration.plain(b, table),
    "values": lambda b, table: tuple_of([entry.items[1] for entry in table.items]),
    "items": lambda b, table: tuple_of(table.items),
}


def _item(b: Builder, value: Value) -> Value:
    return mixed.by_class(b, lambda it: Value(Number(it.type.python), it.parts), value)


def _prelude_method(receiver: Value, name: str) -> Any:
    kind = receiver.type
    families = []
    if kind is RANDOM:
        if name in ("randint", *distributions.NAMES):
            return getattr(Stream, name)
        families = ["random"]
    elif isinstance(kind, Agents) or (isinstance(kind, ListOf) and kind.sort == "set"):
        families = ["agents"]
    elif isinstance(kind, ListOf) and kind.sort == "query":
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
    write: Writer | None = None
    if isinstance(kind, (Ref, Draft, Held)):
        write = (
            framework.MODEL_METHODS if isinstance(kind, Held) else framework.AGENT_METHODS
        ).get(name)
        write = write or mail.METHODS.get(name)
    elif isinstance(kind, SpaceAt):
        write = spaces.method(kind, name)
    elif isinstance(kind, Agents) and name == "of":
        write = framework.agents_of
    elif isinstance(kind, ListOf) and kind.sort == "list" and name == "append":
        write = containers.append
    elif isinstance(kind, Array) and kind.is_layer and name == "add":
        write = containers.add_to_layer
    elif kind is RANDOM and name == "random":
        write = lambda b, stream: b.let(FLOAT, b.draw())  # noqa: E731
    elif isinstance(kind, Number) and name == "item":
        write = _item
    elif isinstance(kind, Table):
        write = _DICT_METHODS.get(name)
    if write:
        return calls.with_arguments(b, name, write, arguments, keywords)
    if function := _prelude_method(receiver, name):
        return calls.call_function(b, function, arguments, keywords)
    if isinstance(kind, Array):
        cure = "Loop over its items, or work this out in the model's step and keep it in a field"
    elif kind is RANDOM:
        cure = (
            "Use one of random, randint, randrange, choice, choices, shuffle, sample, "
            + ", ".join(distributions.NAMES)
        )
    else:
        cure = "Check the name, or do this in the model's own methods"
    raise b.refuse(f"Compiled code cannot call {name} on {kind}. {cure}.")
