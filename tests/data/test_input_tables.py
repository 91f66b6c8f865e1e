import csv
import datetime
import enum
import hashlib
import math
import re
import subprocess
import sys
import zipfile
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import hubbub as hb
from hubbub.data.tables import delimited, in_memory, parquet


class State(enum.Enum):
    WELL = 1
    VERY_SICK = -1


class Person(hb.Agent):
    age: int
    net_worth: float
    state: State = State.WELL
    smoker: bool = False
    score: float | None = None

    def step(self):
        self.age += 1


class Point(NamedTuple):
    x: int
    y: float


CLEAN = """name,age,net_worth,state,smoker,score
007,34,1234.5,WELL,true,0.125
Zoë Lee,7,-20.25,VERY_SICK,false,
bob,1200,1.125,WELL,true,1e-12
"""
ROWS = [
    ("007", 34, 1234.5, State.WELL, True, 0.125),
    ("Zoë Lee", 7, -20.25, State.VERY_SICK, False, None),
    ("bob", 1200, 1.125, State.WELL, True, 1e-12),
]
HEADINGS = CLEAN.split()[0].split(",")
CELLS = [[cell.name if isinstance(cell, State) else cell for cell in row] for row in ROWS]


def rows(people):
    return [tuple(getattr(each, name) for name in HEADINGS) for each in people]


def holder(kind):
    return type("Holder", (hb.Agent,), {"__annotations__": {"x": kind}})


@pytest.fixture
def model(engine):
    return hb.Model(seed=1, engine=engine)


