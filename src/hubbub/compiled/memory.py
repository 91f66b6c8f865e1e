"""One model's native memory. NumPy owns all of it, so it goes when the model goes."""

import ctypes
import threading
import time
import weakref
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hubbub.compiled.limits import limit_error
from hubbub.compiled.native import layout
from hubbub.compiled.native.python_api import LIST_ITEMS
from hubbub.core.errors import RunError
from hubbub.core.store import MAX_AGENTS

if TYPE_CHECKING:
    from hubbub.compiled.searches import Search

Words = NDArray[np.int64]
SECONDS_BETWEEN_LOOKS = 0.02  # for which machine code goes from step to step without Python


def address(array: NDArray[np.generic]) -> int:
    try:  # five times as fast as the other way
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # it is empty, strided or read-only
        return array.ctypes.data


def _grown(capacity: int) -> int:
    """While little memory is at stake, growing seldom matters more."""
    return capacity * (4 if capacity < 2**13 else 2)


_FirstWords = ctypes.c_int64 * 512


class Vector:
    """Words that native code can lengthen."""

    def __init__(
        self,
        memory: "NativeMemory",
        header: layout.Vector | None = None,
        words: Words | None = None,
    ) -> None:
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
    def _words(self) -> Words:
        return np.frombuffer(memoryview(self._first), np.int64)

    def _use(self, words: Words) -> None:
        self._words = words
        self.header.data, self.header.capacity = address(words), len(words)

    def grow(self, needed: int) -> None:
        if needed > self.header.capacity:
            words = np.zeros(max(needed, _grown(self.header.capacity)), np.int64)
            words[: self.header.length] = self.words
            self._use(words)

    def resize(self, length: int) -> None:
        self.grow(length)
        self.header.length = length

    def extend(self, words: Words) -> None:
        start = self.header.length
        self.resize(start + words.size)
        self.words[start:] = words.ravel()

    @property
    def words(self) -> Words:
        return self._words[: self.header.length]


