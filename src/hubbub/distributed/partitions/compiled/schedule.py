"""The schedule in the driver of compiled partitions."""

import copy

from hubbub.core.agent import TURN, Agent
from hubbub.core.engine import Engine
from hubbub.core.python_store import Agents
from hubbub.core.schedule import Stage
from hubbub.core.store import Members, Roster
from hubbub.distributed.partitions import regions
from hubbub.distributed.partitions.compiled.members import RemoteMembers
from hubbub.distributed.partitions.compiled.queue import RemoteQueue
from hubbub.distributed.partitions.compiled.store import RemoteStore
from hubbub.distributed.partitions.protocol import Abort
from hubbub.distributed.partitions.session import Session
from hubbub.simultaneous.schedule import SimultaneousSchedule


class RemoteSchedule(SimultaneousSchedule):
    store: RemoteStore
    queue: RemoteQueue
    _sets_up_below = 0  # the id up to which the partitions have failed to

    def prepare(self) -> None:
        self.store.check_not_broken()
        self.store.session.begin_run()
        regions.checked_reach(self.model, self.engine.spaces)

    def finish(self) -> None:
        store = self.store
        try:
            if store.is_split and not store.courier.team.is_midway:
                store.keeper.fetch()
        finally:
            if not (store.keeper.are_stale and store.courier.team.is_midway):  # or they are lost
                store.keeper.give_up()
            super().finish()
            if not store.is_split or store.courier.team.is_midway:
                store.end_team()

    def distribute(self) -> None:
        if not self.queue.distribute_elsewhere():
            super().distribute()

    def newcomers(self, low: int) -> tuple[Agents, int]:
        """Setups take effect at once, in order of id. So the partitions can only run those that
        keep to their own agents. For others the agents come here, some at a time."""
        store = self.store
        if not store.is_split:
            return super().newcomers(low)
        waiting = store.roster(Agent, "setup").between(low, store.next_id)
        assert isinstance(waiting, RemoteMembers)
        if low >= self._sets_up_below:
            if not (len(waiting) and self._in_partitions("setup", waiting, waiting)):
                return [], store.next_id
            self._sets_up_below = store.next_id
        span = next(waiting.pieces()).span
        return store.recall(span), span.high

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        store, session, high = self.store, self.store.session, min(high, self.first_newborn)
        if stage == "setup":
            store.make_whole()
            return super().activate(roster, low, high, stage, among, shuffles)
        if self.dead_end:
            raise self.dead_end
        has_mail = stage == TURN and (self.queue.is_away or self.queue.inboxes)
        if not (has_mail or store.is_remote() or roster.rank(high) > roster.rank(low)):
            return self.lottery.begin_activation(self.engine.clock.steps)
        lottery = copy.copy(self.lottery)
        if not session.stays_whole():
            if store.is_split and store.wire.mirror.kept() > store.most_kept:
                store.make_whole()  # to find which of those are still held
            if not (why := self._obstacle(stage)):
                if not store.is_split:
                    store.split()
                self.lottery.begin_activation(self.engine.clock.steps)
                why = self._in_partitions(
                    str(stage), roster.between(low, high), among.between(low, high)
                )
            if not why:
                return None
            self.lottery = lottery
            store.make_whole()
            session.back_off(why)
        store.make_whole()
        try:
            return super().activate(roster, low, high, stage, among, shuffles)
        finally:
            super().finish()  # no class may be sent with its guards

    def _obstacle(self, stage: Stage) -> str:
        store, session = self.store, self.store.session
        if not session.obstacle(stage):
            return ""
        if session.replaced():  # new processes may be sent the new code
            store.make_whole()
            store.end_team()
        return session.obstacle(stage)

    def _in_partitions(self, stage: str, members: Members, among: Members) -> str:
        """Returns why the whole model is needed, if it is."""
        store = self.store
        store.courier.reach = regions.checked_reach(self.model, self.engine.spaces)
        store.keeper.sort_out()
        store.wire.mirror.publish()
        if name := store.wire.mirror.unsent:
            return f"{name} has changed, and cannot be sent"
        if stage == "setup" and (why := store.session.replaced()):
            return why
        if store.has_news():
            store.ask("")
        store.courier.save_if_due()
        who = store.selection(members), store.selection(among)
        routes = stage == TURN and bool(self.queue.is_away or self.queue.inboxes)
        replies: list[Abort | None] = store.ask(
            "activate", stage, *who, self.lottery, routes, for_turns=True, with_mail=True
        )
        if not (abort := replies[0]):
            return ""
        if abort.error and stage != "setup":
            raise store.wire.unpack_error(abort.error, abort.why)
        return abort.why


def assemble(engine: Engine, partitions: int, session: Session) -> Engine:
    engine.store = store = RemoteStore(engine, partitions, session)
    engine.queue = store.queue = queue = RemoteQueue(engine, store)
    engine.schedule = store.schedule = RemoteSchedule(engine, store, queue)
    return engine
