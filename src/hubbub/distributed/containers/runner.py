"""A cluster's run loop: which container steps when, and when the run ends."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import product

from hubbub.core.errors import RunError
from hubbub.distributed.containers.coordinator import Coordinator, Member
from hubbub.distributed.links import Died, Transport


class ClusterRunner:
    """Other threads may add jobs and set the flags. A *free* container keeps its own pace."""

    def __init__(self, transport: Transport, every: int | None) -> None:
        self.coordinator = Coordinator(transport)
        self.every = every  # steps between checkpoints
        self.jobs: deque[Callable[[], None]] = deque()  # each is done once, between steps
        self.watchers: list[Callable[[], object]] = []  # called between all steps
        # Called with a container before its setup, and with a free one before each of its steps.
        self.visitors: list[Callable[[Member], object]] = []
        self.began: dict[Member, float] = {}  # when each free one began its latest step
        self.woken = threading.Event()
        self.is_paused = self.must_stop = self.waits_for_joiners = False

    def do_jobs(self) -> None:
        while self.jobs:
            self.jobs.popleft()()

    def dismiss(self, name: str) -> None:
        """Finish a container's run, and end its process."""
        if member := self.coordinator.members.get(name):
            try:
                self.coordinator.finish([] if member.is_finished or member.is_broken else [member])
            except Died as death:
                if death.link is not member.link:
                    self.jobs.appendleft(partial(self.dismiss, name))  # for after the rollback
                    raise
            except Exception:
                self.coordinator.shut_down(member)
                raise
            self.coordinator.shut_down(member)

    def _members(self, lockstep: bool) -> list[Member]:
        return [each for each in self.coordinator.members.values() if each.lockstep == lockstep]

    def run(self, last: int | None, until: Callable[[], object] | None, pace: float) -> None:
        """Step until the run is over, and finish it. Raises Died."""
        coordinator, self._last, self._pace = self.coordinator, last, pace
        while True:
            self._prepare()
            for watch in self.watchers:
                watch()
            if self._is_over(until):
                break
            together, began = self._members(True), time.monotonic()
            if self.is_paused or self.jobs:
                self.woken.wait(0.1)
                self.woken.clear()
            elif together and (last is not None or not all(map(self._is_idle, together))):
                self._step(together)
                self._rest(began + pace)
            else:
                self._keep_free_ones_going()
                coordinator.hear(0.02)
                coordinator.raise_errors()
                if not together:
                    steps = (each.report.steps for each in self._members(False) if each.report)
                    coordinator.steps = min(steps, default=coordinator.steps)
        coordinator.finish(list(coordinator.members.values()))
        if self.every:  # for a death before the next run
            coordinator.save()

    def _rest(self, until: float) -> None:
        while (left := until - time.monotonic()) > 0 and not self.must_stop:
            time.sleep(min(left, 0.05))

    def _prepare(self) -> None:
        """Do the jobs that came during the last step, set up newcomers, and save."""
        coordinator = self.coordinator
        coordinator.wait_for(self._members(True))  # after a loss, the others may still be stepping
        coordinator.serve_askers()  # those at their own pace
        self.do_jobs()
        for name in (name for name, each in coordinator.members.items() if each.is_broken):
            error = RunError(f"The container {name!r} could not be set up. Call remove({name!r}).")
            vars(error)["container"] = name
            raise error
        if self.every and not coordinator.checkpoint:
            coordinator.checkpoint = coordinator.outset()
        if new := [each for each in coordinator.members.values() if each.report is None]:
            coordinator.wait_for(new)
            coordinator.raise_errors()
            for member, visit in product(new, self.visitors):
                visit(member)
            for member in new:
                coordinator.tell(member, "start", member.number, coordinator.steps)
            coordinator.wait_for(new)
        coordinator.settle(self._members(True))  # also mail from outside, which may have to follow
        coordinator.raise_errors()
        every, saved = self.every, coordinator.checkpoint
        if every and (not saved or saved.is_outset or coordinator.steps >= saved.steps + every):
            coordinator.save()
        if coordinator.pauses:
            self.is_paused, coordinator.pauses = all(coordinator.pauses), []

    def _step(self, together: list[Member]) -> None:
        coordinator = self.coordinator
        coordinator.has_sent_end = False
        for member in together:
            coordinator.tell(member, "step")
        coordinator.steps += 1
        coordinator.wait_for(together, self._keep_free_ones_going)
        coordinator.settle(together)
        coordinator.raise_errors()

    def _keep_free_ones_going(self) -> None:
        for member in self._members(False):
            if self.coordinator.is_busy(member) or not member.report:
                continue
            last = self._last
            has_more = not self._is_idle(member) if last is None else member.report.steps < last
            if has_more and time.monotonic() >= self.began.get(member, 0) + self._pace:
                self.began[member] = time.monotonic()
                for visit in self.visitors:
                    visit(member)
                self.coordinator.tell(member, "step")

    def _is_idle(self, member: Member) -> bool:
        is_quiet = member.report and member.report.is_quiet and not member.news.has_work()
        return bool(is_quiet) and not self.coordinator.is_busy(member)

    def _is_over(self, until: Callable[[], object] | None) -> bool:
        coordinator = self.coordinator
        members = list(coordinator.members.values())
        if self.must_stop or (self._last is not None and coordinator.steps >= self._last):
            return True
        if coordinator.stops and not (coordinator.has_sent_end and self._members(True)):
            return True  # otherwise one more step, in which all hear of the end
        if until and until():
            return True
        if self.jobs or self.waits_for_joiners:
            return False
        is_empty = not any(
            coordinator.is_busy(each)
            or each.news.travellers
            or (each.report and each.report.agents)
            for each in members
        )
        if not members or (is_empty and coordinator.has_had_agents):
            return True
        return self._last is None and not self.is_paused and all(map(self._is_idle, members))
