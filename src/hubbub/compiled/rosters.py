"""Python's handle on a native roster."""

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.memory import Vector, Words, address
from hubbub.compiled.native import layout, rosters
from hubbub.core.agent import Agent
from hubbub.core.store import Accepts, Roster

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

address_of_roster: Callable[[Roster], int] = attrgetter("address")  # all are native on this engine


class NativeRoster:
    def __init__(
        self, engine: "CompiledEngine", members: Words | None = None, accepts: Accepts | None = None
    ) -> None:
        self._engine, self._w, self.accepts = engine, engine.memory.w, accepts
        self._lock = engine.memory.lock
        self._holes = Vector(engine.memory)
        self.table: NDArray[np.uint8] = np.zeros(layout.MAX_CLASSES if accepts else 0, np.uint8)
        header = layout.Roster(
            deaths=engine.store.deaths,
            holes=self._holes.address,
            accepts=address(self.table),
            follows_births=accepts is not None,
        )
        self.vector = Vector(engine.memory, header, members)
        self.address: int = self.vector.address
        for cls, kind in engine.store.kinds.items():
            self.meet(cls, kind)

    def meet(self, cls: type, kind: int) -> None:
        if self.accepts:
            self.table[kind] = self.accepts(cls)

    def rank(self, id: int) -> int:
        if self._engine.actor_of_task:
            self._engine.note_use_of_set()
        with self._lock:
            return rosters.rank(self._w, self.address, id)

    def nth(self, rank: int) -> Agent:
        if self._engine.actor_of_task:
            self._engine.note_use_of_set()
        with self._lock:
            if not (ref := rosters.checked_nth(self._w, self.address, rank)):
                raise IndexError("This agent set has become shorter")
            return self._engine.store.proxy(ref)

    def between(self, low: int, high: int) -> Words:
        if self._engine.actor_of_task:
            self._engine.note_use_of_set()
        with self._lock:
            refs = np.empty(rosters.count_members(self._w, self.address, low, high), np.int64)
            rosters.copy_members(self._w, self.address, low, high, address(refs))
        return refs
