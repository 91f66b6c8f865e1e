"""Sets of agents: who is in them, in which order, and what they can tell."""

import enum
import math
import random
from collections import Counter

import numpy as np
import pytest

import hubbub as hb


class Coat(enum.Enum):
    PLAIN = 1
    SPOTTED = 2


class Pet(hb.Agent):
    age: int = 0
    weight: float = 0.0
    fed: bool = False
    coat: Coat = Coat.PLAIN
    spot: tuple[float, float] = (0.0, 0.0)

    @property
    def months(self):
        return 12 * self.age


class Cat(Pet):
    lives: int = 9


class Kitten(Cat):
    pass


class Fish(hb.Agent):
    age: float = 0.5


@pytest.fixture
def home(engine):
    model = hb.Model(seed=1, engine=engine)
    model.add(Pet(age=5, weight=1.5), name="rex")
    model.add(Cat(age=3, weight=4.0, fed=True, coat=Coat.SPOTTED), name="tom")
    model.add(Fish())
    model.add(Kitten(age=1, weight=0.5, spot=(1.0, 2.0)), name="tomkin")
    return model


def ids(agents):
    return [agent.id for agent in agents]


def test_sets_are_ordered_by_id_and_narrow_in_any_order(home):
    agents = home.agents
    assert (ids(agents), len(agents)) == ([0, 1, 2, 3], 4)
    assert ids(agents.of(Pet)) == [0, 1, 3]
    assert (
        ids(agents.of(Cat)) == ids(agents.of(Pet).of(Cat)) == ids(agents.of(Cat).of(Pet)) == [1, 3]
    )
    assert ids(agents.of((Kitten, Fish))) == [2, 3]
    assert ids(agents.of(Cat).of(Fish)) == []
    assert ids(agents.named("tom")) == [1, 3]
    assert ids(agents.where(lambda agent: agent.age < 4).of(Pet).named("kin")) == [3]


def test_agents_are_found_by_name(home):
    agents = home.agents
    assert (agents["tom"].id, agents["Fish#2"].id) == (1, 2)
    assert agents["tom"] is agents.of(Cat)["tom"]
    assert "rex" in agents
    assert agents["rex"] not in agents.of(Cat)
    assert "Pet#0" not in agents
    assert Cat() not in agents
    assert hb.Model().add(Cat()) not in agents


def test_a_name_that_is_not_there_is_explained(home):
    home.remove("rex")
    for name, message in [("tomm", "Did you mean 'tom'"), ("rex", "removed"), (0, "by name")]:
        with pytest.raises(hb.HubbubError, match=message):
            home.agents[name]
    with pytest.raises(KeyError, match="not in this set"):
        home.agents.of(Fish)["tom"]


@pytest.mark.parametrize("wrong", ["Cat", [Cat, Fish], Cat()])
def test_of_takes_only_classes(home, wrong):
    with pytest.raises(hb.HubbubError, match="class of agents"):
        home.agents.of(wrong)


def test_groups_come_in_order_of_first_appearance(home):
    groups = home.agents.of(Pet).group_by("coat")
    assert [(key, ids(group)) for key, group in groups.items()] == [
        (Coat.PLAIN, [0, 3]),
        (Coat.SPOTTED, [1]),
    ]
    assert ids(home.agents.group_by(type)[Cat]) == [1]


def test_a_subset_loses_the_removed_and_gains_no_newborns(home):
    everyone, litter = home.agents, home.add_many(Kitten, 2)
    cats, young = everyone.of(Cat), everyone.where(lambda agent: agent.age < 2)
    home.add(Kitten())
    home.remove("Kitten#4")
    assert ids(everyone) == [0, 1, 2, 3, 5, 6]
    assert (ids(litter), ids(cats), ids(young)) == ([5], [1, 3, 5], [2, 3, 5])
    assert (len(litter), len(cats), len(young)) == (1, 3, 3)
    assert ids(cats.of(Kitten)) == [3, 5]


def test_adding_and_removing_are_safe_inside_a_loop(home):
    seen = []
    for agent in home.agents:
        seen.append(agent.id)
        home.add(Fish())
        home.remove("tom")
        agent.remove()
    assert (seen, ids(home.agents)) == ([0, 2, 3], [4, 5, 6])


