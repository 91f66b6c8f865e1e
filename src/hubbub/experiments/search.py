"""The search of a calibration, and the tables that it ends with."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import cache

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, RunError
from hubbub.core.random import key_for
from hubbub.data.frames import date_column
from hubbub.experiments.designs import Span
from hubbub.experiments.experiment import Experiment, replicate_seed
from hubbub.experiments.intervals import Bootstrap
from hubbub.experiments.losses import Loss
from hubbub.experiments.observed import Observed
from hubbub.experiments.periods import ByDates, Steps
from hubbub.experiments.study import Floats
from hubbub.experiments.tasks import Outcome, Point, Task, Timing

BATCH = 4  # trials at once. It is fixed, so that the result does not depend on `processes`.
RESAMPLES = 100  # runs at the estimate, for its interval
PROBE = 0.05  # of a range, on each side of the estimate
BANDS = ("fit_low", "fit_high", "data_low", "data_high")


class Search:
    def __init__(
        self, experiment: Experiment, data: Observed, ranges: dict[str, Span], loss: Loss
    ) -> None:
        self._experiment, self._data, self._ranges, self._loss = experiment, data, ranges, loss
        self._steps_under = cache(self._find_steps)
        self.points: list[Point] = []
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
                self.points.append(point)
                self._means.append(mean)
                self.losses.append(float(self._loss(mean[None], self._data.values)[0]))
                with _quiet_optuna():
                    study.tell(trial, self.losses[-1])

    def as_given(self, point: Point) -> Point:
        """To the model. The search itself has a date as a number."""
        return {name: self._ranges[name].value(number) for name, number in point.items()}

    @property
    def best(self) -> int:
        return int(np.argmin(self.losses))

    def tables(self) -> dict[str, pl.DataFrame]:
        """Raises if no trial has ended well."""
        data, best = self._data, self.best
        if math.isinf(self.losses[best]):
            raise RunError(f"Every trial failed. {self.first_fault()}")
        point, rows = self.points[best], []
        reaches, bands = self._uncertainty(best)
        for (name, span), reach in zip(self._ranges.items(), reaches, strict=True):
            ends = max(span.low, point[name] - reach), min(span.high, point[name] + reach)
            rows.append((name, float(point[name]), *map(float, ends)))
        estimates = pl.DataFrame(rows, ["parameter", "estimate", "ci_low", "ci_high"], orient="row")
        if origins := {name: it.origin for name, it in self._ranges.items() if it.origin}:
            estimates = _with_dates(estimates, origins)
        own = {name: f"sweep_{name}" if name in point else name for name in ("trial", "loss")}
        trials = pl.DataFrame([*map(self.as_given, self.points)]).with_row_index(own["trial"])
        trials = trials.with_columns(pl.Series(own["loss"], self.losses).replace(math.inf, None))
        labels, is_seen = self._labels(best), ~np.isnan(data.values.ravel())

        def long(columns: dict[str, Floats]) -> pl.DataFrame:
            filled = (pl.Series(name, it.ravel(), nan_to_null=True) for name, it in columns.items())
            return labels.with_columns(filled).filter(is_seen)

        fit = long({"observed": data.values, "simulated": self._means[best]})
        uncertainty = long(dict(zip(BANDS, bands, strict=True)))
        return {"estimates": estimates, "trials": trials, "fit": fit, "uncertainty": uncertainty}

    def _labels(self, best: int) -> pl.DataFrame:
        """The metric, step and date of each cell of the table."""
        data, count = self._data, self._data.values.shape[1]
        timing = self._experiment.outcomes[best * self._experiment.replicates].timing()
        steps = self._steps_under(timing)
        times = [pl.Series("step", [None] * count if steps is None else steps.at, pl.Int64)]
        if isinstance(data.periods, ByDates):
            times.append(data.periods.labels)
        elif steps and timing:
            times.append(date_column(*timing, times[0]))
        return pl.DataFrame({"metric": data.metrics}).join(
            pl.DataFrame(times), how="cross", maintain_order="left_right"
        )

    def first_fault(self) -> str:
        trial, replicates = self.losses.index(math.inf), self._experiment.replicates
        runs = range(trial * replicates, (trial + 1) * replicates)
        found = (self._counterpart(self._experiment.outcomes[run]) for run in runs)
        fault = next((each for each in found if isinstance(each, str)), None)
        fault = fault or "Its loss was not a finite number, as when a count is below zero."
        return f"The first was at {self.as_given(self.points[trial])}. {fault}"

    def _uncertainty(self, best: int) -> tuple[Floats, Floats]:
        """Half the width of each parameter's interval, by the wider of two ways; and `BANDS`."""
        experiment, data, centre = self._experiment, self._data, self._means[best]
        point, count = self.points[best], len(self.points)
        self._loss.settle(centre)
        slopes = self._slopes(point, centre)
        first = (count + 2 * len(point)) * experiment.replicates
        experiment.run(
            Task(first + k, replicate_seed(experiment.seed, -1 - k), self.as_given(point))
            for k in range(RESAMPLES)
        )
        runs = np.array(self._counterparts(range(first, first + RESAMPLES)))
        if len(runs) < RESAMPLES // 2:
            return np.full(len(point), math.inf), np.full((len(BANDS), *centre.shape), np.nan)
        random = np.random.default_rng(key_for(experiment.seed, "bootstrap"))
        bootstrap = Bootstrap(data, self._loss, centre, slopes, runs, random)
        tried = np.sort(np.argsort(self.losses)[: self._loss.most_trials])
        gaps = np.abs(np.array([[*each.values()] for each in self.points]) - [*point.values()])
        picked = bootstrap.among_trials(np.array(self._means)[tried], gaps[tried])
        widths = [span.high - span.low for span in self._ranges.values()]
        return np.maximum(picked, bootstrap.along_slopes() * widths), bootstrap.bands()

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
        experiment, first, means = self._experiment, len(self.points), []
        experiment.run(experiment.tasks(map(self.as_given, points), first))
        for number in range(first, first + len(points)):
            runs = range(number * experiment.replicates, (number + 1) * experiment.replicates)
            found = self._counterparts(runs)
            is_whole = len(found) == len(runs)
            means.append(np.mean(found, axis=0) if is_whole else self._data.values + math.inf)
        return means

    def _counterparts(self, runs: Iterable[int]) -> list[Floats]:
        found = (self._counterpart(self._experiment.outcomes[run]) for run in runs)
        return [each for each in found if not isinstance(each, str)]

    def _counterpart(self, outcome: Outcome) -> Floats | str:
        """What a run gave in place of the table, or why it gave nothing."""
        if outcome.error:
            return outcome.error
        try:
            found = self._data.counterpart(outcome, self._steps_under(outcome.timing()))
        except InputError as error:  # its calendar is not like those that were checked
            return str(error)
        return "An observed metric was not a finite number." if found is None else found

    def _find_steps(self, timing: Timing | None) -> Steps | None:
        experiment, periods = self._experiment, self._data.periods
        if periods is None:
            return None
        start, every = experiment.start, experiment.manifest["record_every"]
        steps = periods.steps(timing, start.earliest, start.steps + (experiment.steps or 0))
        if (steps.at % (every or 1)).any():
            raise InputError("Its calendar has the dates on steps that are not recorded.")
        return steps


def _with_dates(estimates: pl.DataFrame, origins: Mapping[str, date]) -> pl.DataFrame:
    origin = pl.col("parameter").replace_strict(origins, default=None)
    days = {"date": "estimate", "date_low": "ci_low", "date_high": "ci_high"}
    return estimates.with_columns(
        (origin + pl.duration(days=pl.col(number).round())).alias(name)
        for name, number in days.items()
    )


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
