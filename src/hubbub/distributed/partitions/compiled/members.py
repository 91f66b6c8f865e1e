"""In the driver: sets of agents, and their space's index, while they are in the partitions."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.core.store import Ids, Members
from hubbub.distributed.partitions.compiled.protocol import PIECE, Array, Span
from hubbub.distributed.partitions.store import ONLOOKING, LazyMembers, RollRoster
from hubbub.distributed.partitions.stubs import StubIndex
from hubbub.space.interface import lattice_shape
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.store import RemoteStore


class RemoteMembers(LazyMembers):
    """Even their ids are fetched only if they are asked for."""

    store: "RemoteStore"

    def __init__(self, store: "RemoteStore", span: Span) -> None:
        self.store, self.span = store, span._replace(high=min(span.high, store.next_id))

    @cached_property
    def counts(self) -> dict[type[Agent], int]:
        """Of each class that has any."""
        store, (classes, low, high) = self.store, self.span
        if low >= high or not classes:
            return {}
        if not store.is_split:
            return Counter(map(store.classes.__getitem__, self.kinds.tolist()))
        if store.has_news():
            store.ask("")
        is_all = low == 0 and high == store.next_id
        counts = [store.counts] if is_all else store.ask("count", self.span, only_reads=True)
        return {cls: total for cls in classes if (total := sum(it.get(cls, 0) for it in counts))}

    def __len__(self) -> int:
        return sum(self.counts.values())

    @cached_property
    def _listed(self) -> tuple[Ids, Ids]:
        store, (classes, low, high) = self.store, self.span
        if store.is_split and low < high:
            ids, (kinds,) = store.collect(self, "kinds", store.classes)
            return ids, kinds
        agents = [] if store.is_split else store.everyone.between(low, high)
        agents = [agent for agent in agents if type(agent) in classes]
        return store.ids(agents), np.array(
            [store.classes.index(type(it)) for it in agents], np.int64
        )

    ids = property(lambda self: self._listed[0])
    kinds = property(lambda self: self._listed[1])

    def pieces(self) -> "Iterator[RemoteMembers]":
        """At least one."""
        _, low, high = self.span
        step = max(1, (high - low) * PIECE // max(len(self), 1))
        for at in range(low, max(high, low + 1), step):
            yield RemoteMembers(self.store, self.span._replace(low=at, high=min(at + step, high)))


class RemoteRoster(RollRoster):
    store: "RemoteStore"

    def rank(self, id: int) -> int:
        return len(self.between(0, id)) if self.store.is_remote() else super().rank(id)

    def nth(self, rank: int) -> Agent:
        if not self.store.is_remote():
            return super().nth(rank)
        for piece in self.between(0, self.store.next_id).pieces():
            if rank < len(piece):
                return piece[rank]  # type: ignore[no-any-return]
            rank -= len(piece)
        raise IndexError("This agent set has become shorter")

    def between(self, low: int, high: int) -> Any:
        store = self.store
        if not store.is_remote():
            return super().between(low, high)
        store.engine.control.refuse_onlooker(ONLOOKING)
        classes = tuple(filter(self.accepts, store.classes) if self.accepts else store.classes)
        return RemoteMembers(store, Span(classes, low, high))


class RemoteIndex(StubIndex):
    """It has what fingerprints and checkpoints use. For anything else, the model is gathered."""

    def __init__(self, space: SpaceLike, store: "RemoteStore") -> None:
        super().__init__(space)
        self._store = store

    def _spots(self, members: Members) -> tuple[Array, Array]:
        _, (are_placed, spots) = self._store.collect(members, "spots")
        return are_placed, spots[are_placed]

    def holds(self, members: Members) -> Array:
        return (
            self._spots(members)[0]
            if self._store.is_split
            else index_of(self._space).holds(members)
        )

    def positions(self, members: Members) -> object:
        if self._store.is_split and not isinstance(self._space, Network):
            return self._spots(members)[1]
        return self.__getattr__("positions")(members)  # type: ignore[operator]

    def cells_of(self, members: Members) -> object:
        if self._store.is_split:
            return cells_at(self._space, self._spots(members)[1])
        return self.__getattr__("cells_of")(members)  # type: ignore[operator]

    def order_of_empties(self) -> None:
        """It has listed none."""

    def fill(self, members: Members, places: Array) -> object:
        if not self._store.is_split:
            return self.__getattr__("fill")(members, places)  # type: ignore[operator]
        spots = places if places.ndim == 2 else spots_of(self._space, places)
        self._store.deal("place", members, spots.__getitem__)
        return None


def _height_of(space: SpaceLike) -> int:
    """A cell's number is its spot's x times this, plus its y."""
    return 1 if isinstance(space, Network) else lattice_shape(space)[1]


def cells_at(space: SpaceLike, spots: Array) -> Array:
    return spots @ np.array([_height_of(space), 1])  # type: ignore[no-any-return]


def spots_of(space: SpaceLike, cells: Array) -> Array:
    return np.stack(divmod(cells, _height_of(space)), axis=1)
