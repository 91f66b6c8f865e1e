"""One call: replays its answer if the store has it, and else fetches it."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING, NamedTuple, cast

from hubbub.replay.answers import CANCELLED, FAILED, Answer
from hubbub.replay.calls import OutsideCalls
from hubbub.replay.numbering import LATEST, WITHIN, Call

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

POLL_SECONDS = 0.1  # while another process makes the same call


class Source(NamedTuple):
    """What answers a call."""

    code: str  # a checksum of it
    if_changed: str  # the warning, if the store has answers of another


class Exchange:
    def __init__(self, calls: OutsideCalls, call: Call, source: Source) -> None:
        self._calls, self._call, self._source = calls, call, source
        self._home = calls.home

    def answer_now(self, fetch: Callable[[], Answer]) -> Answer:
        calls, call = self._calls, self._call
        with self._attending():
            while not ((found := self._stored()) or self._may_fetch()):
                time.sleep(POLL_SECONDS)
            if found:
                return self._replayed(found)
            tokens = LATEST.set(call), WITHIN.set(call)
            try:
                found = self._kept(fetch())
            finally:
                self._release()
                for token in tokens:
                    token.var.reset(token)
            if found.outcome == FAILED:
                calls.note_unanswered(call)
            return found

    async def answer(
        self, fetch: Callable[[], Awaitable[Answer]], loop: "Callable[[], AbstractEventLoop]"
    ) -> Answer:
        """`fetch` runs on that loop, in a task that outlives the caller's cancellation."""
        import asyncio

        from hubbub.replay.delivery import turn_of

        calls, call = self._calls, self._call
        LATEST.set(call)
        try:
            with self._attending():
                if (found := self._stored()) and found.outcome == CANCELLED:
                    found = await self._outwait(found)
                while not (found or calls.has_failed or self._may_fetch()):
                    await asyncio.sleep(POLL_SECONDS)
                    found = self._stored()
                if found:
                    self._replayed(found)
                elif not calls.has_failed:
                    found = await self._fetched(fetch, loop())
            if found:
                await turn_of(found.wall_time)
            if calls.has_failed or not found:
                raise asyncio.CancelledError
        except asyncio.CancelledError:
            call.abandon()
            calls.note_unanswered(call)
            raise
        if found.outcome == FAILED:
            calls.note_unanswered(call)
        return found

    @contextmanager
    def _attending(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._calls.halt(error, self._call)
            if outer := WITHIN.get():
                outer.has_halted = True
            raise

    def _stored(self) -> Answer | None:
        """None if the call may go out."""
        call, halted = self._call, self._calls.halted
        found = self._home.store.get(call.own_digest) or self._home.store.get(call.digest)
        if found is None and halted:
            raise halted.with_traceback(None)
        if found is None and self._home.is_replaying:
            raise self._home.missing(call.entry)
        return found

    def _may_fetch(self) -> bool:
        """Unless another run of the experiment is at it, or has just got the answer."""
        if not self._home.options.is_shared:
            return True
        return self._home.store.claim(self._call.digest)

    def _release(self) -> None:
        if self._home.options.is_shared:
            self._home.release(self._call.digest)

    def _replayed(self, found: Answer) -> Answer:
        calls, call, is_meant = self._calls, self._call, self._home.is_replaying
        if found.code not in ("", self._source.code) and not is_meant:
            calls.warn_once(self._source.if_changed)
        if found.outcome in (FAILED, CANCELLED):
            call.entry = call.entry._replace(digest=call.own_digest)
            if not is_meant:
                calls.warn_once(
                    f"Calls of {call.entry.function} failed or were cancelled when this run was "
                    "recorded, and that is replayed. To try them again, run this SQL on the store: "
                    "DELETE FROM answers WHERE outcome IN ('failed', 'cancelled')"
                )
        return calls.note(call, found, True)

    def _kept(self, answer: Answer) -> Answer:
        return self._calls.note(self._call, answer._replace(code=self._source.code), False)

    async def _fetched(
        self, fetch: Callable[[], Awaitable[Answer]], loop: "AbstractEventLoop"
    ) -> Answer:
        import asyncio

        from hubbub.messaging.branches import BRANCH

        async def fly() -> object:
            WITHIN.set(self._call)
            try:
                return self._kept(await fetch())
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # asyncio would die of SystemExit
                return error

        context = copy_context()
        context.run(BRANCH.set, None)  # a replay has no such tasks, so they must not count
        self._call.flight = flight = context.run(asyncio.run_coroutine_threadsafe, fly(), loop)
        flight.add_done_callback(lambda _: self._release())
        outcome = await asyncio.shield(asyncio.wrap_future(flight))
        if isinstance(outcome, BaseException):
            raise outcome
        return cast(Answer, outcome)

    async def _outwait(self, found: Answer) -> Answer | None:
        """Give the caller time to cancel the call again. If it does not, the call is a new one."""
        import asyncio

        try:
            await asyncio.sleep(2 * float(found.text) + 1)
        except asyncio.CancelledError:
            self._replayed(found)
            raise
        if self._home.is_replaying:
            raise self._home.missing(self._call.entry)
        self._calls.warn_once(
            f"A call of {self._call.entry.function} that the recorded run cancelled is not "
            "cancelled now, so it is made again and the run goes another way."
        )
        self._home.store.discard(self._call.own_digest)
        return self._stored()
