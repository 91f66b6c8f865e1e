"""Agents' fields in native memory: a column for each part of each field name and type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled.compiler.typesystem.types import ABSENT, BOXED
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.memory import NativeMemory, ObjectColumn, RowColumn
from hubbub.compiled.native.layout import SLOT_BITS
from hubbub.core.columns import Packed
from hubbub.core.engine import Engine
from hubbub.core.fields import Field
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Misfit, Ref, References, Type, leaves


class FieldStore:
    def __init__(self, memory: NativeMemory, references: References) -> None:
        self._memory, self._references = memory, references
        self._columns: dict[tuple[str, Type], list[Any]] = {}
        self.as_seen: Callable[[list[Any], int], list[Any]] = lambda columns, slot: columns

    def columns(self, name: str, kind: Type) -> list[Any]:
        found = self._columns.get((name, kind))
        if found is None:
            found = [
                ObjectColumn(self._memory, ABSENT)
                if kind == BOXED
                else RowColumn(self._memory, part)
                for part in kind.parts
            ]
            self._columns[name, kind] = found
            if any(isinstance(leaf, Ref) for leaf in leaves(kind)):
                self._memory.keep_tombstones()
        return found

    def of_type(self, kind: Type) -> list[list[Any]]:
        return [columns for (_, each), columns in self._columns.items() if each == kind]

    def columns_of_references(self) -> list[RowColumn]:
        return [
            column
            for (_, kind), columns in self._columns.items()
            for leaf, column in zip(leaves(kind), columns, strict=True)
            if isinstance(leaf, Ref)
        ]

    def pack(self, field: Field, value: Any, cls: type) -> list[Any]:
        try:
            return field.type.pack(value, self._references)
        except Misfit:
            raise uncatchable(field.misfit(value, cls)) from None

    def pack_given(self, field: Field, is_column: bool, values: Any, cls: type) -> list[Any]:
        """For each part, one number or a column of them."""
        if not is_column:
            return self.pack(field, values, cls)
        if isinstance(values, Packed):
            return [_references(values.engine, values.parts[0])] if values.engine else values.parts
        row = np.dtype([("", part) for part in field.type.parts])
        packed = (tuple(self.pack(field, value, cls)) for value in values)
        rows = np.fromiter(packed, row, len(values))
        return [rows[name] for name in row.names or ()]

    def get(self, slot: int, field: Field) -> Any:
        columns = self.as_seen(self.columns(field.name, field.type), slot)
        parts = [column.array.item(slot) for column in columns]
        return field.type.unpack(iter(parts), self._references)

    def put(self, slots: Any, field: Field, parts: list[Any]) -> None:
        for column, part in zip(self.columns(field.name, field.type), parts, strict=True):
            column.array[slots] = part

    def parts(self, slots: NDArray[Any], field: Field) -> list[NDArray[Any]]:
        """Copies of the parts of some rows, with ids in place of references."""
        parts = [column.array.take(slots) for column in self.columns(field.name, field.type)]
        return with_ids(field.type, parts)


def rowless(id: Any) -> Any:
    """A reference to a removed agent whose row is not known: one that is not its own."""
    return id << SLOT_BITS | (id == 0)


def with_references(engine: Engine, kind: Type, parts: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """The reverse of `with_ids`."""
    pairs = zip(leaves(kind), parts, strict=True)
    return [_references(engine, part) if isinstance(leaf, Ref) else part for leaf, part in pairs]


def _references(engine: Any, ids: NDArray[Any]) -> NDArray[Any]:
    living: NDArray[Any] = np.append(engine.store.everyone.between(0, ALL_IDS), 0)
    refs = living.take(np.searchsorted(living[:-1], ids << SLOT_BITS))
    is_living = (refs >> SLOT_BITS == ids) & (refs != 0)
    refs = np.where(ids < 0, 0, np.where(is_living, refs, rowless(ids)))
    if lingering := {
        ref >> SLOT_BITS: ref for ref in engine.memory.own["lingering"].words.tolist()
    }:
        for place in np.flatnonzero(~is_living & (ids >= 0)):
            refs[place] = lingering.get(ids[place], refs[place])
    return refs


def with_ids(kind: Type, parts: list[NDArray[Any]]) -> list[NDArray[Any]]:
    return [
        np.where(part == 0, -1, part >> SLOT_BITS) if isinstance(leaf, Ref) else part
        for leaf, part in zip(leaves(kind), parts, strict=True)
    ]
