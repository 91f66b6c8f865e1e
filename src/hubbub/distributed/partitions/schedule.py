"""The schedule of a model with `partitions`, in the process that runs its hooks."""

import numpy as np

from hubbub.core.agent import TURN
from hubbub.core.engine import Engine, Settings
from hubbub.core.protocols import ModelLike
from hubbub.core.schedule import Stage
from hubbub.core.store import Roster
from hubbub.distributed.partitions.commit import Activation
from hubbub.distributed.partitions.driver import DriverStore
from hubbub.distributed.partitions.session import Session
from hubbub.simultaneous.queue import SimultaneousQueue
from hubbub.simultaneous.schedule import SimultaneousSchedule


class DriverSchedule(SimultaneousSchedule):
    store: DriverStore

    def prepare(self) -> None:
        self.store.prepare()

    def finish(self) -> None:
        try:
            if self.store.is_split and not self.store.team.is_midway:
                self.store.make_whole()
        finally:
            super().finish()
            self.store.end_team()

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        store = self.store
        if stage == "setup":
            store.make_whole()
            return super().activate(roster, low, high, stage, among, shuffles)
        high = min(high, self.first_newborn)
        ids = store.ids(roster.between(low, high))
        if stage == TURN and self.queue.inboxes:
            readers = store.ids(list(self.queue.inboxes))
            ids = np.union1d(ids, np.intersect1d(readers, store.ids(among.between(low, high))))
        ids = ids[~np.isin(ids, store.ids(list(self.queue.held)))]
        self.lottery.begin_activation(self.engine.clock.steps)
        self.edge_writes = {}
        if not len(ids):
            return None
        if self.dead_end:
            raise self.dead_end
        if not store.session.stays_whole():
            if not (why := store.split_for(stage) or Activation(self, ids, str(stage)).run()):
                return None
            store.make_whole()
            store.session.back_off(why)
        agents = store.living_objects()
        order = [agents[place] for place in store.ids(agents).searchsorted(ids).tolist()]
        try:
            return self.take_turns(order, stage).apply()
        finally:
            super().finish()  # no class may be sent with its guards


def driver_engine(
    model: ModelLike,
    settings: Settings,
    partitions: int,
    compiles: bool,
    address: str | None = None,
    checkpoint_every: object = None,
) -> Engine:
    engine = Engine(model, settings)
    if compiles:
        from hubbub.distributed.partitions.compiled.schedule import assemble

        return assemble(engine, partitions, Session(engine, address, checkpoint_every))
    engine.store = store = DriverStore(engine, partitions, address, checkpoint_every)
    engine.queue = queue = SimultaneousQueue(engine)
    engine.schedule = store.schedule = DriverSchedule(engine, store, queue)
    return engine
