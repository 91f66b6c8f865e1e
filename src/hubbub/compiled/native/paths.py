"""Cheapest paths. space/paths.py is the twin, and says why any of these ways gives one answer.

A *search* belongs to one thread and one array of costs. It answers in one of three ways, and
prepares for the later ones only after it has spent about as much without them.

1. Dijkstra's algorithm, from the goal until it reaches the start.
2. A*, guided by the costs from every node to a few *landmarks* (Goldberg and Harrelson's ALT).
3. For a goal that many ask for, a *tree* of every node's cost and next node.
"""

import ctypes
from math import inf

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    load,
    load_float32,
    load_float64,
    load_int8,
    load_int16,
    load_int32,
    load_uint8,
    load_uint16,
    load_uint32,
    stack_words,
    store,
    store_float64,
    view_of,
)
from hubbub.compiled.native.jit import inline, kernel, rare
from hubbub.compiled.native.layout import MORE_TREES, NEW_SEARCH, Floats, Int32s, Words, structure
from hubbub.compiled.native.lists import PLAIN, new_list, reserve
from hubbub.compiled.native.requests import ask_python, charge

LANDMARKS = 16
LABEL_WORDS = 4
HALF = 32  # bits; two numbers share a word
LOW: int = 2**HALF - 1
UNKNOWN = -1  # as the version of some costs: compare them with those that were last seen
COST_TYPES = ("float64", "int64", "float32", "int32", "int16", "int8", "uint32", "uint16", "uint8")


@structure
class Question(ctypes.Structure):
    """Which costs are meant."""

    space: int
    edits: int  # `Adjacency.edits[STRUCTURE]`
    keys: int  # the address of an edge layer's table, or 0
    address: int  # of the costs; 0 if each is 1
    dtype: int  # in `COST_TYPES`
    row_step: int
    column_step: int


QUESTION_WORDS = 7


@structure
class SearchData(Question):
    following: int  # the thread's next search
    is_wanted: int  # whether it has been used since Python last looked
    lowest: int  # the addresses between which the costs lie
    highest: int
    version: int
    is_sound: int  # whether `values` have passed the check
    rows: int
    columns: int
    values: Floats  # a copy of the costs
    nodes: int
    # The arcs of a network; see space/arcs.py.
    starts: Words
    tails: Int32s
    slots: Words
    costs: Floats
    # Roads are numbered anew, so that nodes that are near lie together in memory.
    is_renumbered: int
    inner: Int32s  # by a node's own number
    outer: Int32s  # the reverse
    # Those of a grid.
    torus: int
    moves: int
    steps: Words  # x and y of each move from an even row, and then from an odd one
    lengths: Floats
    # The search under way.
    labels: int
    stamp: int
    heap: int  # a Vector of keys, each followed by `moves << HALF | node`
    # What is kept from one to the next.
    spent: int  # nodes, since the costs changed
    landmarks: Floats  # for each node, its cost to each
    landmark_count: int
    farthest: float  # the greatest of those costs
    for_goal: Words  # the nodes spent on each, or -1 - the number of its tree
    goals: Words  # of the trees
    trees: int  # how many have been made
    most_trees: int
    room: int  # for so many, so far
    tree_costs: Floats
    tree_nexts: Int32s


@structure
class Label(ctypes.Structure):
    cost: float
    guess: float  # at most the cost from the start to here
    rank: int  # `moves << HALF | next node`, by its own number, as that decides a tie
    stamp: int  # the search's if it has been seen, and one more once it is settled


as_question, as_search, as_label = view_of(Question), view_of(SearchData), view_of(Label)


@inline
def _label(search: int, node: int) -> int:
    return as_search(search).labels + 8 * LABEL_WORDS * node


@inline
def _inner(search: int, node: int) -> int:
    return int(as_search(search).inner[node]) if as_search(search).is_renumbered else node


# The costs.


@inline
def load_cost(address: int, dtype: int) -> float:
    if dtype == 0:
        return load_float64(address, 0)
    return _load_other(address, dtype)