def test_columns_have_the_type_of_their_field(home):
    pets = home.agents.of(Pet)
    expected = {
        "id": ("i", [0, 1, 3]),
        "age": ("i", [5, 3, 1]),
        "weight": ("f", [1.5, 4.0, 0.5]),
        "fed": ("b", [False, True, False]),
        "coat": ("O", [Coat.PLAIN, Coat.SPOTTED, Coat.PLAIN]),
        "spot": ("f", [[0, 0], [0, 0], [1, 2]]),
        "months": ("i", [60, 36, 12]),
        "name": ("O", ["rex", "tom", "tomkin"]),
    }
    for field, (kind, values) in expected.items():
        column = pets.column(field)
        assert (column.dtype.kind, column.tolist()) == (kind, values)
    assert home.agents.column("age").tolist() == [5, 3, 0.5, 1]


def test_a_column_is_a_copy(home):
    home.agents.of(Pet).column("age")[:] = 99
    assert home.agents["rex"].age == 5


def test_a_field_that_someone_lacks_is_explained(home):
    with pytest.raises(hb.HubbubError, match="Did you mean 'weight'"):
        home.agents.of(Pet).mean("wieght")
    with pytest.raises(hb.HubbubError, match=r"Fish has no field 'weight'.*\.of\(cls\)"):
        home.agents.sum("weight")
    with pytest.raises(hb.HubbubError, match="Did you mean 'weight'"):
        hb.Model().agents.of(Pet).mean("wieght")


def test_summaries_are_plain_numbers(home):
    pets = home.agents.of(Pet)
    found = [pets.sum("age"), pets.sum("fed"), pets.mean("weight"), pets.min("age")]
    assert found == [9, 1, 2.0, 1]
    assert list(map(type, found)) == [int, int, float, int]
    assert pets.max("weight") == 4.0
    assert pets.sum("spot").tolist() == [1, 2]


def test_a_summary_of_missing_values_says_how_to_leave_them_out(engine):
    class Patient(hb.Agent):
        fever: float | None = None

    patients = hb.Model(engine=engine).add_many(Patient, 3, fever=[38, None, 40])
    for summary in (patients.sum, patients.mean, patients.min, patients.max):
        with pytest.raises(hb.HubbubError, match="is not None"):
            summary("fever")
    assert patients.where(lambda agent: agent.fever is not None).mean("fever") == 39


def test_a_sum_of_whole_numbers_never_wraps(engine):
    assert hb.Model(engine=engine).add_many(Pet, 4, age=2**62).sum("age") == 2**64


def test_an_empty_set_has_a_sum_but_no_mean_or_extremes(engine):
    model = hb.Model(engine=engine)
    for nobody in (model.agents, model.agents.of(Pet), model.agents.named("x")):
        assert (bool(nobody), nobody.sum("age"), nobody.column("age").size) == (False, 0, 0)
        assert math.isnan(nobody.mean("age"))
        with pytest.raises(ValueError, match="empty set"):
            nobody.max("age")
        with pytest.raises(IndexError, match="no agents"):
            nobody.pick()


def test_a_list_or_array_is_a_column_and_anything_else_one_value(engine):
    model = hb.Model(engine=engine)
    pets = model.add_many(Pet, 2, age=[1, 2], weight=np.array([3, 4]), spot=(5, 6))
    assert [(pet.age, pet.weight, pet.spot) for pet in pets] == [(1, 3, (5, 6)), (2, 4, (5, 6))]
    pets.set("age", 7)
    pets.set("spot", np.array([[1, 2], [3, 4]]))
    pets.set("coat", [Coat.SPOTTED, Coat.PLAIN])
    assert [(pet.age, pet.spot, pet.coat) for pet in pets] == [
        (7, (1, 2), Coat.SPOTTED),
        (7, (3, 4), Coat.PLAIN),
    ]
    assert {type(pet.weight) for pet in pets} == {float}


