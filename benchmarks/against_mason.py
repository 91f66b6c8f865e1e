"""Times the three reference models in MASON 22 and on the compiled engine, in turn.

    python benchmarks/against_mason.py path/to/mason.22.jar [WORKLOAD ...]

It needs a JDK, 17 or later. The jar is in the repository JuliaDynamics/ABMFrameworksComparison.
A time is the median CPU time from making the model to the end of its last step. Both sides
warm up with as many runs, and neither is made to collect its garbage between them.
One round can be far off on a busy computer, so each side gets its best of four. The huge
workloads have one round, and run only when named.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from hubbub.examples.flocking import Flocking
from hubbub.examples.schelling import Schelling
from hubbub.examples.wolf_sheep import WolfSheep

# As in MasonModels.java: the parameters in the order of their declaration, and the steps.
WORKLOADS = {
    "schelling-small": (Schelling, (40, 1000, 1, 3), 20),
    "schelling-large": (Schelling, (100, 8000, 2, 8), 20),
    "schelling-huge": (Schelling, (1118, 1_000_000, 2, 8), 5),
    "flocking-small": (Flocking, (100, 200, 5), 100),
    "flocking-large": (Flocking, (150, 400, 15), 100),
    "flocking-huge": (Flocking, (7071, 1_000_000, 5), 3),
    "wolf-sheep-small": (WolfSheep, (25, 60, 40, 20, 0.2, 0.1), 100),
    "wolf-sheep-large": (WolfSheep, (100, 1000, 500, 10, 0.4, 0.2), 100),
    "wolf-sheep-huge": (WolfSheep, (1500, 225_000, 112_500, 10, 0.4, 0.2), 10),
}
RUNS = {"small": (150, 21), "large": (25, 21), "huge": (1, 3)}  # to warm up, and to time


def mason_ms(workload, class_path):
    command = ["java", "-cp", class_path, "MasonModels", workload]
    return float(subprocess.check_output(command, text=True).split()[0])


def hubbub_ms(workload):
    cls, values, steps = WORKLOADS[workload]
    params = dict(zip(cls.__annotations__, values, strict=True))
    warm_up, runs = RUNS[workload.rpartition("-")[2]]
    times = []
    for seed in [*range(warm_up), *range(100, 100 + runs)]:
        start = time.process_time()
        cls(**params, seed=seed, engine="compiled", record_every=0).run(steps)
        times.append(time.process_time() - start)
    return statistics.median(times[warm_up:]) * 1e3


def compare(workloads, class_path):
    print("| workload | MASON, ms | compiled, ms | times as fast |")
    print("|---|--:|--:|--:|")
    for workload in workloads:
        rounds = range(1 if workload.endswith("huge") else 4)
        pairs = [(mason_ms(workload, class_path), hubbub_ms(workload)) for _ in rounds]
        theirs, ours = map(min, zip(*pairs, strict=True))
        print(f"| {workload} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jar", type=Path, help="MASON's jar")
    parser.add_argument("workloads", nargs="*", help="by default, the small and the large ones")
    given = parser.parse_args()
    if not given.jar.is_file():
        parser.error(f"there is no file {given.jar}")
    if not shutil.which("javac"):
        parser.error("there is no javac on the PATH. Install a JDK, 17 or later")
    for name in set(given.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {name}. Choose from {', '.join(WORKLOADS)}")
    workloads = given.workloads or [name for name in WORKLOADS if not name.endswith("huge")]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("MasonModels.java")
        subprocess.run(["javac", "-cp", given.jar, "-d", folder, source], check=True)
        compare(workloads, f"{given.jar}{os.pathsep}{folder}")


if __name__ == "__main__":
    main()