@pytest.fixture
def write(tmp_path):
    def write(text, name="people.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(top=0, left=0, **sheets):
        with xlsxwriter.Workbook(tmp_path / "people.xlsx") as book:
            for name, lines in sheets.items():
                sheet = book.add_worksheet(name)
                for row, line in enumerate(lines, top):
                    for column, cell in enumerate(line, left):
                        if cell == "#DIV/0!":
                            sheet.write_formula(row, column, "=1/0", None, cell)
                        else:
                            sheet.write(row, column, cell)
        return tmp_path / "people.xlsx"

    return workbook


@pytest.fixture(params=["whole", "in batches"])
def batching(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
        monkeypatch.setattr(in_memory, "BATCH_ROWS", 1)
        monkeypatch.setattr(parquet, "BATCH_ROWS", 1)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,,,\n \n"),
    "a title": "People, by age; 2024\nAge\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "other headings": CLEAN.replace("name,age,net_worth", " NAME ,Age,Net Worth"),
    "spaces": CLEAN.replace(",", " , ").replace("bob", ' "bob"'),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "separators after the data": CLEAN.replace("2\n", "2,,\n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "other words": CLEAN.replace("true", "Yes").replace("VERY_SICK,false,", "very sick,0,N/A"),
    "values and floats": CLEAN.replace("WELL,true", "1,1.0").replace(",34,", ",34.0,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(model, write, batching, form):
    assert rows(model.add_from(Person, write(FORMS[form]))) == ROWS


def test_frames_and_parquet_read_as_the_file_does(engine, tmp_path, batching):
    polars = pl.DataFrame(CELLS, HEADINGS, orient="row")
    polars.write_parquet(tmp_path / "[people].parquet")
    pandas = pd.DataFrame(CELLS, columns=HEADINGS)
    for table in [
        polars,
        polars.lazy(),
        polars.cast({"state": pl.Categorical, "age": pl.UInt16}),
        str(tmp_path / "[people].parquet"),
        pandas,
        pandas.set_index("name"),
        pandas.convert_dtypes(),
        pandas.astype({"state": "category", "age": float, "net_worth": object}),
        pd.DataFrame(ROWS, columns=HEADINGS, index=[9, 3, 5]),
        polars.to_dicts(),
        polars.to_dict(as_series=False),
    ]:
        assert rows(hb.Model(engine=engine).add_from(Person, table)) == ROWS


def test_pandas_needs_no_pyarrow():
    code = """import sys
sys.modules["pyarrow"] = None
import hubbub as hb, pandas as pd
class A(hb.Agent):
    x: int | None
frame = pd.DataFrame({"name": ["a", "b"], "x": pd.array([1, None])})
assert [(a.name, a.x) for a in hb.Model().add_from(A, frame)] == [("a", 1), ("b", None)]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_workbook_reads_as_the_file_does(model, workbook):
    cells = [
        ["People"],
        [],
        HEADINGS,
        CELLS[0],
        [],
        CELLS[1],
        [*CELLS[2][:1], "1200", *CELLS[2][2:]],
    ]
    assert rows(model.add_from(Person, workbook(2, 1, notes=[["Hello"]], data=cells))) == ROWS


def test_a_choice_of_sheets_is_left_to_the_caller(model, workbook):
    path = workbook(old=[HEADINGS, CELLS[0]], new=[HEADINGS, CELLS[1]])
    with pytest.raises(hb.HubbubError, match=r"'old', 'new'. Pick one with sheet="):
        model.add_from(Person, path)
    with pytest.raises(hb.HubbubError, match=r"no sheet 'neww'\. Did you mean 'new'"):
        model.add_from(Person, path, sheet="neww")
    assert rows(model.add_from(Person, path, sheet="new")) == ROWS[1:2]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["#DIV/0!"], "column 'score': '#DIV/0!' is not a number"),
        ([True], "column 'score': 'true' is not a number"),
        (["1.234"], "column 'score': '1.234' is ambiguous"),
        ([1, "a note"], "column H: this column has no heading"),
    ],
)
def test_a_fault_in_a_workbook_has_the_sheets_row(model, workbook, last, message):
    path = workbook(2, 1, data=[HEADINGS, CELLS[0], [], CELLS[1][:-1] + last])
    with pytest.raises(hb.HubbubError, match=f"people.xlsx, sheet 'data', row 6, {message}"):
        model.add_from(Person, path)


def rewrite(path, change):
    """Changes the XML of a workbook's first sheet."""
    with zipfile.ZipFile(path) as book:
        files = {name: book.read(name).decode() for name in book.namelist()}
    files["xl/worksheets/sheet1.xml"] = change(files["xl/worksheets/sheet1.xml"])
    with zipfile.ZipFile(path, "w") as book:
        for name, text in files.items():
            book.writestr(name, text)
    return path


def prefixed(xml, prefix):
    return re.sub(r"<(/?)(?=\w)", rf"<\1{prefix}:", xml).replace("xmlns=", f"xmlns:{prefix}=")


SPELLINGS = {
    "Excel's": lambda xml: xml,
    "the prefix x": lambda xml: prefixed(xml, "x"),
    "another prefix": lambda xml: prefixed(xml, "main"),
    "another order of attributes": lambda xml: re.sub(r'<c (r="\w+") ([^>/]+)', r"<c \2 \1", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "line breaks": lambda xml: re.sub("><(?!/v)", ">\n<", xml),
    "illegal characters": lambda xml: xml.replace("<f>", "<f>&#1;\x02\uffff"),
    "empty formulas": lambda xml: re.sub("<f>[^<]*</f>", '<f t="shared" si="0"></f>', xml),
    "indented shared formulas": lambda xml: re.sub("<f>[^<]*</f>", '<f t="shared"/>\n', xml),
    "no places": lambda xml: re.sub(r' r="\w+"', "", xml),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("above", [1, 3000])
@pytest.mark.parametrize("error", ["#DIV/0!", "#UNCALCULATED!"])
def test_a_failed_formula_is_refused_however_the_xml_is_spelled(workbook, spelling, above, error):
    path = workbook(data=[["n", "x"], *[[1, 2]] * above, [1, "#DIV/0!"], *[[1, 2]] * above])
    if error == "#UNCALCULATED!":
        rewrite(path, lambda xml: xml.replace(' t="e"', "").replace("<v>#DIV/0!</v>", ""))
    rewrite(path, SPELLINGS[spelling])
    with pytest.raises(hb.InputError, match=f"row {above + 2}, column 'x': '{error}' is not"):
        hb.Model().add_from(holder(float | None), path, ignore="n")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_merged_cell_counts_for_each_of_its_rows(workbook, spelling):
    path = workbook(data=[["n", "x"], [1, 5], [2], [3], [4, 6]])
    merged = '</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells>'
    rewrite(path, lambda xml: SPELLINGS[spelling](xml.replace("</sheetData>", merged)))
    found = hb.Model().add_from(holder(int | None), path, ignore="n")
    assert [each.x for each in found] == [5, 5, None, 6]


def test_a_workbook_with_faulty_xml_is_read_with_a_warning(workbook):
    path = workbook(data=[HEADINGS, *CELLS])
    rewrite(path, lambda xml: xml.replace("<sheetData>", "<undeclared:tag/><sheetData>"))
    with pytest.warns(UserWarning, match="faulty XML.*save it again"):
        assert rows(hb.Model().add_from(Person, path)) == ROWS


def test_loose_quotes_are_read_as_they_were_meant(write, batching):
    long, limit = "a" * 200_000, csv.field_size_limit()
    cells = ['5" tall', ' "a, b" ', '"c\n""d"""', 'e""f', *"g" * 200, f' "{long}"']
    path = write("x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    found = [each.x for each in hb.Model().add_from(holder(str), path, ignore="n")]
    assert found == ['5" tall', "a, b", 'c\n"d"', 'e""f', *"g" * 200, long]
    assert csv.field_size_limit() == limit


FAULTS = [
    ("net_worth", "networt", "row 3: there is no column 'net_worth'. .* as 'networt'"),
    ("smoker", "smokes", "row 3: column 'smokes' is not .*mean 'smoker'.*ignore="),
    ("smoker", "AGE", r"row 3: columns 2 \('age'\) and 5 \('AGE'\) both stand for"),
    ("1200", "old", "row 6, column 'age': 'old' is not a number"),
    ("1200", "1.5", "row 6, column 'age': '1.5' is not a whole number"),
    ("1200", "9" * 19, "row 6, column 'age': '9+' is too large"),
    ("1200", "", r"row 6, column 'age': the cell is empty.*int \| None"),
    ("1.125", "12%", "row 6, column 'net_worth': '12%' is not a number"),
    ("1.125", "nan", "row 6, column 'net_worth': 'nan' is not a number"),
    ("1.125", "1e999", "row 6, column 'net_worth': '1e999' is too large"),
    ("1.125", '"1,5"', "row 6, column 'net_worth': '1,5' needs a decimal comma"),
    ("1.125", "1,125", "row 6, column 7: this row has more cells"),
    ("1e-12", "?", r"row 6, column 'score': '\?' is not a number"),
    ("VERY_SICK", "verry sick", "row 5, column 'state': .*not a State. Did you mean 'VERY_SICK'"),
    ("false", "2", "row 5, column 'smoker': '2' is not a boolean"),
    ("bob", "007", "row 6, column 'name': '007' is also the name in row 4"),
    ("bob", "", "row 6, column 'name': the name is empty"),
    ("bob", "a@b", "row 6, column 'name': the name 'a@b' is reserved"),
    ("bob", "old hand", "row 6, column 'name': there already is an agent named 'old hand'"),
    ("bob", "Total", "row 6, column 'name': 'Total' looks like a row of totals"),
    ("bob", ",".join(HEADINGS) + "\nbob", "row 6, column 'name': this row repeats the header"),
    ("-20.25", '"-20.25', "row 5, column 'net_worth': the quote that opens this cell"),
    ("Zoë Lee", '"Zoë" Lee', "row 5, column 'name': the quote that opens this cell"),
    ("Zoë Lee", '"Zoë" "Lee"', "row 5, column 'name': the quote that opens this cell"),
    ("Zoë Lee", '"Z"o"ë"', "row 5, column 'name': the quote that opens this cell"),
    ("bob", '"a\nb",1,1,1,1\n,x,1,1,1\nbob', r"row 7 \(line 8\), column 'age'"),
]


@pytest.mark.parametrize(("old", "new", "message"), FAULTS)
def test_a_fault_is_located_and_adds_nobody(model, write, batching, old, new, message):
    model.add(Person(age=1, net_worth=0), name="old hand")
    before = model.fingerprint()
    with pytest.raises(hb.HubbubError, match=f"people.csv, {message}"):
        model.add_from(Person, write("Title\n\n" + CLEAN.replace(old, new)), ignore="")
    assert (model.fingerprint(), model._engine.input_files) == (before, {})
    assert "007" not in model.agents


def test_a_fault_in_a_frame_has_its_index(model, batching):
    with pytest.raises(hb.HubbubError, match=r"row 1 \(counting from 0\), column 'x': .* empty"):
        model.add_from(holder(float), pd.DataFrame({"x": [1.0, math.nan]}))


@pytest.mark.parametrize(
    ("text", "name", "encoding", "message"),
    [
        (CLEAN, "a.csv", "cp1252", "a.csv is not UTF-8"),
        (CLEAN, "a.csv", "utf-16", "a.csv is not UTF-8"),
        ("\n\n", "a.csv", "utf-8", "a.csv is empty"),
        (CLEAN, "a.xlsx", "utf-8", "a.xlsx cannot be read as a workbook"),
        (CLEAN, "a.parquet", "utf-8", "a.parquet is no Parquet file"),
        (CLEAN, "a.json", "utf-8", "a.json does not end in .csv"),
    ],
)
def test_a_file_that_is_no_table_is_named(write, text, name, encoding, message):
    with pytest.raises(hb.HubbubError, match=message):
        hb.Model().add_from(Person, write(text, name, encoding))


def test_bad_arguments_are_refused(write):
    path = write(CLEAN)
    for table, options, message in [
        (path.with_name("peeple.csv"), {}, "Did you mean 'people.csv'"),
        (3, {}, "Expected a Polars or pandas data frame"),
        ({"age": [1], "net_worth": [1, 2]}, {}, r"columns of \[1, 2\] rows"),
        (path, {"decimal": ";"}, "decimal= takes"),
        (path, {"sheet": "a"}, "sheet= picks"),
        (path, {"ignore": 3}, "ignore= takes"),
        (path, {"agee": 3}, "Did you mean 'age'"),
        (path, {"age": 3}, "both a column and an argument"),
    ]:
        with pytest.raises(hb.HubbubError, match=message):
            hb.Model().add_from(Person, table, **options)


def test_a_file_without_a_header_does_not_lose_its_first_row(write):
    with pytest.raises(hb.HubbubError, match="none of the headings"):
        hb.Model().add_from(Person, write("1,2\n3,4\n"), ignore=True, age=1, net_worth=2)


@pytest.mark.parametrize("ignore", [True, ["NOTE", "", "absent"]])
def test_ignored_columns_and_arguments_complete_a_table(model, write, ignore):
    path = write(',age,note\n0,3,5" tall\n1,4,6" wide\n')
    people = model.add_from(Person, path, ignore=ignore, net_worth=[1, 2], smoker=True)
    assert rows(people) == [
        ("Person#0", 3, 1.0, State.WELL, True, None),
        ("Person#1", 4, 2.0, State.WELL, True, None),
    ]
    assert model._engine.input_files == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}


def test_a_header_alone_adds_nobody(model, write):
    assert len(model.add_from(Person, write(",".join(HEADINGS)))) == 0


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("1,234", ",", [1.234]),
        ("1,234", ".", [1234]),
        ("1.234", ",", [1234]),
        ("1.234|2,5", None, [1234, 2.5]),
        ("1.234|0.125", None, [1.234, 0.125]),
        ("1,234|1,234,567", None, [1234, 1234567]),
        ("1\u00a0234,5|\u22122", None, [1234.5, -2]),
        ("1,234E+03", None, [1234]),
        ("1,234|2", None, "'1,234' is ambiguous.*decimal="),
        ("1.234", None, "'1.234' is ambiguous.*decimal="),
        ("1.5", ",", "'1.5' is not a number. With decimal=','"),
        ("12,34,5", None, "is not a number"),
    ],
)
def test_a_decimal_mark_is_never_guessed(write, batching, cells, decimal, expected):
    path = write("x;\n" + cells.replace("|", ";\n"))
    if isinstance(expected, str):
        with pytest.raises(hb.HubbubError, match=f"row 2, column 'x': .*{expected}"):
            hb.Model().add_from(holder(float), path, decimal=decimal)
    else:
        found = hb.Model().add_from(holder(float), path, decimal=decimal)
        assert found.column("x").tolist() == expected


@pytest.mark.filterwarnings("ignore:.*often a code for no data")
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))))
def test_numbers_are_read_exactly(tmp_path_factory, pairs):
    path = tmp_path_factory.mktemp("exact") / "a.csv"
    path.write_text("age,net_worth\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    assert [(each.age, each.net_worth) for each in hb.Model().add_from(Person, path)] == pairs


DAY = datetime.date(2024, 2, 1)


@pytest.mark.parametrize(
    ("kind", "column", "expected"),
    [
        (str, [" 007 ", None, "NA"], ["007", "", "NA"]),
        (str, pl.Series([7.0, 1.5]), ["7", "1.5"]),
        (str | None, ["a", ""], ["a", None]),
        (Literal["low", "high"], ["High", "low"], ["high", "low"]),
        (int, ["1e3", str(2**63 - 1), "2.0"], [1000, 2**63 - 1, 2]),
        (int | None, ["NA", "-3", None], [None, -3, None]),
        (int | None, [None], [None]),
        (bool | None, pl.Series([1, None, 0]), [True, None, False]),
        (State | None, ["State.WELL", "-1", ""], [State.WELL, State.VERY_SICK, None]),
        (tuple[int, float], ["(1, 2.125)", "3; 4,5"], [(1, 2.125), (3, 4.5)]),
        (tuple[int, int] | None, pl.Series([[1, 2], None]), [(1, 2), None]),
        (Point, pl.Series([{"y": 2.5, "x": 1}]), [Point(1, 2.5)]),
        (datetime.date, pl.Series([DAY]), [DAY]),
        (list[int], pl.Series([[1], []]), [[1], []]),
    ],
)
def test_a_cell_becomes_a_value_of_the_fields_type(model, kind, column, expected):
    found = [each.x for each in model.add_from(holder(kind), {"x": column})]
    assert repr(found) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "column", "message"),
    [
        (datetime.timedelta, ["3 days"], "cannot be read as timedelta"),
        (Literal["low"], ["lo"], "Did you mean 'low'"),
        (tuple[int, int], ["1, 2, 3"], "Give 2 values"),
        (int, pl.Series([2**63], dtype=pl.UInt64), "too large"),
        (int, pl.Series([1e17]), "too large"),
        (int, pl.Series([DAY]), "not a number"),
        (enum.Enum("Swap", {"A": "B", "B": "A"}), ["A"], "could mean several"),
    ],
)
def test_a_cell_that_does_not_fit_is_refused(kind, column, message):
    with pytest.raises(hb.HubbubError, match=f"row 0 .*column 'x': .*{message}"):
        hb.Model().add_from(holder(kind), {"x": column})


