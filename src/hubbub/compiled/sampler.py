"""Counts how often machine code is found in each of the user's functions."""

import threading
from typing import Any

import numpy as np

from hubbub.compiled.memory import address
from hubbub.compiled.native import sampling

MOST_FUNCTIONS = 4096


class Sampler:
    """A profiled program keeps the number of the function that it is in at `address`."""

    def __init__(self, seconds: float) -> None:
        self._words = np.zeros(sampling.TALLY + MOST_FUNCTIONS, np.int64)
        self.address: int = address(self._words)
        self._numbers: dict[object, int] = {None: 0}
        self._seen = np.zeros(MOST_FUNCTIONS, np.int64)
        given = self.address, round(seconds * 1e6)
        self._thread = threading.Thread(target=sampling.sample.built_in, args=given, daemon=True)  # type: ignore[attr-defined]
        self._thread.start()

    def number_of(self, function: object) -> int:
        return self._numbers.setdefault(function, len(self._numbers)) % MOST_FUNCTIONS

    def take(self) -> dict[Any, int]:
        """The samples since the last call, by function. None has those outside all of them."""
        now, place = self._words[sampling.TALLY :].copy(), self._words[sampling.PLACE]
        functions = [*self._numbers]
        new, self._seen = now - self._seen, now
        found = {functions[number]: int(new[number]) for number in np.flatnonzero(new)}
        return found or {functions[place]: 1}

    def stop(self) -> None:
        self._words[sampling.IS_DONE] = 1
        self._thread.join()
