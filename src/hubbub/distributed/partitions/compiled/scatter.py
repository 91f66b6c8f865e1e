"""`scatter` in the partitions. A position follows from the stream and the agent's rank alone."""

from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import partition
from hubbub.compiled.native.layout import SLOT_BITS
from hubbub.compiled.native.partition import OWN
from hubbub.core.errors import InputError
from hubbub.core.random import UNIT, draw_key, mix, set_state, state_of
from hubbub.core.store import Ids
from hubbub.distributed.partitions.compiled.members import cells_at, spots_of
from hubbub.distributed.partitions.compiled.protocol import Array
from hubbub.space.base import Space
from hubbub.space.continuous import Continuous
from hubbub.space.interface import capacity_of, cell_count, scatter_members, set_index

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.worker import Part


def scatter(part: "Part", refs: Words, state: int) -> int | InputError | None:
    """Returns the stream's new state, or an error, or None if that needs the whole model."""
    space, stream = part.engine.spaces[0], part.engine.streams.model
    assert isinstance(space, Space)
    ranks, count = _ranks(part, refs >> SLOT_BITS)
    set_state(stream, state)
    if isinstance(space, Continuous):
        key, axes = draw_key(stream), enumerate(space.extent)
        spots = np.stack(
            [_draws(key, ranks * len(space.extent) + at) * size for at, size in axes], axis=1
        )
    else:
        cells = cell_count(space)
        if capacity := capacity_of(space):
            counts = _Counts(part, refs, ranks, capacity)
            if capacity == 1 and 2 * counts.occupied > cells > 256 * count:
                return None
            index = native_index(space)
            try:
                set_index(space, counts)
                scatter_members(
                    space, np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
                )
            except InputError as error:
                return error
            finally:
                set_index(space, index)
        elif not cells:
            return None
        numbers = (
            counts.cells if capacity else (_draws(draw_key(stream), ranks) * cells).astype(np.int64)
        )
        spots = spots_of(space, numbers)
    part.borders.put(refs, spots)
    return state_of(stream)


def _draws(key: int, numbers: Ids) -> Array:
    """Some of `uniforms`."""
    return (mix(key, numbers.astype(np.uint64)) >> 11) * UNIT  # type: ignore[no-any-return]


def _ranks(part: "Part", ids: Ids) -> tuple[Ids, int]:
    every = [it for it in part.peers.all_gather((len(ids), *ids[:1], *ids[-1:])) if it[0]]
    counts, firsts, lasts = zip(*every, strict=True)
    if sum(counts) == max(lasts) - min(firsts) + 1:  # as after add_many, so no ids need to travel
        return ids - min(firsts), sum(counts)
    return part.peers.ranks(ids)


class _Counts:
    """Stands in for the index of a space with a capacity, where who gets a cell depends on all.

    Its members are ranks. It counts all agents, and keeps the cells of this partition's own.
    """

    def __init__(self, part: "Part", refs: Words, ranks: Ids, capacity: int) -> None:
        space, rows = part.engine.spaces[0], part.rows
        others = np.setdiff1d(rows.with_role(rows.roles() == OWN), refs, assume_unique=True)
        taken = np.concatenate(
            part.peers.all_gather(cells_at(space, part.borders.spots(others)[1]))
        )
        self._counts = np.bincount(taken, minlength=cell_count(space)).astype(np.int32)
        self._ranks, self._capacity, self.size = ranks, min(capacity, 2**31 - 1), len(taken)
        self.cells = np.zeros(len(ranks), np.int64)

    @property
    def occupied(self) -> int:
        return int(np.count_nonzero(self._counts))

    def counts(self) -> Array:
        return self._counts

    def holds(self, members: Ids) -> Array:
        return np.zeros(len(members), bool)

    def discard_all(self, members: Ids) -> None:
        pass

    def fill(self, members: Ids, cells: Ids) -> Ids:
        fits = np.empty(len(members), bool)
        partition.take_room(
            address(self._counts), address(cells), len(cells), self._capacity, address(fits)
        )
        places = members.searchsorted(self._ranks).clip(max=len(members) - 1)
        is_own = (members[places] == self._ranks) & fits[places]
        self.cells[is_own] = cells[places[is_own]]
        return members[~fits]
