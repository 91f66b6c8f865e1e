"""Looping over anything that can be looped over."""

import ast
import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hubbub.compiled.compiler import (
    calls,
    containers,
    convert,
    dicts,
    expressions,
    flow,
    inputs,
    operators,
    statements,
)
from hubbub.compiled.compiler.builder import Builder, Frame
from hubbub.compiled.compiler.source import assigned_names
from hubbub.compiled.compiler.types import (
    NEVER,
    NONE,
    Agents,
    Array,
    Closure,
    DictOf,
    ListOf,
    Static,
    Table,
    View,
)
from hubbub.compiled.compiler.values import Value, tuple_of
from hubbub.core.agent import Agent
from hubbub.core.types import INT, Fixed, Ref, Type

Body = Callable[[Value], Any]
Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp


@dataclass
class Indexed:
    """Items that can be had by place. `length` is an expression, as a list can grow."""

    length: str
    at: Callable[[str], Value]


def member_type(b: Builder, base: Any) -> Ref:
    return Ref(b.program.subclasses([base or Agent]), nullable=False, kept=False)


def plain(b: Builder, items: Value) -> Value:
    """Turn what stands for a tuple, such as an enum's class, into one."""
    items = convert.present(b, items, "iterate over")
    if isinstance(items.type, Static) and isinstance(items.type.value, enum.EnumType):
        members: list[Any] = list(items.type.value)
        return tuple_of([inputs.constant(b, member) for member in members])
    if isinstance(items.type, Table):
        return tuple_of([entry.items[0] for entry in items.items])
    return items


def length(b: Builder, items: Value) -> str:
    items = plain(b, items)
    if isinstance(items.type, Fixed) and items.type.is_tuple:
        return str(len(items.type.items))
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
        return Indexed(
            f"as_vector({items.atom}).length", lambda place: containers.item_at(b, items, place)
        )
    if isinstance(kind, DictOf):
        return dicts.indexed(b, items)
    if isinstance(kind, Array):
        items = Value(kind.by_place, items.parts)
        return Indexed(
            items.parts[1], lambda place: containers.get_item(b, items, Value(INT, (place,)))
        )
    if isinstance(kind, Agents):
        roster, low, _ = items.parts
        count, below = length(b, items), b.whole(f"quick_rank(w, {roster}, {low})")

        def member(place: str) -> Value:
            b.accesses.append(("pick", roster))
            return b.let(member_type(b, kind.base), f"quick_nth(w, {roster}, {below} + {place})")

        return Indexed(count, member)
    if isinstance(kind, View) and kind.function == "range":
        return _range(b, *items.parts)
    if isinstance(kind, View) and kind.function == "reversed":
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
    kind: Type = NEVER
    with b.one_type("An item of this tuple"):
        for item in items:
            kind = b.program.join(kind, item.type)
    columns = list(zip(*(convert.widen(b, item, kind).parts for item in items), strict=True))

    def at(place: str) -> Value:
        if not items:
            b.unreachable()
        if not columns:
            return Value(kind)
        return b.let(kind, *(f"({', '.join(column)},)[{place}]" for column in columns))

    return at


def _is_query(items: Value) -> bool:
    return isinstance(items.type, Agents) or getattr(items.type, "sort", "list") != "list"


def _zip(b: Builder, view: Value, carried: list[flow.Key], body: Body) -> None:
    *given, strict = view.items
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
            b.check(
                f"(not {is_strict}) | ({alike})", lambda: ValueError("zip() got unequal lengths")
            )
        return b.flag(" & ".join(flags))

    def one() -> None:
        b.spend(1)
        items = [side.at(b.whole(place)) for side, place in zip(sides, places, strict=True)]
        for place in places:
            b.emit(f"{place} += 1")
        body(tuple_of(items))

    flow.loop(b, carried, has_more, one)


