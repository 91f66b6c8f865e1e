"""A hash of a model's declared state, the same on both engines and every platform."""

import dataclasses
import enum
import hashlib
import numbers
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.columns import Column
from hubbub.core.engine import ALL_IDS, Engine


def fingerprint(engine: Engine) -> str:
    engine.make_whole()
    digest = hashlib.blake2b(digest_size=16)
    for piece in _state(engine):
        digest.update(as_bytes(piece))
    return digest.hexdigest()


def _state(engine: Engine) -> Iterator[Any]:
    """The declared state, in a fixed order."""
    model = engine.model
    yield engine.steps, engine.time, engine.next_id, model.memory
    fields = model._declared.fields
    for name, value in sorted(vars(model).items()):
        if name in fields or isinstance(value, np.ndarray):
            yield name, value

    everyone = engine.everyone.between(0, ALL_IDS)
    ids = engine.ids(everyone)
    given = engine.names.given
    yield [(id, given[id]) for id in ids[np.isin(ids, list(given))].tolist()]
    groups = [(engine.ids(group), cls, group) for cls, group in engine.by_class(everyone).items()]
    for group_ids, cls, group in sorted(groups, key=lambda entry: entry[0][0]):
        yield cls.__name__, group_ids
        for name, field in cls._declared.fields.items():
            column = Column(field.type)
            engine.read(group, field, column)
            yield name, _contents(column)
    for space in engine.spaces:
        yield space._state(everyone, ids)


def _contents(column: Column) -> Any:
    return column.parts() if column.objects is None else column.objects


def as_bytes(value: Any) -> bytes:
    """Bytes that are equal when values are: 1, 1.0 and True are one number."""
    tag, body = _tag_and_body(value)
    return b"%s:%d:%s" % (tag.encode(), len(body), body)


def _tag_and_body(value: Any) -> tuple[str, bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Agent):
        value = getattr(value, "_id", None)
    if isinstance(value, enum.Enum):
        return type(value).__name__, str(value.name).encode()
    if isinstance(value, float) and not value.is_integer():
        return "float", value.hex().encode()
    if isinstance(value, (int, float)):
        return "int", b"%x" % int(value)
    if isinstance(value, (str, PurePath, numbers.Number)):
        return "text", str(value).encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return "bytes", value
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return _tag_and_body(value.tolist())
        return f"array {value.dtype.kind} {value.shape}", _bytes_of(np.asarray(value))
    if isinstance(value, dict):
        return "dict", b"".join(sorted(map(as_bytes, value.items())))
    if isinstance(value, (set, frozenset)):
        return "set", b"".join(sorted(map(as_bytes, value)))
    if isinstance(value, Sequence) or hasattr(value, "_as_sequence"):
        return "list", b"".join(map(as_bytes, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return type(value).__name__, as_bytes(fields)
    return type(value).__name__, b""


def _bytes_of(array: NDArray[Any]) -> bytes:
    if array.dtype.kind == "f":  # one zero and one NaN
        array = np.where(np.isnan(array), np.nan, array + 0.0)
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
