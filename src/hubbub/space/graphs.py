"""Reads what a network can be made from: a NetworkX graph, tuples, an array or a table."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.agent import Agent, not_added
from hubbub.core.agentset import AgentSet, subset
from hubbub.core.control import RUNNING
from hubbub.core.errors import InputError
from hubbub.core.identity import id_of, is_added
from hubbub.core.missing import is_blank, is_missing
from hubbub.core.types import INT_MAX
from hubbub.space.adjacency import Floats
from hubbub.space.base import is_real
from hubbub.space.edge_layer import Column
from hubbub.space.labels import AnyLabels, Labels, WholeLabels, sorted_labels
from hubbub.space.protocols import Ints

_FROM_MATRIX = (
    "For an adjacency matrix, pass nx.from_numpy_array(matrix), with create_using=nx.DiGraph if "
    "its two ways differ."
)


class Graph(NamedTuple):
    """Edges between numbered nodes. With `agents`, node n belongs to the nth of them."""

    labels: Labels
    sources: Ints
    targets: Ints
    weights: Floats | None = None
    agents: AgentSet | None = None
    columns: Mapping[str, Column] | None = None  # further values of each edge


def is_networkx(graph: object) -> bool:
    return hasattr(type(graph), "is_multigraph")


def read_graph(given: object, agents: object, directed: bool, options: dict[str, object]) -> Graph:
    """`options` are those that were given of the ones that say how to read a table."""
    agents = None if agents is None else agent_set(agents)
    if is_networkx(given):
        weight = options.pop("weight", "weight")
        _refuse_options(options, "a NetworkX graph")
        return _from_networkx(given, agents, weight)
    if isinstance(given, np.ndarray) and not given.dtype.names:
        _refuse_options(options, "an array of edges")
        return _from_array(given, agents, directed)
    if isinstance(given, (Iterator, Set)):  # a NetworkX graph's `edges` is a set
        given = list(given)
    if isinstance(given, (list, tuple)) and not any(isinstance(e, Mapping) for e in given):
        _refuse_options(options, "a list of edges")
        is_square = all(type(row) is list and len(row) == len(given) for row in given)
        if given and is_square and all(is_real(cell) for row in given for cell in row):
            _refuse_matrix(np.array(given, float), agents, directed)
        return _from_tuples(list(given), agents)
    return _from_table(given, agents, {"directed": directed, **options})


def _refuse_options(options: Iterable[str], what: str) -> None:
    for name in options:
        raise InputError(f"{name}= says how to read a table, and this is {what}. Leave it out.")


def checked_weight(weight: object) -> float:
    if not (is_real(weight) and abs(weight) <= sys.float_info.max):
        raise InputError(f"An edge's weight must be a finite number, not {weight!r}.")
    return float(weight)


def _from_networkx(graph: Any, agents: AgentSet | None, weight: object) -> Graph:
    if graph.is_multigraph():
        raise InputError(
            "A network has at most one edge from a node to another, and this is a multigraph. "
            "Merge its parallel edges first, as nx.Graph(graph) or nx.DiGraph(graph) does. "
            "Those keep only one of the weights, so add them up first if all should count."
        )
    rows = list(graph.edges(data=True))
    if weight != "weight" and rows and not any(weight in row[2] for row in rows):
        raise InputError(f"No edge of this graph has an attribute {weight!r}. Check the name.")
    names = dict.fromkeys(chain.from_iterable(row[2] for row in rows))
    named = [name for name in names if isinstance(name, str) and name != "weight"]
    columns = {name: _attribute(name, [row[2].get(name) for row in rows]) for name in named}
    rows = [(a, b, attributes.get(weight, 1.0)) for a, b, attributes in rows]
    return _from_rows(list(graph), rows, agents)._replace(columns=columns)


def _attribute(name: str, values: list[object]) -> Column:
    for value in values:
        if not (value is None or is_real(value)) or (type(value) is int and abs(value) > INT_MAX):
            return f"The edges' {name!r} is not always a number: one has {value!r:.60}. Convert it."
    return np.array(values, float)


def _from_tuples(edges: Sequence[Sequence[object]], agents: AgentSet | None) -> Graph:
    for edge in edges:
        if not (isinstance(edge, (tuple, list)) and len(edge) in (2, 3)):
            raise InputError(f"An edge is (a, b) or (a, b, weight), not {edge!r}.")
        if _is_no_node(edge[0]) or _is_no_node(edge[1]):
            raise InputError(
                f"An edge is (a, b) or (a, b, weight), and {edge!r} lacks an end: None, NaN and "
                "other missing values name no node. Fill it in, or drop the edge."
            )
    ends = [end for edge in edges for end in edge[:2]]
    engine = RUNNING.get()
    texts = (end for end in ends if type(end) is str)
    if agents is None and engine and any(engine.names.find(text) is not None for text in texts):
        agents = engine.model.agents
    return _from_rows(ends, [(*edge, 1.0)[:3] for edge in edges], agents)


def _is_no_node(node: object) -> bool:
    if type(node) is tuple:
        return any(item is not None and is_missing(item) for item in node)
    return type(node) is not int and is_blank(node)


def _refuse_matrix(cells: NDArray[np.number], agents: AgentSet | None, directed: bool) -> None:
    """Raise for numbers that make at least as much sense as a matrix as they do as edges."""
    rows, columns = cells.shape
    is_binary = bool(((cells[:100] == 0) | (cells[:100] == 1)).all())
    if rows != columns:  # as edges, these would be the same few between two nodes
        is_matrix = rows > 2 and is_binary and cells.max() == 1 and not (agents and len(agents) < 3)
    elif cells.tolist() == [[0, 1], [1, 0]]:  # the same either way
        is_matrix = False
    else:
        is_symmetric, is_hollow = (cells == cells.T).all(), not cells.diagonal().any()
        is_matrix = is_binary or (cells[:, :2] != cells[:, :2].round()).any()
        if rows == 2:  # any path of two edges may be symmetric
            is_matrix |= is_hollow and (is_symmetric or directed or not cells[1, 0])
        else:
            is_matrix |= is_hollow or is_symmetric
    if is_matrix:
        raise InputError(
            f"These {rows} x {columns} numbers could be a matrix, or a row for each edge. For "
            f"edges, pass a list of tuples: list(map(tuple, rows)). {_FROM_MATRIX}"
        )


def _from_array(edges: NDArray[np.number], agents: AgentSet | None, directed: bool) -> Graph:
    """As `_from_tuples`, but with no Python object an edge if the ends are whole numbers."""
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        is_square = edges.ndim == 2 and edges.shape[0] == edges.shape[1]
        is_wide = edges.shape[:1] in ((2,), (3,))
        cure = "If it has a column for each, pass array.T." if is_wide else ""
        raise InputError(
            f"An array of edges has a row (a, b) or (a, b, weight) for each, and this one has the "
            f"shape {edges.shape}. {_FROM_MATRIX if is_square else cure}".strip()
        )
    if np.ma.is_masked(edges):
        return _from_tuples(edges.tolist(), agents)
    edges = np.asarray(edges)
    if edges.dtype.kind in "biuf":
        _refuse_matrix(edges.astype(int) if edges.dtype == bool else edges, agents, directed)
    if edges.dtype.kind not in "iuf" or not np.isfinite(edges).all():
        return _from_tuples(edges.tolist(), agents)
    with np.errstate(invalid="ignore"):
        ends = edges[:, :2].astype(np.int64)
    if (ends != edges[:, :2]).any():
        return _from_tuples(edges.tolist(), agents)
    if agents is None:
        nodes, numbered = np.unique(ends.ravel(), return_inverse=True)
    else:
        nodes, ends = agents.column("id"), _as_ids(ends, agents)
        for stranger in ends[~np.isin(ends, nodes)][:1].tolist():
            raise _not_among(stranger)
        numbered = np.searchsorted(nodes, ends.ravel())
    weights = edges[:, 2].astype(np.float64) if edges.shape[1] == 3 else None
    return Graph(WholeLabels(nodes), numbered[::2], numbered[1::2], weights, agents)


def _from_rows(
    nodes: list[object], rows: list[tuple[object, ...]], agents: AgentSet | None
) -> Graph:
    one = next((node for node in nodes if isinstance(node, Agent)), None)
    if agents is None and one is not None:
        agents = agent_set([one])._engine.model.agents
    try:
        distinct = dict.fromkeys(nodes)
    except TypeError as error:
        raise InputError(f"A node must be hashable, as a tuple is ({error}).") from None
    if agents is None:
        for node in filter(_is_no_node, distinct):
            raise InputError(f"The node {node!r} is a missing value, as NaN is. Drop or rename it.")
        labels = sorted_labels(distinct)
        number: Mapping[object, int | None] = {node: labels.number(node) for node in distinct}
    else:
        labels = WholeLabels(agents.column("id"))
        number = nodes_of(distinct, agents, labels)
    sources, targets = (np.array([number[row[end]] for row in rows], np.int64) for end in (0, 1))
    weights = np.array([checked_weight(row[2]) for row in rows], np.float64)
    return Graph(labels, sources, targets, weights, agents)


def nodes_of(given: Iterable[object], agents: AgentSet, labels: WholeLabels) -> dict[object, int]:
    """The number of each one's node. Each is an agent, or the name or id of one."""
    ids = {each: each for each in given}
    if agents._engine.names.given:
        whole = [each for each in ids if is_real(each) and abs(each) <= INT_MAX and each % 1 == 0]
        ids.update(zip(whole, _as_ids(np.array(whole, np.int64), agents).tolist(), strict=True))
    return {each: _node_of(id, agents, labels) for each, id in ids.items()}


