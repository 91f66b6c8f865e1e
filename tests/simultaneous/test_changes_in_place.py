"""Under "simultaneous", objects that change in place: one result or one refusal, however run."""

import argparse
import array
import asyncio
import enum
import io
import itertools
import os
import queue
import random
import signal
import sys
import threading
import time
import traceback
import warnings
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property, partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from test_partitions import workers

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("error:A turn changed")

WAYS = [{}, {"threads": 3}, {"partitions": 2}]
every_way = pytest.mark.parametrize("options", WAYS, ids=["alone", "threads", "partitions"])


@pytest.fixture
def stays_split(monkeypatch):
    monkeypatch.setattr("hubbub.distributed.partitions.session._GATHERS_BEFORE_WARNING", 1)
    warnings.filterwarnings("error", "The partitions keep")


@dataclass
class Wallet:
    cash: int = 1


@dataclass(slots=True)
class Slotted:
    inner: Wallet = field(default_factory=Wallet)


class Purse:
    """Compares by identity."""

    def __init__(self):
        self.cash = 1

    def total(self):
        return self.cash


class Tagged(list):
    pass


class Parcel(hb.Event):
    load: object


def cyclic():
    purse = Purse()
    purse.me = [purse]
    return purse


def add_cash(thing, amount):
    thing.cash += amount


def add_first(thing, amount):
    thing[0] += amount


def add_corner(thing, amount):
    thing[0, 0] += amount


def cash(thing):
    return thing.cash


def first(thing):
    return int(thing[0])


def within(way, read, add):
    return lambda thing: read(way(thing)), lambda thing, amount: add(way(thing), amount)


# For each kind of object: how to make one that holds 1, how to read that, and how to add to it.
THINGS = {
    "dataclass": (Wallet, cash, add_cash),
    "slots": (Slotted, *within(lambda t: t.inner, cash, add_cash)),
    "cycle": (cyclic, *within(lambda t: t.me[0], cash, add_cash)),
    "method": (lambda: Purse().total, *within(lambda t: t.__self__, cash, add_cash)),
    "tuple": (lambda: (0, ([1],)), *within(lambda t: t[1][0], first, add_first)),
    "event": (lambda: Parcel([1]), *within(lambda t: t.load, first, add_first)),
    "in_deque": (lambda: deque([[1]], 3), *within(lambda t: t[0], first, add_first)),
    "in_set": (lambda: {Purse()}, *within(lambda t: next(iter(t)), cash, add_cash)),
    "in_array": (lambda: np.array([Wallet()]), *within(lambda t: t[0], cash, add_cash)),
    "bytes": (lambda: bytearray([1]), first, add_first),
    "numbers": (lambda: array.array("q", [1]), first, add_first),
    "counter": (lambda: Counter({0: 1}), first, add_first),
    "ordered": (lambda: OrderedDict({0: 1}), first, add_first),
    "default": (lambda: defaultdict(int, {0: 1}), first, add_first),
    "subclass": (lambda: Tagged([1]), first, add_first),
    "array": (lambda: np.ones(2), first, add_first),
    "view": (lambda: np.ones((2, 2))[:, 1], first, add_first),
    "graph": (
        lambda: nx.empty_graph(1),
        lambda graph: len(graph.nodes),
        lambda graph, amount: graph.add_nodes_from(range(len(graph) + amount)),
    ),
    "options": (lambda: argparse.Namespace(cash=1), cash, add_cash),
    "sparse": (lambda: scipy.sparse.dok_array([[1]]), lambda m: int(m[0, 0]), add_corner),
    "pandas": (lambda: pd.Series([1]), first, add_first),
    "table": (
        lambda: pl.DataFrame({"a": [0]}),
        len,
        lambda table, amount: table.extend(pl.DataFrame({"a": [0] * amount})),
    ),
}


