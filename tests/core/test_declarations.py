"""Fields, parameters and metrics: what a class may declare, and what is refused."""

import dataclasses
import enum
import math
from typing import ClassVar, NamedTuple, Optional

import numpy as np
import pytest

import hubbub as hb


class Mood(enum.Enum):
    CALM = 1
    ANGRY = 2


class Point(NamedTuple):
    x: float
    y: float


class Citizen(hb.Agent):
    species: ClassVar[str] = "human"

    age: int
    wealth: float = 1
    awake: bool = True
    mood: Mood = Mood.CALM
    home: tuple[int, int] = (0, 0)
    goal: Point = Point(0.0, 0.0)
    debt: float | None = None
    friend: "Citizen | None" = None
    pet: Optional["Dog"] = None
    diary: list[str] = []


class Dog(hb.Agent):
    pass


class Elder(Citizen):
    age = 80
    wealth: float = 50.0
    pension: float = 2.0


class City(hb.Model):
    size: int = hb.param(40, low=10, high=500)
    tax: float = hb.param(0.1, low=0, high=1)
    drift = hb.param(0.5)
    counter: int = 0
    history: list[int] = []

    @hb.metric
    def total(self):
        return self.size


def test_fields_take_their_defaults_in_the_declared_type():
    citizen = Citizen(age=3)
    assert (citizen.age, citizen.awake, citizen.mood, citizen.debt) == (3, True, Mood.CALM, None)
    assert type(citizen.wealth) is float


def test_given_values_are_made_plain():
    citizen = Citizen(age=np.int32(3), wealth=2, awake=np.True_, home=[1, 2], goal=(1, 2))
    values = citizen.age, citizen.wealth, citizen.awake, citizen.home, citizen.goal
    assert values == (3, 2.0, True, (1, 2), Point(1.0, 2.0))
    assert list(map(type, values)) == [int, float, bool, tuple, Point]


def test_every_kind_of_field_reads_back_after_adding(engine):
    model = hb.Model(engine=engine)
    dog, ann = model.add(Dog()), model.add(Citizen(age=1))
    given = {"age": -(2**63), "wealth": 0.1, "awake": False, "mood": Mood.ANGRY, "home": (3, 4)}
    given |= {"goal": Point(0.5, 1.5), "debt": 0.0, "friend": ann, "pet": dog, "diary": ["x"]}
    bob = model.add(Citizen(**given))
    assert {name: getattr(bob, name) for name in given} == given
    assert isinstance(bob, Citizen)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("age", 1.5),
        ("age", "3"),
        ("age", None),
        ("wealth", "much"),
        ("awake", 2),
        ("mood", "CALM"),
        ("home", (1, 2, 3)),
        ("home", (0.5, 1)),
        ("debt", "none"),
        ("friend", Dog()),
        ("pet", Citizen(age=1)),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(field, value):
    with pytest.raises(hb.HubbubError, match=rf"Citizen\.{field} is declared as"):
        Citizen(**{"age": 1, field: value})


def test_a_missing_field_is_named(engine):
    with pytest.raises(hb.HubbubError, match="needs a value for 'age'"):
        Citizen()
    with pytest.raises(hb.HubbubError, match="needs a value for 'age'"):
        hb.Model(engine=engine).add_many(Citizen, 2)


def test_a_misspelt_field_suggests_the_right_one():
    with pytest.raises(hb.HubbubError, match="Did you mean 'wealth'"):
        Citizen(age=1, welth=2)


def test_a_class_variable_is_no_field():
    with pytest.raises(hb.HubbubError, match="no field 'species'"):
        Citizen(age=1, species="cat")


def test_a_mutable_default_is_never_shared(engine):
    model = hb.Model(engine=engine)
    first, *others = [*model.add_many(Citizen, 2, age=1), model.add(Citizen(age=1))]
    first.diary.append("secret")
    assert [other.diary for other in others] == [[], []]
    City().history.append(1)
    assert City().history == []


def test_a_subclass_may_give_a_field_a_new_default(engine):
    model = hb.Model(engine=engine)
    for elder in [model.add(Elder()), *model.add_many(Elder, 1)]:
        assert (elder.age, elder.wealth, elder.pension, elder.awake) == (80, 50.0, 2.0, True)
    assert Citizen(age=1).wealth == 1
    with pytest.raises(hb.HubbubError, match="declared as int"):
        Elder(age=0.5)


def test_string_annotations_may_name_local_and_later_classes():
    class Size(enum.Enum):
        SMALL = 1

    class Hen(hb.Agent):
        eggs: "int" = 0
        size: "Size" = Size.SMALL
        chick: "Chick | None" = None
        limit: "ClassVar[int]" = 3

    class Chick(hb.Agent):
        pass

    assert isinstance(Hen(chick=Chick()).chick, Chick)
    for wrong in ({"eggs": 0.5}, {"size": 1}, {"chick": Hen()}, {"limit": 4}):
        with pytest.raises(hb.HubbubError):
            Hen(**wrong)


def test_an_annotation_that_cannot_be_resolved_holds_anything():
    class Planner(hb.Agent):
        plan: "only_for_type_checkers.Plan"  # noqa: F821

    assert Planner(plan="go").plan == "go"


def test_a_class_made_by_exec_has_its_fields():
    scope = {"hb": hb}
    exec("class Cow(hb.Agent):\n    milk: float = 1.0", scope)
    assert scope["Cow"](milk=2).milk == 2.0


def test_a_constructor_of_ones_own_must_set_every_field(engine):
    class Doubler(hb.Agent):
        value: int

        def __init__(self, half=None):
            super().__init__()
            if half is not None:
                self.value = 2 * half

    model = hb.Model(engine=engine)
    assert model.add(Doubler(4)).value == 8
    with pytest.raises(hb.HubbubError, match="needs a value for 'value'"):
        model.add(Doubler())


