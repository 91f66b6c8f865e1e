"""How each kind of object is read, written back and copied.

A *part* is an object that can change in place. A *wrapper*, such as a tuple, cannot, but may hold
parts. All else is an *atom*: numbers and texts, agents and spaces, which have their own rules, and
what belongs to the outside world, such as files, locks and a library's clients.
"""

import argparse
import array
import copy
import dataclasses
import enum
import gc
import io
import operator
import pickle
import queue
import random
import struct
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS, cache, cached_property, partial, reduce
from itertools import chain, compress, repeat
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from hubbub.core import sets
from hubbub.core.agent import Agent
from hubbub.core.engine import engine_of
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED, has_schema
from hubbub.core.random import Stream
from hubbub.messaging.events import Event
from hubbub.messaging.message import Message
from hubbub.simultaneous.namespaces import Namespace, is_users
from hubbub.space import nearby
from hubbub.space.base import Space
from hubbub.space.nearby import NOBODY, Nearby

Items = list[Any]

_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class that was written in C
_DATA_PACKAGES = ("networkx", "sortedcontainers", "collections")
_NUMPYS = ("Generator", "RandomState", "BitGenerator")
_FRAMES = ("DataFrame", "Series")
_ITERATORS = ("builtins", "itertools")
_TWISTER = struct.Struct("625I")  # the state of a random.Random
_GRAPHS_CACHE = "__networkx_cache__"
_VIEWS: tuple[Any, ...] = (MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))


def compares_by_value(cls: Any) -> bool:
    return cls.__eq__ is not object.__eq__


class Kind:
    """Plain objects. A subclass adds the contents that a class has beside its attributes."""

    can_copy = can_write = True
    can_show = True  # whether others can be given something in its place

    def __init__(self, cls: type, base: Any = object) -> None:
        self.cls, self.base = cls, base
        entries = [entry for each in cls.__mro__ for entry in vars(each).items()]
        is_own = cls is not base and not cls.__flags__ & _IMMUTABLE_TYPE
        self.has_dict = bool(cls.__dictoffset__) and (is_own or base is SimpleNamespace)
        self.slots = {
            name: entry
            for name, entry in entries
            if type(entry) is MemberDescriptorType and "__slots__" in vars(entry.__objclass__)
        }
        self._caches = {name for name, entry in entries if isinstance(entry, cached_property)}
        self._is_graph = any(each.__module__ == "networkx.classes.graph" for each in cls.__mro__)
        self._caches |= {_GRAPHS_CACHE} if self._is_graph else set()
        self.is_value = compares_by_value(cls)  # so a copy can stand in for it
        self.has_finalizer = is_own and hasattr(cls, "__del__")
        if self.has_finalizer:  # it would release what the original still uses
            self.is_value, self.can_show = False, self.can_show and _can_disarm(cls, base)
        self.is_container = isinstance(self, (Sequence, Mapping))
        self.is_plain = type(self) is Kind and self.has_dict and not (self.slots or self._caches)

    def attributes(self, part: Any) -> dict[str, Any]:
        found = vars(part).copy() if self.has_dict else {}
        for name, slot in self.slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(part)
        for name in self._caches:
            found.pop(name, None)
        return found

    def read(self, part: Any) -> Items:
        if not (self.has_dict or self.slots):
            return self.contents(part)
        found = self.attributes(part)
        return [len(found), *found, *found.values(), *self.contents(part)]

    def write(self, part: Any, items: Items) -> None:
        if self.has_dict or self.slots:
            count = items[0]
            attributes = dict(zip(items[1 : count + 1], items[count + 1 :], strict=False))
            for name, slot in self.slots.items():
                with suppress(AttributeError):
                    slot.__set__(
                        part, attributes.pop(name)
                    ) if name in attributes else slot.__delete__(part)
            if self.has_dict:
                vars(part).clear()
                vars(part).update(attributes, **{_GRAPHS_CACHE: {}} if self._is_graph else {})
            items = items[2 * count + 1 :]
        self.fill(part, items)

    def parts_in(self, items: Items) -> Items:
        return parts_in(items)

    def contents(self, part: Any) -> Items:
        return []

    def fill(self, part: Any, items: Items) -> None:
        pass

    def form(self, part: Any) -> tuple[Any, ...]:
        """What `blank` needs to know."""
        return ()

    def blank(self, *form: Any) -> Any:
        return self.base.__new__(self.cls)

    def discard(self, copy: Any) -> None:
        """Keep a copy that has served from running `__del__`."""
        if self.has_finalizer:
            object.__setattr__(copy, "__class__", _disarmed(self.base))


