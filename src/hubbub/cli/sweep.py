"""`hubbub sweep`."""

from typing import Annotated

import typer
from typer import Option

from hubbub.cli.experiment_options import Source, call, takes_flags_of
from hubbub.cli.failures import reporting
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
    contrast: Annotated[
        str | None, Option(metavar="NAME", help="Also print this parameter's paired effect.")
    ] = None,
    **shared: object,
) -> None:
    """Run a model at many points, and print means with 95% confidence intervals."""
    own = {"vary": vary, "point": point, "design": design, "samples": samples}
    study, out = call(sweeps.sweep, model, **own, **shared)
    name, seed = study.manifest["model"], study.manifest["seed"]
    runs, failed = len(study.runs), len(tally_of(study).failures)
    if shared["as_json"]:
        with reporting():
            more = {"contrast": study.contrast(contrast)} if contrast else {}
        facts = {"model": name, "seed": seed, "runs": runs, "failed": failed}
        print_json(**facts, summary=study.summary, **more, out=out)
    else:
        title = f"{name}: {runs:,} run{'s' * (runs != 1)}, {failed:,} failed (seed {seed})"
        print_table(title, study.summary, out)
        if contrast:
            with reporting():
                print_table(f"The effect of {contrast}, by pairs", study.contrast(contrast), None)
    raise typer.Exit(SOME_RUNS_FAILED if failed else 0)
