"""Times importing, the first compilation, and loading from the cache, each in a new process.

python benchmarks/start_up.py
"""

import os
import statistics
import subprocess
import sys
import tempfile

TIMED = (
    "import time\n{before}\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
)
MODELS = {"schelling": "Schelling", "flocking": "Flocking", "wolf_sheep": "WolfSheep"}


def seconds(code, before="", **variables):
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-c", TIMED.format(before=before, code=code)]
    return float(subprocess.check_output(command, env=environment))


def main():
    rounds = [(seconds("import hubbub"), seconds("import mesa")) for _ in range(12)][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"import hubbub: {ours:.3f} s; import mesa: {theirs:.3f} s; ratio {ours / theirs:.2f}\n")
    print("| model | empty cache, s | warm cache, s | ratio |\n|---|--:|--:|--:|")
    for module, cls in MODELS.items():
        before = f"from hubbub.examples.{module} import {cls}"
        code = f"{cls}(engine='compiled').run(1)"
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (seconds(code, before, HUBBUB_CACHE_DIR=cache) for _ in range(6))
        later = statistics.median(warm)
        print(f"| {module.replace('_', '-')} | {cold:.1f} | {later:.2f} | {later / cold:.2f} |")


if __name__ == "__main__":
    main()
