"""The end of an activation: the one routine that applies the journals of its turns.

The journals can come from Python's turns, from the threads of machine code, or from other
processes. This decides what comes of them, and in which order. A subclass supplies the journals,
and says how its engine stores each kind of change.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hubbub.core.engine import Engine
from hubbub.core.protocols import SpaceLike
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import (
    ACTOR,
    ADDRESS,
    AGENT,
    BIRTHS,
    CELL,
    ID_SHIFT,
    IS_ADD,
    LAYERS,
    NEWBORN,
    REMOVALS,
    Journal,
    Table,
    merged,
    moves_in,
)
from hubbub.simultaneous.lottery import Lottery
from hubbub.space.interface import capacity_of


class Outcome(NamedTuple):
    moves: list[tuple[SpaceLike, Table]]  # those that come about
    unborn: Table  # the newborns that lost their claim, or that their parent removed


class Commit(ABC):
    def __init__(self, engine: Engine, lottery: Lottery) -> None:
        self.engine, self._lottery = engine, lottery
        self.merged_rows: dict[Journal, Table] = {}

    def rows(self, journal: Journal) -> Table:
        if journal not in self.merged_rows:
            self.merged_rows[journal] = merged(self.parts(journal), journal.width)
        return self.merged_rows[journal]

    def check(self) -> None:
        """Raise if two turns clash. Nothing has taken effect by then."""
        if len(writes := self.rows(LAYERS)):
            ids, is_add = writes[:, ACTOR] >> ID_SHIFT, writes[:, IS_ADD] != 0
            rules.check_layer_writes(self.engine, ids, writes[:, ADDRESS], is_add)

    def apply(self) -> None:
        self.engine.forget_empties()
        moves, unborn = self.settle()
        newborns, leaving = self.rows(BIRTHS)[:, AGENT], self.rows(REMOVALS)[:, AGENT]
        if len(unborn):  # they come last and go at once. They get ids, as others may refer to them
            newborns = newborns[np.argsort(np.isin(newborns, unborn), kind="stable")]
            leaving = np.concatenate([leaving[leaving < NEWBORN], unborn])
        self.admit(newborns, len(newborns) - len(unborn))
        self.keep_fields()
        for space, made in moves:
            self.move(space, made)
        self.remove(leaving)
        self.post()
        try:  # what can still fail comes last, so that all engines have got equally far if it does
            self.write_layers()
        finally:
            self.run_actions()

    def settle(self) -> Outcome:
        leaving = self.rows(REMOVALS)[:, AGENT]
        moves, unborn = [], leaving[leaving >= NEWBORN]
        for number, space in enumerate(self.engine.spaces):
            if capacity_of(space):
                won, losers = self._contest(space, self.rows(moves_in(number)), leaving)
                moves.append((space, won))
                unborn = np.concatenate([unborn, losers[losers >= NEWBORN]])
            else:  # nothing is contested, so the sources need no merging
                moves += [(space, part) for part in self.parts(moves_in(number))]
        if len(unborn):
            unborn = np.unique(unborn)
            moves = [(space, made[~np.isin(made[:, AGENT], unborn)]) for space, made in moves]
        return Outcome([each for each in moves if len(each[1])], unborn)

    def _contest(self, space: SpaceLike, moves: Table, leaving: Table) -> tuple[Table, Table]:
        """Each agent's last move if it comes about, and the agents that lose the lottery."""
        agents, births = moves[:, AGENT], self.rows(BIRTHS)
        if (agents[1:] <= agents[:-1]).any():
            moves = moves[len(moves) - 1 - np.unique(agents[::-1], return_index=True)[1]]
        if len(leaving):
            moves = moves[~np.isin(moves[:, AGENT], leaving)]
        moves = self.without_stays(space, moves)
        agents, nth = moves[:, AGENT], np.zeros(len(moves), np.int64)
        if len(born := np.flatnonzero(agents >= NEWBORN)):
            order = np.argsort(births[:, AGENT])
            places = order[np.searchsorted(births[order, AGENT], agents[born])]
            nth[born] = 1 + places - np.searchsorted(births[:, ACTOR], births[places, ACTOR])
        claims = [moves[:, CELL], self.room(space, moves), moves[:, ACTOR] >> ID_SHIFT, nth]
        lost = self.draw_lots(moves, np.stack(claims, axis=1))
        return np.delete(moves, lost, axis=0), agents[lost]

    def draw_lots(self, moves: Table, claims: Table) -> Table:
        """The places of the moves that fail. A claim is a row of what `Lottery.losers` takes."""
        return np.asarray(self._lottery.losers(*claims.T) if len(claims) else (), np.int64)

    def without_stays(self, space: SpaceLike, moves: Table) -> Table:
        """Leave out any moves to the cell that the agent is in."""
        return moves

    @abstractmethod
    def parts(self, journal: Journal) -> list[Table]:
        """A table from each source. All rows of one actor are in one, as it wrote them."""

    @abstractmethod
    def room(self, space: SpaceLike, moves: Table) -> Table:
        """How many more agents fit in each move's cell."""

    @abstractmethod
    def admit(self, newborns: Table, born: int) -> None:
        """Give them ids, in this order. All but the first `born` are about to be removed."""

    @abstractmethod
    def keep_fields(self) -> None:
        """Let all see what the turns wrote to their own attributes and to `memory`."""

    @abstractmethod
    def move(self, space: SpaceLike, moves: Table) -> None: ...

    @abstractmethod
    def remove(self, leaving: Table) -> None:
        """In order of id. An agent can be listed twice."""

    @abstractmethod
    def post(self) -> None:
        """Queue what the turns sent, and account for what they read."""

    @abstractmethod
    def write_layers(self) -> None: ...

    @abstractmethod
    def run_actions(self) -> None:
        """Those of actions.py."""
