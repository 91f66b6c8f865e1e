"""The reverse of encoder.py. Nodes are made empty and filled afterwards, which allows cycles."""

import base64
import datetime
import io
import json
import pathlib
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from hubbub.checkpoints.arrays import Array
from hubbub.checkpoints.encoder import AS_TEXT, MAPPINGS, QUEUES
from hubbub.checkpoints.file import PICKLE, ZipReader
from hubbub.checkpoints.names import Resolver
from hubbub.checkpoints.outside import constants
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.calendar import Calendar, for_model
from hubbub.core.engine import Engine
from hubbub.core.reflection import attributes_of
from hubbub.core.sets import frozen_set, lay_out
from hubbub.core.stand_ins import plain_class
from hubbub.core.store import Ids, Members
from hubbub.messaging.message import Absent, Away, Message
from hubbub.messaging.perception import View
from hubbub.space import nearby
from hubbub.space.edge_layer import EdgeLayer
from hubbub.space.keyed_layer import Table, keyed
from hubbub.space.layer import Layer
from hubbub.space.map import Map
from hubbub.space.nearby import Nearby
from hubbub.space.network import Network
from hubbub.space.node_layer import on_network
from hubbub.space.raster import MESH_SIZE, Raster

_FROM_TEXT = {cls.__name__: read for cls, read in AS_TEXT.items()}
_UNMADE = object()


