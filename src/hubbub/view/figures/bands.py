"""What a line and its band say of some runs: their mean and its interval, or their quantiles."""

import numbers
from typing import NamedTuple

import numpy as np

from hubbub.core.errors import InputError
from hubbub.experiments.study import CONFIDENCE, Floats, means_by_group
from hubbub.view.colors import Array

Quantiles = tuple[float, float] | None


class Band(NamedTuple):
    x: Array
    middle: Floats
    low: Floats
    high: Floats


def check(band: object) -> None:
    is_pair = isinstance(band, (list, tuple)) and len(band) == 2
    ends = [float(end) for end in band if isinstance(end, numbers.Real)] if is_pair else []  # type: ignore[attr-defined]
    if band is not None and not (len(ends) == 2 and 0 <= ends[0] < ends[1] <= 1):
        raise InputError(
            f"band takes a lower and a higher quantile from 0 to 1, as in band=(0.05, 0.95), not "
            f"{band!r}."
        )


def words(band: Quantiles, replicates: int) -> str:
    if band is None:
        return f"mean of {replicates:,} replicates with its {CONFIDENCE:.0%} interval"
    low, high = (f"{100 * end:g}%" for end in band)
    return f"median of {replicates:,} replicates, with their {low} to {high} quantiles"


def by_key(keys: Array, values: Floats, band: Quantiles = None) -> Band:
    """Of the finite values that each key has."""
    distinct, groups = np.unique(keys, return_inverse=True)
    if band is None:
        _, mean, _, reach = means_by_group(groups, values, len(distinct))
        # The mean of a count is not below zero, whatever its t interval says.
        floor = -np.inf if (values < 0).any() else 0
        return Band(distinct, mean, np.maximum(mean - reach, floor), mean + reach)
    order = np.argsort(groups, kind="stable")
    parts = np.split(values[order], np.flatnonzero(np.diff(groups[order])) + 1)
    return _quantiles(distinct, parts if len(distinct) else [], band)


def over_time(runs: Array, times: Array, values: Floats, band: Quantiles) -> Band:
    """The rows come run by run. For quantiles, a run that has ended keeps its last value."""
    if band is None or not len(runs):
        return by_key(times, values, band)
    distinct, starts = np.unique(times), np.flatnonzero(np.diff(runs)) + 1
    courses = [
        np.append(np.nan, own)[np.searchsorted(at, distinct, side="right")]
        for at, own in zip(np.split(times, starts), np.split(values, starts), strict=True)
    ]
    return _quantiles(distinct, list(np.transpose(courses)), band)


def _quantiles(x: Array, samples: list[Floats], band: tuple[float, float]) -> Band:
    finite = (each[np.isfinite(each)] for each in samples)
    rows = [np.quantile(each, [0.5, *band]) if len(each) else [np.nan] * 3 for each in finite]
    return Band(x, *np.array(rows).reshape(-1, 3).T)
