"""The queries on any kind of grid, from its distance alone. The twin is space/lattice.py."""

from collections.abc import Callable

from hubbub.compiled.backend.codegen import Function
from hubbub.compiled.native.grid import grid_agents_in, grid_distance, grid_span, grid_wrap
from hubbub.compiled.native.intrinsics import as_grid, as_vector, data_of, draw_below, load, store
from hubbub.compiled.native.jit import kernel
from hubbub.compiled.native.lists import PLAIN, new_list, release

distance = grid_distance  # each kind puts its own in its place


def with_distance(own: Callable[[int, int, int, int, int], int]) -> dict[str, object]:
    """The kernels for a kind of grid, by name. `own` is a kernel like `grid_distance`."""
    scope, names = dict(globals()), ("adjacent", "agents_near", "random_adjacent")
    scope["distance"] = own
    for name in names:
        scope[name] = Function(scope[name].parse, scope, scope[name].attributes)
    return {name: scope[name] for name in ("distance", *names)}


@kernel
def adjacent(w: int, grid: int, x: int, y: int, radius: int, least: int) -> int:
    """A list of the cells (x, y) that are from `least` to `radius` steps away."""
    it = as_grid(grid)
    left, right = grid_span(it.torus, x, it.width, radius)
    up, down = grid_span(it.torus, y, it.height, radius)
    cells = new_list(w, 2 * (right - left + 1) * (down - up + 1), PLAIN)
    out, count = data_of(cells), 0
    for dx in range(left, right + 1):
        for dy in range(up, down + 1):
            i, j = grid_wrap(x + dx, it.width), grid_wrap(y + dy, it.height)
            steps = distance(grid, x, y, i, j)
            store(out, 2 * count, i)
            store(out, 2 * count + 1, j)
            count += (least <= steps) & (steps <= radius)
    as_vector(cells).length = count
    return cells


@kernel
def agents_near(
    w: int, grid: int, x: int, y: int, radius: int, least: int, skip: int, accepts: int
) -> int:
    cells = adjacent(w, grid, x, y, radius, least)
    data, count = data_of(cells), as_vector(cells).length
    for place in range(count):
        store(data, place, load(data, 2 * place) * as_grid(grid).height + load(data, 2 * place + 1))
    return grid_agents_in(w, grid, data, count, skip, accepts)


@kernel
def random_adjacent(w: int, grid: int, x: int, y: int) -> tuple[bool, int, int]:
    cells = adjacent(w, grid, x, y, 1, 1)
    data, count = data_of(cells), as_vector(cells).length
    if not count:
        return False, 0, 0
    pick = draw_below(w, count)
    x, y = load(data, 2 * pick), load(data, 2 * pick + 1)
    release(w, cells)
    return True, x, y
