"""An activation in a compiled partition. All take their turns, and then tell each other how that
went. They commit only if it went well for all."""

import enum
from dataclasses import astuple
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hubbub.compiled.compiler.api.deferred import UPCALLS
from hubbub.compiled.compiler.api.partition import SETUP
from hubbub.compiled.limits import Lack, Lacks
from hubbub.compiled.memory import ObjectColumn
from hubbub.compiled.native import layout, partition, turns
from hubbub.compiled.native.layout import SLOT_BITS, SLOT_MASK
from hubbub.core.agent import TURN
from hubbub.core.errors import CompileError
from hubbub.core.reflection import SCALARS
from hubbub.core.store import ALL_IDS
from hubbub.distributed.partitions.compiled.commit import PartitionCommit, Tally
from hubbub.distributed.partitions.compiled.protocol import Selection
from hubbub.distributed.partitions.protocol import Abort
from hubbub.distributed.partitions.references import NeedsWhole
from hubbub.distributed.wire import Wire
from hubbub.simultaneous import rules
from hubbub.simultaneous.journals import LAYERS
from hubbub.simultaneous.kinds import mutables_in
from hubbub.simultaneous.ownership import overlapping
from hubbub.simultaneous.shared import arrays_in, read_only

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.worker import Part


class Vote(NamedTuple):
    objection: Abort | Lack | None
    tally: Tally
    load: int


class _Outvoted(BaseException):
    """Another partition has objected."""


