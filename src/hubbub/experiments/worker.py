"""What a pool's processes become: each loads a job, and then does its tasks."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

from hubbub.compiled.activity import is_compiling
from hubbub.core.errors import RunError
from hubbub.distributed.host import Host
from hubbub.experiments.shipping import Delivery
from hubbub.experiments.tasks import Outcome, describe

COMPILING, STEPPING = "compiling", "stepping"  # the kinds of notice
TICK_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


class LocalWorker(Delivery):
    """The driver enforces the timeout, which so works even while a run holds the GIL."""

    def __init__(self, host: Host, packed: bytes, timeout: float | None) -> None:
        sys.argv = ["hubbub-worker"]
        if sys.platform == "linux":  # ends with the driver, even while a run holds the GIL
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(2, 1)  # what the model prints goes to standard error
        sys.stdout = sys.stderr
        try:
            super().__init__(packed)
        except (Exception, SystemExit) as error:
            raise RunError(describe(error)) from None
        host.survives = ()  # from now on, an error that gets out is a crash of the run
        threading.Thread(target=self._watch, args=[host], daemon=True).start()

    def _watch(self, host: Host) -> None:
        """Tell the driver when compiling begins and ends, and when a first run is under way."""
        was_compiling = has_stepped = False
        with suppress(OSError):  # the driver has gone
            while True:
                if is_compiling() != was_compiling:
                    was_compiling = not was_compiling
                    host.notify(COMPILING, was_compiling)
                if not has_stepped and getattr(self.job.running, "steps", 0) > self.job.first + 1:
                    has_stepped = True
                    host.notify(STEPPING, None)
                time.sleep(TICK_SECONDS)


class RayWorker(Delivery):
    """It cannot notify the driver of compiling, and so enforces the timeout itself."""

    def __init__(self, host: Host, packed: bytes, timeout: float | None) -> None:
        super().__init__(packed)
        self._timeout = timeout

    def run(self, encoded: bytes) -> Outcome:
        done = threading.Event()

        def watch(left: float) -> None:
            while not done.wait(TICK_SECONDS):
                if (left := left - TICK_SECONDS * (not is_compiling())) < 0:
                    os._exit(1)

        if self._timeout is not None:
            threading.Thread(target=watch, args=(self._timeout,), daemon=True).start()
        try:
            return super().run(encoded)
        finally:
            done.set()
