"""`hb.calibrate`: the parameters under which a model is most like what was observed."""

import math
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from hubbub.core.calendar import calendar_of
from hubbub.core.columns import plain
from hubbub.core.errors import InputError, need, whole
from hubbub.core.fields import schema_of
from hubbub.experiments import designs, storage
from hubbub.experiments.designs import Span
from hubbub.experiments.experiment import Experiment, Particulars, replicate_seed
from hubbub.experiments.identity import digest
from hubbub.experiments.options import SharedOptions, lists_options, refuse_unknown
from hubbub.experiments.start import Origin, Start
from hubbub.experiments.sweeps import FailedRunsWarning
from hubbub.experiments.tasks import Timing
from hubbub.simulation.runner import runner_of

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hubbub.experiments.observed import Observed

REPLICATES = 5  # unless the caller says otherwise
MAX_TRIALS = 10_000  # choosing a trial takes time in proportion to those before it
_A_FLOW = re.compile(r"(?i)(^|_)(new|daily|incidence)(_|$)")


@dataclass(frozen=True)
class Calibration:
    """The best parameters found, and their `loss`.

    `estimates` has a row a parameter, with a 95% interval. `trials` has a row a point tried, and
    `fit` a row an observed value, beside the model's mean. For the same rows, `uncertainty` has
    95% bands of that mean and of the data. `dispersion` has each metric's k, if the loss was
    "negative-binomial". `manifest` says what was run.
    """

    best: dict[str, Any]
    loss: float
    seed: int
    estimates: "pl.DataFrame"
    trials: "pl.DataFrame"
    fit: "pl.DataFrame"
    uncertainty: "pl.DataFrame" = field(repr=False)
    dispersion: dict[str, float]
    manifest: dict[str, Any] = field(repr=False)

    def plot(self, *metrics: str, ax: "Axes | None" = None) -> "Figure":
        """Draw the observed values and the fit in its bands, a panel a metric."""
        from hubbub.view.figures.fits import plot

        return plot(self, metrics, ax)

    def _repr_html_(self) -> str:
        from hubbub.view.notebook import of_calibration

        return of_calibration(self)


@lists_options(replicates=REPLICATES)
def calibrate(
    model: Origin,
    observed: object,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    loss: str | Callable[["pl.DataFrame", "pl.DataFrame"], Any] = "rms",
    totals: str | Iterable[str] | None = None,
    trials: int = 100,
    ignore: bool | str | Iterable[str] = False,
    sheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    **options: Unpack[SharedOptions],
) -> Calibration:
    """Search for the parameters whose metrics, averaged over replicates, are nearest a table.

    observed: a data frame or a file, with a column of dates or one called `step`, and a column
        for each observed metric. With neither, its rows are final values. `ignore`, `sheet`,
        `decimal` and `dayfirst` are as for `Model.add_from`.
    vary: names, or a (low, high) for each. By default, all that have bounds and are not fixed.
    loss: "rms", "poisson", "negative-binomial", or a function `loss(simulated, observed)` of two
        Polars frames with the same rows and columns. Lower is better.
    totals: the metrics that the table has summed over each row's period, such as a week.

    `model`, the other options, and what is refused before any run, are as for `sweep`; a fault in
    the table raises first. A trial with a failed run is passed over, and one warning follows. If
    that leaves none, this raises.
    """
    from hubbub.experiments import losses, search  # these load Polars and SciPy
    from hubbub.experiments.observed import read_observed

    refuse_unknown(calibrate, options)
    start, loss = Start(model), loss if callable(loss) else losses.name_of(loss)
    if not isinstance(totals, (Iterable, NoneType)):
        raise InputError(f'totals takes the names of metrics, as in "new_cases", not {totals!r}.')
    summed = [totals] if isinstance(totals, str) else list(dict.fromkeys(totals or ()))
    if isinstance(ignore, Iterable) and not isinstance(ignore, str):
        ignore = list(ignore)  # for the manifest
    reading: dict[str, Any] = {"ignore": ignore, "sheet": sheet, "decimal": decimal}
    reading |= {"dayfirst": dayfirst, "totals": summed}
    data = read_observed(observed, schema_of(start.cls).metrics, **reading)
    options.setdefault("replicates", REPLICATES)
    experiment = Experiment(start, record_every=0, **options)
    if whole("trials", trials, 2) > MAX_TRIALS:
        raise InputError(f"trials must be at most {MAX_TRIALS:,}, not {trials:,}.")
    ranges = designs.spans(start.cls, vary, experiment.fixed)
    experiment.refuse_fixed(ranges)
    for name in (name for name, span in ranges.items() if span.choices):
        raise InputError(f"{name} is not a number. Calibrate once for each of its values.")
    measure = losses.loss_for(loss, data, experiment.replicates)
    if data.periods:
        options["steps"], every = _length(experiment, data, ranges, options.get("steps"))
        experiment = Experiment(start, record_every=every, **options | {"seed": experiment.seed})
        if totals is None and every > 1:
            _warn_of_flows(data, every)

    runs = (trials + 2 * len(ranges)) * experiment.replicates + search.RESAMPLES
    file = os.fspath(observed) if isinstance(observed, (str, os.PathLike)) else None
    own = _particulars(data, ranges, int(trials), loss, {"file": file, **reading})
    with experiment.running(runs, {}, own):
        experiment.keep(storage.OBSERVED, data.copy())
        found = search.Search(experiment, data, ranges, measure)
        found.run(trials)
        tables = found.tables()
        result = Calibration(
            found.as_given(found.points[found.best]),
            found.losses[found.best],
            experiment.seed,
            dispersion=measure.dispersion,
            manifest=own.manifest | experiment.manifest,  # an older folder's lacks that
            **tables,
        )
        experiment.save(result, *storage.CALIBRATION_TABLES)
    if failed := found.losses.count(math.inf):
        message = f"{failed:,} of {trials:,} trials were passed over. {found.first_fault()}"
        warnings.warn(message, FailedRunsWarning, stacklevel=2)
    return result


