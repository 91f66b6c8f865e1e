"""NumPy's arrays. A view stays one, so that a write to it still reaches what it views."""

import array as typed
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.checkpoints.file import Tagged
from hubbub.core.errors import InputError
from hubbub.space.interface import LAYERS, space_of, table_of
from hubbub.space.layer import Layer
from hubbub.space.node_layer import on_network

if TYPE_CHECKING:
    from hubbub.checkpoints.encoder import Encoder

Array = NDArray[np.generic]

BUFFERS = (bytearray, typed.array)
_OF_KEYED_LAYERS = vars(on_network(np.empty(0), None)).keys()  # the attributes that each one has


def is_plain_array(value: Any) -> bool:
    """Whether it is no more than numbers or objects in a layout."""
    if type(value) not in (np.ndarray, *LAYERS):
        return False
    if getattr(value, "__dict__", {}).keys() - _OF_KEYED_LAYERS:
        return False
    return value.dtype == object or _is_storable(value.dtype)


def _is_storable(dtype: np.dtype[np.generic]) -> bool:
    try:
        return not dtype.hasobject and bool(dtype.descr)
    except ValueError:  # fields that are out of order
        return False


def _owners(array: Any) -> tuple[Array, object]:
    """The last array of those that an array views, and the object whose memory that is."""
    whole = owner = array
    while (
        base := getattr(owner, "obj" if type(owner) is memoryview else "base", None)
    ) is not None:
        whole, owner = base if isinstance(base, np.ndarray) else whole, base
    return whole, owner


class Arrays:
    def __init__(self, encode: "Encoder") -> None:
        self._encode = encode
        self.locked: list[int] = []  # the nodes that are read-only
        self._plain: dict[int, tuple[Array, Array]] = {}
        self._blocks: dict[int, tuple[Array, Array]] = {}
        self._copies: dict[int, list[tuple[Array, str]]] = {}

    def plain(self, array: Array) -> Array:
        """The one plain view of an array of a subclass."""
        return self._plain.setdefault(id(array), (array, np.ndarray.view(array, np.ndarray)))[1]

    def describe(self, array: Array) -> Tagged:
        encode = self._encode
        if not array.flags.writeable:
            self.locked.append(encode.places[id(array)][0])
        space, table = space_of(array), table_of(array)
        kind = [isinstance(array, Layer), encode(space if table is None else (space, table))]
        if array.dtype == object:
            self.note_copy(array)
            items = encode.each(np.asarray(array).ravel())
            return ["objects", items, array.shape, "F" if array.flags.fnc else "C", *kind]
        whole, owner = _owners(array)
        if isinstance(owner, BUFFERS):
            self.note_copy(whole)
        if not (array.size and _is_storable(whole.dtype) and self._block(whole).flags.forc):
            self.note_copy(array)
            whole = array = np.array(array, order="K")
        if (block := self._block(whole)) is array and not kind[0]:
            return self._whole(array)
        base = encode.node(block, self.describe if id(block) == id(whole) else self._whole)
        layout = array.shape, array.ctypes.data - block.ctypes.data, array.strides
        like = None if array.dtype == block.dtype else encode.writer.array(np.empty(0, array.dtype))
        return ["array view", base, layout, *kind, like]

    def _whole(self, array: Array) -> Tagged:
        return ["array", self._encode.writer.array(array)]

    def _block(self, whole: Array) -> Array:
        """The one plain array, in C's or Fortran's order, that stands for an array's memory."""
        if type(whole) is np.ndarray and whole.flags.forc:
            return whole
        if id(whole) not in self._blocks:
            axes = np.argsort([-stride for stride in whole.strides], kind="stable")
            self._blocks[id(whole)] = whole, np.ndarray.view(whole, np.ndarray).transpose(axes)
        return self._blocks[id(whole)][1]

    def note_copy(self, value: Any) -> None:
        """An array or buffer is stored apart from its memory, so no other may share that."""
        others = self._copies.setdefault(id(_owners(value)[1]), [])
        if any(other is value for other, _ in others):
            return
        for other, where in others:
            if np.may_share_memory(other, value) and np.shares_memory(other, value):
                raise InputError(
                    f"{self._encode.where} shares its memory with {where}, which cannot be stored "
                    "for arrays of this kind. Keep one of them, and take the other from it when "
                    "it is needed."
                )
        others.append((value, self._encode.where))
