"""The store of the compiled engine: rows of native memory, and objects for those in use."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress, filterfalse
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import native_index, proxies
from hubbub.compiled.compiler.api.births import out_of_ids
from hubbub.compiled.fields import with_references
from hubbub.compiled.indexes import NativeIndex, make_index
from hubbub.compiled.memory import address, in_world
from hubbub.compiled.native import rows
from hubbub.compiled.native.layout import MAX_CLASSES, NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.rosters import NativeRoster
from hubbub.core.agent import Agent, Classes
from hubbub.core.columns import Column, each_of
from hubbub.core.errors import AccessError, CompileError, InputError
from hubbub.core.fields import REQUIRED, Field, schema_of
from hubbub.core.identity import is_removed
from hubbub.core.protocols import SpaceLike
from hubbub.core.python_store import construct_many
from hubbub.core.random import Stream
from hubbub.core.stand_ins import plain_class, stood_for
from hubbub.core.store import ALL_IDS, Accepts, Given, Ids, Store
from hubbub.core.types import Choice, Fixed, Number
from hubbub.simultaneous.rules import newborn_name

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

Refs = NDArray[np.int64]

_ODD = np.array([0, 1], np.uint64)  # as every stream's state is


class NativeStore(Store[Refs]):
    engine: "CompiledEngine"
    everyone: NativeRoster
    next_id, deaths = in_world("next_id"), in_world("deaths")

    def __init__(self, engine: "CompiledEngine") -> None:
        super().__init__(engine)
        self.memory, self.world, self.lock = engine.memory, engine.world, engine.lock
        self.fields = engine.fields
        self.kinds: dict[type, int] = {}
        self.followers: list[NativeRoster] = []
        # An object is kept while its agent lives, as Python may have set attributes on it.
        self.proxies: dict[int, Agent] = {}
        self.removed_proxies = weakref.WeakValueDictionary[int, Agent]()
        self._deaths_at_sweep = 0

    def native_roster(self, base: Classes = Agent, stage: str | None = None) -> NativeRoster:
        return cast(NativeRoster, self.roster(base, stage))

    # Agents' objects.

    def existing_proxy(self, ref: int) -> Agent | None:
        agent = self.proxies.get(ref)
        return self.removed_proxies.get(ref) if agent is None else agent

    def existing_proxies(self, refs: list[int]) -> Iterable[Agent | None]:
        return map(self.existing_proxy if self.removed_proxies else self.proxies.get, refs)

    def proxy(self, ref: int) -> Agent:
        agent = self.proxies.get(ref)
        return self._new_proxy(ref) if agent is None else agent

    def _new_proxy(self, ref: int) -> Agent:
        engine, memory = self.engine, self.memory
        with self.lock:
            if (agent := self.existing_proxy(ref)) is not None:
                return agent
            if ref >= NEWBORN_REF:
                cls = self.classes[memory.kinds.view[ref & SLOT_MASK]]
                name = newborn_name(cls)
            else:
                cls = self.classes[rows.kind_of(memory.w, ref)]
                name = engine.names.given.get(ref >> SLOT_BITS)
            agent = object.__new__(cls)
            for field in schema_of(cls).fields.values():
                is_loose = not field.type.parts and field.default is not REQUIRED
                if is_loose and (cls, field.name) not in engine.attributes.types:
                    setattr(agent, field.name, field.initial(cls))
            proxies.make_proxy(agent, engine.model, ref, name)
            self.proxies[ref] = agent
            return agent

    def sweep_proxies(self) -> None:
        if self.engine.objects_in_use:
            self.engine.objects_in_use.departed.sweep()
        elif 2 * (self.deaths - self._deaths_at_sweep) > len(self.proxies):
            self._deaths_at_sweep = self.deaths
            for ref in [ref for ref, agent in self.proxies.copy().items() if is_removed(agent)]:
                self.removed_proxies[ref] = self.proxies.pop(ref)

    def open_stream(self, agent: Agent) -> Stream:
        return proxies.NativeStream(agent)

    # Births and deaths.

    def _refuse_birth_in_turn(self, cls: type) -> None:
        if self.engine.actor_of_task:
            is_foreseen = cls in self.engine.linker.program.classes
            self.engine.refuse_in_turn("add an agent", unless_marked=is_foreseen)

    def register(self, cls: type[Agent]) -> None:
        if len(self.classes) == MAX_CLASSES:
            problem = f"The compiled engine takes at most {MAX_CLASSES} classes of agents."
            raise CompileError(problem)
        cls = plain_class(cls)
        super().register(cls)
        self.kinds[cls] = kind = len(self.kinds)
        self.engine.linker.is_outdated = True
        self.engine.access.forget()
        for roster in self.followers:
            roster.meet(cls, kind)

    def _add_rows(self, cls: type, count: int) -> Refs:
        if self.next_id + count > ALL_IDS:
            raise out_of_ids()
        everyone = self.everyone.vector
        with self.lock:
            self.memory.grow_rows(self.world.rows + count - self.memory.own["free"].header.length)
            everyone.grow(everyone.header.length + count)
            rows.add_rows(self.memory.w, self.kinds[cls], count)
            self.world.first_unnamed = self.next_id
            # A copy, as reading the roster can move its members up.
            return everyone.words[everyone.header.length - count :].copy()

    def add(self, agent: Agent, name: str | None) -> None:
        access = self.engine.access
        if name is None and type(agent) in access.complete and not self.engine.actor_of_task:
            with self.lock:
                if access.admit(agent, None):
                    return
        if getattr(agent, "_ref", 0) == NEWBORN_REF:
            raise proxies.never_added()
        super().add(agent, name)

    def check_attributes(self, agent: Agent, names: Iterable[str]) -> None:
        self._refuse_birth_in_turn(cls := agent.__class__)
        for name in names:
            is_cache = isinstance(getattr(cls, name, None), cached_property)
            if proxies.is_shared(cls, name) and not is_cache:
                raise proxies.shadowing(cls, name)
        self.engine.attributes.note(cls, names)

    def admit(self, agent: Agent, name: str | None) -> None:
        with self.lock:  # or another thread could make a second object for the new row
            if self.engine.actor_of_task or not self.engine.access.admit(agent, name):
                self._admit(agent, name)

    def _checked_parts(self, agent: Agent) -> list[tuple[Field, list[float]]]:
        """Each field that has columns, with its parts. Raises if the agent cannot be admitted."""
        cls = type(agent)
        self.check_attributes(agent, vars(agent))
        native = schema_of(cls).packed
        return [(each, self.fields.pack(each, getattr(agent, each.name), cls)) for each in native]

    def _admit(self, agent: Agent, name: str | None) -> None:
        cls, attributes = type(agent), vars(agent)
        names, packed = list(attributes), self._checked_parts(agent)
        ref = int(self._add_rows(cls, 1)[0])
        for field, parts in packed:
            self.fields.put(ref & SLOT_MASK, field, parts)
            attributes.pop(field.name, None)
        proxies.make_proxy(agent, self.engine.model, ref, name)
        self.proxies[ref] = agent
        self.engine.attributes.take_over(agent, ref & SLOT_MASK)
        self.engine.access.note_admission(cast(proxies.Proxy, agent), names)

    def admit_blank(self, cls: type[Agent], name: str) -> Agent:
        with self.lock:
            agent, ref = object.__new__(cls), int(self._add_rows(cls, 1)[0])
            for field in schema_of(cls).packed:
                self.fields.put(ref & SLOT_MASK, field, [0] * len(field.type.parts))
            proxies.make_proxy(agent, self.engine.model, ref, name)
            self.proxies[ref] = agent
            self.engine.attributes.take_over(agent, ref & SLOT_MASK)
            return agent

    def attributes_apart(self, agent: Agent) -> dict[str, object]:
        fields = {each.name: getattr(agent, each.name) for each in schema_of(agent).packed}
        return fields | self.engine.attributes.in_columns(agent)

    def admit_many(self, cls: type[Agent], count: int, given: Given) -> None:
        self._refuse_birth_in_turn(cls := plain_class(cls))
        fields = schema_of(cls).fields
        if cls.__init__ is not Agent.__init__ or not all(fields[name].type.parts for name in given):
            agents = list(construct_many(cls, count, given))
            if cls.__init__ is not Agent.__init__:  # what it stored in the last may yet be refused
                for agent in agents:
                    self._checked_parts(agent)
            for agent in agents:
                self.admit(agent, None)
            return
        values = {name: (False, value) for name, value in schema_of(cls).shared_defaults.items()}
        packed = {
            name: self.fields.pack_given(fields[name], *value, cls)
            for name, value in (values | given).items()
        }
        slots = self._add_rows(cls, count)
        slots &= SLOT_MASK
        for name, parts in packed.items():
            self.fields.put(slots, fields[name], parts)
        self.engine.attributes.fill_rows(cls, slots)

    def has_made_objects(self, first: int, are_plain: bool) -> bool:
        return not are_plain

    def remove(self, agent: Agent) -> None:
        self.engine.refuse_in_turn("remove an agent", unless_marked=True)
        with self.lock:
            if not is_removed(agent):
                ref = proxies.ref_of(agent)
                for space in self.engine.spaces:
                    native_index(space).discard(ref)
                rows.retire(self.memory.w, ref)

    # Checkpoints.

    def revive(self, pieces: Iterable[tuple[Ids, Ids]], next_id: int) -> None:
        columns = zip(np.empty((2, 0), np.int64), *pieces, strict=True)
        ids, kinds = (np.concatenate(each, dtype=np.int64) for each in columns)
        self.memory.grow_rows(len(ids) + 1)
        self.everyone.vector.grow(len(ids))
        rows.revive_rows(self.memory.w, address(ids), address(kinds), len(ids))
        self.next_id, self.deaths = next_id, next_id - len(ids)
        self.world.first_unnamed = next_id

    def revive_removed(self, cls: type[Agent], id: int) -> Agent:
        self.memory.keep_tombstones()
        tombstones = self.memory.own["tombstones"]
        tombstones.resize((self.next_id >> 2) + 1)
        tombstones.words.view(np.int16)[id] = self.kinds[cls]
        self.memory.grow_rows(self.world.rows + 1)
        return self.proxy(rows.revive_removed(self.memory.w, self.kinds[cls], id))

    def fields_of_removed(self, agent: Agent) -> dict[str, object]:
        ref = proxies.ref_of(agent)
        if abs(self.memory.refs.view[ref & SLOT_MASK]) != ref:
            return {}
        names = [*schema_of(agent).fields, *self.undeclared(stood_for(agent))]
        kept = [name for name in names if name not in proxies.OURS and hasattr(agent, name)]
        return {name: getattr(agent, name) for name in kept}

    def restore_removed(self, agent: Agent, names: Iterable[str], fill: Callable[[], None]) -> None:
        with suppress(InputError, AccessError):
            if schema_of(agent).fields.keys() <= {*names} and names:
                self.check_attributes(agent, names)
                return fill()
        self.memory.refs.array[proxies.ref_of(agent) & SLOT_MASK] = 0  # so that its fields raise

    def undeclared(self, cls: type) -> Iterable[str]:
        return sorted(self.engine.attributes.names[cls])

    def restore(
        self, members: Refs, field: Field, parts: list[NDArray[Any]], find: Callable[[int], Agent]
    ) -> None:
        self.fields.put(members & SLOT_MASK, field, with_references(self.engine, field.type, parts))

    def stream_states(self, members: Refs) -> NDArray[np.uint64]:
        return self.memory.streams.array.reshape(-1, 2).take(members & SLOT_MASK, axis=0)

    def restore_streams(self, members: Refs, states: NDArray[np.uint64]) -> None:
        self.memory.streams.array.reshape(-1, 2)[members & SLOT_MASK] = states | _ODD

    def living_objects(self) -> list[Agent]:
        self.engine.refuse_in_turn("save the model or take its fingerprint")
        with self.lock:
            self.engine.attributes.release(list(self.engine.attributes.types))
        return [agent for agent in self.proxies.copy().values() if not is_removed(agent)]

    # Sets of agents.

    def roster_of(self, accepts: Accepts) -> NativeRoster:
        with self.lock:
            self.followers.append(NativeRoster(self.engine, accepts=accepts))
            return self.followers[-1]

    def fixed_roster(self, members: Refs) -> NativeRoster:
        return NativeRoster(self.engine, members)

    def members_of(self, agents: Iterable[Agent]) -> Refs:
        return np.array(list(map(proxies.ref_of, agents)), np.int64)

    def objects(self, members: Refs) -> list[Agent]:
        members = np.ascontiguousarray(members, np.int64)
        with self.lock:
            return self.engine.access.objects(address(members), len(members))

    def living(self, members: Refs) -> Iterator[Agent]:
        agents = self.objects(members)  # first, as this can open `access`
        return filterfalse(self.engine.access.removed_test(), agents)

    def ids(self, members: Refs) -> Refs:
        return members >> SLOT_BITS

    def kinds_of(self, members: Refs) -> NDArray[Any]:
        return self.memory.kinds.array.take(members & SLOT_MASK)

    def classes_among(self, members: Refs) -> list[type[Agent]]:
        if len(self.classes) == 1:
            return self.classes if len(members) else []
        return list(compress(self.classes, np.bincount(self.kinds_of(members)).tolist()))

    def by_class(self, members: Refs) -> dict[type[Agent], Refs]:
        present = self.classes_among(members)
        if len(present) == 1:
            return {present[0]: members}
        kinds = self.kinds_of(members)
        return {cls: members[kinds == self.kinds[cls]] for cls in present}

    def read(self, members: Refs, field: Field, into: Column) -> None:
        if field.type.parts and not self.engine.schedule.is_in_lane():
            into.extend_parts(self.fields.parts(members & SLOT_MASK, field))
        else:
            into.extend([getattr(agent, field.name) for agent in self.objects(members)])

    def array(self, members: Refs, field: Field) -> NDArray[np.generic] | None:
        kind = field.type
        is_row = isinstance(kind, Fixed) and all(isinstance(item, Number) for item in kind.items)
        if not (is_row or isinstance(kind, (Number, Choice))) or self.engine.schedule.is_in_lane():
            return None
        parts = self.fields.parts(members & SLOT_MASK, field)
        if isinstance(kind, Choice):
            return np.take(np.fromiter(kind.members, object), parts[0])
        return np.stack(parts, axis=1) if is_row else parts[0]

    def write(self, members: Refs, field: Field, is_column: bool, values: object) -> None:
        if field.type.parts:
            parts = self.fields.pack_given(field, is_column, values, field.owner)
            self.fields.put(members & SLOT_MASK, field, parts)
            return
        each = each_of(is_column, values, field.type, len(members))
        for agent, value in zip(self.objects(members), each, strict=True):
            setattr(agent, field.name, value)

    def uniforms(self, key: int, count: int) -> NDArray[np.float64]:
        rows.uniforms(ctypes.c_int64(key).value, address(draws := np.empty(count)), count)
        return draws

    def new_index(self, space: SpaceLike) -> NativeIndex:
        self.engine.linker.is_outdated = True
        self.engine.access.forget()
        return make_index(self.engine, space)
