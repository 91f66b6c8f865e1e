"""One model's outside calls: replays an answer if the store has it, and else fetches and keeps it.

An answer is stored as it arrives. A failure, or a call that its caller cancelled, is stored only
once the step has ended well, because only then has it become a part of the result.
"""

import math
import sys
import threading
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

from hubbub.core.columns import Json
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine, has_engine
from hubbub.core.errors import (
    BudgetError,
    CallError,
    HubbubError,
    InputError,
    MissingAnswerError,
    RunError,
    StorageError,
)
from hubbub.data.call_log import OutsideCall, Usage
from hubbub.data.collector import Collector
from hubbub.data.storage import Folder
from hubbub.messaging.queue import queue_of
from hubbub.replay.answers import CANCELLED, FAILED, Answer
from hubbub.replay.budget import Budgets
from hubbub.replay.home import Home
from hubbub.replay.numbering import LATEST, WITHIN, Call, Numbering
from hubbub.replay.options import forced_store

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

LANDING_SECONDS = 60.0  # for the calls in flight when a run fails, which are paid for already
LATEST_SHOWN, MOST_AGENTS_SHOWN = 3, 20_000  # on the live page
NO_PARTITIONS = "A model in partitions cannot make recorded calls. Leave out partitions=."

_RECORDING: "set[OutsideCalls]" = set()  # the runs under way that have a store, or replay
_LOCK = threading.RLock()


