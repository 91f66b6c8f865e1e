"""Keeps each partition's copy of the model's attributes like the driver's, object by object.

Every list, array or the like among the attributes has a *token*, by which all processes know it,
and is refilled in place. So an agent that holds one sees what it would see in an unsplit model.
"""

from collections.abc import Callable, Container, Iterable
from functools import cache
from itertools import chain, count
from types import BuiltinMethodType
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent
from hubbub.core.engine import Engine, engine_of
from hubbub.core.errors import RunError
from hubbub.core.fields import REQUIRED
from hubbub.core.random import Stream
from hubbub.core.reflection import SCALARS
from hubbub.distributed.partitions import constants
from hubbub.distributed.wire import Wire
from hubbub.messaging.message import Message
from hubbub.simulation.model import MODELS_OWN, Model
from hubbub.simultaneous.adapters import Array, Kind, Wrapper, is_frozen, is_native, root_of
from hubbub.simultaneous.kinds import KINDS
from hubbub.simultaneous.namespaces import Namespace, Survey, is_users
from hubbub.simultaneous.ownership import overlapping
from hubbub.simultaneous.schedule import SimultaneousSchedule
from hubbub.simultaneous.snapshots import Snapshot
from hubbub.space.base import Space
from hubbub.space.grid_shortcuts import CHANGES, QUERIES
from hubbub.space.layer import Layer

OF_SPACE = "space's "  # begins the name of an attribute that was put on the space
IN_COMMON = "objects that several agents hold"  # kept as if they were one more attribute
Name = str | constants.Key
SPACES_METHODS = frozenset({*CHANGES, *QUERIES, "nearest", "random_empty"})
_PACKAGES = tuple(
    f"hubbub.{name}." for name in ("core", "messaging", "simulation", "simultaneous", "space")
)
_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")


def shared_attributes(model: object) -> dict[str, object]:
    found = {name: value for name, value in vars(model).items() if name not in MODELS_OWN}
    for space in engine_of(model).spaces:
        names = [name for name in vars(space) if name[0] != "_" and name not in SPACES_METHODS]
        found |= {OF_SPACE + name: vars(space)[name] for name in names}
    return found


def survey_of(engine: Engine) -> Survey:
    return cast(SimultaneousSchedule, engine.schedule).survey()


class Pickled(NamedTuple):
    mutables: list[object]
    data: bytes | None  # None for a constant that cannot be pickled


