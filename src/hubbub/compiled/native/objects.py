"""Python's objects in a turn: who keeps them alive, and how numbers get in and out.

Each object that a turn makes or reads gets one reference in the *pool*, so generated code never
counts. The pool is emptied after each turn, and a loop gives back what each round has added.

A *dynamic* value is a tag and a word: a number as it is, or the address of any other object.
A function that takes a `site` fails there with the error that Python has raised.
"""

from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    load,
    load_float64,
    load_int32,
    load_uint32,
    select,
    select_float,
    store,
)
from hubbub.compiled.native.jit import inline, kernel, rare
from hubbub.compiled.native.layout import EXPLAIN, Fault
from hubbub.compiled.native.lists import reserve
from hubbub.compiled.native.python_api import (
    HAS_TAGGED_INTS,
    REAL,
    SIZE,
    from_bits,
    on_stack,
    py_as_float,
    py_as_int,
    py_bool,
    py_false,
    py_fetch_error,
    py_float,
    py_handled,
    py_int,
    py_new_float,
    py_new_int,
    py_normalize_error,
    py_pending_error,
    py_raise,
    py_release,
    py_restore_error,
    py_set_handled,
    py_set_traceback,
    py_traceback,
    py_true,
    py_truth,
    type_of,
)
from hubbub.compiled.native.requests import NO_SITE, ask_python, charge, unwind

IS_OBJECT, IS_INT, IS_FLOAT, IS_BOOL = range(4)  # the tags; those of whole numbers are odd


# References. Since Python 3.12, a negative count marks an object that is never freed.


@inline
def retain(item: int) -> int:
    if load_int32(item, 0) >= 0:
        store(item, 0, load(item, 0) + 1)
    return item


@inline
def drop(item: int) -> None:
    count = load_int32(item, 0)
    if count > 1:
        store(item, 0, load(item, 0) - 1)
    elif count == 1:
        py_release(item)


@inline
def _pooled(w: int, item: int) -> int:
    store(reserve(w, as_world(w).pool, 1), 0, item)
    return item


@inline
def hold(w: int, item: int) -> int:
    """Keep alive an object that something else owns."""
    return _pooled(w, retain(item))


@inline
def pin(w: int, item: int) -> None:
    """Keep an object, if there is one, alive until the turn ends."""
    if item:
        store(reserve(w, as_world(w).pinned, 1), 0, retain(item))


@inline
def carry(item: int) -> None:
    """Keep an object, if there is one, alive while a round of a loop lets go. Then `carried`."""
    if item:
        retain(item)


@inline
def carried(w: int, item: int) -> None:
    if item:
        _pooled(w, item)


@kernel
def _shrink(w: int, vector: int, length: int) -> None:
    pool = as_vector(vector)
    items, place, pool.length = pool.data, pool.length, length
    charge(w, 8 * (place - length))
    while place > length:
        place -= 1
        drop(items[place])


@inline
def let_go(w: int, length: int) -> None:
    if as_vector(as_world(w).pool).length > length:
        _shrink(w, as_world(w).pool, length)


@inline
def empty_pool(w: int) -> None:
    world = as_world(w)
    let_go(w, world.pool_floor)
    if as_vector(world.pinned).length > world.pinned_floor:
        _shrink(w, world.pinned, world.pinned_floor)


# What the C API returns.


@rare
def fail_at(w: int, site: int) -> None:
    if site != NO_SITE:
        unwind(w, site)
    raise Fault


@inline
def status(w: int, site: int, code: int) -> int:
    if code < 0:
        fail_at(w, site)
    return code


@kernel
def take_object(w: int, site: int, item: int) -> int:
    """Take over a new reference."""
    if item == 0:
        fail_at(w, site)
    return _pooled(w, item)


@kernel
def _long_int(item: int) -> tuple[int, int]:
    overflow = on_stack((0,))
    value = py_as_int(item, overflow)
    if load_int32(overflow, 0):
        return IS_OBJECT, item
    return IS_INT, value