class RowColumn:
    """A value, or `width` of them, for each row. `array` is replaced when the rows grow."""

    def __init__(self, memory: "NativeMemory", dtype: DTypeLike, width: int = 1) -> None:
        self._width = width
        self.array: NDArray[Any] = self._zeros(memory.world.capacity, dtype)
        self.address, self.view = address(self.array), self.array.data  # quick for one item
        self._pointers: list[tuple[object, str, int]] = []
        self._memory = memory
        memory.columns.append(self)

    def _zeros(self, rows: int, dtype: DTypeLike) -> NDArray[np.generic]:
        if self._width <= 2:
            return np.zeros(rows * self._width, dtype)
        spacious = np.zeros(rows * self._width + 8, dtype)  # so that no row spans two cache lines
        return spacious[-address(spacious) % 64 // spacious.itemsize :][: rows * self._width]

    @cached_property
    def shadow(self) -> "RowColumn":
        """Where a simultaneous turn keeps its own value until the commit."""
        return RowColumn(self._memory, self.array.dtype, self._width)

    def feed(self, structure: object, member: str, word: int = 0) -> "RowColumn":
        """Keep a structure's member pointing at this column, or at one word of its first row."""
        self._pointers.append((structure, member, word))
        setattr(structure, member, self.address + 8 * word)
        return self

    def grow(self, capacity: int) -> None:
        array = self._zeros(max(capacity, len(self.array) // self._width), self.array.dtype)
        array[: len(self.array)] = self.array
        for structure, member, word in self._pointers:  # first, as the old array is to be freed
            setattr(structure, member, address(array) + 8 * word)
        self.array, self.address, self.view = array, address(array), array.data


class ObjectColumn(RowColumn):
    """Holds Python's objects, or `absent`. It does not support `feed`."""

    array: Any  # a list, as the collector does not look into arrays

    def __init__(self, memory: "NativeMemory", absent: object) -> None:
        self._memory, self._absent, self.array = memory, absent, []
        self.grow(memory.world.capacity)
        memory.columns.append(self)

    @cached_property
    def shadow(self) -> "ObjectColumn":
        return ObjectColumn(self._memory, self._absent)

    def take_shadow(self, slots: list[int]) -> None:
        shadow = self.shadow.array
        for slot in slots:
            self.array[slot] = shadow[slot]
        shadow[:] = [self._absent] * len(shadow)

    def grow(self, capacity: int) -> None:
        self.array += [self._absent] * (capacity - len(self.array))
        self.address = ctypes.c_int64.from_address(id(self.array) + 8 * LIST_ITEMS).value
        self.view = self.array


class ExecutionContext:
    """A World, and what one thread of native code needs to run in it."""

    vectors: weakref.WeakValueDictionary[int, Vector]
    serve_objects: Callable[[int, int, int], int]
    warn: Callable[[int, int], None]
    new_search: "Callable[[ExecutionContext, int], int]"

    def __init__(self, world: layout.MailState) -> None:
        self.world, self.w = world, ctypes.addressof(world)
        self.details = np.zeros(layout.MAX_DETAILS, np.int64)
        self.calls = np.empty(layout.MAX_CALLS, np.int64)
        world.details, world.calls = address(self.details), address(self.calls)
        world.ticks = layout.TICKS_BETWEEN_POLLS
        self._looked_at = time.monotonic()
        self._scratch: list[Words] = []
        self.searches: list[Search] = []
        self._grow_scratch(2048)
        self._server = self._serve  # held, since the World's pointer to it does not count
        world.server = id(self._server)

    def _serve(self, request: int, first: int, second: int) -> None:
        if request == layout.GROW_VECTOR:
            self.vectors[first].grow(second)
        elif request == layout.GROW_SCRATCH:
            self._grow_scratch(first)
        elif request >= layout.EXPLAIN:
            self.world.answer = self.serve_objects(request, first, second)
        elif request == layout.NEW_SEARCH:
            self.world.answer = self.new_search(self, first)
        elif request == layout.MORE_TREES:
            next(each for each in self.searches if each.address == first).grow()
        elif request == layout.WARN:
            self.warn(first, second)
        elif request == layout.SORT:
            order = np.ctypeslib.as_array(words_of(first))
            scores = order.view(np.float64).tolist()
            order[:] = sorted(range(len(scores)), key=scores.__getitem__, reverse=bool(second))
        else:  # getting here was the point: Python has now run its signal handlers
            self.world.ticks = layout.TICKS_BETWEEN_POLLS
            if (now := time.monotonic()) > self._looked_at + SECONDS_BETWEEN_LOOKS:
                self._looked_at, self.world.polled = now, 1

    def _grow_scratch(self, words: int) -> None:
        most = layout.MAX_SCRATCH + 4 * self.world.capacity
        last = len(self._scratch[-1]) if self._scratch else 0
        if words > most or last >= most:
            raise limit_error(
                f"One turn has made more than {layout.MAX_SCRATCH >> 27} GiB of lists, which "
                "compiled code frees only when the turn ends. Make fewer or shorter ones."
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


class NativeMemory(ExecutionContext):
    # The linker sets these.
    rows_moved: Callable[[], None]
    run_upcall: Callable[[int], None]

    def __init__(self) -> None:
        super().__init__(world := layout.MailState(rows=1, capacity=1024))
        # Held while native code runs, which it does without the GIL. So another thread that reads
        # the model waits, and never shares a roster or scratch memory with it.
        self.lock = threading.RLock()
        self.vectors = weakref.WeakValueDictionary()
        # By the addresses that machine code knows them by.
        self.held_searches = weakref.WeakValueDictionary[int, "Search"]()
        self.tables = weakref.WeakValueDictionary[int, Any]()  # of keyed layers
        self.columns: list[RowColumn] = []
        self.refs = RowColumn(self, np.int64).feed(world, "refs")
        self.kinds = RowColumn(self, np.int16).feed(world, "kinds")
        self.streams = RowColumn(self, np.uint64, 2).feed(world, "streams")
        self.own: dict[str, Vector] = {}
        self.add_vectors("free", "transients", "departed", "lingering", "order")

    def add_vectors(self, *names: str) -> list[Vector]:
        """Make the Vectors that these members of the World point at."""
        for name in names:
            self.own[name] = Vector(self)
            setattr(self.world, name, self.own[name].address)
        return [self.own[name] for name in names]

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
            capacity = min(-(-max(needed, _grown(self.world.capacity)) // 64) * 64, MAX_AGENTS + 1)
            try:
                for column in self.columns:
                    column.grow(capacity)
                self.world.capacity = capacity
            finally:
                self.rows_moved()

    def note_table(self, table: NDArray[np.generic]) -> int:
        self.tables[at := address(table)] = table
        return at

    def keep_tombstones(self) -> None:
        if not self.world.tombstones:
            self.add_vectors("tombstones")

    def read_list(self, items: int) -> list[int]:
        """The words of a list that a kernel made for Python."""
        words = words_of(items)[:]
        self.free_lists()
        return words

    def free_lists(self) -> None:
        if not (self.world.actor or self.world.in_routine):
            self.tidy()
            self.world.top = self.world.base


def words_of(items: int, width: int = 1) -> "ctypes.Array[ctypes.c_int64]":
    """Those of a list in scratch memory, not copied."""
    header = layout.Vector.from_address(items)
    return (ctypes.c_int64 * (header.length * width)).from_address(header.data)


def in_world(name: str) -> Any:
    """An attribute that machine code reads and writes too, for an object that has the `world`."""
    return property(attrgetter(f"world.{name}"), lambda it, value: setattr(it.world, name, value))
