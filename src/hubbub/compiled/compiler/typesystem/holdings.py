"""What attributes hold: the types that they can keep, and the classes of their objects."""

import ast
import dataclasses
import enum
import gc
import inspect
import numbers
import reprlib
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sized
from collections.abc import Set as AnySet
from dataclasses import replace
from itertools import compress, repeat
from operator import is_
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.lowering.builder import Builder
from hubbub.compiled.compiler.numpy import arrays
from hubbub.compiled.compiler.reading.source import nodes_of, quote
from hubbub.compiled.compiler.stdlib import standard
from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    DYNAMIC,
    MOST_TEXTS,
    NEVER,
    NONE,
    Array,
    ArrayObject,
    Held,
    Object,
    SpaceAt,
    Static,
    Text,
    is_object,
    number_type,
    python_class,
    space_type,
    without_none,
)
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import CompileError
from hubbub.core.fields import has_schema, schema_of
from hubbub.core.stand_ins import plain_class
from hubbub.core.types import INT_MAX, INT_MIN, Choice, Fixed, Maybe, Number, Ref, Type
from hubbub.messaging.events import Event
from hubbub.messaging.message import Absent
from hubbub.simultaneous.namespaces import functions_in, is_users
from hubbub.space.base import Space
from hubbub.space.nearby import Nearby

LONGEST_TUPLE = 32  # a longer one is not kept item by item
MOST_VISITS = 200_000  # to objects, in looking for the user's classes

_TYPED_BY_CLASS = {type(None), bool, int, float, str, list, dict, set, deque}

# An attribute keeps to one of these. The first that fits a class counts.
_FAMILIES: dict[str, type | tuple[type, ...]] = {
    "a number": (numbers.Number, np.bool_),
    "text": str,
    "an agent": Agent,
    "an enum's member": enum.Enum,
    "a dict": Mapping,
    "a set": AnySet,
    "a sequence": (list, tuple, deque, range, np.ndarray, AgentSet, Nearby),
    "an object": object,
}


def storable(b: Builder, kind: Type) -> Type:
    """The type that an attribute needs in order to keep a value."""
    if isinstance(kind, Ref):
        return Ref(kind.classes)
    if isinstance(kind, Text):
        return Text()
    if isinstance(kind, Maybe):
        return b.program.join(NONE, storable(b, kind.item))
    if isinstance(kind, Fixed):
        items = tuple(storable(b, item) for item in kind.items)
        if not any(map(is_object, items)):
            return replace(kind, items=items)
    if isinstance(kind, ArrayObject):
        return kind
    if isinstance(kind, Array) and (usual := arrays.storable(kind)):
        return usual
    is_plain = isinstance(kind, (Number, Choice, Static, SpaceAt)) or kind in (NONE, NEVER)
    is_model = kind == Held(b.program.model_class)
    if is_model or (is_plain and not getattr(kind, "has_members", False)):
        return kind
    return Object(cls) if (cls := python_class(kind)) else DYNAMIC


def join(b: Builder, one: Type, other: Type) -> Type:
    """Unlike a variable, an attribute must give back each tuple with its own class."""
    kind = storable(b, b.program.join(one, other))
    keeps_classes = all(_records(each) <= _records(kind) for each in (one, other))
    return kind if keeps_classes or is_object(kind) else DYNAMIC


def _records(kind: Type, path: tuple[int, ...] = ()) -> set[tuple[tuple[int, ...], type | None]]:
    """The class of each tuple in it, by its place."""
    if isinstance(kind, Maybe):
        return _records(kind.item, path)
    if not isinstance(kind, Fixed):
        return set()
    inner = (_records(item, (*path, place)) for place, item in enumerate(kind.items))
    return {(path, kind.record)}.union(*inner)


