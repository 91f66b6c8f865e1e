"""The native side of space/hex.py."""

from hubbub.compiled.compiler.typesystem.values import Value
from hubbub.compiled.native.intrinsics import as_grid
from hubbub.compiled.native.jit import inline
from hubbub.compiled.native.lattice import with_distance
from hubbub.compiled.spaces import register
from hubbub.compiled.spaces.lattice import LatticeWriter, NativeLatticeIndex
from hubbub.core.types import FLOAT, Fixed
from hubbub.space.hex import ROW_PITCH, HexGrid


@inline
def hex_distance(grid: int, ax: int, ay: int, bx: int, by: int) -> int:
    """`HexGrid._lattice_steps`."""
    it = as_grid(grid)
    halves, rows = abs(2 * (ax - bx) + (ay & 1) - (by & 1)), abs(ay - by)
    if it.torus:
        halves, rows = min(halves, 2 * it.width - halves), min(rows, it.height - rows)
    return max(rows, (halves + rows) >> 1)


class HexWriter(LatticeWriter):
    def call_center(self, pos: Value) -> Value:
        x, y = self.locate(pos).parts
        return self.b.let(Fixed((FLOAT, FLOAT)), f"{x} + 0.5 * ({y} & 1)", f"{y} * {ROW_PITCH!r}")


register(HexGrid, NativeLatticeIndex, HexWriter, **with_distance(hex_distance))