def _as_ids(numbers: Ints, agents: AgentSet) -> Ints:
    """The ids of the agents that some numbers stand for. Tables often name agents by numbers."""
    if not (agents._engine.names.given and numbers.size):
        return numbers
    from hubbub.data.name_column import ids_of_numbers  # loads Polars

    distinct, places = np.unique(numbers, return_inverse=True)
    members, named = agents.column("id"), ids_of_numbers(agents._engine, distinct)
    are_names, are_ids = np.isin(named, members), np.isin(distinct, members)
    clashes = np.flatnonzero(are_names & (named != distinct))
    if not len(clashes) or (are_ids.all() and not are_names.all()):
        return numbers
    if are_names.all() and not are_ids.all():
        return named[places].reshape(numbers.shape)
    raise InputError(
        f"{distinct[clashes[0]]} could be an id, or the name of the agent whose id is "
        f"{named[clashes[0]]}. Write names as text, as nx.relabel_nodes(graph, str) does for a "
        "graph. In place of ids, give the agents themselves."
    )


def _node_of(given: object, agents: AgentSet, labels: WholeLabels) -> int:
    """The number of the node of an agent, which may be given by its name or id."""
    found = agents._engine.names.find(given) if isinstance(given, str) else given
    if isinstance(found, Agent):
        found = found.id if getattr(found, "model", None) is agents._engine.model else None
    if (number := labels.number(found)) is None:
        raise _not_among(given)
    return number


