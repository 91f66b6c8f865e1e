"""An activation in partitions on the Python engine: each settles the claims that are its own
affair, and sends the driver the journals of the rest."""

from collections import Counter
from typing import TYPE_CHECKING, cast

import numpy as np

from hubbub.core.agent import TURN, Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import enrol, id_of
from hubbub.core.positions import set_home
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.core.store import Ids
from hubbub.distributed.partitions.mirror import refill
from hubbub.distributed.partitions.protocol import Abort, Effects, Prepared
from hubbub.distributed.partitions.references import as_write
from hubbub.distributed.partitions.store import SplitStore
from hubbub.messaging.message import group_of
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import AGENT, ID_SHIFT, NEWBORN, Table, moves_in
from hubbub.simultaneous.python_commit import PLACE, PythonCommit
from hubbub.simultaneous.shared import TurnMemory
from hubbub.simultaneous.turn import Turn

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule


class WorkerCommit(PythonCommit):
    """Only settles. The driver checks the turns of all, and applies what concerns all."""

    number: int
    contested = np.empty((0, 5), np.int64)  # as in `Prepared`
    contested_places = np.empty(0, np.int64)  # of those, in `claims`

    def check(self) -> None:
        pass

    def draw_lots(self, moves: Table, claims: Table) -> Table:
        store = cast(SplitStore, self.schedule.store)
        assert store.regions
        positions = [self.claims[at][1] for at in moves[:, PLACE].tolist()]
        keys = store.regions.keys(self.engine.spaces[0], positions)
        others = [each for each in range(store.partitions) if each != self.number]
        is_shared = np.any([store.regions.is_near(keys, each) for each in others], axis=0)
        newborns = np.maximum(moves[is_shared, AGENT] - NEWBORN, -1)
        self.contested = np.column_stack([claims[is_shared], newborns])
        self.contested_places, own = moves[is_shared, PLACE], np.flatnonzero(~is_shared)
        return own[super().draw_lots(moves[own], claims[own])]


class DriverCommit(PythonCommit):
    """Its turns are those that had effects beyond their own agents' fields and moves."""

    schedule: "DriverSchedule"

    def __init__(self, schedule: "DriverSchedule", activation: "Activation") -> None:
        super().__init__(schedule, activation.turns, False)
        self._activation, self._rooms = activation, list[int]()
        self._sources: list[tuple[int, int]] = []  # of each claim: a partition, and its place there
        self._losers: list[set[int]] = [set() for _ in activation.replies]
        for number, reply in enumerate(activation.replies):
            for place, (cell, room, id, _, child) in enumerate(reply.contested.tolist()):
                actor = id << ID_SHIFT
                agent = actor if child < 0 else self.handles[activation.newborns[number][child]]
                self.journals[moves_in(0)] += actor, agent, cell, len(self._rooms), 0
                self._rooms.append(room)
                self._sources.append((number, place))

    def room(self, space: SpaceLike, moves: Table) -> Table:
        return np.array(self._rooms, np.int64)[moves[:, PLACE]]

    def draw_lots(self, moves: Table, claims: Table) -> Table:
        lost = super().draw_lots(moves, claims)
        for number, place in map(self._sources.__getitem__, moves[lost, PLACE].tolist()):
            self._losers[number].add(place)
        return lost

    def move(self, space: SpaceLike, moves: Table) -> None:
        """The partitions do that, when they hear who has lost."""

    def remove(self, leaving: Table) -> None:
        gone = set(map(self.agents.__getitem__, leaving.tolist()))
        for newborn, pos in (place for each in self._activation.effects for place in each.places):
            if newborn not in gone:
                set_home(newborn, index_of(self.engine.spaces[0]), pos)
        super().remove(leaving)

    def post(self) -> None:
        activation, store, queue = self._activation, self.schedule.store, self.schedule.queue
        ids = [[id_of(each) for each in newborns] for newborns in activation.newborns]
        for handover in store.ask("commit", each=[self._losers, ids], ships_newborns=False):
            store.census.forward(handover)
        queue.in_use |= any(turn.sent for turn in self.turns)
        for agent, box in (entry for effects in activation.effects for entry in effects.paused):
            queue.held[agent] = [queue.inboxes[agent][place] for place in box]
        queue.handled += sum(reply.handled for reply in activation.replies)
        queue.commit(self.turns, self.id_limit, activation.readers)
        if any(turn.changes_spaces() for turn in self.turns):
            store.make_whole("a turn scatters agents or changes a network")


