"""`hubbub explain`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer
from typer import Option

from hubbub.cli import flags
from hubbub.cli.failures import reporting
from hubbub.cli.models import find_model
from hubbub.cli.settings import read_settings
from hubbub.simulation.explaining import explanation


def explain(
    model: flags.ModelName,
    steps: Annotated[
        int, Option(min=0, metavar="N", help="Run this many first, to see what is compiled later.")
    ] = 0,
    seed: Annotated[int, Option(metavar="S")] = 1,
    settings: flags.Settings = None,
    schedule: Annotated[str | None, Option(metavar="S", help="Default: the model's.")] = None,
) -> None:
    """Show what compiles, what stays Python and why, and the attributes' types."""
    with reporting(), redirect_stdout(sys.stderr):
        cls = find_model(model)
        given = read_settings(cls, settings or [])
        given |= {"seed": seed, "schedule": schedule, "engine": "compiled", "partitions": 1}
        text, compiles = explanation(cls, lambda: cls(**given), steps)
    print(text)
    raise typer.Exit(0 if compiles else 1)
