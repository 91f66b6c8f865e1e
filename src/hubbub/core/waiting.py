"""Lets the run loop, which is plain code, wait for async hooks.

Coroutines run on an event loop in another thread while the run's thread waits: under `run_async`
on the caller's loop, and otherwise on one that the model keeps. So `run` also works in a notebook.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task
    from concurrent.futures import Future

    from hubbub.core.loops import Loop

Outcome = tuple[object, BaseException | None]
SLICE_SECONDS = 0.1  # Ctrl-C ends a wait only on POSIX, and there only the main thread's

# Set in a task that runs one of a model's hooks, and so in all tasks that it starts.
INSIDE: ContextVar["Waiter | None"] = ContextVar("inside", default=None)
# A hook that waits in turn, as an async step does in `activate`, blocks its own loop.
_BLOCKED: ContextVar[tuple[object, ...]] = ContextVar("blocked", default=())


class Waiter:
    def __init__(self) -> None:
        self.borrowed: AbstractEventLoop | None = None  # the loop of whoever awaits `run_async`
        self.note_wait: Callable[[float], None] | None = None  # is told the seconds of each
        self._own: list[Loop] = []
        self._leases: dict[Loop, Future[None]] = {}  # those that this run has started
        self._hooks: set[object] = set()  # a token for each that is under way
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a model gets loops of its own."""
        return Waiter, ()

    def is_inside(self, runner: threading.Thread) -> bool:
        """Whether the caller is part of the run, rather than another thread or task."""
        return threading.current_thread() is runner or (INSIDE.get() is self and bool(self._hooks))

    def _own_loop(self) -> "Loop":
        from hubbub.core.loops import take

        blocked = _BLOCKED.get()
        with self._lock:
            self._own = [each for each in self._own if each.is_usable]
            own = next((each for each in self._own if each.loop not in blocked), None)
            if own is None:
                self._own.append(own := take(self._own))
            if own not in self._leases:
                self._leases[own] = own.start()
        return own

    def finish(self, result: object) -> object:
        """`result`, awaited if it is a coroutine."""
        if result is None or not hasattr(result, "__await__"):
            return result
        if not (note_wait := self.note_wait):
            return self._await(result)  # apart, or each plain hook would pay for its closures
        idle = time.monotonic() - time.process_time()  # work would not overlap under any schedule
        value = self._await(result)
        note_wait(time.monotonic() - time.process_time() - idle)
        return value

    def _await(self, result: Any) -> object:
        import asyncio
        from queue import Empty, SimpleQueue

        async def inside() -> Outcome:
            INSIDE.set(self)
            _BLOCKED.set((*_BLOCKED.get(), loop))
            try:
                return await result, None
            except BaseException as error:  # asyncio would replace some, and die of SystemExit
                return None, error

        def begin() -> None:
            tasks.add(task := loop.create_task(inside()))
            task.add_done_callback(end)

        def end(task: "Task[Outcome]") -> None:
            if task.cancelled() and asyncio.iscoroutine(result):
                result.close()  # if it never began, Python would warn
            ended.put(task)

        own = None if self.borrowed and self.borrowed not in _BLOCKED.get() else self._own_loop()
        loop = own.loop if own else cast("AbstractEventLoop", self.borrowed)
        tasks: set[Task[object]] = set()
        ended: SimpleQueue[Task[Outcome]] = SimpleQueue()  # Ctrl-C can leave a Future locked
        try:
            self._hooks.add(ended)
            loop.call_soon_threadsafe(begin)
            while True:
                with suppress(Empty):
                    value, error = ended.get(timeout=SLICE_SECONDS).result()
                    break
                if loop.is_closed():
                    raise asyncio.CancelledError
        except BaseException:  # Ctrl-C
            _cut_short(tasks, loop, own)
            raise
        finally:
            self._hooks.discard(ended)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """At the end of a run. The loops stand still until the next, with all that is on them."""
        self.borrowed = None
        while self._leases:
            own = next(iter(self._leases))  # a hook on it may still wait for a later one
            own.stop(self._leases.pop(own))


def _cut_short(tasks: "set[Task[object]]", loop: "AbstractEventLoop", own: "Loop | None") -> None:
    """Cancel a hook and let it clean up, so that nothing of it goes on in the next run."""
    from hubbub.core.loops import GRACE_SECONDS, cancel_soon, is_done_within

    if own and not loop.is_closed():
        own.await_end(cancel_soon(tasks, loop), SLICE_SECONDS)
        return
    for _ in range(3):  # the caller's loop is not ours to give up
        if loop.is_closed() or is_done_within(cancel_soon(tasks, loop), GRACE_SECONDS):
            return
