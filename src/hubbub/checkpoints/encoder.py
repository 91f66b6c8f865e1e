"""Turns any value into JSON. decoder.py is the reverse, case by case.

None, bools, numbers and text stand for themselves. Anything else is a list that begins with a
tag. What can change, and so may be shared, goes once into `nodes`, and `["@", n]` refers to it.
"""

import base64
import datetime
import enum
import io
import queue
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from hubbub.checkpoints.arrays import Arrays, is_plain_array
from hubbub.checkpoints.file import PICKLE, Tagged, ZipWriter
from hubbub.checkpoints.names import Resolver
from hubbub.checkpoints.outside import constants
from hubbub.checkpoints.pickling import Pickler
from hubbub.core.agent import HIDDEN, Agent
from hubbub.core.agentset import AgentSet, members_of, selection_of
from hubbub.core.calendar import Calendar, model_of
from hubbub.core.columns import frozen
from hubbub.core.engine import Engine, engine_of, has_engine
from hubbub.core.errors import InputError
from hubbub.core.identity import id_of, is_added, is_removed, stream_of
from hubbub.core.random import Stream, owner_of
from hubbub.core.reflection import SIMPLE, attributes_of, is_named_tuple
from hubbub.core.sets import layout_of
from hubbub.core.stand_ins import plain_class
from hubbub.messaging.message import Absent, Away, Message
from hubbub.messaging.perception import View, viewed
from hubbub.space.base import Space
from hubbub.space.nearby import Nearby

T = TypeVar("T")

AS_TEXT: dict[type, Callable[[str], object]] = {
    complex: complex,
    Fraction: Fraction,
    Decimal: Decimal,
    datetime.date: datetime.date.fromisoformat,
}
QUEUES = {cls.__name__: cls for cls in (queue.Queue, queue.LifoQueue, queue.PriorityQueue)}
MAPPINGS = {cls.__name__: cls for cls in (dict, Counter, OrderedDict, defaultdict)}


def own_attributes(agent: Agent) -> dict[str, object]:
    """All but those that hubbub keeps on an agent."""
    return {name: value for name, value in attributes_of(agent).items() if name not in HIDDEN}


