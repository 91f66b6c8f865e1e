"""How far off a calibrated parameter may be, by a parametric bootstrap.

New runs at the estimate stand in for the observations, and each is fitted again. Arrays of values
end in an axis of metrics and one of observations, and are NaN where nothing was observed.
"""

import numpy as np

from hubbub.experiments.study import CONFIDENCE, Floats


class Loss:
    """The root of the mean squared difference, each metric relative to its observed size."""

    def __init__(self, observed: Floats) -> None:
        size = np.sqrt(squares(observed))[:, None]
        self._is_seen = ~np.isnan(observed)
        cells = self._is_seen.sum(axis=1, keepdims=True) * len(observed)
        self._weights = 1 / (np.where(size > 0, size, 1.0) * np.sqrt(cells))

    def terms(self, differences: Floats) -> Floats:
        """A vector whose length is the loss."""
        return np.asarray((differences * self._weights)[..., self._is_seen])

    def __call__(self, differences: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.linalg.norm(self.terms(differences), axis=-1))


def squares(values: Floats) -> Floats:
    return np.asarray(np.nanmean(values**2, axis=-1))


def stand_ins(
    runs: Floats, observed: Floats, centre: Floats, is_series: bool, random: np.random.Generator
) -> Floats:
    """Tables that might have been observed. Misfit that the runs lack is added as noise."""
    if not is_series:  # each row was a run of its own
        rows = observed.shape[1]
        picks = random.integers(len(runs), size=(rows, len(runs)))
        runs = np.stack([runs[picks[row], :, row] for row in range(rows)], axis=-1)
    unexplained = squares(observed - centre) - squares(runs - centre).mean(axis=0)
    noise: Floats = random.normal(size=runs.shape) * np.sqrt(np.maximum(unexplained, 0))[:, None]
    return runs + noise


def among_trials(loss: Loss, tables: Floats, means: Floats, gaps: Floats) -> Floats:
    """Fits by picking the nearest trial. `gaps` are the trials' distances from the estimate."""
    return _bound(gaps[[np.argmin(loss(means - table)) for table in tables]])


def along_slopes(loss: Loss, differences: Floats, slopes: Floats) -> Floats:
    """Fits by least squares, as if the model were linear, which reaches where no trial went.

    `slopes` has each parameter's effect over its whole range, and the result is a share of that
    range. It is infinite if a parameter has no effect, or if others can undo it.
    """
    design = loss.terms(slopes).T
    inverse = np.linalg.pinv(design, rtol=1e-6)
    is_known = np.diag(inverse @ design) > 1 - 1e-6
    return np.where(is_known, _bound(np.abs(loss.terms(differences) @ inverse.T)), np.inf)


def _bound(errors: Floats) -> Floats:
    return np.asarray(np.quantile(errors, CONFIDENCE, axis=0, method="higher"))
