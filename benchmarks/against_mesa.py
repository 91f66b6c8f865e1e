"""Times the three reference models in hubbub and in Mesa, in turn, in one interpreter.

    python benchmarks/against_mesa.py [WORKLOAD ...]

Each round runs Mesa and then both engines, so that a busy moment hits all three. A time is CPU
time from making the model to the end of its last step. The ratio is that of the medians.
"""

import gc
import statistics
import sys
import time

import mesa_models

from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.wolf_sheep import WolfSheep

MODELS = {"schelling": Schelling, "flocking": Flocking, "wolf-sheep": WolfSheep}
ROUNDS = {"small": 21, "large": 7}


def seconds(run, *arguments):
    gc.collect()  # so that nobody pays for another's garbage
    start = time.process_time()
    run(*arguments)
    return time.process_time() - start


def run_mesa(workload, seed):
    cls, values, steps = mesa_models.WORKLOADS[workload]
    model = cls(*values, seed)
    for _ in range(steps):
        model.step()


def run_hubbub(workload, seed, engine):
    _, values, steps = mesa_models.WORKLOADS[workload]
    cls = MODELS[workload.rpartition("-")[0]]
    params = dict(zip(cls.__annotations__, values, strict=True))  # declared in the same order
    cls(**params, seed=seed, engine=engine, record_every=0).run(steps)


def measure(workload):
    runs = {
        "mesa": (run_mesa,),
        "python": (run_hubbub, "python"),
        "compiled": (run_hubbub, "compiled"),
    }
    times = {name: [] for name in runs}
    for seed in range(ROUNDS[workload.rpartition("-")[2]] + 1):
        for name, (run, *engine) in runs.items():
            times[name].append(seconds(run, workload, seed, *engine))
    return [statistics.median(each[1:]) for each in times.values()]  # round 0 warms up


def main(workloads):
    print(
        "| workload | Mesa, ms | Python engine, ms | times as fast | compiled, ms | times as fast |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for workload in workloads:
        theirs, python, compiled = measure(workload)
        print(
            f"| {workload} | {theirs * 1e3:.0f} | {python * 1e3:.0f} | {theirs / python:.1f} "
            f"| {compiled * 1e3:.1f} | {theirs / compiled:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or mesa_models.WORKLOADS)
