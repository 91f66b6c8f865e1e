"""Nodes joined by edges."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from hubbub.core.agent import Agent
from hubbub.core.agentset import members_of
from hubbub.core.columns import Json
from hubbub.core.errors import InputError, suggest
from hubbub.core.random import below_from
from hubbub.core.store import Members
from hubbub.core.types import INT_MAX
from hubbub.space.adjacency import ANYTHING, Adjacency, Conflict, Floats
from hubbub.space.arcs import NetworkArcs
from hubbub.space.base import Drawing
from hubbub.space.discrete import checked_cells
from hubbub.space.edge_layer import Columns, EdgeLayer, as_values, column_named, whole_texts
from hubbub.space.graphs import Graph, checked_weight, is_networkx, read_graph
from hubbub.space.groups import read_groups
from hubbub.space.keyed_layer import KeyedLayer, keyed
from hubbub.space.labels import AnyLabels, Labels, WholeLabels
from hubbub.space.layer import Layer, new_layer
from hubbub.space.navigable import Navigable
from hubbub.space.node_layer import on_network
from hubbub.space.paths import Costs, checked_costs
from hubbub.space.protocols import Codec, Ints


class Network(Navigable[Any]):
    """A space whose positions are the nodes of a graph.

    `graph` is a NetworkX graph, a list or array of `(a, b)` or `(a, b, weight)`, or a table of
    edges or its path, which the last seven options say how to read. If its ends are agents or their
    names, or `agents` is given, each of `agents` (by default, all) is placed on a node named by
    its id.

    Answers are ordered by hops, then as in `nodes`, then by id. They follow the edges' direction.
    """

    _noun, _weights_name = "node", "weight"
    _left_out_of_checkpoint = (
        *Navigable._left_out_of_checkpoint,
        "_position_type",
        "_is_of_agents",
    )
    _left_out_of_checkpoint += ("_nodes", "_labels", "_edges", "_columns")

    def __init__(
        self,
        graph: Any,
        agents: object = None,
        *,
        directed: bool | None = None,
        capacity: int | None = None,
        source: str | None = None,
        target: str | None = None,
        weight: str | None = None,
        columns: Sequence[str | None] | None = None,
        ignore: object = False,
        sheet: str | None = None,
        decimal: str | None = None,
    ) -> None:
        if is_networkx(graph) and directed is None:
            directed = graph.is_directed()
        elif is_networkx(graph) and directed:
            graph = graph.to_directed(as_view=True)
        if not isinstance(graph, Graph):
            options: dict[str, object] = {"source": source, "target": target, "weight": weight}
            options |= {"columns": columns, "sheet": sheet, "decimal": decimal}
            options["ignore"] = ignore or None
            given = {name: value for name, value in options.items() if value is not None}
            graph = read_graph(graph, agents, bool(directed), given)
        self._nodes: Labels = graph.labels
        self._labels = self._nodes.labels
        self._cells, self._position_type = len(self._labels), self._nodes.type
        self._is_of_agents = graph.agents is not None
        self._edges = self._adjacency(graph, bool(directed))
        rows = slice(None if graph.columns else 0)
        keys = self._edges.keys_of(graph.sources[rows], graph.targets[rows])
        self._columns = Columns.of(keys, graph.columns or {})
        super().__init__(capacity)
        if graph.agents is not None:
            self._join(graph.agents._engine)
            self._index.fill(members_of(graph.agents), np.arange(self._cells))

    def _adjacency(self, graph: Graph, directed: bool) -> Adjacency:
        try:
            return Adjacency(self._cells, graph.sources, graph.targets, graph.weights, directed)
        except Conflict as conflict:
            a, b, one, other = conflict.args
            raise InputError(
                f"The edge from {self._labels[a]!r} to {self._labels[b]!r} is given twice, with "
                f"the weights {one:g} and {other:g}. Keep one"
                f"{'' if directed else ', or pass directed=True if the two ways differ'}."
            ) from None
        except MemoryError:
            raise InputError(f"{len(graph.sources):,} edges do not fit in memory.") from None

    @classmethod
    def from_groups(cls, agents: object, *by: object, capacity: int | None = None) -> Self:
        """Place each of `agents` on a node named by its id, and link those that share a group.

        Each of `by` is a field, whose values are the groups unless they are missing, or a list of
        groups of agents. Such a list can also be the only argument; then all agents get a node.
        Raises if that takes more than 50,000,000 edges.
        """
        return cls(read_groups(agents, by), capacity=capacity)

    def __repr__(self) -> str:
        return f"Network({self._cells:,} nodes)"

    @property
    def directed(self) -> bool:
        """Whether edges lead one way."""
        return self._edges.directed

    @property
    def nodes(self) -> list[Any]:
        """A new list of the nodes: sorted, with any from `add_node` last, in order of adding."""
        return list(self._labels)

    def edges(self) -> list[tuple[Any, Any, float]]:
        """`(a, b, weight)` for each edge, in the order of `nodes`. Undirected ones come once."""
        rows = zip(*(column.tolist() for column in self._edges.listed()), strict=True)
        return [(self._labels[a], self._labels[b], weight) for a, b, weight in rows]

    # Positions.

    def locate(self, pos: Any) -> Any:
        return self._labels[self._number(pos)]

    def _number(self, pos: object) -> int:
        number = self._nodes.number(pos)
        if number is not None:
            return number
        if isinstance(pos, Agent):
            cure = "For an agent's node, use network.position(agent)."
        elif pos is None:
            cure = "An agent has no pos until placed, or once removed."
        elif isinstance(pos, str) and self._position_type is None:
            cure = suggest(pos, [each for each in self._labels if isinstance(each, str)])
        elif isinstance(pos, tuple) and hasattr(self, "nearest_node"):
            cure = "For a position on the map, use nearest_node(pos)."
        elif self._is_of_agents:
            cure = "Its nodes are agents' ids. An agent gets one from add_node(agent)."
        else:
            cure = f"Its nodes begin {list(self._labels[:3])!r}."
        raise InputError(f"{self!r} has no node {pos!r}. {cure}")

    def _position(self, cell: int) -> object:
        return self._labels[cell]

    def _all_positions(self) -> list[object]:
        return list(self._labels)

    def _cells_around(self, pos: object, radius: int) -> list[int]:
        return self._edges.around(self._number(pos), radius)

    def _around(self, pos: object, radius: int) -> list[object]:
        return list(map(self._labels.__getitem__, self._cells_around(pos, radius)))

    def random_adjacent(self, pos: Any) -> Any:
        """One of `adjacent(pos)`, whatever the weights. Raises if there is none."""
        if (drawn := self._edges.draw(self._number(pos), below_from(self.random))) is None:
            raise self._nothing_adjacent(self.locate(pos))
        return self._labels[drawn]

    def distance(self, a: Any, b: Any) -> int:
        """The fewest edges that lead from `a` to `b`, whatever their weights. Raises if none do."""
        start, goal = self._number(a), self._number(b)
        for hops, ring in enumerate(self._edges.rings(start)):
            if goal in ring:
                return hops
        raise InputError(
            f"No path leads from {self._labels[start]!r} to {self._labels[goal]!r}. "
            "To ask whether a node is in reach, test `b in network.adjacent(a, radius)`."
        )

    def layer(self, value_or_array: Any, dtype: DTypeLike = float) -> Layer:
        """A new array indexed by node, filled with a value or from an array in `nodes`' order."""
        index = getattr(value_or_array, "index", None)  # a pandas series has labels of its own
        labels = index.tolist() if index is not None and hasattr(index, "tolist") else []
        numbers = [self._nodes.number(label) for label in labels]
        # Ints that are not all nodes may be a frame's row numbers.
        by_node = None not in numbers or any(isinstance(label, str) for label in labels)
        if by_node and any(number not in (None, place) for place, number in enumerate(numbers)):
            raise InputError(
                "This series is indexed by nodes, but not in the order of network.nodes. Give "
                "series.reindex(network.nodes) to go by node, or series.to_numpy() by place."
            )
        return on_network(new_layer((self._cells,), value_or_array, dtype), self)

    # Edges.

    def edge_layer(self, values: Any, dtype: DTypeLike = float) -> Layer:
        """A new array indexed by the ends of an edge, as in `layer[a, b]`.

        `values` is one value, an array in the order of `edges()`, or the name of a column of the
        edge table or of an attribute of the graph's edges. An unknown name raises.
        """
        keys, columns = self._edges.keys(), self._columns
        if isinstance(values, str):
            name = column_named(values, [self._weights_name, *columns.values, "weight"], "edges")
            if name == self._weights_name or name not in columns.values:
                values = self._edges.listed()[2]
            elif np.dtype(dtype).kind not in "biuf" and self._weights_name == "weight":
                raise InputError(
                    f"A network keeps only the numbers of its edges, so {name!r} cannot be read as "
                    "text. Read that column yourself, and give a list in the order of edges()."
                )
            else:
                values, dtype = as_values(name, columns.read(name, keys), dtype), whole_texts(dtype)
        elif isinstance(values, Mapping):
            raise InputError(
                "edge_layer takes no dict. Make the layer with one value, and then set the others, "
                "as in layer[a, b] = 3."
            )
        elif isinstance(values, EdgeLayer) and values._space is self:  # from before some changes
            values = Columns(values._table, {"": np.asarray(values)}).read("", keys)
        return keyed(EdgeLayer, new_layer(keys.shape, values, dtype), self, keys)

    def _end(self, given: object) -> int:
        return self._number(self.position(given) if isinstance(given, Agent) else given)

    def has_edge(self, a: Any, b: Any) -> bool:
        """Whether an edge leads from `a` to `b`, each a node or an agent."""
        return self._edges.find(self._end(a), self._end(b))[0]

    def weight(self, a: Any, b: Any) -> float:
        """The weight of the edge from `a` to `b`, each a node or an agent. Raises if none."""
        source, target = self._end(a), self._end(b)
        exists, place = self._edges.find(source, target)
        if not exists:
            raise self._no_edge(source, target)
        return self._edges.weights[place]

    def _no_edge(self, source: int, target: int) -> InputError:
        return InputError(
            f"No edge leads from {self._labels[source]!r} to {self._labels[target]!r}. "
            "Test has_edge(a, b) first."
        )

    def connect(self, a: Any, b: Any, weight: float = 1.0) -> None:
        """Add an edge from `a` to `b`, each a node or an agent, or give it a new weight.

        An unknown node raises, as does a weight that is not finite.
        """
        self._edit(a, b, checked_weight(weight))

    def disconnect(self, a: Any, b: Any) -> None:
        """Remove the edge from `a` to `b`, each a node or an agent, if there is one."""
        self._edit(a, b, None)

    def _edit(self, a: object, b: object, weight: float | None) -> None:
        if self._engine and (turn := self._engine.schedule.turn()):
            return turn.change_edge(self, a, b, weight)
        if self._engine:
            self._engine.store.make_whole("the model's own code changes a network")
        return self._change(self._end(a), self._end(b), weight)

    def _change(self, source: int, target: int, weight: float | None) -> None:
        """Give an edge a weight, or with None, remove it. All edits come through here."""
        self._edges.change(source, target, weight)

    def add_node(self, agent: Agent) -> Any:
        """Place an agent on a node of its own, which has no edges at first, and return the node.

        In a network of agents that is the agent's id, and may be there already. In any other, it
        is one more than the greatest node; those must be ints. In a simultaneous turn it waits
        for the commit, and returns None.
        """
        nodes = self._nodes
        if not isinstance(nodes, WholeLabels) or nodes.unused() > INT_MAX:
            raise InputError(
                f"add_node cannot name a node to follow {self._labels[-1]!r}. Number the nodes, as "
                "nx.convert_node_labels_to_integers does, or put spare ones in the graph."
            )
        self._admit(agent)
        if turn := self._engine.schedule.turn():
            return turn.add_node(self, agent)
        self._engine.store.make_whole("the model's own code changes a network")
        label = agent.id if self._is_of_agents else nodes.unused()
        if nodes.number(label) is None:
            nodes.add(label)
            self._cells += 1
            self._edges.add_node()
            self._index.add_cell()
        self._put(agent, label)
        return label

    # Paths.

    def _costs(self, cost: object) -> Costs:
        wanted = "a layer from this network's edge_layer"
        if not (isinstance(cost, EdgeLayer) and cost._space is self):
            kind = "another layer" if isinstance(cost, KeyedLayer) else f"a {type(cost).__name__}"
            raise InputError(
                f"cost takes {wanted}, not {kind}. For values in the order of edges(), give "
                "edge_layer(values)."
            )
        if cost.dtype.kind != "f" or cost.shape != cost._table.shape:
            checked_costs(cost, cost._table.shape, wanted)
        return Costs(cost, cost._table)

    def _arcs(self, keys: Ints | None) -> NetworkArcs:
        """The keys are kept with them, so that no others get their id."""
        return self._edges.derived(id(keys), lambda: (NetworkArcs(self, keys), keys))[0]

    def _own_costs(self) -> Floats:
        return np.array(self._edges.weights)

    def _version(self) -> int:
        return self._edges.edits[ANYTHING]

    # Hidden methods.

    def _sort_later(self) -> Callable[[], None]:
        return partial(self._sort_from, self._cells)

    def _sort_from(self, first: int) -> None:
        """Put the nodes from the number `first` on in order, as async calls added them in none."""
        labels, index = np.array(self._labels[first:]), self._index
        if (np.diff(labels) > 0).all():
            return
        placed = [(agent, node) for node in labels.tolist() for agent in index.at(node)]
        index.discard_all([agent for agent, _ in placed])
        numbers = np.concatenate([np.arange(first), first + labels.argsort().argsort()])
        sources, targets, weights = self._edges.listed()
        ends = numbers[sources], numbers[targets]
        self._edges = Adjacency(self._cells, *ends, weights, self.directed)
        self._nodes = WholeLabels(np.concatenate([self._labels[:first], np.sort(labels)]))
        self._labels = self._nodes.labels
        for agent, node in placed:
            index.put(agent, node)

    def _state(self, everyone: Members) -> object:
        labels = np.array(self._labels) if isinstance(self._nodes, WholeLabels) else self._labels
        placed = self._placed_ids(everyone), self._cells_of(everyone)
        return "Network", self.directed, labels, self._edges.listed(), placed

    def _checkpoint_shape(self, save: Codec) -> Json:
        is_whole = isinstance(self._nodes, WholeLabels)
        return {
            "numbers": save.array(np.array(self._labels, np.int64)) if is_whole else None,
            "labels": None if is_whole else save.values(self._labels),
            "edges": list(map(save.array, self._edges.listed())),
            "directed": self.directed,
            "capacity": self.capacity,
            "of_agents": self._is_of_agents,
        } | ({"columns": self._columns.saved(save)} if self._columns.values else {})

    def _init_from_checkpoint(self, shape: Json, load: Codec) -> None:
        if shape["labels"] is None:
            nodes: Labels = WholeLabels(load.array(shape["numbers"]))
        else:
            nodes = AnyLabels(load.values(shape["labels"]))
        *ends, weights = map(load.array, shape["edges"])
        sources, targets = (checked_cells(each, len(nodes.labels)) for each in ends)
        graph = Graph(nodes, sources, targets, weights)
        Network.__init__(self, graph, directed=shape["directed"], capacity=shape["capacity"])
        self._is_of_agents = shape["of_agents"]
        if "columns" in shape:
            self._columns = Columns.loaded(shape["columns"], load)

    def _as_drawn(self) -> Drawing:
        return Drawing("network")
