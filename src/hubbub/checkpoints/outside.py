"""What a model's code reaches outside the model: globals, class attributes, and the closures and
default arguments of its functions.

A checkpoint does not hold these, as they belong to the program and not to one model. So they are
glanced at before the first run, and `save` refuses if the run has changed one that it reads.
"""

import random
import sys
import warnings
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hubbub.core import reflection
from hubbub.core.agent import Agent
from hubbub.core.engine import Engine, engine_of
from hubbub.core.errors import InputError
from hubbub.core.fields import REQUIRED, has_schema, schema_of
from hubbub.core.names import is_cache
from hubbub.core.protocols import ModelLike
from hubbub.core.reflection import SCALARS, attributes_of, cell_value, uncovered

if TYPE_CHECKING:
    from hubbub.checkpoints.uses import Uses

MOST_ITEMS, MOST_NUMBERS = 2_000, 2**18  # of one value, as each new model pays for a glance
_GENERATORS = ("Random", "RandomState", "Generator")


Glances = dict[Hashable, tuple[object, int]]  # for each variable, its value and the glance at that


class Variable(NamedTuple):
    kind: str
    title: str
    name: str  # as the code spells it
    get: Callable[[], object]  # REQUIRED if it has no value


class Reachable:
    """The user's functions that a class leads to, and the variables that those name."""

    def __init__(self, root: type) -> None:
        self._package = root.__module__.partition(".")[0]
        self._codes: list[CodeType] = []
        # A loaded model is not set up again.
        setups = [vars(base).get("setup") for base in root.__mro__ if not issubclass(root, Agent)]
        self._setups = {each.__code__ for each in setups if type(each) is FunctionType}
        self._owners: list[type | ModuleType | FunctionType] = []  # of attributes
        self.variables: dict[Hashable, Variable] = {}
        seen, waiting = {}, list[object]([root])
        while waiting:
            while waiting:
                if id(thing := waiting.pop()) not in seen:
                    seen[id(thing)] = thing
                    waiting += self._visit(thing)
            names = {name for code in self._codes for name in code.co_names}
            found = [each for owner in self._owners for each in self._attributes(owner, names)]
            waiting += [each for each in found if id(each) not in seen]
        self.first = {key: each.get() for key, each in self.variables.items()}
        self.watched = [key for key in self.first if self._needs_watching(key)]

    def _needs_watching(self, key: Hashable) -> bool:
        """The others can change only by being set, which `first` shows."""
        if self.first[key] is REQUIRED:
            return self.variables[key].kind != "class attribute"
        return _may_change(self.first[key])

    def is_users(self, module: object) -> bool:
        package = str(module).partition(".")[0]
        if package == "hubbub" or package in sys.stdlib_module_names:
            return False
        file = str(getattr(sys.modules.get(str(module)), "__file__", ""))
        return package == self._package or "-packages" not in file

    def _visit(self, thing: Any) -> Iterable[object]:
        cls = type(thing)
        if cls is FunctionType:
            if thing.__name__ == "__annotate__":  # a class's annotations, from Python 3.14 on
                return []
            wrapped = vars(thing).get("__wrapped__")
            is_users = self.is_users(thing.__globals__.get("__name__"))
            return [wrapped, *(self._function(thing) if is_users else ())]
        if issubclass(cls, ModuleType):
            is_random = thing.__name__ in ("random", "numpy.random", "numpy")
            self._owners += [thing] * (is_random or self.is_users(thing.__name__))
        elif issubclass(cls, type):
            if self.is_users(thing.__module__):
                self._owners.append(thing)
                methods = [it for it in vars(thing).values() if hasattr(type(it), "__get__")]
                return [*thing.__bases__, *methods]
        elif cls in (list, tuple, dict):
            return [each if callable(each) else type(each) for each in _members(thing)]
        elif cls in (staticmethod, classmethod, property, cached_property, partial):
            return [getattr(thing, name, None) for name in ("__func__", "fget", "fset", "func")]
        return [cls] if cls is not type else []

    def _note(self, key: Hashable, variable: Variable) -> object:
        return self.variables.setdefault(key, variable).get()

    def _function(self, function: FunctionType) -> Iterator[object]:
        code, space = function.__code__, function.__globals__
        self._owners += [function] * bool(vars(function))
        self._codes += (codes := list(reflection.nested_code(code)))
        for name in {name for each in codes for name in each.co_names}:
            get = partial(space.get, name, REQUIRED)
            yield self._note((id(space), name), Variable("global", name, name, get))
        for name, cell in reflection.cells_of(function).items():
            yield self._note(id(cell), Variable("variable", name, name, partial(cell_value, cell)))
        defaults = reflection.positional_defaults(function) | (function.__kwdefaults__ or {})
        for name in defaults:
            title, get = f"{name} of {function.__qualname__}", partial(defaults.get, name)
            yield self._note((id(function), title), Variable("default argument", title, name, get))

    def _attributes(self, owner: Any, names: set[str]) -> Iterator[object]:
        space, is_module = vars(owner), isinstance(owner, ModuleType)
        is_foreign = is_module and not self.is_users(owner.__name__)
        may_gain = not (is_foreign or isinstance(owner, FunctionType))
        for name in names if may_gain else names & space.keys():
            if not is_foreign or isinstance(space[name], ModuleType) or _source(space[name]):
                kind = "global" if is_module else "class attribute"
                title, get = f"{owner.__name__}.{name}", partial(_entry, space, name)
                yield self._note((id(owner), name), Variable(kind, title, name, get))
        if is_module and owner.__name__ == "numpy" and {"random"} <= names:
            yield owner.random  # which NumPy imports only when it is asked for

    @cached_property
    def uses(self) -> "Uses":
        from hubbub.checkpoints.uses import Uses  # a run that is not saved does without

        return Uses(self._codes, [owner.__name__ for owner in self._owners], self._setups)

    def is_read(self, variable: Variable) -> bool:
        module, _, name = variable.title.rpartition(".")
        if variable.kind == "global" and module and _source(variable.get()):
            return (module, name) in self.uses.pairs  # and not `self.random.gauss`
        is_named = variable.kind != "global" or module or name in self.uses.globals
        return bool(is_named) and variable.name in self.uses.read

    def constants(self, is_plain: Callable[[type], bool]) -> Iterator[tuple[str, object]]:
        """Objects that the code may know by identity, as in `state is IDLE`, and their names."""
        for variable in map(self.variables.__getitem__, self.watched):
            name, value = variable.name, variable.get()
            members = [(f"{name}[{at}]", each) for at, each in enumerate(_members(value))]
            for title, each in [(name, value), *members]:
                cls = type(each)
                if each is REQUIRED or has_schema(cls) or not (cls is object or is_plain(cls)):
                    continue
                options = getattr(cls, "__dataclass_params__", None)
                if cls is object or getattr(options, "frozen", False):
                    is_constant = True
                elif each is value:
                    is_constant = name in self.uses.compared
                else:
                    is_unique = cls.__eq__ is object.__eq__
                    is_constant = is_unique and self.uses.assigned.isdisjoint(attributes_of(each))
                if is_constant:
                    yield title, each


