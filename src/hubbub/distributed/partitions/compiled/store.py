"""The store in the driver of compiled partitions.

The model is whole until its first activation, or until it gains many agents at once. From then on
it stays split, between runs too. Whatever needs an agent's own object or the space makes it whole
for a while, which is slow but gives the same result.
"""

import gc
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.agentset import Selection as Chosen
from hubbub.core.columns import Column, Packed
from hubbub.core.engine import Engine
from hubbub.core.fields import Field, schema_of
from hubbub.core.identity import id_of, is_removed, mark_removed
from hubbub.core.positions import first_position, set_home
from hubbub.core.protocols import SpaceLike
from hubbub.core.python_store import Agents
from hubbub.core.random import set_state, state_of
from hubbub.core.spool import Spool
from hubbub.core.store import ALL_IDS, Accepts, Given, Ids, Members, Roster
from hubbub.core.types import Choice, Fixed, Number, Ref, leaves
from hubbub.distributed.partitions import regions
from hubbub.distributed.partitions.compiled import parcels
from hubbub.distributed.partitions.compiled.courier import Courier
from hubbub.distributed.partitions.compiled.keeper import LayerKeeper
from hubbub.distributed.partitions.compiled.members import RemoteIndex, RemoteMembers, RemoteRoster
from hubbub.distributed.partitions.compiled.protocol import (
    PIECE,
    Array,
    Group,
    Parcel,
    Selection,
    Span,
)
from hubbub.distributed.partitions.compiled.queue import RemoteQueue
from hubbub.distributed.partitions.session import Session, broken
from hubbub.distributed.partitions.store import (
    ONLOOKING,
    LazyMembers,
    SplitStore,
    contents_of,
    holdings_of,
)
from hubbub.simultaneous.kinds import mutables_in
from hubbub.space.base import Space
from hubbub.space.continuous import Continuous
from hubbub.space.lattice import Lattice
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.distributed.partitions.compiled.schedule import RemoteSchedule

MANY = 10_000  # agents, which are made in the partitions if they are added at once


