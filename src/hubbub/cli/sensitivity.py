"""`hubbub sensitivity`."""

from typing import Annotated

from typer import Option

from hubbub.cli.experiment_options import Ranges, Source, call, takes_flags_of
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import sensitivities


@takes_flags_of(sensitivities.sensitivity)
def sensitivity(
    model: Source,
    vary: Ranges = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Repeatable. Default: all.")
    ] = None,
    method: Annotated[str | None, Option(metavar="M", help="sobol (default) or morris.")] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Default: 256 for sobol, 20 for morris.")
    ] = None,
    **shared: object,
) -> None:
    """Measure how much each parameter moves each metric."""
    own = {"vary": vary, "metrics": metrics, "method": method, "samples": samples}
    result, out = call(sensitivities.sensitivity, model, **own, **shared)
    name, seed = result.study.manifest["model"], result.study.manifest["seed"]
    runs = len(result.study.runs)
    if shared["as_json"]:
        print_json(model=name, seed=seed, runs=runs, indices=result.indices, out=out)
    else:
        title = f"{name}: {runs:,} runs (seed {seed}). A _ci column is the +/- of a 95% interval."
        print_table(title, result.indices, out)
