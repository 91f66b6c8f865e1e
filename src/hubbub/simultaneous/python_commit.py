"""The journals of the Python engine's turns, and how that engine stores what comes of them."""

from typing import TYPE_CHECKING

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError
from hubbub.core.identity import disown, id_of
from hubbub.core.names import canonical
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.simultaneous import guards
from hubbub.simultaneous.commit import Commit
from hubbub.simultaneous.journals import (
    BIRTHS,
    ID_SHIFT,
    LAYERS,
    NEWBORN,
    REMOVALS,
    Journal,
    Table,
    moves_in,
)
from hubbub.simultaneous.turn import Turn
from hubbub.space.interface import capacity_of, numbering, room_at

if TYPE_CHECKING:
    from hubbub.simultaneous.schedule import SimultaneousSchedule

PLACE = 3  # the column of a move that has its place in `claims`


class PythonCommit(Commit):
    def __init__(
        self, schedule: "SimultaneousSchedule", turns: list[Turn], reads_mail: bool
    ) -> None:
        super().__init__(schedule.engine, schedule.lottery)
        self.schedule, self.turns, self._reads_mail = schedule, turns, reads_mail
        self.id_limit = schedule.store.next_id
        self.agents: dict[int, Agent] = {}  # by handle, for births and removals
        self.handles: dict[Agent, int] = {}  # of the newborns
        self.claims: list[tuple[Agent, object]] = []  # who moves where
        self.journals: dict[Journal, list[int]] = {BIRTHS: [], REMOVALS: [], LAYERS: []}
        self._moves = {
            space: (
                self.journals.setdefault(moves_in(number), []),
                capacity_of(space) and numbering(space),
            )
            for number, space in enumerate(self.engine.spaces)
        }
        for turn in turns:
            if turn.moves or turn.newborns or turn.leaving or turn.layers:
                self._enter(turn)

    def _enter(self, turn: Turn) -> None:
        actor, handles, journals = id_of(turn.agent) << ID_SHIFT, self.handles, self.journals
        for newborn in turn.newborns:
            handles[newborn] = handle = NEWBORN + len(handles)
            self.agents[handle] = newborn
            journals[BIRTHS] += actor, handle
        for agent in turn.leaving:
            self.agents[handle := handles.get(agent, actor)] = agent
            journals[REMOVALS] += actor, handle
        for (space, agent), pos in turn.moves.items():
            rows, number = self._moves[space]
            rows += (
                actor,
                handles.get(agent, actor),
                (number and number(pos)) or 0,
                len(self.claims),
                0,
            )
            self.claims.append((agent, pos))
        for write in turn.layers:
            for cell in write.cells:
                journals[LAYERS] += actor, cell, 0, write.is_add, 0

    def parts(self, journal: Journal) -> list[Table]:
        rows = self.journals[journal]
        return [np.array(rows, np.int64).reshape(-1, journal.width)] if rows else []

    def check(self) -> None:
        self.schedule.memory.check(self.turns)
        super().check()
        names: set[str] = set()
        given = (name for turn in self.turns for name in turn.newborns.values() if name)
        for name in map(canonical, given if self.handles else ()):
            if name in names:
                raise InputError(f"Two newborns are named {name!r}. Choose a name for each.")
            names.add(name)

    def room(self, space: SpaceLike, moves: Table) -> Table:
        places = moves[:, PLACE].tolist()
        return np.array([room_at(space, self.claims[at][1]) for at in places], np.int64)

    def admit(self, newborns: Table, born: int) -> None:
        names = {it: name for turn in self.turns if born for it, name in turn.newborns.items()}
        for place, newborn in enumerate(map(self.agents.__getitem__, newborns.tolist())):
            disown(newborn)
            self.schedule.store.add(newborn, names[newborn] if place < born else None)

    def keep_fields(self) -> None:
        schedule = self.schedule
        for turn in self.turns:
            if turn.fields:
                guards.keep_fields(turn.agent, turn.fields)
                turn.fields.clear()
            schedule.memory.apply(turn)
            if turn.stops:
                schedule.stop()
            if turn.pauses is not None:
                schedule.set_paused(turn.pauses)

    def move(self, space: SpaceLike, moves: Table) -> None:
        claims = map(self.claims.__getitem__, moves[:, PLACE].tolist())
        for agent, pos in sorted(claims, key=lambda claim: id_of(claim[0])):
            index_of(space).put(agent, pos)

    def remove(self, leaving: Table) -> None:
        for agent in sorted(map(self.agents.__getitem__, leaving.tolist()), key=id_of):
            self.schedule.store.remove(agent)

    def post(self) -> None:
        if (queue := self.schedule.queue).in_use:
            agents = (turn.agent for turn in self.turns if self._reads_mail)
            queue.commit(self.turns, self.id_limit, [it for it in agents if it in queue.inboxes])

    def write_layers(self) -> None:
        for turn in self.turns:
            for write in turn.layers:
                write.apply()

    def run_actions(self) -> None:
        engine = self.engine
        try:
            for turn in self.turns:
                engine.actor = turn.agent
                for action in turn.actions:
                    action()
        except Exception as error:
            engine.blame(error, turn.agent.name, turn.hook or "a handler")
            raise
        finally:
            engine.actor = None
