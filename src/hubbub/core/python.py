"""`@hb.python`: a function that compiled code calls as Python."""

import inspect
import reprlib
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from hubbub.core.annotations import read_type
from hubbub.core.errors import DefinitionError, InputError
from hubbub.core.types import Misfit, Opaque, Type

F = TypeVar("F", bound=Callable[..., Any])


def python(function: F) -> F:
    """Keep a function or method out of the compiler, so that it can use any library.

    Compiled code calls it as Python. If its result is annotated as a number, an enum, an agent or
    a tuple of these, both engines convert the result as a field would, and raise if they cannot.
    """
    if isinstance(function, (staticmethod, classmethod)):
        return cast(F, type(function)(python(function.__func__)))
    if isinstance(function, property):
        return cast(F, function.getter(python(function.fget)))
    if not callable(function) or isinstance(function, type):
        raise DefinitionError(f"@hb.python goes on a function or a method, not on {function!r}.")
    if inspect.iscoroutinefunction(function):  # which is never compiled
        return function

    known: list[Type] = []  # not functools.cache, which cannot be sent to another process

    def result_type() -> Type:
        if not known:  # read at first use, since it may name a class that is defined further down
            annotation = getattr(function, "__annotations__", {}).get("return")
            home = type("Result", (), {"__module__": getattr(function, "__module__", None)})
            known.append(read_type(annotation, home))
        return known[0]

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        result, kind = function(*arguments, **keywords), result_type()
        try:
            return result if isinstance(kind, Opaque) else kind.coerce(result)
        except Misfit:
            raise InputError(
                f"{call.__qualname__} is annotated to return {kind}, but returned "
                f"{reprlib.repr(result)}. Return that type, or change the annotation."
            ) from None

    call.__dict__["hubbub_result_type"] = result_type
    return cast(F, call)


def result_type(function: object) -> Type | None:
    """None unless it is marked with `@hb.python`."""
    read = vars(function).get("hubbub_result_type") if inspect.isfunction(function) else None
    return read() if read else None
