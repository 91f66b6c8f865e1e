"""The epidemic's two files, saved as people save them."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.epidemic import DATA, Epidemic, Person

CLEAN = {name: (DATA / f"{name}.csv").read_text() for name in ("people", "contacts")}


def european(text):
    return text.replace(",", ";").replace(".", ",")


def headings(text, change):
    header, rest = text.split("\n", 1)
    return ",".join(map(change, header.split(","))) + "\n" + rest


def by_row(text, change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


TEXTS = {
    "semicolons and decimal commas": european,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "a title": lambda text: "The village, in March\n" + text,
    "a title of several rows": lambda text: "Source,made up\nName,village\nYear,2024\n\n" + text,
    "capitals": lambda text: re.sub("[a-z]{2,}", lambda word: word[0].upper(), text),
    "spaced headings": lambda text: headings(text, lambda each: f" {each[:3].title()} {each[3:]}"),
    "other words": lambda text: text.replace(",yes", ",TRUE").replace(",susceptible", ",S"),
    "columns in another order": lambda text: by_row(text, reversed),
    "all quoted": lambda text: by_row(text, lambda row: (f'"{cell}"' for cell in row)),
    "unseen characters": lambda text: text.replace("\np0", "\n\u200bp0") + "\x1a",
    "all at once": lambda text: (
        "\ufeffVillage;;\r\n;;\r\n" + european(text).replace("\n", "\r\n;;\r\n")
    ),
}
FORMS = [*TEXTS, "tsv", "parquet", "xlsx", "xlsx with a title", "xlsx of text", "polars", "pandas"]


def write(path, text):
    path.write_bytes(text.encode())
    return path


def saved(name, form, folder):
    text, clean = CLEAN[name], DATA / f"{name}.csv"
    if form in TEXTS:
        return write(folder / f"{name}.csv", TEXTS[form](text))
    if form in ("polars", "pandas"):
        return (pl if form == "polars" else pd).read_csv(clean)
    path = folder / f"{name}.{form.split()[0]}"
    if form == "tsv":
        write(path, text.replace(",", "\t"))
    elif form == "parquet":
        pl.read_csv(clean).write_parquet(path)
    elif form == "xlsx with a title":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.merge_range("B1:D2", "The village")
            pl.read_csv(clean).write_excel(book, sheet, position="B4")
    else:
        pl.read_csv(clean, infer_schema=form == "xlsx").write_excel(path)
    return path


def history(engine="python", **tables):
    model = Epidemic(seed=1, transmission=0.3, engine=engine, **tables)
    metrics = model.run().metrics
    model.people = model.contacts = None  # a path is part of the fingerprint
    return metrics.rows(), model.network.edges(), model.fingerprint()


@pytest.fixture(scope="module")
def clean():
    found = history()
    assert found[0][-1][-1] > 60
    return found


def test_the_bundled_files_are_read_as_they_are_written():
    model = Epidemic(transmission=0)
    model.run(0)
    people, contacts = ([row.split(",") for row in text.split()[1:]] for text in CLEAN.values())
    assert [
        (each.name, each.health.name.lower(), each.vaccinated, each.susceptibility)
        for each in model.agents
    ] == [(name, health, shot == "yes", float(factor)) for name, health, shot, factor in people]
    assert model.network.edges() == [
        (int(a[1:]) - 1, int(b[1:]) - 1, float(w)) for a, b, w in contacts
    ]


@pytest.mark.parametrize("form", FORMS)
def test_saved_in_any_way_the_files_give_the_same_run(engine, clean, tmp_path, form):
    assert history(engine, **{name: saved(name, form, tmp_path) for name in CLEAN}) == clean


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("people", "vaccinated", "vacinated", "row 1: column 'vacinated'.*Did you mean"),
        ("people", "name,", "ID,", "row 1: column 'ID'.*call it 'name'"),
        ("people", "p120,susceptible", "p120,ill", "row 121, column 'health': 'ill'"),
        ("people", "p002,susceptible,no", "p002,susceptible,?", "row 3, column 'vaccinated'"),
        ("people", "no,1\n", "no,\n", "row 3, column 'susceptibility': the cell is empty"),
        ("people", "no,0.5", "no,0,5", "row 2, column 5: this row has more cells"),
        ("people", "no,0.5", "no,50%", "row 2, column 'susceptibility': '50%'"),
        ("people", "p002", "p001", "row 3, column 'name': 'p001' is also the name in row 2"),
        ("people", "name,", "p000,infected,no,1\nname,", "row 1: this looks like data"),
        ("people", "name,", "name,health\np000,infected\n\nname,", "rows 1 and 4 both"),
        ("contacts", "target,", "", "row 1: there is no column 'target'"),
        ("contacts", "weight", "hours", "row 1: column 'hours'"),
        ("contacts", "p001,p003", "p001,p999", "row 3, column 'target': .*named 'p999'"),
        ("contacts", "p001,p003,2.5", 'p001,p003,"2,5"', "row 3, column 'weight': '2,5'"),
        ("contacts", "p001,p003,2.5", "p002,p001,1", "row 3, column 'weight': .*2.5 in row 2"),
    ],
)
def test_a_fault_gives_its_file_row_and_column(engine, tmp_path, name, old, new, message):
    path = write(tmp_path / "mine.csv", CLEAN[name].replace(old, new, 1))
    model = Epidemic(engine=engine, **{"contacts": DATA / "contacts.csv", name: path})
    with pytest.raises(hb.HubbubError, match=rf"mine\.csv[,:] {message}"):
        model.run()
    assert model.steps == 0
    assert len(model.agents) == (0 if name == "people" else 120)


def test_the_command_line_reads_the_files_and_passes_over_a_column_if_told(tmp_path):
    def run(*settings):
        options = [word for each in settings for word in ("--set", each)]
        return CliRunner().invoke(app, ["run", "epidemic", "--seed", "1", "--json", *options])

    noted = by_row(CLEAN["people"], lambda row: [*row, "Notes" if row[0] == "name" else "x"])
    people = write(tmp_path / "my people.csv", european(noted))
    files = f"people={people}", f"contacts={saved('contacts', 'xlsx', tmp_path)}"
    assert run(*files).exit_code == 1
    mine, bundled = (json.loads(each.stdout) for each in (run(*files, "ignore=Notes"), run()))
    assert (mine["steps"], mine["metrics"]) == (bundled["steps"], bundled["metrics"])


# Tables of text, where no number would give a stray row away.


class Guest(hb.Agent):
    home: str = ""


def guests(table, **options):
    return [(each.name, each.home) for each in hb.Model().add_from(Guest, table, **options)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,x\nb,y\nname,home\nc,z\n", "row 1: this looks like data"),
        ("name,place\na,x\n\nname,home\nc,z\n", "rows 1 and 4 both look like the header"),
        ("name,home\na,x\nName,HOME\nc,z\n", "row 3, column 'name': this row repeats"),
        ("name,home\na,x\n\ufeffname,home\nc,z\n", "row 3, column 'name': this row repeats"),
        ("name,home\na,x\n\nMade up\nin March\n", "row 4, column 'name': 'Made up' looks like a"),
        ("name,home\na,x\nTotal (all),1\n", "row 3, column 'name': .* row of totals"),
    ],
)
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_no_row_is_lost_or_invented_in_silence(tmp_path, text, message, ending):
    path = write(tmp_path / f"guests.{ending}", text)
    if ending == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for row, line in enumerate(text.splitlines()):
                sheet.write_row(row, 0, line.split(","))
    with pytest.raises(hb.HubbubError, match=message):
        guests(path, ignore=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Guests, in March\nname,home\na,x\nb\n", [("a", "x"), ("b", "")]),
        ("Name,The inn\n\nname,remarks\na,x\n", [("a", "")]),
        ("name\nName\n\nb\n", [("Name", ""), ("b", "")]),
    ],
)
def test_titles_and_short_rows_are_not_taken_for_such_faults(tmp_path, text, expected):
    assert guests(write(tmp_path / "guests.csv", text), ignore=True) == expected


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "guests.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["name", "a", "b", "c"])
        sheet.write("C2", "home")
        sheet.merge_range("C3:C4", "mill")
        sheet.merge_range("B6:B7", "d")
        sheet.merge_range("C6:C7", "farm")
        sheet.write("B8", "e")
        sheet.write("C8", "inn")
    expected = [("a", "mill"), ("b", "mill"), ("c", ""), ("d", "farm"), ("e", "inn")]
    assert guests(tmp_path / "guests.xlsx") == expected


def test_a_masked_value_is_an_empty_cell():
    with pytest.raises(hb.HubbubError, match=r"row 1 .* the cell is empty"):
        hb.Model().add_from(Person, {"susceptibility": np.ma.array([1.0, 9.0], mask=[0, 1])})


def test_a_node_written_as_a_float_is_the_same_node(tmp_path):
    network = hb.Network(write(tmp_path / "edges.csv", "source,target\n1,2.0\n2,3.0\n"))
    assert network.edges() == [(1, 2, 1.0), (2, 3, 1.0)]
