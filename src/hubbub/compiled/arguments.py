"""The types of the arguments with which Python calls a routine."""

import enum
import inspect
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING

from hubbub.compiled import native_engine
from hubbub.compiled.compiler.typesystem import holdings
from hubbub.compiled.compiler.typesystem.types import (
    NONE,
    Agents,
    Callback,
    Held,
    Object,
    Static,
    Text,
    captured_by,
    number_type,
    space_type,
)
from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet, selection_of
from hubbub.core.python import result_type
from hubbub.core.types import Choice, Fixed, Misfit, Ref, Type
from hubbub.space.base import Space

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

DEEPEST = 3  # of tuples and functions inside each other
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def type_of(engine: "CompiledEngine", value: object, depth: int = 0) -> Type:
    """Raises Misfit for what no routine takes."""
    if value is None or value is engine.model:
        return NONE if value is None else Held(type(value))
    if isinstance(value, enum.Enum):
        return Object(type(value)) if isinstance(value, enum.Flag) else Choice(type(value))
    if number := number_type(value):
        return number
    if type(value) is str and engine.can_intern(value):
        return Text()
    if isinstance(value, Agent) and getattr(value, "model", None) is engine.model:
        if hasattr(value, "_ref"):
            return Ref(frozenset({Agent}), nullable=False)
    elif isinstance(value, AgentSet) and native_engine(value) is engine:
        base = selection_of(value).base
        return Agents(base if isinstance(base, type) else None)
    elif isinstance(value, Space) and native_engine(value) is engine:
        if type(value).__module__.startswith("hubbub."):
            return space_type(value)
    elif depth < DEEPEST and (record := holdings.members(value)):
        return Fixed(tuple(type_of(engine, each, depth + 1) for each in record[0]), *record[1:])
    elif inspect.isfunction(value):
        return callback_type(engine, value, depth)
    elif isinstance(value, type) or inspect.ismodule(value):
        return Static(value)
    elif holdings.can_use(value) and not callable(value):
        return Object(type(value))
    raise Misfit


def callback_type(engine: "CompiledEngine", function: object, depth: int = 0) -> Callback:
    if depth >= DEEPEST or not inspect.isfunction(function):
        raise Misfit
    if function.__kwdefaults__ or function.__code__.co_flags & _LAZY or result_type(function):
        raise Misfit
    try:
        captured = captured_by(function)
    except ValueError:  # a variable that has no value yet
        raise Misfit from None
    items = tuple(type_of(engine, each, depth + 1) for each in captured)
    return Callback(_bare(Static(function.__code__), Static(function.__globals__)), items)


@lru_cache(maxsize=1024)
def _bare(code: Static, scope: Static) -> FunctionType:
    """One function for all that are made from a piece of source."""
    own: CodeType = code.value
    return FunctionType(own, scope.value, closure=tuple(CellType() for _ in own.co_freevars))
