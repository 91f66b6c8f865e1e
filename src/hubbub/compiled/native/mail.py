"""Mail in native memory. The rules are those of messaging/python_queue.py and python_schedule.py.

A message is a record of `MailState.stride` words: the header below, then its content. None, as a
source or a target, is the model.
"""

import math

from hubbub.compiled.native.intrinsics import (
    as_mail,
    as_vector,
    as_world,
    c_ceil,
    data_of,
    is_living,
    load,
    load_float64,
    mix,
    store,
    store_float64,
)
from hubbub.compiled.native.jit import inline, kernel
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.lists import reserve, sort_refs
from hubbub.compiled.native.timers import due_time, heap_pop, heap_push

ID, TIME, SOURCE, TARGET, PARENT, CONVERSATION, TAG, NEXT, CONTENT = range(9)
HEADER_FORMAT = "=qd6q"  # the words before CONTENT, for `struct`
# TAG is the content's number times FLAGS, plus any of these.
GONE, BROADCAST, FOLLOWS = 1, 2, 4  # FOLLOWS: a further copy of the record before it
FLAGS = 8
NO_NUMBER = -(2**63)  # as a parent or a conversation; the numbers just above stand for texts
# A conversation that is a text is NO_NUMBER + 1 + its number, or + TEXTS + its address.
TEXTS = 2**32
KEPT_DEAD = 1000


@inline
def record_at(w: int, vector: int, index: int) -> int:
    return int(data_of(vector) + 8 * as_mail(w).stride * index)


@inline
def count_records(w: int, vector: int) -> int:
    return as_vector(vector).length // as_mail(w).stride


@kernel
def copy_record(w: int, record: int, vector: int) -> None:
    stride = as_mail(w).stride
    out = reserve(w, vector, stride)
    for word in range(stride):
        store(out, word, load(record, word))


@inline
def mark_gone(record: int) -> None:
    store(record, TAG, load(record, TAG) | GONE)


@inline
def _is_void(w: int, record: int) -> bool:
    """Whether it is a timer, which an agent sends to itself, and that agent has been removed."""
    source = load(record, SOURCE)
    return source == load(record, TARGET) and source != 0 and not is_living(w, source)


@inline
def _is_waiting(w: int, record: int) -> bool:
    return not (load(record, TAG) & GONE or _is_void(w, record))


@inline
def _pop(w: int) -> int:
    """Take the earliest delayed message off the heap, and return its address."""
    record = record_at(w, as_mail(w).later, heap_pop(as_mail(w).heap))
    store(record, NEXT, -1)
    return record


@inline
def _churn(w: int) -> int:
    """Grows by one for each thing that can have left a useless record in `later`."""
    return count_records(w, as_mail(w).later) + as_mail(w).cancelled + as_world(w).deaths


@inline
def sweep_later(w: int) -> None:
    """As in messaging/python_queue.py. This also closes the gaps that delivered messages left."""
    if as_vector(as_mail(w).later).length and _churn(w) > as_mail(w).sweep_at:
        _sweep_later(w)


