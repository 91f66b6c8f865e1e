"""A missing value never becomes data, a group or a key."""

import enum
import math
from functools import partial
from typing import Literal

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import hubbub as hb
from hubbub.cli.settings import read_settings
from hubbub.experiments.observed import read_observed

MARKS = [math.nan, np.ma.masked, pd.NA, pd.NaT, np.datetime64("NaT"), None]
RASTER = np.ma.masked_equal([[1, -9999], [2, 3]], -9999)


class Level(enum.IntEnum):
    LOW = 1


def holder(kind):
    return type("Holder", (hb.Agent,), {"__annotations__": {"x": kind}})


def held(agents):
    return repr([each.x for each in agents])


GAPPED = {
    "masked": np.ma.masked_equal([1, -9999], -9999),
    "Polars": pl.Series([1, None]),
    "pandas": pd.Series([1, None], dtype="Int64"),
    "masked in a list": [1, np.ma.masked],
    "NA in a list": [1, pd.NA],
}


@pytest.mark.parametrize("form", GAPPED)
def test_a_gap_in_a_column_is_none_or_nan_or_refused(engine, form):
    model, column = hb.Model(engine=engine), GAPPED[form]
    for kind, expected in [
        (int | None, [1, None]),
        (float | None, [1.0, None]),
        (bool | None, [True, None]),
        (Level | None, [Level.LOW, None]),
        (object, [1, None]),
        (float, [1.0, math.nan]),
    ]:
        assert held(model.add_many(holder(kind), 2, x=column)) == repr(expected)
        agents = model.add_many(holder(kind), 2, x=1)
        agents.set("x", column)
        assert held(agents) == repr(expected)
        if kind not in (float, object):
            assert held(model.add_from(holder(kind), {"x": column})) == repr(expected)
    for kind in (int, bool, Level):
        with pytest.raises(hb.InputError, match="cannot hold"):
            model.add_many(holder(kind), 2, x=column)
        with pytest.raises(hb.InputError, match="empty"):
            model.add_from(holder(kind), {"x": column})


def test_rows_of_a_masked_array_are_tuples(engine):
    model, rows = hb.Model(engine=engine), np.ma.masked_less([[1, 2], [3, -1], [-1, -1]], 0)
    found = model.add_many(holder(tuple[float, float] | None), 3, x=rows)
    assert held(found) == "[(1.0, 2.0), (3.0, nan), None]"
    with pytest.raises(hb.InputError, match="cannot hold"):
        model.add_many(holder(tuple[int, int]), 3, x=rows)


@pytest.mark.parametrize("mark", MARKS, ids=repr)
def test_no_mark_becomes_text_a_name_a_node_or_a_position(mark):
    model = hb.Model()
    assert held(model.add_many(holder(str | None), 2, x=["a", mark])) == "['a', None]"
    assert held(model.add_from(holder(str | None), {"x": ["a", mark]})) == "['a', None]"
    agent = model.add(hb.Agent())
    for attempt in [
        lambda: model.add_from(hb.Agent, {"name": ["a", mark]}),
        lambda: hb.Network([("a", mark)]),
        lambda: hb.Network([("a", "b", mark)]),
        lambda: hb.Network(nx.Graph([("a", "b", {"weight": mark})])),
        lambda: hb.Network({"source": ["a"], "target": [mark]}),
        lambda: hb.Grid(2, 2).place(agent, (0, mark)),
        lambda: hb.Network([(0, 1)]).place(agent, mark),
    ]:
        with pytest.raises(hb.InputError):
            attempt()


def test_a_masked_edge_is_refused():
    for edges in ([[5, 6], [7, -1], [8, 9]], [[5, 6, -1]]):
        with pytest.raises(hb.InputError, match=r"lacks an end|finite"):
            hb.Network(np.ma.masked_less(edges, 0))


@pytest.mark.parametrize(
    "values",
    [RASTER, list(RASTER), RASTER.tolist(), pd.DataFrame(RASTER.tolist(), dtype="Int64")],
    ids=["masked", "masked rows", "None", "pandas"],
)
def test_a_gap_in_a_layer_is_nan_or_refused(values):
    grid = hb.Grid(2, 2)
    made, assigned = grid.layer(values), grid.layer(0.0)
    assigned[:] = values
    assert repr(made.tolist()) == repr(assigned.tolist()) == "[[1.0, nan], [2.0, 3.0]]"
    for dtype in (int, bool):
        with pytest.raises(hb.InputError, match="cannot hold a missing value"):
            grid.layer(values, dtype)
        with pytest.raises(hb.InputError, match="cannot hold a missing value"):
            grid.layer(0, dtype)[:] = values


