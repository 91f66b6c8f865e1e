"""Copies metrics, agents' fields and logged events into columns as a run goes."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np

from hubbub.core.agent import Agent, all_classes
from hubbub.core.assigned import assigned_by
from hubbub.core.columns import Column, frozen
from hubbub.core.engine import Engine, engine_of
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.core.protocols import ModelLike, position_type
from hubbub.core.store import ALL_IDS, Members
from hubbub.core.types import FLOAT, INT, Maybe, Opaque, Ref, Type
from hubbub.data.call_log import OutsideCall
from hubbub.data.dated import Dates, dates_of
from hubbub.messaging.events import Event
from hubbub.messaging.message import Mail
from hubbub.messaging.queue import queue_of
from hubbub.messaging.trace import row_of

ANYTHING = Opaque("any")


class RowBuffer:
    """Named columns that only grow, so that a number of rows is a snapshot of them."""

    def __init__(self, types: dict[str, Type]) -> None:
        self.columns = {name: Column(kind) for name, kind in types.items()}
        self.rows = 0  # counts only whole rows, should filling one be interrupted

    def append(self, values: Iterable[object]) -> None:
        try:
            for column, value in zip(self.columns.values(), values, strict=True):
                column.append(value)
        except BaseException:
            self.truncate(self.rows)
            raise
        self.rows += 1

    def extend(self, other: "RowBuffer") -> None:
        for column, more in zip(self.columns.values(), other.columns.values(), strict=True):
            if more.objects is None:
                column.extend_parts(more.parts())
            else:
                column.objects = column.values() if column.objects is None else column.objects
                column.objects += more.objects
        self.rows += other.rows

    def truncate(self, rows: int) -> None:
        """Take back what a failed write left, so that later rows line up."""
        self.rows = rows
        for column in self.columns.values():
            column.truncate(rows)


class Recording:
    """The metrics and agents' fields of some steps."""

    def __init__(self, metrics: list[str]) -> None:
        self.metrics = RowBuffer({"step": INT, "time": FLOAT, **dict.fromkeys(metrics, ANYTHING)})
        self.agents: dict[type, RowBuffer] = {}


class Collector:
    def __init__(self, engine: Engine, record: Any, every: int) -> None:
        if not hasattr(every, "__index__") or every < 0:
            raise InputError(
                f"record_every must be a whole number of steps, or 0 for only the first and "
                f"the last, not {every!r}."
            )
        self.every = int(every)
        is_several = isinstance(record, Iterable) and not isinstance(record, str)
        self.record = list(dict.fromkeys(record)) if is_several else [record]
        self._engine = engine
        self._wanted = [_read_request(type(engine.model), request) for request in self.record]
        self._metric_names = schema_of(engine.model).metrics
        self.on_beat = Recording(self._metric_names)
        self.off_beat: Recording | None = None  # the last step, until the run continues
        self.messages: list[tuple[object, ...]] | None = None
        self.events: dict[type[Event], RowBuffer] = {}
        self.forgotten_metrics: dict[str, object] = {}  # the last row that has left memory

    @property
    def dates(self) -> Dates | None:
        return dates_of(self._engine)

    def trace_messages(self) -> None:
        self.messages = []
        queue_of(self._engine).listeners.append(self._trace)

    def _trace(self, message: Mail) -> None:
        assert self.messages is not None
        self.messages.append(row_of(message, self._engine.clock.steps))

    def size(self) -> int:
        """About how many values are in memory."""
        tables = self.on_beat.metrics, *self.on_beat.agents.values(), *self.events.values()
        return sum(each.rows * len(each.columns) for each in tables) + 20 * len(self.messages or ())

    def forget_rows(self) -> None:
        """Start on new tables. Results that were returned earlier keep the old ones."""
        self.forgotten_metrics = self.last_metrics()
        self.on_beat = Recording(self._metric_names)
        self.events = {cls: new_log(cls) for cls in self.events}  # their order names their files
        self.messages = None if self.messages is None else []

    def drop_step(self, step: int) -> None:
        """Take back the events and messages of a step that was cut short. Its calls were paid."""
        for table in (it for cls, it in self.events.items() if cls is not OutsideCall):
            table.truncate(bisect_left(next(iter(table.columns.values())).values(), step))
        while self.messages and self.messages[-1][0] == step:
            self.messages.pop()

    def steps_to_next_beat(self) -> int:
        return self.every - self._engine.clock.steps % self.every if self.every else ALL_IDS

    def _is_beat(self) -> bool:
        steps = self._engine.clock.steps
        return steps % self.every == 0 if self.every else steps == 0

    def after_step(self) -> None:
        self.off_beat = None
        if self._is_beat():
            self._copy_into(self.on_beat)

    def after_last_step(self) -> None:
        if not self._is_beat() and self.off_beat is None:
            recording = Recording(self._metric_names)
            self._copy_into(recording)
            self.off_beat = recording

    def last_metrics(self) -> dict[str, Any]:
        """The latest row of metrics; empty before step 0 has been recorded."""
        table = (self.off_beat or self.on_beat).metrics
        if not table.rows:
            return self.forgotten_metrics
        return {name: column.last() for name, column in table.columns.items()}

    def records_agents(self) -> bool:
        classes = self._engine.store.classes
        return bool(self._wanted) or any(schema_of(cls).metrics for cls in classes)

    def add_metrics(self, steps: list[int], *values: list[Any]) -> None:
        """The rows of steps that an engine has taken in one go, by column."""
        table, self.off_beat = self.on_beat.metrics, None
        try:
            for column, more in zip(table.columns.values(), (steps, steps, *values), strict=True):
                column.extend(more)
        except BaseException:
            table.truncate(table.rows)
            raise
        table.rows += len(steps)

    def _copy_into(self, recording: Recording) -> None:
        """Record the present step whole, or not at all."""
        engine, names = self._engine, self._metric_names
        before = {cls: table.rows for cls, table in recording.agents.items()}
        try:
            with engine.streams.observing():
                values = engine.code.metrics() or [measure(engine.model, it) for it in names]
                if self.records_agents():
                    everyone = engine.store.everyone.between(0, ALL_IDS)
                    for cls, members in engine.store.by_class(everyone).items():
                        self._copy_agents(recording, cls, members)
            recording.metrics.append([engine.clock.steps, engine.clock.time, *values])
        except BaseException:
            for cls, table in recording.agents.items():
                table.truncate(before.get(cls, 0))
            raise

    def _copy_agents(self, recording: Recording, cls: type[Agent], members: Members) -> None:
        engine, declared = self._engine, schema_of(cls)
        lineage = {base.__name__ for base in cls.__mro__}
        names = [name for owner, name in self._wanted if owner in lineage] + declared.metrics
        if not names:
            return
        if cls not in recording.agents:
            types = {name: _type_of(cls, name, engine) for name in names}
            recording.agents[cls] = RowBuffer({"step": INT, "id": INT, **types})
        table = recording.agents[cls]
        computed = {
            name: engine.store.measure(members, name, measure)
            for name in names
            if name not in declared.fields and name != "id"
        }
        table.columns["step"].extend_parts([np.full(len(members), engine.clock.steps, np.int64)])
        table.columns["id"].extend_parts([engine.store.ids(members)])
        for name, column in table.columns.items():
            if name in declared.fields:
                engine.store.read(members, declared.fields[name], column)
            elif name in computed:
                column.extend(computed[name])
        table.rows += len(members)

    def table_for(self, cls: type[Event]) -> RowBuffer:
        if cls not in self.events:
            self.events[cls] = new_log(cls)
        return self.events[cls]

    def log(self, event: Event, agent: Agent | None) -> None:
        if not isinstance(event, Event):
            raise InputError(
                f"log takes an event, not {event!r}. Declare one as a subclass of hb.Event."
            )
        clock = self._engine.clock
        fields = [getattr(event, name) for name in schema_of(event).fields]
        self.table_for(type(event)).append([clock.steps, clock.time, agent, *fields])


