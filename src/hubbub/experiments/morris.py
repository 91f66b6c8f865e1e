"""Morris's method for bools, choices and ints.

SALib moves each parameter once a trajectory, by two thirds of its range, among four levels. That
would skip some values of a discrete parameter, and misstate the size of its moves.
"""

import warnings
from collections.abc import Iterator
from itertools import cycle, islice
from statistics import NormalDist

import numpy as np

from hubbub.experiments.designs import Span
from hubbub.experiments.study import Floats

SHORT = 21  # a range of more ints than this has a float's four levels


def with_all_levels(shares: Floats, ranges: dict[str, Span], key: int) -> Floats:
    """SALib's trajectories, where a parameter with few values moves between each pair in turn."""
    random = np.random.default_rng(key)
    paths = shares.reshape(-1, len(ranges) + 1, len(ranges)).copy()
    for place, (name, span) in enumerate(ranges.items()):
        count = span.high - span.low + 1
        if isinstance(span.low, float) or count < 3 or (count > SHORT and not span.choices):
            continue
        if span.choices and 2 * len(paths) < count:
            warnings.warn(
                f"{len(paths)} samples cannot try all {count} values of {name}. Give at least "
                f"{(count + 1) // 2}.",
                stacklevel=4,
            )
        pairs = np.array(list(islice(cycle(_round_robin(count)), len(paths))))
        pairs = np.sort(random.permutation(count)[random.permutation(pairs)])
        is_upper = paths[:, :, place] > 0.5
        paths[:, :, place] = (np.where(is_upper, pairs[:, 1:], pairs[:, :1]) + 0.5) / count
    return paths.reshape(shares.shape)


def _round_robin(count: int) -> Iterator[tuple[int, int]]:
    """Every pair, in an order that uses all values about equally often wherever it is cut off."""
    ring = count - 1 + count % 2
    for turn in range(ring):
        if ring < count:
            yield turn, ring
        for gap in range(1, ring // 2 + 1):
            yield (turn + gap) % ring, (turn - gap) % ring


def effects(span: Span, shares: Floats, values: Floats, parameters: int) -> Floats:
    """A discrete parameter's elementary effect in each trajectory.

    An int's is scaled up to its whole range. Choices lie at no distance from each other, so theirs
    is the plain difference: the later one's value less the earlier one's.
    """
    levels = np.array([span.whole_at(share) - span.low for share in shares.tolist()], float)
    moves = np.diff(levels.reshape(-1, parameters + 1))
    changes: Floats = np.diff(values.reshape(-1, parameters + 1))[moves != 0]
    moves = moves[moves != 0]
    if not len(moves):  # it has one value
        return np.zeros(2)
    scales: Floats = np.sign(moves) if span.choices else (span.high - span.low) / moves
    return changes * scales


def summary(found: Floats, resamples: int, confidence: float, key: int) -> dict[str, float]:
    random, sizes = np.random.default_rng(key), np.abs(found)
    means = [random.choice(sizes, len(sizes)).mean() for _ in range(resamples)]
    reach = NormalDist().inv_cdf((1 + confidence) / 2) * float(np.std(means, ddof=1))
    return {
        "mu": found.mean(),
        "mu_star": sizes.mean(),
        "mu_star_ci": reach,
        "sigma": found.std(ddof=1),
    }
