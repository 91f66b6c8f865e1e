"""`hb.sensitivity`: which parameters a metric depends on."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from hubbub.core.errors import InputError, RunError, need, suggest, whole
from hubbub.core.fields import schema_of
from hubbub.core.random import key_for
from hubbub.experiments import designs, morris
from hubbub.experiments.designs import Span
from hubbub.experiments.experiment import Experiment
from hubbub.experiments.options import SensitivityOptions, lists_options, refuse_unknown
from hubbub.experiments.start import Origin, Start
from hubbub.experiments.study import CONFIDENCE, Floats, Study, numeric_finals, tally_of
from hubbub.experiments.sweeps import by_column, run_points
from hubbub.simulation.model import Model

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RESAMPLES = 200
USUAL_SAMPLES = {"sobol": 256, "morris": 20}
# hubbub's name for each column, and SALib's.
_COLUMNS = {
    "sobol": {"first": "S1", "first_ci": "S1_conf", "total": "ST", "total_ci": "ST_conf"},
    "morris": {"mu": "mu", "mu_star": "mu_star", "mu_star_ci": "mu_star_conf", "sigma": "sigma"},
}


@dataclass(frozen=True)
class Sensitivity:
    """`indices` has a row a metric and parameter. `study` has the runs behind them."""

    indices: "pl.DataFrame"
    study: Study

    def plot(self, *metrics: str, ax: "Axes | None" = None) -> "Figure":
        """Draw the indices as bars, largest first, a panel a metric. An unknown name raises."""
        from hubbub.view.figures.bars import plot

        return plot(self, metrics, ax)

    def _repr_html_(self) -> str:
        from hubbub.view.notebook import of_sensitivity

        return of_sensitivity(self)


@lists_options()
def sensitivity(
    model: Origin,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    metrics: str | Sequence[str] | None = None,
    method: str = "sobol",
    samples: int | None = None,
    **options: Unpack[SensitivityOptions],
) -> Sensitivity:
    """Measure how the final value of `metrics`, averaged over replicates, depends on parameters.

    vary: names, or a (low, high) for each. By default, all that have bounds and are not fixed.
    method: for d parameters, "sobol" takes `samples` * (d + 2) points and gives the `first` and
        `total` indices. "morris" takes `samples` * (d + 1) and gives `mu`, `mu_star` and `sigma`.
        A column that ends in `_ci` is half the width of a 95% bootstrap interval.

    `model`, the other options, and what is refused before any run, are as for `sweep`. The
    indices need every run: if one fails, the rest are done and saved, and then this raises.
    """
    refuse_unknown(sensitivity, options)
    experiment = Experiment(Start(model), record_every=0, **options)
    method = designs.one_of("method", method, tuple(USUAL_SAMPLES))
    samples = whole("samples", USUAL_SAMPLES[method] if samples is None else samples, 2)
    wanted = _checked_metrics(experiment.model, metrics)
    ranges = designs.spans(experiment.model, vary, experiment.fixed)
    experiment.refuse_fixed(ranges)
    runs = samples * (len(ranges) + (2 if method == "sobol" else 1)) * experiment.replicates
    experiment.check_size(runs)
    need("SALib", "experiments", "Sensitivity analysis")
    import polars as pl

    key = key_for(experiment.seed, "sensitivity") % 2**31 + 1  # to SALib, 0 is no seed
    shares = _sample(method, ranges, samples, key)
    points = designs.scaled(ranges, shares)
    with experiment.running(runs, by_column(points)):
        study = run_points(experiment, points)
        tables = []
        for metric, values in _responses(study, wanted, experiment.replicates).items():
            found = _analyze(method, ranges, shares, values, key)
            tables.append(pl.DataFrame({"metric": metric, "parameter": [*ranges], **found}))
        result = Sensitivity(pl.concat(tables), study)
        experiment.save(result, "indices")
    return result


def _checked_metrics(model: type[Model], metrics: str | Sequence[str] | None) -> list[str]:
    known = schema_of(model).metrics
    if not known:
        raise InputError(f"{model.__name__} has no metric to analyse. Mark one with @hb.metric.")
    wanted = [metrics] if isinstance(metrics, str) else list(metrics or ())
    for name in wanted:
        if name not in known:
            raise InputError(f"{model.__name__} has no metric {name!r}. {suggest(name, known)}")
    return wanted


def _responses(study: Study, wanted: list[str], replicates: int) -> dict[str, Floats]:
    """For each metric, its mean at each point."""
    if failures := tally_of(study).failures:
        point = {
            name: column[failures[0].run // replicates]
            for name, column in study.manifest["points"].items()
        }
        raise RunError(
            f"{len(failures):,} runs failed, and the indices need them all. Narrow the ranges, or "
            f"mend the model. The first was at {point}. {failures[0].error}"
        )
    finals = numeric_finals(study)
    names = wanted or [name for name in finals if np.isfinite(finals[name]).all()]
    for name in names or study.manifest["metrics"]:
        if name not in finals or not np.isfinite(finals[name]).all():
            raise RunError(
                f"The metric {name} did not end as a finite number in every run, so it has no "
                "indices. Narrow the ranges, or choose another metric."
            )
    if left_out := [name for name in finals if name not in names and not wanted]:
        warnings.warn(
            f"No indices for {', '.join(left_out)}: not a finite number in every run.", stacklevel=3
        )
    return {name: finals[name].reshape(-1, replicates).mean(axis=1) for name in names}


def _problem(ranges: dict[str, Span]) -> dict[str, object]:
    """As SALib takes it. Each parameter is a share of its range."""
    return {"num_vars": len(ranges), "names": [*ranges], "bounds": [[0.0, 1.0]] * len(ranges)}


def _sample(method: str, ranges: dict[str, Span], samples: int, key: int) -> Floats:
    from SALib.sample import morris as trajectories
    from SALib.sample import sobol

    if method == "morris":
        shares = trajectories.sample(_problem(ranges), samples, seed=key)
        return morris.with_all_levels(shares, ranges, key)
    with warnings.catch_warnings(action="ignore"):  # that Sobol's are best in powers of two
        return np.array(sobol.sample(_problem(ranges), samples, calc_second_order=False, seed=key))


def _analyze(
    method: str, ranges: dict[str, Span], shares: Floats, values: Floats, key: int
) -> dict[str, Floats]:
    from SALib.analyze import morris as effects
    from SALib.analyze import sobol

    if values.min() == values.max():  # nothing moves it, and SALib would divide by its variance
        return dict.fromkeys(_COLUMNS[method], np.zeros(len(ranges)))
    options = {"num_resamples": RESAMPLES, "conf_level": CONFIDENCE, "seed": key}
    if method == "sobol":
        found = sobol.analyze(_problem(ranges), values, calc_second_order=False, **options)
    else:
        found = effects.analyze(_problem(ranges), shares, values, **options)
    columns = {ours: np.array(found[theirs], float) for ours, theirs in _COLUMNS[method].items()}
    for place, span in enumerate(ranges.values()):
        if method == "morris" and not isinstance(span.low, float):
            own = morris.effects(span, shares[:, place], values, len(ranges))
            for name, value in morris.summary(own, RESAMPLES, CONFIDENCE, key).items():
                columns[name][place] = value
    return columns
