"""The store of a model with `partitions`, in the process that runs its hooks.

The model is whole until its first activation, and again when the run ends. In between, activating,
counting, and reading or setting a field of many agents go to the partitions. Whatever else needs an
agent or the space makes the model whole for a while, which is slow but gives the same result.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import Engine, engine_of
from hubbub.core.errors import HubbubError, InputError, RunError
from hubbub.core.fields import Field
from hubbub.core.identity import id_of, is_removed, mark_removed
from hubbub.core.positions import first_position, set_home
from hubbub.core.protocols import index_of
from hubbub.core.python_store import Agents
from hubbub.core.schedule import Stage
from hubbub.core.store import Members
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import checked_interval, transport_for
from hubbub.distributed.partitions import constants, regions, shared
from hubbub.distributed.partitions.holding import ONLOOKING, Numbers, RollRoster, Span, SplitStore
from hubbub.distributed.partitions.mirror import Name
from hubbub.distributed.partitions.team import Team
from hubbub.distributed.partitions.worker import News
from hubbub.messaging.message import Mail
from hubbub.simultaneous.kinds import parts_in
from hubbub.space.grid_shortcuts import QUERIES
from hubbub.space.interface import set_index

if TYPE_CHECKING:
    from hubbub.distributed.partitions.schedule import DriverSchedule

_GATHERS_BEFORE_WARNING = 3


class StubIndex:
    """A space's index while its agents are elsewhere."""

    def __init__(self, space: Any) -> None:
        self._space = space

    def position(self, agent: Agent) -> Any:
        return first_position(agent)  # a stub fetches the others itself

    def leave(self, agent: Agent, pos: Any) -> None:
        """A newborn is in no index until it has been shipped."""

    def __getattr__(self, name: str) -> Any:
        engine_of(self._space).store.make_whole("the model's own code uses the space")
        return getattr(index_of(self._space), name)