class Decoder:
    def __init__(
        self, engine: Engine, reader: ZipReader, named: list[Any], nodes: list[Any]
    ) -> None:
        self.engine, self.reader, self.named, self._nodes = engine, reader, named, nodes
        self._resolver = Resolver(type(engine.model))
        self.made: list[Any] = [_UNMADE] * len(nodes)
        self.subscriptions: list[Any] = []
        self._removed: dict[int, Agent] = {}
        self._is_hashing = False
        self._ready_to_hash: set[int] = set()
        self._living: dict[int, Agent | None] = {}
        self._intercepted: Callable[[type], set[str]] = cache(_intercepted)

    def agent(self, id: int) -> Agent:
        if id not in self._living:
            self._living[id] = self.engine.names.living(id)
        found = self._living[id]
        return self._removed[id] if found is None else found

    def members(self, ids: Ids) -> Members:
        if len(members := self.engine.store.with_ids(ids)) < len(ids):
            raise ValueError("it refers to agents that it does not hold")
        return members

    def pieces(self, stored: object) -> Iterator[Members]:
        """Those of a column of ids, in the reader's pieces."""
        return map(self.members, self.reader.pieces(stored))

    def each(self, values: list[object]) -> list[Any]:
        return [self(value) if type(value) is list else value for value in values]

    def keys(self, values: list[object]) -> list[Any]:
        """`each`, for values that may be hashed before `fill` has got to their attributes."""
        was_hashing, self._is_hashing = self._is_hashing, True
        try:
            return self.each(values)
        finally:
            self._is_hashing = was_hashing

    def _node(self, place: int) -> object:
        node = self._nodes[place]
        if self.made[place] is _UNMADE:
            self.made[place] = self._make(node)
        made = self.made[place]
        may_be_key = self._is_hashing and node[0] in ("object", "record")
        if may_be_key and place not in self._ready_to_hash:
            self._ready_to_hash.add(place)
            if node[0] == "record":
                self.each(list(node[2].values()))
            elif isinstance(type(made).__hash__, FunctionType):  # and not that of `object`
                self.set_attributes(made, node[1])
        return made

    def set_attributes(self, owner: object, attributes: dict[str, object]) -> None:
        intercepted = self._intercepted(type(owner))
        for name, value in attributes.items():
            if name in intercepted:  # its setter has done its work on this value already
                vars(owner)[name] = self(value)
            else:
                object.__setattr__(owner, name, self(value))

    def __call__(self, stored: Any) -> Any:
        engine = self.engine
        match stored:
            case ["@", place]:
                return self._node(place)
            case ["agent", id]:
                return self.agent(id)
            case ["tuple", items]:
                return tuple(self.each(items))
            case ["enum", cls, which]:
                return self.named[cls][which] if type(which) is str else self.named[cls](which)
            case ["named", place]:
                return self.named[place]
            case ["model" | "bus" as which]:
                return engine.model if which == "model" else engine.model.event_bus
            case ["space", place]:
                return engine.spaces[place]
            case ["chosen", ids]:
                members = self.members(self.reader.array(ids))
                return AgentSet(engine, engine.store.fixed_roster(members))
            case ["agents", base, low, high]:
                base = self(base)
                return AgentSet(engine, engine.store.roster(base), base, int(low), int(high))
            case ["stream", id]:
                return engine.streams.model if id is None else self.agent(id).random
            case ["cancel", place]:
                return _do_nothing if place is None else self.subscriptions[place].cancel
            case ["method", function, owner]:
                return MethodType(self.named[function], self(owner))
            case ["pickled", place]:
                return self._unpickler.nth(place)
            case list():
                return self._unchanging(stored)
        return stored

    def _unchanging(self, stored: list[Any]) -> object:
        match stored:
            case ["frozenset", items, *layout]:
                return frozen_set(self.keys(items), *layout)
            case ["named tuple", cls, items]:
                return self.named[cls]._make(self.each(items))
            case ["record", cls, fields]:
                record = self._blank(cls)
                self.set_attributes(record, fields)
                return record
            case ["text", kind, text]:
                return _FROM_TEXT.get(kind, pathlib.Path)(text)
            case ["datetime", text]:
                return datetime.datetime.fromisoformat(text)
            case ["timedelta", *numbers]:
                return datetime.timedelta(*numbers)
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["range", *numbers]:
                return range(*numbers)
            case ["row", array]:
                return self(array)[()]
            case ["scalar", array]:
                return self.reader.array(array)[()]
            case ["away", name, container, passport]:
                return Away(name, container, self(passport))
            case ["absent", name]:
                return Absent(name)
            case ["view", agent]:
                return View(self(agent))
        raise ValueError(f"it holds a {stored[0]!r}")

    def _blank(self, place: int) -> object:
        if not self._resolver.is_plain(cls := self.named[place]):
            raise ValueError(f"{cls.__name__} is no longer a plain class")
        return cls.__new__(cls)

    def _make(self, node: list[Any]) -> object:
        match node:
            case ["list" | "set" as kind, *_]:
                return [] if kind == "list" else set()
            case ["deque", _, longest]:
                return deque(maxlen=longest)
            case ["queue", _, name, longest, _]:
                return QUEUES[name](longest)
            case ["nearby", _]:
                return Nearby([], self.engine)
            case ["message", _]:
                return object.__new__(Message)
            case ["calendar", start, step, model]:
                return for_model(Calendar(self(start), self(step)), self(model))
            case ["object", _, cls]:
                return self._blank(cls)
            case ["record", *_]:
                return self._unchanging(node)
            case ["constant", attributes, cls, name]:
                return self._constant(attributes, cls, name)
            case ["removed", _, cls, id]:
                if not 0 <= id < self.engine.store.next_id:
                    raise ValueError(f"there never was an agent {id}")
                self._removed[id] = self.engine.store.revive_removed(self.named[cls], id)
                return self._removed[id]
            case ["objects", _, shape]:  # of format 1
                return np.empty(shape, object)
            case ["objects", _, shape, order, is_layer, network]:
                return _as_layer(np.empty(shape, object, order), is_layer, self(network))
            case ["array", stored]:
                return self.reader.array(stored)
            case ["array view", base, layout, is_layer, network, *dtype]:
                return _as_layer(self._view(self(base), layout, *dtype), is_layer, self(network))
            case ["seeds", state]:
                return np.random.SeedSequence(**state)
            case ["bits", state, seeds]:
                (bits := np.random.PCG64(self(seeds))).state = state
                return bits
            case ["generator of", bits]:
                return np.random.Generator(self(bits))
            case ["generator", state, *seeds]:  # of format 1
                seed = np.random.SeedSequence(**seeds[0]) if seeds else None
                generator = np.random.default_rng(seed)
                generator.bit_generator.state = state
                return generator
            case ["random", state]:
                (source := random.Random()).setstate(self(state))
                return source
            case ["frame", name]:
                import polars as pl

                return pl.read_parquet(self.reader.blob(name))
        return MAPPINGS[node[0]]()

    def _view(self, base: Array, layout: list[Any], like: object = None) -> Array:
        shape, offset, strides = layout
        dtype = (base if like is None else self.reader.array(like)).dtype
        if base.dtype.hasobject or dtype.hasobject:
            raise ValueError("it holds a view of objects")
        return np.ndarray(shape, dtype, base, offset, strides)

    def _constant(self, attributes: dict[str, object], cls: int | None, name: str) -> object:
        """The program's own object, unless that has gone or now has other attributes."""
        made = object() if cls is None else self._blank(cls)
        self.set_attributes(made, attributes)
        for title, known in self._constants.values():
            is_alike = type(known) is type(made) and attributes_of(known) == attributes_of(made)
            if title == name and is_alike:
                return known
        return made

    @cached_property
    def _constants(self) -> dict[int, tuple[str, object]]:
        return constants(self.engine, self._resolver.is_plain)

    def make_removed(self) -> None:
        for place, node in enumerate(self._nodes):
            if node[0] == "removed":
                self._node(place)

    def fill(self, locked: list[int]) -> None:
        """Sets and dicts come late, as a key's hash may depend on its attributes. What holds
        something pickled comes last, as unpickling may look into any other node."""
        kinds = [node[0] for node in self._nodes]
        for place, kind in enumerate(kinds):
            if kind != "record":
                self._node(place)
        is_late = [self.reader.has_pickle and _holds_pickled(node) for node in self._nodes]
        is_hashed = [kind == "set" or kind in MAPPINGS for kind in kinds]
        order = sorted(range(len(kinds)), key=is_hashed.__getitem__)
        for place in (each for each in order if not is_late[each]):
            self._fill(self._node(place), self._nodes[place])
        late = [place for place in order if is_late[place]]
        for place in late:
            self._outline(self.made[place], self._nodes[place])
        for place in late:
            self._fill(self._node(place), self._nodes[place])
        for place in locked:
            self.made[place].flags.writeable = False

    def _outline(self, made: Any, node: list[Any]) -> None:
        """Give a container its length, which an iterator over it needs when it is unpickled."""
        if node[0] in ("list", "deque"):
            made.extend([None] * len(node[1]))
        elif node[0] in MAPPINGS and not _holds_pickled(node[1]):
            for key in self.keys(node[1]):
                made[key] = None

    def _fill(self, made: Any, node: list[Any]) -> None:
        match node:
            case ["list", items]:
                made[:] = self.each(items)
            case ["deque", items, _] if made:
                for place, item in enumerate(self.each(items)):
                    made[place] = item
            case ["deque", items, _]:
                made.extend(self.each(items))
            case ["set", items, *layout]:
                lay_out(made, self.keys(items), *layout)
            case ["queue", items, _, _, unfinished]:
                made.queue, made.unfinished_tasks = self(items), unfinished
            case ["nearby", items]:
                nearby.refill(made, self.each(items))
            case ["objects", items, *_]:
                for place, item in enumerate(self.each(items)):
                    made.flat[place] = item
            case ["message" | "object", attributes, *_]:
                self.set_attributes(made, attributes)
            case ["removed", attributes, *_]:
                fill = partial(self.set_attributes, made, attributes)
                self.engine.store.restore_removed(made, attributes, fill)
            case [kind, keys, values, factory] if kind in MAPPINGS:
                for key, value in zip(self.keys(keys), self.each(values), strict=True):
                    made[key] = value
                if factory is not None:
                    made.default_factory = self(factory)

    @cached_property
    def _unpickler(self) -> "_Unpickler":
        return _Unpickler(self)


