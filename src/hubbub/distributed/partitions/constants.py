"""Numbers and texts that are kept on the model's classes, or in their modules.

A partition imports those afresh, and so would miss what a script or a hook has assigned since.
"""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from hubbub.core.fields import FRAMEWORK
from hubbub.distributed.wire import SIMPLE

_PYTHONS = ("builtins", "typing", "abc")
Constants = list[tuple[dict[str, Any], dict[str, Any]]]  # for each class: its own, its module's


def read(engine: Any) -> Constants:
    return [
        (_simple(vars(cls), fields), _simple(_globals_of(cls), ()))
        for cls, fields in _classes(engine)
    ]


def assign(engine: Any, constants: Constants) -> None:
    for (cls, _), (own, modules) in zip(_classes(engine), constants, strict=True):
        for name, value in own.items():
            setattr(cls, name, value)
        _globals_of(cls).update(modules)


def _classes(engine: Any) -> Iterator[tuple[type, Any]]:
    for cls in (type(engine.model), *engine.classes):
        for base in cls.__mro__:
            if not (base.__module__ in _PYTHONS or base.__module__.startswith(FRAMEWORK)):
                yield base, cls._declared.fields


def _globals_of(cls: type) -> dict[str, Any]:
    """By way of a method, as a class that came by value has no module."""
    methods = (each for each in vars(cls).values() if type(each) is FunctionType)
    own = (
        each.__globals__ for each in methods if each.__globals__.get("__name__") == cls.__module__
    )
    return next(own, {})


def _simple(names: Any, but: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in list(names.items())
        if type(value) in SIMPLE and not name.startswith("__") and name not in but
    }
