"""Operations on dynamic values. Numbers, lists and tuples take a short way past the C API."""

from hubbub.compiled.native.directory import agent_of
from hubbub.compiled.native.intrinsics import as_world, is_living, load, select, store
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.numbers import difference, divide, float_divmod
from hubbub.compiled.native.objects import (
    IS_BOOL,
    IS_FLOAT,
    IS_INT,
    IS_OBJECT,
    boxed,
    fail_at,
    hold,
    new_reference,
    real_of,
    replace_value,
    status,
    take,
    take_object,
    unbox_in_place,
)
from hubbub.compiled.native.python_api import (
    LIST_ITEMS,
    LIST_ROOM,
    SIZE,
    TUPLE_ITEMS,
    from_bits,
    on_stack,
    product_overflows,
    py_append,
    py_call,
    py_compare,
    py_contains,
    py_dict_item,
    py_frozenset,
    py_get_item,
    py_is_subclass,
    py_iterator,
    py_length,
    py_list,
    py_new_tuple,
    py_next,
    py_pending_error,
    py_set,
    py_set_item,
    py_tuple,
    to_bits,
    type_of,
)

ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, OTHER = range(7)
LESS, AT_MOST, EQUAL, UNEQUAL, GREATER, AT_LEAST = range(6)  # as CPython numbers them


# Arithmetic. `function` is the operator's, from Python's module `operator`.


@kernel
def _calculate(
    w: int, site: int, op: int, function: int, t: int, x: int, u: int, y: int
) -> tuple[int, int]:
    if t != IS_OBJECT and u != IS_OBJECT and DIVIDE <= op <= MODULO and real_of(u, y) != 0.0:
        if t & u & 1 == 0 and op != DIVIDE:
            quotient, rest = float_divmod(real_of(t, x), real_of(u, y))
            return IS_FLOAT, to_bits(rest if op == MODULO else quotient)
        if t & u & 1 and op == DIVIDE:
            return IS_FLOAT, to_bits(divide(x, y))
        if t & u & 1 and y != -1:
            return IS_INT, x % y if op == MODULO else x // y
    return take(w, site, py_call(function, on_stack((boxed(w, t, x), boxed(w, u, y))), 2, 0))


@inline
def calculate(
    w: int, site: int, op: int, function: int, t: int, x: int, u: int, y: int
) -> tuple[int, int]:
    if op <= MULTIPLY and t & u & 1:
        whole = x + y if op == ADD else x - y if op == SUBTRACT else x * y
        wrapped = (x ^ whole) & (y ^ whole if op == ADD else x ^ y) < 0
        if not (product_overflows(x, y) if op == MULTIPLY else wrapped):
            return IS_INT, whole
    elif op <= DIVIDE and t != IS_OBJECT and u != IS_OBJECT and t & u & 1 == 0:
        a, b = real_of(t, x), real_of(u, y)
        if op != DIVIDE:
            return IS_FLOAT, to_bits(a + b if op == ADD else a - b if op == SUBTRACT else a * b)
        if b != 0.0:
            return IS_FLOAT, to_bits(a / b)
    return _calculate(w, site, op, function, t, x, u, y)


@inline
def negate(w: int, site: int, function: int, t: int, x: int) -> tuple[int, int]:
    if t == IS_FLOAT:
        return IS_FLOAT, to_bits(-from_bits(x))
    return take(w, site, py_call(function, on_stack((boxed(w, t, x),)), 1, 0))


@inline
def _verdict(op: int, is_less: bool, is_equal: bool, is_greater: bool) -> int:
    if op == UNEQUAL:
        return int(not is_equal)
    holds_apart = (is_less & (op <= AT_MOST)) | (is_greater & (op >= GREATER))
    return int(holds_apart | (is_equal & (op != LESS) & (op != GREATER)))


@kernel
def _compare(w: int, site: int, op: int, t: int, x: int, u: int, y: int) -> tuple[int, int]:
    if t == IS_OBJECT or u == IS_OBJECT:
        return take(w, site, py_compare(boxed(w, t, x), boxed(w, u, y), op))
    gap = -difference(y, from_bits(x)) if t == IS_FLOAT else difference(x, from_bits(y))
    return IS_BOOL, _verdict(op, gap < 0.0, gap == 0.0, gap > 0.0)


@inline
def compare(w: int, site: int, op: int, t: int, x: int, u: int, y: int) -> tuple[int, int]:
    if t & u & 1:
        return IS_BOOL, _verdict(op, x < y, x == y, x > y)
    if t == IS_FLOAT and u == IS_FLOAT:
        a, b = from_bits(x), from_bits(y)
        return IS_BOOL, _verdict(op, a < b, a == b, a > b)
    return _compare(w, site, op, t, x, u, y)