def test_parameters_have_defaults_and_can_be_given():
    assert (City().size, City().tax, City().drift) == (40, 0.1, 0.5)
    city = City(size=np.int64(10), tax=1)
    assert (city.size, type(city.size), city.tax, type(city.tax)) == (10, int, 1.0, float)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("size", 9, "from 10 to 500, not 9"),
        ("size", 501, "from 10 to 500, not 501"),
        ("size", 20.5, "declared as int"),
        ("tax", math.nan, "from 0 to 1, not nan"),
        ("drift", math.nan, "a number, not nan"),
        ("drift", "left", "declared as float"),
    ],
)
def test_a_bad_parameter_is_refused_when_given_and_when_assigned(name, value, message):
    with pytest.raises(hb.HubbubError, match=message):
        City(**{name: value})
    city = City()
    with pytest.raises(hb.HubbubError, match=message):
        setattr(city, name, value)
    assert getattr(city, name) == getattr(City(), name)


def test_a_subclass_default_keeps_the_bounds():
    class Village(City):
        size = 12

    assert (Village().size, Village(size=13).size, City().size) == (12, 13, 40)
    with pytest.raises(hb.HubbubError, match="from 10 to 500"):
        Village(size=5)
    with pytest.raises(hb.HubbubError, match="from 10 to 500"):

        class Hamlet(City):
            size = 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sise": 3}, "Did you mean 'size'"),
        ({"sede": 3}, "Did you mean 'seed'"),
        ({"counter": 3}, r"hb\.param"),
        ({"engine": "compield"}, "Did you mean 'compiled'"),
        ({"schedule": "sequencial"}, "Did you mean 'sequential'"),
        ({"seed": 1.5}, "whole number"),
        ({"record_every": -1}, "whole number"),
        ({"record": 5}, "Name a class and a field"),
    ],
)
def test_a_bad_option_names_the_cure(given, message):
    with pytest.raises(hb.HubbubError, match=message):
        City(**given)


def test_a_subclass_may_set_the_default_of_an_option():
    class Orderly(hb.Model):
        schedule = "sequential"
        seed: int = 7

    assert (Orderly().schedule, Orderly().seed) == ("sequential", 7)
    assert (Orderly(schedule="random").schedule, Orderly(seed=0).seed) == ("random", 0)


@pytest.mark.parametrize(
    ("base", "name"),
    [
        *((hb.Agent, name) for name in ("id", "name", "model", "pos", "random", "step", "send")),
        *((hb.Model, name) for name in ("agents", "steps", "time", "run", "memory", "log")),
    ],
)
def test_a_field_or_metric_may_not_reuse_a_framework_name(base, name):
    for body in ({"__annotations__": {name: int}}, {name: hb.metric(lambda self: 0)}):
        with pytest.raises(hb.HubbubError, match=rf"Clash\.{name} reuses a name"):
            type("Clash", (base,), body)


def test_a_parameter_may_not_reuse_the_name_of_an_option():
    with pytest.raises(hb.HubbubError, match="reuses a name"):
        type("Clash", (hb.Model,), {"seed": hb.param(1)})


@pytest.mark.parametrize(
    ("base", "name"), [(hb.Model, "steps"), (hb.Model, "agents"), (hb.Agent, "pos")]
)
def test_a_class_attribute_may_not_hide_what_the_framework_keeps(base, name):
    with pytest.raises(hb.HubbubError, match="reuses a name"):
        type("Clash", (base,), {name: 100})


def test_a_field_and_a_metric_may_not_share_a_name():
    with pytest.raises(hb.HubbubError, match="both a field and a method"):

        class Same(hb.Model):
            happy: float = 0.0

            @hb.metric
            def happy(self):  # noqa: F811
                return 1

    with pytest.raises(hb.HubbubError, match="both a field and a method"):

        class Inherited(City):
            total: int = 0


def test_names_added_to_the_framework_later_yield_to_the_users():
    class Late(hb.Model):
        results_so_far: int = 5

    assert Late().run(0).metrics.height == 1


@pytest.mark.parametrize("name", ["seed", "engine", "agents", "steps", "random", "total"])
def test_what_a_model_keeps_cannot_be_assigned(name):
    with pytest.raises(hb.HubbubError, match=name):
        setattr(City(), name, 1)


@pytest.mark.parametrize("name", ["id", "name", "pos"])
def test_what_an_agent_is_given_cannot_be_assigned(engine, name):
    with pytest.raises(hb.HubbubError, match=name):
        setattr(hb.Model(engine=engine).add(Dog()), name, 1)


def test_misplaced_declarations_are_refused():
    with pytest.raises(hb.HubbubError, match="belongs on the model"):
        type("Wrong", (hb.Agent,), {"speed": hb.param(1)})
    with pytest.raises(hb.HubbubError, match="plain method"):
        hb.metric(property(lambda self: 1))


def test_an_agent_may_not_be_a_dataclass():
    @dataclasses.dataclass
    class Record(hb.Agent):
        value: int = 0

    with pytest.raises(hb.HubbubError, match="@dataclass"):
        hb.Model().add(Record())


def test_a_model_that_skips_the_base_constructor_is_told_so():
    class Forgetful(hb.Model):
        def __init__(self):
            self.size = 3

    with pytest.raises(hb.HubbubError, match=r"super\(\).__init__"):
        Forgetful().run(1)


def test_an_event_is_a_frozen_record():
    class Bid(hb.Event):
        amount: int

    assert Bid(3) == Bid(amount=3) != Bid(4)
    with pytest.raises(AttributeError):
        Bid(3).amount = 4
