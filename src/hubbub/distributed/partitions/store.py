"""A store that knows of all agents, and holds only some."""

import gc
import sys
import weakref
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import HIDDEN, IDENTITY, Agent
from hubbub.core.engine import Engine
from hubbub.core.errors import RunError
from hubbub.core.fields import schema_of
from hubbub.core.identity import drawn_state, id_of, is_removed
from hubbub.core.positions import first_position, leave_home, set_home
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.core.python_store import Agents, PythonStore
from hubbub.core.random import set_state
from hubbub.core.reflection import attributes_of
from hubbub.core.roster import ListRoster
from hubbub.core.stand_ins import stand_in
from hubbub.core.store import Accepts, Ids, Members, Roster
from hubbub.distributed.partitions.mirror import ids_within
from hubbub.distributed.partitions.protocol import Handover
from hubbub.distributed.partitions.regions import Regions
from hubbub.distributed.partitions.stubs import Stub, StubIndex, fill, make_stub
from hubbub.messaging.message import Mail
from hubbub.simultaneous.kinds import KINDS, mutables_in
from hubbub.space.grid_shortcuts import QUERIES
from hubbub.space.interface import set_index

if TYPE_CHECKING:
    from hubbub.distributed.partitions.references import SplitWire

ONLOOKING = "read the agents of a partitioned model"


def _undeclared(agent: Agent) -> dict[str, object] | None:
    state = attributes_of(agent)
    names = state.keys() - HIDDEN - schema_of(agent).fields.keys()
    return {name: state[name] for name in names} or None


class LazyMembers(Sequence[Agent]):
    """Members by id, who get objects only if looped over. A kind indexes the store's `classes`."""

    def __init__(self, store: "SplitStore", ids: Ids, kinds: Ids) -> None:
        self.store, self.ids, self.kinds = store, ids, kinds

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, (slice, np.ndarray)):
            return self.where(place)
        cls = self.store.classes[self.kinds[place]]
        return self.store.object_for(int(self.ids[place]), cls, False)

    def __iter__(self) -> Iterator[Agent]:
        store, pairs = self.store, zip(self.ids.tolist(), self.kinds.tolist(), strict=True)
        return iter([store.object_for(id, store.classes[kind], False) for id, kind in pairs])

    def where(self, chosen: NDArray[np.bool_] | slice) -> "LazyMembers":
        return LazyMembers(self.store, self.ids[chosen], self.kinds[chosen])


class RollRoster(ListRoster):
    """While the model is split, this goes by the store's roll."""

    store: "SplitStore"
    _roll: LazyMembers | None = None

    def _accepted(self) -> LazyMembers:
        store, roll = self.store, self.store.roll()
        if self._roll is not roll:
            wanted = np.array([not self.accepts or self.accepts(c) for c in store.classes], bool)
            self._roll, self._members = roll, roll.where(wanted[roll.kinds])
        return self._members

    def refresh(self) -> None:
        if not self.store.is_split:
            super().refresh()

    def rank(self, id: int) -> int:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        if not self.store.is_split:
            return super().rank(id)
        self.store.check_global_query()
        return int(self._accepted().ids.searchsorted(id))

    def nth(self, rank: int) -> Agent:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        return self._accepted()[rank] if self.store.is_split else super().nth(rank)

    def between(self, low: int, high: int) -> Any:
        self.store.engine.control.refuse_onlooker(ONLOOKING)
        if not self.store.is_split:
            return super().between(low, high)
        if high - low > 1:
            self.store.check_global_query()
        members = self._accepted()
        return members.where(slice(*members.ids.searchsorted([low, high])))


