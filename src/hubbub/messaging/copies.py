"""Copies that keep one reader from changing what another gets."""

import copy
import enum
import gc
from types import ModuleType
from typing import Any

from hubbub.core.agent import Agent
from hubbub.messaging.events import Event


def private_copy(content: Any) -> Any:
    """Content that one of several receivers can change without the others noticing."""
    if content is None or isinstance(content, (str, int, float, enum.Enum, Agent)):
        return content
    if isinstance(content, Event):
        fields = {name: private_copy(value) for name, value in vars(content).items()}
        if all(value is vars(content)[name] for name, value in fields.items()):
            return content
        copied = copy.copy(content)
        vars(copied).update(fields)
        return copied
    if type(content) in (list, tuple, set):
        return type(content)(map(private_copy, content))
    if type(content) is dict:
        return {key: private_copy(value) for key, value in content.items()}
    return content if callable(content) else copy.deepcopy(content, _shared_parts(content))


def _shared_parts(content: Any) -> dict[int, Any]:
    """The agents, models, sets and spaces that `content` refers to. A copy refers to the same."""
    shared, seen, waiting = {}, set(), [content]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or callable(part) or isinstance(part, (ModuleType, enum.Enum)):
            continue
        seen.add(id(part))
        if isinstance(part, Agent) or hasattr(part, "_engine") or hasattr(type(part), "_agent"):
            shared[id(part)] = part
        else:
            waiting += gc.get_referents(part)
    return shared
