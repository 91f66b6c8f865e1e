"""Lists and tuples, and indexing whatever has items."""

import ast
import enum
import operator
from dataclasses import replace
from functools import partial

from hubbub.compiled import callbacks
from hubbub.compiled.compiler.api import inputs
from hubbub.compiled.compiler.cpython import object_operations, objects
from hubbub.compiled.compiler.lowering import convert, flow
from hubbub.compiled.compiler.lowering.builder import Builder, Explain
from hubbub.compiled.compiler.numpy import indexing
from hubbub.compiled.compiler.stdlib import dicts, prelude
from hubbub.compiled.compiler.syntax import calls, comparisons, expressions, iteration
from hubbub.compiled.compiler.typesystem.types import (
    NEVER,
    NONE,
    Agents,
    Array,
    Closure,
    ConstantDict,
    DictOf,
    Lazy,
    ListOf,
    Slice,
    Static,
    Transient,
    is_object,
    python_class,
)
from hubbub.compiled.compiler.typesystem.values import Value, number, tuple_of
from hubbub.core.agentset import AgentSet
from hubbub.core.types import INT, Fixed, Ref, Type
from hubbub.space.nearby import Nearby

# Lists.


def made_by_kernel(b: Builder, item: Type, sort: str, expression: str) -> Value:
    """A list whose words a kernel has filled in, so that its items cannot change their layout."""
    kind = b.program.list_type(b.place("kernel"), item, sort)
    if kind.origins <= b.program.escaped:
        made = objects.list_of(b, b.let(ListOf(item, frozenset()), expression))
        if sort == "list":
            return made
        return objects.call(b, callbacks.nearby, objects.model(b), made, result=Nearby)
    if kind.item.parts != item.parts and sort == "list":  # it later gets wider items
        return list_of(b, b.let(ListOf(item, frozenset()), expression))
    if kind.item.parts != item.parts:
        raise b.refuse(f"This list of {item} later gets {kind.item}. Copy it with list(...) first.")
    items = b.let(kind, expression)
    b.just_made = b.node, items.atom
    return items


def make_list(b: Builder, items: list[Value], tag: str = "") -> Value:
    kind = b.program.list_type(b.place(tag), NEVER)
    if kind.origins <= b.program.escaped:
        made = objects.new_list(b)
        for item in items:
            append(b, made, item)
        return made
    items = [_keepable(b, item) for item in items]
    with b.one_type("An item here"):
        for item in items:
            kind = b.program.widen(kind, item.type)
    width = len(kind.item.parts)
    made = b.let(kind, f"new_list(w, {max(len(items), 4) * width}, PLAIN)")
    if items:
        data = b.whole(f"data_of({made.atom})")
        for place, item in enumerate(items):
            b.store(convert.widen(b, item, kind.item), data, place * width, made.atom)
        b.emit(f"as_vector({made.atom}).length = {len(items)}")
    return made


def _keepable(b: Builder, item: Value) -> Value:
    return objects.dynamic(b, item) if isinstance(item.type, Closure) else item


def pieces(b: Builder, nodes: list[ast.expr]) -> list[Value]:
    """The items of a display or the arguments of a call, as sequences that follow each other."""
    found = []
    for place, node in enumerate(nodes, 1):
        if not isinstance(node, ast.Starred):
            found.append(tuple_of([expressions.value(b, node)]))
            continue
        items = convert.present(b, expressions.value(b, node.value), "unpack")
        with b.at(node):  # what is evaluated later could change it
            is_safe = has_fixed_length(items) or place == len(nodes)
            found.append(items if is_safe else list_of(b, items))
    return found


def has_fixed_length(items: Value) -> bool:
    return isinstance(items.type, Fixed) and items.type.is_tuple


def joined(b: Builder, sequences: list[Value]) -> Value:
    made = make_list(b, [])
    for items in sequences:
        if has_fixed_length(items):
            for item in items.items:
                append(b, made, item)
        else:
            iteration.each(b, items, [], lambda item: append(b, made, item))
    return made


def list_display(b: Builder, node: ast.List) -> Value:
    if not any(isinstance(each, ast.Starred) for each in node.elts):
        return make_list(b, expressions.values(b, node.elts))
    return joined(b, pieces(b, node.elts))


def as_tuple(b: Builder, made: Value) -> Value:
    """A list that has just been made, as a tuple."""
    if is_object(made.type):
        return objects.call(b, tuple, made, result=tuple)
    return Value(replace(made.type, is_copy=True, is_tuple=True), made.parts)  # type: ignore[type-var]


