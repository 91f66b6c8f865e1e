"""The bins of a continuous space, and fitting them to its queries. No answer depends on them.

There are never more chains than rows. Where bins as wide as the radius would be too many, they
are made wider. If that leaves them crowded, they are narrow, and distant ones share a chain.
"""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.chains import address_of_head, link
from hubbub.compiled.native.intrinsics import (
    address_of_entry,
    as_continuous,
    as_vector,
    as_world,
    c_floor,
    data_of,
    point_of,
    prefetch,
    store,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import ENTRY_WORDS, REBIN, SLOT_MASK
from hubbub.compiled.native.lists import append
from hubbub.compiled.native.requests import ask_python
from hubbub.space.continuous_index import MARGIN, MAX_BINS

CROWD = 48  # bins and agents that a query looks at


@inline
def fold(bin: int, folds: int) -> int:
    return bin if 0 <= bin < folds else bin % folds


@inline
def z_of(space: int, ref: int) -> float:
    it = as_continuous(space)
    return float(it.zs[ENTRY_WORDS * (ref & SLOT_MASK)]) if it.dimensions == 3 else 0.0


@inline
def chain_at(space: int, x: float, y: float, z: float) -> int:
    it = as_continuous(space)
    scales, folds = it.scales, it.folds
    chain = fold(int(x * scales[0]), folds[0]) * folds[1] + fold(int(y * scales[1]), folds[1])
    if it.dimensions == 3:
        chain = chain * folds[2] + fold(int(z * scales[2]), folds[2])
    return int(chain)


@inline
def chain_of(space: int, ref: int) -> int:
    return chain_at(space, point_of(space, ref).x, point_of(space, ref).y, z_of(space, ref))


@inline
def _lay_out(space: int, side: float) -> int:
    """Returns the number of bins."""
    it, bins = as_continuous(space), 1
    for axis in range(it.dimensions):
        it.folds[axis] = max(1, int(min(it.extent[axis] / side, MAX_BINS)))
        bins *= it.folds[axis]
    return bins


@kernel
def rebin(w: int, space: int, side: float, is_crowded: bool) -> None:
    world, it = as_world(w), as_continuous(space)
    folds, scales, most = it.folds, it.scales, min(world.capacity, 4 * it.size + 1)
    for chain in unrolled(folds[0] * folds[1] * folds[2]):
        it.heads[chain] = 0
    it.side, it.is_crowded, it.binned = side, is_crowded, it.size
    strips = max(world.strips, 1)  # a partition has one, so the others can share its chains
    while _lay_out(space, side) > most * strips and not is_crowded:
        side *= 1.05
    for axis in range(it.dimensions):
        scales[axis] = folds[axis]
    while folds[0] * folds[1] * folds[2] > most:
        axis = 0 if folds[0] >= max(folds[1], folds[2]) else 1 if folds[1] >= folds[2] else 2
        axis = world.cut_axis if strips > 1 and folds[world.cut_axis] > 1 else axis
        folds[axis], strips = folds[axis] >> 1, strips + 1 >> 1
    for axis in range(it.dimensions):  # whole folds, so that a torus closes on a fold's border
        scales[axis] = int(scales[axis]) // folds[axis] * folds[axis] / it.extent[axis]
    for slot in range(1, world.rows):
        if slot + 32 < world.rows:
            prefetch(address_of_head(space, chain_of(space, slot + 32)))
            prefetch(address_of_entry(space, it.heads[chain_of(space, slot + 16)]))
        if point_of(space, slot).before:
            link(space, world.refs[slot], chain_of(space, slot))


@inline
def adapt(w: int, space: int, radius: float, work: int) -> None:
    """`ContinuousIndex.adapt`: the only change that a query makes."""
    it = as_continuous(space)
    longest = max(it.extent[0], it.extent[1], it.extent[2])
    it.work += work
    it.queries += 1
    it.radii += min(radius, longest)
    if it.work > 4 * as_world(w).rows:
        side = max(it.radii / it.queries, longest / MAX_BINS)
        is_unfit = it.size > 2 * it.binned or not it.side / 1.5 < side < it.side * 1.5
        is_crowded = not (is_unfit or it.is_crowded) and it.work > CROWD * it.queries
        if (is_unfit or is_crowded) and as_world(w).is_lane:
            it.side, it.is_crowded = side, is_crowded
            ask_python(w, REBIN, space, 0)
        elif is_unfit or is_crowded:
            rebin(w, space, side, is_crowded)
        it.work, it.queries, it.radii = 0, 0, 0.0


@inline
def span(space: int, axis: int, at: float, radius: float) -> tuple[int, int]:
    """The first chain to visit along an axis, and how many."""
    scale, folds = as_continuous(space).scales[axis], as_continuous(space).folds[axis]
    if folds == 1:
        return 0, 1
    reach = min(radius * scale, folds) + MARGIN
    first, last = int(c_floor(at * scale - reach)), int(c_floor(at * scale + reach))
    return fold(first, folds), min(last - first + 1, folds)


@inline
def list_heads(
    w: int, space: int, x: int, across: int, y: int, along: int, z: int, deep: int, found: int
) -> None:
    """Fill an empty list with the first agent of each chain in a span along each axis."""
    heads, folds = as_continuous(space).heads, as_continuous(space).folds
    width, height, depth = folds[0], folds[1], folds[2]
    if (across <= 3) & (along <= 3) & (x + 3 <= width) & (y + 3 <= height) & (depth == 1):
        out, count = data_of(found), 0  # the usual case, with no branch to mispredict
        for place in unrolled(9):
            ref = heads[(x + place // 3) * height + y + place % 3]
            store(out, count, ref)
            count += (ref != 0) & (place // 3 < across) & (place % 3 < along)
        as_vector(found).length = count
        return
    for i in range(x, x + across):
        plane = (i - width * (i >= width)) * height
        for j in range(y, y + along):
            line = (plane + j - height * (j >= height)) * depth
            for k in range(z, z + deep):
                ref = heads[line + k - depth * (k >= depth)]
                store(append(w, found, 1), 0, ref)
                as_vector(found).length -= ref == 0
