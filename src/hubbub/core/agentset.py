"""Sets of agents, and what can be asked of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import chain, filterfalse
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import TURN, Agent, Classes, check_class, defines, field_of
from hubbub.core.assigned import assigned_by
from hubbub.core.columns import Column, Packed, spread
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, UnknownNameError, suggest
from hubbub.core.fields import Field, fields_of, has_schema, schema_of
from hubbub.core.identity import id_of, is_removed
from hubbub.core.missing import is_missing
from hubbub.core.names import canonical
from hubbub.core.store import ALL_IDS, Members, Roster
from hubbub.core.types import INT_MAX, Choice, Fixed, Number, Ref, Type, leaves

if TYPE_CHECKING:
    import typing_extensions

    A = typing_extensions.TypeVar("A", bound=Agent, default=Any)
else:
    A = TypeVar("A", bound=Agent)
B = TypeVar("B", bound=Agent)
F = TypeVar("F", bound=Callable[..., object])

PIECE = 2**18  # a larger set is read and written in pieces, which keeps temporary arrays small


def _at_one_moment(method: F) -> F:
    @wraps(method)
    def locked(agents: "AgentSet", *arguments: object, **named: object) -> object:
        with agents._engine.lock:
            return method(agents, *arguments, **named)

    return cast(F, locked)


class AgentSet(Generic[A]):
    """Agents in order of id.

    `model.agents` always holds everyone. Any other set is a snapshot: it gains no newborns,
    and loses those who are removed. So adding and removing are safe while looping over a set.
    """

    __slots__ = ("__weakref__", "_base", "_engine", "_high", "_low", "_roster")

    def __init__(
        self,
        engine: Engine,
        roster: Roster,
        base: Classes | None = None,
        low: int = 0,
        high: int = ALL_IDS,
    ) -> None:
        self._engine = engine
        self._roster = roster
        self._base = base  # the class that the roster follows; None for a fixed choice
        self._low = low
        self._high = high
        if engine.ordering:
            engine.ordering.follow(self)

    def _members(self) -> Members:
        return self._roster.between(self._low, self._high)

    def _pieces(self) -> Iterator[Members]:
        """The members in order, about a PIECE at a time."""
        low, high = self._low, min(self._high, self._engine.store.next_id)
        step = max(1, (high - low) * PIECE // max(len(self), 1))
        for start in range(low, high, step):
            if len(members := self._roster.between(start, min(start + step, high))):
                yield members

    def _subset(self, agents: Iterable[Any]) -> "AgentSet":
        store = self._engine.store
        living = filterfalse(is_removed, list(agents))
        return AgentSet(self._engine, store.fixed_roster(store.members_of(living)))

    def _as_sequence(self) -> "_Ranked":
        return _Ranked(self)

    def __len__(self) -> int:
        below = self._roster.rank(self._low) if self._low else 0
        return self._roster.rank(self._high) - below

    def __iter__(self) -> Iterator[A]:
        return self._engine.store.living(self._members())  # type: ignore[return-value]

    def __contains__(self, agent: object) -> bool:
        if isinstance(agent, str):
            agent = self._engine.names.find(agent)
        if not isinstance(agent, Agent) or getattr(agent, "model", None) is not self._engine.model:
            return False
        id = agent._id
        return self._low <= id < self._high and len(self._roster.between(id, id + 1)) == 1

    def __getitem__(self, name: str) -> A:
        """The agent of that name. An unknown name raises KeyError, and suggests a near one."""
        if not isinstance(name, str):
            raise InputError(
                f"An agent set is indexed by name, not by {name!r}. "
                "To go by position, make a list of it first."
            )
        agent = self._engine.names.find(name)
        if agent is None:
            raise self._engine.names.unknown(name)
        if agent not in self:
            raise UnknownNameError(f"The agent {name!r} is not in this set. Ask model.agents.")
        return agent  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"<AgentSet of {len(self)}>"

    def of(self, cls: type[B]) -> "AgentSet[B]":
        """Those that are instances of `cls`, subclasses included."""
        engine, base = self._engine, self._base
        if not (is_class := isinstance(cls, type)):
            check_class(cls)
        if base is Agent or (is_class and base and issubclass(cls, base)):
            # For another thread, a snapshot could be many steps old by its first use.
            is_live = self._high == ALL_IDS and not engine.control.is_onlooker()
            high = engine.store.next_id if is_live else self._high
            return AgentSet(engine, engine.store.roster(cls), cls, self._low, high)
        return self._subset(agent for agent in self if isinstance(agent, cls))

    def named(self, fragment: str) -> "AgentSet[A]":
        """Those whose name contains `fragment`."""
        fragment = canonical(fragment)
        return self._subset(agent for agent in self if fragment in canonical(agent.name))

    def where(self, predicate: Callable[[A], object]) -> "AgentSet[A]":
        """Those for which `predicate(agent)` is true."""
        found = self._engine.code.select(self, predicate)
        return self._subset(filter(predicate, self)) if found is None else found

    def group_by(self, key: str | Callable[[A], object]) -> "dict[Any, AgentSet[A]]":
        """A set for each value of a field or function, in order of first appearance.

        Those whose value is missing, as None and NaN are, come under the key None.
        """
        agents = list(self)
        if isinstance(key, str):
            return self._grouped(agents, _attributes(agents, key))
        keys = self._engine.code.map(key, self)
        return self._grouped(agents, map(key, agents) if keys is None else keys)

    def _grouped(self, agents: list[A], keys: Iterable[object]) -> "dict[object, AgentSet[A]]":
        groups: dict[object, list[A]] = {}
        masked = np.ma.masked  # which has no hash
        for agent, value in zip(agents, keys, strict=True):
            groups.setdefault(None if value is masked else value, []).append(agent)
        firsts: dict[object, object] = {None: None}  # the key that stands for each group
        merged: dict[object, list[A]] = {}
        for value, group in groups.items():
            merged.setdefault(firsts.setdefault(group_key(value), value), []).extend(group)
        if len(merged) < len(groups):
            merged = {value: sorted(each, key=id_of) for value, each in merged.items()}
        return {value: self._subset(group) for value, group in merged.items()}

    def pick(self) -> A:
        """One agent at random. An empty set raises IndexError."""
        roster = self._roster
        below = roster.rank(self._low) if self._low else 0
        count = roster.rank(self._high) - below
        if not count:
            raise nobody_to_pick()
        return roster.nth(below + self._engine.streams.current()._below(count))  # type: ignore[return-value]

    def sample(self, n: int) -> "AgentSet[A]":
        """`n` different agents at random. Too large an `n` raises ValueError."""
        return self._subset(sorted(self._engine.streams.current().sample(self, n), key=id_of))

    def activate(
        self, stage: str | Callable[[A], object] | None = None, *, shuffle: bool | None = None
    ) -> None:
        """Give each agent a turn, call just its method `stage`, or call `stage(agent)`.

        The order is the schedule's, unless `shuffle` is True, or False for the order of id.
        Agents without that method are passed over, as are those added in this step.
        Raises outside the model's step.
        """
        engine = self._engine
        method = TURN if stage is None else stage
        if stage is not None or not engine.schedule.may_activate or engine.actor is not None:
            engine.schedule.check_activation(method)
        engine.hooks.notice_changes()
        if callable(method):
            roster = self._roster
        elif self._base is None:
            roster = self._subset(agent for agent in self if defines(type(agent), method))._roster
        else:
            roster = engine.store.roster(self._base, method)
        is_usual = shuffle is None or engine.is_simultaneous  # where no order can matter
        shuffles = engine.schedule.shuffles if is_usual else bool(shuffle)
        engine.schedule.activate(roster, self._low, self._high, method, self._roster, shuffles)

    def _common_field(self, name: str) -> Field | None:
        """The declaration of `name`, if it is the same for all members."""

        def common(classes: Iterable[object]) -> Field | None:
            fields = [schema_of(cls).fields.get(name) for cls in classes]
            first = fields[0] if fields else None
            return first if first and all(it and it.type == first.type for it in fields) else None

        base, store = self._base or Agent, self._engine.store
        possible: list[object] = [cls for cls in store.classes if issubclass(cls, base)]
        if not possible and has_schema(base):
            possible = [base]
        return common(possible) or common(store.by_class(self._members()))

    def _undeclared(self, name: str) -> Field | None:
        """A stand-in for a declaration, if all members' classes set the attribute with none."""
        classes = self._engine.store.by_class(self._members())
        is_own = all(
            name in assigned_by(c) and name not in c._declared.fields and not hasattr(Agent, name)
            for c in classes
        )
        return Field(name, next(iter(classes)), object) if classes and is_own else None

    @_at_one_moment
    def column(self, field: str) -> NDArray[Any]:
        """A field, or any other attribute, as a new NumPy array in order of id.

        Tuples of numbers become rows; enums and agents become an array of objects.
        """
        if (arrays := self._arrays(field)) is not None:
            return _joined(arrays, len(self))
        engine, members = self._engine, self._members()
        if field in ("id", "name") and engine.ordering and len(members):  # some may be provisional
            return np.array(_attributes(members, field), np.int64 if field == "id" else object)
        if field == "id":
            return engine.store.ids(members)
        if field == "name" and len(members):
            return self._names(members)
        declared = self._common_field(field)
        if declared and (found := engine.store.array(members, declared)) is not None:
            return found
        if declared and not isinstance(members, list) and _holds_values(declared.type):
            stored = Column(declared.type)  # this spares making an object for each agent
            engine.store.read(members, declared, stored)
            return _as_array(stored.values(), declared)
        if not declared and not len(members) and self._base not in (None, Agent):
            family = [cls for cls in engine.store.classes if issubclass(cls, self._base)]
            known = [name for cls in (self._base, *family) for name in _readable(cls)]
            if field not in known and (cure := suggest(field, known)).startswith("Did"):
                raise InputError(f"These agents have no field {field!r}. {cure}")
        return _as_array(_attributes(engine.store.objects(members), field), declared)

    def _arrays(self, field: str) -> Iterator[Any] | None:
        """A field in pieces, if the set is large and in native memory, where all are alike."""
        engine = self._engine
        if engine.store.next_id <= PIECE or len(self) <= PIECE:
            return None
        nobody, declared = self._roster.between(0, 0), self._common_field(field)
        if isinstance(nobody, list) or not declared or engine.store.array(nobody, declared) is None:
            return None
        return (engine.store.array(members, declared) for members in self._pieces())

    def _names(self, members: Members) -> NDArray[np.object_]:
        engine = self._engine
        ids, given = engine.store.ids(members), engine.names.given
        names = np.empty(len(ids), object)
        for cls, group in engine.store.by_class(members).items():
            own = engine.store.ids(group)
            found = [given.get(id) or f"{cls.__name__}#{id}" for id in own.tolist()]
            names[np.searchsorted(ids, own)] = np.fromiter(found, object, len(found))
        return names

    def set(self, field: str, values: object) -> None:
        """Set a field: a list or array is a column in order of id, anything else one value.

        If any value does not fit the field's type, this raises and sets none.
        """
        if declared := self._common_field(field) or self._undeclared(field):
            count, engine = len(self), self._engine
            is_column, checked = spread(declared, declared.owner, values, count)
            # In a list, a late value could yet be refused.
            if count <= PIECE or (is_column and not isinstance(checked, Packed)):
                return engine.store.write(self._members(), declared, is_column, checked)
            start = 0
            for members in self._pieces():
                piece = checked[start : start + len(members)] if is_column else checked
                engine.store.write(members, declared, is_column, piece)
                start += len(members)
        elif len(members := self._members()):
            for cls in self._engine.store.by_class(members):
                field_of(cls, field)
            raise InputError(f"{field!r} has several types here. Set it by class, with .of(cls).")

    @_at_one_moment
    def sum(self, field: str) -> Any:
        """The total of a field, added up in order of id; 0 for an empty set."""
        if (found := self._engine.store.aggregate(selection_of(self), field, "sum")) is not None:
            return found
        if (arrays := self._arrays(field)) is None:
            return total_of(self._values(field))
        total: Any = None
        for values in arrays:
            if values.dtype.kind == "f" and total is not None:
                values[0] += total  # so that the order of adding is the same as in one go
                total = None
            total = total_of(values) if total is None else total + total_of(values)
        return total

    @_at_one_moment
    def mean(self, field: str) -> float:
        """The mean of a field; NaN for an empty set."""
        total, count = self.sum(field), len(self)
        mean: float = total / count if count else math.nan
        return mean

    def min(self, field: str) -> Any:
        """The least value of a field. An empty set raises ValueError."""
        return self._extreme(field, np.minimum)

    def max(self, field: str) -> Any:
        """The greatest value of a field. An empty set raises ValueError."""
        return self._extreme(field, np.maximum)

    @_at_one_moment
    def _extreme(self, field: str, choose: np.ufunc) -> object:
        how = choose.__name__[:3]
        if (found := self._engine.store.aggregate(selection_of(self), field, how)) is not None:
            return found
        if (arrays := self._arrays(field)) is None:
            return _plain(choose.reduce(self._some(field)))
        extremes = [choose.reduce(each, keepdims=True) for each in arrays]
        return _plain(choose.reduce(np.concatenate(extremes)))

    def _values(self, field: str) -> NDArray[np.generic]:
        values = self.column(field)
        if values.dtype.kind == "O" and any(value is None for value in values):
            raise InputError(
                f"Some agents have None for {field!r}. Leave them out with "
                f".where(lambda agent: agent.{field} is not None)."
            )
        return values

    def _some(self, field: str) -> NDArray[np.generic]:
        if not len(values := self._values(field)):
            raise InputError(f"An empty set has no least or greatest {field}. Test `if agents:`.")
        return values


