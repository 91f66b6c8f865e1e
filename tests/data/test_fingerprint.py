"""The fingerprint tells different states apart, and nothing else."""

import array
import copy
import enum
import itertools
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter, deque
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import hubbub as hb
from hubbub.data.fingerprint import not_covered


class Box:
    def __init__(self, item=None, **more):
        vars(self).update(more, item=item)

    @cached_property
    def twice(self):
        return self.item * 2


class Slotted:
    __slots__ = ("item", "unset")

    def __init__(self, item):
        self.item = item


@dataclass(frozen=True)
class Record:
    item: object


class Tagged(list):
    def __init__(self, item):
        self.item = item


class Mood(enum.Enum):
    CALM = 1
    CROSS = 2


class Holder(hb.Agent):
    held: object = None
    count: int = 0

    def step(self):
        self.count += 1


class Store(hb.Model):
    held: object = None


def ring(values):
    boxes = [Box(value) for value in values]
    for box, other in zip(boxes, boxes[1:] + boxes[:1], strict=True):
        box.next, other.previous = other, box
    return boxes[0]


def nested(item):
    for _ in range(5000):
        item = [item]
    return item


def containing_itself(item):
    found = [item]
    found.append(found)
    return found


HELPERS = [
    Box,
    Slotted,
    Record,
    Tagged,
    nested,
    containing_itself,
    lambda n: n,
    lambda n: "x" * 300 + str(n),
    lambda n: ring([0] * 20 + [n] + [0] * 20),
    lambda n: ring([0] * (n + 2)),
    lambda n: {"a": [{Box(n)}]},
    lambda n: {Record(n): 0},
    lambda n: SimpleNamespace(item=n),
    lambda n: deque([n]),
    lambda n: Counter(a=n),
    lambda n: Mood(n),
    lambda n: np.array([0, n]),
    lambda n: np.array([Box(n)]),
    lambda n: np.ma.array([1, 1], mask=[n == 1, False]),
]
OF_LIBRARIES = [
    random.Random,
    np.random.default_rng,
    lambda n: array.array("d", [n]),
    lambda n: date(2020, 1, n),
    lambda n: np.array([date(2020, 1, n)], "datetime64[D]"),
    lambda n: np.array([n], "timedelta64[h]"),
    lambda n: np.array([date(2020, 1, n), None]),
    lambda n: pl.DataFrame({"a": [2**60 + n, None]}),
    lambda n: lambda: n,
    lambda n: partial(ring, n),
]
PLACES = {
    "model": lambda model, value: setattr(model, "extra", value),
    "agent": lambda model, value: setattr(model.agents["ann"], "extra", value),
    "helper": lambda model, value: setattr(model, "held", Box(value)),
    "field of the model": lambda model, value: setattr(model, "held", value),
    "field of an agent": lambda model, value: setattr(model.agents["ann"], "held", value),
    "memory": lambda model, value: model.memory.update(held=value),
}


def store(value, place="model", engine="python"):
    model = Store(seed=1, engine=engine)
    model.add(Holder(), "ann")
    model.add(Holder(), "bob")
    PLACES[place](model, value)
    return model


def hashed(*arguments):
    return store(*arguments).fingerprint()


@pytest.mark.parametrize("place", PLACES)
def test_data_counts_wherever_it_is_kept_and_alike_on_both_engines(place):
    for make in HELPERS + OF_LIBRARIES * (place in ("model", "agent", "helper")):
        one = hashed(make(1), place)
        assert one == hashed(make(1), place, "compiled") != hashed(make(2), place), make(1)


def test_it_matters_who_holds_a_value_and_under_what_name():
    found = set()
    for who, name in itertools.product(("ann", "bob"), ("mood", "temper")):
        model = store(None)
        setattr(model.agents[who], name, "cross")
        found.add(model.fingerprint())
    assert len(found) == 4


def test_rings_are_equal_exactly_when_their_values_are():
    rings = [each for n in range(1, 8) for each in itertools.product((0, 1), repeat=n)]
    assert len({hashed(ring(each)) for each in rings}) == len(rings)
    gaps = [[x for gap in order for x in [1] + [0] * gap] for order in ((9, 19, 29), (9, 29, 19))]
    assert hashed(ring(gaps[0])) != hashed(ring(gaps[1]))


def test_a_long_ring_whose_members_look_alike_is_hashed():
    assert hashed(ring([0] * 5000 + [1, 0])) != hashed(ring([0] * 5000 + [0, 1]))


def test_sharing_and_the_order_of_a_set_do_not_count():
    for seed in range(30):
        draw = random.Random(seed)
        boxes = [Box(draw.randrange(2)) for _ in range(6)]
        pairs = [tuple(draw.sample(boxes, 2)) for _ in range(3)]
        for box in boxes:
            box.friends, box.pair = set(draw.sample(boxes, 2)), draw.choice(pairs)
        shared = hashed([*boxes, *pairs])
        assert hashed([copy.deepcopy(each) for each in (*boxes, *pairs)]) == shared
        for box in boxes:
            box.pair = (box.pair[0], box.pair[1])
        assert hashed([*boxes, *pairs]) == shared


