"""Notes the files that the user's code reads, so that a manifest can hold their hashes.

Only an audit hook sees every `open`: NumPy and IPython, for two, keep references of their own.
A read in a run belongs to that run. One outside, as at the top of a file, belongs to the module.
"""

import hashlib
import os
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from inspect import getattr_static
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.fields import has_schema
from hubbub.core.libraries import comes_installed, is_library
from hubbub.data import relocation
from hubbub.data.storage import Address, file_hash

Hashes = dict[str, str]  # the SHA-256 of each file, by its path as the code spells it

LARGEST_OUTSIDE_A_RUN = 2**28  # bytes; a notebook may open a huge file that no model needs
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
_SETTINGS = re.compile(r"\.|Library/(Caches|Fonts|Preferences)/")  # in a home folder
_CLUTTER = re.compile(r"\.|__pycache__$|site-packages$")
_READERS_OF_CODE = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")

by_module: defaultdict[str, Hashes] = defaultdict(dict)
by_line: defaultdict[tuple[int, int], Hashes] = defaultdict(dict)  # of `__main__`, by cell and line
imported: Hashes = {}  # the user's modules, as they were when they were imported


def hash_of(path: Address) -> str:
    """`file_hash`, but a sweep reads a file for that only once. A folder's is of its names."""
    if (path := relocation.located(path)).is_dir():
        return hashlib.sha256(ascii(visible_files(path)).encode()).hexdigest()
    facts = os.stat(path)
    if time.time() - facts.st_mtime < 2:  # it could change again within one tick of that clock
        return file_hash(path)
    stamp = facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return _settled_hash(os.path.abspath(path), stamp)


@lru_cache(maxsize=4096)
def _settled_hash(path: str, stamp: tuple[int, ...]) -> str:
    return file_hash(path)


def hashes_at(places: Iterable[Path]) -> Iterator[str]:
    for place in places:
        with suppress(OSError):
            yield hash_of(place)


def use(engine: Engine, given: Address) -> Path:
    """Note a file, or all those in a folder, as inputs of a run."""
    if not isinstance(given, (str, os.PathLike)) or not os.fspath(given):
        raise InputError(f"uses takes the path of a file or a folder, not {given!r}.")
    name, path = os.fspath(given), Path(given)
    try:
        if (path := relocation.located(given)).is_dir():
            engine.opened_files[name] = hash_of(path)  # so that a new file counts as a change
            for each in visible_files(path):
                engine.input_files[os.path.join(name, each)] = hash_of(path / each)
        else:
            engine.input_files[name] = hash_of(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {name:.200}: {error.strerror}. {relocation.cure(path)}"
        ) from None
    return path


def visible_files(folder: Path) -> list[str]:
    """Their paths within it, without what a system or Python leaves there."""
    inside = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    return sorted(it.as_posix() for it in inside if not any(map(_CLUTTER.match, it.parts)))


def cells_run() -> list[str]:
    """A notebook's cells, in the order in which they were run. Empty outside IPython."""
    main = vars(sys.modules["__main__"])
    return main.get("In", []) if "get_ipython" in main else []


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    # Python calls this for each `id` too, so the usual way out has to be short.
    if event == "open" or event == "exec":
        try:
            _note_file(*arguments) if event == "open" else _note_module(*arguments)
        except relocation.OutsideError:
            raise
        except Exception:  # whatever is wrong, it is for `open` to say, or no concern of its
            pass


def _note_module(code: CodeType) -> None:
    file = code.co_filename
    if code.co_name == "<module>" and file.endswith(".py") and not is_library(file):
        with suppress(OSError):
            imported[file] = hash_of(file)
            if (engine := RUNNING.get()) and not comes_installed(file):
                engine.opened_files[file] = imported[file]  # its name may have been computed


def _note_file(given: str | bytes | int, mode: str | None, flags: int) -> None:
    if isinstance(given, int):
        return
    name, engine = os.fsdecode(given), RUNNING.get()
    if flags & os.O_CREAT:
        if engine:
            engine.written_files.add(os.path.abspath(name))
        return
    if mode is None or (name in engine.opened_files if engine else flags & os.O_RDWR):
        return
    owners = _owners(sys._getframe(1).f_back, engine, name)
    if not owners or _is_no_input(name, engine):
        return
    relocation.refuse_outside(name)
    if engine or os.path.getsize(name) <= LARGEST_OUTSIDE_A_RUN:
        hashed = hash_of(name)
        for owner in owners:
            owner[name] = hashed


def _is_no_input(name: str, engine: Engine | None) -> bool:
    path = os.path.abspath(name)
    is_own = engine is not None and path in engine.written_files
    return is_own or path.startswith(_SYSTEM) or comes_installed(path) or not os.path.isfile(path)


def _owners(frame: FrameType | None, engine: Engine | None, name: str) -> list[Hashes]:
    """Where to note a file that `frame` opens. Nowhere, unless the user's code wants it."""
    while frame and is_library(frame.f_code.co_filename):
        if _is_own_business(frame, name):
            return []
        frame = frame.f_back
    frames = []
    while frame and not is_library(frame.f_code.co_filename):
        frames.append(frame)
        frame = frame.f_back
    owners = [engine.opened_files] if engine and frames else []
    modules = {str(each.f_globals.get("__name__")) for each in frames}
    if any(_outlives(each, engine) for each in frames):
        return [*owners, *map(by_module.__getitem__, modules)]
    if not (top := next((it for it in frames if it.f_code.co_name == "<module>"), None)):
        return owners
    if top.f_globals.get("__name__") == "__main__":
        owners.append(by_line[max(len(cells := cells_run()) - 1, 0), top.f_lineno])
        if cells:  # where people look at files that have nothing to do with the model
            modules.remove("__main__")
    return [*owners, *map(by_module.__getitem__, modules)]


def _is_own_business(frame: FrameType, name: str) -> bool:
    """Whether a library opens the file for itself, and not for the code that called it."""
    module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
    package = module.partition(".")[0]
    if module.startswith(_READERS_OF_CODE):
        return function != "get_data" or name.endswith((".py", ".pyc"))
    if package in sys.stdlib_module_names:
        return False
    path, home = os.path.abspath(name), os.path.expanduser("~") + os.sep
    is_settings = path.startswith(home) and _SETTINGS.match(path.removeprefix(home))
    return package == "hubbub" or bool(is_settings and not path.startswith(os.getcwd()))


def _outlives(frame: FrameType, engine: Engine | None) -> bool:
    """Whether what this function reads may serve runs that are not known to read it."""
    if not engine and threading.current_thread() is not threading.main_thread():
        return frame.f_code.co_name != "<module>"  # as in a pool that a setup has started
    if frame.f_code.co_name == "__init__":
        return not engine and has_schema(type(frame.f_locals.get("self")))
    first, *rest = frame.f_code.co_qualname.split(".")
    function = frame.f_globals.get(first)
    for name in rest:
        function = getattr_static(function, name, None)
    if isinstance(function, (staticmethod, classmethod)):
        function = function.__func__
    return hasattr(type(function), "cache_info")


sys.addaudithook(_audit)