class Selection(NamedTuple):
    """What a set is made of: those of a roster with `low <= id < high`."""

    roster: Roster
    base: Classes | None  # what the roster follows; None for a fixed choice
    low: int
    high: int


# What other packages may use of a set's hidden attributes.
members_of, subset, grouped = AgentSet._members, AgentSet._subset, AgentSet._grouped


def selection_of(agents: AgentSet) -> Selection:
    return Selection(agents._roster, agents._base, agents._low, agents._high)


class _Ranked:
    """A set indexed by position, for the draws of `random`."""

    def __init__(self, agents: AgentSet) -> None:
        self._roster = agents._roster
        self._below = self._roster.rank(agents._low)
        self._count = len(agents)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rank: int) -> Agent:
        return self._roster.nth(self._below + rank)


def group_key(value: object) -> object:
    """What values of one group have in common. None stands for any that is missing."""
    if isinstance(value, tuple):
        return tuple(map(group_key, value))
    if is_missing(value):
        return None
    return canonical(value) if isinstance(value, str) else value


def nobody_to_pick() -> IndexError:
    return IndexError("Cannot pick from no agents. Test `if agents:` first.")


def _joined(arrays: Iterator[NDArray[np.generic]], count: int) -> NDArray[np.generic]:
    first = next(arrays)
    whole, start = np.empty((count, *first.shape[1:]), first.dtype), 0
    for piece in chain([first], arrays):
        whole[start : start + len(piece)] = piece
        start += len(piece)
    return whole


