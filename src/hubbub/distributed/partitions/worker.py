"""A partition's process: it takes its agents' turns, and commits what concerns only them."""

import threading
from typing import cast

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine, Settings
from hubbub.core.fields import schema_of
from hubbub.core.identity import id_of, mark_removed, set_id, set_name
from hubbub.core.positions import leave_home
from hubbub.core.protocols import ModelLike, index_of
from hubbub.core.random import Stream
from hubbub.core.store import ALL_IDS, Ids
from hubbub.core.streams import Streams
from hubbub.core.types import Opaque
from hubbub.data.collector import measure
from hubbub.distributed.host import Host
from hubbub.distributed.partitions import constants
from hubbub.distributed.partitions.commit import WorkerCommit
from hubbub.distributed.partitions.mirror import contents
from hubbub.distributed.partitions.protocol import Abort, Effects, Handover, News, Prepared
from hubbub.distributed.partitions.reach import Reach
from hubbub.distributed.partitions.references import NeedsWhole, SplitWire, located
from hubbub.distributed.partitions.store import LazyMembers, SplitStore
from hubbub.distributed.partitions.stubs import make_stub
from hubbub.distributed.wire import Wire
from hubbub.messaging.message import Message, stamp
from hubbub.simulation.model import blank_model
from hubbub.simultaneous import guards, rules
from hubbub.simultaneous.kinds import mutables_in
from hubbub.simultaneous.lottery import Lottery
from hubbub.simultaneous.ownership import MEMORY, overlapping
from hubbub.simultaneous.python_commit import PLACE
from hubbub.simultaneous.queue import SimultaneousQueue
from hubbub.simultaneous.schedule import SimultaneousSchedule
from hubbub.simultaneous.shared import arrays_in, read_only
from hubbub.simultaneous.turn import Turn
from hubbub.space.interface import join_engine


class WorkerStore(SplitStore):
    is_split = True
    alive: LazyMembers
    ghosts: dict[int, Agent]

    def roll(self) -> LazyMembers:
        return self.alive

    def present(self, low: int = 0) -> list[Agent]:
        return [*self.held.values(), *self.ghosts.values()]

    def touch(self, agent: Agent, name: str) -> None:
        raise rules.beyond_border(agent, name.lstrip("_"))

    def check_global_query(self) -> None:
        if self.engine.spaces:
            raise rules.global_query("a set of agents")

    def all_objects(self) -> LazyMembers:
        return self.alive


class WorkerStreams(Streams):
    def current(self, owner: Agent | None = None) -> Stream:
        if not self.engine.schedule.turn():
            raise rules.global_query("the observers' random numbers")
        return super().current(owner)


