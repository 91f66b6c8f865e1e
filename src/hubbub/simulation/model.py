"""The base class of models."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.calendar import Calendar, calendar_of, check_place, for_model, model_of
from hubbub.core.engine import Engine, Settings
from hubbub.core.errors import AccessError, DefinitionError, InputError, RunError, suggest
from hubbub.core.fields import REQUIRED, Param, Schema, schema_of
from hubbub.core.protocols import CURRENT_TURN
from hubbub.core.random import Stream, checked_seed
from hubbub.data import reads
from hubbub.data.call_log import Usage
from hubbub.data.collector import Collector
from hubbub.data.fingerprint import fingerprint
from hubbub.data.result_files import with_chunks
from hubbub.data.results import Results, date_facts, event_classes, tables_in_memory
from hubbub.data.storage import Address
from hubbub.messaging.bus import EventBus
from hubbub.messaging.copies import detached
from hubbub.messaging.events import Event
from hubbub.messaging.message import ALL, Mail, Message
from hubbub.messaging.queue import queue_of
from hubbub.replay.options import NAMES, take_from
from hubbub.simulation import manifest
from hubbub.simulation.options import (
    ENGINES,
    MAX_PARTITIONS,
    MAX_THREADS,
    OPTIONS,
    SCHEDULES,
    Arguments,
    Assemble,
    assembler,
    checked_count,
    may_compile,
    one_of,
)
from hubbub.simulation.progress import progress_if
from hubbub.simulation.runner import Runner, Until
from hubbub.simulation.signals import Callback, Subscription
from hubbub.space.base import Space
from hubbub.space.interface import join_engine

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hubbub.view.figures.animation import Animation

A = TypeVar("A", bound=Agent)
M = TypeVar("M", bound="Model")

READ_ONLY = ("agents", "random", "steps", "time", "event_bus")
_UNSETTABLE = frozenset(OPTIONS + READ_ONLY)
_FOR_PARTITIONS = {"address", "checkpoint_every"}
_SCALARS = frozenset({bool, int, float})
_set_attribute = object.__setattr__
_ASSEMBLE = "_<assemble>"  # no name that a user's attribute could have
MODELS_OWN = frozenset({*OPTIONS, "_engine", "_runner", "_agents", "_guarded"})  # in its dict

# This list never grows: a name added to the framework later yields to the user's.
RESERVED = frozenset({
    *OPTIONS, "agents", "random", "memory", "steps",
    "time", "event_bus", "add", "add_many", "add_from", "remove", "send", "broadcast", "log",
    "subscribe", "run", "run_async", "stop", "pause", "resume", "fingerprint", "save", "setup",
    "step", "receive", "step_finished", "run_finished",
    "_engine", "_collector", "_runner", "_agents", "_declared",
})  # fmt: skip


class _FromRouter:
    """Unlike a property, this yields to a model's own attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Model | None", owner: type) -> Any:
        return self if model is None else getattr(queue_of(model._engine).router, self._name)


