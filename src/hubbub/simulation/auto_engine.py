"""engine="auto": the compiled engine, which gives way to the Python one where it would refuse.

Each override asks the compiled engine first. At a refusal the model moves (see moving.py), after
which `self` is the Python engine, or its bus, and gets the same call again. Starting compiled
spares a large model an object for each agent, and one kind of move serves in setup and in mid-run.
"""

import inspect
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from hubbub.checkpoints.agents import is_exactly
from hubbub.compiled.bus import NativeBus
from hubbub.compiled.compiler.reading.hooks import refuse_type_identity
from hubbub.compiled.engine import CompiledEngine, Refs
from hubbub.compiled.rosters import NativeRoster
from hubbub.compiled.simultaneous import LanesEngine
from hubbub.core.agent import HOOKS, TURN, Agent
from hubbub.core.engine import RUNNING, Given, Stage
from hubbub.core.errors import AccessError, CompileError, HubbubError, InputError
from hubbub.core.fields import FRAMEWORK, Field
from hubbub.core.interpreter import construct_many
from hubbub.core.random import Stream
from hubbub.core.stand_ins import plain_class
from hubbub.simulation import fallback, moving

if TYPE_CHECKING:
    from hubbub.simulation.model import Model


class AutoEngine(CompiledEngine):
    is_auto = True

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        self._pins = 0
        # What the user's code may hold, and so has to move too.
        self._chosen: weakref.WeakSet[NativeRoster] = weakref.WeakSet()
        self._lent: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
        super().__init__(model, seed, schedule, threads)

    def fixed_roster(self, members: Refs) -> NativeRoster:
        self._chosen.add(roster := super().fixed_roster(members))
        return roster

    def open_stream(self, agent: Any) -> Stream:
        if (stream := self._lent.get(id(agent))) is None:
            stream = self._lent[id(agent)] = super().open_stream(agent)
        return stream

    # Giving way.

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Around code that calls the user's, and could not go on after a move."""
        self._pins += 1
        try:
            yield
        finally:
            self._pins -= 1

    def give_way(self, refusal: Exception, place: str | None = None) -> None:
        lock: Any = self.lock  # whoever works on native memory holds it, as machine code does
        is_busy = self._pins or lock._is_owned() or self.is_observing or self.is_onlooker()
        if is_busy or moving.is_delivering(self.bus):
            raise fallback.advised(refusal)
        place = fallback.place_of_caller() if place is None else place
        line = fallback.one_line(type(self.model), refusal, place, self.steps)
        with self.bus._door, lock:
            moving.to_python(self, [*self._chosen], [*self._lent.values()])
        fallback.say(line)

    def links(self, stage: Stage) -> bool:
        """Whether there is machine code for the model as it is now. If not, it has moved."""
        try:
            if callable(stage):
                self.linker.prepare()
            if self.stage_number(stage) is None and self.is_simultaneous:
                raise self.linker.model_code.refusal(stage)
        except HubbubError as refusal:
            self.give_way(refusal, fallback.place_of_named(self.classes, refusal))
            return False
        return True

    # What Python code does to agents and spaces.

    def __reduce__(self) -> Any:
        self.give_way(CompileError("A compiled model cannot be pickled."))
        return self.__reduce_ex__(2)

    def gives_way_to(self, cls: type, field: Field, value: Any) -> bool:
        if is_exactly(field.type, value, self.model):
            return False
        self.give_way(field.misfit(value, cls))
        return True

    def gives_way_to_vars(self, cls: Any) -> bool:
        # A look at a model that has run changes no result.
        matters = RUNNING.get() is self or self.model.engine == "auto"
        if matters and _native_fields(cls) and fallback.is_users(sys._getframe(2)):
            self.give_way(CompileError("`vars` of a compiled agent lacks its declared fields."))
            return True
        return False

    def new_index(self, space: Any) -> Any:
        try:
            return super().new_index(space)
        except CompileError as refusal:
            self.give_way(refusal)
        return self.new_index(space)

    def _takes(self, cls: Any) -> bool:
        """Meet a class, unless that takes the model to the Python engine."""
        if cls not in self.classes and isinstance(cls, type) and issubclass(cls, Agent):
            model_class: Any = type(self.model)
            try:
                refuse_type_identity(plain_class(cls), _named_by(model_class))
                self.register(cls)
            except CompileError as refusal:
                self.give_way(refusal)
                return False
        return True

    def add(self, agent: Agent[Any], name: str | None) -> None:
        (super().add if self._takes(type(agent)) else self.add)(agent, name)

    def add_many(self, cls: type[Agent[Any]], count: int, fields: dict[str, Any]) -> None:
        (super().add_many if self._takes(cls) else self.add_many)(cls, count, fields)

    def admit(self, agent: Agent[Any], name: str | None) -> None:
        cls: Any = type(agent)
        for field in _native_fields(cls):
            if self.gives_way_to(cls, field, getattr(agent, field.name)):
                return self.admit(agent, name)
        try:
            return super().admit(agent, name)
        except AccessError as refusal:  # it has a method of its own
            self.give_way(refusal)
        return self.admit(agent, name)

    def admit_many(self, cls: type[Agent[Any]], count: int, given: Given) -> None:
        fields = cls._declared.fields
        if cls.__init__ is not Agent.__init__ or not all(fields[name].type.parts for name in given):
            for agent in list(construct_many(cls, count, given)):  # any of which can cause a move
                self.admit(agent, None)
            return None
        try:
            return super().admit_many(cls, count, given)
        except InputError as refusal:
            self.give_way(refusal)
        return self.admit_many(cls, count, given)

    def write(self, members: Any, field: Field, is_column: bool, values: Any) -> None:
        loose = values if is_column and isinstance(values, list) else [] if is_column else [values]
        for value in loose if field.type.parts else ():
            if not is_exactly(field.type, value, self.model):
                agents = self.objects(members)
                self.give_way(field.misfit(value, field.owner))
                return self.write(agents, field, is_column, values)
        return super().write(members, field, is_column, values)

    # Running.

    def prepare(self) -> None:
        if self.links("setup"):
            object.__setattr__(self.model, "engine", "compiled")
            super().prepare()

    def activate(self, roster: Any, low: int, high: int, stage: Stage, *how: Any) -> None:
        (super().activate if self.links(stage) else self.activate)(roster, low, high, stage, *how)

    def set_up_newcomers(self) -> None:
        is_due = self.anyone_sets_up and self.awaiting_setup < self.next_id
        if is_due and not self.links("setup"):
            return self.set_up_newcomers()
        return super().set_up_newcomers()

    def advance(self, limit: int) -> bool:
        return self.links(TURN) and super().advance(limit)


