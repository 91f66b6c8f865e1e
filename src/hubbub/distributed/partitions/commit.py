"""The driver's part of an activation. It follows simultaneous/commit.py step by step."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.engine import TURN, Engine
from hubbub.core.errors import RunError
from hubbub.distributed.partitions import shared
from hubbub.distributed.partitions.mirror import refill
from hubbub.distributed.partitions.worker import Setback
from hubbub.messaging.bus import Mail
from hubbub.simultaneous import commit, rules
from hubbub.simultaneous.shared import Memory
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.distributed.partitions.driver import SplitEngine


class Activation:
    def __init__(self, engine: "SplitEngine", ids: Any, stage: str) -> None:
        self._engine, self._bus, self._ids, self._stage = engine, engine.bus, ids, stage
        inboxes = list(self._bus._inboxes) if stage == TURN else []
        has_turn = np.isin([agent._id for agent in inboxes], ids)
        self._readers = [agent for agent, reads in zip(inboxes, has_turn, strict=True) if reads]
        self._turns: list[Turn] = []
        self._newborns: list[list[Agent[Any]]] = []
        self._places: list[tuple[Agent[Any], Any]] = []
        self._unborn: set[Agent[Any]] = set()
        self._edits: list[Any] = []
        self._paused: dict[Agent[Any], list[Mail]] = {}

    def run(self) -> str:
        """Returns why the whole model is needed for this activation, if it is."""
        engine, memory = self._engine, Memory(self._engine)
        engine.memory = memory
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
        engine.wire.mirror.note_held(set().union(*(account.held for account in accounts)))
        id_limit, turns = engine.next_id, self._turns
        losers = self._draw_lots([account.contested for account in accounts])
        self._unborn.update(e for turn in turns for e in turn.leaving if e is not turn.agent)
        commit.admit(engine, turns, self._unborn)
        for newborn, pos in self._places:
            if newborn not in self._unborn:
                newborn._home, newborn._pos = engine.spaces[0]._index, pos
        commit.bury(engine, turns, self._unborn)
        ids = [[each._id for each in newborns] for newborns in self._newborns]
        for moved in engine.ask("commit", losers, ids, with_residents=False):
            engine.forward(*moved)
        for turn in turns:
            memory.apply(turn)
            commit.obey(engine, turn)
        self._bus._in_use |= any(turn.sent for turn in turns)
        self._bus._held |= self._paused
        self._bus._handled += sum(account.handled for account in accounts)
        self._bus._commit(turns, id_limit, self._readers)
        if any(errand.func is not Engine.log for turn in turns for errand in turn.errands):  # type: ignore[attr-defined]
            engine.make_whole("a turn scatters agents or changes a network")
        commit.finish(engine, turns)
        return ""

    def _check(self, accounts: list[Any]) -> str:
        engine = self._engine
        if name := engine.wire.mirror.unsent:
            return f"{name} has changed, and cannot be sent"
        setbacks = [(a, number) for number, a in enumerate(accounts) if isinstance(a, Setback)]
        if setbacks:
            first, number = min(setbacks, key=lambda entry: entry[0].id)
            if first.error:
                raise engine.wire.unpack_error(first.error, f"partition {number}")
            return first.why
        for account in accounts:
            self._read(account.classes, account.packed)
        self._turns.sort(key=lambda turn: turn.agent._id)
        if edited := [key for turn in self._turns for key in turn.edited]:
            users = Counter(key for each in accounts for key in engine.wire.loads(each.used))
            if any(users[key] > 1 for key in edited):
                return "turns change and read an object in memory"
        commit.check(engine, self._turns)
        return ""

    def _abandon(self) -> None:
        engine = self._engine
        for why in () if engine.team.is_midway else filter(None, engine.ask("abandon")):
            engine.dead_end = RunError(why)

    def _take_turns(self) -> list[Any]:
        engine, count = self._engine, self._engine.partitions
        inboxes = [self._bus._inboxes[agent] for agent in self._readers]
        engine.note_common(message for box in inboxes for message in box)
        engine.ship_residents()
        boxes: list[list[Any]] = [[] for _ in range(count)]
        owners = engine.owners_of(engine.ids(self._readers))
        for agent, owner in zip(self._readers, owners.tolist(), strict=True):
            rows = [
                (m.id, m.time, m.source, m._group, m.content, m.conversation, m.parent)
                for m in self._bus._inboxes[agent]
            ]
            boxes[owner].append((agent, rows))
        mail = [engine.wire.checked(box, "A message") for box in boxes]
        shares = engine.shares_of(self._ids)
        return engine.ask(
            "take_turns", [self._stage] * count, shares, mail, [engine.lottery] * count
        )

    def _read(self, classes: bytes, packed: bytes) -> None:
        engine, wire, inboxes = self._engine, self._engine.wire, self._bus._inboxes
        wire.newborns = [object.__new__(cls) for cls in wire.loads(classes)]
        self._newborns.append(wire.newborns)
        eventful, states, places, lost, paused, edits = wire.loads(packed)
        self._edits.append(edits)
        for newborn, state in zip(wire.newborns, states, strict=True):
            newborn._id, newborn._name = rules.NEWBORN, None
            for name, value in state.items():
                object.__setattr__(newborn, name, value)
        for each in eventful:
            each["layers"] = [shared.as_write(engine.model, *write) for write in each["layers"]]
            each["buried"] = [inboxes[each["agent"]][place] for place in each["buried"]]
            each["newborns"], each["leaving"] = dict(each["newborns"]), set(each["leaving"])
            self._turns.append(Turn(engine, **each))
        self._places += places
        self._unborn.update(lost)
        self._paused |= {agent: [inboxes[agent][at] for at in box] for agent, box in paused}

    def _draw_lots(self, claims: list[Any]) -> list[set[int]]:
        """For each partition, the places of its claims that lose."""
        rows, starts = np.concatenate(claims), np.cumsum([0, *map(len, claims)])
        losers: list[set[int]] = [set() for _ in claims]
        for place in self._engine.lottery.losers(*rows.T[:4]).tolist() if len(rows) else ():
            number = int(starts.searchsorted(place, "right")) - 1
            losers[number].add(place - int(starts[number]))
            if (newborn := rows[place, 4]) >= 0:
                self._unborn.add(self._newborns[number][newborn])
        return losers
