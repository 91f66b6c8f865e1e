"""Rosters in native memory. core/roster.py explains the design."""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    as_roster,
    as_vector,
    as_world,
    data_of,
    foresee_below,
    is_living,
    kind_at,
    likely,
    load,
    prefetch,
    store,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.lists import new_list, reserve
from hubbub.compiled.native.requests import charge


@kernel
def _count_below(vector: int, bound: int) -> int:
    data, low, high = data_of(vector), 0, as_vector(vector).length
    while low < high:
        middle = (low + high) >> 1
        if load(data, middle) < bound:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _place(w: int, roster: int, id: int) -> int:
    if id >= as_world(w).next_id:
        return as_vector(roster).length
    return _count_below(roster, id << SLOT_BITS) if id else 0


@kernel
def _catch_up(w: int, roster: int) -> None:
    world, it = as_world(w), as_roster(roster)
    departed, holes = as_vector(world.departed), as_vector(it.holes)
    news = world.deaths - it.deaths
    it.deaths = world.deaths
    if news > departed.length or (news + holes.length) * (news + holes.length) > it.length:
        data, kept = it.data, 0
        charge(w, it.length)
        for place in range(it.length):
            ref = data[place]
            data[kept] = ref
            kept += is_living(w, ref)
        it.length, holes.length = kept, 0
    else:
        for death in range(departed.length - news, departed.length):
            place = _count_below(roster, departed.data[death])
            if place < it.length and it.data[place] == departed.data[death]:
                reserve(w, it.holes, 1)
                hole = holes.length - 1
                while hole and holes.data[hole - 1] > place:
                    holes.data[hole] = holes.data[hole - 1]
                    hole -= 1
                holes.data[hole] = place
    if it.follows_births:
        everyone = as_vector(world.everyone)
        for place in range(_place(w, world.everyone, it.ids_seen), everyone.length):
            ref = everyone.data[place]
            store(reserve(w, roster, 1), 0, ref)  # and taken back, as a branch is mispredicted
            it.length -= not (is_living(w, ref) & (it.accepts[kind_at(w, ref)] != 0))
    it.ids_seen = world.next_id


@inline
def refresh(w: int, roster: int) -> None:
    world, it = as_world(w), as_roster(roster)
    if it.deaths != world.deaths or it.ids_seen != world.next_id:
        _catch_up(w, roster)


@kernel
def rank(w: int, roster: int, id: int) -> int:
    refresh(w, roster)
    place, holes = _place(w, roster, id), as_roster(roster).holes
    return place - _count_below(holes, place) if as_vector(holes).length else place


@kernel
def nth(w: int, roster: int, wanted: int) -> int:
    """The reference of a living member, in a roster that has just been ranked."""
    it = as_roster(roster)
    holes = as_vector(it.holes)
    low, high = 0, holes.length
    while low < high:
        middle = (low + high) >> 1
        if holes.data[middle] - middle <= wanted:
            low = middle + 1
        else:
            high = middle
    return int(it.data[wanted + low])


@kernel
def checked_nth(w: int, roster: int, wanted: int) -> int:
    """`nth`, or 0 if there are too few."""
    return nth(w, roster, wanted) if 0 <= wanted < rank(w, roster, as_world(w).next_id) else 0


@inline
def quick_rank(w: int, roster: int, id: int) -> int:
    """`rank`, with no call for either end of a roster that is up to date."""
    world, it = as_world(w), as_roster(roster)
    if id == 0:
        return 0
    is_current = (it.deaths == world.deaths) & (it.ids_seen == world.next_id)
    if likely(is_current & (id >= world.next_id)):
        return it.length - as_vector(it.holes).length
    return rank(w, roster, id)


@inline
def quick_count(w: int, roster: int, low: int, high: int) -> int:
    return max(quick_rank(w, roster, high) - quick_rank(w, roster, low), 0)


@inline
def quick_nth(w: int, roster: int, wanted: int) -> int:
    """`nth`. A run of consecutive agents needs no look at the roster, which may miss the cache."""
    it = as_roster(roster)
    if as_vector(it.holes).length:
        return nth(w, roster, wanted)
    first, stride = it.data[0], (1 << SLOT_BITS) + 1
    if not as_world(w).is_scattered and it.data[it.length - 1] == first + (it.length - 1) * stride:
        return int(first + wanted * stride)
    return int(it.data[wanted])


@inline
def foresee_pick(w: int, roster: int, ref: int) -> int:
    """The row that an agent is likely to pick with its next draw."""
    it, stream = as_roster(roster), as_world(w).streams + 16 * (ref & SLOT_MASK)
    place = foresee_below(stream, it.length)
    if as_world(w).is_scattered or not it.length:
        prefetch(data_of(roster) + 8 * place)
        return 0
    return int((it.data[0] & SLOT_MASK) + place)


@kernel
def copy_members(w: int, roster: int, low: int, high: int, out: int) -> int:
    """Write the living members with `low <= id < high` to `out`, and return their number."""
    data, count = data_of(roster), 0
    first, end = _place(w, roster, low), _place(w, roster, high)
    if as_vector(as_roster(roster).holes).length:
        for place in range(first, end):
            if is_living(w, load(data, place)):
                store(out, count, load(data, place))
                count += 1
        return count
    for place in unrolled(end - first):
        store(out, place, load(data, first + place))
    return max(end - first, 0)


@kernel
def count_members(w: int, roster: int, low: int, high: int) -> int:
    return max(rank(w, roster, high) - rank(w, roster, low), 0)


@kernel
def list_members(w: int, roster: int, low: int, high: int) -> int:
    items = new_list(w, count_members(w, roster, low, high), as_world(w).deaths)
    as_vector(items).length = copy_members(w, roster, low, high, data_of(items))
    return items
