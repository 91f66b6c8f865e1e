"""Keeps the turns of a large spatial model from waiting for memory. No result depends on it.

Simultaneous turns are put in order of place, so that one finds in the cache what the ones before
it have read. In any other order, what lies around a batch of turns is fetched all at once.
"""

from hubbub.compiled.native.bins import fold
from hubbub.compiled.native.chains import address_of_head
from hubbub.compiled.native.intrinsics import (
    address_of_entry,
    as_chains,
    as_continuous,
    as_grid,
    as_vector,
    as_world,
    data_of,
    entry_of,
    foresee_below,
    load,
    load_int32,
    point_of,
    prefetch,
    select,
    store,
    store_int32,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK, GridData
from hubbub.compiled.native.lists import PLAIN, allocate, new_list

MANY_PLACED = 50_000  # what fewer agents use stays in the cache
BATCH = 32  # turns
LEAD = 256  # how many turns ahead an agent's own row is fetched: over two lines of a strip
LINE = 96  # agents across a strip
FARTHEST = 4  # cells from an agent that are fetched
MOST_FETCHED = 4096  # agents for one batch
_PLACE_IN_EMPTIES = vars(GridData)["place_in_empties"].offset // 8


@inline
def _shape(space: int, are_bins: bool) -> tuple[int, int, int]:
    """The width and the height in cells or bins, and how far queries look."""
    if are_bins:
        return as_continuous(space).folds[0], as_continuous(space).folds[1], 1
    it = as_grid(space)
    return it.width, it.height, min(max(it.radius, 1), FARTHEST)


@inline
def _cell(space: int, ref: int, are_bins: bool) -> tuple[int, int]:
    if are_bins:
        it, own = as_continuous(space), point_of(space, ref)
        x, y = int(own.x * it.scales[0]), int(own.y * it.scales[1])
        return fold(x, it.folds[0]), fold(y, it.folds[1])
    return entry_of(space, ref).x, entry_of(space, ref).y


@inline
def _are_in_line(space: int, order: int, are_bins: bool) -> bool:
    """Whether the next few turns are all near one line along an axis."""
    x, y = _cell(space, load(order, 0), are_bins)
    across, along = 0, 0
    for place in range(1, 4):
        other_x, other_y = _cell(space, load(order, place), are_bins)
        across, along = max(across, abs(other_x - x)), max(along, abs(other_y - y))
    return min(across, along) <= 2


@inline
def _fetch(w: int, space: int, order: int, are_bins: bool, has_chains: bool) -> int:
    """Fetch the cells around a batch of turns. Returns a list of the agents in them."""
    width, height, radius = _shape(space, are_bins)
    side, heads = 2 * radius + 1, as_chains(space).heads
    found, corners = new_list(w, MOST_FETCHED + 1, PLAIN), allocate(w, BATCH)
    if side > min(width, height):
        return found
    if _are_in_line(space, order, are_bins):
        for place in range(LEAD // 2, LEAD // 2 + BATCH * as_world(w).is_lane):
            chain = -1 - entry_of(space, load(order, place)).before
            prefetch(address_of_head(space, max(chain + height, 0) if chain >= 0 else 0))
        return found
    for place in range(BATCH):
        x, y = _cell(space, load(order, place), are_bins)
        x, y = min(max(x - radius, 0), width - side), min(max(y - radius, 0), height - side)
        store(corners, place, x * height + y)
        for line in range(x, x + side):
            prefetch(address_of_head(space, line * height + y))
            prefetch(address_of_head(space, line * height + y + side - 1))
    out, count = data_of(found), 0
    for place in range(BATCH):
        for line in range(side):
            first = load(corners, place) + line * height
            for cell in range(first, first + side):
                ref = heads[cell]
                store(out, count, ref)
                count += ref != 0
    if has_chains:
        for place in range(count):
            prefetch(address_of_entry(space, load(out, place)))
        place = 0
        while place < count < MOST_FETCHED:
            ref = entry_of(space, load(out, place)).next
            prefetch(address_of_entry(space, ref))
            store(out, count, ref)
            place, count = place + 1, count + (ref != 0)
    as_vector(found).length = count
    return found


@kernel
def fetch_cells(w: int, grid: int, order: int) -> int:
    return _fetch(w, grid, order, False, as_grid(grid).capacity != 1)


@kernel
def fetch_bins(w: int, space: int, order: int) -> int:
    if as_continuous(space).dimensions != 2:
        return new_list(w, 0, PLAIN)
    return _fetch(w, space, order, True, True)


@kernel
def fetch_layer(grid: int, order: int, layer: int) -> None:
    """`layer` is the address of an array's parts: its data, its shape and its strides."""
    data, across, along = load(layer, 0), load(layer, 3), load(layer, 4)
    for place in range(BATCH):
        own = entry_of(grid, load(order, place))
        item = data + own.x * across + own.y * along
        prefetch(item - across)
        prefetch(item)
        prefetch(item + across)


@kernel
def fetch_empties(w: int, grid: int, order: int) -> None:
    """What `random_empty` and a move there will read, if that is a turn's first draw."""
    it = as_grid(grid)
    cells = it.width * it.height
    for place in range(BATCH):
        stream = as_world(w).streams + 16 * (load(order, place) & SLOT_MASK)
        cell = foresee_below(stream, select(it.lists_empties != 0, cells - it.occupied, cells))
        if it.lists_empties and cells > it.occupied:
            cell = it.empties[cell]
            prefetch(load(grid, _PLACE_IN_EMPTIES) + 4 * cell)
        prefetch(address_of_head(grid, cell))


@kernel
def sort_by_place(
    space: int, are_bins: bool, order: int, count: int, out: int, keys: int, starts: int
) -> bool:
    """Write the turns to `out`, strip by strip and line by line. False if that would gain nothing.

    `keys` and `starts` each have room for `count` numbers of 32 bits.
    """
    width, height, radius = _shape(space, are_bins)
    shift = 3  # a strip is 2**shift cells wide
    while 3 * radius * count << shift < 2 * LINE * width * height and 1 << shift < height:
        shift += 1
    lines = ((height - 1 >> shift) + 1) * width
    if height < 8 or lines >= count or _are_in_line(space, order + 8 * (count // 2), are_bins):
        return False
    for line in range(lines + 1):
        store_int32(starts, line, 0)
    for place in range(count):
        x, y = _cell(space, load(order, place), are_bins)
        line = (y >> shift) * width + x
        store_int32(keys, place, line)
        store_int32(starts, line + 1, load_int32(starts, line + 1) + 1)
    for line in range(lines):
        store_int32(starts, line + 1, load_int32(starts, line + 1) + load_int32(starts, line))
    for place in range(count):
        line = load_int32(keys, place)
        store(out, load_int32(starts, line), load(order, place))
        store_int32(starts, line, load_int32(starts, line) + 1)
    return True
