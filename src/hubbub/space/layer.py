"""One value a cell."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hubbub.core.errors import InputError
from hubbub.core.missing import warn_of_no_data, with_gaps
from hubbub.core.protocols import CURRENT_TURN

_get, _set, _item = np.ndarray.__getitem__, np.ndarray.__setitem__, np.ndarray.item
NUMBERS = {float, int, bool, np.float64, np.int64}  # which only NaN makes missing
# NumPy's functions that write into their first argument, with the place and name of the values.
_STORING = {
    np.copyto: (1, "src"), np.put: (2, "v"), np.putmask: (2, "values"), np.place: (2, "vals"),
}  # fmt: skip


def _plain(name: str) -> Any:
    def method(layer: "Layer", *arguments: object, **options: object) -> object:
        return getattr(np.asarray(layer), name)(*arguments, **options)

    method.__doc__ = f"NumPy's `{name}`, which gives a number or a plain array, not a layer."
    return method


def _in_place(name: str) -> Any:
    operate = getattr(np.ndarray, name)

    def method(layer: "Layer", other: object) -> object:
        return operate(layer, storable(other, layer.dtype) if hasattr(other, "hardmask") else other)

    method.__doc__ = f"NumPy's `{name}`, for which a masked value is missing."
    return method


class _Flat:
    """NumPy's flat iterator, which cannot be subclassed, with a check on what it stores."""

    def __init__(self, layer: "Layer") -> None:
        self._flat = np.ndarray.flat.__get__(layer)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_flat"), name)

    def __setitem__(self, key: Any, value: object) -> None:
        self._flat[key] = storable(value, self._flat.base.dtype)


for _name in ("getitem", "len", "iter", "next", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Flat, f"__{_name}__", property(attrgetter(f"_flat.__{_name}__")))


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
        else:
            _check_key(key)
        found = _get(self, key)
        return found.item() if isinstance(found, np.generic) else found

    def __setitem__(self, key: Any, value: object) -> None:
        if type(key) is not tuple:
            _check_key(key)
        if type(value) not in NUMBERS or value != value:
            value = storable(value, self.dtype)
        try:
            _set(self, key, value)
        except ValueError:
            if not self._defers(key, value, False):
                raise

    def _places(self, key: object) -> object:
        """A key as NumPy takes it."""
        return key

    def _defers(self, key: object, value: object, is_add: bool) -> bool:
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

    # NumPy would use the numbers that a mask hides.
    __iadd__, __isub__, __imul__ = map(_in_place, ("__iadd__", "__isub__", "__imul__"))
    __itruediv__, __ifloordiv__ = map(_in_place, ("__itruediv__", "__ifloordiv__"))
    __imod__, __ipow__ = map(_in_place, ("__imod__", "__ipow__"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("__iand__", "__ior__", "__ixor__"))
    fill = _in_place("fill")
    flat = property(_Flat, lambda layer, values: layer.flat.__setitem__(slice(None), values))

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        np.asarray(self).put(indices, storable(values, self.dtype), mode)

    def __array_function__(
        self, function: Callable[..., object], types: Iterable[type], arguments: Any, options: Any
    ) -> object:
        if function in _STORING and arguments and np.may_share_memory(arguments[0], self):
            place, name = _STORING[function]
            values = options[name] if name in options else arguments[place]
            if hasattr(values, "hardmask"):

                def write(target: object, values: object) -> None:
                    if name in options:
                        function(target, *arguments[1:], **options | {name: values})
                    else:
                        before, after = arguments[1:place], arguments[place + 1 :]
                        function(target, *before, values, *after, **options)

                # The call may pass over the masked values, so see where they would land.
                target = np.asarray(arguments[0])
                write(gaps := np.zeros(target.shape, bool), np.ma.getmaskarray(values))
                missing = storable(np.ma.masked, target.dtype) if gaps.any() else 0
                write(target, values.data)
                target[gaps] = missing
                return None
        return super().__array_function__(function, types, arguments, options)

    def add(self, pos: Any, amount: float) -> None:
        """Add `amount` to the value at `pos`. Many simultaneous turns may add to one cell."""
        if type(amount) not in NUMBERS:
            amount = storable(amount, self.dtype)
        if pos is None or not self._defers(pos, amount, True):
            self[pos] += amount


def indexed_by_none() -> InputError:
    return InputError(
        "A layer was indexed by None. An agent has no pos until placed, or once removed, and "
        "area_at gives None outside all areas. Test for that first."
    )


def _check_key(key: object) -> None:
    if key is None:  # to NumPy, that would mean every cell
        raise indexed_by_none()
    if hasattr(key, "hardmask") and np.ma.is_masked(key):
        raise InputError(
            "A layer was indexed by an array with masked values. Say whether those cells count, "
            "as in layer[(raster > 0).filled(False)]."
        )


def storable(values: Any, dtype: DTypeLike) -> Any:
    """`values` with NaN or None for each that is missing. Raises if `dtype` holds neither."""
    kind = np.dtype(dtype).kind
    if not hasattr(values, "hardmask"):
        is_array = isinstance(values, (np.ndarray, np.generic))
        if kind not in "biuf" or (is_array and values.dtype.kind in "biu" + kind):
            return values
    plain, gaps = with_gaps(values)
    if not gaps.any():
        return values
    if kind not in "fcO":
        raise InputError(
            f"A layer of {np.dtype(dtype)} cannot hold a missing value, such as NaN, None or one "
            "that is masked. Use a layer of floats, where it is NaN."
        )
    return np.where(gaps, np.array(None if kind == "O" else np.nan), plain).astype(dtype)


def new_layer(shape: tuple[int, ...], values: object, dtype: DTypeLike) -> Layer:
    given = np.asarray(values := storable(values, dtype))
    if given.ndim and given.shape != shape:
        raise InputError(f"A layer of this space has the shape {shape}, not {given.shape}.")
    warn_of_no_data(given, "A layer")
    if np.dtype(dtype).kind in "iu" and given.dtype.kind == "f" and (given % 1 != 0).any():
        raise InputError("A layer of whole numbers was given fractions. Round them, or use float.")
    try:
        return np.full(shape, values, dtype).view(Layer)
    except MemoryError:
        raise InputError(f"A layer of shape {shape} does not fit in memory.") from None
