"""Saving, loading and continuing equals never stopping."""

import copy
import dataclasses
import datetime
import enum
import functools
import io
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import zipfile
from collections import Counter, defaultdict, deque
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import networkx as nx
import numpy as np
import polars as pl
import pytest
from test_simultaneous_property import Soup

import hubbub as hb
from hubbub.cli.models import bundled, find_model
from hubbub.examples.schelling import Schelling

pytestmark = pytest.mark.filterwarnings("ignore:.*dead_letters", "ignore:.*lie unread")

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-1.hubbub"
ENGINES = ("python", "compiled")


def outcome(model):
    results, bus = model.results_so_far(), model.event_bus
    tables = [results.metrics, results.agents, results.messages.drop("wall_time")]
    tables += [results.events[name] for name in sorted(results.events)]
    mail = [[message.to_dict() for message in box] for box in (bus.pending, bus.dead_letters)]
    return model.fingerprint(), repr([table.rows() for table in tables]), mail, bus.counts


def assert_resumes(cls, steps, engines, folder, picks=3, **options):
    """Saved at some steps on each engine, and loaded on each."""
    draw = random.Random(repr((cls.__name__, options)))
    for saver in engines:
        model = cls(engine=saver, trace_messages=True, **options)
        model.run(0)
        model.save(folder / "0")
        model._runner.watchers.append((1, lambda m=model: m.save(folder / str(m.steps))))
        model.run(steps)
        expected, last = outcome(model), model.steps
        plain = cls(engine=saver, trace_messages=True, **options)
        plain.run(0)
        plain.run(steps)
        assert outcome(plain) == expected  # saving changes nothing
        for step, loader in itertools.product(draw.sample(range(last), min(picks, last)), engines):
            loaded = hb.load(folder / str(step), engine=loader, allow_pickle=False)
            loaded.run(last - step)
            assert outcome(loaded) == expected, (saver, step, loader)


SMALL = {
    "ping-pong": {"messages": 2000},
    "skynet": {"population": 1000},
    "schelling": {"size": 12, "residents": 120},
    "flocking": {"birds": 40, "size": 30},
    "wealth": {"population": 100},
    "doodlebugs": {"size": 15, "initial_ants": 60, "initial_bugs": 8},
    "life": {"size": 10},
    "sugarscape": {"size": 15, "foragers": 40},
    "ants": {"size": 12, "ants": 15},
    "civil-violence": {"size": 8, "vision": 2},
    "opinions": {"population": 40},
    "zero-intelligence": {"pairs": 8},
    "commuters": {"commuters": 60, "rush": 1},
    "evacuation": {"people": 40, "cell": 4},
}
COMPILING = {
    *("schelling", "flocking", "wolf-sheep", "ping-pong", "skynet", "wealth"),
    *("life", "doodlebugs", "diffusion", "epidemic", "commuters", "evacuation"),
    *("sugarscape", "ants", "civil-violence", "opinions", "zero-intelligence"),
}


ELSEWHERE = {"traveller", "remote-messages", "town-meeting"}  # these need containers or a server


@pytest.mark.parametrize("name", sorted({*bundled()} - ELSEWHERE))
def test_every_bundled_model_resumes_from_any_step_without_pickle(name, tmp_path):
    cls, engines = find_model(name), ENGINES if name in COMPILING else ["python"]
    steps = min(cls.default_steps or 25, 25)
    assert_resumes(cls, steps, engines, tmp_path, seed=4, **SMALL.get(name, {}))


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_does_everything_resumes_on_either_engine(seed, tmp_path):
    options = {"seed": seed, "capacity": 1 + seed % 2, "deaths": 0.15, "record_every": 2}
    assert_resumes(Soup, 9, ENGINES, tmp_path, record=["Cell.parent", "Cell.mood"], **options)


class Tick(hb.Event):
    count: int


class Clock(hb.Agent):
    total: float = 0.0
    timer: int = -1

    def setup(self):
        self.send(self, Tick(0), delay=self.random.expovariate(1.0))

    @hb.on(Tick)
    def tick(self, message):
        self.total += message.time + message.id
        draw, other = self.random.random(), self.model.agents.pick()
        if message.source is self:
            self.send(self, Tick(message.content.count + 1), delay=3 * self.random.random())
        if draw < 0.3:
            self.total += self.cancel(self.timer)
        elif draw < 0.5:
            self.timer = self.send([self, other], Tick(1), delay=4 * draw + 1, conversation=7)
        elif draw < 0.6 and len(self.model.agents) < 20:
            self.send(self.model.add(Clock()), Tick(2))
        elif draw < 0.7 and len(self.model.agents) > 5:
            self.remove()
        elif draw < 0.8:
            self.send(hb.ENV, "hello", delay=2.5)


