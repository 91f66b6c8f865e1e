"""A continuous space's index in native memory. space/continuous_index.py explains the design."""

import math

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.bins import adapt, chain_at, chain_of, list_heads, span, z_of
from hubbub.compiled.native.chains import link, relink, unlink
from hubbub.compiled.native.coarse import FEW_ROWS, mark, rounded, scan
from hubbub.compiled.native.intrinsics import (
    as_continuous,
    as_vector,
    as_world,
    c_copysign,
    c_fmod,
    c_nextafter,
    c_sqrt,
    data_of,
    load,
    load_float64,
    point_of,
    select,
    select_float,
    store,
    store_float64,
    store_int32,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import ENTRY_WORDS, SLOT_MASK
from hubbub.compiled.native.lists import (
    allocate,
    enlarge,
    keep_accepted,
    new_list,
    release,
    sort_refs,
)
from hubbub.compiled.native.requests import charge
from hubbub.space.continuous_index import LEAST_RADIUS

# Following a link costs about as much as testing this many rows in vector registers.
ROWS_A_LINK = 32
LAST = 2**63 - 1  # after any reference


@inline
def continuous_locate(space: int, axis: int, at: float) -> float:
    """One coordinate of `Continuous.locate`, or -1 where that raises."""
    it = as_continuous(space)
    size: float = it.extent[axis]
    if (at >= 0.0) & (at < size):
        return at + 0.0
    if not (it.torus and math.isfinite(at)):
        return at if at == size else -1.0
    at = c_fmod(at, size)
    at = at + size if at < 0.0 else at + 0.0
    return at if at < size else 0.0


@kernel
def continuous_reduce(space: int, axis: int, gap: float) -> float:
    """A gap along an axis, less any whole rounds of a torus."""
    it = as_continuous(space)
    return float(c_fmod(gap, it.extent[axis])) if it.torus else gap


@inline
def continuous_shortest(space: int, axis: int, gap: float) -> float:
    """A reduced gap, taken the short way round."""
    it = as_continuous(space)
    is_long = abs(gap) > it.halves[axis]
    return select_float(is_long, gap - c_copysign(it.extent[axis], gap), gap)


@kernel
def continuous_discard(space: int, ref: int) -> None:
    if point_of(space, ref).before:
        unlink(space, ref)
        mark(space, ref, False)
        as_continuous(space).size -= 1


@kernel
def continuous_put(space: int, ref: int, x: float, y: float, z: float) -> None:
    it, own, chain = as_continuous(space), point_of(space, ref), chain_at(space, x, y, z)
    if own.before == 0:
        it.size += 1
        mark(space, ref, True)
        link(space, ref, chain)
    elif chain != chain_of(space, ref):
        relink(space, ref, chain)
    own.x, own.y = x, y
    store_int32(it.coarse, ref & SLOT_MASK, rounded(space, x, y))
    if it.dimensions == 3:
        it.zs[ENTRY_WORDS * (ref & SLOT_MASK)] = z


@kernel
def continuous_fill(space: int, refs: int, points: int, count: int) -> None:
    """Put each agent at its point."""
    dimensions = as_continuous(space).dimensions
    for place in range(count):
        point = points + 8 * dimensions * place
        y = load_float64(point, 1) if dimensions > 1 else 0.0
        z = load_float64(point, 2) if dimensions > 2 else 0.0
        continuous_put(space, load(refs, place), load_float64(point, 0), y, z)


@inline
def _squared_limit(space: int, radius: float) -> float:
    if radius == as_continuous(space).radius:
        return as_continuous(space).limit
    limit = radius * radius
    while limit < math.inf and c_sqrt(c_nextafter(limit, math.inf)) <= radius:
        limit = c_nextafter(limit, math.inf)
    return limit


@inline
def squared_gap(start: float, end: float, size: float) -> float:
    gap = abs(end - start)
    gap = select_float(size - gap < gap, size - gap, gap)
    return gap * gap


@inline
def _squared_distance(space: int, x: float, y: float, z: float, ref: int) -> float:
    periods, other = as_continuous(space).periods, point_of(space, ref)
    total = squared_gap(x, other.x, periods[0]) + squared_gap(y, other.y, periods[1])
    if as_continuous(space).dimensions == 3:
        total += squared_gap(z, z_of(space, ref), periods[2])
    return total


@inline
def _keep_near(
    w: int, space: int, x: float, y: float, z: float, skip: int, found: int, follows: bool
) -> int:
    """Keep those of a list that are within the limit. Returns how many were looked at.

    With `follows`, each also stands for the rest of its chain. Taking the chains in step lets
    their loads overlap, and has one end to mispredict.
    """
    limit, out, room = as_continuous(space).limit, data_of(found), as_vector(found).capacity
    place, end, count = 0, as_vector(found).length, 0
    while place < end:
        ref = load(out, place)
        if end == room:
            enlarge(w, found, room)
            out, room = data_of(found), 2 * room
        following = point_of(space, ref).next
        is_near = _squared_distance(space, x, y, z, ref) <= limit
        store(out, end, following)
        end += (following != 0) & follows
        store(out, count, ref)
        count += is_near & (ref != skip)
        place += 1
    as_vector(found).length = count
    return end


@inline
def _sort_four(out: int, count: int) -> None:
    """Up to four references, where there is room for four. It has no branch."""
    a, b = select(count > 0, load(out, 0), LAST), select(count > 1, load(out, 1), LAST)
    c, d = select(count > 2, load(out, 2), LAST), select(count > 3, load(out, 3), LAST)
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
    store(out, 0, a)
    store(out, 1, min(b, c))
    store(out, 2, max(b, c))
    store(out, 3, d)


@kernel
def continuous_within(
    w: int, space: int, x: float, y: float, z: float, radius: float, skip: int, accepts: int
) -> int:
    """A list of the agents within `radius` of a point, by id."""
    world, it = as_world(w), as_continuous(space)
    it.radius, it.limit = radius, _squared_limit(space, radius)
    found, rows, is_flat = new_list(w, 128, world.deaths), world.rows, it.dimensions < 3
    scans = is_few = rows <= FEW_ROWS and is_flat
    work = 0
    if not is_few:
        first_x, across = span(space, 0, x, radius)
        first_y, along = span(space, 1, y, radius)
        first_z, deep = span(space, 2, z, radius)
        work, chains = across * along * deep, it.folds[0] * it.folds[1] * it.folds[2]
        scans = is_flat and work * (chains + it.size) > chains * (rows // ROWS_A_LINK)
        if not scans:
            list_heads(w, space, first_x, across, first_y, along, first_z, deep, found)
    if not (scans and scan(w, space, x, y, radius, skip, found)):
        work += _keep_near(w, space, x, y, z, skip, found, not scans)
    work = select(scans, rows, work)
    charge(w, select(scans, rows >> 3, work))
    if not is_few:
        adapt(w, space, radius, work)
    out = data_of(found)
    count = as_vector(found).length = keep_accepted(w, out, as_vector(found).length, accepts)
    if scans and not world.is_scattered:  # so the rows are in order of id
        return found
    if count <= 4:
        _sort_four(out, count)
    elif not (scans and _is_sorted(out, count)):
        sort_refs(w, out, count)
    return found


@inline
def _is_sorted(refs: int, count: int) -> bool:
    disorder = 0
    for place in unrolled(1, count):
        disorder += load(refs, place - 1) > load(refs, place)
    return disorder == 0


@kernel
def continuous_agents_near(
    w: int, space: int, x: float, y: float, z: float, radius: float, least: int, accepts: int
) -> int:
    """`least` is 1 to leave out the agents at the point itself, or 0."""
    found = continuous_within(w, space, x, y, z, radius, 0, accepts)
    if least:
        out, count = data_of(found), 0
        for place in range(as_vector(found).length):
            ref = load(out, place)
            other = point_of(space, ref)
            store(out, count, ref)
            count += (other.x != x) | (other.y != y) | (z_of(space, ref) != z)
        as_vector(found).length = count
    return found


# `Continuous.nearest` uses a heap with two words an entry: a distance and a reference. Distances
# are never negative, so their bits sort as they do.


@inline
def _precedes(heap: int, one: int, other: int) -> bool:
    first, second = load(heap, 2 * one), load(heap, 2 * other)
    is_older = load(heap, 2 * one + 1) < load(heap, 2 * other + 1)
    return (first < second) | ((first == second) & is_older)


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
    heap = allocate(w, 2 * count)
    for place in range(count):
        total = _squared_distance(space, x, y, z, load(out, place))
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
