"""Tells the user's own files from those that are installed."""

import os
from functools import lru_cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def comes_installed(file: str) -> bool:
    """With Python, a package or hubbub, so that it need not be handed on."""
    return is_library(file) or Path(file).is_relative_to(PACKAGE)


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Whether a file is Python's, hubbub's or a package's. The examples count as users'."""
    path = Path(file)
    if path.is_relative_to(PACKAGE):
        return path.parent.name != "examples"
    return (
        file.startswith("<frozen")
        or path.is_relative_to(Path(os.__file__).parent)
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    )
