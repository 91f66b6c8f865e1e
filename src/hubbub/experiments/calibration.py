"""`hb.calibrate`: the parameters under which a model is most like what was observed."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.core.errors import InputError, RunError
from hubbub.core.random import key_for
from hubbub.experiments import designs
from hubbub.experiments.designs import Point, Span
from hubbub.experiments.experiment import Experiment, check_model, need, replicate_seed
from hubbub.experiments.identity import digest
from hubbub.experiments.storage import Place
from hubbub.experiments.study import CONFIDENCE
from hubbub.experiments.sweeps import FailedRunsWarning
from hubbub.experiments.tasks import Task
from hubbub.simulation.model import Model

if TYPE_CHECKING:
    import polars as pl

    from hubbub.experiments.observed import Floats, Observed

BATCH = 4  # trials at once. It is fixed, so that the result does not depend on `processes`.
MAX_TRIALS = 10_000  # choosing a trial takes time in proportion to those before it
RESAMPLES = 100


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


def calibrate(
    model: type[Model],
    observed: Any,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    trials: int = 100,
    ignore: bool | str | Iterable[str] = False,
    sheet: str | None = None,
    decimal: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    replicates: int = 5,
    steps: int | None = None,
    seed: int | None = None,
    engine: str | None = None,
    schedule: str | None = None,
    processes: int | None = None,
    timeout: float | None = None,
    out: Place | None = None,
    csv: bool = False,
    progress: bool = True,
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

    check_model(model)
    data = read_observed(observed, model._declared.metrics, ignore, sheet, decimal)
    every = 0
    if data.steps is not None:
        last, every = int(data.steps.max()), int(np.gcd.reduce(data.steps))
        if steps is not None and designs.whole("steps", steps, 0) < last:
            raise InputError(f"The table goes up to step {last}, past steps={steps}. Leave it out.")
        steps = last
    experiment = Experiment(
        model,
        fixed=fixed,
        replicates=replicates,
        steps=steps,
        seed=seed,
        engine=engine,
        schedule=schedule,
        record_every=every,
        processes=processes,
        timeout=timeout,
        out=out,
        csv=csv,
        retry_failed=False,
        progress=progress,
    )
    if designs.whole("trials", trials, 2) > MAX_TRIALS:
        raise InputError(f"trials must be at most {MAX_TRIALS:,}, not {trials:,}.")
    ranges = designs.spans(model, vary, experiment.fixed)
    experiment.refuse_fixed(ranges)
    for name in (name for name, span in ranges.items() if span.choices):
        raise InputError(f"{name} is not a number. Calibrate once for each of its values.")
    need("optuna", "Calibration")
    import optuna

    # A resumed search asks for the same points again, and finds their runs in the folder.
    identity = {
        "the observed table": digest([data.metrics, data.steps, data.values]),
        "the ranges": [[name, span.low, span.high] for name, span in ranges.items()],
        "trials": int(trials),
        "Optuna's version": optuna.__version__,
    }
    runs = trials * experiment.replicates + RESAMPLES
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
        size = np.sqrt(np.nanmean(data.values**2, axis=1))
        self._scales = np.where(size > 0, size, 1.0)  # so that no metric counts for its units
        self._points: list[Point] = []
        self._means: list[Floats] = []  # infinite where a trial has failed
        self.losses: list[float] = []

    def run(self, trials: int) -> None:
        import optuna
        from optuna.distributions import FloatDistribution, IntDistribution

        experiment = self._experiment
        space = {
            name: (FloatDistribution if isinstance(span.low, float) else IntDistribution)(
                span.low, span.high
            )
            for name, span in self._ranges.items()
        }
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
            experiment.run(experiment.tasks([trial.params for trial in batch], first))
            for number, trial in enumerate(batch, first):
                runs = range(number * experiment.replicates, (number + 1) * experiment.replicates)
                found = self._counterparts(runs)
                is_whole = len(found) == len(runs)
                mean = np.mean(found, axis=0) if is_whole else self._data.values + math.inf
                self._points.append({name: trial.params[name] for name in space})
                self._means.append(mean)
                self.losses.append(float(self._loss(mean, self._data.values)))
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

    def _reaches(self, best: int) -> "Floats":
        """For each parameter, how far off the estimate may be, by a parametric bootstrap.

        New runs at the estimate stand in for the observations, and each is fitted again among
        the trials. Misfit that the model's own randomness does not explain is added as noise.
        """
        experiment, observed, centre = self._experiment, self._data.values, self._means[best]
        first = len(self._points) * experiment.replicates
        experiment.run(
            Task(first + k, replicate_seed(experiment.seed, -1 - k), self._points[best])
            for k in range(RESAMPLES)
        )
        found = np.array(self._counterparts(range(first, first + RESAMPLES)))
        if len(found) < RESAMPLES // 2:
            return np.full(len(self._ranges), math.inf)
        if self._data.steps is None:  # each row is a run of its own
            picks = np.random.default_rng(key_for(experiment.seed, "rows")).integers(
                len(found), size=(len(found), observed.shape[1])
            )
            found = np.stack([found[picks[:, row], :, row] for row in range(picks.shape[1])], -1)
        unexplained = _squares(observed, centre) - _squares(found, centre).mean(axis=0)
        noise = np.random.default_rng(key_for(experiment.seed, "noise")).normal(size=found.shape)
        found = found + noise * np.sqrt(np.maximum(unexplained, 0))[:, None]
        means = np.array(self._means)
        refits = [np.argmin(self._loss(means, each)) for each in found]
        gaps = np.array([[*point.values()] for point in self._points], float)
        gaps = np.abs(gaps - gaps[best])
        reach = np.quantile(gaps[refits], CONFIDENCE, axis=0, method="higher")
        # The search cannot be more exact than the gap to its next best point.
        others = [trial for trial in np.argsort(self.losses) if gaps[trial].any()]
        return np.asarray(np.maximum(reach, gaps[others[0]] if others else 0.0))

    def _counterparts(self, runs: Iterable[int]) -> list["Floats"]:
        found = (self._data.counterpart(self._experiment.outcomes[run]) for run in runs)
        return [each for each in found if each is not None]

    def _loss(self, simulated: "Floats", observed: "Floats") -> Any:
        return np.sqrt(np.mean(_squares(simulated, observed) / self._scales**2, axis=-1))


def _squares(one: "Floats", other: "Floats") -> Any:
    """The mean squared difference of each metric."""
    with np.errstate(over="ignore"):
        return np.nanmean((one - other) ** 2, axis=-1)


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
