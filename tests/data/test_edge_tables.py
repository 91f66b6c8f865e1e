import hashlib

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import hubbub as hb
from hubbub.data.edges import read_edges


class Person(hb.Agent):
    pass


class Dog(hb.Agent):
    pass


@pytest.fixture
def town(engine):
    model = hb.Model(seed=1, engine=engine)
    for name in ("ann", "bob", "007"):
        model.add(Person(), name=name)
    model.add(Dog(), name="rex")
    return model


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "ties.csv").write_text(text, encoding="utf-8")
        return tmp_path / "ties.csv"

    return write


def listed(edges):
    weights = [] if edges.weights is None else [edges.weights.tolist()]
    return list(zip(edges.sources.tolist(), edges.targets.tolist(), *weights, strict=True))


def test_every_kind_of_table_gives_the_same_edges(town, write, tmp_path):
    data = {"From": ["ann", "007"], "To": ["bob", "ann"], " WEIGHT": [0.5, 2.0]}
    pl.DataFrame(data).write_parquet(tmp_path / "ties.parquet")
    with xlsxwriter.Workbook(tmp_path / "ties.xlsx") as book:
        pl.DataFrame(data).write_excel(book, position="B3")
    tables = [pl.DataFrame(data), pd.DataFrame(data), tmp_path / "ties.parquet"]
    tables += [
        tmp_path / "ties.xlsx",
        write("\ufeffTies\n\nfrom;to;weight\nann;bob;0,5\n;;\n007;ann;2"),
    ]
    for table in tables:
        edges = read_edges(table, town._engine, town.agents)
        assert (listed(edges), edges.labels) == ([(0, 1, 0.5), (2, 0, 2.0)], None)


@pytest.mark.parametrize("repeats", [1, 200])
def test_ends_are_agents_if_any_names_one(town, write, repeats):
    town.add(Dog())
    edges = read_edges(write("source,target\n" + "ann,Dog#4\n" * repeats), town._engine, None)
    assert (listed(edges), edges.labels) == ([(0, 4)] * repeats, None)


def test_other_ends_are_sorted_labels(town, write):
    edges = read_edges(write("source,target\n10,9\n9,-2\n"), town._engine, None)
    assert (listed(edges), edges.labels.tolist()) == ([(2, 1), (1, 0)], [-2, 9, 10])
    edges = read_edges(write("source,target\n7,007\n"), None, None)
    assert (listed(edges), edges.labels) == ([(1, 0)], ["007", "7"])


def test_agents_without_names_go_by_id(engine, write):
    model = hb.Model(seed=1, engine=engine)
    people = model.add_many(Person, 3)
    assert listed(read_edges(write("source,target\n2,0\n"), model._engine, people)) == [(2, 0)]
    with pytest.raises(hb.HubbubError, match="row 2, column 'target': '3' is not among"):
        read_edges(write("source,target\n2,3\n"), model._engine, people)


def test_a_header_alone_gives_no_edges(town, write):
    for agents in (town.agents, None):
        assert listed(read_edges(write("source,target,weight\n"), town._engine, agents)) == []


def test_columns_can_be_named_and_ignored(town, write):
    path = write("to,from,km,note\nann,bob,3,far\n")
    options = {"source": "to", "target": "from", "weight": "KM", "ignore": "note"}
    assert listed(read_edges(path, town._engine, town.agents, **options)) == [(0, 1, 3.0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\n\nann,bobb\nx,ann", "row 3, column 'target': there is no .* mean 'bob'"),
        ("source,target\nann,7\n", "row 2, column 'target': there is no agent named '7'"),
        ("source,target\nann,1\n", "row 2, column 'target': there is no agent named '1'"),
        ("source,target\nann,Person#1\n", "row 2, column 'target': there is no agent named"),
        ("source,target\nrex,ann\n", "row 2, column 'source': 'rex' is not among"),
        ("source,target\nann,\n", "row 2, column 'target': this edge has no target"),
        ("giver,to\nbob,ann\n", "row 1: there is no column 'source'.*source="),
        ("source,target,km\nann,bob,1\n", "row 1: column 'km' is not .*ignore="),
        ("source,target,weight\nann,bob,inf\n", "row 2, column 'weight': a weight must be finite"),
        ("source;target;weight\nann;bob;1,234\n", "row 2, column 'weight': .*decimal="),
        ("source,target,weight\nann,bob,1\nbob,ann,2\n", "row 3, .* 1.0 in row 2.*directed=True"),
    ],
)
def test_a_fault_is_located(town, write, text, message):
    with pytest.raises(hb.HubbubError, match=f"ties.csv, {message}"):
        read_edges(write(text), town._engine, town.agents.of(Person), directed=False)
    assert town._engine.input_files == {}


@pytest.mark.parametrize("repeats", [1, 200])
def test_an_edge_to_a_removed_agent_is_refused(town, write, repeats):
    town.remove("bob")
    with pytest.raises(hb.HubbubError, match="row 2, column 'target': the agent 'bob' has been"):
        read_edges(write("source,target\n" + "ann,bob\n" * repeats), town._engine, town.agents)


def test_the_two_ways_of_a_directed_edge_may_differ(town, write):
    path = write("source,target,weight\nann,bob,1\nbob,ann,2\n")
    edges = read_edges(path, town._engine, town.agents, directed=True)
    assert listed(edges) == [(0, 1, 1.0), (1, 0, 2.0)]
    assert town._engine.input_files == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}
