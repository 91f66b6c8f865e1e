"""The rarer changes to spaces, which both engines' commits make last, turn by turn."""

from typing import Any

from hubbub.core.agent import Agent
from hubbub.simultaneous import rules


def scatter(space: Any, agent: Agent[Any]) -> None:
    if not agent._removed:
        space.scatter([agent])


def add_node(network: Any, agent: Agent[Any]) -> None:
    if not agent._removed:
        network.add_node(agent)


def change_edge(network: Any, a: Any, b: Any, weight: float | None) -> None:
    """Each end is a node's number, or a newborn, which had no node when the turn was taken."""
    if any(isinstance(end, Agent) and end._removed for end in (a, b)):
        return
    ends = [network._end(end) if isinstance(end, Agent) else end for end in (a, b)]
    engine = network._engine
    edge = network, *(ends if network.directed else sorted(ends))
    writer, written = engine.edge_writes.get(edge, (engine.actor, weight))
    if writer is not engine.actor and written != weight:
        source, target = map(network._position, ends)
        what, cure = f"the edge from {source!r} to {target!r}", "Let one of its ends decide."
        raise rules.both_wrote(writer.name, engine.actor.name, what, cure)
    engine.edge_writes[edge] = engine.actor, weight
    network._change(*ends, weight)
