"""Built-in functions and methods, written in the Python that the compiler reads.

They are never run. Each is inlined in its caller, so a generator or a key function costs no more
than a loop by hand. The names that have no body are intrinsics, which built_ins.py writes.

`PRIMITIVES`, at the end, says which of Python's functions each stands for. Methods are found by
name instead: `list_pop` is `pop` of a list, and so on for `random_` and `agents_`.
"""

# mypy: ignore-errors

import math
import sys
from collections.abc import Callable
from statistics import StatisticsError, fmean, median

from hubbub.core.errors import InputError

COMPENSATED_SUM = sys.version_info >= (3, 12)
NAMES_MISSING_ITEM = sys.version_info < (3, 14)
NO_DEFAULT = object()
_EMPTY = "iterable argument is empty" if sys.version_info >= (3, 12) else "arg is an empty sequence"
EMPTY_MIN, EMPTY_MAX = f"min() {_EMPTY}", f"max() {_EMPTY}"


def _nth(items, place): ...
def _indexable(items): ...
def _below(bound): ...
def _shorten(items, length): ...
def _shuffle(items): ...
def _sample_places(count, wanted): ...
def _as_set(agents): ...
def _as_agent(item): ...
def _grouped(agents, members, keys): ...
def _item(number): ...
def _widest(number): ...
def _is_plain_float(item): ...
def _is_numpy(item): ...
def _is_list(items): ...
def _same(item, other): ...
def _has_nan(item): ...
def _no_tie(is_tie): ...
def _pythons_order(scores, reverse): ...


def sum_(items, start=0):
    """Since 3.12, Python uses Neumaier's method for as long as it meets only its own numbers."""
    total, lost, is_plain = start, 0.0, not _is_numpy(start)
    for item in items:
        if COMPENSATED_SUM and is_plain and _is_plain_float(item) and _is_plain_float(total):
            before, more = float(total), float(item)
            big, small = (before, more) if abs(before) >= abs(more) else (more, before)
            total = before + more
            lost += (big - total) + small
        else:
            if COMPENSATED_SUM and _is_numpy(item):
                total, lost, is_plain = _corrected(total, lost), 0.0, False
            total = total + item
    return _corrected(total, lost) if COMPENSATED_SUM else total


def _corrected(total, lost):
    if _is_plain_float(total) and lost and math.isfinite(lost):
        return float(total) + lost
    return total


def prod_(items, *, start=1):
    for item in items:
        start = start * item
    return start


def any_(items):
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_(items):
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items, wanted):
    return any_(_same(item, wanted) for item in items)


def next_(items, default=NO_DEFAULT):
    for item in items:
        return item
    if default is NO_DEFAULT:
        raise StopIteration
    return default


def extreme(items, greatest, key=None, default=NO_DEFAULT, met_set=False):
    """`met_set` becomes true if the items are a set's, whose order must not break a tie."""
    found = is_tie = False
    for item in items:
        score = item if key is None else key(item)
        if not found or (score > record if greatest else score < record):  # noqa: F821
            found, best, record, is_tie = True, item, score, False
        elif met_set:
            is_tie = is_tie or not (score < record if greatest else score > record)
    if found:
        _no_tie(is_tie if met_set else False)
        return best
    if default is NO_DEFAULT:
        raise ValueError(EMPTY_MAX if greatest else EMPTY_MIN)
    return default


def sorted_(items, *, key=None, reverse=False, met_set=False):
    items = list(items)
    scores = items if key is None else [key(item) for item in items]
    count = len(items)
    order, spare, run = list(range(count)), list(range(count)), 1
    if any_(_has_nan(score) for score in scores):  # then the order depends on the method
        order, run = _pythons_order(scores, reverse), count
    while run < count:  # a stable merge sort of places
        for start in range(0, count, 2 * run):
            middle, end = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for place in range(start, end):
                from_right = left == middle
                if left < middle and right < end:
                    early, late = _nth(scores, _nth(order, left)), _nth(scores, _nth(order, right))
                    from_right = bool(early < late if reverse else late < early)
                spare[place] = _nth(order, right if from_right else left)
                left, right = left + (not from_right), right + from_right
        order, spare, run = spare, order, 2 * run
    if met_set:
        for place in range(1, count):
            early, late = _nth(scores, _nth(order, place - 1)), _nth(scores, _nth(order, place))
            _no_tie(not (late < early if reverse else early < late))
    return [_nth(items, place) for place in order]


def joined(first, second):
    return [*first, *second]


