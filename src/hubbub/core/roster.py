"""The Python engine's rosters. compiled/native/rosters.py is the same design in machine code.

A birth or a death costs one append, however many rosters there are: each roster catches up
when it is next used. Removed agents stay in its list as known holes until there are enough to
pay for closing them, so that picking the nth living agent stays cheap while others die.
"""

import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from typing import TYPE_CHECKING

from hubbub.core.agent import Agent
from hubbub.core.identity import id_of

if TYPE_CHECKING:
    from hubbub.core.python_store import PythonStore

_CATCHING_UP = threading.Lock()  # simultaneous turns may find a roster out of date at once


class ListRoster:
    def __init__(
        self,
        store: "PythonStore",
        agents: list[Agent],
        accepts: Callable[[type], bool] | None = None,
    ) -> None:
        self.store = store
        self.agents = agents
        self.accepts = accepts
        self._holes: list[int] = []
        self._wanted: set[type] = set()
        self._ids_seen = self._classes_seen = 0
        self._deaths_seen = store.deaths

    def refresh(self) -> None:
        self._current()

    def start_over(self, agents: list[Agent]) -> None:
        self.agents, self._holes, self._ids_seen = agents, [], 0
        self._deaths_seen = self.store.deaths

    def _current(self) -> "ListRoster":
        """Catch up, and return the roster to read."""
        store = self.store
        if self._deaths_seen != store.deaths or (self.accepts and self._ids_seen != store.next_id):
            if store.engine.control.is_onlooker():
                return self._copy()
            with _CATCHING_UP:
                self._catch_up()
        return self

    def _copy(self) -> "ListRoster":
        """Another thread must change nothing, as the run could be adding and removing meanwhile."""
        agents = self.agents[:]
        if self.accepts:
            wanted = set(filter(self.accepts, self.store.classes))
            agents = [agent for agent in self.store.everyone.agents if type(agent) in wanted]
        return ListRoster(self.store, [agent for agent in agents if not agent._removed])

    def _catch_up(self) -> None:
        store = self.store
        if self._deaths_seen != store.deaths:
            self._note_deaths()
            self._deaths_seen = store.deaths
        if self.accepts and self._ids_seen != store.next_id:
            everyone = store.everyone.agents
            born = everyone[bisect_left(everyone, self._ids_seen, key=id_of) :]
            if self._classes_seen != len(store.classes):
                self._classes_seen = len(store.classes)
                self._wanted = set(filter(self.accepts, store.classes))
            wanted = self._wanted
            self.agents += [agent for agent in born if type(agent) in wanted and not agent._removed]
            self._ids_seen = store.next_id

    def _note_deaths(self) -> None:
        departed, agents = self.store.departed, self.agents
        news = self.store.deaths - self._deaths_seen
        if news > len(departed) or 4 * (news + len(self._holes)) ** 2 > len(agents):
            self.agents = [agent for agent in agents if not agent._removed]
            self._holes = []
            return
        for id in departed[-news:]:
            place = bisect_left(agents, id, key=id_of)
            if place < len(agents) and agents[place]._id == id:
                insort(self._holes, place)

    def sort_from(self, first: int) -> None:
        """The agents from the id `first` on have been renumbered since the last `refresh`."""
        cut = bisect_left(self.agents, first, key=id_of)
        self.agents[cut:] = sorted((e for e in self.agents[cut:] if not e._removed), key=id_of)
        del self._holes[bisect_left(self._holes, cut) :]
        self._ids_seen, self._deaths_seen = self.store.next_id, self.store.deaths

    def _place(self, agents: list[Agent], id: int) -> int:
        if id >= self.store.next_id:
            return len(agents)
        return bisect_left(agents, id, key=id_of) if id else 0

    def rank(self, id: int) -> int:
        current = self._current()
        place = self._place(current.agents, id)
        return place - bisect_left(current._holes, place)

    def nth(self, rank: int) -> Agent:
        current = self._current()
        if holes := current._holes:
            rank += bisect_right(range(len(holes)), rank, key=lambda hole: holes[hole] - hole)
        return current.agents[rank]

    def between(self, low: int, high: int) -> list[Agent]:
        current = self._current()
        holes, agents = current._holes, current.agents  # once, as a run may replace them meanwhile
        found = agents[self._place(agents, low) : self._place(agents, high)]
        return [agent for agent in found if not agent._removed] if holes else found
