"""Birth and death: which agent has which row."""

from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    kind_at,
    load,
    load_int16,
    mix,
    seed_stream,
    store,
    store_float64,
    store_int16,
    to_unit,
)
from hubbub.compiled.native.jit import inline, kernel, rare
from hubbub.compiled.native.layout import GROW_ROWS, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.lists import reserve
from hubbub.compiled.native.requests import ask_python


@inline
def new_row(w: int, kind: int) -> int:
    world = as_world(w)
    free = as_vector(world.free)
    if free.length:
        free.length -= 1
        slot: int = free.data[free.length]
    else:
        slot = world.rows
        if slot == world.capacity:
            ask_python(w, GROW_ROWS, slot + 1, 0)
        world.rows = slot + 1
    world.kinds[slot] = kind
    return slot


@inline
def foresee_row(w: int) -> int:
    """The row of an agent that is soon to be made, if rows are being reused."""
    free = as_vector(as_world(w).free)
    return int(free.data[free.length - 8]) if free.length >= 8 else 0


@inline
def give_id(w: int, slot: int) -> int:
    world = as_world(w)
    id = world.next_id
    ref = id << SLOT_BITS | slot
    store(reserve(w, world.everyone, 1), 0, ref)
    world.next_id = id + 1
    world.is_scattered |= slot != id + 1
    world.refs[slot] = ref
    seed_stream(world.streams + 16 * slot, world.agents_key, id)
    return ref


@kernel
def transient(w: int, kind: int) -> int:
    """A row for an agent that has been made, but not yet added."""
    slot = new_row(w, kind)
    store(reserve(w, as_world(w).transients, 1), 0, slot)
    return slot


@kernel
def admit(w: int, slot: int) -> int:
    transients = as_vector(as_world(w).transients)
    if transients.data[transients.length - 1] == slot:
        transients.length -= 1
    return give_id(w, slot)


@kernel
def add_rows(w: int, kind: int, count: int) -> None:
    """Add agents, whose references end up last in `everyone`."""
    for _ in range(count):
        give_id(w, new_row(w, kind))


@kernel
def revive_rows(w: int, ids: int, kinds: int, count: int) -> None:
    for place in range(count):
        as_world(w).next_id = load(ids, place)
        give_id(w, new_row(w, load(kinds, place)))


@kernel
def transient_rows(w: int, out: int, count: int) -> None:
    """Rows for a lane to make agents in. Those that it leaves are freed like any transient."""
    for place in range(count):
        store(out, count - 1 - place, transient(w, 0))


@kernel
def admit_rows(w: int, slots: int, count: int) -> None:
    for place in range(count):
        give_id(w, load(slots, place))


@kernel
def retire(w: int, ref: int) -> None:
    """Remove a living agent, which keeps its row until the next step."""
    world = as_world(w)
    store(reserve(w, world.departed, 1), 0, ref)
    world.refs[ref & SLOT_MASK] = -ref
    world.deaths += 1


@inline
def has_row(w: int, ref: int) -> bool:
    return bool(abs(as_world(w).refs[ref & SLOT_MASK]) == ref)


@inline
def kind_of(w: int, ref: int) -> int:
    """The class of any agent, with a row or not."""
    return kind_at(w, ref) if has_row(w, ref) else _kind_on_tombstone(w, ref)


@rare
def _kind_on_tombstone(w: int, ref: int) -> int:
    tombstones, id = as_world(w).tombstones, ref >> SLOT_BITS
    if tombstones and id >> 2 < as_vector(tombstones).length:
        return int(load_int16(data_of(tombstones), id))
    return 0


@kernel
def free_rows(w: int) -> None:
    """Make the rows of the removed, and of transients that were never added, free for reuse."""
    world = as_world(w)
    transients, departed = as_vector(world.transients), as_vector(world.departed)
    for place in range(transients.length):
        if world.refs[transients.data[place]] == 0:
            store(reserve(w, world.free, 1), 0, transients.data[place])
    transients.length = 0
    gone, count = data_of(world.departed) + 8 * world.freed, departed.length - world.freed
    if world.pool:  # turns work on objects
        kept = reserve(w, world.lingering, count)
        for place in range(count):
            store(kept, place, load(gone, place))
    else:
        recycle_rows(w, gone, count)
    world.freed = departed.length


@inline
def recycle_rows(w: int, refs: int, count: int) -> None:
    """Put removed agents' rows on the free list, and their classes on tombstones."""
    world = as_world(w)
    if world.tombstones:
        reserve(w, world.tombstones, (world.next_id >> 2) + 1 - as_vector(world.tombstones).length)
    slots = reserve(w, world.free, count)
    for place in range(count):
        ref = load(refs, place)
        if world.tombstones:
            store_int16(data_of(world.tombstones), ref >> SLOT_BITS, kind_at(w, ref))
        world.refs[ref & SLOT_MASK] = 0
        store(slots, place, ref & SLOT_MASK)


@kernel
def revive_removed(w: int, kind: int, id: int) -> int:
    """A lingering row for an agent that was removed before a checkpoint."""
    slot = new_row(w, kind)
    ref = id << SLOT_BITS | slot
    as_world(w).refs[slot], as_world(w).is_scattered = -ref, 1
    store(reserve(w, as_world(w).lingering, 1), 0, ref)
    return ref


@kernel
def uniforms(key: int, out: int, count: int) -> None:
    """As in core/random.py, whose dozen calls of NumPy are much for a small model."""
    for place in range(count):
        store_float64(out, place, to_unit(mix(key, place)))
