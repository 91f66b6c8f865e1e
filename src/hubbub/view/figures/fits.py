"""A calibration: the observed values, and the fit with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hubbub.experiments.calibration import Calibration
from hubbub.experiments.search import BANDS
from hubbub.view.figures import canvas


def plot(found: Calibration, wanted: Sequence[str], ax: Axes | None) -> Figure:
    table, model = found.fit.hstack(found.uncertainty.select(BANDS)), found.manifest["model"]
    known = table["metric"].unique(maintain_order=True).to_list()
    metrics = canvas.chosen(wanted, known, "This calibration", "observed metric")
    clock = "date" if "date" in table else "row" if table["step"].has_nulls() else "step"
    call = found.manifest["calibration"]
    figure, axes = canvas.panels(len(metrics), ax)
    color, legend = canvas.COLORS[0], dict[str, object]()
    for panel, metric in zip(axes, metrics, strict=True):
        rows = table.filter(pl.col("metric") == metric).with_row_index("row", 1).sort(clock)
        columns = rows.select(clock, "observed", "simulated", *BANDS)
        x, seen, mean, *ends = (each.to_numpy() for each in columns)
        (legend["observed"],) = panel.plot(x, seen, "o", color="black", markersize=3, zorder=3)
        if len(rows) == 1:  # or the line and its bands would have no width
            x = x + np.array([-1, 1]) * (np.timedelta64(6, "h") if clock == "date" else 0.25)
            mean, *ends = (each.repeat(2) for each in (mean, *ends))
        (legend["best fit"],) = panel.plot(x, mean, color=color)
        for name, alpha, (low, high) in (
            ("95% interval of the fit", 0.35, ends[:2]),
            ("95% range of new data", 0.15, ends[2:]),
        ):
            legend[name] = panel.fill_between(x, low, high, color=color, alpha=alpha, linewidth=0)
        period = f" in the period that {'starts' if call['begins'] else 'ends'} then"
        canvas.name_axes(panel, clock, metric + period * (metric in call["observed"]["totals"]))
        (canvas.date_ticks if clock == "date" else canvas.whole_ticks)(panel.xaxis)
    best = ", ".join(f"{name} = {canvas.literal(value)}" for name, value in found.best.items())
    return canvas.finish(figure, ax, f"{model}: {best}", legend)
