"""Values that compiled code holds natively, and so makes anew each time that it stores them.

Two objects that are alike may then be one object on the Python engine, and `is` has no answer.
"""

from collections.abc import Callable, Sequence
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from hubbub.core.agentset import AgentSet
from hubbub.core.fields import schema_of
from hubbub.core.random import Stream
from hubbub.messaging.events import Event
from hubbub.messaging.message import Message, target_of
from hubbub.messaging.perception import View

ADVICE = (
    "Compiled code copies tuples, texts, events, methods and the like when it stores them, so `is` "
    "cannot tell two equal ones apart. Compare with ==, or keep a list or a dataclass instead."
)

# What a copy has in common with its original.
_PARTS: dict[type, Callable[[Any], Sequence[object]]] = {
    tuple: tuple,
    Event: lambda event: [getattr(event, name) for name in schema_of(event).fields],
    AgentSet: list,
    Message: lambda message: (message.id, target_of(message)),
    View: lambda view: [view.id],
}
BASES = (tuple, Event, Stream, np.generic)
CLASSES = (AgentSet, Message, View, MethodType, BuiltinMethodType, range, str)


def is_copied(cls: type) -> bool:
    return cls in CLASSES or issubclass(cls, BASES)


def are_alike(first: object, second: object) -> bool:
    pairs = [(first, second)]  # tuples can nest deeper than Python recurses
    while pairs:
        a, b = pairs.pop()
        if a is b:
            continue
        if type(a) is not type(b) or not (is_copied(type(a)) or type(a) in (int, float)):
            return False
        if parts := next((parts for cls, parts in _PARTS.items() if isinstance(a, cls)), None):
            if len(ours := parts(a)) != len(theirs := parts(b)):
                return False
            pairs += zip(ours, theirs, strict=True)
        elif a != b and (a == a or b == b):  # two NaNs are alike
            return False
    return True
