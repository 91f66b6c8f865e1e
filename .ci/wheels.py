"""Checks that `pip install .` needs no compiler on any system that the README names.

pip takes a package's newest version even if that has no wheel. So it is not enough that wheels
exist: resolving with and without source packages must give the same versions.
"""

import subprocess
import sys
import tomllib
from itertools import product
from pathlib import Path

SYSTEMS = (
    "x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc",
    "x86_64-apple-darwin", "aarch64-apple-darwin",
)  # fmt: skip
PYTHONS = ("3.11", "3.12", "3.13")
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))


def resolved(system: str, python: str, *flags: str) -> set[str]:
    """The pinned packages. Exits if there are none that fit."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-header", "--no-annotate"]
    command += [f"--python={sys.executable}", f"--python-version={python}"]
    command += [f"--python-platform={system}", *flags]
    wanted = "\n".join(PROJECT["project"]["dependencies"])
    done = subprocess.run(command, input=wanted, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{system}, Python {python}: {done.stderr}")
    return set(done.stdout.split())


def main() -> int:
    failures = 0
    for system, python in product(SYSTEMS, PYTHONS):
        sources = resolved(system, python) - resolved(system, python, "--only-binary=:all:")
        verdict = f"no wheel for {', '.join(sorted(sources))}" if sources else "only wheels"
        print(f"{system}, Python {python}: {verdict}")
        failures += bool(sources)
    return failures


if __name__ == "__main__":
    sys.exit(main())
