"""`hubbub sweep`, `hubbub sensitivity` and `hubbub calibrate`."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from sweep_models import Ishigami, Mood, Walk
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app

QUIET = {"seed": 1, "processes": 0}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def hubbub(line):
    line = line.replace("WALK", "sweep_models:Walk")
    return CliRunner().invoke(app, [*shlex.split(line), "--seed=1", "--processes=0"])


def printed(line):
    done = hubbub(f"{line} --json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--vary drift=0:0.3:0.1,2", {"vary": {"drift": [0, 0.1, 0.2, 0.3, 2]}}),
        (
            "--vary 'Legs = [1, 3]' --vary mood=wild",
            {"vary": {"legs": [1, 3], "mood": [Mood.WILD]}},
        ),
        ("--vary legs=4:2:-1 --set fate=chat", {"vary": {"legs": [4, 3, 2]}}),
        ("--vary 'baggage=(1,2),(3,4,5)'", {"vary": {"baggage": [(1, 2), (3, 4, 5)]}}),
        (
            "--point drift=1,legs=3 --point drift=2",
            {"points": [{"drift": 1, "legs": 3}, {"drift": 2}]},
        ),
        (
            "--design lhs --samples 3 --vary drift --vary noise=0:1",
            {"design": "lhs", "samples": 3, "vary": {"drift": None, "noise": (0, 1)}},
        ),
    ],
)
def test_the_flags_mean_what_the_call_does(flags, options):
    expected = hb.sweep(Walk, replicates=2, **QUIET, **options).summary.to_dicts()
    assert printed(f"sweep WALK --replicates 2 {flags}")["summary"] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file_is_read_from_its_own_folder_and_flags_win(encoding):
    Path("plans").mkdir()
    shutil.copy(Path(__file__).parents[1] / "sweep_models.py", "plans/walks.py")
    plan = """model = "walks.py:Walk"
        out = "runs"
        replicates = 9
        record-every = 0
        fixed = {noise = 0.5}
        [vary]
        mood = ["calm", "wild"]
        drift = "0:1"
    """
    Path("plans/plan.toml").write_text(plan, encoding, newline="\r\n")
    assert printed("sweep plans/plan.toml --replicates 2")["runs"] == 8
    vary = {"mood": list(Mood), "drift": [0, 1]}
    expected = hb.sweep(Walk, vary, fixed={"noise": 0.5}, replicates=2, record_every=0, **QUIET)
    assert hb.Study.load("plans/runs").metrics.equals(expected.metrics)


def test_failed_runs_are_told_and_set_the_exit_status():
    done = hubbub("sweep WALK --vary fate=fine,raise")
    assert done.exit_code == 3
    assert "2 runs, 1 failed" in done.stdout
    assert "ValueError: lost (sweep_models.py" in done.stderr


def test_the_sensitivity_command_prints_the_calls_indices():
    expected = hb.sensitivity(Ishigami, ["x1", "x2"], metrics="y", samples=8, **QUIET).indices
    line = "sensitivity sweep_models:Ishigami --vary x1 --vary x2 --metric y --samples 8"
    assert printed(line)["indices"] == expected.to_dicts()
    assert "total_ci" in hubbub(line).stdout


def test_the_calibrate_command_prints_the_calls_estimates():
    Path("seen.csv").write_text("step,position\n1,1\n2,2\n")
    expected = hb.calibrate(Walk, "seen.csv", {"drift": (0, 2)}, trials=6, **QUIET).estimates
    line = "calibrate WALK --observed seen.csv --vary drift=0:2 --trials 6"
    assert printed(line)["estimates"] == expected.to_dicts()
    assert "ci_high" in hubbub(line).stdout


@pytest.mark.parametrize(
    ("line", "plan", "message"),
    [
        ("sweep WALK --vary drfit=1", "", "Did you mean 'drift'"),
        ("sweep WALK --vary drift", "", "--vary drift=1,2,3"),
        ("sweep WALK --vary drift=1 --vary drift=2", "", "twice"),
        ("sweep WALK --vary drift=0:1:0", "", "is no range"),
        ("sweep WALK --vary drift=0:0.5", "", "needs a step"),
        ("sweep WALK --vary nap=0:1e15", "", "limit"),
        ("sweep WALK --vary legs=1.5", "", "whole number"),
        ("sweep WALK --out s3://bucket/runs", "", "local folder"),
        ("sweep WALK --out plan.toml", "", "Cannot write to plan.toml"),
        ("sweep nowhere.toml", "", "Cannot read"),
        ("sweep plan.toml", "model = schelling", "line 1"),
        ("sweep plan.toml", "steps = 1", "names no model"),
        ("sweep plan.toml", "model = 'schelling'\nreplicate = 2", "Did you mean 'replicates'"),
        ("sweep plan.toml", "model = 'schelling'\nsteps = '2'", "whole number"),
        ("sweep plan.toml", "model = 'schelling'\n[vary]\nsize = [9]\nreplicates = 2", "above"),
        ("sweep plan.toml", "model = 'schelling'\nout = 's3://bucket/runs'", "local folder"),
        ("sensitivity WALK --metric place", "", "no metric 'place'"),
        ("sensitivity WALK --vary drift=1,2", "", "drift=0:10"),
        ("calibrate WALK", "", "--observed"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(line, plan, message):
    Path("plan.toml").write_text(plan)
    done = hubbub(line)
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: ")
    assert message in done.stderr
    assert 'File "' not in done.stderr


def test_a_sweep_goes_over_a_range_of_dates_and_prints_their_contrast():
    line = "sweep outbreak:Outbreak --vary start=2020-02-22:2020-03-08:7 --steps 1"
    found = json.loads(hubbub(f"{line} --contrast start --json").stdout)
    assert {(each["start"], each["baseline"]) for each in found["contrast"]} == {
        ("2020-02-29", "2020-02-22"),
        ("2020-03-07", "2020-02-22"),
    }
