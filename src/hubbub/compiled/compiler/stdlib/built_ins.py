"""Python's built-in functions, and the intrinsics that prelude.py is built on."""

import ast
import inspect
import math
import typing
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import framework, references
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow, mixed
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.stdlib import containers, maths, prelude, standard, standard_prelude
from hubbub.compiled.compiler.stdlib.writers import Function, Writer
from hubbub.compiled.compiler.syntax import (
    attributes,
    bound_methods,
    calls,
    class_tests,
    comparisons,
    expressions,
    iteration,
)
from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NONE,
    RANDOM,
    Agents,
    Array,
    Closure,
    ConstantDict,
    DictOf,
    Lazy,
    ListOf,
    Method,
    Seen,
    Static,
    Text,
    Transient,
    has_objects,
    is_iterator,
    is_object,
    is_whole,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import (
    FALSE,
    NOTHING,
    ONE,
    TRUE,
    ZERO,
    Value,
    lazy,
    number,
    tuple_of,
)
from hubbub.compiled.limits import uncatchable
from hubbub.core.agentset import grouped
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.core.random import Stream, indexable
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Number, Ref
from hubbub.messaging.perception import ALWAYS_SHOWN


def _range(b: Builder, start: Value, stop: Value | None = None, step: Value = ONE, /) -> Value:
    given = (ZERO, start, step) if stop is None else (start, stop, step)
    ends = [convert.as_int(b, end, "an argument of range") for end in given]
    if not ends[2].known:
        b.check(f"{ends[2].atom} != 0", lambda: ValueError("range() arg 3 must not be zero"))
    return lazy("range", *ends)


def _in_any_order(b: Builder, items: Value, key: Value | None = None) -> tuple[Value, Value]:
    """The items for a function that can take a set, and whether they turn out to be one's."""
    kind = key.type if key else NONE
    is_pure = not isinstance(kind, Closure) or iteration.has_no_effects(kind.node)
    if isinstance(kind, (Static, Method)):
        is_pure = not inspect.isfunction(kind.value if isinstance(kind, Static) else kind.function)
    may_have_set = is_object(items.type) or isinstance(items.type, (DictOf, Static, Closure))
    if b.program.routine:  # which goes through a set in Python's order
        may_have_set = isinstance(items.type, DictOf) and key is None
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
            return calls.call_prelude(b, prelude.extreme, items, number(greatest), **options)
        best = first
        for other in others:
            better = comparisons.compare(b, ast.Gt() if greatest else ast.Lt(), other, best)
            best = maths.choose(b, convert.truth(b, better), other, best)
        return best

    return write


def _sorted(b: Builder, items: Value, /, *, key: Value = NOTHING, reverse: Value = FALSE) -> Value:
    if is_object(items.type) and key.type is NONE:
        return objects.call(b, sorted, items, keywords={"reverse": reverse}, result=list)
    items, met_set = _in_any_order(b, items, key)
    met_set = FALSE if key.type is NONE else met_set
    return calls.call_prelude(b, prelude.sorted_, items, key=key, reverse=reverse, met_set=met_set)


def _sum(b: Builder, items: Value, /, start: Value = ZERO) -> Value:
    items, met_set = _in_any_order(b, items)
    total = calls.call_prelude(b, prelude.sum_, items, start)
    if met_set is not FALSE and not is_whole(total.type):  # other sums depend on their order
        is_exact = mixed.has_class(b, total, lambda kind: kind.python is not float)
        b.require(f"not {met_set.atom} or {is_exact}", callbacks.SET_ORDER)
    return total


def _whatever_the_order(function: Function) -> Writer:
    return lambda b, items, /: calls.call_prelude(b, function, _in_any_order(b, items)[0])


def _tuple(b: Builder, items: Value | None = None, /) -> Value:
    if items is None or containers.has_fixed_length(items):
        return tuple_of(items.items if items else [])
    if is_object(items.type):
        return objects.call(b, tuple, iteration.ordered(b, items), result=tuple)
    return containers.as_tuple(b, containers.list_of(b, items))


def _frozenset(b: Builder, items: Value | None = None, /) -> Value:
    if items and is_iterator(items.type):
        items = objects.consumed(b, _in_any_order(b, items)[0])
    return objects.call(b, frozenset, *[items] if items else [], result=frozenset)


def _zip(b: Builder, /, *sides: Value, strict: Value = FALSE) -> Value:
    if sides and not any(is_object(side.type) for side in sides):
        return lazy("zip", *sides, strict)
    return standard.call(b, zip, list(sides), {} if strict is FALSE else {"strict": strict})


def _map(b: Builder, function: Value, items: Value, /, *more: Value) -> Value:
    if not more:
        return lazy("map", function, items)
    rows = _zip(b, items, *more)
    return calls.call_prelude(b, standard_prelude.itertools_starmap, function, rows)


def _lazily(function: Function) -> Writer:
    def write(b: Builder, items: Value, /) -> Value:
        items = iteration.plain(b, items)
        if is_object(items.type):
            return standard.call(b, function, [items], {})
        return lazy(function.__name__, items)

    return write


def _next(b: Builder, items: Value, /, *default: Value) -> Value:
    if is_object(items.type):
        return objects.call(b, next, items, *default)
    if not isinstance(items.type, (Closure, Lazy)):
        raise b.refuse("next needs a generator expression here. For a list, take item 0.")
    return calls.call_prelude(b, prelude.next_, items, *default)


def _literal(name: Value) -> str | None:
    return name.type.known if isinstance(name.type, Text) else None


