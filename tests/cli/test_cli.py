"""The `hubbub` command."""

import json
import signal
import subprocess
import sys
import threading
import time

import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.schelling import Schelling

FARM = """\
import enum
import math
from pathlib import Path

import hubbub as hb


class Season(enum.Enum):
    DRY = 1
    WET = 2


class Cow(hb.Agent):
    milk: int = 0

    def step(self):
        farm = self.model
        self.milk += 1
        if farm.steps == farm.fails_at:
            self.milk //= farm.steps - farm.fails_at
        if farm.steps == farm.strays_at:
            farm.field.move(self, (math.nan, 0.0))
        while farm.steps == farm.hangs_at:
            self.milk = (self.milk + 1) % 1000


class Farm(hb.Model):
    default_steps = 4

    fails_at: int = hb.param(-1)
    strays_at: int = hb.param(-1)
    hangs_at: int = hb.param(-1)
    side: int = hb.param(3)
    season: Season = hb.param(Season.DRY)
    organic: bool = hb.param(False)
    price: float | None = hb.param(1.0)
    label: str = hb.param("")
    gate: tuple[int, int] = hb.param((0, 0))
    flag: str = hb.param("")

    def setup(self):
        print("moo")
        self.barn, self.field = hb.Grid(self.side, self.side), hb.Continuous(5, 5)
        self.field.scatter(self.add_many(Cow, 2))

    @hb.metric
    def milk(self):
        if self.flag and self.steps == 2:
            Path(self.flag).touch()
        return self.agents.sum("milk")

    @hb.metric
    def unknown(self):
        return math.nan
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    sources = {
        "farm.py": FARM,
        "estates.py": "from farm import Farm\nclass Ranch(Farm): ...\nclass Croft(Farm): ...\n",
        "brief.py": (
            "import hubbub as hb\nclass Brief(hb.Model):\n"
            "    def step(self):\n        if self.steps == 7:\n            self.stop()\n"
        ),
        "nothing.py": "",
        "garbled.py": "def (\n",
        "needy.py": "import something_not_installed\n",
    }
    for name, source in sources.items():
        (folder / name).write_text(source)
    return folder


@pytest.fixture(autouse=True)
def among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for file in files.glob("*.py"):
        sys.modules.pop(file.stem, None)


def hubbub(words, *more):
    return CliRunner().invoke(app, [*words.split(), *map(str, more)], catch_exceptions=False)


def summary(words, *more):
    done = hubbub(f"run --json {words}", *more)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_list_shows_the_bundled_models_and_their_parameters():
    done = hubbub("list")
    names = [line.split()[0] for line in done.stdout.splitlines() if line[0] != " "]
    assert (done.exit_code, names) == (0, sorted(names))
    assert {"flocking", "ping-pong", "schelling", "wolf-sheep"} <= set(names)
    assert "wanted=3" in done.stdout


def test_the_version_is_printed():
    assert hubbub("--version").stdout == f"hubbub {hb.__version__}\n"


@pytest.mark.parametrize(
    ("name", "metrics"),
    [("schelling", "happy"), ("flocking", "polarization"), ("wolf-sheep", "sheep wolves grass")],
)
def test_every_bundled_model_runs_and_prints_a_summary(name, metrics):
    done = hubbub(f"run {name} --steps 2 --seed 5")
    head, *rows = done.stdout.splitlines()
    assert done.exit_code == 0
    assert "2 steps" in head
    assert "python engine, seed 5" in head
    assert [row.split()[0] for row in rows] == [*metrics.split(), "fingerprint"]


def test_the_flags_give_what_the_same_options_give_in_python(engine, tmp_path):
    found = summary(
        f"schelling --steps 5 --seed -3 --engine {engine} --schedule sequential --set size=12 "
        "--set residents=90 --record Resident.happy --record Resident.group --record-every 2 --out",
        tmp_path,
    )
    options = {"record": ["Resident.happy", "Resident.group"], "record_every": 2}
    model = Schelling(seed=-3, schedule="sequential", size=12, residents=90, **options)
    expected, saved = model.run(5), hb.Results.load(tmp_path)
    assert (found["seed"], found["steps"], found["engine"]) == (-3, 5, engine)
    assert found["metrics"] == {"happy": model.happy()}
    assert found["fingerprint"] == model.fingerprint()
    assert type(found["seconds"]) is float
    assert saved.metrics.equals(expected.metrics)
    assert saved.agents.equals(expected.agents)


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    first = summary("farm.py")
    assert summary("farm.py --seed", first["seed"])["fingerprint"] == first["fingerprint"]


@pytest.mark.parametrize(
    ("spec", "model"),
    [
        ("farm.py", "Farm"),
        ("./farm.py:Farm", "Farm"),
        ("farm:Farm", "Farm"),
        ("estates.py:Croft", "Croft"),
        ("hubbub.examples.wolf_sheep:WolfSheep", "WolfSheep"),
        ("wolf_sheep", "WolfSheep"),
    ],
)
def test_a_model_is_found_by_name_file_or_module(spec, model):
    assert summary(f"{spec} --steps 1")["model"] == model


def test_without_steps_a_model_takes_its_default_or_runs_until_it_ends():
    assert [summary(spec)["steps"] for spec in ("farm.py", "brief.py")] == [4, 7]
    assert summary("farm.py --steps 0")["steps"] == 0


def test_json_is_one_valid_object_whatever_the_model_prints_or_measures():
    done = hubbub("run farm.py --json")
    assert json.loads(done.stdout)["metrics"] == {"milk": 8, "unknown": None}
    assert "moo" in done.stderr


def test_settings_are_read_by_their_declared_types():
    settings = ["side=1e1", "season=wet", "organic=yes", "price=none", "label=1=2", "gate=(1,2)"]
    found = summary("farm.py " + " ".join(f"--set {each}" for each in settings))["parameters"]
    expected = {"side": 10, "season": "WET", "organic": True, "price": None}
    expected |= {"label": "1=2", "gate": [1, 2]}
    assert {name: found[name] for name in expected} == expected


def test_earlier_results_are_replaced_only_with_overwrite(tmp_path):
    summary("farm.py --steps 1 --out", tmp_path)
    refused = hubbub("run farm.py --out", tmp_path)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (1, True)
    assert hb.Results.load(tmp_path).metrics.height == 2
    summary("farm.py --overwrite --out", tmp_path)
    assert hb.Results.load(tmp_path).metrics.height == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("shelling", "Did you mean 'schelling'"),
        ("fram.py", "Did you mean 'farm.py'"),
        ("farm.py:Fram", "Did you mean 'Farm'"),
        ("nowhere:Farm", "no module 'nowhere'"),
        ("./farm:Farm", "add the ending .py"),
        ("nothing.py", "defines no model"),
        ("estates.py", "several models: Ranch, Croft"),
        ("schelling --set wnted=3", "Did you mean 'wanted'"),
        ("schelling --set wanted", "NAME=VALUE"),
        ("schelling --set seed=1", "Use --seed"),
        ("schelling --set wanted=25", "from 0 to 24, not 25"),
        ("schelling --set wanted=2.5", "whole number"),
        ("flocking --set vision=nan", "from 0 to 100, not nan"),
        ("farm.py --set season=wett", "Did you mean 'WET'"),
        ("farm.py --set organic=maybe", "true or false"),
        ("schelling --record Resident.hapy", "Did you mean 'happy'"),
        ("schelling --record-every -1", "whole number"),
        ("schelling --engine fast", "python, compiled"),
        ("schelling --schedule randon", "Did you mean 'random'"),
        ("schelling --out farm.py", "Cannot write results"),
        ("schelling --set size=10", "1,000 agents do not fit"),
        ("schelling --set size=10 --engine compiled", "1,000 agents do not fit"),
        ("farm.py --set side=1000000", "too large for memory"),
        ("farm.py --set side=1000000 --engine compiled", "too large for memory"),
        ("farm.py --set strays_at=2", "finite numbers"),
        ("farm.py --set strays_at=2 --engine compiled", "finite numbers"),
    ],
)
def test_bad_input_gets_one_clear_message(words, message):
    done = hubbub(f"run --json {words}")
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr
    assert done.stderr.count("Error: ") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("flag", ["--steps -1", "--steps many", "--seed 1.5", "--sed 1"])
def test_a_malformed_flag_is_named(flag):
    done = hubbub(f"run schelling {flag}")
    assert (done.exit_code, flag.split()[0] in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("spec", "error"), [("garbled.py", "SyntaxError"), ("needy:X", "something_not_installed")]
)
def test_a_file_that_cannot_be_imported_shows_its_own_line(spec, error):
    done = hubbub(f"run {spec}")
    assert (done.exit_code, done.stderr.count("File ")) == (1, 1)
    assert error in done.stderr
    assert "line 1" in done.stderr


def test_an_agents_exception_shows_its_line_name_and_step_and_keeps_the_rows(engine, tmp_path):
    done = hubbub(
        f"run farm.py --engine {engine} --schedule sequential --set fails_at=3 --out", tmp_path
    )
    line = "self.milk //= farm.steps - farm.fails_at"
    number = [each.strip() for each in FARM.splitlines()].index(line) + 1
    assert (done.exit_code, done.stderr.count("File ")) == (1, 1)
    for part in (f'farm.py", line {number}', line, "ZeroDivisionError", "Cow#0, at step 3"):
        assert part in done.stderr
    assert hb.Results.load(tmp_path).metrics["milk"].to_list() == [0, 2, 4]


def test_a_long_run_tells_how_far_it_is():
    command = [sys.executable, "-m", "hubbub", "run", "farm.py", "--set", "hangs_at=3"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            assert any(b" of 4" in line for line in process.stderr)
        finally:
            watchdog.cancel()
            process.kill()


def interrupt(folder, words):
    """Press Ctrl-C once the farm has reached step 2."""
    flag = folder / "reached"
    # A process that a script starts in the background inherits a SIGINT that is ignored.
    launch = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('hubbub', run_name='__main__')"
    )
    command = [sys.executable, "-c", launch, "run", "farm.py", "--json", *words.split()]
    command += ["--steps", str(10**10), "--set", f"flag={flag}", "--out", str(folder / "out")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            give_up = time.monotonic() + 300
            while not flag.exists() and process.poll() is None and time.monotonic() < give_up:
                time.sleep(0.02)
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    return json.loads(output), hb.Results.load(folder / "out")


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT to one process")


@posix_only
@pytest.mark.parametrize("every", [1, 2])
def test_ctrl_c_stops_a_long_run_and_keeps_the_rows(engine, every, tmp_path):
    found, saved = interrupt(tmp_path, f"--engine {engine} --record-every {every}")
    last = found["metrics_step"]
    assert found["interrupted"]
    assert last >= 2
    assert found["metrics"]["milk"] == 2 * last
    assert saved.metrics["step"].to_list() == [*range(0, last, every), last]


@posix_only
def test_ctrl_c_breaks_into_an_agents_endless_loop(engine, tmp_path):
    found, saved = interrupt(tmp_path, f"--engine {engine} --set hangs_at=3")
    assert found["interrupted"]
    assert saved.metrics["milk"].to_list() == [0, 2, 4]
    if found["steps"] == 3:  # unless a stalled machine got the signal before the loop began
        assert (found["fingerprint"], found["metrics_step"]) == (None, 2)
        assert saved.manifest["unfinished_steps"] == [3]