class Hoarder(hb.Agent):
    def setup(self):
        self.count = 1
        for name, (make, _, _) in THINGS.items():
            setattr(self, name, make())

    def step(self):
        others = self.model.grid.neighbors(self)
        self.count += sum(other.count for other in others)
        self.latecomers = sum(hasattr(other, "latecomers") for other in others)
        for name, (_, read, add) in THINGS.items():
            add(getattr(self, name), sum(read(getattr(other, name)) for other in others))
        if self.id in self.model.failing:
            raise ConnectionError(self.id)


class Ring(hb.Model):
    schedule, reach, failing = "simultaneous", 1, ()

    def __init__(self, cls, count=6, **options):
        super().__init__(seed=1, **options)
        self.grid = hb.Grid(count, 1, torus=True)
        for x in range(count):  # so that the lowest ids are in the last partition
            self.grid.place(self.add(cls()), (count - 1 - x, 0))


@every_way
@pytest.mark.usefixtures("stays_split")
def test_others_read_any_attribute_as_it_was_and_an_error_undoes_all(options):
    def amounts():
        found = {
            n: {read(getattr(a, n)) for a in ring.agents} for n, (_, read, _) in THINGS.items()
        }
        return found | {"count": {each.count for each in ring.agents}}

    ring = Ring(Hoarder, **options)
    ring.failing = (1, 5)
    with pytest.raises(ConnectionError) as caught:
        ring.run(1)
    assert caught.value.args == (1,)
    assert amounts() == {name: {1} for name in (*THINGS, "count")}
    assert not any(hasattr(each, "latecomers") for each in ring.agents)
    ring.failing = ()
    ring.run(2)
    assert amounts() == {name: {9} for name in (*THINGS, "count")}
    assert {each.latecomers for each in ring.agents} == {2}


class Gambler(hb.Agent):
    def setup(self):
        self.dice = random.Random(self.id), np.random.default_rng(self.id)
        self.legacy, self.draws = np.random.RandomState(self.id), []

    def step(self):
        self.draws += [each.random() for each in (self.random, self.legacy, *self.dice)]
        if self.id in self.model.failing:
            self.model.stop()
            self.model.pause()
            raise ConnectionError


class Patient(Ring):
    def step(self):
        self.failing = (2,)
        with pytest.raises(ConnectionError):
            self.agents.activate()
        self.failing = ()
        self.agents.activate()


@every_way
def test_after_an_error_the_same_numbers_are_drawn_again(options):
    calm, troubled = Ring(Gambler), Patient(Gambler, **options)
    calm.run(2)
    troubled.run(2)
    assert [each.draws for each in troubled.agents] == [each.draws for each in calm.agents]


def ring_of(step, count=6, options=(), **attributes):
    return Ring(type("Someone", (hb.Agent,), {"step": step, **attributes}), count, **dict(options))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_error_of_the_lowest_id_is_raised_though_it_comes_last(threads):
    async def step(self):
        await asyncio.sleep([0.02, 0, 60][self.id])
        raise ConnectionError(self.id)

    with pytest.raises(ConnectionError) as caught:
        ring_of(step, 3, {"threads": threads}).run(1)
    assert caught.value.args == (0,)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", THINGS)
@pytest.mark.parametrize("place", ["model", "class", "space", "memory", "several", "other"])
def test_a_change_to_what_others_can_read_is_refused_and_undone(place, name, threads):
    make, read, add = THINGS[name]

    def get(self):
        model = self.model
        if place == "memory":
            return model.memory["thing"]
        owners = {"model": model, "space": model.grid, "other": model.agents["Someone#0"]}
        return owners.get(place, self).thing

    thing = make()
    ring = ring_of(lambda self: add(get(self), 1), 3, {"threads": threads})
    agents = list(ring.agents)
    ring.memory["thing"] = thing if place == "memory" else None
    holders = {"model": [ring], "class": [type(agents[0])], "space": [ring.grid], "several": agents}
    for holder in holders.get(place, agents[:1] if place == "other" else []):
        holder.thing = thing
    with pytest.raises(hb.HubbubError, match="order of turns"):
        ring.run(1)
    assert read(thing) == 1


class Ticket:
    issued = 0

    def __init__(self):
        Ticket.issued += 1


