"""Event loops that last as long as the models which use them, and turn only during a run.

Between runs a loop's thread holds no reference to it. So a loop, its tasks and the model that
they refer to become garbage together.
"""

import asyncio
import atexit
import ctypes
import gc
import os
import socket
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue

MOST_LOOPS = 32  # each has a thread and three open files, so further models share them
GRACE_SECONDS = 1.0  # for cancelled tasks to end

Task = asyncio.Task[object]

_LOOPS: "weakref.WeakSet[Loop]" = weakref.WeakSet()
_LOCK = threading.RLock()


class Loop:
    """An event loop, and the one thread that ever runs it."""

    is_usable = False

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(_report)
        # The collector finalises garbage in any order. Neither the loop nor the sockets that wake
        # it may close before `close` has ended the tasks.
        kind: type = type(self.loop)
        self.loop.__class__ = _without_finaliser(kind)
        sockets = [each for each in vars(self.loop).values() if isinstance(each, socket.socket)]
        self.tasks: set[Task] = set()  # those that the last run left
        self.leases: dict[Future[None], Future[None]] = {}  # with what tells that each is over
        self.models = 0
        self._sending = threading.Lock()  # held to interrupt the thread
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=[self._jobs, sockets], daemon=True)
        self._thread.start()
        self.is_usable = True

    @property
    def is_spare(self) -> bool:
        return self.is_usable and not (self.leases or self.tasks)

    def start(self) -> Future[None]:
        """Have the loop turn, until `stop` is given the lease that this returns."""
        lease: Future[None] = Future()
        self.leases[lease] = Future()
        self._jobs.put(partial(_turn, self.loop, lease, self.leases[lease], self._sending))
        return lease

    def stop(self, lease: Future[None]) -> None:
        is_over = self.leases.pop(lease)
        lease.cancel()
        # A task that a hook left behind may keep the loop from stopping.
        if self.is_usable and not self.leases and self.await_end(is_over, GRACE_SECONDS):
            self.tasks = asyncio.all_tasks(self.loop)

    def await_end(self, end: Future[None], patience: float) -> bool:
        """Wait for what should end at once, and interrupt code that hogs the loop meanwhile.

        If even that does not help, give the loop up. A further Ctrl-C shortens the wait.
        """
        try:
            return self._ends_within(end, patience, GRACE_SECONDS, GRACE_SECONDS)
        except BaseException:
            self._ends_within(end, GRACE_SECONDS / 10, GRACE_SECONDS / 10)
            raise
        finally:
            if not end.done():
                self.close()

    def _ends_within(self, end: Future[None], *waits: float) -> bool:
        for seconds in waits:
            turned = threading.Event()
            self.loop.call_soon_threadsafe(turned.set)
            if is_done_within(end, seconds):
                return True
            with self._sending:
                if self.loop.is_running() and not (end.done() or turned.is_set()):
                    _raise_in(self._thread, _Interruption)
        return False

    def close(self) -> None:
        if self.is_usable:
            self.is_usable = False
            for lease in list(self.leases):
                lease.cancel()
            self._jobs.put(partial(_close, self.loop, self.tasks))
            self._jobs.put(None)
            if self._thread is not threading.current_thread():
                self._thread.join(GRACE_SECONDS)

    __del__ = close


def is_done_within(end: Future[None], seconds: float) -> bool:
    """In slices: an interruption arrives only between two, and a long pause uses up only one."""
    return any(wait([end], seconds / 20).done for _ in range(20))


class _Interruption(asyncio.CancelledError):
    """Made in the loop's thread. It cancels the other tasks, as they may never yield either."""

    def __init__(self) -> None:
        with suppress(RuntimeError):  # the loop has just stopped
            for task in asyncio.all_tasks():
                task.cancel()


def _raise_in(thread: threading.Thread, kind: type[BaseException]) -> None:
    """Raise an exception in another thread, when that next runs Python code."""
    ident = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(kind))


async def cancel(tasks: Iterable[Task]) -> None:
    """Cancel tasks, and wait until they have cleaned up."""
    await asyncio.gather(*_cancelled_with(tasks), return_exceptions=True)