def _has_attribute(b: Builder, owner: Value, name: Value, /) -> Value:
    if (wanted := _literal(name)) is None or not isinstance(owner.type, (Seen, Ref, Transient)):
        return objects.call(b, hasattr, owner, name, result=bool)
    if isinstance(owner.type, Seen):
        shown = {cls: (*schema_of(cls).observables, *ALWAYS_SHOWN) for cls in b.program.classes}
        showing = frozenset(cls for cls, names in shown.items() if wanted in names)
        among = references.is_among(b, Value(owner.type.item, owner.parts), showing)
        return Value(BOOL, (among if among in ("True", "False") else b.flag(among),))
    is_agent = references.is_somebody(owner)
    return flow.branch(b, is_agent, lambda: attributes.agent_has(b, owner, wanted), lambda: FALSE)


def _get_attribute(b: Builder, owner: Value, name: Value, /, *default: Value) -> Value:
    if (wanted := _literal(name)) is None:
        bound_methods.expect(b, owner)
    if wanted is None or (default and is_object(owner.type)):
        return objects.call(b, getattr, owner, name, *default)
    there = _has_attribute(b, owner, name).atom if default else "True"
    return flow.branch(b, there, lambda: attributes.read(b, owner, wanted), lambda: default[0])


def _set_attribute(b: Builder, owner: Value, name: Value, value: Value, /) -> None:
    if (wanted := _literal(name)) is None:
        raise b.refuse("Compiled code needs the attribute's name as a literal. Or keep a dict.")
    attributes.write(b, owner, wanted, value)


def _shuffle(b: Builder, items: Value) -> None:
    if is_object(items.type) or isinstance(items.type, Array):
        items = objects.as_object(b, items)
        is_list = objects.has_class(b, items, list)
        natively = partial(calls.call_prelude, b, prelude.shuffle_objects, items)
        stream = Value(RANDOM)
        flow.branch(b, is_list, natively, partial(objects.call, b, Stream.shuffle, stream, items))
        return
    if not isinstance(items.type, ListOf):
        raise b.refuse(f"Compiled code can only shuffle a list, not {items.type}. Use list(...).")
    iteration.indexed(b, items)
    b.emit(f"shuffle(w, {items.atom}, {len(containers.changeable(b, items).item.parts)})")


def _sample_places(b: Builder, count: Value, wanted: Value) -> Value:
    wanted = convert.as_int(b, wanted, "the size of a sample")
    is_possible = f"({wanted.atom} >= 0) & ({wanted.atom} <= {count.atom})"
    b.check(is_possible, lambda k, n: InputError(f"Cannot sample {k} out of {n}."), wanted, count)
    call = f"sample_places(w, {count.atom}, {wanted.atom})"
    return containers.made_by_kernel(b, INT, "list", call)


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
    items = convert.present(b, items, "iterate over")
    if isinstance(items.type, ConstantDict) or getattr(items.type, "is_mapping", False):
        items = objects.as_object(b, items)  # a draw takes items[n], and not the nth key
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
    """Whether it has a NaN, or anything else that only Python's own sort orders as Python does."""
    if has_objects(value.type) or python_class(value.type) is str:
        return TRUE
    parts = zip(value.type.parts, value.parts, strict=True)
    tests = [f"isnan({part})" for letter, part in parts if letter == "d"]
    return b.let(BOOL, " | ".join(tests)) if tests else FALSE


def _pythons_order(b: Builder, scores: Value, reverse: Value) -> Value:
    item = getattr(b.program.latest(scores.type), "item", DYNAMIC)
    if has_objects(item) or python_class(item) is str:
        order = objects.call(b, callbacks.sorted_places, objects.list_of(b, scores), reverse)
        return containers.from_ints(b, order, INT, "places")
    if not isinstance(item, Number):
        problem = "Compiled code cannot sort tuples that hold a NaN. Leave those out first."
        b.fail(lambda: uncatchable(ValueError(problem)))
    call = f"pythons_order(w, {scores.atom}, {len(item.parts)}, {convert.truth(b, reverse)})"
    return containers.made_by_kernel(b, INT, "list", call)


WRITERS: dict[object, Writer] = {
    len: lambda b, items, /: Value(INT, (iteration.length(b, items),)),
    range: _range,
    enumerate: lambda b, iterable, start=ZERO: lazy(
        "enumerate", iterable, convert.as_int(b, start, "the start")
    ),
    zip: _zip,
    reversed: _lazily(reversed),
    map: _map,
    filter: lambda b, function, items, /: lazy("filter", function, items),
    iter: _lazily(iter),
    list: lambda b, items=None, /: (
        containers.list_of(b, items) if items else containers.make_list(b, [])
    ),
    tuple: _tuple,
    bool: lambda b, value=FALSE, /: Value(BOOL, (convert.truth(b, value),)),
    min: _extreme(False),
    max: _extreme(True),
    next: _next,
    sum: _sum,
    any: _whatever_the_order(prelude.any_),
    all: _whatever_the_order(prelude.all_),
    sorted: _sorted,
    math.fsum: _whatever_the_order(prelude.fsum_),
    frozenset: _frozenset,
    isinstance: lambda b, value, cls, /: Value(BOOL, (class_tests.is_instance(b, value, cls),)),
    type: lambda b, value, /: class_tests.class_of(b, value),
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
    prelude._item: lambda b, number: mixed.as_pythons(b, number),
    prelude._grouped: lambda b, agents, members, keys: objects.call(
        b, grouped, agents, members, keys, result=dict
    ),
    prelude._widest: lambda b, number: mixed.widest(b, number),
    prelude._is_plain_float: _is_of(lambda kind: kind == FLOAT),
    prelude._is_numpy: _is_of(lambda kind: kind.numpy),
    prelude._is_list: lambda b, items: number(isinstance(items.type, ListOf)),
    prelude._same: lambda b, left, right: Value(BOOL, (comparisons.same(b, left, right),)),
    prelude._has_nan: _has_nan,
    prelude._pythons_order: _pythons_order,
}