def widen(
    b: Builder, key: Hashable, cls: type, name: str, given: Type, value: object = ABSENT
) -> Type:
    """Let an attribute hold a type, which is that of a live `value` or of an assignment here."""
    program, sources = b.program, b.program.sources.setdefault(key, {})
    family = _family(given)
    if family and name not in schema_of(cls).fields and not b.is_speculating:
        is_new = family not in sources
        if value is ABSENT and not sources.get(family, "").startswith("File"):
            sources[family] = b.quoted()
        sources.setdefault(family, reprlib.repr(value))
        if is_new and len(sources) > 1:
            program.errors.append(_unrelated(b, cls, name, sources))
    return program.settle(key, join(b, program.hint(key), storable(b, given)))


def _family(kind: Type) -> str:
    kind = without_none(kind)
    cls = kind.python if isinstance(kind, Number) else python_class(kind)
    cls = Agent if isinstance(kind, Ref) and kind.classes else cls
    return next(name for name, bases in _FAMILIES.items() if issubclass(cls, bases)) if cls else ""


def _unrelated(b: Builder, cls: type, name: str, sources: dict[str, str]) -> CompileError:
    (first, one), *_, (second, other) = sources.items()
    held = [
        f"{family} ({it})" if it[:4] != "File" else family
        for family, it in ((first, one), (second, other))
    ]
    lines = [each for each in (one, other) if each.startswith("File")]
    lines = [*assignments(b, cls, name), *lines] if len(lines) < 2 else lines
    return CompileError(
        "\n".join(dict.fromkeys(lines or [b.quoted()]))
        + f"\n{cls.__name__}.{name} holds {held[0]} in one case and {held[1]} in another. Use an "
        "attribute for each, or None for 'nothing'. Or let it hold anything, which is slower: "
        f"declare `{name}: object = None` in the class."
    )


def assignments(b: Builder, cls: type, name: str) -> list[str]:
    """The lines of a class and of the model's that assign an attribute of that name."""
    bases = (*cls.__mro__, *b.program.model_class.__mro__)
    entries = [it for base in bases if is_users(base.__module__) for it in vars(base).values()]
    functions = [function for entry in entries for function in functions_in(entry)]
    found = [
        quote(function.__code__, node.lineno)
        for function in functions
        if name in function.__code__.co_names
        for node in nodes_of(function)
        if isinstance(node, ast.Attribute) and node.attr == name and type(node.ctx) is ast.Store
    ]
    return list(dict.fromkeys(found))[:6]


# Live values.


def types_of(
    b: Builder, values: list[object], cls: type, name: str
) -> Iterator[tuple[object, Type]]:
    """Each type among the values of one attribute, with an example."""
    texts = {value for value in values if type(value) is str}
    engine = native_engine(b.program.model)
    has_room = len(engine.text_list) + len(texts) <= MOST_TEXTS
    found: dict[Type, object] = {}
    for value in _examples(values):
        found.setdefault(_type_of(b, value, has_room, cls, name), value)
    if any(map(is_object, found)):
        look_into(b, values)
    return ((value, kind) for kind, value in found.items())


def _examples(values: list[Any]) -> list[object]:
    """As many as it takes to show each type. There can be millions."""
    classes = list(map(type, values))
    firsts = [values[classes.index(cls)] for cls in dict.fromkeys(classes)]
    if {*classes} <= _TYPED_BY_CLASS:
        whole = list(compress(values, map(is_, classes, repeat(int))))
        return [*firsts, min(whole), max(whole)] if whole else firsts
    return values


