"""`hubbub sweep`."""

from typing import Annotated

import typer
from typer import Option

from hubbub.cli.experiment_options import Source, call, takes_flags_of
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import sweeps
from hubbub.experiments.study import tally_of

SOME_RUNS_FAILED = 3


@takes_flags_of(sweeps.sweep)
def sweep(
    model: Source,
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
    **shared: object,
) -> None:
    """Run a model at many points, and print means with 95% confidence intervals."""
    own = {"vary": vary, "point": point, "design": design, "samples": samples}
    study, out = call(sweeps.sweep, model, **own, **shared)
    name, seed = study.manifest["model"], study.manifest["seed"]
    runs, failed = len(study.runs), len(tally_of(study).failures)
    if shared["as_json"]:
        print_json(model=name, seed=seed, runs=runs, failed=failed, summary=study.summary, out=out)
    else:
        title = f"{name}: {runs:,} run{'s' * (runs != 1)}, {failed:,} failed (seed {seed})"
        print_table(title, study.summary, out)
    raise typer.Exit(SOME_RUNS_FAILED if failed else 0)
