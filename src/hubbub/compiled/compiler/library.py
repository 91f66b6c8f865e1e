"""Which built-in functions and methods compiled code can call, and who writes each."""

import ast
import dataclasses
import enum
import inspect
import math
import sys
import typing
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hubbub.compiled import callbacks
from hubbub.compiled.compiler import (
    attributes,
    calls,
    containers,
    convert,
    dicts,
    dispatch,
    expressions,
    flow,
    framework,
    inputs,
    instances,
    iteration,
    mail,
    maths,
    mixed,
    objects,
    operators,
    prelude,
    references,
    spaces,
    special,
    standard,
    standard_prelude,
    unboxing,
)
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.types import (
    DYNAMIC,
    NO_PATTERNS,
    NONE,
    RANDOM,
    Agents,
    Array,
    Closure,
    DictOf,
    Draft,
    Held,
    ListOf,
    Method,
    Seen,
    SpaceAt,
    Static,
    Table,
    Text,
    View,
    has_objects,
    is_iterator,
    is_object,
    is_pattern,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.values import FALSE, NOTHING, TRUE, Value, number, tuple_of, view
from hubbub.compiled.limits import uncatchable
from hubbub.core import distributions
from hubbub.core.agent import Agent
from hubbub.core.errors import CompileError, InputError, suggest
from hubbub.core.random import Stream, indexable
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Number, Ref
from hubbub.messaging.events import Event
from hubbub.messaging.perception import ALWAYS_SHOWN
from hubbub.simultaneous.namespaces import is_users

Writer = Callable[..., Any]
ZERO, ONE = number(0), number(1)


def _range(b: Builder, start: Value, stop: Value | None = None, step: Value = ONE, /) -> Value:
    given = (ZERO, start, step) if stop is None else (start, stop, step)
    ends = [convert.as_int(b, end, "an argument of range") for end in given]
    if not ends[2].known:
        b.check(f"{ends[2].atom} != 0", lambda: ValueError("range() arg 3 must not be zero"))
    return view("range", *ends)


def _in_any_order(b: Builder, items: Value, key: Value | None = None) -> tuple[Value, Value]:
    """The items for a function that can take a set, and whether they turn out to be one's."""
    kind = key.type if key else NONE
    is_pure = not isinstance(kind, Closure) or iteration.has_no_effects(kind.node)
    is_pure &= not (
        isinstance(kind, (Static, Method))
        and inspect.isfunction(getattr(kind, "value", None) or getattr(kind, "function", None))
    )
    may_have_set = is_object(items.type) or isinstance(items.type, (DictOf, Static, Closure))
    if not (is_pure and may_have_set):
        return items, FALSE
    met_set = b.let(BOOL, "False")
    return iteration.unordered(b, items, met_set.atom), met_set


def _extreme(greatest: bool) -> Writer:
    def write(b: Builder, first: Value, /, *others: Value, **options: Value) -> Value:
        if options or not others:
            items = tuple_of([first, *others]) if others else first
            items, met_set = _in_any_order(b, items, options.get("key"))
            options |= {"met_set": met_set} if "key" in options else {}
            return calls.call_prelude(b, "extreme", items, number(greatest), **options)
        best = first
        for other in others:
            better = operators.compare(b, ast.Gt() if greatest else ast.Lt(), other, best)
            best = maths.choose(b, convert.truth(b, better), other, best)
        return best

    return write


def _sorted(b: Builder, items: Value, /, *, key: Value = NOTHING, reverse: Value = FALSE) -> Value:
    if is_object(items.type) and key.type is NONE:
        return objects.call(b, sorted, items, keywords={"reverse": reverse}, result=list)
    items, met_set = _in_any_order(b, items, key)
    met_set = FALSE if key.type is NONE else met_set
    return calls.call_prelude(b, "sorted_", items, key=key, reverse=reverse, met_set=met_set)


def _sum(b: Builder, items: Value, /, start: Value = ZERO) -> Value:
    items, met_set = _in_any_order(b, items)
    total = calls.call_prelude(b, "sum_", items, start)
    if met_set is not FALSE and not is_whole(total.type):  # other sums depend on their order
        is_exact = mixed.has_class(b, total, lambda kind: kind.python is not float)
        b.require(f"not {met_set.atom} or {is_exact}", callbacks.SET_ORDER)
    return total


def _whatever_the_order(name: str) -> Writer:
    return lambda b, items, /: calls.call_prelude(b, name, _in_any_order(b, items)[0])


def _tuple(b: Builder, items: Value | None = None, /) -> Value:
    if items is None or containers.has_fixed_length(items):
        return tuple_of(items.items if items else [])
    if is_object(items.type):
        return objects.call(b, tuple, iteration.ordered(b, items), result=tuple)
    return containers.as_tuple(b, containers.list_of(b, items))


def _zip(b: Builder, /, *sides: Value, strict: Value = FALSE) -> Value:
    if sides and not any(is_object(side.type) for side in sides):
        return view("zip", *sides, strict)
    return standard.call(b, zip, list(sides), {} if strict is FALSE else {"strict": strict})


def _map(b: Builder, function: Value, items: Value, /, *more: Value) -> Value:
    if not more:
        return view("map", function, items)
    rows = _zip(b, items, *more)
    return calls.call_function(b, standard_prelude.itertools_starmap, [function, rows], {})


def _viewing(function: Any) -> Writer:
    def write(b: Builder, items: Value, /) -> Value:
        items = iteration.plain(b, items)
        if is_object(items.type):
            return standard.call(b, function, [items], {})
        return view(function.__name__, items)

    return write


def _next(b: Builder, items: Value, /, *default: Value) -> Value:
    if is_object(items.type):
        return objects.call(b, next, items, *default)
    if not isinstance(items.type, (Closure, View)):
        raise b.refuse("next needs a generator expression here. For a list, take item 0.")
    return calls.call_prelude(b, "next_", items, *default)


def _literal(name: Value) -> str | None:
    return name.type.known if isinstance(name.type, Text) else None


def _has_attribute(b: Builder, owner: Value, name: Value, /) -> Value:
    if (wanted := _literal(name)) is None or not isinstance(owner.type, (Seen, Ref, Draft)):
        return objects.call(b, hasattr, owner, name, result=bool)
    if isinstance(owner.type, Seen):
        showing = [
            cls
            for cls in b.program.classes
            if wanted in (*cls._declared.observables, *ALWAYS_SHOWN)
        ]
        among = references.is_among(b, Value(owner.type.item, owner.parts), frozenset(showing))
        return Value(BOOL, (among if among in ("True", "False") else b.flag(among),))
    is_agent = f"{owner.atom} != 0" if getattr(owner.type, "nullable", False) else "True"
    return flow.branch(b, is_agent, lambda: attributes.agent_has(b, owner, wanted), lambda: FALSE)


def _get_attribute(b: Builder, owner: Value, name: Value, /, *default: Value) -> Value:
    if (wanted := _literal(name)) is None:
        dispatch.expect_methods(b, owner)
    if wanted is None or (default and is_object(owner.type)):
        return objects.call(b, getattr, owner, name, *default)
    there = _has_attribute(b, owner, name).atom if default else "True"
    return flow.branch(b, there, lambda: attributes.read(b, owner, wanted), lambda: default[0])


def _set_attribute(b: Builder, owner: Value, name: Value, value: Value, /) -> None:
    if (wanted := _literal(name)) is None:
        raise b.refuse("Compiled code needs the attribute's name as a literal. Or keep a dict.")
    attributes.write(b, owner, wanted, value)


def _shuffle(b: Builder, items: Value) -> None:
    if is_object(items.type):
        problem = "Compiled code cannot shuffle an array. Use list(...) of it."
        b.require(expressions.negation(b, objects.has_class(b, items, np.ndarray)), problem)
        calls.call_prelude(b, "shuffle_objects", items)
        return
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
    if is_object(agents.type):
        return objects.call(b, callbacks.agent_set, objects.model(b), agents)
    assert isinstance(agents.type, ListOf)
    header = f"as_vector({agents.atom})"
    b.emit(f"sort_refs(w, data_of({agents.atom}), {header}.length)")
    b.emit(f"{header}.deaths = as_world(w).deaths")
    item = agents.type.item if isinstance(agents.type.item, Ref) else Ref(frozenset(), False, False)
    return Value(replace(agents.type, item=item, sort="set"), agents.parts)


def _indexable(b: Builder, items: Value) -> Value:
    items = iteration.plain(b, items)
    if is_object(items.type):
        is_ready = objects.has_class(b, items, list, tuple)
        return flow.branch(b, is_ready, lambda: items, lambda: objects.call(b, indexable, items))
    if isinstance(items.type, (ListOf, Agents, Array, Fixed)) or str(items.type) == "range":
        return items
    return containers.list_of(b, items)


def _shorten(b: Builder, items: Value, length: Value) -> None:
    containers.changeable(b, items)
    b.emit(f"as_vector({items.atom}).length = {length.atom}")


def _is_of(wanted: Callable[[Number], object]) -> Writer:
    return lambda b, value: Value(BOOL, (mixed.has_class(b, value, wanted),))


def _has_nan(b: Builder, value: Value) -> Value:
    """Or anything else that only Python's own sort puts in Python's order."""
    if has_objects(value.type) or python_class(value.type) is str:
        return TRUE
    parts = zip(value.type.parts, value.parts, strict=True)
    tests = [f"isnan({part})" for letter, part in parts if letter == "d"]
    return b.let(BOOL, " | ".join(tests)) if tests else FALSE


def _pythons_order(b: Builder, scores: Value, reverse: Value) -> Value:
    item: Any = getattr(b.program.latest(scores.type), "item", DYNAMIC)
    if has_objects(item) or python_class(item) is str:
        order = objects.call(b, callbacks.sorted_places, objects.list_of(b, scores), reverse)
        places = containers.make_list(b, [], "places")
        iteration.each(
            b, order, [], lambda place: containers.append(b, places, Value(INT, place.parts[1:]))
        )
        return places
    if not isinstance(item, Number):
        problem = "Compiled code cannot sort tuples that hold a NaN. Leave those out first."
        b.fail(lambda: uncatchable(ValueError(problem)))
    call = f"pythons_order(w, {scores.atom}, {len(item.parts)}, {convert.truth(b, reverse)})"
    return containers.made_by_kernel(b, INT, "list", call)


_FUNCTIONS: dict[Any, Writer | str] = {
    len: lambda b, items, /: Value(INT, (iteration.length(b, items),)),
    range: _range,
    enumerate: lambda b, iterable, start=ZERO: view(
        "enumerate", iterable, convert.as_int(b, start, "the start")
    ),
    zip: _zip,
    reversed: _viewing(reversed),
    map: _map,
    filter: lambda b, function, items, /: view("filter", function, items),
    iter: _viewing(iter),
    list: lambda b, items=None, /: (
        containers.list_of(b, items) if items else containers.make_list(b, [])
    ),
    tuple: _tuple,
    bool: lambda b, value=FALSE, /: Value(BOOL, (convert.truth(b, value),)),
    min: _extreme(False),
    max: _extreme(True),
    next: _next,
    sum: _sum,
    any: _whatever_the_order("any_"),
    all: _whatever_the_order("all_"),
    sorted: _sorted,
    math.fsum: _whatever_the_order("fsum_"),
    frozenset: lambda b, items=None, /: objects.call(
        b,
        frozenset,
        *[objects.consumed(b, _in_any_order(b, items)[0] if is_iterator(items.type) else items)]
        if items
        else [],
        result=frozenset,
    ),
    isinstance: lambda b, value, cls, /: Value(BOOL, (attributes.is_instance(b, value, cls),)),
    type: lambda b, value, /: attributes.class_of(b, value),
    hasattr: _has_attribute,
    getattr: _get_attribute,
    setattr: _set_attribute,
    typing.cast: lambda b, kind, value, /: value,
    prelude._nth: lambda b, items, place: iteration.indexed(b, items).at(place.atom),
    prelude._indexable: _indexable,
    prelude._below: lambda b, bound: b.let(INT, b.draw(bound.atom)),
    prelude._shorten: _shorten,
    prelude._shuffle: _shuffle,
    prelude._sample_places: _sample_places,
    prelude._as_set: _as_set,
    prelude._as_agent: lambda b, item: framework.as_agent(b, item),
    prelude._no_tie: lambda b, is_tie: b.require(
        expressions.negation(b, convert.truth(b, is_tie)), callbacks.SET_ORDER
    ),
    prelude._field: _get_attribute,
    prelude._widest: lambda b, number: mixed.widest(b, number),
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
    return _writer(function) is not None or standard.knows(function)


def call(b: Builder, function: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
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
        if is_pattern(function) and not isinstance(function, enum.EnumType):
            raise b.refuse(f"{getattr(function, '__name__', 'This')} is {NO_PATTERNS}")
        package = standard.package(function).partition(".")[0]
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
    package, name = (
        standard.package(function),
        getattr(function, "__name__", type(function).__name__),
    )
    if package.startswith("numpy") and hasattr(math, name):
        name, cure = f"numpy.{name}", f"Use math.{name}"
    elif package.startswith("numpy") and name in _FOR_NUMPY:
        name, cure = f"numpy.{name}", f"Use {_FOR_NUMPY[name]}"
    elif package == "random" or package.startswith("numpy.random"):
        cure = "Draw from self.random instead, which the seed also governs"
    elif package.startswith("numpy"):
        cure = (
            "Use `math` and loops for single numbers, and do whole-array work in the model's step"
        )
    elif function in (hash, id):
        cure = "Its result differs from run to run. For an agent, use its id"
    elif package == "functools":
        cure = "Use a lambda, or a dict in an attribute"
    else:
        cure = "Write it as a plain Python function of your own, or use engine='python'"
    return b.refuse(f"Compiled code cannot call {name}. {cure}.")


def construct(b: Builder, cls: Any, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if issubclass(cls, Agent):
        return framework.new_agent(b, cls, positional, keywords)
    if cls is type(None):  # from type(agent)(...), should the agent be None
        b.fail(lambda: TypeError("NoneType takes no arguments"))
    if issubclass(cls, enum.Enum) and any(is_object(each.type) for each in positional):
        return unboxing.fit(b, objects.call(b, cls, *positional), Choice(cls), "This")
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
    elif isinstance(kind, Agents) or (isinstance(kind, ListOf) and kind.sort == "set"):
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
    elif isinstance(kind, Fixed) and kind.record and kind.is_tuple and name == "_replace":
        write = _replace
    if write:
        return calls.with_arguments(b, name, write, arguments, keywords)
    function = _prelude_method(receiver, name)
    if function and (kind is RANDOM or _takes(function, arguments, keywords)):
        return calls.call_function(b, function, arguments, keywords)
    cls = kind.python if isinstance(kind, Number) and not kind.numpy else python_class(kind)
    if hasattr(cls, name) and name != "activate" and not isinstance(kind, Held):
        return standard.call_method(b, receiver, name, positional, keywords)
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
