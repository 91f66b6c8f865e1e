"""What an object holds, found without calling any of the user's code."""

import array
import dataclasses
import datetime
import enum
import os
import random
import re
import sys
from collections import ChainMap, OrderedDict, UserDict, UserList, UserString, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet, members_of
from hubbub.core.calendar import Calendar
from hubbub.core.engine import Engine, engine_of, own_engine
from hubbub.core.fields import has_schema
from hubbub.core.identity import has_id, id_of
from hubbub.core.reflection import SCALARS, cells_of
from hubbub.core.stand_ins import plain_class
from hubbub.data.hashing.flat import as_bytes, scalar, tagged
from hubbub.data.hashing.graph import Parts
from hubbub.messaging.message import Absent, Message
from hubbub.messaging.perception import View, viewed

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
Rule = Callable[[Any], Parts | bytes]

_PATH = tagged("path", b"")
_BUNDLED = ("hubbub.examples", "hubbub.patterns")
_STATELESS = ("abc", "collections.abc", "typing", "numbers", "hubbub.")  # as a class's bases
_STANDARD_LIBRARY = Path(random.__file__).parent


def _fixed(tag: str, items: Iterable[object]) -> Parts:
    return Parts(tag, items, can_change=False)


def _text(tag: str, show: Callable[[T], str]) -> Callable[[T], bytes]:
    return lambda value: tagged(tag, show(value).encode())


def _array(value: object) -> Parts | bytes:
    plain = np.asarray(value)
    return as_bytes(plain) if plain.dtype.kind in "biuf" else Parts("array", [plain.tolist()])


def _numpy_scalar(value: np.generic) -> Parts | bytes:
    item = value.item()  # a long double stays one
    return as_bytes(item) if isinstance(item, (np.generic, *SCALARS)) else _fixed("", [item])


def _random(value: random.Random) -> bytes:
    _, words, spare = random.Random.getstate(value)
    return as_bytes([np.array(words, np.uint32), spare])


def _polars_series(value: "pl.Series") -> Parts:
    is_plain = value.dtype.is_numeric() and not value.has_nulls()
    return Parts("column", [value.name, value.to_numpy() if is_plain else value.to_list()])


def _pandas_frame(value: Any) -> Parts:
    columns = [(name, column.to_numpy()) for name, column in value.items()]
    return Parts("frame", [value.index.to_numpy(), *columns])


# By class, or by its package and name if it is not to be imported here. A class takes the rule of
# its nearest base. The bases' own methods are called, since a subclass's may do anything.
_RULES: dict[type | str, Rule] = {
    int: lambda value: scalar(int.__int__(value)),
    float: lambda value: scalar(float.__float__(value)),
    str: lambda value: scalar(str.__str__(value)),
    bytes: scalar,
    bytearray: lambda value: scalar(bytes(value)),
    complex: as_bytes,
    Decimal: as_bytes,
    Fraction: as_bytes,
    enum.Enum: lambda value: as_bytes([type(value).__name__, value.name or int(value.value)]),
    PurePath: lambda value: _PATH,
    range: _text("range", repr),
    datetime.date: _text("date", datetime.date.isoformat),
    datetime.datetime: _text("date", datetime.datetime.isoformat),
    datetime.time: _text("time", datetime.time.isoformat),
    datetime.timedelta: _text("timedelta", datetime.timedelta.__str__),
    Calendar: lambda value: _fixed("calendar", [value.start, value.step]),
    "uuid.UUID": lambda value: scalar(value.int),
    list: lambda value: Parts("list", list.copy(value)),
    tuple: lambda value: _fixed("list", tuple.__iter__(value)),
    deque: lambda value: Parts("list", list(deque.__iter__(value))),
    "queue.Queue": lambda value: Parts("queue", [value.queue]),
    array.array: lambda value: Parts("list", value.tolist()),
    set: lambda value: Parts("set", list(set.__iter__(value)), False),
    frozenset: lambda value: Parts("set", frozenset.__iter__(value), False, False),
    dict: lambda value: Parts("dict", list(dict.items(value)), False),
    OrderedDict: lambda value: Parts("dict", list(OrderedDict.items(value))),
    MappingProxyType: lambda value: Parts("dict", list(value.items()), False),
    ChainMap: lambda value: Parts("chain", [value.maps]),
    UserDict: lambda value: Parts("", [value.data]),
    UserList: lambda value: Parts("", [value.data]),
    UserString: lambda value: Parts("", [value.data]),
    type: lambda value: tagged("class", value.__name__.encode()),
    MethodType: lambda value: _fixed("method", [value.__func__, value.__self__]),
    partial: lambda value: Parts("partial", [value.func, value.args, value.keywords]),
    BaseException: lambda value: Parts(type(value).__name__, value.args),
    random.Random: _random,
    np.ndarray: _array,
    np.generic: _numpy_scalar,
    "numpy.MaskedArray": lambda value: Parts("array", [value.tolist()]),
    "numpy.Generator": lambda value: Parts("generator", [value.bit_generator.state]),
    "numpy.BitGenerator": lambda value: Parts("generator", [value.state]),
    "numpy.RandomState": lambda value: Parts("generator", [value.get_state(legacy=False)]),
    "polars.Series": _polars_series,
    "polars.DataFrame": lambda value: Parts("frame", value.get_columns()),
    "pandas.Series": lambda value: _pandas_frame(value.to_frame()),
    "pandas.DataFrame": _pandas_frame,
    AgentSet: lambda value: as_bytes(engine_of(value).store.ids(members_of(value))),
    "hubbub.LanguageModel": lambda value: tagged("language model", value.name.encode()),
    "hubbub.Nearby": lambda value: Parts("list", list(value)),
    View: lambda value: _fixed("view", [viewed(value)]),
    Absent: lambda value: tagged("agent", value.name.encode()),
    Message: lambda value: Parts(
        "message",
        [value.id, value.time, value.sender, value.receiver, value.content, value.conversation],
    ),
}


