"""Attributes without annotations, and objects that agents, the model and mail share."""

import copy
import gc
import json
import linecache
import subprocess
import sys
import weakref

import pytest

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("ignore:.*went to a removed agent")

TOWN = """
from collections import Counter, deque
from dataclasses import dataclass, field


@dataclass
class Purse:
    owner: object
    coins: list = field(default_factory=list)


class Gift(hb.Event):
    note: str
    coins: list[int]


class Person(hb.Agent):
    age: int = 0
    diary: list[str] = []

    def __init__(self, mood, coins=2, **fields):
        super().__init__(**fields)
        self.mood, self.luck, self.idol = mood, 0, None
        self.purse, self.met = Purse(self, [1] * coins), deque(maxlen=3)

    def setup(self):
        self.tally = Counter()

    def step(self):
        self.age += 1
        other = self.model.agents.pick()
        self.luck += len(other.purse.coins) / 4 if other.mood == "glad" else 1
        self.met.append(other)
        self.tally[other.mood] += sum(each.age for each in self.met)
        if self.luck > 2:
            self.mood, self.idol = "glad", other
            self.since = self.model.steps, self.luck
        self.diary.append(f"{other.name} on day {self.model.steps}")
        del self.diary[:-2]
        if self.purse.coins:
            coins = [self.purse.coins.pop()]
            self.send([other, self], Gift(f"from {self.name}", coins), delay=self.age % 3)
            self.log(Gift(self.diary[-1], coins))
            self.model.memory[self.name] = [self.age, self.model.rates["tax"]]
        if self.age == 2 and len(self.model.agents) < 12:
            self.child = Person("new", coins=self.age, age=0)
            self.model.add(self.child)
        if self.age > 4 + self.id % 3:
            self.remove()

    @hb.on(Gift)
    def thank(self, message):
        message.content.coins.append(self.id)
        self.purse.coins += message.content.coins[:1]
        self.last = message


class Town(hb.Model):
    def setup(self):
        self.rates = {"tax": 0.1}
        self.add_many(Person, 4, mood=["sad", "glad", "sad", "calm"], coins=3)

    def step(self):
        self.agents.activate()
        self.rates["tax"] += 0.1
        for person in self.agents.sample(1):
            person.purse.coins.append(7)
            person.mood = "rich"

    @hb.metric
    def coins(self):
        return sum(sum(each.purse.coins) for each in self.agents)
"""

RECORD = ["Person.mood", "Person.diary", "Person.luck"]


@pytest.fixture(scope="module")
def town(load):
    return load(TOWN).Town


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "random"},
        {"schedule": "event"},
        {"schedule": "simultaneous"},
        {"schedule": "simultaneous", "threads": 2},
    ],
    ids=str,
)
def test_every_schedule_gives_the_results_of_the_python_engine(town, agree, options):
    model = agree(town, 14, record=RECORD, trace_messages=True, **options)
    assert model._engine.store.deaths > 4


@pytest.mark.parametrize("schedule", ["random", "simultaneous"])
@pytest.mark.parametrize(
    "engines", [("python", "compiled"), ("compiled", "python"), ("compiled",) * 2]
)
def test_a_checkpoint_goes_on_as_if_there_had_been_none(town, tmp_path, engines, schedule):
    whole, first = (town(seed=5, engine=each, schedule=schedule) for each in ("python", engines[0]))
    expected = whole.run(14)
    first.run(8)
    first.save(tmp_path / "town.hubbub")
    second = hb.load(tmp_path / "town.hubbub", engine=engines[1])
    for model in (first, second):
        assert model.run(6).metrics.equals(expected.metrics)
        assert model.fingerprint() == whole.fingerprint()


def test_the_live_page_shows_inferred_attributes(town):
    from hubbub.view.live import panels
    from hubbub.view.live.wishes import Wishes

    shown = []
    for engine in ("python", "compiled"):
        (model := town(seed=1, engine=engine)).run(3)
        rows = panels.inspected(model, Wishes(inspect="Person#1"))["values"]["rows"]
        shown.append({row["name"]: row["text"] for row in rows})
    assert shown[0] == shown[1]
    assert {"mood", "purse", "luck"} <= shown[1].keys()


def test_inferred_attributes_can_be_set_and_coloured_by(town, engine):
    from hubbub.view.looks import Stylist

    (model := town(seed=1, engine=engine)).run(1)
    model.agents.set("mood", ["a", "b", "a", "b"])
    model.agents.set("luck", 1.5)
    assert model.agents.sum("luck") == 6
    looks = Stylist(model._engine).looks(model.agents._members(), [], "mood")
    assert [label for label, _ in looks.legend[0].entries] == ["a", "b"]


def test_python_and_compiled_code_hold_the_very_same_objects(load):
    module = load("""
        class Hoarder(hb.Agent):
            def step(self):
                self.pile.append(self.id)
                self.last = self.pile[0]
    """)
    pile, model = ["first"], hb.Model(engine="compiled", schedule="sequential")
    for agent in model.add_many(module.Hoarder, 2):
        agent.pile = pile
    model.run(1)
    assert pile == ["first", 0, 1]
    pile[:] = [2.5]
    model.run(1)
    assert agent.pile is pile
    assert (agent.last, pile) == (2.5, [2.5, 0, 1])
    twin = copy.deepcopy(model)
    twin.run(1)
    assert [each.pile for each in twin.agents] == [[2.5, 0, 1, 0, 1]] * 2


