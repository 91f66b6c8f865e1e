"""`hubbub calibrate`."""

from typing import Annotated

from typer import Option

from hubbub.cli import experiment_options as shared
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import calibration


def calibrate(
    model: shared.Source,
    observed: Annotated[
        str | None, Option(metavar="FILE", help="A table of step and metrics. Required.")
    ] = None,
    vary: shared.Ranges = None,
    trials: Annotated[int | None, Option(metavar="N", help="Points to try. Default: 100.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Pass over a column. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The table's . or ,")] = None,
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
    as_json: shared.Json = False,
) -> None:
    """Find the parameters that best fit an observed table, with 95% intervals."""
    result, options = shared.call(calibration.calibrate, locals())
    trials, seed, out = len(result.trials), result.seed, options.get("out")
    if as_json:
        print_json(seed=seed, trials=trials, loss=result.loss, estimates=result.estimates, out=out)
    else:
        title = f"The best of {trials:,} trials has a loss of {result.loss:.4g} (seed {seed})"
        print_table(title, result.estimates, out)