class Party(enum.Enum):
    RED = 1

    def __init__(self, _):
        self.members = []


class Meddler(hb.Agent):
    seen = Counter()

    def join(self):
        Party.RED.members.append(1)

    def book(self):
        self.model.book.append(1)

    def spawn(self):
        self.model.dice.spawn(1)

    def add_at(self):
        np.add.at(self.model.table.ravel(), [0], 1)

    def overwrite(self):
        self.model.cache[0] += 1

    def enter(self):
        self.model.lists[0].append(1)

    def toss(self):
        self.model.tosses[self.id]

    def pry(self):
        vars(self.model.grid.neighbors(self)[0])["row"] = 1

    def count(self):
        Ticket()

    def tally(self):
        self.seen[0] += 1

    def draw(self):
        self.model.dice.random()

    def draw_kept(self):
        self.model.kept.random()

    def number(self):
        next(self.model.numbers)

    def spend(self):
        self.model.purses.pop()

    def scribble(self):
        self.row[0] = 1

    def poke(self):
        self.model.grid.neighbors(self)[0].note = 1


class Workshop(Ring):
    @cached_property
    def book(self):
        return []

    def setup(self):
        self.cache, self.lists = {0: 0}, defaultdict(list)
        self.tosses = defaultdict(partial(random.Random(1).randrange, 1))
        self.dice, self.kept = np.random.default_rng(1), self.random
        self.numbers, self.purses, self.table = itertools.count(), [Purse()], np.zeros((6, 2))
        for agent in self.agents:
            agent.row = self.table[agent.id]

    def step(self):
        refusals = self.memory["refusals"] = {}
        for stage in REFUSALS:
            with pytest.raises(hb.HubbubError) as caught:
                self.agents.activate(stage)
            refusals[stage] = str(caught.value).partition(". Under")[0]


REFUSALS = {
    "join": "An agent wrote Party.RED.members",
    "book": "An agent wrote the model's book",
    "spawn": "An agent drew from the model's dice",
    "add_at": "An agent changed an array of the model, as np.add.at does",
    "overwrite": "An agent wrote the model's cache",
    "enter": "An agent wrote the model's lists",
    "toss": "An agent wrote the model's tosses",
    "pry": "Meddler#0 wrote __dict__ of Meddler#1",
    "count": "An agent wrote Ticket.issued",
    "tally": "An agent wrote Meddler.seen",
    "draw": "An agent drew from the model's dice",
    "draw_kept": "An agent drew from the model's kept",
    "number": "An agent wrote the model's numbers",
    "spend": "An agent wrote the model's purses",
    "scribble": "Meddler#0 changed an array that others can read",
    "poke": "Meddler#0 wrote note of Meddler#1",
}


@every_way
@pytest.mark.filterwarnings("ignore:The partitions keep")
def test_a_refusal_is_the_same_however_the_model_is_run(options, monkeypatch):
    monkeypatch.setattr("hubbub.distributed.partitions.session._MOST_WHOLE", 0)
    shop = Workshop(Meddler, **options)
    assert shop.run(1).memory["refusals"] == REFUSALS
    assert (Ticket.issued, Meddler.seen, len(shop.purses), shop.table.sum()) == (0, {}, 1, 0)
    assert (Party.RED.members, shop.book, shop.cache, shop.lists) == ([], [], {0: 0}, {})
    assert shop.dice.spawn(1)[0].random() == np.random.default_rng(1).spawn(1)[0].random()
    assert shop.dice.random() == np.random.default_rng(1).random()


class Giver(hb.Agent):
    heard: int = 0

    def setup(self):
        self.notes, self.wallet, self.copied = [], Wallet(), []

    def step(self):
        (other,) = self.model.grid.agents_at((self.pos[0] + 1, 0))
        self.notes.append(1)
        self.wallet.cash += 10
        self.send(other, Parcel((self.notes, self.wallet)))
        for each in self.copied:
            each.append(2)
        self.copied.append(other.notes)
        self.model.memory[self.id] = self.notes

    def receive(self, message):
        notes, wallet = message.content.load
        self.heard += len(notes) + wallet.cash
        notes.clear()


