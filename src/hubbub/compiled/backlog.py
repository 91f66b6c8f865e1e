"""Takes the mail out of native memory for a checkpoint, and puts it back."""

import struct
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled.compiler.api.sending import pauses_only_runs
from hubbub.compiled.native import mail
from hubbub.compiled.native.mail import FOLLOWS, GONE, ID, NEXT, NO_NUMBER, TAG
from hubbub.messaging.events import PauseEvent
from hubbub.messaging.message import Mail, due_of, group_of, stamp, target_of
from hubbub.messaging.queue import Backlog, Posted

if TYPE_CHECKING:
    from hubbub.compiled.queue import NativeQueue


def read(queue: "NativeQueue") -> Backlog:
    if not queue.in_use:
        return Backlog(0, 0, 0, 0, [], [], [], [], {})
    queue.all_pending()  # this marks the timers of the removed
    counts = queue.world.next_message, *queue.totals()
    boxes = _posted(queue, "outbox"), _posted(queue, "later")
    return Backlog(*counts, *boxes, queue.waiting("arrived"), queue.waiting("held"), {})


def _posted(queue: "NativeQueue", name: str) -> list[Posted]:
    records, heap = queue.records(name), queue.vector("heap").words
    firsts = np.maximum.accumulate(np.where(records[:, TAG] & FOLLOWS, 0, np.arange(len(records))))
    dues = dict(zip(heap[1::2].tolist(), heap.view(np.float64)[::2].tolist(), strict=True))
    found = []
    for place in np.flatnonzero((records[:, TAG] & GONE == 0) & (records[:, NEXT] >= 0)).tolist():
        message = queue.message(records[place])
        stamp(message, group_of(message), dues[place] if name == "later" else message.time)
        found.append((message, int(records[firsts[place], ID])))
    return found


def write(queue: "NativeQueue", backlog: Backlog) -> None:
    boxes = {
        "outbox": backlog.outbox,
        "later": backlog.later,
        "arrived": [(message, message.id) for message in backlog.unread],
        "held": [(message, message.id) for message in backlog.for_newborns],
    }
    messages = [message for box in boxes.values() for message, _ in box]
    if backlog.held or any(type(m.content) is PauseEvent and target_of(m) for m in messages):
        raise pauses_only_runs()
    queue.open()
    for message in messages:  # first, as this can widen the records
        queue.tag(type(message.content))
    world, heap = queue.world, []
    for name, box in boxes.items():
        rows: list[list[int]] = []
        group = None
        for message, first in box:
            if first not in (group, message.id):  # `cancel` starts at the first copy, gone or not
                rows.append(_record(queue, message))
                rows[-1][ID], rows[-1][TAG], rows[-1][NEXT] = first, rows[-1][TAG] | GONE, -2
            if name == "later":
                heap.append((due_of(message), len(rows)))
            rows.append(_record(queue, message))
            rows[-1][TAG] |= FOLLOWS * (first != message.id)
            group = first
        queue.vector(name).extend(np.array(rows, np.int64))
    queue.vector("heap").extend(np.array(sorted(heap), "f8, i8").view(np.int64))
    world.next_message, world.unused_ids = backlog.next_id, backlog.next_id - backlog.sent
    world.handled, world.cancelled = backlog.handled, backlog.cancelled
    world.unread = len(backlog.unread)
    world.for_model = sum(target_of(message) is None for message in messages)


def _record(queue: "NativeQueue", message: Mail) -> list[int]:
    tag = queue.tag(type(message.content))
    values = [
        message.id,
        message.time,
        queue.reference(message.source),
        queue.reference(target_of(message)),
        NO_NUMBER if message.parent is None else message.parent,
        queue.conversation(message.conversation),
        tag * mail.FLAGS + mail.BROADCAST * (group_of(message) is not None),
        0,
        *queue.packed(message.content),
    ]
    words = struct.pack(f"{mail.HEADER_FORMAT}{queue.types[tag].parts.replace('?', 'q')}", *values)
    return memoryview(words.ljust(8 * queue.world.stride, b"\0")).cast("q").tolist()