def repeated(items, times):
    return [item for _ in range(times if items else 0) for item in items]


def _slice_end(end, count, low, high):
    return min(max(end + count if end < 0 else end, low), high)


def sliced(items, start, stop, step):
    count, step = len(items), 1 if step is None else step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, count) if step > 0 else (-1, count - 1)
    start = (low if step > 0 else high) if start is None else _slice_end(start, count, low, high)
    stop = (high if step > 0 else low) if stop is None else _slice_end(stop, count, low, high)
    return [_nth(items, place) for place in range(start, stop, step)]


# Methods of lists.


def list_extend(items, more):
    if _is_list(more):  # it could be `items` itself
        for index in range(len(more)):
            items.append(more[index])
    else:  # a generator sees what has been appended
        for item in more:
            items.append(item)


def list_copy(items):
    return list(items)


def list_clear(items):
    _shorten(items, 0)


def list_pop(items, place=-1):
    count = len(items)
    if not -count <= place < count:
        raise IndexError("pop index out of range" if count else "pop from empty list")
    item = items[place]
    for later in range(place + count + 1 if place < 0 else place + 1, count):
        items[later - 1] = _nth(items, later)
    _shorten(items, count - 1)
    return item


def list_insert(items, place, item):
    count = len(items)
    place = _slice_end(place, count, 0, count)
    items.append(item)
    for later in range(count, place, -1):
        items[later] = _nth(items, later - 1)
    items[place] = item


def list_index(items, wanted):
    for place, item in enumerate(items):
        if _same(item, wanted):
            return place
    if NAMES_MISSING_ITEM:
        raise ValueError(f"{wanted!r} is not in list")
    raise ValueError("list.index(x): x not in list")


def list_count(items, wanted):
    return sum_(1 for item in items if _same(item, wanted))


def list_remove(items, wanted):
    for place, item in enumerate(items):
        if _same(item, wanted):
            list_pop(items, place)
            return
    raise ValueError("list.remove(x): x not in list")


def list_reverse(items):
    for place in range(len(items) // 2):
        items[place], items[-1 - place] = items[-1 - place], items[place]


def list_sort(items, *, key=None, reverse=False):
    for place, item in enumerate(sorted_(items, key=key, reverse=reverse)):
        items[place] = item


# Methods of `random`. The rest are compiled straight from core/random.py.


def random_randrange(stream, start, stop=None, step=1):
    options = range(0, start, step) if stop is None else range(start, stop, step)
    count = len(options)
    if not count:
        low, high = (0, start) if stop is None else (start, stop)
        if step == 1:
            raise InputError(f"Cannot draw from range({low:d}, {high:d}), which is empty.")
        raise InputError(f"Cannot draw from range({low:d}, {high:d}, {step:d}), which is empty.")
    return _nth(options, _below(count))


def random_choice(stream, seq):
    items = _indexable(seq)
    count = len(items)
    if not count:
        raise IndexError("Cannot choose from an empty sequence")
    return _nth(items, _below(count))


def random_choices(stream, population, weights=None, *, k=1):
    items = _indexable(population)
    if weights is None:
        return [random_choice(stream, items) for _ in range(k)]
    bounds, total, is_sound = [], 0.0, True
    for weight in weights:
        total += float(weight)
        bounds.append(total)
        is_sound = is_sound and weight >= 0
    if len(bounds) != len(items) or not (is_sound and 0 < total < math.inf):
        raise InputError("Give a weight for each item: finite, none below 0, and not all 0.")
    return [_nth(items, _bisect(bounds, stream.random() * total)) for _ in range(k)]


def _bisect(bounds, value):
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high) // 2
        if value < _nth(bounds, middle):
            high = middle
        else:
            low = middle + 1
    return low


def random_shuffle(stream, x):
    _shuffle(x)


def shuffle_objects(items):
    for last in range(len(items) - 1, 0, -1):
        other = _below(last + 1)
        items[last], items[other] = items[other], items[last]


def random_sample(stream, population, k):
    items = _indexable(population)
    return [_nth(items, place) for place in _sample_places(len(items), k)]


# Methods of agent sets.


def agents_pick(agents):
    count = len(agents)
    if not count:
        raise IndexError("Cannot pick from no agents. Test `if agents:` first.")
    return _nth(agents, _below(count))


def agents_where(agents, predicate):
    return _as_set([agent for agent in agents if predicate(agent)])


def agents_of(agents, cls):
    return _as_set([agent for agent in agents if isinstance(agent, cls)])