class OutsideCalls:
    def __init__(self, engine: Engine, collector: Collector) -> None:
        self._engine, self._collector = engine, collector
        self.home, self.usage, self.budgets = Home(), Usage(), Budgets()
        self.latest: dict[int | None, list[Call]] = {}  # by agent
        self._numbering = Numbering(engine)
        self._open: list[Call] = []  # those that have no row yet
        self._halt: HubbubError | None = None  # ends the run even if the model catches it
        self._arrival = 0.0  # the time of the latest answer
        self._has_failed = False  # whether the run is ending, while some tasks of its turns go on
        self._stopped = ""  # how to go on, after a call has ended a run
        self._edited: set[str] = set()  # the functions that have been warned of

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": [], "latest": {}}

    def configure(self, **given: object) -> None:
        """Set the options that are not None."""
        if self._engine.is_partitioned and any(it not in (None, False) for it in given.values()):
            raise InputError(NO_PARTITIONS)
        self.home.configure(**given)

    # A run.

    @contextmanager
    def running(self, outer: object, is_between_steps: Callable[[], bool]) -> Iterator[None]:
        """`outer` is the engine of a model whose hook runs this one, if any."""
        home, self._has_failed = self.home, False
        self._open = [it for it in self._open if it.flight and it.abandoned_after is None]
        if isinstance(outer, Engine):
            home.options = home.options.or_else(calls_of(outer).home.options)
        if self._stopped:
            raise RunError(f"An outside call has left this model's step half done. {self._stopped}")
        if home.options.path or home.options.replay:
            _RECORDING.add(self)
        try:
            yield
            self.settle()
        except BaseException as error:
            if self._open or self.usage.calls or self._halt:
                self._wind_up(error, is_between_steps())
            raise
        finally:
            _RECORDING.discard(self)
            home.close()

    def settle(self) -> None:
        """After a step or a hook that has ended well."""
        if self._halt:
            raise self._halt
        if not self._open:
            return
        for call in list(self._open):
            if call.abandoned_after is not None and not call.is_replayed:
                self._cancel(call)
            elif call.answer and call.answer.outcome == FAILED and not call.is_replayed:
                self.home.store.add(call.entry, call.answer)
        self._write_rows()

    def _cancel(self, call: Call) -> None:
        """The model has done without this answer, so a replay has to."""
        with _LOCK:
            if call.flight:
                call.flight.cancel()
            paid = call.answer or Answer("", "")
            call.answer = paid._replace(outcome=CANCELLED, text=f"{call.abandoned_after:.3f}")
            self.usage = self.usage.plus(Usage(not paid.outcome))
            self.home.store.discard(call.entry.digest)
            self.home.store.add(call.entry, call.answer)

    def _write_rows(self) -> None:
        with _LOCK:
            done = [call for call in self._open if call.answer]
            self._open = [call for call in self._open if not call.answer]
        for call in sorted(done, key=attrgetter("entry.step", "agent_id", "order", "entry.digest")):
            entry, answer, call.flight = call.entry, cast(Answer, call.answer), None
            id = None if call.agent_id < 0 else call.agent_id
            asked = entry.step, call.time, id, entry.agent, entry.function, entry.request
            cost = answer.prompt_tokens, answer.completion_tokens, answer.tokens
            origin = call.is_replayed, answer.wall_time, entry.digest
            row = [*asked, answer.text, answer.outcome, *cost, *origin]
            self._collector.table_for(OutsideCall).append(row)
            self.latest[id] = [*self.latest.pop(id, ()), call][-LATEST_SHOWN:]
            if len(self.latest) > MOST_AGENTS_SHOWN:
                del self.latest[next(iter(self.latest))]

    def _wind_up(self, error: BaseException, is_between_steps: bool) -> None:
        """Keep the answers that are on their way, and leave the tables with whole steps."""
        from concurrent.futures import wait

        self._has_failed, calls = True, list(self._open)
        try:
            for call in calls:
                self._abandon(call)
            if isinstance(error, Exception):  # Ctrl-C wants no waiting
                wait([it.flight for it in calls if it.flight and it.is_sent], LANDING_SECONDS)
        finally:
            for call in calls:
                if call.flight:
                    call.flight.cancel()
            self._open = [it for it in calls if it.answer and it.answer.outcome != FAILED]
            self._write_rows()
        is_ours = BaseExceptionGroup("", [error]).subgroup(CallError) is not None
        if self._halt or is_ours:
            if not is_between_steps:
                self._collector.drop_step(self._engine.clock.steps)
            is_hosted = queue_of(self._engine).router.container  # its seed may be the cluster's
            seed = "the same seed" if is_hosted else f"the seed {self._engine.settings.seed}"
            self._stopped = self.home.how_to_go_on(seed)
            if not isinstance(self._halt, MissingAnswerError):
                (self._halt or error).add_note(self._stopped)
            if self._halt and self._halt is not error:
                raise self._halt from None

    def _halt_with(self, error: HubbubError) -> None:
        self._halt = self._halt or error
        self._engine.clock.stopping = True  # for an engine that takes many steps in one go

    # A call.

    def begin(self, function: str, request: str, shown: str) -> Call:
        if self._engine.is_partitioned:
            raise RunError(NO_PARTITIONS)
        call = self._numbering.next_call(function, request, shown)
        with _LOCK:
            self._open.append(call)
        return call

    @contextmanager
    def _attending(self, call: Call) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with _LOCK, suppress(ValueError):
                self._open.remove(call)
            if isinstance(error, (BudgetError, MissingAnswerError, StorageError)):
                self._halt_with(error)
            raise

    def _stored(self, call: Call, code: str) -> Answer | None:
        """None if the call may go out."""
        found, name = self.home.store.get(call.entry.digest), call.entry.function
        if found is None and (self._halt or self.home.is_replaying):
            raise (
                type(self._halt)(*self._halt.args) if self._halt else self.home.missing(call.entry)
            )
        if found and code and found.code not in ("", code) and name not in self._edited:
            self._edited.add(name)
            warnings.warn(
                f"{name} has been edited since it gave the answers that are being replayed. If it "
                "would now answer otherwise, rename it or use a new store.",
                stacklevel=1,
            )
        return found

    def _note(self, call: Call, answer: Answer, is_replayed: bool) -> Answer:
        with _LOCK:
            if call.answer:  # its step has gone on without it
                return answer
            if not is_replayed:
                self._arrival = max(time.time(), math.nextafter(self._arrival, math.inf))
                answer = answer._replace(wall_time=self._arrival)
            call.answer, call.is_replayed = answer, is_replayed
            self.usage = self.usage.plus(Usage(1, answer.tokens, is_replayed))
            if is_replayed:
                self.budgets.charge(call.entry.function, answer.tokens)
            elif answer.outcome != FAILED:
                call.answer = self.home.store.add(call.entry, answer)
            return call.answer

    def answer_now(self, call: Call, code: str, fetch: Callable[[], Answer]) -> Answer:
        with self._attending(call):
            if found := self._stored(call, code):
                return self._note(call, found, True)
            tokens = LATEST.set(call), WITHIN.set(call)
            try:
                return self._note(call, fetch(), False)
            finally:
                for token in tokens:
                    token.var.reset(token)

    async def answer(
        self,
        call: Call,
        code: str,
        fetch: Callable[[], Awaitable[Answer]],
        loop: "Callable[[], AbstractEventLoop]",
    ) -> Answer:
        """`fetch` runs on that loop, in a task that outlives the caller's cancellation."""
        import asyncio

        from hubbub.replay.delivery import turn_of

        LATEST.set(call)
        with self._attending(call):
            found = self._stored(call, code)
            if found and found.outcome == CANCELLED:
                await self._outwait(call, found)
                found = self._stored(call, code)
            try:
                if found:
                    self._note(call, found, True)
                elif not self._has_failed:
                    found = await self._fetched(call, fetch, loop())
                if found:
                    await turn_of(found.wall_time)
                if self._has_failed or not found:
                    raise asyncio.CancelledError
            except asyncio.CancelledError:
                self._abandon(call)
                raise
            return found

    async def _fetched(
        self, call: Call, fetch: Callable[[], Awaitable[Answer]], loop: "AbstractEventLoop"
    ) -> Answer:
        import asyncio

        from hubbub.messaging.branches import BRANCH

        async def fly() -> object:
            WITHIN.set(call)
            try:
                return self._note(call, await fetch(), False)
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # asyncio would die of SystemExit
                return error

        context = copy_context()
        context.run(BRANCH.set, None)  # a replay has no such tasks, so they must not count
        call.flight = context.run(asyncio.run_coroutine_threadsafe, fly(), loop)
        outcome = await asyncio.shield(asyncio.wrap_future(call.flight))
        if isinstance(outcome, BaseException):
            raise outcome
        return cast(Answer, outcome)

    def _abandon(self, call: Call) -> None:
        if call.abandoned_after is None:
            call.abandoned_after = time.monotonic() - call.began
        if call.flight and not call.is_sent:
            call.flight.cancel()

    async def _outwait(self, call: Call, found: Answer) -> None:
        """Give the caller time to cancel the call again. If it does not, the call is a new one."""
        import asyncio

        try:
            await asyncio.sleep(2 * float(found.text) + 1)
        except asyncio.CancelledError:
            self._note(call, found, True)
            raise
        if self.home.is_replaying:
            raise self.home.missing(call.entry)
        self.home.store.discard(call.entry.digest)

    # A checkpoint.

    def as_saved(self) -> Json:
        return self.home.as_saved() | {"usage": self.usage, "spent": self.budgets.spent}

    def restore(self, saved: Json, beside: Folder | None) -> None:
        self.home.restore(saved, beside)
        self.usage = Usage(*saved["usage"])
        self.budgets.spent.update(saved["spent"])


def calls_of(engine: Engine) -> OutsideCalls:
    return cast(OutsideCalls, engine.outside_calls)


def current_calls(function: str) -> OutsideCalls | None:
    """Those of the run that the caller is in. None if the call is simply to be made."""
    if engine := RUNNING.get():
        return calls_of(engine)
    if forced_store() is not None:
        raise MissingAnswerError(
            f"{function} is called outside a run, where nothing is recorded, and this command "
            "never calls out. Call it in the model's setup."
        )
    if _RECORDING and threading.current_thread() is not threading.main_thread():
        raise RunError(
            f"{function} is called in a thread that does not know its run, so it cannot be "
            "recorded. Start the thread with asyncio.to_thread or contextvars.copy_context().run."
        )
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "__init__" and has_engine(frame.f_locals.get("self")):
            raise RunError(f"{function} cannot be recorded in a model's __init__. Use setup.")
    return None
