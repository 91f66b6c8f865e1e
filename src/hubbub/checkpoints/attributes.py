"""An object's own attributes, in its dict and its slots."""

from typing import Any

SIMPLE = frozenset({type(None), bool, int, float, str})  # which JSON holds as they are


def attributes_of(owner: object) -> dict[str, Any]:
    state: Any = object.__getstate__(owner)
    return (state[0] or {}) | state[1] if type(state) is tuple else state or {}
