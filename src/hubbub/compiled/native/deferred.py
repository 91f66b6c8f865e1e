"""What a simultaneous turn does in place of changing what others see, and the commit's loops."""

from hubbub.compiled.native.continuous import continuous_discard, continuous_put
from hubbub.compiled.native.grid import grid_discard
from hubbub.compiled.native.intrinsics import (
    address_of_entry,
    as_grid,
    as_lane,
    as_mail,
    as_vector,
    as_world,
    entry_of,
    load,
    load_bool,
    load_float32,
    load_float64,
    load_int8,
    load_int16,
    load_int32,
    load_uint8,
    load_uint16,
    load_uint32,
    prefetch,
    select,
    store,
    store_bool,
    store_float32,
    store_float64,
    store_int8,
    store_int16,
    store_int32,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import CANCEL, GROW_ROWS, NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.lists import reserve
from hubbub.compiled.native.mail import (
    CONTENT,
    CONVERSATION,
    FOLLOWS,
    ID,
    NEXT,
    NO_NUMBER,
    PARENT,
    SOURCE,
    TAG,
    TARGET,
    TIME,
    give_up,
    mark_gone,
    new_message,
    record_at,
    trace_message,
)
from hubbub.compiled.native.requests import ask_python
from hubbub.compiled.native.rows import retire

# Until the commit, a message's record has these in place of its TIME and its NEXT.
DELAY, AUTHOR = TIME, NEXT

# A layer's type, in a row of writes, is its place here.
LAYER_TYPES = (
    "float64", "float32", "bool", "int64", "int32", "int16", "int8", "uint32", "uint16", "uint8",
)  # fmt: skip


# In a turn.


@inline
def is_own(w: int, ref: int) -> bool:
    """Whether it is the actor or a newborn. No turn can get hold of another's newborn."""
    return (ref == as_world(w).actor) | (ref >= NEWBORN_REF)


@kernel
def transient_in_lane(w: int, kind: int) -> int:
    free = as_vector(as_world(w).free)
    if not free.length:
        ask_python(w, GROW_ROWS, 0, 0)
    free.length -= 1
    slot: int = free.data[free.length]
    as_world(w).kinds[slot] = kind
    return slot


@inline
def has_room(grid: int, ref: int, cell: int) -> bool:
    it, own = as_grid(grid), entry_of(grid, ref)
    if not (it.capacity and it.heads[cell]) or (it.capacity > 1 and it.counts[cell] < it.capacity):
        return True
    return bool((own.before != 0) & (own.x * it.height + own.y == cell))


@inline
def begin_send(w: int) -> int:
    """An id that no other turn can take."""
    lane, world = as_lane(w), as_world(w)
    if lane.sender != world.actor:
        lane.sender, lane.sends = world.actor, 0
        lane.first_sent = as_vector(as_mail(w).outbox).length
    id = as_mail(w).next_message + lane.sends * world.next_id + (world.actor >> SLOT_BITS)
    lane.sends += 1
    lane.most_sends, lane.copies = max(lane.most_sends, lane.sends), 0
    return id


@inline
def note_message(
    w: int, id: int, source: int, target: int, tag: int, delay: float, conversation: int
) -> int:
    lane, mail = as_lane(w), as_mail(w)
    record = reserve(w, mail.outbox, mail.stride)
    store(record, ID, id)
    store_float64(record, DELAY, delay)
    store(record, SOURCE, source)
    store(record, TARGET, target)
    store(record, PARENT, mail.parent)
    store(record, CONVERSATION, conversation)
    store(record, TAG, tag + select(lane.copies > 0, FOLLOWS, 0))
    store(record, AUTHOR, as_world(w).actor)
    lane.copies += 1
    return record


@inline
def cancel_later(w: int, id: int) -> bool:
    ask_python(w, CANCEL, id, 0)
    return as_world(w).answer != 0


@inline
def mail_after(w: int, ref: int, record: int) -> int:
    """The next message in an inbox, which stays as it is, or 0. After 0 comes the first."""
    mail = as_mail(w)
    index = load(record, NEXT) if record else mail.inboxes[2 * (ref & SLOT_MASK)]
    record = record_at(w, mail.arrived, index - 1) if index else 0
    mail.parent = load(record, ID) if index else NO_NUMBER
    return record


# At the commit.


@kernel
def copy_rows(source: int, target: int, is_flag: bool, refs: int, count: int) -> None:
    for place in range(count):
        slot = load(refs, place) & SLOT_MASK
        if is_flag:
            store_bool(target, slot, load_bool(source, slot))
        else:
            store(target, slot, load(source, slot))


@kernel
def copy_streams(source: int, target: int, refs: int, count: int) -> None:
    for place in range(count):
        word = 2 * (load(refs, place) & SLOT_MASK)
        store(target, word, load(source, word))
        store(target, word + 1, load(source, word + 1))


@kernel
def put_points(space: int, moves: int, count: int) -> None:
    """A move is the actor, the agent and three coordinates."""
    for place in range(count):
        move = moves + 40 * place
        if place + 24 < count:
            prefetch(address_of_entry(space, load(move, 5 * 24 + 1)))
        x, y, z = load_float64(move, 2), load_float64(move, 3), load_float64(move, 4)
        continuous_put(space, load(move, 1), x, y, z)


@inline
def _load_whole(at: int, kind: int) -> int:
    if kind == 3:
        return load(at, 0)
    if kind < 7 and kind != 2:
        return int(
            load_int32(at, 0) if kind == 4 else load_int16(at, 0) if kind == 5 else load_int8(at, 0)
        )
    return int(
        load_uint32(at, 0) if kind == 7 else load_uint16(at, 0) if kind == 8 else load_uint8(at, 0)
    )


@inline
def _store_whole(at: int, kind: int, value: int) -> None:
    if kind == 3:
        store(at, 0, value)
    elif kind == 4 or kind == 7:
        store_int32(at, 0, value)
    elif kind == 5 or kind == 8:
        store_int16(at, 0, value)
    else:
        store_int8(at, 0, value)


@kernel
def write_layers(writes: int, count: int) -> int:
    """Do writes until a sum does not fit its layer, and return how many that was.

    A write is the actor, an address, the layer's type, whether to add, and a number.
    """
    for place in range(count):
        write = writes + 40 * place
        at, kind, is_add = load(write, 1), load(write, 2), load(write, 3)
        if kind == 0:
            amount = load_float64(write, 4)
            store_float64(at, 0, load_float64(at, 0) + amount if is_add else amount)
        elif kind == 1:
            amount = load_float64(write, 4)
            store_float32(at, 0, load_float32(at, 0) + amount if is_add else amount)
        else:
            old, change = _load_whole(at, kind), load(write, 4)
            if is_add and (old > 2**63 - 1 - change if change > 0 else old < NO_NUMBER - change):
                return place
            new = old + change if is_add else change
            new = select(kind == 2, int(new != 0), new)
            _store_whole(at, kind, new)
            if _load_whole(at, kind) != new:
                _store_whole(at, kind, old)
                return place
    return count


@kernel
def release_messages(w: int, records: int, count: int) -> None:
    """Queue what the turns sent. Only a further copy has yet to get its id."""
    mail = as_mail(w)
    parent = mail.parent
    for place in range(count):
        noted = records + 8 * mail.stride * place
        source, target, tag = load(noted, SOURCE), load(noted, TARGET), load(noted, TAG)
        mail.parent, delay = load(noted, PARENT), load_float64(noted, DELAY)
        record = new_message(w, source, target, tag, delay, load(noted, CONVERSATION))
        if not tag & FOLLOWS:
            store(record, ID, load(noted, ID))
            mail.next_message -= 1
            mail.unused_ids -= 1
        for word in range(CONTENT, mail.stride):
            store(record, word, load(noted, word))
        trace_message(w, record)
    mail.parent = parent


@kernel
def close_inboxes(w: int, readers: int, count: int, unhandled: int, records: int) -> None:
    """Empty the inboxes that were read, and give up the records at the addresses in `unhandled`."""
    mail = as_mail(w)
    for place in range(count):
        inbox = 2 * (load(readers, place) & SLOT_MASK)
        while mail.inboxes[inbox]:
            record = record_at(w, mail.arrived, mail.inboxes[inbox] - 1)
            mark_gone(record)
            mail.inboxes[inbox] = load(record, NEXT)
            mail.unread -= 1
    for place in range(records):
        give_up(w, load(unhandled, place))


@kernel
def discard_all(space: int, is_discrete: bool, refs: int, count: int) -> None:
    for place in range(count):
        if is_discrete:
            grid_discard(space, load(refs, place))
        else:
            continuous_discard(space, load(refs, place))


@kernel
def retire_all(w: int, refs: int, count: int) -> None:
    for place in range(count):
        retire(w, load(refs, place))
