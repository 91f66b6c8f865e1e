"""`returns=`: the JSON schema that a server is given, and the check of what it sends back.

Stores know a request by its hash, so the schema for a class must never change between releases.
"""

import dataclasses
import enum
import json
import math
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.annotations import resolved
from hubbub.core.columns import Json
from hubbub.core.errors import InputError
from hubbub.core.random import lists_agents

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_PLAIN = {str: "string", bool: "boolean", int: "integer", float: "number"}
_WHAT_FITS = "text, numbers, bools, Literal, enums, lists, optionals and other events"


class MalformedError(Exception):
    """Says what is wrong with an answer, for the language model and for the user."""


class Form(NamedTuple):
    schema: Json
    read: Callable[[Any], object]  # raises MalformedError


class Expected:
    """What `ask` is to return. Servers want an object, so anything else is its `answer`."""

    def __init__(self, returns: Any) -> None:
        if isinstance(returns, (list, tuple, range, np.ndarray)) or lists_agents(returns):
            self._form = _choice(returns)
        else:
            self._form = _form(returns, object, "returns=", ())
        self._is_wrapped = self._form.schema.get("type") != "object"
        self.schema = _object({"answer": self._form}) if self._is_wrapped else self._form.schema

    def read(self, text: str) -> object:
        """A server that ignores the schema may give thoughts, a code block or a bare choice."""
        text = _THOUGHTS.sub("", text).strip()
        text = (fenced[1] if (fenced := _FENCED.search(text)) and text[0] != "{" else text).strip()
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            if "enum" not in self._form.schema:
                raise MalformedError("it is not JSON") from None
            data = text.removesuffix(".")
        if self._is_wrapped and isinstance(data, dict):
            data = _field(data, "answer")
        return self._form.read(data)


def _object(fields: dict[str, Form]) -> Json:
    return {
        "type": "object",
        "properties": {name: form.schema for name, form in fields.items()},
        "required": list(fields),
        "additionalProperties": False,
    }


def _field(data: Json, name: str) -> object:
    if name not in data:
        raise MalformedError(f"it has no {name!r}")
    return data[name]


def _form(annotation: object, owner: type, where: str, outer: tuple[type, ...]) -> Form:
    kind: Any = resolved(annotation, owner) if owner is not object else annotation
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    others = [each for each in arguments if each is not types.NoneType]
    if origin is typing.Annotated:
        return _form(arguments[0], owner, where, outer)
    if origin is typing.Literal:
        return _choice(arguments)
    if origin in (typing.Union, types.UnionType) and len(others) == 1:
        inner = _form(others[0], owner, where, outer)
        schema = {"anyOf": [inner.schema, {"type": "null"}]}
        return Form(schema, lambda data: None if data is None else inner.read(data))
    if (origin is list and arguments) or (origin is tuple and arguments[1:] == (...,)):
        return _list(origin, _form(arguments[0], owner, where, outer))
    if isinstance(kind, type) and kind in _PLAIN:
        return Form({"type": _PLAIN[kind]}, lambda data: _plain(kind, data))
    if isinstance(kind, enum.EnumType):
        return _choice(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind not in outer:
        return _record(kind, (*outer, kind))
    cure = "Give an hb.Event, an enum, a list of choices, or int, float or bool"
    raise InputError(
        f"A language model cannot be asked for {kind!r:.80}, in {where}. "
        + (f"An event's fields can hold {_WHAT_FITS}." if outer else f"{cure}.")
    )


def _plain(kind: Any, data: Any) -> object:
    if kind is int and type(data) is float and data.is_integer():
        data = int(data)
    if kind is float and type(data) is int and abs(data) < 1e300:
        data = float(data)
    is_too_large = type(data) is int and abs(data) >= 2**63  # for a table or a compiled field
    if type(data) is not kind or is_too_large or (kind is float and not math.isfinite(data)):
        raise MalformedError(f"{json.dumps(data):.80} is no {_PLAIN[kind]}")
    return data.encode(errors="replace").decode() if kind is str else data


def _list(collection: type, item: Form) -> Form:
    def read(data: object) -> object:
        if not isinstance(data, list):
            raise MalformedError(f"{json.dumps(data):.80} is no array")
        return collection(map(item.read, data))

    return Form({"type": "array", "items": item.schema}, read)


def _label(choice: object) -> object:
    """What the language model knows a choice by."""
    choice = choice.item() if isinstance(choice, np.generic) else choice
    if isinstance(choice, enum.Enum):
        return choice.value if isinstance(choice.value, str) else choice.name
    if isinstance(choice, Agent):
        return choice.name
    if choice is None or isinstance(choice, (str, int, float)):
        return choice
    raise InputError(f"A choice is text, a number, an enum's member or an agent, not {choice!r}.")


def _choice(given: Iterable[object]) -> Form:
    choices = list(given)
    labels = list(map(_label, choices))
    exact = dict(zip(map(json.dumps, labels), choices, strict=True))
    if not choices or len(exact) < len(choices):
        raise InputError(f"returns= needs one or more choices that all differ, not {labels!r:.80}.")

    def read(data: object) -> object:
        if json.dumps(data) in exact:
            return exact[json.dumps(data)]
        word = str(data).strip().casefold()
        near = [
            it
            for it, own in zip(choices, labels, strict=True)
            if str(own).casefold() == word
            or ({type(own), type(data)} == {int, float} and own == data)
        ]
        if len(near) != 1:
            raise MalformedError(f"{json.dumps(data):.80} is not one of {json.dumps(labels):.300}")
        return near[0]

    kinds = {_PLAIN.get(type(each)) for each in labels}
    is_typed = len(kinds) == 1 and None not in kinds
    return Form(({"type": kinds.pop()} if is_typed else {}) | {"enum": labels}, read)


def _record(cls: Any, outer: tuple[type, ...]) -> Form:
    fields = {}
    for field in filter(lambda it: it.init, dataclasses.fields(cls)):
        owner = next(it for it in cls.__mro__ if field.name in getattr(it, "__annotations__", ()))
        fields[field.name] = _form(field.type, owner, f"{cls.__name__}.{field.name}", outer)

    def read(data: object) -> object:
        if not isinstance(data, dict):
            raise MalformedError(f"{json.dumps(data):.80} is no object")
        values = {name: form.read(_field(data, name)) for name, form in fields.items()}
        try:
            return cls(**values)
        except ValueError as error:  # from the event's own `__post_init__`
            raise MalformedError(str(error)) from None

    return Form(_object(fields), read)
