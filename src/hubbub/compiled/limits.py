"""Errors that the Python engine would not raise."""

import enum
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


class Lack(enum.Enum):
    """What a partition can find that it needs. It then undoes its turns, and gets it."""

    LAYERS = "all cells of the layers"
    ROLL = "a row for every agent"
    WAITING = "the ids of the messages that wait in the others"


class Lacks(BaseException):
    """Its argument is a `Lack`, or the reason why only the whole model can take an activation."""

    def __init__(self, what: Lack | str) -> None:
        super().__init__(what)
        uncatchable(self)
