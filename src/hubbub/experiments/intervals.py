"""How far off a calibration may be, by a parametric bootstrap.

New runs at the estimate stand in for the observations, and each is fitted again. The arrays are as
in losses.py.
"""

import numpy as np

from hubbub.experiments.losses import Loss
from hubbub.experiments.observed import Observed
from hubbub.experiments.study import CONFIDENCE, Floats


class Bootstrap:
    """`centre` has the means at the estimate."""

    def __init__(
        self,
        data: Observed,
        loss: Loss,
        centre: Floats,
        slopes: Floats,
        runs: Floats,
        random: np.random.Generator,
    ) -> None:
        self._loss, self._centre, self._slopes = loss, centre, slopes
        if not data.periods:  # each row was a run of its own
            rows = data.values.shape[1]
            picks = random.integers(len(runs), size=(rows, len(runs)))
            runs = np.stack([runs[picks[row], :, row] for row in range(rows)], axis=-1)
        self._is_signed = ((runs < 0).any(axis=0) | (data.values < 0)).any(axis=1, keepdims=True)
        self._tables = loss.with_noise(runs, centre, random)
        self._shifts = loss.shifts(self._tables, centre, slopes)
        # The search itself stopped about this far short of the best fit.
        self._short = loss.shifts(data.values[None], centre, slopes)

    def among_trials(self, means: Floats, gaps: Floats) -> Floats:
        """Fits by picking the nearest trial. `gaps` are the trials' distances from the estimate."""
        return _bound(gaps[[np.argmin(self._loss(means, table)) for table in self._tables]])

    def along_slopes(self) -> Floats:
        """Fits as if the model were linear, which reaches where no trial went.

        The result is a share of each range. It is infinite if a parameter has no effect, or if
        others can undo it.
        """
        reach = _bound(np.abs(self._shifts)) + _bound(np.abs(self._short))
        return np.where(self._loss.can_tell(self._slopes), reach, np.inf)

    def bands(self) -> Floats:
        """Where the fitted means could lie, from low to high, and then where observations could."""
        moves = (np.tensordot(each, self._slopes, 1) for each in (self._shifts, self._short))
        reach = sum(_bound(np.abs(each)) for each in moves)
        seen = np.quantile(self._tables, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
        centre, is_signed = self._centre, self._is_signed
        with np.errstate(all="ignore"):  # a count falls by shares, and stays above zero
            low = np.where(is_signed, centre - reach, centre * np.exp(-reach / centre))
        ends = [np.where(is_signed | (centre > 0), low, 0), centre + reach, *seen]
        return np.maximum(ends, np.where(is_signed, -np.inf, 0))


def _bound(errors: Floats) -> Floats:
    return np.asarray(np.quantile(errors, CONFIDENCE, axis=0, method="higher"))
