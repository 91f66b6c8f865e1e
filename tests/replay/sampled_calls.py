"""The model behind samples/calls-1. It pins the keys, the schemas and the stored values."""

import asyncio
import enum
from datetime import date
from typing import Literal

import hubbub as hb

EXPECTED = "4562c9d559e4c81f9faf6b287db62d4b"


class Party(enum.Enum):
    LEFT = 1
    RIGHT = 2


class Survey(hb.Event):
    vote: Literal["yes", "no"]
    party: Party | None
    scores: list[float]
    age: int
    is_sure: bool


@hb.recorded
def almanac(day, towns):
    return {day: (Party.LEFT, Survey("no", None, [0.5], 1, True)), 2: b"\xff"}


class Subject(hb.Agent):
    async def step(self):
        ask = self.model.llm.ask
        talk = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Café?"}]
        self.answers = await asyncio.gather(ask(talk), ask(talk), ask("You?", returns=Survey))
        self.answers.append(await ask("Which?", returns=["tea", "coffee"], temperature=0.5))


class Sampled(hb.Model):
    schedule = "simultaneous"

    def setup(self):
        self.llm = hb.LanguageModel("mock", budget=100_000, options={"top_p": 0.9})
        self.facts = almanac(date(2020, 1, 2), {"b", "a"})
        self.add_many(Subject, 2)
