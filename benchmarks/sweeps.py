"""What a sweep adds to its runs, and what a second process gains. Needs two idle cores.

python benchmarks/sweeps.py [--quick]

Each figure is a ratio of two timings that were taken one after the other.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from tables import print_table

import hubbub as hb
from hubbub.examples.schelling import Schelling

IS_QUICK = "--quick" in sys.argv  # only shows that this works
ROUNDS, SMALL_RUNS, LONG_RUNS = (1, 20, 2) if IS_QUICK else (5, 2000, 400)


def alone():
    for seed in range(SMALL_RUNS):
        Schelling(seed=seed, engine="compiled").run(20)


def swept(processes, runs=SMALL_RUNS, engine="compiled", out=None):
    options = {"engine": engine, "processes": processes, "out": out, "progress": False}
    study = hb.sweep(Schelling, replicates=runs, seed=1, **options)
    assert study.runs["happy"].count() == runs


def saved(processes):
    with tempfile.TemporaryDirectory() as out:
        swept(processes, out=out)


PROGRAMS = {"alone": alone, "swept": lambda: swept(1), "saved": lambda: saved(1)}


def program(name):
    """A new interpreter, so that both sides pay for importing and for loading machine code."""
    return lambda: subprocess.run([sys.executable, __file__, name, *sys.argv[1:]], check=True)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(what, one, other):
    ratios = [seconds(one) / seconds(other) for _ in range(ROUNDS)]
    return [what, f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def main():
    saved(0)  # compiles, and imports what the tables need
    print_table(
        [f"{SMALL_RUNS:,} compiled runs", "times as long as a loop", "range"],
        compare("a whole program, one worker", program("swept"), program("alone")),
        compare("a whole program, one worker, saving", program("saved"), program("alone")),
        compare("a running process, no worker", lambda: swept(0), alone),
        compare("a running process, no worker, saving", lambda: saved(0), alone),
        compare("a running process that starts one worker", lambda: swept(1), alone),
    )
    one, two = (partial(swept, processes, LONG_RUNS, "python") for processes in (1, 2))
    print_table(
        [f"{LONG_RUNS:,} runs on the Python engine", "times as fast as one worker", "range"],
        compare("two workers", one, two),
    )


if __name__ == "__main__":
    PROGRAMS.get(sys.argv[1] if sys.argv[1:] else "", main)()
