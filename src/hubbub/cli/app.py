"""The `hubbub` command."""

import gc
import pkgutil
from typing import Annotated

import typer

from hubbub.cli.listing import list_models
from hubbub.core.console import escape_what_cannot_be_printed
from hubbub.core.version import __version__

# Each of these commands is the function of its name, in the file of its name.
_FOR_A_MODEL = ("new", "run", "serve", "check", "explain", "verify")
_FOR_EXPERIMENTS = ("sweep", "sensitivity", "calibrate", "pack")
_FOR_RAY = ("server", "join")

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(list_models)
for name in (*_FOR_A_MODEL, *_FOR_EXPERIMENTS, *_FOR_RAY):
    app.command(name)(pkgutil.resolve_name(f"hubbub.cli.{name}:{name}"))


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
