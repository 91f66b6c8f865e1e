"""Edge lists as they are published, and edges that could be read in two ways."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hubbub as hb
from hubbub.data.tables import edge_list

PLAIN = [(1, 2, 1), (1, 30, 1), (2, 30, 1)]
WEIGHED = [(1, 2, 1.125), (1, 30, 2), (2, 30, 1)]


@pytest.fixture
def write(tmp_path):
    def write(text, name="ties.txt"):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


SNAP = "# Directed graph: a, b\n# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n1\t2\n1\t30\n2\t30\n"
FILES = [
    ("snap.txt", SNAP, {}, PLAIN),
    ("snap.txt.gz", SNAP, {}, PLAIN),
    ("snap.txt", SNAP, {"source": "# FromNodeId", "target": "ToNodeId"}, PLAIN),
    ("a.edges", "\ufeff 1  2 \r\n\r\n#1 5\r\n1 30 # met, twice\r\n% end\r\n2\t30", {}, PLAIN),
    ("a.csv", "1,2\n1, 30\n,\n2,30\n", {}, PLAIN),
    ("a.csv", "# by us, in May\n# for you, in June\nfrom,to\n1,2\n1,30\n2,30\n", {}, PLAIN),
    ("a.csv", "from,to\n1,2\n# and, later\n1,30\n2,30\n", {}, PLAIN),
    ("a.dat", "source target weight\n1 2 1.125\n1 30 2\n2 30 1\n", {}, WEIGHED),
    ("a.txt", "# target source km\n2 1 1.125\n30 1 2\n30 2 1\n", {"weight": "km"}, WEIGHED),
    ("a.txt", '"a" "b"\n1 2\n1 30\n2 30\n', {"source": "a", "target": "b"}, PLAIN),
    ("out.ties", "% sym unweighted\n% 3 3 3\n1 2 \n1 30 \n2 30 \n", {}, PLAIN),
    ("out.ties", "% asym posweighted\n1 2 1.125\t90\n1 30 2\t91\n2 30 1\t92\n", {}, WEIGHED),
    ("a.csv", "1;2;1,1250\n1;30;2\n2;30;1\n", {"columns": ["from", "to", "weight"]}, WEIGHED),
    (
        "tij.dat",
        "20\t1\t2\t3A\n40\t1\t2\t3A\n40\t1\t30\t3A\n60\t2\t30\t5B\n",
        {"columns": [None, "source", "target", None]},
        PLAIN,
    ),
    ("a.txt", "1 2 1.125\n1 30 2\n2 30 1\n", {}, WEIGHED),
    ("a.txt", "1e+05 2\n100000 3\n", {}, [(2, 100000, 1), (3, 100000, 1)]),
    ("a.txt", "1e+05 2e+05\n3 4\n", {}, [(3, 4, 1), (100000, 200000, 1)]),
    ("a.txt", "a b 5e-05\nb c 2\n", {}, [("a", "b", 5e-05), ("b", "c", 2)]),
    ("a.txt", "2 3 7\n1 2 4\n", {}, [(1, 2, 4), (2, 3, 7)]),
    ("a.tsv", "1\t2\t\n1\t30\t\n2\t30\t\n", {}, PLAIN),
    ("a.tsv", "1\t2\tx\n1\t30\t\n2\t30\ty\n", {"columns": ["from", "to", None]}, PLAIN),
    ("a.tsv", "1\t2\tx y\n1\t30\tz\n2\t30\ty\n", {"columns": ["from", "to", None]}, PLAIN),
    ("a.txt", "ann bob\nbob cy\n", {}, [("ann", "bob", 1), ("bob", "cy", 1)]),
    (
        "a.tsv",
        "Flat # 3\tb c\nb c\tFlat # 4\n",
        {},
        [("Flat # 3", "b c", 1), ("Flat # 4", "b c", 1)],
    ),
    ("a.csv", '"a, b",c\nc,"d ""e"""\n', {}, [("a, b", "c", 1), ("c", 'd "e"', 1)]),
    ("a.csv", "from,to\n#a,#b\n", {}, [("#a", "#b", 1)]),
    ("a.csv", "from,to\n#1,2\n#3,2\n", {}, [("#1", "2", 1), ("#3", "2", 1)]),
    ("a.csv", "from,to\n1,2\n#3,4\n1,30\n%5,6\n2,30\n", {}, PLAIN),
    ("a.csv", "from,to\n1,2 # old, weak\n1,30\n2,30#new\n", {}, PLAIN),
    ("a.csv", "1;2 #old\n1;30 % new\n2;30\n", {}, PLAIN),
    ("a.txt", "1E+00 2.0E+00\n1e+000 3E+1\n2 0.3E2\n", {}, PLAIN),
    ("a.csv", "from,to\n1E5,2\n", {}, [("1E5", "2", 1)]),
    ("a.txt", "# Date: 2020\n# i j w\n1 2 1.125\n1 30 2\n2 30 1\n", {}, WEIGHED),
    ("a.txt", "# Columns: to from\n2 1\n30 1\n30 2\n", {}, PLAIN),
    ("a.txt", "# t i j\n3 1 2\n1 1 30\n2 2 30\n", {"columns": [None, "from", "to"]}, PLAIN),
    ("a.txt", "9 2\n1 2\n2 30\n", {}, [(1, 2, 1), (2, 9, 1), (2, 30, 1)]),
]


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize(("name", "text", "options", "edges"), FILES)
@pytest.mark.filterwarnings("error")
def test_a_published_list_gives_its_edges(write, monkeypatch, batch, name, text, options, edges):
    monkeypatch.setattr(edge_list, "BATCH_ROWS", batch)
    assert hb.Network(write(text, name), **options).edges() == edges


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("graph", [nx.karate_club_graph(), nx.les_miserables_graph()])
def test_what_networkx_writes_is_its_graph(tmp_path, graph, delimiter):
    graph = graph.copy()
    a, b = list(graph)[:2]
    graph.add_edge(a, b, colour="red, dark", weight=np.float64(1.125), km=7)
    graph.add_edge(a, list(graph)[-1])
    nx.write_edgelist(graph, path := tmp_path / "graph.edgelist", delimiter=delimiter)
    for weight in (None, "km"):
        assert hb.Network(path, weight=weight).edges() == hb.Network(graph, weight=weight).edges()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("20 1 2\n40 1 3\n", {}, "row 1: .*a time, a weight or an end.*columns="),
        ("20 1 2\n40 1 3\n", {"ignore": True}, "a time, a weight or an end"),
        ("11\t12\n11\t13\n", {"source": "11", "target": "12"}, "look like an edge"),
        ("11 12\n11 13\n", {"source": "11", "target": "12"}, "look like an edge"),
        ("giver taker\nann bob\n", {}, "row 1: this could be a header.*source='giver'"),
        ("# ties\ngiver taker\nann bob\n", {}, "row 2: this could be a header"),
        ("a b\n1 2\n", {}, "no column 'source'"),
        ("a b\n1 2\n", {"columns": ["source", "target"]}, "has the header"),
        ("1 2 3\n", {"columns": ["source", "target"]}, "has 3 columns"),
        ("1 2 3\n", {"columns": ["source", "target", "wieght"]}, "Did you mean 'weight'"),
        ("1 2 1082040961\n2 1 1082040000\n", {}, "a time, a weight or an end"),
        ("0 0 2\n20 0 3\n", {}, "a time, a weight or an end"),
        ("#REF!,2\n1,2\n", {}, "row 1, .*a spreadsheet's error"),
        ("1\t2\n#N/A\t3\n", {}, "row 2, .*marks a missing value"),
        ("0 1 0\n1 0 1\n0 1 0\n", {}, "a time, a weight or an end"),
        ("0 .5 2\n.5 0 1\n2 1.5 0\n", {}, "a time, a weight or an end"),
        ("1\t2\t3\n1\t\t5\n", {"columns": ["from", "to", None]}, "row 2, .*has no target"),
        ("1 2 3\n1 5\n", {"columns": ["from", "to", None]}, "row 2: this row has fewer"),
        ("1 2\n2 ?\n", {}, "row 2, column 'target': '.' marks a missing value"),
        ("3 2\n1 2\n2 3\n", {}, "could count the nodes and edges"),
        ("6 3\n0 1\n1 2\n2 3\n", {}, "could count the nodes and edges"),
        ("% net\n4 4 2\n1 2 .5\n2 3 .5\n", {}, 'could count .*"target", "weight"]'),
        ("3 5 2\n1 5 .5\n2 3 .5\n", {}, "could count the nodes and edges"),
        ("# t i j\n3 5 6\n1 6 7\n2 5 7\n1 7 5\n", {}, "a time, a weight or an end"),
        ("% Format: u, v, Unix_time\n1 2 4.5\n2 3 2\n", {}, "a time, a weight or an end"),
        ("# weight i j\n3 5 6\n1 6 7\n2 5 4\n1 7 5\n", {}, "a time, a weight or an end"),
        ("# ties\n1 2\n\n1 3 4\n", {}, "row 4: this row has more cells"),
        ("1 2\n3\n", {}, "row 2, column 'target': this edge has no target"),
        ("a b\n#c a\n", {}, "row 2: this could be a comment or an edge"),
        ("% bip unweighted\n1 1\n", {}, "bipartite"),
        ("# nothing\n", {}, "has no edges"),
    ],
)
def test_a_list_that_leaves_doubt_is_refused(write, text, options, message):
    with pytest.raises(hb.InputError, match=message):
        hb.Network(write(text), **options)


