"""`hb.calibrate`: the parameters under which a model is most like what was observed."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from hubbub.core.errors import InputError, RunError, need
from hubbub.core.fields import schema_of
from hubbub.core.random import key_for
from hubbub.experiments import designs, intervals
from hubbub.experiments.designs import Span
from hubbub.experiments.experiment import Experiment, check_model, replicate_seed
from hubbub.experiments.identity import digest
from hubbub.experiments.options import SharedOptions, lists_options, refuse_unknown
from hubbub.experiments.study import Floats
from hubbub.experiments.sweeps import FailedRunsWarning
from hubbub.experiments.tasks import Point, Task
from hubbub.simulation.model import Model

if TYPE_CHECKING:
    import polars as pl

    from hubbub.experiments.observed import Observed

REPLICATES = 5  # unless the caller says otherwise
BATCH = 4  # trials at once. It is fixed, so that the result does not depend on `processes`.
MAX_TRIALS = 10_000  # choosing a trial takes time in proportion to those before it
RESAMPLES = 100  # runs at the estimate, for its interval
PROBE = 0.05  # of a range, on each side of the estimate


@dataclass(frozen=True)
class Calibration:
    """The best parameters found, and their `loss`.

    `estimates` has a row a parameter, with a 95% interval. `trials` has a row a point tried, and
    `fit` a row an observed value, beside the model's mean.
    """

    best: dict[str, Any]
    loss: float
    seed: int
    estimates: "pl.DataFrame"
    trials: "pl.DataFrame"
    fit: "pl.DataFrame"


@lists_options(replicates=REPLICATES)
def calibrate(
    model: type[Model],
    observed: object,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    trials: int = 100,
    ignore: bool | str | Iterable[str] = False,
    sheet: str | None = None,
    decimal: str | None = None,
    **options: Unpack[SharedOptions],
) -> Calibration:
    """Search for the parameters whose metrics, averaged over replicates, are nearest a table.

    observed: a data frame or a file, with a `step` column and a column for each observed metric.
        With no `step`, its rows are final values. `ignore`, `sheet` and `decimal` are as for
        `Model.add_from`.
    vary: names, or a (low, high) for each. By default, all that have bounds and are not fixed.

    The other options, and what is refused before any run, are as for `sweep`; a fault in the
    table raises first. A trial with a failed run is passed over, and one warning follows. If
    that leaves none, this raises.
    """
    from hubbub.experiments.observed import read_observed  # this loads Polars

    refuse_unknown(calibrate, options)
    check_model(model)
    data = read_observed(observed, schema_of(model).metrics, ignore, sheet, decimal)
    every, steps = 0, options.get("steps")
    if data.steps is not None:
        last, every = int(data.steps.max()), int(np.gcd.reduce(data.steps))
        if steps is not None and designs.whole("steps", steps, 0) < last:
            raise InputError(f"The table goes up to step {last}, past steps={steps}. Leave it out.")
        options["steps"] = last
    options.setdefault("replicates", REPLICATES)
    experiment = Experiment(model, record_every=every, **options)
    if designs.whole("trials", trials, 2) > MAX_TRIALS:
        raise InputError(f"trials must be at most {MAX_TRIALS:,}, not {trials:,}.")
    ranges = designs.spans(model, vary, experiment.fixed)
    experiment.refuse_fixed(ranges)
    for name in (name for name, span in ranges.items() if span.choices):
        raise InputError(f"{name} is not a number. Calibrate once for each of its values.")
    need("optuna", "experiments", "Calibration")
    import optuna

    # A resumed search asks for the same points again, and finds their runs in the folder.
    identity: dict[str, object] = {
        "the observed table": digest([data.metrics, data.steps, data.values]),
        "the ranges": [[name, span.low, span.high] for name, span in ranges.items()],
        "trials": int(trials),
        "Optuna's version": optuna.__version__,
    }
    runs = (trials + 2 * len(ranges)) * experiment.replicates + RESAMPLES
    with experiment.running("calibration", runs, {}, identity):
        search = _Search(experiment, data, ranges)
        search.run(trials)
        result = search.result()
        experiment.save(result, "estimates", "trials", "fit")
    if failed := int(np.isinf(search.losses).sum()):
        message = f"{failed:,} of {trials:,} trials were passed over. {search.first_fault()}"
        warnings.warn(message, FailedRunsWarning, stacklevel=2)
    return result


class _Search:
    def __init__(self, experiment: Experiment, data: "Observed", ranges: dict[str, Span]) -> None:
        self._experiment, self._data, self._ranges = experiment, data, ranges
        self._loss = intervals.Loss(data.values)
        self._points: list[Point] = []
        self._means: list[Floats] = []  # infinite where a trial has failed
        self.losses: list[float] = []

    def run(self, trials: int) -> None:
        import optuna
        from optuna.distributions import FloatDistribution, IntDistribution

        experiment = self._experiment
        space = {}
        for name, span in self._ranges.items():
            kind = FloatDistribution if isinstance(span.low, float) else IntDistribution
            space[name] = kind(span.low, span.high)
        with _quiet_optuna():
            sampler = optuna.samplers.TPESampler(
                seed=key_for(experiment.seed, "calibration") % 2**32,
                n_startup_trials=max(BATCH, trials // 4),
                multivariate=True,
                constant_liar=True,  # keeps the trials of a batch apart
            )
            study = optuna.create_study(sampler=sampler)
        for first in range(0, trials, BATCH):
            with _quiet_optuna():
                batch = [study.ask(dict(space)) for _ in range(min(BATCH, trials - first))]
            points = [{name: trial.params[name] for name in space} for trial in batch]
            for trial, point, mean in zip(batch, points, self._try(points), strict=True):
                self._points.append(point)
                self._means.append(mean)
                self.losses.append(float(self._loss(mean - self._data.values)))
                with _quiet_optuna():
                    study.tell(trial, self.losses[-1])

    def result(self) -> Calibration:
        import polars as pl

        data, best = self._data, int(np.argmin(self.losses))
        if math.isinf(self.losses[best]):
            raise RunError(f"Every trial failed. {self.first_fault()}")
        point, rows = self._points[best], []
        for (name, span), reach in zip(self._ranges.items(), self._reaches(best), strict=True):
            ends = max(span.low, point[name] - reach), min(span.high, point[name] + reach)
            rows.append((name, float(point[name]), *map(float, ends)))
        estimates = pl.DataFrame(rows, ["parameter", "estimate", "ci_low", "ci_high"], orient="row")
        own = {name: f"sweep_{name}" if name in point else name for name in ("trial", "loss")}
        trials = pl.DataFrame(self._points).with_row_index(own["trial"])
        trials = trials.with_columns(pl.Series(own["loss"], self.losses).replace(math.inf, None))
        count = data.values.shape[1]
        steps = [None] * count if data.steps is None else data.steps.tolist()
        fit = pl.DataFrame(
            {
                "metric": [name for name in data.metrics for _ in range(count)],
                "step": pl.Series(steps * len(data.metrics), dtype=pl.Int64),
                "observed": data.values.ravel(),
                "simulated": self._means[best].ravel(),
            }
        ).filter(pl.col("observed").is_not_nan())
        return Calibration(point, self.losses[best], self._experiment.seed, estimates, trials, fit)

    def first_fault(self) -> str:
        outcomes = self._experiment.outcomes
        run = next(run for run in sorted(outcomes) if not self._counterparts([run]))
        point = self._points[run // self._experiment.replicates]
        error = outcomes[run].error or "An observed metric was not a finite number."
        return f"The first was at {point}. {error}"

    def _reaches(self, best: int) -> Floats:
        """For each parameter, half the width of its interval: the wider of two ways to fit."""
        experiment, data, centre = self._experiment, self._data, self._means[best]
        point, count = self._points[best], len(self._points)
        slopes = self._slopes(point, centre)
        first = (count + 2 * len(point)) * experiment.replicates
        experiment.run(
            Task(first + k, replicate_seed(experiment.seed, -1 - k), point)
            for k in range(RESAMPLES)
        )
        runs = np.array(self._counterparts(range(first, first + RESAMPLES)))
        if len(runs) < RESAMPLES // 2:
            return np.full(len(point), math.inf)
        random = np.random.default_rng(key_for(experiment.seed, "bootstrap"))
        tables = intervals.stand_ins(runs, data.values, centre, data.steps is not None, random)
        gaps = np.abs(np.array([[*each.values()] for each in self._points]) - [*point.values()])
        picked = intervals.among_trials(self._loss, tables, np.array(self._means), gaps)
        fitted = intervals.along_slopes(self._loss, tables - centre, slopes)
        # The search itself stopped about this far short of the best fit.
        short = intervals.along_slopes(self._loss, (data.values - centre)[None], slopes)
        widths = [span.high - span.low for span in self._ranges.values()]
        return np.asarray(np.maximum(picked, (fitted + short) * widths))

    def _slopes(self, point: Point, centre: Floats) -> Floats:
        """Each parameter's effect near `point`, scaled up to its whole range."""
        probes = []
        for name, span in self._ranges.items():
            step = (span.high - span.low) * PROBE
            step = step if isinstance(span.low, float) else math.ceil(step)
            ends = max(span.low, point[name] - step), min(span.high, point[name] + step)
            probes += [point | {name: end} for end in ends]
        sides = [
            (point, centre) if np.isinf(mean).any() else (probe, mean)
            for probe, mean in zip(probes, self._try(probes), strict=True)
        ]
        slopes = []
        for place, (name, span) in enumerate(self._ranges.items()):
            (low, below), (high, above) = sides[2 * place : 2 * place + 2]
            share = (high[name] - low[name]) / (span.high - span.low)
            slopes.append((above - below) / (share or 1))
        return np.array(slopes)

    def _try(self, points: list[Point]) -> list[Floats]:
        """The mean at each of the points that follow the trials so far; infinite if it failed."""
        experiment, first, means = self._experiment, len(self._points), []
        experiment.run(experiment.tasks(points, first))
        for number in range(first, first + len(points)):
            runs = range(number * experiment.replicates, (number + 1) * experiment.replicates)
            found = self._counterparts(runs)
            is_whole = len(found) == len(runs)
            means.append(np.mean(found, axis=0) if is_whole else self._data.values + math.inf)
        return means

    def _counterparts(self, runs: Iterable[int]) -> list[Floats]:
        found = (self._data.counterpart(self._experiment.outcomes[run]) for run in runs)
        return [each for each in found if each is not None]


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    from optuna import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)
