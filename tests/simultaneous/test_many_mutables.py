"""Under "simultaneous", containers of many small mutables, and objects that are awkward to copy."""

import gc
import io
import itertools
import random
from collections import Counter, deque
from dataclasses import dataclass
from functools import partial

import pytest

import hubbub as hb
from hubbub.simultaneous.snapshots import Record


@dataclass
class Entry:
    cells: list


# For each shape: how to put a list into an entry, and how to find it there.
SHAPES = {
    "list": (lambda cells: cells, lambda entry: entry),
    "nested": (lambda cells: [0, cells], lambda entry: entry[1]),
    "tuple": (lambda cells: (0, (cells,)), lambda entry: entry[1][0]),
    "deque": (lambda cells: deque([cells]), lambda entry: entry[0]),
    "texts": (lambda cells: {"a": 0, "b": cells}, lambda entry: entry["b"]),
    "numbers": (lambda cells: {1: cells}, lambda entry: entry[1]),
    "object": (Entry, lambda entry: entry.cells),
}
every_shape = pytest.mark.parametrize(("wrap", "find"), SHAPES.values(), ids=SHAPES)


def model_of(step, make, count=2, threads=1):
    """Each agent's `own` is made by `make`."""
    model = hb.Model(seed=1, schedule="simultaneous", threads=threads)
    cls = type("Someone", (hb.Agent,), {"step": step})
    model.all = [model.add(cls()) for _ in range(count)]
    for agent in model.all:
        agent.own = make()
    return model


def history(wrap):
    return lambda: [wrap([1]) for _ in range(40)]


def other(agent):
    return agent.model.all[1 - agent.id]


@every_shape
@pytest.mark.parametrize("threads", [1, 2])
def test_others_read_a_long_history_as_it_was(wrap, find, threads):
    def step(self):
        find(self.own[7])[0] += 10
        find(self.own[7])[0] += find(other(self).own[7])[0]

    model = model_of(step, lambda: dict(enumerate(history(wrap)())), threads=threads)
    model.run(2)
    assert [find(each.own[7]) for each in model.all] == [[34], [34]]


@every_shape
def test_an_error_puts_back_the_very_objects_of_a_long_history(wrap, find):
    def step(self):
        find(self.own[3])[0] = 1.0
        find(self.own.pop()).append(2)
        self.own[5] = wrap([1])
        raise ConnectionError

    model = model_of(step, history(wrap))
    own = model.all[0].own
    identities = list(map(id, own))
    with pytest.raises(ConnectionError):
        model.run(1)
    assert (repr(own), list(map(id, own))) == (repr(history(wrap)()), identities)


@every_shape
@pytest.mark.parametrize("what", ["cells", "entry", "history"])
def test_what_two_long_histories_have_in_common_is_shared(wrap, find, what):
    model = model_of(lambda self: self.id or find(self.own[9]).append(2), history(wrap))
    first, second = model.all
    if what == "history":
        second.own = first.own
    else:
        second.own[20] = first.own[9] if what == "entry" else wrap(find(first.own[9]))
    with pytest.raises(hb.HubbubError, match="several agents hold"):
        model.run(1)
    assert find(first.own[9]) == [1]


def test_objects_with_one_dict_between_them_share_what_is_in_it():
    model = model_of(lambda self: self.own[9].cells.append(2), history(Entry))
    model.all[1].own[9].__dict__ = model.all[0].own[9].__dict__
    with pytest.raises(hb.HubbubError, match="several agents hold"):
        model.run(1)


@every_shape
def test_a_history_that_a_later_turn_gets_from_the_model_must_not_have_changed(wrap, find):
    def step(self):
        if self.id:
            self.seen = len(find(self.model.archive[9]))
        else:
            find(self.own[9]).append(2)

    model = model_of(step, history(wrap))
    model.archive = model.all[0].own
    with pytest.raises(hb.HubbubError, match="the model's archive"):
        model.run(1)
    assert find(model.archive[9]) == [1]


@every_shape
def test_what_enters_or_leaves_a_long_history_becomes_two(wrap, find):
    def step(self):
        if self.model.steps == 1:
            self.own.append(wrap(other(self).model.all[2].own[0]))
            self.model.memory[self.id] = find(self.own[9])
        else:
            find(self.own[-1]).append(self.id)
            find(self.own[9]).append(2)

    model = model_of(lambda self: step(self) if self.id < 2 else None, history(wrap), 3)
    model.all[2].own = [[5]]
    model.run(2)
    assert [find(each.own[-1]) for each in model.all[:2]] == [[5, 0], [5, 1]]
    assert model.memory == {0: [1], 1: [1]}


@every_shape
def test_a_part_of_a_long_history_that_is_given_away_becomes_two(wrap, find):
    model = model_of(lambda self: self.model.memory.update({self.id: self.own[9]}), history(wrap))
    model.run(1)
    find(model.all[0].own[9]).append(2)
    assert find(model.memory[0]) == [1]


