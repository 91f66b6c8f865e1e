"""Letting go of the objects of delivered mail and of removed agents, between activations.

Done often, this frees them while they are in the processor's cache, and before Python's collector
has to look at them.
"""

from hubbub.compiled.native.directory import OBJECTS, forget_agent
from hubbub.compiled.native.intrinsics import as_mail, as_vector, as_world, data_of, load, store
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.lists import allocate
from hubbub.compiled.native.mail import CONVERSATION, NO_NUMBER, TEXTS
from hubbub.compiled.native.objects import IS_INT, IS_OBJECT, drop, new_reference, replace_value
from hubbub.compiled.native.python_api import (
    LIST_ITEMS,
    SIZE,
    TUPLE_ITEMS,
    leave_gil,
    py_delete_item,
    py_dict_item,
    take_gil,
)
from hubbub.compiled.native.rows import recycle_rows

BOXES = 7


@inline
def _box(w: int, number: int) -> int:
    """Each Vector of messages' records."""
    it = as_mail(w)
    return (it.outbox, it.later, it.arrived, it.held, it.leaving, it.dead, it.traced)[number]


@inline
def _entry(table: int, mask: int, item: int) -> int:
    at = (item * 0x2545F4914F6CDD1D >> 32) & mask
    while load(table, at) != item and load(table, at) != 0:
        at = (at + 2) & mask
    return table + 8 * at


@kernel
def sweep_mail(w: int, kept: int) -> int:
    """Leave in a list just the objects that records name, and return how many records there are."""
    world, count, size, words = as_world(w), load(kept, SIZE), 8, 0
    while size < 4 * count:
        size *= 2
    world.top = world.base
    table = allocate(w, size)  # of an address, and whether a record has it
    for place in range(size):
        store(table, place, 0)
    gil = take_gil()
    for place in range(count):
        item = load(load(kept, LIST_ITEMS), place)
        store(_entry(table, size - 2, item), 0, item)
    for number in range(BOXES):
        box = as_vector(_box(w, number))
        words += box.length
        for record in range(0, box.length, as_mail(w).stride):
            for at in range(record + CONVERSATION, record + as_mail(w).stride):
                word = box.data[at]
                named = word - (NO_NUMBER + 1) - TEXTS if word < -(2**62) else abs(word)
                if named > 0xFFFF:  # no object lies lower
                    entry = _entry(table, size - 2, named)
                    store(entry, 1, load(entry, 0))
    items, used = load(kept, LIST_ITEMS), 0
    store(kept, SIZE, 0)  # for a finaliser that sets the collector off
    for place in range(count):
        item = load(items, place)
        entry = _entry(table, size - 2, item)
        if load(entry, 1):
            store(entry, 1, 0)
            store(items, used, item)
            used += 1
        else:
            drop(item)
    store(kept, SIZE, used)
    leave_gil(gil)
    return words // as_mail(w).stride


@inline
def _mark(w: int, marks: int, word: int, how: int) -> None:
    slot = word & SLOT_MASK
    if 0 < slot < as_world(w).rows and as_world(w).refs[slot] == -word:
        store(marks, slot, load(marks, slot) | how)


BY_LIVING, BY_DEAD = 1, 2


@kernel
def mark_named(w: int, marks: int, columns: int, count: int) -> None:
    """For each row of a removed agent, note who names it: in a column of references, or in mail."""
    world = as_world(w)
    for column in range(count):
        for row in range(1, world.rows):
            if world.refs[row]:
                how = BY_LIVING if world.refs[row] > 0 else BY_DEAD
                _mark(w, marks, load(load(columns, column), row), how)
    for number in range(BOXES if as_mail(w).outbox else 0):
        box = as_vector(_box(w, number))
        for at in range(box.length):
            _mark(w, marks, box.data[at], BY_LIVING)


@kernel
def free_unheld(w: int, marks: int, columns: int, count: int, blank: int) -> None:
    """Free the lingering rows that are not marked, and whose objects only the engine holds."""
    world, gil, kept = as_world(w), take_gil(), 0
    lingering, objects = as_vector(world.lingering), load(world.factory + TUPLE_ITEMS, OBJECTS)
    for place in range(lingering.length):
        ref = lingering.data[place]
        key = new_reference(IS_INT, ref)
        item = py_dict_item(objects, key)
        if load(marks, ref & SLOT_MASK) or (item != 0 and load(item, 0) > 1):
            lingering.data[place], lingering.data[kept] = lingering.data[kept], ref
            kept += 1
        else:
            if item:
                forget_agent(w, ref, item)
                py_delete_item(objects, key)
            for column in range(count):
                replace_value(load(columns, column), ref & SLOT_MASK, IS_OBJECT, blank)
        drop(key)
    leave_gil(gil)
    recycle_rows(w, data_of(world.lingering) + 8 * kept, lingering.length - kept)
    lingering.length = kept
