"""Shows how a run is going."""

import threading
import time
from contextlib import AbstractContextManager

from rich.console import Console

from hubbub.compiled.activity import is_compiling
from hubbub.experiments.progress import SECONDS_BETWEEN_LINES, draw_bar, showing
from hubbub.simulation.model import Model


def _status(model: Model, steps: int | None) -> tuple[str, str]:
    if is_compiling():
        return "compiling", " (once: the machine code is kept for later runs)"
    if not model.steps:
        return "setting up", ""
    goal = " (Ctrl-C ends the run)" if steps is None else f" of {steps:,}"
    return "step", f" {model.steps:,}{goal}"


def showing_progress(model: Model, steps: int | None) -> AbstractContextManager[None]:
    console = Console(stderr=True)

    def status() -> tuple[str, int]:
        return "".join(_status(model, steps)), model.steps

    def show(over: threading.Event) -> None:
        if console.is_terminal:
            return draw_bar(status, steps, over, adds_time=True)
        told: dict[str, float] = {}
        while not over.is_set():
            phase, detail = _status(model, steps)
            since = time.monotonic() - told.get(phase, 0)
            if phase not in told or (phase == "step" and since > SECONDS_BETWEEN_LINES):
                told[phase] = time.monotonic()
                console.print(phase + detail, highlight=False)
            over.wait(0.25)

    return showing(show)
