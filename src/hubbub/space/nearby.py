"""What a space answers with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse
from types import SimpleNamespace
from typing import Any, TypeVar, overload

from hubbub.core.agent import Agent
from hubbub.core.agentset import nobody_to_pick
from hubbub.core.identity import is_removed
from hubbub.core.random import below_from

A = TypeVar("A", bound=Agent)


class Nearby(Sequence[A]):
    """The agents that a query found. It works like a list, from which the removed drop out."""

    __slots__ = ("_agents", "_deaths", "_engine")

    def __init__(self, agents: list[A], engine: Any) -> None:
        self._agents = agents
        self._engine = engine
        self._deaths = engine.store.deaths

    def _as_sequence(self) -> list[A]:
        if self._deaths != self._engine.store.deaths:
            # A new list, as a loop may be under way over the old one.
            self._agents = list(filterfalse(is_removed, self._agents))
            self._deaths = self._engine.store.deaths
        return self._agents

    def __iter__(self) -> Iterator[A]:
        return filterfalse(is_removed, self._agents)

    def __len__(self) -> int:
        if self._deaths == self._engine.store.deaths:
            return len(self._agents)
        return len(self._as_sequence())

    @overload
    def __getitem__(self, index: int) -> A: ...

    @overload
    def __getitem__(self, index: slice) -> list[A]: ...

    def __getitem__(self, index: int | slice) -> A | list[A]:
        return self._as_sequence()[index]

    def __setitem__(self, index: int, agent: A) -> None:
        self._as_sequence()[index] = agent

    def __add__(self, other: Iterable[A]) -> list[A]:
        return [*self, *other]

    def __radd__(self, other: Iterable[A]) -> list[A]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (list, Nearby)) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def sort(self, *, key: Callable[[A], Any], reverse: bool = False) -> None:
        """Reorder in place, as a list does."""
        self._as_sequence().sort(key=key, reverse=reverse)

    def pick(self) -> A:
        """One agent at random. Raises IndexError if there is none."""
        if not (agents := self._as_sequence()):
            raise nobody_to_pick()
        return agents[below_from(self._engine.streams.current())(len(agents))]


NOBODY: Nearby[Any] = Nearby([], SimpleNamespace(store=SimpleNamespace(deaths=0)))


def refill(found: Nearby[A], agents: Iterable[A]) -> None:
    found._agents, found._deaths = list(agents), -1