def _not_among(given: object) -> InputError:
    return InputError(
        f"{given!r} is not among this network's agents. Give one of them, or its name or id."
    )


def _from_table(table: object, agents: AgentSet | None, options: dict[str, Any]) -> Graph:
    from hubbub.data.edges import read_edges  # loads Polars

    engine = RUNNING.get() if agents is None else agents._engine
    edges = read_edges(table, engine, agents, **options)
    if edges.labels is None:
        assert engine  # or the table could not have named agents
        agents = engine.model.agents if agents is None else agents
        ids = agents.column("id")
        sources, targets = np.searchsorted(ids, edges.sources), np.searchsorted(ids, edges.targets)
        return Graph(WholeLabels(ids), sources, targets, edges.weights, agents, edges.columns)
    given = edges.labels
    labels = WholeLabels(given) if isinstance(given, np.ndarray) else AnyLabels(given)
    return Graph(labels, edges.sources, edges.targets, edges.weights, None, edges.columns)


def agent_set(agents: object) -> AgentSet:
    if isinstance(agents, AgentSet):
        return agents
    listed = list(agents) if isinstance(agents, Iterable) else []
    if not listed or not all(isinstance(each, Agent) for each in listed):
        raise InputError(
            f"Expected an agent set, such as model.agents, or a list of agents, not {agents!r:.80}."
        )
    for agent in listed:
        if not is_added(agent):
            raise not_added(agent)
        if agent.model is not listed[0].model:
            raise InputError(f"{agent.name} belongs to another model. Use the agents of one.")
    return subset(listed[0].model.agents, sorted(set(listed), key=id_of))
