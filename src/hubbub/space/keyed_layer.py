"""What the layers share whose space has to say where a value lies."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.space.layer import NUMBERS, Layer, storable

K = TypeVar("K", bound="KeyedLayer")
Table = NDArray[np.int64 | np.float64]

# NumPy's functions whose result still has each value in its place.
_SAME_ORDER = {
    np.where, np.clip, np.copy, np.round, np.around, np.nan_to_num, np.interp,
    np.zeros_like, np.ones_like, np.full_like, np.empty_like,
}  # fmt: skip


class KeyedLayer(Layer):
    """A key or a list of keys is looked up. A slice or a mask goes by place, and gives a plain
    array. A kind of layer defines `_place`."""

    _space: Any = None  # None once NumPy has given it another shape
    _table: Table | None = None  # what else it takes to look up a key. It never changes.

    def __array_finalize__(self, source: object) -> None:
        if type(source) is type(self) and source.shape == self.shape:
            self._space, self._table = source._space, source._table

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Iterable[type],
        arguments: Iterable[object],
        options: object,
    ) -> object:
        # NumPy's own code indexes by place, so it gets plain arrays.
        plain = tuple(np.asarray(e) if isinstance(e, KeyedLayer) else e for e in arguments)
        result = super().__array_function__(function, types, plain, options)
        if function in _SAME_ORDER and type(result) is np.ndarray and result.shape == self.shape:
            return keyed(type(self), result, self._space, self._table)
        return result

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        state = {"_space": self._space, "_table": self._table}
        return keyed, (type(self), np.asarray(self), None), state

    def __setstate__(self, state: Any) -> None:
        # Older checkpoints have pickles in which the space is called `_network`.
        self._space, self._table = state.get("_space", state.get("_network")), state.get("_table")

    def _place(self, key: object) -> Any:
        raise NotImplementedError

    def _places(self, key: object) -> Any:
        if self._space is None or key is Ellipsis or isinstance(key, slice):
            return key
        if isinstance(key, np.ndarray):
            if key.dtype == bool and not np.ma.is_masked(key):
                return np.asarray(key)
            key = key.tolist()
        if isinstance(key, list):
            is_mask = key and type(key[0]) is bool and None not in key
            return key if is_mask else self._several(key)
        return self._place(key)

    def _several(self, keys: list[Any]) -> object:
        return list(map(self._places, keys))

    def __getitem__(self, key: object) -> Any:
        found = np.asarray(self)[self._places(key)]
        return found.item() if isinstance(found, np.generic) else found

    def __setitem__(self, key: object, value: object) -> None:
        if type(value) not in NUMBERS or value != value:
            value = storable(value, self.dtype)
        if not self._defers(key, value, False):
            np.asarray(self)[self._places(key)] = value

    def _by_place(self) -> Layer:
        return np.asarray(self).view(Layer)

    def __iter__(self) -> Iterator[Any]:
        values: list[object] = self.tolist()
        return iter(values)

    def __reversed__(self) -> Iterator[Any]:
        values: list[object] = self.tolist()
        return iter(values[::-1])

    def __repr__(self) -> str:
        return repr(self._by_place())

    def __str__(self) -> str:
        return str(np.asarray(self))


def keyed(
    cls: type[K], values: NDArray[np.generic], space: object, table: Table | None = None
) -> K:
    layer = values.view(cls)
    layer._space, layer._table = space, table
    return layer
