"""Times models whose agents keep text, collections, arrays and objects, on both engines.

    python benchmarks/ordinary.py

Each round runs both engines in turn. A time is the least CPU time of the rounds, set-up included.
"""

import heapq
import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np
from tables import print_table

import hubbub as hb


class Villager(hb.Agent):
    def __init__(self, culture):
        super().__init__()
        self.culture, self.label = culture, ""

    def step(self):
        other = self.random.choice(self.model.grid.neighbors(self))
        unlike = [n for n, mine in enumerate(self.culture) if mine != other.culture[n]]
        if unlike and self.random.random() > len(unlike) / len(self.culture):
            trait = self.random.choice(unlike)
            self.culture[trait] = other.culture[trait]
            self.label = "-".join(str(each) for each in self.culture)


class Cultures(hb.Model):
    """lists and text, on a grid"""

    def setup(self):
        self.grid = hb.Grid(25, 25, torus=True, capacity=1)
        cultures = [self.random.choices(range(3), k=5) for _ in range(625)]
        self.grid.scatter(self.add_many(Villager, 625, culture=cultures))


class Courier(hb.Agent):
    def __init__(self):
        super().__init__()
        self.jobs, self.late = [], 0

    def step(self):
        now = self.model.steps
        if self.random.random() < 0.9:
            heapq.heappush(self.jobs, (now + self.random.expovariate(0.2), self.random.random()))
        if self.jobs and self.random.random() < 0.9:
            due, _ = heapq.heappop(self.jobs)
            self.late += due < now


class Couriers(hb.Model):
    """a heap in each agent"""

    def setup(self):
        self.add_many(Courier, 500)


@dataclass
class Account:
    balance: float = 100.0
    payments: list[float] = field(default_factory=list)

    def pay(self, other, amount):
        if self.balance >= amount:
            self.balance -= amount
            other.balance += amount
            self.payments.append(amount)
            del self.payments[:-10]


class Lender(hb.Agent):
    def __init__(self):
        super().__init__()
        self.account, self.friends, self.trust = Account(), [], {}

    def step(self):
        for friend in self.friends:
            if self.trust.get(friend.id, 0.5) > self.random.random():
                self.account.pay(friend.account, 1.5)
                friend.trust[self.id] = 0.9 * friend.trust.get(self.id, 0.5) + 0.05


class Lenders(hb.Model):
    """dataclasses, dicts and lists of agents"""

    def setup(self):
        everyone = list(self.add_many(Lender, 300))
        for each in everyone:
            each.friends = self.random.sample(everyone, 6)


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def times(self, factor):
        return Vector(self.x * factor, self.y * factor)


class Particle(hb.Agent):
    def __init__(self):
        super().__init__()
        self.place, self.speed = Vector(0.0, 0.0), Vector(1.0, 0.5)

    def step(self):
        push = Vector(self.random.uniform(-1, 1), self.random.uniform(-1, 1))
        self.speed = self.speed.times(0.9) + push
        self.place += self.speed
        if math.hypot(self.place.x, self.place.y) > 10:
            self.place = Vector(0.0, 0.0)


class Particles(hb.Model):
    """a class for vectors"""

    def setup(self):
        self.add_many(Particle, 500)


MOVES = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}


class Learner(hb.Agent):
    def __init__(self):
        super().__init__()
        self.values, self.state, self.rewards = defaultdict(float), (0, 0), deque(maxlen=20)

    def step(self):
        values, (x, y) = self.values, self.state
        move = max(MOVES, key=lambda each: values[self.state, each])
        if self.random.random() < 0.1:
            move = self.random.choice(list(MOVES))
        state = (x + MOVES[move][0]) % 5, (y + MOVES[move][1]) % 5
        reward = 1.0 if state == (3, 3) else -0.1
        hope = reward + 0.9 * max(values[state, each] for each in MOVES)
        values[self.state, move] += 0.1 * (hope - values[self.state, move])
        self.rewards.append(reward)
        self.state = state


class Learners(hb.Model):
    """Q-learning, which mostly looks up tuples in dicts"""

    def setup(self):
        self.add_many(Learner, 300)


class Voter(hb.Agent):
    def __init__(self, party):
        super().__init__()
        self.party = party

    def listen(self):
        self.party = self.model.grid.neighbors(self).pick().party


class Voters(hb.Model):
    """the loop in the model's step, and metrics that count"""

    def setup(self):
        self.grid = hb.Grid(25, 25, torus=True, capacity=1)
        for cell in self.grid.cells:
            self.grid.place(self.add(Voter(self.random.choice(["left", "right"]))), cell)

    def step(self):
        for voter in self.agents:
            if self.random.random() < 0.5:
                voter.listen()

    @hb.metric
    def left(self):
        return len(self.agents.where(lambda voter: voter.party == "left"))


class Forecaster(hb.Agent):
    def __init__(self):
        super().__init__()
        self.weights = np.zeros(4)

    def step(self):
        signs, rises = self.model.signs, self.model.rises
        belief = 1 / (1 + np.exp(-(self.weights @ signs)))
        self.weights = np.clip(
            self.weights + self.random.random() * (rises - belief) * signs, -5, 5
        )


class Forecasters(hb.Model):
    """small NumPy arrays"""

    def setup(self):
        self.signs, self.rises = np.zeros(4), False
        self.add_many(Forecaster, 200)

    def step(self):
        self.signs = np.append(self.signs[1:], self.random.gauss(0, 1))
        self.rises = bool(self.signs.sum() > 0)
        self.agents.activate()


def speed_up(cls, steps, **options):
    times, fingerprints = defaultdict(list), set()
    for _ in range(7):
        for engine in ("python", "compiled"):
            start = time.process_time()
            model = cls(seed=1, engine=engine, **options)
            model.run(steps)
            times[engine].append(time.process_time() - start)
            fingerprints.add(model.fingerprint())
    assert len(fingerprints) == 1
    return min(times["python"]) / min(times["compiled"])


if __name__ == "__main__":
    rows = [
        [cls.__doc__, f"{speed_up(cls, 200):.1f}"]
        for cls in (Cultures, Couriers, Lenders, Particles, Learners, Voters, Forecasters)
    ]
    for cls in (Couriers, Particles):
        ratio = speed_up(cls, 50, schedule="simultaneous")
        rows.append([f'{cls.__doc__}, under `"simultaneous"`', f"{ratio:.1f}"])
    print_table(["what the model uses", "times as fast as the Python engine"], *rows)
