"""`hubbub calibrate`."""

from typing import Annotated

from typer import Option

from hubbub.cli.experiment_options import Ranges, Source, call, takes_flags_of
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import calibration


@takes_flags_of(calibration.calibrate)
def calibrate(
    model: Source,
    observed: Annotated[
        str | None, Option(metavar="FILE", help="A table of step and metrics. Required.")
    ] = None,
    vary: Ranges = None,
    trials: Annotated[int | None, Option(metavar="N", help="Points to try. Default: 100.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Pass over a column. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The table's . or ,")] = None,
    **shared: object,
) -> None:
    """Find the parameters that best fit an observed table, with 95% intervals."""
    table = {"observed": observed, "ignore": ignore, "sheet": sheet, "decimal": decimal}
    result, out = call(calibration.calibrate, model, vary=vary, trials=trials, **table, **shared)
    trials, seed = len(result.trials), result.seed
    if shared["as_json"]:
        print_json(seed=seed, trials=trials, loss=result.loss, estimates=result.estimates, out=out)
    else:
        title = f"The best of {trials:,} trials has a loss of {result.loss:.4g} (seed {seed})"
        print_table(title, result.estimates, out)