def agents_map(agents, function):
    return [function(agent) for agent in list(agents)]


def agents_group_by(agents, key):
    members = list(agents)
    return _grouped(agents, members, [key(agent) for agent in members])


def agents_sample(agents, n):
    return _as_set(random_sample(None, agents, n))


def agents_sum(agents, field):
    total = 0
    for agent in agents:
        total += _widest(getattr(agent, field))
    return _widest(total)


def agents_mean(agents, field):
    return agents_sum(agents, field) / len(agents) if agents else math.nan


def agents_extreme(agents, field, greatest):
    return extreme_of_field([_widest(getattr(agent, field)) for agent in agents], field, greatest)


def extreme_of_field(values, field, greatest):
    if not values:
        raise InputError(f"An empty set has no least or greatest {field}. Test `if agents:`.")
    for value in values:
        if value != value:  # NumPy lets a NaN win
            return value
    return extreme(values, greatest)


# The same for undeclared attributes. As in NumPy, one float, or an empty set, gives a float.


def inferred_sum(agents, field):
    whole, real, has_float = 0, 0.0, not agents
    for agent in agents:
        value = _item(getattr(agent, field))
        real += value
        if _is_plain_float(value):
            has_float = True
        else:
            whole += int(value)
    return real if has_float else whole


def inferred_mean(agents, field):
    return inferred_sum(agents, field) / len(agents) if agents else math.nan


def inferred_extreme(agents, field, greatest):
    values = [_item(getattr(agent, field)) for agent in agents]
    best = extreme_of_field(values, field, greatest)
    if any_(_is_plain_float(value) for value in values):
        return float(best)
    return best if all_(isinstance(value, bool) for value in values) else int(best)


# Arrays and mathematics.


def layer_add(layer, pos, amount):
    layer[pos] += amount


def fsum_(items):
    """Shewchuk's method: the sum so far is kept exactly, as floats whose bits do not overlap."""
    pieces, unusual, infinite = [], 0.0, 0.0
    for item in items:
        value, kept = float(item), 0
        if not math.isfinite(value):
            unusual, infinite = unusual + value, infinite + (value if math.isinf(value) else 0.0)
            pieces.clear()
            continue
        for piece in pieces:
            big, small = (piece, value) if abs(value) < abs(piece) else (value, piece)
            value = big + small
            if lost := small - (value - big):
                pieces[kept] = lost
                kept += 1
        if not math.isfinite(value):
            raise OverflowError("intermediate overflow in fsum")
        _shorten(pieces, kept)
        if value:
            pieces.append(value)
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    if unusual:
        return unusual
    total, lost, left = 0.0, 0.0, len(pieces)
    while left and not lost:
        left -= 1
        before, piece = total, _nth(pieces, left)
        total = before + piece
        lost = piece - (total - before)
    # What looked like a tie is none if the smaller pieces lean the same way.
    if left and (lost < 0) == (_nth(pieces, left - 1) < 0) and total + 2 * lost - total == 2 * lost:
        return total + 2 * lost
    return total


def fmean_(data):
    values = [float(item) for item in data]
    if not values:
        raise StatisticsError("fmean requires at least one data point")
    return fsum_(values) / len(values)


def median_(data):
    values = sorted_(data)
    if not values:
        raise StatisticsError("no median for empty data")
    half = len(values) // 2
    return values[half] if len(values) % 2 else (values[half - 1] + values[half]) / 2


def divmod_(a, b):
    return a // b, a % b


def gcd_(a, b):
    a, b = a | 0, b | 0  # which a float cannot do
    while b:
        a, b = b, a % b
    return abs(a)


def factorial_(n):
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return prod_(range(2, n + 1))


def isclose_(a, b, *, rel_tol=1e-9, abs_tol=0.0):
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(float(b) - a)
    return gap <= abs(rel_tol * b) or gap <= abs(rel_tol * a) or gap <= abs_tol


def degrees_(x):
    return x * (180.0 / math.pi)


def radians_(x):
    return x * (math.pi / 180.0)


# A call that does not fit the signature here, or that is given an object, is left to Python.
# Nothing else is checked: a function that takes only ints has to raise for a float itself.
PRIMITIVES: dict[object, Callable[..., object]] = {
    divmod: divmod_,
    fmean: fmean_,
    median: median_,
    math.degrees: degrees_,
    math.factorial: factorial_,
    math.gcd: gcd_,
    math.isclose: isclose_,
    math.prod: prod_,
    math.radians: radians_,
}
