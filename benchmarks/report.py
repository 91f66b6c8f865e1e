"""Runs the benchmarks, and writes their figures and the chart into docs/performance.md.

    python benchmarks/report.py [SECTION ...]

The last section of that page says what they need.
"""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent
PAGE, CHART = HERE.parent / "docs/performance.md", HERE.parent / "docs/images/against-mesa.png"
SECTIONS = {
    "mesa": "against_mesa.py",
    "mason": "against_mason.py $MASON_JAR",
    "huge": "against_mason.py $MASON_JAR schelling-huge flocking-huge wolf-sheep-huge",
    "ordinary": "ordinary.py",
    "loops": "python_loops.py",
    "ping-pong": "mail.py ping-pong",
    "skynet": "mail.py skynet",
    "waiting": "mail.py waiting",
    "idle": "mail.py idle",
    "calls": "outside_calls.py",
    "routes": "routes.py",
    "mesa-geo": "against_mesa_geo.py",
    "sioux-falls": "routes.py $SIOUX_FALLS",
    "threads": "scale.py threads",
    "python-threads": "scale.py python-threads",
    "wealth": "scale.py wealth",
    "ten-million": "scale.py ten-million",
    "growth": "scale.py growth",
    "locality": "scale.py locality",
    "sweeps": "sweeps.py",
    "partitions": "partitions.py speed",
    "memory": "partitions.py memory",
    "estimate": "partitions.py estimate",
    "distributed": "distributed.py flocking mail",
    "overheads": "distributed.py barrier border",
    "page": "live_page.py",
    "import": "start_up.py import",
    "first-run": "start_up.py first-run",
    "edit": "start_up.py edit",
}


def measured(name):
    """The tables that a section's script prints."""
    script, *words = map(os.path.expandvars, SECTIONS[name].split())
    python = os.environ["FREE_THREADED"] if name == "python-threads" else sys.executable
    return subprocess.check_output([python, HERE / script, *words], text=True).strip()


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    names = "llvmlite", "Mesa", "Mesa-Geo", "NetworkX", "Pykka", "openai"
    return (
        f"The figures were measured on {len(os.sched_getaffinity(0))} cores of an "
        f"{processor[1] if processor else platform.machine()}, with Python "
        f"{platform.python_version()},\n{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def draw(table):
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for shift, column, label, color in (
        (-0.2, 3, "Python engine", "#E69F00"),
        (0.2, 5, "compiled", "#0072B2"),
    ):
        places, ratios = [n + shift for n in range(len(rows))], [float(r[column]) for r in rows]
        bars = axes.barh(places, [r - 1 for r in ratios], 0.38, left=1, label=label, color=color)
        axes.bar_label(bars, [row[column] for row in rows], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 600), xlabel="times as fast as Mesa")
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(CHART, dpi=110)


def write(name, text):
    start, end = f"<!-- {name} -->", "<!-- end -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n\n{text}\n\n{rest[rest.index(end) :]}")
    print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    write("machine", machine())
    for name in sys.argv[1:] or SECTIONS:
        write(name, text := measured(name))
        if name == "mesa":
            draw(text)
