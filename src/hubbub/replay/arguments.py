"""Tells apart the arguments of calls, and the parameters of runs, that are not plain data."""

import hashlib
import inspect
import os
import sys
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.engine import Engine, engine_of, has_engine
from hubbub.core.fields import schema_of
from hubbub.core.libraries import is_library
from hubbub.core.reflection import attributes_of, cell_value, cells_of
from hubbub.data.reads import hash_of
from hubbub.replay.keys import SECRET_NAME, without_keys
from hubbub.replay.values import as_text, encode


def digest(value: object) -> str:
    return hashlib.sha256(as_text(value).encode(errors="backslashreplace")).hexdigest()


def is_of_a_model(value: object) -> bool:
    """A model, a space or a set of agents. Other libraries have an `_engine` too."""
    return has_engine(value) and isinstance(engine_of(value), Engine)


class Description:
    """Stands in for what `encode` does not know: by its contents if possible, or else by name."""

    def __init__(self) -> None:
        self.is_partial = False  # whether something has gone by its name
        self._open: set[int] = set()

    def text(self, value: object) -> str:
        return without_keys(as_text(_without_secret_names(encode(value, self))))

    def __call__(self, value: Any) -> object:
        name = f"<{getattr(value, '__qualname__', value.__class__.__name__)}>"
        if isinstance(value, PurePath):  # a bundle has a file in another place
            return [value.name, hash_of(value)[:32]] if os.path.isfile(value) else value.as_posix()
        if isinstance(value, type):
            return name
        if isinstance(value, Agent):
            name = f"<{getattr(value, 'name', name)}>"
        elif not (is_of_a_model(value) or id(value) in self._open):
            self._open.add(id(value))
            try:
                if (contents := self._contents(value)) is not None:
                    return [name, encode(contents, self)]
            finally:
                self._open.remove(id(value))
        self.is_partial = True
        return name

    def _contents(self, value: Any) -> object:
        cls: Any = type(value)
        if cls.__module__.startswith(("polars.", "pandas")) and hasattr(value, "to_numpy"):
            columns = list(value.columns) if hasattr(value, "columns") else None
            rows = [value[it].to_list() for it in columns] if columns else value.to_numpy().tolist()
            return digest(encode([columns, rows, list(getattr(value, "index", ()))], repr))[:32]
        if hasattr(cls, "nodes") and hasattr(cls, "is_directed"):  # a NetworkX graph
            parts = value.is_directed(), [*value.nodes(data=True)], [*value.edges(data=True)]
            return digest(encode(parts, self))[:32]
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Collection) and getattr(value, "ndim", None) != 0:
            return set(value) if isinstance(value, Set) else list(value)
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if inspect.ismethod(value):
            return [value.__self__]
        if inspect.isfunction(value):
            return _function(value)
        if _is_users(cls.__module__):
            own = attributes_of(value)
            self.is_partial |= any(name.startswith("_") for name in own)  # as a cache or a client
            return {name: own[name] for name in own if not name.startswith("_")}
        is_value = (
            any("__eq__" in vars(it) for it in cls.__mro__[:-1]) or cls.__name__ == "LanguageModel"
        )
        return text if is_value and " at 0x" not in (text := repr(value)).lower() else None


def _function(function: Any) -> object:
    """Lambdas have one name, and may share a line."""
    code, source = function.__code__, ""
    with suppress(OSError):
        source = "".join(inspect.getsource(code).split())
    constants = [each for each in code.co_consts if not inspect.iscode(each)]
    enclosed = {name: cell_value(cell) for name, cell in cells_of(function).items()}
    own = [constants, code.co_names, code.co_code] if code.co_name == "<lambda>" else source
    return [digest(encode(own, repr))[:32], function.__defaults__, enclosed]


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not is_library(file) if file else module == "__main__"


def _without_secret_names(data: object) -> object:
    if isinstance(data, dict):
        return {n: _without_secret_names(it) for n, it in data.items() if not SECRET_NAME.search(n)}
    return list(map(_without_secret_names, data)) if isinstance(data, list) else data


class Parameters:
    """Hashes of a model's parameters. Each is taken when the parameter has been set anew."""

    def __init__(self, model: object) -> None:
        self._model, self._values = model, dict[str, object]()
        self.hashes: dict[str, str] = {}
        self.first = self.now = ""  # of them all
        self.unclear: set[str] = set()  # those that a hash cannot tell from others of their class

    def look(self) -> None:
        for name, field in schema_of(self._model).params.items():
            value = getattr(self._model, name)
            if name in self._values and self._values[name] is value:
                continue
            self._values[name], describe, is_default = value, Description(), value is field.default
            if isinstance(value, PurePath):  # not by its contents, which the run may change
                is_default = isinstance(field.default, PurePath) and value == field.default
                value = value.name if is_default else value.as_posix()
            self.hashes[name] = digest(describe.text({name: value}))[:32]
            self.unclear.discard(name)
            self.unclear.update([name] * (describe.is_partial and not is_default))
        self.now = digest(self.hashes)[:32]
        self.first = self.first or self.now

    def as_saved(self) -> list[object]:
        if self.first:
            self.look()
        return [self.first, self.hashes]

    def restore(self, first: str, hashes: dict[str, str]) -> None:
        """As they were, since the run may have changed one in place."""
        names = [name for name in schema_of(self._model).params if name in hashes]
        self.first, self.hashes = first, {name: hashes[name] for name in names}
        self._values = {name: getattr(self._model, name) for name in names}
