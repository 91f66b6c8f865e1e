"""One model's native memory. NumPy owns all of it, so it goes when the model goes."""

import ctypes
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native import layout
from hubbub.compiled.native.python_api import LIST_ITEMS
from hubbub.core.errors import RunError
from hubbub.core.store import MAX_AGENTS


def address(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]  # five times as fast
    except (TypeError, ValueError):  # it is empty, strided or read-only
        return array.ctypes.data


def signed(word: int) -> int:
    return word - 2**64 if word >= 2**63 else word


_FirstWords = ctypes.c_int64 * 512


class Vector:
    """Words that native code can lengthen."""

    def __init__(self, memory: "NativeMemory", header: Any = None, words: Any = None) -> None:
        self.header = layout.Vector() if header is None else header
        self.address = ctypes.addressof(self.header)
        if words is None:  # a model has many, of which Python reads few
            self._first = first = _FirstWords()
            self.header.data, self.header.capacity = ctypes.addressof(first), len(first)
        else:
            self._use(words)
            self.header.length = len(words)
        memory.vectors[self.address] = self

    @cached_property
    def _words(self) -> NDArray[Any]:
        return np.frombuffer(memoryview(self._first), np.int64)

    def _use(self, words: NDArray[Any]) -> None:
        self._words = words
        self.header.data, self.header.capacity = address(words), len(words)

    def grow(self, needed: int) -> None:
        if needed > self.header.capacity:
            words = np.zeros(max(needed, 2 * self.header.capacity), np.int64)
            words[: self.header.length] = self.words
            self._use(words)

    def extend(self, words: NDArray[Any]) -> None:
        start = self.header.length
        self.grow(start + words.size)
        self.header.length = start + words.size
        self.words[start:] = words.ravel()

    @property
    def words(self) -> NDArray[Any]:
        return self._words[: self.header.length]


class RowColumn:
    """A value, or `width` of them, for each row. `array` is replaced when the rows grow."""

    def __init__(
        self, memory: "NativeMemory", dtype: Any, width: int = 1, blank: float = 0
    ) -> None:
        self._width, self._blank = width, blank
        self.array: NDArray[Any] = np.zeros(memory.world.capacity * width, dtype)
        if blank:
            self.array[:] = blank
        self.address, self.view = address(self.array), self.array.data  # quick for one item
        self._pointers: list[tuple[Any, str]] = []
        self._memory = memory
        memory.columns.append(self)

    @cached_property
    def shadow(self) -> "RowColumn":
        """Where a simultaneous turn keeps its own value until the commit."""
        return RowColumn(self._memory, self.array.dtype, self._width)

    def feed(self, structure: Any, member: str) -> "RowColumn":
        """Keep a structure's member pointing at this column."""
        self._pointers.append((structure, member))
        setattr(structure, member, self.address)
        return self

    def grow(self, capacity: int) -> None:
        array = np.zeros(max(capacity * self._width, len(self.array)), self.array.dtype)
        array[: len(self.array)] = self.array
        if self._blank:
            array[len(self.array) :] = self._blank
        for structure, member in self._pointers:  # first, as the old array is about to be freed
            setattr(structure, member, address(array))
        self.array, self.address, self.view = array, address(array), array.data


class ObjectColumn:
    """A RowColumn of Python's objects. It is a list, as the collector does not look into arrays."""

    def __init__(self, memory: "NativeMemory", blank: Any) -> None:
        self._memory, self._blank = memory, blank
        self.array: Any = []
        self.grow(memory.world.capacity)
        memory.columns.append(self)

    @cached_property
    def shadow(self) -> "ObjectColumn":
        return ObjectColumn(self._memory, self._blank)

    def take_shadow(self, slots: list[int]) -> None:
        shadow = self.shadow.array
        for slot in slots:
            self.array[slot] = shadow[slot]
        shadow[:] = [self._blank] * len(shadow)

    def grow(self, capacity: int) -> None:
        self.array += [self._blank] * (capacity - len(self.array))
        self.address = ctypes.c_int64.from_address(id(self.array) + 8 * LIST_ITEMS).value
        self.view = self.array


