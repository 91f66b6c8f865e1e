"""Whatever a model holds, it resumes exactly, or `save` says what is in the way."""

import array
import copy
import dataclasses
import datetime
import itertools
import random
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hubbub as hb

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-2.hubbub"


def round_trip(value, folder, **options):
    model = hb.Model()
    model.value = value
    model.save(folder / "saved")
    return hb.load(folder / "saved", **options).value


# Views.


class Metres(np.ndarray):
    pass


def closure(view):
    return lambda: view


VIEWS = {
    "slice": lambda a: a[1:, ::2],
    "other dtype": lambda a: a.view(np.uint8),
    "records": lambda a: a.view([("x", "i8"), ("y", "i8")]),
    "record array": lambda a: a.view([("x", "i8"), ("y", "i8")]).view(np.recarray),
    "one record": lambda a: a.view([("x", "i8"), ("y", "i8")])[1, 0],
    "dates": lambda a: a.view("M8[D]")[1],
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a[1], 2),
    "broadcast": lambda a: np.broadcast_to(a[1], (2, 4)),
    "through a buffer": lambda a: np.asarray(a.data),
    "masked": lambda a: np.ma.masked_array(a, a > 9, fill_value=-1, hard_mask=True),
    "subclass": lambda a: a.view(Metres)[1],
}


@pytest.mark.parametrize("hide", [False, True], ids=["held", "in a closure"])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_still_follows_its_array(name, hide, tmp_path):
    whole = np.arange(12).reshape(3, 4)
    view = VIEWS[name](whole)
    held, twin = round_trip([closure(view) if hide else view, whole], tmp_path)
    held = held() if hide else held
    whole += 5
    twin += 5
    assert (type(held), repr(held)) == (type(view), repr(view))
    assert held.flags.writeable == view.flags.writeable


def test_views_that_only_closures_hold_share_their_array(tmp_path):
    whole = np.zeros((2, 2))
    row, column = round_trip([closure(whole[0]), closure(whole[:, 0])], tmp_path)
    row()[:] = 7
    assert column().tolist() == [7, 0]


def test_a_masked_array_shares_its_mask(tmp_path):
    mask = np.zeros(3, bool)
    mask, masked = round_trip([mask, np.ma.masked_array([1, 2, 4], mask)], tmp_path)
    mask[1] = True
    assert masked.sum() == 5


def test_an_array_keeps_the_order_of_its_axes_and_its_lock(tmp_path):
    odd = np.arange(24.0).reshape(2, 3, 4).transpose(1, 0, 2) + 1
    locked = np.zeros(3)
    pen = locked[:]
    locked.flags.writeable = False
    found, row, locked, pen = round_trip([odd, odd[0], locked, pen], tmp_path, allow_pickle=False)
    row[:], pen[:] = 0, 1
    assert (found.strides, found[0].sum(), found[1:].sum()) == (odd.strides, 0, odd[1:].sum())
    assert (locked.flags.writeable, locked.sum()) == (False, 3)


def test_layers_of_objects_and_with_attributes_stay_layers(tmp_path):
    model = hb.Model()
    model.roads = hb.Network([("a", "b")])
    model.signs, model.tolls = model.roads.layer(None, object), model.roads.layer(1.0)
    model.signs["b"], model.tolls.unit = ["stop"], "ducats"
    twin = copy.deepcopy(model)
    assert (twin.signs["b"], twin.tolls["a"], twin.tolls.unit) == (["stop"], 1, "ducats")


