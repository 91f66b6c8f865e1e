"""Whatever class of number a model stores, both engines give the same values and column types."""

import enum
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import hubbub as hb


class Mood(enum.IntEnum):
    CALM = 0
    CROSS = 1


class Pair(NamedTuple):
    size: float
    count: int


class Holder(hb.Agent):
    real: float = 0.0
    whole: int = 0
    flag: bool = False
    maybe: float | None = None
    point: tuple[float, float] = (0.0, 0.0)
    pair: Pair = Pair(0.0, 0)
    mood: Mood = Mood.CALM


class Keeper(hb.Model):
    real: float = 0.0
    whole: int = 0
    flag: bool = False


class Paid(hb.Event):
    real: float = 0.0
    whole: int = 0
    flag: bool = False


SCALARS = [
    ("real", 3, 3.0),
    ("real", True, 1.0),
    ("real", np.int8(3), 3.0),
    ("real", np.float64(2.675), 2.675),
    ("real", np.float32(0.1), 0.10000000149011612),
    ("real", Fraction(1, 4), 0.25),
    ("whole", True, 1),
    ("whole", np.uint8(200), 200),
    ("flag", np.True_, True),
]


@pytest.mark.parametrize(
    ("name", "given", "held"),
    [
        *SCALARS,
        ("maybe", 2, 2.0),
        ("point", (1, np.float32(0.5)), (1.0, 0.5)),
        ("pair", (1, np.int64(2)), Pair(1.0, 2)),
        ("mood", 1, Mood.CROSS),
    ],
)
def test_a_field_holds_its_declared_class(engine, name, given, held):
    model = hb.Model(engine=engine)
    made, changed, set_in_bulk = model.add(Holder(**{name: given})), model.add(Holder()), Holder()
    setattr(changed, name, given)
    model.add(set_in_bulk)
    model.agents.where(lambda each: each is set_in_bulk).set(name, [given])
    assert [repr(getattr(each, name)) for each in (made, changed, set_in_bulk)] == [repr(held)] * 3


@pytest.mark.parametrize(("name", "given", "held"), SCALARS)
def test_so_does_a_field_of_the_model_or_of_an_event(name, given, held):
    model = Keeper()
    setattr(model, name, given)
    assert repr(getattr(model, name)) == repr(getattr(Paid(**{name: given}), name)) == repr(held)


def test_a_metric_over_a_float_field_that_was_given_ints_is_a_float_column(engine):
    class Bank(hb.Model):
        def setup(self):
            self.add(Holder()).real = 2

        @hb.metric
        def total(self):
            return sum(each.real for each in self.agents)

    assert Bank(engine=engine).run(1).metrics["total"].dtype == pl.Float64


def test_a_class_keeps_its_own_setattr(engine):
    class Capped:
        def __setattr__(self, name, value):
            super().__setattr__(name, min(value, 5) if name == "real" else value)

    class Tank(Capped, Holder):
        pass

    tank = hb.Model(engine=engine).add(Tank())
    tank.real = 9
    assert repr(tank.real) == "5.0"


