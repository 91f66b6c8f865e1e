"""The tasks of an async call, as a tree, which orders what they do without regard to the clock.

A *stretch* is what a task runs from one suspension to the next.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from types import FrameType
from typing import Any

from hubbub.core.loops import Task

BRANCH: ContextVar["Branch | None"] = ContextVar("branch", default=None)

Steps = Coroutine[object, object, object]
SortKey = tuple[int, ...]  # sorts what the branches of one tree do


class Timing(IntEnum):
    """What is known of when a stretch runs."""

    PROMPT = 0  # in a fixed order, as nothing but mail and its own tasks has held it up
    LATE = 1  # at any time among other calls, but in a fixed order within its own
    UNORDERED = 2  # at any time, also among the other branches of its call


@dataclass
class RoundTiming:
    """The calls of a round. If some wait for a slot, one that is late makes their branches so."""

    is_queueing: bool = False
    timing: Timing = Timing.PROMPT
    could_be_late: bool = False  # a task that made no request was for the outside, or its cache


@dataclass(eq=False)
class Fork:
    """The branches that one stretch starts."""

    parent: "Branch"
    size: int = 0


class Branch:
    """A task. At the root is the one that makes an agent's calls."""

    round: RoundTiming  # of a root

    def __init__(self, fork: Fork | None = None, label: str = "") -> None:
        self.fork, self.label = fork, label
        self.index = fork.size if fork else 0
        self.root: Branch = fork.parent.root if fork else self
        self.task: Task | None = None
        self.children: dict[_Task, Branch] = {}  # the live ones, by task
        self.timing = Timing.PROMPT
        self.after_waiting = Timing.LATE  # its timing once it has waited for the outside
        self.requests = 0  # that wait for an answer
        self.has_asked = False  # whether it, or a branch of it that has ended, made a request
        self.is_left_behind = False  # whether a round has ended while it was busy
        self.sleeps = 0  # how often it has slept
        self._coroutine: Steps | None = None
        self._joined: set[_Task] = set()  # the children's tasks that it is suspended for
        self._gathering: Any = None  # the future of the gather that it is suspended for
        self._path: SortKey = ()
        self._effects = 0
        self._open: Fork | None = None
        self._started: Counter[str] | None = None

    def is_done(self) -> bool:
        return self.task is not None and self.task.done()

    def next_key(self) -> SortKey:
        self._effects += 1
        return *self._path, self._effects

    def tree(self) -> Iterator["Branch"]:
        yield self
        for child in self.children.values():
            yield from child.tree()

    def lineage(self) -> dict[Fork, "Branch"]:
        """Each fork on the way up to the root, with the branch by which the way leaves it."""
        return {self.fork: self} | self.fork.parent.lineage() if self.fork else {}

    def runs_beside(self, other: "Branch") -> bool:
        if other.root is not self.root:
            return True
        theirs = other.lineage()
        return any(theirs.get(fork, mine) is not mine for fork, mine in self.lineage().items())

    def watch(self, coroutine: Steps) -> "_Watched":
        self._coroutine = coroutine
        return _Watched(coroutine, self)

    def spawn(self, name: str) -> "Branch":
        # Counted by name, as a library starts more or fewer tasks of its own by the clock.
        self._started = self._started or Counter()
        self._started[name] += 1
        fork = self._open = self._open or Fork(self)
        child = Branch(fork, f"{self.label}/{name}#{self._started[name]}")
        child.timing = max(self.timing, self.root.round.timing)
        fork.size += 1
        return child

    def launch(self, child: "Branch") -> None:
        """As a child begins, which is after the stretch that started it."""
        is_sole = child.fork and child.fork.size == 1 and child.task in self._joined
        child.after_waiting = self.after_waiting if is_sole else Timing.UNORDERED
        self._open, child._path = None, self.next_key()

    def reap(self, task: "_Task") -> None:
        child = self.children.pop(task)
        self.has_asked |= child.has_asked
        self.root.round.could_be_late |= not child.has_asked
        if task in self._joined:
            self.timing = max(self.timing, min(child.timing, self.after_waiting))

    def enter_round(self) -> None:
        """One that waits for its children will be as prompt as they are."""
        for branch in self.tree():
            if branch._joined:
                branch.timing = Timing.PROMPT

    def resume(self) -> None:
        if self.fork and not self._path:
            BRANCH.set(self)
            self.fork.parent.launch(self)
        elif self._gathering and not _had_only(self._gathering, self._joined):
            self._note_outside_wait()

    def suspend(self, awaited: object) -> None:
        self._gathering = None
        self._joined = self._children_behind(awaited) if self.children else set()
        if not self._joined:
            self._note_outside_wait()
            if self.fork:
                self.sleeps += self._is_in(asyncio.sleep)

    def _note_outside_wait(self) -> None:
        self.timing = self.after_waiting
        if self.root.round.is_queueing and not self.requests:
            self.root.round.timing = Timing.LATE

    def _children_behind(self, awaited: Any) -> "set[_Task]":
        """The tasks of its own that a future stands for."""
        frames, parts = self._frames(), {awaited}
        if self._is_in(asyncio.wait_for):
            parts = {awaited := frames[-1].f_locals["fut"]}
        if type(awaited).__module__ == asyncio.gather.__module__:
            self._gathering = awaited
            return {each for each in self.children if each.gatherer}
        for frame in frames[-2:]:  # these may do their waiting in a helper
            if frame.f_code is asyncio.TaskGroup.__aexit__.__code__:
                return {each for each in self.children if each.is_in_group}
            if frame.f_code is asyncio.wait.__code__:
                given = frame.f_locals
                if given["timeout"] is None and given["return_when"] != asyncio.FIRST_COMPLETED:
                    parts = {each for each in given["fs"] if not each.done()}
        return parts if parts <= self.children.keys() else set()

    def _frames(self) -> list[FrameType]:
        """Where it is suspended, from the outermost coroutine in."""
        awaited: Any = self._coroutine
        frames = []
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
        return frames

    def _is_in(self, function: Callable[..., object]) -> bool:
        return any(frame.f_code is function.__code__ for frame in self._frames()[-1:])

    def is_busy(self) -> bool:
        """Whether it waits for the outside, and not for mail, a lock or its own branches."""
        if self.requests:
            return False
        modules = [frame.f_globals.get("__name__", "") for frame in self._frames()]
        if not modules or self._is_in(asyncio.sleep):  # it may have ended, unknown to its parent
            return True
        if self._is_in(asyncio.Event.wait) and any(each.startswith("anyio.") for each in modules):
            return True  # as HTTP clients wait for their sockets
        return not (self.children or modules[-1] in ("asyncio.locks", "asyncio.queues"))

    @property
    def is_gathered(self) -> bool:
        """Whether its call cannot go on without it."""
        if self.fork is None:
            return False
        parent = self.fork.parent
        if any(each.requests for each in parent.tree()):
            return self.task in parent._joined
        return parent.is_gathered  # a library may wait for its own tasks in any way


