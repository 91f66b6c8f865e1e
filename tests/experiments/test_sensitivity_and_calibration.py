"""Sensitivity and calibration, against answers that are known."""

import math
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sweep_models import Ishigami, Walk

import hubbub as hb
from hubbub.examples.epidemic import Epidemic
from hubbub.experiments.observed import read_observed

QUIET = {"seed": 1, "processes": 0, "progress": False}


def test_sobol_indices_of_the_ishigami_function_are_the_analytic_ones():
    a, b = 7, 0.1
    v1, v2, v13 = (1 + b * math.pi**4 / 5) ** 2 / 2, a**2 / 8, 8 * b**2 * math.pi**8 / 225
    exact = {"first": [v1, v2, 0], "total": [v1 + v13, v2, v13]}
    indices = hb.sensitivity(Ishigami, samples=1024, **QUIET).indices
    found = indices.filter(metric="y")
    assert found["parameter"].to_list() == ["x1", "x2", "x3"]
    for name, parts in exact.items():
        errors = abs(found[name].to_numpy() - np.array(parts) / (v1 + v2 + v13))
        assert errors.max() < 0.03
        assert (errors < found[f"{name}_ci"].to_numpy()).all()
        assert found[f"{name}_ci"].max() < 0.12
    assert indices.filter(metric="plane")["total"].to_list() == pytest.approx(
        [0.8, 0.2, 0], abs=0.01
    )
    assert indices.filter(metric="flat")["total"].to_list() == [0, 0, 0]


def test_morris_effects_on_a_plane_are_its_slopes_times_the_ranges():
    vary = {"x1": (0, 1), "x2": (0, 3), "x3": None}
    found = hb.sensitivity(Ishigami, vary, metrics="plane", method="morris", **QUIET).indices
    assert found["mu"].to_list() == pytest.approx([2, -3, 0])
    assert found["mu_star"].to_list() == pytest.approx([2, 3, 0])
    assert found["sigma"].to_list() == pytest.approx([0, 0, 0], abs=1e-9)


@pytest.mark.parametrize("method", ["sobol", "morris"])
def test_a_sensitivity_analysis_resumes_to_the_same_indices(method, tmp_path):
    options = QUIET | {"seed": None, "method": method, "samples": 8, "replicates": 2}
    first = hb.sensitivity(Walk, out=tmp_path, **options)
    log = tmp_path / "runs.log"
    log.write_bytes(log.read_bytes()[:1000])
    assert hb.sensitivity(Walk, out=tmp_path, **options).indices.equals(first.indices)
    assert pl.read_parquet(tmp_path / "indices.parquet").equals(first.indices)
    assert hb.Study.load(tmp_path).runs.equals(first.study.runs)


def test_no_indices_are_made_up_for_failed_runs():
    with pytest.raises(hb.HubbubError, match=r"(?s)runs failed.*drift.*ValueError: lost"):
        hb.sensitivity(Walk, samples=2, fixed={"fate": "raise"}, **QUIET)


def test_calibration_recovers_the_transmission_of_an_epidemic():
    fixed = {"population": 400, "first_cases": 30}
    truth = Epidemic(transmission=0.08, seed=99, record_every=2, **fixed).run(12).metrics
    observed = truth.select("step", "infected", "recovered")
    vary = {"transmission": (0, 0.4)}
    found = hb.calibrate(Epidemic, observed, vary, fixed=fixed, trials=28, replicates=3, **QUIET)
    _, estimate, low, high = found.estimates.row(0)
    assert found.best == {"transmission": estimate}
    assert estimate == pytest.approx(0.08, rel=0.15)
    assert 0.05 < low < 0.08 < high < 0.11


def test_with_noisy_data_the_interval_is_that_of_least_squares():
    steps = np.arange(1, 31)
    positions = 2 * steps + np.random.default_rng(1).normal(0, 20, 30)
    (slope,), (squares,), *_ = np.linalg.lstsq(steps[:, None], positions)
    reach = 1.96 * math.sqrt(squares / 29 / (steps**2).sum())
    observed = pl.DataFrame({"step": steps, "position": positions})
    found = hb.calibrate(Walk, observed, ["drift"], fixed={"noise": 0}, replicates=1, **QUIET)
    _, estimate, low, high = found.estimates.row(0)
    assert estimate == pytest.approx(slope, abs=reach / 5)
    assert (high - low) / 2 == pytest.approx(reach, rel=0.3)


def test_parameters_that_the_data_cannot_tell_apart_get_their_whole_range():
    observed = pl.DataFrame({"plane": [2.0]})
    vary = {"x1": (0, 3), "x2": (0, 3), "x3": (0, 3)}
    found = hb.calibrate(Ishigami, observed, vary, replicates=1, trials=60, **QUIET)
    assert found.fit["simulated"][0] == pytest.approx(2, abs=0.1)
    assert found.estimates.select("ci_low", "ci_high").rows() == [(0, 3)] * 3


