"""The compiled engine under "simultaneous"."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled.commit import Commit
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.lane_mail import LaneMail
from hubbub.compiled.lanes import Gate, Lane
from hubbub.compiled.memory import RowColumn
from hubbub.compiled.native import deferred, turns
from hubbub.compiled.native.layout import NEWBORN_REF
from hubbub.compiled.rosters import NativeRoster
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import TURN
from hubbub.simultaneous.crew import Crew
from hubbub.simultaneous.lottery import Lottery

if TYPE_CHECKING:
    from hubbub.simulation.model import Model


class LanesEngine(CompiledEngine):
    post: LaneMail

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        super().__init__(model, seed, schedule, threads)
        self.lottery, self.crew, self.gate = Lottery(seed), Crew(threads), Gate()
        self.lanes: list[Lane] = []

    def finish(self) -> None:
        self.crew.dismiss()

    def advance(self, limit: int) -> bool:
        return False

    def activate(self, roster: Any, low: int, high: int, stage: str, among: Any) -> None:
        if stage == "setup":
            return super().activate(roster, low, high, stage, among)
        number = self.linker.stage_number(stage)
        self.lottery.begin_activation(self.steps)
        self.edge_writes: dict[Any, Any] = {}
        self.world.shuffles = self.shuffles
        with self.lock:
            count = turns.line_up(self.memory.w, roster.address, low, high, number, among.address)
        if not count:
            return None
        self.lanes += [Lane(self) for _ in range(min(self.threads, count) - len(self.lanes))]
        self.post = LaneMail(self)
        commit = Commit(self, self.memory.own["order"].header.data, count)
        try:
            self.linker.call(stage, self._activate, (commit, number, stage == TURN))
        except BaseException:
            commit.abandon()
            for ref in [ref for ref in self._proxies.copy() if ref >= NEWBORN_REF]:
                del self._proxies[ref]
            raise
        return None

    def shadowed(self) -> list[tuple[RowColumn, Any]]:
        """The columns that turns write to, each with its type."""
        keys = [key[1:] for key in self.linker.program.links if key[0] == "shadow"]
        return [(self.fields.columns(name, kind)[part], kind) for name, kind, part in keys]

    def _activate(self, commit: Commit, stage: int, reads_mail: bool) -> None:
        order, count = commit.order, commit.count
        for roster in self._rosters_in_reach():  # so that no turn finds one out of date
            roster.rank(0)
        for column, _ in self.shadowed():
            is_flag = column.array.dtype == np.bool_
            deferred.copy_rows(column.address, column.shadow.address, is_flag, order, count)
        for lane in self.lanes:
            lane.begin_activation()
        streams = self.memory.streams
        deferred.copy_streams(streams.address, streams.shadow.address, order, count)
        try:
            self.crew.share(count, partial(self._take, stage, order))
            commit.check()
        except BaseException as error:  # which turns have been taken depends on the threads
            deferred.copy_streams(streams.shadow.address, streams.address, order, count)
            for lane in self.lanes:
                if lane.failure is error:
                    self._adopt_failure(lane)
            raise
        finally:
            self.forget_empties()
        self.stopping |= any(lane.world.stopping for lane in self.lanes)
        commit.apply(reads_mail)

    def _rosters_in_reach(self) -> list[NativeRoster]:
        linked = [self.roster(key[1]) for key in self.linker.program.links if key[0] == "roster"]
        held = [each for values in self.linker.held.values() for each in values]
        sets = [each._roster for each in held if isinstance(each, AgentSet)]
        return [self.everyone, *linked, *sets]  # type: ignore[list-item]

    def _take(self, stage: int, order: int, thread: int, start: int, stop: int) -> None:
        self.lanes[thread].take_turns(stage, order + 8 * start, stop - start)

    def _adopt_failure(self, lane: Lane) -> None:
        """Put what tells of the failure where the linker looks for it."""
        for name in ("site", "call_count", "actor", "hook", "parent"):
            setattr(self.world, name, getattr(lane.world, name))
        self.memory.details[:], self.memory.calls[:] = lane.details, lane.calls
