"""Makes the waits of async calls end in a chosen order, as other latencies would.

A *wait* is a future that something outside the model's tasks resolves: a timer, a thread or a
socket. Its task is held back until the other waits have ended too. Nothing is ever hurried, so
each order is one that slower answers could give.
"""

import asyncio
import itertools
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch
from weakref import WeakKeyDictionary

PATIENCE = 3.0  # seconds, after which a wait is taken to be for one of those that are held
MOST_AHEAD = 8  # waits by which a task gets ahead of the others, as it may be polling for them
_TICK = 0.001
_AMONG_TASKS = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "asyncio.tasks")
# These run a call's own tasks, and wait in place of a recorded function.
_FOR_THE_USER = ("hubbub.examples.", "hubbub.messaging.branches", "hubbub.replay.")

ORDERS = ("first to last", "last to first", "abreast", "at random")

Loop = asyncio.AbstractEventLoop
Future = asyncio.Future[object]


class _Wait(NamedTuple):
    rank: int  # of its task
    line: tuple[str, int]


class Waits:
    """What is known of the waits on all event loops, in one of the `ORDERS`."""

    def __init__(self, order: str) -> None:
        self.order, self.random = order, random.Random(1)
        self.have_overlapped = False
        self.endless: set[tuple[str, int]] = set()  # the lines whose waits outlasted patience

    @contextmanager
    def reordered(self) -> Iterator[None]:
        """Meanwhile every event loop of the process is affected, whoever made it."""
        base: Any = asyncio.BaseEventLoop
        usual_future, usual_soon, usual_at = base.create_future, base.call_soon, base.call_at
        gates: dict[Loop, _Gate] = {}

        def gate(loop: Loop) -> _Gate:
            return gates.get(loop) or gates.setdefault(loop, _Gate(self, loop))

        def create_future(loop: Loop) -> object:
            future = usual_future(loop)
            if (task := asyncio.current_task(loop)) and (line := _line_of(sys._getframe(1))):
                gate(loop).begin(future, task, line)
            return future

        def call_soon(
            loop: Loop,
            callback: Callable[..., object],
            *arguments: object,
            context: Context | None = None,
        ) -> object:
            go = partial(usual_soon, loop, callback, *arguments, context=context)
            ended = arguments[0] if len(arguments) == 1 else None  # if this is a wake-up
            if type(ended) is asyncio.Future and gate(loop).hold(ended, go):
                return asyncio.Handle(callback, arguments, loop, context)
            return go()

        def call_at(
            loop: Loop, when: float, callback: object, *arguments: object, **options: object
        ) -> object:
            timer = usual_at(loop, when, callback, *arguments, **options)
            name = getattr(callback, "__name__", "")
            if "set_result" not in name and callback != gate(loop).tick:  # so it may be a timeout
                gate(loop).timeouts.append((timer, loop.time() + (when - loop.time()) / 4))
            return timer

        with patch.multiple(
            base, create_future=create_future, call_soon=call_soon, call_at=call_at
        ):
            yield


class _Gate:
    """Holds back the tasks of one event loop."""

    def __init__(self, waits: Waits, loop: Loop) -> None:
        self._waits, self._loop = waits, loop
        self._ranks: WeakKeyDictionary[Future, int] = WeakKeyDictionary()
        self._count = itertools.count()
        self._open: dict[Future, _Wait] = {}
        self._held: dict[int, list[Callable[[], object]]] = defaultdict(list)  # by rank
        self._since, self._ahead = 0.0, 0
        # Each with the time from which nobody is held, lest that make it run out.
        self.timeouts: list[tuple[asyncio.TimerHandle, float]] = []

    def begin(self, future: Future, task: Future, line: tuple[str, int]) -> None:
        if self._open or self._held:
            self._waits.have_overlapped = True
        else:
            self._ahead = 0
        self._open[future] = _Wait(self._ranks.setdefault(task, next(self._count)), line)

    def hold(self, future: Future, go: Callable[[], object]) -> bool:
        """Whether `go`, which wakes what waits for `future`, is kept for later."""
        if not (future.done() and (wait := self._open.get(future))):
            return False
        if asyncio.current_task(self._loop):  # a task has ended it, so the clock has not
            del self._open[future]
            return False
        if not self._held:
            self._since = self._loop.time()
            self._loop.call_later(_TICK, self.tick)
        self._held[wait.rank].append(go)
        return True

    def tick(self) -> None:
        now, endless = self._loop.time(), self._waits.endless
        self._open = {future: wait for future, wait in self._open.items() if not future.done()}
        self.timeouts = [t for t in self.timeouts if not t[0].cancelled() and t[0].when() > now]
        awaited = {wait.line for wait in self._open.values()} - endless
        is_urgent = any(now > latest for _, latest in self.timeouts)
        if now > self._since + PATIENCE:
            endless |= awaited
        if is_urgent or awaited <= endless:
            self._since = now
            for rank in self._chosen(is_urgent):
                wake_ups = self._held.pop(rank)
                for go in wake_ups if self._waits.order == ORDERS[0] else reversed(wake_ups):
                    go()
        if self._held:
            self._loop.call_later(_TICK, self.tick)

    def _chosen(self, is_urgent: bool) -> list[int]:
        """The tasks that go on now."""
        order = self._waits.order
        ranks = sorted(self._held, reverse=order != "first to last")
        if order == "at random":
            count = len(ranks) if is_urgent else -(-len(ranks) // 2)
            return self._waits.random.sample(ranks, count)
        self._ahead += 1
        if is_urgent or order == "abreast" or self._ahead > MOST_AHEAD:
            self._ahead = 0
            return ranks
        return ranks[:1]


def _line_of(maker: FrameType) -> tuple[str, int] | None:
    """Where a future is being made. None if it is hubbub's own, or one for another task."""
    if maker.f_globals.get("__name__") in _AMONG_TASKS and maker.f_code.co_name != "sleep":
        return None
    frame: FrameType | None = maker
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("hubbub.") and not module.startswith(_FOR_THE_USER):
            return None
        if module == "asyncio.events" or not module.startswith("asyncio."):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None
