"""Lets the run loop, which is plain code, wait for async hooks.

Coroutines run on an event loop in another thread while the run's thread waits: under `run_async`
on the caller's loop, and otherwise on one made here. So `run` also works in a notebook.
"""

import threading
from contextvars import ContextVar
from typing import Any

# Set in a task that runs one of a model's hooks, and so in all tasks that it starts.
INSIDE: ContextVar["Waiter | None"] = ContextVar("inside", default=None)


class Waiter:
    def __init__(self) -> None:
        self.borrowed: Any = None  # the loop of whoever awaits `run_async`
        self._own: list[tuple[Any, threading.Thread]] = []
        self._depth = 0

    def is_inside(self, runner: threading.Thread) -> bool:
        """Whether the caller is part of the run, rather than another thread or task."""
        return threading.current_thread() is runner or (INSIDE.get() is self and self._depth > 0)

    def _loop(self) -> Any:
        import asyncio

        # A hook that waits in turn, as an async step does in `activate`, blocks its own loop.
        level = self._depth - (self.borrowed is not None)
        if level < 0:
            return self.borrowed
        if level == len(self._own):
            loop = asyncio.new_event_loop()
            self._own.append((loop, threading.Thread(target=loop.run_forever, daemon=True)))
            self._own[-1][1].start()
        return self._own[level][0]

    def finish(self, result: Any) -> Any:
        """`result`, awaited if it is a coroutine."""
        if result is None or not hasattr(result, "__await__"):
            return result
        import asyncio

        async def inside() -> tuple[Any, BaseException | None]:
            INSIDE.set(self)
            try:
                return await result, None
            except BaseException as error:  # asyncio would replace some, and die of SystemExit
                return None, error

        loop = self._loop()
        self._depth += 1
        future = asyncio.run_coroutine_threadsafe(inside(), loop)
        try:
            value, error = future.result()
        finally:
            future.cancel()  # after Ctrl-C
            self._depth -= 1
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self.borrowed = None
        while self._own:
            import asyncio

            async def cancel_the_rest() -> None:
                tasks = asyncio.all_tasks() - {asyncio.current_task()}
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                asyncio.get_running_loop().stop()

            loop, thread = self._own.pop()
            asyncio.run_coroutine_threadsafe(cancel_the_rest(), loop)
            thread.join(1)
            if not thread.is_alive():
                loop.close()