def test_a_layer_of_objects_has_none_for_what_is_masked():
    assert hb.Grid(2, 2).layer(RASTER, object).tolist() == [[1, None], [2, 3]]


def test_a_code_for_no_data_is_warned_of(recwarn):
    hb.Grid(2, 2).layer(RASTER)
    hb.Grid(2, 2).layer([[-9999, -9000], [0, 1]])
    assert not recwarn
    people = hb.Model().add_many(holder(int), 3, x=[-9999, -9999, 1])
    for attempt in [
        lambda: hb.Grid(2, 2).layer(RASTER.data),
        lambda: hb.Grid(2, 1).layer(np.array([[np.finfo("f").min], [1]], "f")),
        lambda: hb.Model().add_from(holder(float | None), {"x": [-999.9, None, 3]}),
        lambda: hb.Network({"from": [1, 2], "to": [2, 3], "weight": [1, -999]}),
        lambda: hb.Network.from_groups(people, "x"),
        lambda: read_observed({"step": [0, 1], "y": [4, -9999]}, ["y"], False, None, None),
    ]:
        with pytest.warns(UserWarning, match="often a code for no data"):
            attempt()


def test_empty_rows_of_a_lone_column_that_may_be_gaps_are_warned_of(tmp_path):
    pl.DataFrame({"x": [1, None, 3]}).write_csv(tmp_path / "x.csv")
    with pytest.warns(UserWarning, match="its empty rows are passed over"):
        hb.Model().add_from(holder(int | None), tmp_path / "x.csv")


def test_a_list_meant_for_each_agent_is_not_shared_out():
    with pytest.raises(hb.InputError, match="each agent would get one number"):
        hb.Model().add_many(holder(list[int]), 2, x=[0, 0])
    assert held(hb.Model().add_many(holder(list[int]), 2, x=[[0, 0], [0, 0]])) == "[[0, 0], [0, 0]]"


def test_a_gap_in_a_setting_is_refused():
    assert read_settings(Plan, ["sizes=1,3,"]) == {"sizes": [1, 3]}
    with pytest.raises(hb.InputError, match="cannot be '1,,3'"):
        read_settings(Plan, ["sizes=1,,3"])


def test_a_layer_takes_no_number_from_under_a_mask():
    layer = hb.Grid(2, 2).layer(1.0)
    layer += RASTER
    layer[0, 0] = RASTER[0, 1]
    layer.add((1, 0), RASTER[0, 1])
    assert repr(layer.tolist()) == "[[nan, nan], [nan, 4.0]]"
    with pytest.raises(hb.InputError, match="masked values"):
        layer[RASTER < 0] = 5
    with pytest.raises(hb.InputError, match="missing value"):
        hb.Grid(2, 2).layer(False, bool)[0, 0] = math.nan
    nodes = hb.Network([("a", "b")]).layer(RASTER[0])
    assert repr(nodes.tolist()) == "[1.0, nan]"
    nodes[:] = RASTER[0, ::-1]
    assert repr(nodes.tolist()) == "[nan, 1.0]"


@pytest.mark.parametrize(
    "write",
    [
        np.copyto,
        lambda layer, values: np.copyto(layer, src=values),
        lambda layer, values: np.put(layer, [0, 1], values),
        lambda layer, values: np.putmask(layer, [True, True], values),
        lambda layer, values: np.place(layer, [True, True], values),
        lambda layer, values: layer.put([0, 1], values),
        lambda layer, values: layer.flat.__setitem__(slice(None), values),
        lambda layer, values: setattr(layer, "flat", values),
        lambda layer, values: (layer.fill(values[1]), layer.put(0, values[0])),
    ],
)
def test_numpys_ways_to_write_take_no_number_from_under_a_mask(write):
    for space in (hb.Grid(1, 2), hb.Network([("a", "b")])):
        write(layer := space.layer(0.0), RASTER[0])
        assert repr(np.ravel(layer).tolist()) == "[1.0, nan]"
        with pytest.raises(hb.InputError, match="missing value"):
            write(layer := space.layer(0, int), RASTER[0])
        assert not layer.any()


def test_masked_values_that_a_write_passes_over_are_no_fault():
    np.copyto(layer := hb.Grid(2, 2).layer(7, int), RASTER, where=~RASTER.mask)
    assert list(layer.flat) == np.array(layer.flat).tolist() == [1, 7, 2, 3]
    assert (layer.flat[2], len(layer.flat), (layer.flat == 7).sum()) == (2, 4, 1)