def test_frames_that_share_memory_until_written_stay_apart(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    one, other = round_trip([frame, frame[:]], tmp_path)
    one.loc[0, "a"] = 9
    assert other.equals(frame)


@pytest.mark.parametrize("cls", [dict, OrderedDict])
def test_the_views_of_a_dict_follow_it(cls, tmp_path):
    prices = cls(b=1)
    views = [prices.values(), prices.keys(), prices.items(), types.MappingProxyType(prices)]
    *views, prices = round_trip([*views, prices], tmp_path)
    prices["a"] = 2
    assert [*map(list, views)] == [[1, 2], ["b", "a"], [("b", 1), ("a", 2)], ["b", "a"]]


@pytest.mark.parametrize("first", [0, abs], ids=["data", "pickled"])
def test_iterators_go_on_where_they_were(first, tmp_path):
    row, queue, prices = [first, 1, 2], deque([first, 1, 2]), {"a": first, "b": 1, "c": 2}
    cursors = [iter(row), iter(queue), iter(prices.values()), itertools.cycle(row)]
    for each in cursors:
        next(each)
    cursors, row, queue, prices = round_trip([cursors, [row], [queue], [prices]], tmp_path)
    row[0][1] = queue[0][1] = prices[0]["b"] = 7
    assert [(next(each), next(each)) for each in cursors] == [(7, 2)] * 4


# Sets.


def test_a_set_keeps_its_order_whatever_happens_to_it_next(tmp_path):
    def churn(items, seed, count):
        draw, popped = random.Random(seed), []
        for _ in range(count):
            chance, number = draw.random(), draw.randrange(-20, 300)
            item = (number, 1) if seed % 2 else number
            if chance < 0.55:
                items.add(item)
            elif chance < 0.75:
                items.discard(item)
            elif chance < 0.97:
                popped += [items.pop()] if items else []
            else:
                items -= set(list(items)[::2])
        return popped, list(items)

    sets = [set() for _ in range(200)]
    for seed, each in enumerate(sets):
        churn(each, seed, seed * 3)
    frozen = [frozenset(sorted(each, key=str)) for each in sets]
    twins, thawed = round_trip([sets, frozen], tmp_path, allow_pickle=False)
    assert [(type(it), hash(it), [*it]) for it in thawed] == [
        (frozenset, hash(it), [*it]) for it in frozen
    ]
    for seed, (each, twin) in enumerate(zip(sets, twins, strict=True)):
        assert churn(twin, seed + 2, 150) == churn(each, seed + 2, 150)


def test_a_set_in_a_closure_keeps_its_order(tmp_path):
    items = set(range(100))
    for each in set(range(100)) - {1, 8, 64}:
        items.remove(each)
    assert list(round_trip(closure(items), tmp_path)()) == [1, 8, 64]


# Objects.


class Dice(random.Random):
    pass


class Tally(Counter):
    pass


@dataclasses.dataclass(frozen=True)
class Goal:
    place: int


class Doubled:
    def __set__(self, owner, value):
        vars(owner)["size"] = 2 * value


class Box:
    size = Doubled()


class Slotted:
    __slots__ = ("held", "unset")


@pytest.mark.parametrize("cls", [Dice, random.Random, Tally, Counter, OrderedDict])
def test_attributes_of_a_librarys_object_come_back(cls, tmp_path):
    value = cls("aab") if cls is not OrderedDict else cls(a=1)
    value.label = "mine"
    found = round_trip(value, tmp_path)
    assert (type(found), found.label) == (cls, "mine")
    assert found == value if isinstance(value, dict) else found.random() == value.random()


def test_records_setters_slots_and_times_come_back_as_they_were(tmp_path):
    goal, box, slotted = Goal(1), Box(), Slotted()
    box.size, slotted.held = 2, goal
    late = datetime.datetime(2020, 10, 25, 2, 30, fold=1)
    goals, box, slotted, late = round_trip([[Goal(1), goal], box, slotted, late], tmp_path)
    assert [each is slotted.held for each in goals] == [False, True]
    assert (box.size, hasattr(slotted, "unset"), late.fold) == (4, False, 1)


def test_generators_and_bound_methods_share_what_they_shared(tmp_path):
    def parts():
        bits, own, notes = np.random.PCG64(1), random.Random(2), defaultdict(list)
        one, other = np.random.Generator(bits), np.random.Generator(bits)
        return one.random, other.random, one.normal, own.random, own.gauss, one, own, notes

    def draws(held):
        return [each() for each in held[:5]] + [each.random() for each in held[5:7]]

    assert draws(round_trip(parts(), tmp_path)) == draws(parts())


def counters():
    count = 0

    def add():
        nonlocal count
        count += 1

    return add, lambda: count


class Broke(Exception):
    def __init__(self, who, amount):
        super().__init__(f"{who} lacks {amount}")
        self.amount = amount


class Offline(ConnectionError):
    def __init__(self, who, amount):
        super().__init__(f"{who} lacks {amount}")
        self.amount = amount


class SlottedBroke(Broke):
    __slots__ = ("amount",)


@pytest.mark.parametrize("cls", [Broke, Offline, SlottedBroke])
def test_an_exception_comes_back_with_its_words_attributes_and_cause(cls, tmp_path):
    error = cls("ann", 3)
    error.__cause__ = KeyError("rent")
    found, cause = round_trip([error, error.__cause__], tmp_path)
    assert (type(found), found.args, found.amount) == (cls, ("ann lacks 3",), 3)
    assert found.__cause__ is cause
    assert (type(cause), cause.args, found.__suppress_context__) == (KeyError, ("rent",), True)


def test_a_systems_error_keeps_its_number_and_file(tmp_path):
    found = round_trip(OSError(2, "not there", "towns.csv"), tmp_path)
    assert (type(found), found.errno, found.filename) == (FileNotFoundError, 2, "towns.csv")


class Debt(tuple):
    def __new__(cls, who, amount):
        return super().__new__(cls, (who, amount))


def with_view(whole, view):
    return whole, view(whole)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: (n for n in range(3)), r"Model\.value holds a generator"),
        (lambda: np.zeros(2).data, r"Model\.value holds a memoryview"),
        (counters, r"Model\.value.*share their nonlocal 'count'"),
        (lambda: Debt("ann", 3), r"Model\.value\) would not load again"),
        (lambda: with_view(Box(), vars), "the __dict__ of a Box"),
        (lambda: with_view(np.empty(3, object), lambda a: a[1:]), "shares its memory"),
        (lambda: with_view(np.empty(3, "T"), lambda a: a[1:]), "shares its memory"),
        (lambda: with_view(bytearray(8), np.frombuffer), "shares its memory"),
        (lambda: with_view(array.array("d", [1]), np.frombuffer), "shares its memory"),
    ],
)
def test_what_would_come_back_otherwise_is_refused(make, words, tmp_path):
    with pytest.raises(hb.InputError, match=words):
        round_trip(make(), tmp_path)
    assert not list(tmp_path.iterdir())


