"""The native side of the built-in spaces, a file for each kind. lattice.py is what grids share.

Every file here is imported when a compiled model first has a space, and calls `register`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hubbub.compiled.compiler.api.spaces import SpaceWriter
    from hubbub.compiled.indexes import NativeIndex


class NativeSide(NamedTuple):
    new_index: "Callable[..., NativeIndex]"  # takes the engine and the space, and keeps positions
    writer_class: "type[SpaceWriter]"  # compiles the calls of the space's methods


_sides: dict[str, NativeSide] = {}
space_kernels = SimpleNamespace()  # generated code calls `space_kernels.HexGrid.distance`


def register(
    space: type, index: "type[NativeIndex]", writer: "type[SpaceWriter]", **kernels: object
) -> None:
    """Let a class of space compile. Its writer gets at the `kernels` by `self.kernel(name)`."""
    _sides[space.__name__] = NativeSide(index, writer)
    setattr(space_kernels, space.__name__, SimpleNamespace(**kernels))


@cache
def native_sides() -> dict[str, NativeSide]:
    """By the name of the space's class."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return _sides
