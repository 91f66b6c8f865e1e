"""Subclasses that stand in for a user's class of agents, which itself stays untouched."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, Protocol


@cache
def _metaclass(theirs: type, mixin: type) -> type:
    """Makes `type(agent)` behave as the user's class in every way but `is`."""
    return type(
        "StandInClass",
        (theirs,),
        {
            # Not as a base, which could change the layout and so forbid setting `__class__`.
            "mro": lambda cls: [cls, mixin, *cls.__base__.__mro__],
            "__call__": lambda cls, *args, **fields: cls._plain(*args, **fields),
            "__eq__": lambda cls, other: cls._plain is plain_class(other),
            "__hash__": lambda cls: hash(cls._plain),
            "__instancecheck__": lambda cls, instance: isinstance(instance, cls._plain),
            "__subclasscheck__": lambda cls, other: issubclass(other, cls._plain),
        },
    )


class StandIn(Protocol):
    _plain: type
    _stand_ins: dict[type, type]  # on the user's class, by mixin


STAND_IN_MARKS = frozenset({"_plain", "_stand_ins"})
stood_for: Callable[[object], type[Any]] = attrgetter("_plain")  # by a stand-in or its instance


def is_stand_in(cls: type) -> bool:
    return "_plain" in vars(cls)


def plain_class(cls: object) -> Any:
    return vars(cls).get("_plain", cls) if isinstance(cls, type) else cls


def stand_in(cls: Any, mixin: type, make_body: Callable[[], dict[str, object]] = dict) -> Any:
    """The one subclass in which `mixin` comes before `cls`. It needs a blank __init_subclass__."""
    if "_stand_ins" not in vars(cls):
        cls._stand_ins = {}
    if mixin not in cls._stand_ins:
        facts = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "_plain": cls}
        facts["__class__"] = property(lambda agent: cls)
        cls._stand_ins[mixin] = _metaclass(cls.__class__, mixin)(
            cls.__name__, (cls,), make_body() | facts
        )
    return cls._stand_ins[mixin]


set_class = vars(object)["__class__"].__set__  # a stand-in hides this
