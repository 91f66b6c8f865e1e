"""The driver's side of the layers, which are split with their space.

A layer that only its attribute holds is taken out of the model while the partitions have it, and
comes back when a hook reads that attribute. Any other is copied whole, like all attributes.
"""

import hashlib
import sys
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING

import numpy as np

from hubbub.core.reflection import instructions_of, nested_code
from hubbub.distributed.partitions.compiled.protocol import Strip
from hubbub.distributed.partitions.constants import Absentee
from hubbub.distributed.partitions.mirror import survey_of
from hubbub.space.interface import cell_count, lattice_shape, space_of
from hubbub.space.lattice import Lattice
from hubbub.space.layer import Layer
from hubbub.space.node_layer import NodeLayer

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.store import RemoteStore


def _most_holders(attributes: dict[str, object], name: str) -> int:
    """Of an array, and of those that it is a view of."""
    array, most = attributes[name], 0
    while array is not None:
        most, array = max(most, sys.getrefcount(array)), getattr(array, "base", None)
    return most


_ONE_HOLDER = _most_holders({"": np.zeros(2)[:1]}, "")


@lru_cache(4096)
def _could_miss_one(code: CodeType) -> bool:
    """Whether it may delete attributes, or get at them other than by name."""
    names = {name for each in nested_code(code) for name in each.co_names}
    deletes = any(step.opname == "DELETE_ATTR" for step in instructions_of(code))
    return deletes or not names.isdisjoint(("vars", "__dict__", "delattr"))


class LayerKeeper:
    def __init__(self, store: "RemoteStore") -> None:
        self._store, self._model = store, store.engine.model
        self._away: dict[str, Layer] = {}
        self._digests: dict[str, bytes] = {}  # of those that are here, as the partitions have them
        self._splittable: list[str] = []
        self.are_stale = False  # whether turns have written to those that are away

    def names(self) -> list[str]:
        return self._splittable

    def sort_out(self) -> None:
        """Find which layers can be split, and keep those from the mirror."""
        attributes, spaces = vars(self._model), self._store.engine.spaces
        if self._away.keys() & attributes.keys():  # a hook has replaced one
            self.fetch()
        names = [name for name, value in attributes.items() if isinstance(value, Layer)]
        if spaces and names and not any(map(_could_miss_one, survey_of(self._store.engine).code)):
            names = [name for name in names if _most_holders(attributes, name) <= _ONE_HOLDER]
            names = [name for name in names if self._fits(name, spaces[0])]
        else:
            names = []
        self._store.wire.mirror.left_out = self._splittable = [*self._away, *names]
        self._digests = {name: it for name, it in self._digests.items() if name in names}

    def _fits(self, name: str, space: object) -> bool:
        layer = vars(self._model)[name]
        is_plain = layer.dtype.kind in "biuf" and layer.flags.c_contiguous and layer.flags.writeable
        if isinstance(space, Lattice):
            is_of_space = type(layer) is Layer and layer.shape == lattice_shape(space)[:2]
        else:
            is_of_nodes = type(layer) is NodeLayer and space_of(layer) is space
            is_of_space = is_of_nodes and layer.shape == (cell_count(space),)  # type: ignore[arg-type]
        return bool(is_plain and is_of_space) and not hasattr(type(self._model), name)

    def dispatch(self) -> list[dict[str, Strip]]:
        """For each partition, its lines of those that have changed. They all count as away."""
        regions, cls = self._store.regions, type(self._model)
        strips: list[dict[str, Strip]] = [{} for _ in range(self._store.partitions)]
        for name in [name for name in self._splittable if name not in self._away]:
            assert regions
            self._away[name] = layer = vars(self._model).pop(name)
            if self._digests.pop(name, None) != _digest(layer):
                owners = regions.owners(np.arange(layer.shape[regions.axis]))
                for number, own in enumerate(strips):
                    lines = np.flatnonzero(owners == number)
                    own[name] = Strip(
                        layer.shape, lines, np.asarray(layer).swapaxes(0, regions.axis)[lines]
                    )
            if name not in vars(cls):
                setattr(cls, name, Absentee(name))
            vars(cls)[name].fetchers[id(self._model)] = self.fetch
        return strips

    def fetch(self) -> None:
        """Put all back into the model, as they are now."""
        store, attributes = self._store, vars(self._model)
        store.engine.control.refuse_onlooker("read a layer of a partitioned model")
        store.check_not_broken()
        replaced = {name: attributes.pop(name) for name in self._away if name in attributes}
        try:
            for name, layer in self._away.items() if self.are_stale else ():
                assert store.regions
                for strip in store.courier.ask("strip", name, only_reads=True):
                    np.asarray(layer).swapaxes(0, store.regions.axis)[strip.lines] = strip.values
        finally:
            self._digests |= {name: _digest(layer) for name, layer in self._away.items()}
            self.give_up()
            attributes.update(replaced)

    def give_up(self) -> None:
        """Put all back as they were when they left."""
        cls, self.are_stale = type(self._model), False
        while self._away:
            name, vars(self._model)[name] = self._away.popitem()
            del vars(cls)[name].fetchers[id(self._model)]
            if not vars(cls)[name].fetchers:
                delattr(cls, name)

    def take_back(self) -> None:
        """`fetch`, and take it that the partitions have none."""
        self.fetch()
        self._digests = {}


def _digest(layer: Layer) -> bytes:
    digest = hashlib.sha256(repr((layer.dtype, layer.shape)).encode())
    digest.update(np.asarray(layer).reshape(-1).view(np.uint8).data)
    return digest.digest()
