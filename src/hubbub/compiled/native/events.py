"""Delivery under the "event" schedule. The rules are those of messaging/python_schedule.py."""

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
    miss,
    next_time,
    record_at,
    sweep_later,
)

QUIET, FOR_MODEL, RUNAWAY = range(3)


@kernel
def open_step(w: int) -> None:
    mail = as_mail(w)
    sweep_later(w)
    for index in range(count_records(w, mail.held)):
        copy_record(w, record_at(w, mail.held, index), mail.arrived)
    as_vector(mail.held).length = 0


@kernel
def deliver_before(w: int, limit: float, cascade_limit: int) -> int:
    """Deliver until it is quiet, or Python has a message to see to, in `leaving` or `strays`."""
    mail, world = as_mail(w), as_world(w)
    while True:
        if mail.cursor * mail.stride == as_vector(mail.arrived).length:
            mail.cursor = as_vector(mail.arrived).length = 0
            due = world.time if as_vector(mail.outbox).length else next_time(w)
            if due > world.time:
                if due >= limit:
                    return QUIET
                world.time, mail.cascade = due, -1
            gather(w)
            mail.cascade = 0 if mail.cascade < 0 else mail.cascade + count_records(w, mail.arrived)
            if mail.cascade > cascade_limit:
                return RUNAWAY
            continue
        record = record_at(w, mail.arrived, mail.cursor)
        mail.cursor += 1
        tag, target = load(record, TAG), load(record, TARGET)
        if tag & GONE:
            continue
        if not target:
            copy_record(w, record, mail.leaving)
            mail.for_model -= 1
        elif not is_living(w, target):
            if miss(w, record):
                return FOR_MODEL
        elif target >> SLOT_BITS >= world.first_newborn:
            copy_record(w, record, mail.held)
        store(record, TAG, tag | GONE)
        if not target:
            return FOR_MODEL
        if is_living(w, target) and target >> SLOT_BITS < world.first_newborn:
            mail.inboxes[2 * (target & SLOT_MASK) + 1] = world.steps  # so it will not idle
            mail.parent, mail.current = load(record, ID), record
            take_turns(w, DELIVER, record + 8 * TARGET, 1)
            world.actor, mail.parent, mail.current = 0, NO_NUMBER, 0
