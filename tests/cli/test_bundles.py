"""What manifests note of code and data, and `hubbub pack` and `verify` on that."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from test_docs import ROOT, run_page

from hubbub.data.secrets import MASK, masked, secrets_in

FILES = {
    "farm.py": """\
import json
from pathlib import Path

import numpy as np
import polars as pl

import hubbub as hb
from lore.yields import BASE

with open("top.json") as file:
    TOP = json.load(file)


class Farm(hb.Model):
    calendar = hb.Calendar("2020-03-01")
    default_steps = 4
    care: float = hb.param(1.0, low=0, high=2)
    soil: str = hb.param("data/soil.txt")
    crop: float = 0.0

    def setup(self):
        self.rain = json.loads((Path(__file__).parent / "data/rain.json").read_text())
        self.price = pl.read_csv(self.uses("data/prices.csv"))["price"][0]
        self.sun = float(np.loadtxt("data/sun.txt"))
        with open(self.soil) as file:
            self.depth = int(file.read())
        Path("scratch.txt").write_text("x")
        Path("scratch.txt").read_text()

    def step(self):
        import late

        growth = BASE + TOP + late.BOOST + self.rain + self.price + self.sun + self.depth
        self.crop += growth * self.care + self.random.random()

    @hb.metric
    def harvest(self):
        return self.crop
""",
    "lore/__init__.py": "",
    "lore/yields.py": "from .units import TON\n\nBASE = 1 * TON\n",
    "lore/units.py": "TON = 1\n",
    "late.py": "BOOST = 1\n",
    "losses.py": "def gap(a, b):\n    return (a['harvest'] - b['harvest']).abs().sum() * 1\n",
    "unused.py": "",
    "top.json": "1",
    "data/rain.json": "1",
    "data/prices.csv": "price\n1\n",
    "data/sun.txt": "1",
    "data/soil.txt": "1",
    "seen.csv": "date,harvest\n2020-03-02,7\n2020-03-04,21\n",
}
CODE = ["farm.py", "late.py", "lore/__init__.py", "lore/units.py", "lore/yields.py"]
DATA = ["data/prices.csv", "data/rain.json", "data/soil.txt", "data/sun.txt", "top.json"]
RUN = "run farm.py --seed 1 --out run"
SWEEP = "sweep farm.py --vary care=1,2 --processes 1 --out runs"
FIT = "calibrate farm.py --observed seen.csv --loss losses.py:gap --trials 4 --replicates 1"
FIT += " --processes 0 --out fit"


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "farm" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "farm" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "farm")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # edits here are too quick for its stamps
    return tmp_path / "farm"


def python(*words, status=0):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def hubbub(words, status=0):
    return python("-m", "hubbub", *shlex.split(words), status=status)


def edit(name, old="1", new="2"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def leave(project, bundle="study.zip"):
    """Go where there is nothing but the bundle."""
    (elsewhere := project.parent / "reviewer").mkdir()
    shutil.move(project / bundle, elsewhere)
    os.chdir(elsewhere)
    shutil.rmtree(project)


def rezipped(bundle, change):
    with zipfile.ZipFile(bundle) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile("other.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "other.zip"


def test_a_manifest_lists_just_the_code_and_data_that_were_used_and_verify_names_each(project):
    hubbub(RUN)
    manifest = json.loads(Path("run/manifest.json").read_text())
    assert sorted(os.path.relpath(it["file"]) for it in manifest["sources"].values()) == CODE
    assert sorted(map(os.path.relpath, manifest["inputs"])) == DATA
    text = hubbub("verify run")
    assert all(os.path.basename(name) in text for name in CODE + DATA)
    for name in ("late.py", "lore/units.py", *DATA):
        edit(name)
    text = hubbub("verify run", status=1)
    assert all(f"{name} has changed" in text for name in ("late.py", "lore/units.py", *DATA))
    assert "farm.py has changed" not in text


def test_verify_names_the_file_that_makes_the_model_fail_even_in_a_copy_of_the_project(project):
    hubbub(RUN)
    os.chdir(shutil.copytree(project, project.parent / "copy"))
    assert "has changed" not in hubbub("verify run")
    edit("data/rain.json", "1", "{")
    text = hubbub("verify run", status=1)
    assert "JSONDecodeError" in text and "rain.json has changed" in text


@pytest.mark.long
def test_a_sweep_is_not_resumed_with_other_data_or_helpers(project):
    hubbub(SWEEP)
    for name, words in [
        ("data/rain.json", "the file .*rain.json"),
        ("top.json", "the model's code"),
        ("late.py", "the module late"),
    ]:
        edit(name)
        assert all(each in hubbub(SWEEP, status=1) for each in ("What differs", *words.split(".*")))
        edit(name, "2", "1")
    hubbub(SWEEP)


def test_a_read_that_outlives_its_run_counts_for_the_next(project):
    Path("pond.py").write_text("""\
