"""One value a node."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.space.layer import NUMBERS, Layer, storable

if TYPE_CHECKING:
    from hubbub.space.network import Network

# NumPy's functions whose result still has each node's value in that node's place.
_SAME_ORDER = {
    np.where, np.clip, np.copy, np.round, np.around, np.nan_to_num, np.interp,
    np.zeros_like, np.ones_like, np.full_like, np.empty_like,
}  # fmt: skip


class NodeLayer(Layer):
    """A layer that is indexed by a network's nodes, whatever they are called.

    A node or a list of nodes is looked up. A slice or a mask goes by the order of `nodes`, and
    gives a plain array.
    """

    _network: "Network | None" = None

    def __array_finalize__(self, source: object) -> None:
        if getattr(source, "shape", None) == self.shape:
            self._network = getattr(source, "_network", None)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: Iterable[type],
        arguments: Iterable[object],
        options: object,
    ) -> object:
        # NumPy's own code indexes by place, so it gets plain arrays.
        plain = tuple(np.asarray(e) if isinstance(e, NodeLayer) else e for e in arguments)
        result = super().__array_function__(function, types, plain, options)
        if function in _SAME_ORDER and type(result) is np.ndarray and result.shape == self.shape:
            return on_network(result, self._network)
        return result

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return on_network, (np.asarray(self), None), {"_network": self._network}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def _places(self, key: object) -> Any:
        if self._network is None or key is Ellipsis or isinstance(key, slice):
            return key
        if isinstance(key, np.ndarray):
            if key.dtype == bool and not np.ma.is_masked(key):
                return np.asarray(key)
            key = key.tolist()
        if isinstance(key, list):
            is_mask = key and type(key[0]) is bool and None not in key
            return key if is_mask else list(map(self._places, key))
        number = self._network._number(key)
        if number >= len(self):
            raise too_new(self._network, number)
        return number

    def __getitem__(self, key: object) -> Any:
        found = np.asarray(self)[self._places(key)]
        return found.item() if isinstance(found, np.generic) else found

    def __setitem__(self, key: object, value: object) -> None:
        if type(value) not in NUMBERS or value != value:
            value = storable(value, self.dtype)
        if not self._defers(key, value, False):
            np.asarray(self)[self._places(key)] = value

    def _as_sequence(self) -> Layer:
        return np.asarray(self).view(Layer)

    def __iter__(self) -> Iterator[Any]:
        values: list[object] = self.tolist()
        return iter(values)

    def __reversed__(self) -> Iterator[Any]:
        values: list[object] = self.tolist()
        return iter(values[::-1])

    def __repr__(self) -> str:
        return repr(self._as_sequence())

    def __str__(self) -> str:
        return str(np.asarray(self))


def on_network(values: NDArray[np.generic], network: "Network | None") -> NodeLayer:
    layer = values.view(NodeLayer)
    layer._network = network
    return layer


def too_new(network: "Network", number: int) -> InputError:
    return InputError(
        f"This layer was made before the node {network._position(number)!r} was added, and "
        "cannot grow. Make a new layer, or keep the value in a field of the agent."
    )
