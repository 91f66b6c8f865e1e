"""Reads functions, classes and objects without running any of their code."""

import dis
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from hubbub.core.fields import REQUIRED, Cover

SIMPLE = frozenset({type(None), bool, int, float, str})  # which JSON holds as they are
SCALARS = SIMPLE | {bytes}


def attributes_of(owner: object) -> dict[str, Any]:
    """Those in its dict and its slots."""
    state: Any = object.__getstate__(owner)
    return (state[0] or {}) | state[1] if type(state) is tuple else state or {}


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def built_in_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of all functions, classes and comprehensions within it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested_code(each)


def instructions_of(code: CodeType) -> list[dis.Instruction]:
    """With those of the code within it."""
    return [step for each in nested_code(code) for step in dis.get_instructions(each)]


def cells_of(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def cell_value(cell: CellType) -> object:
    """REQUIRED if it is empty."""
    try:
        return cell.cell_contents
    except ValueError:
        return REQUIRED


def positional_defaults(function: FunctionType) -> dict[str, object]:
    """By name, the last one first."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))


def uncovered(entry: object) -> object:
    """A class's entry as the user left it, even while a guard stands in its place."""
    return entry.covered if isinstance(entry, Cover) else entry
