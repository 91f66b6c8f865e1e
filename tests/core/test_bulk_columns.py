import enum
import tracemalloc

import numpy as np
import polars as pl
import pytest

import hubbub as hb
from hubbub.core import agentset


class State(enum.Enum):
    WELL = 1
    VERY_SICK = -1


@pytest.fixture
def model(engine):
    return hb.Model(seed=1, engine=engine)


class Mixed(hb.Agent):
    count: int
    state: State
    home: tuple[int, float]
    score: float | None


def test_columns_of_any_type_are_added_and_set(model):
    states, homes = [State.VERY_SICK, State.WELL], np.array([[1, 2], [3, 4]])
    pair = model.add_many(Mixed, 2, count=range(2), state=states, home=homes, score=homes[0])
    found = [(each.count, each.state, each.home, each.score) for each in pair]
    assert repr(found) == repr([(0, states[0], (1, 2.0), 1.0), (1, states[1], (3, 4.0), 2.0)])
    pair.set("state", pair.column("state")[::-1])
    pair.set("score", [None, 3])
    assert (pair.column("state").tolist(), pair.column("score").tolist()) == (
        states[::-1],
        [None, 3],
    )
    with pytest.raises(hb.HubbubError, match="cannot hold"):
        pair.set("home", homes / 2)


def crowd(model, size):
    draws = np.random.default_rng(1)
    return model.add_many(
        Mixed,
        size,
        count=draws.integers(2**62, size=size),
        state=State.WELL,
        home=(0, 0.5),
        score=draws.normal(size=size),
    )


class Saver(hb.Agent):
    wealth: float


