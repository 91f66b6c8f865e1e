"""How each kind of object is read, written back and copied. kinds.py says which a class is.

`read` gives all that an object holds as one flat list, its *items*, and `write` puts those back.
A copy is a `blank` object to which the items are written.
"""

import array
import copy
import gc
import operator
import pickle
import queue
import random
import struct
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS, cache, cached_property, partial
from itertools import chain
from types import CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hubbub.core import sets
from hubbub.core.agent import Agent
from hubbub.core.engine import engine_of
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED
from hubbub.messaging.message import Message
from hubbub.simultaneous.namespaces import Namespace, is_users
from hubbub.space.nearby import Nearby, refill

Items = list[Any]

_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class that was written in C
_TWISTER = struct.Struct("625I")  # the state of a random.Random
_GRAPHS_CACHE = "__networkx_cache__"


def is_native(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def paired(items: Items) -> dict[Any, object]:
    """The dict whose keys are the first half of the items, and whose values are the rest."""
    return dict(zip(items, items[len(items) // 2 :], strict=False))


def compares_by_value(cls: type[object]) -> bool:
    return cls.__eq__ is not object.__eq__


class Kind:
    """Plain objects. A subclass adds the contents that a class has beside its attributes."""

    can_copy = can_write = True
    can_show = True  # whether others can be given something in its place
    is_container = False

    def __init__(self, cls: type, base: Any = object) -> None:
        self.cls, self.base = cls, base
        entries = [entry for each in cls.__mro__ for entry in vars(each).items()]
        is_own = cls is not base and not is_native(cls)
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
        self.is_plain = type(self) is Kind and self.has_dict and not (self.slots or self._caches)

    def attributes(self, mutable: object) -> dict[str, object]:
        found = vars(mutable).copy() if self.has_dict else {}
        for name, slot in self.slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(mutable)
        for name in self._caches:
            found.pop(name, None)
        return found

    def read(self, mutable: Any) -> Items:
        if not (self.has_dict or self.slots):
            return self.contents(mutable)
        found = self.attributes(mutable)
        return [len(found), *found, *found.values(), *self.contents(mutable)]

    def write(self, mutable: Any, items: Items) -> None:
        if self.has_dict or self.slots:
            count = items[0]
            attributes = dict(zip(items[1 : count + 1], items[count + 1 :], strict=False))
            for name, slot in self.slots.items():
                with suppress(AttributeError):
                    if name in attributes:
                        slot.__set__(mutable, attributes.pop(name))
                    else:
                        slot.__delete__(mutable)
            if self.has_dict:
                vars(mutable).clear()
                vars(mutable).update(attributes, **{_GRAPHS_CACHE: {}} if self._is_graph else {})
            items = items[2 * count + 1 :]
        self.fill(mutable, items)

    def to_search(self, items: Items) -> Items:
        """Those in which to look for further mutables."""
        return items

    def contents(self, mutable: Any) -> Items:
        return []

    def fill(self, mutable: Any, items: Items) -> None:
        pass

    def form(self, mutable: Any) -> tuple[object, ...]:
        """What `blank` needs to know."""
        return ()

    def blank(self, *form: Any) -> Any:
        return self.base.__new__(self.cls)

    def discard(self, copy: object) -> None:
        """Keep a copy that has served from running `__del__`."""
        if self.has_finalizer:
            object.__setattr__(copy, "__class__", _disarmed(self.base))


@cache
def _disarmed(base: type) -> type:
    return type("Discarded", (base,), {})


def _can_disarm(cls: type, base: Any) -> bool:
    try:
        trial = base.__new__(_disarmed(base))
        for each in (cls, type(trial)):
            object.__setattr__(trial, "__class__", each)
    except TypeError:  # it has slots
        return False
    return True


class Container(Kind):
    is_container = True

    def blank(self, *form: object) -> object:
        self.base.__init__(made := super().blank(), *form)
        return made


class Sequence(Container):
    def contents(self, mutable: Iterable[object]) -> Items:
        return list(mutable if self.cls is self.base else self.base.__iter__(mutable))

    def fill(self, mutable: object, items: Items) -> None:
        self.base.clear(mutable)
        self.base.extend(mutable, items)

    def form(self, mutable: deque[object]) -> tuple[object, ...]:
        return ((), mutable.maxlen) if self.base is deque else ()


class Mapping(Container):
    def contents(self, mutable: object) -> Items:
        return [*self.base.keys(mutable), *self.base.values(mutable)]

    def fill(self, mutable: object, items: Items) -> None:
        self.base.clear(mutable)
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            self.base.__setitem__(mutable, key, value)

    def form(self, mutable: defaultdict[object, object]) -> tuple[object, ...]:
        return (mutable.default_factory,) if self.base is defaultdict else ()


class Set(Kind):
    def contents(self, mutable: set[object]) -> Items:
        return [*set.__iter__(mutable), sets.imprint_of(mutable)]

    def fill(self, mutable: set[object], items: Items) -> None:
        sets.refill(mutable, items[:-1], items[-1])


class Bytes(Kind):
    def contents(self, mutable: "bytearray | array.array[float]") -> Items:
        return [bytes(mutable)]

    def fill(self, mutable: "bytearray | array.array[float]", items: Items) -> None:
        mutable[:] = self.base(*self.form(mutable), items[0])

    def form(self, mutable: object) -> tuple[object, ...]:
        return (mutable.typecode,) if isinstance(mutable, array.array) else ()

    def blank(self, *form: object) -> object:
        return self.base.__new__(self.cls, *form)


class Array(Kind):
    def contents(self, mutable: NDArray[np.generic]) -> Items:
        plain = np.asarray(mutable)
        if plain.dtype == object:
            return [plain.shape, *plain.flat]
        if is_frozen(mutable):
            return [plain.shape]
        return [plain.shape, pickle.dumps(plain) if plain.dtype.hasobject else plain.tobytes()]

    def fill(self, mutable: NDArray[np.generic], items: Items) -> None:
        shape, *cells = items
        if mutable.shape != shape:
            mutable.resize(shape, refcheck=False)
        if not (cells and mutable.size and mutable.flags.writeable):
            return
        if mutable.dtype == object:
            values = np.fromiter(cells, object, len(cells))
        elif mutable.dtype.hasobject:
            values = pickle.loads(cells[0])
        else:
            values = np.frombuffer(cells[0], mutable.dtype)
        np.asarray(mutable)[...] = values.reshape(shape)

    def form(self, mutable: NDArray[np.generic]) -> tuple[object, ...]:
        return mutable.shape, mutable.dtype, "F" if mutable.flags.fnc else "C"

    def blank(self, *form: Any) -> object:
        shape, dtype, order = form
        return np.ndarray.__new__(self.cls, shape, dtype, order=order)  # a view cannot be resized


def root_of(view: NDArray[np.generic]) -> NDArray[np.generic]:
    """The array that owns the memory."""
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view


def is_frozen(view: NDArray[np.generic]) -> bool:
    return not (view.flags.writeable or root_of(view).flags.writeable or view.dtype == object)


class PythonRandom(Kind):
    def contents(self, mutable: random.Random) -> Items:
        version, numbers, gauss = random.Random.getstate(mutable)
        return [version, _TWISTER.pack(*numbers), gauss]

    def fill(self, mutable: random.Random, items: Items) -> None:
        random.Random.setstate(mutable, (items[0], _TWISTER.unpack(items[1]), items[2]))


class NumpyRandom(Kind):
    """A Generator, a BitGenerator or a RandomState."""

    def contents(self, mutable: Any) -> Items:
        bits = getattr(mutable, "bit_generator", mutable)
        state = mutable.get_state(False) if self.base is np.random.RandomState else bits.state
        return [pickle.dumps(state), getattr(_seeds_of(mutable), "n_children_spawned", 0)]

    def fill(self, mutable: Any, items: Items) -> None:
        if self.base is np.random.RandomState:
            mutable.set_state(pickle.loads(items[0]))
        else:
            getattr(mutable, "bit_generator", mutable).state = pickle.loads(items[0])
            if seeds := _seeds_of(mutable):
                seeds.__init__(**seeds.state | {"n_children_spawned": items[1]})

    def form(self, mutable: object) -> tuple[object, ...]:
        return (pickle.dumps(mutable),)

    def blank(self, *form: bytes) -> object:
        return pickle.loads(form[0])


def _seeds_of(generator: object) -> Any:
    """What counts the generators that it has spawned."""
    seeds = getattr(getattr(generator, "bit_generator", generator), "_seed_seq", None)
    return seeds if type(seeds) is np.random.SeedSequence else None


class Frame(Kind):
    """A table or a column of pandas or Polars."""

    def read(self, mutable: Any) -> Items:
        return [_Table(mutable.clone() if hasattr(type(mutable), "clone") else mutable.copy())]

    def write(self, mutable: Any, items: Items) -> None:
        mutable.__setstate__(self.read(items[0].table)[0].table.__getstate__())

    def blank(self, *form: object) -> object:
        return self.cls()


class _Table:
    def __init__(self, table: Any) -> None:
        self.table = table

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Table) and bool(self.table.equals(other.table))


class Sparse(Kind):
    """A matrix of SciPy. Reading one may sort its indices, which is no change."""

    def read(self, mutable: Any) -> Items:
        return [_Matrix(mutable.copy())]

    def write(self, mutable: object, items: Items) -> None:
        vars(mutable).update(vars(items[0].table.copy()))

    def blank(self, *form: object) -> object:
        return self.cls.__new__(self.cls)  # type: ignore[call-overload]


class _Matrix(_Table):
    def _canonical(self) -> Items:
        cells = self.table.tocsr(copy=True)
        cells.sum_duplicates()
        return [cells.shape, cells.indptr.tobytes(), cells.indices.tobytes(), cells.data.tobytes()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Matrix) and self._canonical() == other._canonical()


class Neighbors(Kind):
    """The agents that a query of a space found."""

    def read(self, mutable: Nearby[Agent]) -> Items:
        return list(mutable)

    def write(self, mutable: Nearby[Agent], items: Items) -> None:
        refill(mutable, items)

    def form(self, mutable: Nearby[Agent]) -> tuple[object, ...]:
        return (engine_of(mutable),)

    def blank(self, *form: Any) -> object:
        return Nearby([], *form)


class Entries(Kind):
    """A namespace."""

    can_copy = can_show = False

    def to_search(self, items: Items) -> Items:
        """A function's variables are a namespace of their own."""
        return [each for each in items if type(each) is not FunctionType]

    def read(self, mutable: Namespace) -> Items:
        entries = mutable.entries()
        return [*entries, *entries.values()]

    def write(self, mutable: Namespace, items: Items) -> None:
        now, before = mutable.entries(), paired(items)
        for name in now | before:
            if (value := before.get(name, REQUIRED)) is not now.get(name, REQUIRED):
                mutable.assign(name, value)


class Cell(Kind):
    can_copy = False

    def read(self, mutable: CellType) -> Items:
        with suppress(ValueError):  # it is empty
            return [mutable.cell_contents]
        return []

    def write(self, mutable: CellType, items: Items) -> None:
        if items:
            mutable.cell_contents = items[0]


class Sealed(Kind):
    """A wrapper that cannot be made anew around other mutables."""

    can_copy = can_show = False

    def read(self, mutable: Any) -> Items:
        if self.cls is partial:
            return [mutable.func, *mutable.args, *mutable.keywords.values()]
        return gc.get_referents(mutable)

    def write(self, mutable: object, items: Items) -> None:
        pass


class Closure(Sealed):
    can_show = True

    def read(self, mutable: FunctionType) -> Items:
        return list(mutable.__closure__ or ()) if is_users(mutable.__module__) else []

    def around(self, mutable: FunctionType, cells: Items) -> FunctionType:
        made = FunctionType(mutable.__code__, mutable.__globals__, closure=tuple(cells))
        for name in ("__defaults__", "__kwdefaults__", "__dict__", *WRAPPER_ASSIGNMENTS):
            setattr(made, name, getattr(mutable, name))
        return made


class Withheld:
    """What others are shown of an agent's iterator. Any use leaves a mark, which is refused."""

    def __iter__(self) -> "Withheld":
        return self

    def __next__(self, *arguments: object) -> NoReturn:
        self.was_used = True
        raise RunError("Only the agent that holds an iterator can use it.")

    __reduce_ex__ = __length_hint__ = send = throw = close = __next__


class Iteration(Sealed):
    """An iterator. That it has moved on can be seen, but not undone."""

    can_write, can_show = False, True

    def blank(self, *form: object) -> object:
        return Withheld()

    def read(self, mutable: Any) -> Items:
        items = [repr(mutable), operator.length_hint(mutable), *gc.get_referents(mutable)]
        if frame := getattr(mutable, "gi_frame", None):
            return [frame.f_lasti, *chain.from_iterable(frame.f_locals.items())]
        if self.cls.__module__ == "itertools" and sys.version_info < (3, 12):
            with suppress(TypeError):  # only this tells how far a cycle is
                items += mutable.__reduce__()[2:]
        return items


class External(Sealed):
    """A queue or a weak set. Other threads may take from it, so only its growth is noticed."""

    def read(self, mutable: Any) -> Items:
        return [_Size(mutable.qsize() if self.base is queue.Queue else len(mutable))]


class _Size(int):
    def __eq__(self, earlier: object) -> bool:
        return isinstance(earlier, int) and self <= earlier


class Wrapper(Kind):
    def read(self, mutable: Any) -> Items:
        if self.base is MethodType:
            return [mutable.__self__]
        if self.base is Message:
            return [mutable.content, mutable.conversation]
        return list(self.attributes(mutable).values() if self.base is object else mutable)

    def around(self, mutable: Any, items: Items) -> object:
        """One like `mutable` that holds these instead."""
        if self.base is MethodType:
            return MethodType(mutable.__func__, items[0])
        if self.base in (tuple, frozenset):
            return self.base.__new__(self.cls, items)
        made = copy.copy(mutable)
        names = ("content", "conversation") if self.base is Message else self.attributes(mutable)
        for name, value in zip(names, items, strict=True):
            object.__setattr__(made, name, value)
        return made
