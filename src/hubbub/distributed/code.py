"""Carries classes to another process, even from a script or a notebook."""

import dataclasses
import importlib.machinery
import io
import linecache
import marshal
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from hubbub.core.fields import own_schema
from hubbub.core.stand_ins import STAND_IN_MARKS, is_stand_in

Key = tuple[str, str, int]

_INSTALLED = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


class ValuePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What a class or function needs to arrive as it is, if it goes by value."""

    def reducer_override(self, value: object) -> Any:
        if value is dataclasses.MISSING:
            return getattr, (dataclasses, "MISSING")
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle may drop the file's name
        if not isinstance(value, type):
            return super().reducer_override(value)
        for field in schema.fields.values() if (schema := own_schema(value)) else ():
            _ = field.type  # an annotation in quotes can only be read here, in its module
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and len(reduced) > 2:
            for mark in () if is_stand_in(value) else STAND_IN_MARKS:
                reduced[2][0].pop(mark, None)  # each process makes its own stand-ins
        return reduced


class _CodePickler(ValuePickler):
    """Sends what cannot be imported by value, and notes its classes and their files."""

    def __init__(self, file: io.BytesIO, sent: dict[type, Key]) -> None:
        super().__init__(file)
        self._sent = sent
        self.files: set[str] = set()
        self.classes: list[type] = []

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CodeType):
            self.files.add(value.co_filename)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            self.classes.append(value)
        return reduced

    def persistent_id(self, value: object) -> Key | None:
        return self._sent.get(value) if isinstance(value, type) else None


class _CodeUnpickler(pickle.Unpickler):
    known: dict[Key, type]

    def persistent_load(self, key: Key) -> type:
        return self.known[key]


@contextmanager
def by_value(modules: Iterable[ModuleType]) -> Iterator[None]:
    taken = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in taken:
                taken.add(module.__name__)
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class Catalog:
    """The classes that went by value. From then on they go by name, so each exists once."""

    def __init__(self) -> None:
        self.keys: dict[type, Key] = {}
        self.classes: dict[Key, type] = {}

    def pack(self, value: object, is_for_other_machines: bool, is_more: bool = False) -> bytes:
        """With `is_more`, it is for processes that have all that was packed before."""
        pickler = _CodePickler(file := io.BytesIO(), dict(self.keys) if is_more else {})
        modules = [each for each in list(sys.modules.values()) if _is_users(each)]
        with by_value(each for each in modules if is_for_other_machines or not can_import(each)):
            pickler.dump(value)
        pickler.dump({self._key(cls): cls for cls in pickler.classes})
        return pickle.dumps(({name: _lines(name) for name in pickler.files}, file.getvalue()))

    def _key(self, cls: type) -> Key:
        if cls not in self.keys:
            name = cls.__module__, cls.__qualname__
            self.keys[cls] = key = *name, sum(known[:2] == name for known in self.classes)
            self.classes[key] = cls
        return self.keys[cls]

    def unpack(self, packed: bytes, is_own: bool = True) -> Any:
        """Of two programs' classes with one name, a process uses its own."""
        sources, pickled = pickle.loads(packed)
        for name, lines in sources.items():  # for the compiler and tracebacks; a cell has no file
            linecache.cache[name] = (0, None, lines, name)
        unpickler = _CodeUnpickler(io.BytesIO(pickled))
        unpickler.known = self.classes
        value, classes = unpickler.load(), unpickler.load()
        self.classes = self.classes | classes if is_own else classes | self.classes
        self.keys |= {cls: key for key, cls in classes.items()}
        return value


def _is_users(module: ModuleType) -> bool:
    path = vars(module).get("__file__") if type(module) is ModuleType else None
    if not isinstance(path, str) or sys.modules.get(module.__name__) is not module:
        return False
    return not (path.startswith(_INSTALLED) or "site-packages" in path or "dist-packages" in path)


def can_import(module: ModuleType) -> bool:
    """Whether a process with this one's `sys.path` would get the same file by that name."""
    name, path = module.__name__, getattr(module, "__file__", None)
    package = sys.modules.get(name.rpartition(".")[0])
    if not path or name == "__main__" or ("." in name and not hasattr(package, "__path__")):
        return False
    for finder in sys.meta_path if package is None else [importlib.machinery.PathFinder]:
        if found := finder.find_spec(name, getattr(package, "__path__", None)):
            return os.path.realpath(found.origin or "") == os.path.realpath(str(path))
    return False


def _lines(file: str) -> list[str]:
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return linecache.getlines(file)
