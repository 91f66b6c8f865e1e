"""`--set` gives a parameter a value of its declared type, or names the cure."""

import enum
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

import hubbub as hb
from hubbub.cli.controls import arguments_for, default_settings
from hubbub.cli.settings import read_settings


class Figure(enum.Enum):
    R_PENTOMINO = 1
    TIT_FOR_TAT = "tit-for-tat"


class Shop(hb.Model):
    values: list[int] = hb.param([80, 150])
    shares: "tuple[float, ...]" = hb.param(())
    names: list[str] | None = hb.param(None)
    rows: dict[str, Sequence[int]] = hb.param({})
    votes: dict[tuple[int, ...], int] = hb.param({})
    figures: set[Figure] = hb.param(set())
    figure: Figure | None = hb.param(None)
    gate: tuple[int, int] = hb.param((0, 0))
    files: list[Path] = hb.param([])
    label: str | None = hb.param(None)
    either: int | str = hb.param(0)
    anything: Any = hb.param(None)
    bare: list = hb.param([])


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("values=420", [420]),
        ("values=80,420", [80, 420]),
        ("values=[80, 1e3]", [80, 1000]),
        ("values=", []),
        ("shares=1,0.5", (1.0, 0.5)),
        ("names=ann, bob", ["ann", "bob"]),
        ("names=[ann,bob]", ["ann", "bob"]),
        ("names=['a,b']", ["a,b"]),
        ("names=007", ["007"]),
        ("names=none", None),
        ("rows={'a': (1, 2)}", {"a": [1, 2]}),
        ("votes={(0, 1): 3}", {(0, 1): 3}),
        ("figures=r-pentomino", {Figure.R_PENTOMINO}),
        ("figures=['tit-for-tat']", {Figure.TIT_FOR_TAT}),
        ("figure=R-Pentomino", Figure.R_PENTOMINO),
        ("gate=1,2", (1, 2)),
        ("files=a.csv,b/c.csv", [Path("a.csv"), Path("b/c.csv")]),
        ("label=12", "12"),
        ("label=none", None),
        ("either=12", 12),
        ("either=x", "x"),
        ("anything=[1, 'a']", [1, "a"]),
        ("anything=a.csv", "a.csv"),
        ("bare=1,a", [1, "a"]),
    ],
)
def test_a_setting_has_its_declared_type_at_every_depth(setting, value):
    assert repr(read_settings(Shop, [setting])) == repr({setting.partition("=")[0]: value})


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ("values=80 420", "list[int] as in Python, such as [80, 150]"),
        ("values=[80, 1.5]", "list[int]"),
        ("values=[[80]]", "list[int]"),
        ("values=[80, 150", "list[int]"),
        ("values={1: 2}", "list[int]"),
        ("rows=5", "dict[str, Sequence[int]]"),
        ("rows={'a': 1}", "dict[str, Sequence[int]]"),
        ("rows={1: [1]}", "dict[str, Sequence[int]]"),
        ("votes={[0]: 1}", "dict[tuple[int, ...], int]"),
        ("gate=1,2,3", "tuple[int, int]"),
        ("figure=pentomino", "Did you mean 'R_PENTOMINO'"),
    ],
)
def test_a_setting_of_another_type_is_refused_with_the_cure(setting, cure):
    with pytest.raises(hb.InputError) as raised:
        read_settings(Shop, [setting])
    assert cure in str(raised.value)


APRIL, MAY = date(2020, 4, 1), date(2020, 5, 1)


class Season(hb.Model):
    start: date = hb.param(date(2020, 3, 1), low=date(2020, 1, 1), high=date(2020, 12, 31))
    opens: "datetime | None" = hb.param(None, low=date(2020, 1, 1))
    breaks: list[date] = hb.param([APRIL, MAY])
    window: tuple[date, date] = hb.param((APRIL, MAY))
    unimported: "dt.date | None" = hb.param(None)  # noqa: F821
    date: date = hb.param(APRIL)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("start=2020-04-01", APRIL),
        ("start=20200401", APRIL),
        ("start=April 1, 2020", APRIL),
        ("opens=2020-04-01", datetime(2020, 4, 1)),
        ("opens=2020-04-01 9:30", datetime(2020, 4, 1, 9, 30)),
        ("opens=none", None),
        ("breaks=2020-04-01,1 May 2020", [APRIL, MAY]),
        ("breaks=20200401", [APRIL]),
        ("breaks=['April 1, 2020']", [APRIL]),
        (f"breaks={[APRIL, MAY]}", [APRIL, MAY]),
        ("breaks=", []),
        ("window=2020-04-01,2020-05-01", (APRIL, MAY)),
        ("unimported=2020-04-01", APRIL),
        ("date=2020-05-01", MAY),
    ],
)
def test_a_date_is_set_as_text(setting, value):
    assert repr(read_settings(Season, [setting])) == repr({setting.partition("=")[0]: value})


@pytest.mark.parametrize(
    "given",
    ["1 Apr 2020", datetime(2020, 4, 1), pd.Timestamp(APRIL), np.datetime64("2020-04-01", "ns")],
)
def test_a_date_parameter_holds_its_declared_type(given):
    model = Season(start=given, opens=APRIL, breaks=[given])
    found = [model.start, model.opens, model.breaks]
    assert repr(found) == repr([APRIL, datetime(2020, 4, 1), [APRIL]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/04/2020", "day or its month first"),
        ("2020-02-30", "no day in the calendar"),
        ("2020-04-01 9:30", "time of day"),
        ("2021-04-01", "from 2020-01-01 to 2020-12-31, not 2021-04-01"),
    ],
)
def test_a_bad_date_is_refused_with_the_parameters_name(text, message):
    with pytest.raises(hb.InputError, match=f"Season.start.*{message}"):
        Season(start=text)
    with pytest.raises(hb.InputError, match=f"Season.start.*{message}"):
        Season(**read_settings(Season, [f"start={text}"]))


def test_a_control_shows_dates_as_they_are_typed():
    settings = default_settings(Season)
    assert (settings["start"], settings["breaks"]) == ("2020-03-01", "2020-04-01,2020-05-01")
    assert arguments_for(Season, settings | {"start": "1 Apr 2020"})["start"] == APRIL


def test_a_loaded_model_and_a_sweep_take_dates_as_text(tmp_path):
    Season(seed=1).save(tmp_path / "season")
    assert hb.load(tmp_path / "season", Season, start="2020-04-01").start == APRIL
    runs = hb.sweep(Season, {"start": ["1 Apr 2020"]}, steps=1, processes=1).runs
    assert list(map(str, runs["start"])) == ["2020-04-01"]


def test_a_date_whose_default_is_text_stays_text():
    class Older(hb.Model):
        start: date = hb.param("2020-03-01")

    assert Older().start == "2020-03-01"
    assert read_settings(Older, ["start=2020-04-01"]) == {"start": "2020-04-01"}
