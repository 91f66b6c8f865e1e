"""What only networks do, checked against NetworkX. test_spaces.py has the rest."""

import copy
import itertools
import math
import pickle
import random
import tracemalloc

import networkx as nx
import numpy as np
import polars as pl
import pytest
from space_shapes import LABELS, Dot, Spot, Web, assert_even, ids, world

import hubbub as hb

either_way = pytest.mark.parametrize("directed", [False, True])


def edges_of(graph):
    rows = graph.edges(data="weight", default=1.0)
    return sorted((a, b, w) if graph.is_directed() else (*sorted((a, b)), w) for a, b, w in rows)


def crowd(engine, cls, count, **fields):
    model = hb.Model(seed=1, engine=engine, schedule="sequential")
    return model, model.add_many(cls, count, **fields)


# Making one.


@either_way
def test_every_way_to_give_edges_makes_one_network(directed):
    graph = nx.gnm_random_graph(20, 80, seed=1, directed=directed)
    nx.set_edge_attributes(graph, {edge: n / 4 for n, edge in enumerate(graph.edges)}, "weight")
    rows = list(graph.edges(data="weight"))
    assert hb.Network(graph).directed == directed
    for given in (graph, rows, rows[::-1] + rows, iter(rows), set(rows), np.array(rows)):
        network = hb.Network(given, directed=directed)
        assert (network.nodes, network.edges()) == (list(range(20)), edges_of(graph))
        assert {type(node) for node in network.nodes} == {int}


def test_a_graph_can_name_its_weights_and_be_made_directed():
    graph = nx.Graph([("a", "b", {"km": 3}), ("b", "c")])
    assert hb.Network(graph, weight="km").edges() == [("a", "b", 3), ("b", "c", 1)]
    assert len(hb.Network(graph, directed=True).edges()) == 4
    assert hb.Network(graph.edges).edges() == [("a", "b", 1), ("b", "c", 1)]


def test_nodes_of_mixed_types_have_one_order():
    nodes = [2, 2.5, "a", (1, "x"), frozenset({1})]
    for order in itertools.permutations(nodes):
        assert hb.Network(nx.path_graph(order)).nodes == nodes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hb.Network([(1,)]), r"An edge is \(a, b\)"),
        (lambda: hb.Network([(1, None)]), r"An edge is \(a, b\)"),
        (lambda: hb.Network([(1, 2, math.nan)]), "finite number"),
        (lambda: hb.Network(np.array([(1, 2, math.inf)])), "finite number"),
        (lambda: hb.Network([(1, 2, "3")]), "finite number"),
        (lambda: hb.Network([(1, math.nan)]), "NaN"),
        (lambda: hb.Network([([1], 2)]), "hashable"),
        (lambda: hb.Network([(1, 2, 1), (2, 1, 5)]), "weights 1 and 5.*directed=True"),
        (lambda: hb.Network(np.ones((4, 4))), "adjacency matrix"),
        (lambda: hb.Network(nx.MultiGraph([(1, 2)])), "multigraph"),
        (lambda: hb.Network(nx.path_graph(3), weight="km"), "attribute 'km'"),
        (lambda: hb.Network([(1, 2)], source="from"), "how to read a table"),
        (lambda: hb.Network([(1, 2)], 5), "agent set"),
        (lambda: hb.Network([(Dot(), Dot())]), "in no model"),
        (lambda: hb.Network([("Bern", "Rome")]).adjacent("Berne"), "Did you mean 'Bern'"),
        (lambda: hb.Network([(1, 2)], directed=True).weight(2, 1), "No edge leads from 2 to 1"),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(hb.HubbubError, match=message):
        make()