class SplitStore(PythonStore):
    """`held` are the agents whose state is here. `known` has all objects, stubs included."""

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

    @abstractmethod
    def roll(self) -> LazyMembers:
        """All the living. A new object whenever they have changed."""

    def check_global_query(self) -> None:
        """Raise if the caller may not look at all agents."""

    def roster_of(self, accepts: Accepts) -> Roster:
        return RollRoster(self, [], accepts)

    def fixed_roster(self, members: Members) -> Roster:
        return ListRoster(self, list(members))

    def ids(self, members: Members) -> Ids:
        return members.ids if type(members) is LazyMembers else super().ids(cast(Agents, members))

    def by_class(self, members: Members) -> Any:
        if type(members) is not LazyMembers:
            return super().by_class(cast(Agents, members))
        kinds = np.unique(members.kinds).tolist()
        return {self.classes[kind]: members.where(members.kinds == kind) for kind in kinds}

    def object_for(self, id: int, cls: type[Agent], is_removed: bool) -> Agent:
        agent = self.known.get(id)
        if agent is None:
            agent = self.known[id] = object.__new__(stand_in(cls, Stub))
            identity = self.engine.model, id, self.engine.names.given.get(id), is_removed
            vars(agent).update(zip(IDENTITY, identity, strict=True))
        return agent

    def mention(self, agent: Agent) -> None:
        if is_removed(agent):  # the living are known already
            self.known.setdefault(id_of(agent), agent)

    # In a driver.

    def restart_rosters(self, agents: list[Agent]) -> None:
        self.everyone.start_over(agents)
        for roster in self.rosters.values():
            assert isinstance(roster, RollRoster)
            roster.start_over([])

    def note_common(self, mail: Iterable[Mail] = ()) -> None:
        """Find the objects that some mail and the newborns share. Hooks may have made new ones."""
        holdings = [*contents_of(mail), *holdings_of(self.held.values(), is_all=False)]
        if mutables_in([value for each in holdings for value in each]):
            mirror, count = self.wire.mirror, len(self.wire.mirror.in_common)
            mirror.note_common(holdings, is_all=False)
            if len(mirror.in_common) > count:
                mirror.publish()  # which gives them their tokens

    def cover(self, space: SpaceLike, index: StubIndex) -> None:
        """Put `index` in place of the space's own, and of its shortcuts."""
        set_index(space, index)
        for name in QUERIES:
            vars(space).pop(name, None)

    def uncover_spaces(self) -> None:
        """Give each a real index again, with the agents that are held."""
        for space in self.engine.spaces:
            set_index(space, super().new_index(space))
            for agent in self.held.values():
                if (pos := first_position(agent)) is not None:
                    set_home(agent, None, None)
                    index_of(space).put(agent, pos)

    def touch(self, agent: Any, name: str) -> None:
        """Fill a stub, or raise."""
        self.engine.control.refuse_onlooker(ONLOOKING)
        if is_removed(agent):
            raise RunError(f"{agent.name} was removed in a partition, and its {name} with it.")
        self.make_whole(f"the model's own code uses {name.lstrip('_')} of {agent.name}")

    # Payloads: agents that change hands, and ghosts.

    def handover(self, own: int | None) -> Handover:
        """Pack those who belong elsewhere. `own` is this partition's number; None in the driver."""
        agents, regions = list(self.held.values()), self.regions
        ids = self.ids(agents)
        owners = np.full(len(agents), own) if own is not None else ids % self.partitions
        near = [ids[:0]] * self.partitions
        if regions:
            positions = list(map(first_position, agents))
            placed = np.flatnonzero([pos is not None for pos in positions])
            keys = regions.keys(self.engine.spaces[0], [positions[at] for at in placed.tolist()])
            owners[placed] = regions.owners(keys)
            near = [placed[regions.is_near(keys, each)] for each in range(self.partitions)]
        payloads = []
        for region, places in enumerate(near):
            is_moving = (owners == region) & (region != own)
            movers = [agents[place] for place in np.flatnonzero(is_moving).tolist()]
            ghosts = [agents[place] for place in places[owners[places] != region].tolist()]
            payloads.append(self.pack(movers, ghosts) if movers or ghosts else None)
        leaving = np.flatnonzero(owners != own)
        return Handover(payloads, ids[leaving], owners[leaving])

    def release(self, agent: Agent) -> None:
        leave_home(agent)
        make_stub(agent)

    def pack(self, agents: list[Agent], ghosts: list[Agent]) -> bytes:
        states = list(map(own_attributes, agents))
        whole = [(a, first_position(a), drawn_state(a)) for a in agents]
        borders = [
            (
                cls,
                self.ids(group),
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
            fill(agent, state)
            if stream:
                set_state(self.open_stream(agent), stream)
            if pos is not None:
                index_of(self.engine.spaces[0]).put(agent, pos)
            self.held[id_of(agent)] = agent
        ghosts = []
        for cls, ids, positions, columns, extras in borders:
            rows = zip(*map(_values, (ids, extras, positions, *columns.values())), strict=True)
            for id, undeclared, pos, *values in rows:
                fill(ghost := self.object_for(id, cls, False), undeclared or {})
                vars(ghost).update(zip(columns, values, strict=True))
                index_of(self.engine.spaces[0]).put(ghost, pos)
                ghosts.append(ghost)
        return ghosts


def _column(values: list[Any]) -> object:
    """An array, if that gives back the very same values."""
    kinds = set(map(type, values))
    if kinds == {tuple} and len(set(map(len, values))) == 1 and values[0]:
        return tuple(_column(list(each)) for each in zip(*values, strict=True))
    is_plain = len(kinds) == 1 and kinds <= {bool, int, float}
    if is_plain and (array := np.array(values)).dtype == kinds.pop():
        return array
    return values


def _values(column: Any) -> list[object]:
    if type(column) is tuple:
        return list(zip(*map(_values, column), strict=True))
    return column if type(column) is list else list(column.tolist())


def holdings_of(agents: Collection[Agent], is_all: bool = True) -> list[Iterable[object]]:
    """Whatever else holds one of their objects, such as a script's variable, is one more holder."""
    if is_all and _held_elsewhere(agents):
        gc.collect()
    return [_held_elsewhere(agents), *(own_attributes(agent).values() for agent in agents)]


def _held_elsewhere(agents: Iterable[Agent]) -> list[object]:
    values = [it for agent in agents for it in own_attributes(agent).values() if KINDS[type(it)]]
    known = Counter(map(id, values * 2))  # by the agent, and by this list
    known.update(ids_within(values))
    counts = list(map(sys.getrefcount, values))
    pairs = zip(values, counts, strict=True)
    return [it for it, count in pairs if count - 1 > known[id(it)] and mutables_in([it])]


def contents_of(mail: Iterable[Mail]) -> list[Iterable[object]]:
    return [(message.content, message.conversation) for message in mail]
