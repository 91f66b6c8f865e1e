"""The Python engine's rosters. compiled/native/rosters.py is the same design in machine code.

A birth or a death costs one append, however many rosters there are: each roster catches up
when it is next used. Removed agents stay in its list as known holes until there are enough to
pay for closing them, so that picking the nth living agent stays cheap while others die.
"""

import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent

if TYPE_CHECKING:
    from hubbub.core.interpreter import PythonEngine

ID = attrgetter("_id")
_CATCHING_UP = threading.Lock()  # simultaneous turns may find a roster out of date at once


class ListRoster:
    def __init__(
        self,
        engine: "PythonEngine",
        agents: list[Agent[Any]],
        accepts: Callable[[type], bool] | None = None,
    ) -> None:
        self._engine = engine
        self.agents = agents
        self._accepts = accepts
        self._holes: list[int] = []
        self._wanted: set[type] = set()
        self._ids_seen = self._classes_seen = 0
        self._deaths_seen = engine.deaths

    def refresh(self) -> None:
        self._current()

    def _current(self) -> "ListRoster":
        """Catch up, and return the roster to read."""
        engine = self._engine
        if self._deaths_seen != engine.deaths or (
            self._accepts and self._ids_seen != engine.next_id
        ):
            if engine.is_onlooker():
                return self._copy()
            with _CATCHING_UP:
                self._catch_up()
        return self

    def _copy(self) -> "ListRoster":
        """Another thread must change nothing, as the run could be adding and removing meanwhile."""
        agents = self.agents[:]
        if self._accepts:
            wanted = set(filter(self._accepts, self._engine.classes))
            agents = [agent for agent in self._engine.everyone.agents if type(agent) in wanted]
        return ListRoster(self._engine, [agent for agent in agents if not agent._removed])

    def _catch_up(self) -> None:
        engine = self._engine
        if self._deaths_seen != engine.deaths:
            self._note_deaths()
            self._deaths_seen = engine.deaths
        if self._accepts and self._ids_seen != engine.next_id:
            everyone = engine.everyone.agents
            born = everyone[bisect_left(everyone, self._ids_seen, key=ID) :]
            if self._classes_seen != len(engine.classes):
                self._classes_seen = len(engine.classes)
                self._wanted = set(filter(self._accepts, engine.classes))
            wanted = self._wanted
            self.agents += [agent for agent in born if type(agent) in wanted and not agent._removed]
            self._ids_seen = engine.next_id

    def _note_deaths(self) -> None:
        departed, agents = self._engine.departed, self.agents
        news = self._engine.deaths - self._deaths_seen
        if news > len(departed) or 4 * (news + len(self._holes)) ** 2 > len(agents):
            self.agents = [agent for agent in agents if not agent._removed]
            self._holes = []
            return
        for id in departed[-news:]:
            place = bisect_left(agents, id, key=ID)
            if place < len(agents) and agents[place]._id == id:
                insort(self._holes, place)

    def sort_from(self, first: int) -> None:
        """The agents from the id `first` on have been renumbered since the last `refresh`."""
        cut = bisect_left(self.agents, first, key=ID)
        self.agents[cut:] = sorted((e for e in self.agents[cut:] if not e._removed), key=ID)
        del self._holes[bisect_left(self._holes, cut) :]
        self._ids_seen, self._deaths_seen = self._engine.next_id, self._engine.deaths

    def _place(self, id: int) -> int:
        if id >= self._engine.next_id:
            return len(self.agents)
        return bisect_left(self.agents, id, key=ID) if id else 0

    def rank(self, id: int) -> int:
        current = self._current()
        place = current._place(id)
        return place - bisect_left(current._holes, place)

    def nth(self, rank: int) -> Agent[Any]:
        current = self._current()
        if holes := current._holes:
            rank += bisect_right(range(len(holes)), rank, key=lambda hole: holes[hole] - hole)
        return current.agents[rank]

    def between(self, low: int, high: int) -> list[Agent[Any]]:
        current = self._current()
        agents = current.agents[current._place(low) : current._place(high)]
        return [agent for agent in agents if not agent._removed] if current._holes else agents
