"""Reads what a network can be made from: a NetworkX graph, tuples, a table, or groups."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from hubbub.core.agent import Agent, not_added
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import InputError
from hubbub.space.adjacency import Numbers, ranges
from hubbub.space.base import RUNNING, is_real
from hubbub.space.labels import AnyLabels, Labels, WholeLabels, sorted_labels

MAX_GROUP_EDGES = 50_000_000


@dataclass(frozen=True)
class Graph:
    """Edges between numbered nodes. With `agents`, node n belongs to the nth of them."""

    labels: Labels
    sources: Numbers
    targets: Numbers
    weights: Numbers | None = None
    agents: AgentSet[Any] | None = None


def is_networkx(graph: Any) -> bool:
    return hasattr(type(graph), "is_multigraph")


def read_graph(given: Any, agents: Any, directed: bool, options: dict[str, Any]) -> Graph:
    """`options` are those that were given of the ones that say how to read a table."""
    agents = None if agents is None else agent_set(agents)
    if is_networkx(given):
        weight = options.pop("weight", "weight")
        _refuse_options(options, "a NetworkX graph")
        return _from_networkx(given, agents, weight)
    if isinstance(given, np.ndarray) and not given.dtype.names:
        _refuse_options(options, "an array of edges")
        return _from_array(given, agents)
    if isinstance(given, (Iterator, Set)):  # a NetworkX graph's `edges` is a set
        given = list(given)
    if isinstance(given, (list, tuple)) and not any(isinstance(e, Mapping) for e in given):
        _refuse_options(options, "a list of edges")
        return _from_tuples(list(given), agents)
    return _from_table(given, agents, {"directed": directed, **options})


def _refuse_options(options: dict[str, Any], what: str) -> None:
    for name in options:
        raise InputError(f"{name}= says how to read a table, and this is {what}. Leave it out.")


def checked_weight(weight: Any) -> float:
    if not (is_real(weight) and abs(weight) <= sys.float_info.max):
        raise InputError(f"An edge's weight must be a finite number, not {weight!r}.")
    return float(weight)


def _from_networkx(graph: Any, agents: AgentSet[Any] | None, weight: str) -> Graph:
    if graph.is_multigraph():
        raise InputError(
            "A network has at most one edge from a node to another, and this is a multigraph. "
            "Merge its parallel edges first, as nx.Graph(graph) or nx.DiGraph(graph) does."
        )
    rows = list(graph.edges(data=weight, default=None))
    if weight != "weight" and rows and all(row[2] is None for row in rows):
        raise InputError(f"No edge of this graph has an attribute {weight!r}. Check the name.")
    rows = [(a, b, 1.0 if value is None else value) for a, b, value in rows]
    return _from_rows(list(graph), rows, agents)


def _from_tuples(edges: list[Any], agents: AgentSet[Any] | None) -> Graph:
    for edge in edges:
        is_edge = isinstance(edge, (tuple, list)) and len(edge) in (2, 3)
        if not is_edge or edge[0] is None or edge[1] is None:
            raise InputError(f"An edge is (a, b) or (a, b, weight), not {edge!r}.")
    ends = [end for edge in edges for end in edge[:2]]
    engine = RUNNING.get()
    texts = (end for end in ends if type(end) is str)
    if agents is None and engine and any(engine.names.find(text) is not None for text in texts):
        agents = engine.model.agents
    return _from_rows(ends, [(*edge, 1.0)[:3] for edge in edges], agents)


def _from_array(edges: Numbers, agents: AgentSet[Any] | None) -> Graph:
    """As `_from_tuples`, but with no Python object an edge if the ends are whole numbers."""
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise InputError(
            f"An array of edges has a row (a, b) or (a, b, weight) for each, and this one has the "
            f"shape {edges.shape}. For an adjacency matrix, pass np.argwhere(matrix)."
        )
    if edges.dtype.kind not in "iuf" or not np.isfinite(edges).all():
        return _from_tuples(edges.tolist(), agents)
    with np.errstate(invalid="ignore"):
        ends = edges[:, :2].astype(np.int64)
    if (ends != edges[:, :2]).any():
        return _from_tuples(edges.tolist(), agents)
    if agents is None:
        nodes, numbered = np.unique(ends.ravel(), return_inverse=True)
    else:
        nodes = agents.column("id")
        for stranger in ends[~np.isin(ends, nodes)][:1].tolist():
            raise _not_among(stranger)
        numbered = np.searchsorted(nodes, ends.ravel())
    weights = edges[:, 2].astype(np.float64) if edges.shape[1] == 3 else None
    return Graph(WholeLabels(nodes), numbered[::2], numbered[1::2], weights, agents)


def _from_rows(nodes: list[Any], rows: list[Any], agents: AgentSet[Any] | None) -> Graph:
    one = next((node for node in nodes if isinstance(node, Agent)), None)
    if agents is None and one is not None:
        agents = agent_set([one])._engine.model.agents
    try:
        distinct = dict.fromkeys(nodes)
    except TypeError as error:
        raise InputError(f"A node must be hashable, as a tuple is ({error}).") from None
    if agents is None:
        if any(map(_is_blank, distinct)):
            raise InputError("A node is NaN or None, which names nothing. Drop or rename it.")
        labels = sorted_labels(distinct)
        number = {node: labels.number(node) for node in distinct}
    else:
        labels = WholeLabels(agents.column("id"))
        number = {node: _node_of(node, agents, labels) for node in distinct}
    sources, targets = (np.array([number[row[end]] for row in rows], np.int64) for end in (0, 1))
    weights = np.array([checked_weight(row[2]) for row in rows], np.float64)
    return Graph(labels, sources, targets, weights, agents)


def _node_of(given: Any, agents: AgentSet[Any], labels: WholeLabels) -> int:
    """The number of the node of an agent, which may be given by its name or id."""
    found = agents._engine.names.find(given) if isinstance(given, str) else given
    if isinstance(found, Agent):
        found = found._id if getattr(found, "model", None) is agents._engine.model else None
    if (number := labels.number(found)) is None:
        raise _not_among(given)
    return number


def _not_among(given: Any) -> InputError:
    return InputError(
        f"{given!r} is not among this network's agents. Give one of them, or its name or id."
    )


def _from_table(table: Any, agents: AgentSet[Any] | None, options: dict[str, Any]) -> Graph:
    from hubbub.data.edges import read_edges  # loads Polars

    engine: Any = RUNNING.get() if agents is None else agents._engine
    edges = read_edges(table, engine, agents, **options)
    if edges.labels is None:
        agents = engine.model.agents if agents is None else agents
        ids = agents.column("id")
        sources, targets = np.searchsorted(ids, edges.sources), np.searchsorted(ids, edges.targets)
        return Graph(WholeLabels(ids), sources, targets, edges.weights, agents)
    given = edges.labels
    labels = WholeLabels(given) if isinstance(given, np.ndarray) else AnyLabels(given)
    return Graph(labels, edges.sources, edges.targets, edges.weights)


def agent_set(agents: Any) -> AgentSet[Any]:
    if isinstance(agents, AgentSet):
        return agents
    listed: list[Any] = list(agents) if isinstance(agents, Iterable) else [None]
    if not listed or not all(isinstance(each, Agent) for each in listed):
        raise InputError(
            f"Expected an agent set, such as model.agents, or a list of agents, not {agents!r:.80}."
        )
    for agent in listed:
        if not hasattr(agent, "_id"):
            raise not_added(agent)
        if agent.model is not listed[0].model:
            raise InputError(f"{agent.name} belongs to another model. Use the agents of one.")
    return listed[0].model.agents._subset(sorted(set(listed), key=lambda each: each._id))  # type: ignore[no-any-return]


# Groups.


def read_groups(agents: Any, groupings: tuple[Any, ...]) -> Graph:
    if not groupings:  # then the groups came first
        groups = _listed(agents)
        first = [agent for group in groups for agent in group][:1]
        agents, groupings = agent_set(first)._engine.model.agents, (groups,)
    agents = agent_set(agents)
    labels = WholeLabels(agents.column("id"))
    memberships = [
        _by_value(agents.column(each)) if isinstance(each, str) else _by_list(each, agents, labels)
        for each in groupings
    ]
    sizes = np.concatenate([each for _, each in memberships])
    if (total := int((sizes * (sizes - 1) // 2).sum())) > MAX_GROUP_EDGES:
        raise InputError(
            f"These groups, the largest of {sizes.max():,} agents, need {total:,} edges, and the "
            f"limit is {MAX_GROUP_EDGES:,}. Give agents that are in no group the value None. For "
            "a well-mixed crowd, draw contacts with agents.pick() instead of linking everyone."
        )
    members = np.concatenate([each for each, _ in memberships])
    following = np.arange(1, len(members) + 1)
    later = np.repeat(np.cumsum(sizes), sizes) - following  # members after each one in its group
    return Graph(labels, np.repeat(members, later), members[ranges(following, later)], None, agents)


def _by_value(values: Numbers) -> tuple[Numbers, Numbers]:
    """The nodes that are in a group, one group after the other, and the groups' sizes."""
    if values.dtype == object:
        seen: dict[Any, int] = {}
        try:
            numbered = [-1 if _is_blank(v) else seen.setdefault(v, len(seen)) for v in values]
        except TypeError as error:
            raise InputError(
                f"A group's value must be hashable ({error}). For agents in several groups, "
                "name several fields or give the groups as lists of agents."
            ) from None
        groups = np.array(numbered, np.int64)
    else:
        axis = 0 if values.ndim > 1 else None
        groups = np.unique(values, return_inverse=True, axis=axis)[1].reshape(-1)
        if values.dtype.kind == "f" and values.ndim == 1:
            groups[np.isnan(values)] = -1
    nodes = np.flatnonzero(groups >= 0)
    return nodes[np.argsort(groups[nodes])], np.bincount(groups[nodes])


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, (float, np.floating)) and math.isnan(value))


def _by_list(groups: Any, agents: AgentSet[Any], labels: WholeLabels) -> tuple[Numbers, Numbers]:
    nodes = [{_node_of(each, agents, labels) for each in group} for group in _listed(groups)]
    members = [node for group in nodes for node in group]
    return np.array(members, np.int64), np.array(list(map(len, nodes)), np.int64)


def _listed(groups: Any) -> list[list[Any]]:
    groups = groups.values() if isinstance(groups, Mapping) else groups
    groups = list(groups) if isinstance(groups, Iterable) else [None]
    if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in groups):
        raise InputError(
            'Say how to group the agents: by fields, as in from_groups(people, "home", "work"), '
            "or with a list of groups, each a list of agents."
        )
    return [list(group) for group in groups]
