"""Shows how a run is going, from another thread, so that the run pays nothing for it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

from hubbub.compiled.activity import is_compiling
from hubbub.simulation.model import Model

QUIET_SECONDS = 1.0  # a shorter run shows nothing
SECONDS_BETWEEN_LINES = 5.0  # when there is no terminal to draw a bar on


def _status(model: Model, steps: int | None) -> tuple[str, str]:
    if is_compiling():
        return "compiling", " (once: the machine code is kept for later runs)"
    if not model.steps:
        return "setting up", ""
    goal = " (Ctrl-C ends the run)" if steps is None else f" of {steps:,}"
    return "step", f" {model.steps:,}{goal}"


def _draw_bar(console: Console, model: Model, steps: int | None, done: threading.Event) -> None:
    spinner = SpinnerColumn("line" if console.options.ascii_only else "dots")
    columns = spinner, TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=steps)
        while not done.is_set():
            text = "".join(_status(model, steps))
            bar.update(task, description=text, completed=model.steps, refresh=True)
            done.wait(0.15)


def _write_lines(console: Console, model: Model, steps: int | None, done: threading.Event) -> None:
    told: dict[str, float] = {}
    while not done.is_set():
        phase, detail = _status(model, steps)
        is_due = phase == "step" and time.monotonic() - told.get(phase, 0) > SECONDS_BETWEEN_LINES
        if phase not in told or is_due:
            told[phase] = time.monotonic()
            console.print(phase + detail, highlight=False)
        done.wait(0.25)


@contextmanager
def showing_progress(model: Model, steps: int | None) -> Iterator[None]:
    console, done = Console(stderr=True), threading.Event()

    def watch() -> None:
        if not done.wait(QUIET_SECONDS):
            (_draw_bar if console.is_terminal else _write_lines)(console, model, steps, done)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
