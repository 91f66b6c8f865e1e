"""Python objects for agents that live in native memory.

An agent's object belongs to a subclass of the user's class, made here, whose fields are
properties. The user's class itself stays untouched, and so stays fast on the Python engine.
"""

import enum
import inspect
import itertools
import warnings
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, ClassVar, SupportsIndex

import numpy as np

from hubbub.compiled import native_engine, native_index
from hubbub.compiled.compiler.typesystem.types import ABSENT
from hubbub.compiled.limits import limit_error, uncatchable
from hubbub.compiled.memory import RowColumn
from hubbub.compiled.native import accessors
from hubbub.compiled.native.instances import place_of
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.python_api import HAS_USUAL_OBJECTS
from hubbub.core.agent import NATIVE, Agent
from hubbub.core.errors import AccessError, RunError
from hubbub.core.fields import Field, schema_of
from hubbub.core.protocols import ModelLike
from hubbub.core.random import MASK_64, Stream
from hubbub.core.stand_ins import set_class, stand_in, stood_for
from hubbub.core.types import Choice, Number, Opaque, Ref, leaves

OURS = frozenset({"model", "_ref", "_id", "_name", "_stream", "_row_handle"})  # in an object's dict
REMOVED = "_removed"  # the attribute that `is_removed` reads

# The reference of an agent that is on this engine. See native/layout.py.
ref_of: Callable[[object], int] = attrgetter("_ref")

# An agent's own dict, which lacks the attributes that are in columns.
dict_of: Callable[[object], dict[str, Any]] = next(
    vars(base)["__dict__"].__get__ for base in Agent.__mro__ if "__dict__" in vars(base)
)

_numbers = itertools.count()


def gone(agent: "Agent | Proxy") -> RunError:
    if (ref := ref_of(agent)) >= NEWBORN_REF:
        return never_added() if ref == NEWBORN_REF else not_added()
    return limit_error(
        f"{agent.name} was removed in an earlier step, and the compiled engine has reused its "
        "memory. Test `agent.removed` before using its fields."
    )


def never_added() -> RunError:
    return limit_error(
        "Compiled code made this agent, but did not add it in the same turn, so it is gone. "
        "Keep its arguments instead, and make it when it is to be added."
    )


def not_added() -> RunError:
    return limit_error("This agent is in no model yet. Call model.add(agent) before using it here.")


def shadowing(cls: type, name: str) -> AccessError:
    return AccessError(
        f"{cls.__name__}.{name} is shared by the class, so compiled code would not see one "
        "agent's own. Let the class's method or attribute depend on a field instead."
    )


def is_shared(cls: type, name: str) -> bool:
    """Whether compiled code reads `name` from the class."""
    if name in schema_of(cls).fields:
        return False
    found = inspect.getattr_static(cls, name, None) if hasattr(cls, name) else None
    is_ours = name == "see_radius"
    return is_ours or (hasattr(found, "__get__") and not hasattr(found, "__set__"))


def _whole_dict(agent: "Proxy") -> Mapping[str, object]:
    """What `vars` gives the user's code."""
    engine = native_engine(agent.model)
    if engine.gives_way_to_vars(stood_for(agent)):
        return dict_of(agent)
    with engine.lock:
        is_running = bool(engine.actor_of_task) or engine.control.is_onlooker()
        return engine.attributes.open_dict(agent, is_running)


