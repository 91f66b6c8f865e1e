"""What a sweep returns. Its tables are built when first asked for."""

import json
from collections.abc import Container, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.columns import Column
from hubbub.core.errors import InputError
from hubbub.data.collector import ANYTHING, RowBuffer
from hubbub.data.result_files import Manifest
from hubbub.data.storage import Address
from hubbub.experiments import storage
from hubbub.experiments.experiment import replicate_seed
from hubbub.experiments.tasks import Outcome, Timing
from hubbub.simulation.manifest import from_literal

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CONFIDENCE = 0.95

Floats = NDArray[np.float64]


class Tally(NamedTuple):
    """What the other packages may know of a study, besides its public names."""

    outcomes: list[Outcome]  # in order of run
    failures: list[Outcome]
    point_count: int
    point_column: str  # the name of the column that numbers the points
    date_column: str  # which `metrics` has only if the model has a calendar


class Study:
    """The runs of a sweep, as Polars tables in order of point and then of replicate.

    Where the model has a parameter or metric named like one of hubbub's own columns, hubbub's
    gains the prefix `sweep_`. `manifest` says what was run.
    """

    def __init__(self, manifest: Manifest, outcomes: dict[int, Outcome]) -> None:
        self.manifest = manifest
        self._outcomes = [outcomes[run] for run in sorted(outcomes)]
        self._replicates: int = manifest["replicates"]
        self._point_count = max(map(len, manifest["points"].values()), default=1)
        self._failures = [each for each in self._outcomes if each.error]

    @classmethod
    def load(cls, folder: Address) -> "Study":
        """Read the finished runs of a sweep, even one that was cut short or is still going.

        Needs none of the model's code. Raises if the folder holds no sweep, or a newer format.
        """
        manifest = storage.read_manifest(folder)
        if manifest is None or manifest["kind"] != "sweep":
            raise InputError(f"{folder} holds no sweep. Give a folder that was a sweep's out.")
        return cls(manifest, storage.read_outcomes(folder))

    @property
    def missing(self) -> int:
        """How many runs are yet to be done."""
        return self._point_count * self._replicates - len(self._outcomes)

    def __repr__(self) -> str:
        counts = {"runs": len(self._outcomes), "failed": len(self._failures)}
        counts |= {"missing": self.missing} if self.missing else {}
        text = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        return f"<Study of {self.manifest['model']}: {text}>"

    @cached_property
    def runs(self) -> "pl.DataFrame":
        """A row a run: its numbers, seed, parameters, steps, final metrics and error."""
        import polars as pl

        outcomes, seed = self._outcomes, self.manifest["seed"]
        seeds = {k: replicate_seed(seed, k) for k in {o.run % self._replicates for o in outcomes}}
        zeros = np.zeros(len(outcomes), np.int64)
        return self._labels.with_columns(
            *(
                series(name, self._with_dates(name, [value])).gather(zeros)
                for name, value in self.manifest["fixed"].items()
            ),
            pl.Series("seed", [seeds[each.run % self._replicates] for each in outcomes], pl.Int64),
            pl.Series("steps", [each.steps for each in outcomes], pl.Int64),
            *self._finals,
            pl.Series(self._own("error"), [each.error for each in outcomes], pl.String),
        )

    @cached_property
    def metrics(self) -> "pl.DataFrame":
        """A row a run and recorded step. A run that failed has none."""
        names = "step", "time", *self.manifest["metrics"]
        columns: dict[str, list[object]] = {name: [] for name in names}
        lengths = []
        for outcome in self._outcomes:
            recorded = json.loads(outcome.series)
            lengths.append(len(recorded.get("step", ())))
            for name, values in recorded.items():
                columns[name] += values
        rows = np.repeat(np.arange(len(lengths)), lengths)
        steps, times, *metrics = (self._recorded(name, columns.pop(name)) for name in names)
        return self._labels[rows].with_columns(steps, times, *self._dates(steps, rows), *metrics)

    @cached_property
    def summary(self) -> "pl.DataFrame":
        """A row a point and numeric metric: the final values' mean, and its 95% t interval.

        `n` counts the runs that gave a finite value, and `failed` those with an error.
        """
        size, figures = self._point_count, {}
        points = np.array([each.run for each in self._outcomes], np.int64) // self._replicates
        failed = np.bincount(points[[bool(each.error) for each in self._outcomes]], minlength=size)
        for name, values in numeric_finals(self).items():
            n, mean, std, reach = means_by_group(points, values, size)
            figures[name] = {"n": n, "failed": failed, "mean": mean, "std": std}
            figures[name] |= interval(mean, reach)
        return self._by_metric(self._points, figures) if figures else self._points.clear()

    def contrast(self, parameter: str, baseline: Any = ...) -> "pl.DataFrame":
        """How much each value of a parameter changes the final metrics, against a `baseline`.

        That is by default its first value. Runs are compared in pairs that share their seed and
        their other parameters. There is a row a point and numeric metric, with the mean
        `difference` and its 95% t interval. Raises if no two points differ in this alone.
        """
        from hubbub.experiments.contrasts import contrast

        return contrast(self, parameter, baseline)

    def plot(
        self,
        *metrics: str,
        x: str | None = None,
        band: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw final values against the parameter `x`, as means with their 95% intervals.

        With `band=(0.05, 0.95)`, it draws their medians between those quantiles of the runs.
        There is a panel a metric, and a line for each setting of the other parameters. By
        default `x` is the first that varies. Raises if none does, or if every run failed.
        """
        from hubbub.view.figures.studies import plot

        return plot(self, metrics, x, band, ax)

    def plot_steps(
        self,
        *metrics: str,
        where: dict[str, Any] | None = None,
        band: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw each point's mean against the step or date, in the band of its 95% interval.

        `band` is as for `plot`. `where` keeps the points with a parameter's value, or with any of
        a list of values. More than 14 points raise.
        """
        from hubbub.view.figures.studies import plot_steps

        return plot_steps(self, metrics, where, band, ax)

    def plot_heatmap(
        self, *metrics: str, x: str | None = None, y: str | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the mean final value over two parameters. Raises unless two vary."""
        from hubbub.view.figures.studies import plot_heatmap

        return plot_heatmap(self, metrics, x, y, ax)

    def _repr_html_(self) -> str:
        from hubbub.view.notebook import of_study

        return of_study(self)

    def _own(self, name: str, taken: Container[str] | None = None) -> str:
        if taken is None:
            taken = [*self.manifest["points"], *self.manifest["fixed"], *self.manifest["metrics"]]
        return self._own(f"sweep_{name}", taken) if name in taken else name

    def _by_metric(
        self, points: "pl.DataFrame", figures: Mapping[str, Mapping[str, Any]]
    ) -> "pl.DataFrame":
        """A row for each of these points and each metric, given the columns of each metric."""
        import polars as pl

        parts = [
            points.with_columns(
                pl.Series(self._own(key, self.manifest["points"]), each, nan_to_null=True)
                for key, each in {"metric": [name] * len(points), **columns}.items()
            )
            for name, columns in figures.items()
        ]
        return pl.concat(parts).sort(self._own("point"), maintain_order=True)

    @cached_property
    def _points(self) -> "pl.DataFrame":
        import polars as pl

        numbers = pl.Series(self._own("point"), np.arange(self._point_count, dtype=np.int64))
        return pl.DataFrame([numbers, *starmap(series, self._values.items())])

    @cached_property
    def _values(self) -> dict[str, list[Any]]:
        return {name: self._with_dates(name, it) for name, it in self.manifest["points"].items()}

    def _with_dates(self, name: str, labels: list[object]) -> list[object]:
        """A parameter's values. JSON has its dates as text."""
        values = list(labels)
        for place, text in self.manifest.get("literals", {}).get(name, {}).items():
            if text and text.startswith("datetime.date"):
                values[int(place)] = from_literal(text)
        return values

    def _recorded(self, name: str, values: list[Any]) -> "pl.Series":
        if any(name in each.dated for each in self._outcomes):
            with suppress(TypeError, ValueError):  # in another run it was something else
                values = [None if each is None else _moment(each) for each in values]
        return series(name, values)

    def _dates(self, steps: "pl.Series", runs: NDArray[np.int64]) -> list["pl.Series"]:
        """That column, if the model has a calendar, which may differ from point to point."""
        import polars as pl

        from hubbub.data.frames import date_column

        numbers: dict[Timing | None, int] = {}
        of_runs = [numbers.setdefault(each.timing(), len(numbers)) for each in self._outcomes]
        if not any(numbers):
            return []
        of_rows, pieces = np.array(of_runs)[runs], []
        for timing, number in numbers.items():
            rows = np.flatnonzero(of_rows == number)
            dates = date_column(*timing, steps[rows]) if timing else None
            pieces.append(pl.DataFrame({"row": rows}).with_columns(date=dates))
        joined = pl.concat(pieces, how="vertical_relaxed").sort("row")
        return [joined["date"].alias(self._own("date"))]

    @cached_property
    def _labels(self) -> "pl.DataFrame":
        import polars as pl

        runs = np.array([each.run for each in self._outcomes], np.int64)
        point, *parameters = self._points[runs // self._replicates]
        replicate = pl.Series(self._own("replicate"), runs % self._replicates)
        return pl.DataFrame([pl.Series("run", runs), point, replicate, *parameters])

    @cached_property
    def _finals(self) -> list["pl.Series"]:
        names = self.manifest["metrics"]
        return [self._recorded(it, [run.final.get(it) for run in self._outcomes]) for it in names]


def _moment(text: str) -> date:
    return (datetime if len(text) > len("2020-03-01") else date).fromisoformat(text)


def tally_of(study: Study) -> Tally:
    columns = map(study._own, ("point", "date"))
    return Tally(study._outcomes, study._failures, study._point_count, *columns)


def points_of(study: Study) -> dict[str, list[Any]]:
    """Each varied parameter's values. Those that would look alike are numbered."""
    found = dict(study._values)
    for name, numbers in study.manifest.get("variants", {}).items():
        found[name] = [f"{each} {n}" for each, n in zip(found[name], numbers, strict=True)]
    return found


def numeric_finals(study: Study) -> dict[str, Floats]:
    """An array a metric, with NaN where a run gave no value."""
    import polars as pl

    return {
        each.name: each.cast(pl.Float64).to_numpy()
        for each in study._finals
        if each.dtype.is_numeric() or each.dtype in (pl.Boolean, pl.Null)
    }


def means_by_group(
    groups: NDArray[np.int64], values: Floats, size: int
) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
    """Of each group's finite values: the count, mean, deviation, and half the mean's t interval."""
    from scipy.special import stdtrit

    at, values = groups[np.isfinite(values)], values[np.isfinite(values)]
    n = np.bincount(at, minlength=size)
    with np.errstate(all="ignore"):
        mean = np.bincount(at, values, size) / n
        std = np.sqrt(np.bincount(at, (values - mean[at]) ** 2, size) / (n - 1))
        std[n < 2] = np.nan
        return n, mean, std, stdtrit(n - 1, (1 + CONFIDENCE) / 2) * std / np.sqrt(n)


def interval(mean: Floats, reach: Floats) -> dict[str, Floats]:
    return {"ci_low": mean - reach, "ci_high": mean + reach}


def series(name: str, values: list[Any]) -> "pl.Series":
    """Typed as a column of `Results.metrics` is."""
    import polars as pl

    from hubbub.data.frames import frame

    if len(kinds := {*map(type, values)} - {type(None)}) == 1 and kinds <= {bool, float, str}:
        return pl.Series(name, values)  # the usual cases, without a call for each value
    if kinds == {int} and all(
        abs(pick(filter(None, values), default=0)) < 2**63 for pick in (min, max)
    ):
        return pl.Series(name, values, pl.Int64)
    table = RowBuffer({})
    table.columns[name] = Column(ANYTHING, values)
    return frame(table, len(values)).to_series()