@every_way
@pytest.mark.usefixtures("stays_split")
def test_a_value_that_is_passed_on_and_kept_becomes_two(options):
    ring = Ring(Giver, **options)
    ring.run(3)
    for each in ring.agents:
        assert (each.heard, each.notes) == (1 + 11 + 2 + 21, [1, 1, 1])
        assert each.copied == [[2, 2], [1, 2], [1, 1]]
        assert ring.memory[each.id] == each.notes and ring.memory[each.id] is not each.notes


class Lender(hb.Agent):
    heard: int = 0
    returned: int = 0

    def setup(self):
        self.purse, self.club = Purse(), Purse()

    def step(self):
        (other,) = self.model.grid.agents_at((self.pos[0] + 1, 0))
        self.purse.cash += 1
        self.account.cash += 1
        self.send(other, self.purse)
        self.club = other.club if self.pos[0] < 5 else self.club

    def receive(self, message):
        if message.content is self.purse:
            self.returned += 1
        else:
            self.heard += message.content.cash
            self.reply(message, message.content)


@every_way
@pytest.mark.filterwarnings("ignore:The partitions keep")
def test_an_object_that_compares_by_identity_stays_itself(options):
    ring = Ring(Lender, **options)
    ring.accounts = [Purse() for _ in range(6)]  # which no turn gets from the model
    for agent in ring.agents:
        agent.account = ring.accounts[agent.id]
    ring.run(5)
    assert {(each.heard, each.returned) for each in ring.agents} == {(2 + 3 + 4 + 5, 3)}
    assert len({each.club for each in ring.agents}) == 1
    assert [each.cash for each in ring.accounts] == [6] * 6


PRICES = {"tea": [0]}


class Taxed(hb.Agent):
    RATES = (0, 0)
    BANDS = Tagged([0])
    paid: int = 0

    def fee(self):
        return 0

    def step(self):
        self.paid += self.RATES[0] + 10 * self.bands[0] + 100 * PRICES["tea"][0] + self.fee()


class Taxing(Ring):
    def step(self):
        Taxed.RATES = (self.steps, 0)
        Taxed.BANDS[0] = PRICES["tea"][0] = self.steps
        if self.steps == 3:
            Taxed.fee = lambda agent: 1000
        self.agents.activate()


def test_what_a_hook_assigns_to_a_class_or_a_global_reaches_the_partitions(monkeypatch):
    monkeypatch.setattr(Taxed, "fee", Taxed.fee)
    monkeypatch.setattr("hubbub.distributed.partitions.session._GATHERS_BEFORE_WARNING", 1)
    ring = Taxing(Taxed, partitions=2)
    for agent in ring.agents:
        agent.bands = Taxed.BANDS
    with pytest.warns(UserWarning, match="gathered in one process, because fee has been replaced"):
        ring.run(3)
    assert ring.agents.column("paid").tolist() == [111 * (1 + 2 + 3) + 1000] * 6


class Borrower(hb.Agent):
    drawn: float = 0.0

    def step(self):
        self.drawn = self.stream.random() if self.id == 0 else 0.0

    def receive(self, message):
        message.content.append(1)


class Office(Ring):
    def setup(self):
        self.agents["Borrower#0"].stream = self.random

    def step(self):
        if self.steps == 3:
            for name in ("Borrower#0", "Borrower#5"):
                self.send(name, self.memory.setdefault("sent", []))
            del self.memory["sent"]
        self.agents.activate()


def test_a_split_model_knows_what_a_hook_has_shared_out(monkeypatch):
    monkeypatch.setattr("hubbub.distributed.partitions.session._MOST_WHOLE", 0)
    monkeypatch.setattr("hubbub.distributed.partitions.session._GATHERS_BEFORE_WARNING", 0)
    office, stream = Office(Borrower, partitions=2), hb.Model(seed=1).random
    with pytest.raises(hb.HubbubError, match="objects that several agents hold"):
        office.run(4)
    assert office.agents["Borrower#0"].drawn == [stream.random() for _ in range(3)][-1]