def test_a_likely_reading_is_taken_with_a_warning_whose_advice_ends_the_doubt(write):
    path, edges = write("1 2 5\n2 3 7\n"), [(1, 2, 5), (2, 3, 7)]
    with pytest.warns(UserWarning, match="read as source, target and weight"):
        assert hb.Network(path).edges() == edges
    assert hb.Network(path, columns=["source", "target", "weight"]).edges() == edges
    path = write("ann,bob\nbob,cy\n", "a.csv")
    for given in (path, pd.read_csv(path)):
        with pytest.warns(UserWarning, match="read as headings, but a node has such a name"):
            hb.Network(given, source="ann", target="bob")
    assert len(hb.Network(path, columns=["source", "target"]).edges()) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\nb\tc # x\nc\ta\n", "row 2: 'c # x' is read as a node"),
        ("from,to\na,b\n#b,c\n", "row 3: '#b' is read as a node"),
        ("from,to\n" + "1,2\n" * 300 + "#3,4\n", "row 302: '#3' is read as a node"),
        ("# who met whom, and the day\n1 2 40\n2 3 20\n1 3 60\n3 4 10\n", "if one is a time"),
    ],
    ids=["late", "first", "far down", "time"],
)
def test_a_comment_that_may_change_the_reading_is_warned_of(write, text, message):
    with pytest.warns(UserWarning, match=message):
        hb.Network(write(text))