class Tower(hb.Model):
    greetings: int = 0

    def setup(self):
        self.add_many(Clock, 10)

    def step(self):
        if self.steps % 3:  # so that some mail lies unread
            self.agents.activate()

    @hb.on("hello")
    def greet(self, message):
        self.greetings += 1


@pytest.mark.parametrize("schedule", ["event", "random"])
def test_timers_unread_mail_and_mail_for_newborns_resume(schedule, tmp_path):
    assert_resumes(Tower, 12, ENGINES, tmp_path, picks=12, seed=2, schedule=schedule)


def test_a_paused_agent_stays_paused_with_its_mail():
    model = Tower(seed=1, trace_messages=True)
    model.run(0)
    model.send("Clock#3", hb.PauseEvent())
    model.run(5)
    twin = copy.deepcopy(model)
    for each in (model, twin):
        each.run(2)
        each.send("Clock#3", hb.ResumeEvent())
        each.run(4)
    assert outcome(twin) == outcome(model)


# Values.


class Mood(enum.Flag):
    GLAD = 1
    TIRED = 2


class Spot(NamedTuple):
    x: int
    y: float


@dataclasses.dataclass
class Ledger:
    owner: object
    lines: list


def strategy(value):
    return value + 1


class Keeper(hb.Agent):
    price: float = 0.0
    friend: "Keeper | None" = None
    notes: list[str] = []

    def greet(self):
        return self.name


class Store(hb.Model):
    rate: float = hb.param(1.0, low=0)
    level: int = hb.observable(0)

    def setup(self):
        self.grid = hb.Grid(3, 2)
        self.add(Keeper(), name="ann")
        self.add(Keeper(), name="bob")

    def step(self):
        self.level += 1

    def note(self, source, old, new):
        self.memory["heard"] = new


def stored(model, folder, **options):
    model.save(folder / "saved")
    return hb.load(folder / "saved", **options)


@pytest.fixture
def store():
    model = Store(seed=1)
    model.run(0)
    return model


