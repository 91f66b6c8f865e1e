"""Async hooks, requests and data access."""

import asyncio
import functools
import random

import pytest
from mail_tools import PATIENCE, SCHEDULES, Ear, balanced, world

import hubbub as hb

every_schedule = pytest.mark.parametrize("schedule", SCHEDULES)


async def dawdle(turns=5):
    for _ in range(turns):
        await asyncio.sleep(0)


def soon(awaitable):
    return asyncio.wait_for(awaitable, PATIENCE)


class Doubler(hb.Agent):
    stock: int = hb.observable(3)
    secret: int = 7

    async def receive(self, message):
        await dawdle()
        self.reply(message, 2 * message.content)


def outcome(script, cls=hb.Model, schedule="event", **others):
    """What `script(agent)` returns as the step of an agent named asker, and the model."""
    returned = []

    class Asker(Ear):
        async def step(self):
            returned.append(await script(self))

    model, *_ = world(schedule, cls, asker=Asker(), **others)
    model.run(1)
    balanced(model)
    return returned[0], model


@pytest.mark.parametrize("hook", ["setup", "see", "receive", "idle", "step"])
def test_different_agents_calls_overlap(hook):
    barrier, passed = asyncio.Barrier(50), []

    async def meet(self, *_):
        passed.append(await soon(barrier.wait()))

    model = hb.Model(seed=1, schedule="event")
    model.add_many(type("Meeter", (hb.Agent,), {hook: meet}), 50)
    if hook == "receive":
        model.broadcast("meet")
    model.run(1)
    assert len(passed) == 50


def test_one_agents_calls_never_overlap():
    calls = []

    class Slow(hb.Agent):
        async def receive(self, message):
            calls.append(message.content)
            await dawdle(10 - message.content)
            calls.append(message.content)

    model, slow = world("event", slow=Slow())
    for number in range(3):
        model.send(slow, number)
    model.run()
    assert calls == [0, 0, 1, 1, 2, 2]


def test_no_more_calls_overlap_than_the_cap():
    class Narrow(hb.Model):
        max_concurrency = 3

    busy, levels = set(), []

    class Worker(hb.Agent):
        async def step(self):
            for _ in range(2):
                busy.add(self)
                levels.append(len(busy))
                await dawdle()
                busy.remove(self)
                await self.request("doubler", 1)  # a call that waits for the bus frees its place

    model, _ = world("event", Narrow, doubler=Doubler())
    model.add_many(Worker, 10)
    model.run(1)
    assert (max(levels), len(levels)) == (3, 20)


def test_a_cap_that_lets_nothing_run_is_refused():
    with pytest.raises(hb.HubbubError, match="max_concurrency"):
        type("Shut", (hb.Model,), {"max_concurrency": 0})().run(1)


def test_shuffled_latencies_leave_the_trace_the_same():
    def run(latencies):
        class Gossip(hb.Agent):
            total: int = 0

            async def step(self):
                await asyncio.sleep(latencies.random() / 500)
                asked = [self.request("doubler", self.random.randrange(9)) for _ in range(2)]
                self.total += sum(reply.content for reply in await asyncio.gather(*asked))
                self.send(self.model.agents.of(Gossip).pick(), 3)

            async def receive(self, message):
                await asyncio.sleep(latencies.random() / 500)
                self.total = self.total * 3 % 1009 + message.source.id
                for delay in (0, 0.5)[: message.content]:
                    self.send(self.model.agents.of(Gossip).pick(), message.content - 1, delay)

        model = hb.Model(seed=1, schedule="event", trace_messages=True)
        model.add(Doubler(), name="doubler")
        model.add_many(Gossip, 6)
        return model.run(3).messages.drop("wall_time").rows(), model.fingerprint()

    first, *others = (run(random.Random(seed)) for seed in range(3))
    assert len({row[2] for row in first[0]}) == len(first[0]) > 150
    assert others == [first, first]


@every_schedule
def test_waiting_changes_neither_the_order_of_mail_nor_the_draws(schedule):
    class Plain(hb.Agent):
        def receive(self, message):
            for _ in range(message.content):
                self.send(self.model.agents.pick(), message.content - 1)

    class Waiting(Plain):
        async def receive(self, message):
            await dawdle(10 - self.id)
            super().receive(message)

    def run(cls):
        model = hb.Model(seed=1, schedule=schedule, trace_messages=True)
        for name in "abcde":
            model.add(cls(), name=name)
        model.broadcast(3)
        return model.run().messages.select("time", "sender", "receiver", "content").rows()

    assert run(Waiting) == run(Plain)