def _holds_values(kind: Type) -> bool:
    return bool(kind.parts) and not any(isinstance(leaf, Ref) for leaf in leaves(kind))


def _readable(cls: object) -> list[str]:
    fields = fields_of(cls)
    return [*fields, *(name for name in dir(cls) if isinstance(getattr(cls, name), property))]


def _attributes(agents: Iterable[Agent], name: str) -> list[object]:
    values = []
    for agent in agents:
        try:
            value = getattr(agent, name)
        except AttributeError:
            if hasattr(agent.__class__, name):
                raise
            raise InputError(
                f"{type(agent).__name__} has no field {name!r}. "
                f"{suggest(name, agent._declared.fields)} To ask only some agents, use .of(cls)."
            ) from None
        values.append(value() if name in agent._declared.metrics else value)
    return values


def _as_array(values: list[Any], declared: Field | None) -> NDArray[np.generic]:
    kind = declared.type if declared else None
    if isinstance(kind, Fixed) and all(isinstance(item, Number) for item in kind.items):
        if "d" in kind.parts or not values:
            dtype = np.result_type(*kind.parts)
            return np.array(values, dtype).reshape(len(values), len(kind.items))
        return np.array(values)
    if isinstance(kind, Choice) and not values:
        return np.empty(0, object)
    rows = all(isinstance(value, tuple) and len(value) == len(values[0]) for value in values)
    cells = [cell for value in values for cell in value] if rows else values
    if all(type(cell) in (bool, int, float) or isinstance(cell, np.generic) for cell in cells):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def total_of(values: NDArray[Any]) -> Any:
    if values.dtype.kind == "f" and len(values):
        # In sequence rather than pairwise, so that compiled code gets the very same bits.
        return _plain(np.add.accumulate(values)[-1] + 0.0)
    is_whole = values.dtype.kind == "i" and values.ndim == 1 and len(values)
    if is_whole and max(int(values.max()), -int(values.min())) * len(values) > INT_MAX:
        return sum(values.tolist())
    return _plain(values.sum(axis=0))
