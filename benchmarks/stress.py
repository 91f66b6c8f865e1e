"""Runs each bundled model at ten times its size, and for ten times its steps, under a memory cap.

    python benchmarks/stress.py [MODEL ...]

Each model has a new process. A time is CPU time, and memory the peak that tracemalloc sees in a
second run. A model that ends by itself is made longer through a parameter, if it has one.
"""

import contextlib
import io
import math
import resource
import subprocess
import sys
import time
import tracemalloc
import warnings

from hubbub.cli.models import find_model

CAP = 2 * 2**30
# For each model: the parameters that count agents, those that are a side, and those for length.
SIZES = {
    "ants": ("ants", "size", ""),
    "civil-violence": ("", "size", ""),
    "color-game": ("players", "", ""),
    "commuters": ("commuters", "", ""),
    "contract-net": ("letters", "", ""),
    "diffusion": ("population sources", "", ""),
    "doodlebugs": ("initial_ants initial_bugs", "size", ""),
    "english-auction": ("random_bidders", "", ""),
    "epidemic": ("population first_cases", "", ""),
    "fire-patrol": ("length", "", ""),
    "flocking": ("birds", "size", ""),
    "job-market": ("employers seekers", "", "days"),
    "life": ("", "size", ""),
    "number-game": ("players", "", ""),
    "opinions": ("population", "", ""),
    "ping-pong": ("players", "", "messages"),
    "prisoners-dilemma": ("", "", "rounds"),
    "relay": ("workers", "", ""),
    "rock-collectors": ("rocks explorers", "size", ""),
    "rounds": ("workers", "", "rounds"),
    "schelling": ("residents", "size", ""),
    "shapley": ("", "", "tasks"),
    "skynet": ("population", "", ""),
    "sugarscape": ("foragers", "size", ""),
    "vickrey": ("random_bidders", "", ""),
    "voting": ("voters", "", ""),
    "wealth": ("population", "", ""),
    "wolf-sheep": ("initial_sheep initial_wolves", "size", ""),
    "workflow": ("", "", "failed_checks"),
    "yellow-pages": ("providers clients", "", "shifts"),
    "zero-intelligence": ("pairs", "", ""),
}
STARTS = {
    "contract-net": {"letters": 10},
    "english-auction": {"random_bidders": 5},
    "vickrey": {"random_bidders": 5},
    "epidemic": {"population": 1000},
    "job-market": {"latency": 0.0},
}
COMPILED = {
    *("ants", "civil-violence", "diffusion", "doodlebugs", "epidemic", "flocking", "life"),
    *("opinions", "ping-pong", "schelling", "skynet", "sugarscape", "wealth", "wolf-sheep"),
    *("commuters", "zero-intelligence"),
}


def cost(cls, options, steps):
    def run():
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            model = cls(seed=1, **options)
            model.run(steps)
        return model

    start = time.process_time()
    messages = run().event_bus.counts["sent"]
    seconds = time.process_time() - start
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak, messages


def stress(name):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    cls, (counts, sides, lengths) = find_model(name), map(str.split, SIZES[name])
    usual = {key: field.default for key, field in cls._declared.params.items()}
    usual |= STARTS.get(name, {}) | {"engine": "compiled" if name in COMPILED else "python"}
    larger = usual | {key: 10 * usual[key] for key in counts}
    larger |= {key: round(math.sqrt(10) * usual[key]) for key in sides}
    longer, steps = usual | {key: 10 * usual[key] for key in lengths}, cls.default_steps
    cost(cls, usual, 1)
    base, cells = cost(cls, usual, steps), []
    for options, count in ((larger, steps), (longer, steps and 10 * steps)):
        if (options, count) == (usual, steps):
            cells.append("")
            continue
        ratios = (
            new / old for new, old in zip(cost(cls, options, count), base, strict=True) if old
        )
        cells.append(", ".join(f"{ratio:.0f}" for ratio in ratios))
    print(f"| {name} | {base[0] * 1e3:.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        stress(sys.argv[1])
    else:
        print("| model | ms | 10 x the size: time, memory, messages | 10 x the steps |")
        print("|---|--:|--:|--:|", flush=True)
        for each in sys.argv[1:] or SIZES:
            subprocess.run([sys.executable, __file__, each], check=True)
