"""What a sweep adds to its runs, and what a second process gains. Needs two idle cores.

python benchmarks/sweeps.py [--quick]

Each figure is a ratio of two timings that were taken one after the other.
"""

import statistics
import subprocess
import sys
import tempfile
import time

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


def compare(what, goal, one, other):
    ratios = [seconds(one) / seconds(other) for _ in range(ROUNDS)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {what} | {statistics.median(ratios):.2f} | {spread} | {goal} |", flush=True)


def main():
    saved(0)  # compiles, and imports what the tables need
    print(f"{SMALL_RUNS:,} compiled runs of schelling, as a multiple of a loop's time\n")
    print("| sweep | median | range | goal |\n|---|--:|--:|--:|")
    for what, one, other in [
        ("a whole program, one worker", program("swept"), program("alone")),
        ("a whole program, one worker, saving", program("saved"), program("alone")),
        ("in a warm process, no worker", lambda: swept(0), alone),
        ("in a warm process, no worker, saving", lambda: saved(0), alone),
    ]:
        compare(what, "at most 1.5", one, other)
    compare("in a warm process, starting one worker", "none", lambda: swept(1), alone)
    print(f"\n{LONG_RUNS:,} runs of schelling on the Python engine\n")
    print("| throughput | median | range | goal |\n|---|--:|--:|--:|")
    compare(
        "two processes over one",
        "at least 1.7",
        lambda: swept(1, LONG_RUNS, "python"),
        lambda: swept(2, LONG_RUNS, "python"),
    )


if __name__ == "__main__":
    PROGRAMS.get(sys.argv[1] if sys.argv[1:] else "", main)()
