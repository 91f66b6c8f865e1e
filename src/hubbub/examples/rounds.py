"""A monitor leads workers through rounds: waiting for a group by counting its answers.

Workers take different times, so the monitor cannot know in which step the last one will report.
It counts, and opens the next round when nobody is missing. That holds under every schedule.
After the last round no mail is under way, which ends the run.
"""

import hubbub as hb


class Worker(hb.Agent["Rounds"]):
    started: int = 0
    continued: int = 0

    @hb.on("start")
    def begin(self, message: hb.Message[str]) -> None:
        self.started += 1
        self.work(message)

    @hb.on("continue")
    def go_on(self, message: hb.Message[str]) -> None:
        self.continued += 1
        self.work(message)

    def work(self, order: hb.Message[str]) -> None:
        self.reply(order, "done", delay=self.random.randint(1, self.model.slowest))


class Monitor(hb.Agent["Rounds"]):
    missing: int = 0
    reports: int = 0
    closed: int = 0

    def setup(self) -> None:
        self.open_round("start")

    def open_round(self, order: str) -> None:
        workers = self.model.agents.named("worker")
        self.missing = len(workers)
        self.send(workers, order)

    @hb.on("done")
    def count(self, message: hb.Message[str]) -> None:
        self.reports += 1
        self.missing -= 1
        if not self.missing:
            self.closed += 1
            if self.closed < self.model.rounds:
                self.open_round("continue")


class Rounds(hb.Model):
    workers: int = hb.param(4, low=1, high=100_000, doc="Number of workers")
    rounds: int = hb.param(3, low=1, high=100_000, doc="Rounds to complete")
    slowest: int = hb.param(3, low=1, high=1000, doc="The most steps that a piece of work takes")

    def setup(self) -> None:
        self.monitor = self.add(Monitor(), name="monitor")
        for number in range(1, self.workers + 1):
            self.add(Worker(), name=f"worker{number}")

    @hb.metric
    def started(self) -> int:
        return int(self.agents.of(Worker).sum("started"))

    @hb.metric
    def continued(self) -> int:
        return int(self.agents.of(Worker).sum("continued"))

    @hb.metric
    def done(self) -> int:
        return self.monitor.reports

    @hb.metric
    def closed(self) -> int:
        return self.monitor.closed
