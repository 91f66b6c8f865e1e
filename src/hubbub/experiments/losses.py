"""How far a model's means are from a table, and what noise such a table may have.

Arrays of values end in an axis of metrics and one of observations, and are NaN where nothing was
observed. A *shift* has a share of each parameter's range, and `slopes` their effects over it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import gammaln, xlogy

from hubbub.core.errors import InputError, suggest
from hubbub.data.tables.header import key
from hubbub.experiments.observed import Observed
from hubbub.experiments.study import Floats

LEAST_DISPERSION, MOST_DISPERSION = 1e-2, 1e6  # at the most, counts are as good as Poisson's


class Loss:
    """The root of the mean squared difference, each metric relative to its observed size."""

    most_trials: int | None = None  # to try each made-up table against

    def __init__(self, data: Observed, replicates: int) -> None:
        self._data, self._is_seen = data, ~np.isnan(data.values)
        self._least = 0.5 / replicates  # for a mean count of 0, which may be the luck of few runs
        size = np.sqrt(_squares(data.values))[:, None]
        cells = self._is_seen.sum(axis=1, keepdims=True) * len(data.values)
        self._weights = 1 / (np.where(size > 0, size, 1.0) * np.sqrt(cells))
        self.dispersion: dict[str, float] = {}

    def __call__(self, means: Floats, table: Floats) -> Floats:
        """That of each of several means."""
        with np.errstate(over="ignore"):
            return np.asarray(np.linalg.norm(self._terms(means - table), axis=-1))

    def settle(self, centre: Floats) -> None:
        """The search is over, and these are the best means."""

    def with_noise(self, runs: Floats, centre: Floats, random: np.random.Generator) -> Floats:
        """Tables that might have been observed. Misfit that the runs lack is added."""
        unexplained = _squares(self._data.values - centre) - _squares(runs - centre).mean(axis=0)
        size = np.sqrt(np.maximum(unexplained, 0))[:, None]
        return np.asarray(runs + random.normal(size=runs.shape) * size)

    def shifts(self, tables: Floats, centre: Floats, slopes: Floats) -> Floats:
        """The best fit to each table, as if the model were linear."""
        return np.asarray(self._terms(tables - centre) @ self._inverse(slopes).T)

    def can_tell(self, slopes: Floats) -> Floats:
        """For each parameter, whether it has an effect that no others can undo."""
        return np.asarray(np.diag(self._inverse(slopes) @ self._terms(slopes).T) > 1 - 1e-6)

    def _terms(self, differences: Floats) -> Floats:
        return np.asarray((differences * self._weights)[..., self._is_seen])

    def _inverse(self, slopes: Floats) -> Floats:
        return np.asarray(np.linalg.pinv(self._terms(slopes).T, rtol=1e-6))

    def _best_dispersions(self, mean: Floats) -> Floats:
        """A column of each metric's most likely k, for a variance of mean + mean ** 2 / k."""

        def fit(means: Floats, counts: Floats) -> float:
            found = optimize.minimize_scalar(
                lambda log: np.nansum(self._surprise(means, counts, math.exp(log))),
                bounds=np.log([LEAST_DISPERSION, MOST_DISPERSION]),
            )
            return math.exp(found.x)

        return np.array([*map(fit, np.maximum(mean, 0), self._data.values)])[:, None]

    def _surprise(self, means: Floats, counts: Floats, k: Floats | float | None) -> Floats:
        """Minus the log of each count's chance: negative-binomial, or with no `k` Poisson's."""
        means = np.where((means == 0) & (counts > 0), self._least, means)
        if k is None:
            return np.asarray(means - xlogy(counts, means) + gammaln(counts + 1))
        ways = gammaln(counts + k) - gammaln(k) - gammaln(counts + 1)
        return np.asarray(k * np.log1p(means / k) - xlogy(counts, means / (k + means)) - ways)

    def _as_counts(self, runs: Floats, centre: Floats, random: np.random.Generator) -> Floats:
        """Drawn around the runs, and as scattered as the observed ones are."""
        k = self._best_dispersions(centre)
        drawn = random.poisson(random.gamma(k, np.nan_to_num(runs).clip(0) / k))
        return np.where(self._is_seen, drawn, np.nan)


