"""A store that knows of all agents, and holds only some."""

import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.checkpoints.encoder import attributes_of, own_attributes
from hubbub.core.agent import HIDDEN, IDENTITY, STATE, Agent
from hubbub.core.engine import Engine, engine_of
from hubbub.core.fields import SCHEMA_MARKS, schema_of
from hubbub.core.identity import drawn_state, id_of
from hubbub.core.positions import first_position, leave_home
from hubbub.core.protocols import ModelLike, index_of
from hubbub.core.python_store import Agents, PythonStore
from hubbub.core.random import set_state
from hubbub.core.roster import ListRoster
from hubbub.core.stand_ins import STAND_IN_MARKS, set_class, stand_in
from hubbub.core.store import Accepts, Members, Roster
from hubbub.distributed.partitions.regions import Regions
from hubbub.simultaneous.namespaces import is_users

if TYPE_CHECKING:
    from hubbub.distributed.partitions.shared import SplitWire

Numbers = NDArray[Any]

ONLOOKING = "read the agents of a partitioned model"
_KNOWN = frozenset({*IDENTITY, "id", "name", "removed", *SCHEMA_MARKS, *STAND_IN_MARKS})


class Stub:
    """An agent whose state is in another process. Its engine hears when more is asked of it."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __getattribute__(self, name: str) -> Any:
        is_known = name in _KNOWN or name.startswith("__")
        if name == "__dict__":
            is_known = not is_users(sys._getframe(1).f_globals.get("__name__"))
        if not (is_known or type(getattr(type(self), name, None)) is FunctionType):
            split_store(self.model).touch(self, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        split_store(self.model).touch(self, name)
        is_filled = not issubclass(type(self), Stub)  # then its own class converts the value
        (setattr if is_filled else object.__setattr__)(self, name, value)


def make_stub(agent: Agent) -> None:
    if not isinstance(agent, Stub):
        attributes = vars(agent)
        kept = {name: attributes.get(name) for name in IDENTITY}
        set_class(agent, stand_in(type(agent), Stub))  # first, as another thread may be reading
        attributes.update(kept)
        for name in attributes.keys() - kept.keys():
            del attributes[name]


def _fill(agent: Agent, state: dict[str, Any]) -> None:
    for name in vars(agent).keys() - IDENTITY:  # a ghost's, which its agent may have deleted since
        del vars(agent)[name]
    vars(agent).update(dict.fromkeys(STATE))
    for name, value in state.items():
        object.__setattr__(agent, name, value)
    set_class(agent, agent.__class__)


def _undeclared(agent: Agent) -> dict[str, Any] | None:
    state = attributes_of(agent)
    names = state.keys() - HIDDEN - schema_of(agent).fields.keys()
    return {name: state[name] for name in names} or None


class Span(Sequence[Agent]):
    """Members by id. They get objects only if they are looped over."""

    def __init__(self, store: "SplitStore", ids: Numbers, kinds: Numbers) -> None:
        self.store, self.ids, self.kinds = store, ids, kinds

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, place: Any) -> Any:
        store, ids, kinds = self.store, self.ids[place], self.kinds[place]
        if isinstance(place, slice):
            return Span(store, ids, kinds)
        return store.object_for(int(ids), store.classes[kinds], False)

    def __iter__(self) -> Iterator[Agent]:
        store, pairs = self.store, zip(self.ids.tolist(), self.kinds.tolist(), strict=True)
        return iter([store.object_for(id, store.classes[kind], False) for id, kind in pairs])


class RollRoster(ListRoster):
    """While the model is split, this goes by the engine's roll of ids."""

    store: "SplitStore"
    _roll: Any = None

    def _span(self) -> Span:
        store, roll = self.store, self.store.roll()
        if self._roll is not roll:
            wanted = np.array([not self.accepts or self.accepts(c) for c in store.classes], bool)
            self._roll, chosen = roll, wanted[roll.kinds]
            self._members = Span(store, roll.ids[chosen], roll.kinds[chosen])
        return self._members

    def refresh(self) -> None:
        if not self.store.is_split:
            super().refresh()

    def rank(self, id: int) -> int:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        if not self.store.is_split:
            return super().rank(id)
        self.store.check_global_query()
        return int(self._span().ids.searchsorted(id))

    def nth(self, rank: int) -> Any:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        return self._span()[rank] if self.store.is_split else super().nth(rank)

    def between(self, low: int, high: int) -> Any:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        if not self.store.is_split:
            return super().between(low, high)
        if high - low > 1:
            self.store.check_global_query()
        span = self._span()
        places = slice(*span.ids.searchsorted([low, high]))
        return Span(self.store, span.ids[places], span.kinds[places])


