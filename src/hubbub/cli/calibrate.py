"""`hubbub calibrate`."""

from typing import Annotated

from typer import Option

from hubbub.cli.experiment_options import Ranges, Source, call, takes_flags_of
from hubbub.cli.failures import reporting
from hubbub.cli.printing import print_json, print_table
from hubbub.experiments import calibration


@takes_flags_of(calibration.calibrate)
def calibrate(
    model: Source,
    observed: Annotated[
        str | None, Option(metavar="FILE", help="A table of dates or steps, and metrics. Required.")
    ] = None,
    vary: Ranges = None,
    loss: Annotated[
        str | None,
        Option(metavar="L", help="rms (default), poisson, negative-binomial or file.py:function."),
    ] = None,
    totals: Annotated[
        list[str] | None,
        Option("--total", metavar="METRIC", help="It is summed over a row's period. Repeatable."),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Points to try. Default: 100.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Pass over a column. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The table's . or ,")] = None,
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="How to read a date like 03/04/2020.")
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the fit: .png, .svg, .pdf or .jpg.")
    ] = None,
    **shared: object,
) -> None:
    """Find the parameters that best fit an observed table, with 95% intervals."""
    table = {"observed": observed, "ignore": ignore, "sheet": sheet, "decimal": decimal}
    own = {"vary": vary, "loss": loss, "totals": totals, "trials": trials, "dayfirst": dayfirst}
    if plot:
        from hubbub.view.figures import canvas

        with reporting():
            file = canvas.writable(plot, canvas.PICTURES)
    result, out = call(calibration.calibrate, model, **own, **table, **shared)
    if plot:
        with reporting():
            canvas.save(result.plot(), file)
    trials, seed = len(result.trials), result.seed
    if shared["as_json"]:
        print_json(seed=seed, trials=trials, loss=result.loss, estimates=result.estimates, out=out)
    else:
        title = f"The best of {trials:,} trials has a loss of {result.loss:.4g} (seed {seed})"
        print_table(title, result.estimates, out)