class AutoLanesEngine(AutoEngine, LanesEngine):
    """The same under "simultaneous"."""


class AutoBus(NativeBus):
    _engine: AutoEngine

    def _post(self, *message: Any) -> int:
        first = self._world.next_message
        try:
            return super()._post(*message)
        except InputError as refusal:
            if self._world.next_message != first:  # a copy has gone out
                raise
            self._engine.give_way(refusal)
        return self._post(*message)

    def _serve_model(self) -> None:
        with self._engine.pinned():
            super()._serve_model()

    def _open_step(self) -> None:
        (super()._open_step if self._engine.links("setup") else self._open_step)()

    def _deliver_before(self, limit: float) -> None:
        if not self._engine.links("setup"):
            return self._deliver_before(limit)
        with self._engine.pinned():
            return super()._deliver_before(limit)

    def _call_idle(self) -> None:
        (super()._call_idle if self._engine.links("setup") else self._call_idle)()


@lru_cache(maxsize=256)
def _native_fields(cls: Any) -> list[Field]:
    return [field for field in cls._declared.fields.values() if field.type.parts]


@lru_cache(maxsize=64)
def _named_by(model: type) -> tuple[str, ...]:
    """The methods of an agent that the model's code may call, and which then run as Python."""
    own = [base for base in model.__mro__ if not base.__module__.startswith(FRAMEWORK)]
    codes = [it.__code__ for base in own for it in vars(base).values() if inspect.isfunction(it)]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    return "__init__", *sorted({name for code in codes for name in code.co_names} - {*HOOKS})
