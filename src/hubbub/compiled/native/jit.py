"""How kernels and generated programs become machine code: from the cache, or else compiled."""

import ast
import hashlib
from collections.abc import Callable, Mapping
from functools import cache as memoized
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

from hubbub import space
from hubbub.compiled import activity, backend, native, spaces
from hubbub.compiled.backend import cache, cpython, host
from hubbub.compiled.backend.codegen import Function, Module
from hubbub.compiled.backend.outlining import SHORTEST, outline
from hubbub.compiled.native.layout import Fault
from hubbub.core import random, types

F = TypeVar("F", bound=Callable[..., object])

# The cache's key covers these, so a kernel may take constants from no other module.
PACKAGES = (backend, native, spaces, space)
BORROWED = (random, types)


@memoized
def _source(file: str) -> bytes:
    """Read on import, so that upgrading hubbub does not mix two versions in a running process."""
    return Path(file).read_bytes()


def _version() -> str:
    folders = [Path(folder) for package in PACKAGES for folder in package.__path__]
    files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    files += [Path(str(module.__file__)) for module in BORROWED]
    return hashlib.sha256(b"".join(_source(str(file)) for file in files)).hexdigest()


_VERSION = _version()


def _machine_code(source: str, lower: Callable[[], Module]) -> host.MachineCode:
    key = "\n".join([_VERSION, host.identity(), source])
    with activity.compiling():
        return host.MachineCode(cache.fetch(key, lambda: host.object_code(str(lower()))))


@memoized
def _definitions(source: bytes) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}


class Kernel(Function):
    """A function of this package. Python can call it too, which compiles or loads it."""

    def __init__(
        self,
        function: Callable[..., object],
        attributes: str,
        scope: Mapping[str, object] | None = None,
    ) -> None:
        self._name, self._source = function.__name__, _source(function.__code__.co_filename)
        super().__init__(self._parse, scope or function.__globals__, attributes)

    def _parse(self) -> ast.FunctionDef:
        return _definitions(self._source)[self._name]

    def _load(self, wrap: Callable[[Function], Module]) -> host.MachineCode:
        source = f"{self._name} of {hashlib.sha256(self._source).hexdigest()}"
        return _machine_code(source, partial(wrap, self))

    @cached_property
    def built_in(self) -> Callable[..., Any]:
        return cpython.built_in(self._name, self._load(cpython.wrapped), Fault)

    __call__ = property(attrgetter("built_in"))  # a method would double the cost of a call


class Entry(Kernel):
    """A kernel that CPython calls as it would a function in C: with the GIL, and with objects."""

    @cached_property
    def code(self) -> host.MachineCode:
        return self._load(cpython.exposed)

    @cached_property
    def built_in(self) -> Callable[..., Any]:
        return cpython.function(self._name, self.code)


def entry(function: Callable[[int, int, int], int]) -> Entry:
    return Entry(function, "alwaysinline")


def kernel(function: F) -> F:
    """Called, and never merged into its callers, where LLVM would optimise it all over again."""
    return cast(F, Kernel(function, "noinline"))


def inline(function: F) -> F:
    """Always merged into its callers."""
    return cast(F, Kernel(function, "alwaysinline"))


def rare(function: F) -> F:
    """Called so seldom that the paths to it need not be fast."""
    return cast(F, Kernel(function, "cold noinline"))


def lower_program(text: str, names: Mapping[str, Any]) -> Module:
    """Generated functions, which can use `names`. The last is the entry."""
    module, scope = Module(), dict(names)
    nodes: list[Any] = ast.parse(text).body
    for node in nodes:
        outline(node)
        attributes = "noinline" * (node.end_lineno - node.lineno >= SHORTEST)
        scope[node.name] = Function(partial(lambda node: node, node), scope, attributes)
    for node in nodes:
        module.add(scope[node.name], host.ENTRY if node is nodes[-1] else "")
    return module


def load_program(text: str, names: Mapping[str, object]) -> host.MachineCode:
    return _machine_code(text, partial(lower_program, text, names))
