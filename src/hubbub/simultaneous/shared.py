"""What all agents can reach, while an activation lasts: memory, layers and the model's arrays."""

from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from inspect import ismodule
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.messaging.copies import detached
from hubbub.simultaneous import rules
from hubbub.simultaneous.adapters import root_of
from hubbub.simultaneous.kinds import ATOMS
from hubbub.simultaneous.ownership import MEMORY
from hubbub.space.interface import by_place
from hubbub.space.layer import Layer

if TYPE_CHECKING:
    from hubbub.simultaneous.turn import Turn, TurnContext

_DELETED = ...  # unlike an object of our own, this is the same in every process
_FEW = 64  # how far into a collection to look for arrays, unless it is full of them
_PACKAGES = tuple(
    f"hubbub.{name}."
    for name in ("compiled", "core", "data", "messaging", "simulation", "simultaneous", "space")
)


class LayerWrite:
    """A bad index or value raises at once. The write itself waits for `apply`."""

    def __init__(self, layer: Layer, key: Any, value: Any, is_add: bool) -> None:
        layer, key = by_place(layer, key)  # now, as an agent may stand for its node, and move
        self._layer, self._key, self.is_add = layer, detached(key), is_add
        plain = np.asarray(layer)
        selected = plain[key]
        keys = key if type(key) is tuple else (key,)
        if len(keys) == plain.ndim and all(type(each) is int for each in keys):
            axes = zip(keys, plain.shape, plain.strides, strict=True)
            offsets = [sum(at % size * stride for at, size, stride in axes)]
        else:
            ranges: Any = zip(np.indices(plain.shape, sparse=True), plain.strides, strict=True)
            steps = [np.broadcast_to(at, plain.shape)[key] * stride for at, stride in ranges]
            offsets = np.ravel(sum(steps)).tolist()
        start, self.shape = plain.ctypes.data, np.shape(selected)
        self.cells = [start + offset for offset in offsets]
        trial = np.zeros_like(np.multiply(value, 1)) if is_add else value
        np.empty(np.shape(selected), plain.dtype)[()] = trial
        self.value = detached(value)

    def apply(self) -> None:
        self._layer.flags.writeable = True  # it may be a view that was made of a frozen layer
        if self.is_add:
            self._layer.add(self._key, self.value)
        else:
            self._layer[self._key] = self.value


def arrays_in(owner: Any, depth: int = 3) -> Iterator[NDArray[np.generic]]:
    """The arrays among an object's attributes, and in the collections and settings that it has."""
    is_collection = isinstance(owner, (list, tuple, dict))
    items = owner if is_collection else vars(owner)
    for place, value in enumerate(items.values() if isinstance(items, dict) else items):
        if isinstance(value, np.ndarray):
            yield value
        elif is_collection and place >= _FEW:
            return
        elif depth and (isinstance(value, (list, tuple, dict)) or _is_settings(value)):
            yield from arrays_in(value, depth - 1)


def _is_settings(value: object) -> bool:
    is_ours = isinstance(value, (Agent, type)) or type(value).__module__.startswith(_PACKAGES)
    return not (is_ours or callable(value) or ismodule(value)) and hasattr(value, "__dict__")


@contextmanager
def read_only(values: Iterable[NDArray[np.generic]]) -> Iterator[list[NDArray[np.generic]]]:
    """Freeze some arrays, and what they view. A frozen layer hands its writes to the turn."""
    both = (each for array in values for each in (array, root_of(array)))
    arrays = list({id(each): each for each in both if each.flags.writeable}.values())
    frozen = []
    for array in sorted(arrays, key=lambda array: array.flags.owndata):
        with suppress(ValueError):  # some borrowed memory could never be thawed
            array.flags.writeable = True
            array.flags.writeable = False
            frozen.append(array)
    try:
        yield frozen
    finally:
        for array in reversed(frozen):  # a view only after what it views
            array.flags.writeable = True


@contextmanager
def compared(arrays: list[NDArray[np.generic]]) -> Iterator[None]:
    """A ufunc's `at` writes even to a frozen array. This refuses that, and undoes it."""
    plain = [np.asarray(a) for a in arrays if a.flags.writeable and not a.dtype.hasobject]
    before = [(each, each.copy()) for each in plain]
    try:
        yield
    finally:
        changed = [(now, old) for now, old in before if now.tobytes() != old.tobytes()]
        for now, old in changed:
            now[...] = old
    if changed:
        raise rules.wrote_array_unseen()


class TurnMemory(MutableMapping[object, object]):
    """`model.memory` as a turn sees it: as it was, with the turn's own writes."""

    def __init__(self, context: "TurnContext") -> None:
        self._context, self.real = context, context.model.memory

    def __getitem__(self, key: object) -> object:
        turn = self._context.turn()
        if turn and key in turn.memory:
            if turn.memory[key] is _DELETED:
                raise KeyError(key)
            return turn.memory[key]
        value = self.real[key]
        if turn and type(value) not in ATOMS:
            self._context.ownership.use(turn, (MEMORY, key), value)
        return value

    def __setitem__(self, key: object, value: object) -> None:
        turn = self._context.turn()
        (turn.memory if turn else self.real)[key] = value

    def __delitem__(self, key: object) -> None:
        if key not in self:
            raise KeyError(key)
        if turn := self._context.turn():
            turn.memory[key] = _DELETED
        else:
            del self.real[key]

    def __iter__(self) -> Iterator[object]:
        own = turn.memory if (turn := self._context.turn()) else {}
        return (key for key, value in (self.real | own).items() if value is not _DELETED)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def check(self, turns: "list[Turn]") -> None:
        writers: dict[object, list[Agent]] = {}
        for turn in turns:
            for key in {**turn.memory, **turn.edited}:
                writers.setdefault(key, []).append(turn.agent)
        for key, agents in writers.items():
            if len(agents) > 1:
                raise rules.both_wrote_memory(agents, key)

    def apply(self, turn: "Turn") -> None:
        write_memory(self.real, turn.memory)


def write_memory(memory: dict[object, object], writes: dict[object, object]) -> None:
    for key, value in writes.items():
        if value is _DELETED:
            memory.pop(key, None)
        else:
            memory[key] = value