class Encoder:
    def __init__(self, engine: Engine, writer: ZipWriter, subscriptions: list[Any]) -> None:
        self.engine, self.writer = engine, writer
        self._resolver = Resolver(type(engine.model))
        self.named: dict[Any, int] = {}  # classes and functions
        self.nodes: list[Tagged | None] = []
        self.places: dict[int, tuple[int, object]] = {}  # by identity, with the value that has it
        self.pickled: dict[int, tuple[int, object, str]] = {}  # with its number and `where`
        self.pickled_classes: set[type] = set()
        self.subscriptions = [s for s in subscriptions if s.is_models_own]
        self.where = ""  # the attribute that is being encoded, for messages
        self.arrays = Arrays(self)
        self.owners: list[object] = [engine.model]  # all whose attributes are stored one by one
        self._constants = constants(engine, self._resolver.is_plain)
        self._waiting: list[tuple[int, Callable[[Any], Tagged], object, str]] = []

    def name(self, thing: object) -> int:
        thing = plain_class(thing)  # `type(agent)` on the compiled engine
        return self.named.setdefault(thing, len(self.named))

    def attributes(self, title: str, attributes: dict[str, object]) -> dict[str, object]:
        encoded = {}
        for name, value in attributes.items():
            self.where = f"{title}.{name}"
            encoded[name] = self(value)
        return encoded

    def each(self, values: Iterable[object]) -> list[object]:
        return [value if type(value) in SIMPLE else self(value) for value in values]

    def __call__(self, value: object) -> object:
        if type(value) in SIMPLE:
            return value
        if (found := self._of_this_model(value) or self._unchanging(value)) is not None:
            return found
        if describe := self._how_to_describe(value):
            return self.node(value, describe)
        number, *_ = self.pickled.setdefault(id(value), (len(self.pickled), value, self.where))
        return ["pickled", number]

    def node(self, value: T, describe: Callable[[T], Tagged]) -> Tagged:
        if id(value) not in self.places:
            self.places[id(value)] = len(self.nodes), value
            self._waiting.append((len(self.nodes), describe, value, self.where))
            self.nodes.append(None)
        return ["@", self.places[id(value)][0]]

    def _of_this_model(self, value: object) -> Tagged | None:
        engine = self.engine
        if isinstance(value, Agent) and getattr(value, "model", None) is engine.model:
            return self.node(value, self._removed) if is_removed(value) else ["agent", id_of(value)]
        if value is engine.model or value is engine.model.event_bus:
            return ["model" if value is engine.model else "bus"]
        if isinstance(value, Space) and engine_of(value) is engine:
            return ["space", [space is value for space in engine.spaces].index(True)]
        if type(value) is AgentSet and engine_of(value) is engine:
            _, base, low, high = selection_of(value)
            if base is None:
                return ["chosen", self.writer.array(engine.store.ids(members_of(value)))]
            return ["agents", self(base), low, high]
        if isinstance(value, Stream):
            return self._stream(value)
        if isinstance(value, (type, FunctionType)) and self._resolver.can_name(value):
            return ["named", self.name(value)]
        if id(value) in self._constants and SIMPLE.issuperset(map(type, _flat(value))):
            return self.node(value, self._constant)
        if type(value) is MethodType and value.__name__ == "cancel":
            owner: Any = value.__self__
            if getattr(owner, "is_models_own", False) and engine_of(owner) is engine:
                return ["cancel", None if owner.is_cancelled else self.subscriptions.index(owner)]
        return None

    def _stream(self, stream: Stream) -> Tagged | None:
        if stream is self.engine.streams.model:
            return ["stream", None]
        if (owner := owner_of(stream)) is None:
            owner = self._owners_of_streams.get(id(stream))
        return None if owner is None else ["stream", id_of(owner)]

    @cached_property
    def _owners_of_streams(self) -> dict[int, Agent]:
        return {id(stream_of(agent)): agent for agent in self.engine.store.living_objects()}

    def _unchanging(self, value: Any) -> Tagged | None:
        cls = type(value)
        if cls is tuple:
            return ["tuple", self.each(value)]
        if cls is frozenset:
            return self._set(value)
        if isinstance(value, enum.Enum):
            is_member = cls.__members__.get(value.name) is value  # a mixture of flags is not
            return ["enum", self.name(cls), value.name if is_member else value.value]
        if is_named_tuple(cls) and not getattr(value, "__dict__", None):
            return ["named tuple", self.name(cls), self.each(value)]
        options = getattr(cls, "__dataclass_params__", None)
        if options and options.frozen and options.eq and self._resolver.is_plain(cls):
            return self._record(value)
        if cls in AS_TEXT or isinstance(value, Path):
            return ["text", cls.__name__, str(value)]
        if cls is datetime.datetime and not value.fold and _is_told_by_offset(value.tzinfo):
            return ["datetime", value.isoformat()]
        if cls is datetime.timedelta:
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if cls is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if cls is range:
            return ["range", value.start, value.stop, value.step]
        if cls in (np.void, np.record) and is_plain_array(row := np.asarray(value)):
            return ["row", self(row)]  # which is a view
        if isinstance(value, np.generic) and not value.dtype.hasobject:
            return ["scalar", self.writer.array(np.asarray(value))]
        if cls is Away:
            return ["away", value.key, value.container, self(value.passport)]
        if cls is Absent or cls is View:
            return ["absent", value.name] if cls is Absent else ["view", self(viewed(value))]
        if cls is MethodType and self._resolver.can_name(value.__func__):
            return ["method", self.name(value.__func__), self(value.__self__)]
        return None

    def _how_to_describe(self, value: Any) -> Callable[[Any], Tagged] | None:
        cls = type(value)
        if cls is list:
            return lambda items: ["list", self.each(items)]
        if cls is set:
            return self._set
        if cls is deque:
            return lambda items: ["deque", self.each(items), items.maxlen]
        if QUEUES.get(cls.__name__) is cls:
            return self._queue
        if cls is Nearby:
            return lambda items: ["nearby", self.each(items)]
        if MAPPINGS.get(cls.__name__) is cls and not getattr(value, "__dict__", None):
            return self._mapping
        if cls is Calendar:
            return lambda it: ["calendar", *self.each([it.start, it.step, model_of(it)])]
        if cls is Message:
            return lambda it: ["message", {n: self(getattr(it, n)) for n in Message.__slots__}]
        if is_plain_array(value):
            return self.arrays.describe
        if cls is np.random.Generator and _is_usual(value.bit_generator):
            return lambda it: ["generator of", self(it.bit_generator)]
        if _is_usual(value):  # `spawn` draws on its seed, and not on its state
            return lambda it: ["bits", it.state, self(it.seed_seq)]
        if cls is np.random.SeedSequence:
            return lambda it: ["seeds", {name: frozen(each) for name, each in it.state.items()}]
        if cls is random.Random and len(vars(value)) == 1:
            return lambda it: ["random", self(it.getstate())]
        if cls is getattr(sys.modules.get("polars"), "DataFrame", None):
            return None if sys.modules["polars"].Object in value.dtypes else self._frame
        is_anothers = is_added(value) if isinstance(value, Agent) else has_engine(value)
        if self._resolver.is_plain(cls) and not is_anothers:
            return lambda it: ["object", self._attributes(it), self.name(cls)]
        return None

    def _set(self, items: set[object] | frozenset[object]) -> Tagged:
        layout = layout_of(items)
        return [type(items).__name__, self.each(items), *([layout] if layout else [])]

    def _record(self, record: object) -> Tagged:
        """Described at once, so that it comes after the records that it is made from."""
        if id(record) not in self.places:
            node = ["record", self.name(type(record)), self._attributes(record)]
            self.places[id(record)] = len(self.nodes), record
            self.nodes.append(node)
        return ["@", self.places[id(record)][0]]

    def _constant(self, value: object) -> Tagged:
        cls = None if type(value) is object else self.name(type(value))
        return ["constant", self._attributes(value), cls, self._constants[id(value)][0]]

    def _attributes(self, owner: object) -> dict[str, object]:
        self.owners.append(owner)
        return {name: self(value) for name, value in attributes_of(owner).items()}

    def _removed(self, agent: Agent) -> Tagged:
        own = own_attributes(agent) | self.engine.store.fields_of_removed(agent)
        return ["removed", self.attributes(agent.name, own), self.name(type(agent)), id_of(agent)]

    def _mapping(self, items: dict[object, object]) -> Tagged:
        factory = self(getattr(items, "default_factory", None))
        return [type(items).__name__, self.each(items), self.each(items.values()), factory]

    def _queue(self, it: queue.Queue[object]) -> Tagged:
        return ["queue", self(it.queue), type(it).__name__, it.maxsize, it.unfinished_tasks]

    def _frame(self, frame: Any) -> Tagged:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        return ["frame", self.writer.blob(buffer.getvalue(), "parquet")]

    def finish(self) -> None:
        """Describe all nodes, and pickle what is left. Either can lead to more of the other."""
        pickler = Pickler(self)
        while True:
            while self._waiting:
                place, describe, value, self.where = self._waiting.pop()
                self.nodes[place] = describe(value)
            if self.pickled.keys() <= pickler.added and pickler.seen.keys().isdisjoint(self.places):
                break
            pickler = Pickler(self)
            for _, value, where in list(self.pickled.values()):
                self.where = where
                pickler.add(value)
        if self.pickled:
            self.writer.blob(pickler.buffer.getvalue(), "", PICKLE)
            self.pickled_classes = set(map(type, pickler.seen.values()))
        for owner in self.owners:
            own = getattr(owner, "__dict__", None)
            if id(own) in self.places or (own is not None and id(own) in pickler.seen):
                raise InputError(
                    f"The model holds the __dict__ of a {type(owner).__name__}, which would no "
                    "longer follow its attributes. Keep the object itself, or a copy of the dict."
                )

    def outside_pickle(self, value: Any) -> object:
        """How pickle refers to a value that is stored as data, or None."""
        if id(value) in self.places:
            return ["@", self.places[id(value)][0]]
        if type(value) in (np.void, np.record):
            return self._unchanging(value)
        if is_plain_array(value) and value.dtype != object:
            return self(value)
        if type(value) in (set, frozenset) and SIMPLE.issuperset(map(type, _flat(tuple(value)))):
            return self(value) if layout_of(value) else None
        return self._of_this_model(value)


def _flat(value: object) -> list[object]:
    """The items of a tuple or the attributes of an object, and of the tuples among those."""
    items = value if type(value) is tuple else attributes_of(value).values()
    return [each for item in items for each in (_flat(item) if type(item) is tuple else [item])]


def _is_usual(bits: object) -> bool:
    return type(bits) is np.random.PCG64 and type(bits.seed_seq) is np.random.SeedSequence


def _is_told_by_offset(zone: datetime.tzinfo | None) -> bool:
    return zone is None or (type(zone) is datetime.timezone and zone.tzname(None).startswith("UTC"))