class _Unpickler(pickle.Unpickler):
    def __init__(self, decode: Decoder) -> None:
        super().__init__(io.BytesIO(decode.reader.blob(PICKLE)))
        self._decode, self._loaded = decode, list[object]()

    def nth(self, place: int) -> object:
        while len(self._loaded) <= place:
            self._loaded.append(self.load())
        return self._loaded[place]

    def persistent_load(self, text: str) -> object:
        return self._decode.keys([json.loads(text)])[0]


def _holds_pickled(stored: object) -> bool:
    return '["pickled", ' in json.dumps(stored)


def _as_layer(array: Array, is_layer: bool, home: Network | tuple[object, Table] | None) -> Array:
    """`home` is the network of a layer of nodes, or else a space and a layer's table."""
    if not isinstance(home, tuple):
        return on_network(array, home) if home else array.view(Layer) if is_layer else array
    space, table = home
    if isinstance(space, Network) and table.dtype == np.int64 and table.shape == array.shape:
        return keyed(EdgeLayer, array, space, table)
    if isinstance(space, Map) and table.dtype == np.float64 and table.shape == (MESH_SIZE,):
        return keyed(Raster, array, space, table)
    raise ValueError("a layer does not fit its space")


def _intercepted(cls: type) -> set[str]:
    """The attributes that have a setter of the user's."""
    lineage = plain_class(cls).__mro__  # not that of a compiled agent's proxy
    bases = [base for base in lineage if not base.__module__.startswith("hubbub.")]
    found = {name: each for base in bases[::-1] for name, each in vars(base).items()}
    setters = {name: each for name, each in found.items() if hasattr(type(each), "__set__")}
    return {name for name, each in setters.items() if type(each) is not MemberDescriptorType}


def _do_nothing() -> None:
    """Cancels a subscription that has been cancelled."""
