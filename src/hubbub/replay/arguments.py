"""Tells apart the arguments of calls, and the parameters of runs, that are not plain data."""

import hashlib
import os
import sys
from collections.abc import Collection, Mapping, Set
from pathlib import PurePath
from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.engine import has_engine
from hubbub.core.fields import schema_of
from hubbub.core.libraries import is_library
from hubbub.core.reflection import attributes_of
from hubbub.data.reads import hash_of
from hubbub.replay.keys import SECRET_NAME, without_keys
from hubbub.replay.values import as_text, encode


def digest(value: object) -> str:
    return hashlib.sha256(as_text(value).encode(errors="backslashreplace")).hexdigest()


class Description:
    """Stands in for what `encode` does not know: by its contents if possible, or else by name."""

    def __init__(self) -> None:
        self.is_partial = False  # whether something has gone by its name
        self._open: set[int] = set()

    def __call__(self, value: Any) -> object:
        name = f"<{getattr(value, '__qualname__', value.__class__.__name__)}>"
        if isinstance(value, Agent):
            name = f"<{getattr(value, 'name', name)}>"
        elif not (has_engine(value) or isinstance(value, type) or id(value) in self._open):
            self._open.add(id(value))
            try:
                if (contents := self._contents(value)) is not None:
                    return [name, contents]
            finally:
                self._open.remove(id(value))
        self.is_partial = True
        return name

    def named(self, values: Mapping[str, object]) -> dict[str, object]:
        kept = (name for name in values if not SECRET_NAME.search(name))
        return {name: encode(values[name], self) for name in kept}

    def _contents(self, value: Any) -> object:
        home = sys.modules.get(type(value).__module__)
        if type(value).__module__.startswith(("polars.", "pandas")) and hasattr(value, "to_numpy"):
            columns = list(value.columns) if hasattr(value, "columns") else None
            rows = [value[it].to_list() for it in columns] if columns else value.to_numpy().tolist()
            return digest(encode([columns, rows, list(getattr(value, "index", ()))], repr))[:32]
        if isinstance(value, Mapping):
            return encode(dict(value), self)
        if isinstance(value, Collection) and not hasattr(value, "edges"):
            return encode(set(value) if isinstance(value, Set) else list(value), self)
        if home and type(value).__module__ != "builtins" and _is_users(home):
            own = attributes_of(value)
            return self.named({name: own[name] for name in own if not name.startswith("_")})
        return None


def _is_users(module: object) -> bool:
    file = getattr(module, "__file__", None)
    return not is_library(file) if file else getattr(module, "__name__", "") == "__main__"


def parameters_of(model: object) -> str:
    """A hash. A file counts by what it holds, as a bundle has it in another place."""
    values = {name: getattr(model, name) for name in schema_of(model).params}
    for name, value in values.items():
        if isinstance(value, PurePath):
            values[name] = hash_of(value) if os.path.exists(value) else value.name
    return digest(without_keys(as_text(Description().named(values))))
