"""Experiments from a checkpoint, their dates, their contrasts and their bands."""

import shutil
import warnings
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from outbreak import Outbreak, Ramp
from scipy import stats
from sweep_models import Walk

import hubbub as hb
from hubbub.data import archive
from hubbub.examples.schelling import Schelling

QUIET = {"seed": 1, "processes": 0, "progress": False}
SAMPLE = Path(__file__).parents[1] / "samples/sweep-2"


@pytest.fixture
def day10():
    model = Outbreak(seed=5, rate=0.5)
    model.run(10)
    return model


def town(**options):
    model = Schelling(seed=1, size=8, residents=45, **options)
    model.run(2)
    return model


@pytest.mark.parametrize("processes", [0, 2])
def test_each_run_is_the_loaded_checkpoint_with_its_seed(engine, processes, tmp_path):
    (model := town(engine=engine, record=["Resident.happy"])).save(path := tmp_path / "day2")
    before = model.fingerprint()
    options = {"replicates": 3, "steps": 3, **QUIET, "processes": processes}
    study = hb.sweep(path, {"wanted": [2, 5]}, **options)
    assert study.manifest["engine"] == engine
    assert hb.sweep(model, {"wanted": [2, 5]}, **options).metrics.equals(study.metrics)
    assert (model.fingerprint(), study.runs["seed"].n_unique()) == (before, 3)
    for run in study.runs.to_dicts():
        alone = hb.load(path, seed=run["seed"], wanted=run["wanted"]).run(3).metrics
        assert study.metrics.filter(run=run["run"]).select(alone.columns).equals(alone)


def test_rows_that_had_left_memory_come_along(monkeypatch, tmp_path):
    monkeypatch.setattr(archive, "VALUES_A_CHUNK", 12)
    (model := Outbreak(seed=1)).run(10, out=tmp_path)
    assert (tmp_path / "metrics.part00001.parquet").exists()
    assert hb.sweep(model, steps=2, **QUIET).metrics["step"].to_list() == [*range(13)]


def test_what_a_point_leaves_out_is_the_checkpoints(day10):
    study = hb.sweep(day10, points=[{"rate": 0.3}, {"closed": True}], steps=1, **QUIET)
    assert study.runs.select("rate", "closed").rows() == [(0.3, False), (0.5, True)]


def test_a_model_that_has_not_run_is_set_up_in_each_run():
    options = {"vary": {"first_cases": [5, 9]}, "replicates": 2, "steps": 4, **QUIET}
    with warnings.catch_warnings(action="error"):
        study = hb.sweep(Outbreak(rate=0.3), **options)
    assert study.metrics.equals(hb.sweep(Outbreak, fixed={"rate": 0.3}, **options).metrics)


def test_what_a_branch_cannot_change_is_warned_of(day10):
    with pytest.warns(UserWarning, match="first_cases may do nothing") as caught:
        hb.sweep(day10, {"first_cases": [1, 2], "closed": [True]}, steps=1, **QUIET)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="Changing size may do nothing"):
        hb.sweep(town(), {"wanted": [1, 2]}, fixed={"size": 9}, steps=1, **QUIET)
    day10.dice = np.random.default_rng(1)
    with pytest.warns(UserWarning, match="random generator of its own"):
        hb.sweep(day10, replicates=2, steps=1, **QUIET)


class Runner(hb.Agent):
    pace: int
    at: int = 0

    def step(self):
        self.at += self.pace


class Race(hb.Model):
    pace: int = hb.param(1)
    track: object = hb.param(np.zeros(1))
    bonus: int = hb.param(0)

    def setup(self):
        self.add(Runner(pace=self.pace))

    @hb.metric
    def distance(self):
        return self.agents.sum("at") + self.track.sum() + self.bonus


def test_a_parameter_that_the_setup_has_copied_into_agents_is_warned_of():
    (race := Race()).run(1)
    with pytest.warns(UserWarning, match="Changing pace has made no difference"):
        hb.sweep(race, {"pace": [1, 2], "bonus": [0, 1]}, steps=2, **QUIET)