@kernel
def _load_other(at: int, dtype: int) -> float:
    if dtype < 3:
        return float(load(at, 0)) if dtype == 1 else float(load_float32(at, 0))
    if dtype < 6:
        return float(
            (load_int32(at, 0) if dtype == 3 else load_int16(at, 0))
            if dtype < 5
            else load_int8(at, 0)
        )
    return float(
        (load_uint32(at, 0) if dtype == 6 else load_uint16(at, 0))
        if dtype < 8
        else load_uint8(at, 0)
    )


@kernel
def _copy_costs(w: int, search: int) -> bool:
    """Whether any has changed."""
    it, has_changed = as_search(search), False
    address, size, values = it.address, it.rows * it.columns, it.values
    charge(w, size >> 2)
    if it.dtype == 0 and it.column_step == 8 and (it.rows == 1 or it.row_step == 8 * it.columns):
        for place in unrolled(size):
            has_changed |= load_float64(address, place) != values[place]
        if not has_changed:
            return False
    for row in range(it.rows if address else 0):
        for column in range(it.columns):
            value = load_cost(address + row * it.row_step + column * it.column_step, it.dtype)
            has_changed |= value != values[row * it.columns + column]
            values[row * it.columns + column] = value
    return has_changed


@kernel
def _start_over(search: int) -> None:
    it, is_sound = as_search(search), True
    if it.moves:
        for cell in unrolled(it.nodes):
            is_sound &= it.values[cell] >= 0.0
    else:
        for arc in range(it.starts[it.nodes]):
            it.costs[arc] = it.values[it.slots[arc]] if it.slots[arc] >= 0 else -1.0
            is_sound &= it.costs[arc] >= 0.0
    for node in unrolled(it.nodes):
        it.for_goal[node] = 0
    it.is_sound, it.spent, it.trees, it.landmark_count, it.farthest = is_sound, 0, 0, 0, 0.0


@kernel
def search_for(
    w: int, space: int, edits: int, keys: int, address: int, dtype: int, row_step: int,
    column_step: int, version: int,
) -> int:  # fmt: skip
    """The search under some costs, up to date. They are the same for as long as `version` is."""
    question, world = stack_words(QUESTION_WORDS), as_world(w)
    asked = as_question(question)
    asked.space, asked.edits, asked.keys, asked.address = space, edits, keys, address
    asked.dtype, asked.row_step, asked.column_step = dtype, row_step, column_step
    search = world.searches
    while search:
        word = 0
        while word < QUESTION_WORDS and load(search, word) == load(question, word):
            word += 1
        if word == QUESTION_WORDS:
            break
        search = as_search(search).following
    if not search:
        ask_python(w, NEW_SEARCH, question, 0)
        search = world.answer
    it = as_search(search)
    if (version == UNKNOWN or version != it.version or not it.is_sound) and (
        _copy_costs(w, search) or not it.is_sound
    ):
        _start_over(search)
    it.version, it.is_wanted = version, 1
    return search


@kernel
def note_write(w: int, low: int, high: int) -> None:
    """To the items between two addresses, which may be costs."""
    search = as_world(w).searches
    while search:
        it = as_search(search)
        if low <= it.highest and it.lowest <= high:
            it.version = UNKNOWN
        search = it.following


# The heap. Of equal keys, fewer moves come first.


@inline
def _push(w: int, heap: int, key: float, tie: int) -> None:
    reserve(w, heap, 2)
    data, place = data_of(heap), as_vector(heap).length - 2
    while place:
        above = (place - 2) >> 2 << 1
        other = load_float64(data, above)
        if other < key or (other == key and load(data, above + 1) <= tie):
            break
        store_float64(data, place, other)
        store(data, place + 1, load(data, above + 1))
        place = above
    store_float64(data, place, key)
    store(data, place + 1, tie)


