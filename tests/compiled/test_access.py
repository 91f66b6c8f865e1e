"""Machine code reads and writes agents for Python code just as the Python code does."""

import enum
import gc
import math
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import numpy as np
import pytest

import hubbub as hb
from hubbub.compiled import access, proxies

pytestmark = pytest.mark.skipif(not access.IS_POSSIBLE, reason="this Python has other objects")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(access, "patience", 0)


class Mood(enum.IntEnum):
    CALM, WILD = 1, 2


class Spot(NamedTuple):
    x: int
    weight: float | None


class Other(hb.Agent):
    pass


class Holder(hb.Agent):
    whole: int = 0
    real: float = 0.0
    flag: bool = False
    mood: Mood = Mood.CALM
    friend: "Holder | None" = None
    pair: tuple[int, float] = (0, 0.0)
    spot: Spot | None = None
    goal: int | None = None
    anything: object = None
    rate = 0.5

    def __init__(self):
        super().__init__()
        self.count, self.mixed, self.text, self.peer, self.items = 0, 0, "a", None, []
        self.scalar, self.both, self.anything, self.loose = np.float64(1), (1, "a"), [], 0

    def step(self):
        self.count += len(self.items) + (self.text == "a") + self.both[0] + (self.scalar > 0)
        self.mixed = 0.5 if self.count > 9 else self.count > 5 or 1
        if self.count < 0:
            self.peer, self.anything, self.rate = self, 1, 0.25


FIELDS = [*Holder._declared.fields]
NAMES = [*FIELDS, "count", "mixed", "text", "peer", "items", "scalar", "both", "rate"]
NAMES += ["loose", "new", "step", "pos", "id"]
VALUES = [0, -7, 2**40, -(2**63), 2**63, 2**53 + 1, 1.5, -0.0, math.nan, True, False, None, "a"]
VALUES += ["other", Mood.WILD, (1, 2), (3, 2.5), (1.5, 1), (4, "b"), (1,), [1, 2.0], Spot(1, None)]
VALUES += [Spot(2, 3), np.float64(2.5), np.int64(3), np.float32(1), np.True_]


def holders(count=3, **options):
    model = hb.Model(seed=1, engine="compiled", **options)
    model.grid = hb.Grid(4, 4)
    for number in range(count):
        model.grid.place(model.add(Holder()), (number % 4, 1))
    model.add(Other())
    model.run(1)
    return model


def outcome(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
    return type(result).__name__, repr(result), [(each.filename, each.lineno) for each in caught]


def trials(name):
    found, strangers = [], [next(iter(holders().agents)), Holder()]
    for place in range(len(VALUES) + 4):
        model = holders()  # a new one, as a value that does not fit takes the columns away
        first, second, _, other = model.agents
        usual, value = getattr(second, name, 0), [*VALUES, second, other, *strangers][place]
        outcome(setattr, second, name, usual)  # so that it has been taught
        for each in (value, None, usual):
            found += [outcome(setattr, first, name, each), outcome(getattr, first, name)]
            columns = chain(*model._engine.fields._columns.values())
            found.append([repr(column.array[1]) for column in columns])
    return found


@pytest.mark.parametrize("name", NAMES)
def test_any_value_fares_as_it_does_in_python(name, monkeypatch):
    quickly = trials(name)
    monkeypatch.setattr(access, "IS_POSSIBLE", False)
    assert quickly == trials(name)


def use(model):
    for agent in model.agents.of(Holder):
        agent.friend = agent.peer = agent
        agent.spot, agent.anything = Spot(1000, 2.0), model.grid
        for name in NAMES[:-5]:
            setattr(agent, name, getattr(agent, name))
        agent.loose += 1
        model.grid.move(agent, agent.pos)
        assert not agent.removed
        assert agent in model.grid.agents_at(agent.pos)
        assert model.grid.neighbors(agent)
        assert agent.random.random() < agent.random.randrange(1, 5)


def test_the_usual_never_reaches_python():
    model, called = holders(), set()
    use(model)
    use(model)
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code))
    try:
        use(model)
    finally:
        sys.setprofile(None)
    ours = {code.co_name for code in called if code.co_filename == proxies.__file__}
    assert ours <= {"__init__", "random", "_below"}


