"""Logs and the rarer changes to spaces, which both engines' commits make last, turn by turn."""

from functools import partial
from typing import Protocol, cast

from hubbub.core.agent import Agent
from hubbub.core.engine import engine_of
from hubbub.core.identity import is_removed
from hubbub.core.protocols import ModelLike
from hubbub.messaging.events import Event
from hubbub.simultaneous import rules
from hubbub.space.base import Space
from hubbub.space.interface import node_of, position_of, set_edge
from hubbub.space.network import Network

EdgeWrites = dict[tuple[object, ...], tuple[Agent, float | None]]  # who gave each which weight


class _Committer(Protocol):
    edge_writes: EdgeWrites


def log(model: ModelLike, event: Event, agent: Agent | None) -> None:
    engine_of(model).recorder.log(event, agent)


def scatter(space: Space[object], agent: Agent) -> None:
    if not is_removed(agent):
        space.scatter([agent])


def add_node(network: Network, agent: Agent) -> None:
    if not is_removed(agent):
        network.add_node(agent)


def change_edge(network: Network, a: int | Agent, b: int | Agent, weight: float | None) -> None:
    """Each end is a node's number, or a newborn, which had no node when the turn was taken."""
    if any(isinstance(end, Agent) and is_removed(end) for end in (a, b)):
        return
    ends = [node_of(network, end) if isinstance(end, Agent) else end for end in (a, b)]
    engine = engine_of(network)
    writes = cast(_Committer, engine.schedule).edge_writes
    edge = network, *(ends if network.directed else sorted(ends))
    assert engine.actor is not None
    writer, written = writes.get(edge, (engine.actor, weight))
    if writer is not engine.actor and written != weight:
        source, target = map(partial(position_of, network), ends)
        what, cure = f"the edge from {source!r} to {target!r}", "Let one of its ends decide."
        raise rules.both_wrote(writer.name, engine.actor.name, what, cure)
    writes[edge] = engine.actor, weight
    set_edge(network, ends[0], ends[1], weight)
