"""Async calls under the "event" schedule: they overlap, yet their results do not depend on timing.

Work goes in rounds. A round hands each agent its share of the messages that are due, in a *strand*
of its own, and lasts until every strand has finished or waits for an answer from the queue. Only
then is what they sent released, in the order of the calls and not of the clock. That starts the
next.
"""

import asyncio
import inspect
import numbers
import warnings
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hubbub.core.agent import TURN, Agent, defines
from hubbub.core.errors import InputError, NoAnswerError
from hubbub.core.identity import is_removed
from hubbub.core.loops import Task, cancel
from hubbub.core.schedule import Stage
from hubbub.messaging.branches import BRANCH, Branch, Timing, branching
from hubbub.messaging.calls import CALL, Call, Request, Strand
from hubbub.messaging.events import DATA_REQUESTS, PauseEvent
from hubbub.messaging.message import Mail, Party
from hubbub.messaging.ordering import Ordering
from hubbub.messaging.perception import perceived

if TYPE_CHECKING:
    from hubbub.messaging.python_schedule import PythonSchedule


PATIENCE = 10.0  # the seconds for which a request waits for the other branches of its gathering
MOST_SLEEPS = 50  # a branch that sleeps more often is taken to be polling


class Overlap:
    def __init__(self, schedule: "PythonSchedule") -> None:
        self._schedule, self._queue, self._engine = schedule, schedule.queue, schedule.engine
        self.ordering: Ordering | None = None  # that of the present round
        self._strands: dict[Agent | None, Strand] = {}
        self._requests: dict[int, Request] = {}
        self.calls: list[Call] = []
        self.first_id = 0
        self.is_in_round = False
        self._running: set[Strand] = set()
        self._failures: list[tuple[int, BaseException]] = []
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(self._engine.model.max_concurrency)

    def current(self) -> Call | None:
        call = CALL.get()
        return call if call and call.overlap is self and not call.is_over else None

    def branch(self, call: Call) -> Branch:
        """The task of `call` that is sending, adding or logging."""
        branch = BRANCH.get() or self._strands[call.agent].root
        if branch.is_left_behind:
            branch.is_left_behind = False
            warnings.warn(
                f"A task of {getattr(call.agent, 'name', 'the model')} ran on while another waited "
                "for a request, so the order of its mail, births and logs follows the clock. Await "
                "one after the other, or both in asyncio.gather.",
                stacklevel=1,
            )
        return branch

    def _caller(self) -> tuple[int, Branch | None]:
        if call := self.current():
            return self._strands[call.agent].rank, self.branch(call)
        return len(self.calls), None

    def boxes(self) -> list[list[Mail]]:
        """The messages that this holds."""
        calls = [call for strand in self._strands.values() for call in strand.calls]
        return [[each for call in calls for each in call.unread], *(c.sent for c in self.calls)]

    def deliver_before(self, limit: float) -> None:
        self._run([], limit)

    def call_each(self, order: list[Agent], stage: Stage) -> None:
        self._run([Call(self, agent, stage=stage) for agent in order], None)

    def _run(self, calls: list[Call], limit: float | None) -> None:
        """Run `calls`, and deliver what is due before `limit` or needed for their requests."""
        queue, control = self._queue, self._engine.control
        if queue.overlap:  # the model's step activates from within a gathering
            queue.overlap.end_round()
        queue.overlap, queue.is_plain, self._engine.actor_of_task = self, False, self._actor
        try:
            if limit is not None and not control.needs_attention and not self._has_batch(limit):
                return
            while not control.waiter.finish(self._rounds(calls, limit)):
                calls = []
                try:
                    control.attend()  # here, as a pause must not block the loop
                except BaseException:
                    control.waiter.finish(cancel(self._abandon()))
                    raise
        finally:
            queue.overlap = self._engine.actor_of_task = None
            self.end_round()  # these two have work only if Ctrl-C found the loop stuck
            self._abandon()

    def _has_batch(self, limit: float | None) -> bool:
        limit = limit or self._engine.clock.time
        return bool(self._queue.batch) or self._schedule.next_batch(limit)

    async def _rounds(self, calls: list[Call], limit: float | None) -> bool:
        """True when all is done, and False if the run needs attention first."""
        BRANCH.set(None)  # this may be a model that runs inside a call of another
        try:
            with branching():
                if calls:
                    await self._round(calls)
                while limit is not None or self._strands:
                    if self._engine.control.needs_attention:
                        return False
                    if not (self._queue.batch or self._queue.outbox):
                        self._queue.router.consult(self._requests)
                    if self._has_batch(limit):
                        await self._round([])
                    elif self._strands:
                        await self._round([], give_up=True)
                    else:
                        break
        except BaseException:
            await cancel(self._abandon())
            raise
        return True

    def _actor(self) -> Agent | None:
        call = self.current()
        return call.agent if call else None

    async def _round(self, fresh: list[Call], give_up: bool = False) -> None:
        queue = self._queue
        answers = self._sort_batch(fresh)
        ongoing = [call for strand in self._strands.values() for call in strand.calls]
        self.calls, self.first_id = [*ongoing, *fresh], queue.next_id
        for place, call in enumerate(self.calls):
            call.place, call.ids = place, 0
        woken = [self._requests[id] for id, _ in answers]
        # Answers reach their calls only now, so that no call runs before the round is numbered.
        for id, answer in answers:
            self._wake(id).set_result(answer)
        if give_up:
            self._give_up()
        for call in fresh:
            strand = self._strands.setdefault(call.agent, Strand())
            strand.calls.append(call)
            if strand.root.task is None:
                self._running.add(strand)
                strand.root.task = asyncio.create_task(self._work(call.agent, strand))
        self._engine.ordering = self.ordering = self._begin_ordering(woken, fresh)
        timers, self.is_in_round = self._start_timers(), True
        try:
            await self._until_quiet()
        finally:
            for timer in timers:
                timer.cancel()
            self.end_round()
        if self._failures:
            raise min(self._failures, key=lambda failure: failure[0])[1]

    def _begin_ordering(self, woken: list[Request], fresh: list[Call]) -> Ordering:
        """Rank the strands as they would run if no call had to wait for anything but mail."""
        strands = [each.strand for each in woken if each.branch.fork is None]
        called = [self._strands[call.agent] for call in fresh]
        strands += [each for each in called if not each.requests]
        strands += reversed(dict.fromkeys(each.strand for each in reversed(woken)))
        strands = list(dict.fromkeys([*strands, *self._strands.values()]))
        ordering = Ordering(self._schedule.store, self._caller, len(strands))
        for rank, strand in enumerate(strands):
            strand.rank, strand.root.round = rank, ordering.round
            strand.root.enter_round()

        def share_out() -> None:
            ordering.share_out([e.rank for e in strands if e in self._running or e.root.children])

        asyncio.get_running_loop().call_soon(share_out)  # behind the first stretch of each
        return ordering

    def end_round(self) -> None:
        if not self.is_in_round:
            return
        queue, calls, ordering = self._queue, self.calls, self.ordering
        assert ordering
        self.is_in_round, self.ordering, self._engine.ordering = False, None, None
        queue.sent_otherwise += ordering.widen_broadcasts()
        most = max((call.ids or bool(call.unordered) for call in calls), default=0)
        queue.next_id += len(calls) * most
        queue.sent_otherwise -= queue.next_id - self.first_id
        self.first_id = queue.next_id
        try:
            ordering.commit()
        finally:
            for call in calls:
                queue.release(call.take_sent())

    def _sort_batch(self, calls: list[Call]) -> list[tuple[int, Mail]]:
        """Turn what is due into calls. Data requests are answered here, while no call runs."""
        queue, answers = self._queue, {}
        while queue.batch and (self._strands or not calls or calls[0].message):
            message = queue.batch.pop()
            if self._is_answer(message) and message.parent not in answers:
                queue.count_handled()
                answers[message.parent] = message
            elif not self._schedule.is_for_now(message):
                continue
            elif type(message.content) in DATA_REQUESTS:
                try:
                    queue.hand_to_model(message)
                except BaseException:
                    queue.batch += [call.unread[0] for call in reversed(calls)]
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
        question = request.question
        goes_back = message._target is question.source and message.source is question._target
        return goes_back and not request.future.done()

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
        loop, deadline = asyncio.get_running_loop(), None
        while not self._failures:
            if self._running:
                self._changed.clear()
                await self._changed.wait()
                deadline = None
                continue
            # A call that gathers several requests makes them over a few rounds of the loop.
            asked, busy = len(self._requests), self._busy()
            for _ in range(8 if asked else 0):
                await asyncio.sleep(0)
            if self._running or asked != len(self._requests):
                continue
            was_busy, busy = busy, self._busy()
            endless = self._schedule.endless
            if due := [e for e in (*was_busy, *busy) if e.label not in endless and e.is_gathered]:
                # One that goes on and on may itself be waiting for the answer.
                deadline = deadline or loop.time() + PATIENCE
                endless.update(
                    e.label for e in due if e.sleeps > MOST_SLEEPS or loop.time() > deadline
                )
                await asyncio.sleep(0.002)
                continue
            for branch in busy:
                branch.is_left_behind = True
            return

    def _busy(self) -> list[Branch]:
        roots = [strand.root for strand in self._strands.values() if strand.root.children]
        return [branch for root in roots for branch in root.tree() if branch.is_busy()]

    def _rest(self, strand: Strand) -> None:
        self._running.discard(strand)
        if strand.has_slot:
            strand.has_slot = False
            self._slots.release()
        if not self._running or self._failures:
            self._changed.set()

    async def _take_slot(self, strand: Strand) -> None:
        async with strand.queueing:  # or a branch would wait for a second slot
            if not strand.has_slot:
                await self._slots.acquire()
                if strand in self._running:
                    strand.has_slot = True
                else:
                    self._slots.release()

    async def _work(self, agent: Any, strand: Strand) -> None:
        first = strand.calls[0]
        try:
            await self._take_slot(strand)
            BRANCH.set(strand.root)
            if self._engine.model.max_concurrency == 1:  # so nothing can overtake it
                strand.root.after_waiting = Timing.PROMPT
            await strand.root.watch(self._make_calls(strand))
        except BaseException as error:  # even a cancellation, or the round would never end
            call = strand.calls[0] if strand.calls else first
            if call.message:
                self._queue.blame(error, call.message)
            else:
                stage = "its turn" if call.stage == TURN else call.stage
                self._engine.blame(error, agent.name, stage)
            is_interrupt = isinstance(error, KeyboardInterrupt)
            self._failures.append((-1 if is_interrupt else call.place, error))
            if is_interrupt:  # the next call may never yield either
                for task in self._tasks():
                    task.cancel()
        else:
            self._strands.pop(agent, None)
        finally:
            self._rest(strand)

    async def _make_calls(self, strand: Strand) -> None:
        while strand.calls:
            CALL.set(call := strand.calls[0])
            if call.stage:
                await self._call_stage(call)
            while call.unread:
                await self._handle(call)
            strand.calls.popleft().is_over = True

    def _is_gone(self, agent: Agent) -> bool:
        return is_removed(agent) and not (self.ordering and self.ordering.spares(agent))

    async def _handle(self, call: Call) -> None:
        queue, agent = self._queue, call.agent
        call.message = message = call.unread.popleft()
        if agent is not None and self._is_gone(agent):
            queue.give_up(message)
            return
        if agent in queue.held:
            call.unread.extendleft(reversed(queue.hold(message)))
            return
        if method := queue.begin(message):
            await _awaited(method, message)
        if agent is not None:
            self._schedule.obey(message)

    async def _call_stage(self, call: Call) -> None:
        agent = call.agent
        if callable(call.stage):
            return None if self._is_gone(agent) else await _awaited(call.stage, agent)
        for hook in ("see", "step") if call.stage == TURN else (call.stage,):
            if defines(type(agent), hook) and not self._is_gone(agent):
                await _awaited(getattr(agent, hook), *[perceived(agent)] if hook == "see" else ())

    async def request(
        self, source: Party, to: object, content: object, timeout: float | None
    ) -> Mail:
        call, queue = self.current(), self._queue
        assert call is not None
        is_seconds = isinstance(timeout, (float, numbers.Real)) and timeout >= 0
        if timeout is not None and not is_seconds:
            raise InputError(f"A timeout is a number of seconds from 0 up, not {timeout!r}.")
        if (isinstance(to, str) and to == "all") or len(queue.router.resolve(to)) != 1:
            raise InputError(
                "A request goes to one receiver. To ask several, gather a request each."
            )
        conversation = call.message.conversation if call.message else None
        id = queue.send(source, to, content, 0, conversation)
        question, strand = call.sends[-1][1][0], self._strands[call.agent]
        future: asyncio.Future[Mail] = asyncio.get_running_loop().create_future()
        branch = self.branch(call)
        self._requests[id] = Request(question, strand, branch, future, timeout)
        strand.requests += 1
        branch.requests += 1
        branch.has_asked = True
        self._rest(strand)
        try:
            return await future
        finally:
            if id in self._requests:  # cancelled
                self._wake(id)
            if strand.root.task and not strand.root.task.cancelling():
                await self._take_slot(strand)
                # A timeout comes at any time, but an answer as a round begins.
                if future.done() and not (future.cancelled() or future.exception()):
                    branch.timing = strand.root.round.timing if branch.fork else Timing.PROMPT
                # Others of a gathering may still wait, and then so does the call.
                if strand.requests:
                    self._rest(strand)
            branch.requests -= 1

    def _wake(self, id: int) -> "asyncio.Future[Mail]":
        request = self._requests.pop(id)
        strand, future = request.strand, request.future
        strand.requests -= 1
        if not strand.root.is_done():
            self._running.add(strand)
        return future

    def _give_up(self) -> None:
        """Nothing is under way, so fail one request. That may free the others."""
        questions = [self._requests[id].question for id in sorted(self._requests)]
        waits_for = {question.source: question for question in questions}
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

    def _abandon(self) -> list[Task]:
        """After a failure: keep the mail that the calls had not begun, and give their tasks."""
        tasks = self._tasks()
        self._queue.batch += reversed(self.boxes()[0])
        for call in self.calls:
            call.is_over = True
            call.unread.clear()
        self._strands.clear()
        return tasks

    def _tasks(self) -> list[Task]:
        branches = (each for strand in self._strands.values() for each in strand.root.tree())
        return [each.task for each in branches if each.task]


async def _awaited(function: Callable[..., object], *arguments: object) -> None:
    if inspect.isawaitable(result := function(*arguments)):
        await result
