"""A value of any kind as text, at a cost that depends on how much of it is shown."""

import enum
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np

from hubbub.core.columns import Json
from hubbub.view.live.wishes import Wishes

LETTERS = 240
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"), tuple: ("(", ")"), set: ("{", "}"), dict: ("{", "}"),
}  # fmt: skip


def beginning(value: object, most: int) -> tuple[str, bool]:
    """Its first `most` characters, and whether it has more. A `repr` that raises does no harm."""
    text = ""
    try:
        for piece in [value] if isinstance(value, str) else _pieces(value):
            text += piece[: most + 1]
            if len(text) > most:
                break
    except Exception:
        text = f"<{type(value).__name__}>"
    return text[:most], len(text) > most


def short(value: object, most: int = LETTERS) -> str:
    text, is_cut = beginning(value, most)
    return text + "…" * is_cut


def _pieces(value: object) -> Iterator[str]:
    """Its `repr`, bit by bit. An array is written as a list, since NumPy leaves out the middle."""
    if isinstance(value, np.ndarray) and value.ndim:
        opening, closing = _BRACKETS[list]
    elif isinstance(value, list | tuple | set | dict) and type(value) in _BRACKETS and value:
        opening, closing = _BRACKETS[type(value)]
    else:
        yield repr(value.item() if isinstance(value, np.number | np.bool_) else value)
        return
    yield opening
    for place, item in enumerate(value):
        yield ", " if place else ""
        yield from _pieces(item)
        if isinstance(value, dict):
            yield ": "
            yield from _pieces(value[item])
    yield "," * (type(value) is tuple and len(value) == 1) + closing


def _readable(value: object, is_exact: bool) -> object:
    if isinstance(value, enum.Enum):
        return value.name
    if type(value) is tuple and 1 < len(value) <= 3 and {*map(type, value)} <= {int, float}:
        return f"({', '.join(str(_readable(each, is_exact)) for each in value)})"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        digits = len(f"{abs(value):.0f}") + 2 if 1e4 <= abs(value) < 1e15 else 6
        return repr(value).removesuffix(".0") if is_exact else format(value, f".{digits}g")
    return str(value) if isinstance(value, date | timedelta) else value


def cell(panel: str, name: str, value: object, wishes: Wishes) -> Json:
    """A named value. The page asks for more of its text by its `key`."""
    key, exact = f"{panel}: {name}", _readable(value, True)
    shown = exact if wishes.all_digits else _readable(value, False)
    text, is_cut = beginning(shown, wishes.most(key, LETTERS))
    is_rounded = isinstance(exact, str) and shown != exact
    return {"key": key, "name": name, "text": text, "is_cut": is_cut, "is_rounded": is_rounded}
