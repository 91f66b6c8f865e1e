"""Many values of one type, in a form that is the same on both engines."""

import copy
import enum
import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.errors import HubbubError, InputError
from hubbub.core.identity import id_of, is_added
from hubbub.core.missing import as_held, is_optional
from hubbub.core.random import lists_agents
from hubbub.core.types import FLOAT, INT, Choice, Fixed, Maybe, Misfit, Number, Opaque, Ref, Type

if TYPE_CHECKING:
    from hubbub.core.engine import Engine
    from hubbub.core.fields import Field

Json = dict[str, Any]

_SEQUENCE = re.compile(r"(\w+\.)*(list|Sequence|ndarray|NDArray)(\[[^|]*\])?( \| None)?")


class _ById:
    def encode(self, agent: object) -> int:
        if agent is not None and not is_added(agent):
            raise Misfit
        return -1 if agent is None else int(id_of(agent))

    def decode(self, number: int) -> int | None:
        return None if number < 0 else number


BY_ID = _ById()


def frozen(value: Any) -> Any:
    """A copy that later changes to `value` do not reach, with ids in place of agents."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Agent):
        return getattr(value, "_id", None)
    if isinstance(value, (np.generic, np.ndarray)):
        return frozen(value.tolist()) if value.dtype == object else value.tolist()
    if isinstance(value, dict):
        return {frozen(key): frozen(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(frozen, value))
    if isinstance(value, (set, frozenset)):
        return frozenset(map(frozen, value))
    if isinstance(value, list) or lists_agents(value):
        return [frozen(each) for each in value]
    try:
        return copy.deepcopy(value)
    except (TypeError, ValueError, HubbubError):  # an open file or a lock: a record is its text
        return repr(value)


def plain(value: object) -> Any:
    """A frozen value made of what Polars and JSON can hold."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, dict):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    if isinstance(value, frozenset):
        return sorted(map(plain, value), key=repr)
    return value if value is None or isinstance(value, (int, float, str)) else str(value)


class Column:
    """A growing column: an array a part while the values fit the type, else a list of objects.

    The Python engine lets a field hold anything, and a record must not round that off.
    """

    def __init__(self, kind: Type, values: Iterable[object] = ()) -> None:
        self.type = kind
        self._parts: list[array[Any]] = [array(part.replace("?", "b")) for part in kind.parts]
        self.objects: list[Any] | None = [] if isinstance(kind, Opaque) else None
        self.extend(list(values))

    def __len__(self) -> int:
        return len(self._parts[0] if self.objects is None else self.objects)

    def append(self, value: object) -> None:
        if self.objects is None:
            try:
                packed = self.type.pack(value, BY_ID)
            except Misfit:
                self.objects = self.values()
            else:
                for store, part in zip(self._parts, packed, strict=True):
                    store.append(part)
                return
        self.objects.append(frozen(value))

    def extend(self, values: list[Any]) -> None:
        if self.objects is None and self.type in (INT, FLOAT):
            try:
                return self._parts[0].fromlist(values)  # all or nothing
            except (TypeError, OverflowError):
                pass
        elif self.objects is None and self.type.parts == "?" and {*map(type, values)} <= {bool}:
            return self._parts[0].fromlist(values)
        for value in values:
            self.append(value)

    def extend_parts(self, parts: Iterable[NDArray[np.generic]]) -> None:
        if self.objects is not None:
            rows = zip(*(part.tolist() for part in parts), strict=True)
            self.objects += [self.type.unpack(iter(row), BY_ID) for row in rows]
            return
        for store, part in zip(self._parts, parts, strict=True):
            store.frombytes(np.ascontiguousarray(part).view(np.uint8).data)

    def copy_into(self, other: "Column", order: NDArray[np.integer]) -> None:
        if self.objects is None:
            return other.extend_parts(part[order] for part in self.parts())
        return other.extend([self.objects[place] for place in order.tolist()])

    def truncate(self, count: int) -> None:
        for store in self._parts:
            del store[count:]
        if self.objects is not None:
            del self.objects[count:]

    def parts(self, count: int | None = None) -> list[NDArray[Any]]:
        """Copies of the parts of the first `count` values."""
        pairs = zip(self._parts, self.type.parts, strict=True)
        return [np.frombuffer(store[:count], letter) for store, letter in pairs]

    def since(self, start: int) -> list[Any]:
        """The values from that place on."""
        if self.objects is not None:
            return self.objects[start:]
        if self.type in (INT, FLOAT):
            return self._parts[0][start:].tolist()
        return self.values()[start:]

    def last(self) -> Any:
        if self.objects is not None:
            return self.objects[-1]
        return self.type.unpack((store[-1] for store in self._parts), BY_ID)

    def values(self, count: int | None = None) -> list[Any]:
        if self.objects is not None:
            return self.objects[:count]
        rows = zip(*(store[:count] for store in self._parts), strict=True)
        return [self.type.unpack(iter(row), BY_ID) for row in rows]


