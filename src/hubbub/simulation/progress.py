"""Shows how a run is going."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from hubbub.compiled.activity import is_compiling
from hubbub.data.call_log import Usage
from hubbub.simulation.bars import Pace, Status, showing
from hubbub.simulation.runner import check_run


class Stepping(Protocol):
    """A model or a cluster."""

    @property
    def steps(self) -> int: ...


def showing_progress(
    subject: Stepping, steps: int | None, usage: Callable[[], Usage], is_asked_for: bool = False
) -> AbstractContextManager[None]:
    """For a run of so many more steps."""
    first, pace = subject.steps, Pace()
    total = None if steps is None else int(steps)

    def status() -> Status:
        now, calls = of_steps(), usage()
        return now._replace(text=f"{now.text}, {calls}") if calls.calls else now

    def of_steps() -> Status:
        now = subject.steps
        done = now - first
        if is_compiling():
            note = " (once: the machine code is kept for later runs)"
            return Status("compiling", done, total, "compiling", note)
        if not now and total != 0:
            return Status("setting up", done, total, "setting up")
        if total is None:
            return Status(f"step {now:,}", done, None, "step", " (Ctrl-C ends the run)")
        if done:
            pace.note(done)
        text = f"step {now:,} of {first + total:,}"
        return Status(text, done, total, "step", pace.time_left(done, total))

    return showing(status, is_asked_for)


def progress_if(
    is_asked_for: bool, subject: Stepping, steps: int | None, usage: Callable[[], Usage]
) -> AbstractContextManager[None]:
    """For the `progress` of `run`."""
    if not is_asked_for:
        return nullcontext()
    check_run(steps, None, 0)
    return showing_progress(subject, steps, usage, is_asked_for=True)
