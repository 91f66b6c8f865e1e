"""Where a file is now, which need not be where a manifest or the model's code says.

While a bundle is verified, the variable `HUBBUB_BUNDLE` names a JSON file that says where each of
its files has been unpacked. Workers inherit it. Then no input is read from anywhere else.
"""

import builtins
import errno
import io
import json
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from hubbub.core.errors import suggest
from hubbub.core.libraries import comes_installed
from hubbub.data.storage import Address

VARIABLE = "HUBBUB_BUNDLE"

_TAKE_PATHS = {
    builtins: ["open"],
    io: ["open"],
    os: ["stat", "lstat", "listdir", "scandir", "chdir"],
    np: ["loadtxt", "genfromtxt"],  # which have kept Python's own `open`
}

_moved: dict[str, str] = {}
_home = os.path.dirname(os.environ.get(VARIABLE, ""))  # the folder that a bundle is unpacked in


class OutsideError(FileNotFoundError):
    """A bundle's code wants a file that is not in the bundle."""


def located(given: Address) -> Path:
    path = _moved.get(os.path.normpath(given)) or os.path.expanduser(given)
    if os.path.isfile(path):
        refuse_outside(path)
    return Path(path)


def refuse_outside(name: str) -> None:
    if _home and not (Path(name).resolve().is_relative_to(_home) or comes_installed(name)):
        raise OutsideError(errno.ENOENT, "The bundle does not hold this file", name)


def places(name: str, directory: str | None) -> list[Path]:
    """Those that exist, of where a file may be that a program named while it ran in `directory`.

    If the project has been copied to the working directory, the copy comes first.
    """
    found = [Path(_moved.get(os.path.normpath(name)) or os.path.expanduser(name))]
    if directory and not _home and found[0].anchor and found[0].anchor == Path(directory).anchor:
        found.insert(0, Path(os.path.relpath(found[0], directory)))
    return [each for each in found if each.exists()]


def cure(path: Path) -> str:
    """For a file that cannot be read."""
    try:
        near = "" if path.exists() else suggest(path.name, os.listdir(path.parent))
    except OSError:
        near = ""
    if near.startswith("Did"):
        return near
    if path.is_absolute():
        return "Check the path."
    return f"Check the path, which starts in {Path.cwd()}."


def _redirected(function: Callable[..., object]) -> Any:
    @wraps(function)
    def call(*given: Any, **keywords: object) -> object:
        if given and isinstance(given[0], (str, os.PathLike)):
            given = _moved.get(os.path.normpath(given[0]), given[0]), *given[1:]
        return function(*given, **keywords)

    return call


if _home:  # for code that names a file by its whole path on the author's machine
    _moved = json.loads(Path(os.environ[VARIABLE]).read_bytes())
    for module, names in _TAKE_PATHS.items():
        vars(module).update({name: _redirected(getattr(module, name)) for name in names})