def new_log(cls: type[Event]) -> RowBuffer:
    """The table for one class of events. Its first three columns are step, time and agent."""
    own = {name: field.type for name, field in schema_of(cls).fields.items()}
    stamp: dict[str, Type] = {"step": INT, "time": FLOAT, "agent": Ref(frozenset({Agent}))}
    stamp |= {"agent": Maybe(INT)} if cls is OutsideCall else {}  # it may have gone since it asked
    stamp = {f"log_{key}" if key in own else key: kind for key, kind in stamp.items()}
    return RowBuffer(stamp | own)


def measure(owner: Agent | ModelLike, name: str) -> object:
    try:
        is_own = isinstance(owner, Agent) and not hasattr(owner.__class__, name)
        # An agent may get an attribute of its own later.
        value: Any = getattr(owner, name, None) if is_own else getattr(owner, name)
        if name in schema_of(owner).metrics:
            value = value() if isinstance(owner, Agent) else engine_of(owner).code.call(value)
        return frozen(value)
    except Exception as error:
        blame_measuring(error, owner, name)
        raise


def blame_measuring(error: BaseException, owner: Agent | ModelLike, name: str) -> None:
    who = f"agent {owner.name}" if isinstance(owner, Agent) else type(owner).__name__
    engine = engine_of(owner.model if isinstance(owner, Agent) else owner)
    error.add_note(f"Raised in recording {name} of {who}, at step {engine.clock.steps}.")


def _type_of(cls: type[Agent], name: str, engine: Engine) -> Type:
    if name in schema_of(cls).fields:
        return schema_of(cls).fields[name].type
    if name == "pos":
        kinds = {position_type(space) for space in engine.homes}
        if len(kinds) == 1 and (kind := kinds.pop()):
            return Maybe(kind)
    return INT if name == "id" else ANYTHING


def _read_request(model: type, request: object) -> tuple[str, str]:
    """Split "Class.field", and check it against the agent classes defined so far."""
    if not isinstance(request, str) or request.count(".") != 1:
        raise InputError(f"Cannot record {request!r}. Name a class and a field: 'Person.wealth'.")
    owner, name = request.strip().split(".")
    classes = all_classes()
    named = [cls for cls in classes if cls.__name__ == owner]
    if not named:
        cure = suggest(owner, sorted({cls.__name__ for cls in classes}))
        raise InputError(f"Cannot record {request!r}: there is no agent class {owner!r}. {cure}")
    known = [
        each
        for cls in named
        for each in (
            *schema_of(cls).fields,
            *schema_of(cls).metrics,
            *sorted(assigned_by(cls)),
            *(key for key in dir(cls) if not callable(getattr(cls, key))),
        )
        if each not in ("name", "random", "removed", "see_radius") and each[0] != "_"
    ]
    if name not in known and name not in assigned_by(model):
        raise InputError(
            f"Cannot record {request!r}: {owner} has no field {name!r}. {suggest(name, known)}"
        )
    return owner, name