# Classes.


class Child(hb.Agent):
    pass


class Adult(Child):
    def step(self):
        pass


@pytest.mark.parametrize("adults", [0, 1])
def test_an_agent_that_changed_its_class_is_refused(adults, tmp_path):
    model = hb.Model()
    child = model.add(Child())
    model.add_many(Adult, adults)
    model.run(1)
    child.__class__ = Adult
    with pytest.raises(hb.InputError, match="#0 has changed its class"):
        model.save(tmp_path / "saved")


def earner(wage):
    class Earner(hb.Agent):
        cash: int = 0

        def step(self):
            self.cash += wage

    return Earner


def test_of_the_classes_that_a_function_made_the_one_that_was_saved_is_loaded(tmp_path):
    model, classes = hb.Model(), [earner(1), earner(1), earner(5)]
    model.add(classes[0]())
    model.save(tmp_path / "saved")
    twin = hb.load(tmp_path / "saved")
    twin.run(2)
    assert [(type(each), each.cash) for each in twin.agents] == [(classes[0], 2)]
    model.add(classes[2]())
    with pytest.raises(hb.InputError, match=r"several classes called .*Earner"):
        model.save(tmp_path / "saved")


def test_a_loaded_array_can_be_resized_as_before(tmp_path):
    twin = round_trip(np.ones((40, 40)), tmp_path)
    twin.resize(2000, refcheck=False)
    assert twin.sum() == 1600


# What is outside the model.

SCRIPT = """
import collections, functools, itertools, random
import numpy as np
import hubbub as hb

class State: pass
IDLE, NOBODY, RATE = State(), object(), 2
total, diary, prices, soil, bank = 0, [], {{"a": 1}}, np.zeros(3), State()
ids, dice, generator = itertools.count(), random.Random(1), np.random.default_rng(1)
bank.cash, _memo, rates = 0, {{}}, collections.defaultdict(int)
MOODS = [State(), State()]
YIELD = {{MOODS[0]: 0, MOODS[1]: 1}}

@functools.cache
def square(n): return n * n

def bump():
    global total
    total += 1
    return total

class Cow(hb.Agent):
    born, herd = 0, []
    milk: float = 0.0
    def setup(self): self.state, self.owner, self.feels = IDLE, NOBODY, MOODS[1]
    def step(self, seen=[]):
        {step}

class Farm(hb.Model):
    def setup(self): self.add(Cow())
"""


