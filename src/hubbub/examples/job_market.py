"""Employers hire through slow outside calls: async handlers on the event schedule.

Each step is a day on which every employer advertises one job. The whole exchange, from posting
to hiring, happens within the step. Different agents wait for the outside at the same time, but
one agent handles one message at a time, so an employer needs no lock to fill a job only once.
Agents share state only by message, so the result does not depend on how long the calls take.
"""

import asyncio
import random

import hubbub as hb


class Posting(hb.Event):
    job: int


class Application(hb.Event):
    job: int


class Hire(hb.Event):
    employer: str
    job: int
    seeker: str


async def call_outside(latency: float) -> None:
    """Stands for a web service or a language model. No seed governs how long it takes."""
    await asyncio.sleep(random.SystemRandom().uniform(0, latency))


class Employer(hb.Agent["JobMarket"]):
    job: int = 0
    is_open: bool = False

    @hb.on(hb.StartEvent)
    async def advertise(self, message: hb.Message[hb.StartEvent]) -> None:
        await call_outside(self.model.latency)
        if not self.is_open:
            self.job, self.is_open = self.job + 1, True
            await self.update_data(hb.ENV, "vacancies", lambda count: count + 1)
        self.send(self.model.agents.of(Seeker), Posting(self.job))

    @hb.on(Application)
    async def interview(self, message: hb.Message[Application]) -> None:
        if not self.is_open:
            return
        skill = (await self.request(message.sender, "details")).content
        vacancies = await self.get_data(hb.ENV, "vacancies")
        await call_outside(self.model.latency)
        if skill < 1 / (1 + vacancies):  # the more jobs are open, the lower the bar
            return
        if (await self.request(message.sender, "offer")).content == "accept":
            self.is_open = False
            await self.update_data(hb.ENV, "vacancies", lambda count: count - 1)
            self.send(hb.ENV, Hire(self.name, message.content.job, message.sender))


class Seeker(hb.Agent["JobMarket"]):
    skill: float = 0.0
    employed: bool = False

    def setup(self) -> None:
        self.skill = self.random.random()

    @hb.on(Posting)
    async def consider(self, message: hb.Message[Posting]) -> None:
        if not self.employed and self.random.random() < self.model.eagerness:
            await call_outside(self.model.latency)
            self.reply(message, Application(message.content.job))

    @hb.on("details")
    def tell(self, message: hb.Message[str]) -> None:
        self.reply(message, self.skill)

    @hb.on("offer")
    def decide(self, message: hb.Message[str]) -> None:
        self.reply(message, "decline" if self.employed else "accept")
        self.employed = True


class JobMarket(hb.Model):
    schedule = "event"

    employers: int = hb.param(3, low=1, high=1000, doc="Agents that post jobs")
    seekers: int = hb.param(12, low=1, high=10_000, doc="Agents that look for one")
    days: int = hb.param(4, low=1, high=10_000, doc="Steps before the market closes")
    eagerness: float = hb.param(0.5, low=0, high=1, doc="Chance of applying for a job")
    latency: float = hb.param(0.01, low=0, high=60, doc="The most seconds that a call takes")

    def setup(self) -> None:
        self.memory["vacancies"] = 0
        self.add_many(Employer, self.employers)
        self.add_many(Seeker, self.seekers)

    def step(self) -> None:
        self.agents.activate()
        if self.steps > self.days:
            self.send(hb.ALL, hb.EndEvent("closed"))
        elif self.steps > 1:  # hubbub itself sends the StartEvent of step 1
            self.send(self.agents.of(Employer), hb.StartEvent())

    @hb.on(Hire)
    def register(self, message: hb.Message[Hire]) -> None:
        self.log(message.content)

    @hb.metric
    def employed(self) -> int:
        return int(self.agents.of(Seeker).sum("employed"))

    @hb.metric
    def vacancies(self) -> int:
        return int(self.memory["vacancies"])
