"""The compiled engine under "simultaneous"."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.compiled.commit import Commit
from hubbub.compiled.lane_mail import LaneMail
from hubbub.compiled.lane_objects import LaneObjects
from hubbub.compiled.lanes import Gate, Lane
from hubbub.compiled.memory import ObjectColumn
from hubbub.compiled.native import deferred, turns
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.proxies import Proxy
from hubbub.compiled.rosters import NativeRoster
from hubbub.compiled.schedule import NativeSchedule
from hubbub.core.agent import TURN
from hubbub.core.agentset import AgentSet, selection_of
from hubbub.core.errors import RunError
from hubbub.core.schedule import Stage
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.thread_pool import ThreadPool

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine


class LanesSchedule(NativeSchedule):
    mail: LaneMail

    def __init__(self, engine: "CompiledEngine") -> None:
        super().__init__(engine)
        seed, _, threads = engine.settings
        self.lottery, self.thread_pool, self.gate = Lottery(seed), ThreadPool(threads), Gate()
        self.lanes: list[Lane] = []
        self.lane_objects = LaneObjects(self)
        self.dead_end: RunError | None = None  # why no further activation can be taken
        self.engine.fields.as_seen = self._as_seen

    # Python code that a compiled turn calls.

    def turn(self) -> None:
        self.engine.refuse_in_turn("change a space")

    def _as_seen(self, columns: list[Any], slot: int) -> list[Any]:
        if (lane := self.lane_objects.lane) is None or lane.world.actor & SLOT_MASK != slot:
            return columns
        shadowed = [column for column, _ in self.shadowed()]
        return [column.shadow if column in shadowed else column for column in columns]

    def as_shown(self, agent: Proxy, value: object) -> object:
        lane = self.lane_objects.lane
        is_own = lane is None or agent._ref == lane.world.actor or agent._ref >= NEWBORN_REF
        return value if is_own else self.lane_objects.show(value)

    # Running.

    def finish(self) -> None:
        self.lane_objects.finish()
        self.thread_pool.shut_down()

    def advance(self, limit: int) -> bool:
        return False

    def advance_by(self, step: Callable[[], object], limit: int) -> bool:
        return False

    def _activate(
        self,
        roster: NativeRoster,
        low: int,
        high: int,
        stage: Stage,
        among: NativeRoster,
        shuffles: bool,
    ) -> None:
        if stage == "setup":
            return super()._activate(roster, low, high, stage, among, shuffles)
        if self.dead_end:
            raise self.dead_end
        if (number := self.stage_number(stage)) is None:
            raise self.linker.model_code.refusal(stage)
        self.lottery.begin_activation(self.engine.clock.steps)
        self.edge_writes: dict[Any, Any] = {}
        with self.memory.lock:
            who = self.memory.w, roster.address, low, high
            count = turns.line_up(*who, number, among.address, False)
        if not count:
            return None
        self.lanes += [
            Lane(self) for _ in range(min(self.thread_pool.threads, count) - len(self.lanes))
        ]
        self.mail = LaneMail(self)
        commit = Commit(self, self.memory.own["order"].header.data, count)
        try:
            self.linker.call(stage, self._run, (commit, number, stage == TURN))
        except BaseException:
            commit.abandon()
            for ref in [ref for ref in self.store.proxies.copy() if ref >= NEWBORN_REF]:
                del self.store.proxies[ref]
            raise
        return None

    def shadowed(self) -> list[tuple[Any, Any]]:
        """The columns that turns write to, each with its type."""
        keys = [key[1:] for key in self.linker.program.links if key[0] == "shadow"]
        return [(self.engine.fields.columns(name, kind)[part], kind) for name, kind, part in keys]

    def _run(self, commit: Commit, stage: int, reads_mail: bool) -> None:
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
            if self.engine.objects_in_use:
                self._take_with_objects(commit, stage, reads_mail)
            else:
                self.thread_pool.share(count, partial(self._take, stage, order))
                commit.check()
        except BaseException as error:  # which turns have been taken depends on the threads
            deferred.copy_streams(streams.shadow.address, streams.address, order, count)
            for lane in self.lanes:
                if lane.failure is error:
                    self._adopt_failure(lane)
            raise
        finally:
            self.engine.forget_empties()
        self.engine.clock.stopping |= any(lane.world.stopping for lane in self.lanes)
        commit.apply(reads_mail)

    def _take_with_objects(self, commit: Commit, stage: int, reads_mail: bool) -> None:
        """One thread takes all turns, as they need the GIL."""
        assert self.engine.objects_in_use
        lane, self.thread_pool.failure = self.lanes[0], None
        order = self.memory.own["order"].words[: commit.count]
        lane.serve_objects = self.memory.serve_objects
        with self.lane_objects.watching(lane, order, reads_mail):
            for column, _ in self.shadowed():
                if isinstance(column, ObjectColumn):
                    column.shadow.array[:] = column.array
            self.engine.objects_in_use.call(
                lane, lane.take_turns, stage, commit.order, commit.count
            )
        try:
            commit.check()
        except BaseException:
            self.lane_objects.undo(order)
            raise

    def _rosters_in_reach(self) -> list[NativeRoster]:
        linked = [
            self.store.native_roster(key[1])
            for key in self.linker.program.links
            if key[0] == "roster"
        ]
        held = [each for values in self.linker.held.values() for each in values]
        sets = [selection_of(each).roster for each in held if isinstance(each, AgentSet)]
        return [self.store.everyone, *linked, *cast(list[NativeRoster], sets)]

    def _take(self, stage: int, order: int, thread: int, start: int, stop: int) -> None:
        self.lanes[thread].take_turns(stage, order + 8 * start, stop - start)

    def _adopt_failure(self, lane: Lane) -> None:
        """Put what tells of the failure where the linker looks for it."""
        for name in ("site", "call_count", "actor", "hook", "parent"):
            setattr(self.world, name, getattr(lane.world, name))
        self.memory.details[:], self.memory.calls[:] = lane.details, lane.calls
