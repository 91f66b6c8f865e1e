"""Does tasks in worker processes, here or on Ray, and outlives whatever a run does to one."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from hubbub.core.errors import RunError
from hubbub.distributed.children import fate
from hubbub.distributed.code import Catalog
from hubbub.distributed.links import DONE, FAILED, Died, Link, Transport
from hubbub.distributed.local import LocalTransport
from hubbub.distributed.wire import Wire
from hubbub.experiments import worker
from hubbub.experiments.shipping import Shipment
from hubbub.experiments.tasks import Columns, Executor, Job, Outcome, Task

SHORT_SECONDS = 0.02
SMALL_BYTES = 1000  # a few such tasks fit in any socket's buffer, so a hung worker cannot block us
_FROM_OUTSIDE = (-9, -15)  # SIGKILL and SIGTERM
STARTS_TRIED = 3


@dataclass
class _Workload:
    """What the driver knows of one worker."""

    tasks: deque[Task] = field(default_factory=deque)  # the first is under way
    is_ready: bool = False
    is_quick: bool = False
    began: float = 0.0
    compiling_since: float | None = None


class Pool(Executor, ABC):
    """Workers start when there is work for them, and last until `close`."""

    _transport: Transport
    _title: str  # of a worker, in messages
    _class: str  # of a worker, in worker.py
    # A worker whose runs are short is handed so many, so that it never waits for the next.
    _tasks_ahead = 1

    def __init__(self, job: Job, shipment: Shipment, count: int, timeout: float | None) -> None:
        super().__init__(job)
        self._shipment, self._count, self._timeout = shipment, count, timeout
        self._workers: dict[Link, _Workload] = {}
        self._waiting: deque[Task] = deque()
        self._lost_once: set[int] = set()
        # Until the machine code is on disk only one worker runs, so that only one compiles.
        self._is_compiled = job.options["engine"] == "python"

    def run(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        self._waiting.extend(tasks)
        left = len(self._waiting)
        while left:
            self._grow_to(min(self._count, left))
            self._hand_out()
            for outcome in filter(None, self._listen()):
                left -= 1
                yield outcome

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[0].end()

    @abstractmethod
    def _listen(self) -> Iterator[Outcome | None]:
        """Wait for news of the workers. Each item is an outcome, if it ended a run."""

    def _grow_to(self, count: int) -> None:
        new = []
        while len(self._workers) < count:
            new.append(link := self._transport.start(self._title))
            self._workers[link] = _Workload()
        name = f"{worker.__name__}:{self._class}"
        for link in new:  # only now, as a long request waits until its worker has started
            link.request("become", name, self._shipment.packed, self._timeout)

    def _hand_out(self) -> None:
        waiting = self._waiting
        for link, load in self._workers.items():
            is_plenty = len(waiting) > self._tasks_ahead * self._count
            room = self._tasks_ahead if load.is_quick and is_plenty else 1
            while load.is_ready and waiting and len(load.tasks) < room:
                data = self._shipment.encode(waiting[0])
                if not load.tasks:
                    load.began = time.monotonic()
                elif len(data) > SMALL_BYTES:
                    break
                load.tasks.append(waiting.popleft())
                link.request("run", data)
            if not self._is_compiled:
                break

    def _note_reply(self, link: Link, outcome: Outcome | None) -> Outcome | None:
        """A worker's first reply has no outcome, and says that it has loaded the job."""
        load, now = self._workers[link], time.monotonic()
        load.is_ready = True
        if outcome:
            load.tasks.popleft()
            load.is_quick, load.began = now - load.began < SHORT_SECONDS, now
            self._is_compiled |= outcome.error is None or bool(outcome.fallback)
        return outcome

    def _dismiss(self, link: Link) -> _Workload:
        """End a worker, and put its tasks back at the head of the queue."""
        link.end()
        load = self._workers.pop(link)
        self._waiting.extendleft(reversed(load.tasks))
        return load

    def _time_out(self) -> Outcome:
        """Give up the task at the head of the queue."""
        error = f"Timeout: the run took more than {self._timeout:g} s"
        return Outcome(self._waiting.popleft().run, error)

    def _crash(self, how: str, may_be_innocent: bool) -> Outcome | None:
        """Give up the task at the head of the queue, unless it deserves a second try."""
        if may_be_innocent and self._waiting[0].run not in self._lost_once:
            self._lost_once.add(self._waiting[0].run)
            return None
        return Outcome(self._waiting.popleft().run, f"Crash: {how}")


