"""Spells a value out in full. Saved fingerprints depend on every byte of this."""

import dataclasses
import enum
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of, is_added
from hubbub.core.random import lists_agents
from hubbub.core.reflection import SCALARS
from hubbub.core.spool import Spool

MAX_DEPTH = 300
MAX_ITEMS = 30_000_000  # counting a shared item each time that it is reached
LONG = 256  # bytes, from which a value is spelt once however many hold it


def as_bytes(value: object, lists_arrays: bool = False) -> bytes:
    """Bytes that are equal when values are: 1, 1.0 and True are one number.

    With `lists_arrays`, arrays count as lists wherever a record of the value would make them so.
    """
    return b"".join(in_pieces(value, lists_arrays))


def streamed(value: object, lists_arrays: bool = False) -> Iterator[bytes]:
    """`as_bytes`, bit by bit. The value may hold a `Spool` in place of an array."""
    for piece in in_pieces(value, lists_arrays):
        yield from map(_bytes_of, piece.spool.pieces()) if isinstance(piece, _Unread) else [piece]


class _Unread(bytes):
    """Stands for the bytes of a spool, and has their length."""

    spool: Spool

    def __len__(self) -> int:
        return self.spool.nbytes


def in_pieces(value: object, lists_arrays: bool = False) -> list[bytes]:
    """`as_bytes`, not joined, so that a long text takes memory once."""
    known: dict[int | tuple[int, bool], tuple[list[bytes], object]] = {}

    def spell(value: object, lists_arrays: bool) -> bytes | list[bytes]:
        if type(value) in SCALARS:
            if id(value) not in known:
                if len(spelt := scalar(value)) < LONG:
                    return spelt
                known[id(value)] = [spelt], value
            return known[id(value)][0]
        if isinstance(value, Spool):
            (unread := _Unread()).spool = value
            return [b"%s:%d:" % (_tag_of(value).encode(), len(unread)), unread]
        if (key := (id(value), lists_arrays)) in known:
            return known[key][0]
        listed = value.tolist() if lists_arrays and isinstance(value, np.ndarray) else value
        tag, body = _split(listed)
        if isinstance(body, partial):
            body = body()
        elif not isinstance(body, bytes | None):
            lists_arrays &= isinstance(value, (list, tuple, dict, np.ndarray))
            items = [spell(item, lists_arrays) for item in body]
            if tag in ("dict", "set"):
                items.sort(key=lambda item: b"".join(_listed(item)))
            if list in map(type, items):
                pieces = [piece for item in items for piece in _listed(item)]
                known[key] = [b"%s:%d:" % (tag.encode(), sum(map(len, pieces))), *pieces], value
                return known[key][0]
            body = b"".join(items)  # type: ignore[arg-type]
        if len(spelt := tagged(tag, body or b"")) < LONG:
            return spelt
        known[key] = [spelt], value
        return known[key][0]

    return _listed(spell(value, lists_arrays))


def _listed(spelt: bytes | list[bytes]) -> list[bytes]:
    return spelt if isinstance(spelt, list) else [spelt]


def is_flat(
    value: object,
    holds_more: Callable[[object, bool], bool],
    has_paths: Callable[[Iterable[object]], bool],
) -> bool:
    """Whether `as_bytes` shows all of a value, and can finish: it has no cycle, for one thing.

    `holds_more` is asked of each object, and told whether `as_bytes` gives only its type's name.
    `has_paths` is asked of each object's items.
    """
    level: dict[int, list[Any]] = {id(value): [value, 1]}  # each, and how often it is reached
    total = 0
    for _ in range(MAX_DEPTH):
        above, level = level, {}
        for each, count in above.values():
            body = _split(each)[1]
            if type(each) not in (list, tuple, Spool) and holds_more(each, body is None):
                return False
            if body is None or isinstance(body, (bytes, partial)):
                continue
            total += count * len(body)
            if total > MAX_ITEMS or has_paths(body):
                return False
            for item in () if SCALARS.issuperset(map(type, body)) else body:
                if type(item) not in SCALARS:
                    level.setdefault(id(item), [item, 0])[1] += count
        if not level:
            return True
    return False


def tagged(tag: str, body: bytes) -> bytes:
    return b"%s:%d:%s" % (tag.encode(), len(body), body)


def scalar(value: object) -> bytes:
    return b"NoneType:0:" if value is None else tagged(*_scalar(value))


def _scalar(value: object) -> tuple[str, bytes]:
    if isinstance(value, float) and not value.is_integer():
        return "float", value.hex().encode()
    if isinstance(value, (int, float)):
        return "int", b"%x" % int(value)
    if isinstance(value, bytes):
        return "bytes", value
    return "text", str(value).encode(errors="surrogatepass")


def _split(value: object) -> tuple[str, Any]:
    """A tag, and then bytes, a `partial` that makes them, the items inside, or None."""
    if type(value) in (list, tuple):
        return "list", value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Agent):
        value = id_of(value) if is_added(value) else None
    if isinstance(value, enum.Enum):
        return type(value).__name__, str(value.name).encode()
    if isinstance(value, (int, float, str, bytes, PurePath, numbers.Number)):
        return _scalar(value)
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return _split(value.tolist())
        return _tag_of(value), partial(_bytes_of, np.asarray(value))
    if isinstance(value, dict):
        return "dict", value.items()
    if isinstance(value, (set, frozenset)):
        return "set", value
    if isinstance(value, Sequence) or lists_agents(type(value)):
        return "list", value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return type(value).__name__, [fields]
    return type(value).__name__, None


def _tag_of(array: NDArray[Any] | Spool) -> str:
    return f"array {array.dtype.kind} {array.shape}"


def _bytes_of(array: NDArray[Any]) -> bytes:
    if array.dtype.kind == "f":  # one zero and one NaN
        array = np.where(np.isnan(array), np.nan, array + 0.0)
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
