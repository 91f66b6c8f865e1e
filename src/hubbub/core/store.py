"""Where a model's agents are kept. Each engine has its own kind of store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, filterfalse
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, Classes, check_class, defines, missing_field
from hubbub.core.columns import Column, spread
from hubbub.core.constructors import Constructor
from hubbub.core.errors import DefinitionError, InputError
from hubbub.core.fields import Field
from hubbub.core.identity import is_added, is_removed
from hubbub.core.protocols import SpaceLike
from hubbub.core.random import Stream, uniforms

if TYPE_CHECKING:
    from hubbub.core.agentset import AgentSet, Selection
    from hubbub.core.engine import Engine
    from hubbub.core.spool import Spool

MAX_AGENTS = 2**28 - 1
ALL_IDS = 2**35 - 1  # above every id

Ids = NDArray[np.int64]
# For each field or parameter: whether it is a column, and the checked value or values.
Given = dict[str, tuple[bool, Any]]
Accepts = Callable[[type], bool]


class Members(Protocol):
    """Living agents in order of id, in a store's own form: a list of objects, or an array."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...

    def __getitem__(self, places: Any, /) -> Any: ...


T = TypeVar("T", bound=Members)


class Roster(Protocol):
    """The living agents of some classes, or of a fixed choice, in order of id."""

    def rank(self, id: int) -> int:
        """How many have a smaller id."""

    def nth(self, rank: int) -> Agent: ...

    def between(self, low: int, high: int) -> Members:
        """Those with `low <= id < high`."""


