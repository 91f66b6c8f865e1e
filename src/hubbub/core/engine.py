"""An engine: the parts that run one model. simulation/options.py chooses them."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from hubbub.core.agent import Agent
from hubbub.core.clock import Clock
from hubbub.core.control import RunControl
from hubbub.core.hooks import Hooks
from hubbub.core.names import Names
from hubbub.core.protocols import Log, Mailer, ModelLike, Round, SpaceLike, index_of
from hubbub.core.streams import Streams

if TYPE_CHECKING:
    from hubbub.core.agentset import AgentSet
    from hubbub.core.schedule import Schedule
    from hubbub.core.store import Store


class Settings(NamedTuple):
    seed: int
    schedule: str
    threads: int


class Evaluator:
    """Runs the model's own code. The compiled engine has a faster way."""

    def call(self, method: Callable[..., object], /, *given: object, **keywords: object) -> object:
        return method(*given, **keywords)

    def metrics(self) -> list[object] | None:
        """The values of all the model's metrics, or None if there is only the usual way."""
        return None

    def select(self, agents: "AgentSet", predicate: Callable[[Any], object]) -> "AgentSet | None":
        """`agents.where(predicate)`, or None if there is only the usual way."""
        return None

    def map(self, function: Callable[[Any], object], agents: "AgentSet") -> list[object] | None:
        """The same for the function's value for each agent."""
        return None


class Engine:
    store: "Store[Any]"
    queue: Mailer
    schedule: "Schedule"
    recorder: Log
    outside_calls: object  # see `calls_of` in replay/calls.py
    code = Evaluator()
    is_partitioned = False  # in the driver and in each partition

    # Keeps the run from going on while another thread reads memory that the run could reuse.
    lock: AbstractContextManager[object] = nullcontext()

    def __init__(
        self,
        model: ModelLike,
        settings: Settings,
        clock: Clock | None = None,
        streams: type[Streams] = Streams,
    ) -> None:
        self.model, self.settings = model, settings
        self.is_simultaneous = settings.schedule == "simultaneous"
        self.is_event = settings.schedule == "event"
        self.clock, self.control = clock or Clock(), RunControl(self)
        self.streams = streams(self, settings.seed)
        self.hooks, self.names = Hooks(self), Names(self)
        self.spaces: list[SpaceLike] = []
        self.input_files: dict[str, str] = {}  # the SHA-256 of each table read, by path as given
        # The same for what the user's code has opened. The fingerprint knows nothing of these.
        self.opened_files: dict[str, str] = {}
        self.written_files: set[str] = set()
        self.actor: Agent | None = None
        self.actor_of_task: Callable[[], Agent | None] | None = None  # while turns overlap
        self.ordering: Round | None = None

    def caller(self) -> Agent | None:
        """The agent whose turn the caller is in."""
        return self.actor_of_task() if self.actor_of_task else self.actor

    def blame(self, error: BaseException, name: str, stage: object) -> None:
        method = getattr(stage, "__name__", stage)
        error.add_note(f"Raised in {method} of agent {name}, at step {self.clock.steps}.")

    @property
    def homes(self) -> list[SpaceLike]:
        """The spaces that can give an agent its `pos`. Roads leave that to their map."""
        return [space for space in self.spaces if space._gives_pos]

    def forget_empties(self) -> None:
        """At a commit. So what `random_empty` picks does not depend on the order of past moves."""
        for space in self.spaces:
            if hasattr(index := index_of(space), "forget_empties"):
                index.forget_empties()


# That of a model, a set of agents, or a space that has joined a model.
engine_of: Callable[[object], Engine] = attrgetter("_engine")


def has_engine(thing: object) -> bool:
    return hasattr(thing, "_engine")


def own_engine(attributes: Mapping[str, Any]) -> Engine | None:
    """`engine_of` from an object's dict, which runs none of the user's code."""
    return attributes.get("_engine")