# Items.


@inline
def is_sequence(owner: int) -> bool:
    return bool((type_of(owner) == py_list()) | (type_of(owner) == py_tuple()))


@inline
def items_of(sequence: int) -> int:
    """Where the items of a list or of any tuple are."""
    is_list = type_of(sequence) == py_list()
    return load(sequence, LIST_ITEMS) if is_list else sequence + TUPLE_ITEMS


@kernel
def contains(w: int, owner: int, item: int) -> int:
    """PySequence_Contains, which would ask two agents twice whether they are equal."""
    known = type_of(item)
    if not (is_sequence(owner) and py_is_subclass(known, as_world(w).agents_base)):
        return py_contains(owner, item)
    for place in range(load(owner, SIZE)):
        other = load(items_of(owner), place)
        if other == item:
            return 1
        if type_of(other) != known:
            known = type_of(other)
            if not py_is_subclass(known, as_world(w).agents_base):
                return py_contains(owner, item)
    return 0


@inline
def length_of(w: int, site: int, owner: int) -> int:
    return load(owner, SIZE) if is_sequence(owner) else status(w, site, py_length(owner))


@kernel
def get_item(w: int, site: int, owner: int, tag: int, key: int) -> tuple[int, int]:
    if tag == IS_INT and is_sequence(owner):
        place = key + select(key < 0, load(owner, SIZE), 0)
        if 0 <= place < load(owner, SIZE):
            return unbox_in_place(w, load(items_of(owner), place))
    return take(w, site, py_get_item(owner, boxed(w, tag, key)))


@kernel
def look_up(w: int, site: int, table: int, tag: int, key: int) -> tuple[bool, int, int]:
    """Whether a dict has a key, and if so its value."""
    item = py_dict_item(table, boxed(w, tag, key))
    if item == 0:
        if py_pending_error():
            fail_at(w, site)
        return False, 0, 0
    tag, word = unbox_in_place(w, item)
    return True, tag, word


@kernel
def set_item(w: int, site: int, owner: int, t: int, key: int, u: int, item: int) -> None:
    if t == IS_INT and type_of(owner) == py_list() and 0 <= key < load(owner, SIZE):
        replace_value(load(owner, LIST_ITEMS), key, u, item)
    else:
        status(w, site, py_set_item(owner, boxed(w, t, key), boxed(w, u, item)))


@kernel
def append_item(w: int, site: int, items: int, tag: int, word: int) -> None:
    size = load(items, SIZE)
    if size < load(items, LIST_ROOM):
        store(load(items, LIST_ITEMS), size, new_reference(tag, word))
        store(items, SIZE, size + 1)
    else:
        status(w, site, py_append(items, boxed(w, tag, word)))


@kernel
def new_tuple(w: int, site: int, values: int, count: int) -> int:
    made = take_object(w, site, py_new_tuple(count))
    for place in range(count):
        item = new_reference(load(values, 2 * place), load(values, 2 * place + 1))
        store(made + TUPLE_ITEMS, place, item)
    return made


@kernel
def is_set(owner: int) -> bool:
    cls = type_of(owner)
    if is_sequence(owner):
        return False
    return bool(py_is_subclass(cls, py_set()) or py_is_subclass(cls, py_frozenset()))


# Loops. Their *source* is a list or tuple, or else an iterator.


@kernel
def source_of(w: int, site: int, items: int) -> int:
    return items if is_sequence(items) else take_object(w, site, py_iterator(items))


@kernel
def next_item(w: int, site: int, source: int, place: int) -> tuple[bool, int, int]:
    """Whether there is one, and its dynamic value."""
    if is_sequence(source):
        if place >= load(source, SIZE):
            return False, 0, 0
        tag, word = unbox_in_place(w, load(items_of(source), place))
        return True, tag, word
    item = py_next(source)
    if item == 0:
        if py_pending_error():
            fail_at(w, site)
        return False, 0, 0
    tag, word = take(w, site, item)
    return True, tag, word


@inline
def has_left(w: int, tag: int, word: int) -> bool:
    """Whether it is an agent that has been removed."""
    ref = agent_of(w, tag, word) if as_world(w).deaths else 0
    return ref != 0 and not is_living(w, ref)


@inline
def text_of(w: int, texts: int, word: int) -> int:
    """A text in a message: its number among the interned `texts`, or its address negated."""
    return hold(w, -word) if word < 0 else load(load(texts, LIST_ITEMS), word)
