"""The operators that a user's tuple, enum or event defines are run or refused, never ignored."""

import pytest

import hubbub as hb

SOURCE = """
import dataclasses

class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return Vector(self.y, self.x)

    def __lt__(self, other):
        return self.y < other.y

    def __bool__(self):
        return self.x != 0

class Near(NamedTuple):
    x: float

    def __eq__(self, other):
        return abs(self.x - other.x) < 0.5

class Rank(enum.IntEnum):
    FIRST = 1
    SECOND = 2

    def __lt__(self, other):
        return int(self.value) > int(other.value)

class Bid(hb.Event):
    size: int
    serial: int = dataclasses.field(default=0, compare=False)

    def __lt__(self, other):
        return self.size < other.size

class Clerk(hb.Agent):
    out: float = 0.0
    count: int = 0

    def step(self):
        a, b = Vector(1.0, 4.0), Vector(2.0, 3.0)
        {code}
"""


def run(load, code, engine):
    model = hb.Model(engine=engine)
    model.alert, model.spot = 0, (0.0, 0.0)
    clerk = model.add(load(SOURCE.format(code=code)).Clerk())
    model.run(1)
    return clerk


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a += 10 * -b; self.out = a.x + 100 * a[1]", 2431),
        ("self.out = min(a, b).x + 10 * sorted([a, b])[0].x + 100 * max(a, b).x", 222),
        ("self.out = (Rank.SECOND < Rank.FIRST) + 10 * (Bid(2) > Bid(1)) + Near(100.0).x", 111),
        ("self.out = (1 if Vector(0.0, 1.0) else 2) + (10 if a else 20)", 12),
    ],
)
def test_arithmetic_ordering_and_truth_are_the_users(load, engine, code, expected):
    assert run(load, code, engine).out == expected


@pytest.mark.parametrize(
    "code", ["Near(1.0) == Near(1.1)", "Near(1.0) in [Near(1.1)]", "Bid(1, 1) == Bid(1, 2)"]
)
def test_equality_is_the_users(load, code):
    slow, fast = (run(load, f"self.out = {code}", each).out for each in ("python", "compiled"))
    assert fast == slow


def test_a_class_that_native_memory_drops_is_warned_of(load):
    with pytest.warns(UserWarning, match="keeps the enum's member or the named tuple"):
        run(load, "self.count = Rank.FIRST", "compiled")


@pytest.mark.parametrize("value", ["Rank.FIRST if self.out == 0 else 0", "a"])
def test_an_attribute_with_no_annotation_keeps_the_class(load, value):
    name = "spot" if value == "a" else "alert"
    agents = [run(load, f"self.model.{name} = {value}", each) for each in ("python", "compiled")]
    slow, fast = (repr(getattr(each.model, name)) for each in agents)
    assert fast == slow
