"""Measures compiled partitions, and estimates from that what a billion birds would take.

    python benchmarks/partitions.py [speed] [memory] [estimate] [--address=HOST:PORT]

A time is wall time a step once the run is under way, and the median of rounds in which all who are
compared run in turn. Memory is a process's peak resident size.
"""

import math
import statistics
import sys
import time

import psutil
from distributed import ON_RAY, Fence
from scale import flock, resident
from tables import print_table

import hubbub as hb
from hubbub.examples.flocking import Flocking

OPTIONS = {"engine": "compiled", "schedule": "simultaneous", "seed": 1, "record_every": 0}


def step_times(models, steps, rounds):
    def timed(model):
        marks = []
        model.run(steps + 1, until=lambda _: marks.append(time.perf_counter()))
        return (marks[-1] - marks[0]) / steps

    for model in models:
        model.run(1)
    times = [list(map(timed, models)) for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def speed(birds=1_000_000):
    models = [
        Flocking(**flock(birds), **OPTIONS),
        Flocking(**flock(birds), **OPTIONS, partitions=2),
    ]
    one, two = step_times(models, 3, 9)
    assert models[0].fingerprint() == models[1].fingerprint()
    print_table(
        ["flocking", "1 thread, ms per step", "2 partitions, ms per step", "times as fast"],
        [f"{birds:,} birds", f"{one * 1e3:.0f}", f"{two * 1e3:.0f}", f"{one / two:.2f}"],
    )


def memory(sizes=(200_000, 20_000_000), steps=3):
    class Sky(Flocking):
        birds: int = hb.param(0)  # with no upper bound

    print("| birds | driver, MB | smallest worker, MB | ratio | bytes per step |")
    print("|--:|--:|--:|--:|--:|")
    for birds in sizes:
        model = Sky(**flock(birds), **OPTIONS | {"record_every": 1}, partitions=4)
        model.run(1)
        links = model._engine.store.courier.team.links
        before = sum(link.traffic for link in links)
        model.run(steps)
        traffic = (sum(link.traffic for link in links) - before) / steps
        model.fingerprint()
        driver = resident("VmHWM")
        worker = min(resident("VmHWM", each.pid) for each in psutil.Process().children())
        print(
            f"| {birds:,} | {driver / 1e6:.0f} | {worker / 1e6:.0f} | {driver / worker:.2f} "
            f"| {traffic:,.0f} |",
            flush=True,
        )
        del model, links


def estimate(birds=10**9, machines=100, sample=1_000_000, posts=200_000):
    def fence(**params):
        return Fence(**params, **OPTIONS, **ON_RAY, partitions=2)

    (barrier,) = step_times([fence()], 200, 5)
    none, whole = step_times([fence(posts=posts, reach=reach) for reach in (0.0, 1.0)], 5, 7)
    (step,) = step_times([model := Flocking(**flock(sample), **OPTIONS)], 3, 5)
    ghost, turn = (whole - none) / (posts / 2), step / sample
    density, side = sample / model.size**2, model.size * math.sqrt(birds / sample)
    counts = birds / machines, 2 * model.reach * side * density, machines - 1
    names = "a bird's turn", "a bird in a border", "waiting for one other partition"
    print("| cost | measured, µs | count per step and machine | estimate, s |")
    print("|---|--:|--:|--:|")
    seconds = [cost * count for cost, count in zip((turn, ghost, barrier), counts, strict=True)]
    for name, count, total in zip(names, counts, seconds, strict=True):
        print(f"| {name} | {total / count * 1e6:,.2f} | {count:,.0f} | {total:.2f} |")
    print(f"| a step of {birds:,} birds on {machines} machines | | | {sum(seconds):.1f} |")


if __name__ == "__main__":
    parts = {"speed": speed, "memory": memory, "estimate": estimate}
    for name in [word for word in sys.argv[1:] if word[0] != "-"] or parts:
        parts[name]()