VALUES = [
    *(2**80, -0.0, float("inf"), "é\ud800", b"\x00", 1j, Fraction(1, 3), range(1, 9, 2)),
    *((1, (2, [3])), frozenset({1}), {1: 2, (3, 4): {5}}, deque([1], 4), Counter("aab")),
    *(defaultdict(list, a=[1]), Mood.GLAD, Mood.GLAD | Mood.TIRED, Spot(1, 2.0), Tick(3)),
    *(Path("a/b"), datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4)),
    *(datetime.timedelta(1, 2), np.float32(0.1), np.arange(600).reshape(2, -1).T[::-2]),
    *(np.array(["a", "bc"]), np.array([None, [1]], object), Ledger(None, [1]), Keeper, strategy),
    pl.DataFrame({"a": [1, None]}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_plain_data_comes_back_as_it_was_without_pickle(value, store, tmp_path):
    store.thing = value
    found = stored(store, tmp_path, allow_pickle=False).thing
    assert (type(found), repr(found)) == (type(value), repr(value))


def test_what_was_shared_is_still_shared(engine, tmp_path):
    model = Store(seed=1, engine=engine)
    model.run(0)
    ann, model.soil = model.agents["ann"], model.grid.layer(1.0)
    model.memory["notes"], model.row, model.wet = ann.notes, model.soil[1], model.soil * 2
    model.also_wet, model.greet, model.chosen = model.wet[0], ann.greet, model.agents.named("b")
    model.dice, model.generator = ann.random, model.random.numpy()
    ann.ledger = Ledger(ann, [])
    ann.ledger.lines.append(ann.ledger)
    twin = stored(model, tmp_path, allow_pickle=False)
    ann = twin.agents["ann"]
    twin.row[0], twin.also_wet[1] = 5, 7
    assert (twin.soil[1, 0], twin.wet[0, 1], type(twin.wet)) == (5, 7, hb.Layer)
    assert twin.memory["notes"] is ann.notes
    assert ann.ledger.lines[0].owner is twin.greet.__self__ is ann
    assert list(twin.chosen) == [twin.agents["bob"]]
    assert twin.dice.random() == model.dice.random() != ann.random.random()
    assert twin.generator.random() == model.generator.random()


def test_on_the_python_engine_a_field_keeps_a_value_of_another_type(store, tmp_path):
    store.agents["ann"].price, store.agents["bob"].price = None, "free"
    assert [each.price for each in stored(store, tmp_path).agents] == [None, "free"]


@pytest.mark.parametrize(("saver", "loader"), [*itertools.product(ENGINES, repeat=2)])
def test_a_removed_agent_that_is_referred_to_stays_removed(saver, loader, tmp_path):
    model = Store(engine=saver)
    model.run(0)
    model.agents["bob"].friend = model.gone = model.agents["ann"]
    model.remove("ann")
    model.run(2)
    twin = stored(model, tmp_path, engine=loader)
    twin.run(1)
    gone = twin.agents["bob"].friend
    assert (gone is twin.gone, gone.removed, gone.name, gone.id) == (True, True, "ann", 0)
    assert isinstance(gone, Keeper)


def test_a_long_chain_of_agents_needs_no_recursion(store):
    for _ in range(5000):
        store.last = store.add(Keeper(friend=getattr(store, "last", None)))
        store.last.also = [store.last.friend]
    assert copy.deepcopy(store).fingerprint() == store.fingerprint()


def test_many_names_from_a_table_come_back(engine, tmp_path):
    model = hb.Model(engine=engine)
    model.add_from(Clock, pl.DataFrame({"name": [f"c{n}" for n in range(300)]}))
    twin = stored(model, tmp_path, allow_pickle=False)
    assert (twin.agents["c299"].id, twin.fingerprint()) == (299, model.fingerprint())


def test_other_objects_are_pickled_and_can_be_refused(store, tmp_path):
    ann = store.agents["ann"]
    store.graph, ann.ask = nx.Graph([(ann, 1)]), lambda: ann.notes
    twin = stored(store, tmp_path)
    assert twin.agents["ann"].ask() is twin.agents["ann"].notes
    assert twin.graph.has_edge(twin.agents["ann"], 1)
    with pytest.raises(hb.HubbubError, match=r"Store\.graph, ann\.ask.*runs code.*--allow-pickle"):
        hb.load(tmp_path / "saved", allow_pickle=False)


def test_what_cannot_be_stored_is_named_and_the_earlier_file_stays(store, tmp_path):
    before = stored(store, tmp_path).fingerprint()
    store.agents["bob"].guard = threading.Lock()
    with pytest.raises(hb.HubbubError, match=r"bob\.guard holds a lock"):
        store.save(tmp_path / "saved")
    assert hb.load(tmp_path / "saved").fingerprint() == before
    assert [file.name for file in tmp_path.iterdir()] == ["saved"]


def test_the_models_own_subscriptions_go_on_and_those_from_outside_do_not(tmp_path):
    class Watched(Store):
        def setup(self):
            self.unsubscribe = self.subscribe(self, "level", self.note)

    model, heard = Watched(), []
    model.subscribe(model, "level", lambda *change: heard.append(change))
    model.run(1)
    twin = stored(model, tmp_path, allow_pickle=False)
    twin.run(1)
    twin.unsubscribe()
    twin.run(1)
    assert (twin.memory["heard"], len(heard)) == (2, 1)


def test_a_subscriber_hears_of_a_change_that_was_made_before_the_save(tmp_path):
    class Watched(hb.Model):
        level: int = hb.observable(0)

        def setup(self):
            self.subscribe(self, "level", self.note)

        def note(self, source, old, new):
            self.memory["heard"] = old, new

    model = Watched()
    model.run(1)
    model.level = 7
    assert stored(model, tmp_path).run(1).memory == {"heard": (0, 7)}


def test_a_deep_copy_takes_along_what_refers_into_the_model(engine):
    model = Store(engine=engine)
    model.run(0)
    twin, ann, grid = copy.deepcopy((model, model.agents["ann"], model.grid))
    assert (ann is twin.agents["ann"], grid is twin.grid, twin is model) == (True, True, False)


# Branches.


def test_a_branch_takes_new_parameters_and_keeps_the_rows(engine, tmp_path):
    town = Schelling(seed=1, engine=engine)
    early = town.run(3).metrics
    branch = stored(town, tmp_path, wanted=5)
    town.wanted = 5
    results = branch.run(3)
    assert results.metrics.equals(town.run(3).metrics)
    assert results.metrics.head(4).equals(early)
    assert results.manifest["branches"] == [{"step": 3, "changes": {"wanted": [3, 5]}}]


def test_a_new_seed_gives_a_new_future_which_is_the_same_on_both_engines(tmp_path):
    town = Schelling(seed=1)
    town.run(2)

    def future(seed, engine):
        branch = stored(town, tmp_path, seed=seed, engine=engine)
        assert branch.fingerprint() == town.fingerprint()
        branch.run(2)
        return branch.fingerprint()

    futures = [future(seed, engine) for seed in (1, 2, 3) for engine in ENGINES]
    town.run(2)
    assert (futures[0], len(set(futures)), futures[::2]) == (town.fingerprint(), 3, futures[1::2])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rat": 2}, "Did you mean 'rate'"),
        ({"rate": -1}, "at least 0"),
        ({"record": ["Keeper.price"]}, "fixed when it starts"),
        ({"schedule": "event"}, "to or from"),
    ],
)
def test_a_change_that_cannot_work_is_refused(changes, words, store, tmp_path):
    with pytest.raises(hb.HubbubError, match=words):
        stored(store, tmp_path, **changes)


