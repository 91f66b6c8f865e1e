"""Async calls under the "event" schedule: they overlap, yet their results do not depend on timing.

Work goes in rounds. A round hands each agent its share of the messages that are due, in a *lane*
of its own, and lasts until every lane has finished or waits for an answer from the bus. Only then
is what they sent released, in the order of the calls and not of the clock. That starts the next.
"""

import asyncio
import inspect
import numbers
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import Agent, defines
from hubbub.core.engine import TURN
from hubbub.core.errors import InputError, NoAnswerError
from hubbub.messaging.bus import Mail
from hubbub.messaging.events import DATA_REQUESTS, PauseEvent
from hubbub.messaging.perception import perceived

if TYPE_CHECKING:
    from hubbub.messaging.delivery import PythonBus

_CALL: ContextVar["Call | None"] = ContextVar("call", default=None)


@dataclass(eq=False)
class Call:
    """One hook or handler call of an agent, or of the model if `agent` is None."""

    overlap: "Overlap"
    agent: Any
    message: Mail | None = None
    stage: str = ""
    place: int = 0  # among the calls of the present round
    ids: int = 0
    sent: list[Mail] = field(default_factory=list)
    unread: deque[Mail] = field(default_factory=deque)  # its message, and any that a pause held
    is_over: bool = False

    @property
    def parent(self) -> int | None:
        return self.message.id if self.message else None

    def new_id(self) -> int:
        # The calls of a round take ids in turn, whichever gets to send first.
        self.ids += 1
        return self.overlap.first_id + self.place + (self.ids - 1) * len(self.overlap.calls)


@dataclass(eq=False)
class Lane:
    """One agent's calls, of which only the first is under way."""

    calls: deque[Call] = field(default_factory=deque)
    task: Any = None
    requests: int = 0  # that wait for an answer
    has_slot: bool = False


@dataclass(eq=False)
class Request:
    question: Mail
    lane: Lane
    future: "asyncio.Future[Mail]"
    timeout: float | None
    deadline: float | None = None  # set when the question is delivered
    is_answered: bool = False  # though the answer may yet have to wait for the end of the round


