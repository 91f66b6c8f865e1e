"""The Python engine: agents are ordinary objects, and their methods are simply called."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from operator import attrgetter, methodcaller
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, set_attribute
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import TURN, Engine, Given, Roster, Stage
from hubbub.core.fields import Field
from hubbub.core.random import Shuffler, Stream
from hubbub.core.roster import ID, ListRoster
from hubbub.core.types import Number, Opaque

if TYPE_CHECKING:
    from hubbub.simulation.model import Model

Agents = list[Agent[Any]]


class PythonEngine(Engine):
    everyone: ListRoster

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        super().__init__(model, seed, schedule, threads)
        self.next_id = 0
        self.deaths = 0
        self.departed: list[int] = []  # the ids of the latest deaths, for rosters to catch up
        self.everyone = ListRoster(self, [])
        self._shuffler = Shuffler(self.shuffle_key)
        self._failed_id = -1

    def open_stream(self, agent: Agent[Any]) -> Stream:
        set_attribute(agent, "_stream", stream := Stream(self.agents_key, agent.id))
        return stream

    def admit(self, agent: Agent[Any], name: str | None) -> None:
        set_attribute(agent, "model", self.model)
        set_attribute(agent, "_id", self.next_id)
        set_attribute(agent, "_removed", False)
        for empty in ("_stream", "_home", "_pos", "_elsewhere"):
            set_attribute(agent, empty, None)
        if name is not None:
            agent._name = name
        self.next_id += 1
        self.everyone.agents.append(agent)
        if self.ordering:
            self.ordering.admit(agent)

    def admit_many(self, cls: type[Agent[Any]], count: int, given: Given) -> None:
        agents = construct_many(cls, count, given)
        # Python gives attributes their fast layout only if they are set on a class's first few
        # instances, so each is admitted as it is made, unless a constructor could yet fail.
        for agent in agents if cls.__init__ is Agent.__init__ else list(agents):
            self.admit(agent, None)

    def remove(self, agent: Agent[Any]) -> None:
        if self.ordering:
            self.ordering.remove(agent)
        if not agent._removed:
            set_attribute(agent, "_removed", True)
            if agent._home is not None:
                agent._home.leave(agent, agent._pos)
                if agent._elsewhere:
                    for index, pos in agent._elsewhere.items():
                        index.leave(agent, pos)
                for place in ("_home", "_pos", "_elsewhere"):
                    set_attribute(agent, place, None)
            self.deaths += 1
            self.departed.append(agent._id)

    def begin_step(self) -> None:
        super().begin_step()
        if len(self.departed) > 1024 + self.next_id - self.deaths:
            self.everyone.refresh()
            self.departed.clear()

    @property
    def shuffle_drawn(self) -> int:
        return self._shuffler.drawn

    @shuffle_drawn.setter
    def shuffle_drawn(self, drawn: int) -> None:
        self._shuffler = Shuffler(self.shuffle_key, drawn)

    def revive(self, ids: NDArray[Any], kinds: NDArray[Any], next_id: int) -> None:
        for id, kind in zip(ids.tolist(), kinds.tolist(), strict=True):
            self.next_id = id
            self.admit(object.__new__(self.classes[kind]), self.names.given.get(id))
        self.next_id, self.deaths = next_id, next_id - len(ids)

    def revive_removed(self, cls: type[Agent[Any]], id: int) -> Agent[Any]:
        agent = object.__new__(cls)
        agent.model, agent._id, agent._removed = self.model, id, True
        agent._stream = agent._home = agent._pos = agent._elsewhere = None
        agent._name = self.names.given.get(id)
        return agent

    def restore(self, members: Agents, field: Field, parts: list[NDArray[Any]], find: Any) -> None:
        references: Any = SimpleNamespace(decode=lambda id: None if id < 0 else find(id))
        rows = zip(*(part.tolist() for part in parts), strict=True)
        for agent, row in zip(members, rows, strict=True):
            object.__setattr__(agent, field.name, field.type.unpack(iter(row), references))

    def streams(self, members: Agents) -> NDArray[Any]:
        states = [(each._stream or Stream(self.agents_key, each._id))._state for each in members]
        return np.array([divmod(state, 2**64) for state in states], np.uint64).reshape(-1, 2)

    def restore_streams(self, members: Agents, states: NDArray[Any]) -> None:
        for agent, (high, low) in zip(members, states.tolist(), strict=True):
            self.open_stream(agent)._state = high << 64 | low

    def living_objects(self) -> Agents:
        return self.everyone.between(0, self.next_id)

    def roster_of(self, accepts: Any) -> Roster:
        return ListRoster(self, [], accepts)

    def fixed_roster(self, members: Agents) -> Roster:
        return ListRoster(self, members)

    def members_of(self, agents: Iterable[Agent[Any]]) -> Agents:
        return list(agents)

    def objects(self, members: Agents) -> Agents:
        return members

    def ids(self, members: Agents) -> NDArray[Any]:
        return np.fromiter(map(ID, members), np.int64, len(members))

    def by_class(self, members: Agents) -> dict[type[Agent[Any]], Agents]:
        present = set(map(type, members))
        if len(present) == 1:
            return {present.pop(): members}
        return {
            cls: [agent for agent in members if type(agent) is cls]
            for cls in self.classes
            if cls in present
        }

    def read(self, members: Agents, field: Field, into: Column) -> None:
        into.extend(list(map(attrgetter(field.name), members)))

    def array(self, members: Agents, field: Field) -> NDArray[Any] | None:
        if not isinstance(field.type, Number):
            return None
        column = Column(field.type)
        self.read(members, field, column)
        return column.parts()[0] if column.objects is None else None

    def write(self, members: Agents, field: Field, is_column: bool, values: Any) -> None:
        each = each_of(is_column, values, field.type, len(members))
        for agent, value in zip(members, each, strict=True):
            setattr(agent, field.name, value)

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        bus, high = self.bus, min(high, self.first_newborn)
        order = roster.between(low, high)
        if stage == TURN and bus._inboxes:
            readers = [
                each for each in bus._inboxes if low <= each._id < high and not each._removed
            ]
            if among is not self.everyone:
                readers = [each for each in readers if among.between(each._id, each._id + 1)]
            order = sorted({*order, *readers} if order else readers, key=ID)
        if shuffles:
            self._shuffler.shuffle(order)
        self.call_each(order, stage)

    def call_each(self, order: Agents, stage: Stage) -> None:
        bus = self.bus
        if bus._held and stage != TURN and stage != "setup":
            order = [agent for agent in order if agent not in bus._held]
        if self.is_async and bus._is_event:
            bus._overlap_calls([agent for agent in order if agent not in bus._held], stage)
        elif stage != TURN:
            self._take_turns(order, stage)
        elif self.has_rich_turns or bus._in_use:
            bus._take_turns(order)
        else:
            self._take_turns(order, "step")

    def set_up_newcomers(self) -> None:
        if not self.anyone_sets_up:
            self.awaiting_setup = self.next_id
        while self.awaiting_setup < self.next_id:
            low, self.awaiting_setup = self.awaiting_setup, self.next_id
            newcomers = self.roster(Agent, "setup").between(low, self.next_id)
            try:
                with collecting_seldom() if len(newcomers) > 1000 else nullcontext():
                    self.call_each(newcomers, "setup")
            except BaseException:
                self.awaiting_setup = max(self._failed_id, low) + 1
                raise

    def _take_turns(self, order: Agents, stage: Stage) -> None:
        is_step = stage == "step"
        call: Any = methodcaller(stage) if isinstance(stage, str) else stage
        try:
            for agent in order:
                if not agent._removed:
                    self.actor = agent
                    if (result := agent.step() if is_step else call(agent)) is not None:
                        self.bus._waiter.finish(result)
        except BaseException as error:
            self._failed_id = agent._id
            self.blame(error, agent.name, stage)
            raise
        finally:
            self.actor = None


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """While many objects are made that stay, the garbage collector would keep walking them."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < 200_000:  # as when another thread is in here, which will put it back
        yield
        return
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def construct_many(cls: type[Agent[Any]], count: int, given: Given) -> Iterator[Agent[Any]]:
    fields = cls._declared.fields

    def column(name: str) -> list[Any]:
        is_column, values = given[name]
        if name in fields:
            return each_of(is_column, values, fields[name].type, count)
        # Unlike a field, a parameter gets the very dict or set that was given, as in any call.
        return each_of(True, values, Opaque("object"), count) if is_column else [values] * count

    are_shared = (name not in fields or fields[name].type.parts for name in given)
    if all(are_shared) and not any(is_column for is_column, _ in given.values()):
        same = {name: value for name, (_, value) in given.items()}
        return (cls(**same) for _ in range(count))
    rows = zip(*map(column, given), strict=True)
    return (cls(**dict(zip(given, row, strict=True))) for row in rows)
