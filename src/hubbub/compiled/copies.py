"""Values that compiled code holds natively, and so makes anew each time that it stores them.

Two objects that are alike may then be one object on the Python engine, and `is` has no answer.
"""

from operator import attrgetter
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from hubbub.core.agentset import AgentSet
from hubbub.messaging.events import Event
from hubbub.messaging.message import Message
from hubbub.messaging.perception import View

ADVICE = (
    "Compiled code copies tuples, events, methods and the like when it stores them, so `is` cannot "
    "tell two equal ones apart. Compare with ==, or keep a list or a dataclass in their place."
)

# What a copy has in common with its original.
_PARTS: dict[type, Any] = {
    tuple: tuple,
    Event: lambda event: [getattr(event, name) for name in event._declared.fields],
    AgentSet: list,
    Message: attrgetter("id", "target"),
    View: lambda view: [view.id],
}
BASES = (tuple, Event, np.generic)
CLASSES = (AgentSet, Message, View, MethodType, BuiltinMethodType, range, str)


def is_copied(cls: type) -> bool:
    return cls in CLASSES or issubclass(cls, BASES)


def are_alike(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    for cls, parts in _PARTS.items():
        if isinstance(a, cls):
            first, second = parts(a), parts(b)
            return len(first) == len(second) and all(map(are_alike, first, second))
    is_value = is_copied(type(a)) or type(a) in (int, float)
    return is_value and bool(a == b or (a != a and b != b))
