"""What a run records, and how it is saved and loaded."""

import enum
import json
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hubbub as hb

SAMPLE = Path(__file__).parents[1] / "samples" / "results-1"


class Health(enum.Enum):
    WELL = 1
    ILL = 2


class Payment(hb.Event):
    amount: float
    payee: "Saver | None"
    health: Health


class Audit(hb.Event):
    step: int
    note: str


class Saver(hb.Agent):
    savings: float = 0.0
    health: Health = Health.WELL
    partner: "Saver | None" = None

    def step(self):
        self.savings += self.model.wage
        if self.model.steps == 2:
            self.health = Health.ILL
            self.log(Payment(self.savings, self.partner, self.health))


class Banker(Saver):
    @hb.metric
    def bonus(self):
        return 2 * self.savings


class Bank(hb.Model):
    seed = 1
    schedule = "sequential"

    wage: float = hb.param(1.5)

    def setup(self):
        self.grid = hb.Grid(3, 3)
        ann = self.add(Saver(), name="ann")
        self.grid.place(ann, (1, 2))
        self.add(Banker(savings=10, partner=ann))
        self.memory["opened"] = {"by": ["ann"], "cash": 10}
        self.log(Audit(99, "opened"))

    @hb.metric
    def total(self):
        return self.agents.sum("savings")


RECORD = ["Saver.savings", "Saver.health", "Saver.partner", "Saver.pos"]


def assert_is_two_steps_of_the_bank(results):
    assert results.metrics.schema == {"step": pl.Int64, "time": pl.Float64, "total": pl.Float64}
    assert results.metrics.rows() == [(0, 0.0, 10.0), (1, 1.0, 13.0), (2, 2.0, 16.0)]
    columns = ["step", "id", "name", "class", "savings", "health", "partner", "pos", "bonus"]
    assert sorted(results.agents.columns) == sorted(columns)
    assert results.agents.select(columns).rows() == [
        (0, 0, "ann", "Saver", 0.0, "WELL", None, [1, 2], None),
        (0, 1, "Banker#1", "Banker", 10.0, "WELL", 0, None, 20.0),
        (1, 0, "ann", "Saver", 1.5, "WELL", None, [1, 2], None),
        (1, 1, "Banker#1", "Banker", 11.5, "WELL", 0, None, 23.0),
        (2, 0, "ann", "Saver", 3.0, "ILL", None, [1, 2], None),
        (2, 1, "Banker#1", "Banker", 13.0, "ILL", 0, None, 26.0),
    ]
    assert sorted(results.events) == ["Audit", "Payment"]
    assert results.events[Payment].columns == ["step", "time", "agent", "amount", "payee", "health"]
    assert results.events[Payment].rows() == [
        (2, 2.0, 0, 3.0, None, "ILL"),
        (2, 2.0, 1, 13.0, 0, "ILL"),
    ]
    assert results.events["Audit"].to_dicts() == [
        {"log_step": 0, "time": 0.0, "agent": None, "step": 99, "note": "opened"}
    ]
    assert results.memory == {"opened": {"by": ["ann"], "cash": 10}}
    facts = {"model": "Bank", "parameters": {"wage": 1.5}, "seed": 1, "steps": 2}
    facts |= {"schedule": "sequential", "record": RECORD, "record_every": 1}
    assert {name: results.manifest[name] for name in facts} == facts
    assert {"hubbub", "python", "numpy"} <= set(results.manifest["versions"])


def test_a_run_records_metrics_fields_events_and_how_it_was_made(engine):
    results = Bank(engine=engine, record=RECORD).run(2)
    assert_is_two_steps_of_the_bank(results)
    assert results.manifest["engine"] == engine
    assert ("llvmlite" in results.manifest["versions"]) == (engine == "compiled")


def test_running_on_leaves_earlier_results_as_they_were(engine):
    model = Bank(engine=engine, record=RECORD)
    results = model.run(2)
    model.memory["opened"]["by"].append("bob")
    model.log(Audit(1, "later"))
    model.wage = 3
    assert model.run(3).metrics.height == 6
    assert_is_two_steps_of_the_bank(results)


def test_the_memory_of_results_has_its_own_arrays_and_the_same_agents():
    model = hb.Model()
    agent, loop = model.add(Saver()), []
    loop.append(loop)
    model.memory.update(counts=np.zeros(2), best=[agent], loop=loop)
    memory = model.run(0).memory
    model.memory["counts"] += 1
    assert (memory["counts"].tolist(), memory["best"]) == ([0, 0], [agent])
    assert memory["loop"][0] is memory["loop"] is not loop


def test_the_manifest_can_repeat_a_run_that_changed_its_own_parameters():
    class Inflation(Bank):
        def step_finished(self):
            self.wage *= 2

    results = Inflation(wage=1).run(3)
    assert results.manifest["final_parameters"] == {"wage": 8}
    assert Inflation(**results.manifest["parameters"]).run(3).metrics.equals(results.metrics)