class Store(ABC, Generic[T]):
    next_id: int
    deaths: int
    everyone: Roster

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self.classes: list[type[Agent]] = []
        self.rosters: dict[tuple[Classes, str | None], Roster] = {}
        self._plain_classes: set[type] = set()  # those whose constructor checks the fields

    def register(self, cls: type[Agent]) -> None:
        """Get ready for agents of a class that is new to this model."""
        check_agent_class(cls)
        self.engine.hooks.notice_changes()
        self.classes.append(cls)
        self.engine.hooks.meet(cls)
        if cls.__init__ is Agent.__init__:
            self._plain_classes.add(cls)

    def add(self, agent: Agent, name: str | None) -> None:
        if name is None and type(agent) in self._plain_classes and not hasattr(agent, "_id"):
            return self.admit(agent, None)
        if not isinstance(agent, Agent):
            cure = " Call the class to make one." if isinstance(agent, type) else ""
            raise InputError(f"Only an hb.Agent can be added, not {agent!r}.{cure}")
        if is_added(agent):
            raise InputError(f"{agent.name} has been added before. Make a new agent instead.")
        cls = type(agent)
        if cls not in self.classes:
            self.register(cls)
        if cls.__init__ is not Agent.__init__:
            for field in cls._declared.fields:
                if not hasattr(agent, field):
                    raise missing_field(cls, field)
        if name is not None:
            self.engine.names.check_free(name)
        self.admit(agent, name)
        if name is not None and agent._id != ALL_IDS:  # a newborn may have to wait for its id
            self.engine.names.give(name, int(agent._id))

    def add_many(self, cls: type[Agent], count: int, fields: dict[str, object]) -> None:
        if cls not in self.classes:
            self.register(cls)
        if count > MAX_AGENTS - self.next_id + self.deaths:
            raise too_many(count)
        constructor, given = Constructor(cls), {}
        for name, values in fields.items():
            if name in constructor.arguments or not constructor.reads_keyword(name):
                constructor.check_name(name)
            # As in any call, a parameter's annotation neither checks nor converts.
            field = constructor.fields.get(name) or Field(name, cls, object)
            given[name] = spread(field, cls, values, count)
        constructor.check_complete(given)
        self.admit_many(cls, count, given)

    def newcomers(self, cls: type[Agent], count: int) -> "AgentSet":
        """The last `count` agents that were added, all of one class."""
        from hubbub.core.agentset import AgentSet

        return AgentSet(self.engine, self.roster(cls), cls, self.next_id - count, self.next_id)

    def roster(self, base: Classes = Agent, stage: str | None = None) -> Roster:
        """The agents that are instances of `base` and define the method `stage`."""
        if base is Agent and stage is None:
            return self.everyone
        found = self.rosters.get((base, stage))
        if found is None:
            check_class(base)
            found = self.rosters[base, stage] = self.roster_of(partial(_belongs, base, stage))
        return found

    def forget_stages(self) -> None:
        self.rosters = {key: each for key, each in self.rosters.items() if key[1] is None}

    def all_objects(self) -> Sequence[Agent]:
        return self.objects(cast(T, self.everyone.between(0, ALL_IDS)))

    def make_whole(self, why: str = "") -> None:
        """Fetch the agents, if they are in other processes. `why` is for a warning."""

    def has_made_objects(self, first: int, are_plain: bool) -> bool:
        """Whether the agents that `add_many` has just added, from the id `first` on, have objects.

        They are plain if they have no `__init__` of their own, and were given only numbers.
        """
        return True

    def make_readable(self) -> None:
        """Fetch what a fingerprint or a checkpoint cannot read in pieces."""
        self.make_whole()

    def spool(self, members: T, read: Callable[[T], NDArray[Any]]) -> "NDArray[Any] | Spool":
        """`read(members)`, which has a row for each or for some. They may be read in pieces."""
        return read(members)

    def spooled_parts(self, members: T, field: Field) -> "list[Spool] | None":
        """The parts of a field, if the members are elsewhere."""
        return None

    def removed_in(self, members: T, field: Field) -> list[Agent]:
        """The removed agents that a field with spooled parts refers to."""
        return []

    def aggregate(self, members: "Selection", field: str, how: str) -> object:
        """A field's "sum", "min" or "max", if the members are elsewhere. Otherwise None."""

    def scatter(self, space: SpaceLike, members: T) -> bool:
        """Whether they are elsewhere, and have been scattered there."""
        return False

    def check_attributes(self, agent: Agent, names: Iterable[str]) -> None:
        """Raise if an agent cannot have undeclared attributes of these names."""

    def attributes_apart(self, agent: Agent) -> dict[str, object]:
        """Those that its object does not hold."""
        return {}

    def admit_blank(self, cls: type[Agent], name: str) -> Agent:
        """An agent whose attributes have yet to be set."""
        self.admit(agent := object.__new__(cls), name)
        return agent

    def undeclared(self, cls: type) -> Iterable[str]:
        """The names of the further attributes that agents of a class have, as a rule."""
        roster = self.roster(cls)
        return vars(roster.nth(0)) if roster.rank(ALL_IDS) else ()

    def fields_of_removed(self, agent: Agent) -> dict[str, object]:
        """Those that a removed agent still has, and that are not in its object."""
        return {}

    def restore_removed(self, agent: Agent, names: Iterable[str], fill: Callable[[], None]) -> None:
        """Have `fill` give a removed agent these attributes, if it can keep them."""
        fill()

    def measure(
        self, members: T, name: str, measure: Callable[[Agent, str], object]
    ) -> list[object]:
        """`measure(agent, name)` for each, wherever the agents are."""
        return [measure(agent, name) for agent in self.objects(members)]

    def living(self, members: T) -> Iterator[Agent]:
        """Their objects, but for those who are removed before they are reached."""
        return filterfalse(is_removed, self.objects(members))

    def uniforms(self, key: int, count: int) -> NDArray[np.float64]:
        return uniforms(key, count)

    def new_index(self, space: SpaceLike) -> object:
        """What keeps the positions of a space."""
        return space._python_index(self.engine)

    @abstractmethod
    def open_stream(self, agent: Agent) -> Stream: ...

    @abstractmethod
    def admit(self, agent: Agent, name: str | None) -> None: ...

    @abstractmethod
    def admit_many(self, cls: type[Agent], count: int, given: Given) -> None: ...

    @abstractmethod
    def remove(self, agent: Agent) -> None: ...

    @abstractmethod
    def revive(self, pieces: Iterable[tuple[Ids, Ids]], next_id: int) -> None:
        """Fill an empty model with agents that have no fields yet, from their ids and kinds.

        A kind indexes `classes`.
        """

    def with_ids(self, ids: Ids) -> Members:
        """The living agents that have these ids, which are in order."""
        near: Any = self.everyone.between(*((ids[0], ids[-1] + 1) if len(ids) else (0, 0)))
        is_wanted = np.isin(self.ids(near), ids)
        return list(compress(near, is_wanted.tolist())) if type(near) is list else near[is_wanted]

    @abstractmethod
    def revive_removed(self, cls: type[Agent], id: int) -> Agent:
        """An object for an agent that was removed before a checkpoint."""

    @abstractmethod
    def restore(
        self,
        members: T,
        field: Field,
        parts: list[NDArray[np.generic]],
        find: Callable[[int], Agent],
    ) -> None:
        """The reverse of `read`. `find` gives the agent of an id, living or not."""

    @abstractmethod
    def stream_states(self, members: T) -> NDArray[np.uint64]:
        """The state of each one's random stream: the high word and the low one."""

    @abstractmethod
    def restore_streams(self, members: T, states: NDArray[np.uint64]) -> None: ...

    @abstractmethod
    def living_objects(self) -> Iterable[Agent]:
        """Those living agents that have a Python object, and so may have other attributes."""

    @abstractmethod
    def roster_of(self, accepts: Accepts) -> Roster:
        """A roster that follows the births in the classes that `accepts`."""

    @abstractmethod
    def fixed_roster(self, members: T) -> Roster: ...

    @abstractmethod
    def members_of(self, agents: Iterable[Agent]) -> T: ...

    @abstractmethod
    def objects(self, members: T) -> Sequence[Agent]: ...

    @abstractmethod
    def ids(self, members: T) -> Ids: ...

    @abstractmethod
    def by_class(self, members: T) -> dict[type[Agent], T]:
        """`members`, split by exact class."""

    @abstractmethod
    def read(self, members: T, field: Field, into: Column) -> None: ...

    @abstractmethod
    def array(self, members: T, field: Field) -> NDArray[Any] | None:
        """A field as a NumPy array, if that can be had without a Python object a value."""

    @abstractmethod
    def write(self, members: T, field: Field, is_column: bool, values: object) -> None: ...


def check_agent_class(cls: type[Agent]) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Agent)):
        raise InputError(f"Expected a subclass of hb.Agent, not {cls!r}.")
    if cls.__eq__ is not object.__eq__ or cls.__hash__ is not object.__hash__:
        raise DefinitionError(
            f"{cls.__name__} defines __eq__ or __hash__, perhaps through @dataclass. "
            "Remove that: agents are told apart by identity, and fields need no decorator."
        )


def too_many(count: int) -> InputError:
    return InputError(f"Cannot add {count:,} agents: a model holds at most {MAX_AGENTS:,}.")


def _belongs(base: Classes, stage: str | None, cls: type) -> bool:
    return issubclass(cls, base) and (stage is None or defines(cls, stage))
