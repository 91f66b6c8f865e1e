"""What follows an await comes in a fixed order, whichever call gets there first."""

import asyncio
import itertools
import threading
from contextlib import suppress
from functools import partial

import polars as pl
import pytest
from mail_tools import PATIENCE, Ear, balanced

import hubbub as hb

pytestmark = pytest.mark.filterwarnings("error")
every_order = pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)

GAPS = "ids have gaps or are out of order"


class Kid(Ear):
    by: int = -1
    nth: int = 0


class Linked(hb.Agent):
    friend: "Linked | None" = None
    got: int = -1

    def receive(self, message):
        self.got = message.content


class Note(hb.Event):
    text: str = ""
    about: Kid | None = None


class Echo(hb.Agent):
    def receive(self, message):
        self.reply(message, message.content)


class Nursery(hb.Model):
    """Three parents, whose script waits for `lag(n)`. Those end in the given order."""

    schedule = "event"
    trace_messages = True

    async def lag(self, n):
        for _ in range(1 + 15 * self.order.index(n)):
            await asyncio.sleep(0)

    def receive(self, message):
        self.memory.setdefault("heard", []).append(message.content)


def played(order, script, hook="step", steps=1, prepare=None, cls=Nursery, **options):
    async def once(self, *_):
        if self.model.steps <= 1:
            await script(self, self.model)

    model = cls(seed=1, **options)
    model.order = order
    model.add_many(type("Parent", (hb.Agent,), {hook: once}), 3)
    if hook == "receive":
        model.broadcast("go")
    if prepare:
        prepare(model)
    model.run(steps)
    balanced(model)
    return model


def kids(model):
    return [(kid.id, kid.by, kid.nth) for kid in model.agents.of(Kid)]


def notes(model):
    return model.results_so_far().events[Note].select("agent", "text", "about").rows()


def with_echo(model):
    model.add(Echo(), name="echo")


@every_order
@pytest.mark.parametrize(
    ("hook", "schedule"),
    [
        *((hook, "event") for hook in ("setup", "see", "receive", "idle", "step")),
        ("setup", "simultaneous"),
    ],
)
def test_births_and_logs_go_by_call(order, hook, schedule):
    async def script(me, model):
        me.log(Note("before"))
        await model.lag(me.id)
        for nth in range(me.id):
            me.log(Note("born", model.add(Kid(by=me.id, nth=nth))))

    model = played(order, script, hook, schedule=schedule)
    assert kids(model) == [(3, 1, 0), (4, 2, 0), (5, 2, 1)]
    assert notes(model) == [
        *[(0, "before", None), (1, "before", None), (1, "born", 3)],
        *[(2, "before", None), (2, "born", 4), (2, "born", 5)],
    ]


def test_an_await_that_returns_at_once_makes_no_difference():
    async def script(me, model):
        if me.id != 1:  # as when its answer is in a cache
            await model.lag(me.id)
        me.log(Note("born", model.add(Kid(by=me.id))))

    model = played((2, 1, 0), script)
    assert kids(model) == [(3, 0, 0), (4, 1, 0), (5, 2, 0)]
    assert notes(model) == [(0, "born", 3), (1, "born", 4), (2, "born", 5)]


@every_order
@pytest.mark.parametrize("rows", [2, 1500])
def test_sets_names_and_references_follow_their_newborns(order, rows):
    async def script(me, model):
        await model.lag(me.id)
        me.many = model.add_many(Kid, 2, by=me.id, nth=[0, 1])
        names = [f"{me.id}-{row}" for row in range(rows)]
        me.read = model.add_from(Linked, pl.DataFrame({"name": names, "friend": names[::-1]}))
        me.chosen = me.many.where(lambda kid: kid.nth)
        model.add(Kid(), name=f"gone {me.id}").remove()
        me.send(names[0], me.id)

    model = played(order, script, steps=2)
    for me in list(model.agents)[:3]:
        first = 3 + me.id * (rows + 3)
        assert [(kid.id, kid.by) for kid in me.many] == [(first, me.id), (first + 1, me.id)]
        assert me.read.column("id").tolist() == list(range(first + 2, first + 2 + rows))
        assert me.chosen.column("id").tolist() == [first + 1]
        top = model.agents[f"{me.id}-0"]
        assert (top.id, top.got, top.friend.name) == (
            first + 2,
            me.id,
            f"{me.id}-{rows - 1}",
        )
        assert f"gone {me.id}" not in model.agents
    assert model.agents.column("name").tolist() == [each.name for each in model.agents]
    assert len(model.agents) == 3 + 3 * (rows + 2)


