"""The types of declared fields, and how a value of each is laid out as plain numbers.

A value is stored as a fixed run of *parts*, each a bool, an int or a float. Recording, the
fingerprint and the compiled engine's memory all use this one layout.
"""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Protocol

import numpy as np

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
Part = int | float


class Misfit(Exception):
    """A value is not of the type."""


class References(Protocol):
    """Turns agents, and None, into numbers and back."""

    def encode(self, agent: object) -> int: ...

    def decode(self, number: int) -> Any: ...


class Type:
    """The base of all types."""

    @property
    def parts(self) -> str:
        """A letter a part, as NumPy reads them: `?` bool, `q` int64, `d` float64."""
        return ""

    def coerce(self, value: object) -> Any:
        """`value` in its plain Python form. Raises Misfit."""
        raise Misfit

    def converted(self, value: object) -> object:
        """What a field holds of `value`: as a rule, what native memory would give back."""
        return value

    @property
    def plain_classes(self) -> frozenset[type] | None:
        """The classes of the values that `converted` need not see, or None for all."""
        return None

    def pack(self, value: object, references: References) -> list[Part]:
        """The parts of `value`. Raises Misfit."""
        raise Misfit

    def unpack(self, parts: Iterator[Any], references: References) -> Any:
        """The value made of the next parts."""
        raise NotImplementedError


@dataclass(frozen=True)
class Opaque(Type):
    """Any other annotation. Such values are kept as they are, and compiled code cannot use them."""

    label: str

    def __str__(self) -> str:
        return self.label

    def coerce(self, value: object) -> object:
        return value


@dataclass(frozen=True)
class Number(Type):
    python: type
    # For one of NumPy's scalars, its dtype. They divide, round and sum by other rules.
    numpy: str = ""

    def __str__(self) -> str:
        return self.python.__name__

    @cached_property
    def parts(self) -> str:
        return {bool: "?", int: "q", float: "d"}[self.python]

    def coerce(self, value: object) -> Any:
        if type(value) is self.python:
            return value
        if isinstance(value, (numbers.Integral, np.bool_)):
            if self.python is not bool or value in (0, 1):
                return self.python(value)
        elif self.python is float and isinstance(value, numbers.Real):
            return float(value)
        raise Misfit

    def converted(self, value: object) -> object:
        if isinstance(value, Enum):  # Python code may test it with `is`
            return value
        try:
            return self.coerce(value)
        except (Misfit, OverflowError):
            return value

    @property
    def plain_classes(self) -> frozenset[type]:
        return frozenset({self.python})

    def pack(self, value: object, references: References) -> list[Part]:
        number = self.coerce(value)
        if self.python is int and not INT_MIN <= number <= INT_MAX:
            raise Misfit
        return [number]

    def unpack(self, parts: Iterator[Any], references: References) -> object:
        return np.dtype(self.numpy).type(next(parts)) if self.numpy else self.python(next(parts))


BOOL, INT, FLOAT = Number(bool), Number(int), Number(float)


@dataclass(frozen=True)
class Choice(Type):
    """An enum, stored as the member's place in it."""

    enum: type[Enum]
    parts = "q"

    def __str__(self) -> str:
        return self.enum.__name__

    @cached_property
    def members(self) -> list[Enum]:
        return list(self.enum)

    def coerce(self, value: object) -> Enum:
        if value not in self.members:  # an IntEnum's member also equals its number
            raise Misfit
        return self.members[self.members.index(value)]

    def converted(self, value: object) -> object:
        is_member = isinstance(value, (int, float, str, np.generic)) and value in self.members
        return self.coerce(value) if is_member else value

    @property
    def plain_classes(self) -> frozenset[type]:
        return frozenset({self.enum})

    def pack(self, value: object, references: References) -> list[Part]:
        return [self.members.index(self.coerce(value))]

    def unpack(self, parts: Iterator[Any], references: References) -> object:
        return self.members[next(parts)]


@dataclass(frozen=True)
class Ref(Type):
    """An agent of one of some classes, or None."""

    classes: frozenset[type]
    nullable: bool = True
    # False if known to date from this step, so that its row cannot have been reused.
    kept: bool = True
    parts = "q"

    def __str__(self) -> str:
        names = sorted(cls.__name__ for cls in self.classes) or ["Agent"]
        return " | ".join(names + ["None"] * self.nullable)

    def coerce(self, value: object) -> object:
        if value is not None and not isinstance(value, tuple(self.classes)):
            raise Misfit
        return value

    def pack(self, value: object, references: References) -> list[Part]:
        return [references.encode(self.coerce(value))]

    def unpack(self, parts: Iterator[Any], references: References) -> object:
        return references.decode(next(parts))


