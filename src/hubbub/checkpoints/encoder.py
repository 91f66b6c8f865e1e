"""Turns any value into JSON. decoder.py is the reverse, case by case.

None, bools, numbers and text stand for themselves. Anything else is a list that begins with a
tag. What can change, and so may be shared, goes once into `nodes`, and `["@", n]` refers to it.
"""

import base64
import datetime
import enum
import io
import json
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import cloudpickle
import numpy as np

from hubbub.checkpoints.file import PICKLE, Writer
from hubbub.checkpoints.names import Names, is_named_tuple
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.columns import frozen
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError
from hubbub.core.random import Stream
from hubbub.messaging.message import Absent, Away, Message
from hubbub.messaging.perception import View
from hubbub.space.base import Space
from hubbub.space.layer import Layer
from hubbub.space.nearby import Nearby

SIMPLE = frozenset({type(None), bool, int, float, str})
AS_TEXT: dict[type, Callable[[str], Any]] = {
    complex: complex,
    Fraction: Fraction,
    Decimal: Decimal,
    datetime.date: datetime.date.fromisoformat,
}
MAPPINGS = {cls.__name__: cls for cls in (dict, Counter, OrderedDict, defaultdict)}
AGENTS_OWN = frozenset(
    {"model", "_id", "_name", "_removed", "_stream", "_home", "_pos", "_elsewhere", "_ref"}
)


