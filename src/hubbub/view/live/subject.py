"""What is being watched, as a live run needs it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from hubbub.core.calendar import date_text
from hubbub.core.engine import engine_of
from hubbub.data.results import Results
from hubbub.distributed.containers.cluster import Cluster
from hubbub.messaging.queue import queue_of
from hubbub.simulation.model import Model, usage_of
from hubbub.simulation.runner import runner_of
from hubbub.view.live import panels
from hubbub.view.live.history import History
from hubbub.view.live.mail import Listener, MailLog
from hubbub.view.live.wire import Frame
from hubbub.view.live.wishes import Wishes
from hubbub.view.scene import Painter

MOST_TALKERS = 20_000  # agents. One step's mail of a larger model is a flood by itself.
NATIVE_SECONDS = 0.01  # about how long compiled steps may follow each other unseen


def _surface() -> None:
    """A watcher that only brings a compiled run back to Python."""


class Subject(Protocol):
    """Other threads than the run's may use only `steps`, `is_paused`, `release` and `stop`."""

    watched: Model | Cluster

    @property
    def steps(self) -> int:
        return self.watched.steps

    def options(self) -> dict[str, str]:
        """The seed, schedule and engine in use."""

    def run(self, steps: int | None, watch: Callable[[], None]) -> None:
        """Run to the end. Calls `watch` before the first step, and then between steps."""

    def attend(self, every_step: bool, is_watched: bool, by_hand: bool) -> None:
        """Say how closely the next steps are watched."""

    def is_ending(self) -> bool: ...

    def has_end_hook(self) -> bool:
        """Whether the end of a run calls the user's code, which may change the model."""

    def is_paused(self) -> bool:
        """Whether it holds itself still, which under "event" can be within a step."""

    def has_paused_itself(self) -> bool:
        """The same between steps, unless its own mail is about to end the pause."""

    def release(self) -> None:
        """Undo a pause that the subject made itself."""

    def close(self) -> None:
        """Free what the subject holds. Nothing is called after this."""

    def come_to_rest(self) -> None:
        """Wait for parts that keep their own pace, so that the next frame is up to date."""

    def describe(self, frame: Frame, wishes: Wishes) -> None:
        """Fill in the panels. What is there stays good if this raises."""

    def results(self) -> dict[str, Results]:
        """The results up to the present step, by the folder that they go in."""


class WatchedModel(Subject):
    watched: Model

    def __init__(self, model: Model) -> None:
        self.watched, self._queue = model, queue_of(engine_of(model))
        self._painter, self._history = Painter(model), History(runner_of(model).collector)
        self._listener, self._mail = Listener(model), MailLog()
        self._has_begun, self._is_deaf = False, True
        self._attended = time.monotonic(), 0

    def options(self) -> dict[str, str]:
        return {name: str(getattr(self.watched, name)) for name in ("seed", "schedule", "engine")}

    def run(self, steps: int | None, watch: Callable[[], None]) -> None:
        runner = runner_of(self.watched)
        runner.before_steps = partial(self._begin, watch)
        runner.watchers += [(0, watch), (1, _surface)]
        try:
            self.watched.run(steps)
        finally:
            ours = watch, _surface
            runner.watchers[:] = [each for each in runner.watchers if each[1] not in ours]

    def _begin(self, watch: Callable[[], None]) -> None:
        if not self._has_begun and self._is_small():
            self._listener.note_pending()  # all that was sent in setting up
            self._is_deaf = False
        self._has_begun = True
        watch()

    def _is_small(self) -> bool:
        return len(self.watched.agents) <= MOST_TALKERS

    def attend(self, every_step: bool, is_watched: bool, by_hand: bool) -> None:
        watchers, queue, listener = runner_of(self.watched).watchers, self._queue, self._listener
        now, steps = time.monotonic(), self.steps
        (then, steps_then), self._attended = self._attended, (now, steps)
        rate = (steps - steps_then) / max(now - then, 1e-6)
        for place, (_, watch) in enumerate(watchers):
            if watch is _surface:
                watchers[place] = 1 if every_step else 1 + int(rate * NATIVE_SECONDS), _surface
        self._take_mail()
        if by_hand:
            listener.refill_credit()
        listens = (is_watched or every_step) and self._is_small() and listener.can_afford_more()
        # A listener ends native stepping, which a model with no mail should not pay for.
        is_silent = self.watched.engine == "compiled" and not (queue.in_use or every_step)
        listener.listen(listens and not is_silent)
        self._is_deaf = is_silent or not listens

    def _take_mail(self) -> None:
        self._listener.has_gaps |= self._is_deaf and self._queue.in_use
        self._mail.add(self._listener.take())

    def is_ending(self) -> bool:
        return bool(engine_of(self.watched).clock.stopping)

    def has_end_hook(self) -> bool:
        return has_end_hook(self.watched)

    def is_paused(self) -> bool:
        return self.watched.event_bus.paused

    def has_paused_itself(self) -> bool:
        return self.is_paused() and not self._queue.lifts_pause()

    def release(self) -> None:
        if self.is_paused():
            self.watched.resume()

    def close(self) -> None:
        self._listener.listen(False)

    def come_to_rest(self) -> None:
        """It has no such parts."""

    def describe(self, frame: Frame, wishes: Wishes) -> None:
        model, mail = self.watched, self._mail
        if date := date_text(model):
            frame.panels["date"] = date
        if usage := str(usage_of(model)):
            frame.panels["usage"] = usage
        self._history.describe(frame, wishes)
        engine_of(model).store.make_whole()
        panels.add_agents(frame, model, wishes)
        self._take_mail()
        add_mail(frame, mail, wishes)
        panels.add_space(frame, self._painter, wishes)

    def results(self) -> dict[str, Results]:
        record_present_step(self.watched)
        return {"": Model.results_so_far(self.watched)}


def add_mail(frame: Frame, mail: MailLog, wishes: Wishes) -> None:
    if mail:
        frame.panels["mail"] = mail.panel(wishes)
    if agent := frame.panels.get("agent"):
        frame.panels["agent"] = agent | {
            "asked": wishes.inspect,
            "mail": mail.of_agent(agent["name"]),
        }


def has_end_hook(model: Model) -> bool:
    return runner_of(model).overrides("run_finished")


def record_present_step(model: Model) -> None:
    """As a run that ended here would. The row is dropped again when the run goes on."""
    if (runner := runner_of(model)).is_between_steps:
        runner.collector.after_last_step()
