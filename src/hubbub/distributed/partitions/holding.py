"""An engine that knows of all agents, and holds only some."""

import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.checkpoints.encoder import AGENTS_OWN, attributes_of, own_attributes
from hubbub.core.agent import Agent
from hubbub.core.engine import Members, Roster
from hubbub.core.roster import ListRoster
from hubbub.core.stand_ins import stand_in
from hubbub.distributed.partitions.regions import Regions
from hubbub.distributed.wire import Wire
from hubbub.simultaneous.engine import SimultaneousEngine
from hubbub.simultaneous.namespaces import is_users

Numbers = NDArray[Any]

ONLOOKING = "read the agents of a partitioned model"
_KEPT = ("model", "_id", "_name", "_removed")
_KNOWN = frozenset({*_KEPT, "id", "name", "removed", "_declared", "_plain"})
_set_class = vars(object)["__class__"].__set__


class Hollow:
    """An agent whose state is in another process. Its engine hears when more is asked of it."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __getattribute__(self, name: str) -> Any:
        is_known = name in _KNOWN or name.startswith("__")
        if name == "__dict__":
            is_known = not is_users(sys._getframe(1).f_globals.get("__name__"))
        if not (is_known or type(getattr(type(self), name, None)) is FunctionType):
            self.model._engine.touch(self, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_removed":
            self.model._engine.touch(self, name)
        is_filled = not issubclass(type(self), Hollow)  # then its own class converts the value
        (setattr if is_filled else object.__setattr__)(self, name, value)


def hollow_out(agent: Agent[Any]) -> None:
    if not isinstance(agent, Hollow):
        attributes = vars(agent)
        kept = {name: attributes.get(name) for name in _KEPT}
        _set_class(agent, stand_in(type(agent), Hollow))  # first, as another thread may be reading
        attributes.update(kept)
        for name in attributes.keys() - kept.keys():
            del attributes[name]


def _fill(agent: Agent[Any], state: dict[str, Any]) -> None:
    for name in vars(agent).keys() - _KEPT:  # a ghost's, which its agent may have deleted since
        del vars(agent)[name]
    vars(agent).update(_stream=None, _home=None, _pos=None, _elsewhere=None)
    for name, value in state.items():
        object.__setattr__(agent, name, value)
    _set_class(agent, agent.__class__)


def _undeclared(agent: Agent[Any]) -> dict[str, Any] | None:
    state = attributes_of(agent)
    names = state.keys() - AGENTS_OWN - agent._declared.fields.keys()
    return {name: state[name] for name in names} or None


class Span(Sequence[Agent[Any]]):
    """Members by id. They get objects only if they are looped over."""

    def __init__(self, engine: "Holding", ids: Numbers, kinds: Numbers) -> None:
        self._engine, self.ids, self.kinds = engine, ids, kinds

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, place: Any) -> Any:
        engine, ids, kinds = self._engine, self.ids[place], self.kinds[place]
        if isinstance(place, slice):
            return Span(engine, ids, kinds)
        return engine.object_for(int(ids), engine.classes[kinds], False)

    def __iter__(self) -> Iterator[Agent[Any]]:
        engine, pairs = self._engine, zip(self.ids.tolist(), self.kinds.tolist(), strict=True)
        return iter([engine.object_for(id, engine.classes[kind], False) for id, kind in pairs])


class RollRoster(ListRoster):
    """While the model is split, this goes by the engine's roll of ids."""

    _engine: "Holding"
    _roll: Any = None

    def _span(self) -> Span:
        engine, roll = self._engine, self._engine.roll()
        if self._roll is not roll:
            wanted = np.array([not self._accepts or self._accepts(c) for c in engine.classes], bool)
            self._roll, chosen = roll, wanted[roll.kinds]
            self._members = Span(engine, roll.ids[chosen], roll.kinds[chosen])
        return self._members

    def refresh(self) -> None:
        if not self._engine.is_split:
            super().refresh()

    def start_over(self, agents: list[Agent[Any]]) -> None:
        self.agents, self._holes, self._ids_seen = agents, [], 0
        self._deaths_seen = self._engine.deaths

    def rank(self, id: int) -> int:
        self._engine.refuse_onlooker(ONLOOKING)
        if not self._engine.is_split:
            return super().rank(id)
        self._engine.check_global_query()
        return int(self._span().ids.searchsorted(id))

    def nth(self, rank: int) -> Any:
        self._engine.refuse_onlooker(ONLOOKING)
        return self._span()[rank] if self._engine.is_split else super().nth(rank)

    def between(self, low: int, high: int) -> Any:
        self._engine.refuse_onlooker(ONLOOKING)
        if not self._engine.is_split:
            return super().between(low, high)
        if high - low > 1:
            self._engine.check_global_query()
        span = self._span()
        places = slice(*span.ids.searchsorted([low, high]))
        return Span(self._engine, span.ids[places], span.kinds[places])


