"""Python's objects as compiled code sees them: constants, globals and the model's attributes."""

import builtins
import dataclasses
import enum
import inspect
import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from hubbub.compiled.compiler import convert, deferred
from hubbub.compiled.compiler.builder import Builder
from hubbub.compiled.compiler.program import Clash, Input
from hubbub.compiled.compiler.types import (
    ABSENT,
    ARRAYS,
    DTYPES,
    MISSING,
    NEVER,
    NONE,
    Agents,
    Array,
    Draft,
    Held,
    Method,
    Static,
    Table,
    Text,
    View,
    number_type,
    space_type,
)
from hubbub.compiled.compiler.values import NOTHING, Value, number, tuple_of
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import suggest
from hubbub.core.random import Stream
from hubbub.core.stand_ins import plain_class
from hubbub.core.types import (
    INT,
    INT_MAX,
    INT_MIN,
    Choice,
    Fixed,
    Maybe,
    Misfit,
    Number,
    Ref,
    Type,
    leaves,
)
from hubbub.messaging.events import Event
from hubbub.simultaneous.rules import wrote_model
from hubbub.space.base import Space

LONGEST_TUPLE = 32  # a longer one is read as a list
LARGEST_DICT = 64


def constant(b: Builder, value: Any) -> Value:
    """An object that the program is compiled for."""
    if value is None:
        return NOTHING
    if isinstance(value, enum.Flag):
        raise b.refuse("Compiled code cannot use a Flag. Use a plain enum, or bool fields.")
    if isinstance(value, enum.Enum):
        kind = Choice(type(value))
        return Value(kind, (str(kind.members.index(value)),))
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        raise b.refuse(f"{value} does not fit in 64 bits. Use a smaller number, or a float.")
    if type(value) in (bool, int, float):
        return number(value)
    if type(value) is str:
        return Value(Text(value), (b.program.link("text", value),))
    if isinstance(value, range):
        ends = [constant(b, each).atom for each in (value.start, value.stop, value.step)]
        return Value(View("range", (INT,) * 3), tuple(ends))
    if record := _record(value):
        return tuple_of([constant(b, each) for each in record[0]], *record[1:])
    if isinstance(value, (list, tuple, dict, np.ndarray, np.generic)):  # read afresh for each call
        key = ("constant", id(value))
        return _load(b, b.program.input(key, lambda model: value, _infer(b, value, key)))
    return Value(Static(value))


def _record(value: Any) -> tuple[list[Any], Any, tuple[str, ...]] | None:
    """The members, class and member names of a tuple or an event."""
    if isinstance(value, Event):
        names = tuple(value._declared.fields)
        return [getattr(value, name) for name in names], type(value), names
    if isinstance(value, tuple) and len(value) <= LONGEST_TUPLE:
        names = getattr(value, "_fields", ())
        return list(value), type(value) if names else None, names
    return None