def test_a_network_over_agents_places_each_on_its_own_node(engine):
    for way in range(5):
        model, _ = crowd(engine, Spot, 2)
        dots = model.add_many(Dot, 4)
        a, b, c, alone = dots
        pairs = [(2, 3), (3, 4)]
        given = [pairs, np.array(pairs), nx.Graph(pairs), [(a, b), (b, c)]]
        network = hb.Network([*given, [(a.name, b.name), (b.name, c.name)]][way], dots)
        assert [agent.pos for agent in model.agents] == [None, None, 2, 3, 4, 5]
        assert (network.neighbors(b), network.neighbors(alone)) == ([a, c], [])
    for stranger in ([(0, 2)], np.array([(0, 2)])):
        with pytest.raises(hb.HubbubError, match="0 is not among this network's agents"):
            hb.Network(stranger, dots)


class Family(hb.Model):
    def setup(self):
        for name in ("ann", "bob", "cy"):
            self.add(Dot(), name=name)
        self.ties = hb.Network([("ann", "cy", 2)])


def test_edges_between_agents_names_need_no_list_of_agents(engine):
    model = Family(engine=engine)
    model.run(0)
    assert model.agents.column("pos").tolist() == [0, 1, 2]
    assert model.ties.weight(model.agents["cy"], model.agents["ann"]) == 2


@either_way
@pytest.mark.parametrize("labels", ["gaps", "texts"])
def test_a_table_gives_the_network_that_its_rows_do(tmp_path, labels, directed):
    rows = [(a, b, n / 4) for n, (a, b) in enumerate(Web(labels, directed).graph.edges)]
    frame = pl.DataFrame(rows, ["a", "b", "km"], orient="row").with_columns(note=0)
    frame.write_csv(tmp_path / "roads.csv")
    frame.write_parquet(tmp_path / "roads.parquet")
    expected = hb.Network(rows, directed=directed)
    for table in (frame, tmp_path / "roads.csv", str(tmp_path / "roads.parquet")):
        network = hb.Network(
            table, directed=directed, source="a", target="b", weight="km", ignore=["note"]
        )
        assert (network.nodes, network.edges()) == (expected.nodes, expected.edges())


class Contact(hb.Agent):
    hours: float = 0.0

    def step(self):
        for other in self.model.contacts.neighbors(self):
            self.hours += self.model.contacts.weight(self, other)


class Ward(hb.Model):
    file: str = hb.param("")
    schedule = "event"

    def setup(self):
        self.add(Dot()).remove()  # so that ids are not places in the list
        for name in ("ann", "bob", "cy", "di"):
            self.add(Contact(), name=name)
        self.contacts = hb.Network(self.file)


def test_a_file_of_contacts_links_agents_by_name(engine, tmp_path):
    file = tmp_path / "contacts.csv"
    file.write_text("source,target,weight\nann,di,2\ndi,bob,0.5\nbob,di,0.5\n")
    model = Ward(file=str(file), engine=engine)
    model.run(1)
    assert model.agents.column("hours").tolist() == [2, 0.5, 0, 2.5]
    file.write_text("source,target\nann,bob\nann,dii\n")
    with pytest.raises(hb.HubbubError, match=r"(?s)contacts\.csv.*Did you mean 'di'"):
        Ward(file=str(file), engine=engine).run(0)


class Member(hb.Agent):
    home: int = 0
    work: int | None = None
    club: float = math.nan


def test_from_groups_links_those_who_share_a_value(engine):
    script = random.Random(1)
    fields = {
        "home": [script.randrange(15) for _ in range(50)],
        "work": [script.choice([None, None, 0, 1, 2]) for _ in range(50)],
        "club": [script.choice([math.nan, math.nan, 0.0, 1.5]) for _ in range(50)],
    }
    _, people = crowd(engine, Member, 50, **fields)
    assert hb.Network.from_groups(people, *fields).edges() == [
        (a, b, 1)
        for a, b in itertools.combinations(range(50), 2)
        if any(values[a] is not None and values[a] == values[b] for values in fields.values())
    ]
    assert people.column("pos").tolist() == list(range(50))