# The model's undeclared attributes keep their class, so the compiled code has to follow it.
MODEL = """
class Clerk(hb.Agent):
    cash: float = 0.0

    def step(self):
        m, odd = self.model, self.model.steps % 2
        {code}

class Office(hb.Model):
    def setup(self):
        self.add(Clerk())
        self.out, self.big = 0, 2**53 + 1
        self.small, self.truths = np.array([100, 7], np.int8), np.array([True, True])
        self.reals, self.mixed = np.array([2.675, 0.1]), [1, 0.1, 2**53 + 1, True]
        self.single = hb.Grid(1, 1).layer(0.1, dtype=np.float32)
        self.mean = self.single.mean()
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("m.out += 1 if odd else 0.5", ["1", "1.5"]),
        ("m.out = m.big if odd else 0.5", ["9007199254740993", "0.5"]),
        ("m.out = True if odd else 2", ["True", "2"]),
        ("m.out = max(0, 0.5 - odd)", ["0", "0.5"]),
        ("m.out = -(0 if odd else 0.0)", ["0", "-0.0"]),
        ("m.out = 3 ** (36 if odd else -1)", [str(3**36), str(1 / 3)]),
        ("m.out = m.mixed[2 + odd]", ["True", "9007199254740993"]),
        ("m.out = sum(x for x in [0.5] if odd)", ["0.5", "0"]),
        ("m.out = m.truths[0] & m.truths[1]", ["np.True_"] * 2),
        ("m.out = m.small[1] * 2", ["np.int8(14)"] * 2),
        ("m.out = round(m.reals[0] if odd else 2.675, 2)", ["np.float64(2.68)", "2.67"]),
        ("m.out = m.reals[1] if odd else 1", ["np.float64(0.1)", "1"]),
    ],
)
def test_an_undeclared_attribute_gets_pythons_value_and_class(load, engine, code, expected):
    model, found = load(MODEL.format(code=code)).Office(engine=engine), []
    for _ in expected:
        model.run(1)
        found.append(repr(model.out))
    assert found == expected


@pytest.mark.parametrize(
    "code",
    [
        "self.cash = sum([1, 1e100, 0.1, 3, -1e100, 0.1, 0.1])",
        "self.cash = sum([0.1, m.reals[1], 0.1, 1e100, 0.1, -1e100])",
        "self.cash = sum(m.mixed) + m.single[0, 0] * 3",
        "self.cash = sorted([3.0, math.nan, 1.0, 2.0, math.nan, 0.5][odd:], reverse=odd == 1)[3]",
        "x = [1]; x.extend(y for y in (2, 2, 1) if y not in x); x += x; self.cash = len(x)",
        "self.cash = max([math.nan, 1.0, 2.0][odd:]) + min([1.0, math.nan, 0.5])",
    ],
)
def test_sums_sorts_and_extensions_are_pythons(load, agree, code):
    agree(load(MODEL.format(code=code)).Office, 2)


@pytest.mark.parametrize(
    ("code", "error", "text"),
    [
        ("self.cash = m.small[0] * 2", OverflowError, "int8"),
        ("self.cash = math.nan in [1.0, math.nan]", ValueError, "NaN"),
        ("self.cash = len({math.nan, math.nan})", ValueError, "NaN"),
        ("self.cash = m.truths[0] + m.truths[1]", hb.CompileError, "bools"),
        ("self.cash = round(m.truths[0])", TypeError, "bools"),
        ("self.cash = m.mean * 3", hb.CompileError, r"as a float32 does. Store float\("),
    ],
)
def test_what_cannot_be_the_same_is_an_error(load, code, error, text):
    with pytest.raises(error, match=text):
        load(MODEL.format(code=code)).Office(engine="compiled").run(1)


def test_a_nan_is_not_found_among_numbers(load, engine):
    model = load(MODEL.format(code="m.out = math.nan in [1.0, 2.0]")).Office(engine=engine)
    model.run(1)
    assert model.out is False


def test_an_attribute_that_python_gives_another_class_is_followed(load, engine):
    model, found = load(MODEL.format(code="m.out = m.big * 3")).Office(engine=engine), []
    model.run(0)
    for model.big in (1, 0.5, np.float64(0.5), np.int16(2), True, math.inf):
        model.run(1)
        found.append(repr(model.out))
    assert found == ["3", "1.5", "np.float64(1.5)", "np.int16(6)", "3", "inf"]


@pytest.mark.parametrize(("name", "given"), [("point", [1.0, 2.0]), ("whole", Mood.CROSS)])
def test_a_value_that_only_the_compiled_engine_converts_is_warned_of(name, given):
    agent = hb.Model(engine="compiled").add(Holder())
    with pytest.warns(UserWarning, match="their results can differ"):
        setattr(agent, name, given)
