"""One run. Only the thread that calls `live` touches the model.

Between steps it waits while paused, and builds a frame for each browser that has drawn the last
one. It never waits for a browser.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from hubbub.compiled import activity
from hubbub.distributed.containers.cluster import Cluster
from hubbub.simulation.model import Model
from hubbub.view.live.cluster import WatchedCluster
from hubbub.view.live.subject import Subject, WatchedModel
from hubbub.view.live.wire import Frame
from hubbub.view.live.wishes import Wishes

FRAME_SECONDS = 1 / 25
FRAME_SHARE = 0.3  # of a playing run's time, at most
GLANCE_SECONDS = 0.003  # at full speed, how long steps follow each other with no look around
SLOW_SECONDS = 1  # of work with nothing to show, after which the status says so

Explain = Callable[[BaseException], str]


@dataclass(eq=False)
class Viewer:
    """A browser. `deliver` is called on the run's thread, and must return at once."""

    deliver: Callable[[Frame], None]
    wishes: Wishes = field(default_factory=Wishes)
    is_ready: bool = True
    has_seen: object = None


@dataclass(frozen=True)
class Status:
    phase: str = "starting"  # then "ready", and at last "ended" or "failed"
    word: str = "starting"  # for the reader, as is the next
    detail: str = ""
    has_started: bool = False
    is_playing: bool = False
    can_step: bool = True
    error: str = ""
    fingerprint: str = ""
    steps: int = 0
    first_end: int | None = None  # the step at which a model's own `run_finished` was first called
    options: dict[str, str] = field(default_factory=dict)


class _Closed(BaseException):
    """Unwinds a run that nobody wants any more."""


class _Moved(BaseException):
    """Unwinds a run whose last step has been changed, so that its end hook is not called."""