class Mirror:
    def __init__(self, engine: Engine, wire: Wire) -> None:
        self._engine, self._wire = engine, wire
        self._objects: dict[int, object] = {}  # by token
        self.tokens: dict[int, int] = {}  # by the identity of each object
        self._mutables: dict[Name, list[object]] = {}  # the objects in each attribute
        self._arrays: dict[int, list[NDArray[np.generic]]] = {}  # by the id of their memory's owner
        self._new_tokens = count()
        self._foreign: dict[Name, list[object]] = {}  # the libraries' objects in each attribute
        self.unsent = ""  # a constant that a hook has changed, and that cannot be pickled
        self.in_common: list[object] = []
        self.left_out: Container[str] = ()  # the attributes that travel in another way
        self._held: list[object] = []  # what agents hold of the attributes, which may drop it
        self._packed: dict[Name, tuple[Snapshot, Pickled]] = {}  # of the constants

    # In the driver.

    def note_common(self, holdings: Iterable[Iterable[object]], is_all: bool = True) -> None:
        """Find what several agents or messages hold, which must not become a copy for each."""
        if is_all:
            self.in_common, self._held = [], []
            self.publish()
        seen, common = {}, {}
        for values in holdings:
            own = [v for v in values if type(v) not in SCALARS and id(v) not in common]
            for mutable in _mutables_of(tuple(own), self.tokens, self._held) if own else ():
                if id(mutable) in seen:
                    common[id(mutable)] = mutable
                seen[id(mutable)] = mutable
        views = [each for each in seen.values() if isinstance(each, np.ndarray)]
        roots = {id(root): root for root in map(root_of, overlapping(zip(views, count())))}
        self.in_common += roots.values()
        self.in_common += [
            each
            for each in common.values()
            if not (isinstance(each, np.ndarray) and id(root_of(each)) in roots)
        ]

    def note_held(self, tokens: Iterable[int], is_all: bool = True) -> None:
        held = [self._objects[token] for token in tokens if token in self._objects]
        self._held = held if is_all else list({id(it): it for it in self._held + held}.values())

    def kept(self) -> int:
        """How many objects have tokens only because agents may hold them."""
        return len(self.in_common) + len(self._held)

    def publish(self) -> dict[Name, bytes]:
        """Each attribute as it is now."""
        tokens, self._mutables, self._arrays = self.tokens, {}, {}
        packed: dict[Name, bytes] = {}

        def pack(name: Name, value: object) -> Pickled:
            mutables = _mutables_of(value)
            for mutable in mutables:
                if id(mutable) not in tokens:
                    tokens[id(mutable)] = next(self._new_tokens)
            self.tokens = {id(mutable): tokens[id(mutable)] for mutable in mutables}
            try:
                items = list(map(contents, mutables))
                return Pickled(mutables, self._wire.dumps((mutables, items, value)))
            except Exception as error:  # such as an open file, which the model's hooks can use
                if not isinstance(name, str):  # a partition has imported it
                    return Pickled([], None)
                return Pickled([], self._wire.dumps(([], [], Unsent(name, str(error)))))

        attributes = shared_attributes(self._engine.model)
        found: dict[Name, Pickled] = {
            name: pack(name, value)
            for name, value in attributes.items()
            if name not in self.left_out
        }
        for key, value in constants.data(survey_of(self._engine)).items():
            if key not in self._packed or not self._packed[key][0].is_of([value]):
                fresh = pack(key, value)
                if fresh.data is None and key in self._packed:
                    self.unsent = key[2]
                self._packed[key] = Snapshot([value]), fresh
            found[key] = self._packed[key][1]
        known = set(map(id, chain(self.in_common, *(mutables for mutables, _ in found.values()))))
        dropped = {id(each): each for each in self._held if id(each) not in known}.values()
        if self.in_common or dropped:
            found[IN_COMMON] = pack(IN_COMMON, [*self.in_common, *dropped])
        for name, (mutables, data) in found.items():
            if data is not None:
                packed[name], self._mutables[name] = data, mutables
        self._packed = {key: each for key, each in self._packed.items() if key in found}
        self.tokens = tokens
        self.forget_the_rest()
        return packed

    def forget_the_rest(self) -> None:
        """What the attributes no longer hold is copied from now on."""
        tokens, self._arrays = self.tokens, {}
        self._objects = {tokens[id(it)]: it for it in chain(*self._mutables.values())}
        self.tokens = {id(mutable): token for token, mutable in self._objects.items()}
        for each in self._objects.values():
            if isinstance(each, np.ndarray) and each.flags.forc and not each.dtype.hasobject:
                self._arrays.setdefault(id(root_of(each)), []).append(each)

    # In a partition.

    def update(self, changes: dict[Name, bytes | None]) -> None:
        engine, values = self._engine, {}
        for name, packed in changes.items():
            value = REQUIRED
            if packed is None:
                del self._mutables[name]
                self._foreign.pop(name, None)
            else:
                self._mutables[name], items, value = self._wire.loads(packed)
                refill(self._mutables[name], items)
                inside = chain([value], *items) if isinstance(name, str) else ()
                self._foreign[name] = [
                    e for e in inside if type(e) not in SCALARS and _is_foreign(type(e))
                ]
            if not isinstance(name, str):
                values[name] = value
                continue
            owner = engine.spaces[0] if name.startswith(OF_SPACE) else engine.model
            Namespace("", owner).assign(name.removeprefix(OF_SPACE), value)
        if values:
            constants.assign(survey_of(self._engine), values)

    def foreign_state(self) -> bytes:
        """What differs once a turn has changed a library's object, which would be lost here."""
        found = list(chain(*self._foreign.values()))
        return self._wire.dumps((found, list(map(contents, _mutables_of(tuple(found))))))

    # On the wire.

    def refer(self, value: Any) -> tuple[object, ...] | None:
        if (token := self.tokens.get(id(value))) is not None:
            return "shared", token, type(value), _kind(type(value)).form(value)
        if type(value) in (np.ndarray, Layer) and value.base is not None and value.size:
            for array in self._arrays.get(id(root_of(value)), ()):
                offset = value.ctypes.data - array.ctypes.data
                ends = [(n - 1) * by for n, by in zip(value.shape, value.strides, strict=True)]
                low, high = (offset + sum(pick(end, 0) for end in ends) for pick in (min, max))
                if low >= 0 and high < array.nbytes:
                    layout = value.shape, value.dtype, offset, value.strides
                    return "slice", array, type(value), value.flags.writeable, layout
        return None

    def shared(self, token: int, cls: type, form: tuple[object, ...]) -> object:
        """The object of a token. A new one is blank until its attribute has been updated."""
        if token not in self._objects:
            made = _kind(cls).blank(*form)
            self._objects[token], self.tokens[id(made)] = made, token
        return self._objects[token]