import functools
import hubbub as hb

@functools.cache
def rain():
    return open("data/rain.json").read()

class Pond(hb.Model):
    def __init__(self):
        self.sun = open("data/sun.txt").read()
        super().__init__()

    def setup(self):
        self.rain = rain()

Pond().run(0)
print(sorted(Pond().run(0).manifest["inputs"]))
""")
    assert python("pond.py").strip() == "['data/rain.json', 'data/sun.txt']"


@pytest.mark.long
def test_verify_repeats_a_calibration_and_names_its_table_and_its_loss(project):
    hubbub(FIT)
    assert "match: a whole new search of 4 trials" in hubbub("verify fit --processes 0")
    text = hubbub("verify fit --processes 0 --runs 2")
    assert "2 of 4 runs" in text and "--runs leaves it out" in text
    edit("seen.csv", ",7", ",8")
    edit("losses.py")
    text = hubbub("verify fit --processes 0", status=1)
    for words in "trials.parquet is not what", "seen.csv has changed", "losses.py has changed":
        assert words in text


SCRIPT = """\
import hubbub as hb
from farm import Farm

table = {{"step": [1, 2], "harvest": [7, 15]}}
options = dict(trials=2, replicates=1, processes=0, out="fit")
hb.calibrate(Farm, table, loss={loss}, **options)
"""


@pytest.mark.parametrize(
    ("loss", "words"),
    [("'poisson'", "a whole new search"), ("lambda one, other: 1", "loss cannot be imported")],
)
def test_verify_repeats_what_it_can_of_a_calibration_to_a_frame(project, loss, words):
    python("-c", SCRIPT.format(loss=loss))
    text = hubbub("verify fit --processes 0")
    assert words in text and "Since they were saved" not in text


@pytest.mark.long
def test_verify_makes_a_sweeps_checkpoint_again_or_says_that_it_cannot(project):
    script = "import hubbub as hb, farm; m = farm.Farm(); m.run(2); {}; m.save('day2.hubbub')"
    python("-c", script.format("pass"))
    hubbub("sweep day2.hubbub --vary care=1,2 --processes 0 --out runs")
    assert "made again from the model's setup" in hubbub("verify runs --processes 0")
    edit("data/sun.txt")  # which only the setup reads
    text = hubbub("verify runs --processes 0", status=1)
    assert "sun.txt has changed" in text and "step 2 that the runs start from does not" in text

    python("-c", script.format("m.rule = lambda: 1"))
    line = "sweep day2.hubbub --model farm.py --processes 0 --out more"
    assert "--allow-pickle" in hubbub(line, status=1)
    hubbub(f"{line} --allow-pickle")
    assert "--allow-pickle" in hubbub("verify more", status=1)
    assert "A script may have changed" in hubbub("verify more --allow-pickle --processes 0")


@pytest.mark.long
def test_a_bundle_verifies_with_the_originals_gone_and_names_what_was_altered(project):
    outside = project.parent / "soil.txt"
    outside.write_text("3")
    for line in RUN, f"{SWEEP} --set soil={outside}", FIT:
        hubbub(line)
    listed = hubbub("pack run runs fit -o study.zip")
    members = zipfile.ZipFile("study.zip").namelist()
    assert all(name in listed for name in members if name != "bundle.json")
    assert sorted(name for name in members if name.startswith("files/")) == [
        *sorted(f"files/farm/{name}" for name in (*CODE, *DATA, "losses.py", "seen.csv")),
        "files/soil.txt",
    ]
    leave(project)
    outside.write_text("4")
    text = hubbub("verify study.zip --processes 1")
    assert "This runs the code in study.zip" in text and "The bundle is verified" in text
    assert text.count("The results match") == 3 and "Since they were saved" not in text
    assert os.listdir() == ["study.zip"]

    other = rezipped("study.zip", lambda it: it.update({"files/farm/late.py": b"BOOST = 1 # !"}))
    assert "files/farm/late.py has changed" in hubbub(f"verify {other} --runs 1", status=1)
    shutil.unpack_archive("study.zip", "unzipped")
    edit("unzipped/files/farm/data/rain.json")
    text = hubbub("verify unzipped --runs 1 --processes 0", status=1)
    assert "files/farm/data/rain.json has changed" in text and "The results differ" in text


def test_a_bundle_cannot_lean_on_a_file_outside_it(project):
    edit("farm.py", "with open(self.soil)", f"with __import__('io').FileIO('{project}/top.json')")
    hubbub(RUN)
    hubbub("pack run")
    assert "The bundle does not hold this file" in hubbub("verify run.zip", status=1)


def test_a_bundle_serves_whole_paths_to_numpy_to_glob_and_to_uses(project):
    edit("farm.py", '"data/sun.txt"', f"__import__('glob').glob('{project}/data/su*')[0]")
    edit("farm.py", 'uses("data/prices.csv")', f"uses('{project}/data') / 'prices.csv'")
    edit("farm.py", 'with open("top', f"__import__('os').chdir('{project}')\nwith open(\"top")
    hubbub(SWEEP)
    hubbub("pack runs -o study.zip")
    Path("data/more.txt").touch()
    assert f"the file {project}/data." in hubbub(SWEEP, status=1)
    leave(project)
    assert "Since they were saved" not in hubbub("verify study.zip")


STUDY = """\
import argparse, json, os, shutil, sys
import numpy as np
import hubbub as hb

