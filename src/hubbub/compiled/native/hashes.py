"""The index of a dict or set that a turn makes: from a key's hash to the places of its entries.

An index is a list of (hash, the next place in its bucket), one for each entry. The header's
`deaths`, which such a list has no use for, holds the buckets' address: a mask, then the heads.
"""

from hubbub.compiled.native.intrinsics import as_vector, c_trunc, data_of, load, store
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.lists import PLAIN, allocate, append, keep_for, new_list
from hubbub.compiled.native.requests import charge


@inline
def hash_float(real: float) -> int:
    """Equal for equal numbers, given that an int is hashed as a float."""
    if not abs(real) < 2.0**63:
        return 0
    whole = c_trunc(real)
    return int(whole) ^ int((real - whole) * 2.0**62)


@inline
def hash_pair(first: int, second: int) -> int:
    mixed = (first ^ (first >> 32)) & 0xFFFFFFFF
    return (mixed * 1_000_000_007) ^ second


@inline
def _bucket(buckets: int, code: int) -> int:
    spread = hash_pair(code, 0)
    return buckets + 8 + 8 * ((spread ^ (spread >> 29)) & load(buckets, 0))


@kernel
def rehash(w: int, index: int) -> None:
    it, size = as_vector(index), 8
    charge(w, it.length + (load(it.deaths, 0) if it.deaths else 0))
    while size < 2 * it.length:
        size *= 2
    if it.deaths == 0 or load(it.deaths, 0) < it.length:
        it.deaths = allocate(w, size + 1)
        store(it.deaths, 0, size - 1)
        keep_for(w, index)
    for place in range(load(it.deaths, 0) + 1):
        store(it.deaths, place + 1, -1)
    for place in range(it.length):
        head = _bucket(it.deaths, load(data_of(index), 2 * place))
        store(data_of(index), 2 * place + 1, load(head, 0))
        store(head, 0, place)


@kernel
def next_with_hash(index: int, code: int, after: int) -> int:
    """The place of another entry with this hash, or -1. The first comes after -1."""
    it, data = as_vector(index), data_of(index)
    if it.length == 0:
        return -1
    place = load(_bucket(it.deaths, code), 0) if after < 0 else load(data, 2 * after + 1)
    while place >= 0 and load(data, 2 * place) != code:
        place = load(data, 2 * place + 1)
    return place


# These are whole kernels, as writing them out at each use made models slow to compile.


@kernel
def new_table(w: int) -> tuple[int, int, int]:
    return new_list(w, 8, PLAIN), new_list(w, 8, PLAIN), new_list(w, 8, 0)


@kernel
def add_entry(
    w: int, keys: int, values: int, index: int, key_width: int, value_width: int, code: int
) -> int:
    """Make room for one more key and value, and return their place."""
    append(w, keys, key_width)
    append(w, values, value_width)
    it, entry = as_vector(index), append(w, index, 2)
    store(entry, 0, code)
    if it.deaths == 0 or load(it.deaths, 0) < it.length:
        rehash(w, index)
    else:
        head = _bucket(it.deaths, code)
        store(entry, 1, load(head, 0))
        store(head, 0, it.length - 1)
    return it.length - 1