@kernel
def _sweep_later(w: int) -> None:
    mail = as_mail(w)
    count, size, kept = count_records(w, mail.later), as_vector(mail.heap).length // 2, 0
    heap, as_vector(mail.heap).length = data_of(mail.heap), 0
    for place in range(size):
        due, index = load_float64(heap, 2 * place), load(heap, 2 * place + 1)
        record = record_at(w, mail.later, index)
        if _is_waiting(w, record):
            heap_push(w, mail.heap, due, index)
        else:
            mail.cancelled += not load(record, TAG) & GONE
            store(record, NEXT, -1)
    is_needed = False  # a void timer stays, as -2, while copies follow it: `cancel` starts there
    for back in range(count):
        record = record_at(w, mail.later, count - 1 - back)
        if load(record, NEXT) < 0:
            store(record, NEXT, -2 if is_needed else -1)
        is_needed = load(record, NEXT) != -1 and load(record, TAG) & FOLLOWS != 0
    for index in range(count):
        record = record_at(w, mail.later, index)
        if load(record, NEXT) >= 0:
            store(record, NEXT, kept)
        kept += load(record, NEXT) != -1
    for place in range(as_vector(mail.heap).length // 2):
        store(heap, 2 * place + 1, load(record_at(w, mail.later, load(heap, 2 * place + 1)), NEXT))
    as_vector(mail.later).length = 0
    for index in range(count):
        record = record_at(w, mail.later, index)
        if load(record, NEXT) != -1:
            copy_record(w, record, mail.later)
    as_vector(mail.later_ids).length = 0
    mail.sweep_at = _churn(w) + kept + 64


@inline
def new_message(w: int, source: int, target: int, tag: int, delay: float, conversation: int) -> int:
    """Queue a message whose parent is the one being handled. The caller fills in its content."""
    mail, now = as_mail(w), as_world(w).time
    vector = mail.outbox
    if delay > 0.0:
        due = due_time(now, delay) if mail.is_event else now + c_ceil(delay) * (delay > 1.0)
        if due > now:
            vector = mail.later
            heap_push(w, mail.heap, due, count_records(w, vector))
    record = reserve(w, vector, mail.stride)
    store(record, ID, mail.next_message)
    store_float64(record, TIME, now)
    store(record, SOURCE, source)
    store(record, TARGET, target)
    store(record, PARENT, mail.parent)
    store(record, CONVERSATION, conversation)
    store(record, TAG, tag)
    store(record, NEXT, 0)
    mail.next_message += 1
    mail.for_model += target == 0
    return record


@inline
def trace_message(w: int, record: int) -> None:
    if as_mail(w).traces:
        copy_record(w, record, as_mail(w).traced)


@inline
def skip_id(w: int, first: int) -> None:
    """A send to nobody still uses up the id that it returns."""
    mail = as_mail(w)
    mail.unused_ids += mail.next_message == first
    mail.next_message = max(mail.next_message, first + 1)


@inline
def _entry(w: int, vector: int, table: int, id: int) -> int:
    """The address of an id's entry: its record's place plus 1, or 0."""
    entries, mask = data_of(table) + 8, as_vector(table).length - 2
    at = mix(0, id) & mask
    while load(entries, at) and load(record_at(w, vector, load(entries, at) - 1), ID) != id:
        at = (at + 1) & mask
    return int(entries + 8 * at)


@kernel
def index_ids(w: int, vector: int, table: int) -> None:
    """Bring a hash table up to date, whose first word is how many records it covers.

    Only `cancel` does this, so other models pay nothing. Moving the records empties the table.
    """
    count, size = count_records(w, vector), 4
    if as_vector(table).length <= 2 * count:
        while size < 3 * count:
            size *= 2
        as_vector(table).length = 0
        reserve(w, table, size + 1)
        for word in range(size + 1):
            store(data_of(table), word, 0)
    for place in range(load(data_of(table), 0), count):
        record = record_at(w, vector, place)
        entry = _entry(w, vector, table, load(record, ID))
        if not (load(entry, 0) and load(record, TAG) & FOLLOWS):  # see `NativeQueue.append`
            store(entry, 0, place + 1)
    store(data_of(table), 0, count)


@kernel
def _cancel_in(w: int, vector: int, table: int, id: int, is_trial: bool) -> int:
    mail, count = as_mail(w), count_records(w, vector)
    first, found = load(_entry(w, vector, table, id), 0) - 1, 0
    if first < 0:
        return 0
    if load(record_at(w, vector, first), TAG) & FOLLOWS:  # not an id that `send` gave
        count = first + (vector == mail.outbox and not is_trial)
    for index in range(first, count):
        record = record_at(w, vector, index)
        if index > first and not load(record, TAG) & FOLLOWS:
            break
        if load(record, NEXT) >= 0 and _is_waiting(w, record):
            if is_trial:
                return 1
            mark_gone(record)
            mail.for_model -= load(record, TARGET) == 0
            found += 1
    return found


@kernel
def can_cancel(w: int, id: int) -> bool:
    """For a simultaneous turn, once the ids have been indexed. It changes nothing."""
    mail = as_mail(w)
    found = _cancel_in(w, mail.later, mail.later_ids, id, True)
    return found + _cancel_in(w, mail.outbox, mail.outbox_ids, id, True) > 0


@kernel
def cancel_message(w: int, id: int) -> bool:
    mail = as_mail(w)
    index_ids(w, mail.later, mail.later_ids)
    count = _cancel_in(w, mail.later, mail.later_ids, id, False)
    if not count:
        index_ids(w, mail.outbox, mail.outbox_ids)
        count = _cancel_in(w, mail.outbox, mail.outbox_ids, id, False)
    mail.cancelled += count
    return count > 0


@kernel
def give_up(w: int, record: int) -> None:
    """`MailQueue.give_up`."""
    mail = as_mail(w)
    mark_gone(record)
    if _is_void(w, record):
        mail.cancelled += 1
    elif load(record, TAG) & BROADCAST:
        mail.handled += 1
    else:
        mail.dead_count += 1
        if count_records(w, mail.dead) == 2 * KEPT_DEAD:
            as_vector(mail.dead).length = 0
            for index in range(KEPT_DEAD, 2 * KEPT_DEAD):
                copy_record(w, record_at(w, mail.dead, index), mail.dead)
        copy_record(w, record, mail.dead)


@inline
def miss(w: int, record: int) -> bool:
    """For a receiver that is not among the living. True if Python has yet to look for it."""
    if not as_mail(w).strays or _is_void(w, record):
        give_up(w, record)
        return False
    copy_record(w, record, as_mail(w).strays)
    mark_gone(record)
    return True


@kernel
def next_time(w: int) -> float:
    mail = as_mail(w)
    while as_vector(mail.heap).length:
        heap = data_of(mail.heap)
        if _is_waiting(w, record_at(w, mail.later, load(heap, 1))):
            return load_float64(heap, 0)
        mail.cancelled += not load(_pop(w), TAG) & GONE
    return math.inf


@kernel
def has_deliverable(w: int) -> bool:
    mail = as_mail(w)
    for word in range(0, as_vector(mail.outbox).length, mail.stride):
        if _is_waiting(w, data_of(mail.outbox) + 8 * word):
            return True
    return next_time(w) < math.inf


@kernel
def gather(w: int) -> None:
    """Add all that is due by now to `arrived`, in order of time and then of sending."""
    mail, now = as_mail(w), as_world(w).time
    while as_vector(mail.heap).length and load_float64(data_of(mail.heap), 0) <= now:
        copy_record(w, _pop(w), mail.arrived)
    sweep_later(w)
    if as_vector(mail.arrived).length:
        for index in range(count_records(w, mail.outbox)):
            copy_record(w, record_at(w, mail.outbox, index), mail.arrived)
    else:
        mail.arrived, mail.outbox = mail.outbox, mail.arrived
    as_vector(mail.outbox).length = as_vector(mail.outbox_ids).length = 0


@kernel
def distribute(w: int) -> None:
    """Link what is due into inboxes. The model's own mail is left in `leaving`."""
    mail = as_mail(w)
    receivers, arrived = as_vector(mail.receivers), as_vector(mail.arrived)
    before, arrived.length = arrived.length, 0
    if mail.unread:
        for place in range(receivers.length):
            mail.inboxes[2 * (receivers.data[place] & SLOT_MASK)] = 0
        for word in range(0, before, mail.stride):
            record = data_of(mail.arrived) + 8 * word
            if not load(record, TAG) & GONE:
                copy_record(w, record, mail.arrived)
    gather(w)
    link_inboxes(w, True)


@kernel
def link_inboxes(w: int, gives_up: bool) -> None:
    """All inboxes must be empty. With `gives_up`, the mail of the removed goes to none."""
    mail, world, receivers = as_mail(w), as_world(w), as_vector(as_mail(w).receivers)
    receivers.length = unread = 0
    data, inboxes, stride = data_of(mail.arrived), mail.inboxes, mail.stride
    index, disorder, previous = 0, 0, 0
    for word in range(0, as_vector(mail.arrived).length, stride):
        record, index = data + 8 * word, index + 1  # from 1, so that 0 can end a chain
        target = load(record, TARGET)
        if load(record, TAG) & GONE:
            continue
        if not target:
            copy_record(w, record, mail.leaving)
            mark_gone(record)
            mail.for_model -= 1
        elif gives_up and not is_living(w, target):
            miss(w, record)
        else:
            inbox = 2 * (target & SLOT_MASK)  # its first message, and its last
            if inboxes[inbox]:
                store(data, stride * (inboxes[inbox + 1] - 1) + NEXT, index)
            else:
                inboxes[inbox] = index
                store(reserve(w, mail.receivers, 1), 0, target)
                disorder, previous = disorder + (target < previous), target
            inboxes[inbox + 1] = index
            store(record, NEXT, 0)
            unread += 1
    mail.unread = unread
    if disorder:
        world.top = world.base
        sort_refs(w, data_of(mail.receivers), receivers.length)


@inline
def has_mail(w: int, ref: int) -> bool:
    return bool(as_mail(w).inboxes[2 * (ref & SLOT_MASK)] != 0)


@inline
def next_mail(w: int, ref: int) -> int:
    """Take the next message out of an inbox, or give 0. A removed agent's mail is given up."""
    mail, inbox = as_mail(w), 2 * (ref & SLOT_MASK)
    while mail.inboxes[inbox]:
        record = record_at(w, mail.arrived, mail.inboxes[inbox] - 1)
        mail.inboxes[inbox] = load(record, NEXT)
        mail.unread -= 1
        if is_living(w, ref):
            mark_gone(record)
            mail.parent = load(record, ID)
            return record
        give_up(w, record)
    mail.parent = NO_NUMBER
    return 0


@kernel
def drop_orphans(w: int) -> None:
    """Give up what removed agents have left in their inboxes."""
    receivers = as_vector(as_mail(w).receivers)
    for place in range(receivers.length):
        if not is_living(w, receivers.data[place]):
            next_mail(w, receivers.data[place])
