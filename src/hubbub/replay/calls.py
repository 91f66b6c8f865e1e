"""One model's outside calls, from the start of a run to its end. exchange.py makes each call.

An answer is stored as it arrives. A failure, or a call that its caller cancelled, is stored only
once the model has gone on without the answer, because only then is it a part of the result.
"""

import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any, cast

from hubbub.core.columns import Json
from hubbub.core.control import RUNNING
from hubbub.core.engine import Engine
from hubbub.core.errors import CallError, InputError, MissingAnswerError, RunError
from hubbub.data.call_log import OutsideCall, Usage
from hubbub.data.collector import Collector
from hubbub.data.fingerprint import fingerprint
from hubbub.data.storage import Folder
from hubbub.messaging.queue import queue_of
from hubbub.replay.answers import CANCELLED, FAILED, OK, Answer
from hubbub.replay.arguments import is_of_a_model
from hubbub.replay.budget import Budgets
from hubbub.replay.home import Home
from hubbub.replay.numbering import LATEST, Call, Numbering
from hubbub.replay.options import CallOptions, forced_store

LANDING_SECONDS = 60.0  # for the calls in flight when a run fails, which are paid for already
LATEST_SHOWN, MOST_AGENTS_SHOWN = 3, 20_000  # on the live page
NO_PARTITIONS = "A model in partitions cannot make recorded calls. Leave out partitions=."

_RUNNING: "set[OutsideCalls]" = set()
_LOCK = threading.RLock()


