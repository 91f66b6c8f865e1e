"""A sweep's results: bands over the replicates, and heat maps."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.colorizer import ColorizingArtist
from matplotlib.container import Container
from matplotlib.figure import Figure

from hubbub.core.errors import InputError
from hubbub.experiments.labels import label
from hubbub.experiments.study import Floats, Study, numeric_finals, points_of, tally_of
from hubbub.view.colors import Array
from hubbub.view.figures import bands, canvas
from hubbub.view.figures.bands import Band, Quantiles

MOST_LINES = 14  # as many as solid and dashed lines can tell apart
MOST_TICKS = 12
MOST_NUMBERED_CELLS = 64


def plot(
    study: Study, wanted: Sequence[str], x: str | None, band: Quantiles, ax: Axes | None
) -> Figure:
    bands.check(band)
    finals, points = _finals(study, wanted), points_of(study)
    if not (varied := _varied(study)):
        raise InputError("This sweep varies no parameter. Use plot_steps to see its replicates.")
    x = varied[0] if x is None else canvas.chosen([x], varied, "This sweep", "varied parameter")[0]
    places, ticks = _places(points[x])
    point_of = _point_of_runs(study)
    lines = _lines(study, [name for name in varied if name != x], range(len(places)))
    # A sampled design shares no values between its points, so there is nothing to join.
    is_scatter = len(lines) > MOST_LINES or len(lines) == len(places)
    figure, axes = canvas.panels(len(finals), ax)
    legend: dict[str, object] = {}
    for panel, (metric, values) in zip(axes, finals.items(), strict=True):
        if is_scatter:
            found = bands.by_key(point_of, values, band)
            _dots(panel, places[found.x], found, canvas.line_style(0))
        for number, (name, group) in enumerate(() if is_scatter else lines.items()):
            style = canvas.line_style(number)
            is_in = np.isin(point_of, group)
            found = bands.by_key(places[point_of[is_in]], values[is_in], band)
            if ticks:
                aside = 0.5 * ((number + 0.5) / len(lines) - 0.5)
                marker = "os"[number // len(canvas.COLORS)]
                legend[name] = _dots(panel, found.x + aside, found, style | {"marker": marker})
            else:
                legend[name] = _line(panel, found, style | {"marker": "."})
        canvas.name_axes(panel, x, f"final {metric}")
        if ticks:
            _name_ticks(panel.xaxis, ticks)
            panel.set_xlim(-0.5, len(ticks) - 0.5)
        elif all(type(each) is int for each in points[x]):
            canvas.whole_ticks(panel.xaxis)
        elif _are_dates(points[x]):
            canvas.date_ticks(panel.xaxis)
    return canvas.finish(figure, ax, _title(study, band), legend)


def plot_steps(
    study: Study,
    wanted: Sequence[str],
    where: Mapping[str, object] | None,
    band: Quantiles,
    ax: Axes | None,
) -> Figure:
    bands.check(band)
    metrics, points = list(_finals(study, wanted)), points_of(study)
    kept = _matching(study, {} if where is None else where)
    varied = [name for name in points if len({repr(points[name][at]) for at in kept}) > 1]
    lines = _lines(study, varied, sorted(kept))
    if len(lines) > MOST_LINES:
        example = {varied[-1]: points[varied[-1]][min(kept)]}
        raise InputError(
            f"A line for each of {len(lines):,} points is more than the {MOST_LINES} that can be "
            f"told apart. Choose some, as in where={example}."
        )
    figure, axes = canvas.panels(len(metrics), ax)
    legend, tally = {}, tally_of(study)
    is_dated = all(each.calendar for each in tally.outcomes if not each.error)
    clock = tally.date_column if is_dated else "step"
    for number, (name, group) in enumerate(lines.items()):
        rows = study.metrics.filter(pl.col(tally.point_column).is_in(group))
        runs, times = rows["run"].to_numpy(), rows[clock].to_numpy()
        for panel, metric in zip(axes, metrics, strict=True):
            found = bands.over_time(runs, times, rows[metric].cast(pl.Float64).to_numpy(), band)
            legend[name] = _line(panel, found, canvas.line_style(number))
            canvas.name_axes(panel, "date" if is_dated else "step", metric)
            (canvas.date_ticks if is_dated else canvas.whole_ticks)(panel.xaxis)
    if branch := study.manifest.get("start", {}).get("steps"):  # or the last colour would claim it
        past = study.metrics.filter(pl.col("run") == pl.col("run").min(), pl.col("step") <= branch)
        for panel, metric in zip(axes, metrics, strict=True):
            x, y = past[clock].to_numpy(), past[metric].cast(pl.Float64).to_numpy()
            (legend["before the checkpoint"],) = panel.plot(x, y, color="dimgray", linewidth=1.8)
    same = [name for name in where or () if name not in varied]
    fixed = "".join(f", {name} = {_exact(points[name][min(kept)])}" for name in same)
    return canvas.finish(figure, ax, _title(study, band) + fixed, legend)


def plot_heatmap(
    study: Study, wanted: Sequence[str], x: str | None, y: str | None, ax: Axes | None
) -> Figure:
    finals, varied, points = _finals(study, wanted), _varied(study), points_of(study)
    if len(varied) < 2 or (x is not None and x == y):
        raise InputError("A heat map needs two parameters that vary. For one, use plot.")
    canvas.chosen([n for n in (x, y) if n is not None], varied, "This sweep", "varied parameter")
    spare = (name for name in varied if name not in (x, y))
    x, y = x or next(spare), y or next(spare)
    (across, columns), (up, rows) = _levels(points[x]), _levels(points[y])
    point_of, size = _point_of_runs(study), len(columns) * len(rows)
    is_sampled = size > max(2 * len(across), MOST_NUMBERED_CELLS)
    figure, axes = canvas.panels(len(finals), ax, (6.4, 4.8))
    for panel, (metric, values) in zip(axes, finals.items(), strict=True):
        shown: ColorizingArtist
        if is_sampled:
            at, mean, *_ = bands.by_key(point_of, values)
            (xs, x_ticks), (ys, y_ticks) = _places(points[x]), _places(points[y])
            shown = panel.scatter(xs[at], ys[at], c=mean, cmap=canvas.SCALE)
            for axis, name in (panel.xaxis, x), (panel.yaxis, y):
                if _are_dates(points[name]):
                    canvas.date_ticks(axis)
        else:
            at, mean, *_ = bands.by_key((up * len(columns) + across)[point_of], values)
            cells, x_ticks, y_ticks = np.full((len(rows), len(columns)), np.nan), columns, rows
            cells.flat[at] = mean
            shown = panel.imshow(cells, canvas.SCALE, origin="lower", aspect="auto")
            if size <= MOST_NUMBERED_CELLS and len(columns) <= 8:
                _number_cells(panel, shown, cells)
        _name_ticks(panel.xaxis, x_ticks)
        _name_ticks(panel.yaxis, y_ticks)
        canvas.name_axes(panel, x, y)
        panel.figure.colorbar(shown, ax=panel, label=canvas.literal(f"final {metric}"))
    others = [name for name in varied if name not in (x, y) and not is_sampled]
    over = f", and over {', '.join(others)}" if others else ""
    return canvas.finish(figure, ax, _title(study, has_bands=False) + over)


def _finals(study: Study, wanted: Sequence[str]) -> dict[str, Floats]:
    model, finals, tally = study.manifest["model"], numeric_finals(study), tally_of(study)
    if len(tally.failures) == len(tally.outcomes):
        raise InputError("No run of this sweep has ended well. See the errors in study.runs.")
    if not finals:
        raise InputError(f"{model} has no metric that is a number. Mark one with @hb.metric.")
    names = canvas.chosen(wanted, [*finals], model, "numeric metric")
    return {name: finals[name] for name in names}


def _varied(study: Study) -> list[str]:
    points = points_of(study)
    return [name for name, column in points.items() if len({*map(repr, column)}) > 1]


def _point_of_runs(study: Study) -> Array:
    return study.runs[tally_of(study).point_column].to_numpy()


def _matching(study: Study, where: object) -> set[int]:
    """The points at which each named parameter has the value, or one of a list of them."""
    if not isinstance(where, dict):
        raise InputError(f"where must be a dict of parameters and their values, not {where!r}.")
    points, kept = points_of(study), set(range(tally_of(study).point_count))
    canvas.chosen(where, list(points), "This sweep", "varied parameter")
    for name, value in where.items():
        allowed = [label(each) for each in (value if isinstance(value, (list, range)) else [value])]
        kept = {point for point in kept if label(points[name][point]) in allowed}
    if not kept:
        raise InputError(f"No point of this sweep has {where}. See study.summary for the values.")
    return kept


def _lines(study: Study, names: list[str], among: Iterable[int]) -> dict[str, list[int]]:
    """The points, grouped by their values of some parameters, under a legend's words."""
    points = points_of(study)
    lines: dict[str, list[int]] = {}
    for point in among:
        words = ", ".join(f"{name} = {_exact(points[name][point])}" for name in names)
        lines.setdefault(words, []).append(point)
    return lines