def test_work_in_pieces_gives_the_same_bits_as_in_one(engine, monkeypatch):
    def answers():
        model = hb.Model(seed=1, engine=engine)
        mixed = crowd(model, 100)
        savers = model.add_many(Saver, 100, wealth=mixed.column("score"))
        for each in model.agents.where(lambda each: each.id % 7 == 0 or 20 < each.id < 60):
            each.remove()
        mixed.set("home", np.arange(2 * len(mixed)).reshape(-1, 2))
        mixed.set("state", State.VERY_SICK)
        some = mixed.where(lambda each: each.id % 2)
        some.set("count", some.column("count") // 3)
        asked = [(mixed, "count"), (some, "home"), (mixed, "score"), (savers, "wealth")]
        ways = ("column", "sum", "mean", "min", "max")
        found = [getattr(agents, way)(field) for agents, field in asked for way in ways]
        return [np.asarray(each).tolist() for each in found], model.fingerprint()

    whole = answers()
    monkeypatch.setattr(agentset, "PIECE", 8)
    assert answers() == whole


def test_aggregates_and_set_copy_no_whole_column(monkeypatch):
    monkeypatch.setattr(agentset, "PIECE", 1000)
    savers = hb.Model(seed=1, engine="compiled").add_many(Saver, 100_000, wealth=1.0)
    wealth = 2 * savers.column("wealth")
    tracemalloc.start()
    try:
        savers.set("wealth", wealth)
        found = savers.mean("wealth"), savers.max("wealth")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == (2, 2)
    assert peak < wealth.nbytes / 4


class Villager(hb.Agent):
    age: int = 0

    def __init__(self, doubt, mood="calm"):
        super().__init__()
        self.doubt, self.mood = doubt, mood


class Elder(Villager):
    def __init__(self, *, rank: int, age=70, **others):
        super().__init__(**others)
        self.rank, self.age = rank, age


def attribute(agents, name):
    return [getattr(each, name) for each in agents]


@pytest.mark.parametrize(
    "column", [[1, 2, 3], range(1, 4), np.array([1, 2, 3], np.int8), pl.Series([1, 2, 3])]
)
def test_a_column_reaches_a_parameter_that_is_no_field(model, column):
    added = model.add_many(Villager, 3, doubt=column)
    assert repr(attribute(added, "doubt")) == "[1, 2, 3]"
    assert attribute(added, "mood") == ["calm"] * 3


@pytest.mark.parametrize("value", [0.5, None, "abc", (1, 2, 3), {"shared": 1}])
@pytest.mark.parametrize("mood", ["sour", ["a", "b", "c"]])
def test_anything_else_is_the_same_argument_for_all(model, value, mood):
    added = model.add_many(Villager, 3, doubt=value, mood=mood)
    assert all(each.doubt is value for each in added)


def test_fields_and_the_parameters_of_bases_mix(model):
    added = model.add_many(Elder, 2, rank=["high", 2], age=np.array([80, 90]), doubt=[0.5, 1])
    found = [(each.rank, each.age, each.doubt) for each in added]
    assert repr(found) == repr([("high", 80, 0.5), (2, 90, 1)])
    assert not model.add_many(Elder, 0, rank=[], doubt=1)


def test_setup_and_step_can_pass_parameters_alike_on_both_engines():
    class Village(hb.Model):
        def setup(self):
            self.add_many(Villager, 2, doubt=[0.1, 0.2])

        def step(self):
            self.add_many(Villager, 2, doubt=range(self.steps, self.steps + 2), mood="new")

    slow, fast = Village(seed=1), Village(seed=1, engine="compiled")
    for village in (slow, fast):
        village.run(2)
        assert attribute(village.agents, "doubt") == [0.1, 0.2, 1, 2, 2, 3]
    assert slow.fingerprint() == fast.fingerprint()


class Terse(hb.Agent):
    def __init__(self, size, /):
        super().__init__()


@pytest.mark.parametrize(
    ("cls", "given", "complaint"),
    [
        (Villager, {"dobut": 1}, "no field 'dobut', and its __init__ no such.*mean 'doubt'"),
        (Elder, {"rank": 1, "doubt": 1, "mod": 1}, "Did you mean 'mood'"),
        (Elder, {"rank": 1, "others": 1}, "no field 'others'"),
        (Villager, {"mood": "sour"}, r"Villager.__init__ needs a value for 'doubt'. Pass doubt="),
        (Villager, {"doubt": [1, 2, 3]}, "got 3 values for 2 agents"),
        (Villager, {"doubt": 1, "age": 5}, "does not take the field 'age'"),
        (Elder, {"rank": 1, "doubt": 1, "age": [1, 2.5]}, "declared as int"),
        (Terse, {"size": 1}, "only by position"),
        (Terse, {}, "only by position"),
    ],
)
def test_a_call_that_cannot_work_adds_nobody(model, cls, given, complaint):
    with pytest.raises(hb.InputError, match=complaint):
        model.add_many(cls, 2, **given)
    assert not model.agents


class Divider(hb.Agent):
    share: int = 0

    def __init__(self, parts):
        self.share = 12 // parts


def test_a_constructor_that_fails_for_the_last_adds_nobody(model):
    with pytest.raises(ZeroDivisionError):
        model.add_many(Divider, 3, parts=[1, 2, 0])
    assert not model.agents


def test_a_field_that_native_memory_refuses_for_the_last_adds_nobody():
    model = hb.Model(engine="compiled")
    with pytest.raises(hb.InputError, match="cannot hold"):
        model.add_many(Divider, 3, parts=[1, 2, 2.5])
    assert not model.agents


class Patient(hb.Agent):
    def __init__(self, dose: float, state: State, doctor: "Villager | None", note="", tag=None):
        self.given = dose, state, doctor, note, tag


def test_a_tables_columns_are_read_as_the_parameters_are_annotated(model, tmp_path):
    doctor = model.add(Villager(0), name="ann")
    path = tmp_path / "patients.csv"
    path.write_text("Name,Amount,State,Doctor,Note\na,2,very sick,ann,007\nb,0.5,well,,\n")
    added = model.add_from(Patient, path, dose="Amount", tag=range(2))
    expected = [(2.0, State.VERY_SICK, doctor, "007", 0), (0.5, State.WELL, None, "", 1)]
    assert repr(attribute(added, "given")) == repr(expected)
    assert attribute(added, "name") == ["a", "b"]


@pytest.mark.parametrize("frame", [dict, pl.DataFrame])
def test_a_parameter_with_no_annotation_takes_a_frames_own_values(model, frame):
    added = model.add_from(Villager, frame({"doubt": [1, 2]}), mood="sour")
    assert repr([(each.doubt, each.mood) for each in added]) == "[(1, 'sour'), (2, 'sour')]"


@pytest.mark.parametrize(
    ("table", "given", "complaint"),
    [
        ({"doubt": ["0.5"]}, {}, "Annotate the parameter.*`doubt: float`"),
        ({"mood": ["sour"]}, {}, "there is no column 'doubt'"),
        ({"doubt": [1], "mod": ["sour"]}, {}, "Did you mean 'mood'"),
        ({"doubt": [1]}, {"mod": "sour"}, "Did you mean 'mood'"),
        ({"doubt": [1]}, {"doubt": 2}, "both a column and an argument"),
    ],
)
def test_a_table_that_does_not_fit_the_parameters_adds_nobody(model, table, given, complaint):
    with pytest.raises(hb.InputError, match=complaint):
        model.add_from(Villager, table, **given)
    assert not model.agents