class OutsideCalls:
    def __init__(self, engine: Engine, collector: Collector) -> None:
        self._engine, self._collector = engine, collector
        self.home, self.usage, self.budgets = Home(), Usage(), Budgets(self._pay)
        self.numbering = Numbering(engine)
        self.latest: dict[int | None, list[Call]] = {}  # by agent
        self.halted: Exception | None = None  # ends the run even if the model catches it
        self.has_failed = False  # whether the run is ending, while some tasks of its turns go on
        self._open: list[Call] = []  # those that have no row yet
        self._unanswered: dict[object, list[Call]] = {}  # by turn, the failed and the cancelled
        self._outer: OutsideCalls | None = None  # of the model whose hook runs this one
        self._arrival = 0.0  # the time of the latest answer
        self._stopped = ""  # how to go on, after a call has ended a run
        self._process: int | None = None  # that of the latest run
        self._warned: set[str] = set()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": [], "_unanswered": {}, "latest": {}}

    def configure(self, **given: object) -> None:
        """Set the options that are not None."""
        if self._engine.is_partitioned and any(it not in (None, False) for it in given.values()):
            raise InputError(NO_PARTITIONS)
        self.home.configure(**given)

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn(text, stacklevel=1)

    def _pay(self, name: str, tokens: int) -> int:
        try:
            return self.home.store.pay(self.numbering.run(is_as_begun=True), name, tokens)
        finally:
            if self not in _RUNNING:  # a request that was cancelled as the run ended
                self.home.close()

    # A run.

    @contextmanager
    def running(self, outer: object, is_between_steps: Callable[[], bool]) -> Iterator[None]:
        """`outer` is the engine of a model whose hook runs this one, if any."""
        if self._stopped:
            raise RunError(f"An outside call has left this model's step half done. {self._stopped}")
        self.has_failed, self._outer = False, calls_of(outer) if isinstance(outer, Engine) else None
        own = self.home, self.budgets
        if self._outer:
            self._join(self._outer)
        self._process = os.getpid()
        _RUNNING.add(self)
        try:
            yield
            self.settle()
        except BaseException as error:
            if self._open or self.usage.calls or self.halted:
                self._wind_up(error, is_between_steps())
            raise
        finally:
            _RUNNING.discard(self)
            self._outer, (self.home, self.budgets) = None, own
            self.home.close()

    def _join(self, outer: "OutsideCalls") -> None:
        if self.home.options == CallOptions():
            self.home = outer.home
        else:
            self.home.options = self.home.options.or_else(outer.home.options)
        self.budgets, self.numbering.seed = outer.budgets, outer.numbering.seed

    def settle(self) -> None:
        """After a step or a hook that has ended well."""
        if self.halted:
            raise self.halted
        if not self._open:
            return
        while self._unanswered:
            for call in self._unanswered.popitem()[1]:
                self._do_without(call)
        self._write_rows()
        for call in self._open[:1]:
            self.warn_once(
                f"A call of {call.entry.function} is still under way after its step. A replay "
                "answers it at once, and so may differ. Await it, or cancel it."
            )

    def check_ending(self) -> None:
        """A replay that is not the recorded run, for whatever reason, should not pass for it."""
        usage, home = self.usage, self.home
        if not (usage.calls and home.options.path) or self._outer or forced_store() is not None:
            return
        self.numbering.parameters.look()
        run = f"{self.numbering.run(True)} {self.numbering.run()} {self._engine.clock.steps}"
        recorded, now = home.store.ending(run), fingerprint(self._engine)
        if not home.is_replaying and (recorded is None or usage.replayed < usage.calls):
            home.store.note_ending(run, now)
        elif home.is_replaying and recorded not in (None, now):
            self.warn_once(
                f"This replay ends with the fingerprint {now}, and the recorded run with another. "
                "Unless you have changed the model, a recorded function changes something or "
                "draws from self.random, or the result depends on how long a wait takes."
            )

    def _write_rows(self) -> None:
        with _LOCK:
            done = [call for call in self._open if call.answer]
            self._open = [call for call in self._open if not call.answer]
        done.sort(key=attrgetter("entry.step", "agent_id", "order", "entry.digest"))
        for call in done:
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
        with _LOCK:
            self.usage = self.usage.plus(Usage(unusable=sum(map(_is_unusable, done))))
            if self._outer:
                self._outer._adopt(done)

    def _adopt(self, calls: list[Call]) -> None:
        """Those of a model that this one runs, as `verify` has only this one's table."""
        clock = self._engine.clock
        for call in calls:
            entry, turn = call.entry._replace(step=clock.steps), (self, clock.steps, -1, None)
            self._open.append(own := replace(call, entry=entry, turn=turn, time=clock.time))
            if cast(Answer, call.answer).outcome == FAILED and entry.digest != call.own_digest:
                own.abandoned_after = None  # it has ended that model's run, which this may survive
                self.note_unanswered(own)
            tokens = cast(Answer, call.answer).tokens
            self.usage = self.usage.plus(Usage(1, tokens, call.is_replayed))

    def _wind_up(self, error: BaseException, is_between_steps: bool) -> None:
        """Keep the answers that are on their way, and leave the tables with whole steps."""
        from concurrent.futures import wait

        self.has_failed, calls = True, list(self._open)
        try:
            for call in calls:
                call.abandon()
            if isinstance(error, Exception):  # Ctrl-C wants no waiting
                wait([it.flight for it in calls if it.flight and it.is_sent], LANDING_SECONDS)
        finally:
            for call in calls:
                if call.flight:
                    call.flight.cancel()
            self._open = [
                it for it in calls if it.answer and (self._outer or it.answer.outcome != FAILED)
            ]
            self._unanswered = {}
            self._write_rows()
        if self.halted or BaseExceptionGroup("", [error]).subgroup(CallError):
            if not is_between_steps:
                self._collector.drop_step(self._engine.clock.steps)
            is_hosted = queue_of(self._engine).router.container  # its seed may be the cluster's
            seed = "the same seed" if is_hosted else f"the seed {self.numbering.seed}"
            self._stopped = self.home.how_to_go_on(seed)
            if not (self._outer or isinstance(self.halted, MissingAnswerError)):
                (self.halted or error).add_note(self._stopped)
            if self.halted and self.halted is not error:
                raise self.halted from None

    def halt(self, error: Exception, call: Call | None = None) -> None:
        """For an error that is no recorded outcome, so that a replay could not raise it again."""
        with _LOCK, suppress(ValueError):
            self._open.remove(cast(Call, call))
        self.halted = self.halted or error
        self._engine.clock.stopping = True  # for an engine that takes many steps in one go
        if self._outer:
            self._outer.halt(error)

    # A call.

    def begin(self, function: str, request: str, shown: str) -> Call:
        if self._engine.is_partitioned:
            raise RunError(NO_PARTITIONS)
        if self._process not in (None, os.getpid()):
            raise RunError(f"{function} cannot be recorded in a forked process. Use a thread.")
        call, outer = self.numbering.next_call(function, request, shown), self._outer
        while outer:  # which pays
            outer.numbering.look()
            outer = outer._outer
        with _LOCK:
            self._open.append(call)
            earlier = self._unanswered.get(call.turn, [])
            # A task that asks again has dealt with its error, and what follows rests on that.
            for each in list(earlier):
                if each is LATEST.get() or each.hashed == call.hashed or not each.flight:
                    earlier.remove(each)
                    self._do_without(each)
        return call

    def note(self, call: Call, answer: Answer, is_replayed: bool) -> Answer:
        """Returns the answer that counts."""
        with _LOCK:
            if not is_replayed:
                self._arrival = max(time.time(), math.nextafter(self._arrival, math.inf))
                answer = answer._replace(wall_time=self._arrival)
            if call.answer:  # the model has gone on without it
                return answer
            call.answer, call.is_replayed = answer, is_replayed
            self.usage = self.usage.plus(Usage(1, answer.tokens, is_replayed))
            if is_replayed:
                self.budgets.replay(call.entry.function, answer.tokens)
            elif answer.outcome != FAILED:
                call.answer = self.home.store.add(call.entry, answer)
            return call.answer

    def note_unanswered(self, call: Call) -> None:
        """Its caller is getting an error, or has been cancelled."""
        with _LOCK:
            if not (call.is_replayed or self.has_failed):
                self._unanswered.setdefault(call.turn, []).append(call)

    def _do_without(self, call: Call) -> None:
        """Stored for this run alone, since another with its seed may have had the answer."""
        with _LOCK:
            answer = call.answer or Answer("", "")
            if call.abandoned_after is not None:
                if call.flight:
                    call.flight.cancel()
                if not (call.is_sent or call.answer):
                    self.warn_once(
                        f"A call of {call.entry.function} was cancelled while it waited to go out, "
                        "so the result depends on the limits and the budget. Give the language "
                        "model a timeout=, which counts only from then."
                    )
                self.usage = self.usage.plus(Usage(not call.answer))
                answer = answer._replace(outcome=CANCELLED, text=f"{call.abandoned_after:.3f}")
            call.answer, call.entry = answer, call.entry._replace(digest=call.own_digest)
            self.home.store.add(call.entry, answer)

    # A checkpoint.

    def as_saved(self) -> Json:
        own = {"usage": self.usage, "spent": self.budgets.spent}
        return self.home.as_saved() | own | {"parameters": self.numbering.parameters.as_saved()}

    def restore(self, saved: Json, beside: Folder | None, has_other_store: bool) -> None:
        self.home.restore(saved, beside)
        self.numbering.parameters.restore(*saved["parameters"])
        self.usage = Usage(*saved["usage"])
        self.budgets.spent.update(saved["spent"])
        if self.usage.calls and saved["path"] and not (self.home.options.path or has_other_store):
            self.warn_once(
                f"The checkpoint's store, {saved['path']}, is gone. If it has moved, name it with "
                "calls= (--calls), or its later answers are paid for again."
            )


def _is_unusable(call: Call) -> bool:
    return cast(Answer, call.answer).outcome != OK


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
    if _RUNNING and threading.current_thread() is not threading.main_thread():
        raise RunError(
            f"{function} is called in a thread that does not know its run, so it cannot be "
            "recorded. Start the thread with asyncio.to_thread or contextvars.copy_context().run."
        )
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "__init__" and is_of_a_model(frame.f_locals.get("self")):
            raise RunError(f"{function} cannot be recorded in a model's __init__. Use setup.")
    return None
