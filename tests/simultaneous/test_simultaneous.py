"""The rules of the "simultaneous" schedule, on both engines."""

import asyncio
import os
import signal
import threading
from collections import Counter

import numpy as np
import pytest

import hubbub as hb


class Bead(hb.Agent["Ring"]):
    value: int = 0
    seen: int = 0
    left: "Bead | None" = None
    letters: int = 0

    def receive(self, message):
        self.letters += 1

    def copy(self):
        self.value = self.left.value
        self.value += 100
        self.seen = self.value

    def shuffle_along(self):
        grid, (x, _) = self.model.grid, self.pos
        if grid.is_empty((x + 1, 0)):
            grid.move(self, (x + 1, 0))
        self.seen = self.pos[0]

    def crowd(self):
        self.model.grid.move(self, (9, 0))

    def breed(self):
        self.model.grid.place(self.model.add(Bead(value=self.id)), (9, 0))

    def leave(self):
        self.remove()
        self.log(Counted(len(self.model.agents), self.removed))

    def pile(self):
        self.model.heap.add((0, 0), self.id + 1)
        self.model.heap[self.pos[0], 1] = 7
        self.seen = self.model.heap[0, 0]

    def overflow(self):
        self.model.heap.add((0, 0), 100)

    def falter(self):
        self.value = 1 // (self.id - 2)
        self.model.heap.add((0, 0), 1)
        self.model.add(Bead())
        self.send(self.left, "hello")

    def write_other(self):
        self.left.value = 1

    def write_model(self):
        self.model.total += 1

    def write_array(self):
        self.model.table[self.id] = 1.0

    def write_cell(self):
        self.model.heap[3, 0] = 1

    def remove_other(self):
        self.left.remove()

    def move_other(self):
        self.model.grid.move(self.left, (9, 0))

    def move_into_full(self):
        self.model.grid.move(self, self.left.pos)

    def ask_id(self):
        self.value = self.model.add(Bead()).id

    def disagree(self):
        self.model.web.connect(self.model.first, self.model.first.left, 1.0 + self.id)


class Counted(hb.Event):
    present: int
    removed: bool


class Ring(hb.Model):
    schedule = "simultaneous"
    stage: str = hb.param("copy")
    capacity: int = hb.param(1)
    total: int = 0
    first: Bead | None = None

    def setup(self):
        self.grid = hb.Grid(10, 2, capacity=self.capacity)
        self.heap, self.table = self.grid.layer(0, dtype="int8"), np.zeros(4)
        self.beads = beads = list(self.add_many(Bead, 4, value=[0, 1, 2, 3]))
        self.first = beads[0]
        if self.stage == "disagree":
            self.web = hb.Network([], self.agents)
        for place, bead in enumerate(beads):
            bead.left = beads[place - 1]
            self.grid.place(bead, (place, 0))

    def step(self):
        self.agents.activate(self.stage)


def after(stage, engine, seed=1, **options):
    ring = Ring(stage=stage, engine=engine, seed=seed, **options)
    ring.run(1)
    return ring


def test_an_agent_reads_its_own_writes_and_the_others_as_they_were(engine):
    agents = after("copy", engine).agents
    assert agents.column("value").tolist() == agents.column("seen").tolist() == [103, 100, 101, 102]


def test_only_room_that_was_free_can_be_claimed_and_moves_wait_for_the_commit(engine):
    ring = after("shuffle_along", engine)
    assert [bead.pos[0] for bead in ring.agents] == [0, 1, 2, 4]
    assert ring.agents.column("seen").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("capacity", [1, 3])
def test_the_lottery_fills_the_cell_fairly_and_the_losers_stay_put(engine, capacity):
    wins, rounds = Counter(), 200
    for seed in range(rounds):
        ring = after("crowd", engine, seed, capacity=capacity)
        assert len(ring.grid.agents_at((9, 0))) == capacity
        assert all(bead.pos in ((9, 0), (bead.id, 0)) for bead in ring.agents)
        wins.update(bead.id for bead in ring.grid.agents_at((9, 0)))
    deviation = (rounds * 0.25 * 0.75) ** 0.5
    assert all(abs(wins[id] - rounds * capacity / 4) < 4 * deviation for id in range(4))


def test_a_newborn_that_loses_the_lottery_is_not_born(engine):
    ring = after("breed", engine, capacity=2)
    children = list(ring.agents)[4:]
    assert [(child.id, child.pos) for child in children] == [(4, (9, 0)), (5, (9, 0))]
    assert children[0].value < children[1].value  # in order of their parents


def test_a_death_shows_to_others_only_after_the_commit(engine):
    ring = after("leave", engine)
    rows = ring.results_so_far().events[Counted].select("agent", "present", "removed").rows()
    assert (rows, len(ring.agents)) == ([(id, 4, True) for id in range(4)], 0)


def test_layer_writes_wait_for_the_commit_and_additions_accumulate(engine):
    ring = after("pile", engine)
    assert (ring.heap[0, 0], ring.heap[:, 1].tolist()) == (10, [7] * 4 + [0] * 6)
    assert ring.agents.max("seen") == 0