class _Task(Task):
    """Learns from its callbacks what waits for it."""

    gatherer: object = None  # the callback that one gather gives to all its parts
    is_in_group = False

    def add_done_callback(self, callback: Any, /, **options: Any) -> None:
        module = getattr(callback, "__module__", None)
        if module == asyncio.gather.__module__:
            self.gatherer = callback
        self.is_in_group |= module == asyncio.TaskGroup.__module__
        super().add_done_callback(callback, **options)


def _had_only(gathering: "asyncio.Future[Any]", tasks: set[_Task]) -> bool:
    """Whether a gather is known to have waited for nothing but `tasks`."""
    if not gathering.done() or gathering.cancelled() or gathering.exception():
        return False
    return len(gathering.result()) == len(tasks) and len({each.gatherer for each in tasks}) == 1


class _Watched(Steps):
    """A coroutine that tells its branch of each stretch."""

    def __init__(self, coroutine: Steps, branch: Branch) -> None:
        self._coroutine, self._branch = coroutine, branch

    def __getattr__(self, name: str) -> object:
        return getattr(self._coroutine, name)

    def __await__(self) -> Any:
        return self

    def __next__(self) -> object:
        return self.send(None)

    def send(self, value: object) -> object:
        return self._stretch(self._coroutine.send, value)

    def throw(self, *error: object) -> object:
        return self._stretch(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def _stretch(self, advance: Callable[..., object], *arguments: object) -> object:
        self._branch.resume()
        awaited = advance(*arguments)
        self._branch.suspend(awaited)
        return awaited


class _Factory:
    """Makes a loop's tasks, and a branch for each that a call starts."""

    def __init__(self, earlier: Any) -> None:
        self.earlier, self.users = earlier, 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        parent = BRANCH.get()
        if parent is None or parent.root.is_done() or not asyncio.iscoroutine(coroutine):
            if self.earlier:
                return self.earlier(loop, coroutine, **options)
            return asyncio.Task(coroutine, loop=loop, **options)
        child = parent.spawn(getattr(coroutine, "__qualname__", ""))
        options.pop("eager_start", None)  # a branch's place is settled before it begins
        child.task = task = _Task(child.watch(coroutine), loop=loop, **options)
        task.add_done_callback(parent.reap)
        parent.children[task] = child
        return task


@contextmanager
def branching() -> Iterator[None]:
    """Follow the tasks that calls start on the running loop, which may serve other models too."""
    loop = asyncio.get_running_loop()
    found: Any = loop.get_task_factory()
    factory = found if isinstance(found, _Factory) else _Factory(found)
    loop.set_task_factory(factory)
    factory.users += 1
    try:
        yield
    finally:
        factory.users -= 1
        is_ours = loop.get_task_factory() is factory
        if is_ours and not factory.users:
            loop.set_task_factory(factory.earlier)