@pytest.mark.parametrize(
    ("every", "steps", "rows"),
    [(5, 10, [0, 5, 10]), (5, 12, [0, 5, 10, 12]), (0, 7, [0, 7]), (0, 0, [0]), (9, 2, [0, 2])],
)
def test_rows_carry_the_step_at_which_they_were_recorded(engine, every, steps, rows):
    results = Bank(engine=engine, record="Banker.savings", record_every=every).run(steps)
    assert results.metrics.select("step", "total").rows() == [(n, 10 + 3 * n) for n in rows]
    assert results.agents.select("step", "savings").rows() == [(n, 10 + 1.5 * n) for n in rows]


def test_a_last_row_off_the_beat_goes_when_the_run_continues(engine):
    model = Bank(engine=engine, record_every=5)
    first, same, second = model.run(3), model.run(0), model.run(4)
    for results, steps in [(first, [0, 3]), (same, [0, 3]), (second, [0, 5, 7])]:
        assert results.metrics["step"].to_list() == results.agents["step"].to_list() == steps


def test_agents_have_rows_only_while_they_live(engine):
    model = Bank(engine=engine, record=["Saver.savings"])
    model.run(0)
    model.remove("ann")
    model.add(Saver())
    assert model.run(1).agents.select("step", "id").rows() == [(0, 0), (0, 1), (1, 1), (1, 2)]


def test_what_was_never_recorded_is_an_empty_table():
    results = hb.Model().run(1)
    assert (results.agents.height, results.agents.columns) == (0, ["step", "id", "name", "class"])
    assert results.events[Payment].shape == (0, 6)
    assert Payment not in results.events
    with pytest.raises(KeyError, match="No event 'Payment'"):
        results.events["Payment"]


def test_a_recorded_value_does_not_change_with_the_object_that_it_came_from(engine):
    class Hoarder(hb.Agent):
        things: list[int] = [1]

    class Hoard(hb.Model):
        def setup(self):
            self.things = self.add(Hoarder()).things

        def step(self):
            self.things.append(2)

        @hb.metric
        def held(self):
            return self.things

    results = Hoard(engine=engine, record=["Hoarder.things"]).run(1)
    assert results.metrics["held"].to_list() == results.agents["things"].to_list() == [[1], [1, 2]]


class Scripted(hb.Model):
    values: list = hb.param([])

    @hb.metric
    def value(self):
        return self.values[self.steps]


@pytest.mark.parametrize(
    ("values", "recorded"),
    [
        ([0, 0.5], [0.0, 0.5]),
        ([None, 1], [None, 1]),
        ([np.int64(1), np.float32(0.5)], [1.0, 0.5]),
        ([np.arange(2), np.arange(3)], [[0, 1], [0, 1, 2]]),
        ([Health.WELL, Health.ILL], ["WELL", "ILL"]),
        ([{"a": 1}, {"b": 0.5}], [{"a": 1, "b": None}, {"a": None, "b": 0.5}]),
        ([{}, {}], [None, None]),
        ([[1], 2], ["[1]", "2"]),
        ([7, {"a": 1}], ["7", "{'a': 1}"]),
        ([["x"], [[1]]], ["['x']", "[[1]]"]),
        ([1, 2**70], [1, 2**70]),
    ],
)
def test_a_metric_of_any_kind_is_recorded_and_saved(values, recorded, tmp_path):
    Scripted(values=values).run(1).save(tmp_path)
    assert hb.Results.load(tmp_path).metrics["value"].to_list() == recorded


@pytest.mark.parametrize(
    ("one", "other"),
    [("idle", [1, 2]), (7, {"a": 1}), ("idle", {"a": 1}), ({"a": "x"}, {"a": [1]}), (["x"], [[1]])],
)
def test_a_field_whose_shape_differs_between_classes_is_recorded_as_text(one, other):
    class First(hb.Agent):
        load: object

    class Second(hb.Agent):
        load: object

    model = hb.Model(record=["First.load", "Second.load"])
    model.add(First(load=one))
    model.add(Second(load=other))
    assert model.run(0).agents["load"].to_list() == [str(one), str(other)]


def test_classes_may_give_one_name_to_fields_of_different_types(engine):
    class Tide(enum.Enum):
        HIGH = 1

    class Ship(hb.Agent):
        state: Tide = Tide.HIGH
        load: tuple[int, int] = (1, 2)
        speed: int = 3

    class Sailor(hb.Agent):
        state: Health = Health.ILL
        load: float = 0.5
        speed: float = 0.25

    names = ["state", "load", "speed"]
    model = hb.Model(engine=engine, record=[f"{c}.{n}" for c in ("Ship", "Sailor") for n in names])
    model.add(Ship())
    model.add(Sailor())
    assert model.run(0).agents.select(names).rows() == [("HIGH", "[1, 2]", 3), ("ILL", "0.5", 0.25)]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("Saver.savngs", "Did you mean 'savings'"),
        ("Savr.savings", "Did you mean 'Saver'"),
        ("savings", "Name a class and a field"),
    ],
)
def test_a_misspelt_record_raises_at_once(wanted, message):
    with pytest.raises(hb.HubbubError, match=message):
        Bank(record=[wanted])


