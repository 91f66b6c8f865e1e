"""A partition has all that lies within the model's `reach` of its agents. The rest raises."""

import heapq
from typing import Any, NoReturn

from hubbub.core.agent import Agent
from hubbub.core.engine import engine_of
from hubbub.core.positions import first_position
from hubbub.simultaneous.rules import SLACK, beyond_reach, global_query
from hubbub.space.base import is_real, whole
from hubbub.space.continuous import Continuous
from hubbub.space.discrete import Discrete
from hubbub.space.interface import SEARCH, as_answer, cells_around, numbering
from hubbub.space.nearby import Nearby
from hubbub.space.network import Network


class Reach:
    """Covers the methods of a space with ones that check first."""

    def __init__(self, space: Any, reach: float) -> None:
        self._space, self._reach, self._limit = space, reach, reach * SLACK
        self._engine = engine_of(space)
        names = ["neighbors", "agents_at", "move", "place"]
        names += ["is_empty", "random_empty"] if isinstance(space, Discrete) else []
        names += ["nearest"] if isinstance(space, Continuous) else []
        covers = {name: getattr(self, name) for name in names}
        covers[SEARCH] = self._search  # not `agents_near`, which may be a subclass's own name
        self._own = {name: getattr(space, name) for name in covers}
        vars(space).update(covers)

    def _check(self, pos: object, radius: float, deed: str) -> None:
        if not (turn := self._engine.schedule.turn()):
            raise global_query("a space")
        space, here, left = self._space, first_position(turn.agent), self._limit - radius
        if here is None or left < 0:
            is_near = False
        elif isinstance(space, Network):
            is_near = numbering(space)(pos) in cells_around(space, here, int(left))
        else:
            is_near = pos is here or space.distance(here, pos) <= left
        if not is_near:
            raise beyond_reach(turn.agent, here, deed.format(pos=pos, radius=radius), self._reach)

    def neighbors(self, agent: Agent, radius: float = 1, of: type | None = None) -> Nearby[Agent]:
        if is_real(radius):
            self._check(self._space.position(agent), radius, "looked {radius} around {pos}")
        found: Nearby[Agent] = self._own["neighbors"](agent, radius, of)
        return found

    def _search(self, pos: object, radius: float, include_center: bool) -> object:
        if is_real(radius) and radius >= 0:
            self._check(pos, radius, "looked {radius} around {pos}")
        return self._own[SEARCH](pos, radius, include_center)

    def agents_at(self, pos: object, of: type | None = None) -> object:
        self._check(pos, 0, "looked at {pos}")
        return self._own["agents_at"](pos, of)

    def is_empty(self, pos: object) -> object:
        self._check(pos, 0, "looked at {pos}")
        return self._own["is_empty"](pos)

    def move(self, agent: Agent, pos: object) -> None:
        self._check(pos, 0, "went to {pos}")
        self._own["move"](agent, pos)

    def place(self, agent: Agent, pos: object) -> None:
        self._check(pos, 0, "put an agent at {pos}")
        self._own["place"](agent, pos)

    def random_empty(self) -> NoReturn:
        raise global_query("random_empty()")

    def nearest(self, agent: Agent, k: int = 1, of: type | None = None) -> object:
        space, pos = self._space, self._space.position(agent)
        found = self.neighbors(agent, self._reach, of)
        if len(found) < whole("k", k, 0):
            self._check(pos, 2 * self._limit + 1, f"looked for its {k} nearest")
        best = heapq.nsmallest(k, found, lambda other: space.distance(pos, first_position(other)))
        return as_answer(space, best)
