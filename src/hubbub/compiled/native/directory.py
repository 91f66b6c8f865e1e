"""Between agents and their objects. One hash table leads from a reference, negated, to the object's
address, and back. It is only a cache: object_table.py empties it, and has the objects."""

from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    is_living,
    kind_at,
    load,
    store,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import FIND_AGENT, FIND_OBJECT, NEWBORN_REF, RENAME, SLOT_BITS
from hubbub.compiled.native.objects import IS_INT, IS_OBJECT, boxed, status, take_object
from hubbub.compiled.native.python_api import (
    TUPLE_ITEMS,
    name_given,
    name_id,
    name_model,
    name_name,
    name_ref,
    on_stack,
    py_as_int,
    py_dict_item,
    py_get_attribute,
    py_is_subclass,
    py_new_object,
    py_no_arguments,
    py_none,
    py_set_item,
    py_set_plainly,
    py_type,
    type_of,
)
from hubbub.compiled.native.requests import NO_SITE, ask_python

# The items of `World.factory`. Then come the classes of objects, or None, by kind.
OBJECTS, MODEL, CLASSES = range(3)


@inline
def _entry(w: int, key: int) -> int:
    table = as_world(w).directory
    mask = as_vector(table).length - 2
    at = ((key ^ key >> SLOT_BITS) * 0x2545F4914F6CDD1D >> 32) & mask
    while load(data_of(table), at) != key and load(data_of(table), at) != 0:
        at = (at + 2) & mask
    return int(data_of(table) + 8 * at)


@kernel
def _introduce(w: int, ref: int, item: int) -> None:
    as_world(w).room -= 1
    entry = _entry(w, -ref)
    store(entry, 0, -ref)
    store(entry, 1, item)
    entry = _entry(w, item)
    store(entry, 0, item)
    store(entry, 1, ref)


@kernel
def _find_object(w: int, ref: int) -> int:
    """`NativeStore.proxy`, which is asked unless it is a plain case of a compiled birth."""
    world, factory, key = as_world(w), as_world(w).factory + TUPLE_ITEMS, boxed(w, IS_INT, ref)
    is_plain = world.first_unnamed << SLOT_BITS <= ref < NEWBORN_REF and is_living(w, ref)
    item = py_dict_item(load(factory, OBJECTS), key) if ref < NEWBORN_REF else 0
    if item == 0 and is_plain and load(factory, CLASSES + kind_at(w, ref)) != py_none():
        cls = load(factory, CLASSES + kind_at(w, ref))
        item = take_object(w, NO_SITE, py_new_object(cls, py_no_arguments(), 0))
        id = boxed(w, IS_INT, ref >> SLOT_BITS)
        status(w, NO_SITE, py_set_plainly(item, name_model(), load(factory, MODEL)))
        status(w, NO_SITE, py_set_plainly(item, name_ref(), key))
        status(w, NO_SITE, py_set_plainly(item, name_id(), id))
        status(w, NO_SITE, py_set_item(load(factory, OBJECTS), key, item))
    if item == 0 or world.room <= 0:
        ask_python(w, FIND_OBJECT, ref, 0)
        item = world.answer
    _introduce(w, ref, item)
    return item


@inline
def object_of(w: int, ref: int) -> int:
    """The object of an agent, or None. The engine keeps it alive."""
    item = load(_entry(w, -ref), 1) if ref else py_none()
    return item if item else _find_object(w, ref)


@kernel
def name_of(w: int, ref: int) -> int:
    """Python makes an agent's name once, and its object then keeps it."""
    item = object_of(w, ref)
    name = take_object(w, NO_SITE, py_get_attribute(item, name_given()))
    if name == py_none():
        name = take_object(w, NO_SITE, py_get_attribute(item, name_name()))
        status(w, NO_SITE, py_set_plainly(item, name_given(), name))
    return name


@kernel
def _find_agent(w: int, item: int) -> int:
    if not py_is_subclass(type_of(item), as_world(w).agents_base):
        return 0
    objects = load(as_world(w).factory + TUPLE_ITEMS, OBJECTS)
    key = take_object(w, NO_SITE, py_get_attribute(item, name_ref()))
    ref = py_as_int(key, on_stack((0,)))
    if ref < NEWBORN_REF and as_world(w).room > 0 and py_dict_item(objects, key) == item:
        _introduce(w, ref, item)
        return ref
    ask_python(w, FIND_AGENT, item, 0)
    if as_world(w).answer:
        _introduce(w, as_world(w).answer, item)
    return as_world(w).answer


@kernel
def agent_of(w: int, tag: int, item: int) -> int:
    """The reference that a dynamic value stands for, or 0 if it is no agent of this model."""
    if tag != IS_OBJECT or type_of(type_of(item)) == py_type():  # theirs have a metaclass
        return 0
    ref = load(_entry(w, item), 1)
    return ref if 0 < ref < NEWBORN_REF else _find_agent(w, item)


@inline
def forget_agent(w: int, ref: int, item: int) -> None:
    store(_entry(w, -ref), 1, 0)
    store(_entry(w, item), 1, 0)


@kernel
def rename_transient(w: int, slot: int, ref: int) -> None:
    """If an agent got an object before it was added, tell that its reference. 0 is for none."""
    transient = NEWBORN_REF + slot
    if as_world(w).transients_with_objects:
        ask_python(w, RENAME, transient, ref)
        forget_agent(w, transient, as_world(w).answer)
