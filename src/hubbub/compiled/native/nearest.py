"""`Continuous.nearest`."""

import math

from hubbub.compiled.native.continuous import continuous_within, squared_gap
from hubbub.compiled.native.intrinsics import (
    as_continuous,
    as_vector,
    as_world,
    c_sqrt,
    data_of,
    load,
    store,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.lists import allocate, release
from hubbub.space.continuous_index import LEAST_RADIUS

# A heap has two words an entry: a distance and a reference. Distances are never negative, so
# their bits sort as they do.


@inline
def _precedes(heap: int, one: int, other: int) -> bool:
    first, second = load(heap, 2 * one), load(heap, 2 * other)
    is_older = load(heap, 2 * one + 1) < load(heap, 2 * other + 1)
    return bool((first < second) | ((first == second) & is_older))


@kernel
def _sink(heap: int, place: int, count: int) -> None:
    while 2 * place + 1 < count:
        child = 2 * place + 1
        if child + 1 < count and _precedes(heap, child + 1, child):
            child += 1
        if not _precedes(heap, child, place):
            return
        for word in range(2):
            held = load(heap, 2 * place + word)
            store(heap, 2 * place + word, load(heap, 2 * child + word))
            store(heap, 2 * child + word, held)
        place = child


@kernel
def continuous_nearest(
    w: int, space: int, x: float, y: float, z: float, k: int, skip: int, accepts: int
) -> int:
    it = as_continuous(space)
    longest = max(it.extent[0], it.extent[1], it.extent[2])
    radius = max(min(it.side, longest) / 2, LEAST_RADIUS)
    while True:
        found = continuous_within(w, space, x, y, z, radius, skip, accepts)
        if as_vector(found).length >= k or radius >= 2 * longest:
            break
        release(w, found)
        radius *= 2
    out, count = data_of(found), as_vector(found).length
    heap, endless = allocate(w, 2 * count), 0.0 if it.torus else math.inf
    for place in range(count):
        slot = load(out, place) & SLOT_MASK
        total = squared_gap(x, it.xs[slot], it.extent[0] + endless)
        total += squared_gap(y, it.ys[slot], it.extent[1] + endless)
        if it.dimensions == 3:
            total += squared_gap(z, it.zs[slot], it.extent[2] + endless)
        store_float64(heap, 2 * place, c_sqrt(total))
        store(heap, 2 * place + 1, load(out, place))
    for place in range(count // 2 - 1, -1, -1):
        _sink(heap, place, count)
    wanted = min(k, count)
    for place in range(wanted):
        store(out, place, load(heap, 1))
        count -= 1
        store(heap, 0, load(heap, 2 * count))
        store(heap, 1, load(heap, 2 * count + 1))
        _sink(heap, 0, count)
    as_vector(found).length = wanted
    as_world(w).top = heap
    return found
