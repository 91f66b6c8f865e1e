"""The rules of a run: how it starts, what a step is, and when it ends."""

import numbers
import threading
import time
from collections.abc import Callable
from typing import Any

from hubbub.checkpoints.outside import Outside
from hubbub.core.agent import Agent
from hubbub.core.engine import ALL_IDS, RUNNING, TURN, Engine
from hubbub.core.errors import InputError, RunError, StorageError
from hubbub.data.collector import Collector
from hubbub.data.fingerprint import fingerprint
from hubbub.messaging.bus import EventBus
from hubbub.messaging.ending import tell_latecomers
from hubbub.simulation import fallback, manifest
from hubbub.simulation.interrupts import GracefulInterrupt
from hubbub.simulation.signals import Subscription

Until = Callable[[Any], object] | None

# A function to call after every nth step, or for 0, after each step that Python sees.
Watcher = tuple[int, Callable[[], object]]

_NO_THREAD_YET = threading.Thread()  # until a claimed run begins, every sender is outside it


def check_run(steps: Any, until: Any, pace: Any) -> None:
    if steps is not None and not (hasattr(steps, "__index__") and steps >= 0):
        raise InputError(f"steps must be a whole number from 0 up, or None, not {steps!r}.")
    if until is not None and not callable(until):
        raise InputError(f"until must be a function of the model, not {until!r}.")
    if not (isinstance(pace, (int, float, numbers.Real)) and 0 <= float(pace) < 1e9):
        raise InputError(f"pace must be a number of seconds a step, from 0 up, not {pace!r}.")


