"""Where each agent is on the roads, and which way it is going."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from hubbub.core.agent import Agent
from hubbub.core.identity import is_removed
from hubbub.core.protocols import A, M
from hubbub.space.adjacency import Floats
from hubbub.space.cell_index import CellIndex
from hubbub.space.protocols import DiscreteIndex, Ints

if TYPE_CHECKING:
    from hubbub.space.roads import Roads

ARRIVED, STRANDED = -1, -2  # one of them ends each route


class Journey(NamedTuple):
    route: Sequence[int]  # nodes, by number
    at: int = 0  # the place in it of the node that the agent last passed
    along: float = 0.0  # the metres since then


class Journeys(NamedTuple):
    """Those of many agents."""

    routes: Ints  # what is left of each, one after the other
    alongs: Floats

    @classmethod
    def standing(cls, nodes: Ints) -> "Journeys":
        return cls(np.insert(nodes[:, None], 1, ARRIVED, axis=1).ravel(), np.zeros(len(nodes)))

    def starts(self) -> Ints:
        """With the end of the last."""
        return np.append(0, np.flatnonzero(self.routes < 0) + 1)


class RoadIndex(DiscreteIndex[Any, A, M], Protocol):
    """`put` takes a Journey, and `fill` makes agents stand."""

    def journey(self, agent: A, /) -> Journey | None:
        """A simultaneous turn sees what it has done to its own."""

    def journeys(self, members: M, /) -> Journeys:
        """Of those that it holds."""

    def resume(self, members: M, journeys: Journeys, /) -> None:
        """For some that are at the first nodes of these."""


class JourneyIndex(CellIndex[object]):
    """The Python engine's."""

    gives_pos = False

    def __init__(self, roads: "Roads") -> None:
        super().__init__(roads)
        self._journeys: dict[Agent, Journey] = {}

    def note(self, agent: Agent, pos: object) -> None:
        self.note_elsewhere(agent, pos)

    def put(self, agent: Agent, pos: object) -> bool:
        """With a plain node, the agent is being put back where it was."""
        if type(pos) is Journey:
            old, self._journeys[agent] = self._journeys.get(agent), pos
            if old and old.route[old.at] == pos.route[pos.at]:
                return True
            pos = self.space._position(pos.route[pos.at])
        return super().put(agent, pos)

    def leave(self, agent: Agent, pos: object, cell: int | None = None) -> None:
        super().leave(agent, pos, cell)
        if is_removed(agent):
            del self._journeys[agent]

    def fill(self, agents: list[Agent], cells: Ints) -> list[Agent]:
        self.resume(agents, Journeys.standing(cells))
        return super().fill(agents, cells)

    def journey(self, agent: Agent) -> Journey | None:
        engine = self.space._engine
        turn = engine.schedule.turn() if engine.is_simultaneous else None
        claim = turn and turn.claim_of(self.space, agent)
        return claim if isinstance(claim, Journey) else self._journeys.get(agent)

    def journeys(self, agents: list[Agent]) -> Journeys:
        found = [each for each in map(self._journeys.get, agents) if each]
        routes = [node for route, at, _ in found for node in route[at:]]
        return Journeys(np.array(routes, np.int64), np.array([it.along for it in found], float))

    def resume(self, agents: list[Agent], journeys: Journeys) -> None:
        routes, starts = journeys.routes.tolist(), journeys.starts().tolist()
        for place, (agent, along) in enumerate(zip(agents, journeys.alongs.tolist(), strict=True)):
            self._journeys[agent] = Journey(routes[starts[place] : starts[place + 1]], 0, along)