argparse.ArgumentParser().parse_args()
DICE = np.random.default_rng(json.load(open("top.json")))  # whose repr does not show that
{before}

class Pond(hb.Model):
    @hb.metric
    def depth(self):
        return DICE.bit_generator.seed_seq.entropy

{after}
hb.sweep(Pond, steps=1, processes=0, out="runs")
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "shutil.rmtree('runs', ignore_errors=True)"),
        ("hb.Model().run(0, out='first', overwrite=True)", ""),
        ("if os.path.exists('runs'): sys.exit()", "open('tables/notes.txt', 'w')"),
    ],
)
@pytest.mark.long
def test_verify_gets_the_model_from_a_script_whatever_else_that_does(project, before, after):
    Path("study.py").write_text(STUDY.format(before=before, after=after))
    Path("tables").mkdir()
    python("study.py")
    Path("tables/notes.txt").unlink(missing_ok=True)
    Path("tables").rmdir()
    assert "The results match" in hubbub("verify runs --processes 0")
    assert Path("runs/runs.log").exists()
    edit("top.json")
    assert "top.json has changed" in hubbub("verify runs --processes 0", status=1)


def test_a_script_resumes_unless_what_it_read_for_the_model_has_changed(project):
    notes = "print(open('data/sun.txt').read())"
    Path("study.py").write_text(STUDY.format(before=notes, after=""))
    python("study.py")
    edit("data/sun.txt")
    edit("study.py", "class Pond", "print('hello')\nclass Pond")
    python("study.py")
    hubbub("pack runs")
    edit("top.json")
    assert "the file top.json" in python("study.py", status=1)


def test_a_bundle_whose_code_ends_the_process_is_not_verified(project):
    leaving = "import os\nif 'HUBBUB_BUNDLE' in os.environ:\n    os._exit(0)\n"
    edit("farm.py", "class Farm", f"{leaving}class Farm")
    hubbub(RUN)
    hubbub("pack run")
    assert "Not verified" in hubbub("verify run.zip", status=1)


def test_a_package_in_src_that_was_run_with_m_verifies(project, monkeypatch):
    Path("src").mkdir()
    shutil.move("lore", "src")
    Path("src/lore/tree.py").write_text(
        "import hubbub as hb\nfrom .units import TON\nclass Tree(hb.Model):\n    pass\n"
        "if __name__ == '__main__':\n    Tree().run(1, out='run')\n"
    )
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", "src")
        python("-m", "lore.tree")
    assert "units.py" in hubbub("verify run")


def test_a_notebooks_model_is_packed_from_its_cells(project):
    cells = [
        "import json\nimport hubbub as hb\nfrom lore.units import TON",
        "RATE = 1\nprivate_note = 'not for the reviewer'",
        "TABLE = {'top': json.load(open('top.json'))}\nTABLE['top'] *= 1",
        "def growth():\n    return RATE * TON + TABLE['top']",
        "class Tree(hb.Model):\n    @hb.metric\n    def size(self):\n        return growth()",
        "this is no Python",
        "open('seen.csv').read()",
        "%%time\ndef boost():\n    global RATE\n    RATE += 5\nboost()",
        "TABLE = int('oops')",
        "results = Tree().run(2)",
        "RATE = 50",
        "assert results.metrics['size'][0] == 7\nresults.save('run')",
        "hb.sweep(Tree, steps=1, processes=1, out='runs')",
    ]
    shell = "from IPython import InteractiveShell as S; s = S.instance(); "
    python("-c", f"{shell}[s.run_cell(each, store_history=True) for each in {cells!r}]")
    manifest = Path("run/manifest.json").read_text()
    assert not any(each in manifest for each in ("private_note", "seen.csv", "RATE = 50"))
    assert "notebook cells" in hubbub("verify run")
    hubbub("pack run runs -o study.zip")
    leave(project)
    text = hubbub("verify study.zip --processes 1")
    assert "units.py" in text and "top.json" in text and "Since they were saved" not in text


KEY = "sk-proj-" + "A1b2" * 8