def test_from_groups_takes_lists_of_agents(engine):
    _, people = crowd(engine, Member, 5, home=[0, 1, 2, 3, 3])
    a, b, c, *_ = people
    assert hb.Network.from_groups([[a, b], [b, c, b], []]).edges() == [(0, 1, 1), (1, 2, 1)]
    assert hb.Network.from_groups(people, "home", [[a, c]]).edges() == [(0, 2, 1), (3, 4, 1)]
    assert hb.Network.from_groups(people, "work").edges() == []
    assert len(hb.Network.from_groups(people.group_by("home")).edges()) == 1
    with pytest.raises(hb.HubbubError, match="Say how to group"):
        hb.Network.from_groups(people)
    with pytest.raises(hb.HubbubError, match="Did you mean 'home'"):
        hb.Network.from_groups(people, "hom")


def test_a_group_too_large_to_link_is_refused():
    _, people = crowd("compiled", Member, 20_000)
    with pytest.raises(hb.HubbubError, match="largest of 20,000 agents"):
        hb.Network.from_groups(people, "home")


def test_large_networks_make_no_python_object_an_agent(monkeypatch):
    count = 200_000
    model, people = crowd("compiled", Member, count, home=np.arange(count) // 3)
    ring = np.stack([np.arange(count), np.roll(np.arange(count), 1)], axis=1)
    hb.Network([(0, 1)]).scatter(model.add_many(Dot, 1))  # loads the machine code
    monkeypatch.setattr(model._engine.store, "proxy", None)
    tracemalloc.start()
    try:
        homes, friends = hb.Network.from_groups(people, "home"), hb.Network(ring, people)
        listed = hb.Network(pl.DataFrame(ring, ["from", "to"], orient="row"), people)
        hb.Network(ring, capacity=1).scatter(people)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (homes.adjacent(4), friends.adjacent(0)) == ([3, 5], [1, count - 1])
    assert listed.adjacent(0) == friends.adjacent(0)
    assert peak < 800 * count


# Changing one.


@either_way
@pytest.mark.parametrize("labels", LABELS)
def test_edits_equal_networkx(labels, directed):
    graph, script = Web(labels, directed).graph, random.Random(1)
    network, nodes = hb.Network(graph), sorted(graph)[:25]
    for turn in range(1500):
        a, b = script.choices(nodes, k=2)
        if script.random() < 0.6:
            network.connect(a, b, turn)
            graph.add_edge(a, b, weight=turn)
        else:
            network.disconnect(a, b)
            graph.remove_edges_from([(a, b)])
        assert network.has_edge(b, a) == graph.has_edge(b, a)
        assert network.adjacent(a) == sorted(set(graph[a]) - {a})
    assert network.edges() == edges_of(graph)


class Edit(hb.Event):
    other: int
    had: float  # the weight before, or -1
    weight: float  # likewise, after
    near: int


class Rewirer(hb.Agent):
    def step(self):
        network = self.model.space
        for _ in range(5):
            other = self.model.agents.pick()
            had = network.weight(self, other) if network.has_edge(self.pos, other.pos) else -1.0
            weight = self.random.random() if self.random.random() < 0.6 else -1.0
            if weight < 0:
                network.disconnect(self.pos, other)
            else:
                network.connect(self, other.pos, weight)
            self.log(Edit(other.id, had, weight, len(network.neighbors(self, 2))))


@either_way
def test_edits_in_turns_equal_networkx(engine, directed):
    model, agents = crowd(engine, Rewirer, 90)
    graph = nx.empty_graph(90, nx.DiGraph if directed else nx.Graph)
    model.space = hb.Network(graph, agents)
    for step in range(1, 5):
        edits = model.run(1).events[Edit].filter(step=step).drop("step", "time")
        for a, b, had, weight, near in edits.rows():
            assert had == graph.get_edge_data(a, b, {"weight": -1})["weight"]
            graph.remove_edges_from([(a, b)])
            if weight >= 0:
                graph.add_edge(a, b, weight=weight)
            assert near == len(nx.single_source_shortest_path_length(graph, a, 2)) - 1
        for far in range(step, 90, 4):  # Python edits the same arrays
            model.space.connect(step, far, 7)
            graph.add_edge(step, far, weight=7)
        assert model.space.edges() == edges_of(graph)


def test_the_fingerprint_covers_edges_but_not_their_history(engine):
    model, network, dot = world(engine, hb.Network([(0, 1), (1, 2)]), 0)
    seen = [model.fingerprint()]
    for change in (
        lambda: network.connect(0, 2),
        lambda: network.connect(0, 2, 3),
        lambda: network.move(dot, 1),
    ):
        change()
        seen.append(model.fingerprint())
    network.disconnect(2, 0)
    network.move(dot, 0)
    assert (len(set(seen)), model.fingerprint()) == (4, seen[0])


class Breeder(hb.Agent):
    parent: int = -1

    def step(self):
        network = self.model.space
        child = self.model.add(Breeder(parent=self.pos))
        node = network.add_node(child)
        network.connect(self, node)
        assert child.pos == node
        assert child in network.neighbors(self)


@pytest.mark.parametrize("capacity", [None, 1, 2])
@pytest.mark.parametrize("over_agents", [False, True])
def test_newborns_get_nodes_of_their_own(engine, over_agents, capacity):
    model, agents = crowd(engine, Breeder, 2)
    first = 0 if over_agents else 10
    network = hb.Network([(first, first + 1)], agents if over_agents else None, capacity=capacity)
    model.space = network
    for agent in agents:
        network.place(agent, first + agent.id)
    model.run(7)
    assert network.nodes == [agent.pos for agent in model.agents] == [*range(first, first + 256)]
    born = [(agent.parent, agent.pos, 1) for agent in model.agents if agent.parent >= 0]
    assert network.edges() == sorted([(first, first + 1, 1), *born])


def test_a_removed_agent_leaves_an_empty_node_and_added_nodes_can_be_empty(engine):
    model, dots = crowd(engine, Dot, 4)
    network = hb.Network(nx.path_graph(4), dots)
    a, b, c, _ = dots
    b.remove()
    assert (network.neighbors(a), network.neighbors(a, 2), network.random_empty()) == ([], [c], 1)
    late = list(model.add_many(Dot, 100))
    assert [network.add_node(dot) for dot in late[::-1]] == ids(late)[::-1]
    assert network.add_node(late[0]) == 4
    network.move(late[5], 0)
    assert_even([network.random_empty() for _ in range(200)], [1, 9])
    assert [network.agents_at(id) for id in (0, 4, 103)] == [[a, late[5]], late[:1], late[-1:]]


def test_a_network_may_start_with_no_nodes(engine):
    model, network = world(engine, hb.Network([]))
    breeder = model.add(Breeder())
    with pytest.raises(hb.HubbubError, match="add_node"):
        network.scatter([breeder])
    assert network.add_node(breeder) == 0
    model.run(1)
    assert network.edges() == [(0, 1, 1)]


def test_only_numbered_nodes_can_be_added_to(engine):
    model, network = world(engine, hb.Network([("a", "b")]))
    network.place(model.add(Breeder()), "a")
    with pytest.raises(hb.HubbubError, match="Number the"):
        network.add_node(model.add(Dot()))


# Agents on one.


class Traveller(hb.Agent):
    km: float = 0.0

    def step(self):
        roads, visits = self.model.space, self.model.visits
        if roads.adjacent(self.pos):
            goal = roads.random_adjacent(self.pos)
            self.km += roads.weight(self.pos, goal)
        else:
            goal = roads.random_empty()
        roads.move(self, goal)
        visits.add(self.pos, 1)


@pytest.mark.parametrize("labels", LABELS)
def test_walks_and_layers_agree_between_engines(labels):
    fingerprints = set()
    for engine in ("python", "compiled"):
        model, agents = crowd(engine, Traveller, 80)
        model.space = Web(labels, directed=True).build()
        model.space.scatter(agents)
        model.visits = model.space.layer(0, int)
        model.run(1)
        for node in model.space.nodes:
            assert model.visits[node] == len(model.space.agents_at(node))
        model.visits = model.visits * 2
        model.run(9)
        assert model.visits.sum() == 880
        fingerprints.add(model.fingerprint())
    assert len(fingerprints) == 1


class Chose(hb.Event):
    node: int


class Chooser(hb.Agent):
    def step(self):
        self.log(Chose(self.model.space.random_adjacent(self.pos)))


def test_random_adjacent_is_uniform_and_skips_a_loop(engine):
    model, network = world(engine, hb.Network([(2, node) for node in range(5)]))
    network.place(model.add(Chooser()), 2)
    assert_even(model.run(400).events[Chose]["node"].to_list(), [0, 1, 3, 4])


class Blunderer(hb.Agent):
    mistake: int = 0
    friend: "Blunderer | None" = None

    def step(self):
        network = self.model.space
        if self.mistake == 0:
            network.move(self, 9)
        elif self.mistake == 1:
            network.random_adjacent(self.pos)
        elif self.mistake == 2:
            network.weight(0, 1)
        elif self.mistake == 3:
            network.distance(0, 1)
        elif self.mistake == 4:
            network.connect(0, 1, math.inf)
        elif self.mistake == 5:
            network.connect(self, self.friend)
        elif self.mistake == 6:
            network.connect(self, self.model.add(Dot()))
        elif self.mistake == 7:
            network.neighbors(self, -1)
        else:
            self.model.wear[network.add_node(self)] = 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    list(
        enumerate(
            [
                "has no node 9",
                "No node is adjacent to 0",
                "No edge leads from 0 to 1",
                "No path leads from 0 to 1",
                "finite number, not inf",
                "has no node None",
                "Dot#1 is not in Network",
                "radius",
                "made before the node 2 was added",
            ]
        )
    ),
)
def test_a_mistake_in_a_turn_raises_and_changes_no_edge(engine, mistake, message):
    model, network = world(engine, hb.Network([(1, 0)], directed=True))
    model.wear = network.layer(0)
    network.place(model.add(Blunderer(mistake=mistake)), 0)
    with pytest.raises(hb.HubbubError, match=message):
        model.run(1)
    assert network.edges() == [(1, 0, 1)]


