"""Finds who is near a point by testing every row, 64 at a time.

Each row has its x and y rounded to 16 bits of the space's period, so their differences wrap as
on a torus by themselves. That tells for nearly all whether they are within a radius. If it leaves
any in doubt, the caller measures again, so the answer is that of the exact test.
"""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    address_of_refs,
    as_continuous,
    as_vector,
    as_world,
    count_bits,
    data_of,
    load,
    load_uint16,
    lowest_bit,
    select,
    stack_words,
    store,
)
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.lists import enlarge
from hubbub.compiled.native.simd import compresses, nearer_than, number_bits

FEW_ROWS = 1024  # for which keeping bins would cost more than it saves
STEPS = 2**16  # of a coordinate, in one period
UNITS = 2**15 - 1  # of distance, in the longer period
# A gap along an axis is off by under half a unit from rounding the coordinates, by under half a
# unit from rounding the axis's factor, and by under one from rounding the product.
DOUBT = 3.0  # units; above the diagonal of 2 by 2
_SLOT_WORDS = FEW_ROWS // 4 + 8


@inline
def rounded(space: int, x: float, y: float) -> int:
    scales = as_continuous(space).coarse_scales
    return int(x * scales[0]) & STEPS - 1 | int(y * scales[1]) << 16


@inline
def mark(space: int, ref: int, is_here: bool) -> None:
    words, word, bit = as_continuous(space).is_here, (ref & SLOT_MASK) >> 6, 1 << (ref & 63)
    words[word] = words[word] & ~bit | select(is_here, bit, 0)


@inline
def _copy_rows(out: int, refs: int, chosen: int) -> None:
    """Of 64 references, those whose bit is set. It may write more, up to 64 in all."""
    while chosen:  # eight at a time, needed or not: fewer branches to mispredict
        for step in unrolled(8):
            store(out, step, load(refs, lowest_bit(chosen) & 63))
            chosen &= chosen - 1
        out += 64


@inline
def scan(w: int, space: int, x: float, y: float, radius: float, skip: int, found: int) -> bool:
    """Fill an empty list with all who may be within `radius`, by row. Say if they all are."""
    it, refs, centre = as_continuous(space), address_of_refs(w), rounded(space, x, y)
    reach = min(min(radius, 1e200) * it.coarse_units, float(UNITS))
    inner, outer = max(reach - DOUBT, 0.0), reach + DOUBT
    sure_below, maybe_below = int(inner * inner), int(outer * outer) + 1
    coarse, is_here, factors = it.coarse, it.is_here, it.coarse_factors
    words, count, doubts = as_world(w).rows + 63 >> 6, 0, 0  # columns are a multiple of 64 long
    own, others = (skip & SLOT_MASK) >> 6, ~(1 << (skip & 63))
    if compresses() and 64 * words <= FEW_ROWS:
        slots = stack_words(_SLOT_WORDS)
        for word in range(words):
            sure, near = nearer_than(coarse + 256 * word, centre, factors, sure_below, maybe_below)
            near &= is_here[word] & select(word == own, others, -1)
            doubts |= near & ~sure
            count += number_bits(slots + 2 * count, 64 * word, near)
            count += number_bits(slots + 2 * count, 64 * word + 32, near >> 32)
        number_bits(slots + 2 * count, 0, 0)  # zeros, to fill the last eight
        out = _with_room(w, found, count + 8)
        for place in range(0, count, 8):
            for step in unrolled(8):
                store(out, place + step, load(refs, load_uint16(slots, place + step)))
    else:
        for word in range(words):
            sure, near = nearer_than(coarse + 256 * word, centre, factors, sure_below, maybe_below)
            near &= is_here[word] & select(word == own, others, -1)
            doubts |= near & ~sure
            _copy_rows(_with_room(w, found, count + 64) + 8 * count, refs + 512 * word, near)
            count += count_bits(near)
    as_vector(found).length = count
    return doubts == 0


@inline
def _with_room(w: int, items: int, words: int) -> int:
    if words > as_vector(items).capacity:
        enlarge(w, items, words)
    return int(data_of(items))
