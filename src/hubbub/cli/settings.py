"""Reads `--set NAME=VALUE` by the types that a model declares."""

import ast
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from hubbub.core.annotations import read_type, resolved
from hubbub.core.dates import without_calls
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import Field, schema_of
from hubbub.core.names import canonical
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Maybe, Misfit, Opaque, Type
from hubbub.simulation.model import unknown_parameter
from hubbub.simulation.options import Arguments

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_SHAPES: dict[object, type] = {each: each for each in (list, tuple, set, frozenset, dict)}
_SHAPES |= {Sequence: list, Collection: list, Iterable: list, Mapping: dict}
_UNREADABLE = ValueError, ArithmeticError, SyntaxError, KeyError, TypeError, Misfit


def read_settings(cls: type, settings: list[str]) -> Arguments:
    params, values = schema_of(cls).params, {}
    by_spelling = {name.lower(): name for name in params} | {name: name for name in params}
    for setting in settings:
        typed, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, as in --set size=50, not {setting!r}.")
        typed = as_identifier(typed)
        name = by_spelling.get(typed) or by_spelling.get(typed.lower())
        if name is None:
            if typed in ("seed", "steps", "engine", "schedule", "record", "record_every"):
                raise InputError(f"{typed} is no parameter. Use --{typed.replace('_', '-')}.")
            raise unknown_parameter(cls, typed)
        field = params[name]
        try:
            value = (
                _read_dates(field, text.strip())
                if field.shape.dates
                else _read(field.annotation, field.owner, text.strip())
            )
        except _UNREADABLE:
            cure = _cure(field, text)
            raise InputError(f"{cls.__name__}.{name} cannot be {text!r:.200}. {cure}") from None
        values[name] = field.dated(value, cls)
    return values


def as_setting(value: object) -> object:
    """Dates as the text that sets them, and any other value as it is."""
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, (list, tuple, set, frozenset)) and {*map(type, value)} & {date, datetime}:
        items = [str(as_setting(each)) for each in value]
        return ",".join(items if isinstance(value, Sequence) else sorted(items))
    return value


def as_identifier(typed: str) -> str:
    """A parameter's name as Python holds it."""
    return unicodedata.normalize("NFKC", typed.strip()).replace("-", "_")


def _read_dates(field: Field, text: str) -> object:
    """The text of a date, or of each in a list."""
    shape = field.shape
    if shape.is_optional and text.lower() in ("none", ""):
        return None
    if not shape.collection:
        return text
    items = _read(list[str], field.owner, without_calls(text))
    assert isinstance(items, list)
    if shape.size not in (None, len(items)):
        raise ValueError
    return shape.collection(items)


def _read(annotation: object, owner: type, text: str) -> object:
    kind, (options, shape, items) = read_type(annotation, owner), _parts(annotation, owner)
    if NoneType in options and text.lower() in ("none", ""):
        return None
    if len(others := [each for each in options if each is not NoneType]) == 1:
        return _read(others[0], owner, text)
    kind = kind.item if isinstance(kind, Maybe) else kind
    if kind == BOOL:
        return _TRUTH[text.lower()]
    if kind == FLOAT:
        return float(text)
    if kind == INT:
        number = Decimal(text)  # also takes 1e6, exactly
        if number != number.to_integral_value() or number.adjusted() > 100:
            raise ValueError
        return int(number)
    if isinstance(kind, Choice):
        members = {canonical(str(member.value)).lower(): member for member in kind.members}
        members |= {member.name.lower(): member for member in kind.members}
        text = canonical(text).lower()
        return members[text if text in members else re.sub(r"[-\s]", "_", text)]
    if get_origin(literal := resolved(annotation, owner)) is Literal:
        for choice in get_args(literal):
            if isinstance(choice, str) and canonical(choice) == canonical(text):
                return choice
    if kind == Opaque("Path"):
        return Path(text)
    if kind == Opaque("str"):
        return text
    try:
        return _fitted(annotation, owner, ast.literal_eval(text))
    except _UNREADABLE:
        if shape is None and isinstance(kind, Opaque):
            return text
        inside = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
        if shape in (None, dict) or re.search(r"""[][(){}'"]""", inside):
            raise
    # Items without brackets or quotes: 420, or ann,bob.
    words = [word.strip() for word in inside.split(",")]
    words = words if words[-1] else words[:-1]
    if "" in words:  # dropping it would move the rest up
        raise ValueError
    kinds = _kinds_for(items, words, shape)
    return shape(_read(each, owner, word) for each, word in zip(kinds, words, strict=True))


def _parts(annotation: object, owner: type) -> tuple[tuple[object, ...], Any, tuple[object, ...]]:
    """A union's options; or a collection's class, and the types of its items."""
    annotation = resolved(annotation, owner)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _parts(arguments[0], owner)
    if origin in (Union, UnionType):
        return arguments, None, ()
    return (), _SHAPES.get(origin) if isinstance(origin, type) else None, arguments


def _kinds_for(items: tuple[object, ...], values: Sized, shape: type) -> Sequence[object]:
    if shape is tuple and items and ... not in items:
        return items
    return [items[0] if items else Any] * len(values)


def _fitted(annotation: object, owner: type, value: object) -> object:
    """A Python literal as the declared type, at every depth. Raises if it is of another."""
    kind, (options, shape, items) = read_type(annotation, owner), _parts(annotation, owner)
    for option in options:
        with suppress(*_UNREADABLE):
            return _fitted(option, owner, value)
    if shape is dict and isinstance(value, dict):
        keys, entries = items or (Any, Any)
        return {_fitted(keys, owner, k): _fitted(entries, owner, v) for k, v in value.items()}
    if shape not in (None, dict) and (isinstance(value, (list, tuple, set)) or value == {}):
        pairs = zip(_kinds_for(items, value, shape), value, strict=True)
        return shape(_fitted(each, owner, item) for each, item in pairs)
    if isinstance(value, str) and (isinstance(kind, Choice) or kind == Opaque("Path")):
        return _read(annotation, owner, value)
    plain = {Opaque("str"): str, Opaque("NoneType"): NoneType}.get(kind, object)  # type: ignore[call-overload]
    if options or shape or not isinstance(value, plain):
        raise Misfit
    return kind.coerce(value)


def _cure(field: Field, text: str) -> str:
    kind = field.type.item if isinstance(field.type, Maybe) else field.type
    if field.shape.dates:
        return f"Give {field.shape.size or 'the'} dates, as in 2020-03-01,2020-04-01."
    if isinstance(kind, Choice):
        return suggest(text, [member.name for member in kind.members])
    cures: dict[Type, str] = {
        BOOL: "Give true or false.",
        INT: "Give a whole number, with no commas.",
        FLOAT: "Give a number, with a decimal point as in 0.5.",
    }
    name = re.sub(r"(\w+\.)+(?=\w)", "", str(kind))
    has_sample = isinstance(field.default, (list, tuple, dict)) and field.default
    sample = f", such as {field.default!r}" if has_sample and len(repr(field.default)) < 80 else ""
    return cures.get(kind, f"Write a {name} as in Python{sample}.")
