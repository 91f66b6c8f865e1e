"""Catches a model that draws from `random` or `numpy.random`, which no seed of hubbub's reaches."""

import linecache
import random
import sys
import sysconfig
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

_HUBBUB = Path(__file__).parents[1]
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), str(_HUBBUB), "<")


class _Caught(BaseException):
    pass


def _states() -> dict[str, object]:
    state: Any = np.random.get_state()
    _, words, *rest = state
    return {"random": random.getstate(), "numpy.random": (words.tobytes(), *rest)}


def global_draw(run: Callable[[], object]) -> str | None:
    """Which of the two `run` uses, and where."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        random.seed()  # or a model that seeds them itself could leave them as they were
        np.random.seed()
        before = _states()
        run()
        used = [name for name, state in _states().items() if state != before[name]]
        return f"it uses the global {' and '.join(used)}{_where(run)}" if used else None
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _where(run: Callable[[], object]) -> str:
    """Run again, looking at the generators after each of the user's lines."""
    random.seed()
    np.random.seed()
    before, last, found = _states(), [("", 0)], list[tuple[str, int]]()
    usual, home = (sys.gettrace(), threading.gettrace()), threading.current_thread()

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if not _is_users(frame):
            return None
        if not found and _states() != before:
            found.append(last[0])
        if found and threading.current_thread() is home:
            raise _Caught
        caller = frame.f_back
        place = caller if event == "return" and caller and _is_users(caller) else frame
        last[0] = place.f_code.co_filename, place.f_lineno
        return None if found else trace

    sys.settrace(trace)
    threading.settrace(trace)  # async hooks run in a thread of their own
    try:
        run()
    except _Caught:
        pass
    finally:
        sys.settrace(usual[0])
        threading.settrace(usual[1])
    if not (found and found[0][0]):
        return ""
    file, line = found[0]
    return f", at {file}, line {line}: {linecache.getline(file, line).strip()}"


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not file.startswith(_LIBRARIES) or file.startswith(str(_HUBBUB / "examples"))