@cache
def _disarmed(base: type) -> type:
    return type("Discarded", (base,), {})


def _can_disarm(cls: Any, base: Any) -> bool:
    try:
        trial = base.__new__(_disarmed(base))
        for each in (cls, type(trial)):
            object.__setattr__(trial, "__class__", each)
    except TypeError:  # it has slots
        return False
    return True


class Sequence(Kind):
    def contents(self, part: Any) -> Items:
        return list(part if self.cls is self.base else self.base.__iter__(part))

    def fill(self, part: Any, items: Items) -> None:
        self.base.clear(part)
        self.base.extend(part, items)

    def form(self, part: Any) -> tuple[Any, ...]:
        return ((), part.maxlen) if self.base is deque else ()

    def blank(self, *form: Any) -> Any:
        self.base.__init__(made := super().blank(), *form)
        return made


class Set(Kind):
    def contents(self, part: Any) -> Items:
        return [*set.__iter__(part), sets.imprint_of(part)]

    def fill(self, part: Any, items: Items) -> None:
        sets.refill(part, items[:-1], items[-1])


class Mapping(Kind):
    def contents(self, part: Any) -> Items:
        return [*self.base.keys(part), *self.base.values(part)]

    def fill(self, part: Any, items: Items) -> None:
        self.base.clear(part)
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            self.base.__setitem__(part, key, value)

    def form(self, part: Any) -> tuple[Any, ...]:
        return (part.default_factory,) if self.base is defaultdict else ()

    def blank(self, *form: Any) -> Any:
        self.base.__init__(made := super().blank(), *form)
        return made


class Bytes(Kind):
    def contents(self, part: Any) -> Items:
        return [bytes(part)]

    def fill(self, part: Any, items: Items) -> None:
        part[:] = self.base(*self.form(part), items[0])

    def form(self, part: Any) -> tuple[Any, ...]:
        return (part.typecode,) if self.base is array.array else ()

    def blank(self, *form: Any) -> Any:
        return self.base.__new__(self.cls, *form)


class Array(Kind):
    def contents(self, part: Any) -> Items:
        plain = np.asarray(part)
        if plain.dtype == object:
            return [plain.shape, *plain.flat]
        return [plain.shape] if is_frozen(part) else [plain.shape, self._cells(plain)]

    def _cells(self, plain: Any) -> Any:
        return pickle.dumps(plain) if plain.dtype.hasobject else plain.tobytes()

    def fill(self, part: Any, items: Items) -> None:
        shape, *cells = items
        if part.shape != shape:
            part.resize(shape, refcheck=False)
        if not (cells and part.size and part.flags.writeable):
            return
        if part.dtype == object:
            values = np.fromiter(cells, object, len(cells))
        else:
            values = (
                pickle.loads(cells[0])
                if part.dtype.hasobject
                else np.frombuffer(cells[0], part.dtype)
            )
        np.asarray(part)[...] = values.reshape(shape)

    def form(self, part: Any) -> tuple[Any, ...]:
        return part.shape, part.dtype, "F" if part.flags.fnc else "C"

    def blank(self, *form: Any) -> Any:
        shape, dtype, order = form
        return np.ndarray.__new__(self.cls, shape, dtype, order=order)  # a view cannot be resized