def test_those_without_a_value_form_no_group(engine):
    homes = ["h1", "", " ", None, math.nan, "N/A", "NA"] * 2
    people = hb.Model(engine=engine).add_many(holder(object), 14, x=homes)
    assert hb.Network.from_groups(people, "x").edges() == [(0, 7, 1)]
    groups = people.group_by("x")
    assert hb.Network.from_groups(groups).edges() == [(0, 7, 1)]
    assert groups[None].column("id").tolist() == [3, 4, 10, 11]
    assert list(groups) == ["h1", "", " ", None, "N/A", "NA"]


def test_a_dash_is_no_group_among_numbers_and_an_error_is_none_at_all():
    def links(*homes):
        people = hb.Model().add_many(holder(str), 2 * len(homes), x=[*homes, *homes])
        return hb.Network.from_groups(people, "x").edges()

    assert links("7", "-", "None", "#REF!") == [(0, 4, 1)]
    assert links("+", "-", "#REF!") == [(0, 3, 1), (1, 4, 1)]


@pytest.mark.parametrize("other", ["Europe", "south asia", "EU", "N/A"])
def test_na_among_words_stays_with_a_warning(other):
    model, texts = hb.Model(), ["NA", other, "NA"]
    warns = partial(pytest.warns, UserWarning, match="'NA' is read as a code")
    with warns():
        assert model.add_from(holder(str | None), {"x": texts}).column("x")[0] == "NA"
    for kind, values in [(str, texts), (object, [(each, 1) for each in texts])]:
        firms = hb.Model().add_many(holder(kind), 3, x=values)
        with warns():
            assert hb.Network.from_groups(firms, "x").edges() == [(0, 2, 1)]
    with warns():
        assert model.add_from(hb.Agent, {"name": ["NA", "Bo"]})["NA"].id == 3


def test_na_is_missing_among_texts_with_digits():
    model, cls = hb.Model(), holder(str | None)
    found = model.add_from(cls, {"x": ["h1", "NA", "null", "#N/A", "None"]})
    assert held(found) == "['h1', None, None, None, 'None']"
    assert held(model.add_from(cls, {"x": ["Nan", "nan"]})) == "['Nan', None]"
    with pytest.warns(UserWarning, match="'NA' is read as a code"):
        assert held(model.add_from(cls, {"x": ["ZA", "NA"]})) == "['ZA', 'NA']"
    with pytest.warns(UserWarning, match="'NA' is read as a code"):
        assert hb.Network({"from": ["ZA"], "to": ["NA"]}).nodes == ["NA", "ZA"]
    with pytest.raises(hb.InputError, match=r"row 1 .*'to': 'NA' marks a missing value"):
        hb.Network({"from": ["1", "2"], "to": ["2", "NA"]})
    with pytest.raises(hb.InputError, match="'NaN' marks a missing value"):
        model.add_from(hb.Agent, {"name": ["ann", "NaN"]})
    assert held(model.add_from(holder(Literal["a"] | None), {"x": ["a", "NA"]})) == "['a', None]"


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#NAME?"])
def test_an_error_cell_is_no_text_name_or_node(tmp_path, error):
    for heading, kind in [("x", str), ("x", object), ("name", int), ("target", int)]:
        with xlsxwriter.Workbook(path := tmp_path / "table.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["source", "a"])
            sheet.write(0, 1, heading)
            sheet.write_formula(1, 1, "=1/0", None, error)
        fields = {"x": 1} if heading == "name" else {}
        with pytest.raises(hb.InputError, match=r"row 2, .*is a spreadsheet's error"):
            if heading == "target":
                hb.Network(path)
            hb.Model().add_from(holder(kind), path, ignore="source", **fields)


class Plan(hb.Model):
    label: str = hb.param("a")
    cap: float | None = hb.param(None)
    sizes: list[int] = hb.param([1])


def test_a_gap_among_a_sweeps_points_is_none_or_refused():
    quiet = {"steps": 0, "processes": 0, "progress": False}
    frame = pd.DataFrame({"label": ["x", "y"], "cap": [1.5, None]}).set_index("label")
    runs = hb.sweep(Plan, points=frame, **quiet).runs
    assert runs.select("label", "cap").rows() == [("x", 1.5), ("y", None)]
    for library in (pd, pl):
        with pytest.raises(hb.InputError, match="label is missing"):
            hb.sweep(Plan, points=library.DataFrame({"label": ["x", None]}), **quiet)
    with pytest.raises(hb.InputError, match="label is missing"):
        hb.sweep(Plan, {"label": np.ma.masked_equal(["x", "?"], "?")}, **quiet)
