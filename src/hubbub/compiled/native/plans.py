"""Turning the parts in a row into a Python object and back, for the usual values.

A *plan* says how one value lies in columns. The rules are those of the types' `pack` and `unpack`,
to which all else is left: conversions, warnings and errors. ../plans.py draws the plans up.
"""

import ctypes

from hubbub.compiled.native.handles import as_info, handle_of, made, object_for
from hubbub.compiled.native.intrinsics import load, load_bool, store, store_bool, view_of
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import structure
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
from hubbub.compiled.native.python_api import (
    LIST_ITEMS,
    REAL,
    SIZE,
    TUPLE_ITEMS,
    py_allocate,
    py_dict_item,
    py_float,
    py_new_tuple,
    py_none,
    py_str,
    py_tuple,
    to_bits,
    type_of,
)

# The forms of a plan, and what each uses besides its column.
(
    UNKNOWN,
    WHOLE,
    FRACTION,
    NUMBER,  # a FRACTION that takes an int too
    FLAG,
    WIDE_FLAG,  # a bool in a word
    SCALAR,  # one of NumPy's of 8 bytes, of class `cls`
    MEMBER,  # of the list `items`
    TEXT,  # of the list `items`; the dict `cls` has their places
    AGENT,  # or None; the list `items` has the classes of the objects that fit
    MIXED,  # the column has tags; `inner` has the whole part, the float or 0, and a plan by tag
    OPTIONAL,  # the column has flags
    TUPLE,  # of class `cls`
    IF_SET,  # the column says whether the agent has the attribute
    OBJECT,  # in the list `items`, of class `cls` unless that is 0
    IN_DICT,
    COVERED,  # in the dict, but one of our descriptors has the name
    REMOVED,
    POSITION,  # `inner` has a PLACED for each space
    PLACED,  # the column is `Entry.before`; the function `cls`, if any, finishes the position
) = range(20)


@structure
class Plan(ctypes.Structure):
    form: int
    column: int  # the address of a word that follows the column as it moves
    cls: int
    items: int
    count: int  # of `inner`
    inner: int  # further plans
    name: int  # of the attribute, in the outermost plan
    absent: int  # what an OBJECT is when it is not set


as_plan = view_of(Plan)


@inline
def column_of(plan: int) -> int:
    return load(as_plan(plan).column, 0)


@inline
def inner(plan: int, place: int) -> int:
    return load(as_plan(plan).inner, place)


@inline
def item_at(items: int, place: int) -> int:
    return load(load(items, LIST_ITEMS), place)


@inline
def _place_in(items: int, item: int) -> int:
    for place in range(load(items, SIZE)):
        if item_at(items, place) == item:
            return place
    return -1


@kernel
def _read_tuple(registry: int, plan: int, slot: int) -> int:
    it = as_plan(plan)
    whole = made(py_new_tuple(it.count) if it.cls == py_tuple() else py_allocate(it.cls, it.count))
    for place in range(it.count):
        item = read(registry, inner(plan, place), slot)
        if item == 0:
            drop(whole)
            return 0
        store(whole + TUPLE_ITEMS, place, item)
    return whole


@inline
def read_in_place(registry: int, plan: int, slot: int) -> int:
    """A new reference, or 0 if Python is to do it."""
    it = as_plan(plan)
    if it.form == OBJECT:
        item = item_at(it.items, slot)
        return retain(item) if item != it.absent else 0
    if it.form == IF_SET:
        if not load_bool(column_of(plan), slot):
            return 0
        plan = inner(plan, 0)
        it = as_plan(plan)
    if it.form == WHOLE:
        return new_reference(IS_INT, load(column_of(plan), slot))
    if it.form == FRACTION or it.form == NUMBER:
        return new_reference(IS_FLOAT, load(column_of(plan), slot))
    if it.form == FLAG:
        return new_reference(IS_BOOL, load_bool(column_of(plan), slot))
    if it.form == MEMBER or it.form == TEXT:
        word = load(column_of(plan), slot)
        return retain(item_at(it.items, word)) if 0 <= word < load(it.items, SIZE) else 0
    return _read_further(registry, plan, slot)


@kernel
def read(registry: int, plan: int, slot: int) -> int:
    return read_in_place(registry, plan, slot)


@kernel
def _read_further(registry: int, plan: int, slot: int) -> int:
    it = as_plan(plan)
    if it.form == AGENT:
        ref = load(column_of(plan), slot)
        return object_for(registry, ref) if ref else retain(py_none())
    if it.form == OPTIONAL:
        is_there = load_bool(column_of(plan), slot)
        return read(registry, inner(plan, 0), slot) if is_there else retain(py_none())
    if it.form == MIXED:
        return read(registry, inner(plan, 2 + load(column_of(plan), slot)), slot)
    if it.form == WIDE_FLAG:
        return new_reference(IS_BOOL, load(column_of(plan), slot))
    if it.form == SCALAR:
        scalar = made(py_allocate(it.cls, 0))
        store(scalar, REAL, load(column_of(plan), slot))
        return scalar
    return _read_tuple(registry, plan, slot) if it.form == TUPLE else 0


