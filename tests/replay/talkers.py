"""Models that make outside calls. They find the mock server through OPENAI_BASE_URL."""

import asyncio
import os
import signal
from pathlib import Path
from typing import Literal

import hubbub as hb

SCHEDULES = ["random", "sequential", "simultaneous", "event"]


class Choice(hb.Event):
    vote: Literal["yes", "no"]
    reason: str


class Talker(hb.Agent):
    said: str = ""
    heard: str = ""

    async def step(self):
        self.log(Choice("no", "before"))
        choices = await asyncio.gather(self.muse("a"), self.muse("b"))
        for choice in choices:
            self.log(choice)
        self.said = "".join(each.reason for each in choices)
        self.send(self.model.agents.pick(), self.said)

    async def muse(self, topic):
        """The second request is the same for both topics, whichever gets there first."""
        llm, who = self.model.llm, f"{self.name} {self.model.steps} {self.model.container}"
        first = await llm.ask(f"{who} {topic} {self.model.tone} {self.heard[:20]}", default="-")
        choice = await llm.ask(f"{who} votes", returns=Choice, default=Choice("no", "-"))
        return Choice(choice.vote, first + choice.reason)

    def receive(self, message):
        self.heard = message.content


class Forum(hb.Model):
    schedule = "simultaneous"
    default_steps = 3
    max_concurrency = 1000
    size: int = hb.param(4)
    tone: int = hb.param(0, low=0, high=9)
    budget: int | None = hb.param(None)
    at_once: int = hb.param(100)

    def setup(self):
        limits = {"budget": self.budget, "max_concurrency": self.at_once, "retries": 20}
        self.llm = hb.LanguageModel("mock", max_tokens=50, **limits)
        self.add_many(Talker, self.size)

    @hb.metric
    def digits(self):
        return sum(ord(letter) for each in self.agents for letter in each.said)


class Frail(Forum):
    """Its process dies once, after the calls of step 3."""

    mark: str = hb.param("")

    def step_finished(self):
        if self.steps == 3 and not Path(self.mark).exists():
            Path(self.mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)


class Forums(hb.Cluster):
    default_steps = 2

    def setup(self):
        for name in ("north", "south"):
            self.add(name, Forum(size=2))


def outcome(model):
    """All that a replay must repeat."""
    results = model.results_so_far()
    calls = results.calls.drop("replayed")
    return model.fingerprint(), [
        it.rows() for it in (results.metrics, calls, *results.events.values())
    ]


def ran(cls=Forum, steps=3, **options):
    model = cls(**{"seed": 1, **options})
    model.run(steps)
    return model
