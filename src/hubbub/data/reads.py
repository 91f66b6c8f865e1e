"""Notes the files that the user's code reads, so that a manifest can hold their hashes.

Only an audit hook sees every `open`: NumPy and IPython, for two, keep references of their own.
A read in a run belongs to that run. One outside, as at the top of a file, belongs to the module.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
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
_READERS_OF_CODE = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")

by_module: defaultdict[str, Hashes] = defaultdict(dict)
imported: Hashes = {}  # the user's modules, as they were when they were imported


def hash_of(path: Address) -> str:
    """`file_hash`, but the thousand runs of a sweep read a file for that only once."""
    path = relocation.located(path)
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
    name, path = os.fspath(given), relocation.located(given)
    inside = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else None
    try:
        for file in [path] if inside is None else inside:
            spelt = name if inside is None else os.path.join(name, file.relative_to(path))
            engine.input_files[spelt] = hash_of(file)
    except OSError as error:
        raise InputError(
            f"Cannot read {name:.200}: {error.strerror}. {relocation.cure(path)}"
        ) from None
    return path


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    # Python calls this for each `id` too, so the usual way out has to be short.
    if event == "open":
        _note_file(*arguments)
    elif event == "exec":
        _note_module(arguments[0])


def _note_module(code: object) -> None:
    if not (isinstance(code, CodeType) and code.co_name == "<module>"):
        return
    if (file := code.co_filename).endswith(".py") and not is_library(file):
        with suppress(OSError, ValueError):
            imported[file] = hash_of(file)
            if (engine := RUNNING.get()) and not comes_installed(file):
                engine.opened_files[file] = imported[file]  # its name may have been computed


def _note_file(given: object, mode: str | None, flags: int) -> None:
    if not isinstance(given, (str, bytes, os.PathLike)):
        return
    name, engine = os.fsdecode(given), RUNNING.get()
    if flags & os.O_CREAT:
        if engine:
            engine.written_files.add(os.path.abspath(name))
        return
    if mode is None or (engine and name in engine.opened_files):
        return
    owners = _owners(sys._getframe(1).f_back, engine, name)
    if not owners or _is_no_input(name, engine):
        return
    relocation.refuse_outside(name)
    with suppress(OSError):  # `open` is about to say so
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
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package == "hubbub" or module.startswith(_READERS_OF_CODE):
            return []
        if package not in sys.stdlib_module_names and _is_hidden(name):
            return []  # a library's own settings or cache
        frame = frame.f_back
    modules, outlives_the_call = [], False
    while frame and not is_library(frame.f_code.co_filename):
        modules.append(str(frame.f_globals.get("__name__")))
        outlives_the_call |= _outlives(frame, engine)
        frame = frame.f_back
    owners = [by_module[each] for each in modules] if outlives_the_call else []
    return [engine.opened_files, *owners] if engine and modules else owners


def _outlives(frame: FrameType, engine: Engine | None) -> bool:
    """Whether what this code reads may serve runs that do not read it themselves."""
    name = frame.f_code.co_name
    if name == "__init__":
        return not engine and has_schema(type(frame.f_locals.get("self")))
    return name == "<module>" or hasattr(type(frame.f_globals.get(name)), "cache_info")


def _is_hidden(name: str) -> bool:
    home, path = os.path.expanduser("~"), os.path.abspath(name)
    return path.startswith((os.path.join(home, "."), os.path.join(home, "Library")))


sys.addaudithook(_audit)