def test_what_numpy_writes_has_ints_for_nodes(tmp_path):
    np.savetxt(tmp_path / "ties.txt", WEIGHED)
    assert hb.Network(tmp_path / "ties.txt").edges() == WEIGHED


def test_a_frame_that_took_an_edge_for_its_header_is_refused(write):
    path = write("11,12\n11,13\n")
    with pytest.raises(hb.InputError, match="look like an edge"):
        hb.Network(pd.read_csv(path), source="11", target="12")
    network = hb.Network(pd.read_csv(path, header=None), source="0", target="1")
    assert network.edges() == [(11, 12, 1), (11, 13, 1)]


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1], [0, 0]],
        [[0, 5], [5, 0]],
        [[0.9, 0.1], [0.2, 0.8]],
        [[0, 1, 0], [1, 0, 1], [0, 1, 0]],
        [[0, 2, 7], [0, 0, 3], [4, 0, 0]],
        [[False, True], [False, False]],
    ],
)
def test_a_small_matrix_is_not_taken_for_edges(rows):
    for given in (rows, np.array(rows)):
        with pytest.raises(hb.InputError, match="could be a matrix"):
            hb.Network(given)


def test_few_edges_are_not_taken_for_a_matrix():
    assert hb.Network(np.array([[0, 1], [1, 2]])).edges() == [(0, 1, 1), (1, 2, 1)]
    assert hb.Network(np.array(WEIGHED)).edges() == WEIGHED
    assert hb.Network([(0, 1), (0, 0)]).edges() == [(0, 0, 1), (0, 1, 1)]
    with pytest.raises(hb.InputError, match=r"pass array\.T"):
        hb.Network(np.arange(10).reshape(2, 5))
    with pytest.raises(hb.InputError, match="could be a matrix"):
        hb.Network(np.array([[1, 0], [1, 1], [0, 1], [1, 0]]))


@pytest.mark.parametrize("form", [list, np.array, nx.Graph, "groups"])
def test_numbers_are_ids_or_names_where_only_one_fits(engine, form):
    def links(names, pair):
        people = hb.Model(engine=engine).add_from(hb.Agent, {"name": names})
        if form == "groups":
            return hb.Network.from_groups(people, [pair]).edges()
        return hb.Network(form([pair]), people).edges()

    assert links([30, 10, 20], (10, 20)) == [(1, 2, 1)]
    assert links([1, 2, 3], (0, 1)) == [(0, 1, 1)]
    assert links([0, 1, 2], (1, 2)) == [(1, 2, 1)]
    assert links([2, 0, 1], ("0", "1")) == [(1, 2, 1)]
    with pytest.raises(hb.InputError, match="0 could be an id, or the name"):
        links([2, 0, 1], (0, 1))


def test_numbers_that_may_be_places_are_not_taken_for_agents_in_silence():
    class Town(hb.Model):
        def setup(self):
            self.add_from(hb.Agent, {"name": [2, 1]})
            self.roads = hb.Network({"from": [1], "to": [2]})

    with pytest.warns(UserWarning, match="read as the names of agents"):
        Town().run(0)


def test_a_series_is_not_laid_on_the_wrong_nodes():
    network, series = hb.Network([("a", "b")]), pd.Series({"b": 2, "a": 1})
    with pytest.raises(hb.InputError, match="reindex"):
        network.layer(series)
    assert network.layer(series.reindex(network.nodes))["b"] == 2