class Overlap:
    def __init__(self, bus: "PythonBus") -> None:
        self._bus, self._engine = bus, bus._engine
        self._lanes: dict[Any, Lane] = {}
        self._requests: dict[int, Request] = {}
        self.calls: list[Call] = []
        self.first_id = 0
        self.is_in_round = False
        self._running: set[Lane] = set()
        self._failures: list[tuple[int, BaseException]] = []
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(bus._model.max_concurrency)

    def current(self) -> Call | None:
        call = _CALL.get()
        return call if call and call.overlap is self and not call.is_over else None

    def boxes(self) -> list[list[Mail]]:
        """The messages that this holds."""
        calls = [call for lane in self._lanes.values() for call in lane.calls]
        return [[each for call in calls for each in call.unread], *(c.sent for c in self.calls)]

    def deliver_before(self, limit: float) -> None:
        self._run([], limit)

    def call_each(self, order: list[Agent[Any]], stage: str) -> None:
        self._run([Call(self, agent, stage=stage) for agent in order], None)

    def _run(self, calls: list[Call], limit: float | None) -> None:
        """Run `calls`, and deliver what is due before `limit` or needed for their requests."""
        bus, finish = self._bus, self._bus._waiter.finish
        bus._overlap, bus._is_plain, self._engine.actor_of_task = self, False, self._actor
        try:
            if limit is not None and not bus._needs_attention and not self._has_batch(limit):
                return
            while not finish(self._rounds(calls, limit)):
                calls = []
                bus._attend()  # in this thread, since a pause must not block the event loop
        finally:
            if self._lanes:
                finish(self._abandon())
            bus._overlap = self._engine.actor_of_task = None

    def _has_batch(self, limit: float | None) -> bool:
        return bool(self._bus._batch) or self._bus._next_batch(limit or self._engine.time)

    async def _rounds(self, calls: list[Call], limit: float | None) -> bool:
        """True when all is done, and False if the bus needs attention first."""
        if calls:
            await self._round(calls)
        while limit is not None or self._lanes:
            if self._bus._needs_attention:
                return False
            if not (self._bus._batch or self._bus._outbox):
                self._bus._consult(self._requests)
            if self._has_batch(limit):
                await self._round([])
            elif self._lanes:
                await self._round([], give_up=True)
            else:
                break
        return True

    def _actor(self) -> Any:
        call = self.current()
        return call.agent if call else None

    async def _round(self, fresh: list[Call], give_up: bool = False) -> None:
        bus = self._bus
        answers = self._sort_batch(fresh)
        ongoing = [call for lane in self._lanes.values() for call in lane.calls]
        self.calls, self.first_id = [*ongoing, *fresh], bus._next_id
        for place, call in enumerate(self.calls):
            call.place, call.ids = place, 0
        # Answers reach their calls only now, so that no call runs before the round is numbered.
        for id, answer in answers:
            self._wake(id).set_result(answer)
        if give_up:
            self._give_up()
        for call in fresh:
            lane = self._lanes.setdefault(call.agent, Lane())
            lane.calls.append(call)
            if lane.task is None:
                self._running.add(lane)
                lane.task = asyncio.create_task(self._work(call.agent, lane))
        timers, self.is_in_round = self._start_timers(), True
        try:
            await self._until_quiet()
        finally:
            self.is_in_round = False
            for timer in timers:
                timer.cancel()
            calls = self.calls
            bus._next_id += len(calls) * max((call.ids for call in calls), default=0)
            bus._sent_otherwise -= bus._next_id - self.first_id
            self.first_id = bus._next_id
            for call in calls:
                bus._release(call.sent)
                call.sent, call.ids = [], 0
        if self._failures:
            raise min(self._failures, key=lambda failure: failure[0])[1]

    def _sort_batch(self, calls: list[Call]) -> list[tuple[int, Mail]]:
        """Turn what is due into calls. Data requests are answered here, while no call runs."""
        bus, answers = self._bus, {}
        while bus._batch and (self._lanes or not calls or calls[0].message):
            message = bus._batch.pop()
            if self._is_answer(message) and message.parent not in answers:
                bus._count_handled()
                answers[message.parent] = message
            elif not bus._is_for_now(message):
                continue
            elif type(message.content) in DATA_REQUESTS:
                try:
                    bus._hand_to_model(message)
                except BaseException:
                    bus._batch += [call.unread[0] for call in reversed(calls)]
                    raise
            else:
                calls.append(Call(self, message._target, message, unread=deque([message])))
                if message._target is None and type(message.content) is PauseEvent:
                    break  # what follows must wait
        return list(answers.items())  # type: ignore[arg-type]

    def _is_answer(self, message: Mail) -> bool:
        if message.parent not in self._requests:
            return False
        request = self._requests[message.parent]
        question, future = request.question, request.future
        return (
            message._target is question.source
            and message.source is question._target
            and not future.done()
        )

    def note_answers(self, sent: list[Mail]) -> None:
        for message in filter(self._is_answer, sent):
            self._requests[message.parent or 0].is_answered = True

    def _start_timers(self) -> list[asyncio.TimerHandle]:
        """A timeout runs from delivery to reply, so a slow bystander cannot use it up."""
        loop, timers = asyncio.get_running_loop(), []
        for id, request in self._requests.items():
            if request.timeout is not None:
                request.deadline = request.deadline or loop.time() + request.timeout
                timers.append(loop.call_at(request.deadline, self._time_out, id))
        return timers

    def _time_out(self, id: int) -> None:
        if (request := self._requests.get(id)) and not request.is_answered:
            self._fail(id, f"[{request.question}] got no answer within {request.timeout} s.")

    def _fail(self, id: int, problem: str) -> None:
        if not (future := self._wake(id)).done():
            future.set_exception(NoAnswerError(problem))

    async def _until_quiet(self) -> None:
        while not self._failures:
            if self._running:
                self._changed.clear()
                await self._changed.wait()
                continue
            # A call that gathers several requests makes them over a few rounds of the loop.
            asked = len(self._requests)
            for _ in range(8 if asked else 0):
                await asyncio.sleep(0)
            if not self._running and asked == len(self._requests):
                return

    def _rest(self, lane: Lane) -> None:
        self._running.discard(lane)
        if lane.has_slot:
            lane.has_slot = False
            self._slots.release()
        if not self._running or self._failures:
            self._changed.set()

    async def _take_slot(self, lane: Lane) -> None:
        if not lane.has_slot:
            await self._slots.acquire()
            if lane.has_slot or lane not in self._running:
                self._slots.release()
            else:
                lane.has_slot = True

    async def _work(self, agent: Any, lane: Lane) -> None:
        call = lane.calls[0]
        try:
            await self._take_slot(lane)
            while lane.calls:
                _CALL.set(call := lane.calls[0])
                if call.stage:
                    await self._call_stage(call)
                while call.unread:
                    await self._handle(call)
                lane.calls.popleft().is_over = True
        except BaseException as error:  # even a cancellation, or the round would never end
            if call.message:
                self._bus._blame(error, call.message)
            else:
                self._engine.blame(
                    error, agent.name, "its turn" if call.stage == TURN else call.stage
                )
            self._failures.append((call.place, error))
        else:
            del self._lanes[agent]
        finally:
            self._rest(lane)

    async def _handle(self, call: Call) -> None:
        bus, agent = self._bus, call.agent
        call.message = message = call.unread.popleft()
        if agent is not None and agent._removed:
            bus._bury(message)
            return
        if agent in bus._held:
            call.unread.extendleft(reversed(bus._hold(message)))
            return
        if method := bus._begin(message):
            await _awaited(method, message)
        if agent is not None:
            bus._obey(message)

    async def _call_stage(self, call: Call) -> None:
        agent = call.agent
        for hook in ("see", "step") if call.stage == TURN else (call.stage,):
            if defines(type(agent), hook) and not agent._removed:
                await _awaited(getattr(agent, hook), *[perceived(agent)] if hook == "see" else ())

    async def request(self, source: Any, to: Any, content: Any, timeout: float | None) -> Mail:
        call, bus = self.current(), self._bus
        assert call is not None
        if timeout is not None and not (
            isinstance(timeout, (float, numbers.Real)) and timeout >= 0
        ):
            raise InputError(f"A timeout is a number of seconds from 0 up, not {timeout!r}.")
        if (isinstance(to, str) and to == "all") or len(bus._resolve(to)) != 1:
            raise InputError(
                "A request goes to one receiver. To ask several, gather a request each."
            )
        conversation = call.message.conversation if call.message else None
        id = bus._send(source, to, content, 0, conversation)
        question, lane = call.sent[-1], self._lanes[call.agent]
        future: asyncio.Future[Mail] = asyncio.get_running_loop().create_future()
        self._requests[id] = Request(question, lane, future, timeout)
        lane.requests += 1
        self._rest(lane)
        try:
            return await future
        finally:
            if id in self._requests:  # cancelled
                self._wake(id)
            if lane.task and not lane.task.cancelling():
                await self._take_slot(lane)
                # Others of a gathering may still wait, and then so does the call.
                if lane.requests:
                    self._rest(lane)

    def _wake(self, id: int) -> "asyncio.Future[Mail]":
        request = self._requests.pop(id)
        lane, future = request.lane, request.future
        lane.requests -= 1
        if not lane.task.done():
            self._running.add(lane)
        return future

    def _give_up(self) -> None:
        """Nothing is under way, so fail one request. That may free the others."""
        waits_for = {each.question.source: each.question for each in self._requests.values()}
        if not waits_for:
            return
        chain: list[Mail] = []
        question = min(waits_for.values(), key=lambda each: each.id)
        while question not in chain and question._target in waits_for:
            chain.append(question)
            question = waits_for[question._target]
        if question in chain:
            names = [each.sender for each in (*chain[chain.index(question) :], question)]
            problem = f"Deadlock: {' waits for '.join(names)}. Have one of them send, not request."
        else:
            problem = (
                f"[{question}] can never be answered: {question.receiver} did not reply, and "
                "nothing else is due. Its handler must call reply, within this step."
            )
        self._fail(question.id, problem)

    async def _abandon(self) -> None:
        """After a failure: stop the calls under way, and keep the mail that they had not begun."""
        self._bus._batch += reversed(self.boxes()[0])
        for call in self.calls:
            call.is_over = True
            call.unread.clear()
        tasks = [lane.task for lane in self._lanes.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._lanes.clear()


async def _awaited(function: Callable[..., Any], *arguments: Any) -> None:
    if inspect.isawaitable(result := function(*arguments)):
        await result
