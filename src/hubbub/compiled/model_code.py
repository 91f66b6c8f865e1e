"""Decides which of the model's own code is offered to the compiler, and runs what has compiled.

The hooks and metrics are compiled with the agents. Other methods and lambdas are compiled once
Python has called them often enough, as only then are their arguments known.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled import arguments
from hubbub.compiled.compiler.lowering.program import Program, Request, Routine, all_metrics
from hubbub.compiled.compiler.reading.hooks import has_loops, is_own_method, parts_of
from hubbub.compiled.compiler.stdlib import prelude
from hubbub.compiled.compiler.typesystem.types import BOXED, Held, ListOf
from hubbub.compiled.limits import MARK
from hubbub.compiled.measuring import Measurer
from hubbub.compiled.memory import Words, words_of
from hubbub.compiled.native import routines
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.compiled.proxies import LentStream
from hubbub.compiled.rerouting import rerouted
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Evaluator
from hubbub.core.errors import CompileError
from hubbub.core.fields import schema_of
from hubbub.core.python import result_type
from hubbub.core.random import Stream, set_state, state_of
from hubbub.core.types import Misfit

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

WORTH_COMPILING = 200_000  # agents that Python has gone through for one piece of code
SMALLEST_SET = 64  # for which a call of machine code is quicker than Python's loop
MOST_LATECOMERS = 12  # each has the whole program compiled again
UNSTEADY = "A global, a class's attribute or a type that it depends on keeps changing."

MARK_IT = "To keep a method of the model Python, mark it with @hb.python."

_DECLINED = object()
_NO_ROWS: Words = np.empty((0, 0), np.int64)

Arguments = tuple[object, ...]


@lru_cache(maxsize=1024)
def _is_worth_it(model: type, function: object, is_step: bool) -> bool:
    """A step is worth it even with no loop, as each activation from Python is slow to start."""
    is_plain = is_own_method(function) and not inspect.iscoroutinefunction(function)
    return is_plain and not result_type(function) and (is_step or has_loops(model, function))


def _advise(error: Exception) -> None:
    """If the model's code has met what Python could have done, say how to leave it to Python."""
    if hasattr(error, MARK) and " of agent " not in "".join(getattr(error, "__notes__", ())):
        error.add_note(MARK_IT)