def test_a_number_counts_by_its_value():
    assert len({hashed(Box(one)) for one in (1, 1.0, True, np.int8(1), np.float64(1))}) == 1


def test_underscores_caches_and_foreign_objects_are_left_out():
    plain, other = store(Box(1)), store(Box(1, _seen=3, lock=threading.Lock()))
    other._weights, other.agents["ann"]._seen, other.stop_flag = np.ones(2), 1, threading.Event()
    assert other.extra.twice == 2
    assert plain.fingerprint() == other.fingerprint()
    other.held = date(2020, 1, 1)
    assert not_covered(other._engine) == {
        "Store.extra": {"lock", "the cached property twice"},
        "Store.stop_flag": {"Event"},
        "Store.held": {"date"},
    }


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", [Path, str])
def test_the_spelling_of_a_path_does_not_count(place, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people.csv").write_text("count\n1\n")

    def read(path):
        model = store([kind(path), Path(path).name], place)
        model.add_from(Holder, kind(path))
        return model.fingerprint()

    first = read("people.csv")
    assert read(tmp_path / "people.csv") == first
    Path("people.csv").write_text("count\n2\n")
    assert read("people.csv") != first


class Regional(hb.Model):
    folder: str = hb.param("north")


def test_a_folder_that_a_table_was_read_from_counts_by_its_name(tmp_path, monkeypatch):
    def read(folder, note=""):
        Path(folder).mkdir(exist_ok=True)
        (path := Path(folder, "people.csv").absolute()).write_text("count\n1\n")
        model = Regional(seed=1, folder=folder)
        model.add_from(Holder, path)
        model.config = Box(folder, note=note)
        return model.fingerprint()

    monkeypatch.chdir(tmp_path)
    assert len(set(map(read, ["north", "./north", "north/", str(tmp_path / "north")]))) == 1
    assert read("north") != read("south")
    assert read("north", "east/north") != read("north", "west/north")


@pytest.mark.parametrize("name", ["held", "extra"])
def test_a_text_that_agents_share_takes_memory_once(name):
    model, text = hb.Model(seed=1), "x" * 100_000
    for agent in model.add_many(Holder, 200):
        setattr(agent, name, [text, {"prompt": text}])
    tracemalloc.start()
    shared, peak = model.fingerprint(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    getattr(agent, name)[0] = text[:5] + text[5:]
    assert model.fingerprint() == shared


class Sourced(hb.Model):
    source: str | Path = hb.param("ring")


def test_text_that_may_be_a_path_counts_unless_it_looks_like_one():
    ring, star, near, far = (
        Sourced(source=each).fingerprint() for each in ("ring", "star", "a.gml", "/data/a.gml")
    )
    assert ring != star != near == far


class Walker(hb.Agent):
    def setup(self):
        self.route = ring([0, 0, self.id])
        self.seen = {f"stop {n}" for n in range(5)}

    def step(self):
        self.route = self.route.next


class Counting(hb.Agent):
    def step(self):
        self.model.total += 1


def walkers(steps, **options):
    model = hb.Model(seed=1, schedule="simultaneous", **options)
    model.everyone, model.hub = model.add_many(Walker, 4), Box({Box("a"), Box("b")})
    for spoke in model.hub.item:
        spoke.hub = model.hub
    model.run(steps)
    return model


def test_threads_partitions_a_checkpoint_and_the_hash_seed_do_not_count(tmp_path):
    expected = walkers(2).fingerprint()
    assert walkers(2, threads=2).fingerprint() == walkers(2, partitions=2).fingerprint() == expected
    walkers(1).save(tmp_path / "half")
    resumed = hb.load(tmp_path / "half")
    resumed.run(1)
    assert resumed.fingerprint() == expected
    code = "import test_fingerprint as t; print(t.walkers(2).fingerprint())"
    there = {"cwd": Path(__file__).parent, "env": os.environ | {"PYTHONHASHSEED": "7"}}
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, **there)
    assert printed.strip() == expected


def test_an_attribute_that_compiled_code_writes_counts(engine):
    ran, expected = hb.Model(seed=1, engine=engine), hb.Model(seed=1)
    for model in (ran, expected):
        model.total = 0
        model.add_many(Counting, 3)
        model.run(2)
    assert ran.fingerprint() == expected.fingerprint()
    ran.total -= 1
    assert ran.fingerprint() != expected.fingerprint()


class Schema(hb.Model):
    start: date = hb.param(date(2020, 1, 1))
    mood: Mood = hb.param(Mood.CALM)

    def setup(self):
        self.grid = hb.Grid(3, 3)
        self.grass = self.grid.layer(1.5)
        self.memory["all"] = [Record(1), {2: {3.5}}, deque("ab"), np.arange(2), ring]
        ann = self.add(Holder(held={"a": np.arange(3), "b": (Record("x"), None)}), "ann")
        self.grid.place(self.add(Holder(held=[ann])), (1, 2))


def test_a_model_with_only_declared_state_keeps_the_fingerprint_of_version_1(engine):
    model = Schema(seed=1, engine=engine)
    model.run(2)
    assert model.fingerprint() == "5afc3b56a2a3c8c42de2e2ba08012824"