def test_values_with_one_name_are_neither_paired_nor_pooled():
    vary = {"track": [np.zeros(1), np.full(1, 100.0)], "bonus": [0, 1]}
    study = hb.sweep(Race, vary, steps=1, **QUIET)
    assert study.contrast("bonus")["difference"].to_list() == [1, 1]
    assert study.contrast("track", "ndarray 2")["difference"].to_list() == [-100, -100]
    assert len(study.plot_steps().axes[0].lines) == 4


def test_sensitivity_and_calibration_start_from_a_model():
    (walk := Walk(seed=1, noise=0, drift=1)).run(5)
    found = hb.sensitivity(walk, ["drift"], method="morris", samples=4, steps=2, **QUIET)
    assert found.indices.filter(metric="position")["mu"][0] == pytest.approx(2 * 10)
    table = {"step": [5, 7, 9], "position": [5, 1, -3]}
    fit = hb.calibrate(walk, table, "drift", replicates=1, trials=60, **QUIET)
    assert fit.best["drift"] == pytest.approx(-2, abs=0.1)
    with pytest.raises(hb.InputError, match="3 is before the run, whose first step is 5"):
        hb.calibrate(walk, {"step": [3, 7], "position": [1, 1]}, "drift")


def test_a_folder_resumes_only_from_the_same_state(day10, tmp_path):
    def sweep(model):
        return hb.sweep(model, replicates=2, steps=2, out=tmp_path, **QUIET).runs

    first, again = sweep(day10), Outbreak(seed=5, rate=0.5)
    again.run(10)
    assert sweep(again).equals(first) and sweep(tmp_path / "start.hubbub").equals(first)
    again._hidden = 1
    with pytest.raises(hb.InputError, match="What differs: the state that it starts from"):
        sweep(again)


def test_a_folder_resumes_without_the_data_that_made_its_checkpoint(day10, tmp_path):
    (data := tmp_path / "data.txt").write_text("1")
    day10.uses(data)
    data.unlink()
    first, again = (hb.sweep(day10, steps=1, out=tmp_path, **QUIET).runs for _ in range(2))
    assert first.equals(again)


def test_the_sample_of_format_2_reads_back_and_resumes(day10, tmp_path):
    study = hb.Study.load(SAMPLE)
    assert (study.manifest["format"], study.missing) == (2, 0)
    for name in "runs", "metrics", "summary":
        assert getattr(study, name).equals(pl.read_parquet(SAMPLE / f"{name}.parquet"))
    assert study.metrics["date"].max() == date(2020, 3, 13)
    assert hb.load(SAMPLE / "start.hubbub").steps == 10
    shutil.copytree(SAMPLE, out := tmp_path / "runs")
    vary = {"closed": [False, True]}
    again = hb.sweep(out / "start.hubbub", vary, replicates=2, steps=2, out=out, **QUIET)
    assert again.metrics.equals(study.metrics)


def test_dates_stay_dates_as_parameters_metrics_and_steps(tmp_path):
    starts = ["2020-03-01", date(2021, 1, 31)]
    hb.sweep(Outbreak, {"start": starts}, steps=1, out=tmp_path / "a", csv=True, **QUIET)
    assert hb.Study.load(tmp_path / "a").metrics.select("start", "date").rows()[1:] == [
        (date(2020, 3, 1), date(2020, 3, 2)),
        (date(2021, 1, 31), date(2021, 1, 31)),
        (date(2021, 1, 31), date(2021, 2, 1)),
    ]
    hb.sweep(Ramp, {"hours": [24, 6]}, steps=2, out=tmp_path / "b", **QUIET)
    study = hb.Study.load(tmp_path / "b")
    assert study.runs["turn"].to_list() == [date(2020, 3, 3), date(2020, 3, 1)]
    assert study.metrics["turn"].dtype == pl.Date
    assert study.metrics["date"].gather([2, 5]).to_list() == [
        datetime(2020, 3, 3),
        datetime(2020, 3, 1, 12),
    ]
    assert "date" not in hb.sweep(Walk, **QUIET).metrics


def test_a_range_of_dates_is_sampled_by_the_day():
    vary = {"start": ("2020-02-28", "2020-03-02")}
    study = hb.sweep(Outbreak, vary, design="lhs", samples=4, steps=0, **QUIET)
    assert study.runs["start"].sort().dt.day().to_list() == [28, 29, 1, 2]
    drawn = study.plot("infected").axes[0].lines[0].get_xdata()
    assert sorted(drawn) == [*np.arange("2020-02-28", "2020-03-03", dtype="M8[D]")]


