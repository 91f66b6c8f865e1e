"""Where agents keep their inferred attributes: in columns while compiled code uses them.

Otherwise they are in each agent's object, as on the Python engine. compiler/api/inferred.py has
the layout.
"""

import enum
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled.compiler.typesystem.types import (
    ABSENT,
    NEVER,
    Object,
    Text,
    column_type,
    is_object,
    pack_exactly,
)
from hubbub.compiled.memory import RowColumn, Words
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_MASK
from hubbub.compiled.proxies import OURS, Proxy, dict_of, expose, slot_of
from hubbub.core.agent import Agent
from hubbub.core.fields import REQUIRED, schema_of
from hubbub.core.stand_ins import stood_for
from hubbub.core.types import Choice, Fixed, Maybe, Misfit, Ref, Type

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Key = tuple[type, str]  # a class and a name
Attributes = dict[str, object]  # an agent's own dict


class AttributeStore:
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._memory = engine, engine.memory
        self.types: dict[Key, Type] = {}  # of those that are in columns
        self.names: dict[type, set[str]] = defaultdict(set)  # all that agents of a class have had
        self._opened: dict[int, Proxy] = {}  # the agents whose dicts may have been written to
        self.is_in_place = True  # whether the columns have all that the program needs

    def note(self, cls: type, names: Iterable[str]) -> None:
        if new := set(names) - self.names[cls]:
            linker = self._engine.linker
            if linker.has_program and any((cls, name) in linker.program.absent for name in new):
                self._engine.refuse_in_turn(f"give {cls.__name__} a new attribute")
                linker.is_outdated = True
            self.names[cls] |= new

    def _keys(self, cls: type) -> list[Key]:
        return [key for key in self.types if key[0] is cls]

    def _columns(self, key: Key) -> list[RowColumn]:
        return self._engine.fields.columns(key[1], column_type(self.types[key]))

    def _rows(self, cls: type) -> Words:
        memory = self._memory
        is_used = memory.refs.array[: memory.world.rows] != 0
        kind = self._engine.store.kinds.get(cls, -1)
        return np.flatnonzero(is_used & (memory.kinds.array[: memory.world.rows] == kind))

    # One agent's.

    def read(self, key: Key, slot: int) -> object:
        """ABSENT if it has not been set."""
        kind, columns = self.types[key], self._engine.fields.as_seen(self._columns(key), slot)
        if is_object(kind):
            return columns[0].array[slot]
        is_set, *parts = (column.array.item(slot) for column in columns)
        return kind.unpack(iter(parts), self._engine) if is_set else ABSENT

    def in_columns(self, agent: Agent) -> Attributes:
        found = {key[1]: self.read(key, slot_of(agent)) for key in self._keys(stood_for(agent))}
        return {name: value for name, value in found.items() if value is not ABSENT}

    def _pack(self, kind: Type, value: object) -> Sequence[object]:
        if is_object(kind):
            if value is not ABSENT and isinstance(kind, Object) and not kind.fits(value):
                raise Misfit
            return [value]
        if value is ABSENT:
            return [False]
        if not self._fits(kind, value):
            raise Misfit
        return [True, *pack_exactly(kind, value, self._engine)]

    def _fits(self, kind: Type, value: object) -> bool:
        """Whether it would come back as it is, as far as `pack_exactly` does not see to that."""
        if isinstance(kind, Maybe):
            return value is None or self._fits(kind.item, value)
        if isinstance(kind, Fixed):
            is_alike = type(value) is (kind.record or tuple)
            return is_alike and all(self._fits(*pair) for pair in kind.pairs(value))
        if isinstance(kind, Ref):
            is_ours = getattr(value, "model", None) is self._engine.model
            return value is None or (is_ours and value.__class__ in kind.classes)
        if isinstance(kind, Text):
            return type(value) is str and self._engine.can_intern(value)
        if isinstance(kind, Choice):
            return type(value) is kind.enum
        return not isinstance(value, enum.Enum)

    def _put(self, key: Key, slot: int, parts: Sequence[object]) -> None:
        for column, part in zip(self._columns(key), parts, strict=False):
            column.array[slot] = part

    def write(self, agent: Agent | Proxy, name: str, value: object) -> None:
        """ABSENT deletes it."""
        if (key := (stood_for(agent), name)) in self.types:
            try:
                return self._put(key, slot_of(agent), self._pack(self.types[key], value))
            except Misfit:
                self._engine.refuse_in_turn(f"store another type in {key[0].__name__}.{name}")
                self.release([key])
        if value is ABSENT:
            del dict_of(agent)[name]
        else:
            dict_of(agent)[name] = value

    def open_dict(self, agent: Proxy, is_running: bool) -> Mapping[str, object]:
        """With all attributes in it, until the next activation. During one, a view of a copy."""
        keys, own = self._keys(stood_for(agent)), dict_of(agent)
        if is_running:
            found = {name: getattr(agent, name, ABSENT) for _, name in keys}
            return MappingProxyType(own | {n: it for n, it in found.items() if it is not ABSENT})
        self.release(keys)
        own.setdefault("_row_handle", None)  # so that a handle does not upset a loop over the dict
        self._opened[agent._ref] = agent
        self.is_in_place = False
        return own

    # New agents.

    def _default(self, cls: type, name: str) -> object:
        field = schema_of(cls).fields.get(name)
        return ABSENT if field is None or field.default is REQUIRED else field.initial(cls)

    def fill_rows(self, cls: type, slots: Words) -> None:
        """For agents that are made with no object."""
        for key in self._keys(cls):
            values = [self._default(*key) for _ in range(len(slots))]
            self._write_all(key[1], self.types[key], slots, values)

    def take_over(self, agent: Agent, slot: int) -> None:
        keys, own = self._keys(stood_for(agent)), dict_of(agent)
        for key in keys:
            self._put(key, slot, self._pack(self.types[key], ABSENT))
        for _, name in keys:
            if name in own:
                self.write(agent, name, own.pop(name))

    # For agents that go from one process to another.

    def _loose_names(self, cls: type) -> set[str]:
        schema = schema_of(cls)
        return (schema.fields.keys() | self.names[cls]) - OURS - {it.name for it in schema.packed}

    def has_any(self, cls: type) -> bool:
        """Whether agents of a class may have more than the fields with parts."""
        return bool(self._loose_names(cls))

    def copy_out(self, cls: type, refs: Words) -> dict[str, list[object]]:
        """All that some agents of a class have but for the fields with parts. ABSENT if not set."""
        slots, found = refs & SLOT_MASK, {}
        names = self._loose_names(cls)
        dicts = self._dicts(slots) if any((cls, name) not in self.types for name in names) else []
        for name in sorted(names):
            if (cls, name) in self.types:
                found[name] = self._read_all((cls, name), slots)
            else:
                found[name] = [
                    self._default(cls, name) if it is None else it.get(name, ABSENT) for it in dicts
                ]
        return found

    def copy_in(self, cls: type, refs: Words, given: dict[str, list[object]]) -> None:
        """The reverse, for rows that are clear."""
        self.note(cls, given)
        for name, values in given.items():
            if (key := (cls, name)) in self.types:
                try:
                    self._write_all(name, self.types[key], refs & SLOT_MASK, values)
                    continue
                except Misfit:
                    self.release([key])
            for own, value in zip(
                map(dict_of, self._engine.store.objects(refs)), values, strict=True
            ):
                own.pop(name, None) if value is ABSENT else own.update({name: value})

    def clear(self, refs: Words) -> None:
        """Let go of the attributes of some rows, whatever their class."""
        slots = refs & SLOT_MASK
        for key, kind in self.types.items():
            if is_object(kind):
                deque(
                    map(self._columns(key)[0].array.__setitem__, slots.tolist(), repeat(ABSENT)), 0
                )
            else:
                self._columns(key)[0].array[slots] = False
        if (store := self._engine.store).proxies:
            for own in map(
                dict_of, (it for it in store.existing_proxies(refs.tolist()) if it is not None)
            ):
                for name in own.keys() - OURS:
                    del own[name]

    # Between objects and columns.

    def held(self, cls: type, name: str) -> tuple[Type, list[object]]:
        """The type of an attribute's columns, and the values that it says nothing about."""
        kind, default = self.types.get(key := (cls, name), NEVER), self._default(cls, name)
        if key not in self.types:
            values = [own.get(name, ABSENT) for own in self._dicts(self._rows(cls)) if own]
        else:
            values = self._read_all(key, self._rows(cls)) if is_object(kind) else []
        return kind, [value for value in (*values, default) if value is not ABSENT]

    def _dicts(self, slots: Words) -> list[Attributes | None]:
        """None for an agent that has no object."""
        agents = self._engine.store.existing_proxies(abs(self._memory.refs.array[slots]).tolist())
        return [None if agent is None else dict_of(agent) for agent in agents]

    def _read_all(self, key: Key, slots: Words) -> list[object]:
        found = self._engine.access.read_all(key[1], self.types[key], slots)
        pairs = zip(slots.tolist(), found, strict=True)
        return [self.read(key, slot) if value is ABSENT else value for slot, value in pairs]

    def _write_all(self, name: str, kind: Type, slots: Words, values: list[object]) -> None:
        """Raises Misfit, when some may have been stored."""
        columns = self._engine.fields.columns(name, column_type(kind))
        for place in self._engine.access.write_all(name, kind, slots, values):
            for column, part in zip(columns, self._pack(kind, values[place]), strict=False):
                column.array[slots[place]] = part

    def arrange(self, wanted: dict[Key, Type]) -> bool:
        """Give columns to just these attributes. False if a value does not fit its type."""
        while self._opened:
            _, agent = self._opened.popitem()
            self.note(stood_for(agent), dict_of(agent).keys() - OURS)
        self.release([key for key, kind in self.types.items() if wanted.get(key) != kind])
        missing = [key for key in wanted if key not in self.types]
        for cls in dict.fromkeys(cls for cls, _ in missing):
            dicts = self._dicts(slots := self._rows(cls))
            for key in [key for key in missing if key[0] is cls]:
                if not self._move_in(key, wanted[key], slots, dicts):
                    return False
        self.is_in_place = True
        return True

    def _move_in(self, key: Key, kind: Type, slots: Words, dicts: list[Attributes | None]) -> bool:
        cls, name = key
        if not all(dicts):
            values = [self._default(*key) if it is None else it.get(name, ABSENT) for it in dicts]
        else:
            values = list(map(dict.get, filter(None, dicts), repeat(name), repeat(ABSENT)))
        try:
            self._write_all(name, kind, slots, values)
        except Misfit:
            self._write_all(name, kind, slots, [ABSENT] * len(slots))
            return False
        self.types[key] = kind
        self.names[cls].add(name)
        expose(cls, name)
        self._engine.access.forget()
        deque(map(dict.pop, filter(None, dicts), repeat(name), repeat(None)), 0)
        return True

    def release(self, keys: list[Key]) -> None:
        """Move some attributes back into the agents' objects."""
        for key in keys:
            slots = self._rows(key[0])
            refs = abs(self._memory.refs.array[slots])
            slots, refs = slots[refs < NEWBORN_REF], refs[refs < NEWBORN_REF]
            values = self._read_all(key, slots)
            is_set = [value is not ABSENT for value in values]
            owners = self._engine.store.objects(refs[np.array(is_set, bool)])
            for agent, value in zip(owners, compress(values, is_set), strict=True):
                dict_of(agent)[key[1]] = value
            self._write_all(key[1], self.types[key], slots, [ABSENT] * len(slots))
            del self.types[key]
            self._engine.access.forget()
            self.is_in_place = False
