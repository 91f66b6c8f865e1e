"""Lets machine code do for Python what proxies.py does, once that has been done often enough.

Python takes the first use of each attribute, with all its checks, and then *teaches* it: it gives
machine code a plan for it. Whatever has no plan, or does not fit its plan, comes back to Python.
"""

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hubbub.compiled import native_index
from hubbub.compiled.backend import cpython
from hubbub.compiled.compiler.typesystem.types import ABSENT
from hubbub.compiled.loop_watch import LoopWatch
from hubbub.compiled.memory import RowColumn, Words, address
from hubbub.compiled.native import accessors, handles
from hubbub.compiled.native.instances import MINOR
from hubbub.compiled.native.layout import MAX_CLASSES, NEWBORN_REF, SLOT_BITS
from hubbub.compiled.native.python_api import HAS_USUAL_OBJECTS, has_usual_locks
from hubbub.compiled.plans import Planner
from hubbub.compiled.proxies import REMOVED, Proxy, dict_of, proxy_class
from hubbub.core.agent import RESERVED, Agent
from hubbub.core.fields import FRAMEWORK, REQUIRED, schema_of
from hubbub.core.identity import is_removed
from hubbub.core.stand_ins import stood_for
from hubbub.core.types import Type

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

IS_POSSIBLE = HAS_USUAL_OBJECTS and MINOR <= 13 and has_usual_locks()

# The uses of agents that this process leaves to Python, so that a small model compiles no more.
patience = 20_000

Teach = Callable[..., None]  # one of the methods of ClassAccess

_numbers = itertools.count()
_TWO_WORDS = struct.Struct("qq").pack


@cache
def _descriptor_class() -> type[Any]:
    class Descriptor(cpython.descriptor_class(accessors.get.code, 2)):  # type: ignore[misc]
        """Takes the place of a `slow` one in a class of objects."""

        def __init__(self, cls: type, name: str) -> None:
            self.slow, self.number = _entry(cls, name), next(_numbers)
            words = (ctypes.c_int64 * 4).from_address(id(self))
            words[accessors.NUMBER], words[accessors.OWNER] = self.number, id(cls)
            self.owner = cls  # so that no other class can get its address

        # With no call in between, a warning finds the user's line as deep as it does without us.
        _get_slowly = property(attrgetter("slow.__get__"))
        __set__ = property(attrgetter("slow.__set__"))
        __delete__ = property(attrgetter("slow.__delete__"))

    return Descriptor


def _entry(cls: type, name: str) -> object:
    """What a class has or inherits from any but `object`, as it is."""
    return next((vars(base)[name] for base in cls.__mro__[:-1] if name in vars(base)), ABSENT)


def _address_of(entry: object) -> int:
    return 0 if entry is ABSENT else id(entry)


