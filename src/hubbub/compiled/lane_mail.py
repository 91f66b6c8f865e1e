"""The mail of one simultaneous activation on the compiled engine. See simultaneous/bus.py."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled.commit import Commit, Words, merged, places_of_references
from hubbub.compiled.lanes import Lane
from hubbub.compiled.memory import address
from hubbub.compiled.native import deferred
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.native.mail import CONTENT, FLAGS, FOLLOWS, GONE, ID, NEXT, SOURCE, TAG, TARGET

if TYPE_CHECKING:
    from hubbub.compiled.simultaneous import LanesEngine


class LaneMail:
    def __init__(self, engine: "LanesEngine") -> None:
        self._engine, self._bus, self._world = engine, engine.bus, engine.world
        self._id_limit = engine.next_id

    def _waiting(self, name: str) -> tuple[Words, Words, Words]:
        """A vector's records, the places of those that still wait, and the id that cancels each."""
        records = self._bus._records(name)
        tags, sources = records[:, TAG], records[:, SOURCE]
        firsts = np.maximum.accumulate(np.where(tags & FOLLOWS, 0, np.arange(len(records))))
        is_gone = self._engine.memory.refs.array[sources & SLOT_MASK] != sources
        is_void = is_gone & (sources == records[:, TARGET])
        places = np.flatnonzero((tags & GONE == 0) & (records[:, NEXT] >= 0) & ~is_void)
        return records, places, records[firsts[places], ID]

    @cached_property
    def _cancellable(self) -> Words:
        return np.sort(np.concatenate([self._waiting(name)[2] for name in ("later", "outbox")]))

    def cancel(self, lane: Lane, id: int) -> bool:
        world, ids = lane.world, self._cancellable
        start = world.first_sent if world.sender == world.actor else lane.outbox.header.length
        is_own = id in lane.outbox.words[start + ID :: world.stride]
        place = np.searchsorted(ids, id)
        if (world.actor, id) in lane.cancelled or not (is_own or id in ids[place : place + 1]):
            return False
        lane.cancelled.add((world.actor, id))
        return True

    def commit(self, commit: Commit, readers: int, burials: Words) -> None:
        world, lanes, w = self._world, self._engine.lanes, self._engine.memory.w
        if span := self._id_limit * max(lane.world.most_sends for lane in lanes):
            world.next_message += span
            world.unused_ids += span
            world.has_outside_ids = 1  # the records are in order of sender
            records = merged([lane.outbox for lane in lanes], world.stride, deferred.AUTHOR)
            commit.give_ids(records, [SOURCE, TARGET])
            for tag, kind in enumerate(self._bus._types):
                if columns := [CONTENT + place for place in places_of_references(kind)]:
                    commit.give_ids(records, columns, records[:, TAG] // FLAGS == tag)
            deferred.release_messages(w, address(records), len(records))
        if world.unread:
            deferred.close_inboxes(w, commit.order, readers, address(burials), len(burials))
        world.handled += sum(lane.world.handled for lane in lanes)
        if ids := [id for lane in lanes for _, id in lane.cancelled]:
            self._cancel_all(ids)

    def _cancel_all(self, ids: Any) -> None:
        for name in ("later", "outbox"):
            records, places, firsts = self._waiting(name)
            places = places[np.isin(firsts, ids)]
            records[places, TAG] |= GONE
            self._world.cancelled += len(places)
            self._world.for_model -= int((records[places, TARGET] == 0).sum())
