"""Sweeps in worker processes, and what kills them."""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import networkx as nx
import psutil
import pytest
from sweep_models import Mood, Walk

import hubbub as hb
from hubbub.distributed import links, local, on_ray

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these tests send signals")

WALK = f"{Path(__file__).parents[1] / 'sweep_models.py'}:Walk"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def command(folder, *flags):
    """`hubbub sweep`, which is killed on leaving. No worker may outlive it."""
    process = subprocess.Popen(
        [sys.executable, "-m", "hubbub", "sweep", WALK, "--out", "out", "--seed", "1", *flags],
        cwd=folder,
        env=os.environ | {"WALK_DIARY": "diary"},
    )
    workers = []
    try:
        yield process
    finally:
        if process.poll() is None:
            workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
    try:
        wait_for(lambda: all(map(has_ended, workers)))
    finally:
        for worker in workers:
            if not has_ended(worker):
                worker.kill()


def python(folder, *arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_sweep_in_processes_equals_the_serial_one():
    vary = {"drift": [0, 1], "mood": list(Mood), "baggage": [nx.path_graph(500), [1], "ab"]}
    one, other = (hb.sweep(Walk, vary, replicates=5, seed=1, processes=n) for n in (0, 2))
    assert one.runs.equals(other.runs)
    assert one.metrics.equals(other.metrics)
    children = psutil.Process().children()
    assert not [each for each in children if "hubbub.distributed" in str(each.cmdline())]


def test_a_run_that_raises_hangs_or_dies_is_a_row_and_the_rest_go_on():
    errors = {
        "raise": "ValueError: lost",
        "quit": "SystemExit: 4",
        "exit": "Crash: the run's process exited with status 7",
        "fork": "Crash: the run's process exited with status 8",
        "kill": "Crash: the run's process was killed by SIGKILL",
        "hang": "Timeout: the run took more than 2 s",
    }
    fates = [fate for bad in errors for fate in ("", "", bad, "chat")] + [""] * 20
    with pytest.warns(UserWarning, match="6 of 44 runs failed"):
        runs = hb.sweep(Walk, {"fate": fates}, seed=1, processes=2, timeout=2).runs
    assert runs["fate"].to_list() == fates
    for fate, error in runs.select("fate", "error").rows():
        assert error.startswith(errors[fate]) if fate in errors else error is None
    assert runs["position"].drop_nulls().n_unique() == 1


def test_a_run_may_hold_the_gil_for_long_but_what_is_no_exception_is_a_crash(monkeypatch):
    class Odd(hb.Model):
        is_rude: bool = hb.param(False)

        def step(self):
            if self.is_rude:
                raise GeneratorExit
            ctypes.PyDLL(None).sleep(2)

    monkeypatch.setattr(links, "PATIENCE_SECONDS", 0.5)
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        runs = hb.sweep(Odd, {"is_rude": [False, True]}, steps=1, processes=1).runs
    assert runs["error"].to_list() == [None, "Crash: the run's process exited with status 1"]


def test_the_pool_for_ray_outlives_its_actors_when_local_processes_play_them(monkeypatch):
    class Nearby(local.LocalTransport):
        def __init__(self, address):
            super().__init__()

        def cores(self):
            return 2

    monkeypatch.setattr(on_ray, "RayTransport", Nearby)
    vary = {"fate": ["", "exit", "hang", ""]}
    with pytest.warns(UserWarning, match="2 of 4 runs failed"):
        runs = hb.sweep(Walk, vary, address="nowhere", timeout=2).runs
    crash = "Crash: The run's actor exited with status 7."
    assert runs["error"].to_list() == [None, crash, "Timeout: the run took more than 2 s", None]


@pytest.mark.long
def test_a_sweep_killed_at_random_moments_ends_as_one_left_alone(tmp_path):
    flags = ["--vary=drift=0:4", "--replicates=40", "--set=nap=0.005", "--processes=2"]
    diary, log, dice = tmp_path / "diary", tmp_path / "out/runs.log", random.Random(1)
    finished, begun = set(), 0

    def check_that_none_was_repeated():
        assert not finished & {tuple(line.split()[:2]) for line in lines(diary)[begun:]}

    for kill in range(5):
        goal = len(lines(log)) + dice.randrange(1, 25)
        with command(tmp_path, *flags) as process:
            wait_for(lambda goal=goal: len(lines(log)) >= goal if kill else log.exists())  # noqa: B023
            time.sleep(dice.random() * 0.01)
            if kill % 2:  # as when a whole session is ended
                for worker in psutil.Process(process.pid).children():
                    worker.kill()
        check_that_none_was_repeated()
        done = hb.Study.load(tmp_path / "out").runs
        finished = {(str(drift), str(seed)) for drift, seed in done.select("drift", "seed").rows()}
        begun = len(lines(diary))
    assert finished
    with command(tmp_path, *flags) as process:
        assert process.wait() == 0
    check_that_none_was_repeated()

    resumed = hb.Study.load(tmp_path / "out")
    for processes in (0, 2):
        options = {"fixed": {"nap": 0.005}, "replicates": 40, "seed": 1, "processes": processes}
        alone = hb.sweep(Walk, {"drift": range(5)}, **options)
        assert resumed.runs.equals(alone.runs)
        assert resumed.metrics.equals(alone.metrics)


@pytest.mark.parametrize("fate", ["hang", "spin"] if sys.platform == "linux" else ["hang"])
def test_a_folder_in_use_is_refused_and_a_stuck_worker_dies_with_its_parent(tmp_path, fate):
    with command(tmp_path, f"--set=fate={fate}"):
        wait_for(lambda: lines(tmp_path / "diary"))
        with pytest.raises(hb.HubbubError, match="Another process"):
            hb.sweep(Walk, fixed={"fate": "raise"}, out=tmp_path / "out", processes=0)
    assert hb.sweep(Walk, out=tmp_path / "out", processes=0).missing == 0  # it held no run


def test_ctrl_c_keeps_the_finished_runs_and_blames_none(tmp_path):
    with command(tmp_path, "--vary=fate=fine,hang", "--processes=1") as process:
        wait_for(lambda: len(lines(tmp_path / "diary")) == 2)
        (worker,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert has_ended(worker)
    assert hb.Study.load(tmp_path / "out").runs.select("fate", "error").rows() == [("fine", None)]


def test_a_full_disk_leaves_the_earlier_runs_readable_and_resumable(tmp_path):
    script = """
import resource, sys
import hubbub as hb
from sweep_models import Walk
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
try:
    hb.sweep(Walk, replicates=50, seed=1, processes=0, out=sys.argv[1])
except hb.HubbubError as error:
    print(error)
"""
    assert "Make room" in python(Path(__file__).parents[1], "-B", "-c", script, tmp_path)
    whole = hb.sweep(Walk, replicates=50, seed=1, processes=0).runs
    kept = hb.Study.load(tmp_path).runs
    assert 0 < len(kept) < 50
    assert kept.equals(whole[: len(kept)])
    hb.sweep(Walk, replicates=50, seed=1, processes=0, out=tmp_path)
    assert hb.Study.load(tmp_path).runs.equals(whole)


MODEL = """
from __future__ import annotations
import enum, os
import hubbub as hb

class Pace(enum.Enum):
    SLOW = 1
    FAST = 2

class Tick(hb.Event):
    pace: Pace

def gain(pace):
    return STRIDE if pace is Pace.FAST else 1

STRIDE = 3

class Runner(hb.Agent["Race"]):
    distance: int = 0
    rival: Runner | None = None

    def step(self):
        self.distance += gain(self.model.pace)
        self.log(Tick(pace=self.model.pace))

class Race(hb.Model):
    default_steps = 2
    pace: Pace = hb.param(Pace.SLOW)

    def setup(self):
        self.add_many(Runner, 2)

    @hb.metric
    def distance(self):
        return self.agents.sum("distance")
"""
SWEEP = """
study = hb.sweep(Race, {"pace": list(Pace)}, replicates=2, engine="compiled", processes=1)
assert study.runs["distance"].to_list() == [4, 4, 12, 12], study.runs["error"][0]
"""


def test_a_model_in_a_script_without_a_guard_runs_in_processes(tmp_path):
    (tmp_path / "race.py").write_text(f"{MODEL}print('once'){SWEEP}")
    assert python(tmp_path, "race.py") == "once\n"


def test_a_model_in_a_notebook_runs_in_processes_even_after_a_compiled_run(tmp_path):
    cells = [MODEL, "list(Race(engine='compiled').run(1).events)", SWEEP]
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}:
    shell.run_cell(cell).raise_error()
"""
    assert "Tick" in python(tmp_path, "-c", script, IPYTHONDIR=str(tmp_path))


def test_a_file_that_cannot_be_imported_by_its_name_runs_in_processes(tmp_path):
    (tmp_path / "race v1.2.py").write_text(MODEL)
    flags = ["--vary=pace=slow,fast", "--processes=1", "--json"]
    printed = json.loads(python(tmp_path, "-m", "hubbub", "sweep", "race v1.2.py", *flags))
    assert [row["mean"] for row in printed["summary"]] == [4, 12]


def test_a_module_that_sweeps_when_imported_does_not_breed_workers(tmp_path, monkeypatch):
    # The depth bounds the damage, should the guard ever fail.
    breed = """
os.environ["RACE_DEPTH"] += "+"
if len(os.environ["RACE_DEPTH"]) < 4:
    hb.sweep(Race, processes=1)
"""
    (tmp_path / "eager_race.py").write_text(MODEL + breed)
    monkeypatch.setenv("RACE_DEPTH", "")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(hb.HubbubError, match="__main__"):
        __import__("eager_race")


SLOW_CACHE = """
import sys, time

def note(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".part"):
        print("compiled", arguments[0], file=sys.stderr)
        time.sleep(0.4)

sys.addaudithook(note)
"""


def test_only_one_worker_compiles_and_that_time_is_not_the_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_CACHE)
    sweep = SWEEP.replace("processes=1", "processes=2, timeout=1.5")
    (tmp_path / "race.py").write_text(MODEL + sweep)
    done = subprocess.run(
        [sys.executable, "race.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "HUBBUB_CACHE_DIR": "cache"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("compiled") == len(list((tmp_path / "cache").iterdir())) >= 4


def test_a_model_that_does_not_compile_raises_and_claims_no_folder(tmp_path):
    class Talker(hb.Agent):
        def step(self):
            open("nothing")  # noqa: SIM115

    class Room(hb.Model):
        def setup(self):
            self.add(Talker())

    with pytest.raises(hb.CompileError, match="open"):
        hb.sweep(Room, steps=1, replicates=3, engine="compiled", processes=0, out=tmp_path)
    assert len(hb.sweep(Walk, processes=0, out=tmp_path).runs) == 1


def test_an_error_that_cannot_be_described_ends_only_its_run():
    class Speechless(Exception):
        def __str__(self):
            raise ValueError

    class Fragile(hb.Model):
        fails: bool = hb.param(False)

        def step(self):
            if self.fails:
                raise Speechless

    with warnings.catch_warnings(action="ignore"):
        study = hb.sweep(Fragile, vary={"fails": [True, False]}, steps=1, seed=1, processes=1)
    assert study.runs["error"].is_null().to_list() == [False, True]