reach_of = lru_cache(maxsize=256)(Reachable)


def _members(value: Any) -> list[Any]:
    if type(value) not in (list, tuple, dict):
        return []
    return list(islice(chain.from_iterable(value.items()) if type(value) is dict else value, 200))


def _may_change(value: object) -> bool:
    cls = type(value)
    return cls not in SCALARS and not issubclass(cls, (type, FunctionType, ModuleType))


def _entry(space: Mapping[str, object], name: str) -> object:
    return uncovered(space.get(name, REQUIRED))


def _source(value: object) -> object:
    """The generator behind a function such as `random.gauss`."""
    is_method = callable(value) and "method" in type(value).__name__
    owner = getattr(value, "__self__", None) if is_method else None
    return owner if type(owner).__name__ in _GENERATORS else None


def _glance(value: object, reach: Reachable) -> int:
    """A hash that changes when the value does, as far as its first items show."""
    found, waiting = [], deque([value])
    for _ in range(MOST_ITEMS):
        if not waiting:
            break
        cls = type(value := waiting.popleft())
        if cls in SCALARS:
            found.append(hash(value if value == value and value != -1 else repr(value)))
            continue
        before, items = len(waiting), None
        with suppress(Exception):  # an odd object must not stop a run
            items = _items(value, reach)
            waiting += islice(() if items is None else items, MOST_ITEMS - len(found) - before)
        found.append(id(value) if items is None else len(waiting) - before)
    return hash(tuple(found))


