"""Chooses the points of a sweep, and checks each value before anything runs."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from hubbub.core.annotations import resolved
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import Field, schema_of
from hubbub.core.missing import is_missing, is_optional
from hubbub.core.random import key_for
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Maybe
from hubbub.experiments.tasks import Point
from hubbub.simulation.model import Model, unknown_parameter
from hubbub.simulation.options import OPTIONS

MAX_RUNS = 1_000_000
DESIGNS = ("factorial", "lhs", "sobol")


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        count = f"{runs:,}" if runs < 10**18 else f"about 10^{math.log10(runs):.0f}"
        raise InputError(
            f"That makes {count} runs, and the limit is {MAX_RUNS:,}. Use fewer values, samples "
            "or replicates. A sampled design covers many parameters with few runs."
        )


def field_of(model: type[Model], name: str) -> Field:
    if name in (*OPTIONS, "steps"):
        cure = "Use replicates" if name == "seed" else f"Give {name} as an option of its own"
        raise InputError(f"{name} is not a parameter of {model.__name__}. {cure}.")
    if name not in schema_of(model).params:
        raise unknown_parameter(model, str(name))
    return schema_of(model).params[name]


def checked(model: type[Model], values: object, what: str) -> Point:
    if not isinstance(values, Mapping):
        raise InputError(f"{what} must be a dict of parameters and values, not {values!r:.80}.")
    return {name: field_of(model, name).checked(value, model) for name, value in values.items()}


def _filled(model: type[Model], name: str, value: object, is_cell: bool = False) -> object:
    """A point's value, unless it is missing. In a table's cell, None too says that it is."""
    field = field_of(model, name)
    if not is_missing(value) or (value is None and not is_cell):
        return value
    if is_optional(field.type):
        return None
    if is_missing(field.default):  # then the model expects that
        return field.default
    raise InputError(
        f"A value for {model.__name__}.{name} is missing ({value!r}). Fill it in, or drop that "
        "point."
    )


def factorial(model: type[Model], vary: object, replicates: int) -> list[Point]:
    """Every combination, with the last parameter changing fastest."""
    if not isinstance(vary, Mapping):
        raise InputError(
            f'vary must give each parameter its values, as in {{"size": [10, 20]}}, not '
            f'{vary!r:.80}. To sample between bounds, add design="lhs" and samples=.'
        )
    fields = {name: field_of(model, name) for name in vary}
    check_size(math.prod(_count(name, values) for name, values in vary.items()) * replicates)
    levels = []
    for name, values in vary.items():
        filled = (_filled(model, name, each, hasattr(values, "shape")) for each in values)
        levels.append([fields[name].checked(each, model) for each in filled])
    return [dict(zip(vary, values, strict=True)) for values in product(*levels)]


def _count(name: str, values: Any) -> int:
    if isinstance(values, range) and values:  # len overflows on a vast one
        return (values[-1] - values[0]) // values.step + 1
    is_listed = isinstance(values, Sequence) and not isinstance(values, (str, bytes))
    if not (is_listed or len(getattr(values, "shape", ())) == 1):
        raise InputError(
            f"vary needs a list of values for {name}, not {values!r:.80}. Put them in a list, "
            "or give a single value in fixed."
        )
    if not len(values):
        raise InputError(f"vary has no values for {name}. Give it at least one.")
    return len(values)


def listed(model: type[Model], points: Any, fixed: Point, replicates: int) -> list[Point]:
    """What a point leaves out has its value in `fixed`, or else its default."""
    if hasattr(points, "columns"):
        check_size(len(points) * replicates)
        points = [
            {name: _filled(model, name, cell, is_cell=True) for name, cell in row.items()}
            for row in _rows(model, points)
        ]
    if isinstance(points, str) or not isinstance(points, Sequence) or not points:
        raise InputError(
            f'points must be a list like [{{"size": 10}}, {{"size": 20}}], not {points!r:.80}.'
        )
    check_size(len(points) * replicates)
    points = [
        {name: _filled(model, name, value) for name, value in point.items()}
        if isinstance(point, Mapping)
        else point
        for point in points
    ]
    given = [checked(model, point, "Each point") for point in points]
    names = dict.fromkeys(name for point in given for name in point)
    usual = {name: fixed.get(name, field_of(model, name).initial(model)) for name in names}
    return [usual | point for point in given]


def _rows(model: type[Model], frame: Any) -> list[Point]:
    if hasattr(frame, "to_dicts"):
        return list(frame.to_dicts())
    levels = [name for name in frame.index.names if name in schema_of(model).params]
    levels = [name for name in levels if name not in frame.columns]
    return list((frame.reset_index(levels) if levels else frame).to_dict("records"))


@dataclass(frozen=True)
class Span:
    """The values that a parameter may be given: numbers from `low` to `high`, or `choices`.

    With an `origin`, the numbers are days after that.
    """

    low: Any
    high: Any
    choices: Sequence[object] = ()
    origin: date | None = None

    @property
    def ends(self) -> tuple[object, object]:
        return self.value(self.low), self.value(self.high)

    def value(self, number: Any) -> object:
        if self.origin:
            return self.origin + timedelta(days=number)
        return self.choices[number] if self.choices else number

    def at(self, share: float) -> object:
        """The value that lies `share` of the way along. Whole numbers get equal shares."""
        if isinstance(self.low, float):
            return min(self.high, self.low + share * (self.high - self.low))
        return self.value(self.whole_at(share))

    def whole_at(self, share: float) -> int:
        return int(min(self.high, self.low + int(share * (self.high - self.low + 1))))


def spans(model: type[Model], vary: object, fixed: Point) -> dict[str, Span]:
    """`vary` is names, or maps each to (low, high) or None. None takes all that have bounds."""
    if vary is None:
        vary = [
            name
            for name, field in schema_of(model).params.items()
            if field.param and None not in (field.param.low, field.param.high) and name not in fixed
        ]
    if isinstance(vary, (str, list, tuple)):
        vary = dict.fromkeys([vary] if isinstance(vary, str) else map(str, vary))
    if not isinstance(vary, Mapping) or not vary:
        raise InputError(
            'Say which parameters to vary, as in vary=["rate"] or vary={"rate": (0, 1)}, or give '
            "them low= and high= in hb.param."
        )
    return {name: _span(model, name, bounds) for name, bounds in vary.items()}


def _span(model: type[Model], name: str, bounds: object) -> Span:
    field = field_of(model, name)
    kind = field.type.item if isinstance(field.type, Maybe) else field.type
    choices: list[object] = [False, True]
    if isinstance(kind, Choice):
        choices = [*kind.members]
    elif kind != BOOL:
        choices = _literals(field.annotation, field.owner)
    if bounds is None and choices:
        return Span(0, len(choices) - 1, choices)
    is_date = field.shape.dates is date and not field.shape.collection
    if kind not in (INT, FLOAT) and not is_date:
        raise InputError(
            f"{name} is declared as {kind}, so it has no range to sample. List its values in a "
            "factorial sweep."
        )
    assert field.param
    bounds = (field.param.low, field.param.high) if bounds is None else bounds
    if not (isinstance(bounds, (list, tuple)) and len(bounds) == 2):
        raise InputError(f"The range of {name} must be (low, high), not {bounds!r:.80}.")
    if any(end is None or end in (math.inf, -math.inf) for end in bounds):
        raise InputError(
            f"{name} has no bounds to sample between. Give low= and high= in hb.param, or a "
            f'range, as in vary={{"{name}": (0, 10)}} (--vary {name}=0:10).'
        )
    if kind == INT:  # as in high=1e6
        bounds = [int(end) if isinstance(end, float) and end % 1 == 0 else end for end in bounds]
    low, high = (field.checked(end, model) for end in bounds)
    if low >= high:
        raise InputError(f"The range of {name} must go from low to high, not {low} to {high}.")
    return Span(0, (high - low).days, origin=low) if is_date else Span(low, high)


def _literals(annotation: object, owner: type) -> list[object]:
    """The values of a Literal. As for a bool or an enum that can be None, that is left out."""
    annotation = resolved(annotation, owner)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return list(arguments)
    if origin not in (Annotated, Union, UnionType):
        return []
    options = arguments[:1] if origin is Annotated else arguments
    found = [_literals(each, owner) for each in options if each is not NoneType]
    return [value for each in found for value in each] if all(found) else []


def scaled(ranges: dict[str, Span], shares: NDArray[np.float64]) -> list[Point]:
    """A point for each row of numbers from 0 to 1."""
    return [
        {name: span.at(share) for (name, span), share in zip(ranges.items(), row, strict=True)}
        for row in shares.tolist()
    ]


def sampled(ranges: dict[str, Span], design: str, samples: int, seed: int) -> list[Point]:
    from scipy.stats import qmc

    kind = qmc.Sobol if design == "sobol" else qmc.LatinHypercube
    sampler = kind(len(ranges), rng=np.random.default_rng(key_for(seed, "design")))
    with warnings.catch_warnings(action="ignore"):  # that Sobol's are best in powers of two
        return scaled(ranges, sampler.random(samples))


def one_of(what: str, value: object, known: tuple[str, ...]) -> str:
    if str(value).lower() not in known:
        raise InputError(f"There is no {what} {value!r}. {suggest(str(value), known)}")
    return str(value).lower()