def test_request_returns_the_reply():
    reply, model = outcome(lambda me: me.request("doubler", 21), doubler=Doubler())
    assert (reply.sender, reply.content, model.agents["asker"].mail) == ("doubler", 42, [])


def test_two_requests_each_get_their_own_answer():
    async def script(me):
        replies = await asyncio.gather(me.request("doubler", 1), me.request("doubler", 2))
        return [reply.content for reply in replies]

    assert outcome(script, doubler=Doubler())[0] == [2, 4]


def test_two_requests_each_keep_their_own_timeout():
    gave_up = asyncio.Event()

    class Tardy(hb.Agent):
        async def receive(self, message):
            await soon(gave_up.wait())
            self.reply(message, "late")

    class Prompt(hb.Agent):
        def receive(self, message):
            self.reply(message, "prompt")

    async def script(me):
        # The shorter timeout has passed when the longer does, but its answer was sent in time.
        quick = asyncio.ensure_future(me.request("prompt", 1, timeout=0.01))
        slow = asyncio.ensure_future(me.request("tardy", 1, timeout=0.05))
        slow.add_done_callback(lambda _: gave_up.set())
        return await asyncio.gather(quick, slow, return_exceptions=True)

    (reply, error), model = outcome(script, tardy=Tardy(), prompt=Prompt())
    assert reply.content == "prompt"
    assert isinstance(error, TimeoutError)
    assert isinstance(error, hb.HubbubError)
    assert "within 0.05 s" in str(error)
    assert model.agents["asker"].contents == ["late"]


def test_data_is_read_and_written_in_memory_and_observable_fields():
    async def script(me):
        await me.set_data(hb.ENV, "prices", [1])
        (await me.get_data(hb.ENV, "prices")).append("changes only the copy")
        await me.set_data("doubler", "stock", await me.get_data("doubler", "stock") + 1)
        return (
            await me.update_data("doubler", "stock", lambda old: old * 10),
            await me.get_data("doubler", "secret", default="hidden"),
        )

    returned, model = outcome(script, doubler=Doubler())
    assert (returned, model.memory) == ((40, "hidden"), {"prices": [1]})


def test_updates_lose_nothing_and_waiting_agents_still_show_their_data():
    class Counter(Doubler):
        async def step(self):
            other = self.model.agents[f"Counter#{(self.id + 1) % 20}"]
            stock = await self.get_data(other, "stock")
            await self.update_data(hb.ENV, "sum", lambda old: old + stock, default=0)

    model = hb.Model(seed=1, schedule="event")
    model.add_many(Counter, 20)
    model.run(2)
    assert model.memory == {"sum": 120}


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (lambda me: me.request("mute", 1), "can never be answered"),
        (lambda me: me.request("mute", 1, timeout=1e6), "can never be answered"),
        (lambda me: me.request(me, 1), "asker waits for asker"),
        (lambda me: me.request("dubler", 1), "Did you mean 'doubler'"),
        (lambda me: me.request(hb.ALL, 1), "one receiver"),
        (lambda me: me.request("doubler", 1, timeout=-1), "timeout"),
        (lambda me: me.request("doubler", 1, timeout="1"), "timeout"),
        (lambda me: me.get_data(hb.ENV, "missing"), "default="),
        (lambda me: me.set_data("doubler", "secret", 1), "no observable field"),
        (lambda me: me.set_data("doubler", "stock", "many"), "cannot hold"),
    ],
)
def test_a_request_that_cannot_work_raises_at_once(script, complaint):
    with pytest.raises(hb.HubbubError, match=complaint):
        outcome(script, doubler=Doubler(), mute=Ear())


def test_a_request_needs_the_event_schedule():
    with pytest.raises(hb.HubbubError, match='schedule="event"'):
        outcome(lambda me: me.request("doubler", 1), schedule="random", doubler=Doubler())