def global_name(b: Builder, function: Any, name: str) -> Value:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    space = function.__globals__

    def read(owner: Any, reader: Callable[[], Any]) -> Any:
        return b.program.assume((id(owner), name), reader) if b.frame.is_users else reader()

    if name in cells:
        value = read(cells[name], partial(_contents, cells[name]))
    elif (value := read(space, partial(space.get, name, ABSENT))) is ABSENT:
        value = read(builtins, partial(getattr, builtins, name, ABSENT))
    if value is ABSENT:
        raise b.refuse(f"The name {name!r} is not defined. {suggest(name, [*space, *cells])}")
    if isinstance(value, (Agent, AgentSet, Space)) or value is b.program.model:
        raise b.refuse(
            f"Compiled code cannot use the global {name!r}. Reach it through self.model."
        )
    return constant(b, value)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _infer(b: Builder, value: Any, key: Any) -> Type:
    """The type of a value that Python hands over."""
    if value is None or value is ABSENT:
        return NONE if value is None else MISSING
    if isinstance(value, enum.Enum) and not isinstance(value, enum.Flag):
        return Choice(type(value))
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        raise b.refuse(f"{value} does not fit in 64 bits. Use a smaller number, or a float.")
    if not isinstance(value, enum.Flag) and (scalar := number_type(value)):
        return scalar
    if type(value) is str:
        return Text()
    if isinstance(value, Agent):
        return b.program.narrowed(Ref(frozenset({plain_class(type(value))})))
    if isinstance(value, AgentSet):
        return Agents(value._base)
    if isinstance(value, Space) and value._engine is b.program.model._engine:
        if not type(value).__module__.startswith("hubbub."):
            raise b.refuse(
                f"Compiled code cannot use {type(value).__name__}, a subclass of a space. "
                "Use the plain space, and make your own methods the model's."
            )
        return space_type(value)
    if type(value) in ARRAYS:
        return _array_type(b, value)
    if record := _record(value):
        if any(isinstance(each, list) for each in record[0]):
            raise b.refuse("Compiled code cannot read a tuple of lists. Use a list of lists.")
        return Fixed(tuple(_infer(b, each, key) for each in record[0]), *record[1:])
    if type(value) is dict and len(value) <= LARGEST_DICT:
        entries = enumerate(value.items())
        pairs = [[_infer(b, side, (key, place)) for side in entry] for place, entry in entries]
        return Table(tuple(Fixed(tuple(pair)) for pair in pairs))
    if isinstance(value, (list, tuple)):
        with b.one_type("An item of this list"):
            kinds = dict.fromkeys(_infer(b, each, (key, "item")) for each in value)
            item: Type = reduce(b.program.join, [NEVER, *kinds])
            return replace(b.program.list_type(key, item), is_copy=True)
    if inspect.isfunction(value) or inspect.ismodule(value) or isinstance(value, type):
        return Static(value)
    if isinstance(value, numbers.Real):
        raise b.refuse(
            f"Compiled code cannot calculate as a {type(value).__name__} does. Store float(...) or "
            "int(...) of it, or declare the attribute in the model's class, as in `level: float`."
        )
    if isinstance(value, (np.random.Generator, Stream)) or type(value).__module__ == "random":
        raise b.refuse("Compiled code draws only from self.random. Use that instead.")
    raise b.refuse(
        f"Compiled code cannot use this {type(value).__name__}. Keep the data in numbers, tuples, "
        f"lists, NumPy arrays, dataclasses or a dict of up to {LARGEST_DICT} items."
    )


def _array_type(b: Builder, value: Any) -> Array:
    kind = Array.of(value)
    if kind.dtype not in DTYPES and not (kind.is_layer and kind.dtype == "float32"):
        raise b.refuse(
            f"Compiled code cannot use an array of {kind.dtype}. "
            "Convert it with .astype(float) or .astype(int)."
        )
    if not (value.ndim and value.flags.aligned):
        raise b.refuse("This array has no axes or is packed. Use np.array(..., ndmin=1) of it.")
    return kind


def _reader(path: tuple[str, ...]) -> Callable[[Any], Any]:
    return lambda model: reduce(lambda owner, name: getattr(owner, name, ABSENT), path, model)


def _attribute(b: Builder, owner: Held, name: str) -> Input:
    program, path = b.program, (*owner.path, name)
    read = _reader(path)
    value = read(program.model)
    declared = _declared_type(owner, name)
    if value is ABSENT:
        kind: Type = MISSING
        if not _is_ever_set(owner.cls, name):
            known = [each for each in dir(_reader(owner.path)(program.model)) if each[0] != "_"]
            raise b.refuse(
                f"{owner} has no attribute {name!r}. {suggest(name, known)} "
                "An attribute needs its first value in the model's setup."
            )
    elif declared:
        kind = program.narrowed(declared)
        try:
            declared.coerce(value)
        except Misfit:
            raise b.refuse(
                f"{owner}.{name} is declared as {declared}, but holds {value!r}. "
                "Store a value of that type, or change the declaration."
            ) from None
    elif value is program.model:
        kind = Held(type(value))
    elif _is_plain_object(value, program.model_class):
        kind = Held(program.assume_of_model(("class", path), lambda model: type(read(model))), path)
    else:
        kind = _infer(b, value, path)
        try:
            kind = program.settle(("input", path), kind)
        except Clash:  # it held something quite different in an earlier step
            program.hints["input", path] = kind
    return program.input(path, read, kind, name, bool(declared))


