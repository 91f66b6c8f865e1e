"""`hubbub run --profile`: time by the user's method, found by sampling, which costs little."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, TypedDict

from hubbub.compiled import activity
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError
from hubbub.simulation.model import Model
from hubbub.simultaneous.namespaces import is_users

INTERVAL = 0.001  # seconds
MOST_ROWS = 20


class Row(TypedDict):
    method: str
    runs_as: str | None
    seconds: float


class Profiler:
    """A method's time includes its calls of hubbub and of libraries, but not of other methods."""

    def __init__(self, model: Model) -> None:
        self._run = threading.get_ident()
        self._seconds: dict[tuple[str, str], float] = defaultdict(float)
        self._is_done = threading.Event()
        self._machine_code = None
        if model.engine != "python":
            from hubbub.compiled.sampler import Sampler

            engine: Any = engine_of(model)
            self._machine_code = engine.sampler = Sampler(INTERVAL)
            engine.linker.is_outdated = True
        self._thread = threading.Thread(target=self._watch, args=[time.perf_counter()], daemon=True)
        self._thread.start()

    def _watch(self, last: float) -> None:
        while True:
            is_last = self._is_done.wait(INTERVAL)
            now, place = time.perf_counter(), self._place_in_python()
            samples = self._machine_code.take() if self._machine_code else {None: 1}
            for function, count in samples.items():
                key = _place_of(function) if function else place
                self._seconds[key] += (now - last) * count / sum(samples.values())
            if is_last:
                return
            last = now

    def _place_in_python(self) -> tuple[str, str]:
        if activity.is_compiling():
            return "(compiling)", ""
        frame: FrameType | None = sys._current_frames().get(self._run)
        while frame:
            if (module := str(frame.f_globals.get("__name__"))).startswith(__package__):
                break
            if is_users(module) and frame.f_code.co_filename != "<string>":  # a dataclass's code
                return _method(frame.f_code), "Python"
            frame = frame.f_back
        return "(hubbub)", ""

    def stop(self) -> list[Row]:
        self._is_done.set()
        self._thread.join()
        if self._machine_code:
            self._machine_code.stop()
        ranked = sorted(self._seconds.items(), key=lambda pair: -pair[1])
        return [{"method": it, "runs_as": how or None, "seconds": s} for (it, how), s in ranked]


def _place_of(place: object) -> tuple[str, str]:
    if isinstance(place, CodeType):
        return _method(place), "machine code"
    return getattr(place, "__qualname__", repr(place)), "Python"  # marked with @hb.python


def _method(code: CodeType) -> str:
    """A lambda or comprehension counts towards the method that it is in."""
    return code.co_qualname.split(".<locals>.<")[0]


def cannot_profile(what: str) -> InputError:
    return InputError(f"--profile follows one thread of one process. Run it without {what}.")


@contextmanager
def profiling(model: Model, rows: list[Row]) -> Iterator[None]:
    """Fills `rows` at the end."""
    usual, profiler = sys.getswitchinterval(), Profiler(model)
    sys.setswitchinterval(INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
        rows += profiler.stop()


def profile_as_text(rows: list[Row]) -> list[str]:
    total = sum(row["seconds"] for row in rows)
    shown = [row for row in rows[:MOST_ROWS] if row["seconds"] >= total / 1000]
    width = max(len(row["method"]) for row in shown)
    lines = [
        f"  {row['method']:{width}}  {row['seconds']:7.3f} s  {row['seconds'] / total:6.1%}  "
        f"{row['runs_as'] or ''}".rstrip()
        for row in shown
    ]
    return ["Time by method:", *lines]