class Proxy:
    """Comes before the user's class among the bases of an agent's object."""

    __slots__ = ()

    model: ModelLike
    name: str
    _ref: int
    _plain: type[Agent]
    _has_handles: ClassVar[bool]  # whether machine code can find `_row_handle` in its objects
    _row_handle: bytes | None = None  # see native/handles.py
    _stream = None

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        problem = "A compiled agent cannot be copied or pickled. Make one: type(agent)(...)."
        native_engine(self.model).give_way(limit_error(problem))
        return self.__reduce_ex__(protocol)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "__class__":
            why = "A compiled agent cannot change its class. Remove it, and add one of the other."
            raise uncatchable(AccessError(why))
        if is_shared(self._plain, name):
            native_engine(self.model).give_way(shadowing(self._plain, name))
            setattr(self, name, value)
            return
        engine = native_engine(self.model)
        if name not in schema_of(self._plain).plain_classes and name not in OURS:
            engine.refuse_in_simultaneous_turn(name)
            engine.attributes.note(self._plain, [name])
        super().__setattr__(name, value)
        if name in OURS:  # the handle must not outlive the model that it points into
            dict_of(self)["_row_handle"] = None
        elif isinstance(self, Proxy):  # unless engine="auto" has given way to the value
            engine.access.note_write(self, name)

    _set_slowly = __setattr__  # for machine code that has taken its place

    @property
    def _removed(self) -> bool:
        engine, ref = native_engine(self.model), self._ref
        engine.access.note_read(self, REMOVED)
        return engine.refs.view[ref & SLOT_MASK] != ref

    def _positions(self) -> dict[object, object]:
        """By index."""
        found = {it: it.position(self) for it in map(native_index, native_engine(self.model).homes)}
        return {index: pos for index, pos in found.items() if pos is not None}

    @property
    def _pos(self) -> object:
        native_engine(self.model).access.note_read(self, "pos")
        return next(iter(self._positions().values()), None)

    @property
    def _elsewhere(self) -> list[object]:
        return list(self._positions())[1:] if len(native_engine(self.model).spaces) > 1 else []


def slot_of(agent: Agent | Proxy) -> int:
    """The number of its row. Raises if it has none."""
    ref = ref_of(agent)
    if abs(native_engine(agent.model).refs.view[ref & SLOT_MASK]) != ref:
        raise gone(agent)
    return ref & SLOT_MASK


def _field_property(field: Field) -> property:
    def get(agent: Proxy) -> object:
        engine = native_engine(agent.model)
        engine.access.note_read(agent, field.name)
        with engine.lock:
            return engine.fields.get(slot_of(agent), field)

    number, is_reference = next(_numbers), isinstance(field.type, Ref)
    has_choice = any(isinstance(leaf, Choice) for leaf in leaves(field.type))

    def get_quickly(agent: Proxy) -> object:
        """The model's own loops do little else. One word can be read without the lock."""
        engine, ref = native_engine(agent.model), agent._ref
        column, slot = engine.only_columns.get(number), ref & SLOT_MASK
        if column is None or engine.actor_of_task:
            engine.only_columns[number] = engine.fields.columns(field.name, field.type)[0]
            return get(agent)
        value = column.view[slot]
        if engine.refs.view[slot] != ref:
            return get(agent)
        engine.access.note_read(agent, field.name)
        if not is_reference:
            return value
        other = engine.store.proxies.get(value)
        return engine.decode(value) if other is None and value else other

    def set(agent: Proxy, value: object) -> None:
        engine, cls = native_engine(agent.model), stood_for(agent)
        if engine.gives_way_to(cls, field, value):
            object.__setattr__(agent, field.name, value)
            return
        engine.refuse_in_simultaneous_turn(field.name)
        with engine.lock:
            engine.fields.put(slot_of(agent), field, engine.fields.pack(field, value, cls))
        is_member = isinstance(value, enum.Enum) and not has_choice
        if is_member or isinstance(value, (list, np.ndarray)):
            plain = "int" if is_member else "tuple"
            warnings.warn(
                f"{cls.__name__}.{field.name} is declared as {field.type}. The "
                f"compiled engine converts this {type(value).__name__} and the Python engine does "
                f"not, so their results can differ. Store {plain}(...) of it.",
                stacklevel=4,
            )

    return property(get_quickly if is_reference or type(field.type) is Number else get, set)


