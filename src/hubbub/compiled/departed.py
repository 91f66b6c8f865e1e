"""The rows of removed agents, in a model whose turns work on objects.

Such a model keeps agents in lists and reads them after they have gone, as Python allows. So a row
*lingers* until a sweep finds that nothing leads to its agent any more.
"""

import gc
import sys
import weakref
from typing import TYPE_CHECKING

import numpy as np

from hubbub.compiled import proxies
from hubbub.compiled.compiler.typesystem.types import ABSENT
from hubbub.compiled.memory import RowColumn, Words, address
from hubbub.compiled.native import sweeps
from hubbub.compiled.native.layout import SLOT_MASK
from hubbub.core.agent import Agent

if TYPE_CHECKING:
    from hubbub.compiled.engine import CompiledEngine

FEWEST = 64  # rows that are worth a sweep
WORTH_A_STOP = 512  # of steps in machine code. Many more would no longer be in the CPU's cache


class Departed:
    def __init__(self, engine: "CompiledEngine") -> None:
        self._engine, self._lingering = engine, engine.memory.own["lingering"]
        self._sweep_at, self._search_at = FEWEST, 8 * FEWEST
        engine.world.most_lingering = WORTH_A_STOP

    def sweep(self) -> None:
        """If enough rows linger."""
        if self._lingering.header.length > self._sweep_at:
            with self._engine.lock:
                self._sweep()

    def _sweep(self) -> None:
        engine, columns = self._engine, self._engine.fields.columns_of_references()
        marks, addresses = np.zeros(engine.world.rows, np.int64), _addresses(columns)
        sweeps.mark_named(engine.memory.w, address(marks), address(addresses), len(columns))
        self._free_unheld(marks)
        if self._lingering.header.length > self._search_at:
            self._search(marks, columns)
            # The collector goes through the whole process, so a larger one has to wait longer.
            self._search_at = 2 * self._lingering.header.length + sys.getallocatedblocks() // 200
        left = self._lingering.header.length
        self._sweep_at = FEWEST + min(2 * left, self._search_at) + (engine.world.rows - left) // 8
        engine.world.most_lingering = self._sweep_at + WORTH_A_STOP

    def _free_unheld(self, marks: Words) -> None:
        addresses, w = _addresses(self._engine.fields.columns_of_objects()), self._engine.memory.w
        sweeps.free_unheld(w, address(marks), address(addresses), len(addresses), id(ABSENT))

    def _search(self, marks: Words, of_references: list[RowColumn]) -> None:
        """Free those that only hold each other. Python's collector finds them, if for a moment
        an agent's object holds what its row does."""
        engine, dead = self._engine, self._lingering.words.copy()
        wanted = dead[marks[dead & SLOT_MASK] & sweeps.BY_LIVING != 0]
        held = list(map(engine.store.proxy, wanted.tolist()))
        engine.use_objects().forget()
        watched = self._empty_rows(dead, of_references)
        gc.collect()
        held, marks[:] = [agent for each in watched if (agent := each()) is not None], 0
        for agent in held:
            ref = proxies.ref_of(agent)
            engine.store.proxies[ref], slot = agent, ref & SLOT_MASK
            marks[slot] = sweeps.BY_LIVING
            for column, value in proxies.dict_of(agent).pop("_row")[0]:
                column[slot] = value
        self._free_unheld(marks)

    def _empty_rows(self, dead: Words, of_references: list[RowColumn]) -> list[weakref.ref[Agent]]:
        """Returns weak references to the agents that have objects."""
        engine, is_dead = self._engine, set(dead.tolist())
        of_objects = [column.array for column in engine.fields.columns_of_objects()]
        waiting = [ref for ref in dead.tolist() if ref in engine.store.proxies]
        agents = {ref: engine.store.proxies[ref] for ref in waiting}
        while waiting:
            slot, others = (ref := waiting.pop()) & SLOT_MASK, []
            for other in is_dead.intersection(column.view[slot] for column in of_references):
                if other not in agents:
                    agents[other] = engine.store.proxy(other)
                    waiting.append(other)
                others.append(agents[other])
            values = [(column, column[slot]) for column in of_objects]
            proxies.dict_of(agents[ref])["_row"] = values, others
        for slot in (dead & SLOT_MASK).tolist():
            for column in of_objects:
                column[slot] = ABSENT
        return [weakref.ref(engine.store.proxies.pop(ref)) for ref in agents]


def _addresses(columns: list[RowColumn]) -> Words:
    return np.array([column.address for column in columns], np.int64)
