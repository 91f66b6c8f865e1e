"""Dates and lists are read as people and programs save them, or refused with the cure."""

import csv
import enum
import json
import subprocess
import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import hubbub as hb
from hubbub.core.dates import read_date
from hubbub.data.tables import in_memory
from hubbub.data.tables.dates import holds_dates, read_dates

DAY, LATER = date(2020, 3, 1), date(2020, 3, 13)
MIDNIGHT, AFTERNOON = datetime(2020, 3, 1), datetime(2020, 3, 1, 14, 30)


class Health(enum.Enum):
    WELL = 0
    VERY_SICK = 1


@pytest.fixture
def model(engine):
    return hb.Model(engine=engine)


def holder(kind):
    return type("Holder", (hb.Agent,), {"__annotations__": {"x": kind}})


def read(kind, column, model=None, **options):
    table = {"x": column} if isinstance(column, (list, pl.Series, np.ndarray)) else column
    model = hb.Model() if model is None else model
    return [each.x for each in model.add_from(holder(kind), table, **options)]


def dates(column, dayfirst=None):
    return read_dates(in_memory.in_memory({"x": column}), 0, dayfirst)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((each, DAY) for each in ("2020-03-01", "2020/3/1", "1 Mar 2020", "01-Mar-20")),
        *((each, DAY) for each in ("March 1, 2020", "20200301", "Sun, 1st March 2020")),
        *((each, DAY) for each in ("2020-03-01 00:00:00", "1 Mar 2020 12:00 AM", "2020-W09-7")),
        *((each, LATER) for each in ("13.3.2020", "13/03/20", "3/13/2020")),
        ("2020-W10", date(2020, 3, 2)),
        ("3/3/99", date(1999, 3, 3)),
        ("2020-03-01T14:30", AFTERNOON),
        ("March 1, 2020 2:30:00 p.m.", AFTERNOON),
        ("2020-03-01 14:30:05.25", datetime(2020, 3, 1, 14, 30, 5, 250_000)),
    ],
)
def test_one_date_and_a_column_are_read_alike(text, expected):
    assert repr([read_date(text)]) == repr(dates([text]).to_list()) == repr([expected])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/04/2020", "day or its month first.*2020-03-04"),
        *((each, "is not a date") for each in ("2020", "2020-03", "March 2020", "1 Mar", "14:30")),
        *((each, "no day in the calendar") for each in ("2021-02-29", "2021-W53", "13/13/2020")),
        ("43891", "spreadsheet's number"),
        *((f"2020-03-01T10:00{each}", "time zone") for each in ("Z", ":00+02:00", " CET")),
        ("2020-03-01 25:00", "time of day"),
        ("13/1/55", "1955 or 2055"),
        ("20-03-13", "year first or last"),
    ],
)
def test_one_date_and_a_column_are_refused_alike(text, message):
    with pytest.raises(hb.InputError, match=message):
        read_date(text)
    with pytest.raises(hb.InputError, match=f"row 1 .*column 'x': .*{message}"):
        dates(["2020-03-01", text])


def test_a_column_keeps_one_order_over_all_its_batches(monkeypatch):
    monkeypatch.setattr(in_memory, "BATCH_ROWS", 2)
    assert dates(["1.3.2020", "", "NA", "13.3.2020"]).to_list() == [DAY, None, None, LATER]
    assert read(date, ["3/1/20", "3/1/20", "3/13/20"]) == [DAY, DAY, LATER]
    with pytest.raises(hb.InputError, match=r"row 2 .*day first, but '3/13/2020'"):
        dates(["3/13/2020", "1/1/2020", "13/3/2020"])


def test_a_column_that_a_spreadsheet_half_converted_is_refused():
    column = ["2020-10-03", "2020-11-03", "2020-12-03", "13/03/2020"]
    with pytest.raises(hb.InputError, match=r"row 3 .*swapped"):
        dates(column)
    assert dates([*column, "2020-03-14"])[3] == LATER


def test_dayfirst_settles_the_order_unless_a_field_has_that_name():
    assert read(date, ["01/03/2020"], dayfirst=True) == [DAY]
    assert read(date, ["03/01/2020"], dayfirst=False) == [DAY]
    with pytest.raises(hb.InputError, match="dayfirst=True says otherwise"):
        read(date, ["3/13/2020"], dayfirst=True)
    with pytest.raises(hb.InputError, match="True or False"):
        read(date, ["3/13/2020"], dayfirst="no")

    class Clerk(hb.Agent):
        dayfirst: bool | None = True

    assert hb.Model().add_from(Clerk, {"name": ["a"]}, dayfirst=None)["a"].dayfirst is None


