"""What a sweep runs, and the tables that it returns."""

import inspect
import threading

import networkx as nx
import numpy as np
import polars as pl
import pytest
from scipy import stats
from sweep_models import Mood, Walk

import hubbub as hb
from hubbub.examples.schelling import Schelling
from hubbub.experiments import progress


def serial(model=Walk, vary=None, **options):
    return hb.sweep(model, vary, **{"seed": 1, "processes": 0, "progress": False} | options)


def test_each_run_equals_the_model_run_alone():
    fixed = {"size": 8, "residents": 40}
    vary = {"wanted": [2, 4], "radius": range(1, 3)}
    study = serial(Schelling, vary, fixed=fixed, replicates=2, steps=5, record_every=2)
    assert study.runs.select("wanted", "radius", "replicate").rows() == [
        (wanted, radius, k) for wanted in (2, 4) for radius in (1, 2) for k in (0, 1)
    ]
    for row in study.runs.to_dicts():
        given = {name: row[name] for name in (*fixed, *vary, "seed")}
        alone = Schelling(**given, record_every=2).run(5).metrics
        assert study.metrics.filter(run=row["run"]).select(alone.columns).equals(alone)
        assert (row["happy"], row["steps"], row["error"]) == (alone["happy"][-1], 5, None)


def test_a_replicate_has_one_seed_at_every_point_and_in_a_longer_sweep():
    runs = serial(vary={"drift": [0, 1, 2]}, replicates=4).runs
    assert runs["seed"].n_unique() == len(runs.unique(["replicate", "seed"])) == 4
    assert serial(replicates=9).runs["seed"][:4].equals(runs["seed"][:4])
    assert not set(serial(replicates=4, seed=2).runs["seed"]) & set(runs["seed"])


@pytest.mark.parametrize(
    "baggage", ["abc", [1, 2], nx.path_graph(3), pl.DataFrame({"a": [1, 2, 3]}), np.zeros(3)]
)
def test_a_fixed_value_is_neither_iterated_over_nor_shared_between_runs(baggage):
    assert serial(fixed={"baggage": baggage}, replicates=2).runs["load"].to_list() == [3, 3]


def test_listed_points_fall_back_on_fixed_values_and_then_defaults():
    points = [{"drift": 1}, {"legs": 3, "mood": Mood.WILD}]
    runs = serial(points=points, fixed={"legs": 4}).runs
    assert runs.select("drift", "legs", "mood").rows() == [(1.0, 4, "CALM"), (0.0, 3, "WILD")]
    frame = pl.DataFrame({"drift": [1.0, 2.0]})
    assert serial(points=frame).runs.equals(serial(vary={"drift": frame["drift"]}).runs)


@pytest.mark.parametrize("design", ["lhs", "sobol"])
def test_a_sample_has_one_point_in_each_stratum(design):
    vary = {"drift": None, "noise": (0, 1), "legs": None, "mood": None}
    runs = serial(vary=vary, design=design, samples=16).runs
    assert sorted(((runs["drift"] + 5) / 10 * 16).floor()) == list(range(16))
    assert sorted((runs["noise"] * 16).floor()) == list(range(16))
    assert sorted(runs["legs"]) == sorted([1, 2, 3, 4] * 4)
    assert sorted(runs["mood"]) == ["CALM"] * 8 + ["WILD"] * 8
    assert serial(vary=vary, design=design, samples=16).runs.equals(runs)


def test_a_sample_covers_by_default_all_that_has_bounds_and_is_not_fixed():
    study = serial(design="lhs", samples=3, fixed={"noise": 0})
    assert list(study.manifest["points"]) == ["drift", "legs"]


def test_the_summary_has_students_intervals():
    study = serial(vary={"drift": [0, 3]}, replicates=7)
    for row in study.summary.filter(metric="position").to_dicts():
        values = study.runs.filter(point=row["point"])["position"].to_numpy()
        expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(expected))
        assert (row["n"], row["mean"]) == (7, pytest.approx(values.mean()))
    assert serial().summary.select("n", "std", "ci_low").row(0) == (1, None, None)


def test_a_run_that_raises_is_a_row_and_is_left_out_of_the_means():
    with pytest.warns(UserWarning, match="2 of 4 runs failed"):
        study = serial(vary={"fate": ["raise", ""]}, replicates=2)
    assert study.runs["error"][0].startswith("ValueError: lost (sweep_models.py, line ")
    assert study.runs["position"].is_null().to_list() == [True, True, False, False]
    assert study.summary.filter(metric="load").select("n", "failed").rows() == [(0, 2), (2, 0)]
    assert set(study.metrics["run"]) == {2, 3}


