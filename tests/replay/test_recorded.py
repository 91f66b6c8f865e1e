"""`@hb.recorded`, and the store behind it."""

import asyncio
import copy
import enum
import itertools
import multiprocessing
import pickle
import random
import shutil
import sqlite3
import sys
import warnings
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.error import URLError

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from talkers import SCHEDULES, Choice, outcome, ran

import hubbub as hb

SAMPLES = Path(__file__).parents[1] / "samples"
LUCK = random.SystemRandom()
paid_cache = []


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid_cache.clear()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "calls.db"


@hb.recorded
def price(good: str) -> float:
    paid_cache.append(good)
    return LUCK.random()


@hb.recorded
async def forecast(town, days=1):
    paid_cache.append(town)
    await asyncio.sleep(LUCK.uniform(0, 0.004))
    return LUCK.random()


class Buyer(hb.Agent):
    spent: float = 0.0

    def step(self):
        self.spent += price("bread") - 2 * price("bread")


class Shop(hb.Model):
    rate: float = 0.0

    def setup(self):
        self.rate = price("money")
        self.add_many(Buyer, 3)

    @hb.metric
    def index(self):
        return price("all") + self.agents.sum("spent")


class Farmer(hb.Agent):
    hopes: list = []

    async def step(self):
        async def chain(town):
            return [await forecast(town), await forecast("home")]

        self.hopes = await asyncio.gather(chain("a"), chain("b"), chain("b"))


class Farms(hb.Model):
    max_concurrency = 2

    def setup(self):
        self.add_many(Farmer, 4)


def doing(work, **options):
    """A model whose step keeps what `work` gives."""

    class Doer(hb.Model):
        def step(self):
            self.memory[self.steps] = work()

    class AsyncDoer(hb.Model):
        async def step(self):
            self.memory[self.steps] = await work()

    return (AsyncDoer if asyncio.iscoroutinefunction(work) else Doer)(seed=1, **options)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_either_engine_replays_what_the_other_has_recorded(engine, schedule, db):
    first = ran(Shop, engine=engine, schedule=schedule, calls=db)
    assert len(paid_cache) == 1 + 4 + 3 * 3 * 2 == first.results_so_far().calls["answer"].n_unique()
    paid_cache.clear()
    other = "python" if engine == "compiled" else "compiled"
    threads = 2 if schedule == "simultaneous" else 1
    again = ran(Shop, engine=other, schedule=schedule, threads=threads, calls=db, replay=True)
    assert outcome(again) == outcome(first) and not paid_cache
    assert again.results_so_far().calls["replayed"].all()


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_order_in_which_answers_arrive_is_no_part_of_their_keys(schedule, db):
    first = ran(Farms, schedule=schedule, calls=db)
    assert len(paid_cache) == 3 * 4 * 6
    assert outcome(ran(Farms, schedule=schedule, calls=db)) == outcome(first)
    model = Farms(seed=1, schedule=schedule, calls=db, replay=True)
    asyncio.run(model.run_async(3))
    assert outcome(model) == outcome(first) and len(paid_cache) == 3 * 4 * 6


@pytest.mark.parametrize("schedule", ["random", "event"])
def test_a_replay_hands_out_the_answers_in_the_order_in_which_they_came(schedule, db):
    class Debate(hb.Model):
        async def step(self):
            async def speak(who):
                for _ in range(3):
                    said = await asyncio.wait_for(forecast(self.floor[-1]), 60)
                    self.floor.append((who, said))

            self.floor = ["opening"]
            await asyncio.gather(*map(speak, range(20)))

    first = ran(Debate, 2, schedule=schedule, calls=db)
    assert [who for who, _ in first.floor[1:]] != [*range(20)] * 3
    assert ran(Debate, 2, schedule=schedule, calls=db, replay=True).floor == first.floor


def test_another_seed_gets_fresh_answers_and_a_longer_run_pays_only_for_its_new_steps(db):
    one, two = (ran(Shop, 1, seed=seed, calls=db).results_so_far().calls for seed in (1, 2))
    assert not {*one["answer"]} & {*two["answer"]}
    paid_cache.clear()
    calls = ran(Shop, 2, calls=db).results_so_far().calls
    assert calls["replayed"].to_list() == (calls["step"] < 2).to_list() and len(paid_cache) == 7