def root_of(view: Any) -> Any:
    """The array that owns the memory."""
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view


def is_frozen(view: Any) -> bool:
    return not (view.flags.writeable or root_of(view).flags.writeable or view.dtype == object)


class Generator(Kind):
    """Of random numbers."""

    def contents(self, part: Any) -> Items:
        if self.base is random.Random:
            version, numbers, gauss = random.Random.getstate(part)
            return [version, _TWISTER.pack(*numbers), gauss]
        is_legacy = self.base is np.random.RandomState
        state = part.get_state(False) if is_legacy else getattr(part, "bit_generator", part).state
        return [pickle.dumps(state), getattr(_seeds_of(part), "n_children_spawned", 0)]

    def fill(self, part: Any, items: Items) -> None:
        if self.base is random.Random:
            random.Random.setstate(part, (items[0], _TWISTER.unpack(items[1]), items[2]))
        elif self.base is np.random.RandomState:
            part.set_state(pickle.loads(items[0]))
        else:
            getattr(part, "bit_generator", part).state = pickle.loads(items[0])
            if seeds := _seeds_of(part):
                seeds.__init__(**seeds.state | {"n_children_spawned": items[1]})

    def form(self, part: Any) -> tuple[Any, ...]:
        return () if self.base is random.Random else (pickle.dumps(part),)

    def blank(self, *form: Any) -> Any:
        return pickle.loads(form[0]) if form else super().blank()


def _seeds_of(generator: Any) -> Any:
    """What counts the generators that it has spawned."""
    seeds = getattr(getattr(generator, "bit_generator", generator), "_seed_seq", None)
    return seeds if type(seeds) is np.random.SeedSequence else None


class Frame(Kind):
    """A table or a column of pandas or Polars."""

    def read(self, part: Any) -> Items:
        return [_Table(part.clone() if hasattr(type(part), "clone") else part.copy())]

    def write(self, part: Any, items: Items) -> None:
        part.__setstate__(self.read(items[0].table)[0].table.__getstate__())

    def blank(self, *form: Any) -> Any:
        return self.cls()


class _Table:
    def __init__(self, table: Any) -> None:
        self.table = table

    def __eq__(self, other: Any) -> bool:
        return bool(self.table.equals(other.table))


class Sparse(Kind):
    """A matrix of SciPy. Reading one may sort its indices, which is no change."""

    def read(self, part: Any) -> Items:
        return [_Matrix(part.copy())]

    def write(self, part: Any, items: Items) -> None:
        vars(part).update(vars(items[0].table.copy()))

    def blank(self, *form: Any) -> Any:
        return self.cls.__new__(self.cls)  # type: ignore[call-overload]


class _Matrix(_Table):
    def _cells(self) -> Items:
        cells = self.table.tocsr(copy=True)
        cells.sum_duplicates()
        return [
            cells.shape,
            *(each.tobytes() for each in (cells.indptr, cells.indices, cells.data)),
        ]

    def __eq__(self, other: Any) -> bool:
        return bool(self._cells() == other._cells())


class Found(Kind):
    def read(self, part: Any) -> Items:
        return list(part)

    def write(self, part: Any, items: Items) -> None:
        nearby.refill(part, items)

    def form(self, part: Any) -> tuple[Any, ...]:
        return (engine_of(part),)

    def blank(self, *form: Any) -> Any:
        return Nearby([], *form)


