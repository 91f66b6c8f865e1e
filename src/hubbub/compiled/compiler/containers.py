"""Lists, tuples, arrays and dicts."""

import ast
import enum
from dataclasses import replace
from typing import Any

import numpy as np

from hubbub.compiled.compiler import (
    calls,
    convert,
    deferred,
    dicts,
    expressions,
    flow,
    inputs,
    iteration,
    networks,
    operators,
)
from hubbub.compiled.compiler.builder import Builder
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
    can_show,
    is_float,
)
from hubbub.compiled.compiler.values import Value, tuple_of
from hubbub.core.types import BOOL, FLOAT, INT, Fixed, Ref, Type

# Lists.


def made_by_kernel(b: Builder, item: Type, sort: str, expression: str) -> Value:
    """A list whose words a kernel has filled in, so that its items cannot change their layout."""
    kind = b.program.list_type(b.place("kernel"), item, sort)
    if kind.item.parts != item.parts and sort == "list":  # it later gets wider items
        return list_of(b, b.let(ListOf(item, frozenset()), expression))
    if kind.item.parts != item.parts:
        raise b.refuse(f"This list of {item} later gets {kind.item}. Copy it with list(...) first.")
    items = b.let(kind, expression)
    b.just_made = b.node, items.atom
    return items


def make_list(b: Builder, items: list[Value], tag: str = "") -> Value:
    kind = b.program.list_type(b.place(tag), NEVER)
    with b.one_type("An item here"):
        for item in items:
            kind = b.program.widen(kind, _keepable(b, item).type)
    width = len(kind.item.parts)
    made = b.let(kind, f"new_list(w, {max(len(items), 4) * width}, PLAIN)")
    if items:
        data = b.whole(f"data_of({made.atom})")
        for place, item in enumerate(items):
            b.store(convert.widen(b, item, kind.item), data, place * width)
        b.emit(f"as_vector({made.atom}).length = {len(items)}")
    return made


def _keepable(b: Builder, item: Value) -> Value:
    if isinstance(item.type, Closure):
        raise b.refuse(f"Compiled code cannot keep {item.type} in a list. Use `if` to choose one.")
    return item


def list_display(b: Builder, node: ast.List) -> Value:
    if not any(isinstance(each, ast.Starred) for each in node.elts):
        return make_list(b, expressions.values(b, node.elts))
    made = make_list(b, [])
    for each in node.elts:
        if isinstance(each, ast.Starred):
            iteration.each(
                b, expressions.value(b, each.value), [], lambda item: append(b, made, item)
            )
        else:
            append(b, made, expressions.value(b, each))
    return made


def list_of(b: Builder, items: Value) -> Value:
    made = make_list(b, [], f"copy of {items.type}")
    iteration.each(b, items, [], lambda item: append(b, made, item))
    return made


def changeable(b: Builder, items: Value) -> ListOf:
    assert isinstance(items.type, ListOf)
    if items.type.is_copy:
        raise b.refuse(
            "Compiled code can read this list but not change it. Use a NumPy array, a field "
            "or log(...), or change a copy made with list(...)."
        )
    return items.type


def for_storing(b: Builder, items: Value, item: Value, what: str = "An item of this list") -> Value:
    kind = changeable(b, items)
    with b.one_type(what):
        wider = b.program.widen(kind, _keepable(b, item).type)
    if wider != kind:
        b.program.changed = True
    return convert.widen(b, item, wider.item)


def append(b: Builder, items: Value, item: Value) -> None:
    item = for_storing(b, items, item)
    b.store(item, b.whole(f"append(w, {items.atom}, {len(item.parts)})"))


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
    b.store(item, _address(b, items, len(item.parts), place))


def _checked_place(b: Builder, key: Value, length: str, explain: Any) -> str:
    index = convert.as_int(b, key, "an index")
    size, place = Value(INT, (b.whole(length),)), index.atom
    if index.known is None or index.known < 0:
        place = b.whole(f"{index.atom} + select({index.atom} < 0, {size.atom}, 0)")
    b.check(f"({place} >= 0) & ({place} < {size.atom})", explain, index, size)
    return place


# Indexing.


