"""What the layers share whose space has to say where a value lies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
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
        options: Mapping[str, object],
    ) -> object:
        self._check_alike([*arguments, *options.values()])
        if function is np.select:
            self._check_alike(it for each in arguments if isinstance(each, list) for it in each)
        # NumPy's own code indexes by place, so it gets plain arrays.
        plain = tuple(map(_unkeyed, arguments))
        result = super().__array_function__(function, types, plain, options)
        if function in _SAME_ORDER and type(result) is np.ndarray and result.shape == self.shape:
            return keyed(type(self), result, self._space, self._table)
        return result

    def _check_alike(self, others: Iterable[object]) -> None:
        """Raise if their values cannot be paired with this one's by place."""

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        state = {"_space": self._space, "_table": self._table}
        return keyed, (type(self), np.asarray(self), None), state

    def __setstate__(self, state: Any) -> None:
        # Older checkpoints have pickles in which the space is called `_network`.
        self._space, self._table = state.get("_space", state.get("_network")), state.get("_table")

    def _place(self, key: object) -> Any:
        raise NotImplementedError

    def _places(self, key: object) -> Any:
        if type(key) is tuple and self._space:
            return self._place(key)
        if self._space is None or key is Ellipsis or isinstance(key, slice):
            return key
        if isinstance(key, np.ndarray):
            if key.dtype == bool and not np.ma.is_masked(key):
                self._check_alike([key])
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
            self._check_alike([value])
            value = storable(value, self.dtype)
        if not self._defers(key, value, False):
            np.asarray(self)[self._places(key)] = value

    def add(self, pos: Any, amount: float) -> None:
        is_usual = type(amount) in NUMBERS and self.dtype == float and self.flags.writeable
        if is_usual and self._space and type(place := self._places(pos)) is int:
            np.ndarray.__setitem__(self, place, self.item(place) + amount)  # looked up once
        else:
            self._check_alike([amount])
            super().add(pos, amount)

    def _as_sequence(self) -> Layer:
        """Indexed by place. core/random.py draws from this."""
        return np.asarray(self).view(Layer)

    def __iter__(self) -> Iterator[Any]:
        rows: Iterable[object] = self.tolist() if self.ndim == 1 else self._as_sequence()
        return iter(rows)

    def __reversed__(self) -> Iterator[Any]:
        rows: list[object] = list(self)
        return iter(rows[::-1])

    def __repr__(self) -> str:
        return repr(self._as_sequence())

    def __str__(self) -> str:
        return str(np.asarray(self))


class TabledLayer(KeyedLayer):
    """One with a table. Two that have different tables cannot be calculated with together."""

    _unlike: str

    @classmethod
    def unlike(cls) -> InputError:
        return InputError(cls._unlike)

    def _check_alike(self, others: Iterable[object]) -> None:
        for other in others:
            if not isinstance(other, TabledLayer) or other._table is self._table:
                continue
            if other._table is None or self._table is None:
                continue
            if other.shape != self.shape or not np.array_equal(other._table, self._table):
                raise self.unlike()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: object, **options: Any) -> Any:
        outs, where = options.get("out", ()), options.get("where")
        self._check_alike([*given, *outs, where])
        options |= {"out": tuple(map(_unkeyed, outs))} if outs else {}
        options |= {"where": _unkeyed(where)} if where is not None else {}
        result = getattr(ufunc, method)(*map(_unkeyed, given), **options)
        if len(outs) == 1 or method != "__call__":
            return outs[0] if outs else result
        return tuple(map(self._alike, result)) if type(result) is tuple else self._alike(result)

    def _alike(self, result: object) -> object:
        if type(result) is np.ndarray and result.shape == self.shape:
            return keyed(type(self), result, self._space, self._table)
        return result

    def dot(self, other: Any, /, out: Any = None) -> Any:
        """NumPy's method goes round both of the checks above."""
        return np.dot(self, other, out)

    def argsort(self, *arguments: Any, **options: Any) -> Any:
        """A plain array, as its values belong to no place."""
        return np.asarray(self).argsort(*arguments, **options)


def _unkeyed(value: object) -> object:
    return np.asarray(value) if isinstance(value, KeyedLayer) else value


def keyed(
    cls: type[K], values: NDArray[np.generic], space: object, table: Table | None = None
) -> K:
    layer = values.view(cls)
    layer._space, layer._table = space, table
    return layer