def test_what_looks_like_dates():
    dated = [["03/04/2020", None], [20200301], ["1/2/55"], [DAY], pl.Series([AFTERNOON])]
    plain = [[2020], ["1.5"], [43891], [12345678], ["May"], [None], [True]]
    assert all(holds_dates(in_memory.cells_of(each)) for each in dated)
    assert not any(holds_dates(in_memory.cells_of(each)) for each in plain)


@pytest.mark.parametrize(
    ("kind", "column", "expected"),
    [
        (date | None, ["1 Mar 2020", "", "NaT", "#N/A"], [DAY, None, None, None]),
        ("datetime", ["2020-03-01", "2020-03-01 14:30"], [MIDNIGHT, AFTERNOON]),
        (date, [MIDNIGHT, "13.3.2020", DAY], [DAY, LATER, DAY]),
        (date, pl.Series([MIDNIGHT]), [DAY]),
        (datetime, pl.Series([DAY]), [MIDNIGHT]),
        (datetime, [AFTERNOON.replace(tzinfo=UTC)], [AFTERNOON.replace(tzinfo=UTC)]),
        (date | None, np.array(["2020-03-01", "NaT"], "M8[ns]"), [DAY, None]),
        (date | None, pd.DataFrame(index=pd.DatetimeIndex([DAY, None], name="x")), [DAY, None]),
        (date, pd.DataFrame(index=pd.period_range(DAY, periods=1, name="x")), [DAY]),
        (list[int], ["[1, 2]", "[1 2]", "1;2;", "1, 2", "1|2", "(1, 2)", "1 2"], [[1, 2]] * 7),
        (list[int], ["[]", "", "7", "[np.int64(7)]"], [[], [], [7], [7]]),
        (list[int], ["100,200", "1,2,3"], [[100, 200], [1, 2, 3]]),
        (list[int] | None, ["[]", "", "NA"], [[], None, None]),
        (list[int | None], ["[1, null]", "[None, 2]"], [[1, None], [None, 2]]),
        (list[float], ["[1.  2.125\n 1.e-05]", "[1,5]"], [[1.0, 2.125, 1e-5], [1.0, 5.0]]),
        (list[float], ["1,5; 2,25", "3,5"], [[1.5, 2.25], [3.5]]),
        (list[str], ['["a", "b, c"]', "['a', 'b, c']", "['a' 'b, c']"], [["a", "b, c"]] * 3),
        (
            list[str],
            ["New York, O'Hare", "007", '[" ", ""]'],
            [["New York", "O'Hare"], ["007"], [" ", ""]],
        ),
        (list[bool], ["[true, false]", "[ True False]", "yes|no"], [[True, False]] * 3),
        (list[Health], ["very sick; 0", "[<Health.VERY_SICK: 1>, WELL]"], [[*Health][::-1]] * 2),
        (list[date], ["1.3.2020; 13.3.2020", str([DAY, LATER])], [[DAY, LATER]] * 2),
        (list[date], ["March 1, 2020", '["2020-03-01"]', ""], [[DAY], [DAY], []]),
        (tuple[float, ...], ["1; 2", ""], [(1.0, 2.0), ()]),
        (list[str], ['c("a", "b")', "character(0)"], [["a", "b"], []]),
        (tuple[str, str], ["a, b"], [("a", "b")]),
        (set[int], ["{1, 2}", "set()"], [{1, 2}, set()]),
        (set[int], pl.Series([[1, 2], None]), [[1, 2], set()]),
        (list[int], [np.array([1, 2])], [np.array([1, 2])]),
        (list[int], [np.array([1, 2]), 3, "4;5"], [[1, 2], [3], [4, 5]]),
        (Sequence[int], [(1, 2), "3"], [(1, 2), [3]]),
        (list[str], pl.Series([7]), [["7"]]),
        (list[float], pl.Series([[1, None]]), [[1, None]]),
        (list[Health], pl.Series([["WELL"], []]), [[Health.WELL], []]),
        (list[date], pl.Series([[MIDNIGHT]]), [[DAY]]),
        *((kind, [], []) for kind in (date, list[int], list[str], list[date], list[Health])),
        *((list[kind], [""], [[]]) for kind in (int, float, bool, str, date, Health)),
    ],
)
def test_a_cell_becomes_the_declared_type(model, kind, column, expected):
    assert repr(read(kind, column, model)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "column", "message"),
    [
        (date, ["2020-03-01", ""], r"empty.*date \| None"),
        (date, ["2020-03-01", "2020-03-01 14:30"], "declare the field as datetime"),
        (list[int], ["1;2", "3;x"], "in '3;x', 'x' is not a number"),
        (list[int], ["1;2", "3;;4"], "an item is missing"),
        (list[int], ["1,2,3", "1,000"], "one number or several"),
        (list[int], ["1", "1 000"], "one number or several"),
        (list[float], ["2", "1,5"], 'one number or several.*decimal=","'),
        (list[float], ["2", "1,5, 2,5"], "semicolons"),
        (list[str], ["a;b", "Lee, Ann"], "one separator"),
        (list[str], ["a", '["a", "b"'], "brackets and quotes"),
        (list[str], ["a", '[["a"]]'], "brackets and quotes"),
        (list[str], ["a", "['a' ... 'z']"], "cut short"),
        (list[date], ["", "03/04/2020"], "dayfirst"),
        (tuple[str, str], ["a;b", "a"], "2 values"),
        (list[list[int]], [[[1]], "[[1]]"], "cannot be read as"),
    ],
)
def test_a_cell_that_does_not_fit_is_refused(kind, column, message):
    with pytest.raises(hb.InputError, match=f"row 1 .*column 'x': .*{message}"):
        read(kind, column)


