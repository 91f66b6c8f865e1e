"""Delivery under the "event" schedule. The rules are those of messaging/delivery.py."""

from hubbub.compiled.native.intrinsics import (
    as_mail,
    as_vector,
    as_world,
    is_living,
    load,
    store,
    take_turns,
)
from hubbub.compiled.native.jit import kernel
from hubbub.compiled.native.layout import DELIVER, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.mail import (
    GONE,
    ID,
    NO_NUMBER,
    TAG,
    TARGET,
    copy_record,
    count_records,
    gather,
    give_up,
    next_time,
    record_at,
    sweep_later,
)

QUIET, FOR_MODEL, RUNAWAY = range(3)


@kernel
def open_step(w: int) -> None:
    post = as_mail(w)
    sweep_later(w)
    for index in range(count_records(w, post.held)):
        copy_record(w, record_at(w, post.held, index), post.arrived)
    as_vector(post.held).length = 0


@kernel
def deliver_before(w: int, limit: float, cascade_limit: int) -> int:
    """Deliver until it is quiet, or there is a message for the model in `leaving`."""
    post, world = as_mail(w), as_world(w)
    while True:
        if post.cursor * post.stride == as_vector(post.arrived).length:
            post.cursor = as_vector(post.arrived).length = 0
            due = world.time if as_vector(post.outbox).length else next_time(w)
            if due > world.time:
                if due >= limit:
                    return QUIET
                world.time, post.cascade = due, -1
            gather(w)
            post.cascade = 0 if post.cascade < 0 else post.cascade + count_records(w, post.arrived)
            if post.cascade > cascade_limit:
                return RUNAWAY
            continue
        record = record_at(w, post.arrived, post.cursor)
        post.cursor += 1
        tag, target = load(record, TAG), load(record, TARGET)
        if tag & GONE:
            continue
        if not target:
            copy_record(w, record, post.leaving)
            post.for_model -= 1
        elif not is_living(w, target):
            give_up(w, record)
        elif target >> SLOT_BITS >= world.first_newborn:
            copy_record(w, record, post.held)
        store(record, TAG, tag | GONE)
        if not target:
            return FOR_MODEL
        if is_living(w, target) and target >> SLOT_BITS < world.first_newborn:
            post.inboxes[2 * (target & SLOT_MASK) + 1] = world.steps  # so it will not idle
            post.parent, post.current = load(record, ID), record
            take_turns(w, DELIVER, record + 8 * TARGET, 1)
            world.actor, post.parent, post.current = 0, NO_NUMBER, 0