class ModelCode(Evaluator):
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._model = engine, engine.model
        self._cls: Any = type(engine.model)
        self._own = (Held(self._cls),)
        self._late: list[Request] = []
        self._work = Counter[Request]()
        self._strikes = Counter[Request]()
        self.dropped: dict[Request, list[str]] = {}  # with the reasons
        self._has_stopped = False
        self._rows = _NO_ROWS  # of the list that a routine has just returned
        self.measurer, self._metrics = Measurer(engine), Request(all_metrics, self._own)

    # What is offered.

    def hooks(self) -> dict[str, FunctionType]:
        """The user's methods that hubbub calls at each step."""
        names = "step", "step_finished", *schema_of(self._model).metrics
        found = {name: getattr(self._cls, name) for name in names}
        return {name: each for name, each in found.items() if is_own_method(each)}

    def _is_offered(self, function: object) -> bool:
        is_step = function is self._cls.step and not self._engine.is_simultaneous
        return _is_worth_it(self._cls, function, is_step)

    def _offered_function(self, method: object) -> FunctionType | None:
        """That of a method which is bound to this model and is offered, or else None."""
        function = getattr(method, "__func__", None)
        is_models = getattr(method, "__self__", None) is self._model
        return function if is_models and self._is_offered(function) else None

    def _offers_metrics(self) -> bool:
        """Even with no loop, if machine code can then go from step to step."""
        cls, engine = self._cls, self._engine
        stops = engine.is_simultaneous or engine.is_event or is_own_method(cls.step_finished)
        return bool(schema_of(cls).metrics) and (not stops or self._metrics_loop())

    def _metrics_loop(self) -> bool:
        return any(self._is_offered(getattr(self._cls, it)) for it in schema_of(self._cls).metrics)

    def requests(self) -> list[Request]:
        if self._engine.is_split:  # the driver runs the model's own code
            return []
        steps = filter(self._is_offered, (self._cls.step, self._cls.step_finished))
        hooks = [Request(it, self._own) for it in steps]
        if self._offers_metrics():
            hooks.append(self._metrics)
        wanted = dict.fromkeys([*hooks, *self._late])
        if self._has_stopped:
            self.dropped |= {it: [UNSTEADY] for it in wanted if self._can_be_python(it)}
        return [each for each in wanted if each not in self.dropped]

    def _can_be_python(self, request: Request) -> bool:
        return bool(request.function) or not self._engine.is_simultaneous

    def note_outgrown(self, outgrown: Program) -> None:
        """Unlike Python code, a routine has to be compiled again whenever a global changes."""
        for request in filter(self._can_be_python, outgrown.upset()):
            self._strikes[request] += 1
            if self._strikes[request] == 2:
                self._drop(request, UNSTEADY)

    def _drop(self, request: Request, why: str) -> None:
        self.dropped[request] = [why]
        self._late += parts_of(request) if request == self._metrics else []

    def _gives_way(self, routine: Routine, error: Exception) -> bool:
        """Whether Python is to take over a call that only machine code could not finish."""
        if routine.has_effects:
            _advise(error)
            return False
        if not hasattr(error, MARK):
            return False
        self._drop(routine.request, f"At step {self._engine.clock.steps} it met this. {error}")
        self._engine.linker.results.clear()
        return True

    def stop_compiling(self) -> bool:
        """Leave all to Python from now on. False if that changes nothing."""
        linker = self._engine.linker
        if self._has_stopped or not (linker.has_program and linker.program.routines):
            return False
        self._has_stopped = True
        return True

    def _routine(self, request: Request, work: int) -> Routine | None:
        """If there is one that fits the model as it is now."""
        engine, linker = self._engine, self._engine.linker
        if not linker.has_program or request in linker.program.refusals or request in self.dropped:
            return None
        if engine.actor_of_task or engine.world.in_routine or engine.is_in_upcall:
            return None
        is_new = request not in linker.program.routines
        if is_new:
            self._work[request] += work
            if self._work[request] < WORTH_COMPILING or engine.control.is_onlooker():
                return None
            if len(self._late) >= MOST_LATECOMERS and self._can_be_python(request):
                return None
        elif engine.actor is not None or engine.control.is_onlooker():
            return None
        try:
            if is_new:
                self._late.append(request)
                linker.relink()
            else:
                linker.prepare()
        except CompileError as error:  # of the agents' code, which raises when it is activated
            self.dropped[request] = [str(error)]
            return None
        return linker.program.routines.get(request)

    # Running.

    def call(self, method: Callable[..., object], /, *given: object, **keywords: object) -> object:
        if not (function := self._offered_function(method)):
            return method(*given, **keywords)
        if (result := self._try_method(function, given, keywords)) is not _DECLINED:
            return result
        copy = rerouted(self._cls, function, function.__code__, id(function.__defaults__))
        return copy(self._model, *given, **keywords)

    def _try_method(
        self, function: FunctionType, given: Arguments, keywords: dict[str, object]
    ) -> object:
        engine = self._engine
        if not (given or keywords):
            return self._run(self._routine(Request(function, self._own), WORTH_COMPILING), ())
        try:
            bound = inspect.signature(function).bind(self._model, *given, **keywords)
            bound.apply_defaults()
        except TypeError:
            return _DECLINED
        if bound.kwargs:
            return _DECLINED
        return self._try(function, bound.args, engine.store.next_id - engine.store.deaths)

    def _try(self, function: object, given: Arguments, work: int) -> object:
        try:
            kinds = tuple(arguments.type_of(self._engine, each) for each in given)
        except Misfit:
            return _DECLINED
        return self._run(self._routine(Request(function, kinds), work), given)

    def _over_set(self, function: object, agents: AgentSet, callback: object) -> Any:
        if not inspect.isfunction(callback) or (count := len(agents)) < SMALLEST_SET:
            return None
        result = self._try(function, (agents, callback), count)
        return None if result is _DECLINED else result

    def select(self, agents: AgentSet, predicate: object) -> AgentSet | None:
        return self._over_set(prelude.agents_where, agents, predicate)  # type: ignore[no-any-return]

    def map(self, function: object, agents: AgentSet) -> list[object] | None:
        return self._over_set(prelude.agents_map, agents, function)  # type: ignore[no-any-return]

    def stage_of(self, function: object) -> int | None:
        """The number of a stage that calls a function of the agent, unless that stays Python."""
        try:
            request = Request(None, (arguments.callback_type(self._engine, function),))
            if routine := self._routine(request, WORTH_COMPILING):
                self._engine.linker.hand_over(routine, (function,))
                return routine.stage
        except Misfit:
            pass
        return None

    def refusal(self, function: object) -> CompileError:
        try:
            request = Request(None, (arguments.callback_type(self._engine, function),))
            reasons = self.dropped.get(request) or self._engine.linker.program.refusals[request]
        except (Misfit, KeyError):
            reasons = ["Give it a plain function or a lambda, or the name of a method."]
        start = 'Under "simultaneous", the function that activate is given has to compile.'
        return CompileError("\n".join([start, *reasons]))

    def metrics(self) -> list[object] | None:
        try:
            row = self.measurer.outcome()
        except Exception as error:
            if self._gives_way(self._engine.linker.program.routines[self._metrics], error):
                return None
            raise
        if row or not (self._metrics_loop() and (routine := self._routine(self._metrics, 0))):
            return row
        with self._engine.lock:
            try:
                return self.measurer.take_row(routine) if self._enter_once(routine) else None
            except BaseException as error:
                self.measurer.blame(error)
                self._engine.linker.results.clear()
                raise

    def between_steps(self, limit: int) -> AbstractContextManager[int]:
        usable = {} if self._metrics in self.dropped else self._engine.linker.program.routines
        return self.measurer.between_steps(usable.get(self._metrics), limit)

    def advance_by(self, step: object, newcomers: int, limit: int) -> bool:
        if not (function := self._offered_function(step)):
            return False
        routine = self._routine(Request(function, self._own), WORTH_COMPILING)
        if not (routine and routine.has_effects):
            return False
        if routine.result == BOXED or self._engine.queue.in_use:
            return False
        try:
            with self.between_steps(limit) as limit:
                return self._enter(routines.advance_by, routine.stage, newcomers, limit)
        except Exception as error:
            _advise(error)
            raise
        return True  # a metric has failed

    def _run(self, routine: Routine | None, given: Arguments) -> object:
        engine = self._engine
        is_outside_step = engine.streams.observer or not engine.schedule.may_activate
        if not routine or (routine.needs_step and is_outside_step):
            return _DECLINED
        with engine.lock:
            try:
                if given:
                    engine.linker.hand_over(routine, given)
            except Misfit:
                return _DECLINED
            return self._result(routine) if self._enter_once(routine) else _DECLINED

    def _enter_once(self, routine: Routine) -> bool:
        """False if Python is to take the call."""
        stream = self._engine.streams.observer or self._engine.streams.model
        state = state_of(stream)
        try:
            return self._enter(partial(self._run_and_copy, routine))
        except Exception as error:
            if not self._gives_way(routine, error):
                raise
        set_state(stream, state)
        self._engine.world.metric = 0
        return False

    def _run_and_copy(self, routine: Routine, w: int) -> bool:
        """A list that it returns lies in scratch memory, which the next kernel may use."""
        has_run, engine = routines.run_routine(w, routine.stage), self._engine
        if has_run and isinstance(kind := routine.result, ListOf):
            items = int(engine.linker.words[routine.answer])
            width, length = len(kind.item.parts), len(words_of(items))
            self._rows = np.array(words_of(items, width), np.int64).reshape(length, width)
        return has_run

    def _enter(self, kernel: Callable[..., bool], *given: int) -> bool:
        engine, world = self._engine, self._engine.world
        stream = engine.streams.observer or engine.streams.model
        state, LentStream.columns[id(stream)] = state_of(stream), engine.memory.streams
        stream.__class__ = LentStream
        try:
            set_state(stream, state)
            world.is_observing, world.in_routine = engine.streams.is_observing, 1
            return engine.linker.call(None, kernel, engine.memory.w, *given)
        finally:
            state, stream.__class__ = state_of(stream), Stream
            set_state(stream, state)
            world.in_routine = 0
            del LentStream.columns[id(stream)]

    def _result(self, routine: Routine) -> object:
        engine, linker, kind = self._engine, self._engine.linker, routine.result
        if kind == BOXED:
            return linker.results.pop()
        words = linker.words[routine.answer : routine.answer + len(kind.parts)]
        if not isinstance(kind, ListOf):
            return linker.unpack([kind], words)[0]
        rows, self._rows = self._rows, _NO_ROWS
        if kind.sort == "set":
            refs = rows.ravel()
            living = refs[engine.memory.refs.array[refs & SLOT_MASK] == refs]
            return AgentSet(engine, engine.store.fixed_roster(living))
        return linker.unpack([kind.item] * len(rows), rows.ravel())
