"""Shows how many runs are done and how long the rest will take, from another thread."""

import sys
import threading
import time
from datetime import timedelta

QUIET_SECONDS = 1.0  # a shorter experiment shows nothing
SECONDS_BETWEEN_LINES = 5.0  # when there is no terminal to draw a bar on


class Progress:
    def __init__(self, total: int, done: int, is_shown: bool) -> None:
        self._total, self._done, self._failed = total, done, 0
        self._first: tuple[float, int] | None = None  # starting and compiling set no pace
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)
        if is_shown:
            self._thread.start()

    def count(self, has_failed: bool) -> None:
        self._done += 1
        self._failed += has_failed
        self._first = self._first or (time.monotonic(), self._done)

    def close(self) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def text(self) -> str:
        text = f"{self._done:,} of {self._total:,} runs"
        if self._failed:
            text += f", {self._failed:,} failed"
        if self._first and self._done > self._first[1]:
            pace = (time.monotonic() - self._first[0]) / (self._done - self._first[1])
            text += f", {timedelta(seconds=round(pace * (self._total - self._done)))} left"
        return text

    def _show(self) -> None:
        if self._over.wait(QUIET_SECONDS):
            return
        if sys.stderr.isatty():
            return self._draw_bar()
        while not self._over.is_set():
            print(self.text(), file=sys.stderr, flush=True)
            self._over.wait(SECONDS_BETWEEN_LINES)

    def _draw_bar(self) -> None:
        from rich import console, progress

        terminal = console.Console(stderr=True)
        with progress.Progress(
            progress.SpinnerColumn("line" if terminal.options.ascii_only else "dots"),
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            console=terminal,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("", total=self._total)
            while not self._over.is_set():
                bar.update(task, description=self.text(), completed=self._done, refresh=True)
                self._over.wait(0.2)