class DriverStore(SplitStore):
    """`held` are the *residents*: newborns, until the next request takes them away."""

    wire: shared.SplitWire
    team: Team
    schedule: "DriverSchedule"

    def __init__(
        self, engine: Engine, partitions: int, address: str | None, checkpoint_every: object
    ) -> None:
        super().__init__(engine)
        self.partitions, self._address = partitions, address
        self._every = checked_interval(checkpoint_every)
        self._has_team = self._is_broken = False
        self.gathers = 0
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
        self.wire = shared.SplitWire(self, catalog)
        self.team = Team(self._transport, self.wire, code, self.partitions, bool(self._every))
        self._has_team, self._code = True, constants.code(self.schedule.survey())
        self._origins = constants.origins(self._code)
        self.team.start()

    def _split(self) -> None:
        self._reach = regions.checked_reach(self.engine.model, self.engine.spaces)
        if not self._has_team:
            self._start_team()
        agents = self.everyone.between(0, self.next_id)
        positions = [first_position(agent) for agent in agents if first_position(agent) is not None]
        space = next(iter(self.engine.spaces), None)
        self.regions = (
            regions.cut(space, positions, self.partitions, self._reach) if space else None
        )
        self.held = {id_of(agent): agent for agent in agents}
        self.known.update(self.held)
        holdings: list[Any] = [own_attributes(agent).values() for agent in agents]
        holdings += [
            (each.content, each.conversation) for each in self.schedule.queue.all_pending()
        ]
        self.wire.mirror.note_common(holdings)
        self._most_in_common = 2 * len(self.wire.mirror.in_common) + len(agents) + 1000
        self.wire.mirror.publish()
        payloads = self.payloads(None)  # first, so that a failure leaves the model whole
        self._roll = self._span_of(agents)
        self._owners = np.zeros(len(agents), np.int64)
        self._newcomers: list[Agent] = []
        self._leavers: list[int] = []
        self._waiting: list[list[bytes]] = [[] for _ in range(self.partitions)]
        self.is_split = True
        if space:
            set_index(space, StubIndex(space))
            for name in QUERIES:
                vars(space).pop(name, None)
        self._restart_rosters([])
        self._hand_over(*payloads)
        load = self._begin_anew()
        for number in range(self.partitions):
            self.team.start_log(number, [])
        self.team.ask([load] * self.partitions)

    def _begin_anew(self) -> tuple[Any, ...]:
        """The request that empties a partition. The next news then has all that there is."""
        roll, self._saved_at = self.roll(), self.engine.clock.steps
        self._born, self._died = [(roll.ids, roll.kinds)], list[int]()
        self._names: dict[int, str] = {}
        self._sent: dict[Name, bytes] = {}
        self._classes_sent = 0
        names = {name: value for name, value in vars(self.engine.names).items() if name != "engine"}
        space = self.engine.spaces and self.wire.checked(
            shared.shape_of(self.engine.spaces[0]), "The space"
        )
        world = self.wire.dumps((self.partitions, self.regions, names))
        return "load", world, space or None, self._reach

    def _save(self) -> None:
        """Let each partition's log begin with the present."""
        payloads = self.ask("copy_out", [True] * self.partitions)
        load, news = self._begin_anew(), self._news()[0]
        for number, payload in enumerate(payloads):
            self.team.start_log(number, [load, ("hear", replace(news, payloads=[payload]))])

    def make_whole(self, why: str = "") -> None:
        self.engine.control.refuse_onlooker(ONLOOKING)
        self._check_not_broken()
        if not self.is_split:
            return
        payloads = self.ask("copy_out", [False] * self.partitions, with_residents=False)
        residents, self.is_split = list(self.held.values()), False
        for space in self.engine.spaces:
            set_index(space, super().new_index(space))
            for agent, pos in [
                (each, first_position(each))
                for each in residents
                if first_position(each) is not None
            ]:
                set_home(agent, None, None)
                index_of(space).put(agent, pos)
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

    def new_index(self, space: Any) -> Any:
        self.make_whole()
        return super().new_index(space)

    # Who there is, and where.

    def _span_of(self, agents: list[Agent]) -> Span:
        kinds = {cls: kind for kind, cls in enumerate(self.classes)}
        return Span(
            self, self.ids(agents), np.array([kinds[a.__class__] for a in agents], np.int64)
        )

    def roll(self) -> Span:
        if self._newcomers or self._leavers:
            new, self._newcomers = self._span_of(self._newcomers), []
            ids, kinds = np.append(self._roll.ids, new.ids), np.append(self._roll.kinds, new.kinds)
            lives = ~np.isin(ids, self._leavers)
            self._born.append((new.ids, new.kinds))
            self._died += self._leavers
            self._roll, self._leavers = Span(self, ids[lives], kinds[lives]), []
            self._owners = np.append(self._owners, np.full(len(new), -1))[lives]
        return self._roll

    def owners_of(self, ids: Numbers) -> Numbers:
        places = self.roll().ids.searchsorted(ids)
        return self._owners[places]

    def shares_of(self, ids: Numbers) -> list[Numbers]:
        owners = self.owners_of(ids)
        return [ids[owners == number] for number in range(self.partitions)]

    def admit(self, agent: Agent, name: str | None) -> None:
        super().admit(agent, name)
        if self.is_split:
            self._newcomers.append(self.everyone.agents.pop())
            self.held[id_of(agent)] = self.known[id_of(agent)] = agent
            self._names |= {id_of(agent): name} if name else {}

    def remove(self, agent: Agent) -> None:
        if not self.is_split or is_removed(agent):
            return super().remove(agent)
        self._leavers.append(id_of(agent))
        if self.held.pop(id_of(agent), None):
            return super().remove(agent)
        mark_removed(agent)
        self.deaths += 1
        return self.departed.append(id_of(agent))

    # Talking to the partitions.

    def note_common(self, mail: Iterable[Mail] = ()) -> None:
        """Among some mail and the residents, which hooks have made since the model was split."""
        holdings: list[Any] = [(message.content, message.conversation) for message in mail]
        holdings += [own_attributes(agent).values() for agent in self.held.values()]
        if parts_in([value for each in holdings for value in each]):
            mirror, count = self.wire.mirror, len(self.wire.mirror.in_common)
            mirror.note_common(holdings, is_all=False)
            if len(mirror.in_common) > count:
                mirror.publish()  # which gives them their tokens

    def ship_residents(self) -> None:
        if self.held:
            self.note_common()
            self.wire.mirror.publish()
            self._hand_over(*self.payloads(None))

    def _hand_over(self, payloads: list[bytes | None], ids: Numbers, owners: Numbers) -> None:
        self.forward(payloads, ids, owners)
        while self.held:
            agent = self.held.popitem()[1]
            set_home(agent, None, first_position(agent))
            self.release(agent)

    def forward(self, payloads: list[bytes | None], ids: Numbers, owners: Numbers) -> None:
        places = self.roll().ids.searchsorted(ids)
        self._owners[places] = owners
        for waiting, payload in zip(self._waiting, payloads, strict=True):
            waiting += [payload] if payload else []

    def _news(self) -> list[News]:
        self.roll()
        present = self.wire.mirror.publish()
        changed = {
            n: present.get(n) for n in present | self._sent if present.get(n) != self._sent.get(n)
        }
        is_new = self._classes_sent != len(self.classes)
        ids, kinds = (np.concatenate(each) for each in zip(*self._born, strict=True))
        clock = (
            self.engine.clock.steps,
            self.engine.clock.time,
            self.next_id,
            self.deaths,
            self.schedule.queue.next_id,
        )
        common = clock, self.wire.dumps(self.classes) if is_new else None, (ids, kinds, self._names)
        code = constants.origins(constants.code(self.schedule.survey())) if is_new else None
        news = [News(*common, self._died, changed, code, payloads) for payloads in self._waiting]
        self._born, self._died, self._names = [(ids[:0], kinds[:0])], [], {}
        self._sent, self._classes_sent = present, len(self.classes)
        self._waiting = [[] for _ in self._waiting]
        return news

    def ask(self, method: str, *columns: list[Any], with_residents: bool = True) -> list[Any]:
        """Call a method of each partition. Each column has an argument for each."""
        self._check_not_broken()
        if with_residents:
            self.ship_residents()
        requests = [(method, *row) for row in zip(self._news(), *columns, strict=True)]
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

    def _is_remote(self) -> bool:
        """Whether to ask the partitions. An agent whose setup is running must stay here."""
        self.engine.control.refuse_onlooker(ONLOOKING)
        if self.engine.actor or self.engine.actor_of_task:
            self.make_whole("an agent's setup reads or sets a field of all")
        if self.is_split:
            self.ship_residents()
        return self.is_split

    def _collect(self, members: Members, name: str, is_field: bool) -> tuple[list[Any], Numbers]:
        """Each partition's values, and the order that puts them by id."""
        shares, count = self.shares_of(self.ids(members)), self.partitions
        replies = self.ask("read", shares, [name] * count, [is_field] * count)
        return list(map(self.wire.loads, replies)), np.argsort(
            np.concatenate(shares), kind="stable"
        )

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

    def measure(self, members: Agents, name: str, measure: Any) -> list[Any]:
        if self._is_remote():
            try:
                pieces, order = self._collect(members, name, False)
            except HubbubError:  # it needs more than a partition has
                self.make_whole(f"recording {name} needs the whole model")
            else:
                values = [value for piece in pieces for value in piece]
                return [values[place] for place in order.tolist()]
        return super().measure(members, name, measure)

    def write(self, members: Agents, field: Field, is_column: bool, values: Any) -> None:
        if not self._is_remote():
            return super().write(members, field, is_column, values)
        packed = self.wire.checked(each_of(is_column, values, field.type, len(members)), field.name)
        self.ask(
            "write", *([each] * self.partitions for each in (self.ids(members), field.name, packed))
        )
        return None
