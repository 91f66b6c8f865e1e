"""The store of a model with `partitions`, in the process that runs its hooks.

The model is whole until its first activation, and again when the run ends. In between, activating,
counting, and reading or setting a field of many agents go to the partitions. Whatever else needs an
agent or the space makes the model whole for a while, which is slow but gives the same result.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import Engine
from hubbub.core.errors import HubbubError
from hubbub.core.fields import Field
from hubbub.core.identity import id_of, is_removed, mark_removed
from hubbub.core.positions import first_position, set_home
from hubbub.core.protocols import SpaceLike
from hubbub.core.python_store import Agents
from hubbub.core.schedule import Stage
from hubbub.core.store import Ids, Members
from hubbub.distributed.code import Catalog
from hubbub.distributed.partitions import regions
from hubbub.distributed.partitions.census import Census
from hubbub.distributed.partitions.protocol import Handover
from hubbub.distributed.partitions.references import SplitWire, shape_of
from hubbub.distributed.partitions.session import Session, broken
from hubbub.distributed.partitions.store import (
    ONLOOKING,
    LazyMembers,
    SplitStore,
    contents_of,
    holdings_of,
)
from hubbub.distributed.partitions.stubs import StubIndex
from hubbub.distributed.partitions.team import Command, Team

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule


class DriverStore(SplitStore):
    """While the model is split, `held` are newborns, until the next request takes them away."""

    team: Team
    census: Census
    schedule: "DriverSchedule"

    def __init__(
        self, engine: Engine, partitions: int, address: str | None, checkpoint_every: object
    ) -> None:
        super().__init__(engine)
        self.partitions, self.session = partitions, Session(engine, address, checkpoint_every)
        self._has_team = self._is_broken = False

    # A run.

    def prepare(self) -> None:
        self._check_not_broken()
        self.session.begin_run()
        regions.checked_reach(self.engine.model, self.engine.spaces)
        self.session.transport(is_new=True)

    def end_team(self) -> None:
        self._is_broken = self.is_split
        if self._has_team:
            self._has_team = False
            self.session.forget_code()
            self.team.end()

    def _check_not_broken(self) -> None:
        if self._is_broken or (self.is_split and self.team.is_midway):
            raise broken()

    def _start_team(self) -> None:
        session, catalog = self.session, Catalog()
        code, self.wire = session.pack_code(catalog, "python"), SplitWire(self, catalog)
        self.team = Team(session.transport(), self.wire, code, self.partitions, bool(session.every))
        self._has_team = True
        self.team.start()

    def _split(self) -> None:
        self._reach = regions.checked_reach(self.engine.model, self.engine.spaces)
        if not self._has_team:
            self._start_team()
        agents, space = self.living_objects(), next(iter(self.engine.spaces), None)
        self.regions = None
        if space:
            positions = [pos for pos in map(first_position, agents) if pos is not None]
            self.regions = regions.cut(space, positions, self.partitions, self._reach)
        self.held = {id_of(agent): agent for agent in agents}
        self.known.update(self.held)
        mirror, mail = self.wire.mirror, self.schedule.queue.all_pending()
        mirror.note_common([*holdings_of(agents), *contents_of(mail)])
        self._most_in_common = 2 * len(mirror.in_common) + len(agents) + 1000
        mirror.publish()
        handover = self.handover(None)  # first, so that a failure leaves the model whole
        self.census, self.is_split = Census(self, agents), True
        if space:
            self.cover(space, StubIndex(space))
        self.restart_rosters([])
        self._let_go(handover)
        load = self._begin_anew()
        for number in range(self.partitions):
            self.team.start_log(number, [])
        self.team.ask([load] * self.partitions)

    def _begin_anew(self) -> Command:
        """The request that empties a partition. The next news then has all that there is."""
        self.census.start_over()
        self._saved_at, spaces = self.engine.clock.steps, self.engine.spaces
        names = {name: value for name, value in vars(self.engine.names).items() if name != "engine"}
        space = self.wire.checked(shape_of(spaces[0]), "The space") if spaces else None
        return "load", self.wire.dumps((self.partitions, self.regions, names)), space, self._reach

    def _save(self) -> None:
        """Take a checkpoint: let each partition's log begin with the present."""
        payloads = self.ask("copy_out", True)
        load, news = self._begin_anew(), self.census.news()[0]
        for number, payload in enumerate(payloads):
            self.team.start_log(number, [load, ("hear", replace(news, payloads=[payload]))])

    def make_whole(self, why: str = "") -> None:
        self.engine.control.refuse_onlooker(ONLOOKING)
        self._check_not_broken()
        if not self.is_split:
            return
        payloads = self.ask("copy_out", False, ships_newborns=False)
        self.is_split = False
        self.uncover_spaces()
        for payload in payloads:
            self.unpack(payload)
        self.restart_rosters([agent for _, agent in sorted(self.held.items())])
        self.held = {}
        self.session.count_gather(why)

    def new_index(self, space: SpaceLike) -> object:
        self.make_whole()
        return super().new_index(space)

    # Births and deaths.

    def roll(self) -> LazyMembers:
        return self.census.roll()

    def admit(self, agent: Agent, name: str | None) -> None:
        super().admit(agent, name)
        if self.is_split:
            self.census.newcomers.append(self.everyone.agents.pop())
            self.held[id_of(agent)] = self.known[id_of(agent)] = agent
            self.census.names |= {id_of(agent): name} if name else {}

    def remove(self, agent: Agent) -> None:
        if not self.is_split or is_removed(agent):
            return super().remove(agent)
        self.census.leavers.append(id_of(agent))
        if self.held.pop(id_of(agent), None):
            return super().remove(agent)
        mark_removed(agent)
        self.deaths += 1
        return self.departed.append(id_of(agent))

    # Talking to the partitions.

    def ship_newborns(self) -> None:
        if self.held:
            self.note_common()
            self.wire.mirror.publish()
            self._let_go(self.handover(None))

    def _let_go(self, handover: Handover) -> None:
        self.census.forward(handover)
        while self.held:
            agent = self.held.popitem()[1]
            set_home(agent, None, first_position(agent))
            self.release(agent)

    def ask(
        self,
        method: str,
        *common: object,
        each: Iterable[Iterable[object]] = (),
        ships_newborns: bool = True,
    ) -> list[Any]:
        """Call a method of each partition, with its news, its own arguments, and the `common`."""
        self._check_not_broken()
        if ships_newborns:
            self.ship_newborns()
        rows = zip(self.census.news(), *each, strict=True)
        requests: list[Command] = [(method, *(row + common)) for row in rows]
        return self.team.ask(requests, self.schedule.queue.can_cancel)

    def split_for(self, stage: Stage) -> str:
        """Get the partitions ready for an activation, or return why they cannot take it."""
        if why := self.session.obstacle(stage):
            return why
        if self.is_split and len(self.wire.mirror.in_common) > self._most_in_common:
            self.make_whole()  # to find which of those are still held
        if not self.is_split:
            self._split()
        elif (every := self.session.every) and self.engine.clock.steps >= self._saved_at + every:
            self._save()
        return ""

    # The fields of many agents.

    def _is_remote(self) -> bool:
        """Whether to ask the partitions. An agent whose setup is running must stay here."""
        self.engine.control.refuse_onlooker(ONLOOKING)
        if self.engine.actor or self.engine.actor_of_task:
            self.make_whole("an agent's setup reads or sets a field of all")
        if self.is_split:
            self.ship_newborns()
        return self.is_split

    def _collect(self, members: Members, name: str, is_field: bool) -> tuple[list[Any], Ids]:
        """Each partition's values, and the order that puts them by id."""
        shares = self.census.shares_of(self.ids(members))
        pieces = map(self.wire.loads, self.ask("read", name, is_field, each=[shares]))
        return list(pieces), np.argsort(np.concatenate(shares), kind="stable")

    def read(self, members: Agents, field: Field, into: Column) -> None:
        if not self._is_remote():
            return super().read(members, field, into)
        pieces, order = self._collect(members, field.name, True)
        joined = Column(field.type)
        for piece in pieces:
            joined.extend_parts(piece) if type(piece) is tuple else joined.extend(piece)
        return joined.copy_into(into, order)

    def measure(
        self, members: Agents, name: str, measure: Callable[[Agent, str], object]
    ) -> list[object]:
        if self._is_remote():
            try:
                pieces, order = self._collect(members, name, False)
            except HubbubError:  # it needs more than a partition has
                self.make_whole(f"recording {name} needs the whole model")
            else:
                values = [value for piece in pieces for value in piece]
                return [values[place] for place in order.tolist()]
        return super().measure(members, name, measure)

    def write(self, members: Agents, field: Field, is_column: bool, values: object) -> None:
        if not self._is_remote():
            return super().write(members, field, is_column, values)
        packed = self.wire.checked(each_of(is_column, values, field.type, len(members)), field.name)
        self.ask("write", self.ids(members), field.name, packed)
        return None
