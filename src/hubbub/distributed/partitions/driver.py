"""The engine of a model with `partitions`, in the process that runs its hooks.

The model is whole until its first activation, and again when the run ends. In between, activating,
counting, and reading or setting a field of many agents go to the partitions. Whatever else needs an
agent or the space makes the model whole for a while, which is slow but gives the same result.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hubbub.checkpoints.encoder import own_attributes
from hubbub.core.agent import Agent
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import TURN, Members, Roster, Stage
from hubbub.core.errors import HubbubError, InputError, RunError
from hubbub.core.fields import Field
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import checked_interval, transport_for
from hubbub.distributed.partitions import constants, regions, shared
from hubbub.distributed.partitions.commit import Activation
from hubbub.distributed.partitions.holding import ONLOOKING, Holding, Numbers, RollRoster, Span
from hubbub.distributed.partitions.mirror import Name
from hubbub.distributed.partitions.team import Team
from hubbub.distributed.partitions.worker import News
from hubbub.messaging.bus import Mail
from hubbub.simultaneous import commit
from hubbub.simultaneous.kinds import parts_in
from hubbub.space.grid_shortcuts import QUERIES

_GATHERS_BEFORE_WARNING = 3
_MOST_WHOLE = 100  # activations in the driver, before the partitions get another try


class HollowIndex:
    """A space's index while its agents are elsewhere."""

    def __init__(self, space: Any) -> None:
        self._space = space

    def position(self, agent: Agent[Any]) -> Any:
        return agent._pos  # a hollow agent fetches the others itself

    def leave(self, agent: Agent[Any], pos: Any) -> None:
        """A newborn is in no index until it has been shipped."""

    def __getattr__(self, name: str) -> Any:
        self._space._engine.make_whole("the model's own code uses the space")
        return getattr(self._space._index, name)