class _Kind(NamedTuple):
    """What is the same for all objects of a class."""

    rule: Rule | None
    has_attributes: bool  # that count
    slots: dict[str, MemberDescriptorType]
    caches: frozenset[str]  # its cached properties
    foreign_bases: list[str]
    bases: frozenset[str]  # by package and name


class Contents:
    """Reads the objects of one model. `state_of` gives all the data of another."""

    def __init__(self, engine: Engine, state_of: Callable[[Engine], Iterable[object]]) -> None:
        self._engine, self._state_of = engine, state_of
        classes = [
            base for cls in (type(engine.model), *engine.store.classes) for base in cls.__mro__
        ]
        self._packages = {_package(cls) for cls in classes if has_schema(cls)}
        self._tables = tuple({os.path.basename(file) for file in engine.input_files})
        folders = {_steps(os.path.dirname(file)) for file in engine.input_files}
        self._folders = [f"/{'/'.join(each)}/" for each in folders]
        self._folder_names = tuple({name for each in folders for name in each})
        self._kinds: dict[type, _Kind] = {}
        self._modules: dict[str, bool] = {}
        self.where = ""  # the attribute that is being read
        self.left_out: dict[str, set[str]] = {}  # by attribute

    def names_a_table(self, value: object) -> bool:
        """Whether it is the text of a path to a table that the model has read, however spelt."""
        if not (type(value) is str and value.endswith(self._tables)):
            return False
        return os.path.basename(value) in self._tables

    def has_paths(self, items: Iterable[object]) -> bool:
        return bool(self._tables) and any(map(self.names_a_table, items))

    def by_name(self, value: object) -> object:
        """A folder that a table was read from, as its bare name. Anything else, as it is.

        The name still counts, since a word such as "north" may choose more than a folder.
        """
        if type(value) is str and value.rstrip("/\\").endswith(self._folder_names):
            steps = _steps(value)
            if any(f"/{'/'.join(steps)}/" in each for each in self._folders):
                return steps[-1]
        return value

    def spell(self, value: object) -> bytes:
        if not self._tables:
            return scalar(value)
        return _PATH if self.names_a_table(value) else scalar(self.by_name(value))

    def read(self, value: Any) -> Parts | bytes:
        cls = type(value)
        if self.is_foreign(value):
            return b"foreign"
        if issubclass(cls, Agent) and has_id(dict_of(value)):
            return b"agent %d" % id_of(value)
        if cls is FunctionType:
            return Parts(f"function {value.__name__}", _captured(value))
        kind = self._kind(cls)
        if engine := self._home(value):
            if "hubbub.Space" in kind.bases:
                return b"space %d" % [space is value for space in engine.spaces].index(True)
            return b"model" if engine is self._engine else Parts("model", self._state_of(engine))
        if kind.rule and not kind.has_attributes:
            return kind.rule(value)
        attributes = sorted(self.attributes(value).items())
        items = [each for _, each in attributes] + ([kind.rule(value)] if kind.rule else [])
        is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        can_change = not (is_frozen or issubclass(cls, (tuple, frozenset)))
        if kind.rule and isinstance(items[-1], Parts):
            items[-1] = items[-1]._replace(can_change=can_change)
        return Parts(" ".join([cls.__name__, *dict(attributes)]), items, True, can_change)

    def attributes(self, owner: object) -> dict[str, object]:
        """Those that count."""
        kind = self._kind(type(owner))
        for base in kind.foreign_bases:
            self._leave_out(f"what {type(owner).__name__} inherits from {base}")
        return {
            name: value
            for name, value in self.stored(owner).items()
            if self.may_count(type(owner), name) and not self.is_foreign(value)
        }

    def stored(self, owner: object) -> dict[str, object]:
        found = dict_of(owner)
        for name, slot in self.slots(type(owner)).items():
            with suppress(AttributeError):  # it has not been set
                found = found | {name: slot.__get__(owner)}
        return found

    def slots(self, cls: type) -> dict[str, MemberDescriptorType]:
        return self._kind(cls).slots

    def may_count(self, cls: type, name: object) -> bool:
        if not isinstance(name, str) or name.startswith("_"):
            return False
        if is_cache := name in self._kind(cls).caches:  # it is there only if something has read it
            self._leave_out(f"the cached property {name}")
        return not is_cache

    def is_foreign(self, value: Any) -> bool:
        """Whether nothing is known of what it holds. If so, `left_out` gets a note."""
        cls = type(value)
        if cls in SCALARS:
            return False
        if cls is FunctionType or cls is MethodType:
            module = getattr(value, "__module__", None)
            is_known = self._is_users(module) or (
                cls is MethodType and self._kind(type(value.__self__)).has_attributes
            )
        else:
            kind = self._kind(cls)
            is_known = kind.rule is not None or kind.has_attributes
        if not is_known:
            self._leave_out(cls.__name__)
        return not is_known

    def holds_more(self, value: Any, is_only_named: bool) -> bool:
        """Whether an object holds more than its flat form shows, or has a spelling to hide."""
        cls = type(value)
        if issubclass(cls, Agent):
            return not has_id(dict_of(value))
        kind = self._kind(cls)
        if issubclass(cls, PurePath) or "numpy.MaskedArray" in kind.bases:
            return True
        if is_only_named:
            if value is None or self._home(value) is self._engine:
                return False
            if not kind.has_attributes:  # version 1 did not look into it, and its hashes stand
                self._leave_out(cls.__name__)
            return kind.has_attributes
        if not kind.has_attributes:
            return False
        is_container = kind.rule is not None or not dataclasses.is_dataclass(cls)
        shown = () if is_container else [field.name for field in dataclasses.fields(cls)]
        return bool(self.attributes(value).keys() - shown)

    def _home(self, value: object) -> Engine | None:
        """The engine of a model or a space."""
        is_either = not self._kind(type(value)).bases.isdisjoint(("hubbub.Model", "hubbub.Space"))
        return own_engine(dict_of(value)) if is_either else None

    def _leave_out(self, what: str) -> None:
        self.left_out.setdefault(self.where, set()).add(what)

    def _kind(self, cls: type) -> _Kind:
        if (kind := self._kinds.get(cls)) is None:
            kind = self._kinds[cls] = self._study(plain_class(cls))
        return kind

    def _study(self, cls: type) -> _Kind:
        bases = {base: f"{_package(base)}.{base.__name__}" for base in cls.__mro__}
        names = frozenset(bases.values())
        ruled = [key for pair in bases.items() for key in pair if key in _RULES]
        first = enum.Enum if enum.Enum in ruled else next(iter(ruled), None)
        rule = None if first is None or issubclass(cls, random.SystemRandom) else _RULES[first]
        has_attributes = first not in (enum.Enum, type) and (
            self._is_users(cls.__module__)
            or dataclasses.is_dataclass(cls)
            or issubclass(cls, (SimpleNamespace, Agent))
            or not names.isdisjoint(("hubbub.Model", "hubbub.Space"))
        )
        members = {name: each for base in reversed(bases) for name, each in vars(base).items()}
        slotted = [vars(base) for base in bases if "__slots__" in vars(base)]
        slots = {n: s for b in slotted for n, s in b.items() if type(s) is MemberDescriptorType}
        caches = frozenset(
            n for n, each in members.items() if issubclass(type(each), cached_property)
        )
        foreign = [
            base.__name__
            for base in (() if rule else bases)
            if base not in (object, SimpleNamespace)
            and not (self._is_users(base.__module__) or dataclasses.is_dataclass(base))
            and not base.__module__.startswith(_STATELESS)
        ]
        return _Kind(rule, has_attributes, slots, caches, foreign[:1], names)

    def _is_users(self, module: object) -> bool:
        """Whether a module is in a package of the model or its agents, or is not installed."""
        if (found := self._modules.get(module := str(module))) is None:
            package, file = module.partition(".")[0], _file_of(module)
            if package == "hubbub":
                found = module.startswith(_BUNDLED)
            elif package in self._packages or file is None:
                found = package in self._packages or package not in sys.stdlib_module_names
            else:
                is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
                is_standard = package in sys.stdlib_module_names and (
                    file.suffix != ".py" or file.is_relative_to(_STANDARD_LIBRARY)
                )
                found = not (is_installed or is_standard)
            self._modules[module] = found
        return found


def dict_of(owner: object) -> dict[str, object]:
    """Its `__dict__`, if it has one."""
    try:
        return object.__getattribute__(owner, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def _steps(path: str) -> tuple[str, ...]:
    """The names in a path."""
    return tuple(each for each in re.split(r"[/\\]", path) if each not in ("", ".", "..", "~"))


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if isinstance(file, (str, os.PathLike)) else None


def _captured(function: FunctionType) -> list[object]:
    found: list[object] = [function.__defaults__, function.__kwdefaults__]
    for name, cell in cells_of(function).items():
        with suppress(ValueError):  # not yet assigned
            found += [] if name.startswith("_") else [cell.cell_contents]
    return found
