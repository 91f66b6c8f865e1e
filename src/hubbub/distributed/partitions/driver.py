"""The store of a model with `partitions`, in the process that runs its hooks.

The model is whole until its first activation, and again when the run ends. In between, activating,
counting, and reading or setting a field of many agents go to the partitions. Whatever else needs an
agent or the space makes the model whole for a while, which is slow but gives the same result.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import Engine
from hubbub.core.errors import HubbubError, InputError, RunError
from hubbub.core.fields import Field
from hubbub.core.identity import id_of, is_removed, mark_removed
from hubbub.core.positions import first_position, set_home
from hubbub.core.protocols import SpaceLike, index_of
from hubbub.core.python_store import Agents
from hubbub.core.schedule import Stage
from hubbub.core.store import Ids, Members
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import checked_interval, transport_for
from hubbub.distributed.partitions import constants, regions
from hubbub.distributed.partitions.census import Census
from hubbub.distributed.partitions.protocol import Handover
from hubbub.distributed.partitions.references import SplitWire, shape_of
from hubbub.distributed.partitions.store import ONLOOKING, LazyMembers, RollRoster, SplitStore
from hubbub.distributed.partitions.stubs import StubIndex
from hubbub.distributed.partitions.team import Command, Team
from hubbub.messaging.message import Mail
from hubbub.simultaneous.kinds import mutables_in
from hubbub.space.grid_shortcuts import QUERIES
from hubbub.space.interface import set_index

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule

_GATHERS_BEFORE_WARNING = 3


class DriverStore(SplitStore):
    """While the model is split, `held` are newborns, until the next request takes them away."""

    team: Team
    census: Census
    schedule: "DriverSchedule"

    def __init__(
        self, engine: Engine, partitions: int, address: str | None, checkpoint_every: object
    ) -> None:
        super().__init__(engine)
        self.partitions, self._address = partitions, address
        self._every = checked_interval(checkpoint_every)
        self._has_team = self._is_broken = False
        self.gathers = 0  # how often this run has needed the model whole
        self.stay_whole = 0  # for how many more activations

    # A run.

    def prepare(self) -> None:
        self._check_not_broken()
        self.gathers = self.stay_whole = 0
        regions.checked_reach(self.engine.model, self.engine.spaces)
        self._transport = transport_for(self._address)

    def end_team(self) -> None:
        self._is_broken = self.is_split
        if self._has_team:
            self._has_team = False
            self.team.end()

    def _check_not_broken(self) -> None:
        if self._is_broken or (self.is_split and self.team.is_midway):
            raise RunError(
                "This model's partitions ended in the middle of a step, with its agents. "
                "results_so_far() has the rows; to go on, make a new model or load a checkpoint."
            )

    def _start_team(self) -> None:
        model, catalog = self.engine.model, Catalog()
        options = {name: getattr(model, name) for name in ("seed", "schedule", "threads")}
        options |= {"engine": "python", "partitions": 1, "record": ()}
        try:
            code = catalog.pack((type(model), options, self.classes), self._transport.is_remote)
        except Exception as error:
            raise InputError(
                f"{type(model).__name__} cannot be sent to other processes ({error}). If it uses "
                "a global such as an open file or a lock, do without that."
            ) from None
        self.wire = SplitWire(self, catalog)
        self.team = Team(self._transport, self.wire, code, self.partitions, bool(self._every))
        self._has_team, self._code = True, constants.code(self.schedule.survey())
        self._origins = constants.origins(self._code)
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
        mirror.note_common([*_attributes_of(agents), *_contents_of(mail)])
        self._most_in_common = 2 * len(mirror.in_common) + len(agents) + 1000
        mirror.publish()
        handover = self.handover(None)  # first, so that a failure leaves the model whole
        self.census, self.is_split = Census(self, agents), True
        if space:
            set_index(space, StubIndex(space))
            for name in QUERIES:
                vars(space).pop(name, None)
        self._restart_rosters([])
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
        for space in self.engine.spaces:
            set_index(space, super().new_index(space))
            for newborn in self.held.values():
                if (pos := first_position(newborn)) is not None:
                    set_home(newborn, None, None)
                    index_of(space).put(newborn, pos)
        for payload in payloads:
            self.unpack(payload)
        self._restart_rosters([agent for _, agent in sorted(self.held.items())])
        self.held = {}
        self.count_gather(why)

    def count_gather(self, why: str) -> None:
        self.gathers += bool(why)
        if why and self.gathers == _GATHERS_BEFORE_WARNING:
            warnings.warn(
                f"The partitions keep being gathered in one process, because {why}. That is slow. "
                "In the model's hooks, keep to activate, len, column, set and the aggregates.",
                stacklevel=3,
            )

    def _restart_rosters(self, agents: list[Agent]) -> None:
        self.everyone.start_over(agents)
        for roster in self.rosters.values():
            assert isinstance(roster, RollRoster)
            roster.start_over([])

    def touch(self, agent: Agent, name: str) -> None:
        self.engine.control.refuse_onlooker(ONLOOKING)
        if is_removed(agent):
            raise RunError(f"{agent.name} was removed in a partition, and its {name} with it.")
        self.make_whole(f"the model's own code uses {name.lstrip('_')} of {agent.name}")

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

    def note_common(self, mail: Iterable[Mail] = ()) -> None:
        """Find the objects that some mail and the newborns share. Hooks may have made new ones."""
        holdings = [*_contents_of(mail), *_attributes_of(self.held.values())]
        if mutables_in([value for each in holdings for value in each]):
            mirror, count = self.wire.mirror, len(self.wire.mirror.in_common)
            mirror.note_common(holdings, is_all=False)
            if len(mirror.in_common) > count:
                mirror.publish()  # which gives them their tokens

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
        if not isinstance(stage, str):
            return "activate was given a function, and not the name of a method"
        if self._has_team:
            now = constants.code(self.schedule.survey())
            origins = constants.origins(now)
            for key, value in self._code.items():
                if now.get(key) is not value or origins[key] != self._origins[key]:
                    return f"{key[2]} has been replaced"
            self._code, self._origins = now, origins
        if self.is_split and len(self.wire.mirror.in_common) > self._most_in_common:
            self.make_whole()  # to find which of those are still held
        if not self.is_split:
            self._split()
        elif self._every and self.engine.clock.steps >= self._saved_at + self._every:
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
        if joined.objects is None:
            return into.extend_parts(part[order] for part in joined.parts())
        return into.extend([joined.objects[place] for place in order.tolist()])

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


def _attributes_of(agents: Iterable[Agent]) -> list[Iterable[object]]:
    return [own_attributes(agent).values() for agent in agents]


def _contents_of(mail: Iterable[Mail]) -> list[Iterable[object]]:
    return [(message.content, message.conversation) for message in mail]
