"""What the generated code has at hand: a type, and a variable or literal for each part."""

import ast
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hubbub.compiled.compiler.typesystem.types import (
    DYNAMIC,
    NONE,
    Array,
    Lazy,
    MessageOf,
    Method,
    Unsure,
    inner_types,
    is_object,
)
from hubbub.core.types import BOOL, FLOAT, INT, Choice, Fixed, Maybe, Number, Type

_evaluate = lru_cache(maxsize=4096)(ast.literal_eval)


@dataclass(frozen=True)
class Value:
    type: Type
    parts: tuple[str, ...] = ()

    @property
    def atom(self) -> str:
        (only,) = self.parts
        return only

    @property
    def items(self) -> list["Value"]:
        """The members of a tuple, a record or a Lazy."""
        parts = iter(self.parts)
        kinds: tuple[Type, ...] = self.type.items  # type: ignore[attr-defined]
        return [Value(kind, tuple(next(parts) for _ in kind.parts)) for kind in kinds]

    @property
    def inner(self) -> "Value":
        """What follows the flag of a Maybe or an Unsure."""
        return Value(self.type.item, self.parts[1:])  # type: ignore[attr-defined]

    @property
    def objects(self) -> list[str]:
        """An expression for each address of an object that it has, or may have if that is not 0."""
        kind = self.type
        if kind is DYNAMIC:
            return [f"select({self.parts[0]} == IS_OBJECT, {self.parts[1]}, 0)"]
        if is_object(kind):
            return [self.atom]
        if isinstance(kind, (Maybe, Unsure, Method, MessageOf)):
            (inner,) = inner_types(kind)  # whose parts come last
            return Value(inner, self.parts[len(self.parts) - len(inner.parts) :]).objects
        if isinstance(kind, Array):
            return [self.parts[-1]] * (self.parts[-1] != "0")
        return [each for item in self.items for each in item.objects] if inner_types(kind) else []

    @property
    def known(self) -> Any:
        """The number, if it is a literal, and otherwise None."""
        if type(self.type) in (Number, Choice) and is_literal(self.atom):
            return _evaluate(self.atom)
        return None


def is_literal(part: str) -> bool:
    return part[0] in "(0123456789TF"


def literal(number: bool | int | float) -> str:
    if isinstance(number, float) and not math.isfinite(number):
        return "nan" if number != number else "inf" if number > 0 else "minus_inf"
    return f"({number!r})" if repr(number)[0] == "-" else repr(number)


def number(value: bool | int | float) -> Value:
    return Value({bool: BOOL, int: INT, float: FLOAT}[type(value)], (literal(value),))


def boolean(expression: str) -> Value:
    return Value(BOOL, (expression,))


def tuple_of(items: list[Value], record: type | None = None, names: tuple[str, ...] = ()) -> Value:
    kind = Fixed(tuple(item.type for item in items), record, names)
    return Value(kind, tuple(part for item in items for part in item.parts))


def lazy(function: str, *items: Value) -> Value:
    return Value(Lazy(function, tuple(item.type for item in items)), tuple_of(list(items)).parts)


def zeros(kind: Type) -> tuple[str, ...]:
    return tuple({"?": "False", "q": "0", "d": "0.0"}[letter] for letter in kind.parts)


NOTHING = Value(NONE)
TRUE, FALSE = number(True), number(False)
ZERO, ONE = number(0), number(1)
