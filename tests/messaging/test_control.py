"""The built-in events, and steering a run from inside and outside."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from mail_tools import PATIENCE, SCHEDULES, Ear, balanced, world

import hubbub as hb


class AsyncEar(Ear):
    async def receive(self, message):
        super().receive(message)


class Walker(Ear):
    walked: int = 0

    def step(self):
        self.walked += 1


every_schedule = pytest.mark.parametrize("schedule", SCHEDULES)
either = pytest.mark.parametrize("cls", [Ear, AsyncEar])


class Gate(threading.Event):
    """Stands in for the event on which a paused run waits, and tells when it does."""

    def __init__(self, model):
        super().__init__()
        self.reached = threading.Event()
        model._engine.control._wakeup = self

    def wait(self, timeout=None):
        self.reached.set()
        return super().wait(timeout)


@contextmanager
def held_run(model, steps=None):
    """Runs a model in another thread. The body begins once the run waits in a pause."""
    gate = Gate(model)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model.run, steps)
        try:
            assert gate.reached.wait(PATIENCE)
            yield
            running.result(PATIENCE)
        finally:
            model.stop()


@every_schedule
def test_only_agents_with_a_handler_get_a_start_event_and_only_once(schedule):
    class Starter(Ear):
        @hb.on(hb.StartEvent)
        def begin(self, message):
            self.heard.append(self.model.steps)

    model, starter, ear = world(schedule, starter=Starter(), ear=Ear())
    model.run(2)
    model.run(2)
    assert (starter.heard, ear.heard) == ([1], [])


@every_schedule
@either
def test_an_end_event_is_heard_and_then_removes_its_receiver(schedule, cls):
    model, ear, deaf, _ = world(schedule, ear=cls(), deaf=hb.Agent(), other=Ear())
    model.send([ear, deaf], hb.EndEvent("done"))
    model.send(ear, "too late")
    with pytest.warns(UserWarning, match="too late"):
        model.run(3)
    assert (ear.contents, ear.removed, deaf.removed) == ([hb.EndEvent("done")], True, True)
    assert (model.steps, balanced(model)["dead"]) == (3, 1)


@every_schedule
@either
@pytest.mark.parametrize("to", [hb.ENV, hb.ALL])
def test_an_end_event_to_all_reaches_everyone_before_the_run_ends(schedule, cls, to):
    model, *agents = world(schedule, a=cls(), b=Walker(), paused=cls())
    model.send("paused", hb.PauseEvent())
    agents[0].send(to, hb.EndEvent("closing"), delay=3)
    model.run(10)
    assert (model.steps, len(model.agents)) == (3, 3)
    assert [agent.heard[-1] for agent in agents] == [(3, hb.EndEvent("closing"))] * 3


@every_schedule
def test_a_paused_agent_takes_no_turns_and_its_mail_waits(schedule):
    model, walker = world(schedule, walker=Walker())
    model.send(walker, hb.PauseEvent())
    model.send(walker, "a")
    model.send(walker, "b", delay=2)
    model.run()
    assert (walker.walked, [m.content for m in model.event_bus.pending]) == (0, ["a", "b"])
    model.send(walker, hb.ResumeEvent())
    model.run(2)
    assert (walker.walked, walker.contents[1:]) == (2, ["a", "b", hb.ResumeEvent()])


@every_schedule
@either
def test_pausing_an_agent_reorders_nothing(schedule, cls):
    model, ear = world(schedule, ear=cls())
    pause, resume = hb.PauseEvent(), hb.ResumeEvent()
    contents = [1, pause, 2, pause, 3, resume, 4, pause, 5, resume, 6]
    for content in contents:
        model.send(ear, content)
    model.run()
    assert ear.contents == contents


@every_schedule
def test_data_events_are_answered_without_a_handler(schedule):
    model, ear = world(schedule, ear=Ear())
    ear.send(hb.ENV, hb.DataUpdateEvent("price", 3))
    ear.send(hb.ENV, hb.DataEvent("price"))
    ear.send(hb.ENV, hb.DataEvent("size", default=9))
    model.run()
    assert ear.contents == [
        hb.DataUpdateResponseEvent("price", 3),
        hb.DataResponseEvent("price", 3),
        hb.DataResponseEvent("size", 9, found=False),
    ]


@every_schedule
@either
@pytest.mark.parametrize("release", [hb.ResumeEvent(), hb.EndEvent(), None])
def test_a_paused_run_hears_resume_and_end_and_loses_nothing(schedule, cls, release):
    model, ear = world(schedule, ear=cls())
    ear.send(hb.ALL, hb.PauseEvent())
    model.send(ear, 1)
    with held_run(model):
        assert (model.event_bus.paused, ear.mail) == (True, [])
        model.send(ear, 2)
        model.send(hb.ENV, release) if release else model.resume()
    assert [content for content in ear.contents if content != release] == [1, 2]
    assert not model.event_bus.paused


@every_schedule
def test_an_agent_can_pause_the_run_and_another_thread_stop_it(schedule):
    class Pauser(hb.Agent):
        def step(self):
            if self.model.steps == 2:
                self.model.pause()

    model, _ = world(schedule, pauser=Pauser())
    model.send(hb.ENV, hb.EndEvent(), delay=50)  # an end that is far off does not lift the pause
    with held_run(model):
        assert model.steps == 2
        model.stop()
    assert (model.steps, model.event_bus.paused) == (2, False)
    model.run(3)
    assert model.steps == 5


@every_schedule
def test_stop_from_a_handler_lets_the_step_finish(schedule):
    class Stopper(hb.Agent):
        def receive(self, message):
            self.model.stop()

    model, stopper, walker = world(schedule, stopper=Stopper(), walker=Walker())
    model.send(stopper, "stop", delay=2)
    model.run(9)
    assert (model.steps, walker.walked) == (2, 2)


@every_schedule
@either
def test_a_task_can_pause_send_resume_and_stop(schedule, cls):
    class Signal(cls):
        @hb.on("last")
        async def last(self, message):
            arrived.set()

    async def main():
        running = asyncio.create_task(model.run_async())
        try:
            await asyncio.sleep(0)
            model.pause()
            assert await asyncio.to_thread(gate.reached.wait, PATIENCE)
            model.send(ear, "hello")
            model.send(ear, "last")
            model.resume()
            await asyncio.wait_for(arrived.wait(), PATIENCE)
        finally:
            model.stop()
        return await running

    model, ear, _ = world(schedule, ear=Signal(), walker=Walker())
    gate, arrived = Gate(model), asyncio.Event()
    assert asyncio.run(main()).manifest["steps"] == model.steps
    assert ear.contents == ["hello"]


@every_schedule
@either
def test_mail_from_many_threads_arrives_once_and_in_each_threads_order(schedule, cls):
    def flood(thread):
        return [model.send(ear, (thread, number)) for number in range(200)]

    model, ear, _ = world(schedule, ear=cls(), walker=Walker())
    model.pause()
    with held_run(model), ThreadPoolExecutor(3) as pool:
        model.resume()
        ids = [id for some in pool.map(flood, range(3)) for id in some]
        model.send(hb.ENV, hb.EndEvent())
    assert sorted(m.id for m in ear.mail[:-1]) == sorted(set(ids))
    for thread in range(3):
        assert [number for t, number in ear.contents[:-1] if t == thread] == list(range(200))


@pytest.mark.parametrize("to", ["eer", ["ear", "eer"], 3, Ear()])
def test_a_bad_address_from_outside_raises_for_the_sender_and_spares_the_run(to):
    model, _ = world(ear=Ear())
    model.pause()
    with held_run(model, 2):
        with pytest.raises(hb.HubbubError):
            model.send(to, "hi")
        model.resume()
    assert (model.steps, balanced(model)["sent"]) == (2, 0)


def test_mail_from_outside_that_just_misses_the_run_is_pending():
    class Closing(hb.Model):
        def run_finished(self):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.send, "ear", "late").result()

    model, _ = world(cls=Closing, ear=Ear())
    model.run(1)
    assert [m.content for m in model.event_bus.pending] == ["late"]


def test_a_message_can_be_dispatched_into_a_running_model():
    model, ear = world(ear=Ear())
    model.pause()
    with held_run(model):
        data = {"sender": "web", "receiver": "ear", "content": "hi"}
        model.event_bus.dispatch(hb.Message.from_dict(data))
        model.resume()
    assert [str(message) for message in ear.mail] == ["web -> ear: hi"]
