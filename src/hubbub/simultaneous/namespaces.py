"""Where the user's code keeps data other than in agents: classes, modules and spaces."""

import enum
import sys
import sysconfig
import warnings
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hubbub.core import reflection
from hubbub.core.agent import all_classes
from hubbub.core.fields import REQUIRED, SCHEMA_MARKS
from hubbub.core.reflection import positional_defaults, uncovered
from hubbub.core.stand_ins import STAND_IN_MARKS
from hubbub.simultaneous import rules

Names = frozenset[str]
Code = type | FunctionType

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ON_CLASSES = frozenset({
    *SCHEMA_MARKS, *STAND_IN_MARKS, "_guarded", "_abc_impl", "_is_protocol",
    "_field_defaults", "_fields", "id", "removed",
})  # fmt: skip
_MODELS_HOOKS = ("__init__", "setup", "step", "receive", "step_finished", "run_finished")


@lru_cache(1024)
def is_users(module: str | None) -> bool:
    """Whether a module is a model's own code, rather than Python's, a library's or ours."""
    package = str(module).partition(".")[0]
    if package == "hubbub":
        return str(module).startswith(("hubbub.examples", "hubbub.patterns"))
    path = str(getattr(sys.modules.get(str(module)), "__file__", ""))
    is_installed = path.startswith(_LIBRARIES) or "-packages" in path
    if package == "__main__" or not (is_installed or package in sys.stdlib_module_names):
        return True
    has_agents = any(cls.__module__.partition(".")[0] == package for cls in all_classes())
    return has_agents and package not in sys.stdlib_module_names


def set_or_delete(cls: type, name: str, value: object) -> None:
    """REQUIRED deletes."""
    if value is not REQUIRED:
        setattr(cls, name, value)
    elif name in vars(cls):
        delattr(cls, name)


def _put(entries: dict[str, object], name: str, value: object) -> None:
    if value is REQUIRED:
        entries.pop(name, None)
    else:
        entries[name] = value


class Namespace:
    """The attributes of a class, a model or a space."""

    def __init__(self, title: str, owner: Any) -> None:
        self.title, self.owner = title, owner

    def entries(self) -> dict[str, object]:
        return dict(vars(self.owner))

    def assign(self, name: str, value: object) -> None:
        """REQUIRED deletes."""
        _put(vars(self.owner), name, value)


class OfSpace(Namespace):
    def entries(self) -> dict[str, object]:
        cls, entries = type(self.owner), super().entries()
        public = (name for name in entries if not (name[0] == "_" or hasattr(cls, name)))
        return {name: entries[name] for name in public}


class OfClass(Namespace):
    def entries(self) -> dict[str, object]:
        return {
            name: value
            for name, entry in list(vars(self.owner).items())
            if name[:2] != "__"
            and name not in _ON_CLASSES
            and (value := uncovered(entry)) is not REQUIRED
        }

    def assign(self, name: str, value: object) -> None:
        set_or_delete(self.owner, name, value)


class OfEnum(Namespace):
    """The attributes of its members."""

    def entries(self) -> dict[str, object]:
        return {
            f"{title}.{name}": value
            for title, member in self.owner.__members__.items()
            for name, value in list(vars(member).items())
            if not (name[0] == name[-1] == "_" or hasattr(self.owner, name))
        }

    def assign(self, name: str, value: object) -> None:
        title, _, name = name.rpartition(".")
        _put(vars(self.owner[title]), name, value)


class OfModule(Namespace):
    """The globals that turns may use. A class that came by value has them, but no module."""

    def __init__(self, title: str) -> None:
        self.title, self.names, self.scopes = title, list[str](), list[dict[str, object]]()

    def entries(self) -> dict[str, object]:
        return {name: each[name] for each in self.scopes for name in self.names if name in each}

    def assign(self, name: str, value: object) -> None:
        for scope in self.scopes:
            _put(scope, name, value)


class OfClosure(OfModule):
    """What a class that was defined in a function uses of that function's variables."""

    def __init__(self, title: str, function: FunctionType) -> None:
        self.title, self._cells = title, reflection.cells_of(function)

    def entries(self) -> dict[str, object]:
        found = {name: reflection.cell_value(cell) for name, cell in self._cells.items()}
        return {name: value for name, value in found.items() if value is not REQUIRED}

    def assign(self, name: str, value: object) -> None:
        if name in self._cells and value is not REQUIRED:
            self._cells[name].cell_contents = value


class OfDefaults(OfModule):
    """A function's default arguments that are lists, dicts or the like."""

    def __init__(self, title: str, function: FunctionType) -> None:
        self.title, self._function = title, function

    def entries(self) -> dict[str, object]:
        found = positional_defaults(self._function) | (self._function.__kwdefaults__ or {})
        return {name: value for name, value in found.items() if not isinstance(value, Hashable)}

    def assign(self, name: str, value: object) -> None:
        if value is not REQUIRED and name in (positional := positional_defaults(self._function)):
            self._function.__defaults__ = tuple(reversed((positional | {name: value}).values()))
        elif value is not REQUIRED and self._function.__kwdefaults__ is not None:
            self._function.__kwdefaults__[name] = value


