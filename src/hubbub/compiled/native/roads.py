"""Travel along roads. space/roads.py and space/journeys.py are the twins.

Routes lie one after the other in a Vector, the *pool*. A *journey* is three words: a Vector, the
place in it of the node that the agent last passed, and the metres since then. A simultaneous turn
leaves both journey and route in its lane's journals.
"""

import ctypes

from hubbub.compiled.native.geometry import drive, point_along
from hubbub.compiled.native.grid import grid_put
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    entry_of,
    load,
    load_float64,
    store,
    view_of,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK, Floats, structure
from hubbub.compiled.native.lists import PLAIN, new_list, reserve
from hubbub.compiled.native.network import NetworkData, network_find
from hubbub.compiled.native.paths import load_cost
from hubbub.compiled.native.requests import charge
from hubbub.space.journeys import ARRIVED, STRANDED

JOURNEY_WORDS = 3
MOVE_WORDS = 5  # in a journal: the actor, the agent, and the journey


@structure
class RoadsData(NetworkData):
    tables: int  # for geometry.py
    xy: Floats
    pieces: int
    journeys: int  # one a row
    pool: int
    tidy_at: int  # the length of the pool at which the routes that have been left behind go


@structure
class Journey(ctypes.Structure):
    routes: int
    at: int
    along: float


as_roads, as_journey = view_of(RoadsData), view_of(Journey)


@inline
def journey_of(roads: int, ref: int) -> int:
    return as_roads(roads).journeys + 8 * JOURNEY_WORDS * (ref & SLOT_MASK)


@kernel
def journey_in_turn(w: int, moves: int, ref: int) -> int:
    """The last that the turn under way has given an agent, or 0."""
    for at in range(as_vector(moves).length - MOVE_WORDS, -1, -5):
        if load(data_of(moves), at) != as_world(w).actor:
            break
        if load(data_of(moves), at + 1) == ref:
            return int(data_of(moves) + 8 * (at + 2))
    return 0


@inline
def node_in(routes: int, at: int) -> int:
    return load(data_of(routes), at)


@inline
def _length(routes: int, at: int) -> int:
    """Of the rest of a route, with the word that ends it."""
    end = at
    while node_in(routes, end) >= 0:
        end += 1
    return end + 1 - at


@inline
def _copy(source: int, target: int, count: int) -> None:
    for word in range(count):
        store(target, word, load(source, word))


@kernel
def tidy_routes(w: int, roads: int) -> None:
    """Close the gaps in the pool. Only for when nothing but the rows' journeys points into it."""
    it, rows, pool = as_roads(roads), as_world(w).rows, as_vector(as_roads(roads).pool)
    if pool.length <= it.tidy_at:
        return
    for slot in range(1, rows):  # a route's first node changes places with a mark of its row
        if entry_of(roads, slot).before:
            journey = as_journey(journey_of(roads, slot))
            first = pool.data[journey.at]
            pool.data[journey.at], journey.at = STRANDED - slot, first
    used, is_kept = 0, False
    for at in range(pool.length):
        word = pool.data[at]
        if word < STRANDED:
            journey = as_journey(journey_of(roads, STRANDED - word))
            word, journey.at, is_kept = journey.at, used, True
        pool.data[used] = word
        used += is_kept
        is_kept &= word >= 0
    pool.length, it.tidy_at = used, 2 * used + rows + 1024


@kernel
def new_route(w: int, routes: int, behind: int, start: int, path: int) -> int:
    """Its place. `behind` is the node before `start`, or -1. `path` is a list, 0 if there is no
    way, or -1 to stay."""
    first, count = int(behind >= 0), as_vector(path).length if path > 0 else 1
    at = as_vector(routes).length
    out = reserve(w, routes, first + count + 1)
    store(out, 0, behind)
    store(out, first, start)
    if path > 0:
        _copy(data_of(path), out + 8 * first, count)
    store(out, first + count, ARRIVED if path else STRANDED)
    return at


@kernel
def set_journey(w: int, roads: int, ref: int, routes: int, at: int, along: float) -> None:
    pool, journey = as_roads(roads).pool, as_journey(journey_of(roads, ref))
    if routes != pool:
        count, source, at = _length(routes, at), data_of(routes) + 8 * at, as_vector(pool).length
        _copy(source, reserve(w, pool, count), count)
    journey.routes, journey.at, journey.along = pool, at, along
    grid_put(roads, ref, node_in(pool, at), 0)


@kernel
def commit_journeys(w: int, roads: int, moves: int, count: int) -> None:
    for move in range(moves, moves + 8 * MOVE_WORDS * count, 8 * MOVE_WORDS):
        set_journey(w, roads, load(move, 1), load(move, 2), load(move, 3), load_float64(move, 4))


@kernel
def point_on_road(roads: int, routes: int, at: int, along: float) -> tuple[float, float]:
    it, node = as_roads(roads), node_in(routes, at)
    if along == 0.0:
        return it.xy[2 * node], it.xy[2 * node + 1]
    x, y = point_along(it.tables, network_find(roads, node, node_in(routes, at + 1))[1], along)
    return x, y


@kernel
def travel(
    w: int, roads: int, routes: int, at: int, along: float, amount: float, costs: int, dtype: int,
    step: int,
) -> tuple[int, float, float]:  # fmt: skip
    """`Roads.advance`: the new `at` and `along`, and 0 or else the cost that is of no use."""
    while node_in(routes, at + 1) >= 0 and amount >= 0.0:
        edge = network_find(roads, node_in(routes, at), node_in(routes, at + 1))[1]
        cost = load_cost(costs + edge * step, dtype)
        if not cost >= 0.0:
            return at, along, cost
        along, amount = drive(as_roads(roads).weights[edge], cost, along, amount)
        at += amount >= 0.0
        charge(w, 4)
    return at, along, 0.0


@kernel
def nodes_ahead(w: int, routes: int, at: int) -> int:
    """A list of their numbers."""
    count = _length(routes, at) - 2
    nodes = new_list(w, count, PLAIN)
    _copy(data_of(routes) + 8 * (at + 1), data_of(nodes), count)
    as_vector(nodes).length = count
    return nodes


@kernel
def read_journey(roads: int, ref: int, in_turn: int) -> tuple[int, int, float]:
    """For Python: the address and length of the rest of the route, and `along`."""
    it = as_journey(in_turn if in_turn else journey_of(roads, ref))
    return data_of(it.routes) + 8 * it.at, _length(it.routes, it.at), it.along
