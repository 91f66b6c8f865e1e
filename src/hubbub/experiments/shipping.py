"""Carries a job to another process, even if its model lives in a script or a notebook."""

import importlib.machinery
import io
import linecache
import marshal
import os
import pickle
import sys
from contextlib import ExitStack
from types import CodeType
from typing import Any

import cloudpickle

from hubbub.core.errors import InputError, RunError
from hubbub.experiments.tasks import Job, Outcome, Task

_NUMBERS = (bool, int, float)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends what cannot be imported by value, and notes the files that its code came from."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle may drop the file's name
        if not (isinstance(value, type) and "_declared" in vars(value)):
            return super().reducer_override(value)
        for field in vars(value)["_declared"].fields.values():
            _ = field.type  # an annotation in quotes can only be read here, in its module
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and len(reduced) > 2:
            reduced[2][0].pop("_proxy_class", None)  # the compiled engine will make its own
        return reduced


class Shipment:
    """A job, with each value of its points that is no number, so that a task stays small.

    Raises if they cannot leave this process.
    """

    def __init__(self, job: Job, points: dict[str, list[Any]]) -> None:
        if Delivery.is_loading:  # each worker would start workers, without end
            raise RunError(
                "Importing the model starts an experiment. Put that call under "
                '`if __name__ == "__main__":`.'
            )
        values = (each for column in points.values() for each in column)
        self._objects = {id(each): each for each in values if type(each) not in _NUMBERS}
        self.packed = _pack(job, self._objects)

    def encode(self, task: Task) -> bytes:
        keys = {name: id(each) for name, each in task.point.items() if id(each) in self._objects}
        point = task.point | dict.fromkeys(keys)
        return pickle.dumps((task.run, task.seed, point, keys))


class Delivery:
    """A shipment at its destination."""

    job: Job
    is_loading = False  # whether this process is importing a job's modules

    def __init__(self, packed: bytes) -> None:
        sources, files, pickled = pickle.loads(packed)
        for path, content in files.items():
            if _content(path) not in (content, None):
                raise RunError(f"{path} was edited while its model was being run. Undo the edit.")
        for name, lines in sources.items():  # the compiler reads these, and a cell has no file
            linecache.cache[name] = (0, None, lines, name)
        Delivery.is_loading = True
        try:
            self.job, self._objects = pickle.loads(pickled)
        finally:
            Delivery.is_loading = False

    def run(self, encoded: tuple[int, int, dict[str, Any], dict[str, int]]) -> Outcome:
        """Do a task, given what `Shipment.encode` made of it, unpickled."""
        run, seed, point, keys = encoded
        objects = {name: self._objects[key] for name, key in keys.items()}
        return self.job.run(Task(run, seed, point | objects))


def _pack(job: Job, objects: dict[int, Any]) -> bytes:
    home = sys.modules.get(job.model.__module__)
    path = getattr(home, "__file__", None)
    is_imported = bool(home and path and _can_import(home.__name__, path))
    pickler = _Pickler(file := io.BytesIO())
    try:
        with ExitStack() as stack:
            by_value = cloudpickle.list_registry_pickle_by_value()
            if home and not is_imported and home.__name__ not in by_value:
                cloudpickle.register_pickle_by_value(home)
                stack.callback(cloudpickle.unregister_pickle_by_value, home)
            pickler.dump((job, objects))
    except Exception as error:
        raise InputError(
            f"{job.model.__name__} cannot be sent to other processes ({error}). If it uses a "
            "global or a parameter such as an open file or a lock, make that in setup instead. "
            "Or stay in this process, with processes=0."
        ) from None
    sources = {name: _lines(name) for name in pickler.files}
    files = {path: _content(path)} if path and is_imported else {}
    return pickle.dumps((sources, files, file.getvalue()))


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


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