def test_saving_in_the_middle_of_a_step_raises(tmp_path):
    class Hasty(hb.Model):
        def step(self):
            self.save(tmp_path / "saved")

    with pytest.raises(hb.HubbubError, match="only between steps"):
        Hasty().run(1)


# Files.


def rewritten(content, name, change):
    source, target = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(target, "w") as archive:
        for each in source.namelist():
            data = source.read(each)
            archive.writestr(each, json.dumps(change(json.loads(data))) if each == name else data)
    return target.getvalue()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda content: content[:-100], "no checkpoint, or is cut short"),
        (lambda content: b"", "no checkpoint"),
        (lambda content: b"step,happy\n", "no checkpoint"),
        (lambda content: content[:3000] + b"flipped" + content[3007:], "damaged"),
        (lambda c: rewritten(c, "checkpoint.json", lambda it: it | {"format": 99}), "Upgrade"),
        (lambda c: rewritten(c, "state.json", lambda it: {}), "damaged"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused_by_name(spoil, words, tmp_path):
    town = Schelling(seed=1)
    town.run(1)
    town.save(path := tmp_path / "day1.hubbub")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(hb.HubbubError, match=words) as caught:
        hb.load(path)
    assert "day1.hubbub" in str(caught.value)


@pytest.mark.parametrize("name", [["os", "system"], ["subprocess", "Popen"], ["this", "s"]])
def test_a_file_can_name_only_the_models_own_code(name, store, tmp_path):
    store.save(path := tmp_path / "saved")
    added = rewritten(path.read_bytes(), "state.json", lambda s: s | {"named": [*s["named"], name]})
    path.write_bytes(added)
    with pytest.raises(hb.HubbubError, match="Import or define it"):
        hb.load(path)
    assert "this" not in sys.modules


def test_saving_leaves_any_other_file_alone(store, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(hb.HubbubError, match="left alone"):
        store.save(tmp_path / "thesis.tex")
    assert (tmp_path / "thesis.tex").read_text() == "mine"


SCRIPT = """
import sys
import hubbub as hb

class Cow(hb.Agent):
    {fields}

class Farm(hb.Model):
    def setup(self):
        self.add(Cow())

if __name__ == "__main__":
    farm = Farm()
    farm.run(2)
    farm.save("farm.hubbub")
"""


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("milk: int = 3", "2 {'milk': 1}"),
        ("milk: int = 3; age: int = 4", "2 {'milk': 1, 'age': 4}"),
        ("milk: float = 3", "Cow.milk was declared as int"),
        ("age: int = 4", "Cow had a field 'milk'"),
        (None, "needs Farm, from the script that saved it"),
    ],
)
def test_a_scripts_checkpoint_loads_in_another_program(fields, words, tmp_path):
    def python(*arguments):
        done = subprocess.run([sys.executable, "-B", *arguments], cwd=tmp_path, capture_output=True)
        return (done.stdout + done.stderr).decode()

    (tmp_path / "farm.py").write_text(SCRIPT.format(fields="milk: int = 1"))
    python("farm.py")
    (tmp_path / "farm.py").write_text(SCRIPT.format(fields=fields) if fields else "")
    code = (
        "import farm, hubbub as hb; it = hb.load('farm.hubbub'); cow, = it.agents; "
        "print(it.steps, {name: getattr(cow, name) for name in cow._declared.fields})"
    )
    assert words in python("-c", code)


