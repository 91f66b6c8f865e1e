"""A grid's index in native memory. The rules are those of space/discrete.py and grid.py.

Other kinds of grid, and networks, keep their agents in this index too.
"""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.chains import address_of_head, link, relink, unlink
from hubbub.compiled.native.intrinsics import (
    address_of_entry,
    as_grid,
    as_vector,
    as_world,
    count_bits,
    data_of,
    draw_below,
    entry_of,
    kind_at,
    load,
    load_bool,
    lowest_bit,
    prefetch,
    select,
    store,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.lists import (
    PLAIN,
    allocate,
    enlarge,
    keep_accepted,
    new_list,
    sort_refs,
)
from hubbub.compiled.native.requests import charge
from hubbub.compiled.native.simd import compresses, copy_nonzero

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
def _leave(grid: int, ref: int) -> None:
    it, own = as_grid(grid), entry_of(grid, ref)
    cell, emptied = own.x * it.height + own.y, (own.before < 0) & (own.next == 0)
    unlink(grid, ref)
    if it.capacity > 1:
        it.counts[cell] -= 1
    if it.lists_empties and emptied:
        place = it.width * it.height - it.occupied
        it.empties[place], it.place_in_empties[cell] = cell, place
    it.occupied -= emptied


@kernel
def grid_discard(grid: int, ref: int) -> None:
    if entry_of(grid, ref).before:
        _leave(grid, ref)
        as_grid(grid).size -= 1


@inline
def grid_put(grid: int, ref: int, x: int, y: int) -> bool:
    if as_grid(grid).capacity | as_grid(grid).lists_empties:
        return _put_counting(grid, ref, x, y)
    _put_freely(grid, ref, x, y)
    return True


@inline
def _put_freely(grid: int, ref: int, x: int, y: int) -> None:
    it, own = as_grid(grid), entry_of(grid, ref)
    cell, before = x * it.height + y, own.before
    if (before != 0) & (own.x == x) & (own.y == y):
        return
    it.occupied += int(it.heads[cell] == 0) - ((before < 0) & (own.next == 0))
    it.size += before == 0
    own.x, own.y = x, y
    relink(grid, ref, cell)


@kernel
def _put_counting(grid: int, ref: int, x: int, y: int) -> bool:
    it, own = as_grid(grid), entry_of(grid, ref)
    cell, placed = x * it.height + y, own.before != 0
    if placed & (own.x == x) & (own.y == y):
        return True
    if it.capacity and it.heads[cell] and (it.capacity == 1 or it.counts[cell] == it.capacity):
        return False
    if placed:
        _leave(grid, ref)
    else:
        it.size += 1
    own.x, own.y = x, y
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
        if place + 32 < count:
            prefetch(address_of_head(grid, load(cells, place + 32)))
            prefetch(address_of_entry(grid, as_grid(grid).heads[load(cells, place + 16)]))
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
    it, start = as_vector(found), as_vector(found).length
    ref, count = as_grid(grid).heads[cell], start
    while ref:
        if count + 2 > it.capacity:
            enlarge(w, found, count + 2)
        for _ in unrolled(2):  # fewer branches to mispredict
            it.data[count] = ref
            count += (ref != skip) & (ref != 0) & load_bool(accepts, kind_at(w, ref))
            ref = entry_of(grid, ref).next
        charge(w, 2)
    it.length = count
    sort_refs(w, data_of(found) + 8 * start, count - start)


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


@inline
def _in_square(grid: int, x: int, y: int, radius: int, out: int) -> int:
    """Write the agents around a cell, given one a cell and a radius under 4. Returns how many."""
    it, count = as_grid(grid), 0
    first, last = max(y - radius, 0), min(y + radius, it.height - 1)
    cells, centre = (2 << last - first) - 1, 1 << y - first
    for line in range(max(x - radius, 0), min(x + radius + 1, it.width)):
        heads = address_of_head(grid, line * it.height + first)
        # Eight words that lie in no further cache line, as even the unread ones would fetch it.
        early = min(heads & 63, 8 * (7 - last + first))
        wanted = cells - select(line == x, centre, 0) << (early >> 3)
        count += copy_nonzero(out + 8 * count, heads - early, wanted)
    return count


@kernel
def grid_neighbors(w: int, grid: int, ref: int, radius: int, accepts: int) -> int:
    it, world = as_grid(grid), as_world(w)
    x, y, heads, it.radius = entry_of(grid, ref).x, entry_of(grid, ref).y, it.heads, radius
    is_inner = (min(x, it.width - 1 - x, y, it.height - 1 - y) >= radius) & (radius <= WIDEST)
    is_square = (it.capacity == 1) & (it.moore != 0) & (radius < 4) & (is_inner | (not it.torus))
    if compresses() and is_square:
        found = new_list(w, (2 * radius + 1) * (2 * radius + 1) + 8, world.deaths)
        count = _in_square(grid, x, y, radius, data_of(found))
        as_vector(found).length = keep_accepted(w, data_of(found), count, accepts)
        return found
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
    found, it.radius = new_list(w, 16, as_world(w).deaths), radius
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
