"""Looping over anything that can be looped over."""

import ast
import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import inputs
from hubbub.compiled.compiler.cpython import object_operations, objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Key
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.reading.source import assigned_names, find, tree_of
from hubbub.compiled.compiler.stdlib import containers, dicts
from hubbub.compiled.compiler.syntax import calls, expressions, functions, statements
from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NEVER,
    NONE,
    Agents,
    Array,
    Closure,
    ConstantDict,
    DictOf,
    Generator,
    Lazy,
    ListOf,
    Static,
    can_box,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, boolean, tuple_of
from hubbub.compiled.limits import overflow
from hubbub.core.agent import Agent
from hubbub.core.types import INT, Fixed, Ref

Body = Callable[[Value], object]
Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp

_KEPT = {function.__name__: function for function in (enumerate, reversed, iter, zip)}


@dataclass
class Indexed:
    """Items that can be had by place. `length` is an expression, as a list can grow."""

    length: str
    at: Callable[[str], Value]


def member_type(b: Builder, base: type | tuple[type, ...] | None) -> Ref:
    return Ref(b.program.subclasses([base or Agent]), nullable=False, kept=False)


def plain(b: Builder, items: Value) -> Value:
    """Turn what stands for a tuple, such as an enum's class, into one."""
    items = convert.present(b, items, "iterate over")
    if isinstance(items.type, Static) and isinstance(items.type.value, enum.EnumType):
        members: list[enum.Enum] = list(items.type.value)
        return tuple_of([inputs.constant(b, member) for member in members])
    if isinstance(items.type, ConstantDict):
        return tuple_of([entry.items[0] for entry in items.items])
    is_collection = isinstance(items.type, Static) and isinstance(items.type.value, Iterable)
    if is_collection or python_class(items.type) is str:
        return objects.as_object(b, items)
    return items


def kept(b: Builder, name: str, iterator: Value) -> Value:
    """An iterator for a variable, which can be taken up again later."""
    kind = iterator.type
    function = _KEPT.get(str(kind))
    if not (function and isinstance(kind, Lazy) and all(map(can_box, kind.items))):
        raise b.refuse(f"Compiled code cannot keep an iterator in {name!r}. Make a list of it.")
    given = [ordered(b, each) for each in iterator.items]
    options = {"strict": given.pop()} if function is zip else {}
    return objects.call(b, function, *given, keywords=options)


def _is_set(b: Builder, items: Value) -> str:
    if items.type is DYNAMIC:
        return b.flag(f"{items.parts[0]} == IS_OBJECT and is_set({items.parts[1]})")
    cls = type(items.type.value) if isinstance(items.type, Static) else python_class(items.type)
    return str(issubclass(cls or object, (set, frozenset)))


def ordered(b: Builder, items: Value) -> Value:
    """Something whose order is about to matter, and which therefore must not be a set."""
    if not b.program.routine:
        b.require(expressions.negation(b, _is_set(b, items)), callbacks.SET_ORDER)
    elif python_class(items.type) is set:  # the model's code may go through one of Python's
        objects.box(b, items)
    return items


def unordered(b: Builder, items: Value, met_set: str) -> Value:
    """For a use that does not depend on the order. If it is a set, `met_set` becomes true."""
    kind = items.type
    if isinstance(kind, Closure):
        return Value(replace(kind, met_set=met_set)) if has_no_effects(kind.node) else items
    if b.program.routine and not isinstance(kind, DictOf):
        return items

    def listed() -> Value:
        b.emit(f"{met_set} = True")
        if isinstance(kind, DictOf):
            return Value(kind.keys, items.parts[:1])
        return objects.call(b, list, items, result=list)

    return flow.branch(b, _is_set(b, items), listed, lambda: items)


_HARMLESS = ("abs", "bool", "float", "int", "isinstance", "len", "max", "min", "round", "str")


def has_no_effects(node: ast.AST) -> bool:
    """As far as its form shows."""
    called = [getattr(call.func, "id", "") for call in find(node, ast.Call)]
    return all(name in _HARMLESS for name in called) and not find(node, ast.NamedExpr)


