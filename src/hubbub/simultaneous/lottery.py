"""Who gets the room in a cell when too many claim it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hubbub.core.random import key_for, mix

Numbers = NDArray[np.integer]


class Lottery:
    """Tickets are hashed from the seed, the activation, the cell and the claimant."""

    def __init__(self, seed: int) -> None:
        self._seed_key = self._key = key_for(seed, "lottery")
        self._step = self._activations = 0

    def begin_activation(self, step: int) -> None:
        self._activations = self._activations + 1 if step == self._step else 0
        self._step = step
        self._key = mix(mix(self._seed_key, step), self._activations)

    def losers(self, cells: Numbers, room: Numbers, ids: Numbers, births: Numbers) -> Numbers:
        """The places of the claims that fail.

        Each claim has a cell, that cell's free room, and the id of the agent whose turn made it.
        `births` is 0 for a move, and n for that turn's nth newborn.
        """
        tickets: Any = self._key
        for numbers in (cells, ids, births):
            tickets = mix(tickets, numbers.astype(np.uint64))
        order = np.argsort(cells)
        is_same = np.diff(cells[order], prepend=-1, append=-1) == 0
        order = order[is_same[1:] | is_same[:-1]]  # the contested
        order = order[np.lexsort((births[order], ids[order], tickets[order], cells[order]))]
        rank = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
        return order[rank >= room[order]]  # type: ignore[no-any-return]