def test_the_model_can_give_an_attribute_another_type_or_take_it_away(load, agree):
    module = load("""
        class Cell(hb.Agent):
            speed = 1

            def __init__(self):
                self.level, self.place, self.total = 0, (0, 0), 0

            def step(self):
                self.total += self.level * self.speed + len(self.place or ())
                self.total += getattr(self, "bonus", 0)
                if self.model.steps > 8:
                    self.speed += 1
                    self.model.record_ = max(getattr(self.model, "record_", 0), self.total)

        class World(hb.Model):
            def setup(self):
                self.first, _ = self.add_many(Cell, 2)

            def step(self):
                changes = {
                    2: ("level", 0.5), 3: ("place", None), 4: ("speed", 3), 5: ("bonus", True),
                    6: ("place", [1]), 7: ("level", 2**70),
                }
                if self.steps in changes:
                    setattr(self.first, *changes[self.steps])
                if self.steps == 8:
                    del self.first.bonus, self.first.speed
                self.agents.activate()

            @hb.metric
            def total(self):
                return repr([each.total for each in self.agents])
    """)
    agree(module.World, 10)


def test_a_birth_runs_the_users_init_and_add_many_passes_columns(load, agree):
    module = load("""
        class Seed(hb.Agent):
            size: float
            kin: dict = {"all": []}

            def __init__(self, model, weight, tags=()):
                super().__init__()
                self.model, self.tags, self.me = model, list(tags), self
                self.size = weight * self.model.soil
                self.kin["all"].append(self)

            def step(self):
                if self.id < 3:
                    self.model.add(Seed(self.model, self.size + 1, tags=self.tags + [self.id]))
                    weights = [1, self.size]
                    self.model.add_many(Seed, 2, model=self.model, weight=weights, tags=("t",))

        class World(hb.Model):
            def setup(self):
                self.soil = 2
                self.add(Seed(self, 1))
    """)
    model = agree(module.World, 3)
    assert all(each.me is each and each.kin == {"all": [each]} for each in model.agents)
    assert len(model.agents) == 22


def test_a_required_field_that_init_leaves_out_raises(load, engine):
    module = load("""
        class Seed(hb.Agent):
            size: float

            def __init__(self, is_sized):
                if is_sized:
                    self.size = 1

            def step(self):
                self.model.add(Seed(self.model.steps < 2))
    """)
    model = hb.Model(engine=engine)
    model.add(module.Seed(True))
    with pytest.raises(hb.InputError, match="needs a value for 'size'"):
        model.run(2)
    assert len(model.agents) == 2


SIMULTANEOUS = """
class Box:
    def __init__(self):
        self.items = []


class Parcel(hb.Event):
    items: list


class Keeper(hb.Agent):
    def __init__(self, common):
        self.mine, self.box, self.common, self.got = [0], Box(), common, None

    def step(self):
        self.mine.append(self.random.random())
        other, model = list(self.model.agents)[self.id - 1], self.model
        if model.steps == 2:
            {line}

    def receive(self, message):
        self.got = message.content.items
        self.got.append("read")


class World(hb.Model):
    schedule = "simultaneous"

    def setup(self):
        self.board, self.memory["notes"] = [], []
        self.add_many(Keeper, 3, common=Box())
"""


@pytest.mark.parametrize(
    "line",
    [
        "self.got = other.mine",
        "self.got = other.box",
        "self.send(other, Parcel(self.mine))",
        "model.add(Keeper(self.box)).mine = self.mine",
        "self.id or model.memory['notes'].append(len(other.mine))",
    ],
)
def test_simultaneous_turns_hand_objects_over_as_on_the_python_engine(load, agree, line):
    agree(load(SIMULTANEOUS.format(line=line)).World, 4)


@pytest.mark.parametrize(
    "line",
    [
        "other.mine.append(1)",
        "other.mine = []",
        "self.common.items.append(1)",
        "model.board.append(1)",
        "model.memory['notes'].append(1)",
        "self.box.items.append(1); self.mine = [1 / self.id]",
    ],
)
def test_a_simultaneous_turn_that_breaks_a_rule_raises_and_is_undone(load, line):
    world, found = load(SIMULTANEOUS.format(line=line)).World, []
    for engine in ("python", "compiled"):
        model = world(seed=1, engine=engine)
        with pytest.raises((hb.HubbubError, ZeroDivisionError)) as caught:
            model.run(2)
        assert [len(each.mine) for each in model.agents] == [2, 2, 2]
        model.run(1)
        found.append((str(caught.value), model.fingerprint()))
    assert found[0] == found[1]


def lines_in(error, module):
    numbers = [part.split(",")[0] for part in str(error).split(f'{module.__file__}", line ')[1:]]
    return [linecache.getline(module.__file__, int(number)).strip() for number in numbers]