@inline
def unboxed(item: int) -> tuple[int, int]:
    """A NaN stays an object, since containers find it by its address."""
    cls = type_of(item)
    if cls == py_float() and load_float64(item, REAL) == load_float64(item, REAL):
        return IS_FLOAT, load(item, REAL)
    if cls == py_int():
        size = load(item, SIZE)
        if size < 16 if HAS_TAGGED_INTS else -1 <= size <= 1:  # it has one digit
            return IS_INT, (1 - (size & 3) if HAS_TAGGED_INTS else size) * load_uint32(item, 6)
        return _long_int(item)
    if cls == py_bool():
        return IS_BOOL, int(item == py_true())
    return IS_OBJECT, item


@inline
def unbox_in_place(w: int, item: int) -> tuple[int, int]:
    """The dynamic value of an object that something else owns."""
    tag, word = unboxed(item)
    if tag == IS_OBJECT:
        hold(w, item)
    return tag, word


@kernel
def unbox(w: int, item: int) -> tuple[int, int]:
    return unbox_in_place(w, item)


@kernel
def take(w: int, site: int, item: int) -> tuple[int, int]:
    """The dynamic value of a new reference."""
    if item == 0:
        fail_at(w, site)
    tag, word = unboxed(item)
    if tag == IS_OBJECT:
        _pooled(w, item)
    else:
        drop(item)
    return tag, word


@inline
def new_reference(tag: int, word: int) -> int:
    if (tag == IS_OBJECT) | (tag == IS_BOOL):
        return retain(word if tag == IS_OBJECT else select(word != 0, py_true(), py_false()))
    made = py_new_int(word) if tag == IS_INT else py_new_float(from_bits(word))
    if made == 0:
        raise Fault
    return made


@kernel
def _box_number(w: int, tag: int, word: int) -> int:
    return _pooled(w, new_reference(tag, word))


@kernel
def replace_value(items: int, place: int, tag: int, word: int) -> None:
    old = load(items, place)
    if tag == IS_FLOAT and type_of(old) == py_float() and load(old, 0) == 1:
        store(old, REAL, word)  # nothing else can see it change
    else:
        store(items, place, new_reference(tag, word))
        drop(old)


@inline
def boxed(w: int, tag: int, word: int) -> int:
    return word if tag == IS_OBJECT else _box_number(w, tag, word)


@inline
def class_at(tag: int, word: int) -> int:
    """The class of a dynamic value, or 0 for a number."""
    return type_of(word) if tag == IS_OBJECT else 0


@inline
def real_of(tag: int, word: int) -> float:
    """A number as a float."""
    return select_float(tag == IS_FLOAT, from_bits(word), float(word))


@kernel
def _real_of_object(w: int, site: int, item: int) -> float:
    real = py_as_float(item)
    if real == -1.0 and py_pending_error():
        fail_at(w, site)
    return real


@inline
def as_real(w: int, site: int, tag: int, word: int) -> float:
    """What `math` makes of an argument."""
    return _real_of_object(w, site, word) if tag == IS_OBJECT else real_of(tag, word)


@inline
def is_true(w: int, site: int, tag: int, word: int) -> bool:
    if tag == IS_OBJECT:
        return status(w, site, py_truth(word)) != 0
    return from_bits(word) != 0.0 if tag == IS_FLOAT else word != 0


# Exceptions.


@rare
def catch(w: int) -> int:
    """The exception of the failure that has just happened."""
    if not py_pending_error():
        ask_python(w, EXPLAIN, as_world(w).site, 0)
        py_raise(type_of(as_world(w).answer), as_world(w).answer)  # which gives it its context
    three = on_stack((0, 0, 0))  # its class, itself and its traceback
    py_fetch_error(three, three + 8, three + 16)
    py_normalize_error(three, three + 8, three + 16)
    if load(three, 2):
        py_set_traceback(load(three, 1), load(three, 2))
    py_release(load(three, 0))
    py_release(load(three, 2))
    return _pooled(w, load(three, 1))


@rare
def throw(w: int, site: int, error: int) -> None:
    py_raise(type_of(error), error)
    fail_at(w, site)


@rare
def throw_again(w: int, site: int, error: int) -> None:
    """Unlike `throw`, this leaves its context as it is."""
    py_restore_error(retain(type_of(error)), retain(error), py_traceback(error))
    fail_at(w, site)


@rare
def swap_handled(w: int, error: int) -> int:
    """Tell Python which exception is being handled, or 0, and return the one before."""
    before = py_handled()
    py_set_handled(error)
    return _pooled(w, before) if before else 0
