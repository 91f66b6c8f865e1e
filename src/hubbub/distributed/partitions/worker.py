"""A partition's process: it takes its agents' turns, and commits what concerns only them."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column
from hubbub.core.engine import ALL_IDS, RUNNING
from hubbub.core.errors import RunError
from hubbub.core.types import Opaque
from hubbub.data.collector import measure
from hubbub.distributed.host import Host
from hubbub.distributed.partitions import constants, shared
from hubbub.distributed.partitions.holding import Holding, Span, hollow_out
from hubbub.distributed.partitions.mirror import Name, contents
from hubbub.distributed.partitions.reach import Reach, global_query
from hubbub.distributed.wire import Wire
from hubbub.messaging.message import Message
from hubbub.simulation.model import Model
from hubbub.simultaneous import commit, guards, rules
from hubbub.simultaneous.belongings import MEMORY, overlapping
from hubbub.simultaneous.bus import SimultaneousBus
from hubbub.simultaneous.kinds import parts_in
from hubbub.simultaneous.shared import arrays_in, read_only
from hubbub.simultaneous.turn import Turn


@dataclass
class News:
    """What has changed since the driver's last request."""

    clock: tuple[int, float, int, int, int]
    classes: bytes | None
    born: tuple[Any, Any, dict[int, str]]
    died: list[int]
    attributes: dict[Name, bytes | None]
    code: dict[constants.Key, Any] | None
    parcels: list[bytes]


class Account(NamedTuple):
    """What the driver has to commit of a partition's turns."""

    classes: bytes  # of the newborns
    packed: bytes
    contested: Any  # a row for each claim that the driver must settle
    handled: int
    held: set[int]  # the tokens of the objects that its agents hold
    used: bytes  # the keys of `memory` whose objects were read


class Setback(NamedTuple):
    """Why a partition has undone its turns: the error of one, or else that it needs the whole."""

    id: int
    error: Any
    why: str = ""


class PartEngine(Holding):
    is_split = True
    span: Span
    ghosts: dict[int, Agent[Any]]

    def roll(self) -> Span:
        return self.span

    def present(self, low: int = 0) -> list[Agent[Any]]:
        return [*self.held.values(), *self.ghosts.values()]

    def check(self, turns: list[Turn]) -> None:
        """The driver does, as it sees all turns."""

    def changed_global(self, namespace: Any, name: str) -> RunError:
        return rules.changed_shared(name, None)  # each process has its own

    def touch(self, agent: Agent[Any], name: str) -> None:
        where = "has been removed" if agent._removed else "is beyond this partition's reach"
        raise RunError(
            f"A turn used {name.lstrip('_')} of {agent.name}, which {where}. In a split model, "
            "only its id and name are known: send it a message instead."
        )

    def check_global_query(self) -> None:
        if self.spaces:
            raise global_query("a set of agents")

    def stream(self, owner: Agent[Any] | None = None) -> Any:
        if not self.turn():
            raise global_query("the observers' random numbers")
        return super().stream(owner)


class PartBus(SimultaneousBus):
    """The queues are the driver's."""

    ask: Any
    _asking = threading.Lock()

    def _everyone_but(self, source: Any) -> list[Any]:
        return [agent for agent in self._engine.roll() if agent is not source]  # type: ignore[attr-defined]

    def _can_cancel(self, id: int) -> bool:
        with self._asking:
            return bool(self.ask(id))