def list_of(b: Builder, items: Value) -> Value:
    if is_object(items.type):
        return objects.list_of(b, items)
    made = make_list(b, [], f"copy of {items.type}")
    iteration.each(b, items, [], lambda item: append(b, made, item))
    return made


def from_ints(b: Builder, ints: Value, item: Type, tag: str) -> Value:
    """A native list, from one of Python's that has the word of each item as an int."""
    made = make_list(b, [], tag)
    iteration.each(b, ints, [], lambda each: append(b, made, Value(item, each.parts[1:])))
    return made


def changeable(b: Builder, items: Value) -> ListOf:
    assert isinstance(items.type, ListOf)
    if items.type.is_tuple:
        raise b.refuse("A tuple cannot be changed. Change a copy made with list(...).")
    if items.type.is_copy:
        b.program.use_objects()
    return items.type


def for_storing(b: Builder, items: Value, item: Value, what: str = "An item of this list") -> Value:
    kind, item = changeable(b, items), _keepable(b, item)
    with b.one_type(what):
        wider = b.program.widen(kind, item.type)
    if wider != kind:
        b.program.changed = True
    return convert.widen(b, item, wider.item)


def append(b: Builder, items: Value, item: Value) -> None:
    if is_object(items.type):
        added = objects.tagged(b, item)
        return b.emit(f"append_item(w, {objects.site(b)}, {items.atom}, {added})")
    item = for_storing(b, items, item)
    return b.store(item, b.whole(f"append(w, {items.atom}, {len(item.parts)})"), 0, items.atom)


def _address(b: Builder, items: Value, width: int, place: str) -> str:
    return b.whole(f"data_of({items.atom}) + {8 * width} * {place}")


def item_at(b: Builder, items: Value, place: str) -> Value:
    kind = b.program.latest(items.type)
    assert isinstance(kind, ListOf)
    item = kind.item
    if item is NEVER or (isinstance(item, Ref) and not (item.classes or item.nullable)):
        b.unreachable()
    return b.load(item, _address(b, items, len(item.parts), place))


def store_at(b: Builder, items: Value, place: str, item: Value) -> None:
    b.store(item, _address(b, items, len(item.parts), place), 0, items.atom)


def checked_place(b: Builder, key: Value, length: str, explain: Explain) -> str:
    index = convert.as_int(b, key, "an index")
    size, place = Value(INT, (b.whole(length),)), index.atom
    if index.known is None or index.known < 0:
        place = b.whole(f"{index.atom} + select({index.atom} < 0, {size.atom}, 0)")
    b.check(f"({place} >= 0) & ({place} < {size.atom})", explain, index, size)
    return place


# Indexing.


def _is_for_python(owner: Value, key: Value) -> bool:
    is_slice = python_class(key.type) is slice and not isinstance(owner.type, Array)
    is_static = isinstance(owner.type, Static) and not isinstance(owner.type.value, type)
    has_own_indexing = is_object(owner.type) or python_class(owner.type) in (str, AgentSet)
    return is_slice or is_static or has_own_indexing


def get_item(b: Builder, owner: Value, key: Value) -> Value:
    owner = convert.present(b, owner, "index")
    kind = owner.type
    is_enum = isinstance(kind, Static) and isinstance(kind.value, enum.EnumType)
    if is_enum or _is_for_python(owner, key):
        return object_operations.get_item(b, owner, key)
    if isinstance(kind, Array):
        return indexing.get_item(b, owner, key)
    if isinstance(kind, DictOf):
        return dicts.get_item(b, owner, key)
    if isinstance(kind, ConstantDict):
        return look_up(b, owner, key, None)
    if isinstance(kind, Fixed) and kind.is_tuple:
        if (place := convert.as_int(b, key, "an index").known) is not None:
            if not -len(kind.items) <= place < len(kind.items):
                b.fail(lambda: IndexError("tuple index out of range"))
            return owner.items[place]  # type: ignore[no-any-return]
        name = "tuple"
    elif isinstance(kind, ListOf):
        name = "tuple" if kind.is_tuple else "list"
    elif isinstance(kind, Lazy) and kind.function == "range":
        name = "range object"
    else:
        raise b.refuse(f"Compiled code cannot index {kind}. Use a list, a tuple or an array.")
    items = iteration.indexed(b, owner)
    message = f"{name} index out of range"
    return items.at(checked_place(b, key, items.length, lambda *_: IndexError(message)))


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    owner = convert.present(b, owner, "index")
    if _is_for_python(owner, key) or isinstance(owner.type, ConstantDict):
        return object_operations.set_item(b, owner, key, value)
    if isinstance(owner.type, Array):
        return indexing.set_item(b, owner, key, value)
    if isinstance(owner.type, DictOf):
        return dicts.set_item(b, owner, key, value)
    if not isinstance(owner.type, ListOf):
        raise b.refuse(
            f"Compiled code cannot change an item of {owner.type}. Use a list or a NumPy array."
        )
    value, message = for_storing(b, owner, value), "list assignment index out of range"
    length = iteration.indexed(b, owner).length
    place = checked_place(b, key, length, lambda *_: IndexError(message))
    return store_at(b, owner, place, value)


