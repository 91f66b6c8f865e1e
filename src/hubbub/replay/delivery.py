"""Hands answers to their callers one at a time, in the order in which they first arrived.

What a caller does next may depend on who was answered before it, as when gathered tasks log. A
replay has all answers at once, so it has to restore that order.
"""

import asyncio
import heapq
import itertools
from weakref import WeakKeyDictionary

PAUSE = 6  # rounds of the loop after each answer, in which its caller's parent tasks can go on

_waiting: "WeakKeyDictionary[object, list[tuple[float, int, asyncio.Future[None]]]]"
_waiting = WeakKeyDictionary()  # by event loop
_count = itertools.count()


async def turn_of(arrival: float) -> None:
    loop = asyncio.get_running_loop()
    if loop not in _waiting:
        _waiting[loop] = []
        loop.call_soon(_release, loop, PAUSE)
    heapq.heappush(_waiting[loop], (arrival, next(_count), future := loop.create_future()))
    await future


def _release(loop: asyncio.AbstractEventLoop, pause: int) -> None:
    if not pause:
        if not _waiting[loop]:
            del _waiting[loop]
            return
        if not (future := heapq.heappop(_waiting[loop])[2]).done():
            future.set_result(None)
    loop.call_soon(_release, loop, pause - 1 if pause else PAUSE)