@dataclass(frozen=True)
class Packed:
    """A column of checked values, as an array a part. An array may be narrower than its part."""

    type: Type
    parts: list[NDArray[Any]]
    engine: "Engine | None" = None  # for a column of agents: whose ids they are, with -1 for None

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: slice) -> "Packed":
        return Packed(self.type, [part[rows] for part in self.parts], self.engine)

    def tolist(self) -> list[object]:
        kind = self.type
        if isinstance(kind, Number):
            return list(self.parts[0].astype(kind.parts, copy=False).tolist())
        if isinstance(kind, Choice):
            return list(map(kind.members.__getitem__, self.parts[0].tolist()))
        if isinstance(kind, Ref) and self.engine:
            living = self.engine.names.living
            return [None if id < 0 else living(id) for id in self.parts[0].tolist()]
        rows = zip(*(part.tolist() for part in self.parts), strict=True)
        return [kind.unpack(iter(row), BY_ID) for row in rows]


def spread(field: "Field", cls: type, values: Any, count: int) -> tuple[bool, Any]:
    """Check what was given for a field of `count` agents: a list or array is one value each.

    Returns whether it is a column, and the checked value, or a list or Packed of them.
    """
    if isinstance(values, Packed):
        return True, values
    if isinstance(values, (list, range)) or len(getattr(values, "shape", ())):
        if len(values) != count:
            raise InputError(
                f"{cls.__name__}.{field.name} got {len(values)} values for {count} agents. "
                "A list or array is a column, with one value an agent."
            )
        if not isinstance(values, (list, range)):
            values = _array_or_list(field.type, values)
        if (parts := _parts_at_once(field.type, values)) is not None:
            return True, Packed(field.type, parts)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            values = values.tolist()
        if count and _holds_sequences(field.type) and {*map(type, values)} <= {bool, int, float}:
            raise InputError(
                f"{cls.__name__}.{field.name} is a {field.type}, but a list or array is a column, "
                "so each agent would get one number. Give a list with a copy for each agent."
            )
        return True, [field.checked(as_held(field.type, value), cls) for value in values]
    return False, field.checked(as_held(field.type, values), cls)


def _holds_sequences(kind: Type) -> bool:
    return isinstance(kind, Opaque) and bool(_SEQUENCE.fullmatch(kind.label))


def _array_or_list(kind: Type, values: Any) -> Any:
    """A plain array, unless that would turn a mask or a series' nulls into numbers."""
    if hasattr(values, "hardmask"):
        if values.dtype.names or not np.ma.is_masked(values):
            return values.tolist() if values.dtype.names else values.data
        if kind == FLOAT and values.dtype.kind in "biuf":
            return values.astype(float).filled(np.nan)
        if values.ndim > 1:
            return list(values)
        gaps, present = values.mask, values.compressed()
    elif hasattr(values, "drop_nulls") and values.shape[1:] == () and values.has_nulls():  # Polars
        gaps, present = values.is_null(), np.asarray(values.drop_nulls())
    elif hasattr(values, "dropna") and values.ndim == 1 and values.isna().any():  # pandas
        gaps, present = values.isna(), np.asarray(values.dropna())
    else:
        return np.asarray(values)
    gap = np.nan if present.dtype.kind == "f" and not is_optional(kind) else np.ma.masked
    rest = iter(present.tolist())
    return [gap if is_gap else next(rest) for is_gap in gaps]


def _parts_at_once(kind: Type, values: Any) -> list[NDArray[np.generic]] | None:
    """The parts of a column, if it is plain that they fit without a look at each value."""
    is_array = isinstance(values, np.ndarray)
    if isinstance(kind, Maybe):
        inner = _parts_at_once(kind.item, values)
        return None if inner is None else [np.broadcast_to(True, len(values)), *inner]
    if isinstance(kind, Fixed) and kind.is_tuple and is_array:
        if values.shape[1:] != (len(kind.items),):
            return None
        items = list(map(_parts_at_once, kind.items, values.T))
        return None if None in items else [part for item in items for part in item or ()]
    if is_array and values.ndim != 1:
        return None
    if isinstance(kind, Choice) and {*map(type, values)} <= {kind.enum}:
        places = {id(member): place for place, member in enumerate(kind.members)}
        found = map(places.__getitem__, map(id, values))
        return [np.fromiter(found, np.min_scalar_type(len(places)), len(values))]
    if not isinstance(kind, Number):
        return None
    if is_array:
        return [values] if np.can_cast(values.dtype, kind.parts) else None
    types = {int} if isinstance(values, range) else {*map(type, values)}
    if types <= {kind.python} or (kind == FLOAT and types <= {int, float}):
        with suppress(OverflowError):  # the Python engine takes ints of any size
            return [np.fromiter(values, kind.parts, len(values))]
    return None


def each_of(is_column: bool, values: Any, kind: Type, count: int) -> list[object]:
    """What `spread` returned, as one Python value an agent."""
    if is_column:
        return values if isinstance(values, list) else list(values.tolist())
    if isinstance(kind, Opaque) and isinstance(values, (dict, set)):
        return [copy.copy(values) for _ in range(count)]
    return [values] * count
