"""The rows of a partition, which holds some agents and knows of others.

A row's *role* is OWN, STUB for an agent of which only the id and class are here, or GHOST plus the
number of the partition whose agent it is a copy of. All three kinds are in the rosters.
"""

from hubbub.compiled.native.deferred import is_own
from hubbub.compiled.native.intrinsics import (
    as_roster,
    as_vector,
    as_world,
    is_living,
    kind_at,
    load,
    load_int32,
    seed_stream,
    select,
    store,
    store_bool,
    store_int32,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.lists import reserve
from hubbub.compiled.native.rosters import refresh
from hubbub.compiled.native.rows import give_id, new_row

STUB, OWN, GHOST = range(3)


@inline
def is_readable(w: int, ref: int) -> bool:
    world = as_world(w)
    return is_own(w, ref) or (world.roles[ref & SLOT_MASK] != STUB and world.reach >= 0.0)


@inline
def has_layer_cell(w: int, first: int, second: int) -> bool:
    world = as_world(w)
    line = select(world.cut_axis == 0, first, second)
    return world.has_whole_layers != 0 or line >= world.layer_length or world.has_line[line] != 0


@kernel
def keep_own(w: int, refs: int, count: int) -> int:
    roles, kept = as_world(w).roles, 0
    for place in range(count):
        ref = load(refs, place)
        store(refs, kept, ref)
        kept += roles[ref & SLOT_MASK] == OWN
    return kept


@kernel
def stub_rows(w: int, ids: int, kinds: int, count: int, refs: int) -> None:
    """Rows for agents that are in no roster yet."""
    for place in range(count):
        slot = new_row(w, load(kinds, place))
        ref = load(ids, place) << SLOT_BITS | slot
        as_world(w).refs[slot] = ref
        store(refs, place, ref)


@kernel
def admit_as(w: int, slots: int, ids: int, count: int) -> None:
    """Give newborns these ids, which are in order and above all others."""
    for place in range(count):
        as_world(w).next_id = load(ids, place)
        give_id(w, load(slots, place))
        as_world(w).roles[load(slots, place)] = OWN


@kernel
def close_holes(w: int, roster: int, is_due: bool) -> None:
    """Bring a roster up to date, with only the living. `is_due` after rows have been freed."""
    refresh(w, roster)
    it, kept = as_roster(roster), 0
    if is_due or as_vector(it.holes).length:
        for place in range(it.length):
            ref = it.data[place]
            it.data[kept] = ref
            kept += is_living(w, ref)
        it.length, as_vector(it.holes).length = kept, 0


@kernel
def insert(w: int, roster: int, refs: int, count: int) -> None:
    """Merge sorted references into a roster that has no holes, as far as it accepts them."""
    it, wanted = as_roster(roster), 0
    for place in range(count):
        wanted += not it.follows_births or it.accepts[kind_at(w, load(refs, place))] != 0
    old = it.length
    reserve(w, roster, wanted)
    data = it.data
    for place in range(count - 1, -1, -1):
        ref = load(refs, place)
        if not it.follows_births or it.accepts[kind_at(w, ref)]:
            while old and data[old - 1] > ref:
                old -= 1
                data[old + wanted] = data[old]
            wanted -= 1
            data[old + wanted] = ref


@kernel
def take_room(counts: int, cells: int, count: int, capacity: int, fits: int) -> None:
    """`grid_fill` on a count of 32 bits a cell. Writes a flag for each claim."""
    for place in range(count):
        cell = load(cells, place)
        has_room = load_int32(counts, cell) < capacity
        store_int32(counts, cell, load_int32(counts, cell) + has_room)
        store_bool(fits, place, has_room)


@kernel
def seed_streams(w: int, refs: int, count: int) -> None:
    world = as_world(w)
    for place in range(count):
        ref = load(refs, place)
        seed_stream(world.streams + 16 * (ref & SLOT_MASK), world.agents_key, ref >> SLOT_BITS)