def test_a_missing_answer_ends_a_replay_even_if_the_model_catches_it(db):
    def careless():
        try:
            return price("tea")
        except Exception:
            return 0

    doing(careless, calls=db).run(1)
    with pytest.raises(LookupError, match=r"ENV's call of price in step 2: .*tea.* was shorter"):
        doing(careless, calls=db, replay=True).run(2)
    with pytest.raises(LookupError, match=r"no answers for the seed 7\. Its seeds are: 1\."):
        Shop(seed=7, calls=db, replay=True).run(1)
    with pytest.raises(LookupError, match="There is no store"):
        Shop(replay=True).run(1)
    assert paid_cache == ["tea"]


class Mood(enum.Enum):
    CALM = 1


class Spot(NamedTuple):
    x: int
    mood: Mood


VALUES = [
    None, True, 2**70, -0.0, float("nan"), float("inf"), "é\0\ud800", b"\xff", (1, [2.0, ("a",)]),
    {"b": 1, "a": {"$": ["tuple", []]}}, {1: 2, (3, 4): 5}, {3, 1}, frozenset(), date(2020, 1, 2),
    datetime(2020, 1, 2, 3), timedelta(1, 2, 3), Decimal("1.10"), 1j, Mood.CALM,
    Spot(1, Mood.CALM), [Choice("yes", "why")], np.float32(0.1), np.arange(6.0).reshape(2, 3),
    np.zeros((0, 2), np.int8), Counter("aab"),
]  # fmt: skip


def test_data_comes_back_as_it_was_returned(db):
    @hb.recorded
    def nth(place):
        return VALUES[place]

    for replay in (False, True):
        model = doing(lambda: list(map(nth, range(len(VALUES)))), calls=db, replay=replay)
        model.run(1)
        assert repr(model.memory[1]) == repr(VALUES)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda: object(), "returned a object"), (lambda: asyncio.sleep(0), "Make it an async def")],
)
def test_what_is_not_data_is_refused(function, message):
    def careless():
        with suppress(Exception):
            hb.recorded(function)()

    with pytest.raises(hb.InputError, match=message):
        doing(careless).run(1)


def test_it_does_not_matter_how_the_arguments_are_passed(db):
    async def one():
        return await forecast("a")

    async def other():
        return await forecast(days=1, town="a")

    assert doing(one, calls=db).run(1).memory == doing(other, calls=db, replay=True).run(1).memory


def test_a_method_is_asked_again_under_other_parameters(db):
    class Voter(hb.Agent):
        @hb.recorded
        def opinion(self):
            return self.model.tax

        def step(self):
            self.model.memory["opinion"] = self.opinion()

    class Land(hb.Model):
        tax: int = hb.param(1)

        def setup(self):
            self.add(Voter())

    assert [ran(Land, tax=tax, calls=db).memory["opinion"] for tax in (1, 2)] == [1, 2]


class Busy(Exception):
    def __init__(self, *, wait):
        super().__init__(f"wait {wait}")
        self.wait = wait


def test_an_error_that_the_model_handles_is_replayed_and_one_that_ends_the_run_is_not(db):
    tries = itertools.count()

    @hb.recorded
    def flaky():
        if (nth := next(tries)) < 2:
            raise Busy(wait=nth)
        return "fine"

    def patient():
        try:
            return flaky()
        except Busy as error:
            return str(error), error.wait, flaky()

    with pytest.raises(Busy):
        doing(flaky, calls=db).run(1)
    for replay in (False, True):
        assert doing(patient, calls=db, replay=replay).run(1).memory == {1: ("wait 1", 1, "fine")}
    assert next(tries) == 3


def test_a_call_that_timed_out_times_out_in_a_replay_too(db):
    @hb.recorded
    async def slow(seconds):
        paid_cache.append(seconds)
        await asyncio.sleep(seconds)
        return "late"

    async def hasty():
        try:
            async with asyncio.timeout(0.01):
                return await slow(0.2)
        except TimeoutError:
            await asyncio.sleep(0.3)  # the answer arrives meanwhile
            return "gave up"

    async def patient():
        return await slow(0.2)

    for replay in (False, True):
        results = doing(hasty, calls=db, replay=replay).run(1)
        assert results.memory == {1: "gave up"} and results.calls["outcome"][0] == "cancelled"
    assert len(paid_cache) == 1
    with pytest.warns(UserWarning, match="is not cancelled now"):
        assert doing(patient, calls=db).run(1).memory == {1: "late"}


