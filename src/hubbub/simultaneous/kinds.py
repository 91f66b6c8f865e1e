"""Sorts objects into mutables, wrappers and atoms, and finds the mutables among some values.

A *mutable* is an object that can change in place. A *wrapper*, such as a tuple, cannot, but may
hold mutables. All else is an *atom*: numbers and texts, agents and spaces, which have their own
rules, and what belongs to the outside world, such as files, locks and a library's clients.
"""

import argparse
import array
import enum
import io
import operator
import queue
import random
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import partial, reduce
from itertools import compress, repeat
from typing import Any

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.fields import has_schema
from hubbub.core.random import Stream
from hubbub.messaging.events import Event
from hubbub.messaging.message import Message
from hubbub.simultaneous import adapters
from hubbub.simultaneous.adapters import Array, Items, Kind, Wrapper, compares_by_value
from hubbub.simultaneous.namespaces import Namespace, is_users
from hubbub.space.base import Space
from hubbub.space.nearby import NOBODY, Nearby

_DATA_CLASSES = (object, Stream, adapters.Withheld, argparse.Namespace)
_DATA_PACKAGES = ("networkx", "sortedcontainers", "collections")
_NUMPYS = ("Generator", "RandomState", "BitGenerator")
_FRAMES = ("DataFrame", "Series")
_ITERATORS = ("builtins", "itertools")
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_C_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_SEALED = (adapters.Sealed, adapters.Closure)  # mutables only if they hold some
_UNSIFTABLE = (Wrapper, adapters.Neighbors, *_SEALED)  # their class does not tell
_ATOMIC = (Agent, Space, type, enum.Enum, types.ModuleType, io.IOBase, random.SystemRandom)
_BY_BASE: dict[object, type[Kind]] = {
    **dict.fromkeys((list, deque), adapters.Sequence),
    **dict.fromkeys((dict, defaultdict, OrderedDict), adapters.Mapping),
    **dict.fromkeys((bytearray, array.array), adapters.Bytes),
    **dict.fromkeys((tuple, frozenset, types.MethodType, Message), Wrapper),
    **dict.fromkeys((partial, types.MappingProxyType, *_C_METHODS, *_VIEWS), adapters.Sealed),
    **dict.fromkeys((queue.Queue, weakref.WeakSet), adapters.External),
    set: adapters.Set,
    np.ndarray: Array,
    random.Random: adapters.PythonRandom,
    types.SimpleNamespace: Kind,
    types.CellType: adapters.Cell,
    types.FunctionType: adapters.Closure,
    Namespace: adapters.Entries,
    Nearby: adapters.Neighbors,
}


def _classify(cls: Any) -> Kind | None:
    package, bases = str(cls.__module__).partition(".")[0], cls.__mro__
    if any(base in _ATOMIC for base in bases):
        return None
    for base in bases:
        if base in _BY_BASE:
            return _BY_BASE[base](cls, base)
        if base.__module__.startswith("numpy.random") and base.__name__ in _NUMPYS:
            return adapters.NumpyRandom(cls, base)
        if base.__module__.startswith(("pandas", "polars")) and base.__name__ in _FRAMES:
            return adapters.Frame(cls)
        if base.__module__.startswith("scipy.sparse") and base.__name__ in ("spmatrix", "_spbase"):
            return adapters.Sparse(cls)
    is_immutable = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    if is_immutable and compares_by_value(cls) and not hasattr(cls, "__del__"):
        return Wrapper(cls) if Event in bases or is_users(cls.__module__) else None
    if any(map(adapters.is_native, bases[:-1])):
        is_iterator = issubclass(cls, Iterator) and package in _ITERATORS
        return adapters.Iteration(cls) if is_iterator else None
    is_model = has_schema(cls) and Event not in bases
    is_data = cls in _DATA_CLASSES or package in _DATA_PACKAGES or is_users(cls.__module__)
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
INERT: dict[int, object] = {}  # long wrappers with no mutables, as a table that all agents hold
LONG = 32  # items, above which it pays to look at their classes first


def joined(groups: Iterable[Iterable[object]]) -> Items:
    return reduce(operator.iadd, groups, [])


def _sifted(items: Collection[Any]) -> Items | None:
    """The mutables among many values, if those can be told by their classes alone."""
    classes = {cls for cls in set(map(type, items)) if KINDS[cls]}
    if tuple in classes:
        tuples = list(compress(items, map(operator.is_, map(type, items), repeat(tuple))))
        if max(map(len, tuples)) <= LONG and ATOMS.issuperset(map(type, joined(tuples))):
            classes.remove(tuple)
    if any(type(KINDS[cls]) in _UNSIFTABLE for cls in classes):
        return None
    return list(compress(items, map(classes.__contains__, map(type, items))))


def mutables_in(items: Collection[Any]) -> Items:
    """The mutables among some values, and within their wrappers."""
    found: Items = []
    opened: dict[int, object] = {}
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
                    elif mutables := mutables_in(inside):
                        found += mutables
                    else:
                        INERT.clear() if len(INERT) > 1024 else None
                        INERT[id(item)] = item
            elif item is not NOBODY and (type(kind) not in _SEALED or mutables_in(kind.read(item))):
                found.append(item)
        items = inner
    return found
