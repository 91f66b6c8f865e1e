"""What Python calls in place of the code in proxies.py, to which these leave all that is rare.

Each entry has the arguments that CPython gives such a function, and returns a new reference.
"""

from hubbub.compiled.native.handles import (
    as_info,
    as_registry,
    handle_of,
    made,
    may_enter,
    object_for,
    succeeded,
    unpack_handle,
)
from hubbub.compiled.native.instances import own_dict
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    is_living,
    load,
    store,
    stream_below,
    stream_word,
    to_unit,
)
from hubbub.compiled.native.jit import entry, inline, kernel
from hubbub.compiled.native.layout import ENTRY_WORDS, NEWBORN_REF, SLOT_BITS, SLOT_MASK, Fault
from hubbub.compiled.native.objects import (
    IS_BOOL,
    IS_FLOAT,
    IS_INT,
    IS_OBJECT,
    drop,
    new_reference,
    replace_value,
    retain,
    unboxed,
)
from hubbub.compiled.native.plans import (
    COVERED,
    IN_DICT,
    POSITION,
    REMOVED,
    as_plan,
    can_be_unset,
    column_of,
    inner,
    is_unset,
    item_at,
    read,
    read_in_place,
    unset,
    write,
)
from hubbub.compiled.native.python_api import (
    BYTES_DATA,
    CLASS_DICT,
    CLASS_MRO,
    DESCRIPTOR_GET,
    LIST_ITEMS,
    SIZE,
    TUPLE_ITEMS,
    name_get_slowly,
    name_removed,
    name_set_slowly,
    name_setattr,
    on_stack,
    py_call,
    py_call_method,
    py_delete_item,
    py_dict_item,
    py_dict_next,
    py_get_attribute,
    py_new_list,
    py_none,
    py_raise,
    py_set_item,
    py_set_plainly,
    py_str,
    py_type_error,
    to_bits,
    type_of,
)
from hubbub.compiled.native.rows import add_rows, has_row

NUMBER, OWNER = 2, 3  # words of a descriptor: that of its attribute, and the class that has it


@inline
def argument(arguments: int, place: int) -> int:
    """One that is an int."""
    return unboxed(load(arguments, place))[1]


# Attributes.


@kernel
def class_entry(cls: int, name: int) -> int:
    """What a class has or inherits from any but `object`, or 0."""
    bases = load(cls, CLASS_MRO)
    for place in range(load(bases, SIZE) - 1):
        entries = load(load(bases + TUPLE_ITEMS, place), CLASS_DICT)
        found = py_dict_item(entries, name) if entries else 0
        if found:
            return found
    return 0


@inline
def position_in(registry: int, placed: int, slot: int) -> int:
    pos = read(registry, inner(placed, 0), ENTRY_WORDS * slot)
    if not as_plan(placed).cls:
        return pos
    label = py_call(as_plan(placed).cls, on_stack((pos,)), 1, 0)
    drop(pos)
    return made(label)


@kernel
def _position(registry: int, plan: int, ref: int) -> int:
    """0 if it is in several spaces."""
    slot, found = ref & SLOT_MASK, 0
    for space in range(as_plan(plan).count if is_living(as_registry(registry).w, ref) else 0):
        if load(column_of(inner(plan, space)), ENTRY_WORDS * slot):
            if found:
                return 0
            found = inner(plan, space)
    return position_in(registry, found, slot) if found else retain(py_none())


@inline
def _get(info: int, ref: int, plan: int, agent: int) -> int:
    registry, it = as_info(info).registry, as_plan(plan)
    if it.form == REMOVED:
        return new_reference(IS_BOOL, not is_living(as_registry(registry).w, ref))
    if it.form == POSITION:
        return _position(registry, plan, ref)
    if not has_row(as_registry(registry).w, ref):
        return 0
    if it.form != COVERED:
        value = read_in_place(registry, plan, ref & SLOT_MASK)
        if value or not is_unset(plan, ref & SLOT_MASK):
            return value
    value = py_dict_item(own_dict(agent), it.name) if it.form == COVERED else 0
    if value == 0:
        value = class_entry(as_info(info).plain, it.name)
        if value == 0 or load(type_of(value), DESCRIPTOR_GET):
            return 0
    return retain(value)


@entry
def get(descriptor: int, agent: int, cls: int) -> int:
    """A descriptor's `__get__`."""
    if agent and type_of(agent) == load(descriptor, OWNER):
        info, ref = handle_of(agent)
        number = load(descriptor, NUMBER)
        if info and may_enter(as_info(info).registry) and number < as_info(info).reader_count:
            plan = load(as_info(info).readers, number)
            value = _get(info, ref, plan, agent) if plan else 0
            if value:
                return value
    given = on_stack((descriptor, agent if agent else py_none(), cls if cls else py_none()))
    return py_call_method(name_get_slowly(), given, 3, 0)


@inline
def _plan_to_set(info: int, name: int) -> int:
    """The plan for setting an attribute, if Python has allowed that and the class is as it was."""
    known = py_dict_item(as_info(info).writable, name)
    if known and class_entry(as_info(info).plain, name) == load(known, BYTES_DATA + 1):
        return load(known, BYTES_DATA)
    return 0


