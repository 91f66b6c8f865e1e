"""Random streams. compiled/native/intrinsics.py gives the same numbers in machine code.

A stream is a 128-bit multiplicative congruential generator: one multiplication a draw, which
is cheap in Python too, and 16 bytes an agent. Two rounds of multiplying and folding turn a key
and a number into its starting state. Bulk draws use SplitMix64, which needs no state.
"""

import hashlib
import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, MutableSequence, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from hubbub.core.distributions import Distributions
from hubbub.core.errors import InputError

T = TypeVar("T")

MULTIPLIER = 0xDA942042E4DD58B5
SCRAMBLER = 0x2360ED051FC65DA44385DF649FCCF645
GOLDEN = 0x9E3779B97F4A7C15
MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
MASK_64 = 2**64 - 1
MASK_128 = 2**128 - 1
UNIT = 2.0**-53
_FIRST_MIXER, _SECOND_MIXER = MIXERS


def key_for(seed: int, purpose: str) -> int:
    """A 64-bit key, unrelated to that of any other seed or purpose."""
    digest = hashlib.blake2b(f"{purpose}:{seed:x}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def mix(key: int, number: Any) -> Any:
    """The `number`th 64-bit word under `key`. `number` is an int or an array of uint64."""
    word = (number * GOLDEN + key) & MASK_64
    word = (word ^ word >> 30) * _FIRST_MIXER & MASK_64
    word = (word ^ word >> 27) * _SECOND_MIXER & MASK_64
    return word ^ word >> 31


def uniforms(key: int, count: int, start: int = 0) -> NDArray[np.float64]:
    """Many numbers in [0, 1) at once, the same under every version of NumPy."""
    words = mix(key, np.arange(start, start + count, dtype=np.uint64))
    return (words >> 11) * UNIT  # type: ignore[no-any-return]


class Stream(Distributions):
    """A source of random numbers, with the method names of the standard `random` module."""

    __slots__ = ("_state",)
    _agent: Any  # see `owner_of`

    def __init__(self, key: int, number: int = 0) -> None:
        state = (number * GOLDEN + key) * SCRAMBLER & MASK_128
        state = (state ^ state >> 64) * SCRAMBLER & MASK_128
        self._state: int = state ^ state >> 64 | 1

    def random(self) -> float:
        """A float in [0, 1)."""
        self._state = state = self._state * MULTIPLIER & MASK_128
        return (state >> 75) * UNIT

    def _below(self, bound: int) -> int:
        self._state = state = self._state * MULTIPLIER & MASK_128
        return state * bound >> 128

    def _key(self) -> int:
        return self._below(2**64)

    def randint(self, a: int, b: int) -> int:
        """An int from `a` to `b`, both included."""
        return self.randrange(a, b + 1)

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        """One item of `range(start, stop, step)`. An empty range raises ValueError."""
        options = range(0, start, step) if stop is None else range(start, stop, step)
        if not options:
            raise InputError(f"Cannot draw from {options}, which is empty.")
        count = (options[-1] - options.start) // options.step + 1
        if count <= MASK_64:
            return options[self._below(count)]
        words, bits = 0, 0
        while bits < count.bit_length() + 64:
            words, bits = words << 64 | self._key(), bits + 64
        return options[words * count >> bits]

    def choice(self, seq: Iterable[T]) -> T:
        """One item of a sequence, a query or an agent set. An empty one raises IndexError."""
        items: Sequence[T] = indexable(seq)
        if not (count := len(items)):
            raise IndexError("Cannot choose from an empty sequence")
        return items[self._below(count)]

    def choices(
        self, population: Iterable[T], weights: Iterable[float] | None = None, *, k: int = 1
    ) -> list[T]:
        """`k` items with replacement, each as likely as its weight. Bad weights raise."""
        items = indexable(population)
        if weights is None:
            return [self.choice(items) for _ in range(k)]
        shares = [float(weight) for weight in weights]
        bounds = list(accumulate(shares))
        if len(shares) != len(items) or not (shares and min(shares) >= 0 < bounds[-1] < math.inf):
            raise InputError("Give a weight for each item: finite, none below 0, and not all 0.")
        total, last = bounds[-1], len(bounds) - 1
        return [items[bisect_right(bounds, self.random() * total, 0, last)] for _ in range(k)]

    def shuffle(self, x: MutableSequence[T]) -> None:
        """Put a list in random order, in place."""
        if isinstance(x, np.ndarray) and x.ndim > 1:
            raise InputError("Cannot swap an array's rows in place. Use random.numpy().shuffle.")
        for last in range(len(x) - 1, 0, -1):
            other = self._below(last + 1)
            x[last], x[other] = x[other], x[last]

    def sample(self, population: Iterable[T], k: int) -> list[T]:
        """`k` different items, in random order. Too large a `k` raises ValueError."""
        items = indexable(population)
        count = len(items)
        if not 0 <= k <= count:
            raise InputError(f"Cannot sample {k} out of {count}.")
        swapped: dict[int, int] = {}  # a partial shuffle that costs k, not the population
        chosen = []
        for first in range(k):
            other = first + self._below(count - first)
            chosen.append(items[swapped.get(other, other)])
            swapped[other] = swapped.get(first, first)
        return chosen

    def numpy(self) -> "np.random.Generator":
        """A new NumPy generator, seeded by one draw from this stream."""
        return np.random.default_rng(self._key())


# What other packages may know of a stream's hidden attributes.
state_of: Callable[[Stream], int] = attrgetter("_state")
below_from: Callable[[Stream], Callable[[int], int]] = attrgetter("_below")  # checks nothing


def set_state(stream: Stream, state: int) -> None:
    stream._state = state


def owner_of(stream: object) -> object:
    """The agent, if the stream is a view of its row in native memory."""
    return getattr(stream, "_agent", None)


def draw_key(stream: Stream) -> int:
    """For `uniforms`."""
    return stream._key()


def lists_agents(items: object) -> bool:
    """Whether it is, or is the class of, a set of agents or the answer of a query."""
    return hasattr(items, "_as_sequence")


def indexable(items: Any) -> Sequence[Any]:
    if hasattr(items, "_as_sequence"):
        return items._as_sequence()  # type: ignore[no-any-return]
    if isinstance(items, (set, frozenset)):
        raise InputError("A set has no fixed order to draw from. Pass sorted(...) of it.")
    return items if hasattr(items, "__len__") and hasattr(items, "__getitem__") else list(items)


class Shuffler:
    """The stream that orders activations: word n under one key, so it can be drawn in bulk."""

    def __init__(self, key: int, drawn: int = 0) -> None:
        self.key = key
        self.drawn = drawn
        self._ahead = uniforms(key, 0)  # NumPy's fixed cost is that of a hundred draws

    def shuffle(self, items: list[T]) -> None:
        count = len(items)
        if count > len(self._ahead):
            self._ahead = uniforms(self.key, max(count, 2048), self.drawn)
        draws, self._ahead = self._ahead[:count], self._ahead[count:]
        self.drawn += count
        picks = (draws * np.arange(1, count + 1)).astype(np.int64).tolist()
        for last, other in enumerate(picks):
            items[last], items[other] = items[other], items[last]


def checked_seed(seed: SupportsIndex | None) -> int:
    """Any integer as a plain int, or a fresh seed for None."""
    if seed is None:
        import secrets

        return secrets.randbits(48)  # survives JSON readers that hold numbers as floats
    try:
        return int(operator.index(seed))
    except TypeError:
        raise InputError(f"The seed must be a whole number, not {seed!r}.") from None