def test_a_sweep_in_which_every_run_fails_still_has_its_tables(tmp_path):
    with pytest.warns(UserWarning):
        study = serial(fixed={"fate": "raise"}, out=tmp_path, csv=True)
    assert (len(study.runs), len(study.metrics), study.summary["n"].sum()) == (1, 0, 0)


def test_the_models_own_names_win_and_any_metric_is_kept(tmp_path):
    class Odd(hb.Model):
        n: int = hb.param(1)
        point: int = hb.param(1)

        @hb.metric
        def error(self):
            return 0.5 if self.steps else 0

        @hb.metric
        def seen(self):
            return [Mood.CALM] * self.steps

        @hb.metric
        def vast(self):
            return 10**40

    study = serial(Odd, {"n": [5], "point": [6]}, steps=1, out=tmp_path, csv=True)
    row = study.runs.row(0, named=True)
    assert (row["error"], row["sweep_error"], row["seen"]) == (0.5, None, ["CALM"])
    assert study.summary.select("n", "sweep_n", "point", "sweep_point").row(0) == (5, 1, 6, 0)
    alone = Odd().run(1).metrics
    assert study.metrics.select(alone.columns).equals(alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"drfit": [1]}}, "Did you mean 'drift'"),
        ({"vary": {"drift": [1, 9]}}, "from -5 to 5"),
        ({"vary": {"fate": "abc"}}, "needs a list"),
        ({"vary": {"drift": []}}, "no values"),
        ({"vary": {"seed": [1, 2]}}, "Use replicates"),
        ({"vary": ["drift"]}, "design="),
        ({"vary": {"drift": [1]}, "fixed": {"drift": 2}}, "both varied and fixed"),
        ({"vary": {"drift": [1]}, "points": [{}]}, "neither vary"),
        ({"design": "lhs"}, "go together"),
        ({"design": "sobl", "samples": 4}, "Did you mean 'sobol'"),
        ({"design": "lhs", "samples": 4, "vary": ["nap"]}, "no bounds"),
        ({"design": "lhs", "samples": 4, "vary": {"drift": (2, 1)}}, "low to high"),
        ({"replicates": 0}, "from 1 up"),
        ({"engine": "fast"}, "no engine"),
        ({"timeout": 1}, "another process"),
        ({"processes": 10**6}, "at most"),
        ({"csv": True}, "need a folder"),
        ({"out": "s3://bucket/runs"}, "local folder"),
        ({"model": 7}, "a model, or the path of a checkpoint"),
        ({"model": "day30.hubbub"}, "Cannot read"),
        ({"fixed": {"baggage": threading.Lock()}, "processes": 1}, "processes=0"),
        ({"vary": {"nap": range(10**30)}}, "limit is 1,000,000"),
        ({"vary": {"nap": range(2000), "drift": [0] * 2000}}, "4,000,000 runs"),
        ({"design": "sobol", "samples": 10**12}, "limit"),
        ({"replicates": 10**12}, "limit"),
        ({"replicates": 1000, "steps": 10**6}, "record_every=0"),
    ],
)
def test_bad_input_is_refused_before_anything_is_run_or_written(
    options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WALK_DIARY", "diary")
    with pytest.raises(hb.HubbubError, match=message):
        serial(**({} if "csv" in options else {"out": "runs"}) | options)
    assert not list(tmp_path.iterdir())


def test_the_time_left_follows_the_pace_since_the_first_run(monkeypatch):
    shown = progress.Progress(100, 40)
    for now in (1000, 1002, 1004):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        shown.count(has_failed=now == 1002)
    assert shown.text() == "43 of 100 runs, 1 failed, 0:01:54 left"


def test_each_experiment_shows_the_shared_options_that_it_takes_and_refuses_the_others():
    shown = inspect.signature(hb.calibrate).parameters
    assert (shown["replicates"].default, shown["progress"].default) == (5, True)
    assert "address" in inspect.signature(hb.sweep).parameters and "address" not in shown
    with pytest.raises(TypeError, match=r"sweep\(\) got an unexpected .* mean 'replicates'"):
        hb.sweep(Walk, replicate=2)
    with pytest.raises(TypeError, match="unexpected keyword argument 'address'"):
        hb.sensitivity(Walk, address="host:1")
    with pytest.raises(TypeError, match="unexpected keyword argument 'retry_failed'"):
        hb.calibrate(Walk, {}, retry_failed=True)
