"""The mail of one simultaneous activation on the compiled engine. See simultaneous/queue.py."""

from bisect import bisect_left
from typing import TYPE_CHECKING

from hubbub.compiled.commit import Commit, merged, places_of_references
from hubbub.compiled.lanes import Lane
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import deferred, mail
from hubbub.compiled.native.mail import CONTENT, FLAGS, ID, SOURCE, TAG, TARGET

if TYPE_CHECKING:
    from hubbub.compiled.simultaneous import LanesSchedule


class LaneMail:
    def __init__(self, schedule: "LanesSchedule") -> None:
        self._schedule, self._world, self._w = schedule, schedule.world, schedule.memory.w
        self._id_limit = schedule.store.next_id
        self._is_indexed = False

    def _is_waiting(self, id: int) -> bool:
        world, w = self._world, self._w
        if not self._is_indexed:
            with self._schedule.safepoint.lock:
                mail.index_ids(w, world.later, world.later_ids)
                mail.index_ids(w, world.outbox, world.outbox_ids)
                self._is_indexed = True
        return mail.can_cancel(w, id)

    def cancel(self, lane: Lane, id: int) -> bool:
        world = lane.world
        if (world.actor, id) in lane.cancelled:
            return False
        if id < world.next_message:
            is_found = self._is_waiting(id)
        else:  # it can only be one that this turn has sent
            start = world.first_sent if world.sender == world.actor else lane.outbox.header.length
            ids = lane.outbox.words[start + ID :: world.stride]
            is_found = id in ids[(place := bisect_left(ids, id)) : place + 1]
        if is_found:
            lane.cancelled.add((world.actor, id))
        return is_found

    def commit(self, commit: Commit, readers: int, unhandled: Words) -> None:
        world, lanes, w = self._world, self._schedule.lanes, self._w
        if span := self._id_limit * max(lane.world.most_sends for lane in lanes):
            world.next_message += span
            world.unused_ids += span
            records = merged([lane.outbox for lane in lanes], world.stride, deferred.AUTHOR)
            commit.give_ids(records, [SOURCE, TARGET])
            for tag, kind in enumerate(self._schedule.queue.types):
                if columns := [CONTENT + place for place in places_of_references(kind)]:
                    commit.give_ids(records, columns, records[:, TAG] // FLAGS == tag)
            deferred.release_messages(w, address(records), len(records))
        if world.unread:
            deferred.close_inboxes(w, commit.order, readers, address(unhandled), len(unhandled))
        world.handled += sum(lane.world.handled for lane in lanes)
        for lane in lanes:
            for _, id in lane.cancelled:
                mail.cancel_message(w, id)