def _exact(value: object) -> str:
    return format(value, ".12g") if isinstance(value, float) else str(value)


def _are_numbers(column: list[Any]) -> bool:
    return all(type(each) in (int, float) and abs(each) < np.inf for each in column)


def _are_dates(column: list[Any]) -> bool:
    return {*map(type, column)} in ({date}, {datetime})


def _levels(column: list[Any]) -> tuple[Array, list[object]]:
    """Each value's rank, and the distinct values: numbers in order, others as they come."""
    has_order = _are_numbers(column) or _are_dates(column)
    distinct = {_exact(each): each for each in (sorted(column) if has_order else column)}
    rank = {key: place for place, key in enumerate(distinct)}
    return np.array([rank[_exact(each)] for each in column]), list(distinct.values())


def _places(column: list[object]) -> tuple[Array, list[object]]:
    """Where each value lies on an axis, and unless they are numbers, the names of the ticks."""
    if _are_dates(column):
        return np.array(column, "datetime64[us]"), []
    return (np.array(column, float), []) if _are_numbers(column) else _levels(column)


def _name_ticks(axis: XAxis | YAxis, names: list[object]) -> None:
    if names:
        has_order = _are_numbers(names) or _are_dates(names)
        at = range(0, len(names), -(-len(names) // MOST_TICKS) if has_order else 1)
        labels = [canvas.literal(names[place], 24) for place in at]
        is_crowded = isinstance(axis, XAxis) and len(labels) * max(map(len, labels)) > 28
        slant: canvas.Keywords = {"rotation": 35, "ha": "right"} if is_crowded else {}
        axis.set_ticks(at, labels, **slant)


def _line(ax: Axes, band: Band, style: canvas.Keywords) -> Artist:
    ax.fill_between(band.x, band.low, band.high, color=style["color"], alpha=0.2, linewidth=0)
    return ax.plot(band.x, band.middle, **style)[0]


def _dots(ax: Axes, x: Array, band: Band, style: canvas.Keywords) -> Container:
    style = {"marker": "o"} | style | {"linestyle": "none", "markersize": 4, "elinewidth": 1}
    reach = np.maximum([band.middle - band.low, band.high - band.middle], 0)
    return ax.errorbar(x, band.middle, reach if np.isfinite(reach).any() else None, **style)


def _number_cells(ax: Axes, image: Any, cells: Floats) -> None:
    for (row, column), value in np.ndenumerate(cells):
        if np.isfinite(value):
            text = format(value, ".0f" if 1e3 <= abs(value) < 1e6 else ".3g")
            color = "black" if image.norm(value) > 0.55 else "white"
            ax.text(column, row, text, color=color, ha="center", va="center", fontsize="small")


def _title(study: Study, band: Quantiles = None, has_bands: bool = True) -> str:
    count, lost = study.manifest["replicates"], len(tally_of(study).failures) + study.missing
    what = bands.words(band, count) if has_bands else f"mean of {count:,} replicates"
    what = what if count > 1 else "one run a point"
    return f"{study.manifest['model']}: {what}" + (f" ({lost:,} failed or missing)" if lost else "")