def test_a_checkpoint_of_format_1_loads_whole():
    """The sample is a Soup after 4 steps. These figures were noted when it was saved."""
    futures = []
    for engine in ENGINES:
        loaded = hb.load(SAMPLE, engine=engine, allow_pickle=False)
        results = loaded.results_so_far()
        assert loaded.fingerprint() == "a8843e9afd8719cf7589fa9384d3bad4"
        assert list(loaded.event_bus.counts.values()) == [194, 90, 50, 26, 28]
        assert [len(each) for each in (results.metrics, results.agents, results.messages)] == [
            3,
            90,
            194,
        ]
        loaded.run(3)
        futures.append(outcome(loaded))
    assert futures[0] == futures[1]


@dataclasses.dataclass(frozen=True, eq=False)
class Ticket:
    number: int


@dataclasses.dataclass(frozen=True, slots=True)
class Price:
    amount: int


@dataclasses.dataclass(unsafe_hash=True)
class City:
    name: str


def round_trip(value, folder, **options):
    model = hb.Model()
    model.value = value
    model.save(folder / "saved")
    return hb.load(folder / "saved", **options).value


def test_frozen_dataclasses_are_data_and_keep_their_kind_of_equality(tmp_path):
    ticket = Ticket(1)
    ticket, prices = round_trip((ticket, {ticket: Price(3)}), tmp_path, allow_pickle=False)
    assert prices[ticket] == Price(3)


def test_objects_that_hash_by_their_attributes_can_be_keys_anywhere(tmp_path):
    cities = [City("Ur"), City("Uruk")]
    value = [frozenset(cities), hb.Grid(1, 1), nx.path_graph(cities), cities]
    pair, _, roads, cities = round_trip(value, tmp_path)
    assert pair == {City("Ur"), City("Uruk")}
    assert next(iter(roads[City("Ur")])) is cities[1]

    model = hb.Model()
    model.roads = hb.Network([tuple(cities)])
    assert copy.deepcopy(model).roads.has_edge(City("Ur"), City("Uruk"))


def test_an_array_in_fortran_order_keeps_it_and_its_views(tmp_path):
    whole = np.zeros((3, 4), order="F")
    whole, row = round_trip((whole, whole[1]), tmp_path, allow_pickle=False)
    row += 1
    assert whole.flags.f_contiguous
    assert whole.sum(axis=1).tolist() == [0, 4, 0]


def test_a_generator_spawns_the_children_that_it_would_have(tmp_path):
    generator = np.random.default_rng([1, 2])
    generator.spawn(2)
    loaded = round_trip(generator, tmp_path, allow_pickle=False)
    assert loaded.spawn(1)[0].random() == generator.spawn(1)[0].random()


def test_pure_paths_and_arrays_of_any_text_come_back(tmp_path):
    value = PureWindowsPath("C:/a"), np.array(["a"], np.dtypes.StringDType())
    path, texts = round_trip(value, tmp_path)
    assert (path, texts.dtype, texts[0]) == (value[0], value[1].dtype, "a")


@pytest.mark.parametrize(
    "value",
    [
        functools.reduce(lambda rest, item: (item, rest), range(5000), None),
        pl.DataFrame(pl.Series([object()], dtype=pl.Object)),
    ],
    ids=["deep", "objects"],
)
def test_an_attribute_that_no_format_can_hold_is_named(value, tmp_path):
    with pytest.raises(hb.InputError, match=r"Model\.value"):
        round_trip(value, tmp_path)


class Maze(hb.Grid):
    def __init__(self):
        super().__init__(3, 3)
        self._edges = ["north"]  # a name that networks use


def test_a_subclass_of_a_space_keeps_all_its_attributes():
    model = hb.Model()
    model.maze = Maze()
    assert copy.deepcopy(model).maze._edges == ["north"]


def test_changes_to_a_model_that_never_ran_are_its_start(tmp_path):
    Schelling(seed=1, size=12, residents=100).save(tmp_path / "saved")
    loaded = hb.load(tmp_path / "saved", seed=2, wanted=5).run(3)
    direct = Schelling(seed=2, size=12, residents=100, wanted=5).run(3)
    assert loaded.metrics.equals(direct.metrics)
    assert loaded.manifest == direct.manifest


def test_saving_clears_what_a_kill_left_long_ago_but_not_a_save_under_way(tmp_path):
    old, recent = (tmp_path / f".{digit * 16}.partial" for digit in "01")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    hb.Model().save(tmp_path / "saved")
    assert (old.exists(), recent.exists()) == (False, True)
