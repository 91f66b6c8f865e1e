"""What simultaneous turns leave for the commit, on any engine: tables of whole numbers.

An agent is a *handle* in them: its id above `ID_SHIFT` bits, which its engine may use as it likes.
So handles sort by id. Those of newborns, who have no id yet, are from `NEWBORN` up.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hubbub.core.store import ALL_IDS, MAX_AGENTS

Table = NDArray[np.int64]

ID_SHIFT = MAX_AGENTS.bit_length()
NEWBORN = ALL_IDS << ID_SHIFT
ACTOR, AGENT, CELL = range(3)  # the columns of a move; the first two of a birth or a removal
ADDRESS, DTYPE, IS_ADD, NUMBER = range(1, 5)  # those of a write to a layer, after the actor


class Journal(NamedTuple):
    """A kind of table. Each row begins with the agent whose turn wrote it."""

    purpose: str
    width: int
    subject: Any = None  # which space, or which type of event


BIRTHS, REMOVALS, LAYERS = Journal("births", 2), Journal("removals", 2), Journal("layers", 5)


def moves_in(space: int) -> Journal:
    """After the agent comes a cell's number, or what else its engine needs to put it there."""
    return Journal("moves", 5, space)


def merged(parts: list[Table], width: int, actor: int = ACTOR) -> Table:
    """The rows of several sources in order of their actors' ids, and for one actor as written."""
    if not (parts := [part for part in parts if len(part)]):
        return np.empty((0, width), np.int64)
    table = parts[0] if len(parts) == 1 else np.concatenate(parts)
    actors = table[:, actor]
    if not (actors[1:] < actors[:-1]).any():
        return table
    if len(table) > MAX_AGENTS:
        return table.take(np.argsort(actors, kind="stable"), axis=0)
    keys = actors & ~MAX_AGENTS | np.arange(len(table))  # sorting these is ten times as fast
    keys.sort()
    return table.take(keys & MAX_AGENTS, axis=0)
