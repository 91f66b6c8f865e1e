"""Run control: which thread runs the model, pausing it, and waiting for its async hooks."""

import threading
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING

from hubbub.core.errors import RunError
from hubbub.core.waiting import Waiter

if TYPE_CHECKING:
    from hubbub.core.engine import Engine

# The engine whose run this thread or task is a part of.
RUNNING: ContextVar["Engine | None"] = ContextVar("running", default=None)

_NO_THREAD_YET = threading.Thread()  # until a claimed run begins, every caller is outside it


class RunControl:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.runner: threading.Thread | None = None
        self.lock = threading.RLock()  # held to send from outside, and as a run starts or ends
        self.waiter = Waiter()
        self.paused = False
        self.waits_in_pause = True  # in a container the driver does, between steps
        self.needs_attention = False  # whether the run should call `attend`
        self._is_held = False  # whether the run has come to rest in a pause
        self._wakeup = threading.Event()

    def __getstate__(self) -> dict[str, object]:
        """Locks cannot be copied, so a copy of the model gets its own."""
        return vars(self) | {"lock": None, "_wakeup": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, lock=threading.RLock(), _wakeup=threading.Event())

    def claim(self) -> None:
        with self.lock:
            if self.runner is not None:
                raise RunError("This model is already running. Call run from outside its hooks.")
            self.runner, self._engine.clock.stopping = _NO_THREAD_YET, False

    def release(self) -> None:
        with self.lock:
            self.runner = None
            self.paused &= not self._engine.clock.stopping
            self._engine.queue.take_in()

    def is_onlooker(self) -> bool:
        """Whether the caller is another thread, beside a run that is not held by a pause."""
        runner = self.runner
        if runner is None or RUNNING.get() is self._engine or self._is_held:
            return False
        return threading.current_thread() is not runner

    def refuse_onlooker(self, action: str) -> None:
        if self.is_onlooker():
            raise RunError(
                f"Another thread cannot {action} while the model runs. Do it in the model's "
                "step_finished, or between runs. If a hook waits for this thread, call the "
                "thread's function through contextvars.copy_context().run."
            )

    def alert(self) -> None:
        self.needs_attention = True
        self._wakeup.set()

    def attend(self) -> None:
        """Take in mail from outside, and wait while paused. Called between deliveries."""
        self.needs_attention, queue = False, self._engine.queue
        while True:
            self._wakeup.clear()
            queue.take_in()
            if not (self.paused and self.waits_in_pause):
                return
            if queue.lifts_pause():
                self.paused = False
            if not self.paused or self._engine.clock.stopping:
                return
            self._is_held = True
            try:
                while not self._wakeup.wait(0.1):  # in slices, for Ctrl-C
                    pass
            finally:
                self._is_held = False

    def rest(self, until: float) -> None:
        """Wait for the wall clock, unless the run is stopped."""
        while (left := until - time.monotonic()) > 0 and not self._engine.clock.stopping:
            time.sleep(min(left, 0.05))