@every_shape
def test_the_entries_of_a_history_that_nobody_reads_get_no_records(wrap, find, monkeypatch):
    def step(self):
        self.own.append(wrap([other(self).mood[0]]))

    def records_for(length):
        model = model_of(step, lambda: [wrap([1]) for _ in range(length)])
        for agent in model.all:
            agent.mood = [1]
        made.clear()
        model.run(3)
        return made.total()

    made, record = Counter(), Record.__init__
    monkeypatch.setattr(Record, "__init__", lambda *given: made.update([0]) or record(*given))
    assert records_for(400) == records_for(40)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table["a"].update(y=table["a"].pop("x")),
        lambda table: table["a"].update(x=[]),
        lambda table: table["a"]["x"].append(1),
        lambda table: table["b"].update({2: table["b"].pop(1)}),
    ],
)
def test_a_change_to_the_models_table_is_found_though_it_looks_alike(change):
    model = model_of(lambda self: self.id or change(self.model.table), int)
    model.table = {"a": {"x": (inner := [])}, "b": {1: []}}
    with pytest.raises(hb.HubbubError, match="the model's table"):
        model.run(1)
    assert model.table == {"a": {"x": []}, "b": {1: []}} and model.table["a"]["x"] is inner


def test_an_error_winds_back_a_generator_that_has_a_normal_draw_in_store():
    model = model_of(lambda self: self.own.gauss(0, 1) / 0, partial(random.Random, 1))
    dice, twin = model.all[0].own, random.Random(1)
    assert dice.gauss(0, 1) == twin.gauss(0, 1)
    with pytest.raises(ZeroDivisionError):
        model.run(1)
    assert dice.getstate() == twin.getstate()


class Diary:
    def __init__(self):
        self.file, self.mood = io.StringIO(), 1

    def __del__(self):
        self.file.close()


@dataclass
class EqualDiary(Diary):
    __init__ = Diary.__init__


class SlottedDiary:
    __slots__ = ("file", "mood")
    __init__, __del__ = Diary.__init__, Diary.__del__


@pytest.mark.parametrize(("cls", "mood"), [(Diary, 8), (EqualDiary, 8), (SlottedDiary, 1)])
def test_reading_anothers_object_does_not_run_its_finalizer(cls, mood):
    def step(self):
        self.own.file.write("x")
        self.own.mood += other(self).own.mood * (mood > 1)

    model = model_of(step, cls)
    model.run(3)
    gc.collect(1)
    assert [(each.own.file.getvalue(), each.own.mood) for each in model.all] == [("xxx", mood)] * 2


@pytest.mark.parametrize("cls", [Diary, EqualDiary])
def test_an_object_with_a_finalizer_that_another_keeps_stays_itself(cls):
    model = model_of(lambda self: setattr(self, "kept", other(self).own), cls)
    model.run(2)
    assert all(e.kept is other(e).own and not e.own.file.closed for e in model.all)


class Brain:
    def __init__(self):
        self.level, self.days = 1, itertools.cycle([1, 2])
        self.twice = lambda by=2: self.level * by


@pytest.mark.parametrize("threads", [1, 2])
def test_an_agent_can_change_its_helper_that_holds_a_closure_and_an_iterator(threads):
    def step(self):
        self.own.level += next(self.own.days)
        self.own.level += other(self).own.twice()

    model = model_of(step, Brain, threads=threads)
    model.run(2)
    assert [each.own.level for each in model.all] == [14, 14]  # 1 + 1 + 2, then 4 + 2 + 8


def test_a_closure_or_an_iterator_that_another_keeps_stays_itself():
    def step(self):
        self.kept = other(self).own.twice, other(self).own.days

    model = model_of(step, Brain)
    model.run(1)
    assert all(e.kept == (other(e).own.twice, other(e).own.days) for e in model.all)


def test_anothers_iterator_cannot_be_advanced():
    model = model_of(lambda self: next(other(self).own.days), Brain)
    with pytest.raises(hb.HubbubError, match="Another agent changed an object of Someone#1"):
        model.run(1)
    assert next(model.all[1].own.days) == 1


def test_a_change_to_what_could_not_be_copied_for_its_reader_names_the_holder():
    def step(self):
        self.own.mood += other(self).own.mood

    with pytest.raises(hb.HubbubError, match="SlottedDiary of Someone#0, which another agent has"):
        model_of(step, SlottedDiary).run(1)


def scaled(factor):
    return lambda amount: factor * amount


DOUBLE = scaled(2)


def test_a_global_closure_that_one_agent_holds_is_read_as_itself():
    model = model_of(lambda self: setattr(self, "knows", other(self).own is DOUBLE), int)
    model.all[0].own = DOUBLE
    model.run(1)
    assert [each.knows for each in model.all] == [False, True]