def _range(b: Builder, start: str, stop: str, step: str) -> Indexed:
    span = (
        stop
        if start == "0"
        else b.whole(f"subtract(w, {b.site(operators.overflow)}, {stop}, {start})")
    )
    if step == "1":
        return Indexed(b.whole(f"max({span}, 0)"), lambda place: b.let(INT, f"{start} + {place}"))
    count = b.whole(f"max({span} // {step} + ({span} % {step} != 0), 0)")
    return Indexed(count, lambda place: b.let(INT, f"{start} + {place} * {step}"))


def each(
    b: Builder, items: Value, carried: list[flow.Key], body: Body, source: ast.AST | None = None
) -> None:
    """Write `for item in items: body(item)`. `source` is the expression that gave `items`."""
    items = plain(b, items)
    kind = items.type
    if isinstance(kind, Closure) and isinstance(kind.node, Comprehension):
        return _comprehension(b, kind.node, kind.frame, carried, body)
    if isinstance(kind, View) and kind.function in ("enumerate", "map", "filter"):
        return _through_view(b, items, carried, body)
    if isinstance(kind, View) and kind.function == "zip":
        return _zip(b, items, carried, body)
    is_ours = False
    if isinstance(kind, ListOf):
        is_ours = b.just_made == (source, items.atom)  # nothing else can refer to it
    elif isinstance(kind, Agents):
        members = b.program.list_type(b.place("members"), member_type(b, kind.base), "set")
        items, is_ours = b.let(members, f"list_members(w, {', '.join(items.parts)})"), True
    elif not (
        isinstance(kind, (Array, View, DictOf)) or (isinstance(kind, Fixed) and kind.is_tuple)
    ):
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
            flow.branch(b, stays, lambda: (body(item), None)[1])

        flow.count(b, carried, sequence.length, one)
    if is_ours:
        b.emit(f"release(w, {items.atom})")
    return None


def _over_living(b: Builder, items: Value, carried: list[flow.Key], body: Body) -> None:
    assert isinstance(items.type, ListOf)
    kind, header = items.type.item, f"as_vector({items.atom})"
    if not isinstance(kind, Ref):
        raise b.refuse("This is a query in one case and a list of other things in another.")
    data, count, deaths = map(
        b.whole, (f"data_of({items.atom})", f"{header}.length", f"{header}.deaths")
    )
    b.spend(count)

    def one(place: str) -> None:
        agent = b.let(kind, f"load({data}, {place})")
        stays = "True"
        if b.program.removes:  # otherwise no agent can go during a turn
            stays = f"{deaths} == as_world(w).deaths or {deaths} < 0 or is_living(w, {agent.atom})"
        flow.branch(b, stays, lambda: (body(agent), None)[1])

    if kind.classes or kind.nullable:
        flow.count(b, carried, count, one)


def _through_view(b: Builder, view: Value, carried: list[flow.Key], body: Body) -> None:
    assert isinstance(view.type, View)
    first, second = view.items
    if view.type.function == "enumerate":
        counter = b.whole(second.atom)

        def numbered(item: Value) -> None:
            place = b.let(INT, counter)
            b.emit(f"{counter} = add(w, {b.site(operators.overflow)}, {counter}, 1)")
            body(tuple_of([place, item]))

        each(b, first, carried, numbered)
    elif view.type.function == "map":
        each(b, second, carried, lambda item: body(calls.call(b, first, [item], {})))
    else:

        def if_wanted(item: Value) -> None:
            verdict = item if first.type is NONE else calls.call(b, first, [item], {})
            flow.branch(b, convert.truth(b, verdict), lambda: (body(item), None)[1])

        each(b, second, carried, if_wanted)


def _comprehension(
    b: Builder,
    node: Comprehension,
    parent: Frame,
    carried: list[flow.Key],
    body: Body,
) -> None:
    names = frozenset(assigned_names([clause.target for clause in node.generators]))
    frame = replace(parent, id=(parent.id, node), names=names, parent=parent)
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
            each(b, expressions.value(b, clause.iter), carried, one, clause.iter)

    from_clause(0)
