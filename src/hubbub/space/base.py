"""What all spaces have in common.

A space knows its geometry and checks its arguments. The positions are kept by an *index*,
which the model's engine supplies.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from hubbub.core.agent import Agent, check_class, not_added
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Engine, Members
from hubbub.core.errors import InputError, RunError
from hubbub.core.random import Stream
from hubbub.core.types import Fixed
from hubbub.space.nearby import NOBODY, Nearby

P = TypeVar("P")

# Lets a space that is made during a run find its model.
RUNNING: ContextVar[Engine | None] = ContextVar("running", default=None)


class Space(ABC, Generic[P]):
    """A space belongs to the model that makes it, is given it as an attribute, or uses it."""

    _position_type: Fixed

    def __init__(self) -> None:
        self._engine: Any = None
        self._index: Any = None
        if engine := RUNNING.get():
            self._join(engine)

    def _join(self, engine: Engine) -> None:
        if self._engine is None:
            try:
                self._index = engine.new_index(self)
            except MemoryError:
                raise InputError(f"{self!r} does not fit in memory. Make it smaller.") from None
            self._engine = engine
            engine.spaces.append(self)
        elif self._engine is not engine:
            raise InputError(f"{self!r} belongs to another model. Make each model's in its setup.")

    def _stream(self) -> Stream:
        if self._engine is None:
            raise RunError(
                f"{self!r} belongs to no model yet, so it has no random numbers. "
                "Make it in the model's setup, or assign it to an attribute of the model."
            )
        return self._engine.stream()  # type: ignore[no-any-return]

    def _admit(self, agent: Agent[Any]) -> None:
        if not isinstance(agent, Agent):
            raise InputError(f"Expected an agent, not {agent!r}.")
        if not hasattr(agent, "_id"):
            raise not_added(agent)
        if agent._removed:
            raise InputError(f"{agent.name} has been removed, so it is in no space.")
        if self._engine is not agent.model._engine:
            self._join(agent.model._engine)

    def _absent(self, agent: Agent[Any]) -> InputError:
        self._admit(agent)
        return InputError(f"{agent.name} is not in {self!r}. Put it there with place or scatter.")

    def _found(self, agents: list[Any], of: Any) -> Nearby[Any]:
        if of is not None and agents:
            try:
                agents = [agent for agent in agents if isinstance(agent, of)]
            except TypeError:
                check_class(of)
                raise
        return Nearby(agents, self._engine) if agents else NOBODY

    def position(self, agent: Agent[Any]) -> P:
        """Where the agent is. Raises if it is not in this space."""
        try:
            if pos := self._index.position(agent):
                return pos  # type: ignore[no-any-return]
        except AttributeError:
            pass
        raise self._absent(agent)

    def place(self, agent: Agent[Any], pos: P) -> None:
        """Put an agent at `pos`, whether or not it was in this space. Raises as `move` does."""
        self._admit(agent)
        if not self._index.put(agent, self._locate(pos)):
            raise self._no_room(agent, pos)

    def move(self, agent: Agent[Any], pos: P) -> None:
        """Move an agent that is in this space.

        Wraps on a torus. Raises off the edge, or on a full cell other than the agent's own,
        and then leaves the agent where it was.
        """
        self.position(agent)
        if not self._index.put(agent, self._locate(pos)):
            raise self._no_room(agent, pos)

    def scatter(self, agents: Iterable[Agent[Any]]) -> None:
        """Put agents at uniformly random positions. If they do not all fit, raises at once."""
        if isinstance(agents, AgentSet):
            self._join(agents._engine)
            members = agents._members()
        else:
            if isinstance(agents, Agent):
                raise InputError("scatter takes several agents. For one, write scatter([agent]).")
            listed = list(dict.fromkeys(agents))
            for agent in listed:
                self._admit(agent)
            members = self._engine.members_of(listed) if listed else []
        if len(members):
            self._scatter(members)

    def _state(self, everyone: Members, ids: Any) -> Any:
        """What the fingerprint covers."""
        positions = self._index.positions(everyone).astype(self._position_type.parts[0])
        return repr(self), ids[self._index.holds(everyone)], positions

    def _no_room(self, agent: Agent[Any], pos: P) -> InputError:
        return InputError(
            f"{agent.name} cannot go to {self._locate(pos)}: the cell is full. "
            "Test is_empty(pos) first, or use random_empty()."
        )

    @abstractmethod
    def _locate(self, pos: Any) -> P:
        """`pos` checked, in its plain form, and wrapped on a torus."""

    @abstractmethod
    def _scatter(self, members: Members) -> None: ...

    @abstractmethod
    def _python_index(self, engine: Engine) -> Any: ...
