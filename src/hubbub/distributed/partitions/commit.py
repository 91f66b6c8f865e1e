"""The driver's part of an activation. It follows simultaneous/commit.py step by step."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from hubbub.core.agent import TURN, Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import enrol, id_of
from hubbub.core.positions import set_home
from hubbub.core.protocols import index_of
from hubbub.core.store import Ids
from hubbub.distributed.partitions.mirror import refill
from hubbub.distributed.partitions.protocol import Abort, Effects, Prepared
from hubbub.distributed.partitions.references import as_write
from hubbub.messaging.message import group_of
from hubbub.simultaneous import commit, rules
from hubbub.simultaneous.shared import TurnMemory
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule


class Activation:
    def __init__(self, schedule: "DriverSchedule", ids: Ids, stage: str) -> None:
        self._schedule, self._store, self._queue = schedule, schedule.store, schedule.queue
        self._ids, self._stage = ids, stage
        inboxes = list(self._queue.inboxes) if stage == TURN else []
        has_turn = np.isin([id_of(agent) for agent in inboxes], ids)
        self._readers = [agent for agent, reads in zip(inboxes, has_turn, strict=True) if reads]
        self._turns: list[Turn] = []
        self._newborns: list[list[Agent]] = []  # by partition
        self._effects: list[Effects] = []
        self._unborn: set[Agent] = set()

    def run(self) -> str:
        """Returns why the whole model is needed for this activation, if it is."""
        schedule, store = self._schedule, self._store
        schedule.memory = memory = TurnMemory(schedule)
        try:
            replies = self._take_turns()
            why = self._check(replies)
        except Exception:
            self._abandon()
            raise
        if why:
            self._abandon()
            return why
        prepared = [each for each in replies if isinstance(each, Prepared)]
        for effects in self._effects:
            refill(*effects.edits)
        store.wire.mirror.note_held(set().union(*(reply.held for reply in prepared)))
        id_limit, turns = store.next_id, self._turns
        losers = self._draw_lots([reply.contested for reply in prepared])
        self._unborn.update(e for turn in turns for e in turn.leaving if e is not turn.agent)
        commit.admit(schedule, turns, self._unborn)
        for newborn, pos in (place for effects in self._effects for place in effects.places):
            if newborn not in self._unborn:
                set_home(newborn, index_of(store.engine.spaces[0]), pos)
        commit.remove_leavers(schedule, turns, self._unborn)
        ids = [[id_of(each) for each in newborns] for newborns in self._newborns]
        for handover in store.ask("commit", each=[losers, ids], ships_newborns=False):
            store.census.forward(handover)
        for turn in turns:
            memory.apply(turn)
            commit.obey(schedule, turn)
        self._queue.in_use |= any(turn.sent for turn in turns)
        for agent, box in (entry for effects in self._effects for entry in effects.paused):
            self._queue.held[agent] = [self._queue.inboxes[agent][place] for place in box]
        self._queue.handled += sum(reply.handled for reply in prepared)
        self._queue.commit(turns, id_limit, self._readers)
        if any(turn.changes_spaces() for turn in turns):
            store.make_whole("a turn scatters agents or changes a network")
        commit.finish(schedule, turns)
        return ""

    def _check(self, replies: list[Prepared | Abort]) -> str:
        """Read the replies. Returns as `run` does, and raises if a turn did or if two clash."""
        wire = self._store.wire
        if name := wire.mirror.unsent:
            return f"{name} has changed, and cannot be sent"
        if aborts := {n: each for n, each in enumerate(replies) if isinstance(each, Abort)}:
            number, first = min(aborts.items(), key=lambda entry: entry[1].id)
            if first.error:
                raise wire.unpack_error(first.error, f"partition {number}")
            return first.why
        prepared = [each for each in replies if isinstance(each, Prepared)]
        for reply in prepared:
            self._read(reply)
        self._turns.sort(key=lambda turn: id_of(turn.agent))
        if edited := [key for turn in self._turns for key in turn.edited]:
            users = Counter(key for each in prepared for key in wire.loads(each.used))
            if any(users[key] > 1 for key in edited):
                return "turns change and read an object in memory"
        commit.check(self._schedule, self._turns)
        return ""

    def _abandon(self) -> None:
        store = self._store
        for why in () if store.team.is_midway else filter(None, store.ask("abandon")):
            self._schedule.dead_end = RunError(why)

    def _take_turns(self) -> list[Prepared | Abort]:
        store, inboxes = self._store, self._queue.inboxes
        store.note_common(message for agent in self._readers for message in inboxes[agent])
        store.ship_newborns()
        boxes: list[list[object]] = [[] for _ in range(store.partitions)]
        owners = store.census.owners_of(store.ids(self._readers))
        for agent, owner in zip(self._readers, owners.tolist(), strict=True):
            rows = [
                (m.id, m.time, m.source, group_of(m), m.content, m.conversation, m.parent)
                for m in inboxes[agent]
            ]
            boxes[owner].append((agent, rows))
        mail = [store.wire.checked(box, "A message") for box in boxes]
        shares = store.census.shares_of(self._ids)
        return store.ask("take_turns", self._stage, self._schedule.lottery, each=[shares, mail])

    def _read(self, reply: Prepared) -> None:
        model, wire, inboxes = self._schedule.model, self._store.wire, self._queue.inboxes
        wire.newborns = [object.__new__(cls) for cls in wire.loads(reply.classes)]
        self._newborns.append(wire.newborns)
        effects: Effects = wire.loads(reply.effects)
        self._effects.append(effects)
        for newborn, state in zip(wire.newborns, effects.states, strict=True):
            enrol(newborn, model, rules.NEWBORN, None)
            for name, value in state.items():
                object.__setattr__(newborn, name, value)
        for each in effects.turns:
            each["layers"] = [as_write(model, *write) for write in each["layers"]]
            each["unhandled"] = [inboxes[each["agent"]][place] for place in each["unhandled"]]
            each["newborns"], each["leaving"] = dict(each["newborns"]), set(each["leaving"])
            self._turns.append(Turn(self._schedule, **each))
        self._unborn.update(effects.unborn)

    def _draw_lots(self, claims: list[Ids]) -> list[set[int]]:
        """For each partition, the places of its claims that lose."""
        rows, starts = np.concatenate(claims), np.cumsum([0, *map(len, claims)])
        losers: list[set[int]] = [set() for _ in claims]
        for place in self._schedule.lottery.losers(*rows.T[:4]).tolist() if len(rows) else ():
            number = int(starts.searchsorted(place, "right")) - 1
            losers[number].add(place - int(starts[number]))
            if (newborn := rows[place, 4]) >= 0:
                self._unborn.add(self._newborns[number][newborn])
        return losers
