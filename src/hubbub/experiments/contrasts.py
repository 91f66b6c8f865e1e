"""`Study.contrast`: the effect of one parameter, from runs that are paired by seed."""

import numpy as np
import polars as pl

from hubbub.core.errors import InputError, suggest
from hubbub.experiments.labels import label
from hubbub.experiments.study import (
    Study,
    interval,
    means_by_group,
    numeric_finals,
    points_of,
    tally_of,
)


def contrast(study: Study, parameter: str, baseline: object) -> pl.DataFrame:
    points, replicates = points_of(study), study.manifest["replicates"]
    if not isinstance(parameter, str) or parameter not in points:
        cure = suggest(str(parameter), points)
        raise InputError(f"This sweep does not vary a parameter {parameter!r}. {cure}")
    if not (finals := numeric_finals(study)):
        raise InputError(f"{study.manifest['model']} has no metric that is a number to compare.")
    changed, bases = _pairs(points, parameter, baseline)
    tally, pairs = tally_of(study), np.repeat(np.arange(len(changed)), replicates)
    figures = {}
    for name, values in finals.items():
        by_point = np.full((tally.point_count, replicates), np.nan)
        by_point.flat[[each.run for each in tally.outcomes]] = values
        with np.errstate(all="ignore"):
            differences = (by_point[changed] - by_point[bases]).ravel()
        n, mean, std, reach = means_by_group(pairs, differences, len(changed))
        figures[name] = {"n": n, "difference": mean, "std": std, **interval(mean, reach)}
    base = study._points[bases][parameter].alias(study._own("baseline", points))
    return study._by_metric(study._points[changed].with_columns(base), figures)


def _pairs(
    points: dict[str, list[object]], parameter: str, baseline: object
) -> tuple[list[int], list[int]]:
    """The points that have another value, and for each the one that is like it but for that."""
    values = list(map(label, points[parameter]))
    wanted = values[0] if baseline is ... else label(baseline)
    if wanted not in values:
        known = ", ".join(dict.fromkeys(map(repr, values)))
        raise InputError(f"No point has {parameter} = {baseline!r}. Choose from: {known:.200}.")
    others = [column for name, column in points.items() if name != parameter]
    rests = [repr([column[place] for column in others]) for place in range(len(values))]
    base_of = {rests[place]: place for place, each in enumerate(values) if each == wanted}
    changed = [at for at, each in enumerate(values) if each != wanted and rests[at] in base_of]
    if not changed:
        raise InputError(
            f"No two points of this sweep differ in {parameter} alone, so there is nothing to "
            f"pair. Sweep over its values, as in vary={{{parameter!r}: [...]}}."
        )
    return changed, [base_of[rests[place]] for place in changed]