def cancel_soon(tasks: set[Task], loop: asyncio.AbstractEventLoop) -> Future[None]:
    """`cancel` from another thread. `tasks` gains those that are cancelled with them."""
    end: Future[None] = Future()

    def begin() -> None:  # no task, which an interruption would cancel in turn
        tasks.update(_cancelled_with(tasks))
        ending = asyncio.gather(*tasks, return_exceptions=True)
        ending.add_done_callback(lambda _: end.set_result(None))

    loop.call_soon_threadsafe(begin)
    return end


def _cancelled_with(tasks: Iterable[Task]) -> list[Task]:
    """Cancel tasks. Also give those that they gather, as a gather waits for only the first."""
    before = {each: each.cancelling() for each in asyncio.all_tasks()}
    for task in tasks:
        task.cancel()
    return [each for each, count in before.items() if each.cancelling() > count]


async def wind_up(run: "asyncio.Future[None]", thread: threading.Thread | None) -> None:
    """Wait for a run that was told to stop. If cancelled again, cut its step short."""
    try:
        await asyncio.wait([run])
    except asyncio.CancelledError:
        with suppress(asyncio.CancelledError):
            await asyncio.wait([run], timeout=GRACE_SECONDS / 2)  # its hooks may be cancelled too
        if thread and not run.done():
            _raise_in(thread, asyncio.CancelledError)
        await asyncio.wait([run])
    run.exception()  # which the caller's own cancellation stands for


def take(own: list[Loop]) -> Loop:
    """A loop for a model that has the loops `own`."""
    with _LOCK:
        spare = []
        if len(_LOOPS) >= MOST_LOOPS:
            spare = [each for each in _LOOPS if each.is_spare and each not in own]
            if not (spare or len(_LOOPS) % MOST_LOOPS):
                gc.collect()  # which frees those of the models that are gone
        loop = min(spare, key=lambda each: each.models) if spare else Loop()
        loop.models += 1
        _LOOPS.add(loop)
        return loop


@cache
def _without_finaliser(kind: type) -> type:
    return type(kind.__name__, (kind,), {"__del__": lambda loop: None})


def _serve(jobs: "SimpleQueue[Callable[[], None] | None]", kept: object) -> None:
    while job := jobs.get():
        with suppress(_Interruption):  # one that came too late
            job()
        del job


def _turn(
    loop: asyncio.AbstractEventLoop,
    lease: Future[None],
    is_over: Future[None],
    sending: threading.Lock,
) -> None:
    ended = asyncio.wrap_future(lease, loop=loop)
    while not ended.done():
        with suppress(BaseException):  # a task's SystemExit would leave the run waiting for ever
            try:
                loop.run_until_complete(ended)
            finally:
                # An interruption that is on its way arrives here, and no further one is sent.
                with sending:
                    pass
    is_over.set_result(None)


def _close(loop: asyncio.AbstractEventLoop, tasks: set[Task]) -> None:
    loop.set_exception_handler(lambda loop, context: None)
    tasks |= asyncio.all_tasks(loop)  # which does not list garbage
    for task in tasks:
        task.cancel()
    if tasks:
        with suppress(BaseException):
            loop.run_until_complete(asyncio.wait(tasks, timeout=GRACE_SECONDS))
    for task in tasks:
        if not task.done():  # it catches everything, and so would spin when it is collected
            _never_free(task)
    loop.close()


def _never_free(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
    """A task that goes with its model is no fault."""
    if loop.is_running() or "exception" in context:
        loop.default_exception_handler(context)


@atexit.register
def _close_all() -> None:
    for each in list(_LOOPS):
        each.close()


def _leave_to_parent() -> None:
    """A forked process has none of the threads, and shares the loops' files with its parent."""
    global _LOCK
    _LOCK = threading.RLock()
    for each in _LOOPS:
        each.is_usable = False
        _never_free(each.loop)  # closing it would take the parent's sockets out of their selector
    _LOOPS.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
