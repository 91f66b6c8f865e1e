"""Printing where not every character can be shown, as through a pipe on Windows."""

import io
import sys


def escape_what_cannot_be_printed() -> None:
    """Make standard output write an escape such as `\\u03b2` instead of raising."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def as_printed(text: str) -> str:
    """With those escapes, so that its width is known."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
