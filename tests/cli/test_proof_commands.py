"""`hubbub check`, `hubbub verify`, and `hubbub run` with checkpoints."""

import gc
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from datetime import date
from fractions import Fraction
from pathlib import Path

import pytest
from bazaar import Bazaar
from sweep_models import Walk
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.cli.models import find_model
from hubbub.core.machine import machine
from hubbub.examples.epidemic import DATA
from hubbub.experiments.global_random import global_draw

HERD = """\
import asyncio, enum, itertools, math, random, threading, time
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
        ("self.seen = [next(TICKETS)]", "step 7, agent Cow#2, field seen: ["),
        ("self.model.last = next(TICKETS)", "step 7, the model's last: "),
    ],
)
def test_check_names_the_first_step_agent_and_field_that_differ(fault, failure):
    write(fault)
    status, text = hubbub("check herd.py --replicates 2")
    assert status == 1
    assert failure.format(file=Path("herd.py").resolve()) in text


def test_check_names_the_line_of_an_async_hook_that_draws_from_the_global_random():
    # Each earlier command in this process has frozen its garbage. With the event loops in that,
    # the run would share one, whose thread is not traced.
    gc.unfreeze()
    gc.collect()
    write("self.milk += random.random()")
    text = Path("herd.py").read_text().replace("def step", "async def step", 1)
    Path("herd.py").write_text(text)
    assert "herd.py, line 17: self.milk += random" in hubbub("check herd.py --schedule event")[1]


def test_check_finds_a_write_that_follows_the_clock_and_lists_what_it_cannot_see():
    write(setup="self.lock = threading.Lock()")
    turn = "async def step(self):\n        await asyncio.sleep(0.001); self.model.last = self.id"
    Path("herd.py").write_text(Path("herd.py").read_text().replace("def step(self):", turn, 1))
    status, text = hubbub("check herd.py --schedule event --steps 2 --replicates 2")
    assert status == 1
    assert (
        "FAILED   the same whichever wait ends first: step 1, the model's last: 3 against 0" in text
    )
    assert "Not covered by the fingerprint:\n  Herd.lock: lock\n" in text


def test_the_bundled_model_with_outside_calls_leaves_the_global_random_alone():
    assert global_draw(lambda: find_model("job-market")(latency=0.001, days=1).run()) is None


def test_check_finds_state_that_a_checkpoint_misses():
    write("self.milk += Herd.first is self.model", setup="Herd.first = self")
    status, text = hubbub("check herd.py --replicates 2")
    assert (status, "checkpoint at step 5: step 7, agent Cow#2, field milk" in text) == (1, True)


def test_check_finds_where_the_engines_differ():
    write("self.milk += self.model.bonus", setup="self.bonus = len(self.engine)")
    status, text = hubbub("check herd.py --replicates 2")
    assert (status, "compiled engine: step 0, the model's bonus: 6 against 8" in text) == (1, True)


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


SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("words", ["results-2", "sweep-1 --processes 0"])
def test_verify_passes_on_folders_from_before_undeclared_state_counted(words):
    name = words.split()[0]
    shutil.copytree(SAMPLES / f"bazaar-{name}", name)
    status, text = hubbub(f"verify {words} bazaar:Bazaar")
    assert (status, "results match" in text, "has changed" in text) == (0, True, False), text


def test_a_sweep_of_agents_with_fields_from_an_earlier_version_resumes():
    shutil.copytree(SAMPLES / "bazaar-sweep-1", "runs")
    saved = hb.Study.load("runs").runs
    options = {"vary": {"dealers": [2, 3]}, "steps": 3, "replicates": 1, "processes": 0}
    assert hb.sweep(Bazaar, out="runs", **options).runs.equals(saved)


def test_verify_still_compares_a_fingerprint_of_version_1():
    shutil.copytree(SAMPLES / "bazaar-results-2", "run")
    assert hubbub("verify run bazaar:Bazaar --set rules=elsewhere/rules.txt")[0] == 0
    edit_manifest("run/manifest.json", fingerprint="0")
    status, text = hubbub("verify run bazaar:Bazaar")
    assert (status, "the fingerprint: 0 against" in text) == (1, True)
    assert "does not name its machine" in text
    edit_manifest("run/manifest.json", fingerprint_version=3)
    assert "Upgrade hubbub" in hubbub("verify run bazaar:Bazaar")[1]


def edit_manifest(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def test_verify_sees_undeclared_state():
    write("self.mood = 'calm'")
    hubbub("run herd.py --out run")
    write("self.mood = 'cross'")
    status, text = hubbub("verify run")
    assert (status, "the fingerprint: " in text) == (1, True)


@pytest.fixture
def other_maths(monkeypatch):
    """Call it, and `exp` is off by one bit."""

    def change(exp=math.exp):
        monkeypatch.setattr(math, "exp", lambda x: math.nextafter(exp(x), math.inf))
        machine.cache_clear()

    yield change
    machine.cache_clear()


@pytest.mark.parametrize("command", ["run herd.py", "sweep herd.py --vary feed=hay --processes 0"])
def test_verify_names_the_machines_maths_as_a_cause(command, other_maths):
    write("self.milk += math.exp(40)")
    hubbub(f"{command} --out run")
    other_maths()
    status, text = hubbub("verify run" + " --processes 0" * ("sweep" in command))
    assert (status, "maths has changed: in the C library," in text) == (1, True)
    assert "not reproducible" not in text


def test_a_sweep_warns_when_it_is_resumed_with_other_maths(other_maths):
    hb.sweep(Walk, processes=0, out="runs")
    other_maths()
    with pytest.warns(UserWarning, match="maths rounds otherwise"):
        hb.sweep(Walk, processes=0, out="runs")


def test_the_probe_differs_exactly_when_glibcs_other_routines_change_the_draws():
    code = (
        "import hubbub as hb; from hubbub.core.machine import machine; r = hb.Model(seed=1).random;"
        "print(hash(tuple(r.gauss(0, 1) for _ in range(50_000))), machine()['maths'])"
    )
    usual, plain = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | each).split()
        for each in ({}, {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4"})
    )
    assert (usual[0] == plain[0]) == (usual[1] == plain[1])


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
        ([date(2020, 1, 2)], 0, "results match"),
        ([Fraction(1, 2)], 1, "only describes a parameter like baggage"),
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
