"""Keeps a turn's writes to its fields from being seen by others.

For the length of a run, each declared field of a class is covered by a descriptor. It does
nothing outside a turn, so other models can use the class meanwhile. It goes afterwards, as it
makes the class several times slower.
"""

import threading
from collections import Counter
from typing import Any

from hubbub.core.engine import CURRENT_TURN
from hubbub.core.fields import REQUIRED, Cover
from hubbub.core.types import Opaque
from hubbub.messaging.copies import CONTAINERS, detached, is_unchanged
from hubbub.simultaneous import rules

LOCK = threading.RLock()
_runs: Counter[type] = Counter()  # how many runs need each class guarded


class Guard(Cover):
    def __init__(self, cls: type, name: str) -> None:
        self.name = name
        self.covered = vars(cls).get(name, REQUIRED)
        self._default = getattr(cls, name, REQUIRED)

    def __get__(self, agent: Any, cls: Any = None) -> Any:
        if agent is not None:
            turn, name = CURRENT_TURN.get(), self.name
            if turn is not None and turn.agent is agent and name in turn.fields:
                return turn.fields[name]
            if name in (attributes := agent.__dict__):
                return attributes[name]
        if self._default is REQUIRED:
            raise AttributeError(f"{cls.__name__!r} object has no attribute {self.name!r}")
        return self._default

    def __set__(self, agent: Any, value: Any) -> None:
        turn = CURRENT_TURN.get()
        if turn is not None and turn.agent is agent and not turn.is_over:
            turn.fields[self.name] = value
        elif _is_shared(agent, turn):
            raise rules.wrote_other(turn.agent.name, agent.name, self.name)
        else:
            agent.__dict__[self.name] = value


class ContainerGuard(Guard):
    """For a field that may hold a list or the like, which can change without being set."""

    def __get__(self, agent: Any, cls: Any = None) -> Any:
        value, turn = super().__get__(agent, cls), CURRENT_TURN.get()
        if not (isinstance(value, CONTAINERS) and _is_shared(agent, turn)):
            return value
        if turn.agent is agent and self.name in turn.fields:
            return value
        return turn.engine.containers.lend(turn.agent, agent, self.name, value)


class Containers:
    """An agent changes its own list in place. Others get a copy from before it first could."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._before: dict[tuple[Any, str], Any] = {}
        self._shown: dict[tuple[Any, str], Any] = {}

    def lend(self, reader: Any, owner: Any, name: str, value: Any) -> Any:
        key = owner, name
        with self._lock:
            if key not in self._before:
                self._before[key] = detached(value)
            if reader is not owner and key not in self._shown:
                self._shown[key] = detached(self._before[key])
        return value if reader is owner else self._shown[key]

    def check(self) -> None:
        for (owner, name), shown in self._shown.items():
            if not is_unchanged(shown, self._before[owner, name]):
                raise rules.wrote_other("Another agent", owner.name, name)


def _is_shared(agent: Any, turn: Any) -> bool:
    """Whether `turn` is under way, and the agent one that other turns can see."""
    if turn is None or turn.is_over or getattr(agent, "model", None) is not turn.engine.model:
        return False
    return bool(agent._id != rules.NEWBORN)


def _id(agent: Any) -> int:
    if agent._id == rules.NEWBORN:
        raise rules.no_id_yet()
    return agent._id.real  # type: ignore[no-any-return]


def _removed(agent: Any) -> bool:
    turn = CURRENT_TURN.get()
    is_leaving = turn is not None and turn.agent is agent and agent in turn.leaving
    return is_leaving or getattr(agent, "_removed", False)


def guard(cls: Any) -> None:
    with LOCK:
        _runs[cls] += 1
        if _runs[cls] == 1:
            for name, field in cls._declared.fields.items():
                kind = ContainerGuard if isinstance(field.type, Opaque) else Guard
                setattr(cls, name, kind(cls, name))
            cls.id, cls.removed = cls.id.getter(_id), property(_removed)


def release(cls: Any) -> None:
    with LOCK:
        _runs[cls] -= 1
        if not _runs[cls]:
            del _runs[cls], cls.id, cls.removed
            for name in cls._declared.fields:
                if (covered := vars(cls)[name].covered) is REQUIRED:
                    delattr(cls, name)
                else:
                    setattr(cls, name, covered)
