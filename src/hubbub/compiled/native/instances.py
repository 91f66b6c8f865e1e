"""The attributes of instances, read and written in place as CPython's own interpreter does.

An instance keeps its attributes in an array of *values*, each name at a place that is the same for
its whole class. A *table* lists classes with that place for one name, and ends with 0. For any
other object, or one that has been given a real dict, the C API does the work.
"""

import ctypes
import sys

from hubbub.compiled.native.intrinsics import load, load_uint8, store, store_uint8
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import Fault
from hubbub.compiled.native.objects import (
    IS_OBJECT,
    boxed,
    drop,
    fail_at,
    new_reference,
    replace_value,
    status,
    take,
    unbox_in_place,
)
from hubbub.compiled.native.python_api import (
    py_dict_item,
    py_get_attribute,
    py_own_dict,
    py_set_attribute,
    py_set_plainly,
    type_of,
)

MINOR = sys.version_info.minor
_HAS_VALUES = 1 << 2 if MINOR >= 13 else 1 << 4  # a flag of the class
_FUNCTION, _RECEIVER = 2, 3  # words of a bound method


@inline
def _values(owner: int) -> int:
    """0 if it has a dict."""
    if MINOR == 11:
        return load(owner, -4)
    if MINOR == 12:
        return load(owner, -3) + 1 if load(owner, -3) & 1 else 0
    return owner + 24 if load(owner, -3) == 0 and load_uint8(owner, 19) else 0


@inline
def first_attribute(owner: int, name: int) -> int:
    """The attribute whose place is 0, or 0 if it is not set."""
    if _values(owner):
        return load(_values(owner), 0)
    return py_dict_item(load(owner, -3), name) if load(owner, -3) else 0


@kernel
def own_dict(owner: int) -> int:
    """The instance keeps it alive."""
    found = py_own_dict(owner, 0)
    if found == 0:
        raise Fault
    drop(found)
    return found


@inline
def _note_order(values: int, place: int) -> None:
    """Beside the values are their number, and the places in the order in which they were set."""
    count_at = values - 7 if MINOR >= 13 else values - 2
    count = load_uint8(count_at, 0)
    store_uint8(count_at, 0, count + 1)
    if MINOR >= 13:
        store_uint8(values + 8 * load_uint8(values, -8), count, place)
    else:
        store_uint8(count_at, -1 - count, place)


def has_values(cls: type) -> bool:
    is_plain = cls.__basicsize__ <= object.__basicsize__ + 8
    return MINOR <= 13 and bool(cls.__flags__ & _HAS_VALUES) and is_plain


def place_of(cls: type, name: str) -> int | None:
    """Found by trying it with the steps that the kernels take. None if all is not as expected."""
    if not has_values(cls):
        return None
    try:
        blank: object = object.__new__(cls)
    except TypeError:  # it is abstract, or built on one of Python's classes
        return None
    object.__setattr__(blank, name, marker := object())

    def word(at: int) -> int:
        return ctypes.c_int64.from_address(at).value

    def byte(at: int) -> int:
        return ctypes.c_uint8.from_address(at).value

    at = id(blank)
    if MINOR == 13:
        values = at + 24 if not word(at - 24) and byte(at + 19) else 0
    else:
        values = word(at - 32) if MINOR == 11 else (word(at - 24) + 1) * (word(at - 24) & 1)
    if not values or byte(values - 7 if MINOR == 13 else values - 2) != 1:
        return None
    place = byte(values + 8 * byte(values - 8) if MINOR == 13 else values - 3)
    return place if word(values + 8 * place) == id(marker) else None


@inline
def _place(table: int, tag: int, owner: int) -> int:
    """-1 if there is no short way."""
    while tag == IS_OBJECT and load(table, 0):
        if load(table, 0) == type_of(owner):
            return load(table, 1) if _values(owner) else -1
        table += 16
    return -1


@kernel
def get_attribute(
    w: int, site: int, table: int, tag: int, owner: int, name: int
) -> tuple[int, int]:
    place = _place(table, tag, owner)
    if place >= 0 and load(_values(owner), place):
        return unbox_in_place(w, load(_values(owner), place))
    return take(w, site, py_get_attribute(boxed(w, tag, owner), name))


@inline
def _places_in_use(values: int) -> int:
    """A bit for each."""
    count_at, found = values - 7 if MINOR >= 13 else values - 2, 0
    for nth in range(load_uint8(count_at, 0)):
        if MINOR >= 13:
            found |= 1 << load_uint8(values + 8 * load_uint8(values, -8), nth)
        else:
            found |= 1 << load_uint8(count_at, -1 - nth)
    return found


@kernel
def finds_method(
    w: int, site: int, harmless: int, owner: int, name: int, function: int, bound: int
) -> bool:
    """False if an attribute of the instance hides it. `bound` is the class of bound methods.

    Asking Python takes long, so `harmless`, unless it is 0, points at the places that are known to
    have other names.
    """
    values = _values(owner) if harmless else 0
    in_use = _places_in_use(values) if values else 0
    if values and in_use & ~load(harmless, 0) == 0:
        return True
    found = py_get_attribute(owner, name)
    if found == 0:
        fail_at(w, site)
    is_it = found == function
    if type_of(found) == bound and load(found, _FUNCTION) == function:
        is_it = load(found, _RECEIVER) == owner or load(found, _RECEIVER) == type_of(owner)
    if values and is_it and load(found, 0) == 1:  # it was bound just now, so no place holds it
        store(harmless, 0, load(harmless, 0) | in_use)
    drop(found)
    return is_it


@kernel
def set_attribute(
    w: int, site: int, table: int, owner: int, name: int, tag: int, word: int, plainly: bool
) -> None:
    place = _place(table, IS_OBJECT, owner)
    if place < 0:
        item = boxed(w, tag, word)
        code = py_set_plainly(owner, name, item) if plainly else py_set_attribute(owner, name, item)
        status(w, site, code)
    elif load(_values(owner), place):
        replace_value(_values(owner), place, tag, word)
    else:
        store(_values(owner), place, new_reference(tag, word))
        _note_order(_values(owner), place)
