"""The rules of a run: how it starts, what a step is, and when it ends."""

from collections.abc import Callable
from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.engine import ALL_IDS, Engine, is_async
from hubbub.core.errors import DefinitionError, InputError, RunError
from hubbub.data.collector import Collector
from hubbub.simulation.interrupts import GracefulInterrupt
from hubbub.space.base import RUNNING

Until = Callable[[Any], object] | None
HOOKS = ("setup", "step", "step_finished", "run_finished")


class Runner:
    def __init__(self, engine: Engine, collector: Collector, base: type) -> None:
        self._engine, self._collector, self._model = engine, collector, engine.model
        self._base = base
        self._running = False
        self._setup_began = self._setup_ended = self._started = False
        self.unfinished_steps: list[int] = []  # those that an exception cut short

    def _overrides(self, hook: str) -> bool:
        method = getattr(self._model, hook)
        return getattr(method, "__func__", None) is not getattr(self._base, hook)

    def run(self, steps: int | None, until: Until) -> None:
        if steps is not None and not (hasattr(steps, "__index__") and steps >= 0):
            raise InputError(f"steps must be a whole number from 0 up, or None, not {steps!r}.")
        if until is not None and not callable(until):
            raise InputError(f"until must be a function of the model, not {until!r}.")
        if self._running:
            raise RunError("This model is already running. Call run from outside its hooks.")
        engine = self._engine
        self._running, engine.stopping = True, False
        token = RUNNING.set(engine)
        try:
            with GracefulInterrupt(self._model.stop):
                self._start()
                self._take_steps(None if steps is None else engine.steps + int(steps), until)
                self._collector.after_last_step()
                with engine.observing():
                    self._model.run_finished()
        finally:
            RUNNING.reset(token)
            self._running = False

    def _start(self) -> None:
        if not self._setup_ended:
            if self._setup_began:
                raise RunError("This model's setup failed, and left it half built. Make a new one.")
            for hook in HOOKS:
                if is_async(getattr(self._model, hook)):
                    raise DefinitionError(f"A model's {hook} cannot be async. Use a plain def.")
            self._setup_began = True
            self._model.setup()
            self._setup_ended = True
        self._engine.prepare()
        self._engine.set_up_newcomers()
        if not self._started:
            self._collector.after_step()
            self._started = True

    def _take_steps(self, last: int | None, until: Until) -> None:
        engine, collector, model = self._engine, self._collector, self._model
        own_step, follows_up = self._overrides("step"), self._overrides("step_finished")
        unwatched = not (own_step or follows_up or until)

        def is_over() -> bool:
            if engine.steps == last or engine.stopping or 0 < engine.next_id == engine.deaths:
                return True
            if last is None and not own_step and not engine.roster(Agent, "step").rank(ALL_IDS):
                return True
            if until is None:
                return False
            with engine.observing():
                return bool(until(model))

        while not is_over():
            try:
                if not (unwatched and self._advance(last)):
                    self._step()
            except BaseException:
                self.unfinished_steps.append(engine.steps)
                raise
            collector.after_step()
            if follows_up:
                model.step_finished()
                engine.set_up_newcomers()

    def _advance(self, last: int | None) -> bool:
        limit = ALL_IDS if last is None else last - self._engine.steps
        return self._engine.advance(min(limit, self._collector.steps_to_next_beat()))

    def _step(self) -> None:
        engine = self._engine
        engine.begin_step()
        engine.may_activate = True
        try:
            self._model.step()
        finally:
            engine.may_activate = False
        engine.set_up_newcomers()
