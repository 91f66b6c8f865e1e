"""The repeated prisoner's dilemma: confessing wins each round, yet two who confess do badly.

The police question two prisoners apart. If both deny, each gets a year; if both confess, three. One
who confesses alone goes free, and the other gets five. After each round a prisoner learns what the
other did. Tit-for-tat denies at first and then copies the other's last answer. It never beats its
opponent, but two of them serve 10 years each, where two confessors serve 30.
"""

import enum

import hubbub as hb

PAYOFF = {  # by my answer and the other's
    ("deny", "deny"): -1,
    ("deny", "confess"): -5,
    ("confess", "deny"): 0,
    ("confess", "confess"): -3,
}


class Strategy(enum.StrEnum):
    CONFESS = "confess"
    RANDOM = "random"
    TIT_FOR_TAT = "tit-for-tat"


class Verdict(hb.Event):
    payoff: int
    other_said: str


class Prisoner(hb.Agent["PrisonersDilemma"]):
    strategy: Strategy
    other_said: str = "deny"
    score: int = 0

    @hb.on("speak")
    def answer(self, message: hb.Message[str]) -> None:
        match self.strategy:
            case Strategy.CONFESS:
                self.reply(message, "confess")
            case Strategy.RANDOM:
                self.reply(message, self.random.choice(("confess", "deny")))
            case Strategy.TIT_FOR_TAT:
                self.reply(message, self.other_said)

    @hb.on(Verdict)
    def learn(self, message: hb.Message[Verdict]) -> None:
        self.score += message.content.payoff
        self.other_said = message.content.other_said


class Police(hb.Agent["PrisonersDilemma"]):
    answers: dict[str, str] = {}
    played: int = 0

    def setup(self) -> None:
        self.broadcast("speak")

    @hb.on("confess", "deny")
    def note(self, message: hb.Message[str]) -> None:
        self.answers[message.sender] = message.content
        if len(self.answers) < 2:
            return
        first, second = self.answers["first"], self.answers["second"]
        self.answers, self.played = {}, self.played + 1
        payoffs = PAYOFF[first, second], PAYOFF[second, first]
        print(f"round {self.played}: {first} and {second}, for {payoffs[0]} and {payoffs[1]}")
        self.send("first", Verdict(payoffs[0], other_said=second))
        self.send("second", Verdict(payoffs[1], other_said=first))
        if self.played < self.model.rounds:
            self.broadcast("speak")  # mail keeps its order, so the verdict is read first


class PrisonersDilemma(hb.Model):
    first: Strategy = hb.param(Strategy.TIT_FOR_TAT, doc="confess, random or tit-for-tat")
    second: Strategy = hb.param(Strategy.RANDOM, doc="The other prisoner's strategy")
    rounds: int = hb.param(10, low=1, high=100_000, doc="Rounds to play")

    def setup(self) -> None:
        print(f"{self.first} against {self.second}")
        self.add(Police(), name="police")
        self.add(Prisoner(strategy=self.first), name="first")
        self.add(Prisoner(strategy=self.second), name="second")

    @hb.metric
    def first_score(self) -> int:
        return int(self.agents["first"].score)

    @hb.metric
    def second_score(self) -> int:
        return int(self.agents["second"].score)
