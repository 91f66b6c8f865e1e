"""`hubbub check`, `hubbub verify`, and `hubbub run` with checkpoints."""

import signal
import subprocess
import sys
import time
import warnings
from datetime import date
from pathlib import Path

import pytest
from sweep_models import Walk
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.cli.models import find_model
from hubbub.examples.epidemic import DATA
from hubbub.experiments.global_random import global_draw

HERD = """\
import enum, itertools, random, time
import numpy as np
import hubbub as hb

TICKETS = itertools.count()

class Feed(enum.Enum):
    HAY = 1
    OATS = 2

class Cow(hb.Agent):
    milk: float = 0.0

    def step(self):
        self.milk += self.random.random()
        if self.id == 2 and self.model.steps == 7:
            {fault}

class Herd(hb.Model):
    default_steps = 10
    feed: Feed = hb.param(Feed.HAY)
    prices: dict[int, float] = hb.param({{1: 1.0}})

    def setup(self):
        self.add_many(Cow, 4)
        {setup}

    def step(self):
        self.agents.activate()
        {step}

    @hb.metric
    def milk(self):
        return self.agents.sum("milk") * self.feed.value * self.prices[1]
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("herd", None)


def write(fault="pass", setup="pass", step="pass"):
    Path("herd.py").write_text(HERD.format(fault=fault, setup=setup, step=step))


def hubbub(words):
    sys.modules.pop("herd", None)  # as in a new process
    done = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    return done.exit_code, done.stdout + done.stderr


def test_check_passes_a_sound_model_and_compares_the_schedules():
    status, text = hubbub("check schelling --steps 6 --set size=12 --set residents=100")
    assert (status, text.count("  ok  "), text.count("+-")) == (0, 5, 4)


def test_check_says_why_a_schedule_does_not_suit():
    status, text = hubbub("check wealth --steps 3 --set population=50")
    assert (status, "not run under simultaneous: Giver#" in text) == (0, True)


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        ("self.milk += next(TICKETS)", "the same twice: step 7, agent Cow#2, field milk: "),
        ("self.milk += hash('cow') % 1000", "in a new process: step 7, agent Cow#2, field milk"),
        ("self.milk += random.random()", "global random, at {file}, line 17: self.milk += random"),
        ("np.random.seed(1)", "global numpy.random, at {file}, line 17"),
        ("self.model.memory['at'] = time.time()", "step 7, the model's memory['at']"),
    ],
)
def test_check_names_the_first_step_agent_and_field_that_differ(fault, failure):
    write(fault)
    status, text = hubbub("check herd.py --replicates 2")
    assert status == 1
    assert failure.format(file=Path("herd.py").resolve()) in text


def test_check_names_the_line_of_an_async_hook_that_draws_from_the_global_random():
    write("self.milk += random.random()")
    text = Path("herd.py").read_text().replace("def step", "async def step", 1)
    Path("herd.py").write_text(text)
    assert "herd.py, line 17: self.milk += random" in hubbub("check herd.py --schedule event")[1]


def test_the_bundled_model_with_outside_calls_leaves_the_global_random_alone():
    assert global_draw(lambda: find_model("job-market")(latency=0.001, days=1).run()) is None


def test_check_finds_state_that_a_checkpoint_misses():
    write("self.milk += Herd.first is self.model", setup="Herd.first = self")
    status, text = hubbub("check herd.py --replicates 2")
    assert (status, "checkpoint at step 5: step 7, agent Cow#2, field milk" in text) == (1, True)


def test_check_finds_where_the_engines_differ():
    write("self.milk += self.model.bonus", setup="self.bonus = len(self.engine)")
    status, text = hubbub("check herd.py --replicates 2")
    assert (status, "compiled engine: step 7, agent Cow#2, field milk" in text) == (1, True)


def test_verify_repeats_a_run_from_its_manifest_on_either_engine(engine):
    write()
    hubbub("run herd.py --set feed=oats --set prices={1:2.5} --record Cow.milk --out run")
    status, text = hubbub(f"verify run --engine {engine}")
    assert (status, "match: tables, memory and fingerprint" in text) == (0, True)


def test_verify_says_what_differs_and_what_has_changed():
    write()
    hubbub("run herd.py --record Cow.milk --out run")
    write("self.milk += 1")
    status, text = hubbub("verify run")
    assert status == 1
    for words in ("metrics: step 7, milk", "step 7, name Cow#2, milk", "herd.py has changed"):
        assert words in text


def test_verify_notices_a_changed_input():
    text = (DATA / "contacts.csv").read_text()
    Path("contacts.csv").write_text(text)
    hubbub("run epidemic --seed 1 --set contacts=contacts.csv --out run")
    assert hubbub("verify run")[0] == 0
    Path("contacts.csv").write_text("\n".join(text.splitlines()[::2]))
    status, text = hubbub("verify run")
    assert (status, "input file contacts.csv has changed" in text) == (1, True)


def test_verify_follows_a_branch():
    write()
    herd = find_model("herd.py")(seed=1)
    herd.run(4)
    herd.save("day4")
    hb.load("day4", seed=9, feed=sys.modules["herd"].Feed.OATS).run(4).save("branch")
    assert hubbub("verify branch")[0] == 0


def test_verify_follows_a_branch_to_a_value_that_json_would_change():
    write()
    herd = find_model("herd.py")(seed=1)
    herd.run(4)
    herd.save("day4")
    hb.load("day4", prices={1: 3.0}).run(4).save("branch")
    assert hubbub("verify branch")[0] == 0


@pytest.mark.parametrize(
    ("baggage", "status", "words"),
    [
        ({1, 2}, 0, "results match"),
        ([date(2020, 1, 2)], 1, "only describes a parameter like baggage"),
    ],
)
def test_verify_never_runs_with_a_parameter_of_another_type(baggage, status, words):
    Walk(baggage=baggage).run(2, out="run")
    found, text = hubbub("verify run sweep_models:Walk")
    assert (found, words in text) == (status, True)


SWEEP = "sweep herd.py --vary feed=hay,oats --set prices={1:2.5} --replicates 4 --processes 0"


def test_verify_repeats_a_sweep_and_leaves_its_folder_alone():
    write()
    hubbub(f"{SWEEP} --out runs")
    before = {path: path.read_bytes() for path in Path("runs").iterdir()}
    status, text = hubbub("verify runs --processes 1")
    assert (status, "8 of 8 runs" in text, "results match" in text) == (0, True, True)
    assert {path: path.read_bytes() for path in Path("runs").iterdir()} == before
    assert "3 of 8 runs" in hubbub("verify runs --processes 0 --runs 3")[1]


@pytest.mark.parametrize(
    ("fault", "words"), [("self.milk += 1", "run 0, step 7, milk: "), ("1 / 0", "run 0 now fails")]
)
def test_verify_says_which_runs_of_a_sweep_differ(fault, words):
    write()
    hubbub(f"{SWEEP} --out runs")
    write(fault)
    status, text = hubbub("verify runs --processes 0")
    assert status == 1
    for each in (words, "and so on: 8 of 8 runs", "herd.py has changed"):
        assert each in text


@pytest.mark.parametrize(
    "line", ['Herd().run(10, out="run", overwrite=True)', 'hb.sweep(Herd, out="run", processes=0)']
)
def test_verify_does_not_let_an_unguarded_script_write_its_results_again(line):
    write()
    Path("herd.py").write_text(f"{Path('herd.py').read_text()}{line}\n")
    subprocess.run([sys.executable, "herd.py"], check=True)
    before = {path: path.stat().st_mtime_ns for path in Path("run").iterdir()}
    assert hubbub("verify run")[0] == 0
    assert {path: path.stat().st_mtime_ns for path in Path("run").iterdir()} == before


def test_verify_notices_an_edited_table_of_a_sweep():
    write()
    hubbub(f"{SWEEP} --out runs")
    hb.Study.load("runs").runs.with_columns(milk=1.0).write_parquet("runs/runs.parquet")
    status, text = hubbub("verify runs --processes 0")
    assert (status, "runs.parquet is not what runs.log holds: run 0, milk" in text) == (1, True)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"vary": {"fate": ["", "raise"]}}, 0, "1 that failed"),
        ({"vary": {"baggage": [(1, 2), {3: 4}, [5], {6}, None]}}, 0, "results match"),
        ({"design": "lhs", "samples": 3}, 0, "results match"),
        ({"points": [{"drift": 1}, {"legs": 3}], "fixed": {"drift": 2}}, 0, "results match"),
        ({"fixed": {"baggage": range(3)}}, 1, "--set baggage="),
        ({"vary": {"baggage": [range(3)]}}, 1, "only names"),
    ],
)
def test_verify_rebuilds_the_points_of_a_sweep_or_says_that_it_cannot(options, status, words):
    with warnings.catch_warnings(action="ignore"):
        hb.sweep(Walk, processes=0, out="runs", **options)
    found, text = hubbub("verify runs sweep_models:Walk --processes 0")
    assert (found, words in text) == (status, True), text


def test_a_killed_run_resumes_to_the_same_results():
    write(step="time.sleep(0.01)")
    words = "run herd.py --seed 1 --steps 80 --record Cow.milk --record-every 3"
    command = [sys.executable, "-m", "hubbub", *words.split(), "--out=run", "--checkpoint-every=4"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not Path("run/checkpoint.hubbub").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    assert hubbub("run herd.py --resume run")[0] == hubbub(f"{words} --out whole")[0] == 0
    resumed, whole = hb.Results.load("run"), hb.Results.load("whole")
    assert resumed.agents.equals(whole.agents)
    assert resumed.manifest == whole.manifest


def test_a_resumed_run_with_changes_leaves_its_folder_alone():
    write()
    hubbub("run herd.py --out run --checkpoint-every 4")
    status, text = hubbub("run herd.py --resume run --steps 12 --set feed=oats --out run")
    assert (status, "already holds results" in text) == (1, True)
    assert hubbub("run herd.py --resume run --steps 12 --set feed=oats --out oats")[0] == 0
    assert [hb.Results.load(each).metrics.height for each in ("run", "oats")] == [11, 13]


def test_the_command_line_asks_before_it_unpickles():
    write(setup="self.rule = lambda: 1")
    hubbub("run herd.py --out run --checkpoint-every 4")
    status, text = hubbub("run herd.py --resume run --steps 12")
    assert (status, "Herd.rule" in text, "--allow-pickle" in text) == (1, True, True)
    assert hubbub("run herd.py --resume run --steps 12 --allow-pickle")[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run herd.py --checkpoint-every 2", "Add --out DIR"),
        ("run herd.py --resume nowhere", "Cannot read"),
        ("run herd.py --resume plain", "--checkpoint-every"),
        ("run schelling --resume run", "holds a Herd, not a Schelling"),
        ("verify nowhere", "holds no whole results"),
    ],
)
def test_bad_input_gets_a_cure(words, message):
    write()
    hubbub("run herd.py --out plain")
    hubbub("run herd.py --out run --checkpoint-every 4")
    status, text = hubbub(words)
    assert (status, message in text) == (1, True)