def slice_of(array: object, cls: type[Layer], is_writeable: bool, layout: Any) -> object:
    shape, dtype, offset, strides = layout
    view = np.ndarray(shape, dtype, np.asarray(array).ravel("K"), offset, strides).view(cls)
    view.flags.writeable = is_writeable
    return view


class Unsent:
    """In a partition, stands for an attribute that could not be pickled."""

    def __init__(self, name: Name, why: str) -> None:
        self._complaint = (
            f"A turn used the model's {name}, which cannot be sent to a partition: {why}. "
            "Use it only in the model's hooks, or run the model without partitions."
        )

    def _refuse(self, *arguments: object) -> NoReturn:
        raise RunError(self._complaint)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __getitem__ = __iter__ = __len__ = __enter__ = __exit__ = _refuse


def _classify(cls: type) -> object:
    """A `Kind`, or None if its objects go by plain pickling. A library's plain objects have one."""
    if issubclass(cls, (Agent, Model, Space, Unsent, Stream)):
        return None
    if cls.__module__.startswith(_PACKAGES):
        return KINDS[cls] if issubclass(cls, (Layer, Message)) else None
    kind = KINDS[cls]
    if kind and type(kind) is not Kind:
        return kind if kind.can_copy else None
    is_in_c = any(
        is_native(base) or isinstance(vars(base).get("__new__"), BuiltinMethodType)
        for base in cls.__mro__[:-1]
    )
    pickles_itself = any(getattr(cls, n, None) is not getattr(object, n, None) for n in _PICKLING)
    if kind and kind.base is not object:
        return kind
    return None if is_in_c or pickles_itself or issubclass(cls, type) else kind or Kind(cls)


_kind: Callable[[type], Any] = cache(_classify)


def _mutables_of(
    value: Any, but: Container[int] = (), met: list[object] | None = None
) -> list[object]:
    """The objects in a value that can change in place, the inner ones first.

    Those that are left out because of `but` are added to `met`.
    """
    found, seen, waiting = [], set(), [value]
    while waiting:
        mutable = waiting.pop()
        if id(mutable) in seen or not (kind := _kind(type(mutable))):
            continue
        seen.add(id(mutable))
        if id(mutable) in but:
            if met is not None:
                met.append(mutable)
            continue
        if type(kind) is not Array or mutable.dtype == object:
            waiting += [each for each in kind.read(mutable) if type(each) not in SCALARS]
        # One that hashes by value could not be a key while it is blank.
        if type(kind) is not Wrapper and kind.cls.__hash__ in (None, object.__hash__):
            found.append(mutable)
    return found[::-1]


def ids_within(values: list[object]) -> list[int]:
    """Of each item of each mutable in these values, as often as one has it."""
    mutables = (it for it in _mutables_of(tuple(values)) if not isinstance(it, np.ndarray))
    return [id(item) for each in mutables for item in _kind(type(each)).read(each)]


def _is_foreign(cls: type) -> bool:
    is_known = cls.__module__.startswith(("hubbub.", "builtins", "numpy", "pathlib", "datetime"))
    return KINDS[cls] is None and not (is_known or is_users(cls.__module__))


def contents(mutable: object) -> list[object]:
    kind = _kind(type(mutable))
    items: list[object] = kind.read(mutable)
    if type(kind) is Array and isinstance(mutable, np.ndarray) and is_frozen(mutable):
        items += kind.contents(np.array(mutable))[1:]
    return items


def refill(mutables: list[object], items: list[list[object]]) -> None:
    for mutable, each in zip(mutables, items, strict=True):
        _kind(type(mutable)).write(mutable, each)
