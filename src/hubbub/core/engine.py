"""What the two engines share, and what each must provide."""

import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import filterfalse, repeat
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from hubbub.core.agent import (
    HOOKS,
    Agent,
    all_classes,
    check_class,
    defines,
    missing_field,
)
from hubbub.core.agent import TURN as TURN
from hubbub.core.columns import Column, spread
from hubbub.core.constructors import Constructor
from hubbub.core.errors import DefinitionError, InputError, RunError, suggest
from hubbub.core.fields import FRAMEWORK, Field
from hubbub.core.names import Names
from hubbub.core.random import Stream, key_for, uniforms

if TYPE_CHECKING:
    from hubbub.core.agentset import AgentSet
    from hubbub.messaging.events import Event
    from hubbub.simulation.model import Model

MAX_AGENTS = 2**28 - 1
ALL_IDS = 2**35 - 1  # above every id

# Under "simultaneous" on the Python engine: the turn that this thread or task is taking.
CURRENT_TURN: ContextVar[Any] = ContextVar("turn", default=None)

# The engine whose run this thread or task is a part of.
RUNNING: ContextVar["Engine | None"] = ContextVar("running", default=None)

# Living agents in order of id, in an engine's own form: a list of objects, or an array.
Members = Any
# What an activation calls: a method by name, a function of the agent, or TURN.
Stage = str | Callable[[Any], Any]
# For each field or parameter: whether it is a column, and the checked value or values.
Given = dict[str, tuple[bool, Any]]


class Roster(Protocol):
    """The living agents of some classes, or of a fixed choice, in order of id."""

    def rank(self, id: int) -> int:
        """How many have a smaller id."""

    def nth(self, rank: int) -> Agent[Any]: ...

    def between(self, low: int, high: int) -> Members:
        """Those with `low <= id < high`."""


