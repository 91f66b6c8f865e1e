"""What engine="auto" says when a model needs the Python engine."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any

from hubbub.compiled.limits import MARK
from hubbub.core.errors import CompileError

ADVICE = 'engine="auto" cannot change engines at this point of a run. Use engine="python".'

_PLACE = re.compile(r'File "(.+)", line (\d+)')
_NO_REASON = re.compile(r'File "|\s|$|\d+ things in this model')
_SENTENCE_END = re.compile(r"(?<=[^.]\.) (?=[A-Z])")
_LISTENER: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)
_SAID: dict[Any, int] = {}  # so that a loop over many models warns once


class FallbackWarning(UserWarning):
    """engine="auto" has chosen the Python engine."""


def is_auto(engine: object) -> bool:
    """Whether it is compiled, and may yet give way."""
    return getattr(engine, "is_auto", False)


def one_line(model: type, why: object, place: str = "", steps: int = 0) -> str:
    """The first reason in a refusal. `place` is for one that names no line itself."""
    lines = str(why).splitlines()
    reason = next((line for line in lines if not _NO_REASON.match(line)), "It does not compile.")
    if found := _PLACE.search(str(why)):
        place = f"{found[1]}, line {found[2]}"
    place = place or place_of(model)
    return (
        f"{model.__name__} runs on the Python engine{f' from step {steps}' * bool(steps)}. "
        f"{place}{': ' * bool(place)}{_SENTENCE_END.split(reason)[0]} See `hubbub explain`."
    )


def say(line: str) -> None:
    if listener := _LISTENER.get():
        listener(line)
    else:  # `warn` would add a line of source, which is not the one at fault
        warnings.warn_explicit(line, FallbackWarning, "hubbub", 0, registry=_SAID)


@contextmanager
def listening() -> Iterator[list[str]]:
    """Collects the lines, in place of the warnings."""
    lines: list[str] = []
    token = _LISTENER.set(lines.append)
    try:
        yield lines
    finally:
        _LISTENER.reset(token)


def advised(error: Exception) -> Exception:
    """A refusal that comes too late to give way to, with the cure in its message."""
    if ADVICE not in str(error):
        error.args = (f"{error}\n{ADVICE}",)
    return error


def advise(error: BaseException) -> None:
    """If the Python engine would not have raised this error, say so."""
    if isinstance(error, Exception) and (isinstance(error, CompileError) or hasattr(error, MARK)):
        advised(error)


# Where the cause is.


def place_of(cls: type) -> str:
    with suppress(OSError, TypeError):  # it may have no source
        return f"{inspect.getsourcefile(cls)}, line {inspect.getsourcelines(cls)[1]}"
    return ""


def place_of_named(classes: Iterable[type], why: object) -> str:
    """That of the class with whose name a refusal begins."""
    name = re.split(r"\W", str(why), maxsplit=1)[0]
    return next((place_of(cls) for cls in classes if cls.__name__ == name), "")


def place_of_caller() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else ""


def is_users(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    is_ours = package == "hubbub" and not module.startswith("hubbub.examples")
    return not (is_ours or package in sys.stdlib_module_names)
