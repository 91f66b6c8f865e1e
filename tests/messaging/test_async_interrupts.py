"""Ctrl-C ends a run whatever its async hooks do."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from queue import SimpleQueue

import pytest
from mail_tools import PATIENCE, balanced

import hubbub as hb
from hubbub.core import loops
from hubbub.simulation import interrupts

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT to one process"),
    pytest.mark.filterwarnings("error"),
]


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(interrupts, "GRACE_SECONDS", 0.01)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


async def waits(model):
    model.press()
    await asyncio.Event().wait()


async def spins(model):
    await asyncio.sleep(0)
    model.press()
    while True:
        pass


async def spins_in_branches(model):
    await asyncio.gather(spins(model), spins(model))


async def spins_when_cancelled(model):
    try:
        await waits(model)
    finally:
        while model.is_first:
            model.is_first = False
            await spins(model)


async def catches_everything(model):
    while True:
        try:
            await waits(model)
        except BaseException:
            continue


async def blocks(model):
    model.press()
    model.released.wait(PATIENCE)


class Stuck(hb.Agent):
    n: int = 0

    async def step(self):
        if self.model.steps == 1:
            await self.model.script(self.model)
        self.n += 1


class Pressed(hb.Model):
    has_pressed, is_first = False, True

    def press(self):
        self.thread = threading.current_thread()
        if not self.has_pressed:
            self.has_pressed = True
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


class Nested(Pressed):
    async def step(self):
        self.agents.activate()


class OwnHook(Pressed):
    async def step(self):
        if self.steps == 1:
            await self.script(self)
        self.agents.activate()


def interrupted(script, cls=Pressed, schedule="event", count=20):
    model = cls(seed=1, schedule=schedule)
    vars(model).update(script=script, released=threading.Event())
    if schedule == "simultaneous":  # whose turns cannot write to the model
        vars(model)["press"] = Pressed().press
    model.add_many(Stuck, count)
    with pytest.raises(KeyboardInterrupt):
        model.run(5)
    return model


def left_nothing(model):
    own = model._engine.control.waiter._own
    assert [(e.is_usable, e.loop.is_running(), e.tasks) for e in own] == [(True, False, set())] * (
        2 if isinstance(model, Nested) else 1
    )


def runs_on(model):
    assert model.run(2).manifest["unfinished_steps"] == [1]
    assert set(model.agents.column("n")) == {2}
    balanced(model)


@pytest.mark.parametrize(
    ("script", "cls", "schedule"),
    [
        *((each, Pressed, "event") for each in (spins_in_branches, spins_when_cancelled)),
        *((each, Pressed, "event") for each in (waits, spins)),
        *((each, Pressed, "simultaneous") for each in (waits, spins)),
        *((each, Nested, "event") for each in (waits, spins)),
        (spins, Pressed, "sequential"),
        (spins_in_branches, OwnHook, "event"),
    ],
)
def test_ctrl_c_ends_every_call_and_the_model_runs_on(script, cls, schedule):
    model = interrupted(script, cls, schedule)
    left_nothing(model)
    runs_on(model)


@pytest.mark.parametrize("cls", [Pressed, Nested])
@pytest.mark.parametrize("script", [waits, spins])
def test_ctrl_c_while_a_hook_is_handed_to_the_loop(script, cls, monkeypatch):
    began, hand_over = threading.Event(), asyncio.BaseEventLoop.call_soon_threadsafe

    def slowly(*arguments):
        if is_last := model.steps == 1 and threading.current_thread() is threading.main_thread():
            monkeypatch.undo()
        hand_over(*arguments)
        if is_last:
            began.wait(PATIENCE)
            raise KeyboardInterrupt

    model = cls(seed=1, schedule="event")
    vars(model).update(script=script, press=began.set)
    model.add_many(Stuck, 20)
    monkeypatch.setattr(asyncio.BaseEventLoop, "call_soon_threadsafe", slowly)
    with pytest.raises(KeyboardInterrupt):
        model.run(5)
    left_nothing(model)
    runs_on(model)


SCHEDULES = ["event", "sequential", "simultaneous"]


def cleaning_up(*seconds, press=lambda: None):
    """A hook with a branch for each of `seconds`, and a queue of those that have ended."""
    ended = SimpleQueue()  # a list would be put back with the rest of a simultaneous turn

    async def branch(model, delay):
        try:
            await waits(model)
        finally:
            try:
                press()
                await asyncio.sleep(delay)
            finally:
                ended.put(delay)

    async def script(model):
        await asyncio.gather(*(branch(model, each) for each in seconds))

    return script, ended


@pytest.mark.parametrize("cls", [Pressed, Nested])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_cancelled_calls_clean_up_before_the_run_ends(schedule, cls):
    script, ended = cleaning_up(0, 0.05)
    model = interrupted(script, cls, schedule, count=1)
    assert ended.qsize() == 2
    left_nothing(model)
    runs_on(model)


@pytest.mark.parametrize("cls", [Pressed, Nested])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_further_ctrl_c_ends_a_long_cleanup(schedule, cls):
    main = threading.main_thread().ident
    press = threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGINT])
    script, ended = cleaning_up(PATIENCE, press=press.start)
    model = interrupted(script, cls, schedule, count=1)
    assert ended.qsize() == 1
    runs_on(model)


@pytest.mark.parametrize("times", [2, 3])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_no_cleanup_outlasts_run_async(schedule, times, monkeypatch):
    monkeypatch.setattr(loops, "GRACE_SECONDS", 0.2)
    script, ended = cleaning_up(0, PATIENCE)
    model, began = hb.Model(schedule=schedule), threading.Event()
    vars(model).update(script=script, press=lambda: began.set())
    model.add(Stuck())

    async def main():
        running = asyncio.create_task(model.run_async(5))
        await asyncio.to_thread(began.wait, PATIENCE)
        for _ in range(times):
            running.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await running
        assert ended.qsize() == 2
        runs_on(model)

    asyncio.run(main())


def test_ctrl_c_ends_a_background_task_that_keeps_a_hook_from_beginning():
    class Hogged(Pressed):
        async def step(self):
            if self.steps == 1:
                self._hog = asyncio.create_task(self.hog())

        async def hog(self):
            await asyncio.to_thread(between.wait, PATIENCE)
            hogs.set()
            threading.Timer(0.05, self.press).start()
            while True:
                pass

    def until(model):
        if model.steps == 1:
            between.set()
            hogs.wait(PATIENCE)

    between, hogs, model = threading.Event(), threading.Event(), Hogged(schedule="event")
    with pytest.raises(KeyboardInterrupt):
        model.run(5, until=until)
    assert model._hog.cancelled()
    assert model.run(2).manifest["unfinished_steps"] == [2]


def test_ctrl_c_while_a_run_winds_down_lets_the_model_run_on(monkeypatch):
    def stop(self, lease):
        monkeypatch.undo()
        self.stop(lease)
        raise KeyboardInterrupt

    monkeypatch.setattr(loops.Loop, "stop", stop)
    model = hb.Model()
    model.script = lambda model: asyncio.sleep(0)
    agent = model.add(Stuck())
    with pytest.raises(KeyboardInterrupt):
        model.run(1)
    model.run(2)
    assert agent.n == 3


def test_a_loop_that_stands_still_is_not_interrupted(monkeypatch):
    monkeypatch.setattr(loops, "GRACE_SECONDS", 0.01)
    own = loops.Loop()
    assert not own.await_end(Future(), 0.01)
    own._thread.join(PATIENCE)
    assert own.loop.is_closed()


@pytest.mark.parametrize("script", [catches_everything, blocks])
def test_a_call_that_cannot_be_ended_is_left_behind_with_its_loop(script, monkeypatch):
    monkeypatch.setattr(loops, "GRACE_SECONDS", 0.1)
    model = interrupted(script, count=2)
    model.released.set()
    model.thread.join(PATIENCE)
    assert not model.thread.is_alive()
    monkeypatch.undo()
    runs_on(model)


@pytest.mark.parametrize("is_async", [True, False])
def test_cancelling_run_async_again_cuts_the_step_short(is_async, monkeypatch):
    monkeypatch.setattr(loops, "GRACE_SECONDS", 0.1)
    began = threading.Event()

    class Plain(hb.Agent):
        n: int = 0

        def step(self):
            began.set()
            while self.model.steps == 1:
                pass
            self.n += 1

    async def main():
        running = asyncio.create_task(model.run_async(5))
        await asyncio.to_thread(began.wait, PATIENCE)
        for _ in range(2):
            running.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await running
        assert asyncio.all_tasks() == {asyncio.current_task()}

    model = hb.Model(schedule="event")
    model.script, model.press = waits, began.set
    model.add_many(Stuck if is_async else Plain, 2)
    asyncio.run(main())
    runs_on(model)


UNDER_ASYNCIO_RUN = """
import asyncio, contextlib, os, signal, threading, time
import test_async_interrupts as tests

def press_twice(task, began):
    began.wait()
    for is_handled in task.cancelling, task.done:
        os.kill(os.getpid(), signal.SIGINT)
        while not is_handled():  # a signal just before the loop goes to sleep would not wake it
            with contextlib.suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(int)
            time.sleep(0.01)

async def main():
    threading.Thread(target=press_twice, args=[asyncio.current_task(), began]).start()
    await model.run_async(5)

signal.signal(signal.SIGINT, signal.default_int_handler)
for script in tests.waits, tests.spins:
    model, began = tests.hb.Model(schedule="event"), threading.Event()
    model.script, model.press = script, began.set
    model.add_many(tests.Stuck, 5)
    try:
        asyncio.run(main())
    except KeyboardInterrupt:
        tests.runs_on(model)
        print("ran on")
"""


def test_a_second_ctrl_c_ends_run_async():
    done = subprocess.run(
        [sys.executable, "-c", UNDER_ASYNCIO_RUN],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.stdout, done.stderr) == ("ran on\n" * 2, "")