class Worker(hb.Agent):
    boss: "Worker | None" = None


def test_a_reference_is_read_by_name(model, write):
    model.add(Person(age=1, net_worth=0), name="zed")
    head = model.add(Worker(), name="head")
    for boss, message in [("anne", "Did you mean 'ann'"), ("zed", "'zed' is not a Worker")]:
        with pytest.raises(hb.HubbubError, match=f"row 2, column 'boss': .*{message}"):
            model.add_from(Worker, write(f"name,boss\nann,{boss}\n"))
    ann, bob, cy = model.add_from(Worker, write("name,boss\nann,bob\nbob,head\ncy,\n"))
    (last,) = model.add_from(Worker, {"boss": ["cy"]})
    assert (ann.boss, bob.boss, cy.boss, last.boss) == (bob, head, None, cy)


def test_a_constructor_gets_the_row(model):
    class Doubler(hb.Agent):
        x: int

        def __init__(self, x):
            super().__init__(x=2 * x)

    added = model.add_from(Doubler, {"name": ["a"], "x": ["4"]})
    assert [(each.name, each.x) for each in added] == [("a", 8)]


def crowd(size):
    names = [f"{'é' * (id % 3)}{id * 7919 % size:04}" for id in range(size)]
    return {"name": names, "age": np.arange(size), "net_worth": np.zeros(size)}


