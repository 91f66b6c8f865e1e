"""A hexagonal grid's geometry, as in space/hex.py. Its index is that of grid.py."""

from hubbub.compiled.native.grid import grid_agents_in, grid_span, grid_wrap
from hubbub.compiled.native.intrinsics import as_grid, as_vector, data_of, draw_below, load, store
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.lists import PLAIN, new_list, release


@inline
def hex_distance(grid: int, ax: int, ay: int, bx: int, by: int) -> int:
    it = as_grid(grid)
    halves, rows = abs(2 * (ax - bx) + (ay & 1) - (by & 1)), abs(ay - by)
    if it.torus:
        halves, rows = min(halves, 2 * it.width - halves), min(rows, it.height - rows)
    return max(rows, (halves + rows) >> 1)


@kernel
def hex_adjacent(w: int, grid: int, x: int, y: int, radius: int, least: int) -> int:
    """A list of the cells (x, y) that are from `least` to `radius` steps away."""
    it = as_grid(grid)
    left, right = grid_span(it.torus, x, it.width, radius)
    up, down = grid_span(it.torus, y, it.height, radius)
    cells = new_list(w, 2 * (right - left + 1) * (down - up + 1), PLAIN)
    out, count = data_of(cells), 0
    for dx in range(left, right + 1):
        for dy in range(up, down + 1):
            i, j = grid_wrap(x + dx, it.width), grid_wrap(y + dy, it.height)
            steps = hex_distance(grid, x, y, i, j)
            store(out, 2 * count, i)
            store(out, 2 * count + 1, j)
            count += (least <= steps) & (steps <= radius)
    as_vector(cells).length = count
    return cells


@kernel
def hex_agents_near(
    w: int, grid: int, x: int, y: int, radius: int, least: int, skip: int, accepts: int
) -> int:
    cells = hex_adjacent(w, grid, x, y, radius, least)
    data, count = data_of(cells), as_vector(cells).length
    for place in range(count):
        store(data, place, load(data, 2 * place) * as_grid(grid).height + load(data, 2 * place + 1))
    return grid_agents_in(w, grid, data, count, skip, accepts)


@kernel
def hex_random_adjacent(w: int, grid: int, x: int, y: int) -> tuple[bool, int, int]:
    cells = hex_adjacent(w, grid, x, y, 1, 1)
    data, count = data_of(cells), as_vector(cells).length
    if not count:
        return False, 0, 0
    pick = draw_below(w, count)
    x, y = load(data, 2 * pick), load(data, 2 * pick + 1)
    release(w, cells)
    return True, x, y