@inline
def _set(info: int, ref: int, agent: int, name: int, value: int) -> bool:
    it, plan = as_info(info), _plan_to_set(info, name)
    if plan == 0 or class_entry(it.plain, name_setattr()) != it.setter:
        return False
    if as_plan(plan).form == IN_DICT:
        succeeded(py_set_plainly(agent, name, value))
    elif as_plan(plan).form == COVERED:
        succeeded(py_set_item(own_dict(agent), name, value))
    else:
        w = as_registry(it.registry).w
        return has_row(w, ref) and write(it.registry, plan, ref & SLOT_MASK, value)
    return True


@entry
def set_attribute(agent: int, arguments: int, count: int) -> int:
    """An agent's `__setattr__`."""
    if count != 2:
        py_raise(py_type_error(), name_setattr())
        return 0
    name, value = load(arguments, 0), load(arguments, 1)
    info, ref = handle_of(agent)
    is_open = info != 0 and type_of(name) == py_str() and may_enter(as_info(info).registry)
    if is_open and _set(info, ref, agent, name, value):
        return retain(py_none())
    return py_call_method(name_set_slowly(), on_stack((agent, name, value)), 3, 0)


# Functions, whose arguments are not checked. Those that take the address of a Registry or a
# ClassInfo are for a caller that holds the lock.


@entry
def is_removed(nothing: int, arguments: int, count: int) -> int:
    """(agent), whose class must be one with handles."""
    info, ref = handle_of(load(arguments, 0))
    if info and may_enter(as_info(info).registry):
        return new_reference(IS_BOOL, not is_living(as_registry(as_info(info).registry).w, ref))
    return py_get_attribute(load(arguments, 0), name_removed())


@entry
def draw(nothing: int, arguments: int, count: int) -> int:
    """(handle) is a stream's `random`, and (handle, bound) its `_below`. None if Python is to."""
    info, ref = unpack_handle(load(arguments, 0))
    tag, bound = IS_INT, 1
    if count == 2:
        tag, bound = unboxed(load(arguments, 1))
    if info == 0 or tag != IS_INT or bound < 0 or not may_enter(as_info(info).registry):
        return retain(py_none())
    w = as_registry(as_info(info).registry).w
    if not has_row(w, ref):
        return retain(py_none())
    stream = as_world(w).streams + 16 * (ref & SLOT_MASK)
    if count == 2:
        return new_reference(IS_INT, stream_below(stream, bound))
    return new_reference(IS_FLOAT, to_bits(to_unit(stream_word(stream))))


@entry
def objects(nothing: int, arguments: int, count: int) -> int:
    """(registry, references, how many) is a list of their objects."""
    return list_of_objects(argument(arguments, 0), argument(arguments, 1), argument(arguments, 2))


@inline
def list_of_objects(registry: int, refs: int, length: int) -> int:
    found = made(py_new_list(length))
    try:
        for place in range(length):
            agent = object_for(registry, load(refs, place))
            store(load(found, LIST_ITEMS), place, agent)
    except Fault:
        drop(found)
        raise
    return found


@entry
def admit(nothing: int, arguments: int, count: int) -> int:
    """(info, a newcomer's dict) gives it a row and is its reference, or None if Python is to."""
    info, own = argument(arguments, 0), load(arguments, 1)
    it, at = as_info(info), on_stack((0, 0, 0))  # a place in the dict, a name and a value
    while py_dict_next(own, at, at + 8, at + 16):
        if type_of(load(at, 1)) != py_str() or not _plan_to_set(info, load(at, 1)):
            return retain(py_none())
    columns, w = it.columns, as_registry(it.registry).w
    if as_world(w).next_id >= NEWBORN_REF >> SLOT_BITS:
        return retain(py_none())
    for place in range(it.column_count):
        plan = load(columns, place)
        value = py_dict_item(own, as_plan(plan).name)
        if not (write(it.registry, plan, 0, value) if value else can_be_unset(plan)):
            return retain(py_none())
    add_rows(w, it.kind, 1)
    everyone = as_world(w).everyone
    ref = load(data_of(everyone), as_vector(everyone).length - 1)
    for place in range(it.column_count):
        plan = load(columns, place)
        value = py_dict_item(own, as_plan(plan).name)
        if value:
            write(it.registry, plan, ref & SLOT_MASK, value)
            succeeded(py_delete_item(own, as_plan(plan).name))
        else:
            unset(plan, ref & SLOT_MASK)
    as_world(w).first_unnamed = as_world(w).next_id
    return new_reference(IS_INT, ref)


@entry
def write_all(nothing: int, arguments: int, count: int) -> int:
    """(registry, plan, slots, values, first, ABSENT) is the place of the first left to Python."""
    registry, plan, slots = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    values, place = load(arguments, 3), argument(arguments, 4)
    while place < load(values, SIZE):
        if item_at(values, place) == load(arguments, 5):
            unset(plan, load(slots, place))
        elif not write(registry, plan, load(slots, place), item_at(values, place)):
            break
        place += 1
    return new_reference(IS_INT, place)


@entry
def read_all(nothing: int, arguments: int, count: int) -> int:
    """(registry, plan, slots, values) puts those that it can read in the list."""
    registry, plan, slots = argument(arguments, 0), argument(arguments, 1), argument(arguments, 2)
    values = load(arguments, 3)
    for place in range(load(values, SIZE)):
        value = read(registry, plan, load(slots, place))
        if value:
            replace_value(load(values, LIST_ITEMS), place, IS_OBJECT, value)
            drop(value)
    return retain(py_none())