@pytest.mark.parametrize("size", [5, 500])
def test_names_from_a_table_work_as_any_others(engine, size):
    table, options = crowd(size), {"seed": 1, "engine": engine, "record": ["Person.age"]}
    read, by_hand = hb.Model(**options), hb.Model(**options)
    read.add_from(Person, table)
    for age, name in enumerate(table["name"]):
        by_hand.add(Person(age=age, net_worth=0), name=name)
    assert [read.agents[name].id for name in table["name"]] == list(range(size))
    for model in (read, by_hand):
        model.remove(table["name"][1])
        model.add(Person(age=0, net_worth=0), name=table["name"][1])
        model.add(Person(age=0, net_worth=0))
        with pytest.raises(hb.HubbubError, match="already"):
            model.add(Person(age=0, net_worth=0), name=table["name"][2])
    assert read.agents[table["name"][1]].id == size
    assert read.agents.column("name").tolist() == [each.name for each in by_hand.agents]
    assert read.run(1).agents.equals(by_hand.run(1).agents)
    assert read.fingerprint() == by_hand.fingerprint()


def test_the_names_of_the_removed_can_be_read_again(model):
    first = model.add_from(Person, crowd(500))
    with pytest.raises(hb.HubbubError, match=r"row 0 .*already is an agent named '0000'"):
        model.add_from(Person, crowd(500))
    assert model.agents["0000"].id == 0
    for each in first:
        each.remove()
    model.add_from(Person, crowd(500))
    assert model.agents["0000"].id == 500


