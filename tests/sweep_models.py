"""Small models for the tests of experiments. Worker processes import this file."""

import enum
import math
import os
import signal
import sys
import time
from typing import Any

import hubbub as hb


class Mood(enum.Enum):
    CALM = 1
    WILD = 2


class Walk(hb.Model):
    """A random walk with drift. `fate` picks a way to go wrong."""

    default_steps = 3

    drift: float = hb.param(0.0, low=-5, high=5)
    noise: float = hb.param(1.0, low=0, high=2)
    legs: int = hb.param(2, low=1, high=4)
    mood: Mood = hb.param(Mood.CALM)
    fate: str = hb.param("")
    baggage: Any = hb.param(None)
    nap: float = hb.param(0.0)
    at: float = 0.0

    def setup(self):
        if diary := os.environ.get("WALK_DIARY"):
            with open(diary, "a") as file:
                file.write(f"{self.drift} {self.seed} {os.getpid()}\n")
        if self.nap:
            time.sleep(self.nap)
        if isinstance(self.baggage, list):
            self.baggage.append("souvenir")
        match self.fate:
            case "raise":
                raise ValueError("lost")
            case "quit":
                sys.exit(4)
            case "exit":
                os._exit(7)
            case "fork":
                if not os.fork():
                    time.sleep(600)
                os._exit(8)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(600)
            case "spin":
                sum(range(10**15))  # never lets another thread run
            case "chat":
                print("hello")
                os.write(1, b"there\n")

    def step(self):
        self.at += self.random.gauss(self.drift, self.noise)

    @hb.metric
    def position(self):
        return self.at

    @hb.metric
    def load(self):
        return 0 if self.baggage is None else len(self.baggage)


class Ishigami(hb.Model):
    default_steps = 0

    x1: float = hb.param(0.0, low=-math.pi, high=math.pi)
    x2: float = hb.param(0.0, low=-math.pi, high=math.pi)
    x3: float = hb.param(0.0, low=-math.pi, high=math.pi)

    @hb.metric
    def y(self):
        return math.sin(self.x1) * (1 + 0.1 * self.x3**4) + 7 * math.sin(self.x2) ** 2

    @hb.metric
    def plane(self):
        return 2 * self.x1 - self.x2

    @hb.metric
    def flat(self):
        return 1


class Counted(hb.Event):
    count: int


class Paid(hb.Event):
    amount: float


LOGGED = {Counted, Paid}


class Ledger(hb.Model):
    """Its code must stay as it is, since a sample folder has its digest."""

    bonus: object = hb.param(None)
    total: float = 0.0

    def step(self):
        self.total += self.random.random() + self.bonus.count + len(LOGGED)
        self.log(Counted(self.steps))
        self.log(Paid(self.total))

    @hb.metric
    def paid(self):
        return self.total
