"""Activations and whole steps. The rules are those of simulation/runner.py."""

from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    is_living,
    load,
    mix,
    spend,
    store,
    take_turns,
    to_unit,
)
from hubbub.compiled.native.jit import exported, inline
from hubbub.compiled.native.lists import reserve
from hubbub.compiled.native.rosters import copy_members, count_members, refresh
from hubbub.compiled.native.rows import free_rows

SETUP, STEP = 0, 1  # the numbers of the two stages that every program has


@inline
def begin_turn(w: int, ref: int) -> bool:
    if not is_living(w, ref):
        return False
    world = as_world(w)
    world.actor = ref
    world.top = world.base
    spend(w, 32)
    return True


@exported
def activate(w: int, roster: int, low: int, high: int, stage: int) -> None:
    world = as_world(w)
    high = high if stage == SETUP else min(high, world.first_newborn)
    as_vector(world.order).length = 0
    order = reserve(w, world.order, count_members(w, roster, low, high))
    count = copy_members(w, roster, low, high, order)
    if world.shuffles and stage != SETUP:  # `Shuffler.shuffle`
        key, drawn = world.shuffle_key, world.shuffle_drawn
        for last in range(count):
            other = int(to_unit(mix(key, drawn + last)) * (last + 1))
            ref = load(order, last)
            store(order, last, load(order, other))
            store(order, other, ref)
        world.shuffle_drawn = drawn + count
    take_turns(w, stage, order, count)
    world.actor = 0


@exported
def set_up_newcomers(w: int, roster: int) -> None:
    world = as_world(w)
    while world.awaiting_setup < world.next_id:
        high = world.next_id
        activate(w, roster, world.awaiting_setup, high, SETUP)
        world.awaiting_setup = high


@exported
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


@exported
def advance(w: int, steppers: int, newcomers: int, limit: int) -> None:
    """Take default steps until `limit`, the end of the run, or Python is due a look."""
    world = as_world(w)
    world.polled = 0
    for _ in range(limit):
        begin_step(w)
        activate(w, steppers, 0, world.first_newborn, STEP)
        set_up_newcomers(w, newcomers)
        spend(w, 32)
        if world.polled or world.stopping or not count_members(w, steppers, 0, world.next_id):
            return
