"""The dicts and sets that stay within a turn: a list of keys, a list of values, and an index.

They only grow, and their keys are native values. One that has to do more *escapes*, and is
one of Python's from the start: see cpython/objects.py.
"""

import ast
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NoReturn

from hubbub.compiled.compiler.api import inputs, references
from hubbub.compiled.compiler.cpython import objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.lowering.program import classes_named
from hubbub.compiled.compiler.reading.source import find
from hubbub.compiled.compiler.stdlib import containers, dict_prelude, standard
from hubbub.compiled.compiler.stdlib.writers import Keywords, Writer
from hubbub.compiled.compiler.syntax import calls, expressions, iteration
from hubbub.compiled.compiler.typesystem.types import (
    NEVER,
    NONE,
    Array,
    Closure,
    ConstantDict,
    DictOf,
    Static,
    Text,
    Transient,
    can_show,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import NOTHING, Value, number, tuple_of
from hubbub.core.types import INT, Choice, Fixed, Maybe, Number, Ref, Type

_ZEROS = {int: 0, float: 0.0, bool: False}


def _kind(table: Value) -> DictOf:
    assert isinstance(table.type, DictOf)
    return table.type


def _keys(b: Builder, table: Value) -> Value:
    return Value(_kind(table).keys, table.parts[:1])


def _values(b: Builder, table: Value) -> Value:
    return Value(_kind(table).values, table.parts[1:2])


def _hash(b: Builder, table: Value, key: Value) -> Value:
    """Equal for keys that are equal, even if their types differ."""
    kind = key.type
    if isinstance(kind, Array) or python_class(kind) in (list, dict, set):
        raise b.refuse(f"Compiled code cannot use {kind} as a key. Use a tuple such as (x, y).")
    if isinstance(kind, Maybe):
        return flow.by_presence(b, key, lambda it: _hash(b, table, it))
    if isinstance(kind, Fixed):
        code = number(0)
        for item in key.items:
            code = b.let(INT, f"hash_pair({code.atom}, {_hash(b, table, item).atom})")
        return code
    is_numeric_enum = isinstance(kind, Choice) and issubclass(kind.enum, (int, float))
    if isinstance(kind, Number) or is_numeric_enum:
        return b.let(INT, f"hash_float({convert.as_float(b, key).atom})")
    if isinstance(kind, (Ref, Transient)):
        return Value(INT, references.added(b, key).parts)
    if isinstance(kind, Text) or (isinstance(kind, Choice) and not issubclass(kind.enum, str)):
        return Value(INT, key.parts)
    if not (kind is NONE or classes_named(kind)):
        objects.box(b, table)
    return number(0)


def _store(b: Builder, table: Value, place: Value, code: Value, key: Value, value: Value) -> None:
    """Set the value at `place`, or if that is -1, add an entry."""
    keys, values = _keys(b, table), _values(b, table)
    key = containers.for_storing(b, keys, key, "A key here")
    value = containers.for_storing(b, values, value, "A value of this dict")

    def add() -> Value:
        widths = f"{len(key.parts)}, {len(value.parts)}"
        new = b.let(INT, f"add_entry(w, {', '.join(table.parts)}, {widths}, {code.atom})")
        containers.store_at(b, keys, new.atom, key)
        return new

    place = flow.branch(b, f"{place.atom} < 0", add, lambda: place)
    containers.store_at(b, values, place.atom, value)


# Making one.


def _empty(b: Builder, cls: type, factory: Type = NONE) -> Value:
    keys, values = (b.program.list_type(b.place(side), NEVER) for side in ("keys", "values"))
    if keys.origins <= b.program.escaped:
        return objects.call(b, cls, *[Value(factory)] * (cls is defaultdict), result=cls)
    return b.let(DictOf(keys, values, cls.__name__, factory), "new_table(w)")


def _is_mapping(items: Value) -> bool:
    kind = items.type
    return isinstance(kind, ConstantDict) or (isinstance(kind, DictOf) and kind.is_mapping)


def _update(b: Builder, table: Value, more: Value, /) -> None:
    if isinstance(more.type, Closure) and is_object(table.type):
        iteration.each(
            b, more, [], lambda pair: containers.set_item(b, table, *containers.unpack(b, pair, 2))
        )
    elif is_object(table.type) or is_object(more.type):
        standard.call_method(b, table, "update", [iteration.ordered(b, more)], {})
    elif isinstance(more.type, ConstantDict):
        calls.call_prelude(b, dict_prelude.fill, table, tuple_of(more.items))
    else:
        pairs = replace(_kind(more), view="items") if _is_mapping(more) else more.type
        calls.call_prelude(b, dict_prelude.fill, table, Value(pairs, more.parts))


def _dict(b: Builder, items: Value | None = None, /, **named: Value) -> Value:
    table = _empty(b, dict)
    if items:
        _update(b, table, items)
    for name, value in named.items():
        containers.set_item(b, table, inputs.constant(b, name), value)
    return table


def _any_order(b: Builder, items: Value) -> Value:
    return iteration.unordered(b, items, b.flag("False"))


def _set(b: Builder, items: Value | None = None, /) -> Value:
    if items and is_object(items.type):
        return objects.call(b, set, items, result=set)
    members = _empty(b, set)
    if items and is_object(members.type):
        given = items if isinstance(items.type, DictOf) else _any_order(b, items)
        objects.call(b, set.update, members, objects.consumed(b, given))
    elif items:
        calls.call_prelude(b, dict_prelude.set_update, members, items)
    return members


def _counter(b: Builder, items: Value | None = None, /, **named: Value) -> Value:
    table = _empty(b, Counter)
    if is_object(table.type) or named or (items and is_object(items.type)):
        given = [iteration.ordered(b, items)] if items else []
        if given or named:
            standard.call_method(b, table, "update", given, named)
    elif items and _is_mapping(items):
        _update(b, table, items)
    elif items:
        calls.call_prelude(b, dict_prelude.tally, table, items)
    return table


def _defaultdict(b: Builder, factory: Value = NOTHING, /, *items: Value) -> Value:
    kind = factory.type
    # The dict can outlive the variables that a lambda would read.
    names = find(kind.node, ast.Name) if isinstance(kind, Closure) else []
    is_plain = isinstance(kind, Closure) and not any(expressions.home(b, it.id) for it in names)
    if items or not (is_plain or isinstance(kind, Static)):
        return standard.call(b, defaultdict, [factory, *items], {})
    return _empty(b, defaultdict, kind)


def display(b: Builder, node: ast.Dict) -> Value:
    table = _empty(b, dict)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            _update(b, table, expressions.value(b, value))
        else:
            with b.at(key):
                containers.set_item(b, table, *expressions.values(b, [key, value]))
    return table


def set_display(b: Builder, node: ast.Set) -> Value:
    members = _empty(b, set)
    if any(isinstance(each, ast.Starred) for each in node.elts):
        for each in node.elts:
            name, given = ("update", each.value) if isinstance(each, ast.Starred) else ("add", each)
            standard.call_method(b, members, name, [expressions.value(b, given)], {})
        return members
    items = tuple_of(expressions.values(b, node.elts))
    if not is_object(members.type):
        calls.call_prelude(b, dict_prelude.set_update, members, items)
    elif len(node.elts) > 2 and all(isinstance(each, ast.Constant) for each in node.elts):
        # As Python builds it, which decides the order in which the model's own loops see it.
        objects.call(b, set.update, members, objects.call(b, frozenset, items))
    else:
        objects.call(b, set.update, members, items)
    return members


def comprehension(b: Builder, node: ast.DictComp | ast.SetComp) -> Value:
    items = Value(Closure(node, b.frame))
    return _dict(b, items) if isinstance(node, ast.DictComp) else _set(b, items)


# Using one.


def _mapping(b: Builder, table: Value) -> DictOf:
    if not _is_mapping(table):
        raise b.refuse(f"Cannot index {table.type}. Make a list of it first.")
    return _kind(table)


def get_item(b: Builder, table: Value, key: Value) -> Value:
    kind = _mapping(b, table)
    if kind.sort == "Counter":
        return calls.call_prelude(b, dict_prelude.dict_get, table, key, number(0))
    if kind.factory is NONE:
        return calls.call_prelude(b, dict_prelude.get_item, table, key)
    if isinstance(kind.factory, Static) and kind.factory.value in _ZEROS:
        zero = number(_ZEROS[kind.factory.value])
        return calls.call_prelude(b, dict_prelude.dict_setdefault, table, key, zero)
    return calls.call_prelude(b, dict_prelude.get_or_make, table, key, Value(kind.factory))


def missing(b: Builder, key: Value) -> NoReturn:
    b.fail(KeyError, *[key] * can_show(key.type))


def set_item(b: Builder, table: Value, key: Value, value: Value) -> None:
    _mapping(b, table)
    calls.call_prelude(b, dict_prelude.put, table, key, value)


def contains(b: Builder, table: Value, key: Value) -> str:
    return calls.call_prelude(b, dict_prelude.contains, table, key).atom


def indexed(b: Builder, table: Value) -> "iteration.Indexed":
    kind = _kind(table)
    iteration.ordered(b, table)
    now = f"as_vector({table.parts[0]}).length"
    count = b.whole(now)

    def at(place: str) -> Value:
        message = "dictionary changed size during iteration"
        b.check(f"{now} == {count}", lambda: RuntimeError(message))
        sides = {"values": [_values], "items": [_keys, _values]}.get(kind.view, [_keys])
        found = [containers.item_at(b, side(b, table), place) for side in sides]
        return tuple_of(found) if kind.view == "items" else found[0]

    # One more round, so that a change in the last is noticed too.
    return iteration.Indexed(f"({count} + ({now} != {count}))", at)


def call_method(
    b: Builder, table: Value, name: str, positional: list[Value], keywords: Keywords
) -> Value:
    kind, arguments = _kind(table), [table, *positional]
    if kind.is_mapping and name in ("keys", "values", "items") and not (positional or keywords):
        return Value(replace(kind, view=name), table.parts)
    is_plain = len(positional) == 1 and not keywords
    if kind.is_mapping and name == "update" and kind.sort != "Counter" and is_plain:
        _update(b, *arguments)
        return NOTHING
    families = {"set": ["set"], "Counter": ["counter", "dict"]}.get(kind.sort, ["dict"])
    for family in () if kind.view else families:
        function = getattr(dict_prelude, f"{family}_{name}", None)
        if function and (name != "update" or is_plain):
            return calls.call_function(b, function, arguments, keywords)
    if name == "copy" and not (kind.view or positional or keywords):
        copy = _empty(b, python_class(kind), kind.factory)
        if not is_object(copy.type):
            _update(b, copy, Value(replace(kind, sort="dict"), table.parts))
            return copy
    return standard.call_method(b, table, name, positional, keywords)


WRITERS: dict[object, Writer] = {
    dict: _dict,
    set: _set,
    Counter: _counter,
    defaultdict: _defaultdict,
    dict_prelude._keys: _keys,
    dict_prelude._values: _values,
    dict_prelude._hash: _hash,
    dict_prelude._in_any_order: _any_order,
    dict_prelude._missing: missing,
    dict_prelude._next_with_hash: lambda b, table, code, after: b.let(
        INT, f"next_with_hash({table.parts[2]}, {code.atom}, {after.atom})"
    ),
    dict_prelude._store: _store,
}
