"""One value a node."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.space.keyed_layer import KeyedLayer, keyed

if TYPE_CHECKING:
    from hubbub.space.network import Network


class NodeLayer(KeyedLayer):
    """A layer that is indexed by a network's nodes, whatever they are called."""

    _space: "Network"

    def _place(self, key: object) -> int:
        number = self._space._number(key)
        if number >= len(self):
            raise too_new(self._space, number)
        return number


def on_network(values: NDArray[np.generic], network: "Network | None") -> NodeLayer:
    """Pickles in older checkpoints call this too."""
    return keyed(NodeLayer, values, network)


def too_new(network: "Network", number: int) -> InputError:
    return InputError(
        f"This layer was made before the node {network._position(number)!r} was added, and "
        "cannot grow. Make a new layer, or keep the value in a field of the agent."
    )
