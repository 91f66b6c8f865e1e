"""`hubbub new`."""

import errno
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mock_server import said
from typer.testing import CliRunner

from hubbub import examples
from hubbub.cli.app import app
from hubbub.cli.models import bundled


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def new(*arguments):
    return CliRunner().invoke(app, ["new", *arguments])


def python(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def run_as_told(made, *options):
    """The summary that the printed command gives."""
    done = python(*shlex.split(made.stdout.splitlines()[1]), "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.long
def test_the_copy_of_every_bundled_model_passes_its_tests(llm_server):
    llm_server.rule = lambda seen: said('{"remark": "Hear, hear.", "vote": "yes"}')
    for name in bundled():
        assert new(f"my-{name}", "--from", name).exit_code == 0
    for file in Path().rglob("*.py"):
        assert "hubbub.examples" not in file.read_text(), "edits to this copy would have no effect"
        file.write_text(file.read_text().replace("http://127.0.0.1:8080/v1", llm_server.url))
    done = python("pytest", "-q", "-p", "no:xdist", "-p", "no:hypothesispytest")
    assert f"{2 * len(bundled())} passed" in done.stdout and done.returncode == 0, done.stdout


def test_an_edit_to_the_copy_shows_in_the_run_and_can_fail_the_test():
    made = new("my models/Big Town")
    assert files() == ["my models/Big Town/Big_Town.py", "my models/Big Town/test_Big_Town.py"]
    with Path(files()[0]).open("a") as file:
        file.write("\n    @hb.metric\n    def noise(self):\n        return id(self)\n")
    assert set(run_as_told(made, "--steps", "1")["metrics"]) == {"happy", "noise"}
    done = python(*shlex.split(made.stdout.splitlines()[2]), "-p", "no:xdist")
    assert "1 failed, 1 passed" in done.stdout


def test_a_package_is_copied_whole_and_runs_on_its_own_code_and_data():
    made = new("traffic", "--from", "Traffic")
    assert not [file for file in files() if file.endswith(".pyc")]
    for name, old, edited in ("town.toml", "= 60\n", "= 1\n"), ("motion.py", "D = 5", "D = 10"):
        file = Path("traffic/traffic", name)
        file.write_text(file.read_text().replace(old, edited))
    assert run_as_told(made)["steps"] == 10


def test_the_data_that_an_example_names_comes_along(tmp_path, monkeypatch):
    shelf = tmp_path / "shelf"
    (shelf / "tables").mkdir(parents=True)
    for name in "tables/people.csv", "size.txt", "unrelated.txt":
        (shelf / name).write_text("7")
    (shelf / "with_data.py").write_text(
        "from pathlib import Path\nimport hubbub as hb\nHERE = Path(__file__).parent\n"
        "class Census(hb.Model):\n    @hb.metric\n    def total(self):\n"
        "        return sum(int((HERE / n).read_text()) for n in ('tables/people.csv', 'size.txt'))"
    )
    monkeypatch.setattr(examples, "__path__", [str(shelf)])
    made = new("census", "--from", "with-data")
    names = "census.py", "size.txt", "tables/people.csv", "test_census.py"
    assert files() == [f"census/{name}" for name in names]
    Path("census/size.txt").write_text("1")
    assert run_as_told(made)["metrics"] == {"total": 8}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mine"], "exists already"),
        (["mine/mine.py"], "exists already"),
        (["."], "exists already"),
        (["mine/mine.py/inner"], "Cannot make"),
        (["x" * 300], "Cannot make"),
        (["fresh", "--from", "vickery"], "Did you mean 'vickrey'?"),
        (["3bodies"], "Begin with a letter"),
        (["town.py"], "cannot name a Python module"),
        (["random"], "such as my-random"),
        (["numpy"], "such as my-numpy"),
        (["class"], "such as my-class"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(arguments, cause):
    Path("mine").mkdir()
    Path("mine/mine.py").write_text("my work")
    done = new(*arguments)
    assert done.exit_code == 1 and cause in done.stderr and done.stderr.count("\n") == 1
    assert sorted(Path().rglob("*")) == [Path("mine"), Path("mine/mine.py")]
    assert Path("mine/mine.py").read_text() == "my work"


def test_a_full_disk_leaves_no_half_copy(monkeypatch):
    write = Path.write_bytes

    def write_one_file(path, content):
        if files():
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_one_file)
    done = new("town")
    assert done.exit_code == 1 and "No space left" in done.stderr
    assert not list(Path().iterdir())