def _length(
    experiment: Experiment, data: "Observed", ranges: dict[str, Span], most: int | None
) -> tuple[int, int]:
    """The steps that a run must take, and those between its rows. Raises if it would miss a row."""
    from hubbub.experiments.periods import ByDates

    start, periods = experiment.start, data.periods
    assert periods
    latest = None if most is None else start.steps + most
    timings = _timings(experiment, ranges) if isinstance(periods, ByDates) else {None}
    found = [periods.steps(each, start.earliest, latest) for each in timings]
    last = max(int(each.last.max(initial=each.at.max())) for each in found)
    every = 1 if data.totals or found[1:] else int(np.gcd.reduce(found[0].at))
    return last - start.steps, every


def _timings(experiment: Experiment, ranges: dict[str, Span]) -> set[Timing | None]:
    """The calendars of some models across the ranges, as a setup may make one from a parameter."""
    found, errors = set[Timing | None](), []
    for share in 0, 0.5, 1:
        point = {name: span.at(share) for name, span in ranges.items()}
        try:
            model = experiment.job.make(replicate_seed(experiment.seed, 0), point)
            runner_of(model).only_set_up()
        except Exception as error:  # trials there will be passed over
            errors.append(error)
        else:
            calendar = calendar_of(model)
            found.add(calendar and (calendar.start, calendar.step))
    if not found:
        raise errors[0]
    return found


def _warn_of_flows(data: "Observed", every: int) -> None:
    for name in filter(_A_FLOW.search, data.metrics):
        warnings.warn(
            f"The table's rows are {every} steps apart, and each is compared with {name} at one "
            f"step. If it has the sum over those steps, give totals={name!r} (--total {name}). If "
            "not, give totals=[].",
            stacklevel=3,
        )


def _particulars(
    data: "Observed", ranges: dict[str, Span], trials: int, loss: Any, observed: dict[str, object]
) -> Particulars:
    """A resumed search asks for the same points again, and finds their runs in the folder."""
    optuna = need("optuna", "experiments", "Calibration")
    import scipy

    labels = data.periods and data.periods.labels.to_numpy()
    bounds = [[name, *map(plain, span.ends)] for name, span in ranges.items()]
    identity: dict[str, object] = {
        "the observed table": digest([data.metrics, labels, data.values]),
        "the ranges": bounds,
        "trials": trials,
        "Optuna's version": optuna.__version__,
    }
    if loss != "rms":
        identity["the loss"] = digest(loss)
    begins = bool(data.periods and data.periods.begins)
    if data.totals:
        identity["the totals"] = [sorted(data.totals), begins]
    named = [getattr(loss, each, "") for each in ("__module__", "__qualname__")]
    call = {"ranges": bounds, "trials": trials, "loss": named if callable(loss) else loss}
    return Particulars(
        "calibration",
        identity,
        manifest={"calibration": call | {"observed": observed, "begins": begins}},
        varied=ranges,
        code=[loss],
        inputs=data.table.file,
        versions={"optuna": optuna.__version__, "scipy": scipy.__version__},
    )
