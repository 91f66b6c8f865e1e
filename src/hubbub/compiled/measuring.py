"""The metrics that machine code takes. Between two steps, that spares it a return to Python."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hubbub.compiled.compiler.lowering.program import Routine
from hubbub.compiled.compiler.typesystem.types import BOXED
from hubbub.compiled.memory import Vector
from hubbub.core.fields import schema_of
from hubbub.core.types import FLOAT, INT, Fixed
from hubbub.data.collector import blame_measuring

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

MOST_ROWS = 4096  # before Python takes them


class Measurer:
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine = engine
        # What came of the present step's metrics, if machine code has stopped after them.
        self._row: list[object] | None = None
        self._failure: BaseException | None = None

    @cached_property
    def rows(self) -> Vector:
        return Vector(self._engine.memory)

    def take_row(self, routine: Routine) -> list[object]:
        """The values in the only row."""
        linker = self._engine.linker
        values = list(linker.unpack([routine.result], self.rows.words)[0][1:])
        self.rows.header.length = 0
        linker.results.clear()
        return values

    def _take_columns(self, routine: Routine) -> list[list[Any]]:
        """The first has the steps."""
        linker, kind, place = self._engine.linker, routine.result, 0
        assert isinstance(kind, Fixed)
        rows, columns = self.rows.words.reshape(-1, len(kind.parts)), []
        objects, boxed = itertools.count(), kind.items.count(BOXED)
        for item in kind.items:
            words, place = rows[:, place : place + len(item.parts)], place + len(item.parts)
            if item == BOXED:
                columns.append(linker.results[next(objects) :: boxed][: len(rows)])
            elif item is INT or item is FLOAT:
                columns.append(words[:, 0].view(item.parts).tolist())
            else:
                columns.append(linker.unpack([item] * len(rows), words))
        self.rows.header.length = 0
        linker.results.clear()
        return columns

    def blame(self, error: BaseException) -> bool:
        """Whether it was a metric that failed."""
        engine = self._engine
        number, engine.world.metric = engine.world.metric, 0
        if number and isinstance(error, Exception):
            blame_measuring(error, engine.model, schema_of(engine.model).metrics[number - 1])
        return bool(number)

    def outcome(self) -> list[object] | None:
        """The present step's row, if it has been taken. Raises what taking it raised."""
        row, failure, self._row, self._failure = self._row, self._failure, None, None
        if failure:
            raise failure
        return row

    @contextmanager
    def between_steps(self, routine: Routine | None, limit: int) -> Iterator[int]:
        """Around taking steps, of which this yields the most. Python records the last."""
        engine, collector = self._engine, self._engine.recorder
        to_beat, calls_back = collector.steps_to_next_beat(), engine.linker.program.calls_back
        if limit <= to_beat or not routine or calls_back or collector.records_agents():
            yield min(limit, to_beat)
            return
        engine.world.measuring, engine.world.beat, is_whole = routine.stage, collector.every, False
        try:
            yield min(limit, MOST_ROWS * collector.every)
            is_whole = True
        except BaseException as error:
            if not self.blame(error):
                raise
            self._failure = error  # it waits, as the step itself is whole
        finally:
            engine.world.beat, (steps, *columns) = 0, self._take_columns(routine)
            if is_whole and steps[-1:] == [engine.clock.steps]:
                _, *self._row = (column.pop() for column in (steps, *columns))
            collector.add_metrics(steps, *columns)