def test_a_contrast_is_scipys_paired_t_test(day10):
    vary = {"rate": [0.3, 0.5], "closed": [False, True]}
    study = hb.sweep(day10, vary, replicates=8, steps=5, **QUIET)
    found = study.contrast("closed").filter(metric="infected")
    assert found.select("rate", "closed", "baseline", "n").rows() == [
        (0.3, True, False, 8),
        (0.5, True, False, 8),
    ]
    for row in found.to_dicts():
        shut, opened = (
            study.runs.filter(rate=row["rate"], closed=each)["infected"] for each in (True, False)
        )
        expected = stats.ttest_rel(shut, opened).confidence_interval()
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected)
    turned = study.contrast("closed", baseline=True).filter(metric="infected")
    assert turned["difference"].equals(-found["difference"])


def test_pairing_cancels_shared_luck_and_leaves_out_failed_runs():
    study = hb.sweep(Walk, {"drift": [0, 1]}, replicates=5, **QUIET)
    assert study.contrast("drift").select("difference", "std").row(0) == pytest.approx((3, 0))
    with pytest.warns(UserWarning, match="failed"):
        study = hb.sweep(Walk, {"fate": ["", "raise"]}, replicates=2, **QUIET)
    assert study.contrast("fate").select("n", "difference").row(0) == (0, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["drfit"], "Did you mean 'drift'"), (["drift", 9], "Choose from"), (["drift"], "alone")],
)
def test_a_contrast_with_nothing_to_pair_is_refused(arguments, message):
    study = hb.sweep(Walk, ["drift", "noise"], design="lhs", samples=3, **QUIET)
    with pytest.raises(hb.InputError, match=message):
        study.contrast(*arguments)


def ends_of(band):
    """A filled band's lower and upper edge, from left to right."""
    x, y = band.get_paths()[0].vertices.T
    return [[pick(y[x == each]) for each in np.unique(x)] for pick in (min, max)]


def test_a_band_has_the_quantiles_of_the_runs(day10):
    study = hb.sweep(day10, {"rate": [0.3, 0.5]}, replicates=21, steps=6, **QUIET)
    (panel,) = study.plot_steps("infected", band=(0.05, 0.95), where={"rate": 0.5}).axes
    ranked = np.sort(study.metrics.filter(rate=0.5)["infected"].to_numpy().reshape(21, -1), axis=0)
    assert np.allclose(ends_of(panel.collections[0]), [ranked[1], ranked[19]])
    assert panel.lines[0].get_ydata().tolist() == ranked[10].tolist()
    assert panel.lines[0].get_xdata()[-1] == np.datetime64("2020-03-17")
    (panel,) = study.plot("infected", band=(0, 1)).axes
    finals = study.runs["infected"].to_numpy().reshape(2, -1)
    assert np.allclose(ends_of(panel.collections[0]), [finals.min(axis=1), finals.max(axis=1)])
    for band in (5, 95), (0.9, 0.1), 0.9, ("a", "b"):
        with pytest.raises(hb.InputError, match="lower and a higher quantile"):
            study.plot(band=band)


class Embers(hb.Model):
    """One run in a few flares up. The others end at once."""

    heat: int = 0

    def step(self):
        if self.heat or self.random.random() < 0.2:
            self.heat += 100
        else:
            self.stop()

    @hb.metric
    def glow(self):
        return self.heat


def test_no_band_of_a_count_goes_below_zero_and_ended_runs_stay_in_the_quantiles():
    study = hb.sweep(Embers, replicates=10, steps=3, **QUIET)
    assert study.summary["ci_low"][0] < 0 < study.summary["mean"][0]
    assert min(ends_of(study.plot_steps().axes[0].collections[0])[0]) == 0
    panel = study.plot_steps(band=(0, 1)).axes[0]
    assert ends_of(panel.collections[0]) == [[0, 0, 0, 0], [0, 100, 200, 300]]
    assert panel.lines[0].get_ydata().tolist() == [0, 0, 0, 0]
