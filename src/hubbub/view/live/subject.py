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
from hubbub.view.live.mail import MailLog
from hubbub.view.live.wire import Frame
from hubbub.view.scene import Painter

MOST_TALKERS = 20_000  # agents. One step's mail of a larger model is a flood by itself.
NATIVE_SECONDS = 0.01  # about how long compiled steps may follow each other unseen


def _surface() -> None:
    """A watcher that only brings a compiled run back to Python."""


class Subject(Protocol):
    """Only `release` and `watched.stop` may be called from another thread than the run's."""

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

    def has_paused_itself(self) -> bool: ...

    def release(self) -> None:
        """Undo a pause that the subject made itself."""

    def close(self) -> None:
        """Free what the subject holds. Nothing is called after this."""

    def describe(self, frame: Frame, wishes: panels.Wishes) -> None:
        """Fill in the panels. What is there stays good if this raises."""

    def results(self) -> dict[str, Results]:
        """The results so far, by the folder that they go in."""


class WatchedModel(Subject):
    watched: Model

    def __init__(self, model: Model) -> None:
        self.watched, self._queue = model, queue_of(engine_of(model))
        self._painter, self._mail = Painter(model), MailLog()
        self._has_begun = False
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
            with engine_of(self.watched).streams.observing():
                for message in self.watched.event_bus.pending:  # all that was sent in setting up
                    self._mail.note(message)
        self._has_begun = True
        watch()

    def _is_small(self) -> bool:
        return len(self.watched.agents) <= MOST_TALKERS

    def attend(self, every_step: bool, is_watched: bool, by_hand: bool) -> None:
        watchers, queue, mail = runner_of(self.watched).watchers, self._queue, self._mail
        now, steps = time.monotonic(), self.steps
        (then, steps_then), self._attended = self._attended, (now, steps)
        rate = (steps - steps_then) / max(now - then, 1e-6)
        for place, (_, watch) in enumerate(watchers):
            if watch is _surface:
                watchers[place] = 1 if every_step else 1 + int(rate * NATIVE_SECONDS), _surface
        if by_hand:
            mail.refill_credit()
        listens = (is_watched or every_step) and self._is_small() and mail.can_afford_more()
        mail.has_gaps |= queue.in_use and not listens
        # A listener ends native stepping, which a model with no mail should not pay for.
        is_silent = self.watched.engine == "compiled" and not (queue.in_use or every_step)
        queue.listen(mail.note, listens and not is_silent)

    def is_ending(self) -> bool:
        return bool(engine_of(self.watched).clock.stopping)

    def has_paused_itself(self) -> bool:
        return self.watched.event_bus.paused and not self._queue.lifts_pause()

    def release(self) -> None:
        if self.watched.event_bus.paused:
            self.watched.resume()

    def close(self) -> None:
        self._queue.listen(self._mail.note, False)

    def describe(self, frame: Frame, wishes: panels.Wishes) -> None:
        model, mail = self.watched, self._mail
        if date := date_text(model):
            frame.panels["date"] = date
        if usage := str(usage_of(model)):
            frame.panels["usage"] = usage
        panels.add_metrics(frame, runner_of(model).collector)
        engine_of(model).store.make_whole()
        panels.add_agents(frame, model, wishes, mail)
        if mail.count or mail.has_gaps:
            frame.panels["mail"] = mail.panel(wishes.agent, wishes.conversation, wishes.flow)
        panels.add_space(frame, self._painter, wishes)

    def results(self) -> dict[str, Results]:
        return {"": Model.results_so_far(self.watched)}