def attributes_of(owner: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(owner)
    return (state[0] or {}) | state[1] if type(state) is tuple else state or {}


def own_attributes(agent: Agent[Any]) -> dict[str, Any]:
    """All but those that hubbub keeps on an agent."""
    return {name: value for name, value in attributes_of(agent).items() if name not in AGENTS_OWN}


class Encoder:
    def __init__(self, engine: Engine, writer: Writer) -> None:
        self.engine, self.writer = engine, writer
        self._names = Names(type(engine.model))
        self.named: dict[Any, int] = {}  # classes and functions
        self.nodes: list[Any] = []
        self.places: dict[int, tuple[int, Any]] = {}  # by identity; held, so that it stays theirs
        self.pickled: dict[int, tuple[int, Any, str]] = {}
        self.subscriptions = [s for s in engine.model._runner.subscriptions if s.is_models_own]
        self.where = ""  # the attribute that is being encoded, for messages
        self._waiting: list[tuple[int, Callable[[Any], Any], Any, str]] = []
        self._owners_of_streams: dict[int, Any] | None = None

    def name(self, thing: Any) -> int:
        thing = vars(thing).get("_plain", thing)  # `type(agent)` on the compiled engine
        return self.named.setdefault(thing, len(self.named))

    def attributes(self, title: str, attributes: dict[str, Any]) -> dict[str, Any]:
        encoded = {}
        for name, value in attributes.items():
            self.where = f"{title}.{name}"
            encoded[name] = self(value)
        return encoded

    def each(self, values: Any) -> list[Any]:
        return [value if type(value) in SIMPLE else self(value) for value in values]

    def __call__(self, value: Any) -> Any:
        if type(value) in SIMPLE:
            return value
        if (found := self._of_this_model(value) or self._unchanging(value)) is not None:
            return found
        if describe := self._how_to_describe(value):
            return self._node(value, describe)
        return [
            "pickled",
            self.pickled.setdefault(id(value), (len(self.pickled), value, self.where))[0],
        ]

    def _node(self, value: Any, describe: Callable[[Any], Any]) -> list[Any]:
        if id(value) not in self.places:
            self.places[id(value)] = len(self.nodes), value
            self._waiting.append((len(self.nodes), describe, value, self.where))
            self.nodes.append(None)
        return ["@", self.places[id(value)][0]]

    def _of_this_model(self, value: Any) -> list[Any] | None:
        engine = self.engine
        if isinstance(value, Agent) and getattr(value, "model", None) is engine.model:
            return self._node(value, self._removed) if value._removed else ["agent", value._id]
        if value is engine.model or value is engine.bus:
            return ["model" if value is engine.model else "bus"]
        if isinstance(value, Space) and value._engine is engine:
            return ["space", [space is value for space in engine.spaces].index(True)]
        if type(value) is AgentSet and value._engine is engine:
            if value._base is None:
                return ["chosen", self.writer.array(engine.ids(value._members()))]
            return ["agents", self(value._base), value._low, value._high]
        if isinstance(value, Stream):
            return self._stream(value)
        if isinstance(value, (type, FunctionType)) and self._names.can_name(value):
            return ["named", self.name(value)]
        if type(value) is MethodType and value.__name__ == "cancel":
            owner: Any = value.__self__
            if getattr(owner, "is_models_own", False) and owner._engine is engine:
                return ["cancel", None if owner.is_cancelled else self.subscriptions.index(owner)]
        return None

    def _stream(self, stream: Any) -> list[Any] | None:
        if stream is self.engine._model_stream:
            return ["stream", None]
        if hasattr(stream, "_agent"):  # a view of native memory
            return ["stream", stream._agent._id]
        if self._owners_of_streams is None:
            self._owners_of_streams = {id(a._stream): a for a in self.engine.living_objects()}
        owner = self._owners_of_streams.get(id(stream))
        return None if owner is None else ["stream", owner._id]

    def _unchanging(self, value: Any) -> list[Any] | None:
        cls = type(value)
        if cls is tuple or cls is frozenset:
            return [cls.__name__, self.each(value)]
        if isinstance(value, enum.Enum):
            is_member = cls.__members__.get(value.name) is value  # a mixture of flags is not
            return ["enum", self.name(cls), value.name if is_member else value.value]
        if is_named_tuple(cls):
            return ["named tuple", self.name(cls), self.each(value)]
        options = getattr(cls, "__dataclass_params__", None)
        if options and options.frozen and options.eq and self._names.is_plain(cls):
            return ["record", self.name(cls), self._attributes(value)]
        if cls in AS_TEXT or isinstance(value, Path):
            return ["text", cls.__name__, str(value)]
        if cls is datetime.datetime and type(value.tzinfo) in (type(None), datetime.timezone):
            return ["datetime", value.isoformat()]
        if cls is datetime.timedelta:
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if cls is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if cls is range:
            return ["range", value.start, value.stop, value.step]
        if isinstance(value, np.generic):
            return ["scalar", self.writer.array(np.asarray(value))]
        if cls is Away:
            return ["away", value.key, value.container, self(value.passport)]
        if cls is Absent or cls is View:
            return ["absent", value.name] if cls is Absent else ["view", self(value._agent)]
        if cls is MethodType and self._names.can_name(value.__func__):
            return ["method", self.name(value.__func__), self(value.__self__)]
        return None

    def _how_to_describe(self, value: Any) -> Callable[[Any], Any] | None:
        cls = type(value)
        if cls is list or cls is set:
            return lambda items: [cls.__name__, self.each(items)]
        if cls is deque:
            return lambda items: ["deque", self.each(items), items.maxlen]
        if cls is Nearby:
            return lambda items: ["nearby", self.each(items)]
        if MAPPINGS.get(cls.__name__) is cls:
            return self._mapping
        if cls is Message:
            return lambda it: ["message", {n: self(getattr(it, n)) for n in Message.__slots__}]
        if (cls is np.ndarray or isinstance(value, Layer)) and value.dtype.names is None:
            return None if value.dtype.kind == "T" else self._array  # NumPy pickles such text
        if cls is np.random.Generator and type(bits := value.bit_generator) is np.random.PCG64:
            return self._generator if type(bits.seed_seq) is np.random.SeedSequence else None
        if cls is random.Random:
            return lambda it: ["random", self(it.getstate())]
        if cls is getattr(sys.modules.get("polars"), "DataFrame", None):
            return None if sys.modules["polars"].Object in value.dtypes else self._frame
        is_anothers = hasattr(value, "_id" if isinstance(value, Agent) else "_engine")
        if self._names.is_plain(cls) and not is_anothers:
            return lambda it: ["object", self._attributes(it), self.name(cls)]
        return None

    def _attributes(self, owner: Any) -> dict[str, Any]:
        return {name: self(value) for name, value in attributes_of(owner).items()}

    def _removed(self, agent: Agent[Any]) -> list[Any]:
        own = own_attributes(agent)
        return ["removed", self.attributes(agent.name, own), self.name(type(agent)), agent._id]

    def _generator(self, generator: Any) -> list[Any]:
        bits = generator.bit_generator  # `spawn` draws on its seed, and not on its state
        seed = {name: frozen(each) for name, each in bits.seed_seq.state.items()}
        return ["generator", bits.state, seed]

    def _mapping(self, items: Any) -> list[Any]:
        factory = self(getattr(items, "default_factory", None))
        return [type(items).__name__, self.each(items), self.each(items.values()), factory]

    def _array(self, array: Any) -> list[Any]:
        if array.dtype == object:
            return ["objects", self.each(array.ravel()), array.shape]
        whole = array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if whole is array or whole.dtype != array.dtype or not whole.flags.forc:
            if type(array) is np.ndarray:
                return ["array", self.writer.array(array)]
            whole = array = np.array(array, order="C", subok=True)
        # A view stays one, so that a write to it still reaches what it views.
        base = self(whole if type(whole) is np.ndarray else self._plain_twin(whole))
        layout = array.shape, array.ctypes.data - whole.ctypes.data, array.strides
        network = self(getattr(array, "_network", None))
        return ["array view", base, layout, isinstance(array, Layer), network]

    def _plain_twin(self, layer: Any) -> Any:
        """The one plain array that stands for the memory that a layer owns."""
        return self.places.setdefault(-id(layer), (-1, (layer, np.array(layer))))[1][1]

    def _frame(self, frame: Any) -> list[Any]:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        return ["frame", self.writer.blob(buffer.getvalue(), "parquet")]

    def finish(self) -> None:
        """Describe all nodes, and pickle what is left. Either can lead to more of the other."""
        content = b""
        while self._waiting or (self.pickled and not content):
            while self._waiting:
                place, describe, value, self.where = self._waiting.pop()
                self.nodes[place] = describe(value)
            content = self._pickle() if self.pickled else b""
        if content:
            self.writer.blob(content, "", PICKLE)

    def outside_pickle(self, value: Any) -> Any:
        """How pickle refers to a value that is stored as data, or None."""
        if id(value) in self.places:
            return ["@", self.places[id(value)][0]]
        return self._of_this_model(value)

    def _pickle(self) -> bytes:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer)
        pickler.encoder = self
        for _, value, where in list(self.pickled.values()):
            try:
                pickler.dump(value)
            except Exception as error:
                raise InputError(
                    f"{where} holds a {type(value).__name__}, which cannot be stored "
                    f"({error}). Keep it in a global or a class attribute, or drop it first."
                ) from None
        return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    encoder: Encoder

    def persistent_id(self, value: Any) -> str | None:
        found = None if type(value) in SIMPLE else self.encoder.outside_pickle(value)
        return None if found is None else json.dumps(found)
