"""Measures partitions, remote mail, and the cost of a barrier and of a border.

    python benchmarks/distributed.py [flocking] [mail] [barrier] [border] [--address=HOST:PORT]

A time is wall time a step once the run is under way, and the median of rounds in which all who are
compared run in turn.
"""

import itertools
import math
import statistics
import sys
import time

from tables import print_table

import hubbub as hb
from hubbub.examples.flocking import Flocking

ON_RAY = dict(word[2:].split("=") for word in sys.argv if word.startswith("--address="))


def step_time(runner, steps):
    """The median step, and the whole run. `runner` is a model or a cluster."""
    marks, start = [], time.perf_counter()
    runner.run(steps + 2, until=lambda _: marks.append(time.perf_counter()))
    gaps = [b - a for a, b in itertools.pairwise(marks[1:])]
    return statistics.median(gaps), time.perf_counter() - start


def medians(runs, rounds=3):
    times = [[run() for run in runs] for _ in range(rounds)]
    return [
        [statistics.median(each) for each in zip(*run, strict=True)]
        for run in zip(*times, strict=True)
    ]


def flocking(birds=20_000, steps=10):
    options = {"birds": birds, "size": 100 * math.sqrt(birds / 200), "schedule": "simultaneous"}
    (one, all_one), (two, all_two) = medians(
        [lambda n=n: step_time(Flocking(**options, seed=1, partitions=n), steps) for n in (1, 2)]
    )
    times = {"one step": (one, two), f"a whole run of {steps + 2} steps": (all_one, all_two)}
    print_table(
        [f"flocking, {birds:,} birds", "1 process, s", "2 partitions, s", "times as fast"],
        *([name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}"] for name, (a, b) in times.items()),
    )


class Player(hb.Agent):
    partner: str
    balls: int

    def setup(self):
        for _ in range(self.balls):
            self.send(self.partner, "ball")

    @hb.on("ball")
    def hit(self, message):
        self.reply(message, "ball")


def table(partners, balls):
    model = hb.Model(record_every=0)
    for name, partner in partners.items():
        model.add(Player(partner=partner, balls=balls), name=name)
    return model


def across(balls, steps):
    with hb.Cluster(**ON_RAY) as cluster:
        cluster.add("left", table({"a": "b@right"}, balls))
        cluster.add("right", table({"b": "a@left"}, balls))
        return step_time(cluster, steps)


def mail(balls=5000, steps=40):
    (near, _), (far, _) = medians(
        [lambda: step_time(table({"a": "b", "b": "a"}, balls), steps), lambda: across(balls, steps)]
    )
    print_table(
        [f"{2 * balls:,} messages per step", "million messages per second"],
        ["within one model", f"{2e-6 * balls / near:.2f}"],
        ["between two containers", f"{2e-6 * balls / far:.2f}"],
    )


class Post(hb.Agent):
    x: float = 0.0
    y: float = 0.0

    def step(self):
        pass


class Fence(hb.Model):
    schedule, record_every = "simultaneous", 0
    posts: int = hb.param(2)
    reach: float = hb.param(0.0)

    def setup(self):
        self.field = hb.Continuous(1, 1)
        self.field.scatter(self.add_many(Post, self.posts))


def barrier():
    (cluster, _), (split, _) = medians(
        [lambda: across(0, 500), lambda: step_time(Fence(partitions=2, **ON_RAY), 500)]
    )
    print_table(
        ["an empty step", "2 containers, ms", "2 partitions, ms"],
        ["on Ray" if ON_RAY else "local processes", f"{cluster * 1e3:.2f}", f"{split * 1e3:.2f}"],
    )


def border(posts=20_000):
    (none, _), (whole, _) = medians(
        [
            lambda r=r: step_time(Fence(posts=posts, reach=r, partitions=2, **ON_RAY), 8)
            for r in (0.0, 1.0)
        ]
    )
    cost = (whole - none) / (posts / 2)
    print_table(["cost", "µs per step"], ["one agent in a border", f"{cost * 1e6:.1f}"])


if __name__ == "__main__":
    parts = {"flocking": flocking, "mail": mail, "barrier": barrier, "border": border}
    for name in [word for word in sys.argv[1:] if word[0] != "-"] or parts:
        parts[name]()
