"""Threads that share out an activation's turns."""

import contextvars
import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

SHARES_A_THREAD = 16  # so that a thread which gets quick turns, or more time, takes more of them
PATIENCE_SECONDS = 1.0  # for an interrupted turn to end; one in a blocking call ends after it


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.failure: tuple[int, BaseException] | None = None  # where its share starts, and what
        self._executor: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()
        self._busy: set[int] = set()  # the threads that are in `run`
        self._is_interruptible = False

    def __reduce__(self) -> tuple[object, ...]:
        return ThreadPool, (self.threads,)

    @property
    def executor(self) -> ThreadPoolExecutor:
        self._executor = self._executor or ThreadPoolExecutor(self.threads, "hubbub")
        return self._executor

    def shut_down(self) -> None:
        if self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)
        self._executor = None

    def run(self, work: Callable[..., object], *arguments: object) -> object:
        """Call the user's code, so that `interrupt` can end it."""
        thread, self._is_interruptible = threading.get_ident(), True
        try:
            self._busy.add(thread)
            return work(*arguments)
        finally:
            # After the lock no interrupt is sent, and one that is on its way arrives in here.
            # Withdrawing it instead would leave Python 3.11 looking for it for ever.
            try:
                self._leave(thread)
            finally:
                self._leave(thread)

    def _leave(self, thread: int) -> None:
        with self._lock:
            self._busy.discard(thread)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in all that `run` has under way, and wait for it to end."""
        self._leave(threading.get_ident())
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._busy and time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):
                with self._lock:
                    for thread in list(self._busy):
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(
                            ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                        )
                time.sleep(0.01)

    def share(self, count: int, work: Callable[[int, int, int], object], least: int = 1) -> None:
        """Call `work(thread, start, stop)` until `range(count)` is covered, this thread helping.

        Shares are handed out in order, so the failure that is raised is the earliest.
        """
        self.failure = None
        size = max(least, count // (self.threads * SHARES_A_THREAD))
        if self.threads == 1 or count <= size:
            work(0, 0, count)
            return
        starts, lock = iter(range(0, count, size)), threading.Lock()

        def fail(start: int, error: BaseException) -> None:
            with lock:
                if self.failure is None or start < self.failure[0]:
                    self.failure = start, error

        def keep_working(thread: int) -> None:
            while True:
                with lock:
                    start = count if self.failure else next(starts, count)
                if start == count:
                    return
                try:
                    work(thread, start, min(start + size, count))
                except BaseException as error:
                    fail(-1 if isinstance(error, KeyboardInterrupt) else start, error)

        helpers = [
            self.executor.submit(contextvars.copy_context().run, keep_working, thread)
            for thread in range(1, min(self.threads, -(-count // size)))
        ]
        while True:  # nothing may go on while a helper still works, not even after Ctrl-C
            try:
                keep_working(0)
                if self._is_interruptible and self.failure and self.failure[0] < 0:
                    break  # the caller goes on to `interrupt`
                if not wait(helpers, 0.1).not_done:
                    break
            except KeyboardInterrupt as error:
                fail(-1, error)
        if self.failure:
            raise self.failure[1]