class Poisson(Loss):
    """Minus the log of the likelihood of the observed counts."""

    def __init__(self, data: Observed, replicates: int) -> None:
        super().__init__(data, replicates)
        problem = "{} is not a count, which this loss needs. Correct or empty the cell, or use"
        data.refuse(_is_no_count(data.values), f"{problem} another loss.")
        self._k: Floats | None = None

    def __call__(self, means: Floats, table: Floats) -> Floats:
        return np.array([self._total(mean, table) for mean in means])

    def _total(self, mean: Floats, table: Floats) -> float:
        if (mean < 0).any() or np.isinf(mean).any():
            return math.inf
        return float(np.nansum(self._surprise(mean, table, self._k_at(mean))))

    def _k_at(self, mean: Floats) -> Floats | None:
        return None

    def settle(self, centre: Floats) -> None:
        """With these weights, least squares takes a step of Fisher's scoring."""
        self._k, mean = self._k_at(centre), np.maximum(centre, self._least)
        self._weights = 1 / np.sqrt(mean if self._k is None else mean + mean**2 / self._k)

    with_noise = Loss._as_counts


class NegativeBinomial(Poisson):
    """Each trial has the dispersions that suit it best."""

    def _k_at(self, mean: Floats) -> Floats:
        return self._best_dispersions(mean) if self._k is None else self._k

    def settle(self, centre: Floats) -> None:
        super().settle(centre)
        values = self._k_at(centre).ravel().tolist()
        self.dispersion = dict(zip(self._data.metrics, values, strict=True))


class UsersLoss(Loss):
    """A function of two frames."""

    most_trials = 50

    def __init__(self, data: Observed, replicates: int, function: Callable[..., Any]) -> None:
        super().__init__(data, replicates)
        self._function, self._has_counts = function, not _is_no_count(data.values).any()
        self._filled = np.flatnonzero(self._is_seen.any(axis=0))

    def __call__(self, means: Floats, table: Floats) -> Floats:
        return np.array([self._ask(mean, table) for mean in means])

    def _ask(self, mean: Floats, table: Floats) -> float:
        if np.isinf(mean).any():
            return math.inf
        given = self._function(*(self._data.frame(each, self._filled) for each in (mean, table)))
        if (number := np.asarray(given)).size != 1 or number.dtype.kind not in "biuf":
            raise InputError(
                f"The loss must return one number, such as a sum over the rows, not {given!r:.80}."
            )
        return value if math.isfinite(value := float(number.item())) else math.inf

    def with_noise(self, runs: Floats, centre: Floats, random: np.random.Generator) -> Floats:
        if self._has_counts:
            return self._as_counts(runs, centre, random)
        return self._in_domain(super().with_noise(runs, centre, random), centre)

    def shifts(self, tables: Floats, centre: Floats, slopes: Floats) -> Floats:
        count = len(slopes)
        simplex = np.vstack([np.zeros(count), 0.05 * np.eye(count)])
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": math.inf}

        def loss(shift: Floats, table: Floats) -> float:
            mean = self._in_domain(centre + np.tensordot(shift, slopes, 1), centre)
            return min(self._ask(mean, table), np.finfo(float).max)

        fits = (
            optimize.minimize(loss, simplex[0], (table,), "Nelder-Mead", options=options)
            for table in tables
        )
        return np.array([each.x for each in fits]).clip(-1, 1)

    def _in_domain(self, values: Floats, centre: Floats) -> Floats:
        """The function may take logs or roots of a metric that has never been below zero."""
        is_signed = ((centre < 0) | (self._data.values < 0)).any(axis=1, keepdims=True)
        return np.where(is_signed, values, np.maximum(values, centre / 100))


NAMED = {"rms": Loss, "poisson": Poisson, "negative-binomial": NegativeBinomial}


def loss_for(given: object, data: Observed, replicates: int) -> Loss:
    if callable(given):
        return UsersLoss(data, replicates, given)
    return NAMED[name_of(given)](data, replicates)


def name_of(given: object) -> str:
    for name in (name for name in NAMED if key(name) == key(str(given))):
        return name
    raise InputError(
        f"There is no loss {given!r}. {suggest(str(given), NAMED)} Or give a function of two "
        "frames, loss(simulated, observed)."
    )


def _squares(values: Floats) -> Floats:
    return np.asarray(np.nanmean(values**2, axis=-1))


def _is_no_count(values: Floats) -> Any:
    return (values < 0) | (values % 1 > 0)