@pytest.mark.long
def test_one_timeout_for_several_calls_is_replayed(db):
    @hb.recorded
    async def slow(seconds):
        await asyncio.sleep(seconds)

    async def work():
        with suppress(TimeoutError):
            async with asyncio.timeout(1.6):
                await slow(1.4)
                return await slow(60)
        return "gave up"

    for replay in (False, True):
        assert doing(work, calls=db, replay=replay).run(1).memory == {1: "gave up"}


@pytest.mark.parametrize("schedule", ["simultaneous", "event"])
def test_answers_in_flight_are_kept_when_another_agent_fails(schedule, db):
    class Clumsy(Farmer):
        async def step(self):
            await asyncio.sleep(0.001)
            if self.model.fails:
                raise ZeroDivisionError

    @hb.recorded
    async def slow(who):
        paid_cache.append(who)
        await asyncio.sleep(0.1)

    class Waiter(hb.Agent):
        async def step(self):
            await slow(self.id)

    class Yard(hb.Model):
        fails: bool = hb.param(True)

        def setup(self):
            self.add(Clumsy())
            self.add_many(Waiter, 5)

    with pytest.raises(ZeroDivisionError):
        ran(Yard, 1, schedule=schedule, calls=db)
    ran(Yard, 1, schedule=schedule, calls=db, fails=False)
    assert sorted(paid_cache) == [1, 2, 3, 4, 5]


def test_a_recorded_function_can_call_another(db):
    @hb.recorded
    async def both():
        return price("a"), await forecast("a")

    async def work():
        return price("a"), await both(), price("a"), await forecast("a")

    assert doing(work, calls=db).run(2).memory == doing(work, calls=db, replay=True).run(2).memory


def test_a_model_inside_a_model_is_replayed_too(db):
    def inner():
        return ran(Shop, 1).fingerprint()

    (first := doing(inner).run(1)).save(db.parent)
    assert doing(inner, calls=db.parent, replay=True).run(1).memory == first.memory
    assert len(paid_cache) == len(first.calls) == 9


@pytest.mark.filterwarnings("ignore:Calls of .* failed")
def test_a_model_can_survive_the_error_of_one_inside_it(db):
    broken = hb.recorded(lambda: 1 / 0)

    def work():
        with suppress(ZeroDivisionError):
            doing(broken).run(1)
        return ran(Shop, 0).rate  # the same inner run in each step

    (first := doing(work).run(2)).save(db.parent)
    assert doing(work, calls=db.parent, replay=True).run(2).memory == first.memory


class Diary(hb.Model):
    file: Path = hb.param(Path("diary.txt"))
    notes: object = hb.param(None)

    @hb.recorded
    def think(self, headers):
        return LUCK.random()

    def step(self):
        thought = self.think({"Authorization": "Token open-sesame"})
        self.file.write_text(str(thought))
        if isinstance(self.notes, list):
            self.notes.append(thought)


def test_parameters_that_the_run_changes_do_not_spoil_a_replay(db, tmp_path):
    options = {"file": tmp_path / "diary.txt", "calls": db}
    first = ran(Diary, 3, notes=[], **options)
    half = copy.deepcopy(ran(Diary, 1, notes=[], replay=True, **options))
    assert "sesame" not in str(half.run(2).calls.rows()) and half.notes == first.notes
    with pytest.warns(UserWarning, match="cannot look into the parameter notes"):
        ran(Diary, 1, notes=object(), **options)


def test_a_call_that_could_not_be_replayed_is_refused(db):
    class Eager(hb.Model):
        def __init__(self):
            super().__init__()
            price("early")

    with pytest.raises(RuntimeError, match="Use setup"):
        Eager()
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match=r"asyncio\.to_thread"):
        doing(lambda: pool.submit(price, "a").result(), calls=db).run(1)
    with pytest.raises(hb.InputError, match="partitions"):
        Shop(schedule="simultaneous", partitions=2, calls=db)
    assert not paid_cache

    async def threaded():
        return await asyncio.to_thread(price, "a")

    assert len(doing(threaded, calls=db).run(1).calls) == 1
    assert 0 <= price("outside any run") <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is forking safe.")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_process_cannot_make_a_call():
    def work():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(price, ["a"])

    with pytest.raises(RuntimeError, match="forked process"):
        doing(work).run(1)


def test_an_agent_in_a_partition_cannot_make_a_call(engine):
    class Market(hb.Model):
        def setup(self):
            self.add_many(Buyer, 4)

    with pytest.raises(hb.HubbubError, match="partitions"):
        ran(Market, schedule="simultaneous", partitions=2, engine=engine)


