"""Threads that share out an activation's turns."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

SHARES_A_THREAD = 16  # so that a thread which gets quick turns, or more time, takes more of them


class Crew:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.failure: tuple[int, BaseException] | None = None  # where its share starts, and what
        self._pool: ThreadPoolExecutor | None = None

    @property
    def pool(self) -> ThreadPoolExecutor:
        self._pool = self._pool or ThreadPoolExecutor(self.threads, "hubbub")
        return self._pool

    def dismiss(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool = None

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
            self.pool.submit(contextvars.copy_context().run, keep_working, thread)
            for thread in range(1, min(self.threads, -(-count // size)))
        ]
        while True:  # nothing may go on while a helper still works, not even after Ctrl-C
            try:
                keep_working(0)
                wait(helpers)
                break
            except KeyboardInterrupt as error:
                fail(-1, error)
        if self.failure:
            raise self.failure[1]