def length(b: Builder, items: Value) -> str:
    items = plain(b, convert.present(b, items, "measure"))
    if isinstance(items.type, Fixed) and items.type.is_tuple:
        return str(len(items.type.items))
    if is_object(items.type):
        return object_operations.length(b, items)
    if isinstance(items.type, DictOf):
        return b.whole(f"as_vector({items.parts[0]}).length")
    if isinstance(items.type, Agents):
        return b.whole(f"quick_count(w, {', '.join(items.parts)})")
    if isinstance(items.type, Closure) or getattr(items.type, "function", "range") != "range":
        raise b.refuse(
            f"{items.type} has no length. Make a list of it, or count with sum(1 for ...)."
        )
    return b.whole(indexed(b, items).length)


def indexed(b: Builder, items: Value) -> Indexed:
    items = plain(b, items)
    kind = items.type
    if isinstance(kind, ListOf):
        if kind.sort != "list" and b.program.removes:
            b.emit(f"prune(w, {items.atom})")
        return Indexed(f"as_vector({items.atom}).length", partial(containers.item_at, b, items))
    if is_object(kind):
        get = partial(object_operations.get_item, b, items)
        return Indexed(object_operations.length(b, items), lambda place: get(Value(INT, (place,))))
    if isinstance(kind, DictOf):
        return dicts.indexed(b, items)
    if isinstance(kind, Array):  # in order, even if it is a network's layer
        get = partial(containers.get_item, b, arrays.by_place(items))
        return Indexed(items.parts[1], lambda place: get(Value(INT, (place,))))
    if isinstance(kind, Agents):
        roster, low, _ = items.parts
        count, below = length(b, items), b.whole(f"quick_rank(w, {roster}, {low})")

        def member(place: str) -> Value:
            b.accesses.append(("pick", roster))
            return b.let(member_type(b, kind.base), f"quick_nth(w, {roster}, {below} + {place})")

        return Indexed(count, member)
    if isinstance(kind, Lazy) and kind.function == "range":
        return _range(b, *items.parts)
    if isinstance(kind, Lazy) and kind.function == "reversed":
        (source,) = items.items
        inner = indexed(b, containers.list_of(b, source) if _is_query(source) else source)
        count = b.whole(inner.length)

        def backwards(place: str) -> Value:
            index = b.whole(f"{count} - 1 - {place}")
            b.check(f"{index} < {inner.length}", lambda: IndexError("the list has become shorter"))
            return inner.at(index)

        return Indexed(count, backwards)
    if isinstance(kind, Fixed) and kind.is_tuple:
        return Indexed(str(len(kind.items)), _from_tuple(b, items.items))
    return indexed(b, containers.list_of(b, items))


def _from_tuple(b: Builder, items: list[Value]) -> Callable[[str], Value]:
    with b.one_type("An item of this tuple"):
        kind = b.program.join_all(item.type for item in items)
    columns = list(zip(*(convert.widen(b, item, kind).parts for item in items), strict=True))

    def at(place: str) -> Value:
        if not items:
            b.unreachable()
        return b.let(kind, *(f"({', '.join(column)},)[{place}]" for column in columns))

    return at


def _is_query(items: Value) -> bool:
    kind = items.type
    return isinstance(kind, Agents) or (isinstance(kind, ListOf) and kind.sort != "list")


