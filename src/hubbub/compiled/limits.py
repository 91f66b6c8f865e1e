"""Errors that the Python engine would not raise."""

from typing import TypeVar

from hubbub.core.errors import RunError

E = TypeVar("E", bound=BaseException)

MARK = "is_compiled_engines"


def uncatchable(error: E) -> E:
    """No `except` in a turn takes this error, as the two engines would then go different ways."""
    setattr(error, MARK, True)
    return error


def limit_error(problem: str) -> RunError:
    return uncatchable(RunError(problem))


def overflow(*values: object) -> Exception:
    why = "This int does not fit in the compiled engine's 64 bits. Use a float, or keep it smaller."
    return uncatchable(OverflowError(why))