def _items(value: Any, reach: Reachable) -> Iterable[object] | None:
    """None for what counts only by its identity."""
    cls = type(value)
    if issubclass(cls, defaultdict):  # reading it adds empty entries
        return chain.from_iterable(each for each in value.items() if not _is_empty(each[1]))
    if issubclass(cls, dict):
        return chain([len(value)], chain.from_iterable(value.items()))
    if issubclass(cls, (list, tuple, set, frozenset, deque, bytearray)):
        return chain([len(value)], value)
    if issubclass(cls, (np.ndarray, np.generic)):
        array = np.asarray(value)
        if array.size > MOST_NUMBERS:
            array = array.flat[:: array.size // MOST_ITEMS | 1]
        return [zlib.crc32(array.tobytes())]
    if source := _source(value):
        return [source]
    if issubclass(cls, random.Random):
        return [hash(value.getstate())] if cls is not random.SystemRandom else None
    if cls.__module__.startswith("numpy.random"):
        bits = getattr(value, "bit_generator", None) or getattr(value, "_bit_generator", value)
        return [getattr(bits, "state", None)]
    if cls is GeneratorType:
        return [value.gi_frame and (value.gi_frame.f_lasti, dict(value.gi_frame.f_locals))]
    if hasattr(cls, "__next__") and cls.__module__ in ("builtins", "itertools"):
        with suppress(TypeError), warnings.catch_warnings(action="ignore"):
            return value.__reduce__()[1:]  # type: ignore[no-any-return]
        return [repr(value)]
    if not reach.is_users(cls.__module__) or issubclass(cls, type) or has_schema(cls):
        return None
    own = attributes_of(value).items()
    return [each for each in own if not isinstance(getattr(cls, each[0], None), cached_property)]


def _is_empty(value: object) -> bool:
    return type(value) in (int, float, str, list, set, dict) and not value


class ChangedOutsideError(InputError):
    """The run depends on something that a checkpoint does not hold."""


class Outside:
    """What the variables that one model reaches were like as its runs began."""

    def __init__(self) -> None:
        self._before: dict[type, Glances] = {}
        self._generators: Glances = {}

    def look(self, model: ModelLike) -> None:
        """As a run starts. Only the classes that are new cost anything."""
        glances: dict[int, int] = {}
        given = [getattr(model, name, None) for name in schema_of(model).params]
        classes = [each for each in given if isinstance(each, type)]
        for cls in (type(model), *engine_of(model).store.classes, *classes):
            if cls not in self._before:
                reach, found = reach_of(cls), self._before.setdefault(cls, {})
                for key in reach.watched:
                    if _may_change(value := reach.variables[key].get()):
                        if id(value) not in glances:
                            glances[id(value)] = _glance(value, reach)
                        found[key] = value, glances[id(value)]

    def look_after_setup(self) -> None:
        self._generators = {
            key: (value, _glance(value, reach_of(cls)))
            for cls, found in self._before.items()
            for key, (value, _) in found.items()
            if _source(value) or type(value).__name__ in _GENERATORS
        }

    def refuse_changes(self, has_stepped: bool) -> None:
        for cls, before in self._before.items():
            if has_stepped:  # a generator that only the setup has drawn from is of no account
                before = before | self._generators
            reach = reach_of(cls)
            for key, variable in reach.variables.items():
                if is_cache(variable.name):  # no glance can tell one from state
                    continue
                now, (was, glance) = variable.get(), before.get(key, (reach.first[key], None))
                # An earlier model may have set it to what this one sets it to.
                is_rebound = any(
                    now is not each and _glance(now, reach) != _glance(each, reach)
                    for each in (was, reach.first[key])
                )
                is_altered = now is was and glance not in (None, _glance(now, reach))
                has_changed = is_altered or (is_rebound and variable.name in reach.uses.rebound)
                if has_changed and reach.is_read(variable):
                    raise _refusal(variable)


def _refusal(variable: Variable) -> InputError:
    if _source(variable.get()):
        return ChangedOutsideError(
            f"The model draws from {variable.title}, whose state a checkpoint does not hold. Draw "
            "from self.random instead."
        )
    return ChangedOutsideError(
        f"The {variable.kind} {variable.title} has changed since the run began, and a checkpoint "
        "does not hold it. Keep it in an attribute of the model. If it is only a cache, end "
        "its name with _cache."
    )


def constants(engine: Engine, is_plain: Callable[[type], bool]) -> dict[int, tuple[str, object]]:
    """Those of a model's classes, by identity."""
    classes: list[type] = [type(engine.model), *engine.store.classes]
    found = (each for cls in classes for each in reach_of(cls).constants(is_plain))
    return {id(value): (title, value) for title, value in found}
