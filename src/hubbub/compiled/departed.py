"""The rows of removed agents, in a model whose turns work on objects.

Such a model keeps agents in lists and reads them after they have gone, as Python allows. So a row
*lingers* until a sweep finds that nothing leads to its agent any more.
"""

import gc
import sys
import weakref
from collections import deque
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from hubbub.compiled import proxies
from hubbub.compiled.compiler.types import ABSENT, BOXED
from hubbub.compiled.memory import address
from hubbub.compiled.native import rows
from hubbub.compiled.native.layout import SLOT_MASK

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

FEWEST = 256  # rows that are worth a sweep


class Departed:
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._lingering = engine, engine.memory.own["lingering"]
        self._sweep_at = self._search_at = FEWEST

    def is_due(self) -> bool:
        return bool(self._lingering.header.length > self._sweep_at)

    def sweep(self) -> None:
        engine, dead = self._engine, self._lingering.words.copy()
        columns = engine.fields.columns_of_references()
        living = engine.everyone.between(0, engine.next_id)
        is_wanted = self._are_named(dead, living, columns, engine.bus.words())
        # Most often nothing at all holds an agent, but for the engine's own dict.
        counts = np.fromiter(
            map(sys.getrefcount, map(engine._proxies.get, dead.tolist())), np.int64
        )
        has_object = np.fromiter(map(engine._proxies.__contains__, dead.tolist()), bool)
        is_held = is_wanted | (has_object & (counts > 2)) | self._are_named(dead, dead, columns, [])
        self._free(dead[~is_held])
        dead, is_wanted = dead[is_held], is_wanted[is_held]
        if len(dead) > self._search_at:
            dead = self._search(dead, dead[is_wanted], columns)
            self._search_at = FEWEST + 2 * len(dead)
        self._lingering.header.length = 0
        self._lingering.extend(dead)
        self._sweep_at = FEWEST + 2 * len(dead) + len(living) // 2

    def _are_named(self, dead: Any, agents: Any, columns: list[Any], words: list[Any]) -> Any:
        """Which of the dead occur in the rows of some agents, or among some words."""
        rows = [column.array[agents & SLOT_MASK] for column in columns]
        found, refs = np.concatenate([agents[:0], *rows, *words]), self._engine.refs.array
        slots = found[refs.take(found & SLOT_MASK, mode="clip") == -found] & SLOT_MASK
        is_named = np.zeros(len(refs), bool)
        is_named[slots[slots < len(refs)]] = True
        return is_named[dead & SLOT_MASK]

    def _free(self, refs: Any) -> None:
        engine = self._engine
        deque(map(engine._proxies.pop, refs.tolist(), repeat(None)), 0)
        self._empty_columns(refs)
        rows.free_lingering(engine.memory.w, address(refs), len(refs))

    def _empty_columns(self, refs: Any) -> None:
        slots = (refs & SLOT_MASK).tolist()
        for (column,) in self._engine.fields.of_type(BOXED):
            deque(map(column.array.__setitem__, slots, repeat(ABSENT)), 0)

    def _search(self, dead: Any, wanted: Any, columns: list[Any]) -> Any:
        """Python's collector decides. For that, an agent's object holds what its row does."""
        engine = self._engine
        held: list[Any] = list(map(engine.proxy, wanted.tolist()))
        watched = self._empty_rows(dead, columns)
        gc.collect()  # as some may only hold each other
        held = [agent for each in watched if (agent := each()) is not None]
        for agent in held:
            engine._proxies[agent._ref] = agent
            for column, value in proxies.dict_of(agent).pop("_row")[0]:
                column[agent._ref & SLOT_MASK] = value
        is_held = np.isin(dead, [agent._ref for agent in held])
        self._free(dead[~is_held])
        return dead[is_held]

    def _empty_rows(self, dead: Any, of_references: list[Any]) -> list[Any]:
        """Returns weak references to the agents that have objects."""
        engine, is_dead = self._engine, set(dead.tolist())
        of_objects = [each[0].array for each in engine.fields.of_type(BOXED)]
        waiting = [ref for ref in dead.tolist() if ref in engine._proxies]
        agents = {ref: engine._proxies[ref] for ref in waiting}
        while waiting:
            slot, others = (ref := waiting.pop()) & SLOT_MASK, []
            for other in (column.view[slot] for column in of_references):
                if other in is_dead:
                    if other not in agents:
                        agents[other] = engine.proxy(other)
                        waiting.append(other)
                    others.append(agents[other])
            values = [(column, column[slot]) for column in of_objects if column[slot] is not ABSENT]
            proxies.dict_of(agents[ref])["_row"] = values, others
        self._empty_columns(dead)
        return [weakref.ref(engine._proxies.pop(ref)) for ref in agents]