def _zip(b: Builder, lazy: Value, carried: list[Key], body: Body) -> None:
    *given, strict = lazy.items
    # A query is copied, so that each side can skip removed agents at its own pace.
    copies = [containers.list_of(b, side) if _is_query(side) else None for side in given]
    sides = [indexed(b, copy or side) for copy, side in zip(copies, given, strict=True)]
    places = [b.whole("0") for _ in sides]

    def has_more() -> str:
        for copy, place in zip(copies, places, strict=True):
            if copy:
                b.emit(f"{place} = next_living(w, {copy.atom}, {place})")
        flags = [b.flag(f"{at} < {side.length}") for at, side in zip(places, sides, strict=True)]
        if (is_strict := convert.truth(b, strict)) != "False":
            alike = " & ".join(f"({flag} == {flags[0]})" for flag in flags)
            going_on = [boolean(flag) for flag in flags]
            b.check(f"(not {is_strict}) | ({alike})", _unequal_lengths, *going_on)
        return b.flag(" & ".join(flags))

    def one() -> None:
        b.spend(1)
        items = [side.at(b.whole(place)) for side, place in zip(sides, places, strict=True)]
        for place in places:
            b.emit(f"{place} += 1")
        body(tuple_of(items))

    flow.loop(b, carried, has_more, one)


def _unequal_lengths(*going_on: bool) -> object:
    """Raises with Python's own words."""
    return list(zip(*map(range, going_on), strict=True))


def _range(b: Builder, start: str, stop: str, step: str) -> Indexed:
    span = stop
    if start != "0":
        span = b.whole(f"subtract(w, {b.site(overflow)}, {stop}, {start})")
    if step == "1":
        return Indexed(b.whole(f"max({span}, 0)"), lambda place: b.let(INT, f"{start} + {place}"))
    count = b.whole(f"max({span} // {step} + ({span} % {step} != 0), 0)")
    return Indexed(count, lambda place: b.let(INT, f"{start} + {place} * {step}"))


def each(
    b: Builder, items: Value, carried: list[Key], body: Body, source: ast.AST | None = None
) -> None:
    """Write `for item in items: body(item)`. `source` is the expression that gave `items`."""
    items = plain(b, items)
    kind = items.type
    if isinstance(kind, Closure) and isinstance(kind.node, Comprehension):
        return _comprehension(b, kind.node, kind, carried, body)
    if is_object(kind):
        return object_operations.each(b, ordered(b, items), carried, body)
    if isinstance(kind, Generator):
        return _generator(b, items, carried, body)
    if isinstance(kind, Lazy) and kind.function in ("iter", "chain"):
        for part in items.items:
            each(b, part, carried, body)
        return None
    if isinstance(kind, Lazy) and kind.function in ("enumerate", "map", "filter"):
        return _through_lazy(b, items, carried, body)
    if isinstance(kind, Lazy) and kind.function == "zip":
        return _zip(b, items, carried, body)
    is_ours = False
    if isinstance(kind, ListOf):
        is_ours = b.just_made == (source, items.atom)  # nothing else can refer to it
    elif isinstance(kind, Agents):
        members = b.program.list_type(b.place("members"), member_type(b, kind.base), "set")
        items, is_ours = b.let(members, f"list_members(w, {', '.join(items.parts)})"), True
    elif not (isinstance(kind, (Array, Lazy, DictOf)) or containers.has_fixed_length(items)):
        raise b.refuse(f"Compiled code cannot loop over {kind}. Use a list, a tuple or a range.")

    if isinstance(items.type, ListOf) and items.type.item is NEVER:
        return None
    if isinstance(items.type, ListOf) and items.type.sort != "list":
        _over_living(b, items, carried, body)
    else:
        sequence = indexed(b, items)
        may_be_long = not isinstance(kind, Fixed)
        skips_removed = str(kind) == "reversed" and _is_query(items.items[0])

        def one(place: str) -> None:
            if may_be_long:
                b.spend(1)
            item = sequence.at(place)
            stays = f"is_living(w, {item.atom})" if skips_removed else "True"
            only_if(b, stays, body, item)

        flow.count(b, carried, sequence.length, one)
    if is_ours:
        b.emit(f"release(w, {items.atom})")
    return None


def only_if(b: Builder, condition: str, body: Body, item: Value) -> None:
    def write() -> None:
        body(item)  # whose result is dropped

    flow.branch(b, condition, write)


