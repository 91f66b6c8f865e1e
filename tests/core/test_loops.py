"""The event loop that a model keeps from one run to the next."""

import asyncio
import copy
import gc
import os
import sqlite3
import subprocess
import sys
import threading
import weakref

import pytest
from mail_tools import PATIENCE, SCHEDULES

import hubbub as hb
from hubbub.core import loops


@pytest.fixture(autouse=True)
def no_loops_to_share(monkeypatch):
    """Other tests' models may live on, and would keep a shared loop alive."""
    monkeypatch.setattr(loops, "_LOOPS", weakref.WeakSet())


class Counter(hb.Agent):
    n: int = 0

    async def step(self):
        await asyncio.sleep(0)
        self.n += 1


class Listener(hb.Agent):
    """Keeps a task, which keeps it."""

    total: int = 0

    async def setup(self):
        self.queue = asyncio.Queue()
        self.task = asyncio.create_task(self.listen())

    async def listen(self):
        while True:
            self.total += await self.queue.get()
            self.queue.task_done()

    async def step(self):
        self.queue.put_nowait(self.model.steps)
        await asyncio.wait_for(self.queue.join(), PATIENCE)


def after_a_step(cls, schedule="event"):
    model = hb.Model(seed=1, schedule=schedule)
    model.add(cls(), name="it")
    model.run(1)
    return model


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_connections_serve_the_next_run(schedule):
    async def double(reader, writer):
        while line := await reader.readline():
            writer.write(b"%d\n" % (2 * int(line)))
        writer.close()

    class Client(hb.Agent):
        async def setup(self):
            self.server = await asyncio.start_server(double, "127.0.0.1", 0)
            address = self.server.sockets[0].getsockname()
            self.reader, self.writer = await asyncio.open_connection(*address)
            self.database = sqlite3.connect(":memory:")  # which is bound to its thread

        async def step(self):
            self.writer.write(b"%d\n" % self.model.steps)
            answer = int(await asyncio.wait_for(self.reader.readline(), PATIENCE))
            self.model.memory[answer] = self.database.execute("select 7").fetchone()[0]
            if self.model.steps == 2:
                for each in (self.writer, self.server, self.database):
                    each.close()

    assert after_a_step(Client, schedule).run(1).memory == {2: 7, 4: 7}


def test_a_task_lives_on_and_goes_with_its_model(caplog):
    model = after_a_step(Listener)
    model.run(2)
    assert model.agents["it"].total == 1 + 2 + 3
    loop = model.agents["it"].task.get_loop()
    assert not loop.is_running()
    left, thread = weakref.ref(model), model._engine.control.waiter._own[0]._thread
    del model, loop
    gc.collect()
    thread.join(PATIENCE)
    assert (left(), thread.is_alive(), caplog.text) == (None, False, "")


def test_many_models_share_a_few_loops():
    threads = threading.active_count()
    models = [after_a_step(Counter) for _ in range(4 * loops.MOST_LOOPS)]
    assert threading.active_count() <= threads + loops.MOST_LOOPS
    for model in models:
        model.run(1)
    assert {model.agents["it"].n for model in models} == {2}


def test_models_that_leave_tasks_behind_do_not_pile_up():
    threads = threading.active_count()
    gc.disable()
    try:
        for _ in range(3 * loops.MOST_LOOPS):
            after_a_step(Listener)
            assert threading.active_count() <= threads + 2 * loops.MOST_LOOPS
    finally:
        gc.enable()


def test_a_model_can_run_inside_a_hook_of_one_that_shares_its_loop():
    inner = after_a_step(Counter)

    class Runner(hb.Agent):
        async def step(self):
            inner.run(1)

    outer = hb.Model(schedule="event")
    outer._engine.control.waiter._own += inner._engine.control.waiter._own
    outer.add(Runner())
    outer.run(2)
    assert inner.agents["it"].n == 3


def test_a_copy_runs_by_itself():
    model = after_a_step(Counter)
    twin = copy.deepcopy(model)
    twin.run(2)
    model.run(1)
    assert (model.agents["it"].n, twin.agents["it"].n) == (2, 3)


def test_a_failed_call_takes_its_branches_with_it():
    class Failer(hb.Agent):
        async def step(self):
            async def fail():
                raise KeyError

            self.slow = asyncio.create_task(asyncio.Event().wait())
            await asyncio.gather(self.slow, fail())

    model = hb.Model(schedule="event")
    agent = model.add(Failer())
    with pytest.raises(KeyError):
        model.run(1)
    assert agent.slow.cancelled()


FORKING = """
import os, sys
from test_loops import Counter, Listener, after_a_step

counting, listening = after_a_step(Counter), after_a_step(Listener)
if not os.fork():
    counting.run(2)
    sys.exit(counting.agents["it"].n)
status = os.waitstatus_to_exitcode(os.wait()[1])
counting.run(1), listening.run(1)
print(status, counting.agents["it"].n, listening.agents["it"].total)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_both_sides_of_a_fork_run_on_and_exit_quietly():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.stdout, done.stderr) == ("3 2 3\n", "")