class _Inferred:
    """An attribute that some model's compiled code keeps in columns. See attribute_store.py."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, agent: Proxy | None, cls: type) -> object:
        name = self._name
        if agent is not None:
            engine = native_engine(agent.model)
            engine.access.note_read(agent, name)
            with engine.lock:
                if (key := (stood_for(cls), name)) in engine.attributes.types:
                    value = engine.attributes.read(key, slot_of(agent))
                    value = engine.schedule.as_shown(agent, value)
                else:
                    value = dict_of(agent).get(name, ABSENT)
            if value is not ABSENT:
                return value
            if not hasattr(stood_for(cls), name):
                raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
        return getattr(stood_for(cls), name, self)

    def __set__(self, agent: Proxy, value: object) -> None:
        engine = native_engine(agent.model)
        with engine.lock:
            engine.attributes.write(agent, self._name, value)

    def __delete__(self, agent: Proxy) -> None:
        self.__get__(agent, type(agent))
        self.__set__(agent, ABSENT)


def expose(cls: type, name: str) -> None:
    if name not in vars(proxy_class(cls)):
        setattr(proxy_class(cls), name, _Inferred(name))


def proxy_class(cls: type) -> type[Proxy]:
    def properties() -> dict[str, object]:
        fields = schema_of(cls).fields.values()
        own = {f.name: _field_property(f) for f in fields if not isinstance(f.type, Opaque)}
        return {**own, "__dict__": property(_whole_dict)}

    made: type[Proxy] = stand_in(cls, Proxy, properties)
    if "_has_handles" not in vars(made):  # before there is any object, so that the handle is first
        can_try = HAS_USUAL_OBJECTS and not hasattr(cls, "__del__")
        made._has_handles = can_try and place_of(made, "_row_handle") == 0
    return made


def make_proxy(agent: object, model: ModelLike, ref: int, name: str | None) -> None:
    """Turn a plain agent into the view of a row."""
    dict_of(agent).update(model=model, _ref=ref, _id=ref >> SLOT_BITS, _name=name, _row_handle=None)
    agent.__class__ = proxy_class(type(agent))


def unwrap(agent: object, cls: type) -> None:
    """The reverse of `make_proxy`."""
    for name in NATIVE:
        dict_of(agent).pop(name, None)
    set_class(agent, cls)


def _state_in(words_of: Callable[[Any], memoryview]) -> Any:
    """The state of a stream that keeps it in native memory, as a high word and a low one."""

    def get(stream: Stream) -> int:
        words = words_of(stream)
        return words[0] << 64 | words[1]

    def set(stream: Stream, state: int) -> None:
        words = words_of(stream)
        words[0], words[1] = state >> 64, state & MASK_64

    return property(get, set)


class NativeStream(Stream):
    """An agent's stream, when Python code draws from it."""

    def __init__(self, agent: Any) -> None:
        self._proxy = self._agent = agent  # the second is for `owner_of`

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NativeStream) and other._proxy is self._proxy

    def __hash__(self) -> int:
        return id(self._proxy)

    def random(self) -> float:
        drawn: float | None = (handle := self._proxy._row_handle) and accessors.draw(handle)
        if drawn is None:
            native_engine(self._proxy.model).access.note_use(self._proxy)
            return super().random()
        return drawn

    def _below(self, bound: int) -> int:
        drawn: int | None = (handle := self._proxy._row_handle) and accessors.draw(handle, bound)
        if drawn is None:
            native_engine(self._proxy.model).access.note_use(self._proxy)
            return super()._below(bound)
        return drawn

    def _words(self) -> memoryview:
        return native_engine(self._proxy.model).memory.streams.view[2 * slot_of(self._proxy) :]

    _state = _state_in(_words)


class RowStream(Stream):
    """The stream in row 0, which is no agent's."""

    _state = _state_in(attrgetter("_streams.view"))

    def __init__(self, streams: RowColumn) -> None:
        self._streams = streams


class LentStream(Stream):
    """The model's stream while a routine has its state in row 0, should Python draw from it."""

    __slots__ = ()
    columns: dict[int, RowColumn] = {}  # by the stream's id
    _state = _state_in(lambda self: self.columns[id(self)].view)