@every_order
def test_an_id_that_is_read_at_once_is_final(order):
    async def script(me, model):
        await model.lag(me.id)
        me.seen = []
        for nth in range(me.id):
            kid = model.add(Kid(by=me.id, nth=nth))
            me.seen.append(kid.id)
            assert model.agents[kid.name] is kid
            me.send(kid.name, kid.id)

    with pytest.warns(UserWarning, match=GAPS):
        model = played(order, script, steps=2)
    # The parents' shares are 3, 6..., 4, 7... and 5, 8...
    assert kids(model) == [(4, 1, 0), (5, 2, 0), (8, 2, 1)]
    assert [each.seen for each in list(model.agents)[:3]] == [[], [4], [5, 8]]
    assert [kid.contents for kid in model.agents.of(Kid)] == [[4], [5], [8]]
    assert (len(model.agents), model.add(Kid()).id) == (6, 9)


@every_order
@pytest.mark.parametrize("cap", [2, 3])
def test_ids_read_before_and_after_an_await_under_a_cap(order, cap):
    async def script(me, model):
        early = model.add(Kid(by=me.id)).id
        await model.lag(me.id)
        model.memory[me.id] = early, model.add_many(Kid, 1, by=me.id, nth=1).column("id")[0]

    with pytest.warns(UserWarning, match=GAPS):
        model = played(order, script, cls=type("Capped", (Nursery,), {"max_concurrency": cap}))
    assert model.memory == {0: (3, 6), 1: (4, 7), 2: (5, 8)}
    assert kids(model) == [(3 + n, n % 3, n // 3) for n in range(6)]


@every_order
def test_newborns_keep_their_places(order):
    def prepare(model):
        model.grid = hb.Grid(3, 3)
        model.net = hb.Network([(0, 1)], agents=model.agents)

    async def script(me, model):
        await model.lag(me.id)
        kid = model.add(Kid(by=me.id))
        model.grid.place(kid, (1, 1))
        assert model.grid.position(kid) == (1, 1)
        model.net.add_node(kid)
        model.net.connect(me, kid, 2 + me.id)

    model = played(order, script, prepare=prepare)
    assert [kid.by for kid in model.grid.agents_at((1, 1))] == [0, 1, 2]
    assert model.net.nodes == [0, 1, 2, 3, 4, 5]
    assert model.net.edges() == [(0, 1, 1), (0, 3, 2), (1, 4, 3), (2, 5, 4)]
    assert [[kid.by for kid in model.net.agents_at(node)] for node in (3, 4, 5)] == [[0], [1], [2]]


@every_order
def test_a_broadcast_goes_to_the_same_agents_whoever_was_first(order):
    async def script(me, model):
        await model.lag(me.id)
        if me.id == 2:
            return me.remove()
        model.add(Kid(by=me.id))
        me.broadcast("hello")

    mail = played(order, script).results_so_far().messages
    assert mail["receiver"].to_list() == [
        *("Parent#1", "Parent#2", "Kid#3"),
        *("Parent#0", "Parent#2", "Kid#3", "Kid#4"),
    ]


@every_order
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_broadcast_reaches_the_newborns_of_earlier_calls(order, is_cached):
    async def script(me, model):
        if not is_cached:
            await model.lag(me.id)
        me.broadcast([me.id])
        me.cancel(me.broadcast("never"))
        model.add(Kid(by=me.id))

    first, second, third = played(order, script, steps=2).agents.of(Kid)
    assert (first.contents, second.contents, third.contents) == ([[1], [2]], [[2]], [])
    assert first.contents[1] is not second.contents[0]


def test_calls_that_wait_for_each_other_around_a_birth_go_on():
    lock, barrier = asyncio.Lock(), asyncio.Barrier(3)

    async def script(me, model):
        await model.lag(me.id)
        async with lock:
            model.memory[me.id] = model.add(Kid(by=me.id)).id
            await model.lag(0)
        await asyncio.wait_for(barrier.wait(), PATIENCE)

    assert played((2, 1, 0), script).memory == {0: 3, 1: 4, 2: 5}


def test_a_logged_list_is_kept_as_it_was():
    class Listed(hb.Event):
        items: list

    async def script(me, model):
        me.log(Listed(items := [me.id]))
        items.append("later")
        with pytest.raises(hb.HubbubError, match="log takes an event"):
            me.log("text")

    table = played((0, 1, 2), script).results_so_far().events[Listed]
    assert table["items"].to_list() == [[0], [1], [2]]


@every_order
def test_births_between_requests(order):
    async def script(me, model):
        await asyncio.gather(me.request("echo", 1), me.request("echo", 2))
        if me.id:
            assert model.add(Kid(by=me.id)).id == 3 + me.id  # no gap, as nothing is late
        await me.request("echo", 3)
        await model.lag(me.id)
        model.add(Kid(by=me.id, nth=1))

    model = played(order, script, prepare=with_echo)
    assert kids(model) == [(4, 1, 0), (5, 2, 0), (6, 0, 1), (7, 1, 1), (8, 2, 1)]


async def in_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        for each in coroutines:
            group.create_task(each)


async def as_tasks(*coroutines):
    await asyncio.gather(*map(asyncio.create_task, coroutines))


async def nested(*coroutines):
    await asyncio.gather(asyncio.gather(*coroutines[:-1]), coroutines[-1])


async def waited(*coroutines):
    await asyncio.wait(list(map(asyncio.create_task, coroutines)))


async def one_by_one(*coroutines):
    for task in list(map(asyncio.create_task, coroutines)):
        await task


@pytest.mark.parametrize(
    ("together", "asks"),
    [
        *itertools.product([asyncio.gather, in_group, as_tasks, nested, waited], [False, True]),
        (one_by_one, False),
    ],
)
@pytest.mark.parametrize("reads", [False, True])
def test_branches_go_in_the_order_in_which_they_were_started(together, asks, reads):
    async def script(me, model):
        async def branch(n):
            await model.lag(n)
            kid = model.add(Kid(by=me.id, nth=n))
            me.log(Note(str(kid.id if reads else 4 + n), kid))
            me.send(hb.ENV, n)
            if asks:
                me.send(hb.ENV, (await me.request("echo", 10 + n)).content)

        if me.id == 0:
            await together(*map(branch, range(3)))
            me.send(hb.ENV, "end")

    traces = []
    for order in itertools.permutations(range(3)):
        model = played(order, script, prepare=with_echo)
        assert kids(model) == [(4, 0, 0), (5, 0, 1), (6, 0, 2)]
        assert notes(model) == [(0, "4", 4), (0, "5", 5), (0, "6", 6)]
        assert model.memory["heard"] == [0, 1, 2, *([10, 11, 12] if asks else []), "end"]
        traces.append(model.results_so_far().messages.drop("wall_time").rows())
    assert traces == [traces[0]] * 6
    assert len({row[2] for row in traces[0]}) == len(traces[0])


@pytest.mark.parametrize("missed", [(), (0,), (1, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize(
    "through", [asyncio.gather, in_group, partial(asyncio.wait_for, timeout=9)]
)
def test_a_task_that_finds_its_answer_in_a_cache_makes_no_difference(through, missed):
    async def script(me, model):
        async def cached():
            if me.id in missed:
                await model.lag(me.id)

        me.log(Note("before", model.add(Kid(by=me.id))))
        await through(cached())
        me.log(Note("after", model.add(Kid(by=me.id, nth=1))))

    model = played((2, 1, 0), script)
    assert kids(model) == [(3 + n, n // 2, n % 2) for n in range(6)]
    assert notes(model) == [(n // 2, ("before", "after")[n % 2], 3 + n) for n in range(6)]


def test_an_id_that_a_cache_hit_has_changed_is_warned_of():
    async def script(me, model):
        if me.id != 1:
            await model.lag(me.id)
        model.memory[me.id] = model.add(Kid()).id

    with pytest.warns(UserWarning, match=GAPS):
        assert played((0, 1, 2), script).memory == {1: 3, 0: 4, 2: 5}


@every_order
def test_an_id_that_only_some_read_moves_no_other(order):
    async def script(me, model):
        await model.lag(me.id)
        kid = model.add(Kid(by=me.id))
        assert me.id != 1 or kid.id == 4

    assert kids(played(order, script)) == [(3, 0, 0), (4, 1, 0), (5, 2, 0)]


@every_order
@pytest.mark.parametrize("fails", [False, True])
def test_a_gather_of_a_task_and_a_future_waits_for_the_outside(order, fails):
    async def script(me, model):
        async def ask():
            await me.request("echo", 1)
            end = (
                partial(outside.set_exception, OSError) if fails else partial(outside.set_result, 1)
            )
            after(1 + 15 * order.index(me.id), end)

        def after(turns, end):
            loop.call_soon(after, turns - 1, end) if turns else end()

        loop = asyncio.get_running_loop()
        with suppress(OSError):
            await asyncio.gather(ask(), outside := loop.create_future())
        model.add(Kid(by=me.id))

    assert kids(played(order, script, prepare=with_echo)) == [(4, 0, 0), (5, 1, 0), (6, 2, 0)]


@every_order
def test_a_background_task_hides_no_wait_for_the_outside(order):
    async def script(me, model):
        async def answer():
            await model.lag(me.id)
            outside.set_result(None)
            await asyncio.Event().wait()

        outside = asyncio.get_running_loop().create_future()
        background = asyncio.create_task(answer())
        await asyncio.wait_for(outside, PATIENCE)
        model.add(Kid(by=me.id))
        background.cancel()

    assert kids(played(order, script)) == [(3, 0, 0), (4, 1, 0), (5, 2, 0)]


def test_a_request_does_not_wait_for_a_branch_that_needs_its_answer():
    async def script(me, model):
        one_at_a_time, answers = asyncio.Semaphore(1), []

        async def ask(n):
            async with one_at_a_time:
                answers.append((await me.request("echo", n)).content)

        async def poll():
            while len(answers) < 2:
                await asyncio.sleep(0)

        await asyncio.gather(ask(1), ask(2), poll())
        model.memory[me.id] = answers

    assert played((0, 1, 2), script, prepare=with_echo).memory == {n: [1, 2] for n in range(3)}


def test_a_task_that_a_request_leaves_behind_is_warned_of():
    async def script(me, model):
        outside = asyncio.get_running_loop().create_future()

        async def slow():
            me.log(Note(await outside))

        task = asyncio.create_task(slow())
        outside.set_result((await me.request("echo", "late")).content)
        await task

    with pytest.warns(UserWarning, match="follows the clock"):
        played((0, 1, 2), script, prepare=with_echo)


@every_order
@pytest.mark.parametrize("hook", ["setup", "step", "step_finished"])
@pytest.mark.parametrize("together", [asyncio.gather, one_by_one])
def test_the_models_own_gatherings_are_in_order_too(order, hook, together):
    async def gathers(model):
        async def branch(n):
            await model.lag(n)
            model.log(Note("born", kid := model.add(Kid(nth=n))))
            model.send(hb.ENV, n)
            made[n] = kid

        if model.steps <= 1:
            await together(*map(branch, range(3)))
            assert [made[n].id for n in range(3)] == [0, 1, 2]

    made = {}

    model = type("Gathering", (Nursery,), {hook: gathers})(seed=1)
    model.order = order
    assert model.run(2).memory["heard"] == [0, 1, 2]
    assert notes(model) == [(None, "born", n) for n in range(3)]
    balanced(model)


class Single(Nursery):
    max_concurrency = 1


def test_calls_that_go_one_at_a_time_leave_no_gaps():
    async def script(me, model):
        await model.lag(me.id)
        model.memory[me.id] = [model.add(Kid()).id for _ in range(me.id)]

    assert played((2, 1, 0), script, cls=Single).memory == {0: [], 1: [3], 2: [4, 5]}


def test_those_who_wait_for_a_request_take_no_share():
    class Midwife(hb.Agent):
        async def receive(self, message):
            await self.model.lag(0)
            self.reply(message, self.model.add(Kid()).id)

    async def script(me, model):
        model.memory[me.id] = (await me.request("midwife", "one")).content

    model = played((2, 1, 0), script, prepare=lambda model: model.add(Midwife(), name="midwife"))
    assert model.memory == {0: 4, 1: 5, 2: 6}


def test_wait_for_changes_no_ids():
    async def bare(me, model):
        await model.lag(me.id)
        model.memory[me.id] = me.send(hb.ENV, 1), model.add(Kid()).id

    async def limited(me, model):
        await asyncio.wait_for(bare(me, model), PATIENCE)

    memory = played((2, 1, 0), limited).memory
    assert memory == {0: (0, 3), 1: (1, 4), 2: (2, 5), "heard": [1, 1, 1]}


@every_order
def test_a_newborn_has_the_stream_of_its_final_id(order):
    class Drawer(Kid):
        def setup(self):
            self.nth = self.random.randrange(10**9)

    async def script(me, model):
        await model.lag(me.id)
        model.add(Drawer(by=me.id))

    plain = hb.Model(seed=1)
    plain.add_many(hb.Agent, 3)
    plain.add_many(Drawer, 3, by=[0, 1, 2])
    plain.run(0)
    assert kids(played(order, script)) == kids(plain)


@every_order
def test_new_classes_are_listed_in_the_order_of_their_births(order):
    async def script(me, model):
        await model.lag(me.id)
        model.add((Kid, Linked, Echo)[me.id]())

    assert played(order, script)._engine.store.classes[1:] == [Kid, Linked, Echo]


@every_order
def test_an_agent_that_another_removes_late_still_gets_the_rounds_mail(order):
    async def script(me, model):
        model.memory[me.id] = model.memory.get(me.id, 0) + 1
        await model.lag(me.id)
        if me.id == 0 and "Parent#1" in model.agents:
            model.agents["Parent#1"].remove()
        if me.id:
            model.agents["Parent#2"].remove() if me.id == 2 else me.send(me, "never")

    def prepare(model):
        model.send(list(model.agents), "again")

    with pytest.warns(UserWarning, match="removed agent"):
        model = played(order, script, "receive", prepare=prepare)
    assert model.memory == {0: 2, 1: 2, 2: 1}
    assert [each.receiver for each in model.event_bus.dead_letters] == ["Parent#2"]


@every_order
def test_dead_letters_go_by_call(order):
    async def script(me, model):
        await model.lag(me.id)
        me.remove()

    with pytest.warns(UserWarning, match="removed agent"):
        model = played(order, script, "receive", prepare=lambda m: m.send(list(m.agents), "again"))
    assert [each.receiver[-1] for each in model.event_bus.dead_letters] == ["0", "1", "2"]


def test_another_threads_look_at_a_newborn_changes_nothing():
    async def script(me, model):
        await model.lag(me.id)
        if me.id == 2:
            onlooker = threading.Thread(target=repr, args=[model.add(Kid(by=2))])
            onlooker.start()
            onlooker.join()

    assert kids(played((2, 1, 0), script)) == [(3, 2, 0)]


def test_reading_the_id_of_anothers_newborn_is_warned_of():
    async def script(me, model):
        await model.lag(me.id)
        model.add(Kid()) if me.id else model.agents.column("id")

    with pytest.warns(UserWarning, match=GAPS):
        played((2, 1, 0), script)


@pytest.mark.parametrize("is_late", [False, True])
def test_branches_that_draw_after_an_await_are_warned_of(is_late):
    async def script(me, model):
        async def branch(n):
            if is_late:
                await model.lag(n)
            return me.random.random()

        await model.lag(me.id)
        model.memory[me.id] = [*await asyncio.gather(branch(0), branch(1)), me.random.random()]

    if is_late:
        with pytest.warns(UserWarning, match="Draw before"):
            played((0, 1, 2), script)
    else:
        assert played((0, 1, 2), script).memory == played((2, 1, 0), script).memory


@every_order
def test_a_branchs_broadcast_reaches_the_newborns_of_earlier_branches(order):
    async def script(me, model):
        async def branch(n):
            await model.lag(n)
            model.add(Kid(nth=n))
            me.broadcast(n)

        if me.id == 0:
            await asyncio.gather(*map(branch, range(3)))
            me.broadcast("all")

    heard = [kid.contents for kid in played(order, script, steps=2).agents.of(Kid)]
    assert heard == [[0, 1, 2, "all"], [1, 2, "all"], [2, "all"]]


def test_calls_that_wait_only_for_each_other_go_in_the_order_in_which_they_run():
    async def script(me, model):
        async def ask(n):
            await asyncio.create_task(me.request("echo", n))
            me.log(Note("branch", model.add(Kid())))

        await asyncio.wait_for(asyncio.gather(ask(0), ask(1)), PATIENCE)
        me.log(Note(str(model.add(Kid()).id)))

    assert notes(played((0, 1, 2), script, prepare=with_echo)) == [
        *((n // 2, "branch", 4 + n) for n in range(6)),
        *((n, str(10 + n), None) for n in range(3)),
    ]


def test_gathered_requests_need_only_one_slot():
    async def script(me, model):
        replies = await asyncio.gather(me.request("echo", 1), me.request("echo", 2))
        model.memory[me.id] = [reply.content for reply in replies]

    model = played((0, 1, 2), script, prepare=with_echo, cls=Single)
    assert model.memory == {n: [1, 2] for n in range(3)}


class Spawner(hb.Agent):
    kid: int = -1

    async def step(self):
        await asyncio.sleep(0)
        if self.id == 1:
            self.kid = self.model.add(Linked()).id


def test_a_checkpoint_keeps_the_gaps(tmp_path):
    model = hb.Model(seed=1, schedule="event")
    model.add_many(Spawner, 2)
    with pytest.warns(UserWarning, match=GAPS):
        model.run(1)
    model.save(tmp_path / "saved")
    for each in (model, hb.load(tmp_path / "saved")):
        with pytest.warns(UserWarning, match=GAPS):
            each.run(1)
        assert each.agents.column("id").tolist() == [0, 1, 3, 5]
