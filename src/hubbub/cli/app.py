"""The `hubbub` command."""

import gc
from typing import Annotated

import typer

from hubbub.cli import (
    calibrate,
    check,
    explain,
    join,
    listing,
    new,
    run,
    sensitivity,
    serve,
    server,
    sweep,
    verify,
)
from hubbub.core.console import escape_what_cannot_be_printed
from hubbub.core.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(listing.list_models)
app.command("new")(new.new)
app.command("run")(run.run)
app.command("serve")(serve.serve)
app.command("check")(check.check)
app.command("explain")(explain.explain)
app.command("verify")(verify.verify)
app.command("sweep")(sweep.sweep)
app.command("sensitivity")(sensitivity.sensitivity)
app.command("calibrate")(calibrate.calibrate)
app.command("server")(server.server)
app.command("join")(join.join)


@app.callback(invoke_without_command=True)
def main(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Multi-agent simulation: plain Python classes, interpreted or compiled."""
    if version:
        print(f"hubbub {__version__}")
        raise typer.Exit
    escape_what_cannot_be_printed()
    gc.freeze()  # what is imported stays, and walking it costs a short run a tenth of its time