class Workplace:
    """A World, and what native code needs to run in it."""

    vectors: weakref.WeakValueDictionary[int, Vector]
    serve_objects: Callable[[int, int, int], int]
    warn: Callable[[int, int], None]

    def __init__(self, world: Any) -> None:
        self.world, self.w = world, ctypes.addressof(world)
        self.details = np.zeros(layout.MAX_DETAILS, np.int64)
        self.calls = np.empty(layout.MAX_CALLS, np.int64)
        world.details, world.calls = address(self.details), address(self.calls)
        world.ticks = layout.TICKS_BETWEEN_POLLS
        self._scratch: list[NDArray[Any]] = []
        self._grow_scratch(2048)
        self._host = self._serve  # held, since the World's pointer to it does not count
        world.host = id(self._host)

    def _serve(self, request: int, first: int, second: int) -> None:
        if request == layout.GROW_VECTOR:
            self.vectors[first].grow(second)
        elif request == layout.GROW_SCRATCH:
            self._grow_scratch(first)
        elif request >= layout.EXPLAIN:
            self.world.answer = self.serve_objects(request, first, second)
        elif request == layout.WARN:
            self.warn(first, second)
        elif request == layout.SORT:
            order = np.ctypeslib.as_array(_words_of(first))
            scores = order.view(np.float64).tolist()
            order[:] = sorted(range(len(scores)), key=scores.__getitem__, reverse=bool(second))
        else:  # getting here was the point: Python has now run its signal handlers
            self.world.ticks, self.world.polled = layout.TICKS_BETWEEN_POLLS, 1

    def _grow_scratch(self, words: int) -> None:
        most = layout.MAX_SCRATCH + 4 * self.world.capacity
        last = len(self._scratch[-1]) if self._scratch else 0
        if words > most or last >= most:
            raise uncatchable(
                RunError(
                    f"One turn has made more than {layout.MAX_SCRATCH >> 27} GiB of lists, which "
                    "compiled code frees only when the turn ends. Make fewer or shorter ones."
                )
            )
        # The earlier blocks stay until `tidy`, as lists in them may still be in use.
        block = np.empty(min(max(words, 2 * last), most), np.int64)
        self._scratch.append(block)
        self.has_outgrown_scratch = len(self._scratch) > 1
        self.world.base = self.world.top = address(block)
        self.world.limit = self.world.base + block.nbytes

    def recover(self) -> None:
        """After a failure, which may have come in the middle of a nested activation."""
        world = self.world
        world.base = world.top = address(self._scratch[-1])
        world.mark = world.pool_floor = world.pinned_floor = 0

    def tidy(self) -> None:
        """Free the outgrown scratch memory. Only for when no turn is under way."""
        del self._scratch[:-1]
        self.has_outgrown_scratch = False


class NativeMemory(Workplace):
    def __init__(self) -> None:
        super().__init__(world := layout.MailState(rows=1, capacity=1024))
        # Held while native code runs, which it does without the GIL. So another thread that reads
        # the model waits, and never shares a roster or scratch memory with it.
        self.lock = threading.RLock()
        self.vectors = weakref.WeakValueDictionary()
        self.columns: list[RowColumn | ObjectColumn] = []
        self.refs = RowColumn(self, np.int64).feed(world, "refs")
        self.kinds = RowColumn(self, np.int16).feed(world, "kinds")
        self.streams = RowColumn(self, np.uint64, 2).feed(world, "streams")
        self.own = {
            name: Vector(self) for name in ("free", "transients", "departed", "lingering", "order")
        }
        for name, vector in self.own.items():
            setattr(world, name, vector.address)
        self.rows_moved: Callable[[], None] = lambda: None
        self.run_upcall: Callable[[int], None] = lambda site: None

    def _serve(self, request: int, first: int, second: int) -> None:
        if request == layout.GROW_ROWS:
            self.grow_rows(first)
        elif request == layout.UPCALL:
            self.run_upcall(first)
        else:
            super()._serve(request, first, second)

    def grow_rows(self, needed: int) -> None:
        if needed > MAX_AGENTS + 1:
            raise RunError(f"A model holds at most {MAX_AGENTS:,} agents. Limit the births.")
        if needed > self.world.capacity:
            capacity = min(-(-max(needed, 2 * self.world.capacity) // 64) * 64, MAX_AGENTS + 1)
            try:
                for column in self.columns:
                    column.grow(capacity)
                self.world.capacity = capacity
            finally:
                self.rows_moved()

    def keep_tombstones(self) -> None:
        if not self.world.tombstones:
            self.own["tombstones"] = Vector(self)
            self.world.tombstones = self.own["tombstones"].address

    def rows_of(self, items: int, width: int) -> NDArray[Any]:
        """A copy of the list that a routine has returned."""
        header = layout.Vector.from_address(items)
        words = (ctypes.c_int64 * (header.length * width)).from_address(header.data)
        return np.array(words, np.int64).reshape(header.length, width)

    def read_list(self, items: int) -> list[int]:
        """The words of a list that a kernel made for Python."""
        words = _words_of(items)[:]
        self.free_lists()
        return list(words)

    def free_lists(self) -> None:
        if not (self.world.actor or self.world.in_routine):
            self.tidy()
            self.world.top = self.world.base


def _words_of(items: int) -> Any:
    header = layout.Vector.from_address(items)
    return (ctypes.c_int64 * header.length).from_address(header.data)


def in_world(name: str) -> Any:
    """An attribute that machine code reads and writes too, for an object that has the `world`."""
    return property(attrgetter(f"world.{name}"), lambda it, value: setattr(it.world, name, value))