@inline
def _pop(heap: int) -> tuple[float, int]:
    data, end = data_of(heap), as_vector(heap).length - 2
    least, node = load_float64(data, 0), load(data, 1) & LOW
    key, tie, place, below = load_float64(data, end), load(data, end + 1), 0, 2
    as_vector(heap).length = end
    while below < end:  # the last entry still stands at `end`, so each has a sibling to read
        left, right = load_float64(data, below), load_float64(data, below + 2)
        is_tied = (left == right) & (load(data, below + 3) < load(data, below + 1))
        below += 2 * ((right < left) | is_tied)
        other = load_float64(data, below)
        if key < other or (key == other and tie <= load(data, below + 1)):
            break
        store_float64(data, place, other)
        store(data, place + 1, load(data, below + 1))
        place, below = below, 2 * below + 2
    store_float64(data, place, key)
    store(data, place + 1, tie)
    return least, node


# Searching.


@inline
def _guess(search: int, start: int, node: int) -> float:
    """Just short of the bound, or rounding would often settle a node too early. Where neither
    reaches a landmark, the gap is NaN, which `max` passes over."""
    landmarks, bound = as_search(search).landmarks, 0.0
    for each in range(as_search(search).landmark_count):
        bound = max(bound, landmarks[start * LANDMARKS + each] - landmarks[node * LANDMARKS + each])
    return bound * 0.999999


@inline
def _offer(w: int, search: int, node: int, cost: float, rank: int, guided_to: int) -> bool:
    """A way from a node to the goal. False if that shows that the node was settled too early."""
    it, label = as_search(search), as_label(_label(search, node))
    if cost == inf:
        return True
    if label.stamp < it.stamp:
        label.stamp, label.guess = (
            it.stamp,
            _guess(search, guided_to, node) if guided_to >= 0 else 0.0,
        )
    elif cost > label.cost or (cost == label.cost and rank >> HALF >= label.rank >> HALF):
        if cost == label.cost:
            label.rank = min(label.rank, rank)
        return True
    elif label.stamp > it.stamp:
        return False
    label.cost, label.rank = cost, rank
    if label.guess < inf:
        _push(w, it.heap, cost + label.guess, rank & ~LOW | node)
    return True


@inline
def _grid_arc(search: int, x: int, y: int, move: int) -> tuple[int, float]:
    """`GridArcs.into`: the tail and the cost."""
    it, step = as_search(search), 2 * (move + (y & 1) * as_search(search).moves)
    width, height, to_x, to_y = it.rows, it.columns, x + it.steps[step], y + it.steps[step + 1]
    if to_x < 0 or to_x >= width or to_y < 0 or to_y >= height:
        if not it.torus:
            return 0, inf
        to_x, to_y = to_x % width, to_y % height
    length = it.lengths[move]
    if length != 1.0 and max(it.values[to_x * height + y], it.values[x * height + to_y]) == inf:
        return 0, inf
    return to_x * height + to_y, length * it.values[x * height + y]


@kernel
def _spread(w: int, search: int, goal: int, start: int, is_guided: bool) -> int:
    """Label the nodes up to `start`, or with -1 all. Gives how many it settled, or 0 if guiding
    has gone wrong, which only costs that vanish beside the others can cause."""
    it, settled, limit = as_search(search), 0, inf
    guided_to, first = start if is_guided else -1, as_label(_label(search, goal))
    it.stamp += 2
    as_vector(it.heap).length = 0
    first.cost, first.guess, first.rank, first.stamp = 0.0, 0.0, goal, it.stamp
    _push(w, it.heap, 0.0, goal)
    while as_vector(it.heap).length:
        key, node = _pop(it.heap)
        label = as_label(_label(search, node))
        if key > limit:
            break
        if label.stamp > it.stamp:
            continue
        label.stamp += 1
        settled += 1
        own = it.outer[node] if it.is_renumbered else node
        cost, rank, is_right = label.cost, (label.rank | LOW) + 1 | own, True
        if node == start:
            if not is_guided:
                break
            limit = cost + (cost + it.farthest) * it.nodes * 1e-15  # all that rounding can hide
        if it.moves:
            x, y = node // it.columns, node % it.columns
            for move in range(it.moves):
                tail, step = _grid_arc(search, x, y, move)
                is_right &= _offer(w, search, tail, step + cost, rank, guided_to)
        else:
            for arc in range(it.starts[node], it.starts[node + 1]):
                is_right &= _offer(w, search, it.tails[arc], it.costs[arc] + cost, rank, guided_to)
        if not is_right:
            return 0
    charge(w, 16 * settled)
    return settled


