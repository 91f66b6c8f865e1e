"""The methods of the dicts and sets in scratch memory, written like those in prelude.py.

The names that have no body are intrinsics, which dicts.py writes.
"""

# mypy: ignore-errors

from hubbub.compiled.compiler.stdlib.prelude import _nth, _same


def _keys(table): ...
def _values(table): ...
def _hash(table, key): ...
def _next_with_hash(table, code, after): ...
def _store(table, place, code, key, value): ...
def _missing(key): ...
def _in_any_order(items): ...


def find(table, key, code):
    place = -1
    while True:
        place = _next_with_hash(table, code, place)
        if place < 0 or _same(_nth(_keys(table), place), key):
            return place


def contains(table, key):
    return find(table, key, _hash(table, key)) >= 0


def put(table, key, value):
    code = _hash(table, key)
    _store(table, find(table, key, code), code, key, value)


def get_item(table, key):
    place = find(table, key, _hash(table, key))
    if place < 0:
        _missing(key)
    return _nth(_values(table), place)


def get_or_make(table, key, factory):
    code = _hash(table, key)
    place = find(table, key, code)
    if place < 0:
        value = factory()
        _store(table, -1, code, key, value)
        return value
    return _nth(_values(table), place)


def fill(table, pairs):
    for key, value in pairs:
        put(table, key, value)


def tally(table, items):
    for item in items:
        code = _hash(table, item)
        place = find(table, item, code)
        _store(table, place, code, item, 1 if place < 0 else _nth(_values(table), place) + 1)


def dict_get(table, key, default=None):
    place = find(table, key, _hash(table, key))
    return default if place < 0 else _nth(_values(table), place)


def dict_setdefault(table, key, default=None):
    return get_or_make(table, key, lambda: default)


def counter_total(table):
    return sum(_values(table))


def counter_most_common(table, n=None):
    ranked = sorted(table.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


def set_add(members, item):
    put(members, item, None)


def set_update(members, items):
    for item in _in_any_order(items):
        put(members, item, None)
