"""Workers form coalitions and share the pay by Shapley value: each gets what it adds on average.

There is a worker for each triple of skills from 1 to 3. A task has three parts, is priced at the
sum of their difficulties, and is offered to three workers. A coalition gives each part to its most
skilled member, and its worth is 1 / the time it takes. The best coalition gets the task, and the
smaller of two equal ones.

Let its members join one by one, and note how much each raises the worth. A member's Shapley value
is the average of that over all orders of joining. It is the only split that hands out everything,
treats equals equally, gives nothing for nothing, and adds up over separate games.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations, permutations, product

import hubbub as hb

Triple = tuple[int, int, int]


class Skills(hb.Event):
    levels: Triple


class Payment(hb.Event):
    task: int
    worker: str
    amount: float


def worth(task: Triple, members: Sequence[Triple]) -> Fraction:
    if not members:
        return Fraction(0)
    best = [max(levels) for levels in zip(*members, strict=True)]
    return 1 / sum(map(Fraction, task, best), Fraction(0))


def shares(task: Triple, members: Sequence[Triple]) -> list[Fraction]:
    """Each member's Shapley value, as a part of the coalition's worth."""
    added = [Fraction(0)] * len(members)
    orders = list(permutations(range(len(members))))
    for order in orders:
        joined: list[Triple] = []
        for place in order:
            added[place] += worth(task, [*joined, members[place]]) - worth(task, joined)
            joined.append(members[place])
    return [each / len(orders) / worth(task, members) for each in added]


class Worker(hb.Agent["Shapley"]):
    skills: Triple
    earned: float = 0.0

    @hb.on("call")
    def answer(self, message: hb.Message[str]) -> None:
        self.reply(message, Skills(self.skills))

    @hb.on(Payment)
    def collect(self, message: hb.Message[Payment]) -> None:
        self.earned += message.content.amount
        self.log(message.content)


class Manager(hb.Agent["Shapley"]):
    task: Triple = (0, 0, 0)
    team: dict[str, Triple] = {}
    done: int = 0
    spent: int = 0

    def setup(self) -> None:
        self.offer_task()

    def offer_task(self) -> None:
        a, b, c = (self.random.choice((6, 12, 18)) for _ in range(3))
        self.task, self.team = self.model.task or (a, b, c), {}
        self.send(self.model.team or self.model.agents.of(Worker).sample(3), "call")

    @hb.on(Skills)
    def note(self, message: hb.Message[Skills]) -> None:
        self.team[message.sender] = message.content.levels
        if len(self.team) == (len(self.model.team) or 3):
            self.award()
            if self.done < self.model.tasks:
                self.offer_task()

    def award(self) -> None:
        names, price = sorted(self.team), sum(self.task)
        # Smaller coalitions come first, and max keeps the first of equals.
        coalitions = [c for size in range(len(names)) for c in combinations(names, size + 1)]
        best = max(coalitions, key=lambda c: worth(self.task, [self.team[name] for name in c]))
        parts = dict(zip(best, shares(self.task, [self.team[name] for name in best]), strict=True))
        self.done, self.spent = self.done + 1, self.spent + price
        pay = {name: float(price * parts.get(name, 0)) for name in names}
        print(f"task {self.task} pays {price}:", ", ".join(f"{n} {pay[n]:g}" for n in names))
        for name in names:
            self.send(name, Payment(self.done, name, pay[name]))


class Shapley(hb.Model):
    tasks: int = hb.param(10, low=1, high=100_000, doc="Tasks to hand out")
    task: Triple | None = hb.param(None, doc="Three difficulties; by default drawn for each task")
    team: list[str] = hb.param(
        [], doc="Up to 6 workers, named by skills as w311; by default 3 drawn"
    )

    def setup(self) -> None:
        if self.task and min(self.task) < 1:
            raise hb.InputError(f"Each difficulty of task must be at least 1, not {self.task}.")
        team = self.team
        if not (isinstance(team, list | tuple) and len(set(map(str, team))) == len(team) <= 6):
            raise hb.InputError(f"team takes up to 6 different names, as ['w311'], not {team!r}.")
        self.manager = self.add(Manager(), name="manager")
        for a, b, c in product((1, 2, 3), repeat=3):
            self.add(Worker(skills=(a, b, c)), name=f"w{a}{b}{c}")
        if strangers := [n for n in team if n not in [w.name for w in self.agents.of(Worker)]]:
            raise hb.InputError(f"There is no worker {strangers[0]!r}. They are w111 to w333.")

    @hb.metric
    def spent(self) -> int:
        return self.manager.spent

    @hb.metric
    def earned(self) -> float:
        return float(self.agents.of(Worker).sum("earned"))