class Holding(SimultaneousEngine):
    everyone: RollRoster
    wire: Wire
    regions: Regions | None  # None with no space
    partitions: int
    is_split = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.everyone = RollRoster(self, [])
        self.held: dict[int, Agent[Any]] = {}
        self.known: weakref.WeakValueDictionary[int, Agent[Any]] = weakref.WeakValueDictionary()

    def roll(self) -> Span:
        """All the living. A new object whenever they have changed."""
        raise NotImplementedError

    def touch(self, agent: Agent[Any], name: str) -> None:
        """Fill a hollow agent, or raise."""
        raise NotImplementedError

    def check_global_query(self) -> None:
        pass

    def roster_of(self, accepts: Any) -> Roster:
        return RollRoster(self, [], accepts)

    def fixed_roster(self, members: Members) -> Roster:
        return ListRoster(self, list(members))

    def ids(self, members: Members) -> Numbers:
        return members.ids if type(members) is Span else super().ids(members)

    def by_class(self, members: Members) -> Any:
        if type(members) is not Span:
            return super().by_class(members)
        chosen = {kind: members.kinds == kind for kind in np.unique(members.kinds).tolist()}
        return {
            self.classes[kind]: Span(self, members.ids[each], members.kinds[each])
            for kind, each in chosen.items()
        }

    def object_for(self, id: int, cls: type[Agent[Any]], is_removed: bool) -> Agent[Any]:
        agent = self.known.get(id)
        if agent is None:
            agent = self.known[id] = object.__new__(stand_in(cls, Hollow))
            name = self.names.given.get(id)
            vars(agent).update(model=self.model, _id=id, _name=name, _removed=is_removed)
        return agent

    # Parcels: agents that change hands, and ghosts.

    def parcels(self, own: int | None) -> tuple[list[bytes | None], Numbers, Numbers]:
        """Let go of those who belong elsewhere. Returns a parcel for each partition, and the ids
        and new owners of those who left. The driver's `own` is None."""
        agents, regions = list(self.held.values()), self.regions
        ids = super().ids(agents)
        owners = np.full(len(agents), own) if own is not None else ids % self.partitions
        placed = np.flatnonzero([regions is not None and a._pos is not None for a in agents])
        near = [placed] * self.partitions
        if regions:
            keys = regions.keys(self.spaces[0], [agents[place]._pos for place in placed.tolist()])
            owners[placed] = regions.owners(keys)
            near = [placed[regions.is_near(keys, each)] for each in range(self.partitions)]
        parcels = []
        for region, places in enumerate(near):
            movers = [
                agents[p] for p in np.flatnonzero((owners == region) & (region != own)).tolist()
            ]
            ghosts = [agents[place] for place in places[owners[places] != region].tolist()]
            parcels.append(self.pack(movers, ghosts) if movers or ghosts else None)
        leaving = np.flatnonzero(owners != own)
        return parcels, ids[leaving], owners[leaving]

    def release(self, agent: Agent[Any]) -> None:
        if agent._home is not None:
            agent._home.leave(agent, agent._pos)
        hollow_out(agent)

    def pack(self, agents: list[Agent[Any]], ghosts: list[Agent[Any]]) -> bytes:
        states = list(map(own_attributes, agents))
        whole = [(a, a._pos, a._stream and a._stream._state) for a in agents]
        borders = [
            (
                cls,
                super(Holding, self).ids(group),
                _column([agent._pos for agent in group]),
                {n: _column([getattr(agent, n) for agent in group]) for n in cls._declared.fields},
                list(map(_undeclared, group)),
            )
            for cls, group in self.by_class(ghosts).items()
        ]
        try:
            return self.wire.dumps((whole, states, borders))
        except Exception:
            for agent in (*agents, *ghosts):
                self.wire.checked(own_attributes(agent), agent.name)
            raise

    def unpack(self, parcel: bytes) -> list[Agent[Any]]:
        """Hold the agents, and return the ghosts."""
        whole, states, borders = self.wire.loads(parcel)
        for (agent, pos, stream), state in zip(whole, states, strict=True):
            _fill(agent, state)
            if stream:
                self.open_stream(agent)._state = stream
            if pos is not None:
                self.spaces[0]._index.put(agent, pos)
            self.held[agent._id] = agent
        ghosts = []
        for cls, ids, positions, columns, extras in borders:
            rows = zip(*map(_values, (ids, extras, positions, *columns.values())), strict=True)
            for id, undeclared, pos, *values in rows:
                _fill(ghost := self.object_for(id, cls, False), undeclared or {})
                vars(ghost).update(zip(columns, values, strict=True))
                self.spaces[0]._index.put(ghost, pos)
                ghosts.append(ghost)
        return ghosts


def _column(values: list[Any]) -> Any:
    """An array, if that gives back the very same values."""
    kinds = set(map(type, values))
    if kinds == {tuple} and len(set(map(len, values))) == 1 and values[0]:
        return tuple(_column(list(each)) for each in zip(*values, strict=True))
    is_plain = len(kinds) == 1 and kinds <= {bool, int, float}
    if is_plain and (array := np.array(values)).dtype == kinds.pop():
        return array
    return values


def _values(column: Any) -> list[Any]:
    if type(column) is tuple:
        return list(zip(*map(_values, column), strict=True))
    return column if type(column) is list else list(column.tolist())
