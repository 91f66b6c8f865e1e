"""Reads a field's annotation as a Type."""

import enum
import inspect
import re
import sys
import types
import typing
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import TypeVar

from hubbub.core.types import Choice, Fixed, Maybe, Number, Opaque, Ref, Type

T = TypeVar("T")

_COLLECTIONS: dict[object, type] = {each: each for each in (list, tuple, set, frozenset)}
_COLLECTIONS[Sequence] = list


@dataclass(frozen=True)
class Shape:
    """What it takes to read text for an annotation whose type is Opaque, such as `list[date]`."""

    item: object  # the annotation of the value, or of each item in a collection
    collection: type | None = None
    size: int | None = None  # of a tuple such as `tuple[date, date]`
    is_optional: bool = False
    is_abstract: bool = False  # a `Sequence`, which need not be a list

    @property
    def dates(self) -> type[date] | None:
        """`date` or `datetime`, if the value or its items are declared so."""
        return date if self.item is date else datetime if self.item is datetime else None


def classes_in_scope() -> dict[str, type]:
    """The local classes that an annotation in the class now being defined could name."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "__init_subclass__":
        frame = frame.f_back
    while frame and frame.f_code.co_name in ("__init_subclass__", "__new__"):
        frame = frame.f_back
    if frame is None or frame.f_locals is frame.f_globals:
        return {}
    return {name: value for name, value in frame.f_locals.items() if isinstance(value, type)}


def subclasses(base: type[T]) -> list[type[T]]:
    """All that have been defined so far, a generation at a time."""
    found = type.__subclasses__(base)
    for cls in found:
        found += type.__subclasses__(cls)
    return found


def is_class_variable(annotation: object) -> bool:
    if isinstance(annotation, str):
        return annotation.partition("[")[0].rpartition(".")[2] in ("ClassVar", "Final")
    return (typing.get_origin(annotation) or annotation) in (typing.ClassVar, typing.Final)


def resolved(annotation: object, owner: type) -> object:
    """What a quoted annotation or an alias stands for. One that cannot be found stays text."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            return resolved(eval(annotation, {}, _scope(owner)), owner)
        except (NameError, AttributeError, TypeError):  # as when imported for type checkers only
            return annotation
    if hasattr(annotation, "__value__"):  # `type Point = ...`
        return resolved(annotation.__value__, owner)
    return annotation


def read_type(annotation: object, owner: type) -> Type:
    """The type that `annotation` names in the body of `owner`."""
    from hubbub.core.agent import Agent

    if isinstance(annotation := resolved(annotation, owner), str):
        return Opaque(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    found: Type | None = None
    if annotation in (bool, int, float):
        found = Number(annotation)
    elif annotation is typing.Self:
        found = Ref(frozenset({owner}))
    elif origin is typing.Annotated:
        found = read_type(arguments[0], owner)
    elif origin in (typing.Union, types.UnionType):
        found = _union(arguments, owner)
    elif origin is tuple and ... not in arguments:
        found = _fixed([read_type(argument, owner) for argument in arguments])
    elif isinstance(cls := origin or annotation, type):
        if issubclass(cls, Agent):
            found = Ref(frozenset({cls}))
        elif issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag):
            found = Choice(cls)
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            hints = inspect.get_annotations(cls)
            items = [read_type(hints.get(name), cls) for name in cls._fields]
            found = _fixed(items, cls, cls._fields)
    return found or Opaque(annotation.__name__ if type(annotation) is type else str(annotation))


def read_shape(annotation: object, owner: type) -> Shape:
    annotation = _found(annotation, owner)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return read_shape(arguments[0], owner)
    others = [each for each in arguments if each is not types.NoneType and each is not ...]
    if origin in (typing.Union, types.UnionType) and len(others) == 1:
        return replace(read_shape(others[0], owner), is_optional=True)
    if origin in _COLLECTIONS and others and all(each == others[0] for each in others):
        size = len(arguments) if origin is tuple and ... not in arguments else None
        item = _found(others[0], owner)
        return Shape(item, _COLLECTIONS[origin], size, is_abstract=origin is Sequence)
    return Shape(annotation)


def _found(annotation: object, owner: type) -> object:
    """As `resolved`, but it knows `date` and `datetime` even if only type checkers import them."""
    with suppress(NameError, AttributeError, TypeError, SyntaxError):
        if isinstance(annotation := resolved(annotation, owner), str):
            text = re.sub(r"\b(datetime|dt)\.(?=date(time)?\b)", "", annotation)
            return eval(text, {"date": date, "datetime": datetime}, _scope(owner))
    return annotation


def _fixed(
    items: list[Type], record: type | None = None, names: tuple[str, ...] = ()
) -> Type | None:
    if not items or any(isinstance(item, Opaque) for item in items):
        return None
    return Fixed(tuple(items), record, names)


def _union(arguments: tuple[object, ...], owner: type) -> Type | None:
    options = {read_type(each, owner) for each in arguments if each is not types.NoneType}
    references = [option for option in options if isinstance(option, Ref)]
    if len(references) == len(options):
        return Ref(frozenset().union(*(option.classes for option in references)))
    if options == {Number(int), Number(float)}:
        options = {Number(float)}
    if len(options) > 1 or isinstance(only := options.pop(), Opaque):
        return None
    return Maybe(only) if types.NoneType in arguments else only


def _scope(owner: type) -> ChainMap[str, object]:
    from hubbub.core.agent import Agent

    # A class defined later in the same function is in no namespace that we can reach.
    own = (cls for cls in subclasses(Agent) if "_declared" in vars(cls))
    siblings = {cls.__name__: cls for cls in own if _home(cls) == _home(owner)}
    nested = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
    local = vars(owner).get("_classes_in_scope", {})
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    outer = (siblings, module) if "<locals>" in owner.__qualname__ else (module, siblings)
    return ChainMap({owner.__name__: owner}, nested, local, *outer)


def _home(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__.rpartition(".")[0]