class Partition:
    def __init__(self, host: Host, code: bytes, number: int) -> None:
        self._host, self._number = host, number
        self._class, self._options, _ = host.catalog.unpack(code)
        self._engine: Any = None

    def load(self, world: bytes, space: bytes | None, reach: float) -> None:
        """Begin anew, with no agents."""
        if self._engine:
            self._engine.finish()
        self._model = model = self._class.__new__(self._class)
        vars(model)["_classes"] = PartEngine, PartBus
        Model.__init__(model, **self._options)
        self._engine = engine = model._engine
        self._wire = engine.wire = wire = shared.SplitWire(engine, self._host.catalog)
        engine.bus.ask, engine.bus._runner = self._host.ask, threading.current_thread()
        RUNNING.set(engine)
        engine.partitions, engine.regions, names = wire.loads(world)
        vars(engine.names).update(names)
        engine.span = Span(engine, np.arange(0), np.arange(0))
        if space:
            cls, attributes = wire.loads(space)
            vars(made := cls.__new__(cls)).update(attributes)
            made._join(engine)
            Reach(made, reach)
        engine.ghosts = {}
        self._turns: list[Turn] = []
        self._replaced: list[constants.Key] = []  # the code that is another in the driver
        self._stale: dict[int, Agent[Any]] = {}

    def hear(self, news: News) -> None:
        engine, wire = self._engine, self._wire
        engine.steps, engine.time, engine.next_id, deaths, engine.bus._next_id = news.clock
        for cls in wire.loads(news.classes)[len(engine.classes) :] if news.classes else ():
            engine.register(cls)
        if news.code is not None:
            own = constants.origins(constants.code(engine.survey()))
            self._replaced = [key for key, each in news.code.items() if own.get(key) != each]
        ids, kinds, names = news.born
        for id, name in names.items():
            engine.names.give(name, id)
        wire.mirror.update(news.attributes)
        for parcel in news.parcels:
            engine.ghosts |= {ghost._id: ghost for ghost in engine.unpack(parcel)}
        if news.attributes:
            wire.mirror.forget_the_rest()
        for id, ghost in self._stale.items():
            if id not in engine.ghosts and id not in engine.held:
                hollow_out(ghost)
        self._stale = {}
        if len(ids) or news.died:
            ids, kinds = np.append(engine.span.ids, ids), np.append(engine.span.kinds, kinds)
            lives = ~np.isin(ids, news.died)
            engine.span = Span(engine, ids[lives], kinds[lives])
        for id in news.died:
            if (agent := engine.known.get(id)) is not None:
                if engine.held.pop(id, None) or engine.ghosts.pop(id, None):
                    engine.release(agent)
                agent._removed = True
        engine.deaths = deaths  # last, so that the sets that have just arrived catch up

    # An activation.

    def take_turns(self, news: News, stage: str, ids: Any, mail: bytes, lottery: Any) -> Any:
        self.hear(news)
        engine, bus = self._engine, self._engine.bus
        bus._inboxes = {
            agent: [_message(agent, *row) for row in rows] for agent, rows in self._wire.loads(mail)
        }
        bus._held, engine.lottery, self._turns = {}, lottery, []
        if self._replaced:
            return Setback(-1, None, f"{self._replaced[0][2]} has been replaced")
        try:
            foreign, names = self._wire.mirror.foreign_state(), set(vars(engine.model))
            self._turns = engine.take_turns([engine.held[id] for id in ids.tolist()], stage)
            if foreign != self._wire.mirror.foreign_state():
                raise shared.NeedsWhole("a turn changes a library's object that the model holds")
            if engine.belongings.excuses.has_let_stand or vars(engine.model).keys() - names:
                raise shared.NeedsWhole("turns fill a cache, or change a client")
            if engine.has_shared or any(map(_keeps_view, self._turns)):
                raise shared.NeedsWhole("turns pass on objects that they also keep")
            with read_only(arrays_in(engine.model)):  # as they were when they were recorded
                if engine.belongings.changed_any(self._wire.mirror.identities()):
                    raise shared.NeedsWhole("turns change objects that the model holds too")
            return self._account()
        except shared.NeedsWhole as why:
            self._undo()
            return Setback(-1, None, str(why))
        except rules.SharedChange:
            return Setback(-1, None, "a turn changes an object that others may hold")
        except Exception as error:
            self._undo()
            id = engine.failed_id
            return Setback(
                ALL_IDS if id is None else id, Wire(self._host.catalog).pack_error(error)
            )

    def _account(self) -> Account:
        wire, bus, turns = self._wire, self._engine.bus, self._turns
        wire.newborns = [newborn for turn in turns for newborn in turn.newborns]
        wire.places_of_newborns = {each: place for place, each in enumerate(wire.newborns)}
        claims, lost, contested = self._draw_lots()
        eventful = [
            {
                "agent": turn.agent,
                "hook": turn.hook,
                "stops": turn.stops,
                "pauses": turn.pauses,
                "edited": turn.edited,
                "memory": turn.memory,
                "layers": [shared.located(self._model, write) for write in turn.layers],
                "newborns": list(turn.newborns.items()),
                "leaving": list(turn.leaving),
                "errands": turn.errands,
                "sent": turn.sent,
                "cancelled": turn.cancelled,
                "buried": [bus._inboxes[turn.agent].index(each) for each in turn.buried],
            }
            for turn in turns
            if turn.sent or turn.newborns or turn.leaving or turn.layers or turn.memory
            or turn.errands or turn.cancelled or turn.buried or turn.edited or turn.stops
            or turn.pauses is not None
        ]  # fmt: skip
        states = list(map(own_attributes, wire.newborns))
        places = [(agent, pos) for agent, pos, _, nth in claims if nth]
        paused = [(a, list(map(bus._inboxes[a].index, box))) for a, box in bus._held.items()]
        belongings = self._engine.belongings
        edited = [record.part for _, record in belongings.edits]
        if None in (wire.mirror.token(id(part)) for part in edited):
            raise shared.NeedsWhole("a turn changes an object in memory")
        edits = edited, list(map(contents, edited))
        try:
            packed = wire.dumps((eventful, states, places, lost, paused, edits))
        except Exception:
            for state, newborn in zip(states, wire.newborns, strict=True):
                wire.checked(state, newborn.name)
            for message in (m for turn in turns for copies in turn.sent.values() for m in copies):
                wire.checked(message.content, f"The message of {message.sender}")
            raise
        handled = sum(turn.handled for turn in turns)
        classes = wire.dumps([type(each) for each in wire.newborns])
        written = parts_in([value for turn in turns for value in turn.fields.values()])
        keys = (*belongings.records, *belongings.common, *map(id, written))
        held = {token for token in map(wire.mirror.token, keys) if token is not None}
        used = wire.dumps([key for where, key in belongings.used if where == MEMORY])
        return Account(classes, packed, contested, handled, held, used)

    def _draw_lots(self) -> tuple[list[commit.Claim], list[Agent[Any]], Any]:
        """Settle the claims that no other partition can contest. Returns those that remain, the
        newborns that lost, and a row for each claim that the driver must settle."""
        engine, places = self._engine, self._wire.places_of_newborns
        space, claims = next(iter(commit.claims_of(self._turns).items()), (None, []))
        self._claims, self._contested = claims, []
        if not (space and space._capacity):
            return claims, [], np.empty((0, 5), np.int64)
        keys = engine.regions.keys(space, [claim[1] for claim in claims])
        others = [each for each in range(engine.partitions) if each != self._number]
        is_shared = np.any([engine.regions.is_near(keys, each) for each in others], axis=0)
        self._contested = [claims[place] for place in np.flatnonzero(is_shared)]
        own = {space: [claims[place] for place in np.flatnonzero(~is_shared)]}
        lost = list(commit.draw_lots(engine, own))
        self._claims = own[space]
        rows = [
            (space._number(pos), space._room(pos), id, nth, places.get(agent, -1))
            for agent, pos, id, nth in self._contested
        ]
        return self._claims + self._contested, lost, np.array(rows, np.int64).reshape(-1, 5)

    def abandon(self, news: News) -> str | None:
        """Returns why the model cannot go on, if it cannot."""
        self._undo()
        self.hear(news)
        return self._engine.dead_end and str(self._engine.dead_end)

    def _undo(self) -> None:
        if self._turns:
            self._engine.abandon(self._turns)
        self._turns = []

    def commit(self, news: News, losers: set[int], newborn_ids: list[int]) -> Any:
        engine = self._engine
        for newborn, id in zip(self._wire.newborns, newborn_ids, strict=True):
            newborn._id, newborn._name = id, news.born[2].get(id)
            engine.known[id] = newborn
            hollow_out(newborn)
        for turn in self._turns:
            guards.keep_fields(turn.agent, turn.fields)
        self._stale, engine.ghosts = engine.ghosts, {}
        for ghost in self._stale.values():
            ghost._home.leave(ghost, ghost._pos)
            ghost._home = None
        winners = [claim for place, claim in enumerate(self._contested) if place not in losers]
        for agent, pos, _, nth in self._claims + winners:
            if not nth:
                engine.spaces[0]._index.put(agent, pos)
        stale, self._stale, self._turns = self._stale, {}, []
        self.hear(news)
        self._stale = stale
        parcels, ids, owners = engine.parcels(self._number)
        for id in ids.tolist():
            engine.release(engine.held.pop(id))
        return parcels, ids, owners

    # What the model's hooks ask for.

    def read(self, news: News, ids: Any, name: str, is_field: bool) -> bytes:
        self.hear(news)
        agents = [self._engine.held[id] for id in ids.tolist()]
        if not (is_field and agents):
            return self._wire.dumps([measure(agent, name) for agent in agents])
        column = Column(agents[0]._declared.fields[name].type)
        self._engine.read(agents, agents[0]._declared.fields[name], column)
        is_packed = column.objects is None and not isinstance(column.type, Opaque)
        return self._wire.dumps(tuple(column.parts()) if is_packed else column.objects)

    def write(self, news: News, ids: Any, name: str, values: bytes) -> None:
        self.hear(news)
        for id, value in zip(ids.tolist(), self._wire.loads(values), strict=True):
            if agent := self._engine.held.get(id) or self._engine.ghosts.get(id):
                setattr(agent, name, value)

    def copy_out(self, news: News, with_ghosts: bool) -> bytes:
        self.hear(news)
        ghosts = list(self._engine.ghosts.values()) if with_ghosts else []
        return self._engine.pack(list(self._engine.held.values()), ghosts)  # type: ignore[no-any-return]


def _keeps_view(turn: Turn) -> bool:
    """Whether its agent now has two arrays over one memory, which would travel as two."""
    if not any(
        isinstance(each, np.ndarray) and each.base is not None for each in turn.fields.values()
    ):
        return False
    values = (guards.loose_attributes(turn.agent) | turn.fields).values()
    arrays = {id(each): each for each in parts_in(values) if isinstance(each, np.ndarray)}
    return bool(overlapping((each, key) for key, each in arrays.items()))


def _message(target: Any, id: int, time: float, source: Any, group: Any, *rest: Any) -> Any:
    message = Message(id, time, source, target, *rest)
    message._group = group
    return message