class Model:
    """A world of agents. Annotated attributes are its fields, and `hb.param` makes one settable.

    The constructor takes the parameters by name, and these options. A subclass may set an
    option's default as a class attribute.

    seed: any integer. With none, one is drawn; `model.seed` tells which.
    schedule: "random" reshuffles at each activation; "sequential" goes by id; "simultaneous"
        has all read the state as it was; "event" delivers mail in continuous time.
    engine: "python", or "compiled" for the same results in machine code. "auto" compiles if it
        can, and else warns and uses Python; once it has chosen, `model.engine` tells which.
    threads: how many take turns at once, under "simultaneous". The result is the same.
    partitions: how many processes share the agents, under "simultaneous". The result is the same.
        With these, `address` names a Ray cluster, and `checkpoint_every` lets the run survive
        the death of one; unless the model has parameters of those names.
    record: the agents' fields to record, as in `["Resident.happy"]`.
    record_every: the steps between recorded rows; 0 keeps only the first and the last.
    trace_messages: whether to keep every message, for `results.messages`.
    calls: the file that keeps the answers of `hb.recorded` functions and of language models; by
        default one in the run's `out` folder. With `replay=True`, no call goes out.
        `token_budget` replaces each language model's budget. A parameter of the model that has
        one of these three names comes first.
    """

    seed: int = None  # type: ignore[assignment]
    schedule: str = "random"
    engine: str = "python"
    threads: int = 1
    partitions: int = 1
    record: Iterable[str] = ()
    record_every: int = 1
    trace_messages: bool = False
    # Under "event": how many messages may follow the first ones with no time passing, and how
    # many async calls may overlap.
    cascade_limit: ClassVar[int] = 1_000_000
    max_concurrency: ClassVar[int] = 10_000
    default_steps: ClassVar[int | None] = None
    """The steps that the command line and sweeps take unless told otherwise."""

    container = _FromRouter()
    """The name of the container that hosts the model, or None."""
    peers = _FromRouter()
    """The names of the other containers."""

    _declared: ClassVar[Schema]
    _guarded: ClassVar[frozenset[str]] = _UNSETTABLE  # the names whose assignment is checked

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._declared = Schema(cls, RESERVED, settings=OPTIONS)
        cls._guarded = _UNSETTABLE.union(schema_of(cls).params, schema_of(cls).metrics)
        for name in READ_ONLY:
            if name in vars(cls):
                cure = "Set default_steps instead." if name == "steps" else "Choose another."
                raise DefinitionError(
                    f"{cls.__name__}.{name} reuses a name that hubbub needs. {cure}"
                )
        for field in schema_of(cls).params.values():
            if not field.param.allows(field.default):  # type: ignore[union-attr]
                field.initial(cls)
        entries = {name: it for base in reversed(cls.__mro__) for name, it in vars(base).items()}
        for name, entry in entries.items():
            if type(entry.default if type(entry) is Param else entry) is Calendar:
                check_place(cls, name, name in schema_of(cls).params)

    def __init__(
        self,
        *,
        seed: int | None = None,
        schedule: str | None = None,
        engine: str | None = None,
        threads: int | None = None,
        partitions: int | None = None,
        record: Iterable[str] | None = None,
        record_every: int | None = None,
        trace_messages: bool | None = None,
        **params: Any,
    ) -> None:
        cls, declared = type(self), self._declared
        for_partitions = {
            n: params.pop(n) for n in _FOR_PARTITIONS & (params.keys() - declared.params.keys())
        }
        for_calls = take_from(params, declared.params) if params else {}
        for name in params:
            if name not in declared.params:
                raise unknown_parameter(cls, name)
        has_own_seed = seed is not None or cls.seed is not None
        seed = checked_seed(cls.seed if seed is None else seed)
        schedule = one_of("schedule", schedule or cls.schedule, SCHEDULES)
        engine = one_of("engine", engine or cls.engine, ENGINES)
        threads = cls.threads if threads is None else threads
        threads = checked_count("threads", threads, MAX_THREADS, schedule)
        partitions = cls.partitions if partitions is None else partitions
        partitions = checked_count("partitions", partitions, MAX_PARTITIONS, schedule)
        if partitions == 1 and any(value is not None for value in for_partitions.values()):
            raise InputError(f"{min(for_partitions)} is for a split model. Add partitions=N.")
        if engine == "auto" and not may_compile(cls, partitions):
            engine = "python"

        self.memory: dict[Any, Any] = {}
        if partitions == 1:
            assemble = getattr(self, _ASSEMBLE) or assembler(engine)
        else:
            from hubbub.distributed.partitions.schedule import driver_engine

            assemble = partial(
                driver_engine,
                partitions=partitions,
                compiles=engine == "compiled",
                **for_partitions,
            )
        self._engine: Engine = assemble(self, Settings(seed, schedule, threads))
        self._engine.is_partitioned |= partitions > 1
        self._engine.recorder = collector = Collector(
            self._engine,
            cls.record if record is None else record,
            cls.record_every if record_every is None else record_every,
        )
        self._runner = Runner(self, collector, Model, has_own_seed)
        if for_calls:
            self._runner.calls.configure(**for_calls)
        self._agents: AgentSet = AgentSet(self._engine, self._engine.store.everyone, Agent)
        if traces := bool(cls.trace_messages if trace_messages is None else trace_messages):
            collector.trace_messages()
        record, record_every = collector.record, collector.every
        settings = seed, schedule, engine, threads, partitions, record, record_every, traces
        if schedule == "simultaneous" or engine != "python":  # see `write_model`
            object.__setattr__(self, "_guarded", _EveryName())
        for name, value in zip(OPTIONS, settings, strict=True):
            object.__setattr__(self, name, value)
        for name, field in declared.fields.items():
            if name in params:
                setattr(self, name, params[name])
            elif field.default is not REQUIRED:
                object.__setattr__(self, name, field.initial(cls))
        if type(getattr(cls, "calendar", None)) is Calendar:
            Model.__setattr__(self, "calendar", self.__getattribute__("calendar"))

    def __setattr__(self, name: str, value: Any) -> None:
        plain = self._declared.plain_classes.get(name, _SCALARS)
        if type(value) in plain and name not in self._guarded:  # agents do this a lot
            return _set_attribute(self, name, value)
        if (turn := CURRENT_TURN.get()) and turn.guards(self):
            turn.write_model(name, value)
        declared = self._declared
        if name in declared.params:
            value = declared.params[name].checked(value, type(self))
        elif name in _UNSETTABLE:
            if name in READ_ONLY:
                raise AccessError(f"hubbub keeps a model's {name}. Use another name for your own.")
            raise AccessError(
                f"A model's {name} is fixed. Pass {name}=... when you make the model."
            )
        elif name in declared.metrics:
            raise AccessError(f"{name!r} is a metric of {type(self).__name__}. Use another name.")
        elif name in declared.fields:
            value = declared.fields[name].type.converted(value)
        if Space in type(value).__mro__:  # isinstance is slow on an abstract class
            join_engine(value, self._engine)
        elif type(value) is Calendar or (name == "calendar" and calendar_of(self)):
            value = _in_place_of_calendar(self, name, value)
        return _set_attribute(self, name, value)

    @property
    def agents(self) -> AgentSet:
        """Every agent that is in the model now."""
        return self._agents

    @property
    def random(self) -> Stream:
        """The model's random stream. In an agent's turn, that agent's."""
        return self._engine.streams.current()

    @property
    def steps(self) -> int:
        """The number of the step under way, or of the last one taken."""
        return self._engine.clock.steps

    @property
    def time(self) -> float:
        """The simulated time."""
        return self._engine.clock.time

    @property
    def event_bus(self) -> EventBus:
        """What carries the mail: `pending`, `dead_letters`, `counts` and `dispatch`."""
        return self._runner.event_bus

    def add(self, agent: A, name: str | None = None) -> A:
        """Add an agent, and return it. It first acts in the next step.

        Raises if the agent has been added before, or if the name is taken.
        """
        self._engine.store.add(agent, name)
        return agent

    def add_many(self, cls: type[A], n: int, /, **fields: Any) -> AgentSet[A]:
        """Add `n` agents. For each field, a list or array is a column, anything else one value.

        The same goes for the parameters of the class's own `__init__`. If a name is unknown, or
        a value is missing or does not fit, this raises and adds nobody.
        """
        if not hasattr(n, "__index__") or n < 0:
            raise InputError(f"The number of agents must be a whole number from 0 up, not {n!r}.")
        self._engine.store.add_many(cls, int(n), fields)
        return self._engine.store.newcomers(cls, int(n))

    def add_from(
        self,
        cls: type[A],
        table: Any,
        /,
        *,
        ignore: bool | str | Iterable[str] = False,
        sheet: str | None = None,
        decimal: str | None = None,
        **fields: Any,
    ) -> AgentSet[A]:
        """Add an agent for each row of a data frame, or of a CSV, TSV, Parquet or xlsx file.

        Columns match fields whatever their case or spacing, and a `name` column names the
        agents. `ignore` lists columns to pass over; True passes over all unknown ones. `sheet`
        picks a workbook's sheet, and `decimal` settles a number like 1,234. `dayfirst=True` or
        `False` settles a date like 03/04/2020, unless the class has a field of that name.
        `fields` gives what the table lacks, as in `add_many`. A fault raises with the file, row
        and column, and adds nobody. The parameters of the class's own `__init__` count as fields.
        """
        from hubbub.data.population import add_population  # this loads Polars

        engine = self._engine
        low = engine.store.next_id
        add_population(engine, cls, table, fields, ignore=ignore, sheet=sheet, decimal=decimal)
        return AgentSet(engine, engine.store.roster(cls), cls, low, engine.store.next_id)

    def uses(self, path: Address) -> Path:
        """Note that the run depends on a file, or on all in a folder, and return its `Path`.

        The manifest keeps its hash, and a bundle holds it. What hubbub or Python's `open` reads is
        noted anyway; this is for libraries such as Polars. A file that cannot be read raises.
        """
        return reads.use(self._engine, path)

    def remove(self, agent_or_name: Agent | str) -> None:
        """Take an agent out of every set and space at once, and cancel its timers.

        Removing an agent twice is harmless. An unknown name raises.
        """
        agent = agent_or_name
        if isinstance(agent, str):
            if self._engine.names.was_removed(agent):
                return
            agent = self._agents[agent]
        if not isinstance(agent, Agent) or getattr(agent, "model", None) is not self:
            raise InputError(f"{agent!r} is not an agent of this model, so it cannot be removed.")
        self._engine.store.remove(agent)

    def log(self, event: Event) -> None:
        """Add a row to `results.events[type(event)]`. Anything but an `hb.Event` raises."""
        engine = self._engine
        engine.schedule.log(event, engine.caller())

    def send(self, to: Any, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send as `Agent.send` does, from `hb.ENV`. Safe from another thread or task."""
        return self._runner.queue.send_for_model(to, content, delay, conversation)

    def broadcast(self, content: Any, delay: float = 0, conversation: Any = None) -> int:
        """Send to every agent."""
        return self._runner.queue.send_for_model(ALL, content, delay, conversation)

    def reply(self, message: Mail, content: Any, delay: float = 0) -> int:
        """Answer a message that the model got."""
        if not isinstance(message, Message):
            raise InputError(f"reply takes the message to answer first, not {message!r}.")
        return self._runner.queue.reply(None, message, content, delay)

    def subscribe(self, target: Any, field: str, callback: Callback) -> Callable[[], None]:
        """After each step in which an observable field changed, call `callback(source, old, new)`.

        The target is this model, an agent or a class of agents. Returns a function that cancels.
        Callbacks run just before `step_finished`. A field that is not observable raises here.
        """
        subscription = Subscription(self._engine, target, field, callback)
        self._runner.subscriptions.append(subscription)
        return subscription.cancel

    def run(
        self,
        steps: int | None = None,
        until: Until = None,
        pace: float = 0,
        *,
        out: Address | None = None,
        overwrite: bool = False,
        csv: bool = False,
        progress: bool = False,
    ) -> Results:
        """Take up to `steps` more steps, and return all rows so far.

        The first run begins with `setup`. A run also ends when `until(model)` is true, after
        the step in which `stop` was called, and when a model that had agents has none left.
        With no `steps` it ends when nobody has mail coming or anything else to do. Each step
        takes at least `pace` seconds. After an error or Ctrl-C, `results_so_far()` has the rows.

        With `out`, a folder or an s3:// address, this and all later runs write their rows there
        as they go, with `csv` also as CSV. Other results there raise, unless `overwrite` is set.

        `progress` shows a bar in a terminal or a notebook, and elsewhere lines on standard error.
        """
        with progress_if(progress, self, steps, partial(usage_of, self)):
            self._claim(steps, until, pace, out, overwrite, csv)
            self._runner.run(steps, until, pace)
        return Model.results_so_far(self)

    async def run_async(
        self,
        steps: int | None = None,
        until: Until = None,
        pace: float = 0,
        *,
        out: Address | None = None,
        overwrite: bool = False,
        csv: bool = False,
        progress: bool = False,
    ) -> Results:
        """`run`, without blocking the caller's event loop, on which async hooks then run.

        Cancelling this stops the run at the end of the step. Doing so again cuts the step short.
        """
        import asyncio

        from hubbub.core.loops import wind_up

        with progress_if(progress, self, steps, partial(usage_of, self)):
            self._claim(steps, until, pace, out, overwrite, csv)
            control, loop = self._engine.control, asyncio.get_running_loop()
            control.waiter.borrowed = loop
            running = loop.run_in_executor(None, self._runner.run, steps, until, pace)
            try:
                await asyncio.shield(running)
            except asyncio.CancelledError:
                self.stop()
                await wind_up(running, control.runner)
                raise
        return Model.results_so_far(self)

    def _claim(
        self, steps: int | None, until: Until, pace: float, out: Address | None, *how: bool
    ) -> None:
        if not hasattr(self, "_runner"):
            raise DefinitionError(
                f"{type(self).__name__}.__init__ must call super().__init__(**options). "
                "Better still, declare parameters with hb.param and build the world in setup."
            )
        if self._runner.first_parameters is None:
            self._runner.first_parameters = manifest.parameters(self)
        if self._engine.control.runner is None:
            self._runner.archive.open(out, *how)
        self._runner.claim(steps, until, pace)

    def results_so_far(self) -> Results:
        """All rows recorded up to now."""
        tables = tables_in_memory(self._runner.collector, self._engine.names.given)
        if self._runner.archive.chunks:
            tables = with_chunks(tables, self._runner.archive.chunks)
        classes = event_classes(self._runner.collector)
        described, dates = manifest.describe(self), date_facts(self._runner.collector)
        return Results(tables, detached(self.memory), lambda: described() | dates, classes)

    def stop(self) -> None:
        """End the run when this step is over. Safe from another thread."""
        self._engine.schedule.stop()

    def pause(self) -> None:
        """Hold the run before its next delivery or step, until `resume`. Safe from anywhere."""
        self._engine.schedule.set_paused(True)

    def resume(self) -> None:
        """Let a paused run go on. Safe from anywhere."""
        self._engine.schedule.set_paused(False)

    def fingerprint(self) -> str:
        """A hash of the data of the model and its agents, except under names that begin with _."""
        self._engine.control.refuse_onlooker("take the fingerprint")
        return fingerprint(self._engine)

    def save(self, path: Address) -> None:
        """Write a checkpoint, for `hb.load`. An earlier one at `path` is replaced, or left whole.

        Raises in the middle of a step; `step_finished` is not that. Any other file at `path`
        raises too.
        """
        from hubbub.simulation.saving import save

        self._engine.control.refuse_onlooker("save the model")
        save(self, path)

    def plot(
        self, *, space: Any = None, color_by: str | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a space as it is now, by default the first. Raises before setup, or with none.

        `color_by` is an agents' field, or "class".
        """
        from hubbub.view.figures.spaces import plot

        return plot(self, space, color_by, ax)

    def animate(
        self,
        path: Address,
        steps: int | None = None,
        *,
        every: int | None = None,
        fps: float = 10,
        space: Any = None,
        color_by: str | None = None,
    ) -> "Animation":
        """Run `steps`, by default `default_steps`, and write `plot` of every nth one as a GIF.

        A bad argument raises before any step. After an error, the file has the frames so far.
        """
        from hubbub.view.figures.animation import filming

        steps = self.default_steps if steps is None else steps
        with filming(self, path, steps, every, fps, space, color_by) as animation:
            self.run(steps)
        return animation

    def _repr_html_(self) -> str:
        from hubbub.view.notebook import of_model

        return of_model(self)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        from hubbub.simulation.saving import duplicate

        self._engine.control.refuse_onlooker("copy the model")
        return duplicate(self, {}, memo)

    def setup(self) -> Any:
        """Hook: builds the world, at the start of the first run."""

    def step(self) -> Any:
        """Hook: one step. By default every agent gets a turn."""
        self._agents.activate()

    def receive(self, message: Mail) -> Any:
        """Hook: gets each message to `hb.ENV` that no `hb.on` handler of the model takes."""

    def step_finished(self) -> Any:
        """Hook: runs after each step has been recorded."""

    def run_finished(self) -> Any:
        """Hook: runs at the end of each call of `run`."""


Model._declared = Schema(Model, RESERVED)
setattr(Model, _ASSEMBLE, None)  # or a model's own `__getattr__` would be asked for it


def blank_model(cls: type[M], options: Arguments, assemble: Assemble | None = None) -> M:
    """A model whose own constructor has not run. `assemble` makes its engine."""
    model = cls.__new__(cls)
    _set_attribute(model, _ASSEMBLE, assemble)
    Model.__init__(model, **options)
    object.__delattr__(model, _ASSEMBLE)
    return model


def usage_of(model: Model) -> Usage:
    """Its outside calls so far. Safe from another thread."""
    return model._runner.calls.usage if "_runner" in vars(model) else Usage()


def _in_place_of_calendar(model: Model, name: str, value: object) -> object:
    """What to store, when a calendar is assigned or replaced."""
    if isinstance(value, Calendar) and value is calendar_of(model) and model_of(value) is model:
        return value  # a second name for it does no harm
    check_place(type(model), name, name in schema_of(model).params)
    if "_runner" in vars(model) and model._runner.setup_ended:
        raise RunError(
            "A model's calendar is fixed once it has been set up, as its tables have one series "
            "of dates. Set it in the class or in setup."
        )
    if isinstance(model._guarded, frozenset):  # or a number would replace it unchecked
        _set_attribute(model, "_guarded", model._guarded | {name})
    return for_model(value, model) if isinstance(value, Calendar) else value


def unknown_parameter(cls: type[Model], name: str) -> InputError:
    if name in schema_of(cls).fields:
        cure = f"It is a plain field: declare it with hb.param(...) to pass {name}=."
    else:
        cure = suggest(name, schema_of(cls).params)
        option = suggest(name, OPTIONS + NAMES)
        if not cure.startswith("Did") and option.startswith("Did"):
            cure = option
    return InputError(f"{cls.__name__} has no parameter {name!r}. {cure}")


class _EveryName:
    def __contains__(self, name: str) -> bool:
        return True
