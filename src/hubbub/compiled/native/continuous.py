"""A continuous space's index in native memory. space/continuous_index.py explains the design."""

import math

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.chains import link, unlink
from hubbub.compiled.native.intrinsics import (
    as_continuous,
    as_vector,
    as_world,
    c_copysign,
    c_floor,
    c_fmod,
    c_nextafter,
    c_sqrt,
    count_bits,
    data_of,
    load,
    load_float64,
    lowest_bit,
    select,
    select_float,
    store,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import REBIN, SLOT_MASK
from hubbub.compiled.native.lists import (
    allocate,
    enlarge,
    keep_accepted,
    new_list,
    release,
    sort_refs,
)
from hubbub.compiled.native.requests import ask_python, charge
from hubbub.space.continuous_index import LEAST_RADIUS, MARGIN, MAX_BINS

# Following a link costs about as much as testing this many rows in vector registers.
ROWS_A_LINK = 12
FEW_ROWS = 256  # for which keeping bins would cost more than it saves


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


@inline
def _fold(bin: int, fold: int) -> int:
    return bin if 0 <= bin < fold else bin % fold


@inline
def _chain(space: int, x: float, y: float, z: float) -> int:
    scales, folds = as_continuous(space).scales, as_continuous(space).folds
    chain = _fold(int(x * scales[0]), folds[0]) * folds[1] + _fold(int(y * scales[1]), folds[1])
    return int(chain * folds[2] + _fold(int(z * scales[2]), folds[2]))


@kernel
def continuous_discard(space: int, ref: int) -> None:
    it, slot = as_continuous(space), ref & SLOT_MASK
    if it.links[2 * slot + 1]:
        unlink(space, slot)
        it.size -= 1
        it.xs[slot] = math.nan  # near to nothing


@kernel
def continuous_put(space: int, ref: int, x: float, y: float, z: float) -> None:
    it, slot = as_continuous(space), ref & SLOT_MASK
    chain, is_solid = _chain(space, x, y, z), it.dimensions == 3
    stays = it.links[2 * slot + 1] != 0 and chain == _chain(
        space, it.xs[slot], it.ys[slot], it.zs[slot] if is_solid else 0.0
    )
    if not stays:
        continuous_discard(space, ref)
        it.size += 1
        link(space, ref, chain)
    it.xs[slot], it.ys[slot] = x, y
    if is_solid:
        it.zs[slot] = z


@kernel
def continuous_fill(space: int, refs: int, points: int, count: int) -> None:
    """Put each agent at its point, of three coordinates."""
    for place in range(count):
        point = points + 24 * place
        x, y, z = load_float64(point, 0), load_float64(point, 1), load_float64(point, 2)
        continuous_put(space, load(refs, place), x, y, z)


@kernel
def rebin(w: int, space: int, side: float) -> None:
    world, it = as_world(w), as_continuous(space)
    folds, scales = it.folds, it.scales
    for chain in range(folds[0] * folds[1] * folds[2]):
        it.heads[chain] = 0
    for axis in range(it.dimensions):
        folds[axis] = max(1, int(min(it.extent[axis] / side, MAX_BINS)))
        scales[axis] = folds[axis]
    while folds[0] * folds[1] * folds[2] > min(world.capacity, 4 * it.size + 1):
        axis = 0 if folds[0] >= max(folds[1], folds[2]) else 1 if folds[1] >= folds[2] else 2
        folds[axis] >>= 1
    for axis in range(it.dimensions):  # whole folds, so that a torus closes on a fold's border
        scales[axis] = int(scales[axis]) // folds[axis] * folds[axis] / it.extent[axis]
    for slot in range(1, world.rows):
        if it.links[2 * slot + 1]:
            z = it.zs[slot] if it.dimensions == 3 else 0.0
            link(space, world.refs[slot], _chain(space, it.xs[slot], it.ys[slot], z))
    it.side, it.binned = side, it.size


@inline
def continuous_adapt(w: int, space: int, radius: float, limit: float, work: int) -> None:
    """`ContinuousIndex.adapt`: the only change that a query makes."""
    it = as_continuous(space)
    it.radius, it.limit = radius, limit
    it.work += work
    longest = max(it.extent[0], it.extent[1], it.extent[2])
    it.queries += 1
    it.radii += min(radius, longest)
    if it.work > 4 * as_world(w).rows:
        side = max(it.radii / it.queries, longest / MAX_BINS)
        if it.size > 2 * it.binned or not it.side / 1.5 < side < it.side * 1.5:
            if as_world(w).is_lane:
                it.side = side
                ask_python(w, REBIN, space, 0)
            else:
                rebin(w, space, side)
        it.work, it.queries, it.radii = 0, 0, 0.0


@inline
def _squared_limit(space: int, radius: float) -> float:
    if radius == as_continuous(space).radius:
        return as_continuous(space).limit
    limit = radius * radius
    while limit < math.inf and c_sqrt(c_nextafter(limit, math.inf)) <= radius:
        limit = c_nextafter(limit, math.inf)
    return limit


@inline
def _span(space: int, axis: int, at: float, radius: float) -> tuple[int, int]:
    """The first chain to visit along an axis, and how many."""
    scale, fold = as_continuous(space).scales[axis], as_continuous(space).folds[axis]
    if fold == 1:
        return 0, 1
    reach = min(radius * scale, fold) + MARGIN
    first, last = int(c_floor(at * scale - reach)), int(c_floor(at * scale + reach))
    return _fold(first, fold), min(last - first + 1, fold)


@inline
def squared_gap(start: float, end: float, size: float) -> float:
    gap = abs(end - start)
    gap = select_float(size - gap < gap, size - gap, gap)
    return gap * gap


@kernel
def continuous_within(
    w: int, space: int, x: float, y: float, z: float, radius: float, skip: int, accepts: int
) -> int:
    """A list of the agents within `radius` of a point, by id."""
    world, it, limit = as_world(w), as_continuous(space), _squared_limit(space, radius)
    xs, ys, zs, links, folds = it.xs, it.ys, it.zs, it.links, it.folds
    solid, rows, refs = it.dimensions == 3, world.rows, world.refs
    endless = 0.0 if it.torus else math.inf
    width, height, depth = it.extent[0] + endless, it.extent[1] + endless, it.extent[2] + endless
    is_few = rows <= FEW_ROWS and not solid
    first_x, count_x, first_y, count_y, first_z, count_z = 0, 0, 0, 0, 0, 0
    if not is_few:
        first_x, count_x = _span(space, 0, x, radius)
        first_y, count_y = _span(space, 1, y, radius)
        first_z, count_z = _span(space, 2, z, radius)
    visits, chains = count_x * count_y * count_z, folds[0] * folds[1] * folds[2]
    found = new_list(w, 128, world.deaths)
    out, room, count = data_of(found), 128, 0

    if is_few or (not solid and visits * (chains + it.size) * ROWS_A_LINK > rows * chains):
        # The bins hold so many of the rows that testing all, 64 at a time, is quicker.
        work = rows
        for start in range(0, rows, 64):
            near = 0
            for bit in unrolled(64):  # columns are a multiple of 64 long
                gaps = squared_gap(x, xs[start + bit], width)
                gaps += squared_gap(y, ys[start + bit], height)
                near |= (gaps <= limit) << bit
            own = (skip & SLOT_MASK) - start
            near &= ~select((own >= 0) & (own < 64), 1 << (own & 63), 0)
            if count + 64 > room:
                enlarge(w, found, room)
                out, room = data_of(found), 2 * room
            place, count = count, count + count_bits(near)
            while place < count:  # eight at a time, needed or not: fewer branches to mispredict
                for step in unrolled(8):
                    store(out, place + step, refs[start + (lowest_bit(near) & 63)])
                    near &= near - 1
                place += 8
    else:
        work = visits
        for i in range(first_x, first_x + count_x):
            plane = (i - folds[0] * (i >= folds[0])) * folds[1]
            for j in range(first_y, first_y + count_y):
                line = (plane + j - folds[1] * (j >= folds[1])) * folds[2]
                for k in range(first_z, first_z + count_z):
                    ref = it.heads[line + k - folds[2] * (k >= folds[2])]
                    while ref:
                        slot = ref & SLOT_MASK
                        gaps = squared_gap(x, xs[slot], width) + squared_gap(y, ys[slot], height)
                        if solid:
                            gaps += squared_gap(z, zs[slot], depth)
                        if count == room:
                            enlarge(w, found, room)
                            out, room = data_of(found), 2 * room
                        store(out, count, ref)
                        count += (gaps <= limit) & (ref != skip)
                        work += 1
                        ref = links[2 * slot]

    charge(w, work)
    it.radius, it.limit = radius, limit
    if not is_few:
        continuous_adapt(w, space, radius, limit, work)
    count = keep_accepted(w, out, count, accepts)
    disorder = 0
    for place in unrolled(1, count):
        disorder += load(out, place - 1) > load(out, place)
    if disorder:
        sort_refs(w, out, count)
    as_vector(found).length = count
    return found


@kernel
def continuous_agents_near(
    w: int, space: int, x: float, y: float, z: float, radius: float, least: int, accepts: int
) -> int:
    """`least` is 1 to leave out the agents at the point itself, or 0."""
    found = continuous_within(w, space, x, y, z, radius, 0, accepts)
    if least:
        it, out, count = as_continuous(space), data_of(found), 0
        for place in range(as_vector(found).length):
            ref = load(out, place)
            slot = ref & SLOT_MASK
            store(out, count, ref)
            is_above = it.dimensions == 3 and it.zs[slot] != z
            count += (it.xs[slot] != x) | (it.ys[slot] != y) | is_above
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
