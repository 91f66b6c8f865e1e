"""Python objects for agents that live in native memory.

An agent's object belongs to a subclass of the user's class, made here, whose fields are
properties. The user's class itself stays untouched, and so stays fast on the Python engine.
"""

import enum
import inspect
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.typesystem.types import ABSENT
from hubbub.compiled.limits import uncatchable
from hubbub.compiled.native import accessors
from hubbub.compiled.native.instances import place_of
from hubbub.compiled.native.layout import NEWBORN_REF, SLOT_BITS, SLOT_MASK
from hubbub.compiled.native.python_api import HAS_USUAL_OBJECTS
from hubbub.core.agent import NATIVE, Agent
from hubbub.core.errors import AccessError, RunError
from hubbub.core.fields import Field, schema_of
from hubbub.core.protocols import index_of
from hubbub.core.random import MASK_64, Stream
from hubbub.core.stand_ins import set_class, stand_in, stood_for
from hubbub.core.types import Choice, Number, Opaque, Ref, leaves


def gone(agent: Any) -> RunError:
    if agent._ref >= NEWBORN_REF:
        return never_added() if agent._ref == NEWBORN_REF else not_added()
    return uncatchable(
        RunError(
            f"{agent.name} was removed in an earlier step, and the compiled engine has reused its "
            "memory. Test `agent.removed` before using its fields."
        )
    )


def never_added() -> RunError:
    problem = (
        "Compiled code made this agent, but did not add it in the same turn, so it is gone. "
        "Keep its arguments instead, and make it when it is to be added."
    )
    return uncatchable(RunError(problem))


def not_added() -> RunError:
    problem = "This agent is in no model yet. Call model.add(agent) before using it here."
    return uncatchable(RunError(problem))


def shadowing(cls: type, name: str) -> AccessError:
    return AccessError(
        f"{cls.__name__}.{name} is shared by the class, so compiled code would not see one "
        "agent's own. Let the class's method or attribute depend on a field instead."
    )


def is_shared(cls: Any, name: str) -> bool:
    """Whether compiled code reads `name` from the class."""
    if name in schema_of(cls).fields:
        return False
    found = inspect.getattr_static(cls, name, None) if hasattr(cls, name) else None
    is_ours = name == "see_radius"
    return is_ours or (hasattr(found, "__get__") and not hasattr(found, "__set__"))


_numbers = itertools.count()
OURS = frozenset({"model", "_ref", "_id", "_name", "_stream", "_row_handle"})  # in an object's dict


# An agent's own dict, which lacks the attributes that are in columns.
dict_of: Callable[[Any], dict[str, Any]] = next(
    vars(base)["__dict__"].__get__ for base in Agent.__mro__ if "__dict__" in vars(base)
)


def _whole_dict(agent: Any) -> Any:
    """What `vars` gives the user's code."""
    engine = native_engine(agent.model)
    if engine.gives_way_to_vars(stood_for(agent)):
        return dict_of(agent)
    with engine.lock:
        return engine.attributes.open_dict(
            agent, bool(engine.actor_of_task) or engine.control.is_onlooker()
        )