def test_secrets_are_left_out_masked_or_refused(project):
    Path(".env").write_text("PASSWORD=hunter2hunter2\n")
    Path("data/credentials.json").write_text('{"user": "me"}')
    edit("late.py", "BOOST", f'API_KEY = "{KEY}"\nSECRET = 5\nBOOST')
    edit(
        "farm.py", "class Farm", 'if Path(".env").exists():\n    open(".env").read()\n\nclass Farm'
    )
    hubbub(RUN)
    listed = hubbub("pack run --add data -o study.zip")
    assert "files/late.py (with a secret masked)" in listed
    assert listed.split("as secret:")[1].split()[:2] == [
        "files/.env",
        "files/data/credentials.json",
    ]
    with zipfile.ZipFile("study.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(each in content for each in (KEY.encode(), b"hunter2", b'"me"'))
    assert "files/.env" in hubbub("verify study.zip")
    assert "bytes  files/.env" in hubbub("pack run --not-secret .env -o study.zip")

    edit("farm.py", "    crop:", '    api_key: str = hb.param("")\n    crop:')
    hubbub("run farm.py --set api_key=abcdef123456 --out keyed")
    assert "seems to hold a password or key" in hubbub("pack keyed", status=1)
    assert not Path("keyed.zip").exists()


@pytest.mark.parametrize(
    "line",
    [
        'os.environ["CENSUS_API_KEY"] = "{}"',
        'os.getenv("DB_PASSWORD", "{}")',
        '"https://example.invalid/series?id=GDP&api_key={}"',
        '"postgres://ann:{}@localhost/cases"',
        '{{"Authorization": "Bearer {}"}}',
        'OPENAI_KEY: str = "{}"',
        '"host=db password={} dbname=x"',
    ],
)
def test_the_usual_ways_to_write_a_key_are_masked(line):
    text = line.format("a1b2c3d4e5f6a7b8c9d0")
    assert masked(text, secrets_in(text)) == line.format(MASK)


def test_ordinary_code_holds_no_secret():
    text = """secret = "defect"; token = "ethereum"; sort_key = "household_income_band"
    connect(password=password, api_key=key_2024()); columns = ["password", "username"]
    max_token = 100000; sorted(rows, key=operator.itemgetter(1)); "task-allocation-by-auction"
    """
    assert secrets_in(text) == set()


def test_a_key_in_a_runs_error_is_not_packed(project):
    edit("late.py", "BOOST = 1", "import os\nraise OSError(os.environ['MY_TOKEN'])")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_TOKEN", "correct-horse")
        hubbub(SWEEP, status=3)
        assert "runs.log seems to hold" in hubbub("pack runs", status=1)


def test_pack_refuses_what_would_not_verify_and_overwrites_no_other_file(project):
    hubbub(RUN)
    assert "is no bundle" in hubbub("pack run -o farm.py", status=1)
    assert Path("farm.py").read_text() == FILES["farm.py"]
    edit("data/sun.txt")
    assert "data/sun.txt has changed since" in hubbub("pack run", status=1)
    assert "did not list all" in hubbub(f"pack {ROOT}/tests/samples/sweep-1", status=1)


SAMPLE = ROOT / "tests/samples/bundle-1.zip"


def test_the_sample_of_format_1_verifies():
    assert hubbub(f"verify {SAMPLE} --processes 0").count("The results match") == 2


def with_index(**changes):
    def change(members):
        members["bundle.json"] = json.dumps(json.loads(members["bundle.json"]) | changes)

    return change


ASTRAY = {"results": "results/run", "directory": "/", "imports": [], "files": {}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda members: members.update({"../astray.py": b""}), "lies outside it"),
        (with_index(sha256={"C:\\astray.py": ""}), "lies outside it"),
        (with_index(entries=[ASTRAY]), "lies outside it"),
        (with_index(format=2), "Upgrade hubbub"),
        (lambda members: members.pop("bundle.json"), "is no bundle"),
    ],
)
def test_a_foreign_bundle_is_refused_before_any_of_it_runs(change, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    text = hubbub(f"verify {rezipped(SAMPLE, change)}", status=1)
    assert words in text and "Running" not in text
    assert os.listdir() == ["other.zip"]


@pytest.mark.long
def test_the_tutorials_bundle_verifies_elsewhere_and_names_a_changed_line_or_byte(project):
    run_page(ROOT / "docs/tutorial-study.md", project)
    leave(project)
    assert "The bundle is verified" in hubbub("verify study.zip")
    for name, old, new in ("habits.py", b"4 if", b"3 if"), ("cases.csv", b",58", b",59"):
        member = f"files/{name}"
        changed = {member: zipfile.ZipFile("study.zip").read(member).replace(old, new)}
        other = rezipped("study.zip", lambda members, changed=changed: members.update(changed))
        text = hubbub(f"verify {other}", status=1)
        assert f"{member} has changed" in text and "The results differ" in text