class Partition:
    """Each public method is a request of the driver's."""

    def __init__(self, host: Host, code: bytes, number: int) -> None:
        self._host, self._number = host, number
        self._class, self._options, _ = host.catalog.unpack(code)
        self._is_loaded, self._asking = False, threading.Lock()

    def _assemble(self, model: ModelLike, settings: Settings) -> Engine:
        self._engine = engine = Engine(model, settings, streams=WorkerStreams)
        engine.is_partitioned = True
        engine.store = self._store = WorkerStore(engine)
        engine.queue = self._queue = SimultaneousQueue(engine)
        engine.schedule = self._schedule = SimultaneousSchedule(engine, self._store, self._queue)
        self._schedule.is_partition, self._queue.ask_driver = True, self._can_cancel
        self._schedule.commit_class = WorkerCommit
        return engine

    def _can_cancel(self, id: int) -> bool:
        """The waiting mail is the driver's."""
        with self._asking:
            return bool(self._host.ask(id))

    def load(self, world: bytes, space: bytes | None, reach: float) -> None:
        """Begin anew, with no agents."""
        if self._is_loaded:
            self._schedule.finish()
        self._model, self._is_loaded = blank_model(self._class, self._options, self._assemble), True
        engine, store = self._engine, self._store
        self._wire = store.wire = wire = SplitWire(store, self._host.catalog)
        engine.control.runner = threading.current_thread()
        RUNNING.set(engine)
        store.partitions, store.regions, names = wire.loads(world)
        vars(engine.names).update(names)
        store.alive = LazyMembers(store, np.arange(0), np.arange(0))
        if space:
            cls, attributes = wire.loads(space)
            vars(made := cls.__new__(cls)).update(attributes)
            join_engine(made, engine)
            Reach(made, reach)
        store.ghosts = {}
        self._turns: list[Turn] = []
        self._replaced: list[constants.Key] = []  # the code that is another in the driver
        self._stale: dict[int, Agent] = {}  # former ghosts, which the next news may renew

    def hear(self, news: News) -> None:
        engine, store, wire = self._engine, self._store, self._wire
        engine.clock.steps, engine.clock.time = news.clock
        store.next_id, deaths, self._queue.next_id = news.counts
        for cls in wire.loads(news.classes)[len(store.classes) :] if news.classes else ():
            store.register(cls)
        if news.code is not None:
            own = constants.origins(constants.code(self._schedule.survey()))
            self._replaced = [key for key, each in news.code.items() if own.get(key) != each]
        for id, name in news.names.items():
            engine.names.give(name, id)
        wire.mirror.update(news.attributes)
        for payload in news.payloads:
            store.ghosts |= {id_of(ghost): ghost for ghost in store.unpack(payload)}
        if news.attributes:
            wire.mirror.forget_the_rest()
        for id, ghost in self._stale.items():
            if id not in store.ghosts and id not in store.held:
                make_stub(ghost)
        self._stale = {}
        ids, kinds = news.born
        if len(ids) or news.died:
            ids, kinds = np.append(store.alive.ids, ids), np.append(store.alive.kinds, kinds)
            lives = ~np.isin(ids, news.died)
            store.alive = LazyMembers(store, ids[lives], kinds[lives])
        for id in news.died:
            if (agent := store.known.get(id)) is not None:
                if store.held.pop(id, None) or store.ghosts.pop(id, None):
                    store.release(agent)
                mark_removed(agent)
        store.deaths = deaths  # last, so that the sets that have just arrived catch up

    # An activation.

    def take_turns(
        self, news: News, ids: Ids, mail: bytes, stage: str, lottery: Lottery
    ) -> Prepared | Abort:
        self.hear(news)
        schedule, mirror, held = self._schedule, self._wire.mirror, self._store.held
        self._queue.inboxes = {
            agent: [
                stamp(Message(id, time, source, agent, content, conversation, parent), group, time)
                for id, time, source, group, content, conversation, parent in rows
            ]
            for agent, rows in self._wire.loads(mail)
        }
        self._queue.held, schedule.lottery, self._turns = {}, lottery, []
        if self._replaced:
            return Abort(f"{self._replaced[0][2]} has been replaced")
        try:
            foreign, names = mirror.foreign_state(), set(vars(self._model))
            commit = schedule.take_turns([held[id] for id in ids.tolist()], stage)
            self._commit, self._turns = cast(WorkerCommit, commit), commit.turns
            if foreign != mirror.foreign_state():
                raise NeedsWhole("a turn changes a library's object that the model holds")
            if schedule.ownership.exemptions.has_let_stand or vars(self._model).keys() - names:
                raise NeedsWhole("turns fill a cache, or change a client")
            if schedule.has_shared or any(map(_keeps_view, self._turns)):
                raise NeedsWhole("turns pass on objects that they also keep")
            with read_only(arrays_in(self._model)):  # as they were when they were recorded
                if schedule.ownership.changed_any(mirror.tokens.keys()):
                    raise NeedsWhole("turns change objects that the model holds too")
            return self._prepared()
        except NeedsWhole as why:
            self._undo()
            return Abort(str(why))
        except rules.SharedChange:
            return Abort("a turn changes an object that others may hold")
        except Exception as error:
            self._undo()
            id = ALL_IDS if schedule.failed_id is None else schedule.failed_id
            return Abort("", id, Wire(self._host.catalog).pack_error(error))

    def _prepared(self) -> Prepared:
        wire, queue, turns = self._wire, self._queue, self._turns
        wire.newborns = [newborn for turn in turns for newborn in turn.newborns]
        wire.places_of_newborns = {each: place for place, each in enumerate(wire.newborns)}
        commit, self._commit.number = self._commit, self._number
        moves, unborn = commit.settle()
        self._moves = [place for _, made in moves for place in made[:, PLACE].tolist()]
        lost, contested = [commit.agents[each] for each in unborn.tolist()], commit.contested
        eventful = [
            {
                "agent": turn.agent,
                "hook": turn.hook,
                "stops": turn.stops,
                "pauses": turn.pauses,
                "edited": turn.edited,
                "memory": turn.memory,
                "layers": [located(self._model, write) for write in turn.layers],
                "newborns": list(turn.newborns.items()),
                "leaving": list(turn.leaving),
                "actions": turn.actions,
                "sent": turn.sent,
                "cancelled": turn.cancelled,
                "unhandled": [queue.inboxes[turn.agent].index(each) for each in turn.unhandled],
            }
            for turn in turns
            if turn.sent or turn.newborns or turn.leaving or turn.layers or turn.memory
            or turn.actions or turn.cancelled or turn.unhandled or turn.edited or turn.stops
            or turn.pauses is not None
        ]  # fmt: skip
        states = list(map(own_attributes, wire.newborns))
        places = [commit.claims[at] for at in self._moves if commit.claims[at][0] in commit.handles]
        paused = [(a, list(map(queue.inboxes[a].index, box))) for a, box in queue.held.items()]
        ownership = self._schedule.ownership
        edited = [record.mutable for _, record in ownership.edits]
        if any(id(each) not in wire.mirror.tokens for each in edited):
            raise NeedsWhole("a turn changes an object in memory")
        edits = edited, list(map(contents, edited))
        try:
            effects = wire.dumps(Effects(eventful, states, places, lost, paused, edits))
        except Exception:
            for state, newborn in zip(states, wire.newborns, strict=True):
                wire.checked(state, newborn.name)
            for message in (m for turn in turns for copies in turn.sent.values() for m in copies):
                wire.checked(message.content, f"The message of {message.sender}")
            raise
        handled = sum(turn.handled for turn in turns)
        classes = wire.dumps([type(each) for each in wire.newborns])
        written = mutables_in([value for turn in turns for value in turn.fields.values()])
        keys = (*ownership.records, *ownership.common, *map(id, written))
        held = {wire.mirror.tokens[key] for key in keys if key in wire.mirror.tokens}
        used = wire.dumps([key for where, key in ownership.used if where == MEMORY])
        return Prepared(classes, effects, contested, handled, held, used)

    def abandon(self, news: News) -> str | None:
        """Returns why the model cannot go on, if it cannot."""
        self._undo()
        self.hear(news)
        return str(self._schedule.dead_end) if self._schedule.dead_end else None

    def _undo(self) -> None:
        if self._turns:
            self._schedule.abandon(self._turns)
        self._turns = []

    def commit(self, news: News, losers: set[int], newborn_ids: list[int]) -> Handover:
        engine, store = self._engine, self._store
        for newborn, id in zip(self._wire.newborns, newborn_ids, strict=True):
            set_id(newborn, id)
            set_name(newborn, news.names.get(id))
            store.known[id] = newborn
            make_stub(newborn)
        for turn in self._turns:
            guards.keep_fields(turn.agent, turn.fields)
        stale, store.ghosts = store.ghosts, {}
        for ghost in stale.values():
            leave_home(ghost)
        lost = set(self._commit.contested_places[list(losers)].tolist())
        for agent, pos in (self._commit.claims[at] for at in self._moves if at not in lost):
            if agent not in self._commit.handles:
                index_of(engine.spaces[0]).put(agent, pos)
        self._turns = []
        self.hear(news)
        self._stale = stale
        handover = store.handover(self._number)
        for id in handover.ids.tolist():
            store.release(store.held.pop(id))
        return handover

    # What the model's hooks ask for.

    def read(self, news: News, ids: Ids, name: str, is_field: bool) -> bytes:
        self.hear(news)
        agents = [self._store.held[id] for id in ids.tolist()]
        if not (is_field and agents):
            return self._wire.dumps([measure(agent, name) for agent in agents])
        field = schema_of(agents[0]).fields[name]
        column = Column(field.type)
        self._store.read(agents, field, column)
        is_packed = column.objects is None and not isinstance(column.type, Opaque)
        return self._wire.dumps(tuple(column.parts()) if is_packed else column.objects)

    def write(self, news: News, ids: Ids, name: str, values: bytes) -> None:
        self.hear(news)
        for id, value in zip(ids.tolist(), self._wire.loads(values), strict=True):
            if agent := self._store.held.get(id) or self._store.ghosts.get(id):
                setattr(agent, name, value)

    def copy_out(self, news: News, with_ghosts: bool) -> bytes:
        self.hear(news)
        ghosts = list(self._store.ghosts.values()) if with_ghosts else []
        return self._store.pack(list(self._store.held.values()), ghosts)


def _keeps_view(turn: Turn) -> bool:
    """Whether its agent now has two arrays over one memory, which would travel as two."""
    if not any(isinstance(it, np.ndarray) and it.base is not None for it in turn.fields.values()):
        return False
    values = (guards.loose_attributes(turn.agent) | turn.fields).values()
    arrays = {id(each): each for each in mutables_in(values) if isinstance(each, np.ndarray)}
    return bool(overlapping((each, key) for key, each in arrays.items()))
