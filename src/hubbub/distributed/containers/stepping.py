"""One call of `Cluster.run`: which container steps when, and when the run ends."""

import time
from typing import TYPE_CHECKING, Any

from hubbub.distributed.containers.conductor import Member
from hubbub.distributed.containers.container import News

if TYPE_CHECKING:
    from hubbub.distributed.containers.cluster import Cluster


class Stepping:
    def __init__(self, cluster: "Cluster", last: int | None, until: Any, pace: float) -> None:
        self._cluster, self._conductor = cluster, cluster._conductor
        self._last, self._until, self._pace = last, until, pace
        self._is_first_run = not any(each.report for each in self._conductor.members.values())
        self._began: dict[Member, float] = {}

    def _members(self, lockstep: bool) -> list[Member]:
        return [each for each in self._conductor.members.values() if each.lockstep == lockstep]

    def run(self) -> None:
        cluster, conductor = self._cluster, self._conductor
        while True:
            self._prepare()
            for watch in cluster._watchers:
                watch()
            if self._is_over():
                return
            together, began = self._members(True), time.monotonic()
            if cluster._is_paused or cluster._wishes:
                cluster._woken.wait(0.1)
                cluster._woken.clear()
            elif together and (self._last is not None or not all(map(self._is_idle, together))):
                self._step(together)
                cluster._rest(began + self._pace)
            else:
                self._keep_free_ones_going()
                conductor.hear(0.02)
                conductor.raise_errors()
                if not together:
                    conductor.steps = min(
                        (e.report.steps for e in self._members(False) if e.report),
                        default=conductor.steps,
                    )

    def _prepare(self) -> None:
        """Grant what was asked for during the last step, set up newcomers, and save."""
        cluster, conductor = self._cluster, self._conductor
        conductor.wait_for(self._members(True))  # after a loss, the others may still be stepping
        while cluster._wishes:
            cluster._wishes.popleft()()
        if new := [each for each in conductor.members.values() if each.report is None]:
            conductor.wait_for(new)
            conductor.raise_errors()
            for member in new:
                conductor.tell(member, "start", member.number, conductor.steps)
            conductor.wait_for(new)
            conductor.settle(self._members(True))
            conductor.raise_errors()
        every, checkpoint = cluster._every, conductor.checkpoint
        if every and (not checkpoint or conductor.steps >= checkpoint[0] + every):
            conductor.save()
            self._is_first_run = False
        if conductor.pauses:
            cluster._is_paused, conductor.pauses = all(conductor.pauses), []

    def _step(self, together: list[Member]) -> None:
        conductor = self._conductor
        conductor.has_sent_end = False
        for member in together:
            conductor.tell(member, "step")
        conductor.steps += 1
        conductor.wait_for(together, self._keep_free_ones_going)
        conductor.settle(together, self._keep_free_ones_going)
        conductor.raise_errors()

    def _keep_free_ones_going(self) -> None:
        for member in self._members(False):
            if self._conductor.is_busy(member) or not member.report:
                continue
            has_more = (
                not self._is_idle(member)
                if self._last is None
                else member.report.steps < self._last
            )
            if has_more and time.monotonic() >= self._began.get(member, 0) + self._pace:
                self._began[member] = time.monotonic()
                self._conductor.tell(member, "step")

    def _is_idle(self, member: Member) -> bool:
        is_quiet = member.report and member.report.is_quiet and not member.news.has_work()
        return bool(is_quiet) and not self._conductor.is_busy(member)

    def _is_over(self) -> bool:
        cluster, conductor = self._cluster, self._conductor
        members = list(conductor.members.values())
        if cluster._stops or conductor.steps == self._last:
            return True
        if conductor.stops and not (conductor.has_sent_end and self._members(True)):
            return True  # otherwise one more step, in which all hear of the end
        if self._until is not None and self._until(cluster):
            return True
        if cluster._wishes or cluster._waits_for_joiners:
            return False
        is_empty = not any(
            conductor.is_busy(each) or each.news.travellers or (each.report and each.report.agents)
            for each in members
        )
        if not members or (is_empty and conductor.has_had_agents):
            return True
        return self._last is None and not cluster._is_paused and all(map(self._is_idle, members))

    def can_recover(self) -> bool:
        return bool(self._conductor.checkpoint) or self._is_first_run

    def recover(self) -> None:
        conductor = self._conductor
        if conductor.checkpoint:
            return conductor.roll_back()
        for member in conductor.members.values():  # nothing has happened yet
            conductor.restart(member, None)
            member.report, member.news = None, News()
            member.ledger.roll_back(({}, 0))
        return conductor._tell_of_peers()
