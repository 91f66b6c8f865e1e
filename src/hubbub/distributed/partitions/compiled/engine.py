"""The compiled engine as one partition. Python code that a turn calls must not see past it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.limits import Lack, Lacks, uncatchable
from hubbub.compiled.memory import RowColumn
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.native.partition import STUB
from hubbub.compiled.proxies import ref_of
from hubbub.compiled.simultaneous import LanesSchedule
from hubbub.core.agent import Agent
from hubbub.core.engine import Settings
from hubbub.core.names import Names
from hubbub.core.protocols import ModelLike
from hubbub.core.store import ALL_IDS
from hubbub.distributed.partitions.compiled.mail import PartitionQueue
from hubbub.simultaneous import rules
from hubbub.simultaneous.namespaces import Survey
from hubbub.space.interface import set_index

_QUERIES = frozenset({
    "at", "around", "in_cells", "within", "count", "counts", "is_free", "occupied", "nth_empty",
    "size", "side",
})  # fmt: skip


class PartitionSchedule(LanesSchedule):
    def survey(self) -> Survey:
        return Survey(type(self.engine.model), self.store.classes)


class _Names(Names):
    engine: "PartitionEngine"

    def living(self, id: int) -> Agent | None:
        if self.engine.is_guarded and not self.engine.world.knows_all:
            raise Lacks(Lack.ROLL)
        return super().living(id)


class _GuardedIndex:
    def __init__(self, engine: "PartitionEngine", index: Any) -> None:
        self._engine, self._index = engine, index

    def position(self, agent: Agent) -> object:
        if agent.model is self._engine.model:
            self._engine.check_readable(ref_of(agent) & SLOT_MASK, "pos")
        return self._index.position(agent)

    def __getattr__(self, name: str) -> object:
        if name in _QUERIES:
            raise Lacks("Python code that a turn calls searches the space")
        return getattr(self._index, name)


class PartitionEngine(CompiledEngine):
    queue: PartitionQueue
    schedule: PartitionSchedule
    queue_class, lanes_class = PartitionQueue, PartitionSchedule
    is_split = is_partitioned = True
    is_guarded = False  # while the user's code may run
    measured = 0  # the reference of the agent whose metric is being taken

    def __init__(self, model: ModelLike, settings: Settings) -> None:
        super().__init__(model, settings)
        self.names = _Names(self)
        self.roles = RowColumn(self.memory, np.int16).feed(self.world, "roles")
        self.world.is_scattered, self.world.awaiting_setup = 1, ALL_IDS
        as_seen = self.fields.as_seen

        def checked(columns: list[RowColumn], slot: int) -> list[RowColumn]:
            self.check_readable(slot, "an attribute")
            return as_seen(columns, slot)

        self.fields.as_seen = checked

    def _reader(self) -> int:
        """The agent for whom Python code is running, if any."""
        lane = self.schedule.lane_objects.lane
        return lane.world.actor if lane else self.measured

    def check_readable(self, slot: int, what: str) -> None:
        """The twin is `is_readable` in compiled/native/partition.py."""
        ref, reader = abs(int(self.refs.view[slot])), self._reader()
        is_own = not reader or ref in (reader, 0) or ref >= NEWBORN_REF
        if not is_own and (self.roles.view[slot] == STUB or self.world.reach < 0):
            raise uncatchable(rules.beyond_border(self.store.proxy(ref), what))

    def note_use_of_set(self) -> None:
        if self._reader() and not self.world.knows_all:
            raise Lacks(Lack.ROLL)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        indexes = list(map(native_index, self.spaces))
        for space, index in zip(self.spaces, indexes, strict=True):
            set_index(
                space, _GuardedIndex(self, index) if self.objects_in_use or self.measured else index
            )
        self.is_guarded = True
        try:
            yield
        finally:
            self.is_guarded = False
            for space, index in zip(self.spaces, indexes, strict=True):
                set_index(space, index)
