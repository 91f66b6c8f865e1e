"""Citizens, played by a language model, discuss a proposal and vote on it.

In each step every citizen casts a vote and makes a remark to a few others, who remember it. All
wait for their answers at the same time. The model needs a server: see the manual's page on
language models. The profiles in citizens.csv are made up.
"""

from pathlib import Path
from typing import Literal

import hubbub as hb

CITIZENS = Path(__file__).parent / "citizens.csv"


class Stance(hb.Event):
    remark: str  # first, so that the vote can follow from it
    vote: Literal["yes", "no"]


class Citizen(hb.Agent["TownMeeting"]):
    age: int
    profile: str
    heard: list[str] = []
    vote: str = "undecided"

    @hb.on(Stance)
    def listen(self, message: hb.Message[Stance]) -> None:
        self.heard.append(f"The {message.sender} said: {message.content.remark}")
        del self.heard[: -self.model.remembered]

    async def step(self) -> None:
        town = self.model
        role = f"You are the {self.name} of a small town, aged {self.age}. {self.profile}"
        question = [
            f"The town meeting discusses this proposal: {town.proposal}",
            *self.heard,
            f"So far your vote is: {self.vote}.",
            "Reply in JSON, with a remark of one short sentence, and your vote: yes or no.",
        ]
        conversation = [
            {"role": "system", "content": role},
            {"role": "user", "content": "\n".join(question)},
        ]
        stance = await town.llm.ask(conversation, returns=Stance, default=None)
        if stance is None:  # no usable answer, so the citizen stays silent
            return
        self.vote = stance.vote
        self.log(stance)
        others = [each for each in town.agents if each is not self]
        for listener in self.random.sample(others, min(town.listeners, len(others))):
            self.send(listener, stance)


class TownMeeting(hb.Model):
    schedule = "simultaneous"
    default_steps = 3

    proposal: str = hb.param("Close Main Street to cars.", doc="What the town votes on")
    citizens: Path | None = hb.param(None, doc="A table of name, age and profile; None for ours")
    listeners: int = hb.param(2, low=0, high=20, doc="Citizens who hear each remark")
    remembered: int = hb.param(4, low=1, high=50, doc="Remarks that a citizen keeps in mind")
    server: str = hb.param("http://127.0.0.1:8080/v1", doc="The language model's address")
    language_model: str = hb.param("local", doc="Its name on that server")

    def setup(self) -> None:
        self.llm = hb.LanguageModel(
            self.language_model, base_url=self.server, max_tokens=150, budget=200_000
        )
        self.add_from(Citizen, self.citizens or CITIZENS)

    @hb.metric
    def yes(self) -> int:
        return sum(each.vote == "yes" for each in self.agents.of(Citizen))

    @hb.metric
    def no(self) -> int:
        return sum(each.vote == "no" for each in self.agents.of(Citizen))