CALLS = []


@every_way
def test_a_turn_that_changes_a_global_is_warned_of(options):
    CALLS.clear()
    with pytest.warns(UserWarning, match="changed the variable CALLS"):
        ring_of(lambda self: CALLS.append(1), 6, options).run(1)
    assert len(CALLS) == 6


class Slider(hb.Agent):
    heard: float = 0.0

    def setup(self):
        self.buffer = np.zeros(2)

    def step(self):
        self.buffer += 1
        if self.model.steps == 2:
            self.head = self.buffer[:1]
        self.prices = self.model.prices
        self.send(self.model.grid.neighbors(self)[0], (self.buffer[1:], self.prices))

    def receive(self, message):
        self.buffer += 10
        if self.model.steps == 4:
            self.model.text.write(".")
        self.heard += sum(each[0] for each in message.content)


@pytest.mark.filterwarnings("ignore:The partitions keep")
@pytest.mark.parametrize("options", [{}, {"partitions": 2}])
def test_a_view_is_sent_as_a_copy_and_stays_a_view_for_its_owner(options):
    ring = Ring(Slider, 2, **options)
    ring.prices, ring.text = np.array([1000.0]), io.StringIO()
    ring.run(4)
    assert [(each.heard, each.head[0]) for each in ring.agents] == [(3000 + 1 + 12 + 23, 34)] * 2
    assert ring.text.getvalue() == ".."


def test_agents_may_each_change_their_own_row_of_an_array_but_not_one_row_together():
    ring, table = ring_of(lambda self: add_first(self.row, self.id)), np.zeros((2, 6))
    for agent in ring.agents:
        agent.row = table[:, agent.id]
    ring.run(2)
    assert table[0].tolist() == [0, 2, 4, 6, 8, 10]
    ring.agents["Someone#0"].row = table[:, 1]
    with pytest.raises(hb.HubbubError, match="several agents hold"):
        ring.run(1)


def test_slots_deletions_and_cached_properties_wait_for_the_commit_too():
    class Odd(hb.Agent):
        __slots__ = ("slot",)

        def setup(self):
            self.slot, self.doomed = 1, True

        @cached_property
        def double(self):
            return 2 * self.slot

        def step(self):
            self.slot = 5
            del self.doomed
            self.seen = [(e.slot, e.double, hasattr(e, "doomed")) for e in self.model.agents]

    ring = Ring(Odd, 2)
    ring.run(1)
    new, old = (5, 10, False), (1, 2, True)
    assert [each.seen for each in ring.agents] == [[new, old], [old, new]]
    assert [(each.slot, hasattr(each, "doomed")) for each in ring.agents] == [(5, False)] * 2


def test_a_model_cannot_go_on_if_an_error_may_have_advanced_a_generator():
    ring = ring_of(lambda self: 1 / next(self.plan))
    for agent in ring.agents:
        agent.plan = (number for number in (1, 0, 1))
    with pytest.raises(ZeroDivisionError):
        ring.run(2)
    with pytest.raises(hb.HubbubError, match=r"#0 held a generator.*cannot be wound back"):
        ring.run(1)


def test_shared_data_are_walked_once_and_only_if_a_turn_asks(monkeypatch):
    from hubbub.simultaneous.snapshots import Record

    walked, record = Counter(), Record.__init__
    monkeypatch.setattr(
        Record, "__init__", lambda r, part, *e: walked.update([id(part)]) or record(r, part, *e)
    )
    ring = ring_of(lambda self: self.model.table["a"][0] + self.map[0][0] and None)
    ring.table, ring.history, held = {"a": [1]}, [{}], [[1]]
    for agent in ring.agents:
        agent.map = held
    ring.run(10)
    assert [walked[id(each)] for each in (ring.table["a"], held[0], ring.history)] == [1, 2, 0]