def delete_item(b: Builder, owner: Value, key: Value) -> None:
    owner = convert.present(b, owner, "index")
    if isinstance(owner.type, ListOf) and not _is_for_python(owner, key):
        calls.call_prelude(b, prelude.list_pop, owner, key)
    else:
        objects.call(b, operator.delitem, owner, key)


def slice_of(*ends: Value) -> Value:
    return Value(Slice(tuple(end.type for end in ends)), tuple_of([*ends]).parts)


def get_slice(b: Builder, owner: Value, start: Value, stop: Value, step: Value) -> Value:
    owner = convert.present(b, owner, "slice")
    ends = (start, stop, step)
    if isinstance(owner.type, ListOf):
        made = calls.call_prelude(b, prelude.sliced, owner, *ends)
        return as_tuple(b, made) if owner.type.is_tuple else made
    if isinstance(owner.type, Fixed) and all(e.type is NONE or e.known is not None for e in ends):
        return tuple_of(owner.items[start.known : stop.known : step.known])
    get = indexing.get_item if isinstance(owner.type, Array) else object_operations.get_item
    return get(b, owner, slice_of(*ends))


def unpack(b: Builder, value: Value, count: int | None) -> list[Value]:
    """The items of something that must have `count` of them, or a fixed number if None."""
    value = convert.present(b, value, "unpack")
    if has_fixed_length(value):
        if count not in (None, len(value.items)):
            raise b.refuse(f"This unpacks {value.type} into {count} names. Use one name an item.")
        return value.items
    if count is None:
        raise b.refuse("Compiled code can only spread a tuple with *. Pass the items one by one.")
    if is_object(value.type) or python_class(value.type) is str:
        return object_operations.unpack(b, value, count)
    items = iteration.indexed(b, value)
    found = b.let(INT, items.length)
    b.check(f"{found.atom} == {count}", partial(callbacks.wrong_count, count), found)
    return [items.at(str(place)) for place in range(count)]


def unpack_with_rest(b: Builder, value: Value, before: int, after: int) -> list[Value]:
    """For `first, *rest, last = value`."""
    least = before + after
    if has_fixed_length(value) and len(items := value.items) >= least:
        rest = make_list(b, items[before : len(items) - after], "rest")
        return [*items[:before], rest, *items[len(items) - after :]]
    every = list_of(b, value)
    found = Value(INT, (iteration.length(b, every),))
    b.check(f"{found.atom} >= {least}", partial(callbacks.wrong_count, f"at least {least}"), found)
    rest = get_slice(b, every, number(before), b.let(INT, f"{found.atom} - {after}"), Value(NONE))
    first = [get_item(b, every, number(place)) for place in range(before)]
    last = [get_item(b, every, number(place)) for place in range(-after, 0)]
    return [*first, rest, *last]


def contains(b: Builder, items: Value, wanted: Value) -> str:
    if isinstance(items.type, Static) and isinstance(members := items.type.value, (set, frozenset)):
        known = b.program.assume((id(members), "members"), lambda: tuple(sorted(members, key=repr)))
        items = tuple_of([inputs.constant(b, member) for member in known])
    items = iteration.plain(b, items)
    is_by_name = isinstance(items.type, Agents) and not isinstance(wanted.type, (Ref, Transient))
    if is_object(items.type) or isinstance(items.type, Array) or is_by_name:
        return object_operations.contains(b, items, wanted)
    if isinstance(items.type, DictOf) and items.type.view in ("", "keys"):
        return dicts.contains(b, items, wanted)
    if isinstance(items.type, Fixed):
        flags = [comparisons.same(b, item, wanted) for item in items.items]
        return b.flag(" | ".join(flags)) if flags else "False"
    return calls.call_prelude(b, prelude.contains, items, wanted).atom


def look_up(b: Builder, table: Value, key: Value, default: Value | None) -> Value:
    """In a ConstantDict, by comparing the key with that of each entry in turn."""

    def among(entries: list[Value]) -> Value:
        if not entries:
            return default or dicts.missing(b, key)
        name, found = entries[0].items
        is_it = comparisons.same(b, key, name)
        return flow.branch(b, is_it, lambda: found, lambda: among(entries[1:]))

    return among(table.items)
