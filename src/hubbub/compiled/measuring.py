"""The metrics that machine code takes. Between two steps, that spares it a return to Python."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hubbub.compiled.compiler.program import Request, Routine
from hubbub.compiled.compiler.types import BOXED
from hubbub.compiled.memory import Vector
from hubbub.core.types import FLOAT, INT, Fixed
from hubbub.data.collector import blame_measuring

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

MOST_ROWS = 4096  # before Python takes them


class Measurer:
    def __init__(self, engine: "CompiledEngine", request: Request) -> None:
        self._engine, self.request = engine, request
        self._failure: Exception | None = None

    @cached_property
    def rows(self) -> Vector:
        return Vector(self._engine.memory)

    def take_row(self, routine: Routine) -> list[Any]:
        """The values in the only row."""
        linker = self._engine.linker
        values = list(linker.unpack([routine.result], self.rows.words)[0][1:])
        self.rows.header.length = 0
        linker.results.clear()
        return values

    def take(self, routine: Routine) -> list[list[Any]]:
        """The rows so far, by column. The first has the steps."""
        linker, kind, place = self._engine.linker, routine.result, 0
        assert isinstance(kind, Fixed)
        rows, columns = self.rows.words.reshape(-1, len(kind.parts)), []
        objects, boxed = itertools.count(), kind.items.count(BOXED)
        for item in kind.items:
            if item == BOXED:
                columns.append(linker.results[next(objects) :: boxed][: len(rows)])
            elif item is INT or item is FLOAT:
                columns.append(rows[:, place].view(item.parts).tolist())
            else:
                columns.append(
                    linker.unpack(
                        [item] * len(rows), rows[:, place : place + len(item.parts)].ravel()
                    )
                )
            place += len(item.parts)
        self.rows.header.length = 0
        linker.results.clear()
        return columns

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._blame(error)
            self._engine.linker.results.clear()
            raise

    def _blame(self, error: BaseException) -> bool:
        """Whether it was a metric that failed."""
        engine = self._engine
        number, engine.world.metric, engine.world.in_routine = engine.world.metric, 0, 0
        if is_failure := bool(number) and isinstance(error, Exception):
            blame_measuring(error, engine.model, engine.model._declared.metrics[number - 1])
        return is_failure

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    @contextmanager
    def between_steps(self, limit: int) -> Iterator[int]:
        """Around taking steps, of which this yields the most. The last one's row is Python's."""
        engine = self._engine
        collector, program = engine.model._collector, engine.linker.program
        to_beat, routine = collector.steps_to_next_beat(), program.routines.get(self.request)
        if (
            limit <= to_beat
            or not routine
            or routine.needs_python
            or program.calls_back
            or collector.records_agents()
        ):
            yield min(limit, to_beat)
            return
        engine.world.measuring, engine.world.beat = routine.stage, collector.every
        try:
            yield min(limit, MOST_ROWS * collector.every)
        except BaseException as error:
            if not self._blame(error):
                raise
            self._failure = error  # type: ignore[assignment]  # the step itself is whole
        finally:
            engine.world.beat = 0
            collector.add_metrics(*self.take(routine))
