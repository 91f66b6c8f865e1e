"""Agents' fields in native memory: a column for each part of each field name and type."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.typesystem.types import ABSENT, BOXED
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.memory import NativeMemory, ObjectColumn, RowColumn, Words
from hubbub.compiled.native.layout import SLOT_BITS
from hubbub.core.columns import Packed
from hubbub.core.fields import Field
from hubbub.core.store import ALL_IDS
from hubbub.core.types import Misfit, Ref, References, Type, leaves

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Parts = Sequence[float | NDArray[np.generic]]  # for each part, one number or a column of them


class FieldStore:
    def __init__(self, memory: NativeMemory, references: References) -> None:
        self._memory, self._references = memory, references
        self._columns: dict[tuple[str, Type], list[RowColumn]] = {}
        # Under "simultaneous", this gives a turn the shadows for its own row.
        self.as_seen: Callable[[list[RowColumn], int], list[RowColumn]] = lambda own, slot: own

    def columns(self, name: str, kind: Type) -> list[RowColumn]:
        found = self._columns.get((name, kind))
        if found is None:
            if kind == BOXED:
                found = [ObjectColumn(self._memory, ABSENT)]
            else:
                found = [RowColumn(self._memory, part) for part in kind.parts]
            self._columns[name, kind] = found
            if any(isinstance(leaf, Ref) for leaf in leaves(kind)):
                self._memory.keep_tombstones()
        return found

    def columns_of_objects(self) -> list[RowColumn]:
        return [columns[0] for (_, kind), columns in self._columns.items() if kind == BOXED]

    def columns_of_references(self) -> list[RowColumn]:
        return [
            column
            for (_, kind), columns in self._columns.items()
            for leaf, column in zip(leaves(kind), columns, strict=True)
            if isinstance(leaf, Ref)
        ]

    def pack(self, field: Field, value: object, cls: type) -> list[float]:
        try:
            return field.type.pack(value, self._references)
        except Misfit:
            raise uncatchable(field.misfit(value, cls)) from None

    def pack_given(self, field: Field, is_column: bool, values: Any, cls: type) -> Parts:
        if not is_column:
            return self.pack(field, values, cls)
        if isinstance(values, Packed):
            if not values.engine:
                return values.parts
            return [_references(native_engine(values.engine.model), values.parts[0])]
        row = np.dtype([("", part) for part in field.type.parts])
        packed = (tuple(self.pack(field, value, cls)) for value in values)
        rows = np.fromiter(packed, row, len(values))
        return [rows[name] for name in row.names or ()]

    def get(self, slot: int, field: Field) -> object:
        columns = self.as_seen(self.columns(field.name, field.type), slot)
        parts = [column.array.item(slot) for column in columns]
        return field.type.unpack(iter(parts), self._references)

    def put(self, slots: int | Words, field: Field, parts: Parts) -> None:
        for column, part in zip(self.columns(field.name, field.type), parts, strict=True):
            column.array[slots] = part

    def parts(self, slots: Words, field: Field) -> list[NDArray[Any]]:
        """Copies of the parts of some rows, with ids in place of references."""
        parts = [column.array.take(slots) for column in self.columns(field.name, field.type)]
        return with_ids(field.type, parts)


def rowless(id: Any) -> Any:
    """A reference to a removed agent whose row is not known: one that is not its own."""
    return id << SLOT_BITS | (id == 0)


def with_references(engine: "CompiledEngine", kind: Type, parts: list[NDArray[Any]]) -> Parts:
    """The reverse of `with_ids`."""
    pairs = zip(leaves(kind), parts, strict=True)
    return [_references(engine, part) if isinstance(leaf, Ref) else part for leaf, part in pairs]


def _references(engine: "CompiledEngine", ids: Words) -> Words:
    living: Words = np.append(engine.store.everyone.between(0, ALL_IDS), 0)
    refs = living.take(np.searchsorted(living[:-1], ids << SLOT_BITS))
    is_living = (refs >> SLOT_BITS == ids) & (refs != 0)
    found: Words = np.where(ids < 0, 0, np.where(is_living, refs, rowless(ids)))
    if lingering := engine.memory.own["lingering"].words.tolist():
        by_id = {ref >> SLOT_BITS: ref for ref in lingering}
        for place in np.flatnonzero(~is_living & (ids >= 0)):
            found[place] = by_id.get(ids[place], found[place])
    return found


def with_ids(kind: Type, parts: list[NDArray[Any]]) -> list[NDArray[np.generic]]:
    """With ids in place of references, and -1 for None."""
    return [
        np.where(part == 0, -1, part >> SLOT_BITS) if isinstance(leaf, Ref) else part
        for leaf, part in zip(leaves(kind), parts, strict=True)
    ]


def places_of_references(*kinds: Type) -> list[int]:
    every = [leaf for kind in kinds for leaf in leaves(kind)]
    return [place for place, leaf in enumerate(every) if isinstance(leaf, Ref)]
