"""Calibration against dates, with totals and with other losses."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from outbreak import Outbreak, Ramp
from scipy import optimize, stats
from sweep_models import Walk

import hubbub as hb

QUIET = {"seed": 1, "processes": 0, "progress": False}


def march(*days):
    return [date(2020, 3, 1) + timedelta(day - 1) for day in days]


def calibrate(observed, model=Ramp, **options):
    return hb.calibrate(
        model, observed, "slope", **{"trials": 4, "replicates": 1} | QUIET | options
    )


def steps_summed(found):
    """Since a level is the slope times the step."""
    return (found.fit["simulated"] / found.best["slope"]).round(6).to_list()


def test_dates_with_gaps_give_what_their_steps_give():
    levels = [3.0, None, 21.0, 26.0]
    dated = calibrate({"Report date": march(3, 5, 11, 14), "level": levels}, trials=12)
    stepped = calibrate({"step": [2, 4, 10, 13], "level": levels}, trials=12)
    assert dated.fit["date"].to_list() == march(3, 11, 14)
    for name in "fit", "trials", "estimates", "uncertainty":
        assert getattr(dated, name).equals(getattr(stepped, name))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Cases by day;\n\nDATE;Level\n14.3.2020;26,5\n03.03.2020;3\n;\n", {}),
        ("when,level\n3/14/20,26.5\n3/3/20,3\n", {}),
        ("time,level\n14 Mar 2020,26.5\n3 Mar 2020,3\n", {}),
        ("step,time,date,level\n1,1,2020-03-14,26.5\n2,2,2020-03-03,3\n", {}),
        ("onset,day,level\n2020-01-01,20200314,26.5\n2020-01-02,20200303,3\n", {"ignore": "onset"}),
    ],
)
def test_a_dated_file_as_people_save_it_gives_the_same_result(tmp_path, text, options):
    (tmp_path / "seen.csv").write_text(text)
    clean = calibrate({"date": march(14, 3), "level": [26.5, 3]})
    assert calibrate(tmp_path / "seen.csv", **options).fit.equals(clean.fit)


def test_a_pandas_index_of_dates_is_the_clock():
    table = pd.DataFrame({"level": [2.0, 4.0]}, pd.date_range("2020-03-03", periods=2))
    assert steps_summed(calibrate(table)) == [2, 3]


@pytest.mark.parametrize(
    ("table", "fixed", "periods"),
    [
        ({"date": march(7, 14, 28)}, {}, [range(7), range(7, 14), range(21, 28)]),
        ({"Week starting": march(1, 8, 22)}, {}, [range(7), range(7, 14), range(21, 28)]),
        ({"week": ["2020-W10", "2020-W11"]}, {}, [range(1, 8), range(8, 15)]),
        ({"date": march(1, 2, 4)}, {"hours": 6}, [range(4), range(4, 8), range(12, 16)]),
        ({"date": march(10, 17)}, {"hours": 168}, [[1], [2]]),
        ({"step": [3, 6, 12]}, {}, [range(1, 4), range(4, 7), range(10, 13)]),
    ],
)
def test_a_total_is_summed_over_its_period_and_not_over_a_gap(table, fixed, periods):
    found = calibrate(table | {"level": [9] * len(periods)}, totals="level", fixed=fixed)
    assert steps_summed(found) == list(map(sum, periods))


def test_levels_and_totals_mix_and_a_date_is_its_first_step():
    table = {"date": march(2, 3), "level": [1, 1], "new_level": [1, 1]}
    found = calibrate(table, totals="new_level", fixed={"hours": 6})
    assert steps_summed(found) == [4, 8, 4, 4]
    at_noon = {"date": [datetime(2020, 3, 2, 12)], "level": [1]}
    assert steps_summed(calibrate(at_noon, fixed={"hours": 6})) == [6]


def test_each_total_has_its_own_period():
    weekly = [None] * 6 + [1]
    table = {"date": march(*range(1, 15)), "level": weekly * 2, "new_level": [1] * 14}
    for totals in ["level"], ["new_level", "level"]:
        assert steps_summed(calibrate(table, totals=totals)) == [21, 70] + [1] * 14


def test_a_weekly_flow_that_is_no_total_is_warned_of(recwarn):
    table = {"date": march(8, 15), "new_level": [7, 7]}
    calibrate(table, totals=[])
    assert not recwarn
    with pytest.warns(UserWarning, match="give totals='new_level'"):
        calibrate(table)


def test_the_start_of_the_calendar_can_be_calibrated():
    table = {"date": march(1, 5, 9), "level": [6, 10, 14]}
    found = hb.calibrate(Ramp, table, {"lead": (0, 9)}, trials=30, replicates=1, **QUIET)
    assert (found.best, found.loss) == ({"lead": 6}, 0)


class Closure(Ramp):
    day: date = hb.param(date(2020, 3, 2), low=date(2020, 3, 1), high=date(2020, 3, 31))

    @hb.metric
    def level(self):
        return max((self.calendar.today - self.day).days, 0)


def test_a_date_is_calibrated_and_analysed_as_a_number_of_days():
    table = {"date": march(10, 20, 30), "level": [0, 6, 16]}
    found = hb.calibrate(Closure, table, "day", trials=40, replicates=1, **QUIET)
    assert found.best == {"day": date(2020, 3, 14)}
    assert found.estimates.select("estimate", "date", "date_low").row(0) == (13, *march(14, 14))
    assert "day = 2020-03-14" in found.plot().get_suptitle()
    effects = hb.sensitivity(Closure, "day", metrics="level", method="morris", steps=40, **QUIET)
    assert effects.indices["mu"][0] == pytest.approx(-30)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"date": ["03/04/2020", "04/04/2020"]}, {}, "day or its month first.*dayfirst="),
        ({"date": march(3, 0)}, {}, r"row 1.*2020-02-29 is before the run.*0 \(2020-03-01\)"),
        ({"date": march(3, 9)}, {"steps": 5}, r"2020-03-09 goes past the run.*2020-03-06"),
        ({"date": march(3, 10)}, {"totals": "level"}, "2020-03-03 ends a total that begins before"),
        ({"date": march(8, 9)}, {"fixed": {"hours": 168}}, "2020-03-09 falls between two steps"),
        ({"date": march(31, 61, 92)}, {"totals": "level"}, "not a whole number of periods"),
        ({"date": march(7, 14, 21, 22)}, {"totals": "level"}, "2020-03-22 is not a whole number"),
        ({"date": march(9), "time": ["18:00"]}, {}, "holds times of day"),
        ({"date": pd.period_range("2020-03", periods=2, freq="M")}, {}, "longer than a week"),
        ({"onset": ["9 März 2020", "9 März 2020", "1 Mai 2020"]}, {"ignore": True}, "holds times"),
        ({"date": march(9)}, {"dayfirst": "no"}, "takes True or False"),
        ({"date": march(9)}, {"totals": True}, "takes the names of metrics"),
        ({"date": march(9)}, {"totals": "level"}, "needs a second row"),
        ({"date": [*march(3), None]}, {}, "the cell is empty"),
        ({"date": [43893, 43894]}, {}, "spreadsheet's number"),
        ({"onset": march(3, 4), "report": march(5, 6)}, {}, "Say which to go by"),
        ({"date": march(3, 4)}, {"ignore": "date"}, "not separate runs"),
        ({"date": march(3, 3), "run": [1, 2]}, {"ignore": ["date", "run"]}, "not separate runs"),
        ({"date": march(3, 4)}, {"totals": "levle"}, "Did you mean 'level'"),
        ({}, {"totals": "level"}, "need a column of dates or steps"),
        ({"date": march(3, 4)}, {"loss": "poison"}, "Did you mean 'poisson'"),
        ({"step": [1, 2], "level": [1, -2]}, {"loss": "poisson"}, "row 1.*-2 is not a count"),
        ({"step": [1, 2], "level": [0.5, 2]}, {"loss": "Negative binomial"}, "0.5 is not a count"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(table, options, message, tmp_path):
    rows = max(map(len, table.values()), default=1)
    with pytest.raises(hb.InputError, match=message):
        calibrate({"level": [1] * rows} | table, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("more", [{}, {"run": [1, 2]}])
def test_dates_need_a_calendar_and_are_never_read_as_runs(more):
    with pytest.raises(hb.InputError, match="holds dates, but the model has no calendar"):
        hb.calibrate(Walk, {"day": march(3, 4), "position": [1, 2], **more}, ignore=True)


def test_dayfirst_settles_a_date():
    table = {"date": ["03/04/2020"], "level": [1]}
    assert [steps_summed(calibrate(table, dayfirst=it)) for it in (True, False)] == [[33], [3]]


STEPS = np.arange(1, 41)


def test_the_poisson_fit_is_that_of_the_textbook():
    counts = np.random.default_rng(2).poisson(2 * STEPS)
    found = calibrate({"step": STEPS, "level": counts}, loss="poisson", trials=80)
    best = counts.sum() / STEPS.sum()
    reach = 1.96 * np.sqrt(best / STEPS.sum())
    _, estimate, low, high = found.estimates.row(0)
    assert estimate == pytest.approx(best, abs=reach / 3)
    assert (high - low) / 2 == pytest.approx(reach, rel=0.4)
    for _, slope, loss in found.trials.rows():
        assert loss == pytest.approx(-stats.poisson.logpmf(counts, slope * STEPS).sum())


def test_the_negative_binomial_fit_is_scipys():
    counts = np.random.default_rng(3).negative_binomial(5, 5 / (5 + 2 * STEPS))

    def surprise(slope, k):
        return -stats.nbinom.logpmf(counts, k, k / (k + slope * STEPS)).sum()

    best = optimize.minimize(lambda logs: surprise(*np.exp(logs)), [0, 0])
    found = calibrate({"step": STEPS, "level": counts}, loss="negative-binomial", trials=80)
    assert [found.best["slope"], found.dispersion["level"]] == pytest.approx(np.exp(best.x), 0.02)
    assert found.loss == pytest.approx(surprise(found.best["slope"], found.dispersion["level"]))


def test_a_count_where_the_model_has_none_is_unlikely_but_possible():
    found = calibrate({"step": [0, 1], "level": [2, 0]}, loss="poisson", replicates=5)
    expected = -stats.poisson.logpmf([2, 0], [0.1, found.best["slope"]]).sum()
    assert found.loss == pytest.approx(expected)


def test_a_function_gets_two_aligned_frames_and_decides_the_fit():
    seen = []

    def absolute(simulated, observed):
        seen.append((simulated, observed))
        return (simulated["level"] - observed["level"]).abs().sum()

    table = {"date": march(2, 3, 4, 5, 6), "level": [2, 4, None, 80, 10.01]}
    found = calibrate(table | {"new_level": [1, None, None, 1, 1]}, loss=absolute, trials=60)
    assert found.best["slope"] == pytest.approx(2, abs=0.05)  # least squares would give 5
    simulated, observed = seen[0]
    assert observed.columns == simulated.columns == ["date", "level", "new_level"]
    assert observed["date"].to_list() == simulated["date"].to_list() == march(2, 3, 5, 6)
    assert observed["new_level"].to_list() == [1, None, 1, 1]
    assert simulated["new_level"].is_null().to_list() == [False, True, False, False]


def test_a_loss_must_be_one_number_and_is_passed_over_where_it_is_not_finite():
    table = {"step": [1, 2], "level": [2, 4]}
    with pytest.raises(hb.InputError, match="must return one number"):
        calibrate(table, loss=lambda simulated, observed: simulated["level"])

    def capped(simulated, observed):
        return np.nan if simulated["level"][0] > 3 else abs(simulated["level"][0] - 2)

    with pytest.warns(UserWarning, match="passed over.*loss was not a finite"):
        assert calibrate(table, loss=capped, trials=30).best["slope"] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"loss": "rms"}, "the loss"), ({"totals": "level"}, "the totals")],
)
def test_a_folder_is_not_resumed_with_another_loss_or_other_totals(tmp_path, change, named):
    table = {"date": march(3, 4), "level": [4, 6]}
    first = calibrate(table, loss="poisson", out=tmp_path)
    assert calibrate(table, loss="poisson", out=tmp_path).trials.equals(first.trials)
    with pytest.raises(hb.InputError, match=f"What differs: .*{named}"):
        calibrate(table, **{"loss": "poisson"} | change, out=tmp_path)


def made_up(trial):
    """Weekly reports of an epidemic that hubbub has no part in, with noise and gaps."""
    random = np.random.default_rng([7, trial])
    truth = {"rate": random.uniform(0.32, 0.5), "reported": random.uniform(0.3, 0.8)}
    well, sick, new = 5000, 20, [0]
    for _ in range(69):
        new.append(random.binomial(well, 1 - np.exp(-truth["rate"] * sick / 5000)))
        well, sick = well - new[-1], sick + new[-1] - random.binomial(sick, 0.2)
    means = truth["reported"] * np.reshape(new, (10, 7)).sum(axis=1)
    table = {"date": march(*range(7, 71, 7)), "cases": random.poisson(random.gamma(20, means / 20))}
    return truth, pl.DataFrame(table).filter(random.random(10) > 0.1)


def fit_made_up(trial, **options):
    truth, table = made_up(trial)
    options = QUIET | {"seed": trial, "loss": "negative-binomial", "totals": "cases"} | options
    return truth, hb.calibrate(Outbreak, table, list(truth), **options)


def test_the_figure_has_the_data_and_two_bands_that_stay_above_zero():
    _, found = fit_made_up(0, trials=40)
    bands, fit = found.uncertainty, found.fit
    assert bands.select(pl.all_horizontal(pl.col("^.*_low$") >= 0).all()).item()
    assert ((bands["fit_low"] <= fit["simulated"]) & (fit["simulated"] <= bands["fit_high"])).all()
    assert fit["observed"].is_between(bands["data_low"], bands["data_high"]).mean() > 0.85
    (panel,) = found.plot().axes
    assert panel.lines[0].get_ydata().tolist() == fit["observed"].to_list()
    tops = [each.get_paths()[0].vertices[:, 1].max() for each in panel.collections]
    assert tops == [bands["fit_high"].max(), bands["data_high"].max()]
    assert panel.get_xlabel() == "date"
    assert "<img" in found._repr_html_()


@pytest.mark.parametrize("table", [{"level": [3.0]}, {"date": march(3), "level": [3.0]}])
def test_one_row_can_be_drawn(table):
    (panel,) = calibrate(table, steps=2).plot().axes
    assert panel.lines[0].get_ydata().tolist() == [3.0]


@pytest.mark.long
def test_the_intervals_cover_the_truth_in_at_least_17_of_20_trials():
    hits, widths = {"rate": 0, "reported": 0}, []
    for trial in range(20):
        truth, found = fit_made_up(trial)
        for name, _, low, high in found.estimates.rows():
            hits[name] += low <= truth[name] <= high
        widths.append(found.estimates["ci_high"] - found.estimates["ci_low"])
    print(hits)
    assert min(hits.values()) >= 17
    assert (np.mean(widths, axis=0) < np.array([0.35, 0.9]) / 2.5).all()  # of the whole ranges
