"""The user's own code that a model uses, and the libraries that this code imports."""

import ast
import hashlib
import linecache
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from hubbub.core.fields import FRAMEWORK, has_schema
from hubbub.core.libraries import is_library
from hubbub.data import reads
from hubbub.data.reads import Hashes


class Code:
    """What some classes and functions come from, following imports from file to file."""

    def __init__(self, *things: type | FunctionType) -> None:
        self.sources: dict[str, dict[str, Any]] = {}  # as in a manifest, by module
        self._libraries: set[str] = set()
        self.read_for_globals: Hashes = {}  # in the statements of `__main__` that these need
        self._seen: set[str] = set()
        self._in_functions: list[str] = []
        own = [base for it in things for base in getattr(it, "__mro__", [it])]
        for each in own:
            if not each.__module__.startswith(FRAMEWORK):
                self._visit(each.__module__, is_needed=has_schema(each))
        if names := [it.__qualname__.split(".")[0] for it in own if it.__module__ == "__main__"]:
            self._visit_main(names)
        early = set(self.sources)
        for name in self._in_functions:  # which grows meanwhile
            self._visit(name)
        self.late = sorted(self.sources.keys() - early)  # the modules that only functions import

    def inputs(self, with_main: bool = True) -> Hashes:
        """What these modules have read outside any run. A script reads for other ends too."""
        modules = [name for name in self.sources if with_main or name != "__main__"]
        found = {it: hashed for name in modules for it, hashed in reads.by_module[name].items()}
        return self.read_for_globals | found if with_main else found

    def versions(self) -> dict[str, str]:
        found = {name: getattr(sys.modules.get(name), "__version__", 0) for name in self._libraries}
        return {name: each for name, each in sorted(found.items()) if isinstance(each, str)}

    def _visit(self, name: str, is_needed: bool = False) -> None:
        """An installed module counts only if it `is_needed`, as it defines a model or agent."""
        package = name.partition(".")[0]
        if name in self.sources or (name in self._seen and not is_needed):
            return
        self._seen.add(name)
        if not (file := _file_of(name)):
            return
        is_users = package != "hubbub" and not is_library(file)
        if not is_users and package not in (*sys.stdlib_module_names, "hubbub"):
            self._libraries.add(package)
        with suppress(OSError, SyntaxError, ValueError):
            if is_users or is_needed:
                hashed = reads.imported.get(file) or reads.hash_of(file)
                shown = Path(file).name if package == "hubbub" else file
                self.sources[name] = {"file": shown, "sha256": hashed}
                if name == "__main__" and (spec := sys.modules[name].__spec__):
                    self.sources[name]["name"] = spec.name  # run with -m
            if is_users:
                is_package = Path(file).stem == "__init__"
                home = getattr(sys.modules.get(name), "__package__", None)
                home = home or (name if is_package else name.rpartition(".")[0])
                self._follow(ast.parse(Path(file).read_bytes()), home)
                self._visit_with_packages(home)
                held = getattr(sys.modules.get(name), "__dict__", {}).values()
                for each in list(held):  # which may come from `import_module`
                    if type(each) is ModuleType:
                        self._visit_with_packages(each.__name__)
                    elif issubclass(type(each), (FunctionType, type)):
                        self._visit_with_packages(each.__module__)

    def _visit_with_packages(self, name: str) -> None:
        for each in _with_packages(name):
            self._visit(each)

    def _visit_main(self, names: list[str]) -> None:
        from hubbub.data.secrets import masked, secrets_in
        from hubbub.simulation.cells import as_cells, needed

        if not (history := reads.cells_run()) and not reads.by_line:
            return
        script = "".join(linecache.getlines(self.sources.get("__main__", {}).get("file", "")))
        statements = needed(history or [script], names)
        for each in statements:
            self.read_for_globals |= each.files()
            self._follow(each.tree, "")
        if history and (cells := as_cells(statements)):
            secrets = secrets_in("\n".join(cells))
            cells = [masked(each, secrets) for each in cells]
            hashed = hashlib.sha256("\n".join(cells).encode()).hexdigest()
            self.sources["__main__"] = {"file": "notebook", "sha256": hashed, "cells": cells}

    def _follow(self, node: ast.AST, package: str, is_in_function: bool = False) -> None:
        for name in _imported_by(node, package):
            if is_in_function:
                self._in_functions += _with_packages(name)
            else:
                self._visit_with_packages(name)
        is_in_function |= isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                self._follow(child, package, is_in_function)


@lru_cache(maxsize=256)  # by class, so that editing a file does not change what is said of old code
def _cached(cells: int, *things: type | FunctionType) -> Code:
    return Code(*things)


def code_of(things: Iterable[object]) -> Code:
    """Of classes and functions. Anything else counts by its class, or by its function."""
    inner = (getattr(each, "func", each) if callable(each) else each for each in things)
    kinds = (each if isinstance(each, (type, FunctionType)) else type(each) for each in inner)
    own = dict.fromkeys(each for each in kinds if each.__module__ not in ("builtins", None))
    return _cached(len(reads.cells_run()), *own)  # a later cell can replace what a class uses


def import_root(module: str, source: dict[str, Any], file: Path) -> Path:
    """The folder from which one of a manifest's sources, which is now `file`, is imported."""
    depth = source.get("name", module).count(".") + (file.stem == "__init__")
    return file.absolute().parents[depth] if depth < len(file.absolute().parents) else file.parent


def _imported_by(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{each.name}" for each in node.names)  # which may be modules


def _with_packages(name: str) -> list[str]:
    parts = name.split(".") if name and name != "__main__" else []
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _file_of(name: str) -> str | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    return spec.origin if (spec := _spec_of(name)) and spec.has_location else None


def _spec_of(name: str) -> ModuleSpec | None:
    """Found without importing anything."""
    package = name.rpartition(".")[0]
    with suppress(ImportError, ValueError, KeyError):
        if not package:
            return find_spec(name)
        folders = getattr(sys.modules.get(package), "__path__", None)
        if package not in sys.modules and (outer := _spec_of(package)):
            folders = outer.submodule_search_locations
        return PathFinder.find_spec(name, folders) if folders else None
    return None