class ClassAccess:
    """What machine code has been taught about one class."""

    def __init__(self, access: "Access", plain: type) -> None:
        self._engine, self._planner = access.engine, access.planner
        self.plain, self.cls = plain, proxy_class(plain)
        self._readable: set[str] = set()
        self.columns: Words | None = None  # once it can admit agents
        self._readers = np.zeros(0, np.int64)
        self._writable: dict[str, bytes] = {}
        self.data = handles.ClassInfo(registry=access.address, kind=self._engine.store.kinds[plain])
        self.data.plain, self.data.writable, self.data.setter = id(plain), id(self._writable), -1
        self.address = ctypes.addressof(self.data)
        self.forget()

    def forget(self) -> None:
        """When attributes have moved."""
        self._readable.clear()
        self._writable.clear()
        self._readers[:], self.columns = 0, None
        is_blank = all(
            field.type.parts or field.default is REQUIRED or self._kind(field.name)
            for field in schema_of(self.plain).fields.values()
        )
        self.data.blank = id(self.cls) if is_blank else 0

    def _kind(self, name: str) -> Type | None:
        return self._engine.attributes.types.get((self.plain, name))

    def _plan(self, name: str) -> int:
        planner, field = self._planner, schema_of(self.plain).fields.get(name)
        if name == REMOVED:
            return planner.removed
        if name == "pos":
            return planner.position(*(native_index(space) for space in self._engine.homes))
        if field and field.type.parts:
            return planner.field(name, field.type)
        if kind := self._kind(name):
            return planner.attribute(name, kind)
        return planner.in_dict(name, name in vars(self.cls))

    def teach_reading(self, name: str) -> None:
        if name in self._readable:
            return
        if not isinstance(descriptor := vars(self.cls).get(name), _descriptor_class()):
            setattr(self.cls, name, descriptor := _descriptor_class()(self.cls, name))
        if (number := descriptor.number) >= len(self._readers):
            readers = np.concatenate([self._readers, np.zeros(number + 16, np.int64)])
            self.data.readers = address(readers)
            self._readers, self.data.reader_count = readers, len(readers)
        self._readers[number] = self._plan(name)
        self._readable.add(name)

    def _allow(self, name: str) -> None:
        """For a name that has passed Python's checks."""
        shared = _address_of(_entry(self.plain, name))
        if name not in RESERVED and not name.startswith("__") and not hasattr(Proxy, name):
            self._writable[name] = _TWO_WORDS(self._plan(name), shared)

    def teach_setting(self, name: str) -> None:
        """Unless the user's class has a `__setattr__` of its own."""
        setter = _entry(self.plain, "__setattr__")
        if _address_of(setter) != self.data.setter:
            module = getattr(setter, "__module__", "")
            if setter is not ABSENT and not module.startswith(FRAMEWORK):
                return
            self._setter, self.data.setter = setter, _address_of(setter)  # held, for its address
            if "__setattr__" not in vars(self.cls):
                method = cpython.method(self.cls, "__setattr__", accessors.set_attribute.code)
                setattr(self.cls, method.__name__, method)
        self._allow(name)

    def teach_admitting(self, names: Iterable[str]) -> None:
        for name in names:
            self._allow(name)
        fields = [field.name for field in schema_of(self.plain).packed]
        inferred = [name for cls, name in self._engine.attributes.types if cls is self.plain]
        self.columns = np.array([*map(self._plan, fields + inferred), 0], np.int64)
        self.data.columns, self.data.column_count = address(self.columns), len(self.columns) - 1


