"""Activations and whole steps. The rules are those of simulation/runner.py."""

from hubbub.compiled.native.intrinsics import (
    as_mail,
    as_vector,
    as_world,
    data_of,
    is_living,
    load,
    mix,
    prefetch,
    seed_stream,
    store,
    take_turns,
    to_unit,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import ASK, RUN, SETUP, SLOT_BITS, TURN, Fault
from hubbub.compiled.native.lists import reserve, sort_refs
from hubbub.compiled.native.mail import distribute, has_deliverable, has_mail
from hubbub.compiled.native.requests import NO_SITE, spend
from hubbub.compiled.native.rosters import copy_members, count_members, rank, refresh
from hubbub.compiled.native.rows import free_rows


@inline
def begin_turn(w: int, ref: int) -> bool:
    world = as_world(w)
    if world.deaths and not is_living(w, ref):
        return False
    world.actor = ref
    world.top, world.mark = world.base, 0
    spend(w, 32, NO_SITE)
    return True


@kernel
def _add_readers(w: int, roster: int, low: int, high: int, among: int, count: int) -> int:
    world, receivers = as_world(w), as_vector(as_mail(w).receivers)
    as_vector(world.order).length = count
    for place in range(receivers.length):
        ref = receivers.data[place]
        id = ref >> SLOT_BITS
        if not (low <= id < high and is_living(w, ref) and has_mail(w, ref)):
            continue
        is_asked = among == world.everyone or count_members(w, among, id, id + 1) > 0
        if is_asked and not (count and count_members(w, roster, id, id + 1)):
            store(reserve(w, world.order, 1), 0, ref)
    total = as_vector(world.order).length
    if 0 < count < total:
        world.top = world.base
        sort_refs(w, data_of(world.order), total)
    return total


@inline
def shuffle_order(w: int, order: int, count: int) -> None:
    """`Shuffler.shuffle`."""
    key, drawn = as_world(w).shuffle_key, as_world(w).shuffle_drawn
    for last in range(count):
        if last > 2**16:  # by now the order has outgrown the cache
            prefetch(order + 8 * int(to_unit(mix(key, drawn + last + 32)) * (last + 33)))
        other = int(to_unit(mix(key, drawn + last)) * (last + 1))
        ref = load(order, last)
        store(order, last, load(order, other))
        store(order, other, ref)
    as_world(w).shuffle_drawn = drawn + count


@kernel
def line_up(
    w: int, roster: int, low: int, high: int, stage: int, among: int, shuffles: bool
) -> int:
    """Fill `World.order`. A whole turn also goes to those of the roster `among` who have mail."""
    world = as_world(w)
    high = high if stage == SETUP else min(high, world.first_newborn)
    as_vector(world.order).length = 0
    order = reserve(w, world.order, count_members(w, roster, low, high))
    count = copy_members(w, roster, low, high, order)
    if stage == TURN and as_mail(w).unread:
        count = _add_readers(w, roster, low, high, among, count)
        order = data_of(world.order)
    if shuffles and stage != SETUP:
        shuffle_order(w, order, count)
    return count


@kernel
def activate(
    w: int, roster: int, low: int, high: int, stage: int, among: int, shuffles: bool
) -> None:
    count = line_up(w, roster, low, high, stage, among, shuffles)
    take_turns(w, stage, data_of(as_world(w).order), count)
    as_world(w).actor = 0


@kernel
def take_share(w: int, stage: int, order: int, count: int) -> None:
    take_turns(w, stage, order, count)


@kernel
def set_up_newcomers(w: int, roster: int) -> None:
    world = as_world(w)
    while world.awaiting_setup < world.next_id:
        high = world.next_id
        activate(w, roster, world.awaiting_setup, high, SETUP, 0, False)
        world.awaiting_setup = high


@kernel
def begin_step(w: int) -> None:
    world = as_world(w)
    world.steps += 1
    world.time = world.steps
    world.first_newborn = world.next_id
    free_rows(w)
    departed = as_vector(world.departed)
    if departed.length > 1024 + world.next_id - world.deaths:
        refresh(w, world.everyone)
        departed.length = world.freed = 0


@inline
def _is_over(w: int) -> bool:
    return bool(as_world(w).stopping or 0 < as_world(w).next_id == as_world(w).deaths)


@inline
def end_step(w: int, newcomers: int) -> bool:
    """Say whether Python is due a look."""
    world = as_world(w)
    set_up_newcomers(w, newcomers)
    spend(w, 32, NO_SITE)
    is_littered = as_vector(world.lingering).length > world.most_lingering
    return bool(world.polled or is_littered or _is_over(w))


@inline
def accepts(w: int, stage: int) -> bool:
    """Whether a routine can be run now."""
    as_world(w).declined = 0
    take_turns(w, stage, 0, ASK)
    return not as_world(w).declined


@inline
def run(w: int, stage: int) -> None:
    world = as_world(w)
    world.top, world.mark = world.base, 0
    take_turns(w, stage, 0, RUN)
    world.mark = 0


@kernel
def measure(w: int) -> bool:
    """Take the metrics between two steps, if they are due. False if Python has to go on."""
    world = as_world(w)
    if world.beat == 0 or world.steps % world.beat:
        return True
    if not accepts(w, world.measuring):
        return False
    was, high, low = world.in_routine, load(world.streams, 0), load(world.streams, 1)
    seed_stream(world.streams, world.observers_key, world.steps)  # `Streams.observing`
    world.in_routine = world.is_observing = 1
    try:
        run(w, world.measuring)
    except Fault:
        _after_measuring(w, was, high, low)
        raise
    _after_measuring(w, was, high, low)
    return not _is_over(w)


@inline
def _after_measuring(w: int, in_routine: int, high: int, low: int) -> None:
    world = as_world(w)
    world.in_routine, world.is_observing = in_routine, 0
    store(world.streams, 0, high)
    store(world.streams, 1, low)


@inline
def _finish_step(w: int, steppers: int, newcomers: int) -> bool:
    world = as_world(w)
    activate(w, steppers, 0, world.first_newborn, TURN, world.everyone, world.shuffles != 0)
    return end_step(w, newcomers)


@kernel
def advance(w: int, steppers: int, newcomers: int, limit: int) -> None:
    """Take default steps until `limit`, the end of the run, or Python is due a look."""
    as_world(w).polled = 0
    for taken in range(limit):
        if taken and not measure(w):
            return
        begin_step(w)
        if _finish_step(w, steppers, newcomers) or not rank(w, steppers, as_world(w).next_id):
            return


@kernel
def advance_with_mail(w: int, steppers: int, newcomers: int, limit: int) -> None:
    """Separate from `advance`, so that a model without mail does not wait for this to compile."""
    as_world(w).polled = 0
    for taken in range(limit):
        if taken and not measure(w):
            return
        begin_step(w)
        distribute(w)
        if _finish_step(w, steppers, newcomers) or as_mail(w).for_model:
            return
        if not (has_deliverable(w) or rank(w, steppers, as_world(w).next_id)):
            return
