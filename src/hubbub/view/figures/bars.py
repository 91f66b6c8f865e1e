"""Sensitivity indices as bars."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hubbub.experiments.sensitivities import Sensitivity
from hubbub.experiments.study import CONFIDENCE
from hubbub.view.figures import canvas

# The parameters are ranked by the first of each pair.
SOBOL = {"total": "total", "first": "first order"}
MORRIS = {"mu_star": "μ* (mean size)", "sigma": "σ (spread)"}  # noqa: RUF001


def plot(result: Sensitivity, wanted: Sequence[str], ax: Axes | None) -> Figure:
    indices, model = result.indices, result.study.manifest["model"]
    known = indices["metric"].unique(maintain_order=True).to_list()
    metrics = canvas.chosen(wanted, known, "This analysis", "metric")
    is_sobol = "total" in indices.columns
    bars = SOBOL if is_sobol else MORRIS
    height = max(3.5, 1.2 + 0.5 * len(indices) / len(known))
    figure, axes = canvas.panels(len(metrics), ax, (6.4, height))
    legend = {}
    for panel, metric in zip(axes, metrics, strict=True):
        rows = indices.filter(metric=metric).sort(next(iter(bars)), maintain_order=True)
        places = np.arange(len(rows))
        for number, (column, name) in enumerate(bars.items()):
            reach = rows[f"{column}_ci"].to_numpy() if f"{column}_ci" in rows.columns else None
            at, color = places + 0.2 - 0.4 * number, canvas.COLORS[4 * number]
            legend[name] = panel.barh(at, rows[column].to_numpy(), 0.38, xerr=reach, color=color)
        panel.set_yticks(places, [canvas.literal(name) for name in rows["parameter"]])
        what = "share of the variance of" if is_sobol else "elementary effect on"
        canvas.name_axes(panel, f"{what} {metric}", "parameter")
    method = "Sobol indices" if is_sobol else "Morris screening"
    title = f"{model}: {method}, with {CONFIDENCE:.0%} intervals"
    return canvas.finish(figure, ax, title, legend)
