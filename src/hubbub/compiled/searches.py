"""The memory of the searches in native/paths.py, and their use from Python."""

import ctypes
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_engine
from hubbub.compiled.memory import ExecutionContext, NativeMemory, Vector, address
from hubbub.compiled.native import paths
from hubbub.compiled.native.paths import COST_TYPES, QUESTION_WORDS, UNKNOWN, Question, SearchData
from hubbub.space.adjacency import ANYTHING, STRUCTURE, Floats, ranges
from hubbub.space.arcs import Arcs, GridArcs, NetworkArcs
from hubbub.space.interface import arcs_of, costs_in, edges_of, road_data
from hubbub.space.navigable import Navigable
from hubbub.space.network import Network
from hubbub.space.paths import KEPT_BYTES, KEPT_COSTS, Costs, Found
from hubbub.space.roads import Roads

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Words = tuple[int, int, int, int, int]  # of a Question, from `keys` on


class Search:
    def __init__(
        self, memory: NativeMemory, space: Navigable[Any], arcs: Arcs, keys: object
    ) -> None:
        self.space, self.arcs, self._keys = space, arcs, keys  # held, so that no others lie there
        self.data = data = SearchData(nodes=(nodes := arcs.nodes), rows=1, columns=arcs.size)
        self.address, self._heap = ctypes.addressof(data), Vector(memory)
        self.values = np.ones(arcs.size)
        data.heap, data.most_trees = (
            self._heap.address,
            min(nodes, max(KEPT_BYTES // (12 * nodes), 4)),
        )
        self._arrays: dict[str, NDArray[np.generic]] = {
            "values": self.values,
            "labels": np.zeros(nodes * paths.LABEL_WORDS, np.int64),
            "landmarks": np.empty(nodes * paths.LANDMARKS),
            "for_goal": np.empty(nodes, np.int64),
            "goals": np.empty(data.most_trees, np.int64),
            "tree_costs": np.empty(0),
            "tree_nexts": np.empty(0, np.int32),
        }
        if isinstance(arcs, GridArcs):
            data.rows, data.columns, data.torus, steps = (
                arcs.width,
                arcs.height,
                arcs.torus,
                np.array(arcs.steps),
            )
            data.moves = steps.shape[1]
            self._arrays["steps"] = np.ascontiguousarray(steps[..., :2], np.int64)
            self._arrays["lengths"] = steps[0, :, 2].copy()
        else:
            self._arrays |= _arcs_of_network(space, arcs)
            data.is_renumbered = "inner" in self._arrays
            self._arrays["costs"] = np.empty(len(arcs.tails))
        for name, array in self._arrays.items():
            setattr(data, name, address(array))
        memory.held_searches[self.address] = self

    def grow(self) -> None:
        """Make room for more trees."""
        data, room = self.data, min(4 * self.data.room + 4, self.data.most_trees)
        for name in ("tree_costs", "tree_nexts"):
            old = self._arrays[name]
            self._arrays[name] = new = np.empty(room * data.nodes, old.dtype)
            new[: len(old)] = old
            setattr(data, name, address(new))
        data.room = room

    def refuse(self) -> None:
        """Raise what the Python engine does for these costs."""
        self.arcs.check(self.space, self.values)  # type: ignore[arg-type]


def _arcs_of_network(space: Navigable[Any], arcs: NetworkArcs) -> dict[str, NDArray[np.generic]]:
    starts, tails, slots = np.asarray(arcs.starts), np.asarray(arcs.tails), np.asarray(arcs.slots)
    if not isinstance(space, Roads):
        return {"starts": starts, "tails": tails, "slots": slots}
    outer = edges_of(space).derived("by place", lambda: _by_place(road_data(space).xy))
    inner, degrees = np.argsort(outer).astype(np.int32), np.diff(starts)[outer]
    order, starts = ranges(starts[outer], degrees), np.append(0, np.cumsum(degrees))
    renumbered = {"starts": starts, "tails": inner[tails[order]], "slots": slots[order]}
    return renumbered | {"inner": inner, "outer": outer}


def _by_place(xy: Floats) -> NDArray[np.int32]:
    """The points in Morton's order."""
    x, y = ((xy - xy.min(axis=0)) / (np.ptp(xy, axis=0).max() + 1) * 2**12).astype(np.int64).T
    codes = sum((x >> bit & 1 | (y >> bit & 1) << 1) << 2 * bit for bit in range(12))
    return np.argsort(codes).astype(np.int32)


def new_search(engine: "CompiledEngine", context: ExecutionContext, question: int) -> int:
    """For costs that the thread has no search for. They may be a copy of some that it has."""
    asked, memory = Question.from_address(question), engine.memory
    space, keys = engine.spaces[asked.space], memory.tables[asked.keys] if asked.keys else None
    assert isinstance(space, Navigable)
    kept: list[Search] = context.searches
    kept[:] = [it for it in kept if it.space is not space or it.data.edits == asked.edits]
    kept.sort(key=lambda each: not each.data.is_wanted)  # so the longest unused comes last
    rivals, arcs = [each for each in kept if each.space is space], arcs_of(space, keys)
    spare = rivals[-1] if len(rivals) >= KEPT_COSTS else None
    search = spare if spare and spare.arcs == arcs else Search(memory, space, arcs, keys)
    if not asked.address and spare is search:
        search.values[:], search.data.is_sound = 1, False
    kept[:] = [search, *(each for each in kept if each is not spare)]
    for each, following in zip(kept, [*(it.address for it in kept[1:]), 0], strict=True):
        each.data.following, each.data.is_wanted = following, False
    ctypes.memmove(search.address, question, 8 * QUESTION_WORDS)
    search.data.version, context.world.searches = UNKNOWN, search.address
    _watch(search.data)
    return search.address


def _watch(data: SearchData) -> None:
    spans = (data.rows - 1) * data.row_step, (data.columns - 1) * data.column_step
    low, high = (data.address + sum(pick(span, 0) for span in spans) for pick in (min, max))
    data.lowest, data.highest = low, high + 7


def refuse(space: Navigable[Any], search: int) -> None:
    native_engine(space).memory.held_searches[search].refuse()


def described(space: Navigable[Any], costs: Costs) -> tuple[object, Words, int]:
    """An array to hold on to, the words that say where the costs are, and their version."""
    if (array := costs.array) is None:
        if not isinstance(space, Network):
            return None, (0, 0, 0, 0, 0), 0
        edges = edges_of(space)
        return None, (0, edges.weights.buffer_info()[0], 0, 0, 8), edges.edits[ANYTHING]
    if not (array.dtype.name in COST_TYPES and array.dtype.isnative and array.flags.aligned):
        array = np.array(array, float)
    keys = 0 if costs.keys is None else native_engine(space).memory.note_table(costs.keys)
    row_step, column_step = (0, *array.strides)[-2:]
    return (
        array,
        (keys, address(array), COST_TYPES.index(array.dtype.name), row_step, column_step),
        UNKNOWN,
    )


def described_in_turn(space: Navigable[Any], cost: object) -> tuple[object, ...]:
    """For a `cost` that compiled code has as one of Python's objects."""
    array, words, version = described(space, costs_in(space, cost))
    return array, *words, version


def find(space: Navigable[Any], start: int, goal: int, costs: Costs, wants_nodes: bool) -> Found:
    """`Finder.find`, for Python code in a compiled model."""
    engine = native_engine(space)
    memory, number = engine.memory, engine.spaces.index(space)
    with memory.lock:
        _held, words, version = described(space, costs)
        edits = edges_of(space).edits[STRUCTURE] if isinstance(space, Network) else 0
        search = paths.search_for(memory.w, number, edits, *words, version)
        if not SearchData.from_address(search).is_sound:
            refuse(space, search)
        if (cost := paths.cheapest(memory.w, search, start, goal)) == inf or not wants_nodes:
            return cost, []
        return cost, memory.read_list(paths.path_found(memory.w, search, start, goal))
