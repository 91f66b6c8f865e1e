"""The mail of one simultaneous activation on the compiled engine. See simultaneous/queue.py."""

from bisect import bisect_left
from typing import TYPE_CHECKING

from hubbub.compiled.compiler.api.deferred import UNHANDLED
from hubbub.compiled.fields import places_of_references
from hubbub.compiled.lanes import Lane
from hubbub.compiled.memory import Words, address
from hubbub.compiled.native import deferred, mail
from hubbub.compiled.native.mail import CONTENT, FLAGS, ID, SOURCE, TAG, TARGET
from hubbub.simultaneous.journals import merged

if TYPE_CHECKING:
    from hubbub.compiled.commit import NativeCommit


class LaneMail:
    def __init__(self, commit: "NativeCommit") -> None:
        self.of, self._schedule = commit, (schedule := commit.schedule)
        self._world, self._w = schedule.world, schedule.memory.w
        self.id_limit = schedule.store.next_id
        self._is_indexed = False

    def is_waiting(self, id: int) -> bool:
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
            is_found = self.is_waiting(id)
        else:  # it can only be one that this turn has sent
            start = world.first_sent if world.sender == world.actor else lane.outbox.header.length
            ids = lane.outbox.words[start + ID :: world.stride]
            is_found = id in ids[(place := bisect_left(ids, id)) : place + 1]
            if self._schedule.engine.is_in_container:  # or a timer that its agent brought along
                is_found = is_found or self.is_waiting(id)
        if is_found:
            lane.cancelled.add((world.actor, id))
        return is_found

    def commit(self) -> None:
        commit, world = self.of, self._world
        most_sends = max((lane.world.most_sends for lane in commit.lanes), default=0)
        parts = [lane.outbox.words.reshape(-1, world.stride) for lane in commit.lanes]
        records = merged(parts, world.stride, deferred.AUTHOR)
        commit.give_ids(records, [SOURCE, TARGET])
        for tag, kind in enumerate(self._schedule.queue.types):
            if columns := [CONTENT + place for place in places_of_references(kind)]:
                commit.give_ids(records, columns, records[:, TAG] // FLAGS == tag)
        self.release(records, most_sends)
        if world.unread and commit.count:
            readers, unhandled = (
                commit.count * commit.reads_mail,
                commit.rows(UNHANDLED)[:, 1].copy(),
            )
            deferred.close_inboxes(
                self._w, commit.order, readers, address(unhandled), len(unhandled)
            )
        world.handled += sum(lane.world.handled for lane in commit.lanes)
        self.cancel_all([id for lane in commit.lanes for _, id in lane.cancelled])

    def release(self, records: Words, most_sends: int) -> None:
        """`most_sends` is how often the busiest turn has sent, which tells the ids in use."""
        if most_sends:
            self._world.next_message += self.id_limit * most_sends
            self._world.unused_ids += self.id_limit * most_sends
            deferred.release_messages(self._w, address(records), len(records))

    def cancel_all(self, ids: list[int]) -> None:
        for id in ids:
            mail.cancel_message(self._w, id)
