"""A sweep's folder: resuming, refusing, damage and the format."""

import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import networkx as nx
import polars as pl
import pytest
from sweep_models import Counted, Ledger, Walk

import hubbub as hb
from hubbub.examples.epidemic import DATA, Epidemic

SAMPLE = Path(__file__).parents[1] / "samples" / "sweep-1"


def sweep(out, model=Walk, **options):
    usual = {"vary": {"drift": [0, 1]}, "replicates": 2, "seed": 1, "processes": 0}
    return hb.sweep(model, out=out, progress=False, **usual | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture
def begun(tmp_path_factory, monkeypatch):
    """Counts the runs that have begun."""
    diary = tmp_path_factory.mktemp("diary") / "diary"
    diary.touch()
    monkeypatch.setenv("WALK_DIARY", str(diary))
    return lambda: len(diary.read_text().splitlines())


def test_a_folder_reads_back_and_resumes_without_running(tmp_path, begun):
    first = sweep(tmp_path, seed=None)
    for again in (hb.Study.load(tmp_path), sweep(tmp_path, seed=None)):
        for name in ("runs", "metrics", "summary"):
            assert getattr(again, name).equals(getattr(first, name))
            assert pl.read_parquet(tmp_path / f"{name}.parquet").equals(getattr(first, name))
    assert begun() == 4


def test_the_sample_of_format_1_reads_back():
    study = hb.Study.load(SAMPLE)
    assert (study.manifest["format"], study.missing) == (1, 0)
    for name in ("runs", "metrics"):
        assert getattr(study, name).equals(pl.read_parquet(SAMPLE / f"{name}.parquet"))
    assert study.runs["error"].is_null().to_list() == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"replicates": 3}, "replicates"),
        ({"steps": 9}, "steps"),
        ({"vary": {"drift": [0, 2]}}, "the points"),
        ({"fixed": {"baggage": nx.star_graph(3)}}, "the value of baggage"),
        ({"fixed": {}}, "the value of baggage"),
        ({"model": type("Walk", (Walk,), {"step": lambda self: None})}, "the model's code"),
    ],
)
def test_a_different_sweep_is_refused_and_changes_nothing(tmp_path, change, named):
    sweep(tmp_path, fixed={"baggage": nx.path_graph(4)})
    before = contents(tmp_path)
    with pytest.raises(hb.HubbubError, match=f"What differs: {named}\\."):
        sweep(tmp_path, **{"fixed": {"baggage": nx.path_graph(4)}} | change)
    assert contents(tmp_path) == before
    assert sweep(tmp_path, fixed={"baggage": nx.path_graph(4)}).missing == 0


SCRIPT = """
import hubbub as hb
RATE = 2
def gain(): return RATE + 0
class Cell(hb.Agent):
    size: int = 1
    def step(self): self.size += gain()
class Dish(hb.Model):
    def setup(self): self.add(Cell())
def plot(): return "red"
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("RATE = 2", "RATE = 3", True),
        ("+ 0", "+ 1", True),
        ("int = 1", "int = 2", True),
        ('"red"', '"blue"', False),
        ("def plot", "size = 7\ndef plot", False),
        ("gain()\n", "gain()  # grow\n\n", False),
    ],
)
def test_only_an_edit_to_what_the_model_uses_makes_another_sweep(tmp_path, old, new, counts):
    def run(name, text):
        (tmp_path / name).write_text(text)
        return sweep(tmp_path / "out", runpy.run_path(tmp_path / name)["Dish"], vary={}, steps=1)

    run("one.py", SCRIPT)
    if counts:
        with pytest.raises(hb.HubbubError, match="the model's code"):
            run("other.py", SCRIPT.replace(old, new))
    else:
        assert run("other.py", SCRIPT.replace(old, new)).missing == 0


def test_a_changed_input_file_makes_another_sweep(tmp_path):
    contacts = Path(shutil.copy(DATA / "contacts.csv", tmp_path))
    options = {"vary": {}, "fixed": {"contacts": contacts}, "steps": 1}
    for _ in range(2):
        sweep(tmp_path / "out", Epidemic, **options)
    contacts.write_text("".join(contacts.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(hb.HubbubError, match=r"the file .*contacts\.csv"):
        sweep(tmp_path / "out", Epidemic, **options)


def test_a_log_cut_at_any_byte_keeps_its_whole_runs(tmp_path):
    whole, log = sweep(tmp_path).runs, tmp_path / "runs.log"
    data = log.read_bytes()
    for cut in range(0, len(data), 13):
        log.write_bytes(data[:cut])
        kept = data[: cut + 1].count(b"\n")
        assert hb.Study.load(tmp_path).runs.rows() == whole.rows()[:kept]


def test_resuming_repeats_only_the_runs_that_are_torn_or_damaged(tmp_path, begun):
    whole, log = sweep(tmp_path), tmp_path / "runs.log"
    log.write_bytes(log.read_bytes().replace(b"[0,1,", b"[0,7,", 1)[:-20])
    assert hb.Study.load(tmp_path).missing == 2
    assert sweep(tmp_path).metrics.equals(whole.metrics)
    assert hb.Study.load(tmp_path).metrics.equals(whole.metrics)
    assert begun() == 6


@pytest.mark.filterwarnings("ignore:2 of 4 runs failed")
def test_failed_runs_are_repeated_only_on_request(tmp_path, begun):
    for retry, total in ((False, 4), (False, 4), (True, 6)):
        study = sweep(tmp_path, vary={"fate": ["", "raise"]}, retry_failed=retry)
        assert (begun(), len(study.runs)) == (total, 4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.json", json.dumps({"format": 3}), "newer hubbub"),
        ("sweep.json", '{"format": 1, "ki', "sweep.json is damaged"),
        ("sweep.json", "[1]", "did not write it"),
        ("runs.csv", "mine", "holds runs.csv"),
        ("manifest.json", "{}", "holds manifest.json"),
    ],
)
def test_a_foreign_folder_is_refused_by_name_and_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(hb.HubbubError, match=message):
        sweep(tmp_path)
    with pytest.raises(hb.HubbubError, match=f"{message}|holds no sweep"):
        hb.Study.load(tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def test_text_in_a_csv_file_is_no_formula(tmp_path):
    sweep(tmp_path, vary={"fate": ["=1+1", "a,b"], "drift": [-1]}, replicates=1, csv=True)
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert [(row["fate"], row["drift"]) for row in rows] == [("'=1+1", "-1.0"), ("a,b", "-1.0")]


def test_a_script_resumes_its_sweep_when_imported_though_a_type_names_its_own_class(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import hubbub as hb\nclass Item: ...\nclass Shop(hb.Model):\n    items: list[Item] = []\n"
    )
    first, again = (
        sweep(tmp_path / "out", runpy.run_path(script, run_name=name)["Shop"], vary=None, steps=1)
        for name in ("run_directly", "imported")
    )
    assert first.runs.equals(again.runs)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="generated methods count by bytecode")
def test_a_sweep_of_a_model_with_events_from_an_earlier_version_resumes(tmp_path):
    folder = shutil.copytree(SAMPLE.with_name("events-sweep-1"), tmp_path / "runs")
    saved = hb.Study.load(folder)
    assert saved.missing == 1
    options = {"fixed": {"bonus": Counted(2)}, "replicates": 2, "steps": 3, "processes": 0}
    study = hb.sweep(Ledger, out=folder, **options)
    assert study.runs.head(1).equals(saved.runs)
    assert study.runs.equals(hb.sweep(Ledger, seed=1, **options).runs)