class Activation:
    def __init__(self, schedule: "DriverSchedule", ids: Ids, stage: str) -> None:
        self._schedule, self._store, self._queue = schedule, schedule.store, schedule.queue
        self._ids, self._stage = ids, stage
        inboxes = list(self._queue.inboxes) if stage == TURN else []
        has_turn = np.isin([id_of(agent) for agent in inboxes], ids)
        self.readers = [agent for agent, reads in zip(inboxes, has_turn, strict=True) if reads]
        self.turns: list[Turn] = []
        # For each partition.
        self.replies: list[Prepared] = []
        self.newborns: list[list[Agent]] = []
        self.effects: list[Effects] = []

    def run(self) -> str:
        """Returns why the whole model is needed for this activation, if it is."""
        self._schedule.memory = TurnMemory(self._schedule)
        try:
            if not (why := self._read_all(self._take_turns())):
                commit = DriverCommit(self._schedule, self)
                commit.check()
        except Exception:
            self._abandon()
            raise
        if why:
            self._abandon()
            return why
        for effects in self.effects:
            refill(*effects.edits)
        self._store.wire.mirror.note_held(set().union(*(reply.held for reply in self.replies)))
        commit.apply()
        return ""

    def _read_all(self, replies: list[Prepared | Abort]) -> str:
        """Returns as `run` does, and raises if a turn did."""
        wire = self._store.wire
        if name := wire.mirror.unsent:
            return f"{name} has changed, and cannot be sent"
        if aborts := {n: each for n, each in enumerate(replies) if isinstance(each, Abort)}:
            number, first = min(aborts.items(), key=lambda entry: entry[1].id)
            if first.error:
                raise wire.unpack_error(first.error, f"partition {number}")
            return first.why
        self.replies = [each for each in replies if isinstance(each, Prepared)]
        for reply in self.replies:
            self._read(reply)
        self.turns.sort(key=lambda turn: id_of(turn.agent))
        if edited := [key for turn in self.turns for key in turn.edited]:
            users = Counter(key for each in self.replies for key in wire.loads(each.used))
            if any(users[key] > 1 for key in edited):
                return "turns change and read an object in memory"
        return ""

    def _abandon(self) -> None:
        store = self._store
        for why in () if store.team.is_midway else filter(None, store.ask("abandon")):
            self._schedule.dead_end = RunError(why)

    def _take_turns(self) -> list[Prepared | Abort]:
        store, inboxes = self._store, self._queue.inboxes
        store.note_common(message for agent in self.readers for message in inboxes[agent])
        store.ship_newborns()
        boxes: list[list[object]] = [[] for _ in range(store.partitions)]
        owners = store.census.owners_of(store.ids(self.readers))
        for agent, owner in zip(self.readers, owners.tolist(), strict=True):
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
        self.newborns.append(wire.newborns)
        effects: Effects = wire.loads(reply.effects)
        self.effects.append(effects)
        for newborn, state in zip(wire.newborns, effects.states, strict=True):
            enrol(newborn, model, rules.NEWBORN, None)
            for name, value in state.items():
                object.__setattr__(newborn, name, value)
        unborn = set(effects.unborn)
        for each in effects.turns:
            each["layers"] = [as_write(model, *write) for write in each["layers"]]
            each["unhandled"] = [inboxes[each["agent"]][place] for place in each["unhandled"]]
            each["newborns"], each["leaving"] = dict(each["newborns"]), set(each["leaving"])
            each["leaving"] |= each["newborns"].keys() & unborn
            self.turns.append(Turn(self._schedule, **each))
