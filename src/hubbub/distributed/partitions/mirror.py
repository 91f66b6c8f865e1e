"""Keeps each partition's copy of the model's attributes like the driver's, object by object.

Every list, array or the like among the attributes has a *token*, by which all processes know it,
and is refilled in place. So an agent that holds one sees what it would see in an unsplit model.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Container, Iterable
from functools import cache, cached_property
from itertools import count
from types import BuiltinMethodType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from hubbub.checkpoints.encoder import attributes_of
from hubbub.checkpoints.state import MODELS_OWN
from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.distributed.wire import SIMPLE, Wire
from hubbub.simulation.options import OPTIONS
from hubbub.space.grid_shortcuts import CHANGES, QUERIES
from hubbub.space.layer import Layer

OF_SPACE = "space's "  # begins the name of an attribute that was put on the space
IN_COMMON = "objects that several agents hold"  # kept as if they were one more attribute
SPACES_METHODS = frozenset({*CHANGES, *QUERIES, "nearest", "random_empty"})
_FRAMEWORKS = frozenset({*MODELS_OWN, *OPTIONS})
_PACKAGES = tuple(f"hubbub.{name}." for name in ("core", "messaging", "simulation", "space"))
_DICTS = (dict, defaultdict, Counter, OrderedDict)
_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class that was written in C
_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")


def shared_attributes(model: Any) -> dict[str, Any]:
    found = {name: value for name, value in vars(model).items() if name not in _FRAMEWORKS}
    for space in model._engine.spaces:
        names = [name for name in vars(space) if name[0] != "_" and name not in SPACES_METHODS]
        found |= {OF_SPACE + name: vars(space)[name] for name in names}
    return found


class Mirror:
    def __init__(self, model: Any, wire: Wire) -> None:
        self._model, self._wire = model, wire
        self._objects: dict[int, Any] = {}  # by token
        self._tokens: dict[int, int] = {}  # by identity
        self._parts: dict[str, list[Any]] = {}  # the objects in each attribute
        self._arrays: dict[int, list[Any]] = {}  # by the identity of what owns their memory
        self._new_tokens = count()
        self._in_common: list[Any] = []

    # In the driver.

    def note_common(self, states: Iterable[dict[str, Any]]) -> None:
        """Find what several agents hold, which must not become a copy for each."""
        self._in_common = []
        self.publish()
        seen, common = {}, {}
        for state in states:
            own = [v for v in state.values() if type(v) not in SIMPLE and id(v) not in common]
            for part in _parts_of(tuple(own), self._tokens):
                if id(part) in seen:
                    common[id(part)] = part
                seen[id(part)] = part
        self._in_common = list(common.values())

    def publish(self) -> dict[str, bytes]:
        """Each attribute as it is now."""
        tokens, packed, self._parts, self._arrays = self._tokens, {}, {}, {}
        common = {IN_COMMON: self._in_common} if self._in_common else {}
        for name, value in (shared_attributes(self._model) | common).items():
            parts = _parts_of(value)
            for part in parts:
                if id(part) not in tokens:
                    tokens[id(part)] = next(self._new_tokens)
            self._tokens = {id(part): tokens[id(part)] for part in parts}
            try:
                packed[name] = self._wire.dumps((parts, list(map(_contents, parts)), value))
                self._parts[name] = parts
            except Exception as error:  # such as an open file, which the model's hooks can use
                packed[name] = self._wire.dumps(([], [], Unsent(name, str(error))))
        self._tokens = tokens
        self.forget_the_rest()
        return packed

    def forget_the_rest(self) -> None:
        """What the attributes no longer hold is copied from now on."""
        tokens, self._arrays = self._tokens, {}
        self._objects = {tokens[id(p)]: p for parts in self._parts.values() for p in parts}
        self._tokens = {id(part): token for token, part in self._objects.items()}
        for part in self._objects.values():
            if isinstance(part, np.ndarray) and part.flags.forc and not part.dtype.hasobject:
                self._arrays.setdefault(id(_owner(part)), []).append(part)

    # In a partition.

    def update(self, name: str, packed: bytes | None) -> None:
        owner = self._model._engine.spaces[0] if name.startswith(OF_SPACE) else self._model
        if packed is None:
            del self._parts[name], vars(owner)[name.removeprefix(OF_SPACE)]
            return
        self._parts[name], contents, value = self._wire.loads(packed)
        for part, content in zip(self._parts[name], contents, strict=True):
            _refill(part, content)
        vars(owner)[name.removeprefix(OF_SPACE)] = value

    def state(self, value: Any) -> bytes:
        """What differs once a turn has changed a value."""
        parts = _parts_of(value, with_caches=False)
        contents = [_contents(part, with_caches=False) for part in parts]
        return self._wire.dumps((contents, value))

    # On the wire.

    def refer(self, value: Any) -> Any:
        if (token := self._tokens.get(id(value))) is not None:
            return "shared", token, type(value), _form(value)
        if type(value) in (np.ndarray, Layer) and value.base is not None and value.size:
            for array in self._arrays.get(id(_owner(value)), ()):
                offset = value.ctypes.data - array.ctypes.data
                ends = [(n - 1) * by for n, by in zip(value.shape, value.strides, strict=True)]
                low, high = (offset + sum(pick(end, 0) for end in ends) for pick in (min, max))
                if low >= 0 and high < array.nbytes:
                    layout = value.shape, value.dtype, offset, value.strides
                    return "slice", array, type(value), value.flags.writeable, *layout
        return None

    def shared(self, token: int, cls: Any, form: tuple[Any, ...]) -> Any:
        """The object of a token. A new one is blank until its attribute has been updated."""
        if token not in self._objects:
            if issubclass(cls, np.ndarray):
                made = np.empty(*form).view(cls)
            else:
                made = object.__new__(cls) if _is_plain(cls) else cls(*form)
            self._objects[token], self._tokens[id(made)] = made, token
        return self._objects[token]


def slice_of(array: Any, cls: Any, is_writeable: bool, shape: Any, dtype: Any, *where: Any) -> Any:
    view = np.ndarray(shape, dtype, np.asarray(array).ravel("K"), *where).view(cls)
    view.flags.writeable = is_writeable
    return view


class Unsent:
    """In a partition, stands for an attribute that could not be pickled."""

    def __init__(self, name: str, why: str) -> None:
        self._complaint = (
            f"A turn used the model's {name}, which cannot be sent to a partition: {why}. "
            "Use it only in the model's hooks, or run the model without partitions."
        )

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise RunError(self._complaint)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __getitem__ = __iter__ = __len__ = __enter__ = __exit__ = _refuse


@cache
def _is_plain(cls: type) -> bool:
    """Whether it is a user's class whose attributes are all there is to its objects."""
    is_ours = issubclass(cls, (Agent, Unsent)) or cls.__module__.startswith(_PACKAGES)
    is_native = any(
        base.__flags__ & _IMMUTABLE_TYPE or isinstance(vars(base).get("__new__"), BuiltinMethodType)
        for base in cls.__mro__[:-1]
    )
    pickles_itself = any(getattr(cls, n, None) is not getattr(object, n, None) for n in _PICKLING)
    return not (is_ours or is_native or pickles_itself)