class Survey:
    """The classes and globals that turns can get at, going by the names in their code."""

    def __init__(self, model_class: type, agent_classes: Iterable[type]) -> None:
        self.classes: dict[type, Namespace] = {}
        self.modules: dict[str, OfModule] = {}
        self._model_class, self.names = model_class, set[str]()
        self.code: set[CodeType] = set()  # the model's own too
        self._seen: set[tuple[int, bool]] = set()
        self._waiting: list[tuple[Code, bool]] = []  # each with whether turns can run it
        self._add((model_class, *agent_classes), True)
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.pop())
            for name in sorted(self.names.difference(_MODELS_HOOKS)):
                for base in model_class.__mro__:
                    self._add(functions_in(vars(base).get(name)), True)

    def _add(self, found: Iterable[Code], is_for_turns: bool) -> None:
        new = (each for each in found if (id(each), is_for_turns) not in self._seen)
        self._waiting += [(each, is_for_turns) for each in new]

    def _visit(self, thing: Code, is_for_turns: bool) -> None:
        if (id(thing), is_for_turns) in self._seen:
            return
        self._seen.add((id(thing), is_for_turns))
        if isinstance(thing, type):
            for base in thing.__mro__:
                if is_users(base.__module__) and base not in self.classes:
                    self._visit_class(base)
        elif is_users(thing.__globals__.get("__name__")):
            names, globals = _names_in(thing.__code__)
            self.code.add(thing.__code__)
            self.names |= names if is_for_turns else frozenset()
            self._visit_scope(thing.__globals__, globals, names, is_for_turns)
            if is_for_turns and (defaults := OfDefaults(self._title(thing), thing)).entries():
                self.modules[defaults.title] = defaults
            if thing.__code__.co_freevars not in ((), ("__class__",)):
                closure = OfClosure(self._title(thing), thing)
                self.modules |= {closure.title: closure} if is_for_turns else {}
                for value in closure.entries().values():
                    self._add(_code_in(value), is_for_turns)

    def _title(self, function: FunctionType) -> str:
        title = f"{function.__code__.co_name} in line {function.__code__.co_firstlineno}"
        while title in self.modules:
            title += "'"
        return title

    def _visit_class(self, cls: type) -> None:
        if issubclass(cls, enum.Enum):
            if (members := OfEnum(cls.__name__, cls)).entries():
                self.classes[cls] = members
        else:
            self.classes[cls] = OfClass(cls.__name__, cls)
            for entry in list(vars(cls).values()):
                self._add(_code_in(uncovered(entry)), cls not in self._model_class.__mro__)

    def _visit_scope(
        self, scope: dict[str, Any], wanted: Names, names: Names, is_for_turns: bool, *outer: object
    ) -> None:
        """`outer` are the modules through which the code gets at this one."""
        title, used = scope["__name__"], sorted(n for n in wanted if n in scope and n[:2] != "__")
        if is_for_turns:
            module = self.modules.setdefault(title, OfModule(title))
            module.names += [name for name in used if name not in module.names]
            module.scopes += [scope] if all(each is not scope for each in module.scopes) else []
        for value in map(scope.get, used):
            self._add(_code_in(value), is_for_turns)
            if type(value) is ModuleType and is_users(value.__name__) and value not in outer:
                self._visit_scope(vars(value), names, names, is_for_turns, *outer, value)


def namespaces_of(survey: Survey, spaces: Iterable[object]) -> list[Namespace]:
    of_spaces = [OfSpace(repr(space), space) for space in spaces]
    return [*survey.classes.values(), *survey.modules.values(), *of_spaces]


def warn_of_change(namespace: Namespace, name: str, threads: int) -> None:
    """A global may be the outside world, such as a count of calls, so this does not raise."""
    if threads > 1 or not isinstance(namespace, OfClosure):  # most often a test's spy
        warnings.warn(rules.changed_global(name), stacklevel=1)


def functions_in(entry: object) -> list[FunctionType]:
    if isinstance(entry, property):
        found: list[object] = [entry.fget, entry.fset]
    elif isinstance(entry, cached_property):
        found = [entry.func]
    else:
        is_wrapper = callable(entry) or isinstance(entry, classmethod)
        found = [entry, getattr(entry, "__dict__", {}).get("__wrapped__") if is_wrapper else None]
        found += [entry.__func__] if isinstance(entry, (classmethod, staticmethod)) else []
    # From Python 3.14 on, a class has a function that evaluates its annotations.
    return [it for it in found if type(it) is FunctionType and it.__name__ != "__annotate__"]


def _code_in(value: object) -> list[Code]:
    return [value] if isinstance(value, type) else [type(value), *functions_in(value)]


@lru_cache(4096)
def _names_in(code: CodeType) -> tuple[Names, Names]:
    """All that some code uses, and the globals among them."""
    steps = reflection.instructions_of(code)
    names = frozenset(name for each in reflection.nested_code(code) for name in each.co_names)
    return names, frozenset(step.argval for step in steps if "GLOBAL" in step.opname)
