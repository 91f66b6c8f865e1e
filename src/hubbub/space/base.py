"""What all spaces have in common.

A space knows its geometry and checks its arguments. The positions are kept by an *index*, which the
model's engine supplies. The hidden methods at the end of `Space` say how a kind is saved, drawn
and split.
"""

import numbers
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeGuard, overload

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, check_class, not_added
from hubbub.core.agentset import AgentSet, members_of
from hubbub.core.columns import Json
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, RunError
from hubbub.core.identity import id_of, is_added, is_removed
from hubbub.core.protocols import Index, P
from hubbub.core.random import Stream
from hubbub.core.store import Members
from hubbub.core.types import Type
from hubbub.space.index import PositionIndex
from hubbub.space.nearby import NOBODY, A, Nearby
from hubbub.space.protocols import Codec, Ints


class Drawing(NamedTuple):
    """How view/scene.py draws a space. All but `kind` are for a grid."""

    kind: str  # the background: "grid", "hex", "continuous", "map" or "network"
    bounds: tuple[float, float, float, float] = 0, 0, 1, 1  # left, bottom, right, top
    centres: Callable[[Ints], NDArray[np.float32]] = lambda cells: cells.astype(np.float32)
    cell_shape: str = "square"  # for an agent that has a cell to itself


class Space(ABC, Generic[P]):
    """The base of all spaces. One belongs to the model that makes it, is given it, or uses it.

    A space of your own defines `locate`, `distance` and `random_position`, and inherits the rest.
    If it also defines `adjacent(pos, radius)`, queries look only at those positions.
    """

    _position_type: Type | None = None  # if positions are a fixed run of numbers
    _capacity: int | None = None
    _gives_pos = True  # False if its agents are in another space too, which has their `pos`
    # This and the index are None until the space belongs to a model.
    _engine: Engine = None  # type: ignore[assignment]
    _index: Index[P, Agent, Any] = None  # type: ignore[assignment]
    # What `_init_from_checkpoint` makes. A checkpoint stores the other attributes as they are.
    _left_out_of_checkpoint: tuple[str, ...] = ("_engine", "_index")

    def __init__(self) -> None:
        if engine := RUNNING.get():
            self._join(engine)

    def __repr__(self) -> str:
        return type(self).__name__

    @abstractmethod
    def locate(self, pos: Any) -> P:
        """`pos` in its one plain, hashable form, wrapped on a torus. Raises if it is outside."""

    @abstractmethod
    def distance(self, a: P, b: P) -> float:
        """How far it is from `a` to `b`."""

    @abstractmethod
    def random_position(self) -> P:
        """A uniformly random position, taken or not."""

    def _join(self, engine: Engine) -> None:
        if self._engine is None:
            try:
                self._index = engine.store.new_index(self)
            except MemoryError:
                raise InputError(f"{self!r} does not fit in memory. Make it smaller.") from None
            self._engine = engine
            engine.spaces.append(self)
        elif self._engine is not engine:
            raise InputError(f"{self!r} belongs to another model. Make each model's in its setup.")

    @property
    def random(self) -> Stream:
        """The model's random stream. In an agent's turn, that agent's."""
        if self._engine is None:
            raise RunError(
                f"{self!r} belongs to no model yet, so it has no random numbers. "
                "Make it in the model's setup, or assign it to an attribute of the model."
            )
        return self._engine.streams.current()

    def _admit(self, agent: Agent) -> None:
        """Raise if the agent cannot be in the space."""
        if not isinstance(agent, Agent):
            raise InputError(f"Expected an agent, not {agent!r}.")
        if not is_added(agent):
            raise not_added(agent)
        if is_removed(agent):
            raise InputError(f"{agent.name} has been removed, so it is in no space.")
        if self._engine is not agent.model._engine:
            self._join(agent.model._engine)

    def _absent(self, agent: Agent) -> InputError:
        self._admit(agent)
        return InputError(f"{agent.name} is not in {self!r}. Put it there with place or scatter.")

    def _found(self, agents: list[Agent], of: type | None) -> Nearby[Any]:
        if of is not None and agents:
            try:
                agents = [agent for agent in agents if isinstance(agent, of)]
            except TypeError:
                check_class(of)
                raise
        return Nearby(agents, self._engine) if agents else NOBODY

    def position(self, agent: Agent) -> P:
        """Where the agent is. Raises if it is not in this space."""
        try:
            if (pos := self._index.position(agent)) is not None:
                return pos
        except AttributeError:
            pass
        raise self._absent(agent)

    def place(self, agent: Agent, pos: P) -> None:
        """Put an agent at `pos`, whether or not it was in this space. Raises as `move` does."""
        self._admit(agent)
        self._put(agent, self.locate(pos))

    def move(self, agent: Agent, pos: P) -> None:
        """Move an agent that is in this space.

        Wraps on a torus. Raises off the edge, or on a full cell other than the agent's own,
        and then leaves the agent where it was.
        """
        self.position(agent)
        self._put(agent, self.locate(pos))

    def _put(self, agent: Agent, pos: P) -> None:
        """Change one agent's position. Both arguments have been checked.

        Only `_scatter` and a grid's shortcuts change positions without coming through here.
        """
        turn = self._engine.is_simultaneous and self._engine.schedule.turn()
        if not (turn.move(self, agent, pos) if turn else self._index.put(agent, pos)):
            raise self._no_room(agent, pos)

    def _room(self, pos: P) -> int:
        """How many more agents fit at a position that `locate` returned."""
        return sys.maxsize

    def scatter(self, agents: Iterable[Agent]) -> None:
        """Put agents at uniformly random positions. If they do not all fit, raises at once."""
        if isinstance(agents, AgentSet):
            self._join(agents._engine)
            members = members_of(agents)
        else:
            if isinstance(agents, Agent):
                raise InputError("scatter takes several agents. For one, write scatter([agent]).")
            listed = list(dict.fromkeys(agents))
            for agent in listed:
                self._admit(agent)
            members = self._engine.store.members_of(listed) if listed else []
        if len(members) and (turn := self._engine.schedule.turn()):
            turn.scatter(self, members)
        elif len(members) and not self._engine.store.scatter(self, members):
            self._scatter(members)

    def _scatter(self, members: Members) -> None:
        points = [self.locate(self.random_position()) for _ in members]
        for agent, pos in zip(members, points, strict=True):
            self._put(agent, pos)

    @overload
    def neighbors(self, agent: Agent, radius: float = 1, of: None = None) -> Nearby[Any]: ...

    @overload
    def neighbors(self, agent: Agent, radius: float = 1, *, of: type[A]) -> Nearby[A]: ...

    def neighbors(self, agent: Agent, radius: float = 1, of: type[A] | None = None) -> Nearby[A]:
        """The other agents at a `distance` of at most `radius`, of class `of` if given.

        They come by id, unless the space's class names another order.
        """
        return self._found(self._others(agent, self.position(agent), radius), of)

    def _others(self, agent: Agent, pos: P, radius: float) -> list[Agent]:
        return [each for each in self._agents_around(pos, radius, True) if each is not agent]

    @overload
    def agents_near(
        self, pos: P, radius: float = 1, of: None = None, include_center: bool = True
    ) -> Nearby[Any]: ...

    @overload
    def agents_near(
        self, pos: P, radius: float = 1, *, of: type[A], include_center: bool = True
    ) -> Nearby[A]: ...

    def agents_near(
        self, pos: P, radius: float = 1, of: type[A] | None = None, include_center: bool = True
    ) -> Nearby[A]:
        """The agents within `radius` of a position, of class `of` if given, in `neighbors`' order.

        `include_center=False` leaves out those that are exactly at `pos`.
        """
        return self._found(self._agents_around(self.locate(pos), radius, include_center), of)

    def _agents_around(self, pos: P, radius: float, include_center: bool) -> list[Agent]:
        check_radius(radius)
        present = getattr(self._index, "present", {})  # that of a PositionIndex
        if adjacent := getattr(self, "adjacent", None):
            near: Iterable[P] = {pos, *map(self.locate, adjacent(pos, radius))}
        else:
            near = [other for other in present if self.distance(pos, other) <= radius]
        if not include_center:
            near = [other for other in near if other != pos]
        return sorted([each for other in near for each in present.get(other, ())], key=id_of)

    @overload
    def agents_at(self, pos: P, of: None = None) -> Nearby[Any]: ...

    @overload
    def agents_at(self, pos: P, of: type[A]) -> Nearby[A]: ...

    def agents_at(self, pos: P, of: type[A] | None = None) -> Nearby[Any]:
        """The agents at exactly this position, by id, of class `of` if given."""
        pos = self.locate(pos)
        if not (index := self._index) or not (present := index.at(pos)):
            return NOBODY
        return Nearby(present, self._engine) if of is None else self._found(present, of)

    def _placed_ids(self, everyone: Members) -> object:
        store = self._engine.store
        return store.spool(everyone, lambda some: store.ids(some)[self._index.holds(some)])

    def _state(self, everyone: Members) -> object:
        """What the fingerprint covers."""
        index, kind = self._index, self._position_type
        if kind is None:
            return type(self).__name__, self._placed_ids(everyone), index.positions(everyone)

        def positions(some: Members) -> NDArray[np.generic]:
            return np.array(index.positions(some), kind.parts[0]).reshape(-1, len(kind.parts))

        return repr(self), self._placed_ids(everyone), self._engine.store.spool(everyone, positions)

    def _no_room(self, agent: Agent, pos: P) -> InputError:
        return InputError(
            f"{agent.name} cannot go to {pos!r}: it is full. "
            "Test is_empty(pos) first, or use random_empty()."
        )

    def _sort_later(self) -> Callable[[], None] | None:
        return None

    def _python_index(self, engine: Engine) -> Index[P, Agent, list[Agent]]:
        return PositionIndex()

    def _checkpoint_shape(self, save: Codec) -> Json:
        """What `_init_from_checkpoint` needs: by default, the constructor's arguments by name."""
        return {}

    def _init_from_checkpoint(self, shape: Json, load: Codec) -> None:
        """In place of `__init__`. That of a user's subclass is not called."""
        built_in_class(self).__init__(self, **shape)

    def _checkpoint_index(self, members: Members, save: Codec) -> Json:
        return {"positions": save.values(self._index.positions(members))}

    def _fill_from_checkpoint(self, pieces: Iterable[Members], saved: Json, load: Codec) -> None:
        for agent, pos in zip(chain(*pieces), load.values(saved["positions"]), strict=True):
            self._index.put(agent, pos)

    def _as_drawn(self) -> Drawing | None:
        return None

    def _axis_lengths(self) -> tuple[float, ...]:
        """If positions are coordinates. Partitions then cut the space into strips."""
        return ()


def built_in_class(space: object) -> type[Any]:
    """The space's class, or the one of hubbub's that it derives from."""
    return next(cls for cls in type(space).__mro__ if cls.__module__.startswith("hubbub.space."))


def is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, (int, float, numbers.Real))  # the last alone is slow


def check_radius(radius: object) -> None:
    if not (is_real(radius) and radius >= 0):
        raise InputError(f"The radius must be a number of at least 0, not {radius!r}.")


def whole(what: str, value: object, least: int) -> int:
    with suppress(TypeError):
        if (number := as_int(value)) >= least:
            return number
    raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")


def as_int(value: Any) -> int:
    return int(value if isinstance(value, float) and value.is_integer() else operator.index(value))
