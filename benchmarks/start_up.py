"""Times importing, a model's first run, and running again after an edit, each in a new process.

    python benchmarks/start_up.py [import] [first-run] [edit] [--against PYTHON]

A run is the whole of `hubbub run MODEL --steps 1`, in wall time. All who are compared run in turn,
and a figure is the median of the rounds. PYTHON has another version of hubbub installed, which then
takes its turn too.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import long_model
from tables import print_table

ENVIRONMENT = {name: value for name, value in os.environ.items() if "DONTWRITEBYTE" not in name}
TIMED = "import time\nstart = time.perf_counter()\nimport {}\nprint(time.perf_counter() - start)"
MODELS = ("wolf-sheep", "flocking", "civil-violence")
LINES = 300


def medians(one_round, rounds):
    return map(statistics.median, zip(*(one_round() for _ in range(rounds)), strict=True))


def run(model, cache, engine="compiled", python=sys.executable):
    command = [python, "-m", "hubbub", "run", model, "--engine", engine, "--steps", "1"]
    environment = ENVIRONMENT | {"HUBBUB_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def print_head(columns, others):
    columns += ["the other version, s", "times as long"] * len(others)
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")


def print_row(label, figures, ours, theirs):
    figures += [figure for each in theirs for figure in (each, each / ours)]
    print(f"| {label} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


def importing(folder, others):
    def one_round():
        commands = [[sys.executable, "-c", TIMED.format(name)] for name in ("hubbub", "mesa")]
        return [float(subprocess.check_output(each, env=ENVIRONMENT)) for each in commands]

    one_round()
    ours, theirs = medians(one_round, 11)
    print_table(["import", "s"], ["hubbub", f"{ours:.3f}"], ["mesa", f"{theirs:.3f}"])


def first_run(folder, others):
    def one_round(model):
        cache = tempfile.mkdtemp(dir=folder)
        ours = [run(model, cache), run(model, cache), run(model, cache, "python")]
        return ours + [run(model, tempfile.mkdtemp(dir=folder), python=each) for each in others]

    one_round(MODELS[0])  # so that Python has its bytecode
    print_head(
        ["model", "empty cache, s", "cached, s", "Python engine, s", "cached / Python"], others
    )
    for model in MODELS:
        cold, warm, python, *theirs = medians(lambda model=model: one_round(model), 5)
        print_row(model, [cold, warm, python, warm / python], cold, theirs)


def edit(folder, others):
    edits = itertools.count()

    def edited(lines, shape, python=sys.executable):
        number = next(edits)
        file = folder / f"market_{number}.py"
        file.write_text(long_model.source(lines, shape, number))
        return run(str(file), folder / "cache", python=python)

    def one_round(shape):
        ours = [edited(LINES, shape), edited(10 * LINES, shape)]
        return ours + [edited(LINES, shape, each) for each in others]

    for python in (sys.executable, *others):  # so that the cache has what all models share
        edited(LINES, long_model.SHAPES[0], python)
    print_head(["agent code in", f"{LINES} lines, s", f"{10 * LINES:,} lines, s", "ratio"], others)
    for shape in long_model.SHAPES:
        short, long, *theirs = medians(lambda shape=shape: one_round(shape), 3)
        print_row(shape, [short, long, long / short], short, theirs)


if __name__ == "__main__":
    parts = {"import": importing, "first-run": first_run, "edit": edit}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--against", metavar="PYTHON", action="append", default=[])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.parts or parts:
            parts[name](Path(scratch), given.against)
            print()
