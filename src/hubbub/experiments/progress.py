"""Shows how far some work has got, from another thread, so that the work pays nothing for it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

QUIET_SECONDS = 1.0  # shorter work shows nothing
SECONDS_BETWEEN_LINES = 5.0  # when there is no terminal to draw a bar on


@contextmanager
def showing(show: Callable[[threading.Event], None]) -> Iterator[None]:
    """If this block lasts, call `show` with an event that is set at the block's end."""
    over = threading.Event()

    def watch() -> None:
        if not over.wait(QUIET_SECONDS):
            show(over)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def draw_bar(
    status: Callable[[], tuple[str, int]], total: int | None, over: threading.Event, adds_time: bool
) -> None:
    """`status` gives a text and a count. With `adds_time`, the time left follows the bar."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    spinner = progress.SpinnerColumn("line" if terminal.options.ascii_only else "dots")
    words, bar = progress.TextColumn("{task.description}"), progress.BarColumn()
    time_left = progress.TimeRemainingColumn()
    columns = (spinner, words, bar, time_left) if adds_time else (spinner, bar, words)
    with progress.Progress(
        *columns, console=terminal, transient=True, auto_refresh=False, redirect_stdout=False
    ) as display:
        task = display.add_task("", total=total)
        while not over.is_set():
            text, count = status()
            display.update(task, description=text, completed=count, refresh=True)
            over.wait(0.15)


class Progress:
    """How many runs of an experiment are done, and how long the rest will take."""

    def __init__(self, total: int, done: int) -> None:
        self._total, self._done, self._failed = total, done, 0
        self._first: tuple[float, int] | None = None  # starting and compiling set no pace

    def count(self, has_failed: bool) -> None:
        self._done += 1
        self._failed += has_failed
        self._first = self._first or (time.monotonic(), self._done)

    def text(self) -> str:
        text = f"{self._done:,} of {self._total:,} runs"
        if self._failed:
            text += f", {self._failed:,} failed"
        if self._first and self._done > self._first[1]:
            pace = (time.monotonic() - self._first[0]) / (self._done - self._first[1])
            text += f", {timedelta(seconds=round(pace * (self._total - self._done)))} left"
        return text

    def show(self, over: threading.Event) -> None:
        if sys.stderr.isatty():
            return draw_bar(lambda: (self.text(), self._done), self._total, over, adds_time=False)
        while not over.is_set():
            print(self.text(), file=sys.stderr, flush=True)
            over.wait(SECONDS_BETWEEN_LINES)