@pytest.mark.parametrize("values", [[1, 2], [1, 2, 0.5], np.array([1, 2, 0.5]), "old"])
def test_a_bad_column_changes_nothing(home, values):
    with pytest.raises(hb.HubbubError, match=r"Pet\.age"):
        home.agents.of(Pet).set("age", values)
    with pytest.raises(hb.HubbubError, match=r"Pet\.age"):
        home.add_many(Pet, 3, age=values)
    assert home.agents.of(Pet).column("age").tolist() == [5, 3, 1]


def test_set_refuses_a_field_that_is_unknown_or_of_several_types(home):
    with pytest.raises(hb.HubbubError, match="Did you mean 'age'"):
        home.agents.set("agee", 1)
    with pytest.raises(hb.HubbubError, match="several types"):
        home.agents.set("age", 1)


def test_pick_and_sample_are_uniform_over_the_living(engine):
    model = hb.Model(seed=1, engine=engine)
    model.add_many(Fish, 100)
    cats = model.add_many(Cat, 6)
    len(cats)
    model.remove("Cat#102")
    picks = Counter(cats.pick().id for _ in range(2000))
    samples = [ids(cats.sample(2)) for _ in range(1000)]
    assert all(first < second for first, second in samples)
    for counts in (picks, Counter(id for sample in samples for id in sample)):
        assert set(counts) == {100, 101, 103, 104, 105}
        assert all(abs(count - 400) < 4 * math.sqrt(2000 * 0.2 * 0.8) for count in counts.values())
    with pytest.raises(ValueError, match="6 out of 5"):
        cats.sample(6)


@pytest.mark.parametrize("crowd", [5, 3000])
def test_pick_equals_a_choice_from_a_list_under_births_and_deaths(engine, crowd):
    model, twin, script = hb.Model(seed=5, engine=engine), hb.Model(seed=5), random.Random(1)
    first = model.add_many(Cat, crowd)
    living = [(agent, Cat) for agent in first]
    odd = model.agents.where(lambda agent: agent.id % 2)
    for _ in range(400):
        for _ in range(script.choice([0, 1, 1, 2, 30])):
            if script.random() < 0.45 or not living:
                cls = script.choice([Cat, Kitten, Fish])
                living.append((model.add(cls()), cls))
            else:
                living.pop(script.randrange(len(living)))[0].remove()
        if script.random() < 0.1:
            model.run(1)
        agents, belongs = script.choice(
            [
                (model.agents, lambda agent, cls: True),
                (model.agents.of(Cat), lambda agent, cls: cls is not Fish),
                (model.agents.of(Fish), lambda agent, cls: cls is Fish),
                (first, lambda agent, cls: agent.id < crowd),
                (odd, lambda agent, cls: agent.id < crowd and agent.id % 2),
            ]
        )
        expected = [agent for agent, cls in living if belongs(agent, cls)]
        assert len(agents) == len(expected)
        if expected:
            assert agents.pick() is twin.random.choice(expected)
        assert list(agents) == expected


def test_a_set_that_lay_unused_through_many_deaths_is_still_right(engine):
    model = hb.Model(engine=engine)
    cats = model.add_many(Cat, 3000)
    chosen = cats.where(lambda cat: cat.id % 500 == 0)
    for cat in cats.where(lambda cat: cat.id % 1000):
        cat.remove()
    model.run(2)
    model.add_many(Cat, 3000)
    model.remove("Cat#1000")
    assert ids(cats) == ids(chosen) == [0, 2000]


class Duel(hb.Event):
    victim: int


class Duellist(hb.Agent):
    def step(self):
        victim = self.model.agents.pick()
        self.log(Duel(victim.id))
        if self.random.random() < 0.9:
            self.model.add(Duellist())
        victim.remove()


def test_picks_in_turns_find_only_the_living_and_agree_between_engines():
    logs = []
    for engine in ("python", "compiled"):
        model = hb.Model(seed=1, engine=engine)
        model.add_many(Duellist, 2000)
        logs.append(model.run(8).events[Duel])
        victims = logs[-1]["victim"].to_list()
        assert sorted(victims + ids(model.agents)) == list(range(len(victims) + len(model.agents)))
    assert logs[0].equals(logs[1])
    assert logs[0].height > 5000
