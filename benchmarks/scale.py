"""Measures threads, ten million agents, and how time and memory grow with the agents.

    python benchmarks/scale.py [threads] [python-threads] [locality] [wealth] [ten-million]
        [growth] [million]

A time is wall time, and the median of rounds in which all who are compared run in turn. For ten
million, memory is a new process's peak resident size, less that after a small run.
For growth, it is the peak that tracemalloc sees, which includes the compiled engine's arrays.
"""

import itertools
import math
import multiprocessing
import statistics
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tables import print_table

from hubbub.examples.epidemic import Epidemic
from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.wealth import Wealth


def seconds(run, *arguments):
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def medians(runs, rounds):
    times = [[seconds(run) for run in runs] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def stepper(model):
    """A function that takes one more step, and records nothing."""
    model.run(1)
    return model._runner._step


def flock(birds):
    return {"birds": birds, "size": 100 * math.sqrt(birds / 200)}  # the bundled model's density


def threads(engine="compiled", birds=100_000):
    options = {"engine": engine, "schedule": "simultaneous", "seed": 1, "record_every": 0}
    models = [Flocking(**flock(birds), threads=count, **options) for count in (1, 2)]
    for model in models:
        model.run(2)
    one, two = medians([partial(model.run, 5) for model in models], 9)
    assert models[0].fingerprint() == models[1].fingerprint()
    print_table(
        ["flocking", "1 thread, ms per step", "2 threads, ms per step", "times as fast"],
        [f"{birds:,} birds, {engine}", f"{one * 200:.1f}", f"{two * 200:.1f}", f"{one / two:.2f}"],
    )


def locality(few=10_000, many=1_000_000):
    options = {"engine": "compiled", "schedule": "simultaneous", "seed": 1, "record_every": 0}

    def turn(birds):
        model = Flocking(**flock(birds), **options)
        model.run(2)
        return seconds(model.run, 5) / 5 / birds

    small, large = map(
        statistics.median, zip(*[(turn(few), turn(many)) for _ in range(9)], strict=True)
    )
    print_table(
        ["birds", "ns per turn", "times as long"],
        [f"{few:,}", f"{small * 1e9:.0f}", "1"],
        [f"{many:,}", f"{large * 1e9:.0f}", f"{large / small:.2f}"],
    )


def wealth(population=1_000_000):
    import mesa

    class Trader(mesa.Agent):
        def __init__(self, model):
            super().__init__(model)
            self.money = 1

        def step(self):
            if self.money:
                self.money -= 1
                self.random.choice(self.model.everyone).money += 1

    theirs = mesa.Model(rng=1)
    theirs.everyone = [Trader(theirs) for _ in range(population)]  # an AgentSet is slow to index
    ours = Wealth(population=population, engine="compiled", seed=1, record_every=0)
    slow, fast = medians([partial(theirs.agents.shuffle_do, "step"), stepper(ours)], 7)
    print_table(
        ["agents", "Mesa, ms per step", "compiled, ms per step", "times as fast"],
        [f"{population:,}", f"{slow * 1e3:.0f}", f"{fast * 1e3:.1f}", f"{slow / fast:.0f}"],
    )


def resident(name, pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def footprint(cls, engine, small, large, steps):
    """Seconds to set up and to take the steps, and bytes at the peak."""
    make = partial(cls, engine=engine, seed=1, record_every=0)
    make(**small).run(steps)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = resident("VmRSS"), time.perf_counter()
    model = make(**large)
    model.run(0)
    return time.perf_counter() - start, seconds(model.run, steps), resident("VmHWM") - before


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(footprint, *arguments).result()


def ten_million(population=10_000_000):
    arguments = Wealth, "compiled", {"population": 1000}, {"population": population}, 5
    in_new_process(*arguments[:3], *arguments[2:3], 1)  # so that the machine code is on disk
    rounds = [in_new_process(*arguments) for _ in range(3)]
    setup, steps, peak = map(statistics.median, zip(*rounds, strict=True))
    print_table(
        ["agents", "setup, s", "five steps, s", "bytes per agent"],
        [f"{population:,}", f"{setup:.2f}", f"{steps:.2f}", f"{peak / population:.0f}"],
    )


def town(residents):
    return {"residents": residents, "size": round(40 * math.sqrt(residents / 1000))}


GROWING = [
    (Schelling, town, 20),
    (Flocking, flock, 10),
    (Epidemic, lambda people: {"population": people, "first_cases": people // 200}, 100),
]


def run_once(cls, engine, params, steps):
    cls(engine=engine, seed=1, record_every=0, **params).run(steps)


def allocated(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(sizes=(("python", 1000), ("compiled", 1000), ("compiled", 10_000))):
    print("| model | engine | agents | ms | time factor | MB | memory factor |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for (engine, count), (cls, sized, steps) in itertools.product(sizes, GROWING):
        runs = [partial(run_once, cls, engine, sized(n), steps) for n in (count, 10 * count)]
        runs[0]()
        (quick, slow), (little, much) = medians(runs, 3), map(allocated, runs)
        print(
            f"| {cls.__name__.lower()} | {engine} | {count:,} | {quick * 1e3:.0f} "
            f"| {slow / quick:.1f} | {little / 1e6:.1f} | {much / little:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parts = {
        "threads": threads,
        "python-threads": partial(threads, "python", 2000),
        "locality": locality,
        "wealth": wealth,
        "ten-million": ten_million,
        "growth": growth,
        "million": partial(growth, [("compiled", 100_000)]),
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
