"""One run, on a thread of its own. Only that thread touches the model.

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

from hubbub.distributed.containers.cluster import Cluster
from hubbub.simulation.model import Model
from hubbub.view.live.cluster import WatchedCluster
from hubbub.view.live.panels import Wishes
from hubbub.view.live.subject import Subject, WatchedModel
from hubbub.view.live.wire import Frame

FRAME_SECONDS = 1 / 25
FRAME_SHARE = 0.3  # of a playing run's time, at most
GLANCE_SECONDS = 0.003  # at full speed, how long steps follow each other with no look around


@dataclass(eq=False)
class Viewer:
    """A browser. `deliver` is called on the run's thread, and must return at once."""

    deliver: Callable[[Frame], None]
    wishes: Wishes = field(default_factory=Wishes)
    is_ready: bool = True
    has_seen: object = None


@dataclass
class Playback:
    """What successive runs share. The server's thread writes it, and runs read it."""

    explain: Callable[[BaseException], str]
    announce: Callable[["LiveRun"], None]  # its status has changed
    speed: float | None = 10  # steps a second; None for as fast as it goes
    viewers: tuple[Viewer, ...] = ()


class _Closed(BaseException):
    """Unwinds a run that nobody wants any more."""


class LiveRun:
    def __init__(
        self, make: Callable[[], Model | Cluster], last_step: int | None, playback: Playback
    ) -> None:
        self._make, self._last_step, self._playback = make, last_step, playback
        self.subject: Subject | None = None
        self.phase = "starting"  # then "ready", and at last "ended" or "failed"
        self.has_started = self.is_playing = self.is_shown = self.can_go_on = False
        self.error = self.fingerprint = ""
        self._is_closed = False
        self._steps_owed: deque[None] = deque()
        self._jobs: deque[tuple[Callable[[Subject], object], Future[object]]] = deque()
        self._woken = threading.Event()
        self._identity, self._version = object(), 0
        self._next_glance = self._next_frame = self._last_step_at = 0.0
        self._thread = threading.Thread(target=self._live, name="hubbub run", daemon=True)

    # For the server's thread.

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._next_glance = 0.0
        self._woken.set()

    def play(self, is_playing: bool) -> None:
        self._steps_owed.clear()
        if is_playing and self.subject:
            self.subject.release()
        self.is_playing = is_playing and (self.phase in ("starting", "ready") or self.can_go_on)
        self.wake()

    def step(self) -> None:
        self.is_playing = False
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

    def close(self, patience: float = 0) -> None:
        self._is_closed = True
        if self.subject:
            self.subject.watched.stop()
        self.wake()
        self._thread.join(patience)

    # On the run's own thread.

    def _live(self) -> None:
        try:
            self._run(self._last_step)
            while True:
                self._hold()
                if self.can_go_on:
                    self._go_on()
                else:
                    self._steps_owed.clear()
                    self.is_playing = False
        except _Closed:
            pass
        finally:
            for _, future in self._jobs:
                future.cancel()
            if self.subject:
                self.subject.close()

    def _go_on(self) -> None:
        """Past the last step, with no limit."""
        if not self.is_playing:
            self._steps_owed.append(None)  # for the one that ended the wait
        self._last_step, self.can_go_on, self.fingerprint = None, False, ""
        self._run(None)

    def _run(self, steps: int | None) -> None:
        try:
            subject = self.subject = self.subject or _subject_for(self._make())
            subject.run(steps, self._between_steps)
            self.can_go_on = subject.steps == steps and not subject.is_ending()
            self.fingerprint, phase = subject.watched.fingerprint(), "ended"
        except (Exception, SystemExit) as error:
            self.error, phase = self._playback.explain(error), "failed"
        self._version += 1
        self._steps_owed.clear()
        self.phase, self.is_playing = phase, False
        self._playback.announce(self)

    def _between_steps(self) -> None:
        self._version += 1
        subject, playback = self.subject, self._playback
        assert subject is not None
        if subject.has_paused_itself():
            self.is_playing, self._next_glance = False, 0.0
            playback.announce(self)
        if time.monotonic() < self._next_glance and self.is_playing:
            return
        if self.phase != "ready":
            self.phase, self.has_started = "ready", True
            playback.announce(self)
        if not self._is_closed and (subject.is_ending() or subject.steps == self._last_step):
            return
        self._hold()
        is_flat_out = self.is_playing and playback.speed is None
        subject.attend(not is_flat_out, bool(playback.viewers), not self.is_playing)
        self._next_glance = time.monotonic() + GLANCE_SECONDS if is_flat_out else 0.0

    def _hold(self) -> None:
        """Serve the browsers until the next step is due."""
        while True:
            self._woken.clear()
            if self._is_closed:
                raise _Closed
            self._do_jobs()
            wait = self._show()
            now, speed = time.monotonic(), self._playback.speed
            if self.is_playing:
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
            self._woken.wait(None if wait == math.inf else wait)

    def _do_jobs(self) -> None:
        while self._jobs and self.subject:
            job, future = self._jobs.popleft()
            try:
                future.set_result(job(self.subject))
            except Exception as error:
                future.set_exception(error)

    def _show(self) -> float:
        """Give a frame to those who want one. Returns how long until it is worth trying again."""
        state = self._identity, self._version
        viewers = self._playback.viewers if self.is_shown else ()
        waiting = [v for v in viewers if v.is_ready and v.has_seen != (state, v.wishes)]
        if not waiting:
            return math.inf
        began = time.monotonic()
        if self.is_playing and began < self._next_frame:
            return self._next_frame - began
        frames: dict[Wishes, Frame] = {}
        for viewer in waiting:
            if (wishes := viewer.wishes) not in frames:
                frames[wishes] = self._frame(wishes)
            viewer.is_ready, viewer.has_seen = False, (state, wishes)
            viewer.deliver(frames[wishes])
        # Frames keep their beat, even though each has to wait for the end of a step.
        on_beat = max(self._next_frame + FRAME_SECONDS, began + FRAME_SECONDS / 4)
        cost = time.monotonic() - began
        self._next_frame = max(min(on_beat, began + FRAME_SECONDS), began + cost / FRAME_SHARE)
        return math.inf

    def _frame(self, wishes: Wishes) -> Frame:
        frame = Frame()
        if self.subject and self.has_started:
            frame.panels["step"] = self.subject.steps
            try:
                self.subject.describe(frame, wishes)
            except Exception as error:  # in the model's `portray`, which is no reason to stop
                frame.panels["trouble"] = self._playback.explain(error)
        return frame


def _subject_for(made: Model | Cluster) -> Subject:
    return WatchedModel(made) if isinstance(made, Model) else WatchedCluster(made)