class Access:
    """One model's. It *opens*, and starts to teach, once Python has used agents often enough."""

    def __init__(self, engine: "CompiledEngine") -> None:
        self.engine = engine
        self._registry = handles.Registry()
        self.address = ctypes.addressof(self._registry)
        self.watch = LoopWatch(engine, self._registry)
        self._classes: dict[type, ClassAccess | None] = {}
        self.complete: set[type] = set()  # classes where `admit` would miss no field that is unset
        self.is_open = False
        self._are_all_usual = True  # whether the objects of every class can have handles

    def _is_due(self, uses: int) -> bool:
        global patience
        patience -= uses
        return self.is_open or (patience < 0 and IS_POSSIBLE)

    def _opens(self, uses: int) -> bool:
        if not self.is_open and self._is_due(uses):
            with self.engine.lock:
                if not self.is_open:
                    self._open()
        return self.is_open

    def _open(self) -> None:
        engine, it, names = self.engine, self._registry, self.engine.names.given
        self.planner, self._by_kind = Planner(engine), np.zeros(MAX_CLASSES, np.int64)
        self._calls = self.watch.sample, self._find  # held, since their addresses do not count
        it.w, it.lock, it.infos = engine.memory.w, id(engine.lock), address(self._by_kind)
        it.is_simultaneous, it.model = engine.is_simultaneous, id(engine.model)
        it.objects, (it.sample, it.find) = id(engine.store.proxies), map(id, self._calls)
        it.single_names, it.name_columns = id(names.single), id(names.firsts)
        RowColumn(engine.memory, np.int64, 2).feed(it, "known")
        self.is_open = True

    def _of_class(self, plain: type) -> ClassAccess | None:
        """None for a class whose objects are not laid out as machine code expects."""
        if plain not in self._classes:
            taught = ClassAccess(self, plain) if proxy_class(plain)._has_handles else None
            self._classes[plain] = taught
            fields = schema_of(plain).fields.values()
            if all(each.type.parts or each.default is not REQUIRED for each in fields):
                self.complete.add(plain)
            self._are_all_usual &= taught is not None
            self._by_kind[self.engine.store.kinds[plain]] = taught.address if taught else 0
        return self._classes[plain]

    def _find(self, ref: int) -> Proxy:
        with self.engine.lock:
            agent = cast(Proxy, self.engine.store.proxy(ref))
            self._give_handle(agent)
        return agent

    def _give_handle(self, agent: Proxy) -> ClassAccess | None:
        taught = self._of_class(stood_for(agent))
        if taught and agent._row_handle is None and agent._ref < NEWBORN_REF:
            object.__setattr__(agent, "_row_handle", _TWO_WORDS(taught.address, agent._ref))
        return taught

    def forget(self) -> None:
        """When attributes have moved, or the model has gained a class or a space."""
        with self.engine.lock:
            for each in filter(None, self._classes.values()):
                each.forget()

    # After Python has done something for one agent.

    def note_use(
        self, agent: Proxy, teach: Teach | None = None, subject: object = None, uses: int = 1
    ) -> None:
        """If it is time, give the agent its handle, and call `teach` for its class."""
        self._registry.countdown -= 1
        if self._registry.countdown <= 0:
            self.watch.sample()
        # Some reads need no lock, and must not wait for one.
        if self._is_due(uses) and self.engine.memory.lock.acquire(blocking=False):
            try:
                if self._opens(0) and (taught := self._give_handle(agent)) and teach:
                    teach(taught, subject)
            finally:
                self.engine.memory.lock.release()

    def note_read(self, agent: Proxy, name: str) -> None:
        self.note_use(agent, ClassAccess.teach_reading, name)

    def note_write(self, agent: Proxy, name: str) -> None:
        self.note_use(agent, ClassAccess.teach_setting, name)

    def note_admission(self, agent: Proxy, names: Iterable[str]) -> None:
        self.note_use(agent, ClassAccess.teach_admitting, names, 10)

    # In place of Python.

    def removed_test(self) -> Callable[[Agent], bool]:
        """The quickest function that reads `_removed`."""
        return accessors.is_removed.built_in if self.is_open and self._are_all_usual else is_removed

    def admit(self, agent: Agent, name: str | None) -> bool:
        """False if Python is to do it. The caller holds the lock."""
        if not (taught := self._classes.get(type(agent))) or taught.columns is None:
            return False
        if (ref := accessors.admit(taught.address, own := dict_of(agent))) is None:
            return False
        engine, home = self.engine, _TWO_WORDS(taught.address, ref)
        own.update(model=engine.model, _ref=ref, _id=ref >> SLOT_BITS, _name=name, _row_handle=home)
        object.__setattr__(agent, "__class__", taught.cls)
        engine.store.proxies[ref] = agent
        return True

    def objects(self, refs: int, count: int) -> list[Agent]:
        """Those of the references at an address. The caller holds the lock."""
        if not self._opens(count):
            words = (ctypes.c_int64 * count).from_address(refs)
            return list(map(self.engine.store.proxy, words[:]))
        return accessors.objects(self.address, refs, count)  # type: ignore[no-any-return]

    def write_all(self, name: str, kind: Type, slots: Words, values: list[object]) -> Iterator[int]:
        """Store an inferred attribute. Yields the places of the values that are left to Python."""
        if not self._opens(len(values)):
            yield from range(len(values))
            return
        given, place = (self.address, self.planner.attribute(name, kind), address(slots), values), 0
        while (place := accessors.write_all(*given, place, ABSENT)) < len(values):
            yield place
            place += 1

    def read_all(self, name: str, kind: Type, slots: Words) -> list[object]:
        """An inferred attribute, with ABSENT where it is left to Python."""
        values: list[object] = [ABSENT] * len(slots)
        if self._opens(len(values)):
            plan = self.planner.attribute(name, kind)
            accessors.read_all(self.address, plan, address(slots), values)
        return values
