"""`hubbub check` finds results that follow the order in which waits end, and blames no others."""

import asyncio
import socket
import threading
import time

import pytest

import hubbub as hb
from hubbub.experiments import waits
from hubbub.experiments.check import Check


class Ticket(hb.Event):
    number: int


class Caller(hb.Agent):
    got: int = 0

    async def step(self):
        await type(self.model).turn(self, self.model)

    async def receive(self, message):
        await asyncio.sleep(0.04 if message.content == "slowly" else 0.001)
        self.reply(message, self.id)


def latencies(turn, folder, base=hb.Model):
    class Office(base):
        schedule = "event"

        def setup(self):
            self.order, self.total = [], 0
            self._slots = asyncio.Semaphore(1)
            self.add_many(Caller, 3)

    Office.turn = turn
    check = Check(Office, {"seed": 1}, 1, folder)
    check.first_run()
    return check.with_other_latencies()


async def appends(agent, model):
    await asyncio.sleep(0.01 * agent.id + 0.001)
    model.order.append(agent.id)


async def after_equal_waits(agent, model):
    await asyncio.sleep(0.001)
    model.memory.setdefault("first", agent.id)


async def after_a_thread(agent, model):
    await asyncio.to_thread(time.sleep, 0.02 * (2 - agent.id))
    model.agents["Caller#0"].got = agent.id


async def after_a_socket(agent, model):
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        threading.Timer(0.02 * agent.id + 0.01, far.send, [b"!"]).start()
        await asyncio.get_running_loop().sock_recv(near, 1)
    model.order.append(agent.id)


async def after_more_waits_than_the_other(agent, model):
    for _ in range(1 + 2 * agent.id):
        await asyncio.sleep(0.005)
    model.order.append(agent.id)


async def loses_an_update(agent, model):
    await asyncio.sleep(0.02 * agent.id + 0.001)
    total = model.total
    await asyncio.sleep(0.001)
    model.total = total + 1


async def only_logs_it(agent, model):
    await asyncio.sleep(0.01 * agent.id + 0.001)
    model.total += 1
    if agent.id == 0:
        model.log(Ticket(model.total))


async def in_branches(agent, model):
    async def branch(n):
        await asyncio.wait_for(asyncio.sleep(0.01 * n), 5)
        agent.got = n

    await asyncio.gather(branch(1), branch(2))


async def raises(agent, model):
    await asyncio.sleep(0.02 * agent.id + 0.001)
    model.memory[agent.id] = model.memory[0] if agent.id else 1


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        (appends, "step 1, the model's order: [0, 1, 2] against [2, 1, 0]"),
        (after_equal_waits, "memory['first']: 0 against 2"),
        (after_a_thread, "agent Caller#0, field got: "),
        (after_a_socket, "the model's order"),
        (after_more_waits_than_the_other, "the model's order"),
        (loses_an_update, "the model's total: "),
        (only_logs_it, "events-Ticket: step 1, number: 1 against 3"),
        (in_branches, "field got: 2 against 1"),
        (raises, "KeyError"),
    ],
)
def test_a_write_that_follows_the_clock_is_found(turn, words, tmp_path):
    finding = latencies(turn, tmp_path)
    assert (finding.passed, words in finding.detail) == (False, True), finding


def test_it_is_found_inside_a_step_that_is_async_itself(tmp_path):
    class Waiting(hb.Model):
        async def step(self):
            self.agents.activate()

    assert latencies(appends, tmp_path, Waiting).passed is False


async def counts(agent, model):
    await asyncio.sleep(0.002 * agent.id + 0.001)
    model.total += 1
    model.memory[agent.id] = agent.got = agent.random.randrange(100)


async def only_yields(agent, model):
    await asyncio.sleep(0)
    model.order.append(agent.id)
    await asyncio.sleep(0.001)


async def takes_turns(agent, model):
    await asyncio.sleep(0.001)
    async with model._slots:
        total = model.total
        await asyncio.sleep(0.001)
        model.total = total + 1


async def polls(agent, model):
    while model.total < agent.id:
        await asyncio.sleep(0.001)
    await asyncio.sleep(0.001)
    model.total += 1


async def waits_for_a_future_of_another(agent, model):
    if agent.id == 0:
        model._future = asyncio.get_running_loop().create_future()
        agent.got = await model._future
    elif agent.id == 1:
        await asyncio.sleep(0.001)
        model._future.set_result(7)


async def asks(agent, model):
    if agent.id == 0:
        both = agent.request("Caller#1", "soon", timeout=5), agent.request("Caller#2", "slowly")
        agent.got = sum(answer.content for answer in await asyncio.gather(*both))


async def has_a_timeout_that_a_slow_bystander_outlasts(agent, model):
    if agent.id == 0:
        await asyncio.wait_for(asyncio.sleep(0.001), 0.25)
    else:
        await asyncio.sleep(0.3)


@pytest.mark.parametrize(
    "turn",
    [
        counts,
        only_yields,
        takes_turns,
        polls,
        waits_for_a_future_of_another,
        asks,
        has_a_timeout_that_a_slow_bystander_outlasts,
    ],
)
def test_a_sound_model_passes(turn, tmp_path, monkeypatch):
    if turn is waits_for_a_future_of_another:
        monkeypatch.setattr(waits, "PATIENCE", 0.02)
    finding = latencies(turn, tmp_path)
    assert finding.passed, finding.detail


def test_a_model_that_never_waits_needs_no_trial(tmp_path):
    async def turn(agent, model):
        model.order.append(agent.id)

    assert latencies(turn, tmp_path) is None
