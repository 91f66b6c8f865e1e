"""The compiled engine, as the model sees it."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import compress, filterfalse
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hubbub.compiled import proxies
from hubbub.compiled.access import Access
from hubbub.compiled.attribute_store import AttributeStore
from hubbub.compiled.compiler.api.births import out_of_ids
from hubbub.compiled.compiler.typesystem.types import MOST_TEXTS
from hubbub.compiled.fields import FieldStore, with_references
from hubbub.compiled.indexes import native_index
from hubbub.compiled.linker import Linker
from hubbub.compiled.memory import Memory, RowColumn, Vector, address, signed
from hubbub.compiled.native import rows, turns
from hubbub.compiled.native.layout import MAX_CLASSES, NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.object_table import ObjectTable
from hubbub.compiled.rosters import NativeRoster
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.columns import Column, each_of
from hubbub.core.engine import ALL_IDS, CURRENT_TURN, TURN, Engine, Given, Stage
from hubbub.core.errors import AccessError, CompileError, InputError, RunError
from hubbub.core.fields import REQUIRED, Field
from hubbub.core.handlers import first_word
from hubbub.core.interpreter import collecting_seldom, construct_many
from hubbub.core.random import Stream
from hubbub.core.stand_ins import plain_class
from hubbub.core.types import Choice, Fixed, Number
from hubbub.simultaneous.rules import newborn_name

if TYPE_CHECKING:
    from hubbub.simulation.model import Model

Refs = NDArray[Any]

_ACCEPTS_ALL = np.ones(MAX_CLASSES, np.uint8)
_ODD = np.array([0, 1], np.uint64)  # as every stream's state is


def _in_world(name: str) -> Any:
    return property(attrgetter(f"world.{name}"), lambda it, value: setattr(it.world, name, value))


class CompiledEngine(Engine):
    everyone: NativeRoster
    is_auto = False
    sampler: Any = None  # under a profiler

    steps, time, stopping = _in_world("steps"), _in_world("time"), _in_world("stopping")
    next_id, deaths = _in_world("next_id"), _in_world("deaths")
    first_newborn, awaiting_setup = _in_world("first_newborn"), _in_world("awaiting_setup")
    shuffle_drawn = _in_world("shuffle_drawn")

    def __init__(self, model: "Model", seed: int, schedule: str, threads: int) -> None:
        self.memory = Memory()
        self.world = world = self.memory.world
        self.lock = self.memory.lock
        super().__init__(model, seed, schedule, threads)
        self.kinds: dict[type, int] = {}
        self.fields = FieldStore(self.memory, self)
        # For proxies.py: the rows' references, and the column of each field that has only one.
        self.refs, self.only_columns = self.memory.refs, dict[int, RowColumn]()
        self.attributes, self.access = AttributeStore(self), Access(self)
        self.objects_in_use: ObjectTable | None = None  # once a program has worked on objects
        self.everyone = NativeRoster(self)
        world.everyone, world.accepts_all = self.everyone.address, address(_ACCEPTS_ALL)
        world.shuffles = self.shuffles
        world.shuffle_key, world.agents_key = signed(self.shuffle_key), signed(self.agents_key)
        world.observers_key = signed(self._observers_key)
        self._texts: dict[str, int] = {}
        self.text_list: list[str] = []
        self._followers: list[NativeRoster] = []
        # An object is kept while its agent lives, as Python may have set attributes on it.
        self._proxies: dict[int, Any] = {}
        self._removed_proxies: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._deaths_at_sweep = 0
        self.is_on_errand = False
        self.linker = Linker(self)

    def __reduce__(self) -> Any:
        raise RunError("A compiled model cannot be pickled. Use model.save or copy.deepcopy.")

    @property
    def engine(self) -> "CompiledEngine":
        """As the references with which types are packed and unpacked."""
        return self

    def use_objects(self) -> ObjectTable:
        if self.objects_in_use is None:
            self.objects_in_use = ObjectTable(self)
            self.memory.serve_objects = self.objects_in_use.serve
        return self.objects_in_use

    # What engine="auto" overrides. After each, this may have become the Python engine.

    def give_way(self, refusal: Exception) -> None:
        """Python code wants what only the Python engine can do."""
        raise refusal

    def gives_way_to(self, cls: type, field: Field, value: Any) -> bool:
        """Whether storing this value has taken the model to the Python engine."""
        return False

    def gives_way_to_vars(self, cls: Any) -> bool:
        """The same for `vars` of an agent."""
        return False

    # Python code that a compiled turn calls.

    def refuse_in_turn(self, deed: str, unless_marked: bool = False) -> None:
        table = self.objects_in_use
        is_in_turn = self.actor_of_task and not self.is_on_errand and CURRENT_TURN.get() is table
        if table and is_in_turn and not (unless_marked and table.may_act()):
            raise table.forbidden(deed)

    def _refuse_birth_in_turn(self, cls: type) -> None:
        if self.actor_of_task:
            is_foreseen = cls in self.linker.program.classes
            self.refuse_in_turn("add an agent", unless_marked=is_foreseen)

    def refuse_in_simultaneous_turn(self, name: str) -> None:
        if self.actor_of_task and self.is_simultaneous:
            self.refuse_in_turn(f"set an agent's {name}")

    def as_shown(self, agent: Any, value: Any) -> Any:
        """An attribute as the turn under way is to see it."""
        return value

    def log(self, event: Any, agent: Agent[Any] | None) -> None:
        self.refuse_in_turn("log", unless_marked=True)
        if self.actor_of_task:  # what compiled code has logged comes first
            self.linker.drain_logs()
        super().log(event, agent)

    # Agents as objects.

    def existing_proxy(self, ref: int) -> Any:
        agent = self._proxies.get(ref)
        return self._removed_proxies.get(ref) if agent is None else agent

    def existing_proxies(self, refs: list[int]) -> Iterable[Any]:
        return map(self.existing_proxy if self._removed_proxies else self._proxies.get, refs)

    def proxy(self, ref: int) -> Agent[Any]:
        agent = self._proxies.get(ref)
        return self._new_proxy(ref) if agent is None else agent

    def _new_proxy(self, ref: int) -> Agent[Any]:
        with self.lock:
            if (agent := self.existing_proxy(ref)) is None:
                is_new = ref >= NEWBORN_REF
                kinds = self.memory.kinds.array
                cls = self.classes[
                    kinds[ref & SLOT_MASK] if is_new else rows.kind_of(self.memory.w, ref)
                ]
                agent = object.__new__(cls)
                for name, field in cls._declared.fields.items():
                    is_loose = not field.type.parts and field.default is not REQUIRED
                    if is_loose and (cls, name) not in self.attributes.types:
                        setattr(agent, name, field.initial(cls))
                proxies.make_proxy(agent, self.model, ref, self._name_of(ref, cls))
                self._proxies[ref] = agent
            return agent  # type: ignore[no-any-return]

    def _name_of(self, ref: int, cls: type) -> str | None:
        if ref >= NEWBORN_REF:
            return newborn_name(cls)
        return self.names.given.get(ref >> SLOT_BITS)  # type: ignore[no-any-return]

    def _sweep_proxies(self) -> None:
        if self.objects_in_use:
            self.objects_in_use.sweep()
        elif 2 * (self.deaths - self._deaths_at_sweep) > len(self._proxies):
            self._deaths_at_sweep = self.deaths
            for ref in [ref for ref, agent in self._proxies.copy().items() if agent._removed]:
                self._removed_proxies[ref] = self._proxies.pop(ref)

    def encode(self, agent: Any) -> int:
        if agent is None:
            return 0
        if getattr(agent, "model", None) is not self.model:
            raise InputError(
                f"On the compiled engine, only an agent of this model can be referred to, "
                f"not {agent!r}. Add it first."
            )
        return int(agent._ref)

    def decode(self, number: int) -> Any:
        return self.proxy(number) if number else None

    def can_intern(self, text: str) -> bool:
        """Whether there is room for it, as the value of an attribute."""
        return text in self._texts or len(self.text_list) < MOST_TEXTS

    def intern(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = number = len(self.text_list)
            self.text_list.append(text)
            self._actions.grow(number + 1)
            self._actions.header.length = number + 1
            action = self.intern(first_word(text))
            self._actions.words[number] = action
        return self._texts[text]

    @cached_property
    def _actions(self) -> Vector:
        vector = Vector(self.memory)
        self.world.actions = vector.address
        return vector

    def running(self) -> AbstractContextManager[None]:
        return collecting_seldom()  # machine code makes objects so fast that it would take a third

    def stepping(self) -> AbstractContextManager[None]:
        return self.access.watch.stepping()

    def stream(self, owner: Agent[Any] | None = None) -> Stream:
        if self.actor_of_task and self.world.metric and not self.is_observing:
            return proxies.RowStream(self.memory.streams)  # machine code is observing
        return Engine.stream(self, owner)

    def open_stream(self, agent: Agent[Any]) -> Stream:
        return proxies.NativeStream(agent)

    # Birth and death.

    def register(self, cls: type[Agent[Any]]) -> None:
        if len(self.classes) == MAX_CLASSES:
            raise CompileError(
                f"The compiled engine takes at most {MAX_CLASSES} classes of agents."
            )
        cls = plain_class(cls)
        super().register(cls)
        self.kinds[cls] = kind = len(self.kinds)
        self.linker.is_outdated = True
        self.access.forget()
        for roster in self._followers:
            roster.meet(cls, kind)

    def _add_rows(self, cls: type, count: int) -> Refs:
        if self.next_id + count > ALL_IDS:
            raise out_of_ids()
        everyone = self.everyone.vector
        with self.lock:
            self.memory.grow_rows(self.next_id - self.deaths + count + 1)
            everyone.grow(everyone.header.length + count)
            rows.add_rows(self.memory.w, self.kinds[cls], count)
            self.world.first_unnamed = self.next_id
            # A copy, as reading the roster can move its members up.
            return everyone.words[everyone.header.length - count :].copy()

    def add(self, agent: Agent[Any], name: str | None) -> None:
        if name is None and type(agent) in self.access.complete and not self.actor_of_task:
            with self.lock:
                if self.access.admit(agent, None):
                    return
        if getattr(agent, "_ref", 0) == NEWBORN_REF:
            raise proxies.never_added()
        super().add(agent, name)

    def check_attributes(self, agent: Agent[Any], names: Iterable[str]) -> None:
        self._refuse_birth_in_turn(cls := agent.__class__)
        for name in names:
            is_cache = isinstance(getattr(cls, name, None), cached_property)
            if proxies.is_shared(cls, name) and not is_cache:
                raise proxies.shadowing(cls, name)
        self.attributes.note(cls, names)

    def admit(self, agent: Agent[Any], name: str | None) -> None:
        with self.lock:  # or another thread could make a second object for the new row
            if self.actor_of_task or not self.access.admit(agent, name):
                self._admit(agent, name)

    def _admit(self, agent: Agent[Any], name: str | None) -> None:
        cls, attributes = type(agent), vars(agent)
        self.check_attributes(agent, names := list(attributes))
        native = [field for field in cls._declared.fields.values() if field.type.parts]
        packed = [self.fields.pack(field, getattr(agent, field.name), cls) for field in native]
        ref = int(self._add_rows(cls, 1)[0])
        for field, parts in zip(native, packed, strict=True):
            self.fields.put(ref & SLOT_MASK, field, parts)
            attributes.pop(field.name, None)
        proxies.make_proxy(agent, self.model, ref, name)
        self._proxies[ref] = agent
        self.attributes.take_over(agent, ref & SLOT_MASK)
        self.access.note_admission(agent, names)

    def admit_many(self, cls: type[Agent[Any]], count: int, given: Given) -> None:
        self._refuse_birth_in_turn(cls := plain_class(cls))
        fields = cls._declared.fields
        if cls.__init__ is not Agent.__init__ or not all(fields[name].type.parts for name in given):
            agents = list(construct_many(cls, count, given))
            if cls.__init__ is not Agent.__init__:  # what it stored in the last may yet be refused
                native = [field for field in fields.values() if field.type.parts]
                for agent in agents:
                    self.check_attributes(agent, vars(agent))
                    for field in native:
                        self.fields.pack(field, getattr(agent, field.name), cls)
            for agent in agents:
                self.admit(agent, None)
            return
        values = {name: (False, value) for name, value in cls._declared.shared_defaults.items()}
        packed = {
            name: self.fields.pack_given(fields[name], *value, cls)
            for name, value in (values | given).items()
        }
        slots = self._add_rows(cls, count)
        slots &= SLOT_MASK
        for name, parts in packed.items():
            self.fields.put(slots, fields[name], parts)
        self.attributes.fill_rows(cls, slots)

    def remove(self, agent: Any) -> None:
        self.refuse_in_turn("remove an agent", unless_marked=True)
        with self.lock:
            if not agent._removed:
                for space in self.spaces:
                    space._index.discard(agent._ref)
                rows.retire(self.memory.w, agent._ref)

    # Checkpoints.

    def revive(self, ids: NDArray[Any], kinds: NDArray[Any], next_id: int) -> None:
        ids, kinds = ids.astype(np.int64), kinds.astype(np.int64)
        self.memory.grow_rows(len(ids) + 1)
        self.everyone.vector.grow(len(ids))
        rows.revive_rows(self.memory.w, address(ids), address(kinds), len(ids))
        self.next_id, self.deaths = next_id, next_id - len(ids)
        self.world.first_unnamed = next_id

    def revive_removed(self, cls: type[Agent[Any]], id: int) -> Agent[Any]:
        self.memory.keep_graves()
        graves, words = self.memory.own["graves"], (self.next_id >> 2) + 1
        graves.grow(words)
        graves.header.length = words
        graves.words.view(np.int16)[id] = self.kinds[cls]
        self.memory.grow_rows(self.world.rows + 1)
        return self.proxy(rows.revive_removed(self.memory.w, self.kinds[cls], id))

    def fields_of_removed(self, agent: Any) -> dict[str, Any]:
        if abs(self.memory.refs.view[agent._ref & SLOT_MASK]) != agent._ref:
            return {}
        names = [*agent._declared.fields, *self.undeclared(agent._plain)]
        return {
            name: getattr(agent, name)
            for name in names
            if name not in proxies.OURS and hasattr(agent, name)
        }

    def restore_removed(self, agent: Any, names: Iterable[str], fill: Callable[[], None]) -> None:
        with suppress(InputError, AccessError):
            if agent._declared.fields.keys() <= {*names} and names:
                self.check_attributes(agent, names)
                return fill()
        self.memory.refs.array[agent._ref & SLOT_MASK] = 0  # so that using a field raises
        return None

    def undeclared(self, cls: type) -> Iterable[str]:
        return sorted(self.attributes.names[cls])

    def restore(self, members: Refs, field: Field, parts: list[NDArray[Any]], find: Any) -> None:
        self.fields.put(members & SLOT_MASK, field, with_references(self, field.type, parts))

    def streams(self, members: Refs) -> NDArray[Any]:
        return self.memory.streams.array.reshape(-1, 2).take(members & SLOT_MASK, axis=0)

    def restore_streams(self, members: Refs, states: NDArray[Any]) -> None:
        self.memory.streams.array.reshape(-1, 2)[members & SLOT_MASK] = states | _ODD

    def living_objects(self) -> list[Agent[Any]]:
        self.refuse_in_turn("save the model or take its fingerprint")
        with self.lock:
            self.attributes.release(list(self.attributes.types))
        return [agent for agent in self._proxies.copy().values() if not agent._removed]

    # Agents in bulk.

    def roster_of(self, accepts: Callable[[type], bool]) -> NativeRoster:
        with self.lock:
            self._followers.append(NativeRoster(self, accepts=accepts))
            return self._followers[-1]

    def fixed_roster(self, members: Refs) -> NativeRoster:
        return NativeRoster(self, members)

    def members_of(self, agents: Iterable[Any]) -> Refs:
        return np.array([agent._ref for agent in agents], np.int64)

    def objects(self, members: Refs) -> list[Agent[Any]]:
        members = np.ascontiguousarray(members, np.int64)
        with self.lock:
            return self.access.objects(address(members), len(members))

    def living(self, members: Refs) -> Iterator[Agent[Any]]:
        agents = self.objects(members)
        return filterfalse(self.access.removed_test(), agents)

    def ids(self, members: Refs) -> Refs:
        return members >> SLOT_BITS

    def _kinds(self, members: Refs) -> NDArray[Any]:
        return self.memory.kinds.array.take(members & SLOT_MASK)

    def classes_among(self, members: Refs) -> list[type[Agent[Any]]]:
        if len(self.classes) == 1:
            return self.classes if len(members) else []
        return list(compress(self.classes, np.bincount(self._kinds(members)).tolist()))

    def by_class(self, members: Refs) -> dict[type[Agent[Any]], Refs]:
        present = self.classes_among(members)
        if len(present) == 1:
            return {present[0]: members}
        kinds = self._kinds(members)
        return {cls: members[kinds == self.kinds[cls]] for cls in present}

    def read(self, members: Refs, field: Field, into: Column) -> None:
        if field.type.parts:
            into.extend_parts(self.fields.parts(members & SLOT_MASK, field))
        else:
            into.extend([getattr(agent, field.name) for agent in self.objects(members)])

    def array(self, members: Refs, field: Field) -> NDArray[Any] | None:
        kind = field.type
        is_row = isinstance(kind, Fixed) and all(isinstance(item, Number) for item in kind.items)
        if not (is_row or isinstance(kind, (Number, Choice))):
            return None
        parts = self.fields.parts(members & SLOT_MASK, field)
        if isinstance(kind, Choice):
            return np.take(np.fromiter(kind.members, object), parts[0])
        return np.stack(parts, axis=1) if is_row else parts[0]

    def write(self, members: Refs, field: Field, is_column: bool, values: Any) -> None:
        if field.type.parts:
            parts = self.fields.pack_given(field, is_column, values, field.owner)
            self.fields.put(members & SLOT_MASK, field, parts)
            return
        each = each_of(is_column, values, field.type, len(members))
        for agent, value in zip(self.objects(members), each, strict=True):
            setattr(agent, field.name, value)

    def uniforms(self, key: int, count: int) -> NDArray[Any]:
        rows.uniforms(signed(key), address(draws := np.empty(count)), count)
        return draws

    def new_index(self, space: Any) -> Any:
        self.linker.is_outdated = True
        self.access.forget()
        return native_index(self, space)

    # Running.

    def prepare(self) -> None:
        self.world.traces = bool(self.bus._listeners)
        self.linker.prepare()

    def begin_step(self) -> None:
        if self._proxies or self.objects_in_use:
            self._sweep_proxies()
        with self.lock:
            turns.begin_step(self.memory.w)

    def activate(
        self, roster: Any, low: int, high: int, stage: Stage, among: Any, shuffles: bool
    ) -> None:
        number = self.stage_number(stage)
        who, how = (self.memory.w, roster.address, low, high), (among.address, shuffles)
        if number is None:
            with self.lock:
                count = turns.line_up(*who, -1, *how)
            self._activate_as_python(stage, count)
        else:
            self.linker.call(stage, turns.activate, (*who, number, *how))

    def stage_number(self, stage: Stage) -> int | None:
        """None for a function that stays Python."""
        if isinstance(stage, str):
            return self.linker.stage_number(stage)
        return self.linker.model_code.stage_of(stage)

    def _activate_as_python(self, function: Any, count: int) -> None:
        try:
            for agent in self.objects(self.memory.own["order"].words[:count]):
                if not agent._removed:
                    self.actor = agent
                    self.bus._finish_hook(function(agent))
        except BaseException as error:
            self.blame(error, agent.name, function)
            raise
        finally:
            self.actor = None

    def call(self, method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self.linker.model_code.call(method, arguments, keywords)

    def metrics(self) -> list[Any] | None:
        return self.linker.model_code.metrics()

    def select(self, agents: AgentSet[Any], predicate: Any) -> AgentSet[Any] | None:
        return self.linker.model_code.select(agents, predicate)

    def map(self, function: Callable[[Any], Any], agents: AgentSet[Any]) -> list[Any] | None:
        return self.linker.model_code.map(function, agents)

    def set_up_newcomers(self) -> None:
        if not self.anyone_sets_up:
            self.world.awaiting_setup = self.world.next_id
        elif self.awaiting_setup < self.next_id:
            self.linker.stage_number("setup")
            arguments = self.memory.w, self._address_for("setup")
            self.linker.call("setup", turns.set_up_newcomers, arguments)

    def advance(self, limit: int) -> bool:
        bus = self.bus
        if bus._is_event or bus._listeners or self.world.for_model:
            return False
        self._sweep_proxies()
        self.linker.stage_number(TURN)
        steppers, newcomers = self._address_for(TURN), self._address_for("setup")
        kernel = turns.advance_with_mail if bus._in_use else turns.advance
        with self.linker.model_code.between_steps(limit) as limit:
            self.linker.call(TURN, kernel, (self.memory.w, steppers, newcomers, limit))
        return True

    def advance_by(self, step: Callable[[], Any], limit: int) -> bool:
        if limit < 2 or self.bus._is_event or self.bus._in_use or self.bus._listeners:
            return False
        self._sweep_proxies()
        return self.linker.model_code.advance_by(step, self._address_for("setup"), limit)

    def _address_for(self, stage: str) -> int:
        return self.roster(Agent, stage).address  # type: ignore[attr-defined, no-any-return]
