"""`hubbub sensitivity`."""

from typing import Annotated

from typer import Option

from hubbub.cli import experiment_options as shared
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import sensitivities


def sensitivity(
    model: shared.Source,
    vary: shared.Ranges = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Repeatable. Default: all.")
    ] = None,
    method: Annotated[str | None, Option(metavar="M", help="sobol (default) or morris.")] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Default: 256 for sobol, 20 for morris.")
    ] = None,
    settings: shared.Settings = None,
    replicates: shared.Replicates = None,
    steps: shared.Steps = None,
    seed: shared.Seed = None,
    engine: shared.Engine = None,
    schedule: shared.Schedule = None,
    processes: shared.Processes = None,
    timeout: shared.Timeout = None,
    out: shared.Out = None,
    csv: shared.Csv = False,
    retry_failed: shared.Retry = False,
    as_json: shared.Json = False,
) -> None:
    """Measure how much each parameter moves each metric."""
    result, options = shared.call(sensitivities.sensitivity, locals())
    name, seed = result.study.manifest["model"], result.study.manifest["seed"]
    runs, out = len(result.study.runs), options.get("out")
    if as_json:
        print_json(model=name, seed=seed, runs=runs, indices=result.indices, out=out)
    else:
        title = f"{name}: {runs:,} runs (seed {seed}). A _ci column is the +/- of a 95% interval."
        print_table(title, result.indices, out)
