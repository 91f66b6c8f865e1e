"""A run's metrics, step by step."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hubbub.core.errors import InputError
from hubbub.data.dated import IN_MANIFEST
from hubbub.data.results import Results
from hubbub.view.colors import Array
from hubbub.view.figures import canvas


def plot(results: Results, wanted: Sequence[str | Sequence[str]], ax: Axes | None) -> Figure:
    table, model = results.metrics, results.manifest["model"]
    if table.is_empty():
        raise InputError(f"{model} has recorded nothing to plot. Run it first.")
    kinds = table.drop("step", "time", strict=False).schema
    known = [name for name, kind in kinds.items() if kind.is_numeric() or kind == pl.Boolean]
    if not known:
        raise InputError(f"{model} has no metric that is a number. Mark one with @hb.metric.")
    asked = [each if isinstance(each, (list, tuple)) else [each] for each in wanted or known]
    groups = [canvas.chosen(each, known, model, "numeric metric") for each in asked]
    if ax is not None:
        groups = [[name for group in groups for name in group]]
    figure, axes = canvas.panels(len(groups), ax)
    dates = results.manifest.get(IN_MANIFEST)
    x, drawn = table[dates or "step"].to_numpy(), 0 if ax is None else len(ax.lines)
    for panel, group in zip(axes, groups, strict=True):
        lines = []
        for number, name in enumerate(group):
            values = table[name].cast(pl.Float64).to_numpy()
            style = canvas.line_style(drawn + number) | _dots(values)
            lines += panel.plot(x, values, label=canvas.literal(name), **style)
        ends = panel.xaxis.convert_units(x[[0, -1]])  # type: ignore[no-untyped-call]
        panel.update_datalim([(end, 0) for end in ends], updatey=False)  # despite any gaps
        canvas.name_axes(panel, "date" if dates else "step", ", ".join(group))
        (canvas.date_ticks if dates else canvas.whole_ticks)(panel.xaxis)
        if all(kinds[name].is_integer() or kinds[name] == pl.Boolean for name in group):
            canvas.whole_ticks(panel.yaxis)
        if len(group) > 1:
            panel.legend(lines, [canvas.literal(name) for name in group])
    return canvas.finish(figure, ax, f"{model}, seed {results.manifest['seed']}")


def _dots(values: Array) -> canvas.Keywords:
    """A value between two gaps is part of no line, and would not show without a dot."""
    known = np.pad(np.isfinite(values), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    return {"marker": "o", "markersize": 4, "markevery": alone.tolist()} if alone.any() else {}
