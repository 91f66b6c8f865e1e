"""One agent's turn on the Python engine, and all that it leaves for the commit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol

from hubbub.core.agent import Agent
from hubbub.core.errors import RunError
from hubbub.core.identity import enrol, is_removed
from hubbub.core.protocols import ModelLike, index_of
from hubbub.core.schedule import Stage
from hubbub.messaging.message import Mail
from hubbub.simultaneous import actions, rules
from hubbub.simultaneous.shared import LayerWrite
from hubbub.space.base import Space
from hubbub.space.interface import capacity_of, node_of, room_at
from hubbub.space.layer import Layer
from hubbub.space.network import Network

if TYPE_CHECKING:
    from hubbub.simultaneous.namespaces import Namespace
    from hubbub.simultaneous.ownership import Ownership
    from hubbub.simultaneous.shared import TurnMemory


class TurnContext(Protocol):
    """What a turn belongs to: the Python engine's schedule, or compiled/lane_objects.py."""

    model: ModelLike
    memory: "TurnMemory"
    ownership: "Ownership"

    def turn(self) -> "Turn | None": ...

    def guard(self, cls: type) -> None: ...

    def namespaces(self) -> "list[Namespace]": ...

    def changed_global(self, namespace: "Namespace", name: str) -> RunError | None: ...

    def loose_attributes(self, agent: Agent) -> dict[str, object]: ...


@dataclass(eq=False, slots=True)
class Turn:
    context: TurnContext
    agent: Agent
    hook: Stage = ""  # a name, or the function that is being called
    message: Mail | None = None  # the one being handled
    answering: int | None = None
    is_over: bool = False
    has_borrowed: bool = False  # whether it was shown a copy of another's object

    fields: dict[str, object] = field(default_factory=dict)
    memory: dict[object, object] = field(default_factory=dict)
    edited: dict[object, None] = field(default_factory=dict)  # the keys that it changed in place
    layers: list[LayerWrite] = field(default_factory=list)
    newborns: dict[Agent, str | None] = field(default_factory=dict)  # with their names
    leaving: set[Agent] = field(default_factory=set)  # itself, or its newborns
    moves: dict[tuple[Space[object], Agent], object] = field(default_factory=dict)
    actions: list[partial[None]] = field(default_factory=list)

    sent: dict[int, list[Mail]] = field(default_factory=dict)  # the copies, by the first one's id
    cancelled: set[int] = field(default_factory=set)
    unhandled: list[Mail] = field(default_factory=list)
    handled: int = 0
    stops: bool = False
    pauses: bool | None = None

    def owns(self, agent: Agent) -> bool:
        return agent is self.agent or agent in self.newborns

    def admit(self, agent: Agent, name: str | None) -> None:
        self.context.guard(type(agent))
        enrol(agent, self.context.model, rules.NEWBORN, name or rules.newborn_name(type(agent)))
        self.newborns[agent] = name

    def remove(self, agent: Agent) -> None:
        if self.owns(agent):
            self.leaving.add(agent)
        elif not is_removed(agent):
            raise rules.removed_other(self.agent, agent)

    def changes_spaces(self) -> bool:
        return any(each.func is not actions.log for each in self.actions)

    def guards(self, model: object) -> bool:
        return model is self.context.model and not self.is_over

    def write_model(self, name: str, value: object) -> None:
        raise rules.wrote_model(self.agent.name, name)

    def write_layer(self, layer: Layer, key: object, value: object, is_add: bool) -> None:
        self.layers.append(LayerWrite(layer, key, value, is_add))

    def move(self, space: Space[object], agent: Agent, pos: object) -> bool:
        """Claim a position. False if it had no room when the activation began."""
        self._must_own(agent)
        if index_of(space).position(agent) == pos:
            self.moves.pop((space, agent), None)
        elif capacity_of(space) and not room_at(space, pos):
            return False
        else:
            self.moves[space, agent] = pos
        return True

    def claim_of(self, space: Space[object], agent: Agent) -> object:
        return self.moves.get((space, agent))

    def scatter(self, space: Space[object], agents: Iterable[Agent]) -> None:
        for agent in agents:
            self._must_own(agent)
            self.actions.append(partial(actions.scatter, space, agent))

    def add_node(self, network: Network, agent: Agent) -> None:
        self._must_own(agent)
        self.actions.append(partial(actions.add_node, network, agent))

    def change_edge(self, network: Network, a: object, b: object, weight: float | None) -> None:
        first, second = (
            end if isinstance(end, Agent) and end in self.newborns else node_of(network, end)
            for end in (a, b)
        )
        self.actions.append(partial(actions.change_edge, network, first, second, weight))

    def _must_own(self, agent: Agent) -> None:
        if not self.owns(agent):
            raise rules.moved_other(self.agent, agent)
