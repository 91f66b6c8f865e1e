"""The rules of a run: how it starts, what a step is, and when it ends."""

import numbers
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from hubbub.checkpoints.outside import Outside
from hubbub.core.agent import TURN, Agent
from hubbub.core.control import RUNNING
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError, RunError, StorageError
from hubbub.core.store import ALL_IDS
from hubbub.data.archive import Archive
from hubbub.data.collector import Collector
from hubbub.data.fingerprint import fingerprint
from hubbub.messaging.bus import EventBus
from hubbub.messaging.ending import tell_latecomers
from hubbub.messaging.queue import queue_of
from hubbub.replay.calls import OutsideCalls
from hubbub.simulation import fallback, manifest
from hubbub.simulation.interrupts import GracefulInterrupt
from hubbub.simulation.signals import Subscription

if TYPE_CHECKING:
    from hubbub.simulation.model import Model

Until = Callable[[Any], object] | None

# A function to call after every nth step, or for 0, after each step that Python sees.
Watcher = tuple[int, Callable[[], object]]


def check_run(steps: Any, until: object, pace: object) -> None:
    if steps is not None and not (hasattr(steps, "__index__") and steps >= 0):
        raise InputError(f"steps must be a whole number from 0 up, or None, not {steps!r}.")
    if until is not None and not callable(until):
        raise InputError(f"until must be a function of the model, not {until!r}.")
    if not (isinstance(pace, (int, float, numbers.Real)) and 0 <= float(pace) < 1e9):
        raise InputError(f"pace must be a number of seconds a step, from 0 up, not {pace!r}.")