def test_bulk_work_on_the_compiled_engine_makes_no_objects(tmp_path):
    pl.DataFrame(crowd(500)).write_csv(tmp_path / "crowd.csv")
    model = hb.Model(seed=1, engine="compiled", record=["Person.age"])
    people = model.add_from(Person, tmp_path / "crowd.csv")
    names = people.column("name")
    people.set("score", people.column("age"))
    assert people.sum("score") == people.sum("age")
    model.add_from(Worker, {"name": [f"w{n}" for n in range(200)], "boss": ["w0"] * 200})
    assert model.run(1).agents["name"].to_list() == 2 * names.tolist()
    assert not model._engine.store.proxies and not model._engine.names.given.single


class Saver(hb.Agent):
    age: float
    cash: float


@pytest.mark.parametrize(
    ("end", "row"),
    [("\n90;60,5", 6), (";\n30;20,2\n40;30", 6), ("\n\n30;60,5\n\n", 7)],
)
def test_a_row_of_totals_is_known_by_its_numbers(write, batching, end, row):
    with pytest.raises(hb.InputError, match=f"row {row}, .*totals of those above"):
        hb.Model().add_from(Saver, write("age;cash\n20;10,5\n30;20\n40;30\n" + end))


def test_sums_that_nothing_sets_apart_are_data_with_a_warning(write, batching):
    with pytest.warns(UserWarning, match="row 5: .*totals of those above"):
        found = hb.Model().add_from(Saver, write("age;cash\n20;10,5\n30;20\n40;30\n90;60,5"))
    assert found.column("age").tolist() == [20, 30, 40, 90]


