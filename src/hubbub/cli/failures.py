"""Tells what went wrong in the user's terms: the message, and only the user's own lines."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import typer

from hubbub.core.errors import CompileError, HubbubError
from hubbub.core.tracebacks import PACKAGE, RemoteLines, users_frames
from hubbub.data.secrets import without_secrets

INTERRUPTED = 130  # what a shell reports for Ctrl-C


@contextlib.contextmanager
def reporting(kind: type[Exception] = Exception) -> Iterator[None]:
    """An error of that kind in this block is reported, and ends the command with status 1."""
    try:
        yield
    except kind as error:
        sys.stderr.write(explain(error))
        raise typer.Exit(1) from None


def explain(error: BaseException) -> str:
    """A line of the user's that is quoted may well have a key in it."""
    return without_secrets(_explained(error))


def _explained(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own, notes = users_frames(frames), getattr(error, "__notes__", [])
    if isinstance(error, HubbubError):
        text = "\n".join([f"Error: {error}", *notes]) + "\n"
        is_bundled = bool(own) and Path(own[-1].filename).is_relative_to(PACKAGE)
        if not isinstance(error, CompileError) and (notes or not is_bundled):
            text += "".join(traceback.format_list(own if notes else own[-1:]))
        return text
    if isinstance(error, MemoryError):
        return (
            "Error: the model does not fit in memory. Use fewer agents or cells, or record less.\n"
        )
    # With none of the user's lines, the fault is ours and every line helps.
    has_lines = isinstance(error, SyntaxError) or RemoteLines in map(type, notes)
    shown = own if own or has_lines else frames
    return "".join([*traceback.format_list(shown), *traceback.format_exception_only(error)])