class RemoteStore(SplitStore):
    """While the model is split, `held` are newcomers, until the next request takes them away."""

    courier: Courier
    queue: RemoteQueue
    schedule: "RemoteSchedule"

    def __init__(self, engine: Engine, partitions: int, session: Session) -> None:
        super().__init__(engine)
        self.everyone, self.keeper = RemoteRoster(self, []), LayerKeeper(self)
        self.partitions, self.session, self.regions = partitions, session, None
        self.counts: dict[type[Agent], int] = {}
        self.has_attributes = self.has_team = False

    # Splitting and gathering.

    def check_not_broken(self) -> None:
        if self.is_split and self.courier.team.is_midway:
            raise broken()

    def end_team(self) -> None:
        if self.has_team:
            self.has_team = False
            self.session.forget_code()
            self.courier.team.end()

    def cut(self, agents: Iterable[Agent] = ()) -> regions.Regions:
        if not self.regions:
            positions = [pos for pos in map(first_position, agents) if pos is not None]
            self.regions = regions.cut(self.engine.spaces[0], positions, self.partitions, 0)
        return self.regions

    def split(self) -> None:
        if not self.has_team:
            gc.collect()  # a split model that nothing refers to has processes until it is collected
            self.courier = Courier(self)
            self.wire, self.has_team = self.courier.wire, True
        agents, spaces, self.regions = self.living_objects(), self.engine.spaces, None
        if spaces:
            self.cut(agents)
        self.held, self.counts = {id_of(agent): agent for agent in agents}, {}
        self.known.update(self.held)
        self.keeper.sort_out()
        self.wire.mirror.note_common([*holdings_of(agents), *contents_of(self.queue.staged())])
        self.most_kept = 2 * self.wire.mirror.kept() + len(agents) + 1000
        try:  # first, so that a failure leaves the model whole
            self.courier.begin_anew()
            self._send_held()
        except BaseException:
            self.held = {}
            self.end_team()
            raise
        self.is_split = True
        self.restart_rosters([])
        self._let_go()
        for space in spaces:
            self.cover(space, RemoteIndex(space, self))

    def _send_held(self) -> None:
        agents = list(self.held.values())
        self.keeper.sort_out()
        self.note_common()
        self.wire.mirror.publish()
        packed = [
            parcels.pack(self, agents[at : at + PIECE]) for at in range(0, len(agents), PIECE)
        ]
        deaths, held, self.held = self.deaths, self.held, {}
        try:
            for each in packed:
                self.courier.ask("receive", each=each)
        finally:
            self.deaths, self.held = deaths, held

    def _let_go(self) -> None:
        while self.held:
            agent = self.held.popitem()[1]
            set_home(agent, None, None)
            self.release(agent)

    def make_whole(self, why: str = "") -> None:
        self.engine.control.refuse_onlooker(ONLOOKING)
        self.check_not_broken()
        if not self.is_split:
            return
        self.queue.fetch()
        self.keeper.take_back()
        if self.courier.died:
            self.courier.ask("")
        packed = [each for some in self.parcels() for each in some]
        self.is_split = False
        self.uncover_spaces()
        while packed:
            parcels.unpack(self, self.wire.loads(packed.pop()))
        self.restart_rosters([agent for _, agent in sorted(self.held.items())])
        self.held = {}
        if self.engine.control.runner is None:
            self.end_team()
        self.session.count_gather(why)

    def recall(self, span: Span) -> Agents:
        """Hold some agents, until the next request."""
        deaths = self.deaths
        for parcel in self.ask("give_up", span):
            parcels.unpack(self, self.wire.loads(parcel))
        self.deaths = deaths
        return [agent for _, agent in sorted(self.held.items())]

    def parcels(self) -> Iterator[list[bytes]]:
        """Copies of all agents that are in the partitions."""
        count, high = sum(self.counts.values()), self.next_id
        step = max(1, high * PIECE * self.partitions // max(count, 1))
        for low in range(0, high, step):
            yield self.courier.ask("copy_out", low, low + step, only_reads=True)

    def make_readable(self) -> None:
        self.check_not_broken()
        if self.is_split:
            self.ask("")
            self.queue.fetch()
            self.keeper.fetch()
            if self.has_attributes:
                self.make_whole()

    def new_index(self, space: SpaceLike) -> object:
        if (
            self.is_split
            and not self.engine.spaces
            and isinstance(space, (Lattice, Continuous, Network))
        ):
            return RemoteIndex(space, self)
        self.make_whole()
        return super().new_index(space)

    # Requests.

    def is_remote(self) -> bool:
        """Whether to ask the partitions about agents. One whose setup is running must stay here."""
        if self.is_split and self.engine.caller():
            self.make_whole("an agent's setup uses a set of agents")
        return self.is_split

    def register(self, cls: type[Agent]) -> None:
        super().register(cls)
        if self.has_team:
            self.courier.pack_classes()

    def has_news(self) -> bool:
        """Whether a hook has added or removed agents that the partitions have yet to hear of."""
        return self.is_split and bool(self.held or self.courier.died)

    def ask(self, method: str, *common: object, **how: Any) -> list[Any]:
        self.engine.control.refuse_onlooker(ONLOOKING)
        if self.held and not self.engine.caller():
            self._send_held()
            self._let_go()
        return self.courier.ask(method, *common, **how)

    def selection(self, members: Members) -> Selection:
        return members.span if isinstance(members, RemoteMembers) else self.ids(members)

    def collect(self, members: Members, what: str, *given: object) -> tuple[Ids, list[Array]]:
        """The members' ids, and the columns that `Part.read` gives for them."""
        replies = self.ask("read", self.selection(members), what, *given, only_reads=True)
        ids, *columns = map(np.concatenate, zip(*replies, strict=True))
        order = np.argsort(ids, kind="stable")
        return ids[order], [column[order] for column in columns]

    def deal(
        self, method: str, members: Members, part: Callable[[slice], object], *given: object
    ) -> None:
        """Tell the partitions a value for each member. Each takes those of its own agents."""
        ids = self.ids(members)
        for start in range(0, len(ids), PIECE):
            rows = slice(start, start + PIECE)
            self.ask(method, ids[rows], part(rows), *given)

    # Births and deaths.

    def _goes_remote(self, count: int) -> bool:
        engine = self.engine
        may_split = count >= MANY and regions.can_be_cut(engine.spaces) and not engine.caller()
        if may_split and not self.is_split and not self.session.replaced():
            self.split()
        return self.is_split and not engine.caller()

    def admit(self, agent: Agent, name: str | None) -> None:
        super().admit(agent, name)
        if self.is_split:
            self.held[id_of(agent)] = self.known[id_of(agent)] = self.everyone.agents.pop()

    def admit_many(self, cls: type[Agent], count: int, given: Given) -> None:
        is_plain = cls.__init__ is Agent.__init__ and all(
            _is_data(*each) for each in given.values()
        )
        if not (count and is_plain and self._goes_remote(count)):
            return super().admit_many(cls, count, given)
        for name, (is_column, values) in given.items():
            if field := schema_of(cls).fields.get(name):
                parcels.check_fit(field, is_column, values)
        size = (
            PIECE * self.partitions if any(is_column for is_column, _ in given.values()) else count
        )
        for start in range(0, count, size):
            ends = (
                np.linspace(start, min(start + size, count), self.partitions + 1)
                .astype(int)
                .tolist()
            )
            shares = [
                (
                    low - start,
                    high - low,
                    {name: (by, it[low:high] if by else it) for name, (by, it) in given.items()},
                )
                for low, high in pairwise(ends)
            ]
            self.ask("add", cls, ends[-1] - start, each=list(map(self.wire.dumps, shares)))
        return None

    def has_made_objects(self, first: int, are_plain: bool) -> bool:
        return not self.is_split or first in self.held

    def remove(self, agent: Agent) -> None:
        if not self.is_split or is_removed(agent):
            return super().remove(agent)
        self.courier.died.append(id_of(agent))
        if self.held.pop(id_of(agent), None):
            return super().remove(agent)
        mark_removed(agent)
        self.deaths += 1
        return self.departed.clear()

    def scatter(self, space: SpaceLike, members: Members) -> bool:
        if self.is_split and isinstance(members, list) and members != sorted(members, key=id_of):
            self.make_whole("agents are scattered that are not in order of id")
        if not self.is_remote():
            return False
        assert isinstance(space, Space)
        stream = space.random
        reply = self.ask("scatter", self.selection(members), state_of(stream))[0]
        if isinstance(reply, Exception):
            raise reply
        if reply is None:
            self.make_whole("a few agents are scattered over a crowded space")
        else:
            set_state(stream, reply)
        return self.is_split

    # Sets of agents.

    def roster_of(self, accepts: Accepts) -> Roster:
        return RemoteRoster(self, [], accepts)

    def roll(self) -> LazyMembers:
        return cast(LazyMembers, self.everyone.between(0, ALL_IDS))

    def ids(self, members: Members) -> Ids:
        return members.ids if isinstance(members, LazyMembers) else super().ids(members)

    def by_class(self, members: Members) -> Any:
        if isinstance(members, RemoteMembers):
            return {
                cls: RemoteMembers(self, members.span._replace(classes=(cls,)))
                for cls in members.counts
            }
        if self.is_split and isinstance(members, list):  # a stub's type is not its class
            groups = {cls: [it for it in members if it.__class__ is cls] for cls in self.classes}
            return {cls: group for cls, group in groups.items() if group}
        return super().by_class(members)

    def living_objects(self) -> Agents:
        return [] if self.is_split else super().living_objects()

    # The fields of many agents.

    def _parts(self, members: Members, field: Field) -> list[Array]:
        return self.collect(members, "parts", field.name, field.type)[1]

    def read(self, members: Agents, field: Field, into: Column) -> None:
        if self.is_remote() and field.type.parts:
            return into.extend_parts(self._parts(members, field))
        if self.is_split and (values := self._measured(members, field.name)) is not None:
            return into.extend(values)
        return super().read(members, field, into)

    def array(self, members: Agents, field: Field) -> NDArray[Any] | None:
        kind = field.type
        is_row = isinstance(kind, Fixed) and all(isinstance(item, Number) for item in kind.items)
        if not self.is_remote():
            return super().array(members, field)
        if isinstance(kind, Choice):
            return np.take(np.fromiter(kind.members, object), self._parts(members, field)[0])
        if is_row:
            return np.stack(self._parts(members, field), axis=1)
        return self._parts(members, field)[0] if isinstance(kind, Number) else None

    def aggregate(self, members: Chosen, field: str, how: str) -> object:
        if not self.is_remote():
            return None
        some = members.roster.between(members.low, members.high)
        fields = [schema_of(cls).fields.get(field) for cls in self.by_class(some)]
        kinds = {each and each.type for each in fields}
        if len(kinds) != 1 or not isinstance(kind := kinds.pop(), Number):
            return None
        return self.ask("aggregate", self.selection(some), field, kind, how, only_reads=True)[-1]

    def _measured(self, members: Members, name: str) -> list[object] | None:
        """None if that needs the whole model, which is then gathered."""
        self.courier.reach = regions.checked_reach(self.engine.model, self.engine.spaces)
        replies = self.ask(
            "measure", self.selection(members), name, only_reads=True, for_turns=True
        )
        if any(reply is None for reply in replies):
            self.make_whole(f"recording {name} needs the whole model")
            return None
        values = [value for _, some in replies for value in some]
        return [
            values[at] for at in np.argsort(np.concatenate([ids for ids, _ in replies])).tolist()
        ]

    def measure(
        self, members: Agents, name: str, measure: Callable[[Agent, str], object]
    ) -> list[object]:
        values = self._measured(members, name) if self.is_remote() else None
        return super().measure(members, name, measure) if values is None else values

    def write(self, members: Agents, field: Field, is_column: bool, values: Any) -> None:
        if self.is_remote() and not _is_data(is_column, values):
            self.make_whole("the model's own code gives many agents objects")
        if not self.is_split:
            return super().write(members, field, is_column, values)
        parcels.check_fit(field, is_column, values)
        if is_column:
            return self.deal("write", members, values.__getitem__, field.name, True)
        self.ask("write", self.selection(members), values, field.name, False)
        return None

    # Fingerprints and checkpoints.

    def spool(self, members: Agents, read: Callable[[Any], NDArray[Any]]) -> NDArray[Any] | Spool:
        if self.is_split and isinstance(members, RemoteMembers):
            return Spool(map(read, members.pieces()))
        return read(members)

    def spooled_parts(self, members: Agents, field: Field) -> list[Spool] | None:
        if not (self.is_split and isinstance(members, RemoteMembers) and field.type.parts):
            return None
        pieces, count = list(members.pieces()), len(field.type.parts)
        return [Spool(self._parts(piece, field)[part] for piece in pieces) for part in range(count)]

    def removed_in(self, members: Agents, field: Field) -> list[Agent]:
        if not any(isinstance(leaf, Ref) for leaf in leaves(field.type)):
            return []
        replies = self.ask(
            "removed_in", self.selection(members), field.name, field.type, only_reads=True
        )
        return sorted({agent for reply in replies for agent in reply}, key=id_of)

    def stream_states(self, members: Agents) -> NDArray[np.uint64]:
        return (
            self.collect(members, "streams")[1][0]
            if self.is_split
            else super().stream_states(members)
        )

    def revive(self, pieces: Iterable[tuple[Ids, Ids]], next_id: int) -> None:
        if not self._goes_remote(next_id):
            return super().revive(pieces, next_id)
        self.next_id = next_id
        for piece in pieces:
            shares = zip(*(np.array_split(each, self.partitions) for each in piece), strict=True)
            blanks = [
                Parcel([_blank(cls, own[of == kind]) for kind, cls in enumerate(self.classes)])
                for own, of in shares
            ]
            self.ask("receive", each=list(map(self.wire.dumps, blanks)))
        return None

    def with_ids(self, ids: Ids) -> Members:
        if not self.is_split:
            return super().with_ids(ids)
        found, (kinds,) = self.collect(LazyMembers(self, ids, ids), "kinds", self.classes)
        return LazyMembers(self, found, kinds)

    def revive_removed(self, cls: type[Agent], id: int) -> Agent:
        return self.known.setdefault(id, super().revive_removed(cls, id))

    def restore(
        self, members: Agents, field: Field, parts: list[NDArray[Any]], find: Callable[[int], Agent]
    ) -> None:
        if any(isinstance(leaf, Ref) for leaf in leaves(field.type)):
            self.make_whole()
        if self.is_split:
            return self.write(members, field, True, Packed(field.type, parts))
        return super().restore(members, field, parts, find)

    def restore_streams(self, members: Agents, states: NDArray[np.uint64]) -> None:
        if self.is_split:
            return self.deal("restore_streams", members, states.__getitem__)
        return super().restore_streams(members, states)


def _is_data(is_column: bool, values: Any) -> bool:
    """Whether what `spread` returned can be copied to another process with no change of meaning."""
    if isinstance(values, Packed):
        return values.engine is None
    return not mutables_in(values if is_column else [values])


def _blank(cls: type[Agent], ids: Ids) -> Group:
    return Group(cls, ids, None, None, np.zeros(len(ids), bool), np.empty(0), {}, {})
