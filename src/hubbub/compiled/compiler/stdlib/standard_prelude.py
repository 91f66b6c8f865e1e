"""Functions of the standard library, written like those in prelude.py, as module_function.

standard.py uses one when it is given a generator or a function of the user's. That then runs as
machine code, and at the very moments at which it would in Python.
"""

# mypy: ignore-errors

from hubbub.compiled.compiler.stdlib.prelude import NO_DEFAULT, _as_agent, _as_set, sorted_


def agents_where(agents, predicate):
    return _as_set([_as_agent(agent) for agent in agents if predicate(agent)])


def functools_reduce(function, iterable, initial=NO_DEFAULT):
    found = initial is not NO_DEFAULT
    if found:
        total = initial
    for item in iterable:
        total, found = function(total, item) if found else item, True
    if not found:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def heapq_nlargest(n, iterable, key=None):
    return sorted_(iterable, key=key, reverse=True)[: max(n, 0)]


def heapq_nsmallest(n, iterable, key=None):
    return sorted_(iterable, key=key)[: max(n, 0)]


def _bisect(a, x, low, high, key, is_right):
    if low < 0:
        raise ValueError("lo must be non-negative")
    high = len(a) if high is None else high
    while low < high:
        middle = (low + high) // 2
        if (not x < key(a[middle])) if is_right else key(a[middle]) < x:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_bisect_left(a, x, lo=0, hi=None, *, key):
    return _bisect(a, x, lo, hi, key, False)


def bisect_bisect_right(a, x, lo=0, hi=None, *, key):
    return _bisect(a, x, lo, hi, key, True)


def bisect_insort_left(a, x, lo=0, hi=None, *, key):
    a.insert(_bisect(a, key(x), lo, hi, key, False), x)


def bisect_insort_right(a, x, lo=0, hi=None, *, key):
    a.insert(_bisect(a, key(x), lo, hi, key, True), x)


def itertools_from_iterable(iterables):
    for iterable in iterables:
        yield from iterable


def itertools_islice(iterable, start, stop=NO_DEFAULT, step=None):
    low = 0 if stop is NO_DEFAULT or start is None else start
    high = start if stop is NO_DEFAULT else stop
    stride = 1 if step is None else step
    if low < 0 or stride < 1 or (high is not None and high < 0):
        raise ValueError("Indices for islice() must be None or an integer: 0 <= x <= sys.maxsize.")
    if high is not None and max(low, high) == 0:
        return
    for place, item in enumerate(iterable):
        if place >= low and (place - low) % stride == 0:
            yield item
        if high is not None and place + 1 >= max(low, high):
            return


def itertools_takewhile(predicate, iterable):
    for item in iterable:
        if not predicate(item):
            return
        yield item


def itertools_dropwhile(predicate, iterable):
    is_dropping = True
    for item in iterable:
        is_dropping = is_dropping and bool(predicate(item))
        if not is_dropping:
            yield item


def itertools_filterfalse(predicate, iterable):
    for item in iterable:
        if not (item if predicate is None else predicate(item)):
            yield item


def itertools_starmap(function, iterable):
    for row in iterable:
        yield function(*row)


def itertools_pairwise(iterable):
    has_begun = False
    for item in iterable:
        if has_begun:
            yield before, item  # noqa: F821
        has_begun, before = True, item  # noqa: F841


def itertools_accumulate(iterable, func=None, *, initial=None):
    has_begun = initial is not None
    if initial is not None:
        total = initial
        yield total
    for item in iterable:
        if not has_begun:
            total, has_begun = item, True
        else:
            total = total + item if func is None else func(total, item)
        yield total