class Spinner(hb.Agent):
    def step(self):
        if self.id == 0:
            time.sleep(0.05)  # so that another thread takes the next turn
        elif self.id == 1:
            os.kill(self.model.pid, signal.SIGINT)
        while self.id:
            self.turns = 1


class AsyncSpinner(hb.Agent):
    async def step(self):
        await asyncio.sleep(0)
        Spinner.step(self)


@pytest.mark.parametrize(
    ("cls", "options"), [(Spinner, WAYS[1]), (Spinner, WAYS[2]), (AsyncSpinner, WAYS[0])]
)
def test_ctrl_c_ends_turns_that_never_would(cls, options, monkeypatch):
    monkeypatch.setattr("hubbub.simulation.interrupts.GRACE_SECONDS", 0.1)
    ring, threads = Ring(cls, 4, **options), set(threading.enumerate())
    ring.pid = os.getpid()
    with pytest.raises(KeyboardInterrupt):
        ring.run(1)
    for thread in set(threading.enumerate()) - threads:
        if not thread.daemon:  # the model keeps its event loop's
            thread.join(10)
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    assert all(frame.f_code is not Spinner.step.__code__ for s in stacks for frame, _ in s)
    assert not workers()
    assert "partitions" in options or not any(hasattr(each, "turns") for each in ring.agents)


def test_another_thread_cannot_read_the_agents_of_a_partitioned_model():
    def look():
        for read in (
            len,
            list,
            lambda a: a.column("heard"),
            lambda _: one.heard,
            lambda _: one.pos,
        ):
            try:
                read(ring.agents)
            except hb.HubbubError as error:
                refusals.append(str(error))

    def watch():
        (thread := threading.Thread(target=look)).start()
        thread.join()

    ring, refusals = Ring(Giver, partitions=2), []
    one = ring.agents["Giver#0"]
    ring._runner.watchers.append((1, watch))
    ring.run(3)
    assert len(refusals) == 15 and all("Another thread cannot" in each for each in refusals)
    assert one.heard == 35


def worn_set(seed):
    """One whose order its items alone do not tell."""
    dice = random.Random(seed)
    made = {dice.randrange(1000) for _ in range(40)}
    made -= set(dice.sample(sorted(made), 25))
    made.pop()
    return made


def wear(items, number):
    items.add(number * 37)
    return [items.pop(), *items]


class Collector(hb.Agent):
    def setup(self):
        self.known = self.alias = worn_set(self.id)
        self.fixed, self.seen = frozenset(worn_set(self.id)), []

    def step(self):
        (other,) = self.model.grid.agents_at((self.pos[0] + 1, 0))
        own = wear(self.alias, self.model.steps)
        self.seen.append([own, list(other.known), list(other.fixed), list(self.model.known)])
        if self.id in self.model.failing:
            raise ConnectionError


@every_way
@pytest.mark.usefixtures("stays_split")
def test_a_set_keeps_its_order_in_a_copy_an_undo_and_a_partition(options):
    class Retrying(Ring):
        def step(self):
            self.failing = (5,)
            with pytest.raises(ConnectionError):
                self.agents.activate()
            self.failing = ()
            self.agents.activate()

    ring = Retrying(Collector, **options)
    ring.known = worn_set(9)
    ring.run(3)
    for agent in ring.agents:
        other = (agent.id - 1) % 6
        own, others, fixed = worn_set(agent.id), worn_set(other), frozenset(worn_set(other))
        for step, seen in enumerate(agent.seen, 1):
            assert seen == [wear(own, step), list(others), list(fixed), list(worn_set(9))]
            wear(others, step)
        assert (step, list(agent.known)) == (3, list(own))


class Introvert(hb.Agent):
    total: int = 0

    def setup(self):
        self.k, self.notes, self.seen, self.doomed = 1, [], [], True

    @cached_property
    def tenfold(self):
        return 10 * self.k

    def step(self):
        self.total += self.tenfold
        own = vars(self)
        self.k += 1
        del own["tenfold"]
        own["new"] = own["k"]
        own.pop("doomed", None)
        self.notes.append(self.new)
        other = vars(self.model.grid.neighbors(self)[0])
        self.seen.append((other["k"], len(other["notes"]), "doomed" in other, other.get("new")))
        self.total += hasattr(self, "doomed")