def _is_plain(value: object) -> bool:
    """Whether it means the same in any process."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in SCALARS or value is ... or isinstance(value, (enum.Enum, np.number))


class Activation:
    def __init__(self, part: "Part", stage: str, members: Selection, among: Selection) -> None:
        self._part, self._engine, self._schedule = part, part.engine, part.engine.schedule
        self._stage, self._members, self._among = (
            SETUP if stage == "setup" else stage,
            members,
            among,
        )
        self.votes: list[Vote] = []

    def run(self) -> Abort | None:
        """What all have agreed on: None if the turns have taken effect."""
        while True:
            self._part.share_what_is_known()
            self._attempt()
            objections = [vote.objection for vote in self.votes if vote.objection]
            if not (lacks := [each for each in Lack if each in objections]):
                aborts = [each for each in objections if isinstance(each, Abort)]
                return min(aborts, key=lambda abort: abort.id, default=None)
            for lack in lacks:
                self._part.supply(lack)

    def _attempt(self) -> None:
        engine, count = self._engine, self._line_up()
        self._failed_id, self._may_object = ALL_IDS, True
        try:
            if count:
                number = self._link()
                self._schedule.commit = PartitionCommit(self._part, count, self._stage == TURN)
                engine.linker.call(self._stage, self._take_turns, number)
            else:
                self._commit(PartitionCommit(self._part, 0, False))
        except _Outvoted:
            pass
        except BaseException as error:
            if not self._may_object:
                raise
            self._vote(self._objection(error), Tally())
        if dead_end := self._schedule.dead_end:
            self._part.report.dead_end = str(dead_end)

    def _line_up(self) -> int:
        rows, memory = self._part.rows, self._engine.memory
        (roster, low, high), (among, *_) = rows.roster(self._members), rows.roster(self._among)
        stage = {TURN: layout.TURN, SETUP: layout.SETUP}.get(self._stage, -1)
        count = turns.line_up(memory.w, roster.address, low, high, stage, among.address, False)
        return partition.keep_own(memory.w, memory.own["order"].header.data, count)

    def _link(self) -> int:
        engine, part = self._engine, self._part
        if part.replaced:
            raise Lacks(f"{part.replaced[0][2]} has been replaced")
        if part.has_sets and not engine.world.knows_all:
            raise Lacks(Lack.ROLL)
        try:
            with engine.guarded():
                number = engine.linker.stage_number(self._stage)
        except CompileError:
            engine.linker.drop_stage(self._stage if self._stage == SETUP else "")
            raise
        if engine.objects_in_use and part.layers.split and not engine.world.has_whole_layers:
            raise Lacks(Lack.LAYERS)
        return number

    def _objection(self, error: BaseException) -> Abort | Lack:
        if isinstance(error, (Lacks, NeedsWhole)):
            return what if isinstance(what := error.args[0], Lack) else Abort(what)
        if isinstance(error, rules.SharedChange):
            return Abort("a turn changes an object that others may hold")
        packed = Wire(self._part.wire.catalog).pack_error(error)
        return Abort(f"partition {self._part.peers.number}", self._failed_id, packed)

    def _vote(self, objection: Abort | Lack | None, tally: Tally) -> bool:
        self._may_object = False
        self.votes = self._part.peers.all_gather(Vote(objection, tally, self._part.borders.load()))
        return not any(vote.objection for vote in self.votes)

    def _take_turns(self, number: int) -> None:
        engine, schedule, mirror = self._engine, self._schedule, self._part.wire.mirror
        foreign = mirror.foreign_state() if engine.objects_in_use else b""
        names = set(vars(engine.model))
        try:
            with engine.guarded():
                schedule.take_turns(number)
        except BaseException:
            self._failed_id = engine.world.actor >> SLOT_BITS if engine.world.actor else ALL_IDS
            raise
        commit = schedule.commit
        assert isinstance(commit, PartitionCommit)
        try:
            if engine.objects_in_use:
                self._check_objects(commit, foreign, names)
            self._check_effects(commit)
            self._commit(commit)
        except (Lacks, NeedsWhole, _Outvoted):
            schedule.undo()
            raise
        if engine.objects_in_use and schedule.lane_objects.ownership.used:
            self._report_held()

    def _check_effects(self, commit: PartitionCommit) -> None:
        if len(commit.rows(UPCALLS)):
            raise Lacks("a turn scatters agents or changes a network")
        if self._stage != SETUP:
            return
        journals = [each for lane in commit.lanes for each in lane.journals.values()]
        has_effects = any(astuple(commit.tally())) or any(each.header.length for each in journals)
        if has_effects or any(lane.world.stopping for lane in commit.lanes):
            raise Lacks("an agent's setup does more than set its own attributes")

    def _check_objects(self, commit: PartitionCommit, foreign: bytes, names: set[str]) -> None:
        """As a partition on the Python engine does."""
        engine, mirror, objects = self._engine, self._part.wire.mirror, self._schedule.lane_objects
        if self._stage == SETUP and objects.ownership.used:
            raise Lacks("an agent's setup uses an object, which it is free to change")
        if foreign != mirror.foreign_state():
            raise Lacks("a turn changes a library's object that the model holds")
        if objects.ownership.exemptions.has_let_stand or vars(engine.model).keys() - names:
            raise Lacks("turns fill a cache, or change a client")
        written = [it for turn in objects.turns() for it in (*turn.memory, *turn.memory.values())]
        if any(turn.edited for turn in objects.turns()) or not all(map(_is_plain, written)):
            raise Lacks("a turn changes an object in memory, or puts one there")
        if objects.has_shared or self._keeps_views(commit):
            raise Lacks("turns pass on objects that they also keep")
        with read_only(arrays_in(engine.model)):  # as they were when they were recorded
            if objects.ownership.changed_any(mirror.tokens.keys()):
                raise Lacks("turns change objects that the model holds too")

    def _keeps_views(self, commit: PartitionCommit) -> bool:
        """Whether an agent now has two arrays over one memory, which would travel as two."""
        shadowed = [it for it in self._schedule.shadowed() if isinstance(it, ObjectColumn)]
        columns = [
            it.shadow.array if it in shadowed else it.array
            for it in self._engine.fields.columns_of_objects()
        ]
        slots = (self._engine.memory.own["order"].words[: commit.count] & SLOT_MASK).tolist()
        written = (it.shadow.array for it in shadowed)
        for slot in {
            at
            for it in written
            for at in slots
            if isinstance(it[at], np.ndarray) and it[at].base is not None
        }:
            held = {
                id(it): it
                for it in mutables_in([it[slot] for it in columns])
                if isinstance(it, np.ndarray)
            }
            if overlapping((array, key) for key, array in held.items()):
                return True
        return False

    def _report_held(self) -> None:
        engine, tokens = self._engine, self._part.wire.mirror.tokens
        values = [value for column in engine.fields.columns_of_objects() for value in column.array]
        held = map(id, mutables_in([*values, *engine.queue.kept]))
        self._part.report.held |= {tokens[key] for key in held if key in tokens}

    def _commit(self, commit: PartitionCommit) -> None:
        writes = self._part.layers.addressed(commit.rows(LAYERS))
        if not self._vote(None, commit.tally()):
            raise _Outvoted
        commit.total = Tally(
            *map(max, zip(*(astuple(vote.tally) for vote in self.votes), strict=True))
        )
        if commit.total.writes or commit.total.memos:
            commit.trade_writes(writes)
            objection = None
            try:
                commit.check()
            except Lacks as error:
                objection = self._objection(error)
            if not self._vote(objection, Tally()):
                raise _Outvoted
        commit.apply()