class Engine(ABC):
    """Keeps a model's agents and runs their turns."""

    next_id: int
    deaths: int
    everyone: Roster
    shuffle_drawn: int

    # Keeps the run from going on while another thread reads memory that the run could reuse.
    lock: AbstractContextManager[Any] = nullcontext()

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        self.model = model
        self.threads = threads
        self.is_simultaneous = schedule == "simultaneous"
        self.shuffles = schedule == "random"
        self.steps = 0
        self.time = 0.0
        self.first_newborn = 0  # ids from here on were given out in this step
        self.awaiting_setup = 0  # ids from here on have had no setup
        self.may_activate = False
        self.stopping = False
        self.classes: list[type[Agent[Any]]] = []
        self._plain_classes: set[type] = set()  # those whose constructor checks the fields
        self.anyone_sets_up = False
        self.all_are_true = True  # unless a class defines __bool__ or __len__
        self.is_async = has_async(type(model), model._declared.handlers.values(), ("receive",))
        self.has_rich_turns = False  # whether a turn can be more than a call of `step`
        self.bus: Any = None
        self.actor_of_task: Any = None  # while async calls overlap, says whose call is asking
        self.ordering: Any = None  # of births, deaths and logs, in a round of async calls
        self.spaces: list[Any] = []
        self.names = Names(self)
        self.input_files: dict[str, str] = {}  # the SHA-256 of each table read, by path as given
        self.actor: Agent[Any] | None = None
        self.agents_key = key_for(seed, "agents")
        self.shuffle_key = key_for(seed, "shuffle")
        self._observers_key = key_for(seed, "observers")
        self._model_stream = Stream(key_for(seed, "model"))
        self._observer_stream: Stream | None = None
        self._rosters: dict[tuple[Any, str | None], Roster] = {}
        self._known_stages = {"step", TURN}
        # What `notice_changes` watches: classes, the names of their methods, and those methods.
        self._methods: tuple[list[type], list[str], list[Any]] = [], [], []

    def stream(self, owner: Agent[Any] | None = None) -> Stream:
        """The stream that a draw uses now, when made through `owner` or else the model."""
        if owner is None and RUNNING.get() is not self:
            self.refuse_onlooker("draw at random")  # which would change the run's own draws
        actor = self.actor
        if actor is None and self.ordering:
            self.ordering.draw()
        if actor is None and self.actor_of_task:
            actor = self.actor_of_task()
        if actor is None:
            if owner is None or self._observer_stream:
                return self._observer_stream or self._model_stream
            actor = owner
        return actor._stream or self.open_stream(actor)

    def turn(self) -> Any:  # noqa: B027
        """The caller's turn, if what it does has to wait for a commit."""

    @property
    def is_observing(self) -> bool:
        return self._observer_stream is not None

    def is_onlooker(self) -> bool:
        """Whether the caller is another thread, beside a run that is not held by a pause."""
        runner = self.bus._runner
        if runner is None or RUNNING.get() is self or self.bus._is_held:
            return False
        return threading.current_thread() is not runner

    def refuse_onlooker(self, action: str) -> None:
        if self.is_onlooker():
            raise RunError(
                f"Another thread cannot {action} while the model runs. Do it in the model's "
                "step_finished, or between runs. If a hook waits for this thread, call the "
                "thread's function through contextvars.copy_context().run."
            )

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Draws made inside change neither the run nor what is observed at another step."""
        self.refuse_onlooker("draw the model")
        self._observer_stream = Stream(self._observers_key, self.steps)
        try:
            yield
        finally:
            self._observer_stream = None

    def check_agent_class(self, cls: type[Agent[Any]]) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Agent)):
            raise InputError(f"Expected a subclass of hb.Agent, not {cls!r}.")
        if cls.__eq__ is not object.__eq__ or cls.__hash__ is not object.__hash__:
            raise DefinitionError(
                f"{cls.__name__} defines __eq__ or __hash__, perhaps through @dataclass. "
                "Remove that: agents are told apart by identity, and fields need no decorator."
            )

    def register(self, cls: type[Agent[Any]]) -> None:
        """Get ready for agents of a class that is new to this model."""
        self.check_agent_class(cls)
        self.notice_changes()
        self.classes.append(cls)
        self._read_class(cls)
        self._watch_methods()
        if cls.__init__ is Agent.__init__:
            self._plain_classes.add(cls)

    def _read_class(self, cls: type[Agent[Any]]) -> None:
        self.is_async = self.is_async or has_async(cls)
        self.has_rich_turns |= self.is_async or defines(cls, "see") or defines(cls, "idle")
        self.all_are_true &= not (hasattr(cls, "__bool__") or hasattr(cls, "__len__"))
        self.anyone_sets_up |= defines(cls, "setup")

    def _watch_methods(self) -> None:
        names = {*HOOKS, *self._known_stages} - {TURN, "perceives"}
        pairs = [(c, n) for c in self.classes for n in {*names, *c._declared.handlers.values()}]
        owners, named = [cls for cls, _ in pairs], [name for _, name in pairs]
        self._methods = owners, named, list(map(getattr, owners, named, repeat(None)))

    def notice_changes(self) -> None:
        """If a class has gained, lost or replaced a hook, forget what was known of its turns."""
        owners, names, methods = self._methods
        if [*map(getattr, owners, names, repeat(None))] != methods:
            for cls in self.classes:
                self._read_class(cls)
            self._watch_methods()
            self._rosters = {key: each for key, each in self._rosters.items() if key[1] is None}
            self.bus._forget_handlers()

    def add(self, agent: Agent[Any], name: str | None) -> None:
        if name is None and type(agent) in self._plain_classes and not hasattr(agent, "_id"):
            return self.admit(agent, None)
        if not isinstance(agent, Agent):
            cure = " Call the class to make one." if isinstance(agent, type) else ""
            raise InputError(f"Only an hb.Agent can be added, not {agent!r}.{cure}")
        if hasattr(agent, "_id"):
            raise InputError(f"{agent.name} has been added before. Make a new agent instead.")
        cls = type(agent)
        if cls not in self.classes:
            self.register(cls)
        if cls.__init__ is not Agent.__init__:
            for field in cls._declared.fields:
                if not hasattr(agent, field):
                    raise missing_field(cls, field)
        if name is not None:
            self.names.check_free(name)
        self.admit(agent, name)
        if name is not None and agent._id != ALL_IDS:  # a newborn may have to wait for its id
            self.names.give(name, int(agent._id))

    def add_many(self, cls: type[Agent[Any]], count: int, fields: dict[str, Any]) -> None:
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

    def newcomers(self, cls: type[Agent[Any]], count: int) -> "AgentSet[Any]":
        """The last `count` agents that were added, all of one class."""
        from hubbub.core.agentset import AgentSet

        return AgentSet(self, self.roster(cls), cls, self.next_id - count, self.next_id)

    def log(self, event: "Event", agent: Agent[Any] | None) -> None:
        (self.ordering or self.model._collector).log(event, agent)

    def roster(self, base: Any = Agent, stage: str | None = None) -> Roster:
        """The agents that are instances of `base` and define the method `stage`."""
        if base is Agent and stage is None:
            return self.everyone
        found = self._rosters.get((base, stage))
        if found is None:
            check_class(base)
            found = self._rosters[base, stage] = self.roster_of(partial(_belongs, base, stage))
        return found

    def check_activation(self, stage: Stage) -> None:
        if not self.may_activate or self.actor is not None or self.actor_of_task:
            raise RunError(
                "activate() works only inside the model's step. To take one step, call run(1)."
            )
        if callable(stage) and not isinstance(stage, type):
            return
        if not isinstance(stage, str):
            raise InputError(
                f'activate takes the name of a method, as in "eat", or a function of an agent, '
                f"not {stage!r}."
            )
        if stage in self._known_stages or not self.classes:
            return
        # Not only this model's classes: those who have the method may be yet to be born.
        if not any(defines(cls, stage) for cls in all_classes()):
            known = {name for cls in self.classes for name in dir(cls) if defines(cls, name)}
            cure = suggest(stage, sorted(known - set(dir(Agent))))
            raise InputError(f"No agent has a method {stage!r} to activate. {cure}")
        self.watch_stage(stage)

    def watch_stage(self, stage: str) -> None:
        if stage not in self._known_stages:
            self.notice_changes()
            self._known_stages.add(stage)
            self._watch_methods()

    def blame(self, error: BaseException, name: str, stage: Stage) -> None:
        method = getattr(stage, "__name__", stage)
        error.add_note(f"Raised in {method} of agent {name}, at step {self.steps}.")

    def begin_step(self) -> None:
        self.steps += 1
        self.time = float(self.steps)
        self.first_newborn = self.next_id

    def prepare(self) -> None:  # noqa: B027
        """Called before each run, once the model's own setup is done."""

    def forget_empties(self) -> None:
        """At a commit. So what `random_empty` picks does not depend on the order of past moves."""
        for space in self.spaces:
            if hasattr(space._index, "forget_empties"):
                space._index.forget_empties()

    def make_whole(self, why: str = "") -> None:  # noqa: B027
        """Fetch the agents, if they are in other processes. `why` is for a warning."""

    def running(self) -> AbstractContextManager[None]:
        """What a whole run is in."""
        return nullcontext()

    def stepping(self) -> AbstractContextManager[None]:
        """What a run takes its steps in."""
        return nullcontext()

    def finish(self) -> None:  # noqa: B027
        """Called after each run, however it ends."""

    def advance(self, limit: int) -> bool:
        """Take up to `limit` default steps in one go, if this engine can. It records all but the
        last."""
        return False

    def advance_by(self, step: Callable[[], Any], limit: int) -> bool:
        """The same for the model's own `step`."""
        return False

    # The model's own code, which an engine may have a faster way to run.

    def call(self, method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return method(*arguments, **keywords)

    def metrics(self) -> list[Any] | None:
        """The values of all the model's metrics, or None if there is only the usual way."""
        return None

    def select(self, agents: "AgentSet[Any]", predicate: Any) -> "AgentSet[Any] | None":
        """`agents.where(predicate)`, or None if there is only the usual way."""
        return None

    def map(self, function: Callable[[Any], Any], agents: "AgentSet[Any]") -> list[Any] | None:
        """The same for the function's value for each agent."""
        return None

    def check_attributes(self, agent: Agent[Any], names: Iterable[str]) -> None:  # noqa: B027
        """Raise if an agent cannot have undeclared attributes of these names."""

    def undeclared(self, cls: type) -> Iterable[str]:
        """The names of the further attributes that agents of a class have, as a rule."""
        roster = self.roster(cls)
        return vars(roster.nth(0)) if roster.rank(ALL_IDS) else ()

    def fields_of_removed(self, agent: Agent[Any]) -> dict[str, Any]:
        """Those that a removed agent still has, and that are not in its object."""
        return {}

    def restore_removed(
        self, agent: Agent[Any], names: Iterable[str], fill: Callable[[], None]
    ) -> None:
        """Have `fill` give a removed agent these attributes, if it can keep them."""
        fill()

    def measure(self, members: Members, name: str, measure: Any) -> list[Any]:
        """`measure(agent, name)` for each, wherever the agents are."""
        return [measure(agent, name) for agent in self.objects(members)]

    def living(self, members: Members) -> Iterator[Agent[Any]]:
        """Their objects, but for those who are removed before they are reached."""
        return filterfalse(attrgetter("_removed"), self.objects(members))

    def uniforms(self, key: int, count: int) -> NDArray[Any]:
        return uniforms(key, count)

    def new_index(self, space: Any) -> Any:
        """What keeps the positions of a space."""
        return space._python_index(self)

    @abstractmethod
    def open_stream(self, agent: Agent[Any]) -> Stream: ...

    @abstractmethod
    def admit(self, agent: Agent[Any], name: str | None) -> None: ...

    @abstractmethod
    def admit_many(self, cls: type[Agent[Any]], count: int, given: Given) -> None: ...

    @abstractmethod
    def remove(self, agent: Agent[Any]) -> None: ...

    @abstractmethod
    def revive(self, ids: NDArray[Any], kinds: NDArray[Any], next_id: int) -> None:
        """Fill an empty model with agents that have no fields yet. A kind indexes `classes`."""

    @abstractmethod
    def revive_removed(self, cls: type[Agent[Any]], id: int) -> Agent[Any]:
        """An object for an agent that was removed before a checkpoint."""

    @abstractmethod
    def restore(self, members: Members, field: Field, parts: list[NDArray[Any]], find: Any) -> None:
        """The reverse of `read`. `find` gives the agent of an id, living or not."""

    @abstractmethod
    def streams(self, members: Members) -> NDArray[Any]:
        """The state of each one's random stream: the high word and the low one."""

    @abstractmethod
    def restore_streams(self, members: Members, states: NDArray[Any]) -> None: ...

    @abstractmethod
    def living_objects(self) -> Iterable[Agent[Any]]:
        """Those living agents that have a Python object, and so may have other attributes."""

    @abstractmethod
    def roster_of(self, accepts: Any) -> Roster:
        """A roster that follows the births in the classes that `accepts`."""

    @abstractmethod
    def fixed_roster(self, members: Members) -> Roster: ...

    @abstractmethod
    def members_of(self, agents: Iterable[Agent[Any]]) -> Members: ...

    @abstractmethod
    def objects(self, members: Members) -> Sequence[Agent[Any]]: ...

    @abstractmethod
    def ids(self, members: Members) -> NDArray[Any]: ...

    @abstractmethod
    def by_class(self, members: Members) -> dict[type[Agent[Any]], Members]:
        """`members`, split by exact class."""

    @abstractmethod
    def read(self, members: Members, field: Field, into: Column) -> None: ...

    @abstractmethod
    def array(self, members: Members, field: Field) -> NDArray[Any] | None:
        """A field as a NumPy array, if that can be had without a Python object a value."""

    @abstractmethod
    def write(self, members: Members, field: Field, is_column: bool, values: Any) -> None: ...

    @abstractmethod
    def activate(
        self, roster: Roster, low: int, high: int, stage: Stage, among: Roster, shuffles: bool
    ) -> None:
        """Call `stage` on those with `low <= id < high`, shuffled or by id.

        Those who were born in this step are left out. A whole turn also goes to any of `among`
        who have mail.
        """

    @abstractmethod
    def set_up_newcomers(self) -> None:
        """Call `setup` on all who have had none, by id, including those added meanwhile."""


def call_stage(agent: Agent[Any], stage: Stage) -> Any:
    return getattr(agent, stage)() if isinstance(stage, str) else stage(agent)


def too_many(count: int) -> InputError:
    return InputError(f"Cannot add {count:,} agents: a model holds at most {MAX_AGENTS:,}.")


def _belongs(base: Any, stage: str | None, cls: type) -> bool:
    return issubclass(cls, base) and (stage is None or defines(cls, stage))


def has_async(cls: Any, *names: Iterable[str]) -> bool:
    """Whether any of the named methods is async. With no names, any method at all."""
    if names:
        methods = [getattr(cls, name) for group in names for name in group]
    else:
        own = [base for base in cls.__mro__ if not base.__module__.startswith(FRAMEWORK)]
        methods = [method for base in own[:-1] for method in vars(base).values()]
    functions = [method for method in methods if type(method) is FunctionType]
    return any(_is_async(function, function.__code__.co_flags) for function in functions)


@lru_cache(maxsize=1024)  # since a sweep asks for each model. Autoreload replaces the code
def _is_async(function: Any, flags: int) -> bool:
    return any(map(inspect.iscoroutinefunction, [function, inspect.unwrap(function)]))