def calibrate(observed, **options):
    return hb.calibrate(Walk, observed, ["drift", "legs"], **{"trials": 10} | QUIET | options)


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_result(tmp_path):
    clean = pl.DataFrame({"step": [2, 4, 6], "position": [1.5, None, 6.25]})
    text = "\ufeffMy walk;;\r\n Step ;POSITION;Note\r\n2;1,5;x\r\n4;NA;\r\n6;6,25;\r\n;;\r\n"
    (tmp_path / "walk.csv").write_bytes(text.encode())
    found = calibrate(tmp_path / "walk.csv", ignore="note")
    assert found.trials.equals(calibrate(clean).trials)
    assert found.fit.select("step", "observed").rows() == [(2, 1.5), (6, 6.25)]


def test_a_calibration_resumes_in_processes_to_the_same_result(tmp_path):
    observed, log = pl.DataFrame({"position": [3.0, 4.0]}), tmp_path / "runs.log"
    first = calibrate(observed, out=tmp_path)
    kept = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(kept[:27]))
    again = calibrate(observed, out=tmp_path, processes=2)
    assert again.trials.equals(first.trials)
    assert again.estimates.equals(first.estimates)
    assert sorted(log.read_bytes().splitlines(keepends=True)) == sorted(kept)
    with pytest.raises(hb.HubbubError, match="What differs: the observed table"):
        calibrate(observed + 1, out=tmp_path)


def test_trials_that_fail_are_passed_over():
    class Cliff(Walk):
        def setup(self):
            assert self.drift < 2

    observed = pl.DataFrame({"position": [3.0]})
    with pytest.warns(UserWarning, match="passed over.*AssertionError"):
        found = hb.calibrate(Cliff, observed, "drift", fixed={"noise": 0}, trials=60, **QUIET)
    assert found.best["drift"] == pytest.approx(1, abs=0.1)
    assert found.trials["loss"].is_null().equals(found.trials["drift"] >= 2)
    with pytest.raises(hb.HubbubError, match=r"Every trial failed.*lost"):
        calibrate(observed, fixed={"fate": "raise"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,positon\n1,2\n", "misspelled as 'positon'"),
        ("step,position,colour\n1,2,3\n", "'colour' is not the step or a metric"),
        ("step,position\n1,2\n2,far\n", "row 3, column 'position'"),
        ("step,position\n1.5,2\n", "is not a step"),
        ("step,position\n,2\n", "the cell is empty"),
        ("step,position\n1,\n", "has no values"),
        ("step,position\n", "has no values"),
        ("step,position\n1,inf\n", "infinite"),
        ("step,position\n1,1\n999999999999,2\n", "limit"),
    ],
)
def test_a_fault_in_the_observed_table_is_named(tmp_path, text, message):
    (tmp_path / "seen.csv").write_text(text)
    with pytest.raises(hb.HubbubError, match=message):
        calibrate(tmp_path / "seen.csv")


@pytest.mark.parametrize(
    ("table", "ignore"),
    [
        (pd.DataFrame({"position": [1, 2]}, pd.date_range("2020-03-01", periods=2)), False),
        (pd.DataFrame({"position": [1, 2]}, pd.period_range("2020", periods=2, freq="Q")), False),
        ({"position": [1, 2], "when": ["1.3.2020", "2.3.2020"]}, False),
        ({"position": [1, 2], "Week": [1, 2]}, True),
        ({"position": [1, 2], "step": [1, 2]}, "step"),
        ({"position": [1, 2], "time": [2019, 2020]}, False),
        ({"position": [1, 2], "time": ["2020-03-01", "2020-03-02"]}, False),
    ],
)
def test_a_series_by_any_other_clock_than_steps_is_refused(table, ignore):
    with pytest.raises(hb.InputError, match=r"column (called )?'step'") as caught:
        calibrate(table, ignore=ignore)
    assert "ignore" not in str(caught.value)


def test_final_values_that_may_be_a_series_are_warned_of(recwarn):
    def read(table):
        return read_observed(table, ["position"], True, None, None)

    read({"position": range(9), "run": range(9), "year": range(2001, 2010)})
    read(pd.DataFrame({"position": [3, 1, 4, 1, 5, 9, 2, 6]}))
    assert not recwarn
    for table in [
        {"position": range(9)},
        {"position": [2, 1], "Tag": [0, 7]},
        {"position": [2, 1, 4], "epi week": [1, 2, 1]},
        pd.DataFrame({"position": [2, 1]}, [0, 7]),
    ]:
        with pytest.warns(UserWarning, match="If this is a series"):
            read(table)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "SALib", None)
    monkeypatch.setitem(sys.modules, "optuna", None)
    for use in (lambda: hb.sensitivity(Walk), lambda: calibrate(pl.DataFrame({"position": [1]}))):
        with pytest.raises(hb.HubbubError, match=r'pip install "\.\[experiments\]"'):
            use()
