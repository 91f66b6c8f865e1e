"""A partition's layers. Of one that is split it has the lines that its agents can reach, unless
their turns read further. The other lines are never written, and so take no memory."""

from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled.limits import Lacks
from hubbub.compiled.memory import address
from hubbub.compiled.native import deferred
from hubbub.core.store import Ids
from hubbub.distributed.partitions.compiled.protocol import Array, Strip
from hubbub.simultaneous.journals import ADDRESS, DTYPE, IS_ADD, LAYERS, Table, merged
from hubbub.space.layer import Layer
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.worker import Part

_NUMBER_SHIFT = 48  # on the way, a cell is its layer's number above so many bits of its place


class Layers:
    def __init__(self, part: "Part") -> None:
        self._part, self._peers, self._world = part, part.peers, part.engine.world
        self._attributes = vars(part.engine.model)
        self.split: dict[str, Layer] = {}
        self._has_line = np.zeros(0, bool)

    def _lines(self, layer: Layer) -> Array:
        """A view in which they are the first axis."""
        assert self._part.regions
        return np.asarray(layer).swapaxes(0, self._part.regions.axis)

    def own_lines(self) -> Ids:
        regions, layer = self._part.regions, next(iter(self.split.values()), None)
        if not regions or layer is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(
            regions.owners(np.arange(len(self._lines(layer)))) == self._peers.number
        )

    def strip(self, name: str) -> Strip:
        return Strip(
            self.split[name].shape, lines := self.own_lines(), self._lines(self.split[name])[lines]
        )

    def keep(self, names: list[str]) -> None:
        for name in self.split.keys() - names:
            if self._attributes.get(name) is self.split.pop(name):
                del self._attributes[name]

    def receive(self, strips: dict[str, Strip]) -> None:
        for name, (shape, lines, values) in strips.items():
            if name not in self.split or self.split[name].dtype != values.dtype:
                space, blank = self._part.engine.spaces[0], np.zeros(shape, values.dtype)
                self.split[name] = (
                    space.layer(blank, blank.dtype)
                    if isinstance(space, Network)
                    else blank.view(Layer)
                )
            self._attributes[name] = self.split[name]
            self._lines(self.split[name])[lines] = values
            self.spread(lines, [name])

    def _holders(self, keys: Ids) -> list[Array]:
        """For each partition, whether it has each line."""
        regions, numbers = self._part.regions, range(self._peers.count)
        assert regions
        return [
            regions.is_near(keys, number) | bool(self._world.has_whole_layers) for number in numbers
        ]

    def spread(self, lines: Ids, names: list[str] | None = None) -> None:
        """Send lines that are up to date here to all who need them."""
        if not (layers := [self._lines(self.split[name]) for name in names or sorted(self.split)]):
            return
        shares = [lines[is_held] for is_held in self._holders(lines)]
        for some, values in self._peers.exchange(
            [(it, [each[it] for each in layers]) for it in shares]
        ):
            for layer, each in zip(layers, values, strict=True):
                layer[some] = each
        assert self._part.regions
        self._has_line = self._holders(np.arange(len(layers[0])))[self._peers.number]
        self._world.has_line, self._world.layer_length = (
            address(self._has_line),
            len(self._has_line),
        )

    def make_whole(self) -> None:
        self._world.has_whole_layers = 1
        self.spread(self.own_lines())

    # What turns write.

    def _all(self) -> list[tuple[str, Layer]]:
        found = [
            (name, it)
            for name in sorted(self._attributes)
            if isinstance(it := self._attributes[name], Layer)
        ]
        return [(name, layer) for name, layer in found if layer.flags.c_contiguous and layer.size]

    def addressed(self, writes: Table) -> list[Table]:
        """For each partition, the writes to the cells that it has."""
        is_left, cells = np.ones(len(writes), bool), writes.copy()
        is_held = np.ones((self._peers.count, len(writes)), bool)
        for number, (name, layer) in enumerate(self._all()):
            places = (writes[:, ADDRESS] - address(layer)) // layer.itemsize
            rows = np.flatnonzero(is_left & (places >= 0) & (places < layer.size))
            is_left[rows], cells[rows, ADDRESS] = False, places[rows] | number << _NUMBER_SHIFT
            if name in self.split and (regions := self._part.regions):
                is_held[:, rows] = self._holders(
                    np.unravel_index(places[rows], layer.shape)[regions.axis]
                )
        if is_left.any():
            raise Lacks("a turn writes to a layer that is no attribute of the model itself")
        return [cells[each] for each in is_held]

    def located(self, shares: list[Table]) -> Table:
        """The reverse, for what all have sent."""
        writes, layers = merged(shares, LAYERS.width).copy(), [layer for _, layer in self._all()]
        self._written = numbers, places = divmod(writes[:, ADDRESS], 1 << _NUMBER_SHIFT)
        starts, sizes = (np.array([*map(each, layers)], np.int64) for each in (address, _item_size))
        writes[:, ADDRESS] = starts[numbers] + sizes[numbers] * places
        return writes

    def _cells_written(self) -> list[tuple[str, Array, Ids]]:
        numbers, places = self._written
        flat = [(name, np.asarray(layer).reshape(-1)) for name, layer in self._all()]
        return [
            (*flat[number], places[numbers == number]) for number in np.unique(numbers).tolist()
        ]

    def would_fit(self, writes: Table) -> bool:
        """Whether no sum of these, which were located last, is too large for its layer."""
        if not writes[writes[:, DTYPE] > 1, IS_ADD].any():
            return True
        before = [(flat, places, flat[places]) for _, flat, places in self._cells_written()]
        done = deferred.write_layers(address(writes), len(writes))
        for flat, places, values in before:
            flat[places] = values
        return done == len(writes)

    def report_writes(self) -> None:
        """Once they have been made. The driver keeps its copy of an unsplit layer up to date."""
        report = self._part.report
        for name, flat, places in self._cells_written():
            report.wrote_layers |= name in self.split
            if name not in self.split and not self._peers.number:
                report.cells.append((name, places, flat[places]))


def _item_size(layer: Layer) -> int:
    return layer.itemsize
