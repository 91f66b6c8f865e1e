"""The values of parameters, as an experiment's manifest and tables have them."""

import enum
import numbers
from collections.abc import Container
from datetime import date, timedelta
from pathlib import PurePath

from hubbub.core.columns import frozen, plain
from hubbub.core.reflection import SIMPLE
from hubbub.data.result_files import Manifest
from hubbub.experiments.identity import digest
from hubbub.experiments.tasks import Columns, Point
from hubbub.simulation.manifest import literals, noted


def described(fixed: Point, points: Columns) -> Manifest:
    fixed = {name: each for name, each in fixed.items() if name not in points}
    values = {name: [each] for name, each in fixed.items()} | points
    return {
        "fixed": {name: label(each) for name, each in fixed.items()},
        "points": {name: list(map(label, column)) for name, column in points.items()},
        "literals": {name: found for name, each in values.items() if (found := _literals(each))},
        "variants": {name: its for name, each in points.items() if (its := _variants(each))},
    }


def label(value: object) -> object:
    """A parameter as a table shows it. A graph, a table or a function is named, not copied."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, dict):
        return {str(label(key)): label(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(label, value))
    if isinstance(value, (enum.Enum, PurePath, numbers.Number, str, set, frozenset)):
        return plain(frozen(value))
    has_text = not hasattr(value, "__len__") and " at 0x" not in str(value)
    return getattr(value, "__name__", str(value) if has_text else type(value).__name__)


def _literals(column: list[object]) -> dict[str, str | None]:
    """By place in the column, the values that only Python can spell."""
    kinds = (list, tuple, dict, set, date, timedelta)
    return literals({str(at): noted(v) for at, v in enumerate(column) if isinstance(v, kinds)})


def _variants(column: list[object]) -> list[int] | None:
    """Numbers that tell the values apart, if their labels do not, as with two arrays."""
    objects = {id(each): each for each in column if type(each) not in SIMPLE}
    if len({repr(label(each)) for each in objects.values()}) == len(objects):
        return None
    numbers: dict[str, int] = {}
    found = [numbers.setdefault(repr(each), len(numbers) + 1) for each in _distinct(column, ())]
    return found if len(numbers) > len({repr(label(each)) for each in column}) else None


def digest_of_points(points: Columns, unwrapped: Container[object]) -> str:
    return digest([(name, _distinct(column, unwrapped)) for name, column in points.items()])


def _distinct(column: list[object], unwrapped: Container[object]) -> list[object]:
    """A digest for each value that is no number. A graph may recur at a thousand points."""
    objects = {id(each): each for each in column if type(each) not in (bool, int, float)}
    digests = {key: digest(each, unwrapped) for key, each in objects.items()}
    return [digests.get(id(each), each) for each in column]
