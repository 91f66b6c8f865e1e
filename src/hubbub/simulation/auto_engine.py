"""engine="auto": the compiled engine, which gives way to the Python one where it would refuse.

Each override asks the compiled part first. At a refusal the model moves (see moving.py), after
which `self` is the Python engine's part, and gets the same call again. Starting compiled spares a
large model an object for each agent, and one kind of move serves in setup and in mid-run.
"""

import inspect
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from hubbub.checkpoints.agents import is_exactly
from hubbub.compiled.compiler.reading.hooks import refuse_type_identity
from hubbub.compiled.engine import CompiledEngine
from hubbub.compiled.indexes import NativeIndex
from hubbub.compiled.queue import NativeQueue
from hubbub.compiled.rosters import NativeRoster
from hubbub.compiled.store import NativeStore, Refs
from hubbub.core.agent import HOOKS, Agent
from hubbub.core.control import RUNNING
from hubbub.core.errors import AccessError, CompileError, HubbubError, InputError
from hubbub.core.fields import FRAMEWORK, Field, schema_of
from hubbub.core.protocols import SpaceLike
from hubbub.core.python_store import construct_many
from hubbub.core.random import Stream
from hubbub.core.reflection import nested_code
from hubbub.core.schedule import Stage
from hubbub.core.stand_ins import plain_class
from hubbub.core.store import Given
from hubbub.simulation import fallback, moving


class AutoStore(NativeStore):
    def __init__(self, engine: CompiledEngine) -> None:
        super().__init__(engine)
        # What the user's code may hold, and so has to move too.
        self.chosen: weakref.WeakSet[NativeRoster] = weakref.WeakSet()
        self.lent: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()

    def fixed_roster(self, members: Refs) -> NativeRoster:
        self.chosen.add(roster := super().fixed_roster(members))
        return roster

    def open_stream(self, agent: Agent) -> Stream:
        if (stream := self.lent.get(id(agent))) is None:
            stream = self.lent[id(agent)] = super().open_stream(agent)
        return stream

    def new_index(self, space: SpaceLike) -> NativeIndex:
        try:
            return super().new_index(space)
        except CompileError as refusal:
            self.engine.give_way(refusal)
        return self.new_index(space)

    def _takes(self, cls: type[Agent]) -> bool:
        """Meet a class, unless that takes the model to the Python engine."""
        if cls not in self.classes and isinstance(cls, type) and issubclass(cls, Agent):
            try:
                refuse_type_identity(plain_class(cls), _named_by(self.engine.model.__class__))
                self.register(cls)
            except CompileError as refusal:
                self.engine.give_way(refusal)
                return False
        return True

    def add(self, agent: Agent, name: str | None) -> None:
        (super().add if self._takes(type(agent)) else self.add)(agent, name)

    def add_many(self, cls: type[Agent], count: int, fields: dict[str, object]) -> None:
        (super().add_many if self._takes(cls) else self.add_many)(cls, count, fields)

    def admit(self, agent: Agent, name: str | None) -> None:
        cls = type(agent)
        for field in schema_of(cls).packed:
            if self.engine.gives_way_to(cls, field, getattr(agent, field.name)):
                return self.admit(agent, name)
        try:
            return super().admit(agent, name)
        except AccessError as refusal:  # it has a method of its own
            self.engine.give_way(refusal)
        return self.admit(agent, name)

    def admit_many(self, cls: type[Agent], count: int, given: Given) -> None:
        fields = schema_of(cls).fields
        if cls.__init__ is not Agent.__init__ or not all(fields[name].type.parts for name in given):
            for agent in list(construct_many(cls, count, given)):  # any of which can cause a move
                self.admit(agent, None)
            return None
        try:
            return super().admit_many(cls, count, given)
        except InputError as refusal:
            self.engine.give_way(refusal)
        return self.admit_many(cls, count, given)

    def write(self, members: Any, field: Field, is_column: bool, values: object) -> None:
        loose = values if is_column and isinstance(values, list) else [] if is_column else [values]
        for value in loose if field.type.parts else ():
            if not is_exactly(field.type, value, self.engine.model):
                agents = self.objects(members)
                self.engine.give_way(field.misfit(value, field.owner))
                return self.write(agents, field, is_column, values)
        return super().write(members, field, is_column, values)


class AutoQueue(NativeQueue):
    def enqueue(self, *message: Any) -> int:
        first = self.world.next_message
        try:
            return super().enqueue(*message)
        except InputError as refusal:
            if self.world.next_message != first:  # a copy has gone out
                raise
            self.engine.give_way(refusal)
        return self.enqueue(*message)

    def serve_model(self) -> None:
        with self.engine.pinned():
            super().serve_model()


class AutoEngine(CompiledEngine):
    store: AutoStore
    store_class, queue_class = AutoStore, AutoQueue
    is_auto = True
    _pins = 0

    @contextmanager
    def pinned(self) -> Iterator[None]:
        self._pins += 1
        try:
            yield
        finally:
            self._pins -= 1

    def give_way(self, refusal: Exception, place: str | None = None) -> None:
        lock: Any = self.lock  # whoever works on native memory holds it, as machine code does
        is_busy = self._pins or lock._is_owned() or self.streams.observer
        if is_busy or self.control.is_onlooker() or moving.is_delivering(self):
            raise fallback.advised(refusal)
        place = fallback.place_of_caller() if place is None else place
        line = fallback.one_line(type(self.model), refusal, place, self.clock.steps)
        with self.control.lock, lock:
            moving.to_python(self, [*self.store.chosen], [*self.store.lent.values()])
        fallback.say(line)

    def links(self, stage: Stage) -> bool:
        try:
            if callable(stage):
                self.linker.prepare()
            if self.schedule.stage_number(stage) is None and self.is_simultaneous:
                raise self.linker.model_code.refusal(stage)
        except HubbubError as refusal:
            self.give_way(refusal, fallback.place_of_named(self.store.classes, refusal))
            return False
        return True

    # What Python code does to agents and spaces.

    def __reduce__(self) -> str | tuple[object, ...]:
        self.give_way(CompileError("A compiled model cannot be pickled."))
        return self.__reduce_ex__(2)

    def gives_way_to(self, cls: type, field: Field, value: object) -> bool:
        if is_exactly(field.type, value, self.model):
            return False
        self.give_way(field.misfit(value, cls))
        return True

    def gives_way_to_vars(self, cls: type[Agent]) -> bool:
        # A look at a model that has run changes no result.
        matters = RUNNING.get() is self or self.model.engine == "auto"
        if matters and schema_of(cls).packed and fallback.is_users(sys._getframe(2)):
            self.give_way(CompileError("`vars` of a compiled agent lacks its declared fields."))
            return True
        return False


@lru_cache(maxsize=64)
def _named_by(model: type) -> tuple[str, ...]:
    """The methods of an agent that the model's code may call, and which then run as Python."""
    own = [base for base in model.__mro__ if not base.__module__.startswith(FRAMEWORK)]
    codes = [it.__code__ for base in own for it in vars(base).values() if inspect.isfunction(it)]
    names = {name for code in codes for each in nested_code(code) for name in each.co_names}
    return "__init__", *sorted(names - {*HOOKS})