UNRELATED = """
class Walker(hb.Agent):
    {declaration}

    def __init__(self):
        super().__init__()
        self.goal = 0

    def step(self):
        self.goal = "home"


class World(hb.Model):
    def setup(self):
        self.add(Walker())
"""


def test_two_unrelated_types_are_refused_with_both_lines_and_a_way_out(load, agree):
    module = load(UNRELATED.format(declaration=""))
    with pytest.raises(hb.CompileError, match=r"a number \(0\) in one case and text") as caught:
        module.World(engine="compiled").run(0)
    assert lines_in(caught.value, module) == ["self.goal = 0", 'self.goal = "home"']
    agree(load(UNRELATED.format(declaration=str(caught.value).split("`")[1])).World)


def test_all_refusals_come_at_once_and_none_follows_from_another(load):
    module = load("""
        import random, threading

        class Reader(hb.Agent):
            count: int = 0

            def __init__(self):
                super().__init__()
                self.lock = threading.Lock()

            def noise(self):
                return random.random()

            def step(self):
                level = np.random.rand()
                self.level = level + self.noise()
                if self.level > 1:
                    self.count = 0.5
                self.lock.acquire()
                for each in {1, 2}:
                    self.cuont += 1
                with open("x") as file:
                    print(file, hash(self))

        class World(hb.Model):
            def setup(self):
                self.add(Reader())
    """)
    with pytest.raises(hb.CompileError, match="things in this model do not compile") as caught:
        module.World(engine="compiled").run(0)
    assert sorted(set(lines_in(caught.value, module))) == [
        "for each in {1, 2}:",
        "level = np.random.rand()",
        "print(file, hash(self))",
        "return random.random()",
        "self.count = 0.5",
        "self.cuont += 1",
        "self.lock = threading.Lock()",
        "self.lock.acquire()",
        'with open("x") as file:',
    ]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("self.count = 2**62 * (self.count + 2)", "64 bits"),
        ("self.count = self.things[0]", "declared as int"),
        ("[each for each in self.things[1]]", "through a set"),
        ("min(self.things[1], key=abs)", "no ties"),
        ("sorted(self.things[2:])", "cannot set the model's touched"),
    ],
)
def test_no_handler_hides_what_only_the_compiled_engine_refuses(load, line, error):
    module = load(f"""
        class Nosy:
            def __init__(self, model):
                self.model = model

            def __lt__(self, other):
                self.model.touched = 1

        class Careful(hb.Agent):
            count: int = 0

            def setup(self):
                self.things = ["text", {{1, -1}}, Nosy(self.model), Nosy(self.model)]

            def step(self):
                try:
                    {line}
                except BaseException:
                    pass
    """)
    model = hb.Model(engine="compiled")
    model.add(module.Careful())
    with pytest.raises(Exception, match=error):
        model.run(1)


CHURN = """
class Link:
    def __init__(self, owner):
        self.owner, self.ring = owner, [self]


class Word(hb.Event):
    text: str
    links: list


class Mayfly(hb.Agent):
    def __init__(self, parent):
        self.parent, self.link, self.age = [parent], Link(self), 0

    def step(self):
        self.age += 1
        self.words = [f"{self.name} {self.model.steps}", {str(self.age): Link(None)}]
        self.send(self, Word(self.words[0], [Link(None)]))
        try:
            raise KeyError(self.words)
        except KeyError:
            self.parent.clear()
        if self.age == 3:
            self.model.add(Mayfly(self))
            self.remove()

    def receive(self, message):
        self.heard = message.content.text


class World(hb.Model):
    record_every = 0

    def setup(self):
        self.add(Mayfly(None))
"""


MEASURE = """
import gc, json, sys

model, sizes = World(engine="compiled"), []
for _ in range(20):
    model.run(int(sys.argv[1]) // 20)
    gc.collect()
    sizes.append(sys.getallocatedblocks())
print(json.dumps([sizes, model._engine.world.capacity]))
"""


@pytest.mark.parametrize("steps", [100_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_memory_stays_flat_while_lists_text_and_cycles_come_and_go(tmp_path, steps):
    # In a process of its own, since cycles wait longer for the collector in a large one.
    (path := tmp_path / "churn.py").write_text(f"import hubbub as hb\n{CHURN}{MEASURE}")
    sizes, rows = json.loads(subprocess.check_output([sys.executable, path, str(steps)]))
    assert max(sizes[10:]) - max(sizes[:10]) < 25_000  # one block lost a step would be 50,000
    assert rows < 50_000


def test_a_long_loop_does_not_pile_up_what_its_rounds_make(load):
    module = load("""
        class Token:
            pass

        class Counter(hb.Agent):
            def step(self):
                for _ in range(100_000):
                    self.last = f"{self.random.random()}", Token()
    """)
    model = hb.Model(engine="compiled")
    model.add(module.Counter())
    model.run(1)
    assert model._engine.objects_in_use._pool.header.capacity < 1000


def test_a_model_with_objects_is_freed(town):
    model = town(engine="compiled")
    model.run(6)
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None