class Entries(Kind):
    can_copy = can_show = False

    def parts_in(self, items: Items) -> Items:
        """A function's variables are a namespace of their own."""
        return parts_in([each for each in items if type(each) is not FunctionType])

    def read(self, part: Namespace) -> Items:
        entries = part.entries()
        return [*entries, *entries.values()]

    def write(self, part: Namespace, items: Items) -> None:
        now, before = part.entries(), dict(zip(items, items[len(items) // 2 :], strict=False))
        for name in now | before:
            if (value := before.get(name, REQUIRED)) is not now.get(name, REQUIRED):
                part.assign(name, value)


class Cell(Kind):
    can_copy = False

    def read(self, part: Any) -> Items:
        with suppress(ValueError):  # it is empty
            return [part.cell_contents]
        return []

    def write(self, part: Any, items: Items) -> None:
        if items:
            part.cell_contents = items[0]

    def blank(self, *form: Any) -> Any:
        return CellType()


class Sealed(Kind):
    """A wrapper that cannot be made anew around other parts."""

    can_copy = can_show = False

    def read(self, part: Any) -> Items:
        if self.cls is partial:
            return [part.func, *part.args, *part.keywords.values()]
        return gc.get_referents(part)

    def write(self, part: Any, items: Items) -> None:
        pass


class Closure(Sealed):
    can_show = True

    def read(self, part: Any) -> Items:
        return list(part.__closure__ or ()) if is_users(part.__module__) else []

    def around(self, part: Any, cells: Items) -> Any:
        made = FunctionType(part.__code__, part.__globals__, None, part.__defaults__, tuple(cells))
        made.__kwdefaults__, made.__dict__ = part.__kwdefaults__, part.__dict__
        for name in WRAPPER_ASSIGNMENTS:
            setattr(made, name, getattr(part, name))
        return made


class Withheld:
    """What others are shown of an agent's iterator. Any use leaves a mark, which is refused."""

    def __iter__(self) -> "Withheld":
        return self

    def __next__(self, *arguments: Any) -> Any:
        self.was_used = True
        raise RunError("Only the agent that holds an iterator can use it.")

    __reduce_ex__ = __length_hint__ = send = throw = close = __next__


class Iteration(Sealed):
    """An iterator. That it has moved on can be seen, but not undone."""

    can_write, can_show = False, True

    def blank(self, *form: Any) -> Any:
        return Withheld()

    def read(self, part: Any) -> Items:
        items = [repr(part), operator.length_hint(part), *gc.get_referents(part)]
        if frame := getattr(part, "gi_frame", None):
            return [frame.f_lasti, *chain.from_iterable(frame.f_locals.items())]
        if self.cls.__module__ == "itertools" and sys.version_info < (3, 12):
            with suppress(TypeError):  # only this tells how far a cycle is
                items += part.__reduce__()[2:]
        return items


class Outside(Sealed):
    """A queue or a weak set. Other threads may take from it, so only its growth is noticed."""

    def read(self, part: Any) -> Items:
        return [_Size(part.qsize() if self.base is queue.Queue else len(part))]


class _Size(int):
    def __eq__(self, earlier: Any) -> bool:
        return bool(self <= earlier)


class Wrapper(Kind):
    def read(self, part: Any) -> Items:
        if self.base is MethodType:
            return [part.__self__]
        if self.base is Message:
            return [part.content, part.conversation]
        return list(self.attributes(part).values() if self.base is object else part)

    def around(self, part: Any, items: Items) -> Any:
        """One like `part` that holds these instead."""
        if self.base is MethodType:
            return MethodType(part.__func__, items[0])
        if self.base in (tuple, frozenset):
            return self.base.__new__(self.cls, items)
        made = copy.copy(part)
        names = ("content", "conversation") if self.base is Message else self.attributes(part)
        for name, value in zip(names, items, strict=True):
            object.__setattr__(made, name, value)
        return made


_BY_BASE: dict[Any, type[Kind]] = {
    **dict.fromkeys((list, deque), Sequence),
    **dict.fromkeys((dict, defaultdict, OrderedDict), Mapping),
    **dict.fromkeys((bytearray, array.array), Bytes),
    **dict.fromkeys((tuple, frozenset, MethodType, Message), Wrapper),
    **dict.fromkeys((BuiltinMethodType, MethodWrapperType, partial, *_VIEWS), Sealed),
    set: Set,
    np.ndarray: Array,
    random.Random: Generator,
    SimpleNamespace: Kind,
    CellType: Cell,
    FunctionType: Closure,
    Namespace: Entries,
    Nearby: Found,
    **dict.fromkeys((queue.Queue, weakref.WeakSet), Outside),
}


def _classify(cls: Any) -> Kind | None:
    package, bases = str(cls.__module__).partition(".")[0], cls.__mro__
    is_named = (Agent, Space, type, enum.Enum, ModuleType, io.IOBase, random.SystemRandom)
    if any(base in is_named for base in bases):
        return None
    for base in bases:
        if base in _BY_BASE:
            return _BY_BASE[base](cls, base)
        if base.__module__.startswith("numpy.random") and base.__name__ in _NUMPYS:
            return Generator(cls, base)
        if base.__module__.startswith(("pandas", "polars")) and base.__name__ in _FRAMES:
            return Frame(cls)
        if base.__module__.startswith("scipy.sparse") and base.__name__ in ("spmatrix", "_spbase"):
            return Sparse(cls)
    is_dataclass = dataclasses.is_dataclass(cls)
    if (
        is_dataclass
        and cls.__dataclass_params__.frozen
        and compares_by_value(cls)
        and not hasattr(cls, "__del__")
    ):
        return Wrapper(cls) if Event in bases or is_users(cls.__module__) else None
    if any(base.__flags__ & _IMMUTABLE_TYPE for base in bases[:-1]):
        return Iteration(cls) if issubclass(cls, Iterator) and package in _ITERATORS else None
    is_model = has_schema(cls) and Event not in bases
    is_data = (
        cls in (object, Stream, Withheld, argparse.Namespace)
        or package in _DATA_PACKAGES
        or is_users(cls.__module__)
    )
    return Kind(cls) if is_data and not is_model else None


class _Kinds(dict[type, Any]):
    def __missing__(self, cls: type) -> Kind | None:
        if len(self) > 4096:  # classes that are made on the fly must not pile up
            self.clear()
            ATOMS.clear()
        kind = self[cls] = _classify(cls)
        if kind is None:
            ATOMS.add(cls)
        return kind


KINDS = _Kinds()  # by class; None for an atom
ATOMS: set[type] = set()  # those met so far
INERT: dict[int, Any] = {}  # long wrappers with no parts, as a table that all agents hold
LONG = 32


def joined(parts: Iterable[Any]) -> Items:
    return reduce(operator.iadd, parts, [])


def _sifted(items: Collection[Any]) -> Items | None:
    """The parts among many values, if those can be told by their classes alone."""
    classes = {cls for cls in set(map(type, items)) if KINDS[cls]}
    if tuple in classes:
        tuples = list(compress(items, map(operator.is_, map(type, items), repeat(tuple))))
        if max(map(len, tuples)) <= LONG and ATOMS.issuperset(map(type, joined(tuples))):
            classes.remove(tuple)
    if any(type(KINDS[cls]) in (Wrapper, Sealed, Closure, Found) for cls in classes):
        return None
    return list(compress(items, map(classes.__contains__, map(type, items))))


def parts_in(items: Collection[Any]) -> Items:
    """The parts among some values, and within their wrappers."""
    found: Items = []
    opened: dict[int, Any] = {}
    while not ATOMS.issuperset(map(type, items)):
        if len(items) > LONG and (sifted := _sifted(items)) is not None:
            return found + sifted
        inner: Items = []
        for item in items:
            if (kind := KINDS[type(item)]) is None:
                continue
            if type(kind) is Wrapper:
                if id(item) not in opened and id(item) not in INERT:
                    opened[id(item)] = item
                    inside = item if kind.base is tuple else kind.read(item)
                    if len(inside) <= LONG:
                        inner += inside
                    elif parts := parts_in(inside):
                        found += parts
                    else:
                        INERT.clear() if len(INERT) > 1024 else None
                        INERT[id(item)] = item
            elif item is not NOBODY and (
                type(kind) not in (Sealed, Closure) or parts_in(kind.read(item))
            ):
                found.append(item)
        items = inner
    return found