def _over_living(b: Builder, items: Value, carried: list[Key], body: Body) -> None:
    assert isinstance(items.type, ListOf)
    kind, header = items.type.item, f"as_vector({items.atom})"
    if not isinstance(kind, Ref):
        raise b.refuse("This is a query in one case and a list of other things in another.")
    data = b.whole(f"data_of({items.atom})")
    count, deaths = b.whole(f"{header}.length"), b.whole(f"{header}.deaths")
    b.spend(count)

    def one(place: str) -> None:
        agent = b.let(kind, f"load({data}, {place})")
        stays = "True"
        if items.atom in b.homes:
            b.homes[agent.atom] = b.homes[items.atom]
        if b.program.removes:  # otherwise no agent can go during a turn
            stays = f"{deaths} == as_world(w).deaths or {deaths} < 0 or is_living(w, {agent.atom})"
        only_if(b, stays, body, agent)

    if kind.classes or kind.nullable:
        flow.count(b, carried, count, one)


def _through_lazy(b: Builder, lazy: Value, carried: list[Key], body: Body) -> None:
    assert isinstance(lazy.type, Lazy)
    first, second = lazy.items
    if lazy.type.function == "enumerate":
        counter = b.whole(second.atom)

        def numbered(item: Value) -> None:
            place = b.let(INT, counter)
            b.emit(f"{counter} = add(w, {b.site(overflow)}, {counter}, 1)")
            body(tuple_of([place, item]))

        each(b, first, carried, numbered)
    elif lazy.type.function == "map":
        each(b, second, carried, lambda item: body(calls.call(b, first, [item], {})))
    else:

        def if_wanted(item: Value) -> None:
            verdict = item if first.type is NONE else calls.call(b, first, [item], {})
            only_if(b, convert.truth(b, verdict), body, item)

        each(b, second, carried, if_wanted)


def _generator(b: Builder, generator: Value, carried: list[Key], body: Body) -> None:
    """The function is inlined here, with `body` in place of each `yield`."""
    kind = generator.type
    assert isinstance(kind, Generator)
    names = ("frame", "node", "location", "targets", "inlined", "consumer", "handling")
    outer = {name: getattr(b, name) for name in names}

    def take(item: Value) -> None:
        with b.using(**outer):
            body(item)

    arguments = dict(zip(kind.names, generator.items, strict=True))
    functions.inline(b, kind.code, tree_of(kind.code), arguments, None, (take, carried))


def _comprehension(
    b: Builder, node: Comprehension, closure: Closure, carried: list[Key], body: Body
) -> None:
    parent = closure.frame
    names = frozenset(assigned_names([clause.target for clause in node.generators]))
    frame = replace(parent, id=(parent.id, node), names=names, parent=parent)
    if named := [each.target.id for each in find(node, ast.NamedExpr)]:
        carried = [*carried, *((expressions.scope_of(parent, name).id, name) for name in named)]
    if isinstance(node, ast.GeneratorExp):  # which runs in a frame of its own, wherever it is used
        frame = replace(frame, title="<genexpr>", callers=b.stack())
    outer = {"frame": b.frame, "node": b.node, "location": b.location}

    def from_clause(place: int) -> None:
        if place == len(node.generators):
            if isinstance(node, ast.DictComp):
                item = tuple_of(expressions.values(b, [node.key, node.value]))
            else:
                item = expressions.value(b, node.elt)
            with b.using(**outer):
                body(item)
            return
        clause = node.generators[place]

        def passing(tests: list[ast.expr]) -> None:
            if tests:
                expressions.depending_on(b, tests[0], lambda: passing(tests[1:]), lambda: None)
            else:
                from_clause(place + 1)

        def one(item: Value) -> None:
            with b.using(frame=frame):
                statements.assign(b, clause.target, item)
                passing(clause.ifs)

        with b.using(frame=frame if place else parent), b.at(clause.iter):
            items = expressions.value(b, clause.iter)
            items = unordered(b, items, closure.met_set) if closure.met_set else items
            each(b, items, carried, one, clause.iter)

    from_clause(0)