def test_nothing_leaks():
    model = holders()
    agent = next(iter(model.agents))
    watched = [model, agent, agent.items, agent.text, Mood.CALM, Spot, type(agent), model.grid]

    def counts():
        for _ in range(300):
            use(model)
        gc.collect()
        return sys.getallocatedblocks(), [*map(sys.getrefcount, watched)]

    (blocks, before), (more, after) = [counts() for _ in range(3)][1:]
    assert before == after
    assert more - blocks < 100
    gone = weakref.ref(model)
    watched.clear()
    model = agent = None
    gc.collect()
    assert gone() is None


def test_an_attribute_that_is_not_set_is_the_classs_or_missing():
    agent = next(iter((model := holders()).agents))
    use(model)
    del agent.count, agent.items
    for _ in range(3):
        assert not hasattr(agent, "count") and not hasattr(agent, "items")
        assert type(agent).rate == 0.5
    fresh = model.add(Holder())
    assert [fresh.rate, fresh.rate, fresh.count] == [0.5, 0.5, 0]


def test_a_removed_agent_never_sees_the_next_one_in_its_row():
    class Plain(hb.Agent):
        whole: int = 0

    model = hb.Model(engine="compiled")
    old, _ = model.add_many(Plain, 2)
    old.whole += 1
    old.whole += 1
    old.random.random()
    old.remove()
    assert old.whole == 2
    model.run(2)
    new = model.add(Plain(whole=7))
    assert new._ref & 0xFF == old._ref & 0xFF
    for deed in (lambda: old.whole, lambda: setattr(old, "whole", 1), old.random.random):
        with pytest.raises(hb.HubbubError, match="removed in an earlier step"):
            deed()
    assert (old.removed, old.pos, new.whole, list(model.agents)[-1]) == (True, None, 7, new)


def test_a_class_that_changes_is_checked_again():
    class Late(hb.Agent):
        pass

    model = hb.Model(engine="compiled")
    agent = model.add(Late())
    for agent.size in range(3):
        agent.cost = 1
    Late.cost = lambda self: 2
    with pytest.raises(hb.HubbubError, match="shared by the class"):
        agent.cost = 1
    Late.__setattr__ = lambda self, name, value: object.__setattr__(self, name, 2 * value)
    agent.size = 4
    assert agent.size == 8


def test_adding_one_at_a_time_agrees_with_the_python_engine(agree):
    class Town(hb.Model):
        def setup(self):
            self.grid, self.river = hb.Grid(40, 40, torus=True), hb.Continuous(9, 9)
            self.roads = hb.Network([("a", "b")])
            self.step_finished()

        def step_finished(self):
            for number in range(700):  # so the columns move
                new = Holder()
                new.whole, new.mixed, new.text = number, number % 3 or 0.5, f"t{number % 9}"
                self.add(new, f"{self.steps}/{number}" if number % 50 == 0 else None)
                space = (self.grid, self.river, self.roads)[number % 3]
                space.place(new, space.random_position())
            for agent in self.agents:
                agent.real += agent.random.random() + len(repr((agent.pos, agent.name)))
                if agent.random.randrange(10) == 0:
                    agent.remove()

    model = agree(Town, 3)
    placed = model.grid.agents_at(next(a.pos for a in model.agents if a.whole == 0))[0]
    model.river.place(placed, (1, 1))
    assert "several spaces" in outcome(getattr, placed, "pos")[1]


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
def test_another_thread_reads_whole_values_while_the_columns_move(schedule):
    class Cell(hb.Agent):
        pair: tuple[int, int] = (0, 0)

        def step(self):
            self.pair = self.pair[0] + 1, self.pair[1] - 1
            if self.random.random() < 0.1:
                self.model.add(Cell())

    model = hb.Model(seed=1, engine="compiled", schedule=schedule, record_every=0)
    first = list(model.add_many(Cell, 100))
    model.run(1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(model.run, 70)
        while not running.done():
            assert not any(sum(cell.pair) for cell in first)
        running.result()
    assert {cell.pair for cell in first} == {(71, -71)}


def test_a_class_with_other_objects_stays_with_python():
    class Mortal(hb.Agent):
        whole: int = 1

        def __del__(self):
            pass

    model = hb.Model(engine="compiled")
    model.add_many(Mortal, 3)
    for _ in range(2):
        for agent in model.agents:
            agent.whole += 1
    assert model.agents.sum("whole") == 9


def test_a_small_model_compiles_none_of_it(monkeypatch):
    monkeypatch.setattr(access, "patience", 20_000)
    use(model := holders())
    assert not model._engine.access.is_open
