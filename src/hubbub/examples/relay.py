"""A manager starts workers who also ask each other: text and typed messages side by side.

Each worker reports to the manager and sends a request to a random colleague, who answers it.
Agents change only their own fields, so the model runs under every schedule, and with threads.
It ends when no mail is under way.
"""

import hubbub as hb


class Request(hb.Event):
    number: int


class Answer(hb.Event):
    square: int


class Worker(hb.Agent["Relay"]):
    starts: int = 0
    requests: int = 0
    answers: int = 0
    square: int = 0  # of its id, as a colleague worked it out

    @hb.on("start")
    def begin(self, message: hb.Message[str]) -> None:
        self.starts += 1
        self.reply(message, "report")
        workers = self.model.agents.of(Worker)
        colleague = workers.pick()
        while colleague is self:
            colleague = workers.pick()
        self.send(colleague, Request(number=self.id))

    @hb.on(Request)
    def answer(self, message: hb.Message[Request]) -> None:
        self.requests += 1
        self.reply(message, Answer(square=message.content.number**2))

    @hb.on(Answer)
    def note(self, message: hb.Message[Answer]) -> None:
        self.answers += 1
        self.square = message.content.square


class Manager(hb.Agent):
    reports: int = 0

    def setup(self) -> None:
        self.broadcast("start")

    @hb.on("report")
    def count(self, message: hb.Message[str]) -> None:
        self.reports += 1


class Relay(hb.Model):
    workers: int = hb.param(5, low=2, high=1_000_000, doc="Number of workers")

    def setup(self) -> None:
        self.manager = self.add(Manager(), name="manager")
        self.add_many(Worker, self.workers)

    @hb.metric
    def handled(self) -> int:
        workers = self.agents.of(Worker)
        counts = (workers.sum(kind) for kind in ("starts", "requests", "answers"))
        return self.manager.reports + int(sum(counts))