def test_a_word_for_a_total_that_is_also_a_name_goes_by_its_numbers(write):
    text = "name,age,cash\nAisne,20,11\nOise,35,20\nSomme,"
    assert hb.Model().add_from(Saver, write(text + "40,7"))["Somme"].age == 40
    with pytest.raises(hb.InputError, match="pass the table as a data frame of text"):
        hb.Model().add_from(Saver, path := write(text + "55,31"))
    assert hb.Model().add_from(Saver, pl.read_csv(path, infer_schema=False))["Somme"].id == 2


@pytest.mark.parametrize(
    "text",
    [
        *("1,0\n0,1\n0,0\n1,1", "1,0\n0,1\n0,0\n\n1,1", "1,10\n1,10\n2,20\n4,40"),
        *("0,1\n0,2\n1,2\n3,1\n4,6", "500,0\n0,700\n0,0\n500,700"),
        *("20,10\n30,20\n\n40,30", "1,2\n\n2,3\n\n3,5", "5,0\n5,0\n\n5,0", "2,1\n4,1\n\n3,1"),
        *("1,10\n2,20\n\n3,30", "0,0\n1,5\n2,10\n3,15"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_last_row_that_goes_on_as_the_others_do_is_data(write, batching, text):
    found = hb.Model().add_from(Saver, write("age,cash\n" + text))
    assert [f"{each.age:g},{each.cash:g}" for each in found] == text.split()


class Country(hb.Agent):
    code: str
    people: int


def test_an_argument_can_name_a_column(model):
    table = {"Land": ["Aruba"], "ISO code": ["ABW"], "2020": [5], "2021": [9]}
    (one,) = model.add_from(
        Country, table, name="Land", code="iso code", people="2021", ignore="2020"
    )
    assert (one.name, one.code, one.people) == ("Aruba", "ABW", 9)
    (one,) = model.add_from(Country, table, code="XYZ", people="2020", ignore=True)
    assert (one.code, one.people) == ("XYZ", 5)
    with pytest.raises(hb.InputError, match="could name a column, or be the text"):
        model.add_from(Country, table, code="ISO code", people=1, ignore=True)
    with pytest.warns(UserWarning, match="Every agent gets the text 'people'"):
        model.add_from(Country, {"people": [1]}, code="people")