class LocalPool(Pool):
    """Only the timeout ends a silent worker, as a run may hold the GIL for any length of time."""

    _title, _class, _tasks_ahead = "worker process", "LocalWorker", 4

    def __init__(self, job: Job, points: Columns, count: int, timeout: float | None) -> None:
        super().__init__(job, Shipment(job, points), count, timeout)
        self._transport, self._failed_starts = LocalTransport(), 0

    def _listen(self) -> Iterator[Outcome | None]:
        heard = self._transport.ready(list(self._workers), worker.TICK_SECONDS)
        overdue = [link for link in self._overdue() if link not in heard]
        yield from map(self._hear, heard)
        for link in overdue:
            self._dismiss(link)
            yield self._time_out()

    def _overdue(self) -> Iterator[Link]:
        if self._timeout is not None:
            limit = time.monotonic() - self._timeout
            for link, load in self._workers.items():
                if load.tasks and load.compiling_since is None and load.began < limit:
                    yield link

    def _hear(self, link: Link) -> Outcome | None:
        try:
            kind, value = self._transport.read(link)
        except Died as death:
            return self._reap(link, death.status)
        load, now = self._workers[link], time.monotonic()
        if kind == DONE:
            if not load.is_ready:
                self._failed_starts = 0
            return self._note_reply(link, value)
        if kind == FAILED:
            error = Wire(Catalog()).unpack_error(value, "a worker process")
            raise RunError(f"A worker process could not load the model. {error}")
        if kind == worker.STEPPING:
            self._is_compiled = True
        elif kind == worker.COMPILING:  # that time does not count against the run
            if load.compiling_since is not None:
                load.began += now - max(load.compiling_since, load.began)
            load.compiling_since = now if value else None
        return None

    def _reap(self, link: Link, status: int) -> Outcome | None:
        load, is_from_outside = self._dismiss(link), status in _FROM_OUTSIDE
        if not load.is_ready:
            self._failed_starts += 1
            if self._failed_starts >= STARTS_TRIED * self._count or not is_from_outside:
                raise RunError(
                    f"A worker process {fate(status)} before its first run. See what it "
                    "printed, or stay in this process, with processes=0."
                )
        if os.name == "nt" and len(load.tasks) > 1:  # its last replies may be lost with the socket
            self._tasks_ahead = 1  # so that the next crash has one suspect
            return None
        how = f"the run's process {fate(status)}"
        return self._crash(how, may_be_innocent=is_from_outside) if load.tasks else None


class RayPool(Pool):
    """With no `count`, it has an actor for each of the cluster's cores."""

    _title, _class = "run's actor", "RayWorker"

    def __init__(
        self, job: Job, points: Columns, count: int | None, timeout: float | None, address: str
    ) -> None:
        from hubbub.distributed.on_ray import RayTransport

        shipment = Shipment(job, points, is_remote=True)
        self._transport = transport = RayTransport(address)
        self._wanted: Callable[[], int] = lambda: count or transport.cores()
        super().__init__(job, shipment, self._wanted(), timeout)

    def _grow_to(self, count: int) -> None:
        super()._grow_to(count if self._is_compiled else 1)

    def _listen(self) -> Iterator[Outcome | None]:
        try:
            link, kind, value = self._transport.reply(self._workers)
        except Died as death:
            yield self._reap(death)
            return
        if kind == FAILED:
            error = Wire(Catalog()).unpack_error(value, "an actor")
            raise RunError(f"An actor could not load the model. {error!r}")
        yield self._note_reply(link, value)

    def _reap(self, death: Died) -> Outcome | None:
        load = self._dismiss(death.link)
        self._count = self._wanted()  # less, if its node has left
        if not load.tasks:
            raise RunError(f"{death} It had not begun a run. Is hubbub installed on every node?")
        if self._timeout is not None and time.monotonic() - load.began > self._timeout:
            return self._time_out()
        return self._crash(str(death), may_be_innocent=True)