class Proxy:
    __slots__ = ()

    model: Any
    _ref: int
    _plain: Any
    _stream: Any = None
    _row_handle: Any = None  # its handle: see native/handles.py

    def __init_subclass__(cls) -> None:
        """Keeps the hooks of the user's class from running a second time."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        problem = "A compiled agent cannot be copied or pickled. Make one: type(agent)(...)."
        native_engine(self.model).give_way(uncatchable(RunError(problem)))
        return self.__reduce_ex__(protocol)

    def __setattr__(self, name: str, value: Any) -> None:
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
        engine.access.note_read(self, "_removed")
        return engine.refs.view[ref & SLOT_MASK] != ref

    def _positions(self) -> list[Any]:
        found = [index_of(space).position(self) for space in native_engine(self.model).spaces]
        return [pos for pos in found if pos is not None]

    @property
    def _pos(self) -> Any:
        native_engine(self.model).access.note_read(self, "pos")
        return next(iter(self._positions()), None)

    @property
    def _elsewhere(self) -> bool:
        return len(native_engine(self.model).spaces) > 1 and len(self._positions()) > 1


def slot_of(agent: Any) -> int:
    ref = agent._ref
    if abs(native_engine(agent.model).memory.refs.view[ref & SLOT_MASK]) != ref:
        raise gone(agent)
    return int(ref & SLOT_MASK)


def _field_property(field: Field) -> property:
    def get(agent: Any) -> Any:
        engine = native_engine(agent.model)
        engine.access.note_read(agent, field.name)
        with engine.lock:
            return engine.fields.get(slot_of(agent), field)

    number, is_reference = next(_numbers), isinstance(field.type, Ref)

    def get_quickly(agent: Any) -> Any:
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

    def set(agent: Any, value: Any) -> None:
        engine = native_engine(agent.model)
        if engine.gives_way_to(stood_for(agent), field, value):
            object.__setattr__(agent, field.name, value)
            return
        engine.refuse_in_simultaneous_turn(field.name)
        with engine.lock:
            engine.fields.put(
                slot_of(agent), field, engine.fields.pack(field, value, stood_for(agent))
            )
        is_member = isinstance(value, enum.Enum) and not any(
            isinstance(leaf, Choice) for leaf in leaves(field.type)
        )
        if is_member or isinstance(value, (list, np.ndarray)):
            plain = "int" if is_member else "tuple"
            warnings.warn(
                f"{stood_for(agent).__name__}.{field.name} is declared as {field.type}. The "
                f"compiled engine converts this {type(value).__name__} and the Python engine does "
                f"not, so their results can differ. Store {plain}(...) of it.",
                stacklevel=4,
            )

    return property(get_quickly if is_reference or type(field.type) is Number else get, set)


class _Inferred:
    """An attribute that some model's compiled code keeps in columns. See attribute_store.py."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, agent: Any, cls: Any) -> Any:
        name = self._name
        if agent is not None:
            engine = native_engine(agent.model)
            engine.access.note_read(agent, name)
            with engine.lock:
                if (key := (stood_for(cls), name)) in engine.attributes.types:
                    value = engine.schedule.as_shown(
                        agent, engine.attributes.read(key, slot_of(agent))
                    )
                else:
                    value = dict_of(agent).get(name, ABSENT)
            if value is not ABSENT:
                return value
            if not hasattr(stood_for(cls), name):
                raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
        return getattr(stood_for(cls), name, self)

    def __set__(self, agent: Any, value: Any) -> None:
        with native_engine(agent.model).lock:
            native_engine(agent.model).attributes.write(agent, self._name, value)

    def __delete__(self, agent: Any) -> None:
        self.__get__(agent, type(agent))
        self.__set__(agent, ABSENT)


def expose(cls: type, name: str) -> None:
    if name not in vars(proxy_class(cls)):
        setattr(proxy_class(cls), name, _Inferred(name))


def proxy_class(cls: Any) -> Any:
    def properties() -> dict[str, Any]:
        fields = schema_of(cls).fields.values()
        own = {f.name: _field_property(f) for f in fields if not isinstance(f.type, Opaque)}
        return own | {"__dict__": property(_whole_dict)}

    made = stand_in(cls, Proxy, properties)
    if "_has_handles" not in vars(made):  # before there is any object, so that the handle is first
        can_try = HAS_USUAL_OBJECTS and not hasattr(cls, "__del__")
        made._has_handles = can_try and place_of(made, "_row_handle") == 0
    return made


def make_proxy(agent: Any, model: Any, ref: int, name: str | None) -> None:
    """Turn a plain agent into the view of a row."""
    dict_of(agent).update(model=model, _ref=ref, _id=ref >> SLOT_BITS, _name=name, _row_handle=None)
    agent.__class__ = proxy_class(type(agent))


def unwrap(agent: Any, cls: type) -> None:
    """The reverse of `make_proxy`."""
    for name in NATIVE:
        dict_of(agent).pop(name, None)
    set_class(agent, cls)


class NativeStream(Stream):
    """An agent's stream, when Python code draws from it."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NativeStream) and other._agent is self._agent

    def __hash__(self) -> int:
        return id(self._agent)

    def random(self) -> float:
        drawn = (handle := self._agent._row_handle) and accessors.draw(handle)
        return super().random() if drawn is None else drawn

    def _below(self, bound: int) -> int:
        drawn = (handle := self._agent._row_handle) and accessors.draw(handle, bound)
        return super()._below(bound) if drawn is None else drawn

    @property
    def _state(self) -> int:
        native_engine(self._agent.model).access.note_use(self._agent)
        words, slot = native_engine(self._agent.model).memory.streams.array, slot_of(self._agent)
        return int(words[2 * slot]) << 64 | int(words[2 * slot + 1])

    @_state.setter
    def _state(self, state: int) -> None:
        words, slot = native_engine(self._agent.model).memory.streams.array, slot_of(self._agent)
        words[2 * slot], words[2 * slot + 1] = state >> 64, state & MASK_64


class RowStream(Stream):
    """The stream in row 0, which is no agent's."""

    def __init__(self, streams: Any) -> None:
        self._streams = streams

    @property
    def _state(self) -> int:
        high, low = self._streams.view[:2]
        return int(high << 64 | low)

    @_state.setter
    def _state(self, state: int) -> None:
        self._streams.view[0], self._streams.view[1] = state >> 64, state & MASK_64