def test_a_cycle_of_requests_raises_and_names_its_members():
    class Passer(hb.Agent):
        async def receive(self, message):
            await self.request({"a": "b", "b": "c", "c": "a"}[self.name], "well?")

    model, *_ = world("event", a=Passer(), b=Passer(), c=Passer())
    model.send("a", "go")
    with pytest.raises(TimeoutError, match="a waits for b waits for c waits for a"):
        model.run()
    balanced(model)


@every_schedule
@pytest.mark.parametrize("kind", [KeyError, TimeoutError])
def test_an_async_handlers_error_reaches_the_caller_and_loses_no_other_mail(schedule, kind):
    class Single(hb.Model):
        max_concurrency = 1

    class Fragile(Ear):
        async def receive(self, message):
            await dawdle()
            if message.content == "break":
                raise kind("broken")
            super().receive(message)

    model, a, *others = world(schedule, Single, a=Fragile(), b=Ear(), c=Ear(), d=Ear())
    model.send(a, "break")
    model.broadcast("fine")
    with pytest.raises(kind, match="broken") as caught:
        model.run()
    assert "agent a, handling [ENV -> a: break]" in caught.value.__notes__[0]
    balanced(model)
    model.run()
    assert [each.contents for each in (a, *others)] == [["fine"]] * 4


@every_schedule
@pytest.mark.parametrize("kind", [SystemExit, asyncio.CancelledError])
def test_an_exit_or_cancellation_in_a_hook_ends_the_run(schedule, kind):
    async def script(me):
        raise kind

    with pytest.raises(kind):
        outcome(script, schedule=schedule)


def test_a_task_that_outlives_its_call_can_still_send():
    go, sent = asyncio.Event(), asyncio.Event()

    class Starter(Ear):
        @hb.on("start")
        async def start(self, message):
            self.task = asyncio.create_task(self.later())
            self.send(self, "wait")

        async def later(self):
            await go.wait()
            self.send(self, "from the task")
            sent.set()

        @hb.on("wait")
        async def wait(self, message):
            go.set()
            await soon(sent.wait())

    model, starter = world("event", starter=Starter())
    model.send(starter, "start")
    model.run()
    assert (starter.contents, balanced(model)["handled"]) == (["from the task"], 3)


def test_an_async_handler_behind_a_plain_decorator_can_request():
    def logged(method):
        return functools.wraps(method)(lambda *arguments: method(*arguments))

    class Decorated(hb.Agent):
        @logged
        async def receive(self, message):
            await self.update_data(hb.ENV, "calls", lambda old: old + 1, default=0)

    model, agent = world("event", agent=Decorated())
    model.send([agent] * 3, "hi")
    model.run()
    assert model.memory == {"calls": 3}


@every_schedule
def test_run_async_runs_hooks_on_the_callers_loop_and_run_works_inside_one(schedule):
    loops = []

    class Looker(hb.Agent):
        async def step(self):
            loops.append(asyncio.get_running_loop())

    async def main():
        model, _ = world(schedule, looker=Looker())
        await model.run_async(2)
        assert loops == [asyncio.get_running_loop()] * 2
        assert model.run(1).manifest["steps"] == len(loops) == 3

    asyncio.run(main())


def test_cancelling_run_async_leaves_a_model_that_can_run_on():
    began = asyncio.Event()

    class Beginner(hb.Agent):
        async def step(self):
            began.set()

    async def main():
        running = asyncio.create_task(model.run_async())
        await soon(began.wait())
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    model, _ = world("event", beginner=Beginner())
    asyncio.run(main())
    assert model.run(1).manifest["unfinished_steps"] == []


@every_schedule
@pytest.mark.parametrize("run", [lambda m: m.run(2), lambda m: asyncio.run(m.run_async(2))])
def test_every_hook_of_a_model_may_be_async(schedule, run):
    calls = []

    class Waiting(hb.Model):
        async def setup(self):
            await dawdle()
            self.send(self.add(Doubler()), 4)

        async def step(self):
            await dawdle()
            self.agents.activate()

        async def receive(self, message):
            self.memory["answer"] = message.content

        async def step_finished(self):
            calls.append(self.steps)

        async def run_finished(self):
            calls.append("end")

    assert run(Waiting(seed=1, schedule=schedule)).memory == {"answer": 8}
    assert calls == [1, 2, "end"]