def _parts_of(value: Any, but: Container[int] = (), with_caches: bool = True) -> list[Any]:
    """The objects in a value that can change in place, the inner ones first."""
    found, seen, waiting = [], set(), [value]
    while waiting:
        part = waiting.pop()
        cls: Any = type(part)
        if cls in SIMPLE or id(part) in seen or id(part) in but:
            continue
        seen.add(id(part))
        inner: Iterable[Any]
        if cls is np.ndarray or issubclass(cls, Layer):
            inner = np.asarray(part).flat if part.dtype.hasobject else ()
        elif cls in _DICTS:
            inner = [*part, *part.values()]
        elif cls in (list, set, deque) or issubclass(cls, tuple):
            inner = part
        elif cls is SimpleNamespace or _is_plain(cls):
            inner = _contents(part, with_caches).values()
        else:
            continue
        waiting += [each for each in inner if type(each) not in SIMPLE]
        if cls.__hash__ in (None, object.__hash__):  # any other could not be a key while blank
            found.append(part)
    return found[::-1]


def _form(part: Any) -> tuple[Any, ...]:
    if isinstance(part, np.ndarray):
        return part.shape, part.dtype, "F" if part.flags.fnc else "C"
    if type(part) is deque:
        return (), part.maxlen
    return (part.default_factory,) if type(part) is defaultdict else ()


def _contents(part: Any, with_caches: bool = True) -> Any:
    if isinstance(part, np.ndarray):
        cells = list(np.asarray(part).flat) if part.dtype.hasobject else part.tobytes()
        return cells, dict(getattr(part, "__dict__", {}))
    if type(part) in _DICTS:
        return dict(part)
    if type(part) in (list, set, deque):
        return list(part)
    cls, state = type(part), vars(part) if type(part) is SimpleNamespace else attributes_of(part)
    return {
        name: value
        for name, value in state.items()
        if with_caches or not isinstance(getattr(cls, name, None), cached_property)
    }


def _refill(part: Any, content: Any) -> None:
    if isinstance(part, np.ndarray):
        cells, attributes = content
        read = np.fromiter if part.dtype.hasobject else np.frombuffer
        np.asarray(part)[...] = read(cells, part.dtype).reshape(part.shape)
        getattr(part, "__dict__", {}).update(attributes)
    elif type(part) in (list, deque):
        part.clear()
        part.extend(content)
    elif type(part) is set or type(part) in _DICTS:
        part.clear()
        part.update(content)
    else:
        getattr(part, "__dict__", {}).clear()
        for name, value in content.items():
            object.__setattr__(part, name, value)


def _owner(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