@every_way
@pytest.mark.usefixtures("stays_split")
def test_an_agents_dict_shows_what_its_attributes_do(options):
    ring = Ring(Introvert, **options)
    ring.run(3)
    for each in ring.agents:
        assert (each.total, each.notes, each.new) == (10 + 20 + 30, [2, 3, 4], 4)
        assert each.seen == [(1, 0, True, None), (2, 1, False, 2), (3, 2, False, 3)]
        assert not {"doomed", "tenfold"} & vars(each).keys()
    assert "__getattribute__" not in vars(Introvert)


class Squares:
    def __init__(self):
        self._memo = {}

    def of(self, number):
        return self._memo.setdefault(number, number**2)


class Reader(hb.Agent):
    total: int = 0

    def setup(self):
        self.trust, self.squares = defaultdict(lambda: 100), Squares()

    def step(self):
        model, other = self.model, self.model.grid.neighbors(self)[0]
        self.total += model.tax[self.id % 2]["tea"] + len(model.memory["lists"][self.id])
        self.total += other.trust[self.id] + other.squares.of(2) + model.squares.of(self.id)
        self.total += model.cache.setdefault(self.id, 1000)


@every_way
@pytest.mark.filterwarnings("ignore:The partitions keep")
def test_turns_may_fill_a_memo_and_read_what_a_defaultdict_lacks(options):
    ring = Ring(Reader, **options)
    ring.tax, ring.memory["lists"] = defaultdict(lambda: defaultdict(int)), defaultdict(list)
    ring.tax[1]["tea"], ring.squares, ring.cache = 7, Squares(), {}
    ring.run(2)
    totals = [2 * (7 * (id % 2) + 100 + 4 + id**2 + 1000) for id in range(6)]
    assert ring.agents.column("total").tolist() == totals
    assert (ring.tax, ring.memory["lists"]) == ({1: {"tea": 7}}, {})
    assert ring.cache == dict.fromkeys(range(6), 1000)
    assert not any(each.trust for each in ring.agents)


class Client:
    def __init__(self):
        self.lock, self.asked = threading.Lock(), []

    def put(self, question):
        with self.lock:
            self.asked.append(question)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_change_to_the_outside_world_stands_and_is_warned_of(threads):
    def step(self, seen=[]):  # noqa: B006
        seen.append(1)
        self.model.client.put(1)
        self.model.queue.put(1)
        self.model.weak.add(self)

    ring = ring_of(step, 6, {"threads": threads})
    ring.client, ring.queue, ring.weak = Client(), queue.PriorityQueue(), weakref.WeakSet()
    with pytest.warns(UserWarning) as caught:
        ring.run(1)
    names = {str(each.message).split()[4].rstrip(".") for each in caught}
    assert names == {"Client", "PriorityQueue", "WeakSet", "variable"}
    assert (len(ring.client.asked), ring.queue.qsize(), len(ring.weak)) == (6, 6, 6)


class Brain:
    def __init__(self):
        self.count, self.days = 0, itertools.cycle([1, 2])
        self.double = lambda: 2 * self.count


@pytest.mark.parametrize("threads", [1, 3])
def test_others_can_read_a_helper_that_holds_a_closure_or_an_iterator(threads):
    def step(self):
        self.brain.count += next(self.brain.days)
        self.seen = self.model.look(self.model.grid.neighbors(self)[0].brain)

    ring = ring_of(step, 3, {"threads": threads}, setup=lambda a: setattr(a, "brain", Brain()))
    ring.look = lambda brain: brain.count
    ring.run(3)
    assert {(each.brain.double(), each.seen) for each in ring.agents} == {(8, 3)}
    ring.look = lambda brain: next(brain.days)
    with pytest.raises(hb.HubbubError, match="order of turns"):
        ring.run(1)
