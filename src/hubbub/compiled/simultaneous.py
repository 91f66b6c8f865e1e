"""The compiled engine under "simultaneous"."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled.commit import Commit
from hubbub.compiled.custody import Custody
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.lane_mail import LaneMail
from hubbub.compiled.lanes import Gate, Lane
from hubbub.compiled.memory import ObjectColumn
from hubbub.compiled.native import deferred, turns
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.rosters import NativeRoster
from hubbub.core.agentset import AgentSet
from hubbub.core.columns import Column
from hubbub.core.engine import TURN, Stage
from hubbub.core.errors import RunError
from hubbub.core.fields import Field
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
        self.custody = Custody(self)
        self.dead_end: RunError | None = None  # why no further activation can be taken
        self.fields.as_seen = self._as_seen

    # Python code that a compiled turn calls.

    def turn(self) -> None:
        self.refuse_in_turn("change a space")

    def _as_seen(self, columns: list[Any], slot: int) -> list[Any]:
        if (lane := self.custody.lane) is None or lane.world.actor & SLOT_MASK != slot:
            return columns
        shadowed = [column for column, _ in self.shadowed()]
        return [column.shadow if column in shadowed else column for column in columns]

    def as_shown(self, agent: Any, value: Any) -> Any:
        lane = self.custody.lane
        is_own = lane is None or agent._ref == lane.world.actor or agent._ref >= NEWBORN_REF
        return value if is_own else self.custody.show(value)

    def read(self, members: Any, field: Field, into: Column) -> None:
        if self.custody.lane is None:
            return super().read(members, field, into)
        return into.extend([getattr(agent, field.name) for agent in self.objects(members)])

    def array(self, members: Any, field: Field) -> Any:
        return super().array(members, field) if self.custody.lane is None else None

    # Running.

    def finish(self) -> None:
        self.custody.finish()
        self.crew.dismiss()

    def advance(self, limit: int) -> bool:
        return False

    def advance_by(self, step: Callable[[], Any], limit: int) -> bool:
        return False

    def activate(
        self, roster: Any, low: int, high: int, stage: Stage, among: Any, shuffles: bool
    ) -> None:
        if stage == "setup":
            return super().activate(roster, low, high, stage, among, shuffles)
        if self.dead_end:
            raise self.dead_end
        if (number := self.stage_number(stage)) is None:
            raise self.linker.model_code.refusal(stage)
        self.lottery.begin_activation(self.steps)
        self.edge_writes: dict[Any, Any] = {}
        with self.lock:
            who = self.memory.w, roster.address, low, high
            count = turns.line_up(*who, number, among.address, False)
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

    def shadowed(self) -> list[tuple[Any, Any]]:
        """The columns that turns write to, each with its type."""
        keys = [key[1:] for key in self.linker.program.links if key[0] == "shadow"]
        return [(self.fields.columns(name, kind)[part], kind) for name, kind, part in keys]

    def _activate(self, commit: Commit, stage: int, reads_mail: bool) -> None:
        order, count = commit.order, commit.count
        for roster in self._rosters_in_reach():  # so that no turn finds one out of date
            roster.rank(0)
        for column, _ in self.shadowed():
            if not isinstance(column, ObjectColumn):
                is_flag = column.array.dtype == np.bool_
                deferred.copy_rows(column.address, column.shadow.address, is_flag, order, count)
        for lane in self.lanes:
            lane.begin_activation()
        streams = self.memory.streams
        deferred.copy_streams(streams.address, streams.shadow.address, order, count)
        try:
            if self.objects_in_use:
                self._take_with_objects(commit, stage, reads_mail)
            else:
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

    def _take_with_objects(self, commit: Commit, stage: int, reads_mail: bool) -> None:
        """One thread takes all turns, as they need the GIL."""
        assert self.objects_in_use
        lane, self.crew.failure = self.lanes[0], None
        order = self.memory.own["order"].words[: commit.count]
        lane.serve_objects = self.memory.serve_objects
        with self.custody.watching(lane, order, reads_mail):
            for column, _ in self.shadowed():
                if isinstance(column, ObjectColumn):
                    column.shadow.array[:] = column.array
            self.objects_in_use.call(lane, lane.take_turns, stage, commit.order, commit.count)
        try:
            commit.check()
        except BaseException:
            self.custody.undo(order)
            raise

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
