"""Runs the benchmarks, and writes their figures and the chart into docs/performance.md.

    python benchmarks/report.py [SECTION ...]

All of them take about half an hour, and need an idle machine. MASON_JAR is the path of its jar.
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
    "mail": "mail.py",
    "routes": "routes.py",
    "mesa-geo": "against_mesa_geo.py",
    "threads": "scale.py threads",
    "wealth": "scale.py wealth ten-million",
    "growth": "scale.py growth",
    "locality": "scale.py locality",
    "sweeps": "sweeps.py",
    "distributed": "distributed.py",
    "partitions": "partitions.py speed",
    "memory": "partitions.py memory",
    "estimate": "partitions.py estimate",
    "page": "live_page.py",
    "start": "start_up.py",
}


def measured(command):
    """What a script prints, with each line that is no row of a table as an item of a list."""
    script, *words = map(os.path.expandvars, command.split())
    output = subprocess.check_output([sys.executable, HERE / script, *words], text=True)
    blocks = [block.splitlines() for block in output.strip().split("\n\n")]
    marked = [[line if line[0] == "|" else f"- {line}" for line in block] for block in blocks]
    return "\n\n".join(map("\n".join, marked))


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("llvmlite", "Mesa", "Pykka"))
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of an "
        f"{processor[1] if processor else platform.machine()}, with Python "
        f"{platform.python_version()}, {libraries}."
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
        write(name, text := measured(SECTIONS[name]))
        if name == "mesa":
            draw(text)
