"""The compiled engine's schedule under "simultaneous": lanes take the turns, and then a commit."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.commit import NativeCommit
from hubbub.compiled.lane_objects import LaneObjects
from hubbub.compiled.lanes import Lane, Safepoint
from hubbub.compiled.memory import ObjectColumn, RowColumn, address
from hubbub.compiled.native import deferred, locality, turns
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.proxies import Proxy
from hubbub.compiled.schedule import NativeSchedule, Span
from hubbub.core.agent import TURN
from hubbub.core.agentset import selection_of
from hubbub.core.errors import RunError
from hubbub.core.schedule import Stage
from hubbub.core.store import Roster
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.thread_pool import ThreadPool

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine


class LanesSchedule(NativeSchedule):
    commit: NativeCommit  # of the latest activation

    def __init__(self, engine: "CompiledEngine") -> None:
        super().__init__(engine)
        seed, _, threads = engine.settings
        self.lottery, self.thread_pool = Lottery(seed), ThreadPool(threads)
        self.lanes: list[Lane] = []
        self._sorting = np.empty(0, np.int64)
        self.safepoint, self.lane_objects = Safepoint(), LaneObjects(self)
        self.dead_end: RunError | None = None  # why no further activation can be taken
        self.engine.fields.as_seen = self._as_seen

    # Python code that a compiled turn calls.

    def turn(self) -> None:
        self.engine.refuse_in_turn("change a space")

    def is_in_lane(self) -> bool:
        return self.lane_objects.lane is not None

    def _as_seen(self, columns: list[RowColumn], slot: int) -> list[RowColumn]:
        if (lane := self.lane_objects.lane) is None or lane.world.actor & SLOT_MASK != slot:
            return columns
        shadowed = self.shadowed()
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

    def _activate(self, who: Span, stage: Stage, among: int, shuffles: bool) -> None:
        if stage == "setup":
            return super()._activate(who, stage, among, shuffles)
        if self.dead_end:
            raise self.dead_end
        if (number := self.stage_number(stage)) is None:
            raise self.engine.code.refusal(stage)
        self.lottery.begin_activation(self.engine.clock.steps)
        self.edge_writes: dict[object, object] = {}  # for simultaneous/actions.py
        with self.memory.lock:
            count = turns.line_up(*who, number, among, False)
        if count:
            self.commit = NativeCommit(self, count, stage == TURN)
            self.linker.call(stage, self._run, number)
        return None

    def _run(self, stage: int) -> None:
        self.take_turns(stage)
        try:
            self.commit.check()
        except BaseException:
            self.undo()
            raise
        self.commit.apply()

    def shadowed(self) -> list[RowColumn]:
        """The columns that turns write to."""
        columns = self.engine.fields.columns
        return [columns(name, kind)[part] for name, kind, part in self.linker.links("shadow")]

    def take_turns(self, stage: int) -> None:
        """Those of `commit`. After an error they have been undone."""
        commit, streams = self.commit, self.memory.streams
        while len(self.lanes) < min(self.thread_pool.threads, commit.count):
            self.lanes.append(Lane(self))
        for roster in self._rosters_in_reach():  # so that no turn finds one out of date
            roster.rank(0)
        self._begin(commit.order, commit.count)
        deferred.copy_streams(streams.address, streams.shadow.address, commit.order, commit.count)
        try:
            if self.engine.objects_in_use:
                self._take_with_objects(commit, stage)
            else:
                self._take_all(commit, stage)
        except BaseException as error:
            self._take_back()
            for lane in self.lanes:
                if lane.failure is error:
                    self._adopt_failure(lane)
            raise

    def undo(self) -> None:
        """Turns that have all been taken."""
        if self.engine.objects_in_use:
            self.lane_objects.undo(self.memory.own["order"].words[: self.commit.count])
        self._take_back()

    def _take_back(self) -> None:
        commit, streams, proxies = self.commit, self.memory.streams, self.store.proxies
        deferred.copy_streams(streams.shadow.address, streams.address, commit.order, commit.count)
        self.engine.forget_empties()
        commit.abandon()
        if table := self.engine.objects_in_use:
            table.settle_transients()
        for ref in [ref for ref in proxies.copy() if ref >= NEWBORN_REF]:
            del proxies[ref]

    def _begin(self, order: int, count: int) -> None:
        for column in self.shadowed():
            if not isinstance(column, ObjectColumn):
                is_flag = column.array.dtype == np.bool_
                deferred.copy_rows(column.address, column.shadow.address, is_flag, order, count)
        for lane in self.lanes:
            lane.begin_activation()

    def _take_all(self, commit: NativeCommit, stage: int) -> None:
        order, count = commit.order, commit.count
        if by_place := self._by_place(stage, order, count):
            # Of several errors, that of the lowest id counts. Only the usual order finds it.
            with suppress(Exception):
                return self.thread_pool.share(count, partial(self._take, stage, by_place))
            self._take_back()
            self._begin(order, count)
        return self.thread_pool.share(count, partial(self._take, stage, order))

    def _by_place(self, stage: int, order: int, count: int) -> int:
        """The address of the turns in order of place, or 0 if the usual order is as good."""
        searched = self.linker.program.searched.get(stage)
        if not searched or count <= locality.MANY_PLACED:
            return 0
        if len(self._sorting) < 2 * count:
            self._sorting = np.empty(2 * count + count // 4, np.int64)
        index, out = native_index(self.engine.spaces[searched[0]]), address(self._sorting)
        room = out, out + 8 * count, out + 12 * count
        is_sorted = locality.sort_by_place(
            index.address, index.coordinate is float, order, count, *room
        )
        return out if is_sorted else 0

    def _take_with_objects(self, commit: NativeCommit, stage: int) -> None:
        """One thread takes all turns, as they need the GIL."""
        table, lane, self.thread_pool.failure = self.engine.use_objects(), self.lanes[0], None
        order = self.memory.own["order"].words[: commit.count]
        lane.serve_objects = table.serve
        with self.lane_objects.watching(lane, order, commit.reads_mail):
            for column in self.shadowed():
                if isinstance(column, ObjectColumn):
                    column.shadow.array[:] = column.array
            table.call(lane, lane.take_turns, stage, commit.order, commit.count)

    def _rosters_in_reach(self) -> list[Roster]:
        linked = [self.store.roster(base) for (base,) in self.linker.links("roster")]
        held = [selection_of(each).roster for each in self.linker.held_sets()]
        return [self.store.everyone, *linked, *held]

    def _take(self, stage: int, order: int, thread: int, start: int, stop: int) -> None:
        self.lanes[thread].take_turns(stage, order + 8 * start, stop - start)

    def _adopt_failure(self, lane: Lane) -> None:
        """Put what tells of the failure where the linker looks for it."""
        for name in ("site", "call_count", "actor", "hook", "parent"):
            setattr(self.world, name, getattr(lane.world, name))
        self.memory.details[:], self.memory.calls[:] = lane.details, lane.calls
