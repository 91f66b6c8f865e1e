"""Does tasks in worker processes on this machine, and outlives whatever a run does to one.

A worker is a new interpreter that never imports the main script, which so needs no guard.
"""

import os
import pickle
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, cast

from hubbub.core.errors import RunError
from hubbub.distributed import children
from hubbub.distributed.children import fate
from hubbub.distributed.links import Maths
from hubbub.experiments.shipping import Shipment
from hubbub.experiments.tasks import Job, Outcome, Task

# A worker whose runs are short is handed a few ahead, so that it never waits for the next.
SHORT_SECONDS, TASKS_AHEAD = 0.02, 4
SMALL_BYTES = 1000  # that many such tasks fit in any pipe, so a hung worker cannot block us
_FROM_OUTSIDE = (-9, -15)  # SIGKILL and SIGTERM
STARTS_TRIED = 3

News = tuple["_Worker", str, Any]


class _Worker:
    def __init__(self, news: "queue.SimpleQueue[News]", packed: bytes) -> None:
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self._process = children.call("hubbub.experiments.worker:serve", os.getpid(), **pipes)
        self._requests = cast(IO[bytes], self._process.stdin)
        self.tasks: deque[Task] = deque()  # the first is under way
        self.is_ready = self.is_quick = False
        self.began = 0.0
        self.compiling_since: float | None = None
        threading.Thread(target=self._listen, args=(news, packed), daemon=True).start()

    def _listen(self, news: "queue.SimpleQueue[News]", packed: bytes) -> None:
        self.send(pickle.dumps(packed))
        with cast(IO[bytes], self._process.stdout) as replies, suppress(Exception):
            while True:
                kind, detail = pickle.load(replies)
                if kind != "pulse":
                    news.put((self, kind, detail))
        news.put((self, "ended", None))

    def send(self, data: bytes) -> None:
        with suppress(OSError, ValueError):  # if it has died, the listener will say so
            self._requests.write(data)
            self._requests.flush()

    def check_pulse(self) -> None:
        """A process that a dead worker forked holds its pipe open, and so hides the death."""
        if self._process.poll() is not None:
            children.kill(self._process)

    def end(self, patience: float = 0) -> int:
        """Kill it and whatever it started, and return its exit status."""
        if patience:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        status = children.kill(self._process)
        with suppress(OSError):
            self._requests.close()
        return status


class Processes:
    """An `Executor`. Workers start when there is work for them, and last until `close`."""

    def __init__(
        self, job: Job, points: dict[str, list[Any]], count: int, timeout: float | None
    ) -> None:
        self._shipment = Shipment(job, points)
        self._count, self._timeout = count, timeout
        self._workers: list[_Worker] = []
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._waiting: deque[Task] = deque()
        self._killed_once: set[int] = set()
        self._failed_starts, self._maths = 0, Maths()
        # Until the machine code is on disk only one worker runs, so that only one compiles.
        self._is_compiled = job.options["engine"] == "python"

    def run(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        self._waiting.extend(tasks)
        left = len(self._waiting)
        while left:
            while len(self._workers) < min(self._count, left):
                self._start_worker()
            self._hand_out()
            try:
                outcome = self._hear(*self._news.get(timeout=0.05))
            except queue.Empty:
                outcome = None
                for worker in self._workers:
                    worker.check_pulse()
            if outcome := outcome or self._end_overdue():
                left -= 1
                yield outcome

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()

    def _start_worker(self) -> None:
        try:
            self._workers.append(_Worker(self._news, self._shipment.packed))
        except OSError as error:
            raise RunError(f"Cannot start a process: {error.strerror}. Use fewer.") from None

    def _hand_out(self) -> None:
        waiting = self._waiting
        for worker in self._workers if self._is_compiled else self._workers[:1]:
            is_plenty = len(waiting) > TASKS_AHEAD * self._count
            room = TASKS_AHEAD if worker.is_quick and is_plenty else 1
            while worker.is_ready and waiting and len(worker.tasks) < room:
                data = self._shipment.encode(waiting[0])
                if not worker.tasks:
                    worker.began = time.monotonic()
                elif len(data) > SMALL_BYTES:
                    break
                worker.tasks.append(waiting.popleft())
                worker.send(data)

    def _hear(self, worker: _Worker, kind: str, detail: Any) -> Outcome | None:
        now = time.monotonic()
        if worker not in self._workers:
            return None
        if kind == "done":
            outcome: Outcome = detail
            worker.tasks.popleft()
            worker.is_quick, worker.began = now - worker.began < SHORT_SECONDS, now
            self._is_compiled |= outcome.error is None or bool(outcome.fallback)
            return outcome
        if kind == "ready":
            worker.is_ready, self._failed_starts = True, 0
            self._maths.compare("worker process", *detail)
        elif kind == "stepping":
            self._is_compiled = True
        elif kind == "compiling":  # that time does not count against the run
            if worker.compiling_since is not None:
                worker.began += now - max(worker.compiling_since, worker.began)
            worker.compiling_since = now if detail else None
        elif kind == "failed":
            raise RunError(f"A worker process could not load the model. {detail}")
        else:
            return self._reap(worker)
        return None

    def _reap(self, worker: _Worker) -> Outcome | None:
        status = self._dismiss(worker, patience=1.0)
        if not worker.is_ready:
            self._failed_starts += 1
            if self._failed_starts >= STARTS_TRIED * self._count or status not in _FROM_OUTSIDE:
                raise RunError(
                    f"A worker process {fate(status)} before its first run. See what it "
                    "printed, or stay in this process, with processes=0."
                )
        if not worker.tasks:
            return None
        run = worker.tasks[0].run
        if status in _FROM_OUTSIDE and run not in self._killed_once:  # perhaps not the run's fault
            self._killed_once.add(run)
            return None
        self._waiting.popleft()
        return Outcome(run, f"Crash: the run's process {fate(status)}")

    def _end_overdue(self) -> Outcome | None:
        if self._timeout is not None and self._news.empty():
            limit = time.monotonic() - self._timeout
            for worker in self._workers:
                if worker.tasks and worker.compiling_since is None and worker.began < limit:
                    self._dismiss(worker)
                    error = f"Timeout: the run took more than {self._timeout:g} s"
                    return Outcome(self._waiting.popleft().run, error)
        return None

    def _dismiss(self, worker: _Worker, patience: float = 0) -> int:
        """End a worker, and put its tasks back at the head of the queue."""
        status = worker.end(patience)
        self._workers.remove(worker)
        self._waiting.extendleft(reversed(worker.tasks))
        return status
