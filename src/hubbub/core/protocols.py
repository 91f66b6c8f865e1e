"""What `core` needs of the packages above it, which it cannot name."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.core.types import Type

if TYPE_CHECKING:
    from hubbub.core.agent import Agent
    from hubbub.core.agentset import AgentSet
    from hubbub.core.engine import Engine
    from hubbub.core.store import Members
    from hubbub.messaging.events import Event
    from hubbub.messaging.message import Mail

P = TypeVar("P")
A = TypeVar("A", contravariant=True)
M = TypeVar("M", contravariant=True)


class ModelLike(Protocol):
    seed: int
    memory: dict[Any, Any]
    engine: str
    _guarded: ClassVar[frozenset[str]]
    _engine: "Engine"

    @property
    def cascade_limit(self) -> int: ...

    @property
    def max_concurrency(self) -> int: ...

    @property
    def event_bus(self) -> object: ...

    @property
    def agents(self) -> "AgentSet": ...


class Index(Protocol[P, A, M]):
    """Keeps the positions `P` in a space. `A` and `M` are its engine's agent and `Members`."""

    @property
    def size(self) -> int: ...

    def position(self, agent: A, /) -> P | None: ...

    def put(self, agent: A, pos: P, /) -> bool:
        """Place or move an agent. False, with nothing changed, if there is no room."""

    def at(self, pos: P, /) -> "list[Agent]": ...

    def discard_all(self, members: M, /) -> None: ...

    def holds(self, members: M, /) -> NDArray[np.bool_]: ...

    def positions(self, members: M, /) -> Iterable[object]:
        """Of those that it holds."""


class SpaceLike(Protocol):
    """A space, as an engine keeps it. space/interface.py has the rest."""

    _index: Any
    _position_type: Type | None
    _gives_pos: bool

    def _python_index(self, engine: "Engine") -> object: ...

    def _state(self, everyone: "Members") -> object: ...

    def _sort_later(self) -> Callable[[], None] | None: ...

    def neighbors(self, agent: "Agent", radius: float, /) -> "Iterable[Agent]": ...


class Mailer(Protocol):
    """The queue of mail, as agents and the run's control use it."""

    @property
    def parent(self) -> int | None:
        """The id of the message that is being handled."""

    def send(
        self, source: "Agent", to: object, content: object, delay: float, conversation: object
    ) -> int: ...

    def send_quickly(
        self, source: "Agent", to: "Agent | None", content: object, conversation: object
    ) -> int: ...

    def reply(self, source: "Agent", message: "Mail", content: object, delay: float) -> int: ...

    def cancel(self, id: int) -> bool: ...

    async def request(
        self, source: "Agent", to: object, content: object, timeout: float | None
    ) -> "Mail": ...

    async def ask_for_data(
        self, source: "Agent", to: object, timeout: float | None, key: object, *update: object
    ) -> tuple[bool, object]: ...

    def migrate(self, agent: "Agent", container: str) -> None: ...

    def can_migrate(self, container: str) -> bool: ...

    def take_in(self) -> None: ...

    def lifts_pause(self) -> bool: ...

    def forget_handlers(self) -> None: ...


class Log(Protocol):
    def log(self, event: "Event", agent: "Agent | None") -> None: ...


class Round(Log, Protocol):
    """Overlapping async calls, whose births, deaths and logs are put in order afterwards."""

    def admit(self, agent: "Agent") -> None: ...

    def remove(self, agent: "Agent") -> None: ...

    def follow(self, agents: "AgentSet") -> None: ...

    def draw(self) -> None: ...

    def audience(self, living: "list[Agent]") -> "list[Agent]": ...

    def record(self, write: Callable[[], None]) -> None: ...


class DeferringTurn(Protocol):
    """A simultaneous turn, which keeps what it changes for the commit."""

    agent: "Agent"
    newborns: "dict[Agent, str | None]"

    def admit(self, agent: "Agent", name: str | None) -> None: ...

    def remove(self, agent: "Agent") -> None: ...

    def move(self, space: Any, agent: "Agent", pos: object) -> bool: ...

    def claim_of(self, space: Any, agent: "Agent") -> object:
        """What the turn has last given `move` for an agent, or None."""

    def scatter(self, space: Any, agents: "Iterable[Agent]") -> None: ...

    def add_node(self, network: Any, agent: "Agent") -> None: ...

    def change_edge(self, network: Any, a: object, b: object, weight: float | None) -> None: ...


class GuardedTurn(Protocol):
    """A turn that has a say in writes to the model and its layers."""

    is_over: bool

    def guards(self, model: object) -> bool: ...

    def write_model(self, name: str, value: object) -> None: ...

    def write_layer(self, layer: Any, key: object, value: object, is_add: bool) -> None: ...


# The one that this thread or task is taking.
CURRENT_TURN: ContextVar[GuardedTurn | None] = ContextVar("turn", default=None)

index_of: Callable[[SpaceLike], "Index[Any, Agent, Members]"] = attrgetter("_index")
position_type: Callable[[SpaceLike], Type | None] = attrgetter("_position_type")


def state_of_space(space: SpaceLike, everyone: "Members") -> object:
    """What the fingerprint covers."""
    return space._state(everyone)


def sorter_of(space: SpaceLike) -> Callable[[], None] | None:
    """What puts the positions that are added from now on in the order of their agents' ids."""
    return space._sort_later()


def kept_names(cls: type[ModelLike]) -> frozenset[str]:
    """A model's options, read-only names, parameters and metrics."""
    return cls._guarded
