"""Carries a job to another process, even if its model lives in a script or a notebook."""

import importlib.machinery
import io
import linecache
import os
import pickle
import sys
from types import CodeType
from typing import Any

import cloudpickle

from hubbub.core.errors import InputError, RunError
from hubbub.experiments.tasks import Job


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends what cannot be imported by value, and notes the files that its code came from."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.files.add(value.co_filename)
        if not (isinstance(value, type) and "_declared" in vars(value)):
            return super().reducer_override(value)
        for field in vars(value)["_declared"].fields.values():
            _ = field.type  # an annotation in quotes can only be read here, in its module
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and len(reduced) > 2:
            reduced[2][0].pop("_proxy_class", None)  # the compiled engine will make its own
        return reduced


def dumps(value: Any) -> bytes:
    """For parameters. A class among them is the same class as in the job, once unpacked."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


def pack(job: Job, points: Any) -> bytes:
    """Raises if the job, or a value in `points`, cannot leave this process."""
    home = sys.modules.get(job.model.__module__)
    path = getattr(home, "__file__", None)
    is_imported = bool(home and path and _can_import(home.__name__, path))
    if home and not is_imported:
        cloudpickle.register_pickle_by_value(home)
    pickler = _Pickler(file := io.BytesIO())
    try:
        pickler.dump((job, points))
    except Exception as error:
        raise InputError(
            f"{job.model.__name__} cannot be sent to other processes ({error}). If it uses a "
            "global or a parameter such as an open file or a lock, make that in setup instead. "
            "Or stay in this process, with processes=0."
        ) from None
    sources = {name: _lines(name) for name in pickler.files}
    stamps = {path: _stamp(path)} if path and is_imported else {}
    return pickle.dumps((sources, stamps, file.getvalue()))


def unpack(packed: bytes) -> Job:
    sources, stamps, pickled = pickle.loads(packed)
    for path, stamp in stamps.items():
        if _stamp(path) not in (stamp, None):
            raise RunError(f"{path} was edited while its model was being run. Undo the edit.")
    for name, lines in sources.items():  # the compiler reads these, and a cell has no file
        linecache.cache[name] = (0, None, lines, name)
    job: Job = pickle.loads(pickled)[0]
    return job


def _can_import(name: str, path: str) -> bool:
    package = sys.modules.get(name.rpartition(".")[0])
    if name == "__main__" or ("." in name and not hasattr(package, "__path__")):
        return False
    for finder in sys.meta_path if package is None else [importlib.machinery.PathFinder]:
        if found := finder.find_spec(name, getattr(package, "__path__", None)):
            return os.path.realpath(found.origin or "") == os.path.realpath(path)
    return False


def _lines(file: str) -> list[str]:
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return linecache.getlines(file)


def _stamp(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
