"""Arguments and answers as JSON. What JSON lacks becomes `{"$": [kind, ...]}`.

Reading imports nothing and calls no constructor of the user's, so a store cannot run code.
"""

import base64
import dataclasses
import datetime
import enum
import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from hubbub.core.annotations import subclasses
from hubbub.core.errors import InputError
from hubbub.core.reflection import SIMPLE, built_in_base, is_named_tuple

Other = Callable[[object], object]  # stands in for what is not data, or raises

_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Decimal": Decimal,
    "complex": complex,
}
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter}
_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset)}


def as_text(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def _field_names(cls: Any) -> list[str] | None:
    """Those of a named tuple or a dataclass."""
    if is_named_tuple(cls):
        return list(cls._fields)
    return [it.name for it in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else None


def _error(cls: type, arguments: tuple[object, ...], own: dict[str, object]) -> object:
    """Not by its own constructor, whose arguments are seldom those that it keeps."""
    try:
        error = built_in_base(cls).__new__(cls, *arguments)
        built_in_base(cls).__init__(error, *arguments)
    except (TypeError, ValueError):
        raise InputError(
            f"The recorded run caught a {cls.__name__}, which cannot be made again. Catch it "
            "inside the recorded function, and return data or raise another error."
        ) from None
    vars(error).update(own)
    return error


def encode(value: Any, other: Other) -> object:
    def each(items: Any) -> list[object]:
        return [encode(item, other) for item in items]

    cls: Any = type(value)
    if cls in SIMPLE:
        return value
    if cls is list:
        return each(value)
    if cls is dict and "$" not in value and all(type(key) is str for key in value):
        return dict(zip(value, each(value.values()), strict=True))
    tagged: list[object]
    if cls in _MAPPINGS.values():
        tagged = [cls.__name__, each(value), each(value.values())]
    elif isinstance(value, Exception):
        arguments = built_in_base(cls).__reduce__(value)[1]  # an OSError's have its file's name
        own = {name: it for name, it in vars(value).items() if name != "__notes__"}
        tagged = ["error", cls.__module__, cls.__qualname__, *each([arguments, own])]
    elif cls in _COLLECTIONS.values():
        tagged = [cls.__name__, each(value) if cls is tuple else sorted(each(value), key=as_text)]
    elif cls in (datetime.date, datetime.datetime, Decimal, complex):
        tagged = [cls.__name__, str(value)]
    elif cls is datetime.timedelta:
        tagged = ["timedelta", value.days, value.seconds, value.microseconds]
    elif cls is bytes:
        tagged = ["bytes", base64.b64encode(value).decode()]
    elif (cls is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufU":
        shape = value.shape if cls is np.ndarray else None
        tagged = ["numpy", value.dtype.str, shape, value.tolist()]
    elif isinstance(value, enum.Enum) and cls.__members__.get(value.name) is value:
        tagged = ["enum", cls.__qualname__, value.name]
    elif (names := _field_names(cls)) is not None and not hasattr(value, "model_dump"):
        fields = {name: encode(getattr(value, name), other) for name in names}
        tagged = ["record", cls.__qualname__, fields]
    else:
        return other(value)
    return {"$": tagged}


class Decoder:
    """Finds a class by its name alone, as a script is `__main__` one day and a module the next."""

    def __init__(self, scope: Mapping[str, object]) -> None:
        self._scope = scope

    def __call__(self, data: Any) -> Any:
        match data:
            case list():
                return list(map(self, data))
            case {"$": tagged}:
                return self._tagged(tagged)
            case dict():
                return {key: self(each) for key, each in data.items()}
        return data

    def _tagged(self, tagged: list[Any]) -> object:
        match tagged:
            case [kind, keys, values] if kind in _MAPPINGS:
                return _MAPPINGS[kind](dict(zip(self(keys), self(values), strict=True)))
            case ["error", module, name, arguments, own]:
                return _error(self.find(name, Exception, bool, module), self(arguments), self(own))
            case [kind, items] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](self(items))
            case [kind, text] if kind in _FROM_TEXT:
                return _FROM_TEXT[kind](text)
            case ["timedelta", *numbers]:
                return datetime.timedelta(*numbers)
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["numpy", dtype, shape, items]:
                array = np.array(items, dtype)
                return array[()] if shape is None else array.reshape(shape)
            case ["enum", name, member]:
                cls = self.find(name, enum.Enum, lambda it: member in it.__members__)
                return cls[member]
            case ["record", name, fields]:
                return self._record(name, self(fields))
        raise InputError(f"A recorded answer holds a {tagged[0]!r}. Use another copy of the store.")

    def _record(self, name: str, fields: dict[str, object]) -> object:
        cls = self.find(name, object, lambda it: _field_names(it) == list(fields))
        if issubclass(cls, tuple):
            return tuple.__new__(cls, fields.values())
        record = object.__new__(cls)
        for field, value in fields.items():
            object.__setattr__(record, field, value)
        return record

    def find(self, name: str, base: type, fits: Callable[[Any], bool], module: str = "") -> Any:
        """The class that the function's scope has, or else the latest of that name."""
        first, *rest = name.split(".")
        scopes = [self._scope, getattr(sys.modules.get(module), "__dict__", {})]
        for scope in scopes[:: -1 if module else 1]:
            found = scope.get(name) or scope.get(first)
            for step in rest if name not in scope else ():
                found = getattr(found, "__dict__", {}).get(step)
            if isinstance(found, type) and issubclass(found, base) and fits(found):
                return found
        for found in reversed(subclasses(base)):
            if getattr(found, "__qualname__", "") == name and fits(found):
                return found
        raise InputError(
            f"A recorded answer holds a {name}, and that class is not defined, or has changed. "
            "Define it as it was, or use a new store."
        )
