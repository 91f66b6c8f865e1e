"""Where each thread takes its simultaneous turns.

A lane has its own copy of all that a turn changes in passing: the World, the links, the heads of
the spaces, scratch memory and journals. The columns are shared, and stay as they are. Where they
must change, to grow or to be binned anew, a lane first waits until the others stand still.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.memory import ExecutionContext, Vector, address
from hubbub.compiled.native import layout, rows, turns
from hubbub.compiled.native.bins import rebin
from hubbub.compiled.native.layout import Fault
from hubbub.simultaneous.journals import Journal

if TYPE_CHECKING:
    from hubbub.compiled.simultaneous import LanesSchedule

S = TypeVar("S", bound=ctypes.Structure)

_MARGIN = 128  # bytes, so that no two threads write to one cache line
_OWN_IN_WORLD = (
    "server", "links", "actor", "is_lane", "free", "base", "top", "limit", "ticks", "stopping",
    "site", "details", "calls", "call_count", "parent", "handled", "hook", "outbox",
    "answer", "room", "mark", "searches",
)  # fmt: skip
_OWN_IN_SPACE = ("work", "queries", "radii", "radius", "limit")


def _apart(cls: type[S]) -> S:
    return cls.from_buffer(bytearray(ctypes.sizeof(cls) + 2 * _MARGIN), _MARGIN)


def _copy(source: ctypes.Structure, target: ctypes.Structure, keeping: tuple[str, ...]) -> None:
    kept = [(name, getattr(target, name)) for name in keeping if hasattr(target, name)]
    ctypes.memmove(ctypes.addressof(target), ctypes.addressof(source), ctypes.sizeof(source))
    for name, value in kept:
        setattr(target, name, value)


class Safepoint:
    """Threads work together, until one needs all the others to stand still."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self._working = self._waiting = 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self.lock:
            self.lock.wait_for(lambda: not self._waiting)
            self._working += 1
        try:
            yield
        finally:
            with self.lock:
                self._working -= 1
                self.lock.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For one who is working, at a point where others may change anything too."""
        with self.lock:
            self._waiting += 1
            try:
                self.lock.wait_for(lambda: self._working == self._waiting)
                yield
            finally:
                self._waiting -= 1
                self.lock.notify_all()


class Lane(ExecutionContext):
    world: layout.LaneState

    def __init__(self, schedule: "LanesSchedule") -> None:
        self._schedule, engine = schedule, schedule.engine
        super().__init__(_apart(layout.LaneState))
        self._engine, self._memory, self.vectors = engine, engine.memory, engine.memory.vectors
        self.warn, self.new_search = engine.linker.warn, engine.memory.new_search
        self.journals: dict[Journal, Vector] = {}
        self.outbox, self._free = self._new_vector(), self._new_vector()
        self.world.is_lane, self.world.outbox = 1, self.outbox.address
        self.world.free = self._free.address
        self._spaces: dict[int, ctypes.Structure] = {}
        self._words = np.empty(0, np.int64)

    def _new_vector(self) -> Vector:
        return Vector(self._memory, _apart(layout.Vector))

    def begin_activation(self) -> None:
        world = self.world
        for vector in (self.outbox, self._free, *self.journals.values()):
            vector.header.length = 0
        world.handled = world.stopping = world.sender = world.most_sends = world.leaver = 0
        world.parent, world.call_count = self._memory.world.parent, 0
        self.cancelled: set[tuple[int, int]] = set()  # who, and which id
        self.failure: BaseException | None = None
        self._batch = 16
        self.tidy()
        self.sync()

    def sync(self) -> None:
        """Copy the model's state anew."""
        linker = self._engine.linker
        _copy(self._memory.world, self.world, _OWN_IN_WORLD)
        if len(self._words) != len(linker.words):  # never in an activation: turns point into it
            self._words = np.empty_like(linker.words)
            self.world.links = address(self._words)
        self._words[:] = linker.words
        for (what, which, *_), offset in linker.program.links.items():
            if what == "space":
                self._words[offset] = self._space(which)
            elif what == "journal":
                if which not in self.journals:
                    self.journals[which] = self._new_vector()
                self._words[offset] = self.journals[which].address

    def _space(self, number: int) -> int:
        data = native_index(self._engine.spaces[number])._data
        if number not in self._spaces:
            self._spaces[number] = _apart(type(data))
        _copy(data, self._spaces[number], _OWN_IN_SPACE)
        return ctypes.addressof(self._spaces[number])

    def share_empties(self) -> None:
        """Lanes list a space's empty cells in the same shared arrays, with the same result."""
        for number, own in self._spaces.items():
            if getattr(own, "lists_empties", 0):
                native_index(self._engine.spaces[number])._data.lists_empties = 1

    def take_turns(self, stage: int, order: int, count: int) -> None:
        try:
            with self._schedule.safepoint.together():
                turns.take_share(self.w, stage, order, count)
        except BaseException as error:
            self.failure = error
            raise

    def _serve(self, request: int, first: int, second: int) -> None:
        if request == layout.GROW_ROWS:
            self._take_rows()
        elif request == layout.REBIN:
            ((number, own),) = (e for e in self._spaces.items() if ctypes.addressof(e[1]) == first)
            index, bins = native_index(self._engine.spaces[number]), (own.side, own.is_crowded != 0)
            with self._alone():
                rebin(self._memory.w, index.address, *bins)
        elif request == layout.CANCEL:
            self.world.answer = self._schedule.commit.mail.cancel(self, first)
        elif (failure := self._schedule.thread_pool.failure) and failure[0] < 0:
            raise Fault  # after Ctrl-C, which only the main thread hears
        else:
            super()._serve(request, first, second)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._schedule.safepoint.alone():
            try:
                yield
            finally:
                for lane in self._schedule.lanes:
                    lane.share_empties()
                for lane in self._schedule.lanes:
                    lane.sync()

    def _take_rows(self) -> None:
        memory, count = self._memory, self._batch
        self._batch = min(2 * count, 4096)
        self._free.grow(count)
        with self._schedule.safepoint.lock:
            if memory.world.rows + count - memory.own["free"].header.length > memory.world.capacity:
                with self._alone():
                    memory.grow_rows(memory.world.rows + count)
            rows.transient_rows(memory.w, self._free.header.data, count)
        self._free.header.length = count
