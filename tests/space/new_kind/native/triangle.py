"""The native side of the triangular grid, as it would be in hubbub/compiled/spaces/."""

from hubbub.space.triangle import TriangleGrid

from hubbub.compiled.native.intrinsics import as_grid
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.lattice import with_distance
from hubbub.compiled.spaces import register
from hubbub.compiled.spaces.lattice import LatticeWriter, NativeLatticeIndex


@inline
def _route(across: int, rows: int, must_turn: int) -> int:
    sideways = rows - 1 + must_turn
    return rows + max(across, sideways + ((sideways + across) & 1))


@inline
def triangle_distance(grid: int, ax: int, ay: int, bx: int, by: int) -> int:
    it = as_grid(grid)
    across, rows, is_down = abs(ax - bx), by - ay, (ax + ay) & 1
    if not it.torus:
        return _route(across, abs(rows), is_down != (rows > 0))
    across = min(across, it.width - across)
    up, down = rows % it.height, -rows % it.height
    return min(_route(across, up, 1 - is_down), _route(across, down, is_down))


register(TriangleGrid, NativeLatticeIndex, LatticeWriter, **with_distance(triangle_distance))
