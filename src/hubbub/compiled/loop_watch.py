"""Warns of a compiled run that spends most of its time in Python's loops over agents.

Each use of an agent by Python code counts down. Now and then, a short stretch of uses is timed.
The median stretch of a loop, times its uses, is its time. So what happens between loops does not
count, be it machine code, a pause or a library's work, and a run with no such loop pays nothing.
"""

import dis
import statistics
import sys
import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from hubbub.compiled import activity
from hubbub.compiled.compiler.lowering.program import Line
from hubbub.compiled.native.handles import Registry
from hubbub.core.control import RUNNING
from hubbub.simultaneous.namespaces import is_users

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

clock = time.perf_counter

NOTICEABLE = 1.0  # seconds
PERIOD, STRETCH = 8191, 32  # in uses; a prime does not fall into step with the loops
SLOWEST_USE = 20e-6  # with more seconds than this a use, a loop is busy with something else
FEWEST = 5  # stretches that make a median


class LoopWatch:
    def __init__(self, engine: "CompiledEngine", counter: Registry) -> None:
        """Whoever takes `counter.countdown` to 0 calls `sample`."""
        self._engine, self._counter = engine, counter
        counter.countdown = PERIOD
        self._earlier = 0.0  # the seconds of this model's earlier runs
        self._began: float | None = None
        self._stretch: tuple[Line, int, float] | None = None  # its loop, step and start
        self._counts: Counter[Line] = Counter()
        self._times: dict[Line, deque[float]] = defaultdict(lambda: deque(maxlen=31))
        self._has_warned = False

    @contextmanager
    def stepping(self) -> Iterator[None]:
        self._began = began = _now()
        try:
            yield
        finally:
            self._earlier += _now() - began
            self._began = self._stretch = None

    def sample(self) -> None:
        now, engine = _now(), self._engine
        stretch, self._stretch, self._counter.countdown = self._stretch, None, PERIOD - STRETCH
        is_the_runs = RUNNING.get() is engine and not engine.actor_of_task
        if self._began is None or self._has_warned or not is_the_runs:
            return
        if stretch:
            line, step, start = stretch
            each = (now - start) / STRETCH
            self._counts[line] += 1
            is_usable = step == engine.clock.steps and each < SLOWEST_USE
            self._times[line].append(each if is_usable else 0.0)
            if (total := self._earlier + now - self._began) > NOTICEABLE:
                self._judge(total)
        elif found := self._loop():
            self._counter.countdown = STRETCH
            self._stretch = found, engine.clock.steps, _now()

    def _loop(self) -> Line | None:
        """The user's innermost loop outside the agents' own methods, or else innermost line."""
        classes = {base.__name__ for cls in self._engine.store.classes for base in cls.__mro__}
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe()
        while frame and (module := frame.f_globals.get("__name__")) != "hubbub.simulation.runner":
            if is_users(module):
                is_agents = frame.f_code.co_qualname.rpartition(".")[0].split(".")[-1] in classes
                frames = [] if is_agents else [*frames, frame]
            frame = frame.f_back
        for each in frames:
            if number := _line_of_loop(each.f_code, each.f_lasti):
                return _line(each.f_code, number)
        return _line(frames[0].f_code, frames[0].f_lineno) if frames else None

    def _judge(self, total: float) -> None:
        seconds = {
            line: statistics.median(times) * self._counts[line] * PERIOD
            for line, times in self._times.items()
            if len(times) >= FEWEST
        }
        if 2 * sum(seconds.values()) > total:
            self._has_warned = True
            file, number, function = max(seconds, key=seconds.__getitem__)
            warnings.warn_explicit(
                f"This run spends most of its time in Python code that goes over compiled agents, "
                f"above all here in {function}, so the compiled engine cannot speed it up. "
                "hb.explain(model) or `hubbub explain` tells why that method stays Python.",
                UserWarning,
                file,
                number,
            )


def _now() -> float:
    """By a clock that stands still while code is compiled."""
    return clock() - activity.seconds()


def _line(code: CodeType, number: int) -> Line:
    return Line(code.co_filename, number, code.co_qualname.split(".<locals>.<")[0])


@lru_cache(maxsize=256)
def _line_of_loop(code: CodeType, offset: int) -> int | None:
    """Where the outermost loop around an instruction begins."""
    instructions = {each.offset: each for each in dis.get_instructions(code)}
    tops = [
        each.argval
        for each in instructions.values()
        if "JUMP_BACKWARD" in each.opname and each.argval <= offset <= each.offset
    ]
    positions = instructions[min(tops)].positions if tops else None
    return positions.lineno if positions else None
