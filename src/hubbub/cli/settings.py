"""Reads `--set NAME=VALUE` by the types that a model declares."""

import ast
from decimal import Decimal
from pathlib import Path
from typing import Any

from hubbub.core.errors import InputError, suggest
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Maybe, Opaque, Type
from hubbub.simulation.model import unknown_parameter

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def read_settings(cls: Any, settings: list[str]) -> dict[str, Any]:
    params, values = cls._declared.params, {}
    by_spelling = {name.lower(): name for name in params} | {name: name for name in params}
    for setting in settings:
        typed, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, as in --set size=50, not {setting!r}.")
        typed = typed.strip().replace("-", "_")
        name = by_spelling.get(typed) or by_spelling.get(typed.lower())
        if name is None:
            if typed in ("seed", "steps", "engine", "schedule", "record", "record_every"):
                raise InputError(f"{typed} is no parameter. Use --{typed.replace('_', '-')}.")
            raise unknown_parameter(cls, typed)
        try:
            values[name] = _read(params[name].type, text.strip())
        except (ValueError, ArithmeticError, SyntaxError, KeyError):
            cure = _cure(params[name].type, text)
            raise InputError(f"{cls.__name__}.{name} cannot be {text!r}. {cure}") from None
    return values


def _read(kind: Type, text: str) -> Any:
    if isinstance(kind, Maybe):
        return None if text.lower() in ("none", "") else _read(kind.item, text)
    if kind == BOOL:
        return _TRUTH[text.lower()]
    if kind == FLOAT:
        return float(text)
    if kind == INT:
        number = Decimal(text)  # also takes 1e6, exactly
        if number != number.to_integral_value() or number.adjusted() > 100:
            raise ValueError
        return int(number)
    if isinstance(kind, Choice):
        members = {member.name.lower(): member for member in kind.members}
        return ({str(member.value).lower(): member for member in kind.members} | members)[
            text.lower()
        ]
    if kind == Opaque("Path"):
        return Path(text)
    if kind in (Opaque("str"), Opaque("str | None")):
        return text
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if isinstance(kind, Opaque) and not str(kind).startswith(("list", "tuple", "dict", "set")):
            return text
        raise


def _cure(kind: Type, text: str) -> str:
    kind = kind.item if isinstance(kind, Maybe) else kind
    if isinstance(kind, Choice):
        return suggest(text, [member.name for member in kind.members])
    cures: dict[Type, str] = {
        BOOL: "Give true or false.",
        INT: "Give a whole number, with no commas.",
        FLOAT: "Give a number, with a decimal point as in 0.5.",
    }
    return cures.get(kind, f"Write a {kind} as in Python.")