class Runner:
    def __init__(self, engine: Engine, collector: Collector, base: type) -> None:
        self._engine, self._collector, self._model = engine, collector, engine.model
        self._bus: EventBus = engine.bus
        self._base = base
        self._setup_began = self._setup_ended = self._started = False
        self.subscriptions: list[Subscription] = []
        self.unfinished_steps: list[int] = []  # those that an exception cut short
        self.is_between_steps = self.ends_when_empty = True
        self.watchers: list[Watcher] = []
        self.outside = Outside()
        self.before_steps: Callable[[], object] | None = None  # called as each run is ready to step

    def _finish(self, result: Any) -> None:
        if result is not None:
            self._bus._finish_hook(result)

    def overrides(self, hook: str) -> bool:
        method = getattr(self._model, hook)
        return getattr(method, "__func__", None) is not getattr(self._base, hook)

    def claim(self, steps: int | None, until: Until, pace: float) -> None:
        """Check the arguments of a run, and mark the model as running."""
        check_run(steps, until, pace)
        for name in ("cascade_limit", "max_concurrency"):
            limit = getattr(self._model, name)
            if not (hasattr(limit, "__index__") and limit >= 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {limit!r}.")
        with self._bus._door:
            if self._bus._runner is not None:
                raise RunError("This model is already running. Call run from outside its hooks.")
            self._bus._runner, self._engine.stopping = _NO_THREAD_YET, False

    def run(self, steps: int | None, until: Until, pace: float) -> None:
        """Run a model that has been claimed."""
        engine, bus = self._engine, self._bus
        bus._runner = threading.current_thread()
        token = RUNNING.set(engine)
        try:
            with GracefulInterrupt(self._model.stop), engine.running():
                self.start()
                if self.before_steps:
                    self.before_steps()
                last = None if steps is None else engine.steps + int(steps)
                with engine.stepping():
                    self.take_steps(last, until, pace)
                self.end()
        except BaseException as error:
            if fallback.is_auto(engine):
                fallback.advise(error)
            if self._started:
                try:
                    self._write_last(self.is_between_steps)
                except (StorageError, InputError) as failure:
                    error.add_note(str(failure))
            raise
        else:
            self._write_last(True)
            bus._warn_of_losses()
        finally:
            try:
                engine.finish()
                bus._waiter.close()
            finally:  # a further Ctrl-C must not leave the model marked as running
                RUNNING.reset(token)
                bus._end_run()

    def end(self) -> None:
        self._collector.after_last_step()
        self._bus._bury_orphans()
        with self._engine.observing():
            self._finish(self._model.run_finished())

    def write_out(self, with_fingerprint: bool = False, is_final: bool = False) -> None:
        """Bring the model's folder of results up to date, if it has one."""
        model = self._model
        if model._archive.folder:
            hashed = fingerprint(self._engine) if with_fingerprint else None
            facts = manifest.describe(model, hashed)() | {"memory": model.memory}
            model._archive.write(facts, is_final)

    def _write_last(self, with_fingerprint: bool) -> None:
        try:
            self.write_out(with_fingerprint, is_final=True)
        except StorageError as error:
            error.results = self._base.results_so_far(self._model)  # type: ignore[attr-defined]
            error.add_note("This error's results have all rows, and so does the model.")
            raise

    def set_up(self) -> None:
        """The model's own setup, unless it has had that."""
        self.outside.look(self._model)
        if not self._setup_ended:
            if self._setup_began:
                raise RunError("This model's setup failed, and left it half built. Make a new one.")
            self._setup_began = True
            self._finish(self._model.setup())
            self._setup_ended = True
            self.outside.look_after_setup()

    def start(self) -> None:
        was_whole, self.is_between_steps = self.is_between_steps or not self._started, False
        self.set_up()
        self._engine.notice_changes()
        self._engine.prepare()
        self._engine.set_up_newcomers()
        if not self._started:
            self._bus._start()
            self._collector.after_step()
            for subscription in self.subscriptions:
                subscription.look()
            self._started = True
        self.is_between_steps = was_whole

    def take_steps(self, last: int | None, until: Until, pace: float) -> None:
        engine, collector, model, bus = self._engine, self._collector, self._model, self._bus
        own_step, follows_up = self.overrides("step"), self.overrides("step_finished")
        unwatched = not (follows_up or until or pace)
        archive = model._archive

        def is_over() -> bool:
            if engine.steps == last:
                return True
            if bus._needs_attention:
                bus._attend()
            if engine.stopping or (0 < engine.next_id == engine.deaths and self.ends_when_empty):
                return True
            if last is None and not own_step and self.is_quiet():
                return True
            if until is None:
                return False
            with engine.observing():
                return bool(until(model))

        while not is_over():
            began = time.monotonic() if pace else 0.0
            self.is_between_steps = False
            if bus._in_use or bus._is_event or not own_step:  # or else `activate` does
                engine.notice_changes()
            try:
                if not (unwatched and not self.subscriptions and self._advance(last, own_step)):
                    self._step()
            except BaseException:
                self.unfinished_steps.append(engine.steps)
                engine.time = float(engine.steps)
                raise
            collector.after_step()
            self.is_between_steps = True
            if self.subscriptions:
                with engine.observing():
                    for subscription in list(self.subscriptions):
                        subscription.report()
            if follows_up:
                self._finish(engine.call(model.step_finished))
                engine.notice_changes()
                engine.set_up_newcomers()
            if archive.folder and archive.is_due():
                self.write_out()
            for every, watch in self.watchers:
                if not (every and engine.steps % every):
                    watch()
            if pace:
                bus._rest(began + pace)

    def is_quiet(self) -> bool:
        takers = self._engine.roster(Agent, TURN).rank(ALL_IDS)
        return takers <= self._bus._paused_with_turns() and not self._bus._has_deliverable()

    def _advance(self, last: int | None, own_step: bool) -> bool:
        if self.overrides("step") != own_step:  # a handler has replaced it during this run
            return False
        limit = ALL_IDS if last is None else last - self._engine.steps
        for every, _ in self.watchers:
            limit = min(limit, every - self._engine.steps % every) if every else limit
        if own_step:
            return self._engine.advance_by(self._model.step, limit)
        return self._engine.advance(limit)

    def _step(self) -> None:
        engine, bus = self._engine, self._bus
        engine.begin_step()
        bus._ending = None
        if bus._is_event:
            engine.time = engine.steps - 1.0
            bus._open_step()
            bus._deliver_before(engine.steps)
            engine.time = float(engine.steps)
        elif bus._in_use:
            bus._distribute()
        engine.may_activate = True
        try:
            if (result := engine.call(self._model.step)) is not None:
                self._finish(result)
        finally:
            engine.may_activate = False
        engine.notice_changes()
        if bus._is_event:
            bus._deliver_before(engine.time)
            bus._call_idle()
        engine.set_up_newcomers()
        if bus._ending:
            tell_latecomers(bus, *bus._ending)
