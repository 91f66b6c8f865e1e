"""Takes the mail out of native memory for a checkpoint, and puts it back."""

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled.compiler.api.sending import pauses_only_runs
from hubbub.compiled.native import mail
from hubbub.compiled.native.mail import FOLLOWS, GONE, ID, NEXT, NO_NUMBER, TAG
from hubbub.messaging.bus import Backlog, Mail, Posted
from hubbub.messaging.events import PauseEvent

if TYPE_CHECKING:
    from hubbub.compiled.bus import NativeBus


def read(bus: "NativeBus") -> Backlog:
    if not bus._in_use:
        return Backlog(0, 0, 0, 0, [], [], [], [], {})
    bus._all_pending()  # this marks the timers of the removed
    counts = bus._world.next_message, *bus._totals()
    boxes = _posted(bus, "outbox"), _posted(bus, "later")
    return Backlog(*counts, *boxes, bus._waiting("arrived"), bus._waiting("held"), {})


def _posted(bus: "NativeBus", name: str) -> list[Posted]:
    records, heap = bus._records(name), bus._vector("heap").words
    firsts = np.maximum.accumulate(np.where(records[:, TAG] & FOLLOWS, 0, np.arange(len(records))))
    dues = dict(zip(heap[1::2].tolist(), heap.view(np.float64)[::2].tolist(), strict=True))
    found = []
    for place in np.flatnonzero((records[:, TAG] & GONE == 0) & (records[:, NEXT] >= 0)).tolist():
        message = bus._message(records[place])
        message._due = dues[place] if name == "later" else message.time
        found.append((message, int(records[firsts[place], ID])))
    return found


def write(bus: "NativeBus", backlog: Backlog) -> None:
    boxes = {
        "outbox": backlog.outbox,
        "later": backlog.later,
        "arrived": [(message, message.id) for message in backlog.unread],
        "held": [(message, message.id) for message in backlog.for_newborns],
    }
    messages = [message for box in boxes.values() for message, _ in box]
    if backlog.held or any(type(m.content) is PauseEvent and m._target for m in messages):
        raise pauses_only_runs()
    bus.open()
    for message in messages:  # first, as this can widen the records
        bus.tag(type(message.content))
    world, heap = bus._world, []
    for name, box in boxes.items():
        rows: list[list[int]] = []
        group = None
        for message, first in box:
            if first not in (group, message.id):  # `cancel` starts at the first copy, gone or not
                rows.append(_record(bus, message))
                rows[-1][ID], rows[-1][TAG], rows[-1][NEXT] = first, rows[-1][TAG] | GONE, -2
            if name == "later":
                heap.append((message._due, len(rows)))
            rows.append(_record(bus, message))
            rows[-1][TAG] |= FOLLOWS * (first != message.id)
            group = first
        bus._vector(name).extend(np.array(rows, np.int64))
    bus._vector("heap").extend(np.array(sorted(heap), "f8, i8").view(np.int64))
    world.next_message, world.unused_ids = backlog.next_id, backlog.next_id - backlog.sent
    world.handled, world.cancelled = backlog.handled, backlog.cancelled
    world.unread = len(backlog.unread)
    world.for_model = sum(message._target is None for message in messages)


def _record(bus: "NativeBus", message: Mail) -> list[int]:
    tag = bus.tag(type(message.content))
    values: list[Any] = [
        message.id,
        message.time,
        bus.reference(message.source),
        bus.reference(message._target),
        NO_NUMBER if message.parent is None else message.parent,
        bus._conversation(message.conversation),
        tag * mail.FLAGS + mail.BROADCAST * (message._group is not None),
        0,
        *bus.packed(message.content),
    ]
    words = struct.pack(f"=qd6q{bus._types[tag].parts.replace('?', 'q')}", *values)
    return memoryview(words.ljust(8 * bus._world.stride, b"\0")).cast("q").tolist()