def _type_of(b: Builder, value: object, has_room: bool, cls: type, name: str) -> Type:
    model = b.program.model
    if value is None or value is model:
        return NONE if value is None else Held(type(model))
    if isinstance(value, enum.Enum):
        return Object(type(value)) if isinstance(value, enum.Flag) else Choice(type(value))
    if isinstance(value, Absent) or (type(value) is int and not INT_MIN <= value <= INT_MAX):
        return DYNAMIC
    if number := number_type(value):
        return number
    if type(value) is str and has_room:
        return Text()
    if isinstance(value, Agent):
        is_ours = getattr(value, "model", None) is model and hasattr(value, "_ref")
        return Ref(frozenset({plain_class(type(value))})) if is_ours else DYNAMIC
    if isinstance(value, Space) and native_engine(value) is native_engine(model):
        return space_type(value)
    if inspect.isfunction(value) or isinstance(value, type):
        return Static(value) if "<locals>" not in value.__qualname__ else DYNAMIC
    if record := members(value):
        items = tuple(
            _type_of(b, each, has_room, cls, name) if can_use(each) else DYNAMIC
            for each in record[0]
        )
        if not any(map(is_object, items)):
            return Fixed(items, *record[1:])
    if not (can_use(value) or b.is_passing_on):
        raise unusable(b, value, cls, name)
    return DYNAMIC if inspect.isroutine(value) else ArrayObject.of(value) or Object(type(value))


def members(value: object) -> tuple[list[object], type | None, tuple[str, ...]] | None:
    """The members, class and member names of a tuple or an event."""
    if isinstance(value, Event):
        names = tuple(schema_of(value).fields)
        return [getattr(value, name) for name in names], type(value), names
    if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
        names = getattr(value, "_fields", ())
        return list(value), type(value) if names else None, names
    return None


def is_instance(value: object) -> bool:
    """Whether it is an object of one of the user's plain classes, or a holder of settings."""
    if isinstance(value, (type, Event, Agent, Space, enum.Enum, tuple)) or has_schema(type(value)):
        return False
    holds_settings = type(value) is SimpleNamespace or dataclasses.is_dataclass(value)
    return holds_settings or is_users(type(value).__module__)


def can_use(value: object) -> bool:
    """Whether it is an object that compiled code can work on."""
    if value is None or isinstance(value, (Event, Agent, Space, enum.Enum, type)):
        return True
    if standard.is_held(value) or isinstance(value, np.ufunc):
        return True
    if inspect.isroutine(value):
        return standard.knows(value) or is_users(getattr(value, "__module__", None) or "builtins")
    return standard.package(type(value)) == "itertools" or is_instance(value) or has_schema(value)


def unusable(b: Builder, value: object, cls: type | None, name: str) -> CompileError:
    kind = type(value)
    if "random" in kind.__module__:
        advice = "Compiled code draws only from self.random. Use that instead."
    elif kind.__module__.startswith("networkx"):
        advice = "Make an hb.Network of it, or use it in a method marked with @hb.python."
    else:
        advice = (
            "Keep what the turns need of it in numbers, text, Python's collections or a class of "
            "your own, or use it in a method marked with @hb.python."
        )
    holder = f"{cls.__name__}.{name} holds" if cls else "This is"
    error = b.refuse(f"{holder} a {kind.__name__}, which compiled code cannot use. {advice}")
    return CompileError("\n".join([*(assignments(b, cls, name) if cls else ()), str(error)]))


def look_into(b: Builder, values: Iterable[object]) -> None:
    """Note the user's classes and functions among some objects, at any depth."""
    program, waiting = b.program, deque(values)
    program.use_objects()
    for _ in range(MOST_VISITS):
        if not waiting:
            break
        value = waiting.popleft()
        if type(value) in (int, float, str) or id(value) in program.visited:
            continue
        program.visited[id(value)] = value
        program.notice(type(value))
        program.notice_callable(value)
        if inspect.ismethod(value):
            waiting.append(value.__self__)
        is_end = isinstance(value, (Agent, Space, type, ModuleType)) or value is program.model
        if not (is_end or inspect.isroutine(value)) and can_use(value):
            inner = [each for each in gc.get_referents(value) if each is not type(value)]
            # Of a large collection, a sample: all its items are likely to be alike.
            waiting += inner[:: len(inner) // 1000 + 1] if isinstance(value, Sized) else inner
