"""One value a cell."""

from typing import Any

import numpy as np

from hubbub.core.engine import CURRENT_TURN
from hubbub.core.errors import InputError

_get, _set, _item = np.ndarray.__getitem__, np.ndarray.__setitem__, np.ndarray.item


def _plain(name: str) -> Any:
    def method(layer: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(np.asarray(layer), name)(*arguments, **options)

    method.__doc__ = f"NumPy's `{name}`, which gives a number or a plain array, not a layer."
    return method


class Layer(np.ndarray[Any, Any]):
    """A NumPy array with one value a cell, made by `space.layer` and indexed by position.

    `layer[pos]` is a plain Python number, so it follows Python's arithmetic on both engines.
    """

    def __getitem__(self, key: Any) -> Any:
        if type(key) is tuple and len(key) > 1:
            try:
                return _item(self, key)
            except (TypeError, ValueError):  # slices, arrays, or axes left over
                pass
        elif key is None:
            raise _no_position()
        found = _get(self, key)
        return found.item() if isinstance(found, np.generic) else found

    def __setitem__(self, key: Any, value: Any) -> None:
        if key is None:
            raise _no_position()
        try:
            _set(self, key, value)
        except ValueError:
            if not self._defers(key, value, False):
                raise

    def _places(self, key: Any) -> Any:
        """A key as NumPy takes it."""
        return key

    def _defers(self, key: Any, value: Any, is_add: bool) -> bool:
        """A layer is frozen while simultaneous turns are taken, and they keep its writes."""
        turn = CURRENT_TURN.get()
        if turn is None or turn.is_over or self.flags.writeable:
            return False
        turn.write_layer(self, key, value, is_add)
        return True

    # NumPy would give these as layers with no axes. Saying so in __array_wrap__ instead would
    # slow down all arithmetic.
    sum, prod, mean, std, var = map(_plain, ("sum", "prod", "mean", "std", "var"))
    min, max, any, all = map(_plain, ("min", "max", "any", "all"))

    def add(self, pos: Any, amount: float) -> None:
        """Add `amount` to the value at `pos`. Many simultaneous turns may add to one cell."""
        if pos is None or not self._defers(pos, amount, True):
            self[pos] += amount


def _no_position() -> InputError:
    # To NumPy, None would mean every cell.
    return InputError(
        "A layer was indexed by None. An agent has no pos until placed, or once removed."
    )


def new_layer(shape: tuple[int, ...], values: Any, dtype: Any) -> Layer:
    given = np.asarray(values)
    if given.ndim and given.shape != shape:
        raise InputError(f"A layer of this space has the shape {shape}, not {given.shape}.")
    if np.dtype(dtype).kind in "iu" and given.dtype.kind == "f" and (given % 1 != 0).any():
        raise InputError("A layer of whole numbers was given fractions. Round them, or use float.")
    try:
        return np.full(shape, values, dtype).view(Layer)
    except MemoryError:
        raise InputError(f"A layer of shape {shape} does not fit in memory.") from None
