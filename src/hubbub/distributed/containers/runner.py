"""A cluster's run loop: which container steps when, and when the run ends."""

import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from hubbub.core.errors import RunError
from hubbub.distributed.containers.conductor import Conductor, Member
from hubbub.distributed.links import Died, Transport


class ClusterRunner:
    """Other threads may add jobs and set the flags. A *free* container keeps its own pace."""

    def __init__(self, transport: Transport, every: int | None) -> None:
        self.conductor = Conductor(transport)
        self.every = every  # steps between checkpoints
        self.jobs: deque[Callable[[], None]] = deque()  # each is done once, between steps
        self.watchers: list[Callable[[], object]] = []  # called between all steps
        self.began: dict[Member, float] = {}  # when each free one began its latest step
        self.woken = threading.Event()
        self.is_paused = self.must_stop = self.waits_for_joiners = False

    def do_jobs(self) -> None:
        while self.jobs:
            self.jobs.popleft()()

    def dismiss(self, name: str) -> None:
        """Finish a container's run, and end its process."""
        if member := self.conductor.members.get(name):
            try:
                self.conductor.finish([] if member.is_finished or member.is_broken else [member])
            except Died as death:
                if death.link is not member.link:
                    self.jobs.appendleft(partial(self.dismiss, name))  # for after the rollback
                    raise
            except Exception:
                self.conductor.shut_down(member)
                raise
            self.conductor.shut_down(member)

    def _members(self, lockstep: bool) -> list[Member]:
        return [each for each in self.conductor.members.values() if each.lockstep == lockstep]

    def run(self, last: int | None, until: Callable[[], object] | None, pace: float) -> None:
        """Step until the run is over, and finish it. Raises Died."""
        conductor, self._last, self._pace = self.conductor, last, pace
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
                conductor.hear(0.02)
                conductor.raise_errors()
                if not together:
                    steps = (each.report.steps for each in self._members(False) if each.report)
                    conductor.steps = min(steps, default=conductor.steps)
        conductor.finish(list(conductor.members.values()))
        if self.every:  # for a death before the next run
            conductor.save()

    def _rest(self, until: float) -> None:
        while (left := until - time.monotonic()) > 0 and not self.must_stop:
            time.sleep(min(left, 0.05))

    def _prepare(self) -> None:
        """Do the jobs that came during the last step, set up newcomers, and save."""
        conductor = self.conductor
        conductor.wait_for(self._members(True))  # after a loss, the others may still be stepping
        conductor.serve_askers()  # those at their own pace
        self.do_jobs()
        for name in (name for name, each in conductor.members.items() if each.is_broken):
            error = RunError(f"The container {name!r} could not be set up. Call remove({name!r}).")
            vars(error)["container"] = name
            raise error
        if self.every and not conductor.checkpoint:
            conductor.checkpoint = conductor.outset()
        if new := [each for each in conductor.members.values() if each.report is None]:
            conductor.wait_for(new)
            conductor.raise_errors()
            for member in new:
                conductor.tell(member, "start", member.number, conductor.steps)
            conductor.wait_for(new)
        conductor.settle(self._members(True))  # also mail from outside, which may have to follow
        conductor.raise_errors()
        every, saved = self.every, conductor.checkpoint
        if every and (not saved or saved.is_outset or conductor.steps >= saved.steps + every):
            conductor.save()
        if conductor.pauses:
            self.is_paused, conductor.pauses = all(conductor.pauses), []

    def _step(self, together: list[Member]) -> None:
        conductor = self.conductor
        conductor.has_sent_end = False
        for member in together:
            conductor.tell(member, "step")
        conductor.steps += 1
        conductor.wait_for(together, self._keep_free_ones_going)
        conductor.settle(together)
        conductor.raise_errors()

    def _keep_free_ones_going(self) -> None:
        for member in self._members(False):
            if self.conductor.is_busy(member) or not member.report:
                continue
            last = self._last
            has_more = not self._is_idle(member) if last is None else member.report.steps < last
            if has_more and time.monotonic() >= self.began.get(member, 0) + self._pace:
                self.began[member] = time.monotonic()
                self.conductor.tell(member, "step")

    def _is_idle(self, member: Member) -> bool:
        is_quiet = member.report and member.report.is_quiet and not member.news.has_work()
        return bool(is_quiet) and not self.conductor.is_busy(member)

    def _is_over(self, until: Callable[[], object] | None) -> bool:
        conductor = self.conductor
        members = list(conductor.members.values())
        if self.must_stop or (self._last is not None and conductor.steps >= self._last):
            return True
        if conductor.stops and not (conductor.has_sent_end and self._members(True)):
            return True  # otherwise one more step, in which all hear of the end
        if until and until():
            return True
        if self.jobs or self.waits_for_joiners:
            return False
        is_empty = not any(
            conductor.is_busy(each) or each.news.travellers or (each.report and each.report.agents)
            for each in members
        )
        if not members or (is_empty and conductor.has_had_agents):
            return True
        return self._last is None and not self.is_paused and all(map(self._is_idle, members))
