"""From an address to its receivers. In a cluster, a subclass also reaches other containers."""

from collections.abc import Container, Iterable

from hubbub.core.agent import Agent, not_added
from hubbub.core.agentset import AgentSet
from hubbub.core.engine import Engine
from hubbub.core.errors import InputError, RunError
from hubbub.core.identity import is_added
from hubbub.messaging.events import CONTROLS, EndEvent
from hubbub.messaging.message import ALL, ENV, Absent, Mail, Party, rank_of


class Router:
    container: str | None = None
    peers: tuple[str, ...] = ()

    def __init__(self, engine: Engine) -> None:
        self.engine, self.model = engine, engine.model

    def targets(
        self, source: Party, to: object, content: object, conversation: object
    ) -> tuple[list[Party], bool]:
        """Who gets a copy, and whether that is a broadcast. A control event is for the run."""
        is_to_all = self.is_broadcast(to)
        targets = self.everyone_but(source) if is_to_all and to == ALL else self.resolve(to)
        if type(content) in CONTROLS and (is_to_all or any(each is None for each in targets)):
            return self.hearers(content), True
        return targets, is_to_all

    def hearers(self, content: object) -> list[Party]:
        """Those for whom a broadcast is."""
        if type(content) not in CONTROLS:
            return self.everyone_but(None)
        return [*self.everyone_but(None), None] if type(content) is EndEvent else [None]

    def everyone_but(self, source: Party) -> list[Party]:
        everyone = self.engine.store.all_objects()
        if self.engine.ordering:
            everyone = self.engine.ordering.audience(list(everyone))
        return [agent for agent in everyone if agent is not source]

    def is_broadcast(self, to: object) -> bool:
        return isinstance(to, str) and to == ALL

    def resolve(self, to: object) -> list[Party]:
        """Agents, and None for the model."""
        if isinstance(to, str):
            return [None if to == ENV else self.named(to)]
        if to is self.model:
            return [None]
        if isinstance(to, (Agent, Absent)):
            if isinstance(to, Agent) and not is_added(to):
                raise not_added(to)
            if getattr(to, "model", self.model) is not self.model:
                raise InputError(f"{to.name} belongs to another model, so mail cannot reach it.")
            return [to]
        if isinstance(to, (set, frozenset)):  # which have no order of their own
            found = [target for each in to for target in self.resolve(each)]
            return sorted(found, key=rank_of)
        if isinstance(to, Iterable):
            return [target for each in to for target in self.resolve(each)]
        raise InputError(
            f"Cannot send to {to!r}. Give an agent, its name, hb.ENV, hb.ALL or a list of these."
        )

    def named(self, name: str) -> Party:
        names = self.engine.names
        if (agent := names.find(name)) is not None:
            return agent
        if not names.was_removed(name):
            raise names.unknown(name)
        return Absent(name)

    def sender_named(self, name: str) -> Party:
        return None if name == ENV else self.engine.names.find(name) or Absent(name)

    def checked(self, to: object) -> object:
        """An address from another thread, checked without touching what the run is changing."""
        if isinstance(to, str):
            if to not in (ENV, ALL) and self.engine.names.id_of(to) is None:
                raise self.engine.names.unknown(to)
        elif isinstance(to, Iterable) and not isinstance(to, AgentSet):
            return (set if isinstance(to, (set, frozenset)) else list)(map(self.checked, to))
        elif not isinstance(to, AgentSet):
            self.resolve(to)
        return to

    # What only a cluster has.

    def check_request(self, to: object, content: object) -> None:
        """Raise if no answer could come in time."""

    def check_content(self, to: Party, content: object) -> None:
        """Raise if the receiver is in another container, and the content cannot be sent."""

    def forward(self, message: Mail) -> bool:
        """Send on a message whose receiver has moved. False if it has not."""
        return False

    def consult(self, awaited: Container[int]) -> None:
        """Fetch the answers to those of the `awaited` ids that went to another container."""

    def migrate(self, agent: Agent, container: str) -> None:
        raise RunError(
            f"{agent.name} cannot migrate, as its model is in no container. Add the model to an "
            "hb.Cluster, or test can_migrate(container) first."
        )