def test_decimal_settles_a_lone_comma():
    assert read(list[float], ["1,5"], decimal=",") == [[1.5]]
    assert read(list[float], ["1,5"], decimal=".") == [[1.0, 5.0]]


@pytest.mark.parametrize(
    ("kind", "column"),
    [(date, [MIDNIGHT, AFTERNOON]), (date, [43891]), (list[int], [["1"], ["x"]])],
)
def test_a_frames_own_values_that_do_not_fit_are_kept_with_a_warning(kind, column):
    with pytest.warns(UserWarning, match="as they are"):
        assert repr(read(kind, pl.Series(column))) == repr(column)


def test_each_agent_gets_its_own_list(model):
    for cell in "1;2", "", ["1"]:
        first, second = read(list[int], [cell, cell], model)
        assert first is not second


class Patient(hb.Agent):
    seen: list[int]

    def __init__(self, born: "date", **fields):
        super().__init__(**fields)
        self.year = born.year


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_files_of_each_kind(model, tmp_path, ending):
    path = tmp_path / f"ward.{ending}"
    if ending == "csv":
        with path.open("w", newline="") as file:
            rows = [["1.3.2020", json.dumps([1, 2])], ["13.3.1999", "3"]]
            csv.writer(file).writerows([["Date of birth", "seen"], *rows])
    elif ending == "xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["Date of birth", DAY, date(1999, 3, 13)])
            sheet.write_column(0, 1, ["seen", "1;2", 3])
    else:
        columns = {"Date of birth": [DAY, date(1999, 3, 13)], "seen": [[1, 2], [3]]}
        pl.DataFrame(columns).write_parquet(path)
    found = model.add_from(Patient, path, born="Date of birth", ignore=True)
    assert [(each.year, each.seen) for each in found] == [(2020, [1, 2]), (1999, [3])]


class Friend(hb.Agent):
    friends: "list[Friend]"


def test_a_list_of_agents_is_read_by_name(model):
    ann, bob = model.add_from(Friend, {"name": ["ann", "bob"], "friends": ["bob; ann", ""]})
    assert (ann.friends, bob.friends) == ([bob, ann], [])
    for column in ["ann"], [["ann"]], [[ann]]:
        assert [each.friends for each in model.add_from(Friend, {"friends": column})] == [[ann]]
    with pytest.raises(hb.InputError, match=r"row 1 .*Did you mean 'bob'"):
        model.add_from(Friend, {"friends": ["ann;bob", "ann;bop"]})
    assert len(model.agents) == 5


def test_a_date_parameter_loads_no_table_library():
    code = """
import datetime, sys, hubbub as hb
class Town(hb.Model):
    start: datetime.date = hb.param(datetime.date.min)
assert Town(start="1 Mar 2020").start == datetime.date(2020, 3, 1)
assert not {"polars", "dateutil", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