@kernel
def _clear(plan: int, slot: int) -> None:
    """The parts of a None's value are zero."""
    it = as_plan(plan)
    if it.form == FLAG or it.form == OPTIONAL:
        store_bool(column_of(plan), slot, False)
    elif it.form != TUPLE:
        store(column_of(plan), slot, 0)
    for place in range(2 if it.form == MIXED else it.count):
        if inner(plan, place):
            _clear(inner(plan, place), slot)


@inline
def _option_for(plan: int, value: int, tag: int) -> int:
    """The tag of a MIXED for a value, or -1. Those of bool, int and float are 0, 1 and 2."""
    if tag != IS_OBJECT:
        option = 0 if tag == IS_BOOL else tag
        return option if as_plan(inner(plan, 2 + option)).form != UNKNOWN else -1
    for option in range(as_plan(plan).count - 2):
        if as_plan(inner(plan, 2 + option)).cls == type_of(value):
            return option
    return -1


@inline
def _write_mixed(plan: int, slot: int, value: int, tag: int, word: int) -> bool:
    option, whole, real = _option_for(plan, value, tag), inner(plan, 0), inner(plan, 1)
    if option >= 0 and slot:
        word = load(value, REAL) if tag == IS_OBJECT else word
        is_whole = as_plan(inner(plan, 2 + option)).column == as_plan(whole).column
        store(column_of(plan), slot, option)
        store(column_of(whole), slot, word if is_whole else 0)
        if real:
            store(column_of(real), slot, to_bits(float(word)) if is_whole else word)
    return option >= 0


@kernel
def _write_tuple(registry: int, plan: int, slot: int, value: int) -> bool:
    it = as_plan(plan)
    if type_of(value) != it.cls or load(value, SIZE) != it.count:
        return False
    if slot and not _write_tuple(registry, plan, 0, value):  # all must fit before any is stored
        return False
    for place in range(it.count):
        if not write(registry, inner(plan, place), slot, load(value + TUPLE_ITEMS, place)):
            return False
    return True


@inline
def _word_for(registry: int, plan: int, value: int, tag: int, word: int) -> tuple[bool, int]:
    """Whether a value fits a plan of one word, and that word."""
    it = as_plan(plan)
    if it.form == WHOLE:
        return tag == IS_INT, word
    if it.form == NUMBER and tag == IS_INT:
        return True, to_bits(float(word))
    if (it.form == FRACTION or it.form == NUMBER) and type_of(value) == py_float():
        return True, load(value, REAL)
    if it.form == SCALAR and type_of(value) == it.cls:
        return True, load(value, REAL)
    if it.form == MEMBER:
        place = _place_in(it.items, value)
        return place >= 0, place
    if it.form == TEXT and type_of(value) == py_str():
        number = py_dict_item(it.cls, value)
        return number != 0, unboxed(number)[1] if number else 0
    if it.form == AGENT and _place_in(it.items, type_of(value)) >= 0:
        info, ref = handle_of(value)
        return info != 0 and as_info(info).registry == registry, ref
    return it.form == AGENT and value == py_none(), 0


@kernel
def write(registry: int, plan: int, slot: int, value: int) -> bool:
    """False if Python is to do it, and then nothing has changed. Slot 0 only asks."""
    it = as_plan(plan)
    if it.form == OBJECT:
        fits = it.cls == 0 or type_of(value) == it.cls
        if fits and slot:
            replace_value(load(it.items, LIST_ITEMS), slot, IS_OBJECT, value)
        return fits
    if it.form == OPTIONAL and value == py_none():
        if slot:
            _clear(plan, slot)
        return True
    if it.form == IF_SET or it.form == OPTIONAL:
        fits = write(registry, inner(plan, 0), slot, value)
        if fits and slot:
            store_bool(column_of(plan), slot, True)
        return fits
    if it.form == TUPLE:
        return _write_tuple(registry, plan, slot, value)
    tag, word = unboxed(value)
    if it.form == MIXED:
        return _write_mixed(plan, slot, value, tag, word)
    if it.form == FLAG:
        if tag == IS_BOOL and slot:
            store_bool(column_of(plan), slot, word != 0)
        return tag == IS_BOOL
    fits, word = _word_for(registry, plan, value, tag, word)
    if fits and slot:
        store(column_of(plan), slot, word)
    return fits


@inline
def can_be_unset(plan: int) -> bool:
    return (as_plan(plan).form == IF_SET) | (as_plan(plan).form == OBJECT)


@inline
def is_unset(plan: int, slot: int) -> bool:
    it = as_plan(plan)
    if it.form == OBJECT:
        return item_at(it.items, slot) == it.absent
    return it.form == IF_SET and not load_bool(column_of(plan), slot)


@inline
def unset(plan: int, slot: int) -> None:
    it = as_plan(plan)
    if it.form == OBJECT:
        replace_value(load(it.items, LIST_ITEMS), slot, IS_OBJECT, it.absent)
    else:
        store_bool(column_of(plan), slot, False)