def get_item(b: Builder, owner: Value, key: Value) -> Value:
    owner = convert.present(b, owner, "index")
    kind = owner.type
    if isinstance(kind, Array):
        found = _into_array(b, owner, key)
        if isinstance(found.type, Array):
            return found
        return b.let(kind.item, f"load_{kind.dtype}({found.atom}, 0)")
    if isinstance(kind, DictOf):
        return dicts.get_item(b, owner, key)
    if isinstance(kind, Table):
        return look_up(b, owner, key, None)
    if isinstance(kind, Static) and isinstance(kind.value, enum.EnumType):
        raise b.refuse(
            f"Compiled code cannot find a member by name. Write {kind.value.__name__}.NAME."
        )
    if isinstance(kind, Fixed) and kind.is_tuple:
        if (place := convert.as_int(b, key, "an index").known) is not None:
            if not -len(kind.items) <= place < len(kind.items):
                b.fail(lambda: IndexError("tuple index out of range"))
            return owner.items[place]  # type: ignore[no-any-return]
        name = "tuple"
    elif isinstance(kind, ListOf):
        name = "list"
    elif isinstance(kind, View) and kind.function == "range":
        name = "range object"
    elif isinstance(kind, Agents):
        raise b.refuse("Compiled code cannot find an agent by name. Keep it in a field instead.")
    else:
        raise b.refuse(f"Compiled code cannot index {kind}. Use a list, a tuple or an array.")
    items = iteration.indexed(b, owner)
    message = f"{name} index out of range"
    return items.at(_checked_place(b, key, items.length, lambda *_: IndexError(message)))


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    owner = convert.present(b, owner, "index")
    if isinstance(owner.type, Array):
        return _set_in_array(b, owner, key, value)
    if isinstance(owner.type, DictOf):
        return dicts.set_item(b, owner, key, value)
    if isinstance(owner.type, Table):
        raise b.refuse(
            "Compiled code can read this dict but not change it. Use a NumPy array, a layer or a "
            "field, or change a copy made with dict(...)."
        )
    if not isinstance(owner.type, ListOf):
        raise b.refuse(
            f"Compiled code cannot change an item of {owner.type}. Use a list or a NumPy array."
        )
    value, message = for_storing(b, owner, value), "list assignment index out of range"
    length = iteration.indexed(b, owner).length
    place = _checked_place(b, key, length, lambda *_: IndexError(message))
    return store_at(b, owner, place, value)


def delete_item(b: Builder, owner: Value, key: Value) -> None:
    owner = convert.present(b, owner, "index")
    if isinstance(owner.type, DictOf):
        dicts.delete_item(b, owner, key)
    elif isinstance(owner.type, ListOf):
        calls.call_prelude(b, "list_pop", owner, key)
    else:
        raise b.refuse(
            f"Compiled code cannot delete an item of {owner.type}. "
            "Change a copy made with list(...) or dict(...)."
        )


def get_slice(b: Builder, owner: Value, start: Value, stop: Value, step: Value) -> Value:
    owner = convert.present(b, owner, "slice")
    ends = (start, stop, step)
    if isinstance(owner.type, ListOf):
        return calls.call_prelude(b, "sliced", owner, *ends)
    if isinstance(owner.type, Fixed) and all(e.type is NONE or e.known is not None for e in ends):
        return tuple_of(owner.items[start.known : stop.known : step.known])
    raise b.refuse(f"Compiled code cannot slice {owner.type} like this. Loop over the indexes.")


def unpack(b: Builder, value: Value, count: int | None) -> list[Value]:
    """The items of something that must have `count` of them, or a fixed number if None."""
    value = convert.present(b, value, "unpack")
    message = f"wrong number of values to unpack (expected {count})"
    if isinstance(value.type, Fixed) and value.type.is_tuple:
        if count not in (None, len(value.items)):
            raise b.refuse(f"This unpacks {value.type} into {count} names. Use one name an item.")
        return value.items
    if count is None:
        raise b.refuse("Compiled code can only spread a tuple with *. Pass the items one by one.")
    items = iteration.indexed(b, value)
    b.check(f"{items.length} == {count}", lambda: ValueError(message))
    return [items.at(str(place)) for place in range(count)]


