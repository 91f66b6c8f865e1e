"""`hubbub sweep`."""

from typing import Annotated

import typer
from typer import Option

from hubbub.cli import experiment_options as shared
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import sweeps

SOME_RUNS_FAILED = 3


def sweep(
    model: shared.Source,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="1,2,3 or FIRST:LAST:STEP. With --design, NAME or NAME=LOW:HIGH. Repeatable.",
        ),
    ] = None,
    point: Annotated[
        list[str] | None,
        Option(metavar="A=1,B=2", help="One point, in place of --vary. Repeatable."),
    ] = None,
    design: Annotated[str | None, Option(metavar="D", help="factorial, lhs or sobol.")] = None,
    samples: Annotated[int | None, Option(metavar="N", help="Points, for lhs or sobol.")] = None,
    settings: shared.Settings = None,
    replicates: shared.Replicates = None,
    steps: shared.Steps = None,
    seed: shared.Seed = None,
    engine: shared.Engine = None,
    schedule: shared.Schedule = None,
    processes: shared.Processes = None,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Run on this Ray cluster.")
    ] = None,
    timeout: shared.Timeout = None,
    out: shared.Out = None,
    csv: shared.Csv = False,
    record_every: Annotated[
        int | None, Option(metavar="N", help="Steps between rows; 0 keeps the first and last.")
    ] = None,
    retry_failed: shared.Retry = False,
    as_json: shared.Json = False,
) -> None:
    """Run a model at many points, and print means with 95% confidence intervals."""
    study, options = shared.call(sweeps.sweep, locals())
    name, seed, out = study.manifest["model"], study.manifest["seed"], options.get("out")
    runs, failed = len(study.runs), len(study._failures)
    if as_json:
        print_json(model=name, seed=seed, runs=runs, failed=failed, summary=study.summary, out=out)
    else:
        title = f"{name}: {runs:,} run{'s' * (runs != 1)}, {failed:,} failed (seed {seed})"
        print_table(title, study.summary, out)
    raise typer.Exit(SOME_RUNS_FAILED if failed else 0)