def test_a_sum_too_large_for_its_layer_raises(engine):
    with pytest.raises(OverflowError, match="int8"):
        after("overflow", engine)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_activation_that_fails_changes_nothing(engine, threads):
    ring = Ring(stage="falter", engine=engine, threads=threads)
    with pytest.raises(ZeroDivisionError) as caught:
        ring.run(1)
    assert "Bead#2" in "".join(caught.value.__notes__)
    assert ring.agents.column("value").tolist() == [0, 1, 2, 3]
    assert (ring.heap.sum(), len(ring.event_bus.pending)) == (0, 0)
    ring.stage = "copy"
    ring.run(1)
    assert ring.agents.column("value").tolist() == [103, 100, 101, 102]


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("write_other", "Bead#0 wrote value of Bead#3.*message"),
        ("write_model", "wrote the model's total.*metric"),
        ("write_array", "changed an array.*layer"),
        ("write_cell", r"Bead#0 and Bead#1 both wrote heap\[3, 0\].*layer.add"),
        ("remove_other", "Bead#0 removed Bead#3.*EndEvent"),
        ("move_other", "Bead#0 moved Bead#3.*message"),
        ("move_into_full", "full"),
        ("ask_id", "gets its id when all turns are over"),
        ("disagree", "both wrote the edge"),
    ],
)
def test_whatever_would_make_the_order_matter_raises_with_advice(engine, stage, words):
    with pytest.raises(hb.HubbubError, match=words):
        after(stage, engine)


class Listener(hb.Agent):
    heard: int = 0

    @hb.on(hb.EndEvent)
    def hear(self, message):
        self.heard += 1

    def step(self):
        if self.id == 1 and self.model.steps == 2:
            self.send(hb.ALL, hb.EndEvent("over"))


def test_an_end_event_to_all_is_heard_and_ends_the_run(engine):
    outcomes = []
    for schedule in ("sequential", "simultaneous"):
        model = hb.Model(schedule=schedule, engine=engine)
        model.add_many(Listener, 3)
        model.run(10)
        outcomes.append((model.steps, model.agents.column("heard").tolist()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[1][0] == 3


# What only the Python engine can run.


def model_of(step, count=3, threads=1, **attributes):
    cls = type("Someone", (hb.Agent,), {"step": step, **attributes})
    model = hb.Model(seed=1, schedule="simultaneous", threads=threads)
    model.add_many(cls, count)
    return model


def test_each_agent_may_write_its_own_memory_key():
    def step(self):
        self.model.memory[self.name] = len(self.model.memory)

    assert model_of(step).run(1).memory == {f"Someone#{id}": 0 for id in range(3)}


@pytest.mark.parametrize(
    "write", [lambda memory: memory.update(key=1), lambda memory: memory["key"].append(1)]
)
def test_two_agents_cannot_write_one_memory_key(write):
    model = model_of(lambda self: write(self.model.memory))
    model.memory["key"] = []
    with pytest.raises(hb.HubbubError, match=r"both wrote memory\['key'\]"):
        model.run(1)


def test_a_list_in_a_field_is_read_as_it_was():
    class Diarist(hb.Agent):
        days: list[int] = []

        def step(self):
            self.days.append(sum(len(each.days) for each in self.model.agents))

    model = hb.Model(schedule="simultaneous")
    model.add_many(Diarist, 3)
    model.run(2)
    assert [each.days for each in model.agents] == [[0, 3]] * 3


def test_a_paused_agent_takes_no_turn():
    def step(self):
        self.turns += 1

    model = model_of(step, turns=0)
    model.send("Someone#1", hb.PauseEvent())
    model.run(2)
    model.send("Someone#1", hb.ResumeEvent())
    model.run(1)
    assert [each.turns for each in model.agents] == [3, 1, 3]


def test_async_turns_overlap():
    async def step(self):
        await asyncio.wait_for(everyone.wait(), 10)
        self.model.memory[self.id] = True

    everyone = asyncio.Barrier(20)
    assert len(model_of(step, 20).run(1).memory) == 20


def test_blocking_turns_overlap_on_threads():
    def step(self):
        self.model.memory[self.id] = everyone.wait(10)

    everyone = threading.Barrier(4)
    assert sorted(model_of(step, 4, threads=4).run(1).memory.values()) == [0, 1, 2, 3]


def test_classes_and_threads_are_as_before_once_a_run_is_over():
    before, threads = dict(vars(Bead)), set(threading.enumerate())
    after("copy", "python", threads=4)
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()
    assert dict(vars(Bead)) == before


class Spinner(hb.Agent):
    def step(self):
        while self.random.random() < 2:
            pass


def test_ctrl_c_ends_compiled_turns_that_never_would():
    model = hb.Model(schedule="simultaneous", engine="compiled", threads=3)
    model.add_many(Spinner, 30)
    model.run(0)
    done = threading.Event()

    def press():
        while not done.wait(0.5):
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        try:
            model.run(1)
        finally:
            done.set()


@pytest.mark.parametrize(
    ("options", "words"),
    [({"threads": 2}, 'needs schedule="simultaneous"'), ({"threads": 0}, "from 1 to")],
)
def test_threads_that_cannot_work_are_refused_at_once(options, words):
    with pytest.raises(hb.HubbubError, match=words):
        hb.Model(**options)


@pytest.mark.filterwarnings("error")
def test_a_turn_may_add_infinity_to_a_layer():
    class Wall(hb.Agent):
        def step(self):
            self.model.cost.add((0, 0), float("inf"))

    model = hb.Model(schedule="simultaneous")
    model.cost = hb.Grid(1, 1).layer(0.0)
    model.add(Wall())
    model.run(1)
    assert model.cost[0, 0] == float("inf")


class Plodder(hb.Agent):
    """The first fails while the second is at work, which then makes the columns grow."""

    value: int = 0

    def step(self):
        for _ in range(self.model.effort * (1 + 3 * self.id)):
            self.value = (self.value * 31 + 7) % 1009
        if self.id == 0:
            self.value = [1, 2][self.value + 2]
        for _ in range(5000):
            self.model.add(Plodder())


def test_an_error_is_kept_while_another_thread_makes_room_for_births():
    model = hb.Model(schedule="simultaneous", engine="compiled", threads=2)
    model.effort = 5_000_000
    model.add_many(Plodder, 2)
    with pytest.raises(IndexError, match="out of range"):
        model.run(1)
