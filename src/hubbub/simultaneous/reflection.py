"""Reads functions and classes without running them, for namespaces.py and for checkpoints."""

from collections.abc import Iterator
from types import CellType, CodeType, FunctionType

from hubbub.core.fields import REQUIRED, Cover


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of all functions, classes and comprehensions within it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested_code(each)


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
