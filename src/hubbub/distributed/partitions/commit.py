"""The driver's part of an activation. It follows simultaneous/commit.py step by step."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import TURN, Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import enrol, id_of
from hubbub.core.positions import set_home
from hubbub.core.protocols import index_of
from hubbub.distributed.partitions import shared
from hubbub.distributed.partitions.mirror import refill
from hubbub.distributed.partitions.worker import Setback
from hubbub.messaging.message import Mail, group_of
from hubbub.simultaneous import commit, rules
from hubbub.simultaneous.shared import TurnMemory
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule

    pass


class Activation:
    def __init__(self, schedule: "DriverSchedule", ids: Any, stage: str) -> None:
        self._schedule, self._store, self._queue = schedule, schedule.store, schedule.queue
        self._ids, self._stage = ids, stage
        inboxes = list(self._queue.inboxes) if stage == TURN else []
        has_turn = np.isin([id_of(agent) for agent in inboxes], ids)
        self._readers = [agent for agent, reads in zip(inboxes, has_turn, strict=True) if reads]
        self._turns: list[Turn] = []
        self._newborns: list[list[Agent]] = []
        self._places: list[tuple[Agent, Any]] = []
        self._unborn: set[Agent] = set()
        self._edits: list[Any] = []
        self._paused: dict[Agent, list[Mail]] = {}

    def run(self) -> str:
        """Returns why the whole model is needed for this activation, if it is."""
        schedule, store = self._schedule, self._store
        schedule.memory = memory = TurnMemory(schedule)
        try:
            accounts = self._take_turns()
            why = self._check(accounts)
        except Exception:
            self._abandon()
            raise
        if why:
            self._abandon()
            return why
        for parts, items in self._edits:
            refill(parts, items)
        store.wire.mirror.note_held(set().union(*(account.held for account in accounts)))
        id_limit, turns = store.next_id, self._turns
        losers = self._draw_lots([account.contested for account in accounts])
        self._unborn.update(e for turn in turns for e in turn.leaving if e is not turn.agent)
        commit.admit(schedule, turns, self._unborn)
        for newborn, pos in self._places:
            if newborn not in self._unborn:
                set_home(newborn, index_of(store.engine.spaces[0]), pos)
        commit.remove_leavers(schedule, turns, self._unborn)
        ids = [[id_of(each) for each in newborns] for newborns in self._newborns]
        for moved in store.ask("commit", losers, ids, with_residents=False):
            store.forward(*moved)
        for turn in turns:
            memory.apply(turn)
            commit.obey(schedule, turn)
        self._queue.in_use |= any(turn.sent for turn in turns)
        self._queue.held |= self._paused
        self._queue.handled += sum(account.handled for account in accounts)
        self._queue.commit(turns, id_limit, self._readers)
        if any(turn.changes_spaces() for turn in turns):
            store.make_whole("a turn scatters agents or changes a network")
        commit.finish(schedule, turns)
        return ""

    def _check(self, accounts: list[Any]) -> str:
        store = self._store
        if name := store.wire.mirror.unsent:
            return f"{name} has changed, and cannot be sent"
        setbacks = [(a, number) for number, a in enumerate(accounts) if isinstance(a, Setback)]
        if setbacks:
            first, number = min(setbacks, key=lambda entry: entry[0].id)
            if first.error:
                raise store.wire.unpack_error(first.error, f"partition {number}")
            return first.why
        for account in accounts:
            self._read(account.classes, account.packed)
        self._turns.sort(key=lambda turn: id_of(turn.agent))
        if edited := [key for turn in self._turns for key in turn.edited]:
            users = Counter(key for each in accounts for key in store.wire.loads(each.used))
            if any(users[key] > 1 for key in edited):
                return "turns change and read an object in memory"
        commit.check(self._schedule, self._turns)
        return ""

    def _abandon(self) -> None:
        store = self._store
        for why in () if store.team.is_midway else filter(None, store.ask("abandon")):
            self._schedule.dead_end = RunError(why)

    def _take_turns(self) -> list[Any]:
        store, count = self._store, self._store.partitions
        inboxes = [self._queue.inboxes[agent] for agent in self._readers]
        store.note_common(message for box in inboxes for message in box)
        store.ship_residents()
        boxes: list[list[Any]] = [[] for _ in range(count)]
        owners = store.owners_of(store.ids(self._readers))
        for agent, owner in zip(self._readers, owners.tolist(), strict=True):
            rows = [
                (m.id, m.time, m.source, group_of(m), m.content, m.conversation, m.parent)
                for m in self._queue.inboxes[agent]
            ]
            boxes[owner].append((agent, rows))
        mail = [store.wire.checked(box, "A message") for box in boxes]
        shares = store.shares_of(self._ids)
        return store.ask(
            "take_turns", [self._stage] * count, shares, mail, [self._schedule.lottery] * count
        )

    def _read(self, classes: bytes, packed: bytes) -> None:
        store, wire, inboxes = self._store, self._store.wire, self._queue.inboxes
        wire.newborns = [object.__new__(cls) for cls in wire.loads(classes)]
        self._newborns.append(wire.newborns)
        eventful, states, places, lost, paused, edits = wire.loads(packed)
        self._edits.append(edits)
        for newborn, state in zip(wire.newborns, states, strict=True):
            enrol(newborn, store.engine.model, rules.NEWBORN, None)
            for name, value in state.items():
                object.__setattr__(newborn, name, value)
        for each in eventful:
            each["layers"] = [
                shared.as_write(store.engine.model, *write) for write in each["layers"]
            ]
            each["unhandled"] = [inboxes[each["agent"]][place] for place in each["unhandled"]]
            each["newborns"], each["leaving"] = dict(each["newborns"]), set(each["leaving"])
            self._turns.append(Turn(self._schedule, **each))
        self._places += places
        self._unborn.update(lost)
        self._paused |= {agent: [inboxes[agent][at] for at in box] for agent, box in paused}

    def _draw_lots(self, claims: list[Any]) -> list[set[int]]:
        """For each partition, the places of its claims that lose."""
        rows, starts = np.concatenate(claims), np.cumsum([0, *map(len, claims)])
        losers: list[set[int]] = [set() for _ in claims]
        for place in self._schedule.lottery.losers(*rows.T[:4]).tolist() if len(rows) else ():
            number = int(starts.searchsorted(place, "right")) - 1
            losers[number].add(place - int(starts[number]))
            if (newborn := rows[place, 4]) >= 0:
                self._unborn.add(self._newborns[number][newborn])
        return losers