def test_an_edited_function_is_warned_of(db):
    @hb.recorded
    def guess():
        return 1

    doing(guess, calls=db).run(1)

    @hb.recorded
    def guess():
        return 2

    with pytest.warns(UserWarning, match="guess has been edited"):
        assert doing(guess, calls=db).run(1).memory == {1: 1}


def test_a_replay_that_goes_another_way_is_warned_of(db):
    class Gambler(hb.Model):
        @hb.recorded
        async def guess(self):
            return self.random.random()

        async def step(self):
            self.luck = await self.guess() + self.random.random()

    ran(Gambler, calls=db)
    with pytest.warns(UserWarning, match="the recorded run with another"):
        ran(Gambler, calls=db, replay=True)


def test_a_call_that_outlasts_its_step_is_warned_of():
    @hb.recorded
    async def slow():
        await asyncio.sleep(60)

    async def work():
        await asyncio.wait([asyncio.create_task(slow())], timeout=0.01)

    with pytest.warns(UserWarning, match="still under way"):
        doing(work).run(1)


class Service:
    def __init__(self, town):
        self.town, self.client, self.me = town, LUCK, self


@pytest.mark.parametrize(
    "wrap",
    [
        lambda it: deque([it]),
        lambda it: pl.DataFrame({"a": [it]}),
        lambda it: pd.Series([it]),
        Service,
        lambda it: nx.Graph([(it, "Paris")]),
        lambda it: Fraction(ord(it[0]), 7),
        lambda it: np.datetime64(ord(it[0]), "D"),
        lambda it: partial(print, it),
        lambda it: lambda: it,
        lambda it: pd.Index([it]),
        hb.LanguageModel,
    ],
)
def test_an_argument_counts_by_what_it_holds(wrap, db):
    def asking(town):
        return doing(lambda: price(wrap(town)), calls=db).run(1).memory

    assert asking("Lyon") == asking("Lyon") != asking("Nice")


def test_tables_files_and_enclosed_values_tell_runs_apart(db, tmp_path):
    class Land(hb.Model):
        table: object = hb.param(None)
        file: Path | None = hb.param(None)

        def setup(self):
            @hb.recorded
            def look():
                return self.file.read_text() if self.file else self.table.item()

            self.seen = look()

    for town in ("Lyon", "Nice"):
        (tmp_path / town).mkdir()
        (file := tmp_path / town / "town.txt").write_text(town)
        assert ran(Land, 0, calls=db, file=file).seen == town
        assert ran(Land, 0, calls=db, table=pl.DataFrame({"a": [town]})).seen == town
        assert doing(hb.recorded(lambda: town), calls=db).run(1).memory == {1: town}  # noqa: B023


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", "a.txt"),
        URLError(ConnectionRefusedError(111, "Refused")),
        ExceptionGroup("both", [KeyError("a"), Busy(wait=1)]),
    ],
)
def test_a_replayed_error_is_like_the_first(error, db):
    @hb.recorded
    def failing():
        raise error

    def work():
        try:
            failing()
        except Exception as caught:
            return repr(caught), str(caught), repr(getattr(caught, "reason", None))

    assert doing(work, calls=db).run(1).memory == doing(work, calls=db, replay=True).run(1).memory


def test_a_retry_after_an_error_is_not_paid_again_when_the_step_fails_later(db):
    @hb.recorded
    async def flaky():
        paid_cache.append("flaky")
        return 1 / (len(paid_cache) - 1)

    async def work():
        with suppress(ZeroDivisionError):
            await flaky()
        await flaky()
        await forecast("a")
        raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
            doing(work, calls=db).run(1)
    assert paid_cache == ["flaky", "flaky", "a"]


def test_runs_that_share_a_store_each_keep_their_own_timeouts(db):
    @hb.recorded
    async def slow():
        await asyncio.sleep(0.2)

    class Waiting(hb.Model):
        patience: float = hb.param(0.0)

        async def step(self):
            with suppress(TimeoutError):
                self.memory["answer"] = await asyncio.wait_for(slow(), self.patience)

    for replay in (False, True):
        found = [ran(Waiting, 1, patience=it, calls=db, replay=replay).memory for it in (0.02, 60)]
        assert found == [{}, {"answer": None}]


