"""The store of the Python engine, where agents are ordinary objects."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, set_attribute
from hubbub.core.agentset import AgentSet
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import Engine
from hubbub.core.fields import Field
from hubbub.core.identity import enrol, id_of
from hubbub.core.protocols import DeferringTurn
from hubbub.core.random import Stream
from hubbub.core.roster import ListRoster
from hubbub.core.store import Accepts, Given, Ids, Roster, Store, check_agent_class
from hubbub.core.types import Number, Opaque

Agents = list[Agent]


class PythonStore(Store[Agents]):
    everyone: ListRoster

    def __init__(self, engine: "Engine") -> None:
        super().__init__(engine)
        self.next_id = 0
        self.deaths = 0
        self.departed: list[int] = []  # the ids of the latest deaths, for rosters to catch up
        self.everyone = ListRoster(self, [])

    def _turn(self) -> DeferringTurn | None:
        return self.engine.schedule.turn() if self.engine.is_simultaneous else None

    def register(self, cls: type[Agent]) -> None:
        if self._turn():
            check_agent_class(cls)  # the commit registers it, in an order that is fixed
        else:
            super().register(cls)

    def newcomers(self, cls: type[Agent], count: int) -> AgentSet:
        if not (turn := self._turn()):
            return super().newcomers(cls, count)
        latest = [*turn.newborns][len(turn.newborns) - count :]
        return AgentSet(self.engine, self.fixed_roster(latest))

    def present(self, low: int = 0) -> Agents:
        """The agents whose attributes a turn can read, with at least all from id `low` on."""
        return self.everyone.between(low, self.next_id)

    def living_among(self, agents: Iterable[Agent], low: int, high: int) -> Agents:
        return [each for each in agents if low <= each._id < high and not each._removed]

    def forget_departed(self) -> None:
        if len(self.departed) > 1024 + self.next_id - self.deaths:
            self.everyone.refresh()
            self.departed.clear()

    def open_stream(self, agent: Agent) -> Stream:
        set_attribute(agent, "_stream", stream := Stream(self.engine.streams.agents_key, agent.id))
        return stream

    def admit(self, agent: Agent, name: str | None) -> None:
        engine = self.engine
        if engine.is_simultaneous and (turn := engine.schedule.turn()):
            return turn.admit(agent, name)
        set_attribute(agent, "model", engine.model)  # `enrol`, without the cost of a call
        set_attribute(agent, "_id", self.next_id)
        set_attribute(agent, "_removed", False)
        for empty in ("_stream", "_home", "_pos", "_elsewhere"):
            set_attribute(agent, empty, None)
        if name is not None:
            agent._name = name
        self.next_id += 1
        self.everyone.agents.append(agent)
        if engine.ordering:
            engine.ordering.admit(agent)

    def admit_many(self, cls: type[Agent], count: int, given: Given) -> None:
        agents = construct_many(cls, count, given)
        # Python gives attributes their fast layout only if they are set on a class's first few
        # instances, so each is admitted as it is made, unless a constructor could yet fail.
        for agent in agents if cls.__init__ is Agent.__init__ else list(agents):
            self.admit(agent, None)

    def remove(self, agent: Agent) -> None:
        engine = self.engine
        if engine.is_simultaneous and (turn := engine.schedule.turn()):
            return turn.remove(agent)
        if engine.ordering:
            engine.ordering.remove(agent)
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

    def revive(self, pieces: Iterable[tuple[Ids, Ids]], next_id: int) -> None:
        self.deaths = next_id
        for ids, kinds in pieces:
            for id, kind in zip(ids.tolist(), kinds.tolist(), strict=True):
                self.next_id = id
                self.admit(object.__new__(self.classes[kind]), self.engine.names.given.get(id))
            self.deaths -= len(ids)
        self.next_id = next_id

    def revive_removed(self, cls: type[Agent], id: int) -> Agent:
        agent = object.__new__(cls)
        enrol(agent, self.engine.model, id, self.engine.names.given.get(id), is_removed=True)
        return agent

    def restore(
        self,
        members: Agents,
        field: Field,
        parts: list[NDArray[np.generic]],
        find: Callable[[int], Agent],
    ) -> None:
        references = SimpleNamespace(decode=lambda id: None if id < 0 else find(id))
        rows = zip(*(part.tolist() for part in parts), strict=True)
        for agent, row in zip(members, rows, strict=True):
            object.__setattr__(agent, field.name, field.type.unpack(iter(row), references))

    def stream_states(self, members: Agents) -> NDArray[np.uint64]:
        key = self.engine.streams.agents_key
        states = [(each._stream or Stream(key, each._id))._state for each in members]
        return np.array([divmod(state, 2**64) for state in states], np.uint64).reshape(-1, 2)

    def restore_streams(self, members: Agents, states: NDArray[np.uint64]) -> None:
        for agent, (high, low) in zip(members, states.tolist(), strict=True):
            self.open_stream(agent)._state = high << 64 | low

    def living_objects(self) -> Agents:
        return self.everyone.between(0, self.next_id)

    def roster_of(self, accepts: Accepts) -> Roster:
        return ListRoster(self, [], accepts)

    def fixed_roster(self, members: Agents) -> Roster:
        return ListRoster(self, members)

    def members_of(self, agents: Iterable[Agent]) -> Agents:
        return list(agents)

    def objects(self, members: Agents) -> Agents:
        return members

    def ids(self, members: Agents) -> Ids:
        return np.fromiter(map(id_of, members), np.int64, len(members))

    def by_class(self, members: Agents) -> dict[type[Agent], Agents]:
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

    def write(self, members: Agents, field: Field, is_column: bool, values: object) -> None:
        each = each_of(is_column, values, field.type, len(members))
        for agent, value in zip(members, each, strict=True):
            setattr(agent, field.name, value)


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


def construct_many(cls: type[Agent], count: int, given: Given) -> Iterator[Agent]:
    fields = cls._declared.fields

    def column(name: str) -> list[object]:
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