@inline
def _cost_from(search: int, node: int) -> float:
    label = as_label(_label(search, node))
    return label.cost if label.stamp > as_search(search).stamp else inf


@rare
def _add_landmark(w: int, search: int, goal: int) -> None:
    """It is as far as can be from those before it, or the first from any goal."""
    it, best, widest = as_search(search), goal, -1.0
    if not it.landmark_count:
        _spread(w, search, goal, -1, False)
    for node in range(it.nodes):
        gap = inf if it.landmark_count else _cost_from(search, node)
        for each in range(it.landmark_count):
            gap = min(gap, it.landmarks[node * LANDMARKS + each])
        if widest < gap < inf:
            best, widest = node, gap
    _spread(w, search, best, -1, False)
    for node in range(it.nodes):
        it.landmarks[node * LANDMARKS + it.landmark_count] = cost = _cost_from(search, node)
        it.farthest = max(it.farthest, cost if cost < inf else 0.0)
    it.landmark_count += 1


@kernel
def _plant(w: int, search: int, goal: int) -> None:
    """Make a goal's tree, in place of the oldest if there is no room."""
    it = as_search(search)
    tree = it.trees % it.most_trees
    if tree == it.room:
        ask_python(w, MORE_TREES, search, 0)
    _spread(w, search, goal, -1, False)
    if it.trees >= it.most_trees:
        it.for_goal[it.goals[tree]] = 0
    for node in range(it.nodes):
        it.tree_costs[tree * it.nodes + node] = _cost_from(search, node)
        it.tree_nexts[tree * it.nodes + node] = as_label(_label(search, node)).rank & LOW
    it.goals[tree], it.for_goal[goal] = goal, -1 - tree
    it.trees += 1


@kernel
def cheapest(w: int, search: int, start: int, goal: int) -> float:
    it, start, goal = as_search(search), _inner(search, start), _inner(search, goal)
    if it.for_goal[goal] >= it.nodes:
        _plant(w, search, goal)
    if it.for_goal[goal] < 0:
        return float(it.tree_costs[(-1 - it.for_goal[goal]) * it.nodes + start])
    if it.landmark_count < LANDMARKS and 2 * it.spent > (it.landmark_count + 4) * it.nodes:
        _add_landmark(w, search, goal)
    can_guide = it.landmark_count > 0 and it.farthest < 1e150  # or some inf may be an overflow
    settled = _spread(w, search, goal, start, True) if can_guide else 0
    if not settled:
        settled = _spread(w, search, goal, start, False)
    it.for_goal[goal] += settled
    it.spent += settled
    return _cost_from(search, start)


@inline
def _next(search: int, node: int, goal: int) -> int:
    it, node, goal = as_search(search), _inner(search, node), _inner(search, goal)
    if it.for_goal[goal] < 0:
        return int(it.tree_nexts[(-1 - it.for_goal[goal]) * it.nodes + node])
    return as_label(_label(search, node)).rank & LOW


@kernel
def path_found(w: int, search: int, start: int, goal: int) -> int:
    """A list of the nodes, straight after `cheapest` has found a way."""
    count, node = 1, start
    while node != goal:
        count, node = count + 1, _next(search, node, goal)
    nodes, node = new_list(w, count, PLAIN), start
    for place in range(count):
        store(data_of(nodes), place, node)
        node = _next(search, node, goal)
    as_vector(nodes).length = count
    return nodes


@kernel
def as_cells(w: int, numbers: int, height: int) -> int:
    """A list of a grid's cells, from one of their numbers."""
    count = as_vector(numbers).length
    cells = new_list(w, 2 * count, PLAIN)
    for place in range(count):
        store(data_of(cells), 2 * place, load(data_of(numbers), place) // height)
        store(data_of(cells), 2 * place + 1, load(data_of(numbers), place) % height)
    as_vector(cells).length = count
    return cells