def contains(b: Builder, items: Value, wanted: Value) -> str:
    if isinstance(items.type, Static) and isinstance(members := items.type.value, (set, frozenset)):
        known = b.program.assume((id(members), "members"), lambda: tuple(sorted(members, key=repr)))
        items = tuple_of([inputs.constant(b, member) for member in known])
    items = iteration.plain(b, items)
    if isinstance(items.type, DictOf) and items.type.view in ("", "keys"):
        return dicts.contains(b, items, wanted)
    if isinstance(items.type, Fixed):
        flags = [operators.same(b, item, wanted) for item in items.items]
        return b.flag(" | ".join(flags)) if flags else "False"
    return calls.call_prelude(b, "contains", items, wanted).atom


def look_up(b: Builder, table: Value, key: Value, default: Value | None) -> Value:
    def from_entry(rest: list[Value]) -> Value:
        if not rest:
            return default or b.fail(KeyError, *[key] * can_show(key.type))
        name, found = rest[0].items
        return flow.branch(
            b, operators.same(b, key, name), lambda: found, lambda: from_entry(rest[1:])
        )

    return from_entry(table.items)


# Arrays.


def _into_array(b: Builder, array: Value, key: Value) -> Value:
    """The address of an item, or a view if `key` leaves axes over."""
    kind = array.type
    assert isinstance(kind, Array)
    key = networks.place_in_layer(b, array, key) if kind.network else key
    key = convert.present(b, key, "index an array by")
    keys = key.items if isinstance(key.type, Fixed) else [key]
    if len(keys) > kind.dimensions:
        raise b.refuse(f"This array has {kind.dimensions} axes, but gets {len(keys)} indexes.")
    shape, strides = array.parts[1 : 1 + kind.dimensions], array.parts[1 + kind.dimensions :]
    address = array.parts[0]
    for axis, each in enumerate(keys):
        if isinstance(each.type, (ListOf, Array)) or getattr(each.type, "python", None) is bool:
            raise b.refuse("To NumPy, a bool or a list selects items. Index by int(...) instead.")
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        place = _checked_place(b, each, shape[axis], lambda *v, m=message: IndexError(m.format(*v)))
        address += f" + {place} * {strides[axis]}"
    start, used = b.whole(address), len(keys)
    if used == kind.dimensions:
        return Value(INT, (start,))
    rest = replace(kind, dimensions=kind.dimensions - used)
    return Value(rest, (start, *shape[used:], *strides[used:]))


def add_to_layer(b: Builder, layer: Value, pos: Value, amount: Value) -> None:
    if b.program.defers:
        _set_in_array(b, layer, pos, amount, is_add=True)
    else:
        calls.call_prelude(b, "layer_add", layer, pos, amount)


def _set_in_array(b: Builder, array: Value, key: Value, value: Value, is_add: bool = False) -> None:
    kind = array.type
    assert isinstance(kind, Array)
    if not kind.writeable:
        raise b.refuse("This array is read-only. Give the model a copy of it.")
    found = _into_array(b, array, key)
    if isinstance(found.type, Array):
        raise b.refuse("Compiled code sets an array's items one at a time. Give every index.")
    value = convert.numeric(b, value, "fill an array with")
    if kind.dtype == "bool" and not is_add:
        value = Value(BOOL, (convert.truth(b, value),))
    elif is_float(kind.item):
        value = convert.widen(b, value, FLOAT)
    elif is_float(value.type):
        raise b.refuse(
            f"This stores a float in an array of {kind.dtype}, which would cut it off. "
            f"{convert.ROUND_IT} Or make it an array of float."
        )
    else:
        value = convert.widen(b, value, INT)
        if kind.dtype != "int64" and not is_add:
            limits = np.iinfo(kind.dtype)
            b.check(
                f"({value.atom} >= {limits.min}) & ({value.atom} <= {limits.max})",
                lambda n: OverflowError(f"Python integer {n} out of bounds for {kind.dtype}"),
                value,
            )
    if b.program.defers:
        deferred.write_array(b, kind, found, value, is_add)
    else:
        b.emit(f"store_{kind.dtype}({found.atom}, 0, {value.atom})")