class Greeter(hb.Agent):
    greeted: int = 0

    def step(self):
        self.greeted = len(self.model.space.neighbors(self))


def test_compiled_code_finds_neighbours_on_any_nodes_but_cannot_hold_mixed_ones():
    model, network, _ = world("compiled", hb.Network([(0, "a")]), 0)
    network.place(greeter := model.add(Greeter()), "a")
    model.run(1)
    assert greeter.greeted == 1
    network.place(model.add(Chooser()), 0)
    with pytest.raises(hb.CompileError, match="Relabel them"):
        model.run(1)


def test_a_layer_is_indexed_by_node_and_stays_so_through_arithmetic():
    network = hb.Network([(30, 10), (10, 20)])
    layer = network.layer([1, 2, 3], int)
    layer.add(30, 4)
    layer[layer < 2] = 5
    assert (layer[10], layer[[30, 20]].tolist(), list(layer)) == (5, [7, 2], [5, 2, 7])
    for same in (layer + 0, np.clip(layer, 0, 9), copy.deepcopy(layer), pickle.dumps(layer)):
        assert (pickle.loads(same) if type(same) is bytes else same)[30] == 7
    assert (np.median(layer), np.sort(layer)[0], layer.max()) == (5, 2, 7)
    with pytest.raises(hb.HubbubError, match="has no node 0"):
        layer[0]