class LiveRun:
    """`announce` is called when the status has changed, before any frame that goes with that."""

    def __init__(
        self, make: Callable[[], Model | Cluster], explain: Explain, announce: Callable[[], None]
    ) -> None:
        self._make, self._explain, self._announce = make, explain, announce
        self.speed: float | None = None  # steps a second; None for as fast as it goes
        self.viewers: tuple[Viewer, ...] = ()
        self.last_step: int | None = None  # as it is wanted
        self._heeded: int | None = None  # as the run knows it
        self._limit: int | None = None  # the same, or None once the run is past it
        self.opening_step = 0  # it is shown only from this step on
        self._first_end: int | None = None
        self.subject: Subject | None = None
        self._phase, self._error, self._fingerprint = "starting", "", ""
        self._options: dict[str, str] = {}
        self._has_started = self._is_playing = self._can_go_on = self._is_closed = False
        self._is_stepping = self._is_waiting = False
        self._steps_owed: deque[None] = deque()
        self._jobs: deque[tuple[Callable[[Subject], object], Future[object]]] = deque()
        self._woken = threading.Event()
        self._version = 0
        self._next_glance = self._next_frame = self._last_step_at = 0.0
        self._busy_since = time.monotonic()

    # For other threads.

    def wake(self) -> None:
        self._next_glance = 0.0
        self._woken.set()

    def _can_step(self) -> bool:
        return self._phase in ("starting", "ready") or self._can_go_on

    def play(self, is_playing: bool) -> None:
        self._steps_owed.clear()
        if is_playing and self.subject:
            self.subject.release()
        self._is_playing = is_playing and self._can_step()
        self.wake()

    def step(self) -> None:
        self._is_playing = False
        if self.subject:
            self.subject.release()
        self._steps_owed.append(None)
        self.wake()

    def ask(self, job: Callable[[Subject], object]) -> Future[object]:
        """Have `job` called between two steps."""
        future: Future[object] = Future()
        self._jobs.append((job, future))
        self.wake()
        return future

    def close(self) -> None:
        """Have `live` return after this step."""
        self._is_closed = True
        if subject := self.subject:
            subject.watched.stop()
        self.wake()

    def status(self) -> Status:
        phase, subject = self._phase, self.subject
        is_held = bool(self._is_stepping and subject and subject.is_paused())
        is_playing = self._is_playing and not is_held
        seconds = 0 if self._is_waiting or is_held else time.monotonic() - self._busy_since
        word, detail = phase, f"for {seconds:.0f} s" * (seconds >= SLOW_SECONDS)
        if activity.is_compiling():
            word = "compiling"
        elif phase == "ready" and subject:
            word = "playing" if is_playing else "paused"
            if is_held:
                detail = "by the model"
            elif self._is_stepping and (detail or not is_playing):
                word, detail = "stepping", detail and f"in step {subject.steps:,} {detail}"
            elif detail:
                word = "drawing"
            elif self._limit != self._heeded:
                detail = "past the last step"
        facts = self._has_started, is_playing, self._can_step(), self._error, self._fingerprint
        steps = subject.steps if subject and self._has_started else 0
        return Status(phase, word, detail, *facts, steps, self._first_end, self._options)

    # On the run's own thread.

    def live(self) -> None:
        """Run, and serve the browsers until the run is closed."""
        try:
            self._run()
            while True:
                try:
                    self._hold()
                    self._go_on()
                except _Moved:
                    self._heed_last_step()
                    if self._can_go_on and self._is_short_of_the_last_step():
                        self._run()
        except _Closed:
            pass
        finally:
            if self.subject:
                self.subject.close()

    def _is_short_of_the_last_step(self) -> bool:
        return self._heeded is None or bool(self.subject and self.subject.steps < self._heeded)

    def _go_on(self) -> None:
        """Past the last step, with no limit."""
        if self._can_go_on:
            if not self._is_playing:
                self._steps_owed.append(None)  # for the one that ended the wait
            self._limit = None
            self._run()
        else:
            self._steps_owed.clear()
            self._is_playing = False

    def _heed_last_step(self) -> None:
        last = self._heeded = self.last_step
        is_past = last is not None and bool(self.subject and self.subject.steps > last)
        self._limit = None if is_past else last
        if is_past:
            self.play(False)

    def _run(self) -> None:
        self._can_go_on, self._fingerprint = False, ""
        try:
            if not self.subject:
                self.subject = _subject_for(self._make())
                self._busy_since = time.monotonic()
                self._heed_last_step()
            self._run_to_the_limit(self.subject)
            if self._first_end is None and self.subject.has_end_hook():
                self._first_end = self.subject.steps
            self._can_go_on = self.subject.steps == self._limit and not self.subject.is_ending()
            self._fingerprint, phase = self.subject.watched.fingerprint(), "ended"
        except _Closed:
            raise
        except BaseException as error:  # also CancelledError, and a call of `exit`
            self._error, phase = self._explain(error), "failed"
        self._version += 1
        self._steps_owed.clear()
        self._is_playing = False
        self._enter(phase)

    def _run_to_the_limit(self, subject: Subject) -> None:
        while True:
            try:
                steps = None if self._limit is None else self._limit - subject.steps
                return subject.run(steps, self._between_steps)
            except _Moved:
                self._heed_last_step()

    def _enter(self, phase: str) -> None:
        self._options = self.subject.options() if self.subject else {}
        self._has_started |= phase != "failed"
        self._phase, self._is_stepping, self._busy_since = phase, False, time.monotonic()
        self._announce()

    def _between_steps(self) -> None:
        self._version += 1
        subject, self._busy_since = self.subject, time.monotonic()
        assert subject is not None
        if subject.steps < self.opening_step and not (self._is_closed or subject.is_ending()):
            subject.release()
            return subject.attend(False, True, False)
        if subject.has_paused_itself():
            self._is_playing = False
        if self._busy_since < self._next_glance and self._is_playing:
            return
        if self._phase != "ready":
            self._enter("ready")
        is_last = subject.steps == self._limit == self.last_step
        if not self._is_closed and (subject.is_ending() or is_last):
            return
        self._hold()
        is_flat_out = self._is_playing and self.speed is None
        subject.attend(not is_flat_out, bool(self.viewers), not self._is_playing)
        self._is_stepping, self._busy_since = True, time.monotonic()
        self._next_glance = self._busy_since + GLANCE_SECONDS if is_flat_out else 0.0
        if not self._is_playing:
            self._announce()

    def _hold(self) -> None:
        """Serve the browsers until the next step is due."""
        self._is_stepping = False
        while True:
            self._woken.clear()
            if self._is_closed:
                raise _Closed
            if self.last_step != self._heeded:
                raise _Moved
            if not self._is_playing:
                self._announce()
            self._do_jobs()
            wait = self._show()
            now, speed = time.monotonic(), self.speed
            if self._is_playing:
                due = self._last_step_at + 1 / speed if speed else now
                if now >= due:
                    self._last_step_at = max(due, now - 0.02)  # a late step does not slow the rest
                    return
                wait = min(wait, due - now)
            elif self._steps_owed:
                try:
                    return self._steps_owed.pop()
                except IndexError:  # called off just now
                    continue
            self._is_waiting = True
            self._woken.wait(None if wait == math.inf else wait)
            self._busy_since, self._is_waiting = time.monotonic(), False

    def _do_jobs(self) -> None:
        while self._jobs and self.subject:
            job, future = self._jobs.popleft()
            try:
                future.set_result(job(self.subject))
            except BaseException as error:
                future.set_exception(error)

    def _show(self) -> float:
        """Give a frame to those who want one. Returns how long until it is worth trying again."""
        version = self._version, self._is_playing
        waiting = [v for v in self.viewers if v.is_ready and v.has_seen != (version, v.wishes)]
        if not waiting:
            return math.inf
        began = time.monotonic()
        if self._is_playing and began < self._next_frame:
            return self._next_frame - began
        frames: dict[Wishes, Frame] = {}
        for viewer in waiting:
            if (wishes := viewer.wishes) not in frames:
                frames[wishes] = self._frame(wishes)
            viewer.is_ready, viewer.has_seen = False, (version, wishes)
            viewer.deliver(frames[wishes])
        # Frames keep their beat, even though each has to wait for the end of a step.
        on_beat = max(self._next_frame + FRAME_SECONDS, began + FRAME_SECONDS / 4)
        cost = time.monotonic() - began
        self._next_frame = max(min(on_beat, began + FRAME_SECONDS), began + cost / FRAME_SHARE)
        return math.inf

    def _frame(self, wishes: Wishes) -> Frame:
        frame = Frame()
        if self.subject and self._has_started:
            frame.panels["step"] = self.subject.steps
            try:
                if not self._is_playing:
                    self.subject.come_to_rest()
                self.subject.describe(frame, wishes)
            except BaseException as error:  # in the model's `portray`, which is no reason to stop
                frame.panels["trouble"] = self._explain(error)
        return frame


def _subject_for(made: Model | Cluster) -> Subject:
    return WatchedModel(made) if isinstance(made, Model) else WatchedCluster(made)
