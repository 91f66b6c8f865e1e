"""A grid's index in native memory. The rules are those of space/discrete.py and grid.py.

Other kinds of grid, and networks, keep their agents in this index too.
"""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.chains import link, unlink
from hubbub.compiled.native.intrinsics import (
    as_grid,
    as_vector,
    as_world,
    count_bits,
    data_of,
    draw_below,
    kind_at,
    load,
    load_bool,
    lowest_bit,
    select,
    store,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.lists import PLAIN, allocate, append, keep_accepted, new_list, sort_refs
from hubbub.compiled.native.requests import charge

# Away from the edges, the cells around any cell lie at the same offsets. For each small radius,
# a grid keeps their number and then the offsets.
WIDEST = 8
STENCIL_ROW = (2 * WIDEST + 1) ** 2 + 1


@inline
def grid_locate(grid: int, x: int, y: int) -> tuple[bool, int, int]:
    it = as_grid(grid)
    if (x >= 0) & (x < it.width) & (y >= 0) & (y < it.height):
        return True, x, y
    return it.torus != 0, x % it.width, y % it.height


@inline
def _leave(grid: int, slot: int) -> None:
    it = as_grid(grid)
    cell = it.xs[slot] * it.height + it.ys[slot]
    unlink(grid, slot)
    if it.capacity > 1:
        it.counts[cell] -= 1
    emptied = it.heads[cell] == 0
    if it.lists_empties and emptied:
        place = it.width * it.height - it.occupied
        it.empties[place], it.place_in_empties[cell] = cell, place
    it.occupied -= emptied


@kernel
def grid_discard(grid: int, ref: int) -> None:
    it, slot = as_grid(grid), ref & SLOT_MASK
    if it.links[2 * slot + 1]:
        _leave(grid, slot)
        it.size -= 1


@kernel
def grid_put(grid: int, ref: int, x: int, y: int) -> bool:
    it, slot = as_grid(grid), ref & SLOT_MASK
    cell, placed = x * it.height + y, it.links[2 * slot + 1] != 0
    if placed & (it.xs[slot] == x) & (it.ys[slot] == y):
        return True
    if it.capacity and it.heads[cell] and (it.capacity == 1 or it.counts[cell] == it.capacity):
        return False
    if placed:
        _leave(grid, slot)
    else:
        it.size += 1
    it.xs[slot], it.ys[slot] = x, y
    if it.capacity > 1:
        it.counts[cell] += 1
    filled = it.heads[cell] == 0
    it.occupied += filled
    if it.lists_empties and filled:
        place, last = it.place_in_empties[cell], it.empties[it.width * it.height - it.occupied]
        it.empties[place], it.place_in_empties[last] = last, place
    link(grid, ref, cell)
    return True


@kernel
def grid_fill(grid: int, refs: int, cells: int, count: int) -> int:
    """Put each agent in its cell. Those that find it full are left first in `refs`."""
    height, left = as_grid(grid).height, 0
    for place in range(count):
        ref, cell = load(refs, place), load(cells, place)
        store(refs, left, ref)
        left += not grid_put(grid, ref, cell // height, cell % height)
    return left


@kernel
def grid_list_empties(grid: int) -> None:
    """`CellIndex.list_empties`: the only change that a query makes."""
    it = as_grid(grid)
    if not it.lists_empties:
        it.lists_empties, place = 1, 0
        for cell in range(it.width * it.height):
            if not it.heads[cell]:
                it.empties[place], it.place_in_empties[cell] = cell, place
                place += 1


@kernel
def grid_random_empty(w: int, grid: int) -> tuple[bool, int, int]:
    it = as_grid(grid)
    cells = it.width * it.height
    empty = cells - it.occupied
    if not empty:
        return False, 0, 0
    if 2 * empty >= cells:
        cell = draw_below(w, cells)
        while it.heads[cell]:
            cell = draw_below(w, cells)
    else:
        grid_list_empties(grid)
        cell = it.empties[draw_below(w, empty)]
    return True, cell // it.height, cell % it.height


@inline
def grid_random_position(w: int, grid: int) -> tuple[bool, int, int]:
    it = as_grid(grid)
    if not it.width:
        return False, 0, 0
    cell = draw_below(w, it.width * it.height)
    return True, cell // it.height, cell % it.height


@inline
def grid_span(torus: int, at: int, size: int, radius: int) -> tuple[int, int]:
    before = select(torus != 0, size >> 1, at)
    after = select(torus != 0, (size - 1) >> 1, size - 1 - at)
    return -min(radius, before), min(radius, after)


@inline
def grid_wrap(at: int, size: int) -> int:
    return at + select(at < 0, size, 0) - select(at >= size, size, 0)


@inline
def _gather(w: int, grid: int, cell: int, found: int, skip: int, accepts: int) -> None:
    it, start = as_grid(grid), as_vector(found).length
    ref = it.heads[cell]
    while ref:
        charge(w, 1)
        store(append(w, found, 1), 0, ref)
        unwanted = (ref == skip) | (not load_bool(accepts, kind_at(w, ref)))
        as_vector(found).length -= unwanted
        ref = it.links[2 * (ref & SLOT_MASK)]
    sort_refs(w, data_of(found) + 8 * start, as_vector(found).length - start)


@kernel
def grid_agents_at(w: int, grid: int, cell: int, accepts: int) -> int:
    found = new_list(w, 8, as_world(w).deaths)
    _gather(w, grid, cell, found, 0, accepts)
    return found


@kernel
def grid_agents_in(w: int, grid: int, cells: int, count: int, skip: int, accepts: int) -> int:
    """A list of the agents in the `count` cells whose numbers are at `cells`."""
    found = new_list(w, count + 8, as_world(w).deaths)
    for place in range(count):
        _gather(w, grid, load(cells, place), found, skip, accepts)
    return found


@kernel
def _write_offsets(grid: int, x: int, y: int, radius: int, out: int) -> int:
    """Write how far each cell within `radius` is from cell (x, y), and return how many."""
    it, count = as_grid(grid), 0
    left, right = grid_span(it.torus, x, it.width, radius)
    up, down = grid_span(it.torus, y, it.height, radius)
    dx, dy = left, up
    while dx <= right:  # one flat loop: LLVM spends long setting up short nested ones
        across, along = grid_wrap(x + dx, it.width) - x, grid_wrap(y + dy, it.height) - y
        store(out, count, across * it.height + along)
        count += (it.moore != 0) | (abs(dx) + abs(dy) <= radius)
        dx, dy = dx + (dy == down), select(dy == down, up, dy + 1)
    return count


@kernel
def grid_neighbors(w: int, grid: int, ref: int, radius: int, accepts: int) -> int:
    it, world, slot = as_grid(grid), as_world(w), ref & SLOT_MASK
    x, y, heads = it.xs[slot], it.ys[slot], it.heads
    is_inner = (min(x, it.width - 1 - x, y, it.height - 1 - y) >= radius) & (radius <= WIDEST)
    side = 2 * min(radius, 2**30) + 1
    cells = min(side, it.width) * min(side, it.height)
    found = new_list(w, cells, world.deaths)
    if is_inner:
        offsets = it.stencils + 8 * STENCIL_ROW * radius + 8
        cells = load(offsets, -1)
    else:
        offsets = allocate(w, cells)
        cells = _write_offsets(grid, x, y, radius, offsets)
    centre, out, count = x * it.height + y, data_of(found), 0
    if it.capacity == 1:
        for place in unrolled(cells):
            other = heads[centre + load(offsets, place)]
            store(out, count, other)  # stored in any case, and kept by counting it
            count += (other != 0) & (other != ref)
        as_vector(found).length = keep_accepted(w, out, count, accepts)
    else:
        for place in range(cells):
            _gather(w, grid, centre + load(offsets, place), found, ref, accepts)
    if not is_inner and data_of(found) == out and offsets == out + 8 * as_vector(found).capacity:
        world.top = offsets
    return found


@inline
def _is_in_ring(grid: int, dx: int, dy: int, radius: int, least: int) -> bool:
    """For an offset within `radius` along each axis. `least` is 1 to leave out the centre, or 0."""
    steps = abs(dx) + abs(dy)
    return (steps >= least) & ((as_grid(grid).moore != 0) | (steps <= radius))


@kernel
def grid_agents_near(
    w: int, grid: int, x: int, y: int, radius: int, least: int, accepts: int
) -> int:
    it = as_grid(grid)
    left, right = grid_span(it.torus, x, it.width, radius)
    up, down = grid_span(it.torus, y, it.height, radius)
    found = new_list(w, 16, as_world(w).deaths)
    charge(w, (right - left + 1) * (down - up + 1))
    for dx in range(left, right + 1):
        column = grid_wrap(x + dx, it.width) * it.height
        for dy in range(up, down + 1):
            if _is_in_ring(grid, dx, dy, radius, least):
                _gather(w, grid, column + grid_wrap(y + dy, it.height), found, 0, accepts)
    return found


@kernel
def grid_cells(w: int, grid: int) -> int:
    it = as_grid(grid)
    width, height = it.width, it.height
    cells = new_list(w, 2 * width * height, PLAIN)
    for x in range(width):
        out = data_of(cells) + 16 * x * height
        for y in range(height):
            store(out, 2 * y, x)
            store(out, 2 * y + 1, y)
    as_vector(cells).length = width * height
    return cells


@kernel
def grid_adjacent(w: int, grid: int, x: int, y: int, radius: int, least: int) -> int:
    it = as_grid(grid)
    left, right = grid_span(it.torus, x, it.width, radius)
    up, down = grid_span(it.torus, y, it.height, radius)
    cells = new_list(w, 2 * (right - left + 1) * (down - up + 1), PLAIN)
    out, count = data_of(cells), 0
    for dx in range(left, right + 1):
        for dy in range(up, down + 1):
            store(out, 2 * count, grid_wrap(x + dx, it.width))
            store(out, 2 * count + 1, grid_wrap(y + dy, it.height))
            count += _is_in_ring(grid, dx, dy, radius, least)
    as_vector(cells).length = count
    return cells


@kernel
def _random_adjacent_at_edge(w: int, grid: int, x: int, y: int) -> tuple[bool, int, int]:
    it = as_grid(grid)
    left, right = grid_span(it.torus, x, it.width, 1)
    up, down = grid_span(it.torus, y, it.height, 1)
    open_places = 0  # a bit for each place in the 3 x 3 block
    for place in unrolled(9):
        dx, dy = place // 3 - 1, place % 3 - 1
        inside = (left <= dx) & (dx <= right) & (up <= dy) & (dy <= down) & (place != 4)
        open_places |= (inside & ((it.moore != 0) | (place % 2 == 1))) << place
    if not open_places:
        return False, 0, 0
    for _ in range(draw_below(w, count_bits(open_places))):
        open_places &= open_places - 1
    place = lowest_bit(open_places)
    return True, grid_wrap(x + place // 3 - 1, it.width), grid_wrap(y + place % 3 - 1, it.height)


@inline
def grid_random_adjacent(w: int, grid: int, x: int, y: int) -> tuple[bool, int, int]:
    it = as_grid(grid)
    if not ((x > 0) & (x < it.width - 1) & (y > 0) & (y < it.height - 1)):
        return _random_adjacent_at_edge(w, grid, x, y)
    # The 3 x 3 block is numbered 0 to 8. Its centre is 4, and its sides are the odd ones.
    pick = draw_below(w, select(it.moore != 0, 8, 4))
    place = select(it.moore != 0, pick + (pick >= 4), 2 * pick + 1)
    column = (place >= 3) + (place >= 6)
    return True, x + column - 1, y + place - 3 * column - 1


@kernel
def grid_distance(grid: int, ax: int, ay: int, bx: int, by: int) -> int:
    it = as_grid(grid)
    dx, dy = abs(ax - bx), abs(ay - by)
    if it.torus:
        dx, dy = min(dx, it.width - dx), min(dy, it.height - dy)
    return max(dx, dy) if it.moore else dx + dy
