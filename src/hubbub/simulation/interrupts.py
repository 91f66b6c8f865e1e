"""Ctrl-C lets a short step finish, so that the model is whole and can run on."""

import _thread
import signal
import threading
import time
from collections.abc import Callable

GRACE_SECONDS = 0.5


class GracefulInterrupt:
    """Turns Ctrl-C into `stop()`, and raises KeyboardInterrupt on leaving.

    A second Ctrl-C, or a step that outlasts the grace, raises at once. Tidying up after that gets
    the same grace. A program that handles the signal itself is left alone.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._timer: threading.Timer | None = None
        self._deaf_until = 0.0
        self._in_charge = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> None:
        if self._in_charge:
            signal.signal(signal.SIGINT, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        if self._timer:
            if (now := time.monotonic()) < self._deaf_until:
                return
            self._deaf_until = now + GRACE_SECONDS
            raise KeyboardInterrupt
        self._timer = threading.Timer(GRACE_SECONDS, interrupt_main)
        self._timer.daemon = True
        self._timer.start()
        self._stop()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self._timer:
            self._timer.cancel()
        if self._in_charge:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._timer and kind is None:
            raise KeyboardInterrupt


def interrupt_main() -> None:
    if hasattr(signal, "pthread_kill"):  # a real signal also ends a blocking call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()