def test_a_folders_own_table_counts_before_its_store(tmp_path):
    for _ in range(2):
        (first := ran(Shop)).results_so_far().save(tmp_path, overwrite=True)
        assert outcome(ran(Shop, calls=tmp_path, replay=True)) == outcome(first)
    (tmp_path / "calls.db").unlink()
    assert Shop(seed=1).run(3, out=tmp_path, overwrite=True).calls["replayed"].all()


def test_a_folder_of_results_is_the_default_place_and_can_stand_for_its_store(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/calls.csv").write_text("mine")
    first = Shop(seed=1)
    first.run(1)
    first.run(2, out=tmp_path / "out", csv=True).save(tmp_path / "saved")
    paid_cache.clear()
    Shop(seed=1).run(3, out=tmp_path / "out", overwrite=True)
    for place in ("out/calls.db", "out", "saved"):
        assert outcome(ran(Shop, calls=tmp_path / place, replay=True)) == outcome(first)
    assert not paid_cache and (tmp_path / "out/calls.csv").read_text() == "mine"
    assert not hb.Results.load(tmp_path / "out").events


def test_a_checkpoint_goes_on_with_its_store(engine, db, tmp_path):
    whole = ran(Shop, 4, calls=db)
    paid_cache.clear()
    ran(Shop, 2, calls=db).save(tmp_path / "half")
    half = hb.load(tmp_path / "half", engine=engine, allow_pickle=False)
    for model in (copy.deepcopy(half), half):
        model.run(2)
        assert outcome(model) == outcome(whole) and not paid_cache
    db.rename(moved := tmp_path / "moved.db")
    hb.load(tmp_path / "half", calls=moved, replay=True).run(2)
    with pytest.warns(UserWarning, match="is gone"):
        hb.load(tmp_path / "half").run(1)
    assert len(paid_cache) == 7 and not db.exists()


def test_a_model_that_has_made_calls_can_be_pickled(llm_server):
    model = ran(steps=1)
    assert pickle.loads(pickle.dumps(model)).fingerprint() == model.fingerprint()


def test_a_parameter_keeps_the_name_of_an_option():
    class Phone(hb.Model):
        calls: int = hb.param(1)
        replay = "an attribute"

    model = Phone(calls=5)
    assert (model.calls, model.replay) == (5, "an attribute")
    assert model.run(1).calls.is_empty()


def test_a_file_that_is_no_store_of_ours_is_refused_and_left_alone(db, tmp_path):
    (tmp_path / "notes").write_text("my notes, " * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE mine (a)")
    ran(Shop, 0, calls=db)
    with closing(sqlite3.connect(db)) as newer:
        newer.execute("PRAGMA user_version = 2")
    for name, message in ("notes", "no store"), ("other", "no store"), ("calls.db", "Upgrade"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(hb.InputError, match=message):
            Shop(calls=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": True}, "path of a local file"),
        ({"calls": "s3://bucket/calls.db"}, "path of a local file"),
        ({"calls": "no/such.db", "replay": True}, "to replay"),
        ({"replay": "calls.db"}, "calls= names the file"),
        ({"token_budget": -1}, "whole number"),
        ({"replays": True}, "Did you mean 'replay'"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(hb.InputError, match=message):
        Shop(**options)


class Sleeper(hb.Agent):
    async def step(self):
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("schedule", "most", "count", "warns"),
    [
        ("random", 100, 8, True),
        ("sequential", 100, 8, True),
        ("random", 1, 8, False),
        ("random", 100, 1, False),
        ("simultaneous", 100, 8, False),
        ("event", 100, 8, False),
    ],
)
def test_slow_turns_that_only_the_schedule_keeps_apart_are_warned_of(schedule, most, count, warns):
    model = type("Dorm", (hb.Model,), {"max_concurrency": most})(schedule=schedule)
    model.add_many(Sleeper, count)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.run(2 if count > 1 else 8)
    assert ["one at a time" in str(each.message) for each in caught] == [True] * warns


def test_the_sample_of_the_first_format_replays(tmp_path):
    from sampled_calls import EXPECTED, Sampled

    shutil.copytree(SAMPLES / "calls-1", folder := tmp_path / "sample")
    assert ran(Sampled, 2, calls=folder / "calls.db", replay=True).fingerprint() == EXPECTED
    resumed = hb.load(folder / "half.hubbub", allow_pickle=False, replay=True)
    calls = resumed.run(1).calls
    assert resumed.fingerprint() == EXPECTED
    assert calls["answer"].equals(hb.Results.load(folder).calls["answer"])