def test_log_takes_only_events():
    with pytest.raises(hb.HubbubError, match=r"hb\.Event"):
        hb.Model().log("hello")


def test_a_failing_metric_is_named_and_leaves_no_half_row():
    class Debtor(Saver):
        @hb.metric
        def ratio(self):
            return 1 / self.savings

    model = Bank(record=["Saver.savings"])
    model.add(Saver())
    debtor = model.add(Debtor())
    with pytest.raises(ZeroDivisionError) as caught:
        model.run(0)
    assert caught.value.__notes__ == ["Raised in recording ratio of agent Debtor#1, at step 0."]
    debtor.savings = 1
    assert model.run(0).agents["id"].to_list() == [0, 1, 2, 3]


def test_saved_and_pickled_results_come_back_whole(engine, tmp_path):
    results = Bank(engine=engine, record=RECORD).run(2)
    results.save(tmp_path / "new" / "run [1]")
    loaded = hb.Results.load(tmp_path / "new" / "run [1]")
    for copy in (loaded, pickle.loads(pickle.dumps(results))):
        assert_is_two_steps_of_the_bank(copy)
        assert copy.manifest == results.manifest
        assert copy.agents.schema == results.agents.schema


def test_results_of_format_1_load_whole():
    assert_is_two_steps_of_the_bank(hb.Results.load(SAMPLE))


def test_results_are_saved_whatever_the_memory_holds(engine, tmp_path):
    model = Bank(engine=engine)
    model.run(0)
    model.memory.update(lock=threading.Lock(), grid=model.grid, best=model.agents["ann"])
    model.run(0).save(tmp_path)
    memory = hb.Results.load(tmp_path).memory
    assert (memory["grid"], memory["best"], "lock" in memory["lock"]) == ("Grid(3, 3)", 0, True)


def test_saving_replaces_results_only_when_asked_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    Bank(record=RECORD).run(2).save(tmp_path)
    with pytest.raises(hb.HubbubError, match="overwrite=True"):
        hb.Model().run(0).save(tmp_path)
    assert_is_two_steps_of_the_bank(hb.Results.load(tmp_path))
    hb.Model().run(0).save(tmp_path, overwrite=True)
    names = {"agents.parquet", "manifest.json", "metrics.parquet", "notes.txt"}
    assert {file.name for file in tmp_path.iterdir()} == names
    with pytest.raises(hb.HubbubError, match="Cannot write"):
        hb.Model().run(0).save(tmp_path / "notes.txt")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("manifest.json", None, "no whole results"),
        ("manifest.json", "{", "no whole results"),
        ("manifest.json", "[]", "no whole results"),
        ("manifest.json", json.dumps({"format": 1, "events": []}), "no whole results"),
        ("manifest.json", json.dumps({"format": 99}), "Upgrade hubbub"),
        ("events-Payment.parquet", None, "no whole results"),
        ("metrics.parquet", "damaged", "no whole results"),
    ],
)
def test_a_damaged_or_newer_folder_is_explained(file, text, message, tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    (folder / file).unlink()
    if text:
        (folder / file).write_text(text)
    with pytest.raises(hb.HubbubError, match=message):
        hb.Results.load(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.agents["ann"], "savings", 1e-300),
        lambda model: setattr(model.agents["ann"], "health", Health.ILL),
        lambda model: setattr(model.agents["ann"], "partner", model.agents["ann"]),
        lambda model: setattr(model, "wage", 2),
        lambda model: setattr(model, "soil", model.grid.layer(0)),
        lambda model: model.grid.move(model.agents["ann"], (2, 1)),
        lambda model: model.memory["opened"]["by"].clear(),
        lambda model: model.remove("ann"),
    ],
    ids=["float", "enum", "reference", "parameter", "layer", "position", "memory", "death"],
)
def test_the_fingerprint_follows_the_declared_state_alike_on_both_engines(change):
    prints = []
    for engine in ("python", "compiled"):
        model = Bank(engine=engine)
        model.run(0)
        before = model.fingerprint()
        change(model)
        prints.append((before, model.fingerprint()))
    assert prints[0] == prints[1]
    assert prints[0][0] != prints[0][1]


def test_events_of_a_class_that_was_defined_again_lose_no_rows():
    def define():
        class Note(hb.Event):
            number: int

        return Note

    model, old, new = hb.Model(), define(), define()
    for number, cls in enumerate([old, new, old]):
        model.log(cls(number))
        results = model.run(1)
    assert results.events["Note"]["number"].to_list() == [0, 1, 2]
