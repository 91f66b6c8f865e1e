"""Catches a model that draws from `random` or `numpy.random`, which no seed of hubbub's reaches."""

import linecache
import random
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

_HUBBUB = Path(__file__).parents[1]
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), str(_HUBBUB), "<")


class _Caught(BaseException):
    pass


def _states() -> dict[str, Any]:
    _, words, *rest = np.random.get_state()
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
    before, last, usual = _states(), [("", 0)], sys.gettrace()

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        file = frame.f_code.co_filename
        if file.startswith(_LIBRARIES) and not file.startswith(str(_HUBBUB / "examples")):
            return None
        if _states() != before:
            raise _Caught
        place = frame.f_back if event == "return" and frame.f_back else frame
        last[0] = place.f_code.co_filename, place.f_lineno
        return trace

    sys.settrace(trace)
    try:
        run()
    except _Caught:
        file, line = last[0]
        return f", at {file}, line {line}: {linecache.getline(file, line).strip()}"
    finally:
        sys.settrace(usual)
    return ""
