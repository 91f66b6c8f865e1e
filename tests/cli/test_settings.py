"""`--set` gives a parameter a value of its declared type, or names the cure."""

import enum
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

import hubbub as hb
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