class SplitEngine(Holding):
    """`held` are the *residents*: newborns, until the next request takes them away."""

    wire: shared.SplitWire
    team: Team

    def __init__(
        self, *arguments: Any, partitions: int, address: Any = None, checkpoint_every: Any = None
    ) -> None:
        super().__init__(*arguments)
        self.partitions, self._address = partitions, address
        self._every = checked_interval(checkpoint_every)
        self._has_team = self._is_broken = False
        self._gathers = 0
        self._stay_whole = 0  # for how many more activations

    # A run.

    def prepare(self) -> None:
        self._check_not_broken()
        self._gathers = self._stay_whole = 0
        regions.checked_reach(self.model, self.spaces)
        self._transport = transport_for(self._address)

    def finish(self) -> None:
        try:
            if self.is_split and not self.team.is_midway:
                self.make_whole()
        finally:
            super().finish()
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
        model, catalog = self.model, Catalog()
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
        self._has_team, self._code = True, constants.code(self.survey())
        self._origins = constants.origins(self._code)
        self.team.start()

    def _split(self) -> None:
        self._reach = regions.checked_reach(self.model, self.spaces)
        if not self._has_team:
            self._start_team()
        agents = self.everyone.between(0, self.next_id)
        positions = [agent._pos for agent in agents if agent._pos is not None]
        space = next(iter(self.spaces), None)
        self.regions = space and regions.cut(space, positions, self.partitions, self._reach)
        self.held = {agent._id: agent for agent in agents}
        self.known.update(self.held)
        holdings: list[Any] = [own_attributes(agent).values() for agent in agents]
        holdings += [(each.content, each.conversation) for each in self.bus._all_pending()]
        self.wire.mirror.note_common(holdings)
        self._most_in_common = 2 * len(self.wire.mirror.in_common) + len(agents) + 1000
        self.wire.mirror.publish()
        parcels = self.parcels(None)  # first, so that a failure leaves the model whole
        self._roll = self._span_of(agents)
        self._owners = np.zeros(len(agents), np.int64)
        self._newcomers: list[Agent[Any]] = []
        self._leavers: list[int] = []
        self._waiting: list[list[bytes]] = [[] for _ in range(self.partitions)]
        self.is_split = True
        if space:
            space._index = HollowIndex(space)
            for name in QUERIES:
                vars(space).pop(name, None)
        self._restart_rosters([])
        self._hand_over(*parcels)
        load = self._begin_anew()
        for number in range(self.partitions):
            self.team.start_log(number, [])
        self.team.ask([load] * self.partitions)

    def _begin_anew(self) -> tuple[Any, ...]:
        """The request that empties a partition. The next news then has all that there is."""
        roll, self._saved_at = self.roll(), self.steps
        self._born, self._died = [(roll.ids, roll.kinds)], list[int]()
        self._names: dict[int, str] = {}
        self._sent: dict[Name, bytes] = {}
        self._classes_sent = 0
        names = {name: value for name, value in vars(self.names).items() if name != "_engine"}
        space = self.spaces and self.wire.checked(shared.shape_of(self.spaces[0]), "The space")
        world = self.wire.dumps((self.partitions, self.regions, names))
        return "load", world, space or None, self._reach

    def _save(self) -> None:
        """Let each partition's log begin with the present."""
        parcels = self.ask("copy_out", [True] * self.partitions)
        load, news = self._begin_anew(), self._news()[0]
        for number, parcel in enumerate(parcels):
            self.team.start_log(number, [load, ("hear", replace(news, parcels=[parcel]))])

    def make_whole(self, why: str = "") -> None:
        self.refuse_onlooker(ONLOOKING)
        self._check_not_broken()
        if not self.is_split:
            return
        parcels = self.ask("copy_out", [False] * self.partitions, with_residents=False)
        residents, self.is_split = list(self.held.values()), False
        for space in self.spaces:
            space._index = space._python_index(self)
            for agent, pos in [(each, each._pos) for each in residents if each._pos is not None]:
                agent._home = agent._pos = None
                space._index.put(agent, pos)
        for parcel in parcels:
            self.unpack(parcel)
        self._restart_rosters([agent for _, agent in sorted(self.held.items())])
        self.held = {}
        self._count_gather(why)

    def _count_gather(self, why: str) -> None:
        self._gathers += bool(why)
        if why and self._gathers == _GATHERS_BEFORE_WARNING:
            warnings.warn(
                f"The partitions keep being gathered in one process, because {why}. That is slow. "
                "In the model's hooks, keep to activate, len, column, set and the aggregates.",
                stacklevel=3,
            )

    def _restart_rosters(self, agents: list[Agent[Any]]) -> None:
        self.everyone.start_over(agents)
        for roster in self._rosters.values():
            assert isinstance(roster, RollRoster)
            roster.start_over([])

    def touch(self, agent: Agent[Any], name: str) -> None:
        self.refuse_onlooker(ONLOOKING)
        if agent._removed:
            raise RunError(f"{agent.name} was removed in a partition, and its {name} with it.")
        self.make_whole(f"the model's own code uses {name.lstrip('_')} of {agent.name}")

    def new_index(self, space: Any) -> Any:
        self.make_whole()
        return super().new_index(space)

    # Who there is, and where.

    def _span_of(self, agents: list[Agent[Any]]) -> Span:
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

    def admit(self, agent: Agent[Any], name: str | None) -> None:
        super().admit(agent, name)
        if self.is_split:
            self._newcomers.append(self.everyone.agents.pop())
            self.held[agent._id] = self.known[agent._id] = agent
            self._names |= {agent._id: name} if name else {}

    def remove(self, agent: Agent[Any]) -> None:
        if not self.is_split or agent._removed:
            return super().remove(agent)
        self._leavers.append(agent._id)
        if self.held.pop(agent._id, None):
            return super().remove(agent)
        agent._removed = True
        self.deaths += 1
        return self.departed.append(agent._id)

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
            self._hand_over(*self.parcels(None))

    def _hand_over(self, parcels: list[bytes | None], ids: Numbers, owners: Numbers) -> None:
        self.forward(parcels, ids, owners)
        while self.held:
            agent = self.held.popitem()[1]
            agent._home = None
            self.release(agent)

    def forward(self, parcels: list[bytes | None], ids: Numbers, owners: Numbers) -> None:
        places = self.roll().ids.searchsorted(ids)
        self._owners[places] = owners
        for waiting, parcel in zip(self._waiting, parcels, strict=True):
            waiting += [parcel] if parcel else []

    def _news(self) -> list[News]:
        self.roll()
        present = self.wire.mirror.publish()
        changed = {
            n: present.get(n) for n in present | self._sent if present.get(n) != self._sent.get(n)
        }
        is_new = self._classes_sent != len(self.classes)
        ids, kinds = (np.concatenate(each) for each in zip(*self._born, strict=True))
        clock = self.steps, self.time, self.next_id, self.deaths, self.bus._next_id
        common = clock, self.wire.dumps(self.classes) if is_new else None, (ids, kinds, self._names)
        code = constants.origins(constants.code(self.survey())) if is_new else None
        news = [News(*common, self._died, changed, code, parcels) for parcels in self._waiting]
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
        return self.team.ask(requests, self.bus._can_cancel)

    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        if stage == "setup":
            self.make_whole()
            return super().activate(roster, low, high, stage, among, shuffles)
        high = min(high, self.first_newborn)
        ids = self.ids(roster.between(low, high))
        if stage == TURN and self.bus._inboxes:
            readers = self.ids(list(self.bus._inboxes))
            ids = np.union1d(ids, np.intersect1d(readers, self.ids(among.between(low, high))))
        ids = ids[~np.isin(ids, self.ids(list(self.bus._held)))]
        self.lottery.begin_activation(self.steps)
        self.edge_writes = {}
        if not len(ids):
            return None
        if self.dead_end:
            raise self.dead_end
        if self._stay_whole:
            self._stay_whole -= 1
        elif why := self._activate_apart(ids, stage):
            self.make_whole()
            self._stay_whole = min(self._gathers, _MOST_WHOLE)  # as each attempt wastes the turns
            self._count_gather(why)
        else:
            return None
        agents = self.everyone.between(0, self.next_id)
        order = [agents[place] for place in self.ids(agents).searchsorted(ids).tolist()]
        try:
            return commit.apply(self, self.take_turns(order, stage), stage == TURN)
        finally:
            super().finish()  # no class may be sent with its guards

    def _activate_apart(self, ids: Numbers, stage: Stage) -> str:
        """Returns why the partitions cannot do it, if they cannot."""
        if not isinstance(stage, str):
            return "activate was given a function, and not the name of a method"
        if self._has_team:
            now = constants.code(self.survey())
            origins = constants.origins(now)
            for key, value in self._code.items():
                if now.get(key) is not value or origins[key] != self._origins[key]:
                    return f"{key[2]} has been replaced"
            self._code, self._origins = now, origins
        if self.is_split and len(self.wire.mirror.in_common) > self._most_in_common:
            self.make_whole()  # to find which of those are still held
        if not self.is_split:
            self._split()
        elif self._every and self.steps >= self._saved_at + self._every:
            self._save()
        return Activation(self, ids, stage).run()

    def _is_remote(self) -> bool:
        """Whether to ask the partitions. An agent whose setup is running must stay here."""
        self.refuse_onlooker(ONLOOKING)
        if self.actor or self.actor_of_task:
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

    def read(self, members: Members, field: Field, into: Column) -> None:
        if not self._is_remote():
            return super().read(members, field, into)
        pieces, order = self._collect(members, field.name, True)
        joined = Column(field.type)
        for piece in pieces:
            joined.extend_parts(piece) if type(piece) is tuple else joined.extend(piece)
        if joined.objects is None:
            return into.extend_parts(part[order] for part in joined.parts())
        return into.extend([joined.objects[place] for place in order.tolist()])

    def measure(self, members: Members, name: str, measure: Any) -> list[Any]:
        if self._is_remote():
            try:
                pieces, order = self._collect(members, name, False)
            except HubbubError:  # it needs more than a partition has
                self.make_whole(f"recording {name} needs the whole model")
            else:
                values = [value for piece in pieces for value in piece]
                return [values[place] for place in order.tolist()]
        return super().measure(members, name, measure)

    def write(self, members: Members, field: Field, is_column: bool, values: Any) -> None:
        if not self._is_remote():
            return super().write(members, field, is_column, values)
        packed = self.wire.checked(each_of(is_column, values, field.type, len(members)), field.name)
        self.ask(
            "write", *([each] * self.partitions for each in (self.ids(members), field.name, packed))
        )
        return None