def _is_plain_object(value: Any, model: type) -> bool:
    """A holder of settings, whose attributes can be read one by one."""
    if isinstance(value, (type, Event, Agent, Space, enum.Enum, tuple, list, dict)):
        return False
    is_users = type(value).__module__ == model.__module__
    return is_users or dataclasses.is_dataclass(value) or type(value) is SimpleNamespace


def _declared_type(owner: Held, name: str) -> Type | None:
    field = None if owner.path else owner.cls._declared.fields.get(name)  # type: ignore[attr-defined]
    return field.type if field and field.type.parts else None


def _is_ever_set(cls: type, name: str) -> bool:
    """Whether the class's own code mentions an attribute, which it may then set later."""
    functions = [each for base in cls.__mro__ for each in vars(base).values()]
    return any(name in each.__code__.co_names for each in functions if inspect.isfunction(each))


def _load(b: Builder, given: Input) -> Value:
    if any(isinstance(leaf, Ref) for leaf in leaves(given.type)):
        b.program.keeps_references = True
    return b.load(given.type, "t", given.offset)


def has_own(b: Builder, owner: Held, name: str) -> bool:
    """Whether the object has an attribute that hides its class's, such as a replaced method."""
    reach = _reader(owner.path)

    def read(model: Any) -> bool:
        return name in getattr(reach(model) if owner.path else model, "__dict__", ())

    return bool(b.program.assume_of_model(("has", owner.path, name), read))


def read_attribute(b: Builder, owner: Held, name: str) -> Value:
    if inspect.ismethod(_reader(path := (*owner.path, name))(b.program.model)):
        method = Held(MethodType, path)
        receiver, function = (read_attribute(b, method, each) for each in ("__self__", "__func__"))
        assert isinstance(function.type, Static)
        return Value(Method(receiver.type, name, function.type.value), receiver.parts)
    given = _attribute(b, owner, name)
    if given.type is MISSING:
        b.fail(lambda: AttributeError(f"{str(owner)!r} object has no attribute {name!r}"))
    return _load(b, given)


def write_attribute(b: Builder, owner: Held, name: str, value: Value) -> None:
    if owner.path:
        raise b.refuse(f"Compiled code cannot change a {owner}. Keep this in a field of the model.")
    if b.program.defers:
        b.fail(lambda actor: wrote_model(actor.name, name), deferred.ACTOR)
    given, what = _attribute(b, owner, name), f"{owner}.{name}"
    if given.type is MISSING:
        raise b.refuse(f"{what} has no value yet. Give it one in the model's setup.")
    if declared := _declared_type(owner, name):
        value = convert.fit(b, value, declared, what)
    else:
        with b.one_type(what):
            kind = b.program.settle(("input", (name,)), _storable(b, value.type, what))
        if kind != given.type:
            if b.program.changed:
                return  # there will be another reading
            raise b.refuse(f"Compiled code cannot replace {what}. Set it in the model's methods.")
        is_named = isinstance(value.type, Fixed) and value.type.record
        if getattr(kind, "has_members", False) or (is_named and not getattr(kind, "record", True)):
            convert.warn_of_lost_class(b, what)
        value = convert.widen(b, value, kind)
    if given not in b.program.written:
        b.program.written.append(given)
    b.store(value, "t", given.offset)


def _storable(b: Builder, kind: Type, what: str) -> Type:
    """The type that an undeclared attribute of the model needs in order to keep a value."""
    if isinstance(kind, (Ref, Draft)):
        return b.program.narrowed(Ref(kind.classes))
    if isinstance(kind, Fixed):
        return replace(kind, items=tuple(_storable(b, item, what) for item in kind.items))
    if isinstance(kind, Maybe):
        return b.program.join(NONE, _storable(b, kind.item, what))
    if isinstance(kind, Text):
        return Text()
    if kind is NONE or isinstance(kind, (Number, Choice)):
        return kind
    raise b.refuse(
        f"Compiled code cannot store {kind} in {what}. Set it in the model's own methods."
    )