class Runner:
    def __init__(
        self, model: "Model", collector: Collector, base: "type[Model]", has_own_seed: bool
    ) -> None:
        self._engine, self.collector, self._model = (engine := engine_of(model)), collector, model
        self.queue, self.event_bus = queue_of(engine), EventBus(engine)
        self.archive = Archive(collector, engine.names.given)
        self._base, self.has_own_seed = base, has_own_seed
        self.first_parameters: dict[str, object] | None = None  # a run may go on to change them
        self.branches: tuple[dict[str, object], ...] = ()  # the changes on loading checkpoints
        self.setup_began = self.setup_ended = self.started = False
        self.subscriptions: list[Subscription] = []
        self.unfinished_steps: list[int] = []  # those that an exception cut short
        self.is_between_steps = self.ends_when_empty = True
        self.watchers: list[Watcher] = []
        self.outside = Outside()
        engine.outside_calls = self.calls = OutsideCalls(engine, collector)
        self.before_steps: Callable[[], object] | None = None  # called as each run is ready to step

    def _finish(self, result: object) -> None:
        if result is not None:
            self._engine.schedule.finish_hook(result)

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
        self._engine.control.claim()

    def run(self, steps: int | None, until: Until, pace: float) -> None:
        """Run a model that has been claimed."""
        engine, queue = self._engine, self.queue
        engine.control.runner = threading.current_thread()
        token = RUNNING.set(engine)
        try:
            calling = self.calling(token.old_value)
            with calling, GracefulInterrupt(self._model.stop), engine.schedule.running():
                self.start()
                if self.before_steps:
                    self.before_steps()
                last = None if steps is None else engine.clock.steps + int(steps)
                with engine.schedule.stepping():
                    self.take_steps(last, until, pace)
                self.end()
        except BaseException as error:
            if fallback.is_auto(engine):
                fallback.advise(error)
            if self.started:
                try:
                    self._write_last(self.is_between_steps)
                except (StorageError, InputError) as failure:
                    error.add_note(str(failure))
            raise
        else:
            self._write_last(True)
            queue.warn_of_losses()
        finally:
            try:
                engine.schedule.finish()
                engine.control.waiter.close()
            finally:  # a further Ctrl-C must not leave the model marked as running
                RUNNING.reset(token)
                engine.control.release()

    def calling(self, outer: object = None) -> AbstractContextManager[None]:
        """What all work is in that may make outside calls."""
        if self.archive.folder:
            self.calls.home.default_to(self.archive.folder)
        self.calls.numbering.branches = self.branches
        return self.calls.running(outer, lambda: self.is_between_steps)

    def end(self) -> None:
        self.collector.after_last_step()
        self.queue.drop_orphans()
        self.calls.check_ending()
        with self._engine.streams.observing():
            self._finish(self._model.run_finished())

    def write_out(self, with_fingerprint: bool = False, is_final: bool = False) -> None:
        """Bring the model's folder of results up to date, if it has one."""
        model = self._model
        if self.archive.folder:
            hashed = fingerprint(self._engine) if with_fingerprint else None
            facts = manifest.describe(model, hashed)() | {"memory": model.memory}
            self.archive.write(facts, is_final)

    def _write_last(self, with_fingerprint: bool) -> None:
        try:
            self.write_out(with_fingerprint, is_final=True)
        except StorageError as error:
            error.results = self._base.results_so_far(self._model)
            error.add_note("This error's results have all rows, and so does the model.")
            raise

    def set_up(self) -> None:
        """The model's own setup, unless it has had that."""
        self.outside.look(self._model)
        if not self.setup_ended:
            if self.setup_began:
                raise RunError("This model's setup failed, and left it half built. Make a new one.")
            self.setup_began = True
            self._finish(self._model.setup())
            self.setup_ended = True
            self.outside.look_after_setup()

    def only_set_up(self) -> None:
        """For a look at a model that will not run. Its setup finds all as a run would have it."""
        token = RUNNING.set(self._engine)
        try:
            with self.calling(token.old_value):
                self.set_up()
        finally:
            self._engine.control.waiter.close()
            RUNNING.reset(token)

    def start(self) -> None:
        was_whole, self.is_between_steps = self.is_between_steps or not self.started, False
        self.set_up()
        self._engine.hooks.notice_changes()
        self._engine.schedule.prepare()
        self._engine.schedule.set_up_newcomers()
        self.calls.settle()
        if not self.started:
            self.queue.start()
            self.collector.after_step()
            for subscription in self.subscriptions:
                subscription.look()
            self.started = True
        self.is_between_steps = was_whole

    def take_steps(self, last: int | None, until: Until, pace: float) -> None:
        engine, collector, model, queue = self._engine, self.collector, self._model, self.queue
        own_step, follows_up = self.overrides("step"), self.overrides("step_finished")
        unwatched = not (follows_up or until or pace)
        archive, calls, clock, store = self.archive, self.calls, engine.clock, engine.store

        def is_over() -> bool:
            if clock.steps == last:
                return True
            if engine.control.needs_attention:
                engine.control.attend()
            if clock.stopping or (0 < store.next_id == store.deaths and self.ends_when_empty):
                return True
            if last is None and not own_step and self.is_quiet():
                return True
            if until is None:
                return False
            with engine.streams.observing():
                return bool(until(model))

        while not is_over():
            began = time.monotonic() if pace else 0.0
            self.is_between_steps = False
            if queue.in_use or engine.is_event or not own_step:  # or else `activate` does
                engine.hooks.notice_changes()
            try:
                if not (unwatched and not self.subscriptions and self._advance(last, own_step)):
                    self._step()
                calls.settle()
            except BaseException:
                self.unfinished_steps.append(clock.steps)
                clock.time = float(clock.steps)
                raise
            collector.after_step()
            self.is_between_steps = True
            if self.subscriptions:
                with engine.streams.observing():
                    for subscription in list(self.subscriptions):
                        subscription.report()
            if follows_up:
                self._finish(engine.code.call(model.step_finished))
                engine.hooks.notice_changes()
                engine.schedule.set_up_newcomers()
            calls.settle()
            if archive.folder and archive.is_due():
                self.write_out()
            for every, watch in self.watchers:
                if not (every and clock.steps % every):
                    watch()
            if pace:
                engine.control.rest(began + pace)

    def is_quiet(self) -> bool:
        takers = self._engine.store.roster(Agent, TURN).rank(ALL_IDS)
        return takers <= self.queue.paused_with_turns() and not self.queue.has_deliverable()

    def _advance(self, last: int | None, own_step: bool) -> bool:
        if self.overrides("step") != own_step:  # a handler has replaced it during this run
            return False
        limit = ALL_IDS if last is None else last - self._engine.clock.steps
        for every, _ in self.watchers:
            limit = min(limit, every - self._engine.clock.steps % every) if every else limit
        if own_step:
            return self._engine.schedule.advance_by(self._model.step, limit)
        return self._engine.schedule.advance(limit)

    def _step(self) -> None:
        engine, queue = self._engine, self.queue
        schedule, clock = engine.schedule, engine.clock
        schedule.begin_step()
        queue.ending = None
        if engine.is_event:
            clock.time = clock.steps - 1.0
            schedule.open_step()
            schedule.deliver_before(clock.steps)
            clock.time = float(clock.steps)
        elif queue.in_use:
            schedule.distribute()
        schedule.may_activate = True
        try:
            if (result := engine.code.call(self._model.step)) is not None:
                self._finish(result)
        finally:
            schedule.may_activate = False
        engine.hooks.notice_changes()
        if engine.is_event:
            schedule.deliver_before(clock.time)
            schedule.call_idle()
        schedule.set_up_newcomers()
        if queue.ending:
            tell_latecomers(engine, *queue.ending)


runner_of: Callable[["Model"], Runner] = attrgetter("_runner")
