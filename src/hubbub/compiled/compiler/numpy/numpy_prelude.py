"""NumPy's functions that are made of others, written like stdlib/prelude.py.

Each takes the steps that NumPy takes, so that it rounds alike. numpy_calls.py chooses the cases.
"""

# mypy: ignore-errors

import numpy as np


def _warn_of_no_items(): ...


def mean(a, axis):
    count = a.size if axis is None else a.shape[axis]
    if not count:
        _warn_of_no_items()
    return np.sum(a, axis) / count


def var(a):
    gaps = a - mean(a, None)
    return np.sum(gaps * gaps) / len(a)


def std(a):
    return np.sqrt(var(a))


def norm(a, axis):
    if axis is not None:
        return np.sqrt(np.sum(a * a, axis))
    dense = a.copy()  # as NumPy does, since BLAS adds scattered items in another order
    return np.sqrt(np.dot(dense, dense))


def dot(a, b, total):
    """For a single item there is no sum, which would turn -0.0 into 0.0."""
    return a[0] * b[0] if len(a) == 1 else total


def arg_extreme(a, greatest):
    if not len(a):
        raise ValueError(f"attempt to get arg{'max' if greatest else 'min'} of an empty sequence")
    best, record = 0, a[0]
    for place in range(1, len(a)):
        item = a[place]
        if record == record and not (item <= record if greatest else item >= record):
            best, record = place, item
    return best


def cumsum(a, sums):
    for place in range(len(a)):
        sums[place] = sums[place - 1] + a[place] if place else a[0]
    return sums


def append(a, more, joined):
    joined[: len(a)] = a
    joined[len(a) :] = more
    return joined


def roll(a, shift, rolled):
    cut = -shift % max(len(a), 1)
    return append(a[cut:], a[:cut], rolled)
