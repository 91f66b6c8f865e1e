"""Running the model's own code, and the activations that it asks for."""

from hubbub.compiled.backend.codegen import unrolled
from hubbub.compiled.native.intrinsics import (
    as_vector,
    as_world,
    data_of,
    load,
    load_float64,
    take_turns,
)
from hubbub.compiled.native.jit import kernel
from hubbub.compiled.native.turns import accepts, begin_step, end_step, line_up, measure, run


@kernel
def run_routine(w: int, stage: int) -> bool:
    """False if it declines, and has done nothing."""
    if not accepts(w, stage):
        return False
    run(w, stage)
    return True


@kernel
def advance_by(w: int, stage: int, newcomers: int, limit: int) -> bool:
    """`advance` with a routine for the step. False if it declines the very first."""
    as_world(w).polled = 0
    for taken in range(limit):
        if not accepts(w, stage):
            return taken > 0
        if taken and not measure(w):
            break
        begin_step(w)
        run(w, stage)
        if end_step(w, newcomers):
            break
    return True


@kernel
def take_turns_within(w: int, stage: int, order: int, count: int) -> None:
    """The turns must leave alone what the routine has in scratch memory and in the pools."""
    world = as_world(w)
    base, top, limit, mark = world.base, world.top, world.limit, world.mark
    world.base = top
    if world.pool:
        world.pool_floor = as_vector(world.pool).length
        world.pinned_floor = as_vector(world.pinned).length
    take_turns(w, stage, order, count)
    world.actor = world.pool_floor = world.pinned_floor = 0
    world.top, world.mark = world.base, mark
    if world.limit == limit:
        world.base = base


@kernel
def activate_within(
    w: int, roster: int, low: int, high: int, stage: int, among: int, shuffles: bool
) -> None:
    world = as_world(w)
    base, top, limit = world.base, world.top, world.limit
    world.base = top  # for lining up
    count = line_up(w, roster, low, high, stage, among, shuffles)
    world.top = world.base
    if world.limit == limit:
        world.base = base
    take_turns_within(w, stage, data_of(world.order), count)


@kernel
def headroom(w: int, sixteenths: int, sums: int) -> int:
    """How large numbers may be, for a result of these degrees."""
    bits, rows = 58, as_world(w).rows
    while rows:
        bits, rows = bits - sums, rows >> 1
    return 1 << max(bits, 0) * 16 // sixteenths


@kernel
def are_within(w: int, column: int, bound: int) -> bool:
    beyond = 0
    for row in unrolled(as_world(w).rows):
        beyond |= (load(column, row) > bound) | (load(column, row) < -bound)
    return not beyond


@kernel
def are_floats_within(w: int, column: int, bound: int) -> bool:
    beyond = 0
    for row in unrolled(as_world(w).rows):
        beyond |= abs(load_float64(column, row)) > float(bound)
    return not beyond
