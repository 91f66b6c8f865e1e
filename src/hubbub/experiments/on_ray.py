"""Does tasks on a Ray cluster, and outlives whatever a run does to its actor."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from hubbub.compiled.activity import is_compiling
from hubbub.core.errors import RunError
from hubbub.distributed.code import Catalog
from hubbub.distributed.host import Host
from hubbub.distributed.links import FAILED, Died, Link
from hubbub.distributed.on_ray import RayTransport
from hubbub.distributed.wire import Wire
from hubbub.experiments.shipping import Delivery, Shipment
from hubbub.experiments.tasks import Job, Outcome, Task

_TICK = 0.05  # seconds


class Worker:
    def __init__(self, host: Host, packed: bytes, timeout: float | None) -> None:
        self._delivery, self._timeout = Delivery(packed), timeout
        if self._delivery.job.options["engine"] != "python":  # so that no run's time includes this
            import hubbub.compiled.simultaneous  # noqa: F401

    def run(self, encoded: bytes) -> Outcome:
        done = threading.Event()

        def watch(left: float) -> None:
            while not done.wait(_TICK):
                if (left := left - _TICK * (not is_compiling())) < 0:
                    os._exit(1)

        if self._timeout is not None:
            threading.Thread(target=watch, args=(self._timeout,), daemon=True).start()
        try:
            return self._delivery.run(pickle.loads(encoded))
        finally:
            done.set()


class OnRay:
    """An `Executor`. With no `count`, it has an actor for each of the cluster's cores."""

    def __init__(
        self,
        job: Job,
        points: dict[str, list[Any]],
        count: int | None,
        timeout: float | None,
        address: str,
    ) -> None:
        self._shipment, self._timeout = Shipment(job, points, is_remote=True), timeout
        self._transport = RayTransport(address)
        self._asked_for, self._count = count, count or self._transport.cores()
        self._work: dict[Link, tuple[Task, float] | None] = {}
        self._lost_once: set[int] = set()
        self._is_compiled = job.options["engine"] == "python"  # until then, only one runs

    def run(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        waiting = deque(tasks)
        while waiting or any(self._work.values()):
            self._hand_out(waiting)
            try:
                link, kind, outcome = self._transport.reply(self._work)
            except Died as death:
                yield from self._reap(death, waiting)
                continue
            if kind == FAILED:
                error = Wire(Catalog()).unpack_error(outcome, "an actor")
                raise RunError(f"An actor could not load the model. {error!r}")
            self._work[link] = None
            if outcome:
                self._is_compiled |= outcome.error is None
                yield outcome

    def _hand_out(self, waiting: deque[Task]) -> None:
        while len(self._work) < min(self._count if self._is_compiled else 1, len(waiting)):
            link: Link = self._transport.start("run's actor")
            self._work[link] = None
            link.request("become", f"{__name__}:Worker", self._shipment.packed, self._timeout)
        for link in self._work:
            if waiting and not link.is_busy:
                self._work[link] = (task := waiting.popleft()), time.monotonic()
                link.request("run", self._shipment.encode(task))

    def _reap(self, death: Died, waiting: deque[Task]) -> Iterator[Outcome]:
        death.link.end()
        self._count = self._asked_for or self._transport.cores()  # less, if its node has left
        if (work := self._work.pop(death.link)) is None:
            raise RunError(f"{death} It had not begun a run. Is hubbub installed on every node?")
        task, began = work
        if self._timeout is not None and time.monotonic() - began > self._timeout:
            yield Outcome(task.run, f"Timeout: the run took more than {self._timeout:g} s")
        elif task.run in self._lost_once:
            yield Outcome(task.run, f"Crash: {death}")
        else:  # perhaps its node has left
            self._lost_once.add(task.run)
            waiting.appendleft(task)

    def close(self) -> None:
        while self._work:
            self._work.popitem()[0].end()
