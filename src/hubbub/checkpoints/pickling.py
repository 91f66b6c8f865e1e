"""What is not data is pickled. Pickle makes copies of some things that must stay shared, and drops
some state of others, so those are mended or refused here."""

import gc
import io
import json
import random
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from itertools import islice
from operator import length_hint
from types import CodeType, FunctionType, MappingProxyType
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from hubbub.checkpoints.arrays import BUFFERS, Array
from hubbub.core.errors import InputError
from hubbub.core.reflection import SIMPLE, built_in_base, cells_of, instructions_of

if TYPE_CHECKING:
    from hubbub.checkpoints.encoder import Encoder

_METHODS = ("keys", "values", "items")
_VIEWS = {type(getattr(cls(), name)()): name for cls in (dict, OrderedDict) for name in _METHODS}
_ITERATORS = {
    type(order(getattr({}, name)())): (order, name)
    for order in (iter, reversed)
    for name in _METHODS[1:]
}
_ORDERED_ITERATOR: type = type(iter(OrderedDict()))
_CHAIN = ("__cause__", "__context__", "__suppress_context__")  # which pickle drops
_DROP_ATTRIBUTES: Any = tuple(cls.__reduce__ for cls in (Counter, defaultdict, random.Random))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, encode: "Encoder") -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self._encode = encode
        self.seen: dict[int, object] = {}  # all that went in by value
        self.added: set[int] = set()
        self._cells: dict[int, FunctionType] = {}

    def add(self, value: object) -> None:
        self.added.add(id(value))
        try:
            self.dump(value)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self._encode.where} holds a {type(value).__name__}, which cannot be stored "
                f"({error}). Keep what it is made from instead, such as a list and a place in it. "
                "What the results do not depend on can be a global, or be dropped first."
            ) from None

    def persistent_id(self, value: object) -> str | None:
        if type(value) in SIMPLE:
            return None
        if (found := self._encode.outside_pickle(value)) is not None:
            return json.dumps(found)
        self.seen[id(value)] = value
        if isinstance(value, BUFFERS):
            self._encode.arrays.note_copy(value)
        return None

    def reducer_override(self, value: Any) -> object:
        cls = type(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if cls in _VIEWS or cls is MappingProxyType:
            return _view, (gc.get_referents(value)[0], _VIEWS.get(cls))
        if cls in _ITERATORS and (left := length_hint(value)):
            mapping = next(each for each in gc.get_referents(value) if isinstance(each, dict))
            return _iterator, (mapping, *_ITERATORS[cls], len(mapping) - left)
        if cls in (memoryview, _ORDERED_ITERATOR):
            raise TypeError(f"a {cls.__name__} would no longer follow what it views")
        if cls is FunctionType:
            self._check_cells(value)
        elif isinstance(value, dict) and getattr(value, "__dict__", None) is value:
            raise TypeError("its items would no longer be its attributes")
        elif cls.__reduce__ in _DROP_ATTRIBUTES and getattr(value, "__dict__", None):
            make, arguments, state, *items = (*value.__reduce_ex__(5), None, None, None)[:5]
            return make, arguments, (state, vars(value)), *items, _set_state
        elif isinstance(value, BaseException):
            make, arguments, state = (*value.__reduce_ex__(5), None)[:3]
            kept = {name: getattr(value, name) for name in _CHAIN}
            if built_in_base(cls).__reduce__ is cls.__reduce__ and make is cls:
                make, arguments = _exception, (cls, arguments)
                if isinstance(both := object.__getstate__(value), tuple):
                    kept |= both[1]  # its slots
            return make, arguments, (state, kept), None, None, _set_chain
        elif cls.__name__ in ("DataFrame", "Series") and cls.__module__.startswith("pandas"):
            return value.copy().__reduce_ex__(5)  # two may share memory until one is written to
        return super().reducer_override(value)

    def _array(self, array: Array) -> object:
        """One of a subclass, such as a masked array, is a plain one with attributes."""
        arrays, masked = self._encode.arrays, sys.modules.get("numpy.ma")
        if type(array) is np.ndarray:
            arrays.note_copy(array)
        if type(array) is np.ndarray or array is getattr(masked, "masked", None):
            return NotImplemented
        attributes = dict(getattr(array, "__dict__", {}))
        if isinstance(array, np.memmap):
            attributes = dict.fromkeys(attributes)  # it has left its file
        arguments = arrays.plain(array), type(array), array.flags.writeable
        return _as_subclass, arguments, (None, attributes), None, None, _set_state

    def _check_cells(self, function: FunctionType) -> None:
        for name, cell in cells_of(function).items():
            other = self._cells.setdefault(id(cell), function)
            if other is not function and any(_sets(it.__code__, name) for it in (function, other)):
                raise TypeError(f"functions would no longer share their nonlocal {name!r}")


def _sets(code: CodeType, name: str) -> bool:
    return any(it.opname == "STORE_DEREF" and it.argval == name for it in instructions_of(code))


# Checkpoints refer to these by name.


def _view(mapping: Any, method: str | None) -> object:
    return getattr(mapping, method)() if method else MappingProxyType(mapping)


def _iterator(mapping: object, order: Callable[[object], Any], method: str, taken: int) -> object:
    iterator = order(getattr(mapping, method)())
    next(islice(iterator, taken, taken), None)
    return iterator


def _as_subclass(array: Array, cls: type[Array], is_writeable: bool) -> object:
    made = array.view(cls)
    if not is_writeable:
        made.flags.writeable = False
    return made


def _set_state(made: Any, both: tuple[object, dict[str, object]]) -> None:
    state, attributes = both
    if state is not None:
        made.__setstate__(state)
    if attributes:
        vars(made).update(attributes)


def _exception(cls: type[BaseException], arguments: tuple[object, ...]) -> object:
    """Not by its own `__init__`, whose arguments are seldom those that the exception keeps."""
    made = cls.__new__(cls, *arguments)
    built_in_base(cls).__init__(made, *arguments)
    return made


def _set_chain(error: BaseException, both: tuple[Any, dict[str, object]]) -> None:
    state, chain = both
    if state is not None:
        error.__setstate__(state)
    for name, value in chain.items():
        setattr(error, name, value)
