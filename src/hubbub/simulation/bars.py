"""Shows how far some work has got, from another thread, so that the work pays nothing for it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import copy_context
from datetime import timedelta
from typing import NamedTuple

QUIET_SECONDS = 1.0  # shorter work shows nothing, unless somebody has asked
SECONDS_BETWEEN_FRAMES = 0.15
SECONDS_BETWEEN_LINES = 5.0  # when there is nothing to draw a bar on

_terminal = threading.Lock()  # it has room for one bar


class Status(NamedTuple):
    text: str
    done: int
    total: int | None
    phase: str = ""  # a new one gets a line at once
    note: str = ""  # follows the text while the work goes on

    def __str__(self) -> str:
        return self.text + self.note


Draw = Callable[[Status], None]


class Pace:
    """Estimates from the first count on, since starting and compiling set no pace."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None

    def note(self, done: int) -> None:
        self._first = self._first or (time.monotonic(), done)

    def time_left(self, done: int, total: int) -> str:
        """To follow a count. Empty while there is no telling."""
        if not self._first or done <= self._first[1]:
            return ""
        pace = (time.monotonic() - self._first[0]) / (done - self._first[1])
        seconds = pace * (total - done)
        return f", {timedelta(seconds=round(seconds))} left" if seconds < 1e9 else ""


@contextmanager
def showing(status: Callable[[], Status], is_asked_for: bool = False) -> Iterator[None]:
    """Show the status while this block lasts. One that is asked for shows at once, and stays."""
    over, began, ending, shown = threading.Event(), time.monotonic(), "stopped after", ExitStack()
    draw: Draw | None = None

    def show(now: Status) -> None:
        nonlocal draw
        with suppress(OSError, ValueError):  # a closed stream is no reason to stop the work
            draw = draw or shown.enter_context(_display(stays=is_asked_for))
            draw(now)

    def watch() -> None:
        with suppress(OSError, ValueError), shown:  # here, as Ctrl-C does not reach this thread
            while not over.wait(SECONDS_BETWEEN_FRAMES if draw or is_asked_for else QUIET_SECONDS):
                show(status())
            if is_asked_for:
                note = f", {ending} {time.monotonic() - began:.1f} s"
                show(status()._replace(phase="over", note=note))

    # A notebook tells which cell an output is for by its thread or its context.
    watcher = threading.Thread(target=copy_context().run, args=[watch], daemon=True)
    try:
        if is_asked_for:
            show(status())
        watcher.start()
        yield
        ending = "done in"
    finally:
        over.set()
        if watcher.ident:
            watcher.join()
        else:
            shown.close()


def _display(stays: bool) -> AbstractContextManager[Draw]:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _in_notebook(stays)
    return _in_terminal(stays) if sys.stderr and sys.stderr.isatty() else _in_lines()


@contextmanager
def _in_notebook(stays: bool) -> Iterator[Draw]:
    """An update finds its output by its id, whichever cell is running by then."""
    from html import escape

    display = sys.modules["IPython.display"].display
    last = {"text/html": "", "text/plain": ""}
    handle = display(last, raw=True, display_id=True)

    def draw(status: Status) -> None:
        nonlocal last
        done, total = status.done, status.total
        if total is None and status.phase == "over":  # a bar with no value would keep moving
            total = done
        amount = "" if total is None else f' value="{done if total else 1}" max="{total or 1}"'
        bar = f'<progress{amount} style="width:20em;vertical-align:middle"></progress>'
        output = {"text/html": f"{bar} {escape(str(status))}", "text/plain": str(status)}
        if output != last:
            handle.update(last := output, raw=True)

    try:
        yield draw
    finally:
        if not stays:
            handle.update(dict.fromkeys(last, ""), raw=True)


@contextmanager
def _in_terminal(stays: bool) -> Iterator[Draw]:
    from rich import console, progress

    with ExitStack() as stack:
        terminal = console.Console(stderr=True)
        if terminal.is_dumb_terminal or not _terminal.acquire(blocking=False):
            yield stack.enter_context(_in_lines())
            return
        stack.callback(_terminal.release)
        spinner = progress.SpinnerColumn("line" if terminal.options.ascii_only else "dots")
        columns = spinner, progress.BarColumn(), progress.TextColumn("{task.description}")
        with progress.Progress(
            *columns,
            console=terminal,
            transient=not stays,
            auto_refresh=False,
            redirect_stdout=False,
        ) as display:
            task = display.add_task("", total=None)
            yield lambda it: display.update(
                task, description=str(it), completed=it.done, total=it.total, refresh=True
            )


@contextmanager
def _in_lines() -> Iterator[Draw]:
    told: dict[str, tuple[float, str]] = {}  # the latest line of each phase, with its time

    def draw(status: Status) -> None:
        then, line = told.get(status.phase, (-float("inf"), ""))
        if time.monotonic() - then > SECONDS_BETWEEN_LINES and str(status) != line and sys.stderr:
            told[status.phase] = time.monotonic(), str(status)
            print(status, file=sys.stderr, flush=True)

    yield draw
