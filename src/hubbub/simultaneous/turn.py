"""One agent's turn on the Python engine, and all that it leaves for the commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent
from hubbub.messaging.bus import Mail
from hubbub.simultaneous import errands, rules
from hubbub.simultaneous.shared import LayerWrite

if TYPE_CHECKING:
    from hubbub.simultaneous.engine import SimultaneousEngine


@dataclass(eq=False, slots=True)
class Turn:
    engine: "SimultaneousEngine"
    agent: Agent[Any]
    hook: Any = ""  # a name, or the function that is being called
    message: Mail | None = None  # the one being handled
    answering: int | None = None
    is_over: bool = False
    has_borrowed: bool = False  # whether it was shown a copy of another's object

    fields: dict[str, Any] = field(default_factory=dict)
    memory: dict[Any, Any] = field(default_factory=dict)
    edited: dict[Any, None] = field(default_factory=dict)  # the keys that it changed in place
    layers: list[LayerWrite] = field(default_factory=list)
    newborns: dict[Agent[Any], str | None] = field(default_factory=dict)  # with their names
    leaving: set[Agent[Any]] = field(default_factory=set)  # itself, or its newborns
    moves: dict[tuple[Any, Agent[Any]], Any] = field(default_factory=dict)
    errands: list[Callable[[], object]] = field(default_factory=list)

    sent: dict[int, list[Mail]] = field(default_factory=dict)  # the copies, by the first one's id
    cancelled: set[int] = field(default_factory=set)
    buried: list[Mail] = field(default_factory=list)
    handled: int = 0
    stops: bool = False
    pauses: bool | None = None

    def owns(self, agent: Agent[Any]) -> bool:
        return agent is self.agent or agent in self.newborns

    def write_model(self, name: str, value: Any) -> None:
        raise rules.wrote_model(self.agent.name, name)

    def write_layer(self, layer: Any, key: Any, value: Any, is_add: bool) -> None:
        self.layers.append(LayerWrite(layer, key, value, is_add))

    def move(self, space: Any, agent: Agent[Any], pos: Any) -> bool:
        """Claim a position. False if it had no room when the activation began."""
        self._must_own(agent)
        if space._index.position(agent) == pos:
            self.moves.pop((space, agent), None)
        elif space._capacity and not space._room(pos):
            return False
        else:
            self.moves[space, agent] = pos
        return True

    def scatter(self, space: Any, agents: Iterable[Agent[Any]]) -> None:
        for agent in agents:
            self._must_own(agent)
            self.errands.append(partial(errands.scatter, space, agent))

    def add_node(self, network: Any, agent: Agent[Any]) -> None:
        self._must_own(agent)
        self.errands.append(partial(errands.add_node, network, agent))

    def change_edge(self, network: Any, a: Any, b: Any, weight: float | None) -> None:
        first, second = (
            end if isinstance(end, Agent) and end in self.newborns else network._end(end)
            for end in (a, b)
        )
        self.errands.append(partial(errands.change_edge, network, first, second, weight))

    def _must_own(self, agent: Agent[Any]) -> None:
        if not self.owns(agent):
            raise rules.moved_other(self.agent, agent)