class SplitStore(PythonStore):
    everyone: RollRoster
    wire: "SplitWire"
    regions: Regions | None  # None with no space
    partitions: int
    is_split = False

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.everyone = RollRoster(self, [])
        self.held: dict[int, Agent] = {}
        self.known: weakref.WeakValueDictionary[int, Agent] = weakref.WeakValueDictionary()

    def roll(self) -> Span:
        """All the living. A new object whenever they have changed."""
        raise NotImplementedError

    def touch(self, agent: Any, name: str) -> None:
        """Fill a stub, or raise."""
        raise NotImplementedError

    def check_global_query(self) -> None:
        pass

    def roster_of(self, accepts: Accepts) -> Roster:
        return RollRoster(self, [], accepts)

    def fixed_roster(self, members: Members) -> Roster:
        return ListRoster(self, list(members))

    def ids(self, members: Members) -> Numbers:
        return members.ids if type(members) is Span else super().ids(cast(Agents, members))

    def by_class(self, members: Members) -> Any:
        if type(members) is not Span:
            return super().by_class(cast(Agents, members))
        chosen = {kind: members.kinds == kind for kind in np.unique(members.kinds).tolist()}
        return {
            self.classes[kind]: Span(self, members.ids[each], members.kinds[each])
            for kind, each in chosen.items()
        }

    def object_for(self, id: int, cls: type[Agent], is_removed: bool) -> Agent:
        agent = self.known.get(id)
        if agent is None:
            agent = self.known[id] = object.__new__(stand_in(cls, Stub))
            identity = self.engine.model, id, self.engine.names.given.get(id), is_removed
            vars(agent).update(zip(IDENTITY, identity, strict=True))
        return agent

    # Payloads: agents that change hands, and ghosts.

    def payloads(self, own: int | None) -> tuple[list[bytes | None], Numbers, Numbers]:
        """Let go of those who belong elsewhere. Returns a payload for each partition, and the ids
        and new owners of those who left. The driver's `own` is None."""
        agents, regions = list(self.held.values()), self.regions
        ids = super().ids(agents)
        owners = np.full(len(agents), own) if own is not None else ids % self.partitions
        placed = np.flatnonzero(
            [regions is not None and first_position(a) is not None for a in agents]
        )
        near = [placed] * self.partitions
        if regions:
            keys = regions.keys(
                self.engine.spaces[0], [first_position(agents[place]) for place in placed.tolist()]
            )
            owners[placed] = regions.owners(keys)
            near = [placed[regions.is_near(keys, each)] for each in range(self.partitions)]
        payloads = []
        for region, places in enumerate(near):
            movers = [
                agents[p] for p in np.flatnonzero((owners == region) & (region != own)).tolist()
            ]
            ghosts = [agents[place] for place in places[owners[places] != region].tolist()]
            payloads.append(self.pack(movers, ghosts) if movers or ghosts else None)
        leaving = np.flatnonzero(owners != own)
        return payloads, ids[leaving], owners[leaving]

    def release(self, agent: Agent) -> None:
        leave_home(agent)
        make_stub(agent)

    def pack(self, agents: list[Agent], ghosts: list[Agent]) -> bytes:
        states = list(map(own_attributes, agents))
        whole = [(a, first_position(a), drawn_state(a)) for a in agents]
        borders = [
            (
                cls,
                super(SplitStore, self).ids(group),
                _column([first_position(agent) for agent in group]),
                {n: _column([getattr(agent, n) for agent in group]) for n in schema_of(cls).fields},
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

    def unpack(self, payload: bytes) -> list[Agent]:
        """Hold the agents, and return the ghosts."""
        whole, states, borders = self.wire.loads(payload)
        for (agent, pos, stream), state in zip(whole, states, strict=True):
            _fill(agent, state)
            if stream:
                set_state(self.open_stream(agent), stream)
            if pos is not None:
                index_of(self.engine.spaces[0]).put(agent, pos)
            self.held[id_of(agent)] = agent
        ghosts = []
        for cls, ids, positions, columns, extras in borders:
            rows = zip(*map(_values, (ids, extras, positions, *columns.values())), strict=True)
            for id, undeclared, pos, *values in rows:
                _fill(ghost := self.object_for(id, cls, False), undeclared or {})
                vars(ghost).update(zip(columns, values, strict=True))
                index_of(self.engine.spaces[0]).put(ghost, pos)
                ghosts.append(ghost)
        return ghosts


def split_store(model: ModelLike) -> SplitStore:
    return cast(SplitStore, engine_of(model).store)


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
