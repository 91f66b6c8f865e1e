"""`hb.sweep`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

from hubbub.core.errors import InputError, whole
from hubbub.experiments import designs
from hubbub.experiments.experiment import Experiment
from hubbub.experiments.options import SweepOptions, lists_options, refuse_unknown
from hubbub.experiments.start import Origin, Start
from hubbub.experiments.study import Study, points_of, tally_of
from hubbub.experiments.tasks import Columns, Point


class FailedRunsWarning(UserWarning):
    """Some runs of an experiment ended in an error."""


@lists_options()
def sweep(
    model: Origin,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    points: Any = None,
    design: str = "factorial",
    samples: int | None = None,
    **options: Unpack[SweepOptions],
) -> Study:
    """Run a model `replicates` times at each of many points. Replicate k has one seed at all.

    model: a class. Or a model or the path of a checkpoint: then each run goes on from that
        state with its own seed, and `steps` are further steps. The model is left as it is.
    vary: the values of each parameter, for every combination of them. With `design` "lhs" or
        "sobol", the parameters to draw `samples` points of: names, or a (low, high) for each.
    points: instead of `vary`, a list of dicts or a data frame.
    fixed: parameters that are the same in every run. No value in it is iterated over.
    processes: by default one a core. 0 runs in this process, where a debugger can follow.
    address: that of a Ray cluster, to run there.
    timeout: the seconds that a run may take, compiling aside.
    out: a folder that gets each run as it ends. The same call then resumes, and with
        `retry_failed` also repeats the runs that failed. `csv` adds CSV files.
    calls, replay, token_budget: as for a model. All runs share the store, by default in `out`,
        and each has its own budget. Resuming repeats the runs that an outside call has ended.

    Bad options or values, too many runs, and a folder that is in use or holds another sweep
    raise before any run; so does a model that does not compile. A run that raises, times out or
    kills its process becomes a row with an `error`, the rest go on, and one warning follows.
    """
    refuse_unknown(sweep, options)
    experiment = Experiment(Start(model), **options)
    chosen = _choose(experiment, vary, points, design, samples)
    with experiment.running(len(chosen) * experiment.replicates, by_column(chosen)):
        study = run_points(experiment, chosen)
    if failures := tally_of(study).failures:
        warnings.warn(
            f"{len(failures):,} of {len(experiment.outcomes):,} runs failed; see the error column "
            f"of runs. The first was run {failures[0].run}. {failures[0].error}",
            FailedRunsWarning,
            stacklevel=2,
        )
    return study


def by_column(points: list[Point]) -> Columns:
    return {name: [point[name] for point in points] for name in points[0]}


def run_points(experiment: Experiment, points: list[Point]) -> Study:
    experiment.run(experiment.tasks(points))
    study = Study(experiment.manifest, experiment.outcomes)
    experiment.save(study, "runs", "metrics", "summary")
    if experiment.start.is_set_up and experiment.steps != 0:
        experiment.start.warn_of_no_effect(_without_effect(study), "has made no difference", 4)
    return study


def _without_effect(study: Study) -> Iterator[str]:
    """The parameters under all of whose values each seed gives the same run."""
    points = {name: list(map(repr, column)) for name, column in points_of(study).items()}
    sound = [each for each in tally_of(study).outcomes if not each.error]
    for name, column in points.items():
        others, was_compared = [each for each in points.values() if each is not column], False
        first: dict[tuple[object, ...], tuple[str, bytes]] = {}
        for outcome in sound:
            point, replicate = divmod(outcome.run, study.manifest["replicates"])
            rest = replicate, *(each[point] for each in others)
            value, series = first.setdefault(rest, (column[point], outcome.series))
            was_compared |= value != column[point]
            if series != outcome.series:
                break
        else:
            yield from [name] * was_compared


def _choose(
    experiment: Experiment, vary: object, points: object, design: str, samples: int | None
) -> list[Point]:
    model, replicates = experiment.model, experiment.replicates
    design = designs.one_of("design", design, designs.DESIGNS)
    if points is not None and (vary is not None or design != "factorial"):
        raise InputError("points lists every point, so it goes with neither vary nor design.")
    if (samples is None) != (design == "factorial"):
        raise InputError('samples and a design of "lhs" or "sobol" go together. Give both.')
    if points is not None:
        usual = experiment.start.parameters | experiment.fixed
        chosen = designs.listed(model, points, usual, replicates)
        if not chosen[0] and len(chosen) > 1:
            raise InputError("The points name no parameter. To repeat a run, use replicates.")
        return chosen
    if samples is None:
        chosen = designs.factorial(model, {} if vary is None else vary, replicates)
    else:
        experiment.check_size(whole("samples", samples, 1) * replicates)
        ranges = designs.spans(model, vary, experiment.fixed)
        chosen = designs.sampled(ranges, design, samples, experiment.seed)
    experiment.refuse_fixed(chosen[0])
    return chosen