@dataclass(frozen=True)
class Fixed(Type):
    """A tuple of fixed length. With `record`, a named tuple or an event."""

    items: tuple[Type, ...]
    record: Any = None
    names: tuple[str, ...] = ()
    plain_classes = frozenset[type]()

    def __str__(self) -> str:
        if self.record:
            return str(self.record.__name__)
        return f"tuple[{', '.join(map(str, self.items))}]"

    @cached_property
    def parts(self) -> str:
        return "".join(item.parts for item in self.items)

    @property
    def is_tuple(self) -> bool:
        return self.record is None or issubclass(self.record, tuple)

    def pairs(self, value: object) -> Iterator[tuple[Type, object]]:
        if self.record and isinstance(value, self.record):
            value = [getattr(value, name) for name in self.names]
        elif not (self.is_tuple and isinstance(value, (tuple, list, np.ndarray))):
            raise Misfit
        if len(value) != len(self.items):
            raise Misfit
        return zip(self.items, value, strict=True)

    def _build(self, values: list[object]) -> object:
        if self.record:
            return self.record(**dict(zip(self.names, values, strict=True)))
        return tuple(values)

    def coerce(self, value: object) -> object:
        return self._build([item.coerce(each) for item, each in self.pairs(value)])

    @cached_property
    def _plain_items(self) -> list[type | None]:
        return [getattr(item, "python", None) for item in self.items]

    def converted(self, value: object) -> object:
        if not (isinstance(value, tuple) and self.is_tuple and len(value) == len(self.items)):
            return value
        cls = self.record or type(value)
        if type(value) is cls and [*map(type, value)] == self._plain_items:
            return value
        items = [item.converted(each) for item, each in zip(self.items, value, strict=True)]
        return getattr(cls, "_make", tuple)(items)

    def pack(self, value: object, references: References) -> list[Part]:
        return [part for item, each in self.pairs(value) for part in item.pack(each, references)]

    def unpack(self, parts: Iterator[Any], references: References) -> object:
        return self._build([item.unpack(parts, references) for item in self.items])


@dataclass(frozen=True)
class Maybe(Type):
    """A value or None: a flag, then the value's parts, which for None are zero or no agent."""

    item: Type

    def __str__(self) -> str:
        return f"{self.item} | None"

    @cached_property
    def parts(self) -> str:
        return "?" + self.item.parts

    @cached_property
    def _are_references(self) -> list[bool]:
        return [isinstance(leaf, Ref) for leaf in leaves(self)]

    def coerce(self, value: object) -> object:
        return None if value is None else self.item.coerce(value)

    def converted(self, value: object) -> object:
        return self.item.converted(value)

    @property
    def plain_classes(self) -> frozenset[type] | None:
        inner = self.item.plain_classes
        return None if inner is None else inner | {type(None)}

    def pack(self, value: object, references: References) -> list[Part]:
        if value is None:
            return [references.encode(None) if is_ref else 0 for is_ref in self._are_references]
        return [True, *self.item.pack(value, references)]

    def unpack(self, parts: Iterator[Any], references: References) -> object:
        present, inner = next(parts), [next(parts) for _ in self.item.parts]
        return self.item.unpack(iter(inner), references) if present else None


def redefined(a: Type, b: Type | type) -> str:
    """The cause and the cure, if two types differ as a class has been defined twice."""
    for one in _classes(a):
        for other in [b] if isinstance(b, type) else _classes(b):
            if one != other and one.__qualname__ == other.__qualname__:
                return (
                    f"There are two classes named {one.__name__}: it was redefined, as when a "
                    "notebook's cell is run again. Run the cells that use it again too, and make "
                    "a new model."
                )
    return ""


def _classes(kind: Type) -> list[type]:
    inner = [kind.item] if isinstance(kind, Maybe) else getattr(kind, "items", ())
    own = getattr(kind, "classes", [getattr(kind, "enum", None) or getattr(kind, "record", None)])
    return [*filter(None, own), *(cls for item in inner for cls in _classes(item))]


def leaves(kind: Type) -> list[Type]:
    """For each part of `kind`, the simple type that it belongs to."""
    if isinstance(kind, Fixed):
        return [leaf for item in kind.items for leaf in leaves(item)]
    if isinstance(kind, Maybe):
        return [BOOL, *leaves(kind.item)]
    return [kind] * len(kind.parts)