@pytest.fixture
def farm(monkeypatch):
    def make(step):
        module = types.ModuleType("farm")
        monkeypatch.setitem(sys.modules, "farm", module)
        exec(SCRIPT.format(step=step), vars(module))
        model = module.Farm(seed=1)
        model.run(2)
        return model

    return make


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("self.milk += bump()", "global total"),
        ("Cow.born += 1; self.milk += self.born", r"class attribute Cow\.born"),
        ("type(self).mood = 1; self.milk += self.mood", r"class attribute Cow\.mood"),
        ("self.herd.append(1); self.milk += len(self.herd)", r"class attribute Cow\.herd"),
        ("setattr(Cow, 'born', Cow.born + 1)", r"class attribute Cow\.born"),
        ("prices['a'] += 1; self.milk += prices['a']", "global prices"),
        ("soil[1] += 1; self.milk += soil.sum()", "global soil"),
        ("bank.cash += 1; self.milk += bank.cash", "global bank"),
        ("self.milk += next(ids)", "global ids"),
        ("self.milk += dice.random()", "global dice"),
        ("self.milk += generator.random()", "global generator"),
        ("self.milk += random.random()", r"draws from random\.random"),
        ("self.milk += np.random.rand()", r"draws from numpy\.random\.rand"),
        ("seen += [1]; self.milk += len(seen)", r"default argument seen of Cow\.step"),
    ],
)
def test_state_outside_the_model_that_it_changes_and_reads_is_refused(step, words, farm, tmp_path):
    with pytest.raises(hb.InputError, match=words):
        farm(step).save(tmp_path / "saved")


@pytest.mark.parametrize(
    "step",
    [
        "self.milk += RATE * prices['a'] - 1 + soil[0]",
        "self.milk += 1; diary.append(1); Cow.born += 1; prices['a'] += 1",
        "self.milk += _memo.setdefault(self.model.steps, 1)",
        "self.milk += 1 + rates[self.model.steps]",
        "self.milk += square(self.model.steps) > 0",
        "self.milk += self.random.random() < random.Random(1).randint(2, 3)",
        "self.milk += self.state is IDLE and self.owner is NOBODY",
        "self.milk += 1; self.born = type(self).born + 1",
        "self.milk += YIELD[self.feels]",
    ],
)
def test_constants_caches_and_what_is_only_written_are_no_obstacle(step, farm, tmp_path):
    model = farm(step)
    random.random()
    model.save(tmp_path / "saved")
    twin = hb.load(tmp_path / "saved", allow_pickle=False)
    twin.run(3)
    assert twin.agents.sum("milk") == 5


def test_what_only_the_setup_draws_is_no_obstacle(tmp_path):
    class Seeded(hb.Model):
        def populate(self):
            self.luck = np.random.default_rng(1).random() + 0 * np.random.rand()

        def setup(self):
            self.populate()

    model = Seeded()
    model.run(1)
    model.save(tmp_path / "saved")
    assert hb.load(tmp_path / "saved").luck == np.random.default_rng(1).random()


def sample():
    model, whole, odd = hb.Model(seed=1), np.arange(4), set(range(100))
    for each in set(range(100)) - {1, 8, 64}:
        odd.remove(each)
    goal, bytes_ = Goal(1), whole.view(np.uint8)
    bytes_.flags.writeable = False
    model.value = whole, bytes_, odd, goal, goal, np.random.default_rng(1)
    model.pickled = np.ma.masked_array(whole, [0, 1, 0, 0]), {"a": 1}.values()
    return model


def test_a_checkpoint_of_format_2_loads_whole():
    model = hb.load(SAMPLE)
    (whole, bytes_, odd, goal, same, generator), (masked, values) = model.value, model.pickled
    whole += 1
    assert (bytes_.sum(), bytes_.flags.writeable, masked.sum(), [*values]) == (10, False, 8, [1])
    assert (list(odd), goal, goal is same) == ([1, 8, 64], Goal(1), True)
    assert generator.random() == np.random.default_rng(1).random()
